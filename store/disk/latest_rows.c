#include "store/disk/latest_rows.h"

#include "store/disk/row_keys.h"
#include "store/walk.h"

#define BLOCK_ROWS 1024
#define SUSPECT_BITS_MAX 27

/* What tells a slice from others with the same places. */
struct seen_slice {
    int64_t place_min, place_max;
    uint32_t rows;
    int tier, shard;
};

struct search {
    const struct table_def *def;
    struct partition *versions;
    struct latest_rows *latest;
    bool trusts_revs;
    GArray *candidates, *arrivals; /* Of row_range. The second are among the first. */

    /* Of the arrivals that may replace a row: a bit for each key, which others may share. */
    uint8_t *suspects;
    unsigned suspect_bits;
    int64_t time_min, time_max; /* Of those keys, or 0 if `time` is no part of them. */
    struct error *err;
};

#define RANGES(array) ((const struct row_range *)(array)->data)

static GArray *ranges_new(void)
{
    return g_array_new(false, false, sizeof(struct row_range));
}

static void add_range(GArray *ranges, struct row_range range)
{
    struct row_range *last =
        ranges->len ? (struct row_range *)ranges->data + ranges->len - 1 : NULL;
    if (last && last->slice == range.slice && last->first + last->count == range.first)
        last->count += range.count;
    else if (range.count)
        g_array_append_val(ranges, range);
}

/* Places */

static void count_places(struct place_set *set)
{
    for (int64_t w = 0, before = 0; w <= set->size / 64; w++) {
        set->words[w].before = before;
        before += __builtin_popcountll(set->words[w].members);
    }
}

/* The bits past a set's size are 1, so those that it gains are members. */
static struct place_set extended(const struct place_set *earlier, int64_t size)
{
    struct place_set set = {size, g_new(struct place_word, size / 64 + 1)};
    for (int64_t w = 0, known = earlier->words ? earlier->size / 64 + 1 : 0; w <= size / 64; w++)
        set.words[w].members = w < known ? earlier->words[w].members : UINT64_MAX;
    count_places(&set);
    return set;
}

/* Candidates */

static struct seen_slice seen_of(const struct slice *slice)
{
    return (struct seen_slice){slice->place_min, slice->place_max, slice->rows, slice->tier,
                               slice->shard};
}

/* How many of the slice's first rows the earlier ranges are for. Only a chunk grows. */
static uint32_t rows_seen(const struct latest_rows *earlier, const struct partition *versions,
                          size_t s)
{
    if (!earlier->seen || s >= earlier->seen->len)
        return 0;
    struct seen_slice was = g_array_index(earlier->seen, struct seen_slice, s);
    struct slice *slice = versions->slices[s];
    int64_t last = slice->place_max;
    if (was.place_min != slice->place_min || was.tier != (int)slice->tier ||
        was.shard != slice->shard || !was.rows || was.rows > slice->rows)
        return 0;
    if (was.rows < slice->rows &&
        (slice->tier != TIER_RDB ||
         !slice->ops->places(slice, was.rows - 1, NULL, 1, &last, &(struct error){0})))
        return 0;
    return last == was.place_max ? was.rows : 0;
}

static bool add_members(struct search *search, uint32_t s)
{
    const struct place_set *set = &search->latest->places;
    struct slice *slice = search->versions->slices[s];
    int64_t from = MAX(slice->place_min, 0), to = MIN(slice->place_max, set->size - 1) + 1;
    int64_t members = slice->rows ? place_set_rank(set, to) - place_set_rank(set, from) : 0;
    if (members == to - from)
        return add_range(search->candidates, (struct row_range){s, 0, slice->rows}), true;
    int64_t places[BLOCK_ROWS];
    for (uint32_t first = 0; members && first < slice->rows; first += BLOCK_ROWS) {
        size_t count = MIN(BLOCK_ROWS, slice->rows - first);
        if (!slice->ops->places(slice, first, NULL, count, places, search->err))
            return false;
        for (size_t i = 0; i < count; i++)
            if (set->words[places[i] / 64].members >> places[i] % 64 & 1)
                add_range(search->candidates, (struct row_range){s, first + i, 1});
    }
    return true;
}

