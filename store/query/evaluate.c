/* store/query/evaluate.c - walks trees. Within this file, a result of NULL means that `:x` is on
 * its way out of the lambda, with x in the frame. */
#include "store/query/evaluate.h"

#include "store/query/index.h"
#include "store/query/lists.h"
#include "store/query/parser.h"
#include "store/query/run.h"
#include "store/query/select.h"
#include "store/query/tables.h"

_Thread_local struct evaluation evaluation;

static struct value *walk(struct scope *scope, const struct node *node);

static void point_at(const struct scope *scope, const struct node *node)
{
    if (scope->frame->shows_offsets && node->offset != NO_OFFSET)
        evaluation.offset = node->offset;
}

static struct value *look_up(struct scope *scope, const struct node *node)
{
    for (struct scope *inner = scope; inner; inner = inner->outer) {
        struct value *column = inner->column ? inner->column(inner, node->name) : NULL;
        if (column)
            return column;
    }
    struct frame *frame = scope->frame;
    if (node->slot != NO_SLOT && frame->locals->items[node->slot] != &elided)
        return pool_adopt(value_retain(frame->locals->items[node->slot]));
    point_at(scope, node);
    struct value *value = global_find(node->name, node->context);
    if (value)
        return value;
    if (frame->function && node->name == symbol_of(".z.s"))
        return frame->function;
    raise_unknown_name(scope, node->name);
}

/* Right to left, into `values` if they fit. NULL on a return. */
static struct value **walk_arguments(struct scope *scope, const struct node *node,
                                     struct value *values[ARGUMENTS_MAX])
{
    if (node->count > ARGUMENTS_MAX)
        values = scratch_new(node->count, sizeof *values);
    for (size_t i = node->count; i-- > 0;)
        if (!(values[i] = walk(scope, node->arguments[i])))
            return NULL;
    return values;
}

static struct value *walk_apply(struct scope *scope, const struct node *node)
{
    const struct builtin *builtin = node_builtin(node);
    if (builtin && builtin->plan) {
        point_at(scope, node);
        struct value *planned = builtin->plan(scope, node);
        if (planned)
            return planned;
    }
    struct value *few[ARGUMENTS_MAX], **arguments = walk_arguments(scope, node, few);
    /* Arithmetic on atoms is most of what a loop or a per-row lambda does. */
    if (arguments && builtin && builtin->flags & ATOMIC && builtin->call && builtin->rank == 2 &&
        node->count == 2 && is_atom(arguments[0]) && is_atom(arguments[1])) {
        point_at(scope, node);
        return builtin->call(builtin, arguments, 2);
    }
    struct value *head = arguments ? walk(scope, node->head) : NULL;
    if (!head)
        return NULL;
    point_at(scope, node);
    if (node->is_field && node->count == 2 &&
        arguments[1]->type == VALUE_DICT) /* A key that is named like one. */
        return apply1(arguments[1], arguments[0]);
    return apply(head, arguments, node->count);
}

static struct value *walk_list(struct scope *scope, const struct node *node)
{
    struct value *few[ARGUMENTS_MAX], **items = walk_arguments(scope, node, few);
    return items ? apply(builtin_named("enlist"), items, node->count) : NULL;
}

static struct value *walk_table(struct scope *scope, const struct node *node)
{
    const struct named_nodes *keys = &node->select->by, *rest = &node->select->columns;
    size_t count = keys->count + rest->count;
    struct value *names = vector_new(TYPE_SYMBOL, count), *columns = list_new(count);
    for (size_t i = count; i-- > 0;) {
        const struct named_nodes *side = i < keys->count ? keys : rest;
        size_t at = i < keys->count ? i : i - keys->count;
        names->symbols[i] = side->names[at];
        list_set(columns, i, loaded(evaluate(scope, side->nodes[at])));
    }
    point_at(scope, node);
    if (!rest->count && keys->count)
        return dict_new(names, list_collapse(columns));
    return table_key(table_from_columns(names, columns), keys->count);
}

struct value *run_select(struct scope *scope, const struct select *select)
{
    struct select resolved = *select;
    struct value *name = select->from->value;
    if (select->from->kind == NODE_NAME) {
        name = evaluate(scope, select->from);
        resolved.from = node_constant(name);
    }
    if (!name || name->type != -TYPE_SYMBOL)
        return select_run(scope, &resolved);
    symbol_id table = name->symbols[0];
    if (select->verb == VERB_DELETE && symbol_text(table)[0] == '.' &&
        !strchr(symbol_text(table) + 1, '.')) {
        globals_delete(table,
                       vector_from(TYPE_SYMBOL, select->columns.names, select->columns.count));
        return atom_symbol(table);
    }
    if (select->verb >= VERB_UPDATE)
        global_to_change(table);
    resolved.from = node_constant(global_get(table));
    struct value *result = select_run(scope, &resolved);
    if (select->verb < VERB_UPDATE)
        return result;
    global_set(table, result);
    return atom_symbol(table);
}

