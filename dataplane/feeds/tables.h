/* dataplane/feeds/tables.h - how every decoder writes rows of the built-in tables.
 *
 * A field is named for its table and column: BBO_bid, CORRECTION_tradeId. A decoder binds the
 * fields that it fills, and only those take room in the journal. Then, for each row: row_begin(),
 * one call for each bound field (or row_blank() first), and row_end().
 *
 * The user's table may differ from the built-in one. A field whose column is missing is dropped.
 * One whose column is of another type is converted, and the row is refused if that would change a
 * value, other than by rounding a price to a real. */
#pragma once

#include "dataplane/feeds/binding.h"
#include "dataplane/feeds/selection.h"
#include "store/builtin_tables.h"

/* A field is its place among its table's columns, and above that its built-in type. */
#define FIELD_PLACE(TABLE, NAME, TYPE) TABLE##_##NAME##_PLACE,
#define FIELD_NAME(TABLE, NAME, TYPE) TABLE##_##NAME = TABLE##_##NAME##_PLACE | TYPE_##TYPE << 8,
#define FIELDS_OF(TAG, NAME)                  \
    enum { TAG##_COLUMNS(FIELD_PLACE, TAG) }; \
    enum { TAG##_COLUMNS(FIELD_NAME, TAG) };
BUILTIN_TABLES(FIELDS_OF)

#define FIELDS(...) (const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}) / sizeof(int)
#define ALL_FIELDS NULL, 0

/* The cell of a literal of up to 8 letters. */
#define WORD(literal) load_u64(literal "\0\0\0\0\0\0\0")

/* `bbo` goes to a table `quote` if the schema has that instead. */
void binding_make(struct binding *binding, const struct schema *schema, enum builtin_table which,
                  const int *fields, size_t count);

/* Where fields are if their columns are the built-in ones. As a constant, it spares a common row
 * the look at each field's slot. */
struct layout {
    uint8_t offsets[BINDING_FIELDS_MAX]; /* By place. */
    const int *fields;
    size_t count;
};

enum { CELL_BOOLEAN = 1, CELL_CHAR = 1, CELL_SHORT = 2, CELL_INT = 4 };
enum { CELL_LONG = 8, CELL_FLOAT = 8, CELL_SYMBOL = 8, CELL_TIMESPAN = 8 };
#define LAYOUT_CELL(TABLE, NAME, TYPE) uint8_t NAME[CELL_##TYPE];
#define LAYOUT_OFFSET(TABLE, NAME, TYPE) \
    [TABLE##_##NAME##_PLACE] = offsetof(struct TABLE##_cells, NAME),
#define LAYOUT_FIELD(TABLE, NAME, TYPE) TABLE##_##NAME,
/* `COLUMNS` lists some or all of the table's, as store/builtin_tables.h does. */
#define DEFINE_LAYOUT(name, TABLE, COLUMNS)                            \
    struct TABLE##_cells {                                             \
        uint8_t time[CELL_TIMESPAN], sym[CELL_SYMBOL];                 \
        COLUMNS(LAYOUT_CELL, TABLE)                                    \
    };                                                                 \
    static const int name##_fields[] = {COLUMNS(LAYOUT_FIELD, TABLE)}; \
    static const struct layout name = {                                \
        {COLUMNS(LAYOUT_OFFSET, TABLE)}, name##_fields, COUNT_OF(name##_fields)}

ALWAYS_INLINE struct slot layout_slot(const struct layout *layout, int field)
{
    return (struct slot){layout->offsets[field & 0xff], field >> 8};
}

/* As binding_make(), and sets `is_usual` if the rows have that layout. */
void binding_make_like(struct binding *binding, const struct schema *schema,
                       enum builtin_table which, const struct layout *layout);

/* The set of tables that a plant gains for a feed: on the built-in schema, no cancel is lost. */
unsigned tables_for_protocol(const struct protocol *protocol, const struct schema *schema);

/* A symbol of up to 16 bytes, padded with NULs. */
struct wide_symbol {
    uint64_t head, rest;
};

/* Of `width` bytes, 8 to 16, padded with spaces or NULs. `head` is 0 if they are no symbol. */
ALWAYS_INLINE struct wide_symbol padded_wide_symbol(const uint8_t *text, size_t width)
{
    const uint64_t spaces = UINT64_MAX / 0xff * ' ';
    uint64_t rest = width > 8 ? load_u64(text + width - 8) >> 8 * (16 - width) : 0;
    if (LIKELY(!(rest & ~spaces)))
        return (struct wide_symbol){padded_symbol(text), 0};
    rest = padded_symbol((const uint8_t *)&rest);
    return (struct wide_symbol){rest && !control_bytes(load_u64(text)) ? load_u64(text) : 0, rest};
}

struct row {
    uint8_t *bytes;
    const struct binding *binding;
    size_t size; /* With the tail. */
    int64_t origin;
    bool fits;
    const struct layout *layout; /* The decoder may set it, if the binding is usual. */
};

ALWAYS_INLINE struct slot row_slot(const struct row *row, int field)
{
    return row->layout ? layout_slot(row->layout, field) : row->binding->slots[field & 0xff];
}

/* Gives the size of the row with it. */
size_t put_long_symbol(uint8_t *row, size_t size, size_t offset, const void *text, size_t length);

/* Gives COUNT_STORED, or else why there is to be no row. The symbol may be 0, for no instrument. */
ALWAYS_INLINE enum count row_begin_wide(struct row *row, struct decoder *decoder,
                                        const struct binding *binding, struct wide_symbol symbol)
{
    if (UNLIKELY(decoder->muted))
        return COUNT_DUPLICATE;
    if (UNLIKELY(!binding->bound || decoder->instant == NULL_LONG))
        return binding->bound ? COUNT_BAD_TIME : binding->is_extra ? COUNT_NO_ROW : COUNT_NO_TABLE;
    *row = (struct row){binding_row(binding, decoder, symbol.head),
                        binding,
                        binding->shape.stride,
                        decoder->day.origin,
                        true,
                        NULL};
    if (UNLIKELY(symbol.rest)) {
        const uint64_t text[] = {symbol.head, symbol.rest};
        row->size = put_long_symbol(row->bytes, row->size, ROW_SYM_OFFSET, text,
                                    strnlen((const char *)text, sizeof text));
    }
    const struct selection *selection = decoder_selection(decoder);
    if (LIKELY(!selection))
        return COUNT_STORED;
    size_t size = row->size; /* So that `row` can stay in registers. */
    enum count fate = selection_apply(selection, decoder, binding->shape.table, row->bytes, &size);
    row->size = size;
    return fate;
}

ALWAYS_INLINE enum count row_begin(struct row *row, struct decoder *decoder,
                                   const struct binding *binding, uint64_t symbol)
{
    return row_begin_wide(row, decoder, binding, (struct wide_symbol){symbol, 0});
}

/* Gives COUNT_STORED, or COUNT_BAD_VALUE and no row. */
ALWAYS_INLINE enum count row_end(const struct row *row, struct decoder *decoder)
{
    if (UNLIKELY(!row->fits))
        return COUNT_BAD_VALUE;
    builder_keep_row(decoder->builder, row->size);
    return COUNT_STORED;
}

/* The fate of a message that makes two rows: stored if either is, else the more telling reason. */
ALWAYS_INLINE enum count either_fate(enum count first, enum count second)
{
    bool second_tells = second == COUNT_STORED || first == COUNT_NO_ROW ||
                        (first != COUNT_STORED && count_info[second].fate > count_info[first].fate);
    return second_tells ? second : first;
}

void put_null(uint8_t *row, struct slot slot);

ALWAYS_INLINE void row_null(struct row *row, int field)
{
    struct slot slot = row_slot(row, field);
    enum type usual = field >> 8;
    if (UNLIKELY(slot.type != usual) || usual < TYPE_LONG || usual == TYPE_DATE)
        put_null(row->bytes, slot);
    else if (usual == TYPE_CHAR)
        row->bytes[slot.offset] = ' ';
    else if (usual == TYPE_FLOAT)
        store_u64(row->bytes + slot.offset, load_u64(type_info[TYPE_FLOAT].null));
    else
        store_i64(row->bytes + slot.offset, usual == TYPE_SYMBOL ? 0 : NULL_LONG);
}

/* Makes every field null, for a row that sets few. */
ALWAYS_INLINE void row_blank(struct row *row)
{
    const struct binding *binding = row->binding;
    for (size_t f = 0; f < binding->field_count; f++)
        put_null(row->bytes, binding->slots[f]);
}

/* Also for a boolean, and for a whole number in a float column. */
ALWAYS_INLINE void row_integer(struct row *row, int field, int64_t value)
{
    if (UNLIKELY(!put_integer(row->bytes, row_slot(row, field), field >> 8, value)))
        row->fits = false;
}

/* `scale` is a power of ten. */
ALWAYS_INLINE void row_decimal(struct row *row, int field, int64_t units, int64_t scale)
{
    if (UNLIKELY(!put_decimal(row->bytes, row_slot(row, field), units, scale)))
        row->fits = false;
}

/* A space is null. */
ALWAYS_INLINE void row_char(struct row *row, int field, uint8_t letter)
{
    struct slot slot = row_slot(row, field);
    if (LIKELY(slot.type == TYPE_CHAR))
        row->bytes[slot.offset] = letter;
    else if (slot.type)
        store_u64(row->bytes + slot.offset, letter == ' ' ? 0 : letter);
}

/* `cell` is up to 8 bytes of text, padded with NULs. */
ALWAYS_INLINE void row_symbol(struct row *row, int field, uint64_t cell)
{
    struct slot slot = row_slot(row, field);
    if (LIKELY(slot.type))
        store_u64(row->bytes + slot.offset, cell);
}

/* A symbol from `width` bytes of any length, padded with spaces or NULs. */
ALWAYS_INLINE void row_text(struct row *row, int field, const uint8_t *text, size_t width)
{
    struct slot slot = row_slot(row, field);
    size_t length = strnlen((const char *)text, width);
    while (length && text[length - 1] == ' ')
        length--;
    if (slot.type)
        row->size = put_long_symbol(row->bytes, row->size, slot.offset, text, length);
}

/* An instant, or NULL_LONG. As a timespan it counts from `row->origin`: that of the row's date. */
ALWAYS_INLINE void row_time(struct row *row, int field, int64_t instant)
{
    struct slot slot = row_slot(row, field);
    if (LIKELY(slot.type))
        store_i64(row->bytes + slot.offset, slot.type == TYPE_TIMESTAMP || instant == NULL_LONG
                                                ? instant
                                                : instant - row->origin);
}

ALWAYS_INLINE void row_date(struct row *row, int field, int32_t date)
{
    struct slot slot = row_slot(row, field);
    if (slot.type)
        store_i32(row->bytes + slot.offset, date);
}
