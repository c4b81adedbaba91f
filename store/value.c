#include "store/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

#include "store/buffers.h"
#include "store/cells.h"

#define HEADER_SIZE align_up(sizeof(struct value), 16)
#define DATA_MAX ((size_t)1 << 46)

struct value generic_null = {.type = VALUE_UNARY, .count = 1};
struct value elided = {.type = VALUE_UNARY, .count = 1};

struct hold {
    void (*release)(void *object);
    void *object;
};

struct value *value_retain(struct value *value)
{
    if (value && atomic_load_explicit(&value->references, memory_order_relaxed))
        atomic_fetch_add_explicit(&value->references, 1, memory_order_relaxed);
    return value;
}

static void destroy(struct value *value)
{
    if (!value->size) { /* It lies within its owner. */
        value_release(value->owner);
        return;
    }
    if (value->type == TYPE_ANY) {
        for (int64_t i = 0; i < value->count; i++) {
            __builtin_prefetch(value->items[MIN(i + 16, value->count - 1)], 1);
            value_release(value->items[i]);
        }
    } else if (value->type == VALUE_TABLE || value->type == VALUE_DICT) {
        value_release(value->keys);
    } else if (value->type == VALUE_HOLD) {
        struct hold *hold = value->data;
        hold->release(hold->object);
    }
    value_release(value->owner);
    statement_refund(value->ticket, value->size);
    buffer_give(value, value->size);
}

void value_release(struct value *value)
{
    if (!value)
        return;
    /* The only holder needs no locked instruction. Its acquire pairs with the others' release. */
    uint32_t references = atomic_load_explicit(&value->references, memory_order_acquire);
    if (references == 1 ||
        (references && atomic_fetch_sub_explicit(&value->references, 1, memory_order_acq_rel) == 1))
        destroy(value);
}

static struct value *allocate(int type, int64_t count, size_t bytes)
{
    size_t header = bytes >= 4 * KIB ? CACHE_LINE : HEADER_SIZE;
    size_t size = buffer_size(header + bytes);
    uint32_t ticket = statement_charge(size);
    struct value *value = buffer_take(size);
    if (!value) {
        statement_refund(ticket, size);
        raise_error("wsfull", "no memory for %zu bytes", size);
    }
    *value = (struct value){.references = 1,
                            .type = type,
                            .count = count,
                            .data = (char *)value + header,
                            .size = size,
                            .ticket = ticket};
    return value;
}

static size_t data_size(size_t count, size_t width)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, width, &bytes) || bytes > DATA_MAX)
        raise_error("wsfull", "a list of %zu items is too long", count);
    return bytes;
}

struct value *vector_new(enum type type, int64_t count)
{
    if (type == TYPE_ANY)
        return list_new(count);
    return pool_adopt(allocate(type, count, data_size(count, type_width(type))));
}

struct value *vector_from(enum type type, const void *data, int64_t count)
{
    struct value *vector = vector_new(type, count);
    if (count)
        memcpy(vector->data, data, count * type_width(type));
    return vector;
}

struct value *vector_borrow(enum type type, const void *data, int64_t count, struct value *owner)
{
    struct value *vector = pool_adopt(allocate(type, count, 0));
    vector->data = (void *)data;
    vector->owner = value_retain(is_vector(owner) && owner->owner ? owner->owner : owner);
    return vector;
}

struct value *string_from(const char *text)
{
    return vector_from(TYPE_CHAR, text, strlen(text));
}

static struct value *atom_new(enum type type)
{
    return pool_adopt(allocate(-(int)type, 1, 16));
}

struct value *atom_from(enum type type, const void *data)
{
    struct value *atom = atom_new(type);
    if (type_width(type) == 8)
        memcpy(atom->data, data, 8);
    else
        memcpy(atom->data, data, type_width(type));
    return atom;
}

struct value *atom_null(enum type type)
{
    return atom_from(type, type_info[type].null);
}

struct value *atom_integer(enum type type, int64_t n)
{
    return n == NULL_LONG ? atom_null(type) : atom_from(type, &n); /* Its low bytes come first. */
}

struct value *atom_boolean(bool b)
{
    return atom_integer(TYPE_BOOLEAN, b);
}

struct value *atom_long(int64_t n)
{
    return atom_from(TYPE_LONG, &n);
}

struct value *atom_float(double f)
{
    return atom_from(TYPE_FLOAT, &f);
}

struct value *atom_symbol(symbol_id id)
{
    return atom_from(TYPE_SYMBOL, &id);
}

