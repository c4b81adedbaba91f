#include "ctl/tickd/config.h"

#include <glib.h>
#include <unistd.h>

#include "dataplane/intake/transport.h"
#include "dataplane/net/packet.h"

#define RDB_SIZE_DEFAULT GIB
#define CHOICES(...)                 \
    .choices = (const char *const[]) \
    {                                \
        __VA_ARGS__, NULL            \
    }
#define AT(type, member) offsetof(struct type, member)
#define LIST(type, array, count)                                                      \
    SETTING_LIST, AT(type, array), .count_offset = AT(type, count),                   \
                                   .item_size = sizeof(((struct type *)0)->array[0]), \
                                   .most = COUNT_OF(((struct type *)0)->array)
#define OF_MAPS(keys)                      \
    .inner = &(const struct setting)       \
    {                                      \
        .kind = SETTING_MAP, .inner = keys \
    }

/* clang-format off */
static const struct setting listen_keys[] = {
    {"port", SETTING_INT, AT(listen_config, port), .most = UINT16_MAX, .required = true},
    {"view", SETTING_CHOICE, AT(listen_config, view), CHOICES([VIEW_HISTORY] = "history", [VIEW_CURRENT_DAY] = "day")},
    {"protocol", SETTING_CHOICE, AT(listen_config, protocol), CHOICES([GATEWAY_KDB] = "kdb", [GATEWAY_HTTP] = "http")},
    {"address", SETTING_TEXT, .offset = AT(listen_config, address)},
    {"socket", SETTING_PATH, .offset = AT(listen_config, socket)},
    {"unix", SETTING_BOOL, .offset = AT(listen_config, unix_as_q)},
    {"tls", SETTING_BOOL, .offset = AT(listen_config, tls)},
    {"shard", SETTING_INT, AT(listen_config, shard), .most = RDB_SHARDS_MAX - 1},
    {0},
};

static const struct setting tls_keys[] = {
    {"certificate", SETTING_PATH, AT(config, certificate), .required = true},
    {"key", SETTING_PATH, AT(config, key), .required = true},
    {0},
};

static const struct setting memory_keys[] = {
    {"ring", SETTING_SIZE, AT(config, capture.ring.size), .least = RING_SIZE_MIN, .most = RING_SIZE_MAX},
    {"rdb", SETTING_SIZE, AT(config, rdb_size), .least = RDB_CHUNK_SIZE},
    {"hugepages", SETTING_CHOICE, AT(config, capture.ring.hugepages), CHOICES("auto", "on", "off")},
    {"hugetlbfs", SETTING_PATH, .offset = AT(config, capture.ring.hugetlbfs)},
    {0},
};

static const struct setting shard_keys[] = {
    {"letters", SETTING_TEXT, .offset = AT(shard_config, letters)},
    {"core", SETTING_INT, AT(shard_config, core), .most = CPU_SETSIZE - 1},
    {0},
};

static const struct setting port_keys[] = {
    {"name", SETTING_NAME, AT(port_options, name), .required = true},
    {"driver", SETTING_CHOICE, AT(port_options, driver), .required = true, CHOICES(DRIVER_NAMES)},
    {"device", SETTING_TEXT, AT(port_options, device), .required = true},
    {"arguments", SETTING_TEXT, .offset = AT(port_options, arguments)},
    {"queues", SETTING_COUNT, AT(port_options, queues), .least = 1, .most = QUEUES_MAX},
    {"mtu", SETTING_COUNT, AT(port_options, mtu), .least = 1500, .most = 9216},
    {"address", SETTING_ADDRESS, .offset = AT(port_options, address)},
    {"igmp", SETTING_CHOICE, AT(port_options, igmp), CHOICES("auto", "v2", "v3", "off")},
    {0},
};

static const struct setting line_keys[] = {
    {"port", SETTING_NAME, AT(line_options, port_name), .required = true},
    {"group", SETTING_GROUP, .offset = AT(line_options, group)},
    {"sources", LIST(line_options, senders, sender_count), .inner = &(const struct setting){.kind = SETTING_ADDRESS}},
    {"vlan", SETTING_INT, AT(line_options, vlan), .least = 1, .most = 4094},
    {0},
};

