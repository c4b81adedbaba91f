/* Builtins in which each item depends on those before it: running, moving and shifted values. */
#include <math.h>

#include "store/query/evaluate.h"
#include "store/query/kernels.h"
#include "store/query/kernels/aggregates.h"
#include "store/query/kernels/keys.h"
#include "store/query/kernels/operators.h"
#include "store/query/lists.h"

/* As longs or floats. */
static struct value *widened(const struct builtin *self, struct value *x)
{
    if (!is_numeric(item_type(x)))
        raise_error("type", "%s does not take a %s", self->name, value_kind(x));
    return convert(is_floating(item_type(x)) ? TYPE_FLOAT : TYPE_LONG, x);
}

#define RUN(T, EMPTY, STEP)                                                                     \
    for (T s = EMPTY, *to = out->data, *from = wide->data; to < (T *)out->data + out->count;) { \
        T v = *from++;                                                                          \
        *to++ = s = (STEP);                                                                     \
    }

static struct value *running(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    struct value *x = arguments[0], *wide = widened(self, x);
    if (is_atom(x))
        return x;
    struct value *out = vector_new(wide->type, x->count);
    bool floating = wide->type == TYPE_FLOAT;
    if (self->code == AGGREGATE_SUM && floating)
        RUN(double, 0, s + (isnan(v) ? 0 : v))
    else if (self->code == AGGREGATE_SUM)
        RUN(int64_t, 0, (uint64_t)s + (v == NULL_LONG ? 0 : v))
    else if (self->code == AGGREGATE_PRD && floating)
        RUN(double, 1, s *(isnan(v) ? 1 : v))
    else if (self->code == AGGREGATE_PRD)
        RUN(int64_t, 1, (uint64_t)s * (v == NULL_LONG ? 1 : v))
    else if (self->code == AGGREGATE_MIN && floating)
        RUN(double, INFINITY, v < s ? v : s)
    else if (self->code == AGGREGATE_MIN)
        RUN(int64_t, INT64_MAX, v < s && v != NULL_LONG ? v : s)
    else if (floating)
        RUN(double, -INFINITY, v > s ? v : s)
    else
        RUN(int64_t, -INT64_MAX, v > s ? v : s)
    return convert(self->code <= AGGREGATE_PRD ? sum_type(x->type, out) : (enum type)x->type, out);
}

/* The sum of what is in a window. Infinities are counted apart, so that they can leave it. */
struct window {
    struct exact sum, squares;
    int64_t count, infinities[2];
};

ALWAYS_INLINE void window_add(struct window *window, double x, int sign, bool with_squares)
{
    if (UNLIKELY(!isfinite(x))) {
        if (!isnan(x)) {
            window->count += sign;
            window->infinities[x > 0] += sign;
        }
        return;
    }
    window->count += sign;
    EXACT_ADD(window->sum, sign * x);
    if (with_squares) {
        EXACT_ADD(window->squares, sign * x * x);
        window->squares.low += sign * fma(x, x, -(x * x));
    }
}

enum moving { MOVING_SUM, MOVING_AVG, MOVING_DEV, MOVING_COUNT, MOVING_MIN, MOVING_MAX };

struct sliding {
    enum moving kind;
    size_t width;
    const double *x;
    double *out;
};

ALWAYS_INLINE void slide(const struct sliding *job, enum moving kind, size_t first, size_t count)
{
    struct window window = {0};
    const double *x = job->x;
    size_t width = job->width;
    for (size_t i = first - MIN(first, width); i < first; i++)
        window_add(&window, x[i], 1, kind == MOVING_DEV);
    for (size_t i = first; i < first + count; i++) {
        if (i >= width)
            window_add(&window, x[i - width], -1, kind == MOVING_DEV);
        window_add(&window, x[i], 1, kind == MOVING_DEV);
        double sum = window.count ? window.sum.high + window.sum.low : 0, n = window.count;
        if (UNLIKELY(window.infinities[0] | window.infinities[1]))
            sum = (window.infinities[0] ? -INFINITY : 0) + (window.infinities[1] ? INFINITY : 0);
        if (kind == MOVING_DEV && isfinite(sum))
            sum = window.count > 1
                      ? sqrt(fmax(0, exact_comoment(n, window.sum, window.sum, window.squares)))
                      : 0;
        else if (kind == MOVING_DEV)
            sum = NAN;
        job->out[i] = kind == MOVING_SUM ? sum : sum / n;
    }
}

#define NARROW 32

/* Adds to each sum, in order, the `width - 1` items after its own. */
ALWAYS_INLINE void add_following(double *restrict sums, const double *restrict items, size_t width,
                                 size_t count)
{
    const double *x = items + 1;
    for (; x + 4 <= items + width; x += 4)
        for (size_t i = 0; i < count; i++)
            sums[i] = sums[i] + x[i] + x[i + 1] + x[i + 2] + x[i + 3];
    for (; x < items + width; x++)
        for (size_t i = 0; i < count; i++)
            sums[i] += x[i];
}

