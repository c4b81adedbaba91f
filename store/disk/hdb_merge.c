/* store/disk/hdb_merge.c - end of day: one date's new rows and old, into a new partition. */
#include "base/log.h"
#include "store/disk/date_swap.h"
#include "store/disk/hdb.h"
#include "store/disk/splay_cache.h"
#include "store/disk/table_write.h"
#include "store/disk/withdrawal.h"

struct merge {
    const struct hdb_settings *settings;
    const struct schema *schema;
    const struct merge_request *request; /* Of the date in hand, as are the next two. */
    struct merge_report *report;
    bool has_changed;
    bool is_filled; /* Every other date has every table. */
    struct date_swap swap;
    struct sym_file sym;
    struct splay_cache *cache;
    struct catalog *adopted;
    int32_t adopted_closed_before;
    struct database *history;
    struct snapshot *before; /* Of `history`, with the plant's schema. */
};

/* A date stays where it is. A new one goes where .Q.par looks for it. */
static bool choose_places(struct merge *merge, struct error *err)
{
    const struct hdb_settings *settings = merge->settings;
    struct date_swap *swap = &merge->swap;
    const GPtrArray *listed = swap->catalog->segments;
    int64_t count = settings->segment_count ?: listed->len;
    for (int64_t i = 0, is_new = !swap->places->len; is_new && i < count; i++) {
        const char *path = settings->segment_count ? settings->segments[i]
                                                   : ((struct segment *)listed->pdata[i])->path;
        if (settings->split_by_symbol || (swap->date % count + count) % count == i)
            date_swap_place(swap, path);
    }
    for (size_t i = 0; i < swap->places->len; i++)
        if (!date_place_prepare(date_place_at(swap, i), err))
            return false;
    return true;
}

/* Of two pieces, the first ends with M. Joined, they are still in order of text. */
static size_t end_of_piece(const struct row_order *order, size_t from, size_t piece, size_t pieces)
{
    size_t limit = piece + 1 == pieces ? UINT8_MAX + 1 : 'A' + 26 * (piece + 1) / pieces;
    while (from < order->symbol_count && (uint8_t)*symbol_text(order->symbols[from].symbol) < limit)
        from++;
    return from;
}

static struct table_write job_for(struct merge *merge, const struct date_place *place,
                                  const struct table_def *def)
{
    static const struct row_order no_rows;
    return (struct table_write){.def = def,
                                .order = &no_rows,
                                .sym = &merge->sym,
                                .data_directory = place->new_data,
                                .index_directory = place->new_index,
                                .pieces = 1,
                                .in_parallel = merge->settings->threads > 1};
}

static bool write_pieces(struct merge *merge, const struct table_def *def,
                         const struct row_order *order, size_t old_slices, size_t new_columns,
                         struct error *err)
{
    size_t pieces = merge->swap.places->len;
    bool lacks_parted = false;
    for (size_t i = 0, next = 0; i < pieces; i++) {
        struct table_write job = job_for(merge, date_place_at(&merge->swap, i), def);
        struct table_written written;
        job.order = order;
        job.first_symbol = next;
        job.end_symbol = next = end_of_piece(order, next, i, pieces);
        job.first_new_slice = old_slices;
        job.new_columns = new_columns;
        job.pieces = pieces;
        job.gzip_level = merge->settings->gzip_level;
        if (!table_write(&job, &written, err))
            return false;
        merge->report->rows += written.rows;
        merge->report->bytes += written.bytes;
        lacks_parted |= written.lacks_parted;
    }
    merge->report->tables_without_parted += lacks_parted;
    return true;
}

