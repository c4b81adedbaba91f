#include "ctl/bridges/json_out.h"

#include <glib.h>
#include <math.h>
#include <mosquitto.h>

#include "ctl/bridges/topic.h"
#include "store/formats/atom_text.h"
#include "store/formats/print.h"
#include "store/query/evaluate.h"
#include "tp/publish/update.h"

#define TRADING_DATE (-1)

/* Fixed text, and then a column's value. */
struct piece {
    char *lead;
    int column;
    enum type part; /* As in time.minute, or TYPE_ANY. */
    struct value *items;
};

struct json_out {
    const struct bridge_options *options;
    const struct table_def *def;
    GArray *topic, *payload;
    const char *topic_end;
};

/* Setting up */

static bool has_part(const struct column_def *column, enum type part)
{
    enum type type = column->is_list ? TYPE_ANY : column->type;
    if (part == TYPE_DATE || part == TYPE_MONTH)
        return type == TYPE_TIMESTAMP || type == TYPE_DATE;
    return part >= TYPE_MINUTE && (type == TYPE_TIMESTAMP || type >= TYPE_TIMESPAN);
}

/* Takes `lead`. `name` is a column's, and may go on with a part of it, as in q. */
static bool add_piece(const struct json_out *out, GArray *pieces, char *lead, const char *name,
                      struct error *err)
{
    const char *dot = strchrnul(name, '.');
    g_autofree char *column = g_strndup(name, dot - name);
    struct piece piece = {lead, table_find_column(out->def, column),
                          *dot ? type_from_name(dot + 1) : TYPE_ANY, NULL};
    g_array_append_val(pieces, piece);
    if (piece.column == TRADING_DATE && strcmp(column, date_column_name(out->def)) != 0)
        return error_set(err, "%s has no column %.200s", out->def->name, column);
    return !*dot ||
           has_part(piece.column == TRADING_DATE ? &(struct column_def){.type = TYPE_DATE}
                                                 : &out->def->columns[piece.column],
                    piece.part) ||
           error_set(err,
                     "there is no %.200s; a time has a minute, a second and a time, and a date has "
                     "a month",
                     name);
}

static bool parse_topic(struct json_out *out, struct error *err)
{
    const char *at = out->options->topic;
    if (mosquitto_pub_topic_check(at) || mosquitto_validate_utf8(at, strlen(at)))
        return error_set(err, "%.200s is no topic to publish on; it can hold no + or #", at);
    for (const char *open, *close; (open = strchr(at, '{')); at = close + 1) {
        if (!(close = strchr(open, '}')))
            return error_set(err, "the topic has a { with no }");
        g_autofree char *name = g_strndup(open + 1, close - open - 1);
        if (!add_piece(out, out->topic, g_strndup(at, open - at), name, err))
            return false;
        int column = g_array_index(out->topic, struct piece, out->topic->len - 1).column;
        if (column != TRADING_DATE && out->def->columns[column].is_list)
            return error_set(err, "%s holds lists, so it cannot be in a topic", name);
    }
    out->topic_end = at;
    return true;
}

/* `is_used` has a flag for each of the options' fields. */
static bool add_member(struct json_out *out, const char *name, bool *is_used, struct error *err)
{
    const struct bridge_options *options = out->options;
    g_autofree char *column = g_strndup(name, strcspn(name, "."));
    size_t f = 0;
    while (f < options->field_count && strcmp(options->fields[f].column, name) != 0 &&
           strcmp(options->fields[f].column, column) != 0)
        f++;
    is_used[f] = true;
    json_auto_t *key = json_string(f < options->field_count ? options->fields[f].key : column);
    g_autofree char *quoted = json_dumps(key, JSON_ENCODE_ANY);
    g_autofree char *label = g_strconcat(quoted, ":", NULL);
    for (guint p = 0; p < out->payload->len; p++)
        if (strcmp(g_array_index(out->payload, struct piece, p).lead + 1, label) == 0)
            return error_set(err, "the key %.200s would be there twice", quoted);
    return add_piece(out, out->payload, g_strconcat(out->payload->len ? "," : "{", label, NULL),
                     name, err);
}

