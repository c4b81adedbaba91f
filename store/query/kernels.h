/* store/query/kernels.h - what the rest of the language uses of store/query/kernels/. */
#pragma once

#include "store/value.h"

/* Casts between numeric, char and temporal types as q does: nulls stay null, floats round, times
 * round down, and what does not fit becomes an infinity. False for symbols and GUIDs, unless the
 * two types are the same. */
bool convert_items(enum type to, enum type from, void *out, const void *in, size_t count);
/* The same for an atom or vector. Raises 'type where convert_items() would fail. */
struct value *convert(enum type to, struct value *x);

/* The items of a list, or rows of a table, at a vector of longs. Out of range gives null. */
struct value *gather(struct value *list, struct value *indexes);
/* For each item of the list `needles`, its first place in `haystack`, or else the haystack's
 * count. Two tables are matched by row, column for column. */
struct value *find(struct value *haystack, struct value *needles);
/* ?[condition; x; y] */
struct value *choose(struct value *condition, struct value *x, struct value *y);
