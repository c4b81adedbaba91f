/* tickctl hdb, on a plant that is running and on one that is not. */
#include <signal.h>

#include "tests/support/support.h"

#define QUERY "tickctl query --db db --format csv 'select n:count i,sum size by date from trade'"

static void store_day(const char *db, const char *date)
{
    run_ok("tickctl gen --pcap day.pcap --seconds 1 --bbo 2000 --trades 500 --date %s && "
           "tickctl load --db %s day.pcap && tickctl eod --db %s",
           date, db, db);
}

static void dates_are_recompressed_moved_and_expired_with_a_preview(void **state)
{
    store_day("db", "2024.01.02");
    store_day("db", "2024.01.03");
    const char *before = run_ok(QUERY);
    assert_contains(before, "2024-01-03,500,");
    assert_contains(run_ok("tickctl hdb recompress --db db --before 2024.01.03 --gzip 6 --dry-run"),
                    "Would recompress 2024.01.02: 2,500 rows");
    assert_null(strstr(run_ok("tickctl hdb list --db db"), "gzip"));
    run_ok("tickctl hdb recompress --db db --before 2024.01.03 --gzip 6");
    assert_contains(run_ok("tickctl hdb list --db db --date 2024.01.02"), "yes gzip   tickd");
    assert_contains(run_ok("tickctl hdb recompress --db db --date 2024.01.02 --gzip 6"),
                    "No date needs");

    GPid plant = process_start("log", "tickd --db db --port 0");
    wait_until(strstr(read_file("log"), "ready"));
    run_ok("tickctl hdb move --db db --date 2024.01.02..2024.01.03 --to cold");
    assert_string_equal(run_ok("ls cold db/hdb | xargs"),
                        "cold: 2024.01.02 2024.01.03 db/hdb: par.txt sym\n");
    assert_string_equal(run_ok(QUERY), before);
    run_ok("tickctl verify --db db && tickctl hdb check --db db");

    assert_contains(run_ok("tickctl hdb expire --db db --date 2024.01.02"), "Nothing was deleted");
    assert_string_equal(run_ok(QUERY), before);
    assert_contains(run_ok("tickctl hdb expire --db db --date 2024.01.02 --yes --json"),
                    "\"rows\": 2500");
    assert_null(strstr(run_ok(QUERY), "2024-01-02"));
    wait_until(!*run_ok("find cold.tickd/old db/hdb.tickd/old -type f"));
    assert_int_equal(process_stop(plant, SIGTERM), 0);
    run_ok("tickctl verify --db db");
}

static void an_adopted_database_is_served_as_it_grows_and_never_written(void **state)
{
    const char *real = reference_path("kdb/hdb/fsp-2015-ipczip");
    store_day("db", "2024.01.02");
    run_ok("cp -r --no-preserve=mode %s kdb", real);
    const char *report = run_ok("tickctl hdb adopt --db db kdb --dry-run");
    assert_contains(
        report,
        "trade.size goes from int to float in the plant's schema; earlier dates are widened");
    assert_contains(report,
                    "trade.time goes from timestamp to timespan in the plant's schema; queries");
    assert_null(strstr(run_ok(QUERY), "2015"));
    run_ok("tickctl hdb adopt --db db kdb");
    assert_contains(run_ok(QUERY), "2015-01-07,196519,");
    assert_contains(run_ok("tickctl hdb list --db db"), "adopted");
    store_day("db", "2024.01.03");
    run_ok("diff -r kdb %s && test ! -e kdb.tickd && cp -r kdb/2015.01.07 kdb/2015.01.08", real);
    assert_contains(run_ok(QUERY), "2015-01-08,196519,");
    assert_contains(run("tickctl hdb expire --db db --before 2016.01.01 --yes").out,
                    "No date needs");
    run_ok("cp -r kdb/2015.01.07/trade kdb/2015.01.07/bbo");
    assert_contains(run_ok("tickctl query --db db 'cols bbo'"), "`recvTime`price");
    run_ok("tickctl hdb adopt --db db --none");
    assert_null(strstr(run_ok(QUERY), "2015"));
}

#define COUNTS "tickctl query --db db --format csv 'select n:count i by date from trade'"

