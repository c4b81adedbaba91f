/* dataplane/receiver.h - one RX core's poll step: packets from its queues, from other cores and
 * from a load, all into one intake. Only the core that owns a feed ever decodes it. */
#pragma once

#include "dataplane/inlet.h"
#include "dataplane/intake/intake.h"
#include "dataplane/net/port.h"
#include "dataplane/routes.h"

struct receiver;

/* Takes `intake`, and borrows the rest. */
struct receiver *receiver_new(struct intake *intake, const struct ring *ring,
                              const struct routes *routes, struct inlet *inlet);
void receiver_free(struct receiver *receiver);

void receiver_add_queue(struct receiver *receiver, struct port *port, uint16_t queue,
                        struct port_counters *counters);
/* Lets other cores pass packets to this one. Needs DPDK. */
MUST_USE bool receiver_accept_handover(struct receiver *receiver, struct error *err);
/* Both make the source for a feed that this core owns. A reload calls them from the control thread
 * while the core polls. */
struct source *receiver_add_feed(struct receiver *receiver, uint16_t feed,
                                 const struct feed_options *options, struct feed_figures *figures);
struct source *receiver_add_load(struct receiver *receiver, uint16_t feed,
                                 const struct protocol *protocol);
/* As intake_restore(), once the feeds are added. */
void receiver_restore(struct receiver *receiver, const struct kept *kept);

size_t receiver_step(void *receiver);
/* Once the step has stopped for good: journals what was being held back. */
void receiver_finish(struct receiver *receiver);
