/* What the MQTT bridges make of messages and rows, through a real mosquitto. */

#include "tests/support/broker.h"
#include "tests/support/plant.h"

#define PRICES                                                                                     \
    "prices:([]time:`timespan$();sym:`$();exchange:`$();currency:`$();askPrice:`float$();"         \
    "askSize:`long$();bidPrice:`float$();bidSize:`long$();tradePrice:`float$();tradeSize:`long$()" \
    ")\n"
#define TICKS_IN \
    "in: [{name: ticks, table: prices, topics: 'EQ/marketData/v1/>', fields: {sym: symbol}}]"
#define TICK_TOPIC "EQ/marketData/v1/US/NYSE/KO"

static struct test_plant start(struct test_broker broker, const char *schema, const char *bridges)
{
    write_file("sym.q", schema);
    write_file("db.yaml",
               text_of(SMALL_MEMORY "schema: sym.q\nmqtt: {connect: '127.0.0.1:%d', %s}\n",
                       broker.port, bridges));
    struct test_plant plant = plant_start("-c db.yaml");
    wait_until(status_number("healthy") == 1);
    return plant;
}

static void await_received(const char *feed, int64_t messages)
{
    wait_until(status_number(text_of("feeds.%s.received", feed)) >= messages);
}

static char *tick(const char *date, const char *time)
{
    return text_of("{\"date\":\"%s\",\"symbol\":\"KO\",\"askPrice\":48.125,\"bidSize\":70,"
                   "\"tradeSize\":30,\"exchange\":\"NYSE\",\"currency\":\"USD\",\"time\":\"%s\","
                   "\"tradePrice\":48.10031,\"askSize\":60,\"bidPrice\":47.9}\n",
                   date, time);
}

static void a_tick_has_its_time_from_any_offset_and_spelling(void **state)
{
    struct test_broker broker = broker_start("");
    struct test_plant plant = start(broker, PRICES, TICKS_IN);
    static const char *const spellings[][2] = {
        {"2020-06-08", "15:42:13.805925-04:00"},
        {"2020-06-09", "03:42:13.805925+08:00"},
        {"2020-06-08", "19:42:13.805925Z"},
        {"2020-06-09", "01:27:13.805925+05:45"},
        {"2020-06-08", "15:42:13.805925"},
        {"2020.06.08", "0D15:42:13.805925000"},
        {"", "2020-06-08T20:42:13.805925+01:00"},
        {"", "2020-06-08 15:42:13.805925"},
        {"", "1591645333805925"},
    };
    g_autoptr(GString) lines = g_string_new("{\"symbol\":\"KO\",\"time\":1591645333.805925}\n");
    for (size_t s = 0; s < COUNT_OF(spellings); s++)
        g_string_append(lines, tick(spellings[s][0], spellings[s][1]));
    broker_send(broker, TICK_TOPIC, lines->str);
    await_received("ticks", 10);
    assert_string_equal(query_rows("select n:count i by date,time from prices"),
                        "2020-06-08,0D15:42:13.805925000,10");
    assert_string_equal(
        query_rows("-1#select from prices"),
        "2020-06-08,0D15:42:13.805925000,KO,NYSE,USD,48.125,60,47.9,70,48.10031,30");
    plant_stop(plant);
    broker_stop(broker);
}

static void the_published_sample_ticks_load_as_printed(void **state)
{
    const char *folder = reference_path("background");
    struct test_broker broker = broker_start("");
    struct test_plant plant = start(broker, PRICES, TICKS_IN);
    broker_send(broker, TICK_TOPIC, run_ok("sed -n 's/^Data: //p' %s/003*", folder));
    await_received("ticks", 3);
    assert_string_equal(query_rows("select time,sym,tradePrice from prices where date=2020.06.08"),
                        "0D15:42:13.805925000,AAPL,256.93332\n0D15:42:13.825708000,FB,168.49043\n"
                        "0D15:42:13.840505000,INTC,59.023575");
    plant_stop(plant);
    broker_stop(broker);
}

