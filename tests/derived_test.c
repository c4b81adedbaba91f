/* Derived tables and `corrected`, through a real plant. derived_days_test.c has the seeded days. */
#include <signal.h>

#include "base/control.h"
#include "tests/support/peer.h"
#include "tests/support/plant.h"

#define BAR                                                                                     \
    "select high:max price, close:last price, volume:sum size by sym, time:1 xbar time.minute " \
    "from trade"
#define ROOMY "memory: {ring: 16M, rdb: 256M, hugepages: off}\nclock: feed\n"

static const char *config(const char *more)
{
    write_file("plant.yaml", text_of(ROOMY "%s", more));
    return "-c plant.yaml";
}

static const char *bar_config(const char *query, const char *quiet)
{
    return config(text_of("tables: [correction]\nderived: [{name: bar, query: '%s', quiet: %s}]\n",
                          query, quiet));
}

/* `columns` are those of a table literal, after `date`. */
static void publish_on(struct kdb_client *peer, const char *date, const char *table,
                       const char *columns)
{
    assert_string_equal(
        peer_ask(peer, ".u.upd[`%s;update date:%s from ([]%s)];", table, date, columns), "::");
}

static void publish(struct kdb_client *peer, const char *table, const char *columns)
{
    publish_on(peer, "2026.07.13", table, columns);
}

static char *next_bars(struct kdb_client *subscriber)
{
    return peer_hear(subscriber, "\"; \"sv{\" \"sv string value x}each select `minute$time, sym, "
                                 "high, close, volume, rev from x 2");
}

/* F17. It is never quiet, so only the feed's time closes a bar. */
static void late_cancelled_and_corrected_trades_revise_a_published_bar(void **state)
{
    struct test_plant plant = plant_start("%s", bar_config(BAR, "1h"));
    struct kdb_client *feed = peer_connect(plant.port), *subscriber = peer_connect(plant.port);
    peer_ask(subscriber, ".u.sub[`bar;`]");
    publish(feed, "trade",
            "time:0D09:30:01 0D09:30:02 0D09:30:03 0D09:30:04; sym:`A`A`A`B; price:10 99 11 5f;"
            "size:1 2 4 8f; tradeId:1 2 3 4");
    publish(feed, "trade", "time:1#0D09:31:00.999; sym:`A; price:12f; size:1f; tradeId:5");
    wait_until(status_number("derived.bar.held") == 3);
    assert_int_equal(status_number("derived.bar.rows"), 0);
    publish(feed, "trade", "time:1#0D09:31:01; sym:`A; price:13f; size:1f; tradeId:6");
    assert_string_equal(next_bars(subscriber), "\"09:30 A 99 11 7 0; 09:30 B 5 5 8 0\"");

    publish(feed, "correction", "time:1#0D09:31:02; sym:`A; action:`cancel; tradeId:2");
    assert_string_equal(next_bars(subscriber), "\"09:30 A 11 11 5 1\"");
    publish(feed, "correction", "time:1#0D09:31:03; sym:`A; action:`correct; tradeId:3; price:9f");
    assert_string_equal(next_bars(subscriber), "\"09:30 A 10 9 5 2\"");
    publish(feed, "trade", "time:1#0D09:30:02.5; sym:`A; price:20f; size:16f; tradeId:7");
    assert_string_equal(next_bars(subscriber), "\"09:30 A 20 9 21 3\"");

    publish(feed, "correction", "time:1#0D09:31:04; sym:`B; action:`error; tradeId:4");
    assert_string_equal(next_bars(subscriber), "\"09:30 B    -1\"");
    assert_string_equal(query_rows("select sym, volume, rev from bar"), "A,21,3");
    kill(status_number("processes.engine.pid"), SIGKILL);
    publish(feed, "trade", "time:1#0D09:30:05; sym:`B; price:6f; size:1f; tradeId:8");
    assert_string_equal(next_bars(subscriber), "\"09:30 B 6 6 1 2\"");
    assert_string_equal(query_rows("exec price from trade"), "10\n99\n11\n5\n12\n13\n20\n6");
    assert_string_equal(query_rows("select count i, max price from corrected trade"), "6,20");
    run_ok("tickctl eod --db db");
    assert_string_equal(
        query_rows("select sym, time.minute, high, close, volume from bar"),
        query_rows("select high:max price, close:last price, volume:sum size by sym, "
                   "time.minute from corrected trade"));
    assert_string_equal(query_rows("select count i, max price from trade"), "8,99");
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(plant);
}

static char *next_message(struct kdb_client *subscriber)
{
    return peer_hear(subscriber, "$[`upd~x 0;(x 1;x[2]`size);x]");
}

