/* tp/subscribe/sieve.h - from frames to what subscribers get: kdb+ messages of the rows that each
 * wants. One pass over the frames serves any number of taps. Threads: one at a time. */
#pragma once

#include <glib.h>

#include "store/formats/output.h"
#include "store/rdb/shard.h"
#include "tp/link.h"
#include "tp/subscribe/interests.h"

enum stream_kind {
    STREAM_PLAIN,    /* The current date's rows, as from tick.q. */
    STREAM_POSITION, /* Every row with its date, and positions to resume from. */
    STREAM_REPLICA,  /* That, and which rows are late. */
    STREAM_LOG,      /* One date's rows as the entries of a tickerplant log. */
};

struct selection {
    enum stream_kind kind;
    int64_t since; /* Rows before this instant are left out. May be null. */
    struct wanted {
        uint32_t column_count; /* As when it was asked for; 0 if the table is not wanted. */
        GBytes *symbols;       /* A sorted set, as in interests.h. NULL for all. */
        uint64_t from;         /* Its rows before this position are left out. */
    } tables[SCHEMA_TABLES_MAX];
    struct shard_choice shard;
};

/* A plain tap of a derived table stays in a date that has rolled until the bars that were open have
 * come. It passes over the new date's rows meanwhile, and is then fed again from `from`. */
struct lingering {
    uint64_t from; /* 0 unless it lingers. */
    int32_t next_date;
    int32_t rolled_to; /* By the last NOTICE_ROLLED. */
    int64_t deadline_ns;
};

/* A selection and its place in the stream of dates. Zero the rest. */
struct tap {
    struct selection selection;
    int32_t date, ended; /* The current one, and the last whose end was sent, or null. */
    struct lingering lingering;
    uint64_t go_back_to; /* If not 0, the owner clears it and goes on from that position. */
    struct output out;   /* Whole messages, for the owner to take. */
    uint64_t messages;

    /* The sieve's. */
    uint64_t block;
    struct stage *stage, *open, *spare;
};

void tap_copy(struct tap *to, const struct tap *from);
void tap_clear(struct tap *tap);
/* Whether both would send the same from here on. */
bool tap_equals(const struct tap *a, const struct tap *b);

/* Adds the async message (`function; arguments...). `types` has a letter for each argument: b, d or
 * j for an int64_t, s for a name and C for a string. */
void tap_say(struct output *out, const char *function, const char *types, ...);

struct sieve;

/* With `by_table`, a plain tap gets one message for each table, as from tick.q on a timer, where
 * otherwise its rows keep the journal's order. */
struct sieve *sieve_new(struct link *link, bool by_table);
void sieve_free(struct sieve *sieve);
/* It borrows the tap, whose selection must not change meanwhile. */
void sieve_add(struct sieve *sieve, struct tap *tap);
void sieve_remove(struct sieve *sieve, struct tap *tap);

/* `frames` lie end to end, and there may be none. `is_all` says that they reach the live edge. */
void sieve_run(struct sieve *sieve, const uint8_t *frames, size_t size, uint64_t from, uint64_t to,
               bool is_all);
