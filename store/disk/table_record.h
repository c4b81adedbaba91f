/* store/disk/table_record.h - what we keep beside one table of one date: each file's checksum, the
 * symbol index, the time bounds and the text of every symbol that it uses.
 *
 * The file is a record_header, its record_files, its record_runs, a 32-bit code for each symbol,
 * then the files' names and the symbols' texts, each ending in a NUL. */
#pragma once

#include <glib.h>

#include "store/disk/column_file.h"

#define TABLE_RECORD_ADVICE \
    "Restore it, or run 'tickctl hdb accept' for its date if it was changed on purpose"

struct record_header {
    char magic[8];
    uint32_t version;
    uint32_t crc; /* Of all that follows it. */
    uint64_t rows;
    int64_t time_min, time_max;
    uint32_t sym_count, sym_crc; /* Of the names that ROOT/sym had. */
    uint32_t codes_crc;          /* Of the sym column's values, which applying p# leaves alone. */
    uint32_t pieces;             /* How many segments share the date. */
    uint32_t is_parted;
    uint32_t file_count, run_count, symbol_count;
};

struct record_file {
    uint64_t size;
    int64_t modified_ns;
    uint32_t crc, zero;
};

struct record_run {
    uint32_t code, count;
};

struct table_record {
    struct record_header header;
    const struct record_file *files;
    const char **file_names;
    const struct record_run *runs;
    const uint32_t *codes;
    const char *texts;
    struct file_image image;
};

/* Writes and syncs it. The texts are those of `codes` in `symbols`. */
MUST_USE bool table_record_write(const char *path, const struct table_record *record,
                                 const symbol_id *symbols, struct error *err);

MUST_USE struct table_record *table_record_read(const char *path, struct file_opener *opener,
                                                struct error *err);
void table_record_free(struct table_record *record);

/* From the header alone, unchecked. */
bool table_record_is_parted(const char *path);

/* NULL for a file that we did not write. */
const struct record_file *table_record_file(const struct table_record *record, const char *name);
/* Fails if the file is not as we wrote it. Unless `always`, its size and time are taken as proof.
 */
MUST_USE bool table_record_check(const struct table_record *record, struct file_image *image,
                                 bool always, struct error *err);
/* Whether the table's codes mean the same in this `sym` file as when it was written. */
bool table_record_agrees(const struct table_record *record, const struct enumeration *symbols);
/* Stands in for a `sym` file that does not. */
MUST_USE struct enumeration *table_record_symbols(const struct table_record *record,
                                                  struct error *err);
