#include "store/query/derived/plan.h"

#include <glib.h>

#include "store/query/derived/fold.h"
#include "store/query/executor/corrected.h"
#include "store/query/kernels/aggregates.h"
#include "store/query/lists.h"
#include "store/query/parser.h"

enum flow_kind { FLOW_ROWS, FLOW_JOINED, FLOW_GROUPS };

/* What a part of the query gives. */
struct flow {
    enum flow_kind kind;
    struct node *node;
    struct plan_input *input; /* Of rows. */
    struct value *kept;       /* The columns that must reach the answer as they are. */
    symbol_id bar_key;
    int64_t width;       /* 0 for bars that cannot be closed. */
    bool time_is_in_bar; /* A column `time` is that of one of the bar's rows. */
};

struct planner {
    struct plan *plan;
    const char *name;
    const struct schema *schema;
    const struct node *query;
    const symbol_id *start_keys;
    int64_t day_grain;
    bool takes_all; /* Of the inputs' columns, needed or not. */
};

static struct flow plan_flow(struct planner *planner, const struct node *node, bool wants_all);

static const char *const AS_OF_JOINS[] = {"aj", "ajf", NULL};
static const char *const KEY_JOINS[] = {"lj", "ljf", "ij", "ijf", "uj", "ujf", "pj", NULL};

static bool calls_any(const struct node *node, const char *const *names, size_t count)
{
    while (*names && !node_calls(node, *names, count))
        names++;
    return *names;
}

static bool has(struct value *symbols, symbol_id name)
{
    return find(symbols, enlist(atom_symbol(name)))->longs[0] < symbols->count;
}

/* Without `corrected`, which is implied, and `0!`, which changes nothing that is stored. */
static const struct node *bare(const struct node *node)
{
    for (;; node = node->arguments[node->count - 1]) {
        bool unkeys = node_calls(node, "!", 2) && node->arguments[0]->kind == NODE_CONSTANT &&
                      value_match(node->arguments[0]->value, atom_long(0));
        if (!unkeys &&
            (node->kind != NODE_APPLY || node->count != 1 || !is_name(node->head, "corrected")))
            return node;
    }
}

/* SYMBOL_NULL unless the node is a table's name. */
static symbol_id table_named(const struct node *node)
{
    return node->kind == NODE_NAME ? node->name
           : node->kind == NODE_CONSTANT && node->value->type == -TYPE_SYMBOL
               ? node->value->symbols[0]
               : SYMBOL_NULL;
}

static struct value *sources_of(const struct node *node)
{
    node = bare(node);
    if (node->kind == NODE_SELECT)
        return sources_of(node->select->from);
    if (calls_any(node, AS_OF_JOINS, 3) || calls_any(node, KEY_JOINS, 2))
        return join(sources_of(node->arguments[node->count - 2]),
                    sources_of(node->arguments[node->count - 1]));
    return take(table_named(node) != SYMBOL_NULL, atom_symbol(table_named(node)));
}

static const struct node *parse(const char *query)
{
    return parse_text(query, strlen(query), SYMBOL_NULL);
}

struct value *plan_sources(const char *query)
{
    return sources_of(parse(query));
}

static struct value *model_of(const struct flow *flow)
{
    return table_unkey(evaluate(global_scope(), flow->node));
}

static struct node *select_node(struct select select)
{
    struct node *node = node_new(NODE_SELECT, NO_OFFSET);
    node->select = memcpy(scratch_new(1, sizeof select), &select, sizeof select);
    return node;
}

static struct named_nodes with_name(struct named_nodes old, symbol_id name, struct node *node)
{
    struct named_nodes columns = {old.count + 1, scratch_new(old.count + 1, sizeof(symbol_id)),
                                  scratch_new(old.count + 1, sizeof(struct node *))};
    for (size_t c = 0; c < columns.count; c++) {
        columns.names[c] = c < old.count ? old.names[c] : name;
        columns.nodes[c] = c < old.count ? old.nodes[c] : node;
    }
    return columns;
}

static const struct node *node_of(const struct named_nodes *columns, symbol_id name)
{
    for (size_t c = 0; c < columns->count; c++)
        if (columns->names[c] == name)
            return columns->nodes[c];
    return NULL;
}

