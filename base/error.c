#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static void append_cause(struct error *err, const char *cause)
{
    size_t used = strlen(err->text);
    snprintf(err->text + used, sizeof err->text - used, ": %s", cause);
}

void error_format(struct error *err, int system_code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    err->system_code = system_code;
}

void error_format_system(struct error *err, const char *format, ...)
{
    err->system_code = errno;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append_cause(err, strerror(err->system_code));
}

void error_format_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append_cause(err, cause.text);
}
