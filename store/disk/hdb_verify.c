/* store/disk/hdb_verify.c - compares a history with the records beside it. */
#include "store/disk/hdb_verify.h"

#include "base/json_values.h"
#include "store/disk/column_layout.h"
#include "store/disk/hdb_change.h"
#include "store/disk/hdb_survey.h"
#include "store/disk/sym_file.h"

static void add_problem(json_t *problems, const struct error *err)
{
    json_array_append_new(problems, json_of_text(err->text));
}

/* Adding a column with dbmaint.q rewrites `.d`, and harms nothing. */
static bool listing_keeps_columns(const struct table_record *record, const char *path,
                                  struct file_opener *opener)
{
    struct enumeration *names = enumeration_read(path, opener, &(struct error){0});
    bool ok = names && !names->is_cut && !names->has_repeats;
    size_t columns = 0;
    for (size_t i = 0; ok && i < record->header.file_count; i++) {
        const char *name = record->file_names[i];
        if (strpbrk(name, ".#"))
            continue;
        ok = domain_code(names->domain, symbol_of(name)) != SYMBOL_NONE;
        columns++;
    }
    ok = ok && names->stored > columns;
    enumeration_free(names);
    return ok;
}

size_t table_verify(struct date_view *view, const char *table, const struct table_record *record,
                    json_t *problems)
{
    for (size_t i = 0; i < record->header.file_count; i++) {
        const char *name = record->file_names[i];
        g_autofree char *path = g_build_filename(view->data, table, name, NULL);
        struct file_image image = {0};
        struct error err;
        if (!(file_image_open(&image, path, &view->opener, &err) &&
              table_record_check(record, &image, true, &err)) &&
            !(strcmp(name, ".d") == 0 && listing_keeps_columns(record, path, &view->opener)))
            add_problem(problems, &err);
        file_image_close(&image);
    }
    return record->header.file_count;
}

size_t date_verify(struct date_view *view, const struct enumeration *symbols, json_t *problems)
{
    struct error err;
    size_t files = 0;
    g_autoptr(GPtrArray) tables = directory_list_if_any(view->index, &view->opener, &err);
    if (!tables)
        add_problem(problems, &err);
    for (size_t i = 0; tables && i < tables->len; i++) {
        g_autofree char *path = g_build_filename(view->index, tables->pdata[i], NULL);
        struct table_record *record = table_record_read(path, &view->opener, &err);
        if (record)
            files += table_verify(view, tables->pdata[i], record, problems);
        if (!record || (symbols && !table_record_agrees(record, symbols) &&
                        !error_set(&err,
                                   "%s/%s was written with other symbols than %s has now; tickd "
                                   "reads it rightly from its index, but kdb+ would not",
                                   view->data, (char *)tables->pdata[i], symbols->path)))
            add_problem(problems, &err);
        table_record_free(record);
    }
    return files;
}

size_t hdb_verify(const char *root, uint64_t version, int32_t date, json_t *problems)
{
    struct error err;
    g_autoptr(catalog_t) catalog = date == NULL_INT
                                       ? catalog_read(root, version, NULL, &err)
                                       : catalog_read_around(root, version, date, date, &err);
    if (!catalog || (catalog->away && !error_set(&err, "%s", catalog->away)))
        add_problem(problems, &err);
    if (!catalog)
        return 0;
    g_autofree char *path = g_build_filename(root, DOMAIN_NAME, NULL);
    struct enumeration *symbols = NULL;
    if (!sym_file_verify(root, &err) ||
        (catalog->entries->len && !(symbols = enumeration_read(path, NULL, &err))))
        add_problem(problems, &err);
    size_t files = 0;
    for (size_t i = 0; i < catalog->entries->len; i++) {
        const struct catalog_entry *entry = catalog_entry(catalog, i);
        if (date != NULL_INT && entry->value != date)
            continue;
        g_auto(date_view_t) view;
        date_view_init(&view, catalog->segments->pdata[entry->segment], entry->name, version);
        files += date_verify(&view, symbols, problems);
    }
    enumeration_free(symbols);
    for (size_t i = 0; i < catalog->lost->len; i++)
        if (date == NULL_INT || catalog_lost(catalog, i)->date == date)
            json_array_append_new(problems, json_of_text(catalog_lost(catalog, i)->why));
    return files;
}

static bool lacks_parted(const struct date_view *view, const char *table)
{
    g_autofree char *record_path = g_build_filename(view->index, table, NULL);
    if (table_record_is_parted(record_path))
        return false;
    g_autofree char *path = g_build_filename(view->data, table, "sym", NULL);
    struct column_file *file = column_file_open(path, &(struct error){0});
    bool lacks = file && column_file_shape(file)->attribute != 'p'; /* Until q applies it. */
    column_file_close(file);
    return lacks;
}

json_t *hdb_without_parted(const char *root)
{
    json_t *found = json_array();
    struct error ignored;
    g_autoptr(GPtrArray) segments = segments_read(root, &ignored);
    for (size_t s = 0; segments && s < segments->len; s++) {
        const struct segment *segment = segments->pdata[s];
        g_autofree char *path = g_build_filename(segment->side, "index", NULL);
        g_autoptr(GPtrArray) dates = directory_list(path, NULL, &ignored);
        for (size_t d = 0; dates && d < dates->len; d++) {
            g_auto(date_view_t) view;
            date_view_init(&view, segment, dates->pdata[d], VERSION_LATEST);
            g_autoptr(GPtrArray) tables = directory_list(view.index, NULL, &ignored);
            for (size_t t = 0; tables && t < tables->len; t++)
                if (lacks_parted(&view, tables->pdata[t]))
                    json_array_append_new(
                        found, json_sprintf("%s/%s", view.name, (char *)tables->pdata[t]));
        }
    }
    return found;
}
