#include "tp/publish/revisions.h"

#define XXH_INLINE_ALL
#include <glib.h>
#include <math.h>
#include <xxhash.h>

#include "base/clock.h"
#include "store/walk.h"
#include "tp/journal/cursor.h"
#include "tp/reader.h"

#define DATES_KEPT 4 /* For each table. */
#define BATCH_ROWS 4096
/* Past so much unread journal, it is quicker to read the table again. */
#define JOURNAL_BYTES_MIN (16 * MIB)
#define JOURNAL_BYTES_A_KEY 256

struct slot {
    XXH128_hash_t key; /* Its low word is odd, unless the slot is empty. */
    int64_t next;
};

/* Of one table and date. */
struct keys {
    int32_t date;
    uint64_t position; /* Of the snapshot that it began from. */
    struct slot *slots;
    size_t mask, count;
};

struct revisions {
    struct database *database;
    const struct ring *ring;
    struct cursor *cursor; /* NULL while nothing is remembered. */
    GString *key;
    GQueue dates[SCHEMA_TABLES_MAX]; /* The last used first. */
    size_t key_count;
};

struct revisions *revisions_new(void)
{
    struct revisions *revisions = g_new0(struct revisions, 1);
    revisions->key = g_string_new("");
    return revisions;
}

static void drop_keys(struct revisions *revisions, size_t table, struct keys *keys)
{
    g_queue_remove(&revisions->dates[table], keys);
    revisions->key_count -= keys->count;
    g_free(keys->slots);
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
    g_string_free(revisions->key, true);
    g_free(revisions);
}

static struct keys *find_keys(const struct revisions *revisions, size_t table, int32_t date)
{
    for (const GList *link = revisions->dates[table].head; link; link = link->next)
        if (((struct keys *)link->data)->date == date)
            return link->data;
    return NULL;
}

static struct slot *find_slot(const struct keys *keys, XXH128_hash_t key)
{
    for (size_t at = key.high64;; at++) {
        struct slot *slot = &keys->slots[at & keys->mask];
        if (!slot->key.low64 || XXH128_isEqual(slot->key, key))
            return slot;
    }
}

static void grow(struct keys *keys)
{
    g_autofree struct slot *old = keys->slots;
    size_t old_count = old ? keys->mask + 1 : 0;
    keys->mask = MAX(2 * old_count, 256) - 1;
    keys->slots = g_new0(struct slot, keys->mask + 1);
    for (size_t at = 0; at < old_count; at++)
        if (old[at].key.low64)
            *find_slot(keys, old[at].key) = old[at];
}

/* Notes a version of the key that has been spelled, and gives its number: `rev`, or the next. */
static int64_t note_version(struct revisions *revisions, struct keys *keys, int64_t rev)
{
    XXH128_hash_t key = XXH3_128bits(revisions->key->str, revisions->key->len);
    key.low64 |= 1;
    g_string_truncate(revisions->key, 0);
    if (4 * keys->count >= 3 * keys->mask)
        grow(keys);
    struct slot *slot = find_slot(keys, key);
    if (!slot->key.low64) {
        slot->key = key;
        keys->count++;
        revisions->key_count++;
    }
    rev = rev != NULL_LONG ? rev : slot->next;
    slot->next = MIN(llabs(rev), INT64_MAX - 1) + 1; /* A negative one withdraws its key. */
    return rev;
}

/* Spelling a key, alike from a packed row and from columns */

static void spell_text(GString *key, const char *text, size_t length)
{
    g_string_append_len(key, text, length);
    g_string_append_c(key, 0);
}

static void spell_symbol(GString *key, symbol_id symbol)
{
    spell_text(key, symbol_text(symbol), symbol_length(symbol));
}

static void spell_size(GString *key, size_t size)
{
    g_string_append_len(key, (const char *)&size, sizeof size);
}

/* `value` is NULL for a null. */
static void spell_plain(GString *key, enum type type, const uint8_t *value)
{
    if (!value || (type == TYPE_REAL && isnan(load_f32(value))) ||
        (type_info[type].storage == TYPE_FLOAT && isnan(load_f64(value))))
        value = type_info[type].null;
    g_string_append_len(key, (const char *)value, type_width(type));
}

static void spell_symbol_cell(GString *key, const uint8_t *row, const uint8_t *cell)
{
    size_t length = 0;
    const char *text = cell ? cell_symbol_text(row, cell, &length) : "";
    spell_text(key, text, length);
}

/* `cell` is NULL where the row lacks the column. */
static void spell_cell(GString *key, const struct column_def *def, const uint8_t *row,
                       const uint8_t *cell)
{
    if (!def->is_list)
        return def->type == TYPE_SYMBOL ? spell_symbol_cell(key, row, cell)
                                        : spell_plain(key, def->type, cell);
    uint64_t list = cell ? load_u64(cell) : 0;
    const uint8_t *items = row + cell_offset(list);
    spell_size(key, cell_count(list));
    for (size_t i = 0; cell_type(list) == TYPE_SYMBOL && i < cell_count(list); i++)
        spell_symbol_cell(key, row, items + i * sizeof list);
    if (cell_count(list) && cell_type(list) != TYPE_SYMBOL)
        g_string_append_len(key, (const char *)items,
                            cell_count(list) * type_width(cell_type(list)));
}

