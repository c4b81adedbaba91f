#include "dataplane/intake/sequence.h"

#define STALE_NS (300 * NS_PER_SECOND) /* Real feeds have had times two minutes old. */

/* Where a number lies in a run. */
struct spot {
    const struct run *run;              /* May be NULL, and then so is the rest. */
    const struct range *range;          /* NULL above the run's highest. */
    const struct range *before, *after; /* The nearest that are held, if any. */
};

/* A message, and what the runs of its session have to say of it. */
struct search {
    const struct feed_ledger *feed;
    const uint8_t *session;
    uint64_t seq, passed; /* Its number, and the last that its source had. */
    int64_t time;
    int64_t since, reach;       /* Its run surely lasts until these: by its number, and at all. */
    struct spot own;            /* In the run that its source is in. */
    struct spot holder;         /* In another run that has its number and time. */
    const struct run *previous; /* The last to begin by its time, */
    const struct run *next;     /* and the first after. */
    const struct run *timeless; /* One that has had only messages that gave no time. */
};

static struct spot spot_in(const struct search *search, const struct run *run)
{
    const struct range *range =
        run ? ledger_range(search->feed, run->number, MIN(search->seq, run->highest)) : NULL;
    if (!range)
        return (struct spot){.run = run};
    const struct range *before = ledger_held_beside(search->feed, range, -1);
    if (search->seq > run->highest)
        return (struct spot){run, .before = range->state == RANGE_HELD ? range : before};
    return (struct spot){run, range, before, ledger_held_beside(search->feed, range, +1)};
}

static bool is_taken(const struct spot *spot)
{
    return spot->range && spot->range->state == RANGE_HELD;
}

static bool has_copy(const struct search *search, const struct spot *spot)
{
    return is_taken(spot) && range_has_copy(spot->range, search->seq, search->time);
}

static bool is_during(const struct run *run, int64_t time, int64_t margin)
{
    return run->time_min != NULL_LONG && run->time_min - margin <= time &&
           time <= run->time_max + margin;
}

/* Whether only heartbeats have told of it. */
static bool is_hearsay(const struct feed_ledger *feed, const struct run *run)
{
    const struct range *range = ledger_range(feed, run->number, 1);
    while (range && !range_was_heard(range))
        range = ledger_beside(feed, range, +1);
    return !range;
}

/* A message's time may be stale, so those that it came straight after or before speak for it. */
static void find_reach(struct search *search, const struct sequence *sequence)
{
    const struct range *last = search->own.before;
    if (last && search->seq == sequence->next && last->to + 1 == search->seq &&
        last->time_max > search->time && last->time_max < search->time + STALE_NS)
        search->reach = search->since = last->time_max;
    if (!sequence->run && search->seq < sequence->opening_end &&
        search->time == sequence->first_time)
        search->reach = sequence->opening_time;
}

static void search_runs(struct search *search)
{
    const struct feed_ledger *feed = search->feed;
    const int64_t time = search->time;
    for (const struct run *run = feed->runs; run < feed->runs + feed->run_count; run++) {
        if (!run_is_of(run, search->session))
            continue;
        if (run->time_min == NULL_LONG)
            search->timeless = is_hearsay(feed, run) ? search->timeless : run;
        else if (run->time_min > search->reach)
            search->next =
                search->next && search->next->time_min < run->time_min ? search->next : run;
        else if (!search->previous || search->previous->time_min <= run->time_min)
            search->previous = run;
        if (run == search->own.run || search->seq > run->highest || !is_during(run, time, 0))
            continue;
        struct spot spot = spot_in(search, run);
        if (has_copy(search, &spot) &&
            (!search->holder.run || search->holder.range->time_min <= spot.range->time_min))
            search->holder = spot;
    }
}

/* Whether the run lacks the number, and the times on either side of it agree with the message's.
 * A restart is seldom first heard in a hole, so there they may be further out. */
static bool has_place(const struct search *search, const struct spot *spot)
{
    if (!spot->run || spot->run->time_min == NULL_LONG || is_taken(spot))
        return false;
    const struct range *before = spot->before, *after = spot->after;
    bool is_own = spot->run == search->own.run;
    int64_t slack = is_own && search->seq == 1 ? RESTART_NS
                    : before && after && (is_own || is_during(spot->run, search->time, 0))
                        ? GREAT_DISORDER_NS
                        : DISORDER_NS;
    return (!before || before->time_min <= search->reach + slack) &&
           (!after || after->time_max == NULL_LONG || search->time - slack <= after->time_max);
}

