/* dataplane/intake/turns.c - packets that need the arbiter: offered to it, and taken when it rules.
 */
#include "dataplane/intake/turns.h"

static NEVER_INLINE void decode_aside(struct intake *intake, struct source *source,
                                      const struct offer *offer, const struct envelope *envelope)
{
    source->steady = NULL;
    decode_packet(intake, source, offer, envelope);
}

/* A load counts such packets itself, in a session named for the first of them and its capture time.
 * So the same file is known again, and equal packets within it are all kept. */
void source_decode_unnumbered(struct intake *intake, struct source *source,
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
        source_decode_unnumbered(intake, source, offer);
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

void source_arbitrate(struct intake *intake, struct source *source, struct lane *lane,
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
