#include "store/disk/history_settings.h"

#include <errno.h>

#include "base/fs.h"

#define SETTINGS_NAME "history.json"
#define SETTINGS_FORMAT 1
#define GZIP_LEVEL_MAX 9

bool history_settings_save(const char *directory, const struct hdb_settings *settings,
                           struct error *err)
{
    g_autofree char *path = g_build_filename(directory, SETTINGS_NAME, NULL);
    if (!settings->gzip_level && !settings->segment_count && !settings->split_by_symbol)
        return fs_remove(path, err);
    json_t *segments = json_array();
    for (size_t i = 0; i < settings->segment_count; i++) {
        g_autofree char *whole = g_canonicalize_filename(settings->segments[i], NULL);
        json_array_append_new(segments, json_string(whole));
    }
    json_auto_t *saved =
        json_pack("{si si so sb}", "format", SETTINGS_FORMAT, "gzip", settings->gzip_level,
                  "segments", segments, "splitBySymbol", settings->split_by_symbol);
    g_autofree char *text = json_dumps(saved, JSON_INDENT(2));
    return fs_replace(path, text, strlen(text), err);
}

bool history_settings_recall(const char *directory, struct hdb_settings *settings, GPtrArray *paths,
                             struct error *err)
{
    g_autofree char *path = g_build_filename(directory, SETTINGS_NAME, NULL);
    g_autofree char *text = fs_read_text(path, MIB, err);
    if (!text)
        return err->system_code == ENOENT;
    json_auto_t *saved = json_loads(text, 0, NULL);
    json_t *segments;
    int format, level, is_split;
    if (json_unpack(saved, "{si si so sb}", "format", &format, "gzip", &level, "segments",
                    &segments, "splitBySymbol", &is_split) != 0 ||
        format != SETTINGS_FORMAT || level < 0 || level > GZIP_LEVEL_MAX)
        return error_set(err, "%s cannot be read; start tickd with its config, which rewrites it",
                         path);
    settings->gzip_level = level;
    settings->split_by_symbol = is_split;
    g_ptr_array_set_size(paths, 0);
    for (size_t i = 0; i < json_array_size(segments); i++)
        if (json_is_string(json_array_get(segments, i)))
            g_ptr_array_add(paths, g_strdup(json_string_value(json_array_get(segments, i))));
    settings->segments = (const char *const *)paths->pdata;
    settings->segment_count = paths->len;
    return true;
}