/* Inputs */

static bool spells(const struct node *node, void *name)
{
    if (node->kind == NODE_CONSTANT && item_type(node->value) == TYPE_SYMBOL)
        return has(as_list(node->value), *(symbol_id *)name); /* As the keys of aj are. */
    return node->kind == NODE_NAME && node->name == *(symbol_id *)name;
}

static bool is_spelt(const struct planner *planner, const char *text)
{
    symbol_id name = symbol_of(text);
    return node_any(planner->query, spells, &name);
}

static bool has_corr_codes(const struct table_def *def)
{
    int c = strcmp(def->name, CORRECTED_TABLE) ? -1 : table_find_column(def, "corr");
    return c >= 0 && !def->columns[c].is_list && def->columns[c].type >= TYPE_SHORT &&
           def->columns[c].type <= TYPE_LONG;
}

static struct node *without_cancelled(const struct table_def *def, struct node *rows)
{
    if (!has_corr_codes(def))
        return rows;
    struct node **where = scratch_new(1, sizeof *where);
    *where = corr_clause();
    return select_node((struct select){.from = rows, .where_count = 1, .where = where});
}

/* Gives them as an empty table. */
static struct value *choose_columns(const struct planner *planner, struct plan_input *input,
                                    const struct table_def *def, bool wants_all)
{
    struct value *names = vector_new(TYPE_SYMBOL, def->column_count + 1);
    struct value **columns = scratch_new(def->column_count + 1, sizeof *columns);
    size_t count = 0;
    for (size_t c = 0; c < def->column_count; c++) {
        const struct column_def *column = &def->columns[c];
        if (!wants_all && !planner->takes_all && c > COLUMN_SYM &&
            !is_spelt(planner, column->name) && !(input->is_state && column->is_key) &&
            !(table_is_keyed(def) && !strcmp(column->name, REV_NAME)) &&
            !(has_corr_codes(def) && !strcmp(column->name, "corr")) &&
            !(input->is_corrected && !strcmp(column->name, "tradeId")))
            continue;
        names->symbols[count] = symbol_of(column->name);
        columns[count++] = vector_new(column->is_list ? TYPE_ANY : column->type, 0);
    }
    input->has_virtual_date = table_find_column(def, "date") < 0 && is_spelt(planner, "date");
    if (input->has_virtual_date) {
        names->symbols[count] = symbol_of("date");
        columns[count++] = vector_new(TYPE_DATE, 0);
    }
    names->count = count;
    input->columns = names;
    return table_new(names, list_from(columns, count));
}

static struct node *fold_into(struct plan *plan, struct plan_input *input,
                              const struct select *select, struct node *rows)
{
    input->fold = fold_plan_new(select, rows, input->is_state, &input->rows);
    const struct node *symbol = node_of(&select->by, symbol_of("sym"));
    plan->by_symbol &= symbol && is_name(symbol, "sym");
    struct fold *empty = fold_new(input->fold);
    hold_new((void (*)(void *))fold_free, empty, NULL);
    return input->held = node_constant(fold_answer(empty, range(0, 0)));
}

static struct flow flow_of_state(struct plan *plan, struct plan_input *input,
                                 const struct table_def *def)
{
    struct select select = {0};
    for (size_t c = 0; c < def->column_count; c++) {
        symbol_id name = symbol_of(def->columns[c].name);
        if (def->columns[c].is_key)
            select.by = with_name(select.by, name, node_name(name, NO_OFFSET));
    }
    struct node *held = fold_into(plan, input, &select, input->slot);
    held->value = table_unkey(held->value);
    return (struct flow){FLOW_GROUPS, without_cancelled(def, held),
                         .kept = vector_from(TYPE_SYMBOL, select.by.names, select.by.count)};
}

static struct flow flow_of_table(struct planner *planner, symbol_id name, bool wants_all)
{
    struct plan *plan = planner->plan;
    const struct schema *schema = planner->schema;
    int table = schema_find_table(schema, symbol_text(name));
    if (table < 0)
        refuse("the schema has no table %s", symbol_text(name));
    if (plan->input_count == PLAN_INPUTS_MAX)
        refuse("it reads more than %d tables; derive a part of it first", PLAN_INPUTS_MAX);
    const struct table_def *def = &schema->tables[table];
    if (plan->input_count && plan->time_type != def->columns[COLUMN_TIME].type)
        refuse("it joins a table of timestamps with one of timespans");
    plan->time_type = def->columns[COLUMN_TIME].type;

