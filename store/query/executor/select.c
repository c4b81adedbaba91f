/* select and exec: what is done with a relation's rows once the where clauses have had their say.
 */
#include "store/query/select.h"

#include "store/query/executor/summary.h"
#include "store/query/lists.h"

static struct value *names_of(const struct named_nodes *columns)
{
    return vector_from(TYPE_SYMBOL, columns->names, columns->count);
}

/* The value of each node over all the rows. */
static struct value *evaluate_columns(struct relation *relation, const struct named_nodes *columns)
{
    const struct node **nodes =
        with_totals(relation, (const struct node *const *)columns->nodes, columns->count);
    for (size_t c = 0; c < columns->count; c++)
        if (mentions_column(relation, nodes[c]))
            relation_rows(relation, order_needed(relation, nodes[c], true));
    struct value *values = list_new(columns->count);
    for (size_t c = 0; c < columns->count; c++)
        list_set(values, c, evaluate_over(relation, nodes[c]));
    return values;
}

static bool is_aggregated(const struct node *node)
{
    const struct builtin *builtin = node_builtin(node);
    return builtin && (builtin->flags & AGGREGATE || node_calls(node, "first", 1) ||
                       node_calls(node, "last", 1) || node_calls(node, "count", 1));
}

static struct value *select_columns(struct relation *relation, const struct named_nodes *columns)
{
    struct value *values = evaluate_columns(relation, columns), *lists = list_new(columns->count);
    int64_t count = -1;
    for (size_t c = 0; c < columns->count && count < 0; c++)
        if (has_items(values->items[c]) && !is_aggregated(columns->nodes[c]) &&
            mentions_column(relation, columns->nodes[c]))
            count = values->items[c]->count;
    for (size_t c = 0; c < columns->count && count < 0; c++)
        if (has_items(values->items[c]) && !is_aggregated(columns->nodes[c]))
            count = values->items[c]->count;
    count = count < 0 ? 1 : count;
    for (size_t c = 0; c < columns->count; c++)
        list_set(lists, c,
                 is_aggregated(columns->nodes[c])
                     ? take(count, enlist(values->items[c]))
                     : as_column(values->items[c], count, columns->names[c]));
    return table_new(names_of(columns), lists);
}

static bool is_among(const struct named_nodes *columns, symbol_id name)
{
    for (size_t c = 0; c < columns->count; c++)
        if (columns->names[c] == name)
            return true;
    return false;
}

/* With no columns named, each group gives its last row. */
static struct named_nodes last_of_each(const struct relation *relation,
                                       const struct named_nodes *by)
{
    size_t most = relation->names->count;
    struct named_nodes columns = {0, scratch_new(most, sizeof(symbol_id)),
                                  scratch_new(most, sizeof(struct node *))};
    struct node *last = node_constant(builtin_named("last"));
    for (size_t c = 0; c < most; c++) {
        struct node *name = node_new(NODE_NAME, NO_OFFSET);
        name->name = relation->names->symbols[c];
        if (is_among(by, name->name))
            continue;
        columns.names[columns.count] = name->name;
        columns.nodes[columns.count++] = node_apply(last, &name, 1);
    }
    return columns;
}

/* The symbol of each span, as a table of keys. NULL unless each has one, and they are long. */
static struct value *keys_of_spans(const struct rows *rows, const struct named_nodes *by)
{
    if (!rows->count || rows->count / rows->span_count < 64)
        return NULL;
    struct value *symbols = vector_new(TYPE_SYMBOL, rows->span_count);
    for (size_t s = 0; s < rows->span_count; s++)
        if ((symbols->symbols[s] = rows->spans[s].symbol) == SYMBOL_NONE)
            return NULL;
    return table_new(names_of(by), list_of(symbols));
}

/* Any expressions at all, evaluated once for each group. There are keys for rows, or for spans. */
static struct value *evaluate_groups(struct relation *relation, struct value **keys,
                                     const struct named_nodes *columns, bool are_of_spans)
{
    struct groups groups = groups_of(*keys);
    struct members members = members_of(groups.of_row, groups.rows, groups.count);
    struct value *distinct = gather(*keys, groups.first_rows), *order = sort_order(distinct, false);
    struct value *values = list_new(columns->count);
    for (size_t c = 0; c < columns->count; c++) {
        /* No group at all still gives a column, whose type an empty group shows. */
        struct members none = {(uint32_t[]){0, 0}, members.rows};
        struct value *results = (are_of_spans ? evaluate_by_spans : evaluate_by)(
            relation, columns->nodes[c], groups.count ? &members : &none, MAX(groups.count, 1));
        list_set(values, c, gather(list_collapse(results), order));
    }
    *keys = gather(distinct, order);
    return values;
}

