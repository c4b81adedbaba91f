/* store/formats/text_times.c - the date of each row, and times as their columns count them. */
#include <stdlib.h>

#include "store/formats/text_digits.h"
#include "store/formats/text_parser.h"

enum { DAY_CACHE_SIZE = 1 << 13 };

static const char outside_calendar[] = "is not in the years 1970 to 2199";

static bool find_day(struct text_parser *p, int32_t date)
{
    if (p->day.date == date)
        return true;
    if (!p->days && ++p->day_changes < 16)
        return calendar_day_of(p->layout->calendar, date, &p->day);
    p->days = p->days ?: g_new0(struct trading_day, DAY_CACHE_SIZE);
    struct trading_day *cached = &p->days[(uint32_t)date % DAY_CACHE_SIZE];
    bool is_known = cached->date == date && cached->begin < cached->end;
    if (!is_known && !calendar_day_of(p->layout->calendar, date, cached))
        return false;
    p->day = *cached;
    return true;
}

static bool find_day_at(struct text_parser *p, int64_t instant)
{
    if (instant >= p->day.begin && instant < p->day.end)
        return true;
    if (find_day(p, instant / NS_PER_DAY) && instant >= p->day.begin && instant < p->day.end)
        return true;
    return calendar_day_at(p->layout->calendar, instant, &p->day);
}

void parser_begin_times(struct text_parser *p)
{
    const struct text_layout *layout = p->layout;
    const struct trading_day *eastern = &layout->taq_day;
    p->day.date = INT32_MAX;
    p->times_are_local = !layout->taq || layout->date_field != FIELD_NONE ||
                         (find_day(p, layout->date) && p->day.origin == eastern->origin &&
                          p->day.begin == eastern->begin && p->day.end == eastern->end);
}

/* For a timestamp or timespan of a row on `*date`, which the row's own time may set or move. */
static const char *resolve(struct text_parser *p, struct moment moment, enum type type,
                           bool is_row_time, int32_t *date, int64_t *value)
{
    const struct text_layout *layout = p->layout;
    *value = moment.ns;
    if (moment.kind == MOMENT_SPECIAL) {
        bool allowed = !is_row_time || (layout->date_field != FIELD_NONE && *date != NULL_INT);
        return allowed ? NULL : "is not a time, which every row needs";
    }
    int64_t instant;
    bool bare = moment.kind == MOMENT_CLOCK || moment.kind == MOMENT_SPAN;
    if (moment.kind == MOMENT_CLOCK && (is_row_time || type == TYPE_TIMESTAMP) &&
        (moment.ns < 0 || moment.ns >= NS_PER_DAY))
        return "is not a time of day";
    if (bare && p->times_are_local) {
        if (*date == NULL_INT && layout->date_field != FIELD_NONE)
            return NULL; /* The row has a fault already, in that field. */
        if (*date == NULL_INT)
            return "has no date; give it with --date, in a column named date or in the file's name";
        if (!find_day(p, *date))
            return outside_calendar;
        return type == TYPE_TIMESTAMP && __builtin_add_overflow(moment.ns, p->day.origin, value)
                   ? outside_calendar
                   : NULL;
    }
    if (bare) {
        if (__builtin_add_overflow(moment.ns, layout->taq_day.origin, &instant))
            return outside_calendar;
    } else if (moment.kind == MOMENT_DATED && type == TYPE_TIMESPAN) {
        if (!find_day(p, moment.date)) /* A timespan is local, so a time with no zone is too. */
            return outside_calendar;
        instant = p->day.origin + moment.ns;
    } else if (moment_to_instant(moment, &instant)) {
        return "is outside the years that a timestamp holds";
    }
    if (is_row_time) {
        if (!find_day_at(p, instant))
            return outside_calendar;
        /* Another zone or rollover explains a day's difference. */
        if (layout->date_field_is_rows && *date != NULL_INT && abs(p->day.date - *date) > 1)
            return "is not on the date that the column named date gives";
        *date = p->day.date;
    }
    *value = instant;
    if (type != TYPE_TIMESPAN)
        return NULL;
    if (!find_day(p, *date) || __builtin_sub_overflow(instant, p->day.origin, value))
        return outside_calendar;
    return moment.kind == MOMENT_UNIX && (*value < -2 * NS_PER_DAY || *value > 2 * NS_PER_DAY)
               ? "is a number with no unit; write a length of time as 00:00:01.5"
               : NULL;
}

static const char *place_time(struct text_parser *p, struct moment moment, enum type type,
                              bool is_row_time, size_t row, int64_t *value)
{
    *value = NULL_LONG;
    /* A row with no date has a fault already, in its own time. */
    return is_row_time || p->dates[row] != NULL_INT
               ? resolve(p, moment, type, is_row_time, &p->dates[row], value)
               : NULL;
}

