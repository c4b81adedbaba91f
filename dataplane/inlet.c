#include "dataplane/inlet.h"

bool inlet_push(struct inlet *inlet, enum inlet_kind kind, uint32_t feed,
                const struct packet *packet)
{
    uint32_t length = MIN(packet->length, PACKET_MAX);
    size_t size = align_up(sizeof(struct inlet_item) + length, 8);
    uint64_t tail = atomic_load_explicit(&inlet->tail, memory_order_relaxed);
    size_t to_end = INLET_SIZE - tail % INLET_SIZE, skipped = size > to_end ? to_end : 0;
    if (tail + skipped + size > inlet->head + INLET_SIZE) /* TAKEN */
        return false;
    if (skipped)
        *inlet_item(inlet, tail) = (struct inlet_item){.kind = INLET_SKIP, .size = skipped};
    struct inlet_item *item = inlet_item(inlet, tail + skipped);
    *item = (struct inlet_item){length, kind, 0, packet->link, packet->time, feed, size};
    if (length)
        memcpy(item->bytes, packet->bytes, length);
    atomic_store_explicit(&inlet->tail, tail + skipped + size, memory_order_release); /* QUEUED */
    return true;
}
