/* A and B lines into the real programs: seeded faults, retransmission, resets and silence. */
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/packets.h"
#include "tests/support/plant.h"

#define GAPS "select run, fromSeq, toSeq, reason from gaps"
#define MARKET "--seconds 1 --bbo 10000 --trades 0 --date 2026-07-13 --record sent"
#define FAULTS \
    "--lines 2 --loss 0.05 --shared-loss 0.001 --repeat 0.05 --reorder 0.1 --repack --skew 20"
#define MS INT64_C(1000000)

enum { A = 1, B };

/* `more` is for the feed's map. The lines are two groups, or else two ports of one group. */
static struct test_plant start_plant(const char *protocol, bool by_port, const char *more)
{
    write_file("lines.yaml",
               text_of(SMALL_MEMORY "ports: [{name: p, driver: memif, device: feed.sock}]\n"
                                    "feeds: [{name: f, protocol: %s, %s lines: "
                                    "[{port: p, group: '%s'}, {port: p, group: '%s'}]}]\n",
                       protocol, more, by_port ? "239.255.0.1:1" : "239.255.0.1:30001",
                       by_port ? "239.255.0.1:2" : "239.255.0.2:30001"));
    return plant_start("-c lines.yaml");
}

/* The sender numbers its quotes as it records them. No row may have needed putting in its place. */
static void assert_rows_are_the_record_less_gaps(void)
{
    run_ok("tickctl query --db db --format csv 'select fromSeq, toSeq from gaps' > gaps.csv; "
           "awk -F, 'NR == FNR {if (NR > 1) for (n = $1; n <= $2; n++) gone[n]; next} "
           "!(FNR - 1 in gone)' gaps.csv sent/bbo.csv | cut -d, -f1,2,4-7,9 | "
           "cmp - <(tickctl query --db db --format csv "
           "'select time, sym, bid, bsize, ask, asize, seq from bbo')");
}

static void assert_the_journal_is_in_order(void)
{
    run_ok(
        "tickctl journal dump --db db --json | grep -o '\"toSeq\": [0-9]*' | cut -d' ' -f2 > ends; "
        "test -s ends; sort -nc ends");
}

static int64_t feed_number(const char *path)
{
    return status_number(text_of("feeds.f.%s", path));
}

static void a_capture_of_two_faulty_lines_loads_as_one_in_order(void **state)
{
    static const char *const protocols[] = {"native", "iex"};
    for (size_t p = 0; p < COUNT_OF(protocols); p++) {
        run_ok("rm -rf db sent; tickctl gen --pcap both --protocol %s --seed %zu " MARKET " " FAULTS
               "; tickctl load --db db both",
               protocols[p], p + 1);
        assert_rows_are_the_record_less_gaps();
        assert_the_journal_is_in_order();
        assert_string_equal(query_rows("(count gaps) within 10 100"), "1");
        assert_contains(run_ok("tickctl load --db db both"), "= 0 stored");
    }
}

static void two_faulty_lines_lose_only_what_gaps_lists(void **state)
{
    struct test_plant plant = start_plant("native", false, "hold: 10s,");
    run_ok("tickctl gen --memif feed.sock --speedup 4 " MARKET " " FAULTS);
    assert_rows_are_the_record_less_gaps();
    assert_the_journal_is_in_order();
    int64_t missing = feed_number("missing");
    assert_in_range(missing, 30, 500);
    assert_int_equal(feed_number("stored") + missing, 10000);
    assert_int_equal(feed_number("lines.A.first") + feed_number("lines.B.first"), 10000 - missing);
    assert_true(feed_number("lines.B.lost") > missing);
    assert_int_equal(feed_number("ended"), 1);
    plant_stop(plant);
}

/* On the loopback, at a port that the kernel picks. */
static int open_udp(int *port)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_true(fd >= 0 && bind(fd, &address, sizeof address) == 0 &&
                getsockname(fd, &address, &(socklen_t){sizeof address}) == 0);
    *port = ntohs(address.sin_port);
    return fd;
}

