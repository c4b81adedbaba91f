#include "store/rdb/batch.h"

#include "store/rdb/scatter.h"

#define RELAXED memory_order_relaxed

void batch_shape(struct batch *batch, const struct table_def *table, const struct row_block *block,
                 bool sharded)
{
    if (batch->table != table)
        chunk_lay_out(&batch->layout, table, table->column_count, sharded);
    batch->table = table;
    batch->word_count = block->word_count;
    batch->columns = (struct column_set){0};
    memcpy(batch->columns.words, block->columns, block->word_count * sizeof(uint64_t));

    batch->cell_count = 0;
    batch->has_lists = false;
    size_t offset = ROW_SYM_OFFSET + sizeof(uint64_t);
    for (size_t c = COLUMN_SYM + 1; c < table->column_count; c++) {
        const struct column_def *column = &table->columns[c];
        if (!column_set_has(&batch->columns, c))
            continue;
        bool plain = !column->is_list && column->type != TYPE_SYMBOL;
        batch->cells[batch->cell_count++] =
            (struct batch_cell){c, offset, plain ? cell_width(column) : 0, 1};
        batch->has_lists |= column->is_list;
        offset += cell_width(column);
    }
    assert(offset == block->stride);
    for (size_t i = batch->cell_count; i-- > 1;)
        if (batch->cells[i].width == 1 && batch->cells[i - 1].width == 1)
            batch->cells[i - 1].run = MIN(batch->cells[i].run + 1, 8);
}

static size_t items_size(uint64_t cell)
{
    return cell_count(cell) * type_width(cell_type(cell));
}

size_t batch_fitting(const struct batch *batch, const struct open_chunk *chunk)
{
    const struct rdb_chunk *entry = chunk->entry;
    if (entry->column_count != batch->table->column_count)
        return 0;
    size_t room = batch->layout.capacity - atomic_load_explicit(&entry->rows, RELAXED);
    size_t end = MIN(batch->count, batch->done + room);
    uint64_t first = atomic_load_explicit(&entry->first_position, RELAXED);
    while (end > batch->done &&
           ((batch->positions[end - 1] - first) / RDB_POSITION_UNIT > UINT32_MAX ||
            batch->ordinals[end - 1] - entry->first_ordinal > UINT32_MAX))
        end--;

    size_t items_end = chunk->items_end;
    for (size_t i = batch->done; batch->has_lists && i < end; i++) {
        for (const struct batch_cell *cell = batch->cells; cell < batch->cells + batch->cell_count;
             cell++)
            if (batch->table->columns[cell->column].is_list)
                items_end += items_size(load_u64(batch->rows[i] + cell->offset));
        if (items_end > RDB_CHUNK_SIZE)
            end = i;
    }
    return end - batch->done;
}

static uint8_t *cell_in(const struct batch *batch, const struct open_chunk *chunk, size_t column,
                        size_t row)
{
    return chunk->memory + batch->layout.columns[column] +
           row * chunk_cell_width(&batch->table->columns[column]);
}

static void fill_nulls(const struct batch *batch, const struct open_chunk *chunk, size_t column,
                       size_t first, size_t count)
{
    const struct column_def *def = &batch->table->columns[column];
    void *cells = cell_in(batch, chunk, column, first);
    if (!def->is_list)
        type_fill_nulls(def->type, cells, count);
    for (size_t i = 0; def->is_list && i < count; i++)
        ((struct list_cell *)cells)[i] =
            (struct list_cell){0, 0, def->type ? def->type : TYPE_CHAR};
}

/* Nulls for the new rows where they lack a column, and for the old rows where they did. */
static void even_out_columns(const struct batch *batch, const struct open_chunk *chunk,
                             size_t first, size_t count)
{
    uint64_t *filled = ((struct chunk_head *)chunk->memory)->filled.words;
    for (size_t w = 0; w * 64 < batch->table->column_count; w++) {
        uint64_t brought = batch->columns.words[w];
        if (LIKELY(brought == filled[w]))
            continue;
        for (uint64_t bits = brought & ~filled[w]; bits; bits &= bits - 1)
            fill_nulls(batch, chunk, w * 64 + __builtin_ctzll(bits), 0, first);
        for (uint64_t bits = filled[w] & ~brought; bits; bits &= bits - 1)
            fill_nulls(batch, chunk, w * 64 + __builtin_ctzll(bits), first, count);
        __atomic_store_n(&filled[w], filled[w] | brought, __ATOMIC_RELEASE);
    }
}

static bool store_lists(struct list_cell *lists, const uint8_t *const *rows, size_t count,
                        size_t offset, struct open_chunk *chunk, struct interner *interner)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t cell = load_u64(rows[i] + offset);
        const uint8_t *from = rows[i] + cell_offset(cell);
        uint8_t *to = chunk->memory + chunk->items_end;
        lists[i] = (struct list_cell){chunk->items_end, cell_count(cell), cell_type(cell)};
        chunk->items_end += items_size(cell);
        if (cell_type(cell) != TYPE_SYMBOL)
            memcpy(to, from, items_size(cell));
        for (size_t k = 0; cell_type(cell) == TYPE_SYMBOL && k < cell_count(cell); k++) {
            uint32_t code = interner_code(interner, rows[i], load_u64(from + k * sizeof cell));
            if (code == SYMBOL_NONE)
                return false;
            store_u32(to + k * sizeof code, code);
        }
    }
    return true;
}

