#include "store/query/executor/relation.h"

#include <inttypes.h>

#include "store/query/comparisons.h"
#include "store/query/days.h"
#include "store/query/executor/corrected.h"
#include "store/query/executor/gap_watch.h"
#include "store/query/executor/summary.h"
#include "store/query/executor/symbol_view.h"
#include "store/query/kernels.h"
#include "store/query/lists.h"
#include "store/query/select.h"

static const struct filter NO_FILTER = {.times = {INT64_MIN, INT64_MAX}};

static void keep_current_day(struct source *source)
{
    const struct stored_table *stored = source->stored;
    if (!stored || !stored->partition_name || stored->partition_type != TYPE_DATE ||
        current_view() != VIEW_CURRENT_DAY || current_snapshot()->current_date == NULL_INT)
        return;
    struct value *today = atom_integer(TYPE_DATE, current_day());
    source_choose(source, where(operate(OP_EQUAL, source_partition_values(source), today)));
}

struct relation *relation_of_value(struct scope *scope, struct value *table, bool all_dates)
{
    table = resolve_table(table);
    int64_t key_count = is_keyed_table(table) ? table->keys->names->count : 0;
    if (!key_count && table->type != VALUE_TABLE && table->type != VALUE_STORED)
        raise_error("type", "a table was expected, not a %s", value_kind(table));
    struct source *source = source_new(table_unkey(table));
    if (!all_dates)
        keep_current_day(source);
    struct relation *relation = scratch_new(1, sizeof *relation);
    *relation = (struct relation){
        .scope = {.frame = scope->frame, .outer = scope, .column_names = source->names},
        .source = source,
        .program = {.source = source},
        .names = source->names,
        .steps = scratch_zeroed(source->names->count, sizeof *relation->steps),
        .key_count = key_count,
        .sees_all_dates = all_dates || !source->stored || current_view() != VIEW_CURRENT_DAY,
        .filter = NO_FILTER};
    return relation;
}

static struct value *table_of_all_dates(struct scope *scope, const struct node *node)
{
    struct relation *relation = relation_of(scope, node, true);
    return table_key(relation_table(relation), relation->key_count);
}

/* A select that names `date` sees every date of the rows that an update, a delete or a lookup join
 * hands on to it. */
static struct value *evaluate_for_all_dates(struct scope *scope, const struct node *node)
{
    static const char *const JOINS[] = {"lj", "ljf", "ij", "ijf", "pj"};
    for (size_t j = 0; j < COUNT_OF(JOINS); j++) {
        if (node_calls(node, JOINS[j], 2)) {
            struct value *right = evaluate_if_dateless(scope, node->arguments[1]);
            if (!right)
                return evaluate_by_day(scope, node);
            struct value *left = table_of_all_dates(scope, node->arguments[0]);
            return wants_dates_beyond(scope, left) ? evaluate_by_day(scope, node)
                                                   : call2(JOINS[j], left, right);
        }
    }
    if (node->kind != NODE_SELECT || node->select->verb == VERB_EXEC ||
        node->select->from->kind == NODE_CONSTANT)
        return evaluate_by_day(scope, node);
    struct select change = *node->select;
    change.from = node_constant(table_of_all_dates(scope_of_dates(scope, &change), change.from));
    return select_run(scope, &change);
}

struct relation *relation_of(struct scope *scope, const struct node *node, bool all_dates)
{
    statement_check();
    const struct select *select = node->select;
    if (is_corrected(scope, node))
        return relation_corrected(scope, node, all_dates, NULL, NULL);
    if (node->kind != NODE_SELECT || select->verb != VERB_SELECT) {
        bool widens = all_dates && current_view() == VIEW_CURRENT_DAY;
        return relation_of_value(
            scope, widens ? evaluate_for_all_dates(scope, node) : evaluate(scope, node), all_dates);
    }
    struct relation *relation = relation_of_select(scope, select, all_dates);
    if (!select->by.count && !select->is_distinct && !select->limit && !select->order &&
        relation_rename(relation, &select->columns))
        return relation;
    return relation_of_value(scope, select_from(relation, select), all_dates);
}

