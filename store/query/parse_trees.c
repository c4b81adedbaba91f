/* store/query/parse_trees.c - q's own form of code, in which (+;`a;1) is a+1: parse, eval, value
 * and the functional forms of select and update. */
#include "store/query/builtins.h"
#include "store/query/lists.h"
#include "store/query/parser.h"
#include "store/query/run.h"

static const char *const control_words[] = {"if", "do", "while"};

static struct node *node_of(struct value *tree);

static struct node **nodes_of(struct value *trees, int64_t first)
{
    struct node **nodes = scratch_new(trees->count, sizeof *nodes);
    for (int64_t i = first; i < trees->count; i++)
        nodes[i - first] = node_of(value_item(trees, i));
    return nodes;
}

/* (:;`a;x), and (:;(`a;i);x) for an item. */
static struct node *assignment_of(const struct node *call)
{
    const struct node *target = call->arguments[0];
    const struct node *root = target->kind == NODE_APPLY ? target->head : target;
    if (root->kind != NODE_NAME)
        raise_error("assign", "only a name can be assigned to");
    struct node *node = node_new(NODE_ASSIGN, NO_OFFSET);
    node->name = root->name;
    node->context = root->context;
    node->arguments = target->arguments;
    node->count = target->count;
    node->source = call->arguments[1];
    return node;
}

static struct node *node_of(struct value *tree)
{
    statement_check();
    if (tree->type == -TYPE_SYMBOL) {
        struct node *node = node_name(tree->symbols[0], NO_OFFSET);
        node->context = evaluation.run->session->context;
        return tree->symbols[0] == SYMBOL_NULL ? node_constant(tree) : node;
    }
    if ((tree->type != TYPE_ANY && tree->type != TYPE_SYMBOL) || !tree->count)
        return node_constant(function_bind(tree));
    struct value *head = value_item(tree, 0);
    if (tree->count == 1)
        return node_constant(head);
    struct node *node = node_apply(node_of(head), nodes_of(tree, 1), tree->count - 1);
    if (node_calls(node, ":", 2))
        return assignment_of(node);
    if (node->head->value == builtin_named("$") && node->count > 2)
        node->kind = NODE_CONDITION;
    if (head->type == -TYPE_CHAR && *head->chars == ';')
        node->kind = NODE_SEQUENCE;
    for (size_t i = 0; head->type == -TYPE_SYMBOL && i < COUNT_OF(control_words); i++)
        if (head->symbols[0] == symbol_of(control_words[i]))
            node->kind = NODE_IF + i;
    if (node->kind != NODE_APPLY)
        node->head = NULL;
    return node;
}

static struct value *tree_of(const struct node *node);

static struct value *trees_of(struct node *const *nodes, size_t count)
{
    struct value *trees = list_new(count);
    for (size_t i = 0; i < count; i++)
        list_set(trees, i, tree_of(nodes[i]));
    return list_collapse(trees);
}

static struct value *call_tree(struct value *head, struct node *const *nodes, size_t count)
{
    return join(enlist(head), trees_of(nodes, count));
}

/* A tree that evaluates to the value. */
static struct value *quoted(struct value *value)
{
    bool is_code = item_type(value) == TYPE_SYMBOL || (value->type == TYPE_ANY && value->count);
    return is_code ? enlist(value) : value;
}

static struct value *names_of(const struct named_nodes *columns)
{
    return vector_from(TYPE_SYMBOL, columns->names, columns->count);
}

static struct value *phrase_tree(const struct named_nodes *columns, bool is_bare,
                                 struct value *if_none)
{
    if (is_bare)
        return quoted(tree_of(columns->nodes[0]));
    return columns->count ? dict_new(names_of(columns), trees_of(columns->nodes, columns->count))
                          : if_none;
}

static struct value *select_tree(const struct select *select)
{
    struct value *none = list_new(0);
    struct value *parts[] = {
        builtin_named(select->verb <= VERB_EXEC ? "?" : "!"),
        tree_of(select->from),
        select->where_count ? list_of(trees_of(select->where, select->where_count)) : none,
        phrase_tree(&select->by, select->by_is_bare,
                    select->verb == VERB_EXEC ? none : atom_boolean(select->is_distinct)),
        select->verb != VERB_DELETE ? phrase_tree(&select->columns, select->column_is_bare, none)
        : select->columns.count     ? quoted(names_of(&select->columns))
                                    : names_of(&select->columns),
        select->limit ? tree_of(select->limit) : atom_long(INT64_MAX),
        select->order ? quoted(list_of(builtin_named(select->is_descending ? "idesc" : "iasc"),
                                       tree_of(select->order)))
                      : none};
    return list_from(parts, select->order ? 7 : select->limit ? 6 : 5);
}

