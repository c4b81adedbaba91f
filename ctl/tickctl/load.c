/* ctl/tickctl/load.c - tickctl load: capture files and text files into a plant's directory. */
#include <glib.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/control.h"
#include "base/json_values.h"
#include "base/log.h"
#include "ctl/borrow.h"
#include "ctl/status.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/load_text.h"
#include "ctl/tickctl/report.h"
#include "dataplane/load/loader.h"
#include "dataplane/load/merge.h"
#include "tp/ledger/gaps.h"
#include "tp/plant_tables.h"
#include "tp/publish/tplog.h"
#include "tp/publish/tplog_load.h"
#include "tp/reader.h"

#define FILLED_SHOWN 10

struct arguments {
    const char *db, *schema, *shards, *table_names;
    struct loader_options captures;
    struct text_options text;
    unsigned tables;
    bool json, is_tplog;
    char **files;
};

struct job {
    const struct arguments *arguments;
    struct loader *loader;
    struct text_load *text;
    struct link *link;
    json_t *reports;
    GPtrArray *plan;
    json_t *last_capture; /* Its report. */
    uint64_t capture_rows;
};

enum {
    KEY_DB = 0x100,
    KEY_PROTOCOL,
    KEY_FEED,
    KEY_SCHEMA,
    KEY_TABLES,
    KEY_TABLE,
    KEY_DATE,
    KEY_SHARDS,
    KEY_PREVIEW,
    KEY_ADD,
    KEY_JSON
};

