/* Indexing, and the builtins that search and group lists. */
#include <inttypes.h>
#include <stdlib.h>

#include "store/query/builtins.h"
#include "store/query/comparisons.h"
#include "store/query/evaluate.h"
#include "store/query/executor/relation.h"
#include "store/query/kernels.h"
#include "store/query/kernels/aggregates.h"
#include "store/query/kernels/keys.h"
#include "store/query/kernels/operators.h"
#include "store/query/lists.h"
#include "store/query/tables.h"

struct gathering {
    struct value *out, *list, *null;
    const int64_t *indexes;
    const uint32_t *rows; /* Used if there are no indexes. */
};

static void gather_range(void *context, size_t first, size_t count)
{
    const struct gathering *job = context;
    const struct value *list = job->list;
    if (list->type == TYPE_ANY) {
        /* The items are fetched first, as counting a reference waits for each in turn. */
        for (size_t done = 0; done < count; done += 64) {
            struct value *items[64];
            size_t size = MIN(64, count - done);
            for (size_t i = 0, from = first + done; i < size; i++, from++) {
                uint64_t at = job->indexes ? (uint64_t)job->indexes[from] : job->rows[from];
                items[i] = at < (uint64_t)list->count ? list->items[at] : job->null;
                __builtin_prefetch(items[i], 1);
            }
            for (size_t i = 0; i < size; i++)
                list_set(job->out, first + done + i, items[i]);
        }
        return;
    }
    size_t width = type_width(list->type);
    void *out = job->out->bytes + first * width;
    if (job->indexes)
        gather_or_null(out, list->data, list->count, job->indexes + first, list->type, count);
    else
        gather_items(out, list->data, job->rows + first, width, count);
}

static struct value *gather_by(struct value *list, const int64_t *indexes, const uint32_t *rows,
                               size_t count)
{
    if (list->type == VALUE_TABLE) {
        struct value *columns = list_new(list->columns->count);
        for (int64_t c = 0; c < columns->count; c++)
            list_set(columns, c, gather_by(list->columns->items[c], indexes, rows, count));
        return table_new(list->names, columns);
    }
    if (!is_list(list))
        raise_error("type", "a %s cannot be indexed by row", value_kind(list));
    struct gathering job = {vector_new(list->type, count), list, NULL, indexes, rows};
    if (list->type == TYPE_ANY)
        job.null = null_item(list);
    for_ranges(count, gather_range, &job);
    return list_collapse(job.out);
}

struct value *gather(struct value *list, struct value *indexes)
{
    return gather_by(list, indexes->longs, NULL, indexes->count);
}

struct value *gather_rows(struct value *list, const uint32_t *rows, size_t count)
{
    return gather_by(list, NULL, rows, count);
}

static struct value *repeat_places(struct value *x)
{
    struct value *counts = convert(TYPE_LONG, x);
    int64_t total = 0;
    for (int64_t i = 0; i < counts->count; i++)
        if (counts->longs[i] < 0 || __builtin_add_overflow(total, counts->longs[i], &total))
            raise_error("limit", "where cannot repeat a place %" PRId64 " times", counts->longs[i]);
    struct value *places = vector_new(TYPE_LONG, total);
    for (int64_t i = 0, at = 0; i < counts->count; at += counts->longs[i++])
        fill_items(places->longs + at, &i, sizeof i, counts->longs[i]);
    return places;
}

struct value *where(struct value *x)
{
    if (x->type == VALUE_DICT)
        return gather(x->keys, where(x->values));
    enum type type = item_type(x);
    if (type != TYPE_BOOLEAN) {
        if ((type < TYPE_BYTE || type > TYPE_LONG) && (x->type != TYPE_ANY || x->count))
            raise_error("type", "where takes booleans or counts, not a %s", value_kind(x));
        return repeat_places(x);
    }
    struct value *places = vector_new(TYPE_LONG, count_flagged(x->bytes, x->count));
    int64_t *out = places->longs;
    for (size_t at = 0; at < (size_t)x->count; at += BLOCK) {
        uint32_t rows[BLOCK + SELECT_SLACK];
        size_t kept = select_flagged(rows, x->bytes + at, 0, MIN(BLOCK, x->count - at));
        for (size_t i = 0; i < kept; i++)
            *out++ = at + rows[i];
    }
    return places;
}

/* Applies a search to each item of `x`, as q does where the list that is searched is simple. */
static struct value *for_items(struct value *(*search)(struct value *x, struct value *list),
                               struct value *x, struct value *list)
{
    statement_check();
    if (x->type == VALUE_DICT)
        return dict_new(x->keys, for_items(search, x->values, list));
    if (x->type != TYPE_ANY)
        return search(x, list);
    struct value *results = list_new(x->count);
    for (int64_t i = 0; i < x->count; i++) {
        size_t mark = pool_mark();
        list_set(results, i, for_items(search, x->items[i], list));
        pool_drain(mark);
    }
    return x->count ? list_collapse(results) : search(vector_new(list->type, 0), list);
}

