#include "store/disk/hdb_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "store/calendar.h"

char *side_of(const char *path)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    char real[PATH_MAX]; /* Beside a link's target, which is on the same disk. */
    return g_strconcat(realpath(whole, real) ? real : whole, ".tickd", NULL);
}

struct segment *segment_new(const char *path)
{
    struct segment *segment = g_new(struct segment, 1);
    *segment = (struct segment){g_strdup(path), side_of(path)};
    return segment;
}

void segment_free(void *pointer)
{
    struct segment *segment = pointer;
    g_free(segment->path);
    g_free(segment->side);
    g_free(segment);
}

static gboolean same_segment(const void *a, const void *b)
{
    return strcmp(((const struct segment *)a)->side, ((const struct segment *)b)->side) == 0;
}

GPtrArray *segments_read(const char *root, struct error *err)
{
    g_autofree char *path = g_build_filename(root, "par.txt", NULL);
    g_autofree char *text = fs_read_text(path, MIB, err);
    if (!text && err->system_code != ENOENT)
        return NULL;
    g_autoptr(GPtrArray) segments = g_ptr_array_new_with_free_func(segment_free);
    g_autofree char *base = g_canonicalize_filename(root, NULL);
    g_auto(GStrv) lines = g_strsplit_set(text ? text : "", "\r\n", -1);
    for (char **line = lines; *line; line++) {
        if (!*g_strstrip(*line))
            continue;
        if (strstr(*line, "://")) {
            error_set(err, "%s names %s, but tickd reads only directories", path, *line);
            return NULL;
        }
        g_autofree char *directory = g_canonicalize_filename(*line, base);
        struct segment *segment = segment_new(directory);
        if (g_ptr_array_find_with_equal_func(segments, segment, same_segment, NULL))
            segment_free(segment);
        else
            g_ptr_array_add(segments, segment);
    }
    if (text && !segments->len) {
        error_set(err, "%s lists no segment", path);
        return NULL;
    }
    if (!text)
        g_ptr_array_add(segments, segment_new(root));
    return g_steal_pointer(&segments);
}

bool adopted_read(const char *root, char **adopted, struct error *err)
{
    g_autofree char *side = side_of(root), *path = g_build_filename(side, "adopted", NULL);
    size_t size;
    if (!(*adopted = fs_read(path, PATH_MAX, &size, err)))
        return err->system_code == ENOENT;
    if (size && (*adopted)[size - 1] == '\n')
        (*adopted)[size - 1] = 0;
    return true;
}

bool adopted_closed_before(const char *root, int32_t *date, struct error *err)
{
    g_autofree char *side = side_of(root),
                    *path = g_build_filename(side, ADOPTED_CLOSED_NAME, NULL);
    g_autofree char *text = fs_read_text(path, KIB, err);
    *date = INT32_MIN;
    if (!text)
        return err->system_code == ENOENT;
    return date_parse(g_strstrip(text), date) || error_set(err, "%s does not hold a date", path);
}

bool history_is_present(const char *root, uint64_t version, struct error *err)
{
    return !version || g_file_test(root, G_FILE_TEST_EXISTS) ||
           error_set(err,
                     "the history %s is gone. Restore or mount it, or make it anew, empty, if it "
                     "was deleted on purpose",
                     root);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *directory_list(const char *path, struct file_opener *opener, struct error *err)
{
    int fd = opener ? opener->open(opener, path) : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        error_system(err, "cannot list %s", path);
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (struct dirent *entry; errno = 0, (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            g_ptr_array_add(names, g_strdup(entry->d_name));
    bool ok = !errno || error_system(err, "cannot list %s", path);
    closedir(directory);
    g_ptr_array_sort(names, compare_names);
    return ok ? g_steal_pointer(&names) : NULL;
}

GPtrArray *directory_list_if_any(const char *path, struct file_opener *opener, struct error *err)
{
    GPtrArray *names = directory_list(path, opener, err);
    return names || err->system_code != ENOENT ? names : g_ptr_array_new_with_free_func(g_free);
}

bool old_name_parse(const char *name, char **date, uint64_t *version)
{
    const char *dot = strrchr(name, '.');
    if (!dot || !g_ascii_string_to_unsigned(dot + 1, 10, 1, INT64_MAX, version, NULL))
        return false;
    *date = g_strndup(name, dot - name);
    return true;
}

/* `old` is nearly always empty, and is asked after twice for each file that is opened. Its stamp is
 * quicker to get than its names, and can be relied on once the coarsest file clock has moved on. */
static _Thread_local struct file_stamp known_empty;
#define STAMP_SETTLED_NS (3 * NS_PER_SECOND)

/* The version of the date's first change after the view's, or VERSION_LATEST. */
static bool find_next_change(const struct date_view *view, uint64_t *next)
{
    struct file_stamp stamp = path_stamp(view->old);
    *next = VERSION_LATEST;
    if (stamp.inode && file_stamps_equal(stamp, known_empty))
        return true;
    bool is_settled = clock_read_ns(CLOCK_REALTIME) - stamp.modified_ns > STAMP_SETTLED_NS;
    struct error err;
    err.system_code = 0;
    g_autoptr(GPtrArray) names = directory_list_if_any(view->old, NULL, &err);
    if (names && !names->len && is_settled)
        known_empty = stamp;
    for (size_t i = 0; names && i < names->len; i++) {
        g_autofree char *date = NULL;
        uint64_t version;
        if (old_name_parse(names->pdata[i], &date, &version) && strcmp(date, view->name) == 0 &&
            version > view->version)
            *next = MIN(*next, version);
    }
    if (!names)
        errno = err.system_code;
    return names;
}

/* `old` has a date before its swap and until after any undoing, so the same answer before and after
 * the open means that the open found the right file. */
static int open_in_view(struct file_opener *opener, const char *path)
{
    const struct date_view *view = (struct date_view *)opener;
    if (view->version == VERSION_LATEST)
        return file_open_plainly(opener, path);
    bool is_data = g_str_has_prefix(path, view->data);
    const char *rest = path + strlen(is_data ? view->data : view->index);
    for (uint64_t before = VERSION_LATEST, after; find_next_change(view, &before);) {
        g_autofree char *kept =
            g_strdup_printf("%s/" OLD_NAME_FORMAT "/%s%s", view->old, view->name, before,
                            is_data ? "data" : "index", rest);
        int fd = file_open_plainly(opener, before == VERSION_LATEST ? path : kept), code = errno;
        if (find_next_change(view, &after) && after == before) {
            errno = code;
            return fd;
        }
        if (fd >= 0)
            close(fd);
    }
    return -1;
}

void date_view_init(struct date_view *view, const struct segment *segment, const char *name,
                    uint64_t version)
{
    *view = (struct date_view){.opener.open = open_in_view,
                               .data = g_build_filename(segment->path, name, NULL),
                               .index = g_build_filename(segment->side, "index", name, NULL),
                               .old = g_build_filename(segment->side, "old", NULL),
                               .name = g_strdup(name),
                               .version = version};
}

void date_view_clear(struct date_view *view)
{
    g_free(view->data);
    g_free(view->index);
    g_free(view->old);
    g_free(view->name);
    *view = (struct date_view){0};
}

struct file_stamp path_stamp(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? file_stamp_of(&info) : (struct file_stamp){0};
}

bool is_q_name(const char *name)
{
    const char *at = name;
    while (g_ascii_isalnum(*at) || *at == '_')
        at++;
    return g_ascii_isalpha(*name) && !*at;
}
