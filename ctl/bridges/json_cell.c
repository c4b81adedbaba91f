#include "ctl/bridges/json_cell.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "store/formats/text_value.h"
#include "tp/subscribe/row_wire.h"

#define EXACT_DOUBLE_MAX 0x1p53

static const struct text_style style = {.point = '.'};
static const char out_of_range[] = "is out of the column's range";

static struct text text_in(const json_t *string)
{
    const char *at = json_string_value(string);
    return (struct text){at, at + json_string_length(string)};
}

/* Times */

/* A number is Unix time: whole in any unit, or else in seconds, of which a double holds the
 * microseconds. */
static const char *read_moment(const json_t *value, struct moment *moment)
{
    if (json_is_string(value))
        return text_to_moment(text_in(value), &style, moment);
    double number = json_number_value(value);
    if (number < 1e9 || (json_is_real(value) && number >= 1e10 && number != trunc(number)) ||
        number >= 9e18)
        return "is neither a string nor a Unix time";
    char digits[24];
    int64_t whole = json_is_integer(value) ? json_integer_value(value)
                    : number < 1e10        ? llround(number * 1e6)
                                           : llround(number);
    return text_to_moment((struct text){digits, digits + sprintf(digits, "%" PRId64, whole)},
                          &style, moment);
}

/* Such as 15:42:13.8-04:00, as a moment of the first date. */
static bool read_zoned_clock(const json_t *value, struct moment *moment)
{
    char text[64] = "2000-01-01T";
    size_t head = strlen(text), length = json_string_length(value);
    if (length < 3 || head + length > sizeof text || !memchr(json_string_value(value), ':', 3))
        return false;
    char *end = mempcpy(text + head, json_string_value(value), length);
    return !text_to_moment((struct text){text, end}, &style, moment) &&
           moment->kind == MOMENT_ZONED;
}

static const char *read_date(const json_t *value, int32_t *date)
{
    char digits[24];
    struct text text =
        json_is_string(value)
            ? text_in(value)
            : (struct text){digits, digits + sprintf(digits, "%lld", json_integer_value(value))};
    return text_to_atom(text, TYPE_DATE, &style, date);
}

const char *json_row_time(const json_t *time, const json_t *date, struct row_time *result)
{
    struct moment moment = {MOMENT_SPECIAL};
    bool is_zoned_clock = read_zoned_clock(time, &moment);
    const char *cause = !time ? "is missing" : is_zoned_clock ? NULL : read_moment(time, &moment);
    if (cause || moment.kind == MOMENT_SPECIAL)
        return cause ?: "is not a time";
    bool is_bare = moment.kind < MOMENT_DATED;
    /* As in a text load, a timespan is local, so a time with no zone is too. */
    bool is_local = is_bare || (moment.kind == MOMENT_DATED && result->type == TYPE_TIMESPAN);
    if (is_bare || is_zoned_clock) {
        moment.date = NULL_INT;
        if ((result->blames_date = date && (cause = read_date(date, &moment.date))))
            return cause;
    }
    result->type = is_bare && moment.date == NULL_INT ? TYPE_TIMESPAN : TYPE_TIMESTAMP;
    result->ns = moment.ns;
    if (result->type == TYPE_TIMESPAN)
        return NULL;
    if (moment.date == NULL_INT)
        moment.date = (result->now - moment.ns + NS_PER_DAY / 2) / NS_PER_DAY;
    struct trading_day *day = result->day;
    if ((moment.date != day->date && !calendar_day_of(result->calendar, moment.date, day)) ||
        (is_local ? __builtin_add_overflow(day->origin, moment.ns, &result->ns)
                  : moment_to_instant(moment, &result->ns) != NULL))
        return "is outside 1970 to 2199";
    return NULL;
}

static const char *to_time(const json_t *value, enum type type, void *cell)
{
    struct moment moment;
    const char *cause = read_moment(value, &moment);
    if (cause)
        return cause;
    int64_t ns = moment.ns;
    if (moment.kind != MOMENT_SPECIAL && (moment.kind >= MOMENT_DATED) != (type == TYPE_TIMESTAMP))
        return type == TYPE_TIMESTAMP ? "has no date" : "has a date, which the column cannot hold";
    cause = moment.kind >= MOMENT_DATED ? moment_to_instant(moment, &ns) : NULL;
    store_i64(cell, ns);
    return cause;
}

