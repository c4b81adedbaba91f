/* CSV and JSON. Blocks of rows are spelled on all threads, a round at a time, and written in order.
 */
#include <glib.h>
#include <math.h>

#include "base/threads.h"
#include "store/formats/csv_field.h"
#include "store/formats/list_text.h"
#include "store/formats/print.h"

#define BLOCK_CELLS 32768
#define BLOCKS_PER_THREAD 4

struct printing {
    void (*print_row)(struct output *out, const struct printing *printing, int64_t row);
    struct value *table;
    enum csv_guard guard;
    struct value *labels; /* JSON: what goes before each column's value. */
    struct output **blocks;
    int64_t first, block_rows;
};

static struct value *as_table(struct value *value, const char *name)
{
    if (value->type == VALUE_TABLE)
        return value;
    symbol_id id = symbol_of(name);
    return table_new(vector_from(TYPE_SYMBOL, &id, 1),
                     list_of(is_list(value) ? value : list_collapse(list_of(value))));
}

struct value *value_as_rows(struct value *value)
{
    if (value->type != VALUE_DICT)
        return as_table(value, "x");
    return table_unkey(dict_new(as_table(value->keys, "key"), as_table(value->values, "value")));
}

static void print_range(struct output *out, const struct printing *printing, int64_t first,
                        int64_t count)
{
    for (int64_t row = first; row < MIN(first + count, printing->table->count); row++)
        printing->print_row(out, printing, row);
}

static void print_block(void *context, size_t block, size_t lane)
{
    (void)lane;
    const struct printing *printing = context;
    print_range(printing->blocks[block], printing, printing->first + block * printing->block_rows,
                printing->block_rows);
}

static void print_rows(struct output *out, struct printing *printing)
{
    const struct value *table = printing->table;
    printing->block_rows = 1 + BLOCK_CELLS / MAX(table->names->count, 1);
    bool is_flat = true; /* A block of nested cells could be of any size. */
    for (int64_t c = 0; c < table->names->count; c++)
        is_flat &= is_vector(table->columns->items[c]);
    if (!is_flat || table->count <= printing->block_rows) {
        print_range(out, printing, 0, table->count);
        return;
    }
    size_t count = BLOCKS_PER_THREAD * threads_count();
    printing->blocks = scratch_new(count, sizeof *printing->blocks);
    for (size_t block = 0; block < count; block++)
        printing->blocks[block] = output_in_memory();
    for (; printing->first < table->count; printing->first += count * printing->block_rows) {
        statement_parallel(count, print_block, printing);
        for (size_t block = 0; block < count; block++) {
            struct output *text = printing->blocks[block];
            output_write(out, text->start, output_held(text));
            output_clear(text);
        }
    }
}

/* CSV */

static void csv_text(struct output *out, const char *text, size_t length, enum csv_guard guard)
{
    out->at = csv_put_text(output_room(out, csv_text_room(length)), text, length, guard);
}

ALWAYS_INLINE void csv_item(struct output *out, const struct value *items, int64_t index,
                            enum csv_guard guard)
{
    enum type type = item_type(items);
    if (type == TYPE_SYMBOL)
        csv_text(out, symbol_text(items->symbols[index]), symbol_length(items->symbols[index]),
                 guard);
    else
        out->at = csv_put_atom(output_room(out, ATOM_TEXT_MAX), type,
                               items->bytes + index * type_width(type), guard);
}

static void release_string(void *text)
{
    g_string_free(text, true);
}

/* What is deeper than a list of atoms is q's text for it. */
static void csv_nested(struct output *out, struct value *cell, enum csv_guard guard)
{
    if (is_atom(cell)) {
        csv_item(out, cell, 0, guard);
    } else if (cell->type == TYPE_CHAR) {
        csv_text(out, cell->chars, cell->count, guard);
    } else if (is_vector(cell) && cell->count <= UINT32_MAX) {
        GString *text = g_string_new("");
        hold_new(release_string, text, NULL);
        list_text_append(text, &(struct column){.form = FORM_LISTS, .items = cell->bytes},
                         &(struct list_cell){0, cell->count, cell->type});
        csv_text(out, text->str, text->len, guard);
    } else if (cell != &generic_null && (cell->type != TYPE_ANY || cell->count)) {
        csv_nested(out, value_literal(cell), guard);
    }
}

static void csv_row(struct output *out, const struct printing *printing, int64_t row)
{
    const struct value *columns = printing->table->columns;
    enum csv_guard guard = printing->guard;
    size_t before = output_total(out);
    for (int64_t c = 0; c < columns->count; c++) {
        struct value *column = columns->items[c];
        if (c)
            output_char(out, ',');
        if (LIKELY(is_vector(column))) {
            csv_item(out, column, row, guard);
        } else {
            size_t mark = pool_mark();
            csv_nested(out, value_item(column, row), guard);
            pool_drain(mark);
        }
    }
    if (output_total(out) == before) /* Readers skip an empty line. */
        output_string(out, "\"\"");
    output_char(out, '\n');
}

