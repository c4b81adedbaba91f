#include "tp/journal/cursor.h"

#include <glib.h>
#include <inttypes.h>

#include "tp/journal/frame_check.h"
#include "tp/journal/stripe.h"

#define POLL_BYTES (32 * KIB) /* Stays in the cache while its reader works on it. */
#define READ_BYTES (256 * KIB)
#define UNBOUNDED UINT64_MAX

struct cursor {
    const struct plant *plant;
    const struct ring *ring;
    bool abandoned;
    uint64_t position;

    struct stripe_reader reader;
    uint64_t next_start; /* Of the file after that one, or 0 if none was seen. */
    uint64_t end;        /* Of the file's frames, where the next file says; else 0. */
    bool cut_reported;
    alignas(CACHE_LINE) uint8_t buffer[FRAME_MAX + POLL_BYTES];
};

struct cursor *cursor_new(const struct plant *plant, const struct ring *ring, bool abandoned,
                          uint64_t position)
{
    struct cursor *cursor = g_aligned_alloc(1, sizeof *cursor, CACHE_LINE);
    memset(cursor, 0, offsetof(struct cursor, buffer));
    cursor->plant = plant;
    cursor->ring = ring && ring->header ? ring : NULL;
    cursor->abandoned = abandoned;
    cursor->position = position;
    return cursor;
}

void cursor_free(struct cursor *cursor)
{
    if (cursor)
        stripe_reader_close(&cursor->reader);
    g_aligned_free(cursor);
}

uint64_t cursor_position(const struct cursor *cursor)
{
    return cursor->position;
}

static enum cursor_result advance(struct cursor *cursor, uint64_t to, struct frames *frames,
                                  enum cursor_result result)
{
    *frames = (struct frames){cursor->position, to, cursor->buffer};
    cursor->position = to;
    return result;
}

enum cursor_result cursor_poll(struct cursor *cursor, struct frames *frames)
{
    const struct ring *ring = cursor->ring;
    if (!ring)
        return CURSOR_LAPPED;
    uint64_t from = cursor->position, to = from, reserved = ring->header->reserved;
    while (to < reserved && to - from < POLL_BYTES && ring_is_finished(ring, to)) {
        uint32_t size = __atomic_load_n(&ring_frame(ring, to)->size, __ATOMIC_RELAXED);
        if (!frame_size_is_sane(size))
            break; /* Being overwritten. */
        to += size;
    }
    if (to > from)
        memcpy(cursor->buffer, ring_frame(ring, from), to - from);
    if (!ring_holds(ring, from))
        return CURSOR_LAPPED;
    return to > from ? advance(cursor, to, frames, CURSOR_FRAMES) : CURSOR_END;
}

/* Opens the last file that starts at or before the position, if there is one. */
static bool find_file(struct cursor *cursor, struct error *err)
{
    size_t count, next = 0;
    g_autofree uint64_t *starts = segment_list(cursor->plant, &count, err);
    if (!starts)
        return false;
    while (next < count && starts[next] <= cursor->position)
        next++;
    struct segment_header header = {0};
    if (next < count && !segment_read_header(cursor->plant, starts[next], &header, err))
        return false;
    cursor->next_start = starts[next];
    cursor->end = header.previous_end;
    stripe_reader_close(&cursor->reader);
    return !next || stripe_reader_open(&cursor->reader, cursor->plant, starts[next - 1], err);
}

/* Fills the buffer from the file, not past `limit`. Gives the bytes read, or -1. */
static ssize_t fill(struct cursor *cursor, uint64_t position, size_t size, uint64_t limit,
                    struct error *err)
{
    if (!cursor->reader.file.path || position >= limit)
        return 0;
    return stripe_read(&cursor->reader, cursor->buffer, MIN(size, limit - position), position, err);
}

/* The size of the frame that seems to begin `offset` bytes into what fill() read, or 0. */
static size_t claimed_size(const struct cursor *cursor, uint64_t position, size_t offset, size_t n)
{
    const struct frame *frame = (const struct frame *)(cursor->buffer + offset);
    return offset + sizeof *frame <= n &&
                   frame->stamp == ((position + offset) ^ cursor->plant->id) &&
                   frame_size_is_sane(frame->size)
               ? frame->size
               : 0;
}

/* Reads the run of good frames at `position`. Gives its length, or -1. */
static ssize_t read_frames(struct cursor *cursor, uint64_t position, uint64_t limit,
                           struct error *err)
{
    ssize_t n = fill(cursor, position, READ_BYTES, limit, err);
    size_t size = n < 0 ? 0 : claimed_size(cursor, position, 0, n), good = 0;
    if (size > READ_BYTES)
        n = fill(cursor, position, size, limit, err);
    while (n >= 0 && (size = claimed_size(cursor, position, good, n)) && good + size <= (size_t)n) {
        const struct frame *frame = (const struct frame *)(cursor->buffer + good);
        if (frame->crc != frame_checksum(frame) || !frame_is_sound(frame, cursor->plant->schema))
            break;
        good += size;
    }
    return n < 0 ? -1 : (ssize_t)good;
}

