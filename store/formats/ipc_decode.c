#include "store/formats/ipc.h"

#include "store/formats/ipc_codes.h"

struct reader {
    const uint8_t *start, *at, *end;
    bool big_endian;
};

static struct value *read_object(struct reader *in, int depth);

static _Noreturn void raise_truncated(const struct reader *in)
{
    raise_error("truncated", "the object at byte %td needs more than the %td bytes that are left",
                in->at - in->start, in->end - in->at);
}

static _Noreturn void raise_bad(const struct reader *in, const char *what, int number)
{
    raise_error("badmsg", "%s %d before byte %td", what, number, in->at - in->start);
}

ALWAYS_INLINE const uint8_t *take(struct reader *in, size_t size)
{
    if (size > (size_t)(in->end - in->at))
        raise_truncated(in);
    in->at += size;
    return in->at - size;
}

/* Of items that take at least `least` bytes each. */
static uint32_t read_count(struct reader *in, size_t least)
{
    const uint8_t *bytes = take(in, 4);
    uint32_t count = in->big_endian ? load_be32(bytes) : load_u32(bytes);
    if (count > INT32_MAX)
        raise_bad(in, "a negative count", (int32_t)count);
    if (count * least > (size_t)(in->end - in->at))
        raise_truncated(in);
    return count;
}

static char read_attribute(struct reader *in)
{
    uint8_t code = *take(in, 1);
    if (code >= sizeof WIRE_ATTRIBUTES - 1)
        raise_bad(in, "an unknown attribute", code);
    return WIRE_ATTRIBUTES[code];
}

static const char *read_text(struct reader *in, size_t *length)
{
    *length = strnlen((const char *)in->at, in->end - in->at);
    return (const char *)take(in, *length + 1);
}

static symbol_id read_symbol(struct reader *in)
{
    size_t length;
    const char *text = read_text(in, &length);
    return symbol_from(text, length);
}

/* Interning takes a lock, so a long vector remembers the short texts that it has met. */
static void read_many_symbols(struct reader *in, symbol_id *ids, size_t count)
{
    enum { BITS = 12 };
    uint64_t *texts = scratch_zeroed(1 << BITS, sizeof *texts);
    symbol_id *known = scratch_zeroed(1 << BITS, sizeof *known);
    for (size_t i = 0; i < count; i++) {
        uint64_t word = in->end - in->at >= 8 ? load_u64(in->at) : UINT64_MAX;
        uint64_t nuls = (word - 0x0101010101010101) & ~word & 0x8080808080808080;
        if (i % 65536 == 0)
            statement_check();
        if (!nuls) {
            ids[i] = read_symbol(in);
            continue;
        }
        word &= nuls ^ (nuls - 1);
        size_t slot = word * 0x9e3779b97f4a7c15 >> (64 - BITS);
        if (texts[slot] == word) {
            in->at += __builtin_ctzll(nuls) / 8 + 1;
        } else {
            texts[slot] = word;
            known[slot] = read_symbol(in);
        }
        ids[i] = known[slot];
    }
}

static void swap_bytes(uint8_t *data, size_t width, size_t count)
{
    for (size_t i = 0; i < count; i++, data += width)
        if (width == 8)
            store_u64(data, load_be64(data));
        else if (width == 4)
            store_u32(data, load_be32(data));
        else if (width == 2)
            store_u16(data, load_be16(data));
}

static void read_items(struct reader *in, enum type type, void *items, size_t count)
{
    size_t width = type_width(type);
    if (type == TYPE_SYMBOL && count >= 1024) {
        read_many_symbols(in, items, count);
    } else if (type == TYPE_SYMBOL) {
        for (size_t i = 0; i < count; i++)
            ((symbol_id *)items)[i] = read_symbol(in);
    } else if (type == TYPE_BOOLEAN) {
        const uint8_t *bytes = take(in, count);
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)items)[i] = bytes[i] != 0;
    } else {
        memcpy(items, take(in, count * width), count * width);
        if (in->big_endian)
            swap_bytes(items, width, count);
    }
}

static struct value *read_objects(struct reader *in, size_t count, int depth)
{
    struct value *list = list_new(count);
    size_t mark = pool_mark();
    for (size_t i = 0; i < count; i++) {
        list_set(list, i, read_object(in, depth + 1));
        pool_drain(mark);
    }
    return list;
}

static struct value *read_list(struct reader *in, enum type type, int depth)
{
    char attribute = read_attribute(in);
    struct value *list;
    if (type == TYPE_ANY) {
        list = read_objects(in, read_count(in, 2), depth);
        /* Unlike q, other clients send like atoms as a general list. */
        if (list->count && is_atom(list->items[0]))
            list = list_collapse(list);
    } else {
        list = vector_new(type, read_count(in, type == TYPE_SYMBOL ? 1 : type_width(type)));
        read_items(in, type, list->data, list->count);
    }
    list->attribute = attribute;
    return list;
}

