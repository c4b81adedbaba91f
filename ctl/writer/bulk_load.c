#include "ctl/writer/bulk_load.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/control.h"
#include "base/fs.h"
#include "base/log.h"
#include "store/disk/manifest.h"

struct added_part {
    uint64_t order, number, rows;
    int32_t date;
    char *table;
};

struct bulk_load {
    char *directory, *folder;
    int folder_lock;
    struct manifest *manifest;
    json_t *contents;
    _Atomic uint64_t next_number;
    pthread_mutex_t lock;
    GArray *added; /* Since the last seal. */
};

/* Gives a descriptor to close, or -1. */
static int lock_folder(const char *path, int how)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, how) == 0)
        return fd;
    close(fd);
    return -1;
}

static void remove_or_warn(const char *path)
{
    struct error err;
    if (!fs_remove(path, &err))
        log_warning("%s", err.text);
}

void bulk_load_sweep(const char *dir)
{
    g_autofree char *incoming = g_build_filename(dir, "incoming", NULL);
    int lock = lock_folder(incoming, LOCK_EX | LOCK_NB);
    if (lock < 0)
        return;
    g_autoptr(GDir) listing = g_dir_open(incoming, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *folder = g_build_filename(incoming, name, NULL);
        int abandoned =
            g_str_has_prefix(name, "load-") ? lock_folder(folder, LOCK_EX | LOCK_NB) : -1;
        if (abandoned >= 0) {
            remove_or_warn(folder);
            close(abandoned);
        }
    }
    close(lock);
}

static bool make_folder(struct bulk_load *load, struct error *err)
{
    g_autofree char *incoming = g_build_filename(load->directory, "incoming", NULL);
    if (!fs_make_directory(incoming, err))
        return false;
    int no_sweep = lock_folder(incoming, LOCK_SH);
    load->folder = g_build_filename(incoming, "load-XXXXXX", NULL);
    bool ok = (no_sweep >= 0 && mkdtemp(load->folder) &&
               (load->folder_lock = lock_folder(load->folder, LOCK_EX)) >= 0) ||
              error_system(err, "cannot make a folder in %s", incoming);
    if (no_sweep >= 0)
        close(no_sweep);
    return ok;
}

static void clear_added(void *part)
{
    g_free(((struct added_part *)part)->table);
}

struct bulk_load *bulk_load_begin(const char *dir, struct error *err)
{
    struct bulk_load *load = g_new(struct bulk_load, 1);
    *load = (struct bulk_load){
        .directory = g_canonicalize_filename(dir, NULL),
        .folder_lock = -1,
        .contents = json_array(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .added = g_array_new(false, false, sizeof(struct added_part)),
    };
    g_array_set_clear_func(load->added, clear_added);
    bulk_load_sweep(dir);
    if ((load->manifest = manifest_read(dir, err)) && make_folder(load, err))
        return load;
    bulk_load_end(load);
    return NULL;
}

void bulk_load_end(struct bulk_load *load)
{
    if (!load)
        return;
    if (load->folder_lock >= 0) {
        remove_or_warn(load->folder);
        close(load->folder_lock);
    }
    manifest_release(load->manifest);
    json_decref(load->contents);
    g_array_free(load->added, true);
    g_free(load->directory);
    g_free(load->folder);
    g_free(load);
}

static char *added_path(const struct bulk_load *load, const struct added_part *part)
{
    return g_strdup_printf("%s/%" PRIu64 ".part", load->folder, part->number);
}

bool bulk_load_add(struct bulk_load *load, uint64_t order, const struct table_def *def,
                   int32_t date, struct partition *rows, struct error *err)
{
    struct added_part part = {
        .order = order, .number = load->next_number++, .rows = rows->rows, .date = date};
    g_autofree char *path = added_path(load, &part);
    if (!part_write(path, def, rows, (struct part_label){.date = date}, err))
        return false;
    part.table = g_strdup(def->name);
    pthread_mutex_lock(&load->lock);
    g_array_append_val(load->added, part);
    pthread_mutex_unlock(&load->lock);
    return true;
}

static int by_date_and_order(const void *left, const void *right)
{
    const struct added_part *a = left, *b = right;
    return a->date != b->date ? a->date - b->date : (a->order > b->order) - (a->order < b->order);
}

/* Gives the list for one date's parts, or NULL if the plant has those rows. */
static json_t *add_content(struct bulk_load *load, const char *hash, int32_t date,
                           const char *file_name)
{
    g_autofree char *key = manifest_load_key(hash, date),
                    *name = g_filename_display_basename(file_name);
    if (json_object_get(load->manifest->loads, key))
        return NULL;
    json_t *parts = json_array();
    json_array_append_new(load->contents,
                          json_pack("{ss ss so}", "hash", key, "name", name, "parts", parts));
    json_object_set_new(load->manifest->loads, key, json_true()); /* Our private copy. */
    return parts;
}

uint64_t bulk_load_seal(struct bulk_load *load, const char *hash, const char *file_name)
{
    uint64_t new_rows = 0;
    json_t *parts = NULL;
    g_array_sort(load->added, by_date_and_order);
    for (size_t i = 0; i < load->added->len; i++) {
        const struct added_part *part = &g_array_index(load->added, struct added_part, i);
        g_autofree char *path = added_path(load, part);
        if (i == 0 || part[-1].date != part->date)
            parts = add_content(load, hash, part->date, file_name);
        if (!parts) {
            remove_or_warn(path);
            continue;
        }
        json_array_append_new(
            parts, json_pack("{ss ss}", "file", strrchr(path, '/') + 1, "table", part->table));
        new_rows += part->rows;
    }
    g_array_set_size(load->added, 0);
    return new_rows;
}

bool bulk_load_commit(struct bulk_load *load, struct error *err)
{
    if (json_array_size(load->contents) == 0)
        return true;
    /* In a file, as a large load's list is more than a command should carry. */
    g_autofree char *list = g_build_filename(load->folder, BULK_LOAD_LIST, NULL);
    if (json_dump_file(load->contents, list, JSON_COMPACT) != 0)
        return error_system(err, "cannot write %s", list);
    json_t *request =
        json_pack("{ss ss}", "command", "adopt", "folder", strrchr(load->folder, '/') + 1);
    json_auto_t *reply = control_call(load->directory, "writer", request, NULL, err);
    return reply != NULL;
}