    int corrections = schema_find_table(schema, CORRECTION_TABLE);
    struct plan_input *input = &plan->inputs[plan->input_count++];
    *input = (struct plan_input){
        .name = name,
        .table = table,
        .is_corrected = name == symbol_of(CORRECTED_TABLE) && corrections >= 0 &&
                        can_correct(&schema->tables[corrections], def),
        .is_revised = def->columns[COLUMN_TIME].is_key,
        .is_state = table_is_keyed(def) && !def->columns[COLUMN_TIME].is_key,
    };
    input->batch = input->given = node_constant(choose_columns(planner, input, def, wants_all));
    if (!input->is_state)
        input->batch = without_cancelled(def, input->given);
    input->slot = memcpy(scratch_new(1, sizeof *input->slot), input->batch, sizeof *input->slot);
    if (input->is_state)
        return flow_of_state(plan, input, def);
    return (struct flow){FLOW_ROWS, input->slot, input, .kept = value_slice(input->columns, 0, 2)};
}

static struct node *buffer_for(const struct flow *flow)
{
    flow->input->rows = flow->node;
    flow->input->model = model_of(flow);
    return flow->input->held = node_constant(flow->input->model);
}

/* Selects */

static bool is_aggregate(const struct node *node, void *unused)
{
    (void)unused;
    const struct builtin *builtin = node_builtin(node);
    return builtin && !is_fixed(node) &&
           (builtin->flags & AGGREGATE || node_calls(node, "first", 1) ||
            node_calls(node, "last", 1) || node_calls(node, "count", 1));
}

static bool is_one_group(const struct select *select)
{
    bool aggregates = select->verb == VERB_SELECT && select->columns.count && !select->by.count;
    for (size_t c = 0; aggregates && c < select->columns.count; c++)
        aggregates = node_any(select->columns.nodes[c], is_aggregate, NULL);
    return aggregates;
}

/* Whether the column `time` is that of one of the group's rows. */
static bool picks_time(const struct select *select)
{
    const struct node *time = node_of(&select->columns, symbol_of("time"));
    return !select->columns.count ||
           (time &&
            calls_any(time, (const char *const[]){"first", "last", "min", "max", NULL}, 1) &&
            is_name(time->arguments[0], "time"));
}

/* Of rows that come straight from a table of bars: the key, such as `minute`, that is its `time`.
 */
static const struct column_def *start_column(const struct planner *planner, const struct flow *from)
{
    const struct table_def *def = &planner->schema->tables[from->input->table];
    int column = table_find_column(def, symbol_text(planner->start_keys[from->input->table]));
    return column >= 0 && from->node == from->input->slot ? &def->columns[column] : NULL;
}

/* A time of day comes round again, so bars that may lie across the start of a date stay open. */
static void find_bar(const struct planner *planner, const struct named_nodes *by,
                     const struct flow *from, struct flow *flow)
{
    enum type time_type = planner->plan->time_type;
    for (size_t k = 0; k < by->count; k++) {
        struct bar bar = bar_of(by->nodes[k], time_type, start_column(planner, from));
        if (!bar.width || (flow->width && bar.width >= flow->width))
            continue;
        bool closes = time_type != TYPE_TIMESTAMP || bar.type == TYPE_TIMESTAMP ||
                      planner->day_grain % bar.width == 0;
        flow->bar_key = closes || !flow->bar_key ? by->names[k] : flow->bar_key;
        flow->width = closes ? bar.width : flow->width;
    }
}

