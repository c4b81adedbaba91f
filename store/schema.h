/* store/schema.h - the tables of a plant, declared as in tick's sym.q.
 *
 * A table's number is its place in the list and a column's is its place in the table. Both are in
 * the journal, so a later version of a schema only ever adds at the end. */
#pragma once

#include "base/error.h"
#include "store/types.h"

#define SCHEMA_TABLES_MAX 256
#define SCHEMA_COLUMNS_MAX 1024
#define SCHEMA_NAME_MAX 127

/* Every table of a plant begins with these two. A foreign database's need not. */
enum { COLUMN_TIME, COLUMN_SYM };

/* The column, of type timestamp, that the plant fills with the time of arrival. */
#define RECV_TIME_NAME "recvTime"

/* The column of a keyed table, of type long, that numbers each key's versions from 0. */
#define REV_NAME "rev"
/* Tells apart the rows of one symbol and time, in a derived table with no `by` that is revised. */
#define NTH_NAME "nth"

struct column_def {
    char *name;
    enum type type; /* Of the items, for a list. TYPE_ANY is a list column declared as `()`. */
    bool is_list;
    bool is_key;
    char attribute; /* 's', 'u', 'p', 'g' or 0. */
};

struct table_def {
    char *name;
    size_t column_count;
    struct column_def *columns;
};

struct schema {
    uint32_t version;
    size_t table_count;
    struct table_def *tables;
};

/* Errors begin with `origin` and the line. End each result with schema_free(). */
MUST_USE struct schema *schema_parse(const char *text, const char *origin, struct error *err);
MUST_USE struct schema *schema_read(const char *path, struct error *err);
/* TAQ's `bbo` and `trade`. */
MUST_USE struct schema *schema_builtin(void);
void schema_free(struct schema *schema);

/* Text that schema_parse() reads back. End with g_free(). */
char *schema_format(const struct schema *schema);

/* The next version of `old`, with the tables and columns that `wanted` adds put last, or the same
 * version if it adds none. Refuses a change of type or key. What `wanted` leaves out stays.
 * A keyed table with no column `rev` gains it. */
MUST_USE struct schema *schema_extend(const struct schema *old, const struct schema *wanted,
                                      struct error *err);

/* Refuses a `wanted` with a new column before others of its type: since new columns go last, a
 * feed that sent unnamed columns in that order would have them swapped with no error. */
MUST_USE bool schema_check_order(const struct schema *old, const struct schema *wanted,
                                 struct error *err);

/* Both give -1 for an unknown name. */
int schema_find_table(const struct schema *schema, const char *name);
int table_find_column(const struct table_def *table, const char *name);
bool table_is_keyed(const struct table_def *table);
/* 0 unless the table is keyed and has a `rev` of the right type outside its key. */
size_t table_rev_column(const struct table_def *table);

/* For building a schema. Both copy the name, and move the array that they add to. */
struct table_def *schema_add_table(struct schema *schema, const char *name);
void table_add_column(struct table_def *table, struct column_def column);

/* The one change of key that schema_extend() takes: from none to `time sym nth`, which a derived
 * table makes once its source can be corrected. */
bool table_gains_key(const struct table_def *table, const struct table_def *wanted);
