#include "dataplane/send/resender.h"

#include <glib.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"

#define SHELF_SIZE (128 * MIB)

/* Messages as they are in packets. */
struct shelf {
    uint64_t first_seq, offset;
    GByteArray *bytes;
    GArray *ends; /* Of uint32_t. */
};

struct resender {
    const struct transport *transport;
    uint8_t session[SESSION_SIZE];
    int socket;
    GThread *thread;
    _Atomic bool stopping;
    _Atomic uint64_t requests;
    GMutex lock; /* Of the shelves. */
    struct shelf older, newer;
    uint8_t request[PAYLOAD_MAX], reply[PAYLOAD_MAX];
};

void resender_add(struct resender *resender, const uint8_t *message, size_t size)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&resender->lock);
    struct shelf *shelf = &resender->newer;
    if (shelf->bytes->len >= SHELF_SIZE) {
        struct shelf spare = resender->older;
        resender->older = *shelf;
        *shelf =
            (struct shelf){shelf->first_seq + shelf->ends->len, shelf->offset + shelf->bytes->len,
                           g_byte_array_set_size(spare.bytes, 0), g_array_set_size(spare.ends, 0)};
    }
    uint32_t end = shelf->bytes->len + 2 + size;
    g_byte_array_set_size(shelf->bytes, end);
    transport_put(resender->transport, shelf->bytes->data + end - 2 - size, message, size);
    g_array_append_val(shelf->ends, end);
}

/* Makes a packet of the first messages wanted, and moves past them. Gives its size; 0 for none. */
static size_t make_reply(struct resender *resender, struct request *wanted)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&resender->lock);
    const struct shelf *shelf =
        wanted->from >= resender->newer.first_seq ? &resender->newer : &resender->older;
    const uint32_t *ends = (const uint32_t *)shelf->ends->data;
    size_t first = wanted->from - shelf->first_seq, header = resender->transport->header_size;
    if (first >= shelf->ends->len || wanted->from > wanted->to)
        return 0;
    size_t start = first ? ends[first - 1] : 0, count = 1;
    while (count <= wanted->to - wanted->from && first + count < shelf->ends->len &&
           header + ends[first + count] - start <= PAYLOAD_USUAL)
        count++;
    struct envelope envelope = {.first_seq = wanted->from,
                                .count = count,
                                .size = ends[first + count - 1] - start,
                                .time = clock_now()};
    memcpy(envelope.session, resender->session, SESSION_SIZE);
    resender->transport->write_header(resender->reply, &envelope, shelf->offset + start);
    memcpy(resender->reply + header, shelf->bytes->data + start, envelope.size);
    wanted->from += count;
    return header + envelope.size;
}

static void answer(struct resender *resender)
{
    const struct transport *transport = resender->transport;
    struct sockaddr_in peer;
    ssize_t size = recvfrom(resender->socket, resender->request, sizeof resender->request,
                            MSG_DONTWAIT, &peer, &(socklen_t){sizeof peer});
    struct request wanted;
    uint64_t allowed = transport->request_most;
    for (size_t r = 0;
         size > 0 && allowed && transport->read_request(resender->request, size, r, &wanted) &&
         memcmp(wanted.session, resender->session, SESSION_SIZE) == 0;
         r++) {
        resender->requests += r == 0;
        uint64_t from = wanted.from;
        wanted.to = MIN(wanted.to, from + allowed - 1);
        for (size_t length; (length = make_reply(resender, &wanted));) {
            sendto(resender->socket, resender->reply, length, 0, &peer, sizeof peer);
            if (transport->replies_once)
                break;
        }
        allowed -= wanted.from - from;
    }
}

static void *serve_until_stopped(void *context)
{
    struct resender *resender = context;
    while (!resender->stopping)
        if (poll(&(struct pollfd){resender->socket, POLLIN, 0}, 1, 20) > 0)
            answer(resender);
    return NULL;
}

static struct shelf empty_shelf(void)
{
    return (struct shelf){1, 0, g_byte_array_new(), g_array_new(false, false, sizeof(uint32_t))};
}

struct resender *resender_open(struct endpoint address, const struct transport *transport,
                               const uint8_t *session, struct error *err)
{
    struct sockaddr_in own = {AF_INET, htons(address.port), .sin_addr = {htonl(address.address)}};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, &own, sizeof own) != 0) {
        error_system(err, "cannot take requests on %s", endpoint_format(address).text);
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    struct resender *resender = g_new0(struct resender, 1);
    resender->transport = transport;
    memcpy(resender->session, session, SESSION_SIZE);
    resender->socket = fd;
    resender->older = empty_shelf();
    resender->newer = empty_shelf();
    g_mutex_init(&resender->lock);
    resender->thread = g_thread_new("resender", serve_until_stopped, resender);
    return resender;
}

static void free_shelf(struct shelf *shelf)
{
    g_byte_array_unref(shelf->bytes);
    g_array_unref(shelf->ends);
}

void resender_close(struct resender *resender)
{
    if (!resender)
        return;
    resender->stopping = true;
    g_thread_join(resender->thread);
    close(resender->socket);
    g_mutex_clear(&resender->lock);
    free_shelf(&resender->older);
    free_shelf(&resender->newer);
    g_free(resender);
}

uint64_t resender_requests(const struct resender *resender)
{
    return resender->requests;
}
