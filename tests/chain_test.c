/* Plants that follow others, those that publish with --connect, and diff. "db" is the follower. */
#include <netinet/in.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/peer.h"
#include "tests/support/plant.h"

/* In a zone where it is now about noon, so that no test meets midnight. */
static const char *config(const char *name, const char *more)
{
    static int hour = -1;
    hour = hour < 0 ? clock_now() / NS_PER_HOUR % 24 : hour;
    write_file("sym.q", TICK_SCHEMA);
    write_file(name, text_of(SMALL_MEMORY "zone: Etc/GMT%+d\nschema: sym.q\n%s", hour - 12, more));
    return name;
}

static struct test_plant start_upstream(int port)
{
    return plant_start("-c %s --db up --port %d", config("up.yaml", ""), port);
}

static struct test_plant start_follower(int port, const char *more)
{
    return plant_start("-c %s", config("db.yaml", text_of("upstreams: [{name: main, connect: "
                                                          "'127.0.0.1:%d', %s}]\n",
                                                          port, more)));
}

static void await_rows(int64_t rows)
{
    wait_until(status_number("feeds.main.rows") >= rows);
}

static void assert_same(const char *flags)
{
    assert_contains(run_ok("tickctl diff up db %s", flags), "the same");
    assert_string_equal(query_rows("count select from gaps"), "0");
}

static void publish(int port, int64_t first, int64_t count)
{
    struct kdb_client *feed = peer_connect(port);
    assert_true(peer_publish(feed, IPC_SYNC, first, count));
    kdb_close(feed);
}

static void survive_kills(const char *kind)
{
    struct test_plant up = start_upstream(0);
    struct flood *flood = flood_start(up.port, IPC_ASYNC);
    wait_until(flood_rows(flood) > 5000);
    struct test_plant follower = start_follower(up.port, kind);
    const char *const victims[] = {"processes.engine.pid", "processes.capture.pid"};
    for (size_t i = 0; i < COUNT_OF(victims); i++) {
        await_rows(flood_rows(flood) + 1000);
        kill(status_number(victims[i]), SIGKILL);
    }
    await_rows(flood_rows(flood) + 1000);
    run_ok("tickctl writedown --db db");
    plant_kill(follower);
    follower = start_follower(up.port, kind);
    await_rows(flood_rows(flood) + 1000);

    plant_kill(up);
    flood_stop(flood);
    wait_until(status_number("healthy") == 0);
    assert_contains(status_string("problems.0"), "upstream main is not being followed");
    up = start_upstream(up.port);
    publish(up.port, -10, 10);
    wait_until(strcmp(query_rows("exec sum size<0 from trade"), "10") == 0);
    assert_same("");
    assert_int_equal(status_number("healthy"), 1);
    plant_stop(follower);
    plant_stop(up);
}

static void a_replica_equals_its_upstream_after_either_is_killed(void **state)
{
    survive_kills("");
}

/* A tickd answers r.q's call as kdb+ does, log and all. */
static void so_does_one_that_catches_up_from_the_log(void **state)
{
    survive_kills("kind: kdb");
}

static void a_log_that_cannot_be_read_leaves_a_gap(void **state)
{
    struct test_plant up = start_upstream(0);
    publish(up.port, 0, 10);
    struct test_plant follower = start_follower(
        up.port, "kind: kdb, log_directory: nowhere, tables: [trade], symbols: [S1, S2]");
    wait_until(strstr(read_file(follower.log), "following upstream main"));
    publish(up.port, 10, 10);
    await_rows(2);
    assert_string_equal(query_rows("exec size from trade"), "11\n12");
    assert_string_equal(query_rows("select sym,reason from gaps"), "main,joined");
    assert_contains(read_file(follower.log), "is not on this host");
    plant_stop(follower);
    plant_stop(up);
}

