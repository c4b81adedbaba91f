/* Subscribing, through a real plant's port. */
#include <signal.h>

#include "base/clock.h"
#include "store/formats/ipc.h"
#include "tests/support/peer.h"
#include "tests/support/plant.h"
#include "tp/publish/tplog.h"

static void a_subscriber_gets_its_tables_and_symbols_of_the_current_date(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *feed = peer_connect(plant.port), *some = peer_connect(plant.port);
    struct kdb_client *all = peer_connect(plant.port);
    assert_string_equal(
        peer_ask(some, ".u.sub[`trade;`A`LONGER.THAN.EIGHT]"),
        "(`trade;+`time`sym`price`size!(`timespan$();`g#`symbol$();`float$();`long$()))");
    assert_contains(peer_ask(some, ".u.sub[`quote;`]"), "'quote");
    assert_contains(peer_ask(some, ".u.sub[`trade;1]"), "'type");
    assert_string_equal(peer_ask(all, "first each .u.sub[`;`]"), "`trade`note");

    peer_post(feed, "(`upd;`trade;([]date:2020.01.01;time:0D10:00;sym:1#`A))");
    peer_call(feed, "(`upd;`trade;(`A`B`LONGER.THAN.EIGHT`LONGER.THAN.EIGHT2;1f;til 4))");
    assert_string_equal(peer_hear(some, "(2#x),enlist x[2]`size"), "(`upd;`trade;0 2)");
    assert_string_equal(peer_hear(all, "x[2]`size"), "0 1 2 3");
    peer_call(feed, "(`upd;`note;([]sym:1#`A;text:enlist\"hi\"))");
    assert_string_equal(peer_hear(all, "x[2][0]`text`levels`n"), "(\"hi\";\"\";0Ni)");

    peer_ask(some, ".u.sub[`trade;`B]");
    peer_call(feed, "(`upd;`trade;(`A`B;1f;4 5))");
    assert_string_equal(peer_hear(some, "x[2]`size"), ",5");
    run_ok("tickctl eod --db db");
    assert_string_equal(peer_hear(some, "x"), text_of("(`.u.end;%s)", peer_ask(feed, ".u.d")));
    assert_string_equal(peer_hear(all, "x[2]`size"), "4 5");
    assert_string_equal(peer_hear(all, "x 0"), "`.u.end");
    assert_string_equal(peer_ask(feed, "\\l ."), "::");
    assert_contains(peer_ask(all, ".u.del[`trade;.z.w+1]"), "'access");
    assert_string_equal(peer_ask(all, ".u.del[`trade;.z.w];.u.i=.u.j"), "1b");
    peer_call(feed, "(`upd;`trade;(`B;1f;6))");
    peer_call(feed, "(`upd;`note;([]sym:1#`A))");
    assert_string_equal(peer_hear(all, "x 1"), "`note");
    kdb_close(feed);
    kdb_close(some);
    kdb_close(all);
    plant_stop(plant);
}

static void subscriptions_are_added_to_and_listed_as_in_u_q(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *feed = peer_connect(plant.port), *some = peer_connect(plant.port);
    assert_string_equal(peer_ask(feed, ".u.w"), "`trade`note!(();())");
    peer_ask(some, ".u.add[`trade;`B];.u.add[`trade;`A`B];.u.add[`note;`];.u.add[`note;`A]");
    const char *handle = peer_ask(some, ".z.w");
    assert_string_equal(peer_ask(feed, ".u.w"),
                        text_of("`trade`note!(,(%s;`A`B);,(%s;`))", handle, handle));
    peer_call(feed, "(`upd;`trade;(`A`B`C;1f;til 3))");
    assert_string_equal(peer_hear(some, "x[2]`size"), "0 1");
    assert_string_equal(peer_ask(some, ".u.del[`trade;.z.w];count each .u.w"), "`trade`note!0 1");
    kdb_close(feed);
    kdb_close(some);
    plant_stop(plant);
}

