/* tp/subscribe/row_wire.h - packed rows as the kdb+ call `upd[table; rows]`. */
#pragma once

#include "store/formats/output.h"
#include "store/rows.h"

enum row_wire_form {
    WIRE_AS_TABLE,
    WIRE_AS_DATED_TABLE, /* With date_column_name() first. */
    WIRE_AS_COLUMNS,
};

/* A log has bare columns, as tick.q's does. It names them once one has been added after `rev`,
 * because a new plant with the same sym.q puts `rev` last. */
static inline enum row_wire_form row_wire_log_form(const struct table_def *def)
{
    size_t rev = table_rev_column(def);
    return rev && rev + 1 < def->column_count ? WIRE_AS_TABLE : WIRE_AS_COLUMNS;
}

/* Rows of one shape and date, wherever each lies. */
struct wire_rows {
    const struct table_def *def;
    size_t column_count; /* So many of its columns are sent; those that the rows lack as nulls. */
    const struct column_set *columns;
    int32_t date;
    const uint8_t *const *rows;
    size_t count;
};

/* One object, with no message header. `out` keeps what it is given. */
void row_wire_call(struct output *out, const char *function, const struct wire_rows *rows,
                   enum row_wire_form form);

/* Bracket an async message in such an output. The first gives what the second takes. */
size_t row_wire_begin_message(struct output *out);
void row_wire_end_message(struct output *out, size_t begun);

void row_wire_list_head(struct output *out, int type, size_t count);
void row_wire_symbol_atom(struct output *out, const char *text);
