/* store/rows.h - packed rows: the form in which decoders write them and the journal keeps them.
 *
 * A row is a cell for each column of its shape, in the table's order, little-endian and unaligned.
 * `time` and `sym` are always there; a column that is not is null. A cell is the column's value,
 * or 8 bytes for a symbol or a list:
 *
 *     short symbol   its text, up to 8 bytes, padded with NULs
 *     long symbol    0 zero | 1 u24 length | 4 u32 offset
 *     list           0 type | 1 u24 count  | 4 u32 offset     (a list of symbols holds such cells)
 *
 * An offset counts from the start of the row, into a tail that follows it. Symbols are text, not
 * numbers, so that a row means the same whatever came before it or was lost. */
#pragma once

#include "store/schema.h"

#define ROW_TIME_OFFSET 0
#define ROW_SYM_OFFSET 8
#define ROW_TAIL_MAX (512 * KIB)
#define COLUMN_SET_WORDS (SCHEMA_COLUMNS_MAX / 64)

struct column_set {
    uint64_t words[COLUMN_SET_WORDS];
};

static inline bool column_set_has(const struct column_set *set, size_t column)
{
    return set->words[column / 64] >> column % 64 & 1;
}

static inline void column_set_add(struct column_set *set, size_t column)
{
    set->words[column / 64] |= UINT64_C(1) << column % 64;
}

/* Which columns of which table a row holds. */
struct row_shape {
    uint16_t table, stride;
    uint32_t word_count; /* The words of `columns` that are in use. */
    struct column_set columns;
};

static inline size_t cell_width(const struct column_def *column)
{
    return column->is_list || column->type == TYPE_SYMBOL ? 8 : type_width(column->type);
}

/* Add columns in rising order. Gives the offset of the new cell. */
static inline size_t row_shape_add(struct row_shape *shape, const struct table_def *table,
                                   size_t column)
{
    column_set_add(&shape->columns, column);
    shape->word_count = column / 64 + 1;
    size_t offset = shape->stride;
    shape->stride += cell_width(&table->columns[column]);
    return offset;
}

/* Rows of one shape and date, end to end. Only the last can have a tail. */
struct row_block {
    uint16_t table, stride;
    bool late; /* Repaired or backfilled: these rows take their place by time. */
    int32_t date;
    uint32_t count, word_count;
    const uint64_t *columns; /* The first word_count words of a column_set. */
    const uint8_t *rows;
};

static inline uint64_t cell_pointing(uint8_t type, size_t count, size_t offset)
{
    return type | count << 8 | offset << 32;
}

static inline enum type cell_type(uint64_t cell)
{
    return cell & 0xff;
}

static inline size_t cell_count(uint64_t cell)
{
    return cell >> 8 & 0xffffff;
}

static inline size_t cell_offset(uint64_t cell)
{
    return cell >> 32;
}

static inline bool cell_is_long_symbol(uint64_t cell)
{
    return cell && !(cell & 0xff);
}

/* The cell for a symbol with no NUL in it. A long one goes at row + *end, which moves on. */
static inline uint64_t cell_of_symbol(const void *text, size_t length, uint8_t *row, size_t *end)
{
    uint64_t cell = 0;
    memcpy(length <= sizeof cell ? (void *)&cell : row + *end, text, length);
    if (length <= sizeof cell)
        return cell;
    *end += length;
    return cell_pointing(0, length, *end - length);
}

/* The text of the symbol whose cell is at `at`. Not NUL-terminated. */
static inline const char *cell_symbol_text(const uint8_t *row, const uint8_t *at, size_t *length)
{
    uint64_t cell = load_u64(at);
    bool is_long = cell_is_long_symbol(cell);
    *length = is_long ? cell_count(cell) : strnlen((const char *)at, sizeof cell);
    return (const char *)(is_long ? row + cell_offset(cell) : at);
}
