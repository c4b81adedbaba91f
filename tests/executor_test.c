/* The executor over stored tables: no answer depends on how the rows are laid out. */
#include <stdlib.h>

#include "base/threads.h"
#include "store/formats/print.h"
#include "store/query/query.h"
#include "tests/support/fake_fs.h"
#include "tests/support/model_plant.h"
#include "tests/support/sliced_table.h"
#include "tests/support/support.h"

#define ROWS 36000

/* What tests/executor/shapes.q refers to. AS_OF is an as-of join by brute force. */
static const char SETUP[] =
    "M:flip flip select from trade;"
    "S:distinct M[`sym]0 3 7 11 19;"
    "R:first key asc count each group M`sym;"
    "H:\"j\"$med M`time;"
    "L:update time:time+til[40]-30 from (select date,sym,venue,slot,time from M)"
    "(count[M]*til 40)div 39;"
    "D:select sym,time from M where sym in 3#distinct sym,i within 9000 9400;"
    "AS_OF:{[k;l]{[k;r]w:where all(enlist M[`time]<=r`time),M[k]=r k;"
    "last w where M[`time;w]=max M[`time;w]}[(),k]each l};";

static struct value *answer(struct session *session, const char *text)
{
    struct query_error error;
    struct value *value = session_evaluate(session, text, strlen(text), &error);
    if (!value)
        fail_msg("%s: %s", text, error.text);
    return value;
}

static bool answers_match(struct session *session, const char *text, const char *other)
{
    struct value *got = answer(session, text), *wanted = answer(session, other);
    bool match = value_match(got, wanted);
    if (!match) {
        size_t mark = pool_mark();
        struct value *one = value_literal(got), *two = value_literal(wanted);
        print_message("%s\n    gave   %.*s\n    wanted %.*s\n", text, (int)MIN(one->count, 600),
                      one->chars, (int)MIN(two->count, 600), two->chars);
        pool_drain(mark);
    }
    value_release(got);
    value_release(wanted);
    return match;
}

static char *with_table(const char *line, const char *table)
{
    g_autoptr(GRegex) name = g_regex_new("\\bT\\b", 0, 0, NULL);
    g_autofree char *text = g_regex_replace_literal(name, line, -1, 0, table, 0, NULL);
    return text_of("%s", text);
}

static void check_shapes(struct database *database, bool with_other_ways)
{
    struct session *session = session_new(&(struct session_options){.database = database});
    value_release(answer(session, SETUP));
    g_auto(GStrv) lines = g_strsplit(read_file(SOURCE_DIR "/tests/executor/shapes.q"), "\n", -1);
    int wrong = 0;
    for (char **line = lines; **line; line++) {
        if (**line == '/')
            continue;
        g_auto(GStrv) sides = g_strsplit(*line, " ==> ", 2);
        const char *other = sides[1] && with_other_ways ? sides[1] : with_table(sides[0], "M");
        wrong += !answers_match(session, with_table(sides[0], "trade"), other);
    }
    session_free(session);
    assert_int_equal(wrong, 0);
}

static void every_shape_gives_the_same_in_every_layout(void **state)
{
    g_autofree struct plain_row *rows = plain_rows_new(ROWS, 2);
    for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
        print_message("layout %d\n", layout);
        threads_set_count(2 + layout % 2);
        struct database *database = sliced_database(rows, ROWS, layout);
        check_shapes(database, layout == LAYOUT_PARTS);
        database->close(database);
    }
}

struct plant_database {
    struct database database;
    struct snapshot_sources sources;
};

static struct snapshot *plant_snapshot(struct database *database, struct error *err)
{
    return tiers_snapshot(((struct plant_database *)database)->sources, err);
}

