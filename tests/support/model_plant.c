#include "tests/support/model_plant.h"

#include "store/walk.h"
#include "tests/support/support.h"
#include "tp/journal/builder.h"

#define SCHEMA                                                                                    \
    "trade:([]time:`timespan$();sym:`$();id:`long$();slot:`int$();venue:`$();note:();extra:0#0h)" \
    "\n"                                                                                          \
    "bar:`sym`slot xkey "                                                                         \
    "([]time:`timespan$();sym:`$();id:`long$();slot:`int$();venue:`$();note:())"

enum { COLUMN_ID = 2, COLUMN_SLOT, COLUMN_VENUE, COLUMN_NOTE, COLUMNS_FILLED };

static const char *const table_names[] = {"trade", "bar"};
/* In the order of their text. */
static const char *const symbols[] = {"", "A", "A/B", "BRK.B", "ZZ", "a", "a long symbol, too"};
static const char note[] = "abcdef";

static struct model_row *row_at(const GArray *rows, size_t index)
{
    return &g_array_index(rows, struct model_row, index);
}

static int pick(struct model_plant *plant, int count)
{
    return g_rand_int_range(plant->random, 0, count);
}

void model_create(struct model_plant *plant, const char *directory, uint32_t seed)
{
    *plant = (struct model_plant){.directory = directory,
                                  .random = g_rand_new_with_seed(seed),
                                  .rows = g_array_new(false, false, sizeof(struct model_row))};
    struct schema *schema;
    assert_ok(schema = schema_parse(SCHEMA, "model", err));
    assert_int_equal(g_mkdir_with_parents(text_of("%s/run", directory), 0700), 0);
    assert_ok(plant->live.plant = plant_new(directory, "UTC", 0, schema, err));
    assert_int_equal(plant_add_feed(plant->live.plant, "feed", "native", &(struct error){0}), 0);
    assert_ok(plant_save(plant->live.plant, err));
    plant->schema = schema;
}

void model_destroy(struct model_plant *plant)
{
    model_kill(plant);
    ring_remove(plant->live.plant);
    plant_free(plant->live.plant);
    g_array_unref(plant->rows);
    g_rand_free(plant->random);
}

static bool feed_shards(struct model_plant *plant, struct error *err)
{
    for (struct feeder *feeder = plant->feeders; feeder < plant->feeders + plant->shard_count;
         feeder++) {
        shard_reclaim(feeder->shard);
        for (enum cursor_result result = CURSOR_FRAMES; result != CURSOR_END;) {
            struct frames frames;
            if ((result = cursor_read(feeder->cursor, &frames, err)) == CURSOR_FAILED)
                return false;
            feeder_give(feeder, result == CURSOR_FRAMES ? &frames : &(struct frames){0});
            assert_true(feeder_work(feeder));
        }
    }
    return true;
}

/* Drops the rows of frames that a power cut took, which must not have been promised. */
static bool forget_lost_rows(struct model_plant *plant, struct error *err)
{
    struct cursor *cursor = cursor_new(plant->live.plant, &plant->live.ring, false, JOURNAL_START);
    g_autoptr(GHashTable) ends = g_hash_table_new(NULL, NULL);
    struct frames frames;
    enum cursor_result result;
    while ((result = cursor_read(cursor, &frames, err)) != CURSOR_END && result != CURSOR_FAILED)
        if (result == CURSOR_FRAMES)
            FOR_EACH_FRAME (position, &frames)
                g_hash_table_add(ends,
                                 GSIZE_TO_POINTER(position + frames_at(&frames, position)->size));
    cursor_free(cursor);
    for (size_t i = plant->rows->len; result == CURSOR_END && i-- > 0;) {
        if (g_hash_table_contains(ends, GSIZE_TO_POINTER(row_at(plant->rows, i)->end)))
            continue;
        assert_true(row_at(plant->rows, i)->end > plant->durable);
        g_array_remove_index(plant->rows, i);
    }
    return result == CURSOR_END;
}

static void start_shards(struct model_plant *plant, uint64_t start)
{
    struct live *live = &plant->live;
    live->ring = *journal_ring(plant->journal);
    plant->shard_count = 1 + pick(plant, MODEL_SHARDS_MAX);
    plant->release = 0;
    assert_ok(
        region_create_private(&live->rdb.pool, 64 * RDB_CHUNK_SIZE * plant->shard_count, err));
    assert_ok(rdb_format(&live->rdb, plant->shard_count, err));
    rdb_header(&live->rdb)->start = start;
    live->view = rdb_view_new(&live->rdb);
    for (uint32_t i = 0; i < plant->shard_count; i++) {
        struct feeder *feeder = &plant->feeders[i];
        *feeder = (struct feeder){cursor_new(live->plant, &live->ring, false, start),
                                  .schema = &plant->schema};
        assert_ok(feeder->shard =
                      shard_new(&live->rdb, i, &(struct sharding){0}, &plant->release, err));
    }
    assert_ok(plant->tiers = tiers_open(plant->directory, err));
}

