/* dataplane/intake/arrivals.c - a packet's way in: checked and, if it simply follows its line's
 * last, decoded or counted as a copy. Any other goes to turns.c. */
#include "dataplane/intake/lineage.h"
#include "dataplane/intake/turns.h"

#define SMALL_PACKET 256
#define SEQ_MAX (UINT64_C(1) << 62)
#define TRUSTED_CHECKSUMS 4
#define TRAIN_MAX 64 /* Small packets, which need little room. */

bool intake_has_room(const struct intake *intake)
{
    return has_room(intake);
}

/* A capture made on the sender, a virtual link and an edited file have checksums that mean nothing.
 * So a wrong one counts only on a line whose last few were right. */
static bool fails_checksum(struct lane *lane, const struct datagram *datagram)
{
    bool is_trusted = lane->good_checksums >= TRUSTED_CHECKSUMS;
    bool is_right = datagram_checksum_is_right(datagram);
    lane->good_checksums = is_right ? lane->good_checksums + !is_trusted : 0;
    return is_trusted && !is_right;
}

/* For a plain packet that is behind. Gives whether it was all duplicates, and is dealt with. */
ALWAYS_INLINE bool drop_copy(struct source *source, struct lane *lane, struct offer *offer)
{
    const struct numbering *numbering = lane->numbering;
    if (offer->end > numbering->next ||
        (source->report && offer->envelope.first_seq < numbering->unbroken))
        return false;
    offer->time = first_time(source, offer);
    if (stored_until(source, numbering, offer) < offer->end ||
        source->decoder.day.date != source->date)
        return false;
    source->counts[COUNT_DUPLICATE] += offer->envelope.count;
    lane_trails(lane, offer);
    return true;
}

/* After a packet in turn. */
ALWAYS_INLINE bool is_steady(const struct source *source)
{
    return source->spanning && source->span.record.detail == RANGE_HELD && !source->report &&
           source->verdict.last == UINT64_MAX && !source->decoder.late;
}

/* A shortcut for the commonest packet: one message, on the steady lane. Gives false, having changed
 * nothing, for any that needs more thought. Sets `*leads` if take_train() may follow. */
ALWAYS_INLINE bool take_single(struct intake *intake, struct source *source, struct lane *lane,
                               struct offer *offer, const struct datagram *datagram, bool *leads)
{
    struct decoder *decoder = &source->decoder;
    const struct protocol *protocol = decoder->protocol;
    const struct envelope *envelope = &offer->envelope;
    uint64_t seq = envelope->first_seq;
    size_t size = envelope->size - 2;
    if (envelope->count != 1 || envelope->size < 2 || seq != source->sequence.next ||
        envelope_body_size(envelope, envelope->messages, protocol->big_endian_lengths) != size ||
        !arbiter_is_plain(&source->arbiter, lane, offer) ||
        (datagram->unchecked && !datagram_checksum_is_right(datagram)))
        return false;
    decoder->envelope = envelope;
    decoder->recv_time = offer->packet->time;
    decoder->message = envelope->messages + 2;
    if (!protocol->stamp(decoder, decoder->message, size) || decoder->day.date != source->date ||
        decoder->day.date != intake->date || decoder->instant < source->verdict.time_min ||
        decoder->instant > source->verdict.time_max)
        return false;

    int64_t time = decoder->instant;
    lane->good_checksums += datagram->unchecked && lane->good_checksums < TRUSTED_CHECKSUMS;
    source->sequence.next = offer->end = seq + 1;
    lane_leads(lane, offer);
    decoder->seq = seq;
    enum count fate = protocol->decode(decoder, decoder->message, size);
    *leads = leads_stretch(source, fate);
    source->counts[fate]++;
    count_rows(intake, source);
    if (LIKELY(fate == COUNT_STORED)) {
        note_stored(source, 1, time);
    } else if (count_info[fate].fate == FATE_REJECTED) {
        add_to_span(intake, source, RANGE_REJECTED, seq, time);
        source_keep_raw(intake, source, offer, fate);
        return true;
    }
    source->span.to = seq;
    source->span.time_min = MIN(source->span.time_min, time);
    source->span.time_max = MAX(source->span.time_max, time);
    return true;
}

