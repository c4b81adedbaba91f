/* tp/ledger/ledger.h - for each feed, which sequence numbers are held and what became of every
 * message.
 *
 * A ledger is a function of the journal: the feeds change it only by applying the records that
 * they journal, and recovery applies the same ones. A run's ranges cover 1 to its highest number
 * with no hole, so the table `gaps` is the ranges that are not held, and the claims that no
 * run meets. A held range ends at each pause, so that its messages are of one start of the sender
 * even when its run's may not be.
 *
 * It is one sparse region with no pointers, which other processes map. Each feed has one writer.
 * Readers elsewhere use ledger_gaps(), or read single counts. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/region.h"
#include "tp/journal/frame.h"
#include "tp/ledger/counts.h"
#include "tp/plant.h"

/* For each feed. Past them the oldest runs are forgotten, the oldest ranges become one
 * RANGE_UNTRACKED, claims are forgotten (first those that are met), and further dates are counted
 * only in the totals. No row is lost by it. */
#define LEDGER_RUNS_MAX 16384
#define LEDGER_RANGES_MAX 524288
#define LEDGER_CLAIMS_MAX 1024
#define LEDGER_DAYS_MAX 16384

/* How far an exchange's times may step back from one message to the next. */
#define DISORDER_NS NS_PER_SECOND
#define RESTART_NS NS_PER_MS /* No sender starts again sooner. */

/* The difference, or the nearest that fits. */
static inline int64_t time_since(int64_t from, int64_t to)
{
    int64_t since;
    return !__builtin_sub_overflow(to, from, &since) ? since : to > from ? INT64_MAX : INT64_MIN;
}

/* Stored; add only at the end. */
enum range_state {
    RANGE_DAMAGED, /* Once journalled, and no longer in the journal. */
    RANGE_HELD,
    RANGE_JOINED,
    RANGE_LOST,
    RANGE_DOWNTIME,
    RANGE_REJECTED,
    RANGE_UNTRACKED,
    RANGE_UNUSED,  /* The sender said that it skipped them. No gap. */
    RANGE_EXPIRED, /* Only of a span: what was held between its times has left the history. */
    RANGE_CLAIMED, /* Only of a span, which is a struct claim and of no run. */
    RANGE_STATES
};
extern const char *const range_state_names[RANGE_STATES];

struct range {
    uint32_t run, state;
    uint64_t from, to;
    /* Of a held range's messages. In any other, all three are when it was noticed. May be null. */
    int64_t first_time, time_min, time_max;
};

/* Whether its messages arrived. */
static inline bool range_was_heard(const struct range *range)
{
    return range->state == RANGE_HELD || range->state == RANGE_REJECTED ||
           range->state == RANGE_UNTRACKED;
}

/* For a held range that has the number: whether a message with this time is the one held. */
static inline bool range_has_copy(const struct range *range, uint64_t seq, int64_t time)
{
    if (time == NULL_LONG || range->time_min == NULL_LONG)
        return true;
    if (seq == range->from && range->first_time != NULL_LONG)
        return time == range->first_time;
    return range->time_min <= time && time <= range->time_max;
}

struct run {
    uint32_t number; /* From 1, in the order that the plant met them. */
    uint8_t session[SESSION_SIZE];
    uint64_t highest;
    int64_t time_min, time_max; /* Null until a message with a time is held. */
    uint64_t mark[2];           /* From the last mark_record. */
};

static inline bool run_is_of(const struct run *run, const uint8_t *session)
{
    return memcmp(run->session, session, SESSION_SIZE) == 0;
}

/* A heartbeat's word that a run had got to a number. Which run is worked out whenever gaps are
 * listed, since messages that come later can show a restart, or begin the run. */
struct claim {
    uint8_t session[SESSION_SIZE];
    uint64_t highest;
    int64_t time; /* Of a message shortly before the heartbeat, or else of its arrival. */
};

struct tally {
    uint64_t counts[COUNT_KINDS];
};

struct ledger_day {
    int32_t date;
    int64_t time_max; /* Of its rows, or null. */
    struct tally tally;
};

