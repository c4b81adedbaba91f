/* base/threads.h - the process's one pool of worker threads.
 *
 * The caller works on its own job beside whichever workers are free, so any number of threads may
 * run jobs at once, and a task may run a job of its own. Workers start at first use, block all
 * signals, and start afresh in a forked child. */
#pragma once

#include "base/base.h"

#define THREADS_MAX 64

/* How many threads can work on one job, its caller included. By default, the CPUs that the process
 * may run on. */
size_t threads_count(void);
/* 0 restores the default. Call it while no job runs. */
void threads_set_count(size_t count);

/* `lane` is below threads_count(), and no two tasks of a job run in one lane at once, so it can
 * index scratch space. Each lane takes its tasks in rising order. Gives false to stop the job. */
typedef bool threads_task(void *context, size_t task, size_t lane);

/* Runs tasks 0 to count - 1 and returns when all have ended. False if any of them gave false. */
bool threads_run(size_t count, threads_task *task, void *context);
