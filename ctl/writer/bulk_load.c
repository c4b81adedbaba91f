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
#include "base/threads.h"
#include "store/disk/arrangement.h"
#include "store/disk/manifest.h"
#include "store/walk.h"
#include "tp/publish/key_counts.h"
#include "tp/reader.h"

/* A load of many dates has many small parts, which are synced together. */
enum { PARTS_SYNCED_ALONE = 16, SMALL_PART_ROWS = 100000 };

struct added_part {
    uint64_t order, number, rows;
    int32_t date;
    uint32_t file;
    uint64_t left_out; /* Of all its file's rows of that date. */
};

struct added_file {
    char *hash, *path;
    const struct table_def *def;
    uint64_t new_rows;
};

struct bulk_load {
    char *directory, *folder;
    int folder_lock;
    _Atomic uint64_t next_number;
    _Atomic bool needs_sync;
    pthread_mutex_t lock;
    GArray *parts, *files;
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

static void clear_file(void *data)
{
    struct added_file *file = data;
    g_free(file->hash);
    g_free(file->path);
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
    };
    g_array_set_clear_func(load->files, clear_file);
    bulk_load_sweep(dir);
    if (make_folder(load, err))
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
    g_free(load->directory);
    g_free(load->folder);
    g_free(load);
}

static char *part_path(const struct bulk_load *load, const struct added_part *part)
{
    return g_strdup_printf("%s/%" PRIu64 ".part", load->folder, part->number);
}

static struct added_file *file_of(const struct bulk_load *load, const struct added_part *part)
{
    return &g_array_index(load->files, struct added_file, part->file);
}

static bool write_part(struct bulk_load *load, struct added_part *part, const struct table_def *def,
                       struct partition *rows, struct error *err)
{
    part->number = load->next_number++;
    part->rows = rows->rows;
    g_autofree char *path = part_path(load, part);
    bool waits = part->number >= PARTS_SYNCED_ALONE && rows->rows < SMALL_PART_ROWS;
    load->needs_sync |= waits;
    return !rows->rows || (waits ? part_write_unsynced : part_write)(
                              path, def, rows, (struct part_label){.date = part->date}, err);
}

bool bulk_load_add(struct bulk_load *load, uint64_t order, const struct table_def *def,
                   int32_t date, struct partition *rows, struct error *err)
{
    struct added_part part = {.order = order, .date = date, .file = load->files->len};
    if (!write_part(load, &part, def, rows, err))
        return false;
    pthread_mutex_lock(&load->lock);
    g_array_append_val(load->parts, part);
    pthread_mutex_unlock(&load->lock);
    return true;
}

void bulk_load_seal(struct bulk_load *load, const struct table_def *def, const char *hash,
                    const char *path)
{
    struct added_file file = {g_strdup(hash), g_strdup(path), .def = def};
    g_array_append_val(load->files, file);
}

uint64_t bulk_load_new_rows(const struct bulk_load *load, size_t file)
{
    return g_array_index(load->files, struct added_file, file).new_rows;
}

/* Leaving out what the plant has */

struct sifting {
    struct bulk_load *load;
    enum equal_rows choice;
    struct manifest *manifest; /* Our own copy. */
    struct snapshot *snapshot;
    /* Of one table and date. */
    struct overlap *overlap; /* NULL if there is nothing to compare. */
    GPtrArray *open_parts;
};

static void close_part(void *part)
{
    part_close(part);
}

static struct partition *open_rows(struct sifting *s, const struct added_part *added,
                                   struct error *err)
{
    g_autofree char *path = part_path(s->load, added);
    struct part *part = part_open(path, err);
    if (part)
        g_ptr_array_add(s->open_parts, part);
    return part ? part_rows(part) : NULL;
}

/* Consecutive rows of a batch. */
struct stretch {
    struct slice slice;
    const struct table_def *def;
    const struct column *columns;
    size_t first;
};

static bool stretch_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    (void)err;
    const struct stretch *stretch = (struct stretch *)slice;
    *out = stretch->columns[index];
    if (out->form != FORM_ABSENT)
        out->data = (const uint8_t *)out->data +
                    stretch->first * arranged_width(&stretch->def->columns[index]);
    return true;
}

