/* store/rdb/chunk.h - what lies where inside a chunk. Private to the RDB.
 *
 *     chunk_head | links | frames | ordinals | a column each | the items of lists
 *
 * The symbol index is a chain for each bucket of symbol codes: heads[] has the bucket's last row
 * and links[] each row's previous one, both plus one. It costs a load and two stores for each row,
 * and a shard's first CHUNK_BUCKETS symbols have a bucket to themselves. */
#pragma once

#include "store/rdb/rdb.h"
#include "store/snapshot.h"

#define CHUNK_BUCKETS 16384

struct chunk_head {
    struct column_set filled; /* The others are all null so far, and their memory is untouched. */
    uint16_t heads[CHUNK_BUCKETS];
};

/* Offsets from the start of the chunk. */
struct chunk_layout {
    uint32_t capacity; /* Rows. */
    uint32_t links;    /* uint16_t each. */
    uint32_t frames; /* uint32_t each: RDB_POSITION_UNITs from first_position to the row's frame. */
    uint32_t ordinals; /* uint32_t each, from first_ordinal. 0 with one shard: the row's number. */
    uint32_t items;
    uint32_t columns[SCHEMA_COLUMNS_MAX];
};

void chunk_lay_out(struct chunk_layout *layout, const struct table_def *table, size_t column_count,
                   bool sharded);

static inline size_t chunk_cell_width(const struct column_def *column)
{
    return column->is_list ? sizeof(struct list_cell) : type_width(column->type);
}
