#include "store/disk/splay_cache.h"

#include <stdatomic.h>

#include "base/fs.h"

/* Past these, tables that no query is using are closed. */
#define MAPPINGS_MAX (kernel_setting("vm/max_map_count", 65530) / 8 * 3)
#define MEMORY_MAX (512 * MIB)

struct cached_splay {
    char *key;
    struct splay *splay;
    uint64_t version;
    size_t users;
    bool is_listed;
    struct trust trust;
    struct splay_size size; /* When it was last measured. */
    GList idle_link;
};

struct splay_cache {
    GMutex lock;
    char *scratch_directory;
    struct domains *domains;
    GHashTable *by_key;
    GQueue idle;    /* The least recently used first. */
    GQueue shelved; /* Of partitions. */
    size_t mappings, mappings_max, memory;
    struct change_alert *alert;
};

struct splay_cache *splay_cache_new(const char *scratch_directory)
{
    struct splay_cache *cache = g_new0(struct splay_cache, 1);
    g_mutex_init(&cache->lock);
    cache->scratch_directory = g_strdup(scratch_directory);
    cache->mappings_max = MAPPINGS_MAX;
    cache->domains = domains_new();
    cache->alert = change_alert_new();
    cache->by_key = g_hash_table_new(g_str_hash, g_str_equal);
    return cache;
}

/* From here to trim(), the caller holds the cache's lock. */

static void destroy(struct splay_cache *cache, struct cached_splay *entry)
{
    cache->mappings -= entry->size.mappings;
    cache->memory -= entry->size.memory;
    splay_close(entry->splay);
    g_free(entry->key);
    g_free(entry);
}

/* Its last user, if it has any, ends it. */
static void unlist(struct splay_cache *cache, struct cached_splay *entry)
{
    if (entry->is_listed)
        g_hash_table_remove(cache->by_key, entry->key);
    entry->is_listed = false;
    if (!entry->users) {
        g_queue_unlink(&cache->idle, &entry->idle_link);
        destroy(cache, entry);
    }
}

static void put_back(struct splay_cache *cache, struct cached_splay *entry)
{
    if (--entry->users == 0 && !entry->is_listed)
        destroy(cache, entry);
    else if (!entry->users)
        g_queue_push_tail_link(&cache->idle, &entry->idle_link);
}

static void end_partition(struct splay_partition *partition)
{
    for (size_t i = 0; i < partition->splay_count; i++)
        put_back(partition->cache, partition->held[i]);
    g_free(partition);
}

static void unshelve(struct splay_partition *partition)
{
    g_queue_unlink(&partition->cache->shelved, &partition->shelved_link);
    g_mutex_lock(&partition->shelf->lock);
    partition->shelf->partition = NULL;
    g_mutex_unlock(&partition->shelf->lock);
    if (--partition->users == 0)
        end_partition(partition);
}

/* A shelved partition that was used since it was last looked at gets another turn. */
static void trim(struct splay_cache *cache)
{
    for (size_t turns = cache->shelved.length;
         cache->mappings > cache->mappings_max || cache->memory > MEMORY_MAX;) {
        struct splay_partition *oldest = g_queue_peek_head(&cache->shelved);
        if (cache->idle.length) {
            unlist(cache, g_queue_peek_head(&cache->idle));
        } else if (!oldest) {
            return;
        } else if (turns && atomic_exchange(&oldest->is_recent, false)) {
            g_queue_push_tail_link(&cache->shelved, g_queue_pop_head_link(&cache->shelved));
            turns--;
        } else {
            unshelve(oldest);
        }
    }
}

static void unlist_all(struct splay_cache *cache)
{
    g_mutex_lock(&cache->lock);
    while (cache->shelved.length)
        unshelve(g_queue_peek_head(&cache->shelved));
    g_autoptr(GList) entries = g_hash_table_get_values(cache->by_key);
    for (GList *at = entries; at; at = at->next)
        unlist(cache, at->data);
    g_mutex_unlock(&cache->lock);
}

void splay_shelves_clear(struct splay_cache *cache, struct splay_shelf *shelves, size_t count)
{
    g_mutex_lock(&cache->lock);
    for (size_t i = 0; i < count; i++)
        if (shelves[i].partition)
            unshelve(shelves[i].partition);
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

static bool is_trusted(const struct splay_cache *cache, const struct trust *trust)
{
    return trust->slow_epoch == change_alert_slow_epoch(cache->alert) ||
           trust->epoch == change_alert_epoch(cache->alert);
}

static bool is_link(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_SYMLINK);
}

