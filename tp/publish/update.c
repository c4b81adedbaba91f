#include "tp/publish/update_private.h"

#define WIRE_TABLE 98
#define WIRE_DICT 99

ALWAYS_INLINE bool has_bytes(const struct update *update, size_t count)
{
    return LIKELY(count <= (size_t)(update->end - update->at));
}

/* The bytes before the first zero of a word, or 8. */
ALWAYS_INLINE size_t word_length(uint64_t word)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t zeros = (word - ones) & ~word & ones * 0x80;
    return zeros ? __builtin_ctzll(zeros) / 8 : 8;
}

/* Moves past symbols until one may be long or few are left, and gives how many are. */
static NEVER_INLINE size_t skip_short_symbols(struct update *update, size_t count)
{
    while (count >= 8 && has_bytes(update, WINDOW)) {
        uint64_t nuls = find_nuls(update->at), run = ~nuls;
        size_t found = __builtin_popcountll(nuls);
        for (size_t shift = 1; shift <= 4; shift *= 2)
            run &= run >> shift;
        if (found > count || run & run >> 1) /* Nine letters in a row. */
            break;
        update->at += WINDOW - __builtin_clzll(nuls);
        count -= found;
    }
    return count;
}

/* Moves past symbols, and notes the most and the sum of what they put in a tail. */
ALWAYS_INLINE bool skip_symbols(struct update *update, size_t count, size_t *most, size_t *sum)
{
    if (count >= 8)
        count = skip_short_symbols(update, count);
    const uint8_t *at = update->at, *end = update->end;
    for (; count; count--) {
        size_t length = end - at >= 8 ? word_length(load_u64(at)) : 8;
        if (UNLIKELY(length == 8)) {
            const uint8_t *nul = memchr(at, 0, end - at);
            if (!nul)
                return false;
            length = nul - at;
            *most = MAX(*most, length > 8 ? length : 0);
            *sum += length > 8 ? length : 0;
        }
        at += length + 1;
    }
    update->at = at;
    return true;
}

/* An atom, a vector, or the head of a general list. `*as_list` is its size as one row's list. */
ALWAYS_INLINE enum count read_flat(struct update *update, struct wire_column *column,
                                   size_t *as_list)
{
    if (!has_bytes(update, 1))
        return COUNT_TRUNCATED;
    *column = (struct wire_column){.object = update->at, .count = 1, .type = *update->at};
    int type = abs(column->type);
    size_t head = column->type < 0 ? 1 : LIST_HEAD, most = 0;
    if (UNLIKELY(type >= TYPE_COUNT || (type && !type_info[type].name)))
        return COUNT_SCHEMA_MISMATCH;
    if (!has_bytes(update, head))
        return COUNT_TRUNCATED;
    if (column->type >= 0)
        column->count = load_u32(update->at + 2);
    column->data = update->at += head;
    *as_list = (size_t)column->count * (type == TYPE_SYMBOL ? 8 : type ? type_width(type) : 0);
    if (type == TYPE_SYMBOL) {
        if (!skip_symbols(update, column->count, &most, as_list))
            return COUNT_TRUNCATED;
        column->tail = MIN(most, UINT32_MAX);
        return COUNT_STORED;
    }
    if (!has_bytes(update, *as_list))
        return COUNT_TRUNCATED;
    update->at += *as_list;
    return COUNT_STORED;
}

static NEVER_INLINE enum count read_items(struct update *update, struct wire_column *list,
                                          size_t count)
{
    for (; count; count--) {
        struct wire_column item;
        size_t size;
        enum count result = read_flat(update, &item, &size);
        if (result != COUNT_STORED)
            return result;
        /* q cannot tell a string of one letter from a char. */
        if ((item.type == TYPE_ANY && item.count) || (item.type < 0 && item.type != -TYPE_CHAR)) {
            list->item_types |= NESTED_TOO_DEEP;
            if (item.type == TYPE_ANY)
                return COUNT_SCHEMA_MISMATCH;
        }
        list->item_types |= item.count ? UINT32_C(1) << abs(item.type) : 0;
        list->tail = MAX(list->tail, MIN(size, UINT32_MAX));
    }
    return COUNT_STORED;
}

