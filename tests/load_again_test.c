/* Files whose rows the plant has in part, in another version, or only through another database. */
#include "tests/support/plant.h"

#define LOAD "tickctl load --db db --schema sym.q --date 2026-07-13 "
#define EOD "tickctl eod --db db"

static void start_afresh(void)
{
    run_ok("rm -rf db");
}

static void rows_that_an_adopted_database_had_outlast_the_adoption(void **state)
{
    write_file("theirs", "date,time,sym,price\n2024-01-02,10:00,A,1\n2024-01-03,10:00,A,2\n"
                         "2024-01-04,10:00,A,4\n2024-01-05,10:00,A,5\n");
    write_file("ours", "date,time,sym,price\n2024-01-02,10:00,A,1\n2024-01-03,10:00,A,2\n"
                       "2024-01-03,10:01,A,3\n");
    write_file("seed", "date,time,sym,price\n2023-12-29,10:00,A,0\n");
    run_ok("tickctl load --db kdb --table trade theirs && tickctl eod --db kdb && "
           "tickctl export --db kdb --table trade --date 2024-01-04 --format tplog --out logs");
    run_ok("tickctl load --db db --table trade seed && tickctl hdb adopt --db db kdb/hdb");
    assert_contains(run_ok("tickctl load --db db --table trade ours"), "2 more were there already");
    run_ok("tickctl load --db db logs/*");
    assert_string_equal(query_rows("exec price from trade"), "0\n1\n2\n3\n4\n5");
    run_ok("rm -r kdb && tickctl hdb adopt --db db --none");
    assert_string_equal(query_rows("exec price from trade"), "0\n1\n2\n3\n4");
    run_ok(EOD " && tickctl load --db db --table trade ours && tickctl verify --db db");
    assert_string_equal(query_rows("exec price from trade"), "0\n1\n2\n3\n4");
}

#define KEYED "t:`sym`id xkey ([]time:`timespan$();sym:`$();id:`long$();px:`long$())"
#define HEAD "time,sym,id,px\n"
#define PRICES "exec px from `id xasc select from t"

static void an_older_file_leaves_the_later_rows_of_its_keys(void **state)
{
    write_file("sym.q", KEYED);
    write_file("old", HEAD "10:00,A,1,10\n10:01,A,2,20\n10:02,A,3,30\n");
    write_file("new", HEAD "11:00,A,1,11\n");
    write_file("fix", HEAD "10:01,A,2,21\n");
    static const char *const ways[] = {LOAD "new && " LOAD "old", LOAD "new old",
                                       LOAD "new && " EOD " && " LOAD "old"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        start_afresh();
        assert_contains(run("%s", ways[i]).err, "old: 1 rows are left out, as t has later ones");
        assert_string_equal(query_rows(PRICES), "11\n20\n30");
    }
    run_ok(LOAD "fix && " EOD " && " LOAD "old");
    assert_string_equal(query_rows(PRICES), "11\n21\n30");
    run_ok(LOAD "--equal-rows keep old");
    assert_string_equal(query_rows(PRICES), "10\n20\n30");
}

static void a_version_that_was_corrected_does_not_come_back(void **state)
{
    write_file("sym.q", KEYED);
    write_file("day", HEAD "10:00,A,1,10\n10:01,A,2,20\n");
    write_file("fix", HEAD "10:00,A,1,11\n");
    write_file("grown", HEAD "10:00,A,1,10\n10:01,A,2,20\n10:02,A,3,30\n");
    write_file("undone", HEAD "10:00,A,1,11\n10:00,A,1,10\n");
    run_ok(LOAD "day && tickctl export --db db --format csv --out out && " LOAD "fix grown");
    assert_string_equal(query_rows(PRICES), "11\n20\n30");
    run_ok(EOD " && " LOAD "day grown out/t/*");
    assert_string_equal(query_rows(PRICES), "11\n20\n30");
    run_ok(LOAD "undone");
    assert_string_equal(query_rows(PRICES), "10\n20\n30");
}

#define PLAIN "t:([]time:`timespan$();sym:`$();note:();size:`long$())"
#define SIZES "exec size from `time xasc select from t"

