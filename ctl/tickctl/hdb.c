#include "base/control.h"
#include "base/log.h"
#include "ctl/borrow.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"
#include "store/disk/hdb_survey.h"
#include "tp/plant.h"

enum {
    KEY_DB = 256,
    KEY_DATE,
    KEY_BEFORE,
    KEY_GZIP,
    KEY_TO,
    KEY_NONE,
    KEY_QUICK,
    KEY_DRY_RUN,
    KEY_YES,
    KEY_JSON
};
enum action { LIST, CHECK, ADOPT, RECOMPRESS, MOVE, EXPIRE, ACCEPT, ACTION_COUNT };
static const char *const action_names[] = {"list", "check",  "adopt", "recompress",
                                           "move", "expire", "accept"};

struct job {
    enum action action;
    const char *db, *other, *to;
    int32_t first_date, last_date;
    int level;
    bool dated, none, quick, dry_run, yes, json;
    char *root;
    bool has_borrowed;
    struct borrowed_plant plant;
};

static void check_usage(struct argp_state *state, const struct job *job)
{
    const char *name = action_names[job->action];
    if (!job->db && !(job->other && job->action <= CHECK))
        argp_error(state, "give --db DIR");
    if (job->other && job->action > ADOPT)
        argp_error(state, "%s takes no directory but that of --db", name);
    if (job->action == ADOPT ? !job->other == !job->none : job->none)
        argp_error(state, "adopt takes the root of a kdb+ database, or --none");
    if (job->action > ADOPT && !job->dated)
        argp_error(state, "%s needs --date D[..D] or --before D", name);
    if (job->action == ADOPT && job->dated)
        argp_error(state, "adopt takes all of a database's dates");
    if ((job->action == RECOMPRESS) != (job->level >= 0))
        argp_error(state, "recompress, and nothing else, takes --gzip LEVEL");
    if ((job->action == MOVE) != (job->to != NULL))
        argp_error(state, "move, and nothing else, takes --to SEGMENT");
}

static void parse_operand(struct argp_state *state, struct job *job, const char *text)
{
    if (state->arg_num > 1)
        argp_error(state, "too many arguments");
    if (state->arg_num == 1) {
        job->other = text;
        return;
    }
    while (job->action < ACTION_COUNT && strcmp(text, action_names[job->action]) != 0)
        job->action++;
    if (job->action == ACTION_COUNT)
        argp_error(state, "there is no action '%s'", text);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct job *job = state->input;
    int32_t first = INT32_MIN, last;
    switch (key) {
    case KEY_DATE:
    case KEY_BEFORE:
        if (key == KEY_DATE)
            option_dates(state, "--date", text, &first, &last);
        else
            last = option_date(state, "--before", text) - 1;
        job->first_date = MAX(job->first_date, first);
        job->last_date = MIN(job->last_date, last);
        job->dated = true;
        break;
    case KEY_DB:
        job->db = text;
        break;
    case KEY_GZIP:
        job->level = option_count(state, "--gzip", text, 0, 9);
        break;
    case KEY_TO:
        job->to = text;
        break;
    case KEY_NONE:
        job->none = true;
        break;
    case KEY_QUICK:
        job->quick = true;
        break;
    case KEY_DRY_RUN:
        job->dry_run = true;
        break;
    case KEY_YES:
        job->yes = true;
        break;
    case KEY_JSON:
        job->json = true;
        break;
    case ARGP_KEY_ARG:
        parse_operand(state, job, text);
        break;
    case ARGP_KEY_END:
        check_usage(state, job);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"db", KEY_DB, "DIR", 0, "The plant, running or not; list and check also take a kdb+ root",
         0},
        {"date", KEY_DATE, "D[..D]", 0, "Only these dates", 0},
        {"before", KEY_BEFORE, "D", 0, "Only the dates before this one", 0},
        {"gzip", KEY_GZIP, "LEVEL", 0, "1 to 9, or 0 for plain files", 0},
        {"to", KEY_TO, "SEGMENT", 0, "A directory, which is added to par.txt", 0},
        {"none", KEY_NONE, 0, 0, "Stop using the adopted database", 0},
        {"quick", KEY_QUICK, 0, 0, "Check only each column's header and last row", 0},
        {"dry-run", KEY_DRY_RUN, 0, 0, "Show what would change, and change nothing", 0},
        {"yes", KEY_YES, 0, 0, "Let expire delete; without this it only shows what it would", 0},
        {"json", KEY_JSON, 0, 0, "Report as JSON", 0},
        {0},
    },
    parse_option,
    "list [ROOT]\ncheck [ROOT]\nadopt (ROOT | --none)\nrecompress DATES --gzip LEVEL\n"
    "move DATES --to SEGMENT\nexpire DATES [--yes]\naccept DATES",
    .doc = "Looks after a plant's history. Each date changes atomically, while queries go on.\n\n"
           "  list        each date's tables, rows, size and compression\n"
           "  check       each file that tickd cannot read, and each change of type\n"
           "  adopt       check a kdb+ database, then serve it in place, read-only\n"
           "  recompress  rewrite dates that tickd wrote, with or without gzip\n"
           "  move        move them to another disk\n"
           "  expire      delete them\n"
           "  accept      forget the checksums of tables that you changed on purpose\v"
           "Example:\n  tickctl hdb adopt --db db /data/kdb/hdb\n"
           "  tickctl hdb recompress --db db --before 2026.01.01 --gzip 6 --dry-run"};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Keeps only the dates that were asked for. */
