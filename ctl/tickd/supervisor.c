#include "ctl/tickd/supervisor.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/control.h"
#include "base/log.h"
#include "ctl/tickd/derive.h"
#include "ctl/tickd/requests.h"
#include "ctl/tickd/service.h"

#define STOP_PATIENCE_NS (30 * NS_PER_SECOND)

struct supervisor {
    struct site site;
    struct service service;
    struct region failures;
    struct process processes[ROLE_COUNT];
    int signals, control;
    bool announced, stopping, failed;
    int64_t kill_ns; /* When the process that was told to stop has had long enough, or 0. */
    struct error *err;
};

static void give_up(struct supervisor *supervisor, const struct error *cause)
{
    if (!supervisor->failed)
        *supervisor->err = *cause;
    supervisor->failed = supervisor->stopping = true;
}

/* A process that never worked will not start later either, so the plant gives up. */
static void handle_failure(struct supervisor *supervisor, struct process *process)
{
    if (!process->was_ready && !supervisor->announced)
        return give_up(supervisor, process->failure);
    log_error("%s; starting it again", process->failure->text);
    process->restarts++;
}

static void launch(struct supervisor *supervisor, struct process *process)
{
    struct error err;
    int own[] = {supervisor->signals, supervisor->control};
    if ((process->role != &roles[ROLE_CAPTURE] || site_renew_memory(&supervisor->site, &err)) &&
        process_launch(process, &supervisor->site, own, COUNT_OF(own), &err))
        return;
    *process->failure = err;
    process->due_ns = clock_steady_ns() + NS_PER_SECOND;
    handle_failure(supervisor, process);
}

static void announce(struct supervisor *supervisor)
{
    const struct site *site = &supervisor->site;
    fputs("ready", stdout);
    for (size_t l = 0; l < site->config->listener_count; l++)
        printf(" %s=%d", site->config->listeners[l].protocol == GATEWAY_HTTP ? "http" : "port",
               site->ports[l]);
    putchar('\n');
    fflush(stdout);
    supervisor->announced = true;
    service_ready();
}

/* It is started again, with the new config, once it has ended. */
static void renew_engine(struct supervisor *supervisor)
{
    struct process *engine = &supervisor->processes[ROLE_ENGINE];
    if (!supervisor->site.is_engine_outdated)
        return;
    if (engine->pid) {
        kill(engine->pid, SIGTERM);
        return;
    }
    supervisor->site.is_engine_outdated = false;
    engine->due_ns = 0;
    derive_reset_board(&supervisor->site);
}

/* Gives the time of the next thing to do. */
static int64_t keep_running(struct supervisor *supervisor)
{
    int64_t next = INT64_MAX;
    bool all_ready = true;
    renew_engine(supervisor);
    for (size_t r = 0; r < ROLE_COUNT && !supervisor->stopping; r++) {
        struct process *process = &supervisor->processes[r];
        if (!role_is_wanted(supervisor->site.config, r))
            continue;
        bool may_start = r == ROLE_CAPTURE || supervisor->processes[ROLE_CAPTURE].was_ready;
        if (!process->pid && may_start && process->due_ns <= clock_steady_ns())
            launch(supervisor, process);
        if (!process->pid && may_start)
            next = MIN(next, process->due_ns);
        all_ready &= process->ready;
    }
    /* A new table sees only the dates that come once its engine is ready. */
    const struct process *engine = &supervisor->processes[ROLE_ENGINE];
    if (!supervisor->site.is_engine_outdated && (engine->ready || !engine->pid))
        release_replies(&supervisor->site);
    if (all_ready && !supervisor->announced && !supervisor->stopping)
        announce(supervisor);
    int64_t next_reading =
        site_read_trends(&supervisor->site, supervisor->processes[ROLE_CAPTURE].ready);
    next = MIN(next, next_reading);
    const struct board *board = supervisor->site.board.base;
    int64_t next_watch = service_watch(
        &supervisor->service, supervisor->processes[ROLE_CAPTURE].ready ? &board->capture : NULL);
    return supervisor->stopping ? 0 : MIN(next, next_watch);
}