static const struct setting recovery_keys[] = {
    {"server", SETTING_GROUP, AT(recovery_options, server), .required = true},
    {"rate", SETTING_COUNT, AT(recovery_options, rate), .least = 1, .most = 100000},
    {"tries", SETTING_COUNT, AT(recovery_options, tries), .least = 1, .most = 100},
    {"most", SETTING_COUNT, AT(recovery_options, most), .least = 1},
    {"hold", SETTING_DURATION, AT(recovery_options, hold_ns), .most = NS_PER_MINUTE},
    {0},
};

const struct setting config_feed_keys[] = {
    {"name", SETTING_NAME, AT(feed_options, name), .required = true},
    {"protocol", SETTING_NAME, AT(feed_options, protocol), .required = true},
    {"core", SETTING_INT, AT(feed_options, core), .most = CPU_SETSIZE - 1},
    {"lines", LIST(feed_options, lines, line_count), .least = 1, .required = true, OF_MAPS(line_keys), .live = true},
    {"hold", SETTING_DURATION, AT(feed_options, hold_ns), .most = NS_PER_MINUTE},
    {"silence", SETTING_DURATION, .offset = AT(feed_options, silence_ns)},
    {"recovery", SETTING_MAP, AT(feed_options, recovery), .inner = recovery_keys},
    {"symbols", SETTING_PATH, AT(feed_options, selection.symbols), .live = true},
    {"symbol_map", SETTING_PATH, AT(feed_options, selection.map), .live = true},
    {"ignore", LIST(feed_options, selection.ignored, selection.ignored_count), .live = true,
     .inner = &(const struct setting){.kind = SETTING_TEXT}},
    {"raw", SETTING_BOOL, AT(feed_options, selection.keeps_raw), .live = true},
    {0},
};

static const struct setting limit_keys[] = {
    {"query_time", SETTING_DURATION, AT(gateway_limits, query_time_ns), .least = 1},
    {"query_memory", SETTING_SIZE, AT(gateway_limits, query_memory), .least = MIB},
    {"message_size", SETTING_SIZE, AT(gateway_limits, message_size), .least = MIB},
    {"buffer_memory", SETTING_SIZE, AT(gateway_limits, buffer_memory), .least = MIB},
    {"handshake_time", SETTING_DURATION, AT(gateway_limits, handshake_time_ns), .least = 1},
    {"stall_time", SETTING_DURATION, AT(gateway_limits, stall_time_ns), .least = 1},
    {"clients", SETTING_COUNT, AT(gateway_limits, clients), .least = 1},
    {0},
};

static const struct setting storage_keys[] = {
    {"writedown_every", SETTING_DURATION, AT(config, writer.writedown_interval_ns), .least = 10 * NS_PER_MS},
    {"writedown_rows", SETTING_COUNT, AT(config, writer.writedown_rows), .least = 1, .most = WRITEDOWN_ROWS_MAX},
    {"merge_late_after", SETTING_DURATION, .offset = AT(config, writer.late_merge_delay_ns)},
    {"after_merge", SETTING_TEXT, .offset = AT(config, writer.after_merge)},
    {"reload", LIST(config, writer.reloads, writer.reload_count),
     .inner = &(const struct setting){.kind = SETTING_TEXT}},
    {"keep_journal_for", SETTING_DURATION, .offset = AT(config, writer.journal_age_ns)},
    {"keep_journal_size", SETTING_SIZE, .offset = AT(config, writer.journal_bytes)},
    {"gzip", SETTING_INT, AT(config, writer.history.gzip_level), .most = 9},
    {"segments", LIST(config, segments, writer.history.segment_count),
     .inner = &(const struct setting){.kind = SETTING_PATH}},
    {"split_by_symbol", SETTING_BOOL, .offset = AT(config, writer.history.split_by_symbol)},
    {0},
};

static const struct setting publish_keys[] = {
    {"every", SETTING_DURATION, AT(publish_options, every_ns), .most = NS_PER_HOUR},
    {"rows", SETTING_COUNT, AT(publish_options, rows), .least = 1},
    {"max_lag", SETTING_SIZE, AT(publish_options, max_lag), .least = MIB},
    {0},
};

