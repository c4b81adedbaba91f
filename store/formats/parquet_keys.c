/* store/formats/parquet_keys.c - values of each type as keys, and keys as Parquet's bytes. */
#include <math.h>

#include "base/clock.h"
#include "store/formats/atom_text.h"
#include "store/formats/list_text.h"
#include "store/formats/parquet_encoder.h"

enum { UNIX_DAYS_AT_2000 = 10957 };

enum parquet_physical parquet_physical_type(const struct column_def *def)
{
    if (def->is_list && !parquet_is_nested(def))
        return PARQUET_BYTE_ARRAY;
    switch (def->type == TYPE_DATETIME ? TYPE_LONG : type_info[def->type].storage) {
    case TYPE_BOOLEAN:
        return PARQUET_BOOLEAN;
    case TYPE_BYTE:
    case TYPE_SHORT:
    case TYPE_INT:
        return PARQUET_INT32;
    case TYPE_LONG:
        return PARQUET_INT64;
    case TYPE_REAL:
        return PARQUET_FLOAT;
    case TYPE_FLOAT:
        return PARQUET_DOUBLE;
    default:
        return PARQUET_BYTE_ARRAY;
    }
}

/* Keys */

/* Moves a count from 2000 to 1970, keeping the infinities, which are `most` and its negative. */
ALWAYS_INLINE int64_t from_1970(struct parquet_encoder *e, int64_t value, int64_t shift,
                                int64_t most)
{
    if (LIKELY(value > -most && value < most - shift))
        return value + shift;
    e->out_of_range |= value > 0 && value != most;
    return value;
}

static int64_t month_key(struct parquet_encoder *e, int32_t month)
{
    if (month <= -INT32_MAX || month == INT32_MAX)
        return month;
    int32_t from_year_0 = month % (12 * 8000) + 12 * 2000;
    e->out_of_range |= month >= 12 * 8000 || month < -12 * 2000;
    return date_from_civil((struct civil_date){from_year_0 / 12, from_year_0 % 12 + 1, 1}) +
           UNIX_DAYS_AT_2000;
}

static int64_t datetime_key(struct parquet_encoder *e, double days)
{
    if (fabs(days) < 1e8)
        return (llround(days * (NS_PER_DAY / 1e6)) + UNIX_SECONDS_AT_2000 * 1000) * 1000;
    e->out_of_range |= isfinite(days);
    return days > 0 ? INT64_MAX : -INT64_MAX;
}

#define EXTRACT(T, IS_PRESENT, KEY)                \
    for (size_t i = 0; i < count; i++) {           \
        T v;                                       \
        memcpy(&v, data + i * sizeof v, sizeof v); \
        keys[kept] = (KEY);                        \
        kept += present[i] = (IS_PRESENT);         \
    }                                              \
    break

void parquet_extract(struct parquet_encoder *e, const uint8_t *data, size_t count)
{
    int64_t *restrict keys = e->keys;
    uint32_t *restrict present = e->present;
    const struct column column = *e->column;
    size_t kept = 0;
    switch (e->def->type) {
    case TYPE_BOOLEAN:
        EXTRACT(uint8_t, true, v != 0);
    case TYPE_BYTE:
        EXTRACT(uint8_t, true, v);
    case TYPE_CHAR:
        EXTRACT(uint8_t, v != ' ', v);
    case TYPE_SHORT:
        EXTRACT(int16_t, v != NULL_SHORT, v);
    case TYPE_LONG:
    case TYPE_TIMESPAN:
        EXTRACT(int64_t, v != NULL_LONG, v);
    case TYPE_TIMESTAMP:
        EXTRACT(int64_t, v != NULL_LONG, from_1970(e, v, UNIX_NS_AT_2000, INT64_MAX));
    case TYPE_DATE:
        EXTRACT(int32_t, v != NULL_INT, from_1970(e, v, UNIX_DAYS_AT_2000, INT32_MAX));
    case TYPE_MONTH:
        EXTRACT(int32_t, v != NULL_INT, month_key(e, v));
    case TYPE_DATETIME:
        EXTRACT(double, !isnan(v), datetime_key(e, v));
    case TYPE_REAL:
        EXTRACT(float, !isnan(v), load_u32(&v));
    case TYPE_FLOAT:
        EXTRACT(double, !isnan(v), load_i64(&v));
    case TYPE_GUID:
        EXTRACT(unsigned __int128, v != 0, (intptr_t)(data + i * sizeof v));
    case TYPE_SYMBOL:
        if (column.form == FORM_CODES64) {
            EXTRACT(int64_t, keys[kept] != SYMBOL_NULL, column_symbol(&column, v));
        }
        EXTRACT(uint32_t, keys[kept] != SYMBOL_NULL, column_symbol(&column, v));
    default:
        EXTRACT(int32_t, v != NULL_INT, v);
    }
    e->key_count = kept;
}

