/* store/query/derived/stored.h - a part of one date of a table, from the statement's snapshot. */
#pragma once

#include "store/value.h"

struct extent {
    int32_t date;
    struct value *symbols; /* NULL for all. */
    int64_t from, to;      /* from <= time < to. INT64_MIN and INT64_MAX bound nothing. */
};

/* The tree of `select COLUMNS from corrected TABLE where ...`. */
struct node *stored_select(symbol_id table, const struct value *columns, struct extent extent);

/* These are of the rows as they are stored. A keyed table gives each key's last version, which may
 * be a withdrawal, but counts them all. */
struct value *stored_extent(symbol_id table, struct extent extent);
int64_t stored_extent_count(symbol_id table, struct extent extent);
/* Null if the date has no row with a time. */
int64_t stored_time_max(symbol_id table, int32_t date);
/* Those that it has rows for, rising. */
struct value *stored_dates(symbol_id table);
/* corrected_trades() of one date. */
struct value *stored_corrected_trades(int32_t date, struct value *symbols, int64_t since);

/* Takes the statement's snapshot, if it has none yet. */
uint64_t stored_position(void);
int32_t stored_current_date(void);
