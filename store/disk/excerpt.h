/* store/disk/excerpt.h - some of a partition's rows as a partition, without copying any. */
#pragma once

#include "store/snapshot.h"

struct row_range {
    uint32_t slice, first, count;
};

/* Some of the places from 0 to `size - 1`. */
struct place_set {
    int64_t size;
    struct place_word {
        uint64_t members;
        int64_t before; /* How many the earlier words have. */
    } * words;          /* size / 64 + 1 of them. */
};

/* How many members are below `place`, which is at most `size`. */
static inline int64_t place_set_rank(const struct place_set *set, int64_t place)
{
    struct place_word word = set->words[place / 64];
    return word.before + __builtin_popcountll(word.members & ((UINT64_C(1) << place % 64) - 1));
}

/* A slice for each range. They come in the source's order, and `places` are those of their rows,
 * which are numbered afresh. If it is NULL they keep their places, which then have holes. All is
 * borrowed. */
MUST_USE struct partition *partition_excerpt(const struct table_def *def, struct partition *source,
                                             const struct row_range *ranges, size_t count,
                                             const struct place_set *places, struct error *err);
