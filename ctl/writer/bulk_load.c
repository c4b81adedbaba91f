#include "ctl/writer/bulk_load.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/control.h"
#include "base/fs.h"
#include "base/log.h"
#include "ctl/writer/bulk_private.h"
#include "store/disk/part.h"

/* A load of many dates has many small parts, which are synced together. */
enum { PARTS_SYNCED_ALONE = 16, SMALL_PART_ROWS = 100000 };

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

static void clear_file(void *data)
{
    struct added_file *file = data;
    g_free(file->hash);
    g_free(file->path);
    g_free(file->ending_key);
}

struct bulk_load *bulk_load_begin(const char *dir, struct error *err)
{
    struct bulk_load *load = g_new(struct bulk_load, 1);
    *load = (struct bulk_load){
        .directory = g_canonicalize_filename(dir, NULL),
        .folder_lock = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .parts = g_array_new(false, false, sizeof(struct added_part)),
        .files = g_array_new(false, false, sizeof(struct added_file)),
        .contents = json_array(),
        .endings = g_array_new(false, false, sizeof(struct text_ending)),
        .stored_endings = json_object(),
        .withdrawals = json_array(),
    };
    g_array_set_clear_func(load->files, clear_file);
    bulk_load_sweep(dir);
    if (bulk_recall_endings(load, err) && make_folder(load, err))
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
    g_array_unref(load->parts);
    g_array_unref(load->files);
    json_decref(load->contents);
    g_array_unref(load->endings);
    json_decref(load->stored_endings);
    json_decref(load->withdrawals);
    g_free(load->directory);
    g_free(load->folder);
    g_free(load);
}

char *bulk_part_path(const struct bulk_load *load, const struct added_part *part)
{
    return g_strdup_printf("%s/%" PRIu64 ".part", load->folder, part->number);
}

bool bulk_write_part(struct bulk_load *load, struct added_part *part, const struct table_def *def,
                     struct partition *rows, struct error *err)
{
    part->number = load->next_number++;
    part->rows = rows->rows;
    g_autofree char *path = bulk_part_path(load, part);
    bool waits = part->number >= PARTS_SYNCED_ALONE && rows->rows < SMALL_PART_ROWS;
    load->needs_sync |= waits;
    return !rows->rows || (waits ? part_write_unsynced : part_write)(
                              path, def, rows, (struct part_label){.date = part->date}, err);
}

bool bulk_load_add(struct bulk_load *load, uint64_t order, const struct table_def *def,
                   int32_t date, struct partition *rows, struct error *err)
{
    struct added_part part = {.order = order, .date = date, .file = load->files->len};
    for (size_t c = 0; rows->slice_count && c < def->column_count; c++) {
        struct column column;
        if (!rows->slices[0]->ops->column(rows->slices[0], c, &column, err))
            return false;
        if (column.form != FORM_ABSENT)
            column_set_add(&part.columns, c);
    }
    if (!bulk_write_part(load, &part, def, rows, err))
        return false;
    pthread_mutex_lock(&load->lock);
    g_array_append_val(load->parts, part);
    pthread_mutex_unlock(&load->lock);
    return true;
}

void bulk_load_seal(struct bulk_load *load, const struct table_def *def,
                    const struct text_summary *summary, const char *path)
{
    struct added_file file = {g_strdup(summary->hash), g_strdup(path), .def = def};
    if (summary->ending.length)
        bulk_note_ending(load, &file, summary);
    g_array_append_val(load->files, file);
}

uint64_t bulk_load_new_rows(const struct bulk_load *load, size_t file)
{
    return g_array_index(load->files, struct added_file, file).new_rows;
}

void bulk_add_content(struct bulk_load *load, struct added_file *file, const char *key,
                      const struct added_part *parts, size_t count)
{
    g_autofree char *name = g_filename_display_basename(file->path);
    json_t *list = json_array();
    for (const struct added_part *part = parts; part < parts + count; part++) {
        if (!part->rows)
            continue;
        g_autofree char *path = bulk_part_path(load, part);
        json_array_append_new(
            list, json_pack("{ss ss}", "file", strrchr(path, '/') + 1, "table", file->def->name));
        file->new_rows += part->rows;
    }
    json_array_append_new(load->contents,
                          json_pack("{ss ss so}", "hash", key, "name", name, "parts", list));
}

static bool hand_over(struct bulk_load *load, struct error *err)
{
    if (json_array_size(load->contents) == 0)
        return true;
    if (load->needs_sync && !fs_sync_all(load->folder, err))
        return false;
    /* In a file, as a large load's list is more than a command should carry. */
    g_autofree char *list = g_build_filename(load->folder, BULK_LOAD_LIST, NULL);
    if (json_dump_file(load->contents, list, JSON_COMPACT) != 0)
        return error_system(err, "cannot write %s", list);
    json_t *request =
        json_pack("{ss ss}", "command", "adopt", "folder", strrchr(load->folder, '/') + 1);
    json_auto_t *reply = control_call(load->directory, "writer", request, NULL, err);
    return reply != NULL;
}

bool bulk_load_commit(struct bulk_load *load, enum equal_rows choice, struct error *err)
{
    /* Loads take turns here, so that each sees the rows of those before it. */
    g_autofree char *incoming = g_path_get_dirname(load->folder);
    int turn = lock_folder(incoming, LOCK_EX);
    if (turn < 0)
        return error_system(err, "cannot lock %s", incoming);
    bool ok = bulk_withdraw_all(load, err) && bulk_sift(load, choice, err) && hand_over(load, err);
    close(turn);
    return ok;
}
