#include "ctl/gateway/monitor.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/query/evaluate.h"

#define SAMPLES_KEPT_NS NS_PER_HOUR
#define SAMPLES_MAX 30000 /* Of about 250 bytes. */
#define RECENT_NS (5 * NS_PER_MINUTE)
#define RECENT_BYTES_MAX (16 * MIB)
#define SAMPLE_EVERY_MIN_NS (20 * NS_PER_MS)

struct totals {
    uint64_t batches, rows, bytes;
    struct durations lags;
};

/* What one meter counted between two readings. */
struct sample {
    int64_t from, to;
    int64_t delay_from, delay_to; /* How far the shard was behind the journal at each. */
    uint32_t shard, table;
    struct totals counted;
};

/* A sample as it is kept for the hour. Few of the histogram's buckets are in use. */
struct kept_sample {
    int64_t from, to, delay_from, delay_to;
    uint32_t shard, table;
    uint64_t batches, rows, bytes, lag_sum_ns;
    uint16_t first_bucket, bucket_count;
    uint32_t lags[];
};

struct piece {
    int64_t time;
    size_t size;
    struct value *rows;
};

struct monitor {
    struct gateway *gateway;
    struct live_source *source;
    GThread *thread;
    GCond stirred;

    GMutex lock; /* For all below. Nothing raises under it. */
    bool stopping;
    int64_t opened_at, read_at, metered_since, delays[RDB_SHARDS_MAX];
    struct totals *last[RDB_SHARDS_MAX][SCHEMA_TABLES_MAX];
    GQueue samples;
    struct {
        struct value *empty;
        GQueue pieces;
        size_t size;
    } recent[LIVE_TABLE_COUNT];
};

static const char *const live_names[] = {"lag", "throughput"};

struct value *table_of_rows(const char *names, const char *types, struct value *rows)
{
    size_t count = strlen(types);
    struct value *symbols = vector_new(TYPE_SYMBOL, count), *columns = list_new(count);
    for (size_t c = 0, length; c < count; c++, names += length + 1) {
        symbols->symbols[c] = symbol_from(names, length = strcspn(names, " "));
        struct value *cells = list_new(rows->count);
        for (int64_t row = 0; row < rows->count; row++)
            list_set(cells, row, rows->items[row]->items[c]);
        list_set(columns, c,
                 rows->count ? list_collapse(cells) : vector_new(type_from_letter(types[c]), 0));
    }
    return table_new(symbols, columns);
}

/* Sampling */

struct holding {
    struct live_source *source;
    struct live *live;
};

static void release_plant(void *context)
{
    struct holding *holding = context;
    live_release(holding->source, holding->live);
    g_free(holding);
}

const struct live *monitor_hold_plant(struct monitor *monitor)
{
    struct error err;
    struct holding holding = {monitor->source, live_acquire(monitor->source, &err)};
    if (!holding.live)
        raise_failure("database", &err);
    hold_new(release_plant, g_memdup2(&holding, sizeof holding), NULL);
    return holding.live;
}

static void subtract_totals(struct totals *sum, const struct totals *part)
{
    sum->batches -= part->batches;
    sum->rows -= part->rows;
    sum->bytes -= part->bytes;
    durations_add(&sum->lags, &part->lags, -1);
}

static struct kept_sample *keep_sample(const struct sample *sample)
{
    const struct totals *counted = &sample->counted;
    size_t first = 0, end = HISTOGRAM_BUCKETS;
    while (first < end && !counted->lags.counts[first])
        first++;
    while (first < end && !counted->lags.counts[end - 1])
        end--;
    struct kept_sample *kept = g_malloc(sizeof *kept + (end - first) * sizeof *kept->lags);
    *kept = (struct kept_sample){sample->from,         sample->to,    sample->delay_from,
                                 sample->delay_to,     sample->shard, sample->table,
                                 counted->batches,     counted->rows, counted->bytes,
                                 counted->lags.sum_ns, first,         end - first};
    for (size_t b = first; b < end; b++)
        kept->lags[b - first] = counted->lags.counts[b];
    return kept;
}

