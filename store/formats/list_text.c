#include "store/formats/list_text.h"

#include <stdlib.h>

#include "store/formats/atom_text.h"

static void append_symbol(GString *out, const char *text)
{
    if (!*text)
        g_string_append(out, "\\N");
    for (; *text; text++) {
        if (*text == ' ' || *text == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, *text);
    }
}

void list_text_append(GString *out, const struct column *column, const struct list_cell *cell)
{
    if (cell->count == 0)
        return;
    enum type type = abs(cell->type);
    const uint8_t *item = column->items + cell->offset;
    if (type == TYPE_CHAR) {
        g_string_append_len(out, (const char *)item, cell->count);
        return;
    }
    for (size_t i = 0; i < cell->count; i++, item += type_width(type)) {
        if (i > 0)
            g_string_append_c(out, ' ');
        if (type == TYPE_SYMBOL) {
            append_symbol(out, symbol_text(column_symbol(column, load_u32(item))));
            continue;
        }
        char text[ATOM_TEXT_MAX];
        size_t length = atom_text_data(text, type, item) - text;
        g_string_append_len(out, length ? text : "0N", length ? length : 2);
    }
}
