#include "store/query/executor/gap_watch.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "store/formats/print.h"
#include "store/gap_spans.h"
#include "store/query/builtins.h"
#include "store/query/days.h"
#include "store/query/lists.h"
#include "store/query/run.h"

/* Of one statement. */
struct gap_watch {
    struct gap_spans *spans;
    _Atomic bool has_read;
    _Atomic bool is_touched[];
};

/* NULL without a plant. */
static struct gap_watch *current_watch(void)
{
    struct snapshot *snapshot = current_snapshot();
    struct run *run = evaluation.run;
    if (!snapshot || !snapshot->gap_spans)
        return NULL;
    struct error err;
    pthread_mutex_lock(&run->lock);
    struct gap_watch *watch = run->session->gaps_now;
    struct gap_spans *spans = watch ? NULL : snapshot->gap_spans(snapshot, &err);
    if (spans) {
        watch = run->session->gaps_now = g_malloc0(sizeof *watch + spans->count);
        watch->spans = spans;
    }
    pthread_mutex_unlock(&run->lock);
    if (!watch)
        raise_failure("database", &err);
    return watch;
}

static void free_watch(struct gap_watch *watch)
{
    g_atomic_rc_box_release(watch->spans);
    g_free(watch);
}

void gap_watch_turn(struct session *session)
{
    bool only_asked =
        session->has_asked_gaps && !(session->gaps_now && session->gaps_now->has_read);
    if (!only_asked) {
        g_clear_pointer(&session->gaps_before, free_watch);
        session->gaps_before = g_steal_pointer(&session->gaps_now);
    }
    g_clear_pointer(&session->gaps_now, free_watch);
    session->has_asked_gaps = false;
}

void gap_watch_free(struct session *session)
{
    g_clear_pointer(&session->gaps_before, free_watch);
}

/* -1 for a table that no feed can fill. */
static int table_number(const struct gap_spans *spans, symbol_id name)
{
    for (size_t t = 0; t < spans->table_count; t++)
        if (spans->table_names[t] == name)
            return t;
    return -1;
}

static bool can_fill(const struct gap_span *span, size_t table)
{
    return span->tables[table / 64] >> table % 64 & 1;
}

/* Dates */

static bool has_gaps(const struct relation *relation)
{
    const struct gap_watch *watch = relation->source->stored ? current_watch() : NULL;
    return watch && watch->spans->count;
}

static void add_date_test(struct relation *relation, const struct step *test)
{
    struct clause *clause = scratch_new(1, sizeof *clause);
    *clause = (struct clause){test, COVER_NONE, relation->date_tests};
    relation->date_tests = clause;
}

void gap_watch_date_clause(struct relation *relation, const struct node *clause)
{
    if (has_gaps(relation))
        add_date_test(relation, compile(relation, clause));
}

void gap_watch_dates(struct relation *relation, const struct step *date, struct value *dates)
{
    if (has_gaps(relation))
        add_date_test(relation, step_among(&relation->program, date, dates));
}

void gap_watch_date_range(struct relation *relation, const struct step *date, struct value *first,
                          struct value *last)
{
    struct program *program = &relation->program;
    if (!has_gaps(relation))
        return;
    add_date_test(relation,
                  step_operate(program, OP_AT_LEAST, date, step_constant(program, first)));
    add_date_test(relation, step_operate(program, OP_AT_MOST, date, step_constant(program, last)));
}

/* Judging a filter on ranges */

/* The rows that are missing from one date. */
struct hole {
    const struct source *source;
    int32_t date;
    struct bounds times;
};

static bool is_time_of_day(enum type type)
{
    return type >= TYPE_TIMESPAN && type <= TYPE_TIME;
}

static bool is_on_calendar(enum type type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_MONTH || type == TYPE_DATE;
}

static bool is_counted(enum type type)
{
    return is_time_of_day(type) || is_on_calendar(type) ||
           (type >= TYPE_SHORT && type <= TYPE_LONG);
}

/* The least and the greatest that the step can give. False if they are not known. */
static bool find_range(const struct hole *hole, const struct step *step, struct bounds *range)
{
    const struct step *x = step->inputs[0];
    if (!is_counted(step->type))
        return false;
    if (step->kind == STEP_CONSTANT) {
        range->min = range->max = integer_at(step->value, 0);
        return true;
    }
    if (step->kind == STEP_COLUMN) {
        bool is_date = step->column == COLUMN_PARTITION;
        *range = is_date ? (struct bounds){hole->date, hole->date} : hole->times;
        return is_date || step->column == hole->source->time_column;
    }
    if (step->kind != STEP_CONVERT || !find_range(hole, x, range))
        return false;
    bool keeps_order = range->min == range->max || is_on_calendar(step->type) ||
                       (is_time_of_day(step->type) && range->max - range->min < NS_PER_DAY / 2) ||
                       (is_time_of_day(step->type) && is_time_of_day(x->type) && range->min >= 0 &&
                        range->max < NS_PER_DAY);
    range->min = integer_at(convert(step->type, atom_integer(x->type, range->min)), 0);
    range->max = integer_at(convert(step->type, atom_integer(x->type, range->max)), 0);
    return keeps_order && range->min <= range->max;
}

