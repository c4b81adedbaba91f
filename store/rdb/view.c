#include "store/rdb/view.h"

#include <glib.h>
#include <stdlib.h>

#include "store/rdb/chunk.h"

/* Where a symbol's rows are this close, asking for all the links ahead beats missing each in turn.
 */
#define CLOSE_LINKS 512
#define LINKS_AHEAD 2048
#define LINKS_IN_LINE (CACHE_LINE / sizeof(uint16_t))

struct rdb_view {
    const struct rdb *rdb;
    GMutex lock;
    struct domain *domains[RDB_SHARDS_MAX];
};

struct chunk_slice {
    struct slice slice;
    const struct table_def *def;
    const struct chunk_layout *layout;
    const struct domain *domain;
    const uint8_t *memory;
    uint32_t first;     /* The chunk's row that is the slice's row 0. */
    int64_t place_base; /* The place of ordinal 0 of the chunk. */
    int32_t date;
    bool late;
};

struct rows {
    struct rdb_rows public;
    GArray *slices;
    struct slice **ordered;
    GPtrArray *layouts;
    size_t laid_out_columns; /* Of the last of `layouts`. */
};

struct rdb_view *rdb_view_new(const struct rdb *rdb)
{
    struct rdb_view *view = g_new0(struct rdb_view, 1);
    view->rdb = rdb;
    return view;
}

void rdb_view_free(struct rdb_view *view)
{
    for (size_t s = 0; view && s < RDB_SHARDS_MAX; s++)
        domain_free(view->domains[s]);
    g_free(view);
}

static const struct domain *learn_symbols(struct rdb_view *view, size_t shard)
{
    const struct rdb_dictionary *dictionary = rdb_dictionary(view->rdb, shard);
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&view->lock);
    if (!view->domains[shard] && !(view->domains[shard] = domain_new(RDB_SYMBOLS_MAX)))
        return NULL;
    struct domain *domain = view->domains[shard];
    uint32_t count = atomic_load_explicit(&dictionary->count, memory_order_acquire); /* SYMBOLS */
    for (uint32_t code = domain->count; code < count; code++) {
        uint32_t start = code ? dictionary->ends[code - 1] : 0;
        symbol_id id = symbol_intern(dictionary->text + start, dictionary->ends[code] - start);
        if (id == SYMBOL_NONE)
            return NULL;
        domain_append(domain, id);
    }
    return domain;
}

static bool slice_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    (void)err;
    const struct chunk_slice *chunk = (struct chunk_slice *)slice;
    const struct column_def *def = &chunk->def->columns[index];
    const uint64_t *filled = ((const struct chunk_head *)chunk->memory)->filled.words;
    *out = (struct column){.form = FORM_ABSENT};
    if (__atomic_load_n(&filled[index / 64], __ATOMIC_ACQUIRE) >> index % 64 & 1)
        *out = (struct column){
            .form = def->is_list               ? FORM_LISTS
                    : def->type == TYPE_SYMBOL ? FORM_CODES32
                                               : FORM_PLAIN,
            .data = chunk->memory + chunk->layout->columns[index] +
                    chunk->first * chunk_cell_width(def),
            .items = chunk->memory,
            .domain = chunk->domain,
        };
    return true;
}