static void a_replica_gets_old_dates_text_loads_new_columns_and_the_end_of_day(void **state)
{
    struct test_plant up = start_upstream(0);
    struct test_plant follower = start_follower(up.port, "");
    struct kdb_client *feed = peer_connect(up.port), *subscriber = peer_connect(follower.port);
    peer_ask(subscriber, ".u.sub[`trade;`]");
    peer_call(feed, "(`upd;`trade;([]date:2020.01.01+til 5;time:0D10:00;sym:`A;size:til 5))");
    write_file("trade.csv",
               "time,sym,price,size\n09:30:00,A,1.5,7\n09:31:00,LONGER.THAN.EIGHT,2,8\n");
    run_ok("tickctl load --db up --date 2020-02-03 trade.csv");
    write_file("wider.q", "trade:([]time:`timespan$();sym:`symbol$();price:`float$();size:`long$();"
                          "text:())");
    run_ok("tickctl load --db up --schema wider.q --date 2020-02-03 trade.csv");
    peer_call(feed, "(`upd;`trade;(`B;1f;9;\"new\"))");
    assert_string_equal(peer_hear(subscriber, "x[2]`size"), ",9");
    assert_same("");
    assert_string_equal(query_rows("count select from trade"), "8");

    run_ok("tickctl eod --db up");
    assert_string_equal(peer_hear(subscriber, "x"),
                        text_of("(`.u.end;%s)", peer_ask(feed, ".u.d")));
    wait_until(g_file_test(text_of("db/hdb/%s/trade", peer_ask(feed, ".u.d")), G_FILE_TEST_IS_DIR));
    assert_same("");
    kdb_close(feed);
    kdb_close(subscriber);
    plant_stop(follower);
    plant_stop(up);
}

static void a_follower_that_has_missed_a_new_column_is_turned_away(void **state)
{
    struct test_plant up = start_upstream(0);
    struct kdb_client *follower = peer_connect(up.port);
    peer_ask(follower, ".u.plant");
    run_ok("sed -i 's/size:`long$()/&;venue:`symbol$()/' sym.q && tickctl reload --db up");
    assert_contains(peer_ask(follower, ".u.follow[`;`;0]"), "the schema has changed");
    kdb_close(follower);
    plant_stop(up);
}

/* `gaps` has a digit for each start. */
static void widen_the_choice(const char *kind, const char *gaps)
{
    struct test_plant up = start_upstream(0);
    publish(up.port, 0, 20);
    const char *const choices[] = {"S2", "S2", "S1, S2", "S1, S2"};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        struct test_plant follower =
            start_follower(up.port, text_of("kind: %s, symbols: [%s]", kind, choices[i]));
        wait_until(strstr(read_file(follower.log), "following upstream main"));
        publish(up.port, 20 + 10 * i, 10);
        wait_until(atol(query_rows("exec max size from trade")) == 22 + 10 * (int64_t)i);
        assert_int_equal(atol(query_rows("count select from gaps")), gaps[i] - '0');
        plant_stop(follower);
    }
    assert_string_equal(query_rows("exec size from trade"), "2\n12\n22\n32\n41\n42\n51\n52");
    plant_stop(up);
}

static void another_choice_of_symbols_leaves_a_gap_and_doubles_nothing(void **state)
{
    widen_the_choice("auto", "0011");
}

static void so_it_does_for_one_that_catches_up_from_the_log(void **state)
{
    widen_the_choice("kdb", "0012");
}

static struct test_plant restore(struct test_plant up, const char *backup)
{
    plant_stop(up);
    run_ok("rm -r up && mv %s up", backup);
    return start_upstream(up.port);
}

/* A restored plant passes over many positions. Two restores use more, as a busy day would. */
static void an_upstream_that_is_restored_is_followed_on_after_a_gap(void **state)
{
    struct test_plant up = start_upstream(0);
    run_ok("tickctl backup --db up old");
    for (int i = 0; i < 2; i++) {
        run_ok("tickctl backup --db up new");
        up = restore(up, "new");
    }
    struct test_plant follower = start_follower(up.port, "");
    publish(up.port, 0, 1);
    await_rows(1);
    up = restore(up, "old");
    wait_until(strstr(read_file(follower.log), "has gone back"));
    publish(up.port, 1, 1);
    await_rows(2);
    assert_string_equal(query_rows("exec size from trade"), "0\n1");
    assert_string_equal(query_rows("exec last reason from gaps"), "lost");
    plant_stop(follower);
    plant_stop(up);
}

