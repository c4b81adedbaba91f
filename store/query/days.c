#include "store/query/days.h"

#include <stdatomic.h>

#include "store/query/executor/relation.h"
#include "store/query/kernels/operators.h"
#include "store/query/lists.h"
#include "store/query/run.h"

struct day {
    int32_t date;
    _Atomic bool is_read;
};

int32_t current_day(void)
{
    if (!evaluation.day)
        return current_snapshot()->current_date;
    atomic_store_explicit(&evaluation.day->is_read, true, memory_order_relaxed);
    return evaluation.day->date;
}

struct dated_scope {
    struct scope scope;
    const struct select *select;
    struct value *dates; /* While its clauses are tried on them. */
};

static struct value *date_column(struct scope *scope, symbol_id name)
{
    struct value *dates = ((struct dated_scope *)scope)->dates;
    return dates && name == symbol_of("date") ? dates : NULL;
}

static bool is_date(const struct node *node)
{
    return node->kind == NODE_NAME && node->name == symbol_of("date");
}

static bool filters_dates(const struct select *select)
{
    for (size_t w = 0; select->verb != VERB_UPDATE && w < select->where_count; w++)
        if (node_mentions(select->where[w], symbol_of("date")))
            return true;
    return false;
}

static bool defines_date(const struct named_nodes *columns)
{
    for (size_t c = 0; c < columns->count; c++)
        if (columns->names[c] == symbol_of("date") && !is_date(columns->nodes[c]))
            return true;
    return false;
}

struct scope *scope_of_dates(struct scope *scope, const struct select *select)
{
    static const struct select every_date;
    if (current_view() != VIEW_CURRENT_DAY)
        return scope;
    if (!filters_dates(select)) { /* An outer select's conditions pass through, if they are of the
                                     same dates. */
        if (scope->column != date_column ||
            !(defines_date(&select->columns) || defines_date(&select->by)))
            return scope;
        select = &every_date;
    }
    struct dated_scope *dated = scratch_new(1, sizeof *dated);
    *dated = (struct dated_scope){
        {.frame = scope->frame, .outer = scope, .column = date_column}, select, NULL};
    return &dated->scope;
}

/* date=max date means the same for dates as for rows only if it is the first clause. */
static bool is_date_test(const struct node *clause, bool is_first)
{
    static const char *const tests[] = {"=", "in", "within", "<", ">", "<=", ">=", NULL};
    const struct builtin *builtin = node_builtin(clause);
    if (!builtin || clause->count != 2 || !g_strv_contains(tests, builtin->name) ||
        has_assignment(clause))
        return false;
    const struct node *left = clause->arguments[0];
    return is_date(left->is_field ? left->arguments[1] : left) &&
           (is_first || !node_mentions(clause->arguments[1], symbol_of("date")));
}

struct trial {
    struct dated_scope scope;
    const struct node *clause;
};

static void narrow_dates(void *context)
{
    struct trial *trial = context;
    struct value *holds = evaluate(&trial->scope.scope, trial->clause), *dates = trial->scope.dates;
    if (holds->type == TYPE_BOOLEAN && holds->count == dates->count)
        trial->scope.dates = gather(dates, call1("where", holds));
}

/* A clause that fails here, as by naming another column, is left to the select. */
static struct value *dates_wanted(const struct dated_scope *scope, struct value *dates)
{
    const struct select *select = scope->select;
    struct trial trial = {*scope, NULL};
    trial.scope.dates = dates;
    for (size_t w = 0; select->verb <= VERB_EXEC && w < select->where_count; w++) {
        struct evaluation before = evaluation;
        struct query_error error;
        trial.clause = select->where[w];
        if (is_date_test(trial.clause, w == 0) && !protect(narrow_dates, &trial, &error) &&
            error.is_final)
            raise_again(&error);
        evaluation = before;
    }
    return trial.scope.dates;
}

/* Whatever catches an error puts `evaluation` back. */
static struct value *evaluate_on(struct scope *scope, const struct node *node, struct day *day)
{
    struct day *outer = evaluation.day;
    evaluation.day = day;
    struct value *value = evaluate(scope, node);
    evaluation.day = outer;
    return value;
}

/* NULL if it is no table with a column of dates by that name. */
static struct value *dates_of(struct value *table)
{
    table = table_unkey(table);
    struct value *dates =
        table->type == VALUE_TABLE ? table_column(table, symbol_of("date")) : NULL;
    return dates && dates->type == TYPE_DATE ? dates : NULL;
}