static const struct setting upstream_keys[] = {
    {"name", SETTING_NAME, AT(upstream_options, name), .required = true},
    {"connect", SETTING_TEXT, AT(upstream_options, connect), .required = true},
    {"tables", LIST(upstream_options, tables, table_count), .least = 1,
     .inner = &(const struct setting){.kind = SETTING_TEXT}},
    {"symbols", LIST(upstream_options, symbols, symbol_count), .least = 1,
     .inner = &(const struct setting){.kind = SETTING_TEXT}},
    {"relay", SETTING_BOOL, .offset = AT(upstream_options, is_relay)},
    {"kind", SETTING_CHOICE, AT(upstream_options, kind), CHOICES("auto", "kdb")},
    {"ca", SETTING_PATH, .offset = AT(upstream_options, authorities)},
    {"log_directory", SETTING_PATH, .offset = AT(upstream_options, log_directory)},
    {0},
};

static const struct setting derived_keys[] = {
    {"name", SETTING_TEXT, AT(derived_options, name), .required = true},
    {"query", SETTING_TEXT, AT(derived_options, query), .required = true},
    {"grace", SETTING_DURATION, AT(derived_options, grace_ns), .most = NS_PER_DAY},
    {"quiet", SETTING_DURATION, AT(derived_options, quiet_ns), .least = NS_PER_MS, .most = NS_PER_DAY},
    {"every", SETTING_DURATION, AT(derived_options, every_ns), .most = NS_PER_HOUR},
    {0},
};

static const struct setting mqtt_in_keys[] = {
    {"name", SETTING_NAME, AT(bridge_options, name), .required = true},
    {"topics", LIST(bridge_options, filters, filter_count), .least = 1, .required = true,
     .inner = &(const struct setting){.kind = SETTING_TEXT}},
    {"table", SETTING_TEXT, AT(bridge_options, table), .required = true},
    {"fields", LIST(bridge_options, fields, field_count), .as_pairs = true},
    {"quoted_numbers", SETTING_BOOL, .offset = AT(bridge_options, quoted_numbers)},
    {"window", SETTING_COUNT, AT(bridge_options, window), .least = 1, .most = MQTT_WINDOW_MAX},
    {"client_id", SETTING_TEXT, .offset = AT(bridge_options, client_id)},
    {0},
};

static const struct setting mqtt_out_keys[] = {
    {"name", SETTING_NAME, AT(bridge_options, name), .required = true},
    {"table", SETTING_TEXT, AT(bridge_options, table), .required = true},
    {"topic", SETTING_TEXT, AT(bridge_options, topic), .required = true},
    {"columns", LIST(bridge_options, columns, column_count), .least = 1,
     .inner = &(const struct setting){.kind = SETTING_TEXT}},
    {"fields", LIST(bridge_options, fields, field_count), .as_pairs = true},
    {"wrapper", SETTING_CHOICE, AT(bridge_options, wrapper), CHOICES("object", "array")},
    {"digits", SETTING_INT, AT(bridge_options, digits), .least = 1, .most = 17},
    {"retain", SETTING_BOOL, .offset = AT(bridge_options, retain)},
    {"from", SETTING_CHOICE, AT(bridge_options, start), CHOICES("now", "oldest")},
    {"client_id", SETTING_TEXT, .offset = AT(bridge_options, client_id)},
    {0},
};

static const struct setting mqtt_keys[] = {
    {"connect", SETTING_TEXT, AT(mqtt_broker, options.connect), .required = true},
    {"version", SETTING_CHOICE, AT(mqtt_broker, options.version), CHOICES("5", "3.1.1")},
    {"user", SETTING_TEXT, .offset = AT(mqtt_broker, options.user)},
    {"password", SETTING_TEXT, .offset = AT(mqtt_broker, options.password)},
    {"password_file", SETTING_PATH, .offset = AT(mqtt_broker, options.password_file)},
    {"tls", SETTING_CHOICE, AT(mqtt_broker, options.tls), CHOICES("auto", "true", "false")},
    {"ca", SETTING_PATH, .offset = AT(mqtt_broker, options.ca)},
    {"certificate", SETTING_PATH, .offset = AT(mqtt_broker, options.certificate)},
    {"key", SETTING_PATH, .offset = AT(mqtt_broker, options.key)},
    {"in", LIST(mqtt_broker, in, in_count),
     .item_default = &(const struct bridge_options){.window = MQTT_WINDOW_DEFAULT}, OF_MAPS(mqtt_in_keys)},
    {"out", LIST(mqtt_broker, out, out_count), OF_MAPS(mqtt_out_keys)},
    {0},
};

