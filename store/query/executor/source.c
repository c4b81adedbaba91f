#include "store/query/executor/source.h"

#include <glib.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "store/query/kernels.h"
#include "store/query/lists.h"

#define PLACE_BITS 40

static int column_of_type(const struct source *source, const char *name, enum type one,
                          enum type other)
{
    int column = table_find_column(source->stored->def, name);
    enum type type = column < 0 ? TYPE_ANY : storage_of(source_type(source, column));
    return type == one || type == other ? column : COLUMN_NONE;
}

static void describe_stored(struct source *source)
{
    const struct stored_table *stored = source->stored;
    const struct table_def *def = stored->def;
    source->has_virtual =
        stored->partition_name && table_find_column(def, stored->partition_name) < 0;
    source->names = vector_new(TYPE_SYMBOL, def->column_count + source->has_virtual);
    if (source->has_virtual)
        source->names->symbols[0] = symbol_of(stored->partition_name);
    for (size_t c = 0; c < def->column_count; c++)
        source->names->symbols[c + source->has_virtual] = symbol_of(def->columns[c].name);
    source->symbol_column = column_of_type(source, "sym", TYPE_SYMBOL, TYPE_SYMBOL);
    source->time_column = column_of_type(source, "time", TYPE_LONG, TYPE_INT);
}

struct all_opened {
    size_t count;
    struct opened opened[];
};

static void close_opened(struct opened *opened)
{
    struct partition *partition = opened->partition ?: opened->ahead;
    if (partition)
        partition->release(partition);
    opened->partition = opened->ahead = NULL;
}

static void close_all(void *object)
{
    struct all_opened *all = object;
    for (size_t p = 0; p < all->count; p++) {
        __builtin_prefetch(all->opened[MIN(p + 8, all->count - 1)].partition, 1);
        close_opened(&all->opened[p]);
    }
    g_free(all);
}

struct source *source_new(struct value *table)
{
    struct source *source = scratch_new(1, sizeof *source);
    *source = (struct source){.table = table,
                              .symbol_column = COLUMN_NONE,
                              .time_column = COLUMN_NONE,
                              .pieces = growable_new()};
    if (table->type == VALUE_STORED) {
        source->stored = table->stored;
        describe_stored(source);
    } else {
        checked_rows(table->count);
        source->names = table->names;
    }
    size_t count = source->stored ? source->stored->partition_count : 1;
    source->chosen = range(0, count);
    struct all_opened *all = g_malloc0(sizeof *all + count * sizeof *all->opened);
    all->count = count;
    source->opened = all->opened;
    source->hold = hold_new(close_all, all, table);
    return source;
}

enum type source_type(const struct source *source, int column)
{
    if (column < 0)
        return column == COLUMN_PLACE ? TYPE_LONG : source->stored->partition_type;
    if (!source->stored) {
        const struct value *list = source->table->columns->items[column];
        return is_vector(list) ? list->type : TYPE_ANY;
    }
    const struct column_def *def = &source->stored->def->columns[column];
    return def->is_list ? TYPE_ANY : def->type;
}

static void read_partition_value(const struct source *source, size_t partition, void *out)
{
    const struct stored_table *stored = source->stored;
    convert_items(stored->partition_type, TYPE_INT, out,
                  &stored->partition_values[source->chosen->longs[partition]], 1);
}

struct value *source_partition_values(const struct source *source)
{
    struct value *values = vector_new(TYPE_INT, source->chosen->count);
    for (int64_t p = 0; p < values->count; p++)
        values->ints[p] = source->stored->partition_values[source->chosen->longs[p]];
    return convert(source->stored->partition_type, values);
}

void source_choose(struct source *source, struct value *places)
{
    assert(!source->piece_count);
    for (int64_t p = 0; p < source->chosen->count; p++) {
        source_close(source, p);
        source->opened[p].has_pieces = false;
    }
    source->chosen = gather(source->chosen, places);
}

