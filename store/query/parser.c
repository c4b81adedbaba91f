#include "store/query/parser.h"

#include <glib.h>
#include <stdarg.h>
#include <stdatomic.h>

#include "store/query/builtins.h"

#define LOCALS_MAX 1000

/* What ends a phrase of a select, outside any bracket. */
enum { STOP_COMMA = 1, STOP_FROM = 2, STOP_WHERE = 4 };

struct nodes {
    struct node **items;
    size_t count, capacity;
};

struct lambda_draft {
    struct nodes uses; /* Every name and assignment, to be given slots at the end. */
    size_t implicit_rank, implicit_rank_max;
};

struct term {
    struct node *node;
    bool is_infix; /* An operator, an infix keyword or an iterated function, all unbracketed. */
    bool is_open;  /* It still lacks its right argument, so what is left of it composes. */
};

static struct term parse_expression(struct parser *parser);

static void push(struct nodes *nodes, struct node *node)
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

static _Noreturn void raise_expected(const struct parser *parser, const char *wanted)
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

static bool spells(const struct parser *parser, const struct token *token, const char *text)
{
    return token->length && parser->text[token->offset] == text[0] &&
           (size_t)token->length == strlen(text) &&
           memcmp(parser->text + token->offset, text, token->length) == 0;
}

static bool sees(const struct parser *parser, const char *text)
{
    return spells(parser, parser->token, text);
}

static bool accept(struct parser *parser, const char *text)
{
    bool found = sees(parser, text);
    parser->token += found;
    return found;
}

static void expect(struct parser *parser, const char *text)
{
    if (!accept(parser, text))
        raise_expected(parser, text);
}

static void descend(struct parser *parser)
{
    statement_check();
    if (++parser->depth > NESTING_MAX)
        raise_at(parser->token->offset, "limit", "expressions nest at most %d deep", NESTING_MAX);
}

static bool sees_separator(const struct parser *parser)
{
    return sees(parser, ",") && parser->token[1].kind != TOKEN_ITERATOR;
}

/* Whether no expression can start here. */
static bool at_end(const struct parser *parser)
{
    switch (parser->token->kind) {
    case TOKEN_END:
    case TOKEN_BREAK:
    case TOKEN_CLOSE:
    case TOKEN_SEMICOLON:
        return true;
    default:
        return (parser->stops & STOP_COMMA && sees_separator(parser)) ||
               (parser->stops & STOP_FROM && (sees(parser, "from") || sees(parser, "by")));
    }
}

static struct node *located(struct node *node, int32_t offset)
{
    node->offset = offset;
    return node;
}

static struct node *node_with(enum node_kind kind, int32_t offset, struct nodes arguments)
{
    struct node *node = node_new(kind, offset);
    node->arguments = arguments.items;
    node->count = arguments.count;
    return node;
}

static struct node *applied(struct node *head, struct node *x, struct node *y)
{
    return node_apply(head, (struct node *[]){x, y}, y ? 2 : 1);
}

/* Reads a;b;c and the closing bracket. What is left out becomes `missing`. */
static struct nodes parse_items(struct parser *parser, const char *close, struct value *missing)
{
    unsigned stops = parser->stops;
    parser->stops = 0;
    struct nodes items = {0};
    do
        push(&items, at_end(parser) ? node_constant(missing) : parse_expression(parser).node);
    while (accept(parser, ";"));
    expect(parser, close);
    parser->stops = stops;
    return items;
}

static struct node *parse_name(struct parser *parser, const struct token *token)
{
    struct node *node = node_name(token->name, token->offset), *root = node;
    while (root->kind == NODE_APPLY)
        root = root->arguments[root->is_field];
    root->context = parser->context;
    struct lambda_draft *lambda = parser->lambda;
    if (!lambda)
        return node;
    push(&lambda->uses, root);
    const char *text = symbol_text(root->name);
    if (text[0] >= 'x' && text[0] <= 'z' && !text[1]) {
        size_t rank = text[0] - 'x' + 1;
        lambda->implicit_rank_max = MAX(lambda->implicit_rank_max, rank);
        if (!parser->select_depth)
            lambda->implicit_rank = MAX(lambda->implicit_rank, rank);
    }
    return node;
}

static int32_t find_local(const struct lambda *lambda, symbol_id name)
{
    for (size_t slot = 0; slot < lambda->local_count; slot++)
        if (lambda->locals[slot] == name)
            return slot;
    return NO_SLOT;
}

