#include "dataplane/capture.h"

#include <glib.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "dataplane/net/eal.h"
#include "dataplane/wiring.h"
#include "tp/journal/journal.h"
#include "tp/live.h"
#include "tp/publish/feed_revisions.h"
#include "tp/shard_task.h"

#define SYNC_INTERVAL_NS (5 * NS_PER_MS)
#define RETRY_NS (100 * NS_PER_MS)

struct capture {
    struct capture_context context;
    const struct schema *_Atomic schema;
    struct journal *journal;
    struct ring *ring;
    struct kept *kept; /* From recovery, until the feeds have taken it. */
    struct feed_revisions *revisions;
    struct wiring wiring;
    struct queue_task publishers;
    struct shard_task tasks[RDB_SHARDS_MAX];
    size_t poller_count;
    struct poller pollers[POLLERS_MAX];
    GThread *flusher, *catcher, *prefaulter;
    _Atomic bool stopping;
};

/* Logs a failure when it begins and when it ends, and shows it in the status meanwhile. */
static void post(struct notice *notice, const struct error *failure, const char *recovery)
{
    if (failure && strcmp(notice->text, failure->text) != 0)
        log_error("%s", failure->text);
    if (!failure && *notice->text)
        log_info("%s", recovery);
    if (failure || *notice->text)
        g_strlcpy(notice->text, failure ? failure->text : "", sizeof notice->text);
}

static void *flush_until_stopped(void *context)
{
    struct capture *capture = context;
    while (!capture->stopping) {
        struct error err;
        int64_t began = clock_steady_ns();
        struct bell *sync_wanted = &capture->context.queues->sync_wanted;
        uint32_t ticket = bell_ticket(sync_wanted);
        bool has_backlog = ring_backlog(capture->ring);
        bool ok = journal_flush(capture->journal, &err);
        if (ok && has_backlog)
            histogram_add(&capture->context.board->sync_times, clock_steady_ns() - began);
        queue_task_note_sync(&capture->publishers);
        post(&capture->context.board->journal_failure, ok ? NULL : &err,
             "the journal is being written again");
        int64_t rest = ok ? began + SYNC_INTERVAL_NS - clock_steady_ns() : RETRY_NS;
        if (!ok)
            clock_sleep_ns(rest);
        else if (rest > 0 && ring_backlog(capture->ring) < MIB)
            bell_wait(sync_wanted, ticket, rest);
    }
    return NULL;
}

static void *catch_up_until_stopped(void *context)
{
    struct capture *capture = context;
    struct shard_pace pace = {0};
    while (!capture->stopping) {
        shard_pace_note(&pace, capture->ring, rdb_position(capture->context.rdb),
                        clock_steady_ns());
        struct error err;
        bool ok = true, any = false, worked;
        for (size_t s = 0; ok && s < capture->context.options->shard_count; s++) {
            ok = shard_task_catch_up(&capture->tasks[s], &worked, &err);
            any |= worked;
            if (capture->tasks[s].broken) {
                log_error("%s; starting again without them", err.text);
                kill(getpid(), SIGTERM);
                return NULL;
            }
        }
        post(&capture->context.board->replay_failure, ok ? NULL : &err,
             "the journal can be read again");
        if (!any)
            clock_sleep_ns(ok ? SYNC_INTERVAL_NS : RETRY_NS);
    }
    return NULL;
}

static bool replay_ledger(struct capture *capture, uint64_t from, struct error *err)
{
    const struct capture_context *context = &capture->context;
    struct cursor *cursor = cursor_new(context->plant, capture->ring, false, from);
    context->board->lost_ranges = 0;
    enum cursor_result result;
    struct frames frames;
    while ((result = cursor_read(cursor, &frames, err)) == CURSOR_FRAMES || result == CURSOR_LOST) {
        if (result == CURSOR_LOST) {
            log_warning("%s", err->text);
            g_strlcpy(context->board->last_loss.text, err->text, sizeof context->board->last_loss);
            context->board->lost_ranges++;
            continue;
        }
        FOR_EACH_FRAME (position, &frames) {
            ledger_apply_frame(context->ledger, frames_at(&frames, position));
            feed_revisions_replay(capture->revisions, frames_at(&frames, position), position);
            FOR_EACH_RECORD (record, frames_at(&frames, position))
                kept_apply(capture->kept, record);
        }
    }
    cursor_free(cursor);
    return result == CURSOR_END;
}