static void store_two_dates_of_text(void)
{
    write_file("a.csv", "date,time,sym,price\n2024-01-02,10:00,A,1\n2024-01-03,10:00,A,2\n");
    write_file("b.csv", "date,time,sym,price\n2024-01-02,11:00,B,3\n");
    run_ok("tickctl load --db db --table trade a.csv && tickctl eod --db db");
}

static void a_deleted_date_or_history_fails_queries_and_merges(void **state)
{
    store_two_dates_of_text();
    run_ok("tickctl load --db db --table trade b.csv && mv db/hdb/2024.01.02 kept");
    assert_contains(run(COUNTS).err, "2024.01.02 is gone");
    assert_contains(run("tickctl eod --db db").err, "2024.01.02 is gone");
    assert_string_equal(run_ok("tickctl query --db db 'exec price from select price from trade "
                               "where date=2024.01.03'"),
                        ",2f\n");
    run_ok("mv kept db/hdb/2024.01.02 && mkdir away && mv db/hdb db/hdb.tickd away");
    assert_contains(run(COUNTS).err, "db/hdb is gone");
    assert_contains(run("tickctl eod --db db").err, "db/hdb is gone");
    assert_int_equal(run("tickctl verify --db db").status, 1);
    run_ok("rm -rf db/hdb.tickd && mv away/* db && tickctl eod --db db && tickctl verify --db db");
    assert_string_equal(run_ok(COUNTS), "date,n\n2024-01-02,2\n2024-01-03,1\n");
    run_ok("rm -r db/hdb/2024.01.02 db/hdb.tickd/index/2024.01.02");
    assert_string_equal(run_ok(COUNTS), "date,n\n2024-01-03,1\n");
}

static void yesterday_and_today_fail_while_away_unless_they_are_open(void **state)
{
    store_two_dates_of_text();
    write_file("c.csv", "time,sym,price\n10:00,A,7\n");
    for (int ago = 1; ago >= 0; ago--) {
        const char *date = g_strchomp(run_ok("date -u -d '%d days ago' +%%Y.%%m.%%d", ago));
        const char *query = text_of(
            "tickctl query --db db --format csv 'select price from trade where date=%s'", date);
        run_ok("tickctl load --db db --table trade --date %s c.csv && mv db/hdb away", date);
        assert_string_equal(run_ok("%s", query), "price\n7\n");
        run_ok("mv away db/hdb && tickctl eod --db db && mv db/hdb away");
        assert_contains(run("%s", query).err, "db/hdb is gone");
        run_ok("mv away db/hdb");
    }
}

static void an_expired_date_can_be_loaded_again_from_its_text(void **state)
{
    store_two_dates_of_text();
    run_ok("tickctl hdb expire --db db --date 2024.01.02 --yes");
    assert_contains(run_ok("tickctl load --db db --table trade a.csv"),
                    "1 more were there already");
    assert_contains(run_ok("tickctl load --db db --table trade a.csv"), "2 rows were already in");
    assert_string_equal(run_ok(COUNTS), "date,n\n2024-01-02,1\n2024-01-03,1\n");
}

static void capture_adds_to_the_dates_that_were_adopted_and_replaces_later_ones(void **state)
{
    store_day("kdb", "2024.01.02");
    store_day("db", "2024.01.01");
    run_ok("tickctl hdb adopt --db db kdb/hdb");
    store_day("kdb", "2024.01.03");
    for (int day = 2; day <= 3; day++)
        run_ok("tickctl gen --pcap few.pcap --seconds 1 --bbo 1 --trades 3 --date 2024.01.0%d && "
               "tickctl load --db db --add few.pcap",
               day);
    const char *expected = "date,n\n2024-01-01,500\n2024-01-02,503\n2024-01-03,3\n";
    assert_string_equal(run_ok(COUNTS), expected);
    assert_string_equal(run_ok("tickctl eod --db db >&2 && " COUNTS), expected);
}

