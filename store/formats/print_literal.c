#include <glib.h>

#include "store/formats/atom_text.h"
#include "store/formats/print.h"
#include "store/query/evaluate.h"

/* The bytes of the printable character at `text`, or 0. */
static size_t printable_size(const char *text, size_t length)
{
    if ((uint8_t)*text < 0x80)
        return *text >= ' ' && *text != 0x7f;
    gunichar c = g_utf8_get_char_validated(text, MIN(length, 4));
    return g_unichar_validate(c) && g_unichar_isprint(c) ? g_utf8_next_char(text) - text : 0;
}

static void print_escaped(struct output *out, const char *text, size_t length, bool in_quotes)
{
    for (size_t i = 0; i < length;) {
        char *at = output_room(out, 8);
        uint8_t c = text[i];
        size_t size = printable_size(text + i, length - i);
        if (!size || (in_quotes && (c == '"' || c == '\\')))
            *at++ = '\\';
        if (size)
            at = mempcpy(at, text + i, size);
        else if (c == '\n' || c == '\r' || c == '\t')
            *at++ = c == '\n' ? 'n' : c == '\r' ? 'r' : 't';
        else
            at += sprintf(at, "%03o", c);
        out->at = at;
        i += MAX(size, 1);
    }
}

void print_harmless(struct output *out, const char *text, size_t length)
{
    print_escaped(out, text, length, false);
}

size_t harmless_width(const char *text, size_t length)
{
    size_t width = 0;
    for (const char *at = text; at < text + length; at = g_utf8_next_char(at)) {
        gunichar c = (uint8_t)*at < 0x80 ? 0 : g_utf8_get_char(at);
        width += !c ? 1 : g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
    }
    return width;
}

/* Gives whether the text alone tells a reader the type. */
static bool print_number(struct output *out, enum type type, const void *item)
{
    char *start = output_room(out, ATOM_TEXT_MAX), *end = atom_text_q(start, type, item);
    bool is_special = end == start || g_ascii_tolower(end[-1]) == 'w';
    if (end == start)
        end = stpcpy(start, type == TYPE_FLOAT ? "0n" : "0N");
    else if (!is_special && (type == TYPE_FLOAT || type == TYPE_REAL))
        end = atom_text_data(start, type, item);
    out->at = end;
    if (type == TYPE_FLOAT)
        return is_special || memchr(start, '.', end - start) || memchr(start, 'e', end - start);
    bool has_own_form = type == TYPE_GUID || (type >= TYPE_TIMESTAMP && type != TYPE_MONTH);
    return type == TYPE_LONG || type == TYPE_BYTE || (has_own_form && !is_special);
}

static void print_simple(struct output *out, const struct value *value, size_t limit)
{
    enum type type = item_type(value);
    if (type == TYPE_CHAR) {
        output_char(out, '"');
        print_escaped(out, value->chars, MIN((size_t)value->count, limit), true);
        output_char(out, '"');
        return;
    }
    if (!value->count) {
        output_char(out, '`');
        output_string(out, type_info[type].name);
        output_string(out, "$()");
        return;
    }
    if (type == TYPE_BYTE)
        output_string(out, "0x");
    bool is_evident = type == TYPE_SYMBOL;
    for (int64_t i = 0; i < value->count && output_total(out) <= limit; i++) {
        if (type == TYPE_SYMBOL) {
            output_char(out, '`');
            print_harmless(out, symbol_text(value->symbols[i]), symbol_length(value->symbols[i]));
            continue;
        }
        if (i && type != TYPE_BOOLEAN && type != TYPE_BYTE)
            output_char(out, ' ');
        is_evident |= print_number(out, type, value->bytes + i * type_width(type));
    }
    if (!is_evident)
        output_char(out, type_info[type].letter);
}

static void print_items(struct output *out, const struct value *list, int64_t first,
                        const char *brackets, size_t limit)
{
    statement_check();
    output_char(out, brackets[0]);
    for (int64_t i = first; i < list->count && output_total(out) <= limit; i++) {
        if (i > first)
            output_char(out, ';');
        if (list->items[i] != &elided)
            print_literal(out, list->items[i], limit);
    }
    output_char(out, brackets[1]);
}

static void print_function(struct output *out, const struct value *function, size_t limit)
{
    static const char *const iterators[] = {"'", "/", "\\", "':", "/:", "\\:"};
    const struct value *parts = function->parts;
    if (function == &generic_null || function == &elided) {
        output_string(out, "::");
    } else if (function->type == VALUE_COMPOSITION) {
        output_char(out, '\'');
        print_items(out, parts, 0, "[]", limit);
    } else if (function->type >= VALUE_PROJECTION) {
        print_literal(out, parts->items[0], limit);
        if (function->type == VALUE_PROJECTION)
            print_items(out, parts, 1, "[]", limit);
        else
            output_string(out, iterators[function->type - VALUE_EACH]);
    } else if (parts) {
        print_harmless(out, parts->items[0]->chars, parts->items[0]->count);
    } else {
        output_string(out, function->builtin->name);
    }
}

static void print_pair(struct output *out, struct value *pair, size_t limit)
{
    const struct value *keys = pair->keys;
    bool bracketed = !is_list(keys) || keys->count < 2 || keys->attribute;
    output_string(out, pair->type == VALUE_TABLE ? "+" : "");
    output_string(out, bracketed ? "(" : "");
    print_literal(out, pair->keys, limit);
    output_string(out, bracketed ? ")!" : "!");
    print_literal(out, pair->values, limit);
}

void print_literal(struct output *out, struct value *value, size_t limit)
{
    if (value->attribute)
        output_write(out, (char[]){'`', value->attribute, '#'}, 3);
    if (is_list(value) && value->count == 1)
        output_char(out, ',');
    if (is_function(value))
        print_function(out, value, limit);
    else if (value->type == VALUE_TABLE || value->type == VALUE_DICT)
        print_pair(out, value, limit);
    else if (value->type != TYPE_ANY)
        print_simple(out, value, limit);
    else if (value->count == 1)
        print_literal(out, value->items[0], limit);
    else
        print_items(out, value, 0, "()", limit);
}

struct value *value_literal(struct value *value)
{
    size_t mark = pool_mark();
    struct output *out = output_in_memory();
    print_literal(out, value, SIZE_MAX);
    return pool_keep(mark, vector_from(TYPE_CHAR, out->start, output_held(out)));
}
