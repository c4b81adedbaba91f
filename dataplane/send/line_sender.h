/* dataplane/send/line_sender.h - an exchange's end of a feed: numbers messages, packs them, and
 * sends them on one line or several, with the faults of a network if those are asked for. The
 * faults depend on the seed and the packing alone. Threads: one. */
#pragma once

#include "dataplane/send/resender.h"
#include "dataplane/send/sender.h"

struct line_faults {
    double loss, repeat, reorder; /* Each line's share of packets. */
    double shared_loss;           /* The chance that a message begins a few that no line sends. */
    bool repack;                  /* Each line ends its packets at random. */
    int64_t skew_ns;              /* By which each line follows the one before. */
    double speedup;               /* What makes real delays into the messages' time; 0 for 1. */
    uint64_t seed;
};

struct line_sender_options {
    const struct transport *transport;
    uint8_t session[SESSION_SIZE];
    size_t line_count;
    struct endpoint to[LINES_MAX];
    struct line_faults faults;
    struct resender *resender; /* Gets every message. May be NULL. */
};

struct line_sender;

/* Borrows `sender`. Numbers from 1. */
struct line_sender *line_sender_new(struct sender *sender,
                                    const struct line_sender_options *options);
void line_sender_free(struct line_sender *lines);

/* `time` is the instant of sending. A packet goes out when it is full. */
MUST_USE bool line_sender_add(struct line_sender *lines, const uint8_t *message, size_t size,
                              int64_t time, struct error *err);
/* No line sends the next `count` messages. */
void line_sender_withhold(struct line_sender *lines, size_t count);
/* Sends the packets in hand, those that were delayed until `time`, and all that the sender has
 * queued. With a null, the time is that of the last message. */
MUST_USE bool line_sender_flush(struct line_sender *lines, int64_t time, struct error *err);
/* When the next delayed packet is due, or INT64_MAX. */
int64_t line_sender_due(const struct line_sender *lines);
/* Adds each line's end of stream, from which a plant learns of any loss at the end. It is never
 * lost, but can be delayed: flush until nothing is due. */
MUST_USE bool line_sender_end(struct line_sender *lines, struct error *err);
uint64_t line_sender_packets(const struct line_sender *lines);
