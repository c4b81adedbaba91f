#include "dataplane/net/port.h"

#include <fcntl.h>
#include <glib.h>
#include <net/if.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_ring.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "dataplane/net/arp.h"
#include "dataplane/net/eal.h"
#include "dataplane/net/igmp.h"

#define DESCRIPTORS 4096
#define POOL_CACHE 256
#define DRIVER_MEMORY (32 * MIB) /* Allowed for a NIC's rings and tables. */

static bool kernel_sees(const struct port_options *options)
{
    return options->driver == DRIVER_AF_PACKET || options->driver == DRIVER_AF_XDP;
}

size_t port_queue_count(const struct capture_options *options, size_t port)
{
    const struct port_options *given = &options->ports[port];
    if (given->queues)
        return given->queues;
    if (given->driver == DRIVER_AF_XDP)
        return CLAMP(interface_named(given->device).queues, 1, QUEUES_MAX);
    return given->driver == DRIVER_PCI ? port_users(options, port).count : 1;
}

static size_t mtu_of(const struct port_options *options)
{
    size_t mtu = options->mtu ?: kernel_sees(options) ? interface_named(options->device).mtu : 0;
    return CLAMP(mtu, RTE_ETHER_MTU, 9216);
}

/* A power of two, as af_packet's frames are, with room for its header and VLAN tags. */
static size_t frame_room(const struct port_options *options)
{
    return (size_t)1 << g_bit_storage(mtu_of(options) + 128);
}

static size_t mbuf_room(const struct port_options *options)
{
    return RTE_PKTMBUF_HEADROOM + frame_room(options);
}

/* Only drivers that keep mbufs in their rings need many. */
static size_t mbuf_count(const struct port_options *options, size_t queue_count)
{
    bool copies = options->driver == DRIVER_MEMIF || options->driver == DRIVER_AF_PACKET;
    return (copies ? 1 : queue_count * 3) * DESCRIPTORS + RECEIVERS_MAX * POOL_CACHE / 2 - 1;
}

size_t port_memory(const struct port_options *options, size_t queue_count)
{
    /* No mbuf straddles a page, which can nearly double its share. */
    return mbuf_count(options, queue_count) * (mbuf_room(options) + 512) * 2;
}

size_t port_hugepage_memory(const struct port_options *options, size_t queue_count)
{
    return mbuf_count(options, queue_count) * (mbuf_room(options) + 512) + DRIVER_MEMORY;
}

static char *device_arguments(const struct port *port, size_t queue_count, bool sending)
{
    static unsigned made;
    const struct port_options *options = port->options;
    size_t frame = frame_room(options);
    switch (options->driver) {
    case DRIVER_AF_PACKET:
        return g_strdup_printf("net_af_packet%u,iface=%s,blocksz=%zu,framesz=%zu,framecnt=%zu",
                               made++, options->device, MAX(frame, 4096), frame,
                               sending ? 1024 : AF_PACKET_RING / frame);
    case DRIVER_AF_XDP:
        /* Busy polling makes a system call of every empty poll. But without it the driver sleeps,
         * for up to a second, whenever a NIC in zero-copy mode asks to be woken. */
        return g_strdup_printf("net_af_xdp%u,iface=%s,queue_count=%zu,busy_budget=%d", made++,
                               options->device, queue_count,
                               port->interface.is_hardware ? BURST : 0);
    case DRIVER_MEMIF:
        return g_strdup_printf("net_memif%u,role=%s,socket=%s,socket-abstract=no,rsize=12", made++,
                               sending ? "client" : "server", port->driver_socket);
    default:
        return g_strdup(options->device);
    }
}

