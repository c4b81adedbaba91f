/* tp/journal/stripe.h - a journal file's megabytes, each of which is plain or packed.
 *
 * A stripe is the positions from one multiple of STRIPE_SIZE to the next. A packed one lies where
 * its first plain bytes would, and the rest of its room is a hole in the file, so a position's
 * offset never depends on what was packed. It is a stripe_head and then its pieces (piece.h). */
#pragma once

#include "base/fs.h"
#include "tp/journal/piece.h"
#include "tp/journal/segment.h"

#define STRIPE_SIZE MIB
#define STRIPE_PIECES (STRIPE_SIZE / PIECE_SIZE)

struct stripe_head {
    /* The position XOR the file's ring token, which no sender can know, so that no row passes for
     * this. Either copy will do. */
    uint64_t stamps[2];
    uint64_t spare_stamp; /* ~(position XOR the plant's id), for a file whose header is damaged. */
    uint32_t ends[STRIPE_PIECES]; /* Of each piece, from the start of the stripe. */
};
static_assert(sizeof(struct stripe_head) == 88, "this is stored");

/* Fills whole disk blocks of `to`, which has STRIPE_SIZE bytes. Gives their size, or 0 if too
 * little would be saved. The other arguments are as for piece_pack(). */
size_t stripe_pack(const struct ring *ring, const struct schema *schema, uint64_t position,
                   uint64_t *frame, uint8_t *to);

/* Reads one file by position, whatever is packed. Zeroed means closed. Threads: one at a time. */
struct stripe_reader {
    struct file file;
    uint64_t start, plant_id;
    uint64_t fetched_from; /* The packed stripe that is being read, or 0 among plain ones. */
    struct segment_header header;
    struct unpacked *unpacked; /* The last few pieces. */
};

MUST_USE bool stripe_reader_open(struct stripe_reader *reader, const struct plant *plant,
                                 uint64_t start, struct error *err);
void stripe_reader_close(struct stripe_reader *reader);
/* Like pread(). A piece that is damaged or cut off reads as bytes that fail the frames' checks. */
ssize_t stripe_read(struct stripe_reader *reader, uint8_t *to, size_t size, uint64_t position,
                    struct error *err);
