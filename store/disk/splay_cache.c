#include "store/disk/splay_cache.h"

/* Of tables that no query is using. Linux allows a process 65,530 mappings by default. */
#define MAPPINGS_MAX 24000
#define MEMORY_MAX (512 * MIB)

struct cached_splay {
    char *key;
    struct splay *splay;
    uint64_t version;
    size_t users;
    bool is_listed;
    _Atomic uint64_t trusted_epoch;
    size_t mappings, memory; /* While it is idle. */
    GList idle_link;
};

struct splay_cache {
    GMutex lock;
    char *scratch_directory;
    struct domains *domains;
    GHashTable *by_key;
    GQueue idle; /* The least recently used first. */
    size_t mappings, memory;
    struct change_alert *alert;
};

struct splay_cache *splay_cache_new(const char *scratch_directory)
{
    struct splay_cache *cache = g_new0(struct splay_cache, 1);
    g_mutex_init(&cache->lock);
    cache->scratch_directory = g_strdup(scratch_directory);
    cache->domains = domains_new();
    cache->alert = change_alert_new();
    cache->by_key = g_hash_table_new(g_str_hash, g_str_equal);
    return cache;
}

static void destroy(struct cached_splay *entry)
{
    splay_close(entry->splay);
    g_free(entry->key);
    g_free(entry);
}

static void leave_idle(struct splay_cache *cache, struct cached_splay *entry)
{
    g_queue_unlink(&cache->idle, &entry->idle_link);
    cache->mappings -= entry->mappings;
    cache->memory -= entry->memory;
}

/* Its last user, if it has any, ends it. */
static void unlist(struct splay_cache *cache, struct cached_splay *entry)
{
    g_hash_table_remove(cache->by_key, entry->key);
    entry->is_listed = false;
    if (!entry->users) {
        leave_idle(cache, entry);
        destroy(entry);
    }
}

static void unlist_all(struct splay_cache *cache)
{
    g_mutex_lock(&cache->lock);
    g_autoptr(GList) entries = g_hash_table_get_values(cache->by_key);
    for (GList *at = entries; at; at = at->next)
        unlist(cache, at->data);
    g_mutex_unlock(&cache->lock);
}

void splay_cache_free(struct splay_cache *cache)
{
    if (!cache)
        return;
    unlist_all(cache);
    g_hash_table_unref(cache->by_key);
    domains_free(cache->domains);
    change_alert_free(cache->alert);
    g_free(cache->scratch_directory);
    g_mutex_clear(&cache->lock);
    g_free(cache);
}

struct change_alert *splay_cache_alert(struct splay_cache *cache)
{
    return cache->alert;
}

void splay_cache_check_domains(struct splay_cache *cache)
{
    if (domains_refresh(cache->domains))
        unlist_all(cache);
}

static void put_back(struct splay_cache *cache, struct cached_splay *entry, bool is_stale)
{
    size_t mappings, memory;
    splay_measure(entry->splay, &mappings, &memory);
    g_mutex_lock(&cache->lock);
    if (is_stale && entry->is_listed) {
        g_hash_table_remove(cache->by_key, entry->key);
        entry->is_listed = false;
    }
    if (--entry->users == 0 && !entry->is_listed) {
        destroy(entry);
    } else if (!entry->users) {
        cache->mappings += entry->mappings = mappings;
        cache->memory += entry->memory = memory;
        g_queue_push_tail_link(&cache->idle, &entry->idle_link);
    }
    while (cache->mappings > MAPPINGS_MAX || cache->memory > MEMORY_MAX)
        unlist(cache, g_queue_peek_head(&cache->idle));
    g_mutex_unlock(&cache->lock);
}

static bool is_current(struct splay_cache *cache, struct cached_splay *entry)
{
    uint64_t epoch = change_alert_epoch(cache->alert);
    if (entry->trusted_epoch == epoch)
        return true;
    g_autofree char *parent = g_path_get_dirname(splay_path(entry->splay));
    bool is_watched = change_alert_watch(cache->alert, parent) &&
                      change_alert_watch(cache->alert, splay_path(entry->splay));
    if (!splay_is_current(entry->splay))
        return false;
    entry->trusted_epoch = is_watched ? epoch : EPOCH_NEVER;
    return true;
}

