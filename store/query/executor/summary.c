#include "store/query/executor/summary.h"

#include "base/threads.h"
#include "store/query/executor/changes.h"
#include "store/query/executor/texts.h"
#include "store/query/kernels.h"
#include "store/query/lists.h"

/* Runs of equal keys that are shorter than this, on average, go row by row. */
#define RUN_MIN 6
/* Between two requests for the next block. */
#define SCATTER_ROWS ((size_t)128)
/* Past this many rows, a scan gives back the pages of each partition as it leaves it. */
#define RESIDENT_ROWS_MAX (32 * MIB)

/* Small partitions are read together, up to this, so that there is work for every thread. */
#define BATCH_ROWS (512 * KIB)

/* The first or last row of a group. */
struct end {
    int64_t rank;
    uint32_t piece, row;
    int64_t time; /* For `corrected`, where it counts for more than the place in a partition. */
};

struct lane {
    alignas(CACHE_LINE) struct runner *runner;
    struct grouper grouper;
    size_t started; /* Groups that have states. */
    struct growable counts, ends[2], *states;
    int64_t *buffers;
    const int64_t **words;
    bool *is_level; /* For each key, in this block. */
    /* Where one key of a byte varies: the group of each value, beside these words of the rest. */
    uint32_t *of_byte;
    int64_t *byte_row;
};

struct pass {
    struct relation *relation;
    struct summary *summary;
    bool wants_count, wants_end[2], has_symbol_key;
    /* Keys that seldom come back need no hashing: merge_repeats() deals with those that do. */
    bool keys_rise, keys_rise_by_symbol, is_by_symbol_alone;
    const struct step *time;    /* If the ends go by it. */
    const struct step **stairs; /* For each key: see stairs_of(). */
    int byte_key;               /* A key that is one byte wide, or -1. */
    struct lane *lanes;
    size_t lane_count;
    const struct rows *rows;
    size_t task_size;
};

static void add_lanes(struct pass *pass, size_t count)
{
    const struct summary *summary = pass->summary;
    for (; pass->lane_count < count; pass->lane_count++) {
        struct lane *lane = &pass->lanes[pass->lane_count];
        *lane = (struct lane){.runner = runners_new(&pass->relation->program, 1),
                              .grouper = grouper_new(summary->key_count),
                              .counts = growable_new(),
                              .ends = {growable_new(), growable_new()},
                              .states = lanes_new(summary->measure_count, sizeof *lane->states),
                              .buffers = scratch_new(summary->key_count * BLOCK, sizeof(int64_t)),
                              .words = lanes_new(summary->key_count + 8, sizeof *lane->words),
                              .is_level = lanes_new(summary->key_count + CACHE_LINE, sizeof(bool))};
        if (pass->byte_key >= 0) {
            lane->of_byte =
                memset(scratch_new(256, sizeof(uint32_t)), 0xff, 256 * sizeof(uint32_t));
            lane->byte_row = lanes_new(summary->key_count + 8, sizeof(int64_t));
        }
        for (size_t m = 0; m < summary->measure_count; m++)
            if (summary->measures[m].kind == MEASURE_REDUCE)
                lane->states[m] = growable_new();
    }
}

static void start_groups(const struct pass *pass, struct lane *lane)
{
    size_t first = lane->started, count = lane->grouper.count;
    if (first == count)
        return;
    lane->started = count;
    if (pass->wants_count)
        memset((int64_t *)growable_reserve(&lane->counts, count * sizeof(int64_t)) + first, 0,
               (count - first) * sizeof(int64_t));
    for (size_t is_last = 0; is_last < 2; is_last++)
        if (pass->wants_end[is_last]) {
            struct end *ends = growable_reserve(&lane->ends[is_last], count * sizeof *ends);
            for (size_t g = first; g < count; g++)
                ends[g] = (struct end){.rank = is_last ? -1 : INT64_MAX};
        }
    for (size_t m = 0; m < pass->summary->measure_count; m++) {
        const struct measure *measure = &pass->summary->measures[m];
        if (measure->kind != MEASURE_REDUCE)
            continue;
        size_t size = measure->aggregate.reducer->size;
        char *states = growable_reserve(&lane->states[m], count * size);
        aggregate_start(&measure->aggregate, states + first * size, count - first);
    }
}