/* A narrow window is quicker summed afresh, several at once, than kept up to date. */
KERNEL static void sum_windows(const struct sliding *job, size_t first, size_t count)
{
    double items[BLOCK + NARROW] = {0}, known[BLOCK + NARROW] = {0}, counts[BLOCK];
    size_t width = job->width, lead = MIN(first, width - 1), pad = width - 1 - lead;
    const double *restrict x = job->x + first - lead;
    double *restrict out = job->out + first;
    int64_t nulls = pad;
    for (size_t i = 0; i < lead + count; i++) {
        bool is_null = isunordered(x[i], x[i]);
        items[pad + i] = is_null ? 0 : x[i];
        known[pad + i] = is_null ? 0 : 1;
        nulls |= is_null;
    }
    for (size_t i = 0; i < count; i++) {
        out[i] = items[i];
        counts[i] = nulls ? known[i] : (double)width;
    }
    add_following(out, items, width, count);
    if (nulls)
        add_following(counts, known, width, count);
    if (job->kind == MOVING_AVG)
        for (size_t i = 0; i < count; i++)
            out[i] /= counts[i];
}

static void slide_range(void *context, size_t first, size_t count)
{
    const struct sliding *job = context;
    if (job->kind == MOVING_DEV)
        slide(job, MOVING_DEV, first, count);
    else if (job->width <= NARROW)
        for (size_t at = first; at < first + count; at += BLOCK)
            sum_windows(job, at, MIN(BLOCK, first + count - at));
    else if (job->kind == MOVING_AVG)
        slide(job, MOVING_AVG, first, count);
    else
        slide(job, MOVING_SUM, first, count);
}

static struct value *moving_floats(enum moving kind, size_t width, struct value *x)
{
    struct value *out = vector_new(TYPE_FLOAT, x->count);
    struct sliding job = {kind, width, convert(TYPE_FLOAT, x)->floats, out->floats};
    if (width <= BLOCK)
        for_ranges(x->count, slide_range, &job);
    else
        slide_range(&job, 0, x->count);
    return out;
}

static struct value *moving_longs(size_t width, struct value *x)
{
    const int64_t *in = convert(TYPE_LONG, x)->longs;
    struct value *out = vector_new(TYPE_LONG, x->count);
    uint64_t sum = 0;
    for (size_t i = 0; i < (size_t)x->count; i++) {
        sum += in[i] == NULL_LONG ? 0 : in[i];
        sum -= i < width || in[i - width] == NULL_LONG ? 0 : in[i - width];
        out->longs[i] = (int64_t)sum;
    }
    return convert(sum_type(x->type, out), out);
}

/* The queue holds the places that may yet be the extreme. As in q, null is the lowest value. */
static struct value *moving_extreme(bool is_max, size_t width, struct value *x)
{
    size_t count = checked_rows(x->count), head = 0, tail = 0;
    const int64_t *words = ordered_words(x)->longs, flip = is_max ? -1 : 0;
    uint32_t *queue = scratch_new(count, sizeof *queue), *rows = scratch_new(count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        while (tail > head && (words[queue[tail - 1]] ^ flip) >= (words[i] ^ flip))
            tail--;
        queue[tail++] = i;
        head += i - queue[head] >= width;
        rows[i] = queue[head];
    }
    return gather_rows(x, rows, count);
}

static int64_t whole_number(const char *name, struct value *n)
{
    if (n->type > -TYPE_SHORT || n->type < -TYPE_LONG || integer_at(n, 0) == NULL_LONG)
        raise_error("type", "%s takes a whole number on its left, not a %s", name, value_kind(n));
    return integer_at(n, 0);
}

static struct value *moving(const struct builtin *self, struct value **arguments, size_t count)
{
    struct value *x = arguments[count - 1];
    int64_t width = count == 2 ? whole_number(self->name, arguments[0]) : INT64_MAX;
    if (width < 1 && self->code >= MOVING_MIN)
        return x;
    if (width < 1)
        raise_error("domain", "%s needs a window of at least one item", self->name);
    if (is_atom(x)) {
        struct value *listed[] = {arguments[0], arguments[0]};
        listed[count - 1] = vector_from(item_type(x), x->data, 1);
        return value_item(moving(self, listed, count), 0);
    }
    if (self->code == MOVING_COUNT) {
        struct value *nulls = operate(OP_NULL, x, x);
        return moving_longs(width, operate(OP_NOT, nulls, nulls));
    }
    if (!is_numeric(x->type))
        raise_error("type", "%s does not take a %s", self->name, value_kind(x));
    if (self->code >= MOVING_MIN)
        return moving_extreme(self->code == MOVING_MAX, width, x);
    if (self->code == MOVING_SUM && !is_floating(x->type))
        return moving_longs(width, x);
    return moving_floats(self->code, width, x);
}

static struct value *ema(struct value *weights, struct value *x)
{
    weights = convert(TYPE_FLOAT, weights);
    x = convert(TYPE_FLOAT, x);
    if (is_atom(x))
        return x;
    if (!is_atom(weights) && weights->count != x->count)
        raise_error("length", "ema takes one weight, or one for each item");
    struct value *out = vector_new(TYPE_FLOAT, x->count);
    for (int64_t i = 0; i < x->count; i++) {
        double weight = weights->floats[is_atom(weights) ? 0 : i];
        out->floats[i] =
            i ? (1 - weight) * out->floats[i - 1] + weight * x->floats[i] : x->floats[0];
    }
    return out;
}

