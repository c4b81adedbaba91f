/* store/cells.h - the rows of a column of lists, where they lie. */
#pragma once

#include "store/value.h"

/* A simple vector or atom, or an empty general list. The items need not be aligned. */
struct cell {
    const void *items;
    uint32_t count;
    int8_t type;
};

static inline size_t cell_size(struct cell cell)
{
    return (size_t)cell.count * type_width(cell.type < 0 ? -cell.type : cell.type);
}

/* Sets items of a new general list, from `at` on, to copies of the cells. The vectors share one
 * block, which costs far less than a block for each. In value.c. */
void list_set_cells(struct value *list, size_t at, const struct cell *cells, size_t count);
