/* Two lines through the intake, on a clock that the test moves: order, waits, and packets that lie.
 */
#include "base/fs.h"
#include "dataplane/intake/hold.h"
#include "dataplane/intake/intake.h"
#include "tests/support/packets.h"
#include "tp/journal/cursor.h"
#include "tp/journal/journal.h"
#include "tp/ledger/gaps.h"

enum { A, B };

static struct {
    struct plant *plant;
    const struct schema *_Atomic schema;
    struct journal *journal;
    struct region ledger;
    struct intake *intake;
    struct source *source;
    struct feed_options options;
    struct feed_figures figures;
    struct tally report;
    bool is_load;
    size_t packets, burst; /* A commit follows each burst. */
    int64_t now;
} rig;

static void close_rig(void)
{
    if (!rig.plant)
        return;
    intake_free(rig.intake);
    journal_close(rig.journal);
    ring_remove(rig.plant);
    region_close(&rig.ledger);
    plant_free(rig.plant);
    memset(&rig, 0, sizeof rig);
}

static int leave(void **state)
{
    close_rig();
    return scratch_leave(state);
}

/* With no lines, a load. */
static void open_rig(size_t line_count)
{
    close_rig();
    assert_ok(fs_remove("db", err));
    assert_ok((rig.plant = plant_new("db", CALENDAR_ZONE_DEFAULT, 0, schema_builtin(), err)) &&
              plant_add_feed(rig.plant, "iex", "iex", err) == 0 && plant_save(rig.plant, err) &&
              ledger_create(&rig.ledger, err));
    assert_ok(rig.journal = journal_open(
                  rig.plant, &(struct ring_options){RING_SIZE_MIN, HUGEPAGES_OFF, .node = NODE_ANY},
                  0, err));
    rig.schema = rig.plant->schema;
    rig.is_load = !line_count;
    rig.burst = 1;
    rig.now = TEN_O_CLOCK - UNIX_NS_AT_2000;
    rig.intake =
        intake_new(&rig.schema, rig.plant->calendar, rig.ledger.base, journal_ring(rig.journal));
    rig.source = intake_source(rig.intake, 0, &iex_protocol, rig.is_load ? &rig.report : NULL);
    rig.options = (struct feed_options){
        .line_count = line_count, .lines = {{.group = {1, 1}}, {.group = {1, 2}}}, FEED_DEFAULTS};
    if (line_count)
        source_set_lines(rig.source, &rig.options, &rig.figures, NULL);
}

static void release(int64_t elapsed_ns, enum holders ending)
{
    for (bool more = true; more; elapsed_ns = 0) {
        more = intake_release(rig.intake, elapsed_ns, ending);
        assert_true(intake_commit(rig.intake));
    }
}

static void pass_ms(int64_t ms)
{
    rig.now += ms * NS_PER_MS;
    release(ms * NS_PER_MS, 0);
}

static void arrive_frame(int line, const struct bytes *frame)
{
    struct packet packet = {frame->data, frame->size, LINK_ETHERNET, rig.now};
    struct datagram datagram;
    assert_int_equal(packet_parse(&packet, &datagram), NOT_FOREIGN);
    intake_add(rig.intake, rig.source, rig.is_load ? LINE_LOAD : line, &packet, &datagram);
    if (++rig.packets % rig.burst == 0)
        assert_true(intake_commit(rig.intake));
}

static void arrive_payload(int line, struct bytes payload)
{
    struct bytes frame = udp_frame(&payload, 1 + line);
    arrive_frame(line, &frame);
}

static void arrive(int line, uint64_t first, size_t count)
{
    arrive_payload(line, numbered_quotes(1, first, count, TEN_O_CLOCK));
}

static void arrive_each(int line, uint64_t from, uint64_t to)
{
    for (uint64_t seq = from; seq <= to; seq++, pass_ms(1))
        arrive(line, seq, 1);
}

