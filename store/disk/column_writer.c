/* store/disk/column_writer.c - the writing half of column_file.h. */
#include <glib.h>

#include "store/disk/column_file.h"
#include "store/disk/column_layout.h"

#define SHORT_ITEM_BYTES_MAX 80 /* The longest seen in a real file. */

const char *const column_file_suffixes[COLUMN_FILES_MAX] = {"", "#", "##"};

struct column_writer {
    struct column_format format;
    size_t width;
    uint64_t appended;
    char *path;
    struct file_stream values, items;
    GArray *keys, *starts; /* Of `p#`: each run's code and first row. */
    GArray *item_symbols;  /* NAME## */
    GHashTable *item_symbol_codes;
};

static void write_page(struct file_stream *stream, const char *domain, struct vector_header header)
{
    uint8_t page[PAGE_BYTES] = {MAGIC_PAGED, SECOND_BYTE};
    memcpy(page + PAGE_DOMAIN_OFFSET, domain, strlen(domain) + 1);
    header.magic = MAGIC_PAGED;
    memcpy(page + PAGE_BYTES - sizeof header, &header, sizeof header);
    file_stream_write(stream, page, sizeof page);
}

static void write_object_header(struct file_stream *stream, enum type type, uint32_t count)
{
    uint8_t header[OBJECT_HEADER_BYTES] = {MAGIC_OBJECT, 1, type};
    store_u32(header + 4, count);
    file_stream_write(stream, header, sizeof header);
}

static bool begin_lists(struct column_writer *writer, struct error *err)
{
    uint64_t rows = writer->format.rows;
    if (!rows) {
        write_object_header(&writer->values, TYPE_ANY, 0);
        return true;
    }
    g_autofree char *path = g_strconcat(writer->path, column_file_suffixes[1], NULL);
    if (!file_stream_open(&writer->items, path, writer->format.gzip_level, err))
        return false;
    write_page(&writer->values, "",
               (struct vector_header){.kind = 1, .type = TYPE_NESTED, .count = rows});
    write_page(&writer->items, "", (struct vector_header){.type = TYPE_BYTE});
    return true;
}

static void begin_vector(struct column_writer *writer)
{
    struct column_format format = writer->format;
    writer->width = type_width(format.type);
    if (format.type != TYPE_SYMBOL) {
        struct vector_header header = {MAGIC_SIMPLE, SECOND_BYTE, format.type,
                                       .count = format.rows};
        file_stream_write(&writer->values, &header, sizeof header);
    } else {
        writer->width = sizeof(int64_t);
        write_page(&writer->values, DOMAIN_NAME,
                   (struct vector_header){.type = TYPE_ENUM,
                                          .attribute = format.parted ? ATTRIBUTE_PARTED : 0,
                                          .count = format.rows});
    }
}

struct column_writer *column_writer_open(const char *path, struct column_format format,
                                         struct error *err)
{
    assert(!format.parted || format.type == TYPE_SYMBOL);
    struct column_writer *writer = g_new0(struct column_writer, 1);
    writer->format = format;
    writer->path = g_strdup(path);
    writer->keys = g_array_new(false, false, sizeof(int64_t));
    writer->starts = g_array_new(false, false, sizeof(int64_t));
    writer->item_symbols = g_array_new(false, false, sizeof(symbol_id));
    writer->item_symbol_codes = g_hash_table_new(NULL, NULL);
    if (!file_stream_open(&writer->values, path, format.gzip_level, err) ||
        (format.is_list && !begin_lists(writer, err))) {
        column_writer_abandon(writer);
        return NULL;
    }
    if (!format.is_list)
        begin_vector(writer);
    return writer;
}

static void note_runs(struct column_writer *writer, const int64_t *codes, size_t count)
{
    GArray *keys = writer->keys;
    int64_t key = keys->len ? g_array_index(keys, int64_t, keys->len - 1) : -1;
    for (size_t i = 0; i < count; i++) {
        if (LIKELY(codes[i] == key))
            continue;
        key = codes[i];
        uint64_t start = writer->appended + i;
        g_array_append_vals(keys, &codes[i], 1);
        g_array_append_val(writer->starts, start);
    }
}

void column_writer_append(struct column_writer *writer, const void *values, size_t count)
{
    if (writer->format.parted)
        note_runs(writer, values, count);
    writer->appended += count;
    file_stream_write(&writer->values, values, count * writer->width);
}

static void write_item_symbol(struct column_writer *writer, symbol_id symbol)
{
    void *key = GUINT_TO_POINTER(symbol);
    uint32_t next = GPOINTER_TO_UINT(g_hash_table_lookup(writer->item_symbol_codes, key));
    if (!next) {
        next = g_array_append_val(writer->item_symbols, symbol)->len;
        g_hash_table_insert(writer->item_symbol_codes, key, GUINT_TO_POINTER(next));
    }
    uint32_t code = next - 1;
    file_stream_write(&writer->items, &code, sizeof code);
}

