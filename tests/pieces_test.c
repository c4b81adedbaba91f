/* A capture with restarts, cut into pieces that overlap and loaded in any order, gives the rows and
 * the gaps that were sent. SEEDS in the environment tries more. */
#include "dataplane/intake/intake.h"
#include "dataplane/intake/sequence.h"
#include "tests/support/packets.h"
#include "tp/ledger/gaps.h"

#define RUNS_MAX 5
#define LENGTH_MAX 80
#define PACKETS_MAX (RUNS_MAX * LENGTH_MAX * 4)
#define PIECES_MAX 12
#define FAILURES_SHOWN 10

struct sent {
    int run, first, count; /* A heartbeat has a count of 0. */
    int64_t time;
    size_t size;
    uint8_t frame[300];
};

/* Each quote's bid size is its run and number. */
static struct {
    size_t count;
    struct sent packets[PACKETS_MAX];
    int copies[RUNS_MAX][LENGTH_MAX + 1]; /* Captured, less stored. */
    int highest[RUNS_MAX];
} capture;

static struct {
    struct plant *plant;
    const struct schema *_Atomic schema;
    struct region ledger, replayed;
    struct ring ring;
    struct intake *intake;
    struct source *source;
    struct tally report;
    GString *story;
} rig;

struct style {
    int64_t least_pause; /* At a restart. */
    int lost_percent, stale_percent;
    bool loses_ends;     /* Only heartbeats show a run's last messages. */
    bool has_own_clock;  /* The capture's times have nothing to do with the messages'. */
    long hard_seeds[12]; /* Rare cases that are always tried. */
};

static int between(GRand *random, int least, int most)
{
    return g_rand_int_range(random, least, most + 1);
}

static void add_packet(GRand *random, const struct style *style, uint32_t session, struct sent sent)
{
    bool is_stale = between(random, 1, 100) <= style->stale_percent;
    int64_t age = is_stale ? between(random, 1, 900) * NS_PER_MS : 0;
    static struct bytes messages[3];
    for (int m = 0; m < sent.count; m++) {
        messages[m] = tops_quote(sent.time - age, "A", 1, sent.run * 1000 + sent.first + m);
        capture.copies[sent.run][sent.first + m] = 1;
    }
    struct bytes payload = iex_packet(session, sent.first, messages, sent.count);
    struct bytes frame = udp_frame(&payload, 1);
    memcpy(sent.frame, frame.data, sent.size = frame.size);
    sent.time = style->has_own_clock ? TEN_O_CLOCK + (int64_t)capture.count * NS_PER_US
                                     : sent.time + 20 * NS_PER_US;
    capture.highest[sent.run] = sent.first + sent.count - 1;
    capture.packets[capture.count++] = sent;
}

static void make_capture(GRand *random, const struct style *style)
{
    capture.count = 0;
    memset(capture.copies, 0, sizeof capture.copies);
    memset(capture.highest, 0, sizeof capture.highest);
    int64_t time = TEN_O_CLOCK, step = NS_PER_MS << between(random, 0, 9);
    uint32_t session = 1;
    for (int run = 0, runs = between(random, 2, RUNS_MAX); run < runs; run++) {
        int length = between(random, 1, g_rand_boolean(random) ? 8 : LENGTH_MAX);
        int lost_from = style->loses_ends ? length - between(random, 0, 9) : INT_MAX;
        for (int beats = between(random, -2, 2); beats > 0; beats--)
            add_packet(random, style, session, (struct sent){run, 1, 0, .time = time += step});
        for (int seq = 1, count; seq <= length; seq += count) {
            count = between(random, 1, MIN(3, length + 1 - seq));
            time += step * between(random, 1, 3);
            /* With no start or end, not even the whole capture would show each run. */
            bool is_lost =
                seq > 1 && (seq >= lost_from || (seq + count <= length &&
                                                 between(random, 1, 100) <= style->lost_percent));
            if (!is_lost)
                add_packet(random, style, session, (struct sent){run, seq, count, .time = time});
            for (int beats = seq + count > length ? between(random, style->loses_ends ? 1 : -1, 3)
                                                  : between(random, -9, 1);
                 beats > 0; beats--)
                add_packet(random, style, session,
                           (struct sent){run, seq + count, 0, .time = time += step});
        }
        time += style->least_pause * between(random, 1, 4);
        session += between(random, 0, 3) == 0;
    }
}

static void commit(void)
{
    rig.ring.header->reserved = 0;
    assert_true(intake_commit(rig.intake));
    for (uint64_t at = 0; at < rig.ring.header->reserved; at += ring_frame(&rig.ring, at)->size) {
        ledger_apply_frame(rig.replayed.base, ring_frame(&rig.ring, at));
        FOR_EACH_RECORD (record, ring_frame(&rig.ring, at)) {
            struct row_block block =
                record->kind == RECORD_ROWS ? record_block(record) : (struct row_block){0};
            for (size_t r = 0; r < block.count; r++) {
                int64_t name = load_i64(block.rows + r * block.stride + 16);
                capture.copies[name / 1000][name % 1000]--;
            }
        }
    }
}

