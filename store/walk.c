/* Each slice is cut into stretches of rows that are already in the order wanted, such as the rows
 * of one symbol, and a heap merges the stretches. Places need no comparing, so where stretches are
 * many each lists its rows of a batch, and columns are read in their own order and scattered. A
 * batch that is all from one is not copied.
 */
#include "store/walk.h"

#include <glib.h>
#include <stdlib.h>

#include "base/threads.h"

enum { PLACES_AT_ONCE = 1024, STRETCHES_MERGED_MAX = 16 };

struct key {
    int64_t time, place; /* The time is 0 in a walk by place. */
};

struct stretch {
    struct key key; /* Of `row`. */
    uint32_t slice, row, end;
};

struct span {
    uint32_t slice, first, count;
};

struct dealt_row {
    uint32_t from, to;
};

struct gathered {
    void *data;
    GString *items;
    struct error err;
};

struct walk {
    const struct table_def *table;
    struct partition *partition;
    size_t batch_rows;
    const int64_t **times; /* By slice. NULL where all count as 0. */
    int64_t *first_places; /* By slice, if the partition is in order. */
    bool deals;
    int64_t next_place;
    GArray *heap; /* Of struct stretch. */
    /* The current batch. If it is dealt, they count in `dealt`, one for each slice. */
    GArray *spans;
    struct dealt_row *dealt;
    uint8_t *is_dealt; /* By place in the batch. */
    struct column *columns;
    struct gathered *gathered;
};

static bool key_less(struct key a, struct key b)
{
    return a.time != b.time ? a.time < b.time : a.place < b.place;
}

static bool read_keys(const struct walk *w, uint32_t slice, uint32_t first, size_t count,
                      struct key *keys, struct error *err)
{
    int64_t places[PLACES_AT_ONCE];
    struct slice *from = w->partition->slices[slice];
    if (!w->first_places && !from->ops->places(from, first, NULL, count, places, err))
        return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = (struct key){
            w->times[slice] ? w->times[slice][first + i] : 0,
            w->first_places ? w->first_places[slice] + first + (int64_t)i : places[i],
        };
    return true;
}

static bool add_stretches(struct walk *w, uint32_t slice, struct error *err)
{
    const struct slice *from = w->partition->slices[slice];
    bool rising = !w->times[slice] && (w->first_places || from->places_rise);
    uint32_t rows = rising ? MIN(from->rows, 1) : from->rows;
    struct key keys[PLACES_AT_ONCE], last = {0};
    for (size_t first = 0; first < rows; first += PLACES_AT_ONCE) {
        size_t count = MIN(rows - first, PLACES_AT_ONCE);
        if (!read_keys(w, slice, first, count, keys, err))
            return false;
        for (size_t i = 0; i < count; last = keys[i++]) {
            if (first + i > 0 && !key_less(keys[i], last))
                continue;
            if (first + i > 0)
                g_array_index(w->heap, struct stretch, w->heap->len - 1).end = first + i;
            struct stretch next = {keys[i], slice, first + i, from->rows};
            g_array_append_val(w->heap, next);
        }
    }
    return true;
}

static void sift_down(GArray *heap, size_t at)
{
    struct stretch *all = (struct stretch *)heap->data, moving = all[at];
    for (size_t child; (child = 2 * at + 1) < heap->len; at = child) {
        child += child + 1 < heap->len && key_less(all[child + 1].key, all[child].key);
        if (!key_less(all[child].key, moving.key))
            break;
        all[at] = all[child];
    }
    all[at] = moving;
}

bool partition_check_column(struct partition *rows, size_t index, struct error *err)
{
    for (size_t s = 0; s < rows->slice_count; s++) {
        struct slice *slice = rows->slices[s];
        if (slice->ops->check &&
            !(slice->ops->check(slice, index, err) && slice->ops->check(slice, CHECK_PLACES, err)))
            return false;
    }
    return true;
}