static struct value *are_among(struct value *x, struct value *list)
{
    struct value *found =
        operate(OP_BELOW, is_atom(x) ? find_items(list, enlist(x)) : find(list, as_list(x)),
                atom_long(list->count));
    return is_atom(x) ? value_item(found, 0) : found;
}

/* Of lists within lists, going by first items. */
static int levels_of(const struct value *x)
{
    return x->type == TYPE_ANY && x->count ? 1 + levels_of(x->items[0]) : is_list(x);
}

static struct value *in(struct value *x, struct value *y)
{
    struct value *list = y->type == VALUE_DICT ? y->values : as_list(y);
    prepare_search(&list, &x);
    prepare_search(&x, &list); /* price in (10;12.5) */
    if (is_vector(list) && x->type != VALUE_TABLE && !is_function(x))
        return for_items(are_among, x, list);
    if (list->type != TYPE_ANY && list->type != VALUE_TABLE)
        raise_error("type", "in cannot look for a %s in a %s", value_kind(x), value_kind(y));
    /* A string among strings, or a row among rows, is one item. */
    bool is_one = is_vector(x) ? list->count && is_list(value_item(list, 0))
                               : x->type != TYPE_ANY && x->type != VALUE_TABLE;
    is_one |= x->type == TYPE_ANY && levels_of(x) > 1 && levels_of(x) + 1 == levels_of(list);
    return is_one ? value_item(are_among(list_collapse(list_of(x)), list), 0) : are_among(x, list);
}

static void bin_range(void *context, size_t first, size_t count)
{
    struct value **job = context, *steps = job[0], *x = job[1], *places = job[2];
    for (size_t at = first, end = first + count; at < end; at += BLOCK)
        bin_items(steps, x->type, x->bytes + at * type_width(x->type), MIN(BLOCK, end - at),
                  places->longs + at);
}

/* Replaces both by longs that compare as they do. */
static void make_ordered(struct value **steps, struct value **x)
{
    struct operation compare;
    if (is_numeric((*steps)->type) &&
        operation_for(OP_BELOW, (*steps)->type, (*x)->type, &compare)) {
        *steps = ordered_words(convert(compare.operands[0], *steps));
        *x = ordered_words(convert(compare.operands[1], *x));
        return;
    }
    if ((*steps)->type != (*x)->type && (*steps)->count)
        raise_error("type", "bin cannot place a %s in a %s", value_kind(*x), value_kind(*steps));
    struct value *words = ordered_words(call2(",", *steps, *x));
    *x = value_slice(words, (*steps)->count, (*x)->count);
    *steps = value_slice(words, 0, (*steps)->count);
}

static struct value *last_at_most(struct value *x, struct value *steps)
{
    struct value *job[] = {steps, as_list(x), vector_new(TYPE_LONG, x->count)};
    make_ordered(&job[0], &job[1]);
    for_ranges(x->count, bin_range, job);
    return is_atom(x) ? value_item(job[2], 0) : job[2];
}

static struct value *first_at_least(struct value *x, struct value *steps)
{
    struct value *words = as_list(x), *places = vector_new(TYPE_LONG, x->count);
    make_ordered(&steps, &words);
    for (int64_t i = 0; i < x->count; i++)
        places->longs[i] = words->longs[i] == INT64_MIN
                               ? 0
                               : count_at_most(steps->longs, steps->count, words->longs[i] - 1);
    return is_atom(x) ? value_item(places, 0) : places;
}

/* As in aj: all columns but the last must be equal. */
static struct value *last_row_at_most(struct value *rows, struct value *steps)
{
    int64_t last = steps->names->count - 1;
    struct value *tables[] = {table_select(rows, steps->names), steps};
    struct value *words[] = {tables[0]->columns->items[last], steps->columns->items[last]};
    make_ordered(&words[1], &words[0]);
    for (size_t t = 0; t < 2; t++)
        tables[t] = with_column(tables[t], steps->names->symbols[last], words[t]);
    symbol_id place = symbol_of("bin place");
    struct value *arguments[] = {steps->names, tables[0],
                                 with_column(tables[1], place, range(0, steps->count))};
    return call2("^", atom_long(-1), table_column(apply(builtin_named("aj"), arguments, 3), place));
}

static struct value *bin(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    struct value *steps = arguments[0], *x = arguments[1];
    if (steps->type == VALUE_DICT) {
        struct value *places = bin(self, (struct value *[]){steps->values, x}, 2);
        return apply1(steps->keys, places);
    }
    if (!is_list(steps) && steps->type != VALUE_TABLE)
        raise_error("type", "%s searches a sorted list, not a %s", self->name, value_kind(steps));
    if (steps->type == VALUE_TABLE && x->type != VALUE_TABLE)
        return search_rows(steps, x, self->name);
    if (steps->type == VALUE_TABLE && steps->names->count > 1 && !self->code)
        return last_row_at_most(x, steps);
    struct value *(*search)(struct value *, struct value *) =
        self->code ? first_at_least : last_at_most;
    return is_vector(steps) ? for_items(search, x, steps) : search(x, steps);
}