static bool any_of(const struct select *select, bool (*holds)(const struct node *node))
{
    const struct named_nodes lists[] = {{.count = select->where_count, .nodes = select->where},
                                        select->by,
                                        select->verb == VERB_DELETE ? select->by : select->columns};
    for (size_t l = 0; l < COUNT_OF(lists); l++)
        for (size_t i = 0; i < lists[l].count; i++)
            if (holds(lists[l].nodes[i]))
                return true;
    return select->order && holds(select->order);
}

static bool names_date(const struct node *node)
{
    return node_mentions(node, symbol_of("date"));
}

bool select_names_date(const struct select *select)
{
    return any_of(select, names_date);
}

static bool numbers_rows(const struct node *node)
{
    return !(node_calls(node, "count", 1) && node->arguments[0]->kind == NODE_NAME) &&
           node_mentions(node, symbol_of("i"));
}

struct relation *relation_of_select(struct scope *scope, const struct select *select,
                                    bool all_dates)
{
    all_dates = all_dates || (current_view() == VIEW_CURRENT_DAY && select_names_date(select));
    scope = scope_of_dates(scope, select);
    bool corrects = is_corrected(scope, select->from);
    /* Here `i` counts the rows of the inner result, not those of its source. */
    bool numbers = (corrects || select->from->kind == NODE_SELECT) && any_of(select, numbers_rows);
    size_t applied = 0;
    struct relation *relation =
        corrects ? relation_corrected(scope, select->from, all_dates, select, &applied)
                 : relation_of(scope, select->from, all_dates);
    if (numbers)
        relation = relation_of_value(
            scope, table_key(relation_table(relation), relation->key_count), all_dates);
    for (size_t w = 0; w < select->where_count; w++) {
        check_clause(relation, select->where[w]);
        if (w >= applied)
            where_by_day(relation, scope, select, select->where[w]);
    }
    return relation;
}

static const struct step *column_at(struct relation *relation, int64_t c)
{
    if (!relation->steps[c])
        relation->steps[c] = step_column(&relation->program, c - relation->source->has_virtual);
    return relation->steps[c];
}

const struct step *relation_column(struct relation *relation, symbol_id name)
{
    for (int64_t c = 0; c < relation->names->count; c++)
        if (relation->names->symbols[c] == name)
            return column_at(relation, c);
    return strcmp(symbol_text(name), "i") ? NULL : step_column(&relation->program, COLUMN_PLACE);
}

const struct step *const *relation_columns(struct relation *relation)
{
    for (int64_t c = 0; c < relation->names->count; c++)
        column_at(relation, c);
    return relation->steps;
}

bool relation_rename(struct relation *relation, const struct named_nodes *columns)
{
    const struct step **steps = scratch_new(columns->count, sizeof *steps);
    bool has_rows = false;
    for (size_t c = 0; c < columns->count; c++) {
        if (!(steps[c] = compile(relation, columns->nodes[c])))
            return false;
        has_rows |= steps[c]->kind != STEP_CONSTANT;
    }
    if (has_rows) {
        relation->names = vector_from(TYPE_SYMBOL, columns->names, columns->count);
        relation->scope.column_names = relation->names;
        relation->steps = steps;
        relation->key_count = 0;
    }
    return has_rows || !columns->count;
}

static void add_clause(struct filter *filter, const struct step *step, enum cover cover)
{
    struct clause *clause = scratch_new(1, sizeof *clause);
    *clause = (struct clause){step, cover, NULL};
    *(filter->last ? &filter->last->next : &filter->first) = clause;
    filter->last = clause;
    filter->covers |= cover;
}

