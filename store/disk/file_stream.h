/* store/disk/file_stream.h - writes a file from start to end, with its checksum, plain or in kdb+'s
 * compressed format. A failed write is remembered and reported by file_stream_finish(). */
#pragma once

#include "base/fs.h"

/* Of a file as it is stored. */
struct file_digest {
    uint64_t size;
    uint32_t crc;
};

/* The page cache keeps such writes in huge pages, which readers then map. */
#define FILE_STREAM_BUFFER (2 * MIB)

/* Zeroed means closed. */
struct file_stream {
    uint8_t *buffer;
    size_t buffered, checked; /* The second are in the digest's checksum already. */
    uint64_t flushed;         /* Before compression. */
    struct file file;
    struct file_digest digest;
    uint64_t handed_to_disk;
    struct block_packer *packer;
    bool failed;
    struct error error;
};

/* `gzip_level` is 0 for a plain file. */
MUST_USE bool file_stream_open(struct file_stream *stream, const char *path, int gzip_level,
                               struct error *err);
void file_stream_write_across(struct file_stream *stream, const void *data, size_t size);
void file_stream_zeros(struct file_stream *stream, size_t size);
/* For a plain file: the checksum of what was written since the last call. */
uint32_t file_stream_take_crc(struct file_stream *stream);
/* Writes what is buffered, and reports any failure so far. */
MUST_USE bool file_stream_drain(struct file_stream *stream, struct error *err);
/* Syncs the file, and closes the stream whatever the outcome. `digest` may be NULL. */
MUST_USE bool file_stream_finish(struct file_stream *stream, struct file_digest *digest,
                                 struct error *err);
void file_stream_close(struct file_stream *stream);

static inline void file_stream_write(struct file_stream *stream, const void *data, size_t size)
{
    if (UNLIKELY(size >= FILE_STREAM_BUFFER - stream->buffered)) {
        file_stream_write_across(stream, data, size);
        return;
    }
    memcpy(stream->buffer + stream->buffered, data, size);
    stream->buffered += size;
}

static inline uint64_t file_stream_offset(const struct file_stream *stream)
{
    return stream->flushed + stream->buffered;
}

/* Reads a whole file to take its digest. */
MUST_USE bool file_digest_read(const char *path, struct file_digest *digest, struct error *err);
