/* tp/publish/update.h - a kdb+ call `f[table; data]`, checked against the schema where it lies on
 * the wire.
 *
 * The data is a row, a list of columns, a table or a dictionary. Without names it has every column,
 * but may leave out `time`, `recvTime` and `rev`. With names it needs only `sym`, and may add
 * `date`. */
#pragma once

#include "store/rows.h"
#include "tp/ledger/counts.h"

/* What carries the trading date beside a table's columns; the second if it has a `date` itself. */
const char *date_column_name(const struct table_def *table);

struct wire_column {
    const uint8_t *data; /* The values, or a general list's first item. NULL if not sent. */
    const uint8_t *object;
    uint32_t count;
    uint32_t tail;       /* The most that one item adds to a row's tail. */
    uint32_t item_types; /* In a general list, a bit for each type that is not empty. */
    int8_t type;         /* As on the wire: negative for an atom, which serves every row. */
};

struct update {
    const char *function, *table_name; /* Neither ends in a NUL. */
    size_t function_length, table_name_length;
    const uint8_t *at, *end; /* After update_check(), `at` is past the call. */

    size_t table;
    const struct table_def *def;
    uint32_t rows;
    size_t recv_column, rev_column; /* 0 for none. */
    bool has_tails;
    struct wire_column date, columns[SCHEMA_COLUMNS_MAX];
    struct wire_column sent[SCHEMA_COLUMNS_MAX + 1];
};

/* Whether a little-endian object begins as such a call. */
bool update_open(struct update *update, const uint8_t *bytes, size_t size);
bool update_is_for(const struct update *update, const char *function);
/* The table's number, or -1. */
int update_table(const struct update *update, const struct schema *schema);

/* Gives COUNT_STORED, or else why the whole batch is refused. With `needs_time`, one is refused if
 * it leaves its time to the plant. */
enum count update_check(struct update *update, const struct schema *schema, bool needs_time,
                        struct error *err);

/* For a checked column of time: one item in nanoseconds, from 2000 or from midnight. */
ALWAYS_INLINE int64_t wire_time(const struct wire_column *column, size_t row)
{
    size_t item = column->type < 0 ? 0 : row;
    int type = column->type < 0 ? -column->type : column->type;
    if (LIKELY(type == TYPE_TIMESPAN || type == TYPE_TIMESTAMP))
        return load_i64(column->data + 8 * item);
    int32_t units = load_i32(column->data + 4 * item);
    int64_t unit = type == TYPE_TIME ? 1000000 : type == TYPE_SECOND ? 1000000000 : 60000000000;
    int64_t time;
    return units == NULL_INT                            ? NULL_LONG
           : __builtin_mul_overflow(units, unit, &time) ? (units < 0 ? -INT64_MAX : INT64_MAX)
                                                        : time;
}

/* Writes a checked column's cells for the next `count` rows, from row `first`, and moves past them.
 * With tails `count` is 1, and `*row_size` grows by the tail. */
void update_pack_column(struct update *update, size_t column, size_t first, size_t count,
                        uint8_t *row, size_t offset, size_t stride, size_t *row_size);
