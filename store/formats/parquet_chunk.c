#include "store/formats/parquet_chunk.h"

#include <stdlib.h>

#include "store/formats/parquet_encoder.h"
#include "store/formats/parquet_encoding.h"

struct parquet_encoder *parquet_encoder_new(void)
{
    struct parquet_encoder *e = g_new(struct parquet_encoder, 1);
    memset(e, 0, offsetof(struct parquet_encoder, dictionary.keys)); /* The rest is 1.5 MB. */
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

/* Does for chars, which are most of a quote, the work of both parquet_extract() and fill_indexes().
 */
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
    e->is_too_large |= e->page->len > PAGE_BYTES_MAX; /* As only very long symbols can make it. */
    if (e->is_too_large)
        g_string_truncate(e->page, 0);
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
        parquet_append_plain(e, e->keys, e->key_count);
    }
    if (encoding != PARQUET_DICTIONARY)
        parquet_widen_bounds(e, e->keys, e->key_count);
    e->chunk->values += values;
    e->chunk->nulls += values - e->key_count;
    finish_page(e, DATA_PAGE, values, encoding);
}

/* Most of a quote's flags never change. False if such a page needs the general way after all. */
static bool write_constant_page(struct parquet_encoder *e, const uint8_t *value, size_t rows)
{
    parquet_extract(e, value, 1);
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
    (chars ? index_chars : parquet_extract)(e, data, rows);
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
    parquet_extract(e, (uint8_t *)e->items->str, e->items->len / width);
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
    e->bounded = e->out_of_range = e->is_too_large = false;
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
        parquet_widen_bounds(e, d->keys, d->count);
        parquet_append_plain(e, d->keys, d->count);
        finish_page(e, DICTIONARY_PAGE, d->count, PARQUET_PLAIN);
    }
    if (e->bounded && !chunk->has_other_encoding) /* Which changes the order. */
        parquet_write_bounds(e);
    e->column = NULL;
    if (e->is_too_large)
        return error_set(err, "column %s has 2 GB of symbols for one page of Parquet; use CSV",
                         def->name);
    return !e->out_of_range ||
           error_set(err, "column %s holds %s, which Parquet cannot; use CSV", def->name,
                     def->is_list ? "a list over 64 MB, of another type or with too late a time"
                                  : "a time too far from 1970");
}
