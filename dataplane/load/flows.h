/* dataplane/load/flows.h - which feed each packet of a capture file is for.
 *
 * Each group and port in the file is a flow. A flow becomes a feed's once one of its packets is
 * recognised, and the rest of the file is foreign. Where a protocol does not name its channels, the
 * packets wait while a sample is taken, and each channel gets a feed of its own. */
#pragma once

#include "dataplane/load/loader.h"

/* Where they go. */
struct flow_sink {
    void *context;
    const struct plant *plant; /* Kept up to date by add_feed(). */
    /* Before the first packet of a protocol. */
    bool (*prepare)(void *context, const struct protocol *protocol, struct error *err);
    /* Adds the feed if it is new, and the line unless its port is 0. Gives its number, or -1. */
    int (*add_feed)(void *context, const char *name, const struct protocol *protocol,
                    struct endpoint line, struct error *err);
    /* With all that was taken so far. Valid until the next call. */
    const struct ledger *(*ledger)(void *context, struct error *err);
    bool (*take)(void *taker, uint16_t feed, const struct packet *packet, struct error *err);
    void *taker;
};

struct flows;

/* For one file. `protocol` may be NULL and `feed` -1, for any. Counts into `foreign`. */
struct flows *flows_new(const struct flow_sink *sink, const struct protocol *protocol, int feed,
                        uint64_t foreign[FOREIGN_COUNT]);
void flows_free(struct flows *flows);

MUST_USE bool flows_add(struct flows *flows, const struct packet *packet, struct error *err);
MUST_USE bool flows_end(struct flows *flows, struct error *err);

/* Appends what the busiest flows that are nobody's look like, each after a comma. */
void flows_describe_strays(const struct flows *flows, GString *text);
