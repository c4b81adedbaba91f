/* Live packets into a running plant: each driver, several cores, and processes that are killed. */
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/region.h"
#include "dataplane/net/memif_relay.h"
#include "tests/support/packets.h"
#include "tests/support/plant.h"
#include "tests/support/tops.h"
#include "tests/support/wire.h"

static void assert_the_hour_arrived_whole(void)
{
    wait_until(status_number("feeds.iex.received") >= TOPS_HOUR_MESSAGES);
    assert_int_equal(status_number("feeds.iex.received"), TOPS_HOUR_MESSAGES);
    assert_int_equal(status_number("feeds.iex.gaps"), 0);
    assert_tops_rows(TOPS_HOUR_EXPECTED);
}

static void the_real_hour_arrives_over_memif(void **state)
{
    const char *capture = reference_path(TOPS_HOUR);
    int64_t began = clock_now();
    struct test_plant plant =
        plant_start("--protocol iex --memif feed.sock --shards 2 --clock feed");
    run_ok("tickctl replay %s --memif feed.sock --speedup 0", capture);
    assert_the_hour_arrived_whole();
    assert_string_equal(status_string("date"), "2026-07-13");
    assert_string_equal(status_string("memory.ring.pages"), "ordinary");
    assert_string_equal(
        query_rows("exec all (\"j\"$recvTime) within %ld %ld from bbo", began, clock_now()), "1");
    assert_string_equal(run_ok("tickctl query --connect %d --format csv 'count trade'", plant.port),
                        "x\n757\n");
    plant_stop(plant);
    assert_false(g_file_test("feed.sock", G_FILE_TEST_EXISTS));
}

static void the_real_hour_arrives_with_the_journal_on_hugetlbfs(void **state)
{
    const char *capture = reference_path(TOPS_HOUR);
    if (hugepages_reserved() < 64 || run("findmnt -t hugetlbfs").status != 0) {
        print_message("skipped: this host has no hugepages, or no hugetlbfs mount\n");
        skip();
    }
    write_file("huge.yaml", "memory: {ring: 32M, rdb: 64M, hugepages: on}\n");
    struct test_plant plant = plant_start("-c huge.yaml --protocol iex --memif feed.sock");
    assert_string_equal(status_string("memory.ring.pages"), "huge");
    assert_string_equal(status_string("memory.rdb.pages"), "huge");
    assert_string_equal(run_ok("stat -f -c %%T $(readlink db/run/ring)"), "hugetlbfs\n");
    run_ok("tickctl replay %s --memif feed.sock --speedup 0", capture);
    assert_the_hour_arrived_whole();
    plant_kill(plant);
    plant = plant_start("-c huge.yaml");
    assert_tops_rows(TOPS_HOUR_EXPECTED);
    plant_stop(plant);
}

static GPid start_on_wire(const struct wire *wire, const char *arguments)
{
    write_file("small.yaml", SMALL_MEMORY);
    return start_near(wire, text_of("-c small.yaml --iface b0 %s", arguments));
}

