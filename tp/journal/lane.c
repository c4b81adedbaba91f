#include "tp/journal/lane.h"

#include <glib.h>

#define WITH_PEXT __attribute__((target("avx2,bmi2,popcnt")))
#define ROUNDER 0x1.8p52 /* Added to a double, it leaves the nearest integer in the low bits. */
#define BITS_MAX 56      /* More could straddle nine bytes, so they are stored whole. */
#define GROUP 4

typedef uint64_t words __attribute__((vector_size(GROUP * 8)));
typedef int64_t integers __attribute__((vector_size(GROUP * 8)));
typedef double floats __attribute__((vector_size(GROUP * 8)));

#define ANY_OF(group) ((group)[0] | (group)[1] | (group)[2] | (group)[3])
#define TO_DECIMAL(group, scale) ((words)((floats)(group) * (scale) + ROUNDER))
#define FROM_DECIMAL(group, scale) ((words)(((floats)(group)-ROUNDER) / (scale)))

union values {
    words groups[LANE_ROWS_MAX / GROUP];
    uint64_t each[LANE_ROWS_MAX];
};

bool lane_avoids_pext;

static const double scales[] = {0, 1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};

struct __attribute__((packed)) lane_head {
    uint64_t base, mask;
    uint8_t width, decimals;
};
static_assert(sizeof(struct lane_head) == LANE_HEAD_SIZE, "this is stored");

/* AMD's processors before Zen 3 take hundreds of cycles over it. */
static bool has_pext(void)
{
    return !lane_avoids_pext && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
}

/* Gathers the bits under the mask or, with `spreads`, puts them back. */
ALWAYS_INLINE uint64_t move_bits(uint64_t value, uint64_t mask, bool spreads, bool uses_pext)
{
    uint64_t moved = 0;
    if (uses_pext && spreads)
        __asm__("pdep %2, %1, %0" : "=r"(moved) : "r"(value), "r"(mask));
    else if (uses_pext)
        __asm__("pext %2, %1, %0" : "=r"(moved) : "r"(value), "r"(mask));
    for (int done = 0; !uses_pext && mask;) {
        uint64_t above = mask + (mask & -mask), stretch = mask & ~above;
        int low = __builtin_ctzll(mask), shift = low - done;
        moved |= spreads ? value << shift & stretch : (value & stretch) >> shift;
        done += (above ? __builtin_ctzll(above) : 64) - low;
        mask ^= stretch;
    }
    return moved;
}

ALWAYS_INLINE bool are_decimal(const words *groups, size_t count, double scale)
{
    words wrong = {0};
    for (size_t g = 0; g < count; g++)
        wrong |= groups[g] ^ FROM_DECIMAL(TO_DECIMAL(groups[g], scale), scale);
    return !ANY_OF(wrong);
}

/* Prices are decimals, whose floats have no two bits alike. Gives 0, and leaves the values, unless
 * every one comes back exactly. */
ALWAYS_INLINE size_t make_decimal(words *groups, size_t count)
{
    for (size_t decimals = 1; decimals < COUNT_OF(scales); decimals++) {
        double scale = scales[decimals];
        if (!are_decimal(groups, MIN(count, 2), scale) || !are_decimal(groups, count, scale))
            continue;
        for (size_t g = 0; g < count; g++)
            groups[g] = TO_DECIMAL(groups[g], scale);
        return decimals;
    }
    return 0;
}

/* Numbers differ least from their minimum, and letters from the bits that all of them have. */
ALWAYS_INLINE void choose_base(const words *groups, size_t count, struct lane_head *head)
{
    words clear = {0}, set = {0}, lows = groups[0], above = {0};
    for (size_t g = 0; g < count; g++) {
        clear |= ~groups[g];
        set |= groups[g];
        lows ^= (lows ^ groups[g]) & (words)((integers)groups[g] < (integers)lows);
    }
    integers low = (integers)lows;
    uint64_t least = MIN(MIN(low[0], low[1]), MIN(low[2], low[3]));
    for (size_t g = 0; g < count; g++)
        above |= groups[g] - least;
    uint64_t varying = ANY_OF(clear) & ANY_OF(set);
    bool is_number = __builtin_popcountll(ANY_OF(above)) < __builtin_popcountll(varying);
    head->base = is_number ? least : ~ANY_OF(clear);
    head->mask = is_number ? ANY_OF(above) : varying;
    if (__builtin_popcountll(head->mask) > BITS_MAX)
        head->mask = UINT64_MAX;
}

/* Up to BITS_MAX at a time. */
struct bit_writer {
    uint8_t *to;
    uint64_t held;
    size_t filled;
};

ALWAYS_INLINE void put_bits(struct bit_writer *writer, uint64_t value, size_t bits)
{
    writer->held |= value << writer->filled;
    store_u64(writer->to, writer->held);
    writer->filled += bits;
    writer->to += writer->filled / 8;
    writer->held >>= writer->filled / 8 * 8;
    writer->filled %= 8;
}

