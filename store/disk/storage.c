/* store/disk/storage.c - commits, writedown, and removing what is no longer read. */
#include "store/disk/storage_private.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fs.h"

#define JOURNAL_RESERVE GIB

struct generation_mark {
    uint64_t generation, position, history_version;
};

struct retired_file {
    uint64_t generation; /* The first that does not name it. */
    char *path;
};

struct manifest *storage_manifest(struct storage *storage)
{
    pthread_mutex_lock(&storage->current_lock);
    struct manifest *manifest = manifest_hold(storage->current);
    pthread_mutex_unlock(&storage->current_lock);
    return manifest;
}

static void mark_generation(struct storage *storage, const struct manifest *manifest)
{
    struct generation_mark mark = {manifest->generation, manifest->position,
                                   manifest->history_version};
    g_array_append_val(storage->generations, mark);
}

/* Of its parts and its kept file, borrowed from it. */
static GHashTable *serials_of(const struct manifest *manifest)
{
    GHashTable *serials = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < manifest->parts->len; i++)
        g_hash_table_add(serials, &manifest_part(manifest, i)->serial);
    if (manifest->kept)
        g_hash_table_add(serials, (void *)&manifest->kept);
    return serials;
}

/* Takes `path`. */
static void retire(struct storage *storage, char *path)
{
    g_array_append_vals(storage->retired,
                        &(struct retired_file){storage->current->generation, path}, 1);
}

static bool write_pending(struct storage *storage, struct error *err)
{
    if (!storage->pending)
        return true;
    if (!manifest_write(storage->pending, storage->directory, err))
        return false;
    pthread_mutex_lock(&storage->current_lock);
    g_autoptr(held_manifest) old = storage->current;
    storage->current = g_steal_pointer(&storage->pending);
    pthread_mutex_unlock(&storage->current_lock);
    mark_generation(storage, storage->current);
    g_autoptr(GHashTable) named = serials_of(storage->current);
    for (size_t i = 0; i < old->parts->len; i++)
        if (!g_hash_table_contains(named, &manifest_part(old, i)->serial))
            retire(storage, part_entry_path(storage->directory, manifest_part(old, i)));
    if (old->kept && old->kept != storage->current->kept)
        retire(storage, manifest_kept_path(storage->directory, old));
    return true;
}

bool storage_settle(struct storage *storage, struct error *err)
{
    pthread_mutex_lock(&storage->commit_lock);
    bool ok = write_pending(storage, err);
    pthread_mutex_unlock(&storage->commit_lock);
    return ok;
}

bool storage_commit(struct storage *storage, manifest_edit *edit, void *context, bool *is_decided,
                    struct error *err)
{
    pthread_mutex_lock(&storage->commit_lock);
    bool ok = *is_decided = write_pending(storage, err);
    if (ok) {
        storage->pending = manifest_next(storage->current);
        storage->pending->next_serial = storage->next_serial;
        if (edit)
            edit(storage->pending, context);
        ok = write_pending(storage, err);
    }
    pthread_mutex_unlock(&storage->commit_lock);
    return ok;
}

bool storage_edit(struct storage *storage, manifest_edit *edit, void *context, struct error *err)
{
    return storage_commit(storage, edit, context, &(bool){false}, err);
}

bool storage_commit_parts(struct storage *storage, bool ok, const GArray *parts,
                          manifest_edit *edit, void *context, struct error *err)
{
    bool is_decided = false;
    ok = ok && (parts->len == 0 || fs_sync_directory(storage->parts_directory, err)) &&
         storage_commit(storage, edit, context, &is_decided, err);
    for (size_t i = 0; !is_decided && i < parts->len; i++) {
        g_autofree char *path =
            part_entry_path(storage->directory, &g_array_index(parts, struct part_entry, i));
        fs_calls.remove(path); /* If this fails too, the next start removes it. */
    }
    return ok;
}

struct disk_space storage_space(const char *path)
{
    struct statvfs info;
    if (statvfs(path, &info) != 0)
        return (struct disk_space){UINT64_MAX, UINT64_MAX}; /* The write itself will say why. */
    return (struct disk_space){info.f_bavail * info.f_frsize, info.f_blocks * info.f_frsize};
}

bool storage_has_room(const char *path, uint64_t bytes, struct error *err)
{
    struct disk_space space = storage_space(path);
    uint64_t needed = bytes + MIN(JOURNAL_RESERVE, space.total / 50);
    return space.free >= needed ||
           error_set(err,
                     "the disk of %s is full: %" PRIu64 " MB are needed and %" PRIu64
                     " are free; free some space",
                     path, needed / MIB + 1, space.free / MIB);
}

