/* ctl/tickctl/gen_mqtt.h - the made-up market as JSON ticks to an MQTT broker: one for each trade,
 * with its symbol's quote, on EQ/marketData/v1/US/EXCHANGE/SYM at QoS 1. Threads: one. */
#pragma once

#include <argp.h>

#include "ctl/bridges/mqtt.h"
#include "dataplane/send/market.h"
#include "store/calendar.h"

/* A child parser for --mqtt and its credentials, into a struct broker_options. */
extern const struct argp tick_sender_argp;

struct tick_sender;

MUST_USE struct tick_sender *tick_sender_open(const struct broker_options *options,
                                              const struct calendar *calendar, struct error *err);
MUST_USE bool tick_sender_add(struct tick_sender *sender, const struct market_row *row,
                              int64_t instant, struct error *err);
MUST_USE bool tick_sender_flush(struct tick_sender *sender, struct error *err);
uint64_t tick_sender_messages(const struct tick_sender *sender);
/* Returns once the broker has acknowledged all. Frees the sender, and accepts NULL. */
MUST_USE bool tick_sender_close(struct tick_sender *sender, struct error *err);
