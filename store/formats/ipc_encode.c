/* A message begins with its size, so one walk runs twice: to measure, and then to write. */
#include "store/formats/ipc.h"

#include "store/formats/ipc_codes.h"
#include "store/query/evaluate.h"

#define SYMBOL_BLOCK 4096

struct writer {
    struct output *out; /* NULL while measuring. */
    size_t size;
    /* Short symbols by the low bits of their id. Made for the first long vector. */
    struct spelling {
        uint64_t text;
        symbol_id id;
        uint32_t size; /* With the NUL. */
    } * spellings;
};

static void write_object(struct writer *w, const struct value *value);

ALWAYS_INLINE void write_bytes(struct writer *w, const void *data, size_t size)
{
    w->size += size;
    if (w->out && size > 16)
        output_write(w->out, data, size);
    else if (w->out && size)
        w->out->at = mempcpy(output_room(w->out, 16), data, size);
}

static void write_byte(struct writer *w, uint8_t byte)
{
    write_bytes(w, &byte, 1);
}

static void write_count(struct writer *w, uint32_t count)
{
    write_bytes(w, &count, sizeof count);
}

static void write_attribute(struct writer *w, char attribute)
{
    const char *codes = WIRE_ATTRIBUTES;
    write_byte(w, (const char *)memchr(codes, attribute, sizeof WIRE_ATTRIBUTES) - codes);
}

static void write_symbol(struct writer *w, symbol_id id)
{
    write_bytes(w, symbol_text(id), symbol_length(id) + 1);
}

ALWAYS_INLINE const struct spelling *spell(struct spelling *spellings, symbol_id id)
{
    struct spelling *spelling = &spellings[id % SYMBOL_BLOCK];
    if (UNLIKELY(spelling->id != id || !spelling->size)) {
        *spelling = (struct spelling){0, id, symbol_length(id) + 1};
        memcpy(&spelling->text, symbol_text(id), MIN(spelling->size, 8));
    }
    return spelling;
}

static void write_symbol_block(struct writer *w, const symbol_id *ids, size_t count)
{
    struct spelling *spellings = w->spellings;
    if (!w->out) {
        size_t size = 0;
        for (size_t i = 0; i < count; i++)
            size += spell(spellings, ids[i])->size;
        w->size += size;
        return;
    }
    char *at = output_room(w->out, 8 * count);
    for (size_t i = 0; i < count; i++) {
        struct spelling spelling = *spell(spellings, ids[i]);
        if (LIKELY(spelling.size <= 8)) {
            store_u64(at, spelling.text);
            at += spelling.size;
        } else {
            w->out->at = at;
            write_symbol(w, ids[i]);
            at = output_room(w->out, 8 * (count - i));
        }
    }
    w->out->at = at;
}

static void write_items(struct writer *w, const struct value *value)
{
    size_t count = value->count;
    if (item_type(value) != TYPE_SYMBOL) {
        write_bytes(w, value->data, count * type_width(item_type(value)));
    } else if (count < SYMBOL_BLOCK / 4) {
        for (size_t i = 0; i < count; i++)
            write_symbol(w, value->symbols[i]);
    } else {
        if (!w->spellings)
            w->spellings = scratch_zeroed(SYMBOL_BLOCK, sizeof *w->spellings);
        for (size_t first = 0; first < count; first += SYMBOL_BLOCK)
            write_symbol_block(w, value->symbols + first, MIN(SYMBOL_BLOCK, count - first));
    }
}

static void check_size(const struct writer *w)
{
    if (w->size > IPC_MESSAGE_MAX - IPC_HEADER_SIZE)
        raise_error("limit", "the result is larger than the 2 GB that a kdb+ message holds; ask "
                             "for fewer rows or columns");
}

static void write_objects(struct writer *w, const struct value *list)
{
    statement_check();
    for (int64_t i = 0; i < list->count; i++) {
        write_object(w, list->items[i]);
        check_size(w);
    }
}