/* A range's times can be wider than its run, by one wild stamp or a second sender. It shows when
 * the source has already stored other messages with that range's numbers and times. */
static bool only_seems_held(const struct search *search)
{
    const struct range *held = search->holder.range, *last = search->own.before;
    return last && search->seq != held->from && last->to >= held->from &&
           held->time_min < last->time_max + RESTART_NS && last->time_max <= held->time_max &&
           search->time >= search->own.run->time_min && has_place(search, &search->own);
}

/* The range with which the run goes on after the message, if it wholly stops until then. */
static const struct range *after_pause(const struct search *search, const struct spot *spot)
{
    const int64_t time = search->since;
    if (!spot->run || time > spot->run->time_max + DISORDER_NS)
        return NULL;
    /* What its source had before it does not follow it, whatever the times say. */
    const uint64_t passed = spot->run == search->own.run ? search->passed : 0;
    const struct range *later = NULL;
    int64_t ended = NULL_LONG;
    for (const struct range *range = ledger_range(search->feed, spot->run->number, 1); range;
         range = ledger_beside(search->feed, range, +1)) {
        if (range->state != RANGE_HELD || range->time_min == NULL_LONG)
            continue;
        bool leads_in = range->from > MAX(search->seq, passed) &&
                        range->time_min + DISORDER_NS > time &&
                        range->time_min - DISORDER_NS > ended;
        if (ended == NULL_LONG && range->time_min > time + DISORDER_NS)
            return NULL;
        if (ended != NULL_LONG && (leads_in || range->time_min > MAX(time, ended)))
            later = later ?: range;
        else if (later)
            return NULL;
        else
            ended = MAX(ended, range->time_max);
    }
    /* It may be a little older than the last before the stop, if its number is a later one's. */
    return later && (ended < time || (is_taken(spot) && search->seq >= later->from)) ? later : NULL;
}

struct verdict sequence_begin_run(const struct feed_ledger *feed, uint64_t seq)
{
    /* The numbers after it are judged once the ledger has the run. */
    return (struct verdict){ledger_next_run(feed), seq, INT64_MIN, INT64_MAX, .jumps = seq > 1,
                            .new_run = true};
}

/* Ends a verdict where another run of its times has a range begin, by number or by time, which
 * may hold copies. */
static void stop_at_others(const struct search *search, struct verdict *verdict)
{
    const struct feed_ledger *feed = search->feed;
    for (const struct run *run = feed->runs; run < feed->runs + feed->run_count; run++) {
        if (run->time_max < verdict->time_min ||
            run->time_min > verdict->time_max + GREAT_DISORDER_NS || search->seq > run->highest ||
            run->number == verdict->run || !run_is_of(run, search->session))
            continue;
        const struct range *range = ledger_range(feed, run->number, search->seq);
        verdict->last = MIN(verdict->last, range->to);
        if (range->state == RANGE_HELD && range->time_min > search->time)
            verdict->time_max = MIN(verdict->time_max, range->time_min - 1);
    }
}

static struct verdict in_run(const struct search *search, const struct spot *spot)
{
    const struct run *run = spot->run;
    const struct range *range = spot->range, *before = spot->before;
    const int64_t time = search->time;
    if (is_taken(spot))
        return (struct verdict){run->number, range->to, range->time_min, range->time_max,
                                .duplicate = true};
    struct verdict verdict = {run->number, range ? range->to : UINT64_MAX, NULL_LONG, NULL_LONG,
                              .fills = range &&
                                       time<run->time_max, .jumps = search->seq> run->highest + 1};
    if (time == NULL_LONG)
        return verdict;
    /* Narrow enough that the ledger sees each pause. */
    bool is_timed = before && before->time_min != NULL_LONG;
    verdict.time_min = MIN(time, is_timed ? before->time_min : time) - DISORDER_NS;
    verdict.time_max = MAX(time, is_timed ? before->time_max : time) + DISORDER_NS;
    if (search->next && search->next != run)
        verdict.time_max = MIN(verdict.time_max, search->next->time_min - 1);
    stop_at_others(search, &verdict);
    return verdict;
}