const struct setting config_keys[] = {
    {"db", SETTING_PATH, .offset = AT(config, db)},
    {"schema", SETTING_PATH, .offset = AT(config, schema), .live = true},
    {"tables", LIST(config, table_names, table_name_count), .live = true, .inner = &(const struct setting){.kind = SETTING_TEXT}},
    {"zone", SETTING_TEXT, .offset = AT(config, zone)},
    {"rollover", SETTING_TIME_OF_DAY, .offset = AT(config, rollover_ns)},
    {"clock", SETTING_CHOICE, AT(config, clock), CHOICES("wall", "feed")},
    {"mode", SETTING_CHOICE, AT(config, mode), CHOICES("sharded", "basic")},
    {"storage", SETTING_MAP, .inner = storage_keys},
    {"listen", LIST(config, listeners, listener_count),
     .item_default = &(const struct listen_config){.view = VIEW_CURRENT_DAY, .shard = UNSET}, OF_MAPS(listen_keys)},
    {"gateways", SETTING_COUNT, AT(config, gateway_count), .least = 1, .most = GATEWAYS_MAX},
    {"tls", SETTING_MAP, .inner = tls_keys},
    {"hosts", LIST(config, hosts, host_count), .inner = &(const struct setting){.kind = SETTING_TEXT}},
    {"audit", SETTING_PATH, .offset = AT(config, audit)},
    {"memory", SETTING_MAP, .inner = memory_keys},
    {"shards", LIST(config, shards, capture.shard_count), .least = 1, .countable = true,
     .item_default = &(const struct shard_config){.core = CORE_SHARED}, OF_MAPS(shard_keys)},
    {"ports", LIST(config, capture.ports, capture.port_count), OF_MAPS(port_keys)},
    {"feeds", LIST(config, capture.feeds, capture.feed_count),
     .item_default = &(const struct feed_options){.core = CORE_SHARED, FEED_DEFAULTS}, OF_MAPS(config_feed_keys), .live = true},
    {"limits", SETTING_MAP, AT(config, limits), .inner = limit_keys},
    {"publish", SETTING_MAP, AT(config, publish), .inner = publish_keys},
    {"upstreams", LIST(config, upstreams, upstream_count), OF_MAPS(upstream_keys)},
    {"derived", LIST(config, derived, derived_count), .live = true,
     .item_default = &(const struct derived_options){DERIVED_DEFAULTS}, OF_MAPS(derived_keys)},
    {"mqtt", LIST(config, mqtt.brokers, mqtt.broker_count), OF_MAPS(mqtt_keys)},
    {"functions", LIST(config, functions, function_count), .live = true,
     .inner = &(const struct setting){.kind = SETTING_PATH}},
    {0},
};
/* clang-format on */

#define refuse(config, field, err, ...) \
    (error_set(err, __VA_ARGS__) || settings_blame((config)->settings, field, err))

static void set_shard_count(struct config *config, size_t count)
{
    config->capture.shard_count = count;
    for (size_t s = 0; s < count; s++)
        config->shards[s] = (struct shard_config){.core = CORE_SHARED};
}

static bool add_flag_feed(struct config *config, struct error *err)
{
    const struct flags *flags = &config->flags;
    struct capture_options *capture = &config->capture;
    if (capture->port_count == PORTS_MAX || capture->feed_count == FEEDS_MAX)
        return error_set(err, "the config leaves no room for the feed of --protocol");
    enum driver driver = flags->driver == UNSET ? DRIVER_AF_PACKET : flags->driver;
    struct port_options *port = &capture->ports[capture->port_count++];
    *port = (struct port_options){.name = flags->protocol,
                                  .driver = flags->memif ? DRIVER_MEMIF : driver,
                                  .device = flags->memif ? flags->memif : flags->iface};
    capture->feeds[capture->feed_count++] =
        (struct feed_options){flags->protocol,
                              flags->protocol,
                              CORE_SHARED,
                              1,
                              {{port->name, .group = flags->group}},
                              FEED_DEFAULTS,
                              .selection = flags->selection};
    return true;
}