static void with_a_retransmission_server_nothing_is_missing(void **state)
{
    static const char *const protocols[] = {"native", "iex"};
    for (size_t p = 0; p < COUNT_OF(protocols); p++) {
        int port, reserved = open_udp(&port); /* The server takes its twin, on the next address. */
        run_ok("rm -rf db sent");
        struct test_plant plant = start_plant(
            protocols[p], false, text_of("recovery: {server: '127.0.0.2:%d', hold: 30s},", port));
        run_ok(
            "tickctl gen --memif feed.sock --protocol %s --serve 127.0.0.2:%d --speedup 4 " MARKET
            " " FAULTS,
            protocols[p], port);
        wait_until(feed_number("stored") == 10000);
        assert_string_equal(query_rows(GAPS), "");
        assert_rows_are_the_record_less_gaps();
        assert_the_journal_is_in_order();
        assert_true(feed_number("recovery.recovered") > 30);
        plant_stop(plant);
        close(reserved);
    }
}

static void add(struct pcap_writer *pcap, int line, struct bytes payload)
{
    pcap_add_frame(pcap, udp_frame(&payload, line));
}

static void add_quotes(struct pcap_writer *pcap, int line, uint64_t first, size_t count)
{
    add(pcap, line, numbered_quotes(1, first, count, TEN_O_CLOCK));
}

static struct bytes take_request(int server, struct sockaddr_in *from)
{
    struct bytes request;
    assert_int_equal(poll(&(struct pollfd){server, POLLIN, 0}, 1, 60000), 1);
    request.size =
        recvfrom(server, request.data, sizeof request.data, 0, from, &(socklen_t){sizeof *from});
    return request;
}

static void an_iex_request_has_the_published_form_and_is_tried_only_so_often(void **state)
{
    int port, server = open_udp(&port);
    struct test_plant plant = start_plant(
        "iex", true, text_of("recovery: {server: '127.0.0.1:%d', tries: 3, hold: 0},", port));
    struct pcap_writer pcap = pcap_begin("holed", (struct pcap_style){0});
    add_quotes(&pcap, A, 1, 2);
    add_quotes(&pcap, A, 7, 1);
    pcap_end(&pcap);
    run_ok("tickctl replay holed --memif feed.sock --speedup 0");
    wait_until(feed_number("recovery.abandoned") == 4);
    assert_int_equal(feed_number("recovery.requests"), 3);
    assert_string_equal(query_rows(GAPS), "1,3,6,lost");

    struct sockaddr_in from;
    struct bytes request = take_request(server, &from);
    assert_int_equal(request.size, 32);
    assert_memory_equal(
        request.data, ((uint8_t[32]){1, 1, 3, 0x80, 1, [8] = 1, [12] = 1, [16] = 3, [24] = 6}), 32);
    /* However late, a reply shrinks the gap. */
    struct bytes reply = numbered_quotes(1, 3, 3, TEN_O_CLOCK);
    sendto(server, reply.data, reply.size, 0, &from, sizeof from);
    wait_until(strcmp(query_rows(GAPS), "1,6,6,lost") == 0);
    assert_string_equal(query_rows("exec seq from bbo"), "1\n2\n3\n4\n5\n7");
    plant_stop(plant);
    close(server);
}

static void a_mold_request_has_the_published_form_and_a_long_hole_takes_several(void **state)
{
    int port, server = open_udp(&port);
    struct test_plant plant = start_plant(
        "native", true, text_of("recovery: {server: '127.0.0.1:%d', tries: 100, hold: 0},", port));
    struct pcap_writer pcap = pcap_begin("holed", (struct pcap_style){0});
    add(&pcap, A, mold_packet("DESK", 1, NULL, 0));
    add(&pcap, A, mold_packet("DESK", 301, NULL, 0));
    pcap_end(&pcap);
    run_ok("tickctl replay holed --memif feed.sock --speedup 0");
    struct sockaddr_in from;
    struct bytes request = take_request(server, &from);
    assert_int_equal(request.size, 20);
    assert_memory_equal(request.data, "DESK      \0\0\0\0\0\0\0\1\1\x2c", 20);
    struct bytes reply = mold_packet("DESK", 1, &(struct bytes){1, {0}}, 1);
    sendto(server, reply.data, reply.size, 0, &from, sizeof from);
    for (int tries = 0; (request = take_request(server, &from)).data[17] == 1; tries++)
        assert_true(tries < 100);
    assert_memory_equal(request.data, "DESK      \0\0\0\0\0\0\0\2\1\x2b", 20);
    plant_stop(plant);
    close(server);
}

