#include "store/query/tree.h"

#include <glib.h>

#include "store/query/casts.h"
#include "store/query/evaluate.h"

#define NAME_DOTS_MAX 16

struct node *node_new(enum node_kind kind, int32_t offset)
{
    struct node *node = scratch_new(1, sizeof *node);
    *node = (struct node){.kind = kind, .offset = offset, .slot = NO_SLOT};
    return node;
}

struct node *node_constant(struct value *value)
{
    struct node *node = node_new(NODE_CONSTANT, NO_OFFSET);
    node->value = value;
    return node;
}

struct node *node_apply(struct node *head, struct node *const *arguments, size_t count)
{
    struct node *node = node_new(NODE_APPLY, head->offset);
    node->head = head;
    node->count = count;
    node->arguments = scratch_new(count, sizeof *arguments);
    for (size_t i = 0; i < count; i++)
        node->arguments[i] = arguments[i];
    return node;
}

static struct node *node_member(struct node *whole, symbol_id member)
{
    struct node *label = node_constant(atom_symbol(member)), *node;
    if (is_temporal_field(symbol_text(member))) {
        node = node_apply(node_constant(builtin_named("$")), (struct node *[]){label, whole}, 2);
        node->is_field = true;
    } else {
        node = node_apply(node_constant(builtin_named("@")), (struct node *[]){whole, label}, 2);
    }
    node->name = member;
    node->offset = whole->offset;
    return node;
}

struct node *node_name(symbol_id name, int32_t offset)
{
    const char *text = symbol_text(name), *dot = text[0] == '.' ? NULL : strchr(text, '.');
    struct node *node = node_new(NODE_NAME, offset);
    node->name = dot ? symbol_from(text, dot - text) : name;
    for (int dots = 0; dot; dots++) {
        if (dots == NAME_DOTS_MAX)
            raise_error("limit", "a name may have %d dots", NAME_DOTS_MAX);
        const char *member = dot + 1;
        dot = strchr(member, '.');
        node =
            node_member(node, symbol_from(member, dot ? (size_t)(dot - member) : strlen(member)));
    }
    return node;
}

const struct builtin *node_builtin(const struct node *node)
{
    if (node->kind != NODE_APPLY || node->head->kind != NODE_CONSTANT)
        return NULL;
    const struct value *head = node->head->value;
    if (head->type < VALUE_UNARY || head->type > VALUE_ITERATOR)
        return NULL;
    for (size_t i = 0; i < node->count; i++)
        if (node->arguments[i]->value == &elided)
            return NULL;
    return head->builtin;
}

bool node_calls(const struct node *node, const char *name, size_t count)
{
    const struct builtin *builtin = node_builtin(node);
    return builtin && node->count == count && strcmp(builtin->name, name) == 0;
}

typedef bool visitor(const struct node *node, void *context);

static bool any_of(struct node *const *nodes, size_t count, visitor *visit, void *context)
{
    for (size_t i = 0; i < count; i++)
        if (nodes[i] && node_any(nodes[i], visit, context))
            return true;
    return false;
}

bool node_any(const struct node *node, visitor *visit, void *context)
{
    if (visit(node, context) ||
        any_of((struct node *[]){node->head, node->source}, 2, visit, context) ||
        any_of(node->arguments, node->count, visit, context))
        return true;
    const struct select *select = node->select;
    return select && (any_of((struct node *[]){select->from, select->limit, select->order}, 3,
                             visit, context) ||
                      any_of(select->where, select->where_count, visit, context) ||
                      any_of(select->by.nodes, select->by.count, visit, context) ||
                      any_of(select->columns.nodes, select->columns.count, visit, context));
}

static bool is_named(const struct node *node, void *name)
{
    return node->kind == NODE_NAME && node->name == *(symbol_id *)name;
}

bool node_mentions(const struct node *node, symbol_id name)
{
    return node_any(node, is_named, &name);
}

/* q looks to the left of + - * % & and |, and to the last argument of any other function. */
symbol_id node_column_name(const struct node *node)
{
    while (node->kind == NODE_APPLY && !node->name) {
        const struct builtin *builtin = node_builtin(node);
        bool looks_left = builtin && node->count == 2 && strchr("+-*%&|", builtin->name[0]);
        node = node->arguments[looks_left ? 0 : node->count - 1];
    }
    bool has_name = node->kind == NODE_NAME || node->kind == NODE_APPLY;
    return has_name && node->name != symbol_of("i") ? node->name : symbol_of("x");
}

static bool is_taken(const struct named_nodes *columns, size_t before, symbol_id name)
{
    statement_check();
    for (size_t i = 0; i < before; i++)
        if (columns->names[i] == name)
            return true;
    return false;
}

void name_columns(struct named_nodes *columns)
{
    for (size_t i = 0; i < columns->count; i++) {
        symbol_id base =
            columns->names[i] ? columns->names[i] : node_column_name(columns->nodes[i]);
        columns->names[i] = base;
        for (int n = 1; is_taken(columns, i, columns->names[i]); n++) {
            char text[SCHEMA_NAME_MAX + 16];
            int length =
                g_snprintf(text, sizeof text, "%.*s%d", SCHEMA_NAME_MAX, symbol_text(base), n);
            columns->names[i] = symbol_from(text, length);
        }
    }
}
