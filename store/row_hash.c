#include "store/row_hash.h"

#define XXH_INLINE_ALL
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "store/walk.h"

ALWAYS_INLINE uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Any simple type but a symbol. All NaNs are the null. */
ALWAYS_INLINE uint64_t mix_atom(uint64_t hash, enum type storage, const uint8_t *value)
{
    switch (storage) {
    case TYPE_GUID:
        return mix(mix(hash, load_u64(value)), load_u64(value + 8));
    case TYPE_FLOAT:
        return mix(hash, isnan(load_f64(value)) ? UINT64_MAX : load_u64(value));
    case TYPE_REAL:
        return mix(hash, isnan(load_f32(value)) ? UINT64_MAX : load_u32(value));
    case TYPE_LONG:
        return mix(hash, load_u64(value));
    case TYPE_INT:
        return mix(hash, load_u32(value));
    case TYPE_SHORT:
        return mix(hash, load_u16(value));
    default:
        return mix(hash, *value);
    }
}

static uint64_t mix_items(uint64_t hash, enum type type, const uint8_t *items, size_t count)
{
    if (type == TYPE_CHAR)
        return count ? mix(hash, XXH3_64bits(items, count)) : hash;
    for (size_t i = 0; i < count; i++)
        hash = mix_atom(hash, type_info[type].storage, items + i * type_width(type));
    return hash;
}

static uint64_t mix_absent(uint64_t hash, const struct column_def *def)
{
    return def->is_list || def->type == TYPE_SYMBOL
               ? mix(hash, 0)
               : mix_atom(hash, type_info[def->type].storage, type_info[def->type].null);
}

static uint64_t mix_list(uint64_t hash, const struct column *column, const struct list_cell *cell)
{
    hash = mix(hash, cell->count);
    if (cell->count && abs(cell->type) != TYPE_SYMBOL)
        return mix_items(hash, abs(cell->type), column->items + cell->offset, cell->count);
    for (size_t i = 0; i < cell->count; i++)
        hash = mix(hash, column_symbol(column, load_u32(column->items + cell->offset + 4 * i)));
    return hash;
}

void row_hash_add(const struct column_def *def, const struct column *column, const uint32_t *rows,
                  size_t count, uint64_t *hashes)
{
    enum type storage = type_info[def->type].storage;
    size_t width = type_width(def->type);
    for (size_t i = 0; column->form == FORM_PLAIN && i < count; i++)
        hashes[i] = mix_atom(hashes[i], storage, (const uint8_t *)column->data + rows[i] * width);
    for (size_t i = 0; column->form != FORM_PLAIN && i < count; i++)
        hashes[i] =
            column->form == FORM_ABSENT ? mix_absent(hashes[i], def)
            : column->form == FORM_LISTS
                ? mix_list(hashes[i], column, (const struct list_cell *)column->data + rows[i])
                : mix(hashes[i], column_symbol_at(column, rows[i]));
}

static uint64_t mix_symbol_cell(uint64_t hash, const uint8_t *row, const uint8_t *at)
{
    size_t length;
    const char *text = cell_symbol_text(row, at, &length);
    return mix(hash, symbol_intern(text, length));
}

static uint64_t mix_cell(uint64_t hash, const struct column_def *def, const uint8_t *row,
                         const uint8_t *at)
{
    if (!def->is_list)
        return def->type == TYPE_SYMBOL ? mix_symbol_cell(hash, row, at)
                                        : mix_atom(hash, type_info[def->type].storage, at);
    uint64_t cell = load_u64(at);
    hash = mix(hash, cell_count(cell));
    if (cell_type(cell) != TYPE_SYMBOL)
        return mix_items(hash, cell_type(cell), row + cell_offset(cell), cell_count(cell));
    for (size_t i = 0; i < cell_count(cell); i++)
        hash = mix_symbol_cell(hash, row, row + cell_offset(cell) + i * sizeof cell);
    return hash;
}

bool row_hash_covers(const struct table_def *def, size_t column)
{
    return column != COLUMN_SYM && strcmp(def->columns[column].name, RECV_TIME_NAME) != 0;
}

uint64_t row_hash_packed(const struct table_def *def, const struct column_set *columns,
                         const struct row_shape *shape, const uint8_t *row)
{
    uint64_t hash = 0;
    const uint8_t *at = row;
    for (size_t c = 0; c < def->column_count; c++) {
        const struct column_def *column = &def->columns[c];
        bool is_there = column_set_has(&shape->columns, c);
        if (column_set_has(columns, c) && row_hash_covers(def, c))
            hash = is_there ? mix_cell(hash, column, row, at) : mix_absent(hash, column);
        at += is_there ? cell_width(column) : 0;
    }
    return hash;
}
