/* tp/derived/keeper.h - the state of the thread that keeps one derived table. For tp/derived/ only.
 */
#pragma once

#include "store/query/query.h"
#include "tp/derived/day.h"
#include "tp/derived/unpacker.h"
#include "tp/journal/cursor.h"

#define CORRECTIONS PLAN_INPUTS_MAX /* Their place among the unpackers. */

/* What outlasts a failure. */
struct post {
    const struct derived_options *options;
    struct derived_board *board;
    struct link *link;
    struct database *database;
    uint16_t feed;
    size_t table;
    struct numbering numbering;
    /* Tickets of derived_settle(): the last of any kind, of each, and that it has answered. */
    _Atomic uint64_t asked, asked_for[SETTLE_KINDS], settled;
};

struct keeper {
    struct post *post;
    struct derivation table;
    struct value *plan_memory;
    struct unpacker *unpackers[PLAN_INPUTS_MAX + 1];
    int corrections_table;                           /* Or -1. */
    const struct post *input_posts[PLAN_INPUTS_MAX]; /* Of those that a thread here keeps. */
    uint32_t input_runs[PLAN_INPUTS_MAX];            /* Theirs, or 0. */
    bool is_root[SCHEMA_TABLES_MAX]; /* Its rows come to this table through others. */
    GPtrArray *days;
    struct day *day; /* The last that was asked for. */

    const struct ring *ring;
    struct cursor *cursor;
    uint64_t taken_to; /* Every row before this has gone to its day. */
    struct {
        uint64_t end;    /* Of the journal, */
        int64_t reached; /* and MARK_REACHED, */
    } before;            /* when this keeper began. */
    bool is_caught_up, has_heard, is_outdated, needs_filling;
    int writer; /* A request whose answer will mean that a load's rows are in, or -1. */
    bool awaits_load;
    GArray *loaded_corrections; /* Dates. */
    int64_t heard_ns, mark_due_ns, repair_due_ns, repair_wanted_ns;

    struct {
        uint64_t ticket, position; /* 0 unless it is at work on one. */
        int64_t reached_ns;
    } settling;
};

/* posts.c. NULL unless a thread here keeps that table. */
const struct post *post_named(symbol_id name);
size_t post_total(void);

/* keeper.c. Returns on a failure, or with false when it only has to begin again. */
bool keeper_run(struct post *post, struct session *session, struct query_error *error);
/* Accepts NULL. */
bool post_has_settled(const struct post *post, uint64_t ticket);

/* reading.c. All but the first run in a statement. */
void keeper_move_cursor(struct keeper *keeper, uint64_t position);
/* Takes the frames before `limit`, or as many as there are. */
void keeper_read_to(struct keeper *keeper, uint64_t limit);
void keeper_check_loads(struct keeper *keeper);
void keeper_refill_all(struct keeper *keeper);
