#include "store/disk/manifest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/checksum.h"
#include "base/fs.h"
#include "store/calendar.h"
#include "store/disk/hdb_change.h"
#include "store/disk/hdb_tree.h"
#include "store/types.h"

#define MANIFEST_VERSION 1
#define TITLE "tickd manifest "

const char *const manifest_names[] = {MANIFEST_NAME, ".stored", "parts/catalog"};

static struct manifest *manifest_new(void)
{
    struct manifest *manifest = g_atomic_rc_box_new0(struct manifest);
    manifest->rolled_to = NULL_INT;
    manifest->parts = g_array_new(false, false, sizeof(struct part_entry));
    manifest->closed = g_array_new(false, false, sizeof(struct closed_date));
    manifest->loads = json_object();
    return manifest;
}

static void manifest_clear(void *data)
{
    struct manifest *manifest = data;
    g_array_free(manifest->parts, true);
    g_array_free(manifest->closed, true);
    json_decref(manifest->loads);
    g_free(manifest->ledger);
}

struct manifest *manifest_hold(struct manifest *manifest)
{
    return g_atomic_rc_box_acquire(manifest);
}

void manifest_release(struct manifest *manifest)
{
    if (manifest)
        g_atomic_rc_box_release_full(manifest, manifest_clear);
}

struct manifest *manifest_next(const struct manifest *manifest)
{
    struct manifest *next = g_atomic_rc_box_new(struct manifest);
    *next = *manifest;
    next->generation++;
    next->parts = g_array_copy(manifest->parts);
    next->closed = g_array_copy(manifest->closed);
    next->loads = json_copy(manifest->loads);
    next->ledger = g_strdup(manifest->ledger);
    return next;
}

char *manifest_load_key(const char *hash, int32_t date)
{
    return g_strconcat(hash, " ", date_format(date, '.').text, NULL);
}

void manifest_forget_loads(struct manifest *manifest, int32_t date)
{
    g_autofree char *ending = manifest_load_key("", date);
    const char *key;
    json_t *name;
    void *next;
    json_object_foreach_safe(manifest->loads, next, key, name)
    {
        if (g_str_has_suffix(key, ending))
            json_object_del(manifest->loads, key);
    }
}

struct closed_date *manifest_closed(const struct manifest *manifest, int32_t date)
{
    for (size_t i = manifest->closed->len; i-- > 0;)
        if (g_array_index(manifest->closed, struct closed_date, i).date == date)
            return &g_array_index(manifest->closed, struct closed_date, i);
    return NULL;
}

char *part_entry_path(const char *directory, const struct part_entry *entry)
{
    return g_strdup_printf("%s/parts/%s-%06" PRIu64 ".part", directory,
                           date_format(entry->date, '.').text, entry->serial);
}

char *manifest_kept_path(const char *directory, const struct manifest *manifest)
{
    return manifest->kept
               ? g_strdup_printf("%s/parts/%06" PRIu64 ".kept", directory, manifest->kept)
               : NULL;
}

struct part *part_entry_open(const char *directory, const struct part_entry *entry,
                             const struct schema *schema, struct error *err)
{
    g_autofree char *path = part_entry_path(directory, entry);
    struct part *part = part_open(path, err);
    if (!part)
        return NULL;
    if (entry->table >= schema->table_count || part_rows(part)->rows != entry->rows ||
        part_label(part).date != entry->date)
        error_format(err, EBADMSG, "%s is not the part that the manifest names", path);
    else if (part_matches(part, &schema->tables[entry->table], err))
        return part;
    part_close(part);
    return NULL;
}

/* Each list of fields serves both json_pack() and, with `&` before each, json_unpack(). */
#define PART_FIELDS(AT, part, late, loaded)                                                   \
    "{sI sI sI sI si si si sb sb}", "serial", AT(part).serial, "from", AT(part).from, "to",   \
        AT(part).to, "bytes", AT(part).bytes, "rows", AT(part).rows, "table", AT(part).table, \
        "date", AT(part).date, "late", AT(late), "loaded", AT(loaded)
#define CLOSED_FIELDS(AT, closed, awaits)                                                \
    "{si sI sb}", "date", AT(closed).date, "unverifiedFrom", AT(closed).unverified_from, \
        "awaitsCommand", AT(awaits)
#define MANIFEST_FIELDS(AT, manifest, parts, closed, loads)                                  \
    "{sI sI sI sI si so so so}", "generation", AT(manifest).generation, "position",          \
        AT(manifest).position, "historyVersion", AT(manifest).history_version, "nextSerial", \
        AT(manifest).next_serial, "rolledTo", AT(manifest).rolled_to, "parts", AT(parts),    \
        "closed", AT(closed), "loads", AT(loads)

char *manifest_text(const struct manifest *manifest)
{
    json_t *parts = json_array(), *dates = json_array();
    for (size_t i = 0; i < manifest->parts->len; i++) {
        struct part_entry part = *manifest_part(manifest, i);
        json_array_append_new(parts, json_pack(PART_FIELDS(, part, part.late, part.loaded)));
    }
    for (size_t i = 0; i < manifest->closed->len; i++) {
        struct closed_date closed = g_array_index(manifest->closed, struct closed_date, i);
        json_array_append_new(dates, json_pack(CLOSED_FIELDS(, closed, closed.awaits_command)));
    }
    json_auto_t *object =
        json_pack(MANIFEST_FIELDS(, *manifest, parts, dates, json_incref(manifest->loads)));
    if (manifest->kept)
        json_object_set_new(object, "kept", json_integer(manifest->kept));
    g_autofree char *json = json_dumps(object, JSON_COMPACT);
    g_autofree char *body = g_strconcat(json, "\n", manifest->ledger ?: "", "\n", NULL);
    return g_strdup_printf(TITLE "%d %08x\n%s", MANIFEST_VERSION, crc32c(0, body, strlen(body)),
                           body);
}

