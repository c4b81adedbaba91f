/* ctl/tickctl/ramp_reading.h - what a ramp needs to know of a plant, from its status. */
#pragma once

#include "base/error.h"
#include "ctl/metrics/metrics.h"

struct reading {
    /* Totals. */
    int64_t packets; /* The feeds', and those to groups that no feed has. */
    int64_t feed_packets;
    int64_t missed, messages, duplicates, position, durable;
    int64_t batches, lag_sum_ns, lag_buckets[STATUS_BUCKETS];

    int64_t shard_lag_bytes, ring_bytes;
};

/* Not of one instant: each figure is read in turn while the plant runs. */
MUST_USE bool reading_take(const char *directory, struct reading *reading, struct error *err);

/* The mean lag between two readings, and bounds within a factor of two for p95 and the worst. */
json_t *reading_lag(const struct reading *before, const struct reading *after);

/* The directory of the plant that serves a memif socket. End it with g_free(). */
MUST_USE char *plant_behind_socket(const char *path, struct error *err);