bool model_start(struct model_plant *plant, struct error *err)
{
    struct live *live = &plant->live;
    g_autoptr(held_manifest) manifest = manifest_read(plant->directory, err);
    if (!manifest)
        return false;
    uint64_t start = MAX(manifest->position, JOURNAL_START);
    struct ring_options ring = {
        .size = RING_SIZE_MIN, .hugepages = HUGEPAGES_OFF, .node = NODE_ANY};
    if (!(plant->journal = journal_open(live->plant, &ring, start, err)))
        return false;
    start_shards(plant, start);
    return forget_lost_rows(plant, err) && feed_shards(plant, err) &&
           (plant->storage = storage_open(plant->directory, (struct hdb_settings){0}, err));
}

void model_kill(struct model_plant *plant)
{
    for (struct feeder *feeder = plant->feeders; feeder < plant->feeders + MODEL_SHARDS_MAX;
         feeder++) {
        shard_free(g_steal_pointer(&feeder->shard));
        cursor_free(g_steal_pointer(&feeder->cursor));
    }
    tiers_close(g_steal_pointer(&plant->tiers));
    follower_close(&plant->follower);
    storage_close(g_steal_pointer(&plant->storage));
    rdb_view_free(plant->live.view);
    rdb_close(&plant->live.rdb);
    journal_close(g_steal_pointer(&plant->journal));
    plant->live = (struct live){.plant = plant->live.plant};
}

static const char *venue_of(const struct model_row *row)
{
    return symbols[row->id % COUNT_OF(symbols)];
}

static size_t note_length(const struct model_row *row)
{
    return row->id % sizeof note;
}

static void build_row(struct builder *builder, const struct row_shape *shape,
                      const struct model_row *row)
{
    uint8_t *bytes = builder_row(builder, shape, row->date, row->late);
    size_t end = shape->stride;
    store_i64(bytes, row->time);
    store_u64(bytes + 8, cell_of_symbol(symbols[row->sym], strlen(symbols[row->sym]), bytes, &end));
    store_i64(bytes + 16, row->id);
    store_i32(bytes + 24, row->slot);
    store_u64(bytes + 28, cell_of_symbol(venue_of(row), strlen(venue_of(row)), bytes, &end));
    store_u64(bytes + 36, cell_pointing(TYPE_CHAR, note_length(row), end));
    memcpy(bytes + end, note, note_length(row));
    builder_keep_row(builder, end + note_length(row));
}

/* The one tie that the tiers may break either way is left out: an on-time row that arrives after a
 * late one of the same symbol and time. */
static struct model_row invent_row(struct model_plant *plant, int dates, int late_percent)
{
    struct model_row row = {.id = plant->next_id++};
    row.table = pick(plant, 4) == 0 ? MODEL_BAR : MODEL_TRADE;
    row.date = MODEL_FIRST_DATE + pick(plant, dates);
    row.slot = pick(plant, 5);
    row.sym = pick(plant, 1 + pick(plant, COUNT_OF(symbols)));
    row.late = row.table == MODEL_TRADE && pick(plant, 100) < late_percent;
    plant->clock += pick(plant, 2);
    /* Each symbol's clock lags by its own amount, and that of the first also jitters. */
    row.time = row.late ? pick(plant, plant->clock + 20) - 10
                        : plant->clock - 3 * row.sym - (row.sym || pick(plant, 20) ? 0 : 9);
    for (size_t i = 0; !row.late && row.table == MODEL_TRADE && i < plant->rows->len; i++) {
        const struct model_row *old = row_at(plant->rows, i);
        row.late =
            old->late && old->sym == row.sym && old->time == row.time && old->date == row.date;
    }
    return row;
}

