#include "store/disk/row_order.h"

#include <glib.h>

#include "store/disk/row_keys.h"
#include "store/walk.h"

#define ROWS_BETWEEN_RESTS (4 << 20)
#define INSERTION_SORT_MAX 16

/* A slice, with each symbol's rows together and in order of time. */
struct source {
    struct slice *slice;
    size_t partition;
    struct column times;
    const uint8_t *replaced; /* A byte for each row, or NULL. */
    const struct symbol_run *runs;
    struct symbol_run *own_runs;
    size_t run_count;
    bool is_listed; /* Its runs count in a list of row numbers, not in rows. */
    size_t list_offset;
};

struct piece {
    uint32_t source, run;
};

/* What is left of a piece. */
struct cursor {
    int64_t time; /* Of `at`. */
    uint32_t source, at, end;
};

struct builder {
    struct row_order *order;
    struct source *sources;
    struct spill lists, scratch, tallies, pieces, replaced;
    size_t listed, rows_since_rest, first_span;
    struct cursor *heap;
    bool failed; /* Set where a comparison cannot return it. */
    struct error *err;
};

static uint32_t *list_of(const struct builder *builder, const struct source *source)
{
    return (uint32_t *)builder->lists.data + source->list_offset;
}

static uint32_t row_at(const struct builder *builder, const struct source *source, uint32_t at)
{
    return source->is_listed ? list_of(builder, source)[at] : at;
}

static int64_t time_of(const struct source *source, uint32_t row)
{
    return source->times.data ? ((const int64_t *)source->times.data)[row] : NULL_LONG;
}

static int64_t time_at(const struct builder *builder, uint32_t source, uint32_t at)
{
    return time_of(&builder->sources[source], row_at(builder, &builder->sources[source], at));
}

/* Keeps the pages that a long day passes through from piling up in this process. */
static void count_work(struct builder *builder, size_t rows)
{
    if ((builder->rows_since_rest += rows) < ROWS_BETWEEN_RESTS || !builder->lists.directory)
        return;
    builder->rows_since_rest = 0;
    for (size_t i = 0; i < builder->order->slice_count; i++) {
        const struct source *source = &builder->sources[i];
        if (source->times.is_mapped)
            pages_drop(source->times.data, source->slice->rows * sizeof(int64_t));
    }
    spill_rest(&builder->lists);
    spill_rest(&builder->scratch);
    spill_rest(&builder->order->span_memory);
}

/* Stable, and linear on rows that are nearly in order. */
static void sort_by_time(struct builder *builder, const int64_t *times, uint32_t *rows,
                         size_t count)
{
    if (count <= INSERTION_SORT_MAX) {
        for (size_t i = 1, at; i < count; i++) {
            uint32_t row = rows[i];
            for (at = i; at && times[rows[at - 1]] > times[row]; at--)
                rows[at] = rows[at - 1];
            rows[at] = row;
        }
        count_work(builder, count);
        return;
    }
    size_t half = count / 2, settled = half;
    sort_by_time(builder, times, rows, half);
    sort_by_time(builder, times, rows + half, count - half);
    while (settled && times[rows[settled - 1]] > times[rows[half]])
        settled--;
    uint32_t *left = builder->scratch.data, *left_end = left + (half - settled);
    memcpy(left, rows + settled, (half - settled) * sizeof *rows);
    for (uint32_t *to = rows + settled, *right = rows + half; left < left_end;)
        *to++ = right < rows + count && times[*right] < times[*left] ? *right++ : *left++;
}

static bool times_rise(struct builder *builder, const struct source *source)
{
    if (source->slice->times_rise_by_symbol)
        return true;
    for (size_t i = 0; i < source->run_count; i++) {
        const struct symbol_run *run = &source->runs[i];
        for (uint32_t row = run->first + 1; row < run->first + run->count; row++) {
            if (time_of(source, row) < time_of(source, row - 1))
                return false;
            count_work(builder, 1);
        }
    }
    return true;
}

