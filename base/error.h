/* base/error.h - a failure as a sentence for the operator: the file, the place, the cause, the fix.
 *
 * A function that can fail returns false or NULL and fills its last argument. Callers add context
 * on the way up, and whoever handles the error logs it, once. Our own bugs assert instead. */
#pragma once

#include "base/base.h"

struct error {
    int system_code; /* The errno behind it, or 0. */
    char text[1020];
};

void error_format(struct error *err, int system_code, const char *format, ...) PRINTF(3, 4);
void error_format_system(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_format_prefix(struct error *err, const char *format, ...) PRINTF(2, 3);

static inline bool error_result(void)
{
    return false;
}

/* Each gives false, so that `return error_set(...)` reads as it should. */
#define error_set(err, ...) (error_format(err, 0, __VA_ARGS__), error_result())
/* Appends ": " and the text of errno. */
#define error_system(err, ...) (error_format_system(err, __VA_ARGS__), error_result())
/* Puts the context and ": " in front of what `err` already says. */
#define error_prefix(err, ...) (error_format_prefix(err, __VA_ARGS__), error_result())
