/* dataplane/load/capture_rows.h - captured packets as rows, with no plant: the same intake, and so
 * the same decoding and dropping of duplicates, over a ring of one burst. Threads: one. */
#pragma once

#include "dataplane/net/packet.h"
#include "tp/subscribe/row_wire.h"

struct capture_rows;

/* Borrows `schema`. `take` gets each row as batcher_add() does. */
MUST_USE struct capture_rows *
capture_rows_new(const struct schema *schema,
                 bool (*take)(void *context, const struct wire_rows *like, const uint8_t *row,
                              size_t size, struct error *err),
                 void *context, struct error *err);
void capture_rows_free(struct capture_rows *decoding);

/* Passes over a packet of no known protocol. */
MUST_USE bool capture_rows_add(struct capture_rows *decoding, const struct packet *packet,
                               struct error *err);
/* The messages that could not be decoded, so far. */
uint64_t capture_rows_rejected(const struct capture_rows *decoding);
/* Gives the rows of the packets that were waiting for a hole to be filled. */
MUST_USE bool capture_rows_end(struct capture_rows *decoding, struct error *err);
