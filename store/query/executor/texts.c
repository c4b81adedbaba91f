#include "store/query/executor/texts.h"

#define XXH_INLINE_ALL
#include <stdatomic.h>
#include <stdlib.h>
#include <xxhash.h>

#include "store/query/kernels/pattern.h"

#define VERDICTS_MAX ((size_t)1 << 18)

/* Numbers distinct cells from 0, and keeps copies of them. */
struct lexicon {
    struct grouper hashes; /* Of a hash, and a word that tells apart the cells that share it. */
    struct growable entries, bytes;
    size_t count, size;
};

struct entry {
    size_t offset;
    uint32_t count;
    int8_t type;
};

struct lexicon *lexicon_new(void)
{
    struct lexicon *lexicon = scratch_new(1, sizeof *lexicon);
    *lexicon = (struct lexicon){grouper_new(2), growable_new(), growable_new(), 0, 0};
    return lexicon;
}

static struct cell lexicon_cell(const struct lexicon *lexicon, size_t number)
{
    struct entry entry = ((const struct entry *)lexicon->entries.data)[number];
    return (struct cell){(const char *)lexicon->bytes.data + entry.offset, entry.count, entry.type};
}

static bool lexicon_holds(const struct lexicon *lexicon, size_t number, struct cell cell)
{
    struct cell known = lexicon_cell(lexicon, number);
    return known.count == cell.count && known.type == cell.type &&
           memcmp(known.items, cell.items, cell_size(cell)) == 0;
}

static int64_t hash_of(struct cell cell)
{
    return (int64_t)XXH3_64bits(cell.items, cell_size(cell));
}

static uint32_t lexicon_add(struct lexicon *lexicon, struct cell cell)
{
    for (int64_t row[2] = {hash_of(cell), 0};; row[1]++) {
        uint32_t number = grouper_add_row(&lexicon->hashes, row);
        if (number < lexicon->count && !lexicon_holds(lexicon, number, cell))
            continue;
        if (number < lexicon->count)
            return number;
        struct entry *entries =
            growable_reserve(&lexicon->entries, ++lexicon->count * sizeof *entries);
        char *bytes = growable_reserve(&lexicon->bytes, lexicon->size + cell_size(cell) + 1);
        entries[number] = (struct entry){lexicon->size, cell.count, cell.type};
        memcpy(bytes + lexicon->size, cell.items, cell_size(cell));
        lexicon->size += cell_size(cell);
        return number;
    }
}

static void lexicon_find(const struct lexicon *lexicon, const struct cell *cells, size_t count,
                         uint8_t *are_known)
{
    int64_t hashes[BLOCK], zeros[BLOCK] = {0};
    uint32_t numbers[BLOCK];
    for (size_t i = 0; i < count; i++)
        hashes[i] = hash_of(cells[i]);
    grouper_find(&lexicon->hashes, (const int64_t *[]){hashes, zeros}, count, numbers);
    for (size_t i = 0; i < count; i++) {
        for (int64_t turn = 1;
             numbers[i] != NO_GROUP && !lexicon_holds(lexicon, numbers[i], cells[i]); turn++)
            grouper_find(&lexicon->hashes, (const int64_t *[]){hashes + i, &turn}, 1, numbers + i);
        are_known[i] = numbers[i] != NO_GROUP;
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
        lexicon_add(lexicon, (struct cell){string->chars, checked_rows(string->count), TYPE_CHAR});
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
    for (size_t i = 0; step->kind == STEP_LIKE && i < count; i++)
        flags[i] = cell_is_like(&step->likeness->pattern, cells[i]);
    for (size_t i = 0; step->kind == STEP_NUMBERED && i < count; i++)
        ((int64_t *)out)[i] = lexicon_add(runner->lexicon, cells[i]);
    pool_drain(mark);
}
