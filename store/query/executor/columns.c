/* Expressions that cannot be fused whole. Their fused parts become vectors, and the evaluator does
 * the rest: once, or once for each group. */
#include <inttypes.h>
#include <stdio.h>

#include "store/query/executor/relation.h"
#include "store/query/kernels/aggregates.h"
#include "store/query/lists.h"
#include "store/query/select.h"

/* How a value follows the order of the rows. Each kind allows less than the one before. */
enum shape {
    SHAPE_ATOM,      /* It does not. */
    SHAPE_ROWS,      /* Its items move with their rows. */
    SHAPE_IN_SYMBOL, /* They do so as long as each symbol's rows stay in order. */
    SHAPE_OTHER,
};

static bool ignores_order(const struct builtin *builtin)
{
    return builtin && (aggregate_of(builtin) || !strcmp(builtin->name, "med") ||
                       !strcmp(builtin->name, "count"));
}

static enum shape shape_of(struct relation *relation, const struct node *node);

static enum shape shape_of_all(struct relation *relation, struct node *const *nodes, size_t count)
{
    enum shape shape = SHAPE_ATOM;
    for (size_t i = 0; i < count; i++) {
        enum shape one = shape_of(relation, nodes[i]);
        shape = MAX(shape, one);
    }
    return shape;
}

static enum shape shape_of_fby(struct relation *relation, const struct node *pair,
                               const struct node *keys)
{
    if (pair->kind != NODE_LIST || pair->count != 2 ||
        mentions_column(relation, pair->arguments[0]) ||
        shape_of(relation, pair->arguments[1]) != SHAPE_ROWS ||
        shape_of(relation, keys) != SHAPE_ROWS)
        return SHAPE_OTHER;
    const struct value *function = constant_of(relation, pair->arguments[0]);
    if (function->type == VALUE_UNARY && ignores_order(function->builtin))
        return SHAPE_ROWS;
    return is_column(compile(relation, keys), relation->source->symbol_column) ? SHAPE_IN_SYMBOL
                                                                               : SHAPE_OTHER;
}

static enum shape shape_of(struct relation *relation, const struct node *node)
{
    if (!mentions_column(relation, node))
        return is_atom(constant_of(relation, node)) ? SHAPE_ATOM : SHAPE_OTHER;
    if (compile(relation, node))
        return SHAPE_ROWS;
    if (node->kind == NODE_TABLE && !node->select->by.count)
        return shape_of_all(relation, node->select->columns.nodes, node->select->columns.count);
    const struct builtin *builtin = node_builtin(node);
    if (node_calls(node, "fby", 2))
        return shape_of_fby(relation, node->arguments[0], node->arguments[1]);
    if (node_calls(node, "like", 2) && !mentions_column(relation, node->arguments[1]))
        return shape_of(relation, node->arguments[0]);
    if (!builtin || !(builtin->flags & ATOMIC || ignores_order(builtin)))
        return SHAPE_OTHER;
    enum shape shape = shape_of_all(relation, node->arguments, node->count);
    return builtin->flags & ATOMIC || shape > SHAPE_ROWS ? shape : SHAPE_ATOM;
}

enum order order_needed(struct relation *relation, const struct node *node, bool aggregated)
{
    if (!relation->source->stored || has_assignment(node))
        return ORDER_TABLE;
    enum shape shape = shape_of(relation, node);
    if (aggregated)
        return shape == SHAPE_ATOM ? ORDER_ANY : ORDER_TABLE;
    return shape <= SHAPE_ROWS        ? ORDER_ANY
           : shape == SHAPE_IN_SYMBOL ? ORDER_IN_SYMBOL
                                      : ORDER_TABLE;
}

/* The vectors that a tree reads, by name. */
struct inputs {
    struct relation *relation;
    struct growable names, steps;
    size_t count;
    bool is_plain; /* Nothing in the tree can assign, so groups may run on several threads. */
    struct value *vectors;
};

static symbol_id add_input(struct inputs *inputs, symbol_id name, const struct step *step)
{
    symbol_id *names = growable_reserve(&inputs->names, (inputs->count + 1) * sizeof *names);
    const struct step **steps =
        growable_reserve(&inputs->steps, (inputs->count + 1) * sizeof *steps);
    for (size_t i = 0; i < inputs->count; i++)
        if (name ? names[i] == name : steps[i] == step)
            return names[i];
    if (!name) {
        char text[32]; /* No name that a query can spell. */
        snprintf(text, sizeof text, " %zu", inputs->count);
        name = symbol_of(text);
    }
    steps[inputs->count] = step;
    return names[inputs->count++] = name;
}

static bool note_input(const struct node *node, void *context)
{
    struct inputs *inputs = context;
    const struct step *step =
        node->kind == NODE_NAME ? relation_column(inputs->relation, node->name) : NULL;
    if (step)
        add_input(inputs, node->name, step);
    else if (node->kind == NODE_NAME || node->kind == NODE_ASSIGN ||
             (node->kind == NODE_CONSTANT && is_function(node->value) && node->value->parts))
        inputs->is_plain = false;
    return false;
}

static const struct node *with_inputs(struct inputs *inputs, const struct node *node)
{
    struct relation *relation = inputs->relation;
    if (!mentions_column(relation, node)) {
        node = node_constant(constant_of(relation, node));
    } else if (node->kind == NODE_APPLY || node->kind == NODE_LIST) {
        const struct step *step = compile(relation, node);
        struct node *copy = node_new(NODE_NAME, node->offset);
        if (step) {
            copy->name = add_input(inputs, SYMBOL_NULL, step);
            return copy;
        }
        *copy = *node;
        copy->arguments = scratch_new(node->count, sizeof *copy->arguments);
        for (size_t i = node->count; i-- > 0;)
            copy->arguments[i] = (struct node *)with_inputs(inputs, node->arguments[i]);
        if (node->head)
            node_any(node->head, note_input, inputs);
        return copy;
    }
    node_any(node, note_input, inputs);
    return node;
}

