/* perf/lines_bench.c - what a second line costs, and what many feeds on one port do.
 *
 * Usage: lines_bench [CASE]... TOPS_CAPTURE in the environment names a real capture, RUNS how many
 * runs each median is of. docs/performance.md describes the method. */
#include <math.h>
#include <rte_ethdev.h>

#include "dataplane/feeds/iex_tp.h"
#include "dataplane/send/market_tops.h"
#include "dataplane/send/native_sender.h"
#include "perf/capture_rig.h"

#define CORE 1
#define MESSAGES 4000000
#define FULL 32 /* Messages in a full packet. */
#define MADE_UP_MESSAGES 200000
#define LAG 1000 /* Packets by which B follows A. */
#define RUNS_MAX 15

static const struct scenario {
    const char *name, *title, *target;
    size_t feeds, lines;
    double loss;                           /* On each line, and never on both. */
    enum { SMALL, UNWANTED, PACKED } kind; /* UNWANTED: the feed lacks the second line. */
} scenarios[] =
    {
        {"one", "One feed on one line", NULL, 1, 1, 0, SMALL},
        {"two", "Two lines", "1.25 times the time", 1, 2, 0, SMALL},
        {"floor", "Two, but one is no feed's", "none", 1, 2, 0, UNWANTED},
        {"lossy", "Two that each lose 1%", "none", 1, 2, 0.01, SMALL},
        {"many", "200 feeds on one port", "0.80 of the rate", 200, 1, 0, SMALL},
        {"one-full", "Full packets: one line", NULL, 1, 1, 0, PACKED},
        {"two-full", "Two lines", "1.25 times the time", 1, 2, 0, PACKED},
        {"many-full", "200 feeds on one port", "0.80 of the rate", 200, 1, 0, PACKED},
},
  *scenario;

static struct tape tape;

/* One lap's packets in order of arrival, in buffers as a device would have filled them. */
struct arrival {
    uint8_t *frame;
    uint32_t length, feed;
    uint64_t first_seq;
};

static GArray *arrivals;
static uint64_t lap_messages[FEEDS_MAX], lap;
static size_t next_arrival;
static _Atomic uint64_t packets_left;

static struct tape make_up_tape(size_t per_packet)
{
    struct tape made = {&iex_protocol,
                        .items = g_array_new(false, false, sizeof(struct tape_item))};
    GByteArray *bytes = g_byte_array_new();
    struct market *market;
    must(market = market_new(&(struct market_options){100000, 500, 0, 5000, 1, 9690}, err));
    while (made.messages < MADE_UP_MESSAGES) {
        uint8_t frame[PACKET_HEADERS + PAYLOAD_USUAL] = {0}, message[TOPS_MESSAGE_MAX];
        uint8_t *messages = frame + PACKET_HEADERS + iex_transport.header_size;
        struct envelope envelope = {.first_seq = made.messages + 1};
        for (struct market_row row; envelope.count < per_packet && market_next(market, &row);
             envelope.count++) {
            size_t size = market_tops_message(&row, row.date * NS_PER_DAY + row.bbo.time, message);
            transport_put(&iex_transport, messages + envelope.size, message, size);
            envelope.size += 2 + size;
        }
        made.messages += envelope.count;
        market_tops_session(1, envelope.session);
        iex_transport.write_header(frame + PACKET_HEADERS, &envelope, 0);
        struct tape_item item = {bytes->len,
                                 PACKET_HEADERS + iex_transport.header_size + envelope.size,
                                 envelope.first_seq};
        g_array_append_val(made.items, item);
        g_byte_array_append(bytes, frame, item.length);
    }
    market_free(market);
    made.bytes = g_byte_array_free(bytes, false);
    return made;
}

static struct endpoint group_of(size_t feed, size_t line)
{
    return (struct endpoint){NATIVE_GROUP_DEFAULT.address + line, NATIVE_GROUP_DEFAULT.port + feed};
}

