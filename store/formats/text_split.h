/* store/formats/text_split.h - delimited text into records and fields (RFC 4180).
 *
 * Lines with no quotes and the right number of fields are split 64 bytes at a time, which is what
 * a general CSV library cannot do; any others, a field at a time. Threads: one to a split. */
#pragma once

#include "store/formats/text_value.h"

/* Bytes before and after the text that must be readable. Each field that a short line lacks is an
 * empty one a byte further on. */
#define TEXT_PADDING (SPLIT_FIELDS_MAX + 64)
#define SPLIT_FIELDS_MAX 2048
#define SPLIT_ROWS 256

struct dialect {
    char separator, newline;
    bool quoting;
};

/* The length of the whole records at the start of the text. */
size_t text_whole_records(struct dialect dialect, const char *text, size_t size);

/* Some records, each with `fields` fields. Those that had too few are padded with empty ones. */
struct split {
    struct dialect dialect;
    size_t fields;
    const char *text;
    size_t rows, stride;
    int32_t *marks; /* A field lies between marks[row * stride + field] and the next mark. */
    bool irregular; /* If so, the three arrays below are in use. */
    uint32_t lines[SPLIT_ROWS]; /* From 0, the split's first. Otherwise a row's line is the row. */
    uint32_t found[SPLIT_ROWS]; /* Fields, not counting empty ones past `fields`. */
    const char *causes[SPLIT_ROWS]; /* Of bad quoting in the last field found, or NULL. */
    size_t line_count;
};

void split_init(struct split *split, struct dialect dialect, size_t fields);
void split_clear(struct split *split);

/* Splits the first few records of text that ends in a newline, and gives the bytes they took.
 * Quotes are removed in place. */
size_t split_records(struct split *split, char *text, size_t size, size_t rows_max);

ALWAYS_INLINE struct text split_field(const struct split *split, size_t row, size_t field)
{
    const int32_t *mark = split->marks + row * split->stride + field;
    return (struct text){split->text + mark[0] + 1, split->text + mark[1]};
}

static inline bool field_was_quoted(struct text field)
{
    return *field.end == '"';
}
