/* A real tickd's kdb+ port, as well-behaved and badly behaved clients meet it. */
#include <arpa/inet.h>
#include <jansson.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/threads.h"
#include "store/formats/ipc.h"
#include "store/formats/print.h"
#include "tests/support/plant.h"

#define ENDLESS "{1b}{x+1}/0"
#define ENDLESS_SCAN "{1b}{x+exec sum bid>ask-1 from bbo where date>2000.01.01}/0"

static struct test_plant plant;

static void start_plant(const char *config, const char *flags)
{
    write_file("tickd.yaml", text_of(SMALL_MEMORY "%s\n", config));
    plant = plant_start("-c tickd.yaml %s", flags);
}

static void stop_plant(void)
{
    plant_stop(plant);
    assert_null(strstr(read_file(plant.log), "error: "));
}

static int dial(void)
{
    struct sockaddr_in address = {AF_INET, htons(plant.port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60, 0}, sizeof(struct timeval));
    assert_int_equal(connect(fd, &address, sizeof address), 0);
    return fd;
}

static void send_bytes(int fd, const void *data, size_t size)
{
    assert_int_equal(send(fd, data, size, MSG_NOSIGNAL), size);
}

static void assert_greeted(int fd)
{
    uint8_t capability = 0;
    assert_int_equal(recv(fd, &capability, 1, 0), 1);
    assert_int_equal(capability, 3);
}

static int join(void)
{
    int fd = dial();
    send_bytes(fd, "ann:secret\6", sizeof "ann:secret\6");
    assert_greeted(fd);
    return fd;
}

static void assert_hung_up(int fd)
{
    char byte;
    ssize_t got = recv(fd, &byte, 1, 0);
    assert_true(got == 0 || (got < 0 && errno == ECONNRESET));
    close(fd);
}

static struct value *message_of(enum ipc_kind kind, struct value *request)
{
    struct value *message = ipc_to_bytes(request);
    message->bytes[1] = kind;
    return message;
}

static void send_value(int fd, enum ipc_kind kind, struct value *request)
{
    struct value *message = message_of(kind, request);
    send_bytes(fd, message->bytes, message->count);
}

/* The next reply as q text, or an error's text after a quote. */
static char *reply(int fd)
{
    uint8_t header[IPC_HEADER_SIZE];
    assert_int_equal(recv(fd, header, sizeof header, MSG_WAITALL), sizeof header);
    assert_int_equal(header[1], IPC_RESPONSE);
    size_t size = load_u32(header + 4) - sizeof header, used;
    uint8_t *body = scratch_new(size, 1);
    assert_int_equal(recv(fd, body, size, MSG_WAITALL), size);
    if (body[0] == 0x80)
        return text_of("'%s", body + 1);
    struct value *text = value_literal(ipc_decode(body, size, false, &used));
    return text_of("%.*s", (int)text->count, text->chars);
}

static char *call(int fd, struct value *request)
{
    send_value(fd, IPC_SYNC, request);
    return reply(fd);
}

static char *ask(int fd, const char *q)
{
    return call(fd, string_from(q));
}

static size_t clients_in(const char *state)
{
    json_t *rows = json_loads(run_ok("tickctl clients --db db --json"), 0, NULL);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        count +=
            !strcmp(json_string_value(json_object_get(json_array_get(rows, i), "state")), state);
    json_decref(rows);
    return count;
}

static void what_real_clients_sent_gets_the_right_answers(void **state)
{
    g_auto(GStrv) lines =
        g_strsplit(read_file(reference_path("kdb/ipc/client-requests.tsv")), "\n", 0);
    start_plant("", "");
    int fd = -1;
    for (char **line = lines + 1; **line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, "\t", 0);
        const char *step = fields[1];
        if (strcmp(step, "handshake") == 0)
            fd = dial();
        for (const char *hex = fields[2]; *hex; hex += 2) /* A byte at a time. */
            send_bytes(
                fd, &(char){g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1])}, 1);
        if (strcmp(step, "handshake") == 0) {
            assert_greeted(fd);
        } else if (strcmp(step, "sync query") == 0) {
            assert_contains(reply(fd), "`time`sym`ex`cond`size`price");
        } else if (strcmp(step, "sync .u.sub") == 0) {
            assert_contains(reply(fd), "(`trade;+`time`sym");
            close(fd);
        } else if (g_str_has_prefix(step, "sync")) {
            assert_true(g_str_has_prefix(reply(fd), "'b"));
        }
    }
    assert_string_equal(run_ok("grep -c 'async call.*u.upd.*failed' %s", plant.log), "4\n");
    stop_plant();
}

