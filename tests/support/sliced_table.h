/* tests/support/sliced_table.h - a plain list of rows, served as a database in any of the layouts
 * that snapshot.h allows. The table is `trade`; its rows and their order never depend on the
 * layout. */
#pragma once

#include "store/snapshot.h"

#define SLICED_FIRST_DATE 9000
#define SLICED_DATES 3
#define SLICED_SYMBOLS 150

/* `extra`, a short, is absent from every slice, and `note` is some letters that follow from id. */
struct plain_row {
    int64_t time, id, place;
    symbol_id sym, venue;
    int32_t date, slot;
    double price;
    char ex;
};

enum layout {
    LAYOUT_ONE_SHARD,
    LAYOUT_FIVE_SHARDS,
    LAYOUT_PARTS,
    LAYOUT_UNINDEXED,
    LAYOUT_MIXED, /* Parts, then shards, with late parts in among them. */
    LAYOUT_COUNT
};

/* Skewed symbols, ties, nulls, and one symbol whose times fall. End with g_free(). */
struct plain_row *plain_rows_new(size_t count, uint32_t seed);
/* Borrows the rows. Its current date is their last. */
struct database *sliced_database(const struct plain_row *rows, size_t count, enum layout layout);
