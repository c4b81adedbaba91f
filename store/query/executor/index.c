/* From a filter to the rows that might pass it, by each slice's symbol index and time bounds. */
#include <stdlib.h>

#include "base/threads.h"
#include "store/query/executor/linked.h"
#include "store/query/executor/scan.h"

#define RUNS_IN_UNIT 256
#define SEARCHES_AT_ONCE 32
#define LONG_RUN 128
/* What a time filter leaves of a run is listed with its neighbours if it is no longer than this. */
#define SHORT_RUN 64
/* With a wanted symbol to so many rows, reading around each one's run covers much of a column. */
#define WIDE_ROWS (512 * KIB)

/* The rows of the partitions that are searched together, which bound the spans that are found. */
#define BATCH_ROWS ((int64_t)(16 * MIB))
#define FEW_SYMBOLS 16

/* Some runs of a parted piece, or all of any other. */
struct unit {
    uint32_t piece, count;
    struct symbol_run *runs; /* NULL for the whole piece. */
    uint32_t *rows;          /* If not NULL, these are found already. */
};

struct search {
    struct source *source;
    const struct filter *filter;
    struct shortcuts shortcuts;
    const struct finder *finder; /* Of the filter's symbols, if they are many. */
    struct sieve sieve;
    struct growable units, is_settled; /* For the second, see skip_settled(). */
    size_t settled_size;
    size_t unit_count, task_count, probes;
    struct spans *found;
};

static struct slice *slice_of(const struct search *search, uint32_t piece)
{
    return source_piece(search->source, piece)->slice;
}

static unsigned time_cover(const struct filter *filter, const struct slice *slice)
{
    bool is_inside = filter->times.min <= slice->time_min && slice->time_max <= filter->times.max;
    return is_inside || !(filter->covers & COVER_TIME) ? COVER_TIME : 0;
}

static bool is_ruled_out(const struct search *search, const struct partition *partition,
                         const struct slice *slice)
{
    const struct filter *filter = search->filter;
    const struct shortcuts *shortcuts = &search->shortcuts;
    return !slice->rows || (shortcuts->head && slice->place_min >= shortcuts->head) ||
           (shortcuts->tail && slice->place_max < partition->rows - shortcuts->tail) ||
           (filter->covers & COVER_TIME &&
            (slice->time_max < filter->times.min || slice->time_min > filter->times.max));
}

static bool passes(const struct filter *filter, unsigned covered)
{
    return !(filter->covers & ~covered);
}

/* For each span, how many of its times are at most `limit`. The searches go in step, so that their
 * cache misses overlap. */
static void count_times(const struct span *spans, const void *const *times, size_t count,
                        bool are_long, int64_t limit, uint32_t *counts)
{
    uint32_t left[SEARCHES_AT_ONCE], longest = 0;
    for (size_t s = 0; s < count; s++) {
        counts[s] = 0;
        left[s] = spans[s].count + 1;
        longest = MAX(longest, left[s]);
    }
    for (; longest > 1; longest -= longest / 2)
        for (size_t s = 0; s < count; s++) {
            uint32_t half = left[s] / 2;
            if (!half)
                continue;
            uint32_t at = counts[s] + half - 1;
            int64_t time =
                are_long ? ((const int64_t *)times[s])[at] : ((const int32_t *)times[s])[at];
            counts[s] += half & -(uint32_t)(time <= limit);
            left[s] -= half;
        }
}

static void narrow_by_time(const struct search *search, struct span *spans, size_t count)
{
    const struct source *source = search->source;
    const struct slice *slice = slice_of(search, spans[0].piece);
    struct bounds wanted = search->filter->times;
    bool are_long = type_width(source_type(source, source->time_column)) == 8;
    const void *times[SEARCHES_AT_ONCE];
    uint32_t counts[SEARCHES_AT_ONCE];
    for (size_t s = 0; s < count; s++)
        if (!(times[s] = source_in_place(source, source->time_column, &spans[s])))
            return;
    if (wanted.max < slice->time_max) {
        count_times(spans, times, count, are_long, wanted.max, counts);
        for (size_t s = 0; s < count; s++)
            spans[s].count = counts[s];
    }
    if (wanted.min > slice->time_min) {
        count_times(spans, times, count, are_long, wanted.min - 1, counts);
        for (size_t s = 0; s < count; s++)
            spans[s] = span_part(spans[s], counts[s], spans[s].count - counts[s]);
    }
    for (size_t s = 0; s < count; s++)
        spans[s].covered |= COVER_TIME;
}