static void assign_slots(struct lambda *lambda, struct nodes uses)
{
    for (size_t i = 0; i < uses.count; i++) {
        const struct node *use = uses.items[i];
        if (use->kind != NODE_ASSIGN || use->is_global || use->head || use->count ||
            symbol_text(use->name)[0] == '.' || find_local(lambda, use->name) != NO_SLOT)
            continue;
        if (lambda->local_count == LOCALS_MAX)
            raise_at(use->offset, "limit", "a function may have %d locals", LOCALS_MAX);
        lambda->locals[lambda->local_count++] = use->name;
    }
    for (size_t i = 0; i < uses.count; i++)
        uses.items[i]->slot = find_local(lambda, uses.items[i]->name);
}

static size_t parse_parameters(struct parser *parser, symbol_id *names)
{
    size_t count = 0;
    while (!accept(parser, "]")) {
        if (count && !accept(parser, ";")) {
            if (sees(parser, ":"))
                raise_at(parser->token->offset, "nyi", "typed parameters are not supported");
            raise_expected(parser, "; or ]");
        }
        const struct token *token = parser->token;
        if (token->kind != TOKEN_NAME || keyword_named(token->name))
            raise_expected(parser, "a parameter's name that is not a keyword");
        if (count == ARGUMENTS_MAX)
            raise_at(token->offset, "params", "a function takes at most %d arguments",
                     ARGUMENTS_MAX);
        names[count++] = parser->token++->name;
    }
    return count;
}

static struct node *parse_lambda(struct parser *parser, int32_t offset)
{
    size_t mark = pool_mark();
    struct lambda_draft draft = {.implicit_rank = 1, .implicit_rank_max = 1};
    struct parser inner = *parser;
    inner.lambda = &draft;
    inner.select_depth = 0;
    symbol_id parameters[ARGUMENTS_MAX] = {symbol_of("x"), symbol_of("y"), symbol_of("z")};
    bool is_signed = accept(&inner, "[");
    size_t count = is_signed ? parse_parameters(&inner, parameters) : 0;
    struct lambda *lambda = scratch_new(1, sizeof *lambda);
    *lambda = (struct lambda){
        .body = node_with(NODE_SEQUENCE, offset, parse_items(&inner, "}", &generic_null)),
        .origin = parser->origin};
    parser->token = inner.token;
    if (is_signed && !count)
        parameters[0] = SYMBOL_NULL;
    lambda->rank = is_signed ? MAX(count, 1) : draft.implicit_rank;
    lambda->local_count = lambda->rank_max = is_signed ? lambda->rank : draft.implicit_rank_max;
    lambda->locals = scratch_new(ARGUMENTS_MAX + draft.uses.count, sizeof(symbol_id));
    memcpy(lambda->locals, parameters, sizeof parameters);
    assign_slots(lambda, draft.uses);

    struct value *code = pool_collect(mark);
    struct value *text =
        vector_from(TYPE_CHAR, parser->text + offset, parser->token[-1].offset + 1 - offset);
    struct value *space = atom_symbol(symbol_of(symbol_text(parser->context) + !!parser->context));
    return located(node_constant(value_wrap(VALUE_LAMBDA, lambda, list_of(text, code, space))),
                   offset);
}

/* Reads name:expression, or an expression, up to each separator. True if any had a name. */
static bool parse_columns(struct parser *parser, const char *separator, struct named_nodes *columns)
{
    struct nodes pairs = {0};
    bool any_named = false;
    while (!at_end(parser)) {
        struct node *label = node_new(NODE_NAME, parser->token->offset);
        if (parser->token->kind == TOKEN_NAME && spells(parser, parser->token + 1, ":")) {
            label->name = parser->token->name;
            parser->token += 2;
            any_named = true;
        }
        push(&pairs, label);
        push(&pairs, parse_expression(parser).node);
        if (!accept(parser, separator))
            break;
        if (*separator == ',' && at_end(parser))
            raise_expected(parser, "a column");
    }
    columns->count = pairs.count / 2;
    columns->names = scratch_new(columns->count, sizeof *columns->names);
    columns->nodes = scratch_new(columns->count, sizeof *columns->nodes);
    for (size_t i = 0; i < pairs.count / 2; i++) {
        columns->names[i] = pairs.items[2 * i]->name;
        columns->nodes[i] = pairs.items[2 * i + 1];
    }
    name_columns(columns);
    return any_named;
}

