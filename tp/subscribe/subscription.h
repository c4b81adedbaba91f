/* tp/subscribe/subscription.h - subscribers, each of which is a position in the journal.
 *
 * Those at the live edge share one cursor, and those that want the same rows share their encoding.
 * One that falls behind leaves the edge with a few hundred KB unsent, and a second thread feeds it
 * from a cursor of its own, as fast as it reads, until it is back. Threads: any for the hub, and
 * one at a time for each subscription. */
#pragma once

#include <sys/types.h>

#include "tp/subscribe/sieve.h"

struct publish_options {
    int64_t every_ns; /* 0: at once. */
    size_t rows;      /* With a timer, sooner once so many wait. 0: no limit. */
    size_t max_lag;   /* Bytes of journal, past which a live subscriber is cut off. 0: never. */
};

struct subscriptions;

/* Borrows `link`. Close it after its last subscription. */
struct subscriptions *subscriptions_open(struct link *link, struct publish_options options);
void subscriptions_close(struct subscriptions *hub);

/* Whether the next call is worth making. */
bool subscriptions_are_eager(const struct subscriptions *hub);
/* Sends what has been journalled, on the caller's thread, which saves waking another. */
void subscriptions_pump(struct subscriptions *hub);

/* Tables that are in no journal, whose rows go only to those who are listening and keeping up. Both
 * borrow `table`; the first takes an empty one, before any subscription. */
void subscriptions_declare(struct subscriptions *hub, const char *name, struct value *table);
void subscriptions_announce(struct subscriptions *hub, const char *name, struct value *table);

bool subscriptions_have_table(const struct subscriptions *hub, const char *name);
/* (handle; symbols) for each who subscribes to the table, or with a `handle` for that one. Raises.
 */
struct value *subscriptions_list(struct subscriptions *hub, const char *table, int32_t handle);

/* The hub's threads call the first two one at a time, and never while the subscription is paused.
 */
struct sink {
    /* Gives how much it took without waiting, or -1 if the client has gone. */
    ssize_t (*send)(void *context, const void *data, size_t size);
    /* After the last message has been taken. */
    void (*close)(void *context);
    /* NULL for kdb+ IPC. Or it writes each message, such as (`upd; name; rows), its own way. */
    void (*reword)(struct output *out, struct value *message);
    void *context;
    const char *name; /* For the log. Copied. */
    int32_t handle;   /* Above 0. */
    struct shard_choice shard;
};

struct subscription;

/* It begins paused, at the end of the journal, and wanting nothing. */
struct subscription *subscription_new(struct subscriptions *hub, const struct sink *sink,
                                      enum stream_kind kind);
void subscription_free(struct subscription *subscription);

/* Replaces a table's symbols: a symbol atom or vector, where a null atom means all. Gives the empty
 * table that the rows will be like. Raises, as in store/statement.h. */
struct value *subscription_add(struct subscription *subscription, const char *table,
                               struct value *symbols);
void subscription_remove(struct subscription *subscription, const char *table);

/* Before it is first resumed: moves it to a position (a long, where 0 is the oldest kept), a
 * timestamp or a time of the current date. A null leaves it. Raises for what is not in the journal.
 */
void subscription_start(struct subscription *subscription, struct value *from);
/* Likewise, to a position that is known to be good, at which `date` is current. */
void subscription_move(struct subscription *subscription, uint64_t position, int32_t date);
/* Keeps one that is paused at its position until it is resumed. */
void subscription_stand_still(struct subscription *subscription);
/* The tables asked for since the last call begin at `position`, if that is further on. */
void subscription_start_new_tables(struct subscription *subscription, uint64_t position);

/* Stops the hub from sending, so that the owner can. What is unsent must go first, so it is handed
 * over; end it with g_bytes_unref(). NULL if there is none. */
GBytes *subscription_pause(struct subscription *subscription);
void subscription_resume(struct subscription *subscription);

/* Any thread. After the last row that has been put into a message, and the bytes of journal since.
 */
uint64_t subscription_position(const struct subscription *subscription);
uint64_t subscription_lag(const struct subscription *subscription);
