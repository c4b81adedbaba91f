/* One symbol at a time, so that the hash table is small: the held rows of the time that both sides
 * cover are counted by their hashes, and each offered row of that time takes one. */
#include "store/overlap.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>

#include "store/disk/spill.h"
#include "store/formats/atom_text.h"
#include "store/row_hash.h"
#include "store/walk.h"

enum { BATCH_ROWS = 512 };

struct overlap {
    const struct table_def *def;
    int32_t date;
    struct partition *stored;
    GPtrArray *held; /* Of slices. */
    struct spill entries;
};

struct period {
    int64_t first, last;
};
#define NO_PERIOD ((struct period){INT64_MAX, INT64_MIN})

/* One symbol's rows in one slice. */
struct run {
    symbol_id symbol;
    uint32_t first, count;
    const uint32_t *rows; /* If not NULL, `first` counts in this. */
    struct slice *slice;
    struct offered_rows *offered; /* NULL for held rows. */
};

struct entry {
    uint64_t hash;
    uint32_t time; /* Its low half. */
    uint32_t left; /* One more than the rows not yet taken; 0 in a free entry. */
};

/* Rows with no equal. Those at the very start or end of the common time may just be cut off. */
struct unequal {
    uint64_t all, inner;
};

struct search {
    struct overlap *overlap;
    struct column_set compared;
    GArray *runs;
    GPtrArray *row_lists;

    /* Of the symbol in hand. */
    struct period common;
    size_t mask;
    struct unequal only_held, only_offered;

    uint64_t equal, conflicts;
    bool held_has_more, offered_has_more;
    struct period matched;
    symbol_id first_symbol;
};

/* Runs */

static void widen(struct period *period, int64_t first, int64_t last)
{
    *period = (struct period){MIN(period->first, first), MAX(period->last, last)};
}

/* A counting sort, for a slice that is not by symbol already. */
static bool add_sorted_runs(struct search *s, struct run run, struct error *err)
{
    struct column symbols;
    if (!run.slice->ops->column(run.slice, COLUMN_SYM, &symbols, err))
        return false;
    if (symbols.form == FORM_ABSENT)
        return true;
    uint32_t symbols_known = symbol_count(), *rows = g_new(uint32_t, run.slice->rows);
    g_autofree uint32_t *next = g_new0(uint32_t, symbols_known);
    g_ptr_array_add(s->row_lists, rows);
    run.rows = rows;
    for (size_t row = 0; row < run.slice->rows; row++)
        next[column_symbol_at(&symbols, row)]++;
    for (; run.symbol < symbols_known; run.symbol++, run.first += run.count) {
        if ((run.count = next[run.symbol]))
            g_array_append_val(s->runs, run);
        next[run.symbol] = run.first;
    }
    for (size_t row = 0; row < run.slice->rows; row++)
        rows[next[column_symbol_at(&symbols, row)]++] = row;
    return true;
}

/* `wanted` may be NULL, and may let others through. */
static bool add_runs(struct search *s, struct run run, GHashTable *wanted, struct error *err)
{
    if (run.slice->index != INDEX_PARTED)
        return add_sorted_runs(s, run, err);
    const struct symbol_run *runs;
    size_t count;
    if (!run.slice->ops->runs(run.slice, &runs, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        run = (struct run){runs[i].symbol, runs[i].first, runs[i].count,
                           NULL,           run.slice,     run.offered};
        if (!wanted || g_hash_table_contains(wanted, GUINT_TO_POINTER(run.symbol)))
            g_array_append_val(s->runs, run);
    }
    return true;
}

static bool meets(const struct slice *slice, struct period period)
{
    return slice->rows && slice->time_min <= period.last && slice->time_max >= period.first;
}

static int by_symbol(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    return a->symbol != b->symbol ? (int)a->symbol - (int)b->symbol : !b->offered - !a->offered;
}

/* By symbol, and each one's held runs first. */
static bool list_runs(struct search *s, struct offered_rows *offered, size_t count,
                      struct error *err)
{
    const GPtrArray *held = s->overlap->held;
    struct period theirs = NO_PERIOD, ours = NO_PERIOD;
    for (size_t i = 0; i < count; i++)
        widen(&theirs, offered[i].slice->time_min, offered[i].slice->time_max);
    for (size_t i = 0; i < held->len; i++) {
        const struct slice *slice = held->pdata[i];
        if (meets(slice, theirs))
            widen(&ours, slice->time_min, slice->time_max);
    }
    for (size_t i = 0; ours.first <= ours.last && i < count; i++)
        if (meets(offered[i].slice, ours) &&
            !add_runs(s, (struct run){.slice = offered[i].slice, &offered[i]}, NULL, err))
            return false;
    g_autoptr(GHashTable) symbols = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < s->runs->len; i++)
        g_hash_table_add(symbols, GUINT_TO_POINTER(g_array_index(s->runs, struct run, i).symbol));
    for (size_t i = 0; s->runs->len && i < held->len; i++)
        if (meets(held->pdata[i], theirs) &&
            !add_runs(s, (struct run){.slice = held->pdata[i]}, symbols, err))
            return false;
    g_array_sort(s->runs, by_symbol); /* Which is stable. */
    return true;
}

