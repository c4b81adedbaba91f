/* ctl/kdb_feed.h - packed rows to a tickd or a kdb+ tickerplant, as .u.upd. Threads: one.
 * A tickd gets named columns and each row's date; kdb+ gets the list of columns that tick.q takes.
 */
#pragma once

#include "tp/subscribe/batcher.h"

struct kdb_feed;

MUST_USE struct kdb_feed *kdb_feed_open(const char *address, struct error *err);
/* A tickd's tables, or NULL for kdb+. */
const struct schema *kdb_feed_schema(const struct kdb_feed *feed);

/* As batcher_add(). Each table's first batch is sync, so a refusal is heard. */
MUST_USE bool kdb_feed_add(struct kdb_feed *feed, const struct wire_rows *like, const uint8_t *row,
                           size_t size, struct error *err);
MUST_USE bool kdb_feed_flush(struct kdb_feed *feed, struct error *err);
uint64_t kdb_feed_messages(const struct kdb_feed *feed);

/* Returns once the server has all that was flushed, durably if it is a tickd. Frees the feed, and
 * accepts NULL. */
MUST_USE bool kdb_feed_close(struct kdb_feed *feed, struct error *err);