/* Gives false once all have gone. */
static bool stop_next(struct supervisor *supervisor)
{
    for (size_t r = ROLE_COUNT; r-- > 0;) {
        pid_t pid = supervisor->processes[r].pid;
        if (!pid)
            continue;
        if (!supervisor->kill_ns || clock_steady_ns() >= supervisor->kill_ns) {
            kill(pid, supervisor->kill_ns ? SIGKILL : SIGTERM);
            supervisor->kill_ns = clock_steady_ns() + STOP_PATIENCE_NS;
        }
        return true;
    }
    return false;
}

static void reap(struct supervisor *supervisor)
{
    for (struct process *process = supervisor->processes;
         process < supervisor->processes + ROLE_COUNT; process++) {
        int status;
        if (!process->pid || waitpid(process->pid, &status, WNOHANG) != process->pid)
            continue;
        bool well = process_ended(process, status);
        supervisor->kill_ns = 0;
        if (process->role == &roles[ROLE_ENGINE] && supervisor->site.is_engine_outdated)
            continue;
        if (!supervisor->stopping)
            handle_failure(supervisor, process);
        else if (!well)
            give_up(supervisor, process->failure);
    }
}

static void wait_for_events(struct supervisor *supervisor, int64_t until_ns)
{
    enum { SIGNALS = ROLE_COUNT, CONTROL, EVENT_COUNT };
    struct pollfd events[EVENT_COUNT] = {
        [SIGNALS] = {supervisor->signals, POLLIN, 0}, [CONTROL] = {supervisor->control, POLLIN, 0}};
    for (size_t r = 0; r < ROLE_COUNT; r++)
        events[r] = (struct pollfd){supervisor->processes[r].greeting, POLLIN, 0};
    int64_t left_ns = MAX(until_ns - clock_steady_ns(), 0);
    poll(events, EVENT_COUNT, MIN(left_ns / NS_PER_MS + 1, 60000));

    for (size_t r = 0; r < ROLE_COUNT; r++)
        if (events[r].revents)
            process_hear_greeting(&supervisor->processes[r]);
    for (struct signalfd_siginfo info; read(supervisor->signals, &info, sizeof info) > 0;)
        supervisor->stopping |= info.ssi_signo != SIGCHLD;
    reap(supervisor);
    int client;
    json_auto_t *request =
        events[CONTROL].revents ? control_accept(supervisor->control, &client) : NULL;
    if (request)
        answer_request(&supervisor->site, supervisor->processes, request, client);
}

static void run(struct supervisor *supervisor)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    supervisor->signals = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
    for (size_t r = 0; r < ROLE_COUNT; r++)
        supervisor->processes[r] = (struct process){
            &roles[r], .greeting = -1, .failure = (struct error *)supervisor->failures.base + r};

    service_begin(&supervisor->service);
    while (!supervisor->stopping)
        wait_for_events(supervisor, keep_running(supervisor));
    service_stopping();
    while (release_replies(&supervisor->site), stop_next(supervisor))
        wait_for_events(supervisor, supervisor->kill_ns);
    if (!supervisor->failed)
        log_info("stopped");
    close(supervisor->signals);
    close(supervisor->control);
}

bool supervise(const struct config *config, struct error *err)
{
    struct supervisor supervisor = {.err = err};
    bool opened = site_open(&supervisor.site, config, err) &&
                  region_create(&supervisor.failures, "tickd-failures", ROLE_COUNT * sizeof *err,
                                false, err) &&
                  (supervisor.control = control_listen(config->db, "tickd", err)) >= 0;
    if (opened)
        run(&supervisor);
    region_close(&supervisor.failures);
    site_close(&supervisor.site);
    return opened && !supervisor.failed;
}
