/* The calls of .gw and .met that need the running plant. The rest are in store/query/defined.c. */
#include "base/clock.h"
#include "ctl/gateway/monitor.h"
#include "ctl/status.h"
#include "store/query/evaluate.h"
#include "store/rdb/shard.h"

#define TAGS_MAX (64 * KIB)

static struct monitor *monitor_of(const struct client *client)
{
    return client->gateway->monitor;
}

static struct value *symbol(const char *text)
{
    return atom_symbol(symbol_of(text));
}

static size_t shard_count(const struct client *client)
{
    return rdb_header(&monitor_hold_plant(monitor_of(client))->rdb)->shard_count;
}

static struct value *shard_only_if_sharded(const struct client *client, struct value *table)
{
    return shard_count(client) > 1 ? table : call2("_", symbol("shard"), table);
}

/* Gives NULL_LONG for `::` or a null. */
static int64_t timespan_of(struct value *argument, const char *meaning)
{
    if (argument == &generic_null)
        return NULL_LONG;
    if (argument->type > -TYPE_TIMESPAN)
        raise_error("type", "expected a timespan, %s, or ::, but got a %s", meaning,
                    value_kind(argument));
    return call2("$", symbol("timespan"), argument)->longs[0];
}

/* The readings are in wall time, but .z.p may follow the feed. A time is taken to be of whichever
 * clock it is nearer to. */
static struct value *transit_lag(void *host, struct value **arguments)
{
    bool is_instant = arguments[0]->type == -TYPE_TIMESTAMP;
    int64_t since =
        is_instant ? arguments[0]->longs[0] : timespan_of(arguments[0], "a time of day in UTC");
    if (since != NULL_LONG) {
        int64_t clocks[] = {query_value(".z.p")->longs[0], clock_now()}, ages[2];
        for (size_t c = 0; c < 2; c++)
            ages[c] = is_instant ? clocks[c] - CLAMP(since, 0, INT64_MAX / 2)
                                 : (clocks[c] - since % NS_PER_DAY) % NS_PER_DAY;
        since = clocks[1] - ages[llabs(ages[1]) <= llabs(ages[0])];
    }
    return shard_only_if_sharded(host, monitor_lag(monitor_of(host), host, since));
}

static struct value *throughput(void *host, struct value **arguments)
{
    int64_t window = timespan_of(arguments[0], "a length of time");
    if (window != NULL_LONG && window <= 0)
        raise_error("domain", "the window must be longer than 0");
    int64_t since = clock_now() - (window == NULL_LONG ? NS_PER_MINUTE : window);
    return monitor_throughput(monitor_of(host), host, since);
}

static void release_json(void *json)
{
    json_decref(json);
}

static const json_t *plant_status(const struct client *client)
{
    struct error err;
    json_t *status = status_fetch(client->gateway->options->directory, STATUS_NO_TRENDS, &err);
    if (!status)
        raise_failure("os", &err);
    hold_new(release_json, status, NULL);
    return status;
}

static json_int_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static struct value *footprint(void *host, struct value **arguments)
{
    (void)arguments;
    const struct rdb *rdb = &monitor_hold_plant(monitor_of(host))->rdb;
    const struct rdb_header *header = rdb_header(rdb);
    struct value *rows = list_new(header->shard_count + 1);
    for (size_t s = 0; s < header->shard_count; s++) {
        const struct rdb_chunk *chunks = rdb_chunks(rdb, s);
        int64_t held = 0;
        for (size_t c = 0; c < header->shards[s].chunks_touched; c++)
            held += chunks[c].first_position ? chunks[c].rows : 0;
        double used_mb = (double)header->shards[s].chunks_used * RDB_CHUNK_SIZE / MIB;
        list_set(rows, s,
                 list_of(atom_long(s), symbol("rdb"), atom_float(used_mb), atom_long(held)));
    }
    const json_t *storage = json_object_get(plant_status(host), "storage");
    list_set(rows, header->shard_count,
             list_of(atom_long(NULL_LONG), symbol("idb"),
                     atom_float((double)number_in(storage, "partBytes") / MIB),
                     atom_long(number_in(storage, "partRows"))));
    return shard_only_if_sharded(host, table_of_rows("shard tier used_mb rows", "jsfj", rows));
}

static struct value *health_row(int64_t shard, const char *tier, const char *status,
                                const char *detail)
{
    return list_of(atom_long(shard), symbol(tier), symbol(status), string_from(detail));
}

/* A problem's words can name paths and tables, so they are for administrators. */
static struct value *health(void *host, struct value **arguments)
{
    (void)arguments;
    const struct client *client = host;
    const json_t *status = plant_status(client), *problems = json_object_get(status, "problems");
    const struct live *live = monitor_hold_plant(monitor_of(client));
    const struct rdb_header *header = rdb_header(&live->rdb);
    size_t shards = header->shard_count, count = MAX(json_array_size(problems), 1);
    struct value *rows = list_new(shards + count);
    for (size_t s = 0; s < shards; s++) {
        char detail[64];
        snprintf(detail, sizeof detail, "%lld bytes behind the journal",
                 number_in(json_array_get(json_object_get(status, "shards"), s), "lagBytes"));
        list_set(rows, s, health_row(s, "rdb", header->shards[s].stall ? "stalled" : "ok", detail));
    }
    bool may_see = !client->grant || grant_is_admin(client->grant);
    for (size_t i = 0; i < count; i++) {
        const char *problem = json_string_value(json_array_get(problems, i));
        list_set(rows, shards + i,
                 health_row(NULL_LONG, "plant", problem ? "problem" : "ok",
                            problem && may_see ? problem : ""));
    }
    return table_of_rows("shard tier status detail", "jss ", rows);
}

