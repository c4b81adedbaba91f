/* store/formats/parquet_encoder.h - what parquet_chunk.c and parquet_keys.c share.
 *
 * Each page goes through two steps. The first drops the nulls and widens what is left to 64-bit
 * keys, so that the encodings are written once for all types: a key is an integer, a float's bits,
 * a symbol's id, a char, or the address of a GUID or a list cell. */
#pragma once

#include <zstd.h>

#include "store/formats/parquet_chunk.h"

enum {
    PAGE_VALUES = 1 << 15,
    PAGE_TEXT_BYTES = 1 << 20,
    PAGE_BYTES_MAX = 2000 << 20, /* Its size, compressed too, is a 32-bit integer. */
    CELL_BYTES_MAX = 1 << 26,    /* Even as text, a page stays below Parquet's 2 GB. */
    DICTIONARY_MAX = 1 << 16,
    SLOT_BITS_MIN = 10,
    SLOT_BITS_MAX = 18,
    TRIAL_VALUES = 2048,
    ZSTD_LEVEL = 1,
    DATA_PAGE = 0,
    DICTIONARY_PAGE = 2,
};

struct dictionary {
    bool open; /* Once it has stopped paying, the remaining pages do without it. */
    bool used;
    unsigned slot_bits;
    uint32_t count;
    int64_t keys[DICTIONARY_MAX];
    uint32_t slots[1 << SLOT_BITS_MAX]; /* An index + 1. */
};

struct parquet_encoder {
    const struct column_def *def;
    const struct column *column;
    enum parquet_physical physical;
    struct parquet_chunk *chunk;
    bool bounded, out_of_range, is_too_large;
    int64_t least, most; /* Keys. */

    size_t capacity, key_count;
    int64_t *keys;
    uint32_t *present, *levels, *indexes;
    GString *page, *items, *text, *compressed;
    ZSTD_CCtx *zstd;
    struct dictionary dictionary;
};

static inline size_t begin_length(GString *out)
{
    return g_string_append_len(out, "\0\0\0\0", 4)->len;
}

static inline void end_length(GString *out, size_t start)
{
    store_u32(out->str + start - 4, out->len - start);
}

static inline bool keys_are_addresses(const struct column_def *def)
{
    return def->type == TYPE_GUID || (def->is_list && !parquet_is_nested(def));
}

/* Fills e->present for each value, and e->keys for those that are not null. */
void parquet_extract(struct parquet_encoder *e, const uint8_t *data, size_t count);
/* To e->page. */
void parquet_append_plain(struct parquet_encoder *e, const int64_t *keys, size_t count);
void parquet_widen_bounds(struct parquet_encoder *e, const int64_t *keys, size_t count);
void parquet_write_bounds(struct parquet_encoder *e);
