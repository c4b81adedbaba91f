#include "dataplane/receiver.h"

#include <glib.h>
#include <rte_ethdev.h>
#include <rte_ring.h>

#include "base/clock.h"
#include "dataplane/feeds/scout.h"
#include "dataplane/net/eal.h"

#define HANDOVER_SIZE 2048
#define LOAD_BURST 256
/* Of packets that are routed before any is decoded, while their bytes are fetched. */
#define BATCH_BYTES (16 * KIB)
/* A burst with another behind it. ixgbe never gives more at once. */
#define BURST_BUSY 32
#define UNCOMMITTED_MAX 128 /* Bursts. */
/* Time in which this thread did not run is no reason to give up on a line's packet. */
#define TICK_MAX_NS (2 * NS_PER_MS)
#define FINISH_PATIENCE_NS (5 * NS_PER_SECOND)

struct queue {
    struct port *port;
    uint16_t number;
    struct port_counters *counters;
};

/* Packets from `done` on are waiting for room, in the journal or on their own core. */
struct burst {
    size_t done, count;
    const struct queue *queue; /* NULL if they were handed over. */
    int64_t time;
    struct rte_mbuf *mbufs[BURST];
};

struct receiver {
    struct intake *intake;
    const struct ring *ring;
    const struct routes *routes;
    struct rte_ring *handover;
    GArray *queues;

    size_t turn;
    struct burst polled, handed;
    bool blocked;       /* The journal has no room. */
    size_t uncommitted; /* Bursts. */
    int64_t ticked_ns;

    struct recovery *_Atomic recovery; /* NULL until a feed has a server. */
    struct source *_Atomic feeds[FEEDS_MAX];

    struct inlet *inlet;
    uint64_t inlet_read;
    struct source *_Atomic loads[FEEDS_MAX];
    uint8_t joined[PACKET_MAX]; /* For a packet that came in several mbufs. */
};

struct receiver *receiver_new(struct intake *intake, const struct ring *ring,
                              const struct routes *routes, struct inlet *inlet)
{
    struct receiver *receiver = g_new0(struct receiver, 1);
    receiver->intake = intake;
    receiver->ring = ring;
    receiver->routes = routes;
    receiver->queues = g_array_new(false, false, sizeof(struct queue));
    receiver->inlet = inlet;
    receiver->inlet_read = inlet->head;
    inlet->dropped |= inlet->holding;
    inlet->holding = false;
    return receiver;
}

void receiver_free(struct receiver *receiver)
{
    if (!receiver)
        return;
    recovery_free(receiver->recovery);
    intake_free(receiver->intake);
    rte_ring_free(receiver->handover);
    g_array_unref(receiver->queues);
    g_free(receiver);
}

void receiver_add_queue(struct receiver *receiver, struct port *port, uint16_t queue,
                        struct port_counters *counters)
{
    g_array_append_vals(receiver->queues, &(struct queue){port, queue, counters}, 1);
}

bool receiver_accept_handover(struct receiver *receiver, struct error *err)
{
    g_autofree char *name = g_strdup_printf("to%p", (void *)receiver);
    receiver->handover = rte_ring_create(name, HANDOVER_SIZE, SOCKET_ID_ANY, RING_F_SC_DEQ);
    return receiver->handover || eal_error(err, rte_errno, "no memory for a queue between cores");
}

struct source *receiver_add_feed(struct receiver *receiver, uint16_t feed,
                                 const struct feed_options *options, struct feed_figures *figures)
{
    const struct protocol *protocol = protocol_named(options->protocol);
    bool recovers = options->recovery.server.port;
    if (recovers && !receiver->recovery)
        receiver->recovery = recovery_new();
    struct source *source = intake_source(receiver->intake, feed, protocol, NULL);
    source_set_lines(source, options, figures,
                     recovers ? recovery_add(receiver->recovery, feed, protocol, &options->recovery,
                                             &figures->recovery)
                              : NULL);
    receiver->feeds[feed] = source;
    return source;
}

struct source *receiver_add_load(struct receiver *receiver, uint16_t feed,
                                 const struct protocol *protocol)
{
    struct source *source =
        intake_source(receiver->intake, feed, protocol, &receiver->inlet->report);
    receiver->loads[feed] = source;
    return source;
}

void receiver_restore(struct receiver *receiver, const struct kept *kept)
{
    intake_restore(receiver->intake, kept);
}

