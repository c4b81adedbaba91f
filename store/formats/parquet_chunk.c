/* Each page goes through two steps. extract() drops the nulls and widens what is left to 64-bit
 * keys, so that the encodings are written once for all types: a key is an integer, a float's bits,
 * a symbol's id, a char, or the address of a GUID or a list cell. */
#include "store/formats/parquet_chunk.h"

#include <math.h>
#include <stdlib.h>
#include <zstd.h>

#include "base/clock.h"
#include "store/formats/atom_text.h"
#include "store/formats/list_text.h"
#include "store/formats/parquet_encoding.h"

enum {
    PAGE_VALUES = 1 << 15,
    PAGE_TEXT_BYTES = 1 << 20,
    CELL_BYTES_MAX = 1 << 26, /* Even as text, a page stays below Parquet's 2 GB. */
    DICTIONARY_MAX = 1 << 16,
    SLOT_BITS_MIN = 10,
    SLOT_BITS_MAX = 18,
    TRIAL_VALUES = 2048,
    ZSTD_LEVEL = 1,
    UNIX_DAYS_AT_2000 = 10957,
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
    bool bounded, out_of_range;
    int64_t least, most; /* Keys. */

    size_t capacity, key_count;
    int64_t *keys;
    uint32_t *present, *levels, *indexes;
    GString *page, *items, *text, *compressed;
    ZSTD_CCtx *zstd;
    struct dictionary dictionary;
};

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

struct parquet_encoder *parquet_encoder_new(void)
{
    struct parquet_encoder *e = g_new0(struct parquet_encoder, 1);
    e->page = g_string_new(NULL);
    e->items = g_string_new(NULL);
    e->text = g_string_new(NULL);
    e->compressed = g_string_new(NULL);
    e->zstd = ZSTD_createCCtx();
    return e;
}

void parquet_encoder_free(struct parquet_encoder *e)
{
    if (!e)
        return;
    g_string_free(e->page, true);
    g_string_free(e->items, true);
    g_string_free(e->text, true);
    g_string_free(e->compressed, true);
    ZSTD_freeCCtx(e->zstd);
    g_free(e->keys);
    g_free(e->present);
    g_free(e->levels);
    g_free(e->indexes);
    g_free(e);
}

