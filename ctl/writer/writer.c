/* ctl/writer/writer.c - the writer's first thread: decides when to write down, and does it. */
#include "ctl/writer/writer.h"

#include <errno.h>
#include <poll.h>

#include "base/control.h"
#include "base/threads.h"
#include "ctl/writer/announce.h"
#include "ctl/writer/bulk_load.h"
#include "ctl/writer/duty.h"
#include "ctl/writer/merger.h"
#include "store/disk/history_settings.h"
#include "tp/follower.h"

#define IDLE_MS 20
#define PRESSURE_LIMIT 0.5
/* A pool whose open chunks alone pass the limit must not make a part of every few rows. */
#define PRESSURE_PAUSE_NS NS_PER_SECOND
#define PRESSURE_ROWS_MIN 50000
#define ROLL_GRACE_NS NS_PER_SECOND /* For the old date's last rows, still on their way. */
#define JOURNAL_PATIENCE_NS (10 * NS_PER_SECOND)

/* A request, or the roll, that needs every row before `target` written down first. */
struct waiter {
    int client;
    json_t *request; /* NULL for the roll. */
    int32_t roll_to;
    uint64_t target; /* 0 until it is known. */
    int64_t not_before;
};

struct writer {
    const char *directory;
    const struct writer_settings *settings;
    struct writer_board *board;
    struct live_source *source;
    struct storage *storage;
    GPtrArray *recalled_segments;
    struct merger *merger;
    struct follower follower; /* Zeroed when it must be opened again. */
    uint64_t ring_base;
    struct duty writedown;
    GArray *waiters;
    int32_t roll_to;
    int64_t written_at, progress_at;
};

static struct waiter *waiter_at(const struct writer *writer, size_t index)
{
    return &g_array_index(writer->waiters, struct waiter, index);
}

static bool is_command(const json_t *request, const char *name)
{
    return g_strcmp0(json_string_value(json_object_get(request, "command")), name) == 0;
}

static void refuse(int client, json_t *request, const struct error *err)
{
    control_reply_error(client, err);
    json_decref(request);
}

static void take_request(struct writer *writer, int client, json_t *request)
{
    struct error err;
    if (is_command(request, "status")) {
        control_reply(client, json_object(), NULL);
        json_decref(request);
    } else if (is_command(request, "hdb") || is_command(request, "repair") ||
               is_command(request, "amend")) {
        merger_serve(writer->merger, client, request);
    } else if (is_command(request, "writedown") && writer->settings->is_basic) {
        error_set(&err, "this plant is in basic mode, which has no writedown; use tickctl eod");
        refuse(client, request, &err);
    } else if (is_command(request, "writedown") || is_command(request, "eod") ||
               is_command(request, "adopt")) {
        g_array_append_vals(writer->waiters, &(struct waiter){.client = client, request}, 1);
        writer->progress_at = clock_steady_ns();
    } else {
        error_set(&err, "the writer has no such command");
        refuse(client, request, &err);
    }
}

static bool adopt(struct writer *writer, const struct live *live, const json_t *request,
                  struct error *err)
{
    const char *name = json_string_value(json_object_get(request, "folder"));
    if (!name || strchr(name, '/'))
        return error_set(err, "the load does not name its folder");
    g_autofree char *folder = g_build_filename(writer->directory, "incoming", name, NULL);
    g_autofree char *list = g_build_filename(folder, BULK_LOAD_LIST, NULL);
    json_error_t fault;
    json_auto_t *contents = json_load_file(list, 0, &fault);
    return contents ? announce_load(writer->directory, writer->storage, folder, contents, err) &&
                          storage_adopt(writer->storage, live->plant->schema, folder, contents, err)
                    : error_set(err, "cannot read %s: %s", list, fault.text);
}

static void finish(struct writer *writer, const struct live *live, struct waiter *waiter)
{
    struct error err;
    if (!waiter->request) {
        merger_roll(writer->merger, waiter->roll_to);
    } else if (is_command(waiter->request, "eod")) {
        const json_t *date = json_object_get(waiter->request, "date");
        announce_day_end(writer->directory,
                         date ? json_integer_value(date) : live_current_date(live));
        merger_serve(writer->merger, waiter->client, waiter->request);
    } else if (is_command(waiter->request, "adopt") &&
               !adopt(writer, live, waiter->request, &err)) {
        refuse(waiter->client, waiter->request, &err);
    } else {
        control_reply(waiter->client, json_pack("{sI}", "position", writer->follower.stored), NULL);
        json_decref(waiter->request);
    }
}

