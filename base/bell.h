/* base/bell.h - ends another thread's sleep early, in this process or one that shares the memory.
 *
 * Take a ticket, look for work, and wait with the ticket: a ring since then is not missed. Ringing
 * makes a system call only if somebody sleeps. Zeroed means ready. */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/base.h"
#include "base/clock.h"

struct bell {
    alignas(CACHE_LINE) _Atomic uint32_t rings;
    _Atomic uint32_t sleepers;
};

static inline uint32_t bell_ticket(const struct bell *bell)
{
    return bell->rings;
}

static inline void bell_wait(struct bell *bell, uint32_t ticket, int64_t most_ns)
{
    bell->sleepers++;
    syscall(SYS_futex, &bell->rings, FUTEX_WAIT, ticket,
            &(struct timespec){most_ns / NS_PER_SECOND, most_ns % NS_PER_SECOND});
    bell->sleepers--;
}

static inline void bell_ring(struct bell *bell)
{
    bell->rings++;
    if (bell->sleepers)
        syscall(SYS_futex, &bell->rings, FUTEX_WAKE, INT32_MAX);
}
