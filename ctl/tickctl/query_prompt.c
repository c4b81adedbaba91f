/* The prompt of `tickctl query`: editing, history, completion and Ctrl-C. */
#include <glib.h>
#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ctl/tickctl/query.h"

#define HISTORY_SIZE 2000
#define COMPLETIONS_SHOWN_MAX 200
#define LINES_AROUND_A_TABLE 7

/* libedit's callbacks and the signal handler take no argument of ours. */
static struct query_runner *prompting;
static GString *statement;

static void on_interrupt(int signal)
{
    (void)signal;
    prompting->cancelled = true;
    session_cancel(prompting->session);
}

static char *prompt_text(EditLine *editor)
{
    (void)editor;
    return statement->len ? "  " : "q)";
}

static struct screen terminal_screen(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row <= LINES_AROUND_A_TABLE)
        return (struct screen){0};
    return (struct screen){size.ws_row - LINES_AROUND_A_TABLE, size.ws_col};
}

static bool is_name_character(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '.';
}

/* Stored names may hold anything, and only plain ones can be typed. */
static void offer(GPtrArray *matches, const char *name, const char *prefix)
{
    for (const char *at = name; *at; at++)
        if (!is_name_character(*at))
            return;
    if (g_str_has_prefix(name, prefix) &&
        !g_ptr_array_find_with_equal_func(matches, name, g_str_equal, NULL))
        g_ptr_array_add(matches, g_strdup(name));
}

static GPtrArray *names_beginning(const char *prefix)
{
    GPtrArray *matches = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) names = session_names(prompting->session);
    for (char **name = names; *name; name++)
        offer(matches, *name, prefix);
    struct query_error error;
    struct value *remote =
        prompting->remote ? query_evaluate(prompting, "tables[],raze cols each tables[]", &error)
                          : NULL;
    for (int64_t i = 0; remote && remote->type == TYPE_SYMBOL && i < remote->count; i++)
        offer(matches, symbol_text(remote->symbols[i]), prefix);
    value_release(remote);
    return matches;
}

/* Adds what all matches share, or else lists them. */
static unsigned char complete(EditLine *editor, int key)
{
    (void)key;
    const LineInfo *line = el_line(editor);
    const char *word = line->cursor;
    while (word > line->buffer && is_name_character(word[-1]))
        word--;
    size_t typed = line->cursor - word;
    g_autofree char *prefix = g_strndup(word, typed);
    g_autoptr(GPtrArray) matches = names_beginning(prefix);
    if (!typed || !matches->len)
        return CC_ERROR;
    g_autofree char *shared = g_strdup(matches->pdata[0]);
    for (guint i = 1; i < matches->len; i++)
        while (!g_str_has_prefix(matches->pdata[i], shared))
            shared[strlen(shared) - 1] = 0;
    if (shared[typed] || matches->len == 1) {
        el_insertstr(editor, shared + typed);
        return CC_REFRESH;
    }
    putchar('\n');
    for (guint i = 0; i < MIN(matches->len, COMPLETIONS_SHOWN_MAX); i++)
        printf("%s  ", (char *)matches->pdata[i]);
    putchar('\n');
    return CC_REDISPLAY;
}

static EditLine *open_editor(History *past)
{
    setlocale(LC_CTYPE, "");
    EditLine *editor = el_init("tickctl", stdin, stdout, stderr);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_PROMPT, prompt_text);
    el_set(editor, EL_HIST, history, past);
    el_set(editor, EL_ADDFN, "complete", "Complete a name", complete);
    el_set(editor, EL_BIND, "^I", "complete", NULL);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_source(editor, NULL);
    return editor;
}

static bool is_goodbye(const char *text)
{
    return g_strv_contains((const char *[]){"\\\\", "exit", "exit 0", "quit", NULL}, text);
}

void query_prompt(struct query_runner *runner)
{
    prompting = runner;
    statement = g_string_new("");
    g_autofree char *directory = g_build_filename(g_get_user_state_dir(), "tickd", NULL);
    g_autofree char *path = g_build_filename(directory, "history", NULL);
    g_mkdir_with_parents(directory, 0700);
    HistEvent event;
    History *past = history_init();
    history(past, &event, H_SETSIZE, HISTORY_SIZE);
    history(past, &event, H_SETUNIQUE, 1);
    history(past, &event, H_LOAD, path);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    EditLine *editor = open_editor(past);
    puts("Try tables[]. Tab completes, Ctrl-C cancels, Ctrl-D leaves.");

    for (;;) {
        int length;
        runner->cancelled = false;
        const char *line = el_gets(editor, &length);
        if (!line) {
            putchar('\n');
            if (!runner->cancelled)
                break;
            g_string_truncate(statement, 0);
            continue;
        }
        /* Indented, as a script continues a statement. */
        g_string_append(g_string_append(statement, statement->len ? " " : ""), line);
        if (query_is_unfinished(statement->str, statement->len))
            continue;
        const char *text = g_strstrip(statement->str);
        if (is_goodbye(text))
            break;
        if (*text) {
            history(past, &event, H_ENTER, text);
            history(past, &event, H_SAVE, path);
            runner->screen = terminal_screen();
            query_run(runner, text, 0);
            clearerr(stdout); /* Ctrl-C may have cut a write short. */
        }
        g_string_truncate(statement, 0);
    }
    el_end(editor);
    signal(SIGINT, SIG_DFL);
    history_end(past);
    g_string_free(statement, true);
}
