/* ctl/tickctl/demo.c - tickctl demo: a plant and a feed, started, shown and cleared away. */
#include <glib.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "ctl/metrics/figures.h"
#include "ctl/sibling.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/generator_flags.h"
#include "ctl/tickctl/report.h"
#include "ctl/tickctl/sending.h"
#include "dataplane/feeds/protocol.h"
#include "dataplane/load/capture_file.h"

#define USUAL_PORT 5010
#define USUAL_SECONDS 150
#define SECONDS_NOT_GIVEN UINT64_MAX

static const char bars[] =
    "bar=select open:first price, high:max price, low:min price, close:last price, "
    "volume:sum size, vwap:size wavg price by sym, time:1 xbar time.minute from trade";

/* Long enough to open the page, and to see basic mode reach its cap. */
#define TOUR_SECONDS 500
#define TOUR_RDB "384M"

struct arguments {
    struct generator_flags generator;
    const char *db, *port, *http_port, *pcap, *taq;
    bool basic;
    bool is_tour; /* Someone is watching, and has not said for how long. */
};

struct demo {
    const struct arguments *arguments;
    char *scratch, *db, *socket, *address;
    char *staged; /* TAQ files are by symbol, so they are loaded here and replayed by time. */
    pid_t plant, feed;
    bool is_full; /* For good, since it is in basic mode. */
};

enum { KEY_MODE = 0x100, KEY_PCAP, KEY_TAQ, KEY_DB, KEY_HTTP_PORT, KEY_PORT };

static const struct argp_option options[] = {
    {"mode", KEY_MODE, "sharded|basic", 0, "Two shards with writedown (default), or one without",
     0},
    {"pcap", KEY_PCAP, "FILE", 0,
     "Play this capture instead, at full speed unless --speedup is given", 0},
    {"taq", KEY_TAQ, "DIR", 0, "Or the Daily TAQ trade and quote files in this directory", 0},
    {"db", KEY_DB, "DIR", 0, "Keep the data here (default: a scratch directory)", 0},
    {"port", KEY_PORT, "N", 0, "The kdb+ port (default 5010 if it is free)", 0},
    {"http-port", KEY_HTTP_PORT, "N", 0, "The HTTP port (default 8080 if it is free)", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->generator;
        break;
    case KEY_MODE:
        arguments->basic = option_choice(state, "--mode", text, "sharded|basic");
        break;
    case KEY_PCAP:
        arguments->pcap = text;
        break;
    case KEY_TAQ:
        arguments->taq = text;
        break;
    case KEY_DB:
        arguments->db = text;
        break;
    case KEY_HTTP_PORT:
        option_count(state, "--http-port", arguments->http_port = text, 0, UINT16_MAX);
        break;
    case KEY_PORT:
        option_count(state, "--port", arguments->port = text, 0, UINT16_MAX);
        break;
    case ARGP_KEY_END:
        if (arguments->pcap && arguments->taq)
            argp_error(state, "give only one of --pcap and --taq");
        if (arguments->generator.speedup < 0)
            arguments->generator.speedup = arguments->pcap || arguments->taq ? 0 : 10;
        if (arguments->generator.market.seconds == SECONDS_NOT_GIVEN) {
            arguments->is_tour = !arguments->pcap && !arguments->taq && isatty(STDOUT_FILENO) &&
                                 tcgetpgrp(STDIN_FILENO) == getpgrp();
            arguments->generator.market.seconds = arguments->is_tour ? TOUR_SECONDS : USUAL_SECONDS;
        }
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct protocol *protocol_of(const char *path, struct error *err)
{
    struct input *input = input_open(path, err);
    struct capture_file *file = input ? capture_file_open(input, err) : NULL;
    const struct protocol *protocol = NULL;
    struct datagram datagram;
    for (struct packet packet; file && !protocol && capture_file_next(file, &packet, err);)
        if (packet_parse(&packet, &datagram) == NOT_FOREIGN)
            protocol = protocol_recognise(datagram.payload, datagram.size);
    if (file && !protocol)
        error_set(err, "%s has no packet of " PROTOCOL_NAMES, path);
    capture_file_close(file);
    input_close(input);
    return protocol;
}

static bool holds_taq_ticks(const char *path)
{
    struct error err;
    struct input *input = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? input_open(path, &err) : NULL;
    size_t size = 0;
    const char *bytes = input ? (const char *)input_head(input, &size) : "";
    g_autofree char *head = g_ascii_strdown(bytes, size);
    input_close(input);
    return strstr(head, "time|exchange|symbol|") && !strstr(head, "|best_bid") &&
           (strstr(head, "|bid") || strstr(head, "|trade"));
}

static bool stage_taq(const struct demo *demo, struct error *err)
{
    g_autofree char *directory = g_canonicalize_filename(demo->arguments->taq, NULL);
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    if (!listing)
        return error_system(err, "cannot list %s", directory);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "load", "--db", demo->staged, NULL);
    size_t files = 0;
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        if (holds_taq_ticks(path)) {
            g_strv_builder_add(builder, path);
            files++;
        }
    }
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    if (!files)
        return error_set(err, "%s has no Daily TAQ trade or quote file", directory);
    pid_t pid = sibling_start("tickctl", (const char *const *)argv, NULL, err);
    return pid && sibling_wait(pid, "the load", err);
}

