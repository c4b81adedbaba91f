#include "tp/publish/feed_revisions.h"

#include <glib.h>

#include "base/log.h"
#include "store/disk/tiers.h"
#include "tp/publish/key_counts.h"

#define DATES_KEPT 4
#define KEYS_OF_A_DATE (16 * MIB)
#define DATE_COUNT (CALENDAR_DATE_MAX - CALENDAR_DATE_MIN + 1)

struct day {
    int32_t date; /* Null while unused. */
    bool is_counted[SCHEMA_TABLES_MAX];
    struct key_counts *counts;
};

struct feed_revisions {
    const struct schema *_Atomic schema;
    _Atomic bool has_keyed, is_keyed[SCHEMA_TABLES_MAX];
    uint64_t position; /* Of what was read at the start. */

    _Atomic bool is_taken; /* The turn, which covers the rest. */
    struct day days[DATES_KEPT];
    uint8_t has_rows[SCHEMA_TABLES_MAX][DATE_COUNT / 8 + 1];
};

/* Gives whether the table's date had rows already. */
static bool mark_rows(struct feed_revisions *revisions, size_t table, int32_t date)
{
    if (date < CALENDAR_DATE_MIN || date > CALENDAR_DATE_MAX)
        return true;
    size_t at = date - CALENDAR_DATE_MIN;
    bool had_rows = revisions->has_rows[table][at / 8] >> at % 8 & 1;
    revisions->has_rows[table][at / 8] |= 1 << at % 8;
    return had_rows;
}

static struct day *find_day(struct feed_revisions *revisions, int32_t date)
{
    for (struct day *day = revisions->days; day < revisions->days + DATES_KEPT; day++)
        if (day->date == date)
            return day;
    return NULL;
}

/* The earliest date makes way, so loads of old captures never displace the current one. */
static struct day *begin_counting(struct feed_revisions *revisions, size_t table, int32_t date)
{
    struct day *day = find_day(revisions, date);
    if (!day) {
        day = revisions->days;
        for (struct day *other = day; other < revisions->days + DATES_KEPT; other++)
            day = other->date < day->date ? other : day;
        *day = (struct day){date, .counts = day->counts};
        key_counts_clear(day->counts);
    }
    day->is_counted[table] = true;
    return day;
}

static bool concerns(const struct feed_revisions *revisions, const struct record *record)
{
    return (record->kind == RECORD_ROWS ||
            (record->kind == RECORD_NOTICE && record->detail == NOTICE_LOADED)) &&
           record->subject < SCHEMA_TABLES_MAX && revisions->is_keyed[record->subject];
}

static void take_record(struct feed_revisions *revisions, const struct record *record,
                        bool is_of_packets, bool fills)
{
    size_t table = record->subject;
    int32_t date = record->kind == RECORD_ROWS ? ((const struct rows_record *)record)->date
                                               : ((const struct notice_record *)record)->date;
    struct day *day = !mark_rows(revisions, table, date) && is_of_packets
                          ? begin_counting(revisions, table, date)
                          : find_day(revisions, date);
    if (!day || !day->is_counted[table])
        return;
    if (record->kind != RECORD_ROWS) { /* A text load's keys never pass this way. */
        day->is_counted[table] = false;
        return;
    }
    struct row_block block = record_block(record);
    key_counts_note_block(day->counts, &revisions->schema->tables[table], &block, fills);
}

/* `writable` is NULL, or else the frame. */
static bool take_frame(struct feed_revisions *revisions, const struct frame *frame,
                       bool is_of_packets, struct frame *writable)
{
    if (LIKELY(!revisions || !revisions->has_keyed))
        return true;
    bool has_turn = false;
    FOR_EACH_RECORD (record, frame) {
        if (!concerns(revisions, record))
            continue;
        if (!has_turn && atomic_exchange(&revisions->is_taken, true))
            return false;
        has_turn = true;
        take_record(revisions, record, is_of_packets, writable);
    }
    if (has_turn)
        revisions->is_taken = false;
    if (has_turn && writable)
        writable->crc = frame_checksum(frame);
    return true;
}

