#include "dataplane/load/dates.h"

#include <glib.h>

#include "dataplane/intake/lineage.h"
#include "store/disk/catalog.h"
#include "store/disk/hdb.h"
#include "store/disk/hdb_tree.h"
#include "store/disk/manifest.h"
#include "tp/reader.h"

struct dates {
    const struct plant *plant;
    GHashTable *fed;     /* The dates that a feed has had rows of, until it is found to be sound. */
    GHashTable *expired; /* By feed_date(). */
    char *adopted_root;
    struct database *adopted;
    struct snapshot *adopted_now;
    struct lineage *lineage; /* NULL if there is nothing to check. */
    struct trading_day day;  /* Of the last packet, */
    uint16_t feed;           /* as is this. */
};

static void *feed_date(size_t feed, int32_t date)
{
    return GSIZE_TO_POINTER(feed << 32 | (uint32_t)date);
}

ptrdiff_t table_find_date(const struct stored_table *table, int32_t date)
{
    size_t low = 0, high = table->partition_type == TYPE_DATE ? table->partition_count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table->partition_values[middle] == date)
            return (ptrdiff_t)middle;
        if (table->partition_values[middle] < date)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

/* What cannot be read may. */
static bool has_date(struct snapshot *snapshot, size_t t, int32_t date, bool needs_rows)
{
    struct error ignored;
    struct stored_table *table = snapshot->table(snapshot, t, &ignored);
    ptrdiff_t index = table ? table_find_date(table, date) : -1;
    struct partition *rows = index >= 0 && needs_rows ? table->open(table, index, &ignored) : NULL;
    bool has = !table || (index >= 0 && (!rows || rows->rows));
    if (rows)
        rows->release(rows);
    return has;
}

bool dates_adopted_has(const struct dates *dates, const char *table, int32_t date)
{
    struct snapshot *snapshot = dates->adopted_now;
    for (size_t t = 0; snapshot && t < snapshot->table_count; t++)
        if (strcmp(snapshot->table_names[t], table) == 0)
            return has_date(snapshot, t, date, true);
    return false;
}

/* The name of one of the schema's tables that has the date, or NULL. */
static const char *table_with(const struct dates *dates, struct snapshot *snapshot, int32_t date,
                              bool needs_rows)
{
    for (size_t t = 0; t < snapshot->table_count; t++)
        if (schema_find_table(dates->plant->schema, snapshot->table_names[t]) >= 0 &&
            has_date(snapshot, t, date, needs_rows))
            return snapshot->table_names[t];
    return NULL;
}

bool history_is_all_there(const struct plant *plant)
{
    struct error ignored;
    g_autofree char *root = plant_path(plant, "hdb");
    g_autoptr(held_manifest) manifest = manifest_read(plant->directory, &ignored);
    g_autoptr(catalog_t) catalog = manifest ? catalog_read_around(root, manifest->history_version,
                                                                  NULL_INT, NULL_INT, &ignored)
                                            : NULL;
    return catalog && !catalog->away;
}

/* A history that cannot be read now is taken to be whole. */
static void find_expired(struct dates *dates, const struct ledger *ledger)
{
    struct error ignored;
    struct database *database = NULL;
    struct snapshot *snapshot = NULL;
    for (size_t f = 0; f < MIN(ledger->feed_count, dates->plant->feed_count); f++) {
        const struct feed_ledger *feed = &ledger->feeds[f];
        for (const struct ledger_day *day = feed->days; day < feed->days + feed->day_count; day++) {
            if (day->time_max == NULL_LONG || !protocol_named(dates->plant->feeds[f].protocol))
                continue;
            g_hash_table_add(dates->fed, feed_date(f, day->date));
            if (!database && (database = reader_open(dates->plant->directory, &ignored)))
                snapshot = database->snapshot(database, &ignored);
            if (snapshot && !table_with(dates, snapshot, day->date, false))
                g_hash_table_add(dates->expired, feed_date(f, day->date));
        }
    }
    if (g_hash_table_size(dates->expired) && !history_is_all_there(dates->plant))
        g_hash_table_remove_all(dates->expired);
    if (snapshot)
        snapshot->release(snapshot);
    if (database)
        database->close(database);
}

static bool open_adopted(struct dates *dates, struct error *err)
{
    g_autofree char *root = plant_path(dates->plant, "hdb");
    return adopted_read(root, &dates->adopted_root, err) &&
           (!dates->adopted_root ||
            ((dates->adopted = hdb_open(dates->adopted_root, err)) &&
             (dates->adopted_now = dates->adopted->snapshot(dates->adopted, err))) ||
            error_prefix(err,
                         "without --add, a load must see which dates the adopted database has"));
}

struct dates *dates_open(const struct plant *plant, const struct ledger *ledger,
                         bool adds_to_adopted, struct error *err)
{
    struct dates *dates = g_new(struct dates, 1);
    *dates = (struct dates){plant, g_hash_table_new(NULL, NULL),
                            .expired = g_hash_table_new(NULL, NULL)};
    find_expired(dates, ledger);
    if (!adds_to_adopted && !open_adopted(dates, err)) {
        dates_free(dates);
        return NULL;
    }
    if (dates->adopted || g_hash_table_size(dates->expired))
        dates->lineage = lineage_new(plant);
    return dates;
}

void dates_free(struct dates *dates)
{
    if (!dates)
        return;
    if (dates->adopted_now)
        dates->adopted_now->release(dates->adopted_now);
    if (dates->adopted)
        dates->adopted->close(dates->adopted);
    g_clear_pointer(&dates->lineage, lineage_free);
    g_hash_table_unref(dates->fed);
    g_hash_table_unref(dates->expired);
    g_free(dates->adopted_root);
    g_free(dates);
}

bool dates_check(struct dates *dates, uint16_t feed, const struct packet *packet,
                 int32_t given_date, int64_t *expired, struct error *err)
{
    *expired = NULL_LONG;
    if (LIKELY(!dates->lineage))
        return true;
    struct kept_message first;
    struct trading_day *day = &dates->day;
    lineage_open_packet(dates->lineage, protocol_named(dates->plant->feeds[feed].protocol), packet,
                        given_date);
    if (!lineage_next(dates->lineage, &first) ||
        (feed == dates->feed && day->begin <= first.time && first.time < day->end) ||
        !calendar_day_at(dates->plant->calendar, first.time, day))
        return true;
    dates->feed = feed;
    if (g_hash_table_remove(dates->expired, feed_date(feed, day->date)))
        *expired = first.time;
    if (!dates->adopted || !g_hash_table_add(dates->fed, feed_date(feed, day->date)))
        return true;
    const char *table = table_with(dates, dates->adopted_now, day->date, true);
    return !table || error_set(err,
                               "the adopted database %s already has rows of %s for %s, and "
                               "the capture may repeat them; give --add if they are others",
                               dates->adopted_root, table, date_format(day->date, '-').text);
}
