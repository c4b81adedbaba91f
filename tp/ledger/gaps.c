#include "tp/ledger/gaps.h"

#include <glib.h>

#include "base/clock.h"

#define COPY_TRIES 2000

static void close_gap(struct gap *gap, int64_t end_time)
{
    gap->end_time = end_time;
    if (gap->reason == RANGE_JOINED && end_time != NULL_LONG)
        gap->time = end_time;
}

/* The number that the run of a session with none would get, were those in `sessions` heard first.
 */
static uint32_t run_to_come(const struct feed_ledger *feed, GPtrArray *sessions,
                            const uint8_t *session)
{
    uint32_t place = 0;
    while (place < sessions->len && memcmp(sessions->pdata[place], session, SESSION_SIZE) != 0)
        place++;
    if (place == sessions->len)
        g_ptr_array_add(sessions, (void *)session);
    return ledger_next_run(feed) + place;
}

/* What the claim has beyond the end of its run. The feed's other such gaps begin at `first`. */
static void add_claim_gap(GArray *gaps, size_t first, const struct feed_ledger *feed,
                          uint32_t number, const struct claim *claim, GPtrArray *runless)
{
    const struct run *run;
    if (!claim_is_open(feed, claim, &run))
        return;
    run = run ?: ledger_run_at(feed, claim->session, claim->time); /* One with no times. */
    struct gap gap = {
        .time = run && run->time_max != NULL_LONG ? run->time_max : claim->time,
        .end_time = NULL_LONG,
        .from = run ? run->highest + 1 : 1,
        .to = claim->highest,
        .feed = number,
        .run = run ? run->number : run_to_come(feed, runless, claim->session),
        .reason = run ? RANGE_LOST : RANGE_JOINED,
    };
    for (size_t g = first; g < gaps->len; g++) {
        struct gap *listed = &g_array_index(gaps, struct gap, g);
        if (listed->run == gap.run) {
            listed->to = MAX(listed->to, gap.to);
            return;
        }
    }
    if (gap.from <= gap.to)
        g_array_append_val(gaps, gap);
}

/* A run that only heartbeats have told of is most likely the end of another, so it is a claim. */
static void move_hearsay(GArray *gaps, size_t first, const struct feed_ledger *feed, GArray *claims)
{
    const struct gap *gap = &g_array_index(gaps, struct gap, first);
    const struct run *run = ledger_run(feed, gap->run), *lacking;
    if (!run)
        return;
    struct claim claim = {.highest = run->highest, .time = gap->time};
    memcpy(claim.session, run->session, SESSION_SIZE);
    if (claim_is_open(feed, &claim, &lacking) && !lacking)
        return;
    g_array_append_val(claims, claim);
    g_array_set_size(gaps, first);
}

/* Of the run whose ranges begin at `index`. Gives the index of the next run's. */
static size_t add_run_gaps(GArray *gaps, const struct feed_ledger *feed, uint32_t number,
                           size_t index, GArray *claims)
{
    const size_t count = MIN(feed->range_count, LEDGER_RANGES_MAX), first = gaps->len;
    const uint32_t run = ledger_range_at(feed, index)->run;
    size_t open = first;
    bool follows = false, was_heard = false;
    int64_t last_held = NULL_LONG;
    do {
        struct range range = *ledger_range_at(feed, index);
        was_heard |= range_was_heard(&range);
        if (range.state == RANGE_HELD) {
            for (follows = true, last_held = range.time_max; open < gaps->len; open++)
                close_gap(&g_array_index(gaps, struct gap, open), range.first_time);
        }
        if (range.state == RANGE_HELD || range.state == RANGE_UNUSED)
            continue;
        struct gap gap = {
            .time = last_held != NULL_LONG ? last_held : range.first_time,
            .end_time = NULL_LONG,
            .from = range.from,
            .to = range.to,
            .feed = number,
            .run = run,
            /* A repair can bring numbers from before the ones first heard. */
            .reason = follows && range.state == RANGE_JOINED ? RANGE_LOST : range.state,
        };
        struct gap *last =
            open < gaps->len ? &g_array_index(gaps, struct gap, gaps->len - 1) : NULL;
        if (last && last->reason == gap.reason && last->to + 1 == gap.from)
            last->to = gap.to;
        else
            g_array_append_val(gaps, gap);
    } while (++index < count && ledger_range_at(feed, index)->run == run);
    if (!was_heard && gaps->len > first)
        move_hearsay(gaps, first, feed, claims);
    return index;
}

