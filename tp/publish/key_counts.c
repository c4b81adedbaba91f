#include "tp/publish/key_counts.h"

#define XXH_INLINE_ALL
#include <glib.h>
#include <math.h>
#include <xxhash.h>

#include "base/region.h"

#define BATCH_ROWS 4096

struct key {
    uint64_t low, high;
};

struct entry {
    uint64_t low;
    uint32_t high;
    uint32_t chain; /* The next of its bucket. Entries count from 1. */
    int64_t next;
};

/* Linear hashing: there is one more bucket than there are entries. */
struct key_counts {
    struct region entry_memory, bucket_memory;
    struct entry *entries;
    uint32_t *buckets;
    uint32_t count, most;
};

struct key_counts *key_counts_new(size_t most, struct error *err)
{
    struct key_counts *counts = g_new0(struct key_counts, 1);
    if (!region_create_private(&counts->entry_memory, (most + 1) * sizeof(struct entry), err) ||
        !region_create_private(&counts->bucket_memory, (most + 1) * sizeof(uint32_t), err)) {
        key_counts_free(counts);
        return NULL;
    }
    counts->entries = counts->entry_memory.base;
    counts->buckets = counts->bucket_memory.base;
    counts->most = most;
    return counts;
}

void key_counts_free(struct key_counts *counts)
{
    if (!counts)
        return;
    region_close(&counts->entry_memory);
    region_close(&counts->bucket_memory);
    g_free(counts);
}

void key_counts_clear(struct key_counts *counts)
{
    counts->count = counts->buckets[0] = 0;
}

size_t key_counts_size(const struct key_counts *counts)
{
    return counts->count;
}

static uint32_t *bucket_of(const struct key_counts *counts, uint32_t high)
{
    uint32_t mask = UINT32_MAX >> __builtin_clz(counts->count | 1), at = high & mask;
    return &counts->buckets[at <= counts->count ? at : at & mask >> 1];
}

static void link_entry(struct key_counts *counts, uint32_t number)
{
    uint32_t *bucket = bucket_of(counts, counts->entries[number].high);
    counts->entries[number].chain = *bucket;
    *bucket = number;
}

/* The new bucket takes its share of the one whose number lacks its top bit. */
static struct entry *add_entry(struct key_counts *counts, struct key key)
{
    uint32_t number = ++counts->count;
    uint32_t *split = &counts->buckets[number ^ UINT32_C(1) << (31 - __builtin_clz(number))];
    counts->entries[number] = (struct entry){key.low, key.high, *split, 0};
    *split = counts->buckets[number] = 0;
    for (uint32_t at = number, after; at; at = after) {
        after = counts->entries[at].chain;
        link_entry(counts, at);
    }
    return &counts->entries[number];
}

/* Gives the version's number: `rev`, or the key's next. */
static int64_t note_version(struct key_counts *counts, struct key key, int64_t rev)
{
    uint32_t at = *bucket_of(counts, key.high);
    while (at &&
           (counts->entries[at].low != key.low || counts->entries[at].high != (uint32_t)key.high))
        at = counts->entries[at].chain;
    if (!at && counts->count == counts->most)
        return rev;
    struct entry *entry = at ? &counts->entries[at] : add_entry(counts, key);
    rev = rev != NULL_LONG ? rev : entry->next;
    entry->next = MIN(llabs(rev), INT64_MAX - 1) + 1; /* A negative one withdraws its key. */
    return rev;
}

/* Hashing a key, alike from a packed row and from columns */

static void spell(struct key *key, const void *bytes, size_t size)
{
    key->low = XXH3_64bits_withSeed(bytes, size, key->low);
    key->high = XXH3_64bits_withSeed(bytes, size, key->high);
}

static struct key key_of_table(const struct table_def *def)
{
    struct key key = {1, 2};
    spell(&key, def->name, strlen(def->name));
    return key;
}

static void spell_symbol(struct key *key, symbol_id symbol)
{
    spell(key, symbol_text(symbol), symbol_length(symbol));
}

static void spell_size(struct key *key, size_t size)
{
    spell(key, &size, sizeof size);
}

/* `value` is NULL for a null. */
static void spell_plain(struct key *key, enum type type, const uint8_t *value)
{
    if (!value || (type == TYPE_REAL && isnan(load_f32(value))) ||
        (type_info[type].storage == TYPE_FLOAT && isnan(load_f64(value))))
        value = type_info[type].null;
    spell(key, value, type_width(type));
}

static void spell_symbol_cell(struct key *key, const uint8_t *row, const uint8_t *cell)
{
    size_t length = 0;
    const char *text = cell ? cell_symbol_text(row, cell, &length) : "";
    spell(key, text, length);
}

