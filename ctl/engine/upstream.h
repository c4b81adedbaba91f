/* ctl/engine/upstream.h - one connection to an upstream. For ctl/engine/ only.
 * Failures raise, as in store/statement.h, and the engine then connects again. */
#pragma once

#include <glib.h>

#include "ctl/engine/engine.h"
#include "ctl/kdb_client.h"
#include "tp/live.h"
#include "tp/publish/publisher.h"

struct upstream {
    const struct upstream_options *options;
    bool ends_days; /* The first in the list does. */
    struct link *link;
    struct live_source *source;
    char *problem;
    uint16_t feed;
    GHashTable *symbols; /* NULL for all. */

    /* Made anew for each connection. */
    struct kdb_client *client;
    struct kdb_identity identity;
    struct publisher *publisher;
    GArray *runs; /* The feed's, as the connection began. */
    uint32_t last_run;
    GHashTable *numberings; /* By session. */
    int64_t next_refusal_logged_ns;
};

/* What differs between the two kinds. */
struct following {
    /* Says where the rows of the update in hand go. */
    struct placing *(*place)(struct following *following, const struct update *update);
    /* Any message that is no batch. */
    void (*hear)(struct following *following, const char *function, struct value **arguments,
                 size_t count);
    /* May be NULL. Before each round, and at least each second. */
    void (*tend)(struct following *following);
};

/* Both subscribe and catch up, and then call upstream_listen(). */
_Noreturn void follow_tickd(struct upstream *upstream);
_Noreturn void follow_kdb(struct upstream *upstream);
_Noreturn void upstream_listen(struct upstream *upstream, struct following *following);

/* The run of this session, which is begun if there is none. */
struct numbering *upstream_numbering(struct upstream *upstream, uint64_t first, uint64_t second);
/* As .u.sub takes them. */
struct value *upstream_tables(const struct upstream *upstream);
struct value *upstream_symbols(const struct upstream *upstream);
/* For a placing's `wants`; the context is the upstream. */
bool upstream_wants(void *upstream, const char *symbol, size_t length);

/* Checks the publisher's update, which is open on `call`. One that does not fit is counted, kept
 * raw and logged. */
bool upstream_check(struct upstream *upstream, struct publisher *publisher, const uint8_t *call);
void upstream_commit(struct publisher *publisher);
const struct plant *upstream_begin(struct publisher *publisher);
void upstream_end_day(struct upstream *upstream, int32_t date);
/* Says in the status and the log that it is followed again. */
void upstream_is_well(struct upstream *upstream);
