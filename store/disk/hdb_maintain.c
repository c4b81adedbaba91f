/* store/disk/hdb_maintain.c - what `tickctl hdb` changes in a plant's history. */
#include "store/disk/date_swap.h"
#include "store/disk/hdb_verify.h"
#include "store/disk/spill.h"

#define COPY_STEP (8 * MIB)
#define GZIP_LEVEL_MAX 9
#define AS_STORED (-1)

struct rewrite {
    int gzip_level; /* Or AS_STORED. */
    const char *scratch_directory;
};

static bool rewrite_file(const char *from, const char *to, void *context, struct error *err)
{
    const struct rewrite *rewrite = context;
    bool as_stored = rewrite->gzip_level == AS_STORED;
    struct file_image image = {0};
    struct file_stream stream = {0};
    struct file_opener opener = {file_open_plainly, rewrite->scratch_directory};
    if (g_file_test(from, G_FILE_TEST_IS_SYMLINK))
        return error_set(err, "%s is a symbolic link, which tickd will not copy", from);
    bool ok = file_image_open(&image, from, &opener, err) &&
              file_stream_open(&stream, to, MAX(rewrite->gzip_level, 0), err);
    const uint8_t *bytes = as_stored ? image.stored : image.bytes;
    size_t size = as_stored ? image.stamp.size : image.size;
    for (size_t done = 0; ok && !stream.failed && done < size; done += COPY_STEP) {
        size_t step = MIN(COPY_STEP, size - done);
        if ((ok = as_stored || file_image_load(&image, done, step, err)))
            file_stream_write(&stream, bytes + done, step);
        if (size > COPY_STEP && (as_stored || file_image_is_mapped(&image)))
            pages_drop(bytes + done, step);
    }
    ok = ok && file_stream_finish(&stream, NULL, err);
    file_stream_close(&stream);
    file_image_close(&image);
    return ok;
}

static struct table_record *record_of(const struct date_place *place, const char *table,
                                      struct error *err)
{
    g_autofree char *path = g_build_filename(place->index, table, NULL);
    return table_record_read(path, NULL, err);
}

/* Writes the record anew, for files with the same content in other bytes or another place. */
static bool renew_record(const struct date_place *to, const char *table,
                         const struct table_record *old, struct error *err)
{
    g_autofree struct record_file *files = g_new0(struct record_file, old->header.file_count);
    for (size_t i = 0; i < old->header.file_count; i++) {
        g_autofree char *path = g_build_filename(to->new_data, table, old->file_names[i], NULL);
        struct file_digest digest;
        if (!file_digest_read(path, &digest, err))
            return false;
        files[i] = (struct record_file){digest.size, path_stamp(path).modified_ns, digest.crc, 0};
    }
    struct table_record record = *old;
    record.files = files;
    g_autofree char *path = g_build_filename(to->new_index, table, NULL);
    struct enumeration *symbols = table_record_symbols(old, err);
    bool ok = symbols && table_record_write(path, &record, symbols->domain->ids, err);
    enumeration_free(symbols);
    return ok;
}

static bool recompress_table(const struct date_place *place, const char *table,
                             const struct table_record *record, int level, struct error *err)
{
    g_autofree char *directory = g_build_filename(place->new_data, table, NULL);
    struct rewrite rewrite = {level, place->scratch};
    if (!fs_make_directory(directory, err))
        return false;
    for (size_t i = 0; record->header.rows && i < record->header.file_count; i++) {
        const char *name = record->file_names[i];
        g_autofree char *from = g_build_filename(place->data, table, name, NULL);
        g_autofree char *to = g_build_filename(directory, name, NULL);
        if (*name != '.' && !g_str_has_suffix(name, "##") && !rewrite_file(from, to, &rewrite, err))
            return false;
    }
    g_autofree char *old = g_build_filename(place->data, table, NULL);
    return tree_copy(old, directory, NULL, NULL, err);
}