/* For `x in list`. */
static bool may_be_among(const struct hole *hole, const struct step *test)
{
    const struct step *place = test->inputs[0];
    struct bounds x;
    if (place->kind != STEP_FIND || !find_range(hole, place->inputs[0], &x))
        return true;
    for (int64_t i = 0; i < MIN(place->value->count, test->value->count); i++)
        if (test->value->bytes[i] && x.min <= integer_at(place->value, i) &&
            integer_at(place->value, i) <= x.max)
            return true;
    return false;
}

static bool may_hold(const struct hole *hole, const struct step *test)
{
    statement_check();
    if (test->type != TYPE_BOOLEAN)
        return true;
    if (test->kind == STEP_CONSTANT)
        return test->value->bytes[0];
    if (test->kind == STEP_INDEX)
        return may_be_among(hole, test);
    if (test->kind != STEP_OPERATE)
        return true;
    if (test->code == OP_LESSER)
        return may_hold(hole, test->inputs[0]) && may_hold(hole, test->inputs[1]);
    if (test->code == OP_GREATER)
        return may_hold(hole, test->inputs[0]) || may_hold(hole, test->inputs[1]);
    struct bounds x, y;
    if (!find_range(hole, test->inputs[0], &x) || !find_range(hole, test->inputs[1], &y))
        return true;
    return test->code == OP_BELOW      ? x.min < y.max
           : test->code == OP_AT_LEAST ? x.max >= y.min
           : test->code == OP_EQUAL    ? x.min <= y.max && y.min <= x.max
           : test->code == OP_UNEQUAL  ? x.min != y.max || x.max != y.min
                                       : true;
}

/* A clause with no step, such as date=max date, chose only among dates that have rows. */
static bool all_may_hold(const struct hole *hole, const struct clause *clause)
{
    size_t mark = pool_mark();
    while (clause && clause->step && may_hold(hole, clause->step))
        clause = clause->next;
    pool_drain(mark);
    return !clause;
}

static bool reads_date(const struct relation *relation, int32_t date)
{
    const struct source *source = relation->source;
    const struct stored_table *stored = source->stored;
    for (int64_t p = 0; p < source->chosen->count; p++)
        if (stored->partition_values[source->chosen->longs[p]] == date)
            return true;
    for (size_t p = 0; p < stored->partition_count; p++)
        if (stored->partition_values[p] == date)
            return false;
    if (!relation->sees_all_dates && date != current_day())
        return false;
    return all_may_hold(&(struct hole){source, date, {0}}, relation->date_tests);
}

struct reading {
    const struct relation *relation;
    const struct calendar *calendar;
    bool is_derived;
    struct trading_day day; /* The last that was looked at... */
    bool is_read;           /* ...and whether the relation reads it. */
};

static bool is_touched_on(struct reading *reading, const struct gap_span *span, int32_t date)
{
    const struct relation *relation = reading->relation;
    const struct source *source = relation->source;
    const struct trading_day *day = &reading->day;
    if (date != day->date)
        reading->is_read =
            calendar_day_of(reading->calendar, date, &reading->day) && reads_date(relation, date);
    if (!reading->is_read || reading->is_derived || !(relation->filter.covers & ~COVER_SYMBOL))
        return reading->is_read;
    int64_t origin = source_type(source, source->time_column) == TYPE_TIMESPAN ? day->origin : 0;
    struct hole hole = {
        source, date, {MAX(span->from, day->begin) - origin, MIN(span->to, day->end - 1) - origin}};
    return hole.times.min <= relation->filter.times.max &&
           hole.times.max >= relation->filter.times.min &&
           all_may_hold(&hole, relation->filter.first);
}

