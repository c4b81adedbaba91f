/* store/disk/column_reader.c - the reading half of column_file.h. */
#include <glib.h>
#include <inttypes.h>
#include <stdatomic.h>

#include "store/disk/column_file.h"
#include "store/disk/column_layout.h"
#include "store/disk/lazy_blocks.h"
#include "store/disk/saved_object.h"
#include "store/disk/spill.h"

#define ROWS_PER_BLOCK 8192

enum layout { LAYOUT_VECTOR, LAYOUT_CODES, LAYOUT_ENDS, LAYOUT_ITEMS, LAYOUT_HELD };

struct column_file {
    struct column_shape shape;
    enum layout layout;
    size_t start, width; /* Of what `values` holds for each row. */
    struct file_image values, items, item_names;
    struct enumeration *item_symbols;
    const struct enumeration *_Atomic symbols;
    struct lazy_blocks checked;
    _Atomic size_t blocks_patched;
    struct spill cells;
    struct held_column *held;
};

static bool unknown_layout(const struct column_file *file, struct error *err)
{
    return error_set(err, "%s is damaged, or in a layout that tickd cannot read",
                     file->values.path);
}

static bool load_rows(struct column_file *file, uint64_t first, uint64_t end, struct error *err)
{
    return file_image_load(&file->values, file->start + first * file->width,
                           (end - first) * file->width, err);
}

static int64_t stored_at(const struct column_file *file, size_t offset)
{
    const uint8_t *at = file->values.bytes + offset;
    return file->width == 8 ? load_i64(at) : load_i32(at);
}

static int64_t stored_row(const struct column_file *file, uint64_t row)
{
    return stored_at(file, file->start + row * file->width);
}

/* A null, and a name that the domain repeats, get the one code that a filter will look for. */
static bool usual_code(const struct column_file *file, const struct enumeration *symbols,
                       int64_t *code, struct error *err)
{
    bool is_null = *code == (file->width == 8 ? NULL_LONG : NULL_INT);
    if (!is_null && (*code < 0 || *code >= symbols->stored))
        return error_set(err,
                         "%s uses symbol number %" PRId64 ", but %s holds only %u; that file is "
                         "stale or cut short, or the column is damaged",
                         file->values.path, *code, symbols->path, symbols->stored);
    *code = domain_code(symbols->domain, is_null ? SYMBOL_NULL : symbols->domain->ids[*code]);
    return true;
}

static bool codes_are_usual(const struct column_file *file, uint64_t first, uint64_t count)
{
    const void *codes = file->values.bytes + file->start + first * file->width;
    uint32_t limit = file->symbols->stored;
    uint64_t signs = 0; /* Of a negative code, or of the room left above one. */
    if (file->width == 8)
        for (const uint64_t *code = codes; count--; code++)
            signs |= *code | (limit - UINT64_C(1) - *code);
    else
        for (const uint32_t *code = codes; count--; code++)
            signs |= limit - UINT64_C(1) - *code;
    return !(signs >> 63) && !file->symbols->has_repeats;
}

static bool check_codes(struct column_file *file, uint64_t first, uint64_t end, struct error *err)
{
    const struct enumeration *symbols = file->symbols;
    uint8_t *codes = file->values.bytes + file->start;
    if (codes_are_usual(file, first, end - first))
        return true;
    /* Check all before changing any: a changed code would not pass a second time. */
    int64_t usual[ROWS_PER_BLOCK];
    for (uint64_t row = first; row < end; row++) {
        usual[row - first] = stored_row(file, row);
        if (!usual_code(file, symbols, &usual[row - first], err))
            return false;
    }
    if (!file_image_allow_writes(&file->values, err))
        return false;
    file->blocks_patched++;
    for (uint64_t row = first; row < end; row++)
        if (usual[row - first] != stored_row(file, row))
            memcpy(codes + row * file->width, &usual[row - first], file->width);
    return true;
}

static bool bad_row(const struct column_file *file, uint64_t row, struct error *err)
{
    return error_set(err, "row %" PRIu64 " of %s is damaged, or is not a simple list or an atom",
                     row, file->values.path);
}

static bool cell_from_ends(struct column_file *file, uint64_t row, struct list_cell *cell,
                           struct error *err)
{
    uint64_t begin = row ? stored_row(file, row - 1) : 0, end = stored_row(file, row);
    if (begin > end || end - begin > UINT32_MAX || end >> ITEM_FORM_SHIFT)
        return bad_row(file, row, err);
    *cell = (struct list_cell){begin * type_width(file->shape.type), end - begin, file->shape.type};
    return true;
}