/* Item i of the result is item i - by of `x`. */
static struct value *shifted(struct value *x, int64_t by)
{
    if (is_atom(x))
        return x;
    by = MIN(MAX(by, -x->count), x->count);
    if (!is_vector(x))
        return gather(x, range(-by, x->count));
    size_t width = type_width(x->type), gap = by < 0 ? -by : by, kept = x->count - gap;
    struct value *out = vector_new(x->type, x->count);
    type_fill_nulls(x->type, out->bytes + (by < 0 ? kept * width : 0), gap);
    memcpy(out->bytes + (by < 0 ? 0 : gap * width), x->bytes + (by < 0 ? gap * width : 0),
           kept * width);
    return out;
}

static struct value *prev(struct value *x)
{
    return shifted(x, 1);
}

static struct value *next(struct value *x)
{
    return shifted(x, -1);
}

static struct value *xprev(struct value *by, struct value *x)
{
    return shifted(x, whole_number("xprev", by));
}

/* deltas and ratios, which keep the first item unless they are given one to go before it. */
static struct value *with_previous(const struct builtin *self, struct value **arguments,
                                   size_t count)
{
    struct value *x = arguments[count - 1];
    if (count == 2 && is_atom(x))
        return operate(self->code, x, arguments[0]);
    if (count == 2)
        return call2(self->code == OP_DIVIDE ? "%" : "-", x,
                     value_slice(join(arguments[0], x), 0, x->count));
    if (is_atom(x))
        return x;
    struct value *previous = shifted(x, 1);
    if (x->count)
        convert_items(storage_of(x->type), TYPE_BOOLEAN, previous->data,
                      &(uint8_t){self->code == OP_DIVIDE}, 1);
    return operate(self->code, x, previous);
}

static struct value *differ(struct value *x)
{
    if (is_atom(x))
        return atom_boolean(true);
    if (x->type == VALUE_DICT)
        return dict_new(x->keys, differ(x->values));
    if (!has_items(x))
        raise_error("type", "differ does not apply to a %s", value_kind(x));
    struct value *flags;
    if (is_vector(x)) {
        flags = operate(OP_UNEQUAL, x, shifted(x, 1));
    } else if (x->type == VALUE_TABLE) {
        flags = take(x->count, atom_boolean(false));
        for (int64_t c = 0; c < x->columns->count; c++)
            flags = operate(OP_GREATER, flags, differ(x->columns->items[c]));
    } else {
        flags = vector_new(TYPE_BOOLEAN, x->count);
        for (int64_t i = 1; i < x->count; i++) {
            size_t mark = pool_mark();
            flags->bytes[i] = !value_match(value_item(x, i), value_item(x, i - 1));
            pool_drain(mark);
        }
    }
    if (x->count)
        flags->bytes[0] = true;
    return flags;
}

static struct value *fills(struct value *x)
{
    if (is_atom(x))
        return x;
    const uint8_t *nulls = operate(OP_NULL, x, x)->bytes;
    uint32_t *rows = scratch_new(checked_rows(x->count), sizeof *rows), known = 0;
    for (int64_t i = 0; i < x->count; i++)
        rows[i] = known = nulls[i] ? known : i;
    return gather_rows(x, rows, x->count);
}

#define OF(NAME, CALL, RANK, CODE)                                       \
    {                                                                    \
        NAME, .call = CALL, .rank = RANK, .flags = UNIFORM, .code = CODE \
    }

BUILTINS(running_builtins) = {
    OF("sums", running, 1, AGGREGATE_SUM),
    OF("prds", running, 1, AGGREGATE_PRD),
    OF("mins", running, 1, AGGREGATE_MIN),
    OF("maxs", running, 1, AGGREGATE_MAX),
    OF("avgs", moving, 1, MOVING_AVG),
    OF("msum", moving, 2, MOVING_SUM),
    OF("mavg", moving, 2, MOVING_AVG),
    OF("mdev", moving, 2, MOVING_DEV),
    OF("mcount", moving, 2, MOVING_COUNT),
    OF("mmin", moving, 2, MOVING_MIN),
    OF("mmax", moving, 2, MOVING_MAX),
    {"deltas", .call = with_previous, .rank = 1, .rank_max = 2, .flags = UNIFORM,
     .code = OP_SUBTRACT},
    {"ratios", .call = with_previous, .rank = 1, .rank_max = 2, .flags = UNIFORM,
     .code = OP_DIVIDE},
    {"ema", .binary = ema, .flags = UNIFORM},
    {"fills", .unary = fills, .flags = UNIFORM},
    {"differ", .unary = differ},
    {"prev", .unary = prev, .flags = UNIFORM | TAKES_LISTS},
    {"next", .unary = next, .flags = UNIFORM | TAKES_LISTS},
    {"xprev", .binary = xprev, .flags = UNIFORM | TAKES_LISTS},
    {0},
};