static bool is_current(struct splay_cache *cache, struct cached_splay *entry)
{
    if (is_trusted(cache, &entry->trust))
        return true;
    uint64_t epoch = change_alert_epoch(cache->alert);
    uint64_t slow_epoch = change_alert_slow_epoch(cache->alert);
    const char *path = splay_path(entry->splay);
    g_autofree char *parent = g_path_get_dirname(path);
    bool is_watched =
        change_alert_watch(cache->alert, parent) && change_alert_watch(cache->alert, path);
    bool has_links = false;
    if (!splay_is_current(entry->splay, &has_links))
        return false;
    bool is_reported = is_watched && !has_links && !is_link(parent) && !is_link(path) &&
                       change_alert_is_local(parent);
    entry->trust.epoch = is_watched ? epoch : EPOCH_NEVER;
    entry->trust.slow_epoch = is_reported ? slow_epoch : EPOCH_NEVER;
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
        g_queue_unlink(&cache->idle, &entry->idle_link);
    g_mutex_unlock(&cache->lock);
    if (entry && entry->version == place.version && is_current(cache, entry))
        return entry;
    if (entry) {
        g_mutex_lock(&cache->lock);
        unlist(cache, entry);
        put_back(cache, entry);
        g_mutex_unlock(&cache->lock);
    }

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
                      const struct table_def *def, void *wholes, struct error *err)
{
    struct cached_splay *entry = take(self->cache, place, err);
    if (!entry)
        return false;
    struct splay_slice *slice = &self->splays[self->splay_count];
    self->held[self->splay_count++] = entry;
    splay_slice_init(slice, entry->splay, def, wholes);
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
    size_t pointers = count * (2 + def->column_count);
    struct splay_partition *self =
        g_malloc0(sizeof *self + count * sizeof *self->splays + pointers * sizeof(void *));
    self->splays = (void *)(self + 1);
    self->partition = (struct partition){
        .slices = (void *)(self->splays + count), .in_order = true, .release = release};
    void **wholes = (void **)self->partition.slices + count;
    self->held = (void *)(wholes + count * def->column_count);
    self->cache = cache;
    self->users = 1;
    for (size_t i = first; i < first + count; i++) {
        struct splay_place place = {catalog->root, def->name, .version = catalog->version};
        if (!in_root) {
            place.segment = catalog->segments->pdata[catalog_entry(catalog, i)->segment];
            place.date = catalog_entry(catalog, i)->name;
        }
        if (add_splay(self, place, count, def, wholes + (i - first) * def->column_count, err))
            continue;
        if (catalog->away)
            error_prefix(err, "%s", catalog->away);
        splay_partition_close(self);
        return NULL;
    }
    return self;
}

/* A partition is trusted only in an epoch in which all of its tables are. */
static void shelve(struct splay_shelf *shelf, struct splay_partition *partition)
{
    struct splay_cache *cache = partition->cache;
    uint64_t epoch = change_alert_epoch(cache->alert);
    uint64_t slow_epoch = change_alert_slow_epoch(cache->alert);
    for (size_t i = 0; i < partition->splay_count; i++) {
        epoch = MIN(epoch, partition->held[i]->trust.epoch);
        slow_epoch = MIN(slow_epoch, partition->held[i]->trust.slow_epoch);
    }
    partition->trust = (struct trust){epoch, slow_epoch};
    g_mutex_lock(&cache->lock);
    if (shelf->partition)
        unshelve(shelf->partition);
    bool is_worth_keeping = is_trusted(cache, &partition->trust);
    for (size_t i = 0; i < partition->splay_count; i++)
        is_worth_keeping &= partition->held[i]->is_listed;
    if (is_worth_keeping) {
        partition->users++;
        partition->shelf = shelf;
        partition->shelved_link.data = partition;
        g_queue_push_tail_link(&cache->shelved, &partition->shelved_link);
        g_mutex_lock(&shelf->lock);
        shelf->partition = partition;
        g_mutex_unlock(&shelf->lock);
    }
    g_mutex_unlock(&cache->lock);
}

struct splay_partition *splay_partition_share(struct splay_cache *cache, struct splay_shelf *shelf,
                                              const struct catalog *catalog,
                                              const struct table_def *def, int32_t value,
                                              struct error *err)
{
    g_mutex_lock(&shelf->lock);
    struct splay_partition *partition = shelf->partition;
    bool is_ready = partition && is_trusted(cache, &partition->trust);
    if (is_ready)
        partition->users++;
    g_mutex_unlock(&shelf->lock);
    if (is_ready)
        atomic_store_explicit(&partition->is_recent, true, memory_order_relaxed);
    else if ((partition = splay_partition_open(cache, catalog, def, value, err)))
        shelve(shelf, partition);
    return partition;
}

static void measure_again(struct splay_partition *partition, struct cached_splay *entry)
{
    struct splay_cache *cache = partition->cache;
    struct splay_size size = splay_measure(entry->splay);
    g_mutex_lock(&cache->lock);
    if (size.files != entry->size.files) /* Nobody has looked whether the new ones are links. */
        entry->trust.slow_epoch = partition->trust.slow_epoch = EPOCH_NEVER;
    cache->mappings += size.mappings - entry->size.mappings;
    cache->memory += size.memory - entry->size.memory;
    entry->size = size;
    trim(cache);
    g_mutex_unlock(&cache->lock);
}

void splay_partition_close(struct splay_partition *partition)
{
    if (!partition)
        return;
    struct splay_cache *cache = partition->cache;
    for (size_t i = 0; i < partition->splay_count; i++)
        if (partition->splays[i].may_have_grown &&
            atomic_exchange(&partition->splays[i].may_have_grown, false))
            measure_again(partition, partition->held[i]);
    if (--partition->users)
        return;
    g_mutex_lock(&cache->lock);
    end_partition(partition);
    trim(cache);
    g_mutex_unlock(&cache->lock);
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
