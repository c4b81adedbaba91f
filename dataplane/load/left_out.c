#include "dataplane/load/left_out.h"

#include <errno.h>
#include <glib.h>

#include "dataplane/feeds/top_quote.h"
#include "tp/reader.h"

#define BATCH_ROWS (8 * MIB) /* Compared at a time, which bounds the memory. */
#define AHEAD 16

struct wanted {
    int64_t time, seq; /* `seq` is null if the table has none. */
    symbol_id symbol;
    uint32_t place : 28; /* In its batch. */
    bool is_stored : 1, is_suspect : 1, needs_new_symbol : 1;
    bool has_stored_twin : 1; /* The stored row that another has taken may be this one. */
};

/* A table's rows of one date. */
struct wanted_rows {
    struct wanted *all; /* In order. */
    size_t count;
    uint32_t *starts; /* Of each equal step of time, and one more. */
    int step_bits;
    GArray *symbols; /* A byte for each: whether it may have stored rows. */
};

struct left_out {
    const struct plant *plant;
    const struct dates *dates;
    struct database *database;
    GHashTable *batch;            /* By table_date(), arrays of struct wanted. */
    uint64_t batch_first, number; /* Rows are numbered as they are decoded. */
    GArray *missing;              /* A bit for each. */
    GArray *prints;               /* Of each frame, to be sure that both decodings agree. */
    size_t frames_added;
    struct left_out_counts counts;
    int doubted_table; /* That of the quotes, once a book has been in doubt; else -1. */
    uint64_t ticket;
    bool needs_revs; /* The frame in the builder. */
    struct builder builder;
};

/* No count shows the lack of an optional table, or of one for a book's quotes. */
static bool has_uncounted_table(const struct feed_ledger *feed, const struct schema *schema)
{
    for (size_t t = BUILTIN_CORRECTION + 1; t < BUILTIN_TABLE_COUNT; t++)
        if (schema_find_table(schema, builtin_tables[t].name) >= 0)
            return true;
    struct binding quotes;
    top_quote_bind(&quotes, schema);
    return quotes.bound && !(feed->tables[quotes.shape.table / 64] >> quotes.shape.table % 64 & 1);
}

bool may_have_left_out(const struct feed_ledger *before, const struct feed_ledger *after,
                       const struct schema *schema)
{
    for (size_t d = 0; d < before->day_count; d++) {
        const uint64_t *counts = before->days[d].tally.counts;
        if (after->days[d].tally.counts[COUNT_DUPLICATE] > counts[COUNT_DUPLICATE] &&
            (counts[COUNT_NO_TABLE] || counts[COUNT_UNLISTED] || counts[COUNT_FILTERED] ||
             has_uncounted_table(before, schema)))
            return true;
    }
    return false;
}

struct left_out *left_out_new(const struct plant *plant, const struct dates *dates,
                              struct error *err)
{
    struct database *database = reader_open(plant->directory, err);
    if (!database)
        return NULL;
    struct left_out *left_out = g_aligned_alloc0(1, sizeof *left_out, CACHE_LINE);
    left_out->plant = plant;
    left_out->dates = dates;
    left_out->doubted_table = -1;
    left_out->database = database;
    left_out->batch = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    left_out->missing = g_array_new(false, true, sizeof(uint64_t));
    left_out->prints = g_array_new(false, false, sizeof(uint32_t));
    return left_out;
}

void left_out_free(struct left_out *left_out)
{
    if (!left_out)
        return;
    left_out->database->close(left_out->database);
    g_hash_table_unref(left_out->batch);
    g_array_unref(left_out->missing);
    g_array_unref(left_out->prints);
    g_aligned_free(left_out);
}

/* Looking for rows */

static void *table_date(size_t table, int32_t date)
{
    return GSIZE_TO_POINTER(table << 32 | (uint32_t)date);
}

static int column_of_type(const struct table_def *def, const char *name, enum type type)
{
    int c = table_find_column(def, name);
    return c >= 0 && def->columns[c].type == type && !def->columns[c].is_list ? c : -1;
}

/* Of equal rows, those found to be stored are the first. */
static int in_order(const void *left, const void *right)
{
    const struct wanted *a = left, *b = right;
    return a->time != b->time       ? (a->time > b->time) - (a->time < b->time)
           : a->symbol != b->symbol ? (a->symbol > b->symbol) - (a->symbol < b->symbol)
           : a->seq != b->seq       ? (a->seq > b->seq) - (a->seq < b->seq)
                                    : b->is_stored - a->is_stored;
}

static size_t step_of(const struct wanted_rows *rows, int64_t time)
{
    return ((uint64_t)time - rows->all->time) >> rows->step_bits;
}

