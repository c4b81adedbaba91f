/* store/disk/widening.h - a stored column as a wider type, for dates from before a change of type.
 * Threads: any. */
#pragma once

#include "store/disk/column_file.h"

/* Whether every value of the one type is a value of the other. */
bool type_widens(enum type from, enum type to);

struct widening;

MUST_USE struct widening *widening_new(struct column_file *file, enum type to, struct error *err);
/* As column_file_read(). */
MUST_USE bool widening_read(struct widening *widening, uint64_t first, uint64_t count,
                            struct column *out, struct error *err);
size_t widening_memory(const struct widening *widening);
void widening_free(struct widening *widening);