/* In pieces that the driver's buffer holds, so that a busy test host loses nothing. */
static void replay_the_hour(const char *driver, int piece)
{
    const char *capture = reference_path(TOPS_HOUR);
    struct wire wire = lay_wire(1);
    GPid plant = start_on_wire(
        &wire, text_of("--protocol iex --group 239.255.0.7:10377 --driver %s", driver));
    run_ok("zstd -dc %s > real.pcap; tcprewrite -i real.pcap -o private.pcap -C "
           "--enet-dmac=01:00:5e:7f:00:07 "
           "--dstipmap=233.215.21.3/32:239.255.0.7/32 --srcipmap=0.0.0.0/0:192.0.2.1/32",
           capture);
    size_t size, at = 24;
    g_autofree char *bytes = NULL;
    assert_true(g_file_get_contents("private.pcap", &bytes, &size, NULL));
    for (int64_t sent = 0; at < size;) {
        size_t from = at;
        for (int p = 0; p < piece && at < size; p++, sent++)
            at += 16 + load_u32(bytes + at + 8);
        unlink("piece.pcap");
        memmove(bytes + from - 24, bytes, 24);
        assert_true(g_file_set_contents_full("piece.pcap", bytes + from - 24, at - from + 24, 0,
                                             0600, NULL));
        run_ok("%s tcpreplay -q -t -i a0 piece.pcap", wire.send);
        wait_until(status_number("feeds.iex.packets") == sent);
    }
    assert_the_hour_arrived_whole();
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

static void the_real_hour_arrives_through_af_packet(void **state)
{
    replay_the_hour("af_packet", 30000);
}

static void the_real_hour_arrives_through_af_xdp(void **state)
{
    replay_the_hour("af_xdp", 2000);
}

static void af_xdp_refuses_an_interface_whose_queues_it_cannot_all_read(void **state)
{
    write_file("small.yaml", SMALL_MEMORY);
    struct outcome outcome =
        run("nsenter -n -t %d tickd -c small.yaml --protocol iex --iface b0 --driver af_xdp "
            "--group 239.255.0.1:1",
            lay_wire(3).near);
    assert_contains(outcome.err, "ethtool -L");
    assert_int_equal(outcome.status, 1);
}

static void a_jumbo_interface_is_joined_left_as_it_was_and_watched(void **state)
{
    struct wire wire = lay_wire(1);
    run_ok("%s ip link set a0 mtu 9000; nsenter -n -t %d ip link set b0 mtu 9000 promisc on",
           wire.send, wire.near);
    GPid plant = start_on_wire(&wire, "--protocol native --group 239.255.0.1:30001");
    assert_contains(run_ok("nsenter -n -t %d ip link show b0", wire.near), "PROMISC");
    assert_contains(run_ok("nsenter -n -t %d ip maddress show b0", wire.near), "239.255.0.1");
    run_ok("%s tickctl gen --iface a0 --to 239.255.0.2:30001 --seconds 1 --bbo 10 --trades 0 "
           "--speedup 0",
           wire.send);
    run_ok("%s tickctl gen --iface a0 --seconds 2 --bbo 10000 --trades 0 --speedup 0", wire.send);
    wait_until(status_number("feeds.native.stored") == 20000);
    assert_int_equal(status_number("ports.0.foreign.otherGroup"), 2);
    run_ok("%s ip link set a0 down", wire.send);
    wait_until(strstr(status_string("problems.0"), "the link of port native is down"));
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

static void feeds_on_two_cores_share_a_port_with_no_flow_rules(void **state)
{
    write_file("two.yaml", SMALL_MEMORY
               "shards: [{core: 0}, {}]\n"
               "ports: [{name: p, driver: memif, device: feed.sock}, {name: q, driver: memif, "
               "device: b.sock}]\n"
               "feeds:\n"
               "- {name: one, protocol: iex, lines: [{port: p, group: '239.255.0.1:1'}]}\n"
               "- name: two\n  protocol: iex\n  core: 0\n"
               "  lines: [{port: p, group: '239.255.0.1:2'}, {port: q, group: '239.255.0.1:2'}]\n");
    struct pcap_writer pcap = pcap_begin("mixed", (struct pcap_style){0});
    for (uint64_t seq = 1; seq <= 3000; seq++)
        for (uint16_t port = 1; port <= 3; port++) {
            struct bytes payload = numbered_quotes(port, seq, 1, TEN_O_CLOCK);
            pcap_add_frame(&pcap, udp_frame(&payload, port));
        }
    struct bytes jumbo = numbered_quotes(2, 3001, 200, TEN_O_CLOCK);
    pcap_add_frame(&pcap, udp_frame(&jumbo, 2));
    pcap_end(&pcap);

    struct test_plant plant = plant_start("-c two.yaml");
    run_ok("tickctl replay mixed --memif feed.sock --speedup 0; tickctl replay mixed --memif "
           "b.sock --speedup 0");
    wait_until(status_number("feeds.two.received") == 6400);
    assert_int_equal(status_number("feeds.one.stored"), 3000);
    assert_int_equal(status_number("feeds.two.stored"), 3200);
    assert_int_equal(status_number("ports.p.handedOver"), 3001);
    assert_int_equal(status_number("ports.p.foreign.otherGroup"), 3000);
    assert_string_equal(query_rows("(count bbo;count gaps)"), "6200\n0");
    assert_contains(run_ok("tickctl load --db db mixed"), "3,000 stored + 6,200 duplicate");
    plant_stop(plant);
}

static void a_wild_date_does_not_set_the_feeds_clock(void **state)
{
    struct pcap_writer pcap = pcap_begin("wild", (struct pcap_style){0});
    pcap_add(&pcap, numbered_quotes(1, 1, 1, 3 * TEN_O_CLOCK));
    pcap_add(&pcap, numbered_quotes(1, 2, 1, TEN_O_CLOCK));
    pcap_add(&pcap, numbered_quotes(1, 3, 1, 2 * TEN_O_CLOCK));
    pcap_end(&pcap);
    struct test_plant plant = plant_start("--protocol iex --memif feed.sock --clock feed");
    run_ok("tickctl replay wild --memif feed.sock --speedup 0");
    assert_string_equal(status_string("date"), "2026-07-13");
    assert_string_equal(query_rows("(count bbo;count gaps)"), "3\n0");
    plant_stop(plant);
}

static void a_looped_replay_runs_the_numbers_on(void **state)
{
    struct pcap_writer pcap = pcap_begin("short", (struct pcap_style){0});
    pcap_add(&pcap, numbered_quotes(1, 1, 2, TEN_O_CLOCK));
    pcap_add(&pcap, numbered_quotes(1, 3, 1, TEN_O_CLOCK));
    pcap_end(&pcap);
    struct test_plant plant = plant_start("--protocol iex --memif feed.sock --group 239.255.9.9:9");
    run_ok("tickctl replay short --memif feed.sock --loop 3 --rate 1000 --to 239.255.9.9:9");
    assert_string_equal(query_rows("enlist \" \" sv string exec seq from bbo"),
                        "1 2 3 4 5 6 7 8 9");
    plant_stop(plant);
}

static void a_sender_that_hangs_up_at_once_does_no_harm(void **state)
{
    struct test_plant plant = plant_start("--protocol native --memif feed.sock --clock feed");
    int64_t capture = status_number("processes.capture.pid");
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < 10; i++) {
            int fd;
            assert_ok((fd = memif_socket("feed.sock", false, err)) >= 0);
            close(fd);
        }
        run_ok("tickctl gen --memif feed.sock --bbo 5 --trades 0 --seconds 1 --speedup 0 --seed %d",
               round);
    }
    assert_int_equal(status_number("processes.capture.pid"), capture);
    assert_string_equal(query_rows("count bbo"), "15");
    plant_stop(plant);
}

