/* One loop for each operator and each of the few types that operands are widened to. */
#include <math.h>

#include "store/query/kernels/operators.h"

#define LOOP(ATTRIBUTES, NAME, OUT, IN, EXPRESSION)                            \
    ATTRIBUTES static void NAME(void *restrict out, const void *restrict left, \
                                const void *restrict right, size_t count)      \
    {                                                                          \
        for (size_t i = 0; i < count; i++) {                                   \
            IN x = ((const IN *)left)[i], y = ((const IN *)right)[i];          \
            (void)y;                                                           \
            ((OUT *)out)[i] = (EXPRESSION);                                    \
        }                                                                      \
    }
#define FAST(...) LOOP(KERNEL, __VA_ARGS__)
#define PLAIN(...) LOOP(, __VA_ARGS__)

#define COMPARISONS(SPEED, TAG, T, EQUAL, BELOW) \
    SPEED(equal_##TAG, uint8_t, T, EQUAL)        \
    SPEED(unequal_##TAG, uint8_t, T, !(EQUAL))   \
    SPEED(below_##TAG, uint8_t, T, BELOW)        \
    SPEED(at_least_##TAG, uint8_t, T, !(BELOW))

/* Null is the lowest value, and arithmetic wraps, which is why it is done unsigned. */
#define WHOLE_NUMBERS(TAG, T, U, NONE)                                              \
    COMPARISONS(FAST, TAG, T, x == y, x < y)                                        \
    FAST(add_##TAG, T, T, (x == NONE) | (y == NONE) ? NONE : (T)((U)x + (U)y))      \
    FAST(subtract_##TAG, T, T, (x == NONE) | (y == NONE) ? NONE : (T)((U)x - (U)y)) \
    FAST(multiply_##TAG, T, T, (x == NONE) | (y == NONE) ? NONE : (T)((U)x * (U)y)) \
    FAST(lesser_##TAG, T, T, MIN(x, y))                                             \
    FAST(greater_##TAG, T, T, MAX(x, y))                                            \
    FAST(fill_##TAG, T, T, y == NONE ? x : y)                                       \
    PLAIN(neg_##TAG, T, T, (T) - (U)x)                                              \
    FAST(abs_##TAG, T, T, x < 0 ? (T) - (U)x : x)                                   \
    PLAIN(not_##TAG, uint8_t, T, x == 0)                                            \
    FAST(null_##TAG, uint8_t, T, x == NONE)                                         \
    PLAIN(signum_##TAG, int32_t, T, (x > 0) - (x < 0))

ALWAYS_INLINE int64_t quotient(int64_t x, int64_t y)
{
    if (x == NULL_LONG || y == NULL_LONG || (!x && !y))
        return NULL_LONG;
    if (!y)
        return x < 0 ? -INT64_MAX : INT64_MAX;
    return x / y - (x % y && (x < 0) != (y < 0));
}

static void div_long(void *restrict out, const void *restrict left, const void *restrict right,
                     size_t count)
{
    const int64_t *x = left, *y = right;
    bool one_divisor = count >= 16 && memcmp(y, y + 1, (count - 1) * sizeof *y) == 0;
    if (!one_divisor || !divide_near(out, x, y[0], count))
        for (size_t i = 0; i < count; i++)
            ((int64_t *)out)[i] = quotient(x[i], y[i]);
}

PLAIN(scale_long, int64_t, int64_t,
      x == NULL_LONG || !y ? NULL_LONG : (int64_t)((uint64_t)x * (uint64_t)y))

static void xbar_long(void *out, const void *width, const void *x, size_t count)
{
    int64_t bars[BLOCK];
    div_long(bars, x, width, count);
    scale_long(out, bars, width, count);
}

WHOLE_NUMBERS(int, int32_t, uint32_t, NULL_INT)
WHOLE_NUMBERS(long, int64_t, uint64_t, NULL_LONG)

static void mod_long(void *out, const void *x, const void *y, size_t count)
{
    int64_t bars[BLOCK];
    xbar_long(bars, y, x, count);
    subtract_long(out, x, bars, count);
}

/* Doubles divide ints exactly, and several at once. */
ALWAYS_INLINE int32_t bar_of(int32_t width, int32_t x)
{
    double bar = floor((double)x / width) * width;
    bar = bar > -INT32_MAX ? bar : -INT32_MAX;
    int32_t whole = (int32_t)(bar < INT32_MAX ? bar : INT32_MAX);
    return (x == NULL_INT) | (width == NULL_INT) | (width == 0) ? NULL_INT : whole;
}
FAST(xbar_each_int, int32_t, int32_t, bar_of(x, y))

/* With one positive width and no negative item, a product does for the division. */
KERNEL static void xbar_int(void *restrict out, const void *restrict left,
                            const void *restrict right, size_t count)
{
    const int32_t *widths = left, *x = right;
    int32_t width = count ? widths[0] : 0, unlike = 0, signs = 0;
    double inverse = 1 / (double)MAX(width, 1);
    for (size_t i = 0; i < count; i++) {
        unlike |= widths[i] ^ width;
        signs |= x[i];
        ((int32_t *)out)[i] = (uint32_t)(int32_t)((x[i] + 0.5) * inverse) * width;
    }
    if (width <= 0 || unlike || signs < 0)
        xbar_each_int(out, left, right, count);
}

PLAIN(mod_int, int32_t, int32_t,
      x == NULL_INT || y == NULL_INT || !y ? NULL_INT : x - quotient(x, y) * y)
PLAIN(div_int, int32_t, int32_t,
      x == NULL_INT || y == NULL_INT || (!x && !y)
          ? NULL_INT
          : MIN(MAX(quotient(x, y), -INT32_MAX), INT32_MAX))

/* Equal within a relative 2^-43. An infinity equals only itself, and null only null. */
ALWAYS_INLINE bool near(double x, double y)
{
    double gap = fabs(x - y), scale = MAX(fabs(x), fabs(y));
    return (x == y) | ((gap <= 0x1p-43 * scale) & (gap < INFINITY));
}

#define IS_NAN(x) __builtin_isunordered(x, x)

COMPARISONS(FAST, float, double, near(x, y) | (IS_NAN(x) & IS_NAN(y)),
            ((x < y) & !near(x, y)) | (IS_NAN(x) & !IS_NAN(y)))
/* For a constant whose tolerance has been taken into it. */
FAST(under_float, uint8_t, double, x < y)
FAST(not_under_float, uint8_t, double, !(x < y))
FAST(from_float, uint8_t, double, x >= y)
FAST(not_from_float, uint8_t, double, !(x >= y))

operator_kernel *operator_loop_for_constant(enum operator_code code, bool is_left, double *constant)
{
    double given = *constant, size = fabs(given), outward = is_left ? INFINITY : -INFINITY;
    if ((code != OP_BELOW && code != OP_AT_LEAST) || !(size < 0x1p900) ||
        (size > 0 && size < 0x1p-900))
        return NULL;
    double edge = given + copysign(size * 0x1p-43, outward);
    while (!near(edge, given))
        edge = nextafter(edge, given);
    while (near(nextafter(edge, outward), given))
        edge = nextafter(edge, outward);
    *constant = edge;
    if (is_left)
        return code == OP_BELOW ? under_float : not_under_float;
    return code == OP_BELOW ? not_from_float : from_float;
}

FAST(add_float, double, double, x + y)
FAST(subtract_float, double, double, x - y)
FAST(multiply_float, double, double, (x) * (y))
FAST(divide_float, double, double, x / y)
FAST(div_float, double, double, floor(x / y))
FAST(mod_float, double, double, x - y * floor(x / y))
/* The floor is tolerant, or 0.1 xbar 0.3 would be 0.2. */
ALWAYS_INLINE double tolerant_floor(double x)
{
    double nearest = floor(x + 0.5);
    return near(x, nearest) && fabs(x) < 0x1p40 ? nearest : floor(x);
}
FAST(xbar_float, double, double, tolerant_floor(y / x) * x)
FAST(floor_float, double, double, tolerant_floor(x))
FAST(ceiling_float, double, double, -tolerant_floor(-x))
FAST(sqrt_float, double, double, sqrt(x))
FAST(lesser_float, double, double, IS_NAN(x) | (x < y) ? x : y)
FAST(greater_float, double, double, IS_NAN(y) | (x > y) ? x : y)
FAST(fill_float, double, double, IS_NAN(y) ? x : y)
PLAIN(neg_float, double, double, 0 - x)
FAST(abs_float, double, double, fabs(x))
PLAIN(not_float, uint8_t, double, x == 0)
FAST(null_float, uint8_t, double, IS_NAN(x))
PLAIN(signum_float, int32_t, double, IS_NAN(x) ? -1 : (x > 0) - (x < 0))
PLAIN(xexp_float, double, double, isunordered(x, y) ? x + y : pow(x, y))
PLAIN(xlog_float, double, double, log(y) / log(x))
PLAIN(reciprocal_float, double, double, 1 / x)
PLAIN(exp_float, double, double, exp(x))
PLAIN(log_float, double, double, log(x))
PLAIN(sin_float, double, double, sin(x))
PLAIN(cos_float, double, double, cos(x))
PLAIN(tan_float, double, double, tan(x))
PLAIN(asin_float, double, double, asin(x))
PLAIN(acos_float, double, double, acos(x))
PLAIN(atan_float, double, double, atan(x))

COMPARISONS(FAST, byte, uint8_t, x == y, x < y)
PLAIN(lesser_byte, uint8_t, uint8_t, MIN(x, y))
PLAIN(greater_byte, uint8_t, uint8_t, MAX(x, y))
PLAIN(not_byte, uint8_t, uint8_t, x == 0)
PLAIN(null_byte, uint8_t, uint8_t, x & 0)
PLAIN(fill_byte, uint8_t, uint8_t, (x & 0) | y)
PLAIN(null_char, uint8_t, uint8_t, x == ' ')
PLAIN(fill_char, uint8_t, uint8_t, y == ' ' ? x : y)

PLAIN(below_symbol, uint8_t, symbol_id, strcmp(symbol_text(x), symbol_text(y)) < 0)
PLAIN(at_least_symbol, uint8_t, symbol_id, strcmp(symbol_text(x), symbol_text(y)) >= 0)
PLAIN(fill_symbol, symbol_id, symbol_id, y ? y : x)

struct guid {
    uint8_t bytes[16];
};
#define GUID_ORDER(x, y) memcmp((x).bytes, (y).bytes, 16)
COMPARISONS(PLAIN, guid, struct guid, GUID_ORDER(x, y) == 0, GUID_ORDER(x, y) < 0)
PLAIN(null_guid, uint8_t, struct guid, GUID_ORDER(x, (struct guid){0}) == 0)
PLAIN(fill_guid, struct guid, struct guid, GUID_ORDER(y, (struct guid){0}) == 0 ? x : y)

/* clang-format off */
#define ORDERED(TAG) \
    [OP_EQUAL] = equal_##TAG, [OP_UNEQUAL] = unequal_##TAG, [OP_BELOW] = below_##TAG, \
    [OP_AT_LEAST] = at_least_##TAG
#define LOGICAL(TAG) \
    ORDERED(TAG), [OP_LESSER] = lesser_##TAG, [OP_GREATER] = greater_##TAG, [OP_NOT] = not_##TAG
#define NULLABLE(TAG) [OP_NULL] = null_##TAG, [OP_FILL] = fill_##TAG
#define NUMBER(TAG) \
    LOGICAL(TAG), NULLABLE(TAG), [OP_ADD] = add_##TAG, [OP_SUBTRACT] = subtract_##TAG, \
    [OP_MULTIPLY] = multiply_##TAG, [OP_XBAR] = xbar_##TAG, [OP_NEG] = neg_##TAG, \
    [OP_DIV] = div_##TAG, [OP_MOD] = mod_##TAG, [OP_ABS] = abs_##TAG, [OP_SIGNUM] = signum_##TAG

static operator_kernel *const LOOPS[TYPE_SYMBOL + 1][OP_COUNT] = {
    [TYPE_BOOLEAN] = {LOGICAL(byte), NULLABLE(byte)},
    [TYPE_BYTE] = {LOGICAL(byte), NULLABLE(byte)},
    [TYPE_CHAR] = {LOGICAL(byte), NULLABLE(char)},
    [TYPE_GUID] = {ORDERED(guid), NULLABLE(guid)},
    [TYPE_INT] = {NUMBER(int)},
    [TYPE_LONG] = {NUMBER(long)},
    [TYPE_FLOAT] = {
        NUMBER(float), [OP_DIVIDE] = divide_float,
        [OP_XEXP] = xexp_float, [OP_XLOG] = xlog_float, [OP_FLOOR] = floor_float,
        [OP_CEILING] = ceiling_float, [OP_RECIPROCAL] = reciprocal_float, [OP_SQRT] = sqrt_float,
        [OP_EXP] = exp_float, [OP_LOG] = log_float, [OP_SIN] = sin_float, [OP_COS] = cos_float,
        [OP_TAN] = tan_float, [OP_ASIN] = asin_float, [OP_ACOS] = acos_float,
        [OP_ATAN] = atan_float},
    [TYPE_SYMBOL] = {
        [OP_EQUAL] = equal_int, [OP_UNEQUAL] = unequal_int, [OP_BELOW] = below_symbol,
        [OP_AT_LEAST] = at_least_symbol, [OP_NULL] = not_int, [OP_FILL] = fill_symbol},
};
/* clang-format on */

operator_kernel *operator_loop(enum operator_code code, enum type storage)
{
    return LOOPS[storage][code];
}
