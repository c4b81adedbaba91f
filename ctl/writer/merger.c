#include "ctl/writer/merger.h"

#include <inttypes.h>

#include "base/control.h"
#include "ctl/writer/after_merge.h"
#include "ctl/writer/announce.h"
#include "ctl/writer/bulk_load.h"
#include "ctl/writer/duty.h"
#include "tp/journal/expiry.h"
#include "tp/loaded.h"
#include "tp/repair.h"

#define IDLE_US (100 * 1000)
#define SWEEP_EVERY_NS NS_PER_MINUTE
/* Large parts are joined only while no writedown needs the disk. */
#define JOIN_ROWS_BUSY 500000
#define JOIN_ROWS_QUIET PART_ROWS_MAX
#define QUIET_NS (10 * NS_PER_SECOND)
/* Readers copy a closed date's late rows, so past this many they are merged without waiting. */
#define LATE_ROWS_MAX 16000000
/* Small dates are closed together, up to this size. All their parts are then open at once. */
#define BATCH_BYTES (256 * MIB)
#define PART_BYTES_MIN (256 * KIB)

struct job {
    int client;
    json_t *request;
};

/* The parts of one date. */
struct date_parts {
    int32_t date;
    uint64_t rows;
    int64_t changed_at;
    uint64_t bytes;
};

struct merger {
    const char *directory;
    const struct writer_settings *settings;
    struct writer_board *board;
    struct storage *storage;
    GAsyncQueue *jobs;
    _Atomic int32_t roll_to;
    struct duty merge, command, tidying, expiry;
    GArray *dates; /* Of date_parts, rising, as of `generation`. */
    uint64_t generation, position;
    int64_t written_down_at, sweep_at;
    uint32_t joined_up_to; /* This generation has nothing to join within so many rows. */
};

static int by_date(const void *a, const void *b)
{
    return ((const struct date_parts *)a)->date - ((const struct date_parts *)b)->date;
}

static struct date_parts *date_at(const GArray *dates, size_t index)
{
    return &g_array_index(dates, struct date_parts, index);
}

static struct date_parts *find_date(GArray *dates, int32_t date)
{
    guint at;
    return g_array_binary_search(dates, &(struct date_parts){.date = date}, by_date, &at)
               ? date_at(dates, at)
               : NULL;
}

static GArray *list_dates(const struct manifest *manifest, int64_t now)
{
    GArray *dates = g_array_new(false, false, sizeof(struct date_parts));
    for (size_t i = 0; i < manifest->parts->len; i++) {
        const struct part_entry *part = manifest_part(manifest, i);
        g_array_append_vals(
            dates,
            &(struct date_parts){part->date, part->rows, now, MAX(part->bytes, PART_BYTES_MIN)}, 1);
    }
    g_array_sort(dates, by_date);
    size_t count = 0;
    for (size_t i = 0; i < dates->len; i++) {
        if (count && date_at(dates, count - 1)->date == date_at(dates, i)->date) {
            date_at(dates, count - 1)->rows += date_at(dates, i)->rows;
            date_at(dates, count - 1)->bytes += date_at(dates, i)->bytes;
        } else {
            *date_at(dates, count++) = *date_at(dates, i);
        }
    }
    return g_array_set_size(dates, count);
}

/* Brings `dates` up to date. End the result with manifest_release(). */
static struct manifest *review(struct merger *merger)
{
    struct manifest *manifest = storage_manifest(merger->storage);
    if (manifest->generation == merger->generation)
        return manifest;
    int64_t now = clock_steady_ns();
    g_autoptr(GArray) old = merger->dates;
    GArray *dates = merger->dates = list_dates(manifest, now);
    for (size_t i = 0; old && i < old->len; i++) {
        struct date_parts *same = find_date(dates, date_at(old, i)->date);
        if (same && same->rows == date_at(old, i)->rows)
            same->changed_at = date_at(old, i)->changed_at;
    }
    if (manifest->position != merger->position)
        merger->written_down_at = now;
    merger->position = manifest->position;
    merger->generation = manifest->generation;
    merger->joined_up_to = 0;
    return manifest;
}