static const struct argp_option options[] = {
    {"db", KEY_DB, "DIR", 0, "The plant's directory, which is made if need be", 0},
    {"protocol", KEY_PROTOCOL, "P", 0,
     "taq, csv, tplog, " PROTOCOL_NAMES " (default: as the file shows)", 0},
    {"feed", KEY_FEED, "NAME", 0, "The feed that a capture is of (default: by its addresses)", 0},
    {"schema", KEY_SCHEMA, "FILE", 0, "A sym.q (default: the directory's, or bbo and trade)", 0},
    {"tables", KEY_TABLES, "T,...", 0, "Built-in tables to add: " BUILTIN_NAMES, 0},
    {"table", KEY_TABLE, "T", 0, "The table for a CSV file, or the only one to take from a log", 0},
    {"date", KEY_DATE, "D", 0, "The date of bare times of day in ITCH, a text file or a log", 0},
    {"shards", KEY_SHARDS, "N", 0, "How many shards to use if no plant is running", 0},
    {"preview", KEY_PREVIEW, NULL, 0, "Say what a capture would add and fill, and change nothing",
     0},
    {"add", KEY_ADD, NULL, 0, "Load a capture even into a date that the adopted database has", 0},
    {"json", KEY_JSON, NULL, 0, "Report as JSON", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->text;
        state->child_inputs[1] = &arguments->captures.selection;
        break;
    case KEY_DB:
        arguments->db = text;
        break;
    case KEY_PROTOCOL:
        arguments->captures.protocol = protocol_named(text);
        arguments->text.format = !strcmp(text, "taq")   ? TEXT_TAQ
                                 : !strcmp(text, "csv") ? TEXT_CSV
                                                        : TEXT_ANY;
        arguments->is_tplog = !strcmp(text, "tplog");
        if (!arguments->captures.protocol && !arguments->text.format && !arguments->is_tplog)
            argp_error(state, "--protocol takes taq, csv, tplog, " PROTOCOL_NAMES ", not '%s'",
                       text);
        break;
    case KEY_FEED:
        arguments->captures.feed = text;
        break;
    case KEY_SCHEMA:
        arguments->schema = text;
        break;
    case KEY_TABLES:
        arguments->tables |= option_tables(state, arguments->table_names = text);
        break;
    case KEY_TABLE:
        arguments->text.table = text;
        break;
    case KEY_DATE:
        arguments->text.date = option_date(state, "--date", text);
        break;
    case KEY_SHARDS:
        option_count(state, "--shards", arguments->shards = text, 1, RDB_SHARDS_MAX);
        break;
    case KEY_PREVIEW:
        arguments->captures.is_preview = true;
        break;
    case KEY_ADD:
        arguments->captures.adds_to_adopted = true;
        break;
    case KEY_JSON:
        arguments->json = true;
        break;
    case ARGP_KEY_ARGS:
        arguments->files = state->argv + state->next;
        break;
    case ARGP_KEY_END:
        if (!arguments->db || !arguments->files)
            argp_error(state, "give --db and at least one file");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void show_progress(const struct input *input, uint64_t packets)
{
    progress_show("%3.0f%%  %" PRIu64 " packets", 100 * input_progress(input), packets);
}

static void print_report(const json_t *report)
{
    printf("%s: %s packets, %s rows; %s messages = ", report_text(report, "file").text,
           report_count(report, "packets").text, report_count(report, "rows").text,
           report_count(report, "received").text);
    report_print_fates(report);
    report_print_counts("; foreign: ", json_object_get(report, "foreign"));
    putchar('\n');
    const json_t *filled = json_object_get(report, "filled");
    bool is_preview = json_is_true(json_object_get(report, "preview"));
    for (size_t g = 0; g < MIN(json_array_size(filled), FILLED_SHOWN); g++) {
        const json_t *gap = json_array_get(filled, g);
        printf("  %s %s, run %s: %s to %s\n", is_preview ? "would fill" : "filled",
               report_text(gap, "feed").text, report_count(gap, "run").text,
               report_count(gap, "fromSeq").text, report_count(gap, "toSeq").text);
    }
    if (json_array_size(filled) > FILLED_SHOWN)
        printf("  and %zu more, which --json lists\n", json_array_size(filled) - FILLED_SHOWN);
    if (is_preview || json_array_size(filled))
        printf("  gaps left: %s%s\n", report_count(report, "gapsLeft").text,
               is_preview ? ". This is a preview: nothing was stored." : "");
}

static json_t *filled_gaps(const struct load_report *loaded)
{
    json_t *list = json_array();
    for (size_t g = 0; g < loaded->filled->len; g++) {
        const struct gap *gap = &g_array_index(loaded->filled, struct gap, g);
        json_array_append_new(list, json_pack("{ss si sI sI}", "feed",
                                              loaded->plant->feeds[gap->feed].name, "run", gap->run,
                                              "fromSeq", (json_int_t)gap->from, "toSeq",
                                              (json_int_t)gap->to));
    }
    return list;
}

/* End with g_free(). */
static char *name_of(const GArray *files)
{
    GString *name = g_string_new(NULL);
    for (size_t f = 0; f < files->len; f++)
        g_string_append_printf(name, "%s%s", f ? " + " : "",
                               g_array_index(files, struct file_start, f).path);
    return g_string_free(name, false);
}

static bool load_capture(struct job *job, struct input *input, const GArray *files,
                         struct error *err)
{
    g_autofree char *name = files->len > 1 ? name_of(files) : g_strdup(input_path(input));
    const struct arguments *arguments = job->arguments;
    g_auto(load_report_t) loaded = {0};
    if (!job->loader && !(job->loader = loader_open(arguments->db, &arguments->captures, err)))
        return false;
    if (!loader_load(job->loader, input, files, &loaded, err))
        return false;
    progress_clear();
    for (size_t c = 0; c < loaded.cuts->len; c++)
        log_warning("%s; what came before is loaded", (const char *)loaded.cuts->pdata[c]);
    uint64_t rejected = tally_of(&loaded.tally, FATE_REJECTED);
    if (rejected)
        log_warning("%s: %" PRIu64
                    " messages were rejected; 'tickctl journal dump' shows their packets",
                    name, rejected);

    if (loaded.tally.counts[COUNT_NO_TABLE])
        log_warning(
            "%s: %" PRIu64
            " messages are for a table that the schema lacks; add it and load the file again",
            name, loaded.tally.counts[COUNT_NO_TABLE]);

    json_t *foreign = json_object();
    for (size_t k = 0; k < FOREIGN_COUNT; k++)
        json_object_set_new(foreign, foreign_names[k], json_integer(loaded.foreign[k]));
    json_t *report = json_pack("{so}", "file", json_of_text(name));
    json_object_update_new(report, status_of_tally(&loaded.tally));
    json_object_update_new(report, json_pack("{sI so sb}", "packets", (json_int_t)loaded.packets,
                                             "foreign", foreign, "cutShort", loaded.cuts->len > 0));
    json_object_update_new(
        report, json_pack("{sb so sI}", "preview", arguments->captures.is_preview, "filled",
                          filled_gaps(&loaded), "gapsLeft", (json_int_t)loaded.gaps_left));
    json_array_append_new(job->reports, job->last_capture = report);
    job->capture_rows += loaded.tally.counts[COUNT_ROWS];
    if (!arguments->json)
        print_report(report);
    return true;
}

static void show_log_progress(double share)
{
    progress_show("%3.0f%%", 100 * share);
}

static bool load_log(struct job *job, const char *path, struct error *err)
{
    const struct arguments *arguments = job->arguments;
    struct tplog_options wanted = {arguments->text.date, arguments->text.table, show_log_progress,
                                   arguments->text.equal_rows};
    struct tplog_report loaded;
    if ((!job->link && !(job->link = link_open(arguments->db, true, err))) ||
        !tplog_load(job->link, path, &wanted, &loaded, err))
        return false;
    progress_clear();
    if (*loaded.cut.text)
        log_warning("%s; what came before is loaded", loaded.cut.text);
    if (*loaded.refusal.text)
        log_warning("%" PRIu64 " batches were rejected and kept raw; the first is %s",
                    tally_of(&loaded.tally, FATE_REJECTED), loaded.refusal.text);
    json_t *report = json_pack("{so sb}", "file", json_of_text(path), "cutShort", *loaded.cut.text);
    json_object_update_new(report, status_of_tally(&loaded.tally));
    json_array_append_new(job->reports, report);
    if (arguments->json)
        return true;
    printf("%s: %s rows; %s messages = ", report_text(report, "file").text,
           report_count(report, "rows").text, report_count(report, "received").text);
    report_print_fates(report);
    putchar('\n');
    return true;
}

static bool load_file(struct job *job, const GArray *files, struct error *err)
{
    const char *path = g_array_index(files, struct file_start, 0).path;
    const struct arguments *arguments = job->arguments;
    struct input *input = input_open(path, err);
    if (!input)
        return false;
    bool is_log = arguments->is_tplog ||
                  (!arguments->captures.protocol && !arguments->text.format && is_tplog(input));
    bool ok;
    if (!is_log && (arguments->captures.protocol || (!arguments->text.format && is_capture(input))))
        ok = load_capture(job, input, files, err);
    else if (arguments->captures.is_preview || selection_is_given(&arguments->captures.selection))
        ok = error_set(err,
                       "%s is no capture, and --preview, --symbols, --symbol-map, --ignore, "
                       "--raw and --exchange are only for those",
                       path);
    else if (is_log)
        ok = load_log(job, path, err);
    else
        ok = (job->text || (job->text = text_load_begin(arguments->db, &arguments->text, err))) &&
             text_load_file(job->text, input, err);
    input_close(input);
    return ok;
}

static bool load_files(struct job *job, struct error *err)
{
    const GPtrArray *plan = job->plan = merge_plan(job->arguments->files);
    for (size_t p = 0; p < plan->len; p++)
        if (((GArray *)plan->pdata[p])->len && !load_file(job, plan->pdata[p], err))
            return false;
    return true;
}

static bool commit_text(struct job *job, struct error *err)
{
    json_auto_t *reports = text_load_commit(job->text, err);
    progress_clear();
    for (size_t r = 0; !job->arguments->json && r < json_array_size(reports); r++)
        text_load_print(json_array_get(reports, r));
    return reports && json_array_extend(job->reports, reports) == 0;
}

static bool call(const char *directory, const char *role, json_t *request, struct error *err)
{
    json_auto_t *reply = control_call(directory, role, request, NULL, err);
    return reply != NULL;
}

static bool send_schema(const struct arguments *arguments, struct error *err)
{
    json_auto_t *reply = plant_extend_schema(arguments->db, arguments->schema, err);
    return reply != NULL;
}

static bool is_queryable(const char *directory, struct error *err)
{
    struct database *database = reader_open(directory, err);
    struct snapshot *snapshot = database ? database->snapshot(database, err) : NULL;
    if (snapshot)
        snapshot->release(snapshot);
    if (database)
        database->close(database);
    return snapshot != NULL;
}

/* A load larger than the RDB's pool leaves the shards waiting for writedowns. */
static bool wait_until_queryable(const char *directory, struct error *err)
{
    for (struct error last = {0}; !is_queryable(directory, err); last = *err)
        if (!strstr(err->text, "behind the journal") || !strcmp(err->text, last.text) ||
            !call(directory, WRITER_ROLE, json_pack("{ss}", "command", "writedown"), &last))
            return false;
    return true;
}

/* The rows that an earlier schema or selection left out of messages that the plant holds. */
static bool add_left_out(struct job *job, struct error *err)
{
    const struct arguments *arguments = job->arguments;
    const bool is_preview = arguments->captures.is_preview;
    if (!job->loader || !loader_may_lack_rows(job->loader))
        return true;
    if (!is_preview && !(wait_until_queryable(arguments->db, err) &&
                         (job->link || (job->link = link_open(arguments->db, true, err)))))
        return false;
    struct left_out_counts counts;
    bool ok = loader_restore(job->loader, job->link, &counts, err);
    progress_clear();
    if (!ok && err->system_code == ENOTSUP)
        log_warning("rows that were left out earlier are not looked for: %s", err->text);
    if (!ok)
        return err->system_code == ENOTSUP ||
               error_prefix(err, "cannot add the rows that were left out earlier");
    if (counts.withheld)
        log_warning("%" PRIu64
                    " rows are not stored, and are not added because they may repeat rows "
                    "that have other symbols or values; load into a new directory to get them",
                    counts.withheld);
    if (counts.adopted)
        log_warning("%" PRIu64
                    " rows are not added because the adopted database has rows of their table and "
                    "date, which they may repeat; give --add if they are others",
                    counts.adopted);
    uint64_t withheld = counts.withheld + counts.adopted;
    uint64_t rows = counts.missing - MIN(counts.missing, is_preview ? job->capture_rows : 0);
    json_object_update_new(job->last_capture, json_pack("{sI sI}", "restoredRows", (json_int_t)rows,
                                                        "withheldRows", (json_int_t)withheld));
    if (rows && !arguments->json)
        printf("%s %s rows that an earlier schema or selection left out\n",
               is_preview ? "would add" : "added",
               report_count(job->last_capture, "restoredRows").text);
    return true;
}

static bool load_all(struct job *job, bool is_private, struct error *err)
{
    const struct arguments *arguments = job->arguments;
    if (arguments->schema && !is_private && !send_schema(arguments, err))
        return false;
    if (!plant_add_tables(arguments->db, arguments->tables, err))
        return false;
    if (!load_files(job, err) || (job->loader && !loader_finish(job->loader, err)))
        return false;
    if (!add_left_out(job, err))
        return false;
    if (job->text && !commit_text(job, err))
        return false;
    if (!plant_settle(arguments->db, !is_private, err))
        return false;
    /* A private plant's RDB goes with it, so leave later queries nothing to replay. */
    return (!job->loader && !job->link) ||
           (is_private
                ? call(arguments->db, WRITER_ROLE, json_pack("{ss}", "command", "writedown"), err)
                : wait_until_queryable(arguments->db, err));
}

/* The tables that the load would add are only supposed. */
static bool preview_all(struct arguments *arguments, struct job *job, struct error *err)
{
    struct schema *file =
        arguments->schema ? schema_read(arguments->schema, err) : schema_of_builtins(0);
    struct plant *plant = file ? plant_read(arguments->db, err) : NULL;
    struct schema *named = plant ? schema_of_builtins(builtins_missing(
                                       file, builtins_missing(plant->schema, arguments->tables)))
                                 : NULL;
    struct schema *more = named ? schema_extend(file, named, err) : NULL;
    arguments->captures.more_schema = more;
    bool ok = more && load_files(job, err) && add_left_out(job, err);
    schema_free(more);
    schema_free(named);
    plant_free(plant);
    schema_free(file);
    return ok;
}

/* Before anything is made or changed. */
static bool check_files(const struct arguments *arguments, struct error *err)
{
    for (char **path = arguments->files; *path; path++)
        if (strcmp(*path, "-") != 0 && access(*path, R_OK) != 0)
            return error_system(err, "cannot open %s", *path);
    struct schema *schema = arguments->schema ? schema_read(arguments->schema, err) : NULL;
    bool ok = schema || !arguments->schema;
    schema_free(schema);
    return ok;
}

int command_load(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&text_argp, 0, "For text files:", 0},
        {&selection_argp, 0, "For captures, in place of the feed's own:", 0},
        {0}};
    static const struct argp argp = {
        options, parse_option, "FILE...",
        "Load pcap and pcapng captures, tickerplant logs, Daily TAQ or CSV files, plain "
        "or compressed, whether or not "
        "a plant is running. Only what is missing is added, so another site's capture fills the "
        "gaps.\v"
        "Example:\n  tickctl load --db db tops.pcap.zst",
        .children = children};
    struct arguments arguments = {.captures.progress = show_progress, .text.date = NULL_INT};
    arguments.captures.date = &arguments.text.date;
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);

    const char *more[7] = {0}, **next = more;
    if (arguments.schema)
        *next++ = "--schema", *next++ = arguments.schema;
    if (arguments.table_names)
        *next++ = "--tables", *next++ = arguments.table_names;
    if (arguments.shards)
        *next++ = "--shards", *next = arguments.shards;
    struct error err, second;
    struct borrowed_plant plant = {0};
    bool is_preview = arguments.captures.is_preview;
    if (!check_files(&arguments, &err) ||
        (!is_preview && !plant_borrow(&plant, arguments.db, more, &err)))
        return command_fail(&err);

    struct job job = {&arguments, .reports = json_array()};
    bool ok =
        is_preview ? preview_all(&arguments, &job, &err) : load_all(&job, plant.pid != 0, &err);
    text_load_end(job.text);
    loader_close(job.loader);
    link_close(job.link);
    g_clear_pointer(&job.plan, g_ptr_array_unref);
    ok &= plant_return(&plant, ok ? &err : &second);
    if (ok && arguments.json)
        command_print_json(json_incref(job.reports));
    json_decref(job.reports);
    return ok ? EXIT_DONE : command_fail(&err);
}
