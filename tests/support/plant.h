/* tests/support/plant.h - a real tickd beside the test, on the directory "db" unless it says so. */
#pragma once

#include <jansson.h>

#include "tests/support/support.h"

/* For a config file: little memory, so that a plant starts at once. */
#define SMALL_MEMORY "memory: {ring: 16M, rdb: 208M, hugepages: off}\n"

struct test_plant {
    GPid pid;
    int port;
    const char *log;
};

/* Runs `tickd --db db --port 0 ARGUMENTS` and waits for `ready`. Unless the arguments have -c, the
 * config is SMALL_MEMORY. */
struct test_plant plant_start(const char *format, ...) PRINTF(1, 2);
/* By SIGTERM, which must end it cleanly. */
void plant_stop(struct test_plant plant);
/* SIGKILL to every one of its processes. */
void plant_kill(struct test_plant plant);

/* Config lines by which the date ends at that instant of the wall clock. */
const char *rollover_at(time_t instant);

/* A field of `tickctl status --db db --json` by its path, such as "feeds.0.stored", or by a
 * member's name or role, as in "processes.capture.pid". A boolean is 0 or 1, and what is missing
 * -1, or for a pid some other negative number. */
int64_t status_number(const char *path);
char *status_string(const char *path);

/* `tickctl query --db db --format csv`, less the header and the last newline. */
char *query_rows(const char *format, ...) PRINTF(1, 2);

/* Waits until every derived table has published all that the journal calls for. */
void await_derived(struct test_plant plant);
