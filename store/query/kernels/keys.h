/* store/query/kernels/keys.h - grouping, finding and sorting.
 *
 * All three work on words: an item of any type becomes one int64_t, and equal items give equal
 * words. But for symbols, which are their ids, words are also in the order of their items. */
#pragma once

#include "store/query/kernels/blocks.h"

#define NO_GROUP UINT32_MAX
#define KEYS_MAX 1024

static inline bool has_words(enum type type)
{
    return type_is_simple(type) && type != TYPE_GUID;
}

/* Gives `items` itself where they are words already, and otherwise `buffer`. */
const int64_t *items_to_words(int64_t *buffer, enum type type, const void *items, size_t count);
void words_to_items(void *items, enum type type, const int64_t *words, size_t stride, size_t count);

/* Numbers the distinct rows of `width` words from 0, in order of first appearance. */
struct grouper {
    size_t width;
    uint32_t count;
    struct growable words; /* Of each group, row by row. */
    struct growable slots;
    uint32_t mask, room; /* The table grows once it has `room` groups. */
    /* While the keys stay inside a small box, a plain array stands in front of the hash table. */
    struct bounds *box;
    size_t cell_count, rows_seen;
    struct growable cells;
};

struct grouper grouper_new(size_t width);
/* words[k] has the kth word of `count` rows, which is at most BLOCK. */
void grouper_add(struct grouper *grouper, const int64_t *const *words, size_t count,
                 uint32_t *groups);
/* The same, but only the newest group is looked at, so a row may get several groups. */
void grouper_append(struct grouper *grouper, const int64_t *const *words, size_t count,
                    uint32_t *groups);
uint32_t grouper_add_row(struct grouper *grouper, const int64_t *row);
/* Gives NO_GROUP for a row that was never added. Threads may share this. */
void grouper_find(const struct grouper *grouper, const int64_t *const *words, size_t count,
                  uint32_t *groups);

/* The rows of a list or table, grouped in order of first appearance. */
struct groups {
    uint32_t count, rows;
    uint32_t *of_row;
    struct value *first_rows; /* Longs. */
};
struct groups groups_of(struct value *list);

/* Group g has rows[starts[g]] up to rows[starts[g + 1]], rising. */
struct members {
    uint32_t *starts, *rows;
};
/* Rows of NO_GROUP are left out. */
struct members members_of(const uint32_t *of_row, uint32_t rows, uint32_t group_count);
/* Puts each group's result, an atom or a list as long as the group, at the rows of that group. */
struct value *spread_over_groups(struct value *results, const struct members *members, size_t rows);

/* From the items of a vector that has words to their first places. */
struct finder {
    int64_t count, min;
    uint64_t extent; /* Of `places` when it is indexed by word; otherwise 0. */
    uint32_t *places;
    struct grouper grouper;
};
struct finder *finder_new(struct value *haystack);
/* Up to BLOCK items of the haystack's type. One that is absent gives the haystack's count. */
void finder_find(const struct finder *finder, enum type type, const void *items, size_t count,
                 int64_t *places);
/* `bin` of up to BLOCK items, in the words of a rising vector of their type. */
void bin_items(const struct value *words, enum type type, const void *items, size_t count,
               int64_t *places);

/* A vector of longs in the order of the list's items, with symbols by their text. */
struct value *ordered_words(struct value *list);
/* Whether each symbol of a vector has a later text than the one before. */
bool symbols_rise(const struct value *symbols);
/* The stable order of a list, or of a table by each column in turn, as longs. */
struct value *sort_order(struct value *list, bool descending);
/* Sorts `words`, stably, and moves `rows` with them. */
void sort_words(int64_t *words, uint32_t *rows, size_t count);

/* gather() by row numbers that are all in range. */
struct value *gather_rows(struct value *list, const uint32_t *rows, size_t count);
struct value *where(struct value *x);