static void wait_for_more_rows(void)
{
    int64_t before = status_number("feeds.native.stored");
    wait_until(status_number("feeds.native.stored") > MAX(before, 0) + 5000 &&
               status_number("healthy") == 1);
}

static void a_sender_that_is_killed_leaves_nothing_behind(void **state)
{
    struct test_plant plant = plant_start("--protocol native --memif feed.sock");
    run_ok("mkdir temporary");
    GPid sender = process_start("gen.log", "env TMPDIR=temporary tickctl gen --memif feed.sock");
    wait_until(status_number("feeds.native.stored") > 0);
    process_stop(sender, SIGKILL);
    assert_string_equal(run_ok("ls -A temporary"), "");
    plant_stop(plant);
}

/* The sender numbers quotes 1, 2, 3..., so each is either stored once, as sent, or in a gap. */
static void killed_processes_lose_only_what_gaps_lists(void **state)
{
    const char *feed = "--protocol native --memif feed.sock --shards 2";
    struct test_plant plant = plant_start("%s", feed);
    GPid sender = process_start(
        "gen.log",
        "tickctl gen --memif feed.sock --record sent --bbo 40000 --trades 0 --seconds 100");
    static const char *const victims[] = {"capture", "gateway", "capture"};
    for (size_t v = 0; v < COUNT_OF(victims); v++) {
        wait_for_more_rows();
        const char *field = text_of("processes.%s.pid", victims[v]);
        int64_t pid = status_number(field);
        assert_true(pid > 1);
        kill(pid, SIGKILL);
        wait_until(status_number(field) > 1 && status_number(field) != pid);
    }
    wait_for_more_rows();
    /* Stopped, it leaves packets in flight for certain. */
    kill(-plant.pid, SIGSTOP);
    g_usleep(200000);
    plant_kill(plant);
    const char *journalled = query_rows("count bbo");
    plant = plant_start("%s", feed);
    wait_for_more_rows();
    assert_int_equal(process_stop(sender, SIGTERM), 0);

    assert_string_equal(
        query_rows("(exec last fromSeq from gaps)=1+last %s#exec seq from bbo", journalled), "1");
    assert_string_equal(query_rows("exec distinct reason from gaps"), "downtime");
    run_ok(
        "tickctl query --db db --format csv 'select fromSeq, toSeq from gaps' > gaps.csv; "
        "awk -F, 'NR == FNR {from[NR] = $1; to[NR] = $2; next} "
        "{for (g in from) if (g > 1 && FNR - 1 >= from[g] && FNR - 1 <= to[g]) next; print}' "
        "gaps.csv sent/bbo.csv | "
        "cmp - <(tickctl query --db db --format csv 'delete date, recvTime from select from bbo')");
    assert_string_equal(text_of("%" G_GINT64_FORMAT, status_number("feeds.native.stored")),
                        query_rows("count bbo"));
    plant_stop(plant);
    run_ok("tickctl journal check --db db");
}

static void the_demo_runs_and_leaves_nothing_behind(void **state)
{
    const char *shown =
        run_ok("mkdir tmp; TMPDIR=$PWD/tmp tickctl demo --port 0 --seconds 2 --speedup 4");
    assert_contains(shown, "tickctl query --connect 127.0.0.1:");
    assert_contains(shown, "42,000");
    assert_contains(shown, "AAPL|");
    assert_string_equal(run_ok("ls -A tmp"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_real_hour_arrives_over_memif),
        scratch_test(the_real_hour_arrives_with_the_journal_on_hugetlbfs),
        scratch_test(the_real_hour_arrives_through_af_packet),
        scratch_test(the_real_hour_arrives_through_af_xdp),
        scratch_test(af_xdp_refuses_an_interface_whose_queues_it_cannot_all_read),
        scratch_test(a_jumbo_interface_is_joined_left_as_it_was_and_watched),
        scratch_test(feeds_on_two_cores_share_a_port_with_no_flow_rules),
        scratch_test(a_wild_date_does_not_set_the_feeds_clock),
        scratch_test(a_sender_that_hangs_up_at_once_does_no_harm),
        scratch_test(a_looped_replay_runs_the_numbers_on),
        scratch_test(a_sender_that_is_killed_leaves_nothing_behind),
        scratch_test(killed_processes_lose_only_what_gaps_lists),
        scratch_test(the_demo_runs_and_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
