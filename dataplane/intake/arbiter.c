#include "dataplane/intake/arbiter_parts.h"

#define ALIVE_NS (3 * NS_PER_SECOND) /* A line that is silent for longer is not waited for. */
#define OVERTAKEN 16 /* The doubts that make an early packet wild, and not just reordered. */
#define LOOK_AHEAD 64
#define HEARTBEATS_MAX 8192 /* Held in a row, which is more than a load waits for. */
#define LONG_AGO (INT64_MIN / 2)

void arbiter_init(struct arbiter *arbiter, const struct arbiter_setup *setup)
{
    *arbiter = (struct arbiter){.setup = *setup, .lane_count = REPLIES + 1};
    for (size_t l = 0; l < LINES_MAX; l++)
        arbiter->lanes[l].figures = &setup->figures->lines[l];
    arbiter->lanes[REPLIES].figures = &arbiter->reply_figures;
    setup->figures->held = 0;
}

/* Arrivals */

/* Whether believing a packet that fits no numbering could make no great gap, even if it lies. */
static bool is_harmless(const struct arbiter *arbiter, const struct lane *lane,
                        const struct offer *offer, uint32_t run)
{
    const struct numbering *own = lane->numbering;
    if (offer->envelope.resets)
        return true;
    if (own && has_session(offer, own->session))
        return first_of(offer) == 1 && own->next <= LEAP;
    const struct run *resumed = own ? NULL : arbiter_resumed_run(arbiter, offer, run);
    return first_of(offer) <= (resumed ? resumed->highest + 1 : 1);
}

bool arbiter_is_outdated(const struct arbiter *arbiter, const struct lane *lane,
                         const struct offer *offer)
{
    const struct numbering *own = lane->numbering;
    if (own && first_of(offer) >= lane->next)
        return false;
    const struct held *last = own ? own->held.last : arbiter->strangers.last;
    if (!last || !has_session(offer, last->offer.envelope.session) ||
        first_of(offer) >= last->offer.end)
        return false;
    const bool has_begun = own && own->next > 1, is_same_lane = last->lane == lane,
               starts_over = is_same_lane && first_of(offer) == 1;
    if (starts_over && is_heartbeat(offer))
        return true;
    const int64_t since_last = offer->packet->time - last->packet.time;
    if (!starts_over && !is_heartbeat(&last->offer) && (last->doubts || has_begun) &&
        !(last = own ? last->before : NULL))
        return false; /* The highest may be wild. */
    for (size_t n = 0; n < HEARTBEATS_MAX && last && last->offer.time == NULL_LONG; n++)
        last = last->before;
    if (!last || last->offer.time == NULL_LONG)
        return !has_begun && is_same_lane && (starts_over || since_last > DISORDER_NS);
    int64_t disorder = starts_over ? RESTART_NS : has_begun ? GREAT_DISORDER_NS : DISORDER_NS;
    return first_of(offer) < last->offer.end && offer->time > last->offer.time + disorder;
}

struct turn arbiter_offer(struct arbiter *arbiter, struct lane *lane, const struct offer *offer,
                          bool is_copy)
{
    arbiter->first_heard = arbiter->first_heard ?: offer->packet->time;
    uint32_t run;
    struct numbering *numbering = numbering_of(arbiter, lane, offer, is_copy, &run);
    if (numbering && leaps(offer, numbering))
        numbering = NULL;
    else if (!numbering && is_harmless(arbiter, lane, offer, run))
        numbering = numbering_open(arbiter, lane, offer, run);
    if (arbiter->stranger_count)
        numbering = strangers_hear_witness(arbiter, lane, numbering, offer);

    if (numbering) {
        struct held *last = numbering->held.last;
        if (last && last->lane == lane && offer->end <= first_of(&last->offer) &&
            first_of(offer) >= numbering->next)
            last->doubts += waited(arbiter, last) > disorder_ns(arbiter) ? OVERTAKEN : 1;
        numbering->began = numbering->began == NULL_LONG ? offer->time : numbering->began;
        lane_follow(arbiter, lane, numbering, offer);
        lane->retraced = offer->end;
        lane->retraced_to = lane->next;
        if (first_of(offer) <= numbering->next && !numbering->follows) {
            lane_credit(lane, offer, numbering->next, numbering->held.first);
            return numbering_take_turn(numbering, offer);
        }
    }
    struct held *held = hold_copy(arbiter->setup.hold, arbiter, offer);
    if (!held)
        return (struct turn){.ruling = RULING_LATE};
    arbiter->setup.figures->held = ++arbiter->held_count;
    held->lane = lane;
    held->arrived = held->since = arbiter->now;
    held->expected = lane->next;
    held->run = run;
    if (numbering) {
        numbering_enlist(numbering, held);
    } else {
        held_insert(&arbiter->strangers, arbiter->strangers.last, held);
        arbiter->stranger_count++;
    }
    return (struct turn){.ruling = RULING_HELD};
}

/* Departures */

static bool is_alive(const struct arbiter *arbiter, const struct lane *lane,
                     const struct held *as_of)
{
    return as_of->offer.packet->time - (lane->heard ?: arbiter->first_heard) < ALIVE_NS;
}

/* Whether a lane has gone past the hole before `held`, and had time to bring it out of order. */
static bool has_left_behind(const struct arbiter *arbiter, const struct lane *lane,
                            const struct held *held, uint64_t missing)
{
    if (lane->numbering != held->numbering || lane->next <= missing)
        return false;
    for (size_t n = 0; held && n < LOOK_AHEAD; n++, held = held->after)
        if (held->lane == lane && arbiter->now - held->arrived >= disorder_ns(arbiter))
            return true;
    return false;
}

