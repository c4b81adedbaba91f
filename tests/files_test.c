/* Text loads, exports and replays, through the real programs. */
#include <signal.h>

#include "tests/support/support.h"

#define MARKET "--bbo 3000 --trades 700 --seconds 4 --symbols 40 --date 2026-07-13 --speedup 0"

static char *query(const char *db, const char *text)
{
    return run_ok("tickctl query --db %s --format csv '%s'", db, text);
}

static char *rows_of(const char *db, const char *table)
{
    return query(db, text_of("delete date, recvTime from select from %s", table));
}

static void the_taq_samples_match_their_expected_files(void **state)
{
    /* A query, and the same values as columns of the expected file, where they are in its order. */
    static const char *const samples[][3] = {
        {"EQY_US_ALL_TRADE_20260401", "trade", "price,size,tradeId"},
        {"SPLITS_US_ALL_BBO_Y_20260401.excerpt", "bbo", "bid,bsize,ask,asize"},
        {"SPLITS_US_ALL_BBO_Y_20250701.excerpt", "bbo", "bid,bsize,ask,asize"},
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const char *stem = text_of("%s/%s", reference_path("feeds/taq"), samples[i][0]);
        char *db = text_of("db%zu", i);
        run_ok("tickctl load --db %s %s.psv", db, stem);
        /* All three dates are in daylight time. */
        const char *unix_ns = "946684800000000000+`long$0D04+date+";
        write_file("q",
                   text_of("select seq,t:%stime,sym,%s,ex,cond,p:%sparticipantTimestamp from %s",
                           unix_ns, samples[i][2], unix_ns, samples[i][1]));
        assert_string_equal(
            run_ok("tickctl query --db %s --format csv <q | tail -n+2 | tr -d '\"'", db),
            run_ok("tail -n+2 %s.expected.csv | tr -d '\\r' | cut -d, -f2,5,6,%s,16-18", stem,
                   i == 0 ? "8,9,14" : "10-13"));
    }
}

static void the_master_file_adds_its_table(void **state)
{
    write_file("EQY_US_ALL_REF_MASTER_20260401",
               "Symbol|Security_Description|CUSIP|Round_Lot|Effective_Date\n"
               "AB C|A Company|123|40|20251029\nEND|20260401|1||\n");
    run_ok("tickctl load --db db EQY_US_ALL_REF_MASTER_20260401");
    assert_string_equal(
        query("db", "select date,sym,description,roundLot,effectiveDate from master"),
        "date,sym,description,roundLot,effectiveDate\n"
        "2026-04-01,AB C,A Company,40,2025-10-29\n");
}

static void generated_taq_loads_once_as_the_generator_recorded_it(void **state)
{
    run_ok("tickctl gen --taq taq --record sent " MARKET " && gzip -1 taq/*BBO*");
    assert_contains(run_ok("tickctl load --db db taq/*"), "12000 rows into bbo, 2026-07-13");
    assert_contains(run_ok("tickctl load --db db taq/*"), "2800 rows were already in trade");
    assert_true(strcmp(rows_of("db", "bbo"), read_file("sent/bbo.csv")) == 0);
    assert_true(strcmp(rows_of("db", "trade"), read_file("sent/trade.csv")) == 0);
}

static void a_bad_line_leaves_the_database_as_it_was(void **state)
{
    write_file("good.csv", "time,sym,price\n09:30,A,1\n");
    write_file("more.csv", "time,sym,price\n09:31,A,2\n");
    write_file("bad.csv", "time,sym,price\n09:32,A,3\n09:33,A,four\n09:29,A,5\n");
    const char *load = "tickctl load --db db --date 2026-07-13";
    run_ok("%s good.csv", load);
    struct outcome refused = run("%s more.csv bad.csv", load);
    assert_int_equal(refused.status, 1);
    assert_contains(refused.err, "bad.csv line 3, column 3 (price): 'four' is not a number");
    assert_int_equal(run("seq 9999 | sed 's/.*/09:30,A,&/;1i time,sym,price' | gzip | head -c 9000 "
                         ">cut.gz && %s cut.gz",
                         load)
                         .status,
                     1);
    assert_string_equal(query("db", "select price from trade"), "price\n1\n");
    assert_string_equal(run_ok("ls db/incoming"), "");

    assert_contains(run_ok("%s --skip-bad-lines more.csv bad.csv", load), "bad lines skipped: 1");
    assert_string_equal(query("db", "select price from trade"), "price\n5\n1\n2\n3\n");
}