static bool list_candidates(struct search *search, const struct latest_rows *earlier)
{
    size_t old = 0, old_count = earlier->ranges ? earlier->ranges->len : 0;
    for (uint32_t s = 0; s < search->versions->slice_count; s++) {
        const struct slice *slice = search->versions->slices[s];
        uint32_t seen = rows_seen(earlier, search->versions, s);
        for (; old < old_count && RANGES(earlier->ranges)[old].slice == s; old++)
            if (seen)
                add_range(search->candidates, RANGES(earlier->ranges)[old]);
        struct row_range fresh = {s, seen, slice->rows - seen};
        if (seen)
            add_range(search->candidates, fresh);
        else if (!add_members(search, s))
            return false;
        if (slice->place_max >= earlier->places.size)
            add_range(search->arrivals, fresh);
        struct seen_slice now = seen_of(slice);
        g_array_append_val(search->latest->seen, now);
    }
    return true;
}

/* Suspects */

/* Each is absent unless it is part of the key. */
struct key_columns {
    struct column time, sym;
};

static bool read_key_columns(const struct search *search, struct slice *slice,
                             struct key_columns *keys)
{
    *keys = (struct key_columns){0};
    return (!search->def->columns[COLUMN_TIME].is_key ||
            slice->ops->column(slice, COLUMN_TIME, &keys->time, search->err)) &&
           (!search->def->columns[COLUMN_SYM].is_key ||
            slice->ops->column(slice, COLUMN_SYM, &keys->sym, search->err));
}

ALWAYS_INLINE int64_t key_time(const struct key_columns *keys, uint32_t row)
{
    return keys->time.form == FORM_ABSENT ? 0 : ((const int64_t *)keys->time.data)[row];
}

ALWAYS_INLINE uint32_t key_bit(const struct key_columns *keys, uint32_t row, unsigned bits)
{
    uint64_t symbol = keys->sym.form == FORM_ABSENT ? 0 : column_symbol_at(&keys->sym, row);
    return (key_time(keys, row) + symbol * UINT64_C(0xd6e8feb86659fd93)) *
               UINT64_C(0x9e3779b97f4a7c15) >>
           (64 - bits);
}

static bool note_suspects(struct search *search, struct row_range range)
{
    struct slice *slice = search->versions->slices[range.slice];
    struct key_columns keys;
    struct column revs = {0};
    if (!read_key_columns(search, slice, &keys) ||
        (search->trusts_revs &&
         !slice->ops->column(slice, table_rev_column(search->def), &revs, search->err)))
        return false;
    for (uint32_t row = range.first; row < range.first + range.count; row++) {
        if (revs.form == FORM_PLAIN && !((const int64_t *)revs.data)[row])
            continue;
        uint32_t bit = key_bit(&keys, row, search->suspect_bits);
        search->suspects[bit / 8] |= 1 << bit % 8;
        search->time_min = MIN(search->time_min, key_time(&keys, row));
        search->time_max = MAX(search->time_max, key_time(&keys, row));
    }
    return true;
}

static bool may_hold_suspects(const struct search *search, struct row_range range)
{
    const struct slice *slice = search->versions->slices[range.slice];
    return search->time_min <= search->time_max &&
           (!search->def->columns[COLUMN_TIME].is_key ||
            (slice->time_min <= search->time_max && slice->time_max >= search->time_min));
}

static bool flag_suspects(const struct search *search, struct partition *rows, uint8_t *flags,
                          size_t *count)
{
    const uint8_t *suspects = search->suspects;
    uint64_t least = search->time_min, span = search->time_max - least;
    for (size_t s = 0; s < rows->slice_count; flags += rows->slices[s++]->rows) {
        struct key_columns columns;
        if (!read_key_columns(search, rows->slices[s], &columns))
            return false;
        const struct key_columns keys = columns;
        for (uint32_t row = 0, end = rows->slices[s]->rows; row < end; row++) {
            if (key_time(&keys, row) - least > span)
                continue;
            uint32_t bit = key_bit(&keys, row, search->suspect_bits);
            if (suspects[bit / 8] >> bit % 8 & 1) {
                flags[row] = ROW_SUSPECT;
                ++*count;
            }
        }
    }
    return true;
}

