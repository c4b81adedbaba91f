#include "store/disk/catalog.h"

#include <mntent.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/threads.h"
#include "store/calendar.h"
#include "store/disk/saved_object.h"

#define SETTLING_NS (20 * NS_PER_MS) /* File times move in ticks of up to 10 ms. */
#define ENTRIES_IN_TASK 64
#define INTS_GUESSED 10000

struct watched {
    char *path;
    struct file_stamp stamp;
};

void watch_add(struct watch_list *list, const char *path)
{
    if (!list)
        return;
    if (!list->entries)
        list->entries = g_array_new(false, false, sizeof(struct watched));
    struct watched entry = {g_strdup(path), path_stamp(path)};
    list->is_unsettled |=
        llabs(clock_read_ns(CLOCK_REALTIME) - entry.stamp.modified_ns) < SETTLING_NS;
    g_array_append_val(list->entries, entry);
    list->trusted_epoch = EPOCH_NEVER;
}

bool watch_is_current(struct watch_list *list, struct change_alert *alert)
{
    uint64_t epoch = change_alert_epoch(alert);
    if (list->is_unsettled || list->trusted_epoch == epoch)
        return !list->is_unsettled;
    for (size_t i = 0; list->entries && i < list->entries->len; i++) {
        const struct watched *entry = &g_array_index(list->entries, struct watched, i);
        if (!change_alert_watch(alert, entry->path))
            epoch = EPOCH_NEVER;
        if (!file_stamps_equal(path_stamp(entry->path), entry->stamp))
            return false;
    }
    list->trusted_epoch = epoch;
    return true;
}

void watch_clear(struct watch_list *list)
{
    for (size_t i = 0; list->entries && i < list->entries->len; i++)
        g_free(g_array_index(list->entries, struct watched, i).path);
    g_clear_pointer(&list->entries, g_array_unref);
}

/* Where names of several kinds are mixed, the last kind here wins and the rest are strays. */
enum kind { KIND_NONE, KIND_YEAR, KIND_INT, KIND_MONTH, KIND_DATE };
static const struct {
    const char *name;
    enum type type;
} kinds[] = {{NULL, TYPE_DATE},
             {"year", TYPE_INT},
             {"int", TYPE_INT},
             {"month", TYPE_MONTH},
             {"date", TYPE_DATE}};

static enum kind parse_partition(const char *name, int64_t *value)
{
    size_t length = strlen(name), digits = strspn(name, "0123456789");
    if (digits == length) {
        *value = g_ascii_strtoll(name, NULL, 10);
        return length == 4 ? KIND_YEAR : KIND_INT;
    }
    if (digits != 4 || name[4] != '.' || (length != 7 && length != 10))
        return KIND_NONE;
    g_autofree char *day = g_strconcat(name, length == 7 ? ".01" : "", NULL);
    int32_t date;
    if (!date_parse(day, &date))
        return KIND_NONE;
    struct civil_date civil = date_to_civil(date);
    *value = length == 7 ? (civil.year - 2000) * 12 + civil.month - 1 : date;
    return length == 7 ? KIND_MONTH : KIND_DATE;
}

/* The segment's names, and those that a change since the catalog's version has removed. */
static GPtrArray *list_segment(const struct catalog *catalog, const struct segment *segment,
                               struct error *err)
{
    bool is_root = strcmp(segment->path, catalog->root) == 0;
    g_autoptr(GPtrArray) names =
        (is_root ? directory_list_if_any : directory_list)(segment->path, NULL, err);
    if (!names || catalog->version == VERSION_LATEST)
        return g_steal_pointer(&names);
    g_autofree char *path = g_build_filename(segment->side, "old", NULL);
    g_autoptr(GPtrArray) old = directory_list_if_any(path, NULL, err);
    for (size_t i = 0; old && i < old->len; i++) {
        g_autofree char *date = NULL;
        uint64_t version;
        if (old_name_parse(old->pdata[i], &date, &version) && version > catalog->version &&
            !g_ptr_array_find_with_equal_func(names, date, g_str_equal, NULL))
            g_ptr_array_add(names, g_steal_pointer(&date));
    }
    return old ? g_steal_pointer(&names) : NULL;
}

