#include "store/query/derived/fold.h"

#include <glib.h>

#include "store/query/kernels/aggregates.h"
#include "store/query/kernels/keys.h"
#include "store/query/lists.h"

#define MEASURES_MAX 2048
#define NO_MASK (-1)
#define TIME_INPUT 0
#define LATEST 0 /* The measure that has each group's latest time. */

/* An edge keeps the time of a group's first or last row, and the items that follow it in the plan's
 * list keep that row's values. */
enum measure_kind { REDUCE, COUNT, FIRST_EDGE, LAST_EDGE, ITEM };

struct measure {
    enum measure_kind kind;
    int x, y, mask; /* Columns of the projection. */
    size_t edge;    /* Of an item. */
    struct aggregate aggregate;
    const struct node *call;
    enum type type; /* Of an item. */
    size_t size;    /* Of one group's state. */
    struct node *answer;
};

struct fold_plan {
    bool by_arrival;
    struct named_nodes inputs, columns;
    struct value *key_names;
    int *keys;
    enum type *key_types;
    size_t measure_count;
    struct measure measures[MEASURES_MAX];
};

/* Group g's state is at place g + 1. Rows that a mask turns down go to place 0. */
struct fold {
    const struct fold_plan *plan;
    size_t measure_count; /* These two are of the plan, which may be freed first. */
    bool *holds_lists;
    struct grouper grouper;
    struct value *grouper_memory;
    size_t started, capacity;
    uint8_t *states[];
};

/* Planning */

static int input_for(struct fold_plan *plan, const struct node *node)
{
    struct named_nodes *inputs = &plan->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        if (nodes_match(inputs->nodes[i], node))
            return i;
    char name[32];
    g_snprintf(name, sizeof name, " %zu", inputs->count);
    inputs->names[inputs->count] = symbol_of(name);
    inputs->nodes[inputs->count] = (struct node *)node;
    return inputs->count++;
}

static struct measure *measure_for(struct fold_plan *plan, struct measure wanted)
{
    struct measure *measure = plan->measures;
    for (; measure < plan->measures + plan->measure_count; measure++)
        if (measure->kind == wanted.kind && measure->x == wanted.x && measure->y == wanted.y &&
            measure->mask == wanted.mask && measure->edge == wanted.edge &&
            measure->aggregate.code == wanted.aggregate.code)
            return measure;
    if (plan->measure_count == MEASURES_MAX)
        refuse("a select may have %d aggregates", MEASURES_MAX - 1);
    plan->measure_count++;
    *measure = wanted;
    measure->answer = node_constant(&generic_null);
    return measure;
}

/* Takes `x where condition` apart. */
static const struct node *unmasked(const struct node *node, const struct node **condition)
{
    bool is_masked = node->kind == NODE_APPLY && node->count == 1 && !is_fixed(node->head) &&
                     node_calls(node->arguments[0], "where", 1);
    *condition = is_masked ? node->arguments[0]->arguments[0] : NULL;
    return is_masked ? node->head : node;
}

static int argument_for(struct fold_plan *plan, const struct part *part, const struct node *node)
{
    require_row_wise(part, node);
    if (is_fixed(node))
        refuse_part(part, "aggregates a constant together with a column");
    return input_for(plan, node);
}

static struct node *extract_measure(const struct part *part, const struct node *node, void *context)
{
    struct fold_plan *plan = context;
    if (node->kind == NODE_NAME)
        refuse_part(part, "keeps every %s of a group; aggregate it, as in last %s",
                    symbol_text(node->name), symbol_text(node->name));
    const struct builtin *builtin = node_builtin(node);
    enum aggregate_code code = aggregate_of(builtin);
    bool counts = node_calls(node, "count", 1), is_first = node_calls(node, "first", 1);
    if (node_calls(node, "med", 1))
        refuse_part(part, "uses med, which needs every row of a group and not a running state");
    if (code ? node->count != builtin->rank : !counts && !is_first && !node_calls(node, "last", 1))
        return NULL;
    const struct node *condition, *other;
    const struct node *x = unmasked(node->arguments[0], &condition);
    const struct node *y = unmasked(node->arguments[node->count - 1], &other);
    if (!nodes_match(condition, other))
        refuse_part(part, "gives %s two arguments with different wheres", builtin->name);
    struct measure measure = {COUNT,
                              .mask = condition ? argument_for(plan, part, condition) : NO_MASK,
                              .aggregate.code = code, .call = node};
    if (counts && !is_name(x, "i"))
        require_row_wise(part, x);
    if (!counts) {
        measure.kind = code ? REDUCE : ITEM;
        measure.x = argument_for(plan, part, x);
        measure.y = argument_for(plan, part, y);
    }
    if (measure.kind == ITEM)
        measure.edge = measure_for(plan, (struct measure){is_first ? FIRST_EDGE : LAST_EDGE,
                                                          .mask = measure.mask}) -
                       plan->measures;
    return measure_for(plan, measure)->answer;
}