static void each_connection_has_its_own_variables_and_any_form_of_call(void **state)
{
    start_plant("", "");
    int a = join(), b = join();
    send_value(a, IPC_ASYNC, string_from("f:{x*y}"));
    assert_string_equal(ask(a, ".z.u"), "`ann");
    assert_true(g_str_has_prefix(ask(b, "f"), "'f"));
    struct value *six = atom_long(6), *half = atom_float(0.5);
    assert_string_equal(call(a, list_of(atom_symbol(symbol_of("f")), six, half)), "3f");
    assert_string_equal(call(a, list_of(string_from("f"), six, six)), "36");
    struct value *lambda = value_wrap(VALUE_LAMBDA, NULL, list_of(string_from("{x-y}")));
    assert_string_equal(call(a, list_of(lambda, six, half)), "5.5");
    struct value *plus =
        value_wrap(VALUE_OPERATOR, NULL, list_of(string_from("+"), atom_integer(TYPE_BYTE, 1)));
    assert_string_equal(call(a, list_of(plus, six, half)), "6.5");

    struct value *plain = message_of(IPC_SYNC, string_from(text_of("1+%3000d", 2)));
    uint8_t packed[200];
    send_bytes(a, packed, ipc_compress(plain->bytes, plain->count, packed, sizeof packed));
    assert_string_equal(reply(a), "3");

    for (int i = 0; i < 500; i++)
        send_value(b, IPC_SYNC, string_from(text_of("%d", i)));
    shutdown(b, SHUT_WR);
    for (int i = 0; i < 500; i++)
        assert_string_equal(reply(b), text_of("%d", i));
    assert_hung_up(b);
    stop_plant();
    assert_hung_up(a);
}

static void bad_input_is_named_and_harms_nobody_else(void **state)
{
    start_plant("limits: {message_size: 1M, clients: 3}", "");
    int good = join(), web = dial();
    send_bytes(web, "POST / HTTP/1.1\r\n\r\n\3", sizeof "POST / HTTP/1.1\r\n\r\n\3");
    assert_hung_up(web);
    int garbled = join();
    send_bytes(garbled, "select from trade", 17);
    assert_hung_up(garbled);
    assert_contains(read_file(plant.log), "it does not speak kdb+ IPC");
    assert_contains(read_file(plant.log), "not a kdb+ message");

    send_bytes(good, "\1\1\0\0\16\0\0\0\7\0\377\377\377\177", 14);
    assert_contains(reply(good), "'truncated");
    struct value *large = vector_new(TYPE_BYTE, 3 * MIB);
    memset(large->bytes, 0, large->count);
    assert_contains(call(good, large), "the most is 1048576");
    struct value *plain = message_of(IPC_SYNC, large);
    send_bytes(good, large->bytes, ipc_compress(plain->bytes, plain->count, large->bytes, MIB));
    assert_contains(reply(good), "the most is 1048576");

    for (int i = 0; i < 1000; i++)
        send_value(good, IPC_ASYNC, string_from("'oops"));
    assert_string_equal(ask(good, "1+1"), "2");
    int second = join(), third = join();
    assert_hung_up(dial());
    close(good), close(second), close(third);
    stop_plant();
    assert_contains(read_file(plant.log), "that is the limit");
    assert_contains(read_file(plant.log), "1000 async calls failed in all");
    assert_in_range(strtol(run_ok("grep -c oops %s", plant.log), NULL, 10), 20, 100);
}

static void queries_meet_their_limits_and_the_connection_goes_on(void **state)
{
    start_plant("limits: {query_time: 1s, query_memory: 64M}", "");
    int fd = join();
    assert_contains(ask(fd, ENDLESS), "time limit");
    assert_contains(ask(fd, "til 100000000"), "'wsfull");
    assert_contains(ask(fd, "{1+.z.s x}0"), "'stack");
    assert_contains(ask(fd, "3000#enlist til 100000"), "the result is larger than");
    assert_string_equal(ask(fd, "1+1"), "2");
    close(fd);
    stop_plant();
}