static struct node *parse_table(struct parser *parser, int32_t offset)
{
    unsigned stops = parser->stops;
    parser->stops = 0;
    struct node *node = node_new(NODE_TABLE, offset);
    node->select = scratch_zeroed(1, sizeof *node->select);
    parse_columns(parser, ";", &node->select->by);
    expect(parser, "]");
    accept(parser, ";");
    parse_columns(parser, ";", &node->select->columns);
    expect(parser, ")");
    parser->stops = stops;
    return node;
}

static void parse_select_limits(struct parser *parser, struct select *select)
{
    parser->stops = 0;
    do {
        if (sees(parser, "<") || sees(parser, ">")) {
            select->is_descending = sees(parser, ">");
            parser->token++;
            select->order = parse_expression(parser).node;
        } else if (!at_end(parser)) {
            select->limit = parse_expression(parser).node;
        }
    } while (accept(parser, ";"));
    expect(parser, "]");
}

static void check_select(const struct select *select, int32_t offset)
{
    if (select->verb == VERB_UPDATE && !select->columns.count)
        raise_at(offset, "parse", "update needs a column to set");
    if (select->verb != VERB_DELETE)
        return;
    if (select->by.count || (select->columns.count && select->where_count))
        raise_at(offset, "parse", "delete takes either columns or a where phrase, and no by");
    for (size_t i = 0; i < select->columns.count; i++)
        if (select->columns.nodes[i]->kind != NODE_NAME)
            raise_at(select->columns.nodes[i]->offset, "parse", "delete takes names of columns");
}

static struct node *parse_select(struct parser *parser, enum select_verb verb, int32_t offset)
{
    unsigned stops = parser->stops;
    struct node *node = node_new(NODE_SELECT, offset);
    struct select *select = node->select = scratch_zeroed(1, sizeof *select);
    select->verb = verb;
    if (verb <= VERB_EXEC && accept(parser, "["))
        parse_select_limits(parser, select);
    select->is_distinct = verb == VERB_SELECT && sees(parser, "distinct") &&
                          !spells(parser, parser->token + 1, "[") && accept(parser, "distinct");
    parser->stops = STOP_COMMA | STOP_FROM;
    if (sees(parser, "*"))
        raise_at(parser->token->offset, "parse",
                 "q has no select *; select from t gives every column");
    parser->select_depth++;
    bool named = parse_columns(parser, ",", &select->columns);
    select->column_is_bare = verb == VERB_EXEC && !named && select->columns.count == 1;
    if (accept(parser, "by")) {
        named = parse_columns(parser, ",", &select->by);
        if (!select->by.count)
            raise_expected(parser, "a column");
        select->by_is_bare = verb == VERB_EXEC && !named && select->by.count == 1;
        if (select->is_distinct && select->columns.count) /* Then it is only the function. */
            select->columns.nodes[0] =
                applied(node_constant(builtin_named("distinct")), select->columns.nodes[0], NULL);
        select->is_distinct = false;
        const struct value *flag = select->by_is_bare ? select->by.nodes[0]->value : NULL;
        if (flag && flag->type == -TYPE_BOOLEAN) /* exec .. by 0b gives a table. */
            *select = (struct select){.columns = select->columns, .is_distinct = flag->bytes[0]};
    }
    parser->select_depth--;
    expect(parser, "from");
    parser->stops = STOP_FROM | STOP_WHERE;
    select->from = parse_expression(parser).node;
    if (accept(parser, "where")) {
        parser->stops = stops | STOP_COMMA | STOP_FROM;
        parser->select_depth++;
        struct nodes where = {0};
        do
            push(&where, parse_expression(parser).node);
        while (accept(parser, ","));
        parser->select_depth--;
        select->where = where.items;
        select->where_count = where.count;
    }
    if (sees(parser, "by") && !(stops & STOP_FROM))
        raise_at(parser->token->offset, "parse", "by comes before from");
    parser->stops = stops;
    check_select(select, offset);
    return node;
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
        push(indexes, node_constant(atom_symbol(target->name)));
    for (size_t i = 0; !is_member && i < target->count; i++)
        push(indexes, target->arguments[i]);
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
    if (parser->lambda)
        push(&parser->lambda->uses, node);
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

static struct term parse_expression(struct parser *parser)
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
        push(&items, at_end(parser) ? node_constant(&generic_null) : parse_expression(parser).node);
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
        push(&statements, node);
    return statements.count == 1 ? statements.items[0] : node_with(NODE_SEQUENCE, 0, statements);
}
