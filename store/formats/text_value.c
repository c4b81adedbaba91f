#include "store/formats/text_value.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "store/calendar.h"

enum { NUMBER_MAX = 400 };

static const char not_a_number[] = "is not a number";
static const char not_a_date[] = "is not a date such as 2026-07-13";
static const char not_a_time[] = "is not a time such as 09:30:00.5 or 2026-07-13T13:30:00.5";
static const char out_of_range[] = "is out of the column's range";
static const char unclear_mark[] =
    "may have a decimal mark or a thousands separator; say which with --decimal . or --decimal ,";

struct text text_trim(struct text text)
{
    while (text.at < text.end && g_ascii_isspace(*text.at))
        text.at++;
    while (text.at < text.end && g_ascii_isspace(text.end[-1]))
        text.end--;
    return text;
}

bool text_is(struct text text, const char *word)
{
    return text_length(text) == strlen(word) &&
           g_ascii_strncasecmp(text.at, word, text_length(text)) == 0;
}

/* `words` ends with NULL. */
static bool text_is_any(struct text text, const char *const *words)
{
    while (*words && !text_is(text, *words))
        words++;
    return *words;
}

bool text_is_null(struct text text)
{
    static const char *const words[] = {"",    "0N",  "NA",   "N/A",  "#N/A", "<NA>",
                                        "NaN", "NaT", "null", "None", "\\N",  NULL};
    return text_length(text) <= 4 && text_is_any(text, words);
}

struct text text_unguard(struct text text)
{
    const char *at = text.at;
    while (at < text.end && *at == '\'')
        at++;
    text.at += at > text.at && at < text.end && *at && strchr("=+-@\t\r", *at);
    return text;
}

/* Steps past `c`, if it is next. */
static bool take(struct text *text, char c)
{
    bool found = text->at < text->end && *text->at == c;
    text->at += found;
    return found;
}

static bool take_word(struct text *text, const char *word)
{
    size_t length = strlen(word);
    bool found = text_length(*text) >= length && g_ascii_strncasecmp(text->at, word, length) == 0;
    text->at += found ? length : 0;
    return found;
}

/* Gives how many digits there were. The value is right for up to 19 of them. */
static size_t take_digits(struct text *text, uint64_t *value)
{
    const char *start = text->at;
    for (*value = 0; text->at < text->end && (uint8_t)(*text->at - '0') < 10; text->at++)
        *value = *value * 10 + (*text->at - '0');
    return text->at - start;
}

static bool take_sign(struct text *text)
{
    return !take(text, '+') && (take(text, '-') || take_word(text, "\u2212"));
}

/* 1, -1, or 0 for text that names no infinity. */
static int infinity_sign(struct text text)
{
    static const char *const words[] = {"inf", "infinity", "0W", NULL};
    bool negative = take_sign(&text);
    return text_length(text) > 8 || !text_is_any(text, words) ? 0 : negative ? -1 : 1;
}

static int64_t ten_to(size_t power)
{
    int64_t result = 1;
    while (power-- > 0)
        result *= 10;
    return result;
}

/* Numbers */

/* Whether the text is as 1,234 is: right with `mark` as either kind of separator. */
static bool could_be_grouped(struct text text, char mark)
{
    uint64_t value;
    take_sign(&text);
    size_t digits = take_digits(&text, &value);
    return digits <= 3 && value > 0 && take(&text, mark) && take_digits(&text, &value) == 3 &&
           text.at == text.end;
}

char text_decimal_mark(struct text text)
{
    text = text_trim(text);
    const char *last = text.end;
    while (last > text.at && g_ascii_isdigit(last[-1]))
        last--;
    if (last == text.at || last == text.end || (last[-1] != '.' && last[-1] != ','))
        return 0;
    if (memchr(text.at, last[-1], last - 1 - text.at))
        return last[-1] == '.' ? ',' : '.';
    return could_be_grouped(text, last[-1]) ? 0 : last[-1];
}

static bool take_thousands_separator(struct text *text, char point)
{
    return take(text, point == ',' ? '.' : ',') || take(text, ' ') || take(text, '\'') ||
           take_word(text, "\u00a0") || take_word(text, "\u202f");
}

struct number {
    char plain[NUMBER_MAX + 2]; /* As C spells it. */
    size_t whole_length;        /* Of the sign and the digits before the mark. */
    bool has_mark, has_fraction, has_exponent;
};

