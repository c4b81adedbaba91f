/* store/calendar.h - from instants to trading dates and local times of day, and back.
 *
 * A date counts days from 2000-01-01. A time of day counts from local noon less 12 hours, so it
 * neither repeats nor wraps when the clocks change. A rollover after noon starts the next date,
 * whose evening before has negative times; one before noon lets a date run past 24:00. Threads:
 * any; a calendar never changes. Nothing here allocates after calendar_new(). */
#pragma once

#include "base/error.h"

#define CALENDAR_ZONE_DEFAULT "America/New_York"
#define CALENDAR_DATE_MIN (-10957) /* 1970-01-01 */
#define CALENDAR_DATE_MAX 73048    /* 2199-12-31 */

struct calendar;

struct trading_day {
    int32_t date;
    int64_t begin, end; /* Its instants are begin <= t < end. */
    int64_t origin;     /* An instant less this is its time of day. */
};

/* `rollover_ns` is a local time of day, below 24 hours. */
MUST_USE struct calendar *calendar_new(const char *zone, int64_t rollover_ns, struct error *err);
void calendar_free(struct calendar *calendar);

/* Both give false outside the calendar's dates. */
MUST_USE bool calendar_day_at(const struct calendar *calendar, int64_t instant,
                              struct trading_day *day);
MUST_USE bool calendar_day_of(const struct calendar *calendar, int32_t date,
                              struct trading_day *day);
int32_t calendar_today(const struct calendar *calendar);
/* Local time less UTC. */
int64_t calendar_offset_ns(const struct calendar *calendar, int64_t instant);

struct civil_date {
    int32_t year, month, day;
};
int32_t date_from_civil(struct civil_date civil);
struct civil_date date_to_civil(int32_t date);
bool civil_date_is_valid(struct civil_date civil);

/* Takes 2026.07.13, 2026-07-13, 2026/07/13 and 20260713. */
MUST_USE bool date_parse(const char *text, int32_t *date);
struct date_text {
    char text[24];
};
struct date_text date_format(int32_t date, char separator);
