#include "store/disk/hdb_survey.h"

#include "base/json_values.h"
#include "store/disk/splay.h"
#include "store/disk/widening.h"

#define MEMORY_MAX (256 * MIB)

struct check {
    const struct catalog *catalog;
    struct check_options options;
    struct domains *domains;
    GHashTable *types; /* From "TABLE/COLUMN" to its column_def in the last partition seen. */
    GHashTable *said;
    size_t columns;
    json_t *unreadable, *changes;
};

static uint64_t tree_size(const char *path)
{
    struct stat info;
    if (lstat(path, &info) != 0 || !S_ISDIR(info.st_mode))
        return path_stamp(path).size;
    uint64_t size = 0;
    g_autoptr(GPtrArray) names = directory_list(path, NULL, &(struct error){0});
    for (size_t i = 0; names && i < names->len; i++) {
        g_autofree char *inner = g_build_filename(path, names->pdata[i], NULL);
        size += tree_size(inner);
    }
    return size;
}

static struct splay_place place_of(const struct catalog *catalog, const struct catalog_entry *entry,
                                   const char *table)
{
    return (struct splay_place){catalog->root,
                                table,
                                entry ? catalog->segments->pdata[entry->segment] : NULL,
                                entry ? entry->name : NULL,
                                catalog->version,
                                NULL};
}

static void describe_table(json_t *table, struct splay *splay)
{
    static const char *const compressions[] = {"none", "ipc", "gzip", "snappy", "lz4", "zstd"};
    struct splay_slice slice;
    splay_slice_init(&slice, splay, &(struct table_def){0}, NULL);
    json_object_set_new(table, "rows", json_integer(slice.slice.rows));
    bool parted = false;
    struct error ignored;
    for (size_t i = 0; i < splay_column_count(splay); i++) {
        struct column_def def;
        if (strcmp(splay_column_name(splay, i), "sym") == 0)
            parted = splay_describe(splay, i, &def, &ignored) && def.attribute == 'p';
    }
    json_object_set_new(table, "parted", json_boolean(parted));
    size_t last = splay_column_count(splay) - 1; /* Many leave sym and time plain. */
    g_autofree char *path =
        g_build_filename(splay_path(splay), splay_column_name(splay, last), NULL);
    struct file_image image = {0};
    bool known =
        file_image_open(&image, path, NULL, &ignored) && image.compression < COUNT_OF(compressions);
    json_object_set_new(table, "compression",
                        json_string(known ? compressions[image.compression] : "unknown"));
    json_object_set_new(table, "level", json_integer(image.level));
    file_image_close(&image);
}

json_t *hdb_describe(const struct catalog *catalog, const struct catalog_entry *entry)
{
    g_auto(date_view_t) view;
    date_view_init(&view, catalog->segments->pdata[entry->segment], entry->name, VERSION_LATEST);
    struct domains *domains = domains_new();
    struct error err;
    json_t *tables = json_array();
    json_int_t rows = 0;
    g_autoptr(GPtrArray) names = directory_list(view.data, NULL, &err);
    for (size_t i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        if (catalog_kind(catalog, name) != TABLE_PARTITIONED)
            continue;
        g_autofree char *path = g_build_filename(view.data, name, NULL);
        json_t *table = json_pack("{ss sI}", "name", name, "bytes", (json_int_t)tree_size(path));
        struct splay *splay = splay_open(place_of(catalog, entry, name), domains, &err);
        if (splay && splay_column_count(splay))
            describe_table(table, splay);
        else if (!splay)
            json_object_set_new(table, "error", json_of_text(err.text));
        splay_close(splay);
        rows += json_integer_value(json_object_get(table, "rows"));
        json_array_append_new(tables, table);
    }
    domains_free(domains);
    return json_pack("{ss so sb sI sI so}", "date", entry->name, "path", json_of_text(view.data),
                     "writtenByTickd", g_file_test(view.index, G_FILE_TEST_IS_DIR), "bytes",
                     (json_int_t)tree_size(view.data), "rows", rows, "tables", tables);
}

