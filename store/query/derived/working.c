#include "store/query/derived/working.h"

#include <glib.h>

#include "base/clock.h"
#include "store/query/derived/fold.h"
#include "store/query/executor/relation.h"
#include "store/query/lists.h"
#include "store/query/tables.h"

#define PIECE_GROUPS 512

struct held {
    struct fold *fold;
    GPtrArray *tables; /* A buffer's rows, as they came. */
};

struct working {
    const struct plan *plan;
    const struct table_def *def;
    int64_t from;
    struct held held[PLAN_INPUTS_MAX];
};

struct working *working_new(const struct plan *plan, const struct table_def *def, int64_t from)
{
    struct working *working = g_new0(struct working, 1);
    *working = (struct working){plan, def, from, {{0}}};
    for (size_t i = 0; i < plan->input_count; i++) {
        working->held[i].fold = plan->inputs[i].fold ? fold_new(plan->inputs[i].fold) : NULL;
        working->held[i].tables = g_ptr_array_new_with_free_func((GDestroyNotify)value_release);
    }
    return working;
}

void working_free(struct working *working)
{
    for (size_t i = 0; working && i < working->plan->input_count; i++) {
        fold_free(working->held[i].fold);
        g_ptr_array_unref(working->held[i].tables);
    }
    g_free(working);
}

size_t working_size(const struct working *working)
{
    size_t size = 0;
    for (const struct held *held = working->held; held < working->held + working->plan->input_count;
         held++) {
        size += held->fold ? fold_group_count(held->fold) : 0;
        for (guint t = 0; t < held->tables->len; t++)
            size += ((const struct value *)held->tables->pdata[t])->count;
    }
    return size;
}

/* Keeps a copy of some rows of a table, which may be borrowed. */
static void buffer_add(struct held *held, struct value *table, struct value *rows)
{
    if (rows->count)
        g_ptr_array_add(held->tables, value_retain(value_own(gather(table, rows))));
}

/* Leaves it empty. */
static struct value *buffer_drain(struct held *held, const struct plan_input *input)
{
    struct value *all = held->tables->len
                            ? join_all((struct value **)held->tables->pdata, held->tables->len)
                            : input->model;
    pool_adopt(value_retain(all));
    g_ptr_array_set_size(held->tables, 0);
    return all;
}

static void take_from(struct working *working, size_t number, const struct node *source)
{
    const struct plan_input *input = &working->plan->inputs[number];
    *input->slot = *source;
    struct value *rows = evaluate(global_scope(), input->rows);
    if (input->fold)
        fold_add(working->held[number].fold, rows);
    else
        buffer_add(&working->held[number], rows, range(0, rows->count));
}

void working_take(struct working *working, size_t input, struct value *rows)
{
    size_t mark = pool_mark();
    working->plan->inputs[input].given->value = rows;
    take_from(working, input, working->plan->inputs[input].batch);
    pool_drain(mark);
}

void working_replay(struct working *working, struct extent extent)
{
    for (size_t i = 0, mark = pool_mark(); i < working->plan->input_count; i++, pool_drain(mark)) {
        const struct plan_input *input = &working->plan->inputs[i];
        take_from(working, i, stored_select(input->name, input->columns, extent));
    }
}

void working_prime(struct working *working, struct extent extent)
{
    const struct plan *plan = working->plan;
    extent.to = extent.from;
    extent.from = INT64_MIN;
    for (size_t i = 0, mark = pool_mark(); i < plan->input_count; i++, pool_drain(mark)) {
        const struct plan_input *input = &plan->inputs[i];
        if (!input->is_prevailing || extent.to == INT64_MIN)
            continue;
        *input->slot = *stored_select(input->name, input->columns, extent);
        struct select last = {.from = input->rows,
                              .by = {plan->join_keys->count, plan->join_keys->symbols,
                                     scratch_new(plan->join_keys->count, sizeof(struct node *))}};
        for (size_t k = 0; k < last.by.count; k++)
            last.by.nodes[k] = node_name(last.by.names[k], NO_OFFSET);
        struct node node = {NODE_SELECT, NO_OFFSET, .slot = NO_SLOT, .select = &last};
        struct value *rows = table_unkey(evaluate(global_scope(), &node));
        buffer_add(&working->held[i], table_in_order(rows, input->model->names),
                   range(0, rows->count));
    }
}