static symbol_id symbol_at(const struct column *symbols, uint32_t row)
{
    return symbols->form == FORM_ABSENT ? SYMBOL_NULL : column_symbol_at(symbols, row);
}

/* A counting sort by symbol. The tallies are zero before and after. */
static bool list_rows(struct builder *builder, struct source *source)
{
    struct slice *slice = source->slice;
    struct column symbols;
    if (!slice->ops->column(slice, COLUMN_SYM, &symbols, builder->err) ||
        !spill_reserve(&builder->tallies, symbol_count() * sizeof(uint32_t), builder->err) ||
        !spill_reserve(&builder->scratch, slice->rows / 2 * sizeof(uint32_t), builder->err) ||
        !spill_reserve(&builder->lists, (builder->listed + slice->rows) * sizeof(uint32_t),
                       builder->err))
        return false;
    source->is_listed = true;
    source->list_offset = builder->listed;
    builder->listed += slice->rows;
    uint32_t *tallies = builder->tallies.data, *list = list_of(builder, source), next = 0;
    GArray *found = g_array_new(false, false, sizeof(struct symbol_run));
    for (uint32_t row = 0; row < slice->rows; row++) {
        symbol_id symbol = symbol_at(&symbols, row);
        if (!(source->replaced && source->replaced[row]) && tallies[symbol]++ == 0)
            g_array_append_vals(found, &(struct symbol_run){.symbol = symbol}, 1);
    }
    source->run_count = found->len;
    struct symbol_run *runs = (struct symbol_run *)g_array_free(found, false);
    source->runs = source->own_runs = runs;
    for (size_t i = 0; i < source->run_count; next += runs[i++].count) {
        runs[i].first = next;
        runs[i].count = tallies[runs[i].symbol];
        tallies[runs[i].symbol] = next;
    }
    for (uint32_t row = 0; row < slice->rows; row++)
        if (!(source->replaced && source->replaced[row]))
            list[tallies[symbol_at(&symbols, row)]++] = row;
    if (symbols.is_mapped && builder->lists.directory)
        pages_drop(symbols.data, slice->rows * (symbols.form == FORM_CODES64 ? 8UL : 4UL));
    for (size_t i = 0; i < source->run_count; i++) {
        tallies[runs[i].symbol] = 0;
        if (source->times.data && !slice->times_rise_by_symbol)
            sort_by_time(builder, source->times.data, list + runs[i].first, runs[i].count);
    }
    return true;
}

static bool prepare_source(struct builder *builder, struct source *source)
{
    struct slice *slice = source->slice;
    if (!slice->rows)
        return true;
    if (!slice->ops->column(slice, COLUMN_TIME, &source->times, builder->err))
        return false;
    if (source->times.form == FORM_ABSENT)
        source->times.data = NULL;
    if (slice->index != INDEX_PARTED ||
        (source->replaced && memchr(source->replaced, true, slice->rows)))
        return list_rows(builder, source);
    return slice->ops->runs(slice, &source->runs, &source->run_count, builder->err) &&
           (times_rise(builder, source) || list_rows(builder, source));
}

static int by_text(const void *a, const void *b)
{
    return strcmp(symbol_text(((const struct ordered_symbol *)a)->symbol),
                  symbol_text(((const struct ordered_symbol *)b)->symbol));
}

