/* Seeded packets through the intake: whatever their order, and whatever their bytes. */
#include "base/fs.h"
#include "dataplane/intake/intake.h"
#include "tests/support/packets.h"
#include "tp/feeder.h"
#include "tp/journal/journal.h"
#include "tp/ledger/gaps.h"

#define RUNS 3
#define RUN_LENGTH 120

static const struct protocol *const tried[] = {&iex_protocol, &native_protocol};

struct rig {
    struct plant *plant;
    const struct schema *_Atomic schema;
    struct journal *journal;
    struct region ledger;
    struct intake *intake;
    struct source *sources[COUNT_OF(tried)];
};

static void open_rig(struct rig *rig, size_t ring_size)
{
    assert_ok(fs_remove("db", err));
    assert_ok((rig->plant = plant_new("db", CALENDAR_ZONE_DEFAULT, 0, schema_builtin(), err)) &&
              plant_save(rig->plant, err) && ledger_create(&rig->ledger, err));
    assert_ok(rig->journal = journal_open(
                  rig->plant, &(struct ring_options){ring_size, HUGEPAGES_OFF, .node = NODE_ANY}, 0,
                  err));
    rig->schema = rig->plant->schema;
    rig->intake = intake_new(&rig->schema, rig->plant->calendar, rig->ledger.base,
                             journal_ring(rig->journal));
    for (size_t p = 0; p < COUNT_OF(tried); p++) {
        assert_ok(plant_add_feed(rig->plant, tried[p]->name, tried[p]->name, err) == (int)p);
        rig->sources[p] = intake_source(rig->intake, p, tried[p], NULL);
    }
}

static void close_rig(struct rig *rig)
{
    intake_free(rig->intake);
    journal_close(rig->journal);
    ring_remove(rig->plant);
    region_close(&rig->ledger);
    plant_free(rig->plant);
}

/* From a buffer of the frame's own size, so that the sanitizer sees any read past it. */
static bool receive(struct rig *rig, size_t protocol, const struct bytes *frame, GRand *random)
{
    g_autofree uint8_t *exact = g_memdup2(frame->data, frame->size);
    struct packet packet = {exact, frame->size, LINK_ETHERNET, 0};
    struct datagram datagram;
    if (!exact || packet_parse(&packet, &datagram) != NOT_FOREIGN)
        return false;
    bool has_room = intake_add(rig->intake, rig->sources[protocol],
                               g_rand_int_range(random, 0, 9) == 0, &packet, &datagram);
    if (!has_room || g_rand_int_range(random, 0, 4) == 0)
        assert_true(intake_commit(rig->intake));
    return true;
}

/* Recovery gets the same ledger, and a shard takes every row. `stored` counts quotes by minute and
 * number. */
static uint64_t replay(struct rig *rig, int stored[RUNS][RUN_LENGTH + 1])
{
    do
        assert_true(intake_commit(rig->intake));
    while (intake_release(rig->intake, 0, HOLDERS_ALL));
    struct region again;
    struct rdb rdb = {0};
    struct feeder feeder = {
        cursor_new(rig->plant, journal_ring(rig->journal), false, JOURNAL_START),
        .schema = &rig->schema};
    _Atomic uint64_t release = UINT64_MAX;
    assert_ok(ledger_create(&again, err) && region_create_private(&rdb.pool, 64 * MIB, err) &&
              rdb_format(&rdb, 1, err) &&
              (feeder.shard = shard_new(&rdb, 0, &(struct sharding){0}, &release, err)));
    for (struct frames frames; cursor_poll(feeder.cursor, &frames) == CURSOR_FRAMES;) {
        FOR_EACH_FRAME (position, &frames) {
            ledger_apply_frame(again.base, frames_at(&frames, position));
            FOR_EACH_RECORD (record, frames_at(&frames, position)) {
                struct row_block block = record->kind == RECORD_ROWS && stored
                                             ? record_block(record)
                                             : (struct row_block){0};
                for (size_t r = 0; r < block.count; r++) {
                    int64_t ms = load_i64(block.rows + r * block.stride) / 1000000 - 36000000;
                    stored[ms / 60000][ms % 60000]++;
                }
            }
        }
        feeder_give(&feeder, &frames);
        for (int tries = 0; !feeder_work(&feeder); tries++)
            assert_true(tries < 1000);
    }
    json_auto_t *live = ledger_save(rig->ledger.base), *recovered = ledger_save(again.base);
    assert_true(json_equal(live, recovered));
    uint64_t rows = rdb_header(&rdb)->shards[0].rows;
    shard_free(feeder.shard);
    cursor_free(feeder.cursor);
    rdb_close(&rdb);
    region_close(&again);
    return rows;
}

