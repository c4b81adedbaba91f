#include "tp/link.h"

#include <fcntl.h>
#include <glib.h>
#include <sched.h>

#include "base/control.h"
#include "base/log.h"
#include "tp/publish/revisions.h"

#define LOADS_QUEUE 0
#define NUMBERING_LOCK QUEUE_COUNT /* The byte after those that claim queues. */
#define YIELD_FOR_NS (60 * NS_PER_US)
#define HURRY_NS (150 * NS_PER_US)
#define NAP_MAX_NS (2 * NS_PER_MS)
#define PATIENCE_NS NS_PER_MINUTE
#define STOPPING_PATIENCE_NS (2 * NS_PER_SECOND)

struct link {
    struct region region;
    struct queues *queues;
    struct queue *queue;
    GMutex pushing, renewing, numbering;
    struct revisions *revisions;
    _Atomic int64_t hurried_ns;
    GPtrArray *plants, *rings; /* Every one so far, the latest last. */
    const struct plant *_Atomic plant;
    const struct ring *_Atomic ring;
};

static bool claim_queue(struct link *link, bool is_load, struct error *err)
{
    for (uint32_t number = is_load ? LOADS_QUEUE : LOADS_QUEUE + 1; number < QUEUE_COUNT;
         number++) {
        struct flock claim = {.l_type = F_WRLCK, .l_start = number, .l_len = 1};
        if (fcntl(link->region.fd, is_load ? F_SETLKW : F_SETLK, &claim) != 0) {
            if (is_load)
                return error_system(err, "cannot wait for another load");
            continue;
        }
        link->queue = &link->queues->queues[number];
        for (uint32_t seen = link->queues->count; seen <= number;)
            if (atomic_compare_exchange_weak(&link->queues->count, &seen, number + 1))
                break;
        return true;
    }
    return error_set(err, "%d processes are publishing already", QUEUE_COUNT - 1);
}

static bool renew_plant(struct link *link, const char *directory, struct error *err)
{
    struct plant *plant = plant_read(directory, err);
    if (plant) {
        g_ptr_array_add(link->plants, plant);
        link->plant = plant;
    }
    return plant;
}

static bool renew_ring(struct link *link)
{
    struct ring ring;
    if (!ring_attach(&ring, link->plant, false))
        return false;
    link->ring = g_memdup2(&ring, sizeof ring);
    g_ptr_array_add(link->rings, (void *)link->ring);
    return true;
}

static void free_ring(void *ring)
{
    ring_close(ring);
    g_free(ring);
}

struct link *link_open(const char *directory, bool is_load, struct error *err)
{
    struct link *link = g_new0(struct link, 1);
    link->revisions = revisions_new();
    link->plants = g_ptr_array_new_with_free_func((GDestroyNotify)plant_free);
    link->rings = g_ptr_array_new_with_free_func(free_ring);
    struct control_fds fds;
    json_auto_t *reply =
        control_call(directory, "tickd", json_pack("{ss}", "command", "queues"), &fds, err);
    bool ok = reply && region_attach(&link->region, fds.count ? fds.fds[0] : -1, true, err) &&
              (link->region.size == sizeof(struct queues) ||
               error_set(err, "the running plant is of another release; use its own tickctl"));
    link->queues = link->region.base;
    if (ok && claim_queue(link, is_load, err) && renew_plant(link, directory, err) &&
        (renew_ring(link) || error_set(err, "capture is restarting; try again")))
        return link;
    link_close(link);
    return NULL;
}

void link_close(struct link *link)
{
    if (!link)
        return;
    revisions_free(link->revisions);
    g_ptr_array_unref(link->rings);
    g_ptr_array_unref(link->plants);
    region_close(&link->region);
    g_free(link);
}

static bool plant_is_stale(const struct link *link)
{
    return link->plant->schema->version < link->queues->schema_version;
}

