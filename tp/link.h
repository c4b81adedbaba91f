/* tp/link.h - a process's tie to the running plant: its queue to capture, and the current schema,
 * ring and date. It carries on across capture's restarts. One to a process. Threads: any. */
#pragma once

#include "tp/journal/builder.h"
#include "tp/journal/queues.h"

/* The feeds that count what comes by .u.upd and from loaded logs, and the protocols of such feeds.
 */
#define FEED_PUBLISHED "published"
#define FEED_TPLOG "tplog"
#define PROTOCOL_IPC "ipc"
#define PROTOCOL_UPSTREAM "upstream"
#define PROTOCOL_RELAY "relay" /* An upstream whose rows are only passed on. */

/* By the wall clock, a date's last rows may be on their way for so long after it. */
#define ROLL_GRACE_NS (250 * NS_PER_MS)

struct link;

/* With `is_load` it waits for any other load of logs to end. */
MUST_USE struct link *link_open(const char *directory, bool is_load, struct error *err);
void link_close(struct link *link);

/* The latest of each. What they give stays valid until link_close(). */
const struct plant *link_plant(struct link *link);
const struct ring *link_ring(struct link *link);

/* The plant's clock, which may be the feeds'. */
int64_t link_now(struct link *link);
/* The current date, once every frame before `position` has moved the clock. */
int32_t link_date(struct link *link, uint64_t position);
bool link_has_feed_clock(const struct link *link);

/* Those that wait fail if the plant makes no progress for a minute or, given `stopping`, only
 * once that is set. */

/* Finishes the builder's one frame and queues it. Gives a ticket to await, or 0. */
uint64_t link_push(struct link *link, struct builder *builder, uint32_t schema_version,
                   const _Atomic bool *stopping, struct error *err);
/* The same, having filled each null `rev` of its keyed rows. The plant's processes take turns. */
uint64_t link_push_numbered(struct link *link, struct builder *builder, uint32_t schema_version,
                            const _Atomic bool *stopping, struct error *err);
MUST_USE bool link_await_journal(struct link *link, uint64_t ticket, const _Atomic bool *stopping,
                                 struct error *err);
MUST_USE bool link_await_disk(struct link *link, uint64_t ticket, const _Atomic bool *stopping,
                              struct error *err);
/* For a publisher that will wait for its next frame to be journalled. While such calls come close
 * together, capture stays awake between them, which costs less than waking it for each. */
void link_hurry(struct link *link);
/* Ringing it has every gateway look for rows to send its subscribers. */
struct bell *link_edge_bell(const struct link *link);
/* Until the ledger has what every process, a dead one too, has queued so far. */
MUST_USE bool link_settle(struct link *link, struct error *err);

/* Journals a notice for subscribers, and waits until it is in the ring. */
MUST_USE bool link_notify(struct link *link, struct notice_record notice, struct error *err);
/* Only queues it. Gives its ticket, or 0. */
MUST_USE uint64_t link_push_notice(struct link *link, struct notice_record notice,
                                   struct error *err);
