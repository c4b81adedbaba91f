/* ctl/tickctl/export.c - tickctl export: a file for each table and date, as Parquet or CSV. */
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/log.h"
#include "ctl/tickctl/command.h"
#include "store/disk/hdb.h"
#include "store/formats/atom_text.h"
#include "store/formats/csv_write.h"
#include "store/formats/parquet.h"
#include "tp/plant.h"
#include "tp/reader.h"

struct job {
    const char *db, *out, *table, *format;
    bool dated, json, is_csv;
    int32_t first_date, last_date;
    uint64_t files, rows, bytes;
};

static void parse_dates(struct argp_state *state, struct job *x, const char *text)
{
    g_auto(GStrv) ends = g_strsplit(text, "..", 2);
    x->dated = true;
    x->first_date = option_date(state, "--date", *text ? ends[0] : "");
    x->last_date = ends[1] ? option_date(state, "--date", ends[1]) : x->first_date;
    if (x->last_date < x->first_date)
        argp_error(state, "--date takes the earlier date first");
}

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
        parse_dates(state, x, text);
        return 0;
    case 'j':
        x->json = true;
        return 0;
    case 'f':
        if (strcmp(text, "tplog") == 0)
            argp_error(state, "the tplog format is not supported; use parquet or csv");
        if (strcmp(text, "csv") != 0 && strcmp(text, "parquet") != 0)
            argp_error(state, "--format takes parquet or csv, not '%s'", text);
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

/* Output, through base/fs.h. The disk starts on each piece at once, so the last sync is short. */

struct output {
    struct file file;
    uint64_t size, handed_to_disk;
};

static ssize_t output_write(void *cookie, const char *data, size_t size)
{
    struct output *output = cookie;
    struct error err;
    if (!file_write(&output->file, data, size, output->size, &err)) {
        errno = err.system_code;
        return 0;
    }
    output->size += size;
    uint64_t settled = align_down(output->size, 4 * MIB);
    if (settled > output->handed_to_disk)
        sync_file_range(output->file.fd, output->handed_to_disk, settled - output->handed_to_disk,
                        SYNC_FILE_RANGE_WRITE);
    output->handed_to_disk = settled;
    return size;
}

/* One table */

struct source {
    struct stored_table *table;
    struct table_def typed; /* Each `()` column has the type of its items, if they all agree. */
    size_t first, end;      /* The partitions wanted. */
};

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
static bool settle_type(struct source *source, size_t index, struct error *err)
{
    uint32_t types = 0;
    bool ok = true;
    for (size_t i = source->first; ok && i < source->end; i++) {
        struct partition *partition = source->table->open(source->table, i, err);
        if (!partition)
            return false;
        for (size_t s = 0; ok && s < partition->slice_count; s++)
            ok = survey_items(partition->slices[s], index, &types, err);
        partition->release(partition);
    }
    if (__builtin_popcount(types) == 1)
        source->typed.columns[index].type = __builtin_ctz(types);
    return ok;
}

