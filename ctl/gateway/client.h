/* ctl/gateway/client.h - one kdb+ connection. For ctl/gateway/ only.
 *
 * The event loop watches a connection while it is quiet. When it stirs, a worker thread takes it
 * and reads, evaluates and replies by itself, staying for a moment in case more comes, so a busy
 * client's requests never cross threads. The next request is not read until the reply has gone. */
#pragma once

#include <event2/event.h>
#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>

#include "ctl/gateway/gateway.h"
#include "ctl/gateway/tick.h"

/* Queries that can run at once. More wait their turn. */
#define WORKERS_MAX 256

struct gateway {
    const struct gateway_options *options;
    struct gateway_limits limits; /* With the defaults filled in. */
    struct library *library;
    struct subscriptions *subscriptions; /* NULL without a plant. */
    struct event_base *events;
    GThreadPool *workers;
    GPtrArray *ports;
    pthread_mutex_t lock; /* Only the loop changes `clients`; it and other readers hold this. */
    GQueue clients;
    uint64_t last_id;
    int64_t next_refusal_logged_ns;
    bool stopping;
    _Atomic size_t awake; /* Clients that have a worker or wait for one. */
    _Atomic size_t buffered;
    _Atomic uint64_t queries, failures, async_failures, refused;
};

struct client {
    struct gateway *gateway;
    GList link;
    uint64_t id;
    int fd; /* Only the loop closes it. Any thread may shut it down. */
    enum view view;
    char address[64];
    int64_t connected_at;
    struct event *readable, *writable;
    _Atomic bool finished, cancelled;
    _Atomic int64_t stalled_ns; /* Since when it has owed us bytes or left ours unread; or 0. */
    _Atomic size_t unsent_size;
    _Atomic uint64_t queries, failures;

    pthread_mutex_t lock;    /* For the worker to change the next four, and others to read them. */
    struct session *session; /* NULL until the handshake. */
    char user[64];
    char request[256];  /* How the latest one begins. */
    int64_t running_ns; /* Since when, or 0. */

    /* The worker's own. */
    uint8_t *input;
    size_t input_first, input_end, input_capacity;
    size_t input_to_skip; /* The rest of a request that was refused. */
    struct evbuffer *unsent;
    struct tick_client tick;
    int64_t patience_ns;
    uint64_t async_failures, async_failures_logged;
    int64_t next_failure_logged_ns;
};

enum client_need { NEED_INPUT, NEED_ROOM, NEED_TURN, NEED_CLOSE };

/* A worker's turn. */
enum client_need client_serve(struct client *client);
/* A worker frees what it owns, after the last turn. */
void client_finish(struct client *client);

/* Gives how much the socket took without waiting, or -1 if the client has gone. For the worker or,
 * while that is not replying, the thread that pushes a subscription's rows. */
ssize_t client_send_some(struct client *client, const void *data, size_t size);

/* Every client of a loopback port may do both. */
static inline bool client_may_read(const struct client *client, const char *table)
{
    (void)client, (void)table;
    return true;
}

static inline bool client_may_publish(const struct client *client, const char *table)
{
    (void)client, (void)table;
    return true;
}

/* Any thread. Stops the running query, and gives whether there was one. */
bool client_cancel(struct client *client);
void client_disconnect(struct client *client);
/* The loop calls it a few times a second, to stop abandoned queries and end stalled connections. */
void client_check(struct client *client, int64_t now_ns);

/* What clients of a kdb+ tickerplant call. */
extern const struct host_function tick_functions[];
extern const size_t tick_function_count;
