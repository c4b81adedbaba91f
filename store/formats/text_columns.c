/* store/formats/text_columns.c - a loop for each type of column, but for times. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "store/formats/text_digits.h"
#include "store/formats/text_parser.h"

enum { SYMBOL_BYTES_MAX = 64 * KIB, SYMBOL_BITS_MIN = 10, SYMBOL_BITS_MAX = 22 };

/* Numbers and flags */

static NEVER_INLINE void parse_atom(struct text_parser *p, size_t row, size_t field, enum type type,
                                    void *value)
{
    fault(p, row, field,
          text_to_atom(split_field(&p->split, row, field), type, &p->layout->style, value));
}

ALWAYS_INLINE void parse_integers(struct text_parser *p, size_t field, enum type type, size_t width,
                                  uint8_t *values)
{
    int64_t value, most = type == TYPE_BOOLEAN ? 1 : INT64_MAX >> (64 - 8 * width);
    FOR_EACH_FIELD(p, field, row, text)
    {
        if (LIKELY(quick_integer(text, &value) && value <= most))
            memcpy(values + row * width, &value, width);
        else if (type != TYPE_BOOLEAN && take_minus(&text) && quick_integer(text, &value) &&
                 value <= most)
            memcpy(values + row * width, &(int64_t){-value}, width);
        else
            parse_atom(p, row, field, type, values + row * width);
    }
}

static NEVER_INLINE void parse_other_float(struct text_parser *p, size_t row, size_t field,
                                           char point, double *value)
{
    struct text text = split_field(&p->split, row, field);
    double sign = 1 - 2 * take_minus(&text), divisor;
    int64_t whole;
    if (quick_decimal(text, point, &whole, &divisor))
        *value = sign * (whole / divisor);
    else if (quick_long_decimal(text, point, value))
        *value *= sign;
    else
        parse_atom(p, row, field, TYPE_FLOAT, value);
}

ALWAYS_INLINE void parse_floats(struct text_parser *p, size_t field, enum type type, void *values)
{
    char point = p->layout->style.point ? p->layout->style.point : '.';
    FOR_EACH_FIELD(p, field, row, text)
    {
        int64_t whole;
        double divisor;
        bool is_plain = quick_decimal(text, point, &whole, &divisor);
        if (type == TYPE_FLOAT && LIKELY(is_plain))
            ((double *)values)[row] = whole / divisor;
        else if (type == TYPE_FLOAT)
            parse_other_float(p, row, field, point, (double *)values + row);
        else if (LIKELY(is_plain && whole <= 1 << 24))
            ((float *)values)[row] = (float)whole / (float)divisor;
        else
            parse_atom(p, row, field, type, (float *)values + row);
    }
}

/* Text */

/* Spaces count, as in TAQ's sale conditions, unless they only lay the file out. */
static struct text own_text(const struct text_parser *p, struct text text, bool is_ticker)
{
    enum padding padding = is_ticker ? PADDING_AROUND : p->layout->padding;
    if (padding == PADDING_AROUND && !field_was_quoted(text))
        text = text_trim(text);
    if (padding == PADDING_AFTER && !field_was_quoted(text))
        text.at += text.at < text.end && *text.at == ' ';
    return *text.at == '\'' ? text_unguard(text) : text;
}

/* May read up to 7 bytes past the text. */
static const char *check_encoding(struct text text)
{
    uint64_t odd = 0; /* A byte's top bit, for a NUL or what is not ASCII. */
    for (const char *at = text.at; at < text.end; at += 8)
        odd |= load_u64(at) | (load_u64(at) - EACH_BYTE(1));
    if (!(odd & EACH_BYTE(0x80)) || g_utf8_validate_len(text.at, text_length(text), NULL))
        return NULL;
    return memchr(text.at, 0, text_length(text)) ? "holds a NUL byte"
                                                 : "is not UTF-8; save the file as UTF-8";
}

static const char too_many_symbols[] = "is a symbol too many; declare the column as a string";

static const char *check_symbol(struct text text)
{
    return text_length(text) > SYMBOL_BYTES_MAX
               ? "is over 64 KB, too long for a symbol; declare the column as a string"
               : check_encoding(text);
}

static const char *to_symbol(struct text text, symbol_id *id)
{
    const char *cause = check_symbol(text);
    *id = cause ? SYMBOL_NULL : symbol_intern(text.at, text_length(text));
    return *id == SYMBOL_NONE ? too_many_symbols : cause;
}

