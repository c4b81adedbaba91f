/* A few hundred lines are split, and then each column is parsed by a loop of its own while those
 * lines are still in the cache. A bad field only marks its row; rows are dropped afterwards. */
#include "store/formats/text_block.h"

#include <math.h>

#include "store/formats/text_digits.h"
#include "store/snapshot.h"

enum {
    SYMBOL_CACHE_BITS = 16,
    SYMBOL_BYTES_MAX = 64 * KIB,
    SHOWN_BYTES_MAX = 60,
};

struct cached_symbol {
    uint64_t text;
    uint32_t length;
    symbol_id id;
};

struct row_fault {
    const char *cause; /* NULL for a good row. */
    size_t field;
};

struct text_parser {
    const struct text_layout *layout;
    struct split split;
    struct text_block *block;
    int32_t *dates; /* Of the rows being parsed. */
    bool any_fault;
    struct row_fault faults[SPLIT_ROWS];
    struct trading_day day; /* The last one looked up. */
    bool times_are_local;   /* Bare times are times of day on the plant's own calendar. */
    struct cached_symbol symbols[1 << SYMBOL_CACHE_BITS];
};

/* Faults of a whole line. Being empty, they outrank those of its fields. */
static const char no_row[] = "";
static const char wrong_count[] = "\0 fields";
static const char outside_calendar[] = "is not in the years 1970 to 2199";

static bool find_day(struct text_parser *p, int32_t date)
{
    return p->day.date == date || calendar_day_of(p->layout->calendar, date, &p->day);
}

struct text_parser *text_parser_new(const struct text_layout *layout)
{
    struct text_parser *p = g_new0(struct text_parser, 1);
    p->layout = layout;
    p->day.date = INT32_MAX;
    split_init(&p->split, layout->dialect, layout->field_count);
    const struct trading_day *eastern = &layout->taq_day;
    p->times_are_local = !layout->taq || layout->date_field != FIELD_NONE ||
                         (find_day(p, layout->date) && p->day.origin == eastern->origin &&
                          p->day.begin == eastern->begin && p->day.end == eastern->end);
    return p;
}

void text_parser_free(struct text_parser *p)
{
    if (p)
        split_clear(&p->split);
    g_free(p);
}

/* A row keeps the fault that is furthest left. */
static void fault(struct text_parser *p, size_t row, size_t field, const char *cause)
{
    if (LIKELY(!cause))
        return;
    if (!p->faults[row].cause || (*p->faults[row].cause && field < p->faults[row].field))
        p->faults[row] = (struct row_fault){cause, field};
    p->any_fault = true;
}

/* The compiler cannot know that storing a value leaves the split alone, so this copies from it. */
#define FOR_EACH_FIELD(p, field, row, text)                                              \
    const int32_t *mark = (p)->split.marks + (field);                                    \
    const char *base = (p)->split.text;                                                  \
    struct text text;                                                                    \
    for (size_t row = 0, rows = (p)->split.rows, stride = (p)->split.stride;             \
         row < rows && (text = (struct text){base + mark[0] + 1, base + mark[1]}, true); \
         row++, mark += stride)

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
        else
            parse_atom(p, row, field, type, values + row * width);
    }
}