static void plan_columns(struct fold_plan *plan, const struct select *select,
                         const struct value *names)
{
    size_t most = select->columns.count ?: (size_t)names->count;
    struct named_nodes *columns = &plan->columns;
    *columns = (struct named_nodes){0, scratch_new(most, sizeof(symbol_id)),
                                    scratch_new(most, sizeof(struct node *))};
    for (size_t c = 0; c < most; c++) {
        symbol_id name = select->columns.count ? select->columns.names[c] : names->symbols[c];
        bool is_key =
            find(plan->key_names, enlist(atom_symbol(name)))->longs[0] < plan->key_names->count;
        struct part part = {"the column", name, names};
        if (is_key && select->columns.count)
            refuse_part(&part, "has the name of a key; rename one of them");
        if (is_key)
            continue;
        struct node *node = select->columns.count
                                ? select->columns.nodes[c]
                                : node_apply(node_constant(builtin_named("last")),
                                             (struct node *[]){node_name(name, NO_OFFSET)}, 1);
        require_closed(&part, node);
        columns->names[columns->count] = name;
        columns->nodes[columns->count++] = rewrite_items(&part, node, extract_measure, plan);
    }
}

static void type_measure(struct measure *measure, struct value *const *inputs)
{
    if (measure->mask != NO_MASK && inputs[measure->mask]->type != TYPE_BOOLEAN)
        refuse("a where within an aggregate must be of booleans, not of a %s",
               value_kind(inputs[measure->mask]));
    measure->type = inputs[measure->x]->type;
    measure->size = measure->kind == ITEM && measure->type ? type_width(measure->type) : 8;
    if (measure->kind != REDUCE)
        return;
    if (!aggregate_for(measure->aggregate.code, measure->type, inputs[measure->y]->type,
                       &measure->aggregate))
        refuse("%s takes numbers or times, not a %s", node_builtin(measure->call)->name,
               value_kind(is_numeric(measure->type) ? inputs[measure->y] : inputs[measure->x]));
    measure->size = measure->aggregate.reducer->size;
}

struct fold_plan *fold_plan_new(const struct select *select, struct node *rows, bool by_arrival,
                                struct node **projection)
{
    const struct named_nodes *by = &select->by;
    size_t most = 3 * (size_t)MEASURES_MAX + by->count + 4;
    struct fold_plan *plan = scratch_zeroed(1, sizeof *plan);
    plan->by_arrival = by_arrival;
    plan->inputs = (struct named_nodes){0, scratch_new(most, sizeof(symbol_id)),
                                        scratch_new(most, sizeof(struct node *))};
    plan->key_names = vector_from(TYPE_SYMBOL, by->names, by->count);
    plan->keys = scratch_new(by->count, sizeof *plan->keys);
    plan->key_types = scratch_new(by->count, sizeof *plan->key_types);
    input_for(plan, node_name(symbol_of("time"), NO_OFFSET));
    measure_for(plan, (struct measure){LAST_EDGE, .mask = NO_MASK});
    for (size_t k = 0; k < by->count; k++)
        plan->keys[k] = input_for(plan, by->nodes[k]);
    plan_columns(plan, select, evaluate(global_scope(), rows)->names);

    *projection = node_new(NODE_SELECT, NO_OFFSET);
    (*projection)->select = scratch_new(1, sizeof *select);
    *(*projection)->select = (struct select){.from = rows,
                                             .where_count = select->where_count,
                                             .where = select->where,
                                             .columns = plan->inputs};
    struct value **inputs = evaluate(global_scope(), *projection)->columns->items;
    for (size_t k = 0; k < by->count; k++)
        if (!has_words(plan->key_types[k] = inputs[plan->keys[k]]->type))
            refuse("the key %s is of strings, lists or GUIDs; group by symbols, numbers or times",
                   symbol_text(by->names[k]));
    for (size_t m = 0; m < plan->measure_count; m++)
        type_measure(&plan->measures[m], inputs);
    return plan;
}