static void add_gaps(GArray *gaps, const struct feed_ledger *feed, uint32_t number)
{
    g_autoptr(GArray) claims = g_array_new(false, false, sizeof(struct claim));
    g_array_append_vals(claims, feed->claims, MIN(feed->claim_count, LEDGER_CLAIMS_MAX));
    for (size_t index = 0; index < MIN(feed->range_count, LEDGER_RANGES_MAX);)
        index = add_run_gaps(gaps, feed, number, index, claims);
    g_autoptr(GPtrArray) runless = g_ptr_array_new();
    for (size_t c = 0, first = gaps->len; c < claims->len; c++)
        add_claim_gap(gaps, first, feed, number, &g_array_index(claims, struct claim, c), runless);
}

static bool copy_gaps(GArray *gaps, const struct feed_ledger *feed, uint32_t number)
{
    size_t length = gaps->len;
    for (int attempt = 0; attempt < COPY_TRIES; attempt++) {
        uint32_t version = feed->version;
        if (version % 2 == 0)
            add_gaps(gaps, feed, number);
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && feed->version == version)
            return true;
        g_array_set_size(gaps, length);
        clock_sleep_ns(100 * NS_PER_US);
    }
    return false;
}

static int compare_gaps(const void *left, const void *right)
{
    const struct gap *a = left, *b = right;
    return a->date != b->date ? a->date - b->date : (a->time > b->time) - (a->time < b->time);
}

struct gap *gaps_list(const struct plant *plant, const struct ledger *ledger, size_t *count,
                      struct error *err)
{
    GArray *gaps = g_array_sized_new(false, false, sizeof(struct gap), 1);
    for (size_t f = 0; f < MIN(ledger->feed_count, plant->feed_count); f++) {
        if (copy_gaps(gaps, &ledger->feeds[f], f))
            continue;
        error_set(err, "the gaps of %s are changing too fast to list", plant->feeds[f].name);
        g_array_unref(gaps);
        return NULL;
    }
    struct trading_day day = {0};
    for (size_t i = 0; i < gaps->len; i++) {
        struct gap *gap = &g_array_index(gaps, struct gap, i);
        int64_t end = gap->end_time != NULL_LONG ? gap->end_time : gap->time;
        bool dated =
            (day.begin <= end && end < day.end) || calendar_day_at(plant->calendar, end, &day);
        gap->date = dated ? day.date : calendar_today(plant->calendar);
    }
    g_array_sort(gaps, compare_gaps); /* Stable. */
    *count = gaps->len;
    return (struct gap *)g_array_free(gaps, false);
}

enum { TIME, SYM, RUN, FROM, TO, END_TIME, REASON, COLUMNS };

static struct column_def columns[COLUMNS] = {
    {"time", .type = TYPE_TIMESTAMP}, {"sym", .type = TYPE_SYMBOL},
    {"run", .type = TYPE_LONG},       {"fromSeq", .type = TYPE_LONG},
    {"toSeq", .type = TYPE_LONG},     {"endTime", .type = TYPE_TIMESTAMP},
    {"reason", .type = TYPE_SYMBOL},
};
static const struct table_def definition = {GAPS_TABLE, COLUMNS, columns};

struct gaps_table {
    struct stored_table table;
    struct domain *domain; /* The reasons, then the feeds. */
    int64_t *cells[COLUMNS];
    int32_t *dates;
    size_t *starts; /* Of each date, and one more. */
};