static void a_running_plant_takes_late_rows_for_a_closed_date(void **state)
{
    write_file("a-20260713.csv", "time,sym,price\n09:30,B,1\n09:32,B,3\n");
    write_file("b-20260713.csv", "time,sym,price\n09:31,B,2\n10:00,A,0\n");
    GPid plant = process_start("log", "tickd --db db --port 0");
    wait_until(strstr(read_file("log"), "ready"));
    run_ok("tickctl load --db db a-*.csv && tickctl eod --db db && tickctl load --db db b-*.csv");
    assert_string_equal(query("db", "select price from trade"), "price\n0\n1\n2\n3\n");
    run_ok("tickctl eod --db db && tickctl load --db db a-*.csv b-*.csv");
    assert_int_equal(process_stop(plant, SIGTERM), 0);
    assert_string_equal(query("db", "select price from trade"), "price\n0\n1\n2\n3\n");
}

static void files_that_overlap_add_only_what_is_missing(void **state)
{
    run_ok("tickctl gen --taq taq " MARKET " && tickctl load --db whole taq/*TRADE*");
    run_ok("cp taq/*TRADE* all && head -1000 all >early && sed '2,700d;2200,$d' all >middle && "
           "awk -F'|' 'NR == 1 || $3 < \"M\"' all >some");
    const char *load = "tickctl load --date 2026-07-13 --db";
    run_ok("%s db early", load);
    assert_contains(run_ok("%s db middle", load),
                    "1199 rows into trade, 2026-07-13; 300 more were");
    run_ok("tickctl eod --db db && %s db some && %s db all", load, load);
    assert_contains(run_ok("%s db some", load), "rows were already in trade");
    run_ok("%s once some middle all early", load);
    run_ok("%s both early && { %s both middle & %s both all && wait $!; }", load, load, load);
    /* What was captured counts too, while it is still in memory. */
    GPid plant = process_start("log", "tickd --db live --port 0 --shards 2");
    wait_until(strstr(read_file("log"), "ready"));
    run_ok("tickctl gen --pcap day.pcap " MARKET " --seconds 2 && tickctl load --db live day.pcap");
    assert_contains(run_ok("%s live all", load), "1400 rows into trade");
    assert_int_equal(process_stop(plant, SIGTERM), 0);
    const char *sorted = "`seq xasc delete recvTime from select from trade";
    char *expected = query("whole", sorted);
    static const char *const databases[] = {"db", "once", "both", "live"};
    for (size_t i = 0; i < COUNT_OF(databases); i++)
        assert_true(strcmp(query(databases[i], sorted), expected) == 0);
}

