/* dataplane/load/preview.h - what a load would do to a plant, or has done: its packets are decoded
 * here, as capture would, against a copy of the ledger, and the frames are thrown away. Threads:
 * one. */
#pragma once

#include "dataplane/intake/selections.h"
#include "dataplane/net/packet.h"
#include "tp/ledger/ledger.h"
#include "tp/live.h"

/* Replaces `*copy`, which may be zeroed, with the plant's ledger as it is now. */
MUST_USE bool ledger_copy(struct live_source *source, struct region *copy, struct error *err);

/* Arrays of struct gap, by feed, run and number. */
MUST_USE bool gaps_by_number(const struct plant *plant, const struct ledger *ledger, GArray **gaps,
                             struct error *err);
/* The parts of the gaps `before` that are in none of those `after`. */
GArray *gaps_filled(const GArray *before, const GArray *after);

struct preview;

/* Borrows all but `load`, the entry that overrides the feeds' selections. */
MUST_USE struct preview *preview_new(const struct plant *plant, struct ledger *ledger, json_t *load,
                                     struct error *err);
void preview_free(struct preview *preview);

typedef void frame_reader(void *context, const struct frame *frame);
/* Has each frame shown before it is thrown away. */
void preview_show_frames(struct preview *preview, frame_reader *read, void *context);

/* `date` is that of its bare times of day, or null. */
void preview_begin_file(struct preview *preview, int32_t date);
void preview_forget_date(struct preview *preview, uint16_t feed, int64_t instant);
void preview_add(struct preview *preview, uint16_t feed, const struct packet *packet);
/* Brings the ledger and the tally up to date with all but the packets that are held back. */
void preview_flush(struct preview *preview);
void preview_end_file(struct preview *preview);
/* Of all files so far. */
const struct tally *preview_tally(const struct preview *preview);
