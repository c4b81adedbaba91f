#include "store/formats/atom_text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "store/calendar.h"

#define ASCII_ZEROS UINT64_C(0x3030303030303030)
#define MS_PER_DAY 86400000

/* clang-format off */
static const uint64_t powers_of_ten[] = {
    1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000,
    100000000000, 1000000000000, 10000000000000, 100000000000000, 1000000000000000,
    10000000000000000, 100000000000000000, 1000000000000000000,
};
/* clang-format on */

/* Digits */

/* The digits of n < 10^8, one to a byte, the first lowest. Each step halves every lane at once. */
ALWAYS_INLINE uint64_t eight_digits(uint64_t n)
{
    uint64_t fours = n / 10000 | (n % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x7f0000007f;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    return tens | (twos - 10 * tens) << 8;
}

ALWAYS_INLINE char *put_padded(char *out, uint32_t n, int width)
{
    store_u64(out, (eight_digits(n) | ASCII_ZEROS) >> (8 * (8 - width)));
    return out + width;
}

ALWAYS_INLINE char *put_short(char *out, uint32_t n)
{
    uint64_t digits = eight_digits(n);
    int zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    store_u64(out, (digits | ASCII_ZEROS) >> (8 * zeros));
    return out + 8 - zeros;
}

static char *put_unsigned(char *out, uint64_t n)
{
    const uint64_t unit = 100000000;
    if (n < unit)
        return put_short(out, n);
    if (n < unit * unit)
        out = put_short(out, n / unit);
    else
        out = put_padded(put_short(out, n / unit / unit), n / unit % unit, 8);
    return put_padded(out, n % unit, 8);
}

ALWAYS_INLINE uint64_t put_sign(char **out, int64_t n)
{
    **out = '-';
    *out += n < 0;
    return n < 0 ? -(uint64_t)n : (uint64_t)n;
}

char *integer_text(char *out, int64_t value)
{
    uint64_t magnitude = put_sign(&out, value);
    return put_unsigned(out, magnitude);
}

ALWAYS_INLINE char *put_two(char *out, char before, uint32_t n)
{
    out[0] = before;
    out[1] = '0' + n / 10;
    out[2] = '0' + n % 10;
    return out + 3;
}

static char *put_at_least_two(char *out, uint64_t n)
{
    *out = '0';
    return put_unsigned(out + (n < 10), n);
}

static char *put_hex(char *out, const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    return out;
}

static char *put_guid(char *out, const uint8_t *bytes)
{
    if (!load_u64(bytes) && !load_u64(bytes + 8))
        return out;
    out = put_hex(out, bytes, 4);
    for (int at = 4; at <= 10; at += 2) {
        *out++ = '-';
        out = put_hex(out, bytes + at, at == 10 ? 6 : 2);
    }
    return out;
}

static char *put_infinity(char *out, bool negative, const char *word)
{
    *out = '-';
    return stpcpy(out + negative, word);
}

/* Floats */

struct decimal {
    uint64_t digits;
    int exponent; /* The value is digits * 10^exponent. */
};

/* Scales the interval that rounds to `x` to whole numbers, exactly, and drops digits while one of
 * them is left in it. False where 128 bits are too few: for very large and very small numbers. */
static bool shortest_by_interval(double x, bool single, struct decimal *found)
{
    int bits = single ? 24 : 53, binary = (int)(load_u64(&x) >> 52) - 1023;
    int scale = (single ? 8 : 16) - ((binary * 78913) >> 18); /* That is binary * log10(2). */
    int shift = bits + 1 - binary - scale;
    if (scale < 0 || scale > 27 || shift < 1)
        return false;
    uint64_t fraction = load_u64(&x) & ((UINT64_C(1) << 52) - 1);
    uint64_t mantissa = (fraction | UINT64_C(1) << 52) >> (53 - bits);
    int part = MIN(scale, 18);
    unsigned __int128 fives =
        (powers_of_ten[part] >> part) * (powers_of_ten[scale - part] >> (scale - part));
    unsigned __int128 middle = fives * (mantissa * 4);
    bool open = mantissa & 1; /* A tie reads back as the even neighbour. */
    uint64_t below = (middle - fives * (fraction ? 2 : 1) - !open) >> shift;
    uint64_t high = (middle + fives * 2 - open) >> shift;
    uint64_t doubled = middle >> (shift - 1);
    bool exact = (unsigned __int128)doubled << (shift - 1) == middle;
    for (; below / 10 < high / 10; below /= 10, high /= 10, doubled /= 10, scale--)
        exact &= doubled % 10 == 0;
    uint64_t nearest = doubled / 2 + ((doubled & 1) && (!exact || (doubled & 2)));
    *found = (struct decimal){MIN(MAX(nearest, below + 1), high), -scale};
    return true;
}

static struct decimal shortest_by_trial(double x, bool single)
{
    char text[32];
    int places = 0;
    for (;; places++) {
        snprintf(text, sizeof text, "%.*e", places, x);
        if ((single ? strtof(text, NULL) : strtod(text, NULL)) == x)
            break;
    }
    struct decimal found = {0, (int)strtol(strchr(text, 'e') + 1, NULL, 10) - places};
    for (const char *at = text; *at != 'e'; at++)
        if (*at != '.')
            found.digits = found.digits * 10 + *at - '0';
    return found;
}

static char *put_decimal(char *out, struct decimal number)
{
    char digits[ATOM_TEXT_MAX];
    int count = put_unsigned(digits, number.digits) - digits;
    int whole = count + number.exponent;
    bool scientific = whole > 16 || whole < -3;
    int point = scientific ? 1 : whole;
    if (point <= 0) {
        out = mempcpy(mempcpy(out, "0.000", 2 - point), digits, count);
    } else if (point >= count) {
        out = mempcpy(mempcpy(out, digits, count), "000000000000000", point - count);
    } else {
        out = mempcpy(out, digits, point);
        *out++ = '.';
        out = mempcpy(out, digits + point, count - point);
    }
    if (!scientific)
        return out;
    *out++ = 'e';
    *out++ = whole > 0 ? '+' : '-';
    return put_at_least_two(out, abs(whole - 1));
}

/* Prices have few decimals. NULL unless x, below `limit`, is exactly one of at most four. */
ALWAYS_INLINE char *put_price(char *out, double x, double limit)
{
    if (x >= limit)
        return NULL;
    int64_t ticks = (int64_t)(x * 1e4 + 0.5); /* NOLINT(bugprone-incorrect-roundings) */
    if (ticks / 1e4 != x)
        return NULL;
    out = put_unsigned(out, ticks / 10000);
    uint32_t decimals = eight_digits(ticks % 10000) >> 32;
    *out = '.';
    store_u32(out + 1, decimals | (uint32_t)ASCII_ZEROS);
    return decimals ? out + 5 - __builtin_clz(decimals) / 8 : out;
}

static char *put_float(char *out, double x, bool single, bool as_q)
{
    if (isnan(x))
        return out;
    if (isinf(x))
        return put_infinity(out, x < 0, as_q ? "0w" : "inf");
    *out = '-';
    out += signbit(x) != 0;
    x = fabs(x);
    char *end = put_price(out, x, as_q || single ? 1e3 : 1e11);
    if (end)
        return end;
    if (as_q)
        return out + snprintf(out, ATOM_TEXT_MAX - 1, "%.7g", x);
    struct decimal number;
    if (!shortest_by_interval(x, single, &number))
        number = shortest_by_trial(x, single);
    return put_decimal(out, number);
}

/* Dates and times */

static char *put_month(char *out, int32_t year, int32_t month, bool as_q)
{
    out = year >= 0 && year <= 9999 ? put_padded(out, year, 4) : integer_text(out, year);
    return put_two(out, as_q ? '.' : '-', month);
}

static char *put_date(char *out, int32_t date, bool as_q)
{
    /* A column's timestamps are mostly of one date. */
    static _Thread_local struct civil_date civil = {2000, 1, 1};
    static _Thread_local int32_t last;
    if (date != last)
        civil = date_to_civil(last = date);
    return put_two(put_month(out, civil.year, civil.month, as_q), as_q ? '.' : '-', civil.day);
}

static char *put_seconds(char *out, uint32_t seconds)
{
    out = put_at_least_two(out, seconds / 3600);
    return put_two(put_two(out, ':', seconds / 60 % 60), ':', seconds % 60);
}

static char *put_milliseconds(char *out, uint32_t ms)
{
    out = put_seconds(out, ms / 1000);
    *out = '.';
    return put_padded(out + 1, ms % 1000, 3);
}

static char *put_clock(char *out, char before, uint64_t ns)
{
    uint32_t seconds = ns / NS_PER_SECOND, fraction = ns % NS_PER_SECOND;
    out = put_two(out, before, seconds / 3600);
    out = put_two(put_two(out, ':', seconds / 60 % 60), ':', seconds % 60);
    out[0] = '.';
    out[1] = '0' + fraction / 100000000;
    return put_padded(out + 2, fraction % 100000000, 8);
}

ALWAYS_INLINE int64_t remainder_upward(int64_t n, int64_t unit, int64_t *quotient)
{
    *quotient = n / unit - (n % unit < 0);
    return n % unit + (n % unit < 0 ? unit : 0);
}

static char *put_datetime(char *out, double days, bool as_q)
{
    if (isnan(days))
        return out;
    if (fabs(days) >= INT32_MAX)
        return put_infinity(out, days < 0, as_q ? "0w" : "inf");
    int64_t date, ms = remainder_upward(llround(days * MS_PER_DAY), MS_PER_DAY, &date);
    out = put_date(out, date, as_q);
    *out = 'T';
    return put_milliseconds(out + 1, ms);
}

/* Any type that is kept as a whole number, whose infinity is `most`. */
ALWAYS_INLINE char *put_whole(char *out, enum type type, int64_t n, int64_t most, bool as_q)
{
    if (n < -most)
        return out;
    if (UNLIKELY(n == most || n == -most) && (as_q || type > TYPE_LONG))
        return put_infinity(out, n < 0, as_q ? "0W" : "inf");
    int64_t quotient, rest;
    switch (type) {
    case TYPE_TIMESTAMP:
        rest = remainder_upward(n, NS_PER_DAY, &quotient);
        return put_clock(put_date(out, quotient, as_q), as_q ? 'D' : 'T', rest);
    case TYPE_MONTH:
        rest = remainder_upward(n, 12, &quotient);
        return put_month(out, 2000 + quotient, rest + 1, as_q);
    case TYPE_DATE:
        return put_date(out, n, as_q);
    default:
        break;
    }
    uint64_t size = put_sign(&out, n);
    switch (type) {
    case TYPE_TIMESPAN:
        return put_clock(put_short(out, size / NS_PER_DAY), 'D', size % NS_PER_DAY);
    case TYPE_MINUTE:
        return put_two(put_at_least_two(out, size / 60), ':', size % 60);
    case TYPE_SECOND:
        return put_seconds(out, size);
    case TYPE_TIME:
        return put_milliseconds(out, size);
    default:
        return put_unsigned(out, size);
    }
}

ALWAYS_INLINE char *put_atom(char *out, enum type type, const uint8_t *value, bool as_q)
{
    switch (type) {
    case TYPE_BOOLEAN:
        *out = *value ? '1' : '0';
        return out + 1;
    case TYPE_GUID:
        return put_guid(out, value);
    case TYPE_BYTE:
        return put_hex(out, value, 1);
    case TYPE_CHAR:
        *out = *value;
        return out + (as_q || *value != ' ');
    case TYPE_REAL:
        return put_float(out, load_f32(value), true, as_q);
    case TYPE_FLOAT:
        return put_float(out, load_f64(value), false, as_q);
    case TYPE_DATETIME:
        return put_datetime(out, load_f64(value), as_q);
    case TYPE_SHORT:
        return put_whole(out, TYPE_SHORT, load_i16(value), INT16_MAX, as_q);
    case TYPE_LONG:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESPAN:
        return put_whole(out, type, load_i64(value), INT64_MAX, as_q);
    default:
        assert(type_info[type].storage == TYPE_INT);
        return put_whole(out, type, load_i32(value), INT32_MAX, as_q);
    }
}

char *atom_text_q(char *out, enum type type, const void *value)
{
    char *end = put_atom(out, type, value, true);
    if (type == TYPE_GUID && end == out) /* The one null that q spells out. */
        return stpcpy(out, "00000000-0000-0000-0000-000000000000");
    return end;
}

char *atom_text_data(char *out, enum type type, const void *value)
{
    return put_atom(out, type, value, false);
}