static void equal_rows_are_kept_within_a_file_and_questioned_among_different_ones(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();n:`long$();note:())");
    write_file("a", "time,sym,n,note\n09:30,A,1,x\n09:30,A,1,x\n09:32,A,2,\n09:34,A,3,\n");
    write_file("grown", "time,sym,n,note\n09:30,A,1,x\n09:30,A,1,x\n09:30,A,1,x\n09:30,A,1,y\n"
                        "09:32,A,2,\n09:34,A,3,\n09:36,A,4,\n09:36,A,5,\n");
    write_file("venue", "time,sym,n,note\n09:29,A,6,\n09:31,A,7,\n09:32,A,2,\n09:35,A,8,\n");
    write_file("next", "time,sym,n,note\n09:36,A,4,\n09:36,A,9,\n09:37,A,10,\n");
    const char *load = "tickctl load --db db --schema sym.q --date 2026-07-13";
    run_ok("%s a && %s grown", load, load);
    assert_string_equal(query("db", "exec n from t"), "x\n1\n1\n1\n1\n2\n3\n4\n5\n");
    assert_contains(run("%s next", load).err,
                    "next: t has 1 of its rows of 2026-07-13 already, the "
                    "first of A at 0D09:36:00.000000000, but others");
    assert_contains(run("%s venue", load).err, "--equal-rows keep");
    run_ok("%s --equal-rows keep venue && %s venue && %s --equal-rows skip next", load, load, load);
    assert_string_equal(query("db", "exec n from t"),
                        "x\n6\n1\n1\n1\n1\n7\n2\n2\n3\n8\n4\n5\n9\n10\n");
}

static void a_column_that_is_all_null_still_tells_rows_apart(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();buy:`boolean$();n:`long$())");
    write_file("buys", "time,sym,buy,n\n09:30,A,1,5\n09:31,A,1,6\n");
    write_file("sells", "time,sym,buy,n\n09:30,A,0,5\n09:31,A,0,6\n");
    write_file("blank", "time,sym,buy,n\n09:30,A,1,\n");
    write_file("narrow", "time,sym,n\n09:31,A,6\n");
    run_ok("for f in buys sells blank narrow; do "
           "tickctl load --db db --schema sym.q --date 2026-07-13 $f || exit; done");
    assert_string_equal(query("db", "select `long$buy,n from t"),
                        "buy,n\n1,5\n0,5\n1,\n1,6\n0,6\n");
}

static void exported_csv_is_data_and_loads_back_to_the_same_rows(void **state)
{
    const char *text = "date,time,sym,flag,note,levels[float]\n"
                       "2026-07-13,0D09:30:00.000000001,'=1+1,'@,'+cmd,'-1.5 0N\n"
                       "2026-07-13,0D09:30:00.000000002,../a.b,\",\",\"x\ny\",\n"
                       "2026-07-13,0D09:30:00.000000003,\" ../A.B\",,''=,2\n";
    write_file("t.csv", text);
    write_file("sym.q",
               "t:([] time:`timespan$(); sym:`symbol$(); flag:`char$(); note:(); levels:())");
    run_ok("tickctl load --db db --schema sym.q t.csv");
    assert_string_equal(query("db", "select sym,note from t where levels~\\:-1.5 0n"),
                        "sym,note\n=1+1,+cmd\n");
    run_ok("tickctl export --db db --format csv --out out --table t");
    assert_string_equal(read_file("out/t/t-2026-07-13.csv"), text);
}

static void a_query_s_csv_loads_back_in_every_type(void **state)
{
    write_file("sym.q", "t:flip `time`sym`b`g`x`h`y`j`e`f`c`p`m`d`z`n`u`v`ms`note!"
                        "\"psbgxhijefcpmdznuvt*\"$\\:()");
    const char *text =
        "date,time,sym,b,g,x,h,y,j,e,f,c,p,m,d,z,n,u,v,ms,note\n"
        "2026-07-13,2026-07-13T14:00:00.000000001,NA,1,00000000-0000-0000-0000-000000000001,0e,"
        "32767,"
        "-7,9223372036854775807,3.4028235e+38,5e-324,\"\"\"\",inf,0001-01,-inf,"
        "9999-12-31T23:59:59.999,-106751D23:00:00.000000000,-999:59,100:00:00,-00:00:00.001,NaN\n"
        "2026-07-13,2026-07-13T14:00:00.000000002,END,0,,00,,,,-0,-0.30000000000000004,,,,,,,,,,\n";
    write_file("t.csv", text);
    run_ok("tickctl load --db db --schema sym.q t.csv");
    assert_string_equal(query("db", "select from t"), text);
    assert_contains(run_ok("tickctl diff db db"), "the same: 2 rows");
}

