/* tp/journal/segment.h - the journal's files, DIR/journal/POSITION.journal, named for their first
 * frame.
 *
 * A file is a header block and then the ring's bytes, whole blocks of them, so a frame lies at
 * segment_offset(), unless its stripe is packed (stripe.h), as none is in format 1. No frame spans
 * two files. Each start of capture begins a new file, and an old one is never written again,
 * damaged or not. */
#pragma once

#include "tp/journal/ring.h"

#define SEGMENT_MAGIC "tickdjnl"
#define SEGMENT_FORMAT 2
#define SEGMENT_SIZE (256 * MIB)

struct segment_header {
    char magic[8];
    uint32_t crc; /* Of the fields after it. */
    uint32_t format;
    uint64_t plant_id, ring_token;
    uint64_t start;
    /* Where the frames of the file before end; 0 if the host went down and nobody knows. */
    uint64_t previous_end;
};

static inline uint32_t segment_header_checksum(const struct segment_header *header)
{
    return crc32c(0, &header->format, sizeof *header - offsetof(struct segment_header, format));
}

static inline uint64_t segment_offset(uint64_t start, uint64_t position)
{
    return DISK_BLOCK + position - align_down(start, DISK_BLOCK);
}

/* End both with g_free(). The list is of rising start positions, and NULL on failure. */
char *segment_path(const struct plant *plant, uint64_t start);
MUST_USE uint64_t *segment_list(const struct plant *plant, size_t *count, struct error *err);

/* Fails only for a file of another plant or a later release. A damaged header reads as zeros:
 * the frames behind it can vouch for themselves. */
MUST_USE bool segment_read_header(const struct plant *plant, uint64_t start,
                                  struct segment_header *header, struct error *err);

/* The position after the file's FRAME_STOP, or 0 if it does not end in one. */
uint64_t segment_clean_end(const struct plant *plant, uint64_t start);

/* Attaches the directory's ring if its frames carry on from the files. */
bool segment_attach_ring(struct ring *ring, const struct plant *plant, bool writable);
