/* tp/subscribe/subscription_private.h - what the hub's threads and a subscription's owner share.
 * The locks are taken in this order: roster, edge, then a subscription's own. */
#pragma once

#include "tp/journal/cursor.h"
#include "tp/subscribe/subscription.h"

/* A lock that its busy holder hands over between turns. */
struct fair_lock {
    GMutex turnstile, mutex;
};

/* Those at the edge who want the same. */
struct audience {
    struct tap tap;
    GPtrArray *members;
};

struct subscriptions {
    struct link *link;
    struct publish_options options;
    GHashTable *side_tables;
    _Atomic bool closing;

    struct fair_lock roster_lock; /* Also held while one of them is being fed. */
    GPtrArray *roster;
    GThread *tender;
    struct bell tender_bell;

    struct fair_lock edge_lock; /* For all that follows. */
    GThread *edge;
    struct bell *edge_bell;
    GPtrArray *audiences;
    _Atomic size_t member_count;
    struct sieve *sieve; /* Of the audiences' taps. */
    const struct ring *ring;
    struct cursor *cursor;
    _Atomic uint64_t position; /* Of the first frame in `round`. */
    uint8_t *round;            /* Frames that are read and not yet published. */
    size_t round_size, round_rows, round_limit;
    int64_t due_ns;
    bool was_pumped;
};

struct subscription {
    struct subscriptions *hub;
    struct sink sink;
    uint32_t schema_version;
    GHashTable *side_symbols;             /* By table, under the roster's lock. */
    bool is_new_table[SCHEMA_TABLES_MAX]; /* The owner's. */

    struct audience *_Atomic audience; /* NULL while it is behind. Under the edge's lock. */
    _Atomic uint64_t position;         /* This and the rest of the group hold while it is. */
    struct tap tap;
    struct sieve *sieve;
    const struct ring *ring;
    struct cursor *cursor;
    bool was_live;

    GMutex lock;
    struct output unsent;
    size_t sent;
    _Atomic bool paused, is_waiting; /* The second: `unsent` has something. */
    _Atomic bool ending, ended;
};

void fair_lock(struct fair_lock *lock);
void fair_unlock(struct fair_lock *lock);

/* Under the edge's lock. Afterwards the subscription's own tap and position hold. */
void subscription_leave_edge(struct subscription *subscription);

/* Whole messages for several subscribers, reworded once for all who take them the same way. */
struct parcel {
    const char *messages;
    size_t size;
    void (*reword)(struct output *out, struct value *message); /* That made the next. */
    struct output reworded;                                    /* The owner frees it. */
};

void subscription_deliver_parcel(struct subscription *subscription, struct parcel *parcel);
void subscription_deliver(struct subscription *subscription, const char *messages, size_t size);
/* Under the subscription's lock. Gives whether the client took any. */
bool subscription_send_unsent(struct subscription *subscription);
bool subscription_is_congested(struct subscription *subscription);
