/* ctl/bridges/receipts.h - which messages a subscribing bridge took last, so that it knows them
 * when the broker sends them again.
 *
 * A receipt is a message's packet id, in the low 16 bits, and a hash of its topic and payload.
 * Receipts are numbered from 1 and synced before their messages are journalled, and the journal
 * says how many of them hold.
 *
 * Format version 1, little-endian: a slot is u64 number | u64 receipt. The first has the version
 * and the plant's id instead, and receipt n is in slot 1 + n % RECEIPTS_KEPT. Threads: one. */
#pragma once

#include "ctl/bridges/mqtt.h"

#define RECEIPTS_KEPT (2 * MQTT_WINDOW_MAX)

struct receipts;

uint64_t receipt_of(uint16_t id, const void *topic_and_payload, size_t size);

/* `held` is the journal's count. */
MUST_USE struct receipts *receipts_open(const char *path, uint64_t plant_id, uint64_t held,
                                        struct error *err);
void receipts_close(struct receipts *receipts);

/* Whether it was among those held when the file was opened. */
bool receipts_hold(const struct receipts *receipts, uint64_t receipt);
/* 0 if it is not known. */
uint64_t receipts_get(const struct receipts *receipts, uint64_t number);

void receipts_add(struct receipts *receipts, uint64_t receipt);
MUST_USE bool receipts_write(struct receipts *receipts, struct error *err);
