#include <math.h>

#include "store/query/kernels/keys.h"

#define CELLS_MAX ((size_t)1 << 22)
#define CELLS_PER_ROW 128
/* A table with more slots than this is taken to be out of the cache. */
#define SLOTS_CACHED ((size_t)1 << 16)
#define MIX UINT64_C(0x9e3779b97f4a7c15)

/* Flips a negative float's magnitude, so that it orders as an integer. It is its own inverse. */
ALWAYS_INLINE int64_t flip_negative(int64_t bits)
{
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

ALWAYS_INLINE int64_t float_word(double x)
{
    double plain = x + 0.0; /* -0 is 0. */
    return isunordered(x, x) ? INT64_MIN : flip_negative(load_i64(&plain));
}

#define TO_WORDS(T, EXPRESSION)          \
    for (size_t i = 0; i < count; i++) { \
        T x = ((const T *)items)[i];     \
        buffer[i] = (EXPRESSION);        \
    }                                    \
    return buffer

KERNEL const int64_t *items_to_words(int64_t *restrict buffer, enum type type,
                                     const void *restrict items, size_t count)
{
    switch (storage_of(type)) {
    case TYPE_LONG:
        return items;
    case TYPE_FLOAT:
        TO_WORDS(double, float_word(x));
    case TYPE_REAL:
        TO_WORDS(float, float_word(x));
    case TYPE_INT:
    case TYPE_SYMBOL:
        TO_WORDS(int32_t, x);
    case TYPE_SHORT:
        TO_WORDS(int16_t, x);
    default:
        TO_WORDS(uint8_t, x);
    }
}

void words_to_items(void *items, enum type type, const int64_t *words, size_t stride, size_t count)
{
    if (!is_floating(type)) {
        WITH_ITEM(type_width(type),
                  for (size_t i = 0; i < count; i++)((item *)items)[i] = words[i * stride])
        return;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t bits = flip_negative(words[i * stride]);
        double x = words[i * stride] == INT64_MIN ? -(double)NAN : load_f64(&bits);
        if (type == TYPE_REAL)
            ((float *)items)[i] = (float)x;
        else
            ((double *)items)[i] = x;
    }
}

struct grouper grouper_new(size_t width)
{
    if (width > KEYS_MAX)
        raise_error("limit", "rows can be grouped by at most %d columns", KEYS_MAX);
    return (struct grouper){.width = width,
                            .words = growable_new(),
                            .slots = growable_new(),
                            .box = scratch_new(width, sizeof(struct bounds)),
                            .cells = growable_new()};
}

ALWAYS_INLINE uint64_t hash_word(uint64_t hash, int64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word ^ (MIX >> 7)) * MIX;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

ALWAYS_INLINE uint32_t hash_end(uint64_t hash)
{
    return (hash * MIX) >> 32;
}

ALWAYS_INLINE uint32_t hash_row(const int64_t *row, size_t width)
{
    uint64_t hash = 0;
    for (size_t k = 0; k < width; k++)
        hash = hash_word(hash, row[k]);
    return hash_end(hash);
}

/* The slot that holds the row's group, or the empty one where it belongs. */
ALWAYS_INLINE uint32_t *slot_of(const struct grouper *grouper, const int64_t *row, size_t width)
{
    uint32_t *slots = grouper->slots.data;
    const int64_t *words = grouper->words.data;
    for (uint32_t at = hash_row(row, width);; at++) {
        uint32_t *slot = &slots[at & grouper->mask];
        if (*slot == NO_GROUP)
            return slot;
        size_t k = 0;
        while (k < width && words[*slot * width + k] == row[k])
            k++;
        if (k == width)
            return slot;
    }
}

/* Makes room for at least `wanted` groups. */
static NEVER_INLINE void grow_slots(struct grouper *grouper, size_t wanted)
{
    size_t size = grouper->mask ? ((size_t)grouper->mask + 1) * 4 : 128;
    while (size / 4 < wanted)
        size *= 2;
    if (size > UINT32_MAX)
        raise_error("limit", "there are too many groups");
    grouper->slots.size = 0;
    /* A table that stays in the cache is kept sparse, as each collision is a branch mispredicted.
     */
    grouper->room = size >= 2048 && size <= SLOTS_CACHED ? MAX(size / 8, wanted + 1) : size / 2 - 1;
    uint32_t *slots = growable_reserve(&grouper->slots, size * sizeof *slots);
    const int64_t *words = growable_reserve(
        &grouper->words, ((size_t)grouper->room * grouper->width + 1) * sizeof *words);
    memset(slots, 0xff, size * sizeof *slots);
    grouper->mask = size - 1;
    for (uint32_t group = 0; group < grouper->count; group++) {
        size_t later = MIN(group + 16, grouper->count - 1);
        __builtin_prefetch(
            &slots[hash_row(words + later * grouper->width, grouper->width) & grouper->mask]);
        uint32_t at = hash_row(words + group * grouper->width, grouper->width);
        while (slots[at & grouper->mask] != NO_GROUP)
            at++;
        slots[at & grouper->mask] = group;
    }
}

ALWAYS_INLINE uint32_t add_row(struct grouper *grouper, const int64_t *row, size_t width)
{
    if (UNLIKELY(grouper->count >= grouper->room))
        grow_slots(grouper, grouper->count);
    uint32_t *slot = slot_of(grouper, row, width);
    if (*slot == NO_GROUP) {
        for (size_t k = 0; k < width; k++)
            ((int64_t *)grouper->words.data)[grouper->count * width + k] = row[k];
        *slot = grouper->count++;
    }
    return *slot;
}

uint32_t grouper_add_row(struct grouper *grouper, const int64_t *row)
{
    return grouper->width == 1   ? add_row(grouper, row, 1)
           : grouper->width == 2 ? add_row(grouper, row, 2)
                                 : add_row(grouper, row, grouper->width);
}

static uint32_t add_across(struct grouper *grouper, const int64_t *const *words, size_t i)
{
    int64_t row[KEYS_MAX];
    for (size_t k = 0; k < grouper->width; k++)
        row[k] = words[k][i];
    return grouper_add_row(grouper, row);
}

#define FETCHES_AT_ONCE ((size_t)64)

/* Fetches the slots of some rows, and then the groups in them, so that the cache misses overlap.
 * As a function of its own it would seem to do nothing, and GCC would drop the call. */
ALWAYS_INLINE void fetch_groups(const struct grouper *grouper, const int64_t *const *words,
                                size_t first, const uint32_t *picks, size_t count)
{
    if (grouper->mask < SLOTS_CACHED)
        return;
    const uint32_t *slots = grouper->slots.data, *homes[FETCHES_AT_ONCE];
    size_t width = grouper->width;
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = 0;
        for (size_t k = 0; k < width; k++)
            hash = hash_word(hash, words[k][picks ? picks[i] : first + i]);
        __builtin_prefetch(homes[i] = &slots[hash_end(hash) & grouper->mask]);
    }
    for (size_t i = 0; i < count; i++) {
        const int64_t *all = grouper->words.data;
        __builtin_prefetch(all + (homes[i][0] == NO_GROUP ? 0 : homes[i][0] * width));
    }
}

