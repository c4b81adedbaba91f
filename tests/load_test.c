/* Capture files through `tickctl load`: real ones, every format, and packets that are wrong. */
#include "tests/support/packets.h"
#include "tests/support/plant.h"
#include "tests/support/tops.h"

#define GAPS "select run, fromSeq, toSeq, reason from gaps"

static struct pcap_writer begin(const char *path)
{
    return pcap_begin(path, (struct pcap_style){0});
}

static void the_real_hour_loads_exactly_with_any_number_of_shards(void **state)
{
    const char *capture = reference_path(TOPS_HOUR);
    static const int shards[] = {1, 2, 5};
    for (size_t s = 0; s < COUNT_OF(shards); s++) {
        /* Into a running plant the rows stay in the RDB; otherwise they are written down. */
        run_ok("rm -rf db");
        struct test_plant plant =
            s == 1 ? (struct test_plant){0} : plant_start("--shards %d", shards[s]);
        run_ok("tickctl load --db db --shards %d %s", shards[s], capture);
        assert_tops_rows(TOPS_HOUR_EXPECTED);
        assert_contains(run_ok("tickctl load --db db %s", capture), "0 stored + 212,153 duplicate");
        assert_string_equal(query_rows("(count bbo;count trade;count gaps)"), "158958\n757\n0");
        if (plant.pid)
            plant_stop(plant);
    }
}

static void the_other_real_captures_match_too(void **state)
{
    g_autoptr(GDir) folder = g_dir_open(reference_path("feeds/iex-tops"), 0, NULL);
    size_t checked = 0;
    for (const char *name; (name = g_dir_read_name(folder));) {
        if (strstr(name, ".csv") || strstr(name, "20260713"))
            continue;
        run_ok("rm -rf db; tickctl load --db db %s",
               reference_path(text_of("feeds/iex-tops/%s", name)));
        assert_tops_rows(
            text_of("feeds/iex-tops/%.*s.expected.csv", (int)strcspn(name, "."), name));
        checked++;
    }
    assert_int_equal(checked, 8);
}

static struct bytes relinked(struct bytes frame, const void *header, size_t size)
{
    struct bytes out = {0};
    put_bytes(&out, header, size);
    put_bytes(&out, frame.data + 14, frame.size - 14);
    put_bytes(&out, "trailer", 7);
    return out;
}

static void every_format_gives_the_same_rows_and_capture_times(void **state)
{
    static const struct {
        struct pcap_style style;
        size_t size;
        uint8_t header[24];
        const char *compress;
    } cases[] = {
        {{.microseconds = true}, 14, {[12] = 8}, "gzip"},
        {{.big_endian = true}, 18, {[12] = 0x81, [16] = 8}, "zstd -q"},
        {{true, true, 0}, 22, {[12] = 0x88, 0xa8, [16] = 0x81, [20] = 8}, "xz"},
        {{.link = 113}, 16, {[14] = 8}, "cat"},
        {{.link = 276}, 20, {8}, "cat"},
        {{.link = 101}, 0, {0}, "cat"},
    };
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        struct pcap_writer pcap = pcap_begin("plain", cases[c].style);
        for (uint64_t seq = 1; seq <= 2; seq++) {
            struct bytes payload = numbered_quotes(1, seq, 1, TEN_O_CLOCK);
            pcap_add_frame(&pcap,
                           relinked(udp_frame(&payload, 30001), cases[c].header, cases[c].size));
        }
        pcap_end(&pcap);
        run_ok("rm -rf db; %s < plain > misnamed.csv; tickctl load --db db misnamed.csv",
               cases[c].compress);
        assert_string_equal(query_rows("select date, time, bsize, recvTime from bbo"),
                            "2026-07-13,0D10:00:00.001000000,1,2026-07-13T14:00:00.000000000\n"
                            "2026-07-13,0D10:00:00.002000000,2,2026-07-13T14:00:00.000001000");
    }
}

static void a_capture_cut_short_loads_what_came_before(void **state)
{
    struct pcap_writer pcap = begin("whole");
    for (uint64_t seq = 1; seq <= 3; seq++)
        pcap_add(&pcap, numbered_quotes(1, seq, 1, TEN_O_CLOCK));
    pcap_end(&pcap);
    struct outcome cut = run("head -c -10 whole > cut; tickctl load --db db cut");
    assert_int_equal(cut.status, 0);
    assert_contains(cut.err, "cut is cut short after packet 2");
    assert_string_equal(query_rows("exec seq from bbo"), "1\n2");
    run_ok("tickctl load --db db whole");
    assert_string_equal(query_rows("exec seq from bbo"), "1\n2\n3");
}

