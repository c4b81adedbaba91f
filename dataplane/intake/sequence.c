#include "dataplane/intake/sequence.h"

static bool is_of(const struct run *run, const uint8_t *session)
{
    return run && memcmp(run->session, session, SESSION_SIZE) == 0;
}

static struct verdict in_new_run(const struct feed_ledger *feed, uint64_t seq, int64_t time)
{
    uint32_t last = feed->run_count ? feed->runs[feed->run_count - 1].number : 0;
    return (struct verdict){last + 1,  UINT64_MAX,       time,
                            INT64_MAX, .jumps = seq > 1, .new_run = true};
}

/* `next_began` is when the run after it did. */
static struct verdict in_run(const struct feed_ledger *feed, const struct run *run, uint64_t seq,
                             int64_t time, int64_t next_began)
{
    struct verdict verdict = {run->number, UINT64_MAX, run->time_min, next_began,
                              .jumps = seq > run->highest + 1};
    if (seq > run->highest)
        return verdict;
    const struct range *range = ledger_range(feed, run->number, seq);
    verdict.last = range->to;
    verdict.duplicate = range->state == RANGE_HELD;
    verdict.fills = time < run->time_max;
    verdict.time_min = verdict.duplicate ? range->time_min : run->time_min;
    verdict.time_max = verdict.duplicate ? range->time_max : run->time_max;
    return verdict;
}

static bool holds_copy(const struct feed_ledger *feed, const struct run *run, uint64_t seq,
                       int64_t time)
{
    const struct range *range = seq <= run->highest ? ledger_range(feed, run->number, seq) : NULL;
    return range && range->state == RANGE_HELD && range_has_copy(range, seq, time);
}

/* Whether the run lacks this number, and its later messages are not older than this one. */
static bool has_place_for(const struct feed_ledger *feed, const struct run *run, uint64_t seq,
                          int64_t time)
{
    if (seq > run->highest)
        return true;
    const struct range *range = ledger_range(feed, run->number, seq);
    const struct range *after = ledger_held_beside(feed, range, +1);
    /* A restart is first heard at a low number, so seldom in a hole that has messages before it. */
    int64_t disorder = ledger_held_beside(feed, range, -1) ? GREAT_DISORDER_NS : DISORDER_NS;
    return range->state != RANGE_HELD &&
           (!after || after->time_max == NULL_LONG || time <= after->time_max + disorder);
}

/* Whether the run has lower numbers with later times, as it may when loads come in any order. */
static bool has_gone_past(const struct feed_ledger *feed, const struct run *run, uint64_t seq,
                          int64_t time)
{
    const struct range *range = ledger_range(feed, run->number, MIN(seq, run->highest));
    if (range && range->state != RANGE_HELD)
        range = ledger_held_beside(feed, range, -1);
    return range && time != NULL_LONG &&
           (range->time_min > time + GREAT_DISORDER_NS || run->time_min > time + DISORDER_NS);
}

static bool fits(const struct feed_ledger *feed, const struct sequence *sequence,
                 const struct run *run, uint64_t seq, int64_t time)
{
    return has_place_for(feed, run, seq, time) &&
           !(sequence->is_load && has_gone_past(feed, run, seq, time));
}

/* A sender that restarted unseen can have left some of this run's numbers in another. So this ends
 * the verdict where another run has a held range begin, and gives that run if it is for certain. */
static const struct run *meet_other_runs(const struct feed_ledger *feed, const struct run *current,
                                         uint64_t seq, int64_t time, struct verdict *verdict)
{
    for (const struct run *run = feed->runs; run < feed->runs + feed->run_count; run++) {
        if (run == current || seq > run->highest || !is_of(run, current->session))
            continue;
        const struct range *range = ledger_range(feed, run->number, seq);
        if (range->state == RANGE_HELD && range->from == seq && range->first_time == time)
            return run;
        verdict->last = MIN(verdict->last, range->to);
    }
    return NULL;
}