ALWAYS_INLINE void parse_floats(struct text_parser *p, size_t field, enum type type, void *values)
{
    char point = p->layout->style.point ? p->layout->style.point : '.';
    FOR_EACH_FIELD(p, field, row, text)
    {
        int64_t whole;
        double divisor;
        if (UNLIKELY(!quick_decimal(text, point, &whole, &divisor) ||
                     (type == TYPE_REAL && whole > 1 << 24)))
            parse_atom(p, row, field, type, (uint8_t *)values + row * type_width(type));
        else if (type == TYPE_REAL)
            ((float *)values)[row] = (float)whole / (float)divisor;
        else
            ((double *)values)[row] = whole / divisor;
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
    return text_unguard(text);
}

static const char *check_encoding(struct text text)
{
    if (g_utf8_validate_len(text.at, text_length(text), NULL))
        return NULL;
    return memchr(text.at, 0, text_length(text)) ? "holds a NUL byte"
                                                 : "is not UTF-8; save the file as UTF-8";
}

static const char *to_symbol(struct text text, symbol_id *id)
{
    const char *cause = text_length(text) > SYMBOL_BYTES_MAX
                            ? "is over 64 KB, too long for a symbol; declare the column as a string"
                            : check_encoding(text);
    *id = cause ? SYMBOL_NULL : symbol_intern(text.at, text_length(text));
    return *id == SYMBOL_NONE ? "is a symbol too many; declare the column as a string" : cause;
}

static void parse_symbols(struct text_parser *p, size_t field, bool is_ticker, symbol_id *ids)
{
    bool trimmed = is_ticker || p->layout->padding != PADDING_NONE;
    FOR_EACH_FIELD(p, field, row, text)
    {
        size_t length = text_length(text);
        if (length == 0) {
            ids[row] = SYMBOL_NULL;
            continue;
        }
        uint64_t key = load_u64(text.at) << (64 - 8 * length) % 64;
        struct cached_symbol *cached =
            &p->symbols[((key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15)) >>
                        (64 - SYMBOL_CACHE_BITS)];
        bool plain = length <= 8 &&
                     !(trimmed && ((uint8_t)text.at[0] <= ' ' || (uint8_t)text.end[-1] <= ' '));
        if (LIKELY(plain && cached->text == key && cached->length == length)) {
            ids[row] = cached->id;
            continue;
        }
        const char *cause = to_symbol(own_text(p, text, is_ticker), &ids[row]);
        fault(p, row, field, cause);
        if (plain && !cause)
            *cached = (struct cached_symbol){key, length, ids[row]};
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

/* Times */

/* For a timestamp or timespan of a row on `*date`, which the row's own time may set or move. */
static const char *resolve(struct text_parser *p, struct moment moment, enum type type,
                           bool is_row_time, int32_t *date, int64_t *value)
{
    const struct text_layout *layout = p->layout;
    *value = moment.ns;
    if (moment.kind == MOMENT_SPECIAL) {
        bool allowed = !is_row_time || (layout->date_field != FIELD_NONE && *date != NULL_INT);
        return allowed ? NULL : "is not a time, which every row needs";
    }
    int64_t instant;
    bool bare = moment.kind == MOMENT_CLOCK || moment.kind == MOMENT_SPAN;
    if (moment.kind == MOMENT_CLOCK && (is_row_time || type == TYPE_TIMESTAMP) &&
        (moment.ns < 0 || moment.ns >= NS_PER_DAY))
        return "is not a time of day";
    if (bare && p->times_are_local) {
        if (*date == NULL_INT)
            return "has no date; give it with --date, in a column named date or in the file's name";
        if (!find_day(p, *date))
            return outside_calendar;
        return type == TYPE_TIMESTAMP && __builtin_add_overflow(moment.ns, p->day.origin, value)
                   ? outside_calendar
                   : NULL;
    }
    if (bare) {
        if (__builtin_add_overflow(moment.ns, layout->taq_day.origin, &instant))
            return outside_calendar;
    } else if (moment.kind == MOMENT_DATED && type == TYPE_TIMESPAN) {
        if (!find_day(p, moment.date)) /* A timespan is local, so a time with no zone is too. */
            return outside_calendar;
        instant = p->day.origin + moment.ns;
    } else if (moment_to_instant(moment, &instant)) {
        return "is outside the years that a timestamp holds";
    }
    if (is_row_time) {
        if ((instant < p->day.begin || instant >= p->day.end) &&
            !calendar_day_at(layout->calendar, instant, &p->day))
            return outside_calendar;
        *date = p->day.date;
    }
    *value = instant;
    return type == TYPE_TIMESPAN &&
                   (!find_day(p, *date) || __builtin_sub_overflow(instant, p->day.origin, value))
               ? outside_calendar
               : NULL;
}

static const char *to_time(struct text_parser *p, struct text text, enum type type,
                           bool is_row_time, size_t row, void *value)
{
    struct moment moment;
    int64_t ns = NULL_LONG;
    const char *cause = text_to_moment(text, &p->layout->style, &moment);
    /* A row with no date has a fault already, in its own time. */
    if (!cause && (is_row_time || p->dates[row] != NULL_INT))
        cause = resolve(p, moment, type, is_row_time, &p->dates[row], &ns);
    store_i64(value, ns);
    return cause;
}

ALWAYS_INLINE void parse_times(struct text_parser *p, size_t field, enum type type,
                               bool is_row_time, bool taq, int64_t *values)
{
    bool as_written = type == TYPE_TIMESPAN && p->times_are_local;
    FOR_EACH_FIELD(p, field, row, text)
    {
        int64_t ns;
        if (!is_row_time && text.at == text.end)
            values[row] = NULL_LONG;
        else if (!(taq ? quick_taq_time(text, &ns) : quick_timespan(text, &ns)))
            fault(p, row, field, to_time(p, text, type, is_row_time, row, &values[row]));
        else if (LIKELY(as_written && p->dates[row] == p->day.date))
            values[row] = ns;
        else if (is_row_time || p->dates[row] != NULL_INT)
            fault(p, row, field,
                  resolve(p, (struct moment){MOMENT_CLOCK, 0, ns}, type, is_row_time,
                          &p->dates[row], &values[row]));
    }
}

static void parse_dates(struct text_parser *p, size_t field)
{
    struct text last = {0};
    FOR_EACH_FIELD(p, field, row, text)
    {
        if (last.at && text_length(text) == text_length(last) &&
            memcmp(text.at, last.at, text_length(text)) == 0) {
            p->dates[row] = p->dates[row - 1];
            continue;
        }
        int32_t date = NULL_INT;
        const char *cause = text_to_atom(text, TYPE_DATE, &p->layout->style, &date);
        if (!cause && date != NULL_INT && !find_day(p, date))
            cause = outside_calendar;
        if (!cause && date == NULL_INT)
            cause = "is not a date, which every row needs";
        fault(p, row, field, cause);
        p->dates[row] = cause ? NULL_INT : date;
        last = cause ? (struct text){0} : text;
    }
}

/* TAQ's master has no times. Its rows stand at the start of their date. */
static void fill_times(struct text_parser *p, enum type type, int64_t *values)
{
    for (size_t row = 0; row < p->split.rows; row++)
        values[row] = type == TYPE_TIMESTAMP && find_day(p, p->dates[row]) ? p->day.origin : 0;
}

/* Lists, spelled as list_text.h says */

static const char *take_symbol_item(struct text *text, symbol_id *id)
{
    char name[SYMBOL_BYTES_MAX + 1];
    const char *start = text->at;
    size_t length = 0;
    for (; text->at < text->end && *text->at != ' ' && length < sizeof name; text->at++) {
        text->at += *text->at == '\\' && text->at + 1 < text->end;
        name[length++] = *text->at;
    }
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
                        ? to_time(p, item, type, false, row, value)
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

/* Rows */

static size_t column_width(const struct column_def *def)
{
    return def->is_list ? sizeof(struct list_cell) : type_width(def->type);
}

static void parse_column(struct text_parser *p, size_t index)
{
    const struct column_def *def = &p->layout->table->columns[index];
    struct text_column *column = &p->block->columns[index];
    void *values = (uint8_t *)column->data + p->block->rows * column_width(def);
    int field = p->layout->fields[index];
    if (field == FIELD_NONE)
        return fill_times(p, def->type, values);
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
        if (p->layout->taq)
            return parse_times(p, field, def->type, index == COLUMN_TIME, true, values);
        return parse_times(p, field, def->type, index == COLUMN_TIME, false, values);
    default:
        for (size_t row = 0; row < p->split.rows; row++)
            parse_atom(p, row, field, def->type, (uint8_t *)values + row * type_width(def->type));
    }
}

static bool blank_from(const struct text_parser *p, size_t row, size_t field)
{
    while (field < p->split.fields && !text_length(text_trim(split_field(&p->split, row, field))))
        field++;
    return field >= p->split.fields;
}

/* END|20260401|33, where the last is the number of rows. END is a ticker too. */
static bool take_trailer(struct text_parser *p, size_t row)
{
    const struct split *s = &p->split;
    bool may_be_row =
        !p->layout->taq && p->layout->fields[COLUMN_SYM] == 0 && !blank_from(p, row, 1);
    if (!text_is(text_trim(split_field(s, row, 0)), "END") || may_be_row || !blank_from(p, row, 3))
        return false;
    int64_t rows;
    if (s->fields > 2 && quick_integer(text_trim(split_field(s, row, 2)), &rows))
        p->block->trailer_rows = MAX(p->block->trailer_rows, 0) + rows;
    return true;
}

/* Files that were joined end to end have their header more than once. */
static bool repeats_header(const struct text_parser *p, size_t row)
{
    size_t same = 0;
    for (size_t i = 0; i < p->split.fields; i++)
        same += text_is(text_trim(split_field(&p->split, row, i)), p->layout->headings[i]);
    return same + 1 >= MAX(p->split.fields, 3); /* A byte-order mark may spoil the first. */
}

static void check_shapes(struct text_parser *p)
{
    const struct split *s = &p->split;
    const struct text_layout *layout = p->layout;
    bool timed = layout->fields[COLUMN_TIME] != FIELD_NONE;
    if (!s->irregular && timed && layout->named_fields == s->fields)
        return;
    for (size_t row = 0; row < s->rows; row++) {
        if (!timed && (blank_from(p, row, 0) || take_trailer(p, row)))
            fault(p, row, 0, no_row);
        else if (s->irregular && s->causes[row])
            fault(p, row, MIN(s->found[row], s->fields) - 1, s->causes[row]);
        else if (s->irregular &&
                 (s->found[row] < layout->named_fields || s->found[row] > s->fields))
            fault(p, row, 0, wrong_count);
        else if (!blank_from(p, row, layout->named_fields))
            fault(p, row, layout->named_fields, "is under no heading");
    }
}

static char *describe_fault(const struct text_parser *p, size_t row)
{
    struct row_fault f = p->faults[row];
    if (p->split.irregular && p->split.causes[row]) {
        f.cause = p->split.causes[row];
        f.field = MIN(p->split.found[row], p->split.fields) - 1;
    } else if (f.cause == wrong_count) {
        size_t found = p->split.found[row], wanted = p->layout->named_fields;
        return g_strdup_printf(", column %zu: the line has %zu field%s, but the header has %zu",
                               MIN(found, wanted) + 1, found, found == 1 ? "" : "s", wanted);
    }
    struct text text = split_field(&p->split, row, f.field);
    g_autofree char *shown = g_utf8_make_valid(text.at, MIN(text_length(text), SHOWN_BYTES_MAX));
    return g_strdup_printf(", column %zu (%.100s): '%s%s' %s", f.field + 1,
                           p->layout->headings[f.field], shown,
                           text_length(text) > SHOWN_BYTES_MAX ? "..." : "", f.cause);
}

static void keep_good_rows(const struct text_parser *p, uint8_t *values, size_t width)
{
    for (size_t row = 0, kept = 0; row < p->split.rows; row++)
        if (!p->faults[row].cause)
            memmove(values + kept++ * width, values + row * width, width);
}

/* Gives the number of rows left. */
static size_t drop_faulty_rows(struct text_parser *p)
{
    struct text_block *block = p->block;
    size_t kept = 0;
    for (size_t row = 0; row < p->split.rows; row++) {
        const char *cause = p->faults[row].cause;
        kept += !cause;
        bool overfull = p->split.irregular && p->split.found[row] > p->split.fields;
        if (!cause || cause == no_row ||
            (!overfull &&
             (blank_from(p, row, 0) || take_trailer(p, row) || repeats_header(p, row))))
            continue;
        if (block->bad_lines++ < BLOCK_FAULTS_MAX)
            block->faults[block->bad_lines - 1] = (struct text_fault){
                block->lines + (p->split.irregular ? p->split.lines[row] : row),
                describe_fault(p, row),
            };
    }
    keep_good_rows(p, (uint8_t *)p->dates, sizeof *p->dates);
    for (size_t i = 0; i < block->column_count; i++) {
        size_t width = column_width(&p->layout->table->columns[i]);
        if (block->columns[i].data)
            keep_good_rows(p, (uint8_t *)block->columns[i].data + block->rows * width, width);
    }
    memset(p->faults, 0, sizeof p->faults);
    p->any_fault = false;
    return kept;
}

static void make_room(const struct text_layout *layout, struct text_block *block, size_t rows)
{
    if (!block->columns) {
        block->column_count = layout->table->column_count;
        block->columns = g_new0(struct text_column, block->column_count);
    }
    if (rows <= block->capacity)
        return;
    block->capacity = rows + rows / 8;
    block->dates = g_renew(int32_t, block->dates, block->capacity);
    for (size_t i = 0; i < block->column_count; i++) {
        const struct column_def *def = &layout->table->columns[i];
        struct text_column *column = &block->columns[i];
        if (layout->fields[i] == FIELD_NONE && i != COLUMN_TIME)
            continue;
        column->data = g_realloc_n(column->data, block->capacity, column_width(def));
        if (def->is_list && !column->items)
            column->items = g_string_new(NULL);
    }
}

static void empty(struct text_block *block)
{
    for (size_t i = 0; i < MIN(block->bad_lines, BLOCK_FAULTS_MAX); i++)
        g_free(block->faults[i].text);
    for (size_t i = 0; i < block->column_count; i++)
        if (block->columns[i].items)
            g_string_truncate(block->columns[i].items, 0);
    block->rows = block->lines = block->bad_lines = 0;
    block->trailer_rows = -1;
}

void text_block_clear(struct text_block *block)
{
    empty(block);
    for (size_t i = 0; i < block->column_count; i++) {
        g_free(block->columns[i].data);
        if (block->columns[i].items)
            g_string_free(block->columns[i].items, true);
    }
    g_free(block->columns);
    g_free(block->dates);
    *block = (struct text_block){0};
}

void text_parse(struct text_parser *p, char *text, size_t size, struct text_block *block)
{
    const struct text_layout *layout = p->layout;
    p->block = block;
    empty(block);
    for (size_t done = 0; done < size && (layout->skip_bad_lines || !block->bad_lines);) {
        done += split_records(&p->split, text + done, size - done, SPLIT_ROWS);
        size_t rows = block->rows + p->split.rows;
        if (rows > block->capacity) /* Enough for the rest, if it is like the lines so far. */
            make_room(layout, block,
                      rows + MIN(rows * (size - done) / done, size / layout->field_count));
        p->dates = block->dates + block->rows;
        check_shapes(p);
        if (layout->date_field != FIELD_NONE)
            parse_dates(p, layout->date_field);
        else
            for (size_t row = 0; row < p->split.rows; row++)
                p->dates[row] = layout->date;
        for (size_t i = 0; i < block->column_count; i++)
            if (block->columns[i].data)
                parse_column(p, i);
        block->rows += p->any_fault ? drop_faulty_rows(p) : p->split.rows;
        block->lines += p->split.line_count;
    }
}
