/* ctl/writer/bulk_cut.c - the last rows of files that may have been cut (text_ending.h).
 *
 * The manifest's loads have a key for each such row that was stored. When a later file goes on with
 * its line, the writer withdraws the row, and adds the key again with WITHDRAWN before it. */
#include "base/log.h"
#include "ctl/writer/bulk_private.h"
#include "tp/loaded.h"

#define WITHDRAWN "withdrawn "

static int by_end(const void *left, const void *right)
{
    const struct text_ending *a = left, *b = right;
    return (a->end > b->end) - (a->end < b->end);
}

static char *key_of(const struct text_ending *ending, int32_t date)
{
    g_autofree char *words = text_ending_format(ending);
    return manifest_load_key(words, date);
}

bool bulk_was_withdrawn(const struct manifest *manifest, const char *ending_key)
{
    g_autofree char *withdrawn = g_strconcat(WITHDRAWN, ending_key, NULL);
    return json_object_get(manifest->loads, withdrawn);
}

bool bulk_recall_endings(struct bulk_load *load, struct error *err)
{
    g_autoptr(held_manifest) manifest = manifest_read(load->directory, err);
    if (!manifest)
        return false;
    const char *key;
    json_t *name;
    json_object_foreach(manifest->loads, key, name)
    {
        struct text_ending ending;
        if (!text_ending_parse(key, &ending) || bulk_was_withdrawn(manifest, key))
            continue;
        g_array_append_val(load->endings, ending);
        json_object_set(load->stored_endings, key, name);
    }
    g_array_sort(load->endings, by_end);
    return true;
}

const GArray *bulk_load_endings(const struct bulk_load *load)
{
    return load->endings;
}

void bulk_note_ending(struct bulk_load *load, struct added_file *file,
                      const struct text_summary *summary)
{
    file->ending_key = key_of(&summary->ending, summary->ending_date);
    file->ending_date = summary->ending_date;
    file->ending_column = summary->ending_column;
    size_t at = load->endings->len;
    while (at && g_array_index(load->endings, struct text_ending, at - 1).end > summary->ending.end)
        at--;
    g_array_insert_val(load->endings, at, summary->ending);
}

/* Files of one row can begin alike by chance, and often share a name. */
static bool is_same_file(const struct cut_row *cut, const char *earlier, enum equal_rows choice)
{
    if (choice != EQUAL_ROWS_JUDGE)
        return choice == EQUAL_ROWS_SKIP;
    if (!cut->is_only_row)
        return true;
    log_warning("%s goes on with the only line of %s, which had no newline. Both rows are kept; if "
                "that file was cut short, load this one again with --equal-rows skip",
                cut->path, earlier);
    return false;
}

static void say_withdrawn(const struct cut_row *cut, const char *earlier)
{
    log_warning("%s was cut short inside its last line, which %s has whole; the cut row is removed",
                earlier, cut->path);
}

bool bulk_load_withdraw(struct bulk_load *load, const struct cut_row *cut, enum equal_rows choice,
                        struct error *err)
{
    g_autofree char *key = key_of(cut->ending, cut->date);
    for (size_t i = 0; i < load->files->len; i++) {
        struct added_file *file = &g_array_index(load->files, struct added_file, i);
        if (g_strcmp0(file->ending_key, key) == 0 && !file->is_cut &&
            (file->is_cut = is_same_file(cut, file->path, choice)))
            say_withdrawn(cut, file->path);
    }
    const char *earlier = json_string_value(json_object_get(load->stored_endings, key));
    if (!earlier || !is_same_file(cut, earlier, choice))
        return true;
    struct added_part part = {.date = cut->date};
    if (!bulk_write_part(load, &part, cut->def, cut->row, err))
        return false;
    g_autofree char *path = bulk_part_path(load, &part);
    g_autofree char *withdrawn = g_strconcat(WITHDRAWN, key, NULL);
    json_array_append_new(load->withdrawals,
                          json_pack("{ss ss ss}", "table", cut->def->name, "withdraw",
                                    path + (strrchr(load->folder, '/') + 1 - load->folder), "key",
                                    withdrawn));
    say_withdrawn(cut, earlier);
    json_object_del(load->stored_endings, key);
    return true;
}

bool bulk_withdraw_all(struct bulk_load *load, struct error *err)
{
    for (size_t i = 0; i < json_array_size(load->withdrawals); i++)
        if (!loaded_amend(load->directory, json_incref(json_array_get(load->withdrawals, i)), err))
            return false;
    return true;
}
