/* store/query/executor/pass.h - a summary under way. summary.c plans it and finds its rows,
 * pass_fold.c folds them into each thread's groups, and pass_finish.c makes those one answer. */
#pragma once

#include "store/query/executor/summary.h"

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

static inline bool has_row(const struct end *end)
{
    return end->rank != -1 && end->rank != INT64_MAX;
}

static inline bool comes_after(const struct pass *pass, const struct end *a, const struct end *b)
{
    const struct source *source = pass->relation->source;
    if (a->time != b->time && has_row(a) && has_row(b) &&
        source_piece(source, a->piece)->partition == source_piece(source, b->piece)->partition)
        return a->time > b->time;
    return a->rank > b->rank;
}

void pass_add_lanes(struct pass *pass, size_t count);
/* Gives states to the lane's new groups. */
void pass_start_groups(const struct pass *pass, struct lane *lane);
void pass_over(struct pass *pass, const struct rows *rows);
/* As summarize(). */
struct value *pass_finish(const struct pass *pass);
