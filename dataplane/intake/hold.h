/* dataplane/intake/hold.h - copies of packets that came before their turn, in one pool for a core's
 * feeds. The pool is a ring, so the room of a packet comes back once all older ones have gone.
 * Threads: one. */
#pragma once

#include "base/region.h"
#include "dataplane/feeds/protocol.h"
#include "dataplane/net/packet.h"

#define HOLD_SIZE (64 * MIB)

/* A packet, and what it says of its place. */
struct offer {
    struct envelope envelope;
    const struct packet *packet;
    uint64_t end; /* The number after its last. */
    int64_t time; /* Of its first message, or null. */
    uint8_t line; /* As the journal numbers it. */
};

struct held {
    struct arbiter *arbiter; /* NULL once it has gone. */
    size_t size;
    struct held *before, *after;
    struct numbering *numbering; /* NULL while it fits none. */
    struct lane *lane;
    int64_t arrived;   /* By the arbiter's clock, */
    int64_t since;     /* as is when the hole before it was first seen. */
    uint64_t reach;    /* The highest end of it and those before it. */
    uint64_t expected; /* The number that its lane was due to bring. */
    uint32_t run;      /* As the ledger had it; 0 for a new one. */
    uint32_t doubts;   /* Signs that its number is wrong. */
    struct offer offer;
    struct packet packet;
    uint8_t bytes[];
};

struct held_list {
    struct held *first, *last;
};

struct hold {
    struct region memory;
    uint64_t oldest, end;
};

void hold_open(struct hold *hold);
void hold_close(struct hold *hold);

/* Gives NULL if there is no room. */
struct held *hold_copy(struct hold *hold, struct arbiter *arbiter, const struct offer *offer);
void hold_release(struct hold *hold, struct held *held);

/* The packet that has to go because room is running out, or NULL. */
static inline struct held *hold_pressed(const struct hold *hold)
{
    return hold->end - hold->oldest > HOLD_SIZE - HOLD_SIZE / 8
               ? (struct held *)((uint8_t *)hold->memory.base + hold->oldest % HOLD_SIZE)
               : NULL;
}

/* With no `before`, at the front. */
void held_insert(struct held_list *list, struct held *before, struct held *held);
void held_remove(struct held_list *list, struct held *held);
