/* dataplane/net/memif_relay.h - passes memif's handshake between a peer and DPDK's driver.
 *
 * Left to itself the driver unmaps the rings, from its own thread, the moment that the peer goes:
 * unread packets are lost and a core that is polling crashes. So the driver talks only to us, and
 * hears of a hang-up once the ring is drained and nobody polls it. */
#pragma once

#include "base/error.h"

struct memif_relay {
    int peer, driver; /* Connected sockets, or -1. */
    bool connected;   /* The handshake is over. */
};

/* A socket of memif's kind, listening or connected, or -1. */
int memif_socket(const char *path, bool listening, struct error *err);

/* Connects to a driver that is the server, and waits for its greeting: if we hung up before that,
 * it would close a socket that it still polls, and DPDK would abort. */
void memif_relay_call_driver(struct memif_relay *relay, const char *path);

/* Relays what is waiting, for up to `timeout_ms`. Gives false once either side has hung up. */
bool memif_relay_run(struct memif_relay *relay, int timeout_ms);
void memif_relay_close(struct memif_relay *relay);
