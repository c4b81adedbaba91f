/* store/query/lists.c - taking, dropping, finding and reordering items. */
#include "store/query/lists.h"

#include <inttypes.h>

#include "store/query/comparisons.h"
#include "store/query/index.h"
#include "store/query/kernels.h"
#include "store/query/lookups.h"
#include "store/query/run.h"
#include "store/query/select.h"
#include "store/query/tables.h"

int64_t as_count(const struct value *v, const char *what)
{
    if (!is_atom(v) || !is_whole(v))
        raise_error("type", "%s must be a whole number, not a %s", what, value_kind(v));
    if (integer_at(v, 0) == NULL_LONG)
        raise_error("domain", "%s must not be null", what);
    return integer_at(v, 0);
}

struct value *as_longs(struct value *v, const char *what)
{
    if (v->type == TYPE_LONG)
        return v;
    if (!is_whole(v) && (v->type != TYPE_ANY || v->count))
        raise_error("type", "%s must be whole numbers, not a %s", what, value_kind(v));
    struct value *longs = vector_new(TYPE_LONG, v->count);
    for (int64_t i = 0; i < v->count; i++)
        longs->longs[i] = integer_at(v, i);
    return longs;
}

struct value *as_symbols(struct value *v, const char *what)
{
    if (item_type(v) != TYPE_SYMBOL && (v->type != TYPE_ANY || v->count))
        raise_error("type", "%s must be symbols, not a %s", what, value_kind(v));
    return v->type == TYPE_SYMBOL ? v : vector_from(TYPE_SYMBOL, v->data, v->count);
}

int64_t common_length(struct value *const *values, size_t count)
{
    int64_t length = -1;
    for (size_t i = 0; i < count; i++) {
        if (!has_items(values[i]))
            continue;
        if (length >= 0 && values[i]->count != length)
            raise_error("length", "a list of %" PRId64 " does not go with one of %" PRId64, length,
                        values[i]->count);
        length = values[i]->count;
    }
    return length;
}

struct value *enlist(struct value *x)
{
    return is_atom(x) ? vector_from(item_type(x), x->data, 1) : list_collapse(list_of(x));
}

struct value *as_list(struct value *x)
{
    return has_items(x) ? x : enlist(x);
}

struct value *as_general_list(struct value *x)
{
    if (x->type == TYPE_ANY)
        return x;
    struct value *list = list_new(x->count);
    size_t mark = pool_mark();
    for (int64_t i = 0; i < x->count; i++) {
        list_set(list, i, value_item(x, i));
        pool_drain(mark);
    }
    return list;
}

struct value *range(int64_t first, int64_t count)
{
    struct value *numbers = vector_new(TYPE_LONG, count);
    int64_t *longs = numbers->longs;
    for (int64_t i = 0; i < count; i++)
        longs[i] = first + i;
    return numbers;
}

/* Of the same shape as x. */
static struct value *null_like(struct value *x)
{
    if (is_atom(x))
        return atom_null(item_type(x));
    if (has_items(x))
        return value_slice(x, 0, 0);
    if (x->type != VALUE_DICT)
        return &generic_null;
    struct collector nulls = collector_start(x->count);
    for (int64_t i = 0; i < x->count; i++)
        collect(&nulls, null_like(value_item(x->values, i)));
    return dict_new(x->keys, collector_finish(&nulls));
}

struct value *null_item(struct value *list)
{
    if (is_vector(list))
        return atom_null(list->type);
    if (list->type == TYPE_ANY)
        return list->count ? null_like(list->items[0]) : list;
    struct collector nulls = collector_start(list->names->count);
    for (int64_t c = 0; c < list->names->count; c++)
        collect(&nulls, null_item(list->columns->items[c]));
    return dict_new(list->names, collector_finish(&nulls));
}

struct value *find_items(struct value *list, struct value *items)
{
    if (list->type == VALUE_TABLE && items->type == VALUE_TABLE) {
        items = table_in_order(items, list->names);
        struct value *places = list->names->count == 1
                                   ? find_again(list->columns->items[0], items->columns->items[0])
                                   : NULL;
        return places ? places : find(list, items);
    }
    if (!list->count || !items->count)
        return take(items->count, atom_long(list->count));
    struct value *places = find_again(list, items);
    if (places)
        return places;
    if (is_list(list) && is_list(items))
        return find(list, items);
    return find(as_general_list(list), as_general_list(items));
}

