#include "dataplane/net/joining.h"

#include <glib.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_ring.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "dataplane/net/arp.h"
#include "dataplane/net/eal.h"
#include "dataplane/net/igmp.h"

#define OVERHEARD_MAX 256
#define ALL_HOSTS 0xe0000001 /* Where queries are sent. */

struct rule {
    struct endpoint group;
    struct rte_flow *flow;
};

struct joining {
    struct port *port;
    struct port_counters *counters;
    struct station station;
    struct igmp *igmp;
    GArray *spoken;  /* The memberships that `igmp` has. */
    GArray *sockets; /* They keep the kernel's memberships alive. */
    GArray *rules;
    GBytes *listed; /* The addresses in the device's filter. */
    bool link;
};

static void transmit(void *context, const uint8_t *frame, size_t size)
{
    const struct port *port = context;
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(port->pool);
    if (!mbuf)
        return; /* As if the wire had lost it: all that is said is said again. */
    memcpy(rte_pktmbuf_mtod(mbuf, void *), frame, size);
    mbuf->pkt_len = mbuf->data_len = size;
    if (!rte_eth_tx_burst(port->id, 0, &mbuf, 1))
        rte_pktmbuf_free(mbuf);
}

static bool kernel_is_deaf(const struct port *port)
{
    return !port->interface.index || port->options->driver == DRIVER_AF_XDP;
}

static void close_socket(void *fd)
{
    close(*(int *)fd);
}

static GArray *sockets_new(void)
{
    GArray *sockets = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(sockets, close_socket);
    return sockets;
}

struct joining *joining_new(struct port *port, struct port_counters *counters, struct error *err)
{
    const struct port_options *options = port->options;
    g_autofree char *name = g_strdup_printf("heard%u", port->id);
    port->overheard =
        rte_ring_create_elem(name, HEARD_SIZE, OVERHEARD_MAX, SOCKET_ID_ANY, RING_F_SC_DEQ);
    if (!port->overheard)
        return eal_error(err, rte_errno, "no memory to hear the switch"), NULL;
    port->arp_address = options->address ?: kernel_is_deaf(port) ? port->interface.address : 0;

    struct joining *joining = g_new(struct joining, 1);
    *joining = (struct joining){
        port,
        counters,
        {.address = options->address ?: port->interface.address, transmit, port},
        igmp_new(&joining->station, options->igmp == IGMP_V2 ? 2 : 3),
        .spoken = g_array_new(false, false, sizeof(struct membership)),
        .sockets = sockets_new(),
        .rules = g_array_new(false, false, sizeof(struct rule)),
    };
    struct rte_ether_addr mac = {0};
    rte_eth_macaddr_get(port->id, &mac);
    memcpy(joining->station.mac, mac.addr_bytes, sizeof joining->station.mac);

    /* A list of addresses is not enough: ice and i40e have none, and others have short ones. */
    if (!port->interface.index && options->driver != DRIVER_MEMIF &&
        rte_eth_allmulticast_enable(port->id) != 0)
        rte_eth_promiscuous_enable(port->id);
    return joining;
}

static size_t speak(struct joining *joining, int64_t now_ns)
{
    size_t sent = igmp_step(joining->igmp, now_ns);
    joining->counters->igmp_reports += sent;
    return sent;
}

void joining_free(struct joining *joining)
{
    if (!joining)
        return;
    int64_t now = clock_steady_ns();
    igmp_set(joining->igmp, NULL, 0, now);
    while (joining->link && speak(joining, now))
        clock_sleep_ns(NS_PER_MS);
    igmp_free(joining->igmp);
    g_array_unref(joining->spoken);
    g_array_unref(joining->sockets);
    g_array_unref(joining->rules); /* The rules themselves go with the port. */
    g_bytes_unref(joining->listed);
    rte_ring_free(g_steal_pointer(&joining->port->overheard));
    g_free(joining);
}

static bool ask_to_join(int fd, unsigned interface, struct membership membership)
{
    struct group_source_req request = {.gsr_interface = interface};
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(membership.group)};
    memcpy(&request.gsr_group, &address, sizeof address);
    address.sin_addr.s_addr = htonl(membership.sender);
    memcpy(&request.gsr_source, &address, sizeof address);
    /* A plain request is the first part of this one. */
    return setsockopt(fd, IPPROTO_IP,
                      membership.sender ? MCAST_JOIN_SOURCE_GROUP : MCAST_JOIN_GROUP, &request,
                      sizeof request) == 0;
}

