/* Publishing and subscribing through a real tickd over loopback TCP, beside a bare server that only
 * reads the same bytes, or passes them on to a second socket. The first argument scales the rows,
 * and a second picks latency, fan-out, rows, batches or keyed alone. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <jansson.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "perf/client_rig.h"

#define SCHEMA                                                                      \
    "trade:([]time:`timespan$();sym:`g#`symbol$();price:`float$();size:`long$())\n" \
    "latest:([sym:`symbol$()]time:`timespan$();price:`float$();size:`long$())\n"
#define SYMBOLS 1000
#define SUBSCRIBERS 100
#define JOURNAL_ROW_BYTES 32
#define ROUNDS 5
#define WRITE_BYTES (64 * KIB)

static double scale = 1;
static const char *table = "trade";

/* Passes what `*in` is sent on to `*out`, or with no `out` drops it. Ends when `*in` is shut. */
static pid_t start_bare(int *in, int *out)
{
    int port, listener = listen_anywhere(&port);
    pid_t pid = fork();
    if (!pid) {
        int from = accept(listener, NULL, NULL), to = out ? accept(listener, NULL, NULL) : -1;
        setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        static char bytes[WRITE_BYTES];
        for (ssize_t size; (size = recv(from, bytes, sizeof bytes, 0)) > 0;)
            if (out)
                send(to, bytes, size, 0);
        _exit(0);
    }
    close(listener);
    *in = dial(port);
    if (out)
        *out = dial(port);
    return pid;
}

static void stop_bare(pid_t pid, int in)
{
    shutdown(in, SHUT_WR);
    waitpid(pid, NULL, 0);
    close(in);
}

/* Messages */

static symbol_id symbol_number(int64_t number)
{
    char text[8];
    snprintf(text, sizeof text, "S%03d", (int)(number % SYMBOLS));
    return symbol_of(text);
}

/* A row of atoms, or columns, with no time. Every message of `rows` rows has the same size. */
static struct value *update_of(int64_t first, int64_t rows)
{
    struct value *columns[] = {vector_new(TYPE_SYMBOL, rows), vector_new(TYPE_FLOAT, rows),
                               vector_new(TYPE_LONG, rows)};
    for (int64_t i = 0; i < rows; i++) {
        columns[0]->symbols[i] = symbol_number((first + i) * 7919);
        columns[1]->floats[i] = 100 + (first + i) % 977 / 100.0;
        columns[2]->longs[i] = first + i;
    }
    for (size_t c = 0; rows == 1 && c < COUNT_OF(columns); c++)
        columns[c] = value_item(columns[c], 0);
    return list_of(string_from(".u.upd"), atom_symbol(symbol_of(table)),
                   list_from(columns, COUNT_OF(columns)));
}

/* Enough messages for every symbol ten times. */
static struct output *script_of(int64_t batch)
{
    struct output *script = output_in_memory();
    for (int64_t first = 0; first < 10 * SYMBOLS; first += batch)
        ipc_encode_message(script, IPC_ASYNC, update_of(first, batch));
    return script;
}

/* Publishing */

static void pour(int fd, const struct output *script, int64_t laps, size_t piece)
{
    for (size_t size = output_held(script); laps; laps--)
        for (size_t at = 0; at < size; at += piece)
            send_all(fd, script->start + at, MIN(piece, size - at));
}

/* Until the rows are durable. */
static void time_publishing(int port, const char *name, int64_t batch, bool one_by_one, double rows,
                            const char *target)
{
    struct output *script = script_of(batch);
    int64_t laps = MAX(1, rows * scale / (10 * SYMBOLS));
    size_t piece = one_by_one ? load_u32(script->start + 4) : WRITE_BYTES;
    double rates[2][ROUNDS];
    int fd = dial_plant(port), bare;
    struct value *count = string_from("count[trade]+exec sum rev+1 from latest");
    int64_t before = integer_at(ask(fd, count), 0);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t began = clock_steady_ns();
        pour(fd, script, laps, piece);
        ask(fd, update_of(0, 0));
        rates[0][round] = laps * 10.0 * SYMBOLS / (clock_steady_ns() - began) * 1e3;
        require(integer_at(ask(fd, count), 0) - before == (round + 1) * laps * 10 * SYMBOLS,
                "every row is stored");
        rig_write_down();

        pid_t pid = start_bare(&bare, NULL);
        began = clock_steady_ns();
        pour(bare, script, laps, piece);
        stop_bare(pid, bare);
        rates[1][round] = laps * 10.0 * SYMBOLS / (clock_steady_ns() - began) * 1e3;
    }
    close(fd);
    printf("%-52s %7.2fM rows/s   bare %7.2fM%s\n", name, quantile(rates[0], ROUNDS, 0.5),
           quantile(rates[1], ROUNDS, 0.5), target);
}

