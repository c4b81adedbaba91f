/* store/query/kernels/pattern.h - the patterns of `like` and `ss`. Threads may share one. */
#pragma once

#include "store/value.h"

/* A row of elements, each a set of bytes or a star. */
struct pattern {
    struct element *elements;
    int64_t count;
    bool has_star;
    uint64_t start, start_mask; /* Those of its first eight bytes that any match must have. */
};

/* Lasts as a new value does. Raises unless `text` is a well-formed pattern. */
struct pattern pattern_of(const struct value *text);
bool pattern_matches(const struct pattern *pattern, const char *text, int64_t length);
