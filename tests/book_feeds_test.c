/* IEX DEEP, DEEP+ and ITCH through the real programs: the samples, and books across loads and
 * kills.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tests/support/book_model.h"
#include "tests/support/plant.h"
#include "tests/support/tops.h"

#define QUOTES "select seq, sym, bid, bsize, ask, asize from bbo where date > 2000.01.01"
#define TRADES "select seq, sym, price, size from trade where date > 2000.01.01"
#define LOAD "tickctl load --db db "

/* A stitched sample has packets out of order, and some several times. */
static void assert_sample(const char *name, const char *ending, bool is_stitched)
{
    const char *path = text_of("%s/%s", reference_path("feeds"), name);
    run_ok("zcat -f %s.expected.csv* | tail -n +2 | %s > expected", path,
           is_stitched ? "sort -s -u -t, -k2,2n -k4,4" : "cat");
    json_auto_t *reports =
        json_loads(run_ok("rm -rf db; " LOAD "--json --tables all %s.%s", path, ending), 0, NULL);
    const json_t *report = json_array_get(reports, 0);
    assert_int_equal(json_integer_value(json_object_get(report, "stored")) +
                         json_integer_value(json_object_get(report, "ignored")),
                     atoi(run_ok("grep -vc ,bbo, expected")));
    assert_book_rows("expected", !is_stitched);
}

static void the_long_samples_match_their_expected_files(void **state)
{
    assert_sample("iex-deep/deep10-20170425", "pcap.gz", false);
    assert_string_equal(query_rows("count gaps"), "0");
    assert_string_equal(query_rows("distinct exec cond from bbo"), "R");
    assert_sample("nasdaq-itch/synthetic-20101224", "itch.gz", false);
    assert_string_equal(query_rows("select sym, ex, roundLot, locate from directory"),
                        "ALC,N,100,1\nBOB,Q,100,2\nCHAR,P,100,3");
    assert_sample("nasdaq-itch/nasdaq-20191230-open", "itch", false);
    assert_string_equal(query_rows("distinct exec cond from bbo"), "?");
    assert_sample("iex-deep/deepplus-20241001-all_message_types", "pcap", true);
    assert_sample("nasdaq-itch/nasdaq-wire-Multiple.Packets", "pcap", false);
}

static void the_single_packets_match_their_expected_files(void **state)
{
    const char *files = text_of(
        "%s/{iex-deep/*{20210126,TradeBreak}*,nasdaq-itch/*-wire-*Message,iex-tops/*20180127*}",
        reference_path("feeds"));
    run_ok("cat %s.expected.csv > expected; " LOAD "--tables all %s.pcap", files, files);
    assert_book_rows("expected", false);
    assert_string_equal(
        query_rows("select sym, event, code, reason from status where date = 2023.08.22"),
        "AMC,resume,T,");
}

/* They have no numbers, so one plant takes them all, and each begins with empty books. */
static void the_rewrapped_samples_are_all_kept(void **state)
{
    const char *folder = reference_path("feeds/nasdaq-itch");
    run_ok("cat %s/*-rewrapped-*.csv > expected", folder);
    run_ok(LOAD "--tables all %s/*-rewrapped-*.pcap", folder);
    assert_int_equal(status_number("feeds.itch.received"), 76);
    assert_string_equal(query_rows("count gaps"), "0");
    assert_book_rows("expected", false);
    assert_string_equal(query_rows("select first sym, first code, first lowerBand, first price, "
                                   "first upperBand by event from status"),
                        "collar,ZXZZT,,10.92,13.34,14.01\nhalt,CAML,H,,,\npause,ZXZZT,P,,,\n"
                        "ssr,SOPA,1,,,\nsystem,,Q,,,");
}

static void loads_carry_their_books_on_whatever_their_overlap(void **state)
{
    for (int is_itch = 0; is_itch <= 1; is_itch++) {
        struct model_day day = model_day_new(is_itch, 1, 4000);
        model_write_capture("a", &day, 1, 1000);
        model_write_capture("b", &day, 1001, 2000);
        model_write_capture("c", &day, 1500, 3000);
        model_write_capture("whole", &day, 1, 4000);
        run_ok("rm -rf db; " LOAD "a && " LOAD "b a c whole");
        assert_string_equal(query_rows(QUOTES ", cond = \"R\""), model_quotes(&day, 1, 4000));
        assert_string_equal(query_rows(TRADES), model_trades(&day, 1, 4000));
        g_free(day.messages);
    }
}