/* Whether the lines will not bring `missing` any more, which lies before `held`. */
static bool is_lost(const struct arbiter *arbiter, const struct held *held, uint64_t missing)
{
    const struct arbiter_setup *setup = &arbiter->setup;
    if (waited(arbiter, held) >= setup->hold_ns)
        return true;
    if (waited(arbiter, held) < disorder_ns(arbiter) || !setup->line_count ||
        (held->doubts && !held->after))
        return false;
    for (const struct lane *lane = arbiter->lanes; lane < arbiter->lanes + setup->line_count;
         lane++)
        if (is_alive(arbiter, lane, held) && !has_left_behind(arbiter, lane, held, missing))
            return false;
    return true;
}

static void request_holes(const struct arbiter *arbiter, struct numbering *numbering)
{
    numbering->asked = MAX(numbering->asked, numbering->next);
    for (struct held *held = numbering->asked_at ?: numbering->held.first; held;
         held = held->after) {
        if (first_of(&held->offer) > numbering->asked &&
            !(is_lost(arbiter, held, numbering->asked) &&
              recovery_ask(arbiter->setup.recovery, numbering->session, numbering->asked,
                           first_of(&held->offer) - 1)))
            return;
        numbering->asked = MAX(numbering->asked, held->offer.end);
        numbering->asked_at = held;
    }
}

/* The longest that a packet waits for a hole. */
static int64_t patience_ns(const struct arbiter *arbiter)
{
    const struct recovery_channel *recovery = arbiter->setup.recovery;
    return arbiter->setup.hold_ns + (recovery ? recovery_options(recovery)->hold_ns : 0);
}

static bool gives_up_hole(const struct arbiter *arbiter, const struct held *held)
{
    const struct recovery_channel *recovery = arbiter->setup.recovery;
    uint64_t missing = held->numbering->next;
    if (recovery && first_of(&held->offer) - missing <= recovery_options(recovery)->most)
        return waited(arbiter, held) >= patience_ns(arbiter);
    return is_lost(arbiter, held, missing);
}

/* After a reset, a slower line may still bring what the old numbering lacks. */
static bool waits_for_stragglers(const struct arbiter *arbiter, const struct held *held)
{
    const struct numbering *old = held->numbering->follows;
    if (old->held.first)
        return waited(arbiter, held) <= patience_ns(arbiter);
    if (waited(arbiter, held) >= arbiter->setup.hold_ns)
        return false;
    for (const struct lane *lane = arbiter->lanes; lane < arbiter->lanes + arbiter->lane_count;
         lane++)
        if (lane->numbering == old && is_alive(arbiter, lane, held))
            return true;
    return waited(arbiter, held) < disorder_ns(arbiter);
}

/* Of a numbering's first held packet. */
static struct turn rule_on(struct arbiter *arbiter, struct held *held)
{
    struct numbering *numbering = held->numbering;
    const struct offer *offer = &held->offer;
    if (numbering->follows && waits_for_stragglers(arbiter, held))
        return (struct turn){.ruling = RULING_HELD};
    numbering->follows = NULL;
    bool is_suspect = held->doubts >= OVERTAKEN, is_wild = false;
    if (first_of(offer) > numbering->next) {
        if (!gives_up_hole(arbiter, held))
            return (struct turn){.ruling = RULING_HELD};
        is_wild = is_suspect && !held->after;
    } else if (first_of(offer) < numbering->next) {
        is_wild = held->doubts && !is_heartbeat(offer) &&
                  arbiter->setup.judge(arbiter->setup.context, offer, numbering->run).new_run;
    } else if (is_suspect && !held->after && waited(arbiter, held) < arbiter->setup.hold_ns) {
        return (struct turn){.ruling = RULING_HELD}; /* The true one would come next. */
    }
    if (is_wild) {
        numbering->asked = 0;
        return (struct turn){.ruling = RULING_WILD};
    }
    struct turn turn = numbering_take_turn(numbering, offer);
    /* What follows a file's first heartbeats says the same, and of which run. */
    if (arbiter->setup.is_load && !numbering->run && is_heartbeat(offer) &&
        !offer->envelope.resets && top_of(numbering) > offer->end)
        turn.ruling = RULING_LATE;
    return turn;
}

static struct held *let_go(struct arbiter *arbiter, struct held *held)
{
    struct numbering *numbering = held->numbering;
    held_remove(numbering ? &numbering->held : &arbiter->strangers, held);
    arbiter->stranger_count -= !numbering;
    arbiter->setup.figures->held = --arbiter->held_count;
    if (numbering && numbering->asked_at == held)
        numbering->asked_at = NULL;
    if (held->lane->last_held == held)
        held->lane->last_held = NULL;
    return held;
}

struct held *arbiter_next(struct arbiter *arbiter, struct turn *turn)
{
    for (;;) {
        for (size_t n = 0; n < arbiter->numbering_count; n++) {
            struct numbering *numbering = &arbiter->numberings[n];
            if (!numbering->held.first)
                continue;
            if (arbiter->setup.recovery)
                request_holes(arbiter, numbering);
            *turn = rule_on(arbiter, numbering->held.first);
            if (turn->ruling != RULING_HELD)
                return let_go(arbiter, numbering->held.first);
        }
        struct held *stranger = stranger_overdue(arbiter);
        if (!stranger)
            return NULL;
        *turn = (struct turn){.ruling = stranger_settle(arbiter, stranger)};
        if (turn->ruling != RULING_HELD)
            return let_go(arbiter, stranger);
    }
}

void arbiter_hurry(struct held *held)
{
    (held->numbering ? held->numbering->held.first : held)->since = LONG_AGO;
}
