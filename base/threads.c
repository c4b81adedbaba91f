#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"

/* A query is several jobs in a row, and waking a thread takes longer than the gap between them. */
#define SPIN_NS (100 * NS_PER_US)

struct job {
    struct job *next;
    threads_task *task;
    void *context;
    size_t count, lanes_taken, lanes_max;
    _Atomic size_t next_task, helpers;
    _Atomic bool failed;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, left;
    struct job *jobs;
    size_t workers;
    _Atomic size_t count, jobs_posted;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .left = PTHREAD_COND_INITIALIZER};

size_t threads_count(void)
{
    if (!pool.count) {
        cpu_set_t cpus;
        int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : THREADS_MAX;
        pool.count = MIN(count, THREADS_MAX);
    }
    return pool.count;
}

void threads_set_count(size_t count)
{
    pool.count = MIN(count, THREADS_MAX);
}

static void work_on(struct job *job, size_t lane)
{
    for (size_t task; !job->failed && (task = job->next_task++) < job->count;)
        if (!job->task(job->context, task, lane))
            job->failed = true;
}

static void spin_while_equal(_Atomic size_t *word, size_t value)
{
    for (int64_t end = clock_steady_ns() + SPIN_NS; *word == value && clock_steady_ns() < end;)
        sched_yield(); /* The thread that is awaited may need this very CPU. */
}

/* The open job with the fewest helpers, so that a heavy query does not take them all. */
static struct job *neediest_job(void)
{
    struct job *best = NULL;
    for (struct job *job = pool.jobs; job; job = job->next)
        if (!job->failed && job->next_task < job->count && job->lanes_taken < job->lanes_max &&
            (!best || job->helpers < best->helpers))
            best = job;
    return best;
}

static void *worker_main(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        struct job *job = neediest_job();
        size_t seen = pool.jobs_posted, lane = job ? job->lanes_taken++ : 0;
        if (job)
            job->helpers++;
        pthread_mutex_unlock(&pool.lock);
        if (job)
            work_on(job, lane);
        else
            spin_while_equal(&pool.jobs_posted, seen);
        pthread_mutex_lock(&pool.lock);
        if (job && --job->helpers == 0)
            pthread_cond_broadcast(&pool.left);
        else if (!job && pool.jobs_posted == seen)
            pthread_cond_wait(&pool.posted, &pool.lock);
    }
    return unused;
}

static void forget_workers(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.left, NULL);
    pool.jobs = NULL;
    pool.workers = 0;
}

static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

/* Where no thread can be started, callers do all of their own work. */
static void start_workers(size_t wanted)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t thread;
         pool.workers < wanted && pthread_create(&thread, NULL, worker_main, NULL) == 0;
         pool.workers++)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void post(struct job *job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    pthread_mutex_lock(&pool.lock);
    if (pool.workers < job->lanes_max - 1)
        start_workers(job->lanes_max - 1);
    job->next = pool.jobs;
    pool.jobs = job;
    pool.jobs_posted++;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.posted);
}

static void withdraw(struct job *job)
{
    size_t helpers = job->helpers;
    if (helpers)
        spin_while_equal(&job->helpers, helpers);
    pthread_mutex_lock(&pool.lock);
    struct job **link = &pool.jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    while (job->helpers)
        pthread_cond_wait(&pool.left, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

bool threads_run(size_t count, threads_task *task, void *context)
{
    struct job job = {.task = task, .context = context, .count = count, .lanes_taken = 1};
    job.lanes_max = MIN(count, threads_count());
    bool shared = job.lanes_max > 1;
    if (shared)
        post(&job);
    work_on(&job, 0);
    if (shared)
        withdraw(&job);
    return !job.failed;
}
