/* dataplane/routes.h - which core's source takes a port's packets for a group.
 *
 * A table never changes once it is published. The control thread builds the next one and swaps it
 * in, and RX cores take the current one at each burst. */
#pragma once

#include <stdatomic.h>

#include "dataplane/net/packet.h"
#include "dataplane/options.h"

struct receiver;
struct source;

struct route {
    alignas(CACHE_LINE) uint64_t key;
    struct receiver *owner; /* NULL in an empty slot. */
    struct source *source;
    uint8_t line, sender_count;
    uint32_t senders[SENDERS_MAX]; /* With none, any will do. */
};

struct route_table {
    uint64_t multiplier;
    uint32_t shift, mask;
    struct route_table *older; /* Kept, since a core may still be reading it. */
    struct route slots[];
};

/* Zeroed means that none is published yet. */
struct routes {
    struct route_table *_Atomic current;
};

/* `port` is DPDK's number. The group 0:0 stands for every UDP packet that has no other route. */
ALWAYS_INLINE uint64_t route_key(uint16_t port, struct endpoint group)
{
    return (uint64_t)port << 48 | (uint64_t)group.port << 32 | group.address;
}

void routes_publish(struct routes *routes, const struct route *list, size_t count);
/* Once no core reads them. */
void routes_clear(struct routes *routes);

ALWAYS_INLINE const struct route_table *routes_current(const struct routes *routes)
{
    return atomic_load_explicit(&routes->current, memory_order_acquire);
}

/* The key's slot, or the empty one where it would go. */
ALWAYS_INLINE const struct route *route_slot(const struct route_table *table, uint64_t key)
{
    for (size_t at = key * table->multiplier >> table->shift;; at = (at + 1) & table->mask)
        if (LIKELY(table->slots[at].key == key) || !table->slots[at].owner)
            return &table->slots[at];
}

/* Gives NULL for a datagram that is no feed's, and says why. */
ALWAYS_INLINE const struct route *route_find(const struct route_table *table, uint16_t port,
                                             const struct datagram *datagram, enum foreign *why)
{
    const struct route *route = route_slot(table, route_key(port, datagram->to));
    if (!route->owner)
        route = route_slot(table, route_key(port, (struct endpoint){0}));
    if (LIKELY(route->owner && !route->sender_count))
        return route;
    for (size_t s = 0; s < route->sender_count; s++)
        if (route->senders[s] == datagram->from)
            return route;
    *why = route->owner ? FOREIGN_SENDER : FOREIGN_NO_FEED;
    return NULL;
}
