#include "store/disk/file_image.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <lz4.h>
#include <snappy-c.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "base/clock.h"
#include "store/disk/lazy_blocks.h"
#include "store/disk/spill.h"
#include "store/formats/ipc_frame.h"

/* A file this small is read, which is quicker than a mapping and does not use one up. */
#define READ_MAX (16 * KIB)
#define BLOCK_SIZE_MAX (16 * MIB) /* kdb+ allows 1 MB. */

struct block_table {
    size_t block_size;
    const uint8_t *entries;
    uint64_t *offsets;
    struct lazy_blocks lazy;
    struct spill expanded;
};

struct file_stamp file_stamp_of(const struct stat *info)
{
    return (struct file_stamp){info->st_ino, info->st_size,
                               info->st_mtim.tv_sec * NS_PER_SECOND + info->st_mtim.tv_nsec};
}

bool file_stamps_equal(struct file_stamp a, struct file_stamp b)
{
    return a.inode == b.inode && a.size == b.size && a.modified_ns == b.modified_ns;
}

int file_open_plainly(struct file_opener *opener, const char *path)
{
    (void)opener;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A pipe must not hold us up. */
}

static bool expand(struct block_entry entry, const uint8_t *from, uint8_t *to, size_t size)
{
    struct error ignored;
    size_t made = size;
    switch (entry.compression) {
    case COMPRESSION_NONE:
        return entry.size == size && memcpy(to, from, size);
    case COMPRESSION_IPC:
        return ipc_expanded_size(from, entry.size, size + IPC_HEADER_SIZE, &made, &ignored) &&
               made == size + IPC_HEADER_SIZE && ipc_expand(from, entry.size, to, size, &ignored);
    case COMPRESSION_GZIP: {
        struct libdeflate_decompressor *zlib = libdeflate_alloc_decompressor();
        bool ok = zlib && libdeflate_zlib_decompress(zlib, from, entry.size, to, size, NULL) == 0;
        libdeflate_free_decompressor(zlib);
        return ok;
    }
    case COMPRESSION_SNAPPY:
        return snappy_uncompress((const char *)from, entry.size, (char *)to, &made) == SNAPPY_OK &&
               made == size;
    case COMPRESSION_LZ4:
        return LZ4_decompress_safe((const char *)from, (char *)to, entry.size, size) == (int)size;
    case COMPRESSION_ZSTD:
        return ZSTD_decompress(to, size, from, entry.size) == size;
    default:
        return false;
    }
}

static bool expand_block(void *context, size_t block, struct error *err)
{
    struct file_image *image = context;
    struct block_table *table = image->blocks;
    struct block_entry entry;
    memcpy(&entry, table->entries + block * sizeof entry, sizeof entry);
    const uint8_t *from = image->stored + table->offsets[block];
    uint8_t *to = image->bytes + block * table->block_size;
    size_t size = MIN(table->block_size, image->size - block * table->block_size);
    if (!expand(entry, from, to, size))
        return error_set(err, "%s is damaged: block %zu (compression %u) does not expand",
                         image->path, block, entry.compression);
    if (table->expanded.in_file)
        pages_drop(to, size);
    if (table->expanded.in_file && image->stamp.size > READ_MAX)
        pages_drop(from, entry.size);
    return true;
}

static bool read_block_table(struct file_image *image, struct error *err)
{
    struct block_trailer trailer;
    size_t stored = image->stamp.size, fixed = COMPRESSED_MAGIC_SIZE + sizeof trailer + 8;
    uint64_t count = load_u64(image->stored + stored - 8);
    if (stored < fixed || count > (stored - fixed) / sizeof(struct block_entry))
        return error_set(err, "%s is cut short: it has no table of blocks", image->path);
    size_t end = stored - 8 - count * sizeof(struct block_entry) - sizeof trailer;
    memcpy(&trailer, image->stored + end, sizeof trailer);
    if (trailer.offset != end || !trailer.block_size || trailer.block_size > BLOCK_SIZE_MAX ||
        trailer.size / trailer.block_size + (trailer.size % trailer.block_size != 0) != count)
        return error_set(err, "%s is damaged or cut short: bad table of blocks", image->path);

    struct block_table *table = image->blocks = g_new0(struct block_table, 1);
    table->block_size = trailer.block_size;
    table->entries = image->stored + end + sizeof trailer;
    table->offsets = g_new(uint64_t, count + 1);
    table->offsets[0] = COMPRESSED_MAGIC_SIZE;
    for (size_t i = 0; i < count; i++)
        table->offsets[i + 1] =
            table->offsets[i] + load_u32(table->entries + i * sizeof(struct block_entry));
    if (table->offsets[count] > end)
        return error_set(err, "%s is damaged: its blocks overrun their table", image->path);
    lazy_blocks_init(&table->lazy, count, expand_block, image);
    table->expanded.directory = image->scratch_directory;
    if (!spill_reserve(&table->expanded, trailer.size, err))
        return error_prefix(err, "cannot expand %s", image->path);
    image->bytes = table->expanded.data;
    image->size = trailer.size;
    image->compression = trailer.compression;
    image->level = trailer.level;
    return true;
}