static bool is_plain_ascii(const char *text, size_t length)
{
    uint64_t any = length < 8 ? 0 : load_u64(text + length - 8);
    for (size_t i = 0; i + 8 < length; i += 8)
        any |= load_u64(text + i);
    for (size_t i = 0; length < 8 && i < length; i++)
        any |= (uint8_t)text[i];
    return !(any & UINT64_C(0x8080808080808080));
}

/* Readers refuse a file with a string that is not UTF-8, so there each byte becomes the character
 * of its number. Replacing them would make different symbols one. */
static void append_utf8(struct parquet_encoder *e, GString *out, const char *text, size_t length)
{
    const char *end = text + length, *stop = is_plain_ascii(text, length) ? end : text;
    while (stop < end && !g_utf8_validate_len(stop, end - stop, &stop) && *stop == '\0')
        stop++;
    if (stop == end) {
        g_string_append_len(out, text, length);
        return;
    }
    for (size_t i = 0; i < length; i++)
        g_string_append_unichar(out, (uint8_t)text[i]);
    e->chunk->has_other_encoding = true;
}

/* The bytes of one value, without the length that PLAIN puts before a byte array. */
static void append_value(struct parquet_encoder *e, GString *out, int64_t key)
{
    char text[ATOM_TEXT_MAX] = {(char)key};
    if (e->physical != PARQUET_BYTE_ARRAY) {
        bool wide = e->physical == PARQUET_INT64 || e->physical == PARQUET_DOUBLE;
        g_string_append_len(out, (char *)&key, wide ? 8 : e->physical == PARQUET_BOOLEAN ? 1 : 4);
    } else if (e->def->type == TYPE_SYMBOL) {
        append_utf8(e, out, symbol_text(key), symbol_length(key));
    } else if (e->def->type == TYPE_GUID) {
        g_string_append_len(out, text, atom_text_data(text, TYPE_GUID, (void *)key) - text);
    } else if (!e->def->is_list) {
        append_utf8(e, out, text, 1);
    } else if (e->def->type == TYPE_BYTE) {
        const struct list_cell *cell = (void *)key;
        if (cell->count)
            g_string_append_len(out, (const char *)e->column->items + cell->offset, cell->count);
    } else if (((const struct list_cell *)key)->type == TYPE_CHAR) {
        const struct list_cell *cell = (void *)key;
        append_utf8(e, out, (const char *)e->column->items + cell->offset, cell->count);
    } else {
        list_text_append(g_string_truncate(e->text, 0), e->column, (void *)key);
        append_utf8(e, out, e->text->str, e->text->len);
    }
}

/* The usual strings, all at once. False, with nothing added, if any is not ASCII text. */
static bool append_ascii_cells(struct parquet_encoder *e, const int64_t *keys, size_t count)
{
    size_t start = e->page->len, size = 0;
    for (size_t i = 0; i < count; i++) {
        const struct list_cell *cell = (void *)keys[i];
        if (cell->count && cell->type != TYPE_CHAR)
            return false;
        size += sizeof cell->count + cell->count;
    }
    char *to = g_string_set_size(e->page, start + size)->str + start;
    bool is_ascii = true;
    for (size_t i = 0; is_ascii && i < count; i++) {
        const struct list_cell *cell = (void *)keys[i];
        to = mempcpy(to, &cell->count, sizeof cell->count);
        if (!cell->count)
            continue;
        const char *text = (const char *)e->column->items + cell->offset;
        to = mempcpy(to, text, cell->count);
        is_ascii = is_plain_ascii(text, cell->count);
    }
    g_string_truncate(e->page, is_ascii ? start + size : start);
    return is_ascii;
}

