/* ctl/gateway/client.h - one connection. For ctl/gateway/ only.
 *
 * The event loop watches a connection while it is quiet. When it stirs, a worker thread takes it
 * and reads, evaluates and replies by itself, staying for a moment in case more comes, so a busy
 * client's requests never cross threads. The next request is not read until the reply has gone. */
#pragma once

#include <event2/event.h>
#include <glib.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "ctl/gateway/access.h"
#include "ctl/gateway/gateway.h"
#include "ctl/gateway/tick.h"
#include "ctl/gateway/tls.h"
#include "store/formats/output.h"

/* Queries that can run at once. More wait their turn. */
#define WORKERS_MAX 256
#define WORKER_STAY_MS 10

/* For the log. */
#define CLIENT "client %" PRIu64 " (%s)"
#define CLIENT_OF(client) (client)->id, (client)->address

struct gateway {
    const struct gateway_options *options;
    struct gateway_limits limits; /* With the defaults filled in. */
    struct library *library;
    struct subscriptions *subscriptions; /* NULL without a plant. */
    struct monitor *monitor;             /* Likewise. */
    GArray *functions;                   /* Of struct host_function. */
    struct access *access;
    struct ssl_ctx_st *identity;
    struct event_base *events;
    GThreadPool *workers;
    GPtrArray *ports;
    pthread_mutex_t lock; /* Only the loop changes `clients`; it and other readers hold this. */
    GQueue clients;
    uint64_t accepted;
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
    struct shard_choice shard;
    char address[64];
    struct in6_addr peer, local; /* Loopback, for a Unix socket. */
    struct tls *tls;             /* NULL for plain TCP. */
    bool is_http;
    int64_t connected_at;
    struct event *readable, *writable;
    _Atomic bool finished, cancelled;
    _Atomic bool is_async;        /* The request in hand. */
    _Atomic int64_t stalled_ns;   /* Since when it has owed us bytes or left ours unread; or 0. */
    _Atomic int64_t lingering_ns; /* Since when we have had no more to say; or 0. */
    _Atomic bool is_paused;       /* It has no worker until the loop's next check. */
    _Atomic size_t unsent_size;
    _Atomic uint64_t queries, failures;

    pthread_mutex_t lock;    /* For the worker to change the next six, and others to read them. */
    struct session *session; /* NULL until the handshake. */
    char user[USER_NAME_MAX + 1];
    bool has_logged_in;
    json_t *grant;      /* NULL allows everything. */
    char request[256];  /* How the latest one begins. */
    int64_t running_ns; /* Since when, or 0. */

    /* The worker's own. */
    struct http *http;
    void (*reword)(struct output *out, struct value *message); /* As a sink's. */
    bool is_read_only;
    bool is_closing;       /* Once what is unsent has gone. */
    bool is_cut_short;     /* Within a reply. */
    bool has_more_to_send; /* It was refused before the end of its request. */
    struct output out;     /* Drains to client_write(). */
    uint8_t *input;
    size_t input_first, input_end, input_capacity;
    size_t input_to_skip; /* The rest of a request that was refused. */
    struct evbuffer *unsent;
    struct tick_client tick;
    int64_t patience_ns;
    uint64_t async_failures, async_failures_logged;
    int64_t next_failure_logged_ns;
};

enum step { STEP_DONE, STEP_WANTS_MORE, STEP_LATER, STEP_FAILED };
enum client_need { NEED_INPUT, NEED_ROOM, NEED_TURN, NEED_PAUSE, NEED_CLOSE };

/* Its .z.w, which keeps clear of q's 1 and 2 for the console. */
static inline int32_t client_handle(const struct client *client)
{
    return 1000 + client->id % (INT32_MAX - 1000);
}

/* A worker's turn. */
enum client_need client_serve(struct client *client);
/* A worker frees what it owns, after the last turn. */
void client_finish(struct client *client);

void client_note_stall(struct client *client, bool stalled);

/* kdb.c. The first takes the handshake or a request, if one is whole. The second is a session's. */
enum step kdb_take(struct client *client);
void kdb_write_to_handle(void *client, int64_t handle, struct value *message);

/* request.c. A session replaces any before it. */
void client_open_session(struct client *client);
void client_replace_session(struct client *client, struct session *session);
/* What `tickctl clients` shows. NULL ends it, and leaves the text. */
void client_set_running(struct client *client, const char *request, size_t length);
void client_note_request(struct client *client, struct value *request);
MUST_USE bool client_within_limits(struct client *client, void (*body)(void *context),
                                   void *context, struct query_error *error);
void client_end_request(struct client *client);
void client_count_failure(struct client *client, const char *cause);

/* reply.c. Gives how much the socket took without waiting, or -1 if the client has gone. For the
 * worker or, while that is not replying, the thread that pushes a subscription's rows. */
ssize_t client_send_some(struct client *client, const void *data, size_t size);
void client_begin_reply(struct client *client);
/* Puts a subscriber's messages that are on their way before the reply. */
MUST_USE bool client_prepare_reply(struct client *client);
/* An output's drain: sends the bytes or keeps them for later, or else raises. */
void client_write(void *client, const void *data, size_t size);
enum step client_send_unsent(struct client *client);

/* Takes from the memory for buffers, for a client that then holds `own_total`. */
bool gateway_reserve(struct gateway *gateway, size_t size, size_t own_total);

bool client_is_admin(const struct client *client);
bool client_may_read(const struct client *client, const char *table);
bool client_may_publish(const struct client *client, const char *table);

/* Any thread. Stops the running query, and gives whether there was one. */
bool client_cancel(struct client *client);
void client_disconnect(struct client *client);
/* The loop calls it a few times a second, to stop abandoned queries and end stalled connections. */
void client_check(struct client *client, int64_t now_ns);

/* What clients of a kdb+ tickerplant call. */
extern const struct host_function tick_functions[];
extern const size_t tick_function_count;
