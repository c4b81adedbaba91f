/* tests/support/support.h - scratch directories, and the real programs as a user runs them. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "base/error.h"

/* Every string returned here is freed when the test ends. */
char *text_of(const char *format, ...) PRINTF(1, 2);

/* A test that runs inside a fresh directory, which is removed afterwards. Processes that it
 * started and left running are killed. */
int scratch_enter(void **state);
int scratch_leave(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

void write_file(const char *path, const char *text);
char *read_file(const char *path);

/* A file of the reference data beside the checkout. Skips the test, saying so, without it. */
const char *reference_path(const char *name);

struct outcome {
    int status; /* 128 + the signal, if one ended it. */
    char *out, *err;
};

/* Runs a shell command, with the built tickd and tickctl first on its PATH, for two minutes at
 * most. A sanitizer's report fails the test. */
struct outcome run(const char *format, ...) PRINTF(1, 2);
/* The same, but it must succeed. Gives its standard output. */
char *run_ok(const char *format, ...) PRINTF(1, 2);

/* Starts a command that runs beside the test, with both its outputs in the file `log`. */
GPid process_start(const char *log, const char *format, ...) PRINTF(2, 3);
/* Sends the signal, unless it is 0, and gives the exit status. */
int process_stop(GPid pid, int signal);

/* SIGSTOP, which returns only once every thread has stopped. SIGCONT undoes it. */
void process_freeze(pid_t pid);

/* Polls until the condition holds; fails after a minute. */
#define wait_until(condition)                                                               \
    for (gint64 deadline_ = g_get_monotonic_time() + 60 * G_TIME_SPAN_SECOND; !(condition); \
         g_usleep(10000))                                                                   \
        if (g_get_monotonic_time() > deadline_)                                             \
    fail_msg("gave up waiting for %s", #condition)

#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)
void assert_contains_at(const char *text, const char *part, const char *file, int line);

/* For calls that take a `struct error *`, named `err` here. */
#define assert_ok(call)                           \
    do {                                          \
        struct error err_ = {0}, *err = &err_;    \
        if (!(call)) {                            \
            fail_msg("%s: %s", #call, err->text); \
            abort();                              \
        }                                         \
    } while (0)
