#include "store/statement.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/threads.h"
#include "store/value.h"

/* A thread counts this much by itself before it touches the shared total. */
#define CHARGE_BATCH ((int64_t)(64 * KIB))
/* Left for the code between two checks. */
#define STACK_RESERVE (512 * KIB)

#define SYMBOL_OVERHEAD 48
#define STATEMENT_SYMBOL_BYTES_MAX (128 * MIB)
#define PROCESS_SYMBOL_BYTES_MAX (2 * GIB)

struct guard {
    jmp_buf landing;
    struct query_error *error;
};

static _Thread_local struct {
    struct guard *guard;
    struct statement *statement;
    int64_t uncounted;
    const char *stack_floor;
    struct value **pool;
    size_t pool_count, pool_capacity;
} thread;

void raise_again(const struct query_error *error)
{
    if (!thread.guard) {
        log_error("%s", error->text);
        abort();
    }
    *thread.guard->error = *error;
    _longjmp(thread.guard->landing, 1);
}

void raise_error(const char *name, const char *format, ...)
{
    struct query_error error = {.offset = NO_OFFSET};
    snprintf(error.name, sizeof error.name, "%s", name);
    int used = snprintf(error.text, sizeof error.text, "%s: ", error.name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text + used, sizeof error.text - used, format, arguments);
    va_end(arguments);
    raise_again(&error);
}

void raise_failure(const char *name, const struct error *err)
{
    raise_error(name, "%s", err->text);
}

static const char *find_stack_floor(void)
{
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
    }
    return (const char *)low + MIN(STACK_RESERVE, size / 2 + 1);
}

bool protect(void (*body)(void *context), void *context, struct query_error *error)
{
    if (!thread.stack_floor)
        thread.stack_floor = find_stack_floor();
    struct guard guard, *const outer = thread.guard;
    const size_t mark = thread.pool_count;
    guard.error = error;
    thread.guard = &guard;
    if (_setjmp(guard.landing)) {
        thread.guard = outer;
        pool_drain(mark);
        return false;
    }
    body(context);
    thread.guard = outer;
    return true;
}

/* Gives the statement that this thread was working on. */
static struct statement *work_on(struct statement *statement)
{
    struct statement *before = thread.statement;
    if (before && before != statement)
        atomic_fetch_add_explicit(&before->memory_used, thread.uncounted, memory_order_relaxed);
    if (before != statement)
        thread.uncounted = 0;
    thread.statement = statement;
    return before;
}

bool statement_run(struct statement *statement, void (*body)(void *context), void *context,
                   struct query_error *error)
{
    static _Atomic uint32_t serials;
    statement->serial = atomic_fetch_add_explicit(&serials, 2, memory_order_relaxed) + 1;
    statement->deadline = statement->time_limit_ns
                              ? clock_read_ns(CLOCK_MONOTONIC_COARSE) + statement->time_limit_ns
                              : INT64_MAX;
    struct statement *outer = work_on(statement);
    bool done = protect(body, context, error);
    work_on(outer);
    return done;
}

static _Noreturn void raise_stop(const struct statement *statement, bool cancelled)
{
    struct query_error error = {.name = "stop", .offset = NO_OFFSET, .is_final = true};
    if (cancelled)
        snprintf(error.text, sizeof error.text, "stop: the query was cancelled");
    else
        snprintf(error.text, sizeof error.text, "stop: the query ran past its time limit of %g s",
                 (double)statement->time_limit_ns / NS_PER_SECOND);
    raise_again(&error);
}

void statement_check_stack(void)
{
    if ((const char *)__builtin_frame_address(0) < thread.stack_floor)
        raise_error("stack", "calls are nested too deeply");
}

void statement_check(void)
{
    statement_check_stack();
    const struct statement *statement = thread.statement;
    if (!statement)
        return;
    if (statement->cancelled && atomic_load_explicit(statement->cancelled, memory_order_relaxed))
        raise_stop(statement, true);
    if (statement->time_limit_ns && clock_read_ns(CLOCK_MONOTONIC_COARSE) > statement->deadline)
        raise_stop(statement, false);
}

