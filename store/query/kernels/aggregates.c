#include "store/query/kernels/aggregates.h"

#include <math.h>

#include "store/query/kernels.h"

#define LANES 4
typedef double floats __attribute__((vector_size(LANES * sizeof(double))));
typedef int64_t masks __attribute__((vector_size(LANES * sizeof(double))));

/* Sixteen running answers, so that the compiler may use vectors without reordering floats. */
#define FOLD(T, EMPTY, STEP)                                    \
    T parts[16];                                                \
    size_t whole = count < 32 ? 0 : count / 16 * 16;            \
    for (size_t j = 0; j < 16; j++)                             \
        parts[j] = EMPTY;                                       \
    for (size_t i = 0; i < whole; i += 16)                      \
        _Pragma("GCC unroll 1") for (size_t j = 0; j < 16; j++) \
        {                                                       \
            T s = parts[j], x = ((const T *)items)[i + j];      \
            parts[j] = (STEP);                                  \
        }                                                       \
    T s = *(T *)state;                                          \
    for (size_t j = 0; whole && j < 16; j++) {                  \
        T x = parts[j];                                         \
        s = (STEP);                                             \
    }                                                           \
    for (size_t i = whole; i < count; i++) {                    \
        T x = ((const T *)items)[i];                            \
        s = (STEP);                                             \
    }                                                           \
    *(T *)state = s;

