/* dataplane/net/watch.h - what a receiving port's device says of itself: its link, what it dropped,
 * and that it has to be opened again. For the control thread, which must be the one that started
 * DPDK. */
#pragma once

#include "dataplane/net/port.h"

/* Once the port is open. */
void watch_begin(struct port *port);

/* Every few ms. Gives false once the device has been reset or replaced, after which it delivers
 * nothing more to this process. */
MUST_USE bool watch_port(struct port *port, struct port_counters *counters);
