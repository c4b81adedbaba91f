#include "store/query/comparisons.h"

#include <glib.h>
#include <inttypes.h>

#include "store/query/casts.h"
#include "store/query/executor/relation.h"
#include "store/query/kernels/operators.h"

#define LAST_DATE 2921939 /* 9999.12.31 */

static _Noreturn void raise_text(const char *subject, enum type type)
{
    if (type == TYPE_SYMBOL)
        raise_error("type",
                    "%s holds symbols, which never equal text; write `IBM, or `$x for strings",
                    subject);
    raise_error("type", "%s holds %ss, which never equal text; read strings with \"%c\"$x", subject,
                type_info[type].name, g_ascii_toupper(type_info[type].letter));
}

void refuse_symbols_with_text(const struct value *x, const struct value *y)
{
    if (MIN(item_type(x), item_type(y)) == TYPE_CHAR &&
        MAX(item_type(x), item_type(y)) == TYPE_SYMBOL)
        raise_text("one side", TYPE_SYMBOL);
}

static bool is_strings(const struct value *x)
{
    for (int64_t i = 0; x->type == TYPE_ANY && i < x->count; i++)
        if (item_type(x->items[i]) != TYPE_CHAR)
            return false;
    return x->type == TYPE_ANY && x->count;
}

/* The type that holds every item of a general list, if they are all numbers or all times. */
static enum type type_of_all(const struct value *list)
{
    enum type all = TYPE_ANY;
    for (int64_t i = 0; i < list->count; i++) {
        enum type type = is_atom(list->items[i]) ? item_type(list->items[i]) : TYPE_ANY;
        if (!is_numeric(type) || type == TYPE_CHAR ||
            (i && (is_temporal(type) != is_temporal(all) || is_duration(type) != is_duration(all))))
            return TYPE_ANY;
        all = i ? common_type(all, type) : type;
    }
    return all;
}

void prepare_search(struct value **x, struct value **y)
{
    struct value **list = (*x)->type == TYPE_ANY ? x : y;
    const struct value *simple = list == x ? *y : *x;
    if ((*list)->type != TYPE_ANY || !(is_atom(simple) || is_vector(simple)))
        return;
    enum type type = item_type(simple);
    if (type != TYPE_CHAR && simple->count && is_strings(*list))
        raise_text("one side", type);
    bool widens = list == y && is_numeric(type) && type != TYPE_CHAR;
    enum type all = widens ? type_of_all(*list) : TYPE_ANY;
    if (all != TYPE_ANY)
        *list = cast_to(all, *list);
}

/* Cheap, and the same each time that it is evaluated. */
static bool is_plain(const struct relation *relation, const struct node *node)
{
    bool is_items = node->kind == NODE_LIST || node_calls(node, "enlist", node->count);
    for (size_t i = 0; is_items && i < node->count; i++)
        if (!is_plain(relation, node->arguments[i]))
            return false;
    return is_items || node->kind == NODE_CONSTANT ||
           (node->kind == NODE_NAME && !mentions_column(relation, node));
}

static void check_test(const char *test, const char *column, enum type type,
                       const struct value *other)
{
    bool is_text = item_type(other) == TYPE_CHAR, is_like = strcmp(test, "like") == 0;
    if (strcmp(test, "~") == 0) {
        if (is_atom(other) || (is_text && type != TYPE_CHAR))
            raise_error("type",
                        "~ compares the whole of %s at once; use = or, for strings, ~\\:", column);
    } else if (type == TYPE_CHAR) {
        if (is_like || (strcmp(test, "in") == 0 && is_strings(other)) ||
            item_type(other) == TYPE_SYMBOL)
            raise_error("type", "%s holds one character a row; write %s=\"N\" or %s in \"NT\"",
                        column, column, column);
    } else if (type != TYPE_ANY && !is_like &&
               ((is_text && (type == TYPE_SYMBOL || other->count > 1) && type != TYPE_BYTE) ||
                is_strings(other))) {
        raise_text(column, type);
    } else if (type == TYPE_DATE &&
               (item_type(other) == TYPE_INT || item_type(other) == TYPE_LONG) && other->count) {
        int64_t n = integer_at(other, 0);
        if (n > LAST_DATE && n < INT32_MAX)
            raise_error("type", "%" PRId64 " is no date; write one as 2026.07.13", n);
    }
}

void check_clause(struct relation *relation, const struct node *clause)
{
    static const char *const logic[] = {"not", "and", "or", "&", "|", NULL};
    static const char *const tests[] = {
        "=", "in", "within", "<", ">", "<=", ">=", "<>", "~", "like", NULL};
    const struct builtin *builtin = has_assignment(clause) ? NULL : node_builtin(clause);
    if (builtin && clause->count == 2 && g_strv_contains(tests, builtin->name)) {
        /* To the right of a word, such as in, a column is the list that is searched. */
        for (size_t side = 0; side < (g_ascii_isalpha(builtin->name[0]) ? 1 : 2); side++) {
            const struct node *name = clause->arguments[side], *other = clause->arguments[!side];
            const struct step *column = name->kind == NODE_NAME && is_plain(relation, other)
                                            ? relation_column(relation, name->name)
                                            : NULL;
            /* Where it is no column, `date` is the list of the database's dates. */
            if (!column && !side && name->kind == NODE_NAME && name->name == symbol_of("date") &&
                is_plain(relation, name) && is_plain(relation, other) &&
                constant_of(relation, name)->type == TYPE_DATE)
                raise_error("date", "this table has no such column; put the condition in the "
                                    "select that reads the stored table");
            if (column)
                check_test(builtin->name, symbol_text(name->name), column->type,
                           constant_of(relation, other));
        }
    } else if (builtin && g_strv_contains(logic, builtin->name)) {
        for (size_t i = 0; i < clause->count; i++)
            check_clause(relation, clause->arguments[i]);
    }
}