static struct value *column_named(const struct value *table, const char *name)
{
    return table_column(table, symbol_of(name));
}

void working_forget(struct working *working, struct value *symbols)
{
    for (size_t i = 0, mark = pool_mark(); i < working->plan->input_count; i++, pool_drain(mark)) {
        struct held *held = &working->held[i];
        if (held->fold) {
            fold_drop(held->fold, symbols ? fold_groups_of(held->fold, symbols)
                                          : fold_groups_before(held->fold, INT64_MAX));
            continue;
        }
        struct value *rows = buffer_drain(held, &working->plan->inputs[i]);
        if (symbols)
            buffer_add(held, rows,
                       where(call1("not", call2("in", column_named(rows, "sym"), symbols))));
    }
}

/* Answers */

static struct value *conformed_column(const struct column_def *def, struct value *column,
                                      int64_t count)
{
    if (!column)
        return take(count, def->is_list ? list_of(list_new(0)) : atom_null(def->type));
    if (def->is_list || column->type == (int)def->type)
        return column;
    if (is_vector(column) && is_numeric(column->type) && column->type != TYPE_CHAR)
        return convert(def->type, column);
    /* Where aj finds no match, a column that both sides have keeps the left's type. */
    struct value *items = vector_new(def->type, count);
    size_t width = type_width(def->type);
    type_fill_nulls(def->type, items->data, count);
    for (int64_t i = 0; column->type == TYPE_ANY && i < count; i++)
        if (column->items[i]->type == -(int)def->type)
            memcpy(items->bytes + i * width, column->items[i]->data, width);
    return items;
}

struct value *conformed(const struct table_def *def, struct value *rows)
{
    struct value *names = vector_new(TYPE_SYMBOL, def->column_count);
    struct value *columns = list_new(def->column_count);
    for (size_t c = 0; c < def->column_count; c++) {
        names->symbols[c] = symbol_of(def->columns[c].name);
        list_set(
            columns, c,
            conformed_column(&def->columns[c], table_column(rows, names->symbols[c]), rows->count));
    }
    return table_new(names, columns);
}

/* A timestamp's time of day stands for the first instant that has it, of those still open. */
static struct value *bar_starts(const struct working *working, struct value *keys)
{
    if (keys->type == TYPE_TIMESTAMP)
        return keys;
    struct value *times = convert(TYPE_TIMESPAN, keys);
    if (working->plan->time_type == TYPE_TIMESPAN)
        return times;
    struct value *starts = vector_new(TYPE_TIMESTAMP, times->count);
    int64_t midnight = floor_quotient(working->from, NS_PER_DAY) * NS_PER_DAY;
    for (int64_t i = 0; i < starts->count; i++) {
        int64_t time = times->longs[i];
        starts->longs[i] =
            time < 0 || time >= NS_PER_DAY
                ? time
                : midnight + time + (midnight + time < working->from ? NS_PER_DAY : 0);
    }
    return starts;
}

static struct value *answer(const struct working *working, int64_t now)
{
    const struct plan *plan = working->plan;
    struct value *rows = table_unkey(evaluate(global_scope(), plan->answer));
    symbol_id time = symbol_of("time");
    if (plan->bar_key && (plan->bar_key == time || !table_column(rows, time)))
        rows = with_column(rows, time, bar_starts(working, table_column(rows, plan->bar_key)));
    else if (!plan->has_time)
        rows = with_column(rows, time, take(rows->count, atom_integer(plan->time_type, now)));
    if (table_is_keyed(&plan->def))
        rows = with_column(rows, symbol_of(REV_NAME), take(rows->count, atom_long(0)));
    rows = conformed(working->def, rows);
    struct value *times = rows->columns->items[COLUMN_TIME];
    return plan->kind == PLAN_ROWS || longs_rise(times->longs, times->count)
               ? rows
               : gather(rows, sort_order(times, false));
}