void gap_watch_reading(struct relation *relation)
{
    struct gap_watch *watch = relation->source->stored ? current_watch() : NULL;
    if (!watch)
        return;
    watch->has_read = true;
    const struct gap_spans *spans = watch->spans;
    int table =
        spans->count ? table_number(spans, symbol_of(relation->source->stored->def->name)) : -1;
    struct reading reading = {relation,
                              current_snapshot()->calendar,
                              table >= 0 && spans->is_derived[table],
                              {.date = NULL_INT},
                              false};
    for (size_t g = 0; table >= 0 && g < spans->count; g++) {
        const struct gap_span *span = &spans->spans[g];
        for (int32_t date = span->first_date;
             date <= span->last_date && !watch->is_touched[g] && can_fill(span, table); date++)
            if (is_touched_on(&reading, span, date))
                atomic_store_explicit(&watch->is_touched[g], true, memory_order_relaxed);
    }
}

/* Telling */

enum { TIME, SYM, RUN, FROM_SEQ, TO_SEQ, END_TIME, REASON, COLUMNS };
static const char *const column_names[COLUMNS] = {"time",  "sym",     "run",   "fromSeq",
                                                  "toSeq", "endTime", "reason"};
static const enum type column_types[COLUMNS] = {
    TYPE_TIMESTAMP, TYPE_SYMBOL, TYPE_LONG, TYPE_LONG, TYPE_LONG, TYPE_TIMESTAMP, TYPE_SYMBOL};

/* `spans` may be NULL. */
static struct value *table_of(const struct gap_spans *spans, const _Atomic bool *is_chosen)
{
    size_t count = 0, row = 0;
    for (size_t g = 0; spans && g < spans->count; g++)
        count += is_chosen[g];
    struct value *names = vector_new(TYPE_SYMBOL, COLUMNS), *columns[COLUMNS];
    for (size_t c = 0; c < COLUMNS; c++) {
        names->symbols[c] = symbol_of(column_names[c]);
        columns[c] = vector_new(column_types[c], count);
    }
    for (size_t g = 0; row < count; g++) {
        const struct gap_span *span = &spans->spans[g];
        if (!is_chosen[g])
            continue;
        columns[TIME]->longs[row] = span->from;
        columns[SYM]->symbols[row] = span->feed;
        columns[RUN]->longs[row] = span->run;
        columns[FROM_SEQ]->longs[row] = span->from_seq;
        columns[TO_SEQ]->longs[row] = span->to_seq;
        columns[END_TIME]->longs[row] = span->to;
        columns[REASON]->symbols[row++] = span->reason;
    }
    return table_new(names, list_from(columns, COLUMNS));
}

static struct value *touched_by(const struct gap_watch *watch)
{
    return watch ? table_of(watch->spans, watch->is_touched) : table_of(NULL, NULL);
}

struct value *session_gaps(const struct session *session)
{
    return touched_by(session->gaps_before);
}

static bool is_table_of_gaps(const struct value *gaps)
{
    bool is = gaps->type == VALUE_TABLE && gaps->names->count == COLUMNS;
    for (size_t c = 0; is && c < COLUMNS; c++)
        is = gaps->names->symbols[c] == symbol_of(column_names[c]) &&
             gaps->columns->items[c]->type == (int)column_types[c];
    return is;
}

char *gaps_warning(const struct value *gaps)
{
    if (!is_table_of_gaps(gaps) || !gaps->count)
        return NULL;
    struct value **columns = gaps->columns->items;
    uint64_t missing = 0;
    for (int64_t row = 0; row < gaps->count; row++)
        missing += (uint64_t)columns[TO_SEQ]->longs[row] - columns[FROM_SEQ]->longs[row] + 1;
    struct output *first = output_in_memory();
    symbol_id feed = columns[SYM]->symbols[0];
    print_harmless(first, symbol_text(feed), symbol_length(feed));
    output_string(first, ", from ");
    print_literal(first, value_item(columns[TIME], 0), KIB);
    output_string(first, " to ");
    print_literal(first, value_item(columns[END_TIME], 0), KIB);
    bool is_one = gaps->count == 1;
    return g_strdup_printf("the answer may be incomplete: it overlaps %" PRId64
                           " open gap%s of %" PRIu64 " message%s%s feed %.*s UTC",
                           gaps->count, is_one ? "" : "s", missing, missing == 1 ? "" : "s",
                           is_one ? " in" : "; the first is in", (int)output_held(first),
                           first->start);
}

static struct value *last_gaps(struct value *unused)
{
    (void)unused;
    need_own_thread(".gw.gaps");
    struct session *session = evaluation.run->session;
    session->has_asked_gaps = true;
    const struct gap_watch *now = session->gaps_now;
    return touched_by(now && now->has_read ? now : session->gaps_before);
}