static void narrow_symbols(struct filter *filter, struct value *symbols)
{
    if (symbols->count > 1)
        symbols = call1("distinct", symbols);
    filter->admits_others = false;
    filter->symbols =
        filter->symbols ? gather(symbols, where(call2("in", symbols, filter->symbols))) : symbols;
}

/* `time` compared with a constant. */
static bool narrow_times(struct filter *filter, const struct step *test, int time_column)
{
    bool is_left = is_column(test->inputs[0], time_column);
    const struct step *bound = test->inputs[is_left];
    if (!is_column(test->inputs[!is_left], time_column) || bound->kind != STEP_CONSTANT)
        return false;
    int64_t time = integer_at(bound->value, 0);
    if (time <= -INT64_MAX || time == INT64_MAX)
        return false;
    int strict = test->code == OP_BELOW;
    if (test->code == OP_EQUAL || is_left == strict)
        filter->times.max = MIN(filter->times.max, time - strict);
    if (test->code == OP_EQUAL || is_left != strict)
        filter->times.min = MAX(filter->times.min, time + strict);
    return true;
}

/* For a test that `x` is below `most`, or at most that. */
static void narrow_places(struct filter *filter, const struct step *x, const struct step *most)
{
    if (most->kind == STEP_CONSTANT && x->kind == STEP_COLUMN && x->column == COLUMN_PLACE)
        filter->head = MIN(MAX(integer_at(most->value, 0), 0), INT64_MAX - 1) + 1;
}

/* The symbols for which a test of `sym` against constants holds, or NULL for any other test. */
static struct value *symbols_of(const struct step *test, int symbol_column)
{
    const struct step *x = test->inputs[0], *y = test->inputs[1];
    if (test->kind == STEP_INDEX && x->kind == STEP_FIND && is_column(x->inputs[0], symbol_column))
        return gather(x->value, where(call2("@", test->value, find(x->value, x->value))));
    if (test->kind != STEP_OPERATE)
        return NULL;
    if (test->code == OP_EQUAL && is_column(x, symbol_column) && y->kind == STEP_CONSTANT)
        return as_list(y->value);
    if (test->code == OP_EQUAL && is_column(y, symbol_column) && x->kind == STEP_CONSTANT)
        return as_list(x->value);
    struct value *left = test->code == OP_GREATER ? symbols_of(x, symbol_column) : NULL;
    struct value *right = left ? symbols_of(y, symbol_column) : NULL;
    return right ? join(left, right) : NULL;
}

void relation_require(struct relation *relation, const struct step *test)
{
    struct filter *filter = &relation->filter;
    enum operator_code code = test->kind == STEP_OPERATE ? test->code : OP_NONE;
    if (code == OP_LESSER) {
        relation_require(relation, test->inputs[0]);
        relation_require(relation, test->inputs[1]);
        return;
    }
    struct value *symbols = symbols_of(test, relation->source->symbol_column);
    if (symbols)
        narrow_symbols(filter, symbols);
    if (code == OP_BELOW || code == OP_AT_LEAST)
        narrow_places(filter, test->inputs[code != OP_BELOW], test->inputs[code == OP_BELOW]);
    bool is_time = (code == OP_EQUAL || code == OP_BELOW || code == OP_AT_LEAST) &&
                   narrow_times(filter, test, relation->source->time_column);
    add_clause(filter, test, symbols ? COVER_SYMBOL : is_time ? COVER_TIME : COVER_NONE);
}

struct value *as_flags(struct value *flags, int64_t count)
{
    if (flags->type == TYPE_ANY && !flags->count && !count)
        return vector_new(TYPE_BOOLEAN, 0);
    if (item_type(flags) != TYPE_BOOLEAN)
        raise_error("type", "a where clause must give booleans, not a %s", value_kind(flags));
    if (!is_atom(flags) && flags->count != count)
        raise_error("length", "a where clause gave %" PRId64 " booleans for %" PRId64 " rows",
                    flags->count, count);
    return is_atom(flags) ? take(count, flags) : flags;
}

