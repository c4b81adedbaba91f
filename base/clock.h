/* base/clock.h - time in nanoseconds. An instant counts from 2000-01-01 UTC, as kdb+'s does. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

#define UNIX_SECONDS_AT_2000 INT64_C(946684800)
#define UNIX_NS_AT_2000 (UNIX_SECONDS_AT_2000 * NS_PER_SECOND)

static inline int64_t clock_read_ns(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline int64_t clock_now(void)
{
    return clock_read_ns(CLOCK_REALTIME) - UNIX_NS_AT_2000;
}

/* For durations and deadlines. */
static inline int64_t clock_steady_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* A signal ends the sleep early. */
static inline void clock_sleep_ns(int64_t ns)
{
    nanosleep(&(struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND}, NULL);
}