/* `cell` is NULL where the row lacks the column. */
static void spell_cell(struct key *key, const struct column_def *def, const uint8_t *row,
                       const uint8_t *cell)
{
    if (!def->is_list)
        return def->type == TYPE_SYMBOL ? spell_symbol_cell(key, row, cell)
                                        : spell_plain(key, def->type, cell);
    uint64_t list = cell ? load_u64(cell) : 0;
    const uint8_t *items = row + cell_offset(list);
    spell_size(key, cell_count(list));
    for (size_t i = 0; cell_type(list) == TYPE_SYMBOL && i < cell_count(list); i++)
        spell_symbol_cell(key, row, items + i * sizeof list);
    if (cell_count(list) && cell_type(list) != TYPE_SYMBOL)
        spell(key, items, cell_count(list) * type_width(cell_type(list)));
}

static void spell_stored(struct key *key, const struct column_def *def, const struct column *column,
                         size_t row)
{
    const uint8_t *data = column->form == FORM_ABSENT ? NULL : column->data;
    if (!def->is_list && def->type == TYPE_SYMBOL)
        return spell_symbol(key, data ? column_symbol_at(column, row) : SYMBOL_NULL);
    if (!def->is_list)
        return spell_plain(key, def->type, data ? data + row * type_width(def->type) : NULL);
    struct list_cell list = data ? ((const struct list_cell *)data)[row] : (struct list_cell){0};
    enum type type = abs(list.type);
    spell_size(key, list.count);
    for (size_t i = 0; type == TYPE_SYMBOL && i < list.count; i++)
        spell_symbol(key, column_symbol(column, load_u32(column->items + list.offset + 4 * i)));
    if (list.count && type != TYPE_SYMBOL)
        spell(key, column->items + list.offset, list.count * type_width(type));
}

/* From columns */

void key_counts_note_batch(struct key_counts *counts, const struct table_def *def,
                           const struct batch *batch, int64_t *revs)
{
    size_t rev_column = table_rev_column(def);
    const struct column *given = &batch->columns[rev_column];
    bool has_revs = rev_column && given->form == FORM_PLAIN;
    const struct key table = key_of_table(def);
    for (size_t row = batch->first; row < batch->first + batch->rows; row++) {
        struct key key = table;
        for (size_t c = 0; c < def->column_count; c++)
            if (def->columns[c].is_key)
                spell_stored(&key, &def->columns[c], &batch->columns[c], row);
        int64_t rev =
            note_version(counts, key, has_revs ? ((const int64_t *)given->data)[row] : NULL_LONG);
        if (revs)
            revs[row] = rev;
    }
}

bool key_counts_note_stored(struct key_counts *counts, struct stored_table *table, int32_t date,
                            struct error *err)
{
    size_t p = 0;
    while (p < table->partition_count && table->partition_values[p] != date)
        p++;
    if (p == table->partition_count)
        return true;
    struct partition *partition = table->open(table, p, err);
    if (!partition)
        return false;
    struct walk *walk = walk_new(table->def, partition, WALK_BY_PLACE, BATCH_ROWS, err);
    bool ok = walk;
    for (struct batch batch; ok && (ok = walk_next(walk, &batch, err)) && batch.rows;)
        key_counts_note_batch(counts, table->def, &batch, NULL);
    walk_free(walk);
    partition->release(partition);
    return ok;
}

/* From packed rows */

static bool block_has(const struct row_block *block, size_t column)
{
    return column / 64 < block->word_count && block->columns[column / 64] >> column % 64 & 1;
}

void key_counts_note_block(struct key_counts *counts, const struct table_def *def,
                           const struct row_block *block, bool fills)
{
    struct key_cell {
        const struct column_def *def;
        ptrdiff_t offset; /* Negative for none. */
    } cells[SCHEMA_COLUMNS_MAX];
    size_t count = 0, rev_column = table_rev_column(def), rev_offset = 0;
    for (size_t c = 0, offset = 0; c < def->column_count; c++) {
        bool is_there = block_has(block, c);
        if (def->columns[c].is_key)
            cells[count++] = (struct key_cell){&def->columns[c], is_there ? (ptrdiff_t)offset : -1};
        rev_offset = is_there && c == rev_column ? offset : rev_offset;
        offset += is_there ? cell_width(&def->columns[c]) : 0;
    }
    const struct key table = key_of_table(def);
    for (size_t at = 0; at < (size_t)block->count * block->stride; at += block->stride) {
        const uint8_t *row = block->rows + at;
        struct key key = table;
        for (const struct key_cell *cell = cells; cell < cells + count; cell++)
            spell_cell(&key, cell->def, row, cell->offset < 0 ? NULL : row + cell->offset);
        int64_t rev =
            note_version(counts, key, rev_offset ? load_i64(row + rev_offset) : NULL_LONG);
        if (fills && rev_offset)
            store_i64((uint8_t *)row + rev_offset, rev);
    }
}