/* Looks past bad bytes for the next good frame. `*found` is 0 if the file has none. */
static bool resynchronise(struct cursor *cursor, uint64_t limit, uint64_t *found, struct error *err)
{
    for (uint64_t position = cursor->position + FRAME_UNIT;;) {
        ssize_t n = fill(cursor, position, READ_BYTES, limit, err), offset = 0;
        *found = 0;
        if (n < FRAME_UNIT)
            return n >= 0;
        while (offset < n && !claimed_size(cursor, position, offset, n))
            offset += FRAME_UNIT;
        position += offset;
        if (offset >= n)
            continue;
        ssize_t good = read_frames(cursor, position, limit, err);
        *found = position;
        if (good)
            return good > 0;
        position += FRAME_UNIT;
    }
}

static enum cursor_result lose(struct cursor *cursor, uint64_t to, const char *cause,
                               struct frames *frames, struct error *err)
{
    if (cursor->reader.file.path)
        error_set(err, "%s %s at byte %" PRIu64, cursor->reader.file.path, cause,
                  segment_offset(cursor->reader.start, cursor->position));
    else
        error_set(err, "the oldest files of %s/journal have expired or are missing",
                  cursor->plant->directory);
    error_prefix(err, "journal positions %" PRIu64 " to %" PRIu64 " are lost", cursor->position,
                 to);
    return advance(cursor, to, frames, CURSOR_LOST);
}

/* How far the open file's frames can be trusted to go. */
static uint64_t file_limit(const struct cursor *cursor)
{
    uint64_t limit = cursor->end          ? cursor->end
                     : cursor->next_start ? cursor->next_start
                                          : UNBOUNDED;
    uint64_t durable = cursor->ring ? cursor->ring->header->durable : UNBOUNDED;
    return MIN(limit, durable);
}

/* No good frame is at the position, although the file was just looked up. CURSOR_LAPPED here
 * means that the cursor moved over positions that were never used. */
static enum cursor_result cross_hole(struct cursor *cursor, struct frames *frames,
                                     struct error *err)
{
    uint64_t limit = file_limit(cursor), found;
    if (!resynchronise(cursor, limit, &found, err))
        return CURSOR_FAILED;
    if (found)
        return lose(cursor, found, "is damaged", frames, err);

    uint64_t clean_end =
        cursor->reader.file.path ? segment_clean_end(cursor->plant, cursor->reader.start) : 0;
    bool whole =
        cursor->end ? cursor->position >= cursor->end : clean_end && cursor->position >= clean_end;
    if (whole && cursor->next_start)
        return advance(cursor, cursor->next_start, frames, CURSOR_LAPPED);
    if (whole || (!cursor->reader.file.path && limit == UNBOUNDED) || cursor->cut_reported)
        return CURSOR_END;
    if (limit != UNBOUNDED)
        return lose(cursor, MAX(limit, cursor->position + FRAME_UNIT), "is cut short", frames, err);

    /* The newest file ends with no clean stop and no ring: the host went down, or it was cut. */
    cursor->cut_reported = true;
    error_set(err,
              "%s ends at byte %" PRIu64
              " without a clean stop: any journal positions from %" PRIu64 " on are lost",
              cursor->reader.file.path, segment_offset(cursor->reader.start, cursor->position),
              cursor->position);
    return advance(cursor, cursor->position, frames, CURSOR_LOST);
}

static enum cursor_result read_files(struct cursor *cursor, struct frames *frames,
                                     struct error *err)
{
    for (bool fresh = false;; fresh = true) {
        if (fresh && !find_file(cursor, err))
            return CURSOR_FAILED;
        ssize_t good = read_frames(cursor, cursor->position, file_limit(cursor), err);
        if (good)
            return good < 0 ? CURSOR_FAILED
                            : advance(cursor, cursor->position + good, frames, CURSOR_FRAMES);
        if (fresh)
            return cross_hole(cursor, frames, err);
    }
}

enum cursor_result cursor_read(struct cursor *cursor, struct frames *frames, struct error *err)
{
    for (;;) {
        const struct ring *ring = cursor->ring;
        enum cursor_result result = CURSOR_LAPPED;
        if (!cursor->abandoned || (ring && cursor->position >= ring->header->durable))
            result = cursor_poll(cursor, frames);
        if (result == CURSOR_END && cursor->abandoned &&
            cursor->position < ring->header->reserved) {
            cursor->position = ring_next_whole(ring, cursor->position + FRAME_UNIT);
            continue;
        }
        if (result == CURSOR_LAPPED)
            result = read_files(cursor, frames, err);
        if (result != CURSOR_LAPPED)
            return result;
    }
}