static bool cell_from_item(struct column_file *file, uint64_t row, struct list_cell *cell,
                           struct error *err)
{
    uint64_t entry = stored_row(file, row), form = entry >> ITEM_FORM_SHIFT;
    uint64_t offset = entry - (form << ITEM_FORM_SHIFT) + PAGE_BYTES;
    struct vector_header header;
    if (form != ITEM_SHORT && form != ITEM_LONG)
        return bad_row(file, row, err);
    if (!file_image_load(&file->items, offset, form == ITEM_SHORT ? 2 : sizeof header, err))
        return false;
    const uint8_t *item = file->items.bytes + offset;
    if (form == ITEM_SHORT) {
        int type = item[0] - SHORT_ITEM_TYPE_BIAS;
        *cell = type < 0 ? (struct list_cell){offset + 1, 1, type}
                         : (struct list_cell){offset + 2, item[1], type};
    } else {
        memcpy(&header, item, sizeof header);
        if (header.magic != MAGIC_ITEM || header.count > UINT32_MAX || header.type >= TYPE_COUNT)
            return bad_row(file, row, err);
        *cell = (struct list_cell){offset + sizeof header, header.count, header.type};
    }
    return type_is_simple(abs(cell->type)) || (!cell->type && !cell->count) ||
           bad_row(file, row, err);
}

static bool make_cells(struct column_file *file, uint64_t first, uint64_t end, struct error *err)
{
    uint32_t limit = file->item_symbols ? file->item_symbols->stored : 0;
    for (uint64_t row = first; row < end; row++) {
        struct list_cell *cell = (struct list_cell *)file->cells.data + row;
        if (!(file->layout == LAYOUT_ENDS ? cell_from_ends : cell_from_item)(file, row, cell, err))
            return false;
        uint64_t size = (uint64_t)cell->count * type_width(abs(cell->type));
        if (!file_image_load(&file->items, cell->offset, size, err))
            return false;
        for (size_t at = 0; abs(cell->type) == TYPE_SYMBOL && at < size; at += sizeof limit)
            if (load_u32(file->items.bytes + cell->offset + at) >= limit)
                return error_set(err, "row %" PRIu64 " of %s has a symbol that %s## lacks", row,
                                 file->values.path, file->values.path);
    }
    return true;
}

static bool check_block(void *context, size_t block, struct error *err)
{
    struct column_file *file = context;
    uint64_t first = block * ROWS_PER_BLOCK, end = MIN(file->shape.rows, first + ROWS_PER_BLOCK);
    if (!load_rows(file, first - (first && file->layout == LAYOUT_ENDS), end, err))
        return false;
    return (file->layout == LAYOUT_CODES ? check_codes : make_cells)(file, first, end, err);
}

/* The header's count is often 0 or stale, but it is right when an index follows the values. */
static bool count_rows(struct column_file *file, struct vector_header header, struct error *err)
{
    size_t bytes = file->values.size - file->start, room = bytes / file->width;
    bool indexed = header.attribute >= ATTRIBUTE_UNIQUE;
    if (header.attribute > ATTRIBUTE_MAX)
        return unknown_layout(file, err);
    if (header.count > room || (!indexed && bytes % file->width))
        return error_set(err, "%s is cut short after %zu rows", file->values.path, room);
    file->shape.attribute = ATTRIBUTE_LETTERS[header.attribute];
    file->shape.rows = indexed ? header.count : room;
    return true;
}

static void set_layout(struct column_file *file, enum layout layout, enum type type, size_t width)
{
    file->layout = layout;
    file->shape.type = type;
    file->shape.is_list = layout == LAYOUT_ENDS || layout == LAYOUT_ITEMS;
    file->width = width;
}

static bool set_domain(struct column_file *file, size_t offset, size_t end, size_t width,
                       struct error *err)
{
    const char *name = file->shape.domain_name = (char *)file->values.bytes + offset;
    set_layout(file, LAYOUT_CODES, TYPE_SYMBOL, width);
    return (memchr(name, 0, end - offset) && g_ascii_isalpha(*name) && !strchr(name, '/')) ||
           unknown_layout(file, err);
}

static bool read_object(struct column_file *file, struct error *err)
{
    g_autofree struct held_column **columns = NULL;
    size_t count;
    if (saved_object_is_table(&file->values))
        return unknown_layout(file, err);
    if (!saved_object_read(&file->values, &columns, &count, err))
        return false;
    file->layout = LAYOUT_HELD;
    file->held = columns[0];
    file->shape = file->held->shape;
    return true;
}

