#include "ctl/sibling.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void end_with_parent(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setpgid(0, 0); /* Ctrl-C is for us; we then stop it in good order. */
    signal(SIGTTOU, SIG_IGN);
}

pid_t sibling_start(const char *program, const char *const *arguments, int *output,
                    struct error *err)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ? self : ".");
    g_autofree char *path = g_build_filename(folder, program, NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, path);
    g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    GPid pid;
    g_autoptr(GError) failure = NULL;
    if (g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, end_with_parent, NULL,
                                 &pid, NULL, output, NULL, &failure))
        return pid;
    return error_set(err, "%s", failure->message);
}

pid_t tickd_start(const char *const *arguments, struct error *err)
{
    int output;
    pid_t pid = sibling_start("tickd", arguments, &output, err);
    if (!pid)
        return 0;
    char line[256];
    bool ready = TEMP_FAILURE_RETRY(read(output, line, sizeof line)) > 0;
    close(output);
    if (ready)
        return pid;
    waitpid(pid, NULL, 0);
    return error_set(err, "tickd could not start");
}

bool sibling_wait(pid_t pid, const char *name, struct error *err)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM) ||
           error_set(err, "%s did not end well", name);
}

bool sibling_stop(pid_t pid, const char *name, struct error *err)
{
    kill(pid, SIGTERM);
    return sibling_wait(pid, name, err);
}
