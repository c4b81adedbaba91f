/* The ring, its cursors, the shards and snapshots, all at work at once, for ThreadSanitizer.
 *
 * One race is meant: a cursor copies frames that a later lap may be overwriting, and then asks
 * whether it was. So its reads are watched only while the ring cannot have wrapped. After that the
 * rows themselves show that no torn frame got through. */
#include <pthread.h>
#include <sanitizer/tsan_interface.h>

#include "store/rdb/view.h"
#include "store/walk.h"
#include "tests/support/support.h"
#include "tp/feeder.h"
#include "tp/journal/builder.h"
#include "tp/journal/journal.h"

#define APPENDERS 2
#define SHARDS 2
#define READERS 2
#define ROWS_IN_A_FRAME 100
#define SCHEMA "t:([]time:`timespan$();sym:`$();n:`long$();rare:`long$())"

/* GLib's locks are futexes, of which the sanitizer knows nothing. The linker sends calls here. */
void __real_g_mutex_lock(GMutex *mutex), __wrap_g_mutex_lock(GMutex *mutex);
void __real_g_mutex_unlock(GMutex *mutex), __wrap_g_mutex_unlock(GMutex *mutex);
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);

void __wrap_g_mutex_lock(GMutex *mutex)
{
    __real_g_mutex_lock(mutex);
    __tsan_acquire(mutex);
}

void __wrap_g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    __real_g_mutex_unlock(mutex);
}

static struct {
    struct plant *plant;
    const struct schema *_Atomic schema;
    struct journal *journal;
    struct rdb rdb;
    struct rdb_view *view;
    int64_t frames; /* For each appender. */
    bool wraps;
    _Atomic uint64_t end; /* Once all is appended. */
    _Atomic uint64_t pins[READERS], release;
    int64_t rows_seen[READERS];
} rig;

static bool is_done(uint64_t position)
{
    return position == atomic_load_explicit(&rig.end, memory_order_relaxed);
}

/* A row's `n` counts its appender's rows, and its time and symbol follow from that. */
static void *append(void *which)
{
    struct builder *builder = g_aligned_alloc(1, sizeof *builder, CACHE_LINE);
    struct row_shape shapes[2] = {0};
    for (size_t c = 0; c < 7; c++)
        row_shape_add(&shapes[c / 4], rig.plant->schema->tables, c % 4);
    for (int64_t frame = 0, n = 0; frame < rig.frames; frame++) {
        const struct row_shape *shape = &shapes[frame % 500 != 499];
        builder_reset(builder);
        for (size_t r = 0; r < ROWS_IN_A_FRAME; r++, n++) {
            uint8_t *row = builder_row(builder, shape, 9000 + (size_t)which, false);
            store_i64(row + ROW_TIME_OFFSET, 3 * n);
            store_u64(row + ROW_SYM_OFFSET, ('A' + n % 26) | ('a' + n / 10000) << 8);
            store_i64(row + 16, n);
            store_i64(row + 24, n);
            builder_keep_row(builder, shape->stride);
        }
        builder_finish(builder, rig.plant->schema->version, 0);
        while (!ring_append(journal_ring(rig.journal), (struct frame *)builder->bytes))
            g_usleep(100);
    }
    g_aligned_free(builder);
    return NULL;
}

static void *flush(void *unused)
{
    for (; !is_done(journal_ring(rig.journal)->header->durable); g_usleep(100))
        assert_ok(journal_flush(rig.journal, err));
    return NULL;
}

static enum cursor_result read_frames(struct cursor *cursor, struct frames *frames)
{
    struct error err;
    if (rig.wraps)
        AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
    enum cursor_result result = cursor_read(cursor, frames, &err);
    if (rig.wraps)
        AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    assert_true(result == CURSOR_FRAMES || result == CURSOR_END);
    return result;
}

static void *feed(void *which)
{
    struct feeder feeder = {cursor_new(rig.plant, journal_ring(rig.journal), false, JOURNAL_START),
                            .schema = &rig.schema};
    assert_ok(feeder.shard =
                  shard_new(&rig.rdb, (size_t)which, &(struct sharding){0}, &rig.release, err));
    for (struct frames frames; !is_done(cursor_position(feeder.cursor));) {
        if (read_frames(feeder.cursor, &frames) == CURSOR_END) {
            g_usleep(100);
            continue;
        }
        for (feeder_give(&feeder, &frames); !feeder_work(&feeder);)
            g_usleep(100);
    }
    shard_free(feeder.shard);
    cursor_free(feeder.cursor);
    return NULL;
}

