/* wj and wj1: for each left row, functions of the right rows of the same keys within a window. */
#include "store/query/executor/timelines.h"
#include "store/query/kernels/aggregates.h"
#include "store/query/lists.h"

struct windows {
    const struct time_join *join;
    struct timelines right;
    const int64_t *opens, *closes;
    bool takes_prevailing;
    uint32_t *firsts, *counts; /* For each left row, in the timelines. */
    struct aggregate aggregate;
    const int64_t *x, *y;
    char *states;
};

/* count_at_most(), starting from the answer for the row before if that is not past it. */
static size_t count_from(const int64_t *times, size_t size, size_t before, int64_t limit)
{
    return before && times[before - 1] <= limit ? advance(times, size, before, limit, 2)
                                                : count_at_most(times, size, limit);
}

static void find_windows(void *context, size_t first, size_t count)
{
    const struct windows *job = context;
    const uint32_t *of_row = job->join->groups.of_row;
    for (size_t i = first, from = 0, to = 0; i < first + count; i++) {
        const uint32_t *starts = job->right.members.starts + of_row[i];
        const int64_t *times = job->right.times + starts[0];
        size_t size = starts[1] - starts[0];
        if (i > first && of_row[i] != of_row[i - 1])
            from = to = 0;
        if (job->takes_prevailing) {
            from = count_from(times, size, from, job->opens[i]);
            from -= from != 0;
        } else {
            from =
                job->opens[i] == INT64_MIN ? 0 : count_from(times, size, from, job->opens[i] - 1);
        }
        to = count_from(times, size, to, job->closes[i]);
        job->firsts[i] = starts[0] + from;
        job->counts[i] = MAX(to, from) - from;
    }
}

static void fold_windows(void *context, size_t first, size_t count)
{
    const struct windows *job = context;
    const struct reducer *reducer = job->aggregate.reducer;
    for (size_t i = first; i < first + count; i++) {
        if (job->counts[i] > BLOCK)
            statement_check();
        reducer->fold(job->states + i * reducer->size, job->x + job->firsts[i],
                      job->y + job->firsts[i], job->counts[i]);
    }
}

static struct value *over_windows(struct windows *job, struct value *function,
                                  struct value *columns)
{
    size_t count = job->join->left->count;
    struct value *x = columns->items[0], *y = columns->items[columns->count - 1];
    bool is_builtin = function->type == VALUE_UNARY || function->type == VALUE_OPERATOR;
    enum aggregate_code code = is_builtin ? aggregate_of(function->builtin) : AGGREGATE_NONE;
    if (code && function->builtin->rank == columns->count && is_vector(x) && is_vector(y) &&
        aggregate_for(code, x->type, y->type, &job->aggregate)) {
        const struct reducer *reducer = job->aggregate.reducer;
        job->x = convert(reducer->input, x)->longs;
        job->y = x == y ? job->x : convert(reducer->input, y)->longs;
        job->states = scratch_new(count, reducer->size);
        aggregate_start(&job->aggregate, job->states, count);
        for_ranges(count, fold_windows, job);
        return aggregate_finish(&job->aggregate, job->states, count);
    }
    struct collector results = collector_start(count);
    for (size_t i = 0; i < count; i++) {
        struct value *arguments[ARGUMENTS_MAX];
        statement_check();
        for (int64_t c = 0; c < columns->count; c++)
            arguments[c] = value_slice(columns->items[c], job->firsts[i], job->counts[i]);
        collect(&results, apply(function, arguments, columns->count));
    }
    return collector_finish(&results);
}

static const int64_t *edge_of(const struct time_join *join, struct value *pair, int side)
{
    if (!is_list(pair) || pair->count != 2)
        raise_error("type", "the windows are a list of their starts and a list of their ends");
    return time_join_words(
        join, as_column(value_item(pair, side), join->left->count, symbol_of("of windows")));
}

/* Each of `asks` is a function and the names of its arguments. */
static struct value *join_windows(struct scope *scope, const struct builtin *self,
                                  struct value *const *arguments, const struct node *right,
                                  struct value *const *asks, size_t ask_count)
{
    struct time_join join =
        time_join_new(scope, self->name, arguments[1], node_constant(arguments[2]), right);
    enum order order = ORDER_TABLE;
    for (size_t k = 0; k < join.key_count; k++)
        if (is_column(join.steps[k], join.right->source->symbol_column))
            order = ORDER_IN_SYMBOL;
    const struct rows *rows = relation_rows(join.right, order);
    size_t count = join.left->count;
    struct windows job = {.join = &join,
                          .right = right_timelines(&join, rows),
                          .opens = edge_of(&join, arguments[0], 0),
                          .closes = edge_of(&join, arguments[0], 1),
                          .takes_prevailing = self->code,
                          .firsts = scratch_new(count, sizeof(uint32_t)),
                          .counts = scratch_new(count, sizeof(uint32_t))};
    for_ranges(count, find_windows, &job);
    struct value *joined = join.left;
    for (size_t a = 0; a < ask_count; a++) {
        struct value *ask = asks[a];
        if (ask->type != TYPE_ANY || ask->count < 2 || ask->count > ARGUMENTS_MAX)
            raise_error("type", "%s takes pairs such as (max;`ask), not a %s", self->name,
                        value_kind(ask));
        struct value *columns = list_new(ask->count - 1);
        symbol_id name = SYMBOL_NULL;
        for (int64_t c = 0; c < columns->count; c++) {
            if (ask->items[c + 1]->type != -TYPE_SYMBOL)
                raise_error("type", "%s names a column by a symbol, not by a %s", self->name,
                            value_kind(ask->items[c + 1]));
            const struct step *step =
                relation_column(join.right, name = ask->items[c + 1]->symbols[0]);
            if (!step)
                raise_unknown_column(name, join.right->names);
            list_set(columns, c,
                     gather_rows(relation_read(join.right, step), job.right.members.rows,
                                 job.right.members.starts[join.groups.count]));
        }
        joined = with_column(joined, name, over_windows(&job, ask->items[0], columns));
    }
    return joined;
}

static struct value *call_wj(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    struct value *spec = arguments[3];
    if (spec->type != TYPE_ANY || !spec->count)
        raise_error("type", "%s ends with a list of a table and (function;column) pairs, not a %s",
                    self->name, value_kind(spec));
    return join_windows(global_scope(), self, arguments, node_constant(spec->items[0]),
                        spec->items + 1, spec->count - 1);
}

static struct value *plan_wj(struct scope *scope, const struct node *call)
{
    const struct node *spec = call->count == 4 ? call->arguments[3] : NULL;
    if (!spec || spec->kind != NODE_LIST || !spec->count || has_assignment(call))
        return NULL;
    struct value **asks = scratch_new(spec->count, sizeof *asks), *arguments[3];
    for (size_t a = 1; a < spec->count; a++)
        asks[a] = evaluate(scope, spec->arguments[a]);
    for (size_t a = 3; a-- > 0;)
        arguments[a] = evaluate(scope, call->arguments[a]);
    return join_windows(scope, node_builtin(call), arguments, spec->arguments[0], asks + 1,
                        spec->count - 1);
}

BUILTINS(window_builtins) = {
    {"wj", .call = call_wj, .rank = 4, .flags = TAKES_STORED, .code = true, .plan = plan_wj},
    {"wj1", .call = call_wj, .rank = 4, .flags = TAKES_STORED, .plan = plan_wj},
    {0},
};
