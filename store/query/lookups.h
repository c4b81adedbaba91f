/* store/query/lookups.h - indexes of the vectors that a statement keeps searching, so that a
 * look-up in a loop or a per-row lambda does not scan a whole dictionary each time. */
#pragma once

#include "store/value.h"

struct lookup {
    const void *data; /* Only compared, until the vector is held. */
    int64_t count;
    int searches;
    struct value *held; /* The vector and the finder's memory. */
    struct finder *finder;
};

/* The rows of a keyed table that a statement keeps adding to. */
struct key_index {
    struct value *keys, *memory; /* Both are held. */
    struct grouper *rows;
};

struct lookups {
    struct key_index keyed[4];
    size_t upserts, next_keyed;
    struct lookup recent[4];
    size_t next;
};

/* find(), or NULL if the list is not worth an index yet. */
struct value *find_again(struct value *list, struct value *items);
void lookups_clear(struct lookups *lookups);
