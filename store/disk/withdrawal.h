/* store/disk/withdrawal.h - a partition less one row, which is known by its values. */
#pragma once

#include "store/disk/excerpt.h"

/* Zeroed is empty. */
struct withdrawal {
    struct partition *rest; /* NULL if there was no such row. */
    struct place_set places;
};

/* The row equals the first of `row` in all but recvTime and rev. Borrows `def` and `source`. */
MUST_USE bool withdrawal_make(struct withdrawal *withdrawal, const struct table_def *def,
                              struct partition *source, struct slice *row, struct error *err);
void withdrawal_clear(struct withdrawal *withdrawal);
