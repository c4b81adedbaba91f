/* store/disk/part.h - an intraday part: some rows of one table and date, in one immutable file.
 *
 * Rows are sorted by symbol text, and each keeps its place, so the order in which they came can
 * be given back. The file needs nothing else to be read: part_format.h has its layout. */
#pragma once

#include <errno.h>

#include "store/snapshot.h"

#define PART_ROWS_MAX (INT64_C(1) << 26)

struct part_label {
    int32_t date;
    uint64_t from, to; /* The journal positions that its rows lie between; 0 for loaded text. */
};

/* Writes and syncs the file, but not its directory. `rows` has 1 to PART_ROWS_MAX rows in slices of
 * any kind, of which only `rows`, ops->column and, unless the partition is in_order, ops->places
 * are used. Takes 16 to 28 bytes of memory for each row. Threads: any, on different files. */
MUST_USE bool part_write(const char *path, const struct table_def *def, struct partition *rows,
                         struct part_label label, struct error *err);
MUST_USE bool part_write_unsynced(const char *path, const struct table_def *def,
                                  struct partition *rows, struct part_label label,
                                  struct error *err);

/* A mapped part. Threads: any. */
struct part;

MUST_USE struct part *part_open(const char *path, struct error *err);
void part_close(struct part *part);
/* Takes its pages out of this process until they are next touched. */
void part_rest(const struct part *part);

/* Like part_write(), for the rows of verified parts, one part after another. It takes memory for
 * their symbols only. */
#define PART_JOIN_MAX 64
MUST_USE bool part_join(const char *path, const struct table_def *def, struct part *const *parts,
                        size_t count, struct part_label label, struct error *err);

/* Its rows, with places from 0. Columns that the table gained later are FORM_ABSENT. A damaged
 * symbol, list or place is an error when it is first read, and any value when it is checked;
 * part_verify() finds all damage. */
struct partition *part_rows(struct part *part);
struct part_label part_label(const struct part *part);
/* Checks that the part holds the first columns of `def`, with the same names and types. */
MUST_USE bool part_matches(const struct part *part, const struct table_def *def, struct error *err);
MUST_USE bool part_verify(const struct part *part, struct error *err);

/* Whether a failure to open or read a part means that its file is damaged or gone. */
static inline bool part_is_lost(const struct error *err)
{
    return err->system_code == EBADMSG || err->system_code == ENOENT;
}
