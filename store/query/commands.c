/* store/query/commands.c - the few of q's backslash commands that mean something here. */
#include <glib.h>

#include "store/query/evaluate.h"
#include "store/query/parser.h"

struct command {
    int32_t offset;
    const char *word, *rest; /* Both end with a NUL. */
};

bool is_namespace_call(const struct token *token)
{
    if (token->kind != TOKEN_NAME || strcmp(symbol_text(token->name), "system") != 0 ||
        token[1].kind != TOKEN_LITERAL)
        return false;
    const struct value *text = token[1].value;
    enum token_kind after = token[2 + (token[2].kind == TOKEN_SEMICOLON)].kind;
    return text->type == TYPE_CHAR && text->count > 2 && memcmp(text->chars, "d .", 3) == 0 &&
           (after == TOKEN_BREAK || after == TOKEN_END);
}

static struct command take_command(struct parser *parser)
{
    const struct token *token = parser->token++;
    const char *text = parser->text + token->offset + 1;
    size_t length = token->length - 1;
    if (token->kind != TOKEN_COMMAND) {
        text = token[1].value->chars;
        length = token[1].value->count;
        parser->token += 1 + (token[2].kind == TOKEN_SEMICOLON);
    } else if (text[-1] != '\\') {
        raise_at(token->offset, "nyi", "%c) is not supported: the only language is q", text[-1]);
    }
    char *word = memcpy(scratch_zeroed(length + 2, 1), text, length);
    char *gap = word + strcspn(word, " \t\r");
    *gap = '\0';
    return (struct command){token->offset, word, g_strstrip(gap + 1)};
}

static struct node *call_of(const char *function, struct value *x, struct value *y)
{
    return node_apply(parse_text(function, strlen(function), SYMBOL_NULL),
                      (struct node *[]){node_constant(x), node_constant(y)}, 2);
}

static struct node *timing(struct command command)
{
    guint64 turns = 1;
    if (command.word[1] &&
        !g_ascii_string_to_unsigned(command.word + 2, 10, 1, INT64_MAX, &turns, NULL))
        raise_at(command.offset, "parse", "\\t:n needs a number of turns");
    if (!command.rest[strspn(command.rest, "0123456789")])
        raise_at(command.offset, "nyi", "\\t is supported only for timing: there are no timers");
    return call_of("{start:.z.p;do[x;value y];(`long$.z.p-start)div 1000000}", atom_long(turns),
                   string_from(command.rest));
}

struct node *parse_command(struct parser *parser)
{
    struct command command = take_command(parser);
    struct node *node = node_constant(&generic_null);
    if (strcmp(command.word, "d") == 0 && command.rest[0] == '.') {
        size_t length = strcspn(command.rest, " \t");
        parser->context = length == 1 ? SYMBOL_NULL : symbol_from(command.rest, length);
    } else if (strcmp(command.word, "a") == 0) {
        node = call_of("@", builtin_named("tables"),
                       atom_symbol(symbol_from(command.rest, SIZE_MAX / 2)));
    } else if (strcmp(command.word, "t") == 0 || g_str_has_prefix(command.word, "t:")) {
        node = timing(command);
    } else if (strcmp(command.word, "l") != 0 || strcmp(command.rest, ".") != 0) {
        /* r.q sends \l . to its HDB each night, and ours needs no reloading. */
        raise_at(command.offset, "nyi",
                 "\\%.40s is not supported: the commands are \\a, \\d .name and \\t", command.word);
    }
    node->offset = command.offset;
    return node;
}
