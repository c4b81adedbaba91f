/* tp/shard_task.h - keeps a shard up with the journal.
 *
 * Its poll step reads only the ring. A shard that was lapped, or that starts behind, is taken over
 * by shard_task_catch_up() on a thread that may read files, and handed back once it is near. */
#pragma once

#include "tp/feeder.h"

struct shard_task {
    struct feeder feeder;
    const struct ring *ring;
    _Atomic bool behind; /* Whose turn it is. */
    /* It met damage in a file written since capture started, so it would differ from the other
     * shards and the ledger. Only a new start puts that right. */
    bool broken;
};

size_t shard_task_step(void *task);

/* A packed journal outruns writedown, so what can wait is held to the shards' pace. Shards that
 * have stopped, as for a query's pin or in basic mode, hold nothing back for long. */
struct shard_pace {
    uint64_t position;
    int64_t moved_at;
};
/* `position` is the slowest shard's. Sets the ring's `shards_lag`. */
void shard_pace_note(struct shard_pace *pace, struct ring *ring, uint64_t position, int64_t now);

/* Does a bounded piece of work, if the shard is behind; `*worked` says whether it did. */
MUST_USE bool shard_task_catch_up(struct shard_task *task, bool *worked, struct error *err);
