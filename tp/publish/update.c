#include "tp/publish/update.h"

#include <emmintrin.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "store/calendar.h"

#define TIME_OF_DAY_LIMIT (2 * NS_PER_DAY)
#define WIRE_TABLE 98
#define WIRE_DICT 99
#define WINDOW 64   /* Bytes of symbols that are looked at together. */
#define LIST_HEAD 6 /* Type, attribute and count. */
#define NESTED_TOO_DEEP (UINT32_C(1) << TYPE_ANY)

#define refuse(reason, err, ...) (error_format(err, 0, __VA_ARGS__), COUNT_##reason)

const char *date_column_name(const struct table_def *table)
{
    return table_find_column(table, "date") < 0 ? "date" : "tradingDate";
}

/* Reading */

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

/* A bit for each NUL of the window. Finding them together breaks the chain from one symbol's length
 * to the next one's address. */
ALWAYS_INLINE uint64_t find_nuls(const uint8_t *window)
{
    uint64_t nuls = 0;
#pragma GCC unroll 4
    for (size_t at = 0; at < WINDOW; at += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(window + at));
        nuls |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) << at;
    }
    return nuls;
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
    *count = 0;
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

/* Matching what was sent to the table's columns */

static enum count bind_by_name(struct update *update, const char *names, size_t count,
                               struct error *err)
{
    const struct table_def *def = update->def;
    for (size_t c = 0; c < def->column_count; c++)
        update->columns[c].data = NULL;
    for (size_t i = 0, next = 0; i < count; i++, names += strlen(names) + 1) {
        bool in_order = next < def->column_count && strcmp(def->columns[next].name, names) == 0;
        int c = in_order ? (int)next : table_find_column(def, names);
        if (c < 0 && strcmp(names, date_column_name(def)) != 0)
            return refuse(SCHEMA_MISMATCH, err, "%s has no column %.100s", def->name, names);
        struct wire_column *column = c < 0 ? &update->date : &update->columns[c];
        if (column->data)
            return refuse(SCHEMA_MISMATCH, err, "the column %s is given twice", names);
        *column = update->sent[i];
        next = c + 1;
    }
    return update->columns[COLUMN_SYM].data
               ? COUNT_STORED
               : refuse(SCHEMA_MISMATCH, err, "the column sym of %s is missing", def->name);
}

/* Strings in place of symbols count, so that the refusal names sym. So does a list of rows, which a
 * log's reader then refuses for its lack of times. An idle feed's columns are empty and untyped. */
static bool begins_with_sym(const struct update *update, size_t count)
{
    const struct wire_column *first = update->sent;
    if (UNLIKELY(!count || (first->type == TYPE_ANY && !first->count)))
        return count &&
               count + !!update->recv_column + !!update->rev_column < update->def->column_count;
    int8_t type = first->type == TYPE_ANY ? (int8_t)*first->data : first->type;
    return abs(type) == TYPE_SYMBOL || abs(type) == TYPE_CHAR;
}

/* Its first item holds atoms of several types, which no column does. */
static bool is_list_of_rows(const struct update *update, size_t count)
{
    uint32_t types = count ? update->sent->item_types : 0;
    return types & NESTED_TOO_DEEP && __builtin_popcount(types & ~NESTED_TOO_DEEP) > 1;
}

/* With one column too few, the type at recvTime's place tells which of the plant's two it is. */
static bool leaves_out_rev(const struct update *update, size_t first, size_t count)
{
    size_t missing = update->def->column_count - first - count;
    size_t recv = update->recv_column, rev = update->rev_column;
    if (!rev || !recv || missing != 1)
        return rev && missing;
    return abs(update->sent[recv - first - (rev < recv)].type) == TYPE_TIMESTAMP;
}