struct value *search_rows(struct value *table, struct value *x, const char *search)
{
    struct value *names = table->names;
    if (x->type == VALUE_TABLE)
        return call2(search, table, table_in_order(x, names));
    if (!names->count)
        raise_error("length", "a table with no columns has nothing to find");
    bool is_row = x->type == VALUE_DICT || names->count > 1 || !has_items(x) ||
                  (x->type == TYPE_CHAR && table->columns->items[0]->type == TYPE_ANY);
    if (!is_row)
        return call2(search, table->columns->items[0], x);
    if (x->type == TYPE_ANY && x->count && is_list(x->items[0]) && x->items[0]->type != TYPE_CHAR)
        return call2(search, table, flip(dict_new(names, flip(x))));
    struct value *row = x->type == VALUE_DICT ? take_operator(names, x)
                                              : dict_new(names, names->count == 1 ? enlist(x) : x);
    return value_item(call2(search, table, enlist(row)), 0);
}

struct value *find_any(struct value *list, struct value *x)
{
    if (list->type == VALUE_TABLE)
        return x->type == VALUE_TABLE ? find_items(list, x) : search_rows(list, x, "?");
    prepare_search(&list, &x);
    if (is_vector(list) && x->type == TYPE_ANY && x->count) {
        struct collector places = collector_start(x->count);
        for (int64_t i = 0; i < x->count; i++) {
            bool is_foreign = is_atom(x->items[i]) && x->items[i]->type != -list->type;
            collect(&places, is_foreign ? atom_long(list->count) : find_any(list, x->items[i]));
        }
        return collector_finish(&places);
    }
    /* Among lists, a list is one item unless it is itself made of lists. */
    bool among_lists = list->type == TYPE_ANY && list->count && is_list(list->items[0]);
    bool is_one = !has_items(x) ||
                  (among_lists && (x->type != TYPE_ANY || (x->count && !is_list(x->items[0]))));
    return is_one ? value_item(find_items(list, enlist(x)), 0) : find_items(list, x);
}

struct value *take(int64_t n, struct value *x)
{
    if (x->type == VALUE_STORED) {
        struct value *rows = stored_rows(x, atom_long(n));
        return rows->count == (n < 0 ? -n : n) ? rows : take(n, rows);
    }
    if (x->type == VALUE_DICT)
        return dict_new(take(n, x->keys), take(n, x->values));
    x = as_list(x);
    int64_t count = n < 0 ? -n : n;
    if (count <= x->count)
        return value_slice(x, n < 0 ? x->count - count : 0, count);
    if (!x->count)
        return x->type == TYPE_ANY ? take(n, list_of(x)) : gather(x, range(0, count));
    if (is_vector(x) && (n > 0 || x->count == 1)) {
        struct value *taken = vector_new(x->type, count);
        size_t width = type_width(x->type);
        memcpy(taken->data, x->data, x->count * width);
        for (int64_t done = x->count; done < count; done *= 2)
            memcpy(taken->bytes + done * width, taken->data, MIN(done, count - done) * width);
        return taken;
    }
    struct value *indexes = vector_new(TYPE_LONG, count);
    for (int64_t i = 0, at = n < 0 ? x->count - count % x->count : 0; i < count; i++, at++)
        indexes->longs[i] = at = at == x->count ? 0 : at;
    return gather(x, indexes);
}

/* Pieces of `size` items; the last may be shorter. */
static struct value *cut_evenly(int64_t size, struct value *x)
{
    if (size <= 0)
        raise_error("domain", "the size of a piece must be above 0");
    struct collector pieces = collector_start(x->count / size + (x->count % size != 0));
    for (int64_t i = 0; i < pieces.capacity; i++)
        collect(&pieces, value_slice(x, i * size, MIN(size, x->count - i * size)));
    return collector_finish(&pieces);
}

static struct value *cut_at(struct value *places, struct value *x)
{
    if (!has_items(x))
        raise_error("type", "only a list or table can be cut, not a %s", value_kind(x));
    places = as_longs(places, "the places to cut at");
    struct collector pieces = collector_start(places->count);
    for (int64_t i = 0; i < places->count; i++) {
        int64_t first = places->longs[i];
        int64_t end = i + 1 < places->count ? places->longs[i + 1] : x->count;
        if (first < 0 || first > end || end > x->count)
            raise_error("domain", "the places to cut at must rise, and lie within the list");
        collect(&pieces, value_slice(x, first, end - first));
    }
    return collector_finish(&pieces);
}

static struct value *reshape(struct value *shape, struct value *x)
{
    if (shape->count == 2 && shape->longs[0] == NULL_LONG)
        return cut_evenly(shape->longs[1], x);
    if (shape->count == 2 && shape->longs[1] == NULL_LONG && shape->longs[0] > 0) {
        struct value *places = range(0, shape->longs[0]);
        for (int64_t i = 0; i < places->count; i++)
            places->longs[i] = (__int128)i * x->count / places->count;
        return cut_at(places, x);
    }
    struct value *sizes = vector_new(TYPE_LONG, shape->count + 1); /* Items at each level. */
    sizes->longs[0] = 1;
    for (int64_t d = 0; d < shape->count; d++)
        if (shape->longs[d] < 0 ||
            __builtin_mul_overflow(sizes->longs[d], shape->longs[d], &sizes->longs[d + 1]))
            raise_error("length", "a shape's sizes must not be negative or huge");
    x = take(sizes->longs[shape->count], x);
    for (int64_t d = shape->count - 1; d > 0; d--)
        x = shape->longs[d] ? cut_evenly(shape->longs[d], x) : take(sizes->longs[d], list_of(x));
    return x;
}

