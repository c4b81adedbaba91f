#include "tests/support/fake_fs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/support.h"

#define SECTOR 512

struct node {
    GByteArray *synced; /* Of a file. */
    GArray *writes;     /* Of struct write, since the last sync. */
    GHashTable *names;  /* Of a directory: its durable entries. */
    char *restored_as;
};

struct write {
    uint64_t offset;
    GBytes *data; /* NULL to cut the file at `offset`. */
};

/* One call's changes to directories, which reach the disk together or not at all. */
struct naming {
    struct name_change {
        struct node *directory, *node; /* No node removes the name. */
        char *name;
    } changes[2];
    bool is_chosen;
};

static struct {
    GMutex lock;
    struct fs_calls real;
    char *path;
    GRand *random;
    struct node *root;
    GPtrArray *nodes;
    GHashTable *by_inode;
    GArray *namings; /* Not yet durable, oldest first. */
    enum fault fault;
    uint64_t calls, fault_at;
} fs;

static void clear_write(void *write)
{
    g_bytes_unref(((struct write *)write)->data);
}

static void clear_naming(void *naming)
{
    for (size_t i = 0; i < 2; i++)
        g_free(((struct naming *)naming)->changes[i].name);
}

static void free_node(void *data)
{
    struct node *node = data;
    g_byte_array_unref(node->synced);
    g_array_unref(node->writes);
    if (node->names)
        g_hash_table_unref(node->names);
    g_free(node->restored_as);
    g_free(node);
}

static struct node *add_node(const char *path)
{
    struct stat info;
    assert_int_equal(lstat(path, &info), 0);
    struct node *node = g_new0(struct node, 1);
    node->synced = g_byte_array_new();
    node->writes = g_array_new(false, false, sizeof(struct write));
    g_array_set_clear_func(node->writes, clear_write);
    if (S_ISDIR(info.st_mode))
        node->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_ptr_array_add(fs.nodes, node);
    g_hash_table_insert(fs.by_inode, GSIZE_TO_POINTER(info.st_ino), node);
    return node;
}

/* Both give NULL for what the model does not follow. */
static struct node *node_at(const char *path)
{
    struct stat info;
    return lstat(path, &info) ? NULL
                              : g_hash_table_lookup(fs.by_inode, GSIZE_TO_POINTER(info.st_ino));
}

static struct node *node_of(int fd)
{
    struct stat info;
    return fstat(fd, &info) || info.st_nlink == 0
               ? NULL
               : g_hash_table_lookup(fs.by_inode, GSIZE_TO_POINTER(info.st_ino));
}

static struct node *scan(const char *path)
{
    struct node *node = add_node(path);
    g_autoptr(GDir) listing = node->names ? g_dir_open(path, 0, NULL) : NULL;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *child = g_build_filename(path, name, NULL);
        if (!g_file_test(child, G_FILE_TEST_IS_SYMLINK))
            g_hash_table_insert(node->names, g_strdup(name), node_at(child) ?: scan(child));
    }
    g_autofree char *content = NULL;
    size_t size;
    if (!node->names && g_file_get_contents(path, &content, &size, NULL))
        g_byte_array_append(node->synced, (uint8_t *)content, size);
    return node;
}

static struct name_change name_change(const char *path, struct node *node)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return (struct name_change){node_at(parent), node, g_path_get_basename(path)};
}

static void note_naming(struct name_change first, struct name_change second)
{
    g_array_append_vals(fs.namings, &(struct naming){.changes = {first, second}}, 1);
}

static bool share_a_name(const struct naming *a, const struct naming *b)
{
    for (size_t i = 0; i < 4; i++) {
        const struct name_change *x = &a->changes[i / 2], *y = &b->changes[i % 2];
        if (x->directory && x->directory == y->directory && strcmp(x->name, y->name) == 0)
            return true;
    }
    return false;
}

