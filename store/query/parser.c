/* store/query/parser.c - expressions and statements. */
#include "store/query/parsing.h"

#include <glib.h>
#include <stdarg.h>
#include <stdatomic.h>

#include "store/query/builtins.h"

void nodes_push(struct nodes *nodes, struct node *node)
{
    if (nodes->count == nodes->capacity) {
        nodes->capacity = MAX(4, 2 * nodes->capacity);
        struct node **items = scratch_new(nodes->capacity, sizeof *items);
        if (nodes->count)
            memcpy(items, nodes->items, nodes->count * sizeof *items);
        nodes->items = items;
    }
    nodes->items[nodes->count++] = node;
}

void raise_at(int32_t offset, const char *name, const char *format, ...)
{
    struct query_error error = {.offset = offset};
    g_strlcpy(error.name, name, sizeof error.name);
    int used = g_snprintf(error.text, sizeof error.text, "%s: ", name);
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(error.text + used, sizeof error.text - used, format, arguments);
    va_end(arguments);
    raise_again(&error);
}

_Noreturn void raise_expected(const struct parser *parser, const char *wanted)
{
    const struct token *token = parser->token;
    if (token->kind == TOKEN_BAD)
        raise_at(token->offset, "parse", "%s", token->problem);
    if (token->kind == TOKEN_END || token->kind == TOKEN_BREAK)
        raise_at(token[-1].offset + token[-1].length, "parse", "expected %s before the end",
                 wanted);
    raise_at(token->offset, "parse", "expected %s, not %.*s", wanted, MIN(token->length, 40),
             parser->text + token->offset);
}

static void descend(struct parser *parser)
{
    statement_check();
    if (++parser->depth > NESTING_MAX)
        raise_at(parser->token->offset, "limit", "expressions nest at most %d deep", NESTING_MAX);
}

struct node *node_with(enum node_kind kind, int32_t offset, struct nodes arguments)
{
    struct node *node = node_new(kind, offset);
    node->arguments = arguments.items;
    node->count = arguments.count;
    return node;
}

struct nodes parse_items(struct parser *parser, const char *close, struct value *missing)
{
    unsigned stops = parser->stops;
    parser->stops = 0;
    struct nodes items = {0};
    do
        nodes_push(&items, at_end(parser) ? node_constant(missing) : parse_expression(parser).node);
    while (accept(parser, ";"));
    expect(parser, close);
    parser->stops = stops;
    return items;
}

static struct node *parse_parentheses(struct parser *parser, int32_t offset)
{
    if (accept(parser, "["))
        return parse_table(parser, offset);
    if (accept(parser, ")"))
        return located(node_constant(list_new(0)), offset);
    struct nodes items = parse_items(parser, ")", &elided);
    return items.count == 1 ? items.items[0] : node_with(NODE_LIST, offset, items);
}

static struct term parse_word(struct parser *parser, const struct token *token)
{
    static const char *const verbs[] = {"select", "exec", "update", "delete"};
    static const char *const controls[] = {"if", "do", "while"};
    for (size_t verb = 0; verb < COUNT_OF(verbs); verb++)
        if (spells(parser, token, verbs[verb]))
            return (struct term){.node = parse_select(parser, verb, token->offset)};
    for (size_t i = 0; i < COUNT_OF(controls); i++)
        if (spells(parser, token, controls[i])) {
            expect(parser, "[");
            struct nodes items = parse_items(parser, "]", &generic_null);
            return (struct term){.node = node_with(NODE_IF + i, token->offset, items)};
        }
    struct value *keyword = keyword_named(token->name);
    if (!keyword)
        return (struct term){.node = parse_name(parser, token)};
    return (struct term){.node = located(node_constant(keyword), token->offset),
                         .is_infix = builtin_is_infix(keyword->builtin)};
}

/* q prints count as #: in a parse tree, and people paste that into functional selects. */
static struct value *accept_unary_form(struct parser *parser, const struct token *token)
{
    static const char operators[] = "+-*%&|^=<>$,#_~!?@.";
    static const char *const words[] = {"flip",    "neg",      "first", "reciprocal", "where",
                                        "reverse", "null",     "group", "iasc",       "idesc",
                                        "string",  "enlist",   "count", "floor",      "not",
                                        "key",     "distinct", "type",  "value"};
    const char *place = token->length == 1 ? strchr(operators, parser->text[token->offset]) : NULL;
    struct parser ahead = *parser;
    if (!place || token[1].follows_space || !accept(&ahead, ":") ||
        !(at_end(&ahead) || sees(&ahead, "[") || ahead.token->kind == TOKEN_ITERATOR))
        return NULL;
    parser->token++;
    return builtin_named(words[place - operators]);
}

