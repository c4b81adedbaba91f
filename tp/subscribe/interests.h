/* tp/subscribe/interests.h - which taps want each symbol of one table. To add or remove a tap costs
 * only as much as its own symbols. Threads: one at a time. */
#pragma once

#include <glib.h>

#include "store/rows.h"

/* A set of symbols is their texts end to end, distinct and each with its NUL. */
#define FOR_EACH_SYMBOL(symbol, bytes)                                       \
    for (const char *symbol = g_bytes_get_data(bytes, NULL),                 \
                    *end = symbol ? symbol + g_bytes_get_size(bytes) : NULL; \
         symbol != end; symbol += strlen(symbol) + 1)

struct tap;

struct interest {
    uint64_t key; /* A short symbol's cell, or a long one's hash, which is no such cell. */
    char *text;   /* Of a long one. */
    uint32_t count;
    bool is_used; /* It stays so with no taps, until the slots are next rebuilt. */
    union {
        struct tap *one; /* Most symbols have one, which then costs no second cache miss. */
        struct tap **many;
    };
};

/* Zeroed means empty. */
struct interests {
    struct interest *slots;
    unsigned bits;
    size_t used, wanted; /* Slots, and those of them that have taps. */
};

void interests_add(struct interests *interests, GBytes *symbols, struct tap *tap);
void interests_remove(struct interests *interests, GBytes *symbols, const struct tap *tap);
void interests_clear(struct interests *interests);

/* The rest are for interests that have slots. A symbol that nobody wants has a `count` of 0. */
struct interest *interests_find(const struct interests *interests, const char *text, size_t length);

ALWAYS_INLINE size_t interests_home(const struct interests *interests, uint64_t key)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - interests->bits);
}

ALWAYS_INLINE const struct interest *interests_find_row(const struct interests *interests,
                                                        const uint8_t *row)
{
    uint64_t key = load_u64(row + ROW_SYM_OFFSET);
    if (UNLIKELY(cell_is_long_symbol(key)))
        return interests_find(interests, (const char *)row + cell_offset(key), cell_count(key));
    for (size_t at = interests_home(interests, key), mask = ((size_t)1 << interests->bits) - 1;;
         at++) {
        const struct interest *interest = &interests->slots[at & mask];
        if (!interest->is_used || interest->key == key)
            return interest;
    }
}

ALWAYS_INLINE struct tap *const *interest_taps(const struct interest *interest)
{
    return interest->count > 1 ? interest->many : &interest->one;
}
