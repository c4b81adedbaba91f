/* store/disk/storage_merge.c - the slow changes: joining parts, and moving them into the history.
 */
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/threads.h"
#include "store/disk/storage_private.h"
#include "store/disk/withdrawal.h"

/* With this many at a time, a row is rewritten about once for each fourfold growth of its part. */
#define JOIN_AT_LEAST 4

/* The parts that a change consumes. */
struct sources {
    GArray *entries;
    GPtrArray *parts;
    struct error *errors; /* One for each lane. */
    struct part_entry joined;
    uint64_t history_version;
    int32_t date; /* That expires, or that a row is withdrawn from. */
    const char *load_key;
};

static struct sources sources_new(void)
{
    return (struct sources){.entries = g_array_new(false, false, sizeof(struct part_entry)),
                            .parts = g_ptr_array_new_with_free_func((GDestroyNotify)part_close)};
}

static void sources_free(struct sources *sources)
{
    g_array_free(sources->entries, true);
    g_ptr_array_free(sources->parts, true);
}

static struct part_entry *source_entry(const struct sources *sources, size_t index)
{
    return &g_array_index(sources->entries, struct part_entry, index);
}

static bool verify_source(void *context, size_t task, size_t lane)
{
    struct sources *sources = context;
    return part_verify(sources->parts->pdata[task], &sources->errors[lane]);
}

/* Checked in full, or damage would be copied into a file with good checksums. */
static bool open_sources(struct storage *storage, const struct schema *schema,
                         struct sources *sources, struct error *err)
{
    for (size_t i = 0; i < sources->entries->len; i++) {
        struct part *part =
            part_entry_open(storage->directory, source_entry(sources, i), schema, err);
        if (!part)
            return false;
        g_ptr_array_add(sources->parts, part);
    }
    g_autofree struct error *errors = sources->errors = g_new0(struct error, threads_count());
    bool ok = threads_run(sources->parts->len, verify_source, sources);
    for (size_t lane = 0; lane < threads_count(); lane++)
        if (errors[lane].text[0])
            *err = errors[lane];
    return ok;
}

/* Gives the index at which the first of them was. */
static size_t remove_sources(struct manifest *next, const struct sources *sources)
{
    g_autoptr(GHashTable) serials = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < sources->entries->len; i++)
        g_hash_table_add(serials, &source_entry(sources, i)->serial);
    size_t first = 0;
    for (size_t i = next->parts->len; i-- > 0;)
        if (g_hash_table_contains(serials, &manifest_part(next, i)->serial))
            g_array_remove_index(next->parts, first = i);
    return first;
}

/* The longest stretch of a stream, from `start`, whose first part is no more than half of it. */
static void choose_neighbours(const struct manifest *manifest, size_t start, uint32_t rows_max,
                              uint64_t bytes_max, GArray *chosen)
{
    const struct part_entry *first = manifest_part(manifest, start);
    uint64_t rows = 0, bytes = 0;
    for (size_t i = start; i < manifest->parts->len && chosen->len < PART_JOIN_MAX; i++) {
        const struct part_entry *entry = manifest_part(manifest, i);
        if (!same_stream(entry, first))
            continue;
        if (entry->loaded != first->loaded || rows + entry->rows > rows_max ||
            (bytes += entry->bytes) > bytes_max)
            break;
        rows += entry->rows;
        g_array_append_val(chosen, *entry);
    }
    if (chosen->len < JOIN_AT_LEAST || first->rows > rows / 2)
        g_array_set_size(chosen, 0);
}

static void replace_sources(struct manifest *next, void *context)
{
    struct sources *sources = context;
    g_array_insert_val(next->parts, remove_sources(next, sources), sources->joined);
}

/* Without `rows`, it joins them. */
static bool write_in_their_stead(struct storage *storage, const struct schema *schema,
                                 struct sources *sources, struct partition *rows, struct error *err)
{
    sources->joined = *source_entry(sources, 0);
    sources->joined.to = source_entry(sources, sources->entries->len - 1)->to;
    for (size_t i = 1; i < sources->entries->len; i++)
        sources->joined.rows += source_entry(sources, i)->rows;
    bool ok = storage_write_part(storage, schema, &sources->joined, rows, sources->parts, err);
    g_autoptr(GArray) written = g_array_new(false, false, sizeof(struct part_entry));
    g_array_append_val(written, sources->joined);
    return storage_commit_parts(storage, ok, written, replace_sources, sources, err);
}

