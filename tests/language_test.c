/* The q language, through a session: files of queries and answers, then what needs more than that.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tests/support/answers.h"

static void qsql_follows_the_rules_that_are_easy_to_get_wrong(void **state)
{
    check_answers("rules.q", session_with((struct session_options){0}));
}

static void syntax_functions_and_iterators_are_those_of_q(void **state)
{
    check_answers("syntax.q", session_with((struct session_options){0}));
}

static void lists_tables_casts_and_strings_are_those_of_q(void **state)
{
    check_answers("lists.q", session_with((struct session_options){0}));
}

static void everyday_queries_give_the_answers_of_q(void **state)
{
    check_answers("idioms.q", session_with((struct session_options){0}));
}

static void kernels_and_joins_give_their_answers(void **state)
{
    check_answers("kernels.q", session_with((struct session_options){0}));
}

static void a_script_has_comments_long_lines_and_namespaces(void **state)
{
    struct session *session = session_with((struct session_options){0});
    assert_string_equal(ask(session, "/ a comment\r\n"
                                     "scale:100\r\n"
                                     "\\d .stats\n"
                                     "scale:2\n"
                                     "/\n"
                                     "not code (\n"
                                     "\\\n"
                                     "twice:{[v] / doubles\n"
                                     "  r:v*scale;\n"
                                     "/ between lines\n"
                                     "  r\n"
                                     "}\n"
                                     "\\d .\n"
                                     "scale+\n"
                                     "  .stats.twice 1 2\n"
                                     "\\\n"
                                     "never run"),
                        "102 104");
    assert_true(query_is_unfinished("f:{x+", 5));
    assert_true(query_is_unfinished("\"a", 2));
    assert_false(query_is_unfinished("f:{x} / {", 9));
    session_free(session);
}

static void an_error_points_at_its_place(void **state)
{
    static const struct {
        const char *text, *caret;
    } cases[] = {
        {"1+2*`a", "   ^"},
        {"1+nope+2", "  ^"},
        {"{x+`a}1", "  ^"},
        {"1+old 1", "  ^"},
        {"1+value\"(\"", "  ^"},
        {"(1;2]", "    ^"},
        {"select a,bb from([]a:1 2;b:3 4)", "         ^"},
        {"select from([]a:1 2)where aa>1", "                          ^"},
    };
    struct session *session = session_with((struct session_options){0});
    ask(session, "old:{            x+`a}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(result_of(session, cases[i].text));
        assert_string_equal(text_of("%s@%d", cases[i].text, last_error.offset),
                            text_of("%s@%zu", cases[i].text, strlen(cases[i].caret) - 1));
    }
    session_free(session);
}

static void no_trap_catches_the_time_limit(void **state)
{
    static const char *const endless[] = {
        "while[1b]",
        "do[0W]",
        "(not/)42",
        "while[1b;@[{while[1b;]};0;{x}]]",
        "{while[1b]}peach til 8",
        "(40{(x;x)}/1 2)~40{(x;x)}/1 2",
        "(1000000#\"a\")like\"*\",(100000#\"a\"),\"b\"",
    };
    struct session *session =
        session_with((struct session_options){.time_limit_ns = 20 * NS_PER_MS});
    for (size_t i = 0; i < COUNT_OF(endless); i++)
        assert_contains(ask(session, endless[i]), "time limit of 0.02 s");
    session_free(session);
}

static struct value *cancel_self(void *host, struct value **arguments)
{
    session_cancel(*(struct session **)host);
    return arguments[0];
}

static void a_cancel_stops_one_statement_only(void **state)
{
    static const struct host_function functions[] = {{".test.cancel", 1, cancel_self}};
    struct session *session;
    session = session_with(
        (struct session_options){.functions = functions, .function_count = 1, .host = &session});
    assert_contains(ask(session, "n:7;.test.cancel[];while[1b]"), "cancelled");
    assert_string_equal(ask(session, "n"), "7");
    session_free(session);
}

static void loops_run_in_bounded_memory_and_variables_count(void **state)
{
    struct session *session = session_with((struct session_options){.memory_limit = 4 * MIB});
    assert_string_equal(ask(session, "n:0;do[300;n+:count til 50000];n"), "15000000");
    assert_string_equal(ask(session, "sum{count til x}each 300#50000"), "15000000");
    assert_string_equal(ask(session, "count{x+1}/[300;til 50000]"), "50000");
    assert_string_equal(ask(session, "a:til 300000;count a"), "300000");
    assert_contains(ask(session, "b:til 300000"), "memory limit of 4 MB");
    for (int i = 0; i < 9; i++)
        assert_string_equal(ask(session, text_of("cut%d:5000#til 100000", i)), "::");
    assert_contains(ask(session, "c:(a;a;a)"), "c was dropped");
    ask(session, "delete a from`.");
    assert_string_equal(ask(session, "count til 300000"), "300000");
    session_free(session);
}

static void a_query_cannot_use_up_the_symbols(void **state)
{
    struct session *session = session_with((struct session_options){0});
    assert_contains(ask(session, "{`$string[x],4000000#\"a\"}each til 1000"),
                    "128 MB of new symbols");
    assert_string_equal(ask(session, "`stillRoom"), "`stillRoom");
    session_free(session);
}

static void a_call_may_come_as_a_list(void **state)
{
    struct session *session = session_with((struct session_options){0});
    ask(session, "add:{x+y};a:100");
    size_t mark = pool_mark();
    struct value *heads[] = {atom_symbol(symbol_of("add")), string_from("add"),
                             string_from("{x+y}"), atom_integer(TYPE_CHAR, '+')};
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        assert_string_equal(
            describe(
                session_call(session, list_of(heads[i], atom_long(1), atom_long(2)), &last_error)),
            "3");
    struct value *message = list_of(string_from("{x}"), atom_symbol(symbol_of("a")));
    assert_string_equal(describe(session_call(session, message, &last_error)), "`a");
    message = list_collapse(list_of(atom_symbol(symbol_of("ad")), atom_symbol(symbol_of("IBM"))));
    assert_contains(describe(session_call(session, message, &last_error)), "ad: no table");
    pool_drain(mark);
    g_auto(GStrv) names = session_names(session);
    assert_true(g_strv_contains((const char **)names, "add") &&
                g_strv_contains((const char **)names, "xbar"));
    session_free(session);
}

static void a_library_is_shared_and_replaced_whole_or_not_at_all(void **state)
{
    const char *paths[] = {"desk.q"};
    struct library *library = library_new();
    write_file("desk.q", "\\d .desk\nfees:1 2\nnet:{x-fees 0}\n");
    assert_ok(library_load(library, paths, 1, err));
    struct session *one = session_with((struct session_options){.library = library});
    struct session *other = session_with((struct session_options){.library = library});
    assert_string_equal(ask(one, ".desk.fees[0]:5;.desk.net 10"), "5");
    assert_string_equal(ask(other, ".desk.net 10"), "9");

    write_file("desk.q", ".desk.net:{0}\n\n1+`a\n");
    struct error failure;
    assert_false(library_load(library, paths, 1, &failure));
    assert_contains(failure.text, "desk.q:3: type");
    assert_string_equal(ask(other, "kept:.desk.net;kept 10"), "9");

    write_file("desk.q", "/ Lines may end in CR.\r.desk.net:{0}");
    assert_ok(library_load(library, paths, 1, err));
    assert_string_equal(ask(other, ".desk.net 10"), "0");
    assert_contains(ask(other, "kept 10"), "'fees");
    session_free(one);
    session_free(other);
    library_free(library);
}

static void *use_library(void *library)
{
    static const char query[] = "mine:.desk.fees;mine,:4;.desk.fees[0]:1;"
                                "sum raze{.desk.net each x#mine}peach 8#4";
    struct session *session = session_with((struct session_options){.library = library});
    struct query_error error;
    intptr_t right = 0;
    for (int turn = 0; turn < 200; turn++) {
        struct value *sum = session_evaluate(session, query, strlen(query), &error);
        right += sum && sum->type == -TYPE_LONG && sum->longs[0] == 48;
        value_release(sum);
        value_release(session_evaluate(session, "delete from`.desk", 17, &error));
    }
    session_free(session);
    return (void *)right;
}

static void sessions_on_several_threads_share_a_library_as_it_reloads(void **state)
{
    const char *paths[] = {"desk.q"};
    struct library *library = library_new();
    write_file("desk.q", "\\d .desk\nfees:1 2 3\nnet:{x-fees 0}\n");
    assert_ok(library_load(library, paths, 1, err));
    pthread_t threads[3];
    for (size_t t = 0; t < COUNT_OF(threads); t++)
        assert_int_equal(pthread_create(&threads[t], NULL, use_library, library), 0);
    for (int turn = 0; turn < 200; turn++)
        assert_ok(library_load(library, paths, 1, err));
    for (size_t t = 0; t < COUNT_OF(threads); t++) {
        void *right;
        pthread_join(threads[t], &right);
        assert_int_equal((intptr_t)right, 200);
    }
    library_free(library);
}

static void note_finding(void *findings, int line, const char *message)
{
    g_string_append_printf(findings, "%d %.*s|", line, (int)strcspn(message, " "), message);
}

static void a_check_lists_what_is_lacking_by_line(void **state)
{
    const char *script = "\\l other.q\n"
                         "fine:{select from trade where sym=x} / system\n"
                         "save1:{h:hopen`::5010;\n"
                         "  -1\"done\";`venue$x}\n"
                         "bad:{1+)}\n"
                         "t:(\"J\";enlist\",\")0:f\n"
                         ".z.ts:{-11!x;-8!x;.Q.dd[x;y]}\n"
                         "k)a:1";
    g_autoptr(GString) findings = g_string_new("");
    assert_int_equal(query_check(script, strlen(script), note_finding, findings), 10);
    assert_string_equal(findings->str, "1 nyi:|3 hopen|3 `::5010|4 -1|4 `venue$|5 parse:|6 0:|"
                                       "7 .z.ts|7 -11!|8 nyi:|");
}

/* The random tests heed TICKD_FUZZ_ROUNDS and TICKD_FUZZ_SEED. TICKD_FUZZ_SHOW prints each query.
 */
