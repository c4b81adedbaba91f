#include "ctl/gateways.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"
#include "store/formats/print.h"

static const struct argp parser = {
    .children = (const struct argp_child[]){{&report_argp, 0, NULL, 0}, {0}},
    .doc = "Lists who is connected, and the query that each is running or last ran.\v"
           "Example:\n  tickctl clients --db db"};

static struct value *column_of(const json_t *rows, const char *name)
{
    bool is_text = json_is_string(json_object_get(json_array_get(rows, 0), name));
    struct value *column = vector_new(is_text ? TYPE_SYMBOL : TYPE_LONG, json_array_size(rows));
    for (int64_t row = 0; row < column->count; row++) {
        const json_t *cell = json_object_get(json_array_get(rows, row), name);
        if (is_text)
            column->symbols[row] = symbol_from(json_string_value(cell), json_string_length(cell));
        else
            column->longs[row] = json_is_integer(cell) ? json_integer_value(cell) : NULL_LONG;
    }
    return column;
}

static void print_clients(const json_t *rows)
{
    static const char *const shown[] = {"id",        "user",    "address",  "state",
                                        "runningMs", "queries", "failures", "unsentBytes",
                                        "lagBytes",  "query"};
    size_t mark = pool_mark();
    struct value *names = vector_new(TYPE_SYMBOL, COUNT_OF(shown));
    struct value *columns = list_new(COUNT_OF(shown));
    for (size_t c = 0; c < COUNT_OF(shown); c++) {
        names->symbols[c] = symbol_of(shown[c]);
        list_set(columns, c, column_of(rows, shown[c]));
    }
    struct output *out = output_in_memory();
    print_console(out, table_new(names, columns), (struct screen){0});
    fwrite(out->start, 1, output_held(out), stdout);
    pool_drain(mark);
}

int command_clients(int argc, char **argv)
{
    struct report_flags options = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    struct error err;
    json_auto_t *replies = gateways_call(options.db, json_pack("{ss}", "command", "clients"), &err);
    if (!replies)
        return command_fail(&err);
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(replies); i++)
        json_array_extend(rows, json_object_get(json_array_get(replies, i), "clients"));
    if (options.json)
        command_print_json(json_incref(rows));
    else if (json_array_size(rows))
        print_clients(rows);
    else
        puts("No clients are connected.");
    return EXIT_DONE;
}
