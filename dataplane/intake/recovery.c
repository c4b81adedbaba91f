#include "dataplane/intake/recovery.h"

#include <glib.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"

#define ASKS_MAX 4096
#define WANTS_MAX 4096 /* Of one feed. */
#define FIRST_WAIT_NS (50 * NS_PER_MS)
#define LONGEST_WAIT_NS (2 * NS_PER_SECOND)
#define BURST_NS (20 * NS_PER_MS) /* Requests saved up for this long may go together. */
#define REPLIES_AT_ONCE 256

struct want {
    struct recovery_channel *channel;
    uint8_t session[SESSION_SIZE];
    uint64_t from, to;
    uint64_t asked_to; /* By the last request. */
    int64_t due_ns;
    size_t tries; /* Since a reply last brought some of it. */
};

struct recovery_channel {
    struct recovery *recovery;
    uint16_t feed;
    const struct protocol *protocol;
    const struct transport *transport;
    const struct recovery_options *options;
    struct recovery_figures *figures;
    int socket;        /* -1 until it is needed, and after a failure. */
    int64_t allows_ns; /* When the rate allows another request. */
    GArray *wants;     /* Oldest first. */
};

struct recovery {
    struct inlet replies;
    alignas(CACHE_LINE) _Atomic uint64_t asked; /* Edge ASKED. */
    alignas(CACHE_LINE) _Atomic uint64_t taken; /* Edge TAKEN. */
    struct want asks[ASKS_MAX];
    _Atomic size_t channel_count; /* Edge ADDED. */
    struct recovery_channel *channels[FEEDS_MAX];
    GThread *thread;
    _Atomic bool stopping;
    uint8_t reply[PACKET_MAX];
};

const struct recovery_options *recovery_options(const struct recovery_channel *channel)
{
    return channel->options;
}

struct inlet *recovery_replies(struct recovery *recovery)
{
    return &recovery->replies;
}

bool recovery_ask(struct recovery_channel *channel, const uint8_t *session, uint64_t from,
                  uint64_t to)
{
    struct recovery *recovery = channel->recovery;
    uint64_t asked = atomic_load_explicit(&recovery->asked, memory_order_relaxed);
    if (asked - recovery->taken == ASKS_MAX) /* TAKEN */
        return false;
    struct want *want = &recovery->asks[asked % ASKS_MAX];
    *want = (struct want){channel, .from = from, .to = to};
    memcpy(want->session, session, SESSION_SIZE);
    atomic_store_explicit(&recovery->asked, asked + 1, memory_order_release); /* ASKED */
    return true;
}

static uint64_t size_of(const struct want *want)
{
    return want->to - want->from + 1;
}

static void take_asks(struct recovery *recovery)
{
    for (; recovery->taken < recovery->asked; recovery->taken++) { /* ASKED, TAKEN */
        const struct want *want = &recovery->asks[recovery->taken % ASKS_MAX];
        struct recovery_channel *channel = want->channel;
        if (size_of(want) > channel->options->most || channel->wants->len >= WANTS_MAX) {
            channel->figures->abandoned += size_of(want);
        } else {
            channel->figures->pending += size_of(want);
            g_array_append_vals(channel->wants, want, 1);
        }
    }
}

