#include "ctl/bridges/mqtt.h"

#define XXH_INLINE_ALL
#include <glib.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/json_values.h"
#include "base/log.h"
#include "ctl/bridges/bridge.h"
#include "ctl/bridges/json_in.h"
#include "ctl/bridges/json_out.h"
#include "ctl/bridges/topic.h"
#include "ctl/status.h"

#define RETRY_MIN_NS (50 * NS_PER_MS)
#define RETRY_MAX_NS NS_PER_SECOND
#define START_PATIENCE_NS (2 * NS_PER_SECOND)
#define STOP_PATIENCE_NS (3 * NS_PER_SECOND)
#define NAP_NS (2 * NS_PER_MS)

struct mqtt {
    _Atomic bool stopping;
    size_t count;
    struct bridge bridges[COUNT_OF(((struct mqtt_board *)0)->bridges)];
};

/* The options' bridges in one list, with only what the options say of each. */
static struct mqtt *list_bridges(const struct mqtt_options *options)
{
    struct mqtt *mqtt = g_new0(struct mqtt, 1);
    for (const struct mqtt_broker *broker = options->brokers;
         broker < options->brokers + options->broker_count; broker++)
        for (size_t i = 0; i < broker->in_count + broker->out_count; i++)
            mqtt->bridges[mqtt->count++] = (struct bridge){
                .broker = &broker->options,
                .options =
                    i < broker->in_count ? &broker->in[i] : &broker->out[i - broker->in_count]};
    return mqtt;
}

/* Checking */

static bool check_mapping(const struct bridge_options *options, const struct plant *plant,
                          const void **blamed, struct error *err)
{
    int table = schema_find_table(plant->schema, options->table);
    *blamed = &options->table;
    if (table < 0)
        return error_set(err, "there is no table %.200s; add it to the schema", options->table);
    if (!options->topic && plant->derived[table].query)
        return error_set(err, "%s is derived, so only the engine publishes to it", options->table);
    struct json_in *in = options->topic ? NULL : json_in_new(options, plant, blamed, err);
    struct json_out *out =
        options->topic ? json_out_new(options, &plant->schema->tables[table], blamed, err) : NULL;
    bool ok = in || out;
    json_in_free(in);
    json_out_free(out);
    return ok;
}

/* Goes by the words of derived tables' queries. `is_seen` has a flag for each table. */
static bool may_come_from(const struct plant *plant, const char *table, const char *source,
                          bool *is_seen)
{
    int number = schema_find_table(plant->schema, table);
    if (number < 0 || is_seen[number])
        return false;
    is_seen[number] = true;
    bool may = strcmp(table, source) == 0;
    g_auto(GStrv) words = g_regex_split_simple("\\W+", plant->derived[number].query ?: "", 0, 0);
    for (char **word = words; !may && *word; word++)
        may = may_come_from(plant, *word, source, is_seen);
    return may;
}

/* Rows that came back to where they are made from would go round until the disk was full. */
static bool check_loop(const struct plant *plant, const struct bridge *out, const struct bridge *in,
                       struct error *err)
{
    if (strcmp(out->broker->connect, in->broker->connect) != 0 ||
        !may_come_from(plant, out->options->table, in->options->table,
                       (bool[SCHEMA_TABLES_MAX]){0}))
        return true;
    for (size_t f = 0; f < in->options->filter_count; f++) {
        struct filter *filter = filter_parse(in->options->filters[f], err);
        bool loops = filter && filter_may_match(filter, out->options->topic);
        filter_free(filter);
        if (loops)
            return error_set(err, "what %s publishes would come back by %.200s; narrow that filter",
                             out->options->name, in->options->filters[f]);
    }
    return true;
}

bool mqtt_register(const struct mqtt_options *options, struct plant *plant, const void **blamed,
                   struct error *err)
{
    g_autofree struct mqtt *mqtt = list_bridges(options);
    for (const struct bridge *bridge = mqtt->bridges; bridge < mqtt->bridges + mqtt->count;
         bridge++) {
        const struct bridge_options *given = bridge->options;
        if (!broker_check(bridge->broker, blamed, err) || !check_mapping(given, plant, blamed, err))
            return false;
        *blamed = &given->name;
        for (const struct bridge *other = mqtt->bridges; other < bridge; other++) {
            if (strcmp(other->options->name, given->name) == 0)
                return error_set(err, "two bridges are named %s; rename one", given->name);
            if (other->broker == bridge->broker && given->client_id &&
                g_strcmp0(other->options->client_id, given->client_id) == 0)
                return error_set(err, "two bridges have one client_id; each needs its own");
        }
        for (size_t b = 0; given->topic && b < mqtt->count; b++)
            if (!check_loop(plant, bridge, &mqtt->bridges[b], err))
                return false;
        if (plant_add_feed(plant, given->name, given->topic ? PROTOCOL_MQTT_OUT : PROTOCOL_MQTT_IN,
                           err) < 0)
            return false;
    }
    return true;
}

/* Running */

char *bridge_path(const struct bridge *bridge, const char *extension)
{
    return g_strdup_printf("%s/mqtt/%s.%s", link_plant(bridge->link)->directory,
                           bridge->options->name, extension);
}

bool bridge_sync(struct bridge *bridge, struct error *err)
{
    return publisher_commit(bridge->publisher, err) &&
           link_await_disk(bridge->link, publisher_ticket(bridge->publisher), bridge->stopping,
                           err);
}

void bridge_is_up(struct bridge *bridge)
{
    log_info("bridge %s is connected to %s", bridge->options->name, bridge->broker->connect);
    *bridge->state->problem.text = 0;
    bridge->state->connections++;
    bridge->state->is_up = bridge->has_tried = true;
}