static void every_shape_gives_the_same_as_a_plant_writes_down_and_closes_dates(void **state)
{
    for (uint32_t seed = 1; seed <= (getenv("TICKD_LONG_TESTS") ? 60 : 2); seed++) {
        struct model_plant plant;
        print_message("seed %u\n", seed);
        fake_fs_start(".", seed); /* For speed: it never really syncs. */
        model_create(&plant, "db", seed);
        assert_ok(model_start(&plant, err));
        for (int step = 0; step < 8; step++) {
            if (step % 2)
                assert_ok(model_flush(&plant, err) && model_write_down(&plant, err));
            else
                model_publish(&plant, 120, 2, seed % 2 * 15);
            if (step == 3 || step == 7)
                assert_ok(
                    storage_close_dates(plant.storage, plant.schema,
                                        (struct closed_dates){&(int32_t){MODEL_FIRST_DATE}, 1,
                                                              &(struct merge_report){0}, false},
                                        err));
            struct model_view view = model_look(&plant);
            struct plant_database own = {{.snapshot = plant_snapshot},
                                         {view.pin, plant.schema, plant.live.view,
                                          .position = rdb_position(&plant.live.rdb)}};
            check_shapes(&own.database, step % 2);
            model_check(&plant, view);
        }
        model_destroy(&plant);
        fake_fs_stop();
        run_ok("rm -r db");
    }
}

static void a_port_sees_the_current_day_unless_the_query_names_date(void **state)
{
    g_autofree struct plain_row *rows = plain_rows_new(800, 3);
    struct database *database = sliced_database(rows, 800, LAYOUT_MIXED);
    struct session *session =
        session_new(&(struct session_options){.database = database, .view = VIEW_CURRENT_DAY});
    static const char *const cases[][2] = {
        {"count trade", "600"},
        {"exec count i from trade", "600"},
        {"exec min id from select from trade", "200"},
        {"exec count i from trade where date<=2024.08.23", "200"},
        {"value exec count i by date from trade", "100 100 600"},
        {"exec count i from (select from trade) where date=2024.08.22", "100"},
        {"exec count i from (update a:1 from trade) where date=2024.08.22", "100"},
        {"exec count i from (delete id from trade) where date=2024.08.22", "100"},
        {"exec count i from trade lj ([id:1#0]a:1#1) where date=2024.08.22", "100"},
        {"exec count i from trade lj ([id:1#0]a:1#1)", "600"},
        {"exec id<100 from aj[`date`time;([]date:1#2024.08.22;time:0D01);trade]", "1#1b"},
    };
    for (size_t c = 0; c < COUNT_OF(cases); c++)
        assert_true(answers_match(session, cases[c][0], cases[c][1]));
    session_free(session);
    database->close(database);
}

static void float_aggregates_are_the_same_to_the_last_bit_in_every_layout(void **state)
{
    g_autofree struct plain_row *rows = plain_rows_new(ROWS, 4);
    const char *text = "raze value flip value select sum price%3,a:avg price%7,w:id wavg price%9,"
                       "d:dev price%11,c:price cor id%13 by ex from trade";
    g_autofree double *first = NULL;
    for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
        threads_set_count(1 + layout);
        struct database *database = sliced_database(rows, ROWS, layout);
        struct session *session = session_new(&(struct session_options){.database = database});
        struct value *floats = answer(session, text);
        assert_int_equal(floats->type, TYPE_FLOAT);
        first = first ? first : g_memdup2(floats->data, floats->count * sizeof(double));
        assert_memory_equal(floats->data, first, floats->count * sizeof(double));
        value_release(floats);
        session_free(session);
        database->close(database);
    }
}

static void an_aggregate_needs_no_memory_for_its_rows(void **state)
{
    enum { MANY = 400000 };
    g_autofree struct plain_row *rows = plain_rows_new(MANY, 5);
    struct database *database = sliced_database(rows, MANY, LAYOUT_MIXED);
    threads_set_count(2);
    struct session *session =
        session_new(&(struct session_options){.database = database, .memory_limit = 2 * MIB});
    assert_true(answers_match(
        session, "exec sum n from select n:count i,slot wavg price,last id by sym,ex from trade",
        "400000"));
    struct query_error error;
    const char *whole = "select price from trade";
    assert_null(session_evaluate(session, whole, strlen(whole), &error));
    assert_string_equal(error.name, "wsfull");
    session_free(session);
    database->close(database);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_shape_gives_the_same_in_every_layout),
        scratch_test(every_shape_gives_the_same_as_a_plant_writes_down_and_closes_dates),
        scratch_test(a_port_sees_the_current_day_unless_the_query_names_date),
        scratch_test(float_aggregates_are_the_same_to_the_last_bit_in_every_layout),
        scratch_test(an_aggregate_needs_no_memory_for_its_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
