/* dataplane/load/channel.h - which of a capture's groups are lines of one channel, and whether that
 * is a channel already stored. CTA and UTP number each channel apart, yet no packet says which it
 * is of, and lines A and B have groups of their own. So only the messages can tell. */
#pragma once

#include <glib.h>

#include "dataplane/intake/lineage.h"
#include "tp/ledger/ledger.h"

/* Some of the messages sent to one group. Zeroed is empty. */
struct channel_sample {
    uint8_t session[SESSION_SIZE];
    GArray *marks;
};

/* Gives whether the packet has a numbered message. */
bool sample_add(struct channel_sample *sample, struct lineage *lineage,
                const struct protocol *protocol, const struct packet *packet);
/* Before it is compared. */
void sample_finish(struct channel_sample *sample);
void sample_clear(struct channel_sample *sample);

/* By rising weight. */
enum likeness { LIKE_UNKNOWN, LIKE_OTHER, LIKE_MAYBE, LIKE_SAME };

/* By the messages that have the same numbers. Never LIKE_MAYBE. */
enum likeness sample_likeness(const struct channel_sample *a, const struct channel_sample *b);
/* By the times at which the feed's ranges begin and end. */
enum likeness sample_likeness_to_feed(const struct channel_sample *sample,
                                      const struct feed_ledger *feed);
/* For what that leaves in doubt: by the times at which the feed's frames begin. It reads the
 * journal as far as it must. */
enum likeness sample_likeness_to_journal(const struct channel_sample *sample,
                                         const struct plant *plant, uint16_t feed);
