/* Ticks through a real mosquitto on loopback at QoS 1: into tickd beside mosquitto_sub, and out of
 * it beside mosquitto_pub. The two take turns, and the other end is the same client for both.
 * The arguments are how many turns each has, and `sent`, `backlog`, `out` or `shapes` for only
 * that. */
#include <fcntl.h>
#include <glib.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/control.h"
#include "base/fs.h"
#include "ctl/bridges/mqtt.h"
#include "ctl/kdb_client.h"
#include "tp/live.h"

#define MESSAGES 30000 /* mosquitto_pub loses count once its packet ids wrap. */
#define BATCH_TICKS 50
#define NOTE_BYTES 2000
#define ROUNDS_MAX 99
#define TARGET 0.9
#define SETTLE_NS (300 * NS_PER_MS)
#define PATIENCE_NS NS_PER_MINUTE
#define TABLE                                                                       \
    "([]time:`timespan$();sym:`$();exchange:`$();currency:`$();askPrice:`float$();" \
    "askSize:`float$();bidPrice:`float$();bidSize:`float$();tradePrice:`float$();"  \
    "tradeSize:`float$();note:())\n"

static int rounds = 5, broker_port, messages = MESSAGES;
static uint64_t stored;
static struct live *live;

static void require(bool ok, const char *what)
{
    if (ok)
        return;
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
}

/* A shell command that ends when we do. With `input`, its standard input is that pipe. */
PRINTF(2, 3) static pid_t start(int *input, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0, "make a pipe");
    pid_t pid = fork();
    if (!pid) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        dup2(ends[0], STDIN_FILENO);
        execlp("sh", "sh", "-c", command, NULL);
        _exit(127);
    }
    close(ends[0]);
    if (input)
        *input = ends[1];
    else
        close(ends[1]);
    return pid;
}

static void finish(pid_t pid, const char *what)
{
    int status;
    require(waitpid(pid, &status, 0) == pid && status == 0, what);
}

static void save(const char *path, char *text)
{
    require(g_file_set_contents(path, text, -1, NULL), path);
    g_free(text);
}

/* mosquitto's clients */

/* With tickd's protocol, window and kind of session. It ends well only once it has them all. */
static pid_t start_subscriber(const char *filter, const char *path)
{
    static int sessions;
    pid_t pid = start(NULL,
                      "exec mosquitto_sub -h 127.0.0.1 -p %d -V 5 -q 1 -c -x 1 -i peer%d -t '%s' "
                      "-D connect receive-maximum %d -C %d -W 60 > %s",
                      broker_port, ++sessions, filter, MQTT_WINDOW_DEFAULT, messages, path);
    clock_sleep_ns(SETTLE_NS);
    return pid;
}

struct publisher {
    pid_t pid;
    int input;
};

/* The clock starts once it is connected. */
static struct publisher start_publisher(const char *topic)
{
    struct publisher publisher;
    publisher.pid =
        start(&publisher.input, "exec mosquitto_pub -h 127.0.0.1 -p %d -V 5 -q 1 -l -t %s",
              broker_port, topic);
    clock_sleep_ns(SETTLE_NS);
    return publisher;
}

static void feed(struct publisher publisher, const char *lines)
{
    require(write(publisher.input, lines, strlen(lines)) == (ssize_t)strlen(lines), "publish");
    close(publisher.input);
}

/* tickd */

static json_t *fetch_status(void)
{
    struct error err;
    return control_call("db", "tickd", json_pack("{ss}", "command", "status"), NULL, &err);
}

static int64_t number_of(const json_t *list, const char *key, const char *name, const char *field)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!g_strcmp0(json_string_value(json_object_get(json_array_get(list, i), key)), name))
            return json_integer_value(json_object_get(json_array_get(list, i), field));
    return 0;
}

static void await_health(void)
{
    for (int64_t began = clock_steady_ns();; clock_sleep_ns(10 * NS_PER_MS)) {
        json_auto_t *status = fetch_status();
        if (json_is_true(json_object_get(status, "healthy")))
            return;
        require(clock_steady_ns() - began < PATIENCE_NS, "tickd starts");
    }
}