static int by_first_place(const void *x, const void *y)
{
    int64_t a = (*(struct slice *const *)x)->place_min, b = (*(struct slice *const *)y)->place_min;
    return (a > b) - (a < b);
}

static struct slice *const *slices_by_place(const struct partition *partition)
{
    struct slice *const *slices = partition->slices;
    size_t count = partition->slice_count;
    for (size_t i = 1; !partition->in_order && i < count; i++)
        if (by_first_place(&slices[i - 1], &slices[i]) > 0) {
            struct slice **sorted = scratch_new(count, sizeof *sorted);
            qsort(memcpy(sorted, slices, count * sizeof *sorted), count, sizeof *sorted,
                  by_first_place);
            return sorted;
        }
    return slices;
}

/* Only the RDB's shards may overlap, for no two of them hold the same symbol. */
static bool keeps_symbols_in_order(const struct piece *pieces, size_t count)
{
    enum { SHARDS_SEEN = 64 };
    int64_t shard_end[SHARDS_SEEN] = {0}, other_end = 0, end = 0;
    for (size_t i = 0; i < count; i++) {
        const struct slice *slice = pieces[i].slice;
        bool is_shard = slice->tier == TIER_RDB && slice->shard >= 0 && slice->shard < SHARDS_SEEN;
        int64_t *own_end = is_shard ? &shard_end[slice->shard] : &other_end;
        if (i && slice->place_min < (is_shard ? MAX(*own_end, other_end) : end))
            return false;
        *own_end = MIN(slice->place_max, INT64_MAX - 1) + 1;
        end = MAX(end, *own_end);
    }
    return true;
}

static struct partition *open_stored(struct source *source, size_t index, struct error *err)
{
    return source->stored->open(source->stored, source->chosen->longs[index], err);
}

const struct opened *source_open(struct source *source, size_t index)
{
    struct opened *opened = &source->opened[index];
    if (opened->partition || (opened->has_pieces && !source->stored))
        return opened;
    struct error err;
    if (source->stored && !opened->ahead) {
        statement_check();
        if (!(opened->ahead = open_stored(source, index, &err)))
            raise_failure("read", &err);
    }
    struct partition *partition = opened->ahead;
    size_t count = partition ? partition->slice_count : 1;
    struct slice *const *slices = partition ? slices_by_place(partition) : NULL;
    bool is_again = opened->has_pieces;
    if (!is_again) {
        growable_reserve(&source->pieces, (source->piece_count + count + 1) * sizeof(struct piece));
        *opened = (struct opened){NULL, NULL, source->piece_count, count, true, true};
        source->piece_count += count;
    }
    assert(count == opened->piece_count);
    opened->partition = partition;
    opened->ahead = NULL;
    struct piece *pieces = (struct piece *)source->pieces.data + opened->first_piece;
    static _Atomic uint64_t serials = 1;
    uint64_t serial = atomic_fetch_add_explicit(&serials, count, memory_order_relaxed);
    for (size_t i = 0; i < count; i++)
        pieces[i] =
            (struct piece){slices ? slices[i] : NULL, index,
                           .is_scanned = is_again && pieces[i].is_scanned, .serial = serial + i};
    if (partition && !partition->in_order)
        opened->symbols_in_order = keeps_symbols_in_order(pieces, count);
    return opened;
}

void source_close(struct source *source, size_t partition)
{
    close_opened(&source->opened[partition]);
}

#define BATCH_MAX ((size_t)1024)
#define OPENS_IN_TASK ((size_t)16)

struct opening {
    struct source *source;
    size_t first, end;
};

static void open_task(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct opening *job = context;
    struct error ignored; /* It comes again when the partition is asked for. */
    for (size_t p = job->first + task * OPENS_IN_TASK, end = MIN(job->end, p + OPENS_IN_TASK);
         p < end; p++) {
        struct opened *opened = &job->source->opened[p];
        if (!opened->partition && !opened->ahead)
            opened->ahead = open_stored(job->source, p, &ignored);
    }
}

