#include "base/clock.h"
#include "store/calendar.h"
#include "tp/publish/update_private.h"

#define TIME_OF_DAY_LIMIT (2 * NS_PER_DAY)

#define refuse(reason, err, ...) (error_format(err, 0, __VA_ARGS__), COUNT_##reason)

const char *date_column_name(const struct table_def *table)
{
    return table_find_column(table, "date") < 0 ? "date" : "tradingDate";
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
        update_enlist(update, column);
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
    size_t count;
    enum count result = update_read(update, &names, &count);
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