/* From the plant's memory, as asking for its status would take CPU from what is measured. */
static void await_durable(uint64_t count)
{
    const struct tally *tally = &live->ledger->feeds[plant_find_feed(live->plant, "in")].total;
    const struct ring_header *ring = live->ring.header;
    for (int64_t began = clock_steady_ns();
         tally_of(tally, FATE_STORED) != count || ring->durable < ring->reserved;
         clock_sleep_ns(NS_PER_MS))
        require(clock_steady_ns() - began < PATIENCE_NS, "tickd stores every tick once");
}

/* Measures: each gives messages a second. */

static double rate_since(int64_t began_ns)
{
    return (double)messages * NS_PER_SECOND / (clock_steady_ns() - began_ns);
}

/* With a backlog, the subscriber is stopped until the broker has all the messages. */
static double move_in(bool is_tickd, bool has_backlog, const char *lines)
{
    json_auto_t *status = fetch_status();
    pid_t subscriber =
        is_tickd ? number_of(json_object_get(status, "processes"), "role", "engine", "pid")
                 : start_subscriber("peer/#", "/dev/null");
    require(subscriber > 0, "find the subscriber");
    struct publisher publisher = start_publisher(is_tickd ? "tick/x" : "peer/x");
    if (has_backlog)
        kill(subscriber, SIGSTOP);
    int64_t began = clock_steady_ns();
    feed(publisher, lines);
    if (has_backlog) {
        finish(publisher.pid, "mosquitto_pub");
        began = clock_steady_ns();
        kill(subscriber, SIGCONT);
    }
    if (is_tickd)
        await_durable(stored += messages);
    else
        finish(subscriber, "mosquitto_sub gets every message");
    double rate = rate_since(began);
    if (!has_backlog)
        finish(publisher.pid, "mosquitto_pub");
    return rate;
}

