/* tp/feeder.h - a cursor that fills one shard. Threads: one at a time. */
#pragma once

#include "store/rdb/shard.h"
#include "tp/journal/cursor.h"

struct feeder {
    struct cursor *cursor;
    struct shard *shard;
    const struct schema *_Atomic const *schema; /* Swapped for a later one before frames use it. */
    struct frames frames;                       /* In hand, from `position` and `record` on. */
    uint64_t position;
    const struct record *record;
    bool busy;
};

/* Takes frames that the caller read from the feeder's cursor. It must not be busy. */
void feeder_give(struct feeder *feeder, const struct frames *frames);

/* Puts the frames in hand into the shard. Gives false, and stays busy, while the shard is stalled.
 * No system call. */
bool feeder_work(struct feeder *feeder);
