#include "tp/derived/day.h"

#include "store/query/derived/revisions.h"
#include "store/query/kernels/keys.h"
#include "store/query/kernels/operators.h"
#include "store/query/lists.h"

/* Closing and publishing may take one part in so many of the time. */
#define DUTY_SHARE 4

struct day *day_new(struct derivation *table, int32_t date, uint64_t position)
{
    struct trading_day when;
    if (!calendar_day_of(table->plant->calendar, date, &when))
        return NULL;
    int64_t origin = table->plan->time_type == TYPE_TIMESPAN ? when.origin : 0;
    struct day *day = g_new(struct day, 1);
    *day = (struct day){
        .table = table,
        .date = date,
        .origin = origin,
        .begin = when.begin - origin,
        .end = when.end - origin,
        .cut = INT64_MIN,
        .time_max = INT64_MIN,
        .ties = g_array_new(false, true, sizeof(struct tie)),
        .stale = STALE_NONE,
        .corrections = {.since = INT64_MAX, .names = g_hash_table_new(NULL, NULL)},
        .heard_ns = clock_steady_ns(),
        .resume = position,
    };
    fill_items(day->reached, &(int64_t){INT64_MIN}, sizeof *day->reached, PLAN_INPUTS_MAX);
    return day;
}

void day_free(struct day *day)
{
    working_free(day->working);
    value_release(day->published);
    g_array_unref(day->ties);
    stale_clear(&day->stale);
    symbol_set_clear(&day->corrections.symbols);
    symbol_set_clear(&day->corrections.ever);
    g_hash_table_unref(day->corrections.names);
    g_free(day);
}

void day_keep(struct value **field, struct value *value)
{
    struct value *old = *field;
    *field = value_retain(value_own(value));
    value_release(old);
}

/* What is stale */

void day_mark_stale(struct day *day, symbol_id symbol, int64_t from, int64_t to)
{
    stale_add(&day->stale, day->table->plan->by_symbol ? symbol : SYMBOL_NONE, from, to);
}

void day_restart(struct day *day, int64_t time)
{
    bool has_cut = day->working && day->table->plan->kind != PLAN_ROWS;
    g_clear_pointer(&day->working, working_free);
    day_mark_stale(day, SYMBOL_NONE, has_cut ? MIN(time, day->cut) : time, INT64_MAX);
}

static void *name_of(symbol_id symbol, int64_t number)
{
    return GSIZE_TO_POINTER((uint64_t)number * UINT64_C(0x9e3779b97f4a7c15) + symbol);
}

void day_note_named(struct day *day, symbol_id symbol, int64_t id, int64_t original_time)
{
    if (id == NULL_LONG && original_time == NULL_LONG)
        return;
    struct trading_day when;
    if (id == NULL_LONG && calendar_day_of(day->table->plant->calendar, day->date, &when))
        id = original_time + (when.origin - day->origin);
    symbol_set_add(&day->corrections.ever, symbol);
    g_hash_table_add(day->corrections.names, name_of(symbol, id));
}

void day_take_correction(struct day *day, symbol_id symbol, int64_t time, int64_t id,
                         int64_t original_time)
{
    day_note_named(day, symbol, id, original_time);
    symbol_set_add(&day->corrections.symbols, symbol);
    day->corrections.since = MIN(day->corrections.since, time);
}

bool day_needs_repair(const struct day *day)
{
    return !day->awaits_load &&
           (!day->working || !stale_is_empty(&day->stale) || day->corrections.symbols.count);
}

bool day_is_settled(const struct day *day)
{
    return !day->awaits_load && !day_needs_repair(day) && !day->has_news;
}

/* Rows */

struct tie *day_tie(struct day *day, symbol_id symbol)
{
    if (symbol >= day->ties->len)
        g_array_set_size(day->ties, symbol + 1);
    return &g_array_index(day->ties, struct tie, symbol);
}

