/* dataplane/intake/verdicts.c - the spans and counts that a source journals, and its verdicts.
 */
#include "dataplane/intake/source.h"

void source_record_span(struct intake *intake, struct source *source)
{
    source->steady = NULL;
    if (!source->spanning)
        return;
    struct span_record *span = builder_record(
        &intake->builder, RECORD_SPAN, source->span.record.detail, source->feed, sizeof *span);
    source->span.record = span->record;
    *span = source->span;
    span->time_min = span->time_min == INT64_MAX ? NULL_LONG : span->time_min;
    ledger_apply(intake->ledger, &span->record);
    source->spanning = false;
}

void source_open_span(struct source *source, enum range_state state, uint64_t from, int64_t time)
{
    source->span = (struct span_record){
        .record.detail = state,
        .run = source->sequence.run,
        .line = source->line,
        .skipped = source->skipped,
        .stands_apart = source->stands_apart,
        .from = from,
        .to = from - 1,
        .first_time = time,
        .time_min = INT64_MAX,
        .time_max = NULL_LONG,
    };
    memcpy(source->span.session, source->sequence.session, SESSION_SIZE);
    source->spanning = true;
    source->stands_apart = false;
    source->skipped = RANGE_DAMAGED;
}

static void record_counts(struct intake *intake, struct source *source)
{
    struct count_entry entries[COUNT_KINDS];
    size_t used = 0;
    for (uint32_t c = 0; c < COUNT_KINDS; c++) {
        entries[used] = (struct count_entry){c, source->counts[c]};
        used += source->counts[c] != 0;
    }
    if (!used)
        return;
    struct trading_day day = {0};
    if (source->date == NULL_INT && calendar_day_at(intake->calendar, intake->now, &day))
        source->date = day.date;
    struct counts_record *record =
        builder_record(&intake->builder, RECORD_COUNTS, source->counted_line, source->feed,
                       sizeof *record + used * sizeof *entries);
    record->date = source->date;
    record->arrival_date = intake->now / NS_PER_DAY;
    record->time_max = source->time_max;
    for (size_t i = 0; i < used; i++) {
        record->entries[i] = entries[i];
        if (source->report)
            source->report->counts[entries[i].count] += entries[i].amount;
    }
    ledger_apply(intake->ledger, &record->record);
    memset(source->counts, 0, sizeof source->counts);
    source->time_max = NULL_LONG;
}

/* Brings the ledger up to date, after which the verdict has to be asked for again. But a live feed
 * that is past all it holds stays so until a load comes between. */
static void record_source(struct intake *intake, struct source *source)
{
    source_record_span(intake, source);
    record_counts(intake, source);
    intake->load_records += source->report != NULL;
    if (source->report || source->verdict.last != UINT64_MAX || source->verdict.new_run)
        source->verdict.last = 0;
}

void intake_finish_frame(struct intake *intake)
{
    for (size_t i = 0; i < intake->listed_count; i++) {
        struct source *source = intake->listed[i];
        if (i + 4 < intake->listed_count)
            ledger_prefetch(intake->listed[i + 4]->ledger);
        if (source->decoder.protocol->end_frame)
            source->decoder.protocol->end_frame(&source->decoder);
        record_source(intake, source);
    }
    builder_finish(&intake->builder, intake->schema_version, intake->now);
    intake->date_changes = 0;
}

static void adopt(struct source *source, struct verdict verdict, const uint8_t *session,
                  uint64_t seq)
{
    bool first_since_start = !source->sequence.run && !source->report;
    source->skipped = !verdict.jumps      ? RANGE_DAMAGED
                      : verdict.new_run   ? RANGE_JOINED
                      : first_since_start ? RANGE_DOWNTIME
                                          : RANGE_LOST;
    source->stands_apart = seq != source->sequence.next || verdict.run != source->sequence.run;
    if (verdict.run != source->sequence.run)
        source->judged_date = NULL_INT;
    source->verdict = verdict;
    source->sequence.run = source->decoder.run = verdict.run;
    source->sequence.next = seq;
    memcpy(source->sequence.session, session, SESSION_SIZE);
}

/* A span with no messages, that leaves the source where it is. */
static void record_aside(struct intake *intake, const struct source *source, const uint8_t *session,
                         struct span_record content)
{
    struct span_record *span = builder_record(&intake->builder, RECORD_SPAN, content.record.detail,
                                              source->feed, sizeof *span);
    content.record = span->record;
    content.run = ledger_next_run(source->ledger);
    content.line = source->line;
    content.to = content.from - 1;
    content.time_min = content.time_max = NULL_LONG;
    memcpy(content.session, session, SESSION_SIZE);
    *span = content;
    ledger_apply(intake->ledger, &span->record);
}

/* Moves what follows `time`, from the number `from` on, to a run of its own. */
static void part_run(struct intake *intake, struct source *source, const uint8_t *session,
                     uint64_t from, int64_t time)
{
    record_aside(intake, source, session,
                 (struct span_record){.record.detail = RANGE_HELD,
                                      .skipped = RANGE_JOINED,
                                      .begins_run = true,
                                      .from = from,
                                      .first_time = time});
    source->judged_date = NULL_INT;
}

