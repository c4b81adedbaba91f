#include "store/disk/saved_object.h"

#include <glib.h>

#include "store/disk/column_layout.h"
#include "store/formats/ipc.h"

#define OBJECT_OFFSET 2
#define SORTED_DICT 127

struct reading {
    struct file_image *image;
    GPtrArray *columns;
    bool failed;
    struct error *err;
};

/* One column's symbols, numbered as they come. */
struct numbering {
    GHashTable *codes;
    GArray *names;
};

static void copy_items(uint8_t *to, const struct value *from, struct numbering *numbering)
{
    if (item_type(from) != TYPE_SYMBOL) {
        if (from->count)
            memcpy(to, from->data, from->count * type_width(item_type(from)));
        return;
    }
    for (int64_t i = 0; i < from->count; i++) {
        void *key = GUINT_TO_POINTER(from->symbols[i]);
        uint32_t next = GPOINTER_TO_UINT(g_hash_table_lookup(numbering->codes, key));
        if (!next) {
            next = g_array_append_val(numbering->names, from->symbols[i])->len;
            g_hash_table_insert(numbering->codes, key, GUINT_TO_POINTER(next));
        }
        store_u32(to + i * sizeof next, next - 1);
    }
}

static void hold_lists(struct held_column *held, const struct value *list,
                       struct numbering *numbering)
{
    struct list_cell *cells = g_new0(struct list_cell, list->count + 1);
    held->column = (struct column){.form = FORM_LISTS, .data = cells};
    for (int64_t i = 0; i < list->count; i++) {
        const struct value *item = list->items[i];
        if (!is_atom(item) && !is_vector(item) && (item->type || item->count)) {
            held->failure = g_strdup_printf("row %zd is a %s, not a simple list or an atom",
                                            (ssize_t)i, value_kind(item));
            return;
        }
        cells[i] = (struct list_cell){held->memory, item->count, item->type};
        held->memory += item->count * type_width(item_type(item));
    }
    uint8_t *items = g_malloc(held->memory + 1);
    for (int64_t i = 0; i < list->count; i++)
        copy_items(items + cells[i].offset, list->items[i], numbering);
    held->column.items = items;
    held->memory += list->count * sizeof *cells;
    held->shape.type = list->count ? MAX(cells[0].type, TYPE_ANY) : TYPE_ANY;
}

static void hold(struct reading *reading, const char *name, const struct value *list, bool is_key)
{
    struct held_column *held = g_new(struct held_column, 1);
    *held = (struct held_column){
        .name = g_strdup(name),
        .is_key = is_key,
        .shape = {.is_list = !is_vector(list), .rows = list->count},
    };
    g_ptr_array_add(reading->columns, held);
    g_autoptr(GHashTable) codes = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) names = g_array_new(false, false, sizeof(symbol_id));
    struct numbering numbering = {codes, names};
    if (is_vector(list)) {
        held->shape.type = item_type(list);
        held->memory = list->count * type_width(item_type(list));
        uint8_t *data = g_malloc(held->memory + 1);
        copy_items(data, list, &numbering);
        held->column = (struct column){
            .form = list->type == TYPE_SYMBOL ? FORM_CODES32 : FORM_PLAIN, .data = data};
    } else if (is_list(list)) {
        hold_lists(held, list, &numbering);
    } else {
        held->failure = g_strdup_printf("it is a %s, not a list", value_kind(list));
    }
    held->symbols =
        enumeration_new(reading->image->path, (symbol_id *)names->data, names->len, reading->err);
    reading->failed |= !held->symbols;
    held->column.domain = held->symbols ? held->symbols->domain : NULL;
}

static void hold_table(struct reading *reading, const struct value *table, bool is_key)
{
    for (int64_t i = 0; i < table->names->count; i++)
        hold(reading, symbol_text(table->names->symbols[i]), table->columns->items[i], is_key);
}

/* A general list that was appended to has a stale count, so its items are read to the end. */
static struct value *decode_items(const struct file_image *image)
{
    size_t count = 0, used;
    for (size_t at = OBJECT_HEADER_BYTES, mark = pool_mark(); at < image->size;
         at += used, count++) {
        ipc_decode(image->bytes + at, image->size - at, false, &used);
        pool_drain(mark);
    }
    struct value *list = list_new(count);
    for (size_t at = OBJECT_HEADER_BYTES, i = 0; i < count; at += used, i++)
        list_set(list, i, ipc_decode(image->bytes + at, image->size - at, false, &used));
    return list;
}

static void decode(void *context)
{
    struct reading *reading = context;
    const struct file_image *image = reading->image;
    size_t size = image->size - OBJECT_OFFSET, used = size;
    struct value *object = image->bytes[OBJECT_OFFSET] == TYPE_ANY
                               ? decode_items(image)
                               : ipc_decode(image->bytes + OBJECT_OFFSET, size, false, &used);
    if (used != size)
        raise_error("badmsg", "%zu bytes follow the object", size - used);
    if (is_keyed_table(object)) {
        hold_table(reading, object->keys, true);
        hold_table(reading, object->values, false);
    } else if (object->type == VALUE_TABLE) {
        hold_table(reading, object, false);
    } else {
        hold(reading, NULL, object, false);
    }
}

bool saved_object_is_table(struct file_image *image)
{
    struct error ignored;
    if (!file_image_load(image, 0, OBJECT_HEADER_BYTES, &ignored))
        return false;
    const uint8_t *type = image->bytes + OBJECT_OFFSET;
    return image->bytes[0] == MAGIC_OBJECT &&
           type[*type == VALUE_DICT || *type == SORTED_DICT] == VALUE_TABLE;
}

bool saved_object_read(struct file_image *image, struct held_column ***columns, size_t *count,
                       struct error *err)
{
    if (!file_image_load(image, 0, MAX(image->size, OBJECT_HEADER_BYTES), err))
        return false;
    struct reading reading = {image, g_ptr_array_new(), .err = err};
    struct query_error error;
    size_t mark = pool_mark();
    if (!protect(decode, &reading, &error)) {
        reading.failed = true;
        error_set(err, "%s is damaged, or holds what tickd cannot read: %s", image->path,
                  error.text);
    }
    pool_drain(mark);
    for (size_t i = 0; reading.failed && i < reading.columns->len; i++)
        held_column_free(reading.columns->pdata[i]);
    *count = reading.columns->len;
    *columns = (struct held_column **)g_ptr_array_free(reading.columns, reading.failed);
    return !reading.failed;
}

void held_column_free(struct held_column *column)
{
    if (!column)
        return;
    g_free(column->name);
    g_free(column->failure);
    g_free((void *)column->column.data);
    g_free((void *)column->column.items);
    enumeration_free(column->symbols);
    g_free(column);
}
