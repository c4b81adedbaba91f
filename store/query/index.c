#include "store/query/index.h"

#include <inttypes.h>

#include "store/query/lists.h"
#include "store/query/run.h"
#include "store/query/tables.h"

static bool means_all(const struct value *index)
{
    return index == &generic_null || index == &elided;
}

struct value *key_places(struct value *dict, struct value *keys)
{
    if (dict->attribute != 's')
        return find_any(dict->keys, keys);
    return dict->keys->type == VALUE_TABLE ? search_rows(dict->keys, keys, "bin")
                                           : call2("bin", dict->keys, keys);
}

static struct value *index_each(struct value *x, struct value *indexes)
{
    struct collector items = collector_start(indexes->count);
    for (int64_t i = 0; i < indexes->count; i++)
        collect(&items, index_at(x, indexes->items[i]));
    return collector_finish(&items);
}

struct value *index_at(struct value *x, struct value *index)
{
    if (means_all(index))
        return x;
    if (is_function(x))
        return apply1(x, index);
    if (x->type == VALUE_STORED && index->type == -TYPE_SYMBOL)
        return table_select(x, enlist(index))->columns->items[0];
    x = loaded(x);
    index = loaded(index);
    if (!has_items(x) && x->type != VALUE_DICT)
        raise_error("type", "a %s cannot be indexed or called", value_kind(x));
    if (index->type == VALUE_DICT && !is_keyed_table(x))
        return dict_new(index->keys, index_at(x, index->values));
    if (index->type == VALUE_TABLE && !is_keyed_table(x))
        return table_new(index->names, index_each(x, index->columns));
    if (x->type == VALUE_DICT)
        return index_at(x->values, key_places(x, index));
    if (x->type == VALUE_TABLE && item_type(index) == TYPE_SYMBOL) {
        struct value *columns = table_select(x, as_list(index))->columns;
        return is_atom(index) ? columns->items[0] : columns;
    }
    if (index->type == TYPE_ANY && index->count)
        return index_each(x, index);
    if (!is_atom(index) || !is_whole(index))
        return gather(x, as_longs(index, "the indexes of a list"));
    int64_t at = integer_at(index, 0);
    return at >= 0 && at < x->count ? value_item(x, at) : null_item(x);
}

/* Applies the rest of the indexes to each item that `shape`, the first index, selected. */
static struct value *index_within(struct value *selected, struct value *shape,
                                  struct value **indexes, size_t count)
{
    if (selected->type == VALUE_DICT && (means_all(shape) || shape->type == VALUE_DICT))
        return dict_new(selected->keys,
                        index_within(selected->values, means_all(shape) ? shape : shape->values,
                                     indexes, count));
    if (!means_all(shape) && !has_items(shape))
        return index_at_depth(selected, indexes, count);
    if (selected->type == VALUE_TABLE && indexes[0]->type == -TYPE_SYMBOL && count == 1)
        return index_at(selected, indexes[0]);
    struct collector items = collector_start(selected->count);
    for (int64_t i = 0; i < selected->count; i++) {
        struct value *item = value_item(selected, i);
        collect(&items, shape->type == TYPE_ANY && shape->count == selected->count
                            ? index_within(item, shape->items[i], indexes, count)
                            : index_at_depth(item, indexes, count));
    }
    return collector_finish(&items);
}

struct value *index_at_depth(struct value *x, struct value **indexes, size_t count)
{
    statement_check();
    if (is_function(x))
        return apply(x, indexes, count);
    if (count == 1)
        return index_at(x, indexes[0]);
    struct value *shape = loaded(indexes[0]);
    if (x->type == VALUE_DICT && has_items(shape) && is_atom(key_places(x, shape)))
        shape = atom_long(0); /* A list that is one key. */
    return index_within(loaded(index_at(x, indexes[0])), shape, indexes + 1, count - 1);
}

struct change {
    struct value *function; /* NULL assigns. */
    bool is_unary;
};

