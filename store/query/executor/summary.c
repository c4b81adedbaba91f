#include "store/query/executor/summary.h"

#include "base/threads.h"
#include "store/query/executor/changes.h"
#include "store/query/executor/pass.h"
#include "store/query/executor/texts.h"
#include "store/query/kernels.h"
#include "store/query/lists.h"

/* Past this many rows, a scan gives back the pages of each partition as it leaves it. */
#define RESIDENT_ROWS_MAX (32 * MIB)

/* Small partitions are read together, up to this, so that there is work for every thread. */
#define BATCH_ROWS (512 * KIB)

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
    pass_add_lanes(pass, threads_count()); /* They must outlast the drain below. */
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

/* A closed date's index gives one end of each symbol, in the order of their texts. Then each row is
 * a group, and nothing is left to fold or sort. NULL if these rows are not like that. */
static struct value *rows_as_groups(const struct pass *pass, const struct rows *rows)
{
    struct summary *summary = pass->summary;
    const struct program *program = &pass->relation->program;
    if (!pass->has_symbol_key || summary->by_appearance || !rows->count ||
        (pass->wants_end[0] && pass->wants_end[1]) || rows->source->piece_count > 1)
        return NULL;
    const struct slice *slice = source_piece(rows->source, 0)->slice;
    if (slice->index != INDEX_PARTED)
        return NULL;
    struct value *keys = project(rows, program, summary->keys, summary->key_count);
    for (size_t k = 0; k < summary->key_count; k++)
        if (keys->items[k]->type == TYPE_SYMBOL && !symbols_rise(keys->items[k]))
            return NULL;
    const struct step **steps = scratch_new(summary->measure_count, sizeof *steps);
    for (size_t m = 0; m < summary->measure_count; m++)
        steps[m] = summary->measures[m].x;
    struct value *answers = project(rows, program, steps, summary->measure_count);
    for (size_t m = 0; m < summary->measure_count; m++)
        summary->measures[m].answers = answers->items[m];
    return keys;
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
    pass_add_lanes(&pass, 1);
    if (relation->rows) {
        pass_over(&pass, relation_rows(relation, ORDER_ANY));
    } else if (relation->source->chosen->count != 1) {
        pass_over_partitions(&pass);
    } else {
        struct shortcuts shortcuts = shortcuts_of(&pass);
        struct rows *rows = index_rows(relation->source, 0, 1, &relation->filter, shortcuts);
        bool is_filtered = rows_pass(rows, &relation->filter);
        struct value *answer =
            shortcuts.wants_ends && is_filtered ? rows_as_groups(&pass, rows) : NULL;
        if (answer)
            return answer;
        bool is_one_symbol = relation->filter.symbols && relation->filter.symbols->count == 1;
        pass_over(&pass, is_filtered && is_one_symbol && rows_are_sparse(rows)
                             ? rows_gathered(rows_in_order(rows, ORDER_TABLE))
                             : rows);
    }
    return pass_finish(&pass);
}
