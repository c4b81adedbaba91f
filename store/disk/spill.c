#include "store/disk/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEAP_MAX (256 * KIB)
#define MEMORY_MAX (8 * MIB)

/* Nothing here need survive a crash, so these calls stay outside fs_calls. */
static void *map_file(struct spill *spill, size_t size, struct error *err)
{
    if (!spill->in_file) {
        g_autofree char *path = g_build_filename(spill->directory, "spill-XXXXXX", NULL);
        if ((spill->fd = mkostemp(path, O_CLOEXEC)) < 0) {
            error_system(err, "cannot make a scratch file in %s", spill->directory);
            return NULL;
        }
        unlink(path);
    }
    /* Reserving the blocks makes a full disk an error here, not a fault later. */
    errno = posix_fallocate(spill->fd, 0, size);
    void *data =
        errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, spill->fd, 0);
    if (data != MAP_FAILED)
        return data;
    error_system(err, "cannot get %zu bytes of scratch space in %s", size, spill->directory);
    if (!spill->in_file)
        close(spill->fd);
    return NULL;
}

static void *get_memory(size_t size, struct error *err)
{
    if (size <= HEAP_MAX)
        return g_malloc0(size);
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data != MAP_FAILED)
        return data;
    error_system(err, "cannot get %zu bytes of memory", size);
    return NULL;
}

static void drop_data(struct spill *spill)
{
    if (spill->size <= HEAP_MAX)
        g_free(spill->data);
    else
        munmap(spill->data, spill->size);
}

bool spill_reserve(struct spill *spill, size_t size, struct error *err)
{
    if (spill->data && size <= spill->size)
        return true;
    size = MAX(MAX(size, 1), spill->size * 2);
    bool to_file = spill->directory && size > MEMORY_MAX;
    void *data = to_file ? map_file(spill, size, err) : get_memory(size, err);
    if (!data)
        return false;
    if (spill->data && !spill->in_file)
        memcpy(data, spill->data, spill->size);
    drop_data(spill);
    spill->data = data;
    spill->size = size;
    spill->in_file = to_file;
    return true;
}

void spill_rest(const struct spill *spill)
{
    if (spill->in_file)
        pages_drop(spill->data, spill->size);
}

void spill_free(struct spill *spill)
{
    drop_data(spill);
    if (spill->in_file)
        close(spill->fd);
    *spill = (struct spill){.directory = spill->directory};
}

void pages_drop(const void *data, size_t size)
{
    uintptr_t first = align_down((uintptr_t)data, 4 * KIB);
    madvise((void *)first, (uintptr_t)data + size - first, MADV_DONTNEED);
}
