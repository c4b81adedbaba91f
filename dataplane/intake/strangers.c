/* dataplane/intake/strangers.c - packets that fit no numbering: which to believe.
 *
 * One that nothing bears out or refutes in time is believed if that is plausible, and is otherwise
 * stored without its number, or ignored if it is a heartbeat. It is not plausible that a feed beat
 * RATE_MAX, or that a new session has the old one's numbers. A heartbeat's leap has to be repeated,
 * unless it is the last. A new session that begins at 1 is believed at once. */
#include "dataplane/intake/arbiter_parts.h"

#define RATE_MAX 5000000 /* Numbers a second: the most that a leap with no witness may imply. */
#define STRANGERS_MAX 16
#define STRANGER_NS (1500 * NS_PER_MS) /* Long enough for a quiet feed's next heartbeat. */
#define REFUTED 3                      /* The doubts that make a stranger wild. */

static bool are_near(const struct offer *a, const struct offer *b)
{
    return has_session(a, b->envelope.session) && first_of(a) <= b->end + LEAP &&
           first_of(b) <= a->end + LEAP;
}

static void admit(struct arbiter *arbiter, struct numbering *numbering, struct held *stranger)
{
    held_remove(&arbiter->strangers, stranger);
    arbiter->stranger_count--;
    lane_follow(arbiter, stranger->lane, numbering, &stranger->offer);
    numbering_enlist(numbering, stranger);
}

/* Admits it, with the strangers that are near it or that led up to it. */
static struct numbering *believe(struct arbiter *arbiter, struct held *stranger)
{
    const struct offer *offer = &stranger->offer;
    uint32_t run;
    struct numbering *numbering = numbering_of(arbiter, stranger->lane, offer, false, &run)
                                      ?: numbering_open(arbiter, stranger->lane, offer, run);
    for (struct held *each = arbiter->strangers.first, *after; numbering && each; each = after) {
        after = each->after;
        if (are_near(&each->offer, offer) ||
            (has_session(&each->offer, numbering->session) && each->run == stranger->run &&
             !each->doubts && first_of(&each->offer) < first_of(offer))) {
            each->doubts = 0;
            admit(arbiter, numbering, each);
        }
    }
    return numbering;
}

/* `numbering` is the one that the packet fits, if any. */
static bool bears_out(const struct offer *offer, const struct lane *lane,
                      const struct numbering *numbering, const struct held *stranger)
{
    const struct offer *claim = &stranger->offer;
    if (stranger->doubts >= REFUTED || !are_near(offer, claim))
        return false;
    /* A restart's second packet can look like the old numbering's. */
    if (numbering)
        return !stranger->run && numbering->run && lane == stranger->lane &&
               first_of(offer) == claim->end &&
               (is_heartbeat(offer) || offer->time >= claim->time) &&
               (offer->end < numbering->next || first_of(claim) == 1);
    /* A mere copy would repeat the sender's mistake, but a later heartbeat is a new statement. */
    return first_of(offer) != first_of(claim) || offer->end != claim->end ||
           (is_heartbeat(offer) && offer->packet->time - claim->packet->time > STRANGER_NS / 3);
}

/* For a stranger of another session: whether it has the numbers of its lane's own. */
static bool mimics(const struct held *stranger)
{
    uint64_t first = first_of(&stranger->offer), expected = stranger->expected;
    return MAX(first, expected) - MIN(first, expected) < MIN(LEAP, first / 2);
}

/* How much it tells against a stranger that its own lane went on to this packet. */
static uint32_t doubts_raised(const struct offer *offer, const struct held *stranger)
{
    const struct offer *claim = &stranger->offer;
    uint64_t skipped = first_of(offer) - stranger->expected;
    bool is_other_session = !has_session(offer, claim->envelope.session);
    if (is_other_session && !mimics(stranger) && first_of(claim) <= UINT32_MAX)
        return 0; /* It may well be another sender's. */
    if (!skipped || skipped == claim->end - first_of(claim))
        return REFUTED;
    return is_other_session || first_of(claim) > offer->end;
}

