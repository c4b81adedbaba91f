/* store/disk/saved_object.h - files that hold one serialized object: a flat table, or a column that
 * kdb+ cannot map. They are decoded whole, into memory of their own. */
#pragma once

#include "store/disk/column_file.h"

struct held_column {
    char *name;    /* In a flat table. */
    char *failure; /* Why it cannot be read, or NULL. */
    bool is_key;
    struct column_shape shape;
    struct column column;
    struct enumeration *symbols;
    size_t memory;
};

bool saved_object_is_table(struct file_image *image);
/* A table gives each of its columns and a list gives one. End the array with g_free(). */
MUST_USE bool saved_object_read(struct file_image *image, struct held_column ***columns,
                                size_t *count, struct error *err);
void held_column_free(struct held_column *column);

/* Takes over `column`. */
struct column_file *column_file_holding(struct held_column *column);
