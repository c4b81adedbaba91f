#include "tp/live.h"

#include <errno.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/control.h"
#include "base/log.h"
#include "store/disk/manifest.h"
#include "tp/feeder.h"
#include "tp/journal/segment.h"

#define PATIENCE_NS (30 * NS_PER_SECOND)
#define STALL_PATIENCE_NS (2 * NS_PER_SECOND)

struct held {
    struct live live;
    struct region ledger;
    struct timespec journal_changed; /* When no plant runs. Every start adds a file. */
    uint32_t feeds_touched;          /* When plant.json was read. A reload can add more. */
    size_t users;
};

struct live_source {
    GMutex lock;
    char *directory, *journal;
    struct held *current;
    size_t owners;
};

/* A process's hold on the RDB is one lock, which any second source would drop under the first. */
static GMutex sources_lock;
static GSList *sources;

struct live_source *live_source_new(const char *directory)
{
    g_autofree char *path = g_canonicalize_filename(directory, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sources_lock);
    GSList *known = sources;
    while (known && strcmp(((struct live_source *)known->data)->directory, path) != 0)
        known = known->next;
    struct live_source *source = known ? known->data : g_new0(struct live_source, 1);
    if (source->owners++)
        return source;
    source->directory = g_steal_pointer(&path);
    source->journal = g_build_filename(source->directory, "journal", NULL);
    sources = g_slist_prepend(sources, source);
    return source;
}

static void discard(struct live_source *source, struct held *held)
{
    if (!held)
        return;
    rdb_view_free(held->live.view);
    rdb_close(&held->live.rdb);
    ring_close(&held->live.ring);
    region_close(&held->ledger);
    plant_free(held->live.plant);
    g_free(held);
    /* Closing one mapping of a pool drops this process's hold on any other. */
    if (source->current && source->current->users)
        region_hold(&source->current->live.rdb.pool);
}

void live_source_free(struct live_source *source)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sources_lock);
    if (!source || --source->owners)
        return;
    sources = g_slist_remove(sources, source);
    discard(source, g_steal_pointer(&source->current));
    g_free(source->directory);
    g_free(source->journal);
    g_free(source);
}

static struct timespec journal_changed(const struct live_source *source)
{
    struct stat info = {0};
    stat(source->journal, &info);
    return info.st_mtim;
}

static bool capture_is_alive(const struct live *live)
{
    return region_is_held_by_another(&live->rdb.index);
}

static bool is_current(const struct live_source *source, const struct held *held)
{
    const struct live *live = &held->live;
    if (live->running)
        return capture_is_alive(live) &&
               live->ledger->feed_count <= MAX(live->plant->feed_count, held->feeds_touched) &&
               rdb_header(&live->rdb)->schema_version <= live->plant->schema->version;
    struct timespec changed = journal_changed(source);
    return changed.tv_sec == held->journal_changed.tv_sec &&
           changed.tv_nsec == held->journal_changed.tv_nsec;
}

bool live_checkpoint(const struct plant *plant, struct ledger *ledger, struct kept **kept,
                     uint64_t *position, struct error *err)
{
    g_autoptr(held_manifest) manifest = manifest_read(plant->directory, err);
    if (!manifest)
        return false;
    struct error fault = {0};
    if (kept)
        *kept = kept_read(plant->directory, manifest, &fault);
    /* The writer may have replaced the file meanwhile. */
    while (*fault.text) {
        uint64_t tried = manifest->kept;
        manifest_release(manifest);
        if (!(manifest = manifest_read(plant->directory, err)))
            return false;
        kept_free(*kept);
        *kept = kept_read(plant->directory, manifest, &fault);
        if (*fault.text && manifest->kept == tried) {
            log_warning("%s; books begin empty, and their quotes are marked", fault.text);
            break;
        }
    }
    *position = MAX(manifest->position, JOURNAL_START);
    return ledger_load_text(ledger, manifest->ledger, err);
}

static bool replay_frames(struct feeder *feeder, struct ledger *ledger, struct error *err)
{
    for (;;) {
        struct frames frames;
        enum cursor_result result = cursor_read(feeder->cursor, &frames, err);
        if (result == CURSOR_FAILED)
            return false;
        if (result == CURSOR_LOST)
            log_warning("%s", err->text);
        if (result != CURSOR_FRAMES)
            frames = (struct frames){0};
        FOR_EACH_FRAME (position, &frames) {
            const struct frame *frame = frames_at(&frames, position);
            if (frame->schema_version > (*feeder->schema)->version)
                return error_format(err, ESTALE, "the journal is newer than plant.json"), false;
            ledger_apply_frame(ledger, frame);
        }
        feeder_give(feeder, &frames);
        if (!feeder_work(feeder))
            return error_set(err, "the journal's rows do not fit this machine's memory; start "
                                  "tickd on the directory, which writes them down");
        if (result == CURSOR_END)
            return true;
    }
}