/* Most captures are in order of time, which leaves only the ties to sort. */
static void put_in_order(struct wanted *all, size_t count)
{
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && all[end].time == all[first].time)
            end++;
        if (end < count && all[end].time < all[first].time)
            first = 0, end = count;
        if (end - first > 1)
            qsort(all + first, end - first, sizeof *all, in_order);
    }
}

static void index_by_time(struct wanted_rows *rows)
{
    const int64_t latest = rows->all[rows->count - 1].time;
    while (step_of(rows, latest) > rows->count)
        rows->step_bits++;
    rows->starts = g_new(uint32_t, step_of(rows, latest) + 2);
    size_t step = 0;
    for (size_t r = 0; r < rows->count; r++)
        while (step <= step_of(rows, rows->all[r].time))
            rows->starts[step++] = r;
    rows->starts[step] = rows->count;
}

/* Its time is within theirs. */
static struct wanted *first_from(const struct wanted_rows *rows, struct wanted least)
{
    const uint32_t *start = rows->starts + step_of(rows, least.time);
    struct wanted *first = rows->all + start[0];
    for (size_t count = start[1] - start[0]; count; count /= 2)
        if (in_order(&first[count / 2], &least) < 0)
            first += count / 2 + 1, count--;
    return first;
}

static bool may_be(const struct wanted *row, struct wanted stored)
{
    return row->time == stored.time && row->symbol == stored.symbol &&
           (stored.seq == NULL_LONG || row->seq == stored.seq);
}

/* Each stored row stands for one of the captures'. One with no `seq` may stand for any. */
static void match(const struct wanted_rows *rows, struct wanted stored)
{
    struct wanted *end = rows->all + rows->count, *row = first_from(rows, stored);
    while (row < end && row->is_stored && may_be(row, stored))
        row++;
    if (row < end && may_be(row, stored)) {
        row->is_stored = true;
        while (++row < end && may_be(row, stored) && !row->has_stored_twin)
            row->has_stored_twin = true;
        return;
    }
    for (row = first_from(rows, (struct wanted){stored.time, NULL_LONG, .is_stored = true});
         row < end && row->time == stored.time; row++) {
        if (stored.seq != NULL_LONG && row->seq != NULL_LONG && row->seq != stored.seq)
            continue;
        row->is_suspect = true;
        if (row->symbol != SYMBOL_NONE)
            rows->symbols->data[row->symbol] = true; /* Under another name. */
    }
}

static bool spans(const struct wanted_rows *rows, int64_t time)
{
    return rows->all->time <= time && time <= rows->all[rows->count - 1].time;
}

/* Rows that are parted by symbol leap through time, so each search would wait for memory. */
static void fetch_ahead(const struct wanted_rows *rows, const int64_t *times)
{
    if (spans(rows, times[AHEAD]))
        __builtin_prefetch(rows->starts + step_of(rows, times[AHEAD]));
    if (spans(rows, times[AHEAD / 2])) {
        const struct wanted *first = rows->all + rows->starts[step_of(rows, times[AHEAD / 2])];
        __builtin_prefetch(first, 1);
        __builtin_prefetch((const char *)first + CACHE_LINE, 1);
    }
}

static bool match_slice(const struct wanted_rows *rows, const struct table_def *def,
                        struct slice *slice, struct error *err)
{
    struct column times, syms, seqs = {FORM_ABSENT};
    const int seq = column_of_type(def, "seq", TYPE_LONG);
    if (!slice->ops->column(slice, COLUMN_TIME, &times, err) ||
        !slice->ops->column(slice, COLUMN_SYM, &syms, err) ||
        (seq >= 0 && !slice->ops->column(slice, seq, &seqs, err)))
        return false;
    g_array_set_size(rows->symbols, symbol_count());
    for (size_t r = 0; times.form == FORM_PLAIN && r < slice->rows; r++) {
        struct wanted stored = {
            ((const int64_t *)times.data)[r],
            seqs.form == FORM_PLAIN ? ((const int64_t *)seqs.data)[r] : NULL_LONG,
            .symbol = syms.form == FORM_CODES32 ? syms.domain->ids[((const uint32_t *)syms.data)[r]]
                      : syms.form == FORM_CODES64
                          ? syms.domain->ids[((const int64_t *)syms.data)[r]]
                          : SYMBOL_NULL,
        };
        rows->symbols->data[stored.symbol] = true;
        if (!spans(rows, stored.time))
            continue;
        if (r + AHEAD < slice->rows)
            fetch_ahead(rows, (const int64_t *)times.data + r);
        match(rows, stored);
    }
    return true;
}