/* A reducer of one number. STEP folds item `x` into `s`, and also merges. */
#define SIMPLE_REDUCER(NAME, T, TYPE, EMPTY, STEP)                                               \
    KERNEL static void NAME##_fold(void *state, const void *items, const void *unused,           \
                                   size_t count)                                                 \
    {                                                                                            \
        (void)unused;                                                                            \
        FOLD(T, EMPTY, STEP)                                                                     \
    }                                                                                            \
    static void NAME##_scatter(void *restrict states, const uint32_t *groups, const void *items, \
                               const void *unused, size_t count)                                 \
    {                                                                                            \
        (void)unused;                                                                            \
        for (size_t i = 0; i < count; i++) {                                                     \
            T s = ((T *)states)[groups[i]], x = ((const T *)items)[i];                           \
            ((T *)states)[groups[i]] = (STEP);                                                   \
        }                                                                                        \
    }                                                                                            \
    static void NAME##_merge(void *state, const void *other)                                     \
    {                                                                                            \
        NAME##_scatter(state, &(uint32_t){0}, other, NULL, 1);                                   \
    }                                                                                            \
    static const struct reducer NAME = {sizeof(T),   TYPE,           &(const T){EMPTY},          \
                                        NAME##_fold, NAME##_scatter, NAME##_merge};

SIMPLE_REDUCER(sum_of_longs, int64_t, TYPE_LONG, 0, (uint64_t)s + (x == NULL_LONG ? 0 : x))
SIMPLE_REDUCER(prd_of_longs, int64_t, TYPE_LONG, 1, (uint64_t)s *(x == NULL_LONG ? 1 : x))
SIMPLE_REDUCER(min_of_longs, int64_t, TYPE_LONG, INT64_MAX, (x < s) & (x != NULL_LONG) ? x : s)
SIMPLE_REDUCER(max_of_longs, int64_t, TYPE_LONG, -INT64_MAX, x > s ? x : s)
SIMPLE_REDUCER(prd_of_floats, double, TYPE_FLOAT, 1, isnan(x) ? s : s *x)
SIMPLE_REDUCER(min_of_floats, double, TYPE_FLOAT, INFINITY, x < s ? x : s)
SIMPLE_REDUCER(max_of_floats, double, TYPE_FLOAT, -INFINITY, x > s ? x : s)
SIMPLE_REDUCER(all_of_floats, double, TYPE_FLOAT, 1, x == 0 ? 0 : s)
SIMPLE_REDUCER(any_of_floats, double, TYPE_FLOAT, 0, x != 0 ? 1 : s)

/* Each shape keeps a range of these sums, and leaves out rows in which either argument is null. Its
 * state is their high parts and then their low parts, so that a row is added to all at once. */
enum shape { TOTAL, WEIGHTED, SPREAD, PAIRED };
enum { SUM_ONE, SUM_X, SUM_XY, SUM_Y, SUM_XX, SUM_YY, SUMS_MAX };
_Static_assert(SUMS_MAX * sizeof(struct exact) == STATE_MAX, "the largest state");

#define FIRST_SUM(shape) ((shape) == WEIGHTED ? SUM_X : SUM_ONE)
#define SUM_COUNT(shape) ((size_t)((shape) < SPREAD ? 2 : (shape) == SPREAD ? 4 : SUMS_MAX))
#define MOMENTS_SIZE(shape) (SUM_COUNT(shape) * sizeof(struct exact))

typedef double pair __attribute__((vector_size(2 * sizeof(double))));

#define LANE_FMA(x, y, z)                                                                          \
    (floats)                                                                                       \
    {                                                                                              \
        fma(x[0], y[0], z[0]), fma(x[1], y[1], z[1]), fma(x[2], y[2], z[2]), fma(x[3], y[3], z[3]) \
    }

/* Adds a vector of terms to the sums from the `at`th on, and `error` to their low parts. */
#define ADD_TERMS(T, at, terms, ...)                                      \
    do {                                                                  \
        typedef T unaligned __attribute__((aligned(8)));                  \
        unaligned *highs = (unaligned *)(state + (at));                   \
        unaligned *lows = (unaligned *)(state + (at) + SUM_COUNT(shape)); \
        struct {                                                          \
            T high, low;                                                  \
        } sums = {*highs, *lows __VA_ARGS__};                             \
        EXACT_ADD(sums, terms);                                           \
        *highs = sums.high;                                               \
        *lows = sums.low;                                                 \
    } while (0)

/* Products are exact where a difference of them will be taken. */
ALWAYS_INLINE void add_row(enum shape shape, double *state, double x, double y)
{
    y = shape == TOTAL || shape == SPREAD ? x : y;
    if (UNLIKELY(isunordered(x, y)))
        return;
    if (shape < SPREAD) {
        ADD_TERMS(pair, 0, (shape == TOTAL ? (pair){1, x} : (pair){x, x * y}), );
        return;
    }
    ADD_TERMS(floats, SUM_ONE, ((floats){1, x, x * y, y}), +(floats){0, 0, fma(x, y, -(x * y)), 0});
    if (shape == PAIRED)
        ADD_TERMS(pair, SUM_XX, ((pair){x * x, y * y}),
                  +(pair){fma(x, x, -(x * x)), fma(y, y, -(y * y))});
}

ALWAYS_INLINE struct exact sum_of(enum shape shape, const double *state, size_t sum)
{
    state += sum - FIRST_SUM(shape);
    return (struct exact){state[0], state[SUM_COUNT(shape)]};
}

ALWAYS_INLINE void add_exact(enum shape shape, double *state, size_t sum, struct exact more)
{
    struct exact total = sum_of(shape, state, sum);
    EXACT_ADD(total, more.high);
    state += sum - FIRST_SUM(shape);
    state[0] = total.high;
    state[SUM_COUNT(shape)] = total.low + more.low;
}

struct exacts {
    floats high, low;
};

/* These two need fewer steps than EXACT_ADD, as `high` began far above all that is added to it. */
#define RAISED_ADD(sum, x)                    \
    do {                                      \
        floats high = (sum).high + x;         \
        (sum).low += x + ((sum).high - high); \
        (sum).high = high;                    \
    } while (0)
#define RAISED_PRODUCT(sum, x, y)                                            \
    do {                                                                     \
        floats high = LANE_FMA(x, y, (sum).high), taken = (sum).high - high; \
        (sum).low += LANE_FMA(x, y, taken);                                  \
        (sum).high = high;                                                   \
    } while (0)

/* `wanted` is all ones in the lanes that count. */
ALWAYS_INLINE void add_lanes(enum shape shape, struct exacts *sums, masks *rows, const double *left,
                             const double *right, const masks *wanted)
{
    floats x, y;
    memcpy(&x, left, sizeof x);
    memcpy(&y, shape == TOTAL || shape == SPREAD ? left : right, sizeof y);
    masks known = (x == x) & (y == y) & *wanted; /* NOLINT(misc-redundant-expression) */
    x = (floats)((masks)x & known);
    y = (floats)((masks)y & known);
    *rows -= known;
    if (shape < SPREAD) {
        EXACT_ADD(sums[SUM_X], x);
        if (shape == WEIGHTED)
            EXACT_ADD(sums[SUM_XY], x * y);
        return;
    }
    RAISED_ADD(sums[SUM_X], x);
    RAISED_PRODUCT(sums[SUM_XY], x, y);
    if (shape == PAIRED) {
        RAISED_ADD(sums[SUM_Y], y);
        RAISED_PRODUCT(sums[SUM_XX], x, x);
        RAISED_PRODUCT(sums[SUM_YY], y, y);
    }
}

ALWAYS_INLINE struct exact across_lanes(struct exacts *sum, double raised)
{
    sum->high -= raised;
    sum->low += __builtin_shufflevector(sum->low, sum->low, 2, 3, 0, 1);
    EXACT_ADD(*sum, __builtin_shufflevector(sum->high, sum->high, 2, 3, 0, 1));
    struct exact total = {sum->high[0], sum->low[0] + sum->low[1]};
    EXACT_ADD(total, sum->high[1]);
    return total;
}

ALWAYS_INLINE double greatest_size(const double *items, size_t count)
{
    double most = 0;
    void *state = &most;
    FOLD(double, 0, fabs(x) > s ? fabs(x) : s)
    return most;
}

ALWAYS_INLINE void fold_moments(enum shape shape, double *restrict state, const double *left,
                                const double *right, size_t count)
{
    double x_max = shape >= SPREAD && count >= LANES ? greatest_size(left, count) : 0;
    double y_max = shape == PAIRED && count >= LANES ? greatest_size(right, count) : x_max;
    if (count < LANES || x_max + y_max > 0x1p480) {
        for (size_t i = 0; i < count; i++)
            add_row(shape, state, left[i], right[i]);
        return;
    }
    double raised[SUMS_MAX] = {0, x_max, x_max * y_max, y_max, x_max * x_max, y_max * y_max};
    struct exacts sums[SUMS_MAX] = {0};
    _Pragma("GCC unroll 6") for (size_t s = 0; s < SUMS_MAX; s++) sums[s].high += raised[s] *=
        (double)count;
    masks rows = {0}, all = ~rows;
    size_t last = count - LANES, i = 0;
    for (; i < last; i += LANES) {
        __builtin_prefetch(left + i + BLOCK, 0, 2); /* Of use when these are stored columns. */
        if (shape == WEIGHTED || shape == PAIRED)
            __builtin_prefetch(right + i + BLOCK, 0, 2);
        add_lanes(shape, sums, &rows, left + i, right + i, &all);
    }
    masks fresh = (masks){0, 1, 2, 3} >= (int64_t)(i - last);
    add_lanes(shape, sums, &rows, left + last, right + last, &fresh);
    if (shape != WEIGHTED)
        *state += rows[0] + rows[1] + rows[2] + rows[3];
    size_t end = shape == TOTAL ? SUM_XY : shape == PAIRED ? SUMS_MAX : SUM_Y;
    _Pragma("GCC unroll 6") for (size_t s = SUM_X; s < end; s++)
        add_exact(shape, state, s, across_lanes(&sums[s], raised[s]));
}

ALWAYS_INLINE void merge_moments(enum shape shape, double *state, const double *other)
{
    for (size_t s = FIRST_SUM(shape); s < FIRST_SUM(shape) + SUM_COUNT(shape); s++)
        add_exact(shape, state, s, sum_of(shape, other, s));
}

static const struct exact NO_MOMENTS[SUMS_MAX];

#define MOMENTS_REDUCER(NAME, SHAPE)                                                        \
    KERNEL static void NAME##_fold(void *state, const void *x, const void *y, size_t count) \
    {                                                                                       \
        fold_moments(SHAPE, state, x, y, count);                                            \
    }                                                                                       \
    KERNEL static void NAME##_scatter(void *restrict states, const uint32_t *groups,        \
                                      const void *x, const void *y, size_t count)           \
    {                                                                                       \
        for (size_t i = 0; i < count; i++)                                                  \
            add_row(SHAPE, (double *)((char *)states + groups[i] * MOMENTS_SIZE(SHAPE)),    \
                    ((const double *)x)[i], ((const double *)y)[i]);                        \
    }                                                                                       \
    static void NAME##_merge(void *state, const void *other)                                \
    {                                                                                       \
        merge_moments(SHAPE, state, other);                                                 \
    }                                                                                       \
    static const struct reducer NAME = {MOMENTS_SIZE(SHAPE), TYPE_FLOAT,     NO_MOMENTS,    \
                                        NAME##_fold,         NAME##_scatter, NAME##_merge};

MOMENTS_REDUCER(total, TOTAL)
MOMENTS_REDUCER(weighted, WEIGHTED)
MOMENTS_REDUCER(spread, SPREAD)
MOMENTS_REDUCER(paired, PAIRED)

static const struct reducer *reducer_for(enum aggregate_code code, bool floating)
{
    switch (code) {
    case AGGREGATE_SUM:
        return floating ? &total : &sum_of_longs;
    case AGGREGATE_PRD:
        return floating ? &prd_of_floats : &prd_of_longs;
    case AGGREGATE_MIN:
        return floating ? &min_of_floats : &min_of_longs;
    case AGGREGATE_MAX:
        return floating ? &max_of_floats : &max_of_longs;
    case AGGREGATE_ALL:
        return &all_of_floats;
    case AGGREGATE_ANY:
        return &any_of_floats;
    case AGGREGATE_AVG:
        return &total;
    default:
        return code < AGGREGATE_WSUM ? &spread : code < AGGREGATE_COV ? &weighted : &paired;
    }
}

bool aggregate_for(enum aggregate_code code, enum type x, enum type y, struct aggregate *aggregate)
{
    *aggregate = (struct aggregate){code, x, reducer_for(code, is_floating(x))};
    return is_numeric(x) && is_numeric(y);
}

void aggregate_start(const struct aggregate *aggregate, void *states, size_t count)
{
    const struct reducer *reducer = aggregate->reducer;
    if (reducer->empty == NO_MOMENTS)
        memset(states, 0, count * reducer->size);
    else
        fill_items(states, reducer->empty, reducer->size, count);
}

ALWAYS_INLINE struct exact normalized(struct exact x)
{
    struct exact sum = {x.high, 0};
    EXACT_ADD(sum, x.low);
    return sum;
}

ALWAYS_INLINE struct exact product_of(struct exact x, struct exact y)
{
    x = normalized(x);
    y = normalized(y);
    double high = x.high * y.high;
    return (struct exact){high, fma(x.high, y.high, -high) + (x.high * y.low + x.low * y.high)};
}

KERNEL double exact_comoment(double count, struct exact x, struct exact y, struct exact xy)
{
    struct exact scaled = product_of((struct exact){count, 0}, xy), means = product_of(x, y);
    double difference = (scaled.high - means.high) + (scaled.low - means.low);
    /* What is left when every item is the same is the rounding of the errors themselves. */
    return fabs(difference) <= fabs(scaled.high) * 0x1p-84 ? 0 : difference;
}

ALWAYS_INLINE double answer_of(enum aggregate_code code, const double *state)
{
    double n = *state;
    if (code == AGGREGATE_SUM || code == AGGREGATE_AVG)
        return exact_value(sum_of(TOTAL, state, SUM_X)) / (code == AGGREGATE_AVG ? n : 1);
    if (code == AGGREGATE_WSUM || code == AGGREGATE_WAVG)
        return exact_value(sum_of(WEIGHTED, state, SUM_XY)) /
               (code == AGGREGATE_WAVG ? exact_value(sum_of(WEIGHTED, state, SUM_X)) : 1);
    bool is_pair = code >= AGGREGATE_COV;
    enum shape shape = is_pair ? PAIRED : SPREAD;
    struct exact x = sum_of(shape, state, SUM_X), y = is_pair ? sum_of(shape, state, SUM_Y) : x;
    double moment = exact_comoment(n, x, y, sum_of(shape, state, SUM_XY));
    if (code == AGGREGATE_COR) {
        double r = moment / sqrt(exact_comoment(n, x, x, sum_of(shape, state, SUM_XX)) *
                                 exact_comoment(n, y, y, sum_of(shape, state, SUM_YY)));
        return r > 1 ? 1 : r < -1 ? -1 : r;
    }
    bool is_sample = code == AGGREGATE_SVAR || code == AGGREGATE_SDEV || code == AGGREGATE_SCOV;
    double variance = (!is_pair && moment < 0 ? 0 : moment) / (n * (n - is_sample));
    return code == AGGREGATE_DEV || code == AGGREGATE_SDEV ? sqrt(variance) : variance;
}

enum type sum_type(enum type argument, const struct value *sums)
{
    if (is_temporal(argument))
        return argument;
    if (type_width(argument) > 2)
        return item_type(sums);
    struct bounds bounds = bounds_of(sums->longs, sums->count);
    return bounds.min > -INT32_MAX && bounds.max < INT32_MAX ? TYPE_INT : TYPE_LONG;
}

struct finishing {
    const struct aggregate *aggregate;
    const char *states;
    const int64_t *order;
    struct value *out;
};

static void finish_range(void *context, size_t first, size_t count)
{
    const struct finishing job = *(struct finishing *)context;
    const struct reducer *reducer = job.aggregate->reducer;
    for (size_t i = first; i < first + count; i++) {
        const void *state = job.states + (job.order ? (size_t)job.order[i] : i) * reducer->size;
        if (reducer->empty == NO_MOMENTS)
            job.out->floats[i] = answer_of(job.aggregate->code, state);
        else
            job.out->longs[i] = load_i64(state);
    }
}

struct value *aggregate_finish(const struct aggregate *aggregate, const void *states, size_t count)
{
    return aggregate_finish_some(aggregate, states, NULL, count);
}

struct value *aggregate_finish_some(const struct aggregate *aggregate, const void *states,
                                    const int64_t *order, size_t count)
{
    enum aggregate_code code = aggregate->code;
    struct value *out = vector_new(aggregate->reducer->input, count);
    for_ranges(count, finish_range, &(struct finishing){aggregate, states, order, out});
    if (code == AGGREGATE_SUM || code == AGGREGATE_PRD)
        return convert(sum_type(aggregate->argument, out), out);
    if (code == AGGREGATE_ALL || code == AGGREGATE_ANY)
        return convert(TYPE_BOOLEAN, out);
    if (code != AGGREGATE_MIN && code != AGGREGATE_MAX)
        return out;
    for (size_t i = 0; type_width(aggregate->argument) == 1 && i < count; i++)
        out->longs[i] = MIN(MAX(out->longs[i], 0), UINT8_MAX);
    return convert(aggregate->argument, out);
}
