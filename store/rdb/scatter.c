#include "store/rdb/scatter.h"

#include <emmintrin.h>

ALWAYS_INLINE void copy_cells(uint8_t *restrict column, const uint8_t *const *restrict rows,
                              size_t count, size_t offset, size_t width)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __builtin_prefetch(column + (i + SCATTER_AHEAD) * width, 1);
#pragma GCC unroll 8
        for (size_t k = i; k < i + 8; k++)
            memcpy(column + k * width, rows[k] + offset, width);
    }
    __builtin_prefetch(column + i * width + 2 * CACHE_LINE, 1); /* For a trickle of rows. */
    for (; i < count; i++)
        memcpy(column + i * width, rows[i] + offset, width);
}

void scatter_column(uint8_t *column, const uint8_t *const *rows, size_t count, size_t offset,
                    size_t width)
{
    if (width == 8)
        copy_cells(column, rows, count, offset, 8);
    else if (width == 4)
        copy_cells(column, rows, count, offset, 4);
    else if (width == 1)
        copy_cells(column, rows, count, offset, 1);
    else if (width == 2)
        copy_cells(column, rows, count, offset, 2);
    else
        copy_cells(column, rows, count, offset, 16);
}

ALWAYS_INLINE __m128i interleave_two(const uint8_t *const *rows, size_t offset)
{
    return _mm_unpacklo_epi8(_mm_loadl_epi64((const void *)(rows[0] + offset)),
                             _mm_loadl_epi64((const void *)(rows[1] + offset)));
}

void scatter_bytes(uint8_t *const *columns, size_t run, const uint8_t *const *rows, size_t count,
                   size_t offset)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) { /* An 8 by 8 transposition. */
        __m128i a = interleave_two(rows + i, offset), b = interleave_two(rows + i + 2, offset);
        __m128i c = interleave_two(rows + i + 4, offset), d = interleave_two(rows + i + 6, offset);
        __m128i low_ab = _mm_unpacklo_epi16(a, b), high_ab = _mm_unpackhi_epi16(a, b);
        __m128i low_cd = _mm_unpacklo_epi16(c, d), high_cd = _mm_unpackhi_epi16(c, d);
        union {
            __m128i pairs[4];
            uint64_t columns[8];
        } out = {{_mm_unpacklo_epi32(low_ab, low_cd), _mm_unpackhi_epi32(low_ab, low_cd),
                  _mm_unpacklo_epi32(high_ab, high_cd), _mm_unpackhi_epi32(high_ab, high_cd)}};
        for (size_t k = 0; k < run; k++)
            store_u64(columns[k] + i, out.columns[k]);
        __builtin_prefetch(columns[i / 8 % 8 < run ? i / 8 % 8 : 0] + i + SCATTER_AHEAD, 1);
    }
    for (; i < count; i++)
        for (size_t k = 0; k < run; k++)
            columns[k][i] = rows[i][offset + k];
}