static struct term parse_operator(struct parser *parser, const struct token *token)
{
    if (spells(parser, token, "::"))
        return (struct term){.node = located(node_constant(&generic_null), token->offset)};
    struct value *builtin = keyword_named(token->name);
    struct node *node = builtin ? node_constant(builtin) : node_name(token->name, token->offset);
    return (struct term){.node = located(node, token->offset), .is_infix = true};
}

static struct term parse_primary(struct parser *parser)
{
    const struct token *token = parser->token;
    if (at_end(parser) || token->kind == TOKEN_BAD || token->kind == TOKEN_COMMAND)
        raise_expected(parser, "an expression");
    parser->token++;
    if (token->kind == TOKEN_LITERAL) /* A lambda holds on to it through the pool. */
        return (struct term){
            .node = located(node_constant(pool_adopt(value_retain(token->value))), token->offset)};
    if (token->kind == TOKEN_NAME)
        return parse_word(parser, token);
    struct value *unary = accept_unary_form(parser, token);
    if (unary)
        return (struct term){.node = located(node_constant(unary), token->offset)};
    if (token->kind != TOKEN_OPEN)
        return parse_operator(parser, token);
    if (spells(parser, token, "{"))
        return (struct term){.node = parse_lambda(parser, token->offset)};
    if (spells(parser, token, "("))
        return (struct term){.node = parse_parentheses(parser, token->offset)};
    return (struct term){
        .node = node_with(NODE_SEQUENCE, token->offset, parse_items(parser, "]", &generic_null))};
}

static struct node *parse_brackets(struct parser *parser, struct term head)
{
    bool is_empty = sees(parser, "]");
    struct nodes items = parse_items(parser, "]", is_empty ? &generic_null : &elided);
    if (head.is_infix && items.count > 2 && head.node->value == builtin_named("$"))
        return node_with(NODE_CONDITION, head.node->offset, items);
    return node_apply(head.node, items.items, items.count);
}

static struct term parse_term(struct parser *parser)
{
    struct term term = parse_primary(parser);
    /* The levels that this adds above `term` stay counted until the expression ends. */
    for (;; descend(parser)) {
        const struct token *token = parser->token;
        if (accept(parser, "[")) {
            term = (struct term){.node = parse_brackets(parser, term)};
        } else if (token->kind == TOKEN_ITERATOR) {
            parser->token++;
            struct node *iterator = node_constant(keyword_named(token->name));
            term = (struct term){.node = applied(located(iterator, token->offset), term.node, NULL),
                                 .is_infix = true};
        } else {
            return term;
        }
    }
}

/* d.a is d[`a], and so is assigned to as that. */
static void gather_indexes(const struct node *target, struct nodes *indexes)
{
    if (target->kind != NODE_APPLY)
        return;
    bool is_member = target->name != SYMBOL_NULL;
    gather_indexes(is_member ? target->arguments[target->is_field] : target->head, indexes);
    if (is_member)
        nodes_push(indexes, node_constant(atom_symbol(target->name)));
    for (size_t i = 0; !is_member && i < target->count; i++)
        nodes_push(indexes, target->arguments[i]);
}

static struct node *parse_assignment(struct parser *parser, const struct token *first,
                                     struct node *target)
{
    const struct node *root = target;
    while (root->kind == NODE_APPLY)
        root = root->name ? root->arguments[root->is_field] : root->head;
    if (first->kind == TOKEN_NAME && keyword_named(first->name))
        raise_at(first->offset, "assign", "%s is a keyword; choose another name",
                 symbol_text(first->name));
    if (root->kind == NODE_LIST)
        raise_at(first->offset, "nyi", "assignment to a pattern is not supported");
    if (root->kind != NODE_NAME)
        raise_at(parser->token->offset, "assign", "only a name can be assigned to");
    struct nodes indexes = {0};
    gather_indexes(target, &indexes);
    struct node *node = node_with(NODE_ASSIGN, root->offset, indexes);
    node->name = root->name;
    node->context = parser->context;
    if (!sees(parser, ":") && !sees(parser, "::"))
        node->head = parse_operator(parser, parser->token++).node;
    node->is_global = sees(parser, "::");
    parser->token++;
    node->source = parse_expression(parser).node;
    note_use(parser, node);
    return node;
}

static bool sees_assignment(const struct parser *parser)
{
    const struct token *token = parser->token;
    if (token->kind != TOKEN_OPERATOR || g_ascii_isdigit(parser->text[token->offset]))
        return false;
    if (sees(parser, ":") || sees(parser, "::"))
        return true;
    struct parser ahead = *parser;
    ahead.token++;
    return !token[1].follows_space && (accept(&ahead, ":") || accept(&ahead, "::")) &&
           !at_end(&ahead);
}

static struct term compose(struct node *outer, struct node *inner)
{
    struct node *head = located(node_constant(builtin_named("'")), outer->offset);
    return (struct term){.node = applied(head, outer, inner), .is_open = true};
}

