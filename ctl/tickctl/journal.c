/* ctl/tickctl/journal.c - tickctl journal: lists, dumps and checks the journal, and traces rows.
 */
#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/json_values.h"
#include "ctl/status.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/journal_dump.h"
#include "ctl/tickctl/journal_trace.h"
#include "ctl/tickctl/report.h"
#include "tp/journal/segment.h"

enum action { LIST, DUMP, CHECK, FIND, PCAP };

struct arguments {
    struct report_flags flags;
    enum action action;
    struct trace_options given;
    bool rows;
};

enum {
    KEY_FROM = 0x100,
    KEY_COUNT,
    KEY_ROWS,
    KEY_AT,
    KEY_UNTIL,
    KEY_DATE,
    KEY_TABLE,
    KEY_SYM,
    KEY_SEQ,
    KEY_FEED,
    KEY_OUT,
};

static const struct argp_option options[] = {
    {"from", KEY_FROM, "POSITION", 0, "Begin with the frame at or after this position", 0},
    {"count", KEY_COUNT, "N", 0, "Dump no more than N frames, or find N rows (default 20)", 0},
    {"rows", KEY_ROWS, NULL, 0, "Dump each row's values too", 0},
    {NULL, 0, NULL, 0, "For find and pcap:", 1},
    {"at", KEY_AT, "TIME", 0,
     "That minute, second or fraction: 13:00:05 as rows show it, or 2026-07-13T17:00:05 in UTC", 1},
    {"until", KEY_UNTIL, "TIME", 0, "Go on to just before this time", 1},
    {"date", KEY_DATE, "D", 0, "The date of those times (default: the newest), or all of it", 1},
    {"table", KEY_TABLE, "T", 0, "Find only rows of this table", 1},
    {"sym", KEY_SYM, "SYMBOL", 0, "Find only rows of this symbol", 1},
    {"seq", KEY_SEQ, "N", 0, "Find only rows with this seq", 1},
    {"feed", KEY_FEED, "NAME", 0, "Write only this feed's packets", 1},
    {"out", KEY_OUT, "FILE", 0, "The pcap file to write", 1},
    {0},
};

static void check_arguments(const struct arguments *arguments, struct argp_state *state)
{
    const struct trace_options *given = &arguments->given;
    bool names_rows = given->table || given->symbol || given->seq;
    bool names_times = given->at || given->until || given->date != NULL_INT;
    if (arguments->action == FIND && !names_rows && !names_times)
        argp_error(state, "find takes some of --table, --sym, --at and --seq");
    if (arguments->action != FIND && names_rows)
        argp_error(state, "--table, --sym and --seq go with find");
    if (arguments->action == PCAP ? !given->out : given->out || given->feed)
        argp_error(state, "pcap needs --out, and only it takes that or --feed");
    if (arguments->action < FIND && names_times)
        argp_error(state, "--at, --until and --date go with find and pcap");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct trace_options *given = &arguments->given;
    const char **texts[] = {
        [KEY_AT - KEY_FROM] = &given->at,       [KEY_UNTIL - KEY_FROM] = &given->until,
        [KEY_TABLE - KEY_FROM] = &given->table, [KEY_SYM - KEY_FROM] = &given->symbol,
        [KEY_FEED - KEY_FROM] = &given->feed,   [KEY_OUT - KEY_FROM] = &given->out};
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &arguments->flags;
    else if (key == KEY_FROM)
        given->from = option_count(state, "--from", text, 0, INT64_MAX);
    else if (key == KEY_COUNT)
        given->count = option_count(state, "--count", text, 1, INT64_MAX);
    else if (key == KEY_ROWS)
        arguments->rows = true;
    else if (key == KEY_DATE)
        given->date = option_date(state, "--date", text);
    else if (key == KEY_SEQ)
        given->seq = option_count(state, "--seq", text, 1, INT64_MAX);
    else if (key >= KEY_AT && key <= KEY_OUT)
        *texts[key - KEY_FROM] = text;
    else if (key == ARGP_KEY_ARG && state->arg_num == 0)
        arguments->action = option_choice(state, "journal", text, "list|dump|check|find|pcap");
    else if (key == ARGP_KEY_END)
        check_arguments(arguments, state);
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
                             (json_int_t)info.st_size, "file", json_of_text(path)));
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

struct walk {
    const struct arguments *arguments;
    const struct plant *plant;
    uint64_t frames, rows, raw, bytes;
};

static enum walk_step visit(void *context, uint64_t position, const struct frame *frame,
                            struct error *err)
{
    struct walk *walk = context;
    const struct arguments *arguments = walk->arguments;
    walk->bytes += frame->size;
    FOR_EACH_RECORD (record, frame) {
        walk->rows += record->kind == RECORD_ROWS ? record_block(record).count : 0;
        walk->raw += record->kind == RECORD_RAW || record->kind == RECORD_PACKET;
    }
    if (arguments->action == DUMP && frame->schema_version > walk->plant->schema->version) {
        error_set(err, "the schema changed at position %" PRIu64 "; dump again from there",
                  position);
        return WALK_FAILED;
    }
    if (arguments->action == DUMP)
        journal_dump_frame(walk->plant, position, frame, arguments->rows, arguments->flags.json);
    return ++walk->frames == arguments->given.count ? WALK_DONE : WALK_ON;
}

static bool read_through(const struct arguments *arguments, struct journal_view *view,
                         struct error *err)
{
    struct walk walk = {arguments, view->plant, .frames = 0};
    const char *progress = arguments->action == CHECK ? "checked" : NULL;
    if (!journal_walk(view, (struct journal_walk){arguments->given.from, progress, visit, &walk},
                      err))
        return false;
    size_t damage = json_array_size(view->lost);
    if (arguments->action == CHECK && arguments->flags.json)
        command_print_json(json_pack("{sb sI sI sI sI sO}", "ok", !damage, "frames",
                                     (json_int_t)walk.frames, "rows", (json_int_t)walk.rows,
                                     "rawPackets", (json_int_t)walk.raw, "bytes",
                                     (json_int_t)walk.bytes, "lost", view->lost));
    else if (arguments->action == CHECK)
        printf("%s good frames, with %s rows and %s raw packets\n", show_count(walk.frames).text,
               show_count(walk.rows).text, show_count(walk.raw).text);
    return true;
}

static bool run_action(const struct arguments *arguments, struct journal_view *view,
                       struct error *err)
{
    bool ok = arguments->action == LIST   ? list(view, arguments->flags.json)
              : arguments->action == FIND ? journal_find(view, &arguments->given, err)
              : arguments->action == PCAP ? journal_write_pcap(view, &arguments->given, err)
                                          : read_through(arguments, view, err);
    size_t damage = json_array_size(view->lost);
    if (!ok)
        return false;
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
        options, parse_option, "[list | dump | check | find | pcap]",
        "List the journal's files, dump its frames, or check every checksum. For feeds with raw "
        "capture, find the packets behind rows, or write a time range as a pcap file. None of "
        "these changes the plant.\vExamples:\n  tickctl journal dump --db db --count 10 --rows\n"
        "  tickctl journal find --db db --table trade --sym IBM --at 13:00:05\n"
        "  tickctl journal pcap --db db --at 13:00:05 --out disputed.pcap",
        .children = children};
    struct arguments arguments = {.given.date = NULL_INT};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    arguments.given.json = arguments.flags.json;

    struct error err;
    struct journal_view view;
    bool ok =
        journal_view_open(&view, arguments.flags.db, &err) && run_action(&arguments, &view, &err);
    journal_view_close(&view);
    return ok ? EXIT_DONE : command_fail(&err);
}