size_t source_open_batch(struct source *source, size_t first, int64_t rows)
{
    size_t most = MIN((size_t)source->chosen->count, first + BATCH_MAX), end = first;
    if (!source->stored)
        return source_open(source, first), most;
    for (; end < most && rows > 0; end++) {
        const struct opened *opened = &source->opened[end];
        if (most - end > OPENS_IN_TASK && !opened->partition && !opened->ahead)
            statement_parallel((most - end + OPENS_IN_TASK - 1) / OPENS_IN_TASK, open_task,
                               &(struct opening){source, end, most});
        __builtin_prefetch(source->opened[MIN(end + 8, most - 1)].ahead);
        rows -= source_open(source, end)->partition->rows;
    }
    return end;
}

static void advise(const struct source *source, const struct slice *slice, int index,
                   struct column column, int advice)
{
    if (!column.is_mapped || column.form == FORM_LISTS)
        return;
    size_t width = column.form == FORM_CODES64 ? 8 : type_width(source_type(source, index));
    uintptr_t start = align_up((uintptr_t)column.data, 4 * KIB);
    uintptr_t end = align_down((uintptr_t)column.data + slice->rows * width, 4 * KIB);
    /* A huge page must lie whole within what is advised, and a file's first holds its header. */
    if (advice == MADV_HUGEPAGE)
        start = align_down((uintptr_t)column.data, 4 * KIB);
    if (end > start)
        madvise((void *)start, end - start, advice);
}

static NEVER_INLINE struct column ask_slice(const struct source *source, struct slice *slice,
                                            int index, const struct span *span)
{
    struct column column = {0};
    struct error err;
    bool done;
    struct bounds rows = {0};
    if (span && slice->ops->column_rows)
        rows = span->rows ? bounds_of_rows(span->rows, span->count)
                          : (struct bounds){span->first, span->first + span->count - 1};
    /* Codes are checked each time that a range is asked for, but only once for a whole column. */
    bool is_sparse = span && rows.max - rows.min > (int64_t)span->count * 16 + 4096 &&
                     !is_numeric(source_type(source, index));
    bool is_partial = span && slice->ops->column_rows && !is_sparse;
    if (is_partial)
        done =
            slice->ops->column_rows(slice, index, rows.min, rows.max - rows.min + 1, &column, &err);
    else
        done = slice->ops->column(slice, index, &column, &err);
    if (!done)
        raise_failure("read", &err);
    column.is_whole |= !is_partial;
    return column;
}

#define CHECKED_ROWS (128 * KIB)

/* A checksum covers a whole column of a slice, and a query pays only for the rows that it needs. So
 * one is tested if the slice is small, or is scanned and has its rows read by the block. */
static void check_piece(const struct piece *piece, size_t index, size_t rows_read)
{
    struct slice *slice = piece->slice;
    struct error err;
    if (slice->ops->check &&
        (slice->rows <= CHECKED_ROWS || (piece->is_scanned && rows_read >= BLOCK / 4)) &&
        !slice->ops->check(slice, index, &err))
        raise_failure("read", &err);
}

#define KNOWN_COLUMNS 128
/* From here on a column is worth reading from disk, and mapping, in huge pages. */
#define HUGE_ROWS_MIN (512 * KIB)

/* With the rows of `span` readable, or all of them if it is NULL. Each thread remembers the last
 * few, as a query asks for the same ones for every block and every symbol. */