static void a_relay_passes_rows_on_and_stores_none(void **state)
{
    struct test_plant up = start_upstream(0);
    struct test_plant relay = start_follower(up.port, "relay: true, symbols: [S3]");
    struct kdb_client *subscriber = peer_connect(relay.port);
    peer_ask(subscriber, ".u.sub[`trade;`]");
    wait_until(strstr(read_file(relay.log), "following upstream main"));
    publish(up.port, 0, 20);
    assert_string_equal(peer_hear(subscriber, "x[2]`size"), "3 13");
    assert_string_equal(peer_ask(subscriber, "count trade"), "0");
    wait_until(status_number("feeds.main.reasons.relayed") == 1);
    run_ok("tickctl verify --db db");
    kdb_close(subscriber);
    plant_stop(relay);
    plant_stop(up);
}

static void diff_takes_a_busy_symbol_in_pieces(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();n:`long$())");
    run_ok(
        "seq 0 799999 | awk 'BEGIN {print \"time,sym,n\"} "
        "{printf \"10:00:00.%%09d,%%s,%%d\\n\", $1 - $1 %% 3, $1 %% 8 ? \"A\" : \"B\", $1}' >a && "
        "grep -v ',790001$' a >b && for f in a b; do "
        "tickctl load --db db$f --schema sym.q --date 2026.07.13 $f || exit; done");
    run_ok("cp -a dba closed && tickctl eod --db closed");
    assert_contains(run_ok("tickctl diff dba closed"), "the same: 800000 rows");
    const char *out = run("tickctl diff closed dbb").out;
    assert_contains(out,
                    "t A: 700000 rows in A and 699999 in B; the first to differ is row 691250");
    assert_contains(out, "1 difference in 800000 rows");
    run_ok("head -1 a >c && tickctl load --db other --date 2026.07.13 --table trade "
           "--skip-unknown-columns c");
    assert_contains(run("tickctl diff other dba").out, "t A: 0 rows in A and 700000 in B");
}

static void diff_names_the_first_rows_that_differ(void **state)
{
    write_file("sym.q", TICK_SCHEMA);
    write_file("a.csv",
               "time,sym,price,size\n09:30,A,1,1\n09:31,A,2,2\n09:30,B,3,3\n09:30,C,4,4\n");
    write_file("b.csv", "time,sym,price,size\n09:30,C,4,4\n09:30,A,1,1\n09:31,A,2.5,2\n");
    run_ok("tickctl load --db up --schema sym.q --date 2026-07-13 a.csv && "
           "tickctl load --db db --schema sym.q --date 2026-07-13 b.csv");
    struct test_plant plant = plant_start("%s", "");
    struct outcome outcome = run("tickctl diff up localhost:%d", plant.port);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.out,
                    "2026.07.13 trade A: 2 rows in A and 2 in B; the first to differ is row 1");
    assert_contains(outcome.out, "2.5");
    assert_contains(outcome.out, "trade B: 1 rows in A and 0 in B");
    assert_contains(outcome.out, "2 differences");
    assert_contains(run("tickctl diff up db --json --limit 1").out, "\"price\": 2.5");
    assert_contains(run("tickctl diff up nowhere").err, "neither a directory nor HOST:PORT");
    plant_stop(plant);
}

static void gen_and_replay_publish_the_rows_that_they_would_send(void **state)
{
    const char *market = "--seconds 3 --bbo 2000 --trades 300 --date 2026-07-13 --speedup 0";
    run_ok("tickctl gen --pcap m.pcap %s && tickctl load --db up m.pcap", market);
    const char *const commands[] = {text_of("gen %s", market), "replay m.pcap --speedup 0",
                                    "replay --db up --speedup 0"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct test_plant plant = plant_start("%s", "");
        run_ok("tickctl %s --connect localhost:%d", commands[i], plant.port);
        assert_contains(run_ok("tickctl diff up db"), "the same: 6900 rows");
        plant_stop(plant);
        run_ok("rm -r db");
    }
}

/* Stands in for kdb+ for one connection: keeps what it is sent, and answers a sync call with ::. */
struct recorder {
    int listener, port;
    GByteArray *heard;
};

static void *record(void *context)
{
    struct recorder *recorder = context;
    int fd = accept(recorder->listener, NULL, NULL);
    uint8_t header[IPC_HEADER_SIZE + 2] = {1};
    while (recv(fd, header, 1, 0) == 1 && *header)
        continue;
    send(fd, "\3", 1, 0);
    while (recv(fd, header, IPC_HEADER_SIZE, MSG_WAITALL) == IPC_HEADER_SIZE) {
        size_t at = recorder->heard->len, size = load_u32(header + 4) - IPC_HEADER_SIZE;
        recv(fd, g_byte_array_set_size(recorder->heard, at + size)->data + at, size, MSG_WAITALL);
        if (header[1] != IPC_SYNC)
            continue;
        ipc_header_write(header, IPC_RESPONSE, sizeof header);
        store_u16(header + IPC_HEADER_SIZE, VALUE_UNARY);
        send(fd, header, sizeof header, 0);
    }
    close(fd);
    return NULL;
}

static void assert_heard(struct recorder *recorder, const char *command, const char *bytes,
                         size_t size)
{
    recorder->heard = g_byte_array_new();
    GThread *thread = g_thread_new("kdb", record, recorder);
    run_ok("%s", command);
    g_thread_join(thread);
    assert_non_null(memmem(recorder->heard->data, recorder->heard->len, bytes, size));
    g_byte_array_unref(recorder->heard);
}

static void kdb_gets_columns_from_gen_and_a_reload_after_each_merge(void **state)
{
    struct recorder kdb = {.listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(bind(kdb.listener, &address, sizeof address) || listen(kdb.listener, 1) ||
                         getsockname(kdb.listener, &address, &(socklen_t){sizeof address}),
                     0);
    kdb.port = ntohs(address.sin_port);
    const char *gen = "tickctl gen --seconds 1 --bbo 10 --trades 5 --speedup 0 --connect 127.0.0.1";
    const char fifteen_columns[] = "\xf5.u.upd\0\xf5trade\0\0\0\x0f\0\0\0\x10\0\5";
    assert_heard(&kdb, text_of("%s:%d", gen, kdb.port), fifteen_columns, sizeof fifteen_columns);

    struct test_plant plant = plant_start(
        "-c %s", config("db.yaml", text_of("storage: {reload: ['127.0.0.1:%d']}\n", kdb.port)));
    assert_contains(run("%s:%d", gen, plant.port).err, "cannot publish to");
    publish(plant.port, 0, 1);
    assert_heard(&kdb, "tickctl eod --db db", "\\l .", 4);
    close(kdb.listener);
    plant_stop(plant);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_replica_equals_its_upstream_after_either_is_killed),
        scratch_test(so_does_one_that_catches_up_from_the_log),
        scratch_test(a_log_that_cannot_be_read_leaves_a_gap),
        scratch_test(a_replica_gets_old_dates_text_loads_new_columns_and_the_end_of_day),
        scratch_test(a_relay_passes_rows_on_and_stores_none),
        scratch_test(diff_takes_a_busy_symbol_in_pieces),
        scratch_test(diff_names_the_first_rows_that_differ),
        scratch_test(gen_and_replay_publish_the_rows_that_they_would_send),
        scratch_test(kdb_gets_columns_from_gen_and_a_reload_after_each_merge),
        scratch_test(a_follower_that_has_missed_a_new_column_is_turned_away),
        scratch_test(another_choice_of_symbols_leaves_a_gap_and_doubles_nothing),
        scratch_test(so_it_does_for_one_that_catches_up_from_the_log),
        scratch_test(an_upstream_that_is_restored_is_followed_on_after_a_gap),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