static void make_room(struct parquet_encoder *e, size_t values)
{
    if (values <= e->capacity)
        return;
    e->capacity = values;
    e->keys = g_renew(int64_t, e->keys, values);
    e->present = g_renew(uint32_t, e->present, values);
    e->levels = g_renew(uint32_t, e->levels, values);
    e->indexes = g_renew(uint32_t, e->indexes, values);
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

/* Fills e->present for each value, and e->keys for those that are not null. */
static void extract(struct parquet_encoder *e, const uint8_t *data, size_t count)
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

/* Readers refuse a file with a string that is not UTF-8, so other text is taken for Latin-1. */
static void append_utf8(GString *out, const char *text, size_t length)
{
    const char *stop = text, *end = text + length;
    while (!g_utf8_validate_len(stop, end - stop, &stop) && *stop == '\0')
        stop++;
    if (stop == end)
        g_string_append_len(out, text, length);
    for (size_t i = 0; stop != end && i < length; i++)
        g_string_append_unichar(out, (uint8_t)text[i]);
}

/* The bytes of one value, without the length that PLAIN puts before a byte array. */
static void append_value(struct parquet_encoder *e, GString *out, int64_t key)
{
    char text[ATOM_TEXT_MAX] = {(char)key};
    if (e->physical != PARQUET_BYTE_ARRAY) {
        bool wide = e->physical == PARQUET_INT64 || e->physical == PARQUET_DOUBLE;
        g_string_append_len(out, (char *)&key, wide ? 8 : e->physical == PARQUET_BOOLEAN ? 1 : 4);
    } else if (e->def->type == TYPE_SYMBOL) {
        append_utf8(out, symbol_text(key), symbol_length(key));
    } else if (e->def->type == TYPE_GUID) {
        g_string_append_len(out, text, atom_text_data(text, TYPE_GUID, (void *)key) - text);
    } else if (!e->def->is_list) {
        append_utf8(out, text, 1);
    } else if (e->def->type == TYPE_BYTE) {
        const struct list_cell *cell = (void *)key;
        if (cell->count)
            g_string_append_len(out, (const char *)e->column->items + cell->offset, cell->count);
    } else {
        list_text_append(g_string_truncate(e->text, 0), e->column, (void *)key);
        append_utf8(out, e->text->str, e->text->len);
    }
}

static size_t begin_length(GString *out)
{
    return g_string_append_len(out, "\0\0\0\0", 4)->len;
}

static void end_length(GString *out, size_t start)
{
    store_u32(out->str + start - 4, out->len - start);
}

static void append_plain(struct parquet_encoder *e, const int64_t *keys, size_t count)
{
    GString *out = e->page;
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

static bool keys_are_addresses(const struct column_def *def)
{
    return def->type == TYPE_GUID || (def->is_list && !parquet_is_nested(def));
}

static int compare_texts(struct parquet_encoder *e, int64_t a, int64_t b)
{
    GString *both = g_string_truncate(e->text, 0);
    append_value(e, both, a);
    size_t second = g_string_append_c(both, '\0')->len;
    append_value(e, both, b);
    return strcmp(both->str, both->str + second);
}

#define BOUND(LESS)                                     \
    for (size_t i = 0; i < count; i++) {                \
        least = LESS(keys[i], least) ? keys[i] : least; \
        most = LESS(most, keys[i]) ? keys[i] : most;    \
    }
#define INTEGER_LESS(a, b) ((a) < (b))
#define REAL_LESS(a, b) (load_f32(&(a)) < load_f32(&(b)))
#define FLOAT_LESS(a, b) (load_f64(&(a)) < load_f64(&(b)))
#define TEXT_LESS(a, b) (compare_texts(e, a, b) < 0)

static void widen_bounds(struct parquet_encoder *e, const int64_t *keys, size_t count)
{
    if (count == 0 || keys_are_addresses(e->def))
        return;
    int64_t least = e->bounded ? e->least : keys[0], most = e->bounded ? e->most : keys[0];
    if (e->physical == PARQUET_FLOAT) {
        BOUND(REAL_LESS)
    } else if (e->physical == PARQUET_DOUBLE) {
        BOUND(FLOAT_LESS)
    } else if (e->def->type == TYPE_SYMBOL) {
        BOUND(TEXT_LESS)
    } else {
        BOUND(INTEGER_LESS)
    }
    e->least = least;
    e->most = most;
    e->bounded = true;
}

static void write_bounds(struct parquet_encoder *e)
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

/* The dictionary */

ALWAYS_INLINE uint32_t *find_slot(struct dictionary *d, unsigned bits, int64_t key)
{
    size_t at = ((key ^ (uint64_t)key >> 32) * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - bits);
    while (d->slots[at] && d->keys[d->slots[at] - 1] != key)
        at = (at + 1) & ((1 << bits) - 1);
    return &d->slots[at];
}

static void resize_slots(struct dictionary *d, unsigned bits)
{
    d->slot_bits = bits;
    memset(d->slots, 0, sizeof *d->slots << bits);
    for (uint32_t i = 0; i < d->count; i++)
        *find_slot(d, bits, d->keys[i]) = i + 1;
}

/* False if the dictionary would pass `limit` entries. */
static bool look_up(struct dictionary *d, const int64_t *keys, size_t count, uint32_t limit,
                    uint32_t *restrict indexes)
{
    unsigned bits = d->slot_bits;
    for (size_t i = 0; i < count; i++) {
        uint32_t *slot = find_slot(d, bits, keys[i]);
        if (LIKELY(*slot)) {
            indexes[i] = *slot - 1;
            continue;
        }
        if (d->count >= limit)
            return false;
        d->keys[indexes[i] = d->count] = keys[i];
        *slot = ++d->count;
        if (d->count > (1U << bits) / 16 && bits < SLOT_BITS_MAX)
            resize_slots(d, bits += 2);
    }
    return true;
}

/* Integers have a good encoding besides this one, so they must repeat far more to earn it. */
static bool fill_indexes(struct parquet_encoder *e)
{
    struct dictionary *d = &e->dictionary;
    bool integer = e->physical == PARQUET_INT32 || e->physical == PARQUET_INT64;
    size_t trial = d->used || e->physical == PARQUET_BYTE_ARRAY ? 0 : TRIAL_VALUES;
    trial = MIN(trial, e->key_count);
    d->open =
        d->open &&
        look_up(d, e->keys, trial, integer ? trial / 2 + 1 : trial - trial / 32, e->indexes) &&
        look_up(d, e->keys + trial, e->key_count - trial, DICTIONARY_MAX, e->indexes + trial);
    d->used |= d->open;
    return d->open;
}

/* Does for chars, which are most of a quote, the work of both extract() and fill_indexes(). */
static void index_chars(struct parquet_encoder *e, const uint8_t *chars, size_t count)
{
    struct dictionary *d = &e->dictionary;
    uint32_t known[256];
    memset(known, 0xff, sizeof known);
    known[' '] = 0;
    uint32_t *restrict indexes = e->indexes, *restrict present = e->present;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t c = chars[i];
        if (UNLIKELY(known[c] == UINT32_MAX))
            look_up(d, &(int64_t){c}, 1, DICTIONARY_MAX, &known[c]);
        indexes[kept] = known[c];
        kept += present[i] = c != ' ';
    }
    e->key_count = kept;
    d->used |= kept > 0;
}

/* Pages */

static void finish_page(struct parquet_encoder *e, int kind, size_t values,
                        enum parquet_encoding encoding)
{
    GString *out = kind == DATA_PAGE ? e->chunk->data_pages : e->chunk->dictionary_page;
    g_string_set_size(e->compressed, ZSTD_compressBound(e->page->len));
    size_t size = ZSTD_compressCCtx(e->zstd, e->compressed->str, e->compressed->len, e->page->str,
                                    e->page->len, ZSTD_LEVEL);
    if (ZSTD_isError(size))
        g_error("zstd: %s", ZSTD_getErrorName(size)); /* Only for want of memory, as GLib does. */
    size_t start = out->len;
    struct thrift t = {.out = out};
    thrift_i32(&t, 1, kind);
    thrift_i32(&t, 2, e->page->len);
    thrift_i32(&t, 3, size);
    thrift_begin(&t, kind == DATA_PAGE ? 5 : 7);
    thrift_i32(&t, 1, values);
    thrift_i32(&t, 2, encoding);
    if (kind == DATA_PAGE) {
        thrift_i32(&t, 3, PARQUET_RLE); /* Of definition levels, then of repetition levels. */
        thrift_i32(&t, 4, PARQUET_RLE);
    }
    thrift_end(&t);
    thrift_end(&t);
    e->chunk->uncompressed_size += out->len - start + e->page->len;
    e->chunk->encodings |= 1U << encoding | 1U << PARQUET_RLE;
    g_string_append_len(out, e->compressed->str, size);
    g_string_truncate(e->page, 0);
}

static void append_levels(GString *page, const uint32_t *levels, size_t count, unsigned bits)
{
    size_t start = begin_length(page);
    encode_hybrid(page, levels, count, bits);
    end_length(page, start);
}

static void append_same_levels(GString *page, uint32_t level, size_t count)
{
    size_t start = begin_length(page);
    encode_run(page, level, count, 1);
    end_length(page, start);
}

/* Whole bytes are what zstd finds patterns in. Narrow indexes share a byte evenly. */
static unsigned append_index_width(struct parquet_encoder *e)
{
    unsigned bits = bits_needed((e->dictionary.count - 1) | 1);
    bits = bits <= 2 ? bits : bits <= 4 ? 4 : align_up(bits, 8);
    g_string_append_c(e->page, bits);
    return bits;
}

/* Ends a page that has its levels, of which there are `values`, with the keys, or with their
 * indexes if those are known. */
static void finish_data_page(struct parquet_encoder *e, size_t values, bool indexed)
{
    enum parquet_encoding encoding = PARQUET_PLAIN;
    if (e->key_count && (indexed || fill_indexes(e))) {
        encoding = PARQUET_DICTIONARY;
        encode_hybrid(e->page, e->indexes, e->key_count, append_index_width(e));
    } else if (e->key_count && (e->physical == PARQUET_INT32 || e->physical == PARQUET_INT64)) {
        encoding = PARQUET_DELTA;
        encode_deltas(e->page, e->keys, e->key_count, e->physical == PARQUET_INT32);
    } else {
        append_plain(e, e->keys, e->key_count);
    }
    if (encoding != PARQUET_DICTIONARY)
        widen_bounds(e, e->keys, e->key_count);
    e->chunk->values += values;
    e->chunk->nulls += values - e->key_count;
    finish_page(e, DATA_PAGE, values, encoding);
}

/* Most of a quote's flags never change. False if such a page needs the general way after all. */
static bool write_constant_page(struct parquet_encoder *e, const uint8_t *value, size_t rows)
{
    extract(e, value, 1);
    if (e->key_count == 0) {
        append_same_levels(e->page, 0, rows);
        finish_data_page(e, rows, false);
    } else if (fill_indexes(e)) {
        append_same_levels(e->page, 1, rows);
        encode_run(e->page, e->indexes[0], rows, append_index_width(e));
        e->chunk->values += rows;
        finish_page(e, DATA_PAGE, rows, PARQUET_DICTIONARY);
    } else {
        return false;
    }
    return true;
}

/* Each of these writes a page of some of the `rows` from `first` on, and gives their number. */

static size_t write_flat_page(struct parquet_encoder *e, size_t first, size_t rows)
{
    size_t width = e->column->form == FORM_CODES64 ? 8 : type_width(e->def->type);
    const uint8_t *data =
        e->items->len ? (uint8_t *)e->items->str : (const uint8_t *)e->column->data + first * width;
    rows = MIN(rows, PAGE_VALUES);
    if (memcmp(data, data + width, (rows - 1) * width) == 0 && write_constant_page(e, data, rows))
        return rows;
    bool chars = e->def->type == TYPE_CHAR;
    (chars ? index_chars : extract)(e, data, rows);
    if (e->key_count == rows)
        append_same_levels(e->page, 1, rows);
    else
        append_levels(e->page, e->present, rows, 1);
    finish_data_page(e, rows, chars);
    return rows;
}

static const struct list_cell *cell_at(struct parquet_encoder *e, size_t row)
{
    static const struct list_cell empty;
    if (e->column->form == FORM_ABSENT)
        return &empty;
    const struct list_cell *cell = (const struct list_cell *)e->column->data + row;
    if (cell->count == 0)
        return &empty;
    bool fits = (uint64_t)cell->count * type_width(abs(cell->type)) <= CELL_BYTES_MAX &&
                (e->def->type == TYPE_ANY || abs(cell->type) == (int)e->def->type);
    e->out_of_range |= !fits;
    return fits ? cell : &empty;
}

static size_t write_text_page(struct parquet_encoder *e, size_t first, size_t rows)
{
    size_t row = 0;
    for (size_t items = 0; row < MIN(rows, PAGE_VALUES) && items < PAGE_TEXT_BYTES; row++) {
        const struct list_cell *cell = cell_at(e, first + row);
        e->keys[row] = (intptr_t)cell;
        items += cell->count;
    }
    e->key_count = row;
    append_same_levels(e->page, 1, row);
    finish_data_page(e, row, false);
    return row;
}

/* Definition levels are 0 for an empty list, 1 for a null item and 2 for any other. */
static size_t write_nested_page(struct parquet_encoder *e, size_t first, size_t rows)
{
    size_t width = type_width(e->def->type), taken = 0, values = 0;
    g_string_truncate(e->items, 0);
    for (; taken < rows && values < PAGE_VALUES; taken++) {
        const struct list_cell *cell = cell_at(e, first + taken);
        if (cell->count)
            g_string_append_len(e->items, (const char *)e->column->items + cell->offset,
                                cell->count * width);
        values += MAX(cell->count, 1);
    }
    make_room(e, values);
    extract(e, (uint8_t *)e->items->str, e->items->len / width);
    uint32_t *repeats = e->indexes;
    for (size_t row = 0, at = 0, item = 0; row < taken; row++) {
        uint32_t count = cell_at(e, first + row)->count;
        for (uint32_t i = 0; i < MAX(count, 1); i++, at++) {
            repeats[at] = i > 0;
            e->levels[at] = count ? 1 + e->present[item++] : 0;
        }
    }
    append_levels(e->page, repeats, values, 1);
    append_levels(e->page, e->levels, values, 2);
    finish_data_page(e, values, false);
    return taken;
}

bool parquet_encode(struct parquet_encoder *e, const struct column_def *def,
                    const struct column *column, size_t first, size_t rows,
                    struct parquet_chunk *chunk, struct error *err)
{
    *chunk = (struct parquet_chunk){
        .dictionary_page = g_string_truncate(chunk->dictionary_page, 0),
        .data_pages = g_string_truncate(chunk->data_pages, 0),
        .least = g_string_truncate(chunk->least, 0),
        .most = g_string_truncate(chunk->most, 0),
    };
    struct column absent = {FORM_ABSENT};
    e->def = def;
    e->column = column->form == FORM_ABSENT ? &absent : column;
    e->physical = parquet_physical_type(def);
    e->chunk = chunk;
    e->bounded = e->out_of_range = false;
    make_room(e, PAGE_VALUES);
    g_string_truncate(e->items, 0);
    if (column->form == FORM_ABSENT && !def->is_list) {
        g_string_set_size(e->items, PAGE_VALUES * type_width(def->type));
        type_fill_nulls(def->type, e->items->str, PAGE_VALUES);
    }
    struct dictionary *d = &e->dictionary;
    d->open = e->physical != PARQUET_BOOLEAN && !keys_are_addresses(def);
    d->used = false;
    d->count = 0;
    resize_slots(d, SLOT_BITS_MIN);

    for (size_t done = 0; done < rows;)
        done += !def->is_list            ? write_flat_page(e, first + done, rows - done)
                : parquet_is_nested(def) ? write_nested_page(e, first + done, rows - done)
                                         : write_text_page(e, first + done, rows - done);
    if (d->used) {
        widen_bounds(e, d->keys, d->count);
        append_plain(e, d->keys, d->count);
        finish_page(e, DICTIONARY_PAGE, d->count, PARQUET_PLAIN);
    }
    if (e->bounded)
        write_bounds(e);
    e->column = NULL;
    return !e->out_of_range ||
           error_set(err, "column %s holds %s, which Parquet cannot; use CSV", def->name,
                     def->is_list ? "a list over 64 MB, of another type or with too late a time"
                                  : "a time too far from 1970");
}
