/* store/formats/parquet.h - writes a table as one Parquet file, a row group at a time.
 *
 * Only types that DuckDB, Polars and Spark all read by default are used, so a timestamp is a plain
 * 64-bit count of nanoseconds since 1970. docs/files.md lists every type.
 * Threads: one caller; the columns of a row group are encoded on the thread pool. */
#pragma once

#include <stdio.h>

#include "store/snapshot.h"

/* A good number of rows for one call of parquet_write(), from the sum of parquet_row_bytes() over
 * the columns. Writers and readers both hold a whole row group in memory. */
size_t parquet_group_rows(size_t row_bytes);
/* An estimate. `column` is read only if it is a list. */
size_t parquet_row_bytes(const struct column_def *def, const struct column *column, size_t rows);

struct parquet;

/* Borrows `table` and `out`, which need not be seekable. A TYPE_ANY column is written as text. */
struct parquet *parquet_new(const struct table_def *table, FILE *out);
/* Writes rows `first` to `first + rows - 1` as one row group. Where a column of symbols has no
 * domain, its codes are symbol ids. */
MUST_USE bool parquet_write(struct parquet *parquet, const struct column *columns, size_t first,
                            size_t rows, struct error *err);
/* Writes the footer, without which the file is unreadable. */
MUST_USE bool parquet_finish(struct parquet *parquet, struct error *err);
void parquet_free(struct parquet *parquet);