static void bad_messages_are_counted_and_kept_and_the_stream_goes_on(void **state)
{
    struct test_broker broker = broker_start("");
    struct test_plant plant = start(broker, PRICES, TICKS_IN);
#define GOOD "\"symbol\":\"KO\",\"time\":\"2020-06-08T10:00\""
    broker_send(broker, TICK_TOPIC,
                "{oops\n42\n[1]\n{" GOOD "} {}\n{" GOOD ",\"symbol\":\"PG\"}\n\xff\n"
                "{" GOOD ",\"askPrice\":\"48.1\"}\n{" GOOD ",\"askSize\":1.5}\n"
                "{" GOOD ",\"exchange\":7}\n[{" GOOD "},{" GOOD ",\"bidPrice\":[1]}]\n"
                "{\"symbol\":\"KO\"}\n{\"symbol\":\"KO\",\"time\":null}\n"
                "{\"symbol\":\"KO\",\"time\":\"25:61:00-04:00\"}\n"
                "{\"symbol\":\"KO\",\"time\":\"10:00\",\"date\":\"2020-02-30\"}\n"
                "{\"symbol\":\"KO\",\"time\":\"10:00\",\"date\":\"9999-01-01\"}\n"
                "{\"time\":\"10:00\"}\n{\"symbol\":5,\"time\":\"10:00\"}\n[]\n");
    broker_send(broker, TICK_TOPIC, text_of("%*s", (1 << 20) + 1, "{" GOOD "}"));
    broker_send(broker, TICK_TOPIC, text_of("%*s", 1 << 20, "[]"));
    g_autofree char *deep = g_strnfill(100000, '[');
    broker_send(broker, TICK_TOPIC, deep);
    broker_send(broker, TICK_TOPIC, "\ufeff[{" GOOD ",\"askSize\":2.0,\"more\":{}},{" GOOD "}]");
    wait_until(status_number("feeds.ticks.stored") == 1);
    assert_string_equal(query_rows("select sym,askSize from prices"), "KO,2\nKO,");
    assert_string_equal(
        run_ok("tickctl status --db db | grep -o 'ticks: .* rejected (.*)'"),
        "ticks: 22 received = 1 stored + 0 duplicate + 2 ignored + 19 rejected "
        "(noRow 2, badLength 1, badMessage 7, badTime 5, badSymbol 2, badValue 4)\n");
    assert_contains(read_file(plant.log), "rejected and kept raw: it is not JSON");
    run_ok("tickctl journal dump --db db > dump && grep -q '4b4f007b6f6f7073' dump"); /* KO {oops */
    assert_int_equal(status_number("healthy"), 1);
    plant_stop(plant);
    broker_stop(broker);
}

static void filters_of_either_dialect_choose_messages_and_fill_columns(void **state)
{
    static const char schema[] = "t:([]time:`timestamp$();sym:`$();lot:`int$();px:`float$())\n";
    static const char *const topics[] = {"a/x/A/1",  "a/x/y/no/1", "b/B",   "b/B/more",
                                         "c/NYSE/C", "c/LSE/no",   "d/q/D", "d/q/D/more"};
    struct test_broker broker = broker_start("");
    struct test_plant plant =
        start(broker, schema,
              "in: [{name: in, table: t, fields: {time: at, px: last.px}, quoted_numbers: true, "
              "topics: ['a/*/{sym}/{lot}', 'b/{sym}/>', 'c/NY*/{sym}', 'd/+/{sym}/#']}]");
    static const char message[] = "{\"at\":1591645333805,\"last\":{\"px\":\"1.5\"}}";
    for (size_t t = 0; t < COUNT_OF(topics); t++)
        broker_send(broker, topics[t], message);
    await_received("in", 6);
    assert_string_equal(query_rows("select sym,lot,px from t"),
                        "A,1,1.5\nB,,1.5\nC,,1.5\nD,,1.5\nD,,1.5");
    plant_stop(plant);

    /* The session forgets a filter that the config has dropped, or d's would come twice. */
    plant = start(broker, schema,
                  "in: [{name: in, table: t, fields: {time: at}, topics: 'd/q/{sym}'}]");
    broker_send(broker, "b/no/more", message);
    broker_send(broker, "d/q/E", message);
    broker_send(broker, "d/q/F", message);
    wait_until(strstr(query_rows("exec sym from t"), "F"));
    assert_int_equal(status_number("feeds.in.received"), 8);
    plant_stop(plant);
    broker_stop(broker);
}

