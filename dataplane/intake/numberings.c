/* dataplane/intake/numberings.c - which of a sender's counts a packet is of, and its turn there. */
#include "dataplane/intake/arbiter_parts.h"

struct numbering *numbering_of(struct arbiter *arbiter, const struct lane *lane,
                               const struct offer *offer, bool is_copy, uint32_t *run)
{
    struct numbering *own = lane->numbering, *found = NULL;
    own = own && has_session(offer, own->session) ? own : NULL;
    *run = own ? own->run : 0;
    bool is_in_time = own && (offer->time >= own->began || first_of(offer) == lane->next);
    if (own && (is_heartbeat(offer) ||
                (!own->superseded && is_in_time && (is_copy || first_of(offer) >= own->next))))
        return own;
    if (!is_heartbeat(offer)) {
        struct verdict verdict = arbiter->setup.judge(arbiter->setup.context, offer, *run);
        *run = verdict.new_run ? 0 : verdict.run;
    }
    for (size_t n = 0; n < arbiter->numbering_count; n++) {
        struct numbering *each = &arbiter->numberings[n];
        bool fits = each->run
                        ? each->run == *run
                        : first_of(offer) >= each->next && (!*run || offer->time >= each->began);
        if (has_session(offer, each->session) && (!found || each->ordinal > found->ordinal) &&
            (is_heartbeat(offer) || fits))
            found = each;
    }
    /* The ledger may have misfiled another run's message under this number. */
    bool goes_straight_on = first_of(offer) == lane->retraced && lane->next == lane->retraced_to &&
                            1 < lane->retraced && lane->retraced < lane->next;
    return found ?: goes_straight_on ? own : NULL;
}

/* A free one, or else the one that has been idle longest. NULL if all hold packets. */
static struct numbering *spare_numbering(struct arbiter *arbiter)
{
    if (arbiter->numbering_count < NUMBERINGS_MAX)
        return &arbiter->numberings[arbiter->numbering_count++];
    struct numbering *spare = NULL, *end = arbiter->numberings + NUMBERINGS_MAX;
    for (struct numbering *each = arbiter->numberings; each < end; each++)
        if (!each->held.first && (!spare || each->advanced < spare->advanced))
            spare = each;
    for (struct numbering *each = arbiter->numberings; each < end; each++)
        each->follows = each->follows == spare ? NULL : each->follows;
    for (struct lane *lane = arbiter->lanes; lane < arbiter->lanes + arbiter->lane_count; lane++)
        lane->numbering = lane->numbering == spare ? NULL : lane->numbering;
    return spare;
}

const struct run *arbiter_resumed_run(const struct arbiter *arbiter, const struct offer *offer,
                                      uint32_t run)
{
    const struct feed_ledger *ledger = arbiter->setup.ledger;
    if (arbiter->setup.is_load)
        return NULL;
    return is_heartbeat(offer) ? ledger_run_at(ledger, offer->envelope.session, INT64_MAX)
                               : ledger_run(ledger, run);
}

/* What the last capture asked for, or had no time to, went with it. */
static void request_open_gaps(const struct arbiter *arbiter, const struct run *run)
{
    const struct feed_ledger *ledger = arbiter->setup.ledger;
    for (const struct range *range = ledger_range(ledger, run->number, run->highest); range;
         range = ledger_beside(ledger, range, -1))
        if (!range_was_heard(range) && range->state != RANGE_UNUSED &&
            !recovery_ask(arbiter->setup.recovery, run->session, range->from, range->to))
            return;
}

struct numbering *numbering_open(struct arbiter *arbiter, const struct lane *lane,
                                 const struct offer *offer, uint32_t run)
{
    struct numbering *numbering = spare_numbering(arbiter);
    if (!numbering)
        return NULL;
    for (size_t n = 0; n < arbiter->numbering_count; n++)
        arbiter->numberings[n].superseded |= has_session(offer, arbiter->numberings[n].session);
    const struct run *resumed = arbiter_resumed_run(arbiter, offer, run);
    if (resumed && arbiter->setup.recovery && !lane->numbering)
        request_open_gaps(arbiter, resumed);
    *numbering = (struct numbering){
        .next = resumed ? resumed->highest + 1 : 1,
        .advanced = offer->packet->time,
        .run = resumed ? resumed->number : run,
        .ordinal = ++arbiter->setup.figures->numberings,
        .began = offer->time,
        .follows = lane->numbering,
    };
    memcpy(numbering->session, offer->envelope.session, SESSION_SIZE);
    arbiter->setup.figures->resets += lane->numbering != NULL;
    return numbering;
}

void lane_credit(struct lane *lane, const struct offer *offer, uint64_t from,
                 const struct held *after)
{
    for (from = MAX(from, first_of(offer)); from < offer->end; after = after->after) {
        uint64_t until = after ? MIN(first_of(&after->offer), offer->end) : offer->end;
        lane->figures->first += until - MIN(from, until);
        if (until == offer->end)
            return;
        from = MAX(from, after->offer.end);
    }
}

void numbering_enlist(struct numbering *numbering, struct held *held)
{
    struct held *before = held->lane->last_held;
    if (!before || before->numbering != numbering)
        before = numbering->held.first;
    if (!before || first_of(&numbering->held.last->offer) <= first_of(&held->offer))
        before = numbering->held.last;
    while (before && first_of(&before->offer) > first_of(&held->offer))
        before = before->before;
    while (before && before->after && first_of(&before->after->offer) <= first_of(&held->offer))
        before = before->after;
    held_insert(&numbering->held, before, held);
    uint64_t reach = MAX(numbering->next, before ? before->reach : 0);
    lane_credit(held->lane, &held->offer, reach, held->after);
    held->reach = MAX(reach, held->offer.end);
    for (struct held *each = held->after; each && each->reach < held->reach; each = each->after)
        each->reach = held->reach;
    held->numbering = numbering;
    held->lane->last_held = held;
    /* What is left of a hole has been open as long as the whole was. */
    if (held->after && !held->after->doubts)
        held->since = MIN(held->since, held->after->since);
}

struct turn numbering_take_turn(struct numbering *numbering, const struct offer *offer)
{
    if (offer->end <= numbering->next)
        return (struct turn){RULING_LATE, numbering, offer->end};
    if (first_of(offer) > numbering->next) {
        if (numbering->unbroken < numbering->next)
            numbering->last_heard = numbering->next - 1;
        numbering->unbroken = numbering->next = first_of(offer);
    }
    struct turn turn = {RULING_IN_TURN, numbering, numbering->next};
    numbering->next = offer->end;
    return turn;
}