ALWAYS_INLINE void take_packet(struct intake *intake, struct source *source, struct lane *lane,
                               struct offer *offer, const struct datagram *datagram, bool *leads)
{
    const struct protocol *protocol = source->decoder.protocol;
    struct envelope *envelope = &offer->envelope;
    enum count fault = datagram->fault;
    if (LIKELY(fault == COUNT_STORED))
        fault = protocol->open(datagram->payload, datagram->size, envelope);
    if (LIKELY(fault == COUNT_STORED && lane == source->steady) &&
        LIKELY(take_single(intake, source, lane, offer, datagram, leads)))
        return;
    if (LIKELY(fault == COUNT_STORED))
        fault = envelope->first_seq > SEQ_MAX                              ? COUNT_BAD_HEADER
                : envelope_adds_up(envelope, protocol->big_endian_lengths) ? COUNT_STORED
                                                                           : COUNT_BAD_LENGTH;
    bool is_plain = false;
    if (LIKELY(fault == COUNT_STORED)) {
        offer->end = envelope->first_seq + numbers_in(envelope);
        is_plain = envelope->count && arbiter_is_plain(&source->arbiter, lane, offer);
        if (is_plain && lane->next != lane->numbering->next && drop_copy(source, lane, offer))
            return;
        if (datagram->unchecked && UNLIKELY(fails_checksum(lane, datagram)))
            fault = COUNT_BAD_CHECKSUM;
    }

    if (UNLIKELY(fault != COUNT_STORED)) {
        source->counts[fault]++;
        source_keep_raw(intake, source, offer, fault);
    } else if (LIKELY(is_plain && lane->next == lane->numbering->next)) {
        lane_leads(lane, offer);
        follow_run(source, lane->numbering, envelope->first_seq);
        decode_packet(intake, source, offer, envelope);
        lane->numbering->run = source->sequence.run;
        source->steady = is_steady(source) ? lane : NULL;
    } else {
        source->counts[COUNT_HEARTBEATS] += !envelope->count;
        source->counts[COUNT_NO_ROW] += envelope->idle_messages;
        if (envelope->first_seq)
            source_arbitrate(intake, source, lane, offer);
        else if (envelope->count)
            source_decode_unnumbered(intake, source, offer);
    }
}

/* Gives the packet's lane if take_train() may follow, while `offer` lasts. */
ALWAYS_INLINE struct lane *add_packet(struct intake *intake, const struct arrival *arrival,
                                      struct offer *offer)
{
    struct source *source = arrival->source;
    const struct packet *packet = &arrival->packet;
    if (UNLIKELY(!source->listed))
        intake_list_source(intake, source);
    intake->now = packet->time;
    source->counts[COUNT_PACKETS]++;
    if (UNLIKELY(atomic_load_explicit(&source->keeps_raw, memory_order_relaxed)))
        lineage_keep(&source->decoder, arrival->line, packet);
    struct lane *lane = arbiter_lane(&source->arbiter, arrival->line, arrival->datagram.to);
    offer->packet = packet;
    offer->line = arrival->line;
    bool leads = false;
    take_packet(intake, source, lane, offer, &arrival->datagram, &leads);
    lane_heard(lane, packet->time);
    return leads ? lane : NULL;
}

/* A packet of one message, which came on another line during a train. */
struct passed {
    const struct arrival *arrival;
    uint64_t seq;
};

ALWAYS_INLINE bool share_lane(const struct arrival *a, const struct arrival *b)
{
    return a->line == b->line && a->datagram.to.address == b->datagram.to.address &&
           a->datagram.to.port == b->datagram.to.port;
}

/* Packets that follow each other on a lane are judged as one that had all their messages. Gives
 * whether they were copies, and are dealt with. */
ALWAYS_INLINE bool drop_copies(const struct arrival *first, size_t count)
{
    struct source *source = first->source;
    struct lane *lane = arbiter_lane(&source->arbiter, first->line, first->datagram.to);
    struct offer offer = {.packet = &first->packet, .line = first->line};
    if (source->decoder.protocol->open(first->datagram.payload, first->datagram.size,
                                       &offer.envelope) != COUNT_STORED)
        return false;
    offer.end = offer.envelope.first_seq + count;
    if (!arbiter_is_plain(&source->arbiter, lane, &offer) || !drop_copy(source, lane, &offer))
        return false;
    source->counts[COUNT_DUPLICATE] += count - 1;
    source->counts[COUNT_PACKETS] += count;
    lane->figures->packets += count - 1;
    lane_heard(lane, first->packet.time);
    return true;
}

static NEVER_INLINE void add_passed(struct intake *intake, const struct passed *passed,
                                    size_t count)
{
    struct offer offer;
    for (size_t p = 0, alike = 1; p < count; p += alike) {
        for (alike = 1; p + alike < count && passed[p + alike].seq == passed[p].seq + alike &&
                        share_lane(passed[p + alike].arrival, passed[p].arrival);)
            alike++;
        if (alike == 1 || !drop_copies(passed[p].arrival, alike))
            for (size_t a = 0; a < alike; a++)
                add_packet(intake, passed[p + a].arrival, &offer);
    }
}