static void add_step(struct capture *capture, int core, struct poll_step step)
{
    size_t p = 0;
    while (p < capture->poller_count && capture->pollers[p].core != core)
        p++;
    struct poller *poller = &capture->pollers[p];
    struct capture_board *board = capture->context.board;
    if (p == capture->poller_count) {
        poller->core = board->poller_cores[p] = core;
        poller->usage = &board->usage[p];
        board->poller_count = ++capture->poller_count;
    }
    if (step.run == receiver_step && capture->context.options->port_count)
        poller->enter = eal_enter_thread;
    if (step.run == queue_task_step) {
        poller->bell = &capture->context.queues->queued;
        /* Staying awake means yielding, which a thread that may poll a port cannot afford. */
        if (!capture->context.options->port_count)
            poller->awake_until_ns = &capture->context.queues->awake_until_ns;
    }
    poller->steps[poller->step_count++] = step;
}

/* A restart is downtime for the feeds, and faulting in the pool would be most of it. So unless the
 * shards have cores, and so nodes, of their own, that is done once capture is under way. */
static bool prefaults_later(const struct capture *capture)
{
    const struct capture_options *options = capture->context.options;
    bool later = options->ring.prefault && capture->ring->header->base > JOURNAL_START;
    for (size_t s = 0; s < options->shard_count; s++)
        later &= options->shard_cores[s] == CORE_SHARED;
    return later;
}

static void *prefault_pool(void *context)
{
    struct capture *capture = context;
    const struct rdb *rdb = capture->context.rdb;
    size_t shards = rdb_header(rdb)->shard_count;
    struct error err;
    for (size_t c = 0; c < shards * rdb_header(rdb)->chunks_per_shard && !capture->stopping; c++) {
        if (!memory_prefault(rdb_chunk_memory(rdb, c % shards, c / shards), RDB_CHUNK_SIZE,
                             NODE_ANY, &err)) {
            log_error("the RDB's pool: %s", err.text);
            break;
        }
    }
    return NULL;
}

static bool open_shard(struct capture *capture, size_t number, uint64_t start, struct error *err)
{
    const struct capture_context *context = &capture->context;
    const struct capture_options *options = context->options;
    struct rdb_header *header = rdb_header(context->rdb);
    struct shard_task *task = &capture->tasks[number];
    task->ring = capture->ring;
    task->feeder = (struct feeder){
        .cursor = cursor_new(context->plant, capture->ring, false, start),
        .shard = shard_new(context->rdb, number, &options->sharding, context->release, err),
        .schema = &capture->schema,
    };
    header->shards[number].position = start;
    return task->feeder.shard && (!options->ring.prefault || prefaults_later(capture) ||
                                  memory_prefault(rdb_chunk_memory(context->rdb, number, 0),
                                                  header->chunks_per_shard * RDB_CHUNK_SIZE,
                                                  core_node(options->shard_cores[number]), err));
}

static bool open_revisions(struct capture *capture, struct error *err)
{
    const struct capture_context *context = &capture->context;
    bool is_fed[SCHEMA_TABLES_MAX] = {0};
    for (size_t f = 0; f < context->plant->feed_count; f++) {
        bool has_packets = protocol_named(context->plant->feeds[f].protocol);
        for (size_t t = 0; has_packets && t < context->plant->schema->table_count; t++)
            is_fed[t] |= context->ledger->feeds[f].tables[t / 64] >> t % 64 & 1;
    }
    capture->revisions = feed_revisions_open(context->plant, is_fed, err);
    capture->wiring.revisions = capture->revisions;
    return capture->revisions;
}

