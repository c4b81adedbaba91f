#include "store/query/executor/corrected.h"

#include "store/query/days.h"
#include "store/query/executor/gap_watch.h"
#include "store/query/lists.h"
#include "store/query/parser.h"
#include "store/query/run.h"
#include "store/query/tables.h"

#define NO_ROW (-1)
#define PLACES_IN_DATE (INT64_C(1) << 40)

static const char *const CHANGED[] = {"price", "size", "cond"};

/* What the corrections have made of one trade. */
struct effect {
    bool is_named, is_removed;
    int64_t named_at;
    int64_t from[COUNT_OF(CHANGED)]; /* The correction that gives each column. */
};

/* One more id of a trade. Those of one hash are chained. */
struct alias {
    int64_t trade, next;
};

struct resolution {
    struct value *corrections;
    struct value *dates;  /* Of the trade that each names. */
    struct value *trades; /* All that they may name, with the column `rank`. */
    struct effect *effects;
    struct grouper names; /* Symbol, whether it is a time rather than an id, and that number. */
    struct growable heads, aliases;
    int64_t alias_count;
};

static bool has_column(const struct table_def *table, const char *name, enum type least,
                       enum type most)
{
    int c = table_find_column(table, name);
    return c >= 0 && !table->columns[c].is_list && table->columns[c].type >= least &&
           table->columns[c].type <= most;
}

bool can_correct(const struct table_def *corrections, const struct table_def *trades)
{
    return has_column(corrections, "action", TYPE_SYMBOL, TYPE_SYMBOL) &&
           has_column(corrections, "sym", TYPE_SYMBOL, TYPE_SYMBOL) &&
           has_column(corrections, "time", TYPE_TIMESTAMP, TYPE_TIME) &&
           has_column(corrections, "tradeId", TYPE_SHORT, TYPE_LONG) &&
           (!trades || has_column(trades, "tradeId", TYPE_SHORT, TYPE_LONG));
}

/* 7 and 8 were later found wrong or cancelled, and 10 and 11 are the notices of that. 12 repeats
 * the old values of a trade that is listed again, corrected, under 1. */
struct node *corr_clause(void)
{
    static const char text[] = "not corr in 7 8 10 11 12h";
    return parse_text(text, sizeof text - 1, SYMBOL_NULL);
}

static struct value *column_named(const struct value *table, const char *name)
{
    struct value *column = table_column(table, symbol_of(name));
    return column && is_vector(column) ? column : NULL;
}

static const struct step *step_named(struct relation *relation, const char *name)
{
    const struct step *step = relation_column(relation, symbol_of(name));
    return step && step->type != TYPE_ANY ? step : NULL;
}

static const struct step *date_of(struct relation *relation)
{
    const struct stored_table *stored = relation->source->stored;
    const struct step *date = stored && stored->partition_name
                                  ? step_column(&relation->program, COLUMN_PARTITION)
                                  : step_named(relation, "date");
    return date && date->type == TYPE_DATE ? date : NULL;
}

/* A number that no other row has. */
static const struct step *rank_of(struct relation *relation)
{
    struct program *program = &relation->program;
    const struct step *place = step_column(program, COLUMN_PLACE);
    if (!relation->source->stored || !relation->source->stored->partition_name)
        return place;
    const struct step *date =
        step_convert(program, TYPE_LONG, step_column(program, COLUMN_PARTITION));
    return step_operate(program, OP_ADD, place,
                        step_operate(program, OP_MULTIPLY, date,
                                     step_constant(program, atom_long(PLACES_IN_DATE))));
}

/* Those that a relation's rows may have. Rows without a date are taken for today's. */
static struct value *dates_in(struct relation *relation)
{
    const struct step *date = date_of(relation);
    if (is_column(date, COLUMN_PARTITION))
        return source_partition_values(relation->source);
    return date ? call1("distinct", relation_read(relation, date))
                : enlist(atom_integer(TYPE_DATE, current_day()));
}