static bool probe(struct port *port, size_t queue_count, bool sending, struct error *err)
{
    const struct port_options *options = port->options;
    if (kernel_sees(options) && !(port->interface = interface_named(options->device)).index)
        return error_set(err, "there is no interface %s; 'ip link' lists them", options->device);
    if (options->driver == DRIVER_AF_XDP && !options->queues && port->interface.queues > QUEUES_MAX)
        return error_set(err, "%s has %zu queues, and af_xdp reads %d at most; see ethtool -L",
                         options->device, port->interface.queues, QUEUES_MAX);
    g_autofree char *device = device_arguments(port, queue_count, sending);
    g_autofree char *arguments = g_strjoin(",", device, options->arguments, NULL);
    bool known[RTE_MAX_ETHPORTS] = {0};
    uint16_t id;
    RTE_ETH_FOREACH_DEV (id)
        known[id] = true;
    int status = rte_dev_probe(arguments);
    for (id = 0; id < RTE_MAX_ETHPORTS && !port->probed; id++) {
        port->id = id;
        port->probed = !known[id] && rte_eth_dev_is_valid_port(id);
    }
    static const char *const needs[] = {
        [DRIVER_AF_PACKET] =
            " (af_packet needs CAP_NET_RAW, CAP_NET_ADMIN and 64 MB of locked memory)",
        [DRIVER_AF_XDP] = " (af_xdp needs root, and one queue or combined ones: see ethtool -L)",
        [DRIVER_MEMIF] = "",
        [DRIVER_PCI] = " (it must be bound to vfio-pci, or be an mlx5)",
        [DRIVER_VDEV] = "",
    };
    return port->probed || eal_error(err, status ? status : ENODEV, "cannot open %s%s",
                                     options->device, needs[options->driver]);
}

/* The device's own node is best, but any is better than no capture. */
static bool make_pool(struct port *port, size_t mtu, struct error *err)
{
    struct port_options sized = *port->options;
    sized.mtu = mtu;
    g_autofree char *name = g_strdup_printf("port%u", port->id);
    size_t count = mbuf_count(&sized, port->queue_count);
    int node = sized.driver == DRIVER_PCI ? rte_eth_dev_socket_id(port->id) : SOCKET_ID_ANY;
    port->pool = rte_pktmbuf_pool_create(name, count, POOL_CACHE, 0, mbuf_room(&sized), node);
    if (!port->pool && node != SOCKET_ID_ANY &&
        (port->pool =
             rte_pktmbuf_pool_create(name, count, POOL_CACHE, 0, mbuf_room(&sized), SOCKET_ID_ANY)))
        log_warning("%s is on node %d, which has too few hugepages for its packets; run "
                    "'tickctl doctor'",
                    sized.device, node);
    if (!port->pool && sized.driver == DRIVER_PCI)
        return hugepages_explain(port_hugepage_memory(&sized, port->queue_count), err), false;
    return port->pool || eal_error(err, rte_errno, "no memory for the packets of %s", sized.device);
}

/* Of a NIC that is ours alone. */
static int prepare_link(const struct port *port, size_t mtu)
{
    /* sfc begins with pause frames on, by which one full queue would hold up the switch's port. */
    struct rte_eth_fc_conf pauses;
    if (rte_eth_dev_flow_ctrl_get(port->id, &pauses) == 0 && pauses.mode != RTE_ETH_FC_NONE) {
        pauses.mode = RTE_ETH_FC_NONE;
        rte_eth_dev_flow_ctrl_set(port->id, &pauses);
    }
    /* ena does not pass on the one that it was configured with. */
    int status = mtu == RTE_ETHER_MTU ? 0 : rte_eth_dev_set_mtu(port->id, mtu);
    return status == -ENOTSUP ? 0 : status;
}