static struct catalog *read_catalog(const struct job *job, const char *root, struct error *err)
{
    struct catalog *catalog = catalog_read(root, VERSION_LATEST, NULL, err);
    if (catalog && job->dated && catalog->partition_type != TYPE_DATE) {
        error_set(err, "%s is partitioned by %s, not by date", root, catalog->partition_name);
        g_clear_pointer(&catalog, catalog_free);
    }
    if (catalog)
        catalog_narrow(catalog, job->first_date, job->last_date);
    return catalog;
}

static bool describe_dates(const struct job *job, const char *root, bool is_adopted, json_t *dates,
                           struct error *err)
{
    g_autoptr(catalog_t) catalog = read_catalog(job, root, err);
    if (catalog && catalog->away)
        log_warning("%s", catalog->away);
    for (size_t i = 0; catalog && i < catalog->entries->len; i++) {
        progress_show("Listing %zu of %u", i + 1, catalog->entries->len);
        json_t *date = hdb_describe(catalog, catalog_entry(catalog, i));
        json_object_set_new(date, "adopted", json_boolean(is_adopted));
        json_array_append_new(dates, date);
    }
    progress_clear();
    return catalog;
}

static void print_date(const json_t *date)
{
    const char *owner = flag_at(date, "adopted")          ? "adopted"
                        : flag_at(date, "writtenByTickd") ? "tickd"
                                                          : "other";
    size_t i;
    const json_t *table;
    json_array_foreach(json_object_get(date, "tables"), i, table)
    {
        printf("%-10s  %-16s ", text_at(date, "date"), text_at(table, "name"));
        if (text_at(table, "error")) {
            puts(report_text(table, "error").text);
            continue;
        }

        g_autofree char *segment = g_path_get_dirname(text_at(date, "path"));
        printf("%13s %10s  %-3s %-6s %-7s  %s\n", report_count(table, "rows").text,
               report_bytes(table, "bytes").text, flag_at(table, "parted") ? "yes" : "no",
               text_at(table, "compression") ?: "", owner, segment);
    }
}

static bool list(const struct job *job, struct error *err)
{
    json_auto_t *dates = json_array();
    g_autofree char *adopted = NULL;
    if (!adopted_read(job->root, &adopted, err) ||
        (adopted && !describe_dates(job, adopted, true, dates, err)) ||
        !describe_dates(job, job->root, false, dates, err))
        return false;
    if (job->json)
        command_print_json(json_incref(dates));
    else if (!json_array_size(dates))
        printf("%s has no %s.\n", job->root, job->dated ? "such dates" : "partitions");
    else
        printf("%-10s  %-16s %13s %10s  %-3s %-6s %-7s  %s\n", "date", "table", "rows", "size",
               "p#", "packed", "by", "in");
    for (size_t i = 0; !job->json && i < json_array_size(dates); i++)
        print_date(json_array_get(dates, i));
    return true;
}

static void show_checking(size_t done, size_t total)
{
    progress_show("Checking %zu of %zu", done + 1, total);
}

