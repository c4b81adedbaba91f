/* ctl/tickctl/writedown.c - tickctl writedown: from the RDB to parts, now. */
#include "ctl/borrow.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"
#include "ctl/writer/writer.h"

int command_writedown(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &report_argp}, {0}};
    static const struct argp argp = {
        .doc = "Write every row that is journalled now down to parts, and return when that is "
               "done. It frees the RDB's pool and shortens the next start.\v"
               "Example:\n  tickctl writedown --db db",
        .children = children};
    struct report_flags flags = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &flags);

    struct error err;
    json_auto_t *reply =
        plant_call(flags.db, WRITER_ROLE, json_pack("{ss}", "command", "writedown"), &err);
    if (!reply)
        return command_fail(&err);
    if (flags.json)
        command_print_json(json_incref(reply));
    else
        printf("written down to position %lld\n",
               json_integer_value(json_object_get(reply, "position")));
    return EXIT_DONE;
}
