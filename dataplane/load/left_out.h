/* dataplane/load/left_out.h - rows of messages that the plant holds, but that a schema or a
 * selection left out when they came. To the ledger those messages are duplicates, so the stored
 * rows have to tell.
 *
 * The captures are decoded twice more, as if into an empty plant. The first time each row is looked
 * for by its time, symbol and `seq`, and the second time those not found are added. A row is
 * withheld where it might repeat a stored one:
 *
 * - A stored row has its time and `seq`, and a symbol that the captures do not give it.
 * - Others have its time, symbol and `seq`, and only some of them are stored.
 * - Its symbol has stored rows, and it is of a keyed table, or a quote from a book that is or has
 *   been in doubt.
 * - The adopted database has rows of its table and date, which may be stamped with other times.
 *
 * Threads: one. */
#pragma once

#include "dataplane/load/dates.h"
#include "tp/ledger/ledger.h"
#include "tp/link.h"

/* Of a feed before and after a load: whether that met messages of which rows can be missing. */
bool may_have_left_out(const struct feed_ledger *before, const struct feed_ledger *after,
                       const struct schema *schema);

struct left_out;

/* Borrows both. */
MUST_USE struct left_out *left_out_new(const struct plant *plant, const struct dates *dates,
                                       struct error *err);
void left_out_free(struct left_out *left_out);

struct left_out_counts {
    uint64_t missing, withheld;
    uint64_t adopted; /* Withheld too, but only for the adopted database's sake. */
};

/* For each frame of the first decoding, and then at its end. */
MUST_USE bool left_out_survey(struct left_out *left_out, const struct frame *frame,
                              struct error *err);
MUST_USE bool left_out_end_survey(struct left_out *left_out, struct left_out_counts *counts,
                                  struct error *err);

/* For each frame of the second. The end returns when the rows are durable. */
MUST_USE bool left_out_add(struct left_out *left_out, struct link *link, const struct frame *frame,
                           struct error *err);
MUST_USE bool left_out_end_adding(struct left_out *left_out, struct link *link, struct error *err);
