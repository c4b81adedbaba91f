#include "store/disk/ordering.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "store/disk/arrangement.h"
#include "store/disk/joined.h"
#include "store/disk/latest_rows.h"
#include "store/disk/placement.h"
#include "store/walk.h"

#define ORDERS_KEPT 16
#define RANGE_ROWS_MIN 16 /* Latest rows in ranges that are shorter, on average, are copied. */

enum order_rule { BY_TIME, BY_SYMBOL, LATEST_ONLY };

struct order_key {
    symbol_id table;
    int32_t date;
    enum order_rule rule;
    uint64_t epoch;
    size_t column_count;
    int64_t settled_rows, moving_rows, late_rows;
};

struct copied_column {
    struct arranged_column values;
    struct domain *domain;
    _Atomic bool is_ready;
};

/* Shared by snapshots, and counted by g_atomic_rc_box. It borrows nothing from any of them: a
 * column is copied from the snapshot that first asks for it. */
struct order {
    struct order_key key;
    struct placement placement;
    struct latest_rows latest;
    struct arrangement arrangement;
    struct time_summary times;
    struct copied_column *columns;
    pthread_mutex_t lock; /* For copying. */
};

struct ordering {
    pthread_mutex_t lock;
    struct order *kept[ORDERS_KEPT]; /* The newest first. */
};

struct ordered_partition {
    struct partition partition;
    struct slice moved;
    const struct table_def *def;
    bool trusts_revs;
    struct order *order;
    struct partition *settled, *moving;
    struct partition *excerpt; /* The latest rows of `moving`, or NULL. */
    uint32_t *targets;
    struct shifted_slice *shifted;
};

static void clear_column(struct copied_column *column)
{
    arranged_column_clear(&column->values);
    free(column->values.data);
    domain_free(column->domain);
    column->values.data = column->domain = NULL;
}

static void clear_order(void *data)
{
    struct order *order = data;
    for (size_t i = 0; i < order->key.column_count; i++)
        clear_column(&order->columns[i]);
    g_free(order->columns);
    arrangement_free(&order->arrangement);
    placement_free(&order->placement);
    latest_rows_clear(&order->latest);
    pthread_mutex_destroy(&order->lock);
}

static void drop_order(struct order *order)
{
    if (order)
        g_atomic_rc_box_release_full(order, clear_order);
}

static struct ordered_partition *owner_of(struct slice *moved)
{
    return (void *)((char *)moved - offsetof(struct ordered_partition, moved));
}

static struct partition *ranked_rows(struct ordered_partition *view, struct error *err)
{
    const struct latest_rows *latest = &view->order->latest;
    if (view->order->key.rule != LATEST_ONLY)
        return view->moving;
    if (!view->excerpt)
        view->excerpt =
            partition_excerpt(view->def, view->moving, (struct row_range *)latest->ranges->data,
                              latest->ranges->len, &latest->places, err);
    return view->excerpt;
}

static bool copy_column(struct ordered_partition *view, size_t index, struct error *err)
{
    struct order *order = view->order;
    struct copied_column *column = &order->columns[index];
    size_t size =
        (order->arrangement.rows + (size_t)1) * arranged_width(&view->def->columns[index]);
    struct partition *rows = ranked_rows(view, err);
    /* The copy has no checksum of its own for a query to compare. */
    if (!rows || !partition_check_column(rows, index, err))
        return false;
    if (!view->targets)
        view->targets = arrangement_targets(&order->arrangement, rows, err);
    bool ok = view->targets && (column->values.data = arrangement_memory(size, err)) &&
              arrangement_column(&order->arrangement, rows, view->targets, view->def, index,
                                 &column->values, err) &&
              ((column->domain = domain_new(column->values.symbols->len)) ||
               error_set(err, "no memory for the symbols of late rows"));
    if (!ok) {
        clear_column(column);
        return false;
    }
    for (size_t i = 0; i < column->values.symbols->len; i++)
        domain_append(column->domain, g_array_index(column->values.symbols, symbol_id, i));
    atomic_store_explicit(&column->is_ready, true, memory_order_release);
    return true;
}