/* States */

static bool holds_lists(const struct measure *measure)
{
    return measure->kind == ITEM && measure->type == TYPE_ANY;
}

static void start_states(struct fold *fold)
{
    size_t first = fold->started, count = fold->grouper.count + 1 - first;
    bool grows = first + count > fold->capacity;
    fold->capacity = grows ? 2 * (first + count) : fold->capacity;
    fold->started += count;
    for (size_t m = 0; count && m < fold->plan->measure_count; m++) {
        const struct measure *measure = &fold->plan->measures[m];
        if (grows)
            fold->states[m] = g_realloc_n(fold->states[m], fold->capacity, measure->size);
        void *states = fold->states[m] + first * measure->size;
        if (measure->kind == REDUCE)
            aggregate_start(&measure->aggregate, states, count);
        else if (measure->kind == ITEM && measure->type)
            type_fill_nulls(measure->type, states, count);
        else
            fill_items(states,
                       &(int64_t){measure->kind == FIRST_EDGE  ? INT64_MAX
                                  : measure->kind == LAST_EDGE ? INT64_MIN
                                                               : 0},
                       sizeof(int64_t), count);
    }
}

static void renew_grouper(struct fold *fold)
{
    size_t mark = pool_mark();
    fold->grouper = grouper_new(fold->plan->key_names->count);
    fold->grouper_memory = value_retain(pool_collect(mark));
    pool_drain(mark);
}

struct fold *fold_new(const struct fold_plan *plan)
{
    struct fold *fold = g_malloc0(sizeof *fold + plan->measure_count * sizeof *fold->states);
    fold->plan = plan;
    fold->measure_count = plan->measure_count;
    fold->holds_lists = g_new(bool, plan->measure_count);
    for (size_t m = 0; m < plan->measure_count; m++)
        fold->holds_lists[m] = holds_lists(&plan->measures[m]);
    renew_grouper(fold);
    start_states(fold);
    return fold;
}

void fold_free(struct fold *fold)
{
    if (!fold)
        return;
    for (size_t m = 0; m < fold->measure_count; m++) {
        for (size_t i = 0; fold->holds_lists[m] && i < fold->started; i++)
            value_release(((struct value **)fold->states[m])[i]);
        g_free(fold->states[m]);
    }
    value_release(fold->grouper_memory);
    g_free(fold->holds_lists);
    g_free(fold);
}

size_t fold_group_count(const struct fold *fold)
{
    return fold->grouper.count;
}

/* Up to BLOCK rows of a batch. */
struct block {
    struct value *const *inputs;
    size_t first, count;
    uint32_t places[BLOCK];
};

static const void *items_of(const struct block *block, int input)
{
    const struct value *column = block->inputs[input];
    return column->bytes + block->first * (column->type ? type_width(column->type) : sizeof column);
}

static const void *items_as(const struct block *block, int input, enum type type, void *buffer)
{
    enum type own = block->inputs[input]->type;
    if (storage_of(own) == type)
        return items_of(block, input);
    convert_items(type, own, buffer, items_of(block, input), block->count);
    return buffer;
}

static void keep_items(const struct measure *measure, void *states, const struct block *block,
                       const uint32_t *places, const uint32_t *rows, size_t count)
{
    struct value *column = block->inputs[measure->x];
    if (measure->type) {
        const void *from = items_of(block, measure->x);
        WITH_ITEM(type_width(column->type),
                  for (size_t i = 0; i < count; i++)((item *)states)[places[rows[i]]] =
                      ((const item *)from)[rows[i]])
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct value **kept = (struct value **)states + places[rows[i]];
        struct value *list = value_retain(value_own(value_item(column, block->first + rows[i])));
        value_release(*kept);
        *kept = list;
    }
}

