/* The example of nic-config/mqtt.yaml, end to end: what a subscriber hears last of each minute must
 * be what this file works out from the ticks that it hears on the same broker. */
#include <math.h>

#include "tests/support/broker.h"
#include "tests/support/plant.h"

#define TICKS "EQ/marketData/v1/US/"
#define STATS "EQ/stats/v1/"

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static double number_at(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key))
               ? json_number_value(json_object_get(object, key))
               : NAN;
}

static void add_to(json_t *object, const char *key, double amount)
{
    json_object_set_new(object, key,
                        json_real(json_real_value(json_object_get(object, key)) + amount));
}

/* The object of `minutes` for that minute and symbol. */
static json_t *minute_of(json_t *minutes, const json_t *row, const char *symbol)
{
    g_autofree char *key =
        g_strdup_printf("%s %.5s %s", text_at(row, "date"), text_at(row, "time"), symbol);
    if (!json_object_get(minutes, key))
        json_object_set_new(minutes, key, json_object());
    return json_object_get(minutes, key);
}

static void add_tick(json_t *minute, const json_t *tick)
{
    static const char *const keys[] = {"askSize",    "bidPrice",  "bidSize",
                                       "tradePrice", "tradeSize", "askPrice"};
    for (size_t k = 0; k < COUNT_OF(keys); k++) {
        g_autofree char *low = g_strdup_printf("low%c%s", g_ascii_toupper(*keys[k]), keys[k] + 1);
        g_autofree char *high = g_strconcat("high", low + strlen("low"), NULL);
        double value = number_at(tick, keys[k]);
        json_object_set_new(minute, low, json_real(fmin(number_at(minute, low), value)));
        json_object_set_new(minute, high, json_real(fmax(number_at(minute, high), value)));
    }
    add_to(minute, "volume", number_at(tick, "tradeSize"));
    add_to(minute, "value", number_at(tick, "tradeSize") * number_at(tick, "tradePrice"));
}

static bool is_right(json_t *wanted, const json_t *heard)
{
    double vwap = number_at(wanted, "value") / number_at(wanted, "volume");
    const char *key;
    json_t *value;
    json_object_foreach(wanted, key, value)
    {
        if (*key != 'v' && json_real_value(value) != number_at(heard, key))
            return false;
    }
    return fabs(number_at(heard, "vwap") / vwap - 1) < 1e-12;
}

/* The listener may hear a message twice when the broker restarts. */
static bool all_minutes_are_right(size_t ticks)
{
    json_auto_t *seen = json_object(), *wanted = json_object(), *heard = json_object();
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents("heard", &text, NULL, NULL));
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = 0;
        char *payload = strchrnul(line, ' ');
        json_auto_t *message = json_loads(payload, 0, NULL);
        json_t *row = json_array_get(message, 0);
        if (g_str_has_prefix(line, TICKS) && !json_object_get(seen, line)) {
            json_object_set(seen, line, json_true());
            add_tick(minute_of(wanted, message, text_at(message, "symbol")), message);
        } else if (g_str_has_prefix(line, STATS)) {
            *payload = 0;
            assert_string_equal(line + strlen(STATS), text_at(row, "sym"));
            json_object_update(minute_of(heard, row, text_at(row, "sym")), row);
        }
    }
    const char *key;
    json_t *minute;
    json_object_foreach(wanted, key, minute)
    {
        if (!is_right(minute, json_object_get(heard, key)))
            return false;
    }
    return json_object_size(seen) == ticks && json_object_size(heard) == json_object_size(wanted);
}

static struct test_plant start(struct test_broker broker)
{
    write_file("db.yaml",
               text_of(SMALL_MEMORY "%s",
                       run_ok("cp " SOURCE_DIR "/nic-config/mqtt.q . && sed "
                              "s/localhost:1883/127.0.0.1:%d/ " SOURCE_DIR "/nic-config/mqtt.yaml",
                              broker.port)));
    struct test_plant plant = plant_start("-c db.yaml");
    wait_until(status_number("healthy") == 1);
    return plant;
}

static size_t generate(struct test_broker broker, const char *flags)
{
    run_ok("tickctl gen --mqtt 127.0.0.1:%d --symbols 20 --bbo 10 --trades 5 --seconds 200 "
           "--speedup 0 %s",
           broker.port, flags);
    return 5 * 200;
}

static void minute_statistics_are_right_though_tickd_and_the_broker_restart(void **state)
{
    struct test_broker broker = broker_start("");
    GPid listener = broker_listen(broker, "EQ/#");
    struct test_plant plant = start(broker);
    size_t ticks = generate(broker, "--date 2020-06-08");
    plant_kill(plant);
    ticks += generate(broker, "--date 2020-12-08");
    plant = start(broker);
    ticks += generate(broker, "--date 2020-12-08 --seed 7"); /* Late, so minutes are revised. */
    broker_pause(&broker);
    broker_resume(&broker);
    ticks += generate(broker, "");
    wait_until(all_minutes_are_right(ticks));
    assert_int_equal(status_number("feeds.ticks.rows"), ticks);
    assert_string_equal(query_rows("count select from gaps where date>0Nd"), "0");
    broker_stop_listener(listener);
    plant_stop(plant);
    broker_stop(broker);
}

static void a_minute_has_its_wrapper_keys_and_formats(void **state)
{
    struct test_broker broker = broker_start("");
    GPid listener = broker_listen(broker, "EQ/stats/#");
    struct test_plant plant = start(broker);
#define TICK(time, price, size)                                                                \
    "{\"date\":\"2020-06-08\",\"symbol\":\"KO\",\"askPrice\":48.5,\"bidSize\":70,"             \
    "\"tradeSize\":" size ",\"exchange\":\"NYSE\",\"currency\":\"USD\",\"time\":\"" time "\"," \
    "\"tradePrice\":" price ",\"askSize\":60,\"bidPrice\":47.90016}\n"
    broker_send(broker, TICKS "NYSE/KO",
                TICK("15:54:01.000001-04:00", "48", "30") TICK("20:54:59.9+01:00", "49", "10"));
    wait_until(strstr(read_file("heard"),
                      STATS "KO [{\"date\":\"2020-06-08\",\"sym\":\"KO\",\"time\":\"15:54\","
                            "\"lowAskSize\":60,\"highAskSize\":60,\"lowBidPrice\":47.90016,"
                            "\"highBidPrice\":47.90016,\"lowBidSize\":70,\"highBidSize\":70,"
                            "\"lowTradePrice\":48,\"highTradePrice\":49,\"lowTradeSize\":10,"
                            "\"highTradeSize\":30,\"lowAskPrice\":48.5,\"highAskPrice\":48.5,"
                            "\"vwap\":48.25}]\n"));
    broker_stop_listener(listener);
    plant_stop(plant);
    broker_stop(broker);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(minute_statistics_are_right_though_tickd_and_the_broker_restart),
        scratch_test(a_minute_has_its_wrapper_keys_and_formats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
