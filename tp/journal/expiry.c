#include "tp/journal/expiry.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "tp/journal/segment.h"

/* How many of the oldest files are past the limits. Never the newest. */
static size_t count_expired(const struct plant *plant, const uint64_t *starts, size_t count,
                            struct journal_limits limits)
{
    uint64_t bytes = 0;
    for (size_t i = count; i-- > 0;) {
        g_autofree char *path = segment_path(plant, starts[i]);
        struct stat info;
        if (stat(path, &info) != 0)
            return 0;
        bytes += MIN(info.st_size, info.st_blocks * S_BLKSIZE); /* Packing leaves holes. */
        int64_t age = clock_read_ns(CLOCK_REALTIME) - info.st_mtime * NS_PER_SECOND;
        if ((limits.bytes && bytes > limits.bytes) || (limits.age_ns && age > limits.age_ns))
            return MIN(i + 1, count - 1);
    }
    return 0;
}

static void note_verified(struct manifest *next, void *date)
{
    manifest_closed(next, *(int32_t *)date)->unverified_from = UINT64_MAX;
}

static bool verify_dates_before(const struct plant *plant, struct storage *storage,
                                uint64_t position, struct error *err)
{
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    g_autofree char *root = plant_path(plant, "hdb");
    for (size_t i = 0; i < manifest->closed->len; i++) {
        struct closed_date closed = g_array_index(manifest->closed, struct closed_date, i);
        if (closed.unverified_from >= position)
            continue;
        json_auto_t *problems = json_array();
        hdb_verify(root, manifest->history_version, closed.date, problems);
        if (json_array_size(problems))
            return error_set(err, "the journal is kept past its limit, as %s does not verify: %s",
                             date_format(closed.date, '.').text,
                             json_string_value(json_array_get(problems, 0)));
        if (!storage_edit(storage, note_verified, &closed.date, err))
            return false;
    }
    return true;
}

bool journal_expire(const struct plant *plant, struct storage *storage,
                    struct journal_limits limits, struct error *err)
{
    size_t count;
    g_autofree uint64_t *starts = segment_list(plant, &count, err);
    if (!starts)
        return false;
    uint64_t needed = storage_oldest_position(storage);
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    for (size_t i = 0; i < manifest->parts->len; i++)
        needed = MIN(needed, manifest_part(manifest, i)->from);
    size_t expired = count_expired(plant, starts, count, limits);
    while (expired && starts[expired] > needed)
        expired--;
    if (expired == 0)
        return true;
    if (!verify_dates_before(plant, storage, starts[expired], err))
        return false;

    int lock = storage_lock_history(plant->directory, LOCK_EX, err);
    bool ok = lock >= 0;
    for (size_t i = 0; ok && i < expired; i++) {
        g_autofree char *path = segment_path(plant, starts[i]);
        g_autofree char *folder = g_path_get_dirname(path);
        log_info("expiring %s", path);
        ok = fs_remove(path, err) && fs_sync_directory(folder, err);
    }
    if (lock >= 0)
        close(lock);
    return ok;
}