ALWAYS_INLINE struct column column_of(const struct source *source, uint32_t number, int index,
                                      const struct span *span, size_t rows_read)
{
    static _Thread_local struct known_column {
        uint64_t serial;
        int index;
        struct column column;
    } known_columns[KNOWN_COLUMNS];
    const struct piece *piece = source_piece(source, number);
    if (!piece->slice)
        return (struct column){.form = FORM_PLAIN,
                               .data = source->table->columns->items[index]->data};
    if (!piece->slice->ops->column_rows) {
        struct column column;
        struct error err;
        if (!piece->slice->ops->column(piece->slice, index, &column, &err))
            raise_failure("read", &err);
        return column;
    }
    check_piece(piece, index, rows_read);
    struct known_column *known = &known_columns[(piece->serial * 29 + index) % KNOWN_COLUMNS];
    bool is_known = known->serial == piece->serial && known->index == index;
    if (is_known && known->column.is_whole)
        return known->column;
    *known =
        (struct known_column){piece->serial, index, ask_slice(source, piece->slice, index, span)};
    if (!is_known && piece->is_read_widely && piece->slice->rows >= HUGE_ROWS_MIN)
        advise(source, piece->slice, index, known->column, MADV_HUGEPAGE);
    return known->column;
}

void source_forget(const struct source *source, size_t partition, int index)
{
    const struct opened *opened = &source->opened[partition];
    for (uint32_t p = opened->first_piece; p < opened->first_piece + opened->piece_count; p++) {
        struct slice *slice = source_piece(source, p)->slice;
        if (slice->rows)
            advise(source, slice, index,
                   ask_slice(source, slice, index, &(struct span){.count = 1}), MADV_DONTNEED);
    }
}

const struct symbol_run *slice_runs(struct slice *slice, size_t *count)
{
    const struct symbol_run *runs;
    struct error err;
    if (!slice->ops->runs(slice, &runs, count, &err))
        raise_failure("read", &err);
    return runs;
}

static const struct symbol_run *run_at(const struct symbol_run *runs, size_t count, uint32_t row)
{
    for (; count > 1; count -= count / 2)
        runs += runs[count / 2].first <= row ? count / 2 : 0;
    return runs;
}

KERNEL static bool rows_rise(const uint32_t *rows, size_t count)
{
    uint32_t falls = 0;
    for (size_t i = 1; i < count; i++)
        falls |= rows[i] < rows[i - 1];
    return !falls;
}

#define FILLED_AT_ONCE 8

/* The index gives the symbols without their column being read. False for rows that are scattered.
 */
static bool read_runs(struct slice *slice, const struct span *span, symbol_id *out)
{
    const uint32_t *rows = span->rows;
    if (rows && (span->count < 64 || rows[span->count - 1] - rows[0] > span->count * 16 ||
                 !rows_rise(rows, span->count)))
        return false;
    size_t count;
    const struct symbol_run *run = slice_runs(slice, &count);
    run = run_at(run, count, span_row(span, 0));
    for (size_t at = 0, end; at < span->count; at = end, run++) {
        uint32_t stop = run->first + run->count;
        symbol_id symbol = run->symbol;
        end = rows ? at : MIN(span->count, stop - span->first);
        while (rows && end + 16 <= span->count && rows[end + 15] < stop)
            end += 16;
        while (rows && end < span->count && rows[end] < stop)
            end++;
        if (end - at <= FILLED_AT_ONCE && at + FILLED_AT_ONCE <= span->count)
            for (size_t i = 0; i < FILLED_AT_ONCE; i++) /* The next run overwrites the excess. */
                out[at + i] = symbol;
        else
            fill_items(out + at, &symbol, sizeof *out, end - at);
    }
    return true;
}

static const symbol_id *symbol_at(const struct column *column, uint32_t row)
{
    return &column->domain
                ->ids[column->form == FORM_CODES32 ? ((const uint32_t *)column->data)[row]
                                                   : ((const int64_t *)column->data)[row]];
}