void bridge_complain(struct bridge *bridge, const char *format, ...)
{
    if (clock_steady_ns() < bridge->next_complaint_ns)
        return;
    bridge->next_complaint_ns = clock_steady_ns() + NS_PER_SECOND;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    log_warning("bridge %s: %s", bridge->options->name, text);
}

/* Once nothing that was queued is still on its way, the ledger has the mark. A place in one table
 * means nothing in another, so an output that is given another begins a new run. */
static bool find_place(struct bridge *bridge, struct error *err)
{
    struct live *live = link_settle(bridge->link, err) ? live_acquire(bridge->source, err) : NULL;
    if (!live)
        return false;
    const char *table = bridge->options->table;
    uint64_t session[] = {bridge->state->is_out ? XXH3_64bits(table, strlen(table)) : 0, 0};
    const struct feed_ledger *feed = &live->ledger->feeds[bridge->feed];
    const struct run *last = feed->run_count ? &feed->runs[feed->run_count - 1] : NULL;
    bridge->is_new = !last || memcmp(last->session, session, SESSION_SIZE) != 0;
    numbering_begin(&bridge->numbering, bridge->is_new ? NULL : last, session,
                    &(uint32_t){last ? last->number : 0});
    live_release(bridge->source, live);
    return true;
}

static bool connect_and_work(struct bridge *bridge, struct error *err)
{
    bridge->publisher = publisher_new(bridge->link, bridge->feed, false);
    publisher_begin(bridge->publisher, bridge->stopping);
    bool ok = find_place(bridge, err) &&
              (bridge->state->is_out ? bridge_publish : bridge_subscribe)(bridge, err);
    publisher_free(bridge->publisher);
    return ok;
}

static void *work_until_stopped(void *context)
{
    struct bridge *bridge = context;
    struct bridge_state *state = bridge->state;
    struct error err;
    for (int64_t pause_ns = 0; !*bridge->stopping && !connect_and_work(bridge, &err);) {
        error_format_prefix(&err, "bridge %s is not connected to %s", state->name, state->broker);
        if (strcmp(state->problem.text, err.text) != 0)
            log_warning("%s", err.text);
        pause_ns = CLAMP(state->is_up ? 0 : 2 * pause_ns, RETRY_MIN_NS, RETRY_MAX_NS);
        state->problem = err;
        state->is_up = false;
        bridge->has_tried = true;
        for (int64_t slept = 0; slept < pause_ns && !*bridge->stopping; slept += RETRY_MIN_NS)
            clock_sleep_ns(RETRY_MIN_NS);
    }
    bridge->has_ended = true;
    return NULL;
}

static void await_flag(const _Atomic bool *flag, int64_t deadline_ns)
{
    while (!*flag && clock_steady_ns() < deadline_ns)
        clock_sleep_ns(NAP_NS);
}

static void describe(const struct bridge *bridge, struct bridge_state *state)
{
    g_strlcpy(state->name, bridge->options->name, sizeof state->name);
    g_strlcpy(state->table, bridge->options->table, sizeof state->table);
    g_strlcpy(state->broker, bridge->broker->connect, sizeof state->broker);
    state->is_out = bridge->options->topic;
    state->is_up = false;
    error_set(&state->problem, "bridge %s is connecting to %s", state->name, state->broker);
}

struct mqtt *mqtt_start(const struct mqtt_options *options, struct mqtt_board *board,
                        struct link *link, struct live_source *source)
{
    struct mqtt *mqtt = list_bridges(options);
    const struct plant *plant = link_plant(link);
    for (size_t b = 0; b < mqtt->count; b++) {
        struct bridge *bridge = &mqtt->bridges[b];
        const struct bridge_options *given = bridge->options;
        describe(bridge, bridge->state = &board->bridges[b]);
        bridge->link = link;
        bridge->source = source;
        bridge->stopping = &mqtt->stopping;
        bridge->feed = plant_find_feed(plant, given->name);
        bridge->client_id =
            g_strdup(given->client_id)
                ?: g_strdup_printf("tickd-%08" PRIx32 "-%s", (uint32_t)plant->id, given->name);
        g_thread_unref(g_thread_new("mqtt", work_until_stopped, bridge));
    }
    board->count = mqtt->count;
    int64_t deadline_ns = clock_steady_ns() + START_PATIENCE_NS;
    for (size_t b = 0; b < mqtt->count; b++)
        await_flag(&mqtt->bridges[b].has_tried, deadline_ns);
    return mqtt;
}

void mqtt_stop(struct mqtt *mqtt)
{
    mqtt->stopping = true;
    int64_t deadline_ns = clock_steady_ns() + STOP_PATIENCE_NS;
    for (size_t b = 0; b < mqtt->count; b++)
        await_flag(&mqtt->bridges[b].has_ended, deadline_ns);
}

json_t *mqtt_status(const struct mqtt_board *board, uint64_t position, json_t *problems)
{
    json_t *bridges = json_array();
    for (const struct bridge_state *state = board->bridges; state < board->bridges + board->count;
         state++) {
        bool is_up = state->is_up;
        uint64_t reached = state->position;
        json_t *report = json_pack("{ss ss so ss sb sI}", "name", state->name, "direction",
                                   state->is_out ? "out" : "in", "broker",
                                   json_of_text(state->broker), "table", state->table, "connected",
                                   is_up, "connections", (json_int_t)state->connections);
        if (state->is_out)
            json_object_update_new(
                report, json_pack("{sI sI}", "published", (json_int_t)state->published, "lagBytes",
                                  (json_int_t)(position - MIN(position, reached ?: position))));
        json_array_append_new(bridges, report);
        if (!is_up)
            json_array_append_new(problems, json_of_text(state->problem.text));
    }
    return bridges;
}
