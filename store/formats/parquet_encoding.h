/* store/formats/parquet_encoding.h - Parquet's ways of turning numbers into bytes, and the compact
 * Thrift protocol of its headers. Each appends to a GString, used as a byte buffer. */
#pragma once

#include <glib.h>

#include "base/base.h"

/* Runs mixed with bit-packed groups, for values below 2^bits, where `bits` is 32 at most. */
void encode_hybrid(GString *out, const uint32_t *values, size_t count, unsigned bits);
/* What encode_hybrid() makes of `count` copies of one value. */
void encode_run(GString *out, uint32_t value, size_t count, unsigned bits);
/* DELTA_BINARY_PACKED. With `narrow`, differences wrap at 32 bits, as INT32 columns need. */
void encode_deltas(GString *out, const int64_t *values, size_t count, bool narrow);

static inline unsigned bits_needed(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

enum thrift_type { THRIFT_I32 = 5, THRIFT_I64 = 6, THRIFT_BINARY = 8, THRIFT_STRUCT = 12 };

/* Writes one struct, whose fields must come in rising order, 15 apart at most. */
struct thrift {
    GString *out;
    int depth;
    uint8_t last_field[8];
};

/* A field of 0 stands for an item of the list just begun. */
void thrift_true(struct thrift *t, int field);
void thrift_i32(struct thrift *t, int field, int32_t value);
void thrift_i64(struct thrift *t, int field, int64_t value);
void thrift_binary(struct thrift *t, int field, const void *data, size_t size);
void thrift_text(struct thrift *t, int field, const char *text);
void thrift_list(struct thrift *t, int field, enum thrift_type type, size_t count);
void thrift_begin(struct thrift *t, int field);
/* Ends the innermost struct, or the outermost, which has no thrift_begin(). */
void thrift_end(struct thrift *t);
