#include "dataplane/send/stored_day.h"

#define XXH_INLINE_ALL
#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"
#include "dataplane/feeds/native.h"
#include "store/disk/hdb.h"
#include "store/rows.h"
#include "store/walk.h"
#include "tp/plant.h"
#include "tp/reader.h"

#define SNAPSHOT_LIFE_NS (200 * NS_PER_MS)
enum { BATCH_ROWS = 8192, ROW_MAX = ROW_TAIL_MAX + 16 * SCHEMA_COLUMNS_MAX };

struct stream {
    const struct table_def *def;
    struct partition *partition;
    struct walk *walk;
    struct batch batch; /* What is left of it. */
    size_t stride, count;
    struct column_def columns[SCHEMA_COLUMNS_MAX]; /* Those sent. */
    size_t sources[SCHEMA_COLUMNS_MAX];            /* Their places in `def`. */
    int64_t origin;                                /* Added to a time, it gives the instant. */
};

struct source {
    struct database *database;
    struct snapshot *snapshot;
};

struct stored_day {
    struct source all, history;
    int64_t taken_ns;
    struct snapshot *snapshot; /* Of one of those. */
    struct trading_day day;
    GPtrArray *streams;
    bool all_in_history, is_whole;
    const char *only;
    struct plant *plant;  /* For a replay, which leaves its derived tables to the receiver. */
    struct schema schema; /* A table for each stream, with borrowed columns. */
    uint64_t session;
    size_t row_size; /* With the tail so far. */
    uint8_t row[ROW_MAX];
};

static bool is_dated(const struct stored_day *day, const struct stored_table *table)
{
    return (!day->only || strcmp(day->only, table->def->name) == 0) &&
           table->partition_type == TYPE_DATE && table->partition_values &&
           strcmp(table->def->name, "gaps") != 0 &&
           !(day->plant && plant_derives(day->plant, table->def->name));
}

static enum type type_of(const struct table_def *def, const char *name)
{
    int found = table_find_column(def, name);
    return found < 0 || def->columns[found].is_list ? TYPE_ANY : def->columns[found].type;
}

static bool can_send(const struct table_def *def)
{
    return (type_of(def, "time") == TYPE_TIMESPAN || type_of(def, "time") == TYPE_TIMESTAMP) &&
           type_of(def, "sym") == TYPE_SYMBOL && def->column_count <= SCHEMA_COLUMNS_MAX &&
           strlen(def->name) <= UINT8_MAX;
}

static void free_stream(void *pointer)
{
    struct stream *stream = pointer;
    walk_free(stream->walk);
    stream->partition->release(stream->partition);
    g_free(stream);
}

static bool find_date(const struct stored_day *day, int32_t first, int32_t last, int32_t *date,
                      struct error *err)
{
    struct snapshot *snapshot = day->snapshot;
    *date = NULL_INT;
    for (size_t i = 0; i < snapshot->table_count; i++) {
        struct stored_table *table = snapshot->table(snapshot, i, err);
        if (!table)
            return false;
        for (size_t p = 0;
             is_dated(day, table) && can_send(table->def) && p < table->partition_count; p++) {
            if (table->partition_values[p] < first || table->partition_values[p] > last)
                continue;
            struct partition *partition = table->open(table, p, err);
            if (!partition)
                return false;
            if (partition->rows)
                last = *date = table->partition_values[p];
            partition->release(partition);
        }
    }
    if (*date == NULL_INT)
        error_format(
            err, ENODATA, "it has no rows%s%s with a timespan or timestamp `time` and a `sym`",
            first == last ? " of " : "", first == last ? date_format(first, '-').text : "");
    return *date != NULL_INT;
}

