#include <jansson.h>

#include "store/formats/print.h"
#include "store/query/query.h"
#include "tests/support/support.h"

static struct screen screen;

static void print_on_screen(struct output *out, struct value *value)
{
    print_console(out, value, screen);
}

static char *printed(void (*print)(struct output *out, struct value *value), const char *q)
{
    struct session *session = session_new(&(struct session_options){0});
    struct query_error error;
    struct value *value = session_evaluate(session, q, strlen(q), &error);
    if (!value)
        fail_msg("%s: %s", q, error.text);
    size_t mark = pool_mark();
    struct output *out = output_in_memory();
    print(out, value);
    char *text = text_of("%.*s", (int)output_held(out), out->start);
    pool_drain(mark);
    value_release(value);
    session_free(session);
    return text;
}

static void atoms_and_lists_print_as_they_are_typed(void **state)
{
    const char *const literals[] = {
        "1 0N 3",
        "1 2f",
        "1.5 0n 0w",
        "2.5e",
        "0Ni",
        "101b",
        "0x0aff",
        "`a``b",
        "0Nd",
        "0Wp",
        "2026.07m",
        "712345.67",
        "{x+y}[1]",
        "+/",
        "`long$()",
        "\"a\\\"\\n\\033\"",
        "2026.07.13 0N",
        "0D09:30:00.000000000",
        "()",
    };
    for (size_t i = 0; i < COUNT_OF(literals); i++)
        assert_string_equal(printed(print_on_screen, literals[i]), text_of("%s\n", literals[i]));
    assert_string_equal(printed(print_on_screen, "(enlist 1;(`a;\"b\");`x`y!1 2)"),
                        ",1\n(`a;\"b\")\n`x`y!1 2\n");
}

static void tables_and_dictionaries_line_up(void **state)
{
    assert_string_equal(printed(print_on_screen, "([sym:`IBM`F] px:0n 10.25; s:(\"é\";\"ab\"))"),
                        "sym| px    s\n"
                        "---| ----------\n"
                        "IBM|       \"é\"\n"
                        "F  | 10.25 \"ab\"\n");
    assert_string_equal(printed(print_on_screen, "`a`bc!(1;2 3)"), "a | 1\nbc| 2 3\n");
    assert_string_equal(printed(print_on_screen, "([] s:`$(\"\\033[2J\";\"\\302\\233\"))"),
                        "s\n--------\n\\033[2J\n\\302\\233\n");
}

static void a_screen_shows_both_ends_and_says_what_it_left_out(void **state)
{
    screen = (struct screen){6, 12};
    assert_string_equal(printed(print_on_screen, "([] a:til 1000)"),
                        "a\n---\n0\n1\n2\n..\n997\n998\n999\n(1000 rows)\n");
    assert_string_equal(printed(print_on_screen, "til 1000000"), "0 1 2 3 4 ..\n");
    screen = (struct screen){0};
}

#define MIXED                                                                                     \
    "([k:`a`] d:2026.07.13 0N; f:0.1 0w; s:(\"x,\\\"\";\"=1\"); l:(1 0N;`long$()); b:10b; c:\"z " \
    "\")"

static void csv_has_keys_first_and_nulls_empty(void **state)
{
    assert_string_equal(printed(print_csv, MIXED), "k,d,f,s,l,b,c\n"
                                                   "a,2026-07-13,0.1,\"x,\"\"\",1 0N,1,z\n"
                                                   ",,inf,=1,,0,\n");
    assert_string_equal(printed(print_csv, "1 0N"), "x\n1\n\"\"\n");
    assert_string_equal(printed(print_csv, "`a`b!1 2"), "key,value\na,1\nb,2\n");
}

static void json_is_an_array_of_rows(void **state)
{
    assert_string_equal(
        printed(print_json, MIXED),
        "[{\"k\":\"a\",\"d\":\"2026-07-13\",\"f\":0.1,\"s\":\"x,\\\"\",\"l\":[1,null],\"b\":true,"
        "\"c\":\"z\"},{\"k\":null,\"d\":null,\"f\":\"inf\",\"s\":\"=1\",\"l\":[],\"b\":false,"
        "\"c\":null}]\n");
    assert_string_equal(printed(print_json, "`$\"é\\351\\n\""), "[{\"x\":\"é\\u00e9\\u000a\"}]\n");
    assert_string_equal(printed(print_json, "([] a:`long$())"), "[]\n");
}

static void rows_spelled_on_many_threads_keep_their_order(void **state)
{
    enum { ROWS = 300000 };
    char *csv = printed(print_csv, "til 300000") + 1;
    json_t *rows = json_loads(printed(print_json, "til 300000"), 0, NULL);
    assert_int_equal(json_array_size(rows), ROWS);
    for (int i = 0; i < ROWS; i++) {
        assert_int_equal(json_integer_value(json_object_get(json_array_get(rows, i), "x")), i);
        assert_int_equal(strtol(csv, &csv, 10), i);
    }
    assert_string_equal(csv, "\n");
    json_decref(rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(atoms_and_lists_print_as_they_are_typed),
        scratch_test(tables_and_dictionaries_line_up),
        scratch_test(a_screen_shows_both_ends_and_says_what_it_left_out),
        scratch_test(csv_has_keys_first_and_nulls_empty),
        scratch_test(json_is_an_array_of_rows),
        scratch_test(rows_spelled_on_many_threads_keep_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