static uint32_t row_of(const struct run *run, size_t i)
{
    return run->rows ? run->rows[run->first + i] : run->first + i;
}

/* Matching */

static int64_t time_at(const struct column *times, size_t row)
{
    return times->form == FORM_PLAIN ? ((const int64_t *)times->data)[row] : NULL_LONG;
}

/* Of the rows that lie `within`: their period, and how many they are. */
static bool measure(const struct run *from, const struct run *to, struct period within,
                    struct period *period, size_t *count, struct error *err)
{
    *period = NO_PERIOD;
    *count = 0;
    for (const struct run *run = from; run < to; run++) {
        struct column times;
        if (!run->slice->ops->column(run->slice, COLUMN_TIME, &times, err))
            return false;
        for (size_t i = 0; i < run->count; i++) {
            int64_t time = time_at(&times, row_of(run, i));
            if (time < within.first || time > within.last)
                continue;
            widen(period, time, time);
            ++*count;
        }
    }
    return true;
}

static void match_row(struct search *s, const struct run *run, uint32_t row, int64_t time,
                      uint64_t hash)
{
    struct entry *entries = s->overlap->entries.data, *e = &entries[hash & s->mask];
    while (e->left && (e->hash != hash || e->time != (uint32_t)time))
        e = &entries[(e - entries + 1) & s->mask];
    bool is_inner = time > s->common.first && time < s->common.last;
    if (!run->offered) {
        *e = (struct entry){hash, time, MAX(e->left, 1) + 1};
        s->only_held.all++;
        s->only_held.inner += is_inner;
    } else if (e->left <= 1) {
        s->only_offered.all++;
        s->only_offered.inner += is_inner;
    } else {
        e->left--;
        s->only_held.all--;
        s->only_held.inner -= is_inner;
        if (!run->offered->is_held)
            run->offered->is_held = g_malloc0(run->slice->rows);
        run->offered->is_held[row] = true;
        s->first_symbol = !s->equal++ || time < s->matched.first ? run->symbol : s->first_symbol;
        widen(&s->matched, time, time);
    }
}

static bool hash_rows(const struct search *s, const struct run *run, const uint32_t *rows,
                      size_t count, uint64_t *hashes, struct error *err)
{
    const uint64_t *given = run->offered ? run->offered->hashes : NULL;
    const struct table_def *def = s->overlap->def;
    for (size_t i = 0; i < count; i++)
        hashes[i] = given ? given[rows[i]] : 0;
    for (size_t c = 0; count && !given && c < def->column_count; c++) {
        struct column column;
        if (!column_set_has(&s->compared, c))
            continue;
        if (!run->slice->ops->column(run->slice, c, &column, err))
            return false;
        row_hash_add(&def->columns[c], &column, rows, count, hashes);
    }
    return true;
}