bool storage_replace_part(struct storage *storage, const struct schema *schema,
                          const struct part_entry *entry, struct partition *rows, struct error *err)
{
    struct sources sources = sources_new();
    g_array_append_vals(sources.entries, entry, 1);
    bool ok = write_in_their_stead(storage, schema, &sources, rows, err);
    sources_free(&sources);
    return ok;
}

bool storage_compact(struct storage *storage, const struct schema *schema, uint32_t rows_max,
                     bool *joined, struct error *err)
{
    *joined = false;
    if (!storage_settle(storage, err))
        return false;
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    struct sources sources = sources_new();
    uint64_t bytes_max =
        storage_space(storage->parts_directory).free / 4; /* Writedown comes first. */
    for (size_t i = 0; i < manifest->parts->len && sources.entries->len == 0; i++)
        if (manifest_part(manifest, i)->table < schema->table_count)
            choose_neighbours(manifest, i, rows_max, bytes_max, sources.entries);
    bool ok = sources.entries->len == 0 ||
              (*joined = open_sources(storage, schema, &sources, err) &&
                         write_in_their_stead(storage, schema, &sources, NULL, err));
    sources_free(&sources);
    return ok;
}

typedef bool history_change(struct storage *storage, uint64_t version, const void *context,
                            struct error *err);

static bool undo_history(struct storage *storage, uint64_t version, struct error *err)
{
    if (storage->history_needs_undoing && hdb_recover(storage->history_root, version, err))
        storage->history_needs_undoing = false;
    return !storage->history_needs_undoing;
}

/* `edit` gets `sources`, with the new version in it. */
static bool change_history(struct storage *storage, history_change *change, const void *context,
                           manifest_edit *edit, struct sources *sources, struct error *err)
{
    int lock = storage_lock_history(storage->directory, LOCK_EX, err);
    if (lock < 0)
        return false;
    bool ok = storage_settle(storage, err), is_decided = false;
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    if (ok && (ok = undo_history(storage, manifest->history_version, err))) {
        sources->history_version = manifest->history_version + 1;
        ok = change(storage, sources->history_version, context, err) &&
             storage_commit(storage, edit, sources, &is_decided, err);
        storage->history_needs_undoing = !is_decided;
        undo_history(storage, manifest->history_version, &(struct error){0});
    }
    close(lock);
    return ok;
}

struct closing {
    struct merge_request *requests;
    size_t count;
    struct merge_report *reports;
};

static bool merge(struct storage *storage, uint64_t version, const void *context, struct error *err)
{
    const struct closing *closing = context;
    closing->requests->version = version;
    return hdb_merge(&storage->history, closing->requests, closing->count, closing->reports, err);
}

static void note_version(struct manifest *next, void *context)
{
    next->history_version = ((struct sources *)context)->history_version;
}

static void note_closed(struct manifest *next, void *context)
{
    struct sources *sources = context;
    note_version(next, sources);
    remove_sources(next, sources);
    for (size_t i = 0; i < sources->entries->len; i++) {
        int32_t date = source_entry(sources, i)->date;
        if (!manifest_closed(next, date))
            g_array_append_vals(next->closed, &(struct closed_date){date, UINT64_MAX, true}, 1);
        struct closed_date *closed = manifest_closed(next, date);
        closed->awaits_command = true;
        closed->unverified_from = MIN(closed->unverified_from, source_entry(sources, i)->from);
    }
}

/* Stable, so each stream keeps its order. Late rows count as arriving last, as they do in queries.
 */
static int by_stream(const void *left, const void *right)
{
    const struct part_entry *a = left, *b = right;
    return a->date - b->date ?: (int)a->table - (int)b->table ?: a->late - b->late;
}

