#include "tp/audit.h"

#include <inttypes.h>

#include "base/json_values.h"
#include "store/disk/hdb_change.h"
#include "store/disk/pins.h"
#include "tp/derived/derived.h"
#include "tp/journal/cursor.h"
#include "tp/journal/segment.h"
#include "tp/ledger/gaps.h"
#include "tp/live.h"
#include "tp/reader.h"

struct audit {
    int32_t only;
    const struct live *live;
    size_t files;
    json_t *problems, *notes;
    GTree *dates; /* Of date_facts, by date. */
};

struct date_facts {
    json_t *tables, *feeds, *gaps;
    uint64_t rows_counted, rows_found;
    bool is_countable; /* No key has replaced a row, and every table could be read. */
};

static void say(json_t *list, const char *text)
{
    json_array_append_new(list, json_of_text(text));
}

static bool is_wanted(const struct audit *audit, int32_t date)
{
    return audit->only == NULL_INT || audit->only == date;
}

static struct date_facts *facts_of(struct audit *audit, int32_t date)
{
    struct date_facts *facts = g_tree_lookup(audit->dates, GINT_TO_POINTER(date));
    if (!facts) {
        facts = g_new(struct date_facts, 1);
        *facts = (struct date_facts){json_object(), json_array(), json_array(), 0, 0, true};
        g_tree_insert(audit->dates, GINT_TO_POINTER(date), facts);
    }
    return facts;
}

static void check_files(struct audit *audit, const struct manifest *manifest)
{
    const struct plant *plant = audit->live->plant;
    struct error err;
    for (size_t i = 0; i < manifest->parts->len; i++) {
        if (!is_wanted(audit, manifest_part(manifest, i)->date))
            continue;
        struct part *part =
            part_entry_open(plant->directory, manifest_part(manifest, i), plant->schema, &err);
        if (!part || !part_verify(part, &err))
            say(audit->problems, err.text);
        part_close(part);
        audit->files++;
    }
    kept_free(kept_read(plant->directory, manifest, &err));
    if (*err.text)
        say(audit->problems, err.text);
    audit->files += manifest->kept != 0;
    g_autofree char *root = plant_path(plant, "hdb");
    audit->files += hdb_verify(root, manifest->history_version, audit->only, audit->problems);
}

/* A file may end early because the host went down, or the backup was taken, while it was the
 * newest. What that cost is in `gaps`. */
static bool is_unknown_end(const struct plant *plant, const struct frames *lost,
                           const uint64_t *starts, size_t count)
{
    struct segment_header header;
    for (size_t i = 0; i < count; i++)
        if (starts[i] == lost->to)
            return segment_read_header(plant, starts[i], &header, &(struct error){0}) &&
                   header.previous_end == 0;
    return lost->from == lost->to;
}

static void check_journal(struct audit *audit)
{
    const struct live *live = audit->live;
    struct error err;
    size_t count;
    g_autofree uint64_t *starts = segment_list(live->plant, &count, &err);
    if (!starts)
        say(audit->problems, err.text);
    if (!starts || count == 0)
        return;
    audit->files += count;
    uint64_t end = live->ring.header ? live->ring.header->durable : UINT64_MAX;
    struct cursor *cursor = cursor_new(live->plant, &live->ring, true, starts[0]);
    for (enum cursor_result result = CURSOR_FRAMES;
         result != CURSOR_END && result != CURSOR_FAILED && cursor_position(cursor) < end;) {
        struct frames frames;
        result = cursor_read(cursor, &frames, &err);
        if (result == CURSOR_LOST && is_unknown_end(live->plant, &frames, starts, count))
            say(audit->notes, err.text);
        else if (result == CURSOR_LOST || result == CURSOR_FAILED)
            say(audit->problems, err.text);
    }
    cursor_free(cursor);
}

static void count_messages(struct audit *audit)
{
    const struct plant *plant = audit->live->plant;
    const struct ledger *ledger = audit->live->ledger;
    for (size_t feed = 0; feed < MIN(ledger->feed_count, plant->feed_count); feed++) {
        for (size_t i = 0; i < ledger->feeds[feed].day_count; i++) {
            struct ledger_day day = ledger->feeds[feed].days[i];
            if (!is_wanted(audit, day.date))
                continue;
            struct date_facts *facts = facts_of(audit, day.date);
            if (strcmp(plant->feeds[feed].protocol, FEED_DERIVED) != 0)
                facts->rows_counted += day.tally.counts[COUNT_ROWS];
            json_array_append_new(
                facts->feeds,
                json_pack("{ss sI sI sI sI sI sI sI}", "name", plant->feeds[feed].name, "received",
                          tally_received(&day.tally), "stored", tally_of(&day.tally, FATE_STORED),
                          "duplicate", tally_of(&day.tally, FATE_DUPLICATE), "ignored",
                          tally_of(&day.tally, FATE_IGNORED), "rejected",
                          tally_of(&day.tally, FATE_REJECTED), "rows", day.tally.counts[COUNT_ROWS],
                          "late", day.tally.counts[COUNT_LATE]));
        }
    }
}