/* SIZE_MAX if there would be too many. */
static size_t cells_in(const struct bounds *box, size_t width)
{
    size_t cells = 1;
    for (size_t k = 0; k < width; k++) {
        uint64_t extent = (uint64_t)box[k].max - box[k].min;
        if (extent >= CELLS_MAX || (cells *= extent + 1) > CELLS_MAX)
            return SIZE_MAX;
    }
    return cells;
}

/* Numbers each row's cell of the box, and tells whether all the rows were inside it. */
KERNEL static bool place_in_box(uint32_t *restrict cells, const struct bounds *box,
                                const int64_t *const *words, size_t width, size_t count)
{
    uint64_t outside = 0;
    memset(cells, 0, count * sizeof *cells);
    for (size_t k = 0; k < width; k++) {
        const int64_t *restrict key = words[k];
        uint64_t min = box[k].min, last = box[k].max - min;
        for (size_t i = 0; i < count; i++) {
            uint64_t offset = key[i] - min;
            outside |= offset | (last - offset);
            cells[i] = cells[i] * (uint32_t)(last + 1) + (uint32_t)offset;
        }
    }
    return outside >> 63 == 0;
}

/* Moves the box over these rows, if clearing its cells is likely to pay. */
static bool move_box(struct grouper *grouper, const int64_t *const *words, size_t count)
{
    struct bounds tight[KEYS_MAX], wide[KEYS_MAX];
    size_t width = grouper->width;
    for (size_t k = 0; k < width; k++) {
        const struct bounds *old = &grouper->box[k];
        wide[k] = tight[k] = bounds_of(words[k], count);
        if (grouper->cell_count)
            wide[k] = (struct bounds){MIN(old->min, tight[k].min), MAX(old->max, tight[k].max)};
    }
    /* Growing keeps the keys that come and go inside; moving suits keys that never return. */
    size_t tight_cells = cells_in(tight, width), wide_cells = cells_in(wide, width);
    bool grows = wide_cells != SIZE_MAX && wide_cells <= MAX(tight_cells * 4, 1024);
    /* A large box is paid for by the rows since the last. */
    if (tight_cells > MAX(count * CELLS_PER_ROW, MIN(grouper->rows_seen * 8, CELLS_MAX)))
        return false;
    grouper->rows_seen = 0;
    grouper->cell_count = grows ? wide_cells : tight_cells;
    memcpy(grouper->box, grows ? wide : tight, width * sizeof *tight);
    size_t size = grouper->cell_count * sizeof(uint32_t);
    memset(growable_reserve(&grouper->cells, size), 0xff, size);
    return true;
}

