#include "ctl/bridges/json_in.h"

#include <glib.h>

#include "ctl/bridges/json_cell.h"
#include "ctl/bridges/topic.h"
#include "tp/subscribe/row_wire.h"

#define NO_LEVEL (-1)

struct source {
    const struct column_def *def;
    const char *key;
    int8_t levels[MQTT_FILTERS_MAX]; /* Where each filter finds it in the topic. */
    json_t *from_topic;              /* Of the message in hand, or NULL. */
    struct output cells;
};

struct json_in {
    const struct bridge_options *options;
    const struct plant *plant;
    struct filter *filters[MQTT_FILTERS_MAX];
    struct column_def date_def;
    struct source date;
    size_t source_count;
    struct source *sources; /* Time, sym and the rest, but for what the plant fills. */
    struct output head;     /* Of a call, up to its columns. */
    enum type time_type;
    struct trading_day day;
};

/* Setting up */

static void begin_source(struct source *source, const struct column_def *def)
{
    *source = (struct source){.def = def, .key = def->name};
    memset(source->levels, NO_LEVEL, sizeof source->levels);
}

static struct source *find_source(struct json_in *in, const char *column, struct error *err)
{
    for (size_t s = 0; s < in->source_count; s++)
        if (strcmp(in->sources[s].def->name, column) == 0)
            return &in->sources[s];
    if (strcmp(column, in->date_def.name) == 0)
        return &in->date;
    error_set(err, "%s has no column %.200s that a message can fill", in->options->table, column);
    return NULL;
}

static bool add_filter(struct json_in *in, size_t f, struct error *err)
{
    const char *const *texts = in->options->filters;
    const struct filter *filter = in->filters[f] = filter_parse(texts[f], err);
    if (!filter)
        return false;
    for (size_t other = 0; other < f; other++)
        if (filters_overlap(in->filters[other], filter))
            return error_set(err, "a message could come twice, by %.200s and by %.200s; keep one",
                             texts[other], texts[f]);
    for (size_t l = 0; l < filter->level_count; l++) {
        if (filter->levels[l].kind != LEVEL_COLUMN)
            continue;
        struct source *source = find_source(in, filter->levels[l].text, err);
        if (!source)
            return false;
        source->levels[f] = l;
    }
    return true;
}

static void write_head(struct json_in *in)
{
    row_wire_list_head(&in->head, TYPE_ANY, 3);
    row_wire_symbol_atom(&in->head, "upd");
    row_wire_symbol_atom(&in->head, in->options->table);
    output_char(&in->head, VALUE_DICT);
    row_wire_list_head(&in->head, TYPE_SYMBOL, in->source_count);
    for (size_t s = 0; s < in->source_count; s++)
        output_write(&in->head, in->sources[s].def->name, strlen(in->sources[s].def->name) + 1);
    row_wire_list_head(&in->head, TYPE_ANY, in->source_count);
}

struct json_in *json_in_new(const struct bridge_options *options, const struct plant *plant,
                            const void **blamed, struct error *err)
{
    const struct table_def *def =
        &plant->schema->tables[schema_find_table(plant->schema, options->table)];
    struct json_in *in = g_new0(struct json_in, 1);
    in->options = options;
    in->plant = plant;
    in->day.date = NULL_INT;
    in->date_def = (struct column_def){.name = (char *)date_column_name(def), .type = TYPE_DATE};
    begin_source(&in->date, &in->date_def);
    in->sources = g_new(struct source, def->column_count);
    for (const struct column_def *column = def->columns; column < def->columns + def->column_count;
         column++)
        if (column->type != TYPE_TIMESTAMP || strcmp(column->name, RECV_TIME_NAME) != 0)
            begin_source(&in->sources[in->source_count++], column);

    bool ok = true;
    for (size_t f = 0; ok && f < options->field_count; f++) {
        struct source *source = find_source(in, options->fields[f].column, err);
        *blamed = &options->fields[f];
        if ((ok = source))
            source->key = options->fields[f].key;
    }
    for (size_t f = 0; ok && f < options->filter_count; f++) {
        *blamed = &options->filters[f];
        ok = add_filter(in, f, err);
    }
    if (!ok)
        return json_in_free(in), NULL;
    write_head(in);
    return in;
}

void json_in_free(struct json_in *in)
{
    if (!in)
        return;
    for (size_t f = 0; f < MQTT_FILTERS_MAX; f++)
        filter_free(in->filters[f]);
    for (size_t s = 0; s < in->source_count; s++) {
        json_decref(in->sources[s].from_topic);
        output_free(&in->sources[s].cells);
    }
    json_decref(in->date.from_topic);
    output_free(&in->head);
    g_free(in->sources);
    g_free(in);
}

/* Reading */

static void begin_message(struct source *source, size_t filter, const struct text *levels)
{
    output_clear(&source->cells);
    json_decref(g_steal_pointer(&source->from_topic));
    if (source->levels[filter] == NO_LEVEL)
        return;
    struct text level = levels[source->levels[filter]];
    g_autofree char *text = g_malloc(text_length(level) + 1);
    source->from_topic = json_stringn_nocheck(text, level_unescape(text, level));
}

