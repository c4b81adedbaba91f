/* A real tickd's ports in shapes that it was not tuned to, over loopback TCP, each beside a bare
 * server of one thread that only moves the same bytes. The arguments pick some of the parts that
 * main() names. The clients are one thread, which counts bytes or rows and decodes nothing. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <jansson.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/tls_client.h"
#include "perf/client_rig.h"

#define SCHEMA                                                                      \
    "trade:([]time:`timespan$();sym:`g#`symbol$();price:`float$();size:`long$())\n" \
    "news:([]time:`timespan$();sym:`g#`symbol$();title:();body:())\n"
#define CONFIG                                     \
    "memory: {ring: 256M, rdb: 1G}\n"              \
    "tls: {certificate: cert.pem, key: key.pem}\n" \
    "listen: [{port: 0}, {port: 0, tls: true}, "   \
    "{port: 0, protocol: http}, {port: 0, protocol: http, tls: true}]\n"
#define CROWD_MAX 1000
#define SPELL_NS (500 * NS_PER_MS)
#define BATCH 100
#define PATIENCE_MS 30000

enum door { KDB, KDB_TLS, HTTP, HTTP_TLS, DOOR_COUNT };
static const char *const door_names[] = {"IPC", "IPC, TLS", "HTTP", "HTTPS"};
static int ports[DOOR_COUNT];
static uint8_t inbox[INBOX_BYTES];

static double seconds_since(int64_t began)
{
    return (clock_steady_ns() - began) / 1e9;
}

static void report(double ours, double bare, const char *unit, const char *format, ...)
    PRINTF(4, 5);
static void report(double ours, double bare, const char *unit, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    printf("%-58s %10.0f %-7s bare %10.0f %6.2f   gateway %4.0f MB\n", name, ours, unit, bare,
           ours / bare, rig_gateway_megabytes());
}

static void watch(int events, int fd, uint64_t data)
{
    epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u64 = data}});
}

/* The bare server answers each `request_size` bytes of a connection with `reply_size`. */

struct bare {
    pid_t pid;
    int port;
};

static _Noreturn void serve_bare(int listener, size_t request_size, size_t reply_size)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    static size_t held[8 * CROWD_MAX];
    int events = epoll_create1(0);
    watch(events, listener, listener);
    for (struct epoll_event ready[64];;) {
        for (int count = epoll_wait(events, ready, COUNT_OF(ready), -1); count-- > 0;) {
            int fd = ready[count].data.u64;
            if (fd == listener) {
                fd = accept(listener, NULL, NULL);
                setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
                watch(events, fd, fd);
                held[fd] = 0;
                continue;
            }
            ssize_t got = recv(fd, inbox, 64 * KIB, 0);
            if (got <= 0) {
                close(fd);
                continue;
            }
            for (held[fd] += got; held[fd] >= request_size; held[fd] -= request_size)
                for (size_t sent = 0; sent < reply_size; sent += 256 * KIB)
                    send(fd, inbox, MIN(256 * KIB, reply_size - sent), MSG_NOSIGNAL);
        }
    }
}

static struct bare start_bare(size_t request_size, size_t reply_size)
{
    struct bare bare;
    int listener = listen_anywhere(&bare.port);
    if (!(bare.pid = fork()))
        serve_bare(listener, request_size, reply_size);
    close(listener);
    return bare;
}

static void stop_bare(struct bare bare)
{
    kill(bare.pid, SIGKILL);
    waitpid(bare.pid, NULL, 0);
}

/* Connections */

struct line {
    int fd;
    struct ssl_st *tls;
    size_t held;
    int64_t rows;
    uint8_t *kept; /* A subscriber's unfinished message. */
};

static void line_send(const struct line *line, const struct value *bytes)
{
    if (line->tls)
        require(tls_client_send(line->tls, bytes->data, bytes->count) == bytes->count, "send");
    else
        send_all(line->fd, bytes->data, bytes->count);
}