static void add_rows(struct spans *found, uint32_t piece, unsigned covered, const uint32_t *rows,
                     size_t count)
{
    spans_add(found, (struct span){.count = count,
                                   .piece = piece,
                                   .symbol = SYMBOL_NONE,
                                   .rows = rows,
                                   .covered = covered});
}

/* Writes the ends that are wanted of some rows, and gives how many. */
static size_t list_ends(const struct shortcuts *shortcuts, uint32_t first, uint32_t count,
                        uint32_t *listed)
{
    size_t made = 0;
    if (shortcuts->first && count > shortcuts->last)
        listed[made++] = first;
    if (shortcuts->last && count)
        listed[made++] = first + count - 1;
    return made;
}

static void search_runs(const struct search *search, const struct unit *unit, struct spans *found)
{
    const struct slice *slice = slice_of(search, unit->piece);
    const struct shortcuts *shortcuts = &search->shortcuts;
    unsigned covered = COVER_SYMBOL | time_cover(search->filter, slice);
    if (shortcuts->wants_ends && passes(search->filter, covered)) {
        uint32_t ends[2 * RUNS_IN_UNIT];
        size_t count = 0;
        for (size_t r = 0; r < unit->count; r++)
            count += list_ends(shortcuts, unit->runs[r].first, unit->runs[r].count, ends + count);
        add_rows(found, unit->piece, covered, ends, count);
        return;
    }
    for (size_t at = 0; at < unit->count; at += SEARCHES_AT_ONCE) {
        struct span spans[SEARCHES_AT_ONCE];
        uint32_t listed[SHORT_RUN * SEARCHES_AT_ONCE];
        size_t count = 0, listed_count = 0;
        for (size_t r = at; r < MIN(unit->count, at + SEARCHES_AT_ONCE); r++)
            if (unit->runs[r].count)
                spans[count++] = (struct span){.count = unit->runs[r].count,
                                               .piece = unit->piece,
                                               .first = unit->runs[r].first,
                                               .symbol = unit->runs[r].symbol,
                                               .covered = covered};
        if (count && !(covered & COVER_TIME) && slice->times_rise_by_symbol)
            narrow_by_time(search, spans, count);
        for (size_t s = 0; s < count; s++) {
            struct span span = spans[s];
            if (shortcuts->wants_ends && passes(search->filter, span.covered)) {
                listed_count += list_ends(shortcuts, span.first, span.count, listed + listed_count);
            } else if (span.covered != covered && span.count <= SHORT_RUN && unit->count > 1) {
                for (uint32_t i = 0; i < span.count; i++)
                    listed[listed_count++] = span.first + i;
            } else {
                add_rows(found, unit->piece, COVER_SYMBOL | COVER_TIME, listed, listed_count);
                listed_count = 0;
                spans_add(found, span);
            }
        }
        add_rows(found, unit->piece, COVER_SYMBOL | COVER_TIME, listed, listed_count);
    }
}

static bool is_sifted(const struct search *search, const struct slice *slice)
{
    return slice->index == INDEX_LINKED && search->filter->symbols;
}

/* False if so many rows passed that the next slices are not worth sifting. */
static bool sift(const struct search *search, struct span whole, struct growable *room,
                 bool *were_many, struct spans *found)
{
    struct slice *slice = slice_of(search, whole.piece);
    uint32_t *rows = growable_reserve(room, slice->rows * sizeof *rows);
    struct span span = sieve_rows(&search->sieve, slice, rows, were_many);
    span.piece = whole.piece;
    span.covered = whole.covered | COVER_SYMBOL;
    bool takes_all = search->filter->admits_others && span.symbol == SYMBOL_NONE &&
                     span.count > slice->rows / 4 * 3;
    if (takes_all || span.count == slice->rows) {
        span.count = slice->rows;
        span.rows = NULL;
    }
    spans_add(found, span);
    return !takes_all;
}

