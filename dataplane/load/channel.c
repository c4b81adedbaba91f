#include "dataplane/load/channel.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "tp/journal/cursor.h"
#include "tp/journal/segment.h"

#define MARKS_MAX (1 << 18)
#define TAPE_DISORDER_NS NS_PER_MS /* The tapes stamp messages as they number them. */

struct mark {
    uint64_t seq;
    int64_t time;
    uint32_t content;
};

static size_t mark_count(const struct channel_sample *sample)
{
    return sample->marks ? sample->marks->len : 0;
}

static const struct mark *mark_at(const struct channel_sample *sample, size_t n)
{
    return &g_array_index(sample->marks, struct mark, n);
}

bool sample_add(struct channel_sample *sample, struct lineage *lineage,
                const struct protocol *protocol, const struct packet *packet)
{
    lineage_open_packet(lineage, protocol, packet, NULL_INT);
    uint64_t last = 0;
    for (struct kept_message message;
         mark_count(sample) < MARKS_MAX && lineage_next(lineage, &message) && message.seq != last;
         last = message.seq) {
        if (!sample->marks) {
            sample->marks = g_array_new(false, false, sizeof(struct mark));
            memcpy(sample->session, message.session, SESSION_SIZE);
        }
        struct mark mark = {message.seq, message.time, crc32c(0, message.bytes, message.size)};
        if (memcmp(sample->session, message.session, SESSION_SIZE) == 0)
            g_array_append_val(sample->marks, mark);
    }
    return sample->marks;
}

static int by_number(const void *left, const void *right)
{
    const struct mark *a = left, *b = right;
    return (a->seq > b->seq) - (a->seq < b->seq);
}

void sample_finish(struct channel_sample *sample)
{
    if (sample->marks)
        g_array_sort(sample->marks, by_number);
}

void sample_clear(struct channel_sample *sample)
{
    g_clear_pointer(&sample->marks, g_array_unref);
}

/* A notice to the whole market can be the same on every channel, so most have to agree. */
enum likeness sample_likeness(const struct channel_sample *a, const struct channel_sample *b)
{
    if (a->marks && b->marks && memcmp(a->session, b->session, SESSION_SIZE) != 0)
        return LIKE_OTHER;
    size_t alike = 0, unlike = 0;
    for (size_t i = 0, j = 0; i < mark_count(a) && j < mark_count(b);) {
        const struct mark *x = mark_at(a, i), *y = mark_at(b, j);
        if (x->seq == y->seq)
            ++*(x->time == y->time && x->content == y->content ? &alike : &unlike);
        i += x->seq <= y->seq;
        j += y->seq <= x->seq;
    }
    return alike > unlike ? LIKE_SAME : unlike ? LIKE_OTHER : LIKE_UNKNOWN;
}

static enum likeness likeness_to_held(const struct mark *mark, const struct range *range)
{
    if (range->time_min == NULL_LONG)
        return LIKE_UNKNOWN;
    bool begins = mark->seq == range->from && range->first_time != NULL_LONG;
    if (begins ? mark->time != range->first_time
               : mark->time < range->time_min || mark->time > range->time_max)
        return LIKE_OTHER;
    /* Every channel may open its day at the same instant. */
    return mark->seq > 1 && (begins || (mark->seq == range->to && mark->time == range->time_max))
               ? LIKE_SAME
               : LIKE_MAYBE;
}

static enum likeness likeness_in_run(const struct mark *mark, const struct feed_ledger *feed,
                                     const struct run *run)
{
    if (mark->seq > run->highest)
        return mark->time < run->time_max - TAPE_DISORDER_NS ? LIKE_OTHER : LIKE_UNKNOWN;
    const struct range *range = ledger_range(feed, run->number, mark->seq);
    if (range->state == RANGE_HELD)
        return likeness_to_held(mark, range);
    const struct range *before = ledger_held_beside(feed, range, -1),
                       *after = ledger_held_beside(feed, range, +1);
    bool has_start = before && before->time_max != NULL_LONG,
         has_end = after && after->first_time != NULL_LONG;
    if ((has_start && mark->time < before->time_max - TAPE_DISORDER_NS) ||
        (has_end && mark->time > after->first_time + TAPE_DISORDER_NS))
        return LIKE_OTHER;
    return has_start && has_end ? LIKE_SAME : LIKE_UNKNOWN;
}