struct walk *walk_new(const struct table_def *table, struct partition *partition,
                      enum walk_order order, size_t batch_rows, struct error *err)
{
    for (size_t c = 0; c < table->column_count; c++)
        if (!partition_check_column(partition, c, err))
            return NULL;
    struct walk *w = g_new(struct walk, 1);
    *w = (struct walk){
        .table = table,
        .partition = partition,
        .batch_rows = MIN(batch_rows, (size_t)partition->rows),
        .times = g_new0(const int64_t *, partition->slice_count),
        .first_places = partition->in_order ? g_new0(int64_t, partition->slice_count + 1) : NULL,
        .heap = g_array_new(false, false, sizeof(struct stretch)),
        .spans = g_array_new(false, false, sizeof(struct span)),
        .columns = g_new0(struct column, table->column_count),
        .gathered = g_new0(struct gathered, table->column_count),
    };
    int time_column = table_find_column(table, "time");
    for (size_t i = 0; i < partition->slice_count; i++) {
        struct slice *slice = partition->slices[i];
        struct column time = {FORM_ABSENT};
        bool ok = order == WALK_BY_PLACE || slice->ops->column(slice, time_column, &time, err);
        w->times[i] = time.form == FORM_PLAIN ? time.data : NULL;
        if (w->first_places)
            w->first_places[i + 1] = w->first_places[i] + slice->rows;
        if (!ok || !add_stretches(w, i, err)) {
            walk_free(w);
            return NULL;
        }
    }
    /* Dealing looks at every stretch for each batch. */
    w->deals = order == WALK_BY_PLACE && w->heap->len > STRETCHES_MERGED_MAX &&
               w->heap->len / 64 <= w->batch_rows;
    w->dealt = g_new(struct dealt_row, w->deals ? w->batch_rows : 0);
    w->is_dealt = g_malloc(w->deals ? w->batch_rows : 0);
    for (size_t i = w->deals ? 0 : w->heap->len / 2; i-- > 0;)
        sift_down(w->heap, i);
    return w;
}

void walk_free(struct walk *w)
{
    if (!w)
        return;
    for (size_t i = 0; i < w->table->column_count; i++) {
        g_free(w->gathered[i].data);
        if (w->gathered[i].items)
            g_string_free(w->gathered[i].items, true);
    }
    g_array_unref(w->heap);
    g_array_unref(w->spans);
    g_free(w->dealt);
    g_free(w->is_dealt);
    g_free(w->times);
    g_free(w->first_places);
    g_free(w->columns);
    g_free(w->gathered);
    g_free(w);
}

/* Takes up to `room` rows from the top of the heap: those before the next stretch's first. */
static bool take_span(struct walk *w, size_t room, struct span *span, struct error *err)
{
    struct stretch *top = (struct stretch *)w->heap->data;
    struct key rival = {INT64_MAX, INT64_MAX};
    for (size_t i = 1; i < MIN(w->heap->len, 3); i++)
        rival = key_less(top[i].key, rival) ? top[i].key : rival;
    /* A search by doubling steps, since a span is either very short or very long. */
    size_t taken = 1, beyond = MIN(room, top->end - top->row) + 1;
    bool key_is_next = false;
    for (size_t step = 1; taken + 1 < beyond; step *= 2) {
        size_t probe = taken + MIN(step, (beyond - taken) / 2);
        struct key key;
        if (!read_keys(w, top->slice, top->row + probe - 1, 1, &key, err))
            return false;
        if (key_less(key, rival)) {
            taken = probe;
        } else {
            beyond = probe;
            top->key = key;
            key_is_next = true;
        }
        step = MIN(step, room);
    }
    *span = (struct span){top->slice, top->row, taken};
    top->row += taken;
    if (top->row == top->end)
        g_array_remove_index_fast(w->heap, 0);
    else if (!key_is_next && !read_keys(w, top->slice, top->row, 1, &top->key, err))
        return false;
    if (w->heap->len)
        sift_down(w->heap, 0);
    return true;
}

/* Lists the stretch's rows that belong to this batch, of which `*listed` are so far. */
static bool deal_stretch(struct walk *w, struct stretch *from, size_t rows, size_t *listed,
                         struct error *err)
{
    struct slice *slice = w->partition->slices[from->slice];
    int64_t places[PLACES_AT_ONCE], start = w->next_place;
    struct dealt_row *to = w->dealt + *listed, *end = w->dealt + rows;
    for (size_t count = 8; (uint64_t)(from->key.place - start) < rows;) {
        count = MIN(MIN(2 * count, PLACES_AT_ONCE), from->end - from->row);
        for (size_t i = 0; w->first_places && i < count; i++)
            places[i] = w->first_places[from->slice] + from->row + (int64_t)i;
        if (!w->first_places && !slice->ops->places(slice, from->row, NULL, count, places, err))
            return false;
        size_t i = 0;
        for (uint32_t row = from->row;
             i < count && (uint64_t)(places[i] - start) < rows && to < end; i++)
            *to++ = (struct dealt_row){row + i, places[i] - start};
        if ((from->row += i) == from->end)
            from->key.place = INT64_MAX;
        else if (i < count)
            from->key.place = places[i];
        if (i < count)
            break;
    }
    *listed = to - w->dealt;
    return true;
}