static void csv_table(struct output *out, struct value *value, enum csv_guard guard)
{
    size_t mark = pool_mark();
    struct value *table = value_as_rows(value);
    for (int64_t c = 0; c < table->names->count; c++) {
        if (c)
            output_char(out, ',');
        csv_item(out, table->names, c, guard);
    }
    output_char(out, '\n');
    print_rows(out, &(struct printing){.print_row = csv_row, .table = table, .guard = guard});
    pool_drain(mark);
}

void print_csv(struct output *out, struct value *value)
{
    csv_table(out, value, CSV_VERBATIM);
}

void print_guarded_csv(struct output *out, struct value *value)
{
    csv_table(out, value, CSV_GUARDED);
}

/* JSON */

/* A byte that is not part of a UTF-8 character is escaped as the character of its number. */
static void json_text(struct output *out, const char *text, size_t length)
{
    char *at = output_room(out, 6 * length + 2);
    *at++ = '"';
    for (size_t i = 0; i < length; i++) {
        uint8_t c = text[i];
        if (c >= ' ' && c < 0x7f) {
            *at = '\\';
            at += c == '"' || c == '\\';
            *at++ = c;
        } else if (c >= 0x80 &&
                   g_unichar_validate(g_utf8_get_char_validated(text + i, MIN(length - i, 4)))) {
            size_t size = g_utf8_next_char(text + i) - (text + i);
            at = mempcpy(at, text + i, size);
            i += size - 1;
        } else {
            at += sprintf(at, "\\u%04x", c);
        }
    }
    *at++ = '"';
    out->at = at;
}

ALWAYS_INLINE void json_item(struct output *out, const struct value *items, int64_t index)
{
    enum type type = item_type(items);
    const uint8_t *item = items->bytes + index * type_width(type);
    if (type == TYPE_SYMBOL && items->symbols[index] != SYMBOL_NULL) {
        json_text(out, symbol_text(items->symbols[index]), symbol_length(items->symbols[index]));
        return;
    }
    if (type == TYPE_CHAR && *item != ' ') {
        json_text(out, items->chars + index, 1);
        return;
    }
    char *at = output_room(out, ATOM_TEXT_MAX + 2);
    if (type == TYPE_BOOLEAN) {
        out->at = stpcpy(at, *item ? "true" : "false");
        return;
    }
    bool quoted = type < TYPE_SHORT || type > TYPE_FLOAT ||
                  (type == TYPE_FLOAT && isinf(load_f64(item))) ||
                  (type == TYPE_REAL && isinf(load_f32(item)));
    *at = '"';
    char *end = type == TYPE_SYMBOL ? at + quoted : atom_text_data(at + quoted, type, item);
    *end = '"';
    out->at = end == at + quoted ? stpcpy(at, "null") : end + quoted;
}

void print_json_item(struct output *out, struct value *items, int64_t index)
{
    if (LIKELY(is_vector(items))) {
        json_item(out, items, index);
        return;
    }
    size_t mark = pool_mark();
    print_json_value(out, value_item(items, index));
    pool_drain(mark);
}

void print_json_value(struct output *out, struct value *value)
{
    bool is_object = value->type == VALUE_DICT && value->keys->type == TYPE_SYMBOL;
    if (is_atom(value)) {
        json_item(out, value, 0);
    } else if (value == &generic_null) {
        output_string(out, "null");
    } else if (value->type == TYPE_CHAR || is_function(value)) {
        const struct value *text = is_function(value) ? value_literal(value) : value;
        json_text(out, text->chars, text->count);
    } else if (value->type == VALUE_DICT && !is_object) {
        print_json_value(out, value_as_rows(value));
    } else {
        output_char(out, is_object ? '{' : '[');
        for (int64_t i = 0; i < value->count; i++) {
            if (i)
                output_char(out, ',');
            if (is_object) {
                symbol_id key = value->keys->symbols[i];
                json_text(out, symbol_text(key), symbol_length(key));
                output_char(out, ':');
            }
            print_json_item(out, is_object ? value->values : value, i);
        }
        output_char(out, is_object ? '}' : ']');
    }
}

static void json_row(struct output *out, const struct printing *printing, int64_t row)
{
    const struct value *columns = printing->table->columns;
    if (row)
        output_char(out, ',');
    for (int64_t c = 0; c < columns->count; c++) {
        const struct value *label = printing->labels->items[c];
        out->at = mempcpy(output_room(out, label->count), label->chars, label->count);
        print_json_item(out, columns->items[c], row);
    }
    output_char(out, '}');
}

void print_json(struct output *out, struct value *value)
{
    size_t mark = pool_mark();
    struct value *table = value_as_rows(value), *labels = list_new(table->names->count);
    struct output *label = output_in_memory();
    for (int64_t c = 0; c < labels->count; c++) {
        symbol_id name = table->names->symbols[c];
        output_char(label, c ? ',' : '{');
        json_text(label, symbol_text(name), symbol_length(name));
        output_char(label, ':');
        list_set(labels, c, vector_from(TYPE_CHAR, label->start, output_held(label)));
        output_clear(label);
    }
    output_char(out, '[');
    print_rows(out, &(struct printing){.print_row = json_row, .table = table, .labels = labels});
    output_string(out, "]\n");
    pool_drain(mark);
}
