/* store/disk/manifest.h - which parts, history and journal position are current.
 *
 * DIR/manifest is three lines: "tickd manifest VERSION CRC", a JSON object, and the ledger's JSON.
 * The CRC-32C covers the last two. Two copies are written first, from which a lost or damaged
 * manifest is rebuilt: the parts and the journal cannot say which rows were merged. A manifest that
 * others can see is never changed. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "store/disk/part.h"

#define MANIFEST_NAME "manifest"
#define MANIFEST_FILES 3
/* Within DIR, in the order in which readers try them. */
extern const char *const manifest_names[MANIFEST_FILES];

struct part_entry {
    uint64_t serial;   /* Never used twice. */
    uint64_t from, to; /* The journal positions that its rows lie between. UINT64_MAX if loaded. */
    uint64_t bytes;
    uint32_t rows, table;
    int32_t date;
    bool late, loaded; /* The second: from a text file, and so not in the journal. */
};

struct closed_date {
    int32_t date;
    uint64_t unverified_from; /* The journal is kept from here. UINT64_MAX once verified. */
    bool awaits_command;
};

struct manifest {
    uint64_t generation; /* 0 for a plant that has no manifest yet. */
    uint64_t position;   /* Every row before it is in the parts or the history. 0 at first. */
    uint64_t history_version, next_serial;
    int32_t rolled_to; /* The current date at the last roll, or NULL_INT. */
    GArray *parts;     /* Of part_entry. Those of one table, date and lateness are in order. */
    GArray *closed;    /* Of closed_date. */
    json_t *loads;     /* The name of each text file loaded, by manifest_load_key(). */
    char *ledger;      /* Its checkpoint at `position`, or NULL. */
    uint64_t kept;     /* The serial of the file of books and directories at `position`, or 0. */
};

/* For a plant that is being made. If the directory was given a history, this writes a manifest, so
 * that a history without one always means that it was lost. */
MUST_USE bool manifest_begin(const char *directory, struct error *err);
/* The manifest or, failing that, a copy. End it with manifest_release(). */
MUST_USE struct manifest *manifest_read(const char *directory, struct error *err);
/* For the writer: a copy if it is newer, as after a crash between their writes. */
MUST_USE struct manifest *manifest_read_newest(const char *directory, struct error *err);
/* After a failure, either the old manifest or this one may be current. */
MUST_USE bool manifest_write(const struct manifest *manifest, const char *directory,
                             struct error *err);
/* End it with g_free(). */
char *manifest_text(const struct manifest *manifest);

/* A copy to edit, of the next generation. */
struct manifest *manifest_next(const struct manifest *manifest);
struct manifest *manifest_hold(struct manifest *manifest);
void manifest_release(struct manifest *manifest);
typedef struct manifest held_manifest; /* For g_autoptr(). */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(held_manifest, manifest_release)

static inline struct part_entry *manifest_part(const struct manifest *manifest, size_t index)
{
    return &g_array_index(manifest->parts, struct part_entry, index);
}

/* Stands for one date's rows of the text with this hash. End it with g_free(). */
char *manifest_load_key(const char *hash, int32_t date);
void manifest_forget_loads(struct manifest *manifest, int32_t date);

/* NULL for an open date. */
struct closed_date *manifest_closed(const struct manifest *manifest, int32_t date);

/* DIR/parts/DATE-SERIAL.part. End it with g_free(). */
char *part_entry_path(const char *directory, const struct part_entry *entry);
/* DIR/parts/SERIAL.kept, or NULL if there is none. End it with g_free(). */
char *manifest_kept_path(const char *directory, const struct manifest *manifest);
/* Opens the part, and checks that it is the one that the entry describes. */
MUST_USE struct part *part_entry_open(const char *directory, const struct part_entry *entry,
                                      const struct schema *schema, struct error *err);