static bool configure(struct port *port, size_t queue_count, struct error *err)
{
    const struct port_options *options = port->options;
    struct rte_eth_dev_info info;
    int status = rte_eth_dev_info_get(port->id, &info);
    if (status)
        return eal_error(err, status, "cannot ask about %s", options->device);
    port->queue_count = CLAMP(queue_count, 1, MAX(MIN(info.max_rx_queues, info.max_tx_queues), 1));
    size_t mtu = MAX(mtu_of(options), MIN(options->mtu ? 0 : port->interface.mtu, 9216));
    struct rte_eth_conf conf = {
        .rxmode.offloads =
            info.rx_offload_capa & (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM),
        .rxmode.mtu = kernel_sees(options) || mtu == RTE_ETHER_MTU ? 0 : mtu,
    };
    port->frame_max = mtu + RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN;
    if (!make_pool(port, mtu, err))
        return false;
    /* On ixgbe one full queue would otherwise hold up the others. */
    info.default_rxconf.rx_drop_en |= port->queue_count > 1;

    /* Some drivers insist on a transmit queue for each receive queue. */
    uint16_t rx_size = DESCRIPTORS, tx_size = 512;
    status = rte_eth_dev_configure(port->id, port->queue_count, port->queue_count, &conf);
    if (!status && options->driver == DRIVER_PCI && !port->isolated)
        status = prepare_link(port, mtu);
    status = status ? status : rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx_size, &tx_size);
    for (uint16_t q = 0; q < port->queue_count && !status; q++) {
        status = rte_eth_rx_queue_setup(port->id, q, rx_size, port->pool->socket_id,
                                        &info.default_rxconf, port->pool);
        status =
            status ? status : rte_eth_tx_queue_setup(port->id, q, tx_size, SOCKET_ID_ANY, NULL);
    }
    return !status || eal_error(err, status, "cannot set up %s", options->device);
}

static bool start(struct port *port, struct error *err)
{
    /* Starting would otherwise turn the host's own setting off. */
    if (!port->isolated && port->interface.flags & IFF_PROMISC)
        rte_eth_promiscuous_enable(port->id);
    int status = rte_eth_dev_start(port->id);
    return !status || eal_error(err, status, "cannot start %s", port->options->device);
}

static void prepare(struct port *port, const struct port_options *options)
{
    *port = (struct port){options, .relay = {-1, -1, false}, .listener = -1, .private_place = -1};
}

