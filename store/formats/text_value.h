/* store/formats/text_value.h - one value, read from text in any of the ways that people spell it.
 *
 * Each parser gives NULL, or the cause of the failure as the end of a sentence that begins with the
 * text: "is not a number". Spaces around a value are ignored. Threads: any. */
#pragma once

#include "store/types.h"

struct text {
    const char *at, *end;
};

/* How a file settles what is otherwise ambiguous. 0 where that is not known. */
struct text_style {
    char point;      /* The decimal mark: '.' or ','. */
    char date_order; /* Of 01/02/2026: 'd' for day first, 'm' for month first. */
    bool taq_times;  /* Digits alone are HHMMSS and a fraction. */
};

static inline size_t text_length(struct text text)
{
    return text.end - text.at;
}

struct text text_trim(struct text text);
/* Without regard to case. */
bool text_is(struct text text, const char *word);
/* Empty, or a word such as NA. */
bool text_is_null(struct text trimmed);
/* The text without the apostrophe that keeps a spreadsheet from running it. */
struct text text_unguard(struct text text);
/* The decimal mark that this number shows beyond doubt, or 0. */
char text_decimal_mark(struct text text);
/* Likewise the order of a date such as 07/13/2026, which a time may follow. */
char text_date_order(struct text text);

/* Any simple type but a char, a symbol, a timestamp or a timespan. */
const char *text_to_atom(struct text text, enum type type, const struct text_style *style,
                         void *value);

/* A time as it was written. Which instant it means depends on the column and the row. */
struct moment {
    enum {
        MOMENT_SPECIAL, /* `ns` is a null or an infinity. */
        MOMENT_CLOCK,   /* 09:30:00 */
        MOMENT_SPAN,    /* 0D09:30:00 */
        MOMENT_DATED,   /* 2026-07-13 09:30:00 */
        MOMENT_ZONED,   /* 2026-07-13T09:30:00-04:00; `ns` is then of the UTC day. */
        MOMENT_UNIX,    /* 1783949400, likewise. */
    } kind;
    int32_t date;
    int64_t ns;
    int64_t zone_ns; /* What the offset added to `ns`. */
};

const char *text_to_moment(struct text text, const struct text_style *style, struct moment *moment);
/* Of a dated or zoned moment, taken as UTC. */
const char *moment_to_instant(struct moment moment, int64_t *instant);
