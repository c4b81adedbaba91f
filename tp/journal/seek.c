#include "tp/journal/seek.h"

#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "store/disk/manifest.h"
#include "tp/journal/cursor.h"
#include "tp/journal/segment.h"

bool seek_oldest(struct link *link, uint64_t *position, struct error *err)
{
    size_t count;
    g_autofree uint64_t *starts = segment_list(link_plant(link), &count, err);
    if (starts)
        *position = count ? starts[0] : JOURNAL_START;
    return starts;
}

bool seek_check(struct link *link, uint64_t position, bool may_be_lost, struct error *err)
{
    const struct ring *ring = link_ring(link);
    uint64_t end = ring->header->reserved, oldest;
    if (position % FRAME_UNIT || position < JOURNAL_START || position > end)
        return error_set(err, "%" PRId64 " is no position of this journal, which ends at %" PRIu64,
                         (int64_t)position, end);
    if (!seek_oldest(link, &oldest, err))
        return false;
    if (may_be_lost || position == end)
        return true;
    if (position < oldest)
        return error_set(err, "%" PRIu64 " has expired; the journal now begins at %" PRIu64,
                         position, oldest);
    struct cursor *cursor = cursor_new(link_plant(link), ring, false, position);
    struct frames frames;
    enum cursor_result result = cursor_read(cursor, &frames, err);
    /* In the ring, the middle of a frame looks like one that is still being written. */
    for (int naps = 0; result == CURSOR_END && cursor_position(cursor) < end && naps < 100;
         naps++) {
        clock_sleep_ns(NS_PER_MS);
        result = cursor_read(cursor, &frames, err);
    }
    bool is_stuck = result == CURSOR_END && cursor_position(cursor) < end;
    cursor_free(cursor);
    if (is_stuck)
        return error_set(err, "no frame of the journal begins at %" PRIu64, position);
    return result == CURSOR_FRAMES || result == CURSOR_END;
}

static bool has_relayed(const struct plant *plant)
{
    for (size_t f = 0; f < plant->feed_count; f++)
        if (strcmp(plant->feeds[f].protocol, PROTOCOL_RELAY) == 0)
            return true;
    return false;
}

static int64_t last_written(const struct plant *plant, uint64_t start)
{
    g_autofree char *path = segment_path(plant, start);
    struct stat info;
    return stat(path, &info) == 0 ? (info.st_mtime - UNIX_SECONDS_AT_2000) * NS_PER_SECOND
                                  : NULL_LONG;
}

/* The history does not say where its rows were journalled. By the wall clock, that was no more than
 * a day before their date. */
static bool seek_by_age(struct link *link, int32_t date, uint64_t *position, bool *is_whole,
                        struct error *err)
{
    const struct plant *plant = link_plant(link);
    size_t count, first = 0;
    g_autofree uint64_t *starts = segment_list(plant, &count, err);
    struct trading_day day;
    if (!starts || !count || !calendar_day_of(plant->calendar, date, &day))
        return starts && error_set(err, "the journal has nothing of that date");
    while (!link_has_feed_clock(link) && first + 1 < count &&
           last_written(plant, starts[first]) < day.begin - NS_PER_DAY)
        first++;
    *position = starts[first];
    *is_whole = first || *position == JOURNAL_START;
    if (!*is_whole && !link_has_feed_clock(link)) {
        struct cursor *cursor = cursor_new(plant, link_ring(link), false, *position);
        struct frames frames;
        *is_whole = cursor_read(cursor, &frames, err) == CURSOR_FRAMES &&
                    frames_at(&frames, frames.from)->time < day.begin;
        cursor_free(cursor);
    }
    return true;
}

bool seek_date(struct link *link, int32_t date, uint64_t *position, bool *is_whole,
               struct error *err)
{
    const struct plant *plant = link_plant(link);
    g_autoptr(held_manifest) manifest = manifest_read(plant->directory, err);
    if (!manifest)
        return false;
    bool is_in_parts = !has_relayed(plant);
    for (size_t i = 0; i < manifest->closed->len; i++)
        is_in_parts &= g_array_index(manifest->closed, struct closed_date, i).date < date;
    if (!is_in_parts)
        return seek_by_age(link, date, position, is_whole, err);
    uint64_t first = manifest->position;
    bool has_loads = false;
    for (size_t i = 0; i < manifest->parts->len; i++) {
        const struct part_entry *part = manifest_part(manifest, i);
        first = part->date >= date ? MIN(first, part->from) : first;
        has_loads |= part->date >= date && part->loaded;
    }
    *position = UINT64_MAX;
    /* Nor does a text load's part say where it was announced. */
    if (has_loads && !seek_by_age(link, date, position, is_whole, err))
        return false;
    *position = MIN(*position, MAX(first, JOURNAL_START));
    *is_whole = true;
    return true;
}