static bool has_bad_checksum(const struct rte_mbuf *mbuf)
{
    return (mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_BAD ||
           (mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_BAD;
}

/* The route last found in a batch, which most packets share. */
struct recent {
    uint64_t key;
    uint32_t from;
    const struct route *route;
};

/* Gives the packet's route, or else why it has none. */
ALWAYS_INLINE const struct route *find_route(struct receiver *receiver,
                                             const struct route_table *routes,
                                             const struct burst *burst, const struct rte_mbuf *mbuf,
                                             struct recent *recent, struct arrival *out,
                                             enum foreign *foreign)
{
    const uint8_t *bytes = rte_pktmbuf_mtod(mbuf, uint8_t *);
    uint32_t length = mbuf->data_len;
    if (UNLIKELY(mbuf->nb_segs > 1)) {
        length = MIN(mbuf->pkt_len, PACKET_MAX);
        bytes = rte_pktmbuf_read(mbuf, 0, length, receiver->joined);
        length = bytes ? length : 0;
    }
    out->packet = (struct packet){bytes, length, LINK_ETHERNET, burst->time};
    *foreign = packet_parse(&out->packet, &out->datagram);
    if (UNLIKELY(*foreign != NOT_FOREIGN))
        return NULL;
    if (mbuf->ol_flags & (RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_L4_CKSUM_MASK)) {
        if (UNLIKELY(has_bad_checksum(mbuf)))
            out->datagram.fault = COUNT_BAD_CHECKSUM;
        if (mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK)
            out->datagram.unchecked = false;
    }
    const struct datagram *datagram = &out->datagram;
    uint16_t port = burst->queue ? burst->queue->port->id : mbuf->port;
    uint64_t key = route_key(port, datagram->to);
    if (key != recent->key || datagram->from != recent->from)
        *recent = (struct recent){key, datagram->from, route_find(routes, port, datagram, foreign)};
    return recent->route;
}

/* For a packet that is not this core's. Gives false if it has to wait for room on its own, and
 * clears `*slot` if it went there. */
static bool pass_on(const struct queue *queue, struct rte_mbuf **slot, const struct route *route,
                    const struct packet *packet, enum foreign foreign)
{
    if (!queue) /* It was handed over, and then a reload took its line away. */
        return true;
    if (!route) {
        queue->counters->foreign[foreign]++;
        port_overhear(queue->port, packet, foreign);
        return true;
    }
    (*slot)->port = queue->port->id;
    if (rte_ring_mp_enqueue(route->owner->handover, *slot) != 0)
        return false;
    queue->counters->handed_over++;
    *slot = NULL;
    return true;
}

ALWAYS_INLINE void prefetch_headers(const struct rte_mbuf *mbuf)
{
    __builtin_prefetch(rte_pktmbuf_mtod(mbuf, uint8_t *));
    __builtin_prefetch(rte_pktmbuf_mtod(mbuf, uint8_t *) + CACHE_LINE);
}

/* All of it: following a packet's lengths would otherwise wait for one line after another. */
ALWAYS_INLINE void prefetch_rest(const struct packet *packet)
{
    for (size_t at = 2 * CACHE_LINE; at < packet->length; at += CACHE_LINE)
        __builtin_prefetch(packet->bytes + at);
}

static bool commit(struct receiver *receiver)
{
    receiver->uncommitted = 0;
    receiver->blocked = !intake_commit(receiver->intake);
    return !receiver->blocked;
}

static void scout_batch(const struct arrival *arrivals, size_t count)
{
    struct scout scout;
    scout.count = 0;
    for (const struct arrival *each = arrivals; each < arrivals + count; each++)
        if (!scout_add(&scout, source_decoder(each->source), &each->datagram))
            break;
    scout_finish(&scout);
}

/* Takes packets from `first` on: this core's, up to and with one that is not. Gives how many. */
static size_t take_batch(struct receiver *receiver, struct burst *burst, size_t first)
{
    const struct route_table *routes = routes_current(receiver->routes);
    struct arrival arrivals[BURST];
    const struct route *route = NULL;
    struct recent recent = {.key = UINT64_MAX};
    enum foreign foreign = NOT_FOREIGN;
    size_t count = 0, most = burst->count - first, bytes = 0;
    for (; count < most; count++) {
        const struct rte_mbuf *mbuf = burst->mbufs[first + count];
        route = find_route(receiver, routes, burst, mbuf, &recent, &arrivals[count], &foreign);
        if (UNLIKELY(!route || route->owner != receiver))
            break;
        prefetch_rest(&arrivals[count].packet);
        arrivals[count].source = route->source;
        arrivals[count].line = route->line;
        bytes += arrivals[count].packet.length;
        if (UNLIKELY(bytes > BATCH_BYTES || mbuf->nb_segs > 1))
            most = count + 1; /* There is one place to join a packet's pieces. */
    }
    if (count > 2)
        scout_batch(arrivals, count);
    size_t taken = count ? intake_add_all(receiver->intake, arrivals, count) : 0;
    return taken < count || count == most
               ? taken
               : taken + pass_on(burst->queue, &burst->mbufs[first + count], route,
                                 &arrivals[count].packet, foreign);
}

/* Works through a burst and journals it. Gives false if some of it has to wait. A busy one may as
 * well share its frame with the next. */
static bool take_burst(struct receiver *receiver, struct burst *burst)
{
    size_t i = burst->done;
    for (size_t ahead = i; ahead < burst->count; ahead++)
        prefetch_headers(burst->mbufs[ahead]);
    for (size_t taken = 1; taken && i < burst->count && intake_has_room(receiver->intake);
         i += taken)
        taken = take_batch(receiver, burst, i);
    if (i < MAX(burst->count, BURST_BUSY) || !intake_has_room(receiver->intake) ||
        ++receiver->uncommitted == UNCOMMITTED_MAX)
        commit(receiver);
    rte_pktmbuf_free_bulk(burst->mbufs + burst->done, i - burst->done);
    burst->done = i;
    return i == burst->count && !receiver->blocked;
}

/* Nothing more will come to fill a hole once the last memif sender has gone. So what is held goes
 * to the journal before that sender is told that all was taken. */
static bool lets_sender_go(struct receiver *receiver)
{
    for (size_t q = 0; q < receiver->queues->len; q++)
        if (g_array_index(receiver->queues, struct queue, q).port->state == PORT_UP)
            return commit(receiver);
    intake_release(receiver->intake, 0, HOLDERS_FEEDS);
    return commit(receiver) && !(intake_holders(receiver->intake) & HOLDERS_FEEDS);
}

static size_t poll_queue(struct receiver *receiver, const struct queue *queue, struct burst *burst)
{
    enum port_state state = atomic_load_explicit(&queue->port->state, memory_order_acquire);
    if (state == PORT_DOWN)
        return 0;
    size_t count = rte_eth_rx_burst(queue->port->id, queue->number, burst->mbufs, BURST);
    if (!count) {
        if (state == PORT_DRAINING && lets_sender_go(receiver))
            queue->port->state = PORT_DOWN;
        return 0;
    }
    atomic_fetch_add_explicit(&queue->counters->packets, count, memory_order_relaxed);
    burst->queue = queue;
    return count;
}

static size_t begin_burst(struct burst *burst, size_t count)
{
    burst->done = 0;
    burst->count = count;
    if (count)
        burst->time = clock_now();
    return count;
}

static void begin_load(struct receiver *receiver)
{
    receiver->inlet->dropped = false;
    for (size_t f = 0; f < FEEDS_MAX; f++)
        if (receiver->loads[f])
            source_restart(receiver->loads[f]);
}

static void scout_load(struct receiver *receiver, uint64_t at, uint64_t tail)
{
    struct scout scout;
    scout.count = 0;
    for (size_t count = 0; at < tail && count < SCOUT_PACKETS_MAX; count++) {
        const struct inlet_item *item = inlet_item(receiver->inlet, at);
        struct source *source = item->feed < FEEDS_MAX ? receiver->loads[item->feed] : NULL;
        struct packet packet = {item->bytes, item->length, item->link, item->time};
        struct datagram datagram;
        if (item->kind != INLET_PACKET || !source ||
            packet_parse(&packet, &datagram) != NOT_FOREIGN ||
            !scout_add(&scout, source_decoder(source), &datagram))
            break;
        at += item->size;
    }
    scout_finish(&scout);
}

/* A load gives way to live packets and to the disk. */
static size_t take_load(struct receiver *receiver)
{
    struct inlet *inlet = receiver->inlet;
    uint64_t tail = atomic_load_explicit(&inlet->tail, memory_order_acquire); /* QUEUED */
    uint64_t at = receiver->inlet_read;
    if (LIKELY(tail == atomic_load_explicit(&inlet->head, memory_order_relaxed)) ||
        ring_is_crowded(receiver->ring))
        return 0;
    size_t count = 0;
    for (; at < tail && count < LOAD_BURST && intake_has_room(receiver->intake); count++) {
        if (count % SCOUT_PACKETS_MAX == 0)
            scout_load(receiver, at, tail);
        const struct inlet_item *item = inlet_item(inlet, at);
        struct packet packet = {item->bytes, item->length, item->link, item->time};
        struct source *source = item->feed < FEEDS_MAX ? receiver->loads[item->feed] : NULL;
        struct datagram datagram;
        if (item->kind == INLET_NEW_LOAD || item->kind == INLET_END_LOAD) {
            count += intake_release(receiver->intake, 0, HOLDERS_LOADS);
            if (count)
                break;
        }
        if (item->kind == INLET_NEW_LOAD)
            begin_load(receiver);
        if (source)
            source_set_date(source, inlet->date);
        if (item->kind == INLET_FORGET_DATE && source)
            source_forget_date(source, item->time);
        if (item->kind == INLET_PACKET && source && packet_parse(&packet, &datagram) == NOT_FOREIGN)
            intake_add(receiver->intake, source, LINE_LOAD, &packet, &datagram);
        at += item->size;
    }
    receiver->inlet_read = at;
    if (commit(receiver)) {
        inlet->holding = intake_holders(receiver->intake) & HOLDERS_LOADS;
        inlet->position = MAX(inlet->position, intake_position(receiver->intake));
        inlet->head = at; /* TAKEN */
    }
    return count;
}

static size_t take_replies(struct receiver *receiver, struct inlet *replies)
{
    uint64_t tail = atomic_load_explicit(&replies->tail, memory_order_acquire); /* QUEUED */
    uint64_t at = replies->head;
    size_t count = 0;
    for (; at < tail && count < BURST && intake_has_room(receiver->intake); count++) {
        const struct inlet_item *item = inlet_item(replies, at);
        struct packet packet = {item->bytes, item->length, LINK_NONE, item->time};
        if (item->kind == INLET_PACKET)
            intake_add(receiver->intake, receiver->feeds[item->feed], LINE_RECOVERY, &packet,
                       &(struct datagram){
                           .fault = COUNT_STORED, .payload = packet.bytes, .size = packet.length});
        at += item->size;
    }
    if (count)
        replies->head = at; /* TAKEN */
    return count;
}

/* Retransmissions, and the packets that have waited long enough. */
static size_t tend_holes(struct receiver *receiver)
{
    struct recovery *recovery = receiver->recovery;
    size_t work = recovery ? take_replies(receiver, recovery_replies(recovery)) : 0;
    if (LIKELY(!intake_holders(receiver->intake)))
        return work;
    int64_t now = clock_steady_ns(), elapsed_ns = MIN(now - receiver->ticked_ns, TICK_MAX_NS);
    receiver->ticked_ns = now;
    return work + intake_release(receiver->intake, elapsed_ns, 0);
}

void receiver_finish(struct receiver *receiver)
{
    int64_t deadline = clock_steady_ns() + FINISH_PATIENCE_NS;
    while (clock_steady_ns() < deadline) {
        if (!commit(receiver))
            clock_sleep_ns(NS_PER_MS);
        else if (!intake_release(receiver->intake, 0, HOLDERS_ALL & ~HOLDERS_LOADS))
            return;
    }
}

size_t receiver_step(void *context)
{
    struct receiver *receiver = context;
    if (UNLIKELY(receiver->blocked) && !commit(receiver))
        return 0;

    /* First, so that two cores that wait for each other's room both get it. */
    struct burst *burst = &receiver->handed;
    size_t work = burst->count - burst->done;
    if (receiver->handover && !work)
        work = begin_burst(burst, rte_ring_sc_dequeue_burst(receiver->handover,
                                                            (void **)burst->mbufs, BURST, NULL));
    if (work && !take_burst(receiver, burst))
        return work;

    burst = &receiver->polled;
    bool busy = work == BURST;
    for (size_t n = 0; n < receiver->queues->len; n++) {
        size_t count = burst->count - burst->done;
        if (!count) {
            receiver->turn = receiver->turn + 1 < receiver->queues->len ? receiver->turn + 1 : 0;
            const struct queue *queue =
                &g_array_index(receiver->queues, struct queue, receiver->turn);
            count = begin_burst(burst, poll_queue(receiver, queue, burst));
        }
        work += count;
        busy |= count >= BURST_BUSY;
        if ((count && !take_burst(receiver, burst)) || receiver->blocked)
            return work;
    }
    size_t tended = tend_holes(receiver);
    if ((tended || (receiver->uncommitted && !work)) && !commit(receiver))
        return work + tended;
    return work + tended + (busy ? 0 : take_load(receiver));
}
