#include "store/query/executor/changes.h"
#include "store/query/executor/pass.h"

/* Runs of equal keys that are shorter than this, on average, go row by row. */
#define RUN_MIN 6
/* Between two requests for the next block. */
#define SCATTER_ROWS ((size_t)128)

void pass_add_lanes(struct pass *pass, size_t count)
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

void pass_start_groups(const struct pass *pass, struct lane *lane)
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
    pass_start_groups(pass, lane);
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
    pass_start_groups(pass, lane);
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

/* Whether the block's rows rise, and come after all that the lane has met. */
static bool comes_in_order(const struct pass *pass, const struct runner *runner)
{
    const struct source *source = runner->source;
    if (pass->time || pass->rows->is_ordered || !source->stored)
        return !pass->time;
    return source->opened[span_partition(source, &runner->block)].partition->in_order;
}

/* Then only a group that is new can have its first row here. They are numbered as they appear. */
static void offer_new_firsts(const struct pass *pass, struct lane *lane, size_t known,
                             const uint32_t *groups)
{
    uint32_t picks[BLOCK], picked_groups[BLOCK];
    size_t count = 0;
    for (size_t i = 0; known + count < lane->started; i++) {
        picks[count] = i;
        picked_groups[count] = groups[i];
        count += groups[i] == known + count;
    }
    if (count)
        offer_ends(pass, lane, false, picks, count, picked_groups);
}

static void scatter_rows(const struct pass *pass, struct lane *lane)
{
    uint32_t groups[BLOCK];
    size_t count = lane->runner->block.count, known = lane->started;
    if (!find_groups_by_byte(pass, lane, groups))
        find_groups(pass, lane, NULL, count, groups);
    int64_t *counts = pass->wants_count ? lane->counts.data : NULL;
    for (size_t i = 0; counts && i < count; i++)
        counts[groups[i]]++;
    if (pass->wants_end[0] && comes_in_order(pass, lane->runner))
        offer_new_firsts(pass, lane, known, groups);
    else if (pass->wants_end[0])
        offer_ends(pass, lane, false, NULL, count, groups);
    if (pass->wants_end[1])
        offer_ends(pass, lane, true, NULL, count, groups);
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

void pass_over(struct pass *pass, const struct rows *rows)
{
    pass->rows = rows;
    pass->task_size = align_up(task_size_for(rows), BLOCK);
    size_t tasks = (rows->count + pass->task_size - 1) / pass->task_size;
    pass_add_lanes(pass, lanes_for(tasks));
    statement_parallel(tasks, summary_task, pass);
}
