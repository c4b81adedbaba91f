/* perf/capture_bench.c - from packets to queryable rows, each figure beside its baseline.
 *
 * Usage: capture_bench [tops|burst|quotes|quotes1|latency|xdp|xdp0]... TOPS_CAPTURE in the
 * environment names a real capture, RUNS how many runs each median is of. docs/performance.md
 * describes the method. */
#include <math.h>
#include <netinet/in.h>
#include <rte_ethdev.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include "base/clock.h"
#include "base/fs.h"
#include "dataplane/intake/intake.h"
#include "dataplane/net/eal.h"
#include "dataplane/send/market.h"
#include "dataplane/send/native_sender.h"
#include "perf/capture_rig.h"
#include "tp/journal/journal.h"
#include "tp/shard_task.h"

#define SENDER_CORE 0
#define RECEIVER_CORE 1
#define TOPS_PACKETS 20000000
#define QUOTES 5000000
#define LATENCY_PACKETS 30000
#define LATENCY_RATE 20000
#define WIRE_PACKETS 300000
#define COPY_RING (32 * MIB)
#define RUNS_MAX 15

static struct tape tops, quotes;

static double capture_from_memory(struct tape *tape, uint64_t packets, int shard_core,
                                  size_t ring_size, size_t rdb_size)
{
    pin_to_core(shard_core); /* For the thread that writes the journal's files. */
    struct rig *rig =
        rig_new(tape->protocol, DRIVER_VDEV, "net_null0", RECEIVER_CORE, ring_size, rdb_size);
    rig->options.shard_cores[0] = shard_core;
    return rig_play(rig, tape, packets);
}

static size_t copy_burst(uint16_t port, uint8_t *ring, size_t *at)
{
    struct rte_mbuf *mbufs[BURST];
    size_t count = rte_eth_rx_burst(port, 0, mbufs, BURST);
    for (size_t i = 0; i < count; i++) {
        memcpy(ring + *at, rte_pktmbuf_mtod(mbufs[i], void *), mbufs[i]->data_len);
        *at = (*at + mbufs[i]->data_len) % COPY_RING;
    }
    rte_pktmbuf_free_bulk(mbufs, count);
    return count;
}

static uint8_t *open_bare_port(struct port *port, const struct port_options *options,
                               const char *scratch)
{
    struct region ring;
    must(region_create_private(&ring, COPY_RING + MIB, err) &&
         memory_prefault(ring.base, ring.size, NODE_ANY, err));
    must(eal_start(port_memory(options, 1), false, err) &&
         port_open_receiver(port, options, 1, scratch, err));
    return ring.base;
}

static double copy_from_memory(struct tape *tape, uint64_t packets)
{
    pin_to_core(RECEIVER_CORE);
    struct port port;
    uint8_t *ring = open_bare_port(
        &port, &(struct port_options){"bare", DRIVER_VDEV, .device = "net_null0"}, NULL);
    tape_attach(tape, port.id);
    tape_let_play(packets);
    int64_t began = clock_steady_ns();
    for (size_t at = 0; copy_burst(port.id, ring, &at);)
        continue;
    return (clock_steady_ns() - began) / 1e9;
}

static double tops_rate(void)
{
    return TOPS_PACKETS /
           capture_from_memory(&tops, TOPS_PACKETS, RECEIVER_CORE, 256 * MIB, 2 * GIB) / 1e6;
}

static double tops_burst_rate(void)
{
    return TOPS_PACKETS /
           capture_from_memory(&tops, TOPS_PACKETS, RECEIVER_CORE, 2 * GIB, 2 * GIB) / 1e6;
}

static double tops_copy_rate(void)
{
    return TOPS_PACKETS / copy_from_memory(&tops, TOPS_PACKETS) / 1e6;
}

static uint64_t quote_packets(void)
{
    return QUOTES / quotes.messages * quotes.items->len;
}

static double quote_rate(void)
{
    return QUOTES /
           capture_from_memory(&quotes, quote_packets(), SENDER_CORE, 512 * MIB, 512 * MIB) / 1e6;
}

static double quote_rate_on_one_core(void)
{
    return QUOTES /
           capture_from_memory(&quotes, quote_packets(), RECEIVER_CORE, 512 * MIB, 512 * MIB) / 1e6;
}

static double quote_copy_rate(void)
{
    return QUOTES / copy_from_memory(&quotes, quote_packets()) / 1e6;
}

static pid_t fork_helper(int core)
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pin_to_core(core);
    }
    return pid;
}

