#include "dataplane/feeds/selection.h"

#include <glib.h>

struct name {
    uint64_t key;     /* A short symbol's cell, or a long one's hash. 0 in an empty slot. */
    uint64_t cell;    /* Of the name to store; 0 if that is long. */
    const char *wire; /* Only for a long symbol. */
    const char *stored;
};

struct selection {
    bool keeps_others; /* There is no list. */
    bool ignores_types;
    uint8_t exchange;
    int shift;
    size_t mask;
    struct name *names;
    GStringChunk *texts;
    uint64_t ignored_tables[SCHEMA_TABLES_MAX / 64];
    uint64_t ignored_types[(UINT16_MAX + 1) / 64];
};

static bool has_bit(const uint64_t *bits, size_t n)
{
    return bits[n / 64] >> n % 64 & 1;
}

static void set_bit(uint64_t *bits, size_t n)
{
    bits[n / 64] |= UINT64_C(1) << n % 64;
}

static uint64_t short_cell(const char *text, size_t length)
{
    uint64_t cell = 0;
    memcpy(&cell, text, length <= sizeof cell ? length : 0);
    return cell;
}

/* Its first byte is 0, as no short symbol's is. */
static uint64_t long_key(const char *text, size_t length)
{
    return (uint64_t)crc32c(0, text, length) << 32 | length << 8;
}

/* The symbol's slot, or the empty one where it would go. `text` matters only for a long one. */
ALWAYS_INLINE struct name *slot_of(const struct selection *selection, uint64_t key,
                                   const char *text, size_t length)
{
    for (size_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> selection->shift;; at++) {
        struct name *name = &selection->names[at & selection->mask];
        if (!name->key ||
            (name->key == key && (!name->wire || memcmp(name->wire, text, length) == 0)))
            return name;
    }
}

static void add_name(struct selection *selection, const char *wire, const char *stored)
{
    size_t length = strlen(wire);
    uint64_t cell = short_cell(wire, length), key = cell ?: long_key(wire, length);
    struct name *name = slot_of(selection, key, wire, length);
    if (length && !name->key)
        *name = (struct name){key, short_cell(stored, strlen(stored)),
                              cell ? NULL : g_string_chunk_insert(selection->texts, wire),
                              g_string_chunk_insert(selection->texts, stored)};
}

static void add_ignored(struct selection *selection, const struct schema *schema, const char *word)
{
    int table = schema_find_table(schema, word);
    if (table >= 0) {
        set_bit(selection->ignored_tables, table);
    } else if (strlen(word) <= 2) {
        set_bit(selection->ignored_types, short_cell(word, strlen(word)));
        selection->ignores_types = true;
    }
}

static const char *text_in(const json_t *value)
{
    return json_string_value(value) ?: "";
}

struct selection *selection_new(const json_t *entry, const struct schema *schema)
{
    json_t *list = json_object_get(entry, "symbols"), *map = json_object_get(entry, "map"),
           *ignored = json_object_get(entry, "ignore"), *value;
    const char *exchange = json_string_value(json_object_get(entry, "exchange"));
    if (!list && !json_object_size(map) && !json_array_size(ignored) && !exchange)
        return NULL;
    struct selection *selection = g_new0(struct selection, 1);
    int bits = (int)g_bit_storage(json_object_size(list) + json_object_size(map)) + 1;
    selection->keeps_others = !list;
    selection->exchange = exchange ? g_ascii_toupper(*exchange) : ' ';
    selection->shift = 64 - bits;
    selection->mask = ((size_t)1 << bits) - 1;
    selection->names = g_new0(struct name, selection->mask + 1);
    selection->texts = g_string_chunk_new(4 * KIB);
    const char *symbol;
    /* The list may know an instrument by either name. */
    json_object_foreach(map, symbol, value)
    {
        if (!list || json_object_get(list, symbol) || json_object_get(list, text_in(value)))
            add_name(selection, symbol, text_in(value));
    }
    json_object_foreach(list, symbol, value)
    {
        add_name(selection, symbol, symbol);
    }
    for (size_t i = 0; i < json_array_size(ignored); i++)
        add_ignored(selection, schema, text_in(json_array_get(ignored, i)));
    return selection;
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    g_string_chunk_free(selection->texts);
    g_free(selection->names);
    g_free(selection);
}

uint8_t selection_exchange(const struct selection *selection)
{
    return selection->exchange;
}

static uint16_t message_type(const struct decoder *decoder)
{
    const uint8_t *type = decoder->message + decoder->protocol->type_offset;
    return decoder->protocol->type_size == 2 ? load_u16(type) : *type;
}

enum count selection_apply(const struct selection *selection, const struct decoder *decoder,
                           uint16_t table, uint8_t *row, size_t *size)
{
    if (has_bit(selection->ignored_tables, table) ||
        (selection->ignores_types && decoder->protocol != &native_protocol &&
         has_bit(selection->ignored_types, message_type(decoder))))
        return COUNT_FILTERED;
    uint64_t cell = load_u64(row + ROW_SYM_OFFSET);
    if (!cell)
        return COUNT_STORED; /* It is of the whole market. */
    const char *text = (const char *)row + cell_offset(cell) * cell_is_long_symbol(cell);
    size_t length = cell_count(cell);
    const struct name *name =
        slot_of(selection, UNLIKELY(cell_is_long_symbol(cell)) ? long_key(text, length) : cell,
                text, length);
    if (!name->key)
        return selection->keeps_others ? COUNT_STORED : COUNT_UNLISTED;
    store_u64(row + ROW_SYM_OFFSET,
              name->cell ?: cell_of_symbol(name->stored, strlen(name->stored), row, size));
    return COUNT_STORED;
}