static void the_whole_file_takes_the_place_of_one_that_was_cut(void **state)
{
    write_file("whole", "time,sym,note,size\n10:00,B,x,100\n10:01,A,\"y\nz\",2345\n10:02,A,,300\n");
    run_ok("head -c 50 whole >cut && head -c 51 whole >longer && head -c 48 whole >blank");
    static const char *const ways[] = {
        LOAD "cut && " LOAD "whole",
        LOAD "cut && " EOD " && " LOAD "whole",
        LOAD "blank && " LOAD "cut && " LOAD "longer && " LOAD "whole",
        LOAD "cut whole",
        LOAD "whole cut",
        LOAD "whole && " EOD " && " LOAD "cut",
    };
    for (size_t i = 0; i < 2 * COUNT_OF(ways); i++) {
        write_file("sym.q", i % 2 ? PLAIN : text_of("t:`sym`size xkey %s", &PLAIN[2]));
        start_afresh();
        assert_contains(run("%s", ways[i / 2]).err, "cut short");
        assert_string_equal(query_rows(SIZES), "100\n2345\n300");
        run_ok(LOAD "whole cut && " EOD " && tickctl verify --db db");
        assert_string_equal(query_rows(SIZES), "100\n2345\n300");
    }
}

static void a_large_file_that_was_cut_is_mended_under_a_running_plant(void **state)
{
    run_ok("tickctl gen --taq taq --bbo 0 --trades 9000 --seconds 2 --date 2026-07-13 --speedup 0 "
           "&& mv taq/*TRADE* all && tickctl load --db whole --date 2026-07-13 all");
    /* The sequence number goes last, and loses a digit. */
    run_ok("awk -F'|' -v OFS='|' '$1 != \"END\" {n = $9; $9 = $NF; $NF = n} 1' all >moved && "
           "head -12000 moved | head -c -2 >cut");
    struct test_plant plant = plant_start("--shards 2");
    const char *ask = text_of("tickctl query --connect %d 'select sum seq from trade where "
                              "date=2026.07.13'",
                              plant.port);
    assert_contains(run("tickctl load --db db --date 2026-07-13 cut").err, "may be cut short");
    const char *before = run_ok("%s", ask);
    run_ok("gzip moved && tickctl load --db db --date 2026-07-13 moved.gz");
    assert_string_not_equal(run_ok("%s", ask), before);
    assert_contains(run_ok("tickctl diff whole db"), "the same: 18000 rows");
    plant_stop(plant);
}

static void whole_files_need_no_last_newline(void **state)
{
    write_file("sym.q", PLAIN);
    write_file("one", "time,sym,size\n10:00,A,10");
    write_file("other", "time,sym,size\n10:00,A,100");
    write_file("first", "time,sym,size\n10:01,B,1\n10:02,B,20");
    write_file("grown", "time,sym,size\n10:01,B,1\n10:02,B,20\n10:02,B,2");
    write_file("corrected", "time,sym,size\n10:01,B,1\n10:02,B,20\n10:02,B,3");
    assert_contains(run(LOAD "one && " LOAD "other").err, "Both rows are kept");
    assert_string_equal(run(LOAD "first && " LOAD "grown && " LOAD "corrected").err, "");
    assert_string_equal(query_rows(SIZES), "10\n100\n1\n20\n2\n3");
    run_ok(LOAD "--equal-rows skip other");
    assert_string_equal(query_rows(SIZES), "100\n1\n20\n2\n3");
}