/* Makes the chosen namings durable, with the earlier ones that they rest on. */
static void persist_namings(void)
{
    struct naming *all = (struct naming *)fs.namings->data;
    for (size_t late = fs.namings->len; late-- > 0;)
        for (size_t early = 0; all[late].is_chosen && early < late; early++)
            all[early].is_chosen |= share_a_name(&all[early], &all[late]);
    for (size_t i = 0; i < fs.namings->len;) {
        if (!all[i].is_chosen) {
            i++;
            continue;
        }
        for (struct name_change *change = all[i].changes; change < all[i].changes + 2; change++)
            if (change->directory && change->node)
                g_hash_table_insert(change->directory->names, g_strdup(change->name), change->node);
            else if (change->directory)
                g_hash_table_remove(change->directory->names, change->name);
        g_array_remove_index(fs.namings, i);
    }
}

static void resize(GByteArray *bytes, size_t size)
{
    size_t old = bytes->len;
    g_byte_array_set_size(bytes, size);
    if (size > old)
        memset(bytes->data + old, 0, size - old);
}

/* Each sector gets there with the given chance. */
static void persist_writes(struct node *node, double chance)
{
    for (size_t i = 0; i < node->writes->len; i++) {
        struct write *write = &g_array_index(node->writes, struct write, i);
        size_t size = 0;
        const uint8_t *data = write->data ? g_bytes_get_data(write->data, &size) : NULL;
        if (!write->data && g_rand_double(fs.random) < chance)
            resize(node->synced, write->offset);
        for (size_t done = 0, count; done < size; done += count) {
            uint64_t at = write->offset + done;
            count = MIN(size - done, SECTOR - at % SECTOR);
            if (g_rand_double(fs.random) < chance) {
                resize(node->synced, MAX(node->synced->len, at + count));
                memcpy(node->synced->data + at, data + done, count);
            }
        }
    }
    g_array_set_size(node->writes, 0);
}

static void note_write(int fd, uint64_t offset, const void *data, size_t size)
{
    struct node *node = node_of(fd);
    if (node)
        g_array_append_vals(node->writes,
                            &(struct write){offset, data ? g_bytes_new(data, size) : NULL}, 1);
}

static bool fails(bool needs_space)
{
    uint64_t call = fs.calls++;
    if (fs.fault == FAULT_NONE || call < fs.fault_at ||
        (fs.fault == FAULT_ONCE && call > fs.fault_at) ||
        (fs.fault == FAULT_DISK_FULL && !needs_space))
        return false;
    errno = fs.fault == FAULT_DISK_FULL ? ENOSPC : EIO;
    return true;
}

#define LOCKED G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs.lock)

static int fake_open(const char *path, int flags, mode_t mode)
{
    LOCKED;
    bool is_new = (flags & O_CREAT) && access(path, F_OK) != 0;
    int fd = fails(is_new) ? -1 : fs.real.open(path, flags, mode);
    if (fd >= 0 && is_new)
        note_naming(name_change(path, add_node(path)), (struct name_change){0});
    else if (fd >= 0 && (flags & O_TRUNC))
        note_write(fd, 0, NULL, 0);
    return fd;
}

static ssize_t fake_pwrite(int fd, const void *data, size_t size, off_t offset)
{
    LOCKED;
    ssize_t written = fails(true) ? -1 : fs.real.pwrite(fd, data, size, offset);
    if (written > 0)
        note_write(fd, offset, data, written);
    return written;
}

static int fake_ftruncate(int fd, off_t size)
{
    LOCKED;
    if (fails(false) || fs.real.ftruncate(fd, size) != 0)
        return -1;
    note_write(fd, size, NULL, 0);
    return 0;
}

static int fake_fdatasync(int fd)
{
    LOCKED;
    if (fails(false))
        return -1;
    struct node *node = node_of(fd);
    if (!node)
        return 0;
    persist_writes(node, 1);
    for (size_t i = 0; i < fs.namings->len; i++) {
        struct naming *naming = &g_array_index(fs.namings, struct naming, i);
        naming->is_chosen =
            naming->changes[0].directory == node || naming->changes[1].directory == node;
    }
    persist_namings();
    return 0;
}

