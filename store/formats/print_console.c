/* Tables and dictionaries are grids. Each cell is spelled twice, to measure and to print, so that
 * no more than a line is ever held. */
#include <glib.h>
#include <inttypes.h>

#include "store/formats/atom_text.h"
#include "store/formats/print.h"

/* A longer cell sticks out, rather than widening every row. */
#define PADDED_WIDTH_MAX 200
#define LAST_ROWS_SHOWN 3

struct grid_column {
    struct value *items;
    const char *name;
    size_t width;
};

struct console {
    struct output *out, *line;
    struct screen screen;
    size_t text_limit; /* More bytes than this cannot fit on a line. */
    struct grid_column *columns;
    size_t column_count, key_count;
    int64_t rows, skip_from, skip_to;
};

enum { ROW_OF_NAMES = -2, ROW_OF_DASHES = -1 };

static void end_line(struct console *console)
{
    const char *text = console->line->start;
    size_t size = output_held(console->line), columns = console->screen.columns;
    while (size && text[size - 1] == ' ')
        size--;
    bool is_cut = columns && harmless_width(text, size) > columns;
    if (is_cut) {
        const char *at = text;
        for (size_t width = 2; (width += harmless_width(at, 1)) <= columns;)
            at = g_utf8_next_char(at);
        size = at - text;
    }
    output_write(console->out, text, size);
    output_string(console->out, is_cut ? "..\n" : "\n");
    output_clear(console->line);
}

static void print_simple_cell(struct output *line, const struct value *items, int64_t row)
{
    enum type type = items->type;
    const uint8_t *item = items->bytes + row * type_width(type);
    if (type == TYPE_SYMBOL)
        print_harmless(line, symbol_text(items->symbols[row]), symbol_length(items->symbols[row]));
    else if (type == TYPE_CHAR)
        print_harmless(line, items->chars + row, 1);
    else if (type == TYPE_FLOAT || type == TYPE_REAL)
        line->at = atom_text_data(output_room(line, ATOM_TEXT_MAX), type, item);
    else
        line->at = atom_text_q(output_room(line, ATOM_TEXT_MAX), type, item);
}

/* Adds it to the line and gives its width. */
static size_t print_cell(struct console *console, const struct grid_column *column, int64_t row)
{
    struct output *line = console->line;
    size_t before = output_held(line);
    if (row == ROW_OF_NAMES) {
        print_harmless(line, column->name, strlen(column->name));
    } else if (row >= 0 && is_vector(column->items)) {
        print_simple_cell(line, column->items, row);
    } else if (row >= 0) {
        size_t mark = pool_mark();
        print_literal(line, value_item(column->items, row), console->text_limit);
        pool_drain(mark);
    }
    return harmless_width(line->start + before, output_held(line) - before);
}

static void print_row(struct console *console, int64_t row)
{
    struct output *line = console->line;
    char filler = row == ROW_OF_DASHES ? '-' : ' ';
    for (size_t c = 0; c < console->column_count; c++) {
        if (c && c == console->key_count)
            output_string(line, "| ");
        else if (c)
            output_char(line, filler);
        const struct grid_column *column = &console->columns[c];
        for (size_t width = print_cell(console, column, row); width < column->width; width++)
            output_char(line, filler);
    }
    end_line(console);
}

static void add_columns(struct console *console, struct value *side)
{
    if (side->type != VALUE_TABLE)
        console->columns[console->column_count++] = (struct grid_column){side, "", 0};
    for (int64_t c = 0; side->type == VALUE_TABLE && c < side->names->count; c++)
        console->columns[console->column_count++] =
            (struct grid_column){side->columns->items[c], symbol_text(side->names->symbols[c]), 0};
}

static size_t columns_of(const struct value *side)
{
    return side->type == VALUE_TABLE ? side->names->count : 1;
}

static int64_t next_shown(const struct console *console, int64_t row)
{
    return row + 1 == console->skip_from ? console->skip_to : row + 1;
}

static void measure_columns(struct console *console, int64_t first)
{
    for (int64_t row = first; row < console->rows; row = next_shown(console, row)) {
        statement_check();
        for (size_t c = 0; c < console->column_count; c++) {
            struct grid_column *column = &console->columns[c];
            size_t width = print_cell(console, column, row);
            column->width = MAX(column->width, MIN(width, PADDED_WIDTH_MAX));
            output_clear(console->line);
        }
    }
}

static void print_grid(struct console *console, struct value *keys, struct value *values)
{
    console->columns =
        scratch_new((keys ? columns_of(keys) : 0) + columns_of(values), sizeof *console->columns);
    if (keys)
        add_columns(console, keys);
    console->key_count = console->column_count;
    add_columns(console, values);
    console->rows = values->count;
    int64_t room = console->screen.rows ? MAX(console->screen.rows, 2 * LAST_ROWS_SHOWN) : 0;
    bool is_cut = room && console->rows > room;
    console->skip_from = is_cut ? room - LAST_ROWS_SHOWN : INT64_MAX;
    console->skip_to = console->rows - LAST_ROWS_SHOWN;

    bool has_names = values->type == VALUE_TABLE || (keys && keys->type == VALUE_TABLE);
    int64_t first = has_names ? ROW_OF_NAMES : 0;
    measure_columns(console, first);
    for (int64_t row = first; row < console->rows; row = next_shown(console, row)) {
        if (is_cut && row == console->skip_to)
            output_string(console->out, "..\n");
        print_row(console, row);
    }
    if (is_cut) {
        char *at = output_room(console->out, ATOM_TEXT_MAX);
        console->out->at += sprintf(at, "(%" PRId64 " rows)\n", console->rows);
    }
}

void print_console(struct output *out, struct value *value, struct screen screen)
{
    size_t mark = pool_mark();
    struct console console = {.out = out,
                              .line = output_in_memory(),
                              .screen = screen,
                              .text_limit = screen.columns ? 4 * screen.columns : SIZE_MAX};
    output_room(console.line, 1);
    if (value->type == VALUE_TABLE || (value->type == TYPE_ANY && value->count > 1)) {
        print_grid(&console, NULL, value);
    } else if (is_keyed_table(value) || (value->type == VALUE_DICT && value->count)) {
        print_grid(&console, value->keys, value->values);
    } else if (screen.columns) {
        print_literal(console.line, value, console.text_limit);
        end_line(&console);
    } else {
        print_literal(out, value, SIZE_MAX);
        output_char(out, '\n');
    }
    pool_drain(mark);
}