/* For one date, or for all with NULL. */
static void note_command_ran(struct manifest *next, void *date)
{
    for (size_t i = 0; i < next->closed->len; i++) {
        struct closed_date *closed = &g_array_index(next->closed, struct closed_date, i);
        closed->awaits_command &= date && closed->date != *(int32_t *)date;
    }
}

/* A command that fails is not run again, but one that a crash cut short is. */
static bool run_commands(struct merger *merger, struct error *err)
{
    const char *command = merger->settings->after_merge;
    g_autoptr(held_manifest) manifest = storage_manifest(merger->storage);
    bool ok = true;
    for (size_t i = 0; !merger->settings->is_private && i < manifest->closed->len; i++) {
        struct closed_date closed = g_array_index(manifest->closed, struct closed_date, i);
        if (!closed.awaits_command)
            continue;
        announce_history(merger->settings);
        if (!command)
            return storage_edit(merger->storage, note_command_ran, NULL, err);
        ok &= duty_note(&merger->command,
                        after_merge_run(command, merger->directory, closed.date, err), err);
        if (!storage_edit(merger->storage, note_command_ran, &closed.date, err))
            return false;
    }
    return ok;
}

static void report_closed(struct merger *merger, int32_t date, struct merge_report report,
                          int64_t took, json_t *closed)
{
    histogram_add(&merger->board->merge_times, took);
    double seconds = (double)took / NS_PER_SECOND;
    log_info("closed %s: %" PRIu64 " rows, %" PRIu64 " MB, in %.1f s", date_format(date, '.').text,
             report.rows, report.bytes / MIB, seconds);
    if (closed)
        json_array_append_new(
            closed, json_pack("{ss sI sI sf sI}", "date", date_format(date, '-').text, "rows",
                              report.rows, "bytes", report.bytes, "seconds", seconds,
                              "tablesWithoutParted", report.tables_without_parted));
}

static bool close_batch(struct merger *merger, const int32_t *dates, size_t count,
                        bool follow_another, json_t *closed, struct error *err)
{
    int64_t began = clock_steady_ns();
    struct merge_report reports[DATES_AT_ONCE];
    struct closed_dates batch = {dates, count, reports, follow_another};
    struct plant *plant = plant_read(merger->directory, err);
    merger->board->is_merging = true;
    bool ok = plant && storage_close_dates(merger->storage, plant->schema, batch, err);
    if (!ok && plant && count == 1 && part_is_lost(err))
        ok = parts_repair(plant, merger->storage, *dates, err) &&
             storage_close_dates(merger->storage, plant->schema, batch, err);
    merger->board->is_merging = false;
    plant_free(plant);
    if (!ok)
        return false;
    int64_t each = (clock_steady_ns() - began) / (int64_t)count;
    for (size_t i = 0; i < count; i++)
        report_closed(merger, dates[i], reports[i], each, closed);
    /* So that the next dates find this space free. */
    duty_note(&merger->tidying, storage_collect(merger->storage, err), err);
    return true;
}

/* From the date at `start`, as many as are small enough to close together, and at least one. */
static size_t choose_batch(const GArray *all, size_t start, int32_t last, int32_t *dates)
{
    size_t count = 0;
    for (uint64_t bytes = 0; count < DATES_AT_ONCE && start + count < all->len; count++) {
        const struct date_parts *next = date_at(all, start + count);
        if (next->date > last || ((bytes += next->bytes) > BATCH_BYTES && count))
            break;
        dates[count] = next->date;
    }
    return count;
}

