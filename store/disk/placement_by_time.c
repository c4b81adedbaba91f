/* store/disk/placement_by_time.c - places late rows in an open date. Time bounds rule out most
 * slices, and binary searches most rows of the others. */
#include <stdlib.h>

#include "store/disk/arrangement.h"
#include "store/disk/joined.h"
#include "store/disk/placement.h"
#include "store/walk.h"

#define BLOCK_ROWS 1024

struct late_row {
    int64_t time, anchor;
    symbol_id symbol;
    uint32_t arrival;
};

struct placing {
    size_t count;
    struct late_row *rows;     /* By time, then arrival. */
    int64_t *times;            /* Theirs. */
    int64_t *first_later;      /* For each, the first settled place with a later time. */
    struct late_row **grouped; /* By symbol, then as in `rows`. */
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_time(const void *left, const void *right)
{
    const struct late_row *a = left, *b = right;
    return ORDER(a->time, b->time) ?: ORDER(a->arrival, b->arrival);
}

static int by_anchor(const void *left, const void *right)
{
    const struct late_row *a = left, *b = right;
    return ORDER(a->anchor, b->anchor) ?: by_time(a, b);
}

static void sort_rows(struct placing *placing, int (*compare)(const void *, const void *))
{
    size_t sorted = 1;
    while (sorted < placing->count &&
           compare(&placing->rows[sorted - 1], &placing->rows[sorted]) < 0)
        sorted++;
    if (sorted < placing->count)
        qsort(placing->rows, placing->count, sizeof *placing->rows, compare);
}

static void group_by_symbol(struct placing *placing)
{
    uint32_t symbols = symbol_count();
    g_autofree uint32_t *next = g_new0(uint32_t, symbols + 1);
    for (size_t i = 0; i < placing->count; i++)
        next[placing->rows[i].symbol + 1]++;
    for (uint32_t symbol = 0; symbol < symbols; symbol++)
        next[symbol + 1] += next[symbol];
    for (size_t i = 0; i < placing->count; i++)
        placing->grouped[next[placing->rows[i].symbol]++] = &placing->rows[i];
}

typedef void row_visitor(struct placing *placing, symbol_id symbol, int64_t time, int64_t place);

static bool visit_rows(struct placing *placing, struct slice *slice, row_visitor *visit,
                       struct error *err)
{
    struct column time, sym;
    int64_t places[BLOCK_ROWS];
    if (!slice->ops->column(slice, COLUMN_TIME, &time, err) ||
        !slice->ops->column(slice, COLUMN_SYM, &sym, err))
        return false;
    for (uint32_t first = 0; first < slice->rows; first += BLOCK_ROWS) {
        size_t count = MIN(BLOCK_ROWS, slice->rows - first);
        if (!slice->ops->places(slice, first, NULL, count, places, err))
            return false;
        for (size_t i = 0; i < count; i++)
            visit(placing, column_symbol_at(&sym, first + i),
                  ((const int64_t *)time.data)[first + i], places[i]);
    }
    return true;
}

static void note_late_row(struct placing *placing, symbol_id symbol, int64_t time, int64_t place)
{
    placing->rows[place] = (struct late_row){time, 0, symbol, place};
}

static size_t late_rows_before(const struct placing *placing, int64_t time)
{
    return time == INT64_MIN ? 0 : count_up_to(placing->times, placing->count, time - 1);
}

/* Tells only the last late row that is earlier. It passes the news down afterwards. */
static void note_later_row(struct placing *placing, symbol_id symbol, int64_t time, int64_t place)
{
    (void)symbol;
    size_t before = late_rows_before(placing, time);
    if (before)
        placing->first_later[before - 1] = MIN(placing->first_later[before - 1], place);
}

/* In rows whose places rise, only one that passes another late row's time matters. */
static bool search_later_rows(struct placing *placing, struct slice *slice, const int64_t *times,
                              uint32_t row, uint32_t end, bool is_sorted, struct error *err)
{
    for (size_t passed = 0; passed < placing->count && placing->times[passed] < slice->time_max;) {
        if (is_sorted)
            row += count_up_to(times + row, end - row, placing->times[passed]);
        while (row < end && times[row] <= placing->times[passed])
            row++;
        int64_t place;
        if (row == end)
            break;
        if (!slice->ops->places(slice, row, NULL, 1, &place, err))
            return false;
        passed = late_rows_before(placing, times[row]);
        placing->first_later[passed - 1] = MIN(placing->first_later[passed - 1], place);
    }
    return true;
}

static bool find_later_rows(struct placing *placing, struct slice *slice, struct error *err)
{
    size_t before = late_rows_before(placing, slice->time_max), count;
    if (before == 0 || placing->first_later[before - 1] <= slice->place_min)
        return true;
    struct column time;
    const struct symbol_run *runs;
    if (!slice->ops->column(slice, COLUMN_TIME, &time, err))
        return false;
    if (slice->index != INDEX_PARTED)
        return slice->places_rise
                   ? search_later_rows(placing, slice, time.data, 0, slice->rows, false, err)
                   : visit_rows(placing, slice, note_later_row, err);
    bool ok = slice->ops->runs(slice, &runs, &count, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = search_later_rows(placing, slice, time.data, runs[i].first,
                               runs[i].first + runs[i].count, slice->times_rise_by_symbol, err);
    return ok;
}

/* Tells only the symbol's first late row that is not earlier, which passes the news up. */
static void note_own_row(struct placing *placing, symbol_id symbol, int64_t time, int64_t place)
{
    size_t low = 0;
    for (size_t high = placing->count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct late_row *row = placing->grouped[middle];
        if (row->symbol < symbol || (row->symbol == symbol && row->time < time))
            low = middle + 1;
        else
            high = middle;
    }
    if (low < placing->count && placing->grouped[low]->symbol == symbol)
        placing->grouped[low]->anchor = MAX(placing->grouped[low]->anchor, place + 1);
}

/* Times step back across symbols, so a symbol's earlier rows may lie past `first_later`. */
static bool find_own_rows(struct placing *placing, struct slice *slice, struct error *err)
{
    size_t from = late_rows_before(placing, slice->time_min);
    size_t to = count_up_to(placing->first_later, placing->count, slice->place_max);
    if (from >= to)
        return true;
    if (slice->index != INDEX_PARTED || !slice->times_rise_by_symbol)
        return visit_rows(placing, slice, note_own_row, err);
    struct column time;
    if (!slice->ops->column(slice, COLUMN_TIME, &time, err))
        return false;
    for (struct late_row *row = placing->rows + from; row < placing->rows + to; row++) {
        struct symbol_run run;
        int64_t place = -1;
        if (!slice->ops->run(slice, row->symbol, &run, err))
            return false;
        size_t earlier = count_up_to((const int64_t *)time.data + run.first, run.count, row->time);
        if (earlier && !slice->ops->places(slice, run.first + earlier - 1, NULL, 1, &place, err))
            return false;
        row->anchor = MAX(row->anchor, place + 1);
    }
    return true;
}

static bool find_anchors(struct placing *placing, struct partition *settled, struct error *err)
{
    for (size_t i = 0; i < placing->count; i++) {
        placing->times[i] = placing->rows[i].time;
        placing->first_later[i] = settled->rows;
    }
    for (size_t s = 0; s < settled->slice_count; s++)
        if (!find_later_rows(placing, settled->slices[s], err))
            return false;
    for (size_t i = placing->count; i-- > 0;) {
        if (i + 1 < placing->count)
            placing->first_later[i] = MIN(placing->first_later[i], placing->first_later[i + 1]);
        placing->rows[i].anchor = placing->first_later[i];
    }
    group_by_symbol(placing);
    for (size_t s = 0; s < settled->slice_count; s++)
        if (!find_own_rows(placing, settled->slices[s], err))
            return false;
    for (size_t i = 1; i < placing->count; i++) {
        struct late_row *row = placing->grouped[i], *previous = placing->grouped[i - 1];
        if (row->symbol == previous->symbol)
            row->anchor = MAX(row->anchor, previous->anchor);
    }
    return true;
}

bool placement_by_time(struct placement *placement, struct partition *settled,
                       struct partition *moving, struct error *err)
{
    size_t count = moving->rows;
    struct placing placing = {.count = count};
    *placement = (struct placement){.rows = count};
    bool ok = (placing.rows = arrangement_memory(count * sizeof *placing.rows, err)) &&
              (placing.times = arrangement_memory(count * sizeof(int64_t), err)) &&
              (placing.grouped = arrangement_memory(count * sizeof(void *), err)) &&
              (placement->anchors = arrangement_memory(count * sizeof(int64_t), err)) &&
              (placement->ranks = arrangement_memory(count * sizeof(uint32_t), err));
    placing.first_later = placement->anchors;
    for (size_t i = 0; ok && i < count; i++)
        note_late_row(&placing, SYMBOL_NULL, 0, i); /* In case a damaged part repeats a place. */
    for (size_t s = 0; ok && s < moving->slice_count; s++)
        ok = visit_rows(&placing, moving->slices[s], note_late_row, err);
    if (ok) {
        sort_rows(&placing, by_time);
        placement->time_max = placing.rows[count - 1].time;
        ok = find_anchors(&placing, settled, err);
    }
    if (ok)
        sort_rows(&placing, by_anchor);
    for (size_t rank = 0; ok && rank < count; rank++) {
        placement->anchors[rank] = placing.rows[rank].anchor;
        placement->ranks[placing.rows[rank].arrival] = rank;
    }
    free(placing.rows);
    free(placing.times);
    free(placing.grouped);
    return ok;
}
