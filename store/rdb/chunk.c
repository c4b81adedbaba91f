#include "store/rdb/chunk.h"

/* An odd number of cache lines, so that the columns of one row fall in different cache sets. */
static uint32_t take(uint32_t *end, size_t size)
{
    uint32_t start = *end;
    *end += align_up(size, CACHE_LINE) | CACHE_LINE;
    return start;
}

void chunk_lay_out(struct chunk_layout *layout, const struct table_def *table, size_t column_count,
                   bool sharded)
{
    size_t row_size = sizeof(uint16_t) + sizeof(uint32_t) * (1 + sharded);
    bool has_lists = false;
    for (size_t c = 0; c < column_count; c++) {
        row_size += chunk_cell_width(&table->columns[c]);
        has_lists |= table->columns[c].is_list;
    }
    uint32_t end = sizeof(struct chunk_head);
    size_t room = RDB_CHUNK_SIZE / (1 + has_lists) - end - (column_count + 3) * 2 * CACHE_LINE;
    size_t rows = layout->capacity = MIN(room / row_size, UINT16_MAX);
    layout->links = take(&end, rows * sizeof(uint16_t));
    layout->frames = take(&end, rows * sizeof(uint32_t));
    layout->ordinals = sharded ? take(&end, rows * sizeof(uint32_t)) : 0;
    for (size_t c = 0; c < column_count; c++)
        layout->columns[c] = take(&end, rows * chunk_cell_width(&table->columns[c]));
    layout->items = end;
}