void parser_begin_symbols(struct text_parser *p)
{
    p->symbol_bits = SYMBOL_BITS_MIN;
    p->symbols = g_new0(struct cached_symbol, 1 << SYMBOL_BITS_MIN);
}

ALWAYS_INLINE size_t home_of(const struct text_parser *p, uint64_t low)
{
    return ((low ^ low >> 32) * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - p->symbol_bits);
}

/* The key's entry, or the free one where it belongs. */
ALWAYS_INLINE struct cached_symbol *find_cached(const struct text_parser *p, struct symbol_key key)
{
    size_t at = home_of(p, key.low);
    while ((p->symbols[at].low != key.low || p->symbols[at].high != key.high) &&
           p->symbols[at].high)
        at = (at + 1) & ((1 << p->symbol_bits) - 1);
    return &p->symbols[at];
}

static void cache_symbol(struct text_parser *p, struct symbol_key key, symbol_id id)
{
    size_t size = (size_t)1 << p->symbol_bits;
    /* While it is small, it is kept sparse, so that a second probe is rare. */
    if (p->symbol_count >= size / (p->symbol_bits < 16 ? 16 : 2)) {
        if (p->symbol_bits == SYMBOL_BITS_MAX)
            return;
        g_autofree struct cached_symbol *old = p->symbols;
        p->symbols = g_new0(struct cached_symbol, (size_t)1 << ++p->symbol_bits);
        for (size_t i = 0; i < size; i++)
            if (old[i].high)
                *find_cached(p, (struct symbol_key){old[i].low, old[i].high}) = old[i];
    }
    *find_cached(p, key) = (struct cached_symbol){key.low, key.high, id};
    p->symbol_count++;
}

static NEVER_INLINE struct symbol_key key_of_long(struct text text)
{
    XXH128_hash_t hash = XXH3_128bits(text.at, text_length(text));
    return (struct symbol_key){hash.low64, hash.high64 | 1U << 31};
}

/* Of a field as it stands. One whose outer spaces may or may not count has none. */
ALWAYS_INLINE struct symbol_key key_of(struct text text, bool is_trimmed)
{
    size_t length = text_length(text);
    if (!length || (is_trimmed && ((uint8_t)text.at[0] <= ' ' || (uint8_t)text.end[-1] <= ' ')))
        return (struct symbol_key){0};
    return length <= 8 ? (struct symbol_key){load_u64(text.at) << (64 - 8 * length), length}
                       : key_of_long(text);
}

static void parse_symbols(struct text_parser *p, size_t field, bool is_ticker, symbol_id *ids)
{
    bool is_trimmed = is_ticker || p->layout->padding != PADDING_NONE;
    struct symbol_key keys[SPLIT_ROWS];
    FOR_EACH_FIELD(p, field, row, text)
    {
        keys[row] = key_of(text, is_trimmed);
        __builtin_prefetch(&p->symbols[home_of(p, keys[row].low)]);
    }
    struct symbol_name names[SPLIT_ROWS];
    uint32_t missed_rows[SPLIT_ROWS], missed = 0;
    for (size_t row = 0, rows = p->split.rows; row < rows; row++) {
        const struct cached_symbol *cached = keys[row].high ? find_cached(p, keys[row]) : NULL;
        ids[row] = cached ? cached->id : SYMBOL_NULL;
        if (LIKELY(cached && cached->high) ||
            !text_length(text = split_field(&p->split, row, field)))
            continue;
        const char *cause = check_symbol(text = own_text(p, text, is_ticker));
        fault(p, row, field, cause);
        names[missed] = (struct symbol_name){text.at, text_length(text)};
        missed_rows[missed] = row;
        missed += !cause;
    }
    symbol_id found[SPLIT_ROWS];
    if (missed)
        symbols_intern(names, missed, found);
    for (size_t i = 0; i < missed; i++) {
        size_t row = missed_rows[i];
        if ((ids[row] = found[i]) == SYMBOL_NONE)
            fault(p, row, field, too_many_symbols);
        else if (keys[row].high && !find_cached(p, keys[row])->high)
            cache_symbol(p, keys[row], ids[row]);
    }
}

