#include "dataplane/wiring.h"

#include <glib.h>
#include <unistd.h>

#include "base/log.h"
#include "dataplane/net/eal.h"
#include "dataplane/net/watch.h"

#define ALL_LINES_MAX ((size_t)FEEDS_MAX * LINES_MAX)

static bool start_dpdk(const struct capture_options *options, struct error *err)
{
    bool pci = has_pci_port(options);
    size_t memory = 0;
    for (size_t p = 0; p < options->port_count; p++)
        memory += (pci ? port_hugepage_memory : port_memory)(&options->ports[p],
                                                             port_queue_count(options, p));
    return eal_start(memory, pci, err);
}

static bool open_port(struct wiring *wiring, size_t number, struct error *err)
{
    const struct capture_context *context = wiring->context;
    const struct capture_options *options = context->options;
    struct port *port = &wiring->ports[number];
    struct port_counters *counters = &context->board->ports[number];
    g_autofree char *scratch = plant_path(context->plant, "run");
    if (!port_open_receiver(port, &options->ports[number], port_queue_count(options, number),
                            scratch, err))
        return false;
    watch_begin(port);
    const struct port_users *users = &wiring->users[number];
    wiring->users[number] = port_users(options, number);
    for (uint16_t q = 0; q < port->queue_count; q++)
        receiver_add_queue(wiring->receivers[users->receivers[q % users->count]], port, q,
                           counters);
    return (wiring->joinings[number] = joining_new(port, counters, err)) != NULL;
}

static bool join_lines(struct wiring *wiring, const struct capture_options *options,
                       struct error *err)
{
    g_autofree struct wanted_line *lines = g_new(struct wanted_line, ALL_LINES_MAX);
    for (size_t p = 0; p < options->port_count; p++) {
        size_t count = 0;
        FOR_EACH_LINE (feed, line, options)
            if (line->port == p)
                lines[count++] = (struct wanted_line){
                    line, place_among(&wiring->users[p], receiver_of_feed(options, feed->name)) %
                              wiring->ports[p].queue_count};
        if (!joining_set(wiring->joinings[p], lines, count, err))
            return error_prefix(err, "port %s", options->ports[p].name);
    }
    return true;
}

static struct receiver *owner_of(const struct wiring *wiring, const struct capture_options *options,
                                 const char *feed)
{
    return wiring->receivers[receiver_of_feed(options, feed)];
}

static bool has_same_lines(const struct feed_options *a, const struct feed_options *b)
{
    bool same = a->line_count == b->line_count;
    for (size_t l = 0; same && l < a->line_count; l++)
        same = route_key(a->lines[l].port, a->lines[l].group) ==
               route_key(b->lines[l].port, b->lines[l].group);
    return same;
}

static void add_sources(struct wiring *wiring, const struct capture_options *options,
                        const struct plant *plant)
{
    for (size_t f = wiring->load_count; f < plant->feed_count; f++) {
        const struct protocol *protocol = protocol_named(plant->feeds[f].protocol);
        if (protocol)
            wiring->loads[f] =
                receiver_add_load(owner_of(wiring, options, plant->feeds[f].name), f, protocol);
    }
    wiring->load_count = plant->feed_count;
    for (size_t f = 0; f < options->feed_count; f++) {
        const struct feed_options *feed = &options->feeds[f];
        int number = plant_find_feed(plant, feed->name);
        struct feed_figures *figures = &wiring->context->board->feeds[number];
        if (!wiring->sources[f])
            wiring->sources[f] =
                receiver_add_feed(owner_of(wiring, options, feed->name), number, feed, figures);
        else if (feed->line_count && !has_same_lines(feed, &wiring->options->feeds[f]))
            source_change_lines(wiring->sources[f], feed);
        struct feed_choice choice = selections_choose(&wiring->selections, plant, number, false);
        source_select(wiring->sources[f], choice.selection, choice.keeps_raw);
    }
    for (size_t f = 0; f < plant->feed_count; f++) {
        struct feed_choice choice = selections_choose(&wiring->selections, plant, f, true);
        if (!wiring->loads[f])
            continue;
        source_select(wiring->loads[f], choice.selection, choice.keeps_raw);
        source_set_plant(wiring->loads[f], plant); /* Which the feed's lines share. */
    }
}

