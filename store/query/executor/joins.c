/* Joins on equal keys. */
#include "store/query/executor/timelines.h"
#include "store/query/index.h"
#include "store/query/lists.h"
#include "store/query/tables.h"

struct value *merge_columns(struct value *left, struct value *right, struct value *matched,
                            enum merge_rule rule)
{
    bool all_match = !memchr(matched->bytes, false, matched->count);
    for (int64_t c = 0; c < right->names->count; c++) {
        symbol_id name = right->names->symbols[c];
        struct value *column = right->columns->items[c], *own = table_column(left, name);
        if (rule == MERGE_ADD) {
            column = call2("^", atom_integer(TYPE_BOOLEAN, 0), column);
            column = own ? call2("+", own, column) : column;
        } else if (own && rule == MERGE_FILL && is_vector(own) && is_vector(column)) {
            column = operate(OP_FILL, own, column);
        } else if (own && !all_match) {
            column = choose(matched, column, own);
        }
        left = with_column(left, name, column);
    }
    return left;
}

static int64_t key_count_of(const struct value *table)
{
    return is_keyed_table(table) ? table->keys->names->count : 0;
}

static struct value *plain_table(const char *function, struct value *table)
{
    struct value *plain = table_unkey(table);
    if (plain->type != VALUE_TABLE)
        raise_error("type", "%s joins tables, not a %s", function, value_kind(table));
    return plain;
}

enum { INNER = 8 }; /* Beside a merge_rule. */

static struct value *look_up(const struct builtin *self, struct value **arguments, size_t count)
{
    struct value *x = arguments[0], *y = arguments[1];
    if (!is_keyed_table(y))
        raise_error("type", "%s takes a keyed table on its right, not a %s", self->name,
                    value_kind(y));
    if (x->type == VALUE_DICT && !is_keyed_table(x) && x->keys->type == TYPE_SYMBOL &&
        !(self->code & INNER))
        return value_item(look_up(self, (struct value *[]){enlist(x), y}, count), 0);
    struct value *left = plain_table(self->name, x);
    struct value *places = key_places(y, table_select(left, y->keys->names));
    struct value *matched = y->attribute == 's' ? operate(OP_AT_LEAST, places, atom_long(0))
                                                : operate(OP_BELOW, places, atom_long(y->count));
    if (self->code & INNER && memchr(matched->bytes, false, matched->count)) {
        struct value *rows = where(matched);
        left = gather(left, rows);
        places = gather(places, rows);
        matched = gather(matched, rows);
    }
    return table_key(merge_columns(left, gather(y->values, places), matched, self->code & ~INNER),
                     key_count_of(x));
}

/* A row for each pair of rows whose keys are equal, in the order of the left. */
static struct value *ej(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    struct value *names = as_list(as_symbols(arguments[0], "the columns of ej"));
    struct value *x = plain_table(self->name, arguments[1]),
                 *y = plain_table(self->name, arguments[2]);
    if (!names->count)
        raise_error("length", "ej needs a column to join on");
    struct value *keys = table_select(y, names);
    struct groups groups = groups_of(keys);
    struct members members = members_of(groups.of_row, groups.rows, groups.count);
    const int64_t *of_row = find(gather(keys, groups.first_rows), table_select(x, names))->longs;
    struct value *sizes = vector_new(TYPE_LONG, x->count);
    for (int64_t i = 0; i < x->count; i++)
        sizes->longs[i] = of_row[i] < groups.count
                              ? members.starts[of_row[i] + 1] - members.starts[of_row[i]]
                              : 0;
    struct value *left_rows = where(sizes), *right_rows = vector_new(TYPE_LONG, left_rows->count);
    for (int64_t i = 0, at = 0; i < x->count; i++)
        for (int64_t m = 0; m < sizes->longs[i]; m++)
            right_rows->longs[at++] = members.rows[members.starts[of_row[i]] + m];
    return merge_columns(gather(x, left_rows), gather(y, right_rows), atom_boolean(true),
                         MERGE_REPLACE);
}

/* All the rows of both, with nulls in the columns that one of them lacks. */
static struct value *stack(struct value *x, struct value *y)
{
    struct value *names = call2("union", x->names, y->names), *columns = list_new(names->count);
    for (int64_t c = 0; c < names->count; c++) {
        struct value *top = table_column(x, names->symbols[c]);
        struct value *bottom = table_column(y, names->symbols[c]);
        list_set(columns, c,
                 !bottom ? gather(top, range(0, x->count + y->count))
                 : !top  ? gather(bottom, range(-x->count, x->count + y->count))
                         : join(top, bottom));
    }
    return table_new(names, columns);
}

static struct value *uj(const struct builtin *self, struct value **arguments, size_t count)
{
    struct value *x = arguments[0], *y = arguments[1];
    if (!key_count_of(x) && !key_count_of(y))
        return stack(plain_table(self->name, x), plain_table(self->name, y));
    if (!key_count_of(x) || !key_count_of(y))
        raise_error("type", "%s joins two keyed tables or two plain ones", self->name);
    y = value_with_attribute(y, 0); /* Here keys match exactly, even a step table's. */
    struct value *places = find(x->keys, table_in_order(y->keys, x->keys->names));
    struct value *added =
        gather(table_unkey(y), where(operate(OP_EQUAL, places, atom_long(x->count))));
    return table_key(stack(table_unkey(look_up(self, (struct value *[]){x, y}, count)), added),
                     key_count_of(x));
}

BUILTINS(join_builtins) = {
    {"lj", .call = look_up, .rank = 2, .code = MERGE_REPLACE},
    {"ljf", .call = look_up, .rank = 2, .code = MERGE_FILL},
    {"ij", .call = look_up, .rank = 2, .code = MERGE_REPLACE | INNER},
    {"ijf", .call = look_up, .rank = 2, .code = MERGE_FILL | INNER},
    {"pj", .call = look_up, .rank = 2, .code = MERGE_ADD},
    {"uj", .call = uj, .rank = 2, .code = MERGE_REPLACE},
    {"ujf", .call = uj, .rank = 2, .code = MERGE_FILL},
    {"ej", .call = ej, .rank = 3},
    {0},
};