const char *parse_time_item(struct text_parser *p, struct text text, enum type type, size_t row,
                            void *value)
{
    struct moment moment;
    return text_to_moment(text, &p->layout->style, &moment)
               ?: place_time(p, moment, type, false, row, value);
}

enum { ISO_DATE_LENGTH = sizeof "2026-07-13T" - 1 };

/* A date and time in full. The next one most likely differs only in its clock. */
struct last_moment {
    const char *date; /* NULL if there is none. */
    struct text zone;
    struct moment midnight;
};

static void remember(struct last_moment *last, struct text text, struct moment moment)
{
    int64_t ns;
    if (moment.kind < MOMENT_DATED || text_length(text) <= ISO_DATE_LENGTH ||
        !strchr("TD ", text.at[ISO_DATE_LENGTH - 1]))
        return;
    struct text clock = {text.at + ISO_DATE_LENGTH, text.at + ISO_DATE_LENGTH};
    while (clock.end < text.end && !strchr("Z+-", *clock.end))
        clock.end++;
    if (!quick_clock(clock, &ns))
        return;
    moment.ns -= ns;
    *last = (struct last_moment){text.at, {clock.end, text.end}, moment};
}

ALWAYS_INLINE bool quick_moment(const struct last_moment *last, struct text text,
                                struct moment *moment)
{
    size_t zone = text_length(last->zone);
    int64_t ns;
    if (!last->date || text_length(text) < ISO_DATE_LENGTH + zone ||
        memcmp(text.at, last->date, ISO_DATE_LENGTH) != 0 ||
        (zone && memcmp(text.end - zone, last->zone.at, zone) != 0) ||
        !quick_clock((struct text){text.at + ISO_DATE_LENGTH, text.end - zone}, &ns))
        return false;
    *moment = last->midnight;
    moment->ns += ns;
    return true;
}

ALWAYS_INLINE void parse_times(struct text_parser *p, size_t field, enum type type,
                               bool is_row_time, bool taq, int64_t *values)
{
    bool as_written = type == TYPE_TIMESPAN && p->times_are_local;
    struct last_moment last = {0};
    FOR_EACH_FIELD(p, field, row, text)
    {
        struct moment moment = {.kind = MOMENT_CLOCK};
        const char *cause = NULL;
        if (!is_row_time && text.at == text.end) {
            values[row] = NULL_LONG;
            continue;
        }
        if (taq ? quick_taq_time(text, &moment.ns) : quick_time_of_day(text, &moment.ns)) {
            values[row] = moment.ns;
            if (LIKELY(as_written && p->dates[row] == p->day.date))
                continue;
        } else if (!quick_moment(&last, text, &moment) &&
                   !(cause = text_to_moment(text, &p->layout->style, &moment))) {
            remember(&last, text, moment);
        }
        fault(p, row, field, cause ?: place_time(p, moment, type, is_row_time, row, &values[row]));
    }
}

static void parse_dates(struct text_parser *p, size_t field)
{
    struct text last = {0};
    FOR_EACH_FIELD(p, field, row, text)
    {
        if (last.at && text_length(text) == text_length(last) &&
            memcmp(text.at, last.at, text_length(text)) == 0) {
            p->dates[row] = p->dates[row - 1];
            continue;
        }
        int32_t date = NULL_INT;
        const char *cause = text_to_atom(text, TYPE_DATE, &p->layout->style, &date);
        if (!cause && date != NULL_INT && !find_day(p, date))
            cause = outside_calendar;
        if (!cause && date == NULL_INT)
            cause = "is not a date, which every row needs";
        fault(p, row, field, cause);
        p->dates[row] = cause ? NULL_INT : date;
        last = cause ? (struct text){0} : text;
    }
}

void parse_row_dates(struct text_parser *p)
{
    if (p->layout->date_field != FIELD_NONE)
        return parse_dates(p, p->layout->date_field);
    for (size_t row = 0; row < p->split.rows; row++)
        p->dates[row] = p->layout->date;
}

/* TAQ's master has no times. Its rows stand at the start of their date. */
static void fill_times(struct text_parser *p, enum type type, int64_t *values)
{
    for (size_t row = 0; row < p->split.rows; row++)
        values[row] = type == TYPE_TIMESTAMP && find_day(p, p->dates[row]) ? p->day.origin : 0;
}

void parse_time_column(struct text_parser *p, size_t index, int64_t *values)
{
    enum type type = p->layout->table->columns[index].type;
    int field = p->layout->fields[index];
    if (field == FIELD_NONE)
        fill_times(p, type, values);
    else if (p->layout->taq)
        parse_times(p, field, type, index == COLUMN_TIME, true, values);
    else
        parse_times(p, field, type, index == COLUMN_TIME, false, values);
}