/* False if there are none. */
static bool read_corrections(struct resolution *job, struct relation *trades)
{
    struct value *table = global_find(symbol_of(CORRECTION_TABLE), SYMBOL_NULL);
    if (!table || table->type != VALUE_STORED || !can_correct(table->stored->def, NULL))
        return false;
    struct relation *all = relation_of_value(trades->scope.outer, table, true);
    struct value *dates = dates_in(trades);
    const struct step *date = date_of(all);
    if (!is_column(date, COLUMN_PARTITION) || !dates->count)
        return false;
    struct value *last = call2("+", call1("max", dates), atom_long(CORRECTION_DAYS_MAX));
    source_choose(all->source, where(call2("within", source_partition_values(all->source),
                                           join(call1("min", dates), last))));
    gap_watch_date_range(all, date, call1("min", dates), last);
    if (trades->filter.symbols)
        relation_prefer(all, step_named(all, "sym"), trades->filter.symbols);
    job->corrections = relation_table(all);
    struct value *own = relation_read(all, date);
    struct value *named = column_named(job->corrections, "tradeDate");
    job->dates = named && named->type == TYPE_DATE ? operate(OP_FILL, own, named) : own;
    return job->corrections->count;
}

static struct value *without_nulls(struct value *x)
{
    return gather(x, where(call1("not", call1("null", x))));
}

/* The corrections' `origTime`, as the trades' own `time` has it. */
static struct value *original_times(const struct resolution *job, enum type type)
{
    struct value *given = column_named(job->corrections, "origTime");
    struct value *times = take(job->corrections->count, atom_null(type));
    const struct calendar *calendar = current_snapshot()->calendar;
    if (!given || !is_temporal(given->type))
        return times;
    if (type != TYPE_TIMESTAMP || given->type != TYPE_TIMESPAN || !calendar)
        return convert(type, given);
    struct trading_day day;
    for (int64_t c = 0; c < times->count; c++)
        if (given->longs[c] != NULL_LONG && calendar_day_of(calendar, job->dates->ints[c], &day))
            times->longs[c] = day.origin + given->longs[c];
    return times;
}

/* The tapes number each symbol's trades from 1, so an id alone names thousands. */
static const struct step *has_named_id(struct relation *trades, const struct value *corrections)
{
    struct program *program = &trades->program;
    struct value *symbols = column_named(corrections, "sym"), *factor = atom_long(symbols->count);
    const struct step *place =
        program_add(program, (struct step){.kind = STEP_FIND,
                                           .type = TYPE_LONG,
                                           .inputs = {step_named(trades, "sym")},
                                           .value = symbols,
                                           .finder = finder_new(symbols)});
    const struct step *id = step_convert(program, TYPE_LONG, step_named(trades, "tradeId"));
    struct value *ids = convert(TYPE_LONG, column_named(corrections, "tradeId"));
    return step_among(
        program,
        step_operate(program, OP_ADD, place,
                     step_operate(program, OP_MULTIPLY, id, step_constant(program, factor))),
        without_nulls(operate(OP_ADD, find(symbols, symbols), operate(OP_MULTIPLY, ids, factor))));
}

static void read_candidates(struct resolution *job, struct relation *wanted, struct value *times)
{
    static const char *const COLUMNS[] = {
        "time", "sym", "tradeId", "ex", "price", "size", "tradeReportingFacility"};
    struct relation *all = relation_of_value(wanted->scope.outer, wanted->source->table, true);
    struct program *program = &all->program;
    const struct step *time = step_named(all, "time"), *date = date_of(all);
    if (is_column(date, COLUMN_PARTITION))
        relation_prefer(all, date, call2("inter", dates_in(wanted), job->dates));
    relation_require(all, step_among(program, step_named(all, "sym"),
                                     call1("distinct", column_named(job->corrections, "sym"))));
    struct bounds within = wanted->filter.times;
    if (within.min > INT64_MIN && storage_of(time->type) == TYPE_LONG)
        relation_require(
            all, step_operate(program, OP_AT_LEAST, time,
                              step_constant(program, atom_integer(time->type, within.min))));
    if (within.max < INT64_MAX && storage_of(time->type) == TYPE_LONG)
        relation_require(
            all, step_operate(program, OP_AT_MOST, time,
                              step_constant(program, atom_integer(time->type, within.max))));
    struct value *ids = column_named(job->corrections, "tradeId");
    const struct step *is_named = has_named_id(all, job->corrections);
    times = without_nulls(gather(times, where(call1("null", ids))));
    relation_require(all, times->count ? step_operate(program, OP_GREATER, is_named,
                                                      step_among(program, time, times))
                                       : is_named);
    relation_rows(all, ORDER_TABLE);
    job->trades = table_new(enlist(atom_symbol(symbol_of("rank"))),
                            list_of(relation_read(all, rank_of(all))));
    job->trades =
        with_column(job->trades, symbol_of("date"),
                    date ? relation_read(all, date) : take(job->trades->count, dates_in(all)));
    for (size_t c = 0; c < COUNT_OF(COLUMNS); c++)
        if (step_named(all, COLUMNS[c]))
            job->trades = with_column(job->trades, symbol_of(COLUMNS[c]),
                                      relation_read(all, step_named(all, COLUMNS[c])));
}