/* The quotes in the journal's order, by the numbers that their times give, as "1-3 5 4". */
static char *stored(void)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct cursor *cursor = cursor_new(rig.plant, journal_ring(rig.journal), false, JOURNAL_START);
    int64_t from = -1, to = -1;
    for (struct frames frames; cursor_poll(cursor, &frames) == CURSOR_FRAMES;)
        FOR_EACH_FRAME (position, &frames)
            FOR_EACH_RECORD (record, frames_at(&frames, position)) {
                struct row_block block =
                    record->kind == RECORD_ROWS ? record_block(record) : (struct row_block){0};
                for (size_t r = 0; r < block.count; r++) {
                    int64_t number = load_i64(block.rows + r * block.stride) / NS_PER_MS - 36000000;
                    if (number != to + 1 && to > from)
                        g_string_append_printf(text, "-%ld", to);
                    if (number != to + 1)
                        g_string_append_printf(text, " %ld", from = number);
                    to = number;
                }
            }
    if (to > from)
        g_string_append_printf(text, "-%ld", to);
    cursor_free(cursor);
    return text_of("%s", text->str + !!text->len);
}

static char *gaps(void)
{
    size_t count;
    g_autofree struct gap *list = NULL;
    assert_ok(list = gaps_list(rig.plant, rig.ledger.base, &count, err));
    char *text = "";
    for (size_t g = 0; g < count; g++)
        text = text_of("%s%s%lu-%lu", text, g ? " " : "", list[g].from, list[g].to);
    return text;
}

static uint64_t counted(enum count count)
{
    return ((struct ledger *)rig.ledger.base)->feeds[0].total.counts[count];
}

static void a_hole_waits_for_the_slower_line_and_no_longer_than_it_must(void **state)
{
    open_rig(2);
    arrive(A, 1, 2);
    assert_string_equal(stored(), "1-2");
    arrive(A, 5, 1);
    pass_ms(99);
    assert_string_equal(stored(), "1-2");
    arrive(B, 1, 3);
    arrive(B, 4, 2);
    assert_string_equal(stored(), "1-5");
    assert_int_equal(rig.figures.lines[B].lag_ns, 99 * NS_PER_MS);

    arrive(A, 7, 1);
    arrive(B, 7, 1);
    pass_ms(9);
    assert_string_equal(gaps(), "");
    pass_ms(1);
    assert_string_equal(gaps(), "6-6");

    arrive(A, 9, 1);
    pass_ms(100);
    assert_string_equal(gaps(), "6-6 8-8");
    arrive(B, 8, 2);
    assert_string_equal(gaps(), "6-6");

    pass_ms(3000);
    arrive(A, 11, 1);
    pass_ms(10);
    assert_string_equal(stored(), "1-5 7 9 8 11");
    assert_int_equal(counted(COUNT_DUPLICATE), 5);
}

/* Where the bad packet is, in a stream that begins at `start`. */
static void try_one_bad_packet(size_t line_count, uint64_t start, uint64_t place, struct bytes bad)
{
    open_rig(line_count);
    arrive_each(A, start, place - 1);
    arrive_payload(A, bad);
    arrive_each(A, place + 1, start + 59);
    if (line_count) {
        pass_ms(100);
        pass_ms(1);
    } else {
        release(0, HOLDERS_ALL);
    }
    assert_string_equal(stored(), place == start ? text_of("%lu-%lu", place + 1, start + 59)
                                                 : text_of("%lu-%lu %lu-%lu", start, place - 1,
                                                           place + 1, start + 59));
    assert_string_equal(gaps(), place == start ? text_of("1-%lu", place)
                                : start == 1   ? text_of("%lu-%lu", place, place)
                                               : text_of("1-%lu %lu-%lu", start - 1, place, place));
    assert_int_equal(counted(COUNT_WILD) + counted(COUNT_BAD_LENGTH), 1);
}

static void one_packet_that_lies_costs_only_itself(void **state)
{
    static const int64_t errors[] = {200, 5000, INT64_C(1) << 31, INT64_C(1) << 56};
    for (size_t lines = 0; lines <= 2; lines++)
        for (uint64_t start = 1; start < 10000; start += 5000) {
            uint64_t place = start + 10;
            struct bytes good = numbered_quotes(1, place, 1, TEN_O_CLOCK), bad = good;
            for (size_t e = 0; e < COUNT_OF(errors); e++) {
                store_u64(bad.data + 24, place + errors[e]);
                try_one_bad_packet(lines, start, place, bad);
            }
            try_one_bad_packet(lines, start, start, bad);
            try_one_bad_packet(lines, start, place, numbered_quotes(77, place, 1, TEN_O_CLOCK));
            good.data[40]++;
            try_one_bad_packet(lines, start, place, good);
        }
}

