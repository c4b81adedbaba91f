#include "dataplane/intake/lineage.h"

#include <glib.h>

void lineage_keep(const struct decoder *decoder, uint8_t line, const struct packet *packet)
{
    uint32_t length = MIN(packet->length, PACKET_MAX);
    struct packet_record *kept =
        builder_record(decoder->builder, RECORD_PACKET, line, decoder->feed, sizeof *kept + length);
    *kept = (struct packet_record){kept->record, packet->time, decoder->given_date, length,
                                   .link = packet->link};
    memcpy(kept->bytes, packet->bytes, length);
}

struct lineage {
    struct decoder decoders[PROTOCOL_COUNT]; /* Only to find messages' times. */
    struct decoder *of_feed[FEEDS_MAX];
    struct decoder *decoder;
    struct envelope envelope;
    size_t next, offset;
    struct builder builder;
};

struct lineage *lineage_new(const struct plant *plant)
{
    struct lineage *lineage = g_aligned_alloc0(1, sizeof *lineage, CACHE_LINE);
    builder_reset(&lineage->builder);
    for (size_t p = 0; p < PROTOCOL_COUNT; p++) {
        struct decoder *decoder = &lineage->decoders[p];
        *decoder = (struct decoder){.protocol = protocols[p],
                                    .schema = plant->schema,
                                    .calendar = plant->calendar,
                                    .builder = &lineage->builder,
                                    .state = g_malloc0(protocols[p]->state_size),
                                    .envelope = &lineage->envelope,
                                    .day.date = NULL_INT};
        protocols[p]->bind(decoder);
        for (size_t f = 0; f < plant->feed_count; f++)
            if (strcmp(plant->feeds[f].protocol, protocols[p]->name) == 0)
                lineage->of_feed[f] = decoder;
    }
    return lineage;
}

void lineage_free(struct lineage *lineage)
{
    for (size_t p = 0; p < PROTOCOL_COUNT; p++)
        g_free(lineage->decoders[p].state);
    g_aligned_free(lineage);
}

struct packet lineage_packet(const struct packet_record *record)
{
    return (struct packet){record->bytes, record->length, record->link, record->time};
}

static void open_with(struct lineage *lineage, struct decoder *decoder, const struct packet *packet,
                      int32_t given_date)
{
    struct datagram datagram;
    lineage->decoder = decoder;
    lineage->next = lineage->offset = 0;
    if (!decoder || packet_parse(packet, &datagram) != NOT_FOREIGN ||
        datagram.fault != COUNT_STORED ||
        decoder->protocol->open(datagram.payload, datagram.size, &lineage->envelope) !=
            COUNT_STORED ||
        !envelope_adds_up(&lineage->envelope, decoder->protocol->big_endian_lengths)) {
        lineage->envelope.count = 0;
        return;
    }
    decoder->recv_time = packet->time;
    decoder->given_date = given_date;
}

void lineage_open_packet(struct lineage *lineage, const struct protocol *protocol,
                         const struct packet *packet, int32_t given_date)
{
    struct decoder *decoder = lineage->decoders;
    while (decoder->protocol != protocol)
        decoder++;
    open_with(lineage, decoder, packet, given_date);
}

void lineage_open(struct lineage *lineage, const struct packet_record *record)
{
    struct packet packet = lineage_packet(record);
    open_with(lineage, lineage->of_feed[record->record.subject % FEEDS_MAX], &packet,
              record->given_date);
}

bool lineage_next(struct lineage *lineage, struct kept_message *message)
{
    const struct envelope *envelope = &lineage->envelope;
    struct decoder *decoder = lineage->decoder;
    while (lineage->next < envelope->count) {
        const uint8_t *at = envelope->messages + lineage->offset;
        size_t index = lineage->next++;
        size_t size = envelope_body_size(envelope, at, decoder->protocol->big_endian_lengths);
        lineage->offset += 2 + size;
        decoder->message = at + 2;
        if (!decoder->protocol->stamp(decoder, at + 2, size))
            continue;
        bool counts_on = envelope->first_seq && !envelope->one_number;
        *message = (struct kept_message){
            envelope->session, index,  envelope->first_seq + index * counts_on,
            decoder->instant,  at + 2, size};
        return true;
    }
    return false;
}
