/* dataplane/send/resender.h - a retransmission server for what a line_sender sends: a thread that
 * answers UDP requests from the latest 128 MB of messages, or more. */
#pragma once

#include "dataplane/intake/transport.h"
#include "tp/plant.h"

struct resender;

MUST_USE struct resender *resender_open(struct endpoint address, const struct transport *transport,
                                        const uint8_t *session, struct error *err);
void resender_close(struct resender *resender);

/* The next message, from number 1. */
void resender_add(struct resender *resender, const uint8_t *message, size_t size);
uint64_t resender_requests(const struct resender *resender);
