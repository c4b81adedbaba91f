/* The column `rev` of keyed tables, through a real plant. */
#include <signal.h>

#include "base/clock.h"
#include "tests/support/packets.h"
#include "tests/support/peer.h"
#include "tests/support/plant.h"

#define BAR "bar:([sym:`symbol$();slot:`long$()]time:`timespan$();px:`float$())\n"

/* In a zone where it is now about noon, so that no test meets midnight. */
static struct test_plant start(const char *schema, const char *more_config)
{
    static int hour = -1;
    hour = hour < 0 ? clock_now() / NS_PER_HOUR % 24 : hour;
    write_file("sym.q", schema);
    write_file("tickd.yaml", text_of(SMALL_MEMORY "zone: Etc/GMT%+d\n%s", hour - 12, more_config));
    return plant_start("-c tickd.yaml --schema sym.q");
}

static void ask(struct test_plant plant, const char *q)
{
    write_file("q", q);
    run_ok("tickctl query --connect %d < q", plant.port);
}

static void subscribers_get_every_version_and_queries_the_latest(void **state)
{
    struct test_plant plant = start(BAR, "");
    struct kdb_client *feed = peer_connect(plant.port), *subscriber = peer_connect(plant.port);
    assert_string_equal(peer_ask(subscriber, "cols last .u.sub[`bar;`]"), "`time`sym`slot`px`rev");
    peer_call(feed, "(`upd;`bar;(`A`A`A_LONG_SYMBOL`A`A_LONG_SYMBOL;1 2 1 1 1;1 2 3 4 5f))");
    assert_string_equal(peer_hear(subscriber, "x[2]`rev"), "0 0 0 1 1");
    peer_call(feed, "(`upd;`bar;(`A`A`A;1 1 2;6 7 8f;7 0N 0N))");
    assert_string_equal(peer_hear(subscriber, "x[2]`rev"), "7 8 1");
    peer_call(feed, "(`upd;`bar;([]sym:1#`A;slot:2;px:9f;rev:20))");
    assert_string_equal(peer_hear(subscriber, "x[2]`rev"), ",20");
    peer_call(feed, "(`upd;`bar;([]sym:`A`A`A;slot:2 0N 0N))");
    assert_string_equal(peer_hear(subscriber, "x[2]`rev"), "21 0 1");
    assert_string_equal(query_rows("select sym,slot,rev from bar"),
                        "A_LONG_SYMBOL,1,1\nA,1,8\nA,2,21\nA,,1");
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(plant);
}

#define OLD_DAYS \
    "upd[`odd;([]date:2020.01.01+til 6;time:0D10:00;sym:`A;tags:6#enlist`x`a_very_long_one;k:0n)]"

static void assert_revs(const char *expected)
{
    assert_string_equal(query_rows("select n:count i by rev from odd"), expected);
}

static void numbers_go_on_through_writedown_end_of_day_and_restarts(void **state)
{
    const char *schema = "odd:([sym:`$();tags:();k:`float$();venue:`$()]time:`timespan$())\n";
    struct test_plant plant = start(schema, "");
    ask(plant, OLD_DAYS "\n" OLD_DAYS);
    assert_revs("1,6");
    run_ok("tickctl writedown --db db");
    ask(plant, OLD_DAYS);
    assert_revs("2,6");
    plant_kill(plant);
    plant = start(schema, "");
    ask(plant, OLD_DAYS);
    assert_revs("3,6");
    run_ok("tickctl eod --db db");
    ask(plant, OLD_DAYS);
    kill(status_number("processes.capture.pid"), SIGKILL);
    wait_until(status_number("processes.capture.restarts") == 1 &&
               status_number("processes.capture.ready") == 1);
    ask(plant, OLD_DAYS);
    assert_revs("5,6");
    run_ok("tickctl export --db db --format tplog --out logs && "
           "tickctl load --db copy --schema sym.q logs/* && tickctl diff db copy");
    plant_stop(plant);
}

