#include "store/disk/lazy_blocks.h"

#include <glib.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/threads.h"

#define BLOCKS_PER_TASK 8

enum { EMPTY, FILLING, FILLED };

struct job {
    struct lazy_blocks *lazy;
    size_t first, end;
    atomic_flag failed;
    struct error *err;
};

void lazy_blocks_init(struct lazy_blocks *lazy, size_t count,
                      bool (*fill)(void *context, size_t block, struct error *err), void *context)
{
    *lazy = (struct lazy_blocks){fill, context, count, 0, g_malloc0(count)};
}

static bool need_block(struct lazy_blocks *lazy, size_t block, struct error *err)
{
    for (uint8_t state; (state = lazy->states[block]) != FILLED; sched_yield()) {
        if (state != EMPTY || !atomic_compare_exchange_weak(&lazy->states[block], &state, FILLING))
            continue;
        bool ok = lazy->fill(lazy->context, block, err);
        lazy->states[block] = ok ? FILLED : EMPTY;
        lazy->filled += ok;
        return ok;
    }
    return true;
}

static bool need_some(void *context, size_t task, size_t lane)
{
    (void)lane;
    struct job *job = context;
    size_t first = job->first + task * BLOCKS_PER_TASK;
    struct error err;
    for (size_t block = first; block < MIN(job->end, first + BLOCKS_PER_TASK); block++) {
        if (need_block(job->lazy, block, &err))
            continue;
        if (!atomic_flag_test_and_set(&job->failed))
            *job->err = err;
        return false;
    }
    return true;
}

bool lazy_blocks_need(struct lazy_blocks *lazy, size_t first, size_t end, struct error *err)
{
    if (lazy->filled == lazy->count)
        return true;
    while (first < end && lazy->states[first] == FILLED)
        first++;
    struct job job = {lazy, first, end, ATOMIC_FLAG_INIT, err};
    if (end - first <= BLOCKS_PER_TASK)
        return need_some(&job, 0, 0);
    return threads_run((end - first + BLOCKS_PER_TASK - 1) / BLOCKS_PER_TASK, need_some, &job);
}

void lazy_blocks_free(struct lazy_blocks *lazy)
{
    g_free((void *)lazy->states);
}