/* The list of columns, or of a row's values. `*count` is how many were read whole. */
static enum count read_values(struct update *update, size_t *count)
{
    if (!has_bytes(update, LIST_HEAD))
        return has_bytes(update, 1) && *update->at > TYPE_SYMBOL ? COUNT_BAD_MESSAGE
                                                                 : COUNT_TRUNCATED;
    uint8_t type = *update->at;
    size_t wanted = load_u32(update->at + 2), size = 0;
    if (type != TYPE_ANY && type != TYPE_SYMBOL)
        return COUNT_BAD_MESSAGE;
    if (wanted > COUNT_OF(update->sent))
        return COUNT_BAD_LENGTH;
    update->at += LIST_HEAD;
    for (struct wire_column *column = update->sent; *count < wanted; column++, ++*count) {
        enum count result = COUNT_STORED;
        if (UNLIKELY(type == TYPE_SYMBOL)) { /* A row of nothing but symbols. */
            size_t most = 0;
            *column = (struct wire_column){.data = update->at, .count = 1, .type = -TYPE_SYMBOL};
            result = skip_symbols(update, 1, &most, &size) ? result : COUNT_TRUNCATED;
            column->tail = MIN(most, UINT32_MAX);
        } else if ((result = read_flat(update, column, &size)) == COUNT_STORED &&
                   UNLIKELY(column->type == TYPE_ANY)) {
            result = read_items(update, column, column->count);
        }
        if (UNLIKELY(result != COUNT_STORED))
            return result;
    }
    return COUNT_STORED;
}

static bool read_name(struct update *update, const char **name, size_t *length)
{
    struct wire_column text;
    size_t size;
    if (read_flat(update, &text, &size) != COUNT_STORED ||
        (text.type != -TYPE_SYMBOL && abs(text.type) != TYPE_CHAR))
        return false;
    *name = (const char *)text.data;
    *length = update->at - text.data - (text.type == -TYPE_SYMBOL);
    return true;
}

bool update_open(struct update *update, const uint8_t *bytes, size_t size)
{
    if (size < LIST_HEAD || bytes[0] != TYPE_ANY || load_u32(bytes + 2) != 3)
        return false;
    update->at = bytes + LIST_HEAD;
    update->end = bytes + size;
    return read_name(update, &update->function, &update->function_length) &&
           read_name(update, &update->table_name, &update->table_name_length);
}

static bool is_named(const char *name, const char *text, size_t length)
{
    size_t at = 0;
    while (at < length && name[at] && name[at] == text[at])
        at++;
    return at == length && !name[at];
}

bool update_is_for(const struct update *update, const char *function)
{
    return is_named(function, update->function, update->function_length);
}

int update_table(const struct update *update, const struct schema *schema)
{
    for (size_t t = 0; t < schema->table_count; t++)
        if (is_named(schema->tables[t].name, update->table_name, update->table_name_length))
            return t;
    return -1;
}

/* Moves into a table or dictionary, as far as its values. Gives no names for a plain list. */
static enum count read_names(struct update *update, struct wire_column *names)
{
    *names = (struct wire_column){0};
    if (has_bytes(update, 1) && *update->at == WIRE_TABLE) {
        if (!has_bytes(update, 3))
            return COUNT_TRUNCATED;
        update->at += 2;
    }
    if (!has_bytes(update, 1) || *update->at != WIRE_DICT)
        return COUNT_STORED;
    update->at++;
    size_t size;
    enum count result = read_flat(update, names, &size);
    return result == COUNT_TRUNCATED || names->type == TYPE_SYMBOL ? result : COUNT_BAD_MESSAGE;
}

enum count update_read(struct update *update, struct wire_column *names, size_t *count)
{
    *count = 0;
    enum count result = read_names(update, names);
    if (LIKELY(result == COUNT_STORED))
        result = read_values(update, count);
    return result == COUNT_STORED && names->data && names->count != *count ? COUNT_BAD_MESSAGE
                                                                           : result;
}

void update_enlist(struct update *update, struct wire_column *column)
{
    const uint8_t *resume = update->at;
    *column = (struct wire_column){.data = update->at = column->object, .count = 1};
    read_items(update, column, 1);
    update->at = resume;
}
