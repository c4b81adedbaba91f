#include "dataplane/intake/arbiter.h"

#include "base/clock.h"

#define REPLIES LINES_MAX /* The lane of retransmissions. */
#define LEAP 1000         /* A jump of more numbers than this needs a witness. */
#define RATE_MAX                                                                     \
    5000000 /* Numbers a second, above which a leap with no witness is not believed. \
             */
#define STRANGERS_MAX 16
#define STRANGER_NS (1500 * NS_PER_MS) /* Long enough for a quiet feed's next heartbeat. */
#define ALIVE_NS (3 * NS_PER_SECOND)   /* A line that is silent for longer is not waited for. */
#define REFUTED 3                      /* The doubts that make a stranger wild. */
#define OVERTAKEN 16 /* The same for an early packet, which may only have been reordered. */
#define STRAYS_MAX 4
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

struct lane *arbiter_find_lane(struct arbiter *arbiter, uint8_t line, struct endpoint to)
{
    if (line == LINE_RECOVERY)
        return &arbiter->lanes[REPLIES];
    uint64_t key = (uint64_t)line << 48 | (uint64_t)to.port << 32 | to.address;
    size_t l = REPLIES + 1;
    while (l < arbiter->lane_count && arbiter->lane_keys[l] != key)
        l++;
    if (l == LANES_MAX)
        return &arbiter->lanes[LANES_MAX - 1];
    if (l == arbiter->lane_count) {
        arbiter->lane_keys[arbiter->lane_count++] = key;
        arbiter->lanes[l].figures = &arbiter->setup.figures->lines[line % LINES_MAX];
    }
    return &arbiter->lanes[l];
}

static uint64_t first_of(const struct offer *offer)
{
    return offer->envelope.first_seq;
}

static bool is_heartbeat(const struct offer *offer)
{
    return !offer->envelope.count;
}

static bool has_session(const struct offer *offer, const uint8_t *session)
{
    return memcmp(offer->envelope.session, session, SESSION_SIZE) == 0;
}

static bool are_near(const struct offer *a, const struct offer *b)
{
    return has_session(a, b->envelope.session) && first_of(a) <= b->end + LEAP &&
           first_of(b) <= a->end + LEAP;
}

/* The number after the highest that was heard. */
static uint64_t top_of(const struct numbering *numbering)
{
    const struct held *last = numbering->held.last;
    return last ? MAX(numbering->next, last->reach) : numbering->next;
}

static bool leaps(const struct offer *offer, const struct numbering *numbering)
{
    return first_of(offer) > top_of(numbering) + LEAP && !offer->envelope.resets;
}

static int64_t waited(const struct arbiter *arbiter, const struct held *held)
{
    return arbiter->letting_go ? INT64_MAX : arbiter->now - held->since;
}

/* How long one line's own packets may be out of order. */
static int64_t disorder_ns(const struct arbiter *arbiter)
{
    return arbiter->setup.hold_ns / 10;
}

/* Lanes */

void lane_time_lag(struct lane *lane, const struct offer *offer)
{
    const struct numbering *numbering = lane->numbering;
    uint64_t top = top_of(numbering);
    if (offer->end == top)
        lane->figures->lag_ns = offer->packet->time - numbering->advanced;
    else if (first_of(offer) < lane->probe)
        lane->figures->lag_ns = offer->packet->time - lane->probe_time;
    lane->probe = offer->end == top ? 0 : top;
    lane->probe_time = numbering->advanced;
}

static void move_lane(struct lane *lane, struct numbering *numbering, const struct offer *offer)
{
    const struct numbering *left = lane->numbering;
    bool is_reset = left && left->ordinal < numbering->ordinal;
    if (is_reset && lane->next < top_of(left))
        line_skipped(lane->figures, lane->next, top_of(left), offer->packet->time);
    bool from_start = (is_reset || !lane->figures->next) && first_of(offer) <= LEAP;
    lane->numbering = numbering;
    lane->next = from_start ? 1 : first_of(offer);
    lane->probe = lane->figures->ended_at = 0;
    lane->figures->numbering = numbering->ordinal;
}

