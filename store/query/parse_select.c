/* store/query/parse_select.c - select, exec, update and delete, and tables written out. */
#include "store/query/evaluate.h"
#include "store/query/parsing.h"

/* What people who know SQL write. q would take the second for a count of one. */
static void refuse_sql(const struct parser *parser)
{
    struct parser ahead = *parser;
    if (sees(parser, "*"))
        raise_at(parser->token->offset, "parse",
                 "q has no select *; select from t gives every column");
    if (accept(&ahead, "count") && accept(&ahead, "(") && accept(&ahead, "*") && sees(&ahead, ")"))
        raise_at(parser->token->offset, "parse", "q has no count(*); count i counts the rows");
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
        refuse_sql(parser);
        nodes_push(&pairs, label);
        nodes_push(&pairs, parse_expression(parser).node);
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

struct node *parse_table(struct parser *parser, int32_t offset)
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

struct node *parse_select(struct parser *parser, enum select_verb verb, int32_t offset)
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
            nodes_push(&where, parse_expression(parser).node);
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
