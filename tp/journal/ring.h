/* tp/journal/ring.h - the journal's newest frames, in a hugetlbfs or tmpfs file that outlives a
 * crash.
 *
 * The file is a header page and then the ring, which is mapped twice, back to back, so that no
 * frame wraps. DIR/run/ring links to it. Any number of threads of capture append; a frame is
 * reserved, copied and then stamped. Nothing past `durable` is ever overwritten. Readers are
 * not waited for: they copy a frame and then check that it was not lapped meanwhile. */
#pragma once

#include <stdatomic.h>

#include "base/region.h"
#include "tp/journal/frame.h"
#include "tp/plant.h"

#define RING_SIZE_MIN (8 * MIB)
#define RING_SIZE_MAX (32 * GIB)
#define DISK_BLOCK 4096

struct ring_header {
    char magic[8];
    uint32_t format;
    uint32_t huge;
    uint64_t plant_id, directory_id;
    uint64_t token; /* Drawn for this ring, and written in each segment that is copied from it. */
    uint64_t size;
    _Atomic uint64_t base; /* Frames before this are only in the files. */
    alignas(CACHE_LINE) _Atomic uint64_t reserved;
    alignas(CACHE_LINE) _Atomic uint64_t durable; /* Synced to disk. Edge DURABLE. */
};

/* Zeroed means none. */
struct ring {
    struct ring_header *header;
    uint8_t *bytes;
    uint64_t size, plant_id;
    size_t page_size;
    _Atomic bool shards_lag; /* In capture: they are far behind, but not stuck. */
};

struct ring_options {
    size_t size; /* A power of two. */
    enum hugepages hugepages;
    const char *hugetlbfs; /* NULL for the first such mount that we can write to. */
    int node;
    bool prefault;
};

/* Replaces whatever this directory left behind. The first frame will be at `position`. */
MUST_USE bool ring_create(struct ring *ring, const struct plant *plant,
                          const struct ring_options *options, uint64_t position, struct error *err);
/* Gives false, with no error, unless this very directory and plant have a ring. */
bool ring_attach(struct ring *ring, const struct plant *plant, bool writable);
void ring_close(struct ring *ring);
void ring_remove(const struct plant *plant);

static inline struct frame *ring_frame(const struct ring *ring, uint64_t position)
{
    return (struct frame *)(ring->bytes + (position & (ring->size - 1)));
}

static inline bool ring_is_finished(const struct ring *ring, uint64_t position)
{
    return __atomic_load_n(&ring_frame(ring, position)->stamp, __ATOMIC_ACQUIRE) ==
           (position ^ ring->plant_id); /* FINISHED */
}

/* Whether the bytes from `position` on are still those that were written there. */
static inline bool ring_holds(const struct ring *ring, uint64_t position)
{
    atomic_thread_fence(memory_order_acquire);
    return position >= ring->header->base && ring->header->reserved <= position + ring->size;
}

/* Bytes reserved and not yet on disk. */
static inline uint64_t ring_backlog(const struct ring *ring)
{
    uint64_t durable = ring->header->durable;
    return ring->header->reserved - durable;
}

/* Whether loads and publishers must wait, to leave the ring to live packets and the RDB in reach of
 * queries. */
static inline bool ring_is_crowded(const struct ring *ring)
{
    return ring_backlog(ring) > ring->size / 4 || ring->shards_lag;
}

/* Gives the position after the frame, or 0 if the disk is too far behind for it to fit. */
uint64_t ring_append(struct ring *ring, const struct frame *frame);

/* After a crash: the first whole frame at or after `position`, or else `reserved`. */
uint64_t ring_next_whole(const struct ring *ring, uint64_t position);
