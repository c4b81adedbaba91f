/* dataplane/intake/messages.h - the loop over a packet's messages, to be inlined. */
#pragma once

#include "dataplane/feeds/scout.h"
#include "dataplane/feeds/stretch.h"
#include "dataplane/intake/source.h"

ALWAYS_INLINE void add_to_span(struct intake *intake, struct source *source, enum range_state state,
                               uint64_t seq, int64_t time)
{
    struct span_record *span = &source->span;
    if (UNLIKELY(!source->spanning || span->record.detail != state)) {
        source_record_span(intake, source);
        source_open_span(source, state, seq,
                         state == RANGE_HELD || time != NULL_LONG ? time : intake->now);
    }
    span->to = seq;
    span->time_min = time != NULL_LONG && time < span->time_min ? time : span->time_min;
    span->time_max = MAX(span->time_max, time);
}

/* A load's book has to hear of what is already stored, to be right about what is not. */
static inline enum count take_duplicate(struct decoder *decoder, const uint8_t *message,
                                        size_t size)
{
    if (decoder->is_load && decoder->memory) {
        decoder->muted = true;
        decoder->protocol->decode(decoder, message, size);
        decoder->muted = false;
    }
    return COUNT_DUPLICATE;
}

/* After a message was stamped with success. */
ALWAYS_INLINE void follow_date(struct intake *intake, struct source *source)
{
    int32_t date = source->decoder.day.date;
    if (UNLIKELY(date != source->date || date != intake->date))
        source_change_date(intake, source, date);
}

ALWAYS_INLINE void stamp(struct intake *intake, struct source *source, const uint8_t *message,
                         size_t size)
{
    struct decoder *decoder = &source->decoder;
    decoder->message = message;
    if (LIKELY(decoder->protocol->stamp(decoder, message, size)))
        follow_date(intake, source);
    else
        decoder->instant = NULL_LONG;
}

/* Gives the message's fate. A rejected one is not held, so a good copy can still be stored. */
ALWAYS_INLINE enum count take_message(struct intake *intake, struct source *source,
                                      const struct envelope *envelope, uint64_t seq,
                                      const uint8_t *message, size_t size)
{
    struct decoder *decoder = &source->decoder;
    stamp(intake, source, message, size);
    int64_t time = decoder->instant;
    decoder->seq = seq & source->seq_mask;

    if (LIKELY(seq)) {
        const struct verdict *verdict = &source->verdict;
        if (UNLIKELY(seq != source->sequence.next || seq > verdict->last ||
                     (seq == envelope->first_seq &&
                      (time < verdict->time_min || time > verdict->time_max))))
            source_judge(intake, source, envelope, seq, time);
        source->sequence.next = seq + 1;
        if (source->verdict.duplicate)
            return take_duplicate(decoder, message, size);
    }
    if (UNLIKELY(source->report && source->judged_date != source->date) && time != NULL_LONG)
        source_judge_date(intake, source, time);
    decoder->late = source->backfills || (seq && source->verdict.fills);

    enum count fate = decoder->protocol->decode(decoder, message, size);
    if (LIKELY(fate == COUNT_STORED))
        note_stored(source, 1, time);
    if (LIKELY(seq))
        add_to_span(intake, source,
                    count_info[fate].fate == FATE_REJECTED ? RANGE_REJECTED : RANGE_HELD, seq,
                    time);
    return fate;
}

/* Whether take_alike() may follow a sequenced message with this fate. */
ALWAYS_INLINE bool leads_stretch(const struct source *source, enum count fate)
{
    return (fate == COUNT_STORED || fate == COUNT_NO_ROW) && source->decoder.protocol->decode_alike;
}

/* Follows a sequenced message that is held. Gives how many more it has dealt with, of which the
 * last may be the stretch's refusal. */
static inline size_t take_alike(struct intake *intake, struct source *source,
                                struct stretch *stretch)
{
    struct span_record *span = &source->span;
    size_t offered = stretch->left = MIN(stretch->left, source->verdict.last - span->to);
    stretch->refusal = COUNT_STORED;
    source->decoder.protocol->decode_alike(&source->decoder, stretch);
    size_t count = offered - stretch->left, stored = count - stretch->ignored;
    if (stored)
        note_stored(source, stored, stretch->stored_max);
    if (count) {
        source->counts[COUNT_STORED] += stored;
        source->sequence.next += count;
        span->to += count;
        span->time_min = MIN(span->time_min, stretch->time_min);
        span->time_max = MAX(span->time_max, stretch->time_max);
    }
    if (LIKELY(stretch->refusal == COUNT_STORED))
        return count;
    source->counts[stretch->refusal]++;
    add_to_span(intake, source, RANGE_REJECTED, source->sequence.next++, source->decoder.instant);
    return count + 1;
}

/* For the messages after the first, from `at`, where the packet has one number. The first settled
 * whether that is new, and it is held if any of them is, since another copy would store that one
 * again. Gives the reason for one that was rejected, else COUNT_STORED. */