static bool match_topic(struct json_in *in, const char *topic)
{
    struct text levels[TOPIC_LEVELS_MAX];
    size_t f = 0;
    while (!filter_match(in->filters[f], topic, levels))
        if (++f == in->options->filter_count)
            return false;
    for (size_t s = 0; s < in->source_count; s++)
        begin_message(&in->sources[s], f, levels);
    begin_message(&in->date, f, levels);
    return true;
}

/* A key with dots in it also reaches into objects. */
static const json_t *member(const json_t *object, const char *key)
{
    const json_t *found = json_object_get(object, key);
    const char *dot = found ? NULL : strchr(key, '.');
    return dot ? member(json_object_getn(object, key, dot - key), dot + 1) : found;
}

/* NULL if it is missing or null. */
static const json_t *value_for(const struct source *source, const json_t *row)
{
    const json_t *value = source->from_topic ?: member(row, source->key);
    return json_is_null(value) ? NULL : value;
}

static enum count refuse(enum count reason, const struct source *source, const char *cause,
                         struct error *err)
{
    if (source->from_topic)
        error_set(err, "the topic's {%s} %s", source->def->name, cause);
    else
        error_set(err, "\"%s\" %s", source->key, cause);
    return reason;
}

static enum count read_time(struct json_in *in, const json_t *row, int64_t now, struct error *err)
{
    struct source *source = &in->sources[COLUMN_TIME];
    const struct source *dated = &in->date;
    /* A table that stores a `date` of its own most likely means that one. */
    if (!value_for(dated, row) && strcmp(in->date_def.name, "date") != 0)
        dated = find_source(in, "date", err);
    struct row_time time = {in->plant->calendar, now, source->def->type, .day = &in->day};
    const char *cause = json_row_time(value_for(source, row), value_for(dated, row), &time);
    if (!cause && in->time_type && in->time_type != time.type)
        cause = "has a date in some rows and none in others";
    if (cause)
        return refuse(COUNT_BAD_TIME, time.blames_date ? dated : source, cause, err);
    in->time_type = time.type;
    output_write(&source->cells, &time.ns, sizeof time.ns);
    return COUNT_STORED;
}

static enum count read_row(struct json_in *in, const json_t *row, int64_t now, struct error *err)
{
    if (!json_is_object(row))
        return error_set(err, "it is neither an object nor an array of them"), COUNT_BAD_MESSAGE;
    enum count fate = read_time(in, row, now, err);
    for (size_t s = COLUMN_SYM; fate == COUNT_STORED && s < in->source_count; s++) {
        struct source *source = &in->sources[s];
        const json_t *value = value_for(source, row);
        const char *cause = json_cell_write(&source->cells, source->def, value,
                                            in->options->quoted_numbers || source->from_topic);
        if (s == COLUMN_SYM && (cause || !json_string_length(value)))
            fate = refuse(COUNT_BAD_SYMBOL, source, cause ?: "is missing or empty", err);
        else if (cause)
            fate = refuse(COUNT_BAD_VALUE, source, cause, err);
    }
    return fate;
}

/* Publishers in C often send a string's NUL, and those on Windows a byte-order mark. */
static json_t *parse(const char *payload, size_t size, struct error *err)
{
    size_t mark = size >= 3 && memcmp(payload, "\ufeff", 3) == 0 ? 3 : 0;
    size -= size > mark && !payload[size - 1];
    json_error_t problem;
    json_t *json = json_loadb(payload + mark, size - mark, JSON_REJECT_DUPLICATES, &problem);
    if (!json)
        error_set(err, "it is not JSON: %s, at byte %d", problem.text, problem.position);
    return json;
}

enum count json_in_read(struct json_in *in, const char *topic, const char *payload, size_t size,
                        int64_t now, struct output *calls, struct error *err)
{
    if (!match_topic(in, topic))
        return COUNT_NO_ROW;
    if (size > JSON_IN_SIZE_MAX)
        return error_set(err, "it is over %zu MB", JSON_IN_SIZE_MAX / MIB), COUNT_BAD_LENGTH;
    json_auto_t *json = parse(payload, size, err);
    if (!json)
        return COUNT_BAD_MESSAGE;
    size_t rows = json_is_array(json) ? json_array_size(json) : 1;
    enum count fate = rows ? COUNT_STORED : COUNT_NO_ROW;
    in->time_type = TYPE_ANY;
    for (size_t r = 0; fate == COUNT_STORED && r < rows; r++)
        fate = read_row(in, json_is_array(json) ? json_array_get(json, r) : json, now, err);
    if (fate != COUNT_STORED)
        return fate;

    output_write(calls, in->head.start, output_held(&in->head));
    for (size_t s = 0; s < in->source_count; s++) {
        const struct source *source = &in->sources[s];
        enum type type = source->def->is_list ? TYPE_ANY : source->def->type;
        row_wire_list_head(calls, s == COLUMN_TIME ? in->time_type : type, rows);
        output_write(calls, source->cells.start, output_held(&source->cells));
    }
    return COUNT_STORED;
}
