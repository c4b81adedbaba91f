#include "store/query/kernels/blocks.h"

#include <emmintrin.h>
#include <inttypes.h>
#include <math.h>

#include "base/threads.h"

#define EACH for (size_t i = 0; i < count; i++)

KERNEL void fill_items(void *restrict out, const void *restrict one, size_t width, size_t count)
{
    WITH_ITEM(width, item value; memcpy(&value, one, sizeof value); EACH((item *)out)[i] = value)
}

/* Items that lie far apart are asked for this long before their turn. */
#define FETCH_AHEAD ((size_t)96)

static bool are_scattered(int64_t first, int64_t middle, int64_t last, size_t width, size_t count)
{
    uint64_t extent = (uint64_t)MAX(MAX(first, middle), last) - MIN(MIN(first, middle), last);
    bool processor_follows = first < middle && middle < last && extent < count * 64;
    return !processor_follows && extent > MIN(count * 8, 256 * KIB / width);
}

void gather_items(void *restrict out, const void *restrict in, const uint32_t *restrict rows,
                  size_t width, size_t count)
{
    size_t i = 0;
    if (count > FETCH_AHEAD &&
        are_scattered(rows[0], rows[count / 2], rows[count - 1], width, count)) {
        for (size_t ahead = 0; ahead < FETCH_AHEAD; ahead++)
            __builtin_prefetch((const char *)in + rows[ahead] * width, 0, 2);
        WITH_ITEM(
            width, for (; i < count - FETCH_AHEAD; i++) {
                __builtin_prefetch((const item *)in + rows[i + FETCH_AHEAD], 0, 2);
                ((item *)out)[i] = ((const item *)in)[rows[i]];
            })
    }
    WITH_ITEM(width, _Pragma("GCC unroll 4") for (; i < count; i++)((item *)out)[i] =
                         ((const item *)in)[rows[i]])
}

void gather_or_null(void *restrict out, const void *restrict in, int64_t limit,
                    const int64_t *restrict indexes, enum type type, size_t count)
{
    size_t fetched = limit > (int64_t)(128 * KIB) && count > FETCH_AHEAD ? count - FETCH_AHEAD : 0;
    WITH_ITEM(
        type_width(type), item null; memcpy(&null, type_info[type].null, sizeof null); EACH {
            if (i < fetched)
                __builtin_prefetch((const item *)in +
                                       MIN((uint64_t)indexes[i + FETCH_AHEAD], (uint64_t)limit),
                                   0, 2);
            ((item *)out)[i] =
                (uint64_t)indexes[i] < (uint64_t)limit ? ((const item *)in)[indexes[i]] : null;
        })
}

KERNEL void choose_items(void *restrict out, const uint8_t *restrict condition,
                         const void *restrict x, const void *restrict y, size_t width, size_t count)
{
    WITH_ITEM(
        width, EACH {
            item yes = ((const item *)x)[i];
            item no = ((const item *)y)[i];
            ((item *)out)[i] = condition[i] ? yes : no;
        })
}

/* The places of the bits that are set in each byte. */
static struct {
    uint32_t places[256][8];
    uint8_t counts[256];
} set_bits;

__attribute__((constructor)) static void list_set_bits(void)
{
    for (unsigned byte = 0; byte < 256; byte++)
        for (unsigned bit = 0; bit < 8; bit++)
            if (byte >> bit & 1)
                set_bits.places[byte][set_bits.counts[byte]++] = bit;
}

KERNEL size_t select_flagged(uint32_t *restrict out, const uint8_t *restrict flags, uint32_t first,
                             size_t count)
{
    size_t kept = 0, i = 0;
    for (; i + 16 <= count; i += 16) {
        __m128i clear = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(flags + i)), (__m128i){0});
        unsigned mask = _mm_movemask_epi8(clear) ^ 0xffff;
        if (!mask)
            continue;
        for (unsigned half = 0; half < 16; half += 8) {
            unsigned byte = mask >> half & 0xff;
            for (size_t j = 0; j < 8; j++)
                out[kept + j] = set_bits.places[byte][j] + (uint32_t)(first + i + half);
            kept += set_bits.counts[byte];
        }
    }
    for (; i < count; i++) {
        out[kept] = first + i;
        kept += flags[i] != 0;
    }
    return kept;
}

