/* store/query/join.c - putting lists together. */
#include <inttypes.h>
#include <stdatomic.h>

#include "store/query/index.h"
#include "store/query/lists.h"
#include "store/query/run.h"
#include "store/query/tables.h"

#define PARALLEL_ROWS 20000

struct collector collector_start(int64_t count)
{
    struct collector collector = {.holder = list_new(1), .capacity = count};
    collector.mark = pool_mark();
    return collector;
}

void collect(struct collector *collector, struct value *item)
{
    item = loaded(item);
    struct value *holder = collector->holder, *results = holder->items[0];
    if (!collector->count) {
        results = vector_new(is_atom(item) ? item_type(item) : TYPE_ANY, collector->capacity);
        list_set(holder, 0, results);
    } else if (results->type != TYPE_ANY && results->type != -item->type) {
        struct value *general = list_new(collector->capacity);
        for (int64_t i = 0; i < collector->count; i++)
            list_set(general, i, value_item(results, i));
        list_set(holder, 0, results = general);
    }
    if (results->type == TYPE_ANY) {
        list_set(results, collector->count++, item);
    } else {
        size_t width = type_width(results->type);
        memcpy(results->bytes + collector->count++ * width, item->data, width);
    }
    pool_drain(collector->mark);
}

struct value *collector_finish(struct collector *collector)
{
    return collector->count ? list_collapse(collector->holder->items[0]) : list_new(0);
}

struct making {
    struct value *columns;
    column_maker *make;
    void *context;
};

static void make_column(void *context, size_t column, size_t lane)
{
    (void)lane;
    const struct making *making = context;
    list_set(making->columns, column, making->make(making->context, column));
}

struct value *columns_made_by(int64_t count, int64_t rows, column_maker *make, void *context)
{
    struct making making = {list_new(count), make, context};
    size_t mark = pool_mark();
    if (rows >= PARALLEL_ROWS)
        statement_parallel(count, make_column, &making);
    for (int64_t c = 0; rows < PARALLEL_ROWS && c < count; c++) {
        make_column(&making, c, 0);
        pool_drain(mark);
    }
    return making.columns;
}

static struct value *join_column(void *context, int64_t column)
{
    const struct value *parts = context;
    struct value **pieces = scratch_new(parts->count, sizeof *pieces);
    for (int64_t i = 0; i < parts->count; i++) {
        struct value *part = parts->items[i];
        pieces[i] = part->type == VALUE_TABLE ? part->columns->items[column] : part;
    }
    return join_all(pieces, parts->count);
}

static struct value *join_tables(struct value *const *parts, int64_t count, struct value *names,
                                 int64_t total)
{
    struct value *conformed = list_new(count);
    for (int64_t i = 0; i < count; i++)
        list_set(conformed, i,
                 parts[i]->type == VALUE_TABLE ? table_in_order(parts[i], names) : parts[i]);
    return table_new(names, columns_made_by(names->count, total, join_column, conformed));
}

static struct value *join_vectors(struct value *const *parts, int64_t count, enum type type,
                                  int64_t total)
{
    struct value *joined = vector_new(type, total);
    uint8_t *next = joined->bytes;
    for (int64_t i = 0; i < count; i++)
        if (parts[i]->count)
            next = mempcpy(next, parts[i]->data, parts[i]->count * type_width(type));
    return joined;
}

static struct value *join_items(struct value *const *parts, int64_t count, int64_t total)
{
    struct collector items = collector_start(total);
    for (int64_t p = 0; p < count; p++)
        for (int64_t i = 0; i < (has_items(parts[p]) ? parts[p]->count : 1); i++)
            collect(&items, value_item(parts[p], i));
    return collector_finish(&items);
}

static struct value *join_dicts(struct value *x, struct value *y)
{
    if (!x->count && !is_keyed_table(x))
        return y;
    if (is_keyed_table(x) && is_keyed_table(y))
        return upsert(x, y);
    return y->count ? dict_upsert(x, y->keys, y->values) : x;
}

static bool is_empty_list(const struct value *x)
{
    return is_list(x) && !x->count;
}

