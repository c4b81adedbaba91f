/* ctl/writer/writer.h - the writer process: writedown, end of day and the care of files.
 *
 * Its commands are "writedown", "eod" and "repair" (with an optional "date", in days), "adopt"
 * (bulk_load.h), "amend" (tp/loaded.h) and "hdb" (hdb_maintain()). Each is answered when it is
 * done. It may be killed at any moment. */
#pragma once

#include "base/clock.h"
#include "base/counters.h"
#include "store/disk/hdb_change.h"

#define WRITER_ROLE "writer"
#define RELOADS_MAX 32
#define WRITEDOWN_ROWS_MAX 50000000 /* With one more frame, still a single part. */

struct writer_settings {
    bool is_basic;   /* No writedown but for end of day. */
    bool is_private; /* Started for one command, so it closes no date by the clock. */
    int64_t writedown_interval_ns;
    uint64_t writedown_rows;
    int64_t late_merge_delay_ns; /* How long a closed date's late rows must have stopped coming. */
    const char *after_merge;     /* A shell command, or NULL. */
    int64_t journal_age_ns;      /* 0 for no limit, as for the next. */
    uint64_t journal_bytes;
    size_t reload_count;
    const char *reloads[RELOADS_MAX]; /* kdb+ HDBs that serve our history. */
    struct hdb_settings history;      /* Without its root. */
};

#define WRITER_DEFAULTS                                                   \
    ((struct writer_settings){.writedown_interval_ns = 5 * NS_PER_MINUTE, \
                              .writedown_rows = 4000000,                  \
                              .late_merge_delay_ns = 15 * NS_PER_MINUTE,  \
                              .journal_age_ns = 30 * NS_PER_DAY})

enum writer_duty {
    DUTY_WRITEDOWN,
    DUTY_MERGE,
    DUTY_COMMAND,
    DUTY_TIDYING,
    DUTY_EXPIRY,
    DUTY_COUNT
};

/* In memory that the plant's processes share. It starts as zeros. */
struct writer_board {
    _Atomic uint64_t release; /* For shard_new(). */
    _Atomic bool is_merging;
    _Atomic uint64_t written_rows, part_bytes;
    struct histogram writedown_times, merge_times;
    char problems[DUTY_COUNT][sizeof((struct error){0}).text]; /* Empty while a duty succeeds. */
};

/* Serves `listener`, from control_listen(), until the process is ended. */
_Noreturn void writer_run(const char *directory, const struct writer_settings *settings,
                          struct writer_board *board, int listener);

/* The status's "storage" object. Appends a sentence to `problems` for each thing that makes the
 * plant unhealthy, and to `warnings` for each that soon may. `board` is NULL if no plant runs. */
json_t *writer_status(const char *directory, const struct writer_board *board, json_t *problems,
                      json_t *warnings);
