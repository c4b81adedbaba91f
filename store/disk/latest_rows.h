/* store/disk/latest_rows.h - which rows of a keyed table's open date no later one has replaced.
 *
 * The answer for one snapshot is the start of that for the next. Only the rows that have come since
 * can replace any, so only their keys are looked for, and only among the rows that were left. */
#pragma once

#include <glib.h>

#include "store/disk/excerpt.h"

/* It borrows nothing. Zeroed means that of no rows. */
struct latest_rows {
    int64_t count;
    struct place_set places;
    GArray *ranges; /* Of row_range: the same rows, in the slices that were seen. */
    GArray *seen;
};

/* `earlier` is for the partition's first places. With `trusts_revs`, a `rev` of 0 is sure to be its
 * key's first version. Clear `latest` whatever the outcome. */
MUST_USE bool latest_rows_find(struct latest_rows *latest, const struct latest_rows *earlier,
                               const struct table_def *def, struct partition *versions,
                               bool trusts_revs, struct error *err);
/* Whether the same rows are still in the same slices, as they are not after a writedown. */
bool latest_rows_fit(const struct latest_rows *latest, const struct partition *versions);
void latest_rows_clear(struct latest_rows *latest);
