/* store/disk/placement.h - where late rows go among the others, and which rows a key has replaced.
 *
 * A date's rows are in two partitions: `settled`, whose order stands, and `moving`, whose rows
 * take places among them. Working that out costs about as much as the moving rows, and the result
 * names places only, so it can serve many snapshots. */
#pragma once

#include "store/snapshot.h"

struct placement {
    uint32_t rows;    /* The moving rows that stay. */
    uint32_t *ranks;  /* By moving place: the row's turn among them, or RANK_DROPPED. */
    int64_t *anchors; /* By rank: how many settled rows come before it. */
    int64_t time_max; /* Of the moving rows, from placement_by_time(). */
    bool moves_all;   /* The settled rows move too, and the moving ones have places after them. */
};

/* For an open date. A late row goes before the first settled row with a later time, but never
 * before a row of its own symbol whose time is not later. */
MUST_USE bool placement_by_time(struct placement *placement, struct partition *settled,
                                struct partition *moving, struct error *err);

/* For a closed date: by symbol text, time and arrival, with the latest row of each key. */
MUST_USE bool placement_by_symbol(struct placement *placement, const struct table_def *def,
                                  struct partition *settled, struct partition *moving,
                                  struct error *err);

void placement_free(struct placement *placement);
