#include "ctl/metrics/trends.h"

#include <math.h>

#include "base/json_values.h"
#include "ctl/metrics/metrics.h"

#define STUCK_READINGS 5

/* One table in one shard. */
struct stream {
    uint32_t shard, table;
    uint64_t rows, bytes;
    struct durations lag;
};

struct reading {
    int64_t at_ns;
    uint64_t position, sent;
    size_t feed_count, shard_count, poller_count;
    struct {
        uint64_t packets, rows;
    } feeds[FEEDS_MAX];
    struct {
        uint64_t position, rows;
        int64_t waited_ns; /* How long it has stood still with frames before it. */
    } shards[RDB_SHARDS_MAX];
    struct {
        uint64_t busy, total, turns;
        unsigned still; /* Readings since it last turned. */
    } pollers[POLLERS_MAX];
    GArray *streams; /* By shard, then table. Each reading has all those of an earlier one. */
};

struct trends {
    int64_t due_ns;
    GQueue readings;
    json_t *moments;
};

struct trends *trends_new(void)
{
    struct trends *trends = g_new0(struct trends, 1);
    trends->moments = json_array();
    return trends;
}

static void free_reading(void *reading)
{
    g_array_unref(((struct reading *)reading)->streams);
    g_free(reading);
}

void trends_free(struct trends *trends)
{
    if (!trends)
        return;
    g_queue_clear_full(&trends->readings, free_reading);
    json_decref(trends->moments);
    g_free(trends);
}

int64_t trends_due_ns(const struct trends *trends)
{
    return trends->due_ns;
}

void trends_interrupt(struct trends *trends)
{
    g_queue_clear_full(&trends->readings, free_reading);
    trends->due_ns = 0;
}

/* Reading */

static void read_shard(struct reading *now, const struct reading *before, uint32_t s,
                       const struct live *live)
{
    const struct rdb_shard_state *shard = &rdb_header(&live->rdb)->shards[s];
    now->shards[s].position = shard->position;
    now->shards[s].rows = shard->rows;
    if (before && now->shards[s].position == before->shards[s].position &&
        now->shards[s].position < before->position)
        now->shards[s].waited_ns = before->shards[s].waited_ns + now->at_ns - before->at_ns;
    for (uint32_t t = 0; t < live->plant->schema->table_count; t++) {
        const struct meter *meter = &shard->meters[t];
        if (!meter->rows)
            continue;
        struct stream stream = {s, t, meter->rows, meter->bytes, {0}};
        histogram_read(&meter->lag, &stream.lag);
        g_array_append_val(now->streams, stream);
    }
}

static struct reading *take_reading(const struct reading *before, const struct live *live,
                                    const struct capture_board *board)
{
    struct reading *now = g_new0(struct reading, 1);
    now->at_ns = clock_steady_ns();
    now->position = live->ring.header->reserved;
    now->streams = g_array_new(false, false, sizeof(struct stream));
    now->feed_count = MIN(live->plant->feed_count, live->ledger->feed_count);
    for (size_t f = 0; f < now->feed_count; f++) {
        const uint64_t *counts = live->ledger->feeds[f].total.counts;
        now->feeds[f].packets = counts[COUNT_PACKETS];
        now->sent += now->feeds[f].rows = counts[COUNT_ROWS];
    }
    now->shard_count = rdb_header(&live->rdb)->shard_count;
    for (size_t s = 0; s < now->shard_count; s++)
        read_shard(now, before, s, live);
    now->poller_count = board->poller_count;
    for (size_t p = 0; p < now->poller_count; p++) {
        now->pollers[p].busy = board->usage[p].busy;
        now->pollers[p].total = board->usage[p].total;
        now->pollers[p].turns = board->usage[p].turns;
        if (before && now->pollers[p].turns == before->pollers[p].turns)
            now->pollers[p].still = before->pollers[p].still + 1;
    }
    return now;
}

/* What happened between two readings */

struct span {
    const struct reading *from, *to;
};

