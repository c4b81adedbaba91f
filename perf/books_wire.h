/* perf/books_wire.h - generated traffic for the benchmark of books and decoders. */
#pragma once

#include <glib.h>

#include "base/region.h"
#include "dataplane/feeds/protocol.h"
#include "dataplane/net/packet.h"

#define WIRE_SYMBOLS 8000
#define WIRE_TIME INT64_C(837266400000000000) /* 2026-07-13 10:00 in New York. */

/* Ethernet frames, each after a u32 length, on hugepages as a NIC's buffers are. */
struct wire {
    struct region memory;
    size_t size;
    uint64_t messages;
};

struct exchange;

/* One feed's messages, made up from a fixed seed. */
struct sample {
    const char *name;
    const struct protocol *protocol;
    unsigned tables; /* The built-in tables that it needs to make rows, beyond the usual. */
    /* Gives the size of the message that it writes. */
    size_t (*message)(struct exchange *exchange, uint8_t *to);
    size_t header_size;
    /* Fills in the header in front of `count` messages, and gives how many numbers they took. */
    size_t (*header)(uint8_t *payload, size_t size, uint64_t first_seq, size_t count);
};
extern const struct sample samples[];
extern const size_t sample_count;
extern const struct sample *const itch_sample;

/* For ITCH, its first `resting` messages add orders that then mostly stay. */
struct exchange *exchange_new(const struct sample *sample, size_t resting);
void exchange_free(struct exchange *exchange);
size_t exchange_resting(const struct exchange *exchange);

/* The next messages, at most `per_packet` and 1,400 bytes to a packet. End it with region_close().
 */
struct wire exchange_send(struct exchange *exchange, size_t messages, size_t per_packet);

#define FOR_EACH_PACKET(at, wire)                 \
    for (const uint8_t *at = (wire)->memory.base; \
         at < (uint8_t *)(wire)->memory.base + (wire)->size; at += 4 + load_u32(at))