static void a_repair_derives_the_quotes_of_a_gap(void **state)
{
    struct model_day day = model_day_new(true, 2, 3000);
    struct pcap_writer pcap = pcap_begin("holed", (struct pcap_style){0});
    model_add_packets(&pcap, &day, 1, 1000);
    model_add_packets(&pcap, &day, 1501, 2000);
    pcap_end(&pcap);
    model_write_capture("whole", &day, 1, 3000);
    run_ok(LOAD "holed");
    assert_contains(run_ok(LOAD "whole"), "pricedLate");
    assert_contains(run_ok(LOAD "whole"), " 0 rows");
    assert_string_equal(query_rows("`seq xasc " TRADES), model_trades(&day, 1, 3000));
    assert_string_equal(
        query_rows(QUOTES ", cond = \"R\""),
        text_of("%s\n%s", model_quotes(&day, 1, 1500), model_quotes(&day, 2001, 3000)));
    assert_string_equal(query_rows("distinct exec cond from bbo where seq within 1501 2000"), "?");
    g_free(day.messages);
}

static void executions_get_their_trades_when_an_earlier_piece_is_loaded(void **state)
{
    struct model_day day = model_day_new(true, 5, 2000);
    model_write_capture("early", &day, 1, 1000);
    model_write_capture("late", &day, 1001, 2000);
    assert_contains(run_ok(LOAD "late"), "unpriced");
    assert_contains(run_ok(LOAD "early"), "pricedLate");
    run_ok(LOAD "early late"); /* For orders that replaced one from the early piece. */
    assert_string_equal(query_rows("`seq xasc " TRADES), model_trades(&day, 1, 2000));
    g_free(day.messages);
}

/* Seconds apart, as before the open. */
static void a_load_puts_a_quiet_feed_in_order(void **state)
{
    struct model_day day = model_day_new(false, 6, 300);
    struct pcap_writer pcap = pcap_begin("shuffled", (struct pcap_style){0});
    for (uint64_t n = 0; n < 300; n++, pcap.time += 10 * NS_PER_SECOND)
        pcap_add(&pcap, model_packet(&day, n < 10 ? n + 1 : n / 10 * 10 + 10 - n % 10, 1));
    pcap_end(&pcap);
    run_ok(LOAD "shuffled");
    assert_string_equal(query_rows(QUOTES), model_quotes(&day, 1, 300));
    g_free(day.messages);
}

static void send_live(const struct model_day *day, uint64_t from, uint64_t to)
{
    model_write_capture("piece", day, from, to);
    run_ok("tickctl replay piece --memif feed.sock --speedup 0");
    wait_until(status_number("feeds.itch.received") == (int64_t)to);
}

static void live_books_survive_kills_and_need_no_old_journal(void **state)
{
    const char *flags = "--protocol itch --memif feed.sock";
    struct model_day day = model_day_new(true, 3, 5000);
    struct test_plant plant = plant_start("%s", flags);
    send_live(&day, 1, 1000);
    kill(status_number("processes.capture.pid"), SIGKILL);
    send_live(&day, 1001, 2000);
    run_ok("tickctl writedown --db db");
    send_live(&day, 2001, 3000);
    plant_kill(plant);
    plant = plant_start("%s", flags);
    run_ok("tickctl writedown --db db && tickctl backup --db db copy");
    plant_stop(plant);

    run_ok("rm -r db && mv copy db && rm $(ls -d db/journal/* | head -n -1)");
    plant = plant_start("%s", flags);
    send_live(&day, 3001, 4000);
    run_ok("tickctl writedown --db db");
    wait_until(atoi(run_ok("ls db/parts | sed -n '/kept$/p' | wc -l")) == 1);
    plant_stop(plant);

    run_ok("printf XXXX | dd of=$(ls db/parts/*.kept | tail -1) bs=1 seek=100 conv=notrunc");
    struct outcome verified = run("tickctl verify --db db 2>&1");
    assert_contains(verified.out, ".kept is damaged");
    plant = plant_start("%s", flags);
    assert_contains(read_file(plant.log), ".kept is damaged; books begin empty");
    send_live(&day, 4001, 5000);
    assert_string_equal(query_rows(QUOTES ", cond = \"R\""), model_quotes(&day, 1, 4000));
    assert_string_equal(query_rows(TRADES ", seq <= 4000"), model_trades(&day, 1, 4000));
    assert_true(status_number("feeds.itch.books.doubtfulQuotes") > 0);
    /* Live, ten o'clock is the nearest one: within 12 hours, and New York's 4 or 5 from UTC. */
    assert_string_equal(query_rows("count select from bbo where date > 2000.01.01, "
                                   "not (recvTime - date + time) within (neg 0D08:01; 0D17:01)"),
                        "0");
    plant_stop(plant);
    g_free(day.messages);
}