static int setting(const char *name, int usual)
{
    return getenv(name) ? (int)g_ascii_strtoll(getenv(name), NULL, 10) : usual;
}

static const char *one_of(GRand *random, char **texts)
{
    return texts[g_rand_int_range(random, 0, g_strv_length(texts))];
}

static void survive(struct session *session, const char *text)
{
    if (getenv("TICKD_FUZZ_SHOW"))
        fprintf(stderr, "%s\n", text);
    struct value *result = result_of(session, text);
    assert_true(result || last_error.offset <= (int32_t)strlen(text));
    if (result && value_size(result, MIB) > 64 * KIB)
        value_release(result);
    else
        describe(result);
}

static struct session *fuzzing_session(void)
{
    return session_with(
        (struct session_options){.time_limit_ns = 10 * NS_PER_MS, .memory_limit = 4 * MIB});
}

static void damaged_queries_never_crash(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(setting("TICKD_FUZZ_SEED", 1));
    const char *files[] = {"rules.q", "syntax.q", "lists.q"};
    for (size_t f = 0; f < COUNT_OF(files); f++) {
        g_auto(GStrv) lines = lines_of(files[f]);
        struct session *session = fuzzing_session();
        for (char **line = lines; *line; line++) {
            char *arrow = strstr(*line, " ==> ");
            *(arrow ? arrow : strchr(*line, '\0')) = '\0';
            for (int round = setting("TICKD_FUZZ_ROUNDS", 10); round > 0; round--) {
                g_autoptr(GString) text = g_string_new(*line);
                const char *other = one_of(random, lines);
                int at = g_rand_int_range(random, 0, text->len + 1);
                int from = g_rand_int_range(random, 0, strlen(other) + 1);
                int cut = g_rand_int_range(random, 0, 4), added = g_rand_int_range(random, 0, 6);
                g_string_erase(text, at, MIN(cut, (int)text->len - at));
                g_string_insert_len(text, at, other + from, strnlen(other + from, added));
                survive(session, text->str);
            }
            survive(session, *line);
        }
        session_free(session);
    }
}