static uint8_t *lay(uint8_t *to, struct arrival arrival, size_t line)
{
    arrival.frame = memcpy(to, arrival.frame, arrival.length);
    packet_write_headers(to, group_of(arrival.feed, line), arrival.length - PACKET_HEADERS);
    g_array_append_val(arrivals, arrival);
    return to + align_up(arrival.length, CACHE_LINE);
}

/* Each packet goes to a feed picked at random, and is numbered in it. */
static void lay_out_arrivals(void)
{
    size_t count = tape.items->len, size = 0;
    g_autofree struct arrival *sent = g_new(struct arrival, count);
    g_autofree double *luck = g_new(double, count);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t p = 0; p < count; p++) {
        const struct tape_item *item = &g_array_index(tape.items, struct tape_item, p);
        uint8_t *frame = (uint8_t *)tape.bytes + item->offset;
        size_t feed = g_rand_int_range(random, 0, scenario->feeds);
        sent[p] = (struct arrival){frame, item->length, feed, lap_messages[feed] + 1};
        lap_messages[feed] += ((const struct iex_header *)(frame + PACKET_HEADERS))->count;
        luck[p] = g_rand_double(random);
        size += align_up(item->length, CACHE_LINE) * scenario->lines;
    }
    struct region buffers;
    must(region_create_private(&buffers, size, err));
    uint8_t *to = buffers.base;
    arrivals = g_array_new(false, false, sizeof(struct arrival));
    for (size_t p = 0; p < count + LAG; p++) {
        if (p < count && luck[p] >= scenario->loss)
            to = lay(to, sent[p], 0);
        if (scenario->lines > 1 && p >= LAG && 1 - luck[p - LAG] > scenario->loss)
            to = lay(to, sent[p - LAG], 1);
    }
}

/* The null driver hands out empty mbufs. A device fills them at no cost to the core, so this only
 * points them at the packets, and numbers those on from the last lap. */
static uint16_t point_at_arrivals(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs,
                                  uint16_t count, uint16_t room, void *unused)
{
    (void)port, (void)queue, (void)room, (void)unused;
    uint16_t filled = MIN(count, packets_left);
    const struct arrival *all = (const struct arrival *)arrivals->data;
    size_t next = next_arrival, last = arrivals->len - 1;
    for (size_t i = 0; i < filled; i++) {
        const struct arrival *arrival = &all[next];
        __builtin_prefetch(all[MIN(next + BURST, last)].frame + CACHE_LINE, 1);
        ((struct iex_header *)(arrival->frame + PACKET_HEADERS))->first_seq =
            arrival->first_seq + lap * lap_messages[arrival->feed];
        mbufs[i]->buf_addr = arrival->frame - mbufs[i]->data_off;
        mbufs[i]->pkt_len = mbufs[i]->data_len = arrival->length;
        lap += next == last;
        next = next == last ? 0 : next + 1;
    }
    next_arrival = next;
    rte_pktmbuf_free_bulk(mbufs + filled, count - filled);
    packets_left -= filled;
    return filled;
}

static uint64_t total(const struct rig *rig, enum count count)
{
    uint64_t sum = 0;
    for (size_t f = 0; f < scenario->feeds; f++)
        sum += __atomic_load_n(&((struct ledger *)rig->ledger.base)->feeds[f].total.counts[count],
                               __ATOMIC_RELAXED);
    return sum;
}

static struct rig *open_feeds(void)
{
    struct rig *rig = rig_new(tape.protocol, DRIVER_VDEV, "net_null0", CORE, 512 * MIB, 512 * MIB);
    for (size_t f = 0; f < scenario->feeds; f++) {
        struct feed_options *feed = &rig->options.feeds[f];
        *feed = rig->options.feeds[0];
        feed->name = f ? g_strdup_printf("feed%zu", f) : feed->name;
        feed->line_count = scenario->kind == UNWANTED ? 1 : scenario->lines;
        for (size_t l = 0; l < scenario->lines; l++)
            feed->lines[l].group = group_of(f, l);
        must(plant_add_feed(rig->plant, feed->name, feed->protocol, err) == (int)f);
    }
    rig->options.feed_count = scenario->feeds;
    must(plant_save(rig->plant, err));
    return rig;
}