static void a_live_gap_marks_quotes_until_it_is_filled(void **state)
{
    struct model_day day = model_day_new(true, 4, 3000);
    struct test_plant plant = plant_start("--protocol itch --memif feed.sock");
    const uint64_t pieces[][2] = {{1, 1000}, {1101, 2000}, {1001, 1100}, {2001, 3000}};
    for (size_t p = 0; p < COUNT_OF(pieces); p++) {
        model_write_capture("piece", &day, pieces[p][0], pieces[p][1]);
        run_ok("tickctl replay piece --memif feed.sock --speedup 0");
    }
    wait_until(status_number("feeds.itch.received") == 3000);
    assert_string_equal(query_rows("distinct exec cond from bbo where date > 2000.01.01, "
                                   "seq within 1001 1999"),
                        "?");
    assert_string_equal(query_rows(QUOTES ", cond = \"R\", seq > 2010"),
                        model_quotes(&day, 2011, 3000));
    plant_stop(plant);
    g_free(day.messages);
}

static void a_repair_mends_the_live_books(void **state)
{
    for (int is_itch = 0; is_itch <= 1; is_itch++) {
        struct model_day day = model_day_new(is_itch, 7, 3000);
        const char *protocol = is_itch ? "itch" : "iex";
        struct test_plant plant = plant_start("--protocol %s --memif feed.sock", protocol);
        model_write_capture("a", &day, 1, 1000);
        model_write_capture("b", &day, 1101, 2000);
        model_write_capture("c", &day, 2001, 3000);
        model_write_capture("repair", &day, 1, 1200);
        run_ok("tickctl replay a b --memif feed.sock --speedup 0");
        run_ok(LOAD "--date $(tickctl query --db db --format csv 'exec last date from bbo' | tail "
                    "-1) repair");
        run_ok("tickctl replay c --memif feed.sock --speedup 0");
        wait_until(status_number(text_of("feeds.%s.received", protocol)) == 4100);
        assert_string_equal(query_rows(QUOTES ", cond = \"R\", seq > 2010"),
                            model_quotes(&day, 2011, 3000));
        assert_string_equal(query_rows("`seq xasc " TRADES), model_trades(&day, 1, 3000));
        plant_stop(plant);
        run_ok("rm -r db");
        g_free(day.messages);
    }
}

static void write_bare(const char *path, const struct bytes *messages, size_t count)
{
    struct bytes packet = mold_packet("", 1, messages, count);
    assert_true(g_file_set_contents(path, (char *)packet.data + 20, packet.size - 20, NULL));
}

static void itch_rows_have_the_exchange_that_is_given(void **state)
{
    struct bytes messages[] = {itch_add(1, 10 * NS_PER_HOUR, 1, 'B', 2, "A", 10000),
                               itch_execute(1, 10 * NS_PER_HOUR, 1, 1)};
    write_bare("bx", messages, COUNT_OF(messages));
    assert_contains(run(LOAD "--date 2024.03.20 --exchange BX bx").err, "is one letter");
    run_ok(LOAD "--date 2024.03.20 --tables orders --exchange b bx");
    run_ok(LOAD "--date 2024.03.21 bx");
    static const char *const tables[] = {"bbo", "trade", "orders"};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        assert_string_equal(query_rows("select first ex by date from %s", tables[t]),
                            "2024-03-20,B\n2024-03-21,");
}

static int64_t own_megabytes(int64_t pid)
{
    return atoll(run_ok("awk '/RssAnon/ {print $2}' /proc/%" PRId64 "/status", pid)) / 1024;
}

/* These messages touch no order or level. */
static void live_books_get_their_memory_before_the_first_order(void **state)
{
    struct bytes event = itch_message('S', 0, 3 * NS_PER_HOUR);
    struct pcap_writer pcap = pcap_begin("events", (struct pcap_style){0});
    for (uint64_t seq = 1; seq <= 1200; seq++)
        pcap_add(&pcap, mold_packet("DAY", seq, &event, 1));
    pcap_end(&pcap);
    struct test_plant plant = plant_start("--protocol itch --memif feed.sock");
    int64_t pid = status_number("processes.capture.pid"), before = own_megabytes(pid);
    run_ok("tickctl replay events --memif feed.sock --speedup 0");
    wait_until(own_megabytes(pid) > before + 500);
    plant_stop(plant);
}