static void a_number_that_is_wildly_low_is_no_restart(void **state)
{
    for (uint64_t wild = 1; wild < 2000; wild += 700) {
        open_rig(1);
        arrive_each(A, 1, 2000);
        struct bytes bad = numbered_quotes(1, 2001, 1, TEN_O_CLOCK);
        store_u64(bad.data + 24, wild);
        arrive_payload(A, bad);
        arrive_each(A, 2002, 2200);
        assert_string_equal(stored(), "1-2000 2002-2200");
        assert_string_equal(gaps(), "2001-2001");
    }
}

static void a_wild_number_that_the_feed_reaches_does_not_replace_the_true_one(void **state)
{
    open_rig(1);
    arrive(A, 1, 1);
    struct bytes bad = numbered_quotes(1, 9999, 1, TEN_O_CLOCK);
    store_u64(bad.data + 24, 50);
    arrive_payload(A, bad);
    for (uint64_t seq = 2; seq <= 60; seq++)
        arrive(A, seq, 1);
    assert_string_equal(stored(), "1-60");
    assert_int_equal(counted(COUNT_WILD), 1);
}

static void a_wild_heartbeat_makes_no_gap_and_a_true_one_does(void **state)
{
    for (uint64_t wild = 300; wild < UINT64_C(1) << 50; wild *= 1000) {
        open_rig(2);
        arrive_each(A, 1, 5);
        arrive(A, wild, 0);
        arrive_each(A, 6, 40);
        assert_string_equal(stored(), "1-40");
        pass_ms(2000);
        assert_string_equal(gaps(), "");
    }
    arrive(A, UINT64_C(1) << 40, 0);
    pass_ms(2000);
    assert_string_equal(gaps(), "");
    arrive(A, 90000001, 0);
    pass_ms(1000);
    arrive(A, 90000001, 0);
    pass_ms(100);
    assert_string_equal(gaps(), "41-90000000");
}

static void a_real_leap_is_believed_and_a_last_packet_is_stored(void **state)
{
    for (size_t lines = 0; lines <= 1; lines++) {
        open_rig(lines);
        arrive_each(A, 1, 3);
        arrive(A, 3000000, 1);
        arrive(A, 4, 1); /* Reordered across the leap. */
        arrive_each(A, 3000001, 3000003);
        arrive(A, 4000000, 1);
        release(0, HOLDERS_ALL);
        struct bytes last = numbered_quotes(1, 4000001, 1, TEN_O_CLOCK);
        store_u64(last.data + 24, UINT64_C(1) << 50);
        arrive_payload(A, last);
        release(0, HOLDERS_ALL);
        assert_string_equal(stored(), "1-4 3000000-3000003 4000000-4000001");
        assert_string_equal(gaps(), "5-2999999 3000004-3999999");
    }
}

static void on_a_quiet_feed_the_other_line_or_a_later_packet_exposes_a_lie(void **state)
{
    for (size_t lines = 0; lines <= 2; lines += 2) {
        open_rig(lines);
        arrive(A, 1, 2);
        arrive(B, 1, 2);
        pass_ms(5000);
        struct bytes bad = numbered_quotes(1, 3, 1, TEN_O_CLOCK);
        store_u64(bad.data + 24, 70000);
        arrive(A, 3, 1);
        arrive_payload(B, bad);
        pass_ms(5000);
        arrive(A, 90000, 0);
        pass_ms(5000);
        arrive_payload(A, numbered_quotes(77, 4, 0, TEN_O_CLOCK));
        pass_ms(5000);
        arrive(A, 4, 1);
        release(0, HOLDERS_ALL);
        assert_string_equal(stored(), "1-4");
        assert_string_equal(gaps(), "");
    }
}