static bool is_sorted(struct value *x)
{
    return x->attribute == 's' || !x->count || value_match(call1("iasc", x), range(0, x->count));
}

static struct value *set_attribute(const char *name, struct value *x)
{
    char attribute = name[0];
    if (attribute && (name[1] || !strchr("supg", attribute)))
        raise_error("type", "`%s is no attribute; to take one column or key, enlist it", name);
    if (!has_items(x) && x->type != VALUE_DICT)
        raise_error("type", "a %s cannot have an attribute", value_kind(x));
    struct value *items = x->type == VALUE_DICT ? x->keys : x;
    if (attribute == 's' && !is_sorted(items))
        raise_error("s-fail", "the items are not in rising order");
    if (attribute == 'u' && call1("distinct", items)->count != items->count)
        raise_error("u-fail", "the items are not all different");
    if (attribute == 'p' && items->count &&
        call1("distinct", items)->count != call1("where", call1("differ", items))->count)
        raise_error("u-fail", "equal items are not side by side");
    return value_with_attribute(x, attribute);
}

struct value *take_operator(struct value *x, struct value *y)
{
    if (x->type == -TYPE_SYMBOL)
        return set_attribute(symbol_text(x->symbols[0]), loaded(y));
    if (is_atom(x))
        return take(as_count(x, "the count to take"), y);
    if (x->type == TYPE_SYMBOL && (y->type == VALUE_STORED || y->type == VALUE_TABLE))
        return table_select(y, x);
    x = loaded(x);
    y = loaded(y);
    if (x->type == TYPE_SYMBOL && is_keyed_table(y))
        return dict_new(y->keys, table_select(y->values, x));
    if (y->type == VALUE_DICT && has_items(x))
        return dict_new(x, gather(y->values, find_items(y->keys, x)));
    if (y->type == VALUE_DICT || !x->count)
        raise_error("type", "cannot take a %s from a %s", value_kind(x), value_kind(y));
    return reshape(as_longs(x, "a shape"), as_list(y));
}

static struct value *without_keys(struct value *dict, struct value *keys)
{
    struct value *kept =
        call1("where", call2("=", find_items(keys, dict->keys), atom_long(keys->count)));
    return dict_new(gather(dict->keys, kept), gather(dict->values, kept));
}

static struct value *without_columns(struct value *table, struct value *names)
{
    if (is_keyed_table(table))
        return dict_new(table->keys, without_columns(table->values, names));
    struct value *columns = without_keys(flip(table), as_list(names));
    return table_new(columns->keys, columns->values);
}

struct value *drop_operator(struct value *x, struct value *y)
{
    bool has_rows = has_items(y) || y->type == VALUE_DICT;
    if (is_atom(x) && is_whole(x) && has_rows) {
        int64_t n = as_count(x, "the count to drop"), dropped = MIN(n < 0 ? -n : n, y->count);
        return value_slice(y, n < 0 ? 0 : dropped, y->count - dropped);
    }
    if (item_type(x) == TYPE_SYMBOL && (y->type == VALUE_TABLE || is_keyed_table(y)))
        return without_columns(y, x);
    if (is_keyed_table(x))
        return without_keys(x, rows_for(x->keys, y));
    if (x->type == VALUE_DICT)
        return without_keys(x, enlist(y));
    if (y->type == VALUE_DICT)
        return without_keys(y, as_list(x));
    if (has_items(x) && is_atom(y)) {
        int64_t at = as_count(y, "the index to drop");
        if (at < 0 || at >= x->count)
            return x;
        return join(value_slice(x, 0, at), value_slice(x, at + 1, x->count - at - 1));
    }
    return cut_at(x, y);
}

static struct value *cut(struct value *x, struct value *y)
{
    return is_atom(x) && has_items(y) ? cut_evenly(as_count(x, "the size of a piece"), y)
                                      : drop_operator(x, y);
}

