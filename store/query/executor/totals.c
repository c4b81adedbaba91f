/* Finds the aggregates within trees, so that one pass can compute them all. */
#include "store/query/executor/summary.h"
#include "store/query/lists.h"

struct totals {
    struct relation *relation;
    struct growable measures, nodes; /* Each node is a constant that waits for its measure. */
    size_t count;
    bool is_grouped, has_failed;
};

static const struct step *compile_rows(struct relation *relation, const struct node *node)
{
    const struct step *step = mentions_column(relation, node) ? compile(relation, node) : NULL;
    return step && step->kind != STEP_CONSTANT ? step : NULL;
}

static bool measure_of(struct relation *relation, const struct node *node, struct measure *measure)
{
    const struct builtin *builtin = node_builtin(node);
    enum aggregate_code code = aggregate_of(builtin);
    *measure = (struct measure){.kind = node_calls(node, "count", 1)   ? MEASURE_COUNT
                                        : node_calls(node, "first", 1) ? MEASURE_FIRST
                                        : node_calls(node, "last", 1)  ? MEASURE_LAST
                                                                       : MEASURE_REDUCE};
    if (measure->kind != MEASURE_REDUCE)
        return (measure->x = compile_rows(relation, node->arguments[0])) != NULL;
    if (!code || node->count != builtin->rank)
        return false;
    const struct step *x = compile_rows(relation, node->arguments[0]);
    const struct step *y = x && node->count == 2 ? compile_rows(relation, node->arguments[1]) : x;
    if (!y || x->type == TYPE_ANY || y->type == TYPE_ANY)
        return false;
    if (!aggregate_for(code, x->type, y->type, &measure->aggregate)) /* For the builtin's error. */
        apply(node->head->value, (struct value *[]){vector_new(x->type, 0), vector_new(y->type, 0)},
              node->count);
    measure->x = step_convert(&relation->program, measure->aggregate.reducer->input, x);
    measure->y = step_convert(&relation->program, measure->aggregate.reducer->input, y);
    return true;
}

static bool works_by_item(const struct node *node)
{
    const struct builtin *builtin = node_builtin(node);
    return builtin && ((operator_of(builtin) && node->count == builtin->rank) ||
                       (node_calls(node, "$", 2) && node->arguments[0]->kind == NODE_CONSTANT));
}

/* (max;x) fby k is a dictionary of the maxima, indexed by k. NULL if that cannot be fused. */
static const struct node *as_look_up(struct relation *relation, const struct node *call)
{
    const struct node *pair = call->arguments[0];
    if (pair->kind != NODE_LIST || pair->count != 2)
        return NULL;
    const struct step *key = compile_rows(relation, call->arguments[1]);
    struct measure measure;
    if (!key || !has_words(key->type) ||
        !measure_of(relation, node_apply(pair->arguments[0], &pair->arguments[1], 1), &measure) ||
        measure.x->type == TYPE_ANY)
        return NULL;
    struct value *keys = summarize(relation, &(struct summary){1, 1, &key, &measure, false});
    return node_apply(node_constant(dict_new(keys->items[0], measure.answers)), &call->arguments[1],
                      1);
}

static const struct node *extract(struct totals *totals, const struct node *node, bool is_root)
{
    struct relation *relation = totals->relation;
    struct measure measure;
    statement_check();
    if (!mentions_column(relation, node)) {
        totals->has_failed |=
            totals->is_grouped && (is_root || !is_atom(constant_of(relation, node)));
        return node;
    }
    if (measure_of(relation, node, &measure)) {
        size_t count = ++totals->count;
        struct measure *measures = growable_reserve(&totals->measures, count * sizeof measure);
        struct node **nodes = growable_reserve(&totals->nodes, count * sizeof *nodes);
        measures[count - 1] = measure;
        return nodes[count - 1] = node_constant(&generic_null);
    }
    if (totals->is_grouped && !works_by_item(node))
        totals->has_failed = true;
    if (totals->has_failed || (node->kind != NODE_APPLY && node->kind != NODE_LIST))
        return node;
    const struct node *look_up = node_calls(node, "fby", 2) ? as_look_up(relation, node) : NULL;
    if (look_up)
        return look_up;
    if (node_calls(node, "distinct", 1)) {
        const struct step *x = compile_rows(relation, node->arguments[0]);
        struct value *columns = x ? distinct_rows(relation, &x, 1) : NULL;
        if (columns)
            return node_constant(columns->items[0]);
    }
    struct node *copy = memcpy(scratch_new(1, sizeof *node), node, sizeof *node);
    copy->arguments = scratch_new(node->count, sizeof *copy->arguments);
    for (size_t i = 0; i < node->count; i++)
        copy->arguments[i] = (struct node *)extract(totals, node->arguments[i], false);
    return copy;
}

static const struct node **extract_all(struct totals *totals, const struct node *const *nodes,
                                       size_t count)
{
    totals->measures = growable_new();
    totals->nodes = growable_new();
    const struct node **rest = scratch_new(count, sizeof *rest);
    for (size_t c = 0; c < count; c++) {
        bool is_opaque = has_assignment(nodes[c]);
        totals->has_failed |= is_opaque && totals->is_grouped;
        rest[c] = is_opaque ? nodes[c] : extract(totals, nodes[c], true);
    }
    return rest;
}

static struct value *fill_in(struct totals *totals, const struct step *const *keys,
                             size_t key_count)
{
    struct summary summary = {key_count, totals->count, keys, totals->measures.data, false};
    struct value *key_columns = summarize(totals->relation, &summary);
    for (size_t m = 0; m < totals->count; m++) {
        struct value *answers = summary.measures[m].answers;
        ((struct node **)totals->nodes.data)[m]->value =
            key_count ? answers : value_item(answers, 0);
    }
    return key_columns;
}

const struct node **with_totals(struct relation *relation, const struct node *const *nodes,
                                size_t count)
{
    struct totals totals = {.relation = relation};
    const struct node **rest = extract_all(&totals, nodes, count);
    if (totals.count)
        fill_in(&totals, NULL, 0);
    return rest;
}

struct value *totals_by(struct relation *relation, const struct step *const *keys, size_t key_count,
                        const struct named_nodes *columns, struct value **key_columns)
{
    struct totals totals = {.relation = relation, .is_grouped = true};
    const struct node **rest =
        extract_all(&totals, (const struct node *const *)columns->nodes, columns->count);
    if (totals.has_failed)
        return NULL;
    *key_columns = fill_in(&totals, keys, key_count);
    struct value *values = list_new(columns->count);
    for (size_t c = 0; c < columns->count; c++)
        list_set(values, c, evaluate(&relation->scope, rest[c]));
    return values;
}

struct value *distinct_rows(struct relation *relation, const struct step *const *steps,
                            size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (!can_be_key(relation, steps[k]))
            return NULL;
    return summarize(relation,
                     &(struct summary){.key_count = count, .keys = steps, .by_appearance = true});
}
