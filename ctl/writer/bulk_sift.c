/* ctl/writer/bulk_sift.c - a load's parts against the plant's rows: those that it has already are
 * left out, and those of a keyed table are numbered. */
#include <inttypes.h>

#include "base/log.h"
#include "ctl/writer/bulk_private.h"
#include "ctl/writer/bulk_versions.h"
#include "store/disk/arrangement.h"
#include "store/disk/manifest.h"
#include "store/like_rows.h"
#include "store/walk.h"
#include "tp/loaded.h"
#include "tp/publish/key_counts.h"
#include "tp/reader.h"

struct sifting {
    struct bulk_load *load;
    enum equal_rows choice;
    struct manifest *manifest; /* Our own copy. */
    struct snapshot *snapshot;
    GArray *leaned_on; /* Of one table: the dates of which rows are left out as stored. */
    /* Of one table and date. */
    struct overlap *overlap;   /* NULL if there is nothing to compare. */
    struct versions *versions; /* Likewise, and if the table has no key. */
    struct key_counts *counts; /* NULL if it has no `rev`. */
    GPtrArray *open_parts;
    bool has_left_out;
};

/* One file's parts of one date. */
struct offer {
    struct added_file *file;
    struct added_part *parts;
    size_t count;
    struct partition **rows;
    uint8_t **is_left_out; /* For each part, by place. */
    uint64_t held;         /* How many equal stored rows. */
    bool is_in_doubt;      /* The error says why they may not be the same events. */
};

/* Whether the file's last row is among them, and has no newline. */
static bool ends_unsurely(const struct offer *offer)
{
    return offer->file->ending_key && offer->file->ending_date == offer->parts->date;
}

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