static void end_helper(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

/* From before the send call until the sender's own core sees `*progress` move. */
static double time_each_packet(const char *socket, const _Atomic uint64_t *progress)
{
    pin_to_core(SENDER_CORE);
    struct sender *sender;
    must(sender = sender_open(SEND_TO_MEMIF, socket, err));
    static double latencies[LATENCY_PACKETS];
    static uint8_t frame[PACKET_MAX];
    size_t timed = 0;
    for (int64_t due = clock_steady_ns(); timed < LATENCY_PACKETS;
         due += NS_PER_SECOND / LATENCY_RATE) {
        size_t length = tape_play(&tops, frame);
        uint64_t before = *progress;
        int64_t began;
        while ((began = clock_steady_ns()) < due)
            continue;
        must(sender_send(sender, frame, length, 0, err) && sender_flush(sender, err));
        while (*progress == before)
            continue;
        if (frame[PACKET_HEADERS + 14] == 1 && frame[PACKET_HEADERS + 42] == 'Q') /* One quote. */
            latencies[timed++] = (clock_steady_ns() - began) / 1e3;
    }
    must(sender_close(sender, err));
    return median(latencies, timed);
}

static _Noreturn void run_capture(struct rig *rig, _Atomic bool *started)
{
    struct capture *capture = rig_open(rig);
    must(capture_start(capture, err));
    for (*started = true;; clock_sleep_ns(2 * NS_PER_MS))
        capture_tend(capture);
}

static void *shared_zeros(size_t size)
{
    struct region region;
    must(region_create(&region, "bench", size, false, err));
    return region.base;
}

/* Its threads other than the poller go on the sender's core. */
static pid_t start_receiver(struct rig *rig, void (*run)(struct rig *, _Atomic bool *started))
{
    _Atomic bool *started = shared_zeros(sizeof *started);
    pid_t pid = fork_helper(SENDER_CORE);
    if (pid == 0)
        run(rig, started);
    while (!*started) {
        must(waitpid(pid, NULL, WNOHANG) == 0);
        clock_sleep_ns(NS_PER_MS);
    }
    return pid;
}

static double memif_latency(void)
{
    struct rig *rig = rig_new(tops.protocol, DRIVER_MEMIF, NULL, RECEIVER_CORE, 64 * MIB, 64 * MIB);
    pid_t plant = start_receiver(rig, run_capture);
    double latency =
        time_each_packet(rig->options.ports[0].device, &rdb_header(&rig->rdb)->shards[0].position);
    end_helper(plant);
    rig_free(rig);
    return latency;
}

static double bare_memif_latency(void)
{
    struct rig *rig = rig_new(tops.protocol, DRIVER_MEMIF, NULL, RECEIVER_CORE, 0, 64 * MIB);
    _Atomic uint64_t *copied = shared_zeros(sizeof *copied);
    pid_t receiver = fork_helper(RECEIVER_CORE);
    if (receiver == 0) {
        struct port port;
        uint8_t *ring = open_bare_port(&port, &rig->options.ports[0], rig->directory);
        for (size_t at = 0, round = 0;; round++) {
            if (port.state != PORT_UP || round % 1000000 == 0)
                port_tend_memif(&port);
            if (port.state == PORT_UP && copy_burst(port.id, ring, &at))
                ++*copied;
            if (port.state == PORT_DRAINING)
                port.state = PORT_DOWN;
        }
    }
    double latency = time_each_packet(rig->options.ports[0].device, copied);
    end_helper(receiver);
    rig_free(rig);
    return latency;
}

static void make_private_wire(void)
{
    int status;
    must(unshare(CLONE_NEWNET) == 0 || error_system(err, "a private network needs root"));
    must(g_spawn_command_line_sync(
             "sh -ec 'PATH=$PATH:/sbin; ip link add a0 type veth peer name b0; ip link set a0 up; "
             "ip link set b0 up; ip address add 192.0.2.2/24 dev b0'",
             NULL, NULL, &status, NULL) &&
         status == 0);
}

/* Gives the receiver's time in polls that found work, in ns a packet. */
static double cost_on_the_wire(struct rig *rig, pid_t receiver)
{
    pin_to_core(SENDER_CORE);
    struct sender *sender;
    static uint8_t frame[PACKET_MAX];
    must(sender = sender_open(SEND_TO_INTERFACE, "a0", err));
    int64_t began = clock_steady_ns();
    uint64_t first_cycle = __rdtsc();
    for (size_t p = 0; p < WIRE_PACKETS; p++)
        must(sender_send(sender, frame, tape_play(&tops, frame), 0, err));
    must(sender_close(sender, err));
    clock_sleep_ns(20 * NS_PER_MS);
    double ns_per_cycle = (double)(clock_steady_ns() - began) / (__rdtsc() - first_cycle);
    end_helper(receiver);
    must(rig_count(rig, COUNT_PACKETS) > WIRE_PACKETS * 0.9);
    double cost = ((struct capture_board *)rig->board.base)->usage[0].busy * ns_per_cycle /
                  rig_count(rig, COUNT_PACKETS);
    rig_free(rig);
    return cost;
}

static double cost_behind(void (*run)(struct rig *, _Atomic bool *started))
{
    make_private_wire();
    struct rig *rig =
        rig_new(tops.protocol, DRIVER_AF_XDP, "b0", RECEIVER_CORE, 256 * MIB, 128 * MIB);
    return cost_on_the_wire(rig, start_receiver(rig, run));
}

static double xdp_cost(void)
{
    return cost_behind(run_capture);
}

struct bare_receiver {
    struct port port;
    uint8_t *ring;
    size_t at;
    uint64_t *packets;
};

static size_t bare_step(void *context)
{
    struct bare_receiver *receiver = context;
    size_t count = copy_burst(receiver->port.id, receiver->ring, &receiver->at);
    *receiver->packets += count;
    return count;
}

static _Noreturn void run_bare(struct rig *rig, _Atomic bool *started)
{
    static struct bare_receiver receiver;
    static struct poller poller;
    receiver.ring = open_bare_port(&receiver.port, &rig->options.ports[0], NULL);
    receiver.packets = &((struct ledger *)rig->ledger.base)->feeds[0].total.counts[COUNT_PACKETS];
    poller = (struct poller){RECEIVER_CORE,
                             1,
                             {{bare_step, &receiver}},
                             eal_enter_thread,
                             .usage = ((struct capture_board *)rig->board.base)->usage};
    must(poller_start(&poller, err));
    for (*started = true;;)
        pause();
}

static double bare_xdp_cost(void)
{
    return cost_behind(run_bare);
}

struct socket_receiver {
    int fd;
    struct intake *intake;
    struct source *source;
    struct mmsghdr messages[BURST];
    struct iovec vectors[BURST];
    uint8_t payloads[BURST][2048];
};

static size_t socket_step(void *context)
{
    struct socket_receiver *receiver = context;
    int count = recvmmsg(receiver->fd, receiver->messages, BURST, MSG_DONTWAIT, NULL);
    if (count <= 0)
        return 0;
    int64_t now = clock_now();
    for (int i = 0; i < count; i++) {
        struct packet packet = {receiver->payloads[i], receiver->messages[i].msg_len, LINK_NONE,
                                now};
        intake_add(receiver->intake, receiver->source, 0, &packet,
                   &(struct datagram){
                       .fault = COUNT_STORED, .payload = packet.bytes, .size = packet.length});
    }
    must(intake_commit(receiver->intake));
    return count;
}

static int join_group(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in group = {AF_INET, htons(NATIVE_GROUP_DEFAULT.port),
                                .sin_addr = {htonl(NATIVE_GROUP_DEFAULT.address)}};
    struct ip_mreqn join = {group.sin_addr, .imr_address = {htonl(0xc0000202)}};
    must(setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){16 * MIB}, sizeof(int)) == 0 &&
         bind(fd, &group, sizeof group) == 0 &&
         setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &join, sizeof join) == 0);
    return fd;
}