/* Where each run of equal keys starts, and then the block's end. Gives 0 if they are too short. */
static size_t find_runs(const struct pass *pass, struct lane *lane, uint32_t *heads)
{
    const struct summary *summary = pass->summary;
    size_t count = lane->runner->block.count, runs = 1;
    uint8_t changes[BLOCK];
    bool varies = false;
    memset(changes, 0, summary->key_count ? count : 0);
    for (size_t k = 0; k < summary->key_count; k++) {
        lane->is_level[k] = !mark_changes(lane->runner, summary->keys[k], pass->stairs[k], changes);
        varies |= !lane->is_level[k];
    }
    heads[0] = 0;
    if (varies && (runs += count_flagged(changes, count)) > 1 + count / RUN_MIN)
        return 0;
    if (runs > 1)
        select_flagged(heads + 1, changes, 0, count);
    heads[runs] = count;
    return runs;
}

static bool keys_seldom_return(const struct pass *pass, const struct runner *runner)
{
    const struct piece *piece = source_piece(runner->source, runner->block.piece);
    if (pass->is_by_symbol_alone && !pass->rows->is_ordered)
        return piece->slice->index == INDEX_PARTED &&
               runner->source->opened[piece->partition].piece_count <= 2;
    return pass->keys_rise || (pass->keys_rise_by_symbol && runner->block.symbol != SYMBOL_NONE &&
                               piece->slice->times_rise_by_symbol);
}

static int64_t level_word(struct runner *runner, const struct step *key)
{
    int64_t item, word;
    runner_pick(runner, key, &(uint32_t){0}, 1, &item);
    return *items_to_words(&word, key->type, &item, 1);
}

/* False unless the key of one byte is the only one that varies in the block. */
static bool find_groups_by_byte(const struct pass *pass, struct lane *lane,
                                uint32_t *restrict groups)
{
    const struct summary *summary = pass->summary;
    for (int k = 0; k < (int)summary->key_count; k++)
        if (pass->byte_key < 0 || lane->is_level[k] == (k == pass->byte_key))
            return false;
    if (!summary->key_count)
        return false;
    uint32_t *of_byte = lane->of_byte;
    for (int k = 0; k < (int)summary->key_count; k++) {
        int64_t word =
            k == pass->byte_key ? lane->byte_row[k] : level_word(lane->runner, summary->keys[k]);
        if (word != lane->byte_row[k])
            memset(of_byte, 0xff, 256 * sizeof *of_byte);
        lane->byte_row[k] = word;
    }
    const uint8_t *bytes = runner_read(lane->runner, summary->keys[pass->byte_key]);
    for (size_t i = 0, count = lane->runner->block.count; i < count; i++) {
        if (UNLIKELY(of_byte[bytes[i]] == NO_GROUP)) {
            lane->byte_row[pass->byte_key] = bytes[i];
            of_byte[bytes[i]] = grouper_add_row(&lane->grouper, lane->byte_row);
        }
        groups[i] = of_byte[bytes[i]];
    }
    start_groups(pass, lane);
    return true;
}