static void an_async_call_can_answer_through_its_handle(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *peer = peer_connect(plant.port);
    peer_call(peer, "(`upd;`trade;(`A`B;1f;0 1))");
    peer_post(peer, "({neg[.z.w]@[value;x;{(`failed;x)}]};\"trade\")");
    assert_string_equal(peer_hear(peer, "x`sym"), "`A`B");
    peer_post(peer, "\".u.sub[`trade;`];(neg .z.w)(`done;til 2000000);neg[.z.w][];neg[.z.w]1\"");
    assert_string_equal(peer_hear(peer, "x~(`done;til 2000000)"), "1b");
    assert_string_equal(peer_hear(peer, "x"), "1");
    peer_post(peer, "(`upd;`trade;(`C;1f;2))");
    assert_string_equal(peer_hear(peer, "x[2]`size"), ",2");
    assert_contains(peer_ask(peer, "neg[.z.w]1;'oops"), "'oops");
    assert_contains(peer_ask(peer, "neg[.z.w+1]1"), "only to neg[.z.w]");
    assert_contains(peer_ask(peer, "-1\"text\""), "no console");
    kdb_close(peer);
    plant_stop(plant);
}

static void subscribers_who_come_and_go_each_get_their_own_symbols(void **state)
{
    struct test_plant plant = noon_plant_start("");
    const char *all = "s:`$(600#(\"\";\"A_LONG_SYMBOL\")),'string til 600";
    struct kdb_client *feed = peer_connect(plant.port), *peers[8];
    const char *wanted[COUNT_OF(peers)];
    g_autoptr(GRand) random = g_rand_new_with_seed(9);
    for (size_t turn = 0; turn < 40; turn++) {
        size_t p = turn < COUNT_OF(peers) ? turn : g_rand_int(random) % COUNT_OF(peers);
        if (turn < COUNT_OF(peers))
            peers[p] = peer_connect(plant.port);
        wanted[p] = text_of("%d+til %d", g_rand_int_range(random, 0, 200),
                            g_rand_int_range(random, 1, turn % 2 ? 10 : 400));
        peer_ask(peers[p], "%s;.u.sub[`trade;s %s];", all, wanted[p]);
        peer_ask(feed, "%s;upd[`trade;(s;1f;til 600)]", all);
        for (p = 0; p < MIN(turn + 1, COUNT_OF(peers)); p++)
            for (const char *rest = wanted[p]; strcmp(rest, "`long$()") != 0;)
                assert_int_not_equal(
                    *(rest = peer_hear(peers[p], text_of("n:count r:x[2]`size;w:(),%s;"
                                                         "$[r~n#w;n _w;'wrong]",
                                                         rest))),
                    '\'');
    }
    for (size_t p = 0; p < COUNT_OF(peers); p++)
        kdb_close(peers[p]);
    kdb_close(feed);
    plant_stop(plant);
}

static void the_day_ends_between_its_last_row_and_the_next_days_first(void **state)
{
    struct test_plant plant = noon_plant_start("clock: feed\n");
    struct kdb_client *feed = peer_connect(plant.port), *subscriber = peer_connect(plant.port);
    peer_ask(subscriber, ".u.sub[`trade;`]");
    const char *row = "(`upd;`trade;([]date:2020.01.0%d;time:0D10:00;sym:1#`A;size:%d))";
    peer_call(feed, row, 1, 1);
    assert_string_equal(peer_hear(subscriber, "x[2]`size"), ",1");
    peer_call(feed, "(`upd;`trade;([]date:2020.01.01 2020.01.02 2020.01.01;sym:`A;size:2 3 4))");
    peer_call(feed, row, 2, 5);
    assert_string_equal(peer_hear(subscriber, "x[2]`size"), ",2");
    assert_string_equal(peer_hear(subscriber, "x"), "(`.u.end;2020.01.01)");
    assert_string_equal(peer_hear(subscriber, "first x[2]`size"), "3");
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(plant);
}

static void the_wall_clock_ends_a_day_that_has_no_rows(void **state)
{
    time_t soon = time(NULL) + 4;
    write_file("tickd.yaml", text_of(SMALL_MEMORY "%s", rollover_at(soon)));
    struct test_plant plant = plant_start("-c tickd.yaml");
    struct kdb_client *subscriber = peer_connect(plant.port);
    char *date = peer_ask(subscriber, "first(.u.d;.u.sub[`;`])");
    if (time(NULL) >= soon)
        skip();
    assert_string_equal(peer_hear(subscriber, "x"), text_of("(`.u.end;%s)", date));
    assert_string_equal(peer_ask(subscriber, ".u.d-1"), date);
    kdb_close(subscriber);
    plant_stop(plant);
}

/* r.q would write the date again, with only the rows since. */
static void a_date_that_is_closed_twice_ends_once(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *subscriber = peer_connect(plant.port);
    peer_ask(subscriber, ".u.sub[`trade;`]");
    run_ok("tickctl eod --db db && tickctl eod --db db");
    assert_true(peer_publish(subscriber, IPC_ASYNC, 0, 1));
    assert_string_equal(peer_hear(subscriber, "x 0"), "`.u.end");
    assert_string_equal(peer_hear(subscriber, "x 0"), "`upd");
    kdb_close(subscriber);
    plant_stop(plant);
}

