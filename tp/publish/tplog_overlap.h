/* tp/publish/tplog_overlap.h - which of a log's rows the plant holds already (store/overlap.h).
 * The rows are noted in one reading of the log, and asked about in the next. Takes 25 bytes for
 * each row of a table and date of which the plant has some. Threads: one. */
#pragma once

#include "store/overlap.h"
#include "store/rows.h"

struct log_overlap;

/* `directory` is a plant's. Borrows `schema`. */
MUST_USE struct log_overlap *log_overlap_new(const char *directory, const struct schema *schema,
                                             struct error *err);
void log_overlap_free(struct log_overlap *overlap);

/* Whether the table has any row on these dates. */
bool log_overlap_may_hold(struct log_overlap *overlap, size_t table, int32_t first, int32_t last);

/* Before any row is noted: the columns that the log has for a table. */
void log_overlap_set_columns(struct log_overlap *overlap, size_t table,
                             const struct column_set *columns);

/* Each of these is a placing's is_held(). The first notes the row, and keeps it from being stored.
 */
bool log_overlap_note(void *overlap, int32_t date, const struct row_shape *shape,
                      const uint8_t *row);
bool log_overlap_is_held(void *overlap, int32_t date, const struct row_shape *shape,
                         const uint8_t *row);

/* Between the two readings: how many of a table's rows are held. So many are `known` to be. */
MUST_USE bool log_overlap_find(struct log_overlap *overlap, size_t table, bool is_late,
                               enum equal_rows choice, uint64_t known, uint64_t *held,
                               struct error *err);
/* After the last of those. A snapshot that lived on would pin memory that the load needs. */
void log_overlap_release(struct log_overlap *overlap);