struct numbering *strangers_hear_witness(struct arbiter *arbiter, struct lane *lane,
                                         struct numbering *numbering, const struct offer *offer)
{
    for (struct held *each = arbiter->strangers.first; each; each = each->after)
        if (bears_out(offer, lane, numbering, each))
            return believe(arbiter, each);
    for (struct held *each = arbiter->strangers.first, *after; numbering && each; each = after) {
        after = each->after;
        if (each->lane == lane && first_of(offer) >= lane->next)
            each->doubts += doubts_raised(offer, each);
        if (has_session(&each->offer, numbering->session) && each->run == numbering->run &&
            first_of(&each->offer) >= numbering->next && first_of(&each->offer) <= offer->end)
            admit(arbiter, numbering, each); /* The feed has caught up with it. */
    }
    return numbering;
}

static bool could_have_leapt(const struct arbiter *arbiter, const struct numbering *numbering,
                             const struct offer *offer)
{
    const struct run *run = ledger_run(arbiter->setup.ledger, numbering->run);
    double elapsed = (double)offer->packet->time - numbering->advanced;
    if (run && run->time_max != NULL_LONG && offer->time != NULL_LONG)
        elapsed = MAX(elapsed, (double)offer->time - run->time_max);
    return first_of(offer) - top_of(numbering) <= elapsed / NS_PER_SECOND * RATE_MAX;
}

/* Whether another lane has brought what this one was due to, up to the stranger's own time. */
static bool is_outvoted(const struct arbiter *arbiter, const struct held *stranger)
{
    const struct numbering *own = stranger->lane->numbering;
    const struct run *run = own ? ledger_run(arbiter->setup.ledger, own->run) : NULL;
    int64_t time = stranger->offer.time;
    return run && stranger->lane->next == stranger->expected && stranger->expected < own->next &&
           time != NULL_LONG && run->time_min <= time && time <= run->time_max;
}

/* For a stranger that nothing has borne out or refuted. `numbering` is the one that it leaps in. */
static bool is_plausible(struct arbiter *arbiter, const struct held *stranger,
                         const struct numbering *numbering)
{
    const struct offer *offer = &stranger->offer;
    const struct numbering *own = stranger->lane->numbering;
    if (!numbering)
        return !own || has_session(offer, own->session) || !mimics(stranger);
    if (is_heartbeat(offer) && !offer->envelope.ends && !arbiter->letting_go) {
        bool is_repeated = first_of(offer) - arbiter->lone_heartbeat <= LEAP;
        arbiter->lone_heartbeat = first_of(offer);
        return is_repeated;
    }
    return could_have_leapt(arbiter, numbering, offer);
}

enum ruling stranger_settle(struct arbiter *arbiter, struct held *stranger)
{
    const struct offer *offer = &stranger->offer;
    uint32_t number;
    struct numbering *numbering = numbering_of(arbiter, stranger->lane, offer, false, &number);
    if (numbering && !leaps(offer, numbering)) {
        admit(arbiter, numbering, stranger);
        return RULING_HELD;
    }
    const struct run *run = ledger_run(arbiter->setup.ledger, number);
    bool is_known = run && first_of(offer) <= run->highest + 1;
    if (stranger->doubts >= REFUTED || (!is_known && is_outvoted(arbiter, stranger)))
        return is_known ? RULING_LATE : RULING_WILD;
    if (!is_known && !is_plausible(arbiter, stranger, numbering))
        return RULING_UNNUMBERED;
    return believe(arbiter, stranger) ? RULING_HELD : RULING_LATE;
}

static int64_t stranger_wait_ns(const struct arbiter *arbiter, const struct held *stranger)
{
    /* A load's hold is long enough for the feed to reach a wild number. */
    if (stranger->doubts >= REFUTED && arbiter->setup.is_load)
        return disorder_ns(arbiter);
    if (stranger->doubts >= REFUTED ||
        (!arbiter->numbering_count && first_of(&stranger->offer) <= LEAP))
        return arbiter->setup.hold_ns;
    /* A load loses nothing by waiting for its lane to say more. */
    bool may_learn = stranger->doubts || stranger->lane->heard <= stranger->packet.time;
    return arbiter->setup.is_load && may_learn ? NS_PER_HOUR : STRANGER_NS;
}

struct held *stranger_overdue(const struct arbiter *arbiter)
{
    for (struct held *each = arbiter->strangers.first; each; each = each->after)
        if (arbiter->stranger_count > STRANGERS_MAX ||
            waited(arbiter, each) >= stranger_wait_ns(arbiter, each))
            return each;
    return NULL;
}