static bool merge_sources(struct storage *storage, const struct schema *schema,
                          struct sources *sources, struct closed_dates dates, struct error *err)
{
    size_t tables = schema->table_count;
    g_autofree struct merge_request *requests = g_new(struct merge_request, dates.count);
    g_autofree struct merge_input *inputs = g_new0(struct merge_input, dates.count * tables);
    g_autofree struct partition **partitions = g_new(struct partition *, sources->parts->len);
    for (size_t d = 0, i = 0; d < dates.count; d++) {
        requests[d] = (struct merge_request){dates.dates[d], 0, schema, inputs + d * tables,
                                             dates.follow_another};
        for (; i < sources->parts->len && source_entry(sources, i)->date == dates.dates[d]; i++) {
            const struct part_entry *entry = source_entry(sources, i);
            struct merge_input *input = &inputs[d * tables + entry->table];
            partitions[i] = part_rows(sources->parts->pdata[i]);
            if (!input->partitions)
                *input = (struct merge_input){&partitions[i], .only_late = true};
            input->partition_count++;
            input->only_late &= entry->late || entry->loaded;
        }
    }
    return change_history(storage, merge, &(struct closing){requests, dates.count, dates.reports},
                          note_closed, sources, err);
}

/* Only for the plain case: segments are on other disks, and compression needs less. */
static bool merge_has_room(const struct storage *storage, const struct sources *sources,
                           struct error *err)
{
    g_autofree char *segments = g_build_filename(storage->history_root, "par.txt", NULL);
    if (storage->history.segment_count || storage->history.gzip_level ||
        g_file_test(segments, G_FILE_TEST_EXISTS))
        return true;
    uint64_t bytes = 0;
    for (size_t i = 0; i < sources->entries->len; i++)
        bytes += source_entry(sources, i)->bytes;
    bool has_root = g_file_test(storage->history_root, G_FILE_TEST_EXISTS);
    return storage_has_room(has_root ? storage->history_root : storage->directory, bytes, err);
}

static int by_date(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

bool storage_close_dates(struct storage *storage, const struct schema *schema,
                         struct closed_dates dates, struct error *err)
{
    memset(dates.reports, 0, dates.count * sizeof *dates.reports);
    if (!storage_settle(storage, err))
        return false;
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    struct sources sources = sources_new();
    for (size_t i = 0; i < manifest->parts->len; i++)
        if (bsearch(&manifest_part(manifest, i)->date, dates.dates, dates.count, sizeof(int32_t),
                    by_date))
            g_array_append_val(sources.entries, *manifest_part(manifest, i));
    g_array_sort(sources.entries, by_stream);
    bool ok = sources.entries->len == 0 || (merge_has_room(storage, &sources, err) &&
                                            open_sources(storage, schema, &sources, err) &&
                                            merge_sources(storage, schema, &sources, dates, err));
    sources_free(&sources);
    return ok || error_prefix(err, "cannot close %s", date_format(*dates.dates, '.').text);
}

/* Gives one table the same input on each of the dates. */
static bool amend(struct storage *storage, const struct schema *schema, size_t table,
                  struct merge_input input, const int32_t *dates, size_t count, manifest_edit *edit,
                  struct sources *sources, struct error *err)
{
    g_autofree struct merge_input *inputs = g_new0(struct merge_input, schema->table_count);
    g_autofree struct merge_request *requests = g_new(struct merge_request, count);
    g_autofree struct merge_report *reports = g_new(struct merge_report, count);
    inputs[table] = input;
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct merge_request){dates[i], .schema = schema, inputs};
    return change_history(storage, merge, &(struct closing){requests, count, reports}, edit,
                          sources, err);
}

bool storage_keep_adopted(struct storage *storage, const struct schema *schema, size_t table,
                          const int32_t *dates, size_t count, struct error *err)
{
    struct merge_input input = {.only_late = true, .keeps_adopted = true};
    for (size_t done = 0; done < count; done += DATES_AT_ONCE)
        if (!amend(storage, schema, table, input, dates + done, MIN(count - done, DATES_AT_ONCE),
                   note_version, &(struct sources){0}, err))
            return error_prefix(err, "cannot copy the adopted rows of %s",
                                schema->tables[table].name);
    return true;
}