static void note_unreadable(struct check *check, const char *text)
{
    if (g_hash_table_add(check->said, g_strdup(text)))
        json_array_append_new(check->unreadable, json_of_text(text));
}

static const char *type_name(const struct column_def *def)
{
    return def->is_list ? "list" : type_info[def->type].name;
}

static void note_type(struct check *check, const char *table, const struct column_def *def,
                      const char *at)
{
    char *key = g_strconcat(table, "/", def->name, NULL);
    const struct column_def *old = g_hash_table_lookup(check->types, key);
    if (old && strcmp(type_name(old), type_name(def)) != 0)
        json_array_append_new(
            check->changes,
            json_pack("{ss so ss ss ss sb}", "table", table, "column", json_of_text(def->name),
                      "at", at, "from", type_name(old), "to", type_name(def), "readable",
                      !old->is_list && !def->is_list && type_widens(old->type, def->type)));
    g_hash_table_insert(check->types, key, g_memdup2(def, sizeof *def));
}

static bool check_column(struct check *check, struct splay *splay, size_t index,
                         struct splay_place place, struct error *err)
{
    struct column_def def;
    struct splay_slice view;
    struct column column;
    const struct symbol_run *runs;
    size_t run_count;
    check->columns++;
    if (!splay_describe(splay, index, &def, err))
        return false;
    struct table_def table = {.column_count = 1, .columns = &def};
    splay_slice_init(&view, splay, &table, NULL);
    struct slice *slice = &view.slice;
    if (slice->rows && place.date)
        note_type(check, place.table, &def, place.date);
    uint32_t first = check->options.quick && slice->rows ? slice->rows - 1 : 0;
    return slice->ops->column_rows(slice, 0, first, slice->rows - first, &column, err) &&
           (slice->index != INDEX_PARTED || slice->ops->runs(slice, &runs, &run_count, err));
}

static void check_table(struct check *check, const struct catalog_entry *entry, const char *table)
{
    struct splay_place place = place_of(check->catalog, entry, table);
    struct error err;
    struct splay *splay = splay_open(place, check->domains, &err);
    for (size_t i = 0; splay && i < splay_column_count(splay); i++) {
        if (!check_column(check, splay, i, place, &err))
            note_unreadable(check, err.text);
        if (splay_measure(splay).memory > MEMORY_MAX) {
            splay_close(splay);
            splay = splay_open(place, check->domains, &err);
        }
    }
    if (!splay)
        note_unreadable(check, err.text);
    splay_close(splay);
}

static void check_tables(struct check *check, const struct catalog_entry *entry)
{
    g_autoptr(GList) names =
        g_list_sort(g_hash_table_get_keys(check->catalog->tables), (GCompareFunc)strcmp);
    for (GList *name = names; name; name = name->next)
        if (catalog_kind(check->catalog, name->data) == (entry ? TABLE_PARTITIONED : TABLE_IN_ROOT))
            check_table(check, entry, name->data);
}

json_t *hdb_check(const struct catalog *catalog, struct check_options options)
{
    g_autoptr(GHashTable) types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct check check = {catalog, options, domains_new(), types,
                          said,    0,       json_array(),  json_array()};
    if (catalog->away)
        note_unreadable(&check, catalog->away);
    check_tables(&check, NULL);
    for (size_t i = 0; i < catalog->entries->len; i++) {
        options.progress(i, catalog->entries->len);
        check_tables(&check, catalog_entry(catalog, i));
    }
    for (size_t t = 0; options.schema && t < options.schema->table_count; t++) {
        const struct table_def *table = &options.schema->tables[t];
        for (size_t i = 0; i < table->column_count; i++)
            note_type(&check, table->name, &table->columns[i], "schema");
    }
    domains_free(check.domains);
    return json_pack("{sI so so}", "columns", (json_int_t)check.columns, "unreadable",
                     check.unreadable, "typeChanges", check.changes);
}
