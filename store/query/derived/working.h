/* store/query/derived/working.h - the open part of one date of a derived table: what its folds and
 * buffers hold. Rows from the journal and from a snapshot take the same way into it.
 *
 * Answers have the stored table's columns, with 0 for `rev` and `nth`, and come in order of time.
 */
#pragma once

#include "store/query/derived/plan.h"
#include "store/query/derived/stored.h"

struct working;

/* Borrows both. `from` is the start of the first bar that it may be given, or of the date. */
struct working *working_new(const struct plan *plan, const struct table_def *def, int64_t from);
void working_free(struct working *working);

/* `rows` has the input's columns, and is not kept. */
void working_take(struct working *working, size_t input, struct value *rows);
/* Takes every input's stored rows. */
void working_replay(struct working *working, struct extent extent);
/* Takes what the rows of the extent need of those before it: the quotes that prevail. */
void working_prime(struct working *working, struct extent extent);
/* NULL for all, which it must be unless the plan is by symbol. */
void working_forget(struct working *working, struct value *symbols);

/* The answer for all before `cut`, which lies between bars. That is then no longer held. */
struct value *working_close(struct working *working, int64_t cut);
/* The same in pieces, where the plan allows, so that the first is on its way while the rest are
 * worked out. */
void working_close_in_pieces(struct working *working, int64_t cut,
                             void (*send)(void *context, struct value *rows), void *context);
/* The answer for all the groups. `now` is the `time` of a query that gives none. */
struct value *working_peek(struct working *working, int64_t now);

/* Groups and rows. */
size_t working_size(const struct working *working);

/* `rows` with the columns of `def`: converted, or null where it lacks them. */
struct value *conformed(const struct table_def *def, struct value *rows);