/* Of the first listener of that protocol, which is added if there is none. */
static bool set_port(struct config *config, enum gateway_protocol protocol, int port,
                     struct error *err)
{
    if (port == UNSET)
        return true;
    size_t l = 0;
    while (l < config->listener_count && config->listeners[l].protocol != protocol)
        l++;
    if (l == LISTENERS_MAX)
        return error_set(err, "the config leaves no room for another port");
    if (l == config->listener_count)
        config->listeners[config->listener_count++] =
            (struct listen_config){.view = VIEW_CURRENT_DAY, .protocol = protocol, .shard = UNSET};
    config->listeners[l].port = port;
    config->listeners[l].may_move = false;
    settings_forget(config->settings, &config->listeners[l].port);
    return true;
}

/* One that the file names too keeps the file's other keys. */
static bool add_flag_derived(struct config *config, struct error *err)
{
    size_t in_file = config->derived_count;
    for (size_t f = 0; f < config->flags.derived_count; f++) {
        const struct derived_options *given = &config->flags.derived[f];
        size_t t = 0;
        while (t < in_file && strcmp(config->derived[t].name, given->name) != 0)
            t++;
        if (t < in_file) {
            config->derived[t].query = given->query;
            settings_forget(config->settings, &config->derived[t].query);
        } else if (config->derived_count < DERIVED_MAX) {
            config->derived[config->derived_count++] = *given;
        } else {
            return error_set(err, "there can be %d derived tables", DERIVED_MAX);
        }
    }
    return true;
}

/* So that a load or an end of day with no plant running leaves no derived table behind. */
static void derive_as_last_kept(struct config *config)
{
    struct plant *plant = plant_read(config->db, &(struct error){0}); /* Or the start says why. */
    config->derived_count = 0;
    for (size_t t = 0; plant && t < plant->schema->table_count; t++)
        if (plant->derived[t].is_kept && config->derived_count < DERIVED_MAX)
            config->derived[config->derived_count++] =
                (struct derived_options){g_intern_string(plant->schema->tables[t].name),
                                         plant->derived[t].query, DERIVED_DEFAULTS};
    plant_free(plant);
}

static bool apply_flags(struct config *config, struct error *err)
{
    const struct flags *flags = &config->flags;
    config->db = flags->db ? flags->db : config->db;
    config->schema = flags->schema ? flags->schema : config->schema;
    config->clock = flags->clock != UNSET ? (enum clock_kind)flags->clock : config->clock;
    config->mode = flags->mode != UNSET ? (enum mode)flags->mode : config->mode;
    if (!set_port(config, GATEWAY_KDB, flags->port, err) ||
        !set_port(config, GATEWAY_HTTP, flags->http_port, err))
        return false;
    if (flags->port == 0 && config->listeners[1].may_move)
        config->listeners[1].port = 0;
    if (flags->shards != UNSET)
        set_shard_count(config, flags->shards);
    if (!add_flag_derived(config, err))
        return false;
    if (flags->is_private) {
        config->listener_count = 0;
        config->capture.ring = (struct ring_options){.size = 64 * MIB, .hugepages = HUGEPAGES_OFF};
        config->writer.is_private = true;
        config->upstream_count = config->mqtt.broker_count = 0;
        derive_as_last_kept(config);
    }
    return !flags->protocol || add_flag_feed(config, err);
}

static bool check_core(const struct config *config, const int *core, struct error *err)
{
    long cores = sysconf(_SC_NPROCESSORS_CONF);
    return *core < cores || config->flags.for_any_host ||
           refuse(config, core, err, "there is no core %d; this host has 0 to %ld", *core,
                  cores - 1);
}

/* "A-M" or "A-C,X". Letters count in either case. */
static bool claim_letters(struct config *config, size_t shard, bool claimed[256], struct error *err)
{
    const char *const *field = &config->shards[shard].letters;
    g_auto(GStrv) ranges = g_strsplit(*field, ",", -1);
    for (char **each = ranges; *each; each++) {
        const char *range = g_strstrip(*each);
        size_t length = strlen(range);
        if (length != 1 && (length != 3 || range[1] != '-' ||
                            g_ascii_toupper(range[0]) > g_ascii_toupper(range[2])))
            return refuse(config, field, err, "letters takes ranges such as A-M, not '%s'", *field);
        for (int c = (uint8_t)g_ascii_toupper(range[0]);
             c <= (uint8_t)g_ascii_toupper(range[length - 1]); c++) {
            if (claimed[c])
                return refuse(config, field, err, "%c is in two shards; give it to one", c);
            claimed[c] = true;
            config->capture.sharding.shard_of[c] = shard;
            config->capture.sharding.shard_of[(uint8_t)g_ascii_tolower(c)] = shard;
        }
    }
    return true;
}