static int64_t *head_of(struct resolution *job, symbol_id symbol, bool is_time, int64_t number)
{
    uint32_t known = job->names.count;
    uint32_t name = grouper_add_row(&job->names, (int64_t[]){symbol, is_time, number});
    int64_t *heads = growable_reserve(&job->heads, job->names.count * sizeof *heads);
    if (name == known)
        heads[name] = NO_ROW;
    return &heads[name];
}

static void add_alias(struct resolution *job, int64_t trade, bool is_time, int64_t number)
{
    if (number == NULL_LONG)
        return;
    int64_t *head = head_of(job, column_named(job->trades, "sym")->symbols[trade], is_time, number);
    struct alias *aliases =
        growable_reserve(&job->aliases, (job->alias_count + 1) * sizeof *aliases);
    aliases[job->alias_count] = (struct alias){trade, *head};
    *head = job->alias_count++;
}

/* NULL where the correction does not say. */
static struct value *said(const struct resolution *job, const char *name, int64_t correction)
{
    struct value *column = column_named(job->corrections, name);
    struct value *item = column ? value_item(column, correction) : NULL;
    bool is_blank = item && item->type == -TYPE_CHAR && !item->chars[0];
    return item && !is_blank && !call1("null", item)->bytes[0] ? item : NULL;
}

static bool agrees(const struct resolution *job, const char *theirs, int64_t correction,
                   const char *ours, int64_t trade)
{
    struct value *item = said(job, theirs, correction), *column = column_named(job->trades, ours);
    if (!item || !column || is_numeric(item_type(item)) != is_numeric(column->type))
        return true;
    return value_match(convert(column->type, item), value_item(column, trade));
}

static bool names_trade(const struct resolution *job, int64_t correction, int64_t trade,
                        bool by_time)
{
    const struct effect *effect = &job->effects[trade];
    return job->dates->ints[correction] == column_named(job->trades, "date")->ints[trade] &&
           agrees(job, "ex", correction, "ex", trade) &&
           agrees(job, "tradeReportingFacility", correction, "tradeReportingFacility", trade) &&
           (!by_time ||
            (!effect->is_removed &&
             (effect->from[0] != NO_ROW || agrees(job, "origPrice", correction, "price", trade)) &&
             (effect->from[1] != NO_ROW || agrees(job, "origSize", correction, "size", trade))));
}

static void apply_correction(struct resolution *job, int64_t correction, int64_t time)
{
    const char *action = symbol_text(column_named(job->corrections, "action")->symbols[correction]);
    bool removes = !g_ascii_strcasecmp(action, "cancel") || !g_ascii_strcasecmp(action, "error");
    if (!removes && g_ascii_strcasecmp(action, "correct") != 0)
        return;
    int64_t id = integer_at(column_named(job->corrections, "tradeId"), correction);
    int64_t now = integer_at(column_named(job->corrections, "time"), correction);
    bool by_time = id == NULL_LONG;
    symbol_id symbol = column_named(job->corrections, "sym")->symbols[correction];
    for (int64_t at = *head_of(job, symbol, by_time, by_time ? time : id); at != NO_ROW;) {
        struct alias alias = ((const struct alias *)job->aliases.data)[at];
        at = alias.next;
        if (!names_trade(job, correction, alias.trade, by_time))
            continue;
        struct effect *effect = &job->effects[alias.trade];
        effect->is_named = true;
        effect->named_at = MAX(effect->named_at, now);
        effect->is_removed |= removes;
        for (size_t c = 0; !removes && c < COUNT_OF(CHANGED); c++)
            effect->from[c] = said(job, CHANGED[c], correction) ? correction : effect->from[c];
        struct value *next_id = removes ? NULL : said(job, "newTradeId", correction);
        if (next_id && is_whole(next_id) && integer_at(next_id, 0) != id)
            add_alias(job, alias.trade, false, integer_at(next_id, 0));
        if (by_time) /* Equal prints may be several trades, and it names one. */
            break;
    }
}

