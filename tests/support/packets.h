/* tests/support/packets.h - exchange packets and capture files, written from the wire layouts and
 * sharing no code with the decoders. */
#pragma once

#include <stdio.h>

#include "tests/support/support.h"

/* 2026-07-13 10:00 in New York, in ns since 1970. */
#define TEN_O_CLOCK INT64_C(1783951200000000000)

struct bytes {
    size_t size;
    uint8_t data[10000];
};

void put_bytes(struct bytes *to, const void *data, size_t size);
void put_little(struct bytes *to, uint64_t value, size_t width);
void put_big(struct bytes *to, uint64_t value, size_t width);

/* Prices are in ten-thousandths. */
struct bytes tops_quote(int64_t time, const char *symbol, int64_t bid, uint32_t bid_size);
struct bytes tops_trade(int64_t time, const char *symbol, int64_t price, uint32_t size,
                        uint8_t flags);
struct bytes iex_packet(uint32_t session, uint64_t first_seq, const struct bytes *messages,
                        size_t count);
/* Quotes of AAPL numbered from `first_seq`. Each one's bid size is its number, and its time that
 * many ms after `began`. With a count of 0, a heartbeat. */
struct bytes numbered_quotes(uint32_t session, uint64_t first_seq, size_t count, int64_t began);

struct bytes mold_packet(const char *session, uint64_t first_seq, const struct bytes *messages,
                         size_t count);

/* Ethernet, IPv4 and UDP around a payload, to 239.255.0.1 and this port. */
struct bytes udp_frame(const struct bytes *payload, uint16_t port);

struct pcap_style {
    bool big_endian, microseconds;
    uint32_t link; /* 0 for Ethernet. */
};

struct pcap_writer {
    FILE *file;
    struct pcap_style style;
    int64_t time; /* Of the next frame; each adds a microsecond. */
};

struct pcap_writer pcap_begin(const char *path, struct pcap_style style);
void pcap_add_frame(struct pcap_writer *pcap, struct bytes frame);
/* To port 30001. */
void pcap_add(struct pcap_writer *pcap, struct bytes payload);
void pcap_end(struct pcap_writer *pcap);
