/* store/query/casts.h - q's `$`. */
#pragma once

#include "store/value.h"

/* Whether x.name is a part of a time, as x.minute is. */
bool is_temporal_field(const char *name);
/* Whether `name$x is a cast, and not an enumeration. */
bool is_cast_name(const char *name);
/* Of a value of any shape. */
struct value *cast_to(enum type type, struct value *x);
