#include "store/like_rows.h"

#include <glib.h>

#include "store/formats/atom_text.h"
#include "store/row_hash.h"
#include "store/walk.h"

/* A list is its bytes. */
static void append_text(GString *text, const struct column_def *def, const struct column *column,
                        uint32_t row)
{
    char atom[ATOM_TEXT_MAX + 1];
    if (column->form == FORM_LISTS) {
        const struct list_cell *cell = (const struct list_cell *)column->data + row;
        g_string_append_len(text, (const char *)column->items + cell->offset,
                            cell->type == TYPE_CHAR ? cell->count : 0);
    } else if (column->form == FORM_PLAIN) {
        const uint8_t *value = (const uint8_t *)column->data + row * type_width(def->type);
        g_string_append_len(text, atom, atom_text_data(atom, def->type, value) - atom);
    } else if (column->form != FORM_ABSENT) {
        g_string_append(text, symbol_text(column_symbol_at(column, row)));
    }
}

/* The hash of the columns that must be equal, and the text of the cut one. */
static bool describe(const struct likeness *likeness, struct slice *slice, uint32_t row,
                     uint64_t *hash, GString *text, struct error *err)
{
    const struct table_def *def = likeness->def;
    *hash = 0;
    g_string_truncate(text, 0);
    for (size_t c = COLUMN_SYM + 1; c < def->column_count; c++) {
        struct column column;
        if (!row_hash_covers(def, c) || c == table_rev_column(def) ||
            (likeness->columns && !column_set_has(likeness->columns, c)))
            continue;
        if (!slice->ops->column(slice, c, &column, err))
            return false;
        if (c == likeness->cut_column)
            append_text(text, &def->columns[c], &column, row);
        else
            row_hash_add(&def->columns[c], &column, &row, 1, hash);
    }
    return true;
}

struct leading_columns {
    struct column times, symbols;
};

static bool read_leading(struct slice *slice, struct leading_columns *leading, struct error *err)
{
    return slice->ops->column(slice, COLUMN_TIME, &leading->times, err) &&
           slice->ops->column(slice, COLUMN_SYM, &leading->symbols, err);
}

static int64_t time_at(const struct leading_columns *leading, uint32_t row)
{
    return leading->times.form == FORM_PLAIN ? ((const int64_t *)leading->times.data)[row]
                                             : NULL_LONG;
}

static symbol_id symbol_at(const struct leading_columns *leading, uint32_t row)
{
    return leading->symbols.form == FORM_ABSENT ? SYMBOL_NULL
                                                : column_symbol_at(&leading->symbols, row);
}

bool like_rows_find(const struct likeness *likeness, struct slice *slice, struct like_rows *found,
                    struct error *err)
{
    g_autoptr(GString) given_text = g_string_new(NULL), text = g_string_new(NULL);
    uint64_t given_hash, hash;
    struct leading_columns given, leading;
    if (!read_leading(likeness->slice, &given, err) ||
        !describe(likeness, likeness->slice, likeness->row, &given_hash, given_text, err))
        return false;
    int64_t time = time_at(&given, likeness->row);
    struct symbol_run run = {symbol_at(&given, likeness->row), 0, slice->rows};
    if (!slice->rows || time < slice->time_min || time > slice->time_max)
        return true;
    if (!read_leading(slice, &leading, err) ||
        (slice->index == INDEX_PARTED && !slice->ops->run(slice, run.symbol, &run, err)))
        return false;
    for (uint32_t row = run.first; row < run.first + run.count; row++) {
        if (time_at(&leading, row) != time || symbol_at(&leading, row) != run.symbol)
            continue;
        if (!describe(likeness, slice, row, &hash, text, err))
            return false;
        if (hash == given_hash &&
            (!likeness->cut_column ||
             (text->len > given_text->len && !memcmp(text->str, given_text->str, given_text->len))))
            *found = (struct like_rows){found->count + 1, row};
    }
    return true;
}
