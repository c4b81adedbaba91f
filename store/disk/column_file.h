/* store/disk/column_file.h - kdb+'s column files, and the lists of names in `sym` and `.d`.
 * docs/history.md lists the layouts that are read and written. */
#pragma once

#include "store/disk/file_image.h"
#include "store/disk/file_stream.h"
#include "store/snapshot.h"

/* A list column NAME keeps its items in NAME#, and the text of their symbols in NAME##. */
#define COLUMN_FILES_MAX 3
extern const char *const column_file_suffixes[COLUMN_FILES_MAX];

/* The most symbols, and the highest code, for which real files confirm the hash table of `p#`. */
#define PARTED_SYMBOLS_MAX 8192
#define PARTED_CODE_MAX 56101

struct column_format {
    enum type type;
    bool is_list;
    uint64_t rows;  /* Exactly as many must be appended. */
    bool parted;    /* `p#`, on codes that come in PARTED_SYMBOLS_MAX runs at most. */
    int gzip_level; /* 0 for none. */
};

struct column_digest {
    size_t file_count;
    struct file_digest files[COLUMN_FILES_MAX]; /* In the order of column_file_suffixes. */
};

/* Writes one column from start to end, in constant memory. One thread at a time. A failed write is
 * remembered and reported by column_writer_finish(). */
struct column_writer;

/* Symbol columns name the domain file `sym`. */
MUST_USE struct column_writer *column_writer_open(const char *path, struct column_format format,
                                                  struct error *err);
/* Values of the column's type. Symbols are int64_t codes. */
void column_writer_append(struct column_writer *writer, const void *values, size_t count);
/* Rows of a list column, which may be FORM_ABSENT. */
void column_writer_append_lists(struct column_writer *writer, const struct column *from,
                                uint32_t first, size_t count);
/* Syncs the files, though not their directory, and ends the writer whatever the outcome. */
MUST_USE bool column_writer_finish(struct column_writer *writer, struct column_digest *digest,
                                   struct error *err);
/* Ends a writer, or NULL, and leaves its unfinished files for the caller to remove. */
void column_writer_abandon(struct column_writer *writer);

/* A mapped column in any layout that we read. It holds no descriptor. Threads: any. */
struct column_file;

struct column_shape {
    enum type type; /* For lists of mixed types, that of the first row; TYPE_ANY with no rows. */
    bool is_list;
    char attribute; /* 's', 'u', 'p', 'g' or 0. */
    uint64_t rows;
    const char *domain_name; /* The file that its codes point into, or NULL if it needs none. */
};

MUST_USE struct column_file *column_file_open(const char *path, struct error *err);
/* The same, with each file found by `opener`. */
MUST_USE struct column_file *column_file_open_with(const char *path, struct file_opener *opener,
                                                   struct error *err);
void column_file_close(struct column_file *file);
const struct column_shape *column_file_shape(const struct column_file *file);
/* One of its files, in the order of column_file_suffixes, or NULL. */
struct file_image *column_file_image(struct column_file *file, size_t which);
/* Memory that it holds beside the page cache. */
size_t column_file_memory(const struct column_file *file);

/* The symbols that codes stand for. */
struct enumeration {
    struct domain *domain;
    uint32_t stored; /* Codes in the file. The domain adds the null symbol if the file has none. */
    bool has_repeats;
    uint32_t *checksums; /* [n] is the CRC-32C of the first n names, each with its NUL. */
    char *path;
    struct file_stamp stamp;
    bool is_cut; /* The file ends within a name, or before the count in its header. */
    _Atomic int other_owners;
};

/* Makes rows `first` to `first + count - 1` of `out` readable: expands, and checks every code and
 * offset, once. `symbols` is the same in each call, and NULL if the shape names no domain. */
MUST_USE bool column_file_read(struct column_file *file, const struct enumeration *symbols,
                               uint64_t first, uint64_t count, struct column *out,
                               struct error *err);

/* The runs of a symbol column with `p#`. End them with g_free(). Those whose code `symbols`
 * lacks are left out, which clears `is_whole` and fills `err`. */
MUST_USE bool column_file_runs(struct column_file *file, const struct enumeration *symbols,
                               struct symbol_run **runs, size_t *count, bool *is_whole,
                               struct error *err);

/* Writes and syncs a `sym` or `.d` file. `digest` may be NULL. */
MUST_USE bool names_write(const char *path, const symbol_id *names, size_t count,
                          struct file_digest *digest, struct error *err);
/* Reads one. `opener` may be NULL. */
MUST_USE struct enumeration *enumeration_read(const char *path, struct file_opener *opener,
                                              struct error *err);
MUST_USE struct enumeration *enumeration_new(const char *path, const symbol_id *names, size_t count,
                                             struct error *err);
/* Each owner calls enumeration_free(). */
struct enumeration *enumeration_retain(struct enumeration *enumeration);
void enumeration_free(struct enumeration *enumeration);
