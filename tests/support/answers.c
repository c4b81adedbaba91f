#include "tests/support/answers.h"

#include "store/formats/print.h"

struct query_error last_error;

struct session *session_with(struct session_options options)
{
    options.memory_limit = options.memory_limit ? options.memory_limit : 64 * MIB;
    return session_new(&options);
}

struct value *result_of(struct session *session, const char *text)
{
    return session_evaluate(session, text, strlen(text), &last_error);
}

char *describe(struct value *result)
{
    if (!result)
        return text_of("'%s", last_error.text);
    size_t mark = pool_mark();
    struct value *literal = value_literal(result);
    char *text = text_of("%.*s", (int)literal->count, literal->chars);
    pool_drain(mark);
    value_release(result);
    return text;
}

char *ask(struct session *session, const char *text)
{
    return describe(result_of(session, text));
}

static bool is_the_error(const char *wanted)
{
    size_t length = strcspn(wanted, " ");
    return strlen(last_error.name) == length && strncmp(last_error.name, wanted, length) == 0 &&
           strstr(last_error.text, wanted + length + (wanted[length] == ' '));
}

static bool line_holds(struct session *session, char *line)
{
    char *arrow = strstr(line, " ==> "), *answer = arrow ? arrow + 5 : NULL;
    if (arrow)
        *arrow = '\0';
    struct value *result = result_of(session, line);
    bool holds = result != NULL;
    if (answer && *answer == '\'') {
        holds = !result && is_the_error(answer + 1);
    } else if (answer && result) {
        struct value *wanted = result_of(session, answer);
        holds = wanted && value_match(result, wanted);
        value_release(wanted);
    }
    char *got = describe(result);
    if (!holds)
        print_message("%s\n    gave   %s\n    wanted %s\n", line, got,
                      answer ? answer : "no error");
    return holds;
}

char **lines_of(const char *name)
{
    return g_strsplit(read_file(text_of(SOURCE_DIR "/tests/language/%s", name)), "\n", -1);
}

void check_answers(const char *name, struct session *session)
{
    g_auto(GStrv) lines = lines_of(name);
    int wrong = 0;
    for (char **line = lines; *line; line++)
        wrong += !line_holds(session, *line);
    session_free(session);
    assert_int_equal(wrong, 0);
}
