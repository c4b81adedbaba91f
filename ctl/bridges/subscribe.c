/* ctl/bridges/subscribe.c - from a broker into a table, in rounds: read what has come, write its
 * receipts, journal it, wait for the disk, and only then let the acknowledgements go.
 *
 * The mark counts the messages that are whole in the journal, and the rows held then. Any rows past
 * those begin the next message, which a crash has cut short. */
#include <glib.h>

#include "ctl/bridges/bridge.h"
#include "ctl/bridges/inbox.h"
#include "ctl/bridges/receipts.h"
#include "ctl/bridges/session_file.h"
#include "ctl/bridges/topic.h"

#define WAIT_MS 100
#define ROUNDS_IN_A_WINDOW 2 /* So that the broker has room to send while we decode and sync. */
#define IDS_IN_A_ROW 16      /* So many show that the broker counts its packet ids up. */

enum { MARK_MESSAGES, MARK_HELD };

struct subscriber {
    struct bridge *bridge;
    struct broker *broker;
    struct receipts *receipts;
    struct inbox *inbox;

    bool is_redelivering; /* Nothing new has come on this connection. */
    uint64_t skipped;     /* Rows of the next new message that are held already. */
    uint16_t last_id;
    size_t ids_in_a_row;
    bool has_heard_id, has_high_ids, reuses_ids;
};

static void gather(void *inbox, const struct mosquitto_message *received)
{
    inbox_add(inbox, received);
}

static void note_place(struct bridge *bridge, uint64_t more_messages)
{
    bridge->numbering.mark[MARK_MESSAGES] += more_messages;
    bridge->numbering.mark[MARK_HELD] = bridge->numbering.held;
    publisher_mark(bridge->publisher, &bridge->numbering);
}

static void note_gap(struct bridge *bridge, enum range_state reason, const char *cause)
{
    bridge_complain(bridge, "messages may be missing, as %s", cause);
    publisher_gap(bridge->publisher, &bridge->numbering, reason);
    note_place(bridge, 0);
}

/* MQTT has no word for a full queue, but mosquitto gives a message its id before it drops it, and
 * after a crash it goes back to the id that it last saved. That tells nothing of a broker that
 * takes ids at random, or goes back to the lowest that are free. */
static bool follows_dropped(struct subscriber *subscriber, uint16_t id, bool is_same_connection)
{
    if (!id)
        return false;
    size_t step = (id + UINT16_MAX - subscriber->last_id) % UINT16_MAX;
    bool is_counting = subscriber->ids_in_a_row >= IDS_IN_A_ROW;
    subscriber->has_high_ids |= subscriber->last_id > subscriber->bridge->options->window + 1;
    subscriber->reuses_ids |=
        is_same_connection && id <= subscriber->last_id && !subscriber->has_high_ids;
    subscriber->ids_in_a_row = step == 1 || is_counting ? subscriber->ids_in_a_row + 1 : 0;
    subscriber->last_id = id;
    return step != 1 && is_counting && !subscriber->reuses_ids;
}

/* A broker sends again what it had not heard acknowledged first, in order and with the same ids. */
static bool write_receipts(struct subscriber *subscriber, struct error *err)
{
    struct bridge *bridge = subscriber->bridge;
    for (size_t m = 0; m < inbox_count(subscriber->inbox); m++) {
        struct message *message = inbox_message(subscriber->inbox, m);
        uint64_t receipt =
            receipt_of(message->id, inbox_topic(subscriber->inbox, message), message->size);
        message->is_duplicate =
            subscriber->is_redelivering && receipts_hold(subscriber->receipts, receipt);
        if (message->is_duplicate)
            continue;
        uint64_t next = bridge->numbering.mark[MARK_MESSAGES] + 1;
        if (subscriber->is_redelivering && subscriber->skipped &&
            (!message->id || receipt != receipts_get(subscriber->receipts, next))) {
            subscriber->skipped = 0; /* Which must hold before that receipt is replaced. */
            note_place(bridge, 0);
            if (!bridge_sync(bridge, err))
                return false;
        }
        subscriber->is_redelivering = false;
        receipts_add(subscriber->receipts, receipt);
    }
    return receipts_write(subscriber->receipts, err);
}

static void take_message(struct subscriber *subscriber, size_t index)
{
    const struct message *message = inbox_message(subscriber->inbox, index);
    struct bridge *bridge = subscriber->bridge;
    if (message->is_duplicate)
        return publisher_count(bridge->publisher, COUNT_DUPLICATE, NULL, 0);
    if (follows_dropped(subscriber, message->id, subscriber->has_heard_id) && !subscriber->skipped)
        note_gap(bridge, RANGE_LOST,
                 "packet ids jump; is the broker's queue too short, or did it crash?");
    subscriber->has_heard_id |= message->id;
    const char *topic = inbox_topic(subscriber->inbox, message);
    struct error err;
    /* By MQTT 3.1.1 a retained message comes again at every connection. */
    enum count fate =
        message->is_retained && !bridge->is_new && bridge->broker->version == MQTT_VERSION_311
            ? COUNT_NO_ROW
            : inbox_read(subscriber->inbox, index, publisher_update(bridge->publisher), &err);
    if (fate == COUNT_STORED) {
        publisher_add(bridge->publisher, &(struct placing){.date = NULL_INT,
                                                           .skipped = subscriber->skipped,
                                                           .numbering = &bridge->numbering});
    } else if (fate == COUNT_NO_ROW) {
        publisher_count(bridge->publisher, fate, NULL, 0);
    } else {
        publisher_count(bridge->publisher, fate, topic, message->size);
        bridge_complain(bridge, "a message on %.200s is rejected and kept raw: %s", topic,
                        err.text);
    }
    subscriber->skipped = 0;
    note_place(bridge, 1);
}

