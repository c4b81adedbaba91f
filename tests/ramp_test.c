/* tickctl replay --ramp, at rates that a busy test host can keep up. */
#include <signal.h>

#include "tests/support/packets.h"
#include "tests/support/plant.h"

/* Packets of two quotes, and one that is no feed's. */
static void write_capture(void)
{
    struct pcap_writer pcap = pcap_begin("short", (struct pcap_style){0});
    pcap_add_frame(&pcap, udp_frame(&(struct bytes){5, "hello"}, 53));
    for (uint64_t seq = 1; seq < 100; seq += 2)
        pcap_add(&pcap, numbered_quotes(1, seq, 2, TEN_O_CLOCK));
    pcap_end(&pcap);
}

static void a_plant_that_keeps_up_has_every_message_once(void **state)
{
    write_capture();
    struct test_plant plant = plant_start("--protocol iex --memif feed.sock");
    const char *ramp =
        "tickctl replay short --memif feed.sock --ramp --rate 1000 --up-to 4000 --seconds 0.2";
    json_auto_t *report = json_loads(run_ok("%s --json", ramp), 0, NULL);
    json_t *steps;
    json_int_t packet_rate, message_rate, mean_ns, worst_ns, sent = 200;
    assert_int_equal(json_unpack(report, "{s{sI sI s{sI sI}} sn so}", "highest", "packetRate",
                                 &packet_rate, "messageRate", &message_rate, "lag", "meanNs",
                                 &mean_ns, "worstUnderNs", &worst_ns, "firstToDrop", "steps",
                                 &steps),
                     0);
    assert_in_range(packet_rate, 1, 4010);
    assert_in_range(message_rate, 2 * packet_rate - 1, 2 * packet_rate + 1);
    assert_in_range(mean_ns, 1, worst_ns);
    for (size_t s = 0; s < json_array_size(steps); s++) {
        assert_int_equal(json_integer_value(json_object_get(json_array_get(steps, s), "askedRate")),
                         1000 << s);
        sent += json_integer_value(json_object_get(json_array_get(steps, s), "sent"));
    }
    assert_string_equal(query_rows("(count bbo;count gaps)"), text_of("%lld\n0", 2 * sent));
    assert_contains(run("%s", ramp).err, "has this capture already");
    plant_stop(plant);
}

static void a_stalled_core_is_found_to_drop_at_the_port(void **state)
{
    write_capture();
    struct test_plant plant = plant_start("--protocol iex --memif feed.sock");
    pid_t capture = status_number("processes.capture.pid");
    GPid ramp = process_start("ramp.log", "tickctl replay short --memif feed.sock --db db --ramp "
                                          "--rate 4000 --up-to 256000 --seconds 0.4");
    wait_until(strchr(read_file("ramp.log"), ',')); /* The first step's rate. */
    process_freeze(capture);
    wait_until(strstr(read_file("ramp.log"), "port dropped"));
    kill(capture, SIGCONT);
    assert_int_equal(process_stop(ramp, 0), 0);
    assert_contains(read_file("ramp.log"), "Highest rate with no loss: ");
    assert_contains(read_file("ramp.log"), "First stage to drop: port, at ");
    plant_stop(plant);
}

static void with_no_plant_it_runs_its_own_and_leaves_nothing(void **state)
{
    write_capture();
    assert_contains(
        run_ok("mkdir tmp; TMPDIR=$PWD/tmp tickctl replay short --ramp --up-to 2000 --seconds 0.1"),
        "First stage to drop: none");
    assert_string_equal(run_ok("ls -A tmp"), "");
}

static void a_ramp_that_would_measure_nothing_is_refused(void **state)
{
    write_capture();
    struct test_plant plant = plant_start("--protocol iex --memif feed.sock --group 239.255.9.9:9");
    assert_contains(run("tickctl replay short --memif feed.sock --ramp").err, "with --to");
    assert_contains(run_ok("tickctl replay short --memif feed.sock --ramp --to 239.255.9.9:9 "
                           "--up-to 500 --seconds 0.1"),
                    "Highest rate");
    assert_int_equal(run("tickctl replay short --connect %d --ramp", plant.port).status, 2);
    assert_contains(run("tickctl replay short --iface none --ramp").err, "--db");
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_plant_that_keeps_up_has_every_message_once),
        scratch_test(a_stalled_core_is_found_to_drop_at_the_port),
        scratch_test(with_no_plant_it_runs_its_own_and_leaves_nothing),
        scratch_test(a_ramp_that_would_measure_nothing_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
