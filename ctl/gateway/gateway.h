/* ctl/gateway/gateway.h - the process that answers kdb+ and HTTP clients.
 *
 * Its control socket takes:
 *   {"command": "status"}                       -> counts of clients, queries and failures
 *   {"command": "clients"}                      -> {"clients": [...]}
 *   {"command": "kill", "id": N, "disconnect": B} -> {"stopped": B}, or {} if N is not its client
 *   {"command": "users"}                        -> {}, having read the users file again
 *   {"command": "reload", "files": [PATH...]}   -> {"files": N}; without "files", the same again */
#pragma once

#include "ctl/gateway/board.h"
#include "store/query/query.h"
#include "tp/subscribe/subscription.h"

enum gateway_protocol { GATEWAY_KDB, GATEWAY_HTTP };

struct gateway_listener {
    int fd; /* Listening already. Beyond loopback and Unix sockets, the plant must have users. */
    enum view view;
    enum gateway_protocol protocol;
    bool tls;
    struct shard_choice shard;
};

/* Zero means the default. */
struct gateway_limits {
    int64_t query_time_ns; /* 5 minutes. */
    size_t query_memory;   /* Of one query and its connection's variables: a quarter of RAM. */
    size_t message_size;   /* Of one request, expanded: 256 MB. */
    size_t buffer_memory;  /* Of all unfinished requests and unsent replies: a quarter of RAM. */
    int64_t handshake_time_ns; /* 10 seconds. */
    int64_t stall_time_ns;     /* Within a request or a reply: 5 minutes. */
    size_t clients;            /* 4096, if the limit on open files allows. */
};

struct gateway_options {
    const struct gateway_listener *listeners;
    size_t listener_count;
    struct database *database;
    struct gateway_limits limits;
    const char *const *function_files; /* The users' .q files. */
    size_t function_file_count;
    int control_fd; /* Listening already, or -1. It is first answered once the gateway is ready. */
    struct link *link; /* To the running plant, or NULL. */
    struct publish_options publish;
    const char *directory;         /* The plant's, or NULL. */
    const char *audit;             /* NULL: DIR/audit.log, once there are users. */
    const char *certificate, *key; /* For the listeners with TLS. */
    const char *const *hosts;      /* Further names by which HTTP clients know us. */
    size_t host_count;
    const struct sharding *sharding;
    struct gateway_board *board; /* May be NULL. */
    size_t index, peer_count;    /* Which gateway this is, and how many others share its ports. */
};

/* Serves until SIGTERM or SIGINT, then stops every query. False if it could not start. */
MUST_USE bool gateway_run(const struct gateway_options *options, struct error *err);
