/* ctl/gateway/reply.c - bytes to a client: at once if it reads, and otherwise from a copy. */
#include <errno.h>
#include <event2/buffer.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "ctl/gateway/client.h"

/* A reply goes from the columns straight to the socket. Once it has waited this long in all, the
 * rest is copied, so that a slow client pins no snapshot and holds no worker. */
#define PATIENCE_NS (100 * NS_PER_MS)

ssize_t client_send_some(struct client *client, const void *data, size_t size)
{
    ssize_t sent = client->tls ? tls_send(client->tls, data, size)
                               : send(client->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent < 0 && errno == EAGAIN ? 0 : sent;
}

void client_begin_reply(struct client *client)
{
    client->patience_ns = PATIENCE_NS;
    client->out.drained = 0;
}

void client_write(void *context, const void *data, size_t size)
{
    struct client *client = context;
    const char *at = data, *end = at + size;
    while (!client->unsent_size) {
        ssize_t sent = client_send_some(client, at, end - at);
        if (sent < 0)
            raise_error("close", "the client has gone");
        if ((at += sent) == end)
            return;
        if (client->patience_ns <= 0)
            break;
        int64_t before = clock_steady_ns();
        poll(&(struct pollfd){client->fd, POLLOUT, 0}, 1, 1 + client->patience_ns / NS_PER_MS);
        client->patience_ns -= clock_steady_ns() - before;
    }
    if (!gateway_reserve(client->gateway, end - at, client->unsent_size + (end - at)))
        raise_error("limit", "it reads too slowly, and the %zu MB for waiting replies are full",
                    client->gateway->limits.buffer_memory / MIB);
    client->unsent_size += end - at;
    if (!client->unsent)
        client->unsent = evbuffer_new();
    if (!client->unsent || evbuffer_add(client->unsent, at, end - at) != 0)
        raise_error("wsfull", "no memory to keep the reply");
}

bool client_prepare_reply(struct client *client)
{
    g_autoptr(GBytes) pushed = tick_pause(client);
    size_t size = 0;
    const void *data = pushed ? g_bytes_get_data(pushed, &size) : NULL;
    client->unsent_size += size;
    client->gateway->buffered += size;
    if (size && !client->unsent)
        client->unsent = evbuffer_new();
    return !size || (client->unsent && evbuffer_add(client->unsent, data, size) == 0);
}

enum step client_send_unsent(struct client *client)
{
    while (client->unsent_size) {
        struct evbuffer_iovec piece;
        evbuffer_peek(client->unsent, -1, NULL, &piece, 1);
        ssize_t sent = client_send_some(client, piece.iov_base, piece.iov_len);
        if (sent <= 0)
            return sent ? STEP_FAILED : STEP_WANTS_MORE;
        evbuffer_drain(client->unsent, sent);
        client->unsent_size -= sent;
        client->gateway->buffered -= sent;
    }
    return STEP_DONE;
}