static struct splay_partition *open_old(struct merge *merge, struct table_def *def, bool only_late,
                                        bool *is_adopted, struct error *err)
{
    int32_t date = merge->request->date;
    struct splay_partition *old =
        splay_partition_open(merge->cache, merge->swap.catalog, def, date, err);
    if (old)
        splay_partition_add_columns(old, def);
    only_late |= date < merge->adopted_closed_before;
    if (!old || old->partition.rows || !only_late || !merge->adopted ||
        (!merge->adopted->away && catalog_kind(merge->adopted, def->name) != TABLE_PARTITIONED))
        return old;
    splay_partition_close(old);
    *is_adopted = true;
    if ((old = splay_partition_open(merge->cache, merge->adopted, def, date, err)))
        splay_partition_add_columns(old, def);
    return old;
}

static bool is_column_file(const struct table_def *def, const char *name)
{
    g_autofree char *column = g_strndup(name, strcspn(name, "#"));
    return strcmp(name, ".d") == 0 || table_find_column(def, column) >= 0;
}

/* Files in the old table's directory that `.d` does not list are the user's. */
static bool keep_strays(const struct date_place *place, const struct table_def *def,
                        struct error *err)
{
    g_autofree char *old = g_build_filename(place->data, def->name, NULL);
    g_autofree char *built = g_build_filename(place->new_data, def->name, NULL);
    g_autoptr(GPtrArray) names = directory_list_if_any(old, NULL, err);
    for (size_t i = 0; names && i < names->len; i++) {
        g_autofree char *from = g_build_filename(old, names->pdata[i], NULL);
        g_autofree char *to = g_build_filename(built, names->pdata[i], NULL);
        if (!is_column_file(def, names->pdata[i]) &&
            !(tree_copy(from, to, NULL, NULL, err) && fs_sync_directory(built, err)))
            return false;
    }
    return names;
}

/* A column that we wrote and a damaged `.d` no longer lists must not become a stray. */
static bool lists_all_recorded(const struct splay_partition *old, const struct table_def *def,
                               struct error *err)
{
    for (size_t s = 0; s < old->splay_count; s++) {
        const struct table_record *record = splay_record(old->splays[s].splay);
        for (size_t i = 0; record && i < record->header.file_count; i++)
            if (!is_column_file(def, record->file_names[i]))
                return error_set(err, "%s/.d no longer lists the column %s. " TABLE_RECORD_ADVICE,
                                 splay_path(old->splays[s].splay), record->file_names[i]);
    }
    return true;
}

/* The newest date gives a table its columns, so a new date must not hide those that the user added.
 */
static void inherit_columns(const struct merge *merge, struct table_def *def)
{
    struct snapshot *before = merge->before;
    size_t at = 0, first, count = 0;
    struct error ignored;
    while (strcmp(before->table_names[at], def->name) != 0)
        at++;
    const struct stored_table *table = before->table(before, at, &ignored);
    if (!table || !catalog_find(merge->swap.catalog, merge->swap.date, &first, &count, &ignored) ||
        count)
        return;
    def->columns =
        g_renew(struct column_def, def->columns, def->column_count + table->def->column_count);
    for (size_t i = 0; i < table->def->column_count; i++) {
        const struct column_def *column = &table->def->columns[i];
        if (column->type != TYPE_ANY && table_find_column(def, column->name) < 0)
            def->columns[def->column_count++] = *column;
    }
}

static bool has_rows(const struct merge_input *input)
{
    for (size_t i = 0; i < input->partition_count; i++)
        if (input->partitions[i]->rows)
            return true;
    return false;
}

static bool write_table(struct merge *merge, const struct table_def *def, size_t new_columns,
                        struct partition *old, const struct merge_input *input, struct error *err)
{
    g_autofree struct partition **partitions =
        g_new(struct partition *, input->partition_count + 1);
    partitions[0] = old;
    for (size_t i = 0; i < input->partition_count; i++)
        partitions[i + 1] = input->partitions[i];
    struct row_order order = {0};
    bool ok = (merge->has_changed || choose_places(merge, err)) &&
              row_order_build(&order, def, partitions, input->partition_count + 1,
                              merge->swap.scratch, err) &&
              write_pieces(merge, def, &order, old->slice_count, new_columns, err);
    merge->has_changed = true;
    for (size_t i = 0; ok && i < merge->swap.places->len; i++)
        ok = keep_strays(date_place_at(&merge->swap, i), def, err);
    row_order_free(&order);
    return ok;
}