static struct value *amend(struct value *x, struct value **indexes, size_t count,
                           struct change change, struct value *y);

static void check_place(const struct value *list, int64_t at)
{
    if (at < 0 || at >= list->count)
        raise_error("length", "index %" PRId64 " is outside a list of %" PRId64, at, list->count);
}

static void set_item(struct value *list, int64_t at, struct value *item)
{
    if (list->type == TYPE_ANY)
        list_set(list, at, item);
    else if (item->type == -list->type)
        memcpy(list->bytes + at * type_width(list->type), item->data, type_width(list->type));
    else
        raise_error("type", "cannot put a %s in a %s", value_kind(item), value_kind(list));
}

/* @[list;where ..;f;y] in one call of an atomic f. False unless that gives what a call for each
 * place would. */
static bool amend_at_once(struct value *list, struct value *places, struct change change,
                          struct value *y)
{
    const struct value *function = change.function;
    bool is_builtin = function &&
                      (function->type == VALUE_UNARY || function->type == VALUE_OPERATOR) &&
                      function->builtin;
    if (!is_builtin || !(function->builtin->flags & ATOMIC) || !is_vector(list) ||
        places->type != TYPE_LONG || places->count < 16 ||
        !(change.is_unary || is_atom(y) || is_vector(y)))
        return false;
    for (int64_t i = 0; i < places->count; i++)
        if (places->longs[i] <= (i ? places->longs[i - 1] : -1) || places->longs[i] >= list->count)
            return false;
    struct value *items = amend(gather(list, places), NULL, 0, change, y);
    if (items->type != list->type)
        return false;
    size_t width = type_width(list->type);
    for (int64_t i = 0; i < places->count; i++)
        memcpy(list->bytes + places->longs[i] * width, items->bytes + i * width, width);
    return true;
}

/* `list` is the caller's own copy. */
static void amend_places(struct value *list, struct value *places, struct value **rest,
                         size_t rest_count, struct change change, struct value *y)
{
    if (!is_list(places) && !is_atom(places))
        raise_error("type", "a %s cannot index a list", value_kind(places));
    if (places->type != TYPE_ANY && !is_whole(places))
        raise_error("type", "the indexes of a list must be whole numbers, not a %s",
                    value_kind(places));
    bool spreads = !is_atom(places) && has_items(y);
    if (spreads)
        common_length((struct value *[]){places, y}, 2);
    if (!rest_count && amend_at_once(list, places, change, y))
        return;
    size_t mark = pool_mark();
    for (int64_t i = 0; i < places->count; i++) {
        struct value *part = spreads ? value_item(y, i) : y;
        if (places->type == TYPE_ANY) {
            amend_places(list, places->items[i], rest, rest_count, change, part);
        } else {
            int64_t at = integer_at(places, i);
            check_place(list, at);
            bool assigns = !rest_count && !change.function;
            set_item(list, at,
                     assigns ? part : amend(value_item(list, at), rest, rest_count, change, part));
        }
        pool_drain(mark);
    }
}

static struct value *copy_list(struct value *list)
{
    if (is_vector(list))
        return vector_from(list->type, list->data, list->count);
    return list->type == TYPE_ANY ? list_from(list->items, list->count) : as_general_list(list);
}

/* Keys that are about to be set may be of another kind than those that are there, which a look-up
 * would refuse. */
static struct value *find_to_set(struct value *keys, struct value *wanted)
{
    bool mixes =
        is_list(keys) && is_list(wanted) && (keys->type == TYPE_ANY) != (wanted->type == TYPE_ANY);
    return mixes ? find_items(as_general_list(keys), as_general_list(wanted))
                 : find_items(keys, wanted);
}

static struct value *find_any_to_set(struct value *keys, struct value *index)
{
    return keys->type == TYPE_ANY && is_atom(index)
               ? value_item(find_to_set(keys, enlist(index)), 0)
               : find_any(keys, index);
}

