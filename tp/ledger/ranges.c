/* tp/ledger/ranges.c - a feed's runs and ranges: finding them, and applying spans to them. */
#include "tp/ledger/ranges.h"

#define FORGET_AT_ONCE 1024
#define PAUSE_SHARE 16  /* Of a run's length. It keeps a quiet feed to about 150 ranges a day. */
#define MANY_RANGES 256 /* In a run. Past it, the seams of repairs are closed less strictly. */

const char *const range_state_names[RANGE_STATES] = {
    "damaged",  "held",      "joined", "lost",    "downtime",
    "rejected", "untracked", "unused", "expired", "claimed",
};

/* A null is the least of times, so only the minimum needs care. */
static int64_t earlier(int64_t a, int64_t b)
{
    return a == NULL_LONG || (b != NULL_LONG && b < a) ? b : a;
}

static struct range *range_at(struct feed_ledger *feed, size_t index)
{
    return &feed->ranges[ledger_slot(feed, index)];
}

/* Finding */

const struct run *ledger_run(const struct feed_ledger *feed, uint32_t number)
{
    size_t low = 0, high = feed->run_count;
    if (LIKELY(high && feed->runs[high - 1].number == number))
        return &feed->runs[high - 1];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (feed->runs[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low < feed->run_count && feed->runs[low].number == number ? &feed->runs[low] : NULL;
}

const struct run *ledger_run_at(const struct feed_ledger *feed, const uint8_t *session,
                                int64_t time)
{
    const struct run *found = NULL, *end = feed->runs + MIN(feed->run_count, LEDGER_RUNS_MAX);
    for (const struct run *run = feed->runs; run < end; run++)
        if (run->time_min <= time && (!found || run->time_min >= found->time_min) &&
            run_is_of(run, session))
            found = run;
    return found;
}

/* The index of the first range that does not end before `seq` of `run`. */
static size_t seek(const struct feed_ledger *feed, uint32_t run, uint64_t seq)
{
    size_t low = 0, high = MIN(feed->range_count, LEDGER_RANGES_MAX);
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct range *range = ledger_range_at(feed, middle);
        if (range->run < run || (range->run == run && range->to < seq))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct range *if_of_run(const struct feed_ledger *feed, size_t index, uint32_t run)
{
    const struct range *range = ledger_range_at(feed, index);
    return index < feed->range_count && range->run == run ? range : NULL;
}

const struct range *ledger_find_range(const struct feed_ledger *feed, uint32_t run, uint64_t seq)
{
    return if_of_run(feed, seek(feed, run, seq), run);
}

const struct range *ledger_beside(const struct feed_ledger *feed, const struct range *range,
                                  int direction)
{
    size_t slot = range - feed->ranges;
    size_t index = slot < feed->range_count - feed->back_count
                       ? slot
                       : slot - (LEDGER_RANGES_MAX - feed->range_count);
    return if_of_run(feed, index + direction, range->run);
}

const struct range *ledger_held_beside(const struct feed_ledger *feed, const struct range *range,
                                       int direction)
{
    do
        range = ledger_beside(feed, range, direction);
    while (range && range->state != RANGE_HELD);
    return range;
}

/* Changing */

/* Leaves `back_count` ranges after the free slots. */
static void move_free_slots(struct feed_ledger *feed, size_t back_count)
{
    size_t was = feed->back_count, fewer = MIN(was, back_count), more = MAX(was, back_count);
    struct range *front = &feed->ranges[feed->range_count - more],
                 *back = &feed->ranges[LEDGER_RANGES_MAX - more];
    memmove(back_count > was ? back : front, back_count > was ? front : back,
            (more - fewer) * sizeof *front);
    feed->back_count = back_count;
}

static void splice(struct feed_ledger *feed, size_t at, size_t removed, const struct range *added,
                   size_t count)
{
    move_free_slots(feed, feed->range_count - at - removed);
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

/* Whether a sender may have restarted between two ranges whose numbers meet. They then stay two,
 * since a range that held two runs' messages would pass off the numbers of each as the other's. */
static bool is_pause(const struct feed_ledger *feed, const struct range *range,
                     const struct range *next, bool heard_apart)
{
    if (range->time_min == NULL_LONG || next->first_time == NULL_LONG)
        return false;
    int64_t ahead = time_since(range->time_max, next->first_time),
            behind = time_since(next->first_time, range->time_min);
    if (LIKELY(!heard_apart && MAX(ahead, behind) <= DISORDER_NS))
        return false;
    if (heard_apart && next->time_max < range->time_min)
        return true;
    const struct run *run = ledger_run(feed, range->run);
    int64_t share = run ? time_since(run->time_min, run->time_max) / PAUSE_SHARE : 0;
    if (heard_apart) {
        bool has_many = seek(feed, range->run + 1, 0) - seek(feed, range->run, 0) > MANY_RANGES;
        return MAX(ahead, behind) > (has_many ? MIN(share, DISORDER_NS) : RESTART_NS);
    }
    const struct range *before = ledger_beside(feed, range, -1);
    if (before && before->state == range->state && before->time_max > range->time_max)
        ahead = time_since(before->time_max, next->first_time); /* Times that swing to and fro. */
    return MAX(ahead, behind) > MAX(share, DISORDER_NS);
}

static bool can_join(const struct feed_ledger *feed, const struct range *range,
                     const struct range *next, bool heard_apart)
{
    return next->run == range->run && next->state == range->state &&
           !is_pause(feed, range, next, heard_apart && range->state == RANGE_HELD);
}

static void join_to_next(struct feed_ledger *feed, size_t at, bool heard_apart)
{
    if (at + 1 < feed->range_count &&
        can_join(feed, range_at(feed, at), range_at(feed, at + 1), heard_apart)) {
        absorb(range_at(feed, at), range_at(feed, at + 1));
        splice(feed, at + 1, 1, NULL, 0);
    }
}

/* Overstates what is missing rather than hide any of it. */
static void make_room_for_ranges(struct feed_ledger *feed)
{
    for (size_t at = 0; feed->range_count + FORGET_AT_ONCE > LEDGER_RANGES_MAX; at++) {
        struct range *range = range_at(feed, at);
        size_t merged = 0;
        for (const struct range *next;
             merged < FORGET_AT_ONCE && (next = if_of_run(feed, at + merged + 1, range->run));
             merged++) {
            range->state = next->state == range->state ? range->state : RANGE_UNTRACKED;
            absorb(range, next);
        }
        splice(feed, at + 1, merged, NULL, 0);
    }
}

static struct run *find_or_add_run(struct feed_ledger *feed, const struct span_record *span)
{
    const struct run *known = ledger_run(feed, span->run);
    if (known)
        return &feed->runs[known - feed->runs];
    if (feed->run_count == LEDGER_RUNS_MAX) {
        claims_drop_met(feed);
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
        struct range old = *range_at(feed, at), pieces[3];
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

static void sum_up(const struct feed_ledger *feed, struct run *run)
{
    run->time_min = run->time_max = NULL_LONG;
    for (const struct range *range = ledger_find_range(feed, run->number, 0); range;
         range = ledger_beside(feed, range, +1)) {
        run->highest = range->to;
        if (range->state != RANGE_HELD)
            continue;
        run->time_min = earlier(run->time_min, range->time_min);
        run->time_max = MAX(run->time_max, range->time_max);
    }
}

/* Parting two runs */

static void reverse(struct range *first, struct range *end)
{
    while (first + 1 < end) {
        struct range swapped = *first;
        *first++ = *--end;
        *end = swapped;
    }
}

/* Gives `run`, which is the last and empty, the ranges from index `first` to before `end`. */
static void move_ranges(struct feed_ledger *feed, const struct run *run, size_t first, size_t end)
{
    move_free_slots(feed, 0);
    struct range *ranges = feed->ranges;
    for (size_t at = first; at < end; at++)
        ranges[at].run = run->number;
    reverse(ranges + first, ranges + end);
    reverse(ranges + end, ranges + feed->range_count);
    reverse(ranges + first, ranges + feed->range_count);
}

/* In time. Lower numbers can be a little later, and still be of the span's own run. */
static bool comes_after(const struct range *range, const struct span_record *span)
{
    return range->state == RANGE_HELD &&
           (range->from > span->to ? range->first_time >= span->first_time
                                   : time_since(span->first_time, range->time_min) > DISORDER_NS);
}

/* Where a restart went unseen, and rising numbers hid it, two runs are filed as one. A span that
 * begins a run between the two in time parts them, and takes the one that its numbers fit. */
static void take_over(struct feed_ledger *feed, struct run *run, const struct span_record *span)
{
    const int64_t time = span->first_time;
    for (struct run *old = feed->runs; old < run; old++) {
        if (old->time_max < time || old->time_min > time || !run_is_of(old, run->session))
            continue;
        size_t first = seek(feed, old->number, 0), end = seek(feed, old->number + 1, 0);
        size_t cut = first, at = first;
        for (; at < end && !comes_after(range_at(feed, at), span); at++)
            cut = range_at(feed, at)->state == RANGE_HELD ? at + 1 : cut;
        if (cut == first || at == end)
            continue;
        const struct range later = *range_at(feed, at);
        int64_t ended = range_at(feed, cut - 1)->time_max;
        bool leads_to_later = span->to < later.from;
        if (ended >= (leads_to_later ? time : later.time_min))
            continue;
        /* What heartbeats showed to be missing before the restart is the earlier run's. */
        while (cut < at && ended <= range_at(feed, cut)->time_min &&
               time_since(range_at(feed, cut)->time_max, time) > DISORDER_NS)
            cut++;
        splice(feed, cut, at - cut,
               &(struct range){old->number, RANGE_JOINED, 1, later.from - 1, later.first_time,
                               later.first_time, later.first_time},
               1);
        end += 1 - (at - cut);
        move_ranges(feed, run, leads_to_later ? cut : first, leads_to_later ? end : cut);
        sum_up(feed, old);
        sum_up(feed, run);
        return;
    }
}

/* Expiry */

/* A range that is partly of other times keeps its numbers, and only stops claiming these. */
static void expire_range(struct range *range, int64_t from, int64_t to)
{
    if (range->time_max < from || range->time_min > to)
        return;
    if (range->time_min >= from && range->time_max <= to)
        range->state = RANGE_UNUSED;
    else if (range->time_min >= from)
        range->first_time = range->time_min = to + (to < INT64_MAX);
    else if (range->time_max <= to)
        range->time_max = from - 1;
}

void ranges_expire(struct feed_ledger *feed, int64_t from, int64_t to)
{
    feed->version++;
    claims_expire(feed, from, to);
    for (struct run *run = feed->runs; run < feed->runs + feed->run_count; run++) {
        if (run->time_min == NULL_LONG || run->time_max < from || run->time_min > to)
            continue;
        size_t first = seek(feed, run->number, 0), end = seek(feed, run->number + 1, 0);
        if (run->time_min >= from && run->time_max <= to) {
            /* It stays, under no sender's session, so that its number is not used again. */
            memset(run->session, 0xff, SESSION_SIZE);
            splice(feed, first, end - first,
                   &(struct range){run->number, RANGE_UNUSED, 1, run->highest, NULL_LONG, NULL_LONG,
                                   NULL_LONG},
                   1);
        } else {
            for (size_t at = first; at < end; at++)
                if (range_at(feed, at)->state == RANGE_HELD)
                    expire_range(range_at(feed, at), from, to);
        }
        sum_up(feed, run);
    }
    feed->version++;
}

void ranges_apply(struct feed_ledger *feed, const struct span_record *span)
{
    struct range range = {span->run,        span->record.detail, span->from,    span->to,
                          span->first_time, span->time_min,      span->time_max};
    struct range *last = range_at(feed, feed->range_count ? feed->range_count - 1 : 0);
    struct run *run;
    if (LIKELY(feed->range_count && last->to + 1 == range.from &&
               can_join(feed, last, &range, span->stands_apart))) {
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
