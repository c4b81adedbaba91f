/* dataplane/feeds/stretch.h - consecutive messages that a decoder takes in one loop, because all
 * that is left to do for each is to find its time and decode it. A decode_alike() is:
 *
 *     struct stretch stretch = stretch_begin(given, decoder);
 *     while (stretch.left && stretch_enter(...) && stretch_leave(..., decode(...), ...))
 *         continue;
 *     *given = stretch;
 */
#pragma once

#include "dataplane/feeds/protocol.h"

struct stretch {
    const uint8_t *at; /* The next message's length. */
    /* NULL if they lie end to end. Otherwise `at` for each after the first, and one to spare. */
    const uint8_t *const *later;
    size_t left;
    int64_t earliest, latest;   /* A message of another time ends it, and is left. */
    int64_t time_min, time_max; /* Of those taken. */
    int64_t stored_max;         /* The latest time of those stored. */
    size_t ignored;             /* Those taken that went to decoder->counts and were not stored. */
    enum count refusal; /* Unless COUNT_STORED, the message at `at` was decoded, and rejected. */
};

ALWAYS_INLINE void stretch_narrow(struct stretch *stretch, int64_t begin, int64_t end)
{
    stretch->earliest = MAX(stretch->earliest, begin);
    stretch->latest = MIN(stretch->latest, end - 1);
}

/* A copy, which can stay in registers. */
ALWAYS_INLINE struct stretch stretch_begin(const struct stretch *given,
                                           const struct decoder *decoder)
{
    struct stretch stretch = *given;
    stretch_narrow(&stretch, decoder->day.begin, decoder->day.end);
    stretch.time_min = INT64_MAX;
    stretch.time_max = stretch.stored_max = NULL_LONG;
    if (decoder->instant == NULL_LONG || !decoder->seq)
        stretch.latest = NULL_LONG;
    return stretch;
}

ALWAYS_INLINE bool stretch_has_time(const struct stretch *stretch, int64_t instant)
{
    return LIKELY(stretch->earliest <= instant && instant <= stretch->latest);
}

/* Makes the next message the decoder's, unless its time forbids. */
ALWAYS_INLINE bool stretch_enter(const struct stretch *stretch, struct decoder *decoder,
                                 int64_t instant)
{
    if (!stretch_has_time(stretch, instant))
        return false;
    decoder->message = stretch->at + 2;
    decoder->instant = instant;
    decoder->seq++;
    return true;
}

ALWAYS_INLINE void stretch_advance(struct stretch *stretch, int64_t instant, size_t size)
{
    stretch->time_min = MIN(stretch->time_min, instant);
    stretch->time_max = MAX(stretch->time_max, instant);
    stretch->at = stretch->later ? *stretch->later++ : stretch->at + 2 + size;
    stretch->left--;
}

/* Gives whether to go on. */
ALWAYS_INLINE bool stretch_leave(struct stretch *stretch, struct decoder *decoder, enum count fate,
                                 size_t size)
{
    if (UNLIKELY(fate != COUNT_STORED)) {
        if (count_info[fate].fate == FATE_REJECTED)
            return stretch->refusal = fate, false;
        decoder->counts[fate]++;
        stretch->ignored++;
    } else {
        stretch->stored_max = MAX(stretch->stored_max, decoder->instant);
    }
    stretch_advance(stretch, decoder->instant, size);
    return true;
}
