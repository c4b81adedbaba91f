#include "store/disk/joined.h"

#include <glib.h>

static struct slice *inner_of(struct slice *slice)
{
    return *(struct slice **)(slice + 1);
}

static bool inner_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    return inner_of(slice)->ops->column(inner_of(slice), index, out, err);
}

bool inner_column_rows(struct slice *slice, size_t index, uint32_t first, uint32_t count,
                       struct column *out, struct error *err)
{
    struct slice *inner = inner_of(slice);
    return inner->ops->column_rows ? inner->ops->column_rows(inner, index, first, count, out, err)
                                   : inner->ops->column(inner, index, out, err);
}

static bool inner_runs(struct slice *slice, const struct symbol_run **runs, size_t *count,
                       struct error *err)
{
    return inner_of(slice)->ops->runs(inner_of(slice), runs, count, err);
}

static bool inner_run(struct slice *slice, symbol_id symbol, struct symbol_run *run,
                      struct error *err)
{
    return inner_of(slice)->ops->run(inner_of(slice), symbol, run, err);
}

size_t inner_rows_backwards(struct slice *slice, symbol_id symbol, uint32_t *rows, size_t limit)
{
    return inner_of(slice)->ops->rows_backwards(inner_of(slice), symbol, rows, limit);
}

bool inner_check(struct slice *slice, size_t index, struct error *err)
{
    struct slice *inner = inner_of(slice);
    return !inner->ops->check || inner->ops->check(inner, index, err);
}

static bool shifted_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                           int64_t *places, struct error *err)
{
    const struct shifted_slice *shifted = (struct shifted_slice *)slice;
    if (!shifted->inner->ops->places(shifted->inner, first, rows, count, places, err))
        return false;
    const int64_t *anchors = shifted->anchors;
    int64_t shift = shifted->offset, low = 0, high = shifted->anchor_count ? 0 : INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        if (places[i] < low || places[i] >= high) { /* Neighbours mostly share their shift. */
            size_t before = count_up_to(anchors, shifted->anchor_count, places[i]);
            low = before ? anchors[before - 1] : 0;
            high = before < shifted->anchor_count ? anchors[before] : INT64_MAX;
            shift = shifted->offset + (int64_t)before;
        }
        places[i] += shift;
    }
    return true;
}

#define SHIFTED_OPS                                               \
    .column = inner_column, .runs = inner_runs, .run = inner_run, \
    .rows_backwards = inner_rows_backwards, .places = shifted_places

static const struct slice_ops shifted_ops = {SHIFTED_OPS, .column_rows = inner_column_rows,
                                             .check = inner_check};
/* For slices such as the RDB's, which are many, and are read most quickly without those two. */
static const struct slice_ops plain_shifted_ops = {SHIFTED_OPS};

struct slice *slice_shift(struct slice *inner, int64_t offset, const int64_t *anchors,
                          size_t anchor_count, struct shifted_slice *space)
{
    size_t before = count_up_to(anchors, anchor_count, inner->place_min);
    size_t through = count_up_to(anchors, anchor_count, inner->place_max);
    if (offset == 0 && through == 0)
        return inner;
    *space = (struct shifted_slice){*inner, inner, offset + (int64_t)before,
                                    through ? anchors + before : NULL, through - before};
    space->slice.ops = inner->ops->column_rows ? &shifted_ops : &plain_shifted_ops;
    space->slice.place_min = MAX(inner->place_min, 0) + space->offset;
    if (inner->place_max != INT64_MAX)
        space->slice.place_max += offset + (int64_t)through;
    return &space->slice;
}

struct joined {
    struct partition partition;
    size_t piece_count;
    struct partition **pieces;
    struct shifted_slice shifted[];
};

static void release_joined(struct partition *partition)
{
    struct joined *joined = (struct joined *)partition;
    for (size_t i = 0; i < joined->piece_count; i++)
        joined->pieces[i]->release(joined->pieces[i]);
    g_free(joined);
}

struct partition *partition_join(struct partition *const *pieces, size_t count)
{
    size_t slices = 0, present = 0, last = 0;
    for (size_t i = 0; i < count; i++) {
        if (pieces[i]) {
            slices += pieces[i]->slice_count;
            present++;
            last = i;
        }
    }
    if (present == 1)
        return pieces[last];

    struct joined *joined = g_malloc(sizeof *joined + slices * sizeof *joined->shifted +
                                     (slices + present) * sizeof(void *));
    struct partition *whole = &joined->partition;
    *whole = (struct partition){
        .slices = (void *)(joined->shifted + slices), .in_order = true, .release = release_joined};
    joined->pieces = (void *)(whole->slices + slices);
    joined->piece_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!pieces[i])
            continue;
        joined->pieces[joined->piece_count++] = pieces[i];
        for (size_t s = 0; s < pieces[i]->slice_count; s++, whole->slice_count++)
            whole->slices[whole->slice_count] = slice_shift(
                pieces[i]->slices[s], whole->rows, NULL, 0, &joined->shifted[whole->slice_count]);
        whole->rows += pieces[i]->rows;
        whole->in_order &= pieces[i]->in_order;
    }
    return whole;
}