static json_t *rate(struct span span, uint64_t count)
{
    return json_integer(llround(count * 1e9 / (span.to->at_ns - span.from->at_ns)));
}

/* End it with g_array_unref(). */
static GArray *streams_of(struct span span)
{
    GArray *streams = g_array_copy(span.to->streams);
    const GArray *earlier = span.from->streams;
    for (size_t i = 0, e = 0; i < streams->len && e < earlier->len; i++) {
        struct stream *stream = &g_array_index(streams, struct stream, i);
        const struct stream *before = &g_array_index(earlier, struct stream, e);
        if (stream->shard != before->shard || stream->table != before->table)
            continue;
        stream->rows -= before->rows;
        stream->bytes -= before->bytes;
        durations_add(&stream->lag, &before->lag, -1);
        e++;
    }
    return streams;
}

/* Rows that wait before a stalled shard are in no histogram yet, and are the latest of all. */
static json_t *report_lag(const struct durations *lag, int64_t waited_ns)
{
    json_t *report = status_of_durations(lag);
    for (const char *const *key = (const char *[]){"p95Ns", "maxNs", NULL}; *key; key++)
        if (waited_ns > json_integer_value(json_object_get(report, *key)))
            json_object_set_new(report, *key, json_integer(waited_ns));
    return report;
}

/* Of the shards from `first` to before `end`. */
static json_t *report_arrivals(struct span span, const GArray *streams, size_t first, size_t end)
{
    struct durations lag = {0};
    uint64_t rows = 0;
    int64_t waited_ns = 0;
    for (size_t s = first; s < end; s++) {
        rows += span.to->shards[s].rows - span.from->shards[s].rows;
        waited_ns = MAX(waited_ns, span.to->shards[s].waited_ns);
    }
    for (size_t i = 0; i < streams->len; i++) {
        const struct stream *stream = &g_array_index(streams, struct stream, i);
        if (first <= stream->shard && stream->shard < end)
            durations_add(&lag, &stream->lag, 1);
    }
    return json_pack("{so so}", "arrived", rate(span, rows), "lag", report_lag(&lag, waited_ns));
}

static json_t *report_totals(struct span span, const GArray *streams)
{
    json_t *totals = report_arrivals(span, streams, 0, span.to->shard_count);
    json_object_set_new(totals, "sent", rate(span, span.to->sent - span.from->sent));
    return totals;
}

static json_t *rates_by_table(struct span span, const GArray *streams, const struct schema *schema)
{
    uint64_t rows[SCHEMA_TABLES_MAX] = {0};
    for (size_t i = 0; i < streams->len; i++) {
        const struct stream *stream = &g_array_index(streams, struct stream, i);
        rows[stream->table] += stream->rows;
    }
    json_t *tables = json_object();
    for (size_t t = 0; t < schema->table_count; t++)
        if (rows[t])
            json_object_set_new(tables, schema->tables[t].name, rate(span, rows[t]));
    return tables;
}

static json_t *moment_of(struct span span, const struct live *live, const struct board *board)
{
    g_autoptr(GArray) streams = streams_of(span);
    json_t *moment = report_totals(span, streams), *shards = json_array();
    for (size_t s = 0; s < span.to->shard_count; s++) {
        json_int_t used = rdb_header(&live->rdb)->shards[s].chunks_used * RDB_CHUNK_SIZE;
        json_auto_t *own = report_arrivals(span, streams, s, s + 1);
        json_array_append_new(
            shards,
            json_pack("{sO sO sI}", "arrived", json_object_get(own, "arrived"), "p95Ns",
                      json_object_get(json_object_get(own, "lag"), "p95Ns"), "usedBytes", used));
    }
    json_object_update_new(
        moment, json_pack("{sI sI sI so so}", "beat", (json_int_t)(span.to->at_ns / NS_PER_MS),
                          "time", (json_int_t)((clock_now() + UNIX_NS_AT_2000) / NS_PER_MS),
                          "partBytes", (json_int_t)board->writer.part_bytes, "tables",
                          rates_by_table(span, streams, live->plant->schema), "shards", shards));
    return moment;
}

