#include "dataplane/net/memif_relay.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define GREETING_PATIENCE_MS 5000

enum { MEMIF_MESSAGE_SIZE = 128, MEMIF_CONNECTED = 7, MEMIF_DISCONNECT = 8 };

/* A socket that nobody listens on was left by a killed run. */
static void remove_if_stale(const struct sockaddr_un *address)
{
    struct stat info;
    int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (lstat(address->sun_path, &info) == 0 && S_ISSOCK(info.st_mode) &&
        connect(probe, address, sizeof *address) != 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

int memif_socket(const char *path, bool listening, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return error_set(err, "the socket's path %s is over 107 bytes; use a shorter one", path),
               -1;
    if (listening)
        remove_if_stale(&address);

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listening ? bind(fd, &address, sizeof address) == 0 && chmod(path, 0600) == 0 &&
                        listen(fd, 16) == 0
                  : connect(fd, &address, sizeof address) == 0)
        return fd;
    error_system(err, "cannot %s the memif socket %s", listening ? "listen on" : "connect to",
                 path);
    close(fd);
    return -1;
}

void memif_relay_call_driver(struct memif_relay *relay, const char *path)
{
    struct error ignored;
    relay->driver = memif_socket(path, false, &ignored);
    struct pollfd greeting = {relay->driver, POLLIN, 0};
    if (relay->driver >= 0)
        TEMP_FAILURE_RETRY(poll(&greeting, 1, GREETING_PATIENCE_MS));
}

static bool pass_on(struct memif_relay *relay, int from, int to)
{
    uint8_t message[MEMIF_MESSAGE_SIZE] = {0};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } rights = {0};
    struct iovec data = {message, sizeof message};
    struct msghdr header = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    ssize_t size = recvmsg(from, &header, MSG_CMSG_CLOEXEC);
    if (size <= 0)
        return false;
    bool ok = !relay->connected && load_u16(message) != MEMIF_DISCONNECT &&
              sendmsg(to, &header, MSG_NOSIGNAL) == size;
    for (size_t at = CMSG_LEN(0); header.msg_controllen && at < rights.header.cmsg_len;
         at += sizeof(int))
        close(load_i32(rights.space + at));
    relay->connected |= ok && load_u16(message) == MEMIF_CONNECTED;
    return ok;
}

bool memif_relay_run(struct memif_relay *relay, int timeout_ms)
{
    struct pollfd sides[] = {{relay->peer, POLLIN, 0}, {relay->driver, POLLIN, 0}};
    for (bool was_connected = relay->connected;
         relay->connected == was_connected && poll(sides, 2, timeout_ms) > 0;)
        for (size_t s = 0; s < 2; s++)
            if (sides[s].revents && !pass_on(relay, sides[s].fd, sides[!s].fd))
                return false;
    return true;
}

void memif_relay_close(struct memif_relay *relay)
{
    if (relay->driver >= 0)
        close(relay->driver);
    if (relay->peer >= 0)
        close(relay->peer);
    *relay = (struct memif_relay){-1, -1, false};
}