/* Keeps a lane's position and figures, before the numbering takes the packet. */
static void follow(struct arbiter *arbiter, struct lane *lane, struct numbering *numbering,
                   const struct offer *offer)
{
    if (lane == &arbiter->lanes[REPLIES])
        return;
    if (lane->numbering != numbering) {
        if (lane->numbering && lane->numbering->ordinal > numbering->ordinal &&
            ++lane->strays < STRAYS_MAX)
            return;
        move_lane(lane, numbering, offer);
    }
    lane->strays = 0;
    struct line_figures *figures = lane->figures;
    if (first_of(offer) > lane->next && !offer->envelope.resets)
        line_skipped(figures, lane->next, first_of(offer), offer->packet->time);
    else if (first_of(offer) < lane->next && !is_heartbeat(offer))
        line_caught_up(figures, first_of(offer), offer->end);
    figures->next = lane->next = MAX(lane->next, offer->end);
    if (offer->envelope.ends)
        figures->ended_at = offer->end;
    if (offer->end > top_of(numbering)) {
        numbering->advanced = offer->packet->time;
        figures->lag_ns = 0;
    } else if (!is_heartbeat(offer) && offer->end >= lane->probe) {
        lane_time_lag(lane, offer);
    }
}

static bool is_alive(const struct arbiter *arbiter, const struct lane *lane,
                     const struct held *as_of)
{
    return as_of->offer.packet->time - (lane->heard ?: arbiter->first_heard) < ALIVE_NS;
}

/* Numberings */

