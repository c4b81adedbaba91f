/* The event loop: it accepts clients, hands those that stir to workers, and watches the clock. */
#include <arpa/inet.h>
#include <errno.h>
#include <event2/listener.h>
#include <event2/thread.h>
#include <malloc.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "ctl/gateway/http.h"
#include "ctl/gateway/monitor.h"
#include "ctl/gateway/operator.h"
#include "store/buffers.h"

#define WORKER_STACK_SIZE (8 * MIB)
#define PROBE_AFTER_SECONDS 60
#define PROBES_UNANSWERED_MAX 4
#define CHECK_EVERY_US 100000
#define TIDY_EVERY_SECONDS 10

struct port {
    struct gateway *gateway;
    struct evconnlistener *listener;
    struct gateway_listener kind;
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
};

static void free_client(struct client *client)
{
    struct gateway *gateway = client->gateway;
    pthread_mutex_lock(&gateway->lock);
    g_queue_unlink(&gateway->clients, &client->link);
    pthread_mutex_unlock(&gateway->lock);
    event_free(client->readable);
    event_free(client->writable);
    close(client->fd);
    json_decref(client->grant);
    g_free(client);
    if (gateway->stopping && !gateway->clients.length)
        event_base_loopbreak(gateway->events);
}

static void on_client_stirred(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    struct client *client = context;
    if (what & EV_TIMEOUT) { /* Only take_turn() fires this, as its last act. */
        free_client(client);
        return;
    }
    client->gateway->awake++;
    g_thread_pool_push(client->gateway->workers, client, NULL);
}

static void take_turn(void *turn, void *context)
{
    struct client *client = turn;
    struct gateway *gateway = context;
    enum client_need need = client_serve(client);
    gateway->awake--;
    if (need == NEED_CLOSE) {
        client_finish(client);
        event_active(client->readable, EV_TIMEOUT, 0);
    } else if (need == NEED_TURN) {
        event_active(client->readable, EV_READ, 0);
    } else if (need == NEED_PAUSE) {
        client->is_paused = true;
    } else {
        event_add(need == NEED_ROOM ? client->writable : client->readable, NULL);
    }
}

static void describe_address(const union address *address, char *text, size_t size)
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET)
        snprintf(text, size, "%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host),
                 ntohs(address->v4.sin_port));
    else if (address->any.sa_family == AF_INET6)
        snprintf(text, size, "[%s]:%u",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                 ntohs(address->v6.sin6_port));
    else
        snprintf(text, size, "local");
}

static struct in6_addr host_of(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    if (address->any.sa_family == AF_INET)
        mapped.s6_addr32[3] = address->v4.sin_addr.s_addr;
    return mapped;
}

static void log_refusal(struct gateway *gateway, const char *cause)
{
    int64_t now = clock_steady_ns();
    if (now >= gateway->next_refusal_logged_ns) {
        gateway->next_refusal_logged_ns = now + NS_PER_SECOND;
        log_warning("cannot take another client beside the %u connected: %s",
                    gateway->clients.length, cause);
    }
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *peer,
                        int peer_size, void *context)
{
    (void)listener, (void)peer_size;
    const struct port *port = context;
    struct gateway *gateway = port->gateway;
    if (gateway->clients.length >= gateway->limits.clients) {
        gateway->refused++;
        log_refusal(gateway, "that is the limit");
        if (port->kind.protocol == GATEWAY_HTTP && !port->kind.tls)
            http_turn_away(fd);
        close(fd);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_AFTER_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_AFTER_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){PROBES_UNANSWERED_MAX}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, WORKER_STAY_MS * 1000},
               sizeof(struct timeval));
    union address local = {0};
    getsockname(fd, &local.any, &(socklen_t){sizeof local});
    const struct gateway_options *options = gateway->options;
    struct client *client = g_new(struct client, 1);
    *client = (struct client){
        .gateway = gateway,
        .link.data = client,
        .id = gateway->accepted++ * (options->peer_count + 1) + options->index + 1,
        .fd = fd,
        .view = port->kind.view,
        .shard = port->kind.shard,
        .peer = host_of((const union address *)peer),
        .local = host_of(&local),
        .tls = port->kind.tls ? tls_accept(gateway->identity, fd) : NULL,
        .is_http = port->kind.protocol == GATEWAY_HTTP,
        .http = port->kind.protocol == GATEWAY_HTTP ? http_new() : NULL,
        .connected_at = clock_now(),
        .readable = event_new(gateway->events, fd, EV_READ, on_client_stirred, client),
        .writable = event_new(gateway->events, fd, EV_WRITE, on_client_stirred, client),
        .stalled_ns = clock_steady_ns(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .out = {.drain = client_write, .context = client},
    };
    describe_address((const union address *)peer, client->address, sizeof client->address);
    pthread_mutex_lock(&gateway->lock);
    g_queue_push_tail_link(&gateway->clients, &client->link);
    pthread_mutex_unlock(&gateway->lock);
    event_add(client->readable, NULL);
}

/* Out of descriptors, most likely. The next check tries again. */
static void on_accept_failed(struct evconnlistener *listener, void *context)
{
    log_refusal(((struct port *)context)->gateway, strerror(errno));
    evconnlistener_disable(listener);
}

static void on_check(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct gateway *gateway = context;
    int64_t now = clock_steady_ns();
    for (GList *link = gateway->clients.head; link; link = link->next) {
        struct client *client = link->data;
        client_check(client, now);
        if (atomic_exchange(&client->is_paused, false))
            event_active(client->readable, EV_READ, 0);
    }
    gateway_post_figures(gateway);
    for (guint i = 0; i < gateway->ports->len; i++)
        evconnlistener_enable(((struct port *)gateway->ports->pdata[i])->listener);
}

