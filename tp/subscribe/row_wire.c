#include "tp/subscribe/row_wire.h"

#include "store/formats/ipc_frame.h"
#include "tp/publish/update.h"

size_t row_wire_begin_message(struct output *out)
{
    out->at = output_room(out, IPC_HEADER_SIZE) + IPC_HEADER_SIZE;
    return output_held(out) - IPC_HEADER_SIZE;
}

void row_wire_end_message(struct output *out, size_t begun)
{
    ipc_header_write((uint8_t *)out->start + begun, IPC_ASYNC, output_held(out) - begun);
}

void row_wire_list_head(struct output *out, int type, size_t count)
{
    char *at = output_room(out, 6);
    store_u16(at, type);
    store_u32(at + 2, count);
    out->at += 6;
}

static void write_name(struct output *out, const char *text)
{
    out->at = stpcpy(output_room(out, SCHEMA_NAME_MAX + 1), text) + 1;
}

void row_wire_symbol_atom(struct output *out, const char *text)
{
    output_char(out, -TYPE_SYMBOL);
    write_name(out, text);
}

ALWAYS_INLINE void write_symbol(struct output *out, const uint8_t *row, uint64_t cell)
{
    if (UNLIKELY(cell_is_long_symbol(cell))) {
        output_write(out, row + cell_offset(cell), cell_count(cell));
        return output_char(out, 0);
    }
    char *at = output_room(out, 9);
    store_u64(at, cell);
    at[8] = 0;
    out->at += 1 + (cell ? 8 - __builtin_clzll(cell) / 8 : 0);
}

static void write_list(struct output *out, const uint8_t *row, uint64_t cell)
{
    const uint8_t *items = row + cell_offset(cell);
    row_wire_list_head(out, cell_type(cell), cell_count(cell));
    if (cell_type(cell) != TYPE_SYMBOL)
        return output_write(out, items, cell_count(cell) * type_width(cell_type(cell)));
    for (size_t i = 0; i < cell_count(cell); i++)
        write_symbol(out, row, load_u64(items + 8 * i));
}

ALWAYS_INLINE void gather(char *restrict to, const struct wire_rows *rows, size_t offset,
                          size_t width)
{
    for (size_t i = 0, count = rows->count; i < count; i++)
        memcpy(to + i * width, rows->rows[i] + offset, width);
}

static void write_cells(struct output *out, const struct wire_rows *rows,
                        const struct column_def *column, size_t offset)
{
    if (column->is_list || column->type == TYPE_SYMBOL) {
        for (size_t i = 0; i < rows->count; i++) {
            const uint8_t *row = rows->rows[i];
            if (column->is_list)
                write_list(out, row, load_u64(row + offset));
            else
                write_symbol(out, row, load_u64(row + offset));
        }
        return;
    }
    size_t width = type_width(column->type);
    char *to = output_room(out, rows->count * width);
    if (width == 8)
        gather(to, rows, offset, 8);
    else if (width == 4)
        gather(to, rows, offset, 4);
    else if (width == 1)
        gather(to, rows, offset, 1);
    else
        gather(to, rows, offset, width);
    out->at += rows->count * width;
}

static void write_nulls(struct output *out, const struct column_def *column, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (column->is_list)
            row_wire_list_head(out, column->type ?: TYPE_CHAR, 0);
        else if (column->type == TYPE_SYMBOL)
            output_char(out, 0);
        else
            output_write(out, type_info[column->type].null, type_width(column->type));
    }
}

void row_wire_call(struct output *out, const char *function, const struct wire_rows *rows,
                   enum row_wire_form form)
{
    const struct table_def *def = rows->def;
    bool is_dated = form == WIRE_AS_DATED_TABLE;
    row_wire_list_head(out, TYPE_ANY, 3);
    row_wire_symbol_atom(out, function);
    row_wire_symbol_atom(out, def->name);
    if (form != WIRE_AS_COLUMNS) {
        output_write(out, (char[]){VALUE_TABLE, 0, VALUE_DICT}, 3);
        row_wire_list_head(out, TYPE_SYMBOL, is_dated + rows->column_count);
        if (is_dated)
            write_name(out, date_column_name(def));
        for (size_t c = 0; c < rows->column_count; c++)
            write_name(out, def->columns[c].name);
    }
    row_wire_list_head(out, TYPE_ANY, is_dated + rows->column_count);
    if (is_dated) {
        row_wire_list_head(out, TYPE_DATE, rows->count);
        char *to = output_room(out, 4 * rows->count);
        for (size_t i = 0; i < rows->count; i++)
            store_i32(to + 4 * i, rows->date);
        out->at += 4 * rows->count;
    }
    for (size_t c = 0, offset = 0; c < rows->column_count; c++) {
        const struct column_def *column = &def->columns[c];
        row_wire_list_head(out, column->is_list ? TYPE_ANY : column->type, rows->count);
        if (!column_set_has(rows->columns, c)) {
            write_nulls(out, column, rows->count);
            continue;
        }
        write_cells(out, rows, column, offset);
        offset += cell_width(column);
    }
}
