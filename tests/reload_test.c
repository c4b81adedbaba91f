/* tickctl reload: feeds come and go while another runs, and what cannot be done is said. */
#include <signal.h>

#include "tests/support/packets.h"
#include "tests/support/plant.h"

#define PORTS                                                                             \
    "ports: [{name: p, driver: memif, device: p.sock}, {name: q, driver: memif, device: " \
    "q.sock}]\n"
#define STEADY "- {name: steady, protocol: native, lines: [{port: p}]}\n"
#define EXTRA(port) \
    "- {name: extra, protocol: iex, lines: [{port: q, group: '239.255.0.1:" #port "'}]}\n"

static void configure(const char *feeds)
{
    write_file("plant.yaml", text_of(SMALL_MEMORY PORTS "feeds:\n%s", feeds));
}

static char *reload_with(const char *feeds)
{
    configure(feeds);
    return strchr(run_ok("tickctl reload --db db"), '\n') + 1;
}

static void write_quotes(uint64_t first, uint16_t port)
{
    struct pcap_writer pcap = pcap_begin("quotes", (struct pcap_style){0});
    for (uint64_t seq = first; seq < first + 10; seq += 5) {
        struct bytes payload = numbered_quotes(1, seq, 5, TEN_O_CLOCK);
        pcap_add_frame(&pcap, udp_frame(&payload, port));
    }
    pcap_end(&pcap);
}

static void send_quotes(uint64_t first, uint16_t port)
{
    write_quotes(first, port);
    run_ok("tickctl replay quotes --memif q.sock --speedup 0");
}

static void feeds_come_and_go_while_another_loses_nothing(void **state)
{
    configure(STEADY);
    struct test_plant plant = plant_start("-c plant.yaml");
    int64_t capture = status_number("processes.capture.pid");
    GPid sender =
        process_start("gen.log", "tickctl gen --memif p.sock --record sent --bbo 2000 --trades 0");
    wait_until(status_number("feeds.steady.stored") > 0);
    const char *gaps = text_of("tickctl query --connect %d --format csv 'select sym, fromSeq, "
                               "toSeq from gaps where date>2000.01.01'",
                               plant.port);
    assert_string_equal(run_ok("%s", gaps), "sym,fromSeq,toSeq\n");

    assert_string_equal(reload_with(EXTRA(1) STEADY), "added the feed extra\n");
    send_quotes(11, 1);
    wait_until(status_number("feeds.extra.stored") == 10);
    assert_string_equal(run_ok("%s", gaps), "sym,fromSeq,toSeq\nextra,1,10\n");
    write_quotes(1, 1);
    assert_contains(run_ok("tickctl load --db db quotes"), "10 stored");
    assert_string_equal(reload_with(EXTRA(1) STEADY), "");

    assert_string_equal(reload_with(STEADY), "removed the feed extra\n");
    send_quotes(21, 1);
    assert_int_equal(status_number("ports.q.foreign.otherGroup"), 2);
    assert_int_equal(status_number("healthy"), 1);
    assert_string_equal(reload_with(STEADY EXTRA(1)), "added the feed extra\n");
    assert_string_equal(reload_with(STEADY EXTRA(2)), "changed the feed extra\n");
    send_quotes(21, 2);
    wait_until(status_number("feeds.extra.stored") == 30);

    assert_string_equal(reload_with(STEADY
                                    "- {name: extra, protocol: iex, lines: [{port: q, group: "
                                    "'239.255.0.1:2'}, {port: q, group: '239.255.0.1:3'}]}\n"),
                        "changed the feed extra\n");
    send_quotes(21, 3);
    wait_until(status_number("feeds.extra.duplicate") == 10);
    assert_int_equal(status_number("feeds.extra.lines.B.packets"), 2);

    assert_int_equal(process_stop(sender, SIGTERM), 0);
    wait_until(status_number("feeds.steady.stored") ==
               strtol(run_ok("tail -n +2 sent/bbo.csv | wc -l"), NULL, 10));
    assert_string_equal(run_ok("%s", gaps), "sym,fromSeq,toSeq\n");
    assert_int_equal(status_number("processes.capture.pid"), capture);

    /* Capture's next start has the feeds of the last reload, whatever the file says by then. */
    configure(STEADY);
    kill(capture, SIGKILL);
    wait_until(status_number("processes.capture.pid") != capture && status_number("healthy") == 1);
    send_quotes(31, 2);
    wait_until(status_number("feeds.extra.stored") == 40);
    plant_stop(plant);
    run_ok("tickctl journal check --db db");
}

static void a_bad_config_is_refused_and_the_running_one_stays(void **state)
{
    configure(EXTRA(1));
    struct test_plant plant = plant_start("-c plant.yaml");
    write_file("retyped.q", "bbo:([]time:`timespan$();sym:`$();bid:`long$())\n");
    write_file("more.q", "more:([]time:`timespan$();sym:`$())\n");
    const char *saved = read_file("db/plant.json");
    static const char *const cases[][2] = {
        {STEADY "- {name: x, protocol: iex, lines: [{port: nowhere}]}\n",
         "plant.yaml:5: there is no port"},
        {STEADY "- {name: x", "plant.yaml:"},
        {STEADY "- {name: x, protocol: iex, lines: [{port: q, sources: 239.1.1.1}]}\n",
         "a host's address"},
        {STEADY "- {name: extra, protocol: native, lines: [{port: q}]}\nschema: more.q\n",
         "plant.yaml:5: the feed extra is stored with the protocol iex"},
        {STEADY "schema: retyped.q\n", "bid"},
        {STEADY "schema: missing.q\n", "missing.q"},
        {STEADY "schema: more.q\nderived: {name: d, query: select x from more}\n",
         "cannot derive d"},
        {STEADY "tables: [depth]\nderived: {name: d, query: select from none}\n", "no table none"},
    };
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        configure(cases[c][0]);
        struct outcome outcome = run("tickctl reload --db db");
        assert_contains(outcome.err, cases[c][1]);
        assert_int_equal(outcome.status, 1);
        assert_string_equal(read_file("db/plant.json"), saved);
    }
    assert_contains(run("rm plant.yaml; tickctl reload --db db").err, "plant.yaml");
    send_quotes(1, 1);
    wait_until(status_number("feeds.extra.stored") == 10);
    assert_int_equal(status_number("feeds.steady.stored"), -1);
    plant_stop(plant);

    configure(
        STEADY
        "schema: more.q\nmqtt: {connect: '127.0.0.1', in: {name: i, topics: t, table: mor}}\n");
    assert_contains(run("tickd -c plant.yaml --db db --port 0").err, "there is no table mor");
    assert_string_equal(read_file("db/plant.json"), saved);
}