static bool moved_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    struct order *order = owner_of(slice)->order;
    struct copied_column *column = &order->columns[index];
    if (!atomic_load_explicit(&column->is_ready, memory_order_acquire)) {
        pthread_mutex_lock(&order->lock);
        bool ok = column->is_ready || copy_column(owner_of(slice), index, err);
        pthread_mutex_unlock(&order->lock);
        if (!ok)
            return false;
    }
    *out = (struct column){.form = column->values.form,
                           .data = column->values.data,
                           .items = column->values.items,
                           .domain = column->domain};
    return true;
}

static bool moved_runs(struct slice *slice, const struct symbol_run **runs, size_t *count,
                       struct error *err)
{
    (void)err;
    *runs = owner_of(slice)->order->arrangement.runs;
    *count = owner_of(slice)->order->arrangement.run_count;
    return true;
}

static bool moved_run(struct slice *slice, symbol_id symbol, struct symbol_run *run,
                      struct error *err)
{
    struct column sym;
    if (!moved_column(slice, COLUMN_SYM, &sym, err))
        return false;
    uint32_t code = domain_code(sym.domain, symbol);
    *run = code == SYMBOL_NONE ? (struct symbol_run){symbol, 0, 0}
                               : owner_of(slice)->order->arrangement.runs[code];
    return true;
}

static bool moved_places(struct slice *slice, uint32_t first, const uint32_t *rows, size_t count,
                         int64_t *places, struct error *err)
{
    (void)err;
    const struct order *order = owner_of(slice)->order;
    for (size_t i = 0; i < count; i++) {
        uint32_t rank = order->arrangement.rank_of_row[first + (rows ? rows[i] : i)];
        places[i] = order->placement.anchors[rank] + rank;
    }
    return true;
}

static const struct slice_ops moved_ops = {
    .column = moved_column, .runs = moved_runs, .run = moved_run, .places = moved_places};

static void release_view(struct partition *partition)
{
    struct ordered_partition *view = (struct ordered_partition *)partition;
    if (view->excerpt)
        view->excerpt->release(view->excerpt);
    view->settled->release(view->settled);
    view->moving->release(view->moving);
    drop_order(view->order);
    free(view->targets);
    g_free(view->shifted);
    g_free(partition->slices);
    g_free(view);
}

static bool same_subject(const struct order_key *a, const struct order_key *b)
{
    return a->table == b->table && a->date == b->date;
}

static bool is_same_kind(const struct order_key *a, const struct order_key *b)
{
    return a->rule == b->rule && a->epoch == b->epoch && a->column_count == b->column_count;
}

/* On a live date settled rows keep coming, and those later than every late row move none. */
static bool still_holds(const struct order *order, const struct order_key *key,
                        const struct ordered_partition *view)
{
    const struct order_key *was = &order->key;
    const struct partition *settled = view->settled;
    if (!is_same_kind(was, key) || was->moving_rows != key->moving_rows)
        return false;
    if (was->settled_rows == key->settled_rows)
        return key->rule != LATEST_ONLY || latest_rows_fit(&order->latest, view->moving);
    bool holds = key->rule == BY_TIME && was->settled_rows < key->settled_rows;
    for (size_t s = 0; holds && s < settled->slice_count; s++)
        holds = settled->slices[s]->place_max < was->settled_rows ||
                settled->slices[s]->time_min > order->placement.time_max;
    return holds;
}

/* Late rows come after the others, and so move when those grow. */
static bool keeps_places(const struct order_key *was, const struct order_key *key)
{
    return is_same_kind(was, key) && was->moving_rows <= key->moving_rows &&
           (!was->late_rows ||
            was->moving_rows - was->late_rows == key->moving_rows - key->late_rows);
}