static void a_gap_that_was_open_at_a_restart_is_requested_again(void **state)
{
    int port, server = open_udp(&port);
    struct pcap_writer holed = pcap_begin("holed", (struct pcap_style){0}),
                       more = pcap_begin("more", (struct pcap_style){0});
    add(&holed, A, numbered_quotes(1, 1, 2, TEN_O_CLOCK));
    add(&holed, A, numbered_quotes(1, 6, 2, TEN_O_CLOCK));
    add(&more, A, numbered_quotes(1, 8, 2, TEN_O_CLOCK));
    pcap_end(&holed);
    pcap_end(&more);
    struct test_plant plant = start_plant("iex", true, "");
    run_ok("tickctl replay holed --memif feed.sock --speedup 0");
    plant_stop(plant);
    plant = start_plant("iex", true, text_of("recovery: {server: '127.0.0.1:%d'},", port));
    run_ok("tickctl replay more --memif feed.sock --speedup 0");
    struct sockaddr_in from;
    take_request(server, &from);
    struct bytes reply = numbered_quotes(1, 3, 3, TEN_O_CLOCK);
    sendto(server, reply.data, reply.size, 0, &from, sizeof from);
    wait_until(!strcmp(query_rows("(count bbo;count gaps)"), "9\n0"));
    plant_stop(plant);
    close(server);
}

/* Each packet has one quote, and is sent at the millisecond of its place in the whole stream. */
static void a_restart_is_one_reset_whatever_the_slow_line_still_brings(void **state)
{
    for (uint32_t second_session = 1; second_session <= 2; second_session++) {
        struct pcap_writer pcap = pcap_begin("restart", (struct pcap_style){0});
        for (int ms = 1; ms <= 250; ms++)
            for (int line = A; line <= B; line++) {
                int place = line == A ? ms : ms - 50;
                pcap.time = TEN_O_CLOCK + ms * MS;
                if (place < 1 || place > 200 || (line == A && place >= 98 && place <= 101))
                    continue;
                add(&pcap, line,
                    place <= 100
                        ? numbered_quotes(1, place, 1, TEN_O_CLOCK)
                        : numbered_quotes(second_session, place - 100, 1, TEN_O_CLOCK + 100 * MS));
            }
        add(&pcap, B, numbered_quotes(1, 99, 2, TEN_O_CLOCK));
        pcap_end(&pcap);
        run_ok("rm -rf db");
        struct test_plant plant = start_plant("iex", true, "hold: 30s,");
        run_ok("tickctl replay restart --memif feed.sock");
        assert_string_equal(query_rows("(exec seq from bbo)~(1+til 100),1+til 100"), "1");
        assert_string_equal(query_rows(GAPS), "");
        assert_int_equal(feed_number("resets"), 1);
        assert_int_equal(feed_number("duplicate"), 198);
        assert_int_equal(feed_number("lines.B.lastSeq"), 100);
        assert_int_equal(feed_number("lines.B.lost"), 0);
        plant_stop(plant);
    }
}

static void only_what_both_lines_lost_is_a_gap_and_each_has_its_own_figures(void **state)
{
    struct pcap_writer pcap = pcap_begin("skewed", (struct pcap_style){0});
    for (uint64_t seq = 1; seq <= 40; seq += 2)
        if (seq != 5 && seq != 21 && seq != 23)
            add_quotes(&pcap, A, seq, 2);
    pcap.time += 20 * MS;
    for (uint64_t seq = 1; seq <= 40; seq += 3)
        if (seq != 10 && seq != 22)
            add_quotes(&pcap, B, seq, MIN(3, 41 - seq));
    pcap_end(&pcap);
    struct test_plant plant = start_plant("iex", true, "hold: 30s,");
    run_ok("tickctl replay skewed --memif feed.sock");
    assert_string_equal(query_rows("(exec seq from bbo)~(1+til 40) except 22 23 24"), "1");
    assert_the_journal_is_in_order();
    assert_string_equal(query_rows(GAPS), "1,22,24,lost");
    assert_int_equal(feed_number("duplicate"), 31);
    assert_int_equal(feed_number("lines.A.packets"), 17);
    assert_int_equal(feed_number("lines.A.first"), 34);
    assert_int_equal(feed_number("lines.B.first"), 3);
    assert_int_equal(feed_number("lines.A.lost"), 6);
    assert_int_equal(feed_number("lines.B.lost"), 6);
    assert_string_equal(run_ok("tickctl gaps --db db --lines | awk 'NR > 1 {print $2, $4, $5}'"),
                        "A 5 6\nA 21 24\nB 10 12\nB 22 24\n");
    assert_contains(run_ok("tickctl status --db db"), "line B: at 40, ");
    plant_stop(plant);
}