static bool match_run(struct search *s, const struct run *run, struct error *err)
{
    struct column times;
    if (!run->slice->ops->column(run->slice, COLUMN_TIME, &times, err))
        return false;
    for (size_t done = 0; done < run->count;) {
        uint32_t rows[BATCH_ROWS];
        uint64_t hashes[BATCH_ROWS];
        size_t count = 0;
        for (; count < BATCH_ROWS && done < run->count; done++) {
            int64_t time = time_at(&times, rows[count] = row_of(run, done));
            count += time >= s->common.first && time <= s->common.last;
        }
        if (!hash_rows(s, run, rows, count, hashes, err))
            return false;
        for (size_t i = 0; i < count; i++)
            __builtin_prefetch((struct entry *)s->overlap->entries.data + (hashes[i] & s->mask));
        for (size_t i = 0; i < count; i++)
            match_row(s, run, rows[i], time_at(&times, rows[i]), hashes[i]);
    }
    return true;
}

static bool match_symbol(struct search *s, const struct run *held, const struct run *offered,
                         const struct run *end, struct error *err)
{
    static const struct period always = {INT64_MIN, INT64_MAX};
    struct period theirs, ours;
    size_t count, capacity = 4;
    if (!measure(offered, end, always, &theirs, &count, err) ||
        !measure(held, offered, always, &ours, &count, err))
        return false;
    s->common = (struct period){MAX(theirs.first, ours.first), MIN(theirs.last, ours.last)};
    if (s->common.first > s->common.last)
        return true;
    if (!measure(held, offered, s->common, &ours, &count, err))
        return false;
    while (capacity < count + count / 2 + 1)
        capacity *= 2;
    if (!spill_reserve(&s->overlap->entries, capacity * sizeof(struct entry), err))
        return false;
    memset(s->overlap->entries.data, 0, capacity * sizeof(struct entry));
    s->mask = capacity - 1;
    s->only_held = s->only_offered = (struct unequal){0};
    for (const struct run *run = held; run < end; run++)
        if (!match_run(s, run, err))
            return false;
    s->conflicts += MIN(s->only_held.inner, s->only_offered.inner);
    s->held_has_more |= s->only_held.all > 0;
    s->offered_has_more |= s->only_offered.all > 0;
    return true;
}

static bool match_symbols(struct search *s, struct error *err)
{
    const struct run *runs = (struct run *)s->runs->data;
    for (size_t first = 0, end = 0; first < s->runs->len; first = end) {
        size_t offered = first;
        for (; end < s->runs->len && runs[end].symbol == runs[first].symbol; end++)
            offered += !runs[end].offered;
        if (first < offered && offered < end &&
            !match_symbol(s, runs + first, runs + offered, runs + end, err))
            return false;
    }
    return true;
}

/* A file that was cut in two within a busy second has equal rows at that one time. */
static bool check_is_overlap(const struct search *s, uint64_t offered, struct error *err)
{
    bool is_one_time = s->matched.first == s->matched.last;
    if (!s->equal || s->equal == offered ||
        (s->conflicts <= s->equal && !(is_one_time && s->held_has_more && s->offered_has_more)))
        return true;
    const struct table_def *def = s->overlap->def;
    char time[ATOM_TEXT_MAX + 1];
    *atom_text_data(time, def->columns[COLUMN_TIME].type, &s->matched.first) = '\0';
    error_format(err, EALREADY,
                 "%s has %" PRIu64 " of its rows of %s already, the first of %.64s at %s, but "
                 "others of that time differ; give --equal-rows skip if they are the same "
                 "events, or --equal-rows keep if they are not",
                 def->name, s->equal, date_format(s->overlap->date, '-').text,
                 symbol_text(s->first_symbol), time);
    return false;
}

static void choose_columns(struct search *s, const struct offered_rows *offered)
{
    const struct table_def *def = s->overlap->def;
    for (size_t c = 0; c < def->column_count; c++)
        if (column_set_has(offered->columns, c) && row_hash_covers(def, c))
            column_set_add(&s->compared, c);
}

