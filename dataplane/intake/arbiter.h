/* dataplane/intake/arbiter.h - puts the packets of a feed's lines in order, for any protocol.
 *
 * A packet whose turn it is goes straight on. One that is early is held until the hole before it is
 * filled or given up. One that is late goes on too: the ledger, not the arbiter, says what is a
 * duplicate, so a mistake here can cost order but never a message.
 *
 * A packet that fits no numbering, by its session or by a leap, is a stranger. It is believed when
 * another follows it, and is wild when its line carries on as if it had not come. Meanwhile the
 * feed flows. Threads: one. */
#pragma once

#include "dataplane/intake/hold.h"
#include "dataplane/intake/line_figures.h"
#include "dataplane/intake/recovery.h"
#include "dataplane/intake/sequence.h"

#define LANES_MAX 64
#define NUMBERINGS_MAX 64

/* One count of a sender's, from a start or a reset. */
struct numbering {
    uint8_t session[SESSION_SIZE];
    uint64_t next;    /* Whose turn it is. */
    int64_t advanced; /* When the packet with its highest number arrived. */
    uint32_t run;     /* The ledger's; 0 until that has it. */
    uint32_t ordinal;
    struct held_list held;     /* By number. */
    int64_t began;             /* The time of its first message heard, or null. */
    bool superseded;           /* A later one has the same session. */
    struct numbering *follows; /* It waits for the lines that are still in that one. */
    uint64_t unbroken;         /* Every number from this one to `next` has had its turn. */
    uint64_t last_heard;       /* The last message before its latest jump, or 0. */
    uint64_t asked;            /* Holes below this have been requested. */
    struct held *asked_at;
};

/* A line or, where those are not known, a group that packets were sent to. */
struct lane {
    struct numbering *numbering;
    uint64_t next; /* After its highest. */
    int64_t heard;
    struct line_figures *figures;
    struct held *last_held; /* Where to look for the place of its next. */
    uint64_t probe;         /* To time its lag: a number that it has yet to reach, */
    int64_t probe_time;     /* and when another lane did. */
    uint32_t strays;        /* Packets in a row that were of an older numbering. */
    uint32_t good_checksums;
    uint64_t retraced;    /* After its last packet, which may be below `next`, */
    uint64_t retraced_to; /* for as long as `next` is this. */
};

struct arbiter_setup {
    struct hold *hold;
    int64_t hold_ns;
    size_t line_count; /* Lines that are known to carry the feed, and so are waited for. */
    bool is_load;
    struct feed_figures *figures;
    struct recovery_channel *recovery; /* May be NULL. */
    const struct feed_ledger *ledger;
    /* What the ledger, brought up to date, makes of a packet's first message. */
    struct verdict (*judge)(void *context, const struct offer *offer, uint32_t likely_run);
    void *context;
};

/* What every packet needs comes first. */
struct arbiter {
    uint32_t held_count;
    uint8_t
        grouped_lines; /* The owner sets a bit for each line that is one group, and so one lane. */
    struct lane lanes[LANES_MAX]; /* The lines, retransmissions, then the groups met. */
    struct numbering numberings[NUMBERINGS_MAX];
    struct arbiter_setup setup;
    int64_t now;     /* The owner moves it, and only forward. It matters while something is held. */
    bool letting_go; /* The owner sets it to have nothing wait. */
    int64_t first_heard;
    uint64_t lone_heartbeat; /* The number of the last that leapt, and was not believed. */
    size_t lane_count, numbering_count, stranger_count;
    struct held_list strangers; /* By arrival. */
    uint64_t lane_keys[LANES_MAX];
    struct line_figures reply_figures;
};

void arbiter_init(struct arbiter *arbiter, const struct arbiter_setup *setup);

struct lane *arbiter_find_lane(struct arbiter *arbiter, uint8_t line, struct endpoint to);

ALWAYS_INLINE struct lane *arbiter_lane(struct arbiter *arbiter, uint8_t line, struct endpoint to)
{
    return LIKELY(line < LINES_MAX && arbiter->grouped_lines >> line & 1)
               ? &arbiter->lanes[line]
               : arbiter_find_lane(arbiter, line, to);
}

/* For every packet, after anything else that is done with it here. */
ALWAYS_INLINE void lane_heard(struct lane *lane, int64_t time)
{
    lane->heard = lane->figures->heard = time;
    lane->figures->packets++;
}

/* Whether the packet carries on from its lane's last, with nothing held. */
ALWAYS_INLINE bool arbiter_is_plain(const struct arbiter *arbiter, const struct lane *lane,
                                    const struct offer *offer)
{
    const struct envelope *envelope = &offer->envelope;
    return envelope->first_seq == lane->next && lane->numbering && !arbiter->held_count &&
           !envelope->ends &&
           memcmp(envelope->session, lane->numbering->session, SESSION_SIZE) == 0;
}

/* In place of arbiter_offer(), for a plain packet whose turn it is. */
ALWAYS_INLINE void lane_leads(struct lane *lane, const struct offer *offer)
{
    lane->figures->first += offer->end - lane->next;
    lane->figures->lag_ns = 0;
    lane->next = lane->figures->next = lane->numbering->next = offer->end;
    lane->numbering->advanced = offer->packet->time;
}

void lane_time_lag(struct lane *lane, const struct offer *offer);

/* The same for a plain packet of which all is known to be stored. */
ALWAYS_INLINE void lane_trails(struct lane *lane, const struct offer *offer)
{
    lane->next = lane->figures->next = offer->end;
    if (offer->end >= lane->probe)
        lane_time_lag(lane, offer);
}

enum ruling {
    RULING_HELD,
    RULING_IN_TURN,    /* Some of it is next. The caller then sets numbering->run. */
    RULING_LATE,       /* A copy, or the filling of a hole that was given up. */
    RULING_UNNUMBERED, /* Nothing bears its number out or refutes it. Store it without. */
    RULING_WILD,
};

struct turn {
    enum ruling ruling;
    struct numbering *numbering; /* May be NULL, unless it is in turn. */
    uint64_t from;               /* The first of its numbers that has not had its turn. */
};

/* Whether the packet shows that the sender restarted while packets were held. The
 * ledger has to have those first, to tell the two apart. */
bool arbiter_is_outdated(const struct arbiter *arbiter, const struct lane *lane,
                         const struct offer *offer);

/* For a sequenced packet. `is_copy` says that its first message is known to be stored. */
struct turn arbiter_offer(struct arbiter *arbiter, struct lane *lane, const struct offer *offer,
                          bool is_copy);

/* The next held packet that is due, or NULL. Give it to hold_release() when done. */
struct held *arbiter_next(struct arbiter *arbiter, struct turn *turn);
/* Ends the wait of the packet, or of the first that has to go before it. */
void arbiter_hurry(struct held *held);