int64_t integer_at(const struct value *v, int64_t index)
{
    switch (type_info[item_type(v)].storage) {
    case TYPE_LONG:
        return v->longs[index];
    case TYPE_INT:
        return v->ints[index] == NULL_INT ? NULL_LONG : v->ints[index];
    case TYPE_SHORT:
        return v->shorts[index] == NULL_SHORT ? NULL_LONG : v->shorts[index];
    case TYPE_SYMBOL:
        return v->symbols[index];
    default:
        return v->bytes[index];
    }
}

double float_at(const struct value *v, int64_t index)
{
    enum type storage = type_info[item_type(v)].storage;
    if (storage == TYPE_FLOAT)
        return v->floats[index];
    if (storage == TYPE_REAL)
        return v->reals[index];
    int64_t n = integer_at(v, index);
    return n == NULL_LONG ? NAN : (double)n;
}

symbol_id symbol_from(const char *text, size_t length)
{
    length = strnlen(text, length);
    symbol_id id = symbol_find(text, length);
    if (id != SYMBOL_NONE)
        return id;
    statement_charge_symbol(length);
    if ((id = symbol_intern(text, length)) == SYMBOL_NONE)
        raise_error("limit", "this process holds too many symbols");
    return id;
}

static void contain(struct value *outer, const struct value *inner)
{
    uint8_t depth = atomic_load_explicit(&inner->depth, memory_order_relaxed) + 1;
    if (depth > VALUE_DEPTH_MAX)
        raise_error("limit", "values nest at most %d deep", VALUE_DEPTH_MAX);
    uint8_t known = atomic_load_explicit(&outer->depth, memory_order_relaxed);
    while (known < depth && !atomic_compare_exchange_weak(&outer->depth, &known, depth))
        ;
}

struct value *list_new(int64_t count)
{
    struct value *list = allocate(TYPE_ANY, count, data_size(count, sizeof(struct value *)));
    list->depth = 1;
    for (int64_t i = 0; i < count; i++)
        list->items[i] = &generic_null;
    return pool_adopt(list);
}

void list_set(struct value *list, int64_t index, struct value *item)
{
    contain(list, item);
    struct value *before = list->items[index];
    list->items[index] = value_retain(item);
    value_release(before);
}

void list_set_cells(struct value *list, size_t at, const struct cell *cells, size_t count)
{
    size_t mark = pool_mark(), size = 0;
    uint32_t sharers = 0;
    for (size_t i = 0; i < count; i++) {
        if (cells[i].type > 0)
            size += HEADER_SIZE + align_up(cell_size(cells[i]), 16);
        else
            list_set(list, at + i,
                     cells[i].type ? atom_from(-cells[i].type, cells[i].items) : list_new(0));
    }
    struct value *block = vector_new(TYPE_BYTE, size);
    for (size_t i = 0, used = 0; i < count; i++) {
        if (cells[i].type <= 0)
            continue;
        struct value *vector = list->items[at + i] = (struct value *)(block->bytes + used);
        *vector = (struct value){.references = 1,
                                 .type = cells[i].type,
                                 .count = cells[i].count,
                                 .data = (char *)vector + HEADER_SIZE,
                                 .owner = block};
        memcpy(vector->data, cells[i].items, cell_size(cells[i]));
        used += HEADER_SIZE + align_up(cell_size(cells[i]), 16);
        sharers++;
    }
    atomic_fetch_add_explicit(&block->references, sharers, memory_order_relaxed);
    pool_drain(mark);
}

struct value *list_from(struct value *const *items, int64_t count)
{
    struct value *list = list_new(count);
    for (int64_t i = 0; i < count; i++)
        list_set(list, i, items[i]);
    return list;
}

static struct value *pair_new(int type, int64_t count, struct value *first, struct value *second)
{
    struct value *pair = allocate(type, count, 0);
    pair->keys = value_retain(first);
    pair->values = value_retain(second);
    pool_adopt(pair);
    contain(pair, first);
    contain(pair, second);
    return pair;
}

static bool has_items(const struct value *value)
{
    return is_list(value) || value->type == VALUE_TABLE;
}

struct value *dict_new(struct value *keys, struct value *values)
{
    if (!has_items(keys) || !has_items(values))
        raise_error("type", "a dictionary is made of two lists, not a %s and a %s",
                    value_kind(keys), value_kind(values));
    if (keys->count != values->count)
        raise_error("length", "%" PRId64 " keys but %" PRId64 " values", keys->count,
                    values->count);
    return pair_new(VALUE_DICT, keys->count, keys, values);
}