static bool match_date(const struct wanted_rows *rows, struct snapshot *snapshot, const char *name,
                       int32_t date, struct error *err)
{
    size_t t = 0;
    while (t < snapshot->table_count && strcmp(snapshot->table_names[t], name) != 0)
        t++;
    if (t == snapshot->table_count)
        return true;
    struct stored_table *table = snapshot->table(snapshot, t, err);
    ptrdiff_t index = table ? table_find_date(table, date) : 0;
    struct partition *partition = table && index >= 0 ? table->open(table, index, err) : NULL;
    if (!partition)
        return index < 0;
    bool ok = true;
    for (size_t s = 0; ok && s < partition->slice_count; s++)
        ok = match_slice(rows, table->def, partition->slices[s], err);
    partition->release(partition);
    return ok;
}

static void note_missing(struct left_out *left_out, const struct wanted_rows *rows, bool is_adopted)
{
    for (const struct wanted *row = rows->all; row < rows->all + rows->count; row++) {
        uint64_t number = left_out->batch_first + row->place;
        if (row->is_stored)
            continue;
        if (row->is_suspect || row->has_stored_twin ||
            (row->needs_new_symbol && rows->symbols->data[row->symbol])) {
            left_out->counts.withheld++;
        } else if (is_adopted) {
            left_out->counts.adopted++;
        } else {
            g_array_index(left_out->missing, uint64_t, number / 64) |= UINT64_C(1) << number % 64;
            left_out->counts.missing++;
        }
    }
}

static bool compare_date(struct left_out *left_out, struct snapshot *snapshot, size_t table,
                         int32_t date, const GArray *wanted, struct error *err)
{
    const char *name = left_out->plant->schema->tables[table].name;
    g_autoptr(GArray) symbols = g_array_new(false, true, 1);
    g_array_set_size(symbols, symbol_count());
    struct wanted_rows rows = {(struct wanted *)wanted->data, wanted->len, .symbols = symbols};
    put_in_order(rows.all, rows.count);
    index_by_time(&rows);
    bool ok = match_date(&rows, snapshot, name, date, err);
    note_missing(left_out, &rows, dates_adopted_has(left_out->dates, name, date));
    g_free(rows.starts);
    return ok;
}

static bool compare_batch(struct left_out *left_out, struct error *err)
{
    struct snapshot *snapshot = left_out->database->snapshot(left_out->database, err);
    bool ok = snapshot;
    g_array_set_size(left_out->missing, left_out->number / 64 + 1);
    GHashTableIter each;
    g_hash_table_iter_init(&each, left_out->batch);
    for (void *key, *rows; ok && g_hash_table_iter_next(&each, &key, &rows);)
        ok = compare_date(left_out, snapshot, (size_t)key >> 32, (int32_t)(size_t)key, rows, err);
    if (snapshot)
        snapshot->release(snapshot);
    g_hash_table_remove_all(left_out->batch);
    left_out->batch_first = left_out->number;
    return ok;
}

/* Of that column's cell in the block's rows, or 0 if they have none. */
static size_t offset_of(const struct row_block *block, const struct table_def *def, int column)
{
    size_t offset = 0;
    for (int c = 0; c <= column && (size_t)c / 64 < block->word_count; c++) {
        if (!(block->columns[c / 64] >> c % 64 & 1))
            continue;
        if (c == column)
            return offset;
        offset += cell_width(&def->columns[c]);
    }
    return 0;
}

static void note_block(struct left_out *left_out, const struct row_block *block)
{
    const struct table_def *def = &left_out->plant->schema->tables[block->table];
    const size_t seq = offset_of(block, def, column_of_type(def, "seq", TYPE_LONG));
    const bool needs_new_symbol = table_is_keyed(def) || block->table == left_out->doubted_table;
    void *key = table_date(block->table, block->date);
    GArray *rows = g_hash_table_lookup(left_out->batch, key);
    if (!rows)
        g_hash_table_insert(left_out->batch, key,
                            rows = g_array_new(false, false, sizeof(struct wanted)));
    for (size_t r = 0, length; r < block->count; r++) {
        const uint8_t *row = block->rows + r * block->stride;
        const char *symbol = cell_symbol_text(row, row + ROW_SYM_OFFSET, &length);
        struct wanted wanted = {
            load_i64(row + ROW_TIME_OFFSET),      seq ? load_i64(row + seq) : NULL_LONG,
            symbol_intern(symbol, length),        left_out->number++ - left_out->batch_first,
            .needs_new_symbol = needs_new_symbol,
        };
        wanted.is_suspect = wanted.symbol == SYMBOL_NONE;
        g_array_append_val(rows, wanted);
    }
}

/* Of its rows' times and symbols. */
static uint32_t fingerprint(const struct frame *frame)
{
    uint32_t crc = 0;
    FOR_EACH_RECORD (record, frame) {
        struct row_block block =
            record->kind == RECORD_ROWS ? record_block(record) : (struct row_block){0};
        for (size_t r = 0; r < block.count; r++)
            crc = crc32c(crc, block.rows + r * block.stride, ROW_SYM_OFFSET + sizeof(uint64_t));
    }
    return crc;
}

