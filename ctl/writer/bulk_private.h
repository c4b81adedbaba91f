/* ctl/writer/bulk_private.h - what bulk_load.c and bulk_sift.c share. */
#pragma once

#include <glib.h>
#include <pthread.h>

#include "ctl/writer/bulk_load.h"

struct added_part {
    uint64_t order, number, rows;
    int32_t date;
    uint32_t file;
    uint64_t left_out;         /* Of all its file's rows of that date. */
    struct column_set columns; /* That its file has. */
};

struct added_file {
    char *hash, *path;
    const struct table_def *def;
    uint64_t new_rows;
};

struct bulk_load {
    char *directory, *folder;
    int folder_lock;
    _Atomic uint64_t next_number;
    _Atomic bool needs_sync;
    pthread_mutex_t lock;
    GArray *parts, *files;
};

static inline struct added_file *file_of(const struct bulk_load *load,
                                         const struct added_part *part)
{
    return &g_array_index(load->files, struct added_file, part->file);
}

static inline int by_file_date_and_order(const void *left, const void *right)
{
    const struct added_part *a = left, *b = right;
    return (int)a->file - (int)b->file ?: a->date - b->date ?: (a->order > b->order) - (a->order < b->order);
}

/* End it with g_free(). */
char *bulk_part_path(const struct bulk_load *load, const struct added_part *part);
/* Writes the rows, if there are any, as a new file that `part` then stands for. */
MUST_USE bool bulk_write_part(struct bulk_load *load, struct added_part *part,
                              const struct table_def *def, struct partition *rows,
                              struct error *err);
/* A part of which nothing is left gets 0 rows. */
MUST_USE bool bulk_sift(struct bulk_load *load, enum equal_rows choice, struct error *err);