static size_t line_receive(const struct line *line, uint8_t *to, size_t room)
{
    ssize_t got = line->tls ? tls_client_receive(line->tls, to, room) : recv(line->fd, to, room, 0);
    require(got > 0, "receive");
    return got;
}

static struct line line_open(enum door door)
{
    struct line line = {.fd = dial(ports[door])};
    struct error err;
    g_autofree char *authority = g_build_filename(rig_directory, "cert.pem", NULL);
    if (door == KDB_TLS || door == HTTP_TLS)
        require((line.tls = tls_client_open(line.fd, "localhost", authority, &err)), err.text);
    if (door < HTTP) {
        line_send(&line, vector_from(TYPE_CHAR, "bench\3", 7));
        line_receive(&line, inbox, 1);
    }
    return line;
}

static void close_lines(struct line *lines, size_t count)
{
    for (struct line *line = lines; line < lines + count; line++) {
        tls_client_close(line->tls);
        close(line->fd);
        g_free(line->kept);
    }
}

static struct value *text_from(char *text)
{
    struct value *value = string_from(text);
    g_free(text);
    return value;
}

static struct value *request_of(enum door door, const char *query, const char *format)
{
    if (door < HTTP)
        return sync_message(string_from(query));
    return text_from(g_strdup_printf(
        "POST /query?format=%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n%s",
        format, strlen(query), query));
}

/* Asks once, and gives the size of the reply, which must be no error. */
static size_t reply_size(enum door door, const struct value *request)
{
    static const char length[] = "Content-Length: ", last_chunk[] = "\r\n0\r\n\r\n";
    struct line line = line_open(door);
    line_send(&line, request);
    g_autoptr(GString) reply = g_string_new("");
    for (bool is_whole = false; !is_whole;) {
        g_string_append_len(reply, (char *)inbox, line_receive(&line, inbox, INBOX_BYTES));
        const char *body = door < HTTP ? NULL : strstr(reply->str, "\r\n\r\n");
        const char *size = body ? g_strstr_len(reply->str, body - reply->str, length) : NULL;
        is_whole =
            door < HTTP ? reply->len == load_u32(reply->str + 4)
            : size ? body + 4 + strtol(size + strlen(length), NULL, 10) == reply->str + reply->len
                   : body && !strcmp(reply->str + reply->len - strlen(last_chunk), last_chunk);
    }
    require(door < HTTP ? reply->str[IPC_HEADER_SIZE] != (char)0x80
                        : g_str_has_prefix(reply->str, "HTTP/1.1 200"),
            reply->str + IPC_HEADER_SIZE + 1);
    close_lines(&line, 1);
    return reply->len;
}

/* Each line asks again as soon as it is answered, for `spell_ns`. Gives the replies a second. */
static double converse(struct line *lines, size_t count, const struct value *request, size_t size,
                       int64_t spell_ns)
{
    int events = epoll_create1(0);
    int64_t began = clock_steady_ns(), replies = 0;
    for (size_t i = 0; i < count; i++) {
        watch(events, lines[i].fd, i);
        line_send(&lines[i], request);
    }
    struct epoll_event ready[64] = {{0}};
    for (size_t waiting = count; waiting;) {
        int found = count == 1 ? 1 : epoll_wait(events, ready, COUNT_OF(ready), PATIENCE_MS);
        require(found > 0, "every client is answered");
        while (found--) {
            struct line *line = &lines[ready[found].data.u64];
            if ((line->held += line_receive(line, inbox, INBOX_BYTES)) < size)
                continue;
            require(line->held == size, "each reply is like the first");
            line->held = 0;
            replies++;
            if (clock_steady_ns() - began < spell_ns)
                line_send(line, request);
            else
                waiting--;
        }
    }
    close(events);
    return replies / seconds_since(began);
}

static double converse_bare(size_t count, const struct value *request, size_t size,
                            int64_t spell_ns)
{
    static struct line lines[CROWD_MAX];
    struct bare bare = start_bare(request->count, size);
    for (size_t i = 0; i < count; i++)
        lines[i] = (struct line){.fd = dial(bare.port)};
    double rate = converse(lines, count, request, size, spell_ns);
    close_lines(lines, count);
    stop_bare(bare);
    return rate;
}

