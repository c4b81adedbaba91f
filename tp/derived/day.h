/* tp/derived/day.h - one date of one derived table.
 *
 * Rows of the open part, from `cut` on, go into its working state. A row that comes too late for
 * that, or that replaces or corrects another, only makes its symbol and time stale. A repair works
 * out what is stale from a snapshot, compares it with what was published, and sends the difference.
 * A day begins with no state and everything that it is given stale, so that a start, a crash, a new
 * table and a load all take that one way. It runs in a statement. Threads: one. */
#pragma once

#include "store/query/derived/working.h"
#include "tp/derived/outlet.h"
#include "tp/derived/stale.h"

/* What the days of a table share. */
struct derivation {
    const struct derived_options *options;
    const struct plan *plan;
    const struct plant *plant;
    struct outlet outlet;
    bool is_derived[PLAN_INPUTS_MAX];
    bool is_paused;  /* A snapshot is taken, and nothing may be published until it has been used. */
    int64_t reached; /* For MARK_REACHED. */
};

/* Of a symbol's latest rows in a table that numbers them as they pass. */
struct tie {
    int64_t time;
    int64_t count; /* Or else one of these two. */
};
enum { TIE_NONE = 0, TIE_UNKNOWN = -1 };

/* Its times are in the inputs' own unit. */
struct day {
    struct derivation *table;
    int32_t date;
    int64_t origin, begin, end; /* A time plus `origin` is an instant. */

    struct working *working; /* NULL until the first repair. */
    int64_t cut, time_max;
    int64_t reached[PLAN_INPUTS_MAX]; /* No more rows are expected before these. */
    bool has_news;                    /* The working state has what is not yet published. */
    struct value *published;          /* The stored rows of the open part. */
    GArray *ties;                     /* By symbol. */
    int64_t ties_unknown_to;

    struct stale stale;
    struct {
        struct symbol_set symbols; /* Whose trades have been named since the last repair, */
        int64_t since;             /* by corrections of this time or later. */
        struct symbol_set ever;
        GHashTable *names; /* Hashes of what all the date's corrections name. */
    } corrections;
    bool awaits_load;
    int64_t
        late_rows; /* In batches that came wholly before the cut, since the last that did not. */
    int64_t late_time; /* The latest in the last of them. */

    int64_t heard_ns, due_ns;
    uint64_t resume;          /* Every row before this position has had its effect, */
    uint64_t next_resume;     /* and so will those before this, */
    int64_t next_resume_time; /* once the cut is past this time. */
};

/* `position` is that of its first rows. NULL for a date outside the calendar. */
struct day *day_new(struct derivation *table, int32_t date, uint64_t position);
void day_free(struct day *day);

void day_take(struct day *day, size_t input, struct value *rows);
/* A correction made at `time` names a trade of this day. Either of the last two may be null. */
void day_take_correction(struct day *day, symbol_id symbol, int64_t time, int64_t id,
                         int64_t original_time);
/* Drops the working state. All from `time` on, and all that is open, becomes stale. */
void day_restart(struct day *day, int64_t time);

/* Publishes what is due. Every row before `position` has been taken. */
void day_turn(struct day *day, uint64_t position, bool is_caught_up, int64_t now_ns);
/* Publishes what is open as it stands, unless it is stale. */
void day_flush(struct day *day);

bool day_needs_repair(const struct day *day);
/* Whether all that it was given has been published. */
bool day_is_settled(const struct day *day);

/* repair.c. The statement's snapshot must be of the position that the rows have been taken to. */
void day_repair(struct day *day);

/* corrections.c: calls `take` for each row of `correction`. `date` is that of the rows. */
typedef void correction_taker(void *context, int32_t trade_date, symbol_id symbol, int64_t time,
                              int64_t id, int64_t original_time);
void corrections_each(struct value *rows, int32_t date, correction_taker *take, void *context);
/* The names of the columns that it needs. */
struct value *corrections_columns(const struct table_def *table);

/* For repair.c. */
void day_mark_stale(struct day *day, symbol_id symbol, int64_t from, int64_t to);
void day_note_named(struct day *day, symbol_id symbol, int64_t id, int64_t original_time);
/* The start of the first bar that may still get rows. */
int64_t day_next_cut(const struct day *day);
/* Sends what makes `published` into `fresh`, and gives what is then published. */
struct value *day_publish(struct day *day, struct value *fresh, struct value *published);
struct tie *day_tie(struct day *day, symbol_id symbol);
/* Keeps a copy, in place of what the field held. */
void day_keep(struct value **field, struct value *value);

static inline int64_t time_after(int64_t time)
{
    return time + (time < INT64_MAX);
}

static inline int64_t time_less(int64_t time, int64_t amount)
{
    return time < INT64_MIN + amount ? INT64_MIN : time - amount;
}