static struct bytes checksummed(uint64_t seq)
{
    struct bytes payload = numbered_quotes(1, seq, 1, TEN_O_CLOCK);
    payload.size += seq % 8; /* Padding, for every kind of tail. */
    memset(payload.data + payload.size - seq % 8, 0xab, seq % 8);
    struct bytes frame = udp_frame(&payload, 1);
    uint32_t sum = 17 + payload.size + 8;
    for (size_t at = 26; at < frame.size; at++)
        sum += frame.data[at] << (at % 2 ? 0 : 8);
    store_be16(frame.data + 40, 0xffff - sum % 0xffff);
    return frame;
}

static void a_wrong_checksum_counts_on_a_line_that_has_right_ones(void **state)
{
    open_rig(1);
    for (uint64_t seq = 1; seq <= 30; seq++) {
        struct bytes frame = checksummed(seq);
        frame.data[110] ^= seq <= 6 || seq == 20;
        arrive_frame(A, &frame);
    }
    pass_ms(10);
    assert_string_equal(stored(), "1-19 21-30");
    assert_int_equal(counted(COUNT_BAD_CHECKSUM), 1);
}

/* In the middle of a frame, where a packet of one message takes a shortcut. */
static void odd_packets_within_a_burst_are_still_noticed(void **state)
{
    open_rig(1);
    rig.burst = 64;
    for (uint64_t seq = 1; seq <= 40; seq++) {
        struct bytes frame = checksummed(seq), payload = numbered_quotes(1, seq, 1, TEN_O_CLOCK);
        frame.data[110] ^= seq == 10;
        arrive_frame(A, &frame);
        if (seq == 10)
            arrive_payload(A, payload);
    }
    struct bytes nameless = tops_quote(TEN_O_CLOCK + 41 * NS_PER_MS, "", 1, 1);
    arrive_payload(A, iex_packet(1, 41, &nameless, 1));
    arrive(A, 42, 1);
    arrive(A, 43, 1);
    struct bytes lying = numbered_quotes(1, 44, 1, TEN_O_CLOCK);
    lying.data[40]--;
    arrive_payload(A, lying);
    arrive_payload(A, numbered_quotes(77, 44, 1, TEN_O_CLOCK));
    arrive(A, 44, 1);
    release(0, HOLDERS_ALL);
    assert_string_equal(stored(), "1-40 42-44");
    assert_string_equal(gaps(), "41-41");
    assert_true(counted(COUNT_BAD_CHECKSUM) == 1 && counted(COUNT_BAD_LENGTH) == 1 &&
                counted(COUNT_BAD_SYMBOL) == 1 && counted(COUNT_WILD) == 1);
    assert_int_equal(counted(COUNT_ROWS), 43);
}

static void a_hole_is_given_up_when_room_runs_out(void **state)
{
    open_rig(2);
    arrive(A, 1, 1);
    struct bytes payload = numbered_quotes(1, 3, 1, TEN_O_CLOCK);
    payload.size = 9000;
    uint64_t seq = 3;
    for (; seq < 3 + HOLD_SIZE / payload.size; seq++) {
        store_u64(payload.data + 24, seq);
        store_i64(payload.data + 44, TEN_O_CLOCK + seq * NS_PER_MS);
        arrive_payload(A, payload);
    }
    assert_string_equal(stored(), text_of("1 3-%lu", seq - 1));
}

/* Each on its own group, and numbering from 1 while the other is under way. */
static void two_senders_with_one_session_are_both_stored(void **state)
{
    for (uint64_t lead = 0; lead <= 40; lead += 20) {
        open_rig(2);
        for (uint64_t seq = 1; seq <= 200; seq++, pass_ms(1)) {
            arrive(A, seq, 1);
            if (seq > lead)
                arrive_payload(
                    B, numbered_quotes(1, seq - lead, 1, TEN_O_CLOCK + lead * NS_PER_MS - 1000));
        }
        release(0, HOLDERS_ALL);
        assert_int_equal(counted(COUNT_STORED), 400 - lead);
        assert_string_equal(gaps(), "");
    }
}