static void publish_routes(struct wiring *wiring, const struct capture_options *options)
{
    struct route *list = g_aligned_alloc0(ALL_LINES_MAX, sizeof *list, CACHE_LINE);
    size_t count = 0;
    FOR_EACH_LINE (feed, line, options) {
        list[count] = (struct route){.key = route_key(wiring->ports[line->port].id, line->group),
                                     .owner = owner_of(wiring, options, feed->name),
                                     .source = wiring->sources[feed - options->feeds],
                                     .line = line - feed->lines,
                                     .sender_count = line->sender_count};
        memcpy(list[count++].senders, line->senders, sizeof line->senders);
    }
    routes_publish(&wiring->routes, list, count);
    g_aligned_free(list);
}

bool wiring_set_feeds(struct wiring *wiring, const struct capture_options *options,
                      const struct plant *plant, struct error *err)
{
    struct error second;
    if (!selections_read(&wiring->selections, plant, err))
        return false;
    if (!join_lines(wiring, options, err)) {
        if (wiring->options && !join_lines(wiring, wiring->options, &second))
            log_error("%s", second.text);
        return false;
    }
    add_sources(wiring, options, plant);
    publish_routes(wiring, options);
    wiring->options = options;
    return true;
}

bool wiring_set_plant(struct wiring *wiring, const struct plant *plant, struct error *err)
{
    if (!selections_read(&wiring->selections, plant, err))
        return false;
    add_sources(wiring, wiring->options, plant);
    return true;
}

bool wiring_open(struct wiring *wiring, const struct capture_context *context,
                 const struct schema *_Atomic const *schema, struct ring *ring, struct error *err)
{
    const struct capture_options *options = context->options;
    const struct plant *plant = context->plant;
    wiring->context = context;
    wiring->receiver_count = receiver_cores(options, wiring->cores);
    if (options->port_count && !start_dpdk(options, err))
        return false;
    for (size_t r = 0; r < wiring->receiver_count; r++) {
        struct intake *intake = intake_new(schema, plant->calendar, context->ledger, ring);
        intake_set_revisions(intake, wiring->revisions);
        wiring->receivers[r] = receiver_new(intake, ring, &wiring->routes, &context->inlets[r]);
        if (wiring->receiver_count > 1 && !receiver_accept_handover(wiring->receivers[r], err))
            return false;
    }
    for (size_t p = 0; p < options->port_count; p++)
        if (!open_port(wiring, p, err))
            return error_prefix(err, "port %s", options->ports[p].name);
    return wiring_set_feeds(wiring, options, plant, err);
}

/* A day's first messages are few, and its books are hashed all over their tables. So these are
 * faulted in from here, a little at a time, before the RX core has to. */
static void warm_books(struct wiring *wiring)
{
    const struct capture_options *options = wiring->options;
    for (size_t f = 0; options->ring.prefault && f < options->feed_count; f++) {
        const struct decoder *decoder = source_decoder(wiring->sources[f]);
        struct warming *warming = &wiring->warming[f];
        uint8_t *tables = __atomic_load_n(&decoder->busy_tables, __ATOMIC_RELAXED);
        if (tables != warming->tables)
            *warming = (struct warming){tables, 0};
        size_t size = MIN(decoder->protocol->tables_size - warming->done, HUGEPAGE_SIZE);
        if (!tables || !size)
            continue;
        struct error err;
        void *from = (void *)align_down((uintptr_t)tables + warming->done, getpagesize());
        warming->done += size;
        if (!memory_prefault(from, size, core_node(options->feeds[f].core), &err)) {
            log_warning("the books of %s: %s", options->feeds[f].name, err.text);
            warming->done = decoder->protocol->tables_size;
        }
        return;
    }
}

bool wiring_tend(struct wiring *wiring, struct error *err)
{
    for (size_t p = 0; p < wiring->options->port_count; p++) {
        struct port *port = &wiring->ports[p];
        struct port_counters *counters = &wiring->context->board->ports[p];
        if (port->options->driver == DRIVER_MEMIF) {
            port_tend_memif(port);
            counters->link = port->state != PORT_DOWN;
        } else if (!watch_port(port, counters)) {
            return error_set(err, "port %s: %s has been reset or replaced", port->options->name,
                             port->options->device);
        }
        joining_tend(wiring->joinings[p]);
    }
    warm_books(wiring);
    return true;
}

void wiring_close(struct wiring *wiring)
{
    for (size_t r = 0; r < wiring->receiver_count; r++)
        receiver_free(wiring->receivers[r]);
    for (size_t p = 0; p < PORTS_MAX; p++) {
        joining_free(wiring->joinings[p]);
        port_close(&wiring->ports[p]);
    }
    routes_clear(&wiring->routes);
    selections_clear(&wiring->selections);
}
