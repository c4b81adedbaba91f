#include "ctl/tickctl/command.h"

#include <stdarg.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

static int64_t progress_shown_ns;

int command_fail(const struct error *err)
{
    progress_clear();
    log_error("%s", err->text);
    return EXIT_FAILED;
}

void command_print_json(json_t *report)
{
    json_dumpf(report, stdout, JSON_ENCODE_ANY);
    putchar('\n');
    json_decref(report);
}

void progress_show(const char *format, ...)
{
    int64_t now = clock_steady_ns();
    if (now - progress_shown_ns < 200 * NS_PER_MS || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    progress_shown_ns = now;
    va_list args;
    va_start(args, format);
    fputs("\r\033[K", stderr);
    vfprintf(stderr, format, args);
    va_end(args);
}

void progress_clear(void)
{
    if (progress_shown_ns)
        fputs("\r\033[K", stderr);
    progress_shown_ns = 0;
}
