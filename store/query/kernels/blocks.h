/* store/query/kernels/blocks.h - the plain loops over raw arrays that everything else is made of,
 * and the way that long arrays are cut up for the cache and for threads. */
#pragma once

#include "store/value.h"

/* Items in one vector of a fused expression: several such vectors fit in the first-level cache. */
#define BLOCK ((size_t)1024)
#define ITEM_MAX 16 /* A GUID. */

/* Compiled for AVX-512, AVX2 and any x86-64; the loader picks. */
#if defined(__clang__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define KERNEL
#else
#define KERNEL __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#endif

/* Runs STATEMENT with `item` naming a type that is `width` bytes wide, at any alignment. */
#define WITH_ITEM(width, STATEMENT)                                 \
    switch (width) {                                                \
    case 1: {                                                       \
        typedef uint8_t item;                                       \
        STATEMENT;                                                  \
    } break;                                                        \
    case 2: {                                                       \
        typedef uint16_t item;                                      \
        STATEMENT;                                                  \
    } break;                                                        \
    case 4: {                                                       \
        typedef uint32_t item;                                      \
        STATEMENT;                                                  \
    } break;                                                        \
    case 8: {                                                       \
        typedef uint64_t item;                                      \
        STATEMENT;                                                  \
    } break;                                                        \
    default: {                                                      \
        typedef unsigned __int128 item __attribute__((aligned(1))); \
        STATEMENT;                                                  \
    }                                                               \
    }

static inline enum type storage_of(enum type type)
{
    return type_info[type].storage;
}

static inline bool is_floating(enum type type)
{
    return storage_of(type) == TYPE_FLOAT || type == TYPE_REAL;
}

static inline bool is_temporal(enum type type)
{
    return type >= TYPE_TIMESTAMP;
}

static inline bool is_duration(enum type type)
{
    return type >= TYPE_TIMESPAN;
}

/* Chars and temporal types count. */
static inline bool is_numeric(enum type type)
{
    return type_is_simple(type) && type != TYPE_GUID && type != TYPE_SYMBOL;
}

/* `by` is positive. */
static inline int64_t floor_quotient(int64_t x, int64_t by)
{
    return x / by - (x % by < 0);
}

void fill_items(void *out, const void *one, size_t width, size_t count);
void gather_items(void *out, const void *in, const uint32_t *rows, size_t width, size_t count);
/* A null where the index is not below `limit`. */
void gather_or_null(void *out, const void *in, int64_t limit, const int64_t *indexes,
                    enum type type, size_t count);
void choose_items(void *out, const uint8_t *condition, const void *x, const void *y, size_t width,
                  size_t count);

#define SELECT_SLACK 8
/* Writes `first + i` for each flag set, then up to SELECT_SLACK of rubbish. Gives how many. */
size_t select_flagged(uint32_t *out, const uint8_t *flags, uint32_t first, size_t count);
size_t count_flagged(const uint8_t *flags, size_t count);

struct bounds {
    int64_t min, max;
};
struct bounds bounds_of(const int64_t *x, size_t count);
struct bounds bounds_of_rows(const uint32_t *rows, size_t count);
bool longs_rise(const int64_t *x, size_t count);
/* How many of the rising `x` are at most `limit`. */
size_t count_at_most(const int64_t *x, size_t count, int64_t limit);

/* floor(x / by) without a division for each item. Gives false, and rubbish, unless the items lie
 * near one another and far from null and the infinities. */
bool divide_near(int64_t *out, const int64_t *x, int64_t by, size_t count);

/* How many items a task gets, so that small jobs stay on one thread and large ones balance. */
size_t task_size(size_t count);
size_t lanes_for(size_t tasks);
/* Calls `work` for ranges that cover 0 to `count`, on several threads if there is enough to do. */
void for_ranges(size_t count, void (*work)(void *context, size_t first, size_t count),
                void *context);
/* Row numbers are 32 bits wide: raises for a longer list. */
uint32_t checked_rows(int64_t count);

/* Scratch memory that can grow inside a task, yet lasts as long as what growable_new() made. */
struct growable {
    struct value *box;
    void *data;
    size_t size;
};
struct growable growable_new(void);
void growable_grow(struct growable *memory, size_t size);

/* Keeps the contents, which may move. */
static inline void *growable_reserve(struct growable *memory, size_t size)
{
    if (UNLIKELY(size > memory->size))
        growable_grow(memory, size);
    return memory->data;
}
