/* store/disk/joined.h - partitions made of others, without copying a row. */
#pragma once

#include "store/snapshot.h"

/* The rows of each piece in turn. Takes the pieces over, and skips those that are NULL. */
struct partition *partition_join(struct partition *const *pieces, size_t count);

/* A slice with other places: each is raised by `offset`, and by the number of `anchors`, which
 * rise, that are not above it. */
struct shifted_slice {
    struct slice slice;
    struct slice *inner;
    int64_t offset;
    const int64_t *anchors;
    size_t anchor_count;
};

/* Gives `inner` itself if its places do not change, and otherwise fills `space`. */
struct slice *slice_shift(struct slice *inner, int64_t offset, const int64_t *anchors,
                          size_t anchor_count, struct shifted_slice *space);

/* How many of the rising `values` are not above `limit`. */
static inline size_t count_up_to(const int64_t *values, size_t count, int64_t limit)
{
    size_t low = 0;
    while (count) {
        size_t half = count / 2;
        bool is_within = values[low + half] <= limit;
        low += is_within ? half + 1 : 0;
        count = is_within ? count - half - 1 : half;
    }
    return low;
}

/* For a slice that stands for another, to which it has a pointer just after its `struct slice`:
 * operations that only pass the call on. */
MUST_USE bool inner_column_rows(struct slice *slice, size_t index, uint32_t first, uint32_t count,
                                struct column *out, struct error *err);
size_t inner_rows_backwards(struct slice *slice, symbol_id symbol, uint32_t *rows, size_t limit);
MUST_USE bool inner_check(struct slice *slice, size_t index, struct error *err);
