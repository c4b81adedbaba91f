/* ctl/tickctl/gen_packets.h - `tickctl gen` as an exchange: its packets, its lines with their
 * faults, and its retransmission server. */
#pragma once

#include "ctl/tickctl/sending.h"
#include "dataplane/send/line_sender.h"
#include "dataplane/send/market.h"

/* Zeroed means one sound line of `native`. */
struct exchange_flags {
    bool given;
    bool is_iex;
    size_t line_count;
    struct line_faults faults;
    struct endpoint serve;
};

/* A child parser for them. */
extern const struct argp exchange_argp;

struct exchange;

/* `speedup` is 0 if nothing is paced. The flags are borrowed. */
MUST_USE struct exchange *exchange_open(const struct exchange_flags *flags,
                                        const struct outlet_flags *outlet,
                                        const struct market_options *market, double speedup,
                                        struct error *err);
/* Accepts NULL. */
MUST_USE bool exchange_close(struct exchange *exchange, struct error *err);

MUST_USE bool exchange_add(struct exchange *exchange, const struct market_row *row, int64_t instant,
                           struct error *err);
/* Sends what is in hand, and then each delayed packet that falls due before `offset_ns`. */
MUST_USE bool exchange_idle(struct exchange *exchange, struct pace *pace, int64_t offset_ns,
                            struct error *err);
/* Ends the stream. A server goes on until it has had no request for two seconds. */
MUST_USE bool exchange_end(struct exchange *exchange, struct pace *pace, struct error *err);
uint64_t exchange_packets(const struct exchange *exchange);