/* The answer */

static bool keep_unreplaced(struct search *search, struct row_range range, const uint8_t *flags)
{
    struct slice *slice = search->versions->slices[range.slice];
    for (uint32_t at = 0, count; at < range.count; at += count) {
        const uint8_t *replaced = memchr(flags + at, ROW_REPLACED, range.count - at);
        count = replaced ? replaced - flags - at : range.count - at;
        add_range(search->latest->ranges, (struct row_range){range.slice, range.first + at, count});
        if (!replaced)
            break;
        int64_t place;
        if (!slice->ops->places(slice, range.first + at + count++, NULL, 1, &place, search->err))
            return false;
        search->latest->places.words[place / 64].members &= ~(UINT64_C(1) << place % 64);
    }
    return true;
}

static bool drop_replaced(struct search *search)
{
    const struct row_range *first = RANGES(search->candidates);
    size_t count = search->candidates->len, suspect_count = 0;
    g_autoptr(GArray) near = ranges_new();
    for (size_t r = 0; r < count; r++)
        if (may_hold_suspects(search, first[r]))
            g_array_append_val(near, first[r]);
    struct partition *rows = partition_excerpt(search->def, search->versions, RANGES(near),
                                               near->len, NULL, search->err);
    if (!rows)
        return false;
    struct spill flags = {0};
    bool ok = spill_reserve(&flags, rows->rows, search->err) &&
              flag_suspects(search, rows, flags.data, &suspect_count) &&
              rows_mark_suspects(search->def, rows, &flags, suspect_count, search->err);
    for (size_t r = 0, at = 0; ok && r < count; r++) {
        if (may_hold_suspects(search, first[r])) {
            ok = keep_unreplaced(search, first[r], (const uint8_t *)flags.data + at);
            at += first[r].count;
        } else {
            add_range(search->latest->ranges, first[r]);
        }
    }
    spill_free(&flags);
    rows->release(rows);
    return ok;
}

bool latest_rows_find(struct latest_rows *latest, const struct latest_rows *earlier,
                      const struct table_def *def, struct partition *versions, bool trusts_revs,
                      struct error *err)
{
    *latest = (struct latest_rows){.places = extended(&earlier->places, versions->rows),
                                   .ranges = ranges_new(),
                                   .seen = g_array_new(false, false, sizeof(struct seen_slice))};
    g_autoptr(GArray) candidates = ranges_new(), arrivals = ranges_new();
    unsigned bits =
        CLAMP(g_bit_storage(versions->rows - earlier->places.size) + 6, 16, SUSPECT_BITS_MAX);
    g_autofree uint8_t *suspects = g_malloc0((size_t)1 << (bits - 3));
    struct search search = {def,      versions, latest,    trusts_revs, candidates, arrivals,
                            suspects, bits,     INT64_MAX, INT64_MIN,   err};
    bool ok = list_candidates(&search, earlier);
    for (size_t r = 0; ok && r < arrivals->len; r++)
        ok = note_suspects(&search, RANGES(arrivals)[r]);
    if (!ok || !drop_replaced(&search))
        return false;
    count_places(&latest->places);
    latest->count = place_set_rank(&latest->places, versions->rows);
    return true;
}

bool latest_rows_fit(const struct latest_rows *latest, const struct partition *versions)
{
    bool fit = latest->seen->len == versions->slice_count;
    for (size_t s = 0; fit && s < versions->slice_count; s++)
        fit = rows_seen(latest, versions, s) == versions->slices[s]->rows;
    return fit;
}

void latest_rows_clear(struct latest_rows *latest)
{
    g_free(latest->places.words);
    g_clear_pointer(&latest->ranges, g_array_unref);
    g_clear_pointer(&latest->seen, g_array_unref);
}
