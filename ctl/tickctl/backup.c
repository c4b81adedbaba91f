#include <inttypes.h>

#include "base/json_values.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"
#include "tp/backup.h"

struct options {
    struct report_flags report;
    const char *target;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &options->report;
    else if (key == ARGP_KEY_ARG && !options->target)
        options->target = text;
    else if (key == ARGP_KEY_END && !options->target)
        argp_error(state, "give a new directory for the copy");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {NULL, parse_option, "COPY",
                                   .children =
                                       (const struct argp_child[]){{.argp = &report_argp}, {0}},
                                   .doc = "Copies a plant, running or not, with every row that is "
                                          "durable now, to the new directory COPY. The copy "
                                          "is a plant itself: to restore it, start tickd on it.\v"
                                          "Example:\n  tickctl backup --db db /backups/friday\n"
                                          "  tickctl verify --db /backups/friday"};

static void show(uint64_t bytes)
{
    progress_show("Copied %" PRIu64 " MB", bytes / MIB);
}

int command_backup(int argc, char **argv)
{
    struct options options = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    struct error err;
    uint64_t bytes;
    bool ok = backup_plant(options.report.db, options.target, show, &bytes, &err);
    progress_clear();
    if (!ok)
        return command_fail(&err);
    if (options.report.json)
        command_print_json(
            json_pack("{so sI}", "copy", json_of_text(options.target), "bytes", BIG(bytes)));
    else
        printf("Copied %.1f MB to %s.\n", (double)bytes / MIB, options.target);
    return EXIT_DONE;
}