static struct value *trade_count_by_shard(void *host, struct value **arguments)
{
    (void)arguments;
    const struct gateway_options *options = ((struct client *)host)->gateway->options;
    struct value *counts = query_value("exec count i by sym from trade where date=.u.d");
    size_t shards = shard_count(host);
    int64_t *sums = scratch_zeroed(shards, sizeof *sums);
    for (int64_t i = 0; i < counts->count; i++) {
        const char *text = symbol_text(counts->keys->symbols[i]);
        sums[sharding_owner(options->sharding, shards, text)] += counts->values->longs[i];
    }
    struct value *rows = list_new(shards);
    for (size_t s = 0; s < shards; s++)
        list_set(rows, s, list_of(atom_long(s), atom_long(sums[s])));
    return table_of_rows("shard n", "jj", rows);
}

static struct value *help(void *host, struct value **arguments)
{
    (void)host, (void)arguments;
    static const char *const calls[][3] = {
        {".gw.transitLag", "since", "Time from sender to visible in the RDB, since a UTC time"},
        {".gw.throughput", "window", "Rows, bytes and batches a second, over a length of time"},
        {".gw.footprint", "", "Size and rows of the RDB and the intraday parts"},
        {".gw.lastTrade", "sym", "The latest trade, from whichever date has one"},
        {".gw.lastBBO", "sym", "The latest quote, from whichever date has one"},
        {".gw.tradeStats", "sym", "Count, volume, VWAP, open, high, low and close"},
        {".gw.tradeCountByShard", "", "The current date's trades in each shard"},
        {".gw.health", "", "Each shard's state, and the plant's problems"},
        {".gw.gaps", "", "The open gaps that the last query's answer overlaps"},
        {".gw.gapsIn", "tbls;from;to", "The open gaps of some tables, between dates or times"},
        {".gw.complete", "tbls;from;to", "Whether there are none"},
        {".gw.help", "", "This table"},
        {"selectFunc", "tbl;sd;ed;ids", "A table's rows for a range of dates and some symbols"},
        {"getTradeData", "sd;ed;ids", "The same for trade"},
        {".met.record", "sym;metric;val;tags", "Adds a row to the table metrics"},
    };
    struct value *rows = list_new(COUNT_OF(calls));
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        list_set(rows, i,
                 list_of(symbol(calls[i][0]), string_from(calls[i][1]), string_from(calls[i][2])));
    return table_of_rows("name args description", "s  ", rows);
}

static struct value *record(void *host, struct value **arguments)
{
    if (!client_may_publish(host, METRICS_TABLE))
        raise_error("access", "this user may not publish to metrics");
    struct value *value = arguments[2], *tags = arguments[3];
    if (tags == &generic_null || !tags->count)
        tags = string_from("{}");
    if (arguments[0]->type != -TYPE_SYMBOL || arguments[1]->type != -TYPE_SYMBOL ||
        value->type > -TYPE_SHORT || value->type < -TYPE_FLOAT || tags->type != TYPE_CHAR)
        raise_error("type", ".met.record takes two symbols, a number, and a string of JSON or ::");
    if ((size_t)tags->count > TAGS_MAX)
        raise_error("limit", "tags are at most %zu bytes", TAGS_MAX);
    tick_add_metrics(host);
    struct value *row = list_of(arguments[0], arguments[1], atom_float(float_at(value, 0)), tags);
    tick_publish(host, symbol(METRICS_TABLE),
                 table_of_rows("sym metric val tags", "ssf ", list_of(row)));
    return &generic_null;
}

static struct value *recent(const struct client *client, enum live_table table, const char *name)
{
    if (!client_may_read(client, name))
        raise_error("access", "this user may not read %s", name);
    return monitor_recent(monitor_of(client), table);
}

static struct value *recent_lag(void *host, struct value **arguments)
{
    (void)arguments;
    return recent(host, LIVE_LAG, "lag");
}

static struct value *recent_throughput(void *host, struct value **arguments)
{
    (void)arguments;
    return recent(host, LIVE_THROUGHPUT, "throughput");
}

/* Empty, until the first record or subscriber makes it a stored table. */
static struct value *metrics(void *host, struct value **arguments)
{
    (void)arguments;
    if (!client_may_read(host, METRICS_TABLE))
        raise_error("access", "this user may not read " METRICS_TABLE);
    return query_stored(METRICS_TABLE)
               ?: table_of_rows("time sym metric val tags", "nssf ", list_new(0));
}

void monitor_add_functions(const struct schema *schema, GArray *functions)
{
    static const struct host_function all[] = {
        {".gw.transitLag", 1, transit_lag},
        {".gw.throughput", 1, throughput},
        {".gw.footprint", 1, footprint},
        {".gw.health", 1, health},
        {".gw.tradeCountByShard", 1, trade_count_by_shard},
        {".gw.help", 1, help},
        {".met.record", 4, record},
        {"lag", HOST_VARIABLE, recent_lag},
        {"throughput", HOST_VARIABLE, recent_throughput},
        {METRICS_TABLE, HOST_VARIABLE, metrics},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (schema_find_table(schema, all[i].name) < 0)
            g_array_append_val(functions, all[i]);
}