struct value *join_all(struct value *const *parts, int64_t count)
{
    struct value *model = NULL; /* The first that is not an empty list. */
    int64_t total = 0, used = 0;
    bool alike = true;
    for (int64_t i = 0; i < count; i++) {
        const struct value *part = parts[i];
        if (is_empty_list(part))
            continue;
        model = model ? model : parts[i];
        alike &= item_type(part) == item_type(model);
        total += has_items(part) ? part->count : 1;
        used++;
    }
    for (int64_t i = 0; !used && i < count; i++)
        if (parts[i]->type != TYPE_ANY)
            return parts[i];
    if (!used)
        return list_new(0);
    if (used == 1 && (has_items(model) || model->type == VALUE_DICT))
        return model;
    if (alike && model->type == VALUE_TABLE)
        return join_tables(parts, count, model->names, total);
    if (alike && (is_atom(model) || is_vector(model)))
        return join_vectors(parts, count, item_type(model), total);
    if (!alike || model->type != VALUE_DICT)
        return join_items(parts, count, total);
    struct value *joined = NULL;
    size_t mark = pool_mark();
    for (int64_t i = 0; i < count; i++)
        if (!is_empty_list(parts[i]))
            joined = pool_keep(mark, joined ? join_dicts(joined, parts[i]) : parts[i]);
    return joined;
}

struct value *join(struct value *x, struct value *y)
{
    if ((x->type == VALUE_TABLE && y->type == VALUE_DICT && y->keys->type == TYPE_SYMBOL) ||
        (is_keyed_table(x) && (y->type == VALUE_TABLE || y->type == VALUE_DICT)))
        return upsert(x, y);
    if (x->type == VALUE_TABLE && is_keyed_table(y))
        return call2("lj", x, y);
    return join_all((struct value *[]){x, y}, 2);
}

struct value *raze(struct value *x)
{
    if (x->type == VALUE_DICT)
        return raze(x->values);
    if (x->type == VALUE_TABLE)
        x = as_general_list(x);
    return x->type == TYPE_ANY ? join_all(x->items, x->count) : as_list(x);
}

bool is_private(const struct value *x)
{
    return atomic_load_explicit(&x->references, memory_order_acquire) == 1 &&
           !(is_vector(x) && x->owner);
}

static size_t item_width(const struct value *list)
{
    return list->type == TYPE_ANY ? sizeof(struct value *) : type_width(list->type);
}

void push_items(struct value *list, const struct value *more)
{
    if (list->type != TYPE_ANY && more->count)
        memcpy(list->bytes + list->count * item_width(list), more->data,
               more->count * item_width(list));
    for (int64_t i = 0; list->type == TYPE_ANY && i < more->count; i++) {
        list->items[list->count + i] = &generic_null;
        list_set(list, list->count + i, more->items[i]);
    }
    list->count += more->count;
    list->attribute = 0;
}

struct value *with_room(struct value *list, int64_t more)
{
    int64_t wanted = list->count + more;
    if (is_private(list) && list->bytes + wanted * item_width(list) <= (uint8_t *)list + list->size)
        return list;
    struct value *roomy = vector_new(list->type, wanted + wanted / 2);
    roomy->count = 0;
    push_items(roomy, list);
    return roomy;
}

/* Whether y's items can go at the end of x as they are, leaving it a list that q would make. */
static bool can_push(const struct value *x, const struct value *y)
{
    return is_list(x) && x->count && x->type == (int)item_type(y) && y->depth + 4 < VALUE_DEPTH_MAX;
}

static bool push_rows(struct value *table, const struct value *rows)
{
    struct value *columns = table->columns;
    if (!is_private(table) || !is_private(columns) || !value_match(table->names, rows->names))
        return false;
    for (int64_t c = 0; c < columns->count; c++)
        if (!can_push(columns->items[c], rows->columns->items[c]))
            return false;
    for (int64_t c = 0; c < columns->count; c++) /* All that can fail comes first. */
        list_set(columns, c, with_room(columns->items[c], rows->count));
    for (int64_t c = 0; c < columns->count; c++)
        push_items(columns->items[c], rows->columns->items[c]);
    columns->depth = MAX(columns->depth, rows->columns->depth);
    table->depth = MAX(table->depth, rows->depth);
    table->count += rows->count;
    table->attribute = 0;
    return true;
}

struct value *append_to_variable(struct value *x, struct value *y)
{
    if (x->type == VALUE_TABLE) {
        struct value *rows = rows_for(x, y);
        return push_rows(x, rows) ? x : join(x, rows);
    }
    if (is_keyed_table(x))
        return upsert_in_place(x, y, true) ? x : upsert(x, y);
    if (is_vector(x) && (is_atom(y) || is_vector(y)) && y->count && (int)item_type(y) != x->type)
        raise_error("type", "cannot append a %s to a %s", value_kind(y), value_kind(x));
    if (x->type == TYPE_ANY && x->count)
        y = as_general_list(as_list(y));
    else if (is_vector(x))
        y = list_collapse(y);
    if (!can_push(x, y))
        return !x->count && is_list(x) && y->type == VALUE_DICT ? enlist(y) : join(x, y);
    x = with_room(x, y->count);
    push_items(x, y);
    return x;
}
