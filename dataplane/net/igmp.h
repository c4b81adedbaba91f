/* dataplane/net/igmp.h - a host's side of IGMP (RFC 3376 and RFC 2236), for a port that the kernel
 * cannot speak for. It is told the time, and knows nothing of DPDK. Threads: one.
 *
 * A join is repeated at doubling intervals until a querier is heard, since a switch drops reports
 * while a new link settles, and once a minute after that. Another member's report never stands in
 * for ours: a snooping switch needs one from each of its ports. */
#pragma once

#include "dataplane/net/station.h"

struct membership {
    uint32_t group;
    uint32_t sender; /* 0: any. */
    uint16_t vlan;
};

/* Sorts them, and drops those that another covers. Gives how many are left. */
size_t memberships_reduce(struct membership *list, size_t count);

struct igmp;

/* Speaks `version`, or the older one of a querier that it hears. `station` is borrowed. */
struct igmp *igmp_new(const struct station *station, int version);
void igmp_free(struct igmp *igmp);

/* Joins what is new in a reduced list, and leaves what is not in it. */
void igmp_set(struct igmp *igmp, const struct membership *list, size_t count, int64_t now_ns);
/* For when a link has come up. */
void igmp_rejoin(struct igmp *igmp, int64_t now_ns);

/* For RX cores too. */
bool igmp_is_query(const uint8_t frame[HEARD_SIZE]);
/* Gives whether it was a sound query. */
bool igmp_hear(struct igmp *igmp, const uint8_t frame[HEARD_SIZE], int64_t now_ns);

/* Sends what is due, a few frames at a time. Gives how many. */
size_t igmp_step(struct igmp *igmp, int64_t now_ns);
