/* dataplane/intake/arbiter_parts.h - what arbiter.c shares with the files that do its parts. */
#pragma once

#include "dataplane/intake/arbiter.h"

#define REPLIES LINES_MAX /* The lane of retransmissions. */
#define LEAP 1000         /* A jump of more numbers than this needs a witness. */

static inline uint64_t first_of(const struct offer *offer)
{
    return offer->envelope.first_seq;
}

static inline bool is_heartbeat(const struct offer *offer)
{
    return !offer->envelope.count;
}

static inline bool has_session(const struct offer *offer, const uint8_t *session)
{
    return memcmp(offer->envelope.session, session, SESSION_SIZE) == 0;
}

/* The number after the highest that was heard. */
static inline uint64_t top_of(const struct numbering *numbering)
{
    const struct held *last = numbering->held.last;
    return last ? MAX(numbering->next, last->reach) : numbering->next;
}

static inline bool leaps(const struct offer *offer, const struct numbering *numbering)
{
    return first_of(offer) > top_of(numbering) + LEAP && !offer->envelope.resets;
}

static inline int64_t waited(const struct arbiter *arbiter, const struct held *held)
{
    return arbiter->letting_go ? INT64_MAX : arbiter->now - held->since;
}

/* How long one line's own packets may be out of order. */
static inline int64_t disorder_ns(const struct arbiter *arbiter)
{
    return arbiter->setup.hold_ns / 10;
}

/* lanes.c */

/* Keeps a lane's position and figures, before the numbering takes the packet. */
void lane_follow(struct arbiter *arbiter, struct lane *lane, struct numbering *numbering,
                 const struct offer *offer);

/* numberings.c */

/* The numbering that a packet belongs to, however far ahead, or NULL. Sets `*run` if it asks. */
struct numbering *numbering_of(struct arbiter *arbiter, const struct lane *lane,
                               const struct offer *offer, bool is_copy, uint32_t *run);
/* The run that a live feed carries on, as after a restart of capture, or NULL. */
const struct run *arbiter_resumed_run(const struct arbiter *arbiter, const struct offer *offer,
                                      uint32_t run);
struct numbering *numbering_open(struct arbiter *arbiter, const struct lane *lane,
                                 const struct offer *offer, uint32_t run);
/* Credits a lane with the numbers of a packet that no other has brought: none below `from`, nor in
 * the held packets from `after` on. */
void lane_credit(struct lane *lane, const struct offer *offer, uint64_t from,
                 const struct held *after);
void numbering_enlist(struct numbering *numbering, struct held *held);
struct turn numbering_take_turn(struct numbering *numbering, const struct offer *offer);

/* strangers.c */

/* Tries a packet against the strangers, and gives the numbering that it then fits. */
struct numbering *strangers_hear_witness(struct arbiter *arbiter, struct lane *lane,
                                         struct numbering *numbering, const struct offer *offer);
/* For one whose wait is over. Gives RULING_HELD if it has joined a numbering. */
enum ruling stranger_settle(struct arbiter *arbiter, struct held *stranger);
struct held *stranger_overdue(const struct arbiter *arbiter);