KERNEL size_t count_flagged(const uint8_t *flags, size_t count)
{
    size_t total = 0;
    for (size_t first = 0; first < count; first += BLOCK) {
        uint16_t part = 0;
        for (size_t i = first, end = MIN(count, first + BLOCK); i < end; i++)
            part += flags[i] != 0;
        total += part;
    }
    return total;
}

KERNEL struct bounds bounds_of(const int64_t *x, size_t count)
{
    int64_t min = INT64_MAX, max = INT64_MIN;
    EACH
    {
        min = MIN(min, x[i]);
        max = MAX(max, x[i]);
    }
    return (struct bounds){min, max};
}

KERNEL struct bounds bounds_of_rows(const uint32_t *rows, size_t count)
{
    uint32_t min = UINT32_MAX, max = 0;
    EACH
    {
        min = MIN(min, rows[i]);
        max = MAX(max, rows[i]);
    }
    return (struct bounds){min, max};
}

KERNEL bool longs_rise(const int64_t *x, size_t count)
{
    int64_t falls = 0;
    for (size_t first = 1; first < count && !falls; first += 256)
        for (size_t i = first, end = MIN(count, first + 256); i < end; i++)
            falls |= x[i] < x[i - 1];
    return !falls;
}

size_t count_at_most(const int64_t *x, size_t count, int64_t limit)
{
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += x[low + count / 2 - 1] <= limit ? count / 2 : 0;
    return low + (count && x[low] <= limit);
}

/* Below 2^50 a double's error is less than the half that is added, so the floor is exact. */
KERNEL bool divide_near(int64_t *restrict out, const int64_t *restrict x, int64_t by, size_t count)
{
    const int64_t reach = INT64_C(1) << 48, safe = INT64_C(1) << 62;
    if (!count || by <= 0 || by > reach || x[0] < -safe || x[0] > safe)
        return false;
    int64_t base = floor_quotient(x[0] - reach, by);
    uint64_t origin = base * by, seen = 0;
    double inverse = 1 / (double)by;
    EACH
    {
        /* AVX2 cannot convert longs, but a double of exponent 52 holds one in its low bits. */
        const uint64_t exponent = UINT64_C(0x433) << 52;
        uint64_t offset = x[i] - origin, bits = offset | exponent;
        double quotient = floor((load_f64(&bits) - (0x1p52 - 0.5)) * inverse) + 0x1p52;
        out[i] = (int64_t)(load_u64(&quotient) - exponent + base);
        seen |= offset;
    }
    return seen < (uint64_t)reach * 4;
}

size_t task_size(size_t count)
{
    if (count <= 24 * BLOCK)
        return 24 * BLOCK;
    return MIN(align_up(MAX(count / (threads_count() * 8), 8 * BLOCK), BLOCK), 128 * BLOCK);
}

size_t lanes_for(size_t tasks)
{
    return MAX(1, MIN(tasks, threads_count()));
}

struct ranges {
    size_t count, size;
    void (*work)(void *context, size_t first, size_t count);
    void *context;
};

static void run_range(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct ranges *ranges = context;
    size_t first = task * ranges->size;
    ranges->work(ranges->context, first, MIN(ranges->size, ranges->count - first));
}

void for_ranges(size_t count, void (*work)(void *context, size_t first, size_t count),
                void *context)
{
    struct ranges ranges = {count, task_size(count), work, context};
    if (count > ranges.size)
        statement_parallel((count + ranges.size - 1) / ranges.size, run_range, &ranges);
    else if (count)
        work(context, 0, count);
}

uint32_t checked_rows(int64_t count)
{
    if (count >= UINT32_MAX)
        raise_error("limit", "%" PRId64 " rows are too many to hold at once; the most is %u", count,
                    UINT32_MAX - 1);
    return count;
}

struct growable growable_new(void)
{
    return (struct growable){.box = list_new(1)};
}

void growable_grow(struct growable *memory, size_t size)
{
    size_t mark = pool_mark();
    struct value *larger =
        vector_new(TYPE_BYTE, MAX(MAX(size, 512), (memory->size < MIB ? 4 : 2) * memory->size));
    if (memory->size)
        memcpy(larger->data, memory->data, memory->size);
    list_set(memory->box, 0, larger);
    memory->data = larger->data;
    memory->size = larger->count;
    pool_drain(mark);
}
