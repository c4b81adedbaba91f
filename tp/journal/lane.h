/* tp/journal/lane.h - packs a lane: the same 1 to 8 bytes of each of some rows.
 *
 *     u64 base | u64 mask | u8 width | u8 decimals | for each row, as many bits as the mask has
 *
 * A value is the base plus its bits, spread over the mask. With `decimals` above 0 it is a float:
 * the sum is a double, from which 1.5 * 2^52 is taken, and the rest is divided by 10^(decimals-1).
 * Rows are `bytes + offsets[i]`, and 8 bytes must be there for each, whatever the width. */
#pragma once

#include "base/base.h"

#define LANE_ROWS_MAX 256
#define LANE_HEAD_SIZE 18
#define LANE_ROOM (LANE_HEAD_SIZE + (LANE_ROWS_MAX + 1) * 8) /* Of which 8 are only touched. */

struct lane {
    uint8_t width;
    bool is_float;
};

/* `to` has LANE_ROOM bytes. Gives the end of what was packed. */
uint8_t *lane_pack(uint8_t *to, struct lane lane, const uint8_t *bytes, const uint32_t *offsets,
                   size_t count);

/* Puts the values in the rows, and moves `*from` on. Gives the lane's width, or 0 if it passes
 * `end` or is malformed. The 8 bytes after `end` must be readable. */
size_t lane_unpack(const uint8_t **from, const uint8_t *end, uint8_t *bytes,
                   const uint32_t *offsets, size_t count);

/* Set by tests, to run the code that is for processors without a fast PEXT. */
extern bool lane_avoids_pext;
