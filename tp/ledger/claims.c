/* tp/ledger/claims.c - what heartbeats said of numbers that had not been heard. */
#include "tp/ledger/ranges.h"

/* A heartbeat that is longer than this after any message may be by another clock. */
#define IDLE_NS NS_PER_HOUR

bool claim_is_open(const struct feed_ledger *feed, const struct claim *claim,
                   const struct run **lacking)
{
    const struct run *then = ledger_run_at(feed, claim->session, claim->time),
                     *end = feed->runs + MIN(feed->run_count, LEDGER_RUNS_MAX);
    *lacking = then = then && then->time_min != NULL_LONG ? then : NULL;
    const int64_t idle = then ? time_since(then->time_max, claim->time) : 0;
    for (const struct run *run = feed->runs; run < end; run++) {
        if (run->highest < claim->highest || run->time_min == NULL_LONG ||
            !run_is_of(run, claim->session))
            continue;
        if (!then || run == then || (run->time_min <= claim->time && claim->time <= run->time_max))
            return false;
        /* Between two runs, it may be of the later's start. */
        const struct range *first = ledger_find_range(feed, run->number, 1);
        if ((idle > 0 && first && first->state == RANGE_JOINED && first->to >= claim->highest) ||
            (idle > IDLE_NS && run->highest == claim->highest))
            return false;
    }
    return true;
}

void claims_drop_met(struct feed_ledger *feed)
{
    size_t kept = 0;
    const struct run *unused;
    for (size_t c = 0; c < feed->claim_count; c++)
        if (claim_is_open(feed, &feed->claims[c], &unused))
            feed->claims[kept++] = feed->claims[c];
    feed->claim_count = kept;
}

static void make_room(struct feed_ledger *feed)
{
    claims_drop_met(feed);
    size_t kept = MIN(feed->claim_count, LEDGER_CLAIMS_MAX / 4 * 3);
    memmove(feed->claims, feed->claims + feed->claim_count - kept, kept * sizeof *feed->claims);
    feed->claim_count = kept;
}

void claims_apply(struct feed_ledger *feed, const struct span_record *span)
{
    feed->version++;
    if (feed->claim_count == LEDGER_CLAIMS_MAX)
        make_room(feed);
    struct claim *claim = feed->claims, *end = claim + feed->claim_count;
    while (claim < end && (claim->time != span->first_time ||
                           memcmp(claim->session, span->session, SESSION_SIZE) != 0))
        claim++;
    claim->highest = claim < end ? MAX(claim->highest, span->to) : span->to;
    claim->time = span->first_time;
    memcpy(claim->session, span->session, SESSION_SIZE);
    feed->claim_count += claim == end;
    feed->version++;
}

void claims_expire(struct feed_ledger *feed, int64_t from, int64_t to)
{
    claims_drop_met(feed); /* What meets them is about to go. */
    size_t kept = 0;
    for (size_t c = 0; c < feed->claim_count; c++)
        if (feed->claims[c].time < from || feed->claims[c].time > to)
            feed->claims[kept++] = feed->claims[c];
    feed->claim_count = kept;
}