bool storage_write_part(struct storage *storage, const struct schema *schema,
                        struct part_entry *entry, struct partition *rows, const GPtrArray *parts,
                        struct error *err)
{
    const struct table_def *def = &schema->tables[entry->table];
    size_t row_size = sizeof(uint32_t);
    for (size_t i = 0; i < def->column_count; i++)
        row_size += type_width(def->columns[i].type);
    entry->serial = storage->next_serial++;
    g_autofree char *path = part_entry_path(storage->directory, entry);
    struct part_label label = {entry->date, entry->loaded ? 0 : entry->from,
                               entry->loaded ? 0 : entry->to};
    struct stat info;
    if (!storage_has_room(storage->parts_directory, entry->rows * row_size, err) ||
        !(rows ? part_write(path, def, rows, label, err)
               : part_join(path, def, (struct part **)parts->pdata, parts->len, label, err)))
        return false;
    entry->bytes = stat(path, &info) == 0 ? info.st_size : 0;
    return true;
}

struct written {
    const struct writedown *writedown;
    GArray *parts;
    uint64_t kept;
};

static void add_written(struct manifest *next, void *context)
{
    const struct written *written = context;
    g_array_append_vals(next->parts, written->parts->data, written->parts->len);
    next->position = written->writedown->to;
    g_free(next->ledger);
    next->ledger = g_strdup(written->writedown->ledger);
    next->kept = written->kept ?: next->kept;
}

static bool write_kept(struct storage *storage, const char *path, GBytes *content,
                       struct error *err)
{
    size_t size;
    const void *bytes = g_bytes_get_data(content, &size);
    struct file file = {0};
    bool ok = storage_has_room(storage->parts_directory, size, err) &&
              file_open(&file, path, O_WRONLY | O_CREAT | O_TRUNC, err) &&
              file_write(&file, bytes, size, 0, err) && file_sync(&file, err) &&
              fs_sync_directory(storage->parts_directory, err);
    file_close(&file);
    return ok;
}

bool storage_write_down(struct storage *storage, const struct schema *schema,
                        const struct writedown *writedown, struct error *err)
{
    if (!storage_settle(storage, err))
        return false;
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    if (manifest->position > writedown->from)
        return error_set(err, "an earlier writedown has only now been recorded; try again");
    g_autoptr(GArray) parts = g_array_new(false, true, sizeof(struct part_entry));
    bool ok = true;
    for (size_t i = 0; ok && i < writedown->stream_count; i++) {
        const struct fresh_rows *stream = &writedown->streams[i];
        struct part_entry entry = {.from = writedown->from,
                                   .to = writedown->to,
                                   .rows = stream->rows->rows,
                                   .table = stream->table,
                                   .date = stream->date,
                                   .late = stream->late};
        ok = storage_write_part(storage, schema, &entry, stream->rows, NULL, err);
        g_array_append_val(parts, entry);
    }
    struct written written = {writedown, parts, 0};
    if (ok && writedown->kept)
        written.kept = (storage->next_serial++) ?: storage->next_serial++;
    g_autofree char *kept =
        manifest_kept_path(storage->directory, &(struct manifest){.kept = written.kept});
    ok = ok && (!kept || write_kept(storage, kept, writedown->kept, err));
    if (!ok && kept)
        fs_calls.remove(kept);
    return storage_commit_parts(storage, ok, parts, add_written, &written, err);
}

/* Zeroed for a generation older than this process, whose reader might need anything. */
static struct generation_mark mark_of(const struct storage *storage, uint64_t generation)
{
    const struct generation_mark *marks = (void *)storage->generations->data;
    return generation < marks->generation ? (struct generation_mark){0}
                                          : marks[generation - marks->generation];
}

uint64_t storage_oldest_position(struct storage *storage)
{
    pthread_mutex_lock(&storage->commit_lock);
    uint64_t position =
        mark_of(storage, pins_oldest_rows(&storage->pins, storage->current->generation)).position;
    pthread_mutex_unlock(&storage->commit_lock);
    return position;
}

/* An idle reader keeps its mappings, and they would keep the disk's blocks. */
static bool remove_part(const char *path, struct error *err)
{
    struct file file = {0};
    struct stat info;
    if (file_open(&file, path, O_WRONLY | O_NOFOLLOW, &(struct error){0}) &&
        fs_calls.remove(path) == 0 && fstat(file.fd, &info) == 0 && info.st_nlink == 0)
        fs_calls.ftruncate(file.fd, 0);
    file_close(&file);
    return fs_remove(path, err);
}