static void search_units(const struct search *search, size_t first, size_t end,
                         struct growable *room, struct spans *found)
{
    const struct unit *units = search->units.data;
    bool were_many = false, sifts = true;
    for (size_t u = first; u < end; u++) {
        const struct slice *slice = slice_of(search, units[u].piece);
        struct span whole = {.count = slice->rows,
                             .piece = units[u].piece,
                             .symbol = SYMBOL_NONE,
                             .covered = time_cover(search->filter, slice)};
        int64_t limit = search->shortcuts.head + search->shortcuts.tail;
        if (limit && limit < whole.count && slice->places_rise)
            whole = span_part(whole, search->shortcuts.tail ? whole.count - limit : 0, limit);
        if (units[u].rows)
            add_rows(found, whole.piece, COVER_SYMBOL | COVER_TIME, units[u].rows, units[u].count);
        else if (units[u].runs)
            search_runs(search, &units[u], found);
        else if (is_sifted(search, slice) && sifts)
            sifts = sift(search, whole, room, &were_many, found);
        else {
            whole.covered |= is_sifted(search, slice) ? COVER_SYMBOL : 0;
            spans_add(found, whole);
        }
    }
}

static void search_task(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct search *search = context;
    struct spans found = search->found[task];
    struct growable room = growable_new();
    search_units(search, search->unit_count * task / search->task_count,
                 search->unit_count * (task + 1) / search->task_count, &room, &found);
    search->found[task] = found;
}

static void add_unit(struct search *search, struct unit unit)
{
    struct unit *units = growable_reserve(&search->units, (search->unit_count + 1) * sizeof unit);
    units[search->unit_count++] = unit;
}

static int by_first_row(const void *x, const void *y)
{
    uint32_t a = ((const struct symbol_run *)x)->first, b = ((const struct symbol_run *)y)->first;
    return (a > b) - (a < b);
}

/* The runs of the filter's symbols, in row order. */
static struct symbol_run *runs_wanted(const struct value *symbols, const struct finder *finder,
                                      struct slice *slice, size_t *count)
{
    struct symbol_run *wanted = scratch_new(symbols->count, sizeof *wanted);
    size_t all_count = 0;
    const struct symbol_run *all = finder ? slice_runs(slice, &all_count) : NULL;
    *count = 0;
    if (all && all_count / 32 <= (size_t)symbols->count) {
        for (size_t at = 0; at < all_count; at += BLOCK) {
            symbol_id ids[BLOCK];
            int64_t places[BLOCK];
            size_t size = MIN(BLOCK, all_count - at);
            for (size_t r = 0; r < size; r++)
                ids[r] = all[at + r].symbol;
            finder_find(finder, TYPE_SYMBOL, ids, size, places);
            for (size_t r = 0; r < size && *count < (size_t)symbols->count; r++)
                if (places[r] < symbols->count)
                    wanted[(*count)++] = all[at + r];
        }
        return wanted;
    }
    for (int64_t s = 0; s < symbols->count; s++) {
        struct error err;
        if (!slice->ops->run(slice, symbols->symbols[s], &wanted[*count], &err))
            raise_failure("read", &err);
        wanted[*count].symbol = symbols->symbols[s];
        *count += wanted[*count].count != 0;
    }
    if (*count > 1)
        qsort(wanted, *count, sizeof *wanted, by_first_row);
    return wanted;
}

/* Gives how many rows the wanted symbols have. */
static size_t add_parted(struct search *search, uint32_t piece)
{
    struct slice *slice = slice_of(search, piece);
    const struct filter *filter = search->filter;
    bool searches = !time_cover(filter, slice) && slice->times_rise_by_symbol;
    bool trims = search->shortcuts.wants_ends && !(filter->covers & COVER_NONE);
    size_t count = 0;
    const struct symbol_run *runs = NULL;
    if (filter->symbols)
        runs = runs_wanted(filter->symbols, search->finder, slice, &count);
    else if (searches || trims || search->shortcuts.splits)
        runs = slice_runs(slice, &count);
    if (!filter->symbols && !trims &&
        (!count || slice->rows / count < (searches ? LONG_RUN / 16 : LONG_RUN))) {
        add_unit(search, (struct unit){.piece = piece});
        return slice->rows;
    }
    for (size_t at = 0; at < count; at += RUNS_IN_UNIT)
        add_unit(search, (struct unit){piece, MIN(RUNS_IN_UNIT, count - at),
                                       (struct symbol_run *)runs + at, NULL});
    search->probes += count * (searches ? 16 : 1);
    size_t rows = filter->symbols ? 0 : slice->rows;
    for (size_t r = 0; filter->symbols && r < count; r++)
        rows += runs[r].count;
    return rows;
}

/* The symbols of one shard whose last row may be in a chunk that is yet to be looked at. */
struct pending {
    const struct domain *domain;
    size_t count;
    struct sought {
        symbol_id symbol;
        int64_t after; /* It has a row whose place is at least this. */
    } * symbols;
    struct pending *next;
};