/* A trailing :: leaves an expression open, as in `first where::`. */
static bool accept_open_end(struct parser *parser)
{
    if (!accept(parser, "::"))
        return false;
    bool found = at_end(parser);
    parser->token -= !found;
    return found;
}

/* The rest of an expression, whose first term began at `first`. */
static struct term parse_after(struct parser *parser, const struct token *first, struct term left)
{
    descend(parser);
    if (at_end(parser) || (parser->stops & STOP_WHERE && sees(parser, "where")))
        return left;
    if (accept_open_end(parser))
        return (struct term){.node = left.node, .is_open = true};
    if (sees_assignment(parser) && (!left.is_infix || first->kind == TOKEN_NAME))
        return (struct term){.node = parse_assignment(parser, first, left.node)};
    if (left.is_infix && left.node->kind == NODE_CONSTANT)
        raise_at(first->offset, "parse", "%.*s needs a left argument%s", first->length,
                 parser->text + first->offset,
                 spells(parser, first, "-")   ? "; neg negates"
                 : spells(parser, first, ",") ? "; enlist makes a list of one"
                 : spells(parser, first, "=") ? "; q compares with = and <>"
                                              : "");
    const struct token *second = parser->token;
    struct term next = parse_term(parser);
    if (!next.is_infix) {
        struct term right = parse_after(parser, second, next);
        return right.is_open ? compose(left.node, right.node)
                             : (struct term){.node = applied(left.node, right.node, NULL)};
    }
    struct term right = at_end(parser) ? (struct term){0} : parse_expression(parser);
    if (right.node && !right.is_open)
        return (struct term){.node = applied(next.node, left.node, right.node)};
    struct node *section = applied(next.node, left.node, node_constant(&elided));
    return right.node ? compose(section, right.node)
                      : (struct term){.node = section, .is_open = true};
}

/* :x returns and 'x signals, but each is also a function: @[x;0;:;1] and '[f;g]. */
static struct node *parse_exit(struct parser *parser)
{
    const struct token *token = parser->token;
    if (!accept(parser, ":") && !accept(parser, "'"))
        return NULL;
    if (at_end(parser) || sees(parser, "[") || parser->token->kind == TOKEN_ITERATOR) {
        parser->token = token;
        return NULL;
    }
    struct node *node =
        node_new(token->kind == TOKEN_ITERATOR ? NODE_SIGNAL : NODE_RETURN, token->offset);
    node->source = parse_expression(parser).node;
    return node;
}

struct term parse_expression(struct parser *parser)
{
    int depth = parser->depth;
    descend(parser);
    const struct token *first = parser->token;
    struct term term = {.node = parse_exit(parser)};
    if (!term.node) {
        term = parse_term(parser);
        parser->depth--;
        term = parse_after(parser, first, term);
    }
    parser->depth = depth;
    return term;
}

struct parser parser_start(const char *text, size_t length, symbol_id context)
{
    static _Atomic uint64_t origins;
    return (struct parser){.text = text,
                           .token = lex(text, length),
                           .context = context,
                           .origin = atomic_fetch_add(&origins, 1) + 1};
}

static bool is_name(const struct node *node, void *unused)
{
    (void)unused;
    return node->kind == NODE_NAME;
}

/* As a whole statement, a::b+1 would follow b. A plain assignment would go stale unnoticed. */
static struct node *unless_view(struct node *node)
{
    if (node->kind == NODE_ASSIGN && node->is_global && !node->head && !node->count &&
        node_any(node->source, is_name, NULL))
        raise_at(node->offset, "nyi", "views are not supported; use a function, or : to assign");
    return node;
}

struct node *parse_statement(struct parser *parser)
{
    parser->token += parser->token->kind == TOKEN_BREAK;
    int32_t offset = parser->token->offset;
    if (parser->token->kind == TOKEN_END)
        return NULL;
    if (parser->token->kind == TOKEN_COMMAND || is_namespace_call(parser->token))
        return parse_command(parser);
    struct nodes items = {0};
    do
        nodes_push(&items,
                   at_end(parser) ? node_constant(&generic_null) : parse_expression(parser).node);
    while (accept(parser, ";"));
    if (parser->token->kind != TOKEN_BREAK && parser->token->kind != TOKEN_END)
        raise_at(parser->token->offset, "parse", "%.*s is out of place",
                 MIN(parser->token->length, 40), parser->text + parser->token->offset);
    return items.count == 1 ? unless_view(items.items[0]) : node_with(NODE_SEQUENCE, offset, items);
}

struct node *parse_text(const char *text, size_t length, symbol_id context)
{
    struct parser parser = parser_start(text, length, context);
    struct nodes statements = {0};
    for (struct node *node; (node = parse_statement(&parser));)
        nodes_push(&statements, node);
    return statements.count == 1 ? statements.items[0] : node_with(NODE_SEQUENCE, 0, statements);
}
