#include "base/input.h"

#include <archive.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

struct input {
    struct archive *archive;
    char *path;
    int fd;
    off_t file_size;
    bool ended, failed;
    size_t head_size, head_used;
    uint8_t head[INPUT_PEEK_MAX];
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

static bool explain(const struct input *input, struct error *err)
{
    const char *cause = archive_error_string(input->archive);
    return error_set(err, "cannot read %s: %s", input->path,
                     cause ? cause : "its compressed data is cut short or damaged");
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

    archive_read_support_filter_gzip(input->archive);
    archive_read_support_filter_xz(input->archive);
    archive_read_support_filter_zstd(input->archive);
    archive_read_support_format_empty(input->archive);
    archive_read_support_format_raw(input->archive);
    struct archive_entry *entry;
    int status = archive_read_open_fd(input->archive, input->fd, 256 * KIB);
    if (status == ARCHIVE_OK)
        status = archive_read_next_header(input->archive, &entry);
    if (status < ARCHIVE_OK)
        return explain(input, err);
    input->ended = status == ARCHIVE_EOF;
    input->head_size = read_some(input, input->head, sizeof input->head);
    return true;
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
    if (done || !input->failed)
        return done;
    explain(input, err);
    return -1;
}

const char *input_path(const struct input *input)
{
    return input->path;
}

double input_progress(const struct input *input)
{
    return input->file_size ? (double)archive_filter_bytes(input->archive, -1) / input->file_size
                            : 0;
}