/* The third date comes while the engine is stopped, and it is then killed. */
static void open_bars_reach_a_plain_subscriber_before_the_end_of_their_date(void **state)
{
    write_file("sym.q", TICK_SCHEMA);
    struct test_plant plant = plant_start(
        "--schema sym.q %s",
        config("derived:\n- {name: bar, quiet: 1h, query: 'select sum size by sym, time.minute "
               "from trade'}\n- {name: bar5, quiet: 1h, query: 'select sum size by sym, 5 xbar "
               "minute from bar'}\n"));
    await_derived(plant); /* A first fill would publish the open bar. */
    struct kdb_client *feed = peer_connect(plant.port), *bars = peer_connect(plant.port);
    struct kdb_client *both = peer_connect(plant.port);
    publish(feed, "trade", "time:1#0D23:59:58; sym:`A; size:1");
    wait_until(!strcmp(peer_ask(feed, ".u.d"), "2026.07.13"));
    peer_ask(bars, ".u.sub[`bar5;`]");
    peer_ask(both, ".u.sub[`trade`bar;`]");
    publish(feed, "trade", "time:1#0D23:59:59; sym:`A; size:2");
    assert_string_equal(next_message(both), "(`trade;,2)");
    publish_on(feed, "2026.07.14", "trade", "time:1#0D00:00:00.1; sym:`A; size:4");
    assert_string_equal(next_message(both), "(`bar;,3)");
    assert_string_equal(next_message(both), "(`.u.end;2026.07.13)");
    assert_string_equal(next_message(both), "(`trade;,4)");
    assert_string_equal(next_message(bars), "(`bar5;,3)");
    assert_string_equal(next_message(bars), "(`.u.end;2026.07.13)");

    pid_t engine = status_number("processes.engine.pid");
    process_freeze(engine);
    publish_on(feed, "2026.07.15", "trade", "time:1#0D00:00:00.1; sym:`A; size:8");
    publish_on(feed, "2026.07.16", "trade", "time:1#0D00:00:00.1; sym:`A; size:16");
    kill(engine, SIGKILL);
    const char *const expected[] = {"(`bar;,4)", "(`.u.end;2026.07.14)", "(`trade;,8)",
                                    "(`bar;,8)", "(`.u.end;2026.07.15)", "(`trade;,16)"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(next_message(both), expected[i]);
    kdb_close(feed);
    kdb_close(bars);
    kdb_close(both);
    plant_stop(plant);
}

static void so_they_do_when_the_wall_clock_ends_the_date(void **state)
{
    time_t soon = time(NULL) + 6;
    write_file("sym.q", TICK_SCHEMA);
    write_file("plant.yaml",
               text_of(SMALL_MEMORY
                       "%sderived: {name: bar, quiet: 1h, "
                       "grace: 1h, query: 'select sum size by sym, time.minute from trade'}\n",
                       rollover_at(soon)));
    struct test_plant plant = plant_start("-c plant.yaml --schema sym.q");
    struct kdb_client *feed = peer_connect(plant.port), *subscriber = peer_connect(plant.port);
    char *date = peer_ask(subscriber, "first(.u.d;.u.sub[`bar;`])");
    peer_ask(feed, "upd[`trade;(`A;1f;7)]");
    bool is_in_time = time(NULL) < soon;
    if (is_in_time) {
        assert_string_equal(next_message(subscriber), "(`bar;,7)");
        assert_string_equal(next_message(subscriber), text_of("(`.u.end;%s)", date));
    }
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(plant);
    if (!is_in_time)
        skip();
}

static void one_wild_time_does_not_make_the_rest_of_the_day_late(void **state)
{
    struct test_plant plant = plant_start("%s", bar_config(BAR, "1h"));
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade", "time:1#0D23; sym:`A; price:1f; size:1f");
    wait_until(status_number("derived.bar.held") == 1);
    publish(feed, "trade", "time:0D10+til 200; sym:`A; price:1f; size:1f");
    wait_until(status_number("derived.bar.held") == 2);
    publish(feed, "trade", "time:0D10:00:30 0D10:01:30; sym:`A; price:1f; size:1f");
    wait_until(status_number("derived.bar.rows") > 0);
    assert_string_equal(query_rows("select time.minute, volume, rev from bar"), "10:00,201,0");
    kdb_close(feed);
    plant_stop(plant);
}

static void a_date_whose_only_bar_is_withdrawn_is_empty_in_every_tier(void **state)
{
    struct test_plant plant = plant_start("%s", bar_config(BAR, "20ms"));
    struct kdb_client *feed = peer_connect(plant.port);
    for (int id = 1; id <= 2; id++) {
        publish(feed, "trade", text_of("time:1#0D10; sym:`A; price:1f; size:1f; tradeId:%d", id));
        await_derived(plant);
        if (id == 2)
            run_ok("tickctl eod --db db");
        assert_string_equal(query_rows("count select from bar"), "1");
        publish_on(
            feed, "2026.07.14", "correction",
            text_of("time:1#0D08; sym:`A; action:`cancel; tradeDate:2026.07.13; tradeId:%d", id));
        await_derived(plant);
        assert_string_equal(query_rows("count select from bar"), "0");
        run_ok("tickctl eod --db db");
        assert_string_equal(query_rows("count select from bar"), "0");
    }
    run_ok("tickctl verify --db db");
    kdb_close(feed);
    plant_stop(plant);
}

static void corrected_follows_codes_chains_venues_and_prior_days(void **state)
{
    struct test_plant plant = plant_start("%s", config("tables: [correction]\n"));
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade",
            "time:0D10+til 7; sym:`T; price:1f+til 7; size:1f; corr:0 1 7 8 10 11 12h");
    publish(feed, "trade",
            "time:0D11+0 1 2 2 -1; sym:`A; ex:\"NPNNN\"; cond:`F; price:1 2 3 3 5f; size:9f;"
            "tradeId:1 1 0N 0N 5");
    publish(feed, "correction",
            "time:0D12+til 4; sym:`A; ex:\"P  N\"; action:`cancel`correct`correct`insert;"
            "tradeId:1 5 6 1; newTradeId:0N 6 0N 0N; price:0n 50 0n 0n; cond:```I`");
    publish_on(feed, "2026.07.15", "correction",
               "time:1#0D08; sym:`A; action:`cancel; tradeDate:2026.07.13; origTime:0D11+2;"
               "origPrice:3f; origSize:9f");
    for (int closed = 0; closed < 2; closed++) {
        assert_string_equal(query_rows("exec price from corrected trade where sym=`T"), "1\n2");
        assert_string_equal(query_rows("select price, cond from corrected trade where sym=`A"),
                            "50,I\n1,F\n3,F");
        assert_string_equal(
            query_rows("select first price, last ex by sym from corrected trade where price>1"),
            "A,50,N\nT,2,");
        assert_string_equal(query_rows("exec price from corrected select from trade where sym=`A"),
                            "50\n1\n3");
        assert_string_equal(query_rows("{count corrected x} trade"), "5");
        run_ok("tickctl eod --db db");
    }
    assert_string_equal(query_rows("corrected:neg; corrected 1"), "-1");
    kdb_close(feed);
    plant_stop(plant);
}