void grouper_add(struct grouper *grouper, const int64_t *const *words, size_t count,
                 uint32_t *restrict groups)
{
    size_t width = grouper->width;
    grouper->rows_seen += count;
    bool is_boxed =
        count >= 16 &&
        ((grouper->cell_count && place_in_box(groups, grouper->box, words, width, count)) ||
         (move_box(grouper, words, count) &&
          place_in_box(groups, grouper->box, words, width, count)));
    if (!is_boxed) {
        if (!grouper->room && count > 256)
            grow_slots(grouper, grouper->count + count);
        for (size_t at = 0; at < count; at += FETCHES_AT_ONCE) {
            size_t end = MIN(count, at + FETCHES_AT_ONCE);
            fetch_groups(grouper, words, at, NULL, end - at);
            for (size_t i = at; i < end; i++)
                groups[i] =
                    width == 1 ? add_row(grouper, &words[0][i], 1) : add_across(grouper, words, i);
        }
        return;
    }
    uint32_t *cells = grouper->cells.data, misses[BLOCK];
    if (grouper->cell_count < SLOTS_CACHED) {
        for (size_t i = 0; i < count; i++) {
            uint32_t group = cells[groups[i]];
            if (UNLIKELY(group == NO_GROUP))
                group = cells[groups[i]] = add_across(grouper, words, i);
            groups[i] = group;
        }
        return;
    }
    size_t missed = 0;
    for (size_t i = 0; i < count; i++) {
        misses[missed] = i;
        missed += cells[groups[i]] == NO_GROUP;
    }
    for (size_t m = 0; m < missed; m++) {
        if (m % FETCHES_AT_ONCE == 0)
            fetch_groups(grouper, words, 0, misses + m, MIN(FETCHES_AT_ONCE, missed - m));
        cells[groups[misses[m]]] = add_across(grouper, words, misses[m]);
    }
    for (size_t i = 0; i < count; i++)
        groups[i] = cells[groups[i]];
}

void grouper_append(struct grouper *grouper, const int64_t *const *words, size_t count,
                    uint32_t *restrict groups)
{
    size_t width = grouper->width, made = grouper->count;
    int64_t *rows =
        growable_reserve(&grouper->words, checked_rows(made + count) * width * sizeof *rows);
    if (width == 1 && count) { /* With no store that a later turn must wait for. */
        const int64_t *key = words[0];
        int64_t before = made ? rows[made - 1] : ~key[0];
        for (size_t i = 0; i < count; before = key[i++]) {
            made += key[i] != before;
            rows[made - 1] = key[i];
            groups[i] = made - 1;
        }
    }
    for (size_t i = 0; width != 1 && i < count; i++) {
        int64_t *row = rows + made * width;
        bool is_new = !made;
        for (size_t k = 0; k < width; k++) {
            row[k] = words[k][i];
            is_new |= made && row[k] != (row - width)[k];
        }
        made += is_new;
        groups[i] = made - 1;
    }
    grouper->count = made;
}

void grouper_find(const struct grouper *grouper, const int64_t *const *words, size_t count,
                  uint32_t *groups)
{
    int64_t row[KEYS_MAX];
    for (size_t i = 0; i < count; i++) {
        if (i % FETCHES_AT_ONCE == 0)
            fetch_groups(grouper, words, i, NULL, MIN(FETCHES_AT_ONCE, count - i));
        if (grouper->width == 1 && grouper->count) {
            groups[i] = *slot_of(grouper, &words[0][i], 1);
            continue;
        }
        for (size_t k = 0; k < grouper->width; k++)
            row[k] = words[k][i];
        groups[i] = grouper->count ? *slot_of(grouper, row, grouper->width) : NO_GROUP;
    }
}
