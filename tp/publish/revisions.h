/* tp/publish/revisions.h - numbers the versions of a publisher's keyed rows, in the column `rev`.
 *
 * A process remembers the latest `rev` of each key of the dates that it publishes to. It learns
 * them from a snapshot and keeps up by reading the journal, so nothing is stored for the purpose.
 * Threads: one at a time, and among processes only the one that has the turn (tp/link.c). */
#pragma once

#include "tp/journal/ring.h"

struct revisions;

struct revisions *revisions_new(void);
void revisions_free(struct revisions *revisions); /* Accepts NULL. */
/* For when a frame that was numbered is not journalled after all. */
void revisions_forget(struct revisions *revisions);

/* Fills each null `rev` of the records from `first` up to `end`. The journal must have every row
 * that was numbered before. On failure some are left null. */
MUST_USE bool revisions_number(struct revisions *revisions, const struct plant *plant,
                               const struct ring *ring, struct record *first, const void *end,
                               struct error *err);
