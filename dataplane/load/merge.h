/* dataplane/load/merge.h - capture files that are lines of one stream, read as one by capture time.
 * Loaded in turn, all that the first lost would come late, and books would mark their quotes. */
#pragma once

#include <glib.h>

#include "dataplane/load/capture_file.h"

/* Of a file's first packet that has a known protocol. */
struct file_start {
    const char *path;
    char *stream; /* Its protocol and session. NULL where those do not tell streams apart. */
    struct endpoint to;
    int64_t time;
};

/* For each of `paths`, an array of the struct file_start of the files to load at that point:
 * itself, all the lines of its stream, or none if an earlier one has it. */
GPtrArray *merge_plan(char **paths);

struct merge;

/* Borrows `first`, which is of the first of `files`, and those too. `date` is as
 * capture_file_date() has it, and becomes what that gives. */
MUST_USE struct merge *merge_open(struct input *first, const GArray *files, int32_t *date,
                                  struct error *err);
void merge_close(struct merge *merge);

/* As capture_file_next(), and adds a text to `cuts` for each file that breaks off. `err` is ""
 * unless a file cannot be opened. */
bool merge_next(struct merge *merge, struct packet *packet, GPtrArray *cuts, struct error *err);
