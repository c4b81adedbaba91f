#include "store/rdb/interner.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SLOTS_MAX (2 * (size_t)RDB_SYMBOLS_MAX)
#define SLOT_BITS_AT_FIRST 12

bool interner_open(struct interner *interner, struct rdb_dictionary *dictionary, struct error *err)
{
    if (!region_create_private(&interner->memory, SLOTS_MAX * sizeof *interner->slots, err))
        return false;
    interner->slots = interner->memory.base;
    interner->shift = 64 - SLOT_BITS_AT_FIRST;
    interner->dictionary = dictionary;
    dictionary->count = 1;
    return memory_prefault(interner->slots, HUGEPAGE_SIZE, NODE_ANY, err);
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
static struct interner_slot *find(const struct interner *interner, uint64_t key, const char *text,
                                  size_t length)
{
    const struct rdb_dictionary *dictionary = interner->dictionary;
    for (size_t at = interner_hash(key) >> interner->shift;; at++) {
        struct interner_slot *slot = &interner->slots[at & UINT64_MAX >> interner->shift];
        if (!slot->key)
            return slot;
        if (slot->key != key)
            continue;
        if (key & 0xff)
            return slot;
        uint32_t start = dictionary->ends[slot->code - 1];
        if (dictionary->ends[slot->code] - start == length &&
            memcmp(dictionary->text + start, text, length) == 0)
            return slot;
    }
}

static void double_slots(struct interner *interner)
{
    const struct rdb_dictionary *dictionary = interner->dictionary;
    memset(interner->slots, 0, sizeof *interner->slots << (64 - interner->shift));
    interner->shift--;
    for (uint32_t code = 1, count = dictionary->count; code < count; code++) {
        const char *text = dictionary->text + dictionary->ends[code - 1];
        size_t length = dictionary->ends[code] - dictionary->ends[code - 1];
        uint64_t key = key_of(text, length);
        *find(interner, key, text, length) = (struct interner_slot){key, code};
    }
}

uint32_t interner_search(struct interner *interner, const uint8_t *row, uint64_t cell)
{
    bool is_long = cell_is_long_symbol(cell);
    const char *text = is_long ? (const char *)row + cell_offset(cell) : (const char *)&cell;
    size_t length = is_long ? cell_count(cell) : sizeof cell - __builtin_clzll(cell) / 8;
    uint64_t key = is_long ? key_of(text, length) : cell;
    struct interner_slot *slot = find(interner, key, text, length);
    if (slot->key)
        return slot->code;

    struct rdb_dictionary *dictionary = interner->dictionary;
    uint32_t code = atomic_load_explicit(&dictionary->count, memory_order_relaxed);
    uint32_t start = dictionary->ends[code - 1];
    if (code == RDB_SYMBOLS_MAX || length > RDB_SYMBOL_TEXT_MAX - start)
        return SYMBOL_NONE;
    memcpy(dictionary->text + start, text, length);
    dictionary->ends[code] = start + length;
    atomic_store_explicit(&dictionary->count, code + 1, memory_order_release); /* SYMBOLS */
    *slot = (struct interner_slot){key, code};
    size_t slot_count = (size_t)1 << (64 - interner->shift);
    if (code * 4 > slot_count && slot_count < SLOTS_MAX)
        double_slots(interner);
    return code;
}
