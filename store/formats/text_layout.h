/* store/formats/text_layout.h - what a text file's first lines say: where its header is, how it
 * separates fields and spells numbers, which table it is for, and which field fills each column. */
#pragma once

#include <glib.h>

#include "store/calendar.h"
#include "store/formats/taq.h"
#include "store/formats/text_split.h"
#include "store/overlap.h"

enum text_format { TEXT_ANY, TEXT_TAQ, TEXT_CSV };

struct text_options {
    enum text_format format;
    const char *table; /* NULL: the one that the header fits. */
    int32_t date;      /* Of bare times. NULL_INT: the one in the file's name. */
    struct text_style style;
    bool skip_bad_lines, skip_unknown_columns;
    enum equal_rows equal_rows; /* For the loader. */
    const GArray *endings;      /* Of earlier files, as text_ending by rising `end`. May be NULL. */
};

/* Spaces beside separators that only lay the file out: "a, b" and "a , b". */
enum padding { PADDING_NONE, PADDING_AFTER, PADDING_AROUND };

#define FIELD_NONE (-1)

struct text_layout {
    const char *path;
    const struct table_def *table;
    struct schema *added; /* Holds `table`, if the plant's schema lacks it. */
    const struct calendar *calendar;

    struct dialect dialect;
    struct text_style style;
    enum padding padding;
    size_t body_offset, body_line; /* Lines count from 1. */
    size_t field_count;
    char **headings;
    int *fields;           /* By column; FIELD_NONE where the file has none. */
    enum type *item_types; /* By column. A `()` column holds strings unless its heading says. */
    int date_field;
    bool date_field_is_rows; /* It is no column of the table, so it can only be the row's date. */
    size_t numbering_fields; /* So many of the first only number the rows. */
    size_t named_fields;     /* Any after these have no heading, and must be empty. */

    int32_t date;               /* Of bare times, or NULL_INT. */
    const struct taq_file *taq; /* NULL for CSV. */
    struct trading_day taq_day; /* `date` in TAQ_ZONE. */
    bool skip_bad_lines;
};

/* `head` is the file's first lines, and ends in its newline: LF or CR. Borrows `path`, `schema` and
 * `calendar`. End with text_layout_clear(), even after a failure. */
MUST_USE bool text_layout_find(struct text_layout *layout, const char *path, struct text head,
                               const struct text_options *options, const struct schema *schema,
                               const struct calendar *calendar, struct error *err);
void text_layout_clear(struct text_layout *layout);

/* The last date in the file's name, or that of a folder named as date=2026-07-13. Else NULL_INT. */
int32_t date_in_file_name(const char *path);
