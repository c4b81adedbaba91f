/* tests/soak/soak.h - a plant's day under fire, and the proof that it kept every row.
 *
 * An exchange sends a seeded market to a real plant, which a replica, subscribers and queries
 * follow, while faults strike at seeded messages. Then the market is made again from its seed, and
 * compared with what each of them holds. Messages are known by their sequence numbers, from 1. */
#pragma once

#include <glib.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "dataplane/send/market.h"

#define DAYS 2
#define FIRST_DATE 9690 /* 2026-07-13 */
#define PATIENCE_NS (300 * NS_PER_SECOND)

struct plan {
    uint64_t seed;
    uint32_t bbo, trades, symbols;
    uint64_t seconds[DAYS];
    double speedup;
    uint32_t fault_count;
    uint32_t recoverable; /* The longest hole that the plant asks to have sent again. */
    bool is_short, is_spoiled, has_small_disk;
    int recovery_port;
};

/* Inclusive. */
struct messages {
    uint64_t from, to;
};

static inline uint64_t plan_messages(const struct plan *plan, size_t days)
{
    uint64_t seconds = 0;
    for (size_t d = 0; d < days; d++)
        seconds += plan->seconds[d];
    return seconds * (plan->bbo + plan->trades);
}

static inline struct market *plan_market(const struct plan *plan, size_t day, struct error *err)
{
    return market_new(&(struct market_options){plan->bbo, plan->trades, plan->seconds[day],
                                               plan->symbols, plan->seed, FIRST_DATE + day},
                      err);
}

/* Any thread may call these. A finding fails the day at its end; give_up() does so at once. */
void say(const char *format, ...) PRINTF(1, 2);
void finding(const char *format, ...) PRINTF(1, 2);
_Noreturn void give_up(const char *format, ...) PRINTF(1, 2);

#define await(condition)                                                    \
    for (int64_t deadline_ = clock_steady_ns() + PATIENCE_NS; !(condition); \
         clock_sleep_ns(10 * NS_PER_MS))                                    \
        if (clock_steady_ns() > deadline_)                                  \
    give_up("gave up waiting for %s", #condition)