/* More than are synced one by one. */
static void many_dates_are_loaded_and_exported_whole(void **state)
{
    write_file("sym.q", "t:([] time:`timespan$(); sym:`symbol$(); n:`long$())");
    run_ok("(echo date,time,sym,n; for d in $(seq 10 30); do "
           "echo 2026-07-$d,0D09:30:00.000000000,A,$d; done) >t.csv");
    run_ok("tickctl load --db db --schema sym.q t.csv && tickctl eod --db db --date 2026-07-11");
    run_ok("for f in csv tplog parquet; do tickctl export --db db --format $f --out $f; done");
    assert_string_equal(run_ok("find csv tplog parquet -type f -not -name '.*' | wc -l"), "63\n");
    assert_string_equal(run_ok("tail -qn1 csv/t/*"), strchr(read_file("t.csv"), '\n') + 1);
    run_ok("tickctl load --db back --schema sym.q tplog/*");
    assert_string_equal(query("back", "select from t"), read_file("t.csv"));
}

static void a_stored_date_column_is_exported_once(void **state)
{
    const char *text = "time,sym,date\n0D09:30:00.000000000,A,2026-07-13\n";
    write_file("t.csv", text);
    write_file("sym.q", "t:([] time:`timespan$(); sym:`symbol$(); date:`date$())");
    run_ok("tickctl load --db db --schema sym.q t.csv");
    run_ok("tickctl export --db db --format csv --out out");
    assert_string_equal(read_file("out/t/t-2026-07-13.csv"), text);
}

