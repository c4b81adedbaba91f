/* dataplane/net/joining.h - gets a port's groups delivered: by the switch, the device and its
 * queues.
 *
 * The kernel joins where it has the interface. Where it has none, or does not get to hear the
 * queries, tickd speaks IGMP and ARP itself. For the control thread, which alone transmits. */
#pragma once

#include "dataplane/net/port.h"

struct joining;

struct wanted_line {
    const struct line_options *line;
    uint16_t queue;
};

/* For an open port that is not polled yet. Borrows both. */
MUST_USE struct joining *joining_new(struct port *port, struct port_counters *counters,
                                     struct error *err);
/* Once the port is no longer polled. Leaves every group. */
void joining_free(struct joining *joining);

/* These lines and no others. Those that were wanted before are not interrupted. */
MUST_USE bool joining_set(struct joining *joining, const struct wanted_line *lines, size_t count,
                          struct error *err);

/* Every few ms, after port_tend(). */
void joining_tend(struct joining *joining);
