/* store/disk/part_format.h - the bytes of a part, little-endian.
 *
 *     part_header | part_column for each column | sections, each at a multiple of 64
 *
 * A column's values are a plain array, as in a kdb+ file; symbols are 32-bit codes into the
 * column's own names; a list column has a `struct list_cell` for each row, and its items. The codes
 * of `sym` rise with the text, and `run_ends` says where each one's rows end. */
#pragma once

#include "store/schema.h"

#define PART_MAGIC "tickdprt"
#define PART_VERSION 1

struct part_section {
    uint64_t offset, size;
    uint32_t crc, unused;
};

struct part_header {
    char magic[8];
    uint32_t version;
    uint32_t crc; /* Of what follows it, to the end of the last part_column. */
    uint64_t file_size;
    uint64_t from, to;
    int64_t time_min, time_max;
    int32_t date;
    uint32_t rows, column_count, times_rise_by_symbol;
    struct part_section places, run_ends; /* Both of uint32_t. */
    char table[SCHEMA_NAME_MAX + 1];
};

struct part_column {
    char name[SCHEMA_NAME_MAX + 1];
    uint8_t type, is_list, is_absent, unused;
    uint32_t name_count;
    struct part_section values, items, names; /* Each name ends with a NUL. */
};

static_assert(sizeof(struct part_header) == 248 && sizeof(struct part_column) == 208,
              "the layout of a part is fixed");

#define PART_CHECKED_FROM offsetof(struct part_header, file_size)

static inline size_t part_head_size(size_t column_count)
{
    return sizeof(struct part_header) + column_count * sizeof(struct part_column);
}
