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
