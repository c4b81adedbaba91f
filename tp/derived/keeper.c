/* tp/derived/keeper.c - the rounds of one derived table: read, publish what is due, and see that a
 * repair meets a snapshot at the position that has been reached. */
#include "tp/derived/keeper.h"

#include <unistd.h>

#include "base/log.h"
#include "store/query/executor/corrected.h"
#include "tp/derived/declare.h"

#define ROUND_BYTES (2 * MIB)
#define NAP_MIN_NS (20 * NS_PER_US)
#define NAP_BUSY_NS (100 * NS_PER_US) /* While the feed is not quiet. */
#define NAP_MAX_NS NS_PER_MS
/* A round costs much the same for one row as for many, so more tables take fewer rounds each. */
#define NAP_PER_TABLE_NS (40 * NS_PER_US)
#define MARK_EVERY_NS NS_PER_SECOND
#define MARK_EVERY_BYTES (64 * MIB) /* Of other tables' rows. */
#define DAY_IDLE_NS (30 * NS_PER_SECOND)
#define DAYS_KEPT 8
/* A repair must first read on to its snapshot, and nothing closes meanwhile. */
#define REPAIR_LAG_BYTES (32 * MIB)
#define REPAIR_PATIENCE_NS (5 * NS_PER_SECOND)
#define REPAIR_PAUSE_MIN_NS (10 * NS_PER_MS)
#define REPAIR_PAUSE_MAX_NS (2 * NS_PER_SECOND)
#define SETTLE_QUIET_NS (40 * NS_PER_MS)

/* Rounds */

static void commit(struct keeper *keeper, int64_t now_ns)
{
    struct outlet *outlet = &keeper->table.outlet;
    uint64_t resume = keeper->needs_filling ? 0 : keeper->taken_to;
    for (guint d = 0; d < keeper->days->len; d++)
        resume = MIN(resume, ((const struct day *)keeper->days->pdata[d])->resume);
    uint64_t marked = filled_to(outlet->numbering);
    bool is_news = keeper->has_heard || resume >= marked + MARK_EVERY_BYTES || !marked;
    if (!outlet->has_rows && !(is_news && resume && now_ns >= keeper->mark_due_ns))
        return;
    keeper->has_heard = resume < keeper->taken_to && keeper->has_heard;
    keeper->mark_due_ns = now_ns + MARK_EVERY_NS;
    outlet_commit(outlet, MAX(resume, marked), keeper->table.reached);
}

static void report(const struct keeper *keeper)
{
    bool is_settled = !keeper->needs_filling;
    size_t held = 0;
    for (guint d = 0; d < keeper->days->len; d++) {
        const struct day *day = keeper->days->pdata[d];
        is_settled &= day_is_settled(day);
        held += day->working ? working_size(day->working) : 0;
    }
    struct derived_board *board = keeper->post->board;
    board->is_settled = is_settled;
    board->held = held;
    board->position = keeper->taken_to;
}

static void turn_days(struct keeper *keeper)
{
    int64_t now_ns = clock_steady_ns();
    for (guint d = keeper->days->len; d-- > 0;) {
        struct day *day = keeper->days->pdata[d];
        day_turn(day, keeper->taken_to, keeper->is_caught_up, now_ns);
        bool is_spare = now_ns - day->heard_ns > DAY_IDLE_NS || keeper->days->len > DAYS_KEPT;
        if (is_spare && day != keeper->day && day_is_settled(day))
            g_ptr_array_remove_index(keeper->days, d);
    }
    commit(keeper, now_ns);
}

static void follow(void *context)
{
    struct keeper *keeper = context;
    keeper_read_to(keeper, keeper->taken_to + ROUND_BYTES);
    if (keeper->awaits_load)
        keeper_check_loads(keeper);
    turn_days(keeper);
}

static uint64_t lag_of(const struct keeper *keeper)
{
    uint64_t end = keeper->ring->header->reserved;
    return end - MIN(end, keeper->taken_to);
}

static bool is_repair_due(struct keeper *keeper)
{
    bool is_wanted = keeper->needs_filling;
    for (guint d = 0; d < keeper->days->len; d++)
        is_wanted |= day_needs_repair(keeper->days->pdata[d]);
    int64_t now_ns = clock_steady_ns();
    keeper->repair_wanted_ns = is_wanted ? keeper->repair_wanted_ns ?: now_ns : 0;
    return is_wanted && (now_ns >= keeper->repair_due_ns || keeper->settling.reached_ns) &&
           (lag_of(keeper) < REPAIR_LAG_BYTES ||
            now_ns - keeper->repair_wanted_ns > REPAIR_PATIENCE_NS);
}