/* Gives a general list of the columns, and the table of the groups' keys, sorted. */
static struct value *select_groups(struct relation *relation, const struct named_nodes *by,
                                   const struct named_nodes *columns, struct value **keys)
{
    const struct step **steps = scratch_new(by->count, sizeof *steps);
    bool are_fused = true, has_symbol_key = false;
    enum order key_order = ORDER_ANY, column_order = ORDER_ANY;
    for (size_t k = 0; k < by->count; k++) {
        steps[k] = compile(relation, by->nodes[k]);
        has_symbol_key |= is_column(steps[k], relation->source->symbol_column);
        are_fused &= can_be_key(relation, steps[k]);
    }
    struct value *key_columns, *values = NULL;
    if (are_fused && (values = totals_by(relation, steps, by->count, columns, &key_columns))) {
        *keys = table_new(names_of(by), key_columns);
        return values;
    }
    for (size_t k = 0; k < by->count; k++) {
        enum order order = order_needed(relation, by->nodes[k], false);
        key_order = MAX(key_order, order);
    }
    bool is_by_symbol = has_symbol_key && by->count == 1;
    relation->program.prefers_symbols |= is_by_symbol;
    relation_rows(relation, key_order);
    if (!are_fused) {
        *keys = evaluate_keys(relation, by);
        bool have_words = true;
        for (size_t k = 0; k < by->count; k++) {
            struct value *key = (*keys)->columns->items[k];
            if ((have_words &= has_words(key->type)) && (!steps[k] || !has_words(steps[k]->type)))
                steps[k] = step_vector(&relation->program, key);
        }
        if (have_words && (values = totals_by(relation, steps, by->count, columns, &key_columns))) {
            *keys = table_new(names_of(by), key_columns);
            return values;
        }
    }
    for (size_t c = 0; c < columns->count; c++)
        if (order_needed(relation, columns->nodes[c], true) != ORDER_ANY)
            column_order = has_symbol_key ? ORDER_IN_SYMBOL : ORDER_TABLE;
    const struct rows *before = relation->rows;
    const struct rows *rows = relation_rows(relation, column_order);
    if (is_by_symbol && (*keys = keys_of_spans(rows, by)))
        return evaluate_groups(relation, keys, columns, true);
    if (rows != before || are_fused)
        *keys = evaluate_keys(relation, by);
    return evaluate_groups(relation, keys, columns, false);
}

static struct value *select_by(struct relation *relation, const struct select *select)
{
    struct named_nodes columns =
        select->columns.count ? select->columns : last_of_each(relation, &select->by);
    bool is_exec = select->verb == VERB_EXEC;
    for (size_t c = 0; !is_exec && c < columns.count; c++)
        if (is_among(&select->by, columns.names[c]))
            raise_error("dup", "%s names both a key and a column; rename one of them",
                        symbol_text(columns.names[c]));
    struct value *keys = NULL, *values = select_groups(relation, &select->by, &columns, &keys);
    if (!columns.count)
        return keys;
    return dict_new(is_exec && select->by_is_bare ? keys->columns->items[0] : keys,
                    is_exec && select->column_is_bare ? values->items[0]
                                                      : table_new(names_of(&columns), values));
}

static struct value *exec_columns(struct relation *relation, const struct select *select)
{
    struct named_nodes columns =
        select->columns.count ? select->columns : last_of_each(relation, &select->by);
    struct value *values = evaluate_columns(relation, &columns);
    return select->column_is_bare ? values->items[0]
                                  : dict_new(names_of(&columns), list_collapse(values));
}

/* Of select[n]: `count` rows from `first`, or the last -count. */
struct limit {
    int64_t first, count;
};

static struct limit limit_of(struct relation *relation, const struct select *select)
{
    if (!select->limit)
        return (struct limit){0, INT64_MAX};
    struct value *given = as_longs(evaluate(&relation->scope, select->limit), "select[n]");
    struct limit limit = {given->count == 2 ? given->longs[0] : 0,
                          given->count ? given->longs[given->count - 1] : NULL_LONG};
    if (given->count > 2 || limit.first < 0 || limit.count == NULL_LONG ||
        (limit.first && limit.count < 0))
        raise_error("domain", "select[n] takes a count, or a first row and a count");
    return limit;
}

