#include "ctl/metrics/figures.h"

#include "base/json_values.h"
#include "ctl/metrics/metrics.h"

int64_t status_sum(const json_t *report, const char *list, const char *key)
{
    const json_t *items = json_object_get(report, list);
    int64_t sum = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *value = json_object_get(json_array_get(items, i), key);
        sum += json_integer_value(value) + json_is_true(value);
    }
    return sum;
}

static void add_to_core(json_t *core, int number, const struct poller_usage *usage)
{
    static const char *const keys[CPU_EVENT_COUNT] = {"cpuCycles", "instructions", "cacheMisses",
                                                      "pageFaults"};
    json_object_set_new(core, "name",
                        number == CORE_SHARED ? json_string("shared") : json_sprintf("%d", number));
    json_object_set_new(core, "turns", json_integer(usage->turns));
    for (size_t e = 0; e < CPU_EVENT_COUNT; e++)
        json_object_set_new(core, keys[e],
                            usage->cpu.is_counted[e] ? json_integer(usage->cpu.totals[e])
                                                     : json_null());
}

static void add_to_shard(json_t *report, const struct rdb_shard_state *shard,
                         const struct schema *schema)
{
    json_t *tables = json_array();
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct meter *meter = &shard->meters[t];
        if (meter->rows)
            json_array_append_new(tables, json_pack("{so sI sI so}", "name",
                                                    json_of_text(schema->tables[t].name), "rows",
                                                    BIG(meter->rows), "bytes", BIG(meter->bytes),
                                                    "lag", status_of_histogram(&meter->lag)));
    }
    json_object_update_new(report,
                           json_pack("{sb so}", "stalled", shard->stall != 0, "tables", tables));
}

static json_t *report_journal(const struct ring *ring, const struct capture_board *board)
{
    return json_pack(
        "{so si so}", "headroomBytes",
        ring->header ? json_integer(ring->size - MIN(ring_backlog(ring), ring->size)) : json_null(),
        "lostRanges", (int)board->lost_ranges, "syncs", status_of_histogram(&board->sync_times));
}

static void add_to_storage(json_t *report, const struct writer_board *board)
{
    json_t *storage = json_object_get(report, "storage");
    json_int_t end = json_integer_value(json_object_get(report, "position"));
    json_int_t stored =
        MAX(json_integer_value(json_object_get(storage, "position")), BIG(JOURNAL_START));
    json_object_update_new(storage,
                           json_pack("{sI so so}", "lagBytes", MAX(end - stored, 0), "writedowns",
                                     status_of_histogram(&board->writedown_times), "merges",
                                     status_of_histogram(&board->merge_times)));
}

static bool has_role(const json_t *report, const char *role)
{
    const json_t *processes = json_object_get(report, "processes"), *process;
    for (size_t p = 0; (process = json_array_get(processes, p)); p++)
        if (g_strcmp0(json_string_value(json_object_get(process, "role")), role) == 0)
            return true;
    return false;
}

static json_t *report_gateways(const json_t *report, const struct gateway_board *boards)
{
    json_t *gateways = json_array();
    for (size_t g = 0; g < GATEWAYS_MAX && has_role(report, gateway_role(g)); g++) {
        const struct gateway_board *board = &boards[g];
        json_array_append_new(
            gateways,
            json_pack("{ss sI sI sI sI sI sI so sI sI}", "name", gateway_role(g), "clients",
                      BIG(board->clients), "refusedClients", BIG(board->refused), "subscribers",
                      BIG(board->subscribers), "subscriberLagBytes",
                      BIG(board->subscriber_lag_bytes), "bufferedBytes", BIG(board->buffered_bytes),
                      "running", BIG(board->running), "queries",
                      status_of_histogram(&board->request_times), "failures", BIG(board->failures),
                      "asyncFailures", BIG(board->async_failures)));
    }
    return gateways;
}

/* From the journal on, a stage that cannot keep up falls behind, and drops nothing. */
static json_t *report_stages(const json_t *report, const struct board *board)
{
    json_int_t rejected = status_sum(report, "feeds", "rejected");
    return json_pack("[{ss sI sI} {ss sI sI} {ss sI} {ss sI} {ss sI}]", "name", "port", "passed",
                     BIG(status_sum(report, "ports", "packets")), "dropped",
                     BIG(status_sum(report, "ports", "missed")), "name", "decoder", "passed",
                     BIG(status_sum(report, "feeds", "received") - rejected), "dropped", rejected,
                     "name", "journal", "passed", BIG(status_sum(report, "feeds", "rows")), "name",
                     "rdb", "passed", BIG(status_sum(report, "shards", "rows")), "name",
                     "writedown", "passed", BIG(board->writer.written_rows));
}

void figures_add(json_t *report, const struct live *live, const struct board *board)
{
    const struct capture_board *capture = &board->capture;
    json_t *cores = json_object_get(report, "cores"), *shards = json_object_get(report, "shards");
    for (size_t p = 0; p < json_array_size(cores); p++)
        add_to_core(json_array_get(cores, p), capture->poller_cores[p], &capture->usage[p]);
    for (size_t s = 0; s < json_array_size(shards); s++)
        add_to_shard(json_array_get(shards, s), &rdb_header(&live->rdb)->shards[s],
                     live->plant->schema);
    add_to_storage(report, &board->writer);
    json_object_update_new(report, json_pack("{ss so so so}", "version", TICKD_VERSION, "journal",
                                             report_journal(&live->ring, capture), "gateways",
                                             report_gateways(report, board->gateways), "stages",
                                             report_stages(report, board)));
}
