#include "store/query/literals.h"

#include <glib.h>
#include <math.h>

#include "base/clock.h"
#include "store/calendar.h"

#define ITEM_TEXT_MAX 400

/* These take NUL-terminated text and move `*text` past what they read. */
static bool skip(const char **text, const char *any_of)
{
    bool found = **text && strchr(any_of, **text);
    *text += found;
    return found;
}

static size_t digit_count(const char *text)
{
    return strspn(text, "0123456789");
}

static int64_t take_digits(const char **text, size_t most)
{
    int64_t n = 0;
    for (; most && g_ascii_isdigit(**text); most--)
        n = n * 10 + *(*text)++ - '0';
    return n;
}

static int take_month(const char **text)
{
    static const char names[] = "janfebmaraprmayjunjulaugsepoctnovdec";
    for (int month = 0; month < 12; month++)
        if (g_ascii_strncasecmp(*text, names + 3 * month, 3) == 0) {
            *text += 3;
            return month + 1;
        }
    return take_digits(text, 2);
}

static int take_year(const char **text, size_t digits)
{
    int year = take_digits(text, digits);
    return digits == 4 ? year : year + (year < 50 ? 2000 : 1900);
}

static bool take_date(const char **text, int64_t *date)
{
    static const char separators[] = ".-/ ";
    struct civil_date civil;
    size_t digits = digit_count(*text);
    if (digits == 4 || digits == 6 || digits >= 8) {
        civil.year = take_year(text, digits == 6 ? 2 : 4);
        skip(text, separators);
        civil.month = take_month(text);
        skip(text, separators);
        civil.day = take_digits(text, 2);
    } else {
        int first = take_month(text);
        skip(text, separators);
        bool day_first = g_ascii_isalpha(**text);
        int second = take_month(text);
        skip(text, separators);
        civil.month = day_first ? second : first;
        civil.day = day_first ? first : second;
        digits = digit_count(*text);
        if (digits != 2 && digits != 4)
            return false;
        civil.year = take_year(text, digits);
    }
    if (civil.year < 1 || !civil_date_is_valid(civil))
        return false;
    *date = date_from_civil(civil);
    return true;
}

static int64_t take_fraction(const char **text)
{
    size_t digits = digit_count(*text);
    const char *end = *text + digits;
    int64_t ns = take_digits(text, 9);
    for (; digits < 9; digits++)
        ns *= 10;
    *text = end;
    return ns;
}

/* 9, 09:30, 09:30:00.5 or 093000500. */
static bool take_clock(const char **text, int64_t *ns)
{
    size_t digits = digit_count(*text);
    bool packed = digits > 2 && (*text)[digits] != ':';
    *ns = take_digits(text, packed ? 2 - (digits < 6 && digits % 2) : 6) * NS_PER_HOUR;
    for (int64_t unit = NS_PER_MINUTE; unit >= NS_PER_SECOND; unit /= 60) {
        if (!packed && !skip(text, ":"))
            return true;
        int64_t part = take_digits(text, 2);
        if (part > 59)
            return false;
        *ns += part * unit;
    }
    if (skip(text, ".") || packed)
        *ns += take_fraction(text);
    return true;
}

static bool add_days(int64_t days, int64_t clock, int64_t *ns)
{
    return !__builtin_mul_overflow(days, NS_PER_DAY, ns) && !__builtin_add_overflow(*ns, clock, ns);
}

static bool take_moment(const char **text, int64_t *date, int64_t *clock)
{
    if (!take_date(text, date))
        return false;
    skip(text, "DT -");
    if (!take_clock(text, clock))
        return false;
    skip(text, "Z");
    return true;
}

static bool take_timestamp(const char **text, int64_t *ns)
{
    size_t digits = digit_count(*text);
    if (digits >= 9 && digits <= 11) { /* Seconds of Unix time. */
        int64_t seconds = take_digits(text, digits) - UNIX_SECONDS_AT_2000;
        int64_t fraction = skip(text, ".") ? take_fraction(text) : 0;
        return add_days(seconds / 86400, seconds % 86400 * NS_PER_SECOND + fraction, ns);
    }
    if (digits && digits < 4 && !(*text)[digits])
        return take_clock(text, ns);
    int64_t date, clock;
    return take_moment(text, &date, &clock) && add_days(date, clock, ns);
}

