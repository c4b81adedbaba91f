/* store/overlap.h - which rows of a file the plant holds already, on one date of one table.
 *
 * Rows are compared by value, so it does not matter how the stored ones came or where they are now.
 * Each stored row stands for one of the file's: equal rows within a file are all kept. Slices that
 * share no time or no symbol with the other side are not read.
 *
 * Two sources can also have an equal row by chance, and dropping it would lose a tick. So equal
 * rows are an overlap only if, over the time that both sides cover, they outnumber the rows on
 * which the sides differ. Otherwise the user must say. Keyed tables, whose rows replace each
 * other, need no overlap_find(). Threads: one to an overlap. */
#pragma once

#include <glib.h>

#include "store/rows.h"
#include "store/snapshot.h"

enum equal_rows { EQUAL_ROWS_JUDGE, EQUAL_ROWS_SKIP, EQUAL_ROWS_KEEP };

struct offered_rows {
    struct slice *slice;
    /* May be NULL. From row_hash_packed(), for a slice that has only `time` and `sym`. */
    const uint64_t *hashes;
    /* The file's. The slice cannot say: a part leaves out one that is all null. */
    const struct column_set *columns;
    uint8_t *is_held; /* The answer, by row. NULL if none is. End it with g_free(). */
};

/* False if the table is known to have no rows from the date `first` to `last`. */
bool overlap_is_possible(struct snapshot *snapshot, const struct table_def *def, int32_t first,
                         int32_t last);

struct overlap;

/* Borrows `snapshot` and `def`. Large scratch arrays go in `directory`. If the file
 * `replaces_history` on that date, the rows there do not count as held. */
MUST_USE struct overlap *overlap_new(struct snapshot *snapshot, const struct table_def *def,
                                     int32_t date, bool replaces_history, const char *directory,
                                     struct error *err);
void overlap_free(struct overlap *overlap);
/* Borrows more rows that count as held, such as an earlier file's. */
void overlap_hold(struct overlap *overlap, struct slice *slice);
/* All that are held. */
const GPtrArray *overlap_slices(const struct overlap *overlap);
/* The plant's rows, or NULL. A keyed table has every version, in order of arrival. */
struct partition *overlap_stored(const struct overlap *overlap);
/* Whether some of those that are held are in the history, or in an adopted one. */
bool overlap_has_history(const struct overlap *overlap);

/* For all the slices of one file, compared on the columns that it has, but for recvTime. Adds the
 * number that are held to `*held`, even if it fails with EALREADY: the user must say. */
MUST_USE bool overlap_find(struct overlap *overlap, struct offered_rows *offered, size_t count,
                           enum equal_rows choice, uint64_t *held, struct error *err);
