#include "store/rdb/interner.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SLOTS_MAX (2 * (size_t)RDB_SYMBOLS_MAX)
#define SLOTS_PER_SYMBOL 6 /* At least, below SLOTS_MAX. A second look is a mispredicted branch. \
                            */
#define SLOT_BITS_AT_FIRST 12

bool interner_open(struct interner *interner, struct rdb_dictionary *dictionary, struct error *err)
{
    size_t size = SLOTS_MAX * sizeof *interner->slots + RDB_SYMBOLS_MAX * sizeof *interner->keys;
    if (!region_create_private(&interner->memory, size, err))
        return false;
    interner->slots = interner->memory.base;
    interner->keys = (uint64_t *)(interner->slots + SLOTS_MAX);
    interner->shift = 64 - SLOT_BITS_AT_FIRST;
    interner->dictionary = dictionary;
    dictionary->count = 1;
    return memory_prefault(interner->slots, HUGEPAGE_SIZE, NODE_ANY, err) &&
           memory_prefault(interner->keys, HUGEPAGE_SIZE, NODE_ANY, err);
}

void interner_close(struct interner *interner)
{
    region_close(&interner->memory);
}

static uint64_t key_of(const char *text, size_t length)
{
    uint64_t key = 0;
    if (length > sizeof key)
        return XXH3_64bits(text, length) << 9 | 0x100;
    memcpy(&key, text, length);
    return key;
}

uint64_t interner_long_key(const uint8_t *row, uint64_t cell)
{
    return key_of((const char *)row + cell_offset(cell), cell_count(cell));
}

/* The symbol's slot, or the empty one where it belongs. */
static uint32_t *find(const struct interner *interner, uint64_t key, const char *text,
                      size_t length)
{
    const struct rdb_dictionary *dictionary = interner->dictionary;
    for (size_t at = interner_hash(key) >> interner->shift;; at++) {
        uint32_t *slot = &interner->slots[at & UINT64_MAX >> interner->shift];
        if (!*slot)
            return slot;
        if (interner->keys[*slot] != key)
            continue;
        if (key & 0xff)
            return slot;
        uint32_t start = dictionary->ends[*slot - 1];
        if (dictionary->ends[*slot] - start == length &&
            memcmp(dictionary->text + start, text, length) == 0)
            return slot;
    }
}

static void double_slots(struct interner *interner)
{
    memset(interner->slots, 0, sizeof *interner->slots << (64 - interner->shift));
    interner->shift--;
    for (uint32_t code = 1, count = interner->dictionary->count; code < count; code++) {
        size_t at = interner_hash(interner->keys[code]) >> interner->shift;
        while (interner->slots[at])
            at = (at + 1) & UINT64_MAX >> interner->shift;
        interner->slots[at] = code;
    }
}

uint32_t interner_search(struct interner *interner, const uint8_t *row, uint64_t cell)
{
    bool is_long = cell_is_long_symbol(cell);
    const char *text = is_long ? (const char *)row + cell_offset(cell) : (const char *)&cell;
    size_t length = is_long ? cell_count(cell) : sizeof cell - __builtin_clzll(cell) / 8;
    uint64_t key = is_long ? key_of(text, length) : cell;
    uint32_t *slot = find(interner, key, text, length);
    if (*slot)
        return *slot;

    struct rdb_dictionary *dictionary = interner->dictionary;
    uint32_t code = atomic_load_explicit(&dictionary->count, memory_order_relaxed);
    uint32_t start = dictionary->ends[code - 1];
    if (code == RDB_SYMBOLS_MAX || length > RDB_SYMBOL_TEXT_MAX - start)
        return SYMBOL_NONE;
    memcpy(dictionary->text + start, text, length);
    dictionary->ends[code] = start + length;
    atomic_store_explicit(&dictionary->count, code + 1, memory_order_release); /* SYMBOLS */
    *slot = code;
    interner->keys[code] = key;
    size_t slot_count = (size_t)1 << (64 - interner->shift);
    if (code * SLOTS_PER_SYMBOL > slot_count && slot_count < SLOTS_MAX)
        double_slots(interner);
    return code;
}

/* The first loop has no branch to wait on, so its misses of the cache overlap. */
bool interner_codes(struct interner *interner, const uint8_t *const *rows, size_t count,
                    size_t offset, uint32_t *codes)
{
    const uint32_t *slots = interner->slots;
    const uint64_t *keys = interner->keys;
    const unsigned shift = interner->shift;
    for (size_t i = 0; i < count; i++) {
        codes[i] = slots[interner_hash(load_u64(rows[i] + offset)) >> shift];
        __builtin_prefetch(&keys[codes[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t cell = load_u64(rows[i] + offset);
        if (LIKELY(keys[codes[i]] == cell && cell & 0xff))
            continue;
        if ((codes[i] = cell ? interner_search(interner, rows[i], cell) : 0) == SYMBOL_NONE)
            return false;
    }
    return true;
}