static bool read_header(struct column_file *file, struct error *err)
{
    struct file_image *image = &file->values;
    struct vector_header header = {0};
    if (!file_image_load(image, 0, OBJECT_HEADER_BYTES, err))
        return false;
    const uint8_t *bytes = image->bytes;
    if (bytes[0] == MAGIC_OBJECT)
        return read_object(file, err);
    bool is_paged = bytes[0] == MAGIC_PAGED, is_old_enum = !is_paged && bytes[1] != SECOND_BYTE;
    if (is_paged ? bytes[1] != SECOND_BYTE : bytes[0] != MAGIC_SIMPLE)
        return unknown_layout(file, err);
    file->start = is_paged ? PAGE_BYTES : is_old_enum ? OLD_ENUM_BYTES : sizeof header;
    if (!file_image_load(image, 0, file->start, err))
        return false;
    size_t header_offset = file->start - sizeof header;
    memcpy(&header, bytes + header_offset, sizeof header);
    int item_type = header.type - TYPE_NESTED;
    if (is_old_enum)
        return set_domain(file, 1, header_offset + 1, 4, err) && count_rows(file, header, err);
    if (is_paged && header.type == TYPE_ENUM)
        return set_domain(file, PAGE_DOMAIN_OFFSET, header_offset, 8, err) &&
               count_rows(file, header, err);
    if (is_paged && header.type == TYPE_NESTED)
        set_layout(file, LAYOUT_ITEMS, TYPE_ANY, 8);
    else if (type_is_simple(header.type) && header.type != TYPE_SYMBOL)
        set_layout(file, LAYOUT_VECTOR, header.type, type_width(header.type));
    else if (!is_paged && type_is_simple(item_type) && item_type != TYPE_SYMBOL)
        set_layout(file, LAYOUT_ENDS, item_type, 8);
    else
        return unknown_layout(file, err);
    return count_rows(file, header, err);
}

static bool open_items(struct column_file *file, struct file_opener *opener, struct error *err)
{
    g_autofree char *items = g_strconcat(file->values.path, column_file_suffixes[1], NULL);
    g_autofree char *names = g_strconcat(file->values.path, column_file_suffixes[2], NULL);
    file->cells.directory = file->values.scratch_directory;
    if (!file_image_open(&file->items, items, opener, err) ||
        !spill_reserve(&file->cells, file->shape.rows * sizeof(struct list_cell), err))
        return false;
    if (file->layout == LAYOUT_ENDS)
        return true;
    if (file_image_open(&file->item_names, names, opener, err)
            ? !(file->item_symbols = enumeration_read(names, opener, err))
            : err->system_code != ENOENT)
        return false;
    struct list_cell first = {0};
    struct error ignored; /* It comes again if the row is read. */
    if (load_rows(file, 0, 1, &ignored) && cell_from_item(file, 0, &first, &ignored))
        file->shape.type = MAX(first.type, TYPE_ANY);
    return true;
}

struct column_file *column_file_open_with(const char *path, struct file_opener *opener,
                                          struct error *err)
{
    struct column_file *file = g_new0(struct column_file, 1);
    if (!file_image_open(&file->values, path, opener, err) || !read_header(file, err) ||
        (file->shape.is_list && !file->held && file->shape.rows &&
         !open_items(file, opener, err))) {
        column_file_close(file);
        return NULL;
    }
    if (file->layout != LAYOUT_VECTOR)
        lazy_blocks_init(&file->checked, (file->shape.rows + ROWS_PER_BLOCK - 1) / ROWS_PER_BLOCK,
                         check_block, file);
    return file;
}

struct column_file *column_file_open(const char *path, struct error *err)
{
    return column_file_open_with(path, NULL, err);
}

struct column_file *column_file_holding(struct held_column *column)
{
    struct column_file *file = g_new(struct column_file, 1);
    *file = (struct column_file){.shape = column->shape, .layout = LAYOUT_HELD, .held = column};
    return file;
}

void column_file_close(struct column_file *file)
{
    if (!file)
        return;
    file_image_close(&file->values);
    file_image_close(&file->items);
    file_image_close(&file->item_names);
    enumeration_free(file->item_symbols);
    lazy_blocks_free(&file->checked);
    spill_free(&file->cells);
    held_column_free(file->held);
    g_free(file);
}

const struct column_shape *column_file_shape(const struct column_file *file)
{
    return &file->shape;
}

struct file_image *column_file_image(struct column_file *file, size_t which)
{
    struct file_image *images[COLUMN_FILES_MAX] = {&file->values, &file->items, &file->item_names};
    return images[which]->path ? images[which] : NULL;
}