static void add_kept(struct totals *sum, const struct kept_sample *kept)
{
    sum->batches += kept->batches;
    sum->rows += kept->rows;
    sum->bytes += kept->bytes;
    sum->lags.sum_ns += kept->lag_sum_ns;
    for (size_t b = 0; b < kept->bucket_count; b++) {
        sum->lags.counts[kept->first_bucket + b] += kept->lags[b];
        sum->lags.count += kept->lags[b];
    }
}

static void read_meter(struct monitor *monitor, const struct meter *meter, struct sample sample)
{
    struct totals **last = &monitor->last[sample.shard][sample.table];
    if (meter->batches == (*last ? (*last)->batches : 0))
        return;
    struct totals now = {meter->batches, meter->rows, meter->bytes, {0}};
    histogram_read(&meter->lag, &now.lags);
    *last = *last ?: g_new0(struct totals, 1);
    sample.counted = now;
    subtract_totals(&sample.counted, *last);
    **last = now;
    g_queue_push_tail(&monitor->samples, keep_sample(&sample));
}

static void forget_totals(struct monitor *monitor)
{
    for (size_t s = 0; s < RDB_SHARDS_MAX; s++)
        for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++)
            g_clear_pointer(&monitor->last[s][t], g_free);
}

static void read_meters(struct monitor *monitor, const struct live *live, int64_t now)
{
    const struct rdb_header *header = rdb_header(&live->rdb);
    if (header->metered_since != monitor->metered_since) { /* Capture has started afresh. */
        forget_totals(monitor);
        monitor->read_at = monitor->metered_since = header->metered_since;
    }
    for (uint32_t s = 0; s < header->shard_count; s++) {
        const struct rdb_shard_state *shard = &header->shards[s];
        bool is_behind = live->ring.header && shard->position < live->ring.header->reserved;
        int64_t delay = is_behind ? shard->delay_ns : 0;
        for (uint32_t t = 0; t < live->plant->schema->table_count; t++)
            read_meter(
                monitor, &shard->meters[t],
                (struct sample){monitor->read_at, now, monitor->delays[s], delay, s, t, {0}});
        monitor->delays[s] = delay;
    }
    monitor->read_at = now;
    for (const struct kept_sample *oldest;
         (oldest = g_queue_peek_head(&monitor->samples)) &&
         (monitor->samples.length > SAMPLES_MAX || oldest->to < now - SAMPLES_KEPT_NS);)
        g_free(g_queue_pop_head(&monitor->samples));
}

/* One sum for each shard and table, over the samples that end after `since`. */
struct summary {
    const struct schema *schema;
    int64_t from, to;
    size_t count;
    struct sample *sums;
};

static struct summary summarise(struct monitor *monitor, int64_t since)
{
    const struct live *live = monitor_hold_plant(monitor);
    size_t tables = live->plant->schema->table_count;
    struct summary summary = {live->plant->schema,
                              .count = rdb_header(&live->rdb)->shard_count * tables};
    summary.sums = scratch_zeroed(summary.count, sizeof *summary.sums);
    g_mutex_lock(&monitor->lock);
    int64_t now = clock_now();
    if (now - monitor->read_at >= SAMPLE_EVERY_MIN_NS)
        read_meters(monitor, live, now);
    summary.from = MAX(since, MAX(monitor->opened_at, now - SAMPLES_KEPT_NS));
    summary.to = monitor->read_at;
    for (const GList *link = monitor->samples.tail; link; link = link->prev) {
        const struct kept_sample *sample = link->data;
        if (sample->to <= since)
            break;
        if (sample->table >= tables)
            continue;
        struct sample *sum = &summary.sums[sample->shard * tables + sample->table];
        if (!sum->to)
            *sum = (struct sample){sample->from, sample->to, .delay_to = sample->delay_to,
                                   .shard = sample->shard, .table = sample->table};
        add_kept(&sum->counted, sample);
        sum->delay_from = sample->delay_from;
        summary.from = MIN(summary.from, sample->from);
        if (!link->prev && monitor->samples.length == SAMPLES_MAX)
            summary.from = sample->from;
    }
    g_mutex_unlock(&monitor->lock);
    return summary;
}

/* Reports */

static struct value *percentile_us(const struct totals *totals, double share)
{
    return atom_float(durations_percentile_ns(&totals->lags, share) / 1e3);
}