static bool merge_table(struct merge *merge, const struct table_def *declared,
                        const struct merge_input *input, struct error *err)
{
    struct table_def def = *declared;
    def.columns = g_memdup2(def.columns, def.column_count * sizeof *def.columns);
    bool is_adopted = false;
    struct splay_partition *old = open_old(merge, &def, input->only_late, &is_adopted, err);
    inherit_columns(merge, &def);
    struct withdrawal withdrawal = {0};
    bool ok = old && lists_all_recorded(old, &def, err) &&
              (!input->withdrawn || is_adopted ||
               withdrawal_make(&withdrawal, &def, &old->partition, input->withdrawn, err));
    if (ok && (has_rows(input) || withdrawal.rest ||
               (input->keeps_adopted && is_adopted && old->partition.rows)))
        ok = write_table(merge, &def, declared->column_count, withdrawal.rest ?: &old->partition,
                         input, err);
    withdrawal_clear(&withdrawal);
    splay_partition_close(old);
    g_free(def.columns);
    return ok;
}

static bool holds(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return path_exists(path);
}

static bool link_missing(const char *from, const char *to, struct error *err)
{
    g_autoptr(GPtrArray) names = directory_list_if_any(from, NULL, err);
    for (size_t i = 0; names && i < names->len; i++) {
        g_autofree char *old = g_build_filename(from, names->pdata[i], NULL);
        g_autofree char *built = g_build_filename(to, names->pdata[i], NULL);
        if (!path_exists(built) && !tree_copy(old, built, NULL, NULL, err))
            return false;
    }
    return names;
}

/* Tables with no new rows keep their files. */
static bool keep_the_rest(struct merge *merge, struct error *err)
{
    for (size_t i = 0; i < merge->swap.places->len; i++) {
        const struct date_place *place = date_place_at(&merge->swap, i);
        if (!link_missing(place->data, place->new_data, err) ||
            (path_exists(place->data) && !link_missing(place->index, place->new_index, err)))
            return false;
    }
    return true;
}

static bool move_in(const char *from, const char *to, const char *name, struct error *err)
{
    g_autofree char *built = g_build_filename(from, name, NULL);
    g_autofree char *live = g_build_filename(to, name, NULL);
    return fs_make_directory(to, err) && fs_rename(built, live, 0, err) &&
           fs_sync_directory(from, err);
}

/* An empty table reads as a missing one does, so it needs no version. */
static bool fill_other_date(struct merge *merge, const struct catalog_entry *entry,
                            const struct table_def *def, struct error *err)
{
    struct date_place place =
        date_place_new(merge->swap.catalog->segments->pdata[entry->segment], entry->name);
    bool ok = true;
    if (!holds(place.data, def->name) && !holds(place.index, def->name) &&
        g_file_test(place.data, G_FILE_TEST_IS_DIR) &&
        !g_file_test(place.data, G_FILE_TEST_IS_SYMLINK)) {
        g_autofree char *data = g_build_filename(place.scratch, "empty-data", NULL);
        g_autofree char *index = g_build_filename(place.scratch, "empty-index", NULL);
        struct table_write job = job_for(merge, &place, def);
        job.data_directory = data;
        job.index_directory = index;
        ok = fs_make_directory(data, err) && fs_make_directory(index, err) &&
             table_write(&job, &(struct table_written){0}, err) &&
             move_in(data, place.data, def->name, err) &&
             (!path_exists(place.index) || move_in(index, place.index, def->name, err));
    }
    date_place_clear(&place);
    return ok;
}

