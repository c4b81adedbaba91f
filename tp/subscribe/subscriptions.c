/* tp/subscribe/subscriptions.c - the hub: one thread at the live edge, and one for those who are
 * behind. */
#include <inttypes.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "tp/subscribe/subscription_private.h"

/* A round costs a send to each subscriber, so an edge that is behind takes longer ones while
 * nobody gets much of them. */
#define ROUND_MIN MIB
#define ROUND_MAX (8 * MIB)
#define SMALL_SHARE (32 * KIB)
#define NEAR_EDGE (256 * KIB)
#define EDGE_NAP_MIN_NS (20 * NS_PER_US)
#define EDGE_NAP_PUMPED_NS (250 * NS_PER_US) /* While publishers take the edge's turns. */
#define EDGE_NAP_MAX_NS NS_PER_MS
#define TENDER_NAP_MIN_NS (100 * NS_PER_US)
#define TENDER_NAP_MAX_NS (20 * NS_PER_MS)

void fair_lock(struct fair_lock *lock)
{
    g_mutex_lock(&lock->turnstile);
    g_mutex_lock(&lock->mutex);
    g_mutex_unlock(&lock->turnstile);
}

void fair_unlock(struct fair_lock *lock)
{
    g_mutex_unlock(&lock->mutex);
}

/* A replica has to take new columns before it takes their rows. */
static bool is_outdated(struct subscription *subscription)
{
    return subscription->tap.selection.kind == STREAM_REPLICA &&
           subscription->schema_version != link_plant(subscription->hub->link)->schema->version;
}

static bool cannot_stay(struct subscription *subscription)
{
    return subscription->audience->tap.go_back_to || subscription_is_congested(subscription);
}

/* The edge */

void subscription_leave_edge(struct subscription *subscription)
{
    struct subscriptions *hub = subscription->hub;
    struct audience *audience = subscription->audience;
    if (!audience)
        return;
    subscription->tap.date = audience->tap.date;
    subscription->tap.ended = audience->tap.ended;
    subscription->tap.lingering = audience->tap.lingering;
    subscription->position = audience->tap.go_back_to ?: hub->position;
    subscription->audience = NULL;
    hub->member_count--;
    g_ptr_array_remove_fast(audience->members, subscription);
    if (!audience->members->len) {
        sieve_remove(hub->sieve, &audience->tap);
        g_ptr_array_remove_fast(hub->audiences, audience);
        g_ptr_array_unref(audience->members);
        tap_clear(&audience->tap);
        g_free(audience);
    }
    bell_ring(&hub->tender_bell);
}

static void join_edge(struct subscription *subscription)
{
    struct subscriptions *hub = subscription->hub;
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++) { /* Or it would be alone in its audience. */
        struct wanted *wanted = &subscription->tap.selection.tables[t];
        if (wanted->from <= (subscription->tap.lingering.from ?: subscription->position))
            wanted->from = 0;
    }
    struct audience *audience = NULL;
    for (guint i = 0; !audience && i < hub->audiences->len; i++)
        if (tap_equals(hub->audiences->pdata[i], &subscription->tap))
            audience = hub->audiences->pdata[i];
    if (!audience) {
        audience = g_new(struct audience, 1);
        tap_copy(&audience->tap, &subscription->tap);
        audience->members = g_ptr_array_new();
        g_ptr_array_add(hub->audiences, audience);
        sieve_add(hub->sieve, &audience->tap);
    }
    g_ptr_array_add(audience->members, subscription);
    g_clear_pointer(&subscription->cursor, cursor_free);
    g_clear_pointer(&subscription->sieve, sieve_free);
    output_free(&subscription->tap.out);
    subscription->was_live = true;
    subscription->audience = audience;
    hub->member_count++;
    bell_ring(hub->edge_bell);
}

/* Backwards, as those who leave are swapped with the last. `test` may be NULL for all. */
static void drop_from_edge(struct subscriptions *hub, bool (*test)(struct subscription *))
{
    for (guint a = hub->audiences->len; a-- > 0;) {
        GPtrArray *members = ((struct audience *)hub->audiences->pdata[a])->members;
        for (guint m = members->len; m-- > 0;)
            if (!test || test(members->pdata[m]))
                subscription_leave_edge(members->pdata[m]);
    }
}