static void load(GRand *random, size_t from, size_t end)
{
    source_restart(rig.source);
    for (const struct sent *sent = capture.packets + from; sent < capture.packets + end; sent++) {
        struct packet packet = {sent->frame, sent->size, LINK_ETHERNET,
                                sent->time - UNIX_NS_AT_2000};
        struct datagram datagram;
        assert_int_equal(packet_parse(&packet, &datagram), NOT_FOREIGN);
        if (!intake_add(rig.intake, rig.source, LINE_LOAD, &packet, &datagram) ||
            between(random, 0, 20) == 0)
            commit();
        g_string_append_printf(rig.story, " %c%d+%d", 'a' + sent->run, sent->first, sent->count);
    }
    do
        commit();
    while (intake_release(rig.intake, 0, HOLDERS_LOADS));
    const struct feed_ledger *feed = ((struct ledger *)rig.ledger.base)->feeds;
    g_string_append(rig.story, "\n    held:");
    for (size_t r = 0; r < feed->range_count; r++) {
        const struct range *range = ledger_range_at(feed, r);
        if (range->state == RANGE_HELD)
            g_string_append_printf(rig.story, " %u:%lu-%lu@%ld-%ld", range->run, range->from,
                                   range->to, range->time_min / NS_PER_MS % 1000000,
                                   range->time_max / NS_PER_MS % 1000000);
    }
    g_string_append_c(rig.story, '\n');
}

static void load_in_pieces(GRand *random)
{
    size_t pieces[PIECES_MAX][2], count = 0, total = capture.count;
    for (size_t from = 0, end; from < total; from = end, count++) {
        end = count + 1 == PIECES_MAX ? total : from + between(random, 1, 1 + total / 3);
        size_t back = MAX(0, between(random, -5, 5)), other = between(random, 0, count);
        memmove(pieces[count], pieces[other], sizeof *pieces);
        pieces[other][0] = from - MIN(from, back);
        pieces[other][1] = MIN(end, total);
    }
    for (size_t p = 0; p < count; p++)
        load(random, pieces[p][0], pieces[p][1]);
}

static void write_missing(GString *text)
{
    for (int run = 0; run < RUNS_MAX; run++)
        for (int seq = 1, from = 1; seq <= capture.highest[run]; seq++)
            if (capture.copies[run][seq])
                from = seq + 1;
            else if (seq == capture.highest[run] || capture.copies[run][seq + 1])
                g_string_append_printf(text, " %d-%d", from, seq);
}

/* Gives what is wrong, or NULL. */
static const char *compare(const char *missing)
{
    for (int run = 0; run < RUNS_MAX; run++)
        for (int seq = 1; seq <= LENGTH_MAX; seq++)
            if (capture.copies[run][seq])
                return text_of("%c%d is %s, with %lu rejected", 'a' + run, seq,
                               capture.copies[run][seq] > 0 ? "lost" : "doubled",
                               tally_of(&rig.report, FATE_REJECTED));
    size_t count;
    g_autofree struct gap *gaps = NULL;
    assert_ok(gaps = gaps_list(rig.plant, rig.ledger.base, &count, err));
    g_autoptr(GString) listed = g_string_new(NULL);
    for (size_t g = 0; g < count; g++)
        g_string_append_printf(listed, " %lu-%lu", gaps[g].from, gaps[g].to);
    json_auto_t *live = ledger_save(rig.ledger.base), *replayed = ledger_save(rig.replayed.base);
    return missing && strcmp(listed->str, missing)
               ? text_of("gaps are%s, not%s", listed->str, missing)
           : json_equal(live, replayed) ? NULL
                                        : "recovery gets another ledger";
}

/* Gives whether all was well, and tells the story if not. */
static bool try_seed(const struct style *style, long seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GString) missing = g_string_new(NULL);
    g_autoptr(GString) story = rig.story = g_string_new(NULL);
    memset(rig.ledger.base, 0, offsetof(struct ledger, feeds[0].runs));
    memset(rig.replayed.base, 0, offsetof(struct ledger, feeds[0].runs));
    rig.report = (struct tally){0};
    make_capture(random, style);
    write_missing(missing);
    /* Restarts that are quicker than times may be out of order can overstate gaps. */
    const char *wanted = style->least_pause > DISORDER_NS ? missing->str : NULL;
    load_in_pieces(random);
    const char *fault = compare(wanted);
    if (!fault) {
        load(random, 0, capture.count);
        fault = compare(wanted);
    }
    if (fault)
        fprintf(stderr, "seed %ld: %s, after\n%s", seed, fault, story->str);
    return !fault;
}