/* Lists the symbols, and their pieces in the same order. Each symbol's tally ends its pieces. */
static bool gather_pieces(struct builder *builder)
{
    struct row_order *order = builder->order;
    size_t total = 0;
    for (size_t s = 0; s < order->slice_count; s++)
        total += builder->sources[s].run_count;
    if (!spill_reserve(&builder->tallies, symbol_count() * sizeof(uint32_t), builder->err) ||
        !spill_reserve(&builder->pieces, total * sizeof(struct piece), builder->err))
        return false;
    uint32_t *tallies = builder->tallies.data, next = 0;
    GArray *symbols = g_array_new(false, false, sizeof(struct ordered_symbol));
    for (size_t s = 0; s < order->slice_count; s++) {
        for (size_t i = 0; i < builder->sources[s].run_count; i++) {
            const struct symbol_run *run = &builder->sources[s].runs[i];
            if (run->count && tallies[run->symbol]++ == 0)
                g_array_append_vals(symbols, &(struct ordered_symbol){.symbol = run->symbol}, 1);
        }
    }
    g_array_sort(symbols, by_text);
    order->symbol_count = symbols->len;
    order->symbols = (struct ordered_symbol *)g_array_free(symbols, false);
    for (size_t i = 0; i < order->symbol_count; i++) {
        uint32_t count = tallies[order->symbols[i].symbol];
        tallies[order->symbols[i].symbol] = next;
        next += count;
    }
    struct piece *pieces = builder->pieces.data;
    for (size_t s = 0; s < order->slice_count; s++)
        for (size_t i = 0; i < builder->sources[s].run_count; i++)
            if (builder->sources[s].runs[i].count)
                pieces[tallies[builder->sources[s].runs[i].symbol]++] = (struct piece){s, i};
    return true;
}

static struct arrival arrival_at(const struct builder *builder, uint32_t index, uint32_t at)
{
    const struct source *source = &builder->sources[index];
    return (struct arrival){source->partition, source->slice, row_at(builder, source, at)};
}

static bool comes_before(struct builder *builder, const struct cursor *a, const struct cursor *b)
{
    if (LIKELY(a->time != b->time))
        return a->time < b->time;
    return arrived_before(arrival_at(builder, a->source, a->at),
                          arrival_at(builder, b->source, b->at), &builder->failed, builder->err);
}

