/* Tickerplant logs: loading real ones, and writing our own. */
#include "store/types.h"
#include "tests/support/plant.h"
#include "tp/publish/tplog.h"

#define LOAD "tickctl load --schema sym.q --db"

/* Most logs hold no names, so the columns after time and sym are c2, c3 and so on. */
static const char *column_name(const json_t *table, size_t c)
{
    const char *name = json_string_value(json_array_get(json_object_get(table, "names"), c));
    return name ? name : c == 0 ? "time" : c == 1 ? "sym" : text_of("c%zu", c);
}

static enum type column_type(const json_t *column)
{
    const char *letter = json_string_value(json_object_get(column, "type"));
    return letter[1] ? TYPE_ANY : type_from_letter(*letter);
}

static void write_schema(json_t *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const char *file_name, *name;
    json_t *file, *table, *column;
    size_t c;
    json_object_foreach(expected, file_name, file)
    {
        json_object_foreach(json_object_get(file, "tables"), name, table)
        {
            json_array_foreach(json_object_get(table, "columns"), c, column)
            {
                enum type type = column_type(column);
                g_string_append_printf(text, "%s%s:%s", c ? ";" : text_of("%s:([]", name),
                                       column_name(table, c),
                                       type ? text_of("`%s$()", type_info[type].name) : "()");
            }
            g_string_append(text, ")\n");
        }
    }
    write_file("sym.q", text->str);
}

/* Adds a statement that must give 1b. */
static void check_column(GString *script, const char *table, const char *name, const json_t *column)
{
    const char *values = text_of("(exec %s from %s)", name, table);
    const json_t *distinct = json_object_get(column, "distinct"),
                 *sum = json_object_get(column, "sum");
    const json_t *nulls = json_object_get(column, "nulls");
    if (distinct)
        g_string_append_printf(script, "%.0f=count distinct %s\n", json_number_value(distinct),
                               values);
    if (nulls)
        g_string_append_printf(script, "%.0f=sum null %s\n", json_number_value(nulls), values);
    if (json_is_number(sum))
        g_string_append_printf(script,
                               "{abs[x-y]<=1e-9*abs x}[%.17e;sum{x where 0w>abs x}`float$%s]\n",
                               json_number_value(sum), values);
}

static void check_values(json_t *expected)
{
    g_autoptr(GString) script = g_string_new(NULL);
    const char *file_name, *name;
    json_t *file, *table, *column;
    size_t c;
    json_object_foreach(expected, file_name, file)
    {
        json_object_foreach(json_object_get(file, "tables"), name, table)
        {
            g_string_append_printf(script, "%.0f=count select from %s\n",
                                   json_number_value(json_object_get(table, "rows")), name);
            json_array_foreach(json_object_get(table, "columns"), c, column)
                check_column(script, name, column_name(table, c), column);
        }
    }
    write_file("check.q", script->str);
    g_auto(GStrv) checks = g_strsplit(script->str, "\n", -1);
    g_auto(GStrv) answers = g_strsplit(run_ok("tickctl query --db db <check.q"), "\n", -1);
    assert_int_equal(g_strv_length(answers), g_strv_length(checks));
    for (size_t i = 0; *checks[i]; i++)
        if (strcmp(answers[i], "1b") != 0)
            fail_msg("%s gives %s", checks[i], answers[i]);
}

static const char *prepare(const char *name, json_t **expected)
{
    const char *folder = reference_path(text_of("kdb/tplog/%s", name));
    *expected = json_load_file(text_of("%s.expected.json", folder), JSON_DECODE_INT_AS_REAL, NULL);
    write_schema(*expected);
    return folder;
}

static void real_logs_load_to_their_values_and_survive_export(void **state)
{
    static const char *const names[] = {"bhawna-rows", "dunny",    "haseeb-eod",
                                        "luke-tables", "torq-stp", "uasif-strings"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_auto_t *expected = NULL;
        const char *folder = prepare(names[i], &expected);
        run_ok(LOAD " db %s/* %s/*", folder, folder);
        check_values(expected);
        run_ok("tickctl export --db db --format tplog --out out && " LOAD " again out/*");
        assert_contains(run_ok("tickctl diff db again && tickctl verify --db db"), "the same");
        run_ok("rm -r db again out");
    }
}

static void a_log_equals_the_date_that_kdb_saved_from_it(void **state)
{
    const char *log = reference_path("kdb/tplog/haseeb-eod/sym2021.05.16");
    const char *hdb = reference_path("kdb/hdb/haseeb-eod");
    write_file(
        "sym.q",
        text_of("trade:([]time:`timespan$();sym:`symbol$();price:`float$();%s:`long$())",
                g_strstrip(run_ok("tickctl query --db %s --format csv 'last cols trade' | tail -1",
                                  hdb))));
    assert_contains(run(LOAD " db %s", log).err, "which the schema lacks");
    run_ok(LOAD " db --table trade %s", log);
    assert_contains(run_ok("tickctl diff db %s --table trade --date 2021.05.16", hdb),
                    "the same: 466 rows");
}