/* Writes the other rows as a new part, in their order, in place of the old one. */
static bool trim_part(struct sifting *s, struct added_part *part, struct partition *rows,
                      const uint8_t *is_left_out, struct error *err)
{
    static const struct slice_ops ops = {.column = stretch_column};
    if (!memchr(is_left_out, false, rows->rows)) {
        part->rows = 0;
        return true;
    }
    const struct table_def *def = file_of(s->load, part)->def;
    struct walk *walk = walk_new(def, rows, WALK_BY_PLACE, rows->rows, err);
    struct batch batch;
    bool ok = walk && walk_next(walk, &batch, err);
    assert(!ok || batch.rows == (size_t)rows->rows);
    g_autoptr(GPtrArray) stretches = g_ptr_array_new_with_free_func(g_free);
    struct partition kept = {.in_order = true};
    for (size_t first = 0, end = 0; ok && first < batch.rows; first = ++end) {
        while (end < batch.rows && !is_left_out[end])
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

/* Writes a keyed table's part again, with each null `rev` filled. */
static bool number_part(struct sifting *s, struct added_part *part, struct error *err)
{
    static const struct slice_ops ops = {.column = stretch_column};
    const struct table_def *def = file_of(s->load, part)->def;
    size_t open_before = s->open_parts->len;
    struct partition *rows = open_rows(s, part, err);
    struct walk *walk = rows ? walk_new(def, rows, WALK_BY_PLACE, rows->rows, err) : NULL;
    struct batch batch;
    bool ok = walk && walk_next(walk, &batch, err);
    if (ok) {
        assert(batch.rows == (size_t)rows->rows);
        g_autofree int64_t *revs = g_new(int64_t, batch.first + batch.rows);
        key_counts_note_batch(s->counts, def, &batch, revs);
        g_autofree struct column *columns =
            g_memdup2(batch.columns, def->column_count * sizeof *columns);
        columns[table_rev_column(def)] = (struct column){FORM_PLAIN, .data = revs};
        struct stretch all = {{.ops = &ops, .rows = batch.rows}, def, columns, batch.first};
        struct partition numbered = {batch.rows, 1, (struct slice *[]){&all.slice},
                                     .in_order = true};
        ok = bulk_write_part(s->load, part, def, &numbered, err);
    }
    walk_free(walk);
    g_ptr_array_set_size(s->open_parts, open_before);
    return ok;
}

static bool mark_by_place(struct slice *slice, const uint8_t *by_row, uint8_t *by_place,
                          struct error *err)
{
    g_autofree int64_t *places = g_new(int64_t, slice->rows);
    if (!slice->ops->places(slice, 0, NULL, slice->rows, places, err))
        return false;
    for (size_t row = 0; row < slice->rows; row++)
        by_place[places[row]] = by_row[row];
    return true;
}

static bool mark_held(struct sifting *s, struct offer *offer, struct error *err)
{
    g_autofree struct offered_rows *offered = g_new(struct offered_rows, offer->count);
    for (size_t i = 0; i < offer->count; i++)
        offered[i] =
            (struct offered_rows){offer->rows[i]->slices[0], .columns = &offer->parts[i].columns};
    bool ok = overlap_find(s->overlap, offered, offer->count, s->choice, &offer->held, err);
    ok = ok || (offer->is_in_doubt = err->system_code == EALREADY);
    for (size_t i = 0; i < offer->count; i++) {
        if (ok && offered[i].is_held)
            ok = mark_by_place(offered[i].slice, offered[i].is_held, offer->is_left_out[i], err);
        g_free(offered[i].is_held);
    }
    return ok;
}

static uint64_t count_offered(const struct added_part *parts, size_t count)
{
    uint64_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += parts[i].rows;
    return rows;
}

static bool find_last_row(struct slice *slice, uint32_t *row, struct error *err)
{
    for (*row = slice->rows; (*row)--;) {
        int64_t place;
        if (!slice->ops->places(slice, *row, NULL, 1, &place, err))
            return false;
        if (place == slice->rows - 1)
            break;
    }
    return true;
}

/* A file whose other rows are all stored was cut, if its last one begins like a further one. */
static bool find_whole_row(struct sifting *s, struct offer *offer, struct error *err)
{
    struct added_file *file = offer->file;
    if (!s->overlap || !file->ending_column || !file->held_rows ||
        offer->held + 1 != count_offered(offer->parts, offer->count))
        return true;
    struct likeness longer = {file->def, offer->rows[offer->count - 1]->slices[0], 0,
                              &offer->parts->columns, file->ending_column};
    const GPtrArray *held = overlap_slices(s->overlap);
    struct like_rows stored = {0}, own = {0};
    bool ok = find_last_row(longer.slice, &longer.row, err);
    for (size_t i = 0; ok && i < held->len; i++)
        ok = like_rows_find(&longer, held->pdata[i], &stored, err);
    for (size_t i = 0; ok && i < offer->count; i++)
        ok = like_rows_find(&longer, offer->rows[i]->slices[0], &own, err);
    file->is_cut = stored.count > own.count;
    return ok;
}

static bool mark_last_row(struct sifting *s, struct offer *offer, struct error *err)
{
    struct added_file *file = offer->file;
    size_t last = offer->count - 1;
    uint8_t *is_left_out = &offer->is_left_out[last][offer->parts[last].rows - 1];
    if (!*is_left_out && !file->is_cut) {
        file->is_cut =
            s->choice != EQUAL_ROWS_KEEP && bulk_was_withdrawn(s->manifest, file->ending_key);
        if (!file->is_cut && !find_whole_row(s, offer, err))
            return false;
        if (file->is_cut)
            log_warning("%s seems cut short, as its last line has no newline and is the start of a "
                        "stored row. That line is left out; if it is whole, add the newline",
                        file->path);
    }
    if (!(*is_left_out |= file->is_cut))
        bulk_add_content(s->load, file, file->ending_key, NULL, 0);
    return true;
}

static bool mark_left_out(struct sifting *s, struct offer *offer, struct error *err)
{
    struct added_file *file = offer->file;
    if (s->versions ? !versions_judge(s->versions, offer->rows, offer->count, offer->is_left_out,
                                      &offer->held, err)
                    : s->overlap && !mark_held(s, offer, err))
        return false;
    file->held_rows += offer->held;
    bool ends_here = ends_unsurely(offer);
    return (!ends_here || mark_last_row(s, offer, err)) &&
           (!offer->is_in_doubt || (ends_here && file->is_cut &&
                                    offer->held + 1 == count_offered(offer->parts, offer->count)));
}

/* What is left of a file counts as held for the files after it. */
static bool leave_out(struct sifting *s, struct offer *offer, struct error *err)
{
    g_autoptr(GPtrArray) marks = g_ptr_array_new_with_free_func(g_free);
    g_autofree struct partition **rows = offer->rows = g_new(struct partition *, offer->count);
    for (size_t i = 0; i < offer->count; i++) {
        if (!(rows[i] = open_rows(s, &offer->parts[i], err)))
            return false;
        g_ptr_array_add(marks, g_malloc0(rows[i]->rows));
    }
    offer->is_left_out = (uint8_t **)marks->pdata;
    bool ok = mark_left_out(s, offer, err);
    for (size_t i = 0; ok && i < offer->count; i++) {
        struct added_part *part = &offer->parts[i];
        if (memchr(offer->is_left_out[i], true, part->rows))
            ok = trim_part(s, part, rows[i], offer->is_left_out[i], err) &&
                 (!part->rows || (rows[i] = open_rows(s, part, err)));
        if (ok && part->rows && s->overlap)
            overlap_hold(s->overlap, rows[i]->slices[0]);
    }
    return ok;
}

/* What is left of a file is other content. The hash does not cover a last newline, which decides
 * whether the last row may be left out. */
static char *content_key(const struct offer *offer, uint64_t left_out, bool is_cut)
{
    const struct added_file *file = offer->file;
    g_autofree char *hash = !left_out ? g_strdup(file->hash)
                            : table_is_keyed(file->def)
                                ? g_strconcat(file->hash, is_cut ? "-cut" : "-newer", NULL)
                                : g_strdup_printf("%s-%" PRIu64, file->hash, left_out);
    return manifest_load_key(hash, offer->parts->date);
}

/* A keyed table's file is remembered even if none of it was new: once the date is closed, the rows
 * no longer say which versions were replaced. */
static bool is_known(struct sifting *s, const struct offer *offer)
{
    g_autofree char *whole = content_key(offer, 0, false), *rest = content_key(offer, 1, false);
    g_autofree char *alike = content_key(offer, 1, ends_unsurely(offer));
    bool is_known =
        json_object_get(s->manifest->loads, whole) ||
        (table_is_keyed(offer->file->def) && s->choice != EQUAL_ROWS_KEEP &&
         (json_object_get(s->manifest->loads, rest) || json_object_get(s->manifest->loads, alike)));
    json_object_set_new(s->manifest->loads, whole, json_true());
    return is_known;
}

static bool sift_file(struct sifting *s, struct added_part *parts, size_t count, struct error *err)
{
    struct added_file *file = file_of(s->load, parts);
    struct offer offer = {file, parts, .count = count};
    uint64_t offered = count_offered(parts, count);
    if (is_known(s, &offer))
        return true;
    if ((s->overlap || ends_unsurely(&offer)) && !leave_out(s, &offer, err))
        return error_prefix(err, "%s", file->path);
    uint64_t left_out = offered - count_offered(parts, count);
    s->has_left_out |= left_out > 0;
    file->older_rows += s->versions ? left_out : 0;
    for (size_t i = 0; s->counts && i < count; i++)
        if (parts[i].rows && !number_part(s, &parts[i], err))
            return false;
    g_autofree char *key = content_key(&offer, left_out, file->is_cut && ends_unsurely(&offer));
    if (left_out < offered || s->versions)
        bulk_add_content(s->load, file, key, parts, count);
    return true;
}

static bool count_stored_keys(struct sifting *s, const struct table_def *def, int32_t date,
                              struct error *err)
{
    bool ok = (s->counts = key_counts_new(KEY_COUNTS_MAX, err));
    for (size_t t = 0; ok && t < s->snapshot->table_count; t++) {
        if (strcmp(s->snapshot->table_names[t], def->name) != 0)
            continue;
        struct stored_table *table = s->snapshot->table(s->snapshot, t, err);
        ok = table && key_counts_note_stored(s->counts, table, date, err);
    }
    return ok;
}

static bool read_stored(struct sifting *s, const struct table_def *def,
                        const struct added_part *parts, size_t count, struct error *err)
{
    const char *scratch = s->load->folder;
    if (table_rev_column(def) && !count_stored_keys(s, def, parts->date, err))
        return false;
    if (s->choice == EQUAL_ROWS_KEEP ||
        (parts[count - 1].file == parts->file &&
         !overlap_is_possible(s->snapshot, def, parts->date, parts->date)))
        return true;
    return (s->overlap = overlap_new(s->snapshot, def, parts->date, false, scratch, err)) &&
           (!table_is_keyed(def) ||
            (s->versions = versions_new(def, overlap_stored(s->overlap),
                                        count_offered(parts, count), scratch, err)));
}

/* The parts of one table and date, by file. */
static bool sift_date(struct sifting *s, struct added_part *parts, size_t count, struct error *err)
{
    bool ok = read_stored(s, file_of(s->load, parts)->def, parts, count, err);
    s->has_left_out = false;
    for (size_t first = 0, end = 0; ok && first < count; first = end) {
        while (end < count && parts[end].file == parts[first].file)
            end++;
        ok = sift_file(s, parts + first, end - first, err);
    }
    if (s->has_left_out && s->overlap && overlap_has_history(s->overlap))
        g_array_append_val(s->leaned_on, parts->date);
    g_clear_pointer(&s->versions, versions_free);
    g_clear_pointer(&s->counts, key_counts_free);
    g_clear_pointer(&s->overlap, overlap_free);
    g_ptr_array_set_size(s->open_parts, 0);
    return ok;
}

static void warn_of_older_rows(const struct bulk_load *load)
{
    for (size_t i = 0; i < load->files->len; i++) {
        const struct added_file *file = &g_array_index(load->files, struct added_file, i);
        if (file->older_rows > file->is_cut)
            log_warning("%s: %" PRIu64 " rows are left out, as %s has later ones of their keys; "
                        "--equal-rows keep would replace those",
                        file->path, file->older_rows - file->is_cut, file->def->name);
    }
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
    g_autoptr(GArray) leaned_on = g_array_new(false, false, sizeof(int32_t));
    struct sifting s = {load, choice, manifest, .leaned_on = leaned_on, .open_parts = open_parts};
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
        const char *table = file_of(load, &parts[first])->def->name;
        if (ok &&
            (end == load->parts->len || strcmp(file_of(load, &parts[end])->def->name, table) != 0))
            ok = loaded_keep_adopted(load->directory, table, leaned_on, err);
    }
    if (ok)
        warn_of_older_rows(load);
    if (s.snapshot)
        s.snapshot->release(s.snapshot);
    if (database)
        database->close(database);
    return ok;
}
