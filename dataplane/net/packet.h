/* dataplane/net/packet.h - from a link-layer frame to its UDP payload, and back. */
#pragma once

#include "tp/ledger/counts.h"
#include "tp/plant.h"

/* pcap's numbers. They are in the journal's raw records. */
enum link_type {
    LINK_ETHERNET = 1,
    LINK_RAW_IP = 101,
    LINK_COOKED = 113,
    LINK_NONE = 147, /* A UDP payload and nothing else. */
    LINK_COOKED_2 = 276,
};

#define PACKET_MAX (65535 + 64)
#define PACKET_HEADERS 42 /* Ethernet, IPv4 and UDP, as packet_write_headers() makes them. */

struct packet {
    const uint8_t *bytes;
    uint32_t length;
    enum link_type link;
    int64_t time; /* Of arrival. */
};

/* Why a packet is no feed's. */
/* clang-format off */
#define FOREIGN_KINDS(X) \
    X(SHORT, "short") X(NOT_IPV4, "notIpv4") X(NOT_UDP, "notUdp") X(FRAGMENT, "fragment") \
    X(NO_FEED, "otherGroup") X(SENDER, "otherSource")
/* clang-format on */
#define FOREIGN_TAG(TAG, NAME) FOREIGN_##TAG,
enum foreign { FOREIGN_KINDS(FOREIGN_TAG) FOREIGN_COUNT, NOT_FOREIGN = FOREIGN_COUNT };
extern const char *const foreign_names[FOREIGN_COUNT];

struct datagram {
    struct endpoint to;
    enum count fault; /* COUNT_STORED if it is whole. */
    const uint8_t *payload;
    size_t size;
    uint32_t from;  /* The sender's address. */
    bool unchecked; /* It has a UDP checksum, which no device has vouched for. */
};

/* `ip` has `length` bytes, 20 or more, of which `header` are its header. Other lengths come from
 * the headers, since a frame can have padding, an FCS or a switch's stamp. */
ALWAYS_INLINE enum foreign datagram_parse(const uint8_t *ip, size_t length, size_t header,
                                          struct datagram *out)
{
    size_t total = load_be16(ip + 2), fragment = load_be16(ip + 6);
    if (UNLIKELY(ip[9] != 17))
        return FOREIGN_NOT_UDP;
    if (UNLIKELY(fragment & 0x1fff))
        return FOREIGN_FRAGMENT; /* Only the first has a port. */
    if (UNLIKELY(length < header + 8))
        return FOREIGN_SHORT;

    const uint8_t *udp = ip + header;
    size_t size = load_be16(udp + 4);
    *out = (struct datagram){
        .to = {load_be32(ip + 16), load_be16(udp + 2)},
        .fault = COUNT_STORED,
        .payload = udp + 8,
        .size = size - 8,
        .from = load_be32(ip + 12),
        .unchecked = load_u16(udp + 6) != 0,
    };
    if (UNLIKELY(size < 8 || header + size > MIN(total, length))) {
        out->fault = COUNT_TRUNCATED;
        out->size = 0;
    }
    if (UNLIKELY(fragment & 0x2000))
        out->fault = COUNT_FRAGMENT;
    return NOT_FOREIGN;
}

enum foreign packet_parse_any(const struct packet *packet, struct datagram *out);

ALWAYS_INLINE enum foreign packet_parse(const struct packet *packet, struct datagram *out)
{
    enum { IPV4_WITH_NO_OPTIONS = 0x450008, TAG = 4 };
    const uint8_t *type = packet->bytes + 12;
    size_t length = packet->length;
    if (LIKELY(packet->link == LINK_ETHERNET && length >= PACKET_HEADERS + TAG)) {
        if (load_be16(type) == 0x8100)
            type += TAG, length -= TAG;
        if (LIKELY((load_u32(type) & 0xffffff) == IPV4_WITH_NO_OPTIONS))
            return datagram_parse(type + 2, length - 14, 20, out);
    }
    return packet_parse_any(packet, out);
}

/* Of a whole datagram that is `unchecked`. */
bool datagram_checksum_is_right(const struct datagram *datagram);

/* Fills the PACKET_HEADERS bytes in front of a payload. The packet is not routed past one hop. */
void packet_write_headers(uint8_t *frame, struct endpoint to, size_t payload_size);
/* 0 over bytes that hold their right one. */
uint16_t internet_checksum(const uint8_t *bytes, size_t size);
void group_mac_address(uint32_t group, uint8_t mac[6]);

static inline bool is_multicast(uint32_t address)
{
    return address >> 28 == 0xe;
}
