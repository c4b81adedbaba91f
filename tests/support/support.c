#include "tests/support/support.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fs.h"

static GPtrArray *strings;
static GHashTable *process_logs; /* By pid. */
static char *scratch;

static char *keep(char *text)
{
    if (!strings)
        strings = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(strings, text);
    return text;
}

#define FORMAT_ARGUMENTS(format)                                \
    ({                                                          \
        va_list args;                                           \
        va_start(args, format);                                 \
        char *formatted = keep(g_strdup_vprintf(format, args)); \
        va_end(args);                                           \
        formatted;                                              \
    })

char *text_of(const char *format, ...)
{
    return FORMAT_ARGUMENTS(format);
}

int scratch_enter(void **state)
{
    (void)state;
    if (!process_logs) {
        g_setenv("LSAN_OPTIONS",
                 "print_suppressions=0:suppressions=" SOURCE_DIR "/tests/support/leaks.txt", true);
        process_logs = g_hash_table_new(NULL, NULL);
        g_setenv("PATH", text_of("%s:%s:/usr/sbin:/sbin", BUILD_DIR, g_getenv("PATH")), true);
    }
    scratch = g_dir_make_tmp("tickd-test-XXXXXX", NULL);
    return scratch ? chdir(scratch) : -1;
}

int scratch_leave(void **state)
{
    (void)state;
    GHashTableIter processes;
    g_hash_table_iter_init(&processes, process_logs);
    for (gpointer pid; g_hash_table_iter_next(&processes, &pid, NULL);) {
        kill(-GPOINTER_TO_INT(pid), SIGKILL);
        waitpid(GPOINTER_TO_INT(pid), NULL, 0);
    }
    g_hash_table_remove_all(process_logs);
    /* A killed plant leaves its ring outside its directory, behind this link. */
    run("find . -type l -name ring -exec readlink {} + | xargs -r rm -f");
    struct error err;
    bool ok = chdir("/") == 0 && fs_remove(scratch, &err);
    g_clear_pointer(&scratch, g_free);
    g_clear_pointer(&strings, g_ptr_array_unref);
    return ok ? 0 : -1;
}

void write_file(const char *path, const char *text)
{
    remove(path); /* GLib 2.74 does not shorten a longer file that is there. */
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

char *read_file(const char *path)
{
    char *text;
    return g_file_get_contents(path, &text, NULL, NULL) ? keep(text) : text_of("%s", "");
}

const char *reference_path(const char *name)
{
    const char *path = text_of("%s/../shared/%s", SOURCE_DIR, name);
    if (access(path, R_OK) != 0) {
        print_message("skipped: the reference data %s is not here\n", name);
        skip();
    }
    return path;
}

static int exit_status(int wait_status, const char *output)
{
    if (strstr(output, "Sanitizer") || strstr(output, ": runtime error: "))
        fail_msg("%s", output);
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

struct outcome run(const char *format, ...)
{
    char *argv[] = {
        "timeout", "-k5", "120", "bash", "-o", "pipefail", "-c", FORMAT_ARGUMENTS(format), NULL};
    struct outcome outcome;
    int status;
    assert_true(g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &outcome.out,
                             &outcome.err, &status, NULL));
    keep(outcome.out);
    outcome.status = exit_status(status, keep(outcome.err));
    return outcome;
}

char *run_ok(const char *format, ...)
{
    const char *command = FORMAT_ARGUMENTS(format);
    struct outcome outcome = run("%s", command);
    if (outcome.status != 0)
        fail_msg("%s\nended with %d:\n%.2000s%.4000s", command, outcome.status, outcome.out,
                 outcome.err);
    return outcome.out;
}

GPid process_start(const char *log, const char *format, ...)
{
    const char *command = text_of("exec %s", FORMAT_ARGUMENTS(format));
    int output = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    GPid pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setpgid(0, 0);
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        execlp("bash", "bash", "-c", command, NULL);
        _exit(127);
    }
    assert_true(pid > 0);
    setpgid(pid, pid);
    close(output);
    g_hash_table_insert(process_logs, GINT_TO_POINTER(pid), text_of("%s", log));
    return pid;
}

int process_stop(GPid pid, int signal)
{
    if (signal)
        kill(pid, signal);
    int status;
    wait_until(waitpid(pid, &status, WNOHANG) == pid);
    const char *log = g_hash_table_lookup(process_logs, GINT_TO_POINTER(pid));
    g_hash_table_remove(process_logs, GINT_TO_POINTER(pid));
    return exit_status(status, read_file(log));
}

void process_freeze(pid_t pid)
{
    assert_true(pid > 1 && kill(pid, SIGSTOP) == 0);
    wait_until(!*run("grep -L '^State:.[TZ]' /proc/%d/task/*/status", pid).out);
}

void assert_contains_at(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    print_error("ERROR: \"%s\" is not in:\n%.900s\n", part, text);
    _fail(file, line);
}
