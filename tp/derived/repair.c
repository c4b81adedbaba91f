/* tp/derived/repair.c - works out a day's stale part again, from the statement's snapshot. It goes
 * by windows of time, so that its memory does not follow the length of the day. */
#include "base/counters.h"
#include "store/query/executor/corrected.h"
#include "store/query/lists.h"
#include "tp/derived/day.h"

#define WINDOW_ROWS (256 * KIB)
#define STEP_BACK_ROWS 100 /* Late ones in a row, for each that lies beyond them. */

struct replay {
    struct day *day;
    struct working *working;
    bool publishes;
    int64_t done; /* All before this has been compared. */
};

static symbol_id own_name(const struct day *day)
{
    return symbol_of(day->table->outlet.def->name);
}

static struct value *published_in(const struct day *day, struct extent extent)
{
    return conformed(day->table->outlet.def, stored_extent(own_name(day), extent));
}

static int64_t rows_in(const struct replay *replay, struct extent extent)
{
    const struct plan *plan = replay->day->table->plan;
    int64_t rows = replay->publishes ? stored_extent_count(own_name(replay->day), extent) : 0;
    for (size_t i = 0; i < plan->input_count; i++)
        rows += plan->inputs[i].is_state ? 0 : stored_extent_count(plan->inputs[i].name, extent);
    return rows;
}

static void compare_window(struct replay *replay, struct extent window)
{
    window.from = replay->done;
    window.to = plan_floor(replay->day->table->plan, window.to);
    if (window.to <= window.from)
        return;
    day_publish(replay->day, working_close(replay->working, window.to),
                published_in(replay->day, window));
    replay->done = window.to;
}

static void replay_windows(struct replay *replay, struct extent extent)
{
    const struct day *day = replay->day;
    int64_t low = MAX(extent.from, day->begin);
    int64_t high = MIN(MIN(extent.to, day->end), time_after(day->time_max));
    int64_t rows = low < high && high - low > 1 ? rows_in(replay, extent) : 0;
    if (rows > (int64_t)WINDOW_ROWS) {
        struct extent first = extent, second = extent;
        first.to = second.from = low + (high - low) / 2;
        replay_windows(replay, first);
        replay_windows(replay, second);
        return;
    }
    size_t mark = pool_mark();
    working_replay(replay->working, extent);
    if (replay->publishes)
        compare_window(replay, extent);
    pool_drain(mark);
}

static struct working *working_from(const struct day *day, int64_t time)
{
    const struct plan *plan = day->table->plan;
    return working_new(plan, day->table->outlet.def, plan_floor(plan, MAX(time, day->begin)));
}

static void repair_closed(void *context, struct extent extent)
{
    struct day *day = context;
    size_t mark = pool_mark();
    struct replay replay = {day, working_from(day, extent.from), true, extent.from};
    hold_new((void (*)(void *))working_free, replay.working, NULL);
    working_prime(replay.working, extent);
    replay_windows(&replay, extent);
    pool_drain(mark);
}

static void repair_open(struct day *day, struct value *symbols)
{
    struct extent extent = {day->date, symbols, day->cut, INT64_MAX};
    working_forget(day->working, symbols);
    working_prime(day->working, extent);
    replay_windows(&(struct replay){day, day->working, false, 0}, extent);
    day->has_news = day->table->plan->kind != PLAN_JOINED || day->cut <= day->time_max;
}

static void note_named(void *context, int32_t trade_date, symbol_id symbol, int64_t time,
                       int64_t id, int64_t original_time)
{
    (void)time;
    struct day *day = context;
    if (trade_date == day->date)
        day_note_named(day, symbol, id, original_time);
}

static void read_corrections(struct day *day)
{
    symbol_id table = symbol_of(CORRECTION_TABLE);
    const struct value *dates = stored_dates(table);
    for (size_t d = 0, mark = pool_mark(); d < (size_t)dates->count; d++, pool_drain(mark))
        if (dates->ints[d] >= day->date && dates->ints[d] <= day->date + CORRECTION_DAYS_MAX)
            corrections_each(
                stored_extent(table, (struct extent){dates->ints[d], NULL, INT64_MIN, INT64_MAX}),
                dates->ints[d], note_named, day);
}

/* Begins a working state that is yet to be filled. */
static void open_at(struct day *day, int64_t cut)
{
    working_free(g_steal_pointer(&day->working));
    day->cut = cut;
    day->working = working_from(day, cut);
    day->late_rows = 0;
    day->next_resume = stored_position();
    day->next_resume_time = day->time_max;
    int64_t from = day->table->plan->kind == PLAN_ROWS ? INT64_MAX : cut;
    day_keep(&day->published, published_in(day, (struct extent){day->date, NULL, from, INT64_MAX}));
}