static void assert_bars_are(const char *query)
{
    assert_string_equal(
        query_rows("`date`sym`time xasc select date, sym, `minute$time, high, close, "
                   "volume from bar"),
        query_rows("raze {`date xcols update date:x from 0!%s where date=x} each "
                   "exec distinct date from trade",
                   query));
}

static void generate(struct test_plant plant, const char *date, int seconds)
{
    run_ok("tickctl gen --connect %d --bbo 4 --trades 4 --symbols 5 --seconds %d --speedup 0 "
           "--date %s",
           plant.port, seconds, date);
}

static void a_table_added_at_noon_fills_itself_and_a_changed_query_revises_it(void **state)
{
    struct test_plant plant = plant_start("%s", config(""));
    generate(plant, "2026.07.13", 300);
    run_ok("tickctl writedown --db db");
    bar_config(BAR, "20ms");
    run_ok("tickctl reload --db db");
    await_derived(plant);
    assert_bars_are(BAR);
    generate(plant, "2026.07.14", 200);
    await_derived(plant);
    assert_bars_are(BAR);

    const char *wider = "select high:max price, close:first price, volume:sum size by sym, "
                        "time:2 xbar time.minute from trade";
    bar_config(wider, "20ms");
    run_ok("tickctl reload --db db");
    wait_until(status_number("derived.bar.revisions") > 0);
    await_derived(plant);
    assert_bars_are(wider);

    bar_config("select high:max price by sym from trade", "20ms");
    assert_contains(run("tickctl reload --db db").err, "another key, which differs at time");
    bar_config("select high:count i by sym, time:1 xbar time.minute from trade", "20ms");
    assert_contains(run("tickctl reload --db db").err, "column high is stored with another type");
    assert_int_equal(status_number("healthy"), 1);
    assert_int_equal(status_number("processes.engine.restarts"), 0);
    plant_stop(plant);
}

#define JOIN "aj[`sym`time; select time, sym, price from trade; select time, sym, bid from bbo]"

static void a_table_killed_before_its_first_fill_misses_no_date_since(void **state)
{
    const char *trade = "time:1#0D09:30; sym:`A; price:1f; size:5f";
    struct test_plant plant = plant_start("%s", config("tables: [correction]\n"));
    struct kdb_client *feed = peer_connect(plant.port);
    publish_on(feed, "2026.07.10", "trade", trade);
    run_ok("tickctl eod --db db && mv db/hdb away"); /* So that the fill fails. */
    const char *flags = bar_config(BAR, "20ms");
    run_ok("tickctl reload --db db");
    wait_until(strstr(read_file(plant.log), "bar is not being kept up"));
    publish_on(feed, "2026.07.08", "trade", trade);
    publish_on(feed, "2026.07.09", "trade", trade);
    wait_until(status_number("stages.rdb.passed") >= 3);
    kdb_close(feed);
    plant_kill(plant);
    run_ok("mv away db/hdb");
    plant_stop(plant_start("%s", flags));
    assert_string_equal(query_rows("select date, volume from bar"),
                        "2026-07-08,5\n2026-07-09,5\n2026-07-10,5");
}