/* Of the rows at `heads`, or of all if that is NULL. */
static void find_groups(const struct pass *pass, struct lane *lane, const uint32_t *heads,
                        size_t count, uint32_t *groups)
{
    for (size_t k = 0; k < pass->summary->key_count; k++) {
        const struct step *key = pass->summary->keys[k];
        int64_t *buffer = lane->buffers + k * BLOCK, picked[BLOCK / RUN_MIN + 1];
        if (lane->is_level[k]) {
            fill_items(buffer, &(int64_t){level_word(lane->runner, key)}, sizeof *buffer, count);
            lane->words[k] = buffer;
        } else if (heads) {
            void *items = storage_of(key->type) == TYPE_LONG ? buffer : picked;
            runner_pick(lane->runner, key, heads, count, items);
            lane->words[k] = items_to_words(buffer, key->type, items, count);
        } else {
            lane->words[k] =
                items_to_words(buffer, key->type, runner_read(lane->runner, key), count);
        }
    }
    if (keys_seldom_return(pass, lane->runner))
        grouper_append(&lane->grouper, lane->words, count, groups);
    else
        grouper_add(&lane->grouper, lane->words, count, groups);
    start_groups(pass, lane);
}

static bool has_row(const struct end *end)
{
    return end->rank != -1 && end->rank != INT64_MAX;
}

static bool comes_after(const struct pass *pass, const struct end *a, const struct end *b)
{
    const struct source *source = pass->relation->source;
    if (a->time != b->time && has_row(a) && has_row(b) &&
        source_piece(source, a->piece)->partition == source_piece(source, b->piece)->partition)
        return a->time > b->time;
    return a->rank > b->rank;
}

/* Offers the rows at `picks` in the block, or all of them, as ends of their groups. */
static void offer_ends(const struct pass *pass, struct lane *lane, bool is_last,
                       const uint32_t *picks, size_t count, const uint32_t *groups)
{
    struct runner *runner = lane->runner;
    const struct span *block = &runner->block;
    int64_t ranks[BLOCK];
    uint32_t rows[BLOCK];
    for (size_t i = 0; i < count; i++) {
        size_t at = picks ? picks[i] : i;
        rows[i] = span_row(block, at);
        ranks[i] = runner->position + at;
    }
    if (!pass->rows->is_ordered)
        source_read_ranks(
            runner->source,
            picks ? &(struct span){.count = count, .piece = block->piece, .rows = rows} : block,
            ranks);
    struct end *ends = lane->ends[is_last].data;
    if (pass->time) {
        int64_t buffer[BLOCK];
        const int64_t *times =
            items_to_words(buffer, pass->time->type, runner_read(runner, pass->time), block->count);
        for (size_t i = 0; i < count; i++) {
            size_t at = picks ? picks[i] : i;
            struct end end = {ranks[i], span_piece(block, at), rows[i], times[at]};
            if (comes_after(pass, &end, &ends[groups[i]]) == is_last)
                ends[groups[i]] = end;
        }
        return;
    }
    for (size_t i = 0; i < count; i++)
        if (is_last ? ranks[i] > ends[groups[i]].rank : ranks[i] < ends[groups[i]].rank)
            ends[groups[i]] =
                (struct end){ranks[i], span_piece(block, picks ? picks[i] : i), rows[i], 0};
}

static void fold_runs(const struct pass *pass, struct lane *lane, const uint32_t *heads,
                      size_t runs)
{
    uint32_t groups[BLOCK / RUN_MIN + 1], tails[BLOCK / RUN_MIN + 1];
    find_groups(pass, lane, heads, runs, groups);
    for (size_t r = 0; r < runs; r++) {
        tails[r] = heads[r + 1] - 1;
        if (pass->wants_count)
            ((int64_t *)lane->counts.data)[groups[r]] += heads[r + 1] - heads[r];
    }
    for (size_t is_last = 0; is_last < 2; is_last++)
        if (pass->wants_end[is_last])
            offer_ends(pass, lane, is_last, is_last ? tails : heads, runs, groups);
    for (size_t m = 0; m < pass->summary->measure_count; m++) {
        const struct measure *measure = &pass->summary->measures[m];
        if (measure->kind != MEASURE_REDUCE)
            continue;
        const struct reducer *reducer = measure->aggregate.reducer;
        const int64_t *x = runner_read(lane->runner, measure->x);
        const int64_t *y = runner_read(lane->runner, measure->y);
        runner_look_ahead(lane->runner);
        for (size_t r = 0; r < runs; r++)
            reducer->fold((char *)lane->states[m].data + groups[r] * reducer->size, x + heads[r],
                          y + heads[r], heads[r + 1] - heads[r]);
    }
}