/* False if the entry is not a directory at this version. One that cannot be listed counts, so that
 * its queries fail. */
static bool add_tables(const struct catalog *catalog, const struct catalog_entry *entry,
                       GHashTable *tables)
{
    g_auto(date_view_t) view;
    struct error err;
    date_view_init(&view, catalog->segments->pdata[entry->segment], entry->name, catalog->version);
    g_autoptr(GPtrArray) names = directory_list(view.data, &view.opener, &err);
    for (size_t i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        if (!is_q_name(name) || g_hash_table_contains(tables, name))
            continue;
        g_autofree char *path = g_build_filename(view.data, name, NULL);
        if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
            g_hash_table_insert(tables, g_strdup(name), GINT_TO_POINTER(TABLE_PARTITIONED));
    }
    return names || (err.system_code != ENOENT && err.system_code != ENOTDIR) ||
           g_file_test(view.data, G_FILE_TEST_IS_SYMLINK);
}

static GHashTable *tables_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct visit {
    struct catalog *catalog;
    const int32_t *only;
    GHashTable *tables[THREADS_MAX]; /* For each lane. */
};

/* Leaves an entry that is no directory without a name. */
static bool visit_some(void *context, size_t task, size_t lane)
{
    struct visit *visit = context;
    GArray *entries = visit->catalog->entries;
    if (!visit->tables[lane])
        visit->tables[lane] = tables_new();
    for (size_t i = task * ENTRIES_IN_TASK; i < MIN(entries->len, (task + 1) * ENTRIES_IN_TASK);
         i++) {
        struct catalog_entry *entry = &g_array_index(entries, struct catalog_entry, i);
        if ((!visit->only || (entry->value >= visit->only[0] && entry->value <= visit->only[1])) &&
            !add_tables(visit->catalog, entry, visit->tables[lane]))
            g_clear_pointer(&entry->name, g_free);
    }
    return true;
}

static void copy_table(void *name, void *kind, void *tables)
{
    g_hash_table_insert(tables, g_strdup(name), kind);
}

static void visit_entries(struct catalog *catalog, const int32_t *only)
{
    struct visit visit = {catalog, only, {NULL}};
    size_t tasks = (catalog->entries->len + ENTRIES_IN_TASK - 1) / ENTRIES_IN_TASK;
    for (size_t task = 0; only && task < tasks; task++)
        visit_some(&visit, task, 0);
    if (!only)
        threads_run(tasks, visit_some, &visit);
    for (size_t lane = 0; lane < THREADS_MAX; lane++)
        if (visit.tables[lane]) {
            g_hash_table_foreach(visit.tables[lane], copy_table, catalog->tables);
            g_hash_table_unref(visit.tables[lane]);
        }
    for (size_t i = catalog->entries->len; i-- > 0;)
        if (!catalog_entry(catalog, i)->name)
            g_array_remove_index(catalog->entries, i);
}

static int compare_entries(const void *left, const void *right)
{
    const struct catalog_entry *a = left, *b = right;
    return a->value != b->value ? (a->value > b->value) - (a->value < b->value)
                                : (int)a->segment - (int)b->segment;
}

/* Dates that are dealt to the segments in turn, where .Q.par looks for them, are not split. One
 * date alone could be there by chance. */
static bool are_dealt_in_turn(const struct catalog *catalog)
{
    int64_t count = catalog->segments->len;
    for (size_t i = 0; i < catalog->entries->len; i++) {
        const struct catalog_entry *entry = catalog_entry(catalog, i);
        if ((entry->value % count + count) % count != entry->segment)
            return false;
    }
    return catalog->entries->len > 1;
}

