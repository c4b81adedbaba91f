#include "store/formats/parquet_encoding.h"

enum {
    VARINT_MAX = 10,
    GROUP = 8,         /* Values that are bit-packed together. */
    RUN_MIN = 32,      /* A shorter run costs readers more than it saves. */
    DELTA_BLOCK = 128, /* Differences that share a least value. */
    MINIBLOCK = 32,    /* Differences that share a bit width. */
    MINIBLOCKS = DELTA_BLOCK / MINIBLOCK,
    THRIFT_TRUE = 1,
    THRIFT_LIST = 9,
};

/* Room for `most` more bytes and for the overrun of a word-sized store. */
static uint8_t *reserve(GString *out, size_t most)
{
    size_t used = out->len;
    g_string_set_size(out, used + most + sizeof(uint64_t));
    return (uint8_t *)out->str + used;
}

static void commit(GString *out, const uint8_t *end)
{
    g_string_truncate(out, end - (uint8_t *)out->str);
}

static uint8_t *put_varint(uint8_t *to, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *to++ = value | 0x80;
    *to++ = value;
    return to;
}

static uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

struct bit_writer {
    uint8_t *to;
    uint64_t pending;
    unsigned used; /* Below 8 between calls. */
};

/* `bits` is 56 at most. */
ALWAYS_INLINE void put_bits(struct bit_writer *w, uint64_t value, unsigned bits)
{
    w->pending |= value << w->used;
    w->used += bits;
    store_u64(w->to, w->pending);
    w->to += w->used / 8;
    w->pending >>= w->used & ~7U;
    w->used %= 8;
}

static void encode_packed(GString *out, const uint32_t *values, size_t count, unsigned bits)
{
    if (count == 0)
        return;
    size_t groups = (count + GROUP - 1) / GROUP, i = 0;
    uint8_t *start = put_varint(reserve(out, VARINT_MAX + groups * bits), groups << 1 | 1);
    struct bit_writer w = {.to = start};
    for (; bits <= 14 && i + 4 <= count; i += 4)
        put_bits(&w,
                 values[i] | (uint64_t)values[i + 1] << bits | (uint64_t)values[i + 2] << 2 * bits |
                     (uint64_t)values[i + 3] << 3 * bits,
                 4 * bits);
    for (; bits <= 28 && i + 2 <= count; i += 2)
        put_bits(&w, values[i] | (uint64_t)values[i + 1] << bits, 2 * bits);
    for (; i < groups * GROUP; i++)
        put_bits(&w, i < count ? values[i] : 0, bits);
    commit(out, w.to);
}

void encode_run(GString *out, uint32_t value, size_t count, unsigned bits)
{
    uint8_t *to = put_varint(reserve(out, VARINT_MAX), count << 1);
    store_u32(to, value);
    commit(out, to + (bits + 7) / 8);
}

ALWAYS_INLINE bool all_equal(const uint32_t *values, size_t count, uint32_t value)
{
    uint32_t differs = 0;
    for (size_t i = 0; i < count; i++)
        differs |= values[i] ^ value;
    return !differs;
}

void encode_hybrid(GString *out, const uint32_t *values, size_t count, unsigned bits)
{
    size_t done = 0; /* Only the last bit-packed stretch may end inside a group. */
    for (size_t at = 0; at + RUN_MIN <= count;) {
        uint32_t value = values[at];
        if (!all_equal(values + at, RUN_MIN, value)) {
            at += RUN_MIN;
            continue;
        }
        encode_packed(out, values + done, at - done, bits);
        for (done = at; done + RUN_MIN <= count && all_equal(values + done, RUN_MIN, value);)
            done += RUN_MIN;
        while (done < count && values[done] == value)
            done++;
        encode_run(out, value, done - at, bits);
        at = done;
    }
    encode_packed(out, values + done, count - done, bits);
}

