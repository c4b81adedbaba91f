#include "ctl/tickd/config.h"

#include <glib.h>
#include <unistd.h>

#include "dataplane/intake/transport.h"
#include "dataplane/net/packet.h"

#define RDB_SIZE_DEFAULT GIB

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
