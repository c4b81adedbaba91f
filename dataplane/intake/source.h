/* dataplane/intake/source.h - what the intake's files share. intake.c has its life and
 * commits, arrivals.c takes packets in, turns.c through the arbiter, messages.h their messages
 * through the decoder, and verdicts.c keeps the ledger. */
#pragma once

#include <glib.h>

#include "dataplane/intake/arbiter.h"
#include "dataplane/intake/intake.h"

#define SOURCES_MAX ((size_t)2 * FEEDS_MAX)
/* A load waits for both, by the capture's clock, which costs only memory. */
#define LOAD_HOLD_NS (5 * NS_PER_SECOND)
#define LOAD_HOLD_PACKETS 4096

struct source {
    struct decoder decoder;
    struct feed_ledger *ledger;
    struct tally *report;
    uint16_t feed;
    uint8_t line;
    uint8_t counted_line;
    uint32_t load_records; /* The intake's, when the verdict was given. */
    bool listed, holding;
    _Atomic bool keeps_raw;
    uint64_t seq_mask; /* 0 while the numbers in hand are not the sender's. */

    struct sequence sequence;
    struct verdict verdict; /* In force while sequence.next <= verdict.last. */
    uint8_t skipped;        /* Why a recovery might find numbers missing before the next span. */
    bool spanning, stands_apart;
    struct span_record span;
    /* The lane whose next message only has to extend the span, as its last did. May be NULL. */
    const struct lane *steady;

    int32_t date; /* Of the counts. */
    int64_t time_max;
    uint32_t counts[COUNT_KINDS];

    int32_t judged_date; /* Of a load: whether its rows of this date are backfill. */
    bool backfills;
    struct arbiter arbiter;

    struct intake *intake;
    struct region memory;
    void *_Atomic live_memory;  /* Of a load: that of its feed's lines, if they keep books. */
    int64_t load_time;          /* The latest capture time. */
    struct sequence unnumbered; /* Of a load: stands in where packets have no number. */
    struct feed_figures own_figures;
};

struct intake {
    const struct schema *_Atomic const *schema;
    uint32_t schema_version;
    const struct calendar *calendar;
    struct ledger *ledger;
    struct ring *ring;
    struct feed_revisions *revisions;
    bool is_numbered; /* The next frame is, but the ring had no room. */
    uint64_t position;
    int64_t now;     /* Of the last packet. */
    size_t appended; /* Bytes of the builder that are in the ring. */
    size_t fetched;
    int32_t date;
    unsigned date_changes;
    struct decoder decoders[PROTOCOL_COUNT]; /* What a source's begins as. */
    _Atomic bool is_derived[SCHEMA_TABLES_MAX];
    GPtrArray *sources;
    size_t room; /* For the builder. */
    uint32_t load_records;
    struct hold hold;
    struct region source_memory; /* Together, on few pages. */
    size_t listed_count, holder_count;
    struct source *holders[SOURCES_MAX];
    struct source *listed[SOURCES_MAX]; /* Those with something to record. */
    struct builder builder;
};

void source_record_span(struct intake *intake, struct source *source);
void source_open_span(struct source *source, enum range_state state, uint64_t from, int64_t time);
void intake_finish_frame(struct intake *intake);
void source_judge(struct intake *intake, struct source *source, const struct envelope *envelope,
                  uint64_t seq, int64_t time);
struct verdict source_judge_offer(void *context, const struct offer *offer, uint32_t likely_run);
void source_hear_heartbeat(struct intake *intake, struct source *source, const struct offer *offer,
                           struct numbering *numbering);
void source_judge_date(struct intake *intake, struct source *source, int64_t time);
void source_change_date(struct intake *intake, struct source *source, int32_t date);
void source_keep_raw(struct intake *intake, const struct source *source, const struct offer *offer,
                     enum count reason);
void intake_list_source(struct intake *intake, struct source *source);

static inline void note_stored(struct source *source, size_t messages, int64_t latest)
{
    source->time_max = MAX(source->time_max, latest);
    if (UNLIKELY(source->decoder.late))
        source->counts[COUNT_LATE] += messages;
}

static inline void count_rows(struct intake *intake, struct source *source)
{
    source->counts[COUNT_ROWS] += intake->builder.rows;
    intake->builder.rows = 0;
}
