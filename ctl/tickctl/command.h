/* ctl/tickctl/command.h - what the commands of tickctl share. Each is a file with one entry point,
 * which parses its own arguments with argp and returns the exit status. */
#pragma once

#include <argp.h>
#include <jansson.h>

#include "base/error.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

/* clang-format off */
#define COMMANDS(X) /* name, summary */ \
    X(query, "Run qSQL on a directory or a port") \
    X(clients, "List the connected clients and their queries") \
    X(kill, "Stop a client's query") \
    X(export, "Write tables as Parquet or CSV files") \
    X(verify, "Check every checksum, and reconcile each date") \
    X(backup, "Copy a plant, running or not") \
    /* End of the commands. */
/* clang-format on */

#define DECLARE_COMMAND(NAME, SUMMARY) int command_##NAME(int argc, char **argv);
COMMANDS(DECLARE_COMMAND)

/* Prints the error and returns EXIT_FAILED. */
int command_fail(const struct error *err);

/* Prints a report on one line and frees it. */
void command_print_json(json_t *report);

/* Option values. Each exits with EXIT_USAGE, naming the option, if the text is not one. */
uint64_t option_count(struct argp_state *state, const char *name, const char *text, uint64_t least,
                      uint64_t most);
double option_number(struct argp_state *state, const char *name, const char *text);
int32_t option_date(struct argp_state *state, const char *name, const char *text);

/* Rewrites one line of standard error, a few times a second, if that is a terminal. */
void progress_show(const char *format, ...) PRINTF(1, 2);
void progress_clear(void);
