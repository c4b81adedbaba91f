/* store/rdb/batch.h - rows of one table on their way into a chunk. Private to the RDB. */
#pragma once

#include "store/rdb/chunk.h"
#include "store/rdb/interner.h"

#define BATCH_ROWS 256

struct batch_cell {
    uint16_t column, offset;
    uint8_t width; /* 0 for a symbol or a list, which a plain copy will not do for. */
    uint8_t run;   /* This and the cells after it that are one byte each, 8 at most. */
};

struct batch {
    const struct table_def *table;
    uint32_t done, count; /* The rows between them are waiting. */
    uint32_t cell_count, word_count;
    bool has_lists;
    struct column_set columns; /* Every waiting row has these. */
    const uint8_t *rows[BATCH_ROWS];
    uint64_t positions[BATCH_ROWS], ordinals[BATCH_ROWS];
    struct chunk_layout layout;
    struct batch_cell cells[SCHEMA_COLUMNS_MAX]; /* Without `time` and `sym`. */
};

struct open_chunk {
    struct rdb_chunk *entry; /* NULL for none. */
    uint8_t *memory;
    uint32_t items_end;
};

/* Prepares an empty batch for rows like the block's. */
void batch_shape(struct batch *batch, const struct table_def *table, const struct row_block *block,
                 bool sharded);

/* How many of the waiting rows the chunk has room for. */
size_t batch_fitting(const struct batch *batch, const struct open_chunk *chunk);

/* Moves that many into the chunk. Gives false, having moved none, if the dictionary is full. */
MUST_USE bool batch_store(struct batch *batch, size_t count, struct open_chunk *chunk,
                          struct interner *interner);