/* The driver's socket is named by descriptor, so that its path is short and has no comma. */
static bool listen_for_senders(struct port *port, const char *scratch, struct error *err)
{
    if ((port->private_place = open(scratch, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_system(err, "cannot open %s", scratch);
    port->driver_socket =
        g_strdup_printf("/proc/self/fd/%d/memif-%s.sock", port->private_place, port->options->name);
    unlink(port->driver_socket);
    port->listener = memif_socket(port->options->device, true, err);
    return port->owns_socket_file = port->listener >= 0;
}

/* The socket loses its name at once, so a sender that is killed leaves nothing behind. */
static bool listen_for_driver(struct port *port, struct error *err)
{
    g_autofree char *directory = g_dir_make_tmp("tickd-sender-XXXXXX", NULL);
    if (!directory)
        return error_system(err, "cannot make a directory in %s", g_get_tmp_dir());
    int place = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/memif.sock", place);
    port->listener = memif_socket(path, true, err);
    port->private_place = open(path, O_PATH | O_CLOEXEC);
    port->driver_socket = g_strdup_printf("/proc/self/fd/%d", port->private_place);
    unlink(path);
    close(place);
    rmdir(directory);
    return port->listener >= 0;
}

/* An mlx5 stays the kernel's too. Isolated, it leaves the host all that no flow rule asks for. */
static bool share_with_kernel(struct port *port, struct error *err)
{
    struct rte_eth_dev_info info;
    char name[IF_NAMESIZE];
    if (rte_eth_dev_info_get(port->id, &info) != 0 || !if_indextoname(info.if_index, name))
        return true;
    port->interface = interface_named(name);
    if (port->options->driver != DRIVER_PCI)
        return true;
    int status = rte_flow_isolate(port->id, 1, &(struct rte_flow_error){0});
    port->isolated = !status;
    return !status || eal_error(err, status, "cannot leave the host's traffic on %s alone", name);
}

bool port_open_receiver(struct port *port, const struct port_options *options, size_t queue_count,
                        const char *scratch, struct error *err)
{
    bool memif = options->driver == DRIVER_MEMIF;
    prepare(port, options);
    if ((memif && !listen_for_senders(port, scratch, err)) ||
        !probe(port, queue_count, false, err) || !share_with_kernel(port, err))
        return false;
    port->state = memif ? PORT_DOWN : PORT_UP;
    return configure(port, queue_count, err) && start(port, err);
}

bool port_open_sender(struct port *port, const struct port_options *options, struct error *err)
{
    bool memif = options->driver == DRIVER_MEMIF;
    prepare(port, options);
    return (!memif || listen_for_driver(port, err)) && probe(port, 1, true, err) &&
           configure(port, 1, err) && (memif || start(port, err));
}

bool port_link_is_up(const struct port *port)
{
    struct rte_eth_link link;
    return rte_eth_link_get_nowait(port->id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

/* The driver learns on a thread of its own. */
static bool wait_for_link(const struct port *port, bool up)
{
    for (int waited_ms = 0; port_link_is_up(port) != up && waited_ms < 5000; waited_ms++)
        clock_sleep_ns(NS_PER_MS);
    return port_link_is_up(port) == up;
}

static void hang_up(struct port *port)
{
    memif_relay_close(&port->relay);
    wait_for_link(port, false);
    eal_wait_for_callbacks(); /* The link goes down before the driver has finished with the port. */
}

bool port_connect(struct port *port, struct error *err)
{
    hang_up(port);
    if ((port->relay.peer = memif_socket(port->options->device, false, err)) < 0)
        return false;
    rte_eth_dev_stop(port->id);
    if (!start(port, err))
        return false;
    port->relay.driver = accept4(port->listener, NULL, NULL, SOCK_CLOEXEC);
    return (memif_relay_run(&port->relay, 10000) && port->relay.connected &&
            wait_for_link(port, true)) ||
           error_set(err, "the plant at %s did not take us as its sender; it takes one at a time",
                     port->options->device);
}

void port_close(struct port *port)
{
    if (!port->options)
        return;
    if (port->relay.driver >= 0)
        hang_up(port);
    memif_relay_close(&port->relay);
    if (port->probed) {
        rte_eth_dev_stop(port->id);
        rte_eth_dev_close(port->id);
    }
    rte_mempool_free(port->pool);
    if (port->owns_socket_file)
        unlink(port->options->device);
    if (port->listener >= 0)
        close(port->listener);
    if (port->private_place >= 0)
        close(port->private_place);
    g_free(port->driver_socket);
    *port = (struct port){0};
}

void port_overhear(struct port *port, const struct packet *packet, enum foreign kind)
{
    if (kind != FOREIGN_NOT_UDP && kind != FOREIGN_NOT_IPV4)
        return;
    uint8_t head[HEARD_SIZE] = {0};
    memcpy(head, packet->bytes, MIN(packet->length, sizeof head));
    if (igmp_is_query(head) || arp_asks_for(head, port->arp_address))
        rte_ring_mp_enqueue_elem(port->overheard, head, sizeof head);
}

/* Senders take turns: the next waits in the listener's queue until the last one's packets are in.
 */
void port_tend_memif(struct port *port)
{
    struct memif_relay *relay = &port->relay;
    if (port->state == PORT_UP && !memif_relay_run(relay, 0))
        port->state = PORT_DRAINING;
    if (port->state != PORT_DOWN)
        return;
    if (relay->connected)
        hang_up(port);
    if (relay->peer < 0 && (relay->peer = accept4(port->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0)
        memif_relay_call_driver(relay, port->driver_socket);
    if (relay->peer >= 0 && (relay->driver < 0 || !memif_relay_run(relay, 10)))
        hang_up(port);
    if (relay->connected)
        port->state = PORT_UP;
}
