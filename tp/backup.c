#include "tp/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "store/disk/hdb_tree.h"
#include "store/disk/history_settings.h"
#include "store/disk/pins.h"
#include "store/disk/storage.h"
#include "tp/journal/segment.h"

#define COPY_SIZE (4 * MIB)

struct backup {
    const struct plant *plant;
    char *target; /* Under its scratch name. */
    backup_progress *progress;
    uint64_t bytes;
    uint8_t *buffer;
};

/* Only as far as the file went at the start: the journal's newest file keeps growing. Its time is
 * kept, as the history's index and the journal's expiry go by it. */
static bool copy_file(struct backup *backup, const char *from, const char *to,
                      const struct stat *info, struct error *err)
{
    struct file source = {0}, copy = {0};
    bool ok = file_open(&source, from, O_RDONLY, err) &&
              file_open(&copy, to, O_WRONLY | O_CREAT | O_EXCL, err);
    ok = ok && file_truncate(&copy, info->st_size, err);
    for (off_t done = 0, count = 1; ok && count; done += count) {
        off_t data = lseek(source.fd, done, SEEK_DATA); /* A packed journal is mostly holes. */
        done = data >= 0 ? data : errno == ENXIO ? info->st_size : done;
        off_t hole = lseek(source.fd, done, SEEK_HOLE),
              end = hole > done ? MIN(hole, info->st_size) : info->st_size;
        count = pread(source.fd, backup->buffer, CLAMP(end - done, 0, (off_t)COPY_SIZE), done);
        ok = count >= 0 ? file_write(&copy, backup->buffer, count, done, err)
                        : error_system(err, "cannot read %s", from);
        backup->progress(backup->bytes += ok ? count : 0);
    }
    if (ok)
        futimens(copy.fd, (struct timespec[]){info->st_atim, info->st_mtim});
    ok = ok && file_sync(&copy, err);
    file_close(&source);
    file_close(&copy);
    return ok;
}

static bool copy_tree(struct backup *backup, const char *from, const char *to, struct error *err)
{
    struct stat info;
    if (stat(from, &info) != 0)
        return error_system(err, "cannot read %s", from);
    if (!S_ISDIR(info.st_mode))
        return !S_ISREG(info.st_mode) || copy_file(backup, from, to, &info, err);
    g_autoptr(GDir) listing = g_dir_open(from, 0, NULL);
    bool ok = listing ? fs_make_directory(to, err) : error_system(err, "cannot list %s", from);
    for (const char *name; ok && (name = g_dir_read_name(listing));) {
        g_autofree char *child = g_build_filename(from, name, NULL);
        g_autofree char *copy = g_build_filename(to, name, NULL);
        ok = copy_tree(backup, child, copy, err);
    }
    return ok && fs_sync_directory(to, err);
}

/* `path` is in the plant's directory, and goes to the same place in the copy. */
static bool copy_own(struct backup *backup, const char *path, struct error *err)
{
    g_autofree char *copy =
        g_strconcat(backup->target, path + strlen(backup->plant->directory), NULL);
    return copy_tree(backup, path, copy, err);
}

static bool copy_if_any(struct backup *backup, const char *from, const char *to, struct error *err)
{
    return !g_file_test(from, G_FILE_TEST_EXISTS) || copy_tree(backup, from, to, err);
}