/* Otherwise the memory of the largest query, or the largest crowd, would stay all day. */
static void on_tidy(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    buffers_expire();
    malloc_trim(0);
}

static void on_stop(evutil_socket_t signal, short what, void *context)
{
    (void)signal, (void)what;
    struct gateway *gateway = context;
    gateway->stopping = true;
    g_ptr_array_set_size(gateway->ports, 0);
    for (GList *link = gateway->clients.head; link; link = link->next)
        client_disconnect(link->data);
    if (!gateway->clients.length)
        event_base_loopbreak(gateway->events);
}

static void free_port(void *port)
{
    evconnlistener_free(((struct port *)port)->listener);
    g_free(port);
}

static bool add_port(struct gateway *gateway, struct gateway_listener listener, struct error *err)
{
    union address address = {0};
    if (getsockname(listener.fd, &address.any, &(socklen_t){sizeof address}) != 0 ||
        evutil_make_socket_nonblocking(listener.fd) != 0)
        return error_system(err, "cannot use a listening socket");
    char name[64];
    describe_address(&address, name, sizeof name);
    struct in6_addr host = host_of(&address);
    const struct gateway_options *options = gateway->options;
    if (!address_is_loopback(&host) && !access_has_users(gateway->access))
        return error_set(err,
                         "%s is beyond loopback, which takes users: tickctl user --db %s add "
                         "NAME --read",
                         name, options->directory ?: "DIR");
    if (listener.tls && !gateway->identity &&
        !(gateway->identity = tls_identity_load(options->certificate, options->key, err)))
        return false;
    struct port *port = g_new(struct port, 1);
    *port = (struct port){gateway, NULL, listener};
    port->listener =
        evconnlistener_new(gateway->events, on_accepted, port,
                           LEV_OPT_LEAVE_SOCKETS_BLOCKING | LEV_OPT_CLOSE_ON_EXEC, 0, listener.fd);
    if (!port->listener) {
        g_free(port);
        return error_system(err, "cannot accept clients on %s", name);
    }
    evconnlistener_set_error_cb(port->listener, on_accept_failed);
    g_ptr_array_add(gateway->ports, port);
    return true;
}

/* Half of the descriptors are left for the database's files. */
static struct gateway_limits settle_limits(struct gateway_limits limits)
{
    struct rlimit files = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    size_t quarter_of_ram = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4;
    return (struct gateway_limits){
        .query_time_ns = limits.query_time_ns ?: 5 * NS_PER_MINUTE,
        .query_memory = limits.query_memory ?: quarter_of_ram,
        .message_size = limits.message_size ?: 256 * MIB,
        .buffer_memory = limits.buffer_memory ?: quarter_of_ram,
        .handshake_time_ns = limits.handshake_time_ns ?: 10 * NS_PER_SECOND,
        .stall_time_ns = limits.stall_time_ns ?: 5 * NS_PER_MINUTE,
        .clients = limits.clients ?: MIN(4096, files.rlim_cur / 2),
    };
}

static void prepare_threads(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    g_thread_pool_set_max_unused_threads(WORKERS_MAX); /* Each ends after 15 s without work. */
    evthread_use_pthreads();
}

static bool serve(struct gateway *gateway, struct error *err)
{
    const struct gateway_options *options = gateway->options;
    if (!(gateway->access = access_open(options->directory, options->audit, err)))
        return false;
    for (size_t i = 0; i < options->listener_count; i++)
        if (!add_port(gateway, options->listeners[i], err))
            return false;
    if (options->function_file_count &&
        !library_load(gateway->library, options->function_files, options->function_file_count, err))
        return false;

    struct event *events[] = {
        event_new(gateway->events, -1, EV_PERSIST, on_check, gateway),
        event_new(gateway->events, -1, EV_PERSIST, on_tidy, NULL),
        evsignal_new(gateway->events, SIGTERM, on_stop, gateway),
        evsignal_new(gateway->events, SIGINT, on_stop, gateway),
    };
    const struct timeval periods[] = {{0, CHECK_EVERY_US}, {TIDY_EVERY_SECONDS, 0}};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        event_add(events[i], i < COUNT_OF(periods) ? &periods[i] : NULL);
    signal(SIGPIPE, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);

    struct operator_desk *desk = operator_desk_open(gateway);
    event_base_dispatch(gateway->events);
    operator_desk_close(desk);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        event_free(events[i]);
    return true;
}

bool gateway_run(const struct gateway_options *options, struct error *err)
{
    prepare_threads();
    struct gateway gateway = {
        .options = options,
        .limits = settle_limits(options->limits),
        .events = event_base_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!gateway.events)
        return error_system(err, "cannot start the event loop");
    gateway.library = library_new();
    gateway.subscriptions =
        options->link ? subscriptions_open(options->link, options->publish) : NULL;
    gateway.functions = g_array_new(false, false, sizeof(struct host_function));
    g_array_append_vals(gateway.functions, tick_functions, tick_function_count);
    if (options->link) {
        gateway.monitor = monitor_open(&gateway);
        monitor_add_functions(link_plant(options->link)->schema, gateway.functions);
    }
    gateway.ports = g_ptr_array_new_with_free_func(free_port);
    gateway.workers = g_thread_pool_new(take_turn, &gateway, WORKERS_MAX, false, NULL);
    bool ok = serve(&gateway, err);
    g_thread_pool_free(gateway.workers, false, true);
    g_ptr_array_unref(gateway.ports);
    monitor_close(gateway.monitor);
    g_array_unref(gateway.functions);
    subscriptions_close(gateway.subscriptions);
    access_close(gateway.access);
    tls_identity_free(gateway.identity);
    library_free(gateway.library);
    event_base_free(gateway.events);
    return ok;
}
