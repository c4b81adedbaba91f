/* dataplane/net/arp.h - answers ARP (RFC 826) for a station that has an address. */
#pragma once

#include "dataplane/net/station.h"

/* For RX cores too, so that a busy network's other questions are not passed on. */
bool arp_asks_for(const uint8_t frame[HEARD_SIZE], uint32_t address);

void arp_hear(const struct station *station, const uint8_t frame[HEARD_SIZE]);
/* Unasked, so that neighbours forget any other device that had the address. */
void arp_announce(const struct station *station, uint16_t vlan);
