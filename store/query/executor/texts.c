#include "store/query/executor/texts.h"

#define XXH_INLINE_ALL
#include <stdatomic.h>
#include <stdlib.h>
#include <xxhash.h>

#include "store/query/kernels/pattern.h"

#define SKETCH_BITS 16384
#define VERDICTS_MAX ((size_t)1 << 18)

/* Numbers distinct cells from 0, and keeps copies of them. */
struct lexicon {
    struct growable slots, entries, bytes;
    size_t count, size, mask;
    uint64_t sketch[SKETCH_BITS / 64]; /* A bit for each cell, which rules most others out. */
};

struct slot {
    uint32_t hash, number; /* The second is NO_GROUP if it is empty. */
};

struct entry {
    size_t offset;
    uint32_t count;
    int8_t type;
};

static void grow_slots(struct lexicon *lexicon)
{
    size_t mark = pool_mark(), old_count = lexicon->mask ? lexicon->mask + 1 : 0;
    struct slot *old = scratch_new(old_count, sizeof *old);
    if (old_count)
        memcpy(old, lexicon->slots.data, old_count * sizeof *old);
    size_t count = old_count ? checked_rows(old_count * (old_count < MIB ? 4 : 2)) : 64;
    struct slot *slots = growable_reserve(&lexicon->slots, count * sizeof *slots);
    memset(slots, 0xff, count * sizeof *slots);
    lexicon->mask = count - 1;
    for (size_t s = 0; s < old_count; s++) {
        size_t at = old[s].hash;
        while (old[s].number != NO_GROUP && slots[at & lexicon->mask].number != NO_GROUP)
            at++;
        if (old[s].number != NO_GROUP)
            slots[at & lexicon->mask] = old[s];
    }
    pool_drain(mark);
}

struct lexicon *lexicon_new(void)
{
    struct lexicon *lexicon = scratch_new(1, sizeof *lexicon);
    *lexicon = (struct lexicon){growable_new(), growable_new(), .bytes = growable_new()};
    grow_slots(lexicon);
    return lexicon;
}

static struct cell lexicon_cell(const struct lexicon *lexicon, size_t number)
{
    struct entry entry = ((const struct entry *)lexicon->entries.data)[number];
    return (struct cell){(const char *)lexicon->bytes.data + entry.offset, entry.count, entry.type};
}

ALWAYS_INLINE uint32_t hash_of(const struct cell *cell)
{
    return XXH3_64bits(cell->items, cell_size(*cell));
}

/* From its length and a few bytes at each end. */
ALWAYS_INLINE size_t sketch_bit(const struct cell *cell)
{
    const char *items = cell->items;
    uint64_t ends =
        cell->count < 4 ? 0 : (uint64_t)load_u32(items) << 32 | load_u32(items + cell->count - 4);
    return (ends + cell->count) * UINT64_C(0x9e3779b97f4a7c15) / (UINT64_MAX / SKETCH_BITS + 1);
}

/* The slot that holds the cell, or the empty one where it belongs. */
ALWAYS_INLINE struct slot *slot_of(const struct lexicon *lexicon, const struct cell *cell,
                                   uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct slot *slot = (struct slot *)lexicon->slots.data + (at & lexicon->mask);
        if (slot->number == NO_GROUP)
            return slot;
        if (slot->hash != hash)
            continue;
        struct cell known = lexicon_cell(lexicon, slot->number);
        if (known.count == cell->count && known.type == cell->type &&
            memcmp(known.items, cell->items, cell_size(known)) == 0)
            return slot;
    }
}

static NEVER_INLINE uint32_t add_new(struct lexicon *lexicon, struct slot *slot,
                                     const struct cell *cell, uint32_t hash)
{
    uint32_t number = lexicon->count++;
    struct entry *entries = growable_reserve(&lexicon->entries, lexicon->count * sizeof *entries);
    char *bytes = growable_reserve(&lexicon->bytes, lexicon->size + cell_size(*cell) + 1);
    entries[number] = (struct entry){lexicon->size, cell->count, cell->type};
    memcpy(bytes + lexicon->size, cell->items, cell_size(*cell));
    lexicon->size += cell_size(*cell);
    lexicon->sketch[sketch_bit(cell) / 64] |= UINT64_C(1) << sketch_bit(cell) % 64;
    *slot = (struct slot){hash, number};
    /* While it stays in the cache it is kept sparse, as each collision is a branch mispredicted. */
    if (lexicon->count > lexicon->mask / (lexicon->mask < 32 * KIB ? 8 : 2))
        grow_slots(lexicon);
    return number;
}

/* Up to BLOCK cells. */
static void lexicon_add(struct lexicon *lexicon, const struct cell *cells, size_t count,
                        int64_t *numbers)
{
    uint32_t hashes[BLOCK];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_of(&cells[i]);
        __builtin_prefetch((struct slot *)lexicon->slots.data + (hashes[i] & lexicon->mask));
    }
    for (size_t i = 0; i < count; i++) {
        struct slot *slot = slot_of(lexicon, &cells[i], hashes[i]);
        numbers[i] =
            slot->number != NO_GROUP ? slot->number : add_new(lexicon, slot, &cells[i], hashes[i]);
    }
}