struct partition_scope {
    struct scope scope;
    struct relation *relation;
};

static struct value *partition_column(struct scope *scope, symbol_id name)
{
    struct relation *relation = ((struct partition_scope *)scope)->relation;
    return is_column(relation_column(relation, name), COLUMN_PARTITION)
               ? source_partition_values(relation->source)
               : NULL;
}

bool is_of_partitions(struct relation *relation, const struct node *node)
{
    if (!mentions_column(relation, node))
        return true;
    if (node->kind == NODE_NAME)
        return is_column(relation_column(relation, node->name), COLUMN_PARTITION);
    bool holds = node->kind == NODE_LIST ||
                 (node->kind == NODE_APPLY && is_of_partitions(relation, node->head));
    for (size_t i = 0; holds && i < node->count; i++)
        holds = is_of_partitions(relation, node->arguments[i]);
    return holds;
}

/* A clause such as date=max date means the same for partitions as for rows only if it is first. */
static bool choose_partitions(struct relation *relation, const struct node *clause)
{
    struct source *source = relation->source;
    if (!source->has_virtual || relation->rows || source->piece_count ||
        !mentions_column(relation, clause) || !is_of_partitions(relation, clause) ||
        (relation->filter.first && !compile(relation, clause)))
        return false;
    struct partition_scope scope = {relation->scope, relation};
    scope.scope.column = partition_column;
    source_choose(source, where(as_flags(evaluate(&scope.scope, clause), source->chosen->count)));
    gap_watch_date_clause(relation, clause);
    return true;
}

void relation_keep_flagged(struct relation *relation, struct value *flags)
{
    struct rows *rows = relation->rows;
    flags = as_flags(flags, rows->count);
    struct filter filter = NO_FILTER;
    add_clause(&filter, step_vector(&relation->program, flags), COVER_NONE);
    relation->rows = rows->is_ordered ? rows_take(rows, where(flags))
                                      : filter_rows(rows, &relation->program, &filter);
}

static bool is_conjunction(struct relation *relation, const struct node *clause)
{
    if (operator_of(node_builtin(clause)) != OP_LESSER || clause->count != 2)
        return false;
    const struct step *x = compile(relation, clause->arguments[0]);
    const struct step *y = x ? compile(relation, clause->arguments[1]) : NULL;
    return y && x->type == TYPE_BOOLEAN && y->type == TYPE_BOOLEAN;
}

void relation_where(struct relation *relation, const struct node *clause)
{
    if (choose_partitions(relation, clause))
        return;
    if (relation->source->has_virtual && is_conjunction(relation, clause)) {
        relation_where(relation, clause->arguments[0]);
        relation_where(relation, clause->arguments[1]);
        return;
    }
    relation->wants_flags = true;
    const struct step *test = compile(relation, clause);
    relation->wants_flags = false;
    if (!test) {
        if (relation->filter.covers & COVER_NONE) /* Or it would be run twice. */
            relation_rows(relation, ORDER_ANY);
        clause = with_totals(relation, &clause, 1)[0];
        test = compile(relation, clause);
    }
    if (test && test->type != TYPE_BOOLEAN)
        as_flags(vector_new(test->type, 1), 1);
    if (test && !(relation->rows && relation->rows->is_ordered)) {
        relation_require(relation, test);
        if (relation->rows)
            relation_rows(relation, ORDER_ANY);
        return;
    }
    relation_rows(relation, order_needed(relation, clause, false));
    relation_keep_flagged(relation, evaluate_over(relation, clause));
}

void relation_prefer(struct relation *relation, const struct step *step, struct value *values)
{
    struct source *source = relation->source;
    if (relation->rows || (int)step->type != values->type)
        return;
    if (is_column(step, COLUMN_PARTITION) && !source->piece_count) {
        source_choose(source, where(call2("in", source_partition_values(source), values)));
        gap_watch_dates(relation, step, values);
    } else if (is_column(step, source->symbol_column)) {
        relation_require(relation, step_among(&relation->program, step, values));
    }
}

