/* tp/journal/cursor.h - the one way to read the journal: from the ring or, once lapped, from the
 * files. A cursor holds nobody back and loses nothing by being slow. Threads: one at a time. */
#pragma once

#include "tp/journal/ring.h"

enum cursor_result {
    CURSOR_FRAMES,
    CURSOR_END,    /* Nothing more, so far. */
    CURSOR_LAPPED, /* From cursor_poll() only: the frames are in the files. */
    CURSOR_LOST,   /* A range is damaged, cut off or expired. `err` names it; the cursor is past it.
                    */
    CURSOR_FAILED,
};

/* Whole frames, end to end, valid until the cursor's next call. For CURSOR_LOST, the range. */
struct frames {
    uint64_t from, to;
    const uint8_t *bytes;
};

static inline const struct frame *frames_at(const struct frames *frames, uint64_t position)
{
    return (const struct frame *)(frames->bytes + (position - frames->from));
}

#define FOR_EACH_FRAME(position, frames)                              \
    for (uint64_t position = (frames)->from; position < (frames)->to; \
         position += frames_at(frames, position)->size)

struct cursor;

/* `ring` may be NULL, and is borrowed, as `plant` is. With `abandoned`, nobody appends to the ring,
 * so an unfinished reservation is skipped rather than waited for. */
struct cursor *cursor_new(const struct plant *plant, const struct ring *ring, bool abandoned,
                          uint64_t position);
void cursor_free(struct cursor *cursor);

/* Where the next frame is looked for. */
uint64_t cursor_position(const struct cursor *cursor);

/* The ring only, with no system call: fit for a poll step. */
enum cursor_result cursor_poll(struct cursor *cursor, struct frames *frames);
/* The ring or the files. */
enum cursor_result cursor_read(struct cursor *cursor, struct frames *frames, struct error *err);