static void scatter_rows(const struct pass *pass, struct lane *lane)
{
    uint32_t groups[BLOCK];
    size_t count = lane->runner->block.count;
    if (!find_groups_by_byte(pass, lane, groups))
        find_groups(pass, lane, NULL, count, groups);
    int64_t *counts = pass->wants_count ? lane->counts.data : NULL;
    for (size_t i = 0; counts && i < count; i++)
        counts[groups[i]]++;
    for (size_t is_last = 0; is_last < 2; is_last++)
        if (pass->wants_end[is_last])
            offer_ends(pass, lane, is_last, NULL, count, groups);
    for (size_t m = 0; m < pass->summary->measure_count; m++) {
        const struct measure *measure = &pass->summary->measures[m];
        if (measure->kind != MEASURE_REDUCE)
            continue;
        const int64_t *x = runner_read(lane->runner, measure->x);
        const int64_t *y = runner_read(lane->runner, measure->y);
        for (size_t at = 0; at < count; at += SCATTER_ROWS) {
            runner_look_ahead(lane->runner);
            measure->aggregate.reducer->scatter(lane->states[m].data, groups + at, x + at, y + at,
                                                MIN(SCATTER_ROWS, count - at));
        }
    }
}

static bool runs_rise(const struct pass *pass, struct runner *runner, const uint32_t *heads,
                      size_t runs)
{
    int64_t buffer[BLOCK];
    const int64_t *times =
        items_to_words(buffer, pass->time->type, runner_read(runner, pass->time), heads[runs]);
    for (size_t r = 0; r < runs; r++)
        if (!longs_rise(times + heads[r], heads[r + 1] - heads[r]))
            return false;
    return true;
}

static void summary_task(void *context, size_t task, size_t lane_number)
{
    const struct pass *pass = context;
    struct lane *lane = &pass->lanes[lane_number];
    struct runner *runner = lane->runner;
    /* Otherwise a run's first and last rows need not be at its ends. */
    bool runs_suffice = pass->rows->is_ordered || pass->has_symbol_key ||
                        !(pass->wants_end[0] || pass->wants_end[1]);
    for (struct block_cursor at = blocks_of(pass->rows, task * pass->task_size, pass->task_size);
         blocks_next(&at);) {
        runner_follow(runner, &at);
        if (!filter_block(runner, &pass->relation->filter))
            continue;
        uint32_t heads[BLOCK / RUN_MIN + 2 + SELECT_SLACK];
        size_t runs = find_runs(pass, lane, heads);
        if (runs && (runs_suffice || span_rises(runner->source, &at.block)) &&
            (!pass->time || runs_rise(pass, runner, heads, runs)))
            fold_runs(pass, lane, heads, runs);
        else
            scatter_rows(pass, lane);
    }
}

/* Each span costs as much to start as some tens of rows do to fold. */
static size_t task_size_for(const struct rows *rows)
{
    size_t work = rows->count + rows->span_count * 64;
    return MAX(BLOCK, (size_t)((double)task_size(work) * rows->count / MAX(work, 1)) + 1);
}

static void pass_over(struct pass *pass, const struct rows *rows)
{
    pass->rows = rows;
    pass->task_size = align_up(task_size_for(rows), BLOCK);
    size_t tasks = (rows->count + pass->task_size - 1) / pass->task_size;
    add_lanes(pass, lanes_for(tasks));
    statement_parallel(tasks, summary_task, pass);
}