bool feed_revisions_number(struct feed_revisions *revisions, struct frame *frame)
{
    return take_frame(revisions, frame, true, frame);
}

bool feed_revisions_note(struct feed_revisions *revisions, const struct frame *frame)
{
    return take_frame(revisions, frame, false, NULL);
}

void feed_revisions_replay(struct feed_revisions *revisions, const struct frame *frame,
                           uint64_t position)
{
    if (!revisions->has_keyed || position < revisions->position)
        return;
    bool is_queued = false;
    FOR_EACH_RECORD (record, frame)
        is_queued |= record->kind == RECORD_QUEUED;
    take_frame(revisions, frame, !is_queued, NULL);
}

void feed_revisions_set_schema(struct feed_revisions *revisions, const struct schema *schema)
{
    revisions->schema = schema;
    for (size_t t = 0; t < schema->table_count; t++)
        if (table_rev_column(&schema->tables[t]))
            revisions->has_keyed = revisions->is_keyed[t] = true;
}

/* At the start */

static bool read_table(struct feed_revisions *revisions, size_t number, struct stored_table *table,
                       bool is_wanted, struct error *err)
{
    for (size_t p = 0; p < table->partition_count; p++)
        mark_rows(revisions, number, table->partition_values[p]);
    if (!is_wanted || !table->partition_count)
        return true;
    int32_t date = table->partition_values[table->partition_count - 1];
    return key_counts_note_stored(begin_counting(revisions, number, date)->counts, table, date,
                                  err);
}

static bool read_stored(struct feed_revisions *revisions, const struct plant *plant,
                        const bool *is_fed, struct error *err)
{
    struct tiers *tiers = tiers_open(plant->directory, err);
    struct pin *pin = tiers ? tiers_pin(tiers, err) : NULL;
    struct snapshot *snapshot =
        pin ? tiers_snapshot((struct snapshot_sources){pin, .schema = plant->schema}, err) : NULL;
    bool ok = snapshot;
    for (size_t t = 0; ok && t < snapshot->table_count; t++) {
        int number = schema_find_table(plant->schema, snapshot->table_names[t]);
        if (number < 0 || !revisions->is_keyed[number] || plant->derived[number].query)
            continue;
        struct stored_table *table = snapshot->table(snapshot, t, err);
        ok = table && read_table(revisions, number, table, is_fed[number], err);
    }
    if (snapshot) {
        revisions->position = snapshot->position;
        snapshot->release(snapshot);
    }
    pin_release(pin);
    if (tiers)
        tiers_close(tiers);
    return ok;
}

struct feed_revisions *feed_revisions_open(const struct plant *plant, const bool *is_fed,
                                           struct error *err)
{
    struct feed_revisions *revisions = g_new0(struct feed_revisions, 1);
    for (struct day *day = revisions->days; day < revisions->days + DATES_KEPT; day++) {
        day->date = NULL_INT;
        if (!(day->counts = key_counts_new(KEYS_OF_A_DATE, err))) {
            feed_revisions_close(revisions);
            return NULL;
        }
    }
    feed_revisions_set_schema(revisions, plant->schema);
    bool needs_reading = false;
    for (size_t t = 0; t < plant->schema->table_count; t++)
        needs_reading |= revisions->is_keyed[t] && !plant->derived[t].query;
    if (needs_reading && !read_stored(revisions, plant, is_fed, err)) {
        /* The rows matter more than their numbers. */
        log_error("feeds' keyed rows get no rev until the next start: %s", err->text);
        memset(revisions->has_rows, 0xff, sizeof revisions->has_rows);
        for (struct day *day = revisions->days; day < revisions->days + DATES_KEPT; day++)
            day->date = NULL_INT;
    }
    return revisions;
}

void feed_revisions_close(struct feed_revisions *revisions)
{
    for (size_t d = 0; revisions && d < DATES_KEPT; d++)
        key_counts_free(revisions->days[d].counts);
    g_free(revisions);
}