bool wants_dates_beyond(const struct scope *scope, struct value *table)
{
    return scope->column == date_column && !dates_of(table);
}

static struct value *rows_where(struct value *table, struct value *flags)
{
    table = table_unkey(table);
    return memchr(flags->bytes, false, flags->count) ? gather(table, call1("where", flags)) : table;
}

struct value *evaluate_by_day(struct scope *scope, const struct node *from)
{
    const struct dated_scope *dated = scope->column == date_column ? (void *)scope : NULL;
    while (scope->column == date_column)
        scope = scope->outer;
    bool may_read = dated && from->kind != NODE_NAME && from->kind != NODE_CONSTANT;
    struct value *dates = may_read ? stored_partitions("date") : NULL;
    if (!dates || current_snapshot()->current_date == NULL_INT)
        return evaluate(scope, from);
    dates = dates_wanted(dated, dates);
    if (!dates->count)
        return evaluate(scope, from);
    /* The day outlives this call, which an error may leave before `evaluation` is put back. */
    struct day *day = scratch_zeroed(1, sizeof *day);
    struct value *parts = list_new(dates->count), *others = dates;
    int64_t key_count = 0;
    for (int64_t d = 0; d < dates->count; d++) {
        size_t mark = pool_mark();
        day->date = dates->ints[d];
        struct value *table = evaluate_on(scope, from, day), *own = dates_of(table);
        if (!day->is_read || table->type == VALUE_STORED || (own && dates->count == 1))
            return table;
        if (!own && (table->type != TYPE_ANY || table->count)) /* The raze of no tables is (). */
            return evaluate(scope, from);
        /* Each date's rows come from its own turn, and those of no such date from the first. */
        struct value *kept = own ? call2("=", own, value_item(dates, d)) : NULL;
        if (own && others) {
            kept = call2("|", kept, call1("not", call2("in", own, others)));
            key_count = is_keyed_table(table) ? table->keys->names->count : 0;
            others = NULL;
        }
        list_set(parts, d, own ? rows_where(table, kept) : table);
        pool_drain(mark);
    }
    return others ? list_new(0) : table_key(raze(parts), key_count);
}

/* Stands in for the current day as itself, to show whether it is read. */
static struct day *watch_today(void)
{
    struct day *day = scratch_zeroed(1, sizeof *day);
    day->date = evaluation.day ? evaluation.day->date : current_snapshot()->current_date;
    return day;
}

struct value *evaluate_if_dateless(struct scope *scope, const struct node *node)
{
    if (scope->column != date_column || !current_snapshot())
        return evaluate(scope, node);
    struct day *day = watch_today();
    struct value *value = evaluate_on(scope, node, day);
    return day->is_read ? NULL : value;
}

static bool may_run_code(const struct value *value)
{
    return value->type == VALUE_LAMBDA || (is_function(value) && value->parts);
}

/* Evaluates the parts that mention no column. True if one is a function that may run a select. */
static bool settle_constants(struct relation *relation, const struct node *node)
{
    if (!node)
        return false;
    if (!mentions_column(relation, node))
        return may_run_code(constant_of(relation, node));
    if (node->kind != NODE_APPLY && node->kind != NODE_LIST)
        return node->kind != NODE_NAME;
    bool calls = settle_constants(relation, node->head);
    for (size_t i = node->count; i-- > 0;)
        calls |= settle_constants(relation, node->arguments[i]);
    return calls;
}

/* The clause's booleans, had from each date's rows in turn. A date that is not stored, as in a
 * calendar of events to come, goes by the current day. */
static struct value *flags_by_day(struct relation *relation, const struct node *clause,
                                  const struct step *date, struct value *stored)
{
    const struct rows *rows = relation_rows(relation, ORDER_TABLE);
    struct value *groups = call1("group", relation_read(relation, date));
    struct value *is_stored = call2("in", groups->keys, stored);
    struct value *flags = vector_new(TYPE_BOOLEAN, rows->count);
    struct day *outer = evaluation.day, *day = scratch_zeroed(1, sizeof *day);
    relation_columns(relation); /* So that the copies add none to the array that they share. */
    for (int64_t d = 0; d < groups->count; d++) {
        size_t mark = pool_mark();
        struct value *places = groups->values->items[d];
        struct relation part = *relation;
        part.rows = rows_take(rows, places);
        part.constants = NULL;
        day->date = is_stored->bytes[d] ? groups->keys->ints[d] : current_day();
        evaluation.day = day;
        const struct value *own = as_flags(evaluate_over(&part, clause), places->count);
        evaluation.day = outer;
        for (int64_t i = 0; i < places->count; i++)
            flags->bytes[places->longs[i]] = own->bytes[i];
        pool_drain(mark);
    }
    return flags;
}

