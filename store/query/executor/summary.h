/* store/query/executor/summary.h - aggregates by group, in one pass over rows in any order.
 *
 * Each thread keeps states for the groups that it meets, and these are merged at the end. Stored
 * partitions are read a few at a time, so memory follows the groups and not the rows. */
#pragma once

#include "store/query/executor/relation.h"
#include "store/query/kernels/aggregates.h"

enum measure_kind { MEASURE_REDUCE, MEASURE_COUNT, MEASURE_FIRST, MEASURE_LAST };

struct measure {
    enum measure_kind kind;
    struct aggregate aggregate;
    const struct step *x, *y; /* For a reducer, of its input type. */
    struct value *answers;    /* Set by summarize(): one for each group. */
};

struct summary {
    size_t key_count, measure_count;
    const struct step *const *keys; /* For which can_be_key() holds. */
    struct measure *measures;
    bool by_appearance; /* Otherwise groups are sorted by their keys. */
};

bool can_be_key(const struct relation *relation, const struct step *step);
/* Gives a general list of the key columns. With no keys there is one group, even of no rows. */
struct value *summarize(struct relation *relation, struct summary *summary);

/* totals.c: the aggregates within trees. */

/* The trees, with each aggregate of fused arguments replaced by its value over all the rows. */
const struct node **with_totals(struct relation *relation, const struct node *const *nodes,
                                size_t count);
/* A general list with a list for each of `columns`, and another for each of `keys` in
 * `key_columns`. NULL unless each column is arithmetic on such aggregates. */
struct value *totals_by(struct relation *relation, const struct step *const *keys, size_t key_count,
                        const struct named_nodes *columns, struct value **key_columns);
/* A general list of the distinct rows' columns, in order of first appearance. NULL unless all the
 * steps can be keys. */
struct value *distinct_rows(struct relation *relation, const struct step *const *steps,
                            size_t count);
