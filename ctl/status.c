#include "ctl/status.h"

#include <glib.h>

#include "base/control.h"
#include "base/json_values.h"
#include "ctl/line_status.h"
#include "ctl/metrics/figures.h"
#include "ctl/metrics/trends.h"
#include "tp/ledger/gaps.h"

struct findings {
    json_t *problems, *warnings;
};

json_t *status_of_tally(const struct tally *shared)
{
    struct tally tally = *shared;
    json_t *reasons = json_object();
    for (size_t c = 0; c < COUNT_KINDS; c++)
        if (count_info[c].fate >= FATE_IGNORED && tally.counts[c])
            json_object_set_new(reasons, count_info[c].name, json_integer(tally.counts[c]));
    static const enum count remarks[] = {
        COUNT_UNKNOWN_ORDER_ROWS, COUNT_UNNAMED,    COUNT_DOUBTFUL_QUOTES, COUNT_UNFIT_ROWS,
        COUNT_BOOK_FULL,          COUNT_STRAY_ADDS, COUNT_UNPRICED,        COUNT_PRICED_LATE};
    json_t *books = json_object();
    for (const enum count *c = remarks; c < remarks + COUNT_OF(remarks); c++)
        if (tally.counts[*c])
            json_object_set_new(books, count_info[*c].name, json_integer(tally.counts[*c]));
    return json_pack("{sI sI sI sI sI so sI sI sI so}", "received", BIG(tally_received(&tally)),
                     "stored", BIG(tally_of(&tally, FATE_STORED)), "duplicate",
                     BIG(tally_of(&tally, FATE_DUPLICATE)), "ignored",
                     BIG(tally_of(&tally, FATE_IGNORED)), "rejected",
                     BIG(tally_of(&tally, FATE_REJECTED)), "reasons", reasons, "rows",
                     BIG(tally.counts[COUNT_ROWS]), "packets", BIG(tally.counts[COUNT_PACKETS]),
                     "heartbeats", BIG(tally.counts[COUNT_HEARTBEATS]), "books", books);
}

static bool is_configured(const struct running_plant *running, const char *name)
{
    for (size_t f = 0; running && f < running->options->feed_count; f++)
        if (strcmp(running->options->feeds[f].name, name) == 0)
            return running->options->feeds[f].line_count;
    return false;
}

static json_t *report_feeds(const struct live *live, const struct running_plant *running,
                            const struct findings *findings)
{
    json_t *feeds = json_array();
    struct error ignored;
    size_t count = 0;
    g_autofree struct gap *gaps =
        live->ledger ? gaps_list(live->plant, live->ledger, &count, &ignored) : NULL;
    uint64_t open[FEEDS_MAX] = {0}, missing[FEEDS_MAX] = {0};
    for (size_t g = 0; g < count; g++) {
        open[gaps[g].feed]++;
        missing[gaps[g].feed] += gaps[g].to - gaps[g].from + 1;
    }
    for (size_t f = 0; live->ledger && f < live->plant->feed_count; f++) {
        const struct plant_feed *feed = &live->plant->feeds[f];
        const struct tally *total = &live->ledger->feeds[f].total;
        if (!total->counts[COUNT_PACKETS] && !open[f] && !is_configured(running, feed->name))
            continue;
        json_t *report = json_pack("{ss ss}", "name", feed->name, "protocol", feed->protocol);
        json_object_update_new(report, status_of_tally(total));
        json_object_update_new(report, json_pack("{sI sI}", "gaps", BIG(open[f]), "missing",
                                                 BIG(MIN(missing[f], INT64_MAX))));
        if (running)
            line_status_add(report, running, live->plant, f, findings->problems,
                            findings->warnings);
        json_array_append_new(feeds, report);
        if (open[f])
            json_array_append_new(
                findings->warnings,
                json_sprintf("the feed %s has gaps; 'tickctl gaps' lists them", feed->name));
    }
    return feeds;
}