static void store(struct scope *scope, const struct node *node, symbol_id name, struct value *value)
{
    if (node->slot == NO_SLOT)
        global_set(name, value);
    else
        list_set(scope->frame->locals, node->slot, value);
}

/* What x is taken to be in x+:y, when there is no x. */
static struct value *identity_for(const struct value *function, struct value *y)
{
    char symbol = function->builtin->name[0];
    return symbol == ','           ? list_new(0)
           : strchr("&|^", symbol) ? y
                                   : atom_boolean(symbol == '*' || symbol == '%');
}

/* x+:y, x[i]:y and x[i]+:y. They change x where it lies if nothing else can see it. */
static struct value *walk_amend(struct scope *scope, const struct node *node, symbol_id name,
                                struct value *source)
{
    struct value *few[ARGUMENTS_MAX], **indexes = walk_arguments(scope, node, few);
    if (!indexes)
        return NULL;
    struct value *function = node->head ? node->head->value : NULL;
    point_at(scope, node);
    struct value *target =
        node->slot == NO_SLOT ? global_to_change(name) : scope->frame->locals->items[node->slot];
    if (target == &elided)
        target = NULL;
    bool appends = function && function->builtin->name[0] == ',' && !node->count;
    bool is_plain = !function || strchr("+-*%&|^,", function->builtin->name[0]);
    if (!target && (node->count || !function || !is_plain))
        raise_unknown_name(scope, node->name);
    source = loaded(source);
    target = target ? loaded(target) : identity_for(function, source);
    if (!is_plain)
        pool_adopt(value_retain(target)); /* It may call code that assigns to the variable. */
    struct value *changed = appends
                                ? append_to_variable(target, source)
                                : amend_variable(target, indexes, node->count, function, source);
    store(scope, node, name, changed);
    if (!function)
        return source;
    return node->count ? index_at_depth(changed, indexes, node->count) : changed;
}

static struct value *walk_assign(struct scope *scope, const struct node *node)
{
    struct value *source = walk(scope, node->source);
    if (!source)
        return NULL;
    point_at(scope, node);
    if (node->slot != NO_SLOT && scope->frame->task != evaluation.task)
        raise_error("noupdate", "%s cannot be assigned to here, as this runs on several threads",
                    symbol_text(node->name));
    symbol_id name = node->slot == NO_SLOT ? qualified_name(node->name, node->context) : node->name;
    if (node->head || node->count)
        return walk_amend(scope, node, name, source);
    store(scope, node, name, source);
    return source;
}

/* Runs the arguments from `first` up to `end`, dropping their results. False on a return. */
static bool walk_steps(struct scope *scope, const struct node *node, size_t first, size_t end)
{
    size_t mark = pool_mark();
    statement_check();
    for (size_t i = first; i < end; i++) {
        bool returned = !walk(scope, node->arguments[i]);
        pool_drain(mark);
        if (returned)
            return false;
    }
    return true;
}

/* False on a return. */
static bool walk_number(struct scope *scope, const struct node *node, int64_t *n)
{
    size_t mark = pool_mark();
    struct value *value = walk(scope, node);
    if (!value)
        return false;
    point_at(scope, node);
    if (!is_atom(value) || !is_whole(value))
        raise_error("type", "a condition must be a boolean or whole number, not a %s%s",
                    value_kind(value), is_vector(value) ? "; ?[c;x;y] chooses item by item" : "");
    *n = integer_at(value, 0);
    pool_drain(mark);
    return true;
}

static struct value *walk_condition(struct scope *scope, const struct node *node)
{
    size_t i = 0;
    for (int64_t holds; i + 1 < node->count; i += 2) {
        if (!walk_number(scope, node->arguments[i], &holds))
            return NULL;
        if (holds)
            return walk(scope, node->arguments[i + 1]);
    }
    return i < node->count ? walk(scope, node->arguments[i]) : &generic_null;
}

static struct value *walk_control(struct scope *scope, const struct node *node)
{
    for (int64_t n;;) {
        if (!walk_number(scope, node->arguments[0], &n))
            return NULL;
        for (int64_t turns = node->kind == NODE_DO ? n : n != 0; turns > 0; turns--)
            if (!walk_steps(scope, node, 1, node->count))
                return NULL;
        if (node->kind != NODE_WHILE || !n)
            return &generic_null;
    }
}