static bool add_partitions(struct catalog *catalog, GPtrArray *listings, const int32_t *only,
                           struct error *err)
{
    enum kind kind = KIND_NONE;
    int64_t value = 0;
    for (size_t s = 0; s < listings->len; s++) {
        const GPtrArray *names = listings->pdata[s];
        for (size_t i = 0; i < names->len; i++) {
            enum kind own = parse_partition(names->pdata[i], &value);
            kind = MAX(kind, own);
        }
    }
    for (size_t s = 0; kind && s < listings->len; s++) {
        const GPtrArray *names = listings->pdata[s];
        for (size_t i = 0; i < names->len; i++) {
            enum kind own = parse_partition(names->pdata[i], &value);
            if (own != kind && (own != KIND_YEAR || kind != KIND_INT))
                continue;
            struct catalog_entry entry = {value, s, names->pdata[i]};
            if (value > INT32_MAX)
                return error_set(err,
                                 "%s has the partition %s, but tickd reads only those up to %d",
                                 catalog->root, entry.name, INT32_MAX);
            entry.name = g_strdup(entry.name);
            g_array_append_val(catalog->entries, entry);
        }
    }
    visit_entries(catalog, only);
    g_array_sort(catalog->entries, compare_entries);
    for (size_t i = 1; i < catalog->entries->len; i++)
        catalog->is_split |=
            catalog_entry(catalog, i)->value == catalog_entry(catalog, i - 1)->value;
    catalog->keeps_dates_whole = !catalog->is_split && (catalog->away ? are_dealt_in_turn(catalog)
                                                                      : catalog->entries->len > 0);
    catalog->partition_name = kinds[!kind && catalog->away ? KIND_DATE : kind].name;
    catalog->partition_type = kinds[kind].type;
    return true;
}

static bool is_root_table(const char *path)
{
    g_autofree char *listing = g_build_filename(path, ".d", NULL);
    struct file_image image;
    struct error ignored;
    if (!file_image_open(&image, path, NULL, &ignored))
        return g_file_test(listing, G_FILE_TEST_EXISTS);
    bool is_table = saved_object_is_table(&image);
    file_image_close(&image);
    return is_table;
}

static bool add_root_tables(struct catalog *catalog, struct error *err)
{
    g_autoptr(GPtrArray) names = directory_list_if_any(catalog->root, NULL, err);
    for (size_t i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        if (!is_q_name(name) || g_hash_table_contains(catalog->tables, name))
            continue;
        g_autofree char *path = g_build_filename(catalog->root, name, NULL);
        if (is_root_table(path))
            g_hash_table_insert(catalog->tables, g_strdup(name), GINT_TO_POINTER(TABLE_IN_ROOT));
    }
    return names;
}

static void watch_beneath(struct watch_list *watch, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    watch_add(watch, path);
}

static size_t find_entries(const struct catalog *catalog, int32_t value, size_t *first)
{
    size_t low = 0, count = 0, total = catalog->entries->len;
    for (size_t high = total; low < high;) {
        size_t middle = (low + high) / 2;
        if (catalog_entry(catalog, middle)->value < value)
            low = middle + 1;
        else
            high = middle;
    }
    while (low + count < total && catalog_entry(catalog, low + count)->value == value)
        count++;
    *first = low;
    return count;
}

static bool view_has(struct date_view *view, const char *directory)
{
    g_autoptr(GPtrArray) names = directory_list(directory, &view->opener, &(struct error){0});
    return names;
}

static void add_lost_dates(struct catalog *catalog, const struct segment *segment,
                           struct watch_list *watch)
{
    g_autofree char *path = g_build_filename(segment->side, "index", NULL);
    g_autoptr(GPtrArray) names = directory_list(path, NULL, &(struct error){0});
    for (size_t i = 0, first; names && i < names->len; i++) {
        int64_t date;
        if (parse_partition(names->pdata[i], &date) != KIND_DATE ||
            find_entries(catalog, date, &first))
            continue;
        g_auto(date_view_t) view;
        date_view_init(&view, segment, names->pdata[i], catalog->version);
        if (!view_has(&view, view.index) || view_has(&view, view.data))
            continue;
        watch_add(watch, view.index);
        struct lost_date lost = {
            date,
            g_strdup_printf("%s is gone. Restore it, or remove %s if it was deleted on purpose",
                            view.data, view.index)};
        g_array_append_val(catalog->lost, lost);
    }
}