static void no_builtin_crashes_on_any_kind_of_argument(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(setting("TICKD_FUZZ_SEED", 1));
    g_auto(GStrv) arguments =
        g_strsplit(g_strstrip(read_file(SOURCE_DIR "/tests/language/arguments.txt")), "\n", -1);
    g_auto(GStrv) operators =
        g_strsplit("+ - * % & | ^ = < > <> $ , # _ ~ ! ? @ . ? ! @ . $ , # _ (::)", " ", -1);
    g_auto(GStrv) iterators = g_strsplit(",,,,,,,,',/,\\,':,/:,\\:", ",", -1);
    struct session *session = fuzzing_session();
    g_auto(GStrv) words = session_names(session);
    for (int round = 2000 * setting("TICKD_FUZZ_ROUNDS", 10); round > 0; round--) {
        char **heads = round % 8 == 0 ? arguments : round % 2 ? words : operators;
        g_autoptr(GString) text = g_string_new("t:([]a:1 2;b:`x`y);");
        g_string_append_printf(text, "(%s)%s[", one_of(random, heads), one_of(random, iterators));
        for (int count = "11222222334"[g_rand_int_range(random, 0, 11)] - '0'; count > 0; count--)
            g_string_append_printf(text, "%s%c", one_of(random, arguments), count > 1 ? ';' : ']');
        survive(session, text->str);
    }
    session_free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(kernels_and_joins_give_their_answers),
        scratch_test(qsql_follows_the_rules_that_are_easy_to_get_wrong),
        scratch_test(syntax_functions_and_iterators_are_those_of_q),
        scratch_test(lists_tables_casts_and_strings_are_those_of_q),
        scratch_test(everyday_queries_give_the_answers_of_q),
        scratch_test(a_script_has_comments_long_lines_and_namespaces),
        scratch_test(an_error_points_at_its_place),
        scratch_test(no_trap_catches_the_time_limit),
        scratch_test(a_cancel_stops_one_statement_only),
        scratch_test(loops_run_in_bounded_memory_and_variables_count),
        scratch_test(a_query_cannot_use_up_the_symbols),
        scratch_test(a_call_may_come_as_a_list),
        scratch_test(a_library_is_shared_and_replaced_whole_or_not_at_all),
        scratch_test(sessions_on_several_threads_share_a_library_as_it_reloads),
        scratch_test(a_check_lists_what_is_lacking_by_line),
        scratch_test(damaged_queries_never_crash),
        scratch_test(no_builtin_crashes_on_any_kind_of_argument),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
