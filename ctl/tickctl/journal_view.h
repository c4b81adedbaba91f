/* ctl/tickctl/journal_view.h - a plant's journal, running or not, for a command that reads it. */
#pragma once

#include <jansson.h>

#include "tp/journal/cursor.h"

struct journal_view {
    struct plant *plant;
    struct ring ring;
    bool running;
    uint64_t *starts; /* Of its files. */
    size_t file_count;
    json_t *lost; /* The damage that the last walk met, which is also logged. */
};

/* After a failure, too, end it with journal_view_close(). */
MUST_USE bool journal_view_open(struct journal_view *view, const char *directory,
                                struct error *err);
void journal_view_close(struct journal_view *view);

enum walk_step { WALK_ON, WALK_DONE, WALK_FAILED };

struct journal_walk {
    uint64_t from;
    const char *progress; /* What is done to the bytes, such as "checked". NULL to show none. */
    enum walk_step (*visit)(void *context, uint64_t position, const struct frame *frame,
                            struct error *err);
    void *context;
};

/* Visits each durable frame at or after `from`. */
MUST_USE bool journal_walk(struct journal_view *view, struct journal_walk walk, struct error *err);
