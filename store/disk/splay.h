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

/* False if a file that it has opened has changed on disk. Sets `has_links` if one of them has
 * another name, by which it could change unseen. */
bool splay_is_current(struct splay *splay, bool *has_links);

struct splay_size {
    size_t files, mappings, memory;
};
/* What it holds now. */
struct splay_size splay_measure(struct splay *splay);

/* Its rows as `def` sees them: columns are matched by name, and widened where no value changes. */
struct splay_slice {
    struct slice slice;
    struct splay *splay;
    const struct table_def *def;
    _Atomic bool may_have_grown; /* Set after a read that can have changed the splay's size. */
    size_t whole_count;
    /* For each column of `def`, once all its rows are readable. A query of many small dates is
     * bound by the cache lines that it touches in each, and this spares most of them. */
    const struct column *_Atomic *wholes;
};
/* `wholes` is zeroed room for a pointer to each column, or NULL. */
void splay_slice_init(struct splay_slice *slice, struct splay *splay, const struct table_def *def,
                      void *wholes);
