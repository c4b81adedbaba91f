#include "tp/journal/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"

#define RING_MAGIC "tickdrng"
#define RING_LINK "run/ring"
#define NEXT_FRAME_GUESS                                                    \
    256 /* A frame of one packet. The ring is too large to stay in a cache. \
         */
#define TMPFS "/dev/shm"

/* Survives a rename of the directory, but not a copy. */
static uint64_t directory_id(const struct plant *plant)
{
    struct stat info = {0};
    stat(plant->directory, &info);
    return info.st_ino ^ (uint64_t)info.st_dev << 40;
}

static char *file_name(const struct plant *plant)
{
    return g_strdup_printf("tickd-%016" PRIx64 "-%" PRIx64 ".ring", plant->id, directory_id(plant));
}

/* Where the link leads, if that is to this directory's own ring. */
static char *own_ring_path(const struct plant *plant)
{
    g_autofree char *link = plant_path(plant, RING_LINK), *name = file_name(plant);
    g_autofree char *path = g_file_read_link(link, NULL);
    return path && g_str_has_suffix(path, name) ? g_steal_pointer(&path) : NULL;
}

static bool map(struct ring *ring, int fd, bool writable)
{
    struct statfs system;
    struct stat info;
    if (fstatfs(fd, &system) != 0 || fstat(fd, &info) != 0 || info.st_size <= system.f_bsize)
        return false;
    size_t page = system.f_bsize, size = info.st_size - page, span = page + 2 * size;
    uint8_t *base = memory_reserve_aligned(span, MAX(page, HUGEPAGE_SIZE));
    if (!base)
        return false;
    int access = PROT_READ | (writable ? PROT_WRITE : 0);
    if (mmap(base, page + size, access, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED ||
        mmap(base + page + size, size, access, MAP_SHARED | MAP_FIXED, fd, page) == MAP_FAILED) {
        munmap(base, span);
        return false;
    }
    madvise(base, span, MADV_DONTDUMP);
    *ring = (struct ring){(struct ring_header *)base, base + page, size, .page_size = page};
    return true;
}

void ring_close(struct ring *ring)
{
    if (ring->header)
        munmap(ring->header, ring->page_size + 2 * ring->size);
    *ring = (struct ring){0};
}

bool ring_attach(struct ring *ring, const struct plant *plant, bool writable)
{
    *ring = (struct ring){0};
    g_autofree char *path = own_ring_path(plant), *link = plant_path(plant, RING_LINK);
    int fd = path ? open(path, (writable ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    struct stat file, ours; /* Anyone can put a file of this name in tmpfs. */
    bool mapped = fstat(fd, &file) == 0 && lstat(link, &ours) == 0 && file.st_uid == ours.st_uid &&
                  map(ring, fd, writable);
    close(fd);
    const struct ring_header *header = ring->header;
    ring->plant_id = plant->id;
    if (mapped && memcmp(header->magic, RING_MAGIC, sizeof header->magic) == 0 &&
        header->format == JOURNAL_FORMAT && header->plant_id == plant->id &&
        header->directory_id == directory_id(plant) && header->size == ring->size)
        return true;
    ring_close(ring);
    return false;
}

void ring_remove(const struct plant *plant)
{
    g_autofree char *path = own_ring_path(plant), *link = plant_path(plant, RING_LINK);
    if (path)
        unlink(path);
    unlink(link);
}

/* Asks for the pages now: a shortage found later would be a SIGBUS. */
static bool create_in(struct ring *ring, const struct plant *plant, const char *mount,
                      const struct ring_options *options, struct error *err)
{
    g_autofree char *name = file_name(plant), *path = g_build_filename(mount, name, NULL);
    g_autofree char *link = plant_path(plant, RING_LINK);
    if (symlink(path, link) != 0)
        return error_system(err, "cannot make %s", link);
    unlink(path);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct statfs system = {0};
    bool ok = fd >= 0 && fstatfs(fd, &system) == 0;
    size_t size = system.f_bsize + MAX(options->size, (size_t)system.f_bsize);
    ok = ok && ftruncate(fd, size) == 0 && map(ring, fd, true) &&
         (!options->prefault || memory_prefault(ring->header, size, options->node, err)) &&
         fallocate(fd, 0, 0, size) == 0;
    if (!ok && system.f_type == HUGETLBFS_MAGIC)
        hugepages_explain(size, err);
    else if (!ok && fd >= 0)
        error_set(err, "%s has no room for %zu MB; enlarge it or lower memory.ring", mount,
                  size / MIB);
    else if (!ok)
        error_system(err, "cannot create %s", path);
    if (fd >= 0)
        close(fd);
    if (ok) {
        ring->header->huge = system.f_type == HUGETLBFS_MAGIC;
        return true;
    }
    ring_close(ring);
    ring_remove(plant);
    return false;
}

static char *find_hugetlbfs(const char *wanted, struct error *err)
{
    struct statfs system;
    if (wanted && statfs(wanted, &system) == 0 && system.f_type == HUGETLBFS_MAGIC)
        return g_canonicalize_filename(wanted, NULL);
    char *found = NULL;
    FILE *mounts = wanted ? NULL : setmntent("/proc/mounts", "re");
    for (struct mntent *mount; mounts && !found && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, "hugetlbfs") == 0 && access(mount->mnt_dir, W_OK) == 0 &&
            statfs(mount->mnt_dir, &system) == 0 && system.f_bsize == HUGEPAGE_SIZE)
            found = g_strdup(mount->mnt_dir);
    if (mounts)
        endmntent(mounts);
    const char *place = wanted ? wanted : "/dev/hugepages";
    if (!found)
        error_set(err,
                  "no hugetlbfs that this user can write to is mounted at %s; run "
                  "'mount -t hugetlbfs -o uid=%d none %s'",
                  place, getuid(), place);
    return found;
}

bool ring_create(struct ring *ring, const struct plant *plant, const struct ring_options *options,
                 uint64_t position, struct error *err)
{
    *ring = (struct ring){0};
    g_autofree char *run = plant_path(plant, "run");
    if (!fs_make_directory(run, err))
        return false;
    ring_remove(plant);
    bool required = options->hugepages == HUGEPAGES_ON;
    if (required || (options->hugepages == HUGEPAGES_AUTO && hugepages_reserved())) {
        g_autofree char *mount = find_hugetlbfs(options->hugetlbfs, err);
        if (!mount || !create_in(ring, plant, mount, options, err)) {
            if (required)
                return error_prefix(err, "the journal's ring");
            log_warning("the journal's ring is on ordinary pages: %s", err->text);
        }
    }
    if (!ring->header && !create_in(ring, plant, TMPFS, options, err))
        return error_prefix(err, "the journal's ring");

    struct ring_header *header = ring->header;
    header->format = JOURNAL_FORMAT;
    header->plant_id = ring->plant_id = plant->id;
    header->directory_id = directory_id(plant);
    header->token = (uint64_t)g_random_int() << 32 | g_random_int();
    header->size = ring->size;
    header->base = header->reserved = header->durable = position;
    memcpy(header->magic, RING_MAGIC, sizeof header->magic);
    return true;
}

uint64_t ring_append(struct ring *ring, const struct frame *frame)
{
    struct ring_header *header = ring->header;
    /* The disk's last block is written again with what follows it, so it must stay too. */
    uint64_t limit = align_down(header->durable, DISK_BLOCK) + ring->size; /* DURABLE */
    uint64_t position = header->reserved;
    do
        if (position + frame->size > limit)
            return 0;
    while (!atomic_compare_exchange_weak(&header->reserved, &position, position + frame->size));

    struct frame *slot = ring_frame(ring, position);
    memcpy(&slot->crc, &frame->crc, frame->size - offsetof(struct frame, crc));
    __atomic_store_n(&slot->stamp, position ^ ring->plant_id, __ATOMIC_RELEASE); /* FINISHED */
    for (size_t ahead = 0; ahead < NEXT_FRAME_GUESS; ahead += CACHE_LINE)
        __builtin_prefetch((uint8_t *)slot + frame->size + NEXT_FRAME_GUESS + ahead, 1);
    return position + frame->size;
}

uint64_t ring_next_whole(const struct ring *ring, uint64_t position)
{
    uint64_t end = ring->header->reserved;
    for (; position < end; position += FRAME_UNIT) {
        const struct frame *frame = ring_frame(ring, position);
        if (ring_is_finished(ring, position) && frame_size_is_sane(frame->size) &&
            position + frame->size <= end && frame->crc == frame_checksum(frame))
            break;
    }
    return MIN(position, end);
}