static void a_day_of_many_windows_is_filled_as_it_is_followed(void **state)
{
    const char *flags = "--derive 'bar=" BAR "' --derive 'quoted=" JOIN "'";
    struct test_plant plant = plant_start("%s", config(""));
    for (int filled = 0; filled < 2; filled++) {
        GPid feed = process_start("gen.log",
                                  "tickctl gen --connect %d --bbo 1500 --trades 500 --symbols 200 "
                                  "--seconds 200 --speedup 0 --date 2026.07.1%d",
                                  plant.port, 3 + filled);
        for (int kills = 0; filled && kills < 2; kills++) {
            int64_t rows = status_number("derived.quoted.rows");
            wait_until(status_number("derived.quoted.rows") > rows ||
                       *query_rows("200000=count select from quoted") == '1');
            int64_t engine = status_number("processes.engine.pid");
            assert_true(engine <= 0 || kill(engine, SIGKILL) == 0);
        }
        assert_int_equal(process_stop(feed, 0), 0);
        if (!filled) {
            plant_stop(plant);
            plant = plant_start("%s %s", config(""), flags);
        }
        await_derived(plant);
    }
    assert_bars_are(BAR);
    assert_string_equal(
        query_rows("all {t:select from trade where date=x; b:select from bbo where date=x;"
                   "(`sym`time xasc select time, sym, price, bid from quoted where date=x)~"
                   "`sym`time xasc {[trade;bbo]" JOIN "}[t;b]} each 2026.07.13 2026.07.14"),
        "1");
    plant_stop(plant);
}

static void text_loads_reach_it_whether_or_not_the_plant_is_running(void **state)
{
    const char *flags = text_of("%s --derive 'big=select time, sym, bid from bbo where bid>1'",
                                bar_config(BAR, "20ms"));
    struct test_plant plant = plant_start("%s", flags);
    generate(plant, "2026.07.13", 100);
    for (int load = 0; load < 2; load++) {
        write_file("trade.csv", text_of("date,time,sym,price,size\n2026-07-13,09:30:30,AAPL,%d,5\n"
                                        "2026-07-0%d,12:00:00,NEW,7,1\n",
                                        900 + load, 1 + load));
        write_file("bbo.csv", text_of("date,time,sym,bid\n2026-07-13,09:30:30,AAPL,%d\n"
                                      "2026-07-13,09:30:30,AAPL,%d\n",
                                      2 + load, 2 + 2 * load));
        await_derived(plant);
        if (load)
            plant_stop(plant);
        run_ok("tickctl load --db db --table trade trade.csv");
        run_ok("tickctl load --db db --table bbo bbo.csv");
        if (!load)
            await_derived(plant);
        assert_bars_are(BAR);
        assert_string_equal(query_rows("`time`sym`bid xasc select from big"),
                            query_rows("`time`sym`bid xasc select date, time, sym, bid from bbo "
                                       "where bid>1"));
    }
    assert_string_equal(query_rows("cols big"), "date\ntime\nsym\nbid");
    assert_contains(run("tickctl load --db db --table big bbo.csv").err, "big is derived");
    write_file("more.csv", "date,time,sym,bid\n2026-07-13,09:30:31,MORE,5\n");
    run_ok("tickctl load --db db more.csv");
    assert_string_equal(query_rows("exec bid from bbo where sym=`MORE"), "5");
    assert_contains(
        run("tickd %s --db db --derive 'big=select time, sym, bid from bbo'", config("")).err,
        "its query was \"select time, sym, bid from bbo where bid>1\"");
}

/* It is never quiet, so only the commands publish the last bars. */
static void a_load_an_end_of_day_and_a_stop_leave_nothing_open(void **state)
{
    struct test_plant plant = plant_start(
        "%s", config("derived:\n- {name: bar, quiet: 1h, query: '" BAR "'}\n"
                     "- {name: total, every: 1h, query: 'select sum volume by sym from bar'}\n"));
    const char *totals = "select sum volume by date, sym from total";
    const char *sizes = "select sum size by date, sym from trade";
    generate(plant, "2026.07.13", 100);
    run_ok("tickctl eod --db db");
    assert_string_equal(run_ok("tickctl query --db db/hdb --format csv '(exec sum volume from "
                               "total)=exec sum size from trade'"),
                        "x\n1\n");
    write_file("trade.csv", "date,time,sym,price,size\n2026-07-01,12:00:00,NEW,7,1\n");
    run_ok("tickctl load --db db --table trade trade.csv");
    assert_string_equal(query_rows("%s", totals), query_rows("%s", sizes));
    generate(plant, "2026.07.14", 100);
    plant_stop(plant);
    assert_bars_are(BAR);
    assert_string_equal(query_rows("%s", totals), query_rows("%s", sizes));
}

#define BIG "select time, sym, price from trade where size>1"

