#include "tp/reader.h"

#include <errno.h>

#include "base/clock.h"
#include "store/disk/tiers.h"
#include "tp/ledger/completeness.h"
#include "tp/ledger/gaps.h"
#include "tp/live.h"

struct reader {
    struct database database;
    struct live_source *source;
    struct tiers *tiers;
    struct completeness completeness;
};

/* The tables of all tiers, and `gaps`. */
struct plant_snapshot {
    struct snapshot snapshot;
    struct live_source *source;
    struct completeness *completeness;
    struct live *live;
    struct pin *pin;
    struct snapshot *tiered;
    size_t gaps_index;
    GMutex lock;
    struct stored_table *gaps;
    const char *names[];
};

static struct stored_table *snapshot_table(struct snapshot *public, size_t index, struct error *err)
{
    struct plant_snapshot *snapshot = (struct plant_snapshot *)public;
    struct snapshot *tiered = snapshot->tiered;
    if (index != snapshot->gaps_index)
        return tiered->table(tiered,
                             index < snapshot->gaps_index
                                 ? index
                                 : index - public->table_count + tiered->table_count,
                             err);
    g_mutex_lock(&snapshot->lock);
    if (!snapshot->gaps)
        snapshot->gaps = gaps_table_new(snapshot->live->plant, snapshot->live->ledger, err);
    struct stored_table *table = snapshot->gaps;
    g_mutex_unlock(&snapshot->lock);
    return table;
}

static struct gap_spans *snapshot_gap_spans(struct snapshot *public, struct error *err)
{
    struct plant_snapshot *snapshot = (struct plant_snapshot *)public;
    return completeness_spans(snapshot->completeness, snapshot->live, err);
}

static void snapshot_release(struct snapshot *public)
{
    struct plant_snapshot *snapshot = (struct plant_snapshot *)public;
    gaps_table_free(snapshot->gaps);
    snapshot->tiered->release(snapshot->tiered);
    pin_release(snapshot->pin);
    live_release(snapshot->source, snapshot->live);
    g_free(snapshot);
}

/* Ours hides a table of that name in the history. */
static void list_tables(struct plant_snapshot *snapshot)
{
    const struct snapshot *tiered = snapshot->tiered;
    size_t count = 0, next = 0;
    while (next < tiered->table_count && strcmp(tiered->table_names[next], GAPS_TABLE) < 0)
        snapshot->names[count++] = tiered->table_names[next++];
    snapshot->names[snapshot->gaps_index = count++] = GAPS_TABLE;
    for (; next < tiered->table_count; next++)
        if (strcmp(tiered->table_names[next], GAPS_TABLE) != 0)
            snapshot->names[count++] = tiered->table_names[next];
    snapshot->snapshot.table_count = count;
    snapshot->snapshot.table_names = snapshot->names;
}

static struct snapshot *snapshot_tiers(const struct live *live, const struct pin *pin,
                                       struct error *err)
{
    const struct rdb_header *rdb = rdb_header(&live->rdb);
    uint64_t position = rdb_position(&live->rdb);
    uint64_t stored = MAX(pin_manifest(pin)->position, JOURNAL_START);
    if (rdb->start > stored)
        return error_set(err, "the manifest of %s has gone back in time; restart tickd",
                         live->plant->directory),
               NULL;
    if (rdb->schema_version > live->plant->schema->version)
        return error_format(err, ESTALE, "the schema has changed"), NULL;
    struct snapshot_sources sources = {pin, live->plant->schema, live->view, .position = position};
    for (size_t t = 0; t < live->plant->schema->table_count; t++)
        sources.is_derived[t] = live->plant->derived[t].query;
    struct trading_day day;
    if (calendar_day_at(live->plant->calendar, clock_now(), &day))
        sources.today = day.date;
    return tiers_snapshot(sources, err);
}

static struct snapshot *try_snapshot(struct reader *reader, struct error *err)
{
    struct live *live = live_acquire(reader->source, err);
    if (!live)
        return NULL;
    /* In this order: a pin could keep the shards from the chunks that they need to catch up. */
    struct pin *pin = live_catch_up(live, err) ? tiers_pin(reader->tiers, err) : NULL;
    struct snapshot *tiered = pin ? snapshot_tiers(live, pin, err) : NULL;
    if (!tiered) {
        pin_release(pin);
        live_release(reader->source, live);
        return NULL;
    }
    struct plant_snapshot *snapshot =
        g_malloc(sizeof *snapshot + (tiered->table_count + 1) * sizeof *snapshot->names);
    *snapshot = (struct plant_snapshot){
        .snapshot = {.position = tiered->position,
                     .current_date = live_current_date(live),
                     .calendar = live->plant->calendar,
                     .table = snapshot_table,
                     .release = snapshot_release,
                     .gap_spans = snapshot_gap_spans},
        .completeness = &reader->completeness,
        .source = reader->source,
        .live = live,
        .pin = pin,
        .tiered = tiered,
    };
    list_tables(snapshot);
    return &snapshot->snapshot;
}

static struct snapshot *take_snapshot(struct database *database, struct error *err)
{
    struct snapshot *snapshot;
    while (!(snapshot = try_snapshot((struct reader *)database, err)) &&
           err->system_code == ESTALE) {
    }
    return snapshot;
}

static int64_t feed_time(struct database *database)
{
    struct live_source *source = ((struct reader *)database)->source;
    struct error err;
    struct live *live = live_acquire(source, &err);
    if (!live)
        return NULL_LONG;
    int64_t time =
        live->feed_clock ? ledger_time_max(live->ledger, ledger_date(live->ledger)) : NULL_LONG;
    live_release(source, live);
    return time;
}

static void reader_close(struct database *database)
{
    tiers_close(((struct reader *)database)->tiers);
    live_source_free(((struct reader *)database)->source);
    completeness_clear(&((struct reader *)database)->completeness);
    g_free(database);
}

struct database *reader_open(const char *directory, struct error *err)
{
    struct plant *plant = plant_read(directory, err);
    struct tiers *tiers = plant ? tiers_open(plant->directory, err) : NULL;
    plant_free(plant);
    if (!tiers)
        return NULL;
    struct reader *reader = g_new(struct reader, 1);
    *reader = (struct reader){
        {take_snapshot, reader_close, feed_time}, live_source_new(directory), .tiers = tiers};
    return &reader->database;
}