static const char *read_number(struct text text, char point, struct number *number)
{
    if (text_length(text) > NUMBER_MAX)
        return not_a_number;
    char *to = number->plain;
    *to++ = take_sign(&text) ? '-' : '+';
    uint64_t value;
    size_t digits = take_digits(&text, &value);
    to = mempcpy(to, text.at - digits, digits);
    while (digits >= 1 && digits <= 3 && number->plain[1] != '0' && text.at < text.end &&
           take_thousands_separator(&text, point)) {
        if (take_digits(&text, &value) != 3)
            return "is not a number, or has another decimal mark than the file's; see --decimal";
        to = mempcpy(to, text.at - 3, 3);
    }
    number->whole_length = to - number->plain;
    number->has_fraction = false;
    if ((number->has_mark = take(&text, point ? point : '.'))) {
        *to++ = '.';
        for (; text.at < text.end && g_ascii_isdigit(*text.at); digits++)
            number->has_fraction |= (*to++ = *text.at++) != '0';
    }
    if ((number->has_exponent = take_word(&text, "e"))) {
        to = stpcpy(to, take_sign(&text) ? "e-" : "e");
        size_t count = take_digits(&text, &value);
        to = mempcpy(to, text.at - count, count);
        digits = count ? digits : 0;
    }
    *to = '\0';
    return digits && text.at == text.end ? NULL : not_a_number;
}

static const char *read_float(struct text text, bool single, char point, void *value)
{
    struct number number;
    if (!point && could_be_grouped(text, ','))
        return unclear_mark;
    const char *cause = read_number(text, point, &number);
    if (cause)
        return cause;
    double x = single ? strtof(number.plain, NULL) : strtod(number.plain, NULL);
    single ? store_f32(value, x) : store_f64(value, x);
    return isinf(x) ? out_of_range : NULL;
}

static const char *read_integer(struct text text, char point, int64_t *value)
{
    struct number number;
    if (!point && could_be_grouped(text, '.'))
        return unclear_mark;
    const char *cause = read_number(text, point, &number);
    if (cause)
        return cause;
    if (number.has_exponent) {
        double x = strtod(number.plain, NULL);
        const char *exponent = strchr(number.plain, 'e');
        long decimals = exponent - number.plain - (long)number.whole_length - 1;
        /* A spreadsheet shows twelve digits or more so, and rounds 100000000001 to 1E+11. */
        bool may_be_rounded = number.has_mark || fabs(x) >= 1e11;
        if ((may_be_rounded && decimals < strtol(exponent + 1, NULL, 10)) || x != trunc(x) ||
            fabs(x) > 1e15)
            return "is in scientific notation, as when a spreadsheet has dropped digits";
        *value = x;
        return NULL;
    }
    if (number.has_fraction)
        return "is not a whole number";
    *value = 0;
    for (size_t i = 1; i < number.whole_length; i++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, number.plain[i] - '0', value))
            return out_of_range;
    *value = number.plain[0] == '-' ? -*value : *value;
    return NULL;
}

/* Dates and times */

/* A number, or a month's name, for which it gives 0 digits. -1 for anything else. */
static int take_date_part(struct text *text, uint64_t *value)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    size_t digits = take_digits(text, value), letters = 0;
    if (digits)
        return digits <= 8 ? (int)digits : -1;
    while (letters < text_length(*text) && g_ascii_isalpha(text->at[letters]))
        letters++;
    for (*value = 1; letters >= 3 && *value <= 12; ++*value) {
        if (g_ascii_strncasecmp(text->at, months[*value - 1], letters) == 0) {
            text->at += letters;
            return 0;
        }
    }
    return -1;
}