enum likeness sample_likeness_to_feed(const struct channel_sample *sample,
                                      const struct feed_ledger *feed)
{
    enum likeness best = LIKE_UNKNOWN;
    for (const struct run *run = feed->runs; run < feed->runs + feed->run_count; run++) {
        if (memcmp(run->session, sample->session, SESSION_SIZE) != 0 || run->time_min == NULL_LONG)
            continue;
        enum likeness overall = LIKE_UNKNOWN;
        for (size_t m = 0; m < mark_count(sample) && overall != LIKE_OTHER; m++) {
            enum likeness likeness = likeness_in_run(mark_at(sample, m), feed, run);
            overall = likeness == LIKE_OTHER ? likeness : MAX(overall, likeness);
        }
        best = MAX(best, overall);
    }
    return best;
}

/* Of one stored message, which tells only if it is of the sample's own stretch of time. */
static enum likeness likeness_to_message(const struct channel_sample *sample, uint64_t seq,
                                         int64_t time)
{
    const struct mark *first = mark_at(sample, 0), *last = mark_at(sample, mark_count(sample) - 1);
    if (seq <= 1 || time < first->time || time > last->time)
        return LIKE_MAYBE;
    const struct mark *mark =
        bsearch(&(struct mark){.seq = seq}, first, mark_count(sample), sizeof *first, by_number);
    if (mark)
        return mark->time == time ? LIKE_SAME : LIKE_OTHER;
    bool is_beside = (seq < first->seq && time > first->time + TAPE_DISORDER_NS) ||
                     (seq > last->seq && time < last->time - TAPE_DISORDER_NS);
    return is_beside ? LIKE_OTHER : LIKE_MAYBE;
}

static enum likeness likeness_to_frame(const struct channel_sample *sample, uint16_t feed,
                                       const struct frame *frame)
{
    FOR_EACH_RECORD (record, frame) {
        const struct span_record *span = (const struct span_record *)record;
        if (record->kind != RECORD_SPAN || record->subject != feed ||
            record->detail != RANGE_HELD || span->from > span->to ||
            memcmp(span->session, sample->session, SESSION_SIZE) != 0)
            continue;
        enum likeness likeness = likeness_to_message(sample, span->from, span->first_time);
        if (likeness != LIKE_MAYBE)
            return likeness;
    }
    return LIKE_MAYBE;
}

/* Of the first file that was written since that time, less a margin for the host's clock. */
static uint64_t journal_since(const struct plant *plant, int64_t time)
{
    size_t count = 0, first = 0;
    g_autofree uint64_t *starts = segment_list(plant, &count, &(struct error){0});
    for (struct stat info; starts && first + 1 < count; first++) {
        g_autofree char *path = segment_path(plant, starts[first]);
        if (stat(path, &info) == 0 &&
            (info.st_mtime - UNIX_SECONDS_AT_2000) * NS_PER_SECOND > time - NS_PER_HOUR)
            break;
    }
    return starts && count ? starts[first] : JOURNAL_START;
}

enum likeness sample_likeness_to_journal(const struct channel_sample *sample,
                                         const struct plant *plant, uint16_t feed)
{
    struct cursor *cursor =
        cursor_new(plant, NULL, true, journal_since(plant, mark_at(sample, 0)->time));
    enum likeness likeness = LIKE_MAYBE;
    enum cursor_result result = CURSOR_FRAMES;
    while (likeness == LIKE_MAYBE && (result == CURSOR_FRAMES || result == CURSOR_LOST)) {
        struct frames frames;
        if ((result = cursor_read(cursor, &frames, &(struct error){0})) != CURSOR_FRAMES)
            continue;
        FOR_EACH_FRAME (position, &frames)
            if (likeness == LIKE_MAYBE)
                likeness = likeness_to_frame(sample, feed, frames_at(&frames, position));
    }
    cursor_free(cursor);
    return likeness;
}
