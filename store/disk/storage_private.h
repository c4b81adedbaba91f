/* store/disk/storage_private.h - what the files behind storage.h share. */
#pragma once

#include <pthread.h>

#include "store/disk/part.h"
#include "store/disk/pins.h"
#include "store/disk/storage.h"

struct storage {
    char *directory, *parts_directory, *history_root;
    struct hdb_settings history;
    struct pins pins;
    _Atomic uint64_t next_serial;
    uint64_t collected_version;
    bool history_needs_undoing;
    /* Held from reading `current` to replacing it, and for all that follows here. */
    pthread_mutex_t commit_lock;
    struct manifest *pending;     /* Its write failed, so it may or may not be on disk. */
    GArray *generations;          /* Those that readers may still pin. */
    GArray *retired;              /* Files that only they need. */
    pthread_mutex_t current_lock; /* Never held across I/O. */
    struct manifest *current;
};

/* Like storage_edit(). `*is_decided` says that the change will happen even if this fails. */
MUST_USE bool storage_commit(struct storage *storage, manifest_edit *edit, void *context,
                             bool *is_decided, struct error *err);

/* Commits new parts, whose files are synced, or removes them if that cannot be done. With `ok`
 * false it only removes them. */
MUST_USE bool storage_commit_parts(struct storage *storage, bool ok, const GArray *parts,
                                   manifest_edit *edit, void *context, struct error *err);

/* Refuses to take the last of the disk, which the journal needs more. */
MUST_USE bool storage_has_room(const char *path, uint64_t bytes, struct error *err);

/* Gives `entry`, which has its rows, a serial and its bytes. The part is made of `rows` or, without
 * them, of `parts`. */
MUST_USE bool storage_write_part(struct storage *storage, const struct schema *schema,
                                 struct part_entry *entry, struct partition *rows,
                                 const GPtrArray *parts, struct error *err);

static inline bool same_stream(const struct part_entry *a, const struct part_entry *b)
{
    return a->table == b->table && a->date == b->date && a->late == b->late;
}