static void write_item(struct column_writer *writer, const struct column *from,
                       struct list_cell cell)
{
    struct file_stream *items = &writer->items;
    enum type type = abs(cell.type);
    size_t count = cell.type < 0 ? 1 : cell.count, size = count * type_width(type);
    uint64_t offset = file_stream_offset(items) - PAGE_BYTES;
    if (size <= SHORT_ITEM_BYTES_MAX) {
        uint8_t header[] = {SHORT_ITEM_TYPE_BIAS + cell.type, count};
        file_stream_write(items, header, cell.type < 0 ? 1 : 2);
        offset |= (uint64_t)ITEM_SHORT << ITEM_FORM_SHIFT;
    } else {
        struct vector_header header = {MAGIC_ITEM, .type = type, .references = 1, .count = count};
        file_stream_zeros(items, -offset % LONG_ITEM_ALIGNMENT);
        offset = align_up(offset, LONG_ITEM_ALIGNMENT);
        file_stream_write(items, &header, sizeof header);
    }
    file_stream_write(&writer->values, &offset, sizeof offset);
    if (size && type != TYPE_SYMBOL)
        file_stream_write(items, from->items + cell.offset, size);
    for (size_t at = 0; type == TYPE_SYMBOL && at < size; at += sizeof(uint32_t))
        write_item_symbol(writer, from->domain->ids[load_u32(from->items + cell.offset + at)]);
}

void column_writer_append_lists(struct column_writer *writer, const struct column *from,
                                uint32_t first, size_t count)
{
    const struct list_cell *cells = from->data, empty = {.type = writer->format.type};
    for (size_t i = 0; i < count; i++)
        write_item(writer, from, from->form == FORM_ABSENT ? empty : cells[first + i]);
    writer->appended += count;
}

/* A vector of the index, whose first byte gives the size class of its `bytes`. */
static void write_index_vector(struct file_stream *stream, struct vector_header header,
                               size_t bytes, const GArray *values)
{
    header.magic = g_bit_storage(bytes - 1) - 4;
    header.count = values->len;
    file_stream_write(stream, &header, sizeof header);
    if (values->len)
        file_stream_write(stream, values->data, values->len * sizeof(int64_t));
}

static void write_parted_index(struct column_writer *writer)
{
    struct file_stream *stream = &writer->values;
    size_t count = writer->keys->len, slot_count = 2;
    assert(count <= PARTED_SYMBOLS_MAX);
    while (slot_count < 2 * count)
        slot_count *= 2;
    g_autofree int64_t *slots = g_new(int64_t, slot_count);
    memset(slots, 0xff, slot_count * sizeof *slots);
    for (size_t i = 0; i < count; i++) {
        uint32_t at = (uint32_t)g_array_index(writer->keys, int64_t, i) * 2654435761U >> 11;
        while (slots[at % slot_count] >= 0)
            at++;
        slots[at % slot_count] = i;
    }
    file_stream_zeros(stream, 8);
    write_index_vector(stream,
                       (struct vector_header){.type = TYPE_ENUM, .attribute = ATTRIBUTE_UNIQUE},
                       24 + 12 * slot_count, writer->keys);
    file_stream_zeros(stream, 8 * (slot_count / 2 - count) + 8);
    file_stream_write(stream, slots, slot_count * sizeof *slots);
    g_array_append_val(writer->starts, writer->appended);
    write_index_vector(stream, (struct vector_header){.type = TYPE_LONG}, 16 + 8 * (count + 1),
                       writer->starts);
}

bool column_writer_finish(struct column_writer *writer, struct column_digest *digest,
                          struct error *err)
{
    assert(writer->appended == writer->format.rows);
    if (writer->format.parted)
        write_parted_index(writer);
    *digest = (struct column_digest){.file_count = 1};
    bool ok = file_stream_finish(&writer->values, &digest->files[0], err);
    if (ok && writer->items.buffer)
        ok = file_stream_finish(&writer->items, &digest->files[digest->file_count++], err);
    if (ok && writer->item_symbols->len) {
        g_autofree char *path = g_strconcat(writer->path, column_file_suffixes[2], NULL);
        ok = names_write(path, &g_array_index(writer->item_symbols, symbol_id, 0),
                         writer->item_symbols->len, &digest->files[digest->file_count++], err);
    }
    column_writer_abandon(writer);
    return ok;
}

void column_writer_abandon(struct column_writer *writer)
{
    if (!writer)
        return;
    file_stream_close(&writer->values);
    file_stream_close(&writer->items);
    g_array_unref(writer->keys);
    g_array_unref(writer->starts);
    g_array_unref(writer->item_symbols);
    g_hash_table_unref(writer->item_symbol_codes);
    g_free(writer->path);
    g_free(writer);
}

bool names_write(const char *path, const symbol_id *names, size_t count, struct file_digest *digest,
                 struct error *err)
{
    struct file_stream stream;
    if (!file_stream_open(&stream, path, 0, err))
        return false;
    write_object_header(&stream, TYPE_SYMBOL, count);
    for (size_t i = 0; i < count; i++)
        file_stream_write(&stream, symbol_text(names[i]), symbol_length(names[i]) + 1);
    return file_stream_finish(&stream, digest, err);
}