static struct pending *pending_of(const struct search *search, struct slice *slice,
                                  struct pending **all)
{
    struct column column;
    struct error err;
    if (!slice->ops->column(slice, search->source->symbol_column, &column, &err))
        raise_failure("read", &err);
    struct pending *pending = *all;
    while (pending && pending->domain != column.domain)
        pending = pending->next;
    if (pending)
        return pending;
    const struct value *wanted = search->filter->symbols;
    size_t count = wanted ? (size_t)wanted->count : column.domain->count;
    pending = scratch_new(1, sizeof *pending);
    *pending = (struct pending){column.domain, 0, scratch_new(count, sizeof(struct sought)), *all};
    for (size_t s = 0; s < count; s++)
        if (!wanted || domain_code(column.domain, wanted->symbols[s]) != SYMBOL_NONE)
            pending->symbols[pending->count++] =
                (struct sought){wanted ? wanted->symbols[s] : column.domain->ids[s], INT64_MIN};
    return *all = pending;
}

/* Goes back through the chunks, asking each only for the symbols that no later one has. */
static void find_last_rows(struct search *search, bool symbols_in_order)
{
    struct pending *all = NULL;
    for (size_t u = search->unit_count; u-- > 0;) {
        struct unit *unit = (struct unit *)search->units.data + u;
        struct slice *slice = slice_of(search, unit->piece);
        if (slice->index != INDEX_LINKED || !time_cover(search->filter, slice))
            continue;
        struct pending *pending = pending_of(search, slice, &all);
        unit->rows = scratch_new(MIN(pending->count, slice->rows), sizeof *unit->rows);
        size_t kept = 0;
        for (size_t s = 0; s < pending->count; s++) {
            struct sought sought = pending->symbols[s];
            uint32_t row;
            bool is_here = sought.after <= slice->place_max &&
                           slice->ops->rows_backwards(slice, sought.symbol, &row, 1);
            if (is_here) {
                unit->rows[unit->count++] = row;
                sought.after = MAX(sought.after, slice->place_min);
            }
            if (!is_here || !symbols_in_order)
                pending->symbols[kept++] = sought;
        }
        pending->count = kept;
        sort_rows(unit->rows, unit->count, slice->rows);
    }
}

/* Where only one end of each symbol matters, and slices are taken from that end, a symbol is
 * settled by the first that has a row of it. Leaves a unit only the runs of the others. */
static void skip_settled(struct search *search, struct unit *unit)
{
    const struct slice *slice = slice_of(search, unit->piece);
    if (!unit->runs || slice->index != INDEX_PARTED || !time_cover(search->filter, slice))
        return;
    size_t size = symbol_count(), kept = 0;
    bool *is_settled = growable_reserve(&search->is_settled, size);
    memset(is_settled + search->settled_size, false, size - search->settled_size);
    search->settled_size = size;
    const struct symbol_run *runs = unit->runs;
    struct symbol_run fresh[RUNS_IN_UNIT];
    for (size_t r = 0; r < unit->count; r++)
        if (!is_settled[runs[r].symbol] && runs[r].count) {
            is_settled[runs[r].symbol] = true;
            fresh[kept++] = runs[r];
        }
    if (kept && kept < unit->count)
        unit->runs = memcpy(scratch_new(kept, sizeof *runs), fresh, kept * sizeof *runs);
    unit->count = kept;
}

static bool wants_one_end(const struct search *search)
{
    const struct shortcuts *shortcuts = &search->shortcuts;
    return shortcuts->wants_ends && shortcuts->first != shortcuts->last &&
           !(search->filter->covers & COVER_NONE);
}

