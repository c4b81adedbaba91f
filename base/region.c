#include "base/region.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/memfd.h>
#include <numa.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HUGEPAGE_SETTINGS "/sys/kernel/mm/hugepages/hugepages-2048kB/"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1. */
#endif

void *memory_reserve_aligned(size_t size, size_t unit)
{
    size = align_up(size, getpagesize());
    uint8_t *space = mmap(NULL, size + unit, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (space == MAP_FAILED)
        return NULL;
    uint8_t *base = (uint8_t *)align_up((uintptr_t)space, unit);
    munmap(space, base - space);
    munmap(base + size, space + unit - base);
    return base;
}

bool region_attach(struct region *region, int fd, bool writable, struct error *err)
{
    struct stat info = {0};
    void *base = fstat(fd, &info) == 0 ? memory_reserve_aligned(info.st_size, HUGEPAGE_SIZE) : NULL;
    if (!base || mmap(base, info.st_size, PROT_READ | (writable ? PROT_WRITE : 0),
                      MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        error_system(err, "cannot map %zu MB of shared memory", (size_t)info.st_size / MIB);
        if (base)
            munmap(base, info.st_size);
        close(fd);
        return false;
    }
    madvise(base, info.st_size, MADV_DONTDUMP);
    *region = (struct region){base, info.st_size, fd};
    return true;
}

bool region_create(struct region *region, const char *name, size_t size, bool huge,
                   struct error *err)
{
    int fd = memfd_create(name, MFD_CLOEXEC | (huge ? MFD_HUGETLB | MFD_HUGE_2MB : 0));
    if (fd >= 0 && ftruncate(fd, size) == 0)
        return region_attach(region, fd, true, err);
    error_system(err, "cannot make %zu MB of shared memory", size / MIB);
    if (fd >= 0)
        close(fd);
    return false;
}

bool region_create_private(struct region *region, size_t size, struct error *err)
{
    size = align_up(size, HUGEPAGE_SIZE);
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return error_system(err, "cannot reserve %zu MB of memory", size / MIB);
    madvise(base, size, MADV_HUGEPAGE);
    *region = (struct region){base, size, -1};
    return true;
}

void region_close(struct region *region)
{
    if (!region->base)
        return;
    munmap(region->base, region->size);
    if (region->fd >= 0)
        close(region->fd);
    *region = (struct region){0};
}

void region_hold(const struct region *region)
{
    fcntl(region->fd, F_SETLK, &(struct flock){.l_type = F_RDLCK});
}

void region_let_go(const struct region *region)
{
    fcntl(region->fd, F_SETLK, &(struct flock){.l_type = F_UNLCK});
}

bool region_is_held_by_another(const struct region *region)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(region->fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* Shared memory gets no transparent hugepages by default, but does when they are asked for by
 * name, around a page that it has. Once the kernel has none to give, it is not asked again. */
static void ask_for_hugepages(uint8_t *base, size_t size)
{
    for (uint8_t *at = (uint8_t *)align_up((uintptr_t)base, HUGEPAGE_SIZE);
         at + HUGEPAGE_SIZE <= base + size; at += HUGEPAGE_SIZE)
        if (madvise(at, 1, MADV_POPULATE_WRITE) != 0 ||
            (madvise(at, HUGEPAGE_SIZE, MADV_COLLAPSE) != 0 && errno != EAGAIN))
            return;
}

bool memory_prefault(void *base, size_t size, int node, struct error *err)
{
    if (node != NODE_ANY && numa_available() >= 0) {
        numa_set_bind_policy(0); /* Another node's page is better than none. */
        numa_tonode_memory(base, size, node);
    }
    ask_for_hugepages(base, size);
    return madvise(base, size, MADV_POPULATE_WRITE) == 0 ||
           error_system(err, "cannot get %zu MB of memory", size / MIB);
}

static size_t read_setting(const char *path)
{
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? strtoull(text, NULL, 10) : 0;
}

size_t hugepages_reserved(void)
{
    return read_setting(HUGEPAGE_SETTINGS "nr_hugepages");
}

void hugepages_explain(size_t size, struct error *err)
{
    size_t needed = align_up(size, HUGEPAGE_SIZE) / HUGEPAGE_SIZE;
    size_t available = read_setting(HUGEPAGE_SETTINGS "free_hugepages") -
                       read_setting(HUGEPAGE_SETTINGS "resv_hugepages");
    error_set(err,
              "%zu hugepages of 2 MB are needed and %zu are available; reserve more with "
              "'sysctl vm.nr_hugepages=%zu', or by node as 'tickctl doctor' says",
              needed, available, hugepages_reserved() + needed - MIN(available, needed));
}