bool overlap_find(struct overlap *overlap, struct offered_rows *offered, size_t count,
                  enum equal_rows choice, uint64_t *held, struct error *err)
{
    if (choice == EQUAL_ROWS_KEEP || !overlap->held->len || !count)
        return true;
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct run));
    g_autoptr(GPtrArray) row_lists = g_ptr_array_new_with_free_func(g_free);
    struct search s = {overlap, .runs = runs, .row_lists = row_lists, .matched = NO_PERIOD};
    uint64_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += offered[i].slice->rows;
    choose_columns(&s, offered);
    bool ok = list_runs(&s, offered, count, err) && match_symbols(&s, err) &&
              (choice == EQUAL_ROWS_SKIP || check_is_overlap(&s, rows, err));
    *held += s.equal;
    return ok;
}

/* What is held */

/* A table that the plant is about to gain may have a namesake in the history. */
static bool begins_with(const struct table_def *stored, const struct table_def *def)
{
    bool same = stored->column_count >= def->column_count;
    for (size_t c = 0; same && c < def->column_count; c++)
        same = strcmp(stored->columns[c].name, def->columns[c].name) == 0 &&
               stored->columns[c].type == def->columns[c].type;
    return same;
}

/* Gives the table, and the first of its partitions on these dates; or NULL, with `err` as it was if
 * that is only for want of one. */
static struct stored_table *find_partition(struct snapshot *snapshot, const struct table_def *def,
                                           int32_t first, int32_t last, size_t *index,
                                           struct error *err)
{
    size_t t = 0;
    while (t < snapshot->table_count && strcmp(snapshot->table_names[t], def->name) != 0)
        t++;
    struct stored_table *table =
        t < snapshot->table_count ? snapshot->table(snapshot, t, err) : NULL;
    if (!table || !table->partition_name || !begins_with(table->def, def))
        return NULL;
    for (*index = 0; *index < table->partition_count; ++*index)
        if (table->partition_values[*index] >= first)
            return table->partition_values[*index] <= last ? table : NULL;
    return NULL;
}

bool overlap_is_possible(struct snapshot *snapshot, const struct table_def *def, int32_t first,
                         int32_t last)
{
    struct error err = {0};
    size_t index;
    return find_partition(snapshot, def, first, last, &index, &err) || *err.text;
}

static bool open_stored(struct overlap *overlap, struct snapshot *snapshot, struct error *err)
{
    size_t index;
    *err->text = '\0';
    struct stored_table *table =
        find_partition(snapshot, overlap->def, overlap->date, overlap->date, &index, err);
    if (!table)
        return !*err->text;
    overlap->stored = (table->open_versions ?: table->open)(table, index, err);
    return overlap->stored;
}

struct overlap *overlap_new(struct snapshot *snapshot, const struct table_def *def, int32_t date,
                            bool replaces_history, const char *directory, struct error *err)
{
    struct overlap *overlap = g_new(struct overlap, 1);
    *overlap = (struct overlap){def, date, .held = g_ptr_array_new(), {.directory = directory}};
    if (!open_stored(overlap, snapshot, err)) {
        overlap_free(overlap);
        return NULL;
    }
    for (size_t i = 0; overlap->stored && i < overlap->stored->slice_count; i++)
        if (!replaces_history || overlap->stored->slices[i]->tier != TIER_HDB)
            overlap_hold(overlap, overlap->stored->slices[i]);
    return overlap;
}

void overlap_free(struct overlap *overlap)
{
    if (!overlap)
        return;
    if (overlap->stored)
        overlap->stored->release(overlap->stored);
    g_ptr_array_unref(overlap->held);
    spill_free(&overlap->entries);
    g_free(overlap);
}

void overlap_hold(struct overlap *overlap, struct slice *slice)
{
    if (slice->rows)
        g_ptr_array_add(overlap->held, slice);
}

const GPtrArray *overlap_slices(const struct overlap *overlap)
{
    return overlap->held;
}

struct partition *overlap_stored(const struct overlap *overlap)
{
    return overlap->stored;
}

bool overlap_has_history(const struct overlap *overlap)
{
    for (size_t i = 0; i < overlap->held->len; i++)
        if (((const struct slice *)overlap->held->pdata[i])->tier == TIER_HDB)
            return true;
    return false;
}
