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

/* Does a bounded piece of work, if the shard is behind; `*worked` says whether it did. */
MUST_USE bool shard_task_catch_up(struct shard_task *task, bool *worked, struct error *err);