void model_publish(struct model_plant *plant, size_t count, int dates, int late_percent)
{
    static struct builder builder;
    struct row_shape shapes[MODEL_TABLES] = {{.table = MODEL_TRADE}, {.table = MODEL_BAR}};
    for (size_t table = 0; table < MODEL_TABLES; table++)
        for (size_t column = 0; column < COLUMNS_FILLED; column++)
            row_shape_add(&shapes[table], &plant->schema->tables[table], column);
    builder_reset(&builder);
    for (size_t i = 0; i < count; i++) {
        struct model_row row = invent_row(plant, dates, late_percent);
        build_row(&builder, &shapes[row.table], &row);
        g_array_append_val(plant->rows, row);
    }
    struct counts_record *counts =
        builder_record(&builder, RECORD_COUNTS, 0, 0, sizeof *counts + sizeof *counts->entries);
    counts->date = counts->arrival_date = MODEL_FIRST_DATE;
    counts->time_max = NULL_LONG;
    counts->entries[0] = (struct count_entry){COUNT_ROWS, count};
    builder_finish(&builder, plant->schema->version, 0);
    uint64_t end = ring_append(&plant->live.ring, (const struct frame *)builder.bytes);
    assert_true(end);
    for (size_t i = plant->rows->len - count; i < plant->rows->len; i++)
        row_at(plant->rows, i)->end = end;
    assert_ok(feed_shards(plant, err));
}

bool model_flush(struct model_plant *plant, struct error *err)
{
    bool ok = journal_flush(plant->journal, err);
    plant->durable = MAX(plant->durable, plant->live.ring.header->durable);
    return ok;
}

bool model_write_down(struct model_plant *plant, struct error *err)
{
    struct follower *follower = &plant->follower;
    bool ok = storage_settle(plant->storage, err);
    g_autoptr(held_manifest) manifest = storage_manifest(plant->storage);
    ok = ok && (follower->position || follower_open(follower, plant->directory, manifest, err)) &&
         follower_advance(follower, &plant->live, UINT64_MAX, err) &&
         follower_write_down(follower, &plant->live, plant->storage, err);
    if (!ok)
        follower_close(follower);
    return ok;
}

bool model_collect(struct model_plant *plant, struct error *err)
{
    uint64_t release = storage_oldest_position(plant->storage);
    plant->release = MAX(plant->release, release);
    return storage_collect(plant->storage, err);
}