struct verdict sequence_judge(const struct feed_ledger *feed, const struct sequence *sequence,
                              const uint8_t *session, uint64_t seq, int64_t time)
{
    const struct run *current = ledger_run(feed, sequence->run);
    if (!is_of(current, session))
        current = NULL;
    bool continues = current && seq == sequence->next && seq > current->highest;
    if (current && holds_copy(feed, current, seq, time))
        return in_run(feed, current, seq, time, INT64_MAX);
    /* What follows straight on into a hole is of the same run, however its times jump about. */
    if (current && seq == sequence->next && seq <= current->highest && time >= current->time_min &&
        time <= current->time_max &&
        ledger_range(feed, current->number, seq)->state != RANGE_HELD) {
        struct verdict verdict = in_run(feed, current, seq, time, INT64_MAX);
        if (!meet_other_runs(feed, current, seq, time, &verdict))
            return verdict;
    }
    /* The newest run comes before an older one, whose times one wild stamp may have stretched. */
    if (current && current == &feed->runs[feed->run_count - 1] && current->time_min != NULL_LONG &&
        time >= current->time_min && (continues || fits(feed, sequence, current, seq, time))) {
        struct verdict verdict = in_run(feed, current, seq, time, INT64_MAX);
        const struct run *other = continues && !sequence->is_load
                                      ? NULL
                                      : meet_other_runs(feed, current, seq, time, &verdict);
        return other ? in_run(feed, other, seq, time, INT64_MAX) : verdict;
    }

    /* Runs follow one another, so the message is of the last to begin before it, or the next. */
    const struct run *before = NULL, *after = NULL;
    for (const struct run *run = feed->runs + feed->run_count; run-- > feed->runs;) {
        if (!is_of(run, session))
            continue;
        if (holds_copy(feed, run, seq, time))
            return in_run(feed, run, seq, time, INT64_MAX);
        bool began = time == NULL_LONG || run->time_min <= time;
        if (began && (!before || run->time_min > before->time_min))
            before = run;
        if (!began && (!after || run->time_min < after->time_min))
            after = run;
    }
    /* Just before a run's first known message is more likely that run than the one before. */
    bool leads_in =
        after && time >= after->time_min - DISORDER_NS && has_place_for(feed, after, seq, time);
    if (before && fits(feed, sequence, before, seq, time) &&
        !(leads_in && time > before->time_max + DISORDER_NS))
        return in_run(feed, before, seq, time, after ? after->time_min - 1 : INT64_MAX);
    bool is_within_before = before && time + GREAT_DISORDER_NS < before->time_max;
    if (after && fits(feed, sequence, after, seq, time) &&
        (leads_in || after == current || (seq <= after->highest + 1 && !is_within_before)))
        return in_run(feed, after, seq, time, INT64_MAX);
    if (continues)
        return in_run(feed, current, seq, time, INT64_MAX);
    struct verdict verdict = in_new_run(feed, seq, time);
    verdict.last = seq; /* The rest is judged once the ledger has the run. */
    return verdict;
}

struct verdict sequence_judge_heartbeat(const struct feed_ledger *feed,
                                        const struct sequence *sequence, const uint8_t *session,
                                        uint64_t highest)
{
    const struct run *current = ledger_run(feed, sequence->run), *newest = NULL;
    if (is_of(current, session))
        return (struct verdict){
            .run = current->number, .duplicate = highest <= current->highest, .jumps = true};
    for (const struct run *run = feed->runs; run < feed->runs + feed->run_count; run++) {
        if (is_of(run, session) && highest <= run->highest)
            return (struct verdict){.duplicate = true};
        newest = is_of(run, session) ? run : newest;
    }
    if (newest)
        return (struct verdict){.run = newest->number, .jumps = true};
    return highest ? in_new_run(feed, highest + 1, NULL_LONG) : (struct verdict){.duplicate = true};
}
