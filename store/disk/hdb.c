#include "store/disk/hdb.h"

#include "base/log.h"
#include "store/disk/splay_cache.h"

/* How far back to look for the type of a column that is empty or unreadable in the newest date. */
#define TYPE_SEARCH_MAX 32

struct table {
    struct stored_table stored;
    struct view *view;
    struct table_def def;
    struct splay_shelf *shelves; /* Once it is ready, two to a partition: own and adopted. */
};

/* A snapshot, which later ones share for as long as the directories stay the same. */
struct view {
    struct snapshot snapshot;
    struct hdb *hdb;
    gatomicrefcount references;
    GMutex lock; /* For `watch` and for readying a table. */
    struct watch_list watch;
    int64_t schema_version; /* -1 for none. */
    struct catalog *own, *adopted;
    int32_t adopted_closed_before;
    GArray *values;
    GPtrArray *names;
    struct table *tables;
};

struct hdb {
    struct database database;
    char *root;
    bool is_history, is_filled;
    struct splay_cache *cache;
    GMutex lock;
    struct view *view;
    uint64_t domains_epoch;
};

static struct splay_partition *open_in(struct table *table, const struct catalog *catalog,
                                       size_t index, struct error *err)
{
    struct splay_cache *cache = table->view->hdb->cache;
    int32_t value = table->stored.partition_values[index];
    if (!table->shelves)
        return splay_partition_open(cache, catalog, &table->def, value, err);
    size_t shelf = index + (catalog == table->view->own ? 0 : table->stored.partition_count);
    return splay_partition_share(cache, &table->shelves[shelf], catalog, &table->def, value, err);
}

static struct splay_partition *open_partition(struct table *table, size_t index, struct error *err)
{
    const struct view *view = table->view;
    const struct table_def *def = &table->def;
    if (!table->stored.partition_name)
        return open_in(table, catalog_kind(view->own, def->name) ? view->own : view->adopted, 0,
                       err);
    int32_t value = table->stored.partition_values[index];
    struct splay_partition *own = open_in(table, view->own, index, err);
    if (!own || own->partition.rows || !view->adopted ||
        (!view->adopted->away && catalog_kind(view->adopted, def->name) != TABLE_PARTITIONED))
        return own;
    splay_partition_close(own);
    struct splay_partition *adopted = open_in(table, view->adopted, index, err);
    if (adopted)
        adopted->yields_to_capture = value >= view->adopted_closed_before;
    return adopted;
}

static struct partition *table_open(struct stored_table *stored, size_t index, struct error *err)
{
    return (struct partition *)open_partition((struct table *)stored, index, err);
}

static bool is_untyped(const struct column_def *column)
{
    return column->type == TYPE_ANY;
}

/* True once every column has a type. */
static bool take_types(struct table_def *def, struct splay *splay)
{
    for (size_t i = 0; i < splay_column_count(splay); i++) {
        struct error ignored;
        int at = table_find_column(def, splay_column_name(splay, i));
        if (at >= 0 && is_untyped(&def->columns[at]))
            splay_describe(splay, i, &def->columns[at], &ignored);
    }
    for (size_t i = 0; i < def->column_count; i++)
        if (is_untyped(&def->columns[i]))
            return false;
    return true;
}

/* They stay queryable once the plant has newer dates, which lack them. */
static void add_adopted_columns(struct table *table)
{
    const struct catalog *adopted = table->view->adopted;
    if (catalog_kind(adopted, table->def.name) != TABLE_PARTITIONED ||
        !table->stored.partition_name)
        return;
    for (size_t i = adopted->entries->len, found = 0; i-- && !found;) {
        struct splay_partition *partition =
            splay_partition_open(table->view->hdb->cache, adopted, &table->def,
                                 catalog_entry(adopted, i)->value, &(struct error){0});
        for (size_t s = 0; partition && s < partition->splay_count; s++)
            found += splay_column_count(partition->splays[s].splay);
        if (found)
            splay_partition_add_columns(partition, &table->def);
        splay_partition_close(partition);
    }
}