static const char *take_date(struct text *text, char order, int32_t *date)
{
    uint64_t part[3] = {0};
    int digits[3] = {take_date_part(text, &part[0])};
    bool dotted = text->at < text->end && *text->at == '.';
    for (int i = 1; i < 3 && digits[0] != 8; i++) {
        (void)(take(text, '-') || take(text, '.') || take(text, '/') || take(text, ','));
        take(text, ' ');
        digits[i] = take_date_part(text, &part[i]);
    }
    struct civil_date civil = {part[0], part[1], part[2]};
    if (digits[0] < 0 || digits[1] < 0 || digits[2] < 0)
        return not_a_date;
    if (digits[0] == 8) {
        civil = (struct civil_date){part[0] / 10000, part[0] / 100 % 100, part[0] % 100};
    } else if (digits[0] != 4) {
        if (digits[2] != 4)
            return digits[2] == 2 ? "needs a year of four digits" : not_a_date;
        if (!digits[0] || !digits[1])
            order = digits[0] ? 'd' : 'm';
        if (!order && !dotted && part[0] <= 12 && part[1] <= 12 && part[0] != part[1])
            return "may have the day or the month first; say which with --date-order dmy or mdy";
        bool day_first = order ? order == 'd' : dotted || part[0] > 12;
        civil = (struct civil_date){part[2], part[day_first], part[!day_first]};
    }
    if (!civil_date_is_valid(civil))
        return "is not a day of the calendar";
    *date = date_from_civil(civil);
    return NULL;
}

char text_date_order(struct text text)
{
    int32_t date;
    text = text_trim(text);
    if (text_length(text) < 8 || !(g_ascii_ispunct(text.at[1]) || g_ascii_ispunct(text.at[2])))
        return 0;
    bool day_first = !take_date(&(struct text){text.at, text.end}, 'd', &date);
    bool month_first = !take_date(&text, 'm', &date);
    return day_first == month_first ? 0 : day_first ? 'd' : 'm';
}

static const char *take_clock(struct text *text, uint64_t hours_max, int64_t *ns)
{
    uint64_t hours, minutes, seconds = 0, fraction = 0;
    size_t digits = take_digits(text, &hours);
    if (digits < 1 || digits > 6 || !take(text, ':') || take_digits(text, &minutes) != 2)
        return not_a_time;
    if (take(text, ':')) {
        if (take_digits(text, &seconds) != 2)
            return not_a_time;
        digits = take(text, '.') || take(text, ',') ? take_digits(text, &fraction) : 0;
        if (digits > 9)
            return "is finer than a nanosecond";
        fraction *= ten_to(9 - digits);
    } else if (take(text, '.')) {
        return "is only minutes and seconds, as when a spreadsheet has dropped the hour";
    }
    take(text, ' ');
    bool morning = text->at < text->end && take_word(text, "am");
    if (morning || (text->at < text->end && take_word(text, "pm"))) {
        if (hours < 1 || hours > 12)
            return not_a_time;
        hours = hours % 12 + (morning ? 0 : 12);
    }
    if (hours > hours_max || minutes > 59 || seconds > 59)
        return "is not a time of day";
    *ns = ((hours * 60 + minutes) * 60 + seconds) * NS_PER_SECOND + fraction;
    return NULL;
}

static const char *take_zone(struct text *text, struct moment *moment)
{
    take(text, ' ');
    moment->kind = text->at == text->end ? MOMENT_DATED : MOMENT_ZONED;
    if (text->at == text->end || take_word(text, "Z") || take_word(text, "UTC") ||
        take_word(text, "GMT"))
        return NULL;
    bool west = take(text, '-');
    uint64_t hours, minutes = 0;
    size_t digits = west || take(text, '+') ? take_digits(text, &hours) : 0;
    if (digits == 4) {
        minutes = hours % 100;
        hours /= 100;
    } else if (digits != 2 || (take(text, ':') && take_digits(text, &minutes) != 2)) {
        return "does not end in Z or an offset such as -04:00";
    }
    moment->zone_ns = (west ? 1 : -1) * (int64_t)(hours * 60 + minutes) * NS_PER_MINUTE;
    moment->ns += moment->zone_ns;
    return hours <= 23 && minutes <= 59 ? NULL : not_a_time;
}

/* A spreadsheet drops the first zero of an early hour. */
static const char *read_taq_time(uint64_t value, size_t digits, struct moment *moment)
{
    size_t decimals = (digits + 1) / 3 * 3 - 6;
    if (digits < 5 || digits > 15 || digits % 3 == 1)
        return "is not a time of the form HHMMSS and nine more digits";
    int64_t clock = value / ten_to(decimals), fraction = value % ten_to(decimals);
    if (clock / 10000 > 23 || clock / 100 % 100 > 59 || clock % 100 > 59)
        return "is not a time of day";
    moment->kind = MOMENT_CLOCK;
    moment->ns = (clock / 10000 * 3600 + clock / 100 % 100 * 60 + clock % 100) * NS_PER_SECOND +
                 fraction * ten_to(9 - decimals);
    return NULL;
}

