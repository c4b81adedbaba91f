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

ALWAYS_INLINE bool ethertype_is_vlan(uint16_t type)
{
    return type == 0x8100 || type == 0x88a8 || type == 0x9100;
}

/* Lengths come from the headers, since a frame can have padding, an FCS or a switch's stamp. */
ALWAYS_INLINE enum foreign packet_parse(const struct packet *packet, struct datagram *out)
{
    const uint8_t *bytes = packet->bytes;
    size_t length = packet->length, at = 14, type_at = 12;
    if (UNLIKELY(packet->link != LINK_ETHERNET)) {
        *out = (struct datagram){{0, 0}, COUNT_STORED, bytes, length, 0, false};
        if (packet->link == LINK_NONE)
            return NOT_FOREIGN;
        at = packet->link == LINK_COOKED ? 16 : packet->link == LINK_COOKED_2 ? 20 : 0;
        type_at = packet->link == LINK_COOKED ? 14 : 0;
    }
    if (UNLIKELY(length < at))
        return FOREIGN_SHORT;
    uint16_t type = at ? load_be16(bytes + type_at) : 0x0800;
    for (; UNLIKELY(type != 0x0800); at += 4) {
        if (!ethertype_is_vlan(type))
            return FOREIGN_NOT_IPV4;
        if (length < at + 4)
            return FOREIGN_SHORT;
        type = load_be16(bytes + at + 2);
    }

    const uint8_t *ip = bytes + at;
    if (UNLIKELY(length < at + 20))
        return FOREIGN_SHORT;
    size_t header = (ip[0] & 0xf) * 4, total = load_be16(ip + 2), fragment = load_be16(ip + 6);
    if (UNLIKELY(ip[0] >> 4 != 4 || header < 20))
        return FOREIGN_NOT_IPV4;
    if (UNLIKELY(ip[9] != 17))
        return FOREIGN_NOT_UDP;
    if (UNLIKELY(fragment & 0x1fff))
        return FOREIGN_FRAGMENT; /* Only the first has a port. */
    if (UNLIKELY(length < at + header + 8))
        return FOREIGN_SHORT;

    const uint8_t *udp = ip + header;
    size_t size = load_be16(udp + 4);
    bool whole = size >= 8 && header + size <= total && at + header + size <= length;
    *out = (struct datagram){
        .to = {load_be32(ip + 16), load_be16(udp + 2)},
        .fault = fragment & 0x2000 ? COUNT_FRAGMENT
                 : whole           ? COUNT_STORED
                                   : COUNT_TRUNCATED,
        .payload = udp + 8,
        .size = whole ? size - 8 : 0,
        .from = load_be32(ip + 12),
        .unchecked = load_u16(udp + 6) != 0,
    };
    return NOT_FOREIGN;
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
