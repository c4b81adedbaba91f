/* store/rdb/interner.h - a shard's way from a symbol's cell to its code. Private to the RDB. */
#pragma once

#include "store/rdb/rdb.h"
#include "store/symbols.h"

struct interner_slot {
    uint64_t key; /* A short symbol's cell, or a long one's hash with a zero low byte. */
    uint32_t code;
};

struct interner {
    struct interner_slot *slots;
    unsigned shift; /* 64 less the log of the slots in use, which grow in place. */
    struct rdb_dictionary *dictionary;
    struct region memory;
};

MUST_USE bool interner_open(struct interner *interner, struct rdb_dictionary *dictionary,
                            struct error *err);
void interner_close(struct interner *interner);

uint64_t interner_long_key(const uint8_t *row, uint64_t cell);
uint32_t interner_search(struct interner *interner, const uint8_t *row, uint64_t cell);

ALWAYS_INLINE uint64_t interner_hash(uint64_t key)
{
    return (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15);
}

ALWAYS_INLINE void interner_prefetch(const struct interner *interner, uint64_t cell)
{
    __builtin_prefetch(&interner->slots[interner_hash(cell) >> interner->shift]);
}

/* Adds the symbol if it is new. Gives SYMBOL_NONE when the dictionary is full. */
ALWAYS_INLINE uint32_t interner_code(struct interner *interner, const uint8_t *row, uint64_t cell)
{
    if (!(cell & 0xff))
        return cell ? interner_search(interner, row, cell) : 0;
    const struct interner_slot *slot = &interner->slots[interner_hash(cell) >> interner->shift];
    return LIKELY(slot->key == cell) ? slot->code : interner_search(interner, row, cell);
}