void relation_begin(struct relation *relation)
{
    struct source *source = relation->source;
    if (relation->has_begun)
        return;
    relation->has_begun = true;
    gap_watch_reading(relation);
    if (symbol_view_applies(source))
        relation_require(relation,
                         step_among(&relation->program,
                                    step_column(&relation->program, source->symbol_column),
                                    symbol_view_symbols(source, &relation->filter)));
}

/* Those partitions of a range that have none of the rows. */
static void close_unused(const struct rows *rows, size_t first, size_t end)
{
    for (size_t s = 0; s <= rows->span_count; s++) {
        size_t used = s < rows->span_count ? span_partition(rows->source, &rows->spans[s]) : end;
        while (first < used)
            source_close(rows->source, first++);
        first = used + 1;
    }
}

/* Stops opening partitions, from the front or the back, once `enough` rows have passed. */
static struct rows *find_rows(struct relation *relation, size_t enough, bool from_back)
{
    struct source *source = relation->source;
    struct shortcuts shortcuts = {0};
    relation_begin(relation);
    shortcuts.splits = relation->program.prefers_symbols;
    if (enough != SIZE_MAX && !relation->filter.first && !relation->by_time.time)
        *(from_back ? &shortcuts.tail : &shortcuts.head) = enough;
    size_t count = source->chosen->count, done = 0, part_count = 0;
    struct rows **parts = scratch_new(count, sizeof *parts);
    for (size_t found = 0; done < count && found < enough;) {
        size_t first = from_back ? count - 1 - done : done, end = first + 1;
        if (enough >= INT64_MAX && !from_back)
            end = index_batch(source, first, &relation->filter);
        struct rows *rows =
            filter_rows(index_rows(source, first, end, &relation->filter, shortcuts),
                        &relation->program, &relation->filter);
        close_unused(rows, first, end);
        parts[from_back ? first : part_count] = rows;
        part_count++;
        found += rows->count;
        done += end - first;
    }
    return rows_joined(source, parts + (from_back ? count - done : 0), part_count);
}

static void settle(struct relation *relation, struct rows *rows)
{
    for (size_t s = 0; s < rows->span_count; s++)
        rows->spans[s].covered = 0; /* That was of the filter now spent. */
    relation->rows = rows;
    relation->filter = NO_FILTER;
}

struct rows *relation_rows(struct relation *relation, enum order order)
{
    if (!relation->rows)
        settle(relation, find_rows(relation, SIZE_MAX, false));
    else if (relation->filter.first)
        settle(relation, filter_rows(relation->rows, &relation->program, &relation->filter));
    if (order == ORDER_ANY || !relation->by_time.time || relation->by_time.is_applied)
        return relation->rows = rows_in_order(relation->rows, order);
    relation->by_time.is_applied = true;
    return relation->rows = rows_by_time(relation, rows_in_order(relation->rows, ORDER_TABLE));
}

void relation_limit(struct relation *relation, int64_t first, int64_t count)
{
    size_t wanted = count < 0 ? -count : count;
    if (!relation->rows)
        settle(relation, find_rows(relation, MIN(first + wanted, (size_t)INT64_MAX), count < 0));
    const struct rows *rows = relation_rows(relation, ORDER_TABLE);
    wanted = MIN(wanted, rows->count);
    relation->rows = rows_part(rows, count < 0 ? rows->count - wanted : (size_t)first, wanted);
}

struct value *relation_read(struct relation *relation, const struct step *step)
{
    return project(relation_rows(relation, ORDER_ANY), &relation->program, &step, 1)->items[0];
}

struct value *relation_table(struct relation *relation)
{
    const struct step *const *steps = relation_columns(relation);
    return table_new(relation->names, project(relation_rows(relation, ORDER_TABLE),
                                              &relation->program, steps, relation->names->count));
}
