/* tp/derived/stale.h - the symbols and times of one date that have to be worked out again. */
#pragma once

#include "store/query/derived/plan.h"
#include "store/query/derived/stored.h"
#include "tp/derived/symbol_set.h"

struct stale {
    struct symbol_set symbols;
    bool is_all; /* Of the symbols. */
    int64_t from, to;
    GArray *spots; /* Each row that was marked, unless `is_wide`. */
    bool is_wide;
};

#define STALE_NONE ((struct stale){.from = INT64_MAX, .to = INT64_MIN})

/* from <= time < to. SYMBOL_NONE is all of them. */
void stale_add(struct stale *stale, symbol_id symbol, int64_t from, int64_t to);
void stale_clear(struct stale *stale);

static inline bool stale_is_empty(const struct stale *stale)
{
    return stale->from >= stale->to;
}

/* The least that holds it all, in whole bars. */
struct extent stale_extent(const struct stale *stale, const struct plan *plan, int32_t date);
/* Calls `visit` with extents, apart and in order of time, that hold all of it before `limit`. Rows
 * that are hours apart then cost their own bars, and not those between. */
void stale_visit(struct stale *stale, const struct plan *plan, int32_t date, int64_t limit,
                 void (*visit)(void *context, struct extent extent), void *context);