static void a_log_without_times_is_refused_for_that(void **state)
{
    write_file("sym.q", "trade:([]time:`timespan$();sym:`symbol$();price:`float$();size:`long$())\n"
                        "quote:([]time:`timespan$();sym:`symbol$();bid:`float$();size:`long$())\n");
    struct outcome outcome = run(LOAD " db %s/*", reference_path("kdb/tplog/calvin-otherfn"));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "have no times");
    assert_string_equal(query_rows("count select from trade"), "0");
}

static void a_torn_log_loads_up_to_the_tear_and_the_rest_later(void **state)
{
    run_ok("tickctl gen --pcap m.pcap --seconds 3 --bbo 900 --trades 100 --date 2026-07-13 && "
           "tickctl load --db whole m.pcap && tickctl export --db whole --format tplog --out out");
    struct test_plant plant = plant_start("%s", "");
    struct outcome torn = run("head -c 100001 out/sym2026.07.13 >torn2026.07.13 && "
                              "tickctl load --db db torn2026.07.13");
    assert_int_equal(torn.status, 0);
    assert_contains(torn.err, "is cut short at byte");
    int64_t rows = status_number("feeds.tplog.rows");
    assert_in_range(rows, 100, 2999);

    run_ok("(head -c 8 out/sym2026.07.13; head -c 4096 /dev/zero) >zeros2026.07.13");
    assert_contains(run("tickctl load --db db zeros2026.07.13").err, "is damaged at byte 8");
    run_ok("gzip <out/sym2026.07.13 >log.gz");
    assert_contains(run("tickctl load --db db log.gz").err, "give --date");
    run_ok("tickctl load --db db log.gz --date 2026-07-13 && tickctl load --db db torn2026.07.13");
    assert_int_equal(status_number("feeds.tplog.rows"), 3000);
    assert_contains(run_ok("tickctl diff whole db --recv-time"), "the same: 3000 rows");
    plant_stop(plant);
}

/* A log of one table with a row, a string and a list of symbols for each of these numbers. */
static void write_log(const char *name, const char *numbers)
{
    run_ok(
        "(echo time,sym,n,note,tags[symbol]; for n in %s; do "
        "echo 09:30:00.$((n + 1000)),a_long_symbol$((n %% 2)),$n,x$n,a longer_than_8; done) >t.csv",
        numbers);
    run_ok(LOAD
           " %s.db --date 2026-07-13 t.csv && tickctl export --db %s.db --format tplog --out %s",
           name, name, name);
}

static void a_narrower_log_is_compared_on_its_own_columns(void **state)
{
#define THREE "\0\3\0\0\0" /* No attribute, and a count. */
#define ONE_TWO_THREE THREE "\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"
    /* (`upd;`t;([]time:`timespan$1 2 3;sym:`A`A`A;n:1 2 3)) */
    static const char log[] = TPLOG_HEADER "\0" THREE "\xf5upd\0\xf5t\0\x62\0\x63"
                                           "\x0b" THREE "time\0sym\0n\0"
                                           "\0" THREE "\x10" ONE_TWO_THREE "\x0b" THREE "A\0A\0A\0"
                                           "\x07" ONE_TWO_THREE;
    assert_true(g_file_set_contents("sym2026.07.13", log, sizeof log - 1, NULL));
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();ex:`$();n:`long$())");
    write_file("wide", "time,sym,ex,n\n00:00:00.000000001,A,N,1\n00:00:00.000000002,A,P,2\n");
    run_ok(LOAD " db --date 2026-07-13 wide && " LOAD " db sym2026.07.13");
    assert_string_equal(query_rows("select n, ex from t"), "1,N\n2,P\n3,");
}

static void logs_that_overlap_add_only_what_is_missing(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();n:`long$();note:();tags:())");
    write_log("first", "$(seq 1500)");
    write_log("later", "$(seq 1200 2500)");
    write_log("other", "$(seq 1000) 4000");
    write_log("all", "$(seq 3000)");
    run_ok(LOAD " db first/* later/*");
    assert_string_equal(query_rows("exec n~1+til 2500 from t"), "1");
    run_ok("tickctl eod --db db && " LOAD " db other/* later/*");
    assert_string_equal(query_rows("(asc exec n from t)~(1+til 2500),4000"), "1");
    run_ok(LOAD " db all/* all/* && " LOAD " all.db first/*");
    assert_string_equal(query_rows("(asc exec n from t)~(1+til 3000),4000"), "1");
    assert_string_equal(run_ok("tickctl query --db all.db 'count select from t'"), "3000\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(real_logs_load_to_their_values_and_survive_export),
        scratch_test(a_log_equals_the_date_that_kdb_saved_from_it),
        scratch_test(a_log_without_times_is_refused_for_that),
        scratch_test(a_torn_log_loads_up_to_the_tear_and_the_rest_later),
        scratch_test(a_narrower_log_is_compared_on_its_own_columns),
        scratch_test(logs_that_overlap_add_only_what_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
