/* ctl/tickctl/gaps.c - tickctl gaps: the messages that are still missing, on every date. */
#include <glib.h>
#include <inttypes.h>

#include "ctl/tickctl/command.h"
#include "ctl/tickctl/line_report.h"
#include "ctl/tickctl/report.h"
#include "tp/ledger/gaps.h"
#include "tp/live.h"

static json_t *instant_or_null(int64_t instant)
{
    return instant == NULL_LONG ? json_null() : json_string(show_instant(instant).text);
}

static void print_json(const struct plant *plant, const struct gap *gaps, size_t count)
{
    json_t *rows = json_array();
    for (const struct gap *gap = gaps; gap < gaps + count; gap++)
        json_array_append_new(
            rows, json_pack("{ss so ss si sI sI so ss}", "date", date_format(gap->date, '-').text,
                            "time", instant_or_null(gap->time), "sym", plant->feeds[gap->feed].name,
                            "run", gap->run, "fromSeq", (json_int_t)gap->from, "toSeq",
                            (json_int_t)gap->to, "endTime", instant_or_null(gap->end_time),
                            "reason", range_state_names[gap->reason]));
    command_print_json(rows);
}

static void print_table(const struct plant *plant, const struct gap *gaps, size_t count)
{
    int width = 12;
    for (const struct gap *gap = gaps; gap < gaps + count; gap++)
        width = MAX(width, (int)strlen(plant->feeds[gap->feed].name));
    if (count)
        printf("%-*s %4s %12s %12s %10s  %-9s %-30s %s\n", width, "feed", "run", "fromSeq", "toSeq",
               "missing", "reason", "time (UTC)", "endTime");
    else
        puts("no gaps");
    for (const struct gap *gap = gaps; gap < gaps + count; gap++)
        printf("%-*s %4u %12" PRIu64 " %12" PRIu64 " %10" PRIu64 "  %-9s %-30s %s\n", width,
               show_text(plant->feeds[gap->feed].name).text, gap->run, gap->from, gap->to,
               gap->to - gap->from + 1, range_state_names[gap->reason],
               show_instant(gap->time).text, show_instant(gap->end_time).text);
}

struct arguments {
    struct report_flags report;
    bool lines;
};

enum { KEY_LINES = 0x100 };

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    (void)text;
    struct arguments *arguments = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &arguments->report;
    else if (key == KEY_LINES)
        arguments->lines = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

int command_gaps(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &report_argp}, {0}};
    static const struct argp_option options[] = {
        {"lines", KEY_LINES, NULL, 0,
         "List instead what each line of a running plant lost lately, even if another line had it",
         0},
        {0}};
    static const struct argp argp = {
        options, parse_option,
        .doc =
            "List the sequence numbers that each feed is still missing, as the table gaps does.\v"
            "Example:\n  tickctl gaps --db db",
        .children = children};
    struct arguments arguments = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    struct report_flags flags = arguments.report;
    if (arguments.lines)
        return line_report_losses(flags.db, flags.json);

    struct error err;
    size_t count;
    struct live_source *source = live_source_new(flags.db);
    struct live *live = live_acquire(source, &err);
    g_autofree struct gap *gaps = live ? gaps_list(live->plant, live->ledger, &count, &err) : NULL;
    if (gaps)
        (flags.json ? print_json : print_table)(live->plant, gaps, count);
    if (live)
        live_release(source, live);
    live_source_free(source);
    return gaps ? EXIT_DONE : command_fail(&err);
}