static void check_stream(struct partition *rows, int64_t *next)
{
    struct walk *walk;
    assert_ok(walk = walk_new(rig.plant->schema->tables, rows, WALK_BY_PLACE, 4096, err));
    for (struct batch batch;;) {
        assert_ok(walk_next(walk, &batch, err));
        if (!batch.rows)
            break;
        for (size_t r = batch.first; r < batch.first + batch.rows; r++, ++*next) {
            symbol_id sym = column_symbol_at(&batch.columns[COLUMN_SYM], r);
            assert_true(((const int64_t *)batch.columns[2].data)[r] == *next &&
                        ((const int64_t *)batch.columns[COLUMN_TIME].data)[r] == 3 * *next &&
                        *symbol_text(sym) == 'A' + *next % 26);
        }
    }
    walk_free(walk);
    uint32_t found[64];
    for (size_t s = 0; s < rows->slice_count; s++) {
        struct slice *slice = rows->slices[s];
        struct column symbols;
        assert_ok(slice->ops->column(slice, COLUMN_SYM, &symbols, err));
        symbol_id last = column_symbol_at(&symbols, slice->rows - 1);
        assert_true(slice->ops->rows_backwards(slice, last, found, COUNT_OF(found)) &&
                    found[0] == slice->rows - 1);
    }
}

/* Reads what is new and lets it go, as a writedown does. */
static void *take_snapshots(void *which)
{
    int64_t next[APPENDERS] = {0};
    for (uint64_t from = JOURNAL_START, to; !is_done(from); from = to, g_usleep(100)) {
        to = MAX(rdb_position(&rig.rdb), from);
        struct rdb_rows *rows;
        assert_ok(rows = rdb_view_rows(rig.view, 0, rig.plant->schema->tables, from, to, err));
        for (size_t s = 0; s < rows->stream_count; s++)
            check_stream(&rows->streams[s].partition, &next[rows->streams[s].date - 9000]);
        rdb_rows_free(rows);
        rig.pins[(size_t)which] = to;
        if (!which)
            rig.release = MIN(to, rig.pins[1]);
    }
    rig.rows_seen[(size_t)which] = next[0] + next[1];
    return NULL;
}

static size_t start(pthread_t *threads, size_t count, void *(*body)(void *which))
{
    for (size_t t = 0; t < count; t++)
        assert_int_equal(pthread_create(&threads[t], NULL, body, (void *)t), 0);
    return count;
}

static void race(int64_t frames, bool wraps)
{
    memset(&rig, 0, sizeof rig);
    rig.frames = frames;
    rig.wraps = wraps;
    struct ring_options ring = {RING_SIZE_MIN, HUGEPAGES_OFF, .node = NODE_ANY};
    assert_ok((rig.plant = plant_new("db", "UTC", 0, schema_parse(SCHEMA, "test", err), err)) &&
              plant_save(rig.plant, err) && (rig.journal = journal_open(rig.plant, &ring, 0, err)));
    assert_ok(region_create_private(&rig.rdb.pool, 4 * SHARDS * RDB_CHUNK_SIZE, err) &&
              rdb_format(&rig.rdb, SHARDS, err));
    rig.schema = rig.plant->schema;
    rig.view = rdb_view_new(&rig.rdb);

    pthread_t appenders[APPENDERS], others[1 + SHARDS + READERS];
    size_t count = start(others, 1, flush);
    count += start(others + count, SHARDS, feed);
    count += start(others + count, READERS, take_snapshots);
    for (size_t left = start(appenders, APPENDERS, append); left--;)
        pthread_join(appenders[left], NULL);
    uint64_t end = journal_ring(rig.journal)->header->reserved;
    atomic_store_explicit(&rig.end, end, memory_order_relaxed);
    while (count--)
        pthread_join(others[count], NULL);

    assert_int_equal(end > RING_SIZE_MIN, wraps);
    for (size_t r = 0; r < READERS; r++)
        assert_int_equal(rig.rows_seen[r], APPENDERS * frames * ROWS_IN_A_FRAME);
    rdb_view_free(rig.view);
    rdb_close(&rig.rdb);
    journal_close(rig.journal);
    plant_free(rig.plant);
}

static void within_one_lap_nothing_races(void **state)
{
    race(1200, false);
}

static void over_many_laps_every_row_is_seen_once_and_whole(void **state)
{
    race(7000, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(within_one_lap_nothing_races),
        scratch_test(over_many_laps_every_row_is_seen_once_and_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
