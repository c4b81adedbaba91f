/* store/disk/ordering.h - one table's rows of one date, from whichever tiers hold them, in the
 * order that queries see.
 *
 * Late rows are copied, a column at a time as they are asked for, into one slice in memory, and
 * the places of the rest are shifted to make room. A keyed table's latest rows are read where they
 * lie, unless they are so scattered that a copy is quicker. The last few results are kept, so only
 * the first query after a change pays. Threads: any. */
#pragma once

#include "store/snapshot.h"

struct ordering;

struct ordering *ordering_new(void);
void ordering_free(struct ordering *ordering);
/* Frees what is kept, for when a new epoch has made it useless. */
void ordering_forget(struct ordering *ordering);

struct date_rows {
    const struct table_def *def;
    int32_t date;
    uint64_t epoch;   /* While it stays the same, rows are only ever added at the end. */
    bool trusts_revs; /* A `rev` of 0 is sure to be its key's first version. */
    /* Each may be NULL. With `history`, even an empty one, the date is closed. */
    struct partition *history, *on_time, *late;
};

/* Takes the partitions over, even if it fails. */
MUST_USE struct partition *ordering_apply(struct ordering *ordering, struct date_rows rows,
                                          struct error *err);
