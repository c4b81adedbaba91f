#include "tp/derived/stale.h"

#include "base/clock.h"

#define SPOTS_MAX (256 * KIB)
/* Each extent costs a few queries. */
#define EXTENTS_MAX 128
#define EXTENT_MIN_NS NS_PER_MINUTE

struct spot {
    int64_t time;
    symbol_id symbol;
};

void stale_add(struct stale *stale, symbol_id symbol, int64_t from, int64_t to)
{
    if (symbol == SYMBOL_NONE)
        stale->is_all = true;
    else
        symbol_set_add(&stale->symbols, symbol);
    stale->from = MIN(stale->from, from);
    stale->to = MAX(stale->to, to);
    stale->spots = stale->spots ?: g_array_new(false, false, sizeof(struct spot));
    stale->is_wide |= from != to - 1 || stale->spots->len == SPOTS_MAX;
    if (!stale->is_wide)
        g_array_append_vals(stale->spots, &(struct spot){from, symbol}, 1);
}

void stale_clear(struct stale *stale)
{
    symbol_set_clear(&stale->symbols);
    g_clear_pointer(&stale->spots, g_array_unref);
    *stale = STALE_NONE;
}

struct extent stale_extent(const struct stale *stale, const struct plan *plan, int32_t date)
{
    int64_t to = stale->to;
    return (struct extent){date, stale->is_all ? NULL : symbol_set_list(&stale->symbols),
                           plan_floor(plan, stale->from),
                           to > INT64_MAX - plan->width ? INT64_MAX
                                                        : plan_floor(plan, to + plan->width - 1)};
}

static int by_time(const void *x, const void *y)
{
    int64_t a = ((const struct spot *)x)->time, b = ((const struct spot *)y)->time;
    return (a > b) - (a < b);
}

/* Of the spots from `*at` on that are near it or in the bar of one that is. Moves `*at` past them.
 */
static struct extent next_extent(const struct stale *stale, const struct plan *plan, int32_t date,
                                 size_t *at)
{
    const struct spot *spots = (const struct spot *)stale->spots->data;
    uint64_t near = MAX(((uint64_t)stale->to - stale->from) / EXTENTS_MAX, EXTENT_MIN_NS);
    struct stale part = STALE_NONE;
    part.is_wide = true;
    do {
        stale_add(&part, spots[*at].symbol, spots[*at].time, spots[*at].time + 1);
    } while (++*at < stale->spots->len && ((uint64_t)spots[*at].time - part.from < near ||
                                           plan_floor(plan, spots[*at].time) < part.to));
    struct extent extent = stale_extent(&part, plan, date);
    stale_clear(&part);
    return extent;
}

void stale_visit(struct stale *stale, const struct plan *plan, int32_t date, int64_t limit,
                 void (*visit)(void *context, struct extent extent), void *context)
{
    if (stale_is_empty(stale))
        return;
    /* A join would look for the prevailing rows again in each extent. */
    bool is_whole = stale->is_wide || plan->kind == PLAN_JOINED;
    if (!is_whole)
        g_array_sort(stale->spots, by_time);
    size_t at = 0, mark = pool_mark();
    do {
        struct extent extent =
            is_whole ? stale_extent(stale, plan, date) : next_extent(stale, plan, date, &at);
        extent.to = MIN(extent.to, limit);
        if (extent.from < extent.to)
            visit(context, extent);
        pool_drain(mark);
    } while (!is_whole && at < stale->spots->len);
}