static size_t count_faults(const json_t *report)
{
    const json_t *changes = json_object_get(report, "typeChanges");
    size_t faults = json_array_size(json_object_get(report, "unreadable"));
    for (size_t i = 0; i < json_array_size(changes); i++)
        faults += !flag_at(json_array_get(changes, i), "readable");
    return faults;
}

static void print_check(const json_t *report)
{
    const json_t *unreadable = json_object_get(report, "unreadable");
    const json_t *changes = json_object_get(report, "typeChanges");
    for (size_t i = 0; i < json_array_size(unreadable); i++)
        printf("unreadable: %s\n",
               show_text(json_string_value(json_array_get(unreadable, i))).text);
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        const char *at = text_at(change, "at");
        printf("type change: %s.%s goes from %s to %s in %s; %s\n", text_at(change, "table"),
               report_text(change, "column").text, text_at(change, "from"), text_at(change, "to"),
               strcmp(at, "schema") == 0 ? "the plant's schema" : at,
               flag_at(change, "readable") ? "earlier dates are widened"
                                           : "queries that read it in earlier dates fail");
    }
    printf("Checked %lld columns: %zu unreadable, %zu changes of type.\n",
           number_at(report, "columns"), json_array_size(unreadable), json_array_size(changes));
}

/* Against the plant's schema, if there is a plant. */
static json_t *check_root(const struct job *job, const char *root, struct error *err)
{
    g_autoptr(catalog_t) catalog = read_catalog(job, root, err);
    if (!catalog)
        return NULL;
    if ((job->other || !plant_exists(job->db)) && !g_hash_table_size(catalog->tables)) {
        error_set(err, "%s holds no kdb+ table. Name the directory that has the `sym` file", root);
        return NULL;
    }
    struct plant *plant = NULL;
    if (job->db && plant_exists(job->db) && !(plant = plant_read(job->db, err)))
        return NULL;
    json_t *report = hdb_check(
        catalog, (struct check_options){job->quick, plant ? plant->schema : NULL, show_checking});
    progress_clear();
    if (plant)
        plant_free(plant);
    return report;
}

static bool check(const struct job *job, struct error *err)
{
    g_autofree char *adopted = NULL;
    json_auto_t *report = check_root(job, job->root, err), *more = NULL;
    if (!report || !adopted_read(job->root, &adopted, err) ||
        (adopted && !(more = check_root(job, adopted, err))))
        return false;
    json_array_extend(json_object_get(report, "unreadable"), json_object_get(more, "unreadable"));
    json_array_extend(json_object_get(report, "typeChanges"), json_object_get(more, "typeChanges"));
    json_integer_set(json_object_get(report, "columns"),
                     number_at(report, "columns") + number_at(more, "columns"));
    if (job->json)
        command_print_json(json_incref(report));
    else
        print_check(report);
    return !count_faults(report) || error_set(err, "some queries on %s will fail", job->root);
}

static bool ask_writer(struct job *job, json_t *request, struct error *err)
{
    if (!request)
        return error_set(err, "the path is not UTF-8");
    if (!job->has_borrowed &&
        !(job->has_borrowed = plant_borrow(&job->plant, job->db, NULL, err))) {
        json_decref(request);
        return false;
    }
    json_object_set_new(request, "command", json_string("hdb"));
    json_object_set_new(request, "action", json_string(action_names[job->action]));
    json_auto_t *reply = control_call(job->db, "writer", request, NULL, err);
    return reply;
}

static bool adopt(struct job *job, struct error *err)
{
    g_autofree char *other = job->other ? g_canonicalize_filename(job->other, NULL) : NULL;
    json_auto_t *report = other ? check_root(job, other, err) : json_object();
    if (!report)
        return false;
    if (other && !job->json)
        print_check(report);
    if (!job->dry_run &&
        !ask_writer(job, other ? json_pack("{ss}", "root", other) : json_object(), err))
        return false;
    json_object_set_new(report, "applied", json_boolean(!job->dry_run));
    if (job->json)
        command_print_json(json_incref(report));
    else if (other)
        printf("%s %s, read-only.%s\n", job->dry_run ? "Would adopt" : "Adopted", other,
               count_faults(report) ? " Only queries that need what is listed above fail." : "");
    else
        printf("The plant %s no adopted database.\n", job->dry_run ? "would have" : "now has");
    return true;
}

