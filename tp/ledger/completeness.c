#include "tp/ledger/completeness.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "tp/ledger/gaps.h"
#include "tp/link.h"

#define MANY_GAPS 2000
#define TABLE_WORDS (SCHEMA_TABLES_MAX / 64)

static size_t feed_count(const struct live *live)
{
    return MIN(live->ledger->feed_count, live->plant->feed_count);
}

/* Of all that the spans depend on. Only a feed's last range grows without a new version. */
static uint64_t fingerprint_of(const struct live *live)
{
    uint64_t plant[] = {live->plant->schema->version, rdb_header(&live->rdb)->metered_since};
    uint64_t hash = XXH3_64bits(plant, sizeof plant);
    for (size_t f = 0; f < feed_count(live); f++) {
        const struct feed_ledger *feed = &live->ledger->feeds[f];
        size_t count = feed->range_count;
        const struct range *last = ledger_range_at(feed, count ? count - 1 : 0);
        uint64_t state[3 + TABLE_WORDS] = {feed->version, count,
                                           count && last->state != RANGE_HELD ? last->to : 0};
        for (size_t w = 0; w < TABLE_WORDS; w++)
            state[3 + w] = feed->tables[w];
        hash = XXH3_64bits_withSeed(state, sizeof state, hash);
    }
    return hash;
}

static bool is_filled_by_any(const struct live *live, size_t table)
{
    for (size_t f = 0; f < feed_count(live); f++)
        if (live->ledger->feeds[f].tables[table / 64] >> table % 64 & 1)
            return true;
    return false;
}

static bool carries_own_tables(const char *protocol)
{
    return g_strv_contains((const char *[]){"native", PROTOCOL_UPSTREAM, FEED_TPLOG, NULL},
                           protocol);
}

/* Those that the feed has filled, or all if it has filled none. An exchange's only trade, or only
 * quote, may be in the gap. */
static void find_tables(const struct live *live, size_t number, uint64_t *tables)
{
    const char *protocol = live->plant->feeds[number].protocol;
    uint64_t any = 0;
    for (size_t w = 0; w < TABLE_WORDS; w++)
        any |= tables[w] = live->ledger->feeds[number].tables[w];
    if (!any && strcmp(protocol, PROTOCOL_RELAY) != 0)
        memset(tables, 0xff, TABLE_WORDS * sizeof *tables);
    static const char *const market_tables[] = {"bbo", "trade"};
    for (size_t i = 0; any && !carries_own_tables(protocol) && i < COUNT_OF(market_tables); i++) {
        int table = schema_find_table(live->plant->schema, market_tables[i]);
        if (table >= 0 && !is_filled_by_any(live, table))
            tables[table / 64] |= UINT64_C(1) << table % 64;
    }
}

static bool is_in_name(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '.';
}

static bool names(const char *query, const char *name)
{
    for (const char *at = query; (at = strstr(at, name)); at++)
        if ((at == query || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)]))
            return true;
    return false;
}

/* What is missing from a table is missing from those whose queries name it. */
static void add_derived(const struct plant *plant, uint64_t *tables, size_t source)
{
    const char *name = plant->schema->tables[source].name;
    for (size_t t = 0; t < plant->schema->table_count; t++) {
        if (tables[t / 64] >> t % 64 & 1 || !plant->derived[t].query ||
            !names(plant->derived[t].query, name))
            continue;
        tables[t / 64] |= UINT64_C(1) << t % 64;
        add_derived(plant, tables, t);
    }
}

/* A run that was joined late began after the one before it ended, and on the same date. */
static int64_t earliest_start(const struct live *live, const struct gap *gap, int64_t day_begin)
{
    const struct feed_ledger *feed = &live->ledger->feeds[gap->feed];
    bool runs_take_turns = strcmp(live->plant->feeds[gap->feed].protocol, PROTOCOL_UPSTREAM) != 0;
    const struct run *before = runs_take_turns ? ledger_run(feed, gap->run - 1) : NULL;
    return before && before->time_max <= gap->time ? MAX(before->time_max, day_begin) : day_begin;
}