static struct shortcuts shortcuts_of(const struct pass *pass)
{
    const struct summary *summary = pass->summary;
    struct shortcuts shortcuts = {.wants_ends = !pass->wants_count && !pass->time,
                                  .first = pass->wants_end[0],
                                  .last = pass->wants_end[1] || !pass->wants_end[0],
                                  .across_partitions = true,
                                  .splits = pass->has_symbol_key || pass->wants_end[0] ||
                                            pass->wants_end[1] ||
                                            pass->relation->program.prefers_symbols};
    for (size_t m = 0; m < summary->measure_count; m++)
        shortcuts.wants_ends &= summary->measures[m].kind != MEASURE_REDUCE;
    for (size_t k = 0; k < summary->key_count; k++) {
        shortcuts.wants_ends &= is_column(summary->keys[k], COLUMN_PARTITION) ||
                                is_column(summary->keys[k], pass->relation->source->symbol_column);
        shortcuts.across_partitions &= !is_column(summary->keys[k], COLUMN_PARTITION);
    }
    return shortcuts;
}

/* Closes the partitions of rows that have been read, and lets their pages go. */
static void leave_behind(const struct pass *pass, const struct rows *rows)
{
    struct source *source = rows->source;
    for (size_t s = 0; s < rows->span_count; s++) {
        size_t partition = span_partition(source, &rows->spans[s]);
        if (!source->opened[partition].partition)
            continue;
        for (const struct step *step = pass->relation->program.last; step; step = step->previous)
            if (step->kind == STEP_COLUMN && step->column >= 0)
                source_forget(source, partition, step->column);
        source_close(source, partition);
    }
}

/* The end of the spans from `first` that are read together, which are of whole partitions. */
static size_t end_of_share(const struct rows *rows, size_t first)
{
    size_t position = rows->starts[first] + BATCH_ROWS;
    if (position >= rows->count)
        return rows->span_count;
    size_t end = rows_span_at(rows, position, first);
    size_t last = span_partition(rows->source, &rows->spans[end]);
    while (end < rows->span_count && span_partition(rows->source, &rows->spans[end]) == last)
        end++;
    return end;
}

static void pass_over_partitions(struct pass *pass)
{
    struct relation *relation = pass->relation;
    struct source *source = relation->source;
    struct shortcuts shortcuts = shortcuts_of(pass);
    if (source->chosen->count == 1) {
        pass_over(pass, index_rows(source, 0, 1, &relation->filter, shortcuts));
        return;
    }
    add_lanes(pass, threads_count()); /* They must outlast the drain below. */
    size_t rows_read = 0;
    for (int64_t first = 0, end; first < source->chosen->count; first = end) {
        size_t mark = pool_mark();
        end = index_batch(source, first, &relation->filter);
        const struct rows *rows = index_rows(source, first, end, &relation->filter, shortcuts);
        for (size_t at = 0, stop; at < rows->span_count; at = stop) {
            stop = end_of_share(rows, at);
            const struct rows *share = rows_new(source, rows->spans + at, stop - at);
            pass_over(pass, share);
            if ((rows_read += share->count) > RESIDENT_ROWS_MAX)
                leave_behind(pass, share);
        }
        for (int64_t p = first; p < end; p++)
            source_close(source, p);
        pool_drain(mark);
    }
}

static void append(struct growable *to, size_t kept, const struct growable *from, size_t count,
                   size_t size)
{
    if (count && size)
        memcpy((char *)growable_reserve(to, (kept + count) * size) + kept * size, from->data,
               count * size);
}

