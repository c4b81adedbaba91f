/* IGMP and ARP: against Linux's snooping bridge, and then frame by frame on a made-up clock. */
#include <signal.h>

#include "base/clock.h"
#include "dataplane/net/igmp.h"
#include "tests/support/packets.h"
#include "tests/support/plant.h"
#include "tests/support/wire.h"

#define ONE "- {name: one, protocol: iex, lines: [{port: p, group: '239.255.0.1:30001'}]}\n"

/* The far end becomes a switch that forwards a group to a0 only for 2.5 s after a report. What is
 * sent on x0 enters it. */
static struct wire lay_switch(int version)
{
    struct wire wire = lay_wire(1);
    run_ok("%s sh -ec 'ip link add br0 type bridge mcast_snooping 1 "
           "mcast_igmp_version %d mcast_query_interval 100 mcast_query_response_interval 20 "
           "mcast_startup_query_interval 100 mcast_membership_interval 250 "
           "mcast_last_member_interval 10; ip link add x0 type veth peer name x1; "
           "ip link set x1 master br0; ip link set a0 master br0; "
           "bridge link set dev a0 mcast_flood off; ip address add 192.0.2.254/24 dev br0; "
           "for each in x0 x1 br0; do ip link set $each up; done; "
           "ip link set br0 type bridge mcast_querier 1'",
           wire.send, version);
    return wire;
}

static bool switch_has(const struct wire *wire, const char *entry)
{
    return strstr(run_ok("%s bridge -d mdb show", wire->send), text_of("port a0 grp %s ", entry));
}

static void configure(const char *port, const char *feeds)
{
    write_file("plant.yaml",
               text_of(SMALL_MEMORY "ports: [{name: p, %s}]\nfeeds:\n%s", port, feeds));
}

/* Ten quotes to 239.255.0.1, from 192.0.2.`host`. */
static void send_quotes(const struct wire *wire, const char *interface, uint64_t first, int host)
{
    struct pcap_writer pcap = pcap_begin("quotes", (struct pcap_style){0});
    pcap_add(&pcap, numbered_quotes(1, first, 10, TEN_O_CLOCK));
    pcap_end(&pcap);
    run_ok("tcprewrite -i quotes -o sent -C --enet-dmac=01:00:5e:7f:00:01 "
           "--enet-smac=02:00:00:00:00:01 --srcipmap=0.0.0.0/0:192.0.2.%d/32; "
           "%s tcpreplay -q -i %s sent",
           host, wire->send, interface);
}

static void outlast_a_membership(void)
{
    int64_t heard = status_number("ports.p.igmpQueries"), began = clock_steady_ns();
    wait_until(clock_steady_ns() - began > 3 * NS_PER_SECOND &&
               status_number("ports.p.igmpQueries") > heard + 1);
}