/* One date that cannot be closed does not hold up the others: their batch is taken one by one. */
static bool close_dates(struct merger *merger, int32_t first, int32_t last, json_t *closed,
                        struct error *err)
{
    manifest_release(review(merger));
    size_t start = 0;
    while (start < merger->dates->len && date_at(merger->dates, start)->date < first)
        start++;
    bool ok = true, has_closed = false;
    int32_t dates[DATES_AT_ONCE];
    struct error ignored;
    for (size_t count; (count = choose_batch(merger->dates, start, last, dates)); start += count) {
        if (count > 1 && close_batch(merger, dates, count, has_closed, closed, &ignored)) {
            has_closed = true;
            continue;
        }
        for (size_t i = 0; i < count; i++)
            ok &= has_closed =
                close_batch(merger, &dates[i], 1, has_closed, closed, ok ? err : &ignored);
    }
    return ok;
}

static bool end_day(struct merger *merger, const json_t *request, json_t *reply, struct error *err)
{
    const json_t *date = json_object_get(request, "date");
    int32_t only = json_integer_value(date);
    json_t *closed = json_array();
    json_object_set_new(reply, "closed", closed);
    return close_dates(merger, date ? only : INT32_MIN, date ? only : INT32_MAX, closed, err) &&
           run_commands(merger, err);
}

static bool repair(struct merger *merger, const json_t *request, struct error *err)
{
    const json_t *date = json_object_get(request, "date");
    struct plant *plant = plant_read(merger->directory, err);
    bool ok = plant &&
              parts_repair(plant, merger->storage, date ? json_integer_value(date) : NULL_INT, err);
    plant_free(plant);
    return ok;
}

static bool amend_table(struct merger *merger, const struct schema *schema, size_t table,
                        json_t *request, struct error *err)
{
    const char *file, *key;
    if (json_unpack(request, "{ss ss}", "withdraw", &file, "key", &key) == 0) {
        g_autofree char *path = g_build_filename(merger->directory, "incoming", file, NULL);
        struct part *row = part_open(path, err);
        bool ok = row && storage_withdraw(merger->storage, schema, table, row, key, err);
        part_close(row);
        return ok;
    }
    const json_t *listed = json_object_get(request, "keepAdopted");
    g_autofree int32_t *dates = g_new(int32_t, json_array_size(listed));
    for (size_t i = 0; i < json_array_size(listed); i++)
        dates[i] = json_integer_value(json_array_get(listed, i));
    return storage_keep_adopted(merger->storage, schema, table, dates, json_array_size(listed),
                                err);
}

static bool amend(struct merger *merger, json_t *request, struct error *err)
{
    const char *name = json_string_value(json_object_get(request, "table")) ?: "";
    struct plant *plant = plant_read(merger->directory, err);
    int table = plant ? schema_find_table(plant->schema, name) : -1;
    bool ok = plant && (table >= 0 ? amend_table(merger, plant->schema, table, request, err)
                                   : error_set(err, "the plant has no table %s", name));
    plant_free(plant);
    return ok;
}

static void serve(struct merger *merger, struct job *job)
{
    struct error err;
    json_auto_t *reply = json_object();
    const char *command = json_string_value(json_object_get(job->request, "command"));
    bool ok = strcmp(command, "eod") == 0      ? end_day(merger, job->request, reply, &err)
              : strcmp(command, "repair") == 0 ? repair(merger, job->request, &err)
              : strcmp(command, "amend") == 0
                  ? amend(merger, job->request, &err)
                  : storage_maintain(merger->storage, job->request, &err);
    struct error tidying;
    duty_note(&merger->tidying, storage_collect(merger->storage, &tidying), &tidying);
    merger->sweep_at = 0;
    if (ok)
        control_reply(job->client, json_incref(reply), NULL);
    else
        control_reply_error(job->client, &err);
    json_decref(job->request);
    g_free(job);
}

static void note_rolled(struct manifest *next, void *date)
{
    next->rolled_to = *(int32_t *)date;
}