/* Other values */

static const char *to_number(const json_t *value, enum type type, void *cell)
{
    double number = json_number_value(value);
    if (type == TYPE_FLOAT || type == TYPE_REAL) {
        type == TYPE_FLOAT ? store_f64(cell, number) : store_f32(cell, number);
        return type == TYPE_REAL && isinf(load_f32(cell)) ? out_of_range : NULL;
    }
    if (json_is_real(value) && (number != trunc(number) || fabs(number) > EXACT_DOUBLE_MAX))
        return "is not a whole number";
    int64_t whole = json_is_real(value) ? (int64_t)number : json_integer_value(value);
    int64_t most = type == TYPE_BOOLEAN ? 1
                   : type == TYPE_BYTE  ? UINT8_MAX
                                        : INT64_MAX >> (64 - 8 * type_width(type));
    memcpy(cell, &whole, type_width(type));
    return whole > most || whole < (type <= TYPE_BYTE ? 0 : -most) ? out_of_range : NULL;
}

static const char *to_atom(const json_t *value, enum type type, bool quoted_numbers, void *cell)
{
    bool takes_number = type <= TYPE_FLOAT && type != TYPE_GUID;
    if (!value || json_is_null(value))
        return memcpy(cell, type_info[type].null, type_width(type)), NULL;
    if (type == TYPE_TIMESTAMP || type == TYPE_TIMESPAN)
        return to_time(value, type, cell);
    if (type == TYPE_DATE)
        return read_date(value, cell);
    if (type == TYPE_BOOLEAN && json_is_boolean(value))
        return *(uint8_t *)cell = json_is_true(value), NULL;
    if (takes_number && json_is_number(value))
        return to_number(value, type, cell);
    const char *wrong = type == TYPE_BOOLEAN ? "is neither true nor false"
                        : takes_number       ? "is not a number"
                                             : "is not a string";
    if (!json_is_string(value))
        return wrong;
    struct text text = text_in(value);
    if (type == TYPE_CHAR) {
        *(char *)cell = text_length(text) ? *text.at : ' ';
        return text_length(text) > 1 ? "is more than one character" : NULL;
    }
    /* JSON has no infinity, so we write it as a string. */
    if (takes_number && type != TYPE_BYTE && !quoted_numbers && !text_is(text, "inf") &&
        !text_is(text, "-inf"))
        return "is a string; if it is meant as a number, give the bridge 'quoted_numbers: true'";
    return text_to_atom(text, type, &style, cell);
}

static const char *write_atom(struct output *out, enum type type, const json_t *value,
                              bool quoted_numbers)
{
    if (type != TYPE_SYMBOL) {
        alignas(8) uint8_t cell[16] = {0};
        const char *cause = to_atom(value, type, quoted_numbers, cell);
        output_write(out, cell, type_width(type));
        return cause;
    }
    if (value && !json_is_null(value) && !json_is_string(value))
        return "is not a string";
    const char *text = json_string_value(value) ?: "";
    output_write(out, text, strlen(text) + 1);
    return strlen(text) == json_string_length(value) ? NULL : "holds a NUL";
}

const char *json_cell_write(struct output *out, const struct column_def *column,
                            const json_t *value, bool quoted_numbers)
{
    if (!column->is_list)
        return write_atom(out, column->type, value, quoted_numbers);
    if (json_is_string(value) && (column->type == TYPE_CHAR || column->type == TYPE_ANY)) {
        row_wire_list_head(out, TYPE_CHAR, json_string_length(value));
        output_write(out, json_string_value(value), json_string_length(value));
        return NULL;
    }
    if (value && !json_is_array(value))
        return column->type == TYPE_CHAR ? "is not a string" : "is not an array";
    const json_t *first = json_array_get(value, 0);
    enum type type = column->type
                         ?: !first               ? TYPE_CHAR
                        : json_is_string(first)  ? TYPE_SYMBOL
                        : json_is_boolean(first) ? TYPE_BOOLEAN
                                                 : TYPE_FLOAT;
    row_wire_list_head(out, type, json_array_size(value));
    const char *cause = NULL;
    for (size_t i = 0; !cause && i < json_array_size(value); i++)
        cause = write_atom(out, type, json_array_get(value, i), quoted_numbers);
    return cause;
}
