#include "tp/publish/tplog_overlap.h"

#include <errno.h>
#include <glib.h>

#include "store/disk/hdb.h"
#include "store/disk/hdb_tree.h"
#include "store/row_hash.h"
#include "tp/loaded.h"
#include "tp/reader.h"

/* The log's rows of one table and date. */
struct day {
    struct slice slice;
    size_t table;
    int32_t date;
    bool is_noted;
    GArray *times, *symbols, *hashes;
    uint8_t *is_held;
    size_t asked;
};

struct log_overlap {
    const char *directory;
    const struct schema *schema;
    struct database *database;
    struct snapshot *snapshot; /* Until the rows are compared. */
    GTree *days;
    struct column_set columns[SCHEMA_TABLES_MAX];
};

static int compare_days(const void *left, const void *right, void *unused)
{
    (void)unused;
    const struct day *a = left, *b = right;
    return (int)a->table - (int)b->table ?: a->date - b->date;
}

static void free_day(void *data)
{
    struct day *day = data;
    g_array_unref(day->times);
    g_array_unref(day->symbols);
    g_array_unref(day->hashes);
    g_free(day->is_held);
    g_free(day);
}

struct log_overlap *log_overlap_new(const char *directory, const struct schema *schema,
                                    struct error *err)
{
    struct log_overlap *overlap = g_new(struct log_overlap, 1);
    *overlap = (struct log_overlap){directory, schema, reader_open(directory, err),
                                    .days = g_tree_new_full(compare_days, NULL, free_day, NULL)};
    if (overlap->database &&
        (overlap->snapshot = overlap->database->snapshot(overlap->database, err)))
        return overlap;
    log_overlap_free(overlap);
    return NULL;
}

void log_overlap_release(struct log_overlap *overlap)
{
    if (overlap->snapshot)
        overlap->snapshot->release(overlap->snapshot);
    if (overlap->database)
        overlap->database->close(overlap->database);
    overlap->snapshot = NULL;
    overlap->database = NULL;
}

void log_overlap_free(struct log_overlap *overlap)
{
    if (!overlap)
        return;
    log_overlap_release(overlap);
    g_tree_unref(overlap->days);
    g_free(overlap);
}

bool log_overlap_may_hold(struct log_overlap *overlap, size_t table, int32_t first, int32_t last)
{
    return overlap_is_possible(overlap->snapshot, &overlap->schema->tables[table], first, last);
}

void log_overlap_set_columns(struct log_overlap *overlap, size_t table,
                             const struct column_set *columns)
{
    overlap->columns[table] = *columns;
}

static bool day_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    (void)err;
    const struct day *day = (struct day *)slice;
    *out = index == COLUMN_TIME ? (struct column){FORM_PLAIN, .data = day->times->data}
                                : (struct column){FORM_CODES32, .data = day->symbols->data};
    return true;
}

static struct day *find_day(const struct log_overlap *overlap, size_t table, int32_t date)
{
    return g_tree_lookup(overlap->days, &(struct day){.table = table, .date = date});
}

static struct day *add_day(struct log_overlap *overlap, size_t table, int32_t date)
{
    static const struct slice_ops ops = {.column = day_column};
    struct day *day = g_new(struct day, 1);
    *day = (struct day){
        .slice = {.ops = &ops, .time_min = INT64_MAX, .time_max = INT64_MIN},
        .table = table,
        .date = date,
        .is_noted = log_overlap_may_hold(overlap, table, date, date),
        .times = g_array_new(false, false, sizeof(int64_t)),
        .symbols = g_array_new(false, false, sizeof(symbol_id)),
        .hashes = g_array_new(false, false, sizeof(uint64_t)),
    };
    g_tree_insert(overlap->days, day, day);
    return day;
}

