/* tp/subscribe/batcher.h - gathers packed rows, one at a time, into batches for row_wire.h.
 * Threads: one. */
#pragma once

#include "tp/subscribe/row_wire.h"

struct batcher;

/* With `keeps_order` a batch ends where another table's row comes. Otherwise each table has one,
 * and all go when any is full. `take` gives false to fail the call that ran it. */
struct batcher *batcher_new(size_t rows_max, bool keeps_order,
                            bool (*take)(void *context, const struct wire_rows *rows,
                                         struct error *err),
                            void *context);
void batcher_free(struct batcher *batcher);

/* Copies the row, of `size` bytes with its tail. `like` says what it is, but for `rows` and
 * `count`; without `columns` it has all that are sent. `like->def` lasts until the next flush. */
MUST_USE bool batcher_add(struct batcher *batcher, const struct wire_rows *like, const uint8_t *row,
                          size_t size, struct error *err);
MUST_USE bool batcher_flush(struct batcher *batcher, struct error *err);
