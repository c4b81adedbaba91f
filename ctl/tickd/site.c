#include "ctl/tickd/site.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/control.h"
#include "base/fs.h"
#include "base/log.h"
#include "ctl/metrics/trends.h"
#include "ctl/tickd/derive.h"
#include "dataplane/feeds/tables.h"
#include "dataplane/intake/selections.h"
#include "store/disk/manifest.h"
#include "tp/link.h"

#define LOCK_PATIENCE_NS (3 * NS_PER_SECOND) /* For a plant that is about to stop. */
/* A killed plant's processes keep the lock until their writes end and their memory is freed. */
#define KILLED_PATIENCE_NS NS_PER_MINUTE

static bool has_supervisor(const char *directory)
{
    struct error err;
    int fd = control_send(directory, "tickd", json_pack("{ss}", "command", "status"), &err);
    return fd >= 0 && close(fd) == 0;
}

static bool lock_directory(struct site *site, struct error *err)
{
    const char *directory = site->config->db;
    g_autofree char *run = g_build_filename(directory, "run", NULL);
    g_autofree char *path = g_build_filename(run, "lock", NULL);
    if (!fs_make_directory(run, err))
        return false;
    if ((site->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return error_system(err, "cannot open %s", path);
    for (int64_t began = clock_steady_ns(); flock(site->lock, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK)
            return error_system(err, "cannot lock %s", path);
        int64_t waited = clock_steady_ns() - began;
        if (waited > KILLED_PATIENCE_NS || (waited > LOCK_PATIENCE_NS && has_supervisor(directory)))
            return error_set(err,
                             "another plant is already running on %s; stop it, or use another "
                             "--db",
                             directory);
        clock_sleep_ns(10 * NS_PER_MS);
    }
    return true;
}

bool site_extend_schema(struct site *site, struct schema *wanted, struct error *err)
{
    struct schema *old = site->plant->schema, *next = schema_extend(old, wanted, err);
    schema_free(wanted);
    if (!next)
        return false;
    size_t size;
    bool ok = config_rdb_size(site->config, next->table_count, &size, err) &&
              (!site->rdb.pool.base || size <= site->rdb.pool.size ||
               error_set(err, "%zu tables need a larger RDB; restart tickd with this schema",
                         next->table_count));
    site->plant->schema = ok ? next : old;
    schema_free(ok ? old : next);
    return ok;
}

bool site_add_tables(struct site *site, unsigned set, struct error *err)
{
    unsigned missing = builtins_missing(site->plant->schema, set);
    return !missing || site_extend_schema(site, schema_of_builtins(missing), err);
}

unsigned site_tables_wanted(const struct site *site, const struct config *config)
{
    unsigned set = config->tables;
    for (size_t f = 0; f < config->capture.feed_count; f++)
        set |= tables_for_protocol(protocol_named(config->capture.feeds[f].protocol),
                                   site->plant->schema);
    return set;
}

static bool check_calendar(const struct config *config, const struct plant *plant,
                           struct error *err)
{
    bool other_zone = config->zone && strcmp(config->zone, plant->zone) != 0;
    if (!other_zone && (config->rollover_ns == UNSET || config->rollover_ns == plant->rollover_ns))
        return true;
    int minutes = plant->rollover_ns / NS_PER_MINUTE;
    error_set(err,
              "the dates in %s are by %s and roll over at %02d:%02d; keep to that, or use a new "
              "directory",
              plant->directory, plant->zone, minutes / 60, minutes % 60);
    return settings_blame(config->settings,
                          other_zone ? (const void *)&config->zone : &config->rollover_ns, err);
}

/* Each protocol also has a feed of its own name, for captures that are no configured feed's. */
bool site_register_feeds(struct plant *plant, const struct config *config, struct error *err)
{
    for (size_t f = 0; f < config->capture.feed_count; f++) {
        const struct feed_options *given = &config->capture.feeds[f];
        int number = plant_add_feed(plant, given->name, given->protocol, err);
        if (number < 0)
            return settings_blame(config->settings, given, err);
        struct plant_feed *feed = &plant->feeds[number];
        feed->line_count = given->line_count ? 0 : feed->line_count;
        for (size_t l = 0; l < given->line_count; l++)
            if (given->lines[l].group.port)
                feed->lines[feed->line_count++] = given->lines[l].group;
    }
    for (size_t u = 0; u < config->upstream_count; u++) {
        const struct upstream_options *given = &config->upstreams[u];
        if (plant_add_feed(plant, given->name, given->is_relay ? PROTOCOL_RELAY : PROTOCOL_UPSTREAM,
                           err) < 0)
            return settings_blame(config->settings, given, err);
    }
    for (size_t p = 0; p < PROTOCOL_COUNT; p++)
        if (plant_find_feed(plant, protocols[p]->name) < 0 &&
            plant_add_feed(plant, protocols[p]->name, protocols[p]->name, err) < 0)
            return false;
    if (config->derived_count && plant_add_feed(plant, FEED_DERIVED, FEED_DERIVED, err) < 0)
        return false;
    return plant_add_feed(plant, FEED_PUBLISHED, PROTOCOL_IPC, err) >= 0 &&
           plant_add_feed(plant, FEED_TPLOG, FEED_TPLOG, err) >= 0;
}

/* `wanted` is the schema that was asked for, or NULL. */
static bool open_plant(struct site *site, struct schema **wanted, struct error *err)
{
    const struct config *config = site->config;
    g_autofree char *journal = g_build_filename(config->db, "journal", NULL);
    if (plant_exists(config->db) || g_file_test(journal, G_FILE_TEST_EXISTS))
        site->plant = plant_read(config->db, err);
    else if (manifest_begin(config->db, err))
        site->plant = plant_new(config->db, config->zone ? config->zone : CALENDAR_ZONE_DEFAULT,
                                MAX(config->rollover_ns, 0),
                                *wanted ? g_steal_pointer(wanted) : schema_builtin(), err);
    if (!site->plant || !check_calendar(config, site->plant, err) ||
        !site_register_feeds(site->plant, config, err))
        return false;
    if (!*wanted) /* Keyed tables may yet gain `rev`. */
        return site_extend_schema(site, g_new0(struct schema, 1), err);
    return (schema_check_order(site->plant->schema, *wanted, err) &&
            site_extend_schema(site, g_steal_pointer(wanted), err)) ||
           error_prefix(err, "%s", config->schema);
}

/* Once the schema has all its tables. */
static bool register_bridges(struct site *site, struct error *err)
{
    const struct config *config = site->config;
    const void *blamed;
    return mqtt_register(&config->mqtt, site->plant, &blamed, err) ||
           settings_blame(config->settings, blamed, err);
}

bool site_open(struct site *site, const struct config *config, struct error *err)
{
    *site = (struct site){.config = config,
                          .lock = -1,
                          .trends = trends_new(),
                          .held_replies = g_array_new(false, false, sizeof(struct held_reply)),
                          .configs = g_ptr_array_new_with_free_func((GDestroyNotify)config_free),
                          .plants = g_ptr_array_new_with_free_func((GDestroyNotify)plant_free)};
    struct schema *wanted = config->schema ? schema_read(config->schema, err) : NULL;
    int cores[RECEIVERS_MAX];
    size_t inlets = receiver_cores(&config->capture, cores) * sizeof(struct inlet);
    bool ok = (wanted || !config->schema) && lock_directory(site, err) &&
              site_open_listeners(site, err) && open_plant(site, &wanted, err) &&
              site_add_tables(site, site_tables_wanted(site, config), err) &&
              site_derive(site, config, err) && register_bridges(site, err) &&
              selections_save(site->plant, &config->capture, err) && plant_save(site->plant, err) &&
              region_create(&site->board, "tickd-board", sizeof(struct board), false, err) &&
              region_create(&site->queues, "tickd-queues", sizeof(struct queues), false, err) &&
              region_create(&site->inlets, "tickd-inlets", inlets, false, err);
    schema_free(wanted);
    if (ok)
        derive_reset_board(site);
    return ok;
}

void site_close(struct site *site)
{
    while (site->listener_count)
        close(site->listeners[--site->listener_count].fd);
    rdb_close(&site->rdb);
    region_close(&site->ledger);
    region_close(&site->inlets);
    region_close(&site->queues);
    region_close(&site->board);
    trends_free(site->trends);
    g_array_unref(site->held_replies);
    plant_free(site->plant);
    g_ptr_array_unref(site->configs);
    g_ptr_array_unref(site->plants);
    if (site->lock >= 0)
        close(site->lock);
}

static bool create_pool(struct site *site, struct error *err)
{
    enum hugepages hugepages = site->config->capture.ring.hugepages;
    size_t size;
    if (!config_rdb_size(site->config, site->plant->schema->table_count, &size, err))
        return false;
    site->pool_is_huge = false;
    if (hugepages == HUGEPAGES_ON || (hugepages == HUGEPAGES_AUTO && hugepages_reserved())) {
        if ((site->pool_is_huge = region_create(&site->rdb.pool, "tickd-rdb", size, true, err)))
            return true;
        /* The ring comes next, and the advice should cover it. */
        hugepages_explain(size + site->config->capture.ring.size + HUGEPAGE_SIZE, err);
        if (hugepages == HUGEPAGES_ON)
            return error_prefix(err, "the RDB and the ring");
        log_warning("the RDB is on ordinary pages: %s", err->text);
    }
    if (size / sysconf(_SC_PAGESIZE) > (size_t)sysconf(_SC_PHYS_PAGES))
        return error_set(err, "an RDB of %zu MB is more than this host's memory; lower memory.rdb",
                         size / MIB) ||
               settings_blame(site->config->settings, &site->config->rdb_size, err);
    return region_create(&site->rdb.pool, "tickd-rdb", size, false, err);
}

bool site_renew_memory(struct site *site, struct error *err)
{
    region_close(&site->ledger);
    region_close(&site->rdb.index);
    /* The old pool is faulted in already, but a query that is still reading it must keep it. */
    if (site->rdb.pool.base && region_is_held_by_another(&site->rdb.pool))
        region_close(&site->rdb.pool);
    return (site->rdb.pool.base || create_pool(site, err)) &&
           rdb_format(&site->rdb, site->config->capture.shard_count, err) &&
           ledger_create(&site->ledger, err);
}

struct live site_live(const struct site *site)
{
    struct live live = {site->plant, site->rdb, .ledger = site->ledger.base, .running = true,
                        .feed_clock = site->config->clock == CLOCK_KIND_FEED};
    ring_attach(&live.ring, site->plant, false);
    return live;
}

int64_t site_read_trends(struct site *site, bool is_capture_ready)
{
    if (!is_capture_ready) {
        trends_interrupt(site->trends);
        return INT64_MAX;
    }
    if (clock_steady_ns() >= trends_due_ns(site->trends)) {
        struct live live = site_live(site);
        trends_read(site->trends, &live, site->board.base);
        ring_close(&live.ring);
    }
    return trends_due_ns(site->trends);
}