/* The timer keeps the subscriber behind until the fourth row. */
static void an_early_row_does_not_end_the_day_of_one_who_is_behind(void **state)
{
    time_t soon = time(NULL) + 5;
    write_file("sym.q", TICK_SCHEMA);
    write_file("tickd.yaml",
               text_of(SMALL_MEMORY "publish: {every: 1h, rows: 4}\n%s", rollover_at(soon)));
    struct test_plant plant = plant_start("-c tickd.yaml --schema sym.q");
    struct kdb_client *feed = peer_connect(plant.port), *subscriber = peer_connect(plant.port);
    char *date = peer_ask(subscriber, "first(.u.d;.u.sub[`trade;`])");
    peer_call(feed, "(`upd;`trade;([]date:%s+1 0 1;sym:`A;size:0 1 2))", date);
    if (time(NULL) >= soon - 1)
        skip();
    wait_until(time(NULL) > soon);
    assert_true(peer_publish(feed, IPC_SYNC, 3, 1));
    assert_string_equal(peer_hear(subscriber, "(last x)`size"), ",1");
    assert_string_equal(peer_hear(subscriber, "x"), text_of("(`.u.end;%s)", date));
    assert_string_equal(peer_hear(subscriber, "last x[2]`size"), "3");
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(plant);
}

static void a_timer_holds_rows_until_it_fires_or_enough_wait(void **state)
{
    struct test_plant plant = noon_plant_start("publish: {every: 1h, rows: 5}\n");
    struct kdb_client *feed = peer_connect(plant.port), *subscriber = peer_connect(plant.port);
    peer_ask(subscriber, ".u.sub[`;`]");
    for (int i = 0; i < 2; i++) {
        assert_true(peer_publish(feed, IPC_SYNC, i, 1));
        peer_call(feed, "(`upd;`note;([]sym:1#`A))");
    }
    assert_false(kdb_has_input(subscriber, 100));
    assert_true(peer_publish(feed, IPC_SYNC, 2, 1));
    assert_string_equal(peer_hear(subscriber, "x[2]`size"), "0 1 2");
    assert_string_equal(peer_hear(subscriber, "(x 1;count x 2)"), "(`note;2)");
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(plant);

    plant = noon_plant_start("publish: {every: 50ms}\n");
    feed = peer_connect(plant.port);
    peer_ask(feed, ".u.sub[`;`]");
    assert_true(peer_publish(feed, IPC_ASYNC, 3, 1));
    assert_string_equal(peer_hear(feed, "x[2]`size"), ",3");
    kdb_close(feed);
    plant_stop(plant);
}

/* Runs `tickctl sub`, checks that its rows carry on from `*next`, and gives where to resume. */
static char *watch(int port, const char *from, int count, int64_t *next)
{
    struct outcome outcome = run(
        "tickctl sub --connect %d trade --format csv --from '%s' --count %d", port, from, count);
    assert_int_equal(outcome.status, 0);
    g_auto(GStrv) lines = g_strsplit(outcome.out, "\n", -1);
    assert_string_equal(lines[0], "date,time,sym,price,size");
    assert_int_equal(g_strv_length(lines), count + 2);
    for (int i = 1; i <= count; i++)
        assert_int_equal(atol(strrchr(lines[i], ',') + 1), (*next)++);
    char *resume = strstr(outcome.err, "--from ") + strlen("--from ");
    return g_strstrip(g_strdelimit(resume, "'", ' '));
}

static void history_runs_into_live_rows_and_can_be_resumed(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct flood *flood = flood_start(plant.port, IPC_ASYNC);
    wait_until(flood_rows(flood) > 2000);
    run_ok("tickctl writedown --db db");
    int64_t next = 0;
    const char *from = "0";
    for (int round = 0; round < 3; round++)
        from = watch(plant.port, from, round == 1 ? flood_rows(flood) + 3333 : 777, &next);
    flood_stop(flood);

    from = query_rows("exec first time from trade where size=1000");
    next = atol(query_rows("exec first size from trade where time>=%s", from));
    watch(plant.port, watch(plant.port, from, 5, &next), 50, &next);
    assert_contains(
        run_ok("tickctl sub --connect %d trade S3 --from 0 --count 2 --format json", plant.port),
        "\"size\":13}]");
    assert_contains(run("tickctl sub --connect %d trade --from 4160", plant.port).err, "position");
    assert_contains(run("tickctl sub --connect %d trade --from 64000000000", plant.port).err,
                    "no position of this journal");
    plant_stop(plant);
}

