#include "ctl/bridges/session_file.h"

#include <sys/stat.h>

#include "base/fs.h"

#define SESSION_FORMAT 2

/* A backup leaves the file out. */
static bool is_of_a_copy(const json_t *saved, json_int_t inode)
{
    const json_t *own = json_object_get(saved, "directory");
    return !saved || (own && json_integer_value(own) != inode);
}

json_t *session_file_claim(const struct bridge *bridge, json_t *wanted, struct error *err)
{
    const char *directory = link_plant(bridge->link)->directory;
    g_autofree char *path = bridge_path(bridge, "json"), *folder = g_path_get_dirname(path);
    struct stat info;
    if (stat(directory, &info) != 0)
        return error_system(err, "cannot read %s", directory), NULL;
    json_auto_t *saved = json_load_file(path, 0, NULL);
    if (!bridge->is_new && !bridge->options->client_id && is_of_a_copy(saved, info.st_ino))
        return error_set(err,
                         "this directory is a copy, and would take the original's messages; if "
                         "that is gone, give the bridge 'client_id: %s', or else another",
                         bridge->client_id),
               NULL;
    json_auto_t *made = json_copy(json_object_get(saved, "subscriptions")) ?: json_object();
    json_object_update(made, wanted);
    json_auto_t *next = json_pack("{si sI sO}", "version", SESSION_FORMAT, "directory",
                                  (json_int_t)info.st_ino, "subscriptions", made);
    g_autofree char *text = json_dumps(next, JSON_INDENT(1));
    return json_equal(saved, next) ||
                   (fs_make_directory(folder, err) && fs_replace(path, text, strlen(text), err))
               ? json_incref(made)
               : NULL;
}