/* Connected, so that the kernel lets only the server's replies through. */
static int connect_to(struct endpoint server)
{
    struct sockaddr_in address = {AF_INET, htons(server.port), .sin_addr = {htonl(server.address)}};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){4 * MIB}, sizeof(int));
    if (connect(fd, &address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

/* A request that cannot be sent counts as one that went unanswered. */
static void request(struct recovery_channel *channel, struct want *want, int64_t now)
{
    const struct transport *transport = channel->transport;
    want->asked_to = MIN(want->to, want->from + transport->request_most - 1);
    want->due_ns = now + MIN(FIRST_WAIT_NS << MIN(want->tries, 16), LONGEST_WAIT_NS);
    want->tries++;
    struct request asked = {.from = want->from, .to = want->asked_to};
    memcpy(asked.session, want->session, SESSION_SIZE);
    uint8_t bytes[REQUEST_SIZE_MAX];
    if (channel->socket < 0)
        channel->socket = connect_to(channel->options->server);
    if (channel->socket >= 0)
        send(channel->socket, bytes, transport->write_request(bytes, &asked), 0);
    channel->figures->requests++;
    channel->allows_ns =
        MAX(channel->allows_ns, now - BURST_NS) + NS_PER_SECOND / channel->options->rate;
}

static void request_due(struct recovery_channel *channel, int64_t now)
{
    for (size_t w = 0; w < channel->wants->len && channel->allows_ns <= now; w++) {
        struct want *want = &g_array_index(channel->wants, struct want, w);
        if (want->due_ns > now)
            continue;
        if (want->tries < channel->options->tries) {
            request(channel, want, now);
            continue;
        }
        channel->figures->pending -= size_of(want);
        channel->figures->abandoned += size_of(want);
        g_array_remove_index(channel->wants, w--);
    }
}

/* Takes what a reply brought out of what is wanted. */
static void strike_off(struct recovery_channel *channel, const struct envelope *reply)
{
    uint64_t from = reply->first_seq, end = from + reply->count;
    for (size_t w = channel->wants->len; reply->count && w-- > 0;) {
        struct want *want = &g_array_index(channel->wants, struct want, w), above = *want;
        if (want->to < from || want->from >= end ||
            memcmp(want->session, reply->session, SESSION_SIZE) != 0)
            continue;
        uint64_t brought = MIN(end, want->to + 1) - MAX(from, want->from);
        channel->figures->pending -= brought;
        channel->figures->recovered += brought;
        if (want->from < from)
            want->to = from - 1;
        else
            g_array_remove_index(channel->wants, w);
        size_t place = w + (above.from < from);
        above.from = end;
        above.tries = 0;
        if (channel->transport->replies_once || end > above.asked_to)
            above.due_ns = 0;
        if (above.from <= above.to)
            g_array_insert_vals(channel->wants, place, &above, 1);
    }
}

static void read_replies(struct recovery *recovery, struct recovery_channel *channel)
{
    const struct protocol *protocol = channel->protocol;
    for (size_t n = 0; n < REPLIES_AT_ONCE; n++) {
        ssize_t size = recv(channel->socket, recovery->reply, sizeof recovery->reply, 0);
        if (size < 0)
            return;
        channel->figures->replies++;
        struct packet packet = {recovery->reply, size, LINK_NONE, clock_now()};
        struct envelope envelope;
        /* One that finds no room is asked for again. */
        if (inlet_push(&recovery->replies, INLET_PACKET, channel->feed, &packet) &&
            protocol->open(packet.bytes, size, &envelope) == COUNT_STORED &&
            envelope_adds_up(&envelope, protocol->big_endian_lengths))
            strike_off(channel, &envelope);
    }
}

static void *recover_until_stopped(void *context)
{
    struct recovery *recovery = context;
    struct pollfd sockets[FEEDS_MAX];
    while (!recovery->stopping) {
        take_asks(recovery);
        size_t count = recovery->channel_count; /* ADDED */
        int64_t now = clock_steady_ns();
        for (size_t c = 0; c < count; c++) {
            request_due(recovery->channels[c], now);
            sockets[c] = (struct pollfd){recovery->channels[c]->socket, POLLIN, 0};
        }
        /* An RX core makes no system call, so it cannot wake this thread. */
        if (poll(sockets, count, 2) <= 0)
            continue;
        for (size_t c = 0; c < count; c++)
            if (sockets[c].revents)
                read_replies(recovery, recovery->channels[c]);
    }
    return NULL;
}

struct recovery *recovery_new(void)
{
    return g_aligned_alloc0(1, sizeof(struct recovery), CACHE_LINE);
}

struct recovery_channel *recovery_add(struct recovery *recovery, uint16_t feed,
                                      const struct protocol *protocol,
                                      const struct recovery_options *options,
                                      struct recovery_figures *figures)
{
    struct recovery_channel *channel = g_new(struct recovery_channel, 1);
    *channel = (struct recovery_channel){
        recovery, feed,    protocol,     transport_of(protocol),
        options,  figures, .socket = -1, .wants = g_array_new(false, false, sizeof(struct want)),
    };
    figures->abandoned += figures->pending; /* By the capture before this one. */
    figures->pending = 0;
    recovery->channels[recovery->channel_count] = channel;
    recovery->channel_count++; /* ADDED */
    if (!recovery->thread)
        recovery->thread = g_thread_new("recovery", recover_until_stopped, recovery);
    return channel;
}

void recovery_free(struct recovery *recovery)
{
    if (!recovery)
        return;
    recovery->stopping = true;
    g_clear_pointer(&recovery->thread, g_thread_join);
    for (size_t c = 0; c < recovery->channel_count; c++) {
        struct recovery_channel *channel = recovery->channels[c];
        if (channel->socket >= 0)
            close(channel->socket);
        g_array_unref(channel->wants);
        g_free(channel);
    }
    g_aligned_free(recovery);
}
