/* ctl/gateway/client.c - a worker's turn with a connection, and the loop's watch over it. */
#include "ctl/gateway/client.h"

#include <errno.h>
#include <event2/buffer.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "ctl/gateway/http.h"

#define INPUT_MIN (64 * KIB)
/* A client may send its last requests and hang up without waiting. Quick ones still run, and so do
 * async ones, which may be a feed's last rows, unless they are to answer through .z.w. */
#define ABANDONED_NS (250 * NS_PER_MS)

void client_note_stall(struct client *client, bool stalled)
{
    atomic_store_explicit(&client->stalled_ns, stalled ? clock_steady_ns() : 0,
                          memory_order_relaxed);
}

/* Small amounts are always granted, so that hoarders cannot starve ordinary clients. */
bool gateway_reserve(struct gateway *gateway, size_t size, size_t own_total)
{
    size_t before = atomic_fetch_add(&gateway->buffered, size);
    if (before + size <= gateway->limits.buffer_memory || own_total <= INPUT_MIN)
        return true;
    gateway->buffered -= size;
    return false;
}

/* Input */

static void drop_input(struct client *client)
{
    free(client->input);
    client->gateway->buffered -= client->input_capacity;
    client->input = NULL;
    client->input_first = client->input_end = client->input_capacity = 0;
}

/* The buffer grows with the bytes that come, never with what a header claims. */
static bool make_input_room(struct client *client)
{
    size_t held = client->input_end - client->input_first;
    if (!held && client->input_capacity > MIB)
        drop_input(client);
    if (client->input_first)
        memmove(client->input, client->input + client->input_first, held);
    client->input_first = 0;
    client->input_end = held;
    if (held < client->input_capacity)
        return true;
    size_t more = MAX(INPUT_MIN, held / 2);
    if (!gateway_reserve(client->gateway, more, held + more))
        return false;
    client->input_capacity += more;
    uint8_t *input = realloc(client->input, client->input_capacity);
    if (input)
        client->input = input;
    return input;
}

/* Waits for the moment that a worker stays. A plain socket has that as its timeout. */
static ssize_t receive_some(struct client *client, void *data, size_t size, bool may_wait)
{
    if (!client->tls)
        return recv(client->fd, data, size, may_wait ? 0 : MSG_DONTWAIT);
    ssize_t got = tls_receive(client->tls, data, size);
    if (got < 0 && errno == EAGAIN && may_wait) {
        poll(&(struct pollfd){client->fd, POLLIN, 0}, 1, WORKER_STAY_MS);
        got = tls_receive(client->tls, data, size);
    }
    if (got < 0 && errno != EAGAIN && tls_failure(client->tls))
        log_warning(CLIENT ": disconnected: TLS: %s", CLIENT_OF(client), tls_failure(client->tls));
    return got;
}

static enum step receive(struct client *client, bool may_wait)
{
    if (!make_input_room(client)) {
        log_warning(CLIENT ": disconnected: the %zu MB for unfinished requests are full",
                    CLIENT_OF(client), client->gateway->limits.buffer_memory / MIB);
        return STEP_FAILED;
    }
    ssize_t size = receive_some(client, client->input + client->input_end,
                                client->input_capacity - client->input_end, may_wait);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return STEP_WANTS_MORE;
    if (size > 0) {
        client->input_end += size;
        return STEP_DONE;
    }
    if (client->session && client->input_end)
        log_warning(CLIENT ": left within a request, %zu bytes into it", CLIENT_OF(client),
                    client->input_end);
    return STEP_FAILED;
}

/* To close on unread bytes resets the connection, and a client that is still sending would never
 * read why it was refused. So the rest of its request is dropped, for a while. */
static enum client_need linger(struct client *client)
{
    if (!client->lingering_ns) {
        tls_end(client->tls);
        shutdown(client->fd, SHUT_WR);
        client->lingering_ns = clock_steady_ns();
    }
    char dropped[INPUT_MIN];
    ssize_t size = recv(client->fd, dropped, sizeof dropped, MSG_DONTWAIT);
    return !client->finished && (size > 0 || (size < 0 && errno == EAGAIN)) ? NEED_INPUT
                                                                            : NEED_CLOSE;
}

