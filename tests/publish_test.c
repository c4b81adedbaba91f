/* Publishing, through a real plant's port. */
#include <signal.h>

#include "store/formats/ipc.h"
#include "tests/support/peer.h"
#include "tests/support/plant.h"
#include "tp/journal/cursor.h"

static void assert_numbered(int64_t rows)
{
    assert_string_equal(query_rows("exec size~til count size from trade"), "1");
    assert_int_equal(atol(query_rows("count select from trade")), rows);
}

static void a_row_columns_a_table_and_a_dictionary_are_all_taken(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *peer = peer_connect(plant.port);
    peer_post(peer, "(\".u.upd\";`trade;(`A;1.5;1))");
    peer_post(peer, "(`upd;`trade;(0D11:00 0D11:01;`B`LONGER.THAN.EIGHT;2.5 0n;2 0N))");
    peer_post(peer, "(`.u.upd;\"trade\";([]size:4 5i;sym:`EIGHT678`;time:11:02 11:03))");
    peer_post(peer, "(`.u.upd;`trade;`sym`price`size!(`C;6e;6h))");
    peer_post(peer, "(`.u.upd;`trade;(`D;7 8;9))");
    peer_post(peer, "\".u.upd[`trade;(`E;9f;10)]\"");
    assert_string_equal(peer_ask(peer, "value exec sym,price,size from trade"),
                        "(`A`B`LONGER.THAN.EIGHT`EIGHT678``C`D`D`E;1.5 2.5 0n 0n 0n 6 7 8 9;"
                        "1 2 0N 4 5 6 9 9 10)");
    assert_string_equal(peer_ask(peer, "(exec time from trade)[1 2 3 4]~0D11:00+0D00:01*til 4"),
                        "1b");
    assert_string_equal(peer_ask(peer, "0D00:01>.z.N-exec last time from trade"), "1b");

    assert_string_equal(peer_call(peer, "(`upd;`note;(`A;\"hello\";1.5 2.5;1i))"), "::");
    peer_post(peer, "(`upd;`note;(`B`C;(\"x\";\"\");(`a`a_very_long_one;());2 3h))");
    assert_string_equal(peer_ask(peer, "(exec text from note)~(\"hello\";enlist\"x\";\"\")"), "1b");
    assert_string_equal(peer_ask(peer, "2#exec levels from note"), "(1.5 2.5;`a`a_very_long_one)");
    assert_int_equal(status_number("feeds.published.rows"), 12);
    assert_int_equal(status_number("feeds.published.stored"), 8);
    run_ok("tickctl verify --db db");
    kdb_close(peer);
    plant_stop(plant);
}

/* `call` is the message after its header, in hexadecimal. */
static void post_bytes(struct kdb_client *peer, bool is_big_endian, const char *call)
{
    uint8_t message[256] = {!is_big_endian}, size = IPC_HEADER_SIZE;
    for (; *call; call += 2 + (call[2] == ' '))
        message[size++] = g_ascii_xdigit_value(call[0]) << 4 | g_ascii_xdigit_value(call[1]);
    message[is_big_endian ? 7 : 4] = size;
    kdb_send(peer, message, size);
}

/* (`upd;`trade;(`J;2f;7)), as older Java clients write it. */
#define BIG_ENDIAN_ROW                        \
    "000000000003 f575706400 f5747261646500 " \
    "000000000003 f54a00 f74000000000000000 f90000000000000007"

static void batches_are_taken_as_other_languages_send_them(void **state)
{
    struct test_plant plant = noon_plant_start("audit: audit.log\n");
    struct kdb_client *peer = peer_connect(plant.port);
    post_bytes(peer, false, /* Each column is a general list of atoms. */
               "000003000000 f575706400 f5747261646500 000003000000 000002000000 f54100 f54200 "
               "000002000000 fa01000000 fa02000000 000002000000 fa03000000 fa04000000");
    peer_post(peer, "(`upd;`trade;([sym:`C`D]size:5 6))");
    peer_post(peer, "(`upd;`trade;(();();()))");
    post_bytes(peer, true, BIG_ENDIAN_ROW);
    assert_string_equal(peer_ask(peer, "value exec sym,price,size from trade"),
                        "(`A`B`C`D`J;1 2 0n 0n 2;3 4 5 6 7)");
    assert_int_equal(status_number("feeds.published.rejected"), 0);
    assert_null(strstr(run_ok("cat $(find . -name audit.log)"), "upd"));
    kdb_close(peer);
    plant_stop(plant);
}

