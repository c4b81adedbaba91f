/* store/disk/placement.c - the placements that follow from the merge's own order of rows. */
#include "store/disk/placement.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/disk/arrangement.h"
#include "store/disk/row_order.h"

#define BLOCK_ROWS 1024

static bool make_room(struct placement *placement, int64_t places, struct error *err)
{
    if (places >= RANK_DROPPED)
        return error_set(err, "%" PRId64 " rows are too many to reorder; run tickctl eod", places);
    if (!(placement->ranks = arrangement_memory(places * sizeof(uint32_t), err)) ||
        !(placement->anchors = arrangement_memory(places * sizeof(int64_t), err)))
        return false;
    memset(placement->ranks, 0xff, places * sizeof(uint32_t));
    return true;
}

/* Gives the span's rows the next ranks. */
static bool rank_span(struct placement *placement, const struct row_order *order,
                      struct row_span span, int64_t place_offset, int64_t anchor, struct error *err)
{
    struct slice *slice = order->slices[span.slice];
    int64_t places[BLOCK_ROWS];
    for (uint32_t done = 0; done < span.count; done += BLOCK_ROWS) {
        size_t count = MIN(BLOCK_ROWS, span.count - done);
        if (!slice->ops->places(slice, span.first + done, NULL, count, places, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            placement->anchors[placement->rows] = anchor;
            placement->ranks[places[i] + place_offset] = placement->rows++;
        }
    }
    return true;
}

/* They do not if a key replaces one of them, or if they were never sorted as ours are. */
static bool settled_rows_stand(const struct row_order *order, struct partition *settled,
                               bool *stand, struct error *err)
{
    int64_t next = 0;
    *stand = false;
    for (size_t i = 0; i < order->span_count; i++) {
        struct row_span span = order->spans[i];
        if (span.slice >= settled->slice_count)
            continue;
        struct slice *slice = order->slices[span.slice];
        int64_t ends[2];
        if (!slice->ops->places(slice, span.first, (uint32_t[]){0, span.count - 1}, 2, ends, err))
            return false;
        if (ends[0] != next || ends[1] != next + span.count - 1)
            return true;
        next += span.count;
    }
    *stand = next == settled->rows;
    return true;
}

bool placement_by_symbol(struct placement *placement, const struct table_def *def,
                         struct partition *settled, struct partition *moving, struct error *err)
{
    *placement = (struct placement){0};
    struct row_order order = {0};
    bool stand = false;
    bool ok = row_order_build(&order, def, (struct partition *[]){settled, moving}, 2, NULL, err) &&
              settled_rows_stand(&order, settled, &stand, err);
    placement->moves_all = !stand;
    int64_t offset = stand ? 0 : settled->rows, anchor = 0;
    ok = ok && make_room(placement, offset + moving->rows, err);
    for (size_t i = 0; ok && i < order.span_count; i++) {
        bool is_settled = order.spans[i].slice < settled->slice_count;
        if (is_settled && stand)
            anchor += order.spans[i].count;
        else
            ok = rank_span(placement, &order, order.spans[i], is_settled ? 0 : offset, anchor, err);
    }
    row_order_free(&order);
    return ok;
}

void placement_free(struct placement *placement)
{
    free(placement->ranks);
    free(placement->anchors);
    *placement = (struct placement){0};
}
