#include "store/disk/excerpt.h"

#include <glib.h>
#include <stdatomic.h>

#include "store/disk/joined.h"

/* Fewer rows are quicker to scan than to look up. */
#define INDEXED_ROWS_MIN 4096

struct window {
    struct slice slice;
    struct slice *inner;
    const struct excerpt *owner;
    uint32_t first;
    GArray *_Atomic runs; /* Made when first asked for. */
};

struct excerpt {
    struct partition partition;
    const struct table_def *def;
    const struct place_set *places;
    struct window windows[];
};

static bool window_column_rows(struct slice *slice, size_t index, uint32_t first, uint32_t count,
                               struct column *out, struct error *err)
{
    const struct window *window = (struct window *)slice;
    if (!inner_column_rows(slice, index, window->first + first, count, out, err))
        return false;
    size_t width = out->form == FORM_LISTS ? sizeof(struct list_cell)
                   : out->form == FORM_CODES64
                       ? sizeof(int64_t)
                       : type_width(window->owner->def->columns[index].type);
    if (out->form != FORM_ABSENT)
        out->data = (const uint8_t *)out->data + window->first * width;
    return true;
}

static bool window_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    return window_column_rows(slice, index, 0, slice->rows, out, err);
}

static struct symbol_run clipped(const struct window *window, struct symbol_run run)
{
    uint32_t first = MAX(run.first, window->first);
    uint32_t end = MIN(run.first + run.count, window->first + window->slice.rows);
    return first < end ? (struct symbol_run){run.symbol, first - window->first, end - first}
                       : (struct symbol_run){run.symbol, 0, 0};
}

static GArray *clip_runs(const struct window *window, const struct symbol_run *all, size_t count)
{
    size_t at = 0;
    for (size_t end = count; at < end;) {
        size_t middle = (at + end) / 2;
        if (all[middle].first + all[middle].count <= window->first)
            at = middle + 1;
        else
            end = middle;
    }
    GArray *runs = g_array_new(false, false, sizeof(struct symbol_run));
    for (; at < count && all[at].first < window->first + window->slice.rows; at++) {
        struct symbol_run run = clipped(window, all[at]);
        g_array_append_val(runs, run);
    }
    return runs;
}

static bool window_runs(struct slice *slice, const struct symbol_run **runs, size_t *count,
                        struct error *err)
{
    struct window *window = (struct window *)slice;
    if (!window->runs) {
        if (!window->inner->ops->runs(window->inner, runs, count, err))
            return false;
        GArray *made = clip_runs(window, *runs, *count), *none = NULL;
        if (!atomic_compare_exchange_strong(&window->runs, &none, made))
            g_array_unref(made);
    }
    const GArray *own = window->runs;
    *runs = (const struct symbol_run *)own->data;
    *count = own->len;
    return true;
}

static bool window_run(struct slice *slice, symbol_id symbol, struct symbol_run *run,
                       struct error *err)
{
    const struct window *window = (struct window *)slice;
    if (!window->inner->ops->run(window->inner, symbol, run, err))
        return false;
    *run = clipped(window, *run);
    return true;
}

static bool window_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                          int64_t *places, struct error *err)
{
    const struct window *window = (struct window *)slice;
    const struct place_set *set = window->owner->places;
    if (!window->inner->ops->places(window->inner, window->first + first, rows, count, places, err))
        return false;
    for (size_t i = 0; set && i < count; i++)
        places[i] = place_set_rank(set, places[i]);
    return true;
}

static const struct slice_ops window_ops = {
    .column = window_column,
    .column_rows = window_column_rows,
    .runs = window_runs,
    .run = window_run,
    .rows_backwards = inner_rows_backwards, /* Only a whole slice stays linked. */
    .check = inner_check,
    .places = window_places,
};

static bool open_window(struct window *window, struct row_range range, struct error *err)
{
    struct slice *slice = &window->slice, *inner = window->inner;
    const struct place_set *set = window->owner->places;
    *slice = *inner;
    slice->ops = &window_ops;
    slice->rows = range.count;
    if (range.count < inner->rows &&
        (inner->index == INDEX_LINKED || range.count < INDEXED_ROWS_MIN))
        slice->index = INDEX_NONE;
    slice->places_rise |= range.count == 1;
    if (slice->places_rise)
        return window_places(slice, 0, NULL, 1, &slice->place_min, err) &&
               window_places(slice, range.count - 1, NULL, 1, &slice->place_max, err);
    if (set) {
        slice->place_min = place_set_rank(set, MAX(inner->place_min, 0));
        slice->place_max = place_set_rank(set, MIN(inner->place_max, set->size - 1) + 1) - 1;
    }
    return true;
}

static void release_excerpt(struct partition *partition)
{
    struct excerpt *excerpt = (struct excerpt *)partition;
    for (size_t s = 0; s < partition->slice_count; s++)
        if (excerpt->windows[s].runs)
            g_array_unref(excerpt->windows[s].runs);
    g_free(excerpt);
}

struct partition *partition_excerpt(const struct table_def *def, struct partition *source,
                                    const struct row_range *ranges, size_t count,
                                    const struct place_set *places, struct error *err)
{
    struct excerpt *excerpt =
        g_malloc(sizeof *excerpt + count * (sizeof(struct window) + sizeof(struct slice *)));
    struct partition *partition = &excerpt->partition;
    *excerpt = (struct excerpt){{.slices = (void *)(excerpt->windows + count),
                                 .in_order = source->in_order && places,
                                 .release = release_excerpt},
                                def,
                                places};
    for (size_t r = 0; r < count; r++) {
        struct window *window = &excerpt->windows[r];
        *window = (struct window){
            .inner = source->slices[ranges[r].slice], .owner = excerpt, .first = ranges[r].first};
        if (!open_window(window, ranges[r], err))
            return release_excerpt(partition), NULL;
        partition->slices[partition->slice_count++] = &window->slice;
        partition->rows += ranges[r].count;
    }
    return partition;
}
