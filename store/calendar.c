#include "store/calendar.h"

#include <glib.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"

struct calendar {
    GTimeZone *zone;
    /* From the midnight that begins a date: negative for the evening before. */
    int64_t rollover_ns;
    /* The last answer of calendar_today(), below the second that it was for. */
    _Atomic uint64_t today;
};

struct calendar *calendar_new(const char *zone, int64_t rollover_ns, struct error *err)
{
    assert(rollover_ns >= 0 && rollover_ns < NS_PER_DAY);
    GTimeZone *found = *zone ? g_time_zone_new_identifier(zone) : NULL;
    if (!found) {
        error_set(err, "unknown time zone '%s'; use a name such as " CALENDAR_ZONE_DEFAULT, zone);
        return NULL;
    }
    struct calendar *calendar = g_new0(struct calendar, 1);
    calendar->zone = found;
    calendar->rollover_ns = rollover_ns - (rollover_ns >= 12 * NS_PER_HOUR ? NS_PER_DAY : 0);
    return calendar;
}

void calendar_free(struct calendar *calendar)
{
    if (calendar)
        g_time_zone_unref(calendar->zone);
    g_free(calendar);
}

static int64_t floor_divide(int64_t n, int64_t unit)
{
    return n / unit - (n % unit < 0);
}

int64_t calendar_offset_ns(const struct calendar *calendar, int64_t instant)
{
    gint64 seconds = floor_divide(instant, NS_PER_SECOND) + UNIX_SECONDS_AT_2000;
    int interval = g_time_zone_find_interval(calendar->zone, G_TIME_TYPE_UNIVERSAL, seconds);
    return g_time_zone_get_offset(calendar->zone, interval) * NS_PER_SECOND;
}

/* A local time that the clocks skip moves forward; one that they repeat is the first of the two. */
static int64_t instant_of_local(const struct calendar *calendar, int64_t local_ns)
{
    gint64 seconds = floor_divide(local_ns, NS_PER_SECOND) + UNIX_SECONDS_AT_2000;
    int interval = g_time_zone_adjust_time(calendar->zone, G_TIME_TYPE_DAYLIGHT, &seconds);
    seconds -= g_time_zone_get_offset(calendar->zone, interval);
    return (seconds - UNIX_SECONDS_AT_2000) * NS_PER_SECOND;
}

bool calendar_day_of(const struct calendar *calendar, int32_t date, struct trading_day *day)
{
    if (date < CALENDAR_DATE_MIN || date > CALENDAR_DATE_MAX)
        return false;
    int64_t midnight = date * NS_PER_DAY;
    *day = (struct trading_day){
        .date = date,
        .begin = instant_of_local(calendar, midnight + calendar->rollover_ns),
        .end = instant_of_local(calendar, midnight + NS_PER_DAY + calendar->rollover_ns),
        .origin = instant_of_local(calendar, midnight + 12 * NS_PER_HOUR) - 12 * NS_PER_HOUR,
    };
    return true;
}

bool calendar_day_at(const struct calendar *calendar, int64_t instant, struct trading_day *day)
{
    int32_t utc_date = floor_divide(instant, NS_PER_DAY);
    static const int nearby[] = {0, -1, 1, -2, 2};
    for (size_t i = 0; i < COUNT_OF(nearby); i++) {
        struct trading_day candidate;
        if (calendar_day_of(calendar, utc_date + nearby[i], &candidate) &&
            candidate.begin <= instant && instant < candidate.end) {
            *day = candidate;
            return true;
        }
    }
    return false;
}

int32_t calendar_today(const struct calendar *calendar)
{
    int64_t now = clock_now();
    uint32_t second = floor_divide(now, NS_PER_SECOND);
    _Atomic uint64_t *today = &((struct calendar *)calendar)->today;
    uint64_t known = atomic_load_explicit(today, memory_order_relaxed);
    if (known && known >> 32 == second)
        return (int32_t)known;
    struct trading_day day;
    int32_t date = calendar_day_at(calendar, now, &day) ? day.date : CALENDAR_DATE_MIN;
    atomic_store_explicit(today, (uint64_t)second << 32 | (uint32_t)date, memory_order_relaxed);
    return date;
}

/* Years are counted from March, so that the leap day comes last, in cycles of 400. */
enum { DAYS_PER_CYCLE = 146097, MARCH_2000 = 60 };

int32_t date_from_civil(struct civil_date civil)
{
    int64_t year = (int64_t)civil.year - 2000 - (civil.month <= 2);
    int64_t month = (civil.month + 9) % 12;
    return year * 365 + floor_divide(year, 4) - floor_divide(year, 100) + floor_divide(year, 400) +
           (153 * month + 2) / 5 + civil.day - 1 + MARCH_2000;
}

struct civil_date date_to_civil(int32_t date)
{
    int64_t cycle = floor_divide((int64_t)date - MARCH_2000, DAYS_PER_CYCLE);
    int64_t day = (int64_t)date - MARCH_2000 - cycle * DAYS_PER_CYCLE;
    int64_t year = (day - day / 1460 + day / 36524 - day / 146096) / 365;
    day -= year * 365 + year / 4 - year / 100;
    int64_t month = (5 * day + 2) / 153;
    return (struct civil_date){2000 + cycle * 400 + year + (month >= 10), (month + 2) % 12 + 1,
                               day - (153 * month + 2) / 5 + 1};
}

bool civil_date_is_valid(struct civil_date civil)
{
    return civil.year >= 1 && civil.year <= 9999 && civil.month >= 1 && civil.month <= 12 &&
           civil.day >= 1 && civil.day <= g_date_get_days_in_month(civil.month, civil.year);
}

bool date_parse(const char *text, int32_t *date)
{
    size_t length = strlen(text);
    bool separated = length == 10 && strchr("-./", text[4]) && text[7] == text[4];
    if (length != 8 && !separated)
        return false;
    int32_t digits = 0;
    for (size_t i = 0; i < length; i++) {
        if (separated && (i == 4 || i == 7))
            continue;
        if (!g_ascii_isdigit(text[i]))
            return false;
        digits = digits * 10 + text[i] - '0';
    }
    struct civil_date civil = {digits / 10000, digits / 100 % 100, digits % 100};
    if (!civil_date_is_valid(civil))
        return false;
    *date = date_from_civil(civil);
    return true;
}

struct date_text date_format(int32_t date, char separator)
{
    struct civil_date civil = date_to_civil(date);
    struct date_text out;
    snprintf(out.text, sizeof out.text, "%04d%c%02d%c%02d", civil.year, separator,
             (uint8_t)civil.month, separator, (uint8_t)civil.day);
    return out;
}