/* Puts all the lanes' groups in the first, repeats and all. */
static size_t pool_lanes(const struct pass *pass)
{
    const struct summary *summary = pass->summary;
    struct lane *into = pass->lanes;
    size_t total = into->started;
    for (const struct lane *from = into + 1; from < into + pass->lane_count;
         total += from++->started) {
        size_t count = from->started;
        append(&into->grouper.words, total, &from->grouper.words, count,
               summary->key_count * sizeof(int64_t));
        append(&into->counts, total, &from->counts, count, pass->wants_count * sizeof(int64_t));
        for (size_t is_last = 0; is_last < 2; is_last++)
            append(&into->ends[is_last], total, &from->ends[is_last], count,
                   pass->wants_end[is_last] * sizeof(struct end));
        for (size_t m = 0; m < summary->measure_count; m++)
            if (summary->measures[m].kind == MEASURE_REDUCE)
                append(&into->states[m], total, &from->states[m], count,
                       summary->measures[m].aggregate.reducer->size);
    }
    return total;
}

static void merge_group(const struct pass *pass, size_t into, size_t from)
{
    const struct lane *lane = pass->lanes;
    if (pass->wants_count)
        ((int64_t *)lane->counts.data)[into] += ((const int64_t *)lane->counts.data)[from];
    for (size_t is_last = 0; is_last < 2; is_last++) {
        struct end *ends = lane->ends[is_last].data;
        if (pass->wants_end[is_last] && comes_after(pass, &ends[from], &ends[into]) == is_last)
            ends[into] = ends[from];
    }
    for (size_t m = 0; m < pass->summary->measure_count; m++) {
        const struct reducer *reducer = pass->summary->measures[m].aggregate.reducer;
        char *states = lane->states[m].data;
        if (pass->summary->measures[m].kind == MEASURE_REDUCE)
            reducer->merge(states + into * reducer->size, states + from * reducer->size);
    }
}

ALWAYS_INLINE void fetch_group(const struct pass *pass, size_t group)
{
    const struct lane *lane = pass->lanes;
    __builtin_prefetch((const int64_t *)lane->grouper.words.data +
                       group * pass->summary->key_count);
    if (pass->wants_count)
        __builtin_prefetch((const int64_t *)lane->counts.data + group);
    for (size_t is_last = 0; is_last < 2; is_last++)
        if (pass->wants_end[is_last])
            __builtin_prefetch((const struct end *)lane->ends[is_last].data + group);
    for (size_t m = 0; m < pass->summary->measure_count; m++)
        if (pass->summary->measures[m].kind == MEASURE_REDUCE)
            __builtin_prefetch((const char *)lane->states[m].data +
                               group * pass->summary->measures[m].aggregate.reducer->size);
}

struct merging {
    const struct pass *pass;
    const struct value *order;
    uint8_t *is_first;
};

/* Merges the groups whose first appearance in the order is in the range. */
static void merge_range(void *context, size_t first, size_t count)
{
    const struct merging *job = context;
    const int64_t *words = job->pass->lanes->grouper.words.data, *order = job->order->longs;
    size_t width = job->pass->summary->key_count, end = first + count, total = job->order->count;
    int64_t into = -1;
    for (size_t i = first; i < total; i++) {
        if (total > 64 * BLOCK && i + 8 < total)
            fetch_group(job->pass, order[i + 8]);
        bool is_first = !i;
        for (size_t k = 0; i && k < width; k++)
            is_first |= words[order[i] * width + k] != words[order[i - 1] * width + k];
        if (i < end)
            job->is_first[i] = is_first;
        else if (is_first || into < 0)
            return;
        if (is_first)
            into = order[i];
        else if (into >= 0)
            merge_group(job->pass, into, order[i]);
    }
}

/* The groups must be sorted anyway, and that brings the repeats together. */
static void merge_repeats(const struct pass *pass, struct value *order)
{
    struct merging job = {pass, order, scratch_new(order->count, 1)};
    for_ranges(order->count, merge_range, &job);
    int64_t *groups = order->longs, count = order->count, kept = 0;
    for (int64_t i = 0; i < count; i++) {
        groups[kept] = groups[i];
        kept += job.is_first[i];
    }
    order->count = kept;
}