struct gaps_date {
    struct partition partition;
    struct slice slice, *slices[1];
    const struct gaps_table *gaps;
    size_t first;
};

static bool slice_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    (void)err;
    const struct gaps_date *date = (void *)((char *)slice - offsetof(struct gaps_date, slice));
    *out = (struct column){.form = columns[index].type == TYPE_SYMBOL ? FORM_CODES64 : FORM_PLAIN,
                           .data = date->gaps->cells[index] + date->first,
                           .domain = date->gaps->domain};
    return true;
}

static bool slice_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                         int64_t *places, struct error *err)
{
    (void)slice, (void)err;
    for (size_t i = 0; i < count; i++)
        places[i] = first + (rows ? rows[i] : i);
    return true;
}

static void release_date(struct partition *partition)
{
    g_free(partition);
}

static struct partition *open_date(struct stored_table *table, size_t index, struct error *err)
{
    (void)err;
    static const struct slice_ops ops = {.column = slice_column, .places = slice_places};
    const struct gaps_table *gaps = (struct gaps_table *)table;
    size_t rows = gaps->starts[index + 1] - gaps->starts[index];
    struct gaps_date *date = g_new(struct gaps_date, 1);
    *date = (struct gaps_date){
        .partition = {rows, 1, date->slices, true, release_date},
        .slice = {&ops, rows, TIER_RDB, INDEX_NONE, .shard = -1, .time_min = INT64_MIN,
                  .time_max = INT64_MAX, .place_max = rows - 1, .places_rise = true},
        .slices = {&date->slice},
        .gaps = gaps,
        .first = gaps->starts[index],
    };
    return &date->partition;
}

struct stored_table *gaps_table_new(const struct plant *plant, const struct ledger *ledger,
                                    struct error *err)
{
    size_t count, names = RANGE_STATES + plant->feed_count, date_count = 0;
    g_autofree struct gap *list = gaps_list(plant, ledger, &count, err);
    if (!list)
        return NULL;
    struct domain *domain = domain_new(names);
    if (!domain)
        return error_set(err, "no memory for the table gaps"), NULL;
    for (size_t n = 0; n < names; n++)
        domain_append(domain, symbol_of(n < RANGE_STATES ? range_state_names[n]
                                                         : plant->feeds[n - RANGE_STATES].name));
    struct gaps_table *gaps = g_new(struct gaps_table, 1);
    gaps->domain = domain;
    gaps->dates = g_new(int32_t, count + 1);
    gaps->starts = g_new(size_t, count + 1);
    for (size_t c = 0; c < COLUMNS; c++)
        gaps->cells[c] = g_new(int64_t, count + 1);
    for (size_t i = 0; i < count; i++) {
        const struct gap *gap = &list[i];
        int64_t row[COLUMNS] = {
            gap->time,  domain_code(domain, domain->ids[RANGE_STATES + gap->feed]),
            gap->run,   gap->from,
            gap->to,    gap->end_time,
            gap->reason};
        for (size_t c = 0; c < COLUMNS; c++)
            gaps->cells[c][i] = row[c];
        if (i == 0 || gap->date != gap[-1].date) {
            gaps->dates[date_count] = gap->date;
            gaps->starts[date_count++] = i;
        }
    }
    gaps->starts[date_count] = count;
    gaps->table = (struct stored_table){&definition, "date",      TYPE_DATE,
                                        date_count,  gaps->dates, .open = open_date};
    return &gaps->table;
}

void gaps_table_free(struct stored_table *table)
{
    struct gaps_table *gaps = (struct gaps_table *)table;
    if (!gaps)
        return;
    for (size_t c = 0; c < COLUMNS; c++)
        g_free(gaps->cells[c]);
    domain_free(gaps->domain);
    g_free(gaps->dates);
    g_free(gaps->starts);
    g_free(gaps);
}