/* The last that was made for the table and date, or NULL. */
static struct order *find_order(struct ordering *ordering, const struct order_key *key)
{
    struct order *found = NULL;
    pthread_mutex_lock(&ordering->lock);
    for (size_t i = 0; i < ORDERS_KEPT && ordering->kept[i] && !found; i++)
        if (same_subject(&ordering->kept[i]->key, key))
            found = g_atomic_rc_box_acquire(ordering->kept[i]);
    pthread_mutex_unlock(&ordering->lock);
    return found;
}

void ordering_forget(struct ordering *ordering)
{
    pthread_mutex_lock(&ordering->lock);
    for (size_t i = 0; i < ORDERS_KEPT; i++)
        drop_order(g_steal_pointer(&ordering->kept[i]));
    pthread_mutex_unlock(&ordering->lock);
}

static void keep_order(struct ordering *ordering, struct order *order)
{
    pthread_mutex_lock(&ordering->lock);
    size_t at = 0;
    while (at + 1 < ORDERS_KEPT && ordering->kept[at] &&
           !same_subject(&ordering->kept[at]->key, &order->key))
        at++;
    struct order *old = ordering->kept[at];
    memmove(ordering->kept + 1, ordering->kept, at * sizeof *ordering->kept);
    ordering->kept[0] = g_atomic_rc_box_acquire(order);
    pthread_mutex_unlock(&ordering->lock);
    drop_order(old);
}

static void move_settled_rows(struct ordered_partition *view)
{
    view->moving = partition_join((struct partition *[]){view->settled, view->moving}, 2);
    view->settled = partition_join(NULL, 0);
}

/* Leaves the placement without rows where they are better read in place. */
static bool place_latest(struct ordered_partition *view, const struct order *earlier,
                         struct error *err)
{
    struct order *order = view->order;
    struct latest_rows *latest = &order->latest;
    bool goes_on = earlier && keeps_places(&earlier->key, &order->key);
    if (!latest_rows_find(latest, goes_on ? &earlier->latest : &(struct latest_rows){0}, view->def,
                          view->moving, view->trusts_revs, err))
        return false;
    if (latest->count < view->moving->rows && latest->count < RANK_DROPPED &&
        latest->count / RANGE_ROWS_MIN < latest->ranges->len)
        order->placement =
            (struct placement){.rows = latest->count, .anchors = g_new0(int64_t, latest->count)};
    return true;
}

static bool make_order(struct ordered_partition *view, struct order_key key,
                       const struct order *earlier, struct error *err)
{
    struct order *order = view->order = g_atomic_rc_box_new0(struct order);
    struct placement *placement = &order->placement;
    order->key = key;
    order->columns = g_new0(struct copied_column, key.column_count);
    pthread_mutex_init(&order->lock, NULL);
    if (!(key.rule == BY_TIME ? placement_by_time(placement, view->settled, view->moving, err)
          : key.rule == BY_SYMBOL
              ? placement_by_symbol(placement, view->def, view->settled, view->moving, err)
              : place_latest(view, earlier, err)))
        return false;
    if (placement->moves_all)
        move_settled_rows(view);
    if (!placement->rows)
        return true;
    struct partition *rows = ranked_rows(view, err);
    if (!rows ||
        !arrangement_build(&order->arrangement, rows, placement->ranks, placement->rows, err) ||
        !copy_column(view, COLUMN_TIME, err))
        return false;
    order->times = arrangement_times(&order->arrangement, order->columns[COLUMN_TIME].values.data);
    return true;
}

static bool find_or_make_order(struct ordering *ordering, struct ordered_partition *view,
                               struct order_key key, struct error *err)
{
    struct order *earlier = find_order(ordering, &key);
    if (earlier && still_holds(earlier, &key, view)) {
        view->order = earlier;
        if (earlier->placement.moves_all)
            move_settled_rows(view);
        return true;
    }
    bool ok = make_order(view, key, earlier, err);
    drop_order(earlier);
    if (ok)
        keep_order(ordering, view->order);
    return ok;
}

