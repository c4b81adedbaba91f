/* store/value_shapes.c - the part of value.h that takes values apart, rearranges and compares them.
 * It knows nothing of how they are allocated. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "store/value.h"

/* Shorter runs are copied, so that a small result does not keep a large vector alive. */
#define BORROW_MIN 4096

static struct value *collapse_rows(struct value *rows)
{
    struct value *names = rows->items[0]->keys;
    if (names->type != TYPE_SYMBOL || !names->count)
        return rows;
    for (int64_t i = 1; i < rows->count; i++)
        if (!value_match(rows->items[i]->keys, names))
            return rows;
    struct value *columns = list_new(names->count);
    for (int64_t c = 0; c < names->count; c++) {
        size_t mark = pool_mark();
        struct value *column = list_new(rows->count);
        for (int64_t i = 0; i < rows->count; i++)
            list_set(column, i, value_item(rows->items[i]->values, c));
        list_set(columns, c, list_collapse(column));
        pool_drain(mark);
    }
    return table_new(names, columns);
}

struct value *list_collapse(struct value *list)
{
    if (list->type != TYPE_ANY || !list->count)
        return list;
    int type = list->items[0]->type;
    if (type >= 0 && type != VALUE_DICT)
        return list;
    for (int64_t i = 1; i < list->count; i++)
        if (list->items[i]->type != type)
            return list;
    if (type == VALUE_DICT)
        return collapse_rows(list);
    struct value *vector = vector_new(-type, list->count);
    size_t width = type_width(-type);
    for (int64_t i = 0; i < list->count; i++)
        memcpy(vector->bytes + i * width, list->items[i]->data, width);
    return vector;
}

struct value *table_column(const struct value *table, symbol_id name)
{
    for (int64_t c = 0; c < table->names->count; c++)
        if (table->names->symbols[c] == name)
            return table->columns->items[c];
    return NULL;
}

struct value *table_unkey(struct value *table)
{
    if (!is_keyed_table(table))
        return table;
    int64_t key_count = table->keys->names->count, count = key_count + table->values->names->count;
    struct value *names = vector_new(TYPE_SYMBOL, count), *columns = list_new(count);
    for (int64_t c = 0; c < count; c++) {
        const struct value *side = c < key_count ? table->keys : table->values;
        int64_t at = c < key_count ? c : c - key_count;
        names->symbols[c] = side->names->symbols[at];
        list_set(columns, c, side->columns->items[at]);
    }
    return table_new(names, columns);
}

static struct value *table_columns(struct value *table, int64_t first, int64_t count)
{
    return table_new(value_slice(table->names, first, count),
                     list_from(table->columns->items + first, count));
}

struct value *table_key(struct value *table, int64_t key_count)
{
    int64_t count = table->names->count;
    if (!key_count)
        return table;
    if (key_count < 0 || key_count >= count)
        raise_error("length", "a table of %" PRId64 " columns cannot have %" PRId64 " keys", count,
                    key_count);
    return dict_new(table_columns(table, 0, key_count),
                    table_columns(table, key_count, count - key_count));
}

struct value *value_item(struct value *value, int64_t index)
{
    if (is_vector(value))
        return atom_from(value->type, value->bytes + index * type_width(value->type));
    if (value->type == TYPE_ANY)
        return value->items[index];
    if (value->type != VALUE_TABLE)
        return value;
    size_t mark = pool_mark();
    struct value *row = list_new(value->names->count);
    for (int64_t c = 0; c < row->count; c++)
        list_set(row, c, value_item(value->columns->items[c], index));
    return pool_keep(mark, dict_new(value->names, list_collapse(row)));
}

struct value *value_slice(struct value *value, int64_t first, int64_t count)
{
    if (count == value->count)
        return value;
    if (value->type == TYPE_ANY)
        return list_collapse(list_from(value->items + first, count));
    if (value->type == VALUE_DICT)
        return dict_new(value_slice(value->keys, first, count),
                        value_slice(value->values, first, count));
    if (value->type == VALUE_TABLE) {
        struct value *columns = list_new(value->names->count);
        for (int64_t c = 0; c < columns->count; c++)
            list_set(columns, c, value_slice(value->columns->items[c], first, count));
        return table_new(value->names, columns);
    }
    const uint8_t *data = value->bytes + first * type_width(value->type);
    return count < BORROW_MIN ? vector_from(value->type, data, count)
                              : vector_borrow(value->type, data, count, value);
}

static bool floats_match(double a, double b)
{
    if (a == b || (isnan(a) && isnan(b)))
        return true;
    return isfinite(a) && isfinite(b) && fabs(a - b) <= 0x1p-43 * fmax(fabs(a), fabs(b));
}

bool value_match(const struct value *a, const struct value *b)
{
    if (a == b)
        return true;
    if (a->type != b->type || a->count != b->count)
        return false;
    if (a->type == VALUE_TABLE || a->type == VALUE_DICT)
        return value_match(a->keys, b->keys) && value_match(a->values, b->values);
    if (a->type == VALUE_LAMBDA)
        return value_match(a->parts->items[0], b->parts->items[0]);
    if (a->type > VALUE_LAMBDA)
        return a->parts && b->parts && value_match(a->parts, b->parts);
    if (a->type == TYPE_ANY) {
        statement_check();
        for (int64_t i = 0; i < a->count; i++)
            if (!value_match(a->items[i], b->items[i]))
                return false;
        return true;
    }
    const struct type_info *info = &type_info[item_type(a)];
    if (info->storage != TYPE_FLOAT && info->storage != TYPE_REAL)
        return !a->count || memcmp(a->data, b->data, a->count * info->width) == 0;
    for (int64_t i = 0; i < a->count; i++)
        if (!floats_match(float_at(a, i), float_at(b, i)))
            return false;
    return true;
}

const char *value_kind(const struct value *value)
{
    static _Thread_local char kinds[2][TYPE_COUNT][16];
    if (is_atom(value) || is_vector(value)) {
        char *kind = kinds[is_atom(value)][item_type(value)];
        snprintf(kind, sizeof kinds[0][0], "%s %s", type_info[item_type(value)].name,
                 is_atom(value) ? "atom" : "list");
        return kind;
    }
    if (value->type == TYPE_ANY)
        return "general list";
    if (value->type == VALUE_DICT)
        return is_keyed_table(value) ? "keyed table" : "dictionary";
    if (value == &generic_null || value == &elided)
        return "generic null";
    return is_function(value) ? "function" : "table";
}
