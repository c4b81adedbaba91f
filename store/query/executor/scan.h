/* store/query/executor/scan.h - finding the rows that pass a filter, and computing their columns.
 */
#pragma once

#include "store/query/executor/program.h"
#include "store/query/executor/rows.h"

/* Which index, if any, can stand in for a clause. */
enum cover { COVER_SYMBOL = 1, COVER_TIME = 2, COVER_NONE = 4 };

struct clause {
    const struct step *step;
    enum cover cover;
    struct clause *next;
};

/* A row passes if every clause holds. `symbols` and `times` say the same as those with a cover. */
struct filter {
    struct clause *first, *last;
    unsigned covers;
    struct value *symbols; /* Distinct. */
    bool admits_others;    /* `symbols` only saves work: rows of other symbols would do no harm. */
    struct bounds times;
    int64_t head; /* If not 0, a clause on `i` passes no row after a partition's first so many. */
};

/* What the reader of a partition can do without. */
struct shortcuts {
    bool wants_ends, first, last; /* Only the first or last passing rows of each symbol matter. */
    bool across_partitions;       /* And those of the table, not of each partition. */
    bool splits;                  /* Long runs of one symbol are better as spans of their own. */
    int64_t head, tail;           /* If not 0, only so many rows at that end matter. */
};

/* Opens as many partitions from `first` on as are worth searching together, and gives their end. */
size_t index_batch(struct source *source, size_t first, const struct filter *filter);
/* The rows of some partitions that the indexes cannot rule out. They come piece by piece, in order,
 * but for `across_partitions`. */
struct rows *index_rows(struct source *source, size_t first, size_t end,
                        const struct filter *filter, struct shortcuts shortcuts);

/* Narrows the runner's block, which is of one piece, to the rows that pass. False if none does. */
bool filter_block(struct runner *runner, const struct filter *filter);
/* Whether the indexes have applied the whole filter. */
bool rows_pass(const struct rows *rows, const struct filter *filter);
struct rows *filter_rows(struct rows *rows, const struct program *program,
                         const struct filter *filter);

/* A general list with a list for each step. These borrow stored columns where they can. */
struct value *project(const struct rows *rows, const struct program *program,
                      const struct step *const *steps, size_t count);
