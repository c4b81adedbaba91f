/* base/fs.h - files. Every call that changes one goes through `struct fs_calls`, so that a test can
 * fail any of them or cut the power. Reading needs no such care and may use libc directly.
 * What we create is private to our user. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct fs_calls {
    int (*open)(const char *path, int flags, mode_t mode);
    ssize_t (*pwrite)(int fd, const void *data, size_t size, off_t offset);
    int (*ftruncate)(int fd, off_t size);
    int (*fdatasync)(int fd); /* Of a file or a directory. */
    int (*close)(int fd);
    int (*mkdir)(const char *path, mode_t mode);
    int (*rename)(const char *from, const char *to, unsigned flags); /* renameat2's flags. */
    int (*link)(const char *from, const char *to);
    int (*remove)(const char *path);
};
extern struct fs_calls fs_calls;

/* An open file that remembers its path for error messages. Zeroed means closed. */
struct file {
    int fd;
    char *path;
};

MUST_USE bool file_open(struct file *file, const char *path, int flags, struct error *err);
MUST_USE bool file_write(struct file *file, const void *data, size_t size, uint64_t offset,
                         struct error *err);
MUST_USE bool file_truncate(struct file *file, uint64_t size, struct error *err);
MUST_USE bool file_sync(struct file *file, struct error *err);
void file_close(struct file *file);

/* Makes the directory and its missing parents, durably. */
MUST_USE bool fs_make_directory(const char *path, struct error *err);
MUST_USE bool fs_sync_directory(const char *path, struct error *err);
/* Everything on the directory's file system: quicker than hundreds of syncs, and slower than one.
 */
MUST_USE bool fs_sync_all(const char *path, struct error *err);
/* Durable on return: syncs the directory of `to`. */
MUST_USE bool fs_rename(const char *from, const char *to, unsigned flags, struct error *err);
/* Atomic and durable: after a crash `path` has the old content or the new. */
MUST_USE bool fs_replace(const char *path, const void *data, size_t size, struct error *err);
/* A file or a whole tree. Follows no link. A missing path is no error. */
MUST_USE bool fs_remove(const char *path, struct error *err);

/* Reads up to `limit` bytes and adds a NUL; a longer file is an error. End with g_free(). */
MUST_USE char *fs_read(const char *path, size_t limit, size_t *size, struct error *err);
/* The same for text that a person saved: UTF-8, no byte-order mark, and \n in each line end. */
MUST_USE char *fs_read_text(const char *path, size_t limit, struct error *err);
/* A number under /proc/sys, such as "vm/max_map_count". */
int64_t kernel_setting(const char *name, int64_t otherwise);
