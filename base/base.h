/* base/base.h - the macros and unaligned accessors that every file may use. */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Spelled as GLib spells them, so that either header may come first. */
#ifndef MIN
#define MIN(a, b) (((a) < (b)) ? (a) : (b))
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#endif

#define CACHE_LINE 64
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* `unit` is a power of two. */
static inline uint64_t align_down(uint64_t n, uint64_t unit)
{
    return n & ~(unit - 1);
}

static inline uint64_t align_up(uint64_t n, uint64_t unit)
{
    return align_down(n + unit - 1, unit);
}

/* load_u32(p), store_u32(p, v) and so on: little-endian, at any alignment. */
#define DEFINE_UNALIGNED(NAME, T)                      \
    ALWAYS_INLINE T load_##NAME(const void *from)      \
    {                                                  \
        T value;                                       \
        memcpy(&value, from, sizeof value);            \
        return value;                                  \
    }                                                  \
    ALWAYS_INLINE void store_##NAME(void *to, T value) \
    {                                                  \
        memcpy(to, &value, sizeof value);              \
    }
DEFINE_UNALIGNED(u16, uint16_t)
DEFINE_UNALIGNED(u32, uint32_t)
DEFINE_UNALIGNED(u64, uint64_t)
DEFINE_UNALIGNED(i16, int16_t)
DEFINE_UNALIGNED(i32, int32_t)
DEFINE_UNALIGNED(i64, int64_t)
DEFINE_UNALIGNED(f32, float)
DEFINE_UNALIGNED(f64, double)

#define load_be16(from) __builtin_bswap16(load_u16(from))
#define load_be32(from) __builtin_bswap32(load_u32(from))
#define load_be64(from) __builtin_bswap64(load_u64(from))
#define store_be16(to, value) store_u16(to, __builtin_bswap16(value))
#define store_be32(to, value) store_u32(to, __builtin_bswap32(value))
#define store_be64(to, value) store_u64(to, __builtin_bswap64(value))
