/* store/disk/symbol_coder.h - numbers a column's symbols in order of first use. */
#pragma once

#include <glib.h>
#include <stdlib.h>

#include "store/walk.h"

struct coder {
    uint32_t *codes; /* By symbol id, plus one. */
    GArray *symbols; /* Of symbol_id, by code. */
};

ALWAYS_INLINE uint32_t code_of(struct coder *coder, symbol_id symbol)
{
    if (UNLIKELY(!coder->codes[symbol]))
        coder->codes[symbol] = g_array_append_vals(coder->symbols, &symbol, 1)->len;
    return coder->codes[symbol] - 1;
}

ALWAYS_INLINE uint32_t code_of_row(struct coder *coder, const struct column *column, size_t row)
{
    return code_of(coder,
                   column->form == FORM_ABSENT ? SYMBOL_NULL : column_symbol_at(column, row));
}

/* Of the symbol that is `at` bytes into a list column's items. */
ALWAYS_INLINE uint32_t code_of_item(struct coder *coder, const struct column *column, size_t at)
{
    return code_of(coder, column_symbol(column, load_u32(column->items + at)));
}

static inline size_t list_cell_size(const struct list_cell *cell)
{
    return cell->count * type_width(abs(cell->type));
}
