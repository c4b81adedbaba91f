/* ctl/writer/bulk_sift.c - a load's parts against the plant's rows: those that it has already are
 * left out, and those of a keyed table are numbered. */
#include "ctl/writer/bulk_private.h"
#include "store/disk/arrangement.h"
#include "store/disk/manifest.h"
#include "store/walk.h"
#include "tp/publish/key_counts.h"
#include "tp/reader.h"

struct sifting {
    struct bulk_load *load;
    enum equal_rows choice;
    struct manifest *manifest; /* Our own copy. */
    struct snapshot *snapshot;
    /* Of one table and date. */
    struct overlap *overlap; /* NULL if there is nothing to compare. */
    GPtrArray *open_parts;
};

static void close_part(void *part)
{
    part_close(part);
}

static struct partition *open_rows(struct sifting *s, const struct added_part *added,
                                   struct error *err)
{
    g_autofree char *path = bulk_part_path(s->load, added);
    struct part *part = part_open(path, err);
    if (part)
        g_ptr_array_add(s->open_parts, part);
    return part ? part_rows(part) : NULL;
}

/* Consecutive rows of a batch. */
struct stretch {
    struct slice slice;
    const struct table_def *def;
    const struct column *columns;
    size_t first;
};

static bool stretch_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    (void)err;
    const struct stretch *stretch = (struct stretch *)slice;
    *out = stretch->columns[index];
    if (out->form != FORM_ABSENT)
        out->data = (const uint8_t *)out->data +
                    stretch->first * arranged_width(&stretch->def->columns[index]);
    return true;
}

/* Writes the rows that are not held as a new part, in their order, in place of the old one. */
static bool trim_part(struct sifting *s, struct added_part *part, struct partition *rows,
                      const uint8_t *is_held, struct error *err)
{
    static const struct slice_ops ops = {.column = stretch_column};
    if (!memchr(is_held, false, rows->rows)) {
        part->rows = 0;
        return true;
    }
    const struct table_def *def = file_of(s->load, part)->def;
    struct slice *whole = rows->slices[0];
    g_autofree int64_t *places = g_new(int64_t, whole->rows);
    g_autofree bool *is_new = g_new0(bool, whole->rows + 1);
    struct walk *walk = walk_new(def, rows, WALK_BY_PLACE, whole->rows, err);
    struct batch batch;
    bool ok = walk && walk_next(walk, &batch, err) &&
              whole->ops->places(whole, 0, NULL, whole->rows, places, err);
    assert(!ok || batch.rows == whole->rows);
    for (size_t row = 0; ok && row < whole->rows; row++)
        is_new[places[row]] = !is_held[row];
    g_autoptr(GPtrArray) stretches = g_ptr_array_new_with_free_func(g_free);
    struct partition kept = {.in_order = true};
    for (size_t first = 0, end = 0; ok && first < whole->rows; first = ++end) {
        while (is_new[end])
            end++;
        struct stretch stretch = {
            {.ops = &ops, .rows = end - first}, def, batch.columns, batch.first + first};
        if (end > first)
            g_ptr_array_add(stretches, g_memdup2(&stretch, sizeof stretch));
        kept.rows += end - first;
    }
    kept.slice_count = stretches->len;
    kept.slices = (struct slice **)stretches->pdata;
    ok = ok && bulk_write_part(s->load, part, def, &kept, err);
    walk_free(walk);
    return ok;
}

/* One file's parts of the date. What is left of them counts as held for the files after it. */
static bool sift_file(struct sifting *s, struct added_part *parts, size_t count, struct error *err)
{
    const struct added_file *file = file_of(s->load, parts);
    g_autofree char *key = manifest_load_key(file->hash, parts->date);
    bool is_known = json_object_get(s->manifest->loads, key);
    json_object_set_new(s->manifest->loads, key, json_true());
    for (size_t i = 0; is_known && i < count; i++)
        parts[i].rows = 0;
    if (is_known || !s->overlap)
        return true;
    g_autofree struct offered_rows *offered = g_new0(struct offered_rows, count);
    g_autofree struct partition **rows = g_new0(struct partition *, count);
    for (size_t i = 0; i < count; i++) {
        if (!(rows[i] = open_rows(s, &parts[i], err)))
            return false;
        offered[i].slice = rows[i]->slices[0];
        offered[i].columns = &parts[i].columns;
    }
    uint64_t held = 0;
    bool ok = overlap_find(s->overlap, offered, count, s->choice, &held, err);
    for (size_t i = 0; i < count; i++) {
        parts[i].left_out = held;
        if (ok && offered[i].is_held)
            ok = trim_part(s, &parts[i], rows[i], offered[i].is_held, err) &&
                 (!parts[i].rows || (rows[i] = open_rows(s, &parts[i], err)));
        if (ok && parts[i].rows)
            overlap_hold(s->overlap, rows[i]->slices[0]);
        g_free(offered[i].is_held);
    }
    return ok || error_prefix(err, "%s", file->path);
}