static void a_subscriber_from_a_time_hears_nothing_of_earlier_dates(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *feed = peer_connect(plant.port), *subscriber = peer_connect(plant.port);
    peer_ask(subscriber, ".u.subFrom[`trade;`;0D09:30]");
    peer_call(feed, "(`upd;`trade;([]date:2020.01.01;time:0D10:00;sym:1#`A))");
    run_ok("tickctl eod --db db --date 2020-01-01");
    assert_true(peer_publish(feed, IPC_SYNC, 0, 1));
    assert_string_equal(peer_hear(subscriber, "x 0"), "`upd");
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(plant);
}

static void a_subscriber_from_a_date_gets_rows_that_have_no_time(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *peer = peer_connect(plant.port);
    peer_call(peer, "(`upd;`trade;(0Nn 0D11:00;`A;1f;0 1))");
    peer_ask(peer, ".u.subFrom[`trade;`;.u.d]");
    assert_string_equal(peer_hear(peer, "x[2]`size"), "0 1");
    kdb_close(peer);
    plant_stop(plant);
}

static void a_time_after_the_rollover_is_of_the_evening_before(void **state)
{
    struct test_plant plant = noon_plant_start("rollover: '17:00'\n");
    struct kdb_client *peer = peer_connect(plant.port);
    peer_ask(peer, "upd[`trade;([]date:.u.d;time:-0D06:30 -0D05:30 0D11:00;sym:`A;size:0 1 2)]");
    peer_ask(peer, ".u.subFrom[`trade;`;18:00]");
    peer_post(peer, "\"upd[`trade;([]date:.u.d+1;time:1#0D11:00;sym:`A;size:3)]\"");
    assert_string_equal(peer_hear(peer, "x[2]`size"), "1 2");
    kdb_close(peer);
    plant_stop(plant);
}

struct entry {
    const uint8_t *bytes;
    size_t size;
    int64_t next;
};

static void decode_entry(void *context)
{
    struct entry *entry = context;
    assert_true(
        peer_check_rows(ipc_decode(entry->bytes, entry->size, false, &entry->size), &entry->next));
}

static void r_q_gets_each_row_once_from_the_log_and_then_live(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct flood *flood = flood_start(plant.port, IPC_ASYNC);
    for (int round = 1; round <= 3; round++) {
        wait_until(flood_rows(flood) > round * 3000);
        run_ok("tickctl writedown --db db");
        struct kdb_client *rdb = peer_connect(plant.port);
        char *reply = peer_ask(rdb, "last(.u.sub[`;`];`.u `i`L)"), *path = strchr(reply, ':') + 1;
        path[strlen(path) - 1] = 0;
        assert_true(g_file_test(text_of("%.*s", (int)strlen(path) - 10, path), G_FILE_TEST_IS_DIR));
        assert_contains(path, "/db/tplog/sym2");

        struct entry entry = {0};
        struct tplog *log;
        assert_ok(log = tplog_open(path, err));
        for (long left = atol(reply + 1); left; left--)
            assert_ok((entry.bytes = tplog_next(log, &entry.size, err)) &&
                      kdb_try(decode_entry, &entry, err));
        tplog_close(log);
        assert_true(entry.next > round * 2000);
        for (int64_t end = flood_rows(flood) + 500; entry.next < end;) {
            struct value *message = peer_receive(rdb);
            assert_true(peer_check_rows(message, &entry.next));
            value_release(message);
        }
        kdb_close(rdb);
    }
    flood_stop(flood);
    plant_stop(plant);
}

/* The note numbered 1 is in the log and 2 is not, whichever of the two is asked for first. */
static void a_table_added_later_also_begins_where_the_log_ends(void **state)
{
#define NOTE(number) ".u.upd[`note;(`A;\"a\";1#0.5;" number "i)];"
#define PAUSE "do[20;.u.upd[`trade;(`B;1f;0)]];"
    static const char *const calls[] = {
        ".u.sub[`note;`];" NOTE("1") ".u.i;" NOTE("2"),
        NOTE("1") ".u.i;" NOTE("2") PAUSE ".u.sub[`note;`];",
    };
    struct test_plant plant = noon_plant_start("");
    for (size_t c = 0; c < COUNT_OF(calls); c++) {
        struct kdb_client *rdb = peer_connect(plant.port);
        peer_ask(rdb, ".u.sub[`trade;`A]");
        peer_post(rdb, "(`upd;`trade;(`A;1f;1))");
        assert_string_equal(peer_hear(rdb, "x 1"), "`trade");
        assert_string_equal(peer_ask(rdb, "%s", calls[c]), "::");
        peer_post(rdb, "(`upd;`note;(`A;\"a\";1#0.5;3i))");
        assert_string_equal(peer_hear(rdb, "first last flip x 2"), "2i");
        kdb_close(rdb);
    }
    plant_stop(plant);
}

