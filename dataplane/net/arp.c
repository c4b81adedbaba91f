#include "dataplane/net/arp.h"

#define ETHERNET_AND_IPV4 "\x00\x01\x08\x00\x06\x04"

enum { REQUEST = 1, REPLY = 2 };
enum {
    AT_KIND = 6,
    AT_SENDER_MAC = 8,
    AT_SENDER = 14,
    AT_TARGET_MAC = 18,
    AT_TARGET = 24,
    SIZE = 28
};

static void say(const struct station *station, uint16_t vlan, uint16_t kind, const uint8_t mac[6],
                uint32_t address)
{
    uint8_t frame[HEARD_SIZE] = {0};
    uint8_t *arp = station_header(station, frame, mac, vlan, ETHERTYPE_ADDRESSES);
    memcpy(arp, ETHERNET_AND_IPV4, AT_KIND);
    store_be16(arp + AT_KIND, kind);
    memcpy(arp + AT_SENDER_MAC, station->mac, 6);
    store_be32(arp + AT_SENDER, station->address);
    if (kind == REPLY)
        memcpy(arp + AT_TARGET_MAC, mac, 6);
    store_be32(arp + AT_TARGET, address);
    station_send(station, frame, arp + SIZE);
}

bool arp_asks_for(const uint8_t frame[HEARD_SIZE], uint32_t address)
{
    uint16_t vlan;
    const uint8_t *arp = heard_payload(frame, ETHERTYPE_ADDRESSES, &vlan);
    return arp && address && memcmp(arp, ETHERNET_AND_IPV4, AT_KIND) == 0 &&
           load_be16(arp + AT_KIND) == REQUEST && load_be32(arp + AT_TARGET) == address;
}

void arp_hear(const struct station *station, const uint8_t frame[HEARD_SIZE])
{
    uint16_t vlan;
    const uint8_t *arp = heard_payload(frame, ETHERTYPE_ADDRESSES, &vlan);
    if (arp && arp_asks_for(frame, station->address))
        say(station, vlan, REPLY, arp + AT_SENDER_MAC, load_be32(arp + AT_SENDER));
}

void arp_announce(const struct station *station, uint16_t vlan)
{
    if (station->address)
        say(station, vlan, REQUEST, (const uint8_t *)"\xff\xff\xff\xff\xff\xff", station->address);
}