static void a_slow_reader_gets_its_whole_reply_unless_the_buffers_are_full(void **state)
{
    start_plant("limits: {buffer_memory: 40M}", "");
    int slow = join(), greedy = join(), quick = join();
    send_value(slow, IPC_SYNC, string_from("3000000#1 2 3"));
    send_value(slow, IPC_SYNC, string_from("`next"));
    wait_until(clients_in("sending") == 1);
    send_value(greedy, IPC_SYNC, string_from("til 10000000"));
    wait_until(strstr(read_file(plant.log), "it reads too slowly"));
    assert_string_equal(ask(quick, "1+1"), "2");
    const char *text = reply(slow);
    assert_int_equal(strlen(text), 2 * 3000000 - 1);
    assert_true(g_str_has_suffix(text, "3 1 2 3"));
    assert_string_equal(reply(slow), "`next");
    close(slow), close(greedy), close(quick);
    stop_plant();
}

static void a_client_that_stalls_is_cut_off_but_an_idle_one_is_kept(void **state)
{
    start_plant("limits: {handshake_time: 1500ms, stall_time: 2s}", "");
    int idle = join(), half_sent = join(), deaf = join(), mute = dial(), half_greeted = dial();
    send_bytes(half_greeted, "ann", 3);
    send_bytes(half_sent, "\1\1\0\0\100\0\0\0\12", 9);
    send_value(deaf, IPC_SYNC, string_from("til 4000000"));
    assert_hung_up(mute);
    assert_hung_up(half_greeted);
    assert_hung_up(half_sent);
    wait_until(strstr(read_file(plant.log), "left a reply unread for 2 s"));
    assert_contains(read_file(plant.log), "left a message unfinished for 1.5 s");
    assert_contains(read_file(plant.log), "left a message unfinished for 2 s");
    send_value(idle, IPC_SYNC, string_from("1"));
    assert_int_equal(recv(idle, (char[17]){0}, 17, MSG_WAITALL), 17);
    close(idle);
    close(deaf);
    stop_plant();
}

static void hundreds_of_clients_are_all_answered(void **state)
{
    start_plant("", "");
    int fds[400];
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = join();
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        send_value(fds[i], IPC_SYNC, string_from(text_of("%zu", i)));
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        assert_string_equal(reply(fds[i]), text_of("%zu", i));
        close(fds[i]);
    }
    wait_until(clients_in("idle") == 0);
    stop_plant();
}

/* By the gateway's own processor time, which a busy machine does not stretch. */
static void assert_work_stops_within_a_second(pid_t gateway)
{
    clockid_t clock;
    assert_int_equal(clock_getcpuclockid(gateway, &clock), 0);
    int64_t began = clock_read_ns(clock);
    wait_until(clients_in("running") == 0);
    assert_in_range(clock_read_ns(clock) - began, 0, threads_count() * NS_PER_SECOND);
}

