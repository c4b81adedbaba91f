#include "ctl/gateways.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"

enum { KEY_DISCONNECT = 256 };

struct options {
    struct report_flags report;
    json_int_t id;
    bool disconnect;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &options->report;
    else if (key == KEY_DISCONNECT)
        options->disconnect = true;
    else if (key == ARGP_KEY_ARG && !options->id)
        options->id = option_count(state, "ID", text, 1, INT64_MAX);
    else if (key == ARGP_KEY_END && !options->id)
        argp_error(state, "give a client's ID, which tickctl clients shows");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"disconnect", KEY_DISCONNECT, 0, 0, "Also close the client's connection", 0},
        {0},
    },
    parse_option, "ID", .children = (const struct argp_child[]){{.argp = &report_argp}, {0}},
    .doc = "Stops a client's query. The client gets an error, and keeps its connection and its "
           "variables.\v"
           "Example:\n  tickctl clients --db db\n  tickctl kill --db db 7"};

int command_kill(int argc, char **argv)
{
    struct options options = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    struct error err;
    json_t *request = json_pack("{ss sI sb}", "command", "kill", "id", options.id, "disconnect",
                                options.disconnect);
    json_auto_t *replies = gateways_call(options.report.db, request, &err);
    const json_t *stopped = NULL;
    for (size_t i = 0; !stopped && i < json_array_size(replies); i++)
        stopped = json_object_get(json_array_get(replies, i), "stopped");
    if (replies && !stopped)
        error_set(&err, "there is no client %lld; tickctl clients lists them", options.id);
    if (!stopped)
        return command_fail(&err);
    if (options.report.json)
        command_print_json(json_pack("{sI sO sb}", "id", options.id, "stopped", stopped,
                                     "disconnected", options.disconnect));
    else if (options.disconnect)
        printf("Disconnected client %lld.\n", options.id);
    else if (json_is_true(stopped))
        printf("Stopped the query of client %lld.\n", options.id);
    else
        printf("Client %lld is running no query; --disconnect closes its connection.\n",
               options.id);
    return EXIT_DONE;
}
