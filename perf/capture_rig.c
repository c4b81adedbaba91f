#include "perf/capture_rig.h"

#include <math.h>
#include <rte_ethdev.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fs.h"
#include "dataplane/load/capture_file.h"
#include "dataplane/send/native_sender.h"
#include "dataplane/send/replayer.h"

void rig_fail(const char *what, const struct error *err)
{
    fprintf(stderr, "%s: %s\n", what, err->text);
    _exit(1);
}

struct tape tape_read(const char *path)
{
    struct input *input;
    struct capture_file *file;
    must((input = input_open(path, err)) && (file = capture_file_open(input, err)));
    struct tape tape = {.items = g_array_new(false, false, sizeof(struct tape_item))};
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autofree struct replayer *replayer = g_new0(struct replayer, 1);
    replayer->to = NATIVE_GROUP_DEFAULT;
    struct error cut;
    for (struct packet packet; capture_file_next(file, &packet, &cut);) {
        packet = replayer_frame(replayer, &packet);
        const uint8_t *payload = packet.bytes + PACKET_HEADERS;
        size_t size = packet.length - PACKET_HEADERS;
        struct envelope envelope;
        tape.protocol = tape.protocol ? tape.protocol : protocol_recognise(payload, size);
        must(tape.protocol && tape.protocol->open(payload, size, &envelope) == COUNT_STORED);
        g_array_append_vals(tape.items,
                            &(struct tape_item){bytes->len, packet.length, envelope.first_seq}, 1);
        g_byte_array_append(bytes, packet.bytes, packet.length);
        tape.messages += envelope.count;
    }
    struct region memory; /* On hugepages, as a NIC's buffers are. */
    must(region_create_private(&memory, bytes->len, err));
    tape.bytes = memcpy(memory.base, bytes->data, bytes->len);
    capture_file_close(file);
    input_close(input);
    return tape;
}

size_t tape_play(struct tape *tape, uint8_t *frame)
{
    const struct tape_item *item = &g_array_index(tape->items, struct tape_item, tape->next);
    for (size_t at = 0; at < item->length; at += CACHE_LINE)
        __builtin_prefetch(tape->bytes + item->offset + at + 4 * KIB);
    memcpy(frame, tape->bytes + item->offset, item->length);
    tape->protocol->renumber(frame + PACKET_HEADERS, item->first_seq + tape->lap * tape->messages);
    if (++tape->next == tape->items->len) {
        tape->next = 0;
        tape->lap++;
    }
    return item->length;
}

static struct tape *playing;
static _Atomic uint64_t packets_left;

/* The null driver hands out empty mbufs; this fills them. */
static uint16_t fill_from_tape(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs,
                               uint16_t count, uint16_t room, void *unused)
{
    (void)port, (void)queue, (void)room, (void)unused;
    uint16_t filled = MIN(count, packets_left);
    for (size_t i = 0; i < filled; i++)
        mbufs[i]->pkt_len = mbufs[i]->data_len =
            tape_play(playing, rte_pktmbuf_mtod(mbufs[i], uint8_t *));
    rte_pktmbuf_free_bulk(mbufs + filled, count - filled);
    packets_left -= filled;
    return filled;
}

void tape_attach(struct tape *tape, uint16_t port)
{
    playing = tape;
    rte_eth_add_rx_callback(port, 0, fill_from_tape, NULL);
}

void tape_let_play(uint64_t packets)
{
    packets_left = packets;
}

struct rig *rig_new(const struct protocol *protocol, enum driver driver, const char *device,
                    int core, size_t ring_size, size_t rdb_size)
{
    return rig_new_for(schema_builtin(), protocol, driver, device, core, ring_size, rdb_size);
}

struct rig *rig_new_for(struct schema *schema, const struct protocol *protocol, enum driver driver,
                        const char *device, int core, size_t ring_size, size_t rdb_size)
{
    struct rig *rig = g_new0(struct rig, 1);
    rig->directory = g_dir_make_tmp("tickd-bench-XXXXXX", NULL);
    must(rig->plant = plant_new(rig->directory, CALENDAR_ZONE_DEFAULT, 0, schema, err));
    must(plant_add_feed(rig->plant, "feed", protocol->name, err) == 0 &&
         plant_save(rig->plant, err));
    rig->options = (struct capture_options){
        .port_count = 1,
        .ports = {{"port", driver,
                   .device =
                       device ? device : g_build_filename(rig->directory, "feed.sock", NULL)}},
        .feed_count = 1,
        .feeds =
            {{"feed", protocol->name, core, 1, {{.group = NATIVE_GROUP_DEFAULT}}, FEED_DEFAULTS}},
        .shard_count = 1,
        .shard_cores = {core},
        .ring = {.size = ring_size, .prefault = true},
    };
    must((hugepages_reserved() && region_create(&rig->rdb.pool, "rdb", rdb_size, true, err)) ||
         region_create(&rig->rdb.pool, "rdb", rdb_size, false, err));
    must(rdb_format(&rig->rdb, 1, err) && ledger_create(&rig->ledger, err) &&
         region_create(&rig->inlets, "inlets", sizeof(struct inlet), false, err) &&
         region_create(&rig->queues, "queues", sizeof(struct queues), false, err) &&
         region_create(&rig->board, "board", sizeof(struct capture_board), false, err));
    return rig;
}

struct capture *rig_open(struct rig *rig)
{
    struct capture_context context = {&rig->options,
                                      rig->plant,
                                      &rig->rdb,
                                      rig->ledger.base,
                                      rig->inlets.base,
                                      .board = rig->board.base,
                                      .queues = rig->queues.base};
    struct capture *capture;
    must(capture = capture_open(&context, err));
    return capture;
}

double rig_play(struct rig *rig, struct tape *tape, uint64_t packets)
{
    struct capture *capture = rig_open(rig);
    tape_attach(tape, 0);
    must(capture_start(capture, err));
    clock_sleep_ns(20 * NS_PER_MS);
    int64_t began = clock_steady_ns();
    tape_let_play(packets);
    while (rig_count(rig, COUNT_PACKETS) < packets ||
           rig_visible_rows(rig) < rig_count(rig, COUNT_ROWS))
        clock_sleep_ns(NS_PER_MS);
    double seconds = (clock_steady_ns() - began) / 1e9;
    must(capture_close(capture, err));
    must(rig_count(rig, COUNT_DUPLICATE) == 0 && rig_visible_rows(rig) >= packets);
    rig_free(rig);
    return seconds;
}

void rig_free(struct rig *rig)
{
    ring_remove(rig->plant);
    must(fs_remove(rig->directory, err));
    plant_free(rig->plant);
    g_free(rig->directory);
    g_free(rig);
}

uint64_t rig_count(const struct rig *rig, enum count count)
{
    return __atomic_load_n(&((struct ledger *)rig->ledger.base)->feeds[0].total.counts[count],
                           __ATOMIC_RELAXED);
}

uint64_t rig_visible_rows(const struct rig *rig)
{
    return rdb_header(&rig->rdb)->shards[0].rows;
}

void pin_to_core(int core)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

double in_child(double (*measure)(void))
{
    struct region shared;
    must(region_create(&shared, "result", sizeof(double), false, err));
    double *result = shared.base;
    *result = NAN;
    fflush(stdout);
    pid_t pid = fork();
    if (pid == 0) {
        alarm(120);
        *result = measure();
        _exit(0);
    }
    waitpid(pid, NULL, 0);
    double value = *result;
    region_close(&shared);
    return value;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare);
    return values[count / 2];
}