static void play_laps(const struct rig *rig, uint64_t laps)
{
    uint64_t packets = laps * arrivals->len;
    uint64_t wanted =
        total(rig, COUNT_PACKETS) + (scenario->kind == UNWANTED ? packets / 2 : packets);
    packets_left = packets;
    while (packets_left || total(rig, COUNT_PACKETS) < wanted ||
           rig_visible_rows(rig) < total(rig, COUNT_ROWS))
        clock_sleep_ns(NS_PER_MS);
}

/* From the first packet until the last row can be queried, for each message that was new. */
static double ns_a_message(void)
{
    pin_to_core(CORE);
    if (scenario->kind == PACKED)
        tape = make_up_tape(FULL);
    lay_out_arrivals();
    struct rig *rig = open_feeds();
    struct capture *capture = rig_open(rig);
    rte_eth_add_rx_callback(0, 0, point_at_arrivals, NULL);
    must(capture_start(capture, err));
    clock_sleep_ns(20 * NS_PER_MS);
    uint64_t laps = MAX(MESSAGES / tape.messages, 1);
    play_laps(rig, 1); /* Each feed's first packet faults in its pages of the ledger. */
    int64_t began = clock_steady_ns();
    play_laps(rig, laps);
    double ns = clock_steady_ns() - began;
    must(capture_close(capture, err));
    for (size_t f = 0; f < scenario->feeds; f++) {
        const struct feed_ledger *feed = &((struct ledger *)rig->ledger.base)->feeds[f];
        for (size_t r = 0; r < feed->range_count; r++)
            must(ledger_range_at(feed, r)->state == RANGE_HELD);
        must(feed->run_count == 1 &&
             tally_received(&feed->total) - feed->total.counts[COUNT_DUPLICATE] ==
                 (laps + 1) * lap_messages[f]);
    }
    rig_free(rig);
    return ns / (laps * tape.messages);
}

int main(int argc, char **argv)
{
    const char *capture = g_getenv("TOPS_CAPTURE"), *given_runs = g_getenv("RUNS");
    size_t runs = CLAMP(given_runs ? strtol(given_runs, NULL, 10) : 5, 1, RUNS_MAX);
    tape = capture ? tape_read(capture) : make_up_tape(1);
    printf("%s TOPS packets of %.2f messages to queryable rows, on one core; medians of %zu\n",
           capture ? "Real" : "Made-up", (double)tape.messages / tape.items->len, runs);
    double times[COUNT_OF(scenarios)][RUNS_MAX] = {0}, one = NAN;
    for (size_t r = 0; r < runs; r++)
        for (scenario = scenarios; scenario < scenarios + COUNT_OF(scenarios); scenario++)
            if ((argc == 1 || g_strv_contains((const char *const *)argv + 1, scenario->name)) &&
                isnan(times[scenario - scenarios][r] = in_child(ns_a_message)))
                return printf("%s could not be measured\n", scenario->title), 1;
    for (scenario = scenarios; scenario < scenarios + COUNT_OF(scenarios); scenario++) {
        double *own = times[scenario - scenarios], ns = median(own, runs);
        if (!ns)
            continue;
        one = scenario->target ? one : ns;
        printf("  %-28s %6.1f ns a message (%.1f to %.1f)", scenario->title, ns, own[0],
               own[runs - 1]);
        if (scenario->target)
            printf("; %.2f times the time, %.2f of the rate; target %s", ns / one, one / ns,
                   scenario->target);
        putchar('\n');
    }
    return 0;
}