static void compare(enum door door, size_t count, const struct value *request, const char *name,
                    double each, const char *unit)
{
    static struct line lines[CROWD_MAX];
    size_t size = reply_size(door, request);
    for (size_t i = 0; i < count; i++)
        lines[i] = line_open(door);
    double ours = converse(lines, count, request, size, SPELL_NS);
    close_lines(lines, count);
    report(ours * each, converse_bare(count, request, size, SPELL_NS / 2) * each, unit,
           "%s, %zu at once: %s", door_names[door], count, name);
}

/* Rows */

static symbol_id symbol_number(int64_t number)
{
    char text[16];
    snprintf(text, sizeof text, "S%d", (int)number);
    return symbol_of(text);
}

static struct value *strings_of(int64_t count, size_t length)
{
    struct value *strings = list_new(count), *text = text_from(g_strnfill(length, 'x'));
    for (int64_t i = 0; i < count; i++)
        list_set(strings, i, text);
    return strings;
}

struct shape {
    const char *table;
    int64_t symbols, rows; /* The rows go round the symbols a whole number of times. */
};

static struct value *update_of(struct shape shape, int64_t first, int64_t rows)
{
    struct value *symbols = vector_new(TYPE_SYMBOL, rows), *prices = vector_new(TYPE_FLOAT, rows);
    struct value *sizes = vector_new(TYPE_LONG, rows);
    for (int64_t i = 0; i < rows; i++) {
        symbols->symbols[i] = symbol_number((first + i) * 7919 % shape.symbols);
        prices->floats[i] = 100 + (first + i) % 977 / 100.0;
        sizes->longs[i] = first + i;
    }
    return list_of(string_from(".u.upd"), atom_symbol(symbol_of(shape.table)),
                   strcmp(shape.table, "news") == 0
                       ? list_of(symbols, strings_of(rows, 60), strings_of(rows, 900))
                       : list_of(symbols, prices, sizes));
}

/* Async messages of `rows` in all. */
static struct value *script_of(struct shape shape, int64_t rows, int64_t batch)
{
    struct output *script = output_in_memory();
    size_t mark = pool_mark();
    for (int64_t first = 0; first < rows; first += batch, pool_drain(mark))
        ipc_encode_message(script, IPC_ASYNC, update_of(shape, first, batch));
    return vector_from(TYPE_BYTE, script->start, output_held(script));
}

struct pouring {
    enum door door;
    struct value *script, *sync;
    int64_t laps;
};

static struct pouring pouring_of(enum door door, struct shape shape)
{
    int64_t lap = MAX(shape.symbols, 10000);
    return (struct pouring){door, script_of(shape, lap, BATCH),
                            sync_message(update_of(shape, 0, 0)), shape.rows / lap};
}

/* Returns once the rows are durable. */
static void *pour(void *context)
{
    const struct pouring *pouring = context;
    size_t mark = pool_mark();
    struct line line = line_open(pouring->door);
    for (int64_t lap = 0; lap < pouring->laps; lap++)
        line_send(&line, pouring->script);
    line_send(&line, pouring->sync);
    uint8_t reply[64];
    line_receive(&line, reply, sizeof reply);
    close_lines(&line, 1);
    pool_drain(mark);
    return NULL;
}

static void publish(struct shape shape)
{
    struct pouring pouring = pouring_of(KDB, shape);
    pour(&pouring);
}

/* The parts */

static void time_queries(void)
{
    static const char last[] = "select last price from trade where sym=`S7";
    publish((struct shape){"trade", 1000, 100000});
    for (enum door door = KDB; door <= HTTP; door += HTTP)
        for (size_t count = 1; count <= CROWD_MAX; count = count == 1 ? 100 : 10 * count)
            compare(door, count, request_of(door, last, "json"), "a last price", 1, "a sec");
    compare(KDB_TLS, 100, request_of(KDB, last, NULL), "a last price", 1, "a sec");
    compare(HTTP_TLS, 100, request_of(HTTP, last, "json"), "a last price", 1, "a sec");
}