/* The dictionary's keys, and after them those of `keys` that it lacks. */
static struct value *keys_with(struct value *dict, struct value *keys)
{
    struct value *places = find_to_set(dict->keys, keys);
    struct value *absent = call1("where", call2("=", places, atom_long(dict->count)));
    return absent->count ? join(dict->keys, call1("distinct", gather(keys, absent))) : dict->keys;
}

struct value *dict_upsert(struct value *dict, struct value *keys, struct value *values)
{
    struct value *all = keys_with(dict, keys), *places = find_to_set(all, keys);
    struct value *sources = range(0, all->count);
    for (int64_t i = 0; i < places->count; i++) {
        check_place(all, places->longs[i]);
        sources->longs[places->longs[i]] = dict->count + i;
    }
    return dict_new(all, gather(join(dict->values, values), sources));
}

/* What a key that is new holds before the function is applied. */
static struct value *fresh_value(struct value *values, struct change change, size_t rest_count)
{
    struct value *function = rest_count ? NULL : change.function;
    if (function == builtin_named(","))
        return values->type == TYPE_ANY ? list_new(0) : null_item(values);
    bool is_product = function == builtin_named("*");
    if (!is_product && function != builtin_named("+") && function != builtin_named("-"))
        return null_item(values);
    return is_vector(values) && values->type <= TYPE_FLOAT
               ? call2("$", atom_integer(TYPE_SHORT, values->type), atom_long(is_product))
               : atom_long(is_product);
}

static struct value *one_row(struct value *table, struct value *row)
{
    struct value *rows = rows_for(table, row);
    if (rows->count != 1)
        raise_error("length", "one key goes with one row, not %" PRId64, rows->count);
    return value_item(rows, 0);
}

/* Whether a dictionary has an atom of each column's type. */
static bool fits_columns(const struct value *table, struct value *row)
{
    bool fits = row->type == VALUE_DICT && value_match(row->keys, table->names);
    for (int64_t c = 0; fits && c < row->count; c++)
        fits = is_vector(table->columns->items[c]) &&
               value_item(row->values, c)->type == -table->columns->items[c]->type;
    return fits;
}

static struct value *with_row(const struct value *table, int64_t place, struct value *row)
{
    struct value *columns = list_new(table->columns->count);
    for (int64_t c = 0; c < columns->count; c++) {
        const struct value *old = table->columns->items[c];
        size_t width = type_width(old->type);
        list_set(columns, c, vector_from(old->type, old->data, old->count));
        memcpy(columns->items[c]->bytes + place * width, value_item(row->values, c)->data, width);
    }
    return table_new(table->names, columns);
}

static struct value *amend_dict(struct value *dict, struct value **indexes, size_t count,
                                struct change change, struct value *y)
{
    struct value *keys = dict->keys, *values = dict->values, *places = range(0, dict->count);
    if (!means_all(indexes[0])) {
        struct value *index = indexes[0];
        bool is_one = is_atom(find_any_to_set(keys, index)) ||
                      (index->type == TYPE_CHAR && keys->type == TYPE_ANY && !keys->count);
        struct value *wanted = keys->type == VALUE_TABLE ? rows_for(keys, index)
                               : is_one                  ? enlist(index)
                                                         : index;
        if (!has_items(wanted) || (is_vector(keys) && wanted->count && wanted->type != keys->type))
            raise_error("type", "a %s does not go with keys that are a %s", value_kind(index),
                        value_kind(keys));
        is_one &= wanted->count == 1;
        keys = keys_with(dict, wanted);
        places = is_one ? value_item(find_to_set(keys, wanted), 0) : find_to_set(keys, wanted);
        if (keys->count > dict->count) {
            struct value *fresh = enlist(fresh_value(values, change, count - 1));
            bool is_untyped = values->type == TYPE_ANY;
            values = join(values, take(keys->count - dict->count, fresh));
            values = is_untyped ? as_general_list(values) : values;
        }
    }
    if (values->type == VALUE_TABLE && count == 1 && is_atom(places) && !change.function) {
        struct value *old = value_item(values, places->longs[0]);
        y = y->type == VALUE_DICT ? join(old, y) : one_row(values, y);
        if (places->longs[0] < values->count &&
            fits_columns(values, y)) /* Which spares making a dictionary of every row. */
            return dict_new(keys, with_row(values, places->longs[0], y));
    }
    values = copy_list(values);
    amend_places(values, places, indexes + 1, count - 1, change, y);
    return dict_new(keys, values->count ? list_collapse(values) : dict->values);
}