static bool lists_mount(const char *table, const char *directory)
{
    FILE *mounts = setmntent(table, "re");
    struct mntent mount;
    char text[2 * PATH_MAX];
    bool is_listed = false;
    while (mounts && !is_listed && getmntent_r(mounts, &mount, text, sizeof text)) {
        g_autofree char *place = g_canonicalize_filename(mount.mnt_dir, "/");
        is_listed = strcmp(place, directory) == 0;
    }
    if (mounts)
        endmntent(mounts);
    return is_listed;
}

/* An empty directory is a new segment, unless the host means to mount a disk at or above it. */
static bool is_mounted(const char *path, struct error *err)
{
    char real[PATH_MAX];
    for (char *end = realpath(path, real) ? strchr(real, 0) : real; end > real;
         end = strrchr(real, '/')) {
        *end = 0;
        if (lists_mount("/etc/fstab", real) && !lists_mount("/proc/mounts", real))
            return error_set(err, "%s is empty, as %s is not mounted", path, real);
    }
    return true;
}

static bool read_segments(struct catalog *catalog, const int32_t *only, struct watch_list *watch,
                          struct error *err)
{
    g_autoptr(GPtrArray) listings =
        g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < catalog->segments->len; i++) {
        const struct segment *segment = catalog->segments->pdata[i];
        if (strcmp(segment->path, catalog->root) != 0)
            watch_add(watch, segment->path);
        struct error why;
        GPtrArray *names = list_segment(catalog, segment, &why);
        if ((!names || (!names->len && !is_mounted(segment->path, &why))) && !catalog->away)
            catalog->away = g_strdup_printf(
                "a segment is away: %s. Bring it back, or take it out of par.txt", why.text);
        g_ptr_array_add(listings, names ? names : g_ptr_array_new());
    }
    if (!add_partitions(catalog, listings, only, err))
        return false;
    for (size_t i = 0; catalog->partition_type == TYPE_DATE && i < catalog->segments->len; i++)
        add_lost_dates(catalog, catalog->segments->pdata[i], watch);
    /* kdb+ adds its tables to the newest partition one at a time. */
    for (size_t i = catalog->entries->len, last = i - 1;
         i-- && catalog_entry(catalog, i)->value == catalog_entry(catalog, last)->value;) {
        const struct catalog_entry *entry = catalog_entry(catalog, i);
        const struct segment *segment = catalog->segments->pdata[entry->segment];
        watch_beneath(watch, segment->path, entry->name);
        add_tables(catalog, entry, catalog->tables);
    }
    return true;
}

static struct catalog *read_catalog(const char *root, uint64_t version, const int32_t *only,
                                    struct watch_list *watch, struct error *err)
{
    watch_add(watch, root);
    watch_beneath(watch, root, "par.txt");
    g_autoptr(catalog_t) catalog = g_new(struct catalog, 1);
    *catalog = (struct catalog){
        .root = g_strdup(root),
        .version = version,
        .segments = segments_read(root, err),
        .entries = g_array_new(false, false, sizeof(struct catalog_entry)),
        .lost = g_array_new(false, false, sizeof(struct lost_date)),
        .tables = tables_new(),
    };
    struct error why;
    if (version != VERSION_LATEST && !history_is_present(root, version, &why))
        catalog->away = g_strdup(why.text);
    if (!catalog->segments || !read_segments(catalog, only, watch, err) ||
        !add_root_tables(catalog, err))
        return NULL;
    return g_steal_pointer(&catalog);
}