static void await_journal(const struct keeper *keeper)
{
    struct error err;
    if (!link_await_journal(keeper->post->link, publisher_ticket(keeper->table.outlet.publisher),
                            NULL, &err))
        raise_failure("stop", &err);
}

/* The snapshot must have all that this thread has published, to be compared with. */
static void repair(void *context)
{
    struct keeper *keeper = context;
    int64_t began_ns = clock_steady_ns();
    await_journal(keeper);
    uint64_t position = stored_position();
    for (guint d = 0; position > keeper->taken_to + 2 * REPAIR_LAG_BYTES && d < keeper->days->len;
         d++)
        day_restart(keeper->days->pdata[d], INT64_MAX);
    keeper->table.is_paused = true;
    keeper_read_to(keeper, position);
    keeper->table.is_paused = false;
    if (keeper->taken_to != position) /* Capture has restarted on another ring meanwhile. */
        return;
    if (keeper->needs_filling)
        keeper_refill_all(keeper);
    /* One date at a time, so that years of them hold up neither memory nor the latest. */
    guint count = keeper->days->len, oldest = count;
    struct day **days = (struct day **)keeper->days->pdata;
    for (guint d = 0; d < count; d++) {
        if (day_needs_repair(days[d]) && days[d] == keeper->day)
            day_repair(days[d]);
        else if (day_needs_repair(days[d]) &&
                 (oldest == count || days[d]->date < days[oldest]->date))
            oldest = d;
    }
    if (oldest < count)
        day_repair(days[oldest]);
    turn_days(keeper);
    int64_t now_ns = clock_steady_ns();
    keeper->repair_wanted_ns = 0;
    keeper->repair_due_ns =
        now_ns + CLAMP(2 * (now_ns - began_ns), REPAIR_PAUSE_MIN_NS, REPAIR_PAUSE_MAX_NS);
}

/* Settling */

bool post_has_settled(const struct post *post, uint64_t ticket)
{
    return !post || post->settled >= ticket || *post->board->problem;
}

static bool is_asked_for(const struct post *post, enum settling kind)
{
    return post->asked_for[kind] > post->settled;
}

static bool settle_day(struct keeper *keeper, struct day *day)
{
    const struct post *post = keeper->post;
    int32_t current = link_date(post->link, 0);
    if (day->awaits_load || day_needs_repair(day))
        return false;
    if (day->date < current && is_asked_for(post, SETTLE_ROLL)) {
        day_flush(day);
        return true;
    }
    if (day->heard_ns > keeper->settling.reached_ns ||
        (day->date == current && !is_asked_for(post, SETTLE_ALL_DATES)))
        return true;
    if (keeper->is_caught_up && keeper->heard_ns - day->heard_ns >= SETTLE_QUIET_NS)
        day_flush(day);
    return !day->has_news;
}

/* Its inputs go first, so that it has all their rows to read. */
static void settle(void *context)
{
    struct keeper *keeper = context;
    struct post *post = keeper->post;
    if (!keeper->settling.ticket) {
        uint64_t ticket = post->asked;
        for (size_t i = 0; i < keeper->table.plan->input_count; i++)
            if (!post_has_settled(keeper->input_posts[i], ticket))
                return;
        keeper->settling.ticket = ticket;
        keeper->settling.position = keeper->ring->header->reserved;
    }
    if (keeper->taken_to < keeper->settling.position)
        return;
    keeper->settling.reached_ns = keeper->settling.reached_ns ?: clock_steady_ns();
    bool is_done = !keeper->needs_filling;
    for (guint d = 0; d < keeper->days->len; d++)
        is_done &= settle_day(keeper, keeper->days->pdata[d]);
    keeper->mark_due_ns = is_done ? 0 : keeper->mark_due_ns;
    turn_days(keeper);
    if (!is_done)
        return;
    await_journal(keeper);
    post->settled = keeper->settling.ticket;
    memset(&keeper->settling, 0, sizeof keeper->settling);
}

/* Starting */

static void note_roots(struct keeper *keeper, const struct post *post)
{
    const struct value *sources = plan_sources(post->options->query);
    for (int64_t s = 0; s < sources->count; s++) {
        int table =
            schema_find_table(keeper->table.plant->schema, symbol_text(sources->symbols[s]));
        const struct post *other = post_named(sources->symbols[s]);
        if (table < 0 || keeper->is_root[table])
            continue;
        keeper->is_root[table] = true;
        if (other)
            note_roots(keeper, other);
    }
}