static void time_results(void)
{
    static const char *const formats[] = {"json", "csv", "parquet"};
    publish((struct shape){"trade", 1000, 1000000});
    for (int rows = 100; rows <= 1000000; rows *= 100) {
        g_autofree char *query = g_strdup_printf("select[%d] from trade", rows);
        for (enum door door = 0; door < DOOR_COUNT; door++)
            for (size_t f = 0; f < (door == HTTP ? COUNT_OF(formats) : 1); f++) {
                g_autofree char *name =
                    g_strdup_printf("%d rows %s", rows, door < HTTP ? "" : formats[f]);
                compare(door, 1, request_of(door, query, formats[f]), name, rows, "rows/s");
            }
    }
}

/* Waves of clients that each connect, ask once and go. */
static double storm(int port, const struct value *request, size_t size)
{
    static struct line lines[CROWD_MAX];
    int64_t began = clock_steady_ns(), waves = 3;
    for (int64_t wave = 0; wave < waves; wave++) {
        for (size_t i = 0; i < CROWD_MAX; i++)
            lines[i] = (struct line){.fd = dial(port)};
        converse(lines, CROWD_MAX, request, size, 0);
        close_lines(lines, CROWD_MAX);
    }
    return waves * CROWD_MAX / seconds_since(began);
}

static void time_storm(void)
{
    for (enum door door = KDB; door <= HTTP; door += HTTP) {
        struct value *request = request_of(door, "1+1", "json");
        size_t size = reply_size(door, request) + (door == KDB);
        struct output *all = output_in_memory();
        output_write(all, "bench\3", door == KDB ? 7 : 0);
        output_write(all, request->data, request->count);
        request = vector_from(TYPE_BYTE, all->start, output_held(all));
        double ours = storm(ports[door], request, size);
        struct bare bare = start_bare(request->count, size);
        report(ours, storm(bare.port, request, size), "a sec", "%s: connect, ask and go",
               door_names[door]);
        stop_bare(bare);
    }
}

static double scatter(int port, bool is_plant, size_t count, const struct value *script,
                      const struct value *sync, int64_t laps)
{
    static struct line lines[CROWD_MAX];
    for (size_t i = 0; i < count; i++)
        lines[i] = (struct line){.fd = is_plant ? dial_plant(port) : dial(port)};
    int64_t began = clock_steady_ns();
    for (int64_t lap = 0; lap < laps; lap++)
        for (size_t i = 0; i < count; i++)
            line_send(&lines[i], script);
    converse(lines, count, sync, IPC_HEADER_SIZE + 2, 0);
    double seconds = seconds_since(began);
    close_lines(lines, count);
    return seconds;
}

static void time_publishers(void)
{
    struct shape shape = {"trade", 1000, 0};
    struct value *sync = sync_message(update_of(shape, 0, 0));
    for (size_t count = 10; count <= CROWD_MAX; count *= 10) {
        struct value *script = script_of(shape, BATCH, BATCH);
        int64_t rows = 3000000, laps = rows / BATCH / count;
        double ours = scatter(ports[KDB], true, count, script, sync, laps);
        struct bare bare = start_bare(laps * script->count + sync->count, IPC_HEADER_SIZE + 2);
        report(rows / ours, rows / scatter(bare.port, false, count, script, sync, laps), "rows/s",
               "IPC, %zu at once: async batches of %d, a send each", count, BATCH);
        stop_bare(bare);
        compare(KDB, count, sync_message(update_of(shape, 0, 1)), "a row, durable", 1, "rows/s");
    }
}