static void a_new_column_that_a_feed_would_swap_with_another_is_refused(void **state)
{
    write_file("sym.q", "t:flip `time`sym`bid`size!\"nsfj\"$\\:()");
    struct test_plant plant = plant_start("--schema sym.q");
    write_file("sym.q", "t:flip `time`sym`bid`volume`size!\"nsfjj\"$\\:()");
    assert_contains(run("tickctl reload --db db").err, "the new column volume of t would go last");
    plant_stop(plant);
    assert_contains(run("tickd --db db --port 0 --schema sym.q").err, "would have them swapped");

    write_file("sym.q", "t:flip `time`sym`venue`bid`size`volume!\"nssfjj\"$\\:()");
    plant = plant_start("--schema sym.q");
    assert_string_equal(query_rows("2_cols t"), "sym\nbid\nsize\nvenue\nvolume");
    plant_stop(plant);
}

static void functions_that_a_reload_brought_outlast_the_gateway(void **state)
{
    configure(STEADY);
    struct test_plant plant = plant_start("-c plant.yaml");
    write_file("desk.q", "fee:{x*2}\n");
    reload_with(STEADY "functions: [desk.q]\n");
    kill(status_number("processes.gateway.pid"), SIGKILL);
    wait_until(status_number("processes.gateway.restarts") == 1);
    assert_string_equal(run_ok("tickctl query --connect %d 'fee 5'", plant.port), "10\n");
    plant_stop(plant);
}

static void each_change_that_needs_a_restart_is_named(void **state)
{
    configure(STEADY);
    struct test_plant plant = plant_start("-c plant.yaml");
    write_file("plant.yaml",
               "memory: {ring: 32M, rdb: 256M, hugepages: off}\nshards: 2\n"
               "ports: [{name: r, driver: memif, device: r.sock}, {name: p, driver: memif, device: "
               "p.sock}, {name: q, driver: memif, device: q.sock}]\nfeeds:\n"
               "- {name: steady, protocol: native, core: 0, lines: [{port: p}]}\n"
               "- {name: far, protocol: iex, lines: [{port: r}]}\n"
               "- {name: pinned, protocol: iex, core: 0, lines: [{port: q}]}\n" EXTRA(1));
    assert_contains(
        run_ok("tickctl reload --db db --json"),
        "\"added\": [\"extra\"], \"changed\": [], \"removed\": [], \"needsRestart\": "
        "[\"memory.ring\", \"memory.rdb\", \"shards\", \"ports\", \"feeds.steady.core\", "
        "\"feeds.far (its port is not open)\", "
        "\"feeds.pinned (no running feed has its core)\"]");
    assert_contains(run_ok("tickctl reload --db db"), "needs a restart: memory.ring\n");
    send_quotes(1, 1);
    wait_until(status_number("feeds.extra.stored") == 10);
    assert_string_equal(reload_with(STEADY EXTRA(1)), "");
    plant_stop(plant);
}

static void two_hundred_feeds_added_at_once_each_get_their_own_packets(void **state)
{
    configure(STEADY);
    struct test_plant plant = plant_start("-c plant.yaml");
    g_autoptr(GString) feeds = g_string_new(NULL);
    struct pcap_writer pcap = pcap_begin("many", (struct pcap_style){0});
    for (int f = 1; f <= 210; f++) {
        struct bytes payload = numbered_quotes(f, 1, 1 + f % 7, TEN_O_CLOCK);
        pcap_add_frame(&pcap, udp_frame(&payload, f));
        if (f <= 200)
            g_string_append_printf(
                feeds,
                "- {name: f%d, protocol: iex, lines: [{port: q, group: '239.255.0.1:%d'}]}\n", f,
                f);
    }
    pcap_end(&pcap);
    assert_contains(reload_with(feeds->str), "added the feed f200\nremoved the feed steady\n");
    run_ok("tickctl replay many --memif q.sock --speedup 0");
    wait_until(strcmp(query_rows("count bbo"), "798") == 0);
    assert_int_equal(status_number("feeds.f137.stored"), 5);
    assert_int_equal(status_number("ports.q.foreign.otherGroup"), 10);
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(feeds_come_and_go_while_another_loses_nothing),
        scratch_test(two_hundred_feeds_added_at_once_each_get_their_own_packets),
        scratch_test(a_bad_config_is_refused_and_the_running_one_stays),
        scratch_test(a_new_column_that_a_feed_would_swap_with_another_is_refused),
        scratch_test(functions_that_a_reload_brought_outlast_the_gateway),
        scratch_test(each_change_that_needs_a_restart_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