static struct flow flow_of_groups(struct planner *planner, struct select select, struct flow from,
                                  const struct value *columns)
{
    struct plan *plan = planner->plan;
    if (from.kind == FLOW_JOINED)
        refuse("it aggregates an as-of join; derive the join as a table of its own, and aggregate "
               "that");
    for (size_t k = 0; k < select.by.count; k++)
        require_row_wise(&(struct part){"the key", select.by.names[k], columns},
                         select.by.nodes[k]);
    struct flow flow = {FLOW_GROUPS,
                        .kept = vector_from(TYPE_SYMBOL, select.by.names, select.by.count),
                        .time_is_in_bar = picks_time(&select)};
    if (from.kind == FLOW_ROWS) {
        find_bar(planner, &select.by, &from, &flow);
        flow.node = fold_into(plan, from.input, &select, from.node);
        return flow;
    }
    const struct node *bar = node_of(&select.by, from.bar_key);
    bool keeps_bar = bar && is_name(bar, symbol_text(from.bar_key));
    if (from.width && !keeps_bar)
        refuse("it groups bars across their key %s, and closed bars are not held; derive the bars "
               "as a table of their own, and group that",
               symbol_text(from.bar_key));
    for (size_t c = 0; c < select.columns.count; c++)
        require_closed(&(struct part){"the column", select.columns.names[c], columns},
                       select.columns.nodes[c]);
    const struct node *symbol = node_of(&select.by, symbol_of("sym"));
    plan->by_symbol &= symbol && is_name(symbol, "sym");
    plan->sorts = true;
    flow.node = select_node(select);
    flow.bar_key = keeps_bar ? from.bar_key : SYMBOL_NULL;
    flow.width = from.width;
    flow.time_is_in_bar &= from.time_is_in_bar;
    return flow;
}

static struct flow flow_of_rows(struct select select, struct flow flow, const struct value *columns)
{
    for (size_t c = 0; c < select.columns.count; c++) {
        struct part part = {"the column", select.columns.names[c], columns};
        bool stays =
            select.verb != VERB_DELETE && is_name(select.columns.nodes[c], symbol_text(part.name));
        if (!stays && has(flow.kept, part.name))
            refuse_part(&part, "places each row, so it cannot be %s",
                        select.verb == VERB_DELETE ? "deleted" : "replaced; use another name");
        flow.time_is_in_bar &= stays || part.name != symbol_of("time");
        if (select.verb != VERB_DELETE)
            require_row_wise(&part, select.columns.nodes[c]);
    }
    for (int64_t k = 0; select.verb == VERB_SELECT && select.columns.count && k < flow.kept->count;
         k++) {
        symbol_id name = flow.kept->symbols[k];
        if (!node_of(&select.columns, name))
            select.columns = with_name(select.columns, name, node_name(name, NO_OFFSET));
    }
    flow.node = select_node(select);
    return flow;
}

static void check_names(const struct named_nodes *columns)
{
    static const char *const OURS[] = {"date", REV_NAME, NTH_NAME};
    for (size_t i = 0; i < COUNT_OF(OURS); i++) {
        const struct node *node = node_of(columns, symbol_of(OURS[i]));
        if (node && !is_name(node, OURS[i]))
            refuse("the plant fills the column %s itself; use another name", OURS[i]);
    }
}

static struct flow flow_of_select(struct planner *planner, struct select select, bool wants_all)
{
    if (select.verb == VERB_EXEC)
        refuse("exec gives no table; use select");
    if (select.limit || select.order || select.is_distinct)
        refuse("%s depends on all the other rows",
               select.is_distinct ? "select distinct" : "the limit or order in select[]");
    if (select.verb != VERB_SELECT && select.by.count)
        refuse("update with by changes a group's earlier rows with each new one; use select");
    if (select.verb != VERB_DELETE) {
        check_names(&select.columns);
        check_names(&select.by);
    }
    if (is_one_group(&select))
        select.by = with_name(select.by, symbol_of("sym"), node_constant(atom_symbol(SYMBOL_NULL)));
    if (select.verb == VERB_SELECT && (select.columns.count || select.by.count))
        wants_all = !select.columns.count;
    struct flow from = plan_flow(planner, select.from, wants_all);
    const struct value *columns = model_of(&from)->names;
    select.from = from.node;
    for (size_t w = 0; w < select.where_count; w++)
        require_row_wise(&(struct part){"a where clause", SYMBOL_NULL, columns}, select.where[w]);
    return select.by.count ? flow_of_groups(planner, select, from, columns)
                           : flow_of_rows(select, from, columns);
}

/* Joins */