/* The timer holds the first row back, so it is still to be sent when the log takes it. */
static void a_table_asked_for_again_also_begins_where_the_log_ends(void **state)
{
    struct test_plant plant = noon_plant_start("publish: {every: 1h, rows: 2}\n");
    struct kdb_client *rdb = peer_connect(plant.port);
    peer_ask(rdb, ".u.sub[`trade;`S1]");
    assert_true(peer_publish(rdb, IPC_SYNC, 0, 1));
    assert_string_equal(peer_ask(rdb, "first last(.u.sub[`;`];`.u `i`L)"), "1");
    assert_true(peer_publish(rdb, IPC_ASYNC, 1, 2));
    assert_string_equal(peer_hear(rdb, "x[2]`size"), "1 2");
    kdb_close(rdb);
    plant_stop(plant);
}

static void a_text_load_is_in_the_dates_log_after_a_writedown(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *peer = peer_connect(plant.port);
    write_file("trade.csv", "time,sym,price,size\n09:30:00,A,1.5,7\n");
    run_ok("tickctl load --db db --date %s trade.csv", peer_ask(peer, ".u.d"));
    peer_call(peer, "(`upd;`trade;([]date:2020.01.01;time:0D10:00;sym:1#`A))");
    run_ok("tickctl writedown --db db");
    assert_string_equal(peer_ask(peer, ".u.i"), "1");
    peer_ask(peer, ".u.subFrom[`trade;`;.u.d]");
    assert_string_equal(peer_hear(peer, "x 0"), "`.u.loaded");
    kdb_close(peer);
    plant_stop(plant);
}

/* Gives the first message that is neither rows nor a position, or NULL at `end`. */
static struct value *read_rows(struct kdb_client *peer, int64_t *next, int64_t end)
{
    while (*next < end) {
        struct value *message = peer_receive(peer);
        if (!peer_check_rows(message, next) && message->items[0]->symbols[0] != symbol_of(".u.pos"))
            return message;
        value_release(message);
    }
    return NULL;
}

/* Three times what the ring holds, while one subscriber keeps up and the other does not read. */
#define LAPPING_ROWS 1500000

static void outrun(struct test_plant plant)
{
    struct kdb_client *feed = peer_connect(plant.port), *prompt = peer_connect(plant.port);
    peer_ask(prompt, ".u.sub[`trade;`]");
    for (int64_t next = 0; next < LAPPING_ROWS;) {
        assert_true(peer_publish(feed, IPC_ASYNC, next, 10000));
        assert_null(read_rows(prompt, &next, next + 10000));
    }
    kdb_close(feed);
    kdb_close(prompt);
}

static void a_stalled_subscriber_holds_nobody_back_and_loses_nothing(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *stalled = peer_connect(plant.port);
    peer_ask(stalled, ".u.sub[`trade;`]");
    outrun(plant);
    wait_until(status_number("gateways.0.subscriberLagBytes") > (int64_t)(16 * MIB));
#ifndef __SANITIZE_ADDRESS__ /* That keeps what is freed. */
    const char *memory = run_ok("grep -oP 'RssAnon:\\s*\\K\\d+' /proc/%ld/status",
                                status_number("processes.gateway.pid"));
    assert_in_range(atol(memory), 1, 16 * KIB); /* The rows take 43 MB. */
#endif
    int64_t next = 0;
    assert_null(read_rows(stalled, &next, LAPPING_ROWS));
    assert_true(peer_publish(stalled, IPC_ASYNC, next, 1));
    assert_null(read_rows(stalled, &next, next + 1));
    kdb_close(stalled);
    plant_stop(plant);
}

