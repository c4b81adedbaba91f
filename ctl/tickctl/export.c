/* ctl/tickctl/export.c - tickctl export: a file for each table and date, as Parquet or CSV. */
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/export_file.h"
#include "ctl/tickctl/export_tplog.h"
#include "store/disk/hdb.h"
#include "store/formats/atom_text.h"
#include "store/formats/csv_write.h"
#include "store/formats/parquet.h"
#include "tp/plant.h"
#include "tp/reader.h"

#define SNAPSHOT_LIFE_NS (200 * NS_PER_MS)

struct job {
    const char *db, *out, *table, *format;
    bool dated, json, is_csv;
    int32_t first_date, last_date;
    struct database *database;
    struct export_files files;
    uint64_t rows;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct job *x = state->input;
    switch (key) {
    case 'd':
        x->db = text;
        return 0;
    case 'o':
        x->out = text;
        return 0;
    case 't':
        x->table = text;
        return 0;
    case 'D':
        x->dated = true;
        option_dates(state, "--date", text, &x->first_date, &x->last_date);
        return 0;
    case 'j':
        x->json = true;
        return 0;
    case 'f':
        if (strcmp(text, "csv") != 0 && strcmp(text, "parquet") != 0 && strcmp(text, "tplog") != 0)
            argp_error(state, "--format takes parquet, csv or tplog, not '%s'", text);
        x->format = text;
        x->is_csv = strcmp(text, "csv") == 0;
        return 0;
    case ARGP_KEY_END:
        if (!x->db || !x->out || !x->format)
            argp_error(state, "--db, --format and --out are needed");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* One table */

/* One partition after another. The snapshot is renewed between them, because it pins a running
 * plant's memory. */
struct source {
    struct job *job;
    const char *name;
    int64_t after; /* The value of the last partition. */
    struct snapshot *snapshot;
    int64_t taken_ns;
    struct stored_table *table;
    struct partition *partition;
    char value[ATOM_TEXT_MAX + 1]; /* Its date; empty for a flat or splayed table. */
    const GArray *item_types; /* By column, a uint32_t with a bit for each type in its lists. */
};

/* NULL for a table with no partitions, or one that stores a column of that name. */
static const char *virtual_column(const struct stored_table *table)
{
    const char *name = table->partition_name;
    return name && table_find_column(table->def, name) < 0 ? name : NULL;
}

static void close_source(struct source *source)
{
    if (source->partition)
        source->partition->release(source->partition);
    if (source->snapshot)
        source->snapshot->release(source->snapshot);
    source->partition = NULL;
    source->snapshot = NULL;
}

static bool open_table(struct source *source, struct error *err)
{
    const struct job *x = source->job;
    close_source(source);
    if (!(source->snapshot = x->database->snapshot(x->database, err)))
        return false;
    source->taken_ns = clock_steady_ns();
    for (size_t i = 0; i < source->snapshot->table_count; i++)
        if (strcmp(source->snapshot->table_names[i], source->name) == 0)
            return (source->table = source->snapshot->table(source->snapshot, i, err));
    return error_set(err, "%s has no table %s", x->db, source->name);
}

/* Opens the next partition wanted. At the end there is none. */
static bool open_next(struct source *source, struct error *err)
{
    const struct job *x = source->job;
    if (source->partition)
        source->partition->release(source->partition);
    source->partition = NULL;
    if ((!source->snapshot || clock_steady_ns() - source->taken_ns > SNAPSHOT_LIFE_NS) &&
        !open_table(source, err))
        return false;
    struct stored_table *table = source->table;
    if (x->dated && (!table->partition_name || table->partition_type != TYPE_DATE))
        return (!table->partition_name && !x->table) ||
               error_set(err, "it is not partitioned by date; leave out --date");
    for (size_t i = 0; i < table->partition_count; i++) {
        int32_t value = table->partition_name ? table->partition_values[i] : 0;
        if (value <= source->after || (x->dated && (value < x->first_date || value > x->last_date)))
            continue;
        source->after = value;
        if (table->partition_name)
            *atom_text_data(source->value, table->partition_type, &value) = '\0';
        return (source->partition = table->open(table, i, err));
    }
    return true;
}

static bool survey_items(struct slice *slice, size_t index, uint32_t *types, struct error *err)
{
    struct column column;
    if (!slice->ops->column(slice, index, &column, err))
        return false;
    const struct list_cell *cells = column.data;
    for (size_t row = 0; column.form == FORM_LISTS && row < slice->rows; row++)
        *types |= cells[row].count ? 1U << abs(cells[row].type) : 0;
    return true;
}

/* Over every date wanted, because readers need the files of one table to agree. */
static bool survey_table(struct job *x, const char *name, GArray *item_types, struct error *err)
{
    bool ok = true, more = true;
    struct source source = {x, name, .after = INT64_MIN};
    while (ok && more) {
        ok = open_next(&source, err);
        more = false;
        for (size_t i = 0; ok && source.partition && i < source.table->def->column_count; i++) {
            if (source.table->def->columns[i].type != TYPE_ANY)
                continue;
            more = true;
            g_array_set_size(item_types, MAX(item_types->len, i + 1));
            for (size_t s = 0; ok && s < source.partition->slice_count; s++)
                ok = survey_items(source.partition->slices[s], i,
                                  &g_array_index(item_types, uint32_t, i), err);
        }
    }
    close_source(&source);
    return ok;
}

/* The columns, where each `()` has the type of its items if they all agree. End with g_free(). */
static struct column_def *typed_columns(const struct table_def *def, const GArray *item_types)
{
    struct column_def *columns = g_memdup2(def->columns, def->column_count * sizeof *columns);
    for (size_t i = 0; i < MIN(def->column_count, item_types->len); i++)
        if (__builtin_popcount(g_array_index(item_types, uint32_t, i)) == 1)
            columns[i].type = __builtin_ctz(g_array_index(item_types, uint32_t, i));
    return columns;
}

/* By a sample of the rows. What cannot be read is left for the walk to report. */
static size_t batch_rows(const struct source *source)
{
    const struct table_def *def = source->table->def;
    struct slice *slice = source->partition->slice_count ? source->partition->slices[0] : NULL;
    size_t row_bytes = 0;
    for (size_t i = 0; slice && i < def->column_count; i++) {
        struct column column = {FORM_ABSENT};
        if (def->columns[i].is_list && !slice->ops->column(slice, i, &column, &(struct error){0}))
            break;
        row_bytes += parquet_row_bytes(&def->columns[i], &column, slice->rows);
    }
    return parquet_group_rows(row_bytes);
}

static bool write_rows(void *context, FILE *out, struct error *err)
{
    const struct source *source = context;
    struct job *x = source->job;
    const struct table_def *def = source->table->def;
    g_autofree struct column_def *columns = typed_columns(def, source->item_types);
    struct table_def typed = {def->name, def->column_count, columns};
    struct walk *walk = walk_new(def, source->partition, WALK_BY_PLACE, batch_rows(source), err);
    struct parquet *parquet = x->is_csv ? NULL : parquet_new(&typed, out);
    struct csv_writer *csv =
        x->is_csv ? csv_writer_new(def, &typed, virtual_column(source->table), source->value, out)
                  : NULL;
    struct batch batch;
    bool ok = walk;
    while (ok && (ok = walk_next(walk, &batch, err)) && batch.rows) {
        ok = csv ? csv_writer_add(csv, &batch, err)
                 : parquet_write(parquet, batch.columns, batch.first, batch.rows, err);
        x->rows += batch.rows;
        progress_show("%" PRIu64 " rows exported", x->rows);
    }
    ok = ok && (csv || parquet_finish(parquet, err));
    csv_writer_free(csv);
    parquet_free(parquet);
    walk_free(walk);
    return ok;
}

/* As in a URL. Spark also passes over names that begin with an underscore. */
static char *safe_name(const char *name)
{
    GString *safe = g_string_new(NULL);
    for (const char *at = name; *at; at++) {
        if (g_ascii_isalnum(*at) || (*at == '_' && at > name))
            g_string_append_c(safe, *at);
        else
            g_string_append_printf(safe, "%%%02X", (uint8_t)*at);
    }
    return g_string_free(safe, false);
}

static char *file_path(const struct job *x, const struct stored_table *table, const char *value)
{
    g_autofree char *name = safe_name(table->def->name);
    if (!*value)
        return g_strdup_printf("%s/%s/%s.%s", x->out, name, name, x->format);
    if (x->is_csv)
        return g_strdup_printf("%s/%s/%s-%s.csv", x->out, name, name, value);
    const char *key = virtual_column(table) ? virtual_column(table) : "partition";
    return g_strdup_printf("%s/%s/%s=%s/%s.parquet", x->out, name, key, value, name);
}

static bool export_table(struct job *x, const char *name, struct error *err)
{
    g_autoptr(GArray) item_types = g_array_new(false, true, sizeof(uint32_t));
    struct source source = {x, name, INT64_MIN, .item_types = item_types};
    bool ok = survey_table(x, name, item_types, err);
    while (ok && (ok = open_next(&source, err)) && source.partition) {
        g_autofree char *path = file_path(x, source.table, source.value);
        if (source.partition->rows || !*source.value)
            ok = export_file(&x->files, path, write_rows, &source, err);
    }
    close_source(&source);
    ok &= export_files_settle(&x->files, ok ? err : &(struct error){0});
    return ok || error_prefix(err, "table %s", name);
}

static GStrv table_names(const struct job *x, struct error *err)
{
    struct snapshot *snapshot = x->database->snapshot(x->database, err);
    if (!snapshot)
        return NULL;
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (size_t i = 0; !x->table && i < snapshot->table_count; i++)
        g_strv_builder_add(names, snapshot->table_names[i]);
    if (x->table)
        g_strv_builder_add(names, x->table);
    snapshot->release(snapshot);
    return g_strv_builder_end(names);
}

/* A table that fails is reported and does not hold back the others. */
static int export_tables(struct job *x)
{
    struct error err;
    g_auto(GStrv) names = table_names(x, &err);
    if (!names || !fs_make_directory(x->out, &err))
        return command_fail(&err);
    int status = EXIT_DONE;
    for (char **name = names; *name; name++)
        if (!export_table(x, *name, &err))
            status = command_fail(&err);
    if (!x->dated || x->files.count || status != EXIT_DONE)
        return status;
    error_format(&err, 0, "%s has no such rows from %s to %s", x->db,
                 date_format(x->first_date, '-').text, date_format(x->last_date, '-').text);
    return command_fail(&err);
}

/* With links followed, as far as the path exists. */
static char *real_path(const char *path)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    char resolved[PATH_MAX];
    if (realpath(whole, resolved))
        return g_strconcat(resolved, resolved[1] ? "/" : "", NULL);
    g_autofree char *parent = g_path_get_dirname(whole), *name = g_path_get_basename(whole);
    g_autofree char *real_parent = real_path(parent);
    return g_strconcat(real_parent, name, "/", NULL);
}

/* kdb+ would take the new folders for tables. */
static bool check_out(const struct job *x, struct error *err)
{
    g_autofree char *root = g_build_filename(x->db, plant_exists(x->db) ? "hdb" : NULL, NULL);
    g_autofree char *history = real_path(root), *db = real_path(x->db), *out = real_path(x->out);
    return (!g_str_has_prefix(out, history) && strcmp(out, db) != 0) ||
           error_set(err, "%s is in the database; give --out a folder outside it", x->out);
}

static void report(const struct job *x)
{
    progress_clear();
    if (x->json)
        command_print_json(json_pack("{sI sI sI}", "files", (json_int_t)x->files.count, "rows",
                                     (json_int_t)x->rows, "bytes", (json_int_t)x->files.bytes));
    else
        printf("exported %" PRIu64 " rows to %" PRIu64 " file%s, %" PRIu64 " bytes\n", x->rows,
               x->files.count, x->files.count == 1 ? "" : "s", x->files.bytes);
}

static int export_logs(struct job *x)
{
    struct error err;
    struct tplog_export logs = {x->db, x->out, x->table,
                                x->dated ? x->first_date : CALENDAR_DATE_MIN,
                                .last_date = x->dated ? x->last_date : CALENDAR_DATE_MAX};
    if (!export_tplogs(&logs, &err))
        return command_fail(&err);
    report(&(struct job){.json = x->json, .files = logs.files, logs.rows});
    return EXIT_DONE;
}

int command_export(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"db", 'd', "DIR", 0, "A tickd directory, running or not, or a kdb+ database", 0},
        {"format", 'f', "FORMAT", 0, "parquet, csv, or tplog for a log of each date", 0},
        {"out", 'o', "DIR", 0, "Where the files go, in a folder for each table", 0},
        {"date", 'D', "D[..D]", 0, "Only this date, or these (default: all)", 0},
        {"table", 't', "TABLE", 0, "Only this table (default: all)", 0},
        {"json", 'j', NULL, 0, "Report as JSON", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_option,
        .doc = "Writes a file for each table and date, replacing those of an earlier export.\v"
               "Example:\n"
               "  tickctl export --db db --format parquet --out lake --date 2026-07-13",
    };
    struct job x = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &x);

    struct error err;
    if (!check_out(&x, &err))
        return command_fail(&err);
    if (strcmp(x.format, "tplog") == 0)
        return export_logs(&x);
    if (!(x.database = plant_exists(x.db) ? reader_open(x.db, &err) : hdb_open(x.db, &err)))
        return command_fail(&err);
    int status = export_tables(&x);
    if (status == EXIT_DONE)
        report(&x);
    x.database->close(x.database);
    return status;
}