/* Segments move inside the copy, or starting it would change the running plant's. */
static bool copy_history(struct backup *backup, struct error *err)
{
    g_autofree char *root = plant_path(backup->plant, "hdb"), *side = side_of(root);
    g_autofree char *new_root = g_build_filename(backup->target, "hdb", NULL);
    g_autofree char *new_side = g_strconcat(new_root, ".tickd", NULL);
    g_autofree char *list = g_build_filename(new_root, "par.txt", NULL);
    if (!copy_if_any(backup, root, new_root, err) || !copy_if_any(backup, side, new_side, err))
        return false;
    if (!g_file_test(list, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(GPtrArray) segments = segments_read(root, err);
    g_autoptr(GString) lines = g_string_new(NULL);
    for (guint i = 0; segments && i < segments->len; i++) {
        const struct segment *segment = segments->pdata[i];
        g_autofree char *data = g_strdup_printf("%s/segments/%u", backup->target, i);
        g_autofree char *ours = g_strconcat(data, ".tickd", NULL);
        if (!copy_tree(backup, segment->path, data, err) ||
            !copy_if_any(backup, segment->side, ours, err))
            return false;
        g_string_append_printf(lines, "../segments/%u\n", i);
    }
    return segments && fs_replace(list, lines->str, lines->len, err);
}

/* Without the segments, for the same reason. */
static bool copy_settings(struct backup *backup, struct error *err)
{
    g_autoptr(GPtrArray) segments = g_ptr_array_new_with_free_func(g_free);
    struct hdb_settings settings = {0};
    return history_settings_recall(backup->plant->directory, &settings, segments, err) &&
           history_settings_save(backup->target,
                                 &(struct hdb_settings){.gzip_level = settings.gzip_level}, err);
}

static bool copy_journal(struct backup *backup, struct error *err)
{
    g_autofree char *folder = g_build_filename(backup->target, "journal", NULL);
    size_t count;
    g_autofree uint64_t *starts = segment_list(backup->plant, &count, err);
    bool ok = starts && fs_make_directory(folder, err);
    for (size_t i = 0; ok && i < count; i++) {
        g_autofree char *path = segment_path(backup->plant, starts[i]);
        ok = copy_own(backup, path, err);
    }
    return ok && fs_sync_directory(folder, err);
}

/* In this order, the journal reaches the manifest's position, and the schema covers them both. */
static bool copy_plant(struct backup *backup, const struct manifest *manifest, struct error *err)
{
    g_autofree char *parts = g_build_filename(backup->target, "parts", NULL);
    g_autofree char *facts = plant_path(backup->plant, "plant.json");
    bool ok =
        copy_history(backup, err) && copy_settings(backup, err) && fs_make_directory(parts, err);
    for (size_t i = 0; ok && i < manifest->parts->len; i++) {
        g_autofree char *path =
            part_entry_path(backup->plant->directory, manifest_part(manifest, i));
        ok = copy_own(backup, path, err);
    }
    g_autofree char *kept = manifest_kept_path(backup->plant->directory, manifest);
    ok = ok && (!kept || !g_file_test(kept, G_FILE_TEST_EXISTS) || copy_own(backup, kept, err));
    g_autofree char *selections = plant_path(backup->plant, SELECTIONS_FILE);
    ok = ok && (!g_file_test(selections, G_FILE_TEST_EXISTS) || copy_own(backup, selections, err));
    return ok && copy_journal(backup, err) && copy_own(backup, facts, err) &&
           manifest_write(manifest, backup->target, err);
}

static bool copy_held(struct backup *backup, struct error *err)
{
    const char *directory = backup->plant->directory;
    g_autofree char *parts = plant_path(backup->plant, "parts");
    struct pins pins = {-1};
    int lock = fs_make_directory(parts, err) ? storage_lock_history(directory, LOCK_SH, err) : -1;
    if (lock < 0)
        return false;
    g_autoptr(held_manifest) manifest =
        pins_open(&pins, directory, err) ? pins_keep_files(&pins, directory, err) : NULL;
    bool ok = manifest && copy_plant(backup, manifest, err);
    pins_close(&pins);
    close(lock);
    return ok;
}

static bool make_scratch(struct backup *backup, const char *target, struct error *err)
{
    g_autofree char *parent = g_path_get_dirname(target);
    g_autofree char *inside = g_strconcat(backup->plant->directory, "/", NULL);
    if (g_file_test(target, G_FILE_TEST_EXISTS))
        return error_set(err, "%s exists already; name a new directory", target);
    if (g_str_has_prefix(target, inside))
        return error_set(err, "%s is inside the plant; name a directory elsewhere", target);
    return fs_make_directory(parent, err) &&
           (mkdtemp(backup->target) || error_system(err, "cannot make a directory in %s", parent));
}

bool backup_plant(const char *directory, const char *target, backup_progress *progress,
                  uint64_t *bytes, struct error *err)
{
    struct plant *plant = plant_read(directory, err);
    g_autofree char *whole = g_canonicalize_filename(target, NULL);
    g_autofree char *scratch = g_strconcat(whole, ".partial-XXXXXX", NULL);
    g_autofree uint8_t *buffer = g_malloc(COPY_SIZE);
    struct backup backup = {plant, scratch, progress, 0, buffer};
    bool is_begun = plant && make_scratch(&backup, whole, err);
    bool ok = is_begun && copy_held(&backup, err) && fs_rename(scratch, whole, 0, err);
    if (is_begun && !ok && !fs_remove(scratch, &(struct error){0}))
        error_format_prefix(err, "%s is left unfinished", scratch);
    *bytes = backup.bytes;
    plant_free(plant);
    return ok;
}