static struct value *amend(struct value *x, struct value **indexes, size_t count,
                           struct change change, struct value *y)
{
    statement_check();
    if (!count && !change.function)
        return y;
    if (!count)
        return loaded(change.is_unary ? apply1(change.function, x) : apply2(change.function, x, y));
    if (x->type == VALUE_DICT)
        return amend_dict(x, indexes, count, change, y);
    if (x->type == VALUE_TABLE && item_type(indexes[0]) == TYPE_SYMBOL)
        return flip(amend_dict(flip(x), indexes, count, change, y));
    if (x->type == VALUE_TABLE && count > 1 && indexes[1]->type == -TYPE_SYMBOL) {
        struct value **swapped =
            memcpy(scratch_new(count, sizeof *swapped), indexes, count * sizeof *swapped);
        swapped[0] = indexes[1];
        swapped[1] = indexes[0];
        return amend(x, swapped, count, change, y);
    }
    if (!has_items(x))
        raise_error("type", "a %s has no items to amend", value_kind(x));
    /* A function may give another type for the items of a vector, as long as it does for all. */
    struct value *copy = change.function && means_all(indexes[0]) && is_vector(x)
                             ? as_general_list(x)
                             : copy_list(x);
    amend_places(copy, means_all(indexes[0]) ? range(0, x->count) : indexes[0], indexes + 1,
                 count - 1, change, y);
    return x->count ? list_collapse(copy) : x;
}

static struct change change_by(struct value *function, bool is_unary)
{
    return (struct change){!is_unary && function == builtin_named(":") ? NULL : function, is_unary};
}

/* The list within x that holds the one item meant, if only x's variable can see it. */
static struct value *private_list(struct value *x, struct value *index, int64_t *at)
{
    if (!is_atom(index) || !is_private(x) || x->attribute)
        return NULL;
    if (x->type == VALUE_DICT && x->keys->type == -index->type)
        return private_list(x->values, find_any_to_set(x->keys, index), at);
    *at = is_whole(index) ? integer_at(index, 0) : -1;
    return is_list(x) && *at >= 0 && *at < x->count ? x : NULL;
}

/* Likewise for t[row;`column]. */
static struct value *private_cell(struct value *x, struct value **indexes, int64_t *at)
{
    if (x->type != VALUE_TABLE || !is_private(x) || x->attribute || !is_private(x->columns) ||
        indexes[1]->type != -TYPE_SYMBOL)
        return NULL;
    struct value *column = table_column(x, indexes[1]->symbols[0]);
    return column && is_vector(column) ? private_list(column, indexes[0], at) : NULL;
}

/* d[k]:y for a new key, without copying the rest. False if d is not simple enough, or is shared. */
static bool push_entry(struct value *dict, struct value *key, struct change change, struct value *y)
{
    if (dict->type != VALUE_DICT || !dict->count || !is_private(dict) || dict->attribute ||
        !is_atom(key) || dict->keys->type != -key->type || !is_vector(dict->values) ||
        find_any(dict->keys, key)->longs[0] < dict->count)
        return false;
    struct value *item = amend(fresh_value(dict->values, change, 0), NULL, 0, change, y);
    if (item->type != -dict->values->type)
        return false;
    struct value *keys = with_room(dict->keys, 1), *values = with_room(dict->values, 1);
    struct value *before[] = {dict->keys, dict->values};
    push_items(keys, key);
    push_items(values, item);
    dict->keys = value_retain(keys);
    dict->values = value_retain(values);
    dict->count++;
    value_release(before[0]);
    value_release(before[1]);
    return true;
}