static bool deal_batch(struct walk *w, struct batch *batch, struct error *err)
{
    size_t rows = MIN(w->batch_rows, (size_t)(w->partition->rows - w->next_place)), listed = 0;
    struct stretch *all = (struct stretch *)w->heap->data;
    for (size_t i = 0, first = 0; i < w->heap->len; i++) {
        if (!deal_stretch(w, &all[i], rows, &listed, err))
            return false;
        if (listed > first && (i + 1 == w->heap->len || all[i + 1].slice != all[i].slice)) {
            g_array_append_vals(w->spans, &(struct span){all[i].slice, first, listed - first}, 1);
            first = listed;
        }
    }
    uint8_t *is_dealt = memset(w->is_dealt, false, rows);
    for (const struct dealt_row *row = w->dealt, *end = row + listed; row < end; row++)
        is_dealt[row->to] = true;
    w->next_place += batch->rows = rows;
    return !memchr(is_dealt, false, rows) ||
           error_set(err, "the order of the rows of %s is damaged; run tickctl verify",
                     w->table->name);
}

/* Lists of symbols go to `items` now. The others keep their address for gather_items(). */
ALWAYS_INLINE void gather_lists(const struct column *from, struct span span,
                                struct list_cell *cells, GString *items)
{
    for (size_t i = 0; i < span.count; i++) {
        struct list_cell cell = {.type = TYPE_CHAR};
        if (from->form != FORM_ABSENT)
            cell = ((const struct list_cell *)from->data)[span.first + i];
        bool has_symbols = abs(cell.type) == TYPE_SYMBOL;
        cells[i] = (struct list_cell){
            has_symbols ? items->len : (uintptr_t)from->items + cell.offset, cell.count, cell.type};
        for (size_t k = 0; has_symbols && k < cell.count; k++) {
            symbol_id id = column_symbol(from, load_u32(from->items + cell.offset + k * sizeof id));
            g_string_append_len(items, (const char *)&id, sizeof id);
        }
    }
}

static size_t bytes_to_gather(struct list_cell cell)
{
    return abs(cell.type) == TYPE_SYMBOL ? 0 : cell.count * type_width(abs(cell.type));
}

/* Each list is a cache miss, so later ones are fetched ahead. */
static void gather_items(struct list_cell *cells, size_t count, GString *items)
{
    size_t at = items->len, total = at;
    for (size_t i = 0; i < count; i++)
        total += bytes_to_gather(cells[i]);
    g_string_set_size(items, total);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch((const void *)cells[MIN(i + 16, count - 1)].offset);
        size_t size = bytes_to_gather(cells[i]);
        if (size)
            memcpy(items->str + at, (const void *)cells[i].offset, size);
        if (abs(cells[i].type) != TYPE_SYMBOL)
            cells[i].offset = at;
        at += size;
    }
}

static void gather_atoms(const struct column *from, enum type type, struct span span, uint8_t *to)
{
    size_t width = type_width(type);
    if (from->form == FORM_ABSENT)
        type_fill_nulls(type, to, span.count);
    else if (from->form == FORM_PLAIN)
        memcpy(to, (const uint8_t *)from->data + span.first * width, span.count * width);
    else
        for (size_t i = 0; i < span.count; i++)
            store_u32(to + i * width, column_symbol_at(from, span.first + i));
}

/* Takes spans for as long as each is one row of the first one's slice, and gives how many. In time
 * order most are, and each is a cache miss: a loop this tight has many of them under way at once.
 */
ALWAYS_INLINE size_t gather_singles_of(size_t width, const uint8_t *from, const struct span *spans,
                                       size_t count, uint8_t *to)
{
    size_t i = 0;
    for (uint32_t slice = spans->slice; i < count && spans[i].count == 1 && spans[i].slice == slice;
         i++)
        memcpy(to + i * width, from + spans[i].first * width, width);
    return i;
}

static size_t gather_singles(size_t width, const uint8_t *from, const struct span *spans,
                             size_t count, uint8_t *to)
{
    switch (width) {
    case 1:
        return gather_singles_of(1, from, spans, count, to);
    case 4:
        return gather_singles_of(4, from, spans, count, to);
    case 8:
        return gather_singles_of(8, from, spans, count, to);
    default:
        return gather_singles_of(width, from, spans, count, to);
    }
}

static void begin_column(struct walk *w, size_t index)
{
    const struct column_def *def = &w->table->columns[index];
    struct gathered *g = &w->gathered[index];
    if (!g->data) {
        g->data = g_malloc_n(w->batch_rows,
                             def->is_list ? sizeof(struct list_cell) : type_width(def->type));
        g->items = g_string_new(NULL);
    }
    g_string_truncate(g->items, 0);
}

static void end_column(struct walk *w, size_t index)
{
    const struct column_def *def = &w->table->columns[index];
    w->columns[index] = (struct column){
        .form = def->is_list               ? FORM_LISTS
                : def->type == TYPE_SYMBOL ? FORM_CODES32
                                           : FORM_PLAIN,
        .data = w->gathered[index].data,
        .items = (uint8_t *)w->gathered[index].items->str,
    };
}

