/* store/disk/row_order.h - the order of a closed date: by symbol text, then time, then arrival,
 * with only the latest row of each key. It is worked out without moving a row. */
#pragma once

#include "store/disk/spill.h"
#include "store/snapshot.h"

/* Consecutive rows of one slice. */
struct row_span {
    uint32_t slice, first, count;
};

struct ordered_symbol {
    symbol_id symbol;
    uint32_t span_count;
    uint64_t rows;
    int64_t time_min, time_max;
};

struct row_order {
    uint64_t rows;
    struct slice **slices; /* Those of all the partitions, end to end. */
    size_t slice_count;
    const struct row_span *spans; /* Rows that a key has replaced are in none. */
    size_t span_count;
    struct ordered_symbol *symbols;
    size_t symbol_count;
    struct spill span_memory;
};

/* Rows of an earlier partition arrived earlier. `table` begins with time and sym. Large arrays go
 * to unnamed files in `scratch_directory`, unless it is NULL. */
MUST_USE bool row_order_build(struct row_order *order, const struct table_def *table,
                              struct partition *const *partitions, size_t partition_count,
                              const char *scratch_directory, struct error *err);
void row_order_free(struct row_order *order);
