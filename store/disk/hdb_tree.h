/* store/disk/hdb_tree.h - where a database's directories are, and ours beside them.
 *
 *     SEGMENT/DATE/TABLE/              kdb+'s files; with no par.txt the root is the one segment
 *     SEGMENT.tickd/index/DATE/TABLE   a table_record
 *     SEGMENT.tickd/new/               a change that is being built: `data` and `index`
 *     SEGMENT.tickd/old/DATE.VERSION/  `data` and `index` as they were before that version
 *     ROOT.tickd/{sym,version,adopted} a copy of `sym`; the last version swapped in; a path */
#pragma once

#include <glib.h>

#include "store/disk/file_image.h"

#define VERSION_LATEST UINT64_MAX

struct segment {
    char *path, *side;
};

/* The directory of ours that goes with `path`. End with g_free(). */
char *side_of(const char *path);
struct segment *segment_new(const char *path);
void segment_free(void *segment);
/* Of struct segment: those that par.txt lists, present or not, or else the root. */
MUST_USE GPtrArray *segments_read(const char *root, struct error *err);

/* The root that a history has adopted, or NULL in `adopted` for none. End it with g_free(). */
MUST_USE bool adopted_read(const char *root, char **adopted, struct error *err);
/* The adopted dates before this one were closed when they were adopted, so every row that the plant
 * gets for them is late. INT32_MIN for none. */
#define ADOPTED_CLOSED_NAME "adopted-closed-before"
MUST_USE bool adopted_closed_before(const char *root, int32_t *date, struct error *err);
/* A plant's history exists from its first change on. */
MUST_USE bool history_is_present(const char *root, uint64_t version, struct error *err);

/* The sorted names in a directory. `opener` may be NULL. */
MUST_USE GPtrArray *directory_list(const char *path, struct file_opener *opener, struct error *err);
/* The same, but a missing directory is empty. */
MUST_USE GPtrArray *directory_list_if_any(const char *path, struct file_opener *opener,
                                          struct error *err);

/* A directory under `old`: the date, then the version in ten digits, so that names sort by both. */
#define OLD_NAME_FORMAT "%s.%010" G_GUINT64_FORMAT
MUST_USE bool old_name_parse(const char *name, char **date, uint64_t *version);

/* One date of one segment as it stood at a version. Its opener takes paths under `data` and
 * `index`, and goes to `old` for them if the date has changed since. */
struct date_view {
    struct file_opener opener;
    char *data, *index, *old, *name;
    uint64_t version;
};
typedef struct date_view date_view_t; /* For g_auto(). */
void date_view_init(struct date_view *view, const struct segment *segment, const char *name,
                    uint64_t version);
void date_view_clear(struct date_view *view);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(date_view_t, date_view_clear)

/* All zero for a path that does not exist. */
struct file_stamp path_stamp(const char *path);
/* Whether q would take it as the name of a table or a column. */
bool is_q_name(const char *name);
