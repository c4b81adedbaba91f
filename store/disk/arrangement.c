#include "store/disk/arrangement.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "store/disk/symbol_coder.h"

#define BLOCK_ROWS 1024
#define ROWS_AHEAD 24 /* How far ahead a scatter fetches the line that it will write. */
#define HUGE_PAGE (2 * MIB)

void *arrangement_memory(size_t size, struct error *err)
{
    size_t unit = size >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    size = align_up(MAX(size, 1), unit);
    void *memory = aligned_alloc(unit, size);
    if (!memory)
        error_format(err, 0, "no memory for %zu bytes of sorted rows", size);
    else if (unit == HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

/* Dropped rows all get the rank `rows`, for which every array has a spare element. */
static bool read_ranks(const struct arrangement *arrangement, struct partition *source,
                       struct slice *slice, int64_t rows_before, uint32_t first, size_t count,
                       int64_t *ranks, struct error *err)
{
    if (source->in_order)
        for (size_t i = 0; i < count; i++)
            ranks[i] = rows_before + first + (int64_t)i;
    else if (!slice->ops->places(slice, first, NULL, count, ranks, err))
        return false;
    for (size_t i = 0; arrangement->ranks && i < count; i++)
        ranks[i] = MIN(arrangement->ranks[ranks[i]], arrangement->rows);
    return true;
}

static bool read_symbols(const struct arrangement *arrangement, struct partition *source,
                         symbol_id *by_rank, struct error *err)
{
    int64_t rows_before = 0, ranks[BLOCK_ROWS];
    for (size_t s = 0; s < source->slice_count; rows_before += source->slices[s++]->rows) {
        struct slice *slice = source->slices[s];
        struct column sym;
        if (!slice->ops->column(slice, COLUMN_SYM, &sym, err))
            return false;
        for (uint32_t first = 0; first < slice->rows; first += BLOCK_ROWS) {
            size_t count = MIN(BLOCK_ROWS, slice->rows - first);
            if (!read_ranks(arrangement, source, slice, rows_before, first, count, ranks, err))
                return false;
            for (size_t i = 0; i < count; i++)
                by_rank[ranks[i]] =
                    sym.form == FORM_ABSENT ? SYMBOL_NULL : column_symbol_at(&sym, first + i);
        }
    }
    return true;
}

struct keyed_run {
    uint64_t key; /* Its text's first bytes, the first highest. */
    struct symbol_run run;
};

static int compare_texts(const void *a, const void *b)
{
    return strcmp(symbol_text(((const struct keyed_run *)a)->run.symbol),
                  symbol_text(((const struct keyed_run *)b)->run.symbol));
}

/* By one byte of the key. Gives false, and leaves `to` alone, if that is the same in all. */
static bool deal_by_byte(const struct keyed_run *from, struct keyed_run *to, size_t count,
                         int shift)
{
    uint32_t next[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[(uint8_t)(from[i].key >> shift)]++;
    if (!count || next[(uint8_t)(from->key >> shift)] == count)
        return false;
    for (uint32_t byte = 0, first = 0; byte <= UINT8_MAX; byte++) {
        first += next[byte];
        next[byte] = first - next[byte];
    }
    for (size_t i = 0; i < count; i++)
        to[next[(uint8_t)(from[i].key >> shift)]++] = from[i];
    return true;
}

/* A radix sort by the first eight bytes, which mostly settle it. */
static void sort_by_text(struct symbol_run *runs, size_t count)
{
    g_autofree struct keyed_run *both = g_new(struct keyed_run, 2 * count + 1);
    struct keyed_run *sorted = both, *spare = both + count;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = 0;
        memcpy(&key, symbol_text(runs[i].symbol), MIN(symbol_length(runs[i].symbol), sizeof key));
        sorted[i] = (struct keyed_run){__builtin_bswap64(key), runs[i]};
    }
    for (int shift = 0; shift < 64; shift += 8) {
        if (!deal_by_byte(sorted, spare, count, shift))
            continue;
        struct keyed_run *spent = sorted;
        sorted = spare;
        spare = spent;
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sorted[end].key == sorted[first].key)
            end++;
        if (end - first > 1)
            qsort(sorted + first, end - first, sizeof *sorted, compare_texts);
    }
    for (size_t i = 0; i < count; i++)
        runs[i] = sorted[i].run;
}

bool arrangement_build(struct arrangement *arrangement, struct partition *source,
                       const uint32_t *ranks, uint32_t rows, struct error *err)
{
    *arrangement = (struct arrangement){.rows = rows, .ranks = ranks};
    size_t size = (rows + (size_t)1) * sizeof(uint32_t);
    uint32_t *by_rank = arrangement->row_of_rank = arrangement_memory(size, err);
    uint32_t *by_row = arrangement->rank_of_row = arrangement_memory(size, err);
    if (!by_rank || !by_row)
        return false;
    memset(by_rank, 0, size); /* Damaged places must not leave a rank without a symbol. */
    if (!read_symbols(arrangement, source, by_rank, err))
        return false;

    uint32_t symbols = symbol_count();
    g_autofree uint32_t *next_row = g_new0(uint32_t, symbols);
    for (uint32_t rank = 0; rank < rows; rank++)
        next_row[by_rank[rank]]++;
    GArray *runs = g_array_new(false, false, sizeof(struct symbol_run));
    for (symbol_id symbol = 0; symbol < symbols; symbol++)
        if (next_row[symbol])
            g_array_append_vals(runs, &(struct symbol_run){symbol, 0, next_row[symbol]}, 1);
    sort_by_text((struct symbol_run *)runs->data, runs->len);
    arrangement->run_count = runs->len;
    arrangement->runs = (void *)g_array_free(runs, false);
    for (uint32_t i = 0, first = 0; i < arrangement->run_count; i++) {
        struct symbol_run *run = &arrangement->runs[i];
        next_row[run->symbol] = run->first = first;
        first += run->count;
    }
    for (uint32_t rank = 0; rank < rows; rank++) {
        uint32_t row = next_row[by_rank[rank]]++;
        by_rank[rank] = row;
        by_row[row] = rank;
    }
    by_rank[rows] = rows;
    return true;
}

void arrangement_free(struct arrangement *arrangement)
{
    free(arrangement->row_of_rank);
    free(arrangement->rank_of_row);
    g_free(arrangement->runs);
    *arrangement = (struct arrangement){0};
}

uint32_t *arrangement_targets(const struct arrangement *arrangement, struct partition *source,
                              struct error *err)
{
    uint32_t *targets = arrangement_memory(source->rows * sizeof *targets, err);
    int64_t rows_before = 0, ranks[BLOCK_ROWS];
    for (size_t s = 0; targets && s < source->slice_count; s++) {
        struct slice *slice = source->slices[s];
        for (uint32_t first = 0; first < slice->rows; first += BLOCK_ROWS) {
            size_t count = MIN(BLOCK_ROWS, slice->rows - first);
            if (!read_ranks(arrangement, source, slice, rows_before, first, count, ranks, err)) {
                free(targets);
                return NULL;
            }
            for (size_t i = 0; i < count; i++)
                targets[rows_before + first + i] = arrangement->row_of_rank[ranks[i]];
        }
        rows_before += slice->rows;
    }
    return targets;
}

/* A step of 0 repeats one value. */
ALWAYS_INLINE void scatter_width(uint8_t *restrict to, const uint8_t *restrict from, size_t step,
                                 const uint32_t *restrict targets, size_t count, size_t width)
{
    size_t i = 0;
#pragma GCC unroll 4
    for (; i + ROWS_AHEAD < count; i++) {
        __builtin_prefetch(to + targets[i + ROWS_AHEAD] * width, 1);
        memcpy(to + targets[i] * width, from + i * step, width);
    }
    for (; i < count; i++)
        memcpy(to + targets[i] * width, from + i * step, width);
}

static void scatter_values(void *to, const struct column *from, enum type type,
                           const uint32_t *targets, size_t count)
{
    size_t width = type_width(type), step = from->form == FORM_ABSENT ? 0 : width;
    const uint8_t *values = step ? from->data : type_info[type].null;
    if (width == 1)
        scatter_width(to, values, step, targets, count, 1);
    else if (width == 2)
        scatter_width(to, values, step, targets, count, 2);
    else if (width == 4)
        scatter_width(to, values, step, targets, count, 4);
    else if (width == 8)
        scatter_width(to, values, step, targets, count, 8);
    else
        scatter_width(to, values, step, targets, count, 16);
}

static void scatter_symbols(uint32_t *to, const struct column *from, struct coder *coder,
                            const uint32_t *targets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[targets[i]] = code_of_row(coder, from, i);
}

static void scatter_cells(struct list_cell *to, const struct column *from, enum type type,
                          const uint32_t *targets, size_t count)
{
    const struct list_cell *cells = from->data;
    for (size_t i = 0; i < count; i++) {
        struct list_cell *cell = &to[targets[i]];
        memset(cell, 0, sizeof *cell); /* Its padding goes to disk too. */
        cell->count = from->form == FORM_ABSENT ? 0 : cells[i].count;
        cell->type = from->form == FORM_ABSENT ? (int8_t)type : cells[i].type;
    }
}

static void copy_items(uint8_t *to, const struct column *from, size_t row, struct coder *coder)
{
    const struct list_cell *cell = (const struct list_cell *)from->data + row;
    if (abs(cell->type) == TYPE_SYMBOL)
        for (size_t at = 0; at < list_cell_size(cell); at += sizeof(uint32_t))
            store_u32(to + at, code_of_item(coder, from, cell->offset + at));
    else if (cell->count)
        memcpy(to, from->items + cell->offset, list_cell_size(cell));
}

/* The cells are in place, but for their offsets. */
static bool gather_items(uint32_t rows, struct partition *source, const struct column *columns,
                         const uint32_t *targets, struct coder *coder, struct arranged_column *out,
                         struct error *err)
{
    struct list_cell *cells = out->data;
    for (uint32_t row = 0; row < rows; row++) {
        cells[row].offset = out->items_size;
        out->items_size += list_cell_size(&cells[row]);
    }
    if (!(out->items = arrangement_memory(out->items_size, err)))
        return false;
    for (size_t s = 0; s < source->slice_count; targets += source->slices[s++]->rows)
        for (uint32_t i = 0; columns[s].form != FORM_ABSENT && i < source->slices[s]->rows; i++)
            if (targets[i] < rows)
                copy_items(out->items + cells[targets[i]].offset, &columns[s], i, coder);
    return true;
}

static void fill_from_runs(const struct arrangement *arrangement, struct arranged_column *out)
{
    uint32_t *codes = out->data;
    for (uint32_t code = 0; code < arrangement->run_count; code++) {
        struct symbol_run run = arrangement->runs[code];
        g_array_append_val(out->symbols, run.symbol);
        for (size_t row = run.first; row < (size_t)run.first + run.count; row++)
            codes[row] = code;
    }
}

/* Text files and publishers fill in columns that their source leaves blank. */
static bool is_all_null(const struct column *column, enum type type, size_t rows)
{
    if (column->form != FORM_PLAIN || !rows)
        return column->form == FORM_ABSENT || !rows;
    size_t width = type_width(type);
    return memcmp(column->data, type_info[type].null, width) == 0 &&
           memcmp(column->data, (const uint8_t *)column->data + width, (rows - 1) * width) == 0;
}

bool arrangement_column(const struct arrangement *arrangement, struct partition *source,
                        const uint32_t *targets, const struct table_def *def, size_t index,
                        struct arranged_column *out, struct error *err)
{
    const struct column_def *column = &def->columns[index];
    *out = (struct arranged_column){
        .form = FORM_CODES32,
        .data = out->data,
        .symbols = g_array_new(false, false, sizeof(symbol_id)),
    };
    if (index == COLUMN_SYM) {
        fill_from_runs(arrangement, out);
        return true;
    }
    g_autofree struct column *columns = g_new(struct column, source->slice_count);
    bool is_present = false;
    for (size_t s = 0; s < source->slice_count; s++) {
        if (!source->slices[s]->ops->column(source->slices[s], index, &columns[s], err))
            return false;
        is_present = is_present || !is_all_null(&columns[s], column->type, source->slices[s]->rows);
    }
    if (!is_present && index != COLUMN_TIME)
        out->form = FORM_ABSENT;
    else if (column->is_list)
        out->form = FORM_LISTS;
    else if (column->type != TYPE_SYMBOL)
        out->form = FORM_PLAIN;

    g_autofree uint32_t *codes = g_new0(uint32_t, out->form == FORM_PLAIN ? 1 : symbol_count());
    struct coder coder = {codes, out->symbols};
    const uint32_t *next = targets;
    for (size_t s = 0; s < source->slice_count; next += source->slices[s++]->rows) {
        uint32_t rows = source->slices[s]->rows;
        if (out->form == FORM_PLAIN)
            scatter_values(out->data, &columns[s], column->type, next, rows);
        else if (out->form == FORM_CODES32)
            scatter_symbols(out->data, &columns[s], &coder, next, rows);
        else if (out->form == FORM_LISTS)
            scatter_cells(out->data, &columns[s], column->type, next, rows);
    }
    return out->form != FORM_LISTS ||
           gather_items(arrangement->rows, source, columns, targets, &coder, out, err);
}

void arranged_column_clear(struct arranged_column *column)
{
    free(column->items);
    if (column->symbols)
        g_array_free(column->symbols, true);
    *column = (struct arranged_column){.data = column->data};
}

struct time_summary arrangement_times(const struct arrangement *arrangement, const int64_t *times)
{
    struct time_summary summary = {INT64_MAX, INT64_MIN, true};
    for (size_t i = 0; i < arrangement->run_count; i++) {
        const int64_t *run = times + arrangement->runs[i].first;
        int64_t previous = INT64_MIN;
        for (uint32_t row = 0; row < arrangement->runs[i].count; previous = run[row++]) {
            summary.min = MIN(summary.min, run[row]);
            summary.max = MAX(summary.max, run[row]);
            summary.rise_by_symbol &= previous <= run[row];
        }
    }
    return summary;
}