static void try_seeds(struct style style)
{
    int failures = 0;
    long seeds = strtol(getenv("SEEDS") ?: "300", NULL, 10);
    for (long seed = 1; seed <= seeds && failures < FAILURES_SHOWN; seed++)
        failures += !try_seed(&style, seed);
    for (const long *seed = style.hard_seeds; *seed; seed++)
        failures += !try_seed(&style, *seed);
    assert_int_equal(failures, 0);
}

static void with_restarts_a_minute_apart(void **state)
{
    try_seeds((struct style){.least_pause = 60 * NS_PER_SECOND});
}

static void with_restarts_that_take_two_seconds(void **state)
{
    try_seeds((struct style){.least_pause = 2 * NS_PER_SECOND});
}

static void with_restarts_that_take_no_time(void **state)
{
    try_seeds((struct style){5 * NS_PER_MS, .hard_seeds = {8806, 9957, 15427, 18396, 21327, 28500,
                                                           30307, 30878, 32524, 54134, 67304}});
}

static void with_lost_packets(void **state)
{
    try_seeds((struct style){60 * NS_PER_SECOND, .lost_percent = 15});
}

static void with_loss_that_only_last_heartbeats_show(void **state)
{
    try_seeds((struct style){60 * NS_PER_SECOND, .loses_ends = true});
    try_seeds((struct style){60 * NS_PER_SECOND, .lost_percent = 15, .loses_ends = true});
}

static void with_times_out_of_order(void **state)
{
    try_seeds((struct style){60 * NS_PER_SECOND, .stale_percent = 20, .hard_seeds = {1868}});
}

static void with_capture_times_of_another_clock(void **state)
{
    try_seeds((struct style){60 * NS_PER_SECOND, .has_own_clock = true});
}

static void a_range_whose_messages_had_no_time_still_holds_their_copies(void **state)
{
    const int64_t time = 1000 * NS_PER_SECOND;
    struct feed_ledger *feed = ((struct ledger *)rig.ledger.base)->feeds;
    feed->run_count = 2, feed->range_count = 3, feed->back_count = 0;
    feed->runs[0] = (struct run){1, .highest = 11, .time_min = time, .time_max = time};
    feed->runs[1] = (struct run){2, .highest = 4, .time_min = time, .time_max = time};
    feed->ranges[0] = (struct range){1, RANGE_HELD, 1, 10, NULL_LONG, NULL_LONG, NULL_LONG};
    feed->ranges[1] = (struct range){1, RANGE_HELD, 11, 11, time, time, time};
    feed->ranges[2] = (struct range){2, RANGE_HELD, 1, 4, time, time, time};
    struct verdict verdict =
        sequence_judge(feed, &(struct sequence){2, .next = 5}, feed->runs->session, 5, time);
    assert_true(verdict.duplicate && verdict.run == 1);
}

static int open_rig(void **state)
{
    struct schema *schema = NULL;
    scratch_enter(state);
    write_file("sym.q", "bbo:([]time:`timespan$();sym:`$();bsize:`long$())");
    assert_ok((schema = schema_read("sym.q", err)) &&
              (rig.plant = plant_new("db", CALENDAR_ZONE_DEFAULT, 0, schema, err)) &&
              plant_add_feed(rig.plant, "iex", "iex", err) == 0 &&
              ledger_create(&rig.ledger, err) && ledger_create(&rig.replayed, err));
    rig.schema = rig.plant->schema;
    rig.ring = (struct ring){g_aligned_alloc0(1, sizeof(struct ring_header), CACHE_LINE),
                             g_aligned_alloc(1, FRAME_MAX, CACHE_LINE), .size = FRAME_MAX};
    rig.intake = intake_new(&rig.schema, rig.plant->calendar, rig.ledger.base, &rig.ring);
    rig.source = intake_source(rig.intake, 0, &iex_protocol, &rig.report);
    return 0;
}

static int close_rig(void **state)
{
    intake_free(rig.intake);
    g_aligned_free(rig.ring.header);
    g_aligned_free(rig.ring.bytes);
    region_close(&rig.ledger);
    region_close(&rig.replayed);
    plant_free(rig.plant);
    return scratch_leave(state);
}

#define rig_test(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

/* An argument picks tests by name. */
int main(int argc, char **argv)
{
    cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        rig_test(with_restarts_a_minute_apart),
        rig_test(with_restarts_that_take_two_seconds),
        rig_test(with_restarts_that_take_no_time),
        rig_test(with_lost_packets),
        rig_test(with_loss_that_only_last_heartbeats_show),
        rig_test(with_times_out_of_order),
        rig_test(with_capture_times_of_another_clock),
        rig_test(a_range_whose_messages_had_no_time_still_holds_their_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
