/* dataplane/inlet.h - the queue in shared memory by which a load hands packets to an RX core.
 *
 * One producer, which holds the region's lock, and one consumer. The consumer moves `head` only
 * after it has journalled what it read, so a load goes on across a restart of capture, unless that
 * was holding packets back. */
#pragma once

#include "dataplane/net/packet.h"
#include "tp/ledger/ledger.h"

#define INLET_SIZE (4 * MIB)

enum inlet_kind { INLET_PACKET, INLET_NEW_LOAD, INLET_SKIP, INLET_END_LOAD, INLET_FORGET_DATE };

struct inlet_item {
    uint32_t length;
    uint8_t kind, unused;
    uint16_t link;
    int64_t time;
    uint32_t feed, size; /* `size` is the whole item's. */
    uint8_t bytes[];
};

struct inlet {
    alignas(CACHE_LINE) _Atomic uint64_t tail; /* Edge QUEUED. */
    int32_t date; /* Of the file's bare times of day, or null. Set while the queue is empty. */
    alignas(CACHE_LINE) _Atomic uint64_t head; /* Edge TAKEN, which also covers what follows. */
    _Atomic uint64_t position;                 /* After the last frame that the items made. */
    struct tally report;
    _Atomic bool holding, dropped; /* Packets are held back; they were when capture died. */
    alignas(CACHE_LINE) uint8_t bytes[INLET_SIZE + sizeof(struct inlet_item)];
};

static inline struct inlet_item *inlet_item(struct inlet *inlet, uint64_t at)
{
    return (struct inlet_item *)(inlet->bytes + at % INLET_SIZE);
}

/* Gives false while there is no room. */
MUST_USE bool inlet_push(struct inlet *inlet, enum inlet_kind kind, uint32_t feed,
                         const struct packet *packet);