static inline enum count take_followers(struct intake *intake, struct source *source,
                                        const struct envelope *envelope, const uint8_t *at)
{
    struct decoder *decoder = &source->decoder;
    const struct protocol *protocol = decoder->protocol;
    const bool is_duplicate = source->verdict.duplicate;
    enum count fault = COUNT_STORED;
    size_t stored = 0, rejected = 0;
    for (size_t left = envelope->count - 1, size; left; left--, at += 2 + size) {
        size = envelope_body_size(envelope, at, protocol->big_endian_lengths);
        decoder->message = at + 2;
        enum count fate = is_duplicate ? take_duplicate(decoder, at + 2, size)
                                       : protocol->decode(decoder, at + 2, size);
        if (LIKELY(fate == COUNT_STORED)) {
            stored++;
            continue;
        }
        source->counts[fate]++;
        if (count_info[fate].fate == FATE_REJECTED)
            fault = fate, rejected++;
    }
    source->counts[COUNT_STORED] += stored;
    if (stored)
        note_stored(source, stored, decoder->instant);
    if (!is_duplicate && rejected + 1 < envelope->count)
        add_to_span(intake, source, RANGE_HELD, envelope->first_seq, decoder->instant);
    return fault;
}

/* Gives the reason for a message that was rejected, else COUNT_STORED. */
ALWAYS_INLINE enum count take_messages(struct intake *intake, struct source *source,
                                       const struct envelope *envelope, bool big_endian)
{
    if (UNLIKELY(memcmp(envelope->session, source->sequence.session, SESSION_SIZE) != 0))
        source->verdict.last = 0;
    enum count fault = COUNT_STORED;
    struct decoder *decoder = &source->decoder;
    decoder->envelope = envelope;
    if (decoder->has_books && envelope->count >= SCOUT_MESSAGES_ENOUGH)
        decoder->protocol->look_ahead(decoder, envelope, 1);
    const uint8_t *at = envelope->messages;
    for (size_t i = 0; i < envelope->count; i++) {
        size_t size = envelope_body_size(envelope, at, big_endian);
        uint64_t seq = envelope->first_seq ? envelope->first_seq + i : 0;
        enum count fate = take_message(intake, source, envelope, seq, at + 2, size);
        source->counts[fate]++;
        fault = UNLIKELY(count_info[fate].fate == FATE_REJECTED) ? fate : fault;
        at += 2 + size;
        if (i + 1 == envelope->count || !seq)
            continue;
        if (envelope->one_number) {
            fate = take_followers(intake, source, envelope, at);
            fault = fate == COUNT_STORED ? fault : fate;
            break;
        }
        if (!leads_stretch(source, fate))
            continue;
        struct stretch rest = {at, NULL, envelope->count - i - 1, INT64_MIN, .latest = INT64_MAX};
        i += take_alike(intake, source, &rest);
        at = rest.at;
        if (UNLIKELY(rest.refusal != COUNT_STORED)) {
            fault = rest.refusal;
            at += 2 + envelope_body_size(envelope, at, big_endian);
        }
    }
    count_rows(intake, source);
    return fault;
}

/* What a load stores is a duplicate to the feed's lines, so only it can mend their books. */
static NEVER_INLINE void mend_live_books(struct source *source, const struct envelope *envelope)
{
    const struct protocol *protocol = source->decoder.protocol;
    uint64_t first = envelope->first_seq, end = first + envelope->count;
    if (!source->seq_mask || !protocol->lacks(source->live_memory, source->decoder.run, first, end))
        return;
    struct decoder live = source->decoder;
    live.feed_memory = live.memory;
    live.memory = source->live_memory;
    live.is_load = false;
    live.has_books = live.late = live.muted = true;
    const uint8_t *at = envelope->messages;
    for (live.seq = first; live.seq < end; live.seq++) {
        size_t size = envelope_body_size(envelope, at, protocol->big_endian_lengths);
        live.message = at + 2;
        if (protocol->lacks(live.memory, live.run, live.seq, live.seq + 1) &&
            protocol->stamp(&live, live.message, size) && live.day.date == source->date)
            protocol->decode(&live, live.message, size);
        at += 2 + size;
    }
    protocol->end_frame(&live);
    count_rows(source->intake, source);
}

ALWAYS_INLINE void decode_packet(struct intake *intake, struct source *source,
                                 const struct offer *offer, const struct envelope *envelope)
{
    if (UNLIKELY(offer->line != source->line)) {
        source->line = offer->line;
        source->span.line = LINE_SEVERAL;
    }
    source->decoder.recv_time = offer->packet->time;
    enum count fault =
        take_messages(intake, source, envelope, source->decoder.protocol->big_endian_lengths);
    if (UNLIKELY(fault != COUNT_STORED))
        source_keep_raw(intake, source, offer, fault);
    if (UNLIKELY(source->report) && source->live_memory)
        mend_live_books(source, envelope);
}

ALWAYS_INLINE size_t numbers_in(const struct envelope *envelope)
{
    return envelope->one_number ? MIN(envelope->count, 1) : envelope->count;
}