ALWAYS_INLINE uint8_t *put_values(uint8_t *to, const uint64_t *values, size_t count, uint64_t mask,
                                  bool uses_pext)
{
    size_t bits = __builtin_popcountll(mask), i = 0;
    if (!bits || bits > BITS_MAX)
        return mempcpy(to, values, count * bits / 8);
    struct bit_writer writer = {to, 0, 0};
#define BITS_OF(i) move_bits(values[i], mask, false, uses_pext)
    for (; 4 * bits <= BITS_MAX && i + 4 <= count; i += 4)
        put_bits(&writer,
                 (BITS_OF(i) | BITS_OF(i + 1) << bits) | (BITS_OF(i + 2) | BITS_OF(i + 3) << bits)
                                                             << 2 * bits,
                 4 * bits);
    for (; 2 * bits <= BITS_MAX && i + 2 <= count; i += 2)
        put_bits(&writer, BITS_OF(i) | BITS_OF(i + 1) << bits, 2 * bits);
    for (; i < count; i++)
        put_bits(&writer, BITS_OF(i), bits);
#undef BITS_OF
    return writer.to + (writer.filled > 0);
}

ALWAYS_INLINE uint8_t *pack(uint8_t *restrict to, struct lane lane, const uint8_t *bytes,
                            const uint32_t *offsets, size_t count, bool uses_pext)
{
    union values values;
    uint64_t own = UINT64_MAX >> (64 - 8 * lane.width);
    size_t groups = (count + GROUP - 1) / GROUP;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        values.each[i] = load_u64(bytes + offsets[i]) & own;
    for (size_t i = count; i < groups * GROUP; i++)
        values.each[i] = load_u64(bytes + offsets[0]) & own;
    struct lane_head head = {.width = lane.width,
                             .decimals = lane.is_float ? make_decimal(values.groups, groups) : 0};
    choose_base(values.groups, groups, &head);
    for (size_t g = 0; g < groups; g++)
        values.groups[g] -= head.base;
    return put_values(mempcpy(to, &head, sizeof head), values.each, count, head.mask, uses_pext);
}

WITH_PEXT static uint8_t *pack_with_pext(uint8_t *to, struct lane lane, const uint8_t *bytes,
                                         const uint32_t *offsets, size_t count)
{
    return pack(to, lane, bytes, offsets, count, true);
}

uint8_t *lane_pack(uint8_t *to, struct lane lane, const uint8_t *bytes, const uint32_t *offsets,
                   size_t count)
{
    return has_pext() ? pack_with_pext(to, lane, bytes, offsets, count)
                      : pack(to, lane, bytes, offsets, count, false);
}

ALWAYS_INLINE void unpack(const uint8_t *from, struct lane_head head, uint8_t *restrict bytes,
                          const uint32_t *offsets, size_t count, bool uses_pext)
{
    uint64_t own = UINT64_MAX >> (64 - 8 * head.width);
    size_t bits = __builtin_popcountll(head.mask);
    size_t groups = (count + GROUP - 1) / GROUP;
    union values values;
    values.groups[groups - 1] = (words){0};
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        values.each[i] = head.base + move_bits(load_u64(from + i * bits / 8) >> i * bits % 8,
                                               head.mask, true, uses_pext);
    for (size_t g = 0; head.decimals && g < groups; g++)
        values.groups[g] = FROM_DECIMAL(values.groups[g], scales[head.decimals]);
    for (size_t i = 0; head.width == 8 && i < count; i++)
        store_u64(bytes + offsets[i], values.each[i]);
    for (size_t i = 0; head.width < 8 && i < count; i++) {
        uint8_t *cell = bytes + offsets[i];
        store_u64(cell, (load_u64(cell) & ~own) | (values.each[i] & own));
    }
}

WITH_PEXT static void unpack_with_pext(const uint8_t *from, struct lane_head head, uint8_t *bytes,
                                       const uint32_t *offsets, size_t count)
{
    unpack(from, head, bytes, offsets, count, true);
}

size_t lane_unpack(const uint8_t **from, const uint8_t *end, uint8_t *bytes,
                   const uint32_t *offsets, size_t count)
{
    struct lane_head head;
    if ((size_t)(end - *from) < sizeof head)
        return 0;
    memcpy(&head, *from, sizeof head);
    size_t size = sizeof head + (count * __builtin_popcountll(head.mask) + 7) / 8;
    if ((size_t)(end - *from) < size || !head.width || head.width > 8 ||
        head.decimals >= COUNT_OF(scales))
        return 0;
    if (has_pext())
        unpack_with_pext(*from + sizeof head, head, bytes, offsets, count);
    else
        unpack(*from + sizeof head, head, bytes, offsets, count, false);
    *from += size;
    return head.width;
}
