/* ctl/tickctl/journal.c - tickctl journal: lists the journal's files, dumps its frames, checks it.
 */
#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/control.h"
#include "base/log.h"
#include "ctl/status.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/journal_dump.h"
#include "ctl/tickctl/report.h"
#include "tp/cursor.h"
#include "tp/segment.h"

enum action { LIST, DUMP, CHECK };

struct arguments {
    struct report_flags flags;
    enum action action;
    uint64_t from, count;
    bool rows;
};

struct journal_view {
    struct plant *plant;
    struct ring ring;
    bool running;
    uint64_t *starts;
    size_t file_count;
};

enum { KEY_FROM = 0x100, KEY_COUNT, KEY_ROWS };

static const struct argp_option options[] = {
    {"from", KEY_FROM, "POSITION", 0, "Dump from the frame at or after this position", 0},
    {"count", KEY_COUNT, "N", 0, "Dump no more than N frames", 0},
    {"rows", KEY_ROWS, NULL, 0, "Dump each row's values too", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &arguments->flags;
    else if (key == KEY_FROM)
        arguments->from = option_count(state, "--from", text, 0, INT64_MAX);
    else if (key == KEY_COUNT)
        arguments->count = option_count(state, "--count", text, 1, INT64_MAX);
    else if (key == KEY_ROWS)
        arguments->rows = true;
    else if (key == ARGP_KEY_ARG && state->arg_num == 0)
        arguments->action = option_choice(state, "journal", text, "list|dump|check");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static bool list(const struct journal_view *view, bool json)
{
    json_t *files = json_array();
    if (!json)
        printf("%20s %14s  %s\n", "position", "bytes", "file");
    for (size_t f = 0; f < view->file_count; f++) {
        g_autofree char *path = segment_path(view->plant, view->starts[f]);
        struct stat info = {0};
        stat(path, &info);
        if (!json)
            printf("%20" PRIu64 " %14s  %s\n", view->starts[f], show_count(info.st_size).text,
                   show_text(path).text);
        json_array_append_new(
            files, json_pack("{sI sI so}", "position", (json_int_t)view->starts[f], "bytes",
                             (json_int_t)info.st_size, "file", status_text(path)));
    }
    uint64_t unsynced = view->ring.header ? ring_backlog(&view->ring) : 0;
    json_auto_t *report =
        json_pack("{so sI}", "files", files, "unsyncedBytes", (json_int_t)unsynced);
    if (json)
        command_print_json(json_incref(report));
    else if (view->ring.header)
        printf("and %s bytes that are only in the ring\n", show_count(unsynced).text);
    return true;
}

/* The start of the file that holds a position: frames can only be found from one. */
static uint64_t start_before(const struct journal_view *view, uint64_t position)
{
    size_t f = view->file_count;
    while (f > 1 && view->starts[f - 1] > position)
        f--;
    return f ? view->starts[f - 1] : JOURNAL_START;
}

struct walk {
    uint64_t frames, rows, raw, bytes;
    json_t *lost;
};

static bool visit(const struct arguments *arguments, const struct journal_view *view,
                  const struct frames *frames, struct walk *walk, struct error *err)
{
    FOR_EACH_FRAME (position, frames) {
        const struct frame *frame = frames_at(frames, position);
        if (position < arguments->from || walk->frames == arguments->count)
            continue;
        walk->frames++;
        walk->bytes += frame->size;
        FOR_EACH_RECORD (record, frame) {
            walk->rows += record->kind == RECORD_ROWS ? record_block(record).count : 0;
            walk->raw += record->kind == RECORD_RAW;
        }
        if (arguments->action != DUMP)
            continue;
        if (frame->schema_version > view->plant->schema->version)
            return error_set(
                err, "the schema changed at position %" PRIu64 "; dump again from there", position);
        journal_dump_frame(view->plant, position, frame, arguments->rows, arguments->flags.json);
    }
    return true;
}

static bool walk_journal(const struct arguments *arguments, const struct journal_view *view,
                         struct walk *walk, struct error *err)
{
    /* The files are read even where the ring still has their frames, since they are what lasts. */
    struct cursor *cursor =
        cursor_new(view->plant, &view->ring, true, start_before(view, arguments->from));
    uint64_t end = view->running && view->ring.header ? view->ring.header->durable : UINT64_MAX;
    enum cursor_result result = CURSOR_FRAMES;
    while (result != CURSOR_END && result != CURSOR_FAILED && cursor_position(cursor) < end &&
           walk->frames < arguments->count && !ferror(stdout)) {
        struct frames frames;
        result = cursor_read(cursor, &frames, err);
        if (result == CURSOR_FRAMES && !visit(arguments, view, &frames, walk, err))
            result = CURSOR_FAILED;
        if (result == CURSOR_LOST && frames.to >= arguments->from) {
            progress_clear();
            log_error("%s", err->text);
            json_array_append_new(
                walk->lost, json_pack("{sI sI so}", "from", (json_int_t)frames.from, "to",
                                      (json_int_t)frames.to, "cause", status_text(err->text)));
        }
        if (arguments->action == CHECK && result == CURSOR_FRAMES)
            progress_show("%s bytes checked", show_count(walk->bytes).text);
    }
    progress_clear();
    cursor_free(cursor);
    return result != CURSOR_FAILED;
}

static bool read_through(const struct arguments *arguments, const struct journal_view *view,
                         struct error *err)
{
    json_auto_t *lost = json_array();
    struct walk walk = {.lost = lost};
    if (!walk_journal(arguments, view, &walk, err))
        return false;
    size_t damage = json_array_size(lost);
    if (arguments->action == CHECK && arguments->flags.json)
        command_print_json(json_pack("{sb sI sI sI sI sO}", "ok", !damage, "frames",
                                     (json_int_t)walk.frames, "rows", (json_int_t)walk.rows,
                                     "rawPackets", (json_int_t)walk.raw, "bytes",
                                     (json_int_t)walk.bytes, "lost", lost));
    else if (arguments->action == CHECK)
        printf("%s good frames, with %s rows and %s raw packets\n", show_count(walk.frames).text,
               show_count(walk.rows).text, show_count(walk.raw).text);
    return !damage ||
           error_set(err,
                     "the journal is damaged in %zu place%s; 'tickctl gaps' shows any messages "
                     "to load again",
                     damage, damage == 1 ? "" : "s");
}

int command_journal(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &report_argp}, {0}};
    static const struct argp argp = {
        options, parse_option, "[list | dump | check]",
        "List the journal's files, dump its frames, or check every checksum. None of these changes "
        "anything.\vExample:\n  tickctl journal dump --db db --count 10 --rows",
        .children = children};
    struct arguments arguments = {.count = UINT64_MAX};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);

    struct error err;
    struct journal_view view = {.plant = plant_read(arguments.flags.db, &err)};
    if (!view.plant)
        return command_fail(&err);
    json_auto_t *reply = control_call(arguments.flags.db, "tickd",
                                      json_pack("{ss}", "command", "attach"), NULL, &err);
    view.running = reply != NULL;
    segment_attach_ring(&view.ring, view.plant, false);
    bool ok = (view.starts = segment_list(view.plant, &view.file_count, &err)) &&
              (arguments.action == LIST ? list(&view, arguments.flags.json)
                                        : read_through(&arguments, &view, &err));
    g_free(view.starts);
    ring_close(&view.ring);
    plant_free(view.plant);
    return ok ? EXIT_DONE : command_fail(&err);
}
