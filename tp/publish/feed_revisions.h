/* tp/publish/feed_revisions.h - numbers the versions of keyed rows that come in packets.
 *
 * A poll step cannot look up stored keys, so capture counts only where it has seen every row: a
 * table's date that had none when its first packet came, or that it read as it started. Elsewhere
 * `rev` stays null, which is never a wrong number. Threads: the poll steps, once it is recovered.
 */
#pragma once

#include "tp/journal/frame.h"
#include "tp/plant.h"

struct feed_revisions;

/* Reads the last stored date of each keyed table for which `is_fed` is set. */
MUST_USE struct feed_revisions *feed_revisions_open(const struct plant *plant, const bool *is_fed,
                                                    struct error *err);
void feed_revisions_close(struct feed_revisions *revisions); /* Accepts NULL. */
/* Borrows it. From the control thread, before any frame has its tables. */
void feed_revisions_set_schema(struct feed_revisions *revisions, const struct schema *schema);
/* Each frame of the journal from the manifest's position on. */
void feed_revisions_replay(struct feed_revisions *revisions, const struct frame *frame,
                           uint64_t position);

/* Once for each frame, before it is journalled: one of packets' rows, which may change, or another
 * process's. False means that another core has the turn, so try again. Both accept NULL. */
MUST_USE bool feed_revisions_number(struct feed_revisions *revisions, struct frame *frame);
MUST_USE bool feed_revisions_note(struct feed_revisions *revisions, const struct frame *frame);
