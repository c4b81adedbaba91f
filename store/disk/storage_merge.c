/* store/disk/storage_merge.c - the slow changes: joining parts, and moving them into the history.
 */
#include <sys/file.h>
#include <unistd.h>

#include "base/threads.h"
#include "store/disk/storage_private.h"

/* With this many at a time, a row is rewritten about once for each fourfold growth of its part. */
#define JOIN_AT_LEAST 4

/* The parts that a change consumes. */
struct sources {
    GArray *entries;
    GPtrArray *parts;
    struct error *errors; /* One for each lane. */
    struct part_entry joined;
    uint64_t history_version;
    int32_t expired;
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
    struct merge_request request;
    struct merge_report *report;
};

static bool merge(struct storage *storage, uint64_t version, const void *context, struct error *err)
{
    struct closing closing = *(const struct closing *)context;
    closing.request.version = version;
    return hdb_merge(&storage->history, &closing.request, closing.report, err);
}

static void note_version(struct manifest *next, void *context)
{
    next->history_version = ((struct sources *)context)->history_version;
}

static void note_closed(struct manifest *next, void *context)
{
    struct sources *sources = context;
    int32_t date = source_entry(sources, 0)->date;
    note_version(next, sources);
    remove_sources(next, sources);
    if (!manifest_closed(next, date))
        g_array_append_vals(next->closed, &(struct closed_date){date, UINT64_MAX, true}, 1);
    struct closed_date *closed = manifest_closed(next, date);
    closed->awaits_command = true;
    for (size_t i = 0; i < sources->entries->len; i++)
        closed->unverified_from = MIN(closed->unverified_from, source_entry(sources, i)->from);
}

/* Stable, so each stream keeps its order. Late rows count as arriving last, as they do in queries.
 */
static int by_table_and_lateness(const void *left, const void *right)
{
    const struct part_entry *a = left, *b = right;
    return a->table != b->table ? (a->table < b->table ? -1 : 1) : a->late - b->late;
}

static bool merge_sources(struct storage *storage, const struct schema *schema,
                          struct sources *sources, bool follows_another,
                          struct merge_report *report, struct error *err)
{
    g_autofree struct merge_input *inputs = g_new0(struct merge_input, schema->table_count);
    g_autofree struct partition **partitions = g_new(struct partition *, sources->parts->len);
    for (size_t table = 0; table < schema->table_count; table++)
        inputs[table].only_late = true;
    for (size_t i = 0; i < sources->parts->len; i++) {
        const struct part_entry *entry = source_entry(sources, i);
        struct merge_input *input = &inputs[entry->table];
        partitions[i] = part_rows(sources->parts->pdata[i]);
        if (input->partition_count++ == 0)
            input->partitions = &partitions[i];
        input->only_late &= entry->late || entry->loaded;
    }
    struct closing closing = {{.date = source_entry(sources, 0)->date,
                               .schema = schema,
                               .inputs = inputs,
                               .follows_another = follows_another},
                              report};
    return change_history(storage, merge, &closing, note_closed, sources, err);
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

bool storage_close_date(struct storage *storage, const struct schema *schema, int32_t date,
                        bool follows_another, struct merge_report *report, struct error *err)
{
    *report = (struct merge_report){0};
    if (!storage_settle(storage, err))
        return false;
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    struct sources sources = sources_new();
    for (size_t i = 0; i < manifest->parts->len; i++)
        if (manifest_part(manifest, i)->date == date)
            g_array_append_val(sources.entries, *manifest_part(manifest, i));
    g_array_sort(sources.entries, by_table_and_lateness);
    bool ok =
        sources.entries->len == 0 ||
        (merge_has_room(storage, &sources, err) && open_sources(storage, schema, &sources, err) &&
         merge_sources(storage, schema, &sources, follows_another, report, err));
    sources_free(&sources);
    return ok || error_prefix(err, "cannot close %s", date_format(date, '.').text);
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
    int32_t date = ((struct sources *)context)->expired;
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
        date_parse(json_string_value(json_object_get(request, "date")) ?: "", &sources.expired);
    return change_history(storage, maintain, request, expires ? note_expired : note_version,
                          &sources, err);
}
