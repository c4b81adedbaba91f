/* store/query/executor/source.h - a stored or in-memory table, as pieces whose columns can be read.
 *
 * A piece is a slice of an opened partition; a table in memory is one piece. Everything here lives
 * in the pool. Only the statement's thread opens and closes, and any thread reads. */
#pragma once

#include "store/cells.h"
#include "store/query/kernels/blocks.h"
#include "store/snapshot.h"

/* Beside the real columns, which count from 0. */
enum { COLUMN_PARTITION = -1, COLUMN_PLACE = -2, COLUMN_NONE = -3 };

struct piece {
    struct slice *slice; /* NULL in memory. */
    uint32_t partition;  /* Among those chosen. */
    bool is_read_widely; /* Most stretches of its columns will be touched. */
    bool is_scanned;     /* No index or shortcut spares the query half of its rows. */
    uint64_t serial;     /* New, in all the process, each time that it is opened. */
};

struct opened {
    struct partition *partition; /* NULL while closed. */
    struct partition *ahead;     /* Opened by a thread, and not yet asked for. */
    uint32_t first_piece, piece_count;
    bool has_pieces;
    bool symbols_in_order; /* Taking the pieces in turn meets each symbol's rows in order. */
};

struct source {
    struct value *table;
    struct stored_table *stored; /* NULL in memory. */
    struct value *names;
    bool has_virtual; /* The first name is that of the partitions. */
    int symbol_column, time_column;
    struct value *chosen; /* Longs: the partitions to read. */
    struct opened *opened;
    struct value *hold; /* Keeps open whichever partitions have not been closed. */
    struct growable pieces;
    uint32_t piece_count;
};

/* Some rows, in some order. */
struct span {
    uint32_t count, piece, first;
    symbol_id symbol;       /* Of all of them, or SYMBOL_NONE. */
    const uint32_t *rows;   /* If not NULL, these rows in place of those from `first`. */
    const uint32_t *pieces; /* If not NULL, a piece for each of `rows`. */
    unsigned covered;       /* The kinds of filter that an index has applied: see scan.h. */
};

static inline uint32_t span_row(const struct span *span, size_t i)
{
    return span->rows ? span->rows[i] : span->first + i;
}

static inline uint32_t span_piece(const struct span *span, size_t i)
{
    return span->pieces ? span->pieces[i] : span->piece;
}

static inline struct span span_part(struct span span, size_t first, size_t count)
{
    span.count = count;
    span.first += first;
    span.rows = span.rows ? span.rows + first : NULL;
    span.pieces = span.pieces ? span.pieces + first : NULL;
    return span;
}

static inline const struct piece *source_piece(const struct source *source, uint32_t piece)
{
    return (const struct piece *)source->pieces.data + piece;
}

/* Of a span that does not mix pieces. */
static inline size_t span_partition(const struct source *source, const struct span *span)
{
    return source_piece(source, span->piece)->partition;
}

/* Of a table or a VALUE_STORED, with every partition chosen. */
struct source *source_new(struct value *table);
/* TYPE_ANY for a column of lists. */
enum type source_type(const struct source *source, int column);
/* The values of the chosen partitions. */
struct value *source_partition_values(const struct source *source);
/* Keeps those at these places among the chosen. None may have been opened. */
void source_choose(struct source *source, struct value *places);
/* A partition's pieces keep their numbers when it is closed and opened again. */
const struct opened *source_open(struct source *source, size_t partition);
/* Opens partitions from `first` on, with threads if there are many, until they have `rows` rows
 * or are as many as are worth reading together. Gives the end. */
size_t source_open_batch(struct source *source, size_t first, int64_t rows);
void source_close(struct source *source, size_t partition);
/* Lets the kernel drop the column's pages from the process, so that a long scan stays small. */
void source_forget(const struct source *source, size_t partition, int column);

/* The items of a simple column, where they lie or else in `buffer`. Up to BLOCK rows. */
const void *source_read(const struct source *source, int column, const struct span *span,
                        void *buffer);
/* A span of any length where it lies, or NULL if it would have to be copied. */
const void *source_in_place(const struct source *source, int column, const struct span *span);
/* Up to BLOCK rows of a stored column of lists. Those of symbols are left in the pool. */
void source_read_cells(const struct source *source, int column, const struct span *span,
                       struct cell *cells);
/* Numbers that rise in the table's order, across partitions too. Up to BLOCK rows of one piece. */
void source_read_ranks(const struct source *source, const struct span *span, int64_t *ranks);
/* Whether the span, which an index or a filter gave, is in the table's order. */
bool span_rises(const struct source *source, const struct span *span);
/* Of a parted slice. */
const struct symbol_run *slice_runs(struct slice *slice, size_t *count);