static enum count bind_by_place(struct update *update, size_t count, struct error *err)
{
    const struct table_def *def = update->def;
    if (UNLIKELY(is_list_of_rows(update, count)))
        return refuse(BAD_MESSAGE, err, "%s takes a list of columns, but got rows; flip them",
                      def->name);
    size_t first = begins_with_sym(update, count), all = def->column_count - first;
    size_t no_rev = leaves_out_rev(update, first, count) ? update->rev_column : SIZE_MAX;
    all -= no_rev != SIZE_MAX;
    size_t left_out = update->recv_column && count == all - 1 ? update->recv_column : SIZE_MAX;
    if (count != all && left_out == SIZE_MAX) {
        size_t wanted = all - (update->recv_column != 0);
        size_t edge = MIN(first + count, def->column_count - 1);
        return refuse(BAD_LENGTH, err, "%s takes %zu columns %s time, but got %zu: %s %s",
                      def->name, wanted, first ? "without" : "with", count,
                      count < wanted ? "the first one missing is" : "there is none after",
                      def->columns[edge].name);
    }
    const struct wire_column *sent = update->sent;
    for (size_t c = 0; c < def->column_count; c++)
        if (c < first || c == left_out || c == no_rev)
            update->columns[c].data = NULL;
        else
            update->columns[c] = *sent++;
    return COUNT_STORED;
}

/* Checking */

static bool is_time_of_day(int type)
{
    return type >= TYPE_TIMESPAN && type <= TYPE_TIME;
}

static bool widens(int from, enum type to)
{
    if (to == TYPE_TIMESPAN)
        return is_time_of_day(from);
    if (to == TYPE_FLOAT)
        return from >= TYPE_BYTE && from <= TYPE_REAL;
    if (to == TYPE_REAL)
        return from == TYPE_BYTE || from == TYPE_SHORT;
    return from >= TYPE_BYTE && from < (int)to && to <= TYPE_LONG;
}

static int64_t integer_item(int type, const uint8_t *at)
{
    if (type == TYPE_BYTE)
        return *at;
    if (type == TYPE_SHORT)
        return load_i16(at) == NULL_SHORT ? NULL_LONG : load_i16(at);
    if (type == TYPE_INT)
        return load_i32(at) == NULL_INT ? NULL_LONG : load_i32(at);
    return load_i64(at);
}

static bool longs_fit_floats(const struct wire_column *column)
{
    const int64_t exact = INT64_C(1) << 53;
    for (size_t i = 0; i < column->count; i++) {
        int64_t n = load_i64(column->data + 8 * i);
        if (n != NULL_LONG && (n > exact || n < -exact))
            return false;
    }
    return true;
}

static const char *kind_of(const struct wire_column *column)
{
    if (column->type == TYPE_CHAR || column->item_types == UINT32_C(1) << TYPE_CHAR)
        return "text";
    return column->type ? type_info[abs(column->type)].name : "a general list";
}

static enum count refuse_type(const struct update *update, size_t c, const char *got,
                              struct error *err)
{
    const struct column_def *def = &update->def->columns[c];
    return refuse(SCHEMA_MISMATCH, err, "the column %s of %s takes %s%s, but got %s", def->name,
                  update->def->name, def->is_list ? (def->type ? "lists of " : "lists") : "",
                  def->type ? type_info[def->type].name : "", got);
}

/* Afterwards the column is a general list, or chars that each make a string. */
static enum count check_lists(struct update *update, size_t c, bool is_row, struct error *err)
{
    struct wire_column *column = &update->columns[c];
    enum type declared = update->def->columns[c].type;
    if (is_row && column->object && (column->type || !column->count)) {
        const uint8_t *resume = update->at;
        *column = (struct wire_column){.data = update->at = column->object, .count = 1};
        read_items(update, column, 1);
        update->at = resume;
    } else if (abs(column->type) == TYPE_CHAR) {
        column->item_types = 1 << TYPE_CHAR;
        column->tail = 1;
    } else if (is_row || column->type) {
        return refuse_type(update, c, column->type ? "single values" : "a list of lists", err);
    }
    if (column->item_types & NESTED_TOO_DEEP)
        return refuse_type(update, c, "single values", err);
    uint32_t others = declared ? column->item_types & ~(UINT32_C(1) << declared) : 0;
    return others ? refuse_type(update, c, type_info[__builtin_ctz(others)].name, err)
                  : COUNT_STORED;
}

