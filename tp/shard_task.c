#include "tp/shard_task.h"

#include "base/clock.h"

#define STUCK_NS (3 * NS_PER_SECOND) /* Longer than a writedown takes to free the pool. */

void shard_pace_note(struct shard_pace *pace, struct ring *ring, uint64_t position, int64_t now)
{
    bool is_far = ring->header->reserved - position > ring->size / 2;
    if (!is_far || position != pace->position)
        *pace = (struct shard_pace){position, now};
    bool lag = is_far && now - pace->moved_at < STUCK_NS;
    if (ring->shards_lag != lag) /* The poll cores share this line. */
        ring->shards_lag = lag;
}

size_t shard_task_step(void *context)
{
    struct shard_task *task = context;
    struct feeder *feeder = &task->feeder;
    if (atomic_load_explicit(&task->behind, memory_order_acquire))
        return 0;
    if (!feeder->busy) {
        struct frames frames;
        enum cursor_result result = cursor_poll(feeder->cursor, &frames);
        if (result != CURSOR_FRAMES) {
            shard_reclaim(feeder->shard);
            if (result == CURSOR_LAPPED)
                task->behind = true;
            return 0;
        }
        feeder_give(feeder, &frames);
    }
    return feeder_work(feeder);
}

bool shard_task_catch_up(struct shard_task *task, bool *worked, struct error *err)
{
    struct feeder *feeder = &task->feeder;
    const struct ring *ring = task->ring;
    *worked = false;
    if (!task->behind)
        return true;
    if (!feeder->busy) {
        uint64_t position = cursor_position(feeder->cursor);
        if (position >= ring->header->base && ring->header->reserved - position < ring->size / 2) {
            task->behind = false;
            return true;
        }
        struct frames frames;
        enum cursor_result result = cursor_read(feeder->cursor, &frames, err);
        if (result == CURSOR_FAILED)
            return false;
        if (result == CURSOR_LOST && frames.from >= ring->header->base) {
            task->broken = true;
            return false;
        }
        feeder_give(feeder, result == CURSOR_FRAMES ? &frames : &(struct frames){0});
    }
    shard_reclaim(feeder->shard);
    *worked = feeder_work(feeder);
    return true;
}