static struct cached_splay *take(struct splay_cache *cache, struct splay_place place,
                                 struct error *err)
{
    g_autofree char *key = g_strconcat(place.segment ? place.segment->path : place.root, "/",
                                       place.segment ? place.date : "", "/", place.table, NULL);
    g_mutex_lock(&cache->lock);
    struct cached_splay *entry = g_hash_table_lookup(cache->by_key, key);
    if (entry && entry->users++ == 0)
        leave_idle(cache, entry);
    g_mutex_unlock(&cache->lock);
    if (entry && entry->version == place.version && is_current(cache, entry))
        return entry;
    if (entry)
        put_back(cache, entry, true);

    place.scratch_directory = cache->scratch_directory;
    struct splay *splay = splay_open(place, cache->domains, err);
    if (!splay)
        return NULL;
    entry = g_new(struct cached_splay, 1);
    *entry = (struct cached_splay){g_steal_pointer(&key), splay, .version = place.version,
                                   .users = 1, .idle_link.data = entry};
    g_mutex_lock(&cache->lock);
    if ((entry->is_listed = !g_hash_table_contains(cache->by_key, entry->key)))
        g_hash_table_insert(cache->by_key, entry->key, entry);
    g_mutex_unlock(&cache->lock);
    return entry;
}

static void release(struct partition *partition)
{
    splay_partition_close((struct splay_partition *)partition);
}

static bool add_splay(struct splay_partition *self, struct splay_place place, size_t pieces,
                      const struct table_def *def, struct error *err)
{
    struct cached_splay *entry = take(self->cache, place, err);
    if (!entry)
        return false;
    struct splay_slice *slice = &self->splays[self->splay_count];
    self->held[self->splay_count++] = entry;
    splay_slice_init(slice, entry->splay, def);
    slice->slice.place_min += self->partition.rows;
    slice->slice.place_max += self->partition.rows;
    self->partition.rows += slice->slice.rows;
    if (slice->slice.rows)
        self->partition.slices[self->partition.slice_count++] = &slice->slice;
    const struct table_record *record = splay_record(entry->splay);
    return !record || record->header.pieces <= pieces ||
           error_set(err,
                     "%s is one of %u pieces of its date, but only %zu segments have that date",
                     splay_path(entry->splay), record->header.pieces, pieces);
}

struct splay_partition *splay_partition_open(struct splay_cache *cache,
                                             const struct catalog *catalog,
                                             const struct table_def *def, int32_t value,
                                             struct error *err)
{
    bool in_root = catalog_kind(catalog, def->name) == TABLE_IN_ROOT;
    size_t first = 0, count = 1;
    if (!in_root && !catalog_find(catalog, value, &first, &count, err))
        return NULL;
    struct splay_partition *self = g_new(struct splay_partition, 1);
    *self = (struct splay_partition){
        .partition = {.slices = g_new(struct slice *, count), .in_order = true, .release = release},
        .cache = cache,
        .splays = g_new(struct splay_slice, count),
        .held = g_new(struct cached_splay *, count),
    };
    for (size_t i = first; i < first + count; i++) {
        struct splay_place place = {catalog->root, def->name, .version = catalog->version};
        if (!in_root) {
            place.segment = catalog->segments->pdata[catalog_entry(catalog, i)->segment];
            place.date = catalog_entry(catalog, i)->name;
        }
        if (add_splay(self, place, count, def, err))
            continue;
        if (catalog->away)
            error_prefix(err, "%s", catalog->away);
        splay_partition_close(self);
        return NULL;
    }
    return self;
}

void splay_partition_close(struct splay_partition *partition)
{
    if (!partition)
        return;
    for (size_t i = 0; i < partition->splay_count; i++)
        put_back(partition->cache, partition->held[i], false);
    g_free(partition->partition.slices);
    g_free(partition->splays);
    g_free(partition->held);
    g_free(partition);
}

void splay_partition_add_columns(struct splay_partition *partition, struct table_def *def)
{
    for (size_t s = 0; s < partition->splay_count; s++) {
        struct splay *splay = partition->splays[s].splay;
        size_t count = splay_column_count(splay);
        def->columns = g_renew(struct column_def, def->columns, def->column_count + count);
        for (size_t i = 0; i < count; i++) {
            struct error ignored;
            if (table_find_column(def, splay_column_name(splay, i)) < 0)
                splay_describe(splay, i, &def->columns[def->column_count++], &ignored);
        }
    }
}