const struct plant *link_plant(struct link *link)
{
    if (UNLIKELY(plant_is_stale(link))) {
        struct error err;
        g_mutex_lock(&link->renewing);
        if (plant_is_stale(link) && !renew_plant(link, link->plant->directory, &err))
            log_error("%s", err.text);
        g_mutex_unlock(&link->renewing);
    }
    return link->plant;
}

const struct ring *link_ring(struct link *link)
{
    if (UNLIKELY(link->ring->header->token != link->queues->ring_token)) {
        g_mutex_lock(&link->renewing);
        if (link->ring->header->token != link->queues->ring_token)
            renew_ring(link);
        g_mutex_unlock(&link->renewing);
    }
    return link->ring;
}

bool link_has_feed_clock(const struct link *link)
{
    return link->queues->feed_clock;
}

/* A feed that keeps up with the wall clock, or has just gone quiet, is as good as that clock. */
int64_t link_now(struct link *link)
{
    int64_t wall = clock_now();
    int64_t feed = link->queues->feed_clock ? link->queues->feed_time : NULL_LONG;
    return feed == NULL_LONG || (feed <= wall && wall - feed < NS_PER_DAY / 2) ? wall : feed;
}

struct wait {
    const _Atomic bool *stopping;
    int64_t began_ns;
};

static bool check_patience(struct wait *wait, int64_t *waited_ns, struct error *err)
{
    int64_t now = clock_steady_ns();
    wait->began_ns = wait->began_ns ?: now;
    *waited_ns = now - wait->began_ns;
    if (wait->stopping ? *wait->stopping && *waited_ns > STOPPING_PATIENCE_NS
                       : *waited_ns > PATIENCE_NS)
        return error_set(err, "the plant is not taking rows; 'tickctl status' says why");
    return true;
}

/* Capture usually answers within microseconds, so the first turns only yield. */
static bool wait_a_turn(struct wait *wait, struct error *err)
{
    int64_t waited_ns;
    if (!check_patience(wait, &waited_ns, err))
        return false;
    if (waited_ns < YIELD_FOR_NS)
        sched_yield();
    else
        clock_sleep_ns(MIN(waited_ns / 2, NAP_MAX_NS));
    return true;
}

int32_t link_date(struct link *link, uint64_t position)
{
    struct queues *queues = link->queues;
    static const _Atomic bool briefly = true;
    struct error ignored;
    for (struct wait wait = {&briefly, 0}; queues->feed_clock && queues->dated_to < position;) {
        bell_ring(&queues->queued);
        if (!wait_a_turn(&wait, &ignored))
            break;
    }
    int32_t date = queues->feed_clock ? queues->feed_date : NULL_INT;
    return date != NULL_INT ? date : calendar_today(link->plant->calendar);
}

uint64_t link_push(struct link *link, struct builder *builder, uint32_t schema_version,
                   const _Atomic bool *stopping, struct error *err)
{
    struct queue *queue = link->queue;
    struct queued_record *record =
        builder_record(builder, RECORD_QUEUED, 0, queue - link->queues->queues, sizeof *record);
    size_t size = align_up(builder_size(builder) + sizeof(struct record), FRAME_UNIT);
    bool ok = true;

    g_mutex_lock(&link->pushing);
    uint64_t tail = atomic_load_explicit(&queue->tail, memory_order_relaxed), end = tail + size;
    record->token = link->queues->token;
    record->end = end;
    builder_finish(builder, schema_version, clock_now());
    assert(builder->frame == builder->bytes + size);
    /* Waiting for half the queue spares a full one a nap for every frame. */
    if (end > queue->head + QUEUE_SIZE) /* TAKEN */
        for (struct wait wait = {stopping, 0}; ok && tail > queue->head + QUEUE_SIZE / 2;)
            ok = wait_a_turn(&wait, err);
    if (ok) {
        memcpy(queue_frame(queue, tail), builder->bytes, size);
        atomic_store_explicit(&queue->tail, end, memory_order_release); /* QUEUED */
    }
    g_mutex_unlock(&link->pushing);
    bell_ring(&link->queues->queued);
    builder_reset(builder);
    return ok ? end : 0;
}