static void a_file_with_nothing_to_decode_says_what_it_has(void **state)
{
    struct pcap_writer pcap = begin("other");
    struct bytes deep = numbered_quotes(1, 1, 1, TEN_O_CLOCK);
    deep.data[2] = 0x09;
    pcap_add(&pcap, deep);
    pcap_add_frame(&pcap, (struct bytes){60, {[12] = 0x08, 0x06}});
    pcap_end(&pcap);
    struct outcome outcome = run("tickctl load --db db --protocol iex other");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "it has 2 packets, 1 UDP to 239.255.0.1:30001 (IEX-TP but not "
                                 "TOPS, DEEP or DEEP+), 1 notIpv4");
    assert_contains(run("echo hello > text; tickctl load --db db --protocol iex text").err,
                    "text is not a pcap");
    assert_contains(run("tickctl load --db nowhere missing").err, "cannot open missing");
    assert_false(g_file_test("nowhere", G_FILE_TEST_EXISTS));
}

static void bad_packets_are_counted_kept_and_make_no_row(void **state)
{
    struct pcap_writer pcap = begin("bad");
    pcap_add(&pcap, (struct bytes){3, "abc"});
    pcap_add(&pcap, numbered_quotes(1, 1, 1, TEN_O_CLOCK));
    struct bytes payload = numbered_quotes(1, 2, 1, TEN_O_CLOCK),
                 frame = udp_frame(&payload, 30001);
    frame.size--;
    pcap_add_frame(&pcap, frame);
    frame.size++;
    frame.data[20] = 0x20;
    pcap_add_frame(&pcap, frame);
    frame.data[21] = 1;
    pcap_add_frame(&pcap, frame);
    payload.data[14] = 2;
    pcap_add(&pcap, payload);
    struct bytes messages[] = {
        tops_quote(TEN_O_CLOCK, "", 1, 1),
        tops_quote(-5, "A", 1, 1),
        tops_quote(TEN_O_CLOCK, "A", 1, UINT32_MAX),
        tops_quote(TEN_O_CLOCK, "A", 1, 1),
        tops_quote(TEN_O_CLOCK + 7000000, "A", 1, 7),
    };
    messages[3].size--;
    messages[4].size += 5; /* A longer message is a later version's. */
    pcap_add(&pcap, iex_packet(1, 3, messages, COUNT_OF(messages)));
    pcap_add_frame(&pcap, udp_frame(&(struct bytes){4, "name"}, 53));
    pcap_add_frame(&pcap, (struct bytes){5, {0}});
    pcap_end(&pcap);

    assert_contains(
        run_ok("tickctl load --db db bad"),
        "10 messages = 2 stored + 0 duplicate + 0 ignored + 8 rejected (truncated 1, fragment 1, "
        "badHeader 1, badLength 1, badMessage 1, badTime 1, badSymbol 1, badValue 1); "
        "foreign: short 1, fragment 1, otherGroup 1");
    assert_string_equal(query_rows("exec bsize from bbo"), "1\n7");
    assert_string_equal(query_rows(GAPS), "1,2,2,lost\n1,3,6,rejected");
    assert_string_equal(run_ok("tickctl journal dump --db db | grep -c ' raw '"), "5\n");
    assert_contains(run_ok("tickctl journal dump --db db"), "616263\n");

    pcap = begin("good");
    pcap_add(&pcap, numbered_quotes(1, 2, 5, TEN_O_CLOCK));
    pcap_end(&pcap);
    run_ok("tickctl load --db db good");
    assert_string_equal(query_rows("exec bsize from bbo"), "1\n2\n3\n4\n5\n6\n7");
    assert_string_equal(query_rows(GAPS), "");
}

static void gaps_show_what_is_missing_until_it_is_loaded(void **state)
{
    struct pcap_writer pcap = begin("holed");
    pcap_add(&pcap, numbered_quotes(1, 3, 2, TEN_O_CLOCK));
    pcap_add(&pcap, numbered_quotes(1, 10, 1, TEN_O_CLOCK));
    pcap_add(&pcap, numbered_quotes(1, 13, 0, TEN_O_CLOCK));
    pcap_end(&pcap);
    run_ok("tickctl load --db db holed");
    assert_string_equal(query_rows("`fromSeq xasc " GAPS),
                        "1,1,2,joined\n1,5,9,lost\n1,11,12,lost");
    assert_string_equal(query_rows("select time, sym, endTime from gaps where fromSeq=5"),
                        "2026-07-13T14:00:00.004000000,iex,2026-07-13T14:00:00.010000000");
    assert_contains(run_ok("tickctl gaps --db db --json"), "\"fromSeq\": 5, \"toSeq\": 9");

    pcap = begin("repair");
    pcap_add(&pcap, numbered_quotes(1, 1, 6, TEN_O_CLOCK));
    pcap_add(&pcap, numbered_quotes(1, 8, 5, TEN_O_CLOCK));
    pcap_end(&pcap);
    assert_contains(run_ok("tickctl load --db db repair"), "8 stored + 3 duplicate");
    assert_string_equal(query_rows(GAPS), "1,7,7,lost");
    assert_string_equal(query_rows("enlist \" \" sv string exec seq from bbo"),
                        "1 2 3 4 5 6 8 9 10 11 12");
}