static void publish_round(struct subscriptions *hub, bool is_all)
{
    drop_from_edge(hub, is_outdated);
    uint64_t to = cursor_position(hub->cursor);
    sieve_run(hub->sieve, hub->round, hub->round_size, hub->position, to, is_all);
    hub->position = to;
    size_t largest = 0;
    hub->round_size = hub->round_rows = 0;
    for (guint a = 0; a < hub->audiences->len; a++) {
        struct audience *audience = hub->audiences->pdata[a];
        struct output *out = &audience->tap.out;
        if (!output_held(out))
            continue;
        largest = MAX(largest, output_held(out));
        struct parcel parcel = {out->start, .size = output_held(out)};
        for (guint m = 0; m < audience->members->len; m++)
            subscription_deliver_parcel(audience->members->pdata[m], &parcel);
        output_free(&parcel.reworded);
        output_clear(out);
    }
    hub->round_limit = is_all || largest > 4 * SMALL_SHARE ? ROUND_MIN
                       : largest < SMALL_SHARE             ? MIN(2 * hub->round_limit, ROUND_MAX)
                                                           : hub->round_limit;
    drop_from_edge(hub, cannot_stay);
}

static size_t count_rows(const struct frames *frames)
{
    size_t rows = 0;
    FOR_EACH_FRAME (position, frames)
        FOR_EACH_RECORD (record, frames_at(frames, position))
            if (record->kind == RECORD_ROWS || record->kind == RECORD_RELAYED)
                rows += ((const struct rows_record *)record)->count;
    return rows;
}

static bool is_due(struct subscriptions *hub)
{
    const struct publish_options *options = &hub->options;
    if (!options->every_ns || hub->round_size >= hub->round_limit ||
        (options->rows && hub->round_rows >= options->rows))
        return true;
    int64_t now = clock_steady_ns();
    if (now < hub->due_ns)
        return false;
    hub->due_ns = now + options->every_ns - (now - hub->due_ns) % options->every_ns;
    return true;
}

/* Under the edge's lock. Gives whether there were frames. Once lapped it reads the files, since its
 * members would be slower still if each read them alone. Each meets a loss for itself. */
static bool advance_edge(struct subscriptions *hub)
{
    if (!hub->member_count)
        return false;
    enum cursor_result result = hub->ring == link_ring(hub->link) ? CURSOR_FRAMES : CURSOR_FAILED;
    struct error ignored;
    size_t before = hub->round_size;
    for (struct frames frames; result == CURSOR_FRAMES && hub->round_size < hub->round_limit;) {
        if ((result = cursor_read(hub->cursor, &frames, &ignored)) != CURSOR_FRAMES)
            break;
        memcpy(hub->round + hub->round_size, frames.bytes, frames.to - frames.from);
        hub->round_size += frames.to - frames.from;
        hub->round_rows += hub->options.rows ? count_rows(&frames) : 0;
    }
    bool has_read = hub->round_size > before;
    if (result != CURSOR_FRAMES && result != CURSOR_END)
        drop_from_edge(hub, NULL);
    else if (is_due(hub))
        publish_round(hub, result == CURSOR_END);
    return has_read;
}

static void *run_edge(void *context)
{
    struct subscriptions *hub = context;
    prctl(PR_SET_TIMERSLACK, EDGE_NAP_MIN_NS);
    for (int64_t nap_ns = 0; !hub->closing;) {
        uint32_t ticket = bell_ticket(hub->edge_bell);
        fair_lock(&hub->edge_lock);
        bool has_read = advance_edge(hub), was_pumped = hub->was_pumped;
        hub->was_pumped = false;
        fair_unlock(&hub->edge_lock);
        nap_ns = was_pumped ? EDGE_NAP_PUMPED_NS
                 : has_read ? 0
                            : MIN(nap_ns + EDGE_NAP_MIN_NS, EDGE_NAP_MAX_NS);
        if (nap_ns && !hub->closing)
            bell_wait(hub->edge_bell, ticket, hub->member_count ? nap_ns : NS_PER_MINUTE);
    }
    return NULL;
}

