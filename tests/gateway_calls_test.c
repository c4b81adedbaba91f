/* The calls of a kdb+tick gateway, and the wrappers that tools send. */
#include "ctl/kdb_client.h"
#include "store/formats/print.h"
#include "tests/support/plant.h"

static struct test_plant plant;

/* As CSV, by way of a file, which needs no quoting. */
static char *ask(const char *q)
{
    write_file("q", q);
    return run_ok("tickctl query --connect 127.0.0.1:%d --format csv < q", plant.port);
}

static void start_and_feed(void)
{
    write_file("tickd.yaml", SMALL_MEMORY "shards: [{letters: A-M}, {letters: N-Z}]\n");
    plant = plant_start("-c tickd.yaml --protocol native --memif $PWD/feed --clock feed");
    const char *gen =
        "tickctl gen --memif $PWD/feed --bbo 1000 --trades 500 --seconds 2 --speedup 10";
    run_ok("%s --date 2026-07-13 --record first", gen);
    run_ok("%s --date 2026-07-14 --record second --symbols 9", gen);
    wait_until(strcmp(ask("count each(bbo;trade)"), "x\n2000\n1000\n") == 0);
}

static void the_data_calls_agree_with_the_record(void **state)
{
    start_and_feed();
    const char *last = "echo x; grep ,%s, %s | tail -1 | cut -d, -f9";
    assert_string_equal(ask("exec seq from .gw.lastTrade`AAPL"),
                        run_ok(last, "AAPL", "second/trade.csv"));
    assert_string_equal(ask("exec seq from .gw.lastBBO`IBM"), run_ok(last, "IBM", "first/bbo.csv"));
    assert_string_equal(ask("count .gw.lastTrade`NONE"), "x\n0\n");
    assert_string_equal(ask("(.z.D=2026.07.14;.z.N within 09:30:01 09:30:02)"), "x\n1\n1\n");
    assert_string_equal(
        ask("exec n,`long$volume from .gw.tradeStats`SPY"),
        run_ok("awk -F, '$2 == \"SPY\" {n++; v += $5} END {print \"key,value\\nn,\" "
               "n \"\\nvolume,\" v}' second/trade.csv"));
    assert_string_equal(ask("count getTradeData[2026.07.13;2026.07.14;`SPY`IBM]"),
                        run_ok("echo x; cat */trade.csv | grep -c ',SPY,\\|,IBM,'"));
    assert_string_equal(ask("3#cols selectFunc[`bbo;2026.07.13;2026.07.13;`F]"),
                        "x\ndate\ntime\nsym\n");
    assert_string_equal(
        ask(".gw.tradeCountByShard[]"),
        run_ok("awk -F, 'NR > 1 {n[$2 >= \"N\"]++} END {print \"shard,n\\n0,\" n[0] "
               "\"\\n1,\" n[1]}' second/trade.csv"));
    plant_stop(plant);
}

static void lag_and_throughput_are_measured(void **state)
{
    start_and_feed();
    wait_until(strcmp(ask("count distinct select shard,sym from lag"), "x\n4\n") == 0);
    assert_string_equal(
        ask("exec all(0<p50_us)&(p50_us<=p95_us)&(p95_us<=max_us)&avg_us<1.1*max_us "
            "from .gw.transitLag \"n\"$.z.p-0D00:05"),
        "x\n1\n");
    assert_string_equal(ask("count .gw.transitLag .z.p+0D01"), "x\n0\n");
    /* Every rate is over the same time, and there are two quotes to a trade. */
    assert_string_equal(
        ask("2=(%). value exec sum arrived_rows_per_sec by tbl from .gw.throughput 0D01"),
        "x\n1\n");
    assert_string_equal(ask("exec status from .gw.health[]"), "x\nok\nok\nok\n");
    assert_string_equal(ask("all 99<(type value@)each exec name from .gw.help[]"), "x\n1\n");
    plant_stop(plant);
}

