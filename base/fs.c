#include "base/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int real_open(const char *path, int flags, mode_t mode)
{
    return open(path, flags, mode);
}

static int real_rename(const char *from, const char *to, unsigned flags)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags);
}

struct fs_calls fs_calls = {
    real_open, pwrite, ftruncate, fdatasync, close, mkdir, real_rename, link, remove,
};

bool file_open(struct file *file, const char *path, int flags, struct error *err)
{
    int fd = fs_calls.open(path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(err, "cannot open %s", path);
    *file = (struct file){fd, g_strdup(path)};
    return true;
}

bool file_write(struct file *file, const void *data, size_t size, uint64_t offset,
                struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t n =
            fs_calls.pwrite(file->fd, (const char *)data + done, size - done, offset + done);
        if (n < 0 && errno != EINTR)
            return error_system(err, "cannot write %s", file->path);
        done += MAX(n, 0);
    }
    return true;
}

bool file_truncate(struct file *file, uint64_t size, struct error *err)
{
    return fs_calls.ftruncate(file->fd, size) == 0 ||
           error_system(err, "cannot resize %s", file->path);
}

bool file_sync(struct file *file, struct error *err)
{
    return fs_calls.fdatasync(file->fd) == 0 || error_system(err, "cannot sync %s", file->path);
}

void file_close(struct file *file)
{
    if (file->path)
        fs_calls.close(file->fd);
    g_free(file->path);
    *file = (struct file){0};
}

bool fs_sync_directory(const char *path, struct error *err)
{
    struct file directory = {0};
    bool ok =
        file_open(&directory, path, O_RDONLY | O_DIRECTORY, err) && file_sync(&directory, err);
    file_close(&directory);
    return ok;
}

static bool sync_parent(const char *path, struct error *err)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return fs_sync_directory(parent, err);
}

bool fs_make_directory(const char *path, struct error *err)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    if (g_file_test(whole, G_FILE_TEST_IS_DIR))
        return true;
    g_autofree char *parent = g_path_get_dirname(whole);
    if (!fs_make_directory(parent, err))
        return false;
    if (fs_calls.mkdir(whole, 0700) != 0 && !g_file_test(whole, G_FILE_TEST_IS_DIR))
        return error_system(err, "cannot make the directory %s", whole);
    return fs_sync_directory(parent, err);
}

bool fs_sync_all(const char *path, struct error *err)
{
    struct file directory = {0};
    bool ok = file_open(&directory, path, O_RDONLY | O_DIRECTORY, err) &&
              (syncfs(directory.fd) == 0 || error_system(err, "cannot sync the disk of %s", path));
    file_close(&directory);
    return ok;
}

bool fs_rename(const char *from, const char *to, unsigned flags, struct error *err)
{
    if (fs_calls.rename(from, to, flags) != 0)
        return error_system(err, "cannot rename %s to %s", from, to);
    return sync_parent(to, err);
}

bool fs_replace(const char *path, const void *data, size_t size, struct error *err)
{
    g_autofree char *scratch = g_strconcat(path, ".new", NULL);
    struct file file = {0};
    bool ok = file_open(&file, scratch, O_WRONLY | O_CREAT | O_TRUNC, err) &&
              file_write(&file, data, size, 0, err) && file_sync(&file, err);
    file_close(&file);
    return ok && fs_rename(scratch, path, 0, err);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return fs_calls.remove(path);
}

bool fs_remove(const char *path, struct error *err)
{
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           error_system(err, "cannot remove %s", path);
}

char *fs_read(const char *path, size_t limit, size_t *size, struct error *err)
{
    FILE *in = fopen(path, "rbe");
    if (!in) {
        error_system(err, "cannot open %s", path);
        return NULL;
    }
    GString *content = g_string_new(NULL);
    char block[16 * KIB];
    for (size_t n; content->len <= limit && (n = fread(block, 1, sizeof block, in)) > 0;)
        g_string_append_len(content, block, n);
    bool ok = !ferror(in) || error_system(err, "cannot read %s", path);
    fclose(in);
    if (ok && content->len > limit)
        ok = error_set(err, "%s is longer than the limit of %zu bytes", path, limit);
    *size = content->len;
    return g_string_free(content, !ok);
}

char *fs_read_text(const char *path, size_t limit, struct error *err)
{
    size_t size;
    g_autofree char *bytes = fs_read(path, limit, &size, err);
    if (!bytes)
        return NULL;
    if (memchr(bytes, 0, size)) {
        error_set(err, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
        return NULL;
    }
    if (!memchr(bytes, '\n', size))
        g_strdelimit(bytes, "\r", '\n');
    return g_utf8_make_valid(bytes + (g_str_has_prefix(bytes, "\xef\xbb\xbf") ? 3 : 0), -1);
}

int64_t kernel_setting(const char *name, int64_t otherwise)
{
    g_autofree char *path = g_build_filename("/proc/sys", name, NULL), *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_ascii_strtoll(text, NULL, 10)
                                                        : otherwise;
}
