/* store/disk/hdb_survey.h - reports on a kdb+ database, for `tickctl hdb`. Nothing here writes. */
#pragma once

#include <jansson.h>

#include "store/disk/catalog.h"
#include "store/schema.h"

/* One partition's directory: {date, path, writtenByTickd, bytes, rows, tables}. Each table is
 * {name, rows, bytes, parted, compression, level}, or {name, bytes, error}. */
json_t *hdb_describe(const struct catalog *catalog, const struct catalog_entry *entry);

struct check_options {
    bool quick;                  /* Only each column's header and last row. */
    const struct schema *schema; /* Of the plant that would adopt it, or NULL. */
    void (*progress)(size_t done, size_t total);
};

/* Reads every column: {columns, unreadable, typeChanges}. The second holds sentences, and the third
 * {table, column, at, from, to, readable}, where `at` is a partition or "schema". */
json_t *hdb_check(const struct catalog *catalog, struct check_options options);