static void loss_that_only_a_heartbeat_shows_is_listed_in_any_order(void **state)
{
    const int64_t restart = TEN_O_CLOCK + 600 * INT64_C(1000000000);
    struct pcap_writer pcap = begin("later");
    pcap_add(&pcap, numbered_quotes(1, 11, 10, restart));
    pcap_end(&pcap);
    pcap = begin("first");
    pcap_add(&pcap, numbered_quotes(1, 1, 10, TEN_O_CLOCK));
    pcap_add(&pcap, numbered_quotes(1, 16, 0, TEN_O_CLOCK));
    pcap_end(&pcap);
    pcap = begin("restart");
    pcap_add(&pcap, numbered_quotes(1, 1, 10, restart));
    pcap_end(&pcap);
    run_ok("tickctl load --db db later && tickctl load --db db first && "
           "tickctl load --db db restart");
    assert_string_equal(query_rows("select fromSeq, toSeq, reason from gaps"), "11,15,lost");

    pcap = begin("repair");
    pcap_add(&pcap, numbered_quotes(1, 9, 7, TEN_O_CLOCK));
    pcap_end(&pcap);
    assert_contains(run_ok("tickctl load --db db repair"), ": 11 to 15");
    assert_string_equal(query_rows("(count bbo;count gaps)"), "35\n0");
}

static void each_session_that_only_heartbeats_tell_of_has_its_gap(void **state)
{
    for (int session = 1; session <= 2; session++) {
        struct pcap_writer pcap = begin("idle");
        pcap.time += session * INT64_C(86400000000000);
        pcap_add(&pcap, numbered_quotes(session, 10 * session, 0, pcap.time));
        pcap_add(&pcap, numbered_quotes(session, 10 * session + 1, 0, pcap.time));
        pcap_end(&pcap);
        run_ok("tickctl load --db db idle");
    }
    assert_string_equal(query_rows("select run, toSeq from gaps"), "1,10\n2,20");
}

static void a_sender_that_restarts_under_one_session_loses_nothing(void **state)
{
    struct pcap_writer pcap = begin("restarts");
    static const size_t lengths[] = {5, 3, 8};
    for (size_t r = 0; r < COUNT_OF(lengths); r++)
        for (size_t seq = 1; seq <= lengths[r]; seq++)
            pcap_add(&pcap, numbered_quotes(1, seq, 1, TEN_O_CLOCK + r * 60000000000));
    pcap_add(&pcap, numbered_quotes(1, 4, 2, TEN_O_CLOCK)); /* A straggler from the first run. */
    pcap_add(&pcap, numbered_quotes(2, 1, 2, TEN_O_CLOCK + 180000000000));
    pcap_end(&pcap);
    assert_contains(run_ok("tickctl load --db db restarts"), "18 stored + 2 duplicate");
    assert_contains(run_ok("tickctl load --db db restarts"), "0 stored + 20 duplicate");
    assert_string_equal(query_rows("(count bbo;count gaps)"), "18\n0");
}

static void add_run(struct pcap_writer *pcap, uint64_t from, uint64_t to, int minute)
{
    for (uint64_t seq = from; seq <= to; seq++)
        pcap_add(pcap, numbered_quotes(1, seq, 1, TEN_O_CLOCK + minute * 60000000000));
}

static void one_wild_time_does_not_make_the_next_run_look_like_copies(void **state)
{
    struct pcap_writer pcap = begin("wild");
    add_run(&pcap, 1, 4, 0);
    add_run(&pcap, 5, 5, 300);
    add_run(&pcap, 6, 10, 0);
    add_run(&pcap, 1, 2, 10);
    add_run(&pcap, 4, 10, 10);
    pcap_end(&pcap);
    assert_contains(run_ok("tickctl load --db db wild"), "19 stored + 0 duplicate");
    assert_string_equal(query_rows(GAPS), "2,3,3,lost");
}