static size_t slice_rows_backwards(struct slice *slice, symbol_id symbol, uint32_t *rows,
                                   size_t limit)
{
    const struct chunk_slice *chunk = (struct chunk_slice *)slice;
    uint32_t code = domain_code(chunk->domain, symbol);
    if (code == SYMBOL_NONE)
        return 0;
    const uint16_t *heads = ((const struct chunk_head *)chunk->memory)->heads;
    const uint16_t *links = (const uint16_t *)(chunk->memory + chunk->layout->links);
    const uint32_t *codes = (const uint32_t *)(chunk->memory + chunk->layout->columns[COLUMN_SYM]);
    bool shared = chunk->domain->count > code % CHUNK_BUCKETS + CHUNK_BUCKETS;
    uint32_t first = chunk->first, end = first + slice->rows;
    uint32_t head = __atomic_load_n(&heads[code % CHUNK_BUCKETS], __ATOMIC_ACQUIRE); /* LINKS */
    uint32_t fetched = head;
    size_t count = 0;
    for (uint32_t next = head; next > first && count < limit; next = links[next - 1]) {
        if (count >= 4 && head - next < count * CLOSE_LINKS)
            for (fetched = MIN(fetched, next);
                 fetched + LINKS_AHEAD > next && fetched >= LINKS_IN_LINE;)
                __builtin_prefetch(&links[fetched -= LINKS_IN_LINE]);
        if (next <= end && (!shared || codes[next - 1] == code))
            rows[count++] = next - 1 - first;
    }
    return count;
}

static int64_t place_of(const struct chunk_slice *chunk, uint32_t row)
{
    const uint32_t *ordinals = (const uint32_t *)(chunk->memory + chunk->layout->ordinals);
    row += chunk->first;
    return chunk->place_base + (chunk->layout->ordinals ? ordinals[row] : row);
}

static bool slice_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                         int64_t *places, struct error *err)
{
    (void)err;
    const struct chunk_slice chunk = *(struct chunk_slice *)slice;
    for (size_t i = 0; i < count; i++)
        places[i] = place_of(&chunk, first + (rows ? rows[i] : i));
    return true;
}

static const struct slice_ops chunk_ops = {
    .column = slice_column,
    .rows_backwards = slice_rows_backwards,
    .places = slice_places,
};