/* What the disk allows: so many bytes for each row, written once as the journal writes them. */
static void time_disk(size_t row_size)
{
    g_autofree char *path = g_build_filename(rig_directory, "bare", NULL);
    void *block = g_aligned_alloc(1, 4 * MIB, 4 * KIB);
    memset(block, 1, 4 * MIB);
    int fd = open(path, O_WRONLY | O_CREAT | O_DIRECT, 0600), blocks = MAX(1, 128 * scale);
    int64_t began = clock_steady_ns();
    for (int b = 0; fd >= 0 && b < blocks; b++)
        require(write(fd, block, 4 * MIB) == 4 * MIB && fdatasync(fd) == 0, "write to the disk");
    double rate = 4.0 * MIB * blocks / (clock_steady_ns() - began) * 1e3;
    if (fd >= 0)
        printf("%-52s %7.2fM rows/s   %.0f MB/s, which parts share with the journal\n",
               "the bare disk", rate / row_size, rate);
    close(fd);
    g_aligned_free(block);
}

/* Latency */

static void time_latency(int port, const char *name, int64_t pause_ns, size_t count)
{
    static uint8_t inbox[INBOX_BYTES];
    struct value *row = ipc_to_bytes(update_of(0, 1));
    int ends[2][2] = {{dial_plant(port), dial_plant(port)}};
    ask(ends[0][1], string_from(".u.sub[`trade;`]"));
    pid_t pid = start_bare(&ends[1][0], &ends[1][1]);
    g_autofree double *samples = g_new(double, 2 * count);
    for (size_t server = 0; server < 2; server++) {
        for (size_t i = 0; i < count; i++) {
            if (pause_ns)
                clock_sleep_ns(pause_ns);
            int64_t began = clock_steady_ns();
            send_all(ends[server][0], row->data, row->count);
            read_message(ends[server][1], inbox);
            samples[server * count + i] = (clock_steady_ns() - began) / 1e3;
        }
    }
    stop_bare(pid, ends[1][0]);
    close(ends[1][1]);
    close(ends[0][0]);
    close(ends[0][1]);
    printf("%-52s %7.1f us (p99 %.0f)   bare %.1f us (p99 %.0f)%s\n", name,
           quantile(samples, count, 0.5), quantile(samples, count, 0.99),
           quantile(samples + count, count, 0.5), quantile(samples + count, count, 0.99),
           pause_ns ? "" : "   target 30 us");
}

/* Many subscribers */

struct subscriber {
    int fd;
    int64_t rows;
    size_t held;
    uint8_t *inbox;
};

static void take_rows(struct subscriber *subscriber)
{
    static const char before_count[] = "size\0\0\0\4\0\0\0\x10";
    ssize_t got = recv(subscriber->fd, subscriber->inbox + subscriber->held,
                       INBOX_BYTES - subscriber->held, 0);
    require(got > 0, "a subscriber is served");
    uint8_t *at = subscriber->inbox, *end = at + subscriber->held + got;
    for (; end - at >= IPC_HEADER_SIZE && end - at >= load_u32(at + 4); at += load_u32(at + 4)) {
        const char *found = memmem(at, load_u32(at + 4), before_count, sizeof before_count);
        subscriber->rows += found ? load_u32(found + sizeof before_count) : 0;
    }
    memmove(subscriber->inbox, at, subscriber->held = end - at);
}

static struct subscriber subscribers[SUBSCRIBERS];
static int64_t rows_each;

/* All but the first. */
static void *listen_to_all(void *unused)
{
    int events = epoll_create1(0);
    for (int s = 1; s < SUBSCRIBERS; s++)
        epoll_ctl(events, EPOLL_CTL_ADD, subscribers[s].fd,
                  &(struct epoll_event){EPOLLIN, {.ptr = &subscribers[s]}});
    struct epoll_event ready[SUBSCRIBERS];
    for (int left = SUBSCRIBERS - 1, count; left;) {
        require((count = epoll_wait(events, ready, SUBSCRIBERS, 10000)) > 0, "no row is lost");
        while (count--) {
            struct subscriber *subscriber = ready[count].data.ptr;
            take_rows(subscriber);
            left -= subscriber->rows == rows_each;
        }
    }
    close(events);
    return unused;
}

