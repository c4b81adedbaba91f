/* ctl/writer/bulk_private.h - what the files behind bulk_load.h share. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <pthread.h>

#include "ctl/writer/bulk_load.h"
#include "store/disk/manifest.h"

struct added_part {
    uint64_t order, number, rows;
    int32_t date;
    uint32_t file;
    struct column_set columns; /* That its file has. */
};

struct added_file {
    char *hash, *path;
    const struct table_def *def;
    uint64_t new_rows, held_rows, older_rows;

    char *ending_key; /* NULL unless its last row is new, and had no newline after it. */
    int32_t ending_date;
    size_t ending_column;
    bool is_cut; /* As a later file shows. */
};

struct bulk_load {
    char *directory, *folder;
    int folder_lock;
    _Atomic uint64_t next_number;
    _Atomic bool needs_sync;
    pthread_mutex_t lock;
    GArray *parts, *files;
    json_t *contents; /* For storage_adopt(). */

    GArray *endings;
    json_t *stored_endings; /* The name of each one's file, by its key. */
    json_t *withdrawals;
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
/* Lists what is left of one file's parts of a date under `key`. */
void bulk_add_content(struct bulk_load *load, struct added_file *file, const char *key,
                      const struct added_part *parts, size_t count);

/* Makes the load's contents. */
MUST_USE bool bulk_sift(struct bulk_load *load, enum equal_rows choice, struct error *err);

bool bulk_was_withdrawn(const struct manifest *manifest, const char *ending_key);
MUST_USE bool bulk_recall_endings(struct bulk_load *load, struct error *err);
void bulk_note_ending(struct bulk_load *load, struct added_file *file,
                      const struct text_summary *summary);
MUST_USE bool bulk_withdraw_all(struct bulk_load *load, struct error *err);