static void begin(void *context)
{
    struct keeper *keeper = context;
    struct post *post = keeper->post;
    const struct plant *plant = keeper->table.plant;
    size_t mark = pool_mark();
    const struct plan *plan = keeper->table.plan = derived_plan(plant, post->options);
    keeper->plan_memory = value_retain(pool_collect(mark));
    for (size_t i = 0; i < plan->input_count; i++) {
        const struct plan_input *input = &plan->inputs[i];
        const struct post *other = keeper->input_posts[i] = post_named(input->name);
        keeper->unpackers[i] = unpacker_new(&plant->schema->tables[input->table], input->columns);
        if ((keeper->table.is_derived[i] = other)) {
            keeper->input_runs[i] = other->numbering.run;
            note_roots(keeper, other);
        }
        if (input->is_corrected)
            keeper->corrections_table = schema_find_table(plant->schema, CORRECTION_TABLE);
    }
    if (keeper->corrections_table >= 0) {
        const struct table_def *def = &plant->schema->tables[keeper->corrections_table];
        keeper->unpackers[CORRECTIONS] = unpacker_new(def, corrections_columns(def));
    }
    keeper->needs_filling = !filled_to(&post->numbering);
    keeper->taken_to = post->numbering.mark[MARK_RESUME] & ~UNFILLED;
    keeper_move_cursor(keeper, keeper->taken_to);
    keeper->before.end = keeper->ring->header->reserved;
    keeper->before.reached = post->numbering.mark[MARK_REACHED];
}

static void end(struct keeper *keeper)
{
    g_ptr_array_unref(keeper->days);
    g_array_unref(keeper->loaded_corrections);
    for (size_t i = 0; i <= CORRECTIONS; i++)
        unpacker_free(keeper->unpackers[i]);
    value_release(keeper->plan_memory);
    cursor_free(keeper->cursor);
    publisher_free(keeper->table.outlet.publisher);
    if (keeper->writer >= 0)
        close(keeper->writer);
}

static void nap(const struct keeper *keeper, uint64_t position)
{
    const struct ring_header *ring = keeper->ring->header;
    int64_t now_ns = clock_steady_ns(), until_ns = now_ns + 10 * NAP_MAX_NS;
    bool is_busy = keeper->day && now_ns - keeper->day->heard_ns < keeper->post->options->quiet_ns;
    int64_t nap_ns = is_busy ? NAP_MIN_NS : NAP_MAX_NS;
    int64_t least_ns = (post_total() - 1) * NAP_PER_TABLE_NS;
    do {
        clock_sleep_ns(MAX(nap_ns, least_ns));
        nap_ns = is_busy ? MIN(2 * nap_ns, NAP_BUSY_NS) : nap_ns;
    } while (ring->reserved <= position && clock_steady_ns() < until_ns);
}

bool keeper_run(struct post *post, struct session *session, struct query_error *error)
{
    const struct plant *plant = link_plant(post->link);
    post->numbering.is_listed = false;
    struct keeper keeper = {
        .post = post,
        .table = {.options = post->options,
                  .plant = plant,
                  .outlet = {&plant->schema->tables[post->table],
                             publisher_new(post->link, post->feed, true), &post->numbering,
                             post->board, .link = post->link},
                  .reached = NULL_LONG},
        .corrections_table = -1,
        .days = g_ptr_array_new_with_free_func((GDestroyNotify)day_free),
        .writer = -1,
        .loaded_corrections = g_array_new(false, false, sizeof(int32_t)),
    };
    struct error err;
    bool ok = link_settle(post->link, &err);
    if (!ok)
        g_strlcpy(error->text, err.text, sizeof error->text);
    ok = ok && session_run(session, begin, &keeper, error);
    while (ok && session_run(session, follow, &keeper, error) &&
           (!is_repair_due(&keeper) || session_run(session, repair, &keeper, error)) &&
           (post->settled == post->asked || session_run(session, settle, &keeper, error))) {
        report(&keeper);
        if (UNLIKELY(*post->board->problem) && keeper.is_caught_up && !keeper.repair_wanted_ns) {
            log_info("%s is kept up again", post->options->name);
            *post->board->problem = 0;
        }
        if (keeper.is_caught_up)
            nap(&keeper, keeper.taken_to);
    }
    post->board->is_settled = false;
    end(&keeper);
    return !keeper.is_outdated;
}