/* Or damage would be copied into files with good checksums. */
static bool is_sound(const struct date_swap *swap, const struct date_place *place,
                     struct error *err)
{
    g_auto(date_view_t) view;
    date_view_init(&view, place->segment, swap->name.text, VERSION_LATEST);
    json_t *problems = json_array();
    date_verify(&view, NULL, problems);
    bool ok = !json_array_size(problems) ||
              error_set(err, "%s", json_string_value(json_array_get(problems, 0)));
    json_decref(problems);
    return ok;
}

/* Recompresses in place, or with AS_STORED copies to another segment. */
static bool rebuild(const struct date_swap *swap, const struct date_place *from,
                    const struct date_place *to, int level, struct error *err)
{
    struct rewrite copy = {AS_STORED, NULL};
    g_autoptr(GPtrArray) tables = directory_list(from->index, NULL, err);
    bool ok = tables && is_sound(swap, from, err) && date_place_prepare(to, err) &&
              (level != AS_STORED || tree_copy(from->data, to->new_data, rewrite_file, &copy, err));
    for (size_t i = 0; ok && i < tables->len; i++) {
        struct table_record *record = record_of(from, tables->pdata[i], err);
        ok = record &&
             (level == AS_STORED || recompress_table(to, tables->pdata[i], record, level, err)) &&
             renew_record(to, tables->pdata[i], record, err);
        table_record_free(record);
    }
    return ok && tree_copy(from->data, to->new_data, NULL, NULL, err);
}

static bool recompress(struct date_swap *swap, const json_t *request, struct error *err)
{
    json_int_t level = json_integer_value(json_object_get(request, "level"));
    if (level < 0 || level > GZIP_LEVEL_MAX)
        return error_set(err, "the gzip level must be 0 to %d", GZIP_LEVEL_MAX);
    for (size_t i = 0; i < swap->places->len; i++)
        if (!rebuild(swap, date_place_at(swap, i), date_place_at(swap, i), level, err))
            return false;
    return true;
}

static bool move(struct date_swap *swap, const json_t *request, struct error *err)
{
    const char *segment = json_string_value(json_object_get(request, "to"));
    if (!segment)
        return error_set(err, "a move needs a segment to move to");
    if (swap->places->len > 1)
        return error_set(err, "%s is split among segments by symbol, so it cannot move to one",
                         swap->name.text);
    size_t to = date_swap_place(swap, segment);
    return to ? rebuild(swap, date_place_at(swap, 0), date_place_at(swap, to), AS_STORED, err)
              : error_set(err, "%s is in %s already", swap->name.text, segment);
}

static bool table_is_ours(const struct date_place *place, const char *table, struct error *err)
{
    g_autofree char *directory = g_build_filename(place->data, table, NULL);
    struct table_record *record = record_of(place, table, err);
    g_autoptr(GPtrArray) files = record ? directory_list(directory, NULL, err) : NULL;
    const char *stray = files ? NULL : "";
    for (size_t i = 0; files && !stray && i < files->len; i++)
        if (!table_record_file(record, files->pdata[i]))
            stray = files->pdata[i];
    table_record_free(record);
    return !stray || error_set(err, "tickd deletes only what it wrote; remove %s/%s yourself first",
                               directory, stray);
}

static bool expire(struct date_swap *swap, const json_t *request, struct error *err)
{
    (void)request;
    for (size_t i = 0; i < swap->places->len; i++) {
        const struct date_place *place = date_place_at(swap, i);
        g_autoptr(GPtrArray) tables = directory_list(place->data, NULL, err);
        for (size_t t = 0; tables && t < tables->len; t++)
            if (!table_is_ours(place, tables->pdata[t], err))
                return false;
        if (!tables)
            return false;
    }
    return true;
}

/* Keeps the records that still hold. The other tables are then read as any kdb+ table is. */
static bool accept_place(const struct date_swap *swap, const struct date_place *place,
                         struct error *err)
{
    g_auto(date_view_t) view;
    date_view_init(&view, place->segment, swap->name.text, VERSION_LATEST);
    g_autoptr(GPtrArray) tables = directory_list(place->index, NULL, err);
    bool ok = tables && date_place_prepare(place, err) &&
              tree_copy(place->data, place->new_data, NULL, NULL, err);
    for (size_t i = 0; ok && i < tables->len; i++) {
        g_autofree char *kept = g_build_filename(place->new_index, tables->pdata[i], NULL);
        struct table_record *record = record_of(place, tables->pdata[i], err);
        json_t *problems = json_array();
        if (record && table_verify(&view, tables->pdata[i], record, problems) &&
            !json_array_size(problems))
            ok = file_link(record->image.path, kept, err);
        json_decref(problems);
        table_record_free(record);
    }
    return ok;
}