static bool add_stream(struct stored_day *day, struct stored_table *table, struct error *err)
{
    size_t index = 0;
    while (index < table->partition_count && table->partition_values[index] != day->day.date)
        index++;
    if (index == table->partition_count)
        return true;
    struct partition *partition = table->open(table, index, err);
    if (!partition)
        return false;
    if (partition->rows && !can_send(table->def))
        log_warning("leaving out %s, which lacks a symbol `sym` or a timespan or timestamp `time`",
                    table->def->name);
    if (!partition->rows || !can_send(table->def)) {
        partition->release(partition);
        return true;
    }
    for (size_t i = 0; i < partition->slice_count; i++)
        day->all_in_history &= partition->slices[i]->tier == TIER_HDB;
    struct stream *stream = g_new0(struct stream, 1);
    stream->def = table->def;
    stream->partition = partition;
    g_ptr_array_add(day->streams, stream);
    return true;
}

static void close_source(struct source *source)
{
    if (source->snapshot)
        source->snapshot->release(source->snapshot);
    if (source->database)
        source->database->close(source->database);
    *source = (struct source){0};
}

static bool find_day(struct stored_day *day, int32_t first, int32_t last, struct error *err)
{
    int32_t date;
    if (!find_date(day, first, last, &date, err))
        return false;
    struct calendar *own =
        day->snapshot->calendar ? NULL : calendar_new(CALENDAR_ZONE_DEFAULT, 0, err);
    const struct calendar *calendar = own ? own : day->snapshot->calendar;
    bool ok = calendar && (calendar_day_of(calendar, date, &day->day) ||
                           error_set(err, "the date must be from 1970 to 2199"));
    calendar_free(own);
    return ok;
}

static bool use_source(struct stored_day *day, struct source *source,
                       struct database *(*open)(const char *, struct error *), const char *path,
                       struct error *err)
{
    if (!source->database && (source->database = open(path, err)))
        source->snapshot = source->database->snapshot(source->database, err);
    return (day->snapshot = source->snapshot);
}

static bool add_streams(struct stored_day *day, struct error *err)
{
    for (size_t i = 0; i < day->snapshot->table_count; i++) {
        struct stored_table *table = day->snapshot->table(day->snapshot, i, err);
        if (!table || (is_dated(day, table) && !add_stream(day, table, err)))
            return false;
    }
    return true;
}

/* A plant's tables begin with `time` and `sym`, whereas kdb+ stores `sym` first. */
static void choose_columns(struct stream *stream, bool is_whole)
{
    const struct table_def *def = stream->def;
    size_t *sources = stream->sources, count = 2;
    sources[COLUMN_TIME] = table_find_column(def, "time");
    sources[COLUMN_SYM] = table_find_column(def, "sym");
    for (size_t i = 0; i < def->column_count; i++)
        if (i != sources[COLUMN_TIME] && i != sources[COLUMN_SYM] &&
            (is_whole || native_sends(&def->columns[i])))
            sources[count++] = i;
    for (size_t i = 0; i < count; i++) {
        stream->columns[i] = def->columns[sources[i]];
        stream->stride += cell_width(&stream->columns[i]);
    }
    stream->count = count;
}

static void describe(struct stored_day *day)
{
    day->schema.tables = g_renew(struct table_def, day->schema.tables, day->streams->len);
    day->schema.table_count = 0;
    day->session = day->day.date * 2 + day->all_in_history;
    for (size_t t = 0; t < day->streams->len; t++) {
        struct stream *stream = day->streams->pdata[t];
        choose_columns(stream, day->is_whole);
        day->schema.tables[day->schema.table_count++] =
            (struct table_def){stream->def->name, stream->count, stream->columns};
        stream->origin = stream->columns[COLUMN_TIME].type == TYPE_TIMESPAN ? day->day.origin : 0;
        day->session =
            XXH3_64bits_withSeed(&stream->partition->rows, sizeof(int64_t), day->session);
    }
}