static bool parse_payload(struct json_out *out, const void **blamed, struct error *err)
{
    const struct bridge_options *options = out->options;
    bool is_used[MQTT_FIELDS_MAX + 1] = {0};
    size_t count = options->column_count ?: 1 + out->def->column_count;
    for (size_t c = 0; c < count; c++) {
        *blamed = options->column_count ? (const void *)&options->columns[c] : options->fields;
        const char *name = options->column_count ? options->columns[c]
                           : c                   ? out->def->columns[c - 1].name
                                                 : date_column_name(out->def);
        if (!add_member(out, name, is_used, err))
            return false;
    }
    for (size_t f = 0; f < options->field_count; f++)
        if (*blamed = &options->fields[f], !is_used[f])
            return error_set(err, "%.200s is not among the columns that are sent",
                             options->fields[f].column);
    return true;
}

static void clear_piece(void *piece)
{
    g_free(((struct piece *)piece)->lead);
}

static GArray *pieces_new(void)
{
    GArray *pieces = g_array_new(false, false, sizeof(struct piece));
    g_array_set_clear_func(pieces, clear_piece);
    return pieces;
}

struct json_out *json_out_new(const struct bridge_options *options, const struct table_def *def,
                              const void **blamed, struct error *err)
{
    struct json_out *out = g_new(struct json_out, 1);
    *out = (struct json_out){options, def, pieces_new(), pieces_new(), NULL};
    *blamed = &options->topic;
    if (parse_topic(out, err) && parse_payload(out, blamed, err))
        return out;
    json_out_free(out);
    return NULL;
}

void json_out_free(struct json_out *out)
{
    if (!out)
        return;
    g_array_unref(out->topic);
    g_array_unref(out->payload);
    g_free(out);
}

/* Writing */

#define FOR_EACH_PIECE(piece, pieces)                  \
    for (struct piece *piece = (void *)(pieces)->data; \
         piece && piece < (struct piece *)(pieces)->data + (pieces)->len; piece++)

static void find_items(GArray *pieces, struct value *rows, struct value *dates)
{
    FOR_EACH_PIECE(piece, pieces)
    {
        piece->items = piece->column == TRADING_DATE ? dates : rows->columns->items[piece->column];
        if (piece->part)
            piece->items =
                call2("$", atom_symbol(symbol_of(type_info[piece->part].name)), piece->items);
    }
}

void json_out_begin(struct json_out *out, struct value *rows, int32_t date)
{
    struct value *dates = vector_new(TYPE_DATE, rows->count);
    for (int64_t row = 0; row < rows->count; row++)
        dates->ints[row] = date;
    find_items(out->topic, rows, dates);
    find_items(out->payload, rows, dates);
}

static void write_level(struct output *topic, const struct value *items, int64_t row)
{
    if (items->type == TYPE_SYMBOL)
        return level_escape(topic, symbol_text(items->symbols[row]),
                            symbol_length(items->symbols[row]));
    char text[ATOM_TEXT_MAX];
    const char *end =
        atom_text_data(text, items->type, items->bytes + row * type_width(items->type));
    level_escape(topic, text, end - text);
}

static void write_value(struct output *payload, struct value *items, int64_t row, int digits)
{
    bool is_rounded = digits && (items->type == TYPE_FLOAT || items->type == TYPE_REAL) &&
                      isfinite(float_at(items, row));
    if (!is_rounded)
        return print_json_item(payload, items, row);
    char *at = output_room(payload, ATOM_TEXT_MAX);
    payload->at = at + sprintf(at, "%.*g", digits, float_at(items, row));
}

void json_out_row(const struct json_out *out, int64_t row, struct output *topic,
                  struct output *payload)
{
    output_clear(topic);
    FOR_EACH_PIECE(piece, out->topic)
    {
        output_string(topic, piece->lead);
        write_level(topic, piece->items, row);
    }
    output_write(topic, out->topic_end, strlen(out->topic_end) + 1);

    bool is_array = out->options->wrapper == WRAPPER_ARRAY;
    output_clear(payload);
    if (is_array)
        output_char(payload, '[');
    FOR_EACH_PIECE(piece, out->payload)
    {
        output_string(payload, piece->lead);
        write_value(payload, piece->items, row, out->options->digits);
    }
    output_string(payload, is_array ? "}]" : "}");
}
