#include "store/disk/file_stream.h"

#include <fcntl.h>
#include <glib.h>
#include <libdeflate.h>
#include <unistd.h>

#include "base/checksum.h"
#include "store/disk/file_image.h"

#define BLOCK_SIZE (128 * KIB) /* The usual choice in kdb+. */
#define READ_STEP (256 * KIB)
#define WRITEBACK_STEP (4 * MIB)

struct block_packer {
    struct libdeflate_compressor *zlib;
    int level;
    GArray *entries;
    uint8_t packed[BLOCK_SIZE];
};

static void put(struct file_stream *stream, const void *data, size_t size)
{
    struct file_digest *digest = &stream->digest;
    stream->failed =
        stream->failed || !file_write(&stream->file, data, size, digest->size, &stream->error);
    digest->crc =
        crc32c(digest->crc, (const uint8_t *)data + stream->checked, size - stream->checked);
    digest->size += size;
    stream->checked = 0;
    /* Only a hint: the disk works while we do, and the final sync finds little left. */
    uint64_t waiting = align_down(digest->size, WRITEBACK_STEP) - stream->handed_to_disk;
    if (waiting) {
        sync_file_range(stream->file.fd, stream->handed_to_disk, waiting, SYNC_FILE_RANGE_WRITE);
        stream->handed_to_disk += waiting;
    }
}

static void put_block(struct file_stream *stream, const uint8_t *data, size_t size)
{
    struct block_packer *packer = stream->packer;
    size_t packed = libdeflate_zlib_compress(packer->zlib, data, size, packer->packed, size - 1);
    struct block_entry entry = {packed ? packed : size,
                                packed ? COMPRESSION_GZIP : COMPRESSION_NONE};
    g_array_append_val(packer->entries, entry);
    put(stream, packed ? packer->packed : data, entry.size);
}

static void flush(struct file_stream *stream)
{
    if (!stream->packer)
        put(stream, stream->buffer, stream->buffered);
    for (size_t at = 0; stream->packer && !stream->failed && at < stream->buffered;
         at += BLOCK_SIZE)
        put_block(stream, stream->buffer + at, MIN(BLOCK_SIZE, stream->buffered - at));
    stream->flushed += stream->buffered;
    stream->buffered = 0;
}

static void put_trailer(struct file_stream *stream)
{
    GArray *entries = stream->packer->entries;
    struct block_trailer trailer = {.version = 3,
                                    .compression = COMPRESSION_GZIP,
                                    .level = stream->packer->level,
                                    .size = stream->flushed,
                                    .offset = stream->digest.size,
                                    .block_size = BLOCK_SIZE};
    uint64_t count = entries->len;
    put(stream, &trailer, sizeof trailer);
    put(stream, entries->data, count * sizeof(struct block_entry));
    put(stream, &count, sizeof count);
}

bool file_stream_open(struct file_stream *stream, const char *path, int gzip_level,
                      struct error *err)
{
    *stream = (struct file_stream){0};
    if (!file_open(&stream->file, path, O_WRONLY | O_CREAT | O_TRUNC, err))
        return false;
    stream->buffer = g_malloc(FILE_STREAM_BUFFER);
    if (!gzip_level)
        return true;
    stream->packer = g_new(struct block_packer, 1);
    stream->packer->level = gzip_level;
    stream->packer->entries = g_array_new(false, false, sizeof(struct block_entry));
    if (!(stream->packer->zlib = libdeflate_alloc_compressor(gzip_level))) {
        file_stream_close(stream);
        return error_set(err, "cannot compress %s at level %d", path, gzip_level);
    }
    put(stream, COMPRESSED_MAGIC, COMPRESSED_MAGIC_SIZE);
    return true;
}

void file_stream_write_across(struct file_stream *stream, const void *data, size_t size)
{
    for (size_t done = 0, count; done < size; done += count) {
        const uint8_t *from = (const uint8_t *)data + done;
        count = MIN(size - done, FILE_STREAM_BUFFER - stream->buffered);
        if (count == FILE_STREAM_BUFFER && !stream->packer) {
            put(stream, from, count);
            stream->flushed += count;
            continue;
        }
        memcpy(stream->buffer + stream->buffered, from, count);
        if ((stream->buffered += count) == FILE_STREAM_BUFFER)
            flush(stream);
    }
}

uint32_t file_stream_take_crc(struct file_stream *stream)
{
    uint32_t crc = crc32c(stream->digest.crc, stream->buffer + stream->checked,
                          stream->buffered - stream->checked);
    stream->checked = stream->buffered;
    stream->digest.crc = 0;
    return crc;
}

bool file_stream_drain(struct file_stream *stream, struct error *err)
{
    flush(stream);
    if (stream->failed)
        *err = stream->error;
    return !stream->failed;
}

void file_stream_zeros(struct file_stream *stream, size_t size)
{
    static const uint8_t zeros[4 * KIB];
    for (size_t done = 0; done < size; done += sizeof zeros)
        file_stream_write(stream, zeros, MIN(size - done, sizeof zeros));
}

bool file_stream_finish(struct file_stream *stream, struct file_digest *digest, struct error *err)
{
    flush(stream);
    if (stream->packer)
        put_trailer(stream);
    bool ok = file_stream_drain(stream, err) && file_sync(&stream->file, err);
    if (digest)
        *digest = stream->digest;
    file_stream_close(stream);
    return ok;
}

void file_stream_close(struct file_stream *stream)
{
    if (stream->packer) {
        libdeflate_free_compressor(stream->packer->zlib);
        g_array_unref(stream->packer->entries);
    }
    g_free(stream->packer);
    g_free(stream->buffer);
    file_close(&stream->file);
    *stream = (struct file_stream){0};
}

bool file_digest_read(const char *path, struct file_digest *digest, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autofree uint8_t *buffer = g_malloc(READ_STEP);
    *digest = (struct file_digest){0};
    ssize_t n = -1;
    while (fd >= 0 && (n = read(fd, buffer, READ_STEP)) > 0) {
        digest->crc = crc32c(digest->crc, buffer, n);
        digest->size += n;
    }
    bool ok = n == 0 || error_system(err, "cannot read %s", path);
    if (fd >= 0)
        close(fd);
    return ok;
}