static void a_senders_stamp_counts_and_the_live_tables_are_pushed(void **state)
{
    write_file("sym.q", "t:([] time:`timestamp$(); sym:`symbol$())\n");
    plant = plant_start("--schema sym.q");
    process_start("events",
                  "curl -sN --noproxy '*' 'localhost:%d/subscribe?table=lag,metrics,throughput'",
                  (int)status_number("httpListeners.0"));
    wait_until(strstr(run_ok("tickctl clients --db db"), "subscribed"));
    ask(".u.upd[`t;(.z.p-0D00:00:20;`a)]\n.met.record[`feed;`sent;3;::]");
    wait_until(strstr(read_file("events"), "event: throughput"));
    assert_contains(read_file("events"), "\"sym\":\"t\",\"shard\":0,\"n\":1,");
    assert_contains(read_file("events"), "\"metric\":\"sent\",\"val\":3,\"tags\":\"{}\"");
    assert_string_equal(ask("select tbl,n,late:avg_us>2e7 from .gw.transitLag[] where tbl=`t"),
                        "tbl,n,late\nt,1,1\n");
    assert_string_equal(ask(".gw.footprint[]"), "tier,used_mb,rows\nrdb,4,2\nidb,0,0\n");
    assert_string_equal(ask("exec val from metrics"), "x\n3\n");
    plant_stop(plant);
}

static void metrics_are_stored_and_the_same_on_every_gateway(void **state)
{
    write_file("tickd.yaml", SMALL_MEMORY "gateways: 3\n");
    plant = plant_start("-c tickd.yaml");
    assert_string_equal(ask("count metrics"), "x\n0\n");
    for (int i = 1; i <= 6; i++) {
        ask(".met.record[`feed;`sent;1;\"[1]\"]");
        assert_string_equal(ask("exec sum val from metrics where date>2000.01.01"),
                            text_of("x\n%d\n", i));
    }
    plant_stop(plant);
    assert_string_equal(query_rows("select n:count i by sym,metric,tags from metrics"),
                        "feed,sent,[1],6");
}

static char *call(struct kdb_client *client, struct value *request)
{
    struct value *text = value_literal(kdb_call(client, request));
    return text_of("%.*s", (int)text->count, text->chars);
}

static struct value *as_qstudio(const char *most, const char *q)
{
    return string_from(text_of(
        "{v:$[`trp in key .Q; .Q.trp[{( (1b;`) ;value x)};x;{((0b;`);x;$[4<count y; .Q.sbt -4 _ y; "
        "\"\"])}]; ((1b;`);value x)]; a:%s>@[-22!;v;{0}]; (a;$[a;v;0b];.Q.s v 1)} \"%s\"",
        most, q));
}

static struct value *dict_of(const char *key, struct value *value)
{
    return dict_new(vector_from(TYPE_SYMBOL, (symbol_id[]){symbol_of("Id"), symbol_of(key)}, 2),
                    list_of(atom_long(1), value));
}

static void the_wrappers_of_qstudio_grafana_and_pykx_are_answered(void **state)
{
    plant = plant_start(" ");
    struct kdb_client *client;
    assert_ok(client = kdb_connect(text_of("127.0.0.1:%d", plant.port), err));
    call(client, as_qstudio("0Wj", "n:3"));
    assert_string_equal(call(client, as_qstudio("0Wj", "til n")),
                        "(1b;((1b;`);0 1 2);\"0 1 2\\n\")");
    assert_true(g_str_has_prefix(call(client, as_qstudio("0Wj", "1+`a")), "(1b;((0b;`);\"type"));
    assert_true(g_str_has_prefix(call(client, as_qstudio("100j", "til 99")), "(0b;0b;\"0 1 2"));
    assert_contains(call(client, as_qstudio("0Wj", "trade")), "(1b;((1b;`);+`");

    struct value *grafana = dict_of("Query", dict_of("Query", string_from("1+1")));
    assert_string_equal(call(client, list_of(string_from("{[x] value x[`Query;`Query]}"), grafana)),
                        "2");

    struct value *q = atom_symbol(symbol_of(".q"));
    struct value *what_is = string_from("k){x:. x;$[99h<@x;:`$\"_pykx_fn_marker\";99h~@x;if[` in!x;"
                                        "if[(::)~x`;:`$\"_pykx_ctx_marker\"]]]x}");
    assert_string_equal(call(client, list_of(what_is, q)), "`_pykx_ctx_marker");
    assert_string_equal(call(client, list_of(what_is, atom_symbol(symbol_of(".gw.health")))),
                        "`_pykx_fn_marker");
    call(client, list_of(string_from("key"), q));
    kdb_close(client);
    pool_drain(0);
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_data_calls_agree_with_the_record),
        scratch_test(lag_and_throughput_are_measured),
        scratch_test(a_senders_stamp_counts_and_the_live_tables_are_pushed),
        scratch_test(metrics_are_stored_and_the_same_on_every_gateway),
        scratch_test(the_wrappers_of_qstudio_grafana_and_pykx_are_answered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