static void time_pouring(enum door door, struct shape shape, const char *name)
{
    struct pouring pouring = pouring_of(door, shape);
    int64_t began = clock_steady_ns();
    pour(&pouring);
    double ours = seconds_since(began);
    rig_write_down();
    struct bare bare =
        start_bare(pouring.laps * pouring.script->count + pouring.sync->count, IPC_HEADER_SIZE + 2);
    double theirs = scatter(bare.port, false, 1, pouring.script, pouring.sync, pouring.laps);
    stop_bare(bare);
    report(shape.rows / ours, shape.rows / theirs, "rows/s", "%s: publishing %s", door_names[door],
           name);
}

static void time_shapes(void)
{
    time_pouring(KDB, (struct shape){"trade", 1, 4000000}, "one symbol");
    time_pouring(KDB, (struct shape){"trade", 1000, 4000000}, "1,000 symbols");
    time_pouring(KDB_TLS, (struct shape){"trade", 1000, 4000000}, "1,000 symbols");
    time_pouring(KDB, (struct shape){"trade", 200000, 4000000}, "200,000 symbols");
    time_pouring(KDB, (struct shape){"news", 1000, 200000}, "rows of 1 KB of strings");
}

/* Subscribers */

/* An event's rows are objects, and a message's begin with a vector of timespans. */
static size_t take_rows(enum door door, struct line *line)
{
    if (door >= HTTP) {
        size_t got = line_receive(line, inbox, INBOX_BYTES);
        for (const uint8_t *at = inbox; (at = memchr(at, '{', inbox + got - at)); at++)
            line->rows++;
        return got;
    }
    line->kept = line->kept ?: g_malloc(4 * INBOX_BYTES);
    size_t got = line_receive(line, line->kept + line->held, 4 * INBOX_BYTES - line->held);
    uint8_t *at = line->kept, *end = at + line->held + got;
    for (; end - at >= IPC_HEADER_SIZE && end - at >= load_u32(at + 4); at += load_u32(at + 4)) {
        const uint8_t *columns =
            memmem(at + IPC_HEADER_SIZE, MIN(load_u32(at + 4) - 8, 100), "time\0sym", 8);
        while (columns && *columns)
            columns += strlen((const char *)columns) + 1;
        line->rows += columns ? load_u32(columns + 8) : 0;
    }
    memmove(line->kept, at, line->held = end - at);
    return got;
}

/* Gives the bytes that came. */
static size_t hear(enum door door, struct line *lines, size_t count, int64_t rows_each)
{
    int events = epoll_create1(0);
    for (size_t i = 0; i < count; i++)
        watch(events, lines[i].fd, i);
    size_t bytes = 0;
    struct epoll_event ready[64];
    for (int left = count, found; left;) {
        require((found = epoll_wait(events, ready, 64, PATIENCE_MS)) > 0, "no row is lost");
        while (found--) {
            struct line *line = &lines[ready[found].data.u64];
            bytes += take_rows(door, line);
            require(line->rows <= rows_each, "no row is doubled");
            left -= line->rows == rows_each;
        }
    }
    close(events);
    return bytes;
}

/* To `count` symbols from `first`, or with 0 to all. */
static struct line subscriber_of(enum door door, const char *table, int64_t first, int64_t count)
{
    struct line line = line_open(door);
    struct value *symbols = count ? vector_new(TYPE_SYMBOL, count) : atom_symbol(SYMBOL_NULL);
    for (int64_t i = 0; i < count; i++)
        symbols->symbols[i] = symbol_number(first + i);
    line_send(&line, door < HTTP ? sync_message(list_of(string_from(".u.sub"),
                                                        atom_symbol(symbol_of(table)), symbols))
                                 : text_from(g_strdup_printf("GET /subscribe?table=%s HTTP/1.1\r\n"
                                                             "Host: localhost\r\n\r\n",
                                                             table)));
    line_receive(&line, inbox, INBOX_BYTES);
    return line;
}

static double bare_delivery_seconds(size_t count, size_t bytes)
{
    return count / converse_bare(count, string_from("?"), bytes / count, 0);
}