/* A row can be numbered only if none of its symbol's is later. */
static struct value *number_in_passing(struct day *day, struct value *rows)
{
    const int64_t *times = rows->columns->items[COLUMN_TIME]->longs;
    const symbol_id *symbols = rows->columns->items[COLUMN_SYM]->symbols;
    struct value *nth = vector_new(TYPE_LONG, rows->count), *kept = range(0, rows->count);
    kept->count = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        struct tie *tie = day_tie(day, symbols[i]);
        if (times[i] > day->ties_unknown_to && (tie->count == TIE_NONE || times[i] > tie->time))
            *tie = (struct tie){times[i], 0};
        else if (times[i] <= day->ties_unknown_to || times[i] < tie->time ||
                 tie->count == TIE_UNKNOWN) {
            day_mark_stale(day, symbols[i], times[i], time_after(times[i]));
            continue;
        }
        nth->longs[kept->count] = tie->count++;
        kept->longs[kept->count++] = i;
    }
    nth->count = kept->count;
    return with_longs(kept->count < rows->count ? gather(rows, kept) : rows, NTH_NAME, nth);
}

/* A correction can arrive before the trade that it names. */
static bool is_named(const struct day *day, symbol_id symbol, const struct value *ids, int64_t row,
                     int64_t time)
{
    GHashTable *names = day->corrections.names;
    return symbol_set_has(&day->corrections.ever, symbol) &&
           (g_hash_table_contains(names, name_of(symbol, integer_at(ids, row))) ||
            g_hash_table_contains(names, name_of(symbol, time)));
}

/* Marks the rows that cannot simply be added, and gives the others. */
static struct value *without_stale(struct day *day, size_t number, struct value *rows,
                                   int64_t time_min)
{
    const struct derivation *table = day->table;
    const struct plan_input *input = &table->plan->inputs[number];
    const struct value *revs = input->is_revised ? table_column(rows, symbol_of(REV_NAME)) : NULL;
    const struct value *ids = input->is_corrected && day->corrections.ever.count
                                  ? table_column(rows, symbol_of("tradeId"))
                                  : NULL;
    /* Only the engine's own `rev` is sure to be 0 just for a new key. */
    bool are_all = !day->working || (table->is_paused && table->plan->kind == PLAN_ROWS) ||
                   (input->is_revised && !table->is_derived[number]);
    if (!are_all && !revs && !ids && time_min >= day->cut)
        return rows;
    bool may_change_symbol =
        input->is_revised && !table->plant->schema->tables[input->table].columns[COLUMN_SYM].is_key;
    const int64_t *times = rows->columns->items[COLUMN_TIME]->longs;
    const symbol_id *symbols = rows->columns->items[COLUMN_SYM]->symbols;
    struct value *kept = vector_new(TYPE_LONG, rows->count);
    int64_t count = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        if (are_all || times[i] < day->cut || (revs && revs->longs[i]) ||
            (ids && is_named(day, symbols[i], ids, i, times[i])))
            day_mark_stale(day, may_change_symbol ? SYMBOL_NONE : symbols[i], times[i],
                           input->is_prevailing ? INT64_MAX : time_after(times[i]));
        else
            kept->longs[count++] = i;
    }
    kept->count = count;
    return count < rows->count ? gather(rows, kept) : rows;
}

/* A derived input says how far it has got, and is waited for. Of the others, any moves the time. */
static int64_t time_reached(const struct day *day)
{
    int64_t latest = INT64_MIN, awaited = INT64_MAX;
    for (size_t i = 0; i < day->table->plan->input_count; i++) {
        latest = MAX(latest, day->reached[i]);
        if (day->table->is_derived[i] && day->reached[i] > INT64_MIN)
            awaited = MIN(awaited, day->reached[i]);
    }
    return MIN(MIN(latest, awaited), INT64_MAX - 1);
}

static void note_reached(struct day *day, int64_t time)
{
    if (time > INT64_MIN)
        day->table->reached = CLAMP(time, day->begin, day->end) + day->origin;
}

void day_take(struct day *day, size_t input, struct value *rows)
{
    struct derivation *table = day->table;
    struct bounds times = bounds_of(rows->columns->items[COLUMN_TIME]->longs, rows->count);
    day->time_max = MAX(day->time_max, times.max);
    day->heard_ns = clock_steady_ns();
    if (!table->is_derived[input])
        day->reached[input] =
            MAX(day->reached[input], time_less(times.max, table->options->grace_ns));
    day->late_rows = times.max < day->cut ? day->late_rows + rows->count : 0;
    day->late_time = times.max;
    rows = without_stale(day, input, rows, times.min);
    if (!rows->count)
        return;
    working_take(day->working, input, rows);
    if (table->plan->kind != PLAN_ROWS) {
        day->has_news = true;
        return;
    }
    rows = working_close(day->working, INT64_MAX);
    outlet_send(&table->outlet, day->date,
                table_is_keyed(table->outlet.def) ? number_in_passing(day, rows) : rows);
    note_reached(day, time_reached(day));
}