static struct value *lag_row(const struct summary *summary, const struct sample *sum)
{
    const struct totals *totals = &sum->counted;
    return list_of(
        atom_long(sum->shard), atom_symbol(symbol_of(summary->schema->tables[sum->table].name)),
        atom_long(totals->batches), atom_float(totals->lags.sum_ns / 1e3 / totals->batches),
        percentile_us(totals, 0.5), percentile_us(totals, 0.95), percentile_us(totals, 1));
}

/* A shard that fell behind took its rows over a longer time than they were sent in. */
static struct value *throughput_row(const struct summary *summary, const struct sample *sum)
{
    const struct totals *totals = &sum->counted;
    double seconds = (summary->to - summary->from) / 1e9;
    double sending = seconds - (sum->delay_to - sum->delay_from) / 1e9;
    return list_of(
        atom_long(sum->shard), atom_symbol(symbol_of(summary->schema->tables[sum->table].name)),
        atom_float(sending > 0 ? totals->rows / sending : NAN), atom_float(totals->rows / seconds),
        atom_float(totals->bytes / 1e6 / seconds), atom_float(totals->batches / seconds));
}

static struct value *report(const struct summary *summary, const struct client *reader,
                            enum live_table kind)
{
    struct value *rows = list_new(summary->count);
    int64_t count = 0;
    for (const struct sample *sum = summary->sums; sum < summary->sums + summary->count; sum++)
        if (sum->to &&
            (!reader || client_may_read(reader, summary->schema->tables[sum->table].name)))
            list_set(rows, count++, (kind == LIVE_LAG ? lag_row : throughput_row)(summary, sum));
    rows = list_from(rows->items, count);
    if (kind == LIVE_LAG)
        return table_of_rows("shard tbl n avg_us p50_us p95_us max_us", "jsjffff", rows);
    return table_of_rows("shard tbl rows_per_sec arrived_rows_per_sec mb_per_sec batches_per_sec",
                         "jsffff", rows);
}

struct value *monitor_lag(struct monitor *monitor, const struct client *reader, int64_t since)
{
    struct summary summary = summarise(monitor, since);
    return report(&summary, reader, LIVE_LAG);
}

struct value *monitor_throughput(struct monitor *monitor, const struct client *reader,
                                 int64_t since)
{
    struct summary summary = summarise(monitor, since);
    return report(&summary, reader, LIVE_THROUGHPUT);
}

/* The live tables */

static int64_t time_of_day(const struct monitor *monitor)
{
    struct trading_day day;
    int64_t now = clock_now();
    const struct calendar *calendar = link_plant(monitor->gateway->options->link)->calendar;
    return calendar_day_at(calendar, now, &day) ? now - day.origin : NULL_LONG;
}

/* A report as a tick table: `time` and `sym`, which is the table, go first. */
static struct value *as_ticks(const struct monitor *monitor, const struct value *table)
{
    int64_t count = table->names->count + 1, time = time_of_day(monitor);
    struct value *names = vector_new(TYPE_SYMBOL, count), *columns = list_new(count);
    struct value *times = vector_new(TYPE_TIMESPAN, table->count);
    for (int64_t row = 0; row < table->count; row++)
        times->longs[row] = time;
    for (int64_t c = 1; c < count; c++) {
        int64_t from = c == 1 ? 1 : c == 2 ? 0 : c - 1;
        names->symbols[c] = c == 1 ? symbol_of("sym") : table->names->symbols[from];
        list_set(columns, c, table->columns->items[from]);
    }
    names->symbols[0] = symbol_of("time");
    list_set(columns, 0, times);
    return table_new(names, columns);
}

static void drop_oldest(struct monitor *monitor, enum live_table table)
{
    struct piece *piece = g_queue_pop_head(&monitor->recent[table].pieces);
    monitor->recent[table].size -= piece->size;
    value_release(piece->rows);
    g_free(piece);
}

static bool is_shadowed(const struct monitor *monitor, enum live_table table)
{
    return schema_find_table(link_plant(monitor->gateway->options->link)->schema,
                             live_names[table]) >= 0;
}

