/* store/formats/csv_field.h - one field of CSV output (RFC 4180).
 * Each function writes at `out`, adds no separator and returns the end. */
#pragma once

#include "store/formats/atom_text.h"

/* CSV_GUARDED puts ' before text that a spreadsheet would run as a formula. */
enum csv_guard { CSV_VERBATIM, CSV_GUARDED };

static inline size_t csv_text_room(size_t length)
{
    return 2 * length + 3;
}

/* Needs csv_text_room(length) bytes. */
char *csv_put_text(char *out, const char *text, size_t length, enum csv_guard guard);

/* Any simple type but a symbol. Needs ATOM_TEXT_MAX bytes. */
static inline char *csv_put_atom(char *out, enum type type, const void *value, enum csv_guard guard)
{
    if (type != TYPE_CHAR)
        return atom_text_data(out, type, value);
    *out = *(const char *)value;
    if (*out == ' ' || (*out >= '0' && *out != '=' && *out != '@'))
        return out + (*out != ' ');
    return csv_put_text(out, value, 1, guard);
}
