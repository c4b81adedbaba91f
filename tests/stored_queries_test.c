/* Sessions on a database: what names stand for, when snapshots are held, and the documented day. */
#include "store/disk/column_file.h"
#include "store/disk/hdb.h"
#include "tests/support/answers.h"

static void write_column(const char *path, const struct value *column)
{
    struct column_writer *writer;
    assert_ok(writer = column_writer_open(
                  path, (struct column_format){.type = column->type, .rows = column->count}, err));
    for (int64_t i = 0; column->type == TYPE_SYMBOL && i < column->count; i++)
        column_writer_append(writer, &(int64_t){column->symbols[i]}, 1); /* Its id is its code. */
    if (column->type != TYPE_SYMBOL)
        column_writer_append(writer, column->data, column->count);
    assert_ok(column_writer_finish(writer, &(struct column_digest){0}, err));
}

static void write_market(void)
{
    struct session *session = session_with((struct session_options){0});
    value_release(result_of(session, read_file(SOURCE_DIR "/tests/language/market.q")));
    const char *tables[] = {"bbo", "gaps", "h", "trade"}, *dates[] = {"2024.01.01", "2024.01.02"};
    for (size_t n = 0; n < COUNT_OF(tables) * 2; n++) {
        const char *name = tables[n / 2], *date = dates[n % 2],
                   *path = text_of("db/%s/%s", date, name);
        struct value *table = result_of(
            session, text_of("delete date from select from %s where date=%s", name, date));
        assert_non_null(table);
        run_ok("mkdir -p %s", path);
        assert_ok(names_write(text_of("%s/.d", path), table->names->symbols, table->names->count,
                              NULL, err));
        for (int64_t c = 0; c < table->names->count; c++)
            write_column(text_of("%s/%s", path, symbol_text(table->names->symbols[c])),
                         table->columns->items[c]);
        value_release(table);
    }
    g_autofree symbol_id *ids = g_new(symbol_id, symbol_count());
    for (symbol_id id = 0; id < symbol_count(); id++)
        ids[id] = id;
    assert_ok(names_write("db/sym", ids, symbol_count(), NULL, err));
    session_free(session);
}

/* The real database, with its snapshots counted. */
static struct database *market;
static void (*release_snapshot)(struct snapshot *snapshot);
static int taken, held;

static void release_counted(struct snapshot *snapshot)
{
    held--;
    release_snapshot(snapshot);
}

static struct snapshot *take_counted(struct database *database, struct error *err)
{
    struct snapshot *snapshot = market->snapshot(market, err);
    if (snapshot->release != release_counted)
        release_snapshot = snapshot->release;
    snapshot->release = release_counted;
    snapshot->current_date = date_from_civil((struct civil_date){2024, 1, 2});
    taken++;
    held++;
    return snapshot;
}

static struct database counted = {.snapshot = take_counted};

static int open_market(void **state)
{
    scratch_enter(state);
    write_market();
    assert_ok(market = hdb_open("db", err));
    taken = held = 0;
    return 0;
}

static int close_market(void **state)
{
    market->close(market);
    return scratch_leave(state) || held;
}

static void stored_tables_act_as_tables_but_never_change(void **state)
{
    check_answers("stored.q", session_with((struct session_options){.database = &counted}));
}

static void naming_date_reaches_into_joins_and_functions(void **state)
{
    check_answers("day_view.q", session_with((struct session_options){.database = &counted,
                                                                      .view = VIEW_CURRENT_DAY}));
}

static void a_statement_takes_one_snapshot_if_any_and_variables_pin_none(void **state)
{
    struct session *session = session_with((struct session_options){.database = &counted});
    assert_string_equal(ask(session, "t:([]a:1 2);.z.p;exec sum a from t"), "3");
    assert_int_equal(taken, 0);
    ask(session, "day:select from bbo where "
                 "date=2024.01.01;nested:(`bid`ask!day`bid`ask;{x+y}day`bid);live:bbo");
    assert_int_equal(taken, 1);
    assert_int_equal(held, 0);
    assert_contains(ask(session, "asks:exec ask from bbo where date=2024.01.01;'late"), "late");
    assert_int_equal(held, 0);
    assert_string_equal(ask(session, "(asks~nested[0]`ask;(day`bid)~nested[1]0)"), "11b");
    session_free(session);
}

static bool all_but_trade(void *host, const char *table)
{
    return strcmp(table, "trade") != 0;
}

static void a_table_that_may_not_be_read_is_out_of_reach_by_every_route(void **state)
{
    static const char *const routes[] = {
        "trade",      "select from trade",  "select from`trade",   "get`trade",
        "meta`trade", "value\"trade\"",     "?[`trade;();0b;()]",  "`trade[`sym]",
        "eval`trade", "get peach 2#`trade", ".Q.stored[`trade;0]", "{x,y}[.Q.stored`trade]1",
    };
    struct session *session =
        session_with((struct session_options){.database = &counted, .may_read = all_but_trade});
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        assert_contains(ask(session, routes[i]), "'access");
    assert_string_equal(ask(session, "(tables[],.Q.pt)except`gaps`h"), "`bbo`bbo");
    g_auto(GStrv) names = session_names(session);
    assert_true(g_strv_contains((const char **)names, "bid"));
    assert_false(g_strv_contains((const char **)names, "price"));
    session_free(session);
}

static void the_manual_lists_every_builtin_and_no_other(void **state)
{
    const char *manual = text_of("%s %s", read_file(SOURCE_DIR "/docs/queries.md"),
                                 read_file(SOURCE_DIR "/docs/clients.md"));
    g_auto(GStrv) words = g_strsplit_set(manual, " `[\n", -1);
    struct session *session = session_with((struct session_options){0});
    g_auto(GStrv) names = session_names(session);
    for (char **name = names; *name; name++)
        if (!g_strv_contains((const char **)words, *name))
            fail_msg("the manual does not mention %s", *name);
    char *table = strstr(read_file(SOURCE_DIR "/docs/queries.md"), "| Operators");
    *strstr(table, "\n\n") = '\0';
    g_auto(GStrv) spans = g_strsplit(table, "`", -1);
    for (size_t i = 1; i < g_strv_length(spans); i += 2) {
        g_auto(GStrv) listed = g_strsplit(spans[i], " ", -1);
        for (char **name = listed; *name; name++)
            if (g_ascii_isalpha((*name)[**name == '.']) && strcmp(*name, "date") != 0 &&
                !g_strv_contains((const char **)names, *name))
                fail_msg("docs/queries.md lists %s, which does not exist", *name);
    }
    session_free(session);
}

#define market_test(test) cmocka_unit_test_setup_teardown(test, open_market, close_market)

int main(void)
{
    const struct CMUnitTest tests[] = {
        market_test(stored_tables_act_as_tables_but_never_change),
        market_test(naming_date_reaches_into_joins_and_functions),
        market_test(a_statement_takes_one_snapshot_if_any_and_variables_pin_none),
        market_test(a_table_that_may_not_be_read_is_out_of_reach_by_every_route),
        scratch_test(the_manual_lists_every_builtin_and_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