/* `rate` is in rows a second, or 0 for as fast as they go. */
static void time_fan_out(int port, double rate)
{
    struct output *script = script_of(100);
    int64_t laps = MAX(4, 1000 * scale), each = SYMBOLS / SUBSCRIBERS;
    rows_each = laps * 10 * each;
    for (int s = 0; s < SUBSCRIBERS; s++) {
        struct value *symbols = vector_new(TYPE_SYMBOL, each);
        for (int64_t i = 0; i < each; i++)
            symbols->symbols[i] = symbol_number(s * each + i);
        subscribers[s] = (struct subscriber){dial_plant(port), .inbox = g_malloc(INBOX_BYTES)};
        if (!s) /* So that it is the plant, and not the kernel, that keeps its place. */
            setsockopt(subscribers[s].fd, SOL_SOCKET, SO_RCVBUF, &(int){64 * KIB}, sizeof(int));
        ask(subscribers[s].fd, list_of(string_from(".u.sub"), atom_symbol(symbol_of("trade")),
                                       s ? symbols : atom_symbol(SYMBOL_NULL)));
    }
    GThread *listener = g_thread_new("listener", listen_to_all, NULL);
    int fd = dial_plant(port);
    double early = 0;
    size_t tenth = output_held(script) / 10;
    int64_t began = clock_steady_ns();
    for (int64_t sent = 0; sent < laps * 10; sent++) {
        int64_t wait_ns = rate ? began + sent * SYMBOLS / rate * 1e9 - clock_steady_ns() : 0;
        if (wait_ns > 0)
            clock_sleep_ns(wait_ns);
        send_all(fd, script->start + sent % 10 * tenth, tenth);
        early = sent == laps * 10 / 4 ? rig_gateway_megabytes() : early;
    }
    g_thread_join(listener);
    double seconds = (clock_steady_ns() - began) / 1e9, late = rig_gateway_megabytes();
    while (subscribers[0].rows < rows_each * SUBSCRIBERS)
        take_rows(&subscribers[0]);
    require(subscribers[0].rows == rows_each * SUBSCRIBERS, "no row is doubled");
    printf("%-52s %7.2fM rows/s   none lost; gateway %.1f MB a quarter in, %.1f at the end   "
           "target 1M\n",
           rate ? "100 subscribers, one stalled, paced" : "100 subscribers, one stalled, unpaced",
           laps * 10 * SYMBOLS / seconds / 1e6, early, late);
    close(fd);
    for (int s = 0; s < SUBSCRIBERS; s++) {
        close(subscribers[s].fd);
        g_free(subscribers[s].inbox);
    }
}

int main(int argc, char **argv)
{
    scale = argc > 1 ? strtod(argv[1], NULL) : 1;
    rig_open();
    rig_write("sym.q", SCHEMA);
    rig_write("tickd.yaml", "listen: [{port: 0}]\n");
    json_auto_t *status = rig_start_plant();
    int port = rig_port(status, "listeners", 0);
    const char *only = argc > 2 ? argv[2] : NULL;
    if (!only || strcmp(only, "latency") == 0) {
        time_latency(port, "publisher to subscriber, one row after another", 0, 50000 * scale);
        time_latency(port, "publisher to subscriber, a row each millisecond", NS_PER_MS,
                     2000 * scale);
    }
    if (!only || strcmp(only, "fan-out") == 0) {
        time_fan_out(port, 1e6);
        time_fan_out(port, 0);
    }
    if (!only || strcmp(only, "rows") == 0) {
        time_publishing(port, "async .u.upd, a row to a message and to a send", 1, true, 2e5, "");
        time_publishing(port, "async .u.upd, a row to a message, 64 KB sends", 1, false, 3e6,
                        "   target 2M");
    }
    if (!only || strcmp(only, "batches") == 0) {
        time_publishing(port, "async .u.upd, 100 rows to a message, 64 KB sends", 100, false, 1e7,
                        "   target 15M");
        time_disk(JOURNAL_ROW_BYTES);
    }
    table = "latest";
    if (!only || strcmp(only, "keyed") == 0)
        time_publishing(port, "the same to a keyed table, numbering each row", 100, false, 1e6, "");
    rig_close();
    return 0;
}
