/* ctl/tickctl/export_file.h - an export's files, each of which gets its name only once it is whole
 * and synced. When there are many small ones, they wait and are synced together. Threads: one. */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "base/error.h"

/* Zeroed is ready. */
struct export_files {
    uint64_t count, bytes;
    GPtrArray *waiting; /* Their paths. */
};

/* `out` has no buffer. */
typedef bool export_writer(void *context, FILE *out, struct error *err);

/* Makes the file's folder too. */
MUST_USE bool export_file(struct export_files *files, const char *path, export_writer *write,
                          void *context, struct error *err);
/* Names those that wait, all of one file system. Call it after a failure too. */
MUST_USE bool export_files_settle(struct export_files *files, struct error *err);
