/* dataplane/send/stored_day.h - one date of a database, all tables together in time order, as rows
 * for native_sender.h. Rows of one time come by table name, then in the table's order. Threads:
 * one. */
#pragma once

#include "store/schema.h"

struct stored_row {
    size_t table;         /* In stored_day_schema(). */
    const uint8_t *bytes; /* Valid until the next call. NULL at the end. */
    int32_t date;
    int64_t instant;
    size_t size; /* With its tail. */
};

struct stored_day;

/* Opens the first date from `first` to `last` that has rows; with none, err->system_code is
 * ENODATA. `directory` is a plant's or a kdb+ database's. Tables without `time` and `sym` are left
 * out, with a warning. */
MUST_USE struct stored_day *stored_day_open(const char *directory, int32_t first, int32_t last,
                                            struct error *err);
/* The same for a copy that is to load back as it was: with recvTime, and each table of an open date
 * in its own order. `table` may be NULL for all. */
MUST_USE struct stored_day *stored_day_open_whole(const char *directory, int32_t first,
                                                  int32_t last, const char *table,
                                                  struct error *err);
/* Opens another date in its place, which is quicker. After a failure it can only be closed. */
MUST_USE bool stored_day_move(struct stored_day *day, const char *directory, int32_t first,
                              int32_t last, struct error *err);
void stored_day_close(struct stored_day *day);

int32_t stored_day_date(const struct stored_day *day);
const struct schema *stored_day_schema(const struct stored_day *day);
/* A hash of the date, its tier, its counts and its first rows. */
uint64_t stored_day_session(const struct stored_day *day);

MUST_USE bool stored_day_next(struct stored_day *day, struct stored_row *row, struct error *err);
MUST_USE bool stored_day_rewind(struct stored_day *day, struct error *err);