static _Noreturn void raise_signal(const struct value *message)
{
    struct query_error error = {.offset = NO_OFFSET};
    if (message->type == -TYPE_SYMBOL)
        g_strlcpy(error.text, symbol_text(message->symbols[0]), sizeof error.text);
    else if (item_type(message) == TYPE_CHAR)
        memcpy(error.text, message->chars, MIN((size_t)message->count, sizeof error.text - 1));
    else
        raise_error("stype", "a signal is a symbol or a string, not a %s", value_kind(message));
    g_strlcpy(error.name, error.text, sizeof error.name);
    raise_again(&error);
}

static struct value *walk_exit(struct scope *scope, const struct node *node)
{
    struct value *value = walk(scope, node->source);
    if (!value)
        return NULL;
    point_at(scope, node);
    if (node->kind == NODE_SIGNAL)
        raise_signal(value);
    if (!scope->frame->function || scope->column || scope->outer)
        raise_error("parse", ":x returns only from a function, and not from within a select");
    scope->frame->returned = value_retain(value);
    return NULL;
}

static struct value *walk_compound(struct scope *scope, const struct node *node)
{
    switch (node->kind) {
    case NODE_APPLY:
        return walk_apply(scope, node);
    case NODE_LIST:
        return walk_list(scope, node);
    case NODE_TABLE:
        return walk_table(scope, node);
    case NODE_SELECT:
        point_at(scope, node);
        return run_select(scope, node->select);
    case NODE_ASSIGN:
        return walk_assign(scope, node);
    case NODE_SEQUENCE:
        if (!node->count)
            return &generic_null;
        return walk_steps(scope, node, 0, node->count - 1)
                   ? walk(scope, node->arguments[node->count - 1])
                   : NULL;
    case NODE_CONDITION:
        return walk_condition(scope, node);
    case NODE_RETURN:
    case NODE_SIGNAL:
        return walk_exit(scope, node);
    default:
        return walk_control(scope, node);
    }
}

static struct value *walk(struct scope *scope, const struct node *node)
{
    if (node->kind == NODE_CONSTANT)
        return node->value;
    if (node->kind == NODE_NAME)
        return look_up(scope, node);
    statement_check_stack();
    size_t mark = pool_mark();
    return pool_keep(mark, walk_compound(scope, node));
}

struct value *evaluate(struct scope *scope, const struct node *node)
{
    struct value *value = walk(scope, node);
    if (value)
        return value;
    pool_adopt(scope->frame->returned);
    raise_error("nyi", ":x cannot return from within a table or a select");
}

struct value *call_lambda(struct value *function, struct value **arguments, size_t count)
{
    const struct lambda *lambda = function->data;
    if (evaluation.depth == CALL_DEPTH_MAX)
        raise_error("stack", "functions may call each other %d deep", CALL_DEPTH_MAX);
    size_t mark = pool_mark();
    struct frame frame = {.function = function,
                          .locals = list_new(lambda->local_count),
                          .task = evaluation.task,
                          .shows_offsets = lambda->origin == evaluation.run->origin};
    for (size_t i = 0; i < lambda->local_count; i++)
        list_set(frame.locals, i, i < count ? arguments[i] : &elided);
    int32_t offset = evaluation.offset;
    evaluation.depth++;
    struct value *result = walk(&(struct scope){.frame = &frame}, lambda->body);
    evaluation.depth--;
    evaluation.offset = offset;
    return pool_keep(mark, result ? result : pool_adopt(frame.returned));
}

struct scope *global_scope(void)
{
    return &evaluation.run->scope;
}

struct job {
    struct evaluation caller;
    void (*task)(void *context, size_t task, size_t lane);
    void *context;
};

struct turn {
    const struct job *job;
    size_t task, lane;
};

static void take_turn(void *context)
{
    const struct turn *turn = context;
    turn->job->task(turn->job->context, turn->task, turn->lane);
}

static void run_task(void *context, size_t task, size_t lane)
{
    struct turn turn = {context, task, lane};
    struct evaluation before = evaluation;
    evaluation = turn.job->caller;
    evaluation.task = &turn;
    struct query_error error;
    bool done = protect(take_turn, &turn, &error);
    if (!done && error.offset == NO_OFFSET)
        error.offset = evaluation.offset;
    evaluation = before;
    if (!done)
        raise_again(&error);
}

void evaluate_parallel(size_t count, void (*task)(void *context, size_t task, size_t lane),
                       void *context)
{
    statement_parallel(count, run_task, &(struct job){evaluation, task, context});
}
