/* store/disk/file_image.h - the bytes of a kdb+ file in memory: mapped if it is plain, and expanded
 * a block at a time if it is compressed. Changes to them stay in this process. Threads: any. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

/* kdb+'s numbers. */
enum compression {
    COMPRESSION_NONE,
    COMPRESSION_IPC,
    COMPRESSION_GZIP,
    COMPRESSION_SNAPPY,
    COMPRESSION_LZ4,
    COMPRESSION_ZSTD,
};
#define COMPRESSED_MAGIC "kxzipped"
#define COMPRESSED_MAGIC_SIZE 8

/* After the blocks. Then come a block_entry for each, and their number in 8 bytes. */
struct block_trailer {
    uint32_t version;
    uint8_t compression, level;
    uint16_t zero;
    uint64_t size, offset, block_size;
};

struct block_entry {
    uint32_t size, compression;
};

/* Changes whenever a file is replaced or written to. */
struct file_stamp {
    uint64_t inode, size;
    int64_t modified_ns;
};
struct file_stamp file_stamp_of(const struct stat *info);
bool file_stamps_equal(struct file_stamp a, struct file_stamp b);

/* Stands in for open(2), for files that may have moved. Gives a descriptor, or -1 with errno. */
struct file_opener {
    int (*open)(struct file_opener *opener, const char *path);
    const char *scratch_directory; /* If not NULL, what is expanded goes there, not to memory. */
};

int file_open_plainly(struct file_opener *opener, const char *path);

/* Zeroed means closed. */
struct file_image {
    char *path;
    struct file_stamp stamp;
    uint8_t *bytes; /* Readable only where file_image_load() has succeeded. */
    size_t size;
    uint8_t *stored; /* The file as it is on disk: stamp.size bytes. */
    enum compression compression;
    int level;
    struct block_table *blocks;
    const char *scratch_directory;
};

/* `opener` may be NULL. */
MUST_USE bool file_image_open(struct file_image *image, const char *path,
                              struct file_opener *opener, struct error *err);
/* Fails if the range passes the end of the file or a block in it is damaged. */
MUST_USE bool file_image_load(struct file_image *image, uint64_t offset, uint64_t size,
                              struct error *err);
/* Lets the caller write to `bytes`. */
MUST_USE bool file_image_allow_writes(struct file_image *image, struct error *err);
/* Whether `bytes` is backed by a file, and so can be dropped until it is written to. */
bool file_image_is_mapped(const struct file_image *image);
/* Whether all of `bytes` is readable. */
bool file_image_is_loaded(const struct file_image *image);
size_t file_image_mappings(const struct file_image *image);
/* Bytes expanded so far. */
size_t file_image_memory(const struct file_image *image);
void file_image_close(struct file_image *image);