struct model_view model_look(struct model_plant *plant)
{
    struct model_view view = {.row_count = plant->rows->len};
    assert_ok(view.pin = tiers_pin(plant->tiers, err));
    struct snapshot_sources sources = {view.pin, plant->schema, plant->live.view,
                                       .position = rdb_position(&plant->live.rdb)};
    assert_ok(view.snapshot = tiers_snapshot(sources, err));
    return view;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_time(const void *left, const void *right)
{
    const struct model_row *a = left, *b = right;
    return ORDER(a->time, b->time) ?: ORDER(a->id, b->id);
}

static int by_symbol(const void *left, const void *right)
{
    const struct model_row *a = left, *b = right;
    return ORDER(a->sym, b->sym) ?: by_time(a, b);
}

/* Rule by rule, with no index. `end` holds each late row's anchor. */
static void place_late_rows(GArray *rows, GArray *late)
{
    for (struct model_row *row = row_at(late, 0); row < row_at(late, late->len); row++) {
        for (row->end = 0; row->end < rows->len && row_at(rows, row->end)->time <= row->time;)
            row->end++;
        for (size_t i = row->end; i < rows->len; i++)
            if (row_at(rows, i)->sym == row->sym && row_at(rows, i)->time <= row->time)
                row->end = i + 1;
    }
    g_array_sort(late, by_time);
    for (size_t anchor = rows->len + 1; anchor-- > 0;)
        for (size_t i = late->len; i-- > 0;)
            if (row_at(late, i)->end == anchor)
                g_array_insert_vals(rows, anchor, row_at(late, i), 1);
}

static GArray *expected_rows(const struct model_plant *plant, struct model_view view, int table,
                             int32_t date)
{
    bool is_closed = manifest_closed(pin_manifest(view.pin), date);
    GArray *rows = g_array_new(false, false, sizeof(struct model_row));
    g_autoptr(GArray) late = g_array_new(false, false, sizeof(struct model_row));
    for (size_t i = 0; i < view.row_count; i++) {
        const struct model_row *row = row_at(plant->rows, i);
        if (row->table != table || row->date != date)
            continue;
        for (size_t old = rows->len; table == MODEL_BAR && old-- > 0;)
            if (row_at(rows, old)->sym == row->sym && row_at(rows, old)->slot == row->slot)
                g_array_remove_index(rows, old);
        g_array_append_vals(row->late && !is_closed ? late : rows, row, 1);
    }
    if (is_closed)
        g_array_sort(rows, by_symbol);
    else if (late->len)
        place_late_rows(rows, late);
    return rows;
}

static void check_row(const struct column *columns, size_t at, const struct model_row *row)
{
    assert_int_equal(((const int64_t *)columns[COLUMN_ID].data)[at], row->id);
    assert_int_equal(((const int64_t *)columns[COLUMN_TIME].data)[at], row->time);
    assert_int_equal(((const int32_t *)columns[COLUMN_SLOT].data)[at], row->slot);
    assert_string_equal(symbol_text(column_symbol_at(&columns[COLUMN_SYM], at)), symbols[row->sym]);
    assert_string_equal(symbol_text(column_symbol_at(&columns[COLUMN_VENUE], at)), venue_of(row));
    const struct list_cell *cell = (const struct list_cell *)columns[COLUMN_NOTE].data + at;
    assert_int_equal(cell->count, note_length(row));
    if (cell->count)
        assert_memory_equal(columns[COLUMN_NOTE].items + cell->offset, note, cell->count);
}

static void check_slice(struct slice *slice, const GArray *rows, int64_t first_place, bool *seen)
{
    struct column columns[COLUMNS_FILLED];
    for (size_t i = 0; i < COLUMNS_FILLED; i++)
        assert_ok(slice->ops->column(slice, i, &columns[i], err));
    g_autofree int64_t *places = g_new(int64_t, slice->rows);
    assert_ok(slice->ops->places(slice, 0, NULL, slice->rows, places, err));
    const struct model_row *last[COUNT_OF(symbols)] = {0};
    for (uint32_t at = 0; at < slice->rows; at++) {
        int64_t place = places[at];
        assert_true(place >= 0 && place < rows->len && !seen[place]);
        seen[place] = true;
        const struct model_row *row = row_at(rows, place), *before = last[row->sym];
        last[row->sym] = row;
        check_row(columns, at, row);
        assert_true(first_place < 0 || place == first_place + at);
        assert_true(slice->place_min <= place && place <= slice->place_max);
        assert_true(slice->time_min <= row->time && row->time <= slice->time_max);
        assert_true(!slice->places_rise || at == 0 || places[at - 1] < place);
        assert_true(!before ||
                    (before < row && (!slice->times_rise_by_symbol || before->time <= row->time)));
        struct symbol_run run = {0, 0, slice->rows};
        if (slice->index == INDEX_PARTED)
            assert_ok(slice->ops->run(slice, symbol_of(symbols[row->sym]), &run, err));
        assert_true(run.first <= at && at < run.first + run.count);
    }
}

static size_t check_table(struct model_plant *plant, struct model_view view, int table)
{
    struct snapshot *snapshot = view.snapshot;
    struct stored_table *stored;
    size_t index = 0, total = 0;
    while (strcmp(snapshot->table_names[index], table_names[table]) != 0)
        assert_true(++index < snapshot->table_count);
    assert_ok(stored = snapshot->table(snapshot, index, err));
    for (size_t i = 0; i < stored->partition_count; i++) {
        g_autoptr(GArray) rows = expected_rows(plant, view, table, stored->partition_values[i]);
        g_autofree bool *seen = g_new0(bool, rows->len + 1);
        struct partition *partition;
        assert_ok(partition = stored->open(stored, i, err));
        assert_int_equal(partition->rows, rows->len);
        int64_t before = 0;
        for (size_t s = 0; s < partition->slice_count; before += partition->slices[s++]->rows)
            check_slice(partition->slices[s], rows, partition->in_order ? before : -1, seen);
        assert_int_equal(before, rows->len);
        partition->release(partition);
        for (size_t r = 0; r < view.row_count; r++)
            total += row_at(plant->rows, r)->table == table &&
                     row_at(plant->rows, r)->date == stored->partition_values[i];
    }
    return total;
}

static void check_ledger(const struct model_plant *plant, const struct manifest *manifest)
{
    struct follower follower;
    assert_ok(follower_open(&follower, plant->directory, manifest, err));
    uint64_t stored = 0;
    for (size_t i = 0; i < plant->rows->len; i++)
        stored += row_at(plant->rows, i)->end <= manifest->position;
    const struct ledger *ledger = follower.ledger.base;
    assert_int_equal(ledger->feeds[0].total.counts[COUNT_ROWS], stored);
    follower_close(&follower);
}

void model_check(struct model_plant *plant, struct model_view view)
{
    assert_int_equal(check_table(plant, view, MODEL_TRADE) + check_table(plant, view, MODEL_BAR),
                     view.row_count);
    check_ledger(plant, pin_manifest(view.pin));
    view.snapshot->release(view.snapshot);
    pin_release(view.pin);
}
