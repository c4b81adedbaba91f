/* ctl/tickctl/reload.c - tickctl reload: new tables, columns and q functions, with no restart. */
#include <errno.h>
#include <glib.h>

#include "base/control.h"
#include "ctl/borrow.h"
#include "ctl/gateways.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"

enum { KEY_SCHEMA = 256 };

struct options {
    struct report_flags report;
    const char *schema;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &options->report;
    else if (key == KEY_SCHEMA)
        options->schema = text;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static json_t *reload_plant(const char *directory, struct error *err)
{
    json_auto_t *reply =
        control_call(directory, "tickd", json_pack("{ss}", "command", "reload"), NULL, err);
    if (!reply)
        return NULL;
    json_t *request =
        json_pack("{ss sO*}", "command", "reload", "files", json_object_get(reply, "functions"));
    json_auto_t *loaded = gateways_call(directory, request, err);
    if (loaded ||
        (err->system_code == ECONNREFUSED && !json_array_size(json_object_get(reply, "functions"))))
        return json_incref(reply);
    error_format_prefix(err, "the schema is reloaded, but the old q functions stay");
    return NULL;
}

int command_reload(int argc, char **argv)
{
    static const struct argp_option known[] = {
        {"schema", KEY_SCHEMA, "FILE", 0, "Only add what this sym.q has; no plant need be running",
         0},
        {0}};
    static const struct argp_child children[] = {{.argp = &report_argp}, {0}};
    static const struct argp argp = {
        known, parse_option,
        .doc = "Check the plant's config, add the new tables and columns of its schema file, and "
               "read its q files again. Capture does not pause. A change of type is refused, and "
               "other settings take a restart.\v"
               "Example:\n  tickctl reload --db db",
        .children = children};
    struct options options = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &options);

    struct error err;
    json_auto_t *reply = options.schema
                             ? plant_extend_schema(options.report.db, options.schema, &err)
                             : reload_plant(options.report.db, &err);
    if (!reply)
        return command_fail(&err);
    if (options.report.json)
        command_print_json(json_incref(reply));
    else
        printf("reloaded; the schema is at version %s\n",
               report_count(reply, "schemaVersion").text);
    return EXIT_DONE;
}