bool stored_day_rewind(struct stored_day *day, struct error *err)
{
    for (size_t i = 0; i < day->streams->len; i++) {
        struct stream *stream = day->streams->pdata[i];
        walk_free(stream->walk);
        stream->batch.rows = 0;
        stream->walk = walk_new(
            stream->def, stream->partition,
            day->is_whole && !day->all_in_history ? WALK_BY_PLACE : WALK_BY_TIME, BATCH_ROWS, err);
        if (!stream->walk)
            return false;
    }
    return true;
}

static bool hash_first_rows(struct stored_day *day, struct error *err)
{
    for (size_t i = 0; i < BATCH_ROWS; i++) {
        struct stored_row row;
        if (!stored_day_next(day, &row, err))
            return false;
        if (row.bytes)
            day->session = XXH3_64bits_withSeed(row.bytes, day->row_size, day->session);
    }
    return true;
}

static bool is_brief(const struct stored_day *day)
{
    int64_t rows = 0;
    for (size_t i = 0; i < day->streams->len; i++)
        rows += ((struct stream *)day->streams->pdata[i])->partition->rows;
    return day->is_whole && rows <= 16 * BATCH_ROWS;
}

bool stored_day_move(struct stored_day *day, const char *directory, int32_t first, int32_t last,
                     struct error *err)
{
    g_ptr_array_set_size(day->streams, 0);
    if (!day->all.snapshot || clock_steady_ns() - day->taken_ns > SNAPSHOT_LIFE_NS) {
        close_source(&day->history);
        close_source(&day->all);
        day->taken_ns = clock_steady_ns();
    }
    bool is_plant = day->all_in_history = plant_exists(directory);
    bool ok =
        (!is_plant || day->is_whole || day->plant || (day->plant = plant_read(directory, err))) &&
        use_source(day, &day->all, is_plant ? reader_open : hdb_open, directory, err) &&
        ((find_day(day, first, last, err) && add_streams(day, err)) ||
         error_prefix(err, "%s", directory));
    /* A replay may take all day, and a plant's snapshot would pin its memory for as long. */
    if (ok && day->all_in_history) {
        g_autofree char *history = g_build_filename(directory, "hdb", NULL);
        bool keeps_plant = is_brief(day);
        g_ptr_array_set_size(day->streams, 0);
        if (!keeps_plant)
            close_source(&day->all);
        ok =
            use_source(day, &day->history, hdb_open_history, history, err) && add_streams(day, err);
    }
    if (ok)
        describe(day);
    return ok && stored_day_rewind(day, err) &&
           (day->is_whole || (hash_first_rows(day, err) && stored_day_rewind(day, err)));
}

/* Takes `day`. */
static struct stored_day *open_day(struct stored_day *day, const char *directory, int32_t first,
                                   int32_t last, struct error *err)
{
    day->streams = g_ptr_array_new_with_free_func(free_stream);
    if (stored_day_move(day, directory, first, last, err))
        return day;
    stored_day_close(day);
    return NULL;
}

struct stored_day *stored_day_open(const char *directory, int32_t first, int32_t last,
                                   struct error *err)
{
    return open_day(g_new0(struct stored_day, 1), directory, first, last, err);
}

struct stored_day *stored_day_open_whole(const char *directory, int32_t first, int32_t last,
                                         const char *table, struct error *err)
{
    struct stored_day *day = g_new0(struct stored_day, 1);
    day->is_whole = true;
    day->only = table;
    return open_day(day, directory, first, last, err);
}

void stored_day_close(struct stored_day *day)
{
    if (!day)
        return;
    g_ptr_array_unref(day->streams);
    close_source(&day->history);
    close_source(&day->all);
    g_free(day->schema.tables);
    plant_free(day->plant);
    g_free(day);
}

int32_t stored_day_date(const struct stored_day *day)
{
    return day->day.date;
}

const struct schema *stored_day_schema(const struct stored_day *day)
{
    return &day->schema;
}

uint64_t stored_day_session(const struct stored_day *day)
{
    return day->session;
}

/* Both give false if the row has no room. */

