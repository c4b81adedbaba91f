#include "dataplane/net/packet.h"

#define SOURCE_ADDRESS 0xc0000201 /* 192.0.2.1, which is set aside for examples. */

#define FOREIGN_NAME(TAG, NAME) NAME,
const char *const foreign_names[FOREIGN_COUNT] = {FOREIGN_KINDS(FOREIGN_NAME)};

static bool ethertype_is_vlan(uint16_t type)
{
    return type == 0x8100 || type == 0x88a8 || type == 0x9100;
}

enum foreign packet_parse_any(const struct packet *packet, struct datagram *out)
{
    const uint8_t *bytes = packet->bytes;
    size_t length = packet->length, at = 14, type_at = 12;
    if (packet->link != LINK_ETHERNET) {
        *out = (struct datagram){{0, 0}, COUNT_STORED, bytes, length, 0, false};
        if (packet->link == LINK_NONE)
            return NOT_FOREIGN;
        at = packet->link == LINK_COOKED ? 16 : packet->link == LINK_COOKED_2 ? 20 : 0;
        type_at = packet->link == LINK_COOKED ? 14 : 0;
    }
    if (length < at)
        return FOREIGN_SHORT;
    for (uint16_t type = at ? load_be16(bytes + type_at) : 0x0800; type != 0x0800; at += 4) {
        if (!ethertype_is_vlan(type))
            return FOREIGN_NOT_IPV4;
        if (length < at + 4)
            return FOREIGN_SHORT;
        type = load_be16(bytes + at + 2);
    }
    if (length < at + 20)
        return FOREIGN_SHORT;
    size_t header = (size_t)(bytes[at] & 0xf) * 4;
    return bytes[at] >> 4 != 4 || header < 20
               ? FOREIGN_NOT_IPV4
               : datagram_parse(bytes + at, length - at, header, out);
}

void group_mac_address(uint32_t group, uint8_t mac[6])
{
    store_be16(mac, 0x0100);
    store_be32(mac + 2, 0x5e000000 | (group & 0x7fffff));
}

/* A ones' complement sum is the same in either byte order, and in words of any width. */
bool datagram_checksum_is_right(const struct datagram *datagram)
{
    const uint8_t *at = datagram->payload - 8, *end = datagram->payload + datagram->size;
    unsigned __int128 wide = 0;
    for (; at + 8 <= end; at += 8)
        wide += load_u64(at);
    if (at < end)
        wide += load_u64(end - 8) >> 8 * (8 - (end - at));
    uint64_t sum = (uint32_t)wide + ((uint64_t)wide >> 32) + (uint64_t)(wide >> 64) +
                   __builtin_bswap32(datagram->from) + __builtin_bswap32(datagram->to.address) +
                   (17 << 8) + load_u16(datagram->payload - 4);
    return sum % 0xffff == 0;
}

uint16_t internet_checksum(const uint8_t *bytes, size_t size)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += i % 2 ? bytes[i] : bytes[i] << 8;
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

void packet_write_headers(uint8_t *frame, struct endpoint to, size_t payload_size)
{
    uint8_t *ip = frame + 14, *udp = ip + 20;
    memset(frame, 0, PACKET_HEADERS);
    if (is_multicast(to.address))
        group_mac_address(to.address, frame);
    else
        memset(frame, 0xff, 6);
    frame[6] = 0x02; /* A locally administered address. */
    frame[11] = 0x01;
    store_be16(frame + 12, 0x0800);

    ip[0] = 0x45;
    store_be16(ip + 2, 28 + payload_size);
    store_be16(ip + 6, 0x4000);
    ip[8] = 1;
    ip[9] = 17;
    store_be32(ip + 12, SOURCE_ADDRESS);
    store_be32(ip + 16, to.address);
    store_be16(ip + 10, internet_checksum(ip, 20));

    store_be16(udp, to.port);
    store_be16(udp + 2, to.port);
    store_be16(udp + 4, 8 + payload_size);
}