static void af_xdp_stays_joined_by_answering_the_queries(void **state)
{
    struct wire wire = lay_switch(2);
    configure("driver: af_xdp, device: b0", ONE);
    GPid plant = start_near(&wire, "-c plant.yaml");
    outlast_a_membership();
    wait_until(switch_has(&wire, "239.255.0.1"));
    send_quotes(&wire, "x0", 1, 1);
    wait_until(status_number("feeds.one.stored") == 10);
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

static void with_no_reports_the_feed_is_silent_and_the_plant_unwell(void **state)
{
    struct wire wire = lay_switch(2);
    configure("driver: af_xdp, device: b0, igmp: off",
              "- {name: one, protocol: iex, silence: 1s, lines: [{port: p, group: "
              "'239.255.0.1:30001'}]}\n");
    GPid plant = start_near(&wire, "-c plant.yaml");
    wait_until(status_number("ports.p.igmpQueries") > 1);
    assert_false(switch_has(&wire, "239.255.0.1"));
    send_quotes(&wire, "x0", 1, 1);
    wait_until(strstr(status_string("problems.0"), "the feed one"));
    send_quotes(&wire, "a0", 11, 1);
    wait_until(status_number("feeds.one.stored") > 0);
    assert_string_equal(query_rows("exec min seq from bbo"), "11");
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

/* With no querier and no expiry, only tickd's own word changes what the switch has. */
static void it_rejoins_after_a_flap_and_leaves_what_it_no_longer_wants(void **state)
{
    struct wire wire = lay_switch(2);
    const char *port = "driver: vdev, device: net_af_packet9, arguments: iface=b0, igmp: v2";
    configure(port, ONE);
    GPid plant = start_near(&wire, "-c plant.yaml");
    wait_until(status_number("ports.p.igmpQueries") > 1);
    run_ok(
        "%s sh -ec 'ip link set br0 type bridge mcast_querier 0 mcast_membership_interval 30000; "
        "bridge link set dev a0 fastleave on'",
        wire.send);
    const char *const ends[] = {text_of("%s ip link set a0", wire.send),
                                text_of("nsenter -n -t %d ip link set b0", wire.near)};
    for (size_t e = 0; e < COUNT_OF(ends); e++) {
        run_ok("%s down", ends[e]);
        wait_until(status_number("ports.p.link") == 0 && !switch_has(&wire, "239.255.0.1"));
        assert_int_equal(status_number("healthy"), 0);
        run_ok("%s up", ends[e]);
        int64_t began = clock_steady_ns();
        wait_until(switch_has(&wire, "239.255.0.1"));
        assert_true(clock_steady_ns() - began < 30 * NS_PER_SECOND); /* Not the minute's refresh. */
    }

    configure(port, "- {name: two, protocol: iex, lines: [{port: p, group: '239.255.0.2:1'}]}\n");
    run_ok("tickctl reload --db db");
    wait_until(switch_has(&wire, "239.255.0.2") && !switch_has(&wire, "239.255.0.1"));
    assert_int_equal(process_stop(plant, SIGTERM), 0);
    wait_until(!switch_has(&wire, "239.255.0.2"));
}

/* As when the kernel's driver is loaded again. */
static void an_interface_that_is_replaced_is_opened_again(void **state)
{
    struct wire wire = lay_wire(1);
    configure("driver: af_packet, device: b0", ONE);
    GPid plant = start_near(&wire, "-c plant.yaml");
    send_quotes(&wire, "a0", 1, 1);
    wait_until(status_number("feeds.one.stored") == 10);
    run_ok("%s ip link delete a0", wire.send);
    wait_until(status_number("ports.p.link") == 0);
    run_ok("%s sh -ec 'ip link add a0 type veth peer name b0 netns %d; ip link set a0 up'; "
           "nsenter -n -t %d ip link set b0 up",
           wire.send, wire.near, wire.near);
    wait_until(status_number("ports.p.link") == 1);
    send_quotes(&wire, "a0", 11, 1);
    wait_until(status_number("feeds.one.stored") == 20);
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

/* Opened this way, the pcap driver names no interface, as a port bound to vfio does not. */
static void a_port_with_no_interface_joins_by_itself(void **state)
{
    struct wire wire = lay_switch(3);
    configure("driver: vdev, device: net_pcap0, arguments: 'rx_iface_in=b0,tx_iface=b0'", ONE);
    GPid plant = start_near(&wire, "-c plant.yaml");
    wait_until(switch_has(&wire, "239.255.0.1") && status_number("ports.p.igmpQueries") > 0);
    assert_null(strstr(run_ok("nsenter -n -t %d ip maddress show b0", wire.near), "239.255"));
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

static void a_source_specific_line_asks_for_and_takes_only_its_sources(void **state)
{
    struct wire wire = lay_switch(3);
    configure(
        "driver: af_xdp, device: b0, igmp: v3, address: 192.0.2.9",
        "- name: one\n  protocol: iex\n"
        "  lines: [{port: p, group: '239.255.0.1:30001', sources: [192.0.2.1, 192.0.2.2]}]\n");
    GPid plant = start_near(&wire, "-c plant.yaml");
    outlast_a_membership();
    wait_until(switch_has(&wire, "239.255.0.1 src 192.0.2.1") &&
               switch_has(&wire, "239.255.0.1 src 192.0.2.2"));
    assert_contains(run_ok("%s bridge -d mdb show | grep source_list", wire.send),
                    "filter_mode include");
    send_quotes(&wire, "a0", 1, 3); /* As from a switch that knows nothing of sources. */
    send_quotes(&wire, "x0", 11, 2);
    wait_until(status_number("feeds.one.stored") == 10);
    assert_int_equal(status_number("ports.p.foreign.otherSource"), 1);

    run_ok("%s bash -c 'echo > /dev/udp/192.0.2.8/9; echo > /dev/udp/192.0.2.9/9'", wire.send);
    char *mac = run_ok("nsenter -n -t %d ip -br link show b0 | awk '{printf $3}'", wire.near);
    wait_until(strstr(run_ok("%s ip neighbour show 192.0.2.9", wire.send), mac));
    assert_null(strstr(run_ok("%s ip neighbour show 192.0.2.8", wire.send), mac));
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

static void on_a_shared_port_the_kernel_joins_and_keeps_its_traffic(void **state)
{
    struct wire wire = lay_switch(3);
    const char *near = text_of("nsenter -n -t %d", wire.near), *feeds = "";
    run_ok("%s ip address add 192.0.2.9/24 dev b0", near);
    for (int f = 2; f < 50; f++) /* More than a socket holds. */
        feeds = text_of(
            "%s- {name: f%d, protocol: iex, lines: [{port: p, group: '239.255.0.%d:1'%s}]}\n",
            feeds, f, f, f == 49 ? ", sources: 192.0.2.1" : "");
    configure("driver: af_packet, device: b0", text_of(ONE "%s", feeds));
    GPid plant = start_near(&wire, "-c plant.yaml");
    wait_until(switch_has(&wire, "239.255.0.48") &&
               switch_has(&wire, "239.255.0.49 src 192.0.2.1"));
    assert_contains(run("%s bash -c ': > /dev/tcp/192.0.2.9/9'", wire.send).err, "refused");

    /* A join that the kernel refuses leaves all as it was. The limit is the namespace's own. */
    const char *limit = "/proc/sys/net/ipv4/igmp_max_memberships",
               *saved = read_file("db/plant.json");
    configure("driver: af_packet, device: b0",
              "- {name: new, protocol: iex, lines: [{port: p, group: '239.255.1.1:1'}]}\n");
    run_ok("%s sh -c 'echo 0 > %s'", near, limit);
    assert_contains(run("tickctl reload --db db").err, "cannot join 239.255.1.1 on b0");
    assert_string_equal(run_ok("%s ip maddress show b0 | grep -c 239.255.0", near), "49\n");
    assert_string_equal(read_file("db/plant.json"), saved);
    run_ok("%s sh -c 'echo 20 > %s'", near, limit);

    configure("driver: af_packet, device: b0", ONE);
    run_ok("tickctl reload --db db");
    assert_string_equal(run_ok("%s ip maddress show b0 | grep -o '239[.].*'", near),
                        "239.255.0.1\n");
    assert_int_equal(status_number("ports.p.igmpReports"), 0);
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

/* Each message as " VLAN/TYPE", and for v3 each record as " KIND:GROUP[<SOURCE]", by last bytes. */
static void describe(void *context, const uint8_t *frame, size_t size)
{
    bool tagged = load_be16(frame + 12) == 0x8100;
    const uint8_t *ip = frame + (tagged ? 18 : 14), *igmp = ip + 24, *record = igmp + 8;
    size_t length = load_be16(ip + 2);
    assert_in_range(length, 32, MIN(size - (ip - frame), 1500));
    assert_int_equal(internet_checksum(ip, 24) | internet_checksum(igmp, length - 24), 0);
    assert_int_equal(load_be32(ip + 20), 0x94040000);
    g_string_append_printf(context, " %d/%x", tagged ? load_be16(frame + 14) : 0, igmp[0]);
    if (igmp[0] != 0x22)
        g_string_append_printf(context, ":%d", igmp[7]);
    for (size_t r = 0; igmp[0] == 0x22 && r < load_be16(igmp + 6); r++) {
        g_string_append_printf(context, " %d:%d", record[0], record[7]);
        if (record[3])
            g_string_append_printf(context, "<%d", record[11]);
        record += 8 + 4 * record[3];
    }
    assert_ptr_equal(record, ip + length);
}

static GString *said;

static char *said_at(struct igmp *igmp, int64_t ms)
{
    g_string_truncate(said, 0);
    while (igmp_step(igmp, ms * NS_PER_MS)) {
    }
    return said->str;
}

static bool query_at(struct igmp *igmp, int64_t ms, int version, uint32_t group, bool damaged)
{
    uint8_t frame[HEARD_SIZE] = {[12] = 0x08, [14] = 0x45, [17] = version == 3 ? 32 : 28,
                                 [23] = 2,    [34] = 0x11, [35] = version == 1 ? 0 : 100};
    store_be32(frame + 38, group);
    store_be16(frame + 36, internet_checksum(frame + 34, 12) + damaged);
    return igmp_hear(igmp, frame, ms * NS_PER_MS);
}

#define GROUP(n) (0xefff0000 + (n))

static void reports_follow_the_lines_the_clock_and_the_queriers_version(void **state)
{
    g_autoptr(GString) text = said = g_string_new(NULL);
    struct station station = {.send = describe, text};
    struct igmp *igmp = igmp_new(&station, 3);
    struct membership list[] = {{GROUP(2), 8, 0}, {GROUP(1), 7, 0},  {GROUP(2), 7, 0},
                                {GROUP(1), 0, 0}, {GROUP(3), 0, 42}, {GROUP(2), 7, 0}};
    assert_int_equal(memberships_reduce(list, COUNT_OF(list)), 4);
    igmp_set(igmp, list, 4, 0);
    assert_string_equal(said_at(igmp, 0), " 0/22 4:1 5:2<7 5:2<8 42/22 4:3");
    assert_string_equal(said_at(igmp, 249), "");
    assert_string_equal(said_at(igmp, 250), " 0/22 4:1 5:2<7 5:2<8 42/22 4:3");
    assert_string_equal(said_at(igmp, 750), " 0/22 2:1 1:2<7 1:2<8 42/22 2:3");

    assert_false(query_at(igmp, 800, 3, 0, true));
    assert_string_equal(said_at(igmp, 900), "");
    assert_true(query_at(igmp, 900, 3, GROUP(2), false));
    assert_string_equal(said_at(igmp, 1000), " 0/22 1:2<7 1:2<8");
    igmp_set(igmp, list + 1, 1, 1001 * NS_PER_MS);
    assert_string_equal(said_at(igmp, 1001), " 0/22 3:1 6:2<8 42/22 3:3");
    assert_string_equal(said_at(igmp, 1251), " 0/22 3:1 6:2<8 42/22 3:3");
    assert_string_equal(said_at(igmp, 60000), "");
    assert_string_equal(said_at(igmp, 61000), " 0/22 1:2<7");

    assert_true(query_at(igmp, 62000, 2, 0, false));
    assert_string_equal(said_at(igmp, 62100), " 0/16:2");
    igmp_set(igmp, list + 2, 1, 63000 * NS_PER_MS); /* To v2, another source is the same group. */
    assert_string_equal(said_at(igmp, 63000), " 0/16:2");
    igmp_set(igmp, list, 1, 63001 * NS_PER_MS);
    assert_string_equal(said_at(igmp, 63001), " 0/16:1 0/17:2");
    assert_string_equal(said_at(igmp, 63251), " 0/16:1 0/17:2");
    assert_true(query_at(igmp, 64000, 1, 0, false));
    assert_string_equal(said_at(igmp, 64000), " 0/12:1");
    assert_string_equal(said_at(igmp, 400000), " 0/22 2:1");
    igmp_free(igmp);
}

static void two_thousand_groups_fit_in_whole_frames(void **state)
{
    g_autoptr(GString) text = said = g_string_new(NULL);
    struct station station = {.send = describe, text};
    static struct membership list[2000];
    for (size_t m = 0; m < COUNT_OF(list); m++)
        list[m] = (struct membership){GROUP(m), m % 2, 0};
    for (int version = 2; version <= 3; version++) {
        struct igmp *igmp = igmp_new(&station, version);
        igmp_set(igmp, list, COUNT_OF(list), 0);
        size_t records = 0, frames = 0;
        for (const char *c = said_at(igmp, 0); *c; c++) {
            records += *c == ':';
            frames += *c == '/';
        }
        assert_int_equal(records, COUNT_OF(list));
        assert_int_equal(frames, version == 2 ? COUNT_OF(list) : 14);
        igmp_free(igmp);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(af_xdp_stays_joined_by_answering_the_queries),
        scratch_test(with_no_reports_the_feed_is_silent_and_the_plant_unwell),
        scratch_test(it_rejoins_after_a_flap_and_leaves_what_it_no_longer_wants),
        scratch_test(an_interface_that_is_replaced_is_opened_again),
        scratch_test(a_port_with_no_interface_joins_by_itself),
        scratch_test(a_source_specific_line_asks_for_and_takes_only_its_sources),
        scratch_test(on_a_shared_port_the_kernel_joins_and_keeps_its_traffic),
        cmocka_unit_test(reports_follow_the_lines_the_clock_and_the_queriers_version),
        cmocka_unit_test(two_thousand_groups_fit_in_whole_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
