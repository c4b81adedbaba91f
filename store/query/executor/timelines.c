#include "store/query/executor/timelines.h"

#include "store/query/days.h"
#include "store/query/lists.h"
#include "store/query/tables.h"

static void group_left_side(struct time_join *join)
{
    size_t rows = checked_rows(join->left->count);
    if (!join->key_count) {
        join->groups = (struct groups){1, rows, scratch_zeroed(rows, sizeof(uint32_t)), NULL};
        return;
    }
    struct value *keys = table_select(join->left, value_slice(join->names, 0, join->key_count));
    join->groups = groups_of(keys);
    join->keys = gather(keys, join->groups.first_rows);
}

struct time_join time_join_new(struct scope *scope, const char *function, struct value *names,
                               const struct node *left, const struct node *right)
{
    if (item_type(names) != TYPE_SYMBOL || !names->count)
        raise_error("type", "%s takes the names of the keys and then of the time, not a %s",
                    function, value_kind(names));
    struct time_join join = {.names = as_list(names), .key_count = names->count - 1};
    bool all_dates = false;
    for (int64_t k = 0; k < names->count; k++)
        all_dates |= names->symbols[k] == symbol_of("date");
    join.left = relation_table(relation_of(scope, left, all_dates));
    right = right->kind == NODE_NAME ? node_constant(evaluate(scope, right)) : right;
    struct value *dates = all_dates ? NULL : dates_to_join_on(join.left, right, names);
    join.right = relation_of(scope, right, all_dates || dates);
    if (dates && dates->count > 1) {
        names = join.names = call2(",", atom_symbol(symbol_of("date")), names);
        join.key_count++;
    } else if (dates) {
        relation_prefer(join.right, relation_column(join.right, symbol_of("date")), dates);
    }
    join.steps = scratch_new(names->count, sizeof *join.steps);
    for (int64_t k = 0; k < names->count; k++) {
        if (!(join.steps[k] = relation_column(join.right, names->symbols[k])))
            raise_unknown_column(names->symbols[k], join.right->names);
        if (!table_column(join.left, names->symbols[k]))
            raise_unknown_column(names->symbols[k], join.left->names);
    }
    struct value *times = table_column(join.left, names->symbols[join.key_count]);
    enum type type = join.steps[join.key_count]->type;
    struct operation compare;
    if (!is_numeric(type) ||
        !operation_for(OP_BELOW, times->count ? item_type(times) : type, type, &compare))
        raise_error("type", "%s needs times or numbers in its last column, %s, on both sides",
                    function, symbol_text(names->symbols[join.key_count]));
    join.time_type = compare.operands[0];
    group_left_side(&join);
    bool had_symbols = join.right->filter.symbols;
    for (size_t k = 0; k < join.key_count; k++)
        relation_prefer(join.right, join.steps[k], join.keys->columns->items[k]);
    join.right->filter.admits_others = !had_symbols;
    return join;
}

const int64_t *time_join_words(const struct time_join *join, struct value *times)
{
    bool is_ready = is_vector(times) && converts_freely(join->time_type, times->type);
    return ordered_words(is_ready ? times : convert(join->time_type, times))->longs;
}

static struct timelines timelines_new(const uint32_t *of_row, size_t rows, size_t group_count)
{
    struct members members = members_of(of_row, rows, group_count);
    return (struct timelines){members, scratch_new(members.starts[group_count], sizeof(int64_t))};
}

static void timeline_sort(const struct timelines *timelines, size_t group, const int64_t *times)
{
    size_t first = timelines->members.starts[group];
    size_t count = timelines->members.starts[group + 1] - first;
    uint32_t *rows = timelines->members.rows + first;
    gather_items(timelines->times + first, times, rows, sizeof *times, count);
    sort_words(timelines->times + first, rows, count);
}

struct group_job {
    const struct members *members;
    size_t group_count;
    void (*work)(void *context, size_t group);
    void *context;
};

/* Group g takes up its rows' positions, and some more for the cost of starting it. */
#define GROUP_COST 64

static void run_groups(void *context, size_t first, size_t count)
{
    const struct group_job *job = context;
    const uint32_t *starts = job->members->starts;
    size_t g = 0;
    for (size_t left = job->group_count + 1; left > 1; left -= left / 2) {
        size_t probe = g + left / 2 - 1;
        g += starts[probe] + probe * GROUP_COST < first ? left / 2 : 0;
    }
    for (; g < job->group_count && starts[g] + g * GROUP_COST < first + count; g++)
        job->work(job->context, g);
}

void for_groups(const struct members *members, size_t group_count,
                void (*work)(void *context, size_t group), void *context)
{
    for_ranges(members->starts[group_count] + group_count * GROUP_COST, run_groups,
               &(struct group_job){members, group_count, work, context});
}

struct sorting {
    struct timelines timelines;
    const int64_t *times;
};

static void sort_group(void *context, size_t group)
{
    const struct sorting *job = context;
    timeline_sort(&job->timelines, group, job->times);
}

struct timelines timelines_sorted(const uint32_t *of_row, size_t rows, size_t group_count,
                                  const int64_t *times)
{
    struct sorting job = {timelines_new(of_row, rows, group_count), times};
    for_groups(&job.timelines.members, group_count, sort_group, &job);
    return job.timelines;
}

struct timelines right_timelines(const struct time_join *join, const struct rows *rows)
{
    size_t count = checked_rows(rows->count);
    struct value *columns = project(rows, &join->right->program, join->steps, join->key_count + 1);
    uint32_t *of_row =
        join->keys ? scratch_new(count, sizeof *of_row) : scratch_zeroed(count, sizeof *of_row);
    if (join->keys && count) {
        size_t mark = pool_mark();
        struct value *keys = list_from(columns->items, join->key_count);
        const int64_t *groups = find(join->keys, table_new(join->keys->names, keys))->longs;
        for (size_t i = 0; i < count; i++)
            of_row[i] = groups[i] < join->groups.count ? groups[i] : NO_GROUP;
        pool_drain(mark);
    }
    return timelines_sorted(of_row, count, join->groups.count,
                            time_join_words(join, columns->items[join->key_count]));
}