static void a_plain_table_gains_its_key_when_trades_can_be_corrected(void **state)
{
    const char *flags =
        text_of("%s --derive 'big=" BIG "' --derive 'chained=select from big'", config(""));
    struct test_plant plant = plant_start("%s", flags);
    struct kdb_client *feed = peer_connect(plant.port);
    const char *prints =
        "time:0D10+0 0 0 1; sym:`A; price:1 2 3 4f; size:2 2 2 1f; tradeId:1+til 4";
    publish(feed, "trade", prints);
    run_ok("tickctl eod --db db");
    publish_on(feed, "2026.07.14", "trade", prints);
    await_derived(plant);
    run_ok("tickctl writedown --db db");
    publish_on(feed, "2026.07.14", "trade", "time:1#0D10; sym:`A; price:5f; size:2f; tradeId:5");
    await_derived(plant);
    write_file("fix.csv", "date,time,sym,action,tradeId\n2026-07-14,11:00:00,A,cancel,2\n");
    run_ok("tickctl load --db db --tables correction --table correction fix.csv");
    for (int closed = 0; closed < 2; closed++) {
        await_derived(plant);
        assert_string_equal(query_rows("exec price from `date`nth xasc select from big"),
                            "1\n2\n3\n1\n3\n5");
        assert_string_equal(query_rows("exec asc price from chained"), "1\n1\n2\n3\n3\n5");
        run_ok("tickctl eod --db db");
    }
    run_ok("tickctl verify --db db");
    kdb_close(feed);
    plant_stop(plant);
    plant_stop(plant_start("%s", flags));
}

static void a_plant_that_derives_a_table_takes_no_copy_of_it(void **state)
{
    const char *derive = "--derive 'big=" BIG "'";
    struct test_plant source = plant_start("%s %s --db source", config(""), derive);
    generate(source, "2026.07.13", 20);
    run_ok("tickctl eod --db source");
    run_ok("tickctl export --db source --format tplog --out logs");
    for (int way = 0; way < 3; way++) {
        const char *upstream = text_of("upstreams: [{name: up, connect: '%d'}]\n", source.port);
        struct test_plant plant = plant_start("%s %s", config(way ? "" : upstream), derive);
        if (way == 1)
            run_ok("tickctl load --db db logs/sym2026.07.13");
        if (way == 2)
            run_ok("tickctl replay --db source --connect %d --speedup 0", plant.port);
        wait_until(*query_rows("80=count select from trade") == '1');
        wait_until(way == 2 || status_number(way ? "feeds.tplog.ignored" : "feeds.up.ignored") > 0);
        plant_stop(plant);
        assert_string_equal(query_rows("select count i, sum price from big"),
                            query_rows("select count i, sum price from trade where size>1"));
        run_ok("rm -r db");
    }
    plant_stop(source);
}

static void time_is_the_bars_start_however_its_key_is_spelt(void **state)
{
    write_file("sym.q", "trade:([]time:`timestamp$();sym:`symbol$();size:`long$())\n");
    struct test_plant plant =
        plant_start("%s --derive 'one=select sum size by sym, 1 xbar time.minute from trade' "
                    "--derive 'five=select sum size by sym, 5 xbar minute from one' "
                    "--derive 'seven=select sum size by sym, 7 xbar time.minute from trade' "
                    "--derive 'named=select sum size by sym, time:120 xbar time.minute from trade'",
                    config("schema: sym.q\n"));
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade", "time:2026.07.13D13:31:10 2026.07.13D13:33:20; sym:`A; size:1 2");
    kdb_close(feed);
    plant_stop(plant);
    assert_string_equal(query_rows("select time, size from five"),
                        "2026-07-13T13:30:00.000000000,3");
    assert_string_equal(query_rows("select time, size from seven"),
                        "2026-07-13T13:25:00.000000000,1\n2026-07-13T13:32:00.000000000,2");
    assert_string_equal(query_rows("select time, size from named"),
                        "2026-07-13T12:00:00.000000000,3");
}

static void an_earlier_date_is_filled_whole_by_its_first_late_row(void **state)
{
    struct test_plant plant = plant_start("%s", config(""));
    generate(plant, "2026.07.13", 150);
    generate(plant, "2026.07.14", 10);
    plant_stop(plant);
    plant = plant_start("%s", bar_config(BAR, "20ms"));
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade", "time:1#0D09:30:01; sym:`LATE; price:1f; size:1f");
    await_derived(plant);
    assert_bars_are(BAR);
    kdb_close(feed);
    plant_stop(plant);
}

static void so_it_is_though_the_engine_dies_in_that_fill(void **state)
{
    struct test_plant plant = plant_start("%s", config(""));
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade", "time:0D10+1000000*til 600000; sym:`A; size:2f");
    publish_on(feed, "2026.07.14", "trade", "time:1#0D10; sym:`A; size:1f");
    config("derived: {name: big, query: '" BIG "'}\n");
    run_ok("tickctl reload --db db");
    await_derived(plant);
    int64_t engine = status_number("processes.engine.pid");
    publish(feed, "trade", "time:1#0D09; sym:`LATE; size:2f");
    wait_until(strcmp(peer_ask(feed, "count select from big where date=2026.07.13"), "0"));
    kill(engine, SIGKILL);
    wait_until(status_number("processes.engine.restarts") == 1);
    run_ok("tickctl eod --db db");
    assert_string_equal(query_rows("count select from big"), "600001");
    kdb_close(feed);
    plant_stop(plant);
}