uint32_t statement_charge(size_t bytes)
{
    struct statement *statement = thread.statement;
    if (!statement)
        return 0;
    thread.uncounted += bytes;
    if (thread.uncounted < CHARGE_BATCH)
        return statement->serial;
    int64_t batch = thread.uncounted;
    thread.uncounted = -(int64_t)bytes; /* Undoes the charge, should either check raise. */
    int64_t used =
        atomic_fetch_add_explicit(&statement->memory_used, batch, memory_order_relaxed) + batch;
    if (statement->memory_limit && used > (int64_t)statement->memory_limit)
        raise_error("wsfull",
                    "the query needs more than its memory limit of %zu MB; ask for fewer rows or "
                    "columns, or delete variables",
                    statement->memory_limit / MIB);
    statement_check();
    thread.uncounted = 0;
    return statement->serial;
}

void statement_refund(uint32_t ticket, size_t bytes)
{
    struct statement *statement = thread.statement;
    if (!statement || statement->serial != ticket)
        return;
    thread.uncounted -= bytes;
    if (thread.uncounted < -CHARGE_BATCH) {
        atomic_fetch_add_explicit(&statement->memory_used, thread.uncounted, memory_order_relaxed);
        thread.uncounted = 0;
    }
}

void statement_charge_symbol(size_t length)
{
    static _Atomic size_t process_bytes;
    struct statement *statement = thread.statement;
    size_t bytes = length + SYMBOL_OVERHEAD;
    if (!statement)
        return;
    if (atomic_fetch_add(&statement->symbol_bytes, bytes) + bytes > STATEMENT_SYMBOL_BYTES_MAX)
        raise_error("limit",
                    "a statement may make %zu MB of new symbols; keep such text as strings",
                    STATEMENT_SYMBOL_BYTES_MAX / MIB);
    if (atomic_fetch_add(&process_bytes, bytes) + bytes > PROCESS_SYMBOL_BYTES_MAX)
        raise_error("limit", "queries have made %zu MB of new symbols, which only a restart frees",
                    PROCESS_SYMBOL_BYTES_MAX / MIB);
}

struct job {
    struct statement *statement;
    void (*task)(void *context, size_t task, size_t lane);
    void *context;
    _Atomic bool failed;
    struct query_error error;
};

struct turn {
    struct job *job;
    size_t task, lane;
};

static void take_turn(void *context)
{
    struct turn *turn = context;
    statement_check();
    turn->job->task(turn->job->context, turn->task, turn->lane);
}

static bool run_task(void *context, size_t task, size_t lane)
{
    struct job *job = context;
    struct statement *outer = work_on(job->statement);
    size_t mark = pool_mark();
    struct query_error error;
    bool done = protect(take_turn, &(struct turn){job, task, lane}, &error);
    pool_drain(mark);
    work_on(outer);
    if (!done && !atomic_exchange(&job->failed, true))
        job->error = error;
    return done;
}

void statement_parallel(size_t count, void (*task)(void *context, size_t task, size_t lane),
                        void *context)
{
    struct job job;
    job.statement = thread.statement;
    job.task = task;
    job.context = context;
    atomic_init(&job.failed, false);
    if (!threads_run(count, run_task, &job))
        raise_again(&job.error);
}

static pthread_key_t pool_key; /* Only for its destructor. */

static void make_pool_key(void)
{
    pthread_key_create(&pool_key, free);
}

static NEVER_INLINE void grow_pool(struct value *pending)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_pool_key);
    size_t capacity = MAX(1024, 2 * thread.pool_capacity);
    struct value **pool = realloc(thread.pool, capacity * sizeof *pool);
    if (!pool) {
        value_release(pending);
        raise_error("wsfull", "out of memory");
    }
    pthread_setspecific(pool_key, pool);
    thread.pool = pool;
    thread.pool_capacity = capacity;
}

struct value *pool_adopt(struct value *value)
{
    if (UNLIKELY(thread.pool_count == thread.pool_capacity))
        grow_pool(value);
    return thread.pool[thread.pool_count++] = value;
}

size_t pool_mark(void)
{
    return thread.pool_count;
}

void pool_drain(size_t mark)
{
    while (thread.pool_count > mark)
        value_release(thread.pool[--thread.pool_count]);
}

struct value *pool_keep(size_t mark, struct value *value)
{
    if (thread.pool_count > mark && thread.pool[thread.pool_count - 1] == value)
        thread.pool_count--; /* The usual case, which needs no atomic step. */
    else
        value_retain(value);
    pool_drain(mark);
    return value ? pool_adopt(value) : NULL;
}

struct value *pool_collect(size_t mark)
{
    size_t count = thread.pool_count - mark;
    struct value *holder = list_new(count);
    for (size_t i = 0; i < count; i++)
        list_set(holder, i, thread.pool[mark + i]);
    return pool_keep(mark, holder);
}