size_t column_file_memory(const struct column_file *file)
{
    size_t cells = file->checked.filled * ROWS_PER_BLOCK * sizeof(struct list_cell);
    return file_image_memory(&file->values) + file_image_memory(&file->items) +
           (file->held ? file->held->memory : 0) + MIN(cells, file->cells.size) +
           MIN(file->blocks_patched * ROWS_PER_BLOCK, file->shape.rows) * file->width;
}

/* Rows may be sound although others in their block are not. */
static bool codes_need_no_help(struct column_file *file, uint64_t first, uint64_t count)
{
    return file->layout == LAYOUT_CODES &&
           load_rows(file, first, first + count, &(struct error){0}) &&
           codes_are_usual(file, first, count);
}

bool column_file_read(struct column_file *file, const struct enumeration *symbols, uint64_t first,
                      uint64_t count, struct column *out, struct error *err)
{
    assert(first + count <= file->shape.rows);
    if (file->held) {
        *out = file->held->column;
        return !file->held->failure ||
               error_set(err, "cannot read %s: %s", file->held->symbols->path, file->held->failure);
    }
    *out = (struct column){.form = FORM_PLAIN, .data = file->values.bytes + file->start};
    out->is_mapped = file_image_is_mapped(&file->values);
    out->is_whole = file->layout == LAYOUT_VECTOR && file_image_is_loaded(&file->values);
    if (file->layout == LAYOUT_VECTOR)
        return load_rows(file, first, first + count, err);
    atomic_store_explicit(&file->symbols, symbols, memory_order_relaxed);
    if (count &&
        !lazy_blocks_need(&file->checked, first / ROWS_PER_BLOCK,
                          (first + count - 1) / ROWS_PER_BLOCK + 1, err) &&
        !codes_need_no_help(file, first, count))
        return false;
    if (file->layout == LAYOUT_CODES) {
        out->form = file->width == 8 ? FORM_CODES64 : FORM_CODES32;
        out->domain = symbols->domain;
        out->is_mapped &= file->checked.filled == file->checked.count && !file->blocks_patched;
    } else {
        *out = (struct column){FORM_LISTS, file->cells.data, file->items.bytes,
                               file->item_symbols ? file->item_symbols->domain : NULL,
                               .is_mapped = file->cells.in_file};
    }
    out->is_whole = file->checked.filled == file->checked.count;
    return true;
}

/* The keys follow the values and the rows end the file. The hash table between is not needed. */
bool column_file_runs(struct column_file *file, const struct enumeration *symbols,
                      struct symbol_run **runs, size_t *count, bool *is_whole, struct error *err)
{
    struct file_image *image = &file->values;
    struct vector_header keys, starts;
    uint64_t rows = file->shape.rows, end = file->start + rows * file->width;
    size_t keys_at = (file->width == 8 ? end + 8 : align_up(end, 8)) + sizeof keys;
    if (!file_image_load(image, keys_at - sizeof keys, sizeof keys, err))
        return false;
    memcpy(&keys, image->bytes + keys_at - sizeof keys, sizeof keys);
    bool sound = keys.count <= rows && keys.attribute == ATTRIBUTE_UNIQUE &&
                 keys_at + keys.count * (file->width + 8) + sizeof starts + 8 <= image->size;
    size_t starts_at = image->size - (keys.count + 1) * 8;
    if (sound) {
        if (!file_image_load(image, keys_at, image->size - keys_at, err))
            return false;
        memcpy(&starts, image->bytes + starts_at - sizeof starts, sizeof starts);
        sound = starts.type == TYPE_LONG && starts.count == keys.count + 1 &&
                load_u64(image->bytes + starts_at) == 0 &&
                load_u64(image->bytes + image->size - 8) == rows;
    }
    g_autofree struct symbol_run *found = g_new(struct symbol_run, sound ? keys.count : 0);
    *count = 0;
    for (size_t i = 0; sound && i < keys.count; i++) {
        int64_t code = stored_at(file, keys_at + i * file->width);
        uint64_t first = load_u64(image->bytes + starts_at + i * 8);
        uint64_t next = load_u64(image->bytes + starts_at + i * 8 + 8);
        if ((uint64_t)code < symbols->stored || usual_code(file, symbols, &code, err))
            found[(*count)++] =
                (struct symbol_run){symbols->domain->ids[code], first, next - first};
        sound = first < next;
    }
    if (!sound)
        return error_set(err, "the p# index at the end of %s is damaged or cut short", image->path);
    *runs = g_steal_pointer(&found);
    *is_whole = *count == keys.count;
    return true;
}