/* How many of the chunk's first `count` rows come from frames before `position`. */
static uint32_t rows_before(const struct chunk_slice *chunk, uint64_t first_position,
                            uint32_t count, uint64_t position)
{
    const uint32_t *frames = (const uint32_t *)(chunk->memory + chunk->layout->frames);
    uint32_t low = 0;
    while (low < count) {
        uint32_t middle = (low + count) / 2;
        if (first_position + (uint64_t)frames[middle] * RDB_POSITION_UNIT < position)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static const struct chunk_layout *layout_for(struct rows *rows, const struct table_def *def,
                                             size_t column_count, bool sharded)
{
    if (rows->laid_out_columns != column_count) {
        struct chunk_layout *layout = g_new(struct chunk_layout, 1);
        chunk_lay_out(layout, def, column_count, sharded);
        g_ptr_array_add(rows->layouts, layout);
        rows->laid_out_columns = column_count;
    }
    return rows->layouts->pdata[rows->layouts->len - 1];
}

static void collect(struct rows *rows, const struct rdb *rdb, size_t shard, size_t table,
                    const struct chunk_slice *blank, uint64_t from, uint64_t to)
{
    struct rdb_header *header = rdb_header(rdb);
    const struct rdb_chunk *entries = rdb_chunks(rdb, shard);
    for (size_t c = 0, touched = header->shards[shard].chunks_touched; c < touched; c++) {
        const struct rdb_chunk *entry = &entries[c];
        uint64_t first_position = entry->first_position; /* OPENED */
        if (!first_position || first_position >= to ||
            __atomic_load_n(&entry->table, __ATOMIC_ACQUIRE) != table)
            continue;
        uint32_t count = entry->rows; /* ROWS */
        uint64_t last_position = entry->last_position;
        /* A chunk that is being reused fails this; one that passes it stays. */
        if (last_position < from || entry->first_position != first_position)
            continue;

        struct chunk_slice chunk = *blank;
        chunk.layout = layout_for(rows, blank->def, entry->column_count, header->shard_count > 1);
        chunk.memory = rdb_chunk_memory(rdb, shard, c);
        chunk.date = entry->date;
        chunk.late = entry->late;
        chunk.place_base = entry->first_ordinal;
        if (last_position >= to)
            count = rows_before(&chunk, first_position, count, to);
        if (first_position < from)
            chunk.first = rows_before(&chunk, first_position, count, from);
        if (chunk.first == count)
            continue;
        chunk.slice.rows = count - chunk.first;
        chunk.slice.time_min = entry->time_min;
        chunk.slice.time_max = entry->time_max;
        chunk.slice.times_rise_by_symbol = !entry->times_fall;
        chunk.slice.place_min = place_of(&chunk, 0);
        chunk.slice.place_max = place_of(&chunk, chunk.slice.rows - 1);
        g_array_append_val(rows->slices, chunk);
    }
}

static int64_t stream_of(const struct slice *slice)
{
    const struct chunk_slice *chunk = (const struct chunk_slice *)slice;
    return (int64_t)chunk->date * 2 + chunk->late;
}

static int compare_slices(const void *left, const void *right)
{
    const struct slice *a = *(struct slice *const *)left, *b = *(struct slice *const *)right;
    int64_t order =
        stream_of(a) != stream_of(b) ? stream_of(a) - stream_of(b) : a->place_min - b->place_min;
    return (order > 0) - (order < 0);
}

static void release_nothing(struct partition *partition)
{
    (void)partition;
}

static void group_into_streams(struct rows *rows)
{
    size_t count = rows->slices->len;
    bool sorted = true;
    rows->ordered = g_new(struct slice *, count + 1);
    for (size_t i = 0; i < count; i++) {
        rows->ordered[i] = &g_array_index(rows->slices, struct chunk_slice, i).slice;
        sorted &= i == 0 || compare_slices(&rows->ordered[i - 1], &rows->ordered[i]) < 0;
    }
    if (!sorted)
        qsort(rows->ordered, count, sizeof *rows->ordered, compare_slices);

    GArray *streams = g_array_new(false, false, sizeof(struct rdb_stream));
    for (size_t i = 0; i < count;) {
        const struct chunk_slice *head = (struct chunk_slice *)rows->ordered[i];
        struct partition partition = {0, 0, &rows->ordered[i], true, release_nothing};
        int64_t origin = head->slice.place_min;
        for (; i < count && stream_of(rows->ordered[i]) == stream_of(&head->slice); i++) {
            struct chunk_slice *chunk = (struct chunk_slice *)rows->ordered[i];
            chunk->place_base -= origin;
            chunk->slice.place_min -= origin;
            chunk->slice.place_max -= origin;
            partition.rows += chunk->slice.rows;
            partition.slice_count++;
            partition.in_order &= chunk->slice.place_max == partition.rows - 1;
        }
        g_array_append_vals(streams, &(struct rdb_stream){head->date, head->late, partition}, 1);
    }
    rows->public.stream_count = streams->len;
    rows->public.streams = (struct rdb_stream *)g_array_free(streams, false);
}

struct rdb_rows *rdb_view_rows(struct rdb_view *view, size_t table, const struct table_def *def,
                               uint64_t from, uint64_t to, struct error *err)
{
    struct rows *rows = g_new0(struct rows, 1);
    rows->slices = g_array_new(false, false, sizeof(struct chunk_slice));
    rows->layouts = g_ptr_array_new_with_free_func(g_free);
    for (size_t shard = 0; shard < rdb_header(view->rdb)->shard_count && from < to; shard++) {
        struct chunk_slice blank = {
            .slice = {&chunk_ops, .tier = TIER_RDB, .index = INDEX_LINKED, .shard = shard,
                      .places_rise = true},
            .def = def,
            .domain = learn_symbols(view, shard),
        };
        if (!blank.domain) {
            error_set(err, "no room for the symbols of shard %zu", shard);
            rdb_rows_free(&rows->public);
            return NULL;
        }
        collect(rows, view->rdb, shard, table, &blank, from, to);
    }
    group_into_streams(rows);
    return &rows->public;
}

void rdb_rows_free(struct rdb_rows *public)
{
    struct rows *rows = (struct rows *)public;
    if (!rows)
        return;
    g_array_unref(rows->slices);
    g_ptr_array_unref(rows->layouts);
    g_free(rows->ordered);
    g_free(public->streams);
    g_free(rows);
}