void source_judge(struct intake *intake, struct source *source, const struct envelope *envelope,
                  uint64_t seq, int64_t time)
{
    const uint8_t *session = envelope->session;
    source_record_span(intake, source);
    struct sequence sequence = source->sequence;
    struct verdict verdict = sequence_judge(source->ledger, &sequence, session, seq, time);
    if (UNLIKELY(verdict.parts_at)) {
        part_run(intake, source, session, verdict.parts_at, verdict.time_min);
        verdict = sequence_judge(source->ledger, &sequence, session, seq, time);
        verdict = verdict.parts_at ? sequence_begin_run(source->ledger, seq) : verdict;
    }
    adopt(source, verdict, session, seq);
    if (envelope->resets && source->verdict.jumps)
        source->skipped = RANGE_UNUSED;
}

void source_forget_date(struct source *source, int64_t instant)
{
    struct intake *intake = source->intake;
    struct trading_day day = {0};
    if (!calendar_day_at(intake->calendar, instant, &day))
        return;
    if (!source->listed)
        intake_list_source(intake, source);
    source_record_span(intake, source);
    source_open_span(source, RANGE_EXPIRED, 1, NULL_LONG);
    source->span.run = 1; /* Any: it is about them all. */
    source->span.time_min = day.begin;
    source->span.time_max = day.end - 1;
    record_source(intake, source);
}

/* Where the source would be, had its last packet been of that run. */
static struct sequence sequence_in(const struct source *source, uint32_t run)
{
    return !run || run == source->sequence.run ? source->sequence : (struct sequence){.run = run};
}

struct verdict source_judge_offer(void *context, const struct offer *offer, uint32_t likely_run)
{
    struct source *source = context;
    source_record_span(source->intake, source);
    struct sequence sequence = sequence_in(source, likely_run);
    return sequence_judge(source->ledger, &sequence, offer->envelope.session,
                          offer->envelope.first_seq, offer->time);
}

static void record_claim(struct intake *intake, const struct source *source,
                         const struct offer *heartbeat, const struct numbering *numbering)
{
    const struct envelope *envelope = &heartbeat->envelope;
    const struct range *last =
        numbering->last_heard ? ledger_range(source->ledger, numbering->run, numbering->last_heard)
                              : NULL;
    if (last && last->state != RANGE_HELD)
        last = ledger_held_beside(source->ledger, last, -1);
    if (last && last->to + 1 >= envelope->first_seq)
        return;
    int64_t time = last && last->time_max != NULL_LONG ? last->time_max : heartbeat->packet->time;
    record_aside(intake, source, envelope->session,
                 (struct span_record){.record.detail = RANGE_CLAIMED,
                                      .from = envelope->first_seq,
                                      .first_time = time});
}

/* For one that tells of numbers not heard before. Live, it also lengthens the newest run, which is
 * surely its own, so that capture knows where to resume. */
void source_hear_heartbeat(struct intake *intake, struct source *source, const struct offer *offer,
                           struct numbering *numbering)
{
    const struct envelope *envelope = &offer->envelope;
    source_record_span(intake, source);
    record_claim(intake, source, offer, numbering);
    if (source->report)
        return;
    struct sequence sequence = sequence_in(source, numbering->run);
    struct verdict verdict = sequence_judge_heartbeat(source->ledger, &sequence, envelope->session,
                                                      envelope->first_seq - 1);
    if (verdict.duplicate)
        return;
    adopt(source, verdict, envelope->session, envelope->first_seq);
    source_open_span(source, source->skipped, envelope->first_seq, offer->packet->time);
    record_source(intake, source);
    numbering->run = verdict.run;
}

/* A load is backfill for a date that has later rows, unless it carries on from the latest of them.
 */
void source_judge_date(struct intake *intake, struct source *source, int64_t time)
{
    const struct run *run = ledger_run(source->ledger, source->sequence.run);
    int64_t latest = ledger_time_max(intake->ledger, source->date);
    source->backfills = time < latest && !(run && run->time_max >= latest);
    source->judged_date = source->date;
}

void source_change_date(struct intake *intake, struct source *source, int32_t date)
{
    count_rows(intake, source);
    if (date != intake->date && ++intake->date_changes > DATE_CHANGES_MAX)
        intake_finish_frame(intake);
    if (date != source->date && source->date != NULL_INT)
        record_counts(intake, source);
    if (date != source->date && source->report)
        source->verdict.last = 0; /* One date may have expired, and the next be held. */
    intake->date = source->date = date;
}

void source_keep_raw(struct intake *intake, const struct source *source, const struct offer *offer,
                     enum count reason)
{
    const struct packet *packet = offer->packet;
    uint32_t length = MIN(packet->length, PACKET_MAX);
    struct raw_record *raw =
        builder_record(&intake->builder, RECORD_RAW, reason, source->feed, sizeof *raw + length);
    *raw = (struct raw_record){raw->record, packet->time, length, packet->link, offer->line, 0};
    memcpy(raw->bytes, packet->bytes, length);
}
