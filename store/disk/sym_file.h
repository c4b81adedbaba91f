/* store/disk/sym_file.h - a history's `sym` file, while a merge adds to it. It only ever grows, and
 * a copy beside the database shows when it has not. One thread at a time. */
#pragma once

#include "store/disk/catalog.h"
#include "store/disk/column_file.h"
#include "store/disk/spill.h"

struct sym_entry {
    uint32_t code;
    uint32_t listing; /* The last one that it is in; 0 if it has no code. */
};

struct sym_file {
    char *path, *copy_path;
    struct file_stamp stamp;
    GArray *names;           /* Of symbol_id, by code. */
    uint32_t crc, known;     /* The second counts the names from before this merge. */
    uint32_t stored, copied; /* What each file holds, or UINT32_MAX if it must be written. */
    struct spill entries;    /* By symbol_id. */
    uint32_t listing;
    GArray *used; /* The codes asked for since sym_file_start_listing(). */
};

/* Takes a lost or shortened file from the copy, and refuses one that contradicts the copy. */
MUST_USE bool sym_file_open(struct sym_file *sym, const struct catalog *catalog, struct error *err);
void sym_file_start_listing(struct sym_file *sym);
void sym_file_list(struct sym_file *sym, symbol_id symbol);
/* Replaces the file and its copy, each atomically, by way of `scratch_directory`. */
MUST_USE bool sym_file_save(struct sym_file *sym, const char *scratch_directory, struct error *err);
void sym_file_close(struct sym_file *sym);

/* Gives a new symbol the next code. */
static inline uint32_t sym_file_code(struct sym_file *sym, symbol_id symbol)
{
    const struct sym_entry *entry = (struct sym_entry *)sym->entries.data + symbol;
    if (UNLIKELY(entry->listing != sym->listing))
        sym_file_list(sym, symbol);
    return entry->code;
}

/* Fails if the file is not the copy, or the copy with more names after it. */
MUST_USE bool sym_file_verify(const char *root, struct error *err);
