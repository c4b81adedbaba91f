#include "store/formats/parquet.h"
#include "store/formats/print.h"

/* Lists of atoms stay lists. What is deeper becomes q's text for it. */
static struct column nested_column(struct value *items, struct column_def *def)
{
    struct list_cell *cells = scratch_new(items->count, sizeof *cells);
    struct output *bytes = output_in_memory();
    output_room(bytes, 1);
    bool is_mixed = false;
    for (int64_t row = 0; row < items->count; row++) {
        size_t mark = pool_mark();
        struct value *cell = value_item(items, row);
        bool is_empty = cell->type == TYPE_ANY && !cell->count;
        if (!is_atom(cell) && !is_vector(cell) && !is_empty)
            cell = value_literal(cell);
        cells[row] = (struct list_cell){output_held(bytes), cell->count, cell->type};
        output_write(bytes, cell->data, cell->count * type_width(item_type(cell)));
        if (!is_empty) {
            is_mixed |= is_atom(cell) || (def->type && (int)def->type != cell->type);
            def->type = item_type(cell);
        }
        pool_drain(mark);
    }
    def->is_list = true;
    if (is_mixed)
        def->type = TYPE_ANY;
    return (struct column){.form = FORM_LISTS, .data = cells, .items = (uint8_t *)bytes->start};
}

static void release_parquet(void *parquet)
{
    parquet_free(parquet);
}

void print_parquet(FILE *file, struct value *value)
{
    size_t mark = pool_mark();
    struct value *table = value_as_rows(value);
    size_t count = table->names->count, rows = table->count;
    struct table_def def = {"result", count, scratch_zeroed(count, sizeof *def.columns)};
    struct column *columns = scratch_zeroed(count, sizeof *columns);
    for (size_t c = 0; c < count; c++) {
        struct value *items = table->columns->items[c];
        def.columns[c].name = (char *)symbol_text(table->names->symbols[c]);
        if (is_vector(items)) {
            def.columns[c].type = items->type;
            columns[c].form = items->type == TYPE_SYMBOL ? FORM_CODES32 : FORM_PLAIN;
            columns[c].data = items->data;
        } else {
            columns[c] = nested_column(items, &def.columns[c]);
        }
    }
    size_t row_bytes = 0;
    for (size_t c = 0; c < count; c++)
        row_bytes += parquet_row_bytes(&def.columns[c], &columns[c], rows);
    size_t group_rows = parquet_group_rows(row_bytes);
    struct parquet *parquet = parquet_new(&def, file);
    hold_new(release_parquet, parquet, NULL);
    struct error err;
    for (size_t first = 0; first < rows; first += group_rows) {
        statement_check();
        if (!parquet_write(parquet, columns, first, MIN(group_rows, rows - first), &err))
            raise_failure("parquet", &err);
    }
    if (!parquet_finish(parquet, &err))
        raise_failure("parquet", &err);
    pool_drain(mark);
}
