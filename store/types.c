#include "store/types.h"

/* clang-format off */
#define AS_INT   4, TYPE_INT, {[3] = 0x80}
#define AS_LONG  8, TYPE_LONG, {[7] = 0x80}
#define AS_FLOAT 8, TYPE_FLOAT, {[6] = 0xf8, 0xff}

const struct type_info type_info[TYPE_COUNT] = {
    [TYPE_ANY]       = {NULL,        ' ', 0, TYPE_ANY, {0}},
    [TYPE_BOOLEAN]   = {"boolean",   'b', 1, TYPE_BOOLEAN, {0}},
    [TYPE_GUID]      = {"guid",      'g', 16, TYPE_GUID, {0}},
    [TYPE_BYTE]      = {"byte",      'x', 1, TYPE_BYTE, {0}},
    [TYPE_SHORT]     = {"short",     'h', 2, TYPE_SHORT, {0, 0x80}},
    [TYPE_INT]       = {"int",       'i', AS_INT},
    [TYPE_LONG]      = {"long",      'j', AS_LONG},
    [TYPE_REAL]      = {"real",      'e', 4, TYPE_REAL, {[2] = 0xc0, 0xff}},
    [TYPE_FLOAT]     = {"float",     'f', AS_FLOAT},
    [TYPE_CHAR]      = {"char",      'c', 1, TYPE_CHAR, {' '}},
    [TYPE_SYMBOL]    = {"symbol",    's', 4, TYPE_SYMBOL, {0}},
    [TYPE_TIMESTAMP] = {"timestamp", 'p', AS_LONG},
    [TYPE_MONTH]     = {"month",     'm', AS_INT},
    [TYPE_DATE]      = {"date",      'd', AS_INT},
    [TYPE_DATETIME]  = {"datetime",  'z', AS_FLOAT},
    [TYPE_TIMESPAN]  = {"timespan",  'n', AS_LONG},
    [TYPE_MINUTE]    = {"minute",    'u', AS_INT},
    [TYPE_SECOND]    = {"second",    'v', AS_INT},
    [TYPE_TIME]      = {"time",      't', AS_INT},
};
/* clang-format on */

enum type type_from_name(const char *name)
{
    for (int type = 0; type < TYPE_COUNT; type++)
        if (type_is_simple(type) && strcmp(type_info[type].name, name) == 0)
            return type;
    return TYPE_ANY;
}

enum type type_from_letter(char letter)
{
    for (int type = 0; type < TYPE_COUNT; type++)
        if (type_is_simple(type) && type_info[type].letter == letter)
            return type;
    return TYPE_ANY;
}

ALWAYS_INLINE void fill(uint8_t *restrict values, const uint8_t *restrict null, size_t width,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(values + i * width, null, width);
}

void type_fill_nulls(enum type type, void *values, size_t count)
{
    const struct type_info *info = &type_info[type];
    if (info->width == 8)
        fill(values, info->null, 8, count);
    else if (info->width == 4)
        fill(values, info->null, 4, count);
    else if (info->width == 2)
        fill(values, info->null, 2, count);
    else
        memset(values, info->null[0], count * info->width);
}