static bool recover(struct capture *capture, struct error *err)
{
    const struct capture_context *context = &capture->context;
    int cores[RECEIVERS_MAX];
    receiver_cores(context->options, cores);
    struct ring_options ring = context->options->ring;
    ring.node = core_node(cores[0]);
    uint64_t start;
    if (!live_checkpoint(context->plant, context->ledger, &capture->kept, &start, err) ||
        !open_revisions(capture, err) ||
        !(capture->journal = journal_open(context->plant, &ring, start, err)))
        return false;
    capture->ring = journal_ring(capture->journal);
    capture_set_schema(capture, context->plant->schema);
    rdb_header(context->rdb)->start = start;
    for (size_t s = 0; s < context->options->shard_count; s++)
        if (!open_shard(capture, s, start, err))
            return error_prefix(err, "shard %zu", s);
    capture->catcher = g_thread_new("catch-up", catch_up_until_stopped, capture);
    for (size_t s = 0; s < context->options->shard_count; s++)
        capture->tasks[s].behind = true;
    capture->publishers =
        (struct queue_task){context->queues, capture->ring, context->ledger, capture->revisions,
                            .feed_clock = context->feed_clock};
    return replay_ledger(capture, start, err) &&
           queue_task_recover(&capture->publishers, context->plant, err);
}

struct capture *capture_open(const struct capture_context *context, struct error *err)
{
    struct capture *capture = g_new0(struct capture, 1);
    capture->context = *context;
    bool ok = recover(capture, err) && wiring_open(&capture->wiring, &capture->context,
                                                   &capture->schema, capture->ring, err);
    for (size_t r = 0; ok && r < capture->wiring.receiver_count; r++)
        receiver_restore(capture->wiring.receivers[r], capture->kept);
    kept_free(g_steal_pointer(&capture->kept));
    if (ok)
        return capture;
    struct error second;
    if (!capture_close(capture, &second))
        log_error("%s", second.text);
    return NULL;
}

bool capture_start(struct capture *capture, struct error *err)
{
    const struct wiring *wiring = &capture->wiring;
    const struct capture_options *options = capture->context.options;
    for (size_t r = 0; r < wiring->receiver_count; r++)
        add_step(capture, wiring->cores[r],
                 (struct poll_step){receiver_step, wiring->receivers[r]});
    add_step(capture, wiring->cores[0], (struct poll_step){queue_task_step, &capture->publishers});
    for (size_t s = 0; s < options->shard_count; s++)
        add_step(capture, options->shard_cores[s],
                 (struct poll_step){shard_task_step, &capture->tasks[s]});
    capture->flusher = g_thread_new("journal", flush_until_stopped, capture);
    if (prefaults_later(capture))
        capture->prefaulter = g_thread_new("prefault", prefault_pool, capture);
    for (size_t p = 0; p < capture->poller_count; p++)
        if (!poller_start(&capture->pollers[p], err))
            return false;
    return true;
}

void capture_tend(struct capture *capture)
{
    for (size_t p = 0; p < capture->poller_count; p++)
        poller_tend(&capture->pollers[p]);
    struct error err;
    if (!wiring_tend(&capture->wiring, &err)) {
        log_error("%s; starting again", err.text);
        kill(getpid(), SIGTERM);
    }
}

bool capture_set_feeds(struct capture *capture, const struct capture_options *options,
                       const struct plant *plant, struct error *err)
{
    return wiring_set_feeds(&capture->wiring, options, plant, err);
}

bool capture_set_plant(struct capture *capture, const struct plant *plant, struct error *err)
{
    return wiring_set_plant(&capture->wiring, plant, err);
}

void capture_set_schema(struct capture *capture, const struct schema *schema)
{
    rdb_header(capture->context.rdb)->schema_version = schema->version;
    feed_revisions_set_schema(capture->revisions, schema);
    capture->schema = schema;
    journal_set_schema(capture->journal, schema);
    capture->context.queues->schema_version = schema->version;
}

bool capture_close(struct capture *capture, struct error *err)
{
    for (size_t p = 0; p < capture->poller_count; p++)
        poller_stop(&capture->pollers[p]);
    for (size_t r = 0; capture->poller_count && r < capture->wiring.receiver_count; r++)
        receiver_finish(capture->wiring.receivers[r]);
    capture->stopping = true;
    g_clear_pointer(&capture->flusher, g_thread_join);
    g_clear_pointer(&capture->catcher, g_thread_join);
    g_clear_pointer(&capture->prefaulter, g_thread_join);
    bool ok = !capture->journal || journal_stop(capture->journal, err);
    wiring_close(&capture->wiring);
    for (size_t s = 0; s < RDB_SHARDS_MAX; s++) {
        shard_free(capture->tasks[s].feeder.shard);
        cursor_free(capture->tasks[s].feeder.cursor);
    }
    journal_close(capture->journal);
    feed_revisions_close(capture->revisions);
    g_free(capture);
    return ok;
}
