#include "dataplane/net/eal.h"

#include <glib.h>
#include <rte_alarm.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <semaphore.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/region.h"
#include "dataplane/telemetry.h"

static GMutex log_lock;
static char logged[512];

/* Drivers log about features that they merely lack, so a line is shown only with a failure. */
static ssize_t keep_log(void *cookie, const char *text, size_t size)
{
    (void)cookie;
    g_mutex_lock(&log_lock);
    size_t used = strlen(logged);
    if (used + size + 2 >= sizeof logged)
        used = 0;
    snprintf(logged + used, sizeof logged - used, " %.*s", (int)size, text);
    g_strchomp(g_strdelimit(logged, "\n", ' '));
    g_mutex_unlock(&log_lock);
    return size;
}

void eal_format_error(struct error *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *context = g_strdup_vprintf(format, args);
    va_end(args);
    g_mutex_lock(&log_lock);
    error_format(err, abs(code), "%s: %s%s%s", context, rte_strerror(abs(code)),
                 *logged ? "; DPDK says:" : "", logged);
    *logged = 0;
    g_mutex_unlock(&log_lock);
}

bool eal_start(size_t memory, bool hugepages, struct error *err)
{
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    GString *main_core = g_string_new("--lcores=0@(");
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores))
            g_string_append_printf(main_core, "%d,", core);
    main_core->str[main_core->len - 1] = ')';

    g_autofree char *lcores = g_string_free(main_core, false);
    g_autofree char *megabytes = g_strdup_printf("-m%zu", memory / MIB + 32);
    char *telemetry = telemetry_directory() ? "--telemetry" : "--no-telemetry";
    /* PCI devices are probed later, by name. Allowing one that cannot exist keeps out the rest. */
    char *with_pci[] = {"tickd",          lcores, "--log-level=*:error", telemetry, "--in-memory",
                        "-affff:ff:1f.7", NULL};
    char *without[] = {"tickd",    lcores,      "--log-level=*:error", telemetry, megabytes,
                       "--no-pci", "--no-huge", "--no-shconf",         NULL};
    char **arguments = hugepages ? with_pci : without;

    rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_log}));
    /* Without telemetry it would make one that nothing uses. */
    g_setenv("RUNTIME_DIRECTORY", telemetry_directory() ?: "/proc/self/none", true);
    int status = rte_eal_init(g_strv_length(arguments), arguments);
    g_unsetenv("RUNTIME_DIRECTORY");
    sched_setaffinity(0, sizeof cores, &cores);
    if (status < 0 && hugepages && !hugepages_reserved()) {
        hugepages_explain(memory, err);
        return error_prefix(err, "a PCI port needs hugepages");
    }
    if (status < 0)
        return eal_error(err, rte_errno, "cannot start DPDK");
    *logged = 0;
    return true;
}

void eal_enter_thread(void)
{
    rte_thread_register(); /* Without it the thread only lacks a cache of mbufs. */
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

/* Alarms run on that thread. It takes its events in rounds, in no set order, hence two. */
void eal_wait_for_callbacks(void)
{
    sem_t done;
    sem_init(&done, 0, 0);
    for (int round = 0; round < 2 && rte_eal_alarm_set(100, post, &done) == 0; round++)
        TEMP_FAILURE_RETRY(sem_wait(&done));
    sem_destroy(&done);
}
