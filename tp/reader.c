#include "tp/reader.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>

#include "tp/gaps.h"
#include "tp/live.h"

struct reader {
    struct database database;
    struct live_source *source;
};

struct memory_table {
    struct stored_table table;
    struct rdb_rows *rows;
    int32_t dates[];
};

struct plant_snapshot {
    struct snapshot snapshot;
    struct live_source *source;
    struct live *live;
    GMutex lock;
    const char *names[SCHEMA_TABLES_MAX + 1];
    struct stored_table *tables[SCHEMA_TABLES_MAX + 1];
};

static struct partition *open_date(struct stored_table *table, size_t index, struct error *err)
{
    (void)err;
    return &((struct memory_table *)table)->rows->streams[index].partition;
}

static struct stored_table *open_table(struct plant_snapshot *snapshot, const char *name,
                                       struct error *err)
{
    const struct live *live = snapshot->live;
    int number = schema_find_table(live->plant->schema, name);
    if (number < 0)
        return gaps_table_new(live->plant, live->ledger, err);
    const struct table_def *def = &live->plant->schema->tables[number];
    struct rdb_rows *rows = rdb_view_rows(live->view, number, def, rdb_header(&live->rdb)->start,
                                          snapshot->snapshot.position, err);
    if (!rows)
        return NULL;
    struct memory_table *table = g_malloc(sizeof *table + rows->stream_count * sizeof(int32_t));
    table->rows = rows;
    for (size_t s = 0; s < rows->stream_count; s++)
        table->dates[s] = rows->streams[s].date;
    table->table =
        (struct stored_table){def, "date", TYPE_DATE, rows->stream_count, table->dates, open_date};
    return &table->table;
}

static struct stored_table *snapshot_table(struct snapshot *public, size_t index, struct error *err)
{
    struct plant_snapshot *snapshot = (struct plant_snapshot *)public;
    g_mutex_lock(&snapshot->lock);
    if (!snapshot->tables[index])
        snapshot->tables[index] = open_table(snapshot, snapshot->names[index], err);
    struct stored_table *table = snapshot->tables[index];
    g_mutex_unlock(&snapshot->lock);
    return table;
}

static void snapshot_release(struct snapshot *public)
{
    struct plant_snapshot *snapshot = (struct plant_snapshot *)public;
    for (size_t t = 0; t < public->table_count; t++) {
        struct stored_table *table = snapshot->tables[t];
        if (table && table->open == open_date) {
            rdb_rows_free(((struct memory_table *)table)->rows);
            g_free(table);
        } else {
            gaps_table_free(table);
        }
    }
    live_release(snapshot->source, snapshot->live);
    g_free(snapshot);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct snapshot *take_snapshot(struct database *database, struct error *err)
{
    struct live_source *source = ((struct reader *)database)->source;
    struct live *live;
    uint64_t position;
    while ((live = live_acquire(source, err)) && !(position = live_catch_up(live, err))) {
        live_release(source, live);
        if (err->system_code != ESTALE)
            return NULL;
    }
    if (!live)
        return NULL;

    const struct schema *schema = live->plant->schema;
    struct plant_snapshot *snapshot = g_new0(struct plant_snapshot, 1);
    snapshot->source = source;
    snapshot->live = live;
    for (size_t t = 0; t < schema->table_count; t++)
        snapshot->names[t] = schema->tables[t].name;
    snapshot->names[schema->table_count] = GAPS_TABLE;
    qsort(snapshot->names, schema->table_count + 1, sizeof *snapshot->names, compare_names);
    snapshot->snapshot = (struct snapshot){
        .position = position,
        .current_date = live_current_date(live),
        .calendar = live->plant->calendar,
        .table_count = schema->table_count + 1,
        .table_names = snapshot->names,
        .table = snapshot_table,
        .release = snapshot_release,
    };
    return &snapshot->snapshot;
}

static void reader_close(struct database *database)
{
    live_source_free(((struct reader *)database)->source);
    g_free(database);
}

struct database *reader_open(const char *directory, struct error *err)
{
    struct plant *plant = plant_read(directory, err);
    if (!plant)
        return NULL;
    plant_free(plant);
    struct reader *reader = g_new(struct reader, 1);
    *reader = (struct reader){{take_snapshot, reader_close}, live_source_new(directory)};
    return &reader->database;
}