static int fake_mkdir(const char *path, mode_t mode)
{
    LOCKED;
    if (fails(true) || fs.real.mkdir(path, mode) != 0)
        return -1;
    note_naming(name_change(path, add_node(path)), (struct name_change){0});
    return 0;
}

static int fake_rename(const char *from, const char *to, unsigned flags)
{
    LOCKED;
    if (fails(false) || fs.real.rename(from, to, flags) != 0)
        return -1;
    note_naming(name_change(from, node_at(from)), name_change(to, node_at(to)));
    return 0;
}

static int fake_link(const char *from, const char *to)
{
    LOCKED;
    if (fails(true) || fs.real.link(from, to) != 0)
        return -1;
    note_naming(name_change(to, node_at(to)), (struct name_change){0});
    return 0;
}

static int fake_remove(const char *path)
{
    LOCKED;
    if (fails(false) || fs.real.remove(path) != 0)
        return -1;
    note_naming(name_change(path, NULL), (struct name_change){0});
    return 0;
}

static void begin_model(void)
{
    fs.nodes = g_ptr_array_new_with_free_func(free_node);
    fs.by_inode = g_hash_table_new(NULL, NULL);
    fs.namings = g_array_new(false, false, sizeof(struct naming));
    g_array_set_clear_func(fs.namings, clear_naming);
    fs.root = scan(fs.path);
    fs.fault = FAULT_NONE;
    fs_calls = (struct fs_calls){fake_open,  fake_pwrite, fake_ftruncate, fake_fdatasync, close,
                                 fake_mkdir, fake_rename, fake_link,      fake_remove};
}

static void end_model(void)
{
    g_ptr_array_unref(fs.nodes);
    g_hash_table_unref(fs.by_inode);
    g_array_unref(fs.namings);
}

void fake_fs_start(const char *directory, uint32_t seed)
{
    fs.real = fs_calls;
    fs.path = g_canonicalize_filename(directory, NULL);
    fs.random = g_rand_new_with_seed(seed);
    fs.calls = 0;
    begin_model();
}

void fake_fs_stop(void)
{
    end_model();
    fs_calls = fs.real;
    g_rand_free(fs.random);
    g_free(fs.path);
}

void fake_fs_plan(enum fault fault, uint64_t call)
{
    LOCKED;
    fs.fault = fault;
    fs.fault_at = fs.calls + call;
}

bool fake_fs_has_struck(void)
{
    return fs.fault != FAULT_NONE && fs.calls > fs.fault_at;
}

uint64_t fake_fs_calls(void)
{
    return fs.calls;
}

static double any_chance(void)
{
    return g_rand_int_range(fs.random, 0, 3) / 2.0;
}

static void restore(struct node *node, const char *path)
{
    if (node->restored_as) {
        assert_int_equal(link(node->restored_as, path), 0);
        return;
    }
    node->restored_as = g_strdup(path);
    if (!node->names) {
        persist_writes(node, any_chance());
        assert_true(g_file_set_contents_full(path, (char *)node->synced->data ?: "",
                                             node->synced->len, G_FILE_SET_CONTENTS_NONE, 0600,
                                             NULL));
        return;
    }
    assert_true(node == fs.root || mkdir(path, 0700) == 0);
    GHashTableIter entries;
    g_hash_table_iter_init(&entries, node->names);
    for (void *name, *child; g_hash_table_iter_next(&entries, &name, &child);) {
        g_autofree char *child_path = g_build_filename(path, name, NULL);
        restore(child, child_path);
    }
}

void fake_fs_reboot(void)
{
    fs_calls = fs.real;
    g_autoptr(GDir) listing = g_dir_open(fs.path, 0, NULL);
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *child = g_build_filename(fs.path, name, NULL);
        assert_ok(fs_remove(child, err));
    }
    double chance = any_chance();
    for (size_t i = 0; i < fs.namings->len; i++)
        g_array_index(fs.namings, struct naming, i).is_chosen = g_rand_double(fs.random) < chance;
    persist_namings();
    restore(fs.root, fs.path);
    end_model();
    begin_model();
}
