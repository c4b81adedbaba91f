/* store/disk/storage_adopt.c - takes in the parts that a bulk load wrote. */
#include <sys/stat.h>

#include "base/fs.h"
#include "store/disk/storage_private.h"

struct adoption {
    struct storage *storage;
    const struct schema *schema;
    const struct manifest *manifest;
    GArray *parts;
    json_t *loads;
};

/* Adds the part's symbols to the set or, with `is_shared`, looks for them in it. */
static bool match_symbols(struct adoption *adoption, const struct part_entry *entry,
                          GHashTable *symbols, bool *is_shared, struct error *err)
{
    struct part *part = part_entry_open(adoption->storage->directory, entry, adoption->schema, err);
    struct slice *slice = part ? part_rows(part)->slices[0] : NULL;
    const struct symbol_run *runs;
    size_t count;
    bool ok = slice && slice->ops->runs(slice, &runs, &count, err);
    for (size_t i = 0; ok && i < count; i++) {
        if (is_shared)
            *is_shared |= g_hash_table_contains(symbols, GUINT_TO_POINTER(runs[i].symbol));
        else
            g_hash_table_add(symbols, GUINT_TO_POINTER(runs[i].symbol));
    }
    part_close(part);
    return ok;
}

static bool same_date(const struct part_entry *a, const struct part_entry *b)
{
    return a->table == b->table && a->date == b->date;
}

/* A file's rows are backfill, to be placed by time, if their date has captured rows or the same
 * symbols already. Otherwise they keep their order, as the pieces of one TAQ day do. */
static bool decide_lateness(struct adoption *adoption, size_t content_start, size_t index,
                            struct error *err)
{
    struct part_entry *parts = (struct part_entry *)adoption->parts->data;
    for (size_t i = content_start; i < index; i++)
        if (same_date(&parts[i], &parts[index])) {
            parts[index].late = parts[i].late;
            return true;
        }
    if (table_is_keyed(&adoption->schema->tables[parts[index].table]))
        return true;
    g_autoptr(GHashTable) symbols = g_hash_table_new(NULL, NULL);
    size_t held = adoption->manifest->parts->len;
    bool ok = true, *late = &parts[index].late;
    for (size_t i = 0; ok && !*late && i < held + content_start; i++) {
        const struct part_entry *old =
            i < held ? manifest_part(adoption->manifest, i) : &parts[i - held];
        if (same_date(old, &parts[index]) && !(*late = old->late || !old->loaded))
            ok = match_symbols(adoption, old, symbols, NULL, err);
    }
    for (size_t i = index; ok && !*late && g_hash_table_size(symbols) && i < adoption->parts->len;
         i++)
        if (same_date(&parts[i], &parts[index]))
            ok = match_symbols(adoption, &parts[i], symbols, late, err);
    return ok;
}

static bool link_part(struct adoption *adoption, const char *folder, json_t *listed,
                      struct error *err)
{
    const char *file, *table_name;
    if (json_unpack(listed, "{ss ss}", "file", &file, "table", &table_name) != 0)
        return error_set(err, "a part of the load lacks its file or table");
    int table = schema_find_table(adoption->schema, table_name);
    if (table < 0)
        return error_set(err, "the plant has no table %s", table_name);
    g_autofree char *from = g_build_filename(folder, file, NULL);
    struct part *part = part_open(from, err);
    if (!part)
        return false;
    struct stat info;
    struct part_entry entry = {
        .serial = adoption->storage->next_serial++,
        .from = UINT64_MAX,
        .to = UINT64_MAX,
        .bytes = stat(from, &info) == 0 ? info.st_size : 0,
        .rows = part_rows(part)->rows,
        .table = table,
        .date = part_label(part).date,
        .loaded = true,
    };
    bool ok = part_matches(part, &adoption->schema->tables[table], err);
    part_close(part);
    g_autofree char *to = part_entry_path(adoption->storage->directory, &entry);
    g_array_append_val(adoption->parts, entry);
    return ok && (fs_calls.link(from, to) == 0 || error_system(err, "cannot link %s", to));
}

static bool adopt_content(struct adoption *adoption, const char *folder, json_t *content,
                          struct error *err)
{
    const char *hash;
    json_t *name, *parts;
    if (json_unpack(content, "{ss so so}", "hash", &hash, "name", &name, "parts", &parts) != 0)
        return error_set(err, "a file of the load lacks its hash, name or parts");
    if (json_object_get(adoption->manifest->loads, hash) || json_object_get(adoption->loads, hash))
        return true;
    json_object_set(adoption->loads, hash, name);
    size_t start = adoption->parts->len;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(parts); i++)
        ok = link_part(adoption, folder, json_array_get(parts, i), err);
    for (size_t i = start; ok && i < adoption->parts->len; i++)
        ok = decide_lateness(adoption, start, i, err);
    return ok;
}

static void add_adopted(struct manifest *next, void *context)
{
    struct adoption *adoption = context;
    g_array_append_vals(next->parts, adoption->parts->data, adoption->parts->len);
    json_object_update(next->loads, adoption->loads);
}

bool storage_adopt(struct storage *storage, const struct schema *schema, const char *folder,
                   const json_t *contents, struct error *err)
{
    if (!storage_settle(storage, err))
        return false;
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(struct part_entry));
    json_auto_t *loads = json_object();
    struct adoption adoption = {storage, schema, manifest, parts, loads};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(contents); i++)
        ok = adopt_content(&adoption, folder, json_array_get(contents, i), err);
    return storage_commit_parts(storage, ok, parts, add_adopted, &adoption, err);
}
