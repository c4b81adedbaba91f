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