/* Only now are `first` and `last` computed, and for one row of each group. */
static void read_ends(const struct pass *pass, bool is_last, struct value *order)
{
    struct relation *relation = pass->relation;
    struct summary *summary = pass->summary;
    enum measure_kind kind = is_last ? MEASURE_LAST : MEASURE_FIRST;
    const struct end *ends = pass->lanes[0].ends[is_last].data;
    bool is_empty = order->count && ends[order->longs[0]].rank == (is_last ? -1 : INT64_MAX);
    size_t count = is_empty ? 0 : order->count, step_count = 0;
    const struct step **steps = scratch_new(summary->measure_count, sizeof *steps);
    for (size_t m = 0; m < summary->measure_count; m++)
        if (summary->measures[m].kind == kind)
            steps[step_count++] = summary->measures[m].x;
    if (!step_count)
        return;
    uint32_t *pieces = scratch_new(count, sizeof *pieces), *rows = scratch_new(count, sizeof *rows);
    for (size_t g = 0; g < count; g++) {
        pieces[g] = ends[order->longs[g]].piece;
        rows[g] = ends[order->longs[g]].row;
        if (!g || pieces[g] != pieces[g - 1])
            source_open(relation->source, source_piece(relation->source, pieces[g])->partition);
    }
    struct value **columns = project(rows_from_references(relation->source, pieces, rows, count),
                                     &relation->program, steps, step_count)
                                 ->items;
    for (size_t m = 0; m < summary->measure_count; m++)
        if (summary->measures[m].kind == kind)
            summary->measures[m].answers = is_empty ? gather(*columns++, order) : *columns++;
}

/* Gives the groups that remain after merging, in the order wanted. */
static struct value *order_of_groups(const struct pass *pass, struct value *keys, size_t count)
{
    struct value *names = vector_new(TYPE_SYMBOL, keys->count);
    type_fill_nulls(TYPE_SYMBOL, names->data, names->count);
    struct value *order = keys->count ? sort_order(table_new(names, keys), false) : range(0, count);
    merge_repeats(pass, order);
    if (!pass->summary->by_appearance)
        return order;
    struct value *ranks = vector_new(TYPE_LONG, order->count);
    for (int64_t g = 0; g < order->count; g++)
        ranks->longs[g] = ((const struct end *)pass->lanes->ends[0].data)[order->longs[g]].rank;
    return gather(order, sort_order(ranks, false));
}

/* Each lane numbered a key's lists in its own way. Gives them ranks instead, and the list of each.
 */
static struct value *rank_lists(const struct pass *pass, size_t key, size_t count)
{
    size_t width = pass->summary->key_count, at = 0;
    int64_t *words = pass->lanes->grouper.words.data;
    struct value *lists = list_new(count), *ranked = list_new(count);
    if (!count)
        return lists;
    for (const struct lane *lane = pass->lanes; at < count; at += lane++->started)
        numbered_lists(lane->runner, words + at * width + key, width, lane->started, lists, at);
    const int64_t *ranks = ordered_words(lists)->longs;
    for (size_t g = 0; g < count; g++)
        list_set(ranked, words[g * width + key] = ranks[g], lists->items[g]);
    return ranked;
}

static struct value *finish(const struct pass *pass)
{
    struct summary *summary = pass->summary;
    struct lane *lane = pass->lanes;
    size_t count = pool_lanes(pass);
    if (!count && !summary->key_count) {
        count = lane->grouper.count = 1;
        start_groups(pass, lane);
    }
    struct value *keys = list_new(summary->key_count), *ranked = list_new(summary->key_count);
    for (size_t k = 0; k < summary->key_count; k++) {
        if (summary->keys[k]->kind == STEP_NUMBERED)
            list_set(ranked, k, rank_lists(pass, k, count));
        list_set(keys, k, vector_new(summary->keys[k]->type, count));
        if (count)
            words_to_items(keys->items[k]->data, summary->keys[k]->type,
                           (const int64_t *)lane->grouper.words.data + k, summary->key_count,
                           count);
    }
    struct value *order = order_of_groups(pass, keys, count), *sorted = list_new(keys->count);
    for (size_t k = 0; k < summary->key_count; k++) {
        struct value *key = gather(keys->items[k], order);
        list_set(sorted, k, is_list(ranked->items[k]) ? gather(ranked->items[k], key) : key);
    }
    for (size_t m = 0; m < summary->measure_count; m++) {
        struct measure *measure = &summary->measures[m];
        if (measure->kind == MEASURE_REDUCE)
            measure->answers = aggregate_finish_some(&measure->aggregate, lane->states[m].data,
                                                     order->longs, order->count);
        else if (measure->kind == MEASURE_COUNT)
            measure->answers =
                gather(vector_borrow(TYPE_LONG, lane->counts.data, count, order), order);
    }
    for (size_t is_last = 0; is_last < 2; is_last++)
        if (pass->wants_end[is_last])
            read_ends(pass, is_last, order);
    return sorted;
}