static void a_cut_that_changed_no_value_loses_no_row(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();note:();px:`float$())");
    write_file("whole", "time,sym,note,px\n10:00,A,x,1.25\n10:01,A,y,2.50\n");
    run_ok("head -c -2 whole >cut");
    static const char *const ways[] = {LOAD "cut && " LOAD "whole", LOAD "cut whole",
                                       LOAD "cut && " EOD " && " LOAD "whole"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        start_afresh();
        run_ok("%s", ways[i]);
        assert_string_equal(query_rows("exec px from t"), "1.25\n2.5");
    }
}

static void a_row_stays_when_the_next_was_appended_to_its_line(void **state)
{
    write_file("sym.q", PLAIN);
    write_file("day", "time,sym,size\n10:00,A,1\n10:01,A,20");
    run_ok(LOAD "day && printf '10:02,A,3\\n10:03,A,4\\n' >>day && " LOAD "--skip-bad-lines day");
    assert_string_equal(query_rows(SIZES), "1\n20\n4");
}

static void files_of_one_row_are_not_one_file_for_sharing_a_name(void **state)
{
    write_file("sym.q", PLAIN);
    run_ok("mkdir east west");
    write_file("east/t", "time,sym,size\n10:00,A,10");
    write_file("west/t", "time,sym,size\n10:00,A,100");
    run_ok(LOAD "east/t && " LOAD "west/t");
    assert_string_equal(query_rows(SIZES), "10\n100");
}

static void a_newline_shows_that_a_keyed_correction_is_whole(void **state)
{
    write_file("sym.q", KEYED);
    write_file("day", HEAD "10:00,A,1,10\n10:01,A,2,200\n");
    write_file("fixed", HEAD "10:00,A,1,10\n10:01,A,2,20");
    assert_contains(run(LOAD "day && " LOAD "fixed").err, "add the newline");
    run_ok(LOAD "fixed");
    assert_string_equal(query_rows(PRICES), "10\n200");
    run_ok("echo >>fixed && " LOAD "fixed");
    assert_string_equal(query_rows(PRICES), "10\n20");
}

static void a_file_of_corrections_may_take_one_back(void **state)
{
    write_file("sym.q", KEYED);
    write_file("day", HEAD "10:00,A,1,10\n10:01,A,2,20\n10:02,A,3,30\n");
    write_file("fix", HEAD "10:00,A,1,11\n");
    write_file("back", HEAD "10:00,A,1,10\n10:01,A,2,21\n");
    run_ok(LOAD "day && " LOAD "fix && " LOAD "back");
    assert_string_equal(query_rows(PRICES), "10\n21\n30");
}

static void a_cut_row_that_was_removed_does_not_come_back(void **state)
{
    write_file("sym.q", PLAIN);
    write_file("start", "time,size,sym\n10:00,1,A\n");
    write_file("whole", "time,size,sym\n10:00,1,A\n10:01,2,A\n10:02,3,BCD\n");
    run_ok("head -c -2 whole >cut && " LOAD "start cut && " LOAD "whole && " LOAD "cut");
    assert_string_equal(query_rows("exec sym from `time xasc select from t"), "A\nA\nBCD");
}

static void a_cut_row_may_be_all_that_its_date_has(void **state)
{
    write_file("sym.q", PLAIN);
    write_file("whole", "time,sym,size,date\n10:00,A,1,2026-07-10\n10:01,A,2,2026-07-13\n");
    run_ok("head -c -2 whole >cut && tickctl load --db db --schema sym.q cut && " EOD);
    run_ok("tickctl load --db db whole && " EOD " && tickctl verify --db db");
    assert_string_equal(query_rows("select date,size from t"), "2026-07-10,1\n2026-07-13,2");
}

int main(int argc, char **argv)
{
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    const struct CMUnitTest tests[] = {
        scratch_test(rows_that_an_adopted_database_had_outlast_the_adoption),
        scratch_test(an_older_file_leaves_the_later_rows_of_its_keys),
        scratch_test(a_version_that_was_corrected_does_not_come_back),
        scratch_test(the_whole_file_takes_the_place_of_one_that_was_cut),
        scratch_test(a_large_file_that_was_cut_is_mended_under_a_running_plant),
        scratch_test(whole_files_need_no_last_newline),
        scratch_test(a_cut_that_changed_no_value_loses_no_row),
        scratch_test(a_row_stays_when_the_next_was_appended_to_its_line),
        scratch_test(files_of_one_row_are_not_one_file_for_sharing_a_name),
        scratch_test(a_newline_shows_that_a_keyed_correction_is_whole),
        scratch_test(a_file_of_corrections_may_take_one_back),
        scratch_test(a_cut_row_that_was_removed_does_not_come_back),
        scratch_test(a_cut_row_may_be_all_that_its_date_has),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