static void a_feed_that_hangs_up_while_it_is_kept_waiting_loses_nothing(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *feed = peer_connect(plant.port), *witness = peer_connect(plant.port);
    peer_ask(feed, ".u.sub[`note;`]"); /* Then each small batch waits to be journalled. */
    peer_call(witness, "(`upd;`note;([]sym:1#`A))");
    peer_hear(feed, "x");
    pid_t capture = status_number("processes.capture.pid");
    process_freeze(capture);
    peer_post(feed, "\"upd[`trade;(`A;1f;1)]\"");
    post_bytes(feed, true, BIG_ENDIAN_ROW);
    peer_post(feed, "\"upd[`trade;(`A;1f;2)]\"");
    kdb_close(feed);
    assert_true(peer_publish(witness, IPC_ASYNC, 3, 1));
    assert_false(kdb_has_input(witness, 1000)); /* Past the patience for abandoned queries. */
    kill(capture, SIGCONT);
    wait_until(strcmp(peer_ask(witness, "exec sum size from trade"), "13") == 0);
    kdb_close(witness);
    plant_stop(plant);
}

static void long_batches_keep_symbols_of_every_length_and_times_of_every_date(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *peer = peer_connect(plant.port);
    for (int longest = 1; longest <= 11; longest++) {
        peer_ask(peer,
                 "n:300+7*%d;s:`$(n?1+%d)#\\:.Q.A;t:0D11:00+n?1000;k:(1000*%d)+til n;"
                 "t+:n?0D,0D,0D,0D,1D,neg 1D;t[3?n]:0Nn;upd[`trade;(t;s;n#0f;k)]",
                 longest, longest, longest);
        assert_string_equal(
            peer_ask(peer, "(s;t mod 1D)~value exec sym,time from trade where size in k"), "1b");
    }
    peer_ask(peer, "p:2020.01.01D12+1D*n?3;upd[`note;([]time:p;sym:s)]");
    assert_string_equal(peer_ask(peer, "(asc p;`date$asc p)~value exec time,date from note"), "1b");
    kdb_close(peer);
    plant_stop(plant);
}

static void a_bare_time_is_the_nearest_such_and_a_date_can_be_given(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *peer = peer_connect(plant.port);
    peer_post(peer, "(`upd;`trade;(0D13:00 1D13:00 -0D11:00;`A;1f;0 1 2))");
    assert_string_equal(peer_ask(peer, "exec time from trade"), peer_ask(peer, "3#0D13:00"));
    peer_post(peer, "(`upd;`trade;([]date:2020.01.01+til 9;time:0D10:00;sym:`A;size:til 9))");
    peer_post(peer, "(`upd;`note;([]time:2020.02.01D12:00+1D*til 9;sym:`A))");
    assert_string_equal(peer_ask(peer, "exec date-2020.01.01 from trade where date<2021.01.01"),
                        "0 1 2 3 4 5 6 7 8i");
    assert_string_equal(peer_ask(peer, "count select count i by date from note"), "9");
    kdb_close(peer);
    plant_stop(plant);
}

static size_t count_raw_calls(void)
{
    struct plant *plant;
    struct ring ring;
    assert_ok(plant = plant_read("db", err));
    assert_true(ring_attach(&ring, plant, false));
    struct cursor *cursor = cursor_new(plant, &ring, false, JOURNAL_START);
    size_t count = 0;
    for (struct frames frames; cursor_poll(cursor, &frames) == CURSOR_FRAMES;)
        FOR_EACH_FRAME (position, &frames)
            FOR_EACH_RECORD (record, frames_at(&frames, position))
                count += record->kind == RECORD_RAW && memmem(record, record->size, "upd", 3);
    cursor_free(cursor);
    ring_close(&ring);
    plant_free(plant);
    return count;
}

