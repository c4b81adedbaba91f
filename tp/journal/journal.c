#include "tp/journal/journal.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "tp/journal/stripe.h"

#define FLUSH_MAX (8 * MIB)
#define BEHIND_MAX (32 * MIB) /* The backlog that starts packing, or an eighth of a small ring. */
#define PACKING_SPELL GIB     /* It goes on this far, or the journal would crowd writedown out. */
#define PACKING_TRIAL (128 * MIB)

/* What packing has cost and saved since it was last judged. */
struct trial {
    uint64_t plain_bytes, written_bytes;
    int64_t packing_ns, total_ns;
};

struct journal {
    const struct plant *plant;
    struct ring ring;
    struct file file;
    uint64_t start;   /* Of the open file. */
    uint64_t written; /* Synced. It passes `durable` only where a frame crosses a stripe's end. */
    const struct schema *_Atomic schema;
    uint64_t packs_until, rests_until;
    struct trial trial;
    uint8_t *stripe;
    alignas(DISK_BLOCK) uint8_t block[DISK_BLOCK];
};

struct ring *journal_ring(struct journal *journal)
{
    return &journal->ring;
}

void journal_set_schema(struct journal *journal, const struct schema *schema)
{
    journal->schema = schema;
}

static bool begin_segment(struct journal *journal, uint64_t previous_end, struct error *err)
{
    const struct ring_header *ring = journal->ring.header;
    struct segment_header header = {
        SEGMENT_MAGIC, 0, SEGMENT_FORMAT, ring->plant_id, ring->token, ring->durable, previous_end};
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
    journal->start = journal->written = header.start;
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
    journal->schema = plant->schema;
    journal->stripe = g_aligned_alloc(1, STRIPE_SIZE, DISK_BLOCK);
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
    g_aligned_free(journal->stripe);
    g_aligned_free(journal);
}

/* What follows `to` in its block is still being written, so that block goes from a copy. */
static bool write_plain(struct journal *journal, uint64_t from, uint64_t to, struct error *err)
{
    const struct ring *ring = &journal->ring;
    uint64_t first = align_down(from, DISK_BLOCK), last = align_down(to, DISK_BLOCK);
    memcpy(journal->block, ring_frame(ring, last), to - last);
    memset(journal->block + (to - last), 0, DISK_BLOCK - (to - last));
    return file_write(&journal->file, ring_frame(ring, first), last - first,
                      segment_offset(journal->start, first), err) &&
           file_write(&journal->file, journal->block, to > last ? DISK_BLOCK : 0,
                      segment_offset(journal->start, last), err);
}

/* A disk may take the plain bytes in less time than packing takes. */
static void judge_packing(struct journal *journal)
{
    struct trial *trial = &journal->trial;
    if (trial->plain_bytes < PACKING_TRIAL)
        return;
    double disk_ns = trial->total_ns - trial->packing_ns;
    if (disk_ns * trial->plain_bytes / trial->written_bytes < trial->total_ns)
        journal->rests_until = journal->written + PACKING_SPELL;
    *trial = (struct trial){0};
}

static bool write_stripes(struct journal *journal, uint64_t to, struct error *err)
{
    struct trial *trial = &journal->trial;
    uint64_t at = align_up(journal->written, STRIPE_SIZE), frame = journal->ring.header->durable;
    bool ok = write_plain(journal, journal->written, at, err);
    for (; ok && at < to; at += STRIPE_SIZE) {
        int64_t began = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        size_t size = stripe_pack(&journal->ring, journal->schema, at, &frame, journal->stripe);
        trial->packing_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began;
        trial->plain_bytes += STRIPE_SIZE;
        trial->written_bytes += size ?: STRIPE_SIZE;
        ok = size ? file_write(&journal->file, journal->stripe, size,
                               segment_offset(journal->start, at), err)
                  : write_plain(journal, at, at + STRIPE_SIZE, err);
    }
    return ok;
}

static bool should_pack(struct journal *journal, uint64_t to)
{
    if (ring_backlog(&journal->ring) >= MIN(BEHIND_MAX, journal->ring.size / 8))
        journal->packs_until = to + PACKING_SPELL;
    return journal->rests_until <= journal->written && journal->written < journal->packs_until &&
           align_up(journal->written, STRIPE_SIZE) + STRIPE_SIZE <= to;
}

/* The end of the finished frames from `durable` that begin before one limit and end by the other.
 */
static uint64_t end_of_frames(const struct ring *ring, uint64_t begin_before, uint64_t end_by)
{
    uint64_t at = ring->header->durable;
    while (at < begin_before && ring_is_finished(ring, at) &&
           at + ring_frame(ring, at)->size <= end_by)
        at += ring_frame(ring, at)->size;
    return at;
}

bool journal_flush(struct journal *journal, struct error *err)
{
    const struct ring *ring = &journal->ring;
    uint64_t from = ring->header->durable, reserved = ring->header->reserved;
    uint64_t to = end_of_frames(ring, MIN(reserved, from + FLUSH_MAX), reserved);
    if (to == from)
        return true;
    if (from - journal->start >= SEGMENT_SIZE && !begin_segment(journal, from, err))
        return false;

    bool packs = should_pack(journal, to);
    uint64_t end = packs ? align_down(to, STRIPE_SIZE) : to; /* The next stripe may be whole too. */
    int64_t began = clock_steady_ns();
    if (!(packs ? write_stripes(journal, end, err)
                : write_plain(journal, journal->written, end, err)) ||
        !file_sync(&journal->file, err))
        return false;
    journal->written = end;
    ring->header->durable = packs ? end_of_frames(ring, end, end) : end; /* DURABLE */
    journal->trial.total_ns += packs ? clock_steady_ns() - began : 0;
    judge_packing(journal);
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