static struct flow flow_of_as_of(struct planner *planner, const struct node *call, bool wants_all)
{
    struct value *keys =
        is_fixed(call->arguments[0]) ? evaluate(global_scope(), call->arguments[0]) : &generic_null;
    if (keys->type != TYPE_SYMBOL || !has(keys, symbol_of("sym")) ||
        keys->symbols[keys->count - 1] != symbol_of("time"))
        refuse("the columns of aj must include sym and end with time, as in `sym`time");
    struct flow left = plan_flow(planner, call->arguments[1], wants_all);
    struct flow right = plan_flow(planner, call->arguments[2], wants_all);
    if (left.kind != FLOW_ROWS || right.kind != FLOW_ROWS)
        refuse("a side of aj is grouped, joined or keyed without time; it takes a table's rows, "
               "filtered or not, so derive bars or a join as a table of their own");
    right.input->is_prevailing = true;
    planner->plan->join_keys = value_slice(keys, 0, keys->count - 1);
    struct node *arguments[] = {node_constant(keys), buffer_for(&left), buffer_for(&right)};
    return (struct flow){FLOW_JOINED, node_apply(call->head, arguments, 3), .kept = left.kept};
}

static struct flow flow_of_key_join(struct planner *planner, const struct node *call,
                                    bool wants_all)
{
    const char *name = node_builtin(call)->name;
    struct flow left = plan_flow(planner, call->arguments[0], wants_all);
    struct flow right = plan_flow(planner, call->arguments[1], wants_all);
    if (left.kind != FLOW_GROUPS || right.kind != FLOW_GROUPS)
        refuse("%s must join two selects with the same by, as each new row on its right would "
               "change every earlier one on its left; for the prevailing value use aj",
               name);
    if (call2("except", right.kept, left.kept)->count || left.width != right.width ||
        (left.width && left.bar_key != right.bar_key) ||
        (name[0] == 'u' && left.kept->count != right.kept->count))
        refuse("the two sides of %s must have the same keys, and bars of one width", name);
    left.node = node_apply(call->head, (struct node *[]){left.node, right.node}, 2);
    left.time_is_in_bar = false;
    return left;
}

static struct flow plan_flow(struct planner *planner, const struct node *node, bool wants_all)
{
    statement_check();
    node = bare(node);
    if (table_named(node))
        return flow_of_table(planner, table_named(node), wants_all);
    if (node->kind == NODE_SELECT)
        return flow_of_select(planner, *node->select, wants_all);
    if (calls_any(node, AS_OF_JOINS, 3))
        return flow_of_as_of(planner, node, wants_all);
    if (calls_any(node, KEY_JOINS, 2))
        return flow_of_key_join(planner, node, wants_all);
    if (node->kind == NODE_SEQUENCE)
        refuse("it must be one statement, with any further lines indented");
    refuse("%s cannot be kept up as rows arrive; use tables of the schema, select, update, delete, "
           "aj, lj, ij, uj and pj",
           node_builtin(node) ? node_builtin(node)->name : "a part of it");
}

/* The table */

static bool is_keyed_input(const struct plan *plan)
{
    bool is_keyed = false;
    for (size_t i = 0; i < plan->input_count; i++)
        is_keyed |= plan->inputs[i].is_revised || plan->inputs[i].is_state;
    return is_keyed;
}

static void declare(struct plan *plan, const char *name, enum type type, bool is_key)
{
    plan->def.columns[plan->def.column_count++] = (struct column_def){
        (char *)symbol_text(symbol_of(name)), type, type == TYPE_ANY, is_key, 0};
}

