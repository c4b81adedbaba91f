#include "tp/ledger/ledger.h"

#define FORGET_AT_ONCE 1024
#define CLOCK_LEAP_DAYS 7

#define COUNT_INFO(TAG, FATE, NAME) {FATE_##FATE, NAME},
const struct count_info count_info[COUNT_KINDS] = {COUNTS(COUNT_INFO)};

const char *const range_state_names[RANGE_STATES] = {
    "damaged", "held", "joined", "lost", "downtime", "rejected", "untracked", "unused",
};

bool ledger_create(struct region *region, struct error *err)
{
    return region_create(region, "tickd-ledger", sizeof(struct ledger), false, err);
}

/* A null is the least of times, so only the minimum needs care. */
static int64_t earlier(int64_t a, int64_t b)
{
    return a == NULL_LONG || (b != NULL_LONG && b < a) ? b : a;
}

const struct run *ledger_run(const struct feed_ledger *feed, uint32_t number)
{
    for (size_t r = feed->run_count; r-- > 0 && feed->runs[r].number >= number;)
        if (feed->runs[r].number == number)
            return &feed->runs[r];
    return NULL;
}

/* The index of the first range that does not end before `seq` of `run`. */
static size_t seek(const struct feed_ledger *feed, uint32_t run, uint64_t seq)
{
    size_t low = 0, high = feed->range_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct range *range = &feed->ranges[middle];
        if (range->run < run || (range->run == run && range->to < seq))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct range *ledger_find_range(const struct feed_ledger *feed, uint32_t run, uint64_t seq)
{
    size_t at = seek(feed, run, seq);
    return at < feed->range_count && feed->ranges[at].run == run ? &feed->ranges[at] : NULL;
}

const struct range *ledger_held_beside(const struct feed_ledger *feed, const struct range *range,
                                       int direction)
{
    for (ptrdiff_t at = range - feed->ranges + direction;
         at >= 0 && at < feed->range_count && feed->ranges[at].run == range->run; at += direction)
        if (feed->ranges[at].state == RANGE_HELD)
            return &feed->ranges[at];
    return NULL;
}

static void splice(struct feed_ledger *feed, size_t at, size_t removed, const struct range *added,
                   size_t count)
{
    memmove(&feed->ranges[at + count], &feed->ranges[at + removed],
            (feed->range_count - at - removed) * sizeof *added);
    for (size_t i = 0; i < count; i++)
        feed->ranges[at + i] = added[i];
    feed->range_count += count - removed;
}

static void absorb(struct range *range, const struct range *next)
{
    range->to = next->to;
    range->time_min = earlier(range->time_min, next->time_min);
    range->time_max = MAX(range->time_max, next->time_max);
}

/* Numbers that meet are not enough to join held ranges that were heard apart. They may be of two
 * runs, and then the break is the only sign of where each ends. */
static bool can_join(const struct range *range, const struct range *next, bool heard_apart)
{
    return next->run == range->run && next->state == range->state &&
           (!heard_apart || range->state != RANGE_HELD || range->time_max == NULL_LONG ||
            next->first_time <= range->time_max + DISORDER_NS);
}

static void join_to_next(struct feed_ledger *feed, size_t at, bool heard_apart)
{
    struct range *range = &feed->ranges[at];
    if (at + 1 < feed->range_count && can_join(range, range + 1, heard_apart)) {
        absorb(range, range + 1);
        splice(feed, at + 1, 1, NULL, 0);
    }
}

/* Overstates what is missing rather than hide any of it. */
static void make_room_for_ranges(struct feed_ledger *feed)
{
    for (size_t at = 0; feed->range_count + FORGET_AT_ONCE > LEDGER_RANGES_MAX; at++) {
        struct range *range = &feed->ranges[at];
        size_t merged = 0;
        while (merged < FORGET_AT_ONCE && at + merged + 1 < feed->range_count &&
               range[merged + 1].run == range->run)
            absorb(range, &range[++merged]);
        if (merged)
            range->state = RANGE_UNTRACKED;
        splice(feed, at + 1, merged, NULL, 0);
    }
}

static struct run *find_or_add_run(struct feed_ledger *feed, const struct span_record *span)
{
    const struct run *known = ledger_run(feed, span->run);
    if (known)
        return &feed->runs[known - feed->runs];
    if (feed->run_count == LEDGER_RUNS_MAX) {
        splice(feed, 0, seek(feed, feed->runs[FORGET_AT_ONCE].number, 0), NULL, 0);
        feed->run_count -= FORGET_AT_ONCE;
        memmove(feed->runs, feed->runs + FORGET_AT_ONCE, feed->run_count * sizeof *feed->runs);
    }
    size_t at = feed->run_count++;
    for (; at > 0 && feed->runs[at - 1].number > span->run; at--)
        feed->runs[at] = feed->runs[at - 1];
    feed->runs[at] = (struct run){span->run, .time_min = NULL_LONG, .time_max = NULL_LONG};
    memcpy(feed->runs[at].session, span->session, SESSION_SIZE);
    return &feed->runs[at];
}

/* Gives the numbers of `mark` its state, but never takes one away from what is held. */
static void overwrite(struct feed_ledger *feed, struct range mark, bool stands_apart)
{
    for (uint64_t to = mark.to; mark.from <= to; mark.from = mark.to + 1) {
        size_t at = seek(feed, mark.run, mark.from), count = 0;
        struct range old = feed->ranges[at], pieces[3];
        mark.to = MIN(to, old.to);
        if (old.state == RANGE_HELD || old.state == mark.state)
            continue;
        if (old.from < mark.from) {
            pieces[count] = old;
            pieces[count++].to = mark.from - 1;
        }
        size_t marked = at + count;
        pieces[count++] = mark;
        if (mark.to < old.to) {
            pieces[count] = old;
            pieces[count++].from = mark.to + 1;
        }
        splice(feed, at, 1, pieces, count);
        join_to_next(feed, marked, true);
        if (marked)
            join_to_next(feed, marked - 1, stands_apart);
    }
}

static void extend(struct feed_ledger *feed, struct run *run, const struct range *range,
                   bool stands_apart)
{
    size_t at = seek(feed, run->number, range->from);
    splice(feed, at, 0, range, 1);
    if (at)
        join_to_next(feed, at - 1, stands_apart);
    run->highest = range->to;
}

static void reverse(struct range *first, struct range *end)
{
    while (first + 1 < end) {
        struct range swapped = *first;
        *first++ = *--end;
        *end = swapped;
    }
}

static void sum_up(const struct feed_ledger *feed, struct run *run)
{
    run->time_min = run->time_max = NULL_LONG;
    for (size_t at = seek(feed, run->number, 0);
         at < feed->range_count && feed->ranges[at].run == run->number; at++) {
        const struct range *range = &feed->ranges[at];
        run->highest = range->to;
        run->time_min =
            earlier(run->time_min, range->state == RANGE_HELD ? range->time_min : NULL_LONG);
        run->time_max =
            MAX(run->time_max, range->state == RANGE_HELD ? range->time_max : NULL_LONG);
    }
}

/* Gives `run`, which is the last and empty, the ranges from `first` to before `end`. */
static void move_ranges(struct feed_ledger *feed, struct run *run, struct range *first,
                        struct range *end)
{
    for (struct range *moved = first; moved < end; moved++)
        moved->run = run->number;
    reverse(first, end);
    reverse(end, &feed->ranges[feed->range_count]);
    reverse(first, &feed->ranges[feed->range_count]);
}

/* In time. Lower numbers can be a little later, and still be of the span's own run. */
static bool comes_after(const struct range *range, const struct span_record *span)
{
    return range->state == RANGE_HELD &&
           (range->from > span->to ? range->first_time >= span->first_time
                                   : range->time_min > span->first_time + DISORDER_NS);
}

/* Where a restart went unseen, and rising numbers hid it, two runs are filed as one. A new run that
 * begins between the two in time shows that, and takes over the one that its numbers fit. */
static void take_over(struct feed_ledger *feed, struct run *run, const struct span_record *span)
{
    const int64_t time = span->first_time;
    for (struct run *old = feed->runs; old < run; old++) {
        if (old->time_max < time || memcmp(old->session, run->session, SESSION_SIZE) != 0)
            continue;
        struct range *first = &feed->ranges[seek(feed, old->number, 0)], *earlier = NULL,
                     *later = first, *end = &feed->ranges[seek(feed, old->number + 1, 0)];
        for (; later < end && !comes_after(later, span); later++)
            earlier = later->state == RANGE_HELD ? later : earlier;
        if (!earlier || later == end)
            continue;
        bool leads_to_later = span->to < later->from;
        if (earlier->time_max >= (leads_to_later ? time : later->time_min))
            continue;
        struct range *cut = earlier + 1;
        struct range joined = {old->number,      RANGE_JOINED,      1,
                               later->from - 1,  later->first_time, later->first_time,
                               later->first_time};
        end += 1 - (later - cut);
        splice(feed, cut - feed->ranges, later - cut, &joined, 1);
        move_ranges(feed, run, leads_to_later ? cut : first, leads_to_later ? end : cut);
        sum_up(feed, old);
        sum_up(feed, run);
        return;
    }
}

static void apply_span(struct feed_ledger *feed, const struct span_record *span)
{
    struct range range = {span->run,        span->record.detail, span->from,    span->to,
                          span->first_time, span->time_min,      span->time_max};
    struct range *last = &feed->ranges[feed->range_count ? feed->range_count - 1 : 0];
    struct run *run;
    if (LIKELY(last->to + 1 == range.from && can_join(last, &range, span->stands_apart))) {
        absorb(last, &range);
        run = find_or_add_run(feed, span);
        run->highest = range.to;
    } else {
        feed->version++;
        if (feed->range_count + 5 > LEDGER_RANGES_MAX)
            make_room_for_ranges(feed);
        run = find_or_add_run(feed, span);
        if (span->begins_run && !run->highest && run == &feed->runs[feed->run_count - 1])
            take_over(feed, run, span);
        if (range.from > run->highest + 1)
            extend(feed, run,
                   &(struct range){range.run, span->skipped, run->highest + 1, range.from - 1,
                                   range.first_time, range.first_time, range.first_time},
                   false);
        struct range known = range, fresh = range;
        known.to = MIN(range.to, run->highest);
        fresh.from = run->highest + 1;
        overwrite(feed, known, span->stands_apart);
        if (fresh.from <= fresh.to)
            extend(feed, run, &fresh, span->stands_apart);
        feed->version++;
    }
    if (range.state == RANGE_HELD) {
        run->time_min = earlier(run->time_min, range.time_min);
        run->time_max = MAX(run->time_max, range.time_max);
    }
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
    if (record->kind == RECORD_SPAN)
        apply_span(feed, (const struct span_record *)record);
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
