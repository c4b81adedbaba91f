/* dataplane/net/port.h - a DPDK ethdev of any driver, opened for receiving or for sending.
 * Threads: one controls it; each queue has one that polls. */
#pragma once

#include "dataplane/net/interface.h"
#include "dataplane/net/memif_relay.h"
#include "dataplane/net/packet.h"
#include "dataplane/options.h"

#define BURST 64
#define AF_PACKET_RING (64 * MIB) /* Its default loses packets, and does not count them. */

/* A memif port is polled only while it has a sender. */
enum port_state { PORT_DOWN, PORT_UP, PORT_DRAINING };

/* In shared memory, for the status. */
struct port_counters {
    _Atomic uint64_t packets;
    _Atomic uint64_t foreign[FOREIGN_COUNT];
    _Atomic uint64_t missed;      /* As the device reports: no room, no mbuf or a bad frame. */
    _Atomic uint64_t handed_over; /* Passed to the feed's core in software. */
    _Atomic uint64_t igmp_reports, igmp_queries; /* Sent by tickd, and heard. */
    _Atomic bool link, steered;
};

struct port {
    const struct port_options *options;
    uint16_t id, queue_count;
    bool probed;
    bool isolated; /* It delivers only what a flow rule asks for. */
    struct rte_mempool *pool;
    size_t frame_max;
    _Atomic enum port_state state; /* Only the poller takes it from DRAINING to DOWN. */
    uint64_t missed;               /* As last reported. */
    int64_t looked_ns;

    struct interface interface; /* The kernel's, as it was at the start, if there is one. */
    struct rte_ring *overheard; /* The starts of frames, for joining.c. */
    uint32_t arp_address;       /* 0 unless tickd answers for one. */

    struct memif_relay relay;
    int listener;
    bool owns_socket_file;
    int private_place; /* What `driver_socket` leads through. */
    char *driver_socket;
};

size_t port_queue_count(const struct capture_options *options, size_t port);
/* What eal_start() has to reserve for such a port. */
size_t port_memory(const struct port_options *options, size_t queue_count);
/* What it takes from the hugepages instead, in a plant with a PCI port. */
size_t port_hugepage_memory(const struct port_options *options, size_t queue_count);

/* `scratch` is a private directory. After a failure, too, end the port with port_close(). */
MUST_USE bool port_open_receiver(struct port *port, const struct port_options *options,
                                 size_t queue_count, const char *scratch, struct error *err);
MUST_USE bool port_open_sender(struct port *port, const struct port_options *options,
                               struct error *err);
void port_close(struct port *port);

/* For RX cores: passes an IGMP query, or an ARP request for us, to the control thread. */
void port_overhear(struct port *port, const struct packet *packet, enum foreign kind);

bool port_link_is_up(const struct port *port);

/* For a receiver, every few ms: takes and drops senders. */
void port_tend_memif(struct port *port);

/* For a sender: connects a memif port to its server, afresh if need be. */
MUST_USE bool port_connect(struct port *port, struct error *err);
