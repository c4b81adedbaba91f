#include "tp/subscribe/day_log.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "base/log.h"
#include "store/formats/ipc.h"
#include "tp/journal/cursor.h"
#include "tp/journal/seek.h"
#include "tp/loaded.h"
#include "tp/publish/tplog.h"
#include "tp/subscribe/row_wire.h"
#include "tp/subscribe/sieve.h"

#define FOLDER "tplog"
#define STEM "sym"
#define WRITE_BYTES MIB
#define LOADED_ROWS_AT_ONCE 500000

/* How far the log has got, in a file that is also the lock. Nothing here is synced, so it counts
 * only for as long as the ring lasts, which a power cut ends. After it come the table and id of
 * each text load's part that the log has, as a load that is run again announces them again. */
struct progress {
    uint64_t ring_token, size;
    uint32_t schema_version;
    struct day_log log;
    uint64_t load_count, sharding;
};

struct copying {
    const struct plant *plant;
    struct shard_choice shard;
    struct file *file, *state;
    struct progress *progress;
    struct tap *tap;
    const struct notice_record *notice;
};

static char *folder_of(const struct plant *plant, struct shard_choice shard)
{
    return shard.sharding ? g_strdup_printf("%s/" FOLDER "/shard%u", plant->directory, shard.index)
                          : plant_path(plant, FOLDER);
}

char *day_log_path(const struct plant *plant, struct shard_choice shard, int32_t date)
{
    g_autofree char *folder = folder_of(plant, shard);
    return g_strconcat(folder, "/" STEM, date_format(date, '.').text, NULL);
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

static void write_loaded(void *context)
{
    struct copying *job = context;
    const struct table_def *def = &job->plant->schema->tables[job->notice->record.subject];
    const char *table = def->name;
    size_t mark = pool_mark();
    for (uint64_t first = 0; first < job->notice->rows; first += LOADED_ROWS_AT_ONCE) {
        struct value *rows =
            loaded_rows(job->plant, table, job->notice->id, first, LOADED_ROWS_AT_ONCE, job->shard);
        ipc_encode(&job->tap->out,
                   list_of(atom_symbol(symbol_of("upd")), atom_symbol(symbol_of(table)),
                           row_wire_log_form(def) == WIRE_AS_TABLE ? rows : rows->columns));
        job->tap->messages++;
        struct error err;
        if (!append(job->file, job->progress, &job->tap->out, &err))
            raise_failure("os", &err);
        pool_drain(mark);
    }
}

static bool copy_loaded(struct copying *job, struct error *err)
{
    struct progress *progress = job->progress;
    uint64_t load[] = {job->notice->record.subject, job->notice->id}, known[COUNT_OF(load)];
    size_t at = sizeof *progress;
    for (uint64_t i = 0; i < progress->load_count; i++, at += sizeof load)
        if (pread(job->state->fd, known, sizeof known, at) == sizeof known &&
            memcmp(known, load, sizeof load) == 0)
            return true;
    struct query_error error;
    if (!protect(write_loaded, job, &error)) {
        if (strcmp(error.name, "expired") != 0)
            return error_set(err, "%s", error.text);
        log_warning("the log of %s lacks a text load: %s",
                    date_format(progress->log.date, '.').text, error.text);
    }
    progress->load_count++;
    return file_write(job->state, load, sizeof load, at, err);
}

/* A load's notice has a frame of its own. */
static bool copy_frames(struct copying *job, struct sieve *sieve, const struct frames *frames,
                        struct error *err)
{
    uint64_t from = frames->from;
    FOR_EACH_FRAME (position, frames) {
        const struct record *first = frame_first_record(frames_at(frames, position));
        job->notice = (const struct notice_record *)first;
        if (first->kind != RECORD_NOTICE || first->detail != NOTICE_LOADED ||
            job->notice->date != job->progress->log.date ||
            first->subject >= job->plant->schema->table_count)
            continue;
        sieve_run(sieve, (const uint8_t *)frames_at(frames, from), position - from, from, position,
                  false);
        from = position;
        if (!copy_loaded(job, err))
            return false;
    }
    sieve_run(sieve, (const uint8_t *)frames_at(frames, from), frames->to - from, from, frames->to,
              false);
    return true;
}

static bool copy_journal(struct link *link, struct copying *job, uint64_t end, struct error *err)
{
    const struct plant *plant = job->plant;
    struct file *file = job->file;
    struct progress *progress = job->progress;
    struct day_log *log = &progress->log;
    struct tap *tap = job->tap = g_new0(struct tap, 1);
    tap->selection.shard = job->shard;
    tap->selection.kind = STREAM_LOG;
    tap->selection.since = NULL_LONG;
    tap->date = log->date;
    for (size_t t = 0; t < plant->schema->table_count; t++)
        tap->selection.tables[t].column_count = plant->schema->tables[t].column_count;
    if (!progress->size)
        output_write(&tap->out, TPLOG_HEADER, TPLOG_HEADER_SIZE);
    struct sieve *sieve = sieve_new(link, false);
    sieve_add(sieve, tap);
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
            ok = copy_frames(job, sieve, &frames, err);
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

static bool extend(struct link *link, struct shard_choice shard, const char *folder,
                   struct file *state, struct day_log *log, struct error *err)
{
    const struct plant *plant = link_plant(link);
    const struct ring_header *ring = link_ring(link)->header;
    uint64_t end = ring->reserved;
    int32_t date = link_date(link, end);
    g_autofree char *path = day_log_path(plant, shard, date);
    uint64_t sharding =
        shard.sharding ? crc32c(shard.count, shard.sharding, sizeof *shard.sharding) : 0;
    struct progress progress;
    struct stat info;
    bool is_whole;
    if (pread(state->fd, &progress, sizeof progress, 0) != sizeof progress ||
        progress.ring_token != ring->token || progress.schema_version != plant->schema->version ||
        progress.log.date != date || progress.sharding != sharding || stat(path, &info) != 0 ||
        (uint64_t)info.st_size < progress.size) {
        memset(&progress, 0, sizeof progress);
        progress.ring_token = ring->token;
        progress.schema_version = plant->schema->version;
        progress.log.date = date;
        progress.sharding = sharding;
        remove_logs(folder);
        if (!file_truncate(state, 0, err) ||
            !seek_date(link, date, &progress.log.position, &is_whole, err))
            return false;
        if (!is_whole)
            log_warning("the journal of %s has partly expired, so its log may be incomplete",
                        date_format(date, '.').text);
    }
    struct file file = {0};
    bool ok =
        file_open(&file, path, O_WRONLY | O_CREAT | O_NOFOLLOW, err) &&
        file_truncate(&file, progress.size, err) &&
        copy_journal(link, &(struct copying){plant, shard, &file, state, .progress = &progress},
                     end, err) &&
        file_write(state, &progress, sizeof progress, 0, err);
    file_close(&file);
    *log = progress.log;
    return ok;
}

bool day_log_extend(struct link *link, struct shard_choice shard, struct day_log *log,
                    struct error *err)
{
    g_autofree char *folder = folder_of(link_plant(link), shard);
    g_autofree char *saves = g_build_filename(folder, STEM, NULL);
    g_autofree char *path = g_build_filename(folder, "progress", NULL);
    struct file state = {0};
    bool ok = fs_make_directory(saves, err) && file_open(&state, path, O_RDWR | O_CREAT, err) &&
              (flock(state.fd, LOCK_EX) == 0 || error_system(err, "cannot lock %s", path)) &&
              extend(link, shard, folder, &state, log, err);
    file_close(&state);
    return ok;
}
