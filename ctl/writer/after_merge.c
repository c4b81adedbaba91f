#include "ctl/writer/after_merge.h"

#include <glib.h>
#include <signal.h>

#include "store/calendar.h"

static void reset_signals(void *unused)
{
    (void)unused;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
}

bool after_merge_run(const char *command, const char *directory, int32_t date, struct error *err)
{
    g_autofree char *root = g_build_filename(directory, "hdb", NULL);
    g_auto(GStrv) environment = g_environ_setenv(
        g_environ_setenv(g_get_environ(), "TICKD_DATE", date_format(date, '.').text, true),
        "TICKD_HDB", root, true);
    const char *words[] = {"timeout", "--kill-after=10", "1h", "/bin/sh", "-c", command, NULL};
    g_autoptr(GError) failure = NULL;
    int status;
    return (g_spawn_sync(directory, (char **)words, environment, G_SPAWN_SEARCH_PATH, reset_signals,
                         NULL, NULL, NULL, &status, &failure) &&
            g_spawn_check_wait_status(status, &failure)) ||
           error_set(err, "%s is closed, but the command that follows each merge failed: %s",
                     date_format(date, '.').text, failure->message);
}
