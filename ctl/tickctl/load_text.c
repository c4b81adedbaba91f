#include "ctl/tickctl/load_text.h"

#include <glib.h>
#include <inttypes.h>

#include "base/control.h"
#include "ctl/tickctl/command.h"
#include "ctl/writer/bulk_load.h"
#include "tp/plant.h"

enum {
    KEY_SKIP_BAD_LINES = 0x7400,
    KEY_SKIP_UNKNOWN_COLUMNS,
    KEY_DECIMAL,
    KEY_DATE_ORDER,
    KEY_EQUAL_ROWS
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct text_options *options = state->input;
    switch (key) {
    case KEY_SKIP_BAD_LINES:
        options->skip_bad_lines = true;
        return 0;
    case KEY_SKIP_UNKNOWN_COLUMNS:
        options->skip_unknown_columns = true;
        return 0;
    case KEY_DECIMAL:
        if (strcmp(text, ".") != 0 && strcmp(text, ",") != 0)
            argp_error(state, "--decimal takes . or , not '%s'", text);
        options->style.point = *text;
        return 0;
    case KEY_DATE_ORDER:
        if (strcmp(text, "dmy") != 0 && strcmp(text, "mdy") != 0)
            argp_error(state, "--date-order takes dmy or mdy, not '%s'", text);
        options->style.date_order = *text;
        return 0;
    case KEY_EQUAL_ROWS:
        if (strcmp(text, "skip") != 0 && strcmp(text, "keep") != 0)
            argp_error(state, "--equal-rows takes skip or keep, not '%s'", text);
        options->equal_rows = *text == 's' ? EQUAL_ROWS_SKIP : EQUAL_ROWS_KEEP;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option flags[] = {
    {"skip-bad-lines", KEY_SKIP_BAD_LINES, NULL, 0, "Load the good lines of a text file", 0},
    {"skip-unknown-columns", KEY_SKIP_UNKNOWN_COLUMNS, NULL, 0,
     "Leave out CSV columns that the table lacks", 0},
    {"decimal", KEY_DECIMAL, "MARK", 0, ". or , (default: as the file's first numbers show)", 0},
    {"date-order", KEY_DATE_ORDER, "ORDER", 0, "dmy or mdy, for dates such as 01/02/2026", 0},
    {"equal-rows", KEY_EQUAL_ROWS, "WHAT", 0,
     "skip or keep the rows, of a log too, that equal stored ones, or are older than their keys' "
     "(default: skip an overlap)",
     0},
    {0},
};
const struct argp text_argp = {.options = flags, .parser = parse_option};

struct text_load {
    struct text_options options;
    struct plant *plant;
    struct table_def loadable[SCHEMA_TABLES_MAX]; /* Borrowed from its schema. */
    struct bulk_load *bulk;
    struct schema *master; /* TAQ's table, if the plant must gain it. */
    json_t *reports;
};

struct text_load *text_load_begin(const char *directory, const struct text_options *options,
                                  struct error *err)
{
    struct text_load *load = g_new(struct text_load, 1);
    *load = (struct text_load){.options = *options, .reports = json_array()};
    if ((load->plant = plant_read(directory, err)) &&
        (load->bulk = bulk_load_begin(directory, err))) {
        load->options.endings = bulk_load_endings(load->bulk);
        return load;
    }
    text_load_end(load);
    return NULL;
}

void text_load_end(struct text_load *load)
{
    if (!load)
        return;
    bulk_load_end(load->bulk);
    schema_free(load->master);
    plant_free(load->plant);
    json_decref(load->reports);
    g_free(load);
}

static bool take_rows(void *context, uint64_t order, const struct table_def *table, int32_t date,
                      struct partition *rows, struct error *err)
{
    struct text_load *load = context;
    return bulk_load_add(load->bulk, order, table, date, rows, err);
}

static bool withdraw_row(void *context, const struct cut_row *cut, struct error *err)
{
    struct text_load *load = context;
    return bulk_load_withdraw(load->bulk, cut, load->options.equal_rows, err);
}

static void show_progress(void *context, const struct input *input, uint64_t rows)
{
    (void)context;
    progress_show("%.0f%% read, %" PRIu64 " rows", 100 * input_progress(input), rows);
}

bool text_load_file(struct text_load *load, struct input *input, struct error *err)
{
    const struct plant *plant = load->plant;
    if (load->options.table && plant_derives(plant, load->options.table))
        return error_set(err, "%s is derived; load the tables that its query reads",
                         load->options.table);
    /* Nor may a file's header choose one. */
    struct schema loadable = {plant->schema->version, 0, load->loadable};
    for (size_t t = 0; t < plant->schema->table_count; t++)
        if (!plant->derived[t].query)
            loadable.tables[loadable.table_count++] = plant->schema->tables[t];
    struct text_summary summary;
    bool ok =
        text_read(input, &load->options, &loadable, plant->calendar,
                  &(struct text_sink){load, take_rows, show_progress, withdraw_row}, &summary, err);
    progress_clear();
    if (!ok)
        return false;
    if (summary.bad_lines && !summary.rows)
        return error_set(err, "%s has no good line", input_path(input));
    if (summary.declaration && !load->master &&
        !(load->master = schema_parse(summary.declaration, summary.table, err)))
        return false;
    const struct schema *schema = summary.declaration ? load->master : plant->schema;
    bulk_load_seal(load->bulk, &schema->tables[schema_find_table(schema, summary.table)], &summary,
                   input_path(input));
    g_autofree char *name = g_filename_display_name(input_path(input));
    struct date_text first = date_format(summary.date_min, '-');
    struct date_text last = date_format(summary.date_max, '-');
    json_array_append_new(load->reports,
                          json_pack("{ss ss sI sI sI ss? ss?}", "file", name, "table",
                                    summary.table, "rows", (json_int_t)summary.rows, "duplicate",
                                    (json_int_t)0, "badLines", (json_int_t)summary.bad_lines,
                                    "firstDate", summary.rows ? first.text : NULL, "lastDate",
                                    summary.rows ? last.text : NULL));
    return true;
}

static bool declare_table(const struct text_load *load, struct error *err)
{
    json_t *request = json_pack("{ss ss}", "command", "reload", "schema", taq_master_schema);
    json_auto_t *reply = control_call(load->plant->directory, "tickd", request, NULL, err);
    return reply || error_prefix(err, "cannot add the table master");
}

json_t *text_load_commit(struct text_load *load, struct error *err)
{
    if ((load->master && !declare_table(load, err)) ||
        !bulk_load_commit(load->bulk, load->options.equal_rows, err))
        return NULL;
    for (size_t i = 0; i < json_array_size(load->reports); i++) {
        const json_t *report = json_array_get(load->reports, i);
        json_t *rows = json_object_get(report, "rows");
        json_int_t added = bulk_load_new_rows(load->bulk, i);
        json_integer_set(json_object_get(report, "duplicate"), json_integer_value(rows) - added);
        json_integer_set(rows, added);
    }
    return json_incref(load->reports);
}

void text_load_print(const json_t *report)
{
    const char *file, *table, *first = NULL, *last = NULL;
    json_int_t rows, duplicate, bad_lines;
    json_unpack((json_t *)report, "{ss ss sI sI sI}", "file", &file, "table", &table, "rows", &rows,
                "duplicate", &duplicate, "badLines", &bad_lines);
    json_unpack((json_t *)report, "{ss ss}", "firstDate", &first, "lastDate", &last);
    printf("%s: %lld rows %s %s", file, rows ?: duplicate,
           duplicate && !rows ? "were already in" : "into", table);
    if (first)
        printf(strcmp(first, last) != 0 ? ", %s to %s" : ", %s", first, last);
    if (rows && duplicate)
        printf("; %lld more were there already", duplicate);
    if (bad_lines)
        printf("; bad lines skipped: %lld", bad_lines);
    putchar('\n');
}