static void sift_down(struct builder *builder, size_t at, size_t count)
{
    struct cursor *heap = builder->heap, moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_before(builder, &heap[child + 1], &heap[child]);
        if (!comes_before(builder, &heap[child], &moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static bool is_before(struct builder *builder, uint32_t source, uint32_t at,
                      const struct cursor *rival)
{
    return comes_before(builder, &(struct cursor){time_at(builder, source, at), source, at, 0},
                        rival);
}

/* Where the cursor's rows stop coming before its rival's. Parts follow each other in time, so that
 * is mostly at its end. */
static uint32_t find_end(struct builder *builder, const struct cursor *cursor,
                         const struct cursor *rival)
{
    uint64_t low = cursor->at + 1, high = cursor->end - 1;
    if (is_before(builder, cursor->source, high, rival))
        return cursor->end;
    for (uint64_t step = 1; low + step <= high; low += step, step *= 2) {
        if (!is_before(builder, cursor->source, low + step - 1, rival)) {
            high = low + step - 1;
            break;
        }
    }
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (is_before(builder, cursor->source, middle, rival))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool add_span(struct builder *builder, struct row_span span)
{
    struct row_order *order = builder->order;
    struct row_span *spans = order->span_memory.data;
    count_work(builder, span.count);
    if (order->span_count > builder->first_span) {
        struct row_span *last = &spans[order->span_count - 1];
        if (last->slice == span.slice && last->first + last->count == span.first) {
            last->count += span.count;
            return true;
        }
    }
    if (!spill_reserve(&order->span_memory, (order->span_count + 1) * sizeof span, builder->err))
        return false;
    ((struct row_span *)order->span_memory.data)[order->span_count++] = span;
    return true;
}

static bool add_rows(struct builder *builder, const struct cursor *cursor, uint32_t end)
{
    const struct source *source = &builder->sources[cursor->source];
    if (!source->is_listed)
        return add_span(builder, (struct row_span){cursor->source, cursor->at, end - cursor->at});
    for (uint32_t at = cursor->at; at < end; at++)
        if (!add_span(builder, (struct row_span){cursor->source, list_of(builder, source)[at], 1}))
            return false;
    return true;
}

static bool merge_symbol(struct builder *builder, struct ordered_symbol *symbol,
                         const struct piece *pieces, size_t count)
{
    struct cursor *heap = builder->heap;
    symbol->time_max = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        uint32_t source = pieces[i].source;
        struct symbol_run run = builder->sources[source].runs[pieces[i].run];
        heap[i] = (struct cursor){time_at(builder, source, run.first), source, run.first,
                                  run.first + run.count};
        symbol->time_max = MAX(symbol->time_max, time_at(builder, source, heap[i].end - 1));
        symbol->rows += run.count;
    }
    for (size_t i = count / 2; i--;)
        sift_down(builder, i, count);
    symbol->time_min = heap->time;
    builder->first_span = builder->order->span_count;
    while (count) {
        size_t rival = count > 2 && comes_before(builder, &heap[2], &heap[1]) ? 2 : 1;
        uint32_t end = count > 1 ? find_end(builder, heap, &heap[rival]) : heap->end;
        if (builder->failed || !add_rows(builder, heap, end))
            return false;
        if ((heap->at = end) == heap->end)
            *heap = heap[--count];
        else
            heap->time = time_at(builder, heap->source, end);
        sift_down(builder, 0, count);
    }
    symbol->span_count = builder->order->span_count - builder->first_span;
    builder->order->rows += symbol->rows;
    return true;
}

static bool build(struct builder *builder, const struct table_def *table,
                  struct partition *const *partitions, size_t partition_count)
{
    struct row_order *order = builder->order;
    if (table_is_keyed(table) &&
        !rows_mark_replaced(table, partitions, partition_count, &builder->replaced, builder->err))
        return false;
    const uint8_t *replaced = builder->replaced.data;
    for (size_t p = 0; p < partition_count; p++) {
        for (size_t i = 0; i < partitions[p]->slice_count; i++) {
            struct slice *slice = order->slices[order->slice_count] = partitions[p]->slices[i];
            struct source *source = &builder->sources[order->slice_count++];
            *source = (struct source){.slice = slice, .partition = p, .replaced = replaced};
            replaced = replaced ? replaced + slice->rows : NULL;
            if (!prepare_source(builder, source))
                return false;
        }
    }
    if (!gather_pieces(builder))
        return false;
    const struct piece *pieces = builder->pieces.data;
    for (size_t i = 0, first = 0; i < order->symbol_count; i++) {
        size_t end = ((uint32_t *)builder->tallies.data)[order->symbols[i].symbol];
        if (!merge_symbol(builder, &order->symbols[i], pieces + first, end - first))
            return false;
        first = end;
    }
    count_work(builder, ROWS_BETWEEN_RESTS);
    order->spans = order->span_memory.data;
    return true;
}

bool row_order_build(struct row_order *order, const struct table_def *table,
                     struct partition *const *partitions, size_t partition_count,
                     const char *scratch_directory, struct error *err)
{
    size_t slice_count = 0;
    for (size_t p = 0; p < partition_count; p++)
        slice_count += partitions[p]->slice_count;
    struct spill spill = {.directory = scratch_directory};
    *order = (struct row_order){.slices = g_new(struct slice *, slice_count), .span_memory = spill};
    struct builder builder = {order,
                              g_new0(struct source, slice_count + 1),
                              .lists = spill,
                              .scratch = spill,
                              .pieces = spill,
                              .replaced = spill,
                              .heap = g_new0(struct cursor, slice_count + 1),
                              .err = err};
    bool ok = build(&builder, table, partitions, partition_count);
    for (size_t i = 0; i < slice_count; i++)
        g_free(builder.sources[i].own_runs);
    g_free(builder.sources);
    g_free(builder.heap);
    spill_free(&builder.lists);
    spill_free(&builder.scratch);
    spill_free(&builder.tallies);
    spill_free(&builder.pieces);
    spill_free(&builder.replaced);
    if (!ok)
        row_order_free(order);
    return ok;
}

void row_order_free(struct row_order *order)
{
    g_free(order->slices);
    g_free(order->symbols);
    spill_free(&order->span_memory);
    *order = (struct row_order){0};
}
