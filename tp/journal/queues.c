#include "tp/journal/queues.h"

#include <glib.h>

#include "tp/journal/cursor.h"
#include "tp/publish/feed_revisions.h"

#define STEP_BYTES (128 * KIB)

static void pass_journalled(const struct queues *queues, struct queue *queue,
                            const struct frames *frames)
{
    FOR_EACH_FRAME (position, frames) {
        const struct frame *frame = frames_at(frames, position);
        FOR_EACH_RECORD (record, frame) {
            const struct queued_record *queued = (const struct queued_record *)record;
            if (record->kind == RECORD_QUEUED && queued->token == queues->token &&
                record->subject == queue - queues->queues && queued->end > queue->head) {
                queue->position = position + frame->size;
                queue->head = queued->end;
            }
        }
    }
}

static void follow_clock(const struct queue_task *task)
{
    uint64_t reserved = task->ring->header->reserved; /* A frame is in the ledger before this. */
    if (reserved == task->queues->dated_to)
        return;
    task->queues->feed_date = ledger_date(task->ledger);
    task->queues->dated_to = reserved;
}

bool queue_task_recover(struct queue_task *task, const struct plant *plant, struct error *err)
{
    struct queues *queues = task->queues;
    for (struct queue *queue = queues->queues; queue < queues->queues + queues->count; queue++) {
        if (!queue->attempt)
            continue;
        struct cursor *cursor = cursor_new(plant, task->ring, false, queue->attempt);
        enum cursor_result result;
        for (struct frames frames;
             (result = cursor_read(cursor, &frames, err)) != CURSOR_END && result != CURSOR_FAILED;)
            if (result == CURSOR_FRAMES)
                pass_journalled(queues, queue, &frames);
        cursor_free(cursor);
        if (result == CURSOR_FAILED)
            return false;
        queue->attempt = 0;
    }
    if (!queues->token)
        queues->token = (uint64_t)g_random_int() << 32 | g_random_int() | 1;
    queues->ring_token = task->ring->header->token;
    queues->feed_clock = task->feed_clock;
    follow_clock(task);
    queue_task_note_sync(task);
    return true;
}

/* Gives the bytes taken. Publishers give way to the disk, and so leave the ring to live packets. */
static size_t take_frames(struct queue_task *task, struct queue *queue)
{
    uint64_t tail = atomic_load_explicit(&queue->tail, memory_order_acquire); /* QUEUED */
    uint64_t first = atomic_load_explicit(&queue->head, memory_order_relaxed), at = first;
    while (at < tail && at - first < STEP_BYTES && !ring_is_crowded(task->ring)) {
        const struct frame *frame = queue_frame(queue, at);
        if (frame->schema_version > task->queues->schema_version)
            break; /* Capture is about to be told of it. */
        if (!task->is_counted && !feed_revisions_note(task->revisions, frame))
            break;
        if (!task->is_counted)
            ledger_apply_frame(task->ledger, frame);
        queue->attempt = task->ring->header->reserved;
        uint64_t position = ring_append(task->ring, frame);
        if ((task->is_counted = !position))
            break;
        if (task->feed_clock)
            follow_clock(task);
        at += frame->size;
        atomic_store_explicit(&queue->position, position, memory_order_relaxed);
        atomic_store_explicit(&queue->head, at, memory_order_release); /* TAKEN */
        atomic_store_explicit(&queue->attempt, 0, memory_order_release);
    }
    return at - first;
}

size_t queue_task_step(void *context)
{
    struct queue_task *task = context;
    if (task->feed_clock)
        follow_clock(task);
    for (size_t count = task->queues->count, left = count; left; left--) {
        if (!task->is_counted)
            task->turn = task->turn + 1 < count ? task->turn + 1 : 0;
        size_t taken = take_frames(task, &task->queues->queues[task->turn]);
        if (taken || task->is_counted)
            return taken;
    }
    return 0;
}

void queue_task_note_sync(struct queue_task *task)
{
    struct queues *queues = task->queues;
    if (queues->durable == task->ring->header->durable)
        return;
    if (task->feed_clock)
        queues->feed_time = ledger_time_max(task->ledger, queues->feed_date);
    queues->durable = task->ring->header->durable;
    bell_ring(&queues->synced);
}
