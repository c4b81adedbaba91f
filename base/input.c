#include "base/input.h"

#include <archive.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* zlib comes first, and passes on what is not gzip, because libarchive skips gzip's checksum. */
struct input {
    gzFile gzip;
    struct archive *archive;
    char *path;
    int fd;
    off_t file_size;
    bool ended, failed;
    size_t head_size, head_used;
    uint8_t head[INPUT_PEEK_MAX];
    uint8_t block[256 * KIB];
};

static size_t read_some(struct input *input, uint8_t *buffer, size_t size)
{
    size_t done = 0;
    while (done < size && !input->ended) {
        /* A failing call loses what it had copied, so ask for little at a time. */
        ssize_t n = archive_read_data(input->archive, buffer + done, MIN(size - done, 4 * KIB));
        input->ended = n <= 0;
        input->failed = n < 0;
        done += MAX(n, 0);
    }
    return done;
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **block)
{
    (void)archive;
    struct input *input = context;
    *block = input->block;
    int size = gzread(input->gzip, input->block, sizeof input->block);
    return MAX(size, 0); /* ended_well() finds any error. */
}

/* Gives false if the stream ended for any reason but its end. */
static bool ended_well(const struct input *input, struct error *err)
{
    int code;
    const char *cause = gzerror(input->gzip, &code);
    if (code == Z_OK && !input->failed)
        return true;
    if (code != Z_OK)
        cause = strrchr(cause, ':') ? strrchr(cause, ':') + 2 : cause;
    else if (!(cause = archive_error_string(input->archive)))
        cause = "truncated";
    bool cut =
        code == Z_BUF_ERROR || strcasestr(cause, "truncated") || strstr(cause, "No progress");
    error_format(err, cut ? ENODATA : EBADMSG, "%s %s: %s", input->path,
                 cut               ? "is cut short"
                 : code == Z_ERRNO ? "cannot be read"
                                   : "is damaged",
                 cause);
    return false;
}

static bool start(struct input *input, struct error *err)
{
    struct stat info;
    input->fd = strcmp(input->path, "-") ? open(input->path, O_RDONLY | O_CLOEXEC) : dup(0);
    if (input->fd < 0 || fstat(input->fd, &info) != 0)
        return error_system(err, "cannot open %s", input->path);
    if (S_ISDIR(info.st_mode))
        return error_set(err, "%s is a directory; name the files in it", input->path);
    input->file_size = info.st_size;

    if (!(input->gzip = gzdopen(dup(input->fd), "rb")))
        return error_system(err, "cannot read %s", input->path);
    gzbuffer(input->gzip, 64 * KIB);
    archive_read_support_filter_xz(input->archive);
    archive_read_support_filter_zstd(input->archive);
    archive_read_support_format_empty(input->archive);
    archive_read_support_format_raw(input->archive);
    struct archive_entry *entry;
    int status = archive_read_open(input->archive, input, NULL, read_block, NULL);
    if (status == ARCHIVE_OK)
        status = archive_read_next_header(input->archive, &entry);
    input->failed = status < ARCHIVE_OK;
    input->ended = status != ARCHIVE_OK;
    input->head_size = read_some(input, input->head, sizeof input->head);
    return input->head_size || ended_well(input, err);
}

struct input *input_open(const char *path, struct error *err)
{
    struct input *input = g_new0(struct input, 1);
    input->path = g_strdup(path);
    input->archive = archive_read_new();
    if (start(input, err))
        return input;
    input_close(input);
    return NULL;
}

void input_close(struct input *input)
{
    if (!input)
        return;
    archive_read_free(input->archive);
    if (input->gzip)
        gzclose(input->gzip);
    if (input->fd >= 0)
        close(input->fd);
    g_free(input->path);
    g_free(input);
}

const uint8_t *input_head(const struct input *input, size_t *size)
{
    *size = input->head_size;
    return input->head;
}

ssize_t input_read(struct input *input, void *buffer, size_t size, struct error *err)
{
    size_t done = MIN(size, input->head_size - input->head_used);
    memcpy(buffer, input->head + input->head_used, done);
    input->head_used += done;
    done += read_some(input, (uint8_t *)buffer + done, size - done);
    return done || !input->ended || ended_well(input, err) ? (ssize_t)done : -1;
}

bool input_verify(const struct input *input, struct error *err)
{
    bool plain = gzdirect(input->gzip) && archive_filter_count(input->archive) == 1;
    if (plain || !input->file_size || strcmp(input->path, "-") == 0)
        return true;
    struct input *again = input_open(input->path, err);
    ssize_t size = again ? 1 : -1;
    for (char skipped[16 * KIB]; size > 0;)
        size = input_read(again, skipped, sizeof skipped, err);
    input_close(again);
    return size == 0 || err->system_code == ENODATA;
}

const char *input_path(const struct input *input)
{
    return input->path;
}

double input_progress(const struct input *input)
{
    return input->file_size ? (double)gzoffset(input->gzip) / input->file_size : 0;
}