static json_t *fetch_status(const struct demo *demo, struct error *err)
{
    return status_fetch(demo->db, STATUS_NO_TRENDS, err);
}

static const char *free_port(void)
{
    struct sockaddr_in usual = {AF_INET, htons(USUAL_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    bool is_free = bind(fd, &usual, sizeof usual) == 0;
    close(fd);
    return is_free ? G_STRINGIFY(USUAL_PORT) : "0";
}

static bool start_plant(struct demo *demo, struct error *err)
{
    const struct arguments *arguments = demo->arguments;
    const struct protocol *protocol =
        arguments->pcap ? protocol_of(arguments->pcap, err) : &native_protocol;
    g_autofree char *config = g_build_filename(demo->scratch, "tickd.yaml", NULL);
    g_autofree char *text = g_strdup_printf(
        "%s\nclock: feed\nmemory: {ring: 32M, hugepages: off%s}\n",
        arguments->basic ? "mode: basic" : "shards: 2\nstorage: {writedown_every: 4s}",
        arguments->is_tour ? ", rdb: " TOUR_RDB : "");
    if (!protocol || !fs_replace(config, text, strlen(text), err) ||
        !(demo->plant = tickd_start(
              (const char *[]){"-c", config, "--db", demo->db, "--derive", bars, "--protocol",
                               protocol->name, "--memif", demo->socket, "--port",
                               arguments->port ? arguments->port : free_port(),
                               arguments->http_port ? "--http-port" : NULL, arguments->http_port,
                               NULL},
              err)))
        return false;
    json_auto_t *status = fetch_status(demo, err);
    json_int_t port = json_integer_value(json_array_get(json_object_get(status, "listeners"), 0));
    json_int_t http =
        json_integer_value(json_array_get(json_object_get(status, "httpListeners"), 0));
    demo->address = g_strdup_printf("127.0.0.1:%lld", port);
    printf("ready port=%lld http=%lld\n\n"
           "A plant is taking `%s` packets through DPDK. Its page is at\n\n"
           "  http://127.0.0.1:%lld/\n\n"
           "Or, from another terminal:\n"
           "  tickctl query --connect %s\n"
           "  tickctl top --db %s\n"
           "  curl '127.0.0.1:%lld/query?q=-5%%23trade'\n"
           "Any kdb+ client can connect too; in q, h:hopen %lld\n\n",
           port, http, protocol->name, http, demo->address, show_text(demo->db).text, http, port);
    if (arguments->is_tour)
        printf("Press Enter to go on to some queries.\n\n");
    return status != NULL;
}

static bool start_feed(struct demo *demo, struct error *err)
{
    const struct generator_flags *flags = &demo->arguments->generator;
    const struct market_options *market = &flags->market;
    g_autofree char *line =
        demo->arguments->pcap || demo->staged
            ? g_strdup_printf("replay --speedup %g", flags->speedup)
            : g_strdup_printf("gen --speedup %g --bbo %u --trades %u --symbols %u --seed %ju "
                              "--date %s --seconds %ju",
                              flags->speedup, market->bbo, market->trades, market->symbols,
                              (uintmax_t)market->seed, date_format(market->date, '-').text,
                              (uintmax_t)market->seconds);
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)words);
    if (demo->staged)
        g_strv_builder_add_many(builder, "--db", demo->staged, NULL);
    g_strv_builder_add_many(builder, "--memif", demo->socket, "--", demo->arguments->pcap, NULL);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    int unread_summary;
    return (demo->feed =
                sibling_start("tickctl", (const char *const *)argv, &unread_summary, err)) != 0;
}

