/* ctl/bridges/broker.h - one connection to an MQTT broker, with libmosquitto's loop driven by hand.
 *
 * libmosquitto acknowledges a message as it reads it, before its callback. But in threaded mode it
 * only queues packets, so nothing leaves until broker_write(): whoever calls that only once what
 * was read is safe has acknowledged nothing else. After a failure, close it. Threads: one. */
#pragma once

#include <mosquitto.h>

#include "ctl/bridges/mqtt.h"

struct broker_session {
    const char *client_id;
    size_t window; /* Messages that may be unacknowledged, in either direction. */
    /* With this the broker is asked to keep the session for ever. */
    void (*on_message)(void *context, const struct mosquitto_message *message);
    /* `reason` is MQTT 5's code. May be NULL. */
    void (*on_acknowledged)(void *context, int id, int reason);
    void *context;
    bool retains; /* What it publishes. */
};

struct broker;

/* The address, and that the files can be read. On failure `*blamed` is the option at fault. */
MUST_USE bool broker_check(const struct broker_options *options, const void **blamed,
                           struct error *err);

/* Returns once the broker has accepted us. Messages may have been read by then. */
MUST_USE struct broker *broker_connect(const struct broker_options *options,
                                       const struct broker_session *session, struct error *err);
bool broker_kept_session(const struct broker *broker);
/* With `politely` it writes what is queued and says goodbye. Accepts NULL. */
void broker_close(struct broker *broker, bool politely);

/* All at QoS 1. A refused subscription makes a later read fail. Retained messages come only for one
 * that the session lacks; but by MQTT 3.1.1 they always do. */
MUST_USE bool broker_subscribe(struct broker *broker, const char *filter, bool with_retained,
                               struct error *err);
MUST_USE bool broker_unsubscribe(struct broker *broker, const char *filter, struct error *err);
bool broker_is_subscribed(const struct broker *broker);
/* Gives the message's id, or else sets `err`: 0 if the broker could never take it, or -1. */
int broker_publish(struct broker *broker, const char *topic, const void *payload, size_t size,
                   struct error *err);

MUST_USE bool broker_write(struct broker *broker, struct error *err);
/* Waits so long for input, and then takes what has come, or until the callbacks have had `most`. */
MUST_USE bool broker_read(struct broker *broker, int wait_ms, size_t most, struct error *err);