bool subscriptions_are_eager(const struct subscriptions *hub)
{
    return hub->member_count && !hub->options.every_ns;
}

void subscriptions_pump(struct subscriptions *hub)
{
    if (!g_mutex_trylock(&hub->edge_lock.mutex))
        return bell_ring(hub->edge_bell);
    advance_edge(hub);
    hub->was_pumped = hub->position >= link_ring(hub->link)->header->reserved;
    fair_unlock(&hub->edge_lock);
}

/* Those who are behind */

static void cut_off(struct subscription *subscription, bool is_fault, const char *why)
{
    log_write(is_fault ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
              "%s: its subscription ends at position %" PRIu64 ": %s", subscription->sink.name,
              subscription->position, why);
    struct output out = {0};
    tap_say(&out, ".u.cut", "jC", subscription->position, why);
    subscription_deliver(subscription, out.start, output_held(&out));
    output_free(&out);
    subscription->ending = true;
}

static void deliver_tap(struct subscription *subscription)
{
    struct output *out = &subscription->tap.out;
    if (output_held(out))
        subscription_deliver(subscription, out->start, output_held(out));
    output_clear(out);
}

/* Reads once, not past `limit`. Gives whether the position moved. */
static bool feed(struct subscription *subscription, uint64_t limit)
{
    struct link *link = subscription->hub->link;
    uint64_t from = subscription->position;
    const struct ring *ring = link_ring(link);
    if (!subscription->cursor || subscription->ring != ring ||
        cursor_position(subscription->cursor) != from) {
        cursor_free(subscription->cursor);
        subscription->cursor = cursor_new(link_plant(link), subscription->ring = ring, false, from);
    }
    struct tap *tap = &subscription->tap;
    if (!subscription->sieve) {
        subscription->sieve = sieve_new(link, subscription->hub->options.every_ns);
        sieve_add(subscription->sieve, tap);
    }

    struct error err;
    struct frames frames;
    enum cursor_result result = cursor_read(subscription->cursor, &frames, &err);
    if (is_outdated(subscription)) {
        cut_off(subscription, false, "the schema has changed");
        return false;
    }
    if (result == CURSOR_FAILED || (result == CURSOR_LOST && tap->selection.kind == STREAM_PLAIN)) {
        cut_off(subscription, true, err.text);
        return false;
    }
    uint64_t to = MIN(cursor_position(subscription->cursor), limit);
    if (result == CURSOR_FRAMES && to > frames.from) {
        sieve_run(subscription->sieve, frames.bytes, to - frames.from, from, to, false);
    } else if (result == CURSOR_LOST) {
        log_warning("%s: %s", subscription->sink.name, err.text);
        tap_say(&tap->out, ".u.lost", "jj", frames.from, to);
        tap_say(&tap->out, ".u.pos", "j", to);
    }
    subscription->position = tap->go_back_to ?: to;
    tap->go_back_to = 0;
    deliver_tap(subscription);
    return to > from;
}

/* The last stretch is read with the edge held still. */
static void rejoin(struct subscription *subscription)
{
    struct subscriptions *hub = subscription->hub;
    fair_lock(&hub->edge_lock);
    const struct ring *ring = link_ring(hub->link);
    if (!hub->member_count && ring_holds(ring, subscription->position)) {
        cursor_free(hub->cursor);
        hub->ring = ring;
        hub->position = subscription->position;
        hub->cursor = cursor_new(link_plant(hub->link), ring, false, hub->position);
        hub->round_size = hub->round_rows = 0;
        hub->due_ns = clock_steady_ns() + hub->options.every_ns;
    }
    while (subscription->position < hub->position && !subscription_is_congested(subscription) &&
           feed(subscription, hub->position))
        continue;
    if (subscription->position == hub->position && hub->ring == ring && !subscription->ending &&
        (hub->member_count || ring_holds(ring, hub->position)) &&
        !subscription_is_congested(subscription))
        join_edge(subscription);
    fair_unlock(&hub->edge_lock);
}