/* The cut goes by what is stored. */
static void begin_day(struct day *day)
{
    const struct derivation *table = day->table;
    const struct plan *plan = table->plan;
    bool is_corrected = false;
    for (size_t i = 0; i < plan->input_count; i++) {
        int64_t time = stored_time_max(plan->inputs[i].name, day->date);
        day->time_max = MAX(day->time_max, time);
        day->reached[i] = MAX(day->reached[i], time_less(time, table->options->grace_ns));
        is_corrected |= plan->inputs[i].is_corrected;
    }
    if (is_corrected)
        read_corrections(day);
    /* A date from before the table was added is filled whole, or not at all. */
    if (!stored_extent_count(own_name(day), (struct extent){day->date, NULL, INT64_MIN, INT64_MAX}))
        day_mark_stale(day, SYMBOL_NONE, INT64_MIN, INT64_MAX);
    day->ties_unknown_to = day->time_max;
    if (plan->kind != PLAN_JOINED)
        return open_at(day, day_next_cut(day));
    /* An earlier query may have left rows later than any of the inputs'. */
    int64_t last = MAX(day->time_max, stored_time_max(own_name(day), day->date));
    open_at(day, MIN(time_after(last), INT64_MAX - 1));
}

/* A few rows with a wild time must not leave all the rest of the day late. */
static bool step_back(struct day *day)
{
    struct extent beyond = {day->date, NULL, time_after(day->late_time), INT64_MAX};
    if (day->late_rows < STEP_BACK_ROWS ||
        rows_in(&(struct replay){.day = day}, beyond) * STEP_BACK_ROWS > day->late_rows)
        return false;
    int64_t reached = time_less(day->late_time, day->table->options->grace_ns);
    for (size_t i = 0; i < day->table->plan->input_count; i++)
        day->reached[i] = MIN(day->reached[i], reached);
    open_at(day, plan_floor(day->table->plan, reached));
    return true;
}

static void mark_corrected(struct day *day)
{
    struct value *symbols = symbol_set_list(&day->corrections.symbols);
    struct value *named = stored_corrected_trades(day->date, symbols, day->corrections.since);
    bool prevails = false;
    for (size_t i = 0; i < day->table->plan->input_count; i++)
        prevails |=
            day->table->plan->inputs[i].is_corrected && day->table->plan->inputs[i].is_prevailing;
    const struct value *times = named ? table_column(named, symbol_of("time")) : NULL;
    symbols = named ? table_column(named, symbol_of("sym")) : NULL;
    for (int64_t t = 0; named && t < named->count; t++)
        day_mark_stale(day, symbols->symbols[t], times->longs[t],
                       prevails ? INT64_MAX : time_after(times->longs[t]));
    symbol_set_clear(&day->corrections.symbols);
    day->corrections.since = INT64_MAX;
}

/* The repair has numbered rows that day.c did not count. */
static void forget_ties(struct day *day, struct extent extent)
{
    int64_t last = MIN(extent.to - 1, day->time_max);
    if (!extent.symbols)
        day->ties_unknown_to = MAX(day->ties_unknown_to, last);
    for (int64_t s = 0; extent.symbols && s < extent.symbols->count; s++) {
        struct tie *tie = day_tie(day, extent.symbols->symbols[s]);
        if (tie->count == TIE_NONE || tie->time <= last)
            *tie = (struct tie){last, TIE_UNKNOWN};
    }
}

void day_repair(struct day *day)
{
    const struct plan *plan = day->table->plan;
    size_t mark = pool_mark();
    bool begins = !day->working;
    if (begins)
        begin_day(day);
    else
        begins = step_back(day);
    if (day->corrections.symbols.count)
        mark_corrected(day);
    bool is_stale = !stale_is_empty(&day->stale);
    struct extent extent = stale_extent(&day->stale, plan, day->date);
    stale_visit(&day->stale, plan, day->date, plan->kind == PLAN_ROWS ? INT64_MAX : day->cut,
                repair_closed, day);
    if (is_stale && plan->kind == PLAN_ROWS)
        forget_ties(day, extent);
    if (plan->kind != PLAN_ROWS && (begins || (is_stale && day->stale.to > day->cut)))
        repair_open(day, begins ? NULL : extent.symbols);
    stale_clear(&day->stale);
    counter_add(day->table->outlet.board->repairs, 1);
    pool_drain(mark);
}