static void lexicon_find(const struct lexicon *lexicon, const struct cell *cells, size_t count,
                         uint8_t *restrict are_known)
{
    for (size_t i = 0; i < count; i++) {
        size_t bit = sketch_bit(&cells[i]);
        are_known[i] = lexicon->sketch[bit / 64] >> bit % 64 & 1 &&
                       slot_of(lexicon, &cells[i], hash_of(&cells[i]))->number != NO_GROUP;
    }
}

struct likeness {
    struct pattern pattern;
    size_t mask;
    _Atomic uint32_t
        *verdicts; /* For symbols: twice the id, the answer, and 2 so that 0 is none. */
};

bool is_stored_lists(const struct program *program, const struct step *step)
{
    return step && step->type == TYPE_ANY && step->kind == STEP_COLUMN && program->source->stored;
}

const struct step *step_like(struct program *program, const struct step *x, struct value *pattern)
{
    struct likeness *likeness = scratch_new(1, sizeof *likeness);
    size_t size = 1;
    while (x->type == TYPE_SYMBOL && size < MIN(symbol_count(), VERDICTS_MAX))
        size *= 2;
    *likeness =
        (struct likeness){pattern_of(pattern), size - 1, scratch_zeroed(size, sizeof(uint32_t))};
    return program_add(
        program, (struct step){
                     .kind = STEP_LIKE, .type = TYPE_BOOLEAN, .inputs = {x}, .likeness = likeness});
}

const struct step *step_among_strings(struct program *program, const struct step *x,
                                      struct value *strings)
{
    if (strings->type != TYPE_ANY || !strings->count)
        return NULL;
    struct lexicon *lexicon = lexicon_new();
    for (int64_t i = 0; i < strings->count; i++) {
        const struct value *string = strings->items[i];
        if (string->type != TYPE_CHAR)
            return NULL;
        lexicon_add(lexicon, &(struct cell){string->chars, checked_rows(string->count), TYPE_CHAR},
                    1, &(int64_t){0});
    }
    return program_add(
        program, (struct step){
                     .kind = STEP_LISTED, .type = TYPE_BOOLEAN, .inputs = {x}, .lexicon = lexicon});
}

const struct step *step_numbered(struct program *program, const struct step *x)
{
    program->numbers_lists = true;
    return program_add(program,
                       (struct step){.kind = STEP_NUMBERED, .type = TYPE_LONG, .inputs = {x}});
}

void numbered_lists(const struct runner *runner, const int64_t *numbers, size_t stride,
                    size_t count, struct value *list, size_t at)
{
    for (size_t first = 0; first < count; first += BLOCK) {
        struct cell cells[BLOCK];
        size_t size = MIN(BLOCK, count - first);
        for (size_t i = 0; i < size; i++)
            cells[i] = lexicon_cell(runner->lexicon, numbers[(first + i) * stride]);
        list_set_cells(list, at + first, cells, size);
    }
}

static bool symbol_is_like(const struct likeness *likeness, symbol_id id)
{
    _Atomic uint32_t *place = &likeness->verdicts[id & likeness->mask];
    uint32_t verdict = atomic_load_explicit(place, memory_order_relaxed);
    if (UNLIKELY(verdict / 2 != id + 1)) {
        verdict =
            2 * (id + 1) + pattern_matches(&likeness->pattern, symbol_text(id), symbol_length(id));
        atomic_store_explicit(place, verdict, memory_order_relaxed);
    }
    return verdict & 1;
}

static bool cell_is_like(const struct pattern *pattern, struct cell cell)
{
    if (LIKELY(abs(cell.type) == TYPE_CHAR) || cell.type == TYPE_ANY)
        return pattern_matches(pattern, cell.items, cell.count);
    if (cell.type != -TYPE_SYMBOL)
        raise_error("type", "like needs a symbol or a string in each row, not a %s %s",
                    type_info[abs(cell.type)].name, cell.type < 0 ? "atom" : "list");
    return pattern_matches(pattern, symbol_text(load_u32(cell.items)),
                           symbol_length(load_u32(cell.items)));
}

static void cells_are_like(const struct pattern *pattern, const struct cell *cells, size_t count,
                           uint8_t *restrict flags)
{
    uint64_t start = pattern->start, mask = pattern->start_mask;
    for (size_t i = 0; i < count; i++) {
        bool starts_otherwise = cells[i].type == TYPE_CHAR && cells[i].count >= sizeof start &&
                                (load_u64(cells[i].items) & mask) != start;
        flags[i] = !starts_otherwise && cell_is_like(pattern, cells[i]);
    }
}

void texts_compute(struct runner *runner, const struct step *step, void *out)
{
    size_t count = runner->block.count, mark = pool_mark();
    uint8_t *flags = out;
    if (step->inputs[0]->type == TYPE_SYMBOL) {
        const symbol_id *symbols = runner_read(runner, step->inputs[0]);
        const struct likeness likeness = *step->likeness;
        for (size_t i = 0; i < count; i++)
            flags[i] = symbol_is_like(&likeness, symbols[i]);
        return;
    }
    struct cell cells[BLOCK];
    source_read_cells(runner->source, step->inputs[0]->column, &runner->block, cells);
    if (step->kind == STEP_LISTED)
        lexicon_find(step->lexicon, cells, count, flags);
    else if (step->kind == STEP_LIKE)
        cells_are_like(&step->likeness->pattern, cells, count, flags);
    else
        lexicon_add(runner->lexicon, cells, count, out);
    pool_drain(mark);
}
