/* store/formats/text_reader.h - a CSV or Daily TAQ file of any size, as a table's rows.
 *
 * The pool's threads take turns to read a piece of the file, and each parses its own. Meanwhile
 * other threads hand on the rows of the two rounds before, one while the other waits for the disk.
 */
#pragma once

#include "base/input.h"
#include "store/formats/text_ending.h"
#include "store/formats/text_layout.h"
#include "store/snapshot.h"

#define TEXT_LINE_MAX (16 * MIB)

/* The row that an earlier file ended with, whose line this one goes on with. */
struct cut_row {
    const char *path; /* Of this one. */
    const struct text_ending *ending;
    bool is_only_row;
    const struct table_def *def;
    int32_t date;
    struct partition *row;
};

struct text_sink {
    void *context;
    /* Some rows of one date, in the file's order. Their slices have only `rows` and ops->column,
     * and their symbols are ids. Called on two threads at once; `order` rises through the file. */
    bool (*take)(void *context, uint64_t order, const struct table_def *table, int32_t date,
                 struct partition *rows, struct error *err);
    void (*progress)(void *context, const struct input *input, uint64_t rows);
    /* Only if the options have endings. */
    bool (*withdraw)(void *context, const struct cut_row *cut, struct error *err);
};

struct text_summary {
    char table[SCHEMA_NAME_MAX + 1];
    const char *declaration; /* Of the table, if the schema lacks it. */
    uint64_t rows, bad_lines;
    int32_t date_min, date_max;
    /* Of the table, the dates and the values, and so the same however the file was saved. */
    char hash[33];
    struct text_ending ending; /* Zeroed unless the last line is a row, and has no newline. */
    int32_t ending_date;
    size_t ending_column; /* That its last field fills, or 0. */
};

/* Stops at the first bad line, unless the options say to skip those: then the first are logged. */
MUST_USE bool text_read(struct input *input, const struct text_options *options,
                        const struct schema *schema, const struct calendar *calendar,
                        const struct text_sink *sink, struct text_summary *summary,
                        struct error *err);