static void publish(struct monitor *monitor, enum live_table table, struct value *rows)
{
    struct piece piece = {clock_now(), value_size(rows, SIZE_MAX), rows};
    GQueue *pieces = &monitor->recent[table].pieces;
    g_mutex_lock(&monitor->lock);
    if (rows->count) {
        value_retain(rows);
        g_queue_push_tail(pieces, g_memdup2(&piece, sizeof piece));
        monitor->recent[table].size += piece.size;
    }
    while (pieces->length && (monitor->recent[table].size > RECENT_BYTES_MAX ||
                              ((struct piece *)pieces->head->data)->time < piece.time - RECENT_NS))
        drop_oldest(monitor, table);
    g_mutex_unlock(&monitor->lock);
    if (rows->count && !is_shadowed(monitor, table))
        subscriptions_announce(monitor->gateway->subscriptions, live_names[table], rows);
}

static void release_pieces(void *pieces)
{
    g_ptr_array_unref(pieces);
}

struct value *monitor_recent(struct monitor *monitor, enum live_table table)
{
    GPtrArray *pieces = g_ptr_array_new_with_free_func((GDestroyNotify)value_release);
    hold_new(release_pieces, pieces, NULL);
    g_mutex_lock(&monitor->lock);
    for (const GList *link = monitor->recent[table].pieces.head; link; link = link->next)
        g_ptr_array_add(pieces, value_retain(((struct piece *)link->data)->rows));
    g_mutex_unlock(&monitor->lock);
    return pieces->len ? call1("raze", list_from((struct value **)pieces->pdata, pieces->len))
                       : monitor->recent[table].empty;
}

struct round {
    struct monitor *monitor;
    int64_t since;
};

static void announce_second(void *context)
{
    struct round *round = context;
    struct summary summary = summarise(round->monitor, round->since);
    round->since = summary.to;
    for (enum live_table table = LIVE_LAG; table <= LIVE_THROUGHPUT; table++)
        publish(round->monitor, table, as_ticks(round->monitor, report(&summary, NULL, table)));
}

static bool wait_a_second(struct monitor *monitor)
{
    gint64 until = g_get_monotonic_time() + G_TIME_SPAN_SECOND;
    g_mutex_lock(&monitor->lock);
    while (!monitor->stopping && g_cond_wait_until(&monitor->stirred, &monitor->lock, until))
        ;
    bool goes_on = !monitor->stopping;
    g_mutex_unlock(&monitor->lock);
    return goes_on;
}

static void *watch(void *context)
{
    struct round round = {context, clock_now()};
    for (bool worked = true; wait_a_second(round.monitor); pool_drain(0)) {
        struct query_error error;
        bool works = protect(announce_second, &round, &error);
        if (worked && !works)
            log_warning("lag and throughput cannot be measured until this clears: %s", error.text);
        worked = works;
    }
    return NULL;
}

struct monitor *monitor_open(struct gateway *gateway)
{
    struct monitor *monitor = g_new0(struct monitor, 1);
    monitor->gateway = gateway;
    monitor->source = live_source_new(gateway->options->directory);
    monitor->opened_at = clock_now();
    size_t mark = pool_mark();
    for (enum live_table table = 0; table < LIVE_TABLE_COUNT; table++) {
        struct value *empty = as_ticks(monitor, report(&(struct summary){0}, NULL, table));
        monitor->recent[table].empty = value_retain(empty);
        if (!is_shadowed(monitor, table))
            subscriptions_declare(gateway->subscriptions, live_names[table], empty);
    }
    pool_drain(mark);
    monitor->thread = g_thread_new("monitor", watch, monitor);
    return monitor;
}

void monitor_close(struct monitor *monitor)
{
    if (!monitor)
        return;
    g_mutex_lock(&monitor->lock);
    monitor->stopping = true;
    g_cond_signal(&monitor->stirred);
    g_mutex_unlock(&monitor->lock);
    g_thread_join(monitor->thread);
    for (enum live_table table = 0; table < LIVE_TABLE_COUNT; table++) {
        while (monitor->recent[table].pieces.length)
            drop_oldest(monitor, table);
        value_release(monitor->recent[table].empty);
    }
    g_queue_clear_full(&monitor->samples, g_free);
    forget_totals(monitor);
    live_source_free(monitor->source);
    g_free(monitor);
}
