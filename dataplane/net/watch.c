#include "dataplane/net/watch.h"

#include <net/if.h>
#include <rte_ethdev.h>
#include <rte_timer.h>

#include "base/clock.h"

#define LOOK_EVERY_NS (100 * NS_PER_MS)

/* By DPDK's numbers. A driver's thread may set one even while its port is being closed. */
static _Atomic bool was_reset[RTE_MAX_ETHPORTS];

static int note_reset(uint16_t id, enum rte_eth_event_type event, void *context, void *result)
{
    (void)event, (void)context, (void)result;
    was_reset[id] = true;
    return 0;
}

void watch_begin(struct port *port)
{
    rte_eth_dev_callback_register(port->id, RTE_ETH_EVENT_INTR_RESET, note_reset, NULL);
}

static void count_missed(struct port *port, struct port_counters *counters)
{
    /* af_xdp writes a figure for each queue, past the 16 that there is room for. */
    struct {
        struct rte_eth_stats stats;
        uint64_t overrun[QUEUES_MAX];
    } device;
    if (rte_eth_stats_get(port->id, &device.stats) != 0)
        return;
    /* ixgbe has what a full queue drops only here. Other drivers repeat `ierrors`. */
    uint64_t by_queues = 0;
    for (size_t q = 0; port->options->driver == DRIVER_PCI && q < RTE_ETHDEV_QUEUE_STAT_CNTRS; q++)
        by_queues += device.stats.q_errors[q];
    /* Not rx_nombuf, which counts attempts: a packet lost for want of an mbuf is in imissed. */
    uint64_t missed = device.stats.imissed + MAX(device.stats.ierrors, by_queues);
    counters->missed += missed - MIN(missed, port->missed);
    port->missed = missed;
}

/* As when its driver is loaded again. Until the new one is up, the port only has no link. */
static bool is_replaced(const struct interface *old)
{
    unsigned index = if_nametoindex(old->name);
    return index && index != old->index && interface_flags(index) & IFF_UP;
}

bool watch_port(struct port *port, struct port_counters *counters)
{
    int64_t now = clock_steady_ns();
    if (now - port->looked_ns < LOOK_EVERY_NS)
        return true;
    port->looked_ns = now;
    rte_timer_manage(); /* ena asks for a reset only from a timer. */
    /* Drivers for the kernel's interfaces always say up. */
    counters->link = port->interface.index ? interface_flags(port->interface.index) & IFF_RUNNING
                                           : port_link_is_up(port);
    count_missed(port, counters);
    return !was_reset[port->id] &&
           (counters->link || !port->interface.index || !is_replaced(&port->interface));
}