static void order_and_limit(struct relation *relation, struct limit limit, struct value *sort_key,
                            bool is_descending)
{
    struct value *order = sort_order(sort_key, is_descending);
    int64_t count = limit.count;
    int64_t first = count < 0 ? MAX(0, order->count + count) : MIN(limit.first, order->count);
    count = count < 0 ? order->count - first : MIN(count, order->count - first);
    relation->rows = rows_take(relation->rows, value_slice(order, first, count));
}

/* Drops first, if `may_drop`, the rows that are sure to fall outside the limit. */
static struct value *sort_key_of(struct relation *relation, const struct select *select,
                                 struct limit limit, bool may_drop)
{
    const struct step *key = may_drop && select->limit ? compile(relation, select->order) : NULL;
    if (key)
        relation_keep_extremes(relation, key,
                               (size_t)limit.first +
                                   (size_t)(limit.count < 0 ? -limit.count : limit.count),
                               select->is_descending == (limit.count >= 0));
    int64_t count = relation_rows(relation, ORDER_TABLE)->count;
    return as_column(evaluate_over(relation, select->order), count,
                     node_column_name(select->order));
}

static bool all_compile(struct relation *relation, const struct named_nodes *columns)
{
    for (size_t c = 0; c < columns->count; c++)
        if (!mentions_column(relation, columns->nodes[c]) || !compile(relation, columns->nodes[c]))
            return false;
    return true;
}

static bool names_result(const struct node *node, void *columns)
{
    return node->kind == NODE_NAME && is_among(columns, node->name);
}

/* The order of select[n;>c] may name the result's columns, or else those that it came from. */
static struct value *select_rows(struct relation *relation, const struct select *select)
{
    struct value *sort_key = NULL, *result = NULL;
    struct limit limit = limit_of(relation, select);
    if (select->order && select->columns.count && !select->by.count && !select->is_distinct &&
        !node_any(select->order, names_result, (void *)&select->columns))
        sort_key = sort_key_of(relation, select, limit, all_compile(relation, &select->columns));
    if (select->by.count) {
        result = select_by(relation, select);
    } else if (!relation_rename(relation, &select->columns)) {
        result = select_columns(relation, &select->columns);
    }
    if (result && !select->is_distinct && !select->limit && !select->order)
        return result;
    if (result)
        relation = relation_of_value(relation->scope.outer, result, true);
    if (select->is_distinct && !relation->key_count) {
        struct value *columns =
            distinct_rows(relation, relation_columns(relation), relation->names->count);
        result = columns ? table_new(relation->names, columns)
                         : call1("distinct", relation_table(relation));
        relation = relation_of_value(relation->scope.outer, result, true);
    }
    if (sort_key)
        as_column(sort_key, relation_rows(relation, ORDER_TABLE)->count, SYMBOL_NULL);
    else if (select->order)
        sort_key = sort_key_of(relation, select, limit, true);
    if (sort_key)
        order_and_limit(relation, limit, sort_key, select->is_descending);
    else if (select->limit)
        relation_limit(relation, limit.first, limit.count);
    return table_key(relation_table(relation), relation->key_count);
}

struct value *select_from(struct relation *relation, const struct select *select)
{
    if (select->verb == VERB_SELECT)
        return select_rows(relation, select);
    struct value *result =
        select->by.count ? select_by(relation, select) : exec_columns(relation, select);
    return select->is_distinct ? call1("distinct", result) : result;
}

struct value *select_run(struct scope *scope, const struct select *select)
{
    size_t mark = pool_mark();
    return pool_keep(mark, select->verb >= VERB_UPDATE
                               ? update_run(scope, select)
                               : select_from(relation_of_select(scope, select, false), select));
}

struct value *stored_load(struct value *stored)
{
    size_t mark = pool_mark();
    return pool_keep(mark, relation_table(relation_of_value(global_scope(), stored, false)));
}

int64_t stored_count(struct value *stored)
{
    size_t mark = pool_mark();
    struct relation *relation = relation_of_value(global_scope(), stored, false);
    struct source *source = relation->source;
    relation_begin(relation);
    bool is_filtered = relation->filter.first;
    int64_t count = is_filtered ? relation_rows(relation, ORDER_ANY)->count : 0;
    for (int64_t p = 0, end = 0; !is_filtered && p < source->chosen->count; p++) {
        if (p == end)
            end = source_open_batch(source, p, INT64_MAX);
        count += source_open(source, p)->partition->rows;
        source_close(source, p);
    }
    pool_drain(mark);
    return count;
}
