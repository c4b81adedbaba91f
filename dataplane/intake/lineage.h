/* dataplane/intake/lineage.h - raw capture: a feed's packets in the journal, as they arrived on
 * each line, and the messages in them when they are read back. */
#pragma once

#include "dataplane/feeds/protocol.h"
#include "dataplane/net/packet.h"

/* For a poll step. `decoder` is the feed's. */
void lineage_keep(const struct decoder *decoder, uint8_t line, const struct packet *packet);

struct kept_message {
    const uint8_t *session;
    size_t index; /* In its packet, from 0. */
    uint64_t seq; /* 0 if the packet is unsequenced. */
    int64_t time;
    const uint8_t *bytes;
    size_t size;
};

/* Threads: one. */
struct lineage;

/* Borrows `plant`. */
struct lineage *lineage_new(const struct plant *plant);
void lineage_free(struct lineage *lineage);

struct packet lineage_packet(const struct packet_record *record);
/* Each begins on a packet's messages. There are none if it cannot be split. */
void lineage_open_packet(struct lineage *lineage, const struct protocol *protocol,
                         const struct packet *packet, int32_t given_date);
void lineage_open(struct lineage *lineage, const struct packet_record *record);
/* Gives the next that has a time. */
bool lineage_next(struct lineage *lineage, struct kept_message *message);
