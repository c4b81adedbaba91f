/* store/disk/arrangement.h - sorts the rows of a partition by symbol text, keeping each symbol's
 * order, and copies its columns that way. One counting sort decides where each row goes; a column
 * is then read once from start to end and scattered. */
#pragma once

#include <glib.h>

#include "store/snapshot.h"

#define RANK_DROPPED UINT32_MAX

/* It refers to places only, so it holds for the same rows in any tier. */
struct arrangement {
    uint32_t rows;
    const uint32_t *ranks; /* Borrowed. By place: a row's turn, below `rows`. NULL for its place. */
    uint32_t *row_of_rank, *rank_of_row;
    struct symbol_run *runs;
    size_t run_count;
};

MUST_USE bool arrangement_build(struct arrangement *arrangement, struct partition *source,
                                const uint32_t *ranks, uint32_t rows, struct error *err);
void arrangement_free(struct arrangement *arrangement);

/* Where each row of the slices, end to end, goes. End it with free(). */
MUST_USE uint32_t *arrangement_targets(const struct arrangement *arrangement,
                                       struct partition *source, struct error *err);

struct arranged_column {
    enum column_form form; /* Never FORM_CODES64. */
    void *data;            /* The caller's, with room for one more than the rows. */
    uint8_t *items;
    size_t items_size;
    GArray *symbols; /* Of symbol_id, by code. */
};

static inline size_t arranged_width(const struct column_def *def)
{
    return def->is_list ? sizeof(struct list_cell) : type_width(def->type);
}

/* Fills `out`, whose `data` the caller has set. Clear it afterwards, whatever the outcome. */
MUST_USE bool arrangement_column(const struct arrangement *arrangement, struct partition *source,
                                 const uint32_t *targets, const struct table_def *def, size_t index,
                                 struct arranged_column *out, struct error *err);
/* Frees all but `data`. */
void arranged_column_clear(struct arranged_column *column);

/* Memory for scattering into, on huge pages if it is large. End it with free(). */
MUST_USE void *arrangement_memory(size_t size, struct error *err);

struct time_summary {
    int64_t min, max;
    bool rise_by_symbol;
};
struct time_summary arrangement_times(const struct arrangement *arrangement, const int64_t *times);
