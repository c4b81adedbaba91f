/* ctl/gateway/board.h - a gateway's figures, in memory that the plant's processes share. */
#pragma once

#include "base/counters.h"

struct gateway;

/* It takes the zone. */
#define UTC_WARNING                                                                                \
    "a publisher's times of day are in UTC, but are stored as times in %s, so they are hours out " \
    "and may land on another date; send timestamps or local times, or use a plant with zone: UTC"
#define UTC_WARNING_NS NS_PER_HOUR

/* It starts as zeros, and outlives the gateway. */
struct gateway_board {
    struct histogram request_times;       /* Any of its threads adds to this. */
    _Atomic int64_t utc_warning_until_ns; /* By the steady clock. */

    /* The rest are posted ten times a second, and start again with the gateway. */
    _Atomic uint64_t failures, async_failures, refused;
    _Atomic uint64_t clients, running, subscribers, buffered_bytes;
    _Atomic uint64_t subscriber_lag_bytes; /* Of the one that is furthest behind. */
};

/* For the gateway's event loop. */
void gateway_post_figures(const struct gateway *gateway);