struct value *amend_variable(struct value *x, struct value **indexes, size_t count,
                             struct value *function, struct value *y)
{
    for (size_t i = 0; i < count; i++)
        indexes[i] = loaded(indexes[i]);
    int64_t at;
    struct value *list = count == 1   ? private_list(x, indexes[0], &at)
                         : count == 2 ? private_cell(x, indexes, &at)
                                      : NULL;
    struct change change = change_by(function, false);
    if (!list)
        return count == 1 && push_entry(x, indexes[0], change, y)
                   ? x
                   : amend(x, indexes, count, change, y);
    struct value *item = amend(value_item(list, at), NULL, 0, change, y);
    /* An atom or dictionary might make a general list simple, and a deep item make x deeper. */
    if (list->type == TYPE_ANY && (!is_list(item) || item->depth >= list->depth))
        return amend(x, indexes, 1, (struct change){0}, item);
    set_item(list, at, item);
    return x;
}

/* : + - and so on, which cannot call code that would see a variable half changed. */
static bool is_plain_operator(const struct value *function)
{
    return function->type == VALUE_OPERATOR && function->builtin &&
           strchr(":+-*%&|^,", function->builtin->name[0]);
}

static struct value *amend_or_trap(struct value **arguments, size_t count, struct value **indexes,
                                   size_t depth)
{
    struct value *x = arguments[0];
    if (count == 2)
        return apply(x, indexes, depth);
    bool is_name = x->type == -TYPE_SYMBOL;
    struct value *own = is_name && count == 4 && is_plain_operator(arguments[2])
                            ? global_to_change(x->symbols[0])
                            : NULL;
    if (own) {
        global_set(x->symbols[0],
                   amend_variable(loaded(own), indexes, depth, arguments[2], loaded(arguments[3])));
        return x;
    }
    struct value *target = is_name ? global_get(x->symbols[0]) : x;
    if (count == 3 && is_function(target))
        return apply_trapped(target, indexes, depth, arguments[2]);
    if (is_name)
        global_to_change(x->symbols[0]);
    for (size_t i = 0; i < depth; i++)
        indexes[i] = loaded(indexes[i]);
    struct value *changed =
        amend(loaded(target), indexes, depth, change_by(loaded(arguments[2]), count == 3),
              count == 3 ? &generic_null : loaded(arguments[3]));
    if (is_name)
        global_set(x->symbols[0], changed);
    return is_name ? x : changed;
}

static struct value *call_at(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)self;
    return amend_or_trap(arguments, count, (struct value *[]){arguments[1]}, 1);
}

static struct value *call_dot(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)self;
    struct value *path = loaded(arguments[1]);
    if (!has_items(path))
        raise_error("type", "the right of . must be a list, not a %s", value_kind(path));
    if (!path->count && count == 2 && !is_function(arguments[0]))
        return arguments[0];
    if (!path->count && is_function(resolve_table(arguments[0])))
        path = list_of(&generic_null);
    struct value *items = as_general_list(path);
    struct value **indexes = scratch_new(items->count, sizeof *indexes);
    for (int64_t i = 0; i < items->count; i++)
        indexes[i] = count == 2 ? stored_attach(items->items[i]) : items->items[i];
    return amend_or_trap(arguments, count, indexes, items->count);
}

static struct value *right(struct value *x, struct value *y)
{
    (void)x;
    return y;
}

BUILTINS(index_builtins) = {
    {"@", .call = call_at, .rank = 2, .rank_max = 4, .flags = TAKES_STORED},
    {".", .call = call_dot, .rank = 2, .rank_max = 4, .flags = TAKES_STORED},
    {":", .binary = right},
    {0},
};