static void a_table_has_every_date_that_comes_once_its_reload_has_returned(void **state)
{
    const char *trade = "time:1#0D09:30; sym:`A; price:1f; size:5f";
    struct test_plant plant = plant_start("%s --derive 'big=" BIG "'", config(""));
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade", trade);
    bar_config(BAR, "20ms");
    json_decref(control_call("db", "tickd", json_pack("{ss}", "command", "reload"), NULL,
                             &(struct error){0}));
    publish_on(feed, "2026.07.08", "trade", trade);
    run_ok("tickctl eod --db db");
    assert_string_equal(query_rows("exec date from bar"), "2026-07-08\n2026-07-13");
    kdb_close(feed);
    plant_stop(plant);
}

static void a_changed_query_revises_dates_that_only_one_of_the_two_has_rows_for(void **state)
{
#define OF(rows) "select n:count i by sym, time.minute from " rows
#define JOINED(side) "aj[`sym`time; select time, sym from " side "; select time, sym from " side "]"
    struct test_plant plant =
        plant_start("%s", config("derived: [{name: bar, query: '" OF(
                              "bbo") "'},"
                                     "{name: pair, query: '" JOINED("bbo") "'}]\n"));
    struct kdb_client *feed = peer_connect(plant.port);
    publish_on(feed, "2026.07.10", "trade", "time:1#0D10; sym:`T");
    publish_on(feed, "2026.07.13", "bbo", "time:1#0D10; sym:`Q");
    publish_on(feed, "2026.07.14", "trade", "time:1#0D10; sym:`T");
    await_derived(plant);
    config("derived: [{name: bar, query: '" OF("trade") "'},"
                                                        "{name: pair, query: '" JOINED(
                                                            "trade") "'}]\n");
    run_ok("tickctl reload --db db && tickctl eod --db db");
    assert_string_equal(query_rows("select date, sym from bar"), "2026-07-10,T\n2026-07-14,T");
    assert_string_equal(query_rows("select date, sym from pair"), "2026-07-10,T\n2026-07-14,T");
    kdb_close(feed);
    plant_stop(plant);
}

static void a_table_that_is_put_back_catches_up_though_the_journal_has_expired(void **state)
{
    struct test_plant plant = plant_start("%s", bar_config(BAR, "20ms"));
    generate(plant, "2026.07.13", 10);
    plant_stop(plant);
    plant = plant_start("%s", config(""));
    generate(plant, "2026.07.14", 10);
    generate(plant, "2026.07.15", 10);
    generate(plant, "2026.07.16", 10);
    plant_stop(plant);
    const char *newest = g_strchomp(run_ok("ls db/journal/*.journal | tail -1"));
    run_ok("tickctl eod --db db");
    plant = plant_start("%s", config("storage: {keep_journal_size: 1K}\n"));
    wait_until(!g_file_test(newest, G_FILE_TEST_EXISTS));
    plant_stop(plant);
    plant_stop(plant_start("%s", bar_config(BAR, "20ms")));
    assert_bars_are(BAR);
}

static void rows_with_no_time_have_a_bar_of_their_own(void **state)
{
    struct test_plant plant = plant_start("%s", bar_config(BAR, "20ms"));
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade", "time:0D10 0D11; sym:`A; price:1f; size:1f");
    for (int price = 2; price <= 3; price++) {
        await_derived(plant);
        publish(feed, "trade", text_of("time:1#0Nn; sym:`A; price:%df; size:1f", price));
    }
    kdb_close(feed);
    plant_stop(plant);
    assert_bars_are(BAR);
}

static void a_keyed_trade_goes_when_its_last_version_has_a_cancels_code(void **state)
{
    write_file("sym.q", "trade:`sym`id xkey ([]time:`timespan$();sym:`$();id:`long$();"
                        "size:`long$();corr:`short$())\n");
    struct test_plant plant = plant_start("%s --derive 'total=select sum size by sym from trade'",
                                          config("schema: sym.q\n"));
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade", "time:0D10 0D11; sym:`A; id:1 2; size:1 2; corr:0h");
    wait_until(!strcmp(query_rows("exec size from total"), "3"));
    publish(feed, "trade", "time:1#0D11; sym:`A; id:2; size:2; corr:8h");
    kdb_close(feed);
    plant_stop(plant);
    assert_string_equal(query_rows("exec sum size from corrected trade"), "1");
    assert_string_equal(query_rows("exec size from total"), "1");
}

