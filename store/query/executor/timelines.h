/* store/query/executor/timelines.h - the two sides of an as-of or window join, by key and time. */
#pragma once

#include "store/query/executor/relation.h"

/* Rows by group. Each group's are in order of time, and ties in the order that they had. */
struct timelines {
    struct members members;
    int64_t *times; /* As words, beside members.rows. */
};

struct time_join {
    struct value *names; /* Of the keys, and then of the time. */
    size_t key_count;
    struct value *left;
    struct groups groups; /* Of the left rows, by their keys. */
    struct value *keys;   /* Of each group, as a table. NULL if there are none. */
    struct relation *right;
    const struct step **steps; /* The right side's, for each name. */
    enum type time_type;       /* In which the times are compared. */
};

/* Narrows the right side to the left's symbols and dates, where an index can. */
struct time_join time_join_new(struct scope *scope, const char *function, struct value *names,
                               const struct node *left, const struct node *right);
/* A list of times, as words that compare with those of either side. */
const int64_t *time_join_words(const struct time_join *join, struct value *times);
/* Positions in `rows`, a part of the right side, by the left's groups. Other keys are left out. */
struct timelines right_timelines(const struct time_join *join, const struct rows *rows);
/* The same for an as-of join, less rows that no row of `left`, which is sorted, can match. */
struct timelines right_candidates(const struct time_join *join, const struct rows *rows,
                                  const struct timelines *left);
/* `times` has a word for each row. */
struct timelines timelines_sorted(const uint32_t *of_row, size_t rows, size_t group_count,
                                  const int64_t *times);
/* Calls `work` for each group, on several threads if there is enough to do. */
void for_groups(const struct members *members, size_t group_count,
                void (*work)(void *context, size_t group), void *context);

/* How many of the times are at most `limit`, given that `known` of them are. */
ALWAYS_INLINE size_t advance(const int64_t *times, size_t count, size_t known, int64_t limit,
                             size_t stride)
{
    for (; known + stride <= count && times[known + stride - 1] <= limit; stride *= 2)
        known += stride;
    size_t left = MIN(stride, count - known + 1);
    for (; left > 1; left -= left / 2)
        known += times[known + left / 2 - 1] <= limit ? left / 2 : 0;
    return known;
}

/* joins.c */

enum merge_rule {
    MERGE_REPLACE,
    MERGE_FILL, /* A null on the right leaves the left value. */
    MERGE_ADD,
};
/* `left` with the columns of `right`, which has a row for each of its own: nulls where `matched`, a
 * boolean list, is false. */
struct value *merge_columns(struct value *left, struct value *right, struct value *matched,
                            enum merge_rule rule);
