/* Round trips to a gateway over loopback TCP, beside a bare server that answers each request with
 * as many ready-made bytes. The client only reads the bytes, so the figures are the server's. */
#include <arpa/inet.h>
#include <glib.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/gateway/gateway.h"
#include "dataplane/send/market.h"
#include "store/formats/ipc.h"

#define ROWS 1000000
#define REPLY_MAX (128 * MIB)

static uint8_t *reply;

static void require(bool ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static size_t read_message(int fd)
{
    size_t size = 0;
    for (ssize_t got; size < IPC_HEADER_SIZE || size < load_u32(reply + 4); size += got)
        if ((got = recv(fd, reply + size, REPLY_MAX - size, 0)) <= 0)
            return 0;
    return size;
}

/* A request is a header and the size of the reply that it wants. */
static void serve_bare(int listener)
{
    int fd = accept(listener, NULL, NULL);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    memset(reply, 1, REPLY_MAX);
    while (read_message(fd)) {
        ssize_t size = load_u32(reply + IPC_HEADER_SIZE);
        ipc_header_write(reply, IPC_RESPONSE, size);
        require(send(fd, reply, size, 0) == size, "send");
    }
}

static void serve_gateway(int listener)
{
    struct error err;
    struct gateway_options options = {&(struct gateway_listener){.fd = listener}, 1,
                                      .control_fd = -1};
    require(gateway_run(&options, &err), err.text);
}

static int start(void (*serve)(int listener), pid_t *pid)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, &address, sizeof address) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, &address, &(socklen_t){sizeof address}) == 0,
            "listen");
    if ((*pid = fork()) == 0) {
        serve(listener);
        _exit(0);
    }
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    require(connect(fd, &address, sizeof address) == 0, "connect");
    return fd;
}

static struct value *generated(enum market_table table)
{
    struct error err;
    struct market_options options = {
        table == MARKET_BBO ? ROWS / 10 : 0, table == MARKET_TRADE ? ROWS / 10 : 0, 10, 1000, 1, 0};
    struct market *market = market_new(&options, &err);
    const struct market_layout *layout = &market_layouts[table];
    struct value *names = vector_new(TYPE_SYMBOL, layout->column_count);
    struct value *columns = list_new(layout->column_count);
    for (size_t c = 0; c < layout->column_count; c++) {
        names->symbols[c] = symbol_of(layout->columns[c].name);
        list_set(columns, c, vector_new(layout->columns[c].type, ROWS));
    }
    struct market_row row;
    for (size_t i = 0; market_next(market, &row); i++)
        for (size_t c = 0; c < layout->column_count; c++) {
            struct value *column = columns->items[c];
            const uint8_t *field = row.bytes + layout->columns[c].offset;
            size_t width = type_width(column->type);
            if (column->type == TYPE_SYMBOL)
                column->symbols[i] = symbol_of((const char *)field);
            else
                memcpy(column->bytes + i * width, field, width);
        }
    market_free(market);
    return table_new(names, columns);
}

static int64_t round_trip(int fd, const struct value *request)
{
    int64_t began = clock_steady_ns();
    request->bytes[1] = IPC_SYNC;
    require(send(fd, request->bytes, request->count, 0) == request->count && read_message(fd),
            "a round trip");
    require(reply[IPC_HEADER_SIZE] != 0x80 || request->count == IPC_HEADER_SIZE + 4,
            (char *)reply + IPC_HEADER_SIZE + 1);
    return clock_steady_ns() - began;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static double median_us(int fd, const struct value *request, size_t runs, int64_t pause_ns)
{
    int64_t *times = scratch_new(runs, sizeof *times);
    for (size_t i = 0; i < runs; i++) {
        if (pause_ns)
            clock_sleep_ns(pause_ns);
        times[i] = round_trip(fd, request);
    }
    qsort(times, runs, sizeof *times, compare_times);
    int64_t median = times[runs / 2];
    return (double)median / NS_PER_US;
}

static void compare(int gateway, int bare, const char *name, const char *q, size_t runs,
                    int64_t pause_ns)
{
    double ours = median_us(gateway, ipc_to_bytes(string_from(q)), runs, pause_ns);
    uint32_t size = load_u32(reply + 4);
    struct value *request = vector_new(TYPE_BYTE, IPC_HEADER_SIZE + 4);
    ipc_header_write(request->bytes, IPC_SYNC, request->count);
    store_u32(request->bytes + IPC_HEADER_SIZE, size);
    double theirs = median_us(bare, request, runs, pause_ns);
    printf("%-24s %10u %12.1f %12.1f %8.2f\n", name, size, ours, theirs, theirs / ours);
}

int main(void)
{
    reply = g_malloc(REPLY_MAX);
    pid_t pids[2];
    int gateway = start(serve_gateway, &pids[0]), bare = start(serve_bare, &pids[1]);
    require(send(gateway, "\3", 2, 0) == 2 && recv(gateway, reply, 1, 0) == 1, "the handshake");
    round_trip(gateway, ipc_to_bytes(list_of(string_from("{quotes::x; trades::y;}"),
                                             generated(MARKET_BBO), generated(MARKET_TRADE))));
    printf("%-24s %10s %12s %12s %8s\n", "Median round trip", "bytes", "gateway us", "bare us",
           "speed");
    compare(gateway, bare, "1+1", "1+1", 20000, 0);
    compare(gateway, bare, "1+1 after 20 ms idle", "1+1", 50, 20 * NS_PER_MS);
    compare(gateway, bare, "100 trades", "100#trades", 10000, 0);
    compare(gateway, bare, "1M quotes, 23 columns", "quotes", 15, 0);
    compare(gateway, bare, "1M trades, 15 columns", "trades", 15, 0);
    for (size_t i = 0; i < COUNT_OF(pids); i++) {
        kill(pids[i], SIGTERM);
        waitpid(pids[i], NULL, 0);
    }
    return 0;
}