static void publishers_on_several_gateways_share_one_numbering(void **state)
{
    struct test_plant plant = start(BAR, "gateways: 3\n");
    struct kdb_client *subscriber = peer_connect(plant.port);
    peer_ask(subscriber, ".u.sub[`bar;`]");
    run_ok("yes 'upd[`bar;(`A`A;1 1;1 2f)]' | head -40 > q; for i in 1 2 3 4 5 6 7 8; do "
           "tickctl query --connect %d < q & done; wait",
           plant.port);
    for (int64_t next = 0; next < 8 * 40 * 2;) {
        struct value *message = peer_receive(subscriber);
        const struct value *revs = table_column(message->items[2], symbol_of("rev"));
        for (int64_t row = 0; row < revs->count; row++)
            assert_int_equal(revs->longs[row], next++);
        value_release(message);
    }
    kdb_close(subscriber);
    plant_stop(plant);
}

static void a_list_may_leave_out_rev_or_recv_time_or_both(void **state)
{
    struct test_plant plant =
        start("t:([sym:`$()]time:`timespan$();recvTime:`timestamp$();n:`long$())\n", "");
    ask(plant, "upd[`t;(`A;1)]\nupd[`t;(`A;.z.p;2)]\nupd[`t;(`B;3;9)]\nupd[`t;(`C;.z.p;4;5)]");
    assert_string_equal(query_rows("select sym,n,rev from t"), "A,2,1\nB,3,9\nC,4,5");
    plant_stop(plant);
}

/* Editing plant.json gives a keyed table as release 0.1.0 stored it. */
static void a_table_stored_without_rev_gains_it_and_a_replica_keeps_it(void **state)
{
    struct test_plant plant = start("bar:([]time:`timespan$();sym:`$();slot:`long$())\n", "");
    ask(plant, "upd[`bar;([]date:2020.01.01;time:0D10:00;sym:`A`B;slot:1)]");
    run_ok("tickctl eod --db db");
    plant_stop(plant);
    run_ok("sed -i 's/bar:(/bar:`sym`slot xkey (/' db/plant.json");
    assert_string_equal(query_rows("count select from bar"), "2");

    plant = plant_start("-c tickd.yaml");
    ask(plant, "upd[`bar;([]date:2020.01.01;time:0D11:00;sym:`A`C;slot:1)]");
    assert_string_equal(query_rows("select sym,rev from bar"), "A,1\nB,\nC,0");
    write_file("copy.yaml", text_of("%supstreams: [{name: up, connect: '%d'}]\n",
                                    read_file("tickd.yaml"), plant.port));
    struct test_plant copy = plant_start("-c copy.yaml --db copy");
    wait_until(run("tickctl diff db copy --table bar").status == 0);
    plant_stop(copy);
    plant_stop(plant);
}

static void a_text_files_rows_are_numbered_after_those_that_are_stored(void **state)
{
    struct test_plant plant = start(BAR, "");
    ask(plant, "upd[`bar;([]date:2020.01.01;time:0D09:00;sym:`B`B;slot:1)]");
    write_file("one.csv", "time,sym,slot,px\n10:00,B,1,1\n10:01,A,1,2\n10:02,B,1,3\n10:03,A,2,4\n");
    write_file("two.csv", "time,sym,slot,rev\n11:00,A,1,\n11:01,A,2,7\n11:02,A,2,\n");
    const char *load = "tickctl load --db db --table bar --date 2020-01-01 one.csv two.csv";
    run_ok("%s && %s", load, load);
    const char *latest = "`sym`slot xasc select sym,slot,rev from bar";
    assert_string_equal(query_rows("%s", latest), "A,1,1\nA,2,8\nB,1,3");
    ask(plant, "upd[`bar;([]date:2020.01.01;time:0D12:00;sym:1#`A;slot:1)]");
    assert_string_equal(query_rows("%s", latest), "A,1,2\nA,2,8\nB,1,3");
    plant_stop(plant);
}

/* Quotes of AAPL, whose bid sizes go from `first`. */
static void load_quotes(int day, uint64_t first, size_t count)
{
    struct pcap_writer pcap = pcap_begin("quotes.pcap", (struct pcap_style){0});
    pcap.time += day * NS_PER_DAY;
    pcap_add(&pcap, numbered_quotes(1 + day, first, count, TEN_O_CLOCK + day * NS_PER_DAY));
    pcap_end(&pcap);
    run_ok("tickctl load --db db quotes.pcap");
}

