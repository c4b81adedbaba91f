/* ctl/tickctl/command.h - what the commands of tickctl share. Each is a file with one entry point,
 * which parses its own arguments with argp and returns the exit status. */
#pragma once

#include <argp.h>
#include <jansson.h>

#include "ctl/option.h"

/* clang-format off */
#define COMMANDS(X) /* name, summary */ \
    X(demo, "Run a plant on a made-up feed") \
    X(load, "Load captures, tickerplant logs, Daily TAQ or CSV files") \
    X(gen, "Send a made-up market") \
    X(replay, "Send captures or stored rows again") \
    X(doctor, "Check a config against the host") \
    X(status, "Show the plant's health and counts") \
    X(top, "Watch the plant's rates, lag and counters") \
    X(gaps, "List the messages that are missing") \
    X(journal, "Inspect the journal, or find the packet behind a row") \
    X(query, "Run qSQL on a directory or a port") \
    X(sub, "Print a table's rows as they come") \
    X(clients, "List the connected clients and their queries") \
    X(user, "Say who may connect, and to do what") \
    X(kill, "Stop a client's query") \
    X(export, "Write tables as Parquet, CSV or tickerplant logs") \
    X(writedown, "Write the RDB's rows down to disk") \
    X(eod, "Close dates: merge them into the history") \
    X(reload, "Take a changed config: feeds, tables and q files") \
    X(stop, "Stop the plant cleanly") \
    X(diff, "Compare two directories or ports, kdb+ included") \
    X(verify, "Check every checksum, and reconcile each date") \
    X(backup, "Copy a plant, running or not") \
    X(hdb, "List, check, adopt, recompress, move or expire history") \
    /* End of the commands. */
/* clang-format on */

#define DECLARE_COMMAND(NAME, SUMMARY) int command_##NAME(int argc, char **argv);
COMMANDS(DECLARE_COMMAND)

/* Prints the error and returns EXIT_FAILED. */
int command_fail(const struct error *err);

/* Prints a report on one line and frees it. */
void command_print_json(json_t *report);

/* Rewrites one line of standard error, a few times a second, if we are a terminal's foreground job.
 */
void progress_show(const char *format, ...) PRINTF(1, 2);
void progress_clear(void);