static struct value *read_table(struct reader *in, int depth)
{
    char attribute = read_attribute(in);
    struct value *columns = read_object(in, depth);
    if (columns->type != VALUE_DICT)
        raise_bad(in, "a table whose columns have type", columns->type);
    struct value *table = table_new(columns->keys, columns->values);
    table->attribute = attribute;
    return table;
}

static struct value *read_lambda(struct reader *in, int depth)
{
    struct value *space = atom_symbol(read_symbol(in)), *text = read_object(in, depth + 1);
    if (text->type != TYPE_CHAR)
        raise_bad(in, "a lambda whose text has type", text->type);
    return value_wrap(VALUE_LAMBDA, NULL, list_of(text, &generic_null, space));
}

static struct value *read_primitive(struct reader *in, int type)
{
    uint8_t code = *take(in, 1);
    if (type == VALUE_UNARY && (code == 0 || code == WIRE_ELIDED))
        return code ? &elided : &generic_null;
    const char *name = wire_primitive_name(type, code);
    if (!name)
        raise_bad(in, "an unknown primitive", code);
    return value_wrap(type, NULL, list_of(string_from(name), atom_from(TYPE_BYTE, &code)));
}

static struct value *read_compound_function(struct reader *in, int type, int depth)
{
    size_t count = type >= VALUE_EACH ? 1 : read_count(in, 2);
    if (type < VALUE_EACH && count < 2)
        raise_bad(in, "a function whose parts number", count);
    return value_wrap(type, NULL, read_objects(in, count, depth));
}

static _Noreturn void raise_carried_error(struct reader *in)
{
    size_t length;
    const char *text = read_text(in, &length);
    struct query_error error = {.offset = NO_OFFSET};
    memcpy(error.name, text, MIN(strcspn(text, ":"), sizeof error.name - 1));
    memcpy(error.text, text, MIN(length, sizeof error.text - 1));
    raise_again(&error);
}

static struct value *read_object(struct reader *in, int depth)
{
    if (depth > VALUE_DEPTH_MAX)
        raise_error("limit", "values nest at most %d deep", VALUE_DEPTH_MAX);
    int type = (int8_t)*take(in, 1);
    if (type_is_simple(-type)) {
        alignas(8) uint8_t atom[16];
        read_items(in, -type, atom, 1);
        return atom_from(-type, atom);
    }
    if (type == TYPE_ANY || type_is_simple(type))
        return read_list(in, type, depth);
    switch (type) {
    case VALUE_TABLE:
        return read_table(in, depth + 1);
    case VALUE_DICT:
    case WIRE_SORTED_DICT: {
        struct value *keys = read_object(in, depth + 1);
        struct value *dict = dict_new(keys, read_object(in, depth + 1));
        dict->attribute = type == WIRE_SORTED_DICT ? 's' : 0;
        return dict;
    }
    case VALUE_LAMBDA:
        return read_lambda(in, depth);
    case VALUE_UNARY ... VALUE_ITERATOR:
        return read_primitive(in, type);
    case VALUE_PROJECTION ... VALUE_EACH_LEFT:
        return read_compound_function(in, type, depth);
    case WIRE_ERROR:
        raise_carried_error(in);
    default:
        raise_bad(in, "an object of the unsupported type", type);
    }
}

struct value *ipc_decode(const uint8_t *data, size_t size, bool big_endian, size_t *used)
{
    struct reader in = {data, data, data + size, big_endian};
    size_t mark = pool_mark();
    struct value *value = pool_keep(mark, read_object(&in, 0));
    *used = in.at - data;
    return value;
}

struct value *ipc_decode_message(const uint8_t *message, size_t size, size_t limit)
{
    struct ipc_header header;
    struct error err;
    if (size < IPC_HEADER_SIZE)
        raise_error("truncated", "a message of %zu bytes has no header", size);
    if (!ipc_header_read(message, &header, &err))
        raise_failure("badmsg", &err);
    if (header.size != size)
        raise_error("badmsg", "a message of %zu bytes claims to have %zu", size, header.size);
    size_t mark = pool_mark(), plain_size = size, used;
    const uint8_t *body = message + IPC_HEADER_SIZE;
    if (header.compressed) {
        if (!ipc_expanded_size(message, size, limit, &plain_size, &err))
            raise_failure("badmsg", &err);
        uint8_t *plain = scratch_new(plain_size - IPC_HEADER_SIZE, 1);
        if (!ipc_expand(message, size, plain, plain_size - IPC_HEADER_SIZE, &err))
            raise_failure("badmsg", &err);
        body = plain;
    }
    size_t body_size = plain_size - IPC_HEADER_SIZE;
    struct value *value = ipc_decode(body, body_size, header.big_endian, &used);
    if (used != body_size)
        raise_error("badmsg", "%zu bytes follow the message's object", body_size - used);
    return pool_keep(mark, value);
}