static void a_backfill_doubles_nothing_after_a_restart_that_went_unseen(void **state)
{
    struct pcap_writer seen = begin("seen"), whole = begin("whole");
    add_run(&seen, 1, 10, 0);
    add_run(&seen, 15, 30, 10);
    add_run(&whole, 1, 10, 0);
    add_run(&whole, 1, 30, 10);
    pcap_end(&seen);
    pcap_end(&whole);
    assert_contains(run_ok("tickctl load --db db seen whole"), "14 stored + 26 duplicate");
    assert_string_equal(query_rows(GAPS), "");
    assert_contains(run_ok("tickctl load --db db seen whole | tail -1"), "0 stored + 40 duplicate");

    struct pcap_writer part = begin("part"), later = begin("later");
    add_run(&part, 3, 12, 10);
    add_run(&later, 1, 20, 20);
    pcap_end(&part);
    pcap_end(&later);
    run_ok("rm -r db; tickctl load --db db seen later part");
    assert_string_equal(query_rows(GAPS), "3,1,2,joined\n3,13,14,lost");
    assert_contains(run_ok("tickctl load --db db whole"), "4 stored + 36 duplicate");
    assert_string_equal(query_rows("(count bbo;count gaps)"), "60\n0");
}

/* Three runs, cut anywhere. A later run's tail is at first the only home for an earlier's head. */
static void pieces_of_several_runs_load_in_any_order(void **state)
{
    static const uint64_t lengths[] = {60, 20, 40};
    static const size_t cuts[][6] = {
        {100, 120, 0, 100},       {65, 120, 0, 120},        {110, 115, 30, 70, 0, 120},
        {38, 75, 0, 120},         {95, 120, 45, 95, 0, 45}, {70, 78, 90, 110, 0, 120},
        {0, 10, 90, 110, 0, 120},
    };
    GString *files = g_string_new(NULL);
    for (size_t c = 0; c < COUNT_OF(cuts); c++) {
        for (size_t p = 0; p < 6 && cuts[c][p + 1]; p += 2) {
            struct pcap_writer pcap = begin(text_of("%zu-%zu", c, p));
            for (size_t run = 0, at = 0; run < COUNT_OF(lengths); run++)
                for (uint64_t seq = 1; seq <= lengths[run]; seq++, at++)
                    if (cuts[c][p] <= at && at < cuts[c][p + 1])
                        pcap_add(&pcap,
                                 numbered_quotes(1 + c, seq, 1, TEN_O_CLOCK + run * 60000000000));
            pcap_end(&pcap);
            g_string_append_printf(files, " %zu-%zu", c, p);
        }
    }
    run_ok("tickctl load --db db%s", files->str);
    g_string_free(files, true);
    assert_string_equal(query_rows(GAPS), "");
    assert_string_equal(query_rows("exec n from select n: count i by time.minute from bbo"),
                        "420\n140\n280");
}

static void a_wild_number_does_not_wait_to_fill_a_later_hole(void **state)
{
    struct pcap_writer pcap = begin("wild");
    for (uint64_t seq = 1; seq <= 2000; seq++, pcap.time += 10000000)
        if (seq != 1600)
            pcap_add(&pcap, numbered_quotes(1, seq == 100 ? 1600 : seq, 1, TEN_O_CLOCK + seq));
    pcap_end(&pcap);
    assert_contains(run_ok("tickctl load --db db wild"), "wildNumber 1");
    assert_string_equal(query_rows(GAPS), "1,100,100,lost\n1,1600,1600,lost");
}

static void a_repair_is_no_restart_where_times_step_back(void **state)
{
    struct pcap_writer holed = begin("holed"), whole = begin("whole"), piece = begin("piece");
    static const int seconds[] = {0, 100, 20, 25, 21, 60, 30, 110};
    for (uint64_t seq = 1; seq <= COUNT_OF(seconds); seq++) {
        struct bytes quote =
            numbered_quotes(1, seq, 1, TEN_O_CLOCK + seconds[seq - 1] * INT64_C(1000000000));
        pcap_add(&whole, quote);
        if (seq == 4 || seq % 2 || seq == 8)
            pcap_add(seq == 4 ? &piece : &holed, quote);
    }
    pcap_end(&holed);
    pcap_end(&whole);
    pcap_end(&piece);
    assert_contains(run_ok("tickctl load --db db holed piece whole"), "2 stored + 6 duplicate");
    assert_string_equal(query_rows(GAPS), "");
}