static bool check_shards(struct config *config, struct error *err)
{
    bool by_letter = config->capture.sharding.by_letter = config->shards[0].letters != NULL;
    bool claimed[256] = {0};
    for (size_t s = 0; s < config->capture.shard_count; s++) {
        const struct shard_config *shard = &config->shards[s];
        config->capture.shard_cores[s] = shard->core;
        if ((shard->letters != NULL) != by_letter)
            return refuse(config, shard, err, "give letters to every shard, or to none");
        if (!check_core(config, &shard->core, err) ||
            (by_letter && !claim_letters(config, s, claimed, err)))
            return false;
    }
    for (int c = 'A'; by_letter && c <= 'Z'; c++)
        if (!claimed[c])
            return refuse(config, config->shards, err, "no shard has the letter %c; add it to one",
                          c);
    return true;
}

static bool check_ports(const struct config *config, struct error *err)
{
    const struct port_options *ports = config->capture.ports;
    for (const struct port_options *port = ports; port < ports + config->capture.port_count;
         port++) {
        for (const struct port_options *other = ports; other < port; other++)
            if (!strcmp(other->name, port->name) || !strcmp(other->device, port->device))
                return refuse(config, port, err,
                              "two ports have the name %s or the device %s; "
                              "list each once",
                              port->name, port->device);
        if (port->queues > 1 && (port->driver == DRIVER_MEMIF || port->driver == DRIVER_AF_PACKET))
            return refuse(config, &port->queues, err, "memif and af_packet ports have one queue");
        if (port->driver != DRIVER_MEMIF && strchr(port->device, ','))
            return refuse(config, &port->device, err, "put the driver's options under 'arguments'");
    }
    return true;
}

static bool check_line(struct config *config, struct line_options *line, struct error *err)
{
    const struct capture_options *capture = &config->capture;
    line->port = 0;
    while (line->port < capture->port_count &&
           strcmp(capture->ports[line->port].name, line->port_name))
        line->port++;
    if (line->port == capture->port_count)
        return refuse(config, line, err, "there is no port %s; add it under 'ports'",
                      line->port_name);
    if (!line->group.port && capture->ports[line->port].driver != DRIVER_MEMIF)
        return refuse(config, line, err, "a line needs a group, such as 239.255.0.1:30001");
    for (const struct feed_options *feed = capture->feeds;; feed++) {
        for (const struct line_options *other = feed->lines; other < feed->lines + feed->line_count;
             other++) {
            if (other == line)
                return true;
            if (other->port == line->port && other->group.address == line->group.address &&
                other->group.port == line->group.port)
                return refuse(config, line, err, "the feed %s already has %s on port %s",
                              feed->name, endpoint_format(line->group).text, line->port_name);
        }
    }
}

static bool check_feeds(struct config *config, struct error *err)
{
    struct capture_options *capture = &config->capture;
    int cores[RECEIVERS_MAX];
    size_t core_count = receiver_cores(capture, cores);
    for (struct feed_options *feed = capture->feeds; feed < capture->feeds + capture->feed_count;
         feed++) {
        for (const struct feed_options *other = capture->feeds; other < feed; other++)
            if (strcmp(other->name, feed->name) == 0)
                return refuse(config, feed, err, "two feeds are named %s; rename one", feed->name);
        if (!protocol_named(feed->protocol))
            return refuse(config, &feed->protocol, err,
                          "unknown protocol '%s'; use " PROTOCOL_NAMES, feed->protocol);
        if (feed->recovery.server.port && !transport_of(protocol_named(feed->protocol)))
            return refuse(config, &feed->recovery, err,
                          "%s has no retransmission by UDP; remove 'recovery'", feed->protocol);
        if (is_multicast(feed->recovery.server.address))
            return refuse(config, &feed->recovery.server, err,
                          "server takes a host's address, not a group");
        if (receiver_of_feed(capture, feed->name) == core_count)
            return refuse(config, feed, err, "feeds can use %d cores at most", RECEIVERS_MAX);
        if (!check_core(config, &feed->core, err))
            return false;
        for (size_t l = 0; l < feed->line_count; l++)
            if (!check_line(config, &feed->lines[l], err))
                return false;
    }
    return true;
}