static void a_wrong_batch_is_refused_whole_by_its_column(void **state)
{
    static const char *const cases[][2] = {
        {"`trade;(`A`B;`x`y;1 2)", "price of trade takes float, but got symbol"},
        {"`trade;(`A`B;1 2f;1 2f)", "size of trade takes long, but got float"},
        {"`trade;(`A`B;1 2f;1 2 3)", "size of trade has 3 rows, but sym has 2"},
        {"`trade;(`A;1f)", "missing is size"},
        {"`trade;(`A;1f;1;1)", "none after size"},
        {"`trade;(`A;9007199254740993;1)", "price of trade takes float"},
        {"`trade;(0W;`A;1f;1)", "time of trade takes timespan"},
        {"`trade;(0Wn;`A;1f;1)", "time of trade is no time of day"},
        {"`trade;([]sym:1#`A;prize:1f)", "no column prize"},
        {"`trade;([]price:1#1f)", "sym of trade is missing"},
        {"`trade;([]date:0Nd;sym:1#`A)", "column date is null"},
        {"`trade;(\"IBM\";1f;1)", "sym of trade takes symbol, but got text"},
        {"`trade;((\"IBM\";\"GE\");1 2f;1 2)", "sym of trade takes symbol, but got text"},
        {"`trade;((`A;1f;1);(`B;2f;2);(`C;3f;3))", "but got rows; flip them"},
        {"`trade;42", "takes a row, a list of columns or a table"},
        {"`note;(`A;\"\";();1)", "n of note takes int, but got long"},
        {"`note;(`A`B;1 2;(();());1 2i)", "text of note takes lists"},
        {"`note;(`A;600000#\"x\";();1i)", "text of note takes a row's lists past"},
        {"`note;(`A;\"\";enlist enlist 1 2;1i)", "column 3 of the batch"},
        {"`quote;(`A;1f;1)", "no table quote"},
    };
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *peer = peer_connect(plant.port);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_contains(peer_call(peer, "(`.u.upd;%s)", cases[i][0]), cases[i][1]);
        peer_post(peer, "(`.u.upd;%s)", cases[i][0]);
        assert_true(peer_publish(peer, IPC_ASYNC, i, 1));
    }
    assert_string_equal(peer_ask(peer, "count note"), "0");
    assert_numbered(COUNT_OF(cases));
    assert_int_equal(status_number("feeds.published.rejected"), 2 * COUNT_OF(cases));
    assert_int_equal(count_raw_calls(), COUNT_OF(cases));
    assert_contains(read_file(plant.log), cases[0][1]);
    kdb_close(peer);
    plant_stop(plant);
}

static void send_mutations(void *peer)
{
    struct value *columns = list_of(
        vector_from(TYPE_SYMBOL, (symbol_id[]){symbol_of("A"), symbol_of("RATHER.LONG")}, 2),
        list_of(string_from("one"), string_from("")),
        list_of(vector_from(TYPE_SYMBOL, (symbol_id[]){symbol_of("NINE.LONG")}, 1), list_new(0)),
        vector_from(TYPE_INT, (int32_t[]){1, 2}, 2));
    struct value *good = ipc_to_bytes(list_of(string_from("upd"), string_from("note"), columns));
    const int32_t head = IPC_HEADER_SIZE + 6 + 9 + 10;
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    for (int turn = 0; turn < 5000; turn++) {
        int32_t size = turn % 4 ? good->count : g_rand_int_range(random, head, good->count);
        uint8_t *bytes = memcpy(scratch_new(good->count, 1), good->data, good->count);
        bytes[g_rand_int_range(random, head, good->count)] =
            turn % 2 ? g_rand_int_range(random, -20, 20) : (int32_t)g_rand_int(random);
        ipc_header_write(bytes, IPC_ASYNC, size);
        kdb_send(peer, bytes, size);
    }
}

