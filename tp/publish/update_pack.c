#include <math.h>

#include "tp/publish/update_private.h"

ALWAYS_INLINE void copy_cells(uint8_t *restrict to, size_t stride, const uint8_t *restrict from,
                              size_t step, size_t count, size_t width)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * stride, from + i * step, width);
}

ALWAYS_INLINE uint64_t pack_symbol(const uint8_t **text, uint8_t *row, size_t *row_size)
{
    const uint8_t *at = *text;
    uint64_t cell = 0;
    size_t length = 0;
    for (; length < 8 && at[length]; length++)
        cell |= (uint64_t)at[length] << 8 * length;
    if (UNLIKELY(at[length]))
        cell = cell_of_symbol(at, length = strlen((const char *)at), row, row_size);
    *text = at + length + 1;
    return cell;
}

static void pack_symbols(struct wire_column *column, const uint8_t *end, size_t count, uint8_t *row,
                         size_t offset, size_t stride, size_t *row_size)
{
    const uint8_t *text = column->data;
    size_t i = 0;
    bool are_short = column->type > 0 && !column->tail && count > 1;
    while (are_short && i < count && (size_t)(end - text) >= WINDOW + sizeof(uint64_t)) {
        size_t start = 0;
        for (uint64_t nuls = find_nuls(text); nuls && i < count; nuls &= nuls - 1, i++) {
            size_t nul = __builtin_ctzll(nuls), half = 4 * (nul - start);
            uint64_t beyond = UINT64_MAX << half << half;
            store_u64(row + i * stride + offset, load_u64(text + start) & ~beyond);
            start = nul + 1;
        }
        text += start;
    }
    for (; i < count; i++) {
        store_u64(row + i * stride + offset, pack_symbol(&text, row, row_size));
        text = column->type < 0 ? column->data : text;
    }
    column->data = text;
}

static uint64_t pack_list(struct wire_column *column, enum type declared, size_t first,
                          uint8_t *row, size_t *row_size)
{
    size_t offset = *row_size;
    if (column->type) {
        row[(*row_size)++] = column->data[column->type < 0 ? 0 : first];
        return cell_pointing(TYPE_CHAR, 1, offset);
    }
    int8_t code = (int8_t)*column->data;
    size_t count = code < 0 ? 1 : load_u32(column->data + 2);
    column->data += code < 0 ? 1 : LIST_HEAD;
    enum type type = declared ?: code ? (enum type)abs(code) : TYPE_CHAR;
    *row_size += count * (type == TYPE_SYMBOL ? 8 : type_width(type));
    for (size_t i = 0; type == TYPE_SYMBOL && i < count; i++)
        store_u64(row + offset + 8 * i, pack_symbol(&column->data, row, row_size));
    if (type != TYPE_SYMBOL) {
        memcpy(row + offset, column->data, *row_size - offset);
        column->data += *row_size - offset;
    }
    for (size_t i = 0; type == TYPE_BOOLEAN && i < count; i++)
        row[offset + i] = row[offset + i] != 0;
    return cell_pointing(type, count, offset);
}

static int64_t integer_item(int type, const uint8_t *at)
{
    if (type == TYPE_BYTE)
        return *at;
    if (type == TYPE_SHORT)
        return load_i16(at) == NULL_SHORT ? NULL_LONG : load_i16(at);
    if (type == TYPE_INT)
        return load_i32(at) == NULL_INT ? NULL_LONG : load_i32(at);
    return load_i64(at);
}

static void pack_widened(const struct wire_column *column, enum type to, size_t row, uint8_t *cell)
{
    int from = abs(column->type);
    const uint8_t *at = column->data + (column->type < 0 ? 0 : row * type_width(from));
    if (to == TYPE_TIMESPAN)
        return store_i64(cell, wire_time(column, row));
    if (from == TYPE_REAL)
        return store_f64(cell, load_f32(at));
    int64_t n = integer_item(from, at);
    if (to == TYPE_FLOAT)
        store_f64(cell, n == NULL_LONG ? NAN : (double)n);
    else if (to == TYPE_REAL)
        store_f32(cell, n == NULL_LONG ? NAN : (float)n);
    else
        memcpy(cell, n == NULL_LONG ? (const void *)type_info[to].null : &n, type_width(to));
}

void update_pack_column(struct update *update, size_t c, size_t first, size_t count, uint8_t *row,
                        size_t offset, size_t stride, size_t *row_size)
{
    struct wire_column *column = &update->columns[c];
    const struct column_def *def = &update->def->columns[c];
    uint8_t *to = row + offset;
    if (UNLIKELY(def->is_list))
        return store_u64(to, pack_list(column, def->type, first, row, row_size));
    if (def->type == TYPE_SYMBOL)
        return pack_symbols(column, update->end, count, row, offset, stride, row_size);
    if (UNLIKELY(abs(column->type) != (int)def->type)) {
        for (size_t i = 0; i < count; i++)
            pack_widened(column, def->type, first + i, to + i * stride);
        return;
    }
    size_t width = type_width(def->type), step = column->type < 0 ? 0 : width;
    const uint8_t *from = column->data + first * step;
    if (width == 8)
        copy_cells(to, stride, from, step, count, 8);
    else if (width == 4)
        copy_cells(to, stride, from, step, count, 4);
    else if (def->type == TYPE_BOOLEAN)
        for (size_t i = 0; i < count; i++)
            to[i * stride] = from[i * step] != 0;
    else if (width == 1)
        copy_cells(to, stride, from, step, count, 1);
    else
        copy_cells(to, stride, from, step, count, width);
}
