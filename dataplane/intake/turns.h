/* dataplane/intake/turns.h - what arrivals.c and turns.c share. */
#pragma once

#include "dataplane/intake/messages.h"

/* For a sound, sequenced packet. */
void source_arbitrate(struct intake *intake, struct source *source, struct lane *lane,
                      struct offer *offer);
void source_decode_unnumbered(struct intake *intake, struct source *source,
                              const struct offer *offer);

ALWAYS_INLINE int64_t first_time(struct source *source, const struct offer *offer)
{
    struct decoder *decoder = &source->decoder;
    const struct envelope *envelope = decoder->envelope = &offer->envelope;
    decoder->recv_time = offer->packet->time;
    decoder->message = envelope->messages + 2;
    return envelope->count && decoder->protocol->stamp(
                                  decoder, decoder->message,
                                  envelope_body_size(envelope, envelope->messages,
                                                     decoder->protocol->big_endian_lengths))
               ? decoder->instant
               : NULL_LONG;
}

/* If the packet's first message is surely stored, the end of the stored numbers from it on; else 0.
 * `numbering` has the packet's session. */
ALWAYS_INLINE uint64_t stored_until(const struct source *source, const struct numbering *numbering,
                                    const struct offer *offer)
{
    uint64_t seq = offer->envelope.first_seq;
    const struct span_record *span = &source->span;
    bool is_open =
        source->spanning && span->run == numbering->run && span->record.detail == RANGE_HELD;
    if (offer->time == NULL_LONG)
        return 0;
    if (is_open && span->from <= seq && seq <= span->to)
        return range_has_copy(&(struct range){.from = span->from,
                                              .first_time = span->first_time,
                                              .time_min = span->time_min,
                                              .time_max = span->time_max},
                              seq, offer->time)
                   ? span->to + 1
                   : 0;
    const struct range *range = ledger_range(source->ledger, numbering->run, seq);
    if (!range || range->state != RANGE_HELD || !range_has_copy(range, seq, offer->time))
        return 0;
    return (is_open && span->from == range->to + 1 ? span->to : range->to) + 1;
}

/* Lines can be in different runs, around a restart or when two senders share a session id. */
ALWAYS_INLINE void follow_run(struct source *source, const struct numbering *numbering,
                              uint64_t seq)
{
    if (LIKELY(numbering->run == source->sequence.run) || !numbering->run ||
        !source->sequence.run || seq <= MAX(numbering->unbroken, 1))
        return;
    source->sequence.run = numbering->run;
    source->sequence.next = seq;
    memcpy(source->sequence.session, numbering->session, SESSION_SIZE);
    source->verdict.last = 0;
    source->judged_date = NULL_INT;
}

ALWAYS_INLINE bool has_room(const struct intake *intake)
{
    return builder_size(&intake->builder) < intake->room;
}
