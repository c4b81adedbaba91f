#include "dataplane/send/replayer.h"

static void renumber(struct replayer *replayer, uint8_t *payload, size_t size)
{
    struct envelope envelope;
    for (size_t p = 0; p < PROTOCOL_COUNT; p++) {
        if (protocols[p]->open(payload, size, &envelope) != COUNT_STORED || !envelope.first_seq)
            continue;
        struct replayed_session *known = replayer->sessions, *end = known + replayer->session_count;
        while (known < end && memcmp(known->session, envelope.session, SESSION_SIZE) != 0)
            known++;
        if (known == end) {
            if (replayer->session_count == REPLAY_SESSIONS_MAX ||
                !protocols[p]->recognise(payload, size))
                continue;
            *known = (struct replayed_session){.first = envelope.first_seq};
            memcpy(known->session, envelope.session, SESSION_SIZE);
            replayer->session_count++;
        }
        known->first = MIN(known->first, envelope.first_seq);
        known->end = MAX(known->end, envelope.first_seq + (envelope.one_number ? envelope.count > 0
                                                                               : envelope.count));
        protocols[p]->renumber(payload,
                               envelope.first_seq + replayer->lap * (known->end - known->first));
        return;
    }
}

struct packet replayer_frame(struct replayer *replayer, const struct packet *packet)
{
    struct packet out = {replayer->frame, MIN(packet->length, PACKET_MAX), LINK_ETHERNET,
                         packet->time};
    struct datagram datagram;
    bool whole = packet_parse(packet, &datagram) == NOT_FOREIGN && datagram.fault == COUNT_STORED;
    if (!whole)
        return packet->link == LINK_ETHERNET ? *packet : (struct packet){0};

    uint8_t *payload = replayer->frame + PACKET_HEADERS;
    if (packet->link != LINK_ETHERNET || replayer->to.port) {
        packet_write_headers(replayer->frame, replayer->to.port ? replayer->to : datagram.to,
                             datagram.size);
        memcpy(payload, datagram.payload, datagram.size);
        out.length = PACKET_HEADERS + datagram.size;
    } else {
        memcpy(replayer->frame, packet->bytes, out.length);
        payload = replayer->frame + (datagram.payload - packet->bytes);
    }
    if (replayer->lap)
        store_u16(payload - 2, 0); /* No UDP checksum, rather than a wrong one. */
    renumber(replayer, payload, datagram.size);
    return out;
}