/* Merging a closed date again changes no query's answer, so it needs nobody's word. */
static bool merge_what_is_due(struct merger *merger, struct error *err)
{
    g_autoptr(held_manifest) manifest = review(merger);
    int32_t roll_to = merger->roll_to;
    if (roll_to != NULL_INT && roll_to != manifest->rolled_to)
        return (roll_to < manifest->rolled_to ||
                close_dates(merger, INT32_MIN, roll_to - 1, NULL, err)) &&
               storage_edit(merger->storage, note_rolled, &roll_to, err);
    for (size_t i = 0; i < merger->dates->len; i++) {
        const struct date_parts *parts = date_at(merger->dates, i);
        if (manifest_closed(manifest, parts->date) &&
            (parts->rows >= LATE_ROWS_MAX ||
             clock_steady_ns() - parts->changed_at >= merger->settings->late_merge_delay_ns))
            return close_dates(merger, parts->date, parts->date, NULL, err);
    }
    return true;
}

static bool join_parts(struct merger *merger, struct error *err)
{
    manifest_release(review(merger));
    bool is_quiet = clock_steady_ns() - merger->written_down_at >= QUIET_NS, joined = false;
    uint32_t rows_max = is_quiet ? JOIN_ROWS_QUIET : JOIN_ROWS_BUSY;
    if (rows_max <= merger->joined_up_to)
        return true;
    struct plant *plant = plant_read(merger->directory, err);
    bool ok = plant && storage_compact(merger->storage, plant->schema, rows_max, &joined, err);
    merger->joined_up_to = ok && !joined ? rows_max : 0;
    if (!ok && plant && part_is_lost(err))
        ok = parts_repair(plant, merger->storage, NULL_INT, err);
    plant_free(plant);
    return ok;
}

static bool expire(struct merger *merger, struct error *err)
{
    struct journal_limits limits = {merger->settings->journal_age_ns,
                                    merger->settings->journal_bytes};
    struct plant *plant = plant_read(merger->directory, err);
    bool ok = plant && journal_expire(plant, merger->storage, limits, err);
    plant_free(plant);
    return ok;
}

static void do_chores(struct merger *merger)
{
    struct error err;
    bool is_private = merger->settings->is_private;
    uint64_t generation = merger->generation;
    if (!is_private && duty_may_try(&merger->merge))
        duty_note(&merger->merge, merge_what_is_due(merger, &err), &err);
    if (duty_may_try(&merger->tidying) &&
        duty_note(&merger->tidying,
                  storage_collect(merger->storage, &err) && join_parts(merger, &err), &err))
        run_commands(merger, &err);
    if (generation == merger->generation && clock_steady_ns() < merger->sweep_at)
        return;
    merger->sweep_at = clock_steady_ns() + SWEEP_EVERY_NS;
    bulk_load_sweep(merger->directory);
    loaded_sweep(merger->directory);
    if (!is_private && duty_may_try(&merger->expiry))
        duty_note(&merger->expiry, expire(merger, &err), &err);
}

static void *run(void *context)
{
    struct merger *merger = context;
    for (;;) {
        struct job *job = g_async_queue_timeout_pop(merger->jobs, IDLE_US);
        if (job)
            serve(merger, job);
        else
            do_chores(merger);
    }
    return NULL;
}

struct merger *merger_start(const char *directory, const struct writer_settings *settings,
                            struct writer_board *board, struct storage *storage)
{
    struct merger *merger = g_new(struct merger, 1);
    *merger = (struct merger){
        .directory = directory,
        .settings = settings,
        .board = board,
        .storage = storage,
        .jobs = g_async_queue_new(),
        .roll_to = NULL_INT,
        .merge = duty_new(board, DUTY_MERGE, 5 * NS_PER_MINUTE),
        .command = duty_new(board, DUTY_COMMAND, 0),
        .tidying = duty_new(board, DUTY_TIDYING, 30 * NS_PER_SECOND),
        .expiry = duty_new(board, DUTY_EXPIRY, NS_PER_HOUR),
    };
    board->is_merging = false;
    g_thread_unref(g_thread_new("merger", run, merger));
    return merger;
}

void merger_serve(struct merger *merger, int client, json_t *request)
{
    g_async_queue_push(merger->jobs, g_memdup2(&(struct job){client, request}, sizeof(struct job)));
}

void merger_roll(struct merger *merger, int32_t date)
{
    merger->roll_to = date;
}