#define EVERY_TYPE                                                                              \
    "([]time:`timespan$();sym:`$();b:`boolean$();g:`guid$();x:`byte$();h:`short$();j:`long$();" \
    "e:`real$();f:`float$();c:`char$();p:`timestamp$();m:`month$();d:`date$();n:`timespan$();"  \
    "u:`minute$();t:`time$();s:();l:0#enlist `float$())\n"

static void any_symbol_and_any_type_survive_a_trip_out_and_in(void **state)
{
    struct test_broker broker = broker_start("");
    GPid listener = broker_listen(broker, "trip/+");
    struct test_plant plant = start(broker, "there:" EVERY_TYPE "back:" EVERY_TYPE,
                                    "out: [{name: out, table: there, topic: 'trip/{sym}'}], "
                                    "in: [{name: in, table: back, topics: 'trip/{sym}'}]");
    write_file("rows.q",
               ".u.upd[`there;([]date:2020.06.08;time:0D10+til 8;"
               "sym:`$(\"BRK/B\";\"A+\";\"#1\";\"a\\\"b\\\\\";\"%2F\";\"$>*\";\"caf\\303\\251 x\";"
               "\"\\n\\377\");b:8#10b;g:8#0Ng;x:8#0x00ff;h:8#1 0Nh;j:8#9007199254740993 0N -0W;"
               "e:8#0.1 0Ne;f:8#0.1 0n 0w 1e300;c:8#\"a \\\"\";"
               "p:8#2020.06.08D01:02:03.123456789 0Np;m:8#2020.06 0Nm;d:8#1999.12.31 0Nd;"
               "n:8#-0D01 0Nn;u:8#09:30 0Nu;t:8#09:30:00.123 0Nt;s:8#(\"\\\"quoted\\\"\";\"\");"
               "l:8#(1.5 0n;`float$()))]\n");
    run_ok("tickctl query --connect %d < rows.q", plant.port);
    await_received("in", 8);
    assert_int_equal(status_number("feeds.in.stored"), 8);
    assert_string_equal(query_rows("select from back"), query_rows("select from there"));
    wait_until(strcmp(run_ok("sed 's/ {.*//' heard | paste -sd,"),
                      "trip/BRK%2FB,trip/A%2B,trip/%231,trip/a\"b\\,trip/%252F,trip/%24%3E%2A,"
                      "trip/café x,trip/%0A%FF\n") == 0);
    assert_contains(read_file("heard"), "\"sym\":\"a\\\"b\\\\\",");
    broker_stop_listener(listener);
    plant_stop(plant);
    broker_stop(broker);
}

static void an_output_has_the_shape_that_is_asked_for_and_gets_text_loads(void **state)
{
    struct test_broker broker = broker_start("");
    GPid listener = broker_listen(broker, "out/#");
    struct test_plant plant =
        start(broker, PRICES,
              "out: [{name: out, table: prices, topic: 'out/{date.month}/x{sym}y', wrapper: array, "
              "digits: 7, columns: [date, sym, time.minute, bidPrice], fields: {sym: ticker}}]");
    write_file("prices.csv", "time,sym,bidPrice\n2020-06-08T15:54:30,KO,45.000163\n");
    run_ok("tickctl load --db db --table prices prices.csv");
    wait_until(strchr(read_file("heard"), '\n'));
    assert_string_equal(read_file("heard"),
                        "out/2020-06/xKOy [{\"date\":\"2020-06-08\",\"ticker\":\"KO\","
                        "\"time\":\"15:54\",\"bidPrice\":45.00016}]\n");
    wait_until(status_number("bridges.out.published") == 1);
    broker_stop_listener(listener);
    plant_stop(plant);
    broker_stop(broker);
}

