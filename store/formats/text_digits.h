/* store/formats/text_digits.h - the plainest spellings of numbers and times, eight bytes at a time.
 *
 * Each function gives false for any other text, which text_value.h then reads or refuses. The
 * text has TEXT_PADDING readable bytes on both sides. */
#pragma once

#include "base/clock.h"
#include "store/formats/text_value.h"

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (uint8_t)(byte))

/* The `count` bytes before `end`, from 1 to 8, less '0' each, with zeros in front. */
ALWAYS_INLINE uint64_t digits_before(const char *end, size_t count)
{
    return (load_u64(end - 8) ^ EACH_BYTE('0')) & ~UINT64_C(0) << (64 - 8 * count);
}

ALWAYS_INLINE bool digits_are_decimal(uint64_t digits)
{
    return !((digits | (digits + EACH_BYTE(0x76))) & EACH_BYTE(0x80));
}

/* Four numbers of two digits, in the even bytes. */
ALWAYS_INLINE uint64_t digit_pairs(uint64_t digits)
{
    return (digits * 10 + (digits >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
}

ALWAYS_INLINE uint32_t digits_value(uint64_t digits)
{
    uint64_t pairs = digit_pairs(digits);
    uint64_t fours = (pairs * 100 + (pairs >> 16)) & UINT64_C(0x0000ffff0000ffff);
    return fours * 10000 + (fours >> 32);
}

ALWAYS_INLINE bool quick_integer(struct text text, int64_t *value)
{
    size_t length = text_length(text);
    if (length - 1 >= 16)
        return false;
    uint64_t low = digits_before(text.end, MIN(length, 8));
    *value = digits_value(low);
    if (length <= 8)
        return digits_are_decimal(low);
    uint64_t high = digits_before(text.end - 8, length - 8);
    *value += digits_value(high) * INT64_C(100000000);
    return digits_are_decimal(low) && digits_are_decimal(high);
}

/* Both numbers are exact as doubles, so their quotient is the decimal, correctly rounded. */
ALWAYS_INLINE bool quick_decimal(struct text text, char point, int64_t *whole, double *divisor)
{
    static const double tens[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7};
    size_t length = text_length(text);
    if (length - 1 >= 15)
        return false;
    uint64_t low = digits_before(text.end, MIN(length, 8));
    uint64_t differs = low ^ EACH_BYTE(point ^ '0');
    uint64_t found = (differs - EACH_BYTE(1)) & ~differs & EACH_BYTE(0x80);
    int64_t unit = 100000000;
    *divisor = 1;
    if (found) {
        unsigned place = __builtin_ctzll(found) / 8;
        uint64_t before = (UINT64_C(1) << 8 * place) - 1;
        low = (low & before) << 8 | (low & ~before << 8);
        *divisor = tens[7 - place];
        unit = 10000000;
    }
    uint64_t high = length > 8 ? digits_before(text.end - 8, length - 8) : 0;
    *whole = digits_value(low) + (length > 8 ? digits_value(high) * unit : 0);
    return digits_are_decimal(low) && digits_are_decimal(high) && length > (found != 0);
}

/* `pairs` has hours, minutes and seconds in its bytes 0, 2 and 4. */
ALWAYS_INLINE bool clock_from_pairs(uint64_t pairs, int64_t fraction, int64_t *ns)
{
    unsigned hours = pairs & 0xff, minutes = pairs >> 16 & 0xff, seconds = pairs >> 32 & 0xff;
    *ns = (hours * 3600 + minutes * 60 + seconds) * NS_PER_SECOND + fraction;
    return !((pairs + UINT64_C(0x004400440068)) & UINT64_C(0x008000800080));
}

/* HHMMSS and nine more digits. */
ALWAYS_INLINE bool quick_taq_time(struct text text, int64_t *ns)
{
    if (text_length(text) != 15)
        return false;
    uint64_t high = load_u64(text.at) ^ EACH_BYTE('0'), low = digits_before(text.end, 8);
    int64_t fraction = (high >> 48 & 0xff) * 100000000 + digits_value(low);
    return digits_are_decimal(high) && digits_are_decimal(low) &&
           clock_from_pairs(digit_pairs(high), fraction, ns);
}

/* 09:30:00, and up to nine decimals. */
ALWAYS_INLINE bool quick_clock(struct text text, int64_t *ns)
{
    static const int32_t units[] = {0,     100000000, 10000000, 1000000, 100000,
                                    10000, 1000,      100,      10,      1};
    size_t decimals = text_length(text) - 9;
    int64_t fraction = 0;
    if (text_length(text) != 8) {
        if (decimals > 9 || text.at[8] != '.' ||
            !quick_integer((struct text){text.at + 9, text.end}, &fraction))
            return false;
        fraction *= units[decimals];
    }
    uint64_t clock = load_u64(text.at) ^ load_u64("00:00:00");
    uint64_t digits = (clock & 0xffff) | (clock >> 8 & 0xffff0000) | (clock >> 48 << 32);
    return !(clock & UINT64_C(0x0000ff0000ff0000)) && digits_are_decimal(digits) &&
           clock_from_pairs(digit_pairs(digits), fraction, ns);
}

/* The same, after the 0D with which q and our own CSV begin it, if that is there. */
ALWAYS_INLINE bool quick_time_of_day(struct text text, int64_t *ns)
{
    text.at += text_length(text) > 2 && memcmp(text.at, "0D", 2) == 0 ? 2 : 0;
    return quick_clock(text, ns);
}

/* A decimal of up to 19 digits, as a program prints a computed float. They and the power of ten are
 * exact as long doubles, so rounding the quotient again is right unless it lies on a tie. */
static inline bool quick_long_decimal(struct text text, char point, double *value)
{
    static const long double tens[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,  1e7L,
                                       1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L, 1e14L, 1e15L,
                                       1e16L, 1e17L, 1e18L, 1e19L, 1e20L, 1e21L, 1e22L};
    static const uint64_t units[] = {1,   1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7, 1e8,
                                     1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16};
    const char *mark = memchr(text.at, point, text_length(text));
    size_t decimals = mark ? (size_t)(text.end - mark - 1) : 0;
    if (decimals - 1 >= COUNT_OF(tens) - 1)
        return false;
    /* The decimals in two pieces, as 16 digits are the most that are read at once. */
    const char *tail = text.end - MIN(decimals, 16);
    int64_t before, high = 0, low;
    uint64_t whole;
    if (!quick_integer((struct text){text.at, mark}, &before) ||
        !quick_integer((struct text){tail, text.end}, &low) ||
        (tail > mark + 1 && !quick_integer((struct text){mark + 1, tail}, &high)) ||
        __builtin_add_overflow(((unsigned __int128)before * units[tail - mark - 1] + high) *
                                   units[text.end - tail],
                               low, &whole))
        return false;
    long double quotient = whole / tens[decimals];
    *value = quotient;
    return (load_u64(&quotient) & 0x7ff) != 0x400;
}

/* Steps past a minus sign, if the text begins with one. */
ALWAYS_INLINE bool take_minus(struct text *text)
{
    bool negative = (text->at < text->end) & (*text->at == '-');
    text->at += negative;
    return negative;
}