struct catalog *catalog_read(const char *root, uint64_t version, struct watch_list *watch,
                             struct error *err)
{
    return read_catalog(root, version, NULL, watch, err);
}

struct catalog *catalog_read_around(const char *root, uint64_t version, int32_t first, int32_t last,
                                    struct error *err)
{
    return read_catalog(root, version, (int32_t[]){first, last}, NULL, err);
}

struct catalog *catalog_read_adopted(const char *root, struct watch_list *watch, struct error *err)
{
    struct catalog *catalog = catalog_read(root, VERSION_LATEST, watch, err);
    if (catalog && !catalog->away && !g_hash_table_size(catalog->tables)) {
        catalog->away =
            g_strdup_printf("the adopted database %s is away; mount it, or run 'tickctl "
                            "hdb adopt --none'",
                            root);
        catalog->partition_name = kinds[KIND_DATE].name;
    }
    return catalog;
}

void catalog_narrow(struct catalog *catalog, int32_t first, int32_t last)
{
    size_t kept = 0;
    for (size_t i = 0; i < catalog->entries->len; i++) {
        struct catalog_entry entry = *catalog_entry(catalog, i);
        if (entry.value < first || entry.value > last)
            g_free(entry.name);
        else
            g_array_index(catalog->entries, struct catalog_entry, kept++) = entry;
    }
    g_array_set_size(catalog->entries, kept);
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < catalog->entries->len; i++)
        g_free(catalog_entry(catalog, i)->name);
    g_array_unref(catalog->entries);
    for (size_t i = 0; i < catalog->lost->len; i++)
        g_free(catalog_lost(catalog, i)->why);
    g_array_unref(catalog->lost);
    g_clear_pointer(&catalog->segments, g_ptr_array_unref);
    g_hash_table_unref(catalog->tables);
    g_free(catalog->root);
    g_free(catalog->away);
    g_free(catalog);
}

/* Then its records say how many segments share it. */
static bool is_indexed(const struct catalog *catalog, const struct catalog_entry *entry)
{
    const struct segment *segment = catalog->segments->pdata[entry->segment];
    g_autofree char *path = g_build_filename(segment->side, "index", entry->name, NULL);
    return g_file_test(path, G_FILE_TEST_IS_DIR);
}

bool catalog_find(const struct catalog *catalog, int32_t value, size_t *first, size_t *count,
                  struct error *err)
{
    *count = find_entries(catalog, value, first);
    for (size_t i = 0; i < catalog->lost->len; i++)
        if (catalog_lost(catalog, i)->date == value)
            return error_set(err, "%s", catalog_lost(catalog, i)->why);
    return !catalog->away ||
           (*count && !catalog->is_split &&
            (catalog->keeps_dates_whole || is_indexed(catalog, catalog_entry(catalog, *first)))) ||
           error_set(err, "%s", catalog->away);
}

void catalog_add_values(const struct catalog *catalog, GArray *values)
{
    for (size_t i = 0; i < catalog->entries->len; i++)
        g_array_append_val(values, catalog_entry(catalog, i)->value);
    for (size_t i = 0; i < catalog->lost->len; i++)
        g_array_append_val(values, catalog_lost(catalog, i)->date);
    if (!catalog->away)
        return;
    int32_t today = clock_now() / NS_PER_DAY, year = date_to_civil(today).year;
    int64_t first = CALENDAR_DATE_MIN, last = today + 1; /* Today in any zone. */
    if (catalog->partition_type == TYPE_MONTH) {
        first = (1970 - 2000) * 12;
        last = (year + 1 - 2000) * 12;
    } else if (catalog->partition_type == TYPE_INT) {
        int64_t least = catalog->entries->len ? catalog_entry(catalog, 0)->value : 0;
        first = MAX(least - INTS_GUESSED, 0);
        last = MIN(least + 10 * INTS_GUESSED, INT32_MAX);
    }
    for (int64_t value = first; value <= last; value++)
        g_array_append_vals(values, &(int32_t){value}, 1);
}