/* As the stored table reads: without the keys that were withdrawn. */
static struct value *current_state(struct value *groups)
{
    struct value *rows = table_unkey(groups), *revs = column_named(rows, REV_NAME);
    if (revs && revs->type == TYPE_LONG)
        rows =
            gather(rows, where(call2("|", call1("null", revs), call2(">=", revs, atom_long(0)))));
    return gather(rows, sort_order(column_named(rows, "time"), false));
}

static void offer_groups(const struct working *working, size_t number, struct value *groups)
{
    const struct plan_input *input = &working->plan->inputs[number];
    struct value *table = fold_answer(working->held[number].fold, groups);
    if (input->is_state) {
        table = current_state(table);
    } else if (working->plan->sorts && is_keyed_table(table)) {
        struct value *order = sort_order(table->keys, false);
        table = dict_new(gather(table->keys, order), gather(table->values, order));
    }
    input->held->value = table;
}

/* Of the rows at `old`, the one that prevails for each key, in order of time. */
static struct value *prevailing(struct value *rows, struct value *old, struct value *keys)
{
    old = gather(old, sort_order(gather(column_named(rows, "time"), old), false));
    struct groups groups = groups_of(gather(table_select(rows, keys), old));
    struct value *last = vector_new(TYPE_LONG, groups.count);
    for (uint32_t i = 0; i < groups.rows; i++)
        last->longs[groups.of_row[i]] = i;
    return gather(old, gather(last, sort_order(last, false)));
}

static void offer_rows(struct working *working, size_t number, int64_t cut)
{
    const struct plan *plan = working->plan;
    const struct plan_input *input = &plan->inputs[number];
    struct held *held = &working->held[number];
    struct value *rows = input->held->value = buffer_drain(held, input);
    if (cut == INT64_MAX)
        return;
    struct value *is_old =
        call2("<", column_named(rows, "time"), atom_integer(plan->time_type, cut));
    struct value *old = where(is_old);
    if (input->is_prevailing)
        buffer_add(held, rows, prevailing(rows, old, plan->join_keys));
    else
        input->held->value = gather(rows, old);
    buffer_add(held, rows, where(call1("not", is_old)));
}

struct value *working_close(struct working *working, int64_t cut)
{
    size_t mark = pool_mark();
    for (size_t i = 0; i < working->plan->input_count; i++) {
        struct fold *fold = working->held[i].fold;
        if (!fold) {
            offer_rows(working, i, cut);
            continue;
        }
        struct value *groups = fold_groups_before(fold, cut);
        offer_groups(working, i, groups);
        fold_drop(fold, groups);
    }
    struct value *rows = answer(working, cut);
    working->from = cut == INT64_MAX ? working->from : MAX(working->from, cut);
    return pool_keep(mark, rows);
}

void working_close_in_pieces(struct working *working, int64_t cut,
                             void (*send)(void *context, struct value *rows), void *context)
{
    const struct plan *plan = working->plan;
    struct fold *fold = working->held[0].fold;
    /* Several bars have to be sorted by time. */
    if (plan->input_count > 1 || !fold || plan->sorts ||
        (uint64_t)cut - working->from > (uint64_t)plan->width)
        return send(context, working_close(working, cut));
    struct value *groups = fold_groups_before(fold, cut);
    for (size_t at = 0, mark = pool_mark(); at < (size_t)groups->count;
         at += PIECE_GROUPS, pool_drain(mark)) {
        offer_groups(working, 0, value_slice(groups, at, MIN(PIECE_GROUPS, groups->count - at)));
        send(context, answer(working, cut));
    }
    fold_drop(fold, groups);
    working->from = MAX(working->from, cut);
}

struct value *working_peek(struct working *working, int64_t now)
{
    size_t mark = pool_mark();
    for (size_t i = 0; i < working->plan->input_count; i++)
        offer_groups(working, i, fold_groups_before(working->held[i].fold, INT64_MAX));
    return pool_keep(mark, answer(working, now));
}
