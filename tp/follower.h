/* tp/follower.h - the writer's place in the journal, with the ledger and the books exactly as they
 * stood there. A writedown stores the RDB's rows up to that place, and those with them.
 *
 * It reads ahead of its place, keeping all but the rows of each frame, and goes on doing so during
 * a writedown. Otherwise a busy ring would lap it, and it would read the whole journal back from
 * the disk. Threads: one. */
#pragma once

#include "store/disk/storage.h"
#include "tp/ledger/kept.h"
#include "tp/live.h"

struct follower {
    uint64_t stored;   /* The manifest's position. */
    uint64_t position; /* Durable, and reached by every shard. */
    uint64_t rows;     /* Between the two. */
    struct region ledger;
    struct kept *kept;
    GByteArray *ahead; /* What it has read from `position` to `read_to`, after `taken` bytes. */
    size_t taken;
    uint64_t read_to;
};

MUST_USE bool follower_open(struct follower *follower, const char *directory,
                            const struct manifest *manifest, struct error *err);
void follower_close(struct follower *follower);

/* Moves on as far as it can, but stops at the frame that brings `rows` to `rows_max`. */
MUST_USE bool follower_advance(struct follower *follower, const struct live *live,
                               uint64_t rows_max, struct error *err);

/* After a failure, settle the storage and open the follower again. */
MUST_USE bool follower_write_down(struct follower *follower, const struct live *live,
                                  struct storage *storage, struct error *err);
