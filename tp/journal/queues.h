/* tp/journal/queues.h - the shared memory by which other processes hand finished frames to capture.
 *
 * Each process has a queue of its own, and capture is the one consumer. The supervisor keeps the
 * memory, so either side may be killed at any point: a frame is in a queue once `tail` passes it,
 * and its RECORD_QUEUED tells the next capture whether it reached the journal. */
#pragma once

#include "base/bell.h"
#include "tp/journal/ring.h"
#include "tp/ledger/ledger.h"

#define QUEUE_COUNT 64
#define QUEUE_SIZE (4 * MIB)

struct queue {
    alignas(CACHE_LINE) _Atomic uint64_t tail; /* Edge QUEUED. */
    alignas(CACHE_LINE) _Atomic uint64_t head; /* Edge TAKEN, which also covers `position`. */
    _Atomic uint64_t position;                 /* In the journal, after the last frame taken. */
    _Atomic uint64_t
        attempt; /* If not 0, the frame at `head` may be in the journal from here on. */
    alignas(CACHE_LINE) uint8_t bytes[QUEUE_SIZE + FRAME_MAX]; /* No frame wraps. */
};

struct queues {
    _Atomic uint64_t token; /* Tells this memory from an earlier plant's. */
    _Atomic uint32_t count; /* No queue at or past this has been used. */

    /* What capture tells the others, which spares them its ledger. */
    _Atomic uint32_t schema_version;
    _Atomic uint64_t ring_token;
    _Atomic bool feed_clock;
    alignas(CACHE_LINE) _Atomic uint64_t durable;
    _Atomic int64_t feed_time; /* With the feeds' clock, the latest instant of its date, or null. */
    alignas(CACHE_LINE) _Atomic int32_t feed_date; /* With that clock, its date, or null... */
    _Atomic uint64_t dated_to;                     /* ...counting every frame before here. */

    alignas(CACHE_LINE) _Atomic int64_t
        awake_until_ns; /* A publisher expects to be back by then. */
    struct bell queued, sync_wanted, synced;
    struct bell edge; /* On which the gateways' subscriptions nap. */
    struct queue queues[QUEUE_COUNT];
};

static inline struct frame *queue_frame(struct queue *queue, uint64_t at)
{
    return (struct frame *)(queue->bytes + at % QUEUE_SIZE);
}

/* Capture's side. All is borrowed. It must run on the core that owns the publishers' feeds. */
struct queue_task {
    struct queues *queues;
    struct ring *ring;
    struct ledger *ledger;
    struct feed_revisions *revisions; /* May be NULL. */
    bool feed_clock;
    size_t turn;
    bool is_counted; /* The ledger has the frame whose turn it is, but the ring had no room. */
};

/* Once the journal is recovered: passes over frames that the last capture had journalled. */
MUST_USE bool queue_task_recover(struct queue_task *task, const struct plant *plant,
                                 struct error *err);
size_t queue_task_step(void *task);
/* After each flush of the journal, on that thread. */
void queue_task_note_sync(struct queue_task *task);
