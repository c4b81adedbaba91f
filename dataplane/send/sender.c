#include "dataplane/send/sender.h"

#include <glib.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <rte_ethdev.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "dataplane/net/eal.h"
#include "dataplane/net/port.h"

#define CONNECT_PATIENCE_NS (5 * NS_PER_SECOND)
#define PATIENCE_NS (30 * NS_PER_SECOND)
#define CHECK_EVERY_NS NS_PER_MS

struct sender {
    const char *target;
    pcap_t *pcap;
    pcap_dumper_t *dump;

    struct port_options options;
    struct port port;
    int64_t checked_ns;
    bool drops;
    size_t count;
    struct rte_mbuf *burst[BURST];
};

static volatile sig_atomic_t interrupted;

void sender_interrupt(void)
{
    interrupted = true;
}

static bool open_file(struct sender *sender, struct error *err)
{
    sender->pcap =
        pcap_open_dead_with_tstamp_precision(DLT_EN10MB, PACKET_MAX, PCAP_TSTAMP_PRECISION_NANO);
    g_autofree char *path = g_canonicalize_filename(sender->target, NULL); /* Even "-". */
    sender->dump = pcap_dump_open(sender->pcap, path);
    return sender->dump || error_set(err, "cannot write %s", pcap_geterr(sender->pcap));
}

static bool connect_memif(struct sender *sender, int64_t patience_ns, struct error *err)
{
    for (int64_t began = clock_steady_ns(); !port_connect(&sender->port, err);
         clock_sleep_ns(10 * NS_PER_MS))
        if (interrupted || clock_steady_ns() - began > patience_ns)
            return error_prefix(err, "no plant is taking packets");
    return true;
}

static bool open_port(struct sender *sender, enum sender_kind kind, struct error *err)
{
    bool memif = kind == SEND_TO_MEMIF;
    sender->options = (struct port_options){"sender", memif ? DRIVER_MEMIF : DRIVER_AF_PACKET,
                                            .device = sender->target};
    if (!memif && strchr(sender->target, ','))
        return error_set(err, "there is no interface %s", sender->target);
    return eal_start(port_memory(&sender->options, 1), false, err) &&
           port_open_sender(&sender->port, &sender->options, err) &&
           (!memif || connect_memif(sender, CONNECT_PATIENCE_NS, err));
}

struct sender *sender_open(enum sender_kind kind, const char *target, struct error *err)
{
    struct sender *sender = g_new0(struct sender, 1);
    sender->target = target;
    if (kind == SEND_TO_PCAP ? open_file(sender, err) : open_port(sender, kind, err))
        return sender;
    struct error second;
    if (!sender_close(sender, &second))
        error_prefix(err, "%s", second.text);
    return NULL;
}

static bool keep_connected(struct sender *sender, int64_t now, struct error *err)
{
    if (sender->options.driver != DRIVER_MEMIF || now - sender->checked_ns < CHECK_EVERY_NS)
        return true;
    sender->checked_ns = now;
    return memif_relay_run(&sender->port.relay, 0) || connect_memif(sender, PATIENCE_NS, err);
}

void sender_act_as_wire(struct sender *sender)
{
    sender->drops = sender->options.driver == DRIVER_MEMIF;
}

bool sender_flush(struct sender *sender, struct error *err)
{
    size_t sent = 0;
    /* The server may have gone while we were idle. */
    bool ok = !sender->count || keep_connected(sender, clock_steady_ns(), err);
    for (int64_t moved = clock_steady_ns(), now = moved; ok && sent < sender->count;
         now = clock_steady_ns()) {
        size_t taken =
            rte_eth_tx_burst(sender->port.id, 0, sender->burst + sent, sender->count - sent);
        sent += taken;
        moved = taken ? now : moved;
        if (!taken && (interrupted || now - moved > PATIENCE_NS))
            ok = error_set(err, "%s is not taking packets", sender->target);
        else
            ok = keep_connected(sender, now, err);
        if (sender->drops)
            break;
        if (!taken)
            clock_sleep_ns(20 * NS_PER_US);
    }
    rte_pktmbuf_free_bulk(sender->burst + sent, sender->count - sent);
    sender->count = 0;
    return ok;
}

/* memif takes a chain of mbufs. */
static struct rte_mbuf *copy_in(struct rte_mempool *pool, const uint8_t *frame, size_t size)
{
    struct rte_mbuf *head = NULL;
    do {
        struct rte_mbuf *piece = rte_pktmbuf_alloc(pool);
        assert(piece); /* The pool has room for a burst of the largest frames. */
        size_t length = MIN(size, rte_pktmbuf_tailroom(piece));
        memcpy(rte_pktmbuf_mtod(piece, void *), frame, length);
        piece->pkt_len = piece->data_len = length;
        frame += length;
        size -= length;
        if (head)
            rte_pktmbuf_chain(head, piece);
        head = head ? head : piece;
    } while (size);
    return head;
}

bool sender_send(struct sender *sender, const uint8_t *frame, size_t size, int64_t time,
                 struct error *err)
{
    size = MIN(size, PACKET_MAX);
    if (sender->dump) {
        int64_t unix_ns = time + UNIX_NS_AT_2000;
        struct pcap_pkthdr header = {
            {unix_ns / NS_PER_SECOND, unix_ns % NS_PER_SECOND}, size, size};
        pcap_dump((u_char *)sender->dump, &header, frame);
        return !ferror(pcap_dump_file(sender->dump)) ||
               error_system(err, "cannot write %s", sender->target);
    }
    if (sender->options.driver != DRIVER_MEMIF && size > sender->port.frame_max)
        return error_set(err, "a frame of %zu bytes is too long for %s; raise its MTU", size,
                         sender->target);
    if (size < RTE_ETHER_HDR_LEN && sender->options.driver != DRIVER_MEMIF)
        return true; /* No wire carries it, and the kernel would stop at it. */
    sender->burst[sender->count++] = copy_in(sender->port.pool, frame, size);
    return sender->count < BURST || sender_flush(sender, err);
}

/* The server hangs up in turn once it has drained the ring. */
static bool wait_until_drained(struct sender *sender, struct error *err)
{
    struct pollfd server = {sender->port.relay.peer, POLLIN, 0};
    shutdown(server.fd, SHUT_WR);
    return poll(&server, 1, PATIENCE_NS / NS_PER_MS) != 0 ||
           error_set(err, "the plant at %s did not take the last packets", sender->target);
}

bool sender_close(struct sender *sender, struct error *err)
{
    if (!sender)
        return true;
    bool ok = sender_flush(sender, err);
    if (ok && sender->port.relay.connected)
        ok = wait_until_drained(sender, err);
    port_close(&sender->port);
    if (sender->dump) {
        ok = pcap_dump_flush(sender->dump) == 0 ||
             error_system(err, "cannot write %s", sender->target);
        pcap_dump_close(sender->dump);
    }
    if (sender->pcap)
        pcap_close(sender->pcap);
    g_free(sender);
    return ok;
}
