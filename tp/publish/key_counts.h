/* tp/publish/key_counts.h - the next `rev` of each key of one date, in 28 bytes a key.
 *
 * A row with a null `rev` is its key's next version; one that has a `rev` sets the count. Keys are
 * known by a 96-bit hash. Memory is reserved at first and grows a bucket at a time, so noting rows
 * neither allocates nor pauses. Threads: one at a time. */
#pragma once

#include "store/rows.h"
#include "store/walk.h"

#define KEY_COUNTS_MAX (256 * MIB)

struct key_counts;

/* Keys beyond `most` are not counted, and their nulls stay. Accepts NULL to free. */
MUST_USE struct key_counts *key_counts_new(size_t most, struct error *err);
void key_counts_free(struct key_counts *counts);
void key_counts_clear(struct key_counts *counts);
size_t key_counts_size(const struct key_counts *counts);

/* With `fills`, it writes each row's number into the block. */
void key_counts_note_block(struct key_counts *counts, const struct table_def *def,
                           const struct row_block *block, bool fills);
/* `revs` is NULL, or gets each row's number, at the row's index in the batch's columns. */
void key_counts_note_batch(struct key_counts *counts, const struct table_def *def,
                           const struct batch *batch, int64_t *revs);
MUST_USE bool key_counts_note_stored(struct key_counts *counts, struct stored_table *table,
                                     int32_t date, struct error *err);
