/* tp/journal/piece.h - packs 64 KB of the journal, which need not begin or end with a frame.
 *
 *     piece_head | an LZ4 block: the runs, then all bytes that are in none | each shape's lanes
 *
 * A run is whole rows of one shape, end to end. A shape's rows are packed LANE_ROWS_MAX at a time,
 * as lanes (lane.h) that add up to its stride. Unpacking needs no schema, and checks only its own
 * bounds: the frames that come out have their checksums. */
#pragma once

#include "tp/journal/ring.h"

#define PIECE_SIZE (64 * KIB)
#define PIECE_SLACK 8 /* Bytes after a piece, packed or not, that are touched but not changed. */

/* Packs the piece at `position`, all of whose frames are finished. `*frame` is the position of a
 * frame at or before it, and moves on. The schema only says where cells divide, so an older one
 * costs space alone. Gives the size, or 0 if it might pass `room`. */
size_t piece_pack(const struct ring *ring, const struct schema *schema, uint64_t position,
                  uint64_t *frame, uint8_t *to, size_t room);

MUST_USE bool piece_unpack(const uint8_t *from, size_t size, uint8_t *piece);
