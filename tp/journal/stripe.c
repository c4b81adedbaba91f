#include "tp/journal/stripe.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#define PACKED_MAX (STRIPE_SIZE / 8 * 7)
#define PIECES_KEPT 4
#define STRIPES_AHEAD 8

struct unpacked {
    struct {
        uint64_t position; /* 0 for none. */
        uint8_t bytes[PIECE_SIZE + PIECE_SLACK];
    } pieces[PIECES_KEPT];
    uint8_t packed[PACKED_MAX + PIECE_SLACK];
};

size_t stripe_pack(const struct ring *ring, const struct schema *schema, uint64_t position,
                   uint64_t *frame, uint8_t *to)
{
    uint64_t stamp = position ^ ring->header->token;
    struct stripe_head head = {{stamp, stamp}, ~(position ^ ring->plant_id), {0}};
    size_t end = sizeof head;
    for (size_t p = 0; p < STRIPE_PIECES; p++) {
        size_t size =
            piece_pack(ring, schema, position + p * PIECE_SIZE, frame, to + end, PACKED_MAX - end);
        if (!size)
            return 0;
        head.ends[p] = end += size;
    }
    memcpy(to, &head, sizeof head);
    memset(to + end, 0, align_up(end, DISK_BLOCK) - end);
    return align_up(end, DISK_BLOCK);
}

bool stripe_reader_open(struct stripe_reader *reader, const struct plant *plant, uint64_t start,
                        struct error *err)
{
    *reader = (struct stripe_reader){.start = start, .plant_id = plant->id};
    g_autofree char *path = segment_path(plant, start);
    return segment_read_header(plant, start, &reader->header, err) &&
           file_open(&reader->file, path, O_RDONLY, err);
}

void stripe_reader_close(struct stripe_reader *reader)
{
    file_close(&reader->file);
    g_clear_pointer(&reader->unpacked, g_free);
}

static ssize_t read_plain(const struct stripe_reader *reader, void *to, size_t size,
                          uint64_t position)
{
    return pread(reader->file.fd, to, size, segment_offset(reader->start, position));
}

static bool is_packed(const struct stripe_reader *reader, uint64_t stripe, struct stripe_head *head)
{
    if (stripe < reader->start || read_plain(reader, head, sizeof *head, stripe) != sizeof *head)
        return false;
    uint64_t stamp = stripe ^ reader->header.ring_token;
    return reader->header.format ? head->stamps[0] == stamp || head->stamps[1] == stamp
                                 : head->spare_stamp == ~(stripe ^ reader->plant_id);
}

/* Gives NULL only if the disk fails. */
static const uint8_t *read_piece(struct stripe_reader *reader, const struct stripe_head *head,
                                 uint64_t position)
{
    if (!reader->unpacked)
        reader->unpacked = g_new0(struct unpacked, 1);
    struct unpacked *unpacked = reader->unpacked;
    size_t p = position % STRIPE_SIZE / PIECE_SIZE, slot = p % PIECES_KEPT;
    if (unpacked->pieces[slot].position == position)
        return unpacked->pieces[slot].bytes;
    size_t from = p ? head->ends[p - 1] : sizeof *head, end = head->ends[p];
    ssize_t size = from < end && end <= PACKED_MAX
                       ? read_plain(reader, unpacked->packed, end - from,
                                    align_down(position, STRIPE_SIZE) + from)
                       : 0;
    if (size < 0)
        return NULL;
    bool is_whole = piece_unpack(unpacked->packed, size, unpacked->pieces[slot].bytes);
    unpacked->pieces[slot].position = is_whole ? position : 0; /* Or it is still being written. */
    return unpacked->pieces[slot].bytes;
}

/* The kernel's own reading ahead would fill the page cache with the holes. */
static void read_ahead(struct stripe_reader *reader, uint64_t stripe, size_t packed_size)
{
    uint64_t before = reader->fetched_from;
    reader->fetched_from = packed_size ? stripe : 0;
    if (!before != !packed_size)
        posix_fadvise(reader->file.fd, 0, 0, packed_size ? POSIX_FADV_RANDOM : POSIX_FADV_NORMAL);
    for (size_t i = 0; packed_size && stripe > before && i < STRIPES_AHEAD; i++)
        if (i == 0 || i == STRIPES_AHEAD - 1 || stripe != before + STRIPE_SIZE)
            posix_fadvise(reader->file.fd, segment_offset(reader->start, stripe + i * STRIPE_SIZE),
                          packed_size, POSIX_FADV_WILLNEED);
}

/* Within one stripe. */
static ssize_t read_some(struct stripe_reader *reader, uint8_t *to, size_t size, uint64_t position)
{
    struct stripe_head head;
    uint64_t stripe = align_down(position, STRIPE_SIZE);
    bool is_plain = !is_packed(reader, stripe, &head);
    read_ahead(reader, stripe, is_plain ? 0 : MIN(head.ends[STRIPE_PIECES - 1], PACKED_MAX));
    if (is_plain)
        return read_plain(reader, to, size, position);
    for (size_t done = 0, count; done < size; done += count) {
        size_t skipped = (position + done) % PIECE_SIZE;
        const uint8_t *piece = read_piece(reader, &head, position + done - skipped);
        if (!piece)
            return -1;
        count = MIN(size - done, PIECE_SIZE - skipped);
        memcpy(to + done, piece + skipped, count);
    }
    return size;
}

ssize_t stripe_read(struct stripe_reader *reader, uint8_t *to, size_t size, uint64_t position,
                    struct error *err)
{
    size_t done = 0;
    for (bool has_more = true; has_more && done < size;) {
        size_t wanted = MIN(size - done, STRIPE_SIZE - (position + done) % STRIPE_SIZE);
        ssize_t count = read_some(reader, to + done, wanted, position + done);
        if (count < 0)
            return error_system(err, "cannot read %s", reader->file.path), -1;
        done += count;
        has_more = (size_t)count == wanted;
    }
    return done;
}