static struct value *distinct(struct value *x)
{
    struct groups groups = groups_of(x->type == VALUE_DICT ? x = x->values : x);
    return groups.count == x->count ? x : gather(x, groups.first_rows);
}

static struct value *group(struct value *x)
{
    struct value *items = x->type == VALUE_DICT ? x->values : x;
    struct groups groups = groups_of(items);
    struct members members = members_of(groups.of_row, groups.rows, groups.count);
    struct value *lists = list_new(groups.count);
    for (uint32_t g = 0; g < groups.count; g++) {
        size_t mark = pool_mark();
        struct value *rows = vector_new(TYPE_LONG, members.starts[g + 1] - members.starts[g]);
        for (int64_t i = 0; i < rows->count; i++)
            rows->longs[i] = members.rows[members.starts[g] + i];
        list_set(lists, g, items == x ? rows : gather(x->keys, rows));
        pool_drain(mark);
    }
    return dict_new(gather(items, groups.first_rows), lists);
}

struct spreading {
    const struct value *results;
    const struct members *members;
    struct value *out;
};

/* Of positions among the members. */
static void spread_range(void *context, size_t first, size_t count)
{
    const struct spreading *job = context;
    const uint32_t *starts = job->members->starts, *to = job->members->rows;
    size_t g = 0, mark = pool_mark();
    for (size_t left = job->results->count; left > 1; left -= left / 2)
        g += starts[g + left / 2] <= first ? left / 2 : 0;
    for (size_t at = first, end; at < first + count; at = end, g++) {
        struct value *result = job->results->items[g];
        size_t start = starts[g], step = !is_atom(result);
        end = MIN(first + count, starts[g + 1]);
        if (job->out->type != TYPE_ANY) {
            WITH_ITEM(type_width(job->out->type), item *out = job->out->data;
                      const item *in = result->data;
                      for (size_t i = at; i < end; i++) out[to[i]] = in[(i - start) * step])
        } else {
            for (size_t i = at; i < end; i++)
                list_set(job->out, to[i], value_item(result, i - start));
        }
        pool_drain(mark);
    }
}

struct value *spread_over_groups(struct value *results, const struct members *members, size_t rows)
{
    int type = results->count ? results->items[0]->type : TYPE_ANY;
    bool is_simple = type_is_simple(abs(type));
    for (int64_t g = 0; g < results->count; g++) {
        struct value *result = results->items[g];
        int64_t size = members->starts[g + 1] - members->starts[g];
        if ((is_list(result) || result->type == VALUE_TABLE) && result->count != size)
            raise_error("length", "a group of %" PRId64 " rows gave %" PRId64 " values", size,
                        result->count);
        is_simple &= (int)item_type(result) == abs(type);
    }
    struct value *out = vector_new(is_simple ? abs(type) : TYPE_ANY, rows);
    struct spreading job = {results, members, out};
    for_ranges(members->starts[results->count], spread_range, &job);
    return list_collapse(out);
}

static struct value *fby(struct value *pair, struct value *keys)
{
    if (pair->type != TYPE_ANY || pair->count != 2)
        raise_error("type", "fby takes (function; values) on its left, not a %s", value_kind(pair));
    struct value *function = pair->items[0], *x = pair->items[1];
    struct groups groups = groups_of(keys);
    if (is_atom(x) || x->count != keys->count)
        raise_error("length", "fby has %" PRId64 " values for %" PRId64 " keys", x->count,
                    keys->count);
    struct aggregate aggregate;
    enum aggregate_code code =
        function->type == VALUE_UNARY && !function->parts ? aggregate_of(function->builtin) : 0;
    if (code && is_vector(x) && aggregate_for(code, x->type, x->type, &aggregate)) {
        void *states = scratch_new(groups.count, aggregate.reducer->size);
        const void *items = convert(aggregate.reducer->input, x)->data;
        aggregate_start(&aggregate, states, groups.count);
        aggregate.reducer->scatter(states, groups.of_row, items, items, groups.rows);
        return gather_rows(aggregate_finish(&aggregate, states, groups.count), groups.of_row,
                           groups.rows);
    }
    if (!groups.count)
        return x;
    struct members members = members_of(groups.of_row, groups.rows, groups.count);
    struct value *results = list_new(groups.count);
    for (uint32_t g = 0; g < groups.count; g++) {
        size_t mark = pool_mark();
        const uint32_t *starts = members.starts + g;
        list_set(results, g,
                 apply1(function, gather_rows(x, members.rows + starts[0], starts[1] - starts[0])));
        pool_drain(mark);
    }
    return spread_over_groups(results, &members, groups.rows);
}

BUILTINS(search_builtins) = {
    {"where", .unary = where},       {"in", .binary = in},
    {"bin", .call = bin, .rank = 2}, {"binr", .call = bin, .rank = 2, .code = true},
    {"distinct", .unary = distinct}, {"group", .unary = group},
    {"fby", .binary = fby},          {0},
};
