/* ctl/bridges/bridge.h - what the two directions share. For ctl/bridges/ only.
 * A bridge's place is the mark of its feed's one run, so it is as durable as the journal. */
#pragma once

#include "ctl/bridges/broker.h"
#include "tp/live.h"
#include "tp/publish/publisher.h"

#define PROTOCOL_MQTT_IN "mqtt"
#define PROTOCOL_MQTT_OUT "mqtt-out"

struct bridge {
    const struct broker_options *broker;
    const struct bridge_options *options;
    struct bridge_state *state;
    struct link *link;
    struct live_source *source;
    const _Atomic bool *stopping;
    char *client_id;
    uint16_t feed;
    _Atomic bool has_tried, has_ended;
    int64_t next_complaint_ns;
    bool is_stuck; /* A message failed, and it is not up again until the broker takes one. */

    /* Made anew for each connection. */
    struct publisher *publisher;
    struct numbering numbering;
    bool is_new; /* The journal has no mark of it. */
};

/* Both work for as long as one connection lasts. They give true only for `stopping`. */
MUST_USE bool bridge_subscribe(struct bridge *bridge, struct error *err);
MUST_USE bool bridge_publish(struct bridge *bridge, struct error *err);

/* DIR/mqtt/NAME.EXTENSION, to free. */
char *bridge_path(const struct bridge *bridge, const char *extension);
/* Commits, and returns once all that the bridge has added is on disk. */
MUST_USE bool bridge_sync(struct bridge *bridge, struct error *err);
/* Says so in the status and the log. */
void bridge_is_up(struct bridge *bridge);
/* A warning, at most once a second. */
void bridge_complain(struct bridge *bridge, const char *format, ...) PRINTF(2, 3);