/* Gives whether anything moved. */
static bool tend(struct subscription *subscription)
{
    struct subscriptions *hub = subscription->hub;
    g_mutex_lock(&subscription->lock);
    bool moved = subscription_send_unsent(subscription);
    if (subscription->ending && !subscription->is_waiting && !subscription->paused &&
        !atomic_exchange(&subscription->ended, true))
        subscription->sink.close(subscription->sink.context);
    g_mutex_unlock(&subscription->lock);
    if (subscription->audience || subscription->ending)
        return moved;

    uint64_t lag = subscription_lag(subscription), position = subscription->position;
    if (hub->options.max_lag && subscription->was_live && lag > hub->options.max_lag) {
        g_autofree char *why = g_strdup_printf("it is more than publish.max_lag, %zu MB, behind",
                                               hub->options.max_lag / MIB);
        cut_off(subscription, true, why);
    } else if (is_outdated(subscription)) {
        cut_off(subscription, false, "the schema has changed");
    } else if (!subscription->is_waiting && !subscription->paused) {
        bool has_edge = hub->member_count;
        uint64_t edge = has_edge ? hub->position : position + lag;
        if (position + NEAR_EDGE < edge ||
            (!has_edge && !ring_holds(link_ring(hub->link), position)))
            feed(subscription, edge);
        else
            rejoin(subscription);
    }
    return moved || subscription->position != position;
}

static bool needs_tending(const struct subscription *subscription)
{
    return !subscription->ended &&
           (!subscription->audience || subscription->is_waiting || subscription->ending);
}

static void *run_tender(void *context)
{
    struct subscriptions *hub = context;
    for (int64_t nap_ns = 0; !hub->closing;) {
        uint32_t ticket = bell_ticket(&hub->tender_bell);
        bool moved = false, is_needed = false;
        fair_lock(&hub->roster_lock);
        for (guint i = 0; i < hub->roster->len; i++) {
            if (!needs_tending(hub->roster->pdata[i]))
                continue;
            is_needed = true;
            moved |= tend(hub->roster->pdata[i]);
            fair_unlock(&hub->roster_lock);
            fair_lock(&hub->roster_lock);
        }
        fair_unlock(&hub->roster_lock);
        nap_ns = moved ? 0 : CLAMP(2 * nap_ns, TENDER_NAP_MIN_NS, TENDER_NAP_MAX_NS);
        if (nap_ns && !hub->closing)
            bell_wait(&hub->tender_bell, ticket, is_needed ? nap_ns : NS_PER_SECOND);
        if (ticket != bell_ticket(&hub->tender_bell))
            nap_ns = 0;
    }
    return NULL;
}

struct subscriptions *subscriptions_open(struct link *link, struct publish_options options)
{
    struct subscriptions *hub = g_aligned_alloc0(1, sizeof *hub, CACHE_LINE);
    hub->link = link;
    hub->edge_bell = link_edge_bell(link);
    hub->options = options;
    hub->side_tables =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)value_release);
    hub->roster = g_ptr_array_new();
    hub->audiences = g_ptr_array_new();
    hub->sieve = sieve_new(link, options.every_ns);
    hub->round_limit = ROUND_MIN;
    hub->round = g_aligned_alloc(1, ROUND_MAX + 2 * FRAME_MAX, CACHE_LINE);
    hub->edge = g_thread_new("edge", run_edge, hub);
    hub->tender = g_thread_new("behind", run_tender, hub);
    return hub;
}

void subscriptions_close(struct subscriptions *hub)
{
    if (!hub)
        return;
    hub->closing = true;
    bell_ring(hub->edge_bell);
    bell_ring(&hub->tender_bell);
    g_thread_join(hub->edge);
    g_thread_join(hub->tender);
    sieve_free(hub->sieve);
    cursor_free(hub->cursor);
    g_aligned_free(hub->round);
    g_ptr_array_unref(hub->audiences);
    g_ptr_array_unref(hub->roster);
    g_hash_table_unref(hub->side_tables);
    g_aligned_free(hub);
}