/* Between 2001 and 2262, the number of digits tells seconds from the three finer units. `text` is
 * what follows them. */
static const char *take_unix_time(struct text *text, uint64_t value, size_t digits,
                                  struct moment *moment)
{
    if (digits == 5)
        return "is a bare number, as when a spreadsheet's cell has lost its date format";
    if (digits < 10 || digits > 19 || digits % 3 != 1 || value < (uint64_t)ten_to(digits - 1))
        return not_a_time;
    uint64_t fraction = 0, ns = value * ten_to(19 - digits);
    size_t decimals = take(text, '.') ? take_digits(text, &fraction) : 0;
    if (decimals > 9 || (fraction && digits + decimals > 19))
        return "is finer than a nanosecond";
    ns += fraction ? fraction * ten_to(19 - digits - decimals) : 0;
    *moment = (struct moment){MOMENT_UNIX, ns / NS_PER_DAY - UNIX_NS_AT_2000 / NS_PER_DAY,
                              .ns = ns % NS_PER_DAY};
    return NULL;
}

/* What follows the days in "-1 days +23:59:59", "1 day 02:00:00" or "2 days". As pandas and SQL
 * write them, the days and the clock each have their own sign. */
static const char *take_rest_of_days(struct text *text, __int128 days, struct moment *moment)
{
    take(text, 's');
    moment->kind = MOMENT_SPAN;
    bool has_clock = take(text, ' '), negative = has_clock && take_sign(text);
    const char *cause = has_clock ? take_clock(text, 999999, &moment->ns) : NULL;
    return cause
               ?: __builtin_add_overflow(days * NS_PER_DAY, negative ? -moment->ns : moment->ns,
                                         &moment->ns)
                  ? out_of_range
                  : NULL;
}

static const char *take_moment(struct text *text, const struct text_style *style,
                               struct moment *moment)
{
    struct text clock = *text;
    bool negative = take(&clock, '-');
    struct text rest = clock;
    uint64_t value;
    size_t digits = take_digits(&rest, &value);
    const char *cause = NULL;
    if (style->taq_times && text_is(rest, ".0")) /* From pandas, if the column has a null. */
        rest.at = rest.end;
    bool is_number = rest.at == rest.end ? style->taq_times || digits != 8
                                         : !style->taq_times && *rest.at == '.' && digits > 4;
    if (!negative && is_number) {
        *text = rest;
        return style->taq_times ? read_taq_time(value, digits, moment)
                                : take_unix_time(text, value, digits, moment);
    }
    if (digits >= 1 && digits <= 6 && take_word(&rest, " day")) {
        *text = rest;
        return take_rest_of_days(text, negative ? -(__int128)value : value, moment);
    }
    if (take(&rest, ':')) {
        moment->kind = MOMENT_CLOCK;
        *text = clock;
        cause = take_clock(text, 999999, &moment->ns);
    } else if (digits >= 1 && digits <= 6 && take(&rest, 'D')) {
        moment->kind = MOMENT_SPAN;
        *text = rest;
        cause = take_clock(text, 23, &moment->ns);
        if (!cause && __builtin_add_overflow((__int128)value * NS_PER_DAY, moment->ns, &moment->ns))
            return out_of_range;
    } else {
        if ((cause = take_date(text, style->date_order, &moment->date)))
            return cause == not_a_date ? not_a_time : cause;
        take(text, ',');
        if (take(text, 'T') || take(text, 'D') || take(text, ' '))
            cause = take_clock(text, 23, &moment->ns);
        return cause ? cause : take_zone(text, moment);
    }
    moment->ns = negative ? -moment->ns : moment->ns;
    return cause;
}

const char *text_to_moment(struct text text, const struct text_style *style, struct moment *moment)
{
    text = text_trim(text);
    *moment = (struct moment){MOMENT_SPECIAL};
    if ((moment->ns = text_is_null(text) ? NULL_LONG : infinity_sign(text) * INT64_MAX))
        return NULL;
    struct text rest = text;
    const char *cause = take_moment(&rest, style, moment);
    if (cause && text_length(text) > 4 && g_ascii_strncasecmp(text.end - 4, "E+", 2) == 0)
        return "is in scientific notation, as when a spreadsheet has dropped digits";
    return cause || rest.at == rest.end ? cause : not_a_time;
}