static bool gather_column(void *context, size_t index, size_t lane)
{
    (void)lane;
    struct walk *w = context;
    const struct column_def *def = &w->table->columns[index];
    struct gathered *g = &w->gathered[index];
    size_t width = def->is_list ? sizeof(struct list_cell) : type_width(def->type);
    begin_column(w, index);
    struct opened {
        struct slice *slice;
        struct column column;
    } cache[256] = {0};
    uint8_t *to = g->data;
    const struct span *spans = (const struct span *)w->spans->data;
    for (size_t i = 0; i < w->spans->len; i++) {
        struct span span = spans[i];
        struct slice *slice = w->partition->slices[span.slice];
        struct opened *from = &cache[span.slice % COUNT_OF(cache)];
        if (from->slice != slice && !slice->ops->column(slice, index, &from->column, &g->err))
            return false;
        from->slice = slice;
        if (def->is_list) {
            gather_lists(&from->column, span, (struct list_cell *)to, g->items);
        } else if (span.count == 1 && from->column.form == FORM_PLAIN) {
            span.count = gather_singles(width, from->column.data, spans + i, w->spans->len - i, to);
            i += span.count - 1;
        } else {
            gather_atoms(&from->column, def->type, span, to);
        }
        to += span.count * width;
    }
    if (def->is_list)
        gather_items(g->data, (to - (uint8_t *)g->data) / width, g->items);
    end_column(w, index);
    return true;
}

ALWAYS_INLINE void scatter_plain_of(size_t width, const uint8_t *from, const struct dealt_row *rows,
                                    size_t count, uint8_t *to)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + rows[i].to * width, from + rows[i].from * width, width);
}

static void scatter_rows(const struct column *from, const struct column_def *def,
                         const struct dealt_row *rows, size_t count, struct gathered *g)
{
    size_t width = type_width(def->type);
    if (from->form == FORM_PLAIN && width == 8)
        scatter_plain_of(8, from->data, rows, count, g->data);
    else if (from->form == FORM_PLAIN && width == 4)
        scatter_plain_of(4, from->data, rows, count, g->data);
    else if (from->form == FORM_PLAIN && width == 1)
        scatter_plain_of(1, from->data, rows, count, g->data);
    else if (from->form == FORM_CODES32)
        for (size_t i = 0; i < count; i++)
            ((symbol_id *)g->data)[rows[i].to] = column_symbol_at(from, rows[i].from);
    else if (def->is_list)
        for (size_t i = 0; i < count; i++)
            gather_lists(from, (struct span){0, rows[i].from, 1},
                         (struct list_cell *)g->data + rows[i].to, g->items);
    else
        for (size_t i = 0; i < count; i++)
            gather_atoms(from, def->type, (struct span){0, rows[i].from, 1},
                         (uint8_t *)g->data + rows[i].to * width);
}

static bool scatter_column(void *context, size_t index, size_t lane)
{
    (void)lane;
    struct walk *w = context;
    struct gathered *g = &w->gathered[index];
    size_t rows = 0;
    begin_column(w, index);
    for (size_t i = 0; i < w->spans->len; i++) {
        struct span span = g_array_index(w->spans, struct span, i);
        struct slice *slice = w->partition->slices[span.slice];
        struct column from;
        if (!slice->ops->column(slice, index, &from, &g->err))
            return false;
        scatter_rows(&from, &w->table->columns[index], w->dealt + span.first, span.count, g);
        rows += span.count;
    }
    if (w->table->columns[index].is_list)
        gather_items(g->data, rows, g->items);
    end_column(w, index);
    return true;
}

static bool borrow_column(void *context, size_t index, size_t lane)
{
    (void)lane;
    struct walk *w = context;
    struct slice *slice = w->partition->slices[g_array_index(w->spans, struct span, 0).slice];
    return slice->ops->column(slice, index, &w->columns[index], &w->gathered[index].err);
}

bool walk_next(struct walk *w, struct batch *batch, struct error *err)
{
    *batch = (struct batch){.columns = w->columns};
    g_array_set_size(w->spans, 0);
    struct span span = {0};
    if (w->deals && !deal_batch(w, batch, err))
        return false;
    for (; !w->deals && batch->rows < w->batch_rows && w->heap->len; batch->rows += span.count) {
        if (!take_span(w, w->batch_rows - batch->rows, &span, err))
            return false;
        g_array_append_val(w->spans, span);
    }
    bool whole = !w->deals && w->spans->len == 1;
    batch->first = whole ? g_array_index(w->spans, struct span, 0).first : 0;
    if (batch->rows == 0 || threads_run(w->table->column_count,
                                        whole      ? borrow_column
                                        : w->deals ? scatter_column
                                                   : gather_column,
                                        w))
        return true;
    for (size_t i = w->table->column_count; i-- > 0;)
        if (w->gathered[i].err.text[0])
            *err = w->gathered[i].err;
    return false;
}
