#include "ctl/tickctl/command.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/calendar.h"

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

uint64_t option_count(struct argp_state *state, const char *name, const char *text, uint64_t least,
                      uint64_t most)
{
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
        argp_error(state, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name,
                   least, most, text);
    return value;
}

double option_number(struct argp_state *state, const char *name, const char *text)
{
    char *end;
    double value = g_ascii_strtod(text, &end);
    if (end == text || *end || !isfinite(value) || value < 0)
        argp_error(state, "%s takes a number, 0 or more, not '%s'", name, text);
    return value;
}

int32_t option_date(struct argp_state *state, const char *name, const char *text)
{
    int32_t date = 0;
    if (!date_parse(text, &date))
        argp_error(state, "%s takes a date such as 2026-07-13, not '%s'", name, text);
    return date;
}

void progress_show(const char *format, ...)
{
    int64_t now = clock_steady_ns();
    if (now - progress_shown_ns < 200 * NS_PER_MS || !isatty(STDERR_FILENO))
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
