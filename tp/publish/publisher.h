/* tp/publish/publisher.h - checked updates into frames for capture, counted under one feed.
 * A message is a batch, whatever its rows. Threads: one to a publisher; a link serves many. */
#pragma once

#include "tp/link.h"
#include "tp/publish/update.h"

/* A run of the ledger that counts one source's rows from 1, so that the source can be taken up
 * again where it broke off. `mark` is the source's own note of its place, kept with them. */
struct numbering {
    uint32_t run;
    uint8_t session[SESSION_SIZE];
    uint64_t held;
    uint64_t mark[2];

    /* The publisher's. */
    bool is_listed;
    uint64_t recorded;
    int64_t first_time, time_min, time_max;
};

/* What is to be done with a batch. */
struct placing {
    int32_t date;                /* Of bare times of day; null for the nearest to now. */
    bool late;                   /* Backfill, whose rows take their place by time. */
    bool keeps_recv_time;        /* If it was sent; and a null `rev` likewise. */
    bool is_relayed;             /* For subscribers only: no table gets the rows. */
    uint64_t skipped;            /* So many rows are held already. Counts down. */
    struct numbering *numbering; /* May be NULL. */
    /* May be NULL. Rows that it turns down are neither numbered nor counted in `skipped`. */
    bool (*wants)(void *context, const char *symbol, size_t length);
    /* May be NULL. Is shown each packed row, and turns it down as a duplicate, likewise. */
    bool (*is_held)(void *context, int32_t date, const struct row_shape *shape, const uint8_t *row);
    void *context;
};

struct publisher;

/* A load never moves the plant's clock. Accepts NULL to free. */
struct publisher *publisher_new(struct link *link, uint16_t feed, bool is_load);
void publisher_free(struct publisher *publisher);
/* For a trial run: it queues nothing, and is never committed. */
void publisher_mute(struct publisher *publisher);

/* Begins a round of batches, which are checked against the plant that it gives and stamped with one
 * time. `stopping` is for link_push(). */
const struct plant *publisher_begin(struct publisher *publisher, const _Atomic bool *stopping);
const struct plant *publisher_plant(const struct publisher *publisher);
/* Room for the update in hand. */
struct update *publisher_update(struct publisher *publisher);

/* Whether that update, once checked, begins with a bare time that is now in UTC, but not here. */
bool publisher_sees_utc(const struct publisher *publisher);
/* Takes that update, once it is checked. Waits while the queue is full. */
void publisher_add(struct publisher *publisher, struct placing *placing);
/* Counts a message that made no rows, and keeps its bytes if any are given. */
void publisher_count(struct publisher *publisher, enum count fate, const void *raw, size_t size);
/* Journals a numbering's mark, though it has no new rows. */
void publisher_mark(struct publisher *publisher, struct numbering *numbering);
/* Uses up one number as a gap, for rows that are missing and cannot be counted. */
void publisher_gap(struct publisher *publisher, struct numbering *numbering,
                   enum range_state reason);

/* Says what became of some of a numbering's numbers, which have no rows here. */
void publisher_note(struct publisher *publisher, struct numbering *numbering,
                    enum range_state state, uint64_t from, uint64_t to, int64_t time);

/* Queues all that was added. Fails if any of it could not be, since the last call. */
MUST_USE bool publisher_commit(struct publisher *publisher, struct error *err);
/* For link_await_journal() and link_await_disk(). */
uint64_t publisher_ticket(const struct publisher *publisher);
/* All that it has queued. */
const struct tally *publisher_tally(const struct publisher *publisher);
/* Takes up the ledger's run, or begins the one after `*last_run` if that is NULL. */
void numbering_begin(struct numbering *numbering, const struct run *run, const void *session,
                     uint32_t *last_run);