static NEVER_INLINE void parse_long_chars(struct text_parser *p, size_t field, char *values)
{
    FOR_EACH_FIELD(p, field, row, text)
    {
        if (text_length(text) <= 1)
            continue;
        text = text_unguard(text_length(text) == 2 && *text.at == '\'' ? text : text_trim(text));
        values[row] = text_length(text) ? *text.at : ' ';
        fault(p, row, field, text_length(text) > 1 ? "is more than one character" : NULL);
    }
}

static void parse_chars(struct text_parser *p, size_t field, char *values)
{
    size_t lengths = 0;
    FOR_EACH_FIELD(p, field, row, text)
    {
        size_t length = text_length(text);
        values[row] = ' ' ^ ((*text.at ^ ' ') & -length);
        lengths |= length;
    }
    if (UNLIKELY(lengths > 1))
        parse_long_chars(p, field, values);
}

/* Lists, spelled as list_text.h says */

static const char *take_symbol_item(struct text *text, symbol_id *id)
{
    char name[SYMBOL_BYTES_MAX + 1 + sizeof(uint64_t)];
    const char *start = text->at;
    size_t length = 0;
    for (; text->at < text->end && *text->at != ' ' && length <= SYMBOL_BYTES_MAX; text->at++) {
        text->at += *text->at == '\\' && text->at + 1 < text->end;
        name[length++] = *text->at;
    }
    store_u64(name + length, 0);
    bool null = text->at - start == 2 && memcmp(start, "\\N", 2) == 0;
    return to_symbol((struct text){name, name + (null ? 0 : length)}, id);
}

static const char *append_items(struct text_parser *p, struct text text, enum type type, size_t row,
                                GString *items)
{
    for (const char *cause = NULL;;) {
        while (text.at < text.end && *text.at == ' ')
            text.at++;
        if (cause || text.at == text.end)
            return cause;
        alignas(8) char value[16] = {0};
        const char *space = memchr(text.at, ' ', text_length(text));
        struct text item = {text.at, space ? space : text.end};
        if (type == TYPE_SYMBOL) {
            cause = take_symbol_item(&text, (symbol_id *)value);
        } else {
            cause = type == TYPE_TIMESTAMP || type == TYPE_TIMESPAN
                        ? parse_time_item(p, item, type, row, value)
                        : text_to_atom(item, type, &p->layout->style, value);
            text.at = item.end;
        }
        g_string_append_len(items, value, type_width(type));
    }
}

static void parse_lists(struct text_parser *p, size_t field, enum type type,
                        struct list_cell *cells, GString *items)
{
    FOR_EACH_FIELD(p, field, row, text)
    {
        size_t start = items->len;
        text = own_text(p, text, false);
        if (type == TYPE_CHAR)
            g_string_append_len(items, text.at, text_length(text));
        fault(p, row, field,
              type == TYPE_CHAR ? check_encoding(text) : append_items(p, text, type, row, items));
        cells[row] = (struct list_cell){start, (items->len - start) / type_width(type), type};
    }
}

void parse_column(struct text_parser *p, size_t index)
{
    const struct column_def *def = &p->layout->table->columns[index];
    struct text_column *column = &p->block->columns[index];
    void *values = (uint8_t *)column->data + p->block->rows * text_column_width(def);
    int field = p->layout->fields[index];
    if (def->is_list)
        return parse_lists(p, field, p->layout->item_types[index], values, column->items);
    switch (def->type) {
    case TYPE_CHAR:
        return parse_chars(p, field, values);
    case TYPE_SYMBOL:
        return parse_symbols(p, field, index == COLUMN_SYM, values);
    case TYPE_BOOLEAN:
        return parse_integers(p, field, TYPE_BOOLEAN, 1, values);
    case TYPE_SHORT:
        return parse_integers(p, field, TYPE_SHORT, 2, values);
    case TYPE_INT:
        return parse_integers(p, field, TYPE_INT, 4, values);
    case TYPE_LONG:
        return parse_integers(p, field, TYPE_LONG, 8, values);
    case TYPE_REAL:
        return parse_floats(p, field, TYPE_REAL, values);
    case TYPE_FLOAT:
        return parse_floats(p, field, TYPE_FLOAT, values);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESPAN:
        return parse_time_column(p, index, values);
    default:
        for (size_t row = 0; row < p->split.rows; row++)
            parse_atom(p, row, field, def->type, (uint8_t *)values + row * type_width(def->type));
    }
}