static void spell_stored(GString *key, const struct column_def *def, const struct column *column,
                         size_t row)
{
    const uint8_t *data = column->form == FORM_ABSENT ? NULL : column->data;
    if (!def->is_list && def->type == TYPE_SYMBOL)
        return spell_symbol(key, data ? column_symbol_at(column, row) : SYMBOL_NULL);
    if (!def->is_list)
        return spell_plain(key, def->type, data ? data + row * type_width(def->type) : NULL);
    struct list_cell list = data ? ((const struct list_cell *)data)[row] : (struct list_cell){0};
    enum type type = abs(list.type);
    spell_size(key, list.count);
    for (size_t i = 0; type == TYPE_SYMBOL && i < list.count; i++)
        spell_symbol(key, column_symbol(column, load_u32(column->items + list.offset + 4 * i)));
    if (list.count && type != TYPE_SYMBOL)
        g_string_append_len(key, (const char *)column->items + list.offset,
                            list.count * type_width(type));
}

/* From a snapshot */

static bool note_partition(struct revisions *revisions, struct keys *keys,
                           const struct table_def *def, struct partition *partition,
                           struct error *err)
{
    struct walk *walk = walk_new(def, partition, WALK_BY_PLACE, BATCH_ROWS, err);
    size_t rev_column = table_rev_column(def);
    bool ok = walk;
    for (struct batch batch; ok && (ok = walk_next(walk, &batch, err)) && batch.rows;) {
        const struct column *revs = &batch.columns[rev_column];
        for (size_t row = batch.first; row < batch.first + batch.rows; row++) {
            for (size_t c = 0; c < def->column_count; c++)
                if (def->columns[c].is_key)
                    spell_stored(revisions->key, &def->columns[c], &batch.columns[c], row);
            note_version(revisions, keys,
                         rev_column && revs->form == FORM_PLAIN ? ((const int64_t *)revs->data)[row]
                                                                : NULL_LONG);
        }
    }
    walk_free(walk);
    return ok;
}

static bool note_table(struct revisions *revisions, struct keys *keys, struct stored_table *table,
                       struct error *err)
{
    for (size_t p = 0; p < table->partition_count; p++) {
        if (table->partition_values[p] != keys->date)
            continue;
        struct partition *partition = table->open(table, p, err);
        if (!partition)
            return false;
        bool ok = note_partition(revisions, keys, table->def, partition, err);
        partition->release(partition);
        return ok;
    }
    return true;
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
        ok = table && note_table(revisions, keys, table, err);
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
    if (note_stored(revisions, plant, plant->schema->tables[table].name, keys, err))
        return keys;
    drop_keys(revisions, table, keys);
    return NULL;
}

/* From packed rows */

static bool block_has(const struct row_block *block, size_t column)
{
    return column / 64 < block->word_count && block->columns[column / 64] >> column % 64 & 1;
}

/* `numbered` is NULL, or else the block's rows, to write the numbers in. */
static void note_block(struct revisions *revisions, struct keys *keys, const struct table_def *def,
                       const struct row_block *block, uint8_t *numbered)
{
    struct key_cell {
        const struct column_def *def;
        ptrdiff_t offset; /* Negative for none. */
    } cells[SCHEMA_COLUMNS_MAX];
    size_t count = 0, rev_column = table_rev_column(def), rev_offset = 0;
    for (size_t c = 0, offset = 0; c < def->column_count; c++) {
        bool is_there = block_has(block, c);
        if (def->columns[c].is_key)
            cells[count++] = (struct key_cell){&def->columns[c], is_there ? (ptrdiff_t)offset : -1};
        rev_offset = is_there && c == rev_column ? offset : rev_offset;
        offset += is_there ? cell_width(&def->columns[c]) : 0;
    }
    for (size_t at = 0; at < (size_t)block->count * block->stride; at += block->stride) {
        const uint8_t *row = block->rows + at;
        for (const struct key_cell *cell = cells; cell < cells + count; cell++)
            spell_cell(revisions->key, cell->def, row,
                       cell->offset < 0 ? NULL : row + cell->offset);
        int64_t rev =
            note_version(revisions, keys, rev_offset ? load_i64(row + rev_offset) : NULL_LONG);
        if (numbered && rev_offset)
            store_i64(numbered + at + rev_offset, rev);
    }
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
        note_block(revisions, keys, &schema->tables[block.table], &block, NULL);
    }
}

/* Gives false if that would take too long, or cannot be done. */
static bool read_journal(struct revisions *revisions, const struct schema *schema, uint64_t end)
{
    if (end - MIN(end, cursor_position(revisions->cursor)) >
        MAX(JOURNAL_BYTES_MIN, revisions->key_count * JOURNAL_BYTES_A_KEY))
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
        note_block(revisions, keys, def, &block, (uint8_t *)block.rows);
    }
    return true;
}