struct sending {
    int64_t ms;
    int line;
    uint64_t first, count;
};

static int sooner(const void *a, const void *b)
{
    return ((const struct sending *)a)->ms - ((const struct sending *)b)->ms;
}

#define MESSAGES 600

/* A message a millisecond. Marks those that a line carried. */
static GArray *send_faultily(GRand *random, bool carried[2][MESSAGES + 2])
{
    GArray *sent = g_array_new(false, false, sizeof(struct sending));
    int skew = g_rand_int_range(random, 0, 70), loss = g_rand_int_range(random, 2, 30);
    for (int line = A; line <= B; line++) {
        for (uint64_t first = 1, count; first <= MESSAGES; first += count) {
            count = g_rand_int_range(random, 1, 1 + MIN(5, MESSAGES + 1 - first));
            int copies =
                g_rand_int_range(random, 0, loss) ? 1 + !g_rand_int_range(random, 0, 9) : 0;
            for (int c = 0; c < copies; c++) {
                int64_t ms = first + line * skew + g_rand_int_range(random, 0, 9);
                g_array_append_vals(sent, &(struct sending){ms, line, first, count}, 1);
                memset(&carried[line][first], true, count);
            }
        }
        g_array_append_vals(
            sent, &(struct sending){MESSAGES + line * skew + 9, line, MESSAGES + 1, 0}, 1);
    }
    g_array_sort(sent, sooner);
    return sent;
}

static void seeded_faults_on_two_lines_give_one_ordered_copy(void **state)
{
    for (guint32 seed = 1; seed <= 60; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        bool carried[2][MESSAGES + 2] = {0};
        g_autoptr(GArray) sent = send_faultily(random, carried);
        open_rig(seed % 2 * 2);
        int64_t ms = 0;
        uint64_t received = 0, lost[2] = {0};
        for (const struct sending *each = (void *)sent->data, *end = each + sent->len; each < end;
             each++) {
            pass_ms(each->ms - ms);
            ms = each->ms;
            arrive(each->line, each->first, each->count);
            received += each->count;
        }
        release(0, HOLDERS_ALL);
        char *rows = "", *holes = "";
        for (uint64_t seq = 1, from = 1; seq <= MESSAGES; seq++) {
            bool had = carried[A][seq] || carried[B][seq];
            lost[A] += !carried[A][seq];
            lost[B] += !carried[B][seq];
            if (seq < MESSAGES && had == (carried[A][seq + 1] || carried[B][seq + 1]))
                continue;
            char **list = had ? &rows : &holes;
            *list = had && from == seq ? text_of("%s %lu", *list, seq)
                                       : text_of("%s %lu-%lu", *list, from, seq);
            from = seq + 1;
        }
        if (strcmp(stored(), rows + 1) != 0 || strcmp(gaps(), holes + !!*holes) != 0)
            fail_msg("seed %u: stored %s\nwanted%s\ngaps %s", seed, stored(), rows, gaps());
        assert_int_equal(counted(COUNT_STORED) + counted(COUNT_DUPLICATE), received);
        for (int line = A; line <= B && !rig.is_load; line++)
            assert_int_equal(rig.figures.lines[line].lost, lost[line]);
    }
}

#define rig_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_hole_waits_for_the_slower_line_and_no_longer_than_it_must),
        rig_test(one_packet_that_lies_costs_only_itself),
        rig_test(a_number_that_is_wildly_low_is_no_restart),
        rig_test(a_wild_number_that_the_feed_reaches_does_not_replace_the_true_one),
        rig_test(a_wild_heartbeat_makes_no_gap_and_a_true_one_does),
        rig_test(a_real_leap_is_believed_and_a_last_packet_is_stored),
        rig_test(on_a_quiet_feed_the_other_line_or_a_later_packet_exposes_a_lie),
        rig_test(a_wrong_checksum_counts_on_a_line_that_has_right_ones),
        rig_test(odd_packets_within_a_burst_are_still_noticed),
        rig_test(a_hole_is_given_up_when_room_runs_out),
        rig_test(two_senders_with_one_session_are_both_stored),
        rig_test(seeded_faults_on_two_lines_give_one_ordered_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
