#include <inttypes.h>

#include "ctl/tickctl/command.h"
#include "tp/backup.h"

enum { KEY_DB = 256 };

struct options {
    const char *db, *target;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    if (key == KEY_DB)
        options->db = text;
    else if (key == ARGP_KEY_ARG && !options->target)
        options->target = text;
    else if (key == ARGP_KEY_END && (!options->db || !options->target))
        argp_error(state, "give --db DIR and a new directory for the copy");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"db", KEY_DB, "DIR", 0, "The plant's directory, running or not", 0},
        {0},
    },
    parse_option, "COPY",
    .doc =
        "Copies a plant, with every row that is durable now, to the new directory COPY. The copy "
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
    bool ok = backup_plant(options.db, options.target, show, &bytes, &err);
    progress_clear();
    if (!ok)
        return command_fail(&err);
    printf("Copied %.1f MB to %s.\n", (double)bytes / MIB, options.target);
    return EXIT_DONE;
}
