/* store/formats/parquet_chunk.h - one column of one row group, as compressed Parquet pages.
 * Numbers in the enums are those of parquet.thrift. Threads: one to an encoder. */
#pragma once

#include <glib.h>

#include "store/snapshot.h"

enum parquet_physical {
    PARQUET_BOOLEAN = 0,
    PARQUET_INT32 = 1,
    PARQUET_INT64 = 2,
    PARQUET_FLOAT = 4,
    PARQUET_DOUBLE = 5,
    PARQUET_BYTE_ARRAY = 6,
};

enum parquet_encoding {
    PARQUET_PLAIN = 0,
    PARQUET_RLE = 3,
    PARQUET_DELTA = 5,
    PARQUET_DICTIONARY = 8,
};

/* Strings, lists of bytes and lists of no one type are single values. Other lists are nested. */
static inline bool parquet_is_nested(const struct column_def *def)
{
    return def->is_list && def->type != TYPE_CHAR && def->type != TYPE_BYTE &&
           def->type != TYPE_ANY;
}

enum parquet_physical parquet_physical_type(const struct column_def *def);

struct parquet_chunk {
    GString *dictionary_page, *data_pages; /* The first may be empty. */
    GString *least, *most;                 /* Statistics; empty where there are none. */
    int64_t values, nulls, uncompressed_size;
    bool has_other_encoding; /* Some text was not UTF-8. */
    uint32_t encodings;      /* A bit for each one used. */
};

struct parquet_encoder;
struct parquet_encoder *parquet_encoder_new(void);
void parquet_encoder_free(struct parquet_encoder *encoder);

/* Replaces what `chunk` holds. Fails only for a value that Parquet cannot hold. */
MUST_USE bool parquet_encode(struct parquet_encoder *encoder, const struct column_def *def,
                             const struct column *column, size_t first, size_t rows,
                             struct parquet_chunk *chunk, struct error *err);