/* Writes the rows that are not held as a new part, in their order, in place of the old one. */
static bool trim_part(struct sifting *s, struct added_part *part, struct partition *rows,
                      const uint8_t *is_held, struct error *err)
{
    static const struct slice_ops ops = {.column = stretch_column};
    if (!memchr(is_held, false, rows->rows)) {
        part->rows = 0;
        return true;
    }
    const struct table_def *def = file_of(s->load, part)->def;
    struct slice *whole = rows->slices[0];
    g_autofree int64_t *places = g_new(int64_t, whole->rows);
    g_autofree bool *is_new = g_new0(bool, whole->rows + 1);
    struct walk *walk = walk_new(def, rows, WALK_BY_PLACE, whole->rows, err);
    struct batch batch;
    bool ok = walk && walk_next(walk, &batch, err) &&
              whole->ops->places(whole, 0, NULL, whole->rows, places, err);
    assert(!ok || batch.rows == whole->rows);
    for (size_t row = 0; ok && row < whole->rows; row++)
        is_new[places[row]] = !is_held[row];
    g_autoptr(GPtrArray) stretches = g_ptr_array_new_with_free_func(g_free);
    struct partition kept = {.in_order = true};
    for (size_t first = 0, end = 0; ok && first < whole->rows; first = ++end) {
        while (is_new[end])
            end++;
        struct stretch stretch = {
            {.ops = &ops, .rows = end - first}, def, batch.columns, batch.first + first};
        if (end > first)
            g_ptr_array_add(stretches, g_memdup2(&stretch, sizeof stretch));
        kept.rows += end - first;
    }
    kept.slice_count = stretches->len;
    kept.slices = (struct slice **)stretches->pdata;
    ok = ok && write_part(s->load, part, def, &kept, err);
    walk_free(walk);
    return ok;
}

/* One file's parts of the date. What is left of them counts as held for the files after it. */
static bool sift_file(struct sifting *s, struct added_part *parts, size_t count, struct error *err)
{
    const struct added_file *file = file_of(s->load, parts);
    g_autofree char *key = manifest_load_key(file->hash, parts->date);
    bool is_known = json_object_get(s->manifest->loads, key);
    json_object_set_new(s->manifest->loads, key, json_true());
    for (size_t i = 0; is_known && i < count; i++)
        parts[i].rows = 0;
    if (is_known || !s->overlap)
        return true;
    g_autofree struct offered_rows *offered = g_new0(struct offered_rows, count);
    g_autofree struct partition **rows = g_new0(struct partition *, count);
    for (size_t i = 0; i < count; i++) {
        if (!(rows[i] = open_rows(s, &parts[i], err)))
            return false;
        offered[i].slice = rows[i]->slices[0];
    }
    uint64_t held = 0;
    bool ok = overlap_find(s->overlap, offered, count, s->choice, &held, err);
    for (size_t i = 0; i < count; i++) {
        parts[i].left_out = held;
        if (ok && offered[i].is_held)
            ok = trim_part(s, &parts[i], rows[i], offered[i].is_held, err) &&
                 (!parts[i].rows || (rows[i] = open_rows(s, &parts[i], err)));
        if (ok && parts[i].rows)
            overlap_hold(s->overlap, rows[i]->slices[0]);
        g_free(offered[i].is_held);
    }
    return ok || error_prefix(err, "%s", file->path);
}

/* Writes a keyed table's part again, with each null `rev` filled. */
static bool number_part(struct sifting *s, struct added_part *part, struct key_counts *counts,
                        struct error *err)
{
    static const struct slice_ops ops = {.column = stretch_column};
    const struct table_def *def = file_of(s->load, part)->def;
    struct partition *rows = open_rows(s, part, err);
    struct walk *walk = rows ? walk_new(def, rows, WALK_BY_PLACE, rows->rows, err) : NULL;
    struct batch batch;
    bool ok = walk && walk_next(walk, &batch, err);
    if (ok) {
        assert(batch.rows == (size_t)rows->rows);
        g_autofree int64_t *revs = g_new(int64_t, batch.first + batch.rows);
        key_counts_note_batch(counts, def, &batch, revs);
        g_autofree struct column *columns =
            g_memdup2(batch.columns, def->column_count * sizeof *columns);
        columns[table_rev_column(def)] = (struct column){FORM_PLAIN, .data = revs};
        struct stretch all = {{.ops = &ops, .rows = batch.rows}, def, columns, batch.first};
        struct partition numbered = {batch.rows, 1, (struct slice *[]){&all.slice},
                                     .in_order = true};
        ok = write_part(s->load, part, def, &numbered, err);
    }
    walk_free(walk);
    g_ptr_array_set_size(s->open_parts, 0);
    return ok;
}

static bool number_date(struct sifting *s, struct added_part *parts, size_t count,
                        struct error *err)
{
    struct key_counts *counts = key_counts_new(KEY_COUNTS_MAX, err);
    bool ok = counts;
    for (size_t t = 0; ok && t < s->snapshot->table_count; t++) {
        if (strcmp(s->snapshot->table_names[t], file_of(s->load, parts)->def->name) != 0)
            continue;
        struct stored_table *table = s->snapshot->table(s->snapshot, t, err);
        ok = table && key_counts_note_stored(counts, table, parts->date, err);
    }
    for (size_t i = 0; ok && i < count; i++)
        ok = !parts[i].rows || number_part(s, &parts[i], counts, err);
    key_counts_free(counts);
    return ok;
}

