#include "base/clock.h"
#include "store/calendar.h"
#include "tests/support/support.h"

static int32_t date(const char *text)
{
    int32_t parsed = 0;
    assert_true(date_parse(text, &parsed));
    return parsed;
}

static int64_t utc(const char *day, int hour, int minute)
{
    return date(day) * NS_PER_DAY + hour * NS_PER_HOUR + minute * NS_PER_MINUTE;
}

static struct trading_day day_at(int64_t rollover_ns, int64_t instant)
{
    struct calendar *calendar;
    assert_ok(calendar = calendar_new(CALENDAR_ZONE_DEFAULT, rollover_ns, err));
    struct trading_day day = {0};
    assert_true(calendar_day_at(calendar, instant, &day));
    calendar_free(calendar);
    return day;
}

static void civil_dates_agree_with_libc(void **state)
{
    for (int32_t day = -150000; day < 150000; day++) {
        time_t seconds = UNIX_SECONDS_AT_2000 + day * INT64_C(86400);
        struct tm expected;
        gmtime_r(&seconds, &expected);
        struct civil_date civil = date_to_civil(day);
        assert_int_equal(civil.year * 10000 + civil.month * 100 + civil.day,
                         (expected.tm_year + 1900) * 10000 + (expected.tm_mon + 1) * 100 +
                             expected.tm_mday);
        assert_int_equal(date_from_civil(civil), day);
    }
}

static void only_real_dates_parse(void **state)
{
    int32_t parsed;
    assert_int_equal(date("2000.01.02"), 1);
    assert_int_equal(date("20240229"), date("2024-02-29"));
    assert_false(date_parse("2026-02-29", &parsed));
    assert_false(date_parse("13/07/2026", &parsed));
}

static void the_new_york_evening_belongs_to_its_local_date(void **state)
{
    struct trading_day day = day_at(0, utc("2026-04-08", 0, 5));
    assert_int_equal(day.date, date("2026-04-07"));
    assert_int_equal(utc("2026-04-08", 0, 5) - day.origin, 20 * NS_PER_HOUR + 5 * NS_PER_MINUTE);
}

static void the_open_reads_0930_on_the_days_that_clocks_change(void **state)
{
    struct trading_day spring = day_at(0, utc("2026-03-08", 13, 30));
    assert_int_equal(spring.end - spring.begin, 23 * NS_PER_HOUR);
    assert_int_equal(utc("2026-03-08", 13, 30) - spring.origin, 570 * NS_PER_MINUTE);
    struct trading_day autumn = day_at(0, utc("2026-11-01", 14, 30));
    assert_int_equal(autumn.end - autumn.begin, 25 * NS_PER_HOUR);
    assert_int_equal(utc("2026-11-01", 14, 30) - autumn.origin, 570 * NS_PER_MINUTE);
}

static void an_evening_rollover_starts_the_next_date_at_a_negative_time(void **state)
{
    int64_t rollover = 17 * NS_PER_HOUR + 10 * NS_PER_MINUTE, roll = utc("2026-07-13", 21, 10);
    assert_int_equal(day_at(rollover, roll - 1).date, date("2026-07-13"));
    assert_int_equal(day_at(rollover, roll).date, date("2026-07-14"));
    assert_int_equal(roll - day_at(rollover, roll).origin, rollover - NS_PER_DAY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(civil_dates_agree_with_libc),
        cmocka_unit_test(only_real_dates_parse),
        cmocka_unit_test(the_new_york_evening_belongs_to_its_local_date),
        cmocka_unit_test(the_open_reads_0930_on_the_days_that_clocks_change),
        cmocka_unit_test(an_evening_rollover_starts_the_next_date_at_a_negative_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
