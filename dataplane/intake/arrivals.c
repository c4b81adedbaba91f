/* dataplane/intake/arrivals.c - a packet's way in: checked, put in turn, and decoded or
 * counted. */
#include "dataplane/intake/lineage.h"
#include "dataplane/intake/messages.h"

#define SMALL_PACKET 256
#define SEQ_MAX (UINT64_C(1) << 62)
#define TRUSTED_CHECKSUMS 4
#define TRAIN_MAX 64 /* Small packets, which need little room. */

static NEVER_INLINE void decode_aside(struct intake *intake, struct source *source,
                                      const struct offer *offer, const struct envelope *envelope)
{
    source->steady = NULL;
    decode_packet(intake, source, offer, envelope);
}

/* A load counts such packets itself, in a session named for the first of them and its capture time.
 * So the same file is known again, and equal packets within it are all kept. */
static void decode_unnumbered(struct intake *intake, struct source *source,
                              const struct offer *offer)
{
    struct envelope envelope = offer->envelope;
    struct sequence *own = &source->unnumbered;
    if (source->report && !own->next) {
        store_i64(own->session, offer->packet->time);
        store_u32(own->session + 8, crc32c(0, envelope.messages, envelope.size));
        store_u32(own->session + 12, UINT32_MAX);
        own->next = 1;
    }
    memcpy(envelope.session, own->session, SESSION_SIZE);
    envelope.first_seq = own->next;
    own->next += source->report ? numbers_in(&envelope) : 0;
    source->seq_mask = 0;
    decode_aside(intake, source, offer, &envelope);
    source->seq_mask = UINT64_MAX;
}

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

