#include "tp/day_log.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "base/log.h"
#include "tp/cursor.h"
#include "tp/seek.h"
#include "tp/sieve.h"
#include "tp/tplog.h"

#define FOLDER "tplog"
#define STEM "sym"
#define WRITE_BYTES MIB

/* How far the log has got, in a file that is also the lock. Nothing here is synced, so it counts
 * only for as long as the ring lasts, which a power cut ends. */
struct progress {
    uint64_t ring_token, size;
    uint32_t schema_version;
    struct day_log log;
};

char *day_log_path(const struct plant *plant, int32_t date)
{
    return g_strconcat(plant->directory, "/" FOLDER "/" STEM, date_format(date, '.').text, NULL);
}

/* One that is being replayed stays readable through its descriptor. */
static void remove_logs(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    int32_t date;
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_str_has_prefix(name, STEM) && date_parse(name + strlen(STEM), &date))
            fs_calls.remove(path);
    }
}

static bool append(struct file *file, struct progress *progress, struct output *out,
                   struct error *err)
{
    bool ok = file_write(file, out->start, output_held(out), progress->size, err);
    progress->size += output_held(out);
    output_clear(out);
    return ok;
}

static bool copy_journal(struct link *link, const struct plant *plant, struct file *file,
                         struct progress *progress, uint64_t end, struct error *err)
{
    struct day_log *log = &progress->log;
    struct tap *tap = g_new0(struct tap, 1);
    tap->selection.kind = STREAM_LOG;
    tap->selection.since = NULL_LONG;
    tap->date = log->date;
    for (size_t t = 0; t < plant->schema->table_count; t++)
        tap->selection.tables[t].column_count = plant->schema->tables[t].column_count;
    if (!progress->size)
        output_write(&tap->out, TPLOG_HEADER, TPLOG_HEADER_SIZE);
    struct sieve *sieve = sieve_new(link, &tap, 1, false);
    struct cursor *cursor = cursor_new(plant, link_ring(link), false, log->position);
    bool ok = true;
    for (enum cursor_result result = CURSOR_FRAMES;
         ok && result != CURSOR_END && log->position < end;
         log->position = cursor_position(cursor)) {
        struct frames frames;
        ok = (result = cursor_read(cursor, &frames, err)) != CURSOR_FAILED;
        if (result == CURSOR_LOST)
            log_warning("the log of %s is incomplete: %s", date_format(log->date, '.').text,
                        err->text);
        if (result == CURSOR_FRAMES)
            sieve_run(sieve, frames.bytes, frames.to - frames.from, frames.from, frames.to, false);
        ok = ok && (output_held(&tap->out) < WRITE_BYTES || append(file, progress, &tap->out, err));
    }
    ok = ok && append(file, progress, &tap->out, err);
    log->messages += tap->messages;
    cursor_free(cursor);
    sieve_free(sieve);
    tap_clear(tap);
    g_free(tap);
    return ok;
}

static bool extend(struct link *link, const char *folder, struct file *state, struct day_log *log,
                   struct error *err)
{
    const struct plant *plant = link_plant(link);
    const struct ring_header *ring = link_ring(link)->header;
    uint64_t end = ring->reserved;
    int32_t date = link_date(link, end);
    g_autofree char *path = day_log_path(plant, date);
    struct progress progress;
    struct stat info;
    bool is_whole;
    if (pread(state->fd, &progress, sizeof progress, 0) != sizeof progress ||
        progress.ring_token != ring->token || progress.schema_version != plant->schema->version ||
        progress.log.date != date || stat(path, &info) != 0 ||
        (uint64_t)info.st_size < progress.size) {
        memset(&progress, 0, sizeof progress);
        progress.ring_token = ring->token;
        progress.schema_version = plant->schema->version;
        progress.log.date = date;
        remove_logs(folder);
        if (!file_truncate(state, 0, err) ||
            !seek_date(link, date, &progress.log.position, &is_whole, err))
            return false;
        if (!is_whole)
            log_warning("the journal of %s has partly expired, so its log may be incomplete",
                        date_format(date, '.').text);
    }
    struct file file = {0};
    bool ok = file_open(&file, path, O_WRONLY | O_CREAT | O_NOFOLLOW, err) &&
              file_truncate(&file, progress.size, err) &&
              copy_journal(link, plant, &file, &progress, end, err) &&
              file_write(state, &progress, sizeof progress, 0, err);
    file_close(&file);
    *log = progress.log;
    return ok;
}

bool day_log_extend(struct link *link, struct day_log *log, struct error *err)
{
    g_autofree char *folder = plant_path(link_plant(link), FOLDER);
    g_autofree char *saves = g_build_filename(folder, STEM, NULL);
    g_autofree char *path = g_build_filename(folder, "progress", NULL);
    struct file state = {0};
    bool ok = fs_make_directory(saves, err) && file_open(&state, path, O_RDWR | O_CREAT, err) &&
              (flock(state.fd, LOCK_EX) == 0 || error_system(err, "cannot lock %s", path)) &&
              extend(link, folder, &state, log, err);
    file_close(&state);
    return ok;
}
