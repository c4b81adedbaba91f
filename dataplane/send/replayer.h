/* dataplane/send/replayer.h - a captured packet, made ready to be sent again. */
#pragma once

#include "dataplane/feeds/protocol.h"
#include "dataplane/net/packet.h"

#define REPLAY_SESSIONS_MAX 256

/* Zero it, and set `to` if the packets are to be readdressed. */
struct replayer {
    struct endpoint to;
    uint64_t lap; /* Each lap's sequence numbers follow on from the one before. */
    size_t session_count;
    struct replayed_session {
        uint8_t session[SESSION_SIZE];
        uint64_t first, end;
    } sessions[REPLAY_SESSIONS_MAX];
    uint8_t frame[PACKET_HEADERS + PACKET_MAX];
};

/* Gives an Ethernet frame, valid until the next call. Its length is 0 if there can be none. */
struct packet replayer_frame(struct replayer *replayer, const struct packet *packet);