static enum count check_times(const struct update *update, struct error *err)
{
    const struct wire_column *column = &update->columns[COLUMN_TIME];
    bool is_instant = abs(column->type) == TYPE_TIMESTAMP;
    if (!is_instant && !is_time_of_day(abs(column->type)))
        return refuse_type(update, COLUMN_TIME, kind_of(column), err);
    int64_t least = is_instant ? (CALENDAR_DATE_MIN + 3) * NS_PER_DAY : -TIME_OF_DAY_LIMIT;
    int64_t most = is_instant ? (CALENDAR_DATE_MAX - 3) * NS_PER_DAY : TIME_OF_DAY_LIMIT;
    for (size_t row = 0; row < column->count; row++) {
        int64_t time = wire_time(column, row);
        if (UNLIKELY(time < least || time > most) && time != NULL_LONG)
            return refuse(BAD_TIME, err, "the column time of %s is %s in row %zu",
                          update->def->name, is_instant ? "outside 1970 to 2199" : "no time of day",
                          row);
    }
    return COUNT_STORED;
}

static enum count check_dates(const struct update *update, struct error *err)
{
    const struct wire_column *column = &update->date;
    const char *name = date_column_name(update->def);
    if (abs(column->type) != TYPE_DATE)
        return refuse(SCHEMA_MISMATCH, err, "the column %s takes date, but got %s", name,
                      kind_of(column));
    if (column->type > 0 && column->count != update->rows)
        return refuse(BAD_LENGTH, err, "the column %s has %u rows, but sym has %u", name,
                      column->count, update->rows);
    for (size_t row = 0; row < column->count; row++) {
        int32_t date = load_i32(column->data + 4 * row);
        if (date < CALENDAR_DATE_MIN || date > CALENDAR_DATE_MAX)
            return refuse(BAD_TIME, err, "the column %s is null or outside 1970 to 2199 in row %zu",
                          name, row);
    }
    return COUNT_STORED;
}

static enum count check_column(struct update *update, size_t c, bool is_row, struct error *err)
{
    const struct column_def *def = &update->def->columns[c];
    const struct wire_column *column = &update->columns[c];
    int type = abs(column->type);
    enum count result = COUNT_STORED;
    if (UNLIKELY(!update->rows && !column->count))
        return COUNT_STORED;
    if (c == COLUMN_TIME)
        result = check_times(update, err);
    else if (UNLIKELY(def->is_list))
        result = check_lists(update, c, is_row, err);
    else if (UNLIKELY(type != (int)def->type) && !widens(type, def->type))
        result = refuse_type(update, c, kind_of(column), err);
    else if (UNLIKELY(type == TYPE_LONG && def->type == TYPE_FLOAT) && !longs_fit_floats(column))
        result = refuse_type(update, c, "a long that no float holds exactly", err);
    if (result == COUNT_STORED && UNLIKELY(column->type >= 0 && column->count != update->rows))
        return refuse(BAD_LENGTH, err, "the column %s of %s has %u rows, but sym has %u", def->name,
                      update->def->name, column->count, update->rows);
    return result;
}

static enum count check_columns(struct update *update, struct error *err)
{
    const struct table_def *def = update->def;
    const struct wire_column *sym = &update->columns[COLUMN_SYM];
    update->rows = sym->count;
    /* One symbol beside vectors serves all their rows. */
    for (size_t c = 0; sym->type < 0 && c < def->column_count; c++)
        if (update->columns[c].data && UNLIKELY(update->columns[c].type > 0) &&
            !def->columns[c].is_list)
            update->rows = update->columns[c].count;
    bool is_row = sym->type < 0 && update->rows == 1;
    size_t tail = 0;
    update->has_tails = false;
    for (size_t c = 0; c < def->column_count; c++) {
        if (!update->columns[c].data)
            continue;
        enum count result = check_column(update, c, is_row, err);
        if (UNLIKELY(result != COUNT_STORED))
            return result;
        tail += update->columns[c].tail;
        update->has_tails |= tail || def->columns[c].is_list;
        if (UNLIKELY(tail > ROW_TAIL_MAX))
            return refuse(BAD_VALUE, err, "the column %s of %s takes a row's lists past %zu KB",
                          def->columns[c].name, def->name, ROW_TAIL_MAX / KIB);
    }
    return update->date.data ? check_dates(update, err) : COUNT_STORED;
}

