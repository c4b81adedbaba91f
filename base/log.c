#include "base/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static const char *process_name = "tickd";
static bool with_time;
static enum log_level threshold;

void log_identify(const char *name, bool stamped)
{
    process_name = name;
    with_time = stamped;
}

void log_set_threshold(enum log_level least)
{
    threshold = least;
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const labels[] = {"", "warning: ", "error: "};
    if (level < threshold)
        return;

    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    for (char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';

    char stamp[32] = "";
    if (with_time) {
        time_t now = time(NULL);
        struct tm utc;
        strftime(stamp, sizeof stamp, "%FT%TZ ", gmtime_r(&now, &utc));
    }
    fprintf(stderr, "%s%s: %s%s\n", stamp, process_name, labels[level], text);
}