/* As in kdb+, the newest partition that has the table gives its columns. */
static bool find_columns(struct table *table, struct error *err)
{
    struct table_def *def = &table->def;
    size_t searched = 0, declared = def->column_count;
    bool typed = false;
    error_set(err, "no partition of %s has the table %s", table->view->hdb->root, def->name);
    for (size_t i = table->stored.partition_count; i-- && !typed && searched < TYPE_SEARCH_MAX;) {
        struct splay_partition *partition = open_partition(table, i, err);
        for (size_t s = 0; partition && s < partition->splay_count && !typed; s++) {
            struct splay *splay = partition->splays[s].splay;
            if (!splay_column_count(splay))
                continue;
            if (!searched++) {
                g_autofree char *listing = g_build_filename(splay_path(splay), ".d", NULL);
                watch_add(&table->view->watch, splay_path(splay));
                watch_add(&table->view->watch, listing);
                splay_partition_add_columns(partition, def);
            }
            struct table_def found = {def->name, def->column_count - declared,
                                      def->columns + declared};
            typed = take_types(&found, splay);
        }
        splay_partition_close(partition);
    }
    add_adopted_columns(table);
    return def->column_count;
}

static struct stored_table *view_table(struct snapshot *snapshot, size_t index, struct error *err)
{
    struct view *view = (struct view *)snapshot;
    struct table *table = &view->tables[index];
    const char *name = table->def.name;
    g_mutex_lock(&view->lock);
    if (!table->shelves &&
        ((!catalog_kind(view->own, name) && !catalog_kind(view->adopted, name)) ||
         find_columns(table, err)))
        table->shelves = g_new0(struct splay_shelf, 2 * table->stored.partition_count + 1);
    bool ready = table->shelves;
    g_mutex_unlock(&view->lock);
    return ready ? &table->stored : NULL;
}

static void view_release(struct snapshot *snapshot)
{
    struct view *view = (struct view *)snapshot;
    if (!view || !g_atomic_ref_count_dec(&view->references))
        return;
    for (size_t i = 0; i < snapshot->table_count; i++) {
        struct table *table = &view->tables[i];
        if (table->shelves)
            splay_shelves_clear(view->hdb->cache, table->shelves,
                                2 * table->stored.partition_count);
        g_free(table->shelves);
        g_free(table->def.columns);
    }
    g_free(view->tables);
    g_ptr_array_unref(view->names);
    g_array_unref(view->values);
    catalog_free(view->own);
    catalog_free(view->adopted);
    watch_clear(&view->watch);
    g_mutex_clear(&view->lock);
    g_free(view);
}

static char *lasting(const char *name)
{
    return (char *)symbol_text(symbol_of(name));
}

static void add_name(void *name, void *kind, void *names)
{
    (void)kind;
    if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, lasting(name));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int compare_values(const void *a, const void *b)
{
    return (*(int32_t *)a > *(int32_t *)b) - (*(int32_t *)a < *(int32_t *)b);
}

static void list_values(struct view *view)
{
    catalog_add_values(view->own, view->values);
    if (view->adopted)
        catalog_add_values(view->adopted, view->values);
    g_array_sort(view->values, compare_values);
    int32_t *values = (int32_t *)view->values->data;
    size_t kept = 0;
    for (size_t i = 0; i < view->values->len; i++)
        if (!kept || values[kept - 1] != values[i])
            values[kept++] = values[i];
    g_array_set_size(view->values, kept);
}