static enum count explain_unreadable(const struct update *update, enum count reason, size_t place,
                                     struct error *err)
{
    const char *name = update->def->name;
    if (reason == COUNT_TRUNCATED)
        return refuse(TRUNCATED, err, "the batch for %s ends before its lengths say", name);
    if (reason == COUNT_BAD_LENGTH)
        return refuse(BAD_LENGTH, err, "the batch has more columns than %s", name);
    if (reason == COUNT_SCHEMA_MISMATCH)
        return refuse(SCHEMA_MISMATCH, err,
                      "column %zu of the batch for %s holds neither values nor lists of them",
                      place + 1, name);
    return refuse(BAD_MESSAGE, err, "%s takes a row, a list of columns or a table", name);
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

enum count update_check(struct update *update, const struct schema *schema, bool needs_time,
                        struct error *err)
{
    int table = update_table(update, schema);
    if (UNLIKELY(table < 0))
        return refuse(UNKNOWN_TABLE, err, "the schema has no table %.*s",
                      (int)MIN(update->table_name_length, 100), update->table_name);
    const struct table_def *def = &schema->tables[table];
    if (UNLIKELY(def != update->def)) {
        int c = table_find_column(def, RECV_TIME_NAME);
        bool is_ours = c > 0 && def->columns[c].type == TYPE_TIMESTAMP && !def->columns[c].is_list;
        update->recv_column = is_ours ? c : 0;
        update->rev_column = table_rev_column(def);
        update->def = def;
    }
    update->table = table;
    update->date.data = NULL;

    struct wire_column names;
    size_t count = 0;
    enum count result = read_names(update, &names);
    if (LIKELY(result == COUNT_STORED))
        result = read_values(update, &count);
    if (result == COUNT_STORED && names.data && names.count != count)
        result = COUNT_BAD_MESSAGE;
    if (UNLIKELY(result != COUNT_STORED))
        return explain_unreadable(update, result, count, err);

    bool lacks_time = !names.data && begins_with_sym(update, count);
    if (!(needs_time && lacks_time))
        result = names.data ? bind_by_name(update, (const char *)names.data, count, err)
                            : bind_by_place(update, count, err);
    if (UNLIKELY(result != COUNT_STORED))
        return result;
    if (needs_time && (lacks_time || !update->columns[COLUMN_TIME].data))
        return refuse(BAD_TIME, err, "the rows of %s have no times", def->name);
    return check_columns(update, err);
}

/* Packing */

ALWAYS_INLINE void copy_cells(uint8_t *restrict to, size_t stride, const uint8_t *restrict from,
                              size_t step, size_t count, size_t width)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * stride, from + i * step, width);
}

ALWAYS_INLINE uint64_t pack_symbol(const uint8_t **text, uint8_t *row, size_t *row_size)
{
    const uint8_t *at = *text;
    uint64_t cell = 0;
    size_t length = 0;
    for (; length < 8 && at[length]; length++)
        cell |= (uint64_t)at[length] << 8 * length;
    if (UNLIKELY(at[length]))
        cell = cell_of_symbol(at, length = strlen((const char *)at), row, row_size);
    *text = at + length + 1;
    return cell;
}