static void every_mangled_batch_is_stored_or_rejected(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *peer = peer_connect(plant.port);
    assert_ok(kdb_try(send_mutations, peer, err));
    /* The reply comes after every batch, so the status is read only then. */
    long rows = atol(peer_ask(peer, "count select from note"));
    assert_int_equal(rows, status_number("feeds.published.rows"));
    assert_int_equal(status_number("feeds.published.received"), 5000);
    assert_true(status_number("feeds.published.stored") > 500);
    assert_int_equal(status_number("processes.gateway.restarts"), 0);
    assert_int_equal(status_number("processes.capture.restarts"), 0);
    kdb_close(peer);
    plant_stop(plant);
}

static void every_acknowledged_row_outlives_a_kill(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct flood *flood = flood_start(plant.port, IPC_SYNC);
    wait_until(flood_rows(flood) > 1000);
    plant_kill(plant);
    int64_t acknowledged = flood_stop(flood);
    run_ok("rm $(readlink db/run/ring)"); /* As a power cut would. */
    plant = noon_plant_start("");
    assert_string_equal(query_rows("exec size~til count size from trade"), "1");
    assert_in_range(atol(query_rows("count select from trade")), acknowledged, acknowledged + 20);
    plant_stop(plant);
}

static void restarts_of_capture_neither_lose_nor_double_a_row(void **state)
{
    struct test_plant plant = noon_plant_start("");
    struct kdb_client *subscriber = peer_connect(plant.port);
    peer_ask(subscriber, ".u.sub[`trade;`]");
    struct flood *flood = flood_start(plant.port, IPC_ASYNC);
    for (int round = 0; round < 4; round++) {
        int64_t rows = status_number("feeds.published.rows");
        wait_until(status_number("feeds.published.rows") > MAX(rows, 0));
        kill(status_number("processes.capture.pid"), round == 2 ? SIGTERM : SIGKILL);
        wait_until(status_number("processes.capture.restarts") > round &&
                   status_number("processes.capture.ready") == 1);
    }
    int64_t rows = flood_stop(flood);
    assert_numbered(rows);
    for (int64_t next = 0; next < rows;) {
        struct value *message = peer_receive(subscriber);
        assert_true(peer_check_rows(message, &next));
        value_release(message);
    }
    kdb_close(subscriber);
    plant_stop(plant);
}

static void a_feed_that_sends_times_of_day_in_utc_is_named(void **state)
{
    write_file("sym.q", TICK_SCHEMA);
    struct test_plant plant = plant_start("--schema sym.q");
    const char *publish = "tickctl query --connect %d 'upd[`trade;(%s;`A;1f;0)]'";
    run_ok(publish, plant.port, ".z.N");
    run_ok(publish, plant.port, ".z.p");
    assert_null(strstr(run_ok("tickctl status --db db"), "in UTC"));
    run_ok(publish, plant.port, ".z.n");
    assert_contains(run_ok("tickctl status --db db"), "stored as times in America/New_York");
    assert_contains(read_file(plant.log), "client 3 (");
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_row_columns_a_table_and_a_dictionary_are_all_taken),
        scratch_test(batches_are_taken_as_other_languages_send_them),
        scratch_test(a_feed_that_hangs_up_while_it_is_kept_waiting_loses_nothing),
        scratch_test(long_batches_keep_symbols_of_every_length_and_times_of_every_date),
        scratch_test(a_bare_time_is_the_nearest_such_and_a_date_can_be_given),
        scratch_test(a_wrong_batch_is_refused_whole_by_its_column),
        scratch_test(every_mangled_batch_is_stored_or_rejected),
        scratch_test(every_acknowledged_row_outlives_a_kill),
        scratch_test(restarts_of_capture_neither_lose_nor_double_a_row),
        scratch_test(a_feed_that_sends_times_of_day_in_utc_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