static struct value *table_tree(const struct named_nodes *columns)
{
    struct value *lists = call_tree(builtin_named("enlist"), columns->nodes, columns->count);
    return list_of(builtin_named("flip"),
                   list_of(builtin_named("!"), quoted(names_of(columns)), lists));
}

static struct value *assignment_tree(const struct node *node)
{
    struct value *target = atom_symbol(node->name), *source = tree_of(node->source);
    if (node->count)
        target = call_tree(target, node->arguments, node->count);
    if (node->head)
        source = list_collapse(list_of(tree_of(node->head), target, source));
    return list_of(builtin_named(":"), target, source);
}

static struct value *tree_of(const struct node *node)
{
    switch (node->kind) {
    case NODE_CONSTANT:
        return quoted(node->value);
    case NODE_NAME:
        return atom_symbol(node->name);
    case NODE_APPLY:
        if (node->name)
            return call2("sv", atom_null(TYPE_SYMBOL),
                         join(tree_of(node->arguments[node->is_field]), atom_symbol(node->name)));
        return call_tree(tree_of(node->head), node->arguments, node->count);
    case NODE_LIST:
        return call_tree(builtin_named("enlist"), node->arguments, node->count);
    case NODE_TABLE:
        return node->select->by.count ? list_of(builtin_named("!"), table_tree(&node->select->by),
                                                table_tree(&node->select->columns))
                                      : table_tree(&node->select->columns);
    case NODE_SELECT:
        return select_tree(node->select);
    case NODE_ASSIGN:
        return assignment_tree(node);
    case NODE_SEQUENCE:
        return node->count ? call_tree(atom_integer(TYPE_CHAR, ';'), node->arguments, node->count)
                           : &generic_null;
    case NODE_CONDITION:
        return call_tree(builtin_named("$"), node->arguments, node->count);
    case NODE_SIGNAL:
        return list_of(query_value("{'x}"), tree_of(node->source));
    case NODE_RETURN:
        return tree_of(node->source);
    default:
        return call_tree(atom_symbol(symbol_of(control_words[node->kind - NODE_IF])),
                         node->arguments, node->count);
    }
}

static struct node *parse_string(const struct value *text)
{
    if (item_type(text) != TYPE_CHAR)
        raise_error("type", "parse needs a string, not a %s", value_kind(text));
    return parse_text(text->chars, text->count, evaluation.run->session->context);
}

struct parsing {
    const struct value *text;
    struct node *node;
};

static void parse_inner(void *context)
{
    struct parsing *parsing = context;
    parsing->node = parse_string(parsing->text);
}

/* An error's offset in this text would mean nothing in the statement's. */
static struct node *parse_value(const struct value *text)
{
    struct parsing parsing = {text, NULL};
    struct query_error error;
    if (protect(parse_inner, &parsing, &error))
        return parsing.node;
    error.offset = NO_OFFSET;
    raise_again(&error);
}

struct value *query_value(const char *text)
{
    return evaluate(global_scope(), parse_text(text, strlen(text), SYMBOL_NULL));
}

static struct value *parse(struct value *text)
{
    return tree_of(parse_value(text));
}

static struct value *eval(struct value *tree)
{
    return evaluate(global_scope(), node_of(tree));
}

/* q's layout, of which tools read the parameters and the text. There is no bytecode. */
static struct value *lambda_parts(struct value *function)
{
    const struct lambda *lambda = function->data;
    struct value *names = vector_from(TYPE_SYMBOL, lambda->locals, lambda->local_count);
    return list_of(vector_new(TYPE_BYTE, 0), value_slice(names, 0, lambda->rank),
                   value_slice(names, lambda->rank_max, names->count - lambda->rank_max),
                   enlist(function->parts->items[2]), function->parts->items[0]);
}

/* Queries written for an HDB take `value sym` to turn an enumeration into plain symbols. */
static bool is_plain_symbols(const struct value *x)
{
    if (x->type != TYPE_SYMBOL || !x->count)
        return false;
    char first = symbol_text(x->symbols[0])[0];
    const struct value *named =
        first ? global_find(x->symbols[0], evaluation.run->session->context) : NULL;
    return named ? is_atom(named) || is_list(named) : first != '.';
}

