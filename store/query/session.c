/* store/query/session.c - a statement from start to finish. */
#include <stdatomic.h>
#include <unistd.h>

#include "store/query/executor/gap_watch.h"
#include "store/query/lists.h"
#include "store/query/parser.h"
#include "store/query/run.h"

struct request {
    const char *text; /* Or else `message`. */
    size_t length;
    struct value *message;
    struct value *result;
};

struct session *session_new(const struct session_options *options)
{
    struct session *session = g_new0(struct session, 1);
    session->options = *options;
    if (!options->memory_limit)
        session->options.memory_limit = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
    session->variables = variables_new();
    return session;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    gap_watch_free(session);
    g_hash_table_unref(session->variables);
    g_free(session);
}

void session_cancel(struct session *session)
{
    atomic_store(&session->cancelled, true);
}

static bool shows_nothing(const struct node *node)
{
    if (node->kind == NODE_SEQUENCE && node->count)
        return shows_nothing(node->arguments[node->count - 1]);
    return node->kind == NODE_ASSIGN;
}

static struct value *run_script(const char *text, size_t length)
{
    struct run *run = evaluation.run;
    struct parser parser = parser_start(text, length, run->session->context);
    struct frame frame = {.shows_offsets = true};
    run->origin = parser.origin;
    struct value *result = &generic_null;
    size_t mark = pool_mark();
    for (struct node *node; (node = parse_statement(&parser));) {
        run->session->context = parser.context;
        result = evaluate(&(struct scope){.frame = &frame}, node);
        result = pool_keep(mark, shows_nothing(node) ? &generic_null : result);
    }
    return result;
}

static void answer(void *context)
{
    struct request *request = context;
    struct value *message = request->message;
    if (message && message->type == TYPE_SYMBOL) /* Always a call, whatever its first item names. */
        message = as_general_list(message);
    struct value *result =
        loaded(message ? call1("value", message) : run_script(request->text, request->length));
    size_t limit = evaluation.run->session->options.memory_limit;
    if (value_size(result, limit) > limit)
        raise_error("wsfull",
                    "the result is larger than the memory limit of %zu MB; ask for fewer "
                    "rows or columns",
                    limit / MIB);
    request->result = value_retain(result == &elided ? &generic_null : result);
}

struct keeping {
    struct variable *variable;
    size_t room;
};

static void keep_variable(void *context)
{
    struct keeping *keeping = context;
    struct variable *variable = keeping->variable;
    variable->size = value_size(variable->value, keeping->room);
    if (variable->size > keeping->room)
        raise_error("wsfull", "no room");
    struct value *owned = value_retain(value_own(variable->value));
    value_release(variable->value);
    variable->value = owned;
    variable->is_changed = false;
}

/* Frees the variables that changed from the snapshot, and drops any that there is no room for. */
static bool keep_variables(struct session *session, struct query_error *error)
{
    bool all_kept = true;
    session->variables_size = 0;
    for (int changed = 0; changed < 2; changed++) { /* Those already kept have first claim. */
        GHashTableIter each;
        g_hash_table_iter_init(&each, session->variables);
        for (void *name, *entry; g_hash_table_iter_next(&each, &name, &entry);) {
            struct variable *variable = entry;
            struct keeping keeping = {variable,
                                      session->options.memory_limit - session->variables_size};
            if (variable->is_changed != changed)
                continue;
            if (!changed || protect(keep_variable, &keeping, error)) {
                session->variables_size += variable->size;
                continue;
            }
            g_snprintf(error->text, sizeof error->text,
                       "wsfull: %s was dropped, as the variables would pass the memory limit of "
                       "%zu MB",
                       symbol_text(GPOINTER_TO_UINT(name)), session->options.memory_limit / MIB);
            g_hash_table_iter_remove(&each);
            all_kept = false;
        }
    }
    session->any_changed = false;
    return all_kept;
}

bool session_run(struct session *session, void (*body)(void *context), void *context,
                 struct query_error *error)
{
    struct run run = {.session = session,
                      .library = library_variables(session->options.library),
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .scope = {.frame = &run.frame}};
    struct statement statement = {.time_limit_ns = session->options.time_limit_ns,
                                  .memory_limit = session->options.memory_limit,
                                  .cancelled = &session->cancelled,
                                  .memory_used = session->variables_size};
    struct evaluation outer = evaluation;
    evaluation = (struct evaluation){.run = &run, .offset = NO_OFFSET};
    atomic_store(&session->cancelled, false);
    size_t mark = pool_mark();
    bool done = statement_run(&statement, body, context, error);
    if (!done && error->offset == NO_OFFSET)
        error->offset = evaluation.offset;
    lookups_clear(&run.lookups);
    pool_drain(mark);
    if (session->any_changed)
        done &= keep_variables(session, error);
    pool_drain(mark);
    evaluation = outer;
    gap_watch_turn(session);
    value_release(run.snapshot_hold);
    if (run.library)
        g_hash_table_unref(run.library);
    return done;
}

static struct value *run_request(struct session *session, struct request request,
                                 struct query_error *error)
{
    if (session_run(session, answer, &request, error))
        return request.result;
    value_release(request.result);
    return NULL;
}

struct value *session_evaluate(struct session *session, const char *text, size_t length,
                               struct query_error *error)
{
    return run_request(session, (struct request){.text = text, .length = length}, error);
}

struct value *session_call(struct session *session, struct value *message,
                           struct query_error *error)
{
    if (item_type(message) == TYPE_CHAR)
        return session_evaluate(session, message->chars, message->count, error);
    return run_request(session, (struct request){.message = message}, error);
}

static void list_names(void *context)
{
    struct value *names = join(global_names(), query_value("raze @[cols;;()]each tables[]"));
    names = call1("asc", call1("distinct", names));
    char **texts = *(char ***)context = g_new0(char *, names->count + 1);
    for (int64_t i = 0; i < names->count; i++)
        texts[i] = g_strdup(symbol_text(names->symbols[i]));
}

char **session_names(struct session *session)
{
    char **names = NULL;
    struct query_error error;
    return session_run(session, list_names, &names, &error) ? names : g_new0(char *, 1);
}

struct ending {
    const char *text;
    size_t length;
    bool is_unfinished;
};

static void find_ending(void *context)
{
    struct ending *ending = context;
    const struct token *token = lex(ending->text, ending->length);
    while (token->kind != TOKEN_END)
        token++;
    ending->is_unfinished = token->is_unfinished;
}

bool query_is_unfinished(const char *text, size_t length)
{
    struct ending ending = {text, length, false};
    struct query_error error;
    size_t mark = pool_mark();
    bool lexed = protect(find_ending, &ending, &error);
    pool_drain(mark);
    return lexed && ending.is_unfinished;
}
