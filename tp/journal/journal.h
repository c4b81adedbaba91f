/* tp/journal/journal.h - the writing side of the journal: recovers the ring and copies it to the
 * files.
 *
 * At start:  the ring survived   -> cover its unfinished reservations and carry on
 *            a clean stop        -> a new ring, from the next block
 *            anything else       -> a new ring, past every position that the lost one can have used
 * Threads: one at a time, beside any number that call ring_append(). */
#pragma once

#include "tp/journal/segment.h"

struct journal;

/* No position below `floor` will be handed out; pass the manifest's. */
MUST_USE struct journal *journal_open(const struct plant *plant, const struct ring_options *options,
                                      uint64_t floor, struct error *err);
struct ring *journal_ring(struct journal *journal);
/* Borrows a later schema than the plant's, by which to pack. Threads: any. */
void journal_set_schema(struct journal *journal, const struct schema *schema);

/* Writes and syncs finished frames, a few MB at most, and moves `durable`. The ring keeps what
 * fails, so a later call loses nothing. Once the disk has fallen behind it packs them, and may
 * leave the last megabyte for the next call. */
MUST_USE bool journal_flush(struct journal *journal, struct error *err);

/* Once the appenders have stopped: flushes the rest, marks the stop as clean, removes the ring. */
MUST_USE bool journal_stop(struct journal *journal, struct error *err);
/* Without journal_stop() this leaves the ring for the next start, as a crash does. */
void journal_close(struct journal *journal);
