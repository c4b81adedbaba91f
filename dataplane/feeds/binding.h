/* dataplane/feeds/binding.h - where a built-in table's fields are in the user's table of that name,
 * and how a value is fitted to its column. Decoders use it through tables.h. */
#pragma once

#include "dataplane/feeds/protocol.h"

#define BINDING_FIELDS_MAX 24

struct slot {
    uint16_t offset;
    uint8_t type; /* TYPE_ANY: the field has no column. */
};

struct binding {
    bool bound; /* The schema has the table. */
    bool time_is_timestamp, keyed;
    bool is_extra; /* Few want it, so its absence is no cause for a warning. */
    bool is_usual; /* Its rows are those of a struct or a layout that the decoder has. */
    uint8_t field_count;
    struct slot recv_time, rev, slots[BINDING_FIELDS_MAX];
    struct row_shape shape;
};

/* Begins a row, which builder_keep_row() ends. */
ALWAYS_INLINE uint8_t *binding_row(const struct binding *binding, const struct decoder *decoder,
                                   uint64_t symbol_cell)
{
    uint8_t *row = builder_row(decoder->builder, &binding->shape, decoder->day.date,
                               decoder->late && !binding->keyed);
    store_i64(row + ROW_TIME_OFFSET,
              decoder->instant - (binding->time_is_timestamp ? 0 : decoder->day.origin));
    store_u64(row + ROW_SYM_OFFSET, symbol_cell);
    if (binding->recv_time.type)
        store_i64(row + binding->recv_time.offset, decoder->recv_time);
    if (UNLIKELY(binding->rev.type))
        store_i64(row + binding->rev.offset, NULL_LONG);
    return row;
}

bool put_other_integer(uint8_t *row, struct slot slot, int64_t value);
bool put_other_decimal(uint8_t *row, struct slot slot, int64_t units, int64_t scale);

/* Each gives false if the value does not fit. `usual` is the built-in schema's type, tried first.
 */
ALWAYS_INLINE bool put_integer(uint8_t *row, struct slot slot, enum type usual, int64_t value)
{
    if (usual == TYPE_LONG && LIKELY(slot.type == usual)) {
        store_i64(row + slot.offset, value);
        return true;
    }
    if (usual == TYPE_INT && LIKELY(slot.type == usual)) {
        store_i32(row + slot.offset, value);
        return value > NULL_INT && value <= INT32_MAX;
    }
    if (usual == TYPE_FLOAT && LIKELY(slot.type == usual && (uint64_t)value >> 53 == 0)) {
        store_f64(row + slot.offset, (double)value);
        return true;
    }
    if (usual == TYPE_SHORT && LIKELY(slot.type == usual)) {
        store_i16(row + slot.offset, value);
        return value > NULL_SHORT && value <= INT16_MAX;
    }
    if (usual == TYPE_BOOLEAN && LIKELY(slot.type == usual)) {
        row[slot.offset] = value;
        return value == 0 || value == 1;
    }
    return !slot.type || put_other_integer(row, slot, value);
}

/* `scale` is a power of ten. Both operands are exact, so their quotient is correctly rounded. */
ALWAYS_INLINE bool put_decimal(uint8_t *row, struct slot slot, int64_t units, int64_t scale)
{
    const int64_t exact = INT64_C(1) << 53;
    if (UNLIKELY(slot.type != TYPE_FLOAT || units > exact || units < -exact))
        return put_other_decimal(row, slot, units, scale);
    store_f64(row + slot.offset, (double)units / (double)scale);
    return true;
}

ALWAYS_INLINE uint64_t control_bytes(uint64_t text)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    return (text - ones * ' ') & ~text & ones * 0x80;
}

/* The cell of 8 bytes padded with spaces or NULs; 0 if they are blank or hold a control byte. */
ALWAYS_INLINE uint64_t padded_symbol(const uint8_t *text)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t cell = load_u64(text), letters = cell & ~(ones * ' ');
    if (!letters)
        return 0;
    uint64_t used = UINT64_MAX >> (__builtin_clzll(letters) & ~7);
    return control_bytes(cell) & used ? 0 : cell & used;
}
