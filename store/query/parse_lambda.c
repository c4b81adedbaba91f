/* store/query/parse_lambda.c - lambdas: their parameters, and which names are their locals. */
#include "store/query/builtins.h"
#include "store/query/parsing.h"

#define LOCALS_MAX 1000

struct lambda_draft {
    struct nodes uses; /* Every name and assignment, to be given slots at the end. */
    size_t implicit_rank, implicit_rank_max;
};

void note_use(struct parser *parser, struct node *node)
{
    if (parser->lambda)
        nodes_push(&parser->lambda->uses, node);
}

struct node *parse_name(struct parser *parser, const struct token *token)
{
    struct node *node = node_name(token->name, token->offset), *root = node;
    while (root->kind == NODE_APPLY)
        root = root->arguments[root->is_field];
    root->context = parser->context;
    struct lambda_draft *lambda = parser->lambda;
    if (!lambda)
        return node;
    note_use(parser, root);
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

struct node *parse_lambda(struct parser *parser, int32_t offset)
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