static bool store_round(struct subscriber *subscriber, struct error *err)
{
    struct bridge *bridge = subscriber->bridge;
    if (!inbox_count(subscriber->inbox))
        return true;
    const struct plant *plant = publisher_begin(bridge->publisher, bridge->stopping);
    if (!inbox_begin(subscriber->inbox, plant, link_now(bridge->link), err) ||
        !write_receipts(subscriber, err))
        return false;
    for (size_t m = 0; m < inbox_count(subscriber->inbox); m++)
        take_message(subscriber, m);
    inbox_clear(subscriber->inbox);
    return bridge_sync(bridge, err);
}

static json_t *wanted_subscriptions(const struct bridge_options *options)
{
    json_t *wanted = json_object();
    for (size_t f = 0; f < options->filter_count; f++) {
        struct filter *filter = filter_parse(options->filters[f], &(struct error){0});
        json_object_set(wanted, filter->subscription, json_true());
        filter_free(filter);
    }
    return wanted;
}

/* Those that the config no longer has are ended. A new session's retained messages may be stored
 * already. */
static bool subscribe(struct subscriber *subscriber, json_t *wanted, json_t *made,
                      struct error *err)
{
    struct broker *broker = subscriber->broker;
    bool ok = true, with_retained = subscriber->bridge->is_new || broker_kept_session(broker);
    for (void *at = json_object_iter(made); ok && at; at = json_object_iter_next(made, at)) {
        const char *filter = json_object_iter_key(at);
        ok = json_object_get(wanted, filter) ? broker_subscribe(broker, filter, with_retained, err)
                                             : broker_unsubscribe(broker, filter, err);
    }
    return ok;
}

static bool resume(struct subscriber *subscriber, struct error *err)
{
    struct bridge *bridge = subscriber->bridge;
    uint64_t messages = bridge->numbering.mark[MARK_MESSAGES];
    g_autofree char *path = bridge_path(bridge, "receipts");
    const struct plant *plant = publisher_begin(bridge->publisher, bridge->stopping);
    if (!(subscriber->receipts = receipts_open(path, plant->id, messages, err)))
        return false;
    if (broker_kept_session(subscriber->broker)) {
        subscriber->is_redelivering = true;
        subscriber->skipped = bridge->numbering.held - bridge->numbering.mark[MARK_HELD];
        for (uint64_t n = messages - MIN(messages, IDS_IN_A_ROW + 1) + 1; n <= messages; n++)
            follows_dropped(subscriber, receipts_get(subscriber->receipts, n), false);
    } else if (!bridge->is_new) {
        note_gap(bridge, RANGE_DOWNTIME, "the broker has not kept the session");
        /* The next connection must not take the new session's ids for the old one's. */
        for (size_t n = 0; n <= IDS_IN_A_ROW; n++)
            receipts_add(subscriber->receipts, 0);
        note_place(bridge, IDS_IN_A_ROW + 1);
    }
    publisher_mark(bridge->publisher, &bridge->numbering);
    return receipts_write(subscriber->receipts, err) && bridge_sync(bridge, err);
}

static bool listen_to_broker(struct subscriber *subscriber, struct error *err)
{
    struct bridge *bridge = subscriber->bridge;
    for (bool is_open = true;;) {
        /* What came before a failure is kept too: at QoS 0 it will not come again. */
        if (!store_round(subscriber, err) || !is_open)
            return false;
        if (*bridge->stopping)
            return true;
        if (!bridge->state->is_up && broker_is_subscribed(subscriber->broker))
            bridge_is_up(bridge);
        is_open = broker_write(subscriber->broker, err) &&
                  broker_read(subscriber->broker, WAIT_MS,
                              MAX(bridge->options->window / ROUNDS_IN_A_WINDOW, 1), err);
    }
}

bool bridge_subscribe(struct bridge *bridge, struct error *err)
{
    struct subscriber subscriber = {bridge, .inbox = inbox_new(bridge->options)};
    struct broker_session session = {bridge->client_id, bridge->options->window,
                                     .on_message = gather, .context = subscriber.inbox};
    json_auto_t *wanted = wanted_subscriptions(bridge->options);
    json_auto_t *made = session_file_claim(bridge, wanted, err);
    bool ok = made && (subscriber.broker = broker_connect(bridge->broker, &session, err)) &&
              resume(&subscriber, err) && subscribe(&subscriber, wanted, made, err) &&
              listen_to_broker(&subscriber, err);
    broker_close(subscriber.broker, ok);
    receipts_close(subscriber.receipts);
    inbox_free(subscriber.inbox);
    return ok;
}
