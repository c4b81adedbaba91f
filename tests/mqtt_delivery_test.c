/* The guarantees of docs/mqtt.md, with tickd killed and a real mosquitto restarted. */
#include <signal.h>

#include "tests/support/broker.h"
#include "tests/support/plant.h"

#define SCHEMA "t:([]time:`timespan$();sym:`$();n:`long$())\n"
#define IN "in: [{name: in, table: t, topics: 'in/{sym}'}]"
#define OUT "out: [{name: out, table: t, topic: 'out/{sym}', columns: n}]"

static struct test_plant restart(void)
{
    struct test_plant plant = plant_start("-c db.yaml");
    wait_until(status_number("bridges.0.connected") == 1);
    return plant;
}

static struct test_plant start(struct test_broker broker, const char *schema, const char *bridges)
{
    write_file("sym.q", schema);
    write_file("db.yaml",
               text_of(SMALL_MEMORY "schema: sym.q\nmqtt: {connect: '127.0.0.1:%d', %s}\n",
                       broker.port, bridges));
    return restart();
}

static char *numbered(int first, int count, const char *separator)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int n = first; n < first + count; n++)
        g_string_append_printf(text, "%s{\"time\":1591645333,\"n\":%d}", n > first ? separator : "",
                               n);
    return text_of("%s", text->str);
}

static void send_numbers(struct test_broker broker, int first, int count)
{
    broker_send(broker, "in/A", numbered(first, count, "\n"));
}

static void await_each_once(int count)
{
    wait_until(status_number("feeds.in.rows") >= count);
    assert_string_equal(query_rows("(til %d)~exec n from t", count), "1");
    assert_string_equal(query_rows("count select from gaps"), "0");
}

static int count_heard(const char *filter)
{
    return strtol(run_ok("cat heard | %s | wc -l", filter), NULL, 10);
}

static void freeze(int64_t pid)
{
    process_freeze(pid);
    wait_until(run("grep -qv ') T ' /proc/%d/task/*/stat", (int)pid).status == 1);
}

/* Its receipts are written, and it is waiting for capture. */
static void await_held_up(int64_t engine)
{
    wait_until(run("! cmp -s -i 16 -n 32 db/mqtt/in.receipts /dev/zero && "
                   "grep -q '(mqtt) S' /proc/%d/task/*/stat",
                   (int)engine)
                   .status == 0);
}

static void nothing_is_acknowledged_before_it_is_in_the_journal(void **state)
{
    struct test_broker broker = broker_start("log_type all\n");
    struct test_plant plant = start(broker, SCHEMA, IN);
    int64_t engine = status_number("processes.engine.pid");
    freeze(status_number("processes.capture.pid"));
    send_numbers(broker, 0, 100);
    await_held_up(engine);
    plant_kill(plant);
    wait_until(strstr(read_file("broker.log"), "-in closed its connection"));
    assert_null(strstr(read_file("broker.log"), "Received PUBACK"));
    plant = restart();
    await_each_once(100);
    wait_until(strstr(read_file("broker.log"), "Received PUBACK"));
    plant_stop(plant);
    broker_stop(broker);
}

static void what_was_stored_and_not_acknowledged_is_known_when_it_comes_again(void **state)
{
    struct test_broker broker = broker_start("");
    struct test_plant plant = start(broker, SCHEMA, IN);
    int64_t engine = status_number("processes.engine.pid");
    int64_t capture = status_number("processes.capture.pid");
    freeze(capture);
    send_numbers(broker, 0, 100);
    await_held_up(engine);
    kill(engine, SIGKILL);
    kill(capture, SIGCONT);
    await_each_once(100);
    assert_true(status_number("feeds.in.duplicate") > 0);

    /* Equal messages are not duplicates. */
    plant_stop(plant);
    send_numbers(broker, 99, 1);
    plant = restart();
    wait_until(status_number("feeds.in.rows") == 101);
    plant_stop(plant);
    broker_stop(broker);
}

/* Its rows are more than the queue to capture holds. */
static void a_message_that_a_crash_cut_short_is_completed(void **state)
{
    g_autoptr(GString) schema = g_string_new("t:([]time:`timespan$();sym:`$();n:`long$()");
    for (int c = 0; c < 60; c++)
        g_string_append_printf(schema, ";c%d:`long$()", c);
    struct test_broker broker = broker_start("");
    struct test_plant plant = start(broker, g_string_append(schema, ")\n")->str, IN);
    int64_t engine = status_number("processes.engine.pid");
    int64_t capture = status_number("processes.capture.pid");
    freeze(capture);
    broker_send(broker, "in/A", text_of("[%s]", numbered(0, 10000, ",")));
    await_held_up(engine);
    freeze(engine);
    kill(capture, SIGCONT);
    wait_until(strcmp(query_rows("(count select from t) within 1 9999"), "1") == 0);
    kill(engine, SIGKILL);
    send_numbers(broker, 10000, 1);
    await_each_once(10001);
    plant_stop(plant);
    broker_stop(broker);
}