/* The parts of one table and date, by file. */
static bool sift_date(struct sifting *s, struct added_part *parts, size_t count, struct error *err)
{
    const struct table_def *def = file_of(s->load, parts)->def;
    if (s->choice != EQUAL_ROWS_KEEP && !table_is_keyed(def) &&
        (parts[count - 1].file != parts->file ||
         overlap_is_possible(s->snapshot, def, parts->date, parts->date)) &&
        !(s->overlap = overlap_new(s->snapshot, def, parts->date, s->load->folder, err)))
        return false;
    bool ok = true;
    for (size_t first = 0, end = 0; ok && first < count; first = end) {
        while (end < count && parts[end].file == parts[first].file)
            end++;
        ok = sift_file(s, parts + first, end - first, err);
    }
    g_clear_pointer(&s->overlap, overlap_free);
    g_ptr_array_set_size(s->open_parts, 0);
    return ok && (!table_rev_column(def) || number_date(s, parts, count, err));
}

static int by_table_and_date(const void *left, const void *right, void *load)
{
    const struct added_part *a = left, *b = right;
    return strcmp(file_of(load, a)->def->name, file_of(load, b)->def->name) ?: a->date - b->date;
}

static int by_file_date_and_order(const void *left, const void *right)
{
    const struct added_part *a = left, *b = right;
    return (int)a->file - (int)b->file ?: a->date - b->date ?: (a->order > b->order) - (a->order < b->order);
}

static bool sift(struct bulk_load *load, enum equal_rows choice, struct error *err)
{
    g_autoptr(held_manifest) manifest = manifest_read(load->directory, err);
    g_autoptr(GPtrArray) open_parts = g_ptr_array_new_with_free_func(close_part);
    struct sifting s = {load, choice, manifest, .open_parts = open_parts};
    struct database *database = NULL;
    bool needs_snapshot = choice != EQUAL_ROWS_KEEP;
    for (guint f = 0; f < load->files->len; f++)
        needs_snapshot |= table_is_keyed(g_array_index(load->files, struct added_file, f).def);
    bool ok = manifest && (!needs_snapshot || ((database = reader_open(load->directory, err)) &&
                                               (s.snapshot = database->snapshot(database, err))));
    g_array_sort(load->parts, by_file_date_and_order);
    g_array_sort_with_data(load->parts, by_table_and_date, load); /* Which is stable. */
    struct added_part *parts = (struct added_part *)load->parts->data;
    for (size_t first = 0, end = 0; ok && first < load->parts->len; first = end) {
        while (end < load->parts->len && by_table_and_date(&parts[first], &parts[end], load) == 0)
            end++;
        ok = sift_date(&s, parts + first, end - first, err);
    }
    if (s.snapshot)
        s.snapshot->release(s.snapshot);
    if (database)
        database->close(database);
    return ok;
}

/* Committing */

/* Gives the list for the parts of one file and date. What is left of a file is other content. */
static json_t *add_content(json_t *contents, const struct added_file *file,
                           const struct added_part *part)
{
    g_autofree char *hash = part->left_out
                                ? g_strdup_printf("%s-%" PRIu64, file->hash, part->left_out)
                                : g_strdup(file->hash);
    g_autofree char *key = manifest_load_key(hash, part->date),
                    *name = g_filename_display_basename(file->path);
    json_t *parts = json_array();
    json_array_append_new(contents,
                          json_pack("{ss ss so}", "hash", key, "name", name, "parts", parts));
    return parts;
}

static json_t *list_contents(struct bulk_load *load)
{
    json_t *contents = json_array(), *list = NULL;
    const struct added_part *last = NULL;
    g_array_sort(load->parts, by_file_date_and_order);
    for (size_t i = 0; i < load->parts->len; i++) {
        const struct added_part *part = &g_array_index(load->parts, struct added_part, i);
        struct added_file *file = file_of(load, part);
        if (!part->rows)
            continue;
        if (!last || last->file != part->file || last->date != part->date)
            list = add_content(contents, file, part);
        g_autofree char *path = part_path(load, last = part);
        json_array_append_new(
            list, json_pack("{ss ss}", "file", strrchr(path, '/') + 1, "table", file->def->name));
        file->new_rows += part->rows;
    }
    return contents;
}

static bool hand_over(struct bulk_load *load, struct error *err)
{
    json_auto_t *contents = list_contents(load);
    if (json_array_size(contents) == 0)
        return true;
    if (load->needs_sync && !fs_sync_all(load->folder, err))
        return false;
    /* In a file, as a large load's list is more than a command should carry. */
    g_autofree char *list = g_build_filename(load->folder, BULK_LOAD_LIST, NULL);
    if (json_dump_file(contents, list, JSON_COMPACT) != 0)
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
    bool ok = sift(load, choice, err) && hand_over(load, err);
    close(turn);
    return ok;
}
