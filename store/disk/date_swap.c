#include "store/disk/date_swap.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"

bool path_exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

bool file_link(const char *from, const char *to, struct error *err)
{
    return fs_calls.link(from, to) == 0 || error_system(err, "cannot link %s to %s", to, from);
}

bool tree_copy(const char *from, const char *to, file_copier *copier, void *context,
               struct error *err)
{
    struct stat info;
    if (lstat(from, &info) != 0)
        return errno == ENOENT || error_system(err, "cannot read %s", from);
    if (!S_ISDIR(info.st_mode))
        return path_exists(to) ||
               (copier ? copier(from, to, context, err) : file_link(from, to, err));
    if (!path_exists(to) && fs_calls.mkdir(to, info.st_mode & 0777) != 0)
        return error_system(err, "cannot make the directory %s", to);
    g_autoptr(GPtrArray) names = directory_list(from, NULL, err);
    for (size_t i = 0; names && i < names->len; i++) {
        g_autofree char *inner_from = g_build_filename(from, names->pdata[i], NULL);
        g_autofree char *inner_to = g_build_filename(to, names->pdata[i], NULL);
        if (!tree_copy(inner_from, inner_to, copier, context, err))
            return false;
    }
    return names && fs_sync_directory(to, err);
}

struct date_place date_place_new(const struct segment *segment, const char *name)
{
    return (struct date_place){segment,
                               g_build_filename(segment->path, name, NULL),
                               g_build_filename(segment->side, "index", name, NULL),
                               g_build_filename(segment->side, "new", NULL),
                               g_build_filename(segment->side, "new", "data", NULL),
                               g_build_filename(segment->side, "new", "index", NULL)};
}

void date_place_clear(void *pointer)
{
    struct date_place *place = pointer;
    g_free(place->data);
    g_free(place->index);
    g_free(place->scratch);
    g_free(place->new_data);
    g_free(place->new_index);
}

bool date_place_prepare(const struct date_place *place, struct error *err)
{
    return fs_make_directory(place->new_data, err) && fs_make_directory(place->new_index, err);
}

/* Either may be missing. What `live` held ends up in the scratch directory. */
static bool exchange(const char *built, const char *live, const char *scratch, struct error *err)
{
    g_autofree char *parent = g_path_get_dirname(live), *aside = g_strconcat(built, ".out", NULL);
    bool has_built = path_exists(built), has_live = path_exists(live);
    if (!fs_make_directory(parent, err))
        return false;
    if (has_built && has_live) {
        if (fs_rename(built, live, RENAME_EXCHANGE, err))
            return fs_sync_directory(scratch, err);
        if (err->system_code != EINVAL) /* Which NFS gives. */
            return false;
    }
    return (!has_live || fs_rename(live, aside, 0, err)) &&
           (!has_built || fs_rename(built, live, 0, err)) && fs_sync_directory(parent, err) &&
           fs_sync_directory(scratch, err);
}

static bool swap_in(const struct date_place *place, struct error *err)
{
    return exchange(place->new_data, place->data, place->scratch, err) &&
           exchange(place->new_index, place->index, place->scratch, err);
}

static bool keep_old(const struct date_swap *swap, const struct date_place *place,
                     struct error *err)
{
    g_autofree char *kept = g_build_filename(place->scratch, "kept", NULL);
    g_autofree char *data = g_build_filename(kept, "data", NULL);
    g_autofree char *index = g_build_filename(kept, "index", NULL);
    g_autofree char *old = g_build_filename(place->segment->side, "old", NULL);
    g_autofree char *path =
        g_strdup_printf("%s/" OLD_NAME_FORMAT, old, swap->name.text, swap->version);
    return fs_make_directory(kept, err) && tree_copy(place->data, data, NULL, NULL, err) &&
           tree_copy(place->index, index, NULL, NULL, err) && fs_sync_directory(kept, err) &&
           fs_make_directory(old, err) && fs_rename(kept, path, 0, err) &&
           fs_sync_directory(place->scratch, err);
}

static bool write_version(const char *side, uint64_t version, struct error *err)
{
    g_autofree char *path = g_build_filename(side, "version", NULL);
    g_autofree char *text = g_strdup_printf("%" PRIu64 "\n", version);
    return fs_replace(path, text, strlen(text), err);
}

bool hdb_last_version(const char *root, uint64_t *version, struct error *err)
{
    g_autofree char *side = side_of(root), *path = g_build_filename(side, "version", NULL);
    g_autofree char *text = fs_read_text(path, KIB, err);
    *version = 0;
    if (!text)
        return err->system_code == ENOENT;
    return g_ascii_string_to_unsigned(g_strstrip(text), 10, 0, INT64_MAX, version, NULL) ||
           error_set(err, "%s does not hold a number", path);
}

