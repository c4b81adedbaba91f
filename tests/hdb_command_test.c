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
        scratch_test(wrong_usage_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
