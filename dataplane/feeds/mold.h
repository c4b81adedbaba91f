/* dataplane/feeds/mold.h - MoldUDP64, the envelope of ITCH, UTP and `native`. Big-endian:
 * 0 session, 10 bytes | 10 u64 first sequence number | 18 u16 count | 20 messages */
#pragma once

#include "dataplane/feeds/protocol.h"

enum {
    MOLD_SESSION_SIZE = 10,
    MOLD_SEQ = 10,
    MOLD_COUNT = 18,
    MOLD_HEADER = 20,
    MOLD_END_OF_SESSION = 0xffff, /* As the count. */
};

static inline enum count mold_open(const uint8_t *payload, size_t size, struct envelope *envelope)
{
    if (size < MOLD_HEADER)
        return COUNT_BAD_HEADER;
    uint16_t count = load_be16(payload + MOLD_COUNT);
    *envelope = (struct envelope){
        .first_seq = load_be64(payload + MOLD_SEQ),
        .count = count == MOLD_END_OF_SESSION ? 0 : count,
        .messages = payload + MOLD_HEADER,
        .size = size - MOLD_HEADER,
        .ends = count == MOLD_END_OF_SESSION,
    };
    store_u64(envelope->session, load_u64(payload));
    store_u64(envelope->session + 8, load_u16(payload + 8));
    return COUNT_STORED;
}

static inline uint64_t mold_number_if_alike(const uint8_t *model, const uint8_t *payload,
                                            size_t size)
{
    return size >= MOLD_HEADER + 2 && memcmp(payload, model, MOLD_SESSION_SIZE) == 0 &&
                   load_be32(payload + MOLD_COUNT) == 0x10000 + (size - MOLD_HEADER - 2)
               ? load_be64(payload + MOLD_SEQ)
               : 0;
}

static inline void mold_renumber(uint8_t *payload, uint64_t first_seq)
{
    store_be64(payload + MOLD_SEQ, first_seq);
}