static void a_retained_message_is_taken_once(void **state)
{
    struct test_broker broker = broker_start("");
    write_file("tick", tick("2020-06-08", "10:00"));
    run_ok("mosquitto_pub -h 127.0.0.1 -p %d -q 1 -r -t " TICK_TOPIC " -f tick", broker.port);
    for (int run = 1; run <= 2; run++) {
        struct test_plant plant = start(broker, PRICES, "version: 3.1.1, " TICKS_IN);
        await_received("ticks", run);
        assert_string_equal(query_rows("count select from prices"), "1");
        plant_stop(plant);
    }
    broker_stop(broker);
}

static void by_mqtt_5_each_new_filter_takes_its_retained_messages_once(void **state)
{
    struct test_broker broker = broker_start("");
    write_file("tick", tick("2020-06-08", "10:00"));
    run_ok("for t in a b; do mosquitto_pub -h 127.0.0.1 -p %d -q 1 -r -t $t -f tick; done",
           broker.port);
    for (int run = 1; run <= 3; run++) {
        struct test_plant plant =
            start(broker, PRICES,
                  text_of("in: {name: ticks, table: prices, topics: [%s], fields: {sym: symbol}}",
                          run == 1 ? "a" : "a, b"));
        broker_send(broker, "a", "{oops");
        wait_until(status_number("feeds.ticks.rejected") == run);
        assert_int_equal(status_number("feeds.ticks.stored"), MIN(run, 2));
        plant_stop(plant);
    }
    broker_stop(broker);
}

static void assert_unhealthy(const char *broker, const char *problem)
{
    write_file("db.yaml",
               text_of(SMALL_MEMORY "schema: sym.q\nmqtt: {%s, " TICKS_IN "}\n", broker));
    struct test_plant plant = plant_start("-c db.yaml");
    wait_until(strstr(status_string("problems.0"), problem));
    assert_null(strstr(run("tickctl status --db db --json").out, "sesame"));
    plant_stop(plant);
    assert_null(strstr(read_file(plant.log), "sesame"));
}

static void a_broker_that_cannot_keep_the_promise_is_refused(void **state)
{
    write_file("sym.q", PRICES);
    struct test_broker broker = broker_start("max_qos 0\n");
    assert_unhealthy(text_of("connect: '127.0.0.1:%d'", broker.port), "allows only QoS 0");
    broker_stop(broker);
    broker = broker_start("retain_available false\n");
    assert_unhealthy(
        text_of("connect: '127.0.0.1:%d', out: {name: o, table: prices, topic: x, retain: true}",
                broker.port),
        "it retains no messages");
    broker_stop(broker);
}

static void tls_is_verified_and_passwords_are_never_shown(void **state)
{
    run_ok(
        "for who in good other; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
        "-nodes -subj /CN=$who -addext subjectAltName=IP:127.0.0.1 -keyout $who.key "
        "-out $who.pem; done; mosquitto_passwd -b -c passwords desk sesame; printf 'sesame\\r\\n' "
        "> secret");
    struct test_broker broker =
        broker_start("certfile good.pem\nkeyfile good.key\npassword_file passwords\n");
    struct test_plant plant =
        start(broker, PRICES, "ca: good.pem, user: desk, password_file: secret, " TICKS_IN);
    run_ok("tickctl gen --mqtt 127.0.0.1:%d --mqtt-ca good.pem --mqtt-user desk "
           "--mqtt-password-file secret --bbo 100 --trades 500 --seconds 2 --speedup 0",
           broker.port);
    wait_until(status_number("feeds.ticks.stored") == 1000);
    plant_stop(plant);

    const char *login =
        text_of("connect: '127.0.0.1:%d', user: desk, password: sesame", broker.port);
    assert_unhealthy(text_of("%s2, ca: good.pem", login), "Not authorized");
    assert_unhealthy(text_of("%s, ca: other.pem", login), "certificate verify failed");
    assert_unhealthy(text_of("%s, tls: true", login), "certificate verify failed");
    assert_unhealthy(text_of("connect: 'localhost:%d', ca: good.pem", broker.port),
                     "host name verification failed");
    broker_stop(broker);
}

