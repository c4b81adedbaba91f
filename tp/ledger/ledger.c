#include "tp/ledger/ledger.h"

#include "tp/ledger/ranges.h"

#define CLOCK_LEAP_DAYS 7

#define COUNT_INFO(TAG, FATE, NAME) {FATE_##FATE, NAME},
const struct count_info count_info[COUNT_KINDS] = {COUNTS(COUNT_INFO)};

bool ledger_create(struct region *region, struct error *err)
{
    return region_create(region, "tickd-ledger", sizeof(struct ledger), false, err);
}

static struct ledger_day *find_or_add_day(struct feed_ledger *feed, int32_t date)
{
    uint32_t count = feed->day_count;
    if (LIKELY(count && feed->days[feed->last_day].date == date))
        return &feed->days[feed->last_day];
    uint32_t d = 0;
    while (d < count && feed->days[d].date != date)
        d++;
    if (d == LEDGER_DAYS_MAX)
        return NULL;
    if (d == count) {
        feed->days[d] = (struct ledger_day){.date = date, .time_max = NULL_LONG};
        feed->day_count++;
    }
    feed->last_day = d;
    return &feed->days[d];
}

/* The clock only goes forward, and one wild timestamp cannot throw it into the future. */
static void follow_clock(struct feed_ledger *feed, int32_t date, int32_t today)
{
    if (LIKELY(feed->heard && date <= feed->live_date))
        return;
    if (date > MAX(feed->heard ? feed->live_date : today, today) + CLOCK_LEAP_DAYS)
        return;
    feed->live_date = date;
    feed->heard = true;
}

static void apply_counts(struct feed_ledger *feed, const struct counts_record *counts)
{
    struct ledger_day *day = find_or_add_day(feed, counts->date);
    size_t count = (counts->record.size - sizeof *counts) / sizeof *counts->entries;
    for (const struct count_entry *entry = counts->entries; entry < counts->entries + count;
         entry++) {
        if (entry->count >= COUNT_KINDS)
            continue;
        feed->total.counts[entry->count] += entry->amount;
        if (day)
            day->tally.counts[entry->count] += entry->amount;
    }
    if (day)
        day->time_max = MAX(day->time_max, counts->time_max);
    if (counts->record.detail != LINE_LOAD && counts->time_max != NULL_LONG)
        follow_clock(feed, counts->date, counts->arrival_date);
}

static void apply_expiry(struct feed_ledger *feed, const struct span_record *span)
{
    ranges_expire(feed, span->time_min, span->time_max);
    for (struct ledger_day *day = feed->days; day < feed->days + feed->day_count; day++) {
        if (day->time_max < span->time_min || day->time_max > span->time_max)
            continue;
        day->time_max = NULL_LONG;
        day->tally.counts[COUNT_ROWS] = 0; /* Else `verify` would want them twice over. */
    }
}

static void apply_mark(struct feed_ledger *feed, const struct mark_record *record)
{
    const struct run *run = ledger_run(feed, record->run);
    if (run)
        memcpy(feed->runs[run - feed->runs].mark, record->mark, sizeof record->mark);
}

void ledger_apply(struct ledger *ledger, const struct record *record)
{
    if (record->kind == RECORD_MARK)
        return apply_mark(&ledger->feeds[record->subject], (const struct mark_record *)record);
    if (record->kind != RECORD_SPAN && record->kind != RECORD_COUNTS)
        return;
    assert(record->subject < FEEDS_MAX);
    for (uint32_t seen = ledger->feed_count; UNLIKELY(seen <= record->subject);)
        if (atomic_compare_exchange_weak(&ledger->feed_count, &seen, record->subject + 1))
            break;
    struct feed_ledger *feed = &ledger->feeds[record->subject];
    if (UNLIKELY(record->kind == RECORD_SPAN && record->detail == RANGE_EXPIRED))
        apply_expiry(feed, (const struct span_record *)record);
    else if (UNLIKELY(record->kind == RECORD_SPAN && record->detail == RANGE_CLAIMED))
        claims_apply(feed, (const struct span_record *)record);
    else if (record->kind == RECORD_SPAN)
        ranges_apply(feed, (const struct span_record *)record);
    else
        apply_counts(feed, (const struct counts_record *)record);
}

void ledger_note_tables(struct ledger *ledger, const struct frame *frame)
{
    uint64_t tables[SCHEMA_TABLES_MAX / 64] = {0};
    FOR_EACH_RECORD (record, frame) {
        if (record->kind == RECORD_ROWS)
            tables[record->subject / 64] |= UINT64_C(1) << record->subject % 64;
        if (record->kind != RECORD_COUNTS ||
            ((const struct counts_record *)record)->time_max == NULL_LONG)
            continue;
        _Atomic uint64_t *known = ledger->feeds[record->subject].tables; /* Counts follow rows. */
        for (size_t w = 0; w < COUNT_OF(tables); w++)
            if (UNLIKELY(tables[w] & ~known[w]))
                known[w] |= tables[w];
    }
}

void ledger_apply_frame(struct ledger *ledger, const struct frame *frame)
{
    ledger_note_tables(ledger, frame);
    FOR_EACH_RECORD (record, frame)
        ledger_apply(ledger, record);
}

int64_t ledger_time_max(const struct ledger *ledger, int32_t date)
{
    int64_t latest = NULL_LONG;
    for (const struct feed_ledger *feed = ledger->feeds; feed < ledger->feeds + ledger->feed_count;
         feed++)
        for (size_t d = 0, count = feed->day_count; d < count; d++)
            if (feed->days[d].date == date)
                latest = MAX(latest, feed->days[d].time_max);
    return latest;
}

int32_t ledger_date(const struct ledger *ledger)
{
    const struct feed_ledger *feeds = ledger->feeds, *end = feeds + ledger->feed_count;
    int32_t date = NULL_INT;
    for (const struct feed_ledger *feed = feeds; feed < end; feed++)
        if (feed->heard)
            date = MAX(date, feed->live_date);
    if (date != NULL_INT)
        return date;
    for (const struct feed_ledger *feed = feeds; feed < end; feed++)
        for (size_t d = 0, count = feed->day_count; d < count; d++)
            if (feed->days[d].time_max != NULL_LONG)
                date = MAX(date, feed->days[d].date);
    return date;
}

uint64_t tally_of(const struct tally *tally, enum fate fate)
{
    uint64_t sum = 0;
    for (size_t c = 0; c < COUNT_KINDS; c++)
        sum += count_info[c].fate == fate ? tally->counts[c] : 0;
    return sum;
}

uint64_t tally_received(const struct tally *tally)
{
    uint64_t sum = 0;
    for (enum fate fate = FATE_STORED; fate < FATE_COUNT; fate++)
        sum += tally_of(tally, fate);
    return sum;
}
