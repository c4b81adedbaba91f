/* dataplane/intake/transport.h - the two envelopes whose messages can be requested again, MoldUDP64
 * and IEX-TP: how a packet is written, and a request. A session is as struct envelope has it. */
#pragma once

#include "dataplane/feeds/protocol.h"

#define REQUEST_SIZE_MAX 32
#define PAYLOAD_USUAL 1472 /* Fills a 1500-byte MTU. */
#define PAYLOAD_MAX 65507

struct request {
    uint8_t session[SESSION_SIZE];
    uint64_t from, to; /* Inclusive. */
};

struct transport {
    size_t header_size;
    bool big_endian_lengths;
    uint64_t request_most; /* Messages. */
    bool replies_once;     /* With one packet, which may hold less than was asked for. */
    /* `envelope->time` is that of sending; `offset` counts the bytes of the earlier messages. */
    void (*write_header)(uint8_t *payload, const struct envelope *envelope, uint64_t offset);
    /* Gives the size. */
    size_t (*write_request)(uint8_t *bytes, const struct request *request);
    /* Reads the request's range of that index. Gives false if there is none. */
    bool (*read_request)(const uint8_t *bytes, size_t size, size_t index, struct request *request);
};

/* A message and its length. */
static inline void transport_put(const struct transport *transport, uint8_t *to,
                                 const uint8_t *message, size_t size)
{
    store_u16(to, transport->big_endian_lengths ? __builtin_bswap16(size) : size);
    memcpy(to + 2, message, size);
}

extern const struct transport mold_transport, iex_transport;

/* NULL if the protocol's messages cannot be requested. */
const struct transport *transport_of(const struct protocol *protocol);
