/* store/query/strings.h - what the string functions share with casts. */
#pragma once

#include "store/value.h"

/* Applies `leaf` to each simple atom or vector within x, keeping the shape. */
struct value *map_leaves(struct value *x, struct value *(*leaf)(struct value *x, int option),
                         int option, const char *name);

enum { TRIM_LEFT = 1, TRIM_RIGHT = 2, TRIM_BOTH = 3 };
struct value *trim_string(struct value *x, int sides);
