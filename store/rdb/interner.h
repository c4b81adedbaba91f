/* store/rdb/interner.h - a shard's way from a symbol's cell to its code. Private to the RDB. */
#pragma once

#include "store/rdb/rdb.h"
#include "store/symbols.h"

/* Two small tables, rather than one of pairs, so that more of them stays in the cache. */
struct interner {
    uint32_t *slots; /* Codes, by the hashes of their keys. 0 is none. */
    uint64_t *keys; /* By code: a short symbol's cell, or a long one's hash with a zero low byte. */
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

/* Both add a symbol that is new, and fail when the dictionary is full: this one with SYMBOL_NONE.
 */
ALWAYS_INLINE uint32_t interner_code(struct interner *interner, const uint8_t *row, uint64_t cell)
{
    if (!(cell & 0xff))
        return cell ? interner_search(interner, row, cell) : 0;
    uint32_t code = interner->slots[interner_hash(cell) >> interner->shift];
    return LIKELY(interner->keys[code] == cell) ? code : interner_search(interner, row, cell);
}

/* For the cell at `offset` of each row. */
MUST_USE bool interner_codes(struct interner *interner, const uint8_t *const *rows, size_t count,
                             size_t offset, uint32_t *codes);
