#include "ctl/tickctl/command.h"
#include "store/types.h"
#include "tp/audit.h"

enum { KEY_DB = 256, KEY_DATE, KEY_JSON };

#define GAPS_SHOWN 20

struct options {
    const char *db;
    int32_t date;
    bool json;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    if (key == KEY_DB)
        options->db = text;
    else if (key == KEY_DATE)
        options->date = option_date(state, "--date", text);
    else if (key == KEY_JSON)
        options->json = true;
    else if (key == ARGP_KEY_END && !options->db)
        argp_error(state, "give --db DIR");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"db", KEY_DB, "DIR", 0, "The plant's directory, running or not", 0},
        {"date", KEY_DATE, "DATE", 0, "Only this date's files, and not the journal", 0},
        {"json", KEY_JSON, 0, 0, "Print the report as JSON", 0},
        {0},
    },
    parse_option,
    .doc = "Checks every checksum, and for each date shows what became of each feed's messages, "
           "the rows that its tables have, and its gaps. It fails on damage or on missing rows; "
           "gaps are only listed.\v"
           "Example:\n  tickctl verify --db db --date 2026.07.13"};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_date(json_t *date)
{
    printf("%s, %s\n", text_at(date, "date"),
           json_is_true(json_object_get(date, "closed")) ? "closed" : "open");
    json_t *each, *gaps = json_object_get(date, "gaps");
    const char *name;
    size_t i;
    json_object_foreach(json_object_get(date, "tables"), name, each)
        printf("  table %s: %lld rows\n", name, json_integer_value(each));
    json_array_foreach(json_object_get(date, "feeds"), i, each)
        printf("  feed %s: %lld received = %lld stored + %lld duplicate + %lld ignored + %lld "
               "rejected; %lld rows\n",
               text_at(each, "name"), number_at(each, "received"), number_at(each, "stored"),
               number_at(each, "duplicate"), number_at(each, "ignored"),
               number_at(each, "rejected"), number_at(each, "rows"));
    for (i = 0; i < GAPS_SHOWN && (each = json_array_get(gaps, i)); i++)
        printf("  gap in %s, run %lld: %lld to %lld, %s\n", text_at(each, "feed"),
               number_at(each, "run"), number_at(each, "fromSeq"), number_at(each, "toSeq"),
               text_at(each, "reason"));
    if (json_array_size(gaps) > GAPS_SHOWN)
        printf("  and %zu more gaps, which tickctl gaps lists\n",
               json_array_size(gaps) - GAPS_SHOWN);
}

static void print_report(json_t *report)
{
    json_t *each, *problems = json_object_get(report, "problems");
    size_t i;
    json_array_foreach(json_object_get(report, "dates"), i, each) print_date(each);
    json_array_foreach(json_object_get(report, "notes"), i, each)
        printf("Note: %s\n", json_string_value(each));
    json_array_foreach(problems, i, each) printf("Problem: %s\n", json_string_value(each));
    printf("Checked %lld files: %s.\n", number_at(report, "files"),
           json_array_size(problems) ? "FAILED" : "all is well");
}

int command_verify(int argc, char **argv)
{
    struct options options = {.date = NULL_INT};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    struct error err;
    progress_show("Reading every file");
    json_auto_t *report = audit_plant(options.db, options.date, &err);
    progress_clear();
    if (!report)
        return command_fail(&err);
    if (options.date != NULL_INT && json_array_size(json_object_get(report, "dates")) == 0) {
        error_set(&err, "%s has nothing of that date", options.db);
        return command_fail(&err);
    }
    if (options.json)
        command_print_json(json_incref(report));
    else
        print_report(report);
    return json_is_true(json_object_get(report, "ok")) ? EXIT_DONE : EXIT_FAILED;
}