static bool store_cells(const struct batch *batch, size_t first, size_t count,
                        struct open_chunk *chunk, struct interner *interner)
{
    const uint8_t *const *rows = batch->rows + batch->done;
    const uint32_t *offsets = batch->layout.columns;
    if (!interner_codes(interner, rows, count, ROW_SYM_OFFSET,
                        (uint32_t *)(chunk->memory + offsets[COLUMN_SYM]) + first))
        return false;
    for (const struct batch_cell *cell = batch->cells; cell < batch->cells + batch->cell_count;
         cell += cell->run) {
        if (cell->run > 1) {
            uint8_t *columns[8];
            for (size_t k = 0; k < cell->run; k++)
                columns[k] = chunk->memory + offsets[cell[k].column] + first;
            scatter_bytes(columns, cell->run, rows, count, cell->offset);
        } else if (cell->width) {
            scatter_column(chunk->memory + offsets[cell->column] + first * cell->width, rows, count,
                           cell->offset, cell->width);
        } else {
            void *to = cell_in(batch, chunk, cell->column, first);
            if (batch->table->columns[cell->column].is_list
                    ? !store_lists(to, rows, count, cell->offset, chunk, interner)
                    : !interner_codes(interner, rows, count, cell->offset, to))
                return false;
        }
    }
    return true;
}

/* `time`, and what readers find rows by. */
static void store_keys(const struct batch *batch, size_t first, size_t count,
                       const struct open_chunk *chunk)
{
    const struct chunk_layout *layout = &batch->layout;
    struct rdb_chunk *entry = chunk->entry;
    uint16_t *heads = ((struct chunk_head *)chunk->memory)->heads;
    uint16_t *links = (uint16_t *)(chunk->memory + layout->links);
    uint32_t *frames = (uint32_t *)(chunk->memory + layout->frames);
    int64_t *times = (int64_t *)(chunk->memory + layout->columns[COLUMN_TIME]);
    const uint32_t *codes = (uint32_t *)(chunk->memory + layout->columns[COLUMN_SYM]);
    uint64_t first_position = atomic_load_explicit(&entry->first_position, RELAXED);
    int64_t least = atomic_load_explicit(&entry->time_min, RELAXED);
    int64_t most = atomic_load_explicit(&entry->time_max, RELAXED);
    bool fall = atomic_load_explicit(&entry->times_fall, RELAXED);

    const uint8_t *const *rows = batch->rows + batch->done;
    const uint64_t *positions = batch->positions + batch->done;
    for (size_t i = 0; i < count; i++) {
        size_t row = first + i;
        if (row % 8 == 0) {
            __builtin_prefetch(&times[row + SCATTER_AHEAD], 1);
            __builtin_prefetch(&codes[row + SCATTER_AHEAD], 1);
            __builtin_prefetch(&frames[row + SCATTER_AHEAD], 1);
            __builtin_prefetch(&links[row + SCATTER_AHEAD], 1);
        }
        int64_t time = times[row] = load_i64(rows[i] + ROW_TIME_OFFSET);
        uint32_t code = codes[row];
        uint16_t previous = links[row] = heads[code % CHUNK_BUCKETS];
        __atomic_store_n(&heads[code % CHUNK_BUCKETS], row + 1, __ATOMIC_RELEASE); /* LINKS */
        frames[row] = (positions[i] - first_position) / RDB_POSITION_UNIT;
        if (!fall && UNLIKELY(time < most))
            fall = previous && time < times[previous - 1];
        least = MIN(least, time);
        most = MAX(most, time);
    }
    uint32_t *ordinals = (uint32_t *)(chunk->memory + layout->ordinals);
    for (size_t i = 0; layout->ordinals && i < count; i++)
        ordinals[first + i] = batch->ordinals[batch->done + i] - entry->first_ordinal;

    atomic_store_explicit(&entry->time_min, least, RELAXED);
    atomic_store_explicit(&entry->time_max, most, RELAXED);
    atomic_store_explicit(&entry->times_fall, fall, RELAXED);
    atomic_store_explicit(&entry->last_position, batch->positions[batch->done + count - 1],
                          RELAXED);
}

bool batch_store(struct batch *batch, size_t count, struct open_chunk *chunk,
                 struct interner *interner)
{
    size_t first = atomic_load_explicit(&chunk->entry->rows, RELAXED);
    uint32_t items_end = chunk->items_end;
    even_out_columns(batch, chunk, first, count);
    if (!store_cells(batch, first, count, chunk, interner)) {
        chunk->items_end = items_end;
        return false;
    }
    store_keys(batch, first, count, chunk);
    atomic_store_explicit(&chunk->entry->rows, first + count, memory_order_release); /* ROWS */
    batch->done += count;
    return true;
}
