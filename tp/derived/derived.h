/* tp/derived/derived.h - tables that the plant keeps equal to a query. docs/derived.md describes
 * them.
 *
 * The supervisor declares them, and a thread of the engine keeps each: it follows the journal and
 * publishes rows back. Nothing is stored for the purpose but a position, which is journalled with
 * those rows, so the engine may be killed at any moment. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#define DERIVED_MAX 64
#define FEED_DERIVED "derived" /* Counts their rows, and is its own protocol. */

struct derived_options {
    const char *name, *query;
    int64_t grace_ns; /* Of the feed's time, for a bar's stragglers. */
    int64_t quiet_ns; /* With no rows for so long, open bars are published as they stand. */
    int64_t every_ns; /* A running state is published no more often. */
};

#define DERIVED_DEFAULTS \
    .grace_ns = NS_PER_SECOND, .quiet_ns = 2 * NS_PER_SECOND, .every_ns = 250 * NS_PER_MS

/* Of one table, in memory that the plant's processes share. It starts as zeros. */
struct derived_board {
    char name[128];
    char problem[sizeof((struct error){0}).text]; /* Empty while it is kept up. */
    _Atomic uint64_t position;                    /* Read up to. */
    _Atomic bool is_settled;                      /* All that was read has had its effect. */
    _Atomic uint64_t rows, revisions, repairs, held;
};

struct plant;
struct schema;
struct link;
struct live_source;

/* Checks the queries, and gives the tables that they need as a schema to extend the plant's by.
 * Notes each query in `plant`, unsaved. On failure `*culprit` is the place of the one at fault. */
MUST_USE struct schema *derived_declare(struct plant *plant, const struct derived_options *tables,
                                        size_t count, size_t *culprit, struct error *err);

/* Starts their threads, which run until the process ends. All is borrowed. */
MUST_USE bool derived_start(const struct derived_options *tables, size_t count,
                            struct derived_board *boards, struct link *link,
                            struct live_source *source, struct error *err);

/* What is open is published, unless rows for its date keep coming. */
enum settling {
    SETTLE_ALL_DATES,
    SETTLE_OTHER_DATES, /* Than the current one. */
    SETTLE_ROLL,        /* Likewise, but earlier dates are published even if rows keep coming. */
    SETTLE_KINDS,
};

/* Asks them to read all that is journalled, and to settle. Gives a ticket. Threads: any. */
uint64_t derived_settle(enum settling kind);
/* Whether that is done and journalled. A table that is failing is not waited for. */
bool derived_have_settled(uint64_t ticket);
/* Settles all dates, and waits for that for 10 s at most. */
void derived_settle_now(void);