static void move_edge(struct fold *fold, size_t edge, const struct block *block,
                      const uint32_t *places)
{
    const struct fold_plan *plan = fold->plan;
    const int64_t *times = items_of(block, TIME_INPUT);
    int64_t *restrict edges = (int64_t *)fold->states[edge];
    uint32_t rows[BLOCK];
    size_t count = 0;
    if (plan->measures[edge].kind == FIRST_EDGE) {
        for (size_t i = 0; i < block->count; i++)
            if (UNLIKELY(times[i] < edges[places[i]]))
                edges[places[rows[count++] = i]] = times[i];
    } else {
        for (size_t i = 0; i < block->count; i++)
            if (LIKELY(times[i] >= edges[places[i]]) || plan->by_arrival)
                edges[places[rows[count++] = i]] = times[i];
    }
    for (size_t m = edge + 1; count && m < plan->measure_count; m++)
        if (plan->measures[m].kind == ITEM && plan->measures[m].edge == edge)
            keep_items(&plan->measures[m], fold->states[m], block, places, rows, count);
}

KERNEL static void mask_places(uint32_t *restrict out, const uint32_t *places, const uint8_t *mask,
                               size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = places[i] & -(uint32_t)(mask[i] != 0);
}

static void fold_block(struct fold *fold, const struct block *block)
{
    uint32_t masked[BLOCK];
    int64_t buffers[2][BLOCK];
    int masked_by = NO_MASK;
    for (size_t m = 0; m < fold->plan->measure_count; m++) {
        const struct measure *measure = &fold->plan->measures[m];
        if (measure->mask != NO_MASK && measure->mask != masked_by)
            mask_places(masked, block->places, items_of(block, masked_by = measure->mask),
                        block->count);
        const uint32_t *places = measure->mask == NO_MASK ? block->places : masked;
        const struct reducer *reducer = measure->aggregate.reducer;
        if (measure->kind == REDUCE) {
            const void *x = items_as(block, measure->x, reducer->input, buffers[0]);
            reducer->scatter(fold->states[m], places, x,
                             measure->y == measure->x
                                 ? x
                                 : items_as(block, measure->y, reducer->input, buffers[1]),
                             block->count);
        } else if (measure->kind == COUNT) {
            for (size_t i = 0; i < block->count; i++)
                ((int64_t *)fold->states[m])[places[i]]++;
        } else if (measure->kind != ITEM) {
            move_edge(fold, m, block, places);
        }
    }
}

/* A type can depend on the values, as that of ?[c;1;`a] does. */
static void check_types(const struct fold_plan *plan, struct value *const *inputs)
{
    bool are_same = true;
    for (int64_t k = 0; k < plan->key_names->count; k++)
        are_same &= inputs[plan->keys[k]]->type == (int)plan->key_types[k];
    for (const struct measure *measure = plan->measures;
         measure < plan->measures + plan->measure_count; measure++)
        are_same &= (!measure->type || inputs[measure->x]->type == (int)measure->type) &&
                    (measure->kind != REDUCE || is_numeric(inputs[measure->y]->type)) &&
                    (measure->mask == NO_MASK || inputs[measure->mask]->type == TYPE_BOOLEAN);
    if (!are_same)
        raise_error("type", "a key or an argument changes its type from row to row; cast it");
}

void fold_add(struct fold *fold, struct value *batch)
{
    const struct fold_plan *plan = fold->plan;
    size_t key_count = plan->key_names->count, mark = pool_mark();
    if (!batch->count)
        return;
    check_types(plan, batch->columns->items);
    int64_t *buffers = scratch_new(key_count * BLOCK, sizeof *buffers);
    const int64_t **words = scratch_new(key_count, sizeof *words);
    struct block block;
    block.inputs = batch->columns->items;
    for (block.first = 0; block.first < (size_t)batch->count; block.first += BLOCK) {
        block.count = MIN(BLOCK, batch->count - block.first);
        for (size_t k = 0; k < key_count; k++)
            words[k] = items_to_words(buffers + k * BLOCK, plan->key_types[k],
                                      items_of(&block, plan->keys[k]), block.count);
        grouper_add(&fold->grouper, words, block.count, block.places);
        for (size_t i = 0; i < block.count; i++)
            block.places[i]++;
        start_states(fold);
        fold_block(fold, &block);
    }
    pool_drain(mark);
}

/* Answers */

struct value *fold_groups_before(const struct fold *fold, int64_t time)
{
    const int64_t *latest = (const int64_t *)fold->states[LATEST] + 1;
    struct value *groups = vector_new(TYPE_LONG, fold->grouper.count);
    groups->count = 0;
    for (size_t g = 0; g < fold->grouper.count; g++)
        if (latest[g] < time || time == INT64_MAX)
            groups->longs[groups->count++] = g;
    return groups;
}