/* False if no row is named. */
static bool resolve(struct resolution *job, struct relation *relation)
{
    const struct step *id = step_named(relation, "tradeId"), *time = step_named(relation, "time");
    const struct step *symbol = step_named(relation, "sym");
    if (!id || id->type < TYPE_SHORT || id->type > TYPE_LONG || !time ||
        (storage_of(time->type) != TYPE_LONG && storage_of(time->type) != TYPE_INT) || !symbol ||
        symbol->type != TYPE_SYMBOL || !read_corrections(job, relation))
        return false;
    struct value *times = original_times(job, time->type);
    read_candidates(job, relation, times);
    job->effects = scratch_new(job->trades->count, sizeof *job->effects);
    job->names = grouper_new(3);
    job->heads = growable_new();
    job->aliases = growable_new();
    for (int64_t t = job->trades->count; t-- > 0;) {
        job->effects[t] = (struct effect){.named_at = NULL_LONG, .from = {NO_ROW, NO_ROW, NO_ROW}};
        add_alias(job, t, false, integer_at(column_named(job->trades, "tradeId"), t));
        add_alias(job, t, true, integer_at(column_named(job->trades, "time"), t));
    }
    size_t mark = pool_mark();
    for (int64_t c = 0; job->trades->count && c < job->corrections->count; c++, pool_drain(mark)) {
        statement_check();
        apply_correction(job, c, integer_at(times, c));
    }
    return job->trades->count;
}

static const struct step *step_at(struct program *program, struct value *values,
                                  const struct step *place)
{
    return program_add(
        program, (struct step){
                     .kind = STEP_INDEX, .type = values->type, .inputs = {place}, .value = values});
}

static void change_column(struct relation *relation, const struct resolution *job, size_t changed,
                          const struct step *place)
{
    struct program *program = &relation->program;
    const struct step *old = step_named(relation, CHANGED[changed]);
    struct value *given = column_named(job->corrections, CHANGED[changed]);
    if (!old || !given || (old->type == TYPE_SYMBOL) != (given->type == TYPE_SYMBOL))
        return;
    struct value *from = vector_new(TYPE_LONG, job->trades->count);
    for (int64_t t = 0; t < from->count; t++)
        from->longs[t] = job->effects[t].from[changed];
    struct value *changes = operate(OP_AT_LEAST, from, atom_long(0));
    if (!count_flagged(changes->bytes, changes->count))
        return;
    const struct step *new = step_at(program, convert(old->type, gather(given, from)), place);
    for (int64_t c = 0; c < relation->names->count; c++)
        if (relation->names->symbols[c] == symbol_of(CHANGED[changed]))
            relation->steps[c] = program_add(
                program, (struct step){.kind = STEP_CHOOSE,
                                       .type = old->type,
                                       .inputs = {new, old, step_at(program, changes, place)}});
}

static void correct(struct relation *relation)
{
    struct program *program = &relation->program;
    struct resolution job = {0};
    bool is_named = resolve(&job, relation);
    const struct step *code = step_named(relation, "corr");
    if (code && code->type >= TYPE_SHORT && code->type <= TYPE_LONG)
        relation_require(relation, compile(relation, corr_clause()));
    if (!is_named)
        return;
    struct value *ranks = column_named(job.trades, "rank");
    struct value *removed = vector_new(TYPE_BOOLEAN, ranks->count);
    for (int64_t t = 0; t < ranks->count; t++)
        removed->bytes[t] = job.effects[t].is_removed;
    const struct step *place = program_add(program, (struct step){.kind = STEP_FIND,
                                                                  .type = TYPE_LONG,
                                                                  .inputs = {rank_of(relation)},
                                                                  .value = ranks,
                                                                  .finder = finder_new(ranks)});
    const struct step *is_removed = step_at(program, removed, place);
    if (count_flagged(removed->bytes, removed->count))
        relation_require(relation, step_operate(program, OP_NOT, is_removed, is_removed));
    for (size_t c = 0; c < COUNT_OF(CHANGED); c++)
        change_column(relation, &job, c, place);
}

static bool is_other_column(const struct node *node, void *relation)
{
    const char *name = node->kind == NODE_NAME ? symbol_text(node->name) : "";
    return *name && mentions_column(relation, node) && strcmp(name, "date") != 0 &&
           strcmp(name, "sym") != 0 && strcmp(name, "time") != 0;
}

/* Whether the clause keeps the same rows before the corrections as after. */
static bool may_come_first(struct relation *relation, const struct node *clause, bool is_first)
{
    if (node_any(clause, is_other_column, relation))
        return false;
    return compile(relation, clause) || (is_first && !node_mentions(clause, symbol_of("sym")) &&
                                         !node_mentions(clause, symbol_of("time")));
}

