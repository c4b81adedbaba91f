/* ctl/tickd/config_keys.c - every key of a config, with its kind, its range and its field. */
#include "ctl/tickd/config.h"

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
    {"exchange", SETTING_TEXT, AT(feed_options, selection.exchange), .live = true},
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