static void a_log_that_replaces_an_adopted_date_keeps_the_rows_that_both_have(void **state)
{
    write_file("old", "date,time,sym,price\n2024-01-01,10:00,A,1\n");
    write_file("all", "date,time,sym,price\n2024-01-02,10:00,A,2\n2024-01-02,10:01,A,3\n");
    run_ok("tickctl load --db kdb --table trade old && tickctl eod --db kdb && "
           "tickctl load --db db --table trade old && tickctl hdb adopt --db db kdb/hdb");
    run_ok("head -2 all >some && tickctl load --db kdb --table trade some && tickctl eod --db kdb");
    run_ok("tickctl load --db tp --table trade all && "
           "tickctl export --db tp --table trade --format tplog --out logs && "
           "tickctl load --db db logs/*");
    assert_string_equal(
        run_ok(
            "tickctl query --db db --format csv 'select price from trade where date=2024.01.02'"),
        "price\n2\n3\n");
}

static void a_new_date_does_not_hide_the_columns_of_the_users_dates(void **state)
{
    write_file("wide.q", "trade:([]time:`timespan$();sym:`$();price:`float$();own:`$();note:())");
    write_file("wide.csv", "date,time,sym,price,own,note\n2024-01-01,10:00,A,1,x,hi\n");
    run_ok("tickctl load --db theirs --schema wide.q wide.csv && tickctl eod --db theirs && "
           "mkdir db && mv theirs/hdb db");
    store_two_dates_of_text();
    assert_string_equal(
        run_ok("tickctl query --db db/hdb --format csv 'select price,own,note from trade'"),
        "price,own,note\n1,x,hi\n1,,\n2,,\n");
}

static void an_empty_date_needs_no_sym_file(void **state)
{
    run_ok("mkdir -p db/hdb/2023.12.29 && touch db/hdb/2023.12.28");
    store_two_dates_of_text();
    assert_string_equal(run_ok(COUNTS), "date,n\n2024-01-02,1\n2024-01-03,1\n");
    run_ok("tickctl load --db db --table trade b.csv && rm db/hdb/sym db/hdb.tickd/sym");
    assert_contains(run("tickctl eod --db db").err, "new codes would change the symbols");
}

static void an_empty_segment_is_away_if_its_disk_is_not_mounted(void **state)
{
    store_two_dates_of_text();
    run_ok("mkdir kdb bare && cp db/hdb/sym kdb");
    write_file("kdb/par.txt", "../db/hdb\n../bare\n");
    assert_string_equal(run_ok("tickctl query --db kdb 'count trade'"), "2\n");
    if (run("unshare -rm mount --bind kdb/par.txt /etc/fstab").status != 0)
        skip();
    run_ok("echo none $PWD/bare/ ext4 >fstab && echo 'mount --bind fstab /etc/fstab && "
           "tickctl query --db kdb \"count trade\"' >unmounted");
    struct outcome outcome = run("unshare -rm sh unmounted");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "bare is not mounted");
}

static void wrong_usage_is_named(void **state)
{
    assert_int_equal(run("tickctl hdb expire --db db").status, 2);
    assert_contains(run("tickctl hdb shrink --db db").err, "no action 'shrink'");
    assert_contains(run("tickctl hdb recompress --db db --date 2024.01.02").err, "--gzip LEVEL");
    assert_contains(run("tickctl hdb list --db db").err, "cannot list db");
    assert_contains(run("tickctl hdb expire --db . --date 2024.01.02").err,
                    "not a plant's directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(dates_are_recompressed_moved_and_expired_with_a_preview),
        scratch_test(an_adopted_database_is_served_as_it_grows_and_never_written),
        scratch_test(a_deleted_date_or_history_fails_queries_and_merges),
        scratch_test(yesterday_and_today_fail_while_away_unless_they_are_open),
        scratch_test(an_expired_date_can_be_loaded_again_from_its_text),
        scratch_test(capture_adds_to_the_dates_that_were_adopted_and_replaces_later_ones),
        scratch_test(a_log_that_replaces_an_adopted_date_keeps_the_rows_that_both_have),
        scratch_test(a_new_date_does_not_hide_the_columns_of_the_users_dates),
        scratch_test(an_empty_date_needs_no_sym_file),
        scratch_test(an_empty_segment_is_away_if_its_disk_is_not_mounted),
        scratch_test(wrong_usage_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
