/* ctl/tickctl/status.c - tickctl status: is the plant well, and what has it taken in. */
#include <errno.h>

#include "ctl/metrics/metrics.h"
#include "ctl/status.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/line_report.h"
#include "ctl/tickctl/report.h"

static json_t *fetch(const char *directory, struct error *err)
{
    json_t *report = status_fetch(directory, STATUS_NO_TRENDS, err);
    if (report || err->system_code != ECONNREFUSED)
        return report;
    struct live_source *source = live_source_new(directory);
    struct live *live = live_acquire(source, err);
    if (live) {
        report = status_report(live, NULL);
        live_release(source, live);
    }
    live_source_free(source);
    return report;
}

static void print_process(const json_t *process, size_t index)
{
    printf("%s %s %lld", index ? "," : "processes", report_text(process, "role").text,
           json_integer_value(json_object_get(process, "pid")));
    if (json_object_get(process, "startupNs"))
        printf(" (started in %s)", report_duration(process, "startupNs").text);
    if (json_integer_value(json_object_get(process, "restarts")))
        printf(" (restarts %s)", report_count(process, "restarts").text);
}

static void print_port(const json_t *port, size_t index)
{
    printf("%-9s %s: %s %s, link %s, %s packets, %s missed", index ? "" : "ports",
           report_text(port, "name").text, report_text(port, "driver").text,
           report_text(port, "device").text,
           json_is_true(json_object_get(port, "link")) ? "up" : "down",
           report_count(port, "packets").text, report_count(port, "missed").text);
    report_print_counts("; foreign: ", json_object_get(port, "foreign"));
    putchar('\n');
}

static void print_feed(const json_t *feed, size_t index)
{
    printf("%-9s %s: %s received = ", index ? "" : "feeds", report_text(feed, "name").text,
           report_count(feed, "received").text);
    report_print_fates(feed);
    printf("; %s missing in %s gaps\n", report_count(feed, "missing").text,
           report_count(feed, "gaps").text);
    line_report_print(feed);
}

static void print_bridge(const json_t *bridge, size_t index)
{
    bool is_out = json_object_get(bridge, "published");
    printf("%-9s %s: %s %s %s, %s", index ? "" : "bridges", report_text(bridge, "name").text,
           report_text(bridge, "table").text, is_out ? "to" : "from",
           report_text(bridge, "broker").text,
           json_is_true(json_object_get(bridge, "connected")) ? "connected" : "not connected");
    if (is_out)
        printf(", %s published, %s behind", report_count(bridge, "published").text,
               report_bytes(bridge, "lagBytes").text);
    putchar('\n');
}

static void print_shard(const json_t *shard, size_t index)
{
    printf("%-9s %zu: %s rows, %s symbols, %s of %s used, %s behind\n", index ? "" : "shards",
           index, report_count(shard, "rows").text, report_count(shard, "symbols").text,
           report_bytes(shard, "usedBytes").text, report_bytes(shard, "poolBytes").text,
           report_bytes(shard, "lagBytes").text);
}

static void print_derived(const json_t *table, size_t index)
{
    printf("%-9s %s: %s rows, %s revisions, %s behind\n", index ? "" : "derived",
           report_text(table, "name").text, report_count(table, "rows").text,
           report_count(table, "revisions").text, report_bytes(table, "lagBytes").text);
}

static void print_storage(const json_t *storage)
{
    if (!json_object_size(storage))
        return;
    printf("storage   %s rows in %s parts (%s), %s dates closed, %s free",
           report_count(storage, "partRows").text, report_count(storage, "parts").text,
           report_bytes(storage, "partBytes").text, report_count(storage, "closedDates").text,
           report_bytes(storage, "diskFreeBytes").text);
    if (json_object_get(storage, "lagBytes"))
        printf("; %s of journal to write down", report_bytes(storage, "lagBytes").text);
    puts(json_is_true(json_object_get(storage, "merging")) ? "; merging" : "");
}

static void print_problem(const json_t *text, size_t index)
{
    printf("%-9s %s\n", index ? "" : "PROBLEMS", show_text(json_string_value(text)).text);
}

static void print_warning(const json_t *text, size_t index)
{
    printf("%-9s %s\n", index ? "" : "warnings", show_text(json_string_value(text)).text);
}

static void print_each(const json_t *report, const char *key, void (*print)(const json_t *, size_t))
{
    const json_t *items = json_object_get(report, key);
    for (size_t i = 0; i < json_array_size(items); i++)
        print(json_array_get(items, i), i);
}

static void print_report(const json_t *report)
{
    printf("%-9s %s, date %s\n",
           json_is_true(json_object_get(report, "healthy")) ? "healthy" : "UNHEALTHY",
           report_text(report, "directory").text, report_text(report, "date").text);
    print_each(report, "problems", print_problem);
    print_each(report, "warnings", print_warning);
    printf("journal   position %lld, durable to %lld\n",
           json_integer_value(json_object_get(report, "position")),
           json_integer_value(json_object_get(report, "durablePosition")));
    const json_t *memory = json_object_get(report, "memory");
    if (memory) {
        const json_t *ring = json_object_get(memory, "ring"), *rdb = json_object_get(memory, "rdb");
        print_each(report, "processes", print_process);
        printf("\nmemory    ring %s on %s pages, RDB %s on %s pages\n",
               report_bytes(ring, "bytes").text, report_text(ring, "pages").text,
               report_bytes(rdb, "bytes").text, report_text(rdb, "pages").text);
    }
    const json_t *recent = json_object_get(report, "recent"), *lag = json_object_get(recent, "lag");
    if (recent)
        printf("lately    %s rows/s sent, %s arrived; p95 lag %s, worst %s\n",
               report_count(recent, "sent").text, report_count(recent, "arrived").text,
               report_duration(lag, "p95Ns").text, report_duration(lag, "maxNs").text);
    print_each(report, "ports", print_port);
    print_each(report, "feeds", print_feed);
    print_each(report, "bridges", print_bridge);
    print_each(report, "shards", print_shard);
    print_each(report, "derived", print_derived);
    print_storage(json_object_get(report, "storage"));
}

struct arguments {
    struct report_flags report;
    bool metrics;
};

enum { KEY_METRICS = 0x100 };

static const struct argp_option options[] = {
    {"metrics", KEY_METRICS, NULL, 0, "Report in Prometheus's format, as /metrics does", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    (void)text;
    struct arguments *arguments = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &arguments->report;
    else if (key == KEY_METRICS)
        arguments->metrics = true;
    else if (key != ARGP_KEY_END)
        return ARGP_ERR_UNKNOWN;
    else if (arguments->metrics && arguments->report.json)
        argp_error(state, "give only one of --json and --metrics");
    return 0;
}

int command_status(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &report_argp}, {0}};
    static const struct argp argp = {
        options, parse_option,
        .doc =
            "Show the plant's health, processes, memory, ports, feeds and shards. The exit status "
            "is 1 unless it is running and healthy.\vExample:\n  tickctl status --db db --json",
        .children = children};
    struct arguments arguments = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    struct error err;
    json_auto_t *report = fetch(arguments.report.db, &err);
    if (!report)
        return command_fail(&err);
    g_autofree char *exposition = arguments.metrics ? metrics_as_text(report) : NULL;
    if (exposition)
        fputs(exposition, stdout);
    else if (arguments.report.json)
        command_print_json(json_incref(report));
    else
        print_report(report);
    return json_is_true(json_object_get(report, "healthy")) ? EXIT_DONE : EXIT_FAILED;
}
