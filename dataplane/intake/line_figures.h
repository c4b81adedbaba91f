/* dataplane/intake/line_figures.h - how each line of a feed is doing, in shared memory that
 * outlives capture. Threads: the feed's core writes, but for `recovery`. A reader may see a change
 * half made.
 */
#pragma once

#include "tp/plant.h"

#define LINE_LOSSES_MAX 32

/* Numbers that one line skipped, and when the packets on either side of them arrived. */
struct line_loss {
    uint64_t from, to;
    int64_t time, end_time;
    uint32_t numbering;
};

struct line_figures {
    alignas(CACHE_LINE) uint64_t packets;
    uint64_t first; /* Numbers that it brought before any other line did. */
    uint64_t next;  /* The number after its highest. */
    int64_t heard;  /* When its last packet arrived. */
    int64_t lag_ns; /* How long after the first copy its own last came. */
    uint64_t lost;
    uint64_t ended_at;  /* What `next` was at the end of the stream. */
    uint32_t numbering; /* Which of the feed's it is in; a later one is higher. */
    uint32_t loss_count;
    struct line_loss losses[LINE_LOSSES_MAX]; /* The latest, oldest first. */
};

struct recovery_figures {
    alignas(CACHE_LINE) uint64_t requests, replies;
    uint64_t recovered, pending, abandoned; /* Messages. */
};

struct feed_figures {
    int64_t started; /* When capture last began to listen for it. */
    uint64_t held;   /* Packets that wait for a hole to be filled. */
    uint64_t resets;
    uint32_t numberings;
    struct line_figures lines[LINES_MAX];
    struct recovery_figures recovery;
};

/* The line went from `from` straight to `end`, with a packet that arrived at `time`. */
void line_skipped(struct line_figures *line, uint64_t from, uint64_t end, int64_t time);
/* It brought these numbers out of turn, so any of them that it had skipped are not lost. */
void line_caught_up(struct line_figures *line, uint64_t from, uint64_t end);