/* Publishing */

struct value *day_publish(struct day *day, struct value *fresh, struct value *published)
{
    struct derivation *table = day->table;
    if (!table_is_keyed(table->outlet.def)) {
        outlet_send(&table->outlet, day->date, missing_rows(fresh, published));
        return fresh;
    }
    if (table->plan->kind <= PLAN_JOINED)
        fresh = numbered_rows(fresh);
    outlet_send(&table->outlet, day->date,
                revise(table->outlet.def, !table->plan->has_time, fresh, &published));
    return published;
}

int64_t day_next_cut(const struct day *day)
{
    const struct plan *plan = day->table->plan;
    return plan->kind == PLAN_BARS || plan->kind == PLAN_JOINED
               ? MAX(day->cut, plan_floor(plan, time_reached(day)))
               : INT64_MIN;
}

static void publish_new(void *day, struct value *rows)
{
    day_publish(day, rows, ((struct day *)day)->published);
}

static void close_before(struct day *day, int64_t cut)
{
    struct value *published = day->published;
    if (published->count) {
        struct value *times = published->columns->items[COLUMN_TIME];
        struct value *is_closed = operate(OP_BELOW, times, atom_integer(times->type, cut));
        struct value *closed = gather(published, where(is_closed));
        day_keep(&day->published, gather(published, where(operate(OP_NOT, is_closed, is_closed))));
        day_publish(day, working_close(day->working, cut), closed);
    } else {
        working_close_in_pieces(day->working, cut, publish_new, day);
    }
    day->cut = cut;
    day->has_news &= cut <= day->time_max;
}

static void publish_open(struct day *day)
{
    struct value *fresh = working_peek(day->working, day->time_max);
    day_keep(&day->published, day_publish(day, fresh, day->published));
    day->has_news = false;
}

/* False if nothing is due. */
static bool publish_due(struct day *day, bool is_quiet)
{
    enum plan_kind kind = day->table->plan->kind;
    bool is_stale = day->stale.to > day->cut && !stale_is_empty(&day->stale);
    int64_t cut = kind == PLAN_JOINED && is_quiet && day->has_news
                      ? MIN(time_after(day->time_max), INT64_MAX - 1)
                      : day_next_cut(day);
    if (cut > day->cut && !(is_stale && day->stale.from < cut))
        close_before(day, cut);
    else if (day->has_news &&
             (kind == PLAN_RUNNING || (kind == PLAN_BARS && is_quiet && !is_stale)))
        publish_open(day);
    else
        return false;
    note_reached(day, kind == PLAN_RUNNING ? time_reached(day) : day->cut);
    return true;
}

void day_flush(struct day *day)
{
    while (day->working && publish_due(day, true))
        continue;
}

static void move_resume(struct day *day, uint64_t position)
{
    if (day->awaits_load || day_needs_repair(day) ||
        (day->has_news && day->cut <= day->next_resume_time))
        return;
    day->resume = day->has_news ? day->next_resume : position;
    day->next_resume = position;
    day->next_resume_time = day->time_max;
}

void day_turn(struct day *day, uint64_t position, bool is_caught_up, int64_t now_ns)
{
    const struct derived_options *options = day->table->options;
    enum plan_kind kind = day->table->plan->kind;
    if (!day->working)
        return;
    /* A derived input goes quiet at the same moment, and its last rows are worth waiting for. */
    bool follows = memchr(day->table->is_derived, true, day->table->plan->input_count);
    int64_t quiet_ns = options->quiet_ns + (follows ? options->quiet_ns / 4 : 0);
    bool is_quiet = is_caught_up && now_ns - day->heard_ns >= quiet_ns;
    size_t held = kind != PLAN_RUNNING ? working_size(day->working) : 0;
    if (now_ns >= day->due_ns && publish_due(day, is_quiet)) {
        /* Closing most of what is held has cost no more than its rows did. */
        bool has_paid = held > 2 * working_size(day->working);
        int64_t pause_ns = has_paid ? 0 : DUTY_SHARE * (clock_steady_ns() - now_ns);
        day->due_ns = now_ns + MAX(pause_ns, kind == PLAN_RUNNING ? options->every_ns : 0);
    }
    move_resume(day, position);
}
