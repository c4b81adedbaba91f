#include "tp/publish/revisions.h"

#include <glib.h>

#include "base/clock.h"
#include "tp/journal/cursor.h"
#include "tp/publish/key_counts.h"
#include "tp/reader.h"

#define DATES_KEPT 4 /* For each table. */
/* Past so much unread journal, it is quicker to read the table again. */
#define JOURNAL_BYTES_MIN (16 * MIB)
#define JOURNAL_BYTES_A_KEY 256

/* Of one table and date. */
struct keys {
    int32_t date;
    uint64_t position; /* Of the snapshot that it began from. */
    struct key_counts *counts;
};

struct revisions {
    struct database *database;
    const struct ring *ring;
    struct cursor *cursor;           /* NULL while nothing is remembered. */
    GQueue dates[SCHEMA_TABLES_MAX]; /* The last used first. */
};

struct revisions *revisions_new(void)
{
    return g_new0(struct revisions, 1);
}

static void drop_keys(struct revisions *revisions, size_t table, struct keys *keys)
{
    g_queue_remove(&revisions->dates[table], keys);
    key_counts_free(keys->counts);
    g_free(keys);
}

void revisions_forget(struct revisions *revisions)
{
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++)
        while (revisions->dates[t].length)
            drop_keys(revisions, t, g_queue_peek_head(&revisions->dates[t]));
    g_clear_pointer(&revisions->cursor, cursor_free);
}

void revisions_free(struct revisions *revisions)
{
    if (!revisions)
        return;
    revisions_forget(revisions);
    if (revisions->database)
        revisions->database->close(revisions->database);
    g_free(revisions);
}

static struct keys *find_keys(const struct revisions *revisions, size_t table, int32_t date)
{
    for (const GList *link = revisions->dates[table].head; link; link = link->next)
        if (((struct keys *)link->data)->date == date)
            return link->data;
    return NULL;
}

static bool note_stored(struct revisions *revisions, const struct plant *plant, const char *name,
                        struct keys *keys, struct error *err)
{
    struct database *database = revisions->database ?: reader_open(plant->directory, err);
    struct snapshot *snapshot = database ? database->snapshot(database, err) : NULL;
    revisions->database = database;
    if (!snapshot)
        return false;
    bool ok = true;
    keys->position = snapshot->position;
    for (size_t t = 0; t < snapshot->table_count; t++) {
        if (strcmp(snapshot->table_names[t], name) != 0)
            continue;
        struct stored_table *table = snapshot->table(snapshot, t, err);
        ok = table && key_counts_note_stored(keys->counts, table, keys->date, err);
    }
    snapshot->release(snapshot);
    return ok;
}

static struct keys *keys_of(struct revisions *revisions, const struct plant *plant, size_t table,
                            int32_t date, struct error *err)
{
    GQueue *dates = &revisions->dates[table];
    struct keys *keys = find_keys(revisions, table, date);
    if (keys) {
        g_queue_remove(dates, keys);
        g_queue_push_head(dates, keys);
        return keys;
    }
    if (dates->length == DATES_KEPT)
        drop_keys(revisions, table, g_queue_peek_tail(dates));
    g_queue_push_head(dates, keys = g_new0(struct keys, 1));
    keys->date = date;
    if ((keys->counts = key_counts_new(KEY_COUNTS_MAX, err)) &&
        note_stored(revisions, plant, plant->schema->tables[table].name, keys, err))
        return keys;
    drop_keys(revisions, table, keys);
    return NULL;
}

static bool holds_rows(const struct record *record)
{
    return record->kind == RECORD_ROWS || record->kind == RECORD_RELAYED;
}

static void note_frame(struct revisions *revisions, const struct schema *schema,
                       const struct frame *frame, uint64_t position)
{
    FOR_EACH_RECORD (record, frame) {
        bool is_load = record->kind == RECORD_NOTICE && record->detail == NOTICE_LOADED;
        if (!is_load && !holds_rows(record))
            continue;
        struct keys *keys = find_keys(revisions, record->subject,
                                      is_load ? ((const struct notice_record *)record)->date
                                              : ((const struct rows_record *)record)->date);
        if (!keys || position < keys->position)
            continue;
        if (is_load || frame->schema_version > schema->version) {
            drop_keys(revisions, record->subject, keys);
            continue;
        }
        struct row_block block = record_block(record);
        key_counts_note_block(keys->counts, &schema->tables[block.table], &block, false);
    }
}

static size_t count_keys(const struct revisions *revisions)
{
    size_t count = 0;
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++)
        for (const GList *link = revisions->dates[t].head; link; link = link->next)
            count += key_counts_size(((const struct keys *)link->data)->counts);
    return count;
}

/* Gives false if that would take too long, or cannot be done. */
static bool read_journal(struct revisions *revisions, const struct schema *schema, uint64_t end)
{
    uint64_t unread = end - MIN(end, cursor_position(revisions->cursor));
    if (unread > JOURNAL_BYTES_MIN && unread > count_keys(revisions) * JOURNAL_BYTES_A_KEY)
        return false;
    struct error ignored;
    int64_t deadline = clock_steady_ns() + 10 * NS_PER_MS;
    for (struct frames frames; cursor_position(revisions->cursor) < end;) {
        enum cursor_result result = cursor_read(revisions->cursor, &frames, &ignored);
        if (result == CURSOR_END && clock_steady_ns() < deadline)
            continue; /* Another core is within a frame. */
        if (result != CURSOR_FRAMES)
            return false;
        FOR_EACH_FRAME (position, &frames)
            note_frame(revisions, schema, frames_at(&frames, position), position);
    }
    return true;
}

bool revisions_number(struct revisions *revisions, const struct plant *plant,
                      const struct ring *ring, struct record *first, const void *end,
                      struct error *err)
{
    uint64_t journal_end = ring->header->reserved;
    if (!revisions->cursor || revisions->ring != ring ||
        !read_journal(revisions, plant->schema, journal_end)) {
        revisions_forget(revisions);
        revisions->cursor = cursor_new(plant, revisions->ring = ring, false, journal_end);
    }
    for (const struct record *record = first; (const void *)record < end;
         record = record_next(record)) {
        const struct table_def *def =
            holds_rows(record) ? &plant->schema->tables[record->subject] : NULL;
        if (!def || !table_rev_column(def))
            continue;
        struct row_block block = record_block(record);
        struct keys *keys = keys_of(revisions, plant, block.table, block.date, err);
        if (!keys)
            return error_prefix(err, "rows of %s are stored without their rev", def->name);
        key_counts_note_block(keys->counts, def, &block, true);
    }
    return true;
}
