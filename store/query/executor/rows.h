/* store/query/executor/rows.h - a selection of a source's rows, held as references. Columns are
 * read only once it is known which rows are wanted, and in what order. */
#pragma once

#include "store/query/executor/source.h"

/* Each promises all that the one before it does. */
enum order { ORDER_ANY, ORDER_IN_SYMBOL, ORDER_TABLE };

/* A position counts through the spans, end to end. */
struct rows {
    struct source *source;
    struct span *spans; /* None is empty. */
    size_t *starts;     /* The position of each span, and then the count. */
    size_t span_count, count;
    bool is_ordered; /* Positions are the table's order. Only then may a span mix pieces. */
};

/* Collects spans. One that a task fills must be made before the task. */
struct spans {
    struct growable spans, rows;
    size_t count, row_count;
};
struct spans *spans_new(size_t count);
/* Copies the span's list of rows, and joins it to the last one where it can. */
void spans_add(struct spans *spans, struct span span);
/* Of `count` collections, end to end. */
struct rows *rows_from_spans(struct source *source, const struct spans *spans, size_t count);
/* Borrows the array. */
struct rows *rows_new(struct source *source, struct span *spans, size_t count);
/* End to end. */
struct rows *rows_joined(struct source *source, struct rows *const *parts, size_t count);
/* Borrows both arrays, and counts as ordered. */
struct rows *rows_from_references(struct source *source, const uint32_t *pieces,
                                  const uint32_t *rows, size_t count);

/* Whether many spans have only a few rows each, as a rare symbol's have in the RDB's chunks. */
bool rows_are_sparse(const struct rows *rows);
/* The same rows at the same positions, with such spans joined into mixed ones. No filter can be run
 * on these. */
const struct rows *rows_gathered(const struct rows *rows);

/* The span that holds a position. `hint` is tried first. */
size_t rows_span_at(const struct rows *rows, size_t position, size_t hint);

/* Goes through positions a block at a time. */
struct block_cursor {
    const struct rows *rows;
    size_t span, position, end;
    struct span block; /* Starts at `position`. */
};
struct block_cursor blocks_of(const struct rows *rows, size_t first, size_t count);
bool blocks_next(struct block_cursor *cursor);

struct rows *rows_in_order(struct rows *rows, enum order order);
/* Those at a vector of positions, all in range. */
struct rows *rows_take(const struct rows *rows, const struct value *positions);
struct rows *rows_part(const struct rows *rows, size_t first, size_t count);