bool storage_collect(struct storage *storage, struct error *err)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    pthread_mutex_lock(&storage->commit_lock);
    bool ok = write_pending(storage, err);
    struct generation_mark oldest =
        mark_of(storage, pins_oldest_files(&storage->pins, storage->current->generation));
    while (g_array_index(storage->generations, struct generation_mark, 0).generation <
           oldest.generation)
        g_array_remove_index(storage->generations, 0);
    for (size_t i = storage->retired->len; i-- > 0;) {
        struct retired_file *file = &g_array_index(storage->retired, struct retired_file, i);
        if (file->generation <= oldest.generation) {
            g_ptr_array_add(paths, file->path);
            g_array_remove_index_fast(storage->retired, i);
        }
    }
    pthread_mutex_unlock(&storage->commit_lock);
    for (size_t i = 0; i < paths->len; i++)
        ok &= remove_part(paths->pdata[i], err);

    int lock = oldest.history_version > storage->collected_version
                   ? storage_lock_history(storage->directory, LOCK_EX | LOCK_NB, &(struct error){0})
                   : -1;
    if (lock >= 0) {
        storage->collected_version = oldest.history_version;
        ok &= hdb_collect(storage->history_root, oldest.history_version, err);
        close(lock);
    }
    return ok;
}

int storage_lock_history(const char *directory, int how, struct error *err)
{
    g_autofree char *path = g_build_filename(directory, "parts", NULL);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, how) == 0)
        return fd;
    error_format_system(err, "cannot lock %s", path);
    if (fd >= 0)
        close(fd);
    return -1;
}

/* A part that no manifest has named yet is a crash's leftover. Any other may still have readers. */
static bool find_leftovers(struct storage *storage, struct error *err)
{
    g_autoptr(GHashTable) named = serials_of(storage->current);
    g_autoptr(GDir) listing = g_dir_open(storage->parts_directory, 0, NULL);
    if (!listing)
        return error_system(err, "cannot list %s", storage->parts_directory);
    for (const char *name; (name = g_dir_read_name(listing));) {
        bool is_kept = g_pattern_match_simple("*.kept", name) && g_ascii_isdigit(*name);
        if (!is_kept && !g_pattern_match_simple("*.*.*-*.part", name))
            continue;
        g_autofree char *path = g_strconcat(storage->parts_directory, "/", name, NULL);
        uint64_t serial = g_ascii_strtoull(is_kept ? name : strchr(name, '-') + 1, NULL, 10);
        if (g_hash_table_contains(named, &serial))
            continue;
        if (serial < storage->next_serial)
            retire(storage, g_steal_pointer(&path));
        else if (!fs_remove(path, err))
            return false;
    }
    return true;
}

static bool recover(struct storage *storage, struct error *err)
{
    if (!fs_make_directory(storage->parts_directory, err) ||
        !pins_open(&storage->pins, storage->directory, err) ||
        !(storage->current = manifest_read_newest(storage->directory, err)))
        return false;
    storage->next_serial = storage->current->next_serial;
    mark_generation(storage, storage->current);
    /* Written anew, so that both copies are whole and durable before anything is removed. */
    storage->pending = manifest_next(storage->current);
    return hdb_recover(storage->history_root, storage->pending->history_version, err) &&
           write_pending(storage, err) && find_leftovers(storage, err);
}

struct storage *storage_open(const char *directory, struct hdb_settings history, struct error *err)
{
    struct storage *storage = g_new(struct storage, 1);
    *storage = (struct storage){
        .directory = g_strdup(directory),
        .parts_directory = g_strconcat(directory, "/parts", NULL),
        .history_root = g_strconcat(directory, "/hdb", NULL),
        .history = history,
        .pins = {-1},
        .commit_lock = PTHREAD_MUTEX_INITIALIZER,
        .current_lock = PTHREAD_MUTEX_INITIALIZER,
        .generations = g_array_new(false, false, sizeof(struct generation_mark)),
        .retired = g_array_new(false, false, sizeof(struct retired_file)),
    };
    storage->history.root = storage->history_root;
    if (recover(storage, err))
        return storage;
    storage_close(storage);
    return NULL;
}

void storage_close(struct storage *storage)
{
    if (!storage)
        return;
    for (size_t i = 0; i < storage->retired->len; i++)
        g_free(g_array_index(storage->retired, struct retired_file, i).path);
    g_array_free(storage->retired, true);
    g_array_free(storage->generations, true);
    manifest_release(storage->current);
    manifest_release(storage->pending);
    pins_close(&storage->pins);
    g_free(storage->directory);
    g_free(storage->parts_directory);
    g_free(storage->history_root);
    g_free(storage);
}