/* A socket holds only a few, so another is opened when the last is full. */
static bool join_through_kernel(GArray *sockets, unsigned interface, struct membership membership)
{
    if (sockets->len > 1 &&
        ask_to_join(g_array_index(sockets, int, sockets->len - 1), interface, membership))
        return true;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    g_array_append_val(sockets, fd);
    return fd >= 0 && ask_to_join(fd, interface, membership);
}

/* Has the device accept the group's frames, with no word to the switch. */
static bool open_filter(GArray *sockets, unsigned interface, struct membership membership)
{
    int *fd = &g_array_index(sockets, int, 0);
    if (*fd < 0)
        *fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    struct packet_mreq request = {interface, PACKET_MR_MULTICAST, RTE_ETHER_ADDR_LEN, {0}};
    group_mac_address(membership.group, request.mr_address);
    return *fd >= 0 &&
           setsockopt(*fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof request) == 0;
}

static GArray *memberships_of(const struct wanted_line *lines, size_t count)
{
    GArray *list = g_array_new(false, false, sizeof(struct membership));
    for (size_t l = 0; l < count; l++) {
        const struct line_options *line = lines[l].line;
        for (size_t s = 0; is_multicast(line->group.address) && s < MAX(line->sender_count, 1);
             s++) {
            struct membership one = {line->group.address, line->senders[s], line->vlan};
            g_array_append_val(list, one);
        }
    }
    return g_array_set_size(list, memberships_reduce((void *)list->data, list->len));
}

/* A virtual function that its host does not trust agrees to take all multicast, and then gets only
 * the groups that it lists. The list is empty while it is replaced, so that is done seldom. */
static void list_groups(struct joining *joining, const GArray *memberships)
{
    struct rte_ether_addr *addresses = g_new(struct rte_ether_addr, memberships->len + 1);
    size_t count = 1;
    group_mac_address(ALL_HOSTS, addresses->addr_bytes);
    for (size_t m = 0; m < memberships->len; m++) {
        group_mac_address(g_array_index(memberships, struct membership, m).group,
                          addresses[count].addr_bytes);
        size_t same = 0;
        while (memcmp(&addresses[same], &addresses[count], sizeof *addresses) != 0)
            same++;
        count += same == count;
    }
    g_autoptr(GBytes) old = joining->listed;
    joining->listed = g_bytes_new_take(addresses, count * sizeof *addresses);
    if (old && g_bytes_equal(old, joining->listed))
        return;
    int status = rte_eth_dev_set_mc_addr_list(joining->port->id, addresses, count);
    if (status && status != -ENOTSUP)
        log_warning("%s takes no list of %zu groups. If it is a virtual function, it misses them "
                    "until 'ip link set PARENT vf NUMBER trust on'",
                    joining->port->options->device, count);
}

/* The new sockets join before the old are closed, so the kernel announces only the difference. */
static bool join(struct joining *joining, const struct wanted_line *lines, size_t count,
                 struct error *err)
{
    const struct port *port = joining->port;
    unsigned interface = port->interface.index;
    enum igmp_choice choice = port->options->igmp;
    g_autoptr(GArray) wanted = memberships_of(lines, count), sockets = sockets_new();
    g_autoptr(GArray) spoken = g_array_new(false, false, sizeof(struct membership));
    g_array_append_vals(sockets, &(int){-1}, 1); /* The place of open_filter()'s. */
    for (size_t m = 0; m < wanted->len; m++) {
        struct membership membership = g_array_index(wanted, struct membership, m);
        bool by_kernel = interface && choice == IGMP_AUTO && !membership.vlan;
        if (interface &&
            !(by_kernel ? join_through_kernel : open_filter)(sockets, interface, membership))
            return error_system(err, "cannot join %s on %s", address_format(membership.group).text,
                                port->options->device);
        if (choice != IGMP_OFF && port->options->driver != DRIVER_MEMIF &&
            (!by_kernel || kernel_is_deaf(port)))
            g_array_append_val(spoken, membership);
    }
    if (!interface)
        list_groups(joining, wanted);
    g_array_unref(joining->sockets);
    g_array_unref(joining->spoken);
    joining->sockets = g_steal_pointer(&sockets);
    joining->spoken = g_steal_pointer(&spoken);
    igmp_set(joining->igmp, (void *)joining->spoken->data, joining->spoken->len, clock_steady_ns());
    return true;
}

