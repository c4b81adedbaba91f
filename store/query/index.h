/* store/query/index.h - reading and changing the items of lists, dictionaries and tables. */
#pragma once

#include "store/value.h"

/* Where keys are among a dictionary's, or out of range. In a step dictionary, the place of the last
 * key at or below each. */
struct value *key_places(struct value *dict, struct value *keys);
struct value *index_at(struct value *x, struct value *index);
/* x[i;j;..], where `::` or a missing index means all. */
struct value *index_at_depth(struct value *x, struct value **indexes, size_t count);

/* x[i;j;..] function: y, for a variable's value, which is changed in place when the variable alone
 * holds it. A NULL function assigns. */
struct value *amend_variable(struct value *x, struct value **indexes, size_t count,
                             struct value *function, struct value *y);
/* A dictionary with these keys set or added. Of two equal keys, the later wins. */
struct value *dict_upsert(struct value *dict, struct value *keys, struct value *values);
