/* store/rdb/meter.h - how much of one table reaches one shard, and how late. Running totals, in
 * the RDB's shared memory. Threads: the shard's own writes, and any reads. */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

/* Eight buckets to each doubling, from 128 ns to 9 minutes. */
#define LAG_BUCKETS 256
#define LAG_LEAST_BITS 7

struct meter {
    _Atomic uint64_t batches, rows, bytes, lag_sum_ns;
    _Atomic uint32_t lags[LAG_BUCKETS];
};

static inline size_t lag_bucket(int64_t ns)
{
    uint64_t held = MAX(ns, 1 << LAG_LEAST_BITS);
    size_t top = 63 - __builtin_clzll(held);
    return MIN(8 * (top - LAG_LEAST_BITS) + (held >> (top - 3) & 7), LAG_BUCKETS - 1);
}

/* The least lag in a bucket. */
static inline int64_t lag_bucket_ns(size_t bucket)
{
    return (int64_t)(8 + bucket % 8) << (bucket / 8 + LAG_LEAST_BITS - 3);
}

/* With one writer, no locked instruction is needed. */
#define meter_add(counter, amount)                                                           \
    atomic_store_explicit(&(counter),                                                        \
                          atomic_load_explicit(&(counter), memory_order_relaxed) + (amount), \
                          memory_order_relaxed)