static json_t *report_ports(const struct running_plant *running, const struct findings *findings)
{
    static const char *const drivers[] = {DRIVER_NAMES};
    json_t *ports = json_array();
    for (size_t p = 0; p < running->options->port_count; p++) {
        const struct port_options *port = &running->options->ports[p];
        const struct port_counters *counters = &running->board->capture.ports[p];
        json_t *foreign = json_object();
        for (size_t k = 0; k < FOREIGN_COUNT; k++)
            json_object_set_new(foreign, foreign_names[k], json_integer(counters->foreign[k]));
        json_array_append_new(
            ports, json_pack("{ss ss so sb sb sI sI sI so}", "name", port->name, "driver",
                             drivers[port->driver], "device", json_of_text(port->device), "link",
                             (int)counters->link, "flowRules", (int)counters->steered, "packets",
                             BIG(counters->packets), "missed", BIG(counters->missed), "handedOver",
                             BIG(counters->handed_over), "foreign", foreign));
        json_object_update_new(json_array_get(ports, p),
                               json_pack("{sI sI}", "igmpReports", BIG(counters->igmp_reports),
                                         "igmpQueries", BIG(counters->igmp_queries)));
        if (!counters->link && port->driver != DRIVER_MEMIF)
            json_array_append_new(findings->problems,
                                  json_sprintf("the link of port %s is down", port->name));
    }
    return ports;
}

static json_t *report_cores(const struct capture_board *board)
{
    json_t *cores = json_array();
    for (size_t p = 0; p < board->poller_count; p++) {
        int core = board->poller_cores[p];
        json_array_append_new(
            cores, json_pack("{so sI sI}", "core",
                             core == CORE_SHARED ? json_null() : json_integer(core), "busyCycles",
                             BIG(board->usage[p].busy), "cycles", BIG(board->usage[p].total)));
    }
    return cores;
}

static json_t *report_shards(const struct live *live, uint64_t position,
                             const struct findings *findings)
{
    json_t *shards = json_array();
    const struct rdb_header *header = rdb_header(&live->rdb);
    for (size_t s = 0; header && s < header->shard_count; s++) {
        const struct rdb_shard_state *shard = &header->shards[s];
        uint64_t reached = shard->position, lag = position - MIN(position, reached);
        uint32_t count = rdb_dictionary(&live->rdb, s)->count, symbols = count ? count - 1 : 0;
        json_array_append_new(shards,
                              json_pack("{sI sI si sI sI}", "rows", BIG(shard->rows), "lagBytes",
                                        BIG(lag), "symbols", symbols, "usedBytes",
                                        BIG(shard->chunks_used * RDB_CHUNK_SIZE), "poolBytes",
                                        BIG(header->chunks_per_shard * RDB_CHUNK_SIZE)));
        if (shard->stall)
            json_array_append_new(
                findings->problems,
                json_sprintf("shard %zu is %.1f MB behind the journal: %s", s, (double)lag / MIB,
                             shard->stall == STALL_POOL ? "its pool is full"
                                                        : "it has no room for more symbols"));
        else if (symbols > RDB_SYMBOLS_MAX / 8)
            json_array_append_new(
                findings->warnings,
                json_sprintf("shard %zu has met %u symbols since its start, and can hold %u", s,
                             symbols, RDB_SYMBOLS_MAX));
    }
    return shards;
}

static void judge_capture(const struct live *live, const struct running_plant *running,
                          const struct findings *findings)
{
    size_t p;
    json_t *process;
    json_array_foreach(running->processes, p, process)
    {
        const char *failure = json_string_value(json_object_get(process, "failure"));
        if (json_is_false(json_object_get(process, "ready")))
            json_array_append_new(findings->problems,
                                  json_sprintf("%s is not ready%s%s",
                                               json_string_value(json_object_get(process, "role")),
                                               failure ? ": " : "", failure ? failure : ""));
    }
    const struct capture_board *board = &running->board->capture;
    if (*board->journal_failure.text)
        json_array_append_new(findings->problems, json_of_text(board->journal_failure.text));
    if (*board->replay_failure.text)
        json_array_append_new(findings->problems, json_of_text(board->replay_failure.text));
    if (board->lost_ranges)
        json_array_append_new(findings->warnings, json_of_text(board->last_loss.text));
    if (live->ring.header && ring_backlog(&live->ring) > live->ring.size / 4 * 3)
        json_array_append_new(
            findings->problems,
            json_string("the disk is not keeping up, and the ring is nearly full"));
}