static bool parse_object(struct manifest *manifest, json_t *object)
{
    json_t *parts, *dates, *loads, *each;
    size_t i;
    if (json_unpack(object, MANIFEST_FIELDS(&, *manifest, parts, dates, loads)) != 0)
        return false;
    manifest->kept = json_integer_value(json_object_get(object, "kept"));
    json_array_foreach(parts, i, each)
    {
        struct part_entry part;
        int late, loaded;
        if (json_unpack(each, PART_FIELDS(&, part, late, loaded)) != 0)
            return false;
        part.late = late;
        part.loaded = loaded;
        g_array_append_val(manifest->parts, part);
    }
    json_array_foreach(dates, i, each)
    {
        struct closed_date closed;
        int awaits_command;
        if (json_unpack(each, CLOSED_FIELDS(&, closed, awaits_command)) != 0)
            return false;
        closed.awaits_command = awaits_command;
        g_array_append_val(manifest->closed, closed);
    }
    return json_object_update(manifest->loads, loads) == 0;
}

static struct manifest *read_file(const char *directory, const char *name, struct error *err)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    size_t size;
    g_autofree char *text = fs_read(path, GIB, &size, err);
    if (!text)
        return NULL;
    char *rest = text;
    uint64_t version = 0;
    if (g_str_has_prefix(text, TITLE))
        version = g_ascii_strtoull(text + strlen(TITLE), &rest, 10);
    uint64_t crc = g_ascii_strtoull(rest, &rest, 16);
    char *body = rest + (*rest == '\n'), *ledger = strchr(body, '\n');
    bool is_intact = ledger && crc32c(0, body, text + size - body) == crc;
    if (is_intact && version != MANIFEST_VERSION) {
        error_format(err, 0, "%s is in format %" PRIu64 ", which needs a later tickd", path,
                     version);
        return NULL;
    }
    json_auto_t *object = is_intact ? json_loadb(body, ledger - body, 0, NULL) : NULL;
    g_autoptr(held_manifest) manifest = manifest_new();
    if (!object || !parse_object(manifest, object)) {
        error_format(err, 0, "%s is damaged", path);
        return NULL;
    }
    if (*g_strstrip(ledger))
        manifest->ledger = g_strdup(ledger);
    return g_steal_pointer(&manifest);
}

static bool has_file(const char *directory, const char *folder, const char *pattern)
{
    g_autofree char *path = g_build_filename(directory, folder, NULL);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_pattern_match_simple(pattern, name))
            return true;
    return false;
}

static bool has_history(const char *directory)
{
    g_autofree char *root = g_build_filename(directory, "hdb", NULL), *side = side_of(root);
    return has_file(root, NULL, "*") || has_file(side, NULL, "version");
}

/* None of these comes before the first manifest. */
static bool has_stored(const char *directory)
{
    return has_file(directory, "parts", "*.part") || has_file(directory, "parts", "*.kept") ||
           has_file(directory, "loaded", "*.part") || has_history(directory);
}

bool manifest_begin(const char *directory, struct error *err)
{
    g_autofree char *root = g_build_filename(directory, "hdb", NULL);
    g_autofree char *parts = g_build_filename(directory, "parts", NULL);
    g_autoptr(held_manifest) first = manifest_new();
    bool is_wanted = has_history(directory) && !has_file(parts, NULL, "*.part");
    for (size_t i = 0; is_wanted && i < MANIFEST_FILES; i++) {
        g_autofree char *path = g_build_filename(directory, manifest_names[i], NULL);
        is_wanted = !g_file_test(path, G_FILE_TEST_EXISTS);
    }
    first->generation = 1;
    return !is_wanted || (hdb_last_version(root, &first->history_version, err) &&
                          fs_make_directory(parts, err) && manifest_write(first, directory, err));
}

/* Starting again from the journal would repeat the rows that were merged, so a plant that has lost
 * every manifest must not pass for a new one. */
struct manifest *manifest_read(const char *directory, struct error *err)
{
    bool is_new = true;
    /* The second time round, files were found, perhaps of a first manifest written meanwhile. */
    for (int round = 0; is_new && round < 2; round++) {
        for (size_t i = 0; i < MANIFEST_FILES; i++) {
            struct error copy_error, *why = i ? &copy_error : err;
            struct manifest *manifest = read_file(directory, manifest_names[i], why);
            if (manifest)
                return manifest;
            is_new &= why->system_code == ENOENT;
        }
        if (is_new && !has_stored(directory))
            return manifest_new();
    }
    error_format_prefix(
        err,
        "neither the manifest nor its copies, %s and %s, can be read, so nothing says which rows "
        "were merged; restore a backup, or move hdb and hdb.tickd into an empty directory",
        manifest_names[1], manifest_names[2]);
    return NULL;
}

struct manifest *manifest_read_newest(const char *directory, struct error *err)
{
    g_autoptr(held_manifest) manifest = manifest_read(directory, err);
    g_autoptr(held_manifest) copy =
        read_file(directory, manifest_names[MANIFEST_FILES - 1], &(struct error){0});
    if (!manifest)
        return NULL;
    return manifest_hold(copy && copy->generation > manifest->generation ? copy : manifest);
}

bool manifest_write(const struct manifest *manifest, const char *directory, struct error *err)
{
    g_autofree char *text = manifest_text(manifest);
    bool ok = true;
    for (size_t i = MANIFEST_FILES; ok && i-- > 0;) {
        g_autofree char *path = g_build_filename(directory, manifest_names[i], NULL);
        ok = fs_replace(path, text, strlen(text), err);
    }
    return ok;
}