static void survive_restarts(const char *version)
{
    enum { EACH = 3000 };
    struct test_broker broker = broker_start("");
    GPid listener = broker_listen(broker, "out/#");
    struct test_plant plant = start(broker, SCHEMA, text_of("version: %s, " IN ", " OUT, version));
    int sent = 0;
    const char *const victims[] = {"processes.engine.pid", "processes.capture.pid"};
    for (size_t v = 0; v < COUNT_OF(victims); v++, sent += EACH) {
        wait_until(status_number("healthy") == 1);
        int64_t victim = status_number(victims[v]);
        send_numbers(broker, sent, EACH);
        kill(victim, SIGKILL);
    }
    send_numbers(broker, sent, EACH);
    plant_kill(plant);
    send_numbers(broker, sent += EACH, EACH);
    plant = restart();
    send_numbers(broker, sent += EACH, EACH);
    broker_pause(&broker);
    wait_until(status_number("bridges.in.connected") == 0);
    assert_int_equal(status_number("healthy"), 0);
    assert_contains(run("tickctl status --db db").out, "bridge in is not connected to 127.0.0.1:");
    broker_resume(&broker);
    await_each_once(sent += EACH);
    wait_until(count_heard("sort -u") == sent);
    wait_until(status_number("healthy") == 1);
    broker_stop_listener(listener);
    plant_stop(plant);
    broker_stop(broker);
}

static void every_row_gets_through_whichever_side_restarts(void **state)
{
    survive_restarts("5");
}

static void and_so_it_does_by_mqtt_3(void **state)
{
    survive_restarts("3.1.1");
}

static void publish_rows(struct test_plant plant, int first, int count)
{
    run_ok("tickctl query --connect %d '.u.upd[`t;(`A;%d+til %d)]'", plant.port, first, count);
}

static void publishing_resumes_from_its_place_with_no_repeat_after_a_clean_stop(void **state)
{
    struct test_broker broker = broker_start("");
    broker_stop_listener(broker_listen(broker, "out/#"));
    struct test_plant plant = start(broker, SCHEMA, OUT);
    publish_rows(plant, 0, 10000);
    plant_stop(plant);
    broker_pause(&broker);
    plant = plant_start("-c db.yaml");
    publish_rows(plant, 10000, 10);
    assert_true(status_number("bridges.out.lagBytes") > 0);
    plant_kill(plant);
    broker_resume(&broker);
    plant = restart();
    run_ok("mosquitto_sub -h 127.0.0.1 -p %d -q 1 -c -i listener -t 'out/#' -C 10010 > heard && "
           "seq -f '{\"n\":%%.0f}' 0 10009 | cmp - heard",
           broker.port);
    plant_stop(plant);
    broker_stop(broker);
}

static void a_refused_row_waits_and_one_that_is_too_large_is_counted(void **state)
{
    write_file("acl", "topic read #\n");
    struct test_broker broker = broker_start("acl_file acl\nmax_packet_size 200\n");
    GPid listener = broker_listen(broker, "out/#");
    struct test_plant plant = start(broker, SCHEMA, OUT);
    run_ok("tickctl query --connect %d '.u.upd[`t;(`A,(`$300#\"B\"),`C;1 2 3)]'", plant.port);
    wait_until(strstr(status_string("problems.0"), "it refuses a message: Not authorized"));
    write_file("acl", "topic readwrite #\n");
    kill(broker.pid, SIGHUP);
    wait_until(strcmp(run_ok("sort -u heard"), "out/A {\"n\":1}\nout/C {\"n\":3}\n") == 0);
    wait_until(status_number("feeds.out.rejected") == 1 && status_number("healthy") == 1);
    broker_stop_listener(listener);
    plant_stop(plant);
    broker_stop(broker);
}