static void judge_gateways(const struct live *live, const struct running_plant *running,
                           const struct findings *findings)
{
    bool sees_utc = false;
    for (size_t g = 0; g < GATEWAYS_MAX; g++)
        sees_utc |= running->board->gateways[g].utc_warning_until_ns > clock_steady_ns();
    if (sees_utc)
        json_array_append_new(findings->warnings, json_sprintf(UTC_WARNING, live->plant->zone));
}

static const char *pages(bool huge)
{
    return huge ? "huge" : "ordinary";
}

json_t *status_report(const struct live *live, const struct running_plant *running)
{
    struct findings findings = {json_array(), json_array()};
    const struct ring_header *ring = live->ring.header;
    uint64_t durable = ring ? ring->durable : live->rdb.index.base ? rdb_position(&live->rdb) : 0;
    uint64_t position = ring ? ring->reserved : durable;
    json_t *report = json_pack(
        "{sb sb so ss sI sI so so}", "healthy", false, "running", running != NULL, "directory",
        json_of_text(live->plant->directory), "date",
        date_format(live->ledger ? live_current_date(live) : calendar_today(live->plant->calendar),
                    '-')
            .text,
        "position", BIG(position), "durablePosition", BIG(durable), "processes",
        running ? running->processes : json_array(), "feeds",
        report_feeds(live, running, &findings));

    if (running) {
        judge_capture(live, running, &findings);
        judge_gateways(live, running, &findings);
        json_object_update_new(
            report,
            json_pack("{so so so so s{s{sI ss} s{sI ss}}}", "listeners", running->listeners,
                      "ports", report_ports(running, &findings), "cores",
                      report_cores(&running->board->capture), "shards",
                      report_shards(live, position, &findings), "memory", "ring", "bytes",
                      BIG(live->ring.size), "pages", pages(ring && ring->huge), "rdb", "bytes",
                      BIG(live->rdb.pool.size), "pages", pages(running->pool_is_huge)));
    } else {
        json_array_append_new(findings.problems, json_string("no plant is running"));
    }
    for (size_t u = 0; running && u < UPSTREAMS_MAX; u++)
        if (*running->board->engine.problems[u])
            json_array_append_new(findings.problems,
                                  json_of_text(running->board->engine.problems[u]));
    if (running)
        json_object_set_new(report, "bridges",
                            mqtt_status(&running->board->engine.mqtt, position, findings.problems));
    if (running)
        json_object_set_new(
            report, "derived",
            derived_status(running->board->engine.derived, position, findings.problems));
    json_object_set_new(report, "storage",
                        writer_status(live->plant->directory,
                                      running ? &running->board->writer : NULL, findings.problems,
                                      findings.warnings));
    if (running) {
        json_object_set_new(report, "mode", json_string(running->is_basic ? "basic" : "sharded"));
        figures_add(report, live, running->board);
        trends_report(running->trends, live->plant, report, findings.problems);
    }
    json_object_set_new(report, "healthy", json_boolean(!json_array_size(findings.problems)));
    json_object_set_new(report, "problems", findings.problems);
    json_object_set_new(report, "warnings", findings.warnings);
    return report;
}

json_t *status_fetch(const char *directory, int64_t since, struct error *err)
{
    return control_ask(directory, "tickd",
                       json_pack("{ss so*}", "command", "status", "since",
                                 since == STATUS_NO_TRENDS ? NULL : json_integer(since)),
                       err);
}