static const struct node *find_inputs(struct inputs *inputs, struct relation *relation,
                                      const struct node *node)
{
    *inputs = (struct inputs){relation, growable_new(), growable_new(), .is_plain = true};
    if (has_assignment(node))
        node_any(node, note_input, inputs);
    else
        node = with_inputs(inputs, node);
    return node;
}

/* For these rows, or else all of the relation's. */
static void read_inputs(struct inputs *inputs, const struct rows *rows)
{
    if (inputs->count)
        inputs->vectors = project(rows ?: relation_rows(inputs->relation, ORDER_ANY),
                                  &inputs->relation->program, inputs->steps.data, inputs->count);
}

struct input_scope {
    struct scope scope;
    const struct inputs *inputs;
    const uint32_t *rows; /* Of one group, or NULL for all. */
    size_t count;
};

static struct value *input_named(struct scope *scope, symbol_id name)
{
    const struct input_scope *own = (struct input_scope *)scope;
    for (size_t i = 0; i < own->inputs->count; i++) {
        if (((const symbol_id *)own->inputs->names.data)[i] != name)
            continue;
        struct value *vector = own->inputs->vectors->items[i];
        if (!own->rows)
            return vector;
        if (own->count && own->rows[own->count - 1] - own->rows[0] == own->count - 1)
            return value_slice(vector, own->rows[0], own->count);
        return gather_rows(vector, own->rows, own->count);
    }
    return NULL;
}

static struct value *evaluate_with(const struct inputs *inputs, const struct node *node,
                                   const uint32_t *rows, size_t count)
{
    struct input_scope scope = {inputs->relation->scope, inputs, rows, count};
    scope.scope.column = input_named;
    struct value *value = evaluate(&scope.scope, node);
    return value->type == VALUE_STORED ? stored_load(value) : value;
}

struct value *evaluate_over(struct relation *relation, const struct node *node)
{
    struct inputs inputs;
    node = find_inputs(&inputs, relation, node);
    read_inputs(&inputs, NULL);
    return pool_adopt(value_retain(evaluate_with(&inputs, node, NULL, 0)));
}

struct by_group {
    struct inputs inputs;
    const struct node *node;
    const struct members *members;
    struct value *results;
    size_t task_count;
    const struct rows *rows; /* If the members are its spans. */
};

static struct value *evaluate_group(const struct by_group *job, const uint32_t *members,
                                    size_t count)
{
    if (!job->rows)
        return evaluate_with(&job->inputs, job->node, members, count);
    struct span *spans = scratch_new(count, sizeof *spans);
    for (size_t s = 0; s < count; s++)
        spans[s] = job->rows->spans[members[s]];
    struct inputs inputs = job->inputs;
    read_inputs(&inputs, rows_new(job->rows->source, spans, count));
    return evaluate_with(&inputs, job->node, NULL, 0);
}

static void evaluate_groups(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct by_group *job = context;
    size_t count = job->results->count;
    for (size_t g = count * task / job->task_count; g < count * (task + 1) / job->task_count; g++) {
        size_t mark = pool_mark();
        const uint32_t *starts = job->members->starts + g;
        statement_check();
        list_set(job->results, g,
                 evaluate_group(job, job->members->rows + starts[0], starts[1] - starts[0]));
        pool_drain(mark);
    }
}

static struct value *evaluate_each_group(struct by_group *job, size_t row_count, size_t group_count)
{
    job->results = list_new(group_count);
    job->task_count = 1;
    if (job->inputs.is_plain && row_count + group_count * 64 > 16 * BLOCK) {
        job->task_count = MIN(group_count, 64);
        evaluate_parallel(job->task_count, evaluate_groups, job);
    } else {
        evaluate_groups(job, 0, 0);
    }
    return job->results;
}

struct value *evaluate_by(struct relation *relation, const struct node *node,
                          const struct members *members, size_t group_count)
{
    struct by_group job = {.members = members};
    job.node = find_inputs(&job.inputs, relation, node);
    read_inputs(&job.inputs, NULL);
    evaluate_each_group(&job, members->starts[group_count], group_count);
    if (job.inputs.vectors) /* Constants must stay in the pool, but these are large. */
        for (size_t i = 0; i < job.inputs.count; i++)
            list_set(job.inputs.vectors, i, &generic_null);
    return job.results;
}

struct value *evaluate_by_spans(struct relation *relation, const struct node *node,
                                const struct members *members, size_t group_count)
{
    struct by_group job = {.members = members, .rows = relation->rows};
    job.node = find_inputs(&job.inputs, relation, node);
    return evaluate_each_group(&job, job.rows->count, group_count);
}

struct value *as_column(struct value *value, int64_t count, symbol_id name)
{
    if (!has_items(value))
        return take(count, enlist(value));
    if (value->count != count)
        raise_error("length", "column %s has %" PRId64 " items for %" PRId64 " rows",
                    symbol_text(name), value->count, count);
    return value;
}

struct value *evaluate_keys(struct relation *relation, const struct named_nodes *by)
{
    struct value *columns = list_new(by->count);
    for (size_t k = 0; k < by->count; k++)
        list_set(columns, k,
                 as_column(evaluate_over(relation, by->nodes[k]),
                           relation_rows(relation, ORDER_ANY)->count, by->names[k]));
    return table_new(vector_from(TYPE_SYMBOL, by->names, by->count), columns);
}
