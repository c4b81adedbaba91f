#include "store/rdb/interner.h"

#define SLOTS_MAX (2 * (size_t)RDB_SYMBOLS_MAX)
#define SLOTS_PER_SYMBOL                                                    \
    6 /* At least, below SLOTS_MAX. A second look is a mispredicted branch. \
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

uint64_t interner_long_key(const uint8_t *row, uint64_t cell)
{
    return symbol_key((const char *)row + cell_offset(cell), cell_count(cell));
}

/* `length` is over 8, and `code` not 0. */
ALWAYS_INLINE bool is_spelled(const struct rdb_dictionary *dictionary, uint32_t code,
                              const char *text, size_t length)
{
    const char *known = dictionary->text + dictionary->ends[code - 1];
    if (dictionary->ends[code] - dictionary->ends[code - 1] != length)
        return false;
    uint64_t difference = load_u64(known + length - 8) ^ load_u64(text + length - 8);
    for (size_t at = 0; at + 8 < length; at += 8)
        difference |= load_u64(known + at) ^ load_u64(text + at);
    return !difference;
}

/* The symbol's slot, or the empty one where it belongs. */
static uint32_t *find(const struct interner *interner, uint64_t key, const char *text,
                      size_t length)
{
    for (size_t at = interner_hash(key) >> interner->shift;; at++) {
        uint32_t *slot = &interner->slots[at & UINT64_MAX >> interner->shift];
        if (!*slot)
            return slot;
        if (interner->keys[*slot] != key)
            continue;
        if (key & 0xff || is_spelled(interner->dictionary, *slot, text, length))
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
    uint64_t key = is_long ? symbol_key(text, length) : cell;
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

/* A long symbol is three misses of the cache, one after another. Taking each step for all the rows
 * lets those overlap. Gives each the code in its first slot. */
static void guess_long_codes(const struct interner *interner, const uint8_t *const *rows,
                             size_t count, size_t offset, uint32_t *codes)
{
    const struct rdb_dictionary *dictionary = interner->dictionary;
    for (size_t i = 0; i < count; i++) {
        uint64_t cell = load_u64(rows[i] + offset);
        uint64_t key = cell_is_long_symbol(cell) ? interner_long_key(rows[i], cell) : cell;
        codes[i] = interner_hash(key) >> interner->shift;
        __builtin_prefetch(&interner->slots[codes[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        codes[i] = interner->slots[codes[i]];
        __builtin_prefetch(&dictionary->ends[codes[i]]);
    }
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(dictionary->text + dictionary->ends[codes[i] - (codes[i] != 0)]);
}

bool interner_codes(struct interner *interner, const uint8_t *const *rows, size_t count,
                    size_t offset, uint32_t *codes)
{
    const uint32_t *slots = interner->slots;
    const uint64_t *keys = interner->keys;
    const unsigned shift = interner->shift;
    size_t guessed = 0;
    for (; guessed < count; guessed++) {
        uint64_t cell = load_u64(rows[guessed] + offset);
        if (UNLIKELY(cell_is_long_symbol(cell)))
            break;
        codes[guessed] = slots[interner_hash(cell) >> shift];
        __builtin_prefetch(&keys[codes[guessed]]);
    }
    if (guessed < count)
        guess_long_codes(interner, rows + guessed, count - guessed, offset, codes + guessed);
    for (size_t i = 0; i < count; i++) {
        uint64_t cell = load_u64(rows[i] + offset);
        if (LIKELY(cell & 0xff)
                ? LIKELY(keys[codes[i]] == cell)
                : cell_count(cell) > sizeof cell && codes[i] &&
                      is_spelled(interner->dictionary, codes[i],
                                 (const char *)rows[i] + cell_offset(cell), cell_count(cell)))
            continue;
        if ((codes[i] = cell ? interner_search(interner, rows[i], cell) : 0) == SYMBOL_NONE)
            return false;
    }
    return true;
}
