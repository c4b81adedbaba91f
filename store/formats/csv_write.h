/* store/formats/csv_write.h - stored rows as a CSV file that a spreadsheet opens as data, and that
 * text_reader.h reads back to the same rows. Threads: one caller; rows are spelled on the pool. */
#pragma once

#include <stdio.h>

#include "store/walk.h"

struct csv_writer;

/* Borrows its arguments. Unless `prefix_name` is NULL, a first column has that name and
 * `prefix_value` in each row. A `()` column whose type in `typed` is neither TYPE_CHAR nor
 * TYPE_ANY gets its type in the header, as in `bids[float]`. */
struct csv_writer *csv_writer_new(const struct table_def *table, const struct table_def *typed,
                                  const char *prefix_name, const char *prefix_value, FILE *out);
MUST_USE bool csv_writer_add(struct csv_writer *writer, const struct batch *batch,
                             struct error *err);
void csv_writer_free(struct csv_writer *writer);