struct value *table_new(struct value *names, struct value *columns)
{
    if (names->type != TYPE_SYMBOL || columns->type != TYPE_ANY)
        raise_error("type", "a table is made of symbols and a list of columns");
    if (names->count != columns->count)
        raise_error("length", "%" PRId64 " names but %" PRId64 " columns", names->count,
                    columns->count);
    int64_t rows = columns->count ? columns->items[0]->count : 0;
    for (int64_t c = 0; c < columns->count; c++) {
        const struct value *column = columns->items[c];
        if (!has_items(column))
            raise_error("rank", "column %s is a %s, not a list", symbol_text(names->symbols[c]),
                        value_kind(column));
        if (column->count != rows)
            raise_error("length", "column %s has %" PRId64 " rows but %s has %" PRId64,
                        symbol_text(names->symbols[c]), column->count,
                        symbol_text(names->symbols[0]), rows);
    }
    return pair_new(VALUE_TABLE, rows, names, columns);
}

struct value *value_with_attribute(struct value *value, char attribute)
{
    if (value->attribute == attribute)
        return value;
    struct value *marked;
    if (is_vector(value))
        marked = vector_borrow(value->type, value->data, value->count, value);
    else if (value->type == TYPE_ANY)
        marked = list_from(value->items, value->count);
    else if (value->type == VALUE_DICT || value->type == VALUE_TABLE)
        marked = pair_new(value->type, value->count, value->keys, value->values);
    else
        return value;
    marked->attribute = attribute;
    return marked;
}

struct value *value_wrap(int type, void *data, struct value *parts)
{
    struct value *value = pool_adopt(allocate(type, 1, 0));
    value->data = data;
    value->parts = value_retain(parts);
    if (parts)
        contain(value, parts);
    return value;
}

struct holding {
    struct hold hold;
    struct value *value;
};

static void release_nothing(void *object)
{
    (void)object;
}

static void make_hold(void *context)
{
    struct holding *holding = context;
    holding->value = allocate(VALUE_HOLD, 1, sizeof(struct hold));
    *(struct hold *)holding->value->data = (struct hold){release_nothing, NULL};
    pool_adopt(holding->value);
    *(struct hold *)holding->value->data = holding->hold;
}

struct value *hold_new(void (*release)(void *object), void *object, struct value *owner)
{
    struct holding holding = {{release, object}, NULL};
    struct query_error error;
    if (!protect(make_hold, &holding, &error)) {
        release(object);
        raise_again(&error);
    }
    holding.value->owner = value_retain(owner);
    return holding.value;
}

void *scratch_new(size_t count, size_t width)
{
    return vector_new(TYPE_BYTE, data_size(count, width))->data;
}

void *scratch_zeroed(size_t count, size_t width)
{
    return memset(scratch_new(count, width), 0, count * width);
}

static struct value *own_items(struct value *list)
{
    struct value *owned = list;
    statement_check();
    for (int64_t i = 0; i < list->count; i++) {
        struct value *item = value_own(list->items[i]);
        if (item == list->items[i])
            continue;
        if (owned == list)
            owned = list_from(list->items, list->count);
        list_set(owned, i, item);
    }
    return owned;
}

static bool holds_more_than_its_items(const struct value *vector)
{
    const struct value *block = vector->owner ? vector->owner : vector;
    return block->type == VALUE_HOLD ||
           block->size > 2 * vector->count * type_width(vector->type) + KIB;
}

struct value *value_own(struct value *value)
{
    struct value *owned = value;
    if (is_vector(value) && holds_more_than_its_items(value)) {
        owned = vector_from(value->type, value->data, value->count);
    } else if (value->type == TYPE_ANY) {
        owned = own_items(value);
    } else if (value->type == VALUE_TABLE || value->type == VALUE_DICT) {
        struct value *keys = value_own(value->keys), *values = value_own(value->values);
        if (keys != value->keys || values != value->values)
            owned = pair_new(value->type, value->count, keys, values);
    } else if (is_function(value) && value->type >= VALUE_PROJECTION) {
        struct value *parts = value_own(value->parts);
        if (parts != value->parts)
            owned = value_wrap(value->type, value->data, parts);
    }
    if (owned != value)
        owned->attribute = value->attribute;
    return owned;
}

size_t value_size(const struct value *value, size_t limit)
{
    size_t size = HEADER_SIZE;
    if (is_atom(value) || is_vector(value))
        return size + value->count * type_width(item_type(value));
    if (value->type == VALUE_TABLE || value->type == VALUE_DICT)
        return size + value_size(value->keys, limit) + value_size(value->values, limit);
    if (value->type == TYPE_ANY) {
        for (int64_t i = 0; i < value->count && size <= limit; i++) {
            __builtin_prefetch(value->items[MIN(i + 16, value->count - 1)]);
            size += sizeof(struct value *) + value_size(value->items[i], limit - size);
        }
    } else if (is_function(value) && value->parts) {
        size += value_size(value->parts, limit);
    }
    return size;
}
