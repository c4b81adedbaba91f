#include "ctl/tickctl/export_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fs.h"

#define SMALL_BYTES (16 * MIB)
enum { SYNCED_ALONE = 8, WAITING_MAX = 1024 };

struct stream {
    struct file file;
    uint64_t size, handed_to_disk;
};

/* The disk starts on each piece at once, so the last sync is short. */
static ssize_t stream_write(void *cookie, const char *data, size_t size)
{
    struct stream *stream = cookie;
    struct error err;
    if (!file_write(&stream->file, data, size, stream->size, &err)) {
        errno = err.system_code;
        return 0;
    }
    stream->size += size;
    uint64_t settled = align_down(stream->size, 4 * MIB);
    if (settled > stream->handed_to_disk)
        sync_file_range(stream->file.fd, stream->handed_to_disk, settled - stream->handed_to_disk,
                        SYNC_FILE_RANGE_WRITE);
    stream->handed_to_disk = settled;
    return size;
}

static bool fill(struct stream *stream, export_writer *write, void *context, struct error *err)
{
    FILE *out = fopencookie(stream, "w", (cookie_io_functions_t){.write = stream_write});
    if (!out)
        return error_set(err, "no memory");
    setvbuf(out, NULL, _IONBF, 0);
    bool ok = write(context, out, err) && (!ferror(out) || error_system(err, "cannot write"));
    fclose(out);
    return ok;
}

/* Readers of a folder pass over names that begin with a dot. */
static char *scratch_path(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    return g_strdup_printf("%s/.%s.%d.new", folder, name, getpid());
}

bool export_file(struct export_files *files, const char *path, export_writer *write, void *context,
                 struct error *err)
{
    g_autofree char *folder = g_path_get_dirname(path), *scratch = scratch_path(path);
    /* A folder that is made in this way is synced with its file. */
    bool is_of_many = files->count >= SYNCED_ALONE;
    if (is_of_many)
        fs_calls.mkdir(folder, 0700);
    struct stream stream = {0};
    if (!fs_make_directory(folder, err) ||
        !file_open(&stream.file, scratch, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, err))
        return false;
    bool ok = (fill(&stream, write, context, err) || error_prefix(err, "%s", path)) &&
              (is_of_many || (file_sync(&stream.file, err) && fs_rename(scratch, path, 0, err)));
    file_close(&stream.file);
    if (!ok) {
        fs_calls.remove(scratch);
        return false;
    }
    files->count++;
    files->bytes += stream.size;
    if (!is_of_many)
        return true;
    files->waiting = files->waiting ?: g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(files->waiting, g_strdup(path));
    return (stream.size < SMALL_BYTES && files->waiting->len < WAITING_MAX) ||
           export_files_settle(files, err);
}

bool export_files_settle(struct export_files *files, struct error *err)
{
    g_autoptr(GPtrArray) waiting = g_steal_pointer(&files->waiting);
    if (!waiting)
        return true;
    g_autofree char *folder = g_path_get_dirname(waiting->pdata[0]);
    bool ok = fs_sync_all(folder, err);
    for (size_t i = 0; i < waiting->len; i++) {
        const char *path = waiting->pdata[i];
        g_autofree char *scratch = scratch_path(path);
        ok = ok && (fs_calls.rename(scratch, path, 0) == 0 ||
                    error_system(err, "cannot rename %s to %s", scratch, path));
        if (!ok)
            fs_calls.remove(scratch);
    }
    return ok && fs_sync_all(folder, err);
}
