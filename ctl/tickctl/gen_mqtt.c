#include "ctl/tickctl/gen_mqtt.h"

#include <glib.h>
#include <inttypes.h>
#include <mqtt_protocol.h>

#include "base/clock.h"
#include "ctl/bridges/broker.h"
#include "store/formats/atom_text.h"

#define WINDOW 256

struct tick_sender {
    const char *address;
    const struct calendar *calendar;
    struct broker *broker;
    GHashTable *quotes; /* The latest of each symbol, which is its key. */
    uint64_t sent, acknowledged;
    int refusal;
};

enum { KEY_MQTT = 0x5000, KEY_USER, KEY_PASSWORD_FILE, KEY_CA };

static const struct argp_option flags[] = {
    {"mqtt", KEY_MQTT, "HOST:PORT", 0, "Send each trade, with its quote, as JSON to a broker", 0},
    {"mqtt-user", KEY_USER, "NAME", 0, "Log in to the broker", 0},
    {"mqtt-password-file", KEY_PASSWORD_FILE, "FILE", 0, "With this file's first line", 0},
    {"mqtt-ca", KEY_CA, "FILE", 0, "Reach the broker by TLS, trusting this authority", 0},
    {0},
};

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    struct broker_options *options = state->input;
    const char **fields[] = {&options->connect, &options->user, &options->password_file,
                             &options->ca};
    options->tls = MQTT_TLS_OFF;
    struct error err;
    if (key == ARGP_KEY_END && options->connect && !broker_check(options, &(const void *){0}, &err))
        argp_error(state, "%s", err.text);
    if (key < KEY_MQTT || key > KEY_CA)
        return ARGP_ERR_UNKNOWN;
    *fields[key - KEY_MQTT] = text;
    return 0;
}

const struct argp tick_sender_argp = {.options = flags, .parser = parse_flag};

static void note_answer(void *context, int id, int reason)
{
    (void)id;
    struct tick_sender *sender = context;
    if (reason < MQTT_RC_UNSPECIFIED)
        sender->acknowledged++;
    else
        sender->refusal = reason;
}

struct tick_sender *tick_sender_open(const struct broker_options *options,
                                     const struct calendar *calendar, struct error *err)
{
    struct tick_sender *sender = g_new(struct tick_sender, 1);
    *sender = (struct tick_sender){
        options->connect, calendar,
        .quotes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free)};
    struct broker_session session = {NULL, WINDOW, .on_acknowledged = note_answer,
                                     .context = sender};
    if ((sender->broker = broker_connect(options, &session, err)))
        return sender;
    error_format_prefix(err, "cannot reach the broker at %s", options->connect);
    g_hash_table_unref(sender->quotes);
    g_free(sender);
    return NULL;
}

static bool give_up(struct tick_sender *sender, struct error *err)
{
    broker_close(g_steal_pointer(&sender->broker), false);
    return error_prefix(err, "the broker at %s took %" PRIu64 " ticks, but then", sender->address,
                        sender->acknowledged);
}

static bool drain_to(struct tick_sender *sender, size_t in_flight, struct error *err)
{
    do {
        int wait_ms = sender->sent - sender->acknowledged > in_flight ? 100 : 0;
        if (!broker_write(sender->broker, err) ||
            !broker_read(sender->broker, wait_ms, WINDOW, err) ||
            (sender->refusal &&
             !error_set(err, "it refuses one: %s", mosquitto_reason_string(sender->refusal))))
            return give_up(sender, err);
    } while (sender->sent - sender->acknowledged > in_flight);
    return true;
}

bool tick_sender_flush(struct tick_sender *sender, struct error *err)
{
    return drain_to(sender, WINDOW - 1, err);
}

struct number_text {
    char text[ATOM_TEXT_MAX + 1];
};

static struct number_text number(double value)
{
    struct number_text number;
    *atom_text_data(number.text, TYPE_FLOAT, &value) = 0;
    return number;
}

static bool send_tick(struct tick_sender *sender, const struct market_trade *trade,
                      const struct market_bbo *quote, int64_t instant, struct error *err)
{
    int64_t offset = calendar_offset_ns(sender->calendar, instant);
    int64_t local = instant + offset - CALENDAR_DATE_MIN * NS_PER_DAY;
    int seconds = local % NS_PER_DAY / NS_PER_SECOND, zone = llabs(offset) / NS_PER_MINUTE;
    const char *exchange = strlen(trade->sym) < 4 ? "NYSE" : "NASDAQ";
    char topic[64], tick[512];
    snprintf(topic, sizeof topic, "EQ/marketData/v1/US/%s/%s", exchange, trade->sym);
    int size = snprintf(
        tick, sizeof tick,
        "{\"date\":\"%s\",\"symbol\":\"%s\",\"askPrice\":%s,\"bidSize\":%d,\"tradeSize\":%s,"
        "\"exchange\":\"%s\",\"currency\":\"USD\",\"time\":\"%02d:%02d:%02d.%06d%c%02d:%02d\","
        "\"tradePrice\":%s,\"askSize\":%d,\"bidPrice\":%s}",
        date_format(local / NS_PER_DAY + CALENDAR_DATE_MIN, '-').text, trade->sym,
        number(quote->ask).text, quote->bsize, number(trade->size).text, exchange, seconds / 3600,
        seconds / 60 % 60, seconds % 60, (int)(local % NS_PER_SECOND / NS_PER_US),
        offset < 0 ? '-' : '+', zone / 60, zone % 60, number(trade->price).text, quote->asize,
        number(quote->bid).text);
    if (broker_publish(sender->broker, topic, tick, size, err) <= 0)
        return give_up(sender, err);
    return ++sender->sent - sender->acknowledged < WINDOW || drain_to(sender, WINDOW - 1, err);
}

bool tick_sender_add(struct tick_sender *sender, const struct market_row *row, int64_t instant,
                     struct error *err)
{
    struct market_bbo *quote = g_hash_table_lookup(sender->quotes, row->bbo.sym);
    const struct market_trade *trade = &row->trade;
    if (row->table == MARKET_TRADE) { /* Until it is quoted, a symbol's trade stands in. */
        struct market_bbo traded = {
            .bid = trade->price, .bsize = trade->size, .ask = trade->price, .asize = trade->size};
        return send_tick(sender, trade, quote ?: &traded, instant, err);
    }
    if (quote) {
        *quote = row->bbo;
    } else {
        quote = g_memdup2(&row->bbo, sizeof *quote);
        g_hash_table_insert(sender->quotes, quote->sym, quote);
    }
    return true;
}

uint64_t tick_sender_messages(const struct tick_sender *sender)
{
    return sender->sent;
}

bool tick_sender_close(struct tick_sender *sender, struct error *err)
{
    if (!sender)
        return true;
    bool ok = sender->broker ? drain_to(sender, 0, err) : error_set(err, "the broker has failed");
    broker_close(sender->broker, ok);
    g_hash_table_unref(sender->quotes);
    g_free(sender);
    return ok;
}