/* The same intake, journal and shard, behind a socket. */
static _Noreturn void run_behind_socket(struct rig *rig, _Atomic bool *started)
{
    static struct socket_receiver receiver;
    static struct shard_task task;
    static struct poller poller;
    const struct schema *_Atomic schema = rig->plant->schema;
    struct journal *journal;
    must((journal = journal_open(rig->plant, &rig->options.ring, 0, err)) &&
         (task.feeder.shard = shard_new(&rig->rdb, 0, &rig->options.sharding, NULL, err)) &&
         memory_prefault(rig->rdb.pool.base, rig->rdb.pool.size, NODE_ANY, err));
    task.ring = journal_ring(journal);
    task.feeder.cursor = cursor_new(rig->plant, task.ring, false, JOURNAL_START);
    task.feeder.schema = &schema;
    receiver.fd = join_group();
    receiver.intake =
        intake_new(&schema, rig->plant->calendar, rig->ledger.base, journal_ring(journal));
    receiver.source = intake_source(receiver.intake, 0, tops.protocol, NULL);
    for (size_t i = 0; i < BURST; i++) {
        receiver.vectors[i] = (struct iovec){receiver.payloads[i], sizeof receiver.payloads[i]};
        receiver.messages[i].msg_hdr =
            (struct msghdr){.msg_iov = &receiver.vectors[i], .msg_iovlen = 1};
    }
    poller = (struct poller){RECEIVER_CORE,
                             2,
                             {{socket_step, &receiver}, {shard_task_step, &task}},
                             .usage = ((struct capture_board *)rig->board.base)->usage};
    must(poller_start(&poller, err));
    for (*started = true;; clock_sleep_ns(5 * NS_PER_MS))
        must(journal_flush(journal, err));
}