static void list_gaps(struct audit *audit)
{
    const struct plant *plant = audit->live->plant;
    struct error err;
    size_t count;
    g_autofree struct gap *gaps = gaps_list(plant, audit->live->ledger, &count, &err);
    if (!gaps)
        say(audit->problems, err.text);
    for (const struct gap *gap = gaps; gaps && gap < gaps + count; gap++)
        if (is_wanted(audit, gap->date) && gap->feed < plant->feed_count)
            json_array_append_new(facts_of(audit, gap->date)->gaps,
                                  json_pack("{ss si sI sI ss}", "feed",
                                            plant->feeds[gap->feed].name, "run", gap->run,
                                            "fromSeq", gap->from, "toSeq", gap->to, "reason",
                                            range_state_names[gap->reason]));
}

static bool count_rows_of_table(struct audit *audit, struct stored_table *table, struct error *err)
{
    const struct plant *plant = audit->live->plant;
    /* Its rows are revised, so neither they nor their feed's count are reconciled. */
    bool ok = true,
         is_derived = plant->derived[schema_find_table(plant->schema, table->def->name)].query;
    for (size_t i = 0; i < table->partition_count; i++) {
        int32_t date = table->partition_values[i];
        if (audit->only != date && !g_tree_lookup(audit->dates, GINT_TO_POINTER(date)))
            continue;
        struct date_facts *facts = facts_of(audit, date);
        struct partition *partition = table->open(table, i, err);
        ok &= partition != NULL;
        facts->is_countable &=
            partition && (is_derived || !(partition->rows && table_is_keyed(table->def)));
        if (partition) {
            json_object_set_new(facts->tables, table->def->name, json_integer(partition->rows));
            facts->rows_found += is_derived ? 0 : partition->rows;
            partition->release(partition);
        }
    }
    return ok;
}

/* After the ledger was read, so that rows which arrive meanwhile cannot seem to be missing. */
static void count_rows(struct audit *audit)
{
    const struct plant *plant = audit->live->plant;
    struct error err;
    struct database *database = reader_open(plant->directory, &err);
    struct snapshot *snapshot = database ? database->snapshot(database, &err) : NULL;
    if (!snapshot)
        say(audit->problems, err.text);
    for (size_t i = 0; snapshot && i < snapshot->table_count; i++) {
        if (schema_find_table(plant->schema, snapshot->table_names[i]) < 0)
            continue;
        struct stored_table *table = snapshot->table(snapshot, i, &err);
        if (!table || !count_rows_of_table(audit, table, &err))
            say(audit->problems, err.text);
    }
    if (snapshot)
        snapshot->release(snapshot);
    if (database)
        database->close(database);
}

static json_t *reconcile(struct audit *audit, const struct manifest *manifest)
{
    json_t *dates = json_array();
    for (GTreeNode *node = g_tree_node_first(audit->dates); node; node = g_tree_node_next(node)) {
        int32_t date = GPOINTER_TO_INT(g_tree_node_key(node));
        struct date_facts *facts = g_tree_node_value(node);
        const struct closed_date *closed = manifest_closed(manifest, date);
        g_autofree char *shortfall =
            g_strdup_printf("the feeds stored %" PRIu64 " rows of %s, but its tables have %" PRIu64,
                            facts->rows_counted, date_format(date, '.').text, facts->rows_found);
        /* A closed date that is gone whole has been expired, or hdb_verify() has named it. */
        if (facts->is_countable && facts->rows_found < facts->rows_counted)
            say(closed && json_object_size(facts->tables) == 0 ? audit->notes : audit->problems,
                shortfall);
        json_array_append_new(dates,
                              json_pack("{ss sb so so so}", "date", date_format(date, '-').text,
                                        "closed", closed != NULL, "tables", facts->tables, "feeds",
                                        facts->feeds, "gaps", facts->gaps));
    }
    return dates;
}

static int by_date(const void *a, const void *b, void *unused)
{
    (void)unused;
    return (GPOINTER_TO_INT(a) > GPOINTER_TO_INT(b)) - (GPOINTER_TO_INT(a) < GPOINTER_TO_INT(b));
}

static void note_stored_dates(struct audit *audit, const struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->parts->len; i++)
        if (is_wanted(audit, manifest_part(manifest, i)->date))
            facts_of(audit, manifest_part(manifest, i)->date);
    for (size_t i = 0; i < manifest->closed->len; i++)
        if (is_wanted(audit, g_array_index(manifest->closed, struct closed_date, i).date))
            facts_of(audit, g_array_index(manifest->closed, struct closed_date, i).date);
}

json_t *audit_plant(const char *directory, int32_t date, struct error *err)
{
    struct live_source *source = live_source_new(directory);
    struct live *live = live_acquire(source, err);
    struct pins pins = {-1};
    g_autoptr(held_manifest) manifest =
        live && pins_open(&pins, directory, err) ? pins_keep_files(&pins, directory, err) : NULL;
    json_t *report = NULL;
    if (manifest) {
        g_autoptr(GTree) dates = g_tree_new_full(by_date, NULL, NULL, g_free);
        struct audit audit = {date, live, 0, json_array(), json_array(), dates};
        check_files(&audit, manifest);
        if (date == NULL_INT)
            check_journal(&audit);
        note_stored_dates(&audit, manifest);
        count_messages(&audit);
        list_gaps(&audit);
        count_rows(&audit);
        json_t *reconciled = reconcile(&audit, manifest);
        report = json_pack("{sb sI so so so}", "ok", json_array_size(audit.problems) == 0, "files",
                           audit.files, "problems", audit.problems, "notes", audit.notes, "dates",
                           reconciled);
    }
    pins_close(&pins);
    if (live)
        live_release(source, live);
    live_source_free(source);
    return report;
}
