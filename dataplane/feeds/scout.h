/* dataplane/feeds/scout.h - lets a decoder with books fetch the memory for a whole burst of small
 * packets at once. Each alone would wait for its own, one fetch after another. Threads: one. */
#pragma once

#include "dataplane/feeds/protocol.h"
#include "dataplane/net/packet.h"

#define SCOUT_PACKETS_MAX 64
/* With this many messages a packet is enough by itself, and the intake looks ahead in it. */
#define SCOUT_MESSAGES_ENOUGH 6

/* Zero `count` to begin. */
struct scout {
    size_t count;
    const struct decoder *decoder;
    struct envelope envelopes[SCOUT_PACKETS_MAX];
};

static inline void scout_finish(struct scout *scout)
{
    if (scout->count)
        scout->decoder->protocol->look_ahead(scout->decoder, scout->envelopes, scout->count);
    scout->count = 0;
}

/* For a packet that is soon to be decoded. Gives false if no more are worth adding. */
static inline bool scout_add(struct scout *scout, const struct decoder *decoder,
                             const struct datagram *datagram)
{
    if (!decoder->has_books)
        return false;
    if (scout->count && scout->decoder != decoder)
        scout_finish(scout);
    struct envelope *envelope = &scout->envelopes[scout->count];
    scout->decoder = decoder;
    if (decoder->protocol->open(datagram->payload, datagram->size, envelope) != COUNT_STORED)
        return false;
    if (envelope->count >= SCOUT_MESSAGES_ENOUGH)
        return scout->count > 0;
    return ++scout->count < SCOUT_PACKETS_MAX;
}