struct feed_ledger {
    _Atomic uint32_t version; /* Odd while ranges or claims are added, moved or removed. */
    uint32_t run_count, range_count, claim_count;
    /* So many of the ranges lie at the array's end. The free slots are where the last change was,
     * so that filling gap after gap moves little. */
    uint32_t back_count;
    _Atomic uint32_t day_count;
    uint32_t last_day;
    _Atomic int32_t live_date; /* Of its newest live rows, if `heard`. */
    _Atomic bool heard;
    _Atomic uint64_t tables[SCHEMA_TABLES_MAX / 64]; /* A bit for each that it may have filled. */
    struct tally total;
    struct run runs[LEDGER_RUNS_MAX];       /* By number. */
    struct range ranges[LEDGER_RANGES_MAX]; /* By run, then number: see ledger_range_at(). */
    struct ledger_day days[LEDGER_DAYS_MAX];
    struct claim claims[LEDGER_CLAIMS_MAX];
};

struct ledger {
    _Atomic uint32_t feed_count; /* None at or past this has been touched. */
    alignas(CACHE_LINE) struct feed_ledger feeds[FEEDS_MAX];
};

/* The ledger is region->base. */
MUST_USE bool ledger_create(struct region *region, struct error *err);

/* Ignores records that are not spans, marks or counts. */
void ledger_apply(struct ledger *ledger, const struct record *record);
void ledger_apply_frame(struct ledger *ledger, const struct frame *frame);
/* The part of that which single records cannot give: each feed with rows in the frame is taken to
 * fill all of the frame's tables. */
void ledger_note_tables(struct ledger *ledger, const struct frame *frame);

ALWAYS_INLINE size_t ledger_slot(const struct feed_ledger *feed, size_t index)
{
    size_t count = feed->range_count;
    return (index + feed->back_count < count ? index : index - count) % LEDGER_RANGES_MAX;
}

/* Any index is safe, and those below `range_count` mean something. */
ALWAYS_INLINE const struct range *ledger_range_at(const struct feed_ledger *feed, size_t index)
{
    return &feed->ranges[ledger_slot(feed, index)];
}

/* The number for a new run. */
static inline uint32_t ledger_next_run(const struct feed_ledger *feed)
{
    uint32_t count = MIN(feed->run_count, LEDGER_RUNS_MAX);
    return count ? feed->runs[count - 1].number + 1 : 1;
}

/* These give NULL for none. */
const struct run *ledger_run(const struct feed_ledger *feed, uint32_t number);
/* The session's last to begin by that time, else one that has no times. */
const struct run *ledger_run_at(const struct feed_ledger *feed, const uint8_t *session,
                                int64_t time);
const struct range *ledger_find_range(const struct feed_ledger *feed, uint32_t run, uint64_t seq);

/* The same, but quick for the latest. */
static inline const struct range *ledger_range(const struct feed_ledger *feed, uint32_t run,
                                               uint64_t seq)
{
    const struct range *last = ledger_range_at(feed, feed->range_count - 1);
    return LIKELY(feed->range_count && last->run == run && last->from <= seq && seq <= last->to)
               ? last
               : ledger_find_range(feed, run, seq);
}

/* The nearest range of the same run, before (-1) or after (+1), and the nearest held one. */
const struct range *ledger_beside(const struct feed_ledger *feed, const struct range *range,
                                  int direction);
const struct range *ledger_held_beside(const struct feed_ledger *feed, const struct range *range,
                                       int direction);

/* Whether no run with messages accounts for its numbers. Then `*lacking` is the one that ends too
 * soon, or NULL if none had begun. */
bool claim_is_open(const struct feed_ledger *feed, const struct claim *claim,
                   const struct run **lacking);

/* Fetches what applying a record to a feed with few runs, ranges and days will change. */
ALWAYS_INLINE void ledger_prefetch(const struct feed_ledger *feed)
{
    const void *places[] = {feed, feed->runs, feed->ranges, feed->days};
    for (size_t p = 0; p < COUNT_OF(places); p++) {
        __builtin_prefetch(places[p], 1);
        __builtin_prefetch((const char *)places[p] + CACHE_LINE, 1);
    }
}

/* The latest time of any feed's rows of that date, or null. */
int64_t ledger_time_max(const struct ledger *ledger, int32_t date);
/* The date by the feeds' clock: that of the newest live rows, else of the newest rows, else null.
 */
int32_t ledger_date(const struct ledger *ledger);

uint64_t tally_of(const struct tally *tally, enum fate fate);
uint64_t tally_received(const struct tally *tally);

/* A checkpoint, for the manifest; nobody may be writing. Load it into a new ledger. */
json_t *ledger_save(const struct ledger *ledger);
MUST_USE bool ledger_load(struct ledger *ledger, const json_t *saved, struct error *err);
/* The same from JSON text, or from NULL, which loads nothing. */
MUST_USE bool ledger_load_text(struct ledger *ledger, const char *text, struct error *err);
