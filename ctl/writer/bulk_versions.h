/* ctl/writer/bulk_versions.h - which of a file's rows are older than those that their keys have, on
 * one date of a keyed table.
 *
 * A file's rows of a key replace the stored one, unless the last of them has an earlier time, or
 * the same time and a lower `rev`, or is a version that has been replaced since. A file that also
 * holds the stored row knows of it, and so is not older. A file of nothing but changes to stored
 * rows is no copy of an earlier one, so it may bring a replaced version back. */
#pragma once

#include "store/snapshot.h"

struct versions;

/* Borrows `def`. `stored` has every version in order of arrival, and may be NULL. At most `offered`
 * rows will be judged. Large scratch arrays go in `directory`. */
MUST_USE struct versions *versions_new(const struct table_def *def, struct partition *stored,
                                       uint64_t offered, const char *directory, struct error *err);
void versions_free(struct versions *versions);

/* For the pieces of one file, in order. Sets a byte of `is_older[piece]` for each older row, by its
 * place, and counts the others as stored from now on. `*same` is how many equal a stored row. */
MUST_USE bool versions_judge(struct versions *versions, struct partition *const *pieces,
                             size_t count, uint8_t *const *is_older, uint64_t *same,
                             struct error *err);
