/* store/query/tables.h - making and rearranging tables in memory. */
#pragma once

#include "store/value.h"

struct value *flip(struct value *x);
/* As table_new(), but atoms among the columns are repeated. */
struct value *table_from_columns(struct value *names, struct value *columns);
/* These columns of a table, stored or not. */
struct value *table_select(struct value *table, struct value *names);
/* The same, but 'mismatch unless they are all of its columns. */
struct value *table_in_order(struct value *table, struct value *names);
/* select[limit] from stored */
struct value *stored_rows(struct value *stored, struct value *limit);

/* A row, rows or columns, in any form that insert takes, as a table like `table`. */
struct value *rows_for(struct value *table, struct value *rows);
struct value *upsert(struct value *table, struct value *rows);
/* What upsert() puts in a keyed table, as a keyed table. */
struct value *keyed_rows_for(struct value *table, struct value *rows);
/* keyed.c: upserts a few rows into a variable's keyed table where it lies, so that a loop of these
 * takes linear time. False, with nothing changed, if it cannot, or would replace but may not. */
MUST_USE bool upsert_in_place(struct value *table, struct value *rows, bool may_replace);