bool log_overlap_note(void *context, int32_t date, const struct row_shape *shape,
                      const uint8_t *row)
{
    struct log_overlap *overlap = context;
    struct day *day = find_day(overlap, shape->table, date) ?: add_day(overlap, shape->table, date);
    if (!day->is_noted)
        return true;
    size_t length;
    const char *text = cell_symbol_text(row, row + ROW_SYM_OFFSET, &length);
    symbol_id symbol = symbol_intern(text, length);
    symbol = symbol == SYMBOL_NONE ? SYMBOL_NULL : symbol;
    int64_t time = load_i64(row + ROW_TIME_OFFSET);
    uint64_t hash = row_hash_packed(&overlap->schema->tables[shape->table],
                                    &overlap->columns[shape->table], shape, row);
    g_array_append_val(day->times, time);
    g_array_append_val(day->symbols, symbol);
    g_array_append_val(day->hashes, hash);
    day->slice.rows++;
    day->slice.time_min = MIN(day->slice.time_min, time);
    day->slice.time_max = MAX(day->slice.time_max, time);
    return true;
}

/* Whether the day's history is an adopted database's, and gives way to rows that are on time. */
static bool history_yields(const struct log_overlap *overlap, const struct day *day)
{
    struct error ignored; /* The comparison meets the same failure, and reports it. */
    g_autofree char *root = g_build_filename(overlap->directory, "hdb", NULL);
    struct database *history = hdb_open_history(root, &ignored);
    struct snapshot *snapshot = hdb_snapshot_at(history, VERSION_LATEST, overlap->schema, &ignored);
    struct stored_table *table = NULL;
    for (size_t t = 0; snapshot && t < snapshot->table_count; t++)
        if (strcmp(snapshot->table_names[t], overlap->schema->tables[day->table].name) == 0)
            table = snapshot->table(snapshot, t, &ignored);
    struct partition *rows = NULL;
    for (size_t p = 0; table && p < table->partition_count; p++)
        if (table->partition_values[p] == day->date)
            rows = table->open(table, p, &ignored);
    bool yields = rows && hdb_partition_yields_to_capture(rows);
    if (rows)
        rows->release(rows);
    if (snapshot)
        snapshot->release(snapshot);
    history->close(history);
    return yields;
}

bool log_overlap_find(struct log_overlap *overlap, size_t table, bool is_late,
                      enum equal_rows choice, uint64_t known, uint64_t *held, struct error *err)
{
    g_autoptr(GArray) leaned_on = g_array_new(false, false, sizeof(int32_t));
    bool is_clear = true;
    *held = 0;
    for (GTreeNode *node = g_tree_node_first(overlap->days); node; node = g_tree_node_next(node)) {
        struct day *day = g_tree_node_value(node);
        if (day->table != table || !day->is_noted)
            continue;
        struct offered_rows offered = {&day->slice, .hashes = (uint64_t *)day->hashes->data,
                                       .columns = &overlap->columns[table]};
        struct error failure;
        struct overlap *stored =
            overlap_new(overlap->snapshot, &overlap->schema->tables[table], day->date,
                        !is_late && history_yields(overlap, day), overlap->directory, &failure);
        bool ok = stored && overlap_find(stored, &offered, 1, choice, held, &failure);
        day->is_held = offered.is_held;
        if (day->is_held && overlap_has_history(stored))
            g_array_append_val(leaned_on, day->date);
        overlap_free(stored);
        if (!ok)
            *err = failure;
        if (!ok && failure.system_code != EALREADY)
            return false;
        is_clear &= ok;
    }
    const char *name = overlap->schema->tables[table].name;
    return *held <= known ||
           (is_clear && loaded_keep_adopted(overlap->directory, name, leaned_on, err));
}

bool log_overlap_is_held(void *context, int32_t date, const struct row_shape *shape,
                         const uint8_t *row)
{
    (void)row;
    struct day *day = find_day(context, shape->table, date);
    return day && day->is_held && day->asked < day->slice.rows && day->is_held[day->asked++];
}