static void show_second(const json_t *status, const json_t *before, double seconds)
{
    int64_t sent = status_sum(status, "feeds", "rows") - status_sum(before, "feeds", "rows");
    int64_t arrived = status_sum(status, "shards", "rows") - status_sum(before, "shards", "rows");
    const json_t *parts = json_object_get(json_object_get(status, "storage"), "partBytes");
    printf("%12s %12s %9s %13s %8.0f %8.0f %8s%s\n", show_count(MAX(sent, 0) / seconds).text,
           show_count(MAX(arrived, 0) / seconds).text,
           report_duration(json_object_get(json_object_get(status, "recent"), "lag"), "p95Ns").text,
           show_count(status_sum(status, "feeds", "rows")).text,
           (double)status_sum(status, "shards", "usedBytes") / MIB,
           (double)json_integer_value(parts) / MIB,
           show_count(status_sum(status, "feeds", "missing")).text,
           status_sum(status, "shards", "stalled") ? "  the RDB is full" : "");
    fflush(stdout);
}

/* Takes the line, if a user at a terminal enters one in time. -1 waits for ever. */
static bool wait_for_enter(int timeout_ms)
{
    char line[256];
    struct pollfd keys = {isatty(STDIN_FILENO) ? STDIN_FILENO : -1, POLLIN, 0};
    return poll(&keys, 1, timeout_ms) > 0 && read(STDIN_FILENO, line, sizeof line) >= 0;
}

/* Until the feed ends, or the user has seen enough. */
static bool watch(struct demo *demo, struct error *err)
{
    printf("%12s %12s %9s %13s %8s %8s %8s\n", "sent rows/s", "arrived", "p95 lag", "rows",
           "RDB MB", "IDB MB", "missing");
    json_auto_t *before = fetch_status(demo, err);
    int ending = 0;
    for (int64_t shown = clock_steady_ns(); before && demo->feed && !stop_requested();) {
        if (!demo->arguments->is_tour)
            clock_sleep_ns(20 * NS_PER_MS);
        else if (wait_for_enter(20))
            break;
        if (waitpid(demo->feed, &ending, WNOHANG) == demo->feed)
            demo->feed = 0;
        int64_t now = clock_steady_ns();
        if (demo->feed && now - shown < NS_PER_SECOND)
            continue;
        json_t *status = fetch_status(demo, err);
        if (status)
            show_second(status, before, (double)(now - shown) / NS_PER_SECOND);
        json_decref(before);
        before = status;
        shown = now;
    }
    demo->is_full = demo->arguments->basic && status_sum(before, "shards", "stalled");
    return before && (!ending || error_set(err, "the feed failed"));
}