static void one_that_is_cut_off_is_told_why_and_where_to_resume(void **state)
{
    struct test_plant plant = noon_plant_start("publish: {max_lag: 8M}\n");
    struct kdb_client *stalled = peer_connect(plant.port);
    peer_ask(stalled, ".u.sub[`trade;`]");
    outrun(plant);
    wait_until(strstr(read_file(plant.log), "client 1 (127.0.0.1"));
    assert_contains(read_file(plant.log), "more than publish.max_lag, 8 MB, behind");

    int64_t next = 0;
    struct value *cut = read_rows(stalled, &next, LAPPING_ROWS);
    assert_non_null(cut);
    assert_string_equal(symbol_text(cut->items[0]->symbols[0]), ".u.cut");
    assert_non_null(memmem(cut->items[2]->chars, cut->items[2]->count, "max_lag", 7));
    assert_null(peer_receive(stalled));
    kdb_close(stalled);
    stalled = peer_connect(plant.port);
    peer_ask(stalled, ".u.subFrom[`trade;`;%ld]", cut->items[1]->longs[0]);
    value_release(cut);
    assert_null(read_rows(stalled, &next, LAPPING_ROWS));
    kdb_close(stalled);
    plant_stop(plant);
}

static void an_edge_that_is_lapped_reads_on_from_the_files(void **state)
{
    struct test_plant plant = noon_plant_start("gateways: 2\n");
    struct kdb_client *subscriber = peer_connect(plant.port), *feed = NULL;
    peer_ask(subscriber, ".u.sub[`trade;`]");
    assert_true(peer_publish(subscriber, IPC_ASYNC, 0, 1));
    int64_t next = 0;
    assert_null(read_rows(subscriber, &next, 1));
    bool is_first = atol(peer_ask(subscriber, ".z.w")) % 2;
    pid_t its_gateway =
        status_number(is_first ? "processes.gateway.pid" : "processes.gateway2.pid");
    assert_true(its_gateway > 0);
    process_freeze(its_gateway);
    feed = peer_connect(plant.port);
    for (int64_t first = 1; first < LAPPING_ROWS / 2; first += 50000)
        assert_true(peer_publish(feed, IPC_SYNC, first, 50000));
    kill(its_gateway, SIGCONT);
    assert_null(read_rows(subscriber, &next, LAPPING_ROWS / 2 + 1));
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(plant);
}

static void a_new_column_reaches_only_those_who_subscribe_after_it(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *early = peer_connect(plant.port), *late = peer_connect(plant.port);
    peer_ask(early, ".u.sub[`trade;`]");
    run_ok("sed -i 's/size:`long$()/&;venue:`symbol$()/' sym.q && tickctl reload --db db");
    peer_ask(late, ".u.sub[`trade;`]");
    peer_post(late, "(`upd;`trade;(`A;1f;1;`X))");
    assert_string_equal(peer_hear(early, "cols x 2"), "`time`sym`price`size");
    assert_string_equal(peer_hear(late, "x[2]`venue"), ",`X");
    kdb_close(early);
    kdb_close(late);
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_subscriber_gets_its_tables_and_symbols_of_the_current_date),
        scratch_test(subscriptions_are_added_to_and_listed_as_in_u_q),
        scratch_test(an_async_call_can_answer_through_its_handle),
        scratch_test(subscribers_who_come_and_go_each_get_their_own_symbols),
        scratch_test(the_day_ends_between_its_last_row_and_the_next_days_first),
        scratch_test(the_wall_clock_ends_a_day_that_has_no_rows),
        scratch_test(a_date_that_is_closed_twice_ends_once),
        scratch_test(an_early_row_does_not_end_the_day_of_one_who_is_behind),
        scratch_test(a_timer_holds_rows_until_it_fires_or_enough_wait),
        scratch_test(history_runs_into_live_rows_and_can_be_resumed),
        scratch_test(a_subscriber_from_a_time_hears_nothing_of_earlier_dates),
        scratch_test(a_subscriber_from_a_date_gets_rows_that_have_no_time),
        scratch_test(a_time_after_the_rollover_is_of_the_evening_before),
        scratch_test(r_q_gets_each_row_once_from_the_log_and_then_live),
        scratch_test(a_table_added_later_also_begins_where_the_log_ends),
        scratch_test(a_table_asked_for_again_also_begins_where_the_log_ends),
        scratch_test(a_text_load_is_in_the_dates_log_after_a_writedown),
        scratch_test(a_stalled_subscriber_holds_nobody_back_and_loses_nothing),
        scratch_test(one_that_is_cut_off_is_told_why_and_where_to_resume),
        scratch_test(an_edge_that_is_lapped_reads_on_from_the_files),
        scratch_test(a_new_column_reaches_only_those_who_subscribe_after_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
