/* ctl/gateway/tick.h - the tickerplant's side of a connection: publishing and subscribing.
 * For ctl/gateway/ only. All of it is for the connection's worker. */
#pragma once

#include "store/formats/ipc_frame.h"
#include "tp/subscribe/day_log.h"
#include "tp/subscribe/subscription.h"

struct client;

/* Zeroed at first. */
struct tick_client {
    struct subscription *subscription; /* Set under the client's lock. */
    enum stream_kind kind;
    uint64_t ticket;      /* Of rows that are queued and may not be journalled yet, or 0. */
    int64_t next_look_ns; /* At the times that it publishes. */
    bool seems_local;
    const struct schema *described; /* By .u.plant, or NULL. */

    /* Of the request in hand. */
    bool has_subscribed, has_log;
    struct day_log log;
};

/* Takes the run of `.u.upd` messages that the bytes begin with, straight from the wire, and
 * gives their size. The run ends after one that is sync, whose rows are then durable, or refused.
 * `*last` is the last one's kind, and `error->text` is empty unless it was refused. */
size_t tick_take_updates(struct client *client, const uint8_t *bytes, size_t size,
                         enum ipc_kind *last, struct query_error *error);

/* Round any other request, which then sees the rows that the client has published. */
void tick_begin_request(struct client *client);
void tick_end_request(struct client *client);
/* Before a reply: stops the pushing of rows, and gives what has to be sent first, or NULL. */
GBytes *tick_pause(struct client *client);
/* Once all replies have gone. */
void tick_resume(struct client *client);
void tick_finish(struct client *client);

#define METRICS_TABLE "metrics"
/* Adds that table to the plant's schema, unless it is there. Raises. */
void tick_add_metrics(struct client *client);

/* For tick_functions.c: `.u.upd` from values. Raises if the batch is refused. */
void tick_publish(struct client *client, struct value *table, struct value *data);