static bool fill_table(struct merge *merge, const struct table_def *def, struct error *err)
{
    const struct date_swap *swap = &merge->swap;
    for (size_t i = 0; i < swap->places->len; i++) {
        const struct date_place *place = date_place_at(swap, i);
        struct table_write job = job_for(merge, place, def);
        job.pieces = swap->places->len;
        if (!holds(place->new_data, def->name) && !holds(place->new_index, def->name) &&
            !table_write(&job, &(struct table_written){0}, err))
            return false;
    }
    for (size_t i = 0; !merge->is_filled && i < swap->catalog->entries->len; i++) {
        const struct catalog_entry *entry = catalog_entry(swap->catalog, i);
        struct error why; /* Such as a date that is read-only, which must not stop this one. */
        if (entry->value != swap->date && !fill_other_date(merge, entry, def, &why)) {
            log_warning("cannot add an empty %s to %s: %s", def->name, entry->name, why.text);
            break;
        }
    }
    return true;
}

/* kdb+ takes its list of tables from the newest date, and expects each in every other. */
static bool fill_tables(struct merge *merge, struct error *err)
{
    struct snapshot *before = merge->before;
    for (size_t i = 0; i < before->table_count; i++) {
        const struct stored_table *table = before->table(before, i, err);
        if (table && table->partition_name && !fill_table(merge, table->def, err))
            return false;
    }
    merge->is_filled = true;
    return true;
}

static bool merge_date(struct merge *merge, struct error *err)
{
    for (size_t i = 0; i < merge->schema->table_count; i++) {
        const struct table_def *def = &merge->schema->tables[i];
        const struct merge_input *input = &merge->request->inputs[i];
        if (catalog_kind(merge->swap.catalog, def->name) == TABLE_IN_ROOT)
            return error_set(err, "%s/%s has the name of a table of the plant; rename it",
                             merge->settings->root, def->name);
        if ((has_rows(input) || input->keeps_adopted || input->withdrawn) &&
            !merge_table(merge, def, input, err))
            return false;
    }
    return !merge->has_changed ||
           (keep_the_rest(merge, err) && sym_file_save(&merge->sym, merge->swap.scratch, err) &&
            fill_tables(merge, err) && date_swap_commit(&merge->swap, err));
}

/* What all the dates share. */
static bool open_history(struct merge *merge, struct error *err)
{
    g_autofree char *adopted = NULL;
    if (!adopted_read(merge->settings->root, &adopted, err) ||
        !adopted_closed_before(merge->settings->root, &merge->adopted_closed_before, err) ||
        (adopted && !(merge->adopted = catalog_read_adopted(adopted, NULL, err))) ||
        !sym_file_open(&merge->sym, merge->swap.catalog, err))
        return false;
    merge->cache = splay_cache_new(merge->swap.scratch);
    merge->history = hdb_open_alone(merge->swap.catalog->root, merge->is_filled);
    return (merge->before = hdb_snapshot_at(merge->history, VERSION_LATEST, merge->schema, err));
}

bool hdb_merge(const struct hdb_settings *settings, const struct merge_request *requests,
               size_t count, struct merge_report *reports, struct error *err)
{
    struct merge merge = {settings, requests->schema, .is_filled = requests->follows_another};
    bool ok = date_swap_begin(&merge.swap, settings, NULL, requests->date, requests[count - 1].date,
                              requests->version, err) &&
              open_history(&merge, err);
    for (size_t i = 0; ok && i < count; i++) {
        merge.request = &requests[i];
        *(merge.report = &reports[i]) = (struct merge_report){0};
        merge.has_changed = false;
        ok = (!i || date_swap_next(&merge.swap, requests[i].date, err)) && merge_date(&merge, err);
    }
    if (merge.before)
        merge.before->release(merge.before);
    if (merge.history)
        merge.history->close(merge.history);
    splay_cache_free(merge.cache);
    catalog_free(merge.adopted);
    sym_file_close(&merge.sym);
    date_swap_end(&merge.swap);
    return ok;
}