static bool accept_changes(struct date_swap *swap, const json_t *request, struct error *err)
{
    (void)request;
    for (size_t i = 0; i < swap->places->len; i++)
        if (!accept_place(swap, date_place_at(swap, i), err))
            return false;
    return true;
}

/* `open_from` is the first date that the plant may hold captured rows of, if it is given. */
static bool note_closed_dates(const char *side, const struct catalog *adopted,
                              const json_t *open_from, struct error *err)
{
    g_autofree char *path = g_build_filename(side, ADOPTED_CLOSED_NAME, NULL);
    if (!open_from || !adopted->entries->len)
        return fs_remove(path, err);
    int32_t newest = catalog_entry(adopted, adopted->entries->len - 1)->value;
    struct date_text before = date_format(MIN(newest + 1, json_integer_value(open_from)), '.');
    return fs_replace(path, before.text, strlen(before.text), err);
}

static bool adopt(const char *root, const json_t *request, struct error *err)
{
    const char *other = json_string_value(json_object_get(request, "root"));
    if (!fs_make_directory(root, err))
        return false;
    g_autofree char *side = side_of(root), *path = g_build_filename(side, "adopted", NULL);
    if (!fs_make_directory(side, err))
        return false;
    if (!other)
        return fs_remove(path, err) && fs_sync_directory(side, err);
    g_autofree char *other_side = side_of(other), *line = g_strconcat(other, "\n", NULL);
    g_autoptr(catalog_t) catalog = catalog_read(other, VERSION_LATEST, NULL, err);
    if (!catalog)
        return false;
    if (strcmp(side, other_side) == 0)
        return error_set(err, "%s is the plant's own history", other);
    if (catalog->partition_type != TYPE_DATE)
        return error_set(err, "%s is partitioned by %s, but a plant's history is by date", other,
                         catalog->partition_name);
    return note_closed_dates(side, catalog, json_object_get(request, "openFrom"), err) &&
           fs_replace(path, line, strlen(line), err);
}

static bool is_ours(const struct date_swap *swap, struct error *err)
{
    for (size_t i = 0; i < swap->places->len; i++)
        if (!path_exists(date_place_at(swap, i)->index))
            return error_set(err, "tickd did not write %s, so it leaves it alone",
                             date_place_at(swap, i)->data);
    return swap->places->len || error_set(err, "the history has no date %s", swap->name.text);
}

bool hdb_maintain(const struct hdb_settings *settings, const json_t *request, uint64_t version,
                  struct error *err)
{
    static const struct {
        const char *name;
        bool (*build)(struct date_swap *swap, const json_t *request, struct error *err);
    } actions[] = {
        {"recompress", recompress}, {"move", move}, {"expire", expire}, {"accept", accept_changes}};
    const char *action = json_string_value(json_object_get(request, "action")) ?: "";
    const char *date_text = json_string_value(json_object_get(request, "date")) ?: "";
    const char *to = json_string_value(json_object_get(request, "to"));
    if (strcmp(action, "adopt") == 0)
        return history_is_present(settings->root, version - 1, err) &&
               adopt(settings->root, request, err);
    int32_t date;
    for (size_t i = 0; i < COUNT_OF(actions) && date_parse(date_text, &date); i++) {
        if (strcmp(action, actions[i].name) != 0)
            continue;
        struct date_swap swap;
        bool ok = date_swap_begin(&swap, settings, to, date, date, version, err) &&
                  is_ours(&swap, err) && actions[i].build(&swap, request, err) &&
                  date_swap_commit(&swap, err);
        date_swap_end(&swap);
        return ok;
    }
    return error_set(err, "cannot '%s' the date '%s'", action, date_text);
}
