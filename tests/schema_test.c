#include "store/schema.h"
#include "tests/support/support.h"

static struct schema *parse(const char *text)
{
    struct schema *schema;
    assert_ok(schema = schema_parse(text, "sym.q", err));
    return schema;
}

/* The first table as name:letter pairs; * marks a key, + a list and # an attribute. */
static char *outline(struct schema *schema)
{
    char *out = "";
    for (size_t c = 0; c < schema->tables[0].column_count; c++) {
        const struct column_def *column = &schema->tables[0].columns[c];
        out = text_of("%s%s%s:%c%s%s%s", out, c ? " " : "", column->name,
                      type_info[column->type].letter, column->is_key ? "*" : "",
                      column->is_list ? "+" : "", column->attribute ? "#" : "");
    }
    schema_free(schema);
    return out;
}

static void every_usual_spelling_gives_the_same_table(void **state)
{
    static const char *const spellings[] = {
        "t:([]time:`timespan$();sym:`g#`symbol$();p:`float$();n:`int$();s:())",
        "t:([] time:\"n\"$(); sym:`g#`$(); p:\"F\"$(); n:\"i\"$(); s:());",
        "/ trades\r\nt:([]\r\n  time:0#0Nn; / when\r\n  sym:`g#0#`;p:0#0n;n:0#0i;s:()\r\n )\r\n",
        "/\nold:1\n\\\nt:update `g#sym from flip `time`sym`p`n`s!\"nsfi*\"$\\:()\n\\\nnotes",
        "t:flip `time`sym`p`n`s!(`timespan$();`g#`symbol$();0#0.0;`int$();())",
        "`t set ([];time:16h$();sym:11h$();p:9h$();n:6h$();s:0#());;\n@[`t;`sym;`g#];",
        "t:flip (`time`sym`p`n`s)!(\"nsfi*\"$\\:())\nupdate `g#sym from `t",
        "\\d .\nsym:`symbol$()\nt::([]time:0#.z.n;sym:`g#`sym$`symbol$();p:0#0n;n:0#0i;s:())",
        "t:([]time:0#0Nn;sym:`sym$();p:0#0n;n:0#0i;s:())\nt:update `g#sym from t",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_string_equal(outline(parse(spellings[i])), "time:n sym:s# p:f n:i s: +");
}

static void a_table_can_be_declared_as_like_another(void **state)
{
    struct schema *schema = parse("a:b:flip `time`sym!(`timespan;`symbol)$\\:()\nc:0#a\n"
                                  "updates:`sym xkey b\nd:flip `time`sym!(`timespan`symbol)$\\:()");
    g_autofree char *text = schema_format(schema);
    schema_free(schema);
    schema = parse("a:([]time:\"n\"$();sym:`$());b:([]time:\"n\"$();sym:`$());"
                   "c:([]time:\"n\"$();sym:`$());updates:([sym:`$()];time:\"n\"$());"
                   "d:([]time:\"n\"$();sym:`$())");
    g_autofree char *spelt_out = schema_format(schema);
    schema_free(schema);
    assert_string_equal(text, spelt_out);
}

static void keys_and_typed_lists_survive_formatting(void **state)
{
    struct schema *schema = parse("t:([sym:`$();id:`long$()]time:\"p\"$();b:0#enlist `float$())");
    g_autofree char *text = schema_format(schema);
    assert_string_equal(outline(schema), "time:p sym:s* id:j* b:f+");
    assert_string_equal(outline(parse(text)), "time:p sym:s* id:j* b:f+");
    assert_string_equal(outline(parse(text_of("%s\n`time`id xkey `t", text))),
                        "time:p* sym:s id:j* b:f+");
}

static void the_builtin_tables_are_taqs_with_recv_time(void **state)
{
    struct schema *schema = schema_builtin();
    assert_int_equal(schema->tables[1].column_count, 16);
    assert_int_equal(schema->tables[0].column_count, 24);
    assert_contains(outline(schema), "time:n sym:s ex:c bid:f bsize:i ask:f asize:i cond:c seq:j");
}

static void a_mistake_is_named_with_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"t:([]time:\"n\"$();\n sym:`$();\n p:`flaot$())", "sym.q:3: `flaot is not a type"},
        {"\nt:([]sym:`$();time:\"n\"$())", "sym.q:2: t must begin with the columns time and sym"},
        {"t:([]time:\"n\"$();sym:`$() p:\"f\"$())", "sym.q:1: expected ; or ) before 'p:"},
        {"t:([]time:\"n\"$();sym:`$();sym:`$())", "two columns named sym"},
        {"t:flip `time`sym`p!\"ns\"$\\:()", "column p of t has no type letter"},
        {"t:([]time:`time$();sym:`$())", "go on sending times"},
        {"t:([]time:3h$();sym:`$())", "expected an empty typed list"},
        {"@[`t;`sym;`g#]", "a table that is declared above"},
        {"t:t", "t is not a table"},
        {"upd:insert", "upd is not a table"},
        {"/ nothing\n", "expected a table's declaration (no other q is run), but the file ends"},
        {"\\d .\n", "expected a table's declaration"},
        {"t:([]time:\"n\"$();sym:`$();s:`string$())", "a column of strings as ()"},
        {"t:([]time:\"n\"$();sym:`$());u:t;t:update `g#sym from u", "t is declared twice"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_null(schema_parse(cases[i][0], "sym.q", &err));
        assert_contains(err.text, cases[i][1]);
    }
}

static void no_prefix_of_a_schema_is_read_past_its_end(void **state)
{
    const char *text = "t:`sym xkey update `g#sym from flip `time`sym!\"ns\"$\\:()\n"
                       "u:2!([]time:0#0Nn;sym:\"s\"$();x:0#enlist\"\")";
    size_t whole = 0;
    for (size_t length = 0; length <= strlen(text); length++) {
        struct error err;
        struct schema *schema = schema_parse(text_of("%.*s", (int)length, text), "s", &err);
        whole += schema != NULL;
        schema_free(schema);
    }
    assert_int_equal(whole, 3); /* The first table, with and without its newline, and both. */
}

static void a_schema_grows_only_at_the_end(void **state)
{
    struct schema *old = parse("t:flip `time`sym`a!\"nsf\"$\\:()"), *next;
    struct schema *wider = parse("t:flip `time`sym`b`a!\"nsjf\"$\\:()");
    struct schema *retyped = parse("t:flip `time`sym`a!\"nse\"$\\:()");
    assert_ok(next = schema_extend(old, wider, err));
    assert_int_equal(next->version, 2);
    assert_string_equal(outline(next), "time:n sym:s a:f b:j");
    struct error err;
    assert_null(schema_extend(old, retyped, &err));
    assert_contains(err.text, "column a of t is stored as `float$() and cannot become `real$()");
    schema_free(old);
    schema_free(wider);
    schema_free(retyped);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_usual_spelling_gives_the_same_table),
        scratch_test(a_table_can_be_declared_as_like_another),
        scratch_test(keys_and_typed_lists_survive_formatting),
        scratch_test(the_builtin_tables_are_taqs_with_recv_time),
        scratch_test(a_mistake_is_named_with_its_line),
        scratch_test(no_prefix_of_a_schema_is_read_past_its_end),
        scratch_test(a_schema_grows_only_at_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