/* Writes a keyed table's part again, with each null `rev` filled. */
static bool number_part(struct sifting *s, struct added_part *part, struct key_counts *counts,
                        struct error *err)
{
    static const struct slice_ops ops = {.column = stretch_column};
    const struct table_def *def = file_of(s->load, part)->def;
    struct partition *rows = open_rows(s, part, err);
    struct walk *walk = rows ? walk_new(def, rows, WALK_BY_PLACE, rows->rows, err) : NULL;
    struct batch batch;
    bool ok = walk && walk_next(walk, &batch, err);
    if (ok) {
        assert(batch.rows == (size_t)rows->rows);
        g_autofree int64_t *revs = g_new(int64_t, batch.first + batch.rows);
        key_counts_note_batch(counts, def, &batch, revs);
        g_autofree struct column *columns =
            g_memdup2(batch.columns, def->column_count * sizeof *columns);
        columns[table_rev_column(def)] = (struct column){FORM_PLAIN, .data = revs};
        struct stretch all = {{.ops = &ops, .rows = batch.rows}, def, columns, batch.first};
        struct partition numbered = {batch.rows, 1, (struct slice *[]){&all.slice},
                                     .in_order = true};
        ok = bulk_write_part(s->load, part, def, &numbered, err);
    }
    walk_free(walk);
    g_ptr_array_set_size(s->open_parts, 0);
    return ok;
}

static bool number_date(struct sifting *s, struct added_part *parts, size_t count,
                        struct error *err)
{
    assert(s->snapshot); /* A load with keyed rows takes one. */
    struct key_counts *counts = key_counts_new(KEY_COUNTS_MAX, err);
    bool ok = counts;
    for (size_t t = 0; ok && t < s->snapshot->table_count; t++) {
        if (strcmp(s->snapshot->table_names[t], file_of(s->load, parts)->def->name) != 0)
            continue;
        struct stored_table *table = s->snapshot->table(s->snapshot, t, err);
        ok = table && key_counts_note_stored(counts, table, parts->date, err);
    }
    for (size_t i = 0; ok && i < count; i++)
        ok = !parts[i].rows || number_part(s, &parts[i], counts, err);
    key_counts_free(counts);
    return ok;
}

/* The parts of one table and date, by file. */
static bool sift_date(struct sifting *s, struct added_part *parts, size_t count, struct error *err)
{
    const struct table_def *def = file_of(s->load, parts)->def;
    if (s->choice != EQUAL_ROWS_KEEP && !table_is_keyed(def) &&
        (parts[count - 1].file != parts->file ||
         overlap_is_possible(s->snapshot, def, parts->date, parts->date)) &&
        !(s->overlap = overlap_new(s->snapshot, def, parts->date, false, s->load->folder, err)))
        return false;
    bool ok = true;
    for (size_t first = 0, end = 0; ok && first < count; first = end) {
        while (end < count && parts[end].file == parts[first].file)
            end++;
        ok = sift_file(s, parts + first, end - first, err);
    }
    g_clear_pointer(&s->overlap, overlap_free);
    g_ptr_array_set_size(s->open_parts, 0);
    return ok && (!table_rev_column(def) || number_date(s, parts, count, err));
}

static int by_table_and_date(const void *left, const void *right, void *load)
{
    const struct added_part *a = left, *b = right;
    return strcmp(file_of(load, a)->def->name, file_of(load, b)->def->name) ?: a->date - b->date;
}

bool bulk_sift(struct bulk_load *load, enum equal_rows choice, struct error *err)
{
    g_autoptr(held_manifest) manifest = manifest_read(load->directory, err);
    g_autoptr(GPtrArray) open_parts = g_ptr_array_new_with_free_func(close_part);
    struct sifting s = {load, choice, manifest, .open_parts = open_parts};
    struct database *database = NULL;
    bool ok = manifest && (database = reader_open(load->directory, err)) &&
              (s.snapshot = database->snapshot(database, err));
    g_array_sort(load->parts, by_file_date_and_order);
    g_array_sort_with_data(load->parts, by_table_and_date, load); /* Which is stable. */
    struct added_part *parts = (struct added_part *)load->parts->data;
    for (size_t first = 0, end = 0; ok && first < load->parts->len; first = end) {
        while (end < load->parts->len && by_table_and_date(&parts[first], &parts[end], load) == 0)
            end++;
        ok = sift_date(&s, parts + first, end - first, err);
    }
    if (s.snapshot)
        s.snapshot->release(s.snapshot);
    if (database)
        database->close(database);
    return ok;
}