struct relation *relation_corrected(struct scope *scope, const struct node *call, bool all_dates,
                                    const struct select *select, size_t *applied)
{
    struct relation *relation = relation_of(scope, call->arguments[0], all_dates);
    if (call->arguments[0]->kind == NODE_SELECT || relation->by_time.time)
        relation = relation_of_value(
            scope, table_key(relation_table(relation), relation->key_count), all_dates);
    const struct stored_table *stored = relation->source->stored;
    for (; stored && select && *applied < select->where_count &&
           may_come_first(relation, select->where[*applied], !*applied);
         ++*applied)
        where_by_day(relation, scope, select, select->where[*applied]);
    if (!stored || strcmp(stored->def->name, CORRECTED_TABLE) == 0)
        correct(relation);
    const struct step *time = step_named(relation, "time"), *symbol = step_named(relation, "sym");
    if (time && is_temporal(time->type) && symbol && symbol->type == TYPE_SYMBOL)
        relation->by_time = (struct time_order){date_of(relation), symbol, time, false};
    if (!stored)
        relation_rows(relation, ORDER_TABLE);
    return relation;
}

static bool times_rise(const struct value *dates, const struct value *symbols, const int64_t *times)
{
    struct latest {
        int64_t time;
        int32_t date;
        bool is_set;
    } *latest = scratch_zeroed(symbol_count(), sizeof *latest);
    for (int64_t i = 0; i < symbols->count; i++) {
        struct latest *own = &latest[symbols->symbols[i]];
        if (own->is_set && own->date == dates->ints[i] && times[i] < own->time)
            return false;
        *own = (struct latest){times[i], dates->ints[i], true};
    }
    return true;
}

struct rows *rows_by_time(struct relation *relation, struct rows *rows)
{
    const struct time_order *by = &relation->by_time;
    const struct step *date =
        by->date ?: step_constant(&relation->program, atom_integer(TYPE_DATE, 0));
    size_t mark = pool_mark();
    struct value *keys =
        project(rows, &relation->program, (const struct step *[]){date, by->symbol, by->time}, 3);
    struct value *times = ordered_words(keys->items[2]);
    if (times_rise(keys->items[0], keys->items[1], times->longs)) {
        pool_drain(mark);
        return rows;
    }
    struct groups groups = groups_of(
        table_new(take(2, atom_symbol(SYMBOL_NULL)), list_of(keys->items[0], keys->items[1])));
    struct members members = members_of(groups.of_row, groups.rows, groups.count);
    struct value *order = vector_new(TYPE_LONG, groups.rows);
    int64_t *words = scratch_new(groups.rows, sizeof *words);
    uint32_t *sorted = scratch_new(groups.rows, sizeof *sorted);
    memcpy(sorted, members.rows, groups.rows * sizeof *sorted);
    gather_items(words, times->longs, sorted, sizeof *words, groups.rows);
    for (const uint32_t *start = members.starts; start < members.starts + groups.count; start++)
        if (!longs_rise(words + *start, start[1] - *start))
            sort_words(words + *start, sorted + *start, start[1] - *start);
    for (size_t i = 0; i < groups.rows; i++)
        order->longs[members.rows[i]] = sorted[i];
    return rows_take(rows, pool_keep(mark, order));
}

struct value *corrected_trades(struct value *trades, struct value *symbols, int64_t since)
{
    struct relation *relation = relation_of_value(global_scope(), trades, true);
    struct resolution job = {0};
    relation_prefer(relation, step_named(relation, "sym"), symbols);
    if (!resolve(&job, relation))
        return NULL;
    struct value *is_new = vector_new(TYPE_BOOLEAN, job.trades->count);
    for (int64_t t = 0; t < is_new->count; t++)
        is_new->bytes[t] = job.effects[t].is_named && job.effects[t].named_at >= since;
    return gather(job.trades, where(is_new));
}

static struct value *corrected(struct value *table)
{
    struct node *argument = node_constant(table);
    struct relation *relation =
        relation_corrected(global_scope(), node_apply(argument, &argument, 1), false, NULL, NULL);
    return table_key(relation_table(relation), relation->key_count);
}

BUILTINS(corrected_builtins) = {
    {"corrected", .unary = corrected, .flags = TAKES_STORED | SHADOWABLE},
    {0},
};

bool is_corrected(struct scope *scope, const struct node *node)
{
    if (node->kind != NODE_APPLY || node->count != 1 || node->arguments[0]->value == &elided)
        return false;
    const struct node *head = node->head;
    struct value *function = head->kind == NODE_NAME && head->name == symbol_of("corrected")
                                 ? evaluate(scope, head)
                                 : head->value;
    return function == builtin_named("corrected");
}