struct bell *link_edge_bell(const struct link *link)
{
    return &link->queues->edge;
}

void link_hurry(struct link *link)
{
    int64_t now = clock_steady_ns();
    bool is_frequent = now - atomic_exchange(&link->hurried_ns, now) < HURRY_NS;
    atomic_store_explicit(&link->queues->awake_until_ns,
                          now + (is_frequent ? HURRY_NS : YIELD_FOR_NS), memory_order_relaxed);
}

static bool await_head(const struct queue *queue, uint64_t ticket, const _Atomic bool *stopping,
                       struct error *err)
{
    for (struct wait wait = {stopping, 0}; queue->head < ticket;) /* TAKEN */
        if (!wait_a_turn(&wait, err))
            return false;
    return true;
}

bool link_await_journal(struct link *link, uint64_t ticket, const _Atomic bool *stopping,
                        struct error *err)
{
    return await_head(link->queue, ticket, stopping, err);
}

bool link_await_disk(struct link *link, uint64_t ticket, const _Atomic bool *stopping,
                     struct error *err)
{
    if (!link_await_journal(link, ticket, stopping, err))
        return false;
    struct queues *queues = link->queues;
    uint64_t position = link->queue->position;
    int64_t waited_ns;
    for (struct wait wait = {stopping, 0}; check_patience(&wait, &waited_ns, err);) {
        uint32_t bell = bell_ticket(&queues->synced);
        if (queues->durable >= position)
            return true;
        bell_ring(&queues->sync_wanted);
        bell_wait(&queues->synced, bell, 100 * NS_PER_MS);
    }
    return false;
}

static bool settle(const struct link *link, const _Atomic bool *stopping, struct error *err)
{
    const struct queue *queues = link->queues->queues;
    for (const struct queue *queue = queues; queue < queues + link->queues->count; queue++)
        if (!await_head(queue, queue->tail, stopping, err))
            return false;
    return true;
}

bool link_settle(struct link *link, struct error *err)
{
    return settle(link, NULL, err);
}

static bool lock_numbering(const struct link *link, short how)
{
    struct flock lock = {.l_type = how, .l_start = NUMBERING_LOCK, .l_len = 1};
    return fcntl(link->region.fd, F_SETLK, &lock) == 0;
}

uint64_t link_push_numbered(struct link *link, struct builder *builder, uint32_t schema_version,
                            const _Atomic bool *stopping, struct error *err)
{
    builder_close_block(builder);
    g_mutex_lock(&link->numbering);
    bool ok = true;
    for (struct wait wait = {stopping, 0}; ok && !lock_numbering(link, F_WRLCK);)
        ok = wait_a_turn(&wait, err);
    ok = ok && settle(link, stopping, err);
    if (ok && !revisions_number(link->revisions, link_plant(link), link_ring(link),
                                (struct record *)(builder->frame + sizeof(struct frame)),
                                builder->end, err))
        log_error("%s", err->text); /* The rows matter more than their numbers. */
    uint64_t ticket = ok ? link_push(link, builder, schema_version, stopping, err) : 0;
    if (!ticket)
        revisions_forget(link->revisions);
    lock_numbering(link, F_UNLCK);
    g_mutex_unlock(&link->numbering);
    builder_reset(builder);
    return ticket;
}

uint64_t link_push_notice(struct link *link, struct notice_record notice, struct error *err)
{
    struct builder *builder = g_aligned_alloc(1, sizeof *builder, CACHE_LINE);
    builder_reset(builder);
    struct notice_record *record = builder_record(builder, RECORD_NOTICE, notice.record.detail,
                                                  notice.record.subject, sizeof notice);
    notice.record = record->record;
    *record = notice;
    uint64_t ticket = link_push(link, builder, link_plant(link)->schema->version, NULL, err);
    g_aligned_free(builder);
    return ticket;
}

bool link_notify(struct link *link, struct notice_record notice, struct error *err)
{
    uint64_t ticket = link_push_notice(link, notice, err);
    return ticket && link_await_journal(link, ticket, NULL, err);
}
