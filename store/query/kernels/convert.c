/* Every cast goes through a block of longs or of floats, so that types do not multiply. */
#include <math.h>

#include "base/clock.h"
#include "store/calendar.h"
#include "store/query/kernels.h"
#include "store/query/kernels/blocks.h"

#define MAP(TO, FROM, EXPRESSION)        \
    for (size_t i = 0; i < count; i++) { \
        FROM x = ((const FROM *)in)[i];  \
        ((TO *)out)[i] = (EXPRESSION);   \
    }                                    \
    return

#define CLAMP_TO(x, limit) MIN(MAX(x, -(limit)), limit)
#define NULL_FLOAT (-(double)NAN) /* With the sign that kdb+ stores. */

static inline int64_t round_to_long(double x)
{
    if (isnan(x))
        return NULL_LONG;
    return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? -INT64_MAX : (int64_t)round(x);
}

KERNEL static void to_longs(void *restrict out, enum type from, const void *restrict in,
                            size_t count)
{
    switch (from) {
    case TYPE_SHORT:
        MAP(int64_t, int16_t, x == NULL_SHORT ? NULL_LONG : x);
    case TYPE_INT:
        MAP(int64_t, int32_t, x == NULL_INT ? NULL_LONG : x);
    case TYPE_LONG:
        MAP(int64_t, int64_t, x);
    case TYPE_REAL:
        MAP(int64_t, float, round_to_long(x));
    case TYPE_FLOAT:
        MAP(int64_t, double, round_to_long(x));
    default:
        MAP(int64_t, uint8_t, x);
    }
}

/* AVX2 cannot convert longs, but adding a small one to the bits of 1.5 * 2^52 does. */
ALWAYS_INLINE bool small_longs_to_floats(double *restrict out, const int64_t *restrict in,
                                         size_t count)
{
    uint64_t seen = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = in[i] + UINT64_C(0x4338000000000000);
        out[i] = load_f64(&bits) - 0x1.8p52;
        seen |= in[i] + (UINT64_C(1) << 51);
    }
    return seen >> 52 == 0;
}

KERNEL static void from_longs(void *restrict out, enum type to, const void *restrict in,
                              size_t count)
{
    switch (to) {
    case TYPE_BOOLEAN:
        MAP(uint8_t, int64_t, x != 0);
    case TYPE_SHORT:
        MAP(int16_t, int64_t, x == NULL_LONG ? NULL_SHORT : CLAMP_TO(x, INT16_MAX));
    case TYPE_INT:
        MAP(int32_t, int64_t, x == NULL_LONG ? NULL_INT : CLAMP_TO(x, INT32_MAX));
    case TYPE_LONG:
        MAP(int64_t, int64_t, x);
    case TYPE_FLOAT:
        if (small_longs_to_floats(out, in, count))
            return;
        MAP(double, int64_t, x == NULL_LONG ? NULL_FLOAT : (double)x);
    default:
        MAP(uint8_t, int64_t, x);
    }
}

KERNEL static void to_floats(void *restrict out, enum type from, const void *restrict in,
                             size_t count)
{
    switch (from) {
    case TYPE_SHORT:
        MAP(double, int16_t, x == NULL_SHORT ? NULL_FLOAT : x);
    case TYPE_INT:
        MAP(double, int32_t, x == NULL_INT ? NULL_FLOAT : x);
    case TYPE_LONG:
        from_longs(out, TYPE_FLOAT, in, count);
        return;
    case TYPE_REAL:
        MAP(double, float, x);
    case TYPE_FLOAT:
        MAP(double, double, x);
    default:
        MAP(double, uint8_t, x);
    }
}

KERNEL static void from_floats(void *restrict out, enum type to, const void *restrict in,
                               size_t count)
{
    if (to == TYPE_BOOLEAN) {
        MAP(uint8_t, double, x != 0);
    }
    MAP(float, double, (float)x);
}

KERNEL static void shorts_to_ints(void *restrict out, const void *restrict in, size_t count)
{
    MAP(int32_t, int16_t, x == NULL_SHORT ? NULL_INT : x);
}

/* Between storage types that differ. */
static void convert_number(enum type to, enum type from, void *out, const void *in, size_t count)
{
    if (to == TYPE_FLOAT) {
        to_floats(out, from, in, count);
    } else if (to == TYPE_LONG) {
        to_longs(out, from, in, count);
    } else if (to == TYPE_INT && from == TYPE_SHORT) {
        shorts_to_ints(out, in, count);
    } else if (to == TYPE_REAL || (to == TYPE_BOOLEAN && is_floating(from))) {
        double floats[BLOCK];
        if (from != TYPE_FLOAT)
            to_floats(floats, from, in, count);
        from_floats(out, to, from == TYPE_FLOAT ? in : floats, count);
    } else {
        int64_t longs[BLOCK];
        if (from != TYPE_LONG)
            to_longs(longs, from, in, count);
        from_longs(out, to, from == TYPE_LONG ? in : longs, count);
    }
}

/* A datetime counts as whole milliseconds here, and a month as its first day. */
static const int64_t UNIT_NS[TYPE_COUNT] = {
    [TYPE_TIMESTAMP] = 1,          [TYPE_MONTH] = NS_PER_DAY, [TYPE_DATE] = NS_PER_DAY,
    [TYPE_DATETIME] = NS_PER_MS,   [TYPE_TIMESPAN] = 1,       [TYPE_MINUTE] = NS_PER_MINUTE,
    [TYPE_SECOND] = NS_PER_SECOND, [TYPE_TIME] = NS_PER_MS,
};
#define MS_PER_DAY 864e5
#define MONTHS_MAX 1000000

static bool is_finite(int64_t x)
{
    return x > -INT64_MAX && x < INT64_MAX;
}