/* After take_single(): the packets like `first` that follow it on its lane, as one stretch. Copies
 * from other lines may come between, and are taken after them. Gives the last arrival dealt with.
 */
static NEVER_INLINE const struct arrival *take_train(struct intake *intake, struct lane *lane,
                                                     struct offer *offer,
                                                     const struct arrival *first,
                                                     const struct arrival *end)
{
    struct source *source = first->source;
    const struct protocol *protocol = source->decoder.protocol;
    const struct arrival *cars[TRAIN_MAX + 1], *each;
    struct passed passed[TRAIN_MAX];
    const uint8_t *messages[TRAIN_MAX + 1];
    const size_t header = offer->envelope.messages - first->datagram.payload;
    const uint64_t first_seq = offer->end;
    size_t count = 0, passed_count = 0;
    if (atomic_load_explicit(&source->keeps_raw, memory_order_relaxed))
        return first;
    for (each = first + 1, end = each + MIN(end - each, TRAIN_MAX); each < end; each++) {
        const struct datagram *datagram = &each->datagram;
        if (each->source != source || each->packet.length > SMALL_PACKET ||
            each->packet.time != first->packet.time || datagram->fault != COUNT_STORED)
            break;
        uint64_t seq =
            protocol->number_if_alike(first->datagram.payload, datagram->payload, datagram->size);
        bool is_on_lane = share_lane(each, first);
        if (!is_on_lane && seq && seq < first_seq + count) {
            passed[passed_count++] = (struct passed){each, seq};
            continue;
        }
        if (!is_on_lane || seq != first_seq + count ||
            datagram->unchecked != first->datagram.unchecked ||
            (datagram->unchecked && !datagram_checksum_is_right(datagram)))
            break;
        cars[count] = each;
        messages[count++] = datagram->payload + header;
    }
    if (!count)
        return first;
    cars[count] = each;
    messages[count] = NULL;

    struct stretch stretch = {messages[0], messages + 1, count, source->verdict.time_min,
                              .latest = source->verdict.time_max};
    size_t taken = take_alike(intake, source, &stretch);
    assert(taken <= count);
    count_rows(intake, source);
    source->counts[COUNT_PACKETS] += taken;
    lane->figures->packets += taken;
    if (first->datagram.unchecked)
        lane->good_checksums = MIN(lane->good_checksums + taken, TRUSTED_CHECKSUMS);
    offer->end += taken;
    lane_leads(lane, offer);
    if (UNLIKELY(stretch.refusal != COUNT_STORED) && taken) {
        offer->packet = &cars[taken - 1]->packet;
        source_keep_raw(intake, source, offer, stretch.refusal);
    }
    while (passed_count && passed[passed_count - 1].arrival > cars[taken])
        passed_count--;
    add_passed(intake, passed, passed_count);
    return cars[taken] - 1;
}

/* With many feeds, the next packet's source is seldom in the nearest cache. */
ALWAYS_INLINE void prefetch_source(const struct source *source, uint8_t line)
{
    for (size_t at = 0; at <= offsetof(struct source, arbiter); at += CACHE_LINE)
        __builtin_prefetch((const char *)source + at, 1);
    __builtin_prefetch(&source->arbiter.lanes[line % LINES_MAX], 1);
    __builtin_prefetch(source->arbiter.numberings, 1);
}

/* The frame will most likely go where the last one ended. Fetching that memory a little at a time
 * overlaps the wait for it with the next packet's work. */
ALWAYS_INLINE void prefetch_ring(struct intake *intake)
{
    for (; intake->fetched < builder_size(&intake->builder); intake->fetched += CACHE_LINE)
        __builtin_prefetch(ring_frame(intake->ring, intake->position + intake->fetched), 1);
}

size_t intake_add_all(struct intake *intake, const struct arrival *arrivals, size_t count)
{
    const struct arrival *each = arrivals, *end = arrivals + count;
    do {
        if (each + 2 < end && each[2].source != each->source) {
            prefetch_source(each[2].source, each[2].line);
            __builtin_prefetch(each[1].source->arbiter.lanes[each[1].line % LINES_MAX].figures, 1);
        }
        struct offer offer;
        struct lane *lane = add_packet(intake, each, &offer);
        if (lane && each + 1 < end && each[1].source == each->source)
            each = take_train(intake, lane, &offer, each, end);
        if (each->packet.length > SMALL_PACKET)
            prefetch_ring(intake);
    } while (++each < end && has_room(intake));
    prefetch_ring(intake);
    return each - arrivals;
}

bool intake_add(struct intake *intake, struct source *source, uint8_t line,
                const struct packet *packet, const struct datagram *datagram)
{
    intake_add_all(intake, &(struct arrival){*packet, *datagram, source, line}, 1);
    return has_room(intake);
}