static void timestamps_strings_and_keyed_tables_of_the_users_own(void **state)
{
    write_file("sym.q", "news:([]time:`timestamp$();sym:`symbol$();score:`int$();text:())\n"
                        "book:`sym`desk xkey ([]time:`timestamp$();sym:`symbol$();desk:`symbol$();"
                        "held:`long$())\n");
    struct test_plant plant = plant_start(
        "%s", config("schema: sym.q\nderived:\n"
                     "- {name: hourly, quiet: 20ms, query: 'select last text, avg score by sym, 60 "
                     "xbar time.minute from news'}\n"
                     "- {name: whole, every: 0s, query: 'select stories:count i from news'}\n"
                     "- {name: loud, query: 'select from news where text like \"*!\"'}\n"
                     "- {name: net, every: 0s, query: 'select sum held by sym from book where "
                     "held<>0'}\n"));
    struct kdb_client *feed = peer_connect(plant.port);
    for (int round = 0; round < 2; round++) {
        publish(feed, "news",
                text_of("time:%d+2026.07.13D23:30 2026.07.14D01:10 2026.07.14D01:20; sym:`A;"
                        "score:1 2 4i; text:(\"up!\";\"\";\"down %d\")",
                        round, round));
        publish(feed, "book",
                round ? "time:2026.07.13D14+0 1; sym:`A`B; desk:`x; held:5 0"
                      : "time:2026.07.13D15+0 1 2; sym:`A`A`B; desk:`x`y`x; held:1 2 3");
        await_derived(plant);
    }
    assert_string_equal(query_rows("`time xasc select time, minute, text, score from hourly"),
                        "2026-07-13T23:00:00.000000000,23:00,up!,1\n"
                        "2026-07-14T01:00:00.000000000,01:00,down 1,3");
    assert_string_equal(query_rows("select sym, stories from whole"), ",6");
    assert_string_equal(query_rows("exec text from loud"), "up!\nup!");
    assert_string_equal(query_rows("select sym, held from net"), "A,7");
    assert_contains(peer_ask(feed, ".u.upd[`loud;(`A;1i;\"mine\")]"), "loud is derived");
    kdb_close(feed);
    plant_stop(plant);
}

