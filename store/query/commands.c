/* store/query/commands.c - the few of q's system commands that mean something here, written \a or
 * system "a". None reaches the shell. */
#include <glib.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "store/query/builtins.h"
#include "store/query/parsing.h"
#include "store/query/run.h"

struct command {
    const char *word, *rest; /* Both end with a NUL. */
    guint64 turns;           /* The n of t:n, which is cut from the word. */
};

static struct command command_from(const char *text, size_t length)
{
    char *word = scratch_zeroed(length + 2, 1);
    if (length)
        memcpy(word, text, length);
    char *gap = word + strcspn(word, " \t\r");
    *gap = '\0';
    struct command command = {word, g_strstrip(gap + 1), 1};
    char *colon = word[0] == 't' ? strchr(word, ':') : NULL;
    if (colon && g_ascii_string_to_unsigned(colon + 1, 10, 1, INT64_MAX, &command.turns, NULL))
        *colon = '\0';
    return command;
}

static bool is_word(struct command command, const char *word)
{
    return strcmp(command.word, word) == 0;
}

static bool is_number(const char *text)
{
    return !text[strspn(text, "-0123456789")];
}

/* The functions of a namespace that list its names. */
static const char *listing_for(struct command command)
{
    return is_word(command, "a")   ? "tables"
           : is_word(command, "b") ? "views"
           : is_word(command, "f")
               ? "{n:@[get;x;()!()];(0#`),(key[n]where 99h<type each value n)except tables x}"
           : is_word(command, "v")
               ? "{n:@[get;x;()!()];asc tables[x]union key[n]where 100h>type each value n}"
               : NULL;
}

static bool is_known(struct command command)
{
    return listing_for(command) || (is_word(command, "d") && !command.rest[0]) ||
           ((is_word(command, "t") || is_word(command, "ts")) && !is_number(command.rest)) ||
           (is_word(command, "S") && command.rest[0] && is_number(command.rest)) ||
           /* r.q sends \l . to its HDB each night, and ours needs no reloading. */
           (is_word(command, "l") && strcmp(command.rest, ".") == 0);
}

static void need_known(struct command command, int32_t offset)
{
    if (!is_known(command))
        raise_at(offset, "nyi",
                 "\\%.40s is not supported: there is no shell and there are no timers, only "
                 "\\a \\b \\d \\f \\S \\v, and \\t or \\ts of an expression",
                 command.word);
}

static struct value *timing(struct command command)
{
    struct value *text = string_from(command.rest);
    int64_t start = clock_steady_ns(), bytes = 0;
    size_t mark = pool_mark();
    for (guint64 turn = 0; turn < command.turns; turn++) {
        struct value *result = call1("value", text);
        if (is_word(command, "ts") && turn + 1 == command.turns && result->type != VALUE_STORED)
            bytes = value_size(result, SIZE_MAX);
        pool_drain(mark);
    }
    int64_t both[] = {(clock_steady_ns() - start) / NS_PER_MS, bytes};
    return is_word(command, "t") ? atom_long(both[0]) : vector_from(TYPE_LONG, both, 2);
}

static struct value *run_command(struct value *text)
{
    if (item_type(text) != TYPE_CHAR)
        raise_error("type", "system needs a string, not a %s", value_kind(text));
    struct command command = command_from(text->chars, text->count);
    need_known(command, NO_OFFSET);
    struct session *session = evaluation.run->session;
    struct value *here = atom_symbol(session->context ? session->context : symbol_of("."));
    if (listing_for(command))
        return apply1(query_value(listing_for(command)),
                      command.rest[0] ? atom_symbol(symbol_from(command.rest, strlen(command.rest)))
                                      : here);
    if (is_word(command, "S"))
        atomic_store(&session->seed, g_ascii_strtoll(command.rest, NULL, 10));
    return command.word[0] == 't' ? timing(command) : is_word(command, "d") ? here : &generic_null;
}

/* The text that follows `system`, or NULL. */
static const struct value *system_text(const struct token *token)
{
    bool is_call = token->kind == TOKEN_NAME && strcmp(symbol_text(token->name), "system") == 0 &&
                   token[1].kind == TOKEN_LITERAL && item_type(token[1].value) == TYPE_CHAR;
    return is_call ? token[1].value : NULL;
}

bool is_known_system_call(const struct token *token)
{
    const struct value *text = system_text(token);
    return text && is_known(command_from(text->chars, text->count));
}

bool is_namespace_call(const struct token *token)
{
    const struct value *text = system_text(token);
    if (!text || text->count < 3 || memcmp(text->chars, "d .", 3) != 0)
        return false;
    enum token_kind after = token[2 + (token[2].kind == TOKEN_SEMICOLON)].kind;
    return after == TOKEN_BREAK || after == TOKEN_END;
}

struct node *parse_command(struct parser *parser)
{
    const struct token *token = parser->token++;
    const char *start = parser->text + token->offset;
    struct value *text;
    if (token->kind != TOKEN_COMMAND) {
        text = token[1].value;
        parser->token += 1 + (token[2].kind == TOKEN_SEMICOLON);
    } else if (*start == '\\') {
        text = vector_from(TYPE_CHAR, start + 1, token->length - 1);
    } else {
        raise_at(token->offset, "nyi", "%c) is not supported: the only language is q", *start);
    }
    struct command command = command_from(text->chars, text->count);
    if (is_word(command, "d") && command.rest[0] == '.') {
        size_t length = strcspn(command.rest, " \t");
        parser->context = length == 1 ? SYMBOL_NULL : symbol_from(command.rest, length);
        return located(node_constant(&generic_null), token->offset);
    }
    need_known(command, token->offset);
    return located(applied(node_constant(builtin_named("system")), node_constant(text), NULL),
                   token->offset);
}

BUILTINS(command_builtins) = {
    {"system", .unary = run_command},
    {0},
};