static int64_t infinity_like(int64_t x)
{
    return x < 0 ? -INT64_MAX : INT64_MAX;
}

static int64_t first_day_of(int64_t month)
{
    if (month < -MONTHS_MAX || month > MONTHS_MAX)
        return infinity_like(month);
    int64_t years = floor_quotient(month, 12);
    return date_from_civil((struct civil_date){2000 + years, month - years * 12 + 1, 1});
}

static int64_t month_of(int64_t date)
{
    if (date < -MONTHS_MAX * 28 || date > MONTHS_MAX * 28)
        return infinity_like(date);
    struct civil_date civil = date_to_civil(date);
    return (civil.year - 2000) * 12 + civil.month - 1;
}

static const int64_t *read_units(int64_t *out, enum type from, const void *in, size_t count)
{
    if (storage_of(from) == TYPE_LONG)
        return in;
    for (size_t i = 0; i < count; i++) {
        if (from == TYPE_DATETIME) {
            out[i] = round_to_long(((const double *)in)[i] * MS_PER_DAY);
            continue;
        }
        int32_t x = ((const int32_t *)in)[i];
        out[i] = x == NULL_INT                       ? NULL_LONG
                 : x == INT32_MAX || x == -INT32_MAX ? infinity_like(x)
                 : from == TYPE_MONTH                ? first_day_of(x)
                                                     : x;
    }
    return out;
}

static void divide_units(int64_t *out, const int64_t *x, int64_t by, size_t count)
{
    if (!divide_near(out, x, by, count))
        for (size_t i = 0; i < count; i++)
            out[i] = is_finite(x[i]) ? floor_quotient(x[i], by) : x[i];
}

/* Nanoseconds to minutes, seconds or milliseconds. Gives false, and rubbish, unless all lie in the
 * 13 days from 0, where the half that is added outweighs a double's error. */
KERNEL static bool nanoseconds_to_units(int32_t *restrict out, const int64_t *restrict x,
                                        int64_t unit, size_t count)
{
    const uint64_t limit = UINT64_C(1) << 50;
    double inverse = 1 / (double)unit;
    uint64_t seen = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = (x[i] & (limit - 1)) | UINT64_C(0x433) << 52;
        out[i] = (int32_t)((load_f64(&bits) - (0x1p52 - 0.5)) * inverse);
        seen |= x[i];
    }
    return seen < limit;
}

static void convert_time(enum type to, enum type from, void *out, const void *in, size_t count)
{
    int64_t read[BLOCK], of_day[BLOCK], scaled[BLOCK];
    const int64_t *x = read_units(read, from, in, count);
    if (is_duration(to) && !is_duration(from)) {
        int64_t day = NS_PER_DAY / UNIT_NS[from];
        divide_units(of_day, x, day, count);
        for (size_t i = 0; i < count; i++)
            of_day[i] = is_finite(x[i]) ? (int64_t)(x[i] - (uint64_t)of_day[i] * day) : x[i];
        x = of_day;
    }
    if (UNIT_NS[from] == 1 && to > TYPE_TIMESPAN &&
        nanoseconds_to_units(out, x, UNIT_NS[to], count))
        return;
    if (UNIT_NS[to] > UNIT_NS[from]) {
        divide_units(scaled, x, UNIT_NS[to] / UNIT_NS[from], count);
    } else {
        int64_t factor = UNIT_NS[from] / UNIT_NS[to];
        for (size_t i = 0; i < count; i++)
            if (__builtin_mul_overflow(x[i], factor, &scaled[i]))
                scaled[i] = x[i] == NULL_LONG ? NULL_LONG : infinity_like(x[i]);
    }
    for (size_t i = 0; to == TYPE_MONTH && i < count; i++)
        scaled[i] = is_finite(scaled[i]) ? month_of(scaled[i]) : scaled[i];
    from_longs(out, storage_of(to), scaled, count);
    for (size_t i = 0; to == TYPE_DATETIME && i < count; i++)
        ((double *)out)[i] *= is_finite(scaled[i]) ? 1 : INFINITY, ((double *)out)[i] /= MS_PER_DAY;
}

bool convert_items(enum type to, enum type from, void *out, const void *in, size_t count)
{
    if (to != from && (!is_numeric(to) || !is_numeric(from)))
        return false;
    bool rescales = to != from && is_temporal(to) && is_temporal(from);
    if (!rescales && storage_of(to) == storage_of(from)) {
        if (count)
            memcpy(out, in, count * type_width(to));
        return true;
    }
    for (size_t at = 0; at < count; at += BLOCK) {
        void *to_block = (char *)out + at * type_width(to);
        const void *from_block = (const char *)in + at * type_width(from);
        size_t size = MIN(BLOCK, count - at);
        if (rescales)
            convert_time(to, from, to_block, from_block, size);
        else
            convert_number(storage_of(to), storage_of(from), to_block, from_block, size);
    }
    return true;
}

static void convert_range(void *context, size_t first, size_t count)
{
    struct value **pair = context;
    enum type to = item_type(pair[0]), from = item_type(pair[1]);
    convert_items(to, from, pair[0]->bytes + first * type_width(to),
                  pair[1]->bytes + first * type_width(from), count);
}

struct value *convert(enum type to, struct value *x)
{
    if (item_type(x) == to)
        return x;
    if (x->type == TYPE_ANY && !x->count)
        return vector_new(to, 0);
    if (!is_numeric(item_type(x)) || !is_numeric(to))
        raise_error("type", "a %s cannot be used as %s", value_kind(x),
                    to == TYPE_ANY ? "a general list" : type_info[to].name);
    struct value *pair[] = {is_atom(x) ? atom_null(to) : vector_new(to, x->count), x};
    for_ranges(x->count, convert_range, pair);
    return pair[0];
}
