/* store/walk.h - the rows of a partition in one order, a bounded batch at a time, whichever slices
 * hold them. Threads: one to a walk. */
#pragma once

#include "store/snapshot.h"

enum walk_order {
    WALK_BY_PLACE, /* The table's order. */
    WALK_BY_TIME,  /* By the column `time`, a timestamp or timespan, then by place. */
};

/* Rows `first` to `first + rows - 1` of a column for each of the table's. Where a column of symbols
 * has no domain, its codes are symbol ids. Valid until the next step of the walk. */
struct batch {
    const struct column *columns;
    size_t first, rows;
};

struct walk;

/* Borrows `table` and `partition`. */
MUST_USE struct walk *walk_new(const struct table_def *table, struct partition *partition,
                               enum walk_order order, size_t batch_rows, struct error *err);
/* The batch has no rows at the end. */
MUST_USE bool walk_next(struct walk *walk, struct batch *batch, struct error *err);
void walk_free(struct walk *walk);

static inline symbol_id column_symbol(const struct column *column, size_t code)
{
    return column->domain ? column->domain->ids[code] : code;
}

/* For a column of either form of codes. */
static inline symbol_id column_symbol_at(const struct column *column, size_t row)
{
    return column_symbol(column, column->form == FORM_CODES64
                                     ? (size_t)((const int64_t *)column->data)[row]
                                     : ((const uint32_t *)column->data)[row]);
}

/* Compares a column, and the order of the rows, with their checksums where the slices have them.
 * walk_new() does so for every column. */
MUST_USE bool partition_check_column(struct partition *rows, size_t index, struct error *err);