static bool take_bytes(struct file_image *image, int fd, struct error *err)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return error_system(err, "cannot read %s", image->path);
    if (!S_ISREG(info.st_mode))
        return error_set(err, "%s is not a file", image->path);
    image->stamp = file_stamp_of(&info);
    image->size = info.st_size;
    if (image->size <= READ_MAX) {
        image->bytes = image->stored = g_malloc(image->size + 1);
        ssize_t n = pread(fd, image->stored, image->size, 0);
        if (n < 0)
            return error_system(err, "cannot read %s", image->path);
        return n == info.st_size || error_set(err, "%s shrank while it was read", image->path);
    }
    void *mapping = mmap(NULL, image->size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (mapping == MAP_FAILED && errno == ENOMEM)
        return error_system(err, "cannot map %s (raise vm.max_map_count, or ask for fewer dates)",
                            image->path);
    if (mapping == MAP_FAILED)
        return error_system(err, "cannot map %s", image->path);
    image->bytes = image->stored = mapping;
    return true;
}

static bool begins_with(const struct file_image *image, const char *magic)
{
    return image->size >= COMPRESSED_MAGIC_SIZE &&
           memcmp(image->stored, magic, COMPRESSED_MAGIC_SIZE) == 0;
}

bool file_image_open(struct file_image *image, const char *path, struct file_opener *opener,
                     struct error *err)
{
    int fd = (opener ? opener->open : file_open_plainly)(opener, path);
    if (fd < 0)
        return error_system(err, "cannot open %s", path);
    *image = (struct file_image){.path = g_strdup(path),
                                 .scratch_directory = opener ? opener->scratch_directory : NULL};
    bool ok = take_bytes(image, fd, err);
    close(fd);
    if (ok && begins_with(image, "kxzippEd"))
        ok = error_set(err, "%s is encrypted, which tickd cannot read", path);
    if (ok && begins_with(image, COMPRESSED_MAGIC))
        ok = read_block_table(image, err);
    if (!ok)
        file_image_close(image);
    return ok;
}

bool file_image_load(struct file_image *image, uint64_t offset, uint64_t size, struct error *err)
{
    if (offset > image->size || size > image->size - offset)
        return error_set(err, "%s is cut short: it ends at byte %zu, before byte %" PRIu64,
                         image->path, image->size, offset + size);
    struct block_table *table = image->blocks;
    return !table || !size ||
           lazy_blocks_need(&table->lazy, offset / table->block_size,
                            (offset + size - 1) / table->block_size + 1, err);
}

bool file_image_allow_writes(struct file_image *image, struct error *err)
{
    return image->blocks || image->size <= READ_MAX ||
           mprotect(image->bytes, image->size, PROT_READ | PROT_WRITE) == 0 ||
           error_system(err, "cannot map %s", image->path);
}

bool file_image_is_mapped(const struct file_image *image)
{
    return image->blocks ? image->blocks->expanded.in_file : image->size > READ_MAX;
}

bool file_image_is_loaded(const struct file_image *image)
{
    return !image->blocks || image->blocks->lazy.filled == image->blocks->lazy.count;
}

size_t file_image_mappings(const struct file_image *image)
{
    return (image->stamp.size > READ_MAX) + (image->blocks != NULL);
}

size_t file_image_memory(const struct file_image *image)
{
    const struct block_table *table = image->blocks;
    return (image->stamp.size <= READ_MAX ? image->stamp.size : 0) +
           (table ? MIN(table->lazy.filled * table->block_size, image->size) : 0);
}

void file_image_close(struct file_image *image)
{
    if (image->blocks) {
        spill_free(&image->blocks->expanded);
        lazy_blocks_free(&image->blocks->lazy);
        g_free(image->blocks->offsets);
        g_free(image->blocks);
    }
    if (image->stamp.size <= READ_MAX)
        g_free(image->stored);
    else if (image->stored)
        munmap(image->stored, image->stamp.size);
    g_free(image->path);
    *image = (struct file_image){0};
}
