/* dataplane/send/sender.h - Ethernet frames out: to a capture file, a memif server or an interface.
 * A slow receiver slows the sender. Threads: one, and one sender with a port to a process. */
#pragma once

#include "dataplane/net/packet.h"

enum sender_kind { SEND_TO_PCAP, SEND_TO_MEMIF, SEND_TO_INTERFACE };

struct sender;

/* `target` is borrowed. */
MUST_USE struct sender *sender_open(enum sender_kind kind, const char *target, struct error *err);

/* Queues a copy; `time` is for a capture file. When a memif server goes away, the sender waits for
 * it to come back. What was in flight is then lost, as it would be on a wire. */
MUST_USE bool sender_send(struct sender *sender, const uint8_t *frame, size_t size, int64_t time,
                          struct error *err);
MUST_USE bool sender_flush(struct sender *sender, struct error *err);

/* From now on, what a memif server has no room for is dropped, as its NIC would drop it. */
void sender_act_as_wire(struct sender *sender);

/* Returns once a memif server has taken everything. Frees the sender, and accepts NULL. */
MUST_USE bool sender_close(struct sender *sender, struct error *err);

/* Makes any wait fail soon. Safe in a signal handler. */
void sender_interrupt(void);
