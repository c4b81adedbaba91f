/* store/like_rows.h - the rows of a slice that are like one given row. Threads: any. */
#pragma once

#include "store/rows.h"
#include "store/snapshot.h"

struct likeness {
    const struct table_def *def;
    struct slice *slice;
    uint32_t row;
    const struct column_set *columns; /* That must be equal; NULL for all. Never recvTime or rev. */
    /* If not 0, this column's text must instead begin with the given row's, and be longer. It is
     * neither `time` nor `sym`. */
    size_t cut_column;
};

struct like_rows {
    size_t count;
    uint32_t last;
};

/* Adds to the count, and sets `last` if there are any. */
MUST_USE bool like_rows_find(const struct likeness *likeness, struct slice *slice,
                             struct like_rows *found, struct error *err);