const char *moment_to_instant(struct moment moment, int64_t *instant)
{
    __int128 ns = (__int128)moment.date * NS_PER_DAY + moment.ns;
    *instant = ns;
    return ns > -INT64_MAX && ns < INT64_MAX ? NULL : out_of_range;
}

/* A date, datetime, minute, second or time. A datetime comes as milliseconds. */
static const char *read_temporal(struct text text, enum type type, const struct text_style *style,
                                 int64_t *value)
{
    struct moment moment;
    struct text_style plain = {.date_order = style->date_order};
    const char *cause = text_to_moment(text, type == TYPE_DATE ? &plain : style, &moment);
    bool dated = moment.kind >= MOMENT_DATED;
    if (type == TYPE_DATE) {
        *value = moment.date;
        return cause == not_a_time || (!cause && (!dated || moment.ns != moment.zone_ns))
                   ? not_a_date
                   : cause;
    }
    if (cause)
        return cause;
    if (dated != (type == TYPE_DATETIME))
        return dated ? "has a date, which the column cannot hold" : "has no date";
    int64_t unit = type == TYPE_MINUTE   ? NS_PER_MINUTE
                   : type == TYPE_SECOND ? NS_PER_SECOND
                                         : NS_PER_MS;
    *value = moment.date * (NS_PER_DAY / unit) + moment.ns / unit;
    return moment.ns % unit ? "is finer than the column's type" : NULL;
}

static const char *read_month(struct text text, int64_t *value)
{
    uint64_t year, month;
    if (take_digits(&text, &year) != 4 ||
        !(take(&text, '-') || take(&text, '.') || take(&text, '/')) ||
        take_digits(&text, &month) != 2 || month < 1 || month > 12 ||
        text.at + take(&(struct text){text.at, text.end}, 'm') != text.end)
        return "is not a month such as 2026-07";
    *value = ((int64_t)year - 2000) * 12 + month - 1;
    return NULL;
}

/* The rest */

static const char *read_boolean(struct text text, uint8_t *value)
{
    static const char *const yes[] = {"1", "y", "t", "yes", "true", "1b", "1.0", NULL};
    static const char *const no[] = {"0", "n", "f", "no", "false", "0b", "0.0", NULL};
    *value = text_is_any(text, yes);
    return *value || text_is_any(text, no) ? NULL : "is neither 0 nor 1, true nor false";
}

static bool read_hex(struct text text, uint8_t *bytes, size_t count)
{
    take_word(&text, "0x");
    for (size_t i = 0; i < count; i++, text.at += 2) {
        if (i > 0)
            take(&text, '-');
        if (text_length(text) < 2 || !g_ascii_isxdigit(text.at[0]) || !g_ascii_isxdigit(text.at[1]))
            return false;
        bytes[i] = g_ascii_xdigit_value(text.at[0]) * 16 + g_ascii_xdigit_value(text.at[1]);
    }
    return text.at == text.end;
}

const char *text_to_atom(struct text text, enum type type, const struct text_style *style,
                         void *value)
{
    text = text_trim(text);
    if (text_is_null(text)) {
        memcpy(value, type_info[type].null, type_width(type));
        return NULL;
    }
    if (type == TYPE_BOOLEAN)
        return read_boolean(text, value);
    if (type == TYPE_BYTE)
        return read_hex(text, value, 1) ? NULL : "is not two hexadecimal digits";
    if (type == TYPE_GUID)
        return read_hex(text, value, 16) ? NULL : "is not a GUID";

    int infinity = infinity_sign(text);
    if (infinity && (type == TYPE_REAL || type_info[type].storage == TYPE_FLOAT)) {
        type == TYPE_REAL ? store_f32(value, infinity * INFINITY)
                          : store_f64(value, infinity * INFINITY);
        return NULL;
    }
    if (type == TYPE_REAL || type == TYPE_FLOAT)
        return read_float(text, type == TYPE_REAL, style->point, value);

    int64_t most = INT64_MAX >> (64 - 8 * type_width(type)), whole = infinity * most;
    const char *cause = infinity             ? NULL
                        : type <= TYPE_LONG  ? read_integer(text, style->point, &whole)
                        : type == TYPE_MONTH ? read_month(text, &whole)
                                             : read_temporal(text, type, style, &whole);
    if (type == TYPE_DATETIME)
        store_f64(value, whole / (NS_PER_DAY / 1e6));
    else
        memcpy(value, &whole, type_width(type));
    return cause || (whole >= -most && whole <= most) ? cause : out_of_range;
}