/* The same for symbols. */
static bool append_ascii_symbols(struct parquet_encoder *e, const int64_t *keys, size_t count)
{
    size_t start = e->page->len, size = 0;
    for (size_t i = 0; i < count; i++)
        size += sizeof(uint32_t) + symbol_length(keys[i]);
    char *to = g_string_set_size(e->page, start + size)->str + start;
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(symbol_text(keys[MIN(i + 16, count - 1)]));
        uint32_t length = symbol_length(keys[i]);
        to = mempcpy(mempcpy(to, &length, sizeof length), symbol_text(keys[i]), length);
    }
    /* A length of 128 or more can only send it the slow way. */
    bool is_ascii = is_plain_ascii(e->page->str + start, size);
    g_string_truncate(e->page, is_ascii ? start + size : start);
    return is_ascii;
}

void parquet_append_plain(struct parquet_encoder *e, const int64_t *keys, size_t count)
{
    GString *out = e->page;
    if (e->def->is_list && !parquet_is_nested(e->def) && append_ascii_cells(e, keys, count))
        return;
    if (e->def->type == TYPE_SYMBOL && append_ascii_symbols(e, keys, count))
        return;
    if (e->physical == PARQUET_INT64 || e->physical == PARQUET_DOUBLE) {
        g_string_append_len(out, (const char *)keys, count * sizeof *keys);
    } else if (e->physical == PARQUET_BOOLEAN) {
        for (size_t i = 0; i < count; i += 8) {
            uint8_t bits = 0;
            for (size_t bit = 0; bit < MIN(8, count - i); bit++)
                bits |= keys[i + bit] << bit;
            g_string_append_c(out, bits);
        }
    } else if (e->physical == PARQUET_BYTE_ARRAY) {
        for (size_t i = 0; i < count; i++) {
            size_t start = begin_length(out);
            append_value(e, out, keys[i]);
            end_length(out, start);
        }
    } else {
        size_t start = out->len;
        g_string_set_size(out, start + count * 4);
        for (size_t i = 0; i < count; i++)
            store_u32(out->str + start + i * 4, keys[i]);
    }
}

/* Statistics */

#define BOUND(LESS)                                     \
    for (size_t i = 0; i < count; i++) {                \
        least = LESS(keys[i], least) ? keys[i] : least; \
        most = LESS(most, keys[i]) ? keys[i] : most;    \
    }
#define INTEGER_LESS(a, b) ((a) < (b))
#define REAL_LESS(a, b) (load_f32(&(a)) < load_f32(&(b)))
#define FLOAT_LESS(a, b) (load_f64(&(a)) < load_f64(&(b)))

/* Most differ from a bound in their first bytes, which spares the call. */
ALWAYS_INLINE bool text_less(const char *a, const char *b)
{
    for (int i = 0; i < 4; i++)
        if (a[i] != b[i] || !a[i])
            return (uint8_t)a[i] < (uint8_t)b[i];
    return strcmp(a, b) < 0;
}

static void bound_symbols(const int64_t *keys, size_t count, int64_t *least, int64_t *most)
{
    const char *low = symbol_text(*least), *high = symbol_text(*most);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(symbol_text(keys[MIN(i + 16, count - 1)]));
        const char *text = symbol_text(keys[i]);
        if (text_less(text, low))
            low = symbol_text(*least = keys[i]);
        if (text_less(high, text))
            high = symbol_text(*most = keys[i]);
    }
}

void parquet_widen_bounds(struct parquet_encoder *e, const int64_t *keys, size_t count)
{
    if (count == 0 || keys_are_addresses(e->def))
        return;
    int64_t least = e->bounded ? e->least : keys[0], most = e->bounded ? e->most : keys[0];
    if (e->physical == PARQUET_FLOAT) {
        BOUND(REAL_LESS)
    } else if (e->physical == PARQUET_DOUBLE) {
        BOUND(FLOAT_LESS)
    } else if (e->def->type == TYPE_SYMBOL) {
        bound_symbols(keys, count, &least, &most);
    } else {
        BOUND(INTEGER_LESS)
    }
    e->least = least;
    e->most = most;
    e->bounded = true;
}

void parquet_write_bounds(struct parquet_encoder *e)
{
    if (e->physical == PARQUET_FLOAT || e->physical == PARQUET_DOUBLE) {
        /* The format wants a zero bound to cover both zeros. */
        int64_t sign = e->physical == PARQUET_FLOAT ? INT64_C(1) << 31 : INT64_MIN;
        e->least = e->least == 0 ? sign : e->least;
        e->most = e->most == sign ? 0 : e->most;
    }
    append_value(e, e->chunk->least, e->least);
    append_value(e, e->chunk->most, e->most);
}
