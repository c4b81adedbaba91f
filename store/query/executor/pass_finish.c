#include "store/query/executor/pass.h"
#include "store/query/executor/texts.h"
#include "store/query/kernels.h"
#include "store/query/lists.h"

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

struct value *pass_finish(const struct pass *pass)
{
    struct summary *summary = pass->summary;
    struct lane *lane = pass->lanes;
    size_t count = pool_lanes(pass);
    if (!count && !summary->key_count) {
        count = lane->grouper.count = 1;
        pass_start_groups(pass, lane);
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