static void finish_waiters(struct writer *writer, const struct live *live)
{
    for (size_t i = 0; i < writer->waiters->len;) {
        struct waiter waiter = *waiter_at(writer, i);
        if (!waiter.target || waiter.target > writer->follower.stored) {
            i++;
            continue;
        }
        g_array_remove_index(writer->waiters, i);
        finish(writer, live, &waiter);
    }
}

/* The roll has nobody to tell, and goes on waiting. */
static void fail_waiters(struct writer *writer, const struct error *err)
{
    for (size_t i = writer->waiters->len; i-- > 0;) {
        if (waiter_at(writer, i)->request) {
            refuse(waiter_at(writer, i)->client, waiter_at(writer, i)->request, err);
            g_array_remove_index(writer->waiters, i);
        }
    }
}

/* The first position that someone is waiting for, or 0. */
static uint64_t nearest_target(struct writer *writer, const struct live *live)
{
    uint64_t nearest = 0;
    for (size_t i = 0; i < writer->waiters->len; i++) {
        struct waiter *waiter = waiter_at(writer, i);
        if (!waiter->target && clock_steady_ns() >= waiter->not_before)
            waiter->target = live->ring.header->reserved;
        if (waiter->target && (!nearest || waiter->target < nearest))
            nearest = waiter->target;
    }
    return nearest;
}

/* Rows that were only loaded set no clock. */
static int32_t clock_date(const struct live *live)
{
    bool is_set = !live->feed_clock;
    for (size_t i = 0; i < live->ledger->feed_count; i++)
        is_set |= live->ledger->feeds[i].heard;
    return is_set ? live_current_date(live) : NULL_INT;
}

static void note_first_date(struct manifest *next, void *date)
{
    next->rolled_to = *(int32_t *)date;
}

/* A clock that steps back over the rollover rolls nothing twice. One that goes back further was
 * wrong, or is another feed's, and the rolls must go on from where it is now. */
static bool watch_clock(struct writer *writer, const struct live *live, struct error *err)
{
    int32_t date = writer->settings->is_private ? NULL_INT : clock_date(live);
    if (date == NULL_INT || date == writer->roll_to || date + 1 == writer->roll_to)
        return true;
    if (writer->roll_to != NULL_INT) {
        int64_t grace = live->feed_clock ? 0 : ROLL_GRACE_NS;
        struct waiter roll = {.roll_to = date, .not_before = clock_steady_ns() + grace};
        g_array_append_val(writer->waiters, roll);
    } else if (!storage_edit(writer->storage, note_first_date, &date, err)) {
        return false;
    }
    writer->roll_to = date;
    return true;
}

static bool is_due(const struct writer *writer, const struct live *live, uint64_t target)
{
    const struct follower *follower = &writer->follower;
    int64_t since = clock_steady_ns() - writer->written_at;
    if (follower->position == follower->stored)
        return false;
    if ((target && follower->position >= target) ||
        follower->rows >= writer->settings->writedown_rows ||
        since >= writer->settings->writedown_interval_ns)
        return true;
    /* While a reader pins the last writedown's chunks, another would free nothing. */
    return MAX(writer->board->release, JOURNAL_START) >= follower->stored &&
           (rdb_stalled(&live->rdb) == STALL_POOL ||
            (rdb_pressure(&live->rdb) >= PRESSURE_LIMIT &&
             (follower->rows >= PRESSURE_ROWS_MIN ||
              (follower->rows && since >= PRESSURE_PAUSE_NS))));
}

/* A new start of capture may have found damage in what we had read, so we read it again too. */
static bool open_follower(struct writer *writer, const struct live *live, struct error *err)
{
    if (writer->follower.position && writer->ring_base == live->ring.header->base)
        return true;
    follower_close(&writer->follower);
    writer->ring_base = live->ring.header->base;
    if (!storage_settle(writer->storage, err))
        return false;
    g_autoptr(held_manifest) manifest = storage_manifest(writer->storage);
    return follower_open(&writer->follower, writer->directory, manifest, err);
}

static void release_chunks(struct writer *writer)
{
    if (writer->board->release < writer->follower.stored) {
        uint64_t oldest = storage_oldest_position(writer->storage);
        writer->board->release = MAX(writer->board->release, oldest);
    }
}