static bool needs_change(const struct job *job, const json_t *date, const char *segment)
{
    const json_t *tables = json_object_get(date, "tables");
    g_autofree char *place = g_path_get_dirname(text_at(date, "path"));
    if (!flag_at(date, "writtenByTickd")) {
        log_warning("tickd did not write %s, so it leaves it alone", text_at(date, "path"));
        return false;
    }
    for (size_t i = 0; job->action == RECOMPRESS && i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        if (text_at(table, "error") ||
            (number_at(table, "rows") && number_at(table, "level") != job->level))
            return true;
    }
    return segment ? strcmp(place, segment) != 0 : job->action != RECOMPRESS;
}

/* One for each date that will change, with its segments' rows and bytes added up. */
static json_t *plan_changes(const struct job *job, const char *segment, struct error *err)
{
    json_auto_t *found = json_array();
    if (!describe_dates(job, job->root, false, found, err))
        return NULL;
    json_t *plan = json_array(), *last = NULL;
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *date = json_array_get(found, i);
        if (!needs_change(job, date, segment))
            continue;
        if (!last || strcmp(text_at(last, "date"), text_at(date, "date")) != 0)
            json_array_append_new(plan, last = json_pack("{ss}", "date", text_at(date, "date")));
        json_object_set_new(last, "rows",
                            json_integer(number_at(last, "rows") + number_at(date, "rows")));
        json_object_set_new(last, "bytes",
                            json_integer(number_at(last, "bytes") + number_at(date, "bytes")));
    }
    return plan;
}

static bool change_dates(struct job *job, struct error *err)
{
    static const char *const done[] = {
        [RECOMPRESS] = "Recompressed", "Moved", "Expired", "Accepted"};
    g_autofree char *segment = job->to ? g_canonicalize_filename(job->to, NULL) : NULL;
    bool applies = !job->dry_run && (job->action != EXPIRE || job->yes);
    json_auto_t *plan = plan_changes(job, segment, err);
    for (size_t i = 0; i < json_array_size(plan); i++) {
        const json_t *step = json_array_get(plan, i);
        const char *date = text_at(step, "date");
        progress_show("Working on %s, %zu of %zu", date, i + 1, json_array_size(plan));
        bool ok = !applies || ask_writer(job,
                                         json_pack("{ss si ss?}", "date", date, "level", job->level,
                                                   "to", segment),
                                         err);
        progress_clear();
        if (!ok)
            return error_prefix(err, "cannot %s %s", action_names[job->action], date);
        if (!job->json)
            printf("%s%s %s: %s rows, %s\n", applies ? "" : "Would ",
                   (applies ? done : action_names)[job->action], date,
                   report_count(step, "rows").text, report_bytes(step, "bytes").text);
    }
    if (plan && job->json)
        command_print_json(json_pack("{sb sO}", "applied", applies, "dates", plan));
    else if (plan && !json_array_size(plan))
        puts("No date needs that.");
    else if (plan && !applies && !job->dry_run)
        puts("Nothing was deleted. Add --yes to delete these dates.");
    return plan;
}

static bool run(struct job *job, struct error *err)
{
    const char *directory = job->other && job->action <= CHECK ? job->other : job->db;
    bool is_plant = plant_exists(directory);
    g_autofree char *whole = g_canonicalize_filename(directory, NULL);
    g_autoptr(GPtrArray) names = directory_list(directory, NULL, err);
    job->root = g_build_filename(whole, is_plant ? "hdb" : NULL, NULL);
    if (!names)
        return false;
    if (job->action <= CHECK)
        return job->action == LIST ? list(job, err) : check(job, err);
    if (!is_plant)
        return error_set(err, "%s is not a plant's directory; start tickd on it once first",
                         directory);
    return job->action == ADOPT ? adopt(job, err) : change_dates(job, err);
}

int command_hdb(int argc, char **argv)
{
    struct job job = {.first_date = INT32_MIN, .last_date = INT32_MAX, .level = -1};
    argp_parse(&parser, argc, argv, 0, NULL, &job);
    struct error err, later;
    bool ok = run(&job, &err);
    if (job.has_borrowed)
        ok = plant_return(&job.plant, ok ? &err : &later) && ok;
    g_free(job.root);
    return ok ? EXIT_DONE : command_fail(&err);
}
