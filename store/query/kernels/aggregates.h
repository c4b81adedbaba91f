/* store/query/kernels/aggregates.h - aggregates as small states that can be fed in pieces, in any
 * order, and merged.
 *
 * Floats are summed in two doubles, the second holding the rounding errors of the first. That is
 * as good as exact, so an answer does not depend on how rows fall into threads, shards or tiers. */
#pragma once

#include "store/query/kernels/blocks.h"

enum aggregate_code {
    AGGREGATE_NONE,
    AGGREGATE_SUM,
    AGGREGATE_PRD,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
    AGGREGATE_ALL,
    AGGREGATE_ANY,
    AGGREGATE_AVG,
    AGGREGATE_VAR,
    AGGREGATE_SVAR,
    AGGREGATE_DEV,
    AGGREGATE_SDEV,
    AGGREGATE_WSUM, /* Those of two arguments start here. */
    AGGREGATE_WAVG,
    AGGREGATE_COV,
    AGGREGATE_SCOV,
    AGGREGATE_COR,
};

#define STATE_MAX 96

/* A state is plain bytes, aligned to 8. One of a single argument is given it twice. */
struct reducer {
    size_t size;
    enum type input; /* Of both arguments: long or float. */
    const void *empty;
    void (*fold)(void *state, const void *x, const void *y, size_t count);
    /* Item i goes to the state numbered groups[i]. */
    void (*scatter)(void *states, const uint32_t *groups, const void *x, const void *y,
                    size_t count);
    void (*merge)(void *state, const void *other);
};

struct aggregate {
    enum aggregate_code code;
    enum type argument; /* The first one's type, before it is converted to reducer->input. */
    const struct reducer *reducer;
};

/* False if it does not take these types. */
MUST_USE bool aggregate_for(enum aggregate_code code, enum type x, enum type y,
                            struct aggregate *aggregate);
void aggregate_start(const struct aggregate *aggregate, void *states, size_t count);
/* A vector with an answer for each state. */
struct value *aggregate_finish(const struct aggregate *aggregate, const void *states, size_t count);
/* The same for the `count` states whose numbers are in `order`. */
struct value *aggregate_finish_some(const struct aggregate *aggregate, const void *states,
                                    const int64_t *order, size_t count);

/* Sums of ints and reals are widened. So are those of narrower types, if an int would wrap. */
enum type sum_type(enum type argument, const struct value *sums);

struct builtin;
/* AGGREGATE_NONE for any other builtin, and for NULL. */
enum aggregate_code aggregate_of(const struct builtin *builtin);

/* sum, prd, min, max, all, any or avg of a list of lists, dictionaries or tables, a whole item at
 * a time. As in q, nulls are not skipped here. NULL for other builtins, and for a list of atoms. */
struct value *fold_nested(const struct builtin *builtin, struct value *list);

/* A sum and its error. */
struct exact {
    double high, low;
};

/* Knuth's two-sum, for doubles and for vectors of them. */
#define EXACT_ADD(sum, term)                                             \
    do {                                                                 \
        __auto_type term_ = (term);                                      \
        __auto_type high_ = (sum).high + term_;                          \
        __auto_type taken_ = high_ - (sum).high;                         \
        (sum).low += ((sum).high - (high_ - taken_)) + (term_ - taken_); \
        (sum).high = high_;                                              \
    } while (0)

/* Past an infinity the error means nothing. */
static inline double exact_value(struct exact sum)
{
    return __builtin_isfinite(sum.high) ? sum.high + sum.low : sum.high;
}

/* count * sum(xy) - sum(x) * sum(y), without the cancellation that doubles would suffer. */
double exact_comoment(double count, struct exact x, struct exact y, struct exact xy);