static bool check_tables(struct config *config, struct error *err)
{
    config->tables = config->flags.tables;
    for (size_t t = 0; t < config->table_name_count; t++)
        if (!builtins_parse(config->table_names[t], &config->tables, err))
            return settings_blame(config->settings, &config->table_names[t], err);
    return true;
}

static bool check_storage(struct config *config, struct error *err)
{
    struct hdb_settings *history = &config->writer.history;
    history->segments = config->segments;
    config->writer.is_basic = config->mode == MODE_BASIC;
    if (config->writer.is_basic && config->capture.shard_count > 1)
        return refuse(config, &config->mode, err, "basic mode has one shard; ask for no more");
    return !history->split_by_symbol || history->segment_count > 1 ||
           refuse(config, &history->split_by_symbol, err,
                  "split_by_symbol needs two segments or more");
}

static bool check(struct config *config, struct error *err)
{
    const size_t *ring = &config->capture.ring.size;
    if (*ring & (*ring - 1))
        return refuse(config, ring, err, "ring takes a power of two, such as 256M or 1G");
    if (config->publish.rows && !config->publish.every_ns)
        return refuse(config, &config->publish.rows, err,
                      "rows limits a timer, so give 'every' too");
    for (size_t u = 0; u < config->upstream_count; u++)
        for (size_t other = 0; other < u; other++)
            if (strcmp(config->upstreams[other].name, config->upstreams[u].name) == 0)
                return refuse(config, &config->upstreams[u], err,
                              "two upstreams are named %s; rename one", config->upstreams[u].name);
    for (size_t l = 0; l < config->listener_count; l++)
        if (config->listeners[l].tls && !config->certificate)
            return refuse(config, &config->listeners[l].tls, err,
                          "TLS needs 'tls: {certificate: FILE, key: FILE}' at the top level");
    for (size_t l = 0; l < config->listener_count; l++)
        if (config->listeners[l].shard >= (int)config->capture.shard_count)
            return refuse(config, &config->listeners[l].shard, err,
                          "there is no shard %d; they are numbered from 0 to %zu",
                          config->listeners[l].shard, config->capture.shard_count - 1);
    struct calendar *calendar = config->zone ? calendar_new(config->zone, 0, err) : NULL;
    if (config->zone && !calendar)
        return settings_blame(config->settings, &config->zone, err);
    calendar_free(calendar);
    return check_shards(config, err) && check_storage(config, err) && check_ports(config, err) &&
           check_feeds(config, err) && check_tables(config, err);
}

struct config *config_load(const struct flags *flags, struct error *err)
{
    struct config *config = g_new0(struct config, 1);
    config->settings = settings_new();
    config->flags = *flags;
    config->db = "db";
    config->rollover_ns = UNSET;
    config->gateway_count = 1;
    config->listener_count = 2;
    config->listeners[0] =
        (struct listen_config){.port = 5010, .view = VIEW_CURRENT_DAY, .shard = UNSET};
    config->listeners[1] = (struct listen_config){8080, VIEW_CURRENT_DAY, GATEWAY_HTTP,
                                                  .shard = UNSET, .may_move = true};
    config->writer = WRITER_DEFAULTS;
    config->capture.ring = (struct ring_options){.size = 256 * MIB, .prefault = true};
    set_shard_count(config, 1);
    if ((!flags->config || settings_read(config->settings, flags->config, flags->config_text,
                                         config_keys, config, err)) &&
        apply_flags(config, err) && check(config, err))
        return config;
    config_free(config);
    return NULL;
}

void config_free(struct config *config)
{
    if (config)
        settings_free(config->settings);
    g_free(config);
}

bool config_rdb_size(const struct config *config, size_t table_count, size_t *size,
                     struct error *err)
{
    /* One frame can hold each table on three dates, on time and late. */
    size_t least = config->capture.shard_count * (6 * table_count + 2) * RDB_CHUNK_SIZE;
    /* The built-in schema may gain `correction` while it runs. */
    size_t usual = config->capture.shard_count * (6 * MAX(table_count, 3) + 2) * RDB_CHUNK_SIZE;
    *size = align_down(config->rdb_size ? config->rdb_size : MAX(RDB_SIZE_DEFAULT, usual),
                       RDB_CHUNK_SIZE);
    return *size >= least || refuse(config, &config->rdb_size, err,
                                    "%zu shards of %zu tables need an rdb of %zuM or more",
                                    config->capture.shard_count, table_count, least / MIB);
}
