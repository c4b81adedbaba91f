#include "ctl/engine/engine.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/control.h"
#include "base/log.h"
#include "ctl/engine/upstream.h"

#define RETRY_MIN_NS (50 * NS_PER_MS)
#define RETRY_MAX_NS NS_PER_SECOND
#define NAP_MS 2

/* Once nothing that was queued is still on its way, the ledger says where to carry on. */
static bool read_runs(struct upstream *upstream, struct error *err)
{
    struct live *live =
        link_settle(upstream->link, err) ? live_acquire(upstream->source, err) : NULL;
    if (!live)
        return false;
    const struct feed_ledger *feed = &live->ledger->feeds[upstream->feed];
    g_array_append_vals(g_array_set_size(upstream->runs, 0), feed->runs, feed->run_count);
    upstream->last_run = feed->run_count ? feed->runs[feed->run_count - 1].number : 0;
    live_release(upstream->source, live);
    return true;
}

static void follow(void *context)
{
    struct upstream *upstream = context;
    if (upstream->identity.schema)
        follow_tickd(upstream);
    follow_kdb(upstream);
}

/* Returns when the connection fails. What was received whole is kept. */
static void connect_and_follow(struct upstream *upstream, struct error *err)
{
    upstream->identity = (struct kdb_identity){0};
    upstream->publisher = publisher_new(upstream->link, upstream->feed, false);
    upstream_begin(upstream->publisher);
    struct error later;
    if ((upstream->client = kdb_connect_trusting(upstream->options->connect,
                                                 upstream->options->authorities, err)) &&
        (upstream->options->kind == UPSTREAM_KDB ||
         kdb_identify(upstream->client, &upstream->identity, err)) &&
        read_runs(upstream, err) && !kdb_try(follow, upstream, err) &&
        !publisher_commit(upstream->publisher, &later))
        log_error("%s", later.text);
    kdb_close(upstream->client);
    schema_free(upstream->identity.schema);
    publisher_free(upstream->publisher);
    g_hash_table_remove_all(upstream->numberings);
}

static void *follow_for_ever(void *context)
{
    struct upstream *upstream = context;
    for (int64_t pause_ns = 0;; clock_sleep_ns(pause_ns)) {
        struct error err;
        connect_and_follow(upstream, &err);
        error_format_prefix(&err, "upstream %s is not being followed", upstream->options->name);
        pause_ns =
            *upstream->problem ? CLAMP(2 * pause_ns, RETRY_MIN_NS, RETRY_MAX_NS) : RETRY_MIN_NS;
        if (strcmp(upstream->problem, err.text) != 0)
            log_warning("%s", err.text);
        g_strlcpy(upstream->problem, err.text, sizeof err.text);
    }
    return NULL;
}

static GHashTable *symbol_set(const struct upstream_options *options)
{
    GHashTable *set = options->symbol_count ? g_hash_table_new(NULL, NULL) : NULL;
    for (size_t i = 0; i < options->symbol_count; i++)
        g_hash_table_add(set, GUINT_TO_POINTER(symbol_of(options->symbols[i])));
    return set;
}

struct waiter {
    int client;
    uint64_t ticket;
};

static void take_request(int control, GArray *waiters)
{
    struct waiter waiter;
    json_auto_t *request = control_accept(control, &waiter.client);
    if (!request)
        return;
    if (g_strcmp0(json_string_value(json_object_get(request, "command")), "settle") != 0)
        return control_reply(waiter.client, json_object(), NULL);
    bool spares = json_is_true(json_object_get(request, "sparesCurrentDate"));
    waiter.ticket = derived_settle(spares ? SETTLE_OTHER_DATES : SETTLE_ALL_DATES);
    g_array_append_val(waiters, waiter);
}

static void answer_until_stopped(int control, const sigset_t *stop)
{
    g_autoptr(GArray) waiters = g_array_new(false, false, sizeof(struct waiter));
    struct pollfd events[] = {{signalfd(-1, stop, SFD_CLOEXEC), POLLIN, 0}, {control, POLLIN, 0}};
    while (poll(events, COUNT_OF(events), waiters->len ? NAP_MS : -1) < 0 || !events[0].revents) {
        take_request(control, waiters);
        while (waiters->len &&
               derived_have_settled(g_array_index(waiters, struct waiter, 0).ticket)) {
            control_reply(g_array_index(waiters, struct waiter, 0).client, json_object(), NULL);
            g_array_remove_index(waiters, 0);
        }
    }
}

bool engine_run(const char *directory, const struct upstream_options *upstreams, size_t count,
                const struct mqtt_options *bridges, const struct derived_options *derived,
                size_t derived_count, struct engine_board *board, int control, struct error *err)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    struct link *link = link_open(directory, false, err);
    if (!link)
        return false;
    struct live_source *source = live_source_new(directory);
    /* First, so that a new table sees every date that a bridge or an upstream brings. */
    if (!derived_start(derived, derived_count, board->derived, link, source, err))
        return false;
    struct mqtt *mqtt = mqtt_start(bridges, &board->mqtt, link, source);
    struct upstream followed[UPSTREAMS_MAX];
    for (size_t i = 0; i < count; i++) {
        followed[i] = (struct upstream){
            .options = &upstreams[i],
            .ends_days = i == 0,
            .link = link,
            .source = source,
            .problem = board->problems[i],
            .feed = plant_find_feed(link_plant(link), upstreams[i].name),
            .symbols = symbol_set(&upstreams[i]),
            .runs = g_array_new(false, false, sizeof(struct run)),
            .numberings = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                (GDestroyNotify)g_bytes_unref, g_free),
        };
        g_thread_unref(g_thread_new("upstream", follow_for_ever, &followed[i]));
    }
    answer_until_stopped(control, &stop);
    derived_settle_now();
    mqtt_stop(mqtt);
    _exit(EXIT_SUCCESS); /* The threads are still running, so nothing may be torn down. */
}
