/* store/types.h - kdb+'s simple types, under kdb+'s own codes. Nulls are in-band values. */
#pragma once

#include "base/base.h"

enum type {
    TYPE_ANY = 0, /* A general list, or a list column whose rows each name their own type. */
    TYPE_BOOLEAN = 1,
    TYPE_GUID = 2,
    TYPE_BYTE = 4,
    TYPE_SHORT = 5,
    TYPE_INT = 6,
    TYPE_LONG = 7,
    TYPE_REAL = 8,
    TYPE_FLOAT = 9,
    TYPE_CHAR = 10,
    TYPE_SYMBOL = 11,
    TYPE_TIMESTAMP = 12,
    TYPE_MONTH = 13,
    TYPE_DATE = 14,
    TYPE_DATETIME = 15,
    TYPE_TIMESPAN = 16,
    TYPE_MINUTE = 17,
    TYPE_SECOND = 18,
    TYPE_TIME = 19,
    TYPE_COUNT
};

#define NULL_SHORT INT16_MIN
#define NULL_INT INT32_MIN
#define NULL_LONG INT64_MIN

struct type_info {
    const char *name; /* NULL where the code is unused. */
    char letter;
    uint8_t width;     /* In memory. A symbol is 4 bytes: an id or a code. */
    enum type storage; /* The plain type with the same bits: TYPE_LONG for a timestamp. */
    alignas(8) uint8_t null[16];
};
extern const struct type_info type_info[TYPE_COUNT];

static inline bool type_is_simple(int code)
{
    return code > TYPE_ANY && code < TYPE_COUNT && type_info[code].name;
}

static inline size_t type_width(enum type type)
{
    return type_info[type].width;
}

/* Both give TYPE_ANY for what is no type. */
enum type type_from_name(const char *name);
enum type type_from_letter(char letter);

void type_fill_nulls(enum type type, void *values, size_t count);