static void read_places(const struct source *source, const struct span *span, int64_t *places)
{
    struct slice *slice = source_piece(source, span->piece)->slice;
    struct error err;
    if (slice)
        check_piece(source_piece(source, span->piece), CHECK_PLACES, span->count);
    if (!slice)
        for (size_t i = 0; i < span->count; i++)
            places[i] = span_row(span, i);
    else if (!slice->ops->places(slice, span->rows ? 0 : span->first, span->rows, span->count,
                                 places, &err))
        raise_failure("read", &err);
}

void source_read_ranks(const struct source *source, const struct span *span, int64_t *ranks)
{
    read_places(source, span, ranks);
    int64_t base = (int64_t)source_piece(source, span->piece)->partition << PLACE_BITS;
    for (size_t i = 0; base && i < span->count; i++)
        ranks[i] += base;
}

#define RECENT 256

/* False, having read nothing, unless the pieces come in long stretches. */
static bool read_stretches(const struct source *source, int index, const struct span *span,
                           char *out)
{
    const uint32_t *pieces = span->pieces;
    uint32_t changes = 0;
    for (size_t i = 1; i < span->count; i++)
        changes += pieces[i] != pieces[i - 1];
    if (changes > span->count / 32)
        return false;
    for (size_t at = 0, end; at < span->count; at = end) {
        for (end = at + 1; end < span->count && pieces[end] == pieces[at];)
            end++;
        source_read(source, index,
                    &(struct span){.count = end - at,
                                   .piece = pieces[at],
                                   .symbol = SYMBOL_NONE,
                                   .rows = span->rows + at},
                    out + at * type_width(source_type(source, index)));
    }
    return true;
}

/* Rows of interleaved pieces. All are asked for before any is read, so that the misses overlap. */
static NEVER_INLINE void read_mixed(const struct source *source, int index, const struct span *span,
                                    void *restrict out)
{
    enum type type = source_type(source, index);
    size_t width = type_width(type);
    uint32_t known[RECENT];
    struct column recent[RECENT];
    const void *items[BLOCK];
    memset(known, 0xff, sizeof known);
    for (size_t i = 0; i < span->count; i++) {
        uint32_t piece = span->pieces[i];
        struct column *column = &recent[piece % RECENT];
        if (UNLIKELY(known[piece % RECENT] != piece)) {
            *column = column_of(source, piece, index, NULL, span->count);
            known[piece % RECENT] = piece;
        }
        if (LIKELY(column->form == FORM_PLAIN))
            __builtin_prefetch(items[i] = (const char *)column->data + span->rows[i] * width, 0, 2);
        else if (column->form == FORM_ABSENT)
            items[i] = type_info[type].null;
        else
            items[i] = symbol_at(column, span->rows[i]);
    }
    WITH_ITEM(width, for (size_t i = 0; i < span->count; i++)
                         memcpy((item *)out + i, items[i], sizeof(item)))
}

static void read_virtual(const struct source *source, int index, const struct span *span, void *out)
{
    size_t width = type_width(source_type(source, index));
    for (size_t at = 0, end; at < span->count; at = end) {
        struct span part = {.piece = span_piece(span, at), .first = span->first};
        uint32_t partition = source_piece(source, part.piece)->partition;
        for (end = span->pieces ? at + 1 : span->count; end < span->count; end++)
            if (index == COLUMN_PLACE
                    ? span->pieces[end] != part.piece
                    : source_piece(source, span->pieces[end])->partition != partition)
                break;
        part.rows = span->rows ? span->rows + at : NULL;
        part.count = end - at;
        if (index == COLUMN_PLACE) {
            read_places(source, &part, (int64_t *)out + at);
        } else {
            int64_t value;
            read_partition_value(source, partition, &value);
            fill_items((char *)out + at * width, &value, width, part.count);
        }
    }
}