/* Makes the units of an open partition. */
static void plan(struct search *search, size_t partition, bool has_neighbours)
{
    const struct opened *opened = &search->source->opened[partition];
    const struct shortcuts *shortcuts = &search->shortcuts;
    const struct value *symbols = search->filter->symbols;
    search->unit_count = 0;
    for (uint32_t p = opened->first_piece; p < opened->first_piece + opened->piece_count; p++) {
        struct slice *slice = slice_of(search, p);
        if (is_ruled_out(search, opened->partition, slice))
            continue;
        struct piece *piece = (struct piece *)search->source->pieces.data + p;
        piece->is_read_widely = !shortcuts->head && !shortcuts->tail &&
                                (!symbols || slice->index != INDEX_PARTED ||
                                 symbols->count > 4 + slice->rows / (int64_t)WIDE_ROWS);
        size_t wanted = slice->rows;
        if (slice->index == INDEX_PARTED)
            wanted = add_parted(search, p);
        else
            add_unit(search, (struct unit){.piece = p});
        piece->is_scanned = 2 * wanted >= slice->rows && !shortcuts->head && !shortcuts->tail &&
                            !shortcuts->wants_ends && time_cover(search->filter, slice);
        if (symbols && is_sifted(search, slice)) {
            sieve_prepare(&search->sieve, slice);
            search->probes += MIN(symbols->count * 32, slice->rows / 16);
        }
    }
    if (!wants_one_end(search))
        return;
    if (shortcuts->last)
        find_last_rows(search, opened->symbols_in_order);
    if (!shortcuts->across_partitions)
        search->settled_size = 0;
    bool settles = opened->piece_count > 1 || (has_neighbours && shortcuts->across_partitions);
    for (size_t u = 0; settles && opened->symbols_in_order && u < search->unit_count; u++)
        skip_settled(search, (struct unit *)search->units.data +
                                 (shortcuts->last ? search->unit_count - 1 - u : u));
}

static struct search search_like(const struct search *model)
{
    struct search search = *model;
    search.units = growable_new();
    search.is_settled = growable_new();
    return search;
}

/* Threads share the units of one partition. */
static struct rows *search_partition(const struct search *model, size_t partition)
{
    struct search search = search_like(model);
    plan(&search, partition, false);
    search.task_count =
        MAX(1, MIN(MIN(search.probes / 2048, search.unit_count), threads_count() * 4));
    search.found = spans_new(search.task_count);
    statement_parallel(search.task_count, search_task, &search);
    return rows_from_spans(search.source, search.found, search.task_count);
}

/* Or each takes whole partitions. */
struct sharing {
    const struct search *model;
    size_t first, count, task_count;
    struct spans *found;
};

static void search_partitions(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct sharing *job = context;
    struct search search = search_like(job->model);
    struct spans found = job->found[task];
    struct growable room = growable_new();
    size_t first = job->first + job->count * task / job->task_count;
    size_t count = job->first + job->count * (task + 1) / job->task_count - first;
    bool goes_back =
        wants_one_end(&search) && search.shortcuts.last && search.shortcuts.across_partitions;
    for (size_t p = 0; p < count; p++) {
        size_t mark = pool_mark();
        statement_check();
        search.sieve.flags = NULL;
        plan(&search, first + (goes_back ? count - 1 - p : p), true);
        search_units(&search, 0, search.unit_count, &room, &found);
        pool_drain(mark);
    }
    job->found[task] = found;
}

size_t index_batch(struct source *source, size_t first, const struct filter *filter)
{
    bool are_few = filter->symbols && filter->symbols->count <= FEW_SYMBOLS;
    return source_open_batch(source, first, BATCH_ROWS * (are_few ? 16 : 1));
}

struct rows *index_rows(struct source *source, size_t first, size_t end,
                        const struct filter *filter, struct shortcuts shortcuts)
{
    for (size_t p = first; p < end; p++)
        source_open(source, p);
    if (!source->stored) {
        struct span *all = scratch_new(1, sizeof *all);
        *all = (struct span){.count = source->table->count, .symbol = SYMBOL_NONE};
        return rows_new(source, all, all->count != 0);
    }
    shortcuts.head = filter->head ?: shortcuts.head;
    bool are_many = filter->symbols && filter->symbols->count > FEW_SYMBOLS;
    struct search model = {source, filter, shortcuts, are_many ? finder_new(filter->symbols) : NULL,
                           .sieve = {source, filter->symbols, NULL}};
    /* A partition of many slices is an open date, which may be most of the work by itself. */
    struct rows **parts = scratch_new(end - first, sizeof *parts);
    size_t part_count = 0;
    for (size_t count; first < end; first += MAX(count, 1)) {
        for (count = 0; first + count < end && source->opened[first + count].piece_count <= 4;)
            count++;
        if (count < 2) {
            parts[part_count++] = search_partition(&model, first);
            continue;
        }
        size_t tasks = MIN(count, threads_count() * 2);
        struct sharing job = {&model, first, count, tasks, spans_new(tasks)};
        statement_parallel(tasks, search_partitions, &job);
        parts[part_count++] = rows_from_spans(source, job.found, tasks);
    }
    return rows_joined(source, parts, part_count);
}