static uint8_t *put_miniblock(uint8_t *to, const uint64_t *values, unsigned bits)
{
    struct bit_writer w = {.to = to};
    if (bits <= 28) {
        for (size_t i = 0; i < MINIBLOCK; i += 2)
            put_bits(&w, values[i] | values[i + 1] << bits, 2 * bits);
    } else if (bits <= 56) {
        for (size_t i = 0; i < MINIBLOCK; i++)
            put_bits(&w, values[i], bits);
    } else {
        for (size_t i = 0; i < MINIBLOCK; i++) {
            put_bits(&w, (uint32_t)values[i], 32);
            put_bits(&w, values[i] >> 32, bits - 32);
        }
    }
    return w.to;
}

/* The differences of values[0..count) from the value before each. */
static uint8_t *put_delta_block(uint8_t *to, const int64_t *values, size_t count, bool narrow)
{
    uint64_t deltas[DELTA_BLOCK];
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        int64_t delta = (uint64_t)values[i] - (uint64_t)(values - 1)[i];
        delta = narrow ? (int32_t)delta : delta;
        deltas[i] = delta;
        least = MIN(least, delta);
    }
    for (size_t i = count; i < DELTA_BLOCK; i++)
        deltas[i] = least;
    uint8_t *widths = put_varint(to, zigzag(least));
    to = widths + MINIBLOCKS;
    for (size_t block = 0; block < MINIBLOCKS; block++) {
        uint64_t *part = deltas + block * MINIBLOCK, any = 0;
        for (size_t i = 0; i < MINIBLOCK; i++)
            any |= part[i] -= least;
        widths[block] = bits_needed(any);
        to = put_miniblock(to, part, widths[block]);
    }
    return to;
}

void encode_deltas(GString *out, const int64_t *values, size_t count, bool narrow)
{
    size_t block_max = VARINT_MAX + MINIBLOCKS + DELTA_BLOCK * sizeof(int64_t);
    uint8_t *to = reserve(out, 4 * VARINT_MAX + (count / DELTA_BLOCK + 1) * block_max);
    to = put_varint(put_varint(to, DELTA_BLOCK), MINIBLOCKS);
    to = put_varint(put_varint(to, count), zigzag(count ? values[0] : 0));
    for (size_t at = 1; at < count; at += DELTA_BLOCK)
        to = put_delta_block(to, values + at, MIN(count - at, DELTA_BLOCK), narrow);
    commit(out, to);
}

static void thrift_varint(struct thrift *t, uint64_t value)
{
    commit(t->out, put_varint(reserve(t->out, VARINT_MAX), value));
}

static void thrift_field(struct thrift *t, int field, int type)
{
    if (field == 0)
        return;
    int step = field - t->last_field[t->depth];
    assert(step > 0 && step <= 15);
    g_string_append_c(t->out, step << 4 | type);
    t->last_field[t->depth] = field;
}

void thrift_true(struct thrift *t, int field)
{
    thrift_field(t, field, THRIFT_TRUE);
}

void thrift_i32(struct thrift *t, int field, int32_t value)
{
    thrift_field(t, field, THRIFT_I32);
    thrift_varint(t, zigzag(value));
}

void thrift_i64(struct thrift *t, int field, int64_t value)
{
    thrift_field(t, field, THRIFT_I64);
    thrift_varint(t, zigzag(value));
}

void thrift_binary(struct thrift *t, int field, const void *data, size_t size)
{
    thrift_field(t, field, THRIFT_BINARY);
    thrift_varint(t, size);
    g_string_append_len(t->out, data, size);
}

void thrift_text(struct thrift *t, int field, const char *text)
{
    thrift_binary(t, field, text, strlen(text));
}

void thrift_list(struct thrift *t, int field, enum thrift_type type, size_t count)
{
    thrift_field(t, field, THRIFT_LIST);
    g_string_append_c(t->out, MIN(count, 15) << 4 | type);
    if (count >= 15)
        thrift_varint(t, count);
}

void thrift_begin(struct thrift *t, int field)
{
    thrift_field(t, field, THRIFT_STRUCT);
    assert(t->depth + 1 < (int)COUNT_OF(t->last_field));
    t->last_field[++t->depth] = 0;
}

void thrift_end(struct thrift *t)
{
    g_string_append_c(t->out, 0);
    t->depth--;
}