static struct value *function_parts(struct value *function)
{
    function = function_bind(function);
    if (function->type >= VALUE_EACH)
        return function->parts->items[0];
    if (function->type == VALUE_LAMBDA)
        return lambda_parts(function);
    if (function->type < VALUE_PROJECTION)
        raise_error("nyi", "value of a primitive is not supported");
    return function->parts;
}

static struct value *value(struct value *x)
{
    if (x->type == VALUE_DICT)
        return x->values;
    if (x->type == -TYPE_SYMBOL)
        return global_get(x->symbols[0]);
    if (item_type(x) == TYPE_CHAR)
        return evaluate(global_scope(), parse_value(x));
    if (is_function(x))
        return function_parts(x);
    if (x->type != TYPE_ANY && x->type != TYPE_SYMBOL)
        raise_error("type", "value does not apply to a %s", value_kind(x));
    if (!x->count || is_plain_symbols(x))
        return x;
    x = as_general_list(x);
    struct value *head = x->items[0];
    if (head->type == -TYPE_SYMBOL || item_type(head) == TYPE_CHAR)
        head = value(head);
    return x->count == 1 ? head : apply(head, x->items + 1, x->count - 1);
}

static bool is_nothing(const struct value *x)
{
    return (is_list(x) || x->type == VALUE_DICT) && !x->count;
}

/* A dictionary of trees, or one tree. True for the latter. */
static bool read_phrase(struct value *phrase, struct named_nodes *columns)
{
    if (is_nothing(phrase))
        return false;
    bool is_bare = phrase->type != VALUE_DICT;
    struct value *names =
        is_bare ? enlist(atom_null(TYPE_SYMBOL)) : as_symbols(phrase->keys, "the names of columns");
    *columns = (struct named_nodes){names->count,
                                    vector_from(TYPE_SYMBOL, names->data, names->count)->symbols,
                                    nodes_of(is_bare ? list_of(phrase) : phrase->values, 0)};
    name_columns(columns);
    return is_bare;
}

static struct select read_table_and_filters(struct value **arguments)
{
    struct value *filters = loaded(arguments[1]);
    if (!is_list(filters) ||
        (filters->type == TYPE_ANY && filters->count && is_function(filters->items[0])))
        raise_error("type", "the second argument is a list of conditions: enlist a single one");
    return (struct select){.from = node_constant(arguments[0]),
                           .where = nodes_of(filters, 0),
                           .where_count = filters->count};
}

struct value *functional_select(struct value **arguments, size_t count)
{
    struct select select = read_table_and_filters(arguments);
    struct value *by = loaded(arguments[2]);
    select.column_is_bare = read_phrase(loaded(arguments[3]), &select.columns);
    if (by->type == -TYPE_BOOLEAN)
        select.is_distinct = by->bytes[0];
    else
        select.by_is_bare = read_phrase(by, &select.by);
    bool is_exec = select.column_is_bare || select.by_is_bare || (is_list(by) && !by->count);
    select.verb = is_exec ? VERB_EXEC : VERB_SELECT;
    if (count > 4 && !value_match(loaded(arguments[4]), atom_long(INT64_MAX)))
        select.limit = node_constant(arguments[4]);
    if (count > 5) {
        const struct node *order = node_of(loaded(arguments[5]));
        select.is_descending = node_calls(order, "idesc", 1) || node_calls(order, ">", 1);
        if (!select.is_descending && !node_calls(order, "iasc", 1) && !node_calls(order, "<", 1))
            raise_error("type", "the sixth argument is (iasc;column) or (idesc;column)");
        select.order = order->arguments[0];
    }
    return run_select(global_scope(), &select);
}

struct value *functional_update(struct value **arguments)
{
    struct select select = read_table_and_filters(arguments);
    struct value *by = loaded(arguments[2]), *columns = loaded(arguments[3]);
    select.verb = columns->type == VALUE_DICT ? VERB_UPDATE : VERB_DELETE;
    if (select.verb == VERB_DELETE) {
        columns = as_symbols(columns, "the columns to delete");
        if (columns->count && select.where_count)
            raise_error("domain", "delete takes either columns or conditions");
        columns = dict_new(columns, columns);
    } else if (by->type != -TYPE_BOOLEAN) {
        read_phrase(by, &select.by);
    }
    read_phrase(columns, &select.columns);
    return run_select(global_scope(), &select);
}

BUILTINS(tree_builtins) = {
    {"eval", .unary = eval},
    {"get", .unary = value},
    {"parse", .unary = parse},
    {"reval", .unary = eval}, /* No query can change more than its own variables. */
    {"value", .unary = value},
    {0},
};
