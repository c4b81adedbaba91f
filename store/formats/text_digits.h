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

/* 0D09:30:00.000000000, as q and our own CSV spell a time of day. */
ALWAYS_INLINE bool quick_timespan(struct text text, int64_t *ns)
{
    if (text_length(text) != 20 || memcmp(text.at, "0D", 2) != 0 || text.at[10] != '.')
        return false;
    uint64_t clock = load_u64(text.at + 2) ^ load_u64("00:00:00"), low = digits_before(text.end, 8);
    uint64_t high = (clock & 0xffff) | (clock >> 8 & 0xffff0000) | (clock >> 48 << 32) |
                    (uint64_t)(uint8_t)(text.at[11] ^ '0') << 48;
    return !(clock & UINT64_C(0x0000ff0000ff0000)) && digits_are_decimal(high) &&
           digits_are_decimal(low) &&
           clock_from_pairs(digit_pairs(high), (high >> 48) * 100000000 + digits_value(low), ns);
}