/* For an order that moves no row. */
static bool list_in_place(struct ordered_partition *view, struct error *err)
{
    const struct partition *rows = view->order->key.rule != LATEST_ONLY ? view->settled
                                   : view->order->latest.count == view->moving->rows
                                       ? view->moving
                                       : ranked_rows(view, err);
    if (!rows)
        return false;
    view->partition = *rows;
    view->partition.slices = g_memdup2(rows->slices, rows->slice_count * sizeof *rows->slices);
    view->partition.release = release_view;
    return true;
}

static void list_slices(struct ordered_partition *view)
{
    const struct order *order = view->order;
    const struct placement *placement = &order->placement;
    size_t count = view->settled->slice_count;
    view->moved = (struct slice){
        .ops = &moved_ops,
        .rows = placement->rows,
        .tier = view->moving->slices[view->moving->slice_count - 1]->tier, /* The newest. */
        .index = INDEX_PARTED,
        .shard = -1,
        .time_min = order->times.min,
        .time_max = order->times.max,
        .place_min = placement->anchors[0],
        .place_max = placement->anchors[placement->rows - 1] + placement->rows - 1,
        .places_rise = order->key.rule == BY_SYMBOL,
        .times_rise_by_symbol = order->times.rise_by_symbol,
    };
    view->partition.rows = view->settled->rows + placement->rows;
    view->partition.in_order = count == 0 && view->moved.places_rise;
    view->partition.slice_count = count + 1;
    view->partition.slices = g_new(struct slice *, count + 1);
    view->shifted = g_new(struct shifted_slice, count);
    for (size_t s = 0; s < count; s++)
        view->partition.slices[s] = slice_shift(view->settled->slices[s], 0, placement->anchors,
                                                placement->rows, &view->shifted[s]);
    view->partition.slices[count] = &view->moved;
}

static int64_t rows_of(const struct partition *partition)
{
    return partition ? partition->rows : 0;
}

struct partition *ordering_apply(struct ordering *ordering, struct date_rows rows,
                                 struct error *err)
{
    enum order_rule rule = rows.history               ? BY_SYMBOL
                           : table_is_keyed(rows.def) ? LATEST_ONLY
                                                      : BY_TIME;
    struct partition *all[] = {rows.history, rows.on_time, rows.late};
    size_t settled_count = rule == BY_TIME ? 2 : 1;
    if (rows_of(rows.late) + (rule == BY_TIME ? 0 : rows_of(rows.on_time)) == 0)
        return partition_join(all, COUNT_OF(all));

    struct ordered_partition *view = g_new0(struct ordered_partition, 1);
    view->partition.release = release_view;
    view->def = rows.def;
    view->trusts_revs = rows.trusts_revs && table_rev_column(rows.def);
    view->settled = partition_join(all, settled_count);
    view->moving = partition_join(all + settled_count, COUNT_OF(all) - settled_count);
    struct order_key key = {symbol_of(rows.def->name),
                            rows.date,
                            rule,
                            rows.epoch,
                            rows.def->column_count,
                            view->settled->rows,
                            view->moving->rows,
                            rows_of(rows.late)};
    bool ok = find_or_make_order(ordering, view, key, err);
    if (ok && view->order->placement.rows)
        list_slices(view);
    else if (!ok || !list_in_place(view, err))
        return release_view(&view->partition), NULL;
    return &view->partition;
}

struct ordering *ordering_new(void)
{
    struct ordering *ordering = g_new0(struct ordering, 1);
    pthread_mutex_init(&ordering->lock, NULL);
    return ordering;
}

void ordering_free(struct ordering *ordering)
{
    ordering_forget(ordering);
    pthread_mutex_destroy(&ordering->lock);
    g_free(ordering);
}
