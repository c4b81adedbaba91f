#include "ctl/writer/bulk_versions.h"

#include <glib.h>
#include <stdlib.h>

#include "store/disk/spill.h"
#include "store/row_hash.h"
#include "store/walk.h"

enum { BATCH_ROWS = 4096, FETCHED_AHEAD = 8 };

struct version {
    uint64_t key, values; /* Hashes. The second covers the key too. */
    int64_t time, rev;
};

struct key_entry {
    struct version latest;                   /* Its `values` are 0 until the key is stored. */
    uint32_t key_check;                      /* More bits of the key's hash. 0 in a free entry. */
    uint32_t knower : 30;                    /* The last file that held `latest`. */
    uint32_t is_older : 1, was_replaced : 1; /* Of the file in hand. */
};

struct versions {
    const struct table_def *def;
    size_t mask;
    struct spill keys, seen; /* Open hash tables, of key_entry and of every version's `values`. */
    uint32_t file;
    uint64_t same;
    bool only_corrects; /* Each of that file's rows changes a stored one. */
    uint8_t *is_older;  /* At the row in hand. */
};

static struct key_entry *find_key(struct versions *v, uint64_t key, uint32_t check)
{
    struct key_entry *entries = v->keys.data, *e = &entries[key & v->mask];
    while (e->key_check && (e->latest.key != key || e->key_check != check))
        e = &entries[(e - entries + 1) & v->mask];
    e->latest.key = key;
    e->key_check = check;
    return e;
}

static uint64_t *find_seen(const struct versions *v, uint64_t values)
{
    uint64_t *entries = v->seen.data, *e = &entries[values >> 1 & v->mask];
    while (*e && *e != values)
        e = &entries[(e - entries + 1) & v->mask];
    return e;
}

typedef void row_step(struct versions *v, struct key_entry *entry, struct version row);

static void store_row(struct versions *v, struct key_entry *entry, struct version row)
{
    entry->latest = row;
    *find_seen(v, row.values) = row.values;
}

static void judge_row(struct versions *v, struct key_entry *entry, struct version row)
{
    struct version latest = entry->latest;
    bool was_stored = latest.values && *find_seen(v, row.values);
    v->same += was_stored;
    if (row.values == latest.values)
        entry->knower = v->file;
    bool revs_tell = row.time == latest.time && row.rev != NULL_LONG && latest.rev != NULL_LONG &&
                     row.rev != latest.rev;
    bool is_unaware = latest.values && entry->knower != v->file;
    v->only_corrects &= is_unaware;
    entry->is_older =
        is_unaware && (revs_tell ? llabs(row.rev) < llabs(latest.rev) : row.time < latest.time);
    entry->was_replaced = is_unaware && !revs_tell && was_stored;
}

static void take_row(struct versions *v, struct key_entry *entry, struct version row)
{
    if (!(*v->is_older++ = entry->is_older || (entry->was_replaced && !v->only_corrects)))
        store_row(v, entry, row);
}

static int64_t long_at(const struct column *column, size_t row)
{
    return column->form == FORM_PLAIN ? ((const int64_t *)column->data)[row] : NULL_LONG;
}

static void step_batch(struct versions *v, const struct batch *batch, row_step *step)
{
    const struct table_def *def = v->def;
    size_t rev = table_rev_column(def), count = batch->rows;
    uint32_t rows[BATCH_ROWS];
    uint64_t keys[BATCH_ROWS], checks[BATCH_ROWS], values[BATCH_ROWS];
    for (size_t i = 0; i < count; i++) {
        rows[i] = batch->first + i;
        keys[i] = values[i] = 0;
        checks[i] = UINT64_C(0x2545f4914f6cdd1d);
    }
    for (size_t c = 0; c < def->column_count; c++) {
        const struct column_def *column = &def->columns[c];
        if (column->is_key) {
            row_hash_add(column, &batch->columns[c], rows, count, keys);
            row_hash_add(column, &batch->columns[c], rows, count, checks);
        }
        if (c <= COLUMN_SYM || (c != rev && row_hash_covers(def, c)))
            row_hash_add(column, &batch->columns[c], rows, count, values);
    }
    for (size_t i = 0; i < count; i++) {
        size_t ahead = MIN(i + FETCHED_AHEAD, count - 1);
        __builtin_prefetch((struct key_entry *)v->keys.data + (keys[ahead] & v->mask));
        __builtin_prefetch((uint64_t *)v->seen.data + (values[ahead] >> 1 & v->mask));
        step(v, find_key(v, keys[i], checks[i] | 1),
             (struct version){keys[i], values[i] | 1,
                              long_at(&batch->columns[COLUMN_TIME], rows[i]),
                              rev ? long_at(&batch->columns[rev], rows[i]) : NULL_LONG});
    }
}

static bool step_rows(struct versions *v, struct partition *rows, row_step *step, struct error *err)
{
    struct walk *walk = walk_new(v->def, rows, WALK_BY_PLACE, BATCH_ROWS, err);
    bool ok = walk;
    for (struct batch batch; ok && (ok = walk_next(walk, &batch, err)) && batch.rows;)
        step_batch(v, &batch, step);
    walk_free(walk);
    return ok;
}

struct versions *versions_new(const struct table_def *def, struct partition *stored,
                              uint64_t offered, const char *directory, struct error *err)
{
    struct versions *v = g_new(struct versions, 1);
    *v = (struct versions){def, 3, .keys.directory = directory, .seen.directory = directory};
    uint64_t rows = offered + (stored ? stored->rows : 0);
    while (v->mask < rows + rows / 4)
        v->mask = 2 * v->mask + 1;
    if (spill_reserve(&v->keys, (v->mask + 1) * sizeof(struct key_entry), err) &&
        spill_reserve(&v->seen, (v->mask + 1) * sizeof(uint64_t), err) &&
        (!stored || step_rows(v, stored, store_row, err)))
        return v;
    versions_free(v);
    return NULL;
}

void versions_free(struct versions *v)
{
    if (!v)
        return;
    spill_free(&v->keys);
    spill_free(&v->seen);
    g_free(v);
}

bool versions_judge(struct versions *v, struct partition *const *pieces, size_t count,
                    uint8_t *const *is_older, uint64_t *same, struct error *err)
{
    v->file++;
    v->same = 0;
    v->only_corrects = true;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = step_rows(v, pieces[i], judge_row, err);
    for (size_t i = 0; ok && i < count; i++) {
        v->is_older = is_older[i];
        ok = step_rows(v, pieces[i], take_row, err);
    }
    *same = v->same;
    return ok;
}
