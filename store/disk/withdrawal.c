#include "store/disk/withdrawal.h"

#include <glib.h>

#include "store/like_rows.h"

static struct place_set all_places_but(int64_t size, int64_t place)
{
    struct place_set set = {size, g_new0(struct place_word, size / 64 + 1)};
    for (int64_t i = 0; i <= size / 64; i++)
        set.words[i] = (struct place_word){UINT64_MAX, i * 64 - (i > place / 64)};
    set.words[place / 64].members ^= UINT64_C(1) << place % 64;
    return set;
}

static void add_range(GArray *ranges, uint32_t slice, uint32_t first, uint32_t end)
{
    if (first < end)
        g_array_append_vals(ranges, &(struct row_range){slice, first, end - first}, 1);
}

bool withdrawal_make(struct withdrawal *withdrawal, const struct table_def *def,
                     struct partition *source, struct slice *row, struct error *err)
{
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct row_range));
    struct likeness equal = {def, .slice = row};
    int64_t place = -1;
    for (size_t s = 0; s < source->slice_count; s++) {
        struct slice *slice = source->slices[s];
        struct like_rows found = {0, slice->rows};
        if ((place < 0 && !like_rows_find(&equal, slice, &found, err)) ||
            (found.count && !slice->ops->places(slice, found.last, NULL, 1, &place, err)))
            return false;
        add_range(ranges, s, 0, found.last);
        add_range(ranges, s, found.last + 1, slice->rows);
    }
    if (place < 0)
        return true;
    withdrawal->places = all_places_but(source->rows, place);
    return (withdrawal->rest = partition_excerpt(def, source, (struct row_range *)ranges->data,
                                                 ranges->len, &withdrawal->places, err));
}

void withdrawal_clear(struct withdrawal *withdrawal)
{
    if (withdrawal->rest)
        withdrawal->rest->release(withdrawal->rest);
    g_free(withdrawal->places.words);
    *withdrawal = (struct withdrawal){0};
}
