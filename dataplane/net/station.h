/* dataplane/net/station.h - a port as its neighbours know it, and the Ethernet header of what it
 * says to them. For the control thread. */
#pragma once

#include "dataplane/net/packet.h"

#define HEARD_SIZE 128 /* As much of a frame as is passed on, padded with zeros. */
#define SAID_MAX 1518
#define ETHERTYPE_IPV4 0x0800
#define ETHERTYPE_ADDRESSES 0x0806

struct station {
    uint8_t mac[6];
    uint32_t address; /* 0 if it has none. */
    void (*send)(void *context, const uint8_t *frame, size_t size);
    void *context;
};

/* Gives where the payload goes. A `vlan` of 0 means no tag. */
static inline uint8_t *station_header(const struct station *station, uint8_t *frame,
                                      const uint8_t to[6], uint16_t vlan, uint16_t type)
{
    memcpy(frame, to, 6);
    memcpy(frame + 6, station->mac, 6);
    store_be16(frame + 12, 0x8100);
    store_be16(frame + 14, vlan);
    uint8_t *payload = frame + (vlan ? 18 : 14);
    store_be16(payload - 2, type);
    return payload;
}

/* `frame` was zeroed, since it is padded to the shortest that a wire carries. */
static inline void station_send(const struct station *station, const uint8_t *frame,
                                const uint8_t *end)
{
    station->send(station->context, frame, MAX(end - frame, 64));
}

/* Gives NULL for a frame of another type. */
static inline const uint8_t *heard_payload(const uint8_t frame[HEARD_SIZE], uint16_t type,
                                           uint16_t *vlan)
{
    bool tagged = load_be16(frame + 12) == 0x8100;
    const uint8_t *payload = frame + (tagged ? 18 : 14);
    *vlan = tagged ? load_be16(frame + 14) & 0xfff : 0;
    return load_be16(payload - 2) == type ? payload : NULL;
}