static void init_table(struct view *view, struct table *table, char *name,
                       const struct table_def *declared)
{
    static const int32_t no_value;
    *table = (struct table){.stored = {.def = &table->def,
                                       .partition_count = 1,
                                       .partition_values = &no_value,
                                       .open = table_open},
                            .view = view,
                            .def.name = name};
    enum table_kind kind = catalog_kind(view->own, name) ?: catalog_kind(view->adopted, name);
    if (declared || kind == TABLE_PARTITIONED) {
        table->stored.partition_name = view->own->partition_name ?: "date";
        table->stored.partition_type = view->own->partition_type;
        table->stored.partition_count = view->values->len;
        table->stored.partition_values = (int32_t *)view->values->data;
    }
    if (!declared)
        return;
    table->def.column_count = declared->column_count;
    table->def.columns =
        g_memdup2(declared->columns, declared->column_count * sizeof *declared->columns);
    for (size_t i = 0; i < declared->column_count; i++)
        table->def.columns[i].name = lasting(declared->columns[i].name);
}

static void list_tables(struct view *view, const struct schema *schema)
{
    for (size_t i = 0; schema && i < schema->table_count; i++) {
        const char *name = schema->tables[i].name;
        if (catalog_kind(view->own, name) == TABLE_IN_ROOT)
            g_hash_table_remove(view->own->tables, name);
        add_name((char *)name, NULL, view->names);
    }
    g_hash_table_foreach(view->own->tables, add_name, view->names);
    if (view->adopted)
        g_hash_table_foreach(view->adopted->tables, add_name, view->names);
    g_ptr_array_sort(view->names, compare_names);
    view->snapshot.table_count = view->names->len;
    view->snapshot.table_names = (const char *const *)view->names->pdata;
    view->tables = g_new(struct table, view->names->len);
    for (size_t i = 0; i < view->names->len; i++) {
        int declared = schema ? schema_find_table(schema, view->names->pdata[i]) : -1;
        init_table(view, &view->tables[i], view->names->pdata[i],
                   declared < 0 ? NULL : &schema->tables[declared]);
    }
}

static bool read_adopted(struct view *view, struct error *err)
{
    g_autofree char *side = side_of(view->hdb->root), *root = NULL;
    g_autofree char *path = g_build_filename(side, "adopted", NULL);
    watch_add(&view->watch, path);
    if (!adopted_read(view->hdb->root, &root, err))
        return false;
    return !root || (adopted_closed_before(view->hdb->root, &view->adopted_closed_before, err) &&
                     (view->adopted = catalog_read_adopted(root, &view->watch, err)));
}

/* What was seen while every segment was there still holds when one goes away. */
static void remember_layout(struct catalog *catalog, const struct catalog *before)
{
    if (catalog && before && catalog->away && strcmp(catalog->root, before->root) == 0)
        catalog->keeps_dates_whole |= before->keeps_dates_whole;
}

static struct view *view_new(struct hdb *hdb, uint64_t version, const struct schema *schema,
                             struct error *err)
{
    struct view *view = g_new(struct view, 1);
    *view = (struct view){
        .snapshot = {.current_date = NULL_INT, .table = view_table, .release = view_release},
        .hdb = hdb,
        .schema_version = schema ? (int64_t)schema->version : -1,
        .values = g_array_new(false, false, sizeof(int32_t)),
        .names = g_ptr_array_new(),
    };
    g_atomic_ref_count_init(&view->references);
    g_mutex_init(&view->lock);
    view->own = hdb->is_filled ? catalog_read_around(hdb->root, version, NULL_INT, NULL_INT, err)
                               : catalog_read(hdb->root, version, &view->watch, err);
    if (!view->own || (hdb->is_history && !read_adopted(view, err))) {
        view_release(&view->snapshot);
        return NULL;
    }
    if (hdb->view) {
        remember_layout(view->own, hdb->view->own);
        remember_layout(view->adopted, hdb->view->adopted);
    }
    if (view->own->away)
        log_warning("%s", view->own->away);
    list_values(view);
    list_tables(view, schema);
    return view;
}

static bool view_serves(struct view *view, uint64_t version, const struct schema *schema)
{
    if (!view || view->own->version != version ||
        view->schema_version != (schema ? (int64_t)schema->version : -1))
        return false;
    g_mutex_lock(&view->lock);
    bool is_current = watch_is_current(&view->watch, splay_cache_alert(view->hdb->cache));
    g_mutex_unlock(&view->lock);
    return is_current;
}