static void a_feeds_rows_are_numbered_through_restarts_and_beside_a_publishers(void **state)
{
    const char *schema = "bbo:([sym:`$()]time:`timespan$();bsize:`int$())\n";
    struct test_plant plant = start(schema, "");
    struct kdb_client *subscriber = peer_connect(plant.port);
    peer_ask(subscriber, ".u.subFrom[`bbo;`;0]");
    load_quotes(0, 1, 3);
    assert_string_equal(peer_hear(subscriber, "x[2]`rev"), "0 1 2");
    kdb_close(subscriber);
    ask(plant, "upd[`bbo;([]date:2026.07.13;time:0D11:00;sym:1#`AAPL)]");
    load_quotes(0, 4, 2);
    assert_string_equal(query_rows("exec rev from bbo"), "5");
    run_ok("tickctl writedown --db db");
    load_quotes(0, 6, 2);
    plant_kill(plant);
    plant = start(schema, "");
    load_quotes(0, 8, 2);
    load_quotes(1, 1, 2);
    assert_string_equal(query_rows("exec rev from bbo"), "9\n1");
    run_ok("tickctl eod --db db");
    plant_stop(plant);

    load_quotes(0, 10, 1); /* Of a date that capture did not read as it started. */
    load_quotes(1, 3, 1);
    assert_string_equal(query_rows("select bsize,rev from bbo"), "10,\n3,2");
}

static void each_of_a_native_feeds_many_keys_is_counted_apart(void **state)
{
    run_ok("tickctl gen --pcap day.pcap --date 2026-07-13 --seconds 2 --bbo 0 --trades 20000 "
           "--symbols 3000 && tickctl load --db plain day.pcap");
    json_auto_t *plain = json_load_file("plain/plant.json", 0, NULL);
    write_file("sym.q", json_string_value(json_object_get(plain, "schema")));
    run_ok("sed -i 's/^trade:(/trade:`sym`ex xkey (/' sym.q && "
           "tickctl load --db db --schema sym.q day.pcap");
    assert_string_equal(
        query_rows("select n:1+first rev by sym,ex from trade"),
        g_strchomp(run_ok("tickctl query --db plain --format csv 'select n:count i by sym,ex from "
                          "trade' | tail -n +2")));
}

static void a_log_keeps_rev_apart_from_a_column_that_came_after_it(void **state)
{
    struct test_plant plant = start(BAR, "");
    run_ok("sed -i 's/px:`float$()/&;n:`long$()/' sym.q && tickctl reload --db db");
    struct kdb_client *peer = peer_connect(plant.port);
    peer_call(peer, "(`upd;`bar;(`A;1;1f;7))");
    write_file("bar.csv", "time,sym,slot,n\n09:30:00,B,1,8\n");
    run_ok("tickctl load --db db --date %s bar.csv", peer_ask(peer, ".u.d"));
    peer_ask(peer, ".u.L");
    run_ok("tickctl export --db db --format tplog --out out");
    const char *const logs[] = {"db/tplog/sym2*", "out/*"};
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        run_ok("tickctl load --db new%zu --schema sym.q %s", i, logs[i]);
        assert_string_equal(run_ok("tickctl query --db new%zu 'exec sum n from bar'", i), "15\n");
    }
    kdb_close(peer);
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(subscribers_get_every_version_and_queries_the_latest),
        scratch_test(numbers_go_on_through_writedown_end_of_day_and_restarts),
        scratch_test(publishers_on_several_gateways_share_one_numbering),
        scratch_test(a_list_may_leave_out_rev_or_recv_time_or_both),
        scratch_test(a_table_stored_without_rev_gains_it_and_a_replica_keeps_it),
        scratch_test(a_text_files_rows_are_numbered_after_those_that_are_stored),
        scratch_test(a_feeds_rows_are_numbered_through_restarts_and_beside_a_publishers),
        scratch_test(each_of_a_native_feeds_many_keys_is_counted_apart),
        scratch_test(a_log_keeps_rev_apart_from_a_column_that_came_after_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