static double move_out(struct kdb_client *plant, const char *path)
{
    pid_t subscriber = start_subscriber("out/#", path);
    int64_t began = clock_steady_ns();
    kdb_call(plant, string_from(".u.upd[`sent;rows]"));
    finish(subscriber, "mosquitto_sub gets every row");
    return rate_since(began);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(const char *name, double *ours, double *peer, const char *peer_name)
{
    qsort(ours, rounds, sizeof *ours, compare);
    qsort(peer, rounds, sizeof *peer, compare);
    double ratio = ours[rounds / 2] / peer[rounds / 2];
    printf("%-22s tickd %6.0f/s   %s %6.0f/s   %3.0f%%", name, ours[rounds / 2], peer_name,
           peer[rounds / 2], 100 * ratio);
    if (messages == MESSAGES)
        printf(", target %.0f%%%s", 100 * TARGET, ratio < TARGET ? ", MISSED" : "");
    putchar('\n');
    fflush(stdout);
}

static char *load_lines(const char *path)
{
    char *lines;
    require(g_file_get_contents(path, &lines, NULL, NULL), path);
    return lines;
}

static char *make_ticks(const char *programs)
{
    pid_t listener = start_subscriber("EQ/#", "ticks");
    finish(start(NULL,
                 "%s/tickctl gen --mqtt 127.0.0.1:%d --bbo %d --trades %d --seconds 1 --speedup 0 "
                 "> /dev/null",
                 programs, broker_port, MESSAGES, MESSAGES),
           "tickctl gen");
    finish(listener, "gather the ticks");
    return load_lines("ticks");
}

static void measure_in(const char *name, const char *lines, bool has_backlog)
{
    double ours[ROUNDS_MAX], peer[ROUNDS_MAX];
    for (int round = 0; round < rounds; round++) {
        ours[round] = move_in(true, has_backlog, lines);
        peer[round] = move_in(false, has_backlog, lines);
    }
    report(name, ours, peer, "mosquitto_sub");
}

/* mosquitto_sub does not look inside a message, so these have no target. */
static void measure_shapes(const char *lines)
{
    g_auto(GStrv) ticks = g_strsplit(lines, "\n", -1);
    g_autofree char *note = g_strnfill(NOTE_BYTES, 'x');
    g_autoptr(GString) wide = g_string_new(NULL), batches = g_string_new(NULL);
    messages = MESSAGES / 10;
    for (int m = 0; m < messages; m++) {
        g_string_append_printf(wide, "{\"note\":\"%s\",%s\n", note, strchr(ticks[m], '"'));
        for (int t = 0; t < BATCH_TICKS; t++)
            g_string_append_printf(batches, "%c%s", t ? ',' : '[',
                                   ticks[(m * BATCH_TICKS + t) % MESSAGES]);
        g_string_append(batches, "]\n");
    }
    measure_in("In, with 2 KB of text", wide->str, true);
    measure_in("In, arrays of 50", batches->str, true);
    messages = MESSAGES;
}

static void measure_out(const char *ticks)
{
    if (!stored)
        move_in(true, true, ticks);
    struct error err;
    json_auto_t *status = fetch_status();
    g_autofree char *address = g_strdup_printf(
        "127.0.0.1:%lld",
        json_integer_value(json_array_get(json_object_get(status, "listeners"), 0)));
    struct kdb_client *plant = kdb_connect(address, &err);
    require(plant, err.text);
    kdb_call(plant, string_from("rows:" G_STRINGIFY(MESSAGES) "#select from taken where date>0Nd"));
    move_out(plant, "rows");
    finish(start(NULL, "for file in ticks rows; do grep -o '\"tradePrice\":[0-9.]*' $file | cksum; "
                       "done | uniq -d | grep -q ."),
           "the prices come out as they went in");
    g_autofree char *lines = load_lines("rows");
    double ours[ROUNDS_MAX], peer[ROUNDS_MAX];
    for (int round = 0; round < rounds; round++) {
        ours[round] = move_out(plant, "/dev/null");
        peer[round] = move_in(false, false, lines);
    }
    kdb_close(plant);
    report("Out", ours, peer, "mosquitto_pub");
}

/* The socket stays open, so that the port stays ours. */
static int reserve_port(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    require(!bind(fd, &address, sizeof address) &&
                !getsockname(fd, &address, &(socklen_t){sizeof address}),
            "find a port");
    return ntohs(address.sin_port);
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? CLAMP(strtol(argv[1], NULL, 10), 1, ROUNDS_MAX) : rounds;
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL),
                    *build = g_canonicalize_filename("../..", self),
                    *programs = g_shell_quote(build),
                    *directory = g_dir_make_tmp("tickd-mqtt-XXXXXX", NULL);
    require(directory && chdir(directory) == 0, "make a directory");
    broker_port = reserve_port();
    save("broker.conf", g_strdup_printf("user %s\nlistener %d 127.0.0.1\nallow_anonymous true\n"
                                        "max_queued_messages 0\nlog_type error\n",
                                        g_get_user_name(), broker_port));
    save("sym.q", g_strdup("taken:" TABLE "sent:" TABLE));
    save("tickd.yaml",
         g_strdup_printf("schema: sym.q\nmqtt:\n  connect: 127.0.0.1:%d\n"
                         "  in: {name: in, table: taken, topics: 'tick/#', fields: {sym: symbol}}\n"
                         "  out: {name: out, table: sent, topic: 'out/{sym}'}\n",
                         broker_port));
    pid_t broker = start(NULL, "exec /usr/sbin/mosquitto -c broker.conf");
    pid_t plant = start(NULL, "exec %s/tickd -c tickd.yaml --port 0 > tickd.log 2>&1", programs);
    await_health();
    struct error err;
    require((live = live_acquire(live_source_new("db"), &err)), err.text);
    g_autofree char *ticks = make_ticks(programs);
    const char *part = argc > 2 ? argv[2] : NULL;
    if (!part || !strcmp(part, "sent"))
        measure_in("In, as they are sent", ticks, false);
    if (!part || !strcmp(part, "backlog"))
        measure_in("In, from a backlog", ticks, true);
    if (!part || !strcmp(part, "out"))
        measure_out(ticks);
    if (!part || !strcmp(part, "shapes"))
        measure_shapes(ticks);
    kill(plant, SIGTERM);
    finish(plant, "tickd stops");
    kill(broker, SIGTERM);
    finish(broker, "mosquitto stops");
    require(fs_remove(directory, &err), err.text);
    return 0;
}
