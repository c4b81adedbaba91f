/* store/disk/splay.h - the files of one table in one directory, or a flat table's one file, each
 * opened when it is first needed. Threads: any. */
#pragma once

#include "store/disk/hdb_tree.h"
#include "store/disk/table_record.h"

/* The domain files of a database, read once and shared by its columns. */
struct domains;
struct domains *domains_new(void);
/* Forgets those whose files have changed, and tells if there were any. */
bool domains_refresh(struct domains *domains);
void domains_free(struct domains *domains);

struct splay_place {
    const char *root, *table;
    const struct segment *segment; /* NULL for a table in the root. */
    const char *date;
    uint64_t version;
    /* Reads in bounded memory, and checks every checksum. NULL for queries. */
    const char *scratch_directory;
};

struct splay;

/* A table that the date lacks has no rows and no columns. `domains` must outlive it. */
MUST_USE struct splay *splay_open(struct splay_place place, struct domains *domains,
                                  struct error *err);
void splay_close(struct splay *splay);

const char *splay_path(const struct splay *splay);
size_t splay_column_count(const struct splay *splay);
const char *splay_column_name(const struct splay *splay, size_t index);
/* If the file cannot be read, `def` is a list of TYPE_ANY. */
bool splay_describe(struct splay *splay, size_t index, struct column_def *def, struct error *err);
/* NULL unless we wrote the table. */
const struct table_record *splay_record(const struct splay *splay);

/* False if a file that it has opened has changed on disk. */
bool splay_is_current(struct splay *splay);
/* What it holds now. */
void splay_measure(struct splay *splay, size_t *mappings, size_t *memory);

/* Its rows as `def` sees them: columns are matched by name, and widened where no value changes. */
struct splay_slice {
    struct slice slice;
    struct splay *splay;
    const struct table_def *def;
};
void splay_slice_init(struct splay_slice *slice, struct splay *splay, const struct table_def *def);
