/* store/row_hash.h - a hash of a row's values, the same from columns of any tier as from a packed
 * row. Symbols count by their ids, so it holds within one process. Threads: any. */
#pragma once

#include "store/rows.h"
#include "store/snapshot.h"

/* All but `sym`, by which callers group rows, and recvTime, which differs between copies. */
bool row_hash_covers(const struct table_def *def, size_t column);

/* Adds one column of these rows to their hashes, which begin as 0. Take the columns in order. */
void row_hash_add(const struct column_def *def, const struct column *column, const uint32_t *rows,
                  size_t count, uint64_t *hashes);

/* Of those of `columns` that are covered. Any that the shape lacks are null. */
uint64_t row_hash_packed(const struct table_def *def, const struct column_set *columns,
                         const struct row_shape *shape, const uint8_t *row);