static void heavy_queries_hold_up_neither_capture_nor_others_and_stop_when_told(void **state)
{
    start_plant("", "--protocol native --memif $PWD/feed --clock feed");
    const char *gen = "tickctl gen --memif $PWD/feed --bbo 20000 --trades 1000 --speedup 2";
    run_ok("%s --date 2026-07-13 --seconds 1", gen);
    int heavy[8];
    for (size_t i = 0; i < COUNT_OF(heavy); i++)
        send_value(heavy[i] = join(), i == 2 ? IPC_ASYNC : IPC_SYNC,
                   string_from(i == 2 ? "neg[.z.w]" ENDLESS_SCAN : ENDLESS_SCAN));
    wait_until(clients_in("running") == 8);
    assert_contains(run_ok("tickctl clients --db db"), ENDLESS_SCAN);

    run_ok("%s --date 2026-07-14 --seconds 3 --record sent", gen);
    int light = join();
    wait_until(strcmp(ask(light, "count each (select from bbo;select from trade)"), "60000 3000") ==
               0);
    assert_string_equal(
        text_of("%s\n", ask(light, "string exec last price from trade where sym=`IBM")),
        run_ok("awk -F, '$2 == \"IBM\" {last = $6} END {print \"\\\"\" last \"\\\"\"}' "
               "sent/trade.csv"));
    assert_string_equal(ask(light, "exec count i from gaps where date>2000.01.01"), "0");
    assert_contains(run_ok("tickctl status --db db --json"), "\"healthy\": true");

    assert_string_equal(ask(light, "exec distinct status from .gw.health[]"), ",`ok");

    assert_contains(run_ok("tickctl kill --db db 1"), "Stopped");
    assert_contains(reply(heavy[0]), "'stop");
    assert_string_equal(ask(heavy[0], "1+1"), "2");
    assert_contains(run_ok("tickctl kill --db db 1"), "is running no query");
    run_ok("tickctl kill --db db 2 --disconnect");
    assert_hung_up(heavy[1]);
    assert_contains(run("tickctl kill --db db 99").err, "there is no client 99");
    for (size_t i = 2; i < 7; i++)
        close(heavy[i]);
    wait_until(clients_in("running") == 1);
    pid_t gateway = status_number("processes.gateway.pid");
    close(heavy[7]);
    assert_work_stops_within_a_second(gateway);
    send_value(heavy[0], IPC_SYNC, string_from(ENDLESS_SCAN));
    wait_until(clients_in("running") == 1);
    run_ok("tickctl kill --db db 1");
    assert_work_stops_within_a_second(gateway);
    stop_plant();
    close(heavy[0]), close(light);
}

static void a_port_sees_the_day_or_all_history(void **state)
{
    run_ok("for d in 13 14; do tickctl gen --pcap $d.pcap --date 2026-07-$d --seconds 1 --bbo 0 "
           "--trades $d; done; tickctl load --db db 13.pcap 14.pcap");
    start_plant("listen: [{port: 0, view: day}, {port: 0, view: history}]", "");
    const char *query = "tickctl query --format csv --connect 127.0.0.1:";
    assert_string_equal(run_ok("%s%d 'count select from trade'", query, plant.port), "x\n0\n");
    assert_string_equal(
        run_ok("%s%d 'count select from trade where date=2026.07.13'", query, plant.port),
        "x\n13\n");
    assert_string_equal(run_ok("%s$(grep -oP 'ready.*port=\\K\\d+' %s) 'count select from trade'",
                               query, plant.log),
                        "x\n27\n");
    stop_plant();
}

static void users_functions_are_reloaded_and_a_bad_file_changes_nothing(void **state)
{
    write_file("desk.q", "\\d .desk\nfee:{x*2}\n");
    start_plant("functions: [desk.q]", "");
    int fd = join();
    assert_string_equal(ask(fd, ".desk.fee 5"), "10");
    write_file("desk.q", ".desk.fee:{x*3}\n");
    run_ok("tickctl reload --db db");
    assert_string_equal(ask(fd, ".desk.fee 5"), "15");
    write_file("desk.q", ".desk.fee:{x*4}\n1+`a\n");
    assert_contains(run("tickctl reload --db db").err, "desk.q:2: type");
    assert_string_equal(ask(fd, ".desk.fee 5"), "15");
    close(fd);
    stop_plant();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(what_real_clients_sent_gets_the_right_answers),
        scratch_test(each_connection_has_its_own_variables_and_any_form_of_call),
        scratch_test(bad_input_is_named_and_harms_nobody_else),
        scratch_test(queries_meet_their_limits_and_the_connection_goes_on),
        scratch_test(a_slow_reader_gets_its_whole_reply_unless_the_buffers_are_full),
        scratch_test(a_client_that_stalls_is_cut_off_but_an_idle_one_is_kept),
        scratch_test(hundreds_of_clients_are_all_answered),
        scratch_test(heavy_queries_hold_up_neither_capture_nor_others_and_stop_when_told),
        scratch_test(a_port_sees_the_day_or_all_history),
        scratch_test(users_functions_are_reloaded_and_a_bad_file_changes_nothing),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    pool_drain(0);
    return failed;
}