static bool reads_today(struct relation *relation, const struct node *node)
{
    struct day *outer = evaluation.day, *day = watch_today();
    relation->constants = NULL;
    evaluation.day = day;
    settle_constants(relation, node);
    evaluation.day = outer;
    return day->is_read;
}

/* Applies the clause, unless it turns out to read the current day. */
static bool where_if_dateless(struct relation *relation, const struct node *clause)
{
    struct day *outer = evaluation.day, *day = watch_today();
    relation->constants = NULL;
    evaluation.day = day;
    bool calls = settle_constants(relation, clause) && !day->is_read &&
                 !compile(relation, clause) && !is_of_partitions(relation, clause);
    if (calls) {
        relation_rows(relation, order_needed(relation, clause, false));
        struct value *flags = evaluate_over(relation, clause);
        if (!day->is_read)
            relation_keep_flagged(relation, flags);
    }
    evaluation.day = outer;
    if (!calls && !day->is_read)
        relation_where(relation, clause);
    return !day->is_read;
}

/* A clause with no name but columns', and no function but builtins, needs no closer look. */
static bool may_select(const struct node *node, void *relation)
{
    return node->kind == NODE_SELECT ||
           (node->kind == NODE_NAME && !mentions_column(relation, node)) ||
           (node->kind == NODE_APPLY && (!node_builtin(node) || node->count > 3)) ||
           (node->kind == NODE_CONSTANT && may_run_code(node->value));
}

void where_by_day(struct relation *relation, const struct scope *scope, const struct select *select,
                  const struct node *clause)
{
    bool is_dated = scope->column == date_column;
    for (size_t w = 0; current_view() == VIEW_CURRENT_DAY && w < select->where_count; w++)
        is_dated |= node_mentions(select->where[w], symbol_of("date"));
    const struct step *date = is_dated ? relation_column(relation, symbol_of("date")) : NULL;
    if (!date || date->type != TYPE_DATE || is_date_test(clause, true) || has_assignment(clause) ||
        !node_any(clause, may_select, relation) || !current_snapshot()) {
        relation_where(relation, clause);
        return;
    }
    /* In (date=d)&.., the test of the date goes first, or every date would be read. */
    bool is_both = operator_of(node_builtin(clause)) == OP_LESSER && clause->count == 2;
    for (size_t side = 0; is_both && is_column(date, COLUMN_PARTITION) && side < 2; side++)
        if (is_date_test(clause->arguments[side], false) &&
            reads_today(relation, clause->arguments[!side])) {
            relation_where(relation, clause->arguments[side]);
            where_by_day(relation, scope, select, clause->arguments[!side]);
            return;
        }
    if (where_if_dateless(relation, clause))
        return;
    struct value *stored = stored_partitions("date") ?: vector_new(TYPE_DATE, 0);
    if (scope->column == date_column)
        relation_prefer(relation, date, dates_wanted((const struct dated_scope *)scope, stored));
    relation->constants = NULL;
    if (!is_column(date, COLUMN_PARTITION) || relation->source->chosen->count != 1) {
        relation_keep_flagged(relation, flags_by_day(relation, clause, date, stored));
        return;
    }
    struct day *outer = evaluation.day, *day = scratch_zeroed(1, sizeof *day);
    day->date = source_partition_values(relation->source)->ints[0];
    evaluation.day = day;
    relation_where(relation, clause);
    evaluation.day = outer;
}

struct value *dates_to_join_on(struct value *left, const struct node *right,
                               const struct value *names)
{
    struct value *dates = dates_of(left);
    const struct value *table =
        dates && right->kind == NODE_CONSTANT ? resolve_table(right->value) : NULL;
    if (!table || table->type != VALUE_STORED || !table->stored->partition_name ||
        table->stored->partition_type != TYPE_DATE ||
        table_find_column(table->stored->def, "date") >= 0)
        return NULL;
    const struct value *times = table_column(left, names->symbols[names->count - 1]);
    if (!times || (current_view() != VIEW_CURRENT_DAY && !is_duration(item_type(times))))
        return NULL;
    bool is_one = dates->count && memcmp(dates->ints, dates->ints + 1,
                                         (dates->count - 1) * sizeof *dates->ints) == 0;
    return is_one ? value_slice(dates, 0, 1) : call1("distinct", dates);
}