/* A packet is 18 bytes and the symbol. */
static void rows_pass_up_to_the_last_byte_of_the_brokers_limit(void **state)
{
    struct test_broker broker = broker_start("max_packet_size 100\n");
    GPid listener = broker_listen(broker, "out/#");
    struct test_plant plant = start(broker, SCHEMA, OUT);
    run_ok("tickctl query --connect %d '.u.upd[`t;(`$(78+til 9)#\\:\"A\";1+til 9)];"
           ".u.upd[`t;(`B;0)]'",
           plant.port);
    wait_until(count_heard("grep B") == 1);
    assert_string_equal(run_ok("cut -d: -f2 heard | tr -d '}\\n'"), "123450");
    wait_until(status_number("feeds.out.rejected") == 4);
    assert_int_equal(status_number("bridges.out.connections"), 1);
    broker_stop_listener(listener);
    plant_stop(plant);
    broker_stop(broker);
}

static void a_topic_too_long_for_mqtt_is_counted(void **state)
{
    struct test_broker broker = broker_start("");
    struct test_plant plant = start(broker, SCHEMA, OUT);
    run_ok("tickctl query --connect %d '.u.upd[`t;(`$65531 65532 1#\\:\"A\";1 2 3)]'", plant.port);
    wait_until(status_number("bridges.out.published") == 2);
    wait_until(status_number("feeds.out.rejected") == 1);
    assert_contains(read_file(plant.log), "longer than 65,535 bytes");
    plant_stop(plant);
    broker_stop(broker);
}

static void a_copy_of_the_directory_leaves_the_session_alone(void **state)
{
    struct test_broker broker = broker_start("");
    plant_stop(start(broker, SCHEMA, IN));
    write_file("db/mqtt/in.json", "{\"version\": 1, \"subscriptions\": {\"in/+\": true}}");
    plant_stop(restart());
    send_numbers(broker, 0, 10);
    run_ok("mv db original && cp -a original db");
    struct test_plant plant = plant_start("-c db.yaml");
    wait_until(strstr(status_string("problems.0"), "this directory is a copy"));
    const char *advice = text_of("%s", strstr(status_string("problems.0"), "client_id: "));
    assert_int_equal(status_number("bridges.in.connections"), 0);
    plant_stop(plant);
    plant = start(broker, SCHEMA,
                  text_of("in: [{name: in, table: t, topics: 'in/{sym}', %.*s}]",
                          (int)strcspn(advice, "'"), advice));
    await_each_once(10);
    plant_stop(plant);
    broker_stop(broker);
}

static void what_the_broker_drops_or_forgets_is_a_gap(void **state)
{
    struct test_broker broker = broker_start("max_queued_messages 50\n");
    struct test_plant plant = start(broker, SCHEMA, IN);
    plant_stop(plant);
    send_numbers(broker, 0, 80);
    plant = restart();
    await_each_once(50);
    plant_stop(plant);
    plant = restart();
    send_numbers(broker, 80, 1);
    wait_until(status_number("feeds.in.rows") == 51);
    assert_string_equal(query_rows("select sym,reason from gaps"), "in,lost");

    broker_pause(&broker);
    run_ok("rm mosquitto.db");
    broker_resume(&broker);
    wait_until(status_number("bridges.in.connections") == 2);
    send_numbers(broker, 81, 30);
    wait_until(status_number("feeds.in.rows") == 81);
    assert_string_equal(query_rows("select sym,reason from gaps"), "in,lost\nin,downtime");

    /* A broker that crashes goes back to what it last saved. */
    broker_pause(&broker);
    broker_resume(&broker);
    send_numbers(broker, 111, 30);
    wait_until(status_number("feeds.in.rows") == 111);
    process_stop(broker.pid, SIGKILL);
    broker_resume(&broker);
    send_numbers(broker, 141, 1);
    wait_until(status_number("feeds.in.rows") == 112);
    assert_string_equal(query_rows("exec reason from gaps"), "lost\ndowntime\nlost");
    plant_stop(plant);
    broker_stop(broker);
}

int main(int argc, char **argv)
{
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    const struct CMUnitTest tests[] = {
        scratch_test(nothing_is_acknowledged_before_it_is_in_the_journal),
        scratch_test(what_was_stored_and_not_acknowledged_is_known_when_it_comes_again),
        scratch_test(a_message_that_a_crash_cut_short_is_completed),
        scratch_test(every_row_gets_through_whichever_side_restarts),
        scratch_test(and_so_it_does_by_mqtt_3),
        scratch_test(publishing_resumes_from_its_place_with_no_repeat_after_a_clean_stop),
        scratch_test(a_refused_row_waits_and_one_that_is_too_large_is_counted),
        scratch_test(rows_pass_up_to_the_last_byte_of_the_brokers_limit),
        scratch_test(a_topic_too_long_for_mqtt_is_counted),
        scratch_test(a_copy_of_the_directory_leaves_the_session_alone),
        scratch_test(what_the_broker_drops_or_forgets_is_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
