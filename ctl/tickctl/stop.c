/* ctl/tickctl/stop.c - tickctl stop: ends the plant, and waits until it has gone. */
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>

#include "base/control.h"
#include "base/fs.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"

/* Every process of the plant holds the lock, and a clean stop removes the ring. */
static bool stop(const char *directory, struct error *err)
{
    g_autofree char *lock_path = g_build_filename(directory, "run", "lock", NULL);
    g_autofree char *ring_path = g_build_filename(directory, "run", "ring", NULL);
    json_auto_t *reply =
        control_call(directory, "tickd", json_pack("{ss}", "command", "stop"), NULL, err);
    struct file lock = {0};
    bool ok = reply && file_open(&lock, lock_path, O_RDONLY, err) &&
              (flock(lock.fd, LOCK_SH) == 0 || error_system(err, "cannot lock %s", lock_path)) &&
              (!g_file_test(ring_path, G_FILE_TEST_EXISTS) ||
               error_set(err, "the plant has stopped, but not cleanly; its log says why, and its "
                              "next start recovers the journal"));
    file_close(&lock);
    return ok;
}

int command_stop(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &report_argp}, {0}};
    static const struct argp argp = {
        .doc = "Stop the plant as SIGTERM does, and return when its journal is on disk and its "
               "processes have gone.\v"
               "Example:\n  tickctl stop --db db",
        .children = children};
    struct report_flags flags = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &flags);

    struct error err;
    if (!stop(flags.db, &err))
        return command_fail(&err);
    if (flags.json)
        command_print_json(json_pack("{sb}", "stopped", true));
    else
        puts("stopped");
    return EXIT_DONE;
}