static bool replay(struct held *held, struct error *err)
{
    struct live *live = &held->live;
    uint64_t start;
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (!ledger_create(&held->ledger, err) ||
        !live_checkpoint(live->plant, held->ledger.base, NULL, &start, err) ||
        !region_create_private(&live->rdb.pool, memory / 4 * 3, err) ||
        !rdb_format(&live->rdb, 1, err))
        return false;
    rdb_header(&live->rdb)->start = start;
    segment_attach_ring(&live->ring, live->plant, false);

    const struct schema *_Atomic schema = live->plant->schema;
    struct feeder feeder = {
        .cursor = cursor_new(live->plant, &live->ring, true, start),
        .shard = shard_new(&live->rdb, 0, &(struct sharding){0}, NULL, err),
        .schema = &schema,
    };
    bool ok = feeder.shard && replay_frames(&feeder, held->ledger.base, err);
    shard_free(feeder.shard);
    cursor_free(feeder.cursor);
    return ok;
}

/* Fails with ESTALE while capture is starting. */
static bool attach(const struct live_source *source, struct held *held, struct error *err)
{
    struct live *live = &held->live;
    held->journal_changed = journal_changed(source);
    struct control_fds memory;
    json_auto_t *reply = control_call(source->directory, "tickd",
                                      json_pack("{ss}", "command", "attach"), &memory, err);
    if (!reply && err->system_code != ECONNREFUSED) {
        err->system_code = err->system_code == ECONNRESET ? ESTALE : err->system_code;
        return false;
    }
    if (reply) {
        if (memory.count != 3)
            return error_format(err, ESTALE, "capture is not running"), false;
        live->running = true;
        live->feed_clock = json_is_true(json_object_get(reply, "feedClock"));
        bool mapped = rdb_attach(&live->rdb, memory.fds[0], memory.fds[1], err);
        if (!region_attach(&held->ledger, memory.fds[2], false, err) || !mapped)
            return false;
        held->feeds_touched = ((const struct ledger *)held->ledger.base)->feed_count;
    }
    if (!(live->plant = plant_read(source->directory, err)))
        return false;
    if (reply && !ring_attach(&live->ring, live->plant, false))
        return error_format(err, ESTALE, "cannot map the journal's ring"), false;
    if (!reply && !replay(held, err))
        return false;
    live->ledger = held->ledger.base;
    live->view = rdb_view_new(&live->rdb);
    return true;
}

static void leave(struct live_source *source, struct held *held)
{
    if (--held->users)
        return;
    if (held != source->current)
        discard(source, held);
    else if (held->live.running)
        region_let_go(&held->live.rdb.pool);
}

static struct held *try_acquire(struct live_source *source, struct error *err)
{
    struct held *held = source->current;
    if (!held) {
        held = g_new0(struct held, 1);
        if (!attach(source, held, err)) {
            discard(source, held);
            return NULL;
        }
        source->current = held;
    }
    /* In this order: the supervisor looks for holders only once capture is dead. */
    if (!held->users++ && held->live.running)
        region_hold(&held->live.rdb.pool);
    if (is_current(source, held))
        return held;
    source->current = NULL;
    leave(source, held);
    error_format(err, ESTALE, "capture keeps restarting");
    return NULL;
}

struct live *live_acquire(struct live_source *source, struct error *err)
{
    int64_t deadline = 0;
    for (int64_t pause = 0;; pause = 5 * NS_PER_MS) {
        g_mutex_lock(&source->lock);
        struct held *held = try_acquire(source, err);
        g_mutex_unlock(&source->lock);
        if (held)
            return &held->live;
        deadline = deadline ? deadline : clock_steady_ns() + PATIENCE_NS;
        if (err->system_code != ESTALE || clock_steady_ns() > deadline) {
            err->system_code = 0;
            return NULL;
        }
        clock_sleep_ns(pause);
    }
}

void live_release(struct live_source *source, struct live *live)
{
    g_mutex_lock(&source->lock);
    leave(source, (struct held *)live);
    g_mutex_unlock(&source->lock);
}

static void explain_lag(enum rdb_stall stall, uint64_t behind, struct error *err)
{
    static const char *const causes[] = {
        [STALL_NONE] = "it is still catching up; try again",
        [STALL_POOL] = "its pool is full; write it down or raise memory.rdb",
        [STALL_SYMBOLS] = "a shard has all the symbols that it can hold; restart tickd",
    };
    error_set(err, "the RDB is %.1f MB behind the journal, where the rows are safe: %s",
              (double)behind / MIB, causes[stall]);
}

uint64_t live_catch_up(const struct live *live, struct error *err)
{
    uint64_t wanted = live->running ? live->ring.header->reserved : 0;
    uint64_t position = rdb_position(&live->rdb);
    if (position >= wanted)
        return position;
    int64_t began = clock_steady_ns(), moved = began;
    for (uint64_t before = position; (position = rdb_position(&live->rdb)) < wanted;
         before = position) {
        int64_t now = clock_steady_ns();
        enum rdb_stall stall = rdb_stalled(&live->rdb);
        moved = position > before ? now : moved;
        if (now - began < 20 * NS_PER_US)
            continue;
        if (!capture_is_alive(live))
            return error_format(err, ESTALE, "capture keeps restarting"), 0;
        if (now - began > PATIENCE_NS || (stall && now - moved > STALL_PATIENCE_NS))
            return explain_lag(stall, wanted - position, err), 0;
        clock_sleep_ns(MIN(now - began, NS_PER_MS));
    }
    return position;
}

int32_t live_current_date(const struct live *live)
{
    int32_t date = live->feed_clock ? ledger_date(live->ledger) : NULL_INT;
    return date != NULL_INT ? date : calendar_today(live->plant->calendar);
}