void trends_read(struct trends *trends, const struct live *live, const struct board *board)
{
    trends->due_ns = clock_steady_ns() + NS_PER_SECOND;
    if (!live->ring.header)
        return;
    const struct reading *before = g_queue_peek_tail(&trends->readings);
    struct reading *now = take_reading(before, live, &board->capture);
    g_queue_push_tail(&trends->readings, now);
    if (before)
        json_array_append_new(trends->moments, moment_of((struct span){before, now}, live, board));
    if (trends->readings.length > TRENDS_WINDOW + 1)
        free_reading(g_queue_pop_head(&trends->readings));
    if (json_array_size(trends->moments) > TRENDS_KEPT)
        json_array_remove(trends->moments, 0);
}

/* Reports */

static json_t *report_streams(struct span span, const GArray *streams, const struct schema *schema)
{
    json_t *list = json_array();
    for (size_t i = 0; i < streams->len; i++) {
        const struct stream *stream = &g_array_index(streams, struct stream, i);
        json_array_append_new(
            list, json_pack("{si so so so so so}", "shard", stream->shard, "table",
                            json_of_text(schema->tables[stream->table].name), "rows",
                            rate(span, stream->rows), "bytes", rate(span, stream->bytes), "batches",
                            rate(span, stream->lag.count), "lag",
                            report_lag(&stream->lag, span.to->shards[stream->shard].waited_ns)));
    }
    return list;
}

static json_t *report_feeds(struct span span, const struct plant *plant)
{
    json_t *feeds = json_object();
    for (size_t f = 0; f < span.to->feed_count; f++)
        if (span.to->feeds[f].packets || span.to->feeds[f].rows)
            json_object_set_new(
                feeds, plant->feeds[f].name,
                json_pack("{so so}", "packets",
                          rate(span, span.to->feeds[f].packets - span.from->feeds[f].packets),
                          "rows", rate(span, span.to->feeds[f].rows - span.from->feeds[f].rows)));
    return feeds;
}

/* A thread that is within one turn all the while is busy with it. */
static json_t *report_busy(struct span span)
{
    json_t *percents = json_array();
    for (size_t p = 0; p < span.to->poller_count; p++) {
        uint64_t busy = span.to->pollers[p].busy - span.from->pollers[p].busy;
        uint64_t total = span.to->pollers[p].total - span.from->pollers[p].total;
        json_array_append_new(
            percents, json_integer(total ? llround(100.0 * MIN(busy, total) / total) : 100));
    }
    return percents;
}

void trends_report(const struct trends *trends, const struct plant *plant, json_t *report,
                   json_t *problems)
{
    if (trends->readings.length < 2)
        return;
    struct span span = {trends->readings.head->data, trends->readings.tail->data};
    g_autoptr(GArray) streams = streams_of(span);
    json_t *recent = report_totals(span, streams);
    json_object_update_new(recent,
                           json_pack("{sI so so so}", "spanNs",
                                     (json_int_t)(span.to->at_ns - span.from->at_ns), "streams",
                                     report_streams(span, streams, plant->schema), "feeds",
                                     report_feeds(span, plant), "busyPercent", report_busy(span)));
    json_object_set_new(report, "recent", recent);
    for (size_t p = 0; p < span.to->poller_count; p++) {
        const json_t *core = json_array_get(json_object_get(report, "cores"), p);
        if (span.to->pollers[p].still >= STUCK_READINGS)
            json_array_append_new(
                problems, json_sprintf("the poll thread on core '%s' has been stuck for %u s",
                                       json_string_value(json_object_get(core, "name")),
                                       span.to->pollers[p].still));
    }
}

json_t *trends_since(const struct trends *trends, int64_t since)
{
    if (since > clock_steady_ns() / NS_PER_MS) /* From before the host last started. */
        since = 0;
    json_t *moments = json_array(), *moment;
    for (size_t i = 0; (moment = json_array_get(trends->moments, i)); i++)
        if (json_integer_value(json_object_get(moment, "beat")) > since)
            json_array_append(moments, moment);
    return moments;
}
