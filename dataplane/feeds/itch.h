/* dataplane/feeds/itch.h - the messages of Nasdaq's TotalView-ITCH 5.0. Big-endian; see
 * docs/exchanges.md. Each begins: 0 type | 1 u16 locate | 3 u16 tracking | 5 u48 time of day */
#pragma once

#include "base/clock.h"
#include "dataplane/feeds/mold.h"

#define ITCH_HEAD 11
#define ITCH_ZONE "America/New_York"
/* The first byte of the session that a bare file is given if it does not begin with its day. */
#define ITCH_EXCERPT 0x01

struct itch_layout {
    uint8_t size;      /* 0 for a type that is not known. */
    uint8_t symbol_at; /* 0 for none. */
    uint8_t kind;      /* The decoder's. */
};
extern const struct itch_layout itch_layouts[256];

ALWAYS_INLINE int64_t itch_time_of_day(const uint8_t *message)
{
    return load_be64(message + 3) & (UINT64_MAX >> 16);
}

/* Whether it is of a known type, and could be one. */
static inline bool itch_is_plausible(const uint8_t *message, size_t size)
{
    return size >= ITCH_HEAD && itch_layouts[message[0]].size &&
           size >= itch_layouts[message[0]].size && itch_time_of_day(message) < NS_PER_DAY;
}

/* The instant from which that date's times count. Gives false if there is no such date. */
MUST_USE bool itch_midnight(int32_t date, int64_t *instant);