/* The numbering that a packet belongs to, however far ahead, or NULL. Sets `*run` if it asks. */
static struct numbering *place(struct arbiter *arbiter, const struct lane *lane,
                               const struct offer *offer, bool is_copy, uint32_t *run)
{
    struct numbering *own = lane->numbering, *found = NULL;
    own = own && has_session(offer, own->session) ? own : NULL;
    *run = own ? own->run : 0;
    if (own && (is_heartbeat(offer) || (!own->superseded && offer->time >= own->began &&
                                        (is_copy || first_of(offer) >= own->next))))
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
    return found;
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

/* The run that a live feed carries on, as after a restart of capture, or NULL. */
static const struct run *resumed_run(const struct arbiter *arbiter, const struct offer *offer,
                                     uint32_t run)
{
    const struct feed_ledger *ledger = arbiter->setup.ledger;
    if (arbiter->setup.is_load)
        return NULL;
    return is_heartbeat(offer) ? ledger_run_at(ledger, offer->envelope.session, INT64_MAX)
                               : ledger_run(ledger, run);
}

static struct numbering *open_numbering(struct arbiter *arbiter, const struct lane *lane,
                                        const struct offer *offer, uint32_t run)
{
    struct numbering *numbering = spare_numbering(arbiter);
    if (!numbering)
        return NULL;
    for (size_t n = 0; n < arbiter->numbering_count; n++)
        arbiter->numberings[n].superseded |= has_session(offer, arbiter->numberings[n].session);
    const struct run *resumed = resumed_run(arbiter, offer, run);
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

/* Whether believing a packet that fits no numbering could make no great gap, even if it lies. */
static bool is_harmless(const struct arbiter *arbiter, const struct lane *lane,
                        const struct offer *offer, uint32_t run)
{
    const struct numbering *own = lane->numbering;
    if (offer->envelope.resets)
        return true;
    if (own && has_session(offer, own->session))
        return first_of(offer) == 1 && own->next <= LEAP;
    const struct run *resumed = own ? NULL : resumed_run(arbiter, offer, run);
    return first_of(offer) <= (resumed ? resumed->highest + 1 : 1);
}

/* Credits a lane with the numbers of a packet that no other has brought: none below `from`, nor in
 * the held packets from `after` on. */
static void credit(struct lane *lane, const struct offer *offer, uint64_t from,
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

static void enlist(struct numbering *numbering, struct held *held)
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
    credit(held->lane, &held->offer, reach, held->after);
    held->reach = MAX(reach, held->offer.end);
    for (struct held *each = held->after; each && each->reach < held->reach; each = each->after)
        each->reach = held->reach;
    held->numbering = numbering;
    held->lane->last_held = held;
    /* What is left of a hole has been open as long as the whole was. */
    if (held->after && !held->after->doubts)
        held->since = MIN(held->since, held->after->since);
}

static struct turn take_turn(struct numbering *numbering, const struct offer *offer)
{
    if (offer->end <= numbering->next)
        return (struct turn){RULING_LATE, numbering, offer->end};
    if (first_of(offer) > numbering->next)
        numbering->unbroken = numbering->next = first_of(offer);
    struct turn turn = {RULING_IN_TURN, numbering, numbering->next};
    numbering->next = offer->end;
    return turn;
}

/* Strangers */

static void admit(struct arbiter *arbiter, struct numbering *numbering, struct held *stranger)
{
    held_remove(&arbiter->strangers, stranger);
    arbiter->stranger_count--;
    follow(arbiter, stranger->lane, numbering, &stranger->offer);
    enlist(numbering, stranger);
}

/* Admits it, with the strangers that are near it or that led up to it. */
static struct numbering *believe(struct arbiter *arbiter, struct held *stranger)
{
    const struct offer *offer = &stranger->offer;
    uint32_t run;
    struct numbering *numbering = place(arbiter, stranger->lane, offer, false, &run)
                                      ?: open_numbering(arbiter, stranger->lane, offer, run);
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

/* Tries a packet against the strangers, and gives the numbering that it then fits. */
static struct numbering *hear_witness(struct arbiter *arbiter, struct lane *lane,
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

/* For one whose wait is over. Gives RULING_HELD if it has joined a numbering. */
static enum ruling settle(struct arbiter *arbiter, struct held *stranger)
{
    const struct offer *offer = &stranger->offer;
    uint32_t number;
    struct numbering *numbering = place(arbiter, stranger->lane, offer, false, &number);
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

static struct held *overdue_stranger(const struct arbiter *arbiter)
{
    for (struct held *each = arbiter->strangers.first; each; each = each->after)
        if (arbiter->stranger_count > STRANGERS_MAX ||
            waited(arbiter, each) >= stranger_wait_ns(arbiter, each))
            return each;
    return NULL;
}

/* Arrivals */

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
    struct numbering *numbering = place(arbiter, lane, offer, is_copy, &run);
    if (numbering && leaps(offer, numbering))
        numbering = NULL;
    else if (!numbering && is_harmless(arbiter, lane, offer, run))
        numbering = open_numbering(arbiter, lane, offer, run);
    if (arbiter->stranger_count)
        numbering = hear_witness(arbiter, lane, numbering, offer);

    if (numbering) {
        struct held *last = numbering->held.last;
        if (last && last->lane == lane && offer->end <= first_of(&last->offer) &&
            first_of(offer) >= numbering->next)
            last->doubts += waited(arbiter, last) > disorder_ns(arbiter) ? OVERTAKEN : 1;
        numbering->began = numbering->began == NULL_LONG ? offer->time : numbering->began;
        follow(arbiter, lane, numbering, offer);
        if (first_of(offer) <= numbering->next && !numbering->follows) {
            credit(lane, offer, numbering->next, numbering->held.first);
            return take_turn(numbering, offer);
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
        enlist(numbering, held);
    } else {
        held_insert(&arbiter->strangers, arbiter->strangers.last, held);
        arbiter->stranger_count++;
    }
    return (struct turn){.ruling = RULING_HELD};
}

/* Departures */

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
    struct turn turn = take_turn(numbering, offer);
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
        struct held *stranger = overdue_stranger(arbiter);
        if (!stranger)
            return NULL;
        *turn = (struct turn){.ruling = settle(arbiter, stranger)};
        if (turn->ruling != RULING_HELD)
            return let_go(arbiter, stranger);
    }
}

void arbiter_hurry(struct held *held)
{
    (held->numbering ? held->numbering->held.first : held)->since = LONG_AGO;
}
