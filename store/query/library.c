/* store/query/library.c - users' .q files: loading them, and listing what they use that we lack. */
#include "base/clock.h"
#include "base/fs.h"
#include "store/query/builtins.h"
#include "store/query/casts.h"
#include "store/query/parser.h"
#include "store/query/run.h"

#define LOAD_TIME_LIMIT_NS (60 * NS_PER_SECOND)

struct library {
    pthread_mutex_t lock;
    GHashTable *variables; /* Never changed, only replaced. */
};

struct library *library_new(void)
{
    struct library *library = g_new(struct library, 1);
    *library = (struct library){PTHREAD_MUTEX_INITIALIZER, variables_new()};
    return library;
}

void library_free(struct library *library)
{
    if (!library)
        return;
    g_hash_table_unref(library->variables);
    g_free(library);
}

GHashTable *library_variables(struct library *library)
{
    if (!library)
        return NULL;
    pthread_mutex_lock(&library->lock);
    GHashTable *variables = g_hash_table_ref(library->variables);
    pthread_mutex_unlock(&library->lock);
    return variables;
}

static bool load_file(struct session *session, const char *path, struct error *err)
{
    g_autofree char *text = fs_read_text(path, QUERY_TEXT_MAX, err);
    if (!text)
        return false;
    struct query_error error;
    session->context = SYMBOL_NULL;
    struct value *result = session_evaluate(session, text, strlen(text), &error);
    value_release(result);
    return result || error_set(err, "%s:%d: %s", path, line_at(text, error.offset), error.text);
}

bool library_load(struct library *library, const char *const *paths, size_t count,
                  struct error *err)
{
    struct session *session =
        session_new(&(struct session_options){.time_limit_ns = LOAD_TIME_LIMIT_NS});
    bool loaded_all = true;
    for (size_t i = 0; loaded_all && i < count; i++)
        loaded_all = load_file(session, paths[i], err);
    if (loaded_all) {
        pthread_mutex_lock(&library->lock);
        GHashTable *old = library->variables;
        library->variables = session->variables;
        pthread_mutex_unlock(&library->lock);
        session->variables = old;
    }
    session_free(session);
    return loaded_all;
}

struct checking {
    const char *text;
    size_t length;
    void (*report)(void *context, int line, const char *message);
    void *context;
    size_t count;
    int32_t counted_to; /* Findings come in order, so lines are counted once. */
    int line;
};

static void report_at(struct checking *checking, int32_t offset, const char *message)
{
    offset = MAX(offset, checking->counted_to);
    checking->line +=
        line_at(checking->text + checking->counted_to, offset - checking->counted_to) - 1;
    checking->counted_to = offset;
    checking->count++;
    checking->report(checking->context, checking->line, message);
}

static bool is_spelled(const struct token *token, const char *name)
{
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_OPERATOR) &&
           strcmp(symbol_text(token->name), name) == 0;
}

/* What a literal and the token after it show to be unsupported, or NULL. */
static const char *literal_problem(const struct token *token)
{
    const struct value *value = token->value;
    const struct token *next = token + 1;
    if (item_type(value) == TYPE_SYMBOL && symbol_text(value->symbols[0])[0] == ':')
        return "queries cannot reach files or hosts";
    if (value->type == -TYPE_SYMBOL && value->symbols[0] &&
        (is_spelled(next, "?") ||
         (is_spelled(next, "$") && !is_cast_name(symbol_text(value->symbols[0])))))
        return "there are no enumerations; use plain symbols";
    if (value->type != -TYPE_LONG)
        return NULL;
    int64_t n = value->longs[0];
    if (n < 0 && is_spelled(next, "!"))
        return n == NULL_LONG            ? unsupported_reason("show")
               : is_internal_function(n) ? NULL
                                         : "there is no such internal function";
    bool is_written_to = next->kind == TOKEN_LITERAL ? item_type(next->value) == TYPE_CHAR
                                                     : is_spelled(next, "string");
    return is_written_to && n >= -2 && n <= 2 ? unsupported_reason("show") : NULL;
}

static void check_token(struct checking *checking, const struct token *token)
{
    const char *reason = NULL;
    if (token->kind == TOKEN_LITERAL)
        reason = literal_problem(token);
    else if (is_spelled(token, "system"))
        reason = is_namespace_call(token) || is_known_system_call(token)
                     ? NULL
                     : unsupported_reason("system");
    else if ((token->kind == TOKEN_NAME || token->kind == TOKEN_OPERATOR) &&
             !builtin_named(symbol_text(token->name)) && !is_spelled(token, ".z.s"))
        reason = unsupported_reason(symbol_text(token->name));
    if (!reason)
        return;
    bool with_next = token->kind == TOKEN_LITERAL && token[1].kind == TOKEN_OPERATOR;
    char message[256];
    g_snprintf(message, sizeof message, "%.*s is not supported: %s",
               MIN(token->length + (with_next && !token[1].follows_space), 60),
               checking->text + token->offset, reason);
    report_at(checking, token->offset, message);
}

static void parse_next(void *parser)
{
    parse_statement(parser);
}

static void check_script(void *context)
{
    struct checking *checking = context;
    struct parser start = parser_start(checking->text, checking->length, SYMBOL_NULL);
    size_t mark = pool_mark();
    for (const struct token *token = start.token; token->kind != TOKEN_END;) {
        struct parser parser = start;
        struct query_error error;
        parser.token = token;
        bool is_reported = protect(parse_next, &parser, &error);
        pool_drain(mark);
        do {
            if (!is_reported && token->offset > error.offset) {
                report_at(checking, error.offset, error.text);
                is_reported = true;
            }
            check_token(checking, token++);
        } while (token->kind != TOKEN_BREAK && token->kind != TOKEN_END);
        if (!is_reported)
            report_at(checking, error.offset, error.text);
    }
}

size_t query_check(const char *text, size_t length,
                   void (*report)(void *context, int line, const char *message), void *context)
{
    struct checking checking = {text, length, report, context, .line = 1};
    struct query_error error;
    size_t mark = pool_mark();
    if (!protect(check_script, &checking, &error))
        report_at(&checking, 0, error.text);
    pool_drain(mark);
    return checking.count;
}