static void study_keys(struct pass *pass)
{
    const struct summary *summary = pass->summary;
    const struct source *source = pass->relation->source;
    size_t stair_count = 0, others = 0;
    bool is_by_partition = source->chosen->count == 1;
    pass->stairs = scratch_new(summary->key_count, sizeof *pass->stairs);
    for (size_t k = 0; k < summary->key_count; k++) {
        const struct step *key = summary->keys[k];
        if ((pass->stairs[k] = stairs_of(source, key)) == key)
            stair_count++;
        else if (is_column(key, source->symbol_column))
            pass->has_symbol_key = true;
        else if (is_column(key, COLUMN_PARTITION))
            is_by_partition = true;
        else
            others++;
        if (type_width(key->type) == 1)
            pass->byte_key = k;
    }
    const struct value *symbols = pass->relation->filter.symbols;
    pass->is_by_symbol_alone = pass->has_symbol_key && !stair_count && !others && is_by_partition;
    pass->keys_rise_by_symbol = stair_count && !others && is_by_partition &&
                                (pass->has_symbol_key || (symbols && symbols->count == 1));
    if (summary->key_count == 1 && summary->keys[0]->kind == STEP_VECTOR) {
        struct value *key = summary->keys[0]->value;
        pass->keys_rise =
            is_numeric(key->type) && longs_rise(ordered_words(key)->longs, key->count);
    }
}

bool can_be_key(const struct relation *relation, const struct step *step)
{
    return step && (has_words(step->type) || is_stored_lists(&relation->program, step));
}

struct value *summarize(struct relation *relation, struct summary *summary)
{
    const struct step **keys = scratch_new(summary->key_count, sizeof *keys);
    for (size_t k = 0; k < summary->key_count; k++)
        keys[k] = has_words(summary->keys[k]->type)
                      ? summary->keys[k]
                      : step_numbered(&relation->program, summary->keys[k]);
    summary->keys = keys;
    struct pass pass = {.relation = relation,
                        .summary = summary,
                        .byte_key = -1,
                        .wants_end = {summary->by_appearance},
                        .lanes = lanes_new(threads_count(), sizeof(struct lane))};
    for (size_t m = 0; m < summary->measure_count; m++) {
        enum measure_kind kind = summary->measures[m].kind;
        pass.wants_count |= kind == MEASURE_COUNT;
        pass.wants_end[0] |= kind == MEASURE_FIRST;
        pass.wants_end[1] |= kind == MEASURE_LAST;
    }
    relation_begin(relation);
    if (summary->by_appearance && relation->by_time.time)
        relation_rows(relation, ORDER_TABLE);
    else if (relation->source->stored && (pass.wants_end[0] || pass.wants_end[1]))
        pass.time = relation->by_time.time;
    study_keys(&pass);
    add_lanes(&pass, 1);
    if (relation->rows) {
        pass_over(&pass, relation_rows(relation, ORDER_ANY));
    } else {
        pass_over_partitions(&pass);
    }
    return finish(&pass);
}
