/* store/formats/atom_text.h - one atom as text.
 *
 * Each function writes at `out`, adds no NUL and returns the end. It may scribble beyond that end,
 * within ATOM_TEXT_MAX bytes of `out`. `value` need not be aligned. A null writes nothing (but
 * for q's blank and zero GUID). Symbols have no longest text, so they are the caller's.
 * Threads: any. */
#pragma once

#include "store/types.h"

#define ATOM_TEXT_MAX 48

/* As q's `string`: 2026.07.13D09:30:00.000000000, 0W, floats to 7 digits, no type suffix. */
char *atom_text_q(char *out, enum type type, const void *value);

/* For CSV and JSON: 2026-07-13T09:30:00.000000000, 2026-07-13, 2026-07, 0D09:30:00.000000000,
 * booleans 0 and 1, bytes in hex, and floats in the fewest digits that read back exactly.
 * Infinite floats and times are inf and -inf; infinite integers are their numbers. */
char *atom_text_data(char *out, enum type type, const void *value);

char *integer_text(char *out, int64_t value);
