/* store/disk/lazy_blocks.h - work done once for each block of something, when it is first needed.
 * Threads: any. A long range is shared among the pool's. */
#pragma once

#include "base/error.h"

struct lazy_blocks {
    bool (*fill)(void *context, size_t block, struct error *err);
    void *context;
    size_t count;
    _Atomic size_t filled;
    _Atomic uint8_t *states;
};

void lazy_blocks_init(struct lazy_blocks *lazy, size_t count,
                      bool (*fill)(void *context, size_t block, struct error *err), void *context);
/* Blocks `first` to `end - 1`. One that failed is tried again each time. */
MUST_USE bool lazy_blocks_need(struct lazy_blocks *lazy, size_t first, size_t end,
                               struct error *err);
void lazy_blocks_free(struct lazy_blocks *lazy);