static void explain_mode(const struct demo *demo)
{
    if (demo->is_full)
        printf("\nBasic mode has no writedown, so its RDB has filled, and queries are refused. No "
               "row\n"
               "is lost: the rest are in the journal, and `tickctl eod` takes them from there.\n");
    else if (demo->arguments->basic)
        printf("\nBasic mode has no writedown, so its RDB only grows. Compare --mode sharded.\n");
    else
        printf("\nWritedown moves rows to the IDB, on disk, so the RDB stays small. Compare --mode "
               "basic.\n");
}

static bool show_queries(const struct demo *demo, struct error *err)
{
    static const char *const queries[] = {
        "select quotes:count i, first time, last time from bbo",
        "5 sublist `n xdesc select n:count i, vwap:size wavg price, last price by sym from trade",
        "select[-3] time, sym, ex, bid, bsize, ask, asize from bbo",
        "select[-3] time, sym, open, high, low, close, volume, vwap from bar",
    };
    explain_mode(demo);
    for (size_t q = 0; q < COUNT_OF(queries) && !demo->is_full && !stop_requested(); q++) {
        printf("\nq) %s\n", queries[q]);
        fflush(stdout);
        pid_t pid = sibling_start(
            "tickctl",
            (const char *[]){"query", "--connect", demo->address, "--timing", queries[q], NULL},
            NULL, err);
        if (!pid || !sibling_wait(pid, "a query", err))
            return false;
    }
    return true;
}

static void linger(const struct demo *demo)
{
    if (stop_requested() || !isatty(STDIN_FILENO))
        return;
    printf("\nThe page and %s still answer. Press Enter to stop.\n", demo->address);
    wait_for_enter(-1);
}

int command_demo(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&generator_argp, 0,
         "The market, which here defaults to --bbo 20000 --trades 1000 --speedup 10 "
         "--seconds 150, or 500 on a terminal:",
         1},
        {0}};
    static const struct argp argp = {
        options, parse_option,
        .doc = "Start a plant, feed it through DPDK, show its page, its rates "
               "and a few queries, and clear it all "
               "away. It needs no root, hugepages, NIC or "
               "data.\vExample:\n  tickctl demo --speedup 100",
        .children = children};
    struct arguments arguments = {.generator = generator_flags_default()};
    arguments.generator.market.bbo = 20000;
    arguments.generator.market.trades = 1000;
    arguments.generator.market.seconds = SECONDS_NOT_GIVEN;
    arguments.generator.speedup = -1;
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    stop_on_signals();
    signal(SIGPIPE, SIG_IGN);

    struct error err, later;
    struct demo demo = {&arguments, .scratch = g_dir_make_tmp("tickd-demo-XXXXXX", NULL)};
    if (!demo.scratch)
        return error_system(&err, "cannot make a directory in %s", g_get_tmp_dir()),
               command_fail(&err);
    demo.db = arguments.db ? g_strdup(arguments.db) : g_build_filename(demo.scratch, "db", NULL);
    demo.socket = g_build_filename(demo.scratch, "feed.sock", NULL);
    demo.staged = arguments.taq ? g_build_filename(demo.scratch, "taq", NULL) : NULL;
    bool ok = (!demo.staged || stage_taq(&demo, &err)) && start_plant(&demo, &err) &&
              start_feed(&demo, &err) && watch(&demo, &err) && show_queries(&demo, &err);
    if (ok)
        linger(&demo);
    if (demo.feed)
        ok &= sibling_stop(demo.feed, "the feed", ok ? &err : &later);
    if (demo.plant)
        ok &= sibling_stop(demo.plant, "tickd", ok ? &err : &later);
    ok &= fs_remove(demo.scratch, ok ? &err : &later);
    g_free(demo.scratch);
    g_free(demo.db);
    g_free(demo.staged);
    g_free(demo.socket);
    g_free(demo.address);
    return ok ? EXIT_DONE : command_fail(&err);
}