static bool pack_symbol(struct stored_day *day, uint8_t *cell, symbol_id id)
{
    size_t length = symbol_length(id);
    if (day->row_size + length > ROW_MAX)
        return false;
    store_u64(cell, cell_of_symbol(symbol_text(id), length, day->row, &day->row_size));
    return true;
}

static bool pack_list(struct stored_day *day, uint8_t *cell, enum type declared,
                      const struct column *column, size_t row)
{
    struct list_cell list = {0};
    if (column->form != FORM_ABSENT)
        list = ((const struct list_cell *)column->data)[row];
    enum type type = list.count ? (enum type)abs(list.type) : declared ? declared : TYPE_CHAR;
    size_t size = list.count * (type == TYPE_SYMBOL ? sizeof(uint64_t) : type_width(type));
    if (day->row_size + size > ROW_MAX)
        return false;
    uint8_t *items = day->row + day->row_size;
    store_u64(cell, cell_pointing(type, list.count, day->row_size));
    day->row_size += size;
    if (type != TYPE_SYMBOL && size)
        memcpy(items, column->items + list.offset, size);
    for (size_t i = 0; type == TYPE_SYMBOL && i < list.count; i++)
        if (!pack_symbol(day, items + i * sizeof(uint64_t),
                         column_symbol(column, load_u32(column->items + list.offset + i * 4))))
            return false;
    return true;
}

static void pack_atom(uint8_t *cell, enum type type, const struct column *column, size_t row)
{
    size_t width = type_width(type);
    const uint8_t *value = column->form == FORM_ABSENT
                               ? type_info[type].null
                               : (const uint8_t *)column->data + row * width;
    if (width == 1)
        *cell = *value;
    else if (width == 8)
        store_u64(cell, load_u64(value));
    else
        memcpy(cell, value, width);
}

static bool pack_row(struct stored_day *day, const struct stream *stream, struct error *err)
{
    uint8_t *cell = day->row;
    day->row_size = stream->stride;
    for (size_t i = 0, row = stream->batch.first; i < stream->count; i++) {
        const struct column_def *def = &stream->columns[i];
        const struct column *column = &stream->batch.columns[stream->sources[i]];
        bool fits = true;
        if (def->is_list)
            fits = pack_list(day, cell, def->type, column, row);
        else if (def->type != TYPE_SYMBOL)
            pack_atom(cell, def->type, column, row);
        else
            fits = pack_symbol(day, cell,
                               column->form == FORM_ABSENT ? SYMBOL_NULL
                                                           : column_symbol_at(column, row));
        if (!fits)
            return error_set(err, "a row of %s is too long to send", stream->def->name);
        cell += cell_width(def);
    }
    return true;
}

/* A time outside its date counts as at the date's edge, so that a replay lasts a day at most. */
static int64_t next_instant(const struct stored_day *day, const struct stream *stream)
{
    const struct column *times = &stream->batch.columns[stream->sources[COLUMN_TIME]];
    int64_t time = times->form == FORM_ABSENT ? NULL_LONG
                                              : ((const int64_t *)times->data)[stream->batch.first];
    return stream->origin +
           CLAMP(time, day->day.begin - stream->origin, day->day.end - stream->origin);
}

bool stored_day_next(struct stored_day *day, struct stored_row *row, struct error *err)
{
    *row = (struct stored_row){.date = day->day.date, .instant = INT64_MAX};
    for (size_t i = 0; i < day->streams->len; i++) {
        struct stream *stream = day->streams->pdata[i];
        if (!stream->batch.rows && !walk_next(stream->walk, &stream->batch, err))
            return false;
        int64_t instant = stream->batch.rows ? next_instant(day, stream) : INT64_MAX;
        if (instant < row->instant)
            *row = (struct stored_row){i, day->row, day->day.date, instant, 0};
    }
    if (!row->bytes)
        return true;
    struct stream *first = day->streams->pdata[row->table];
    bool ok = pack_row(day, first, err);
    row->size = day->row_size;
    first->batch.first++;
    first->batch.rows--;
    return ok;
}
