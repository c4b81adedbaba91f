/* tests/support/history.h - builds and reads kdb+ databases, with tables spelled in q. */
#pragma once

#include "store/disk/hdb_change.h"
#include "store/query/query.h"
#include "tests/support/support.h"

/* Saves a value as q's `set` would save one that it cannot map. */
void save_value(const char *path, const struct value *value);
void save_q(const char *path, const char *expression);

/* Merges flat tables into a date as the next version, or gives the error. For each table of the
 * schema, the rows are those of the file `in/TABLE`, if there is one, which is then removed. */
const char *merge_saved(const struct hdb_settings *settings, const char *schema, const char *date);
/* The same for one table's rows. It must succeed. */
void merge_q(const struct hdb_settings *settings, const char *schema, const char *date,
             const char *table, const char *expression);

/* The query's result as CSV, with spaces for line ends, or its error. */
char *answer(struct database *database, const char *query);
/* The same on a database opened for this one query. */
char *answer_at(const char *root, const char *query);
/* What hdb_verify() finds, one to a line. */
char *problems_of(const char *root);

/* Adds 1 to the byte at `offset`, which counts from the end if it is negative. */
void damage_file(const char *path, long offset);