static struct value *sublist(struct value *x, struct value *y)
{
    x = as_longs(loaded(x), "the left of sublist");
    if (x->count < 1 || x->count > 2 || x->longs[0] == NULL_LONG ||
        (x->count == 2 && (x->longs[0] < 0 || x->longs[1] < 0)))
        raise_error("domain", "sublist takes a count, or a start and a count");
    if (y->type == VALUE_STORED)
        return stored_rows(y, x->count == 1 ? value_item(x, 0) : x);
    if (!has_items(y) && y->type != VALUE_DICT)
        return y;
    if (x->count == 1)
        return take(CLAMP(x->longs[0], -y->count, y->count), y);
    int64_t first = MIN(x->longs[0], y->count);
    return value_slice(y, first, MIN(x->longs[1], y->count - first));
}

static struct value *count_of(struct value *x)
{
    return atom_long(x->type == VALUE_STORED ? stored_count(x) : x->count);
}

static struct value *end_item(struct value *x, bool is_last)
{
    if (x->type == VALUE_STORED)
        x = stored_rows(x, atom_long(is_last ? -1 : 1));
    if (x->type == VALUE_DICT)
        x = x->values;
    if (!has_items(x))
        return x;
    return x->count ? value_item(x, is_last ? x->count - 1 : 0) : null_item(x);
}

static struct value *first(struct value *x)
{
    return end_item(x, false);
}

static struct value *last(struct value *x)
{
    return end_item(x, true);
}

static struct value *til(struct value *x)
{
    int64_t count = as_count(x, "the argument of til");
    if (count < 0)
        raise_error("domain", "til needs a number that is not negative");
    return range(0, count);
}

static struct value *reverse(struct value *x)
{
    if (x->type == VALUE_DICT)
        return dict_new(reverse(x->keys), reverse(x->values));
    if (!has_items(x))
        return x;
    struct value *indexes = vector_new(TYPE_LONG, x->count);
    for (int64_t i = 0; i < x->count; i++)
        indexes->longs[i] = x->count - 1 - i;
    return gather(x, indexes);
}

static struct value *rotate(struct value *x, struct value *y)
{
    int64_t n = as_count(x, "the count to rotate by");
    if (y->type == VALUE_DICT)
        return dict_new(rotate(x, y->keys), rotate(x, y->values));
    if (!has_items(y) || !y->count)
        return y;
    n = (n % y->count + y->count) % y->count;
    return join(value_slice(y, n, y->count - n), value_slice(y, 0, n));
}

/* The items of x that are in y, or those that are not. */
static struct value *filter(struct value *x, struct value *y, bool keeps_found)
{
    if (x->type == VALUE_DICT)
        x = x->values;
    if (!has_items(x))
        raise_error("type", "the left of except or inter must be a list, not a %s", value_kind(x));
    bool is_one = y->type == TYPE_CHAR && x->type == TYPE_ANY && x->count && is_list(x->items[0]);
    y = y->type == VALUE_DICT && x->type != VALUE_TABLE ? y->values
        : is_one                                        ? enlist(y)
                                                        : as_list(y);
    struct value *places = find_items(y, x), *kept = vector_new(TYPE_LONG, x->count);
    int64_t count = 0;
    for (int64_t i = 0; i < x->count; i++) {
        kept->longs[count] = i;
        count += (places->longs[i] < y->count) == keeps_found;
    }
    kept->count = count;
    return gather(x, kept);
}

static struct value *except(struct value *x, struct value *y)
{
    return filter(x, y, false);
}

static struct value *inter(struct value *x, struct value *y)
{
    return filter(x, y, true);
}

static struct value *call_enlist(const struct builtin *self, struct value **items, size_t count)
{
    (void)self;
    return count == 1 ? enlist(items[0]) : list_collapse(list_from(items, count));
}

static struct value *match(struct value *x, struct value *y)
{
    return atom_boolean(value_match(x, y));
}

static struct value *type_of(struct value *x)
{
    return atom_integer(TYPE_SHORT, x->type == VALUE_STORED ? VALUE_TABLE : x->type);
}

static struct value *attribute_of(struct value *x)
{
    return atom_symbol(symbol_from(&x->attribute, 1));
}

BUILTINS(list_builtins) = {
    {",", .binary = join},
    {"#", .binary = take_operator, .flags = TAKES_STORED},
    {"_", .binary = drop_operator},
    {"~", .binary = match},
    {"attr", .unary = attribute_of},
    {"count", .unary = count_of, .flags = TAKES_STORED},
    {"cut", .binary = cut},
    {"enlist", .call = call_enlist, .rank = 1, .rank_max = UINT8_MAX},
    {"except", .binary = except},
    {"first", .unary = first, .flags = TAKES_STORED},
    {"inter", .binary = inter},
    {"last", .unary = last, .flags = TAKES_STORED},
    {"raze", .unary = raze},
    {"reverse", .unary = reverse},
    {"rotate", .binary = rotate},
    {"sublist", .binary = sublist, .flags = TAKES_STORED},
    {"til", .unary = til},
    {"type", .unary = type_of, .flags = TAKES_STORED},
    {0},
};
