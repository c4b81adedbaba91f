#include "tp/journal/journal.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"

#define FLUSH_MAX (8 * MIB)

struct journal {
    const struct plant *plant;
    struct ring ring;
    struct file file;
    uint64_t start; /* Of the open file. */
    alignas(DISK_BLOCK) uint8_t block[DISK_BLOCK];
};

struct ring *journal_ring(struct journal *journal)
{
    return &journal->ring;
}

static bool begin_segment(struct journal *journal, uint64_t previous_end, struct error *err)
{
    const struct ring_header *ring = journal->ring.header;
    struct segment_header header = {
        SEGMENT_MAGIC, 0, JOURNAL_FORMAT, ring->plant_id, ring->token, ring->durable, previous_end};
    header.crc = segment_header_checksum(&header);
    memset(journal->block, 0, DISK_BLOCK);
    memcpy(journal->block, &header, sizeof header);

    g_autofree char *path = segment_path(journal->plant, header.start);
    file_close(&journal->file);
    if (!fs_replace(path, journal->block, DISK_BLOCK, err) ||
        !file_open(&journal->file, path, O_WRONLY, err))
        return false;
    /* Straight from the ring, at a tenth of the CPU, on the file systems that can. */
    fcntl(journal->file.fd, F_SETFL, O_DIRECT);
    journal->start = header.start;
    return true;
}

static void cover_unfinished(struct ring *ring)
{
    for (uint64_t position = ring->header->durable; position < ring->header->reserved;) {
        struct frame *frame = ring_frame(ring, position);
        uint64_t whole = ring_next_whole(ring, position);
        if (whole > position) {
            *frame = (struct frame){.size = MIN(whole - position, FRAME_MAX), .kind = FRAME_PAD};
            frame->crc = frame_checksum(frame);
            __atomic_store_n(&frame->stamp, position ^ ring->plant_id, __ATOMIC_RELEASE);
        }
        position += frame->size;
    }
}

static bool resume(struct journal *journal, uint64_t last, const struct ring_options *options,
                   struct error *err)
{
    struct ring *ring = &journal->ring;
    uint64_t durable = ring->header->durable;
    ring->header->base = durable;
    cover_unfinished(ring);
    if (options->prefault && !memory_prefault(ring->bytes, ring->size, NODE_ANY, err))
        return false;
    log_info("recovered %" PRIu64 " unsynced bytes from the journal's ring", ring_backlog(ring));
    struct segment_header empty; /* A file that got no frame is made again. */
    return segment_read_header(journal->plant, last, &empty, err) &&
           begin_segment(journal, durable == last ? empty.previous_end : durable, err);
}

static bool recover(struct journal *journal, const struct ring_options *options, uint64_t floor,
                    struct error *err)
{
    const struct plant *plant = journal->plant;
    g_autofree char *directory = plant_path(plant, "journal");
    size_t count = 0;
    g_autofree uint64_t *starts =
        fs_make_directory(directory, err) ? segment_list(plant, &count, err) : NULL;
    if (!starts)
        return false;
    uint64_t last = count ? starts[count - 1] : 0;
    if (segment_attach_ring(&journal->ring, plant, true) && journal->ring.header->durable >= floor)
        return resume(journal, last, options, err);
    ring_close(&journal->ring);

    uint64_t end = count ? segment_clean_end(plant, last) : JOURNAL_START;
    uint64_t position = end ? end : last + SEGMENT_SIZE + FLUSH_MAX + FRAME_MAX + RING_SIZE_MAX;
    if (position < floor) { /* Files are missing, so more may have been used than they show. */
        position = floor + SEGMENT_SIZE + RING_SIZE_MAX;
        end = 0;
    }
    return ring_create(&journal->ring, plant, options, align_up(position, DISK_BLOCK), err) &&
           begin_segment(journal, end, err);
}

struct journal *journal_open(const struct plant *plant, const struct ring_options *options,
                             uint64_t floor, struct error *err)
{
    struct journal *journal = g_aligned_alloc0(1, sizeof *journal, DISK_BLOCK);
    journal->plant = plant;
    if (recover(journal, options, floor, err))
        return journal;
    journal_close(journal);
    return NULL;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    file_close(&journal->file);
    ring_close(&journal->ring);
    g_aligned_free(journal);
}

bool journal_flush(struct journal *journal, struct error *err)
{
    const struct ring *ring = &journal->ring;
    uint64_t from = ring->header->durable, to = from, reserved = ring->header->reserved;
    while (to < reserved && to - from < FLUSH_MAX && ring_is_finished(ring, to))
        to += ring_frame(ring, to)->size;
    if (to == from)
        return true;
    if (from - journal->start >= SEGMENT_SIZE && !begin_segment(journal, from, err))
        return false;

    /* What follows `to` in its block is still being written, so that block goes from a copy. */
    uint64_t first = align_down(from, DISK_BLOCK), last = align_down(to, DISK_BLOCK);
    memcpy(journal->block, ring_frame(ring, last), to - last);
    memset(journal->block + (to - last), 0, DISK_BLOCK - (to - last));
    if (!file_write(&journal->file, ring_frame(ring, first), last - first,
                    segment_offset(journal->start, first), err) ||
        !file_write(&journal->file, journal->block, to > last ? DISK_BLOCK : 0,
                    segment_offset(journal->start, last), err) ||
        !file_sync(&journal->file, err))
        return false;
    ring->header->durable = to; /* DURABLE */
    return true;
}

static bool flush_all(struct journal *journal, struct error *err)
{
    while (ring_backlog(&journal->ring))
        if (!journal_flush(journal, err))
            return false;
    return true;
}

bool journal_stop(struct journal *journal, struct error *err)
{
    union {
        struct frame frame;
        uint8_t bytes[FRAME_UNIT];
    } stop = {.bytes = {0}};
    stop.frame = (struct frame){.size = FRAME_UNIT, .kind = FRAME_STOP, .time = clock_now()};
    stop.frame.crc = frame_checksum(&stop.frame);
    if (!flush_all(journal, err))
        return false;
    uint64_t end = ring_append(&journal->ring, &stop.frame);
    if (!flush_all(journal, err) ||
        !file_truncate(&journal->file, segment_offset(journal->start, end), err) ||
        !file_sync(&journal->file, err))
        return false;
    ring_remove(journal->plant);
    return true;
}