static double socket_cost(void)
{
    return cost_behind(run_behind_socket);
}

static struct tape generate_quotes(void)
{
    g_autofree char *directory = g_dir_make_tmp("tickd-bench-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(directory, "quotes.pcap", NULL);
    struct schema *schema = schema_builtin();
    struct market *market;
    struct sender *sender;
    must((market = market_new(&(struct market_options){100000, 0, 10, 5000, 1, 9690}, err)) &&
         (sender = sender_open(SEND_TO_PCAP, path, err)));
    struct native_sender *native = native_sender_new(sender, schema, NATIVE_GROUP_DEFAULT, 0);
    for (struct market_row row; market_next(market, &row);)
        must(native_sender_add(native, row.table, row.date, row.bytes, 0, err));
    must(native_sender_flush(native, err) && sender_close(sender, err));
    struct tape tape = tape_read(path);
    native_sender_free(native);
    market_free(market);
    schema_free(schema);
    must(fs_remove(directory, err));
    return tape;
}

static const struct measure {
    const char *name, *title, *unit, *target, *baseline;
    double (*ours)(void), (*theirs)(void);
} measures[] = {
    {"tops", "Real TOPS packets to queryable rows, one core, journal files on", "M packets/s", "10",
     "a bare DPDK loop that copies each packet", tops_rate, tops_copy_rate},
    {"burst", "The same with a ring that holds them all, so that the disk is no limit",
     "M packets/s", "none", "a bare DPDK loop that copies each packet", tops_burst_rate,
     tops_copy_rate},
    {"quotes", "23-column quotes in a burst that fits the ring, RX and the shard on a core each",
     "M rows/s", "25; QuestDB publishes 19", "a bare DPDK loop that copies each packet", quote_rate,
     quote_copy_rate},
    {"quotes1", "The same on one core", "M rows/s", "none",
     "a bare DPDK loop that copies each packet", quote_rate_on_one_core, quote_copy_rate},
    {"latency", "Sent over memif to visible in the RDB, 20,000 packets/s", "us", "2", "bare memif",
     memif_latency, bare_memif_latency},
    {"xdp", "Receiver CPU for each packet on af_xdp", "ns", "a quarter of the baseline",
     "the same pipeline behind recvmmsg", xdp_cost, socket_cost},
    {"xdp0", "The same, against the driver alone", "ns", "none",
     "a bare af_xdp loop that copies each packet", xdp_cost, bare_xdp_cost},
};

static bool report(const struct measure *measure, size_t runs)
{
    double ours[RUNS_MAX], theirs[RUNS_MAX];
    printf("%s\n", measure->title);
    for (size_t r = 0; r < runs; r++) {
        ours[r] = in_child(measure->ours);
        theirs[r] = in_child(measure->theirs);
        if (isnan(ours[r]) || isnan(theirs[r]))
            return puts("  could not be measured"), false;
    }
    double our_median = median(ours, runs), their_median = median(theirs, runs);
    printf("  tickd     %8.2f %s (%.2f to %.2f in %zu runs; target %s)\n  baseline  %8.2f %s: %s\n "
           " ratio     %8.2f\n",
           our_median, measure->unit, ours[0], ours[runs - 1], runs, measure->target, their_median,
           measure->unit, measure->baseline, our_median / their_median);
    return true;
}

int main(int argc, char **argv)
{
    const char *capture = g_getenv("TOPS_CAPTURE"), *given_runs = g_getenv("RUNS");
    size_t runs = CLAMP(given_runs ? strtol(given_runs, NULL, 10) : 5, 1, RUNS_MAX);
    printf("Memory is on %s pages.\n", hugepages_reserved() ? "huge" : "ordinary");
    bool ok = true;
    for (const struct measure *measure = measures; measure < measures + COUNT_OF(measures);
         measure++) {
        if (argc > 1 && !g_strv_contains((const char *const *)argv + 1, measure->name))
            continue;
        bool generated = measure->theirs == quote_copy_rate;
        if (generated && !quotes.bytes)
            quotes = generate_quotes();
        if (!generated && capture && !tops.bytes)
            tops = tape_read(capture);
        if (!generated && !capture)
            printf("%s\n  skipped: set TOPS_CAPTURE to an IEX TOPS capture\n", measure->title);
        else if (measure->ours == xdp_cost && geteuid() != 0)
            printf("%s\n  skipped: af_xdp needs root\n", measure->title);
        else
            ok &= report(measure, runs);
    }
    return !ok;
}