static void a_compressed_file_is_refused_if_damaged_and_loaded_if_cut(void **state)
{
    run_ok("tickctl gen --pcap whole --seconds 1 --bbo 20000 --trades 0");
    static const char *const programs[] = {"gzip -1", "zstd -q", "xz -0"};
    for (size_t p = 0; p < COUNT_OF(programs); p++) {
        run_ok("rm -rf db; %s < whole > good; head -c 400000 good > cut; cp good bad; "
               "printf 1234 | dd of=bad bs=1 seek=300000 conv=notrunc",
               programs[p]);
        struct outcome bad = run("tickctl load --db db bad");
        assert_contains(bad.err, "bad is damaged");
        assert_int_equal(bad.status, 1);
        assert_string_equal(query_rows("count bbo"), "0");
        assert_contains(run_ok("tickctl load --db db cut 2>&1"), "cut short after packet");
        assert_string_equal(query_rows("(count bbo) within 5000 19999"), "1");
    }
}

static void a_users_schema_gets_the_columns_that_it_names(void **state)
{
    write_file(
        "sym.q",
        "quote:([]time:`timestamp$();sym:`g#`$();mine:`int$();bid:`real$();bsize:`long$())\n"
        "trade:([]time:`timespan$();sym:`$();price:`float$();size:`short$();cond:`$();ex:`$())");
    struct bytes messages[] = {tops_quote(TEN_O_CLOCK, "BRK.B", 4123400, 3000000000),
                               tops_trade(TEN_O_CLOCK, "ABCDEFGH", 7123456700, 100, 0xe0),
                               tops_trade(TEN_O_CLOCK, "A", 1, 40000, 0)};
    struct pcap_writer pcap = begin("capture");
    pcap_add(&pcap, iex_packet(1, 1, messages, COUNT_OF(messages)));
    pcap_end(&pcap);
    assert_contains(run_ok("tickctl load --db db --schema sym.q capture"),
                    "1 rejected (badValue 1)");
    assert_string_equal(query_rows("select from quote"),
                        "2026-07-13,2026-07-13T14:00:00.000000000,BRK.B,,412.34,3000000000");
    assert_string_equal(query_rows("select from trade"),
                        "2026-07-13,0D10:00:00.000000000,ABCDEFGH,712345.67,100,FTI,V");
}

static void a_load_into_a_running_plant_leaves_its_clock_alone(void **state)
{
    struct test_plant plant = plant_start("--clock feed --protocol native --memif feed.sock");
    run_ok("tickctl gen --memif feed.sock --date 2026-07-10 --seconds 1 --bbo 10 --trades 0 "
           "--speedup 0");
    struct pcap_writer pcap = begin("later");
    pcap_add(&pcap, numbered_quotes(1, 1, 3, TEN_O_CLOCK));
    pcap_end(&pcap);
    run_ok("tickctl load --db db later");
    assert_string_equal(status_string("date"), "2026-07-10");
    assert_string_equal(run_ok("tickctl query --connect %d --format csv 'count bbo'", plant.port),
                        "x\n10\n");
    assert_string_equal(query_rows("select count i by date from bbo"),
                        "2026-07-10,10\n2026-07-13,3");
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_real_hour_loads_exactly_with_any_number_of_shards),
        scratch_test(the_other_real_captures_match_too),
        scratch_test(every_format_gives_the_same_rows_and_capture_times),
        scratch_test(a_capture_cut_short_loads_what_came_before),
        scratch_test(a_file_with_nothing_to_decode_says_what_it_has),
        scratch_test(bad_packets_are_counted_kept_and_make_no_row),
        scratch_test(gaps_show_what_is_missing_until_it_is_loaded),
        scratch_test(loss_that_only_a_heartbeat_shows_is_listed_in_any_order),
        scratch_test(each_session_that_only_heartbeats_tell_of_has_its_gap),
        scratch_test(a_sender_that_restarts_under_one_session_loses_nothing),
        scratch_test(one_wild_time_does_not_make_the_next_run_look_like_copies),
        scratch_test(a_backfill_doubles_nothing_after_a_restart_that_went_unseen),
        scratch_test(pieces_of_several_runs_load_in_any_order),
        scratch_test(a_wild_number_does_not_wait_to_fill_a_later_hole),
        scratch_test(a_repair_is_no_restart_where_times_step_back),
        scratch_test(a_compressed_file_is_refused_if_damaged_and_loaded_if_cut),
        scratch_test(a_users_schema_gets_the_columns_that_it_names),
        scratch_test(a_load_into_a_running_plant_leaves_its_clock_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
