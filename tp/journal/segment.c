#include "tp/journal/segment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define NAME_DIGITS 20
#define SUFFIX ".journal"

char *segment_path(const struct plant *plant, uint64_t start)
{
    return g_strdup_printf("%s/journal/%0*" PRIu64 SUFFIX, plant->directory, NAME_DIGITS, start);
}

static int is_segment(const struct dirent *entry)
{
    return strspn(entry->d_name, "0123456789") == NAME_DIGITS &&
           strcmp(entry->d_name + NAME_DIGITS, SUFFIX) == 0;
}

uint64_t *segment_list(const struct plant *plant, size_t *count, struct error *err)
{
    g_autofree char *directory = plant_path(plant, "journal");
    struct dirent **entries = NULL;
    int found = scandir(directory, &entries, is_segment, alphasort);
    if (found < 0 && errno != ENOENT) {
        error_system(err, "cannot list %s", directory);
        return NULL;
    }
    *count = MAX(found, 0);
    uint64_t *starts = g_new0(uint64_t, *count + 1);
    for (size_t i = 0; i < *count; i++) {
        starts[i] = strtoull(entries[i]->d_name, NULL, 10);
        free(entries[i]);
    }
    free(entries);
    return starts;
}

/* A negative offset counts from the end. Gives the offset after what was read, or 0. */
static uint64_t read_at(const char *path, void *to, size_t size, off_t offset)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    offset = lseek(fd, offset, offset < 0 ? SEEK_END : SEEK_SET);
    bool whole = offset >= 0 && read(fd, to, size) == (ssize_t)size;
    close(fd);
    return whole ? offset + size : 0;
}

bool segment_read_header(const struct plant *plant, uint64_t start, struct segment_header *header,
                         struct error *err)
{
    g_autofree char *path = segment_path(plant, start);
    if (!read_at(path, header, sizeof *header, 0) ||
        memcmp(header->magic, SEGMENT_MAGIC, sizeof header->magic) != 0 ||
        header->crc != segment_header_checksum(header)) {
        *header = (struct segment_header){0};
        return true;
    }
    if (header->format > SEGMENT_FORMAT)
        return error_set(err, "%s has format %u, of a later release; upgrade tickd", path,
                         header->format);
    if (header->plant_id != plant->id || header->start != start)
        return error_set(err, "%s is another plant's, or was renamed; move it away", path);
    return true;
}

uint64_t segment_clean_end(const struct plant *plant, uint64_t start)
{
    g_autofree char *path = segment_path(plant, start);
    union {
        struct frame frame;
        uint8_t bytes[FRAME_UNIT];
    } last;
    uint64_t size = read_at(path, &last, sizeof last, -(off_t)sizeof last);
    uint64_t end = start + size - segment_offset(start, start);
    return size && last.frame.stamp == ((end - FRAME_UNIT) ^ plant->id) &&
                   last.frame.size == FRAME_UNIT && last.frame.kind == FRAME_STOP &&
                   last.frame.crc == frame_checksum(&last.frame)
               ? end
               : 0;
}

bool segment_attach_ring(struct ring *ring, const struct plant *plant, bool writable)
{
    if (!ring_attach(ring, plant, writable))
        return false;
    struct error ignored;
    size_t count = 0;
    g_autofree uint64_t *starts = segment_list(plant, &count, &ignored);
    struct segment_header header = {0};
    /* Otherwise the files were restored or removed from under the ring. */
    if (count && segment_read_header(plant, starts[count - 1], &header, &ignored) &&
        (header.ring_token == ring->header->token || !header.format) &&
        ring->header->durable - starts[count - 1] <= SEGMENT_SIZE + RING_SIZE_MAX)
        return true;
    ring_close(ring);
    return false;
}