static struct trading_day day_at(const struct calendar *calendar, int64_t instant, int32_t fallback)
{
    struct trading_day day = {0};
    if (!calendar_day_at(calendar, instant, &day) && !calendar_day_of(calendar, fallback, &day))
        abort(); /* A gap's date is of the calendar. */
    return day;
}

static void place_in_time(const struct live *live, const struct gap *gap, struct gap_span *span)
{
    bool is_closed = gap->end_time != NULL_LONG;
    int64_t from = is_closed && (gap->time == NULL_LONG || gap->end_time < gap->time)
                       ? gap->end_time
                       : gap->time;
    int64_t to = MAX(gap->time, gap->end_time);
    if (gap->from <= 1 && is_closed) /* Its `time` is only when it was noticed. */
        from = to = gap->end_time;
    struct trading_day first = day_at(live->plant->calendar, from, gap->date);
    struct trading_day last = day_at(live->plant->calendar, to, gap->date);
    span->from = MAX(gap->from <= 1 ? earliest_start(live, gap, first.begin) : from, first.begin);
    span->to = is_closed ? to : last.end - 1;
    span->first_date = first.date;
    span->last_date = last.date;
}

static struct gap_spans *make_spans(const struct live *live, struct error *err)
{
    size_t count;
    g_autofree struct gap *gaps = gaps_list(live->plant, live->ledger, &count, err);
    if (!gaps)
        return NULL;
    struct gap_spans *spans = g_atomic_rc_box_alloc0(sizeof *spans + count * sizeof *spans->spans);
    const struct schema *schema = live->plant->schema;
    for (size_t t = 0; t < schema->table_count; t = ++spans->table_count) {
        spans->table_names[t] = symbol_of(schema->tables[t].name);
        spans->is_derived[t] = live->plant->derived[t].query;
    }
    g_autofree struct gap_span *by_feed = g_new0(struct gap_span, FEEDS_MAX);
    for (const struct gap *gap = gaps; gap < gaps + count; gap++) {
        if (!by_feed[gap->feed].feed) {
            by_feed[gap->feed].feed = symbol_of(live->plant->feeds[gap->feed].name);
            uint64_t *tables = by_feed[gap->feed].tables;
            find_tables(live, gap->feed, tables);
            for (size_t t = 0; t < schema->table_count; t++)
                if (tables[t / 64] >> t % 64 & 1)
                    add_derived(live->plant, tables, t);
        }
        struct gap_span *span = &spans->spans[spans->count++];
        *span = by_feed[gap->feed];
        span->run = gap->run;
        span->from_seq = gap->from;
        span->to_seq = gap->to;
        span->reason = symbol_of(range_state_names[gap->reason]);
        place_in_time(live, gap, span);
    }
    return spans;
}

/* A storm of gaps must neither fail queries nor take most of their time. */
static void renew(struct completeness *known, const struct live *live, uint64_t fingerprint,
                  struct error *err)
{
    int64_t began = clock_steady_ns();
    if (known->spans && began < known->kept_until_ns)
        return;
    struct gap_spans *spans = make_spans(live, err);
    int64_t ended = clock_steady_ns();
    known->kept_until_ns = !spans || spans->count > MANY_GAPS ? ended + 10 * (ended - began) : 0;
    if (!spans)
        return;
    completeness_clear(known);
    known->spans = spans;
    known->fingerprint = fingerprint;
}

struct gap_spans *completeness_spans(struct completeness *known, const struct live *live,
                                     struct error *err)
{
    uint64_t fingerprint = fingerprint_of(live);
    g_mutex_lock(&known->lock);
    if (!known->spans || known->fingerprint != fingerprint)
        renew(known, live, fingerprint, err);
    struct gap_spans *spans = known->spans ? g_atomic_rc_box_acquire(known->spans) : NULL;
    g_mutex_unlock(&known->lock);
    return spans;
}

void completeness_clear(struct completeness *known)
{
    g_clear_pointer(&known->spans, g_atomic_rc_box_release);
}