static void what_cannot_be_kept_up_is_refused_with_its_part_and_reason(void **state)
{
    static const char *const CASES[][2] = {
        {"t=select m:med price by sym from trade", "the column m uses med, which needs every row"},
        {"t=select n:count distinct ex by sym from trade", "the column n uses distinct"},
        {"t=select price by sym from trade", "the column price keeps every price of a group"},
        {"t=select d:deltas price from trade", "the column d uses deltas"},
        {"t=select from trade where price>avg price", "a where clause uses avg"},
        {"t=select from trade where price=(max;price) fby sym", "a where clause uses fby"},
        {"t=select from trade where time>.z.N", "uses .z.N, which is not a column"},
        {"t=select from trade where i<5", "a where clause uses i"},
        {"t=select from trade where sym in exec sym from bbo", "reads another table"},
        {"t=select x:price*rand 1f from trade", "the column x is random"},
        {"t=select x:{x*2}price from trade", "the column x holds a lambda"},
        {"t=select[5] from trade", "the limit or order"},
        {"t=update time+1 from trade", "the column time places each row"},
        {"t=update sum size by sym from trade", "update with by"},
        {"t=trade lj select last bid by sym from bbo", "for the prevailing value use aj"},
        {"t=select avg bid by sym from aj[`sym`time;trade;bbo]", "it aggregates an as-of join"},
        {"t=`sym xasc trade", "xasc cannot be kept up"},
        {"t=select max prise by sym from trade", "did you mean price"},
        {"t=select from trades", "the schema has no table trades"},
        {"t=select from", "cannot derive t: "},
        {"t=select from t", "it is in a cycle: t reads t"},
        {"a=select from b' --derive 'b=select from c' --derive 'c=select from b",
         "it is in a cycle: b reads c reads b"},
        {"bbo=select from trade", "a table of that name, which is not derived"},
        {"sum=select from trade", "queries use that name already"},
        {"a/b=select from trade", "a table's name is a letter"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct outcome outcome = run("tickd --db db --port 0 --derive '%s'", CASES[i][0]);
        assert_contains(outcome.err, CASES[i][1]);
        assert_int_equal(outcome.status, 1);
    }
    assert_int_equal(run("tickd --derive 'select from trade where a=1'").status, 2);
    assert_contains(run("tickd --db db --port 0 %s", bar_config("exec sym from trade", "1s")).err,
                    "plant.yaml:4: cannot derive bar: exec gives no table");
    assert_false(g_file_test("db/plant.json", G_FILE_TEST_EXISTS));
}

static void the_examples_run_on_a_generated_day(void **state)
{
    const char *bars = read_file(SOURCE_DIR "/nic-config/bars.yaml");
    const char *stats = read_file(SOURCE_DIR "/nic-config/minute-stats.yaml");
    struct test_plant plant =
        plant_start("%s", config(text_of("%s%s", bars, strstr(stats, "  - name"))));
    generate(plant, "2026.07.13", 400);
    struct kdb_client *feed = peer_connect(plant.port);
    publish(feed, "trade",
            "time:0D09:40+0D00:00:20*til 4; sym:`X; cond:`$(\"@  I\";\"@F\";\"@  M\";\"4B\");"
            "price:1 2 4 8f; size:1 10 100 1000f");
    await_derived(plant);
    assert_string_equal(
        query_rows("select open, high, low, close, volume from tapeBar where sym=`X"),
        "2,2,2,2,11\n,,,,1000");
    assert_string_equal(query_rows("select sum volume, sum trades by sym from bar5"),
                        query_rows("select sum size, count i by sym from trade"));
    assert_string_equal(query_rows("select max highTradePrice by sym from stats"),
                        query_rows("select max price by sym from trade"));
    assert_string_equal(query_rows("select min lowBidPrice by sym from stats where sym<>`X"),
                        query_rows("select min bid by sym from bbo"));
    assert_string_equal(query_rows("select last vwap by sym from today"),
                        query_rows("select size wavg price by sym from trade"));
    assert_string_equal(query_rows("select last bid by sym from best"),
                        query_rows("select max bid by sym from select by sym, ex from bbo"));
    kdb_close(feed);
    plant_stop(plant);
}

static void a_users_program_follows_by_position_and_publishes_back(void **state)
{
    const char *program = SOURCE_DIR "/examples/volume_bars.py";
    const char *table = strstr(read_file(program), "volumeBar:(");
    write_file("sym.q", text_of(TICK_SCHEMA "%.*s\n", (int)strcspn(table, "\n"), table));
    struct test_plant plant = plant_start("%s --http-port 0", config("schema: sym.q\n"));
    struct kdb_client *feed = peer_connect(plant.port);
    for (int round = 0; round < 3; round++) {
        GPid pid = process_start("program.log", "python3 %s http://127.0.0.1:%" G_GINT64_FORMAT,
                                 program, status_number("httpListeners.0"));
        publish_on(feed, round ? "2026.07.14" : "2026.07.13", "trade",
                   text_of("time:0D10+%d+til 6; sym:6#`A,`$\"B\\\"];\"; price:%df; size:5000",
                           6 * round, 1 + round));
        wait_until(*query_rows("%d<=count select from volumeBar", 2 << round) == '1');
        process_stop(pid, SIGKILL);
    }
    assert_string_equal(query_rows("select date, vwap, volume from volumeBar where sym=`A"),
                        "2026-07-13,1,10000\n2026-07-14,2,10000\n2026-07-14,2.5,10000\n"
                        "2026-07-14,3,10000");
    assert_string_equal(query_rows("count select from volumeBar"), "8");
    kdb_close(feed);
    plant_stop(plant);
}

int main(int argc, char **argv)
{
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    const struct CMUnitTest tests[] = {
        scratch_test(late_cancelled_and_corrected_trades_revise_a_published_bar),
        scratch_test(open_bars_reach_a_plain_subscriber_before_the_end_of_their_date),
        scratch_test(so_they_do_when_the_wall_clock_ends_the_date),
        scratch_test(one_wild_time_does_not_make_the_rest_of_the_day_late),
        scratch_test(a_date_whose_only_bar_is_withdrawn_is_empty_in_every_tier),
        scratch_test(corrected_follows_codes_chains_venues_and_prior_days),
        scratch_test(a_table_added_at_noon_fills_itself_and_a_changed_query_revises_it),
        scratch_test(a_table_killed_before_its_first_fill_misses_no_date_since),
        scratch_test(a_day_of_many_windows_is_filled_as_it_is_followed),
        scratch_test(text_loads_reach_it_whether_or_not_the_plant_is_running),
        scratch_test(a_load_an_end_of_day_and_a_stop_leave_nothing_open),
        scratch_test(a_plain_table_gains_its_key_when_trades_can_be_corrected),
        scratch_test(a_plant_that_derives_a_table_takes_no_copy_of_it),
        scratch_test(time_is_the_bars_start_however_its_key_is_spelt),
        scratch_test(an_earlier_date_is_filled_whole_by_its_first_late_row),
        scratch_test(so_it_is_though_the_engine_dies_in_that_fill),
        scratch_test(a_table_has_every_date_that_comes_once_its_reload_has_returned),
        scratch_test(a_changed_query_revises_dates_that_only_one_of_the_two_has_rows_for),
        scratch_test(a_table_that_is_put_back_catches_up_though_the_journal_has_expired),
        scratch_test(rows_with_no_time_have_a_bar_of_their_own),
        scratch_test(a_keyed_trade_goes_when_its_last_version_has_a_cancels_code),
        scratch_test(timestamps_strings_and_keyed_tables_of_the_users_own),
        scratch_test(what_cannot_be_kept_up_is_refused_with_its_part_and_reason),
        scratch_test(the_examples_run_on_a_generated_day),
        scratch_test(a_users_program_follows_by_position_and_publishes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