static struct verdict in_parted_run(const struct search *search, const struct range *later)
{
    const struct range *last = ledger_held_beside(search->feed, later, -1);
    struct verdict verdict = sequence_begin_run(search->feed, search->seq);
    verdict.new_run = search->seq <= last->to;
    verdict.run = verdict.new_run ? verdict.run : later->run;
    verdict.parts_at = later->from;
    verdict.time_min = MAX(MIN(search->since, later->time_min), last->time_max + 1);
    return verdict;
}

/* For a message that is not held. */
static struct verdict find_run(const struct search *search, const struct sequence *sequence)
{
    const struct spot *own = &search->own;
    const struct spot previous = spot_in(search, search->previous),
                      next = spot_in(search, search->next);
    /* What goes on from its source's last is of the same run, however its times jump about. */
    bool goes_on = own->run && search->seq >= sequence->next && !is_taken(own) &&
                   (!own->before || own->before->to < sequence->next);
    bool is_overtaken = own->run && previous.run && previous.run != own->run &&
                        previous.run->time_min > (own->before ?: &(struct range){0})->time_max;
    if (!is_overtaken &&
        ((goes_on && is_during(own->run, search->time, 0)) || has_place(search, own)))
        return in_run(search, own);
    bool leads_in = next.run && next.run->time_min <= search->reach + DISORDER_NS &&
                    !(previous.run && is_during(previous.run, search->time, DISORDER_NS));
    if (leads_in && has_place(search, &next))
        return in_run(search, &next);
    if (has_place(search, &previous))
        return in_run(search, &previous);
    const struct range *later = after_pause(search, leads_in ? &next : &previous);
    if (later)
        return in_parted_run(search, later);
    if (has_place(search, &next))
        return in_run(search, &next);
    if (previous.before && !is_taken(&previous) && search->time < previous.run->time_max &&
        previous.before->time_min <= search->time + GREAT_DISORDER_NS && !previous.after)
        return in_run(search, &previous); /* No restart explains its time, so it is only stale. */
    bool is_first = own->run && own->run->time_min == NULL_LONG && !is_taken(own);
    if (is_first || (goes_on && search->seq == sequence->next))
        return in_run(search, own);
    const struct spot timeless = spot_in(search, search->timeless);
    return timeless.run && !is_taken(&timeless) ? in_run(search, &timeless)
                                                : sequence_begin_run(search->feed, search->seq);
}

static const struct run *current_run(const struct feed_ledger *feed,
                                     const struct sequence *sequence, const uint8_t *session)
{
    const struct run *run = ledger_run(feed, sequence->run);
    return run && run_is_of(run, session) ? run : NULL;
}

void sequence_look_ahead(struct sequence *sequence, uint64_t first, uint64_t end, int64_t time)
{
    if (time == NULL_LONG && !sequence->opening_end)
        return;
    if (!sequence->opening_end)
        sequence->opening_time = sequence->first_time = time;
    else if (first != sequence->opening_end || time > sequence->first_time + STALE_NS)
        return;
    sequence->opening_end = end;
    sequence->opening_time = MAX(sequence->opening_time, time);
}

struct verdict sequence_judge(const struct feed_ledger *feed, const struct sequence *sequence,
                              const uint8_t *session, uint64_t seq, int64_t time)
{
    struct search search = {feed, session, seq,  MAX(sequence->next, 1) - 1,
                            time, time,    time, .own = {0}};
    const struct run *current = current_run(feed, sequence, session);
    if (time == NULL_LONG) {
        search.own = spot_in(&search, current ?: ledger_run_at(feed, session, INT64_MAX));
        return search.own.run ? in_run(&search, &search.own) : sequence_begin_run(feed, seq);
    }
    search.own = spot_in(&search, current);
    if (has_copy(&search, &search.own))
        return in_run(&search, &search.own);
    find_reach(&search, sequence);
    search_runs(&search);
    if (search.holder.run)
        return in_run(&search, only_seems_held(&search) ? &search.own : &search.holder);
    return find_run(&search, sequence);
}

struct verdict sequence_judge_heartbeat(const struct feed_ledger *feed,
                                        const struct sequence *sequence, const uint8_t *session,
                                        uint64_t highest)
{
    const struct run *run = current_run(feed, sequence, session);
    /* A load may have moved the end of the lines' run to another. */
    if (!run || run->highest + 1 < sequence->next)
        run = ledger_run_at(feed, session, INT64_MAX);
    return run ? (struct verdict){run->number, .duplicate = highest <= run->highest, .jumps = true}
               : sequence_begin_run(feed, highest + 1);
}