static void a_mistake_in_the_config_is_named_with_its_line(void **state)
{
#define IN(more) "in: [{name: a, table: trade, " more "}]"
#define OUT(more) "out: [{name: a, table: trade, " more "}]"
    static const char *const mistakes[][2] = {
        {"in: [{name: a, table: nope, topics: x}]", "there is no table nope"},
        {IN("topics: 'x/#/y'"), "# can only be the last level"},
        {IN("topics: 'x/a+'"), "has to be the whole level"},
        {IN("topics: 'x/{nope}'"), "trade has no column nope"},
        {IN("topics: ['x/>', '*/y']"), "a message could come twice"},
        {IN("topics: x, fields: {prize: p}"), "trade has no column prize"},
        {IN("topics: x, fields: {sym: a, sym: b}"), "sym is given twice"},
        {OUT("topic: 'x/+'"), "x/+ is no topic to publish on"},
        {OUT("topic: 'x/{sym'"), "a { with no }"},
        {OUT("topic: x, columns: [price.minute]"), "there is no price.minute"},
        {OUT("topic: x, fields: {price: size}"), "the key \"size\" would be there twice"},
        {IN("topics: x") ", " OUT("topic: y"), "two bridges are named a"},
        {IN("topics: 'x/>'") ", out: {name: b, table: trade, topic: 'x/{sym}'}",
         "what b publishes would come back by x/>"},
        {IN("topics: '#'") ", out: {name: b, table: bar, topic: y}", "would come back by #"},
        {"password: a, " IN("topics: x"), "a password needs a user"},
        {"ca: missing.pem, " IN("topics: x"), "missing.pem: No such file"},
    };
    struct test_broker broker = broker_start("");
    for (size_t m = 0; m < COUNT_OF(mistakes); m++) {
        write_file("db.yaml", text_of(SMALL_MEMORY "mqtt: {connect: '127.0.0.1:%d', %s}\n",
                                      broker.port, mistakes[m][0]));
        struct outcome outcome =
            run("tickd -c db.yaml --port 0 --derive 'bar=select last price by sym from trade'");
        assert_int_equal(outcome.status, 1);
        assert_contains(outcome.err, "db.yaml:2: ");
        assert_contains(outcome.err, mistakes[m][1]);
    }
    /* The missing table stops it too, before anything is dialled. */
    write_file("db.yaml", "mqtt: {connect: broker.invalid, user: a, password: sesame, "
                          "in: {name: a, table: nope, topics: x}}\n");
    assert_contains(run("tickd -c db.yaml --port 0").err, "would cross the network in the clear");
    broker_stop(broker);
}

int main(int argc, char **argv)
{
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    const struct CMUnitTest tests[] = {
        scratch_test(a_tick_has_its_time_from_any_offset_and_spelling),
        scratch_test(the_published_sample_ticks_load_as_printed),
        scratch_test(bad_messages_are_counted_and_kept_and_the_stream_goes_on),
        scratch_test(filters_of_either_dialect_choose_messages_and_fill_columns),
        scratch_test(any_symbol_and_any_type_survive_a_trip_out_and_in),
        scratch_test(an_output_has_the_shape_that_is_asked_for_and_gets_text_loads),
        scratch_test(a_retained_message_is_taken_once),
        scratch_test(by_mqtt_5_each_new_filter_takes_its_retained_messages_once),
        scratch_test(a_broker_that_cannot_keep_the_promise_is_refused),
        scratch_test(tls_is_verified_and_passwords_are_never_shown),
        scratch_test(a_mistake_in_the_config_is_named_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