/* A book that has missed a message quotes at other times than a sound one: while it is in doubt,
 * and once more when it is mended. The rows need not show it, since `cond` is optional. */
static bool shows_doubt(const struct frame *frame)
{
    bool has_books = false, has_missed = false;
    FOR_EACH_RECORD (record, frame) {
        has_books |= record->kind == RECORD_KEPT;
        if (record->kind != RECORD_COUNTS)
            continue;
        const struct counts_record *counts = (const struct counts_record *)record;
        for (size_t e = 0; e < (record->size - sizeof *counts) / sizeof *counts->entries; e++)
            has_missed |= counts->entries[e].count == COUNT_DOUBTFUL_QUOTES ||
                          counts->entries[e].count == COUNT_LATE;
    }
    return has_books && has_missed;
}

bool left_out_survey(struct left_out *left_out, const struct frame *frame, struct error *err)
{
    g_array_append_vals(left_out->prints, &(uint32_t){fingerprint(frame)}, 1);
    if (left_out->doubted_table < 0 && shows_doubt(frame)) {
        struct binding quotes;
        top_quote_bind(&quotes, left_out->plant->schema);
        left_out->doubted_table = quotes.bound ? quotes.shape.table : -1;
    }
    FOR_EACH_RECORD (record, frame) {
        struct row_block block =
            record->kind == RECORD_ROWS ? record_block(record) : (struct row_block){0};
        if (block.count)
            note_block(left_out, &block);
    }
    return left_out->number - left_out->batch_first < BATCH_ROWS || compare_batch(left_out, err);
}

bool left_out_end_survey(struct left_out *left_out, struct left_out_counts *counts,
                         struct error *err)
{
    if (!compare_batch(left_out, err))
        return false;
    *counts = left_out->counts;
    left_out->number = 0;
    if (!counts->missing || history_is_all_there(left_out->plant))
        return true;
    error_format(err, ENOTSUP, "part of the history is away, and may have them");
    return false;
}

/* Adding them */

static void copy_missing(struct left_out *left_out, const struct record *record)
{
    const struct row_block block = record_block(record);
    struct row_shape shape = {block.table, block.stride, block.word_count, {{0}}};
    memcpy(shape.columns.words, block.columns, block.word_count * sizeof *block.columns);
    const bool is_keyed = table_is_keyed(&left_out->plant->schema->tables[block.table]);
    const uint8_t *row = block.rows, *end = (const uint8_t *)record_next(record);
    for (size_t left = block.count; left; left--, row += block.stride) {
        uint64_t number = left_out->number++;
        if (!(g_array_index(left_out->missing, uint64_t, number / 64) >> number % 64 & 1))
            continue;
        size_t size = left > 1 ? block.stride : end - row;
        memcpy(builder_row(&left_out->builder, &shape, block.date, !is_keyed), row, size);
        left_out->needs_revs |= is_keyed;
        builder_keep_row(&left_out->builder, size);
    }
    builder_close_block(&left_out->builder);
}

/* Their messages have been counted already. */
static void count_rows(struct builder *builder, const struct counts_record *model)
{
    struct counts_record *counts =
        builder_record(builder, RECORD_COUNTS, LINE_LOAD, model->record.subject,
                       sizeof *counts + sizeof *counts->entries);
    counts->date = model->date;
    counts->arrival_date = model->arrival_date;
    counts->time_max = model->time_max;
    counts->entries[0] = (struct count_entry){COUNT_ROWS, builder->rows};
    builder->rows = 0;
}

bool left_out_add(struct left_out *left_out, struct link *link, const struct frame *frame,
                  struct error *err)
{
    struct builder *builder = &left_out->builder;
    size_t index = left_out->frames_added++;
    if (index >= left_out->prints->len ||
        g_array_index(left_out->prints, uint32_t, index) != fingerprint(frame))
        return error_set(err, "a file or a selection changed meanwhile; run the load again");
    builder_reset(builder);
    left_out->needs_revs = false;
    FOR_EACH_RECORD (record, frame) {
        if (record->kind == RECORD_ROWS)
            copy_missing(left_out, record);
        else if (record->kind == RECORD_COUNTS && builder->rows)
            count_rows(builder, (const struct counts_record *)record);
    }
    return builder_size(builder) == sizeof(struct frame) ||
           (left_out->ticket = (left_out->needs_revs ? link_push_numbered : link_push)(
                link, builder, frame->schema_version, NULL, err));
}

bool left_out_end_adding(struct left_out *left_out, struct link *link, struct error *err)
{
    return link_await_disk(link, left_out->ticket, NULL, err);
}