bool date_swap_commit(struct date_swap *swap, struct error *err)
{
    for (size_t i = 0; i < swap->places->len; i++) {
        const struct date_place *place = date_place_at(swap, i);
        if ((path_exists(place->new_data) && !fs_sync_directory(place->new_data, err)) ||
            (path_exists(place->new_index) && !fs_sync_directory(place->new_index, err)) ||
            !keep_old(swap, place, err))
            return false;
    }
    for (size_t i = 0; i < swap->places->len; i++)
        if (!swap_in(date_place_at(swap, i), err))
            return false;
    return write_version(swap->side, swap->version, err);
}

static bool undo(const struct segment *segment, const char *date, const char *kept,
                 struct error *err)
{
    struct date_place place = date_place_new(segment, date);
    g_autofree char *data = g_build_filename(kept, "data", NULL);
    g_autofree char *index = g_build_filename(kept, "index", NULL);
    g_autofree char *old = g_path_get_dirname(kept);
    g_autofree char *spent = g_build_filename(place.scratch, "spent", NULL);
    bool ok = fs_remove(place.scratch, err) && fs_make_directory(place.scratch, err) &&
              tree_copy(data, place.new_data, NULL, NULL, err) &&
              tree_copy(index, place.new_index, NULL, NULL, err) && swap_in(&place, err) &&
              fs_rename(kept, spent, 0, err) && fs_sync_directory(old, err);
    date_place_clear(&place);
    return ok;
}

/* Undoes the changes after `version`, or else removes what was kept for those up to it. */
static bool tend_segment(const struct segment *segment, uint64_t version, bool undoing,
                         struct error *err)
{
    g_autofree char *old = g_build_filename(segment->side, "old", NULL);
    g_autofree char *scratch = g_build_filename(segment->side, "new", NULL);
    g_autoptr(GPtrArray) names = directory_list_if_any(old, NULL, err);
    for (size_t i = names ? names->len : 0; i--;) {
        g_autofree char *date = NULL, *kept = g_build_filename(old, names->pdata[i], NULL);
        uint64_t made;
        if (old_name_parse(names->pdata[i], &date, &made) && (made > version) == undoing &&
            !(undoing ? undo(segment, date, kept, err) : fs_remove(kept, err)))
            return false;
    }
    return names && (!undoing || fs_remove(scratch, err));
}

/* A segment that is away has nothing to tend. No change is made until it is back. */
static bool tend_segments(const char *root, uint64_t version, bool undoing, struct error *err)
{
    g_autoptr(GPtrArray) segments = segments_read(root, err);
    if (!segments)
        return false;
    g_ptr_array_add(segments, segment_new(root));
    for (size_t i = 0; i < segments->len; i++)
        if (!tend_segment(segments->pdata[i], version, undoing, err))
            return false;
    return true;
}

bool hdb_recover(const char *root, uint64_t version, struct error *err)
{
    g_autofree char *side = side_of(root);
    uint64_t last;
    bool is_ahead = !hdb_last_version(root, &last, err) || last > version;
    return (!is_ahead || write_version(side, version, err)) &&
           tend_segments(root, version, true, err);
}

bool hdb_collect(const char *root, uint64_t oldest_pinned, struct error *err)
{
    return tend_segments(root, oldest_pinned, false, err);
}

static struct segment *find_segment(const GPtrArray *segments, const char *path)
{
    g_autofree char *side = side_of(path);
    for (size_t i = 0; i < segments->len; i++)
        if (strcmp(((struct segment *)segments->pdata[i])->side, side) == 0)
            return segments->pdata[i];
    return NULL;
}

static bool holds_dates(const char *directory)
{
    g_autoptr(GPtrArray) names = directory_list(directory, NULL, &(struct error){0});
    for (size_t i = 0; names && i < names->len; i++)
        if (g_ascii_isdigit(*(char *)names->pdata[i]))
            return true;
    return false;
}

static bool add_segment(GPtrArray *segments, const char *root, const char *wanted,
                        struct error *err)
{
    g_autofree char *path = g_canonicalize_filename(wanted, NULL);
    g_autofree char *inside = g_strconcat(root, "/", NULL);
    if (find_segment(segments, path))
        return true;
    if (g_str_has_prefix(path, inside) || strpbrk(path, "\r\n"))
        return error_set(err, "%s cannot be a segment: name a directory outside %s", path, root);
    if (holds_dates(path))
        return error_set(err, "%s cannot become a segment: it holds another database's dates",
                         path);
    if (!fs_make_directory(path, err))
        return false;
    g_ptr_array_add(segments, segment_new(path));
    return true;
}

