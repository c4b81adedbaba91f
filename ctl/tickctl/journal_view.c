#include "ctl/tickctl/journal_view.h"

#include <glib.h>

#include "base/control.h"
#include "base/json_values.h"
#include "base/log.h"
#include "ctl/status.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"
#include "tp/journal/segment.h"

bool journal_view_open(struct journal_view *view, const char *directory, struct error *err)
{
    *view = (struct journal_view){.plant = plant_read(directory, err), .lost = json_array()};
    if (!view->plant)
        return false;
    json_auto_t *reply =
        control_call(directory, "tickd", json_pack("{ss}", "command", "attach"), NULL, err);
    view->running = reply != NULL;
    segment_attach_ring(&view->ring, view->plant, false);
    return (view->starts = segment_list(view->plant, &view->file_count, err)) != NULL;
}

void journal_view_close(struct journal_view *view)
{
    json_decref(view->lost);
    g_free(view->starts);
    ring_close(&view->ring);
    plant_free(view->plant);
}

/* The start of the file that holds a position: frames can only be found from one. */
static uint64_t start_before(const struct journal_view *view, uint64_t position)
{
    size_t f = view->file_count;
    while (f > 1 && view->starts[f - 1] > position)
        f--;
    return f ? view->starts[f - 1] : JOURNAL_START;
}

static void note_loss(struct journal_view *view, const struct frames *range, const char *cause)
{
    progress_clear();
    log_error("%s", cause);
    json_array_append_new(view->lost,
                          json_pack("{sI sI so}", "from", (json_int_t)range->from, "to",
                                    (json_int_t)range->to, "cause", json_of_text(cause)));
}

bool journal_walk(struct journal_view *view, struct journal_walk walk, struct error *err)
{
    /* The files are read even where the ring still has their frames, since they are what lasts. */
    struct cursor *cursor =
        cursor_new(view->plant, &view->ring, true, start_before(view, walk.from));
    uint64_t end = view->running && view->ring.header ? view->ring.header->durable : UINT64_MAX;
    uint64_t bytes = 0;
    json_array_clear(view->lost);
    enum walk_step step = WALK_ON;
    while (step == WALK_ON && cursor_position(cursor) < end && !ferror(stdout)) {
        struct frames frames;
        enum cursor_result result = cursor_read(cursor, &frames, err);
        if (result == CURSOR_END || result == CURSOR_FAILED)
            step = result == CURSOR_END ? WALK_DONE : WALK_FAILED;
        if (result == CURSOR_LOST && frames.to >= walk.from)
            note_loss(view, &frames, err->text);
        if (result != CURSOR_FRAMES)
            continue;
        FOR_EACH_FRAME (position, &frames)
            if (step == WALK_ON && position >= walk.from)
                step = walk.visit(walk.context, position, frames_at(&frames, position), err);
        if (walk.progress)
            progress_show("%s bytes %s", show_count(bytes += frames.to - frames.from).text,
                          walk.progress);
    }
    progress_clear();
    cursor_free(cursor);
    return step != WALK_FAILED;
}
