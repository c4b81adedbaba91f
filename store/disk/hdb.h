/* store/disk/hdb.h - a kdb+ database, read in place: partitioned, splayed and flat tables, in one
 * directory or in the segments of its par.txt. Nothing here writes. Threads: any. */
#pragma once

#include "store/snapshot.h"

/* Any kdb+ root. Refuses a directory that holds nothing of kdb+'s. */
MUST_USE struct database *hdb_open(const char *root, struct error *err);

/* A plant's DIR/hdb, which need not exist yet, with the database that it has adopted, if any. */
MUST_USE struct database *hdb_open_history(const char *root, struct error *err);

/* The same without the adopted database. If it `is_filled`, its newest date has every table. */
struct database *hdb_open_alone(const char *root, bool is_filled);

/* The history as it stood at `version` (store/disk/hdb_change.h), whatever has changed since. A
 * table that `schema` declares begins with the schema's columns, in its order, and is listed even
 * if no date has it. The schema is copied. A date that lacks a table has no rows of it. */
MUST_USE struct snapshot *hdb_snapshot_at(struct database *history, uint64_t version,
                                          const struct schema *schema, struct error *err);

/* Whether such a snapshot lists the date only because a segment that is away could have it. */
bool hdb_date_is_guessed(const struct snapshot *snapshot, int32_t date);

/* Whether a partition of such a snapshot is an adopted one that the plant's own capture of that
 * date replaces. Late rows always add to it. */
bool hdb_partition_yields_to_capture(const struct partition *partition);