static void times_of_day_get_the_right_date(void **state)
{
    struct bytes add = itch_add(1, 19 * NS_PER_HOUR + 59 * NS_PER_MINUTE, 1, 'B', 1, "A", 10000);
    write_bare("nameless", &add, 1);
    for (int timed = 0; timed <= 1; timed++) {
        struct pcap_writer pcap =
            pcap_begin(timed ? "late-20200101" : "epoch-20210105", (struct pcap_style){0});
        pcap.time = timed * (TEN_O_CLOCK + 15 * NS_PER_HOUR);
        pcap_add(&pcap, mold_packet(timed ? "A" : "B", 1, &add, 1));
        pcap_end(&pcap);
    }
    write_file("tickd.yaml", SMALL_MEMORY "zone: Europe/London\n");
    struct test_plant plant = plant_start("-c tickd.yaml");
    run_ok("cp epoch-20210105 epoch; gzip < nameless > 12302019.NASDAQ_ITCH50.gz");
    assert_contains(run(LOAD "nameless").err, "no date in its name; give the date with --date");
    assert_contains(run(LOAD "epoch").err, "no date in its name; give the date with --date");
    run_ok(LOAD "*.gz epoch-* late-* && " LOAD "--date 2024.03.20 nameless nameless");
    assert_string_equal(query_rows("asc exec date + time from bbo where date > 2000.01.01"),
                        "2019-12-31T00:59:00.000000000\n2021-01-06T00:59:00.000000000\n"
                        "2024-03-20T23:59:00.000000000\n2026-07-14T00:59:00.000000000");
    plant_stop(plant);
}

static void a_bare_file_is_read_as_far_as_its_lengths_make_sense(void **state)
{
    struct bytes messages[] = {
        itch_message('S', 0, 1),
        itch_add(7, 2, UINT64_C(1) << 62, 'B', 100, "AAPL", 1234500),
        itch_message('z', 0, 3),
        itch_add(7, 4, 2, 'B', 100, "AAPL", 9990000),
        itch_execute(7, 5, UINT64_C(1) << 62, 30),
        itch_execute(8, 6, 99, 30),
        itch_message('B', 7, 7),
        itch_message('B', 8, 8),
        itch_add(7, 9, 3, 'S', 100, "AAPL", 1240000),
    };
    put_big(&messages[0], 'O', 1);
    messages[3].data[19] = '!';
    put_big(&messages[6], 77, 8);
    put_big(&messages[7], 78, 8);
    write_bare("20260713.itch", messages, COUNT_OF(messages));
    run_ok("head -c -3 20260713.itch > cut-20260713; (cat 20260713.itch; seq 1000) > bad-20260713");
    struct outcome outcome = run(LOAD "cut-20260713 bad-20260713");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.err, "cut-20260713 is cut short after message 8");
    assert_contains(outcome.err, "bad-20260713 is damaged after message 9: at byte 249");
    assert_contains(outcome.out, "badMessage 1");
    assert_contains(outcome.out, "unknownOrder 1");
    assert_string_equal(query_rows("select seq, bid, bsize, ask, cond from bbo"),
                        "2,123.45,100,0,R\n5,123.45,70,0,?\n9,123.45,70,124,?");
    assert_string_equal(query_rows("select sym, action, tradeId from correction"),
                        "AAPL,cancel,77\n#8,cancel,78");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_long_samples_match_their_expected_files),
        scratch_test(the_single_packets_match_their_expected_files),
        scratch_test(the_rewrapped_samples_are_all_kept),
        scratch_test(loads_carry_their_books_on_whatever_their_overlap),
        scratch_test(a_repair_derives_the_quotes_of_a_gap),
        scratch_test(executions_get_their_trades_when_an_earlier_piece_is_loaded),
        scratch_test(a_load_puts_a_quiet_feed_in_order),
        scratch_test(live_books_survive_kills_and_need_no_old_journal),
        scratch_test(a_live_gap_marks_quotes_until_it_is_filled),
        scratch_test(a_repair_mends_the_live_books),
        scratch_test(itch_rows_have_the_exchange_that_is_given),
        scratch_test(live_books_get_their_memory_before_the_first_order),
        scratch_test(times_of_day_get_the_right_date),
        scratch_test(a_bare_file_is_read_as_far_as_its_lengths_make_sense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