static void pack_symbols(struct wire_column *column, const uint8_t *end, size_t count, uint8_t *row,
                         size_t offset, size_t stride, size_t *row_size)
{
    const uint8_t *text = column->data;
    size_t i = 0;
    bool are_short = column->type > 0 && !column->tail && count > 1;
    while (are_short && i < count && (size_t)(end - text) >= WINDOW + sizeof(uint64_t)) {
        size_t start = 0;
        for (uint64_t nuls = find_nuls(text); nuls && i < count; nuls &= nuls - 1, i++) {
            size_t nul = __builtin_ctzll(nuls), half = 4 * (nul - start);
            uint64_t beyond = UINT64_MAX << half << half;
            store_u64(row + i * stride + offset, load_u64(text + start) & ~beyond);
            start = nul + 1;
        }
        text += start;
    }
    for (; i < count; i++) {
        store_u64(row + i * stride + offset, pack_symbol(&text, row, row_size));
        text = column->type < 0 ? column->data : text;
    }
    column->data = text;
}

static uint64_t pack_list(struct wire_column *column, enum type declared, size_t first,
                          uint8_t *row, size_t *row_size)
{
    size_t offset = *row_size;
    if (column->type) {
        row[(*row_size)++] = column->data[column->type < 0 ? 0 : first];
        return cell_pointing(TYPE_CHAR, 1, offset);
    }
    int8_t code = (int8_t)*column->data;
    size_t count = code < 0 ? 1 : load_u32(column->data + 2);
    column->data += code < 0 ? 1 : LIST_HEAD;
    enum type type = declared ?: code ? (enum type)abs(code) : TYPE_CHAR;
    *row_size += count * (type == TYPE_SYMBOL ? 8 : type_width(type));
    for (size_t i = 0; type == TYPE_SYMBOL && i < count; i++)
        store_u64(row + offset + 8 * i, pack_symbol(&column->data, row, row_size));
    if (type != TYPE_SYMBOL) {
        memcpy(row + offset, column->data, *row_size - offset);
        column->data += *row_size - offset;
    }
    for (size_t i = 0; type == TYPE_BOOLEAN && i < count; i++)
        row[offset + i] = row[offset + i] != 0;
    return cell_pointing(type, count, offset);
}

static void pack_widened(const struct wire_column *column, enum type to, size_t row, uint8_t *cell)
{
    int from = abs(column->type);
    const uint8_t *at = column->data + (column->type < 0 ? 0 : row * type_width(from));
    if (to == TYPE_TIMESPAN)
        return store_i64(cell, wire_time(column, row));
    if (from == TYPE_REAL)
        return store_f64(cell, load_f32(at));
    int64_t n = integer_item(from, at);
    if (to == TYPE_FLOAT)
        store_f64(cell, n == NULL_LONG ? NAN : (double)n);
    else if (to == TYPE_REAL)
        store_f32(cell, n == NULL_LONG ? NAN : (float)n);
    else
        memcpy(cell, n == NULL_LONG ? (const void *)type_info[to].null : &n, type_width(to));
}

void update_pack_column(struct update *update, size_t c, size_t first, size_t count, uint8_t *row,
                        size_t offset, size_t stride, size_t *row_size)
{
    struct wire_column *column = &update->columns[c];
    const struct column_def *def = &update->def->columns[c];
    uint8_t *to = row + offset;
    if (UNLIKELY(def->is_list))
        return store_u64(to, pack_list(column, def->type, first, row, row_size));
    if (def->type == TYPE_SYMBOL)
        return pack_symbols(column, update->end, count, row, offset, stride, row_size);
    if (UNLIKELY(abs(column->type) != (int)def->type)) {
        for (size_t i = 0; i < count; i++)
            pack_widened(column, def->type, first + i, to + i * stride);
        return;
    }
    size_t width = type_width(def->type), step = column->type < 0 ? 0 : width;
    const uint8_t *from = column->data + first * step;
    if (width == 8)
        copy_cells(to, stride, from, step, count, 8);
    else if (width == 4)
        copy_cells(to, stride, from, step, count, 4);
    else if (def->type == TYPE_BOOLEAN)
        for (size_t i = 0; i < count; i++)
            to[i * stride] = from[i * step] != 0;
    else if (width == 1)
        copy_cells(to, stride, from, step, count, 1);
    else
        copy_cells(to, stride, from, step, count, width);
}
