/* dataplane/intake/recovery.h - asks retransmission servers for what every line of a feed lost.
 *
 * An RX core queues the ranges, and takes the replies from another queue. A thread in between has
 * the sockets, the rate limit and the retries. It starts with the first channel. */
#pragma once

#include "dataplane/inlet.h"
#include "dataplane/intake/line_figures.h"
#include "dataplane/intake/transport.h"
#include "dataplane/options.h"

/* One RX core's. */
struct recovery;
/* One feed's. */
struct recovery_channel;

struct recovery *recovery_new(void);
void recovery_free(struct recovery *recovery);

/* From the control thread, at any time. All is borrowed, and the protocol has a transport. */
struct recovery_channel *recovery_add(struct recovery *recovery, uint16_t feed,
                                      const struct protocol *protocol,
                                      const struct recovery_options *options,
                                      struct recovery_figures *figures);

/* The rest is for the RX core. */
const struct recovery_options *recovery_options(const struct recovery_channel *channel);
/* Inclusive. Gives false while the queue is full. */
MUST_USE bool recovery_ask(struct recovery_channel *channel, const uint8_t *session, uint64_t from,
                           uint64_t to);
/* UDP payloads, each with its feed's number. */
struct inlet *recovery_replies(struct recovery *recovery);