static void every_tier_exports_the_rows_that_a_query_sees(void **state)
{
    run_ok("tickctl gen --pcap day.pcap " MARKET " && tickctl load --db db --shards 3 day.pcap");
    static const char *const steps[] = {"true", "tickctl writedown --db db", "tickctl eod --db db"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        run_ok("%s && tickctl export --db db --format csv --out out --date 2026-07-13", steps[i]);
        run_ok("tickctl query --db db --format csv 'select from bbo' | "
               "cmp - out/bbo/bbo-2026-07-13.csv");
    }
    run_ok("tickctl export --db db --format parquet --out lake --table trade");
    run_ok("tickctl export --db db/hdb --format parquet --out plain --table trade");
    assert_string_equal(run_ok("find lake plain -type f"),
                        "lake/trade/date=2026-07-13/trade.parquet\n"
                        "plain/trade/date=2026-07-13/trade.parquet\n");
    run_ok("tickctl export --db db/hdb --format csv --out plain && tickctl load --db back "
           "plain/*/*.csv");
    assert_true(strcmp(query("back", "select from trade"), query("db", "select from trade")) == 0);
    assert_string_equal(run_ok("tail -c4 lake/*/*/*"), "PAR1");

    static const char *const mistakes[][2] = {
        {"--format csv --out x --table nope", "has no table nope"},
        {"--format csv --out x --date 2026-07-14..2026-07-20", "no such rows from 2026-07-14"},
        {"--format csv --out db/hdb/x", "is in the database"},
        {"--format csv --out day.pcap", "cannot make the directory"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        struct outcome outcome = run("tickctl export --db db %s", mistakes[i][0]);
        assert_int_not_equal(outcome.status, 0);
        assert_contains(outcome.err, mistakes[i][1]);
    }
    assert_contains(
        run("trap '' XFSZ; ulimit -f 8; tickctl export --db db/hdb --format csv --out x").err,
        "File too large");
    assert_string_equal(run_ok("find x -type f"), "");
}

static void a_stored_day_replays_in_time_order_and_only_once(void **state)
{
    run_ok("tickctl gen --taq taq --record sent " MARKET);
    run_ok("tickctl load --db db taq/* && tickctl replay --db db --pcap open.pcap");
    run_ok("tickctl load --db open open.pcap && tickctl eod --db db");
    run_ok("tickctl replay --db db --date 2026-07-13 --pcap closed.pcap");
    run_ok("tickctl replay --db db --pcap again.pcap --loop 2");
    assert_true(strcmp(rows_of("open", "bbo"), read_file("sent/bbo.csv")) == 0);

    GPid plant = process_start("log", "tickd --db live --port 0 --protocol native --memif sock");
    wait_until(strstr(read_file("log"), "ready"));
    gint64 began = g_get_monotonic_time();
    run_ok("tickctl replay --db db --memif sock --speedup 8");
    assert_true(g_get_monotonic_time() - began > 450 * G_TIME_SPAN_MILLISECOND);
    assert_int_equal(process_stop(plant, SIGTERM), 0);
    run_ok("tickctl load --db live closed.pcap");
    assert_true(strcmp(rows_of("live", "bbo"), read_file("sent/bbo.csv")) == 0);
    assert_true(strcmp(rows_of("live", "trade"), read_file("sent/trade.csv")) == 0);
    run_ok("tickctl load --db live again.pcap");
    assert_string_equal(query("live", "count select from trade"), "x\n5600\n");
    assert_contains(run("tickctl replay --db db --date 2026-07-14 --pcap x").err,
                    "no rows of 2026-07-14");
}

static void lists_and_long_symbols_survive_a_replay(void **state)
{
    write_file("sym.q", "t:([] time:`timestamp$(); sym:`symbol$(); note:(); tags:(); n:`short$())");
    write_file("t.csv",
               "date,time,sym,note,tags[symbol],n\n"
               "2026-07-13,2026-07-13T13:30:00.000000001,a long symbol,text,x longer_than_8,\n"
               "2026-07-13,2026-07-13T13:30:00.000000002,A,,y,7\n");
    run_ok("tickctl load --db db --schema sym.q t.csv && tickctl replay --db db --pcap t.pcap");
    run_ok("tickctl load --db copy --schema sym.q t.pcap");
    run_ok("tickctl export --db copy --format csv --out out");
    assert_string_equal(read_file("out/t/t-2026-07-13.csv"), read_file("t.csv"));
}

static void the_demo_plays_every_date_of_a_taq_directory(void **state)
{
    run_ok("tickctl gen --taq taq " MARKET " && tickctl gen --taq taq " MARKET
           " --date 2026-07-14");
    run_ok("echo notes >taq/README && tickctl demo --taq taq --db db --port 0 </dev/null");
    assert_string_equal(query("db", "select n:count i by date from trade"),
                        "date,n\n2026-07-13,2800\n2026-07-14,2800\n");
    assert_contains(run("tickctl demo --taq .").err, "has no Daily TAQ trade or quote file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_taq_samples_match_their_expected_files),
        scratch_test(the_master_file_adds_its_table),
        scratch_test(generated_taq_loads_once_as_the_generator_recorded_it),
        scratch_test(a_bad_line_leaves_the_database_as_it_was),
        scratch_test(a_running_plant_takes_late_rows_for_a_closed_date),
        scratch_test(files_that_overlap_add_only_what_is_missing),
        scratch_test(equal_rows_are_kept_within_a_file_and_questioned_among_different_ones),
        scratch_test(a_column_that_is_all_null_still_tells_rows_apart),
        scratch_test(exported_csv_is_data_and_loads_back_to_the_same_rows),
        scratch_test(a_query_s_csv_loads_back_in_every_type),
        scratch_test(many_dates_are_loaded_and_exported_whole),
        scratch_test(a_stored_date_column_is_exported_once),
        scratch_test(every_tier_exports_the_rows_that_a_query_sees),
        scratch_test(a_stored_day_replays_in_time_order_and_only_once),
        scratch_test(lists_and_long_symbols_survive_a_replay),
        scratch_test(the_demo_plays_every_date_of_a_taq_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