/* par.txt only gains segments, but for the root, which it lists as "." while that has dates. */
static bool update_segments(const struct date_swap *swap, const char *root,
                            const struct hdb_settings *settings, const char *new_segment,
                            struct error *err)
{
    g_autoptr(GPtrArray) segments = segments_read(root, err);
    if (!segments)
        return false;
    size_t known = segments->len;
    for (size_t i = 0; i < settings->segment_count; i++)
        if (!add_segment(segments, root, settings->segments[i], err))
            return false;
    if (new_segment && !add_segment(segments, root, new_segment, err))
        return false;
    g_autofree char *old = g_build_filename(swap->side, "old", NULL);
    struct segment *own = find_segment(segments, root);
    bool drops_root = own && segments->len > 1 && !holds_dates(root) && !holds_dates(old);
    if (segments->len == known && !drops_root)
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < segments->len; i++) {
        const struct segment *segment = segments->pdata[i];
        if (segment != own || !drops_root)
            g_string_append_printf(text, "%s\n", segment == own ? "." : segment->path);
    }
    g_autofree char *built = g_build_filename(swap->scratch, "par.txt", NULL);
    g_autofree char *path = g_build_filename(root, "par.txt", NULL);
    return fs_replace(built, text->str, text->len, err) && fs_rename(built, path, 0, err);
}

size_t date_swap_place(struct date_swap *swap, const char *segment_path)
{
    const struct segment *segment = find_segment(swap->catalog->segments, segment_path);
    assert(segment);
    for (size_t i = 0; i < swap->places->len; i++)
        if (date_place_at(swap, i)->segment == segment)
            return i;
    struct date_place place = date_place_new(segment, swap->name.text);
    return g_array_append_val(swap->places, place)->len - 1;
}

static bool find_places(struct date_swap *swap, struct error *err)
{
    const struct catalog *catalog = swap->catalog;
    if (catalog->away)
        return error_set(err, "%s", catalog->away);
    if (catalog->entries->len && catalog->partition_type != TYPE_DATE)
        return error_set(err, "%s is partitioned by %s, not by date", catalog->root,
                         catalog->partition_name);
    size_t first, count;
    if (!catalog_find(catalog, swap->date, &first, &count, err))
        return false;
    for (size_t i = 0; i < catalog->segments->len; i++) {
        const struct segment *segment = catalog->segments->pdata[i];
        g_autofree char *data = g_build_filename(segment->path, swap->name.text, NULL);
        if (g_file_test(data, G_FILE_TEST_IS_SYMLINK))
            return error_set(err, "%s is a symbolic link, which tickd will not replace", data);
        if (path_exists(data))
            date_swap_place(swap, segment->path);
    }
    return true;
}

bool date_swap_begin(struct date_swap *swap, const struct hdb_settings *settings,
                     const char *new_segment, int32_t date, int32_t last, uint64_t version,
                     struct error *err)
{
    g_autofree char *root = g_canonicalize_filename(settings->root, NULL);
    *swap = (struct date_swap){.date = date,
                               .name = date_format(date, '.'),
                               .version = version,
                               .places = g_array_new(false, false, sizeof(struct date_place))};
    g_array_set_clear_func(swap->places, date_place_clear);
    if (!history_is_present(root, version - 1, err) || !fs_make_directory(root, err))
        return false;
    swap->side = side_of(root);
    swap->scratch = g_build_filename(swap->side, "new", NULL);
    return hdb_recover(root, version - 1, err) && fs_make_directory(swap->scratch, err) &&
           update_segments(swap, root, settings, new_segment, err) &&
           (swap->catalog = catalog_read_around(root, VERSION_LATEST, date, last, err)) &&
           find_places(swap, err);
}

static bool remove_scratch(const struct date_swap *swap, struct error *err)
{
    bool ok = !swap->scratch || fs_remove(swap->scratch, err);
    for (size_t i = 0; ok && i < swap->places->len; i++)
        ok = fs_remove(date_place_at(swap, i)->scratch, err);
    return ok;
}

bool date_swap_next(struct date_swap *swap, int32_t date, struct error *err)
{
    if (!remove_scratch(swap, err))
        return false;
    g_array_set_size(swap->places, 0);
    swap->date = date;
    swap->name = date_format(date, '.');
    return fs_make_directory(swap->scratch, err) && find_places(swap, err);
}

/* What cannot be removed now goes at the next recovery. */
void date_swap_end(struct date_swap *swap)
{
    remove_scratch(swap, &(struct error){0});
    g_array_unref(swap->places);
    catalog_free(swap->catalog);
    g_free(swap->side);
    g_free(swap->scratch);
}