static void declare_time_and_symbol(struct plan *plan, const struct flow *flow,
                                    const struct value *model, bool is_keyed)
{
    const struct value *time = table_column(model, symbol_of("time"));
    const struct value *symbol = table_column(model, symbol_of("sym"));
    bool time_is_key = has(flow->kept, symbol_of("time"));
    if (symbol && symbol->type != TYPE_SYMBOL)
        refuse("the column sym must be of symbols, not a %s", value_kind(symbol));
    if (time && time->type != TYPE_TIMESTAMP && !is_duration(time->type))
        refuse("the column time must be of times, not a %s; use another name", value_kind(time));
    if (time && flow->width && flow->bar_key != symbol_of("time") && !flow->time_is_in_bar)
        refuse("the column time must be the bar's start, or the time of one of its rows; use "
               "another name");
    plan->has_time = time || flow->bar_key;
    plan->start_key = time ? SYMBOL_NULL : flow->bar_key;
    bool is_own = time && !flow->width && flow->bar_key != symbol_of("time");
    declare(plan, "time",
            !is_own                        ? plan->time_type
            : time->type == TYPE_TIMESTAMP ? TYPE_TIMESTAMP
                                           : TYPE_TIMESPAN,
            is_keyed && (time ? time_is_key : plan->has_time));
    declare(plan, "sym", TYPE_SYMBOL, is_keyed && (!symbol || has(flow->kept, symbol_of("sym"))));
}

static void declare_table(struct plan *plan, const char *name, const struct flow *flow)
{
    struct value *model = model_of(flow);
    bool is_keyed = plan->kind != PLAN_ROWS || plan->inputs->is_corrected || is_keyed_input(plan);
    bool has_virtual_date = false;
    for (size_t i = 0; i < plan->input_count; i++)
        has_virtual_date |= plan->inputs[i].has_virtual_date;
    plan->def = (struct table_def){(char *)symbol_text(symbol_of(name)), 0,
                                   scratch_new(model->names->count + 4, sizeof(struct column_def))};
    declare_time_and_symbol(plan, flow, model, is_keyed);
    bool is_numbered = is_keyed && flow->kind != FLOW_GROUPS;
    for (int64_t c = 0; c < model->names->count; c++) {
        const char *column = symbol_text(model->names->symbols[c]);
        const struct value *items = model->columns->items[c];
        bool is_ours =
            (is_keyed && !strcmp(column, REV_NAME)) || (is_numbered && !strcmp(column, NTH_NAME));
        if (is_ours && !is_keyed_input(plan))
            refuse("the plant fills the column %s itself; select it under another name", column);
        if (!is_list(items))
            refuse("the column %s is a %s, which cannot be stored", column, value_kind(items));
        if (!is_ours && table_find_column(&plan->def, column) < 0 &&
            !(has_virtual_date && !strcmp(column, "date")))
            declare(plan, column, items->type,
                    is_keyed && has(flow->kept, model->names->symbols[c]));
    }
    if (is_numbered)
        declare(plan, NTH_NAME, TYPE_LONG, true);
    if (is_keyed && !table_is_keyed(&plan->def))
        refuse("it has no key but the date, which every table has; group by sym too");
    if (is_keyed)
        declare(plan, REV_NAME, TYPE_LONG, false);
}

static void make_plan(void *context)
{
    struct planner *planner = context;
    struct plan *plan = planner->plan = scratch_zeroed(1, sizeof *plan);
    plan->by_symbol = true;
    struct flow flow = plan_flow(planner, planner->query, true);
    plan->kind = flow.kind == FLOW_ROWS     ? PLAN_ROWS
                 : flow.kind == FLOW_JOINED ? PLAN_JOINED
                 : flow.width               ? PLAN_BARS
                                            : PLAN_RUNNING;
    plan->width = MAX(flow.width, 1);
    plan->bar_key = flow.bar_key;
    plan->answer = flow.node = flow.kind == FLOW_ROWS ? buffer_for(&flow) : flow.node;
    declare_table(plan, planner->name, &flow);
}

struct plan *plan_new(const char *name, const char *query, const struct schema *schema,
                      const symbol_id *start_keys, int64_t day_grain)
{
    struct planner planner = {NULL, name, schema, parse(query), start_keys, day_grain, false};
    struct query_error error;
    if (protect(make_plan, &planner, &error))
        return planner.plan;
    /* Again with every column in view, so that a misspelt one gets its suggestion. */
    planner.takes_all = true;
    make_plan(&planner);
    raise_again(&error);
}

int64_t plan_floor(const struct plan *plan, int64_t time)
{
    if (time == INT64_MAX || time < INT64_MIN / plan->width * plan->width)
        return time == INT64_MAX ? time : INT64_MIN;
    return floor_quotient(time, plan->width) * plan->width;
}
