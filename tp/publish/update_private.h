/* tp/publish/update_private.h - what an update's three steps share: update.c finds the columns on
 * the wire, update_check.c fits them to the table, and update_pack.c makes rows of them. */
#pragma once

#include <emmintrin.h>
#include <stdlib.h>

#include "tp/publish/update.h"

#define WINDOW 64   /* Bytes of symbols that are looked at together. */
#define LIST_HEAD 6 /* Type, attribute and count. */
#define NESTED_TOO_DEEP (UINT32_C(1) << TYPE_ANY)

/* Reads the data into `sent`, and gives how many columns were read whole. For a plain list,
 * `names->data` is NULL. */
enum count update_read(struct update *update, struct wire_column *names, size_t *count);
/* Reads one row's value again, as a general list of that one item. */
void update_enlist(struct update *update, struct wire_column *column);

/* A bit for each NUL of the window. Finding them together breaks the chain from one symbol's length
 * to the next one's address. */
ALWAYS_INLINE uint64_t find_nuls(const uint8_t *window)
{
    uint64_t nuls = 0;
#pragma GCC unroll 4
    for (size_t at = 0; at < WINDOW; at += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(window + at));
        nuls |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) << at;
    }
    return nuls;
}