/* Gives NULL on the many devices that cannot put a line's packets on one queue. */
static struct rte_flow *add_rule(const struct port *port, struct endpoint group, uint16_t queue)
{
    struct rte_flow_item_ipv4 ip = {.hdr.dst_addr = htonl(group.address)};
    struct rte_flow_item_ipv4 ip_mask = {.hdr.dst_addr = UINT32_MAX};
    struct rte_flow_item_udp udp = {.hdr.dst_port = htons(group.port)};
    struct rte_flow_item_udp udp_mask = {.hdr.dst_port = UINT16_MAX};
    struct rte_flow_item pattern[] = {
        {.type = RTE_FLOW_ITEM_TYPE_ETH},
        {.type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ip, .mask = &ip_mask},
        {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
        {.type = RTE_FLOW_ITEM_TYPE_END},
    };
    struct rte_flow_action actions[] = {
        {RTE_FLOW_ACTION_TYPE_QUEUE, &(struct rte_flow_action_queue){queue}},
        {RTE_FLOW_ACTION_TYPE_END, NULL},
    };
    return rte_flow_create(port->id, &(struct rte_flow_attr){.ingress = 1}, pattern, actions,
                           &(struct rte_flow_error){0});
}

static struct rte_flow *take_rule(GArray *rules, struct endpoint group)
{
    for (size_t r = 0; r < rules->len; r++) {
        struct rule *rule = &g_array_index(rules, struct rule, r);
        if (rule->group.address == group.address && rule->group.port == group.port)
            return g_steal_pointer(&rule->flow);
    }
    return NULL;
}

static bool steer(struct joining *joining, const struct wanted_line *lines, size_t count,
                  struct error *err)
{
    const struct port *port = joining->port;
    g_autoptr(GArray) old = joining->rules;
    joining->rules = g_array_new(false, false, sizeof(struct rule));
    for (size_t l = 0; l < count; l++) {
        struct rule rule = {lines[l].line->group, take_rule(old, lines[l].line->group)};
        if (!rule.flow && rule.group.port)
            rule.flow = add_rule(port, rule.group, lines[l].queue);
        if (rule.flow)
            g_array_append_val(joining->rules, rule);
    }
    for (size_t r = 0; r < old->len; r++)
        if (g_array_index(old, struct rule, r).flow)
            rte_flow_destroy(port->id, g_array_index(old, struct rule, r).flow,
                             &(struct rte_flow_error){0});
    joining->counters->steered = count && joining->rules->len == count;
    return !port->isolated || joining->rules->len == count ||
           eal_error(err, ENOTSUP, "%s refused a flow rule, and delivers nothing without one",
                     port->options->device);
}

bool joining_set(struct joining *joining, const struct wanted_line *lines, size_t count,
                 struct error *err)
{
    return steer(joining, lines, count, err) && join(joining, lines, count, err);
}

static void announce(const struct joining *joining)
{
    const struct membership *spoken = (void *)joining->spoken->data;
    if (!joining->spoken->len)
        arp_announce(&joining->station, 0);
    for (size_t m = 0; m < joining->spoken->len; m++)
        if (!m || spoken[m].vlan != spoken[m - 1].vlan)
            arp_announce(&joining->station, spoken[m].vlan);
}

void joining_tend(struct joining *joining)
{
    const struct port *port = joining->port;
    int64_t now = clock_steady_ns();
    bool was_up = joining->link;
    joining->link = joining->counters->link && port->options->driver != DRIVER_MEMIF;
    if (!joining->link)
        return;
    if (!was_up)
        igmp_rejoin(joining->igmp, now);
    if (!was_up && port->arp_address)
        announce(joining);
    uint8_t frame[HEARD_SIZE];
    for (size_t n = 0;
         n < OVERHEARD_MAX && rte_ring_sc_dequeue_elem(port->overheard, frame, sizeof frame) == 0;
         n++) {
        joining->counters->igmp_queries += igmp_hear(joining->igmp, frame, now);
        arp_hear(&joining->station, frame);
    }
    speak(joining, now);
}