static bool view_is_watched(struct view *view, uint64_t epoch)
{
    g_mutex_lock(&view->lock);
    bool is_watched = view->watch.trusted_epoch == epoch;
    g_mutex_unlock(&view->lock);
    return is_watched;
}

struct snapshot *hdb_snapshot_at(struct database *history, uint64_t version,
                                 const struct schema *schema, struct error *err)
{
    struct hdb *hdb = (struct hdb *)history;
    g_mutex_lock(&hdb->lock);
    uint64_t epoch = change_alert_poll(splay_cache_alert(hdb->cache));
    if (!view_serves(hdb->view, version, schema)) {
        change_alert_doubt(splay_cache_alert(hdb->cache));
        struct view *fresh = view_new(hdb, version, schema, err);
        view_release((struct snapshot *)hdb->view);
        hdb->view = fresh;
    }
    /* Domain files are in the roots, which the view has just had watched. */
    struct view *view = hdb->view;
    if (hdb->domains_epoch != epoch)
        splay_cache_check_domains(hdb->cache);
    hdb->domains_epoch = view && view_is_watched(view, epoch) ? epoch : EPOCH_NEVER;
    if (view)
        g_atomic_ref_count_inc(&view->references);
    g_mutex_unlock(&hdb->lock);
    return (struct snapshot *)view;
}

static struct snapshot *latest_snapshot(struct database *database, struct error *err)
{
    return hdb_snapshot_at(database, VERSION_LATEST, NULL, err);
}

static void hdb_close(struct database *database)
{
    struct hdb *hdb = (struct hdb *)database;
    view_release((struct snapshot *)hdb->view);
    splay_cache_free(hdb->cache);
    g_mutex_clear(&hdb->lock);
    g_free(hdb->root);
    g_free(hdb);
}

static struct hdb *hdb_new(const char *root, bool is_history)
{
    struct hdb *hdb = g_new(struct hdb, 1);
    *hdb = (struct hdb){.database = {.snapshot = latest_snapshot, .close = hdb_close},
                        .root = g_canonicalize_filename(root, NULL),
                        .is_history = is_history,
                        .cache = splay_cache_new(NULL)};
    g_mutex_init(&hdb->lock);
    return hdb;
}

struct database *hdb_open_history(const char *root, struct error *err)
{
    (void)err;
    return &hdb_new(root, true)->database;
}

struct database *hdb_open_alone(const char *root, bool is_filled)
{
    struct hdb *hdb = hdb_new(root, false);
    hdb->is_filled = is_filled;
    return &hdb->database;
}

struct database *hdb_open(const char *root, struct error *err)
{
    g_autoptr(GPtrArray) names = directory_list(root, NULL, err);
    if (!names)
        return NULL;
    struct hdb *hdb = hdb_new(root, false);
    struct snapshot *snapshot = latest_snapshot(&hdb->database, err);
    bool ok =
        snapshot &&
        (snapshot->table_count ||
         (hdb->view->own->away
              ? error_set(err, "%s", hdb->view->own->away)
              : error_set(
                    err,
                    "%s holds no kdb+ table: it has no partitions, no splayed table and no flat "
                    "one. Name the directory that has the `sym` file",
                    root)));
    view_release(snapshot);
    if (ok)
        return &hdb->database;
    hdb_close(&hdb->database);
    return NULL;
}

static bool lists(const struct catalog *catalog, int32_t value)
{
    size_t first, count = 0;
    bool is_sound = !catalog || catalog_find(catalog, value, &first, &count, &(struct error){0});
    return count || (!is_sound && !catalog->away);
}

bool hdb_date_is_guessed(const struct snapshot *snapshot, int32_t date)
{
    const struct view *view = (const struct view *)snapshot;
    return (view->own->away || (view->adopted && view->adopted->away)) && !lists(view->own, date) &&
           !lists(view->adopted, date);
}

bool hdb_partition_yields_to_capture(const struct partition *partition)
{
    return ((const struct splay_partition *)partition)->yields_to_capture;
}