static void note_withdrawn(struct manifest *next, void *context)
{
    struct sources *sources = context;
    struct closed_date *closed = manifest_closed(next, sources->date);
    json_object_set_new(next->loads, sources->load_key, json_string(""));
    if (sources->joined.rows)
        replace_sources(next, sources);
    else
        remove_sources(next, sources);
    if (sources->history_version)
        note_version(next, sources);
    if (sources->history_version && closed)
        closed->awaits_command = true;
}

/* Leaves the part among the sources if it had the row. */
static bool withdraw_from_part(struct storage *storage, const struct schema *schema,
                               const struct part_entry *entry, struct slice *row,
                               struct sources *sources, struct error *err)
{
    struct withdrawal withdrawal = {0};
    g_array_append_vals(sources->entries, entry, 1);
    bool ok = open_sources(storage, schema, sources, err) &&
              withdrawal_make(&withdrawal, &schema->tables[entry->table],
                              part_rows(sources->parts->pdata[0]), row, err);
    if (withdrawal.rest) {
        g_autoptr(GArray) written = g_array_new(false, false, sizeof(struct part_entry));
        sources->joined = *entry;
        if (--sources->joined.rows) {
            ok = storage_write_part(storage, schema, &sources->joined, withdrawal.rest, NULL, err);
            g_array_append_val(written, sources->joined);
        }
        ok = storage_commit_parts(storage, ok, written, note_withdrawn, sources, err);
    } else {
        g_array_set_size(sources->entries, 0);
    }
    withdrawal_clear(&withdrawal);
    g_ptr_array_set_size(sources->parts, 0);
    return ok;
}

bool storage_withdraw(struct storage *storage, const struct schema *schema, size_t table,
                      struct part *row, const char *load_key, struct error *err)
{
    if (!storage_settle(storage, err) || !part_matches(row, &schema->tables[table], err))
        return false;
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    if (json_object_get(manifest->loads, load_key))
        return true;
    struct merge_input input = {.withdrawn = part_rows(row)->slices[0]};
    struct sources sources = sources_new();
    sources.date = part_label(row).date;
    sources.load_key = load_key;
    bool ok = true;
    for (size_t i = manifest->parts->len; ok && !sources.entries->len && i-- > 0;) {
        const struct part_entry *entry = manifest_part(manifest, i);
        if (entry->loaded && entry->table == table && entry->date == sources.date)
            ok = withdraw_from_part(storage, schema, entry, input.withdrawn, &sources, err);
    }
    if (ok && !sources.entries->len)
        ok = amend(storage, schema, table, input, &sources.date, 1, note_withdrawn, &sources, err);
    sources_free(&sources);
    return ok;
}

static int32_t first_date_in_capture(const struct manifest *manifest)
{
    int32_t first = manifest->rolled_to == NULL_INT ? INT32_MAX : manifest->rolled_to;
    for (size_t i = 0; i < manifest->parts->len; i++) {
        const struct part_entry *part = manifest_part(manifest, i);
        if (!part->late && !part->loaded)
            first = MIN(first, part->date);
    }
    return first;
}

static bool maintain(struct storage *storage, uint64_t version, const void *request,
                     struct error *err)
{
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    json_auto_t *whole = json_deep_copy(request);
    json_object_set_new(whole, "openFrom", json_integer(first_date_in_capture(manifest)));
    return hdb_maintain(&storage->history, whole, version, err);
}

/* So that its text files can be loaded again, unless some of their rows still await a merge. */
static void note_expired(struct manifest *next, void *context)
{
    int32_t date = ((struct sources *)context)->date;
    note_version(next, context);
    for (size_t i = 0; i < next->parts->len; i++)
        if (manifest_part(next, i)->date == date && manifest_part(next, i)->loaded)
            return;
    manifest_forget_loads(next, date);
}

bool storage_maintain(struct storage *storage, const json_t *request, struct error *err)
{
    struct sources sources = {0};
    bool expires =
        g_strcmp0(json_string_value(json_object_get(request, "action")), "expire") == 0 &&
        date_parse(json_string_value(json_object_get(request, "date")) ?: "", &sources.date);
    return change_history(storage, maintain, request, expires ? note_expired : note_version,
                          &sources, err);
}