static void read_symbols(struct column column, const struct span *span, symbol_id *restrict out)
{
    const symbol_id *ids = column.domain->ids;
    const uint32_t *codes = (const uint32_t *)column.data + span->first;
    uint32_t listed[BLOCK];
    if (column.form != FORM_CODES32) {
        for (size_t i = 0; i < span->count; i++)
            out[i] = *symbol_at(&column, span_row(span, i));
        return;
    }
    if (span->rows)
        gather_items(listed, column.data, span->rows, sizeof *listed, span->count);
    gather_items(out, ids, span->rows ? listed : codes, sizeof *out, span->count);
}

const void *source_read(const struct source *source, int index, const struct span *span,
                        void *buffer)
{
    struct slice *slice = source_piece(source, span->piece)->slice;
    if (index < 0) {
        read_virtual(source, index, span, buffer);
    } else if (index == source->symbol_column && span->symbol != SYMBOL_NONE) {
        fill_items(buffer, &span->symbol, sizeof span->symbol, span->count);
    } else if (span->pieces) {
        if (!read_stretches(source, index, span, buffer))
            read_mixed(source, index, span, buffer);
    } else if (index != source->symbol_column || slice->index != INDEX_PARTED ||
               !read_runs(slice, span, buffer)) {
        struct column column = column_of(source, span->piece, index, span, span->count);
        enum type type = source_type(source, index);
        if (column.form == FORM_ABSENT)
            type_fill_nulls(type, buffer, span->count);
        else if (column.form != FORM_PLAIN)
            read_symbols(column, span, buffer);
        else if (span->rows)
            gather_items(buffer, column.data, span->rows, type_width(type), span->count);
        else
            return (const char *)column.data + span->first * type_width(type);
    }
    return buffer;
}

const void *source_in_place(const struct source *source, int index, const struct span *span)
{
    enum type type = source_type(source, index);
    if (index < 0 || span->rows || type == TYPE_ANY || (type == TYPE_SYMBOL && source->stored))
        return NULL;
    struct column column = column_of(source, span->piece, index, span, span->count);
    return column.form == FORM_PLAIN ? (const char *)column.data + span->first * type_width(type)
                                     : NULL;
}

/* Turns a cell's codes into symbols. */
static NEVER_INLINE void decode_cell(const struct column *column, struct cell *cell)
{
    assert(column->domain);
    symbol_id *symbols = scratch_new(cell->count, sizeof *symbols);
    for (size_t i = 0; i < cell->count; i++)
        symbols[i] = column->domain->ids[load_u32((const char *)cell->items + i * sizeof *symbols)];
    cell->items = symbols;
}

static void read_cells(const struct column *column, struct span span, struct cell *restrict cells)
{
    const struct list_cell *stored = column->data;
    const uint8_t *items = column->items;
    for (size_t i = 0; i < span.count; i++) {
        const struct list_cell *from = &stored[span_row(&span, i)];
        cells[i].items = from->count ? items + from->offset : (const void *)"";
        cells[i].count = from->count;
        cells[i].type = from->type;
        if (UNLIKELY(from->type == TYPE_SYMBOL || from->type == -TYPE_SYMBOL))
            decode_cell(column, &cells[i]);
    }
}

void source_read_cells(const struct source *source, int index, const struct span *span,
                       struct cell *cells)
{
    struct cell empty = {"", 0, source->stored->def->columns[index].type};
    for (size_t at = 0, end; at < span->count; at = end) {
        for (end = span->pieces ? at + 1 : span->count;
             end < span->count && span->pieces[end] == span->pieces[at];)
            end++;
        struct column column =
            column_of(source, span_piece(span, at), index, span->pieces ? NULL : span, span->count);
        if (column.form != FORM_ABSENT)
            read_cells(&column, span_part(*span, at, end - at), cells + at);
        for (size_t i = at; column.form == FORM_ABSENT && i < end; i++)
            cells[i] = empty;
    }
}

bool span_rises(const struct source *source, const struct span *span)
{
    const struct slice *slice = source_piece(source, span->piece)->slice;
    return !slice || slice->places_rise || span->symbol != SYMBOL_NONE;
}