/* Each has `symbols_each` of its own, or with 0 all. The figure is of rows that are delivered. */
static void time_audience(enum door door, size_t count, int64_t symbols_each, struct shape shape)
{
    static struct line lines[CROWD_MAX];
    struct pouring pouring = pouring_of(KDB, shape);
    int64_t began = clock_steady_ns();
    for (size_t i = 0; i < count; i++)
        lines[i] = subscriber_of(door, shape.table, i * symbols_each, symbols_each);
    double joining = seconds_since(began);
    int64_t rows_each = symbols_each ? shape.rows / shape.symbols * symbols_each : shape.rows;
    began = clock_steady_ns();
    GThread *publisher = g_thread_new("publisher", pour, &pouring);
    size_t bytes = hear(door, lines, count, rows_each);
    double ours = seconds_since(began), rows = rows_each * count;
    g_thread_join(publisher);
    close_lines(lines, count);
    report(rows / ours, rows / bare_delivery_seconds(count, bytes), "rows/s",
           "%s, %zu take %" PRId64 " of %" PRId64 " symbols of %s (%.0f ms to join)",
           door_names[door], count, symbols_each ?: shape.symbols, shape.symbols, shape.table,
           joining * 1e3);
    rig_write_down();
}

static void time_subscribers(void)
{
    time_audience(KDB, 100, 2000, (struct shape){"trade", 200000, 2000000});
    time_audience(KDB, 1000, 200, (struct shape){"trade", 200000, 2000000});
    time_audience(KDB, 1, 100000, (struct shape){"trade", 200000, 2000000});
    time_audience(KDB, 1000, 0, (struct shape){"trade", 1, 20000});
    time_audience(KDB_TLS, 100, 0, (struct shape){"trade", 1000, 100000});
    time_audience(KDB, 1, 0, (struct shape){"news", 1000, 100000});
    time_audience(HTTP, 1, 0, (struct shape){"trade", 1000, 1000000});
    time_audience(HTTP, 1000, 0, (struct shape){"trade", 1000, 10000});
}

static void time_catching_up(void)
{
    int fd = dial_plant(ports[KDB]);
    int64_t from = integer_at(ask(fd, string_from(".u.position")), 0), rows = 0;
    close(fd);
    for (int64_t more = 2000000; rows < 20000000; more = 9 * rows) {
        publish((struct shape){"trade", 1000, more});
        rig_write_down();
        rows += more;
        for (enum door door = KDB; door <= KDB_TLS; door++) {
            struct line line = line_open(door);
            int64_t began = clock_steady_ns();
            line_send(&line, sync_message(text_from(
                                 g_strdup_printf(".u.subFrom[`trade;`;%" PRId64 "];", from))));
            size_t bytes = hear(door, &line, 1, rows);
            double ours = seconds_since(began);
            close_lines(&line, 1);
            report(rows / ours, rows / bare_delivery_seconds(1, bytes), "rows/s",
                   "%s: catching up on %" PRId64 " rows", door_names[door], rows);
        }
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"queries", time_queries},     {"results", time_results},
                 {"storm", time_storm},         {"publishers", time_publishers},
                 {"shapes", time_shapes},       {"subscribers", time_subscribers},
                 {"catch-up", time_catching_up}};
    rig_open();
    rig_write("sym.q", SCHEMA);
    rig_write("tickd.yaml", CONFIG);
    g_auto(GStrv) certify = g_strsplit("openssl req -x509 -newkey ed25519 -nodes -subj "
                                       "/CN=localhost -keyout key.pem -out cert.pem",
                                       " ", 0);
    require(g_spawn_sync(rig_directory, certify, NULL,
                         G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, NULL, NULL,
                         NULL, NULL),
            "make a certificate");
    json_auto_t *status = rig_start_plant();
    for (enum door door = 0; door < DOOR_COUNT; door++)
        ports[door] = rig_port(status, door < HTTP ? "listeners" : "httpListeners", door % 2);
    for (size_t p = 0; p < COUNT_OF(parts); p++, pool_drain(0))
        if (argc == 1 || g_strv_contains((const char *const *)argv + 1, parts[p].name))
            parts[p].run();
    rig_close();
    return 0;
}