static bool take_span(const char **text, int64_t unit, int64_t *count)
{
    bool negative = skip(text, "-");
    int64_t days = 0, clock, ns;
    if (!digit_count(*text))
        return false;
    if ((*text)[digit_count(*text)] == 'D') {
        days = take_digits(text, 9);
        skip(text, "D");
    }
    if (!take_clock(text, &clock) || !add_days(days, clock, &ns))
        return false;
    *count = (negative ? -ns : ns) / unit;
    return true;
}

static bool take_year_and_month(const char **text, int64_t *months)
{
    if (digit_count(*text) < 4)
        return false;
    int64_t year = take_digits(text, 4);
    skip(text, ".-/");
    int month = take_month(text);
    *months = (year - 2000) * 12 + month - 1;
    return month >= 1 && month <= 12;
}

static bool take_whole(const char **text, enum type type, int64_t *n)
{
    switch (type) {
    case TYPE_TIMESTAMP:
        return take_timestamp(text, n);
    case TYPE_MONTH:
        return take_year_and_month(text, n);
    case TYPE_DATE:
        return take_date(text, n);
    case TYPE_TIMESPAN:
        return take_span(text, 1, n);
    case TYPE_MINUTE:
        return take_span(text, NS_PER_MINUTE, n);
    case TYPE_SECOND:
        return take_span(text, NS_PER_SECOND, n);
    case TYPE_TIME:
        return take_span(text, NS_PER_MS, n);
    default: {
        gint64 parsed = 0;
        bool valid = g_ascii_string_to_signed(*text, 10, -INT64_MAX, INT64_MAX, &parsed, NULL);
        *text += strlen(*text);
        *n = parsed;
        return valid;
    }
    }
}

/* 1 for 0W, -1 for -0W, else 0. */
static int infinity_sign(const char *text)
{
    int sign = skip(&text, "-") ? -1 : 1;
    return g_ascii_strcasecmp(text, "0w") == 0 ? sign : 0;
}

static bool whole_from_text(enum type type, const char *text, void *out)
{
    size_t width = type_width(type);
    int64_t most = INT64_MAX >> (64 - 8 * width), n = infinity_sign(text) * most;
    if (!n && (!take_whole(&text, type, &n) || *text || n > most || n < -most))
        return false;
    memcpy(out, &n, width);
    return true;
}

static bool float_from_text(enum type type, const char *text, void *out)
{
    double f;
    if (infinity_sign(text)) {
        f = infinity_sign(text) * (double)INFINITY;
    } else if (type == TYPE_DATETIME) {
        int64_t date, clock;
        if (!take_moment(&text, &date, &clock) || *text)
            return false;
        f = (double)date + (double)clock / NS_PER_DAY;
    } else {
        char *end;
        f = g_ascii_strtod(text, &end);
        if (end == text || *end || strpbrk(text, "xX"))
            return false;
    }
    if (type == TYPE_REAL)
        store_f32(out, (float)f);
    else
        store_f64(out, f);
    return true;
}

static bool bytes_from_hex(const char *text, size_t count, uint8_t *out)
{
    for (size_t i = 0; i < count; i++, text += 2) {
        if (i)
            skip(&text, "-");
        if (!g_ascii_isxdigit(text[0]) || !g_ascii_isxdigit(text[1]))
            return false;
        out[i] = g_ascii_xdigit_value(text[0]) * 16 + g_ascii_xdigit_value(text[1]);
    }
    return !*text;
}

bool item_from_text(enum type type, const char *text, size_t length, void *out)
{
    while (length && g_ascii_isspace(text[length - 1]))
        length--;
    for (; length && g_ascii_isspace(*text); length--)
        text++;
    if (!length || length >= ITEM_TEXT_MAX)
        return false;
    char copy[ITEM_TEXT_MAX];
    memcpy(copy, text, length);
    copy[length] = '\0';
    if (g_ascii_strcasecmp(copy, "0n") == 0) {
        type_fill_nulls(type, out, 1);
        return true;
    }
    switch (type_info[type].storage) {
    case TYPE_BOOLEAN:
        *(uint8_t *)out = (length == 1 && strchr("1tTyYxX", *text)) ||
                          g_ascii_strcasecmp(copy, "true") == 0 ||
                          g_ascii_strcasecmp(copy, "yes") == 0;
        return true;
    case TYPE_CHAR:
        *(char *)out = *text;
        return length == 1;
    case TYPE_BYTE:
    case TYPE_GUID:
        return bytes_from_hex(copy, type_width(type), out);
    case TYPE_REAL:
    case TYPE_FLOAT:
        return float_from_text(type, copy, out);
    default:
        return whole_from_text(type, copy, out);
    }
}