/* Counts the messages at its start that are stored already, and decodes only the others. */
static void decode_fresh(struct intake *intake, struct source *source, const struct offer *offer,
                         uint64_t fresh_from)
{
    struct envelope rest = offer->envelope;
    if (fresh_from >= offer->end) {
        source->counts[COUNT_DUPLICATE] += rest.count;
        return;
    }
    for (; rest.first_seq < fresh_from; rest.first_seq++, rest.count--) {
        size_t size = 2 + envelope_body_size(&rest, rest.messages,
                                             source->decoder.protocol->big_endian_lengths);
        rest.messages += size;
        rest.size -= size;
        source->counts[COUNT_DUPLICATE]++;
    }
    decode_aside(intake, source, offer, &rest);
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

static void carry_out(struct intake *intake, struct source *source, const struct offer *offer,
                      struct turn turn)
{
    const struct envelope *envelope = &offer->envelope;
    struct numbering *numbering = turn.numbering;
    if (turn.ruling == RULING_WILD) {
        source->counts[COUNT_WILD] += envelope->count;
        source_keep_raw(intake, source, offer, COUNT_WILD);
    } else if (!envelope->count) {
        if (turn.ruling == RULING_IN_TURN)
            source_hear_heartbeat(intake, source, offer, numbering);
    } else if (turn.ruling == RULING_UNNUMBERED) {
        decode_unnumbered(intake, source, offer);
    } else {
        /* What a load has not had in turn is news to its book, though it may be stored. */
        bool had_turn = envelope->first_seq < turn.from &&
                        (!source->report || envelope->first_seq >= numbering->unbroken);
        uint64_t fresh_from = had_turn ? MIN(stored_until(source, numbering, offer), turn.from) : 0;
        if (turn.ruling == RULING_IN_TURN)
            follow_run(source, numbering, turn.from);
        decode_fresh(intake, source, offer, fresh_from);
        if (turn.ruling == RULING_IN_TURN)
            numbering->run = source->sequence.run;
    }
}

ALWAYS_INLINE bool has_room(const struct intake *intake)
{
    return builder_size(&intake->builder) < intake->room;
}

bool intake_has_room(const struct intake *intake)
{
    return has_room(intake);
}

static size_t release_due(struct intake *intake, struct source *source)
{
    size_t count = 0;
    struct turn turn;
    for (struct held *held; source->arbiter.held_count && has_room(intake) &&
                            (held = arbiter_next(&source->arbiter, &turn));
         count++) {
        if (!source->listed)
            intake_list_source(intake, source);
        carry_out(intake, source, &held->offer, turn);
        hold_release(&intake->hold, held);
    }
    return count;
}

static size_t release_all(struct intake *intake, struct source *source)
{
    source->arbiter.letting_go = true;
    size_t count = release_due(intake, source);
    source->arbiter.letting_go = false;
    return count;
}

static void make_room_to_hold(struct intake *intake)
{
    for (struct held *oldest; (oldest = hold_pressed(&intake->hold));) {
        arbiter_hurry(oldest);
        if (!release_due(intake, oldest->arbiter->setup.context))
            return;
    }
}

/* A load's clock is its capture times, which can be wild or step back. */
static void follow_load_time(struct source *source, int64_t time)
{
    double step = (double)time - source->load_time;
    if (step > 0)
        source->arbiter.now += MIN(step, (double)LOAD_HOLD_NS / LOAD_HOLD_PACKETS);
    if (step > 0 || step < -NS_PER_SECOND)
        source->load_time = time;
}

static NEVER_INLINE void arbitrate(struct intake *intake, struct source *source, struct lane *lane,
                                   struct offer *offer)
{
    struct arbiter *arbiter = &source->arbiter;
    source->steady = NULL;
    if (source->report) {
        follow_load_time(source, offer->packet->time);
        release_due(intake, source);
    }
    offer->time = first_time(source, offer);
    if (UNLIKELY(arbiter->held_count && arbiter_is_outdated(arbiter, lane, offer)))
        release_all(intake, source);
    if (source->report && !source->sequence.run)
        sequence_look_ahead(&source->sequence, offer->envelope.first_seq, offer->end, offer->time);
    const struct numbering *own = lane->numbering;
    bool is_copy = own && offer->envelope.first_seq < own->next &&
                   memcmp(offer->envelope.session, own->session, SESSION_SIZE) == 0 &&
                   stored_until(source, own, offer);
    if (is_copy)
        follow_date(intake, source);
    struct turn turn = arbiter_offer(arbiter, lane, offer, is_copy);
    if (turn.ruling != RULING_HELD)
        carry_out(intake, source, offer, turn);
    if (!arbiter->held_count)
        return;
    if (!source->holding)
        intake->holders[intake->holder_count++] = source;
    source->holding = true;
    if (turn.ruling != RULING_LATE)
        release_due(intake, source);
    make_room_to_hold(intake);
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
            arbitrate(intake, source, lane, offer);
        else if (envelope->count)
            decode_unnumbered(intake, source, offer);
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

static NEVER_INLINE void add_passed(struct intake *intake, const struct arrival *const *passed,
                                    size_t count)
{
    struct offer offer;
    for (size_t p = 0; p < count; p++)
        add_packet(intake, passed[p], &offer);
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
    const struct arrival *cars[TRAIN_MAX + 1], *passed[TRAIN_MAX], *each;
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
        bool is_on_lane = each->line == first->line &&
                          datagram->to.address == first->datagram.to.address &&
                          datagram->to.port == first->datagram.to.port;
        if (!is_on_lane && seq && seq < first_seq + count) {
            passed[passed_count++] = each;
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
    while (passed_count && passed[passed_count - 1] > cars[taken])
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

static enum holders kind_of(const struct source *source)
{
    return source->report                   ? HOLDERS_LOADS
           : source->arbiter.setup.recovery ? HOLDERS_RECOVERING
                                            : HOLDERS_FEEDS;
}

enum holders intake_holders(const struct intake *intake)
{
    unsigned kinds = 0;
    for (size_t h = 0; h < intake->holder_count; h++)
        kinds |= intake->holders[h]->arbiter.held_count ? kind_of(intake->holders[h]) : 0;
    return kinds;
}

size_t intake_release(struct intake *intake, int64_t elapsed_ns, enum holders ending)
{
    size_t count = 0;
    for (size_t h = intake->holder_count; h-- > 0;) {
        struct source *source = intake->holders[h];
        source->arbiter.now += source->report ? 0 : elapsed_ns;
        count += (ending & kind_of(source) ? release_all : release_due)(intake, source);
        source->holding = source->arbiter.held_count;
        if (!source->holding)
            intake->holders[h] = intake->holders[--intake->holder_count];
    }
    return count;
}