static struct value *key_column(const struct fold *fold, size_t key, const struct value *groups)
{
    const int64_t *all = (const int64_t *)fold->grouper.words.data;
    struct value *column = vector_new(fold->plan->key_types[key], groups->count);
    int64_t words[BLOCK];
    for (size_t at = 0; at < (size_t)groups->count; at += BLOCK) {
        size_t count = MIN(BLOCK, groups->count - at);
        for (size_t i = 0; i < count; i++)
            words[i] = all[groups->longs[at + i] * fold->grouper.width + key];
        words_to_items(column->bytes + at * type_width(column->type), column->type, words, 1,
                       count);
    }
    return column;
}

struct value *fold_groups_of(const struct fold *fold, struct value *symbols)
{
    size_t key = find(fold->plan->key_names, enlist(atom_symbol(symbol_of("sym"))))->longs[0];
    return where(call2("in", key_column(fold, key, range(0, fold->grouper.count)), symbols));
}

static struct value *measure_answers(const struct measure *measure, const uint8_t *states,
                                     const struct value *groups)
{
    struct value *picked =
        measure->kind == REDUCE || holds_lists(measure)
            ? vector_new(TYPE_BYTE, groups->count * measure->size)
            : vector_new(measure->kind == ITEM ? measure->type : TYPE_LONG, groups->count);
    if (measure->size == sizeof(int64_t))
        for (int64_t i = 0; i < groups->count; i++)
            picked->longs[i] = ((const int64_t *)states)[groups->longs[i] + 1];
    else
        for (int64_t i = 0; i < groups->count; i++)
            memcpy(picked->bytes + i * measure->size,
                   states + (groups->longs[i] + 1) * measure->size, measure->size);
    if (measure->kind == REDUCE)
        return aggregate_finish(&measure->aggregate, picked->data, groups->count);
    if (!holds_lists(measure))
        return picked;
    struct value *lists = list_new(groups->count);
    for (int64_t i = 0; i < groups->count; i++)
        list_set(lists, i, ((struct value **)picked->data)[i] ?: list_new(0));
    return lists;
}

struct value *fold_answer(const struct fold *fold, struct value *groups)
{
    const struct fold_plan *plan = fold->plan;
    size_t mark = pool_mark();
    struct value *keys = list_new(plan->key_names->count), *values = list_new(plan->columns.count);
    for (int64_t k = 0; k < keys->count; k++)
        list_set(keys, k, key_column(fold, k, groups));
    for (size_t m = 0; m < plan->measure_count; m++)
        if (plan->measures[m].call)
            plan->measures[m].answer->value =
                measure_answers(&plan->measures[m], fold->states[m], groups);
    for (int64_t c = 0; c < values->count; c++) {
        struct value *column = evaluate(global_scope(), plan->columns.nodes[c]);
        list_set(values, c, is_atom(column) ? take(groups->count, column) : column);
    }
    keys = table_new(plan->key_names, keys);
    struct value *names = vector_from(TYPE_SYMBOL, plan->columns.names, plan->columns.count);
    return pool_keep(mark, values->count ? dict_new(keys, table_new(names, values)) : keys);
}

void fold_drop(struct fold *fold, const struct value *groups)
{
    if (!groups->count)
        return;
    const struct fold_plan *plan = fold->plan;
    struct grouper old = fold->grouper;
    pool_adopt(fold->grouper_memory);
    renew_grouper(fold);
    for (size_t g = 0, dropped = 0; g < old.count; g++) {
        bool is_dropped = dropped < (size_t)groups->count && (size_t)groups->longs[dropped] == g;
        dropped += is_dropped;
        if (!is_dropped)
            grouper_add_row(&fold->grouper, (const int64_t *)old.words.data + g * old.width);
    }
    for (size_t m = 0; m < plan->measure_count; m++) {
        size_t size = plan->measures[m].size, to = groups->longs[0] + 1;
        for (int64_t d = 0; d < groups->count; d++) {
            size_t gone = groups->longs[d] + 1;
            size_t next = d + 1 < groups->count ? (size_t)groups->longs[d + 1] + 1 : fold->started;
            if (holds_lists(&plan->measures[m]))
                value_release(((struct value **)fold->states[m])[gone]);
            if (next > gone + 1)
                memmove(fold->states[m] + to * size, fold->states[m] + (gone + 1) * size,
                        (next - gone - 1) * size);
            to += next - gone - 1;
        }
    }
    fold->started = fold->grouper.count + 1;
}