static void
silence_is_a_warning_on_a_line_and_a_problem_on_all_and_a_stop_loses_nothing(void **state)
{
    struct pcap_writer pcap = pcap_begin("fading", (struct pcap_style){0});
    add_quotes(&pcap, B, 1, 1);
    add_quotes(&pcap, A, 1, 2);
    add_quotes(&pcap, A, 4, 1);
    for (int beat = 0; beat < 3000; beat++, pcap.time += 20 * MS)
        add_quotes(&pcap, A, 5, 0);
    pcap_end(&pcap);
    struct test_plant plant = start_plant("iex", true, "silence: 500ms, hold: 60s,");
    GPid sender = process_start("replay.log", "tickctl replay fading --memif feed.sock");
    wait_until(strstr(run("tickctl status --db db").out,
                      "warnings  line B of the feed f has been silent since"));
    assert_contains(run_ok("tickctl gaps --db db --lines --json"), "\"fromSeq\": 2, \"toSeq\": 4");
    process_freeze(sender);
    wait_until(status_number("healthy") == 0);
    assert_contains(status_string("problems.0"), "the feed f has been silent since");
    kill(sender, SIGCONT);
    wait_until(status_number("healthy") == 1);
    plant_stop(plant);
    process_stop(sender, SIGKILL);
    assert_string_equal(query_rows("exec seq from bbo"), "1\n2\n4");
    assert_string_equal(query_rows(GAPS), "1,3,3,lost");
}

static void unsequenced_packets_are_all_kept_and_loaded_once(void **state)
{
    struct pcap_writer pcap = pcap_begin("unsequenced", (struct pcap_style){0});
    for (int copy = 0; copy < 3; copy++)
        add_quotes(&pcap, A, 0, 2);
    pcap_end(&pcap);
    assert_contains(run_ok("head -c -1 unsequenced > cut; tickctl load --db db cut"), "4 stored");
    assert_contains(run_ok("tickctl load --db db unsequenced"), "2 stored + 4 duplicate");
    assert_string_equal(query_rows("(count bbo;count gaps;exec sum seq from bbo)"), "6\n0\n0");
}

static void two_senders_that_share_a_session_are_not_taken_for_lines(void **state)
{
    run_ok(
        "for s in 1 2; do tickctl gen --pcap $s --seed $s --to 239.255.$s.1:1 --lines 2 --repack "
        "--seconds 1 --bbo 300 --trades 0 --date 2026-07-13; done; "
        "session() { tail -c +83 $1 | head -c 10; }; "
        "LC_ALL=C sed \"s/$(session 2)/$(session 1)/g\" 2 | tail -c +25 | cat 1 - > both");
    assert_contains(run_ok("tickctl load --db db both"), "600 stored + 600 duplicate");
    assert_contains(run_ok("tickctl load --db db both"), "0 stored + 1,200 duplicate");
    assert_int_equal(status_number("feeds.native-239-255-2-1-1.stored"), 300);
    assert_string_equal(query_rows(GAPS), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_capture_of_two_faulty_lines_loads_as_one_in_order),
        scratch_test(two_faulty_lines_lose_only_what_gaps_lists),
        scratch_test(a_gap_that_was_open_at_a_restart_is_requested_again),
        scratch_test(with_a_retransmission_server_nothing_is_missing),
        scratch_test(an_iex_request_has_the_published_form_and_is_tried_only_so_often),
        scratch_test(a_mold_request_has_the_published_form_and_a_long_hole_takes_several),
        scratch_test(a_restart_is_one_reset_whatever_the_slow_line_still_brings),
        scratch_test(only_what_both_lines_lost_is_a_gap_and_each_has_its_own_figures),
        scratch_test(silence_is_a_warning_on_a_line_and_a_problem_on_all_and_a_stop_loses_nothing),
        scratch_test(two_senders_that_share_a_session_are_not_taken_for_lines),
        scratch_test(unsequenced_packets_are_all_kept_and_loaded_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