static void each_message_is_stored_once_or_is_in_a_gap(void **state)
{
    for (guint32 seed = 1; seed <= 60; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct rig rig;
        open_rig(&rig, RING_SIZE_MIN);
        int heard[RUNS][RUN_LENGTH + 1] = {0}, stored[RUNS][RUN_LENGTH + 1] = {0};
        uint64_t sent = 0;
        for (int run = 0; run < RUNS; run++) {
            for (int step = 0; step < RUN_LENGTH; step += g_rand_int_range(random, 0, 6)) {
                /* Near the sender's place, or now and then anywhere in an earlier run. */
                bool straggles = run && step && g_rand_int_range(random, 0, 8) == 0;
                int from = straggles ? g_rand_int_range(random, 0, run) : run;
                int first = straggles ? g_rand_int_range(random, 1, RUN_LENGTH)
                                      : step + g_rand_int_range(random, -5, 6);
                int count = g_rand_int_range(random, 1, 5);
                first = CLAMP(first, 1, RUN_LENGTH - 4);
                struct bytes payload = numbered_quotes(seed % 2 ? 1 : from, first, count,
                                                       TEN_O_CLOCK + from * 60000000000);
                struct bytes frame = udp_frame(&payload, 1);
                receive(&rig, 0, &frame, random);
                for (int m = 0; m < count; m++, sent++)
                    heard[from][first + m] = 1;
            }
        }
        uint64_t rows = replay(&rig, stored);
        if (memcmp(heard, stored, sizeof heard) != 0)
            fail_msg("seed %u: a message was lost or stored twice", seed);
        const struct feed_ledger *feed = ((struct ledger *)rig.ledger.base)->feeds;
        assert_int_equal(tally_received(&feed->total), sent);
        assert_int_equal(feed->total.counts[COUNT_STORED], rows);

        size_t count;
        g_autofree struct gap *gaps = NULL;
        assert_ok(gaps = gaps_list(rig.plant, rig.ledger.base, &count, err));
        if (feed->run_count != RUNS)
            fail_msg("seed %u: %u runs", seed, feed->run_count);
        for (size_t g = 0; g < count; g++)
            for (uint64_t seq = gaps[g].from; seq <= gaps[g].to; seq++)
                stored[gaps[g].run - 1][seq]++;
        for (int run = 0; run < RUNS; run++)
            for (uint64_t seq = 1; seq <= RUN_LENGTH; seq++)
                assert_int_equal(stored[run][seq], seq <= feed->runs[run].highest);
        close_rig(&rig);
    }
}

static void mangled_packets_are_all_accounted_for(void **state)
{
    run_ok("tickctl gen --pcap sample --seconds 1 --bbo 8 --trades 4");
    struct bytes samples[COUNT_OF(tried)], payload = numbered_quotes(1, 1, 5, TEN_O_CLOCK);
    samples[0] = udp_frame(&payload, 1);
    const char *generated = read_file("sample");
    samples[1] = (struct bytes){0};
    put_bytes(&samples[1], generated + 40, load_u32(generated + 32));

    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    struct rig rig;
    open_rig(&rig, 32 * MIB);
    uint64_t packets = 0;
    for (int round = 0; round < 12000; round++) {
        size_t protocol = round % 2;
        struct bytes frame = samples[protocol];
        tried[protocol]->renumber(frame.data + PACKET_HEADERS, 1 + round * 8);
        for (int changes = g_rand_int_range(random, 1, 4); changes > 0; changes--)
            frame.data[g_rand_int_range(random, 0, g_rand_boolean(random) ? 100 : frame.size)] =
                g_rand_int(random);
        if (g_rand_int_range(random, 0, 10) == 0)
            frame.size = g_rand_int_range(random, 0, frame.size);
        packets += receive(&rig, protocol, &frame, random);
    }
    uint64_t rows = replay(&rig, NULL);
    const struct feed_ledger *feeds = ((struct ledger *)rig.ledger.base)->feeds;
    assert_int_equal(feeds[0].total.counts[COUNT_PACKETS] + feeds[1].total.counts[COUNT_PACKETS],
                     packets);
    assert_int_equal(feeds[0].total.counts[COUNT_STORED] + feeds[1].total.counts[COUNT_STORED],
                     rows);
    assert_true(rows > 10000 && tally_of(&feeds[1].total, FATE_REJECTED) > 1000);
    close_rig(&rig);
}

static void a_ledger_with_too_many_gaps_overstates_them(void **state)
{
    struct region region;
    assert_ok(ledger_create(&region, err));
    const struct feed_ledger *feed = ((struct ledger *)region.base)->feeds;
    for (uint64_t seq = 2; seq <= LEDGER_RANGES_MAX + 1000; seq += 2) {
        struct span_record span = {{RECORD_SPAN, RANGE_HELD, 0, sizeof span},
                                   1,
                                   .skipped = RANGE_LOST,
                                   .from = seq,
                                   .to = seq};
        ledger_apply(region.base, &span.record);
    }
    for (uint64_t seq = 1; seq < LEDGER_RANGES_MAX + 1000; seq += 2)
        assert_int_not_equal(ledger_range(feed, 1, seq)->state, RANGE_HELD);
    assert_int_equal(ledger_range(feed, 1, 2)->state, RANGE_UNTRACKED);
    assert_int_equal(ledger_range(feed, 1, LEDGER_RANGES_MAX)->state, RANGE_HELD);
    region_close(&region);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_message_is_stored_once_or_is_in_a_gap),
        scratch_test(mangled_packets_are_all_accounted_for),
        scratch_test(a_ledger_with_too_many_gaps_overstates_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