static enum client_need converse(struct client *client)
{
    for (bool has_received = false;;) {
        enum step step = client_send_unsent(client);
        if (step != STEP_DONE)
            return step == STEP_FAILED ? NEED_CLOSE : NEED_ROOM;
        if (client->is_closing)
            return client->has_more_to_send ? linger(client) : NEED_CLOSE;
        tick_resume(client);
        if (client->finished)
            return NEED_CLOSE;
        step = client->http ? http_take(client) : kdb_take(client);
        if (step == STEP_LATER)
            return NEED_PAUSE;
        if (step == STEP_WANTS_MORE) {
            bool is_crowded = client->gateway->awake > WORKERS_MAX;
            if (is_crowded && has_received) /* The socket does not show what TLS has read. */
                return client->tls && tls_has_input(client->tls) ? NEED_TURN : NEED_INPUT;
            step = receive(client, !is_crowded);
            has_received = true;
        }
        if (step != STEP_DONE)
            return step == STEP_FAILED ? NEED_CLOSE : NEED_INPUT;
    }
}

static bool is_within_request(const struct client *client)
{
    return client->input || (client->http && client->http->url->len && !client->http->is_streaming);
}

enum client_need client_serve(struct client *client)
{
    if (client->has_logged_in)
        client_note_stall(client, false);
    enum client_need need = converse(client);
    output_free(&client->out);
    if (client->input_first == client->input_end)
        drop_input(client);
    if (client->has_logged_in)
        client_note_stall(client,
                          need == NEED_ROOM || (need == NEED_INPUT && is_within_request(client)));
    return need;
}

void client_finish(struct client *client)
{
    tick_finish(client);
    if (client->async_failures > client->async_failures_logged)
        log_warning(CLIENT ": %" PRIu64 " async calls failed in all", CLIENT_OF(client),
                    client->async_failures);
    client_replace_session(client, NULL);
    http_free(client);
    /* A reply that has no length and no chunks would pass for whole after an orderly close. */
    if (client->is_closing && (client->is_cut_short || client->unsent_size))
        setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    else
        tls_end(client->tls);
    tls_free(client->tls);
    drop_input(client);
    client->gateway->buffered -= client->unsent_size;
    if (client->unsent)
        evbuffer_free(client->unsent);
    client->finished = true;
}

/* From other threads */

bool client_cancel(struct client *client)
{
    pthread_mutex_lock(&client->lock);
    bool is_running = client->running_ns;
    if (is_running) {
        client->cancelled = true;
        session_cancel(client->session);
    }
    pthread_mutex_unlock(&client->lock);
    return is_running;
}

void client_disconnect(struct client *client)
{
    client->finished = true;
    client_cancel(client);
    shutdown(client->fd, SHUT_RDWR);
}

static bool has_hung_up(const struct client *client)
{
    return poll(&(struct pollfd){client->fd, POLLRDHUP, 0}, 1, 0) > 0;
}

void client_check(struct client *client, int64_t now_ns)
{
    pthread_mutex_lock(&client->lock);
    const struct gateway_limits *limits = &client->gateway->limits;
    int64_t running_ns = client->running_ns,
            stall_max = client->has_logged_in ? limits->stall_time_ns : limits->handshake_time_ns;
    if (client->cancelled) /* Again, in case it came just before the statement began. */
        session_cancel(client->session);
    bool is_deferred = running_ns && !client->cancelled && strstr(client->request, ".z.w");
    pthread_mutex_unlock(&client->lock);

    int64_t stalled_ns = client->stalled_ns;
    if (client->finished) {
        client_cancel(client);
    } else if (client->lingering_ns) {
        if (now_ns - client->lingering_ns > limits->handshake_time_ns)
            client_disconnect(client);
    } else if (running_ns && (!client->is_async || is_deferred) &&
               now_ns - running_ns > ABANDONED_NS && has_hung_up(client)) {
        log_info(CLIENT ": has gone, so its query is stopped", CLIENT_OF(client));
        if (client->is_async)
            client_cancel(client);
        else
            client_disconnect(client);
    } else if (stalled_ns && now_ns - stalled_ns > stall_max) {
        log_warning(CLIENT ": disconnected: it %s for %g s", CLIENT_OF(client),
                    client->is_paused     ? "waited for its password to be checked"
                    : client->unsent_size ? "left a reply unread"
                                          : "left a message unfinished",
                    (double)stall_max / NS_PER_SECOND);
        client_disconnect(client);
    }
}