static bool write_rows(struct job *x, const struct source *source, struct partition *partition,
                       const char *value, FILE *out, struct error *err)
{
    const struct table_def *def = source->table->def;
    struct walk *walk = walk_new(def, partition, WALK_BY_PLACE, PARQUET_GROUP_ROWS, err);
    struct parquet *parquet = x->is_csv ? NULL : parquet_new(&source->typed, out);
    struct csv_writer *csv =
        x->is_csv ? csv_writer_new(def, &source->typed, source->table->partition_name, value, out)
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

/* Readers of a folder pass over names that begin with a dot, so they never see half a file. */
static bool write_file(struct job *x, const struct source *source, struct partition *partition,
                       const char *value, const char *path, struct error *err)
{
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *scratch = g_strdup_printf("%s/.%s.%d.new", folder, name, getpid());
    struct output output = {0};
    if (!fs_make_directory(folder, err) ||
        !file_open(&output.file, scratch, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, err))
        return false;
    FILE *out = fopencookie(&output, "w", (cookie_io_functions_t){.write = output_write});
    if (out)
        setvbuf(out, NULL, _IONBF, 0);
    bool ok = out ? write_rows(x, source, partition, value, out, err) : error_set(err, "no memory");
    ok = ok && (!ferror(out) || error_system(err, "cannot write"));
    if (out)
        fclose(out);
    ok = (ok || error_prefix(err, "%s", path)) && file_sync(&output.file, err) &&
         fs_rename(scratch, path, 0, err);
    file_close(&output.file);
    if (!ok)
        fs_calls.remove(scratch);
    x->files += ok;
    x->bytes += output.size;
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
    const char *key = table->partition_name ? table->partition_name : "partition";
    return g_strdup_printf("%s/%s/%s=%s/%s.parquet", x->out, name, key, value, name);
}

static bool is_partitioned(const struct stored_table *table)
{
    return table->partition_name || (table->partition_type == TYPE_DATE && table->partition_values);
}

static bool export_partition(struct job *x, const struct source *source, size_t index,
                             struct error *err)
{
    struct stored_table *table = source->table;
    struct partition *partition = table->open(table, index, err);
    if (!partition)
        return false;
    char value[ATOM_TEXT_MAX + 1] = "";
    if (is_partitioned(table))
        *atom_text_data(value, table->partition_type, &table->partition_values[index]) = '\0';
    g_autofree char *path = file_path(x, table, value);
    bool ok = (*value && !partition->rows) || write_file(x, source, partition, value, path, err);
    partition->release(partition);
    return ok;
}

static bool export_table(struct job *x, struct stored_table *table, struct error *err)
{
    const struct table_def *def = table->def;
    struct source source = {table, *def, 0, table->partition_count};
    if (x->dated && !is_partitioned(table) && !x->table)
        return true;
    if (x->dated && (!is_partitioned(table) || table->partition_type != TYPE_DATE))
        return error_set(err, "it is not partitioned by date; leave out --date");
    while (x->dated && source.first < source.end &&
           table->partition_values[source.first] < x->first_date)
        source.first++;
    while (x->dated && source.first < source.end &&
           table->partition_values[source.end - 1] > x->last_date)
        source.end--;
    source.typed.columns = g_memdup2(def->columns, def->column_count * sizeof *def->columns);
    bool ok = true;
    for (size_t i = 0; ok && i < def->column_count; i++)
        ok = def->columns[i].type != TYPE_ANY || settle_type(&source, i, err);
    for (size_t i = source.first; ok && i < source.end; i++)
        ok = export_partition(x, &source, i, err);
    g_free(source.typed.columns);
    return ok;
}

/* A table that fails is reported and does not hold back the others. */
static int export_tables(struct job *x, struct snapshot *snapshot)
{
    int status = EXIT_DONE;
    bool found = false;
    struct error err;
    for (size_t i = 0; i < snapshot->table_count; i++) {
        if (x->table && strcmp(x->table, snapshot->table_names[i]) != 0)
            continue;
        found = true;
        struct stored_table *table = snapshot->table(snapshot, i, &err);
        if (table && export_table(x, table, &err))
            continue;
        error_format_prefix(&err, "table %s", snapshot->table_names[i]);
        status = command_fail(&err);
    }
    if (x->table && !found)
        error_format(&err, 0, "%s has no table %s", x->db, x->table);
    else if (x->dated && !x->files && status == EXIT_DONE)
        error_format(&err, 0, "%s has no such rows from %s to %s", x->db,
                     date_format(x->first_date, '-').text, date_format(x->last_date, '-').text);
    else
        return status;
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
        command_print_json(json_pack("{sI sI sI}", "files", (json_int_t)x->files, "rows",
                                     (json_int_t)x->rows, "bytes", (json_int_t)x->bytes));
    else
        printf("exported %" PRIu64 " rows to %" PRIu64 " file%s, %" PRIu64 " bytes\n", x->rows,
               x->files, x->files == 1 ? "" : "s", x->bytes);
}

int command_export(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"db", 'd', "DIR", 0, "A tickd directory, running or not, or a kdb+ database", 0},
        {"format", 'f', "FORMAT", 0, "parquet or csv", 0},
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
               "Example: tickctl export --db db --format parquet --out lake --date "
               "2026-07-01..2026-07-31",
    };
    struct job x = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &x);

    struct error err;
    if (!check_out(&x, &err))
        return command_fail(&err);
    struct database *database = plant_exists(x.db) ? reader_open(x.db, &err) : hdb_open(x.db, &err);
    struct snapshot *snapshot = database ? database->snapshot(database, &err) : NULL;
    int status = snapshot && fs_make_directory(x.out, &err) ? export_tables(&x, snapshot)
                                                            : command_fail(&err);
    if (status == EXIT_DONE)
        report(&x);
    if (snapshot)
        snapshot->release(snapshot);
    if (database)
        database->close(database);
    return status;
}