static void write_lambda(struct writer *w, symbol_id space, const char *text, size_t length)
{
    write_byte(w, VALUE_LAMBDA);
    write_symbol(w, space);
    write_bytes(w, (uint8_t[]){TYPE_CHAR, 0}, 2);
    write_count(w, length);
    write_bytes(w, text, length);
}

/* What is built in here but written in k there travels as a lambda whose text is its name. */
static void write_builtin(struct writer *w, const char *name)
{
    for (int type = VALUE_UNARY; type <= VALUE_ITERATOR; type++)
        for (unsigned code = WIRE_PRIMITIVES_MAX; code-- > 0;) {
            const char *known = wire_primitive_name(type, code);
            if (known && strcmp(known, name) == 0) {
                write_bytes(w, (uint8_t[]){type, code}, 2);
                return;
            }
        }
    write_lambda(w, SYMBOL_NULL, name, strlen(name));
}

static void write_function(struct writer *w, const struct value *function)
{
    const struct value *parts = function->parts;
    if (function == &generic_null || function == &elided) {
        write_bytes(w, (uint8_t[]){VALUE_UNARY, function == &elided ? WIRE_ELIDED : 0}, 2);
    } else if (function->type >= VALUE_PROJECTION) {
        write_byte(w, function->type);
        if (function->type < VALUE_EACH)
            write_count(w, parts->count);
        write_objects(w, parts);
    } else if (function->type == VALUE_LAMBDA && parts) {
        bool has_space = parts->count > 2 && parts->items[2]->type == -TYPE_SYMBOL;
        write_lambda(w, has_space ? parts->items[2]->symbols[0] : SYMBOL_NULL,
                     parts->items[0]->chars, parts->items[0]->count);
    } else if (function->builtin) {
        write_builtin(w, function->builtin->name);
    } else {
        assert(parts);
        write_bytes(w, (uint8_t[]){function->type, parts->items[1]->bytes[0]}, 2);
    }
}

static void write_object(struct writer *w, const struct value *value)
{
    if (is_function(value)) {
        write_function(w, value);
        return;
    }
    bool is_step = value->type == VALUE_DICT && value->attribute == 's';
    write_byte(w, is_step ? WIRE_SORTED_DICT : value->type);
    if (value->type == VALUE_TABLE || value->type == VALUE_DICT) {
        if (value->type == VALUE_TABLE) {
            write_attribute(w, value->attribute);
            write_byte(w, VALUE_DICT);
        }
        write_object(w, value->keys);
        write_object(w, value->values);
        return;
    }
    if (value->type >= TYPE_COUNT)
        raise_error("type", "a stored table cannot be serialized; select from it first");
    if (is_list(value)) {
        write_attribute(w, value->attribute);
        write_count(w, value->count);
    }
    if (value->type == TYPE_ANY)
        write_objects(w, value);
    else
        write_items(w, value);
}

void ipc_encode(struct output *out, const struct value *value)
{
    write_object(&(struct writer){.out = out}, value);
}

static void write_header(struct output *out, enum ipc_kind kind, size_t body_size)
{
    ipc_header_write((uint8_t *)output_room(out, IPC_HEADER_SIZE), kind,
                     IPC_HEADER_SIZE + body_size);
    out->at += IPC_HEADER_SIZE;
}

void ipc_encode_message(struct output *out, enum ipc_kind kind, const struct value *value)
{
    struct writer measure = {0};
    write_object(&measure, value);
    check_size(&measure);
    write_header(out, kind, measure.size);
    write_object(&(struct writer){.out = out, .spellings = measure.spellings}, value);
}

void ipc_encode_error(struct output *out, const char *text)
{
    size_t size = strlen(text) + 1;
    write_header(out, IPC_RESPONSE, 1 + size);
    output_char(out, WIRE_ERROR);
    output_write(out, text, size);
}

struct value *ipc_to_bytes(const struct value *value)
{
    size_t mark = pool_mark();
    struct output *out = output_in_memory();
    ipc_encode_message(out, IPC_ASYNC, value);
    return pool_keep(mark, vector_from(TYPE_BYTE, out->start, output_held(out)));
}