/* Waiting on a reader's pin ends by itself; waiting on these does not. */
static bool can_reach(const struct writer *writer, const struct live *live, uint64_t target,
                      struct error *err)
{
    if (clock_steady_ns() - writer->progress_at < JOURNAL_PATIENCE_NS)
        return true;
    if (live->ring.header->durable < target)
        return error_set(err, "the journal is not reaching the disk; see tickctl status");
    return rdb_stalled(&live->rdb) != STALL_SYMBOLS || writer->follower.position >= target ||
           error_set(err, "a shard has all the symbols that it can hold; restart tickd");
}

static bool write_down_if_due(struct writer *writer, const struct live *live, bool *has_written,
                              struct error *err)
{
    struct follower *follower = &writer->follower;
    if (!open_follower(writer, live, err) || !watch_clock(writer, live, err))
        return false;
    uint64_t target = nearest_target(writer, live), before = follower->position;
    release_chunks(writer);
    if (writer->settings->is_basic && !target)
        return true;
    if (!follower_advance(follower, live, writer->settings->writedown_rows, err))
        return false;
    if (follower->position > before)
        writer->progress_at = clock_steady_ns();
    if (!is_due(writer, live, target))
        return can_reach(writer, live, target, err);
    uint64_t rows = follower->rows;
    int64_t began = clock_steady_ns();
    if (!follower_write_down(follower, live, writer->storage, err))
        return error_prefix(err, "cannot write down");
    *has_written = true;
    writer->written_at = writer->progress_at = clock_steady_ns();
    counter_add(writer->board->written_rows, rows);
    histogram_add(&writer->board->writedown_times, writer->written_at - began);
    release_chunks(writer);
    return true;
}

static void post_part_bytes(const struct writer *writer)
{
    g_autoptr(held_manifest) manifest = storage_manifest(writer->storage);
    uint64_t bytes = 0;
    for (size_t i = 0; i < manifest->parts->len; i++)
        bytes += manifest_part(manifest, i)->bytes;
    writer->board->part_bytes = bytes;
}

/* Gives how long to wait for a request before the next step, in ms. */
static int step(struct writer *writer)
{
    struct error err;
    bool has_written = false;
    struct live *live = live_acquire(writer->source, &err);
    bool ok = live && (live->running || error_set(&err, "the plant has stopped")) &&
              write_down_if_due(writer, live, &has_written, &err);
    if (ok)
        finish_waiters(writer, live);
    else
        follower_close(&writer->follower);
    if (live)
        live_release(writer->source, live);
    post_part_bytes(writer);
    if (!ok && err.system_code == ESTALE)
        return 1;
    if (!duty_note(&writer->writedown, ok, &err)) {
        fail_waiters(writer, &err);
        return writer->writedown.pause_ns / NS_PER_MS;
    }
    return has_written ? 0 : writer->waiters->len ? 1 : IDLE_MS;
}

static json_t *await_request(int listener, int timeout_ms, int *client)
{
    return poll(&(struct pollfd){listener, POLLIN, 0}, 1, timeout_ms) > 0
               ? control_accept(listener, client)
               : NULL;
}

/* A full disk, say, is no reason to exit: the plant must go on by itself once there is room. */
static void open_storage(struct writer *writer, int listener)
{
    struct hdb_settings history = writer->settings->history;
    history.threads = threads_count();
    struct error err;
    for (;;) {
        if (writer->settings->is_private ? history_settings_recall(writer->directory, &history,
                                                                   writer->recalled_segments, &err)
                                         : history_settings_save(writer->directory, &history, &err))
            writer->storage = storage_open(writer->directory, history, &err);
        if (duty_note(&writer->writedown, writer->storage, &err))
            return;
        int client;
        json_t *request = await_request(listener, writer->writedown.pause_ns / NS_PER_MS, &client);
        if (request)
            refuse(client, request, &err);
    }
}

void writer_run(const char *directory, const struct writer_settings *settings,
                struct writer_board *board, int listener)
{
    struct writer writer = {
        .directory = directory,
        .settings = settings,
        .board = board,
        .source = live_source_new(directory),
        .recalled_segments = g_ptr_array_new_with_free_func(g_free),
        .writedown = duty_new(board, DUTY_WRITEDOWN, 2 * NS_PER_SECOND),
        .waiters = g_array_new(false, false, sizeof(struct waiter)),
        .written_at = clock_steady_ns(),
    };
    open_storage(&writer, listener);
    struct manifest *manifest = storage_manifest(writer.storage);
    writer.roll_to = manifest->rolled_to;
    manifest_release(manifest);
    writer.merger = merger_start(directory, settings, board, writer.storage);
    for (;;) {
        int client;
        json_t *request = await_request(listener, step(&writer), &client);
        if (request)
            take_request(&writer, client, request);
    }
}