/* A date, a timestamp, or a time of the current date. */
static int64_t instant_of(struct value *bound, bool is_end)
{
    enum type type = is_atom(bound) ? item_type(bound) : TYPE_ANY;
    if (type != TYPE_DATE && type != TYPE_TIMESTAMP && !is_time_of_day(type))
        raise_error("type", "a range ends at a date, a timestamp or a time of day, not a %s",
                    value_kind(bound));
    int64_t value = integer_at(is_time_of_day(type) ? convert(TYPE_TIMESPAN, bound) : bound, 0);
    const struct snapshot *snapshot = current_snapshot();
    if (value == NULL_LONG || !snapshot || !snapshot->calendar)
        return is_end ? INT64_MAX : INT64_MIN;
    struct trading_day day;
    if (type == TYPE_TIMESTAMP)
        return value;
    if (!calendar_day_of(snapshot->calendar, type == TYPE_DATE ? value : snapshot->current_date,
                         &day))
        return value < 0 ? INT64_MIN : INT64_MAX;
    if (type == TYPE_DATE)
        return is_end ? day.end - 1 : day.begin;
    return day.origin + CLAMP(value, -2 * NS_PER_DAY, 2 * NS_PER_DAY);
}

static bool overlaps(const struct gap_span *span, bool by_date, int64_t from, int64_t to)
{
    const struct calendar *calendar = by_date ? current_snapshot()->calendar : NULL;
    struct trading_day first, last;
    if (calendar && calendar_day_of(calendar, span->first_date, &first) &&
        calendar_day_of(calendar, span->last_date, &last))
        return first.begin <= to && last.end > from;
    return span->from <= to && span->to >= from;
}

static struct value *gaps_in(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)self, (void)count;
    struct value *tables = as_symbols(arguments[0], "the tables' names");
    int64_t from = instant_of(arguments[1], false), to = instant_of(arguments[2], true);
    for (int64_t t = 0; t < tables->count; t++)
        if (global_get(tables->symbols[t])->type != VALUE_STORED)
            raise_error("type", "%s is not a stored table", symbol_text(tables->symbols[t]));
    const struct gap_watch *watch = current_watch();
    if (!watch)
        return table_of(NULL, NULL);
    const struct gap_spans *spans = watch->spans;
    _Atomic bool *is_chosen = scratch_zeroed(spans->count + 1, sizeof *is_chosen);
    for (int64_t t = 0; t < tables->count; t++) {
        int table = table_number(spans, tables->symbols[t]);
        for (size_t g = 0; table >= 0 && g < spans->count; g++)
            if (can_fill(&spans->spans[g], table) &&
                overlaps(&spans->spans[g], spans->is_derived[table], from, to))
                is_chosen[g] = true;
    }
    return table_of(spans, is_chosen);
}

/* Null for no bound. */
static int32_t date_of(struct value *bound, bool is_end)
{
    const struct calendar *calendar = current_snapshot()->calendar;
    struct trading_day day;
    return calendar && calendar_day_at(calendar, instant_of(bound, is_end), &day) ? day.date
                                                                                  : NULL_INT;
}

/* Whether the table has each weekday of the range, and some date of it. A plant that never heard a
 * date has no gap for it. */
static bool has_dates(const struct stored_table *table, int32_t from, int32_t to)
{
    const int32_t *date = table->partition_values, *end = date + table->partition_count;
    if (table->partition_type != TYPE_DATE || (from == NULL_INT && to == NULL_INT && date == end))
        return true;
    if (date == end)
        return false;
    from = from == NULL_INT ? *date : from;
    to = to == NULL_INT ? end[-1] : to;
    bool has_any = false;
    for (int32_t day = from; day <= to; day++) {
        while (date < end && *date < day)
            date++;
        bool has = date < end && *date == day, is_weekend = (day % 7 + 7) % 7 < 2;
        if (!has && !is_weekend)
            return false;
        has_any |= has;
    }
    return has_any;
}

static struct value *complete(const struct builtin *self, struct value **arguments, size_t count)
{
    bool is_complete = !gaps_in(self, arguments, count)->count;
    struct value *tables = as_symbols(arguments[0], "the tables' names");
    for (int64_t t = 0; is_complete && t < tables->count; t++)
        is_complete = has_dates(global_get(tables->symbols[t])->stored,
                                date_of(arguments[1], false), date_of(arguments[2], true));
    return atom_boolean(is_complete);
}

BUILTINS(gap_builtins) = {
    {".gw.gaps", .unary = last_gaps, .flags = SHADOWABLE},
    {".gw.gapsIn", .call = gaps_in, .rank = 3, .flags = SHADOWABLE},
    {".gw.complete", .call = complete, .rank = 3, .flags = SHADOWABLE},
    {0},
};
