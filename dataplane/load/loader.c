#include "dataplane/load/loader.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/control.h"
#include "dataplane/feeds/tables.h"
#include "dataplane/inlet.h"
#include "dataplane/load/dates.h"
#include "dataplane/load/flows.h"
#include "dataplane/load/merge.h"
#include "dataplane/load/preview.h"
#include "dataplane/load/restore.h"
#include "tp/journal/ring.h"
#include "tp/plant_tables.h"

#define NAP_NS (100 * NS_PER_US)
#define PATIENCE_NS (60 * NS_PER_SECOND)

struct loader {
    struct loader_options options;
    struct plant *plant;
    struct live_source *live;
    struct region ledger; /* A copy. */
    struct region ledger_before;
    json_t *selection; /* The load's own. */
    struct preview *preview;
    struct region inlets; /* None in a preview. */
    size_t inlet_count, inlet_of[FEEDS_MAX];
    struct dates *dates;
    const GArray *files; /* In hand, */
    int32_t date;        /* and the date of their bare times of day. */
    GArray *gaps;        /* As the last of them left the plant, or NULL. */
    GArray *captures;    /* Of struct loaded_capture. */
    int forced_feed;
    unsigned tables_added;
    int64_t checked_ns, waiting_since_ns;
};

static struct inlet *inlet_at(const struct loader *loader, size_t number)
{
    return (struct inlet *)loader->inlets.base + number;
}

static json_t *ask(const struct loader *loader, const char *command, struct control_fds *fds,
                   struct error *err)
{
    return control_call(loader->plant->directory, "tickd", json_pack("{ss}", "command", command),
                        fds, err);
}

/* One turn of a wait for the plant. Gives false if it has gone or is stuck. */
static bool nap(struct loader *loader, bool first, struct error *err)
{
    int64_t now = clock_steady_ns();
    if (first)
        loader->waiting_since_ns = loader->checked_ns = now;
    clock_sleep_ns(NAP_NS);
    if (now - loader->checked_ns < NS_PER_SECOND)
        return true;
    loader->checked_ns = now;
    json_auto_t *status = ask(loader, "status", NULL, err);
    const char *problem = json_string_value(json_array_get(json_object_get(status, "problems"), 0));
    if (status && now - loader->waiting_since_ns < PATIENCE_NS)
        return true;
    if (status)
        error_set(err, "%s", problem ? problem : "the plant is not taking packets");
    return error_prefix(err, "the load is unfinished, and running it again adds what is missing");
}

static bool push(struct loader *loader, size_t inlet, enum inlet_kind kind, int feed,
                 const struct packet *packet, struct error *err)
{
    for (bool first = true; !inlet_push(inlet_at(loader, inlet), kind, feed, packet); first = false)
        if (!nap(loader, first, err))
            return false;
    return true;
}

/* Waits until all that was pushed is journalled, and adds up the inlets' counts. */
static bool settle(struct loader *loader, struct tally *sum, struct error *err)
{
    *sum = loader->preview ? *preview_tally(loader->preview) : (struct tally){0};
    for (size_t i = 0; i < loader->inlet_count; i++) {
        const struct inlet *inlet = inlet_at(loader, i);
        for (bool first = true; inlet->head != inlet->tail; first = false)
            if (!nap(loader, first, err))
                return false;
        for (size_t c = 0; c < COUNT_KINDS; c++)
            sum->counts[c] += inlet->report.counts[c];
    }
    return true;
}

bool loader_finish(struct loader *loader, struct error *err)
{
    uint64_t position = 0;
    for (size_t i = 0; i < loader->inlet_count; i++)
        position = MAX(position, inlet_at(loader, i)->position);
    bool durable = !position;
    for (bool first = true; !durable; first = false) {
        struct ring ring;
        durable = ring_attach(&ring, loader->plant, false) && ring.header->durable >= position;
        ring_close(&ring);
        if (!durable && !nap(loader, first, err))
            return false;
    }
    return true;
}

static bool reread_plant(struct loader *loader, struct error *err)
{
    struct plant *plant = plant_read(loader->plant->directory, err);
    if (!plant)
        return false;
    plant_free(loader->plant);
    loader->plant = plant;
    return true;
}

static bool attach(struct loader *loader, struct error *err)
{
    struct control_fds fds;
    json_auto_t *reply = ask(loader, "load", &fds, err);
    if (!reply || !region_attach(&loader->inlets, fds.count ? fds.fds[0] : -1, true, err))
        return false;
    if (loader->inlets.size % sizeof(struct inlet))
        return error_set(err, "the running plant is of another release; use its own tickctl");
    if (fcntl(loader->inlets.fd, F_SETLKW, &(struct flock){.l_type = F_WRLCK}) != 0)
        return error_system(err, "cannot wait for another load");
    loader->inlet_count = loader->inlets.size / sizeof(struct inlet);
    if (!reread_plant(loader, err)) /* That may have added feeds. */
        return false;
    for (size_t f = 0; f < loader->plant->feed_count; f++)
        loader->inlet_of[f] =
            json_integer_value(json_array_get(json_object_get(reply, "inlets"), f));
    return true;
}

/* Has capture read the load's options again, and take loads for the feed, if one is named. */
static bool tell_plant(const struct loader *loader, const char *name, const char *protocol,
                       const char *line, struct error *err)
{
    json_auto_t *reply =
        control_call(loader->plant->directory, "tickd",
                     json_pack("{ss sb ss* ss* ss*}", "command", "reload", "forLoad", true, "name",
                               name, "protocol", protocol, "line", line),
                     NULL, err);
    return reply != NULL;
}

static int add_feed(void *context, const char *name, const struct protocol *protocol,
                    struct endpoint line, struct error *err)
{
    struct loader *loader = context;
    int number = plant_add_feed(loader->plant, name, protocol->name, err);
    if (number < 0)
        return -1;
    struct plant_feed *feed = &loader->plant->feeds[number];
    if (line.port && feed->line_count < LINES_MAX)
        feed->lines[feed->line_count++] = line;
    if (loader->preview)
        return number;
    if (!tell_plant(loader, name, protocol->name, line.port ? endpoint_format(line).text : NULL,
                    err))
        return -1;
    struct plant *saved = plant_read(loader->plant->directory, err);
    bool agrees =
        saved && (plant_find_feed(saved, name) == number ||
                  error_set(err, "the plant's feeds changed during the load; run it again"));
    plant_free(saved);
    return agrees ? number : -1;
}

/* In this process alone. */
static bool suppose_schema(struct loader *loader, const struct schema *more, struct error *err)
{
    struct schema *next = schema_extend(loader->plant->schema, more, err);
    if (!next)
        return false;
    schema_free(loader->plant->schema);
    loader->plant->schema = next;
    return true;
}

static bool prepare(void *context, const struct protocol *protocol, struct error *err)
{
    struct loader *loader = context;
    unsigned tables = tables_for_protocol(protocol, loader->plant->schema) & ~loader->tables_added;
    loader->tables_added |= tables;
    return !tables || loader->preview || plant_add_tables(loader->plant->directory, tables, err) ||
           error_prefix(err, "cannot add the table for trade corrections");
}

static const struct ledger *current_ledger(void *context, struct error *err)
{
    struct loader *loader = context;
    struct tally unused;
    if (loader->preview)
        preview_flush(loader->preview);
    else if (!settle(loader, &unused, err) || !ledger_copy(loader->live, &loader->ledger, err))
        return NULL;
    return loader->ledger.base;
}

static bool forget_date(struct loader *loader, uint16_t feed, int64_t instant, struct error *err)
{
    if (loader->preview)
        preview_forget_date(loader->preview, feed, instant);
    return loader->preview || push(loader, loader->inlet_of[feed], INLET_FORGET_DATE, feed,
                                   &(struct packet){.time = instant}, err);
}

static bool take(void *context, uint16_t feed, const struct packet *packet, struct error *err)
{
    struct loader *loader = context;
    int64_t expired;
    if (!dates_check(loader->dates, feed, packet, loader->date, &expired, err))
        return false;
    if (UNLIKELY(expired != NULL_LONG) && !forget_date(loader, feed, expired, err))
        return false;
    if (LIKELY(!loader->preview))
        return push(loader, loader->inlet_of[feed], INLET_PACKET, feed, packet, err);
    preview_add(loader->preview, feed, packet);
    return true;
}

static bool force_feed(struct loader *loader, struct error *err)
{
    const char *name = loader->options.feed;
    const struct protocol *given = loader->options.protocol;
    loader->forced_feed = name ? plant_find_feed(loader->plant, name) : -1;
    if (!name)
        return true;
    if (loader->forced_feed < 0 && given && given->hides_channel &&
        g_regex_match_simple("^[A-Za-z0-9_-]{1,64}$", name, G_REGEX_DOLLAR_ENDONLY, 0))
        return (loader->forced_feed = add_feed(loader, name, given, (struct endpoint){0}, err)) >=
               0;
    if (loader->forced_feed < 0)
        return error_set(err, "%s has no feed %s; 'tickctl status' lists them",
                         loader->plant->directory, name);
    const struct protocol *protocol =
        protocol_named(loader->plant->feeds[loader->forced_feed].protocol);
    if (!protocol || (loader->options.protocol && loader->options.protocol != protocol))
        return error_set(err, "the feed %s is of protocol %s", name,
                         loader->plant->feeds[loader->forced_feed].protocol);
    loader->options.protocol = protocol;
    return true;
}

static bool open_preview(struct loader *loader, json_t *selection, struct error *err)
{
    const struct schema *schema = loader->plant->schema;
    struct schema *gained =
        schema_of_builtins(builtins_missing(schema, tables_for_protocol(NULL, schema)));
    bool ok = suppose_schema(loader, gained, err);
    schema_free(gained);
    return ok && ledger_copy(loader->live, &loader->ledger, err) &&
           (loader->preview = preview_new(loader->plant, loader->ledger.base, selection, err));
}

static bool choose_selection(struct loader *loader, json_t *selection, struct error *err)
{
    bool changed;
    return selections_save_load(loader->plant, selection, &changed, err) &&
           (!changed || tell_plant(loader, NULL, NULL, NULL, err));
}

static bool open_destination(struct loader *loader, struct error *err)
{
    const struct loader_options *options = &loader->options;
    if (options->more_schema && !suppose_schema(loader, options->more_schema, err))
        return false;
    json_t *selection = loader->selection =
        selection_entry(&options->selection, options->protocol, loader->plant->schema, err);
    return selection &&
           (options->is_preview ? open_preview(loader, selection, err)
                                : attach(loader, err) && choose_selection(loader, selection, err));
}

static bool open_dates(struct loader *loader, struct error *err)
{
    const struct ledger *ledger = current_ledger(loader, err);
    return ledger && ledger_copy(loader->live, &loader->ledger_before, err) &&
           (loader->dates =
                dates_open(loader->plant, ledger, loader->options.adds_to_adopted, err)) &&
           gaps_by_number(loader->plant, ledger, &loader->gaps, err);
}

struct loader *loader_open(const char *directory, const struct loader_options *options,
                           struct error *err)
{
    struct loader *loader = g_new0(struct loader, 1);
    loader->options = *options;
    loader->captures = g_array_new(false, false, sizeof(struct loaded_capture));
    loader->live = live_source_new(directory);
    if ((loader->plant = plant_read(directory, err)) && open_destination(loader, err) &&
        force_feed(loader, err) && open_dates(loader, err))
        return loader;
    loader_close(loader);
    return NULL;
}

void loader_close(struct loader *loader)
{
    if (!loader)
        return;
    dates_free(loader->dates);
    g_array_unref(loader->captures);
    g_clear_pointer(&loader->gaps, g_array_unref);
    preview_free(loader->preview);
    region_close(&loader->ledger);
    region_close(&loader->ledger_before);
    json_decref(loader->selection);
    live_source_free(loader->live);
    region_close(&loader->inlets);
    plant_free(loader->plant);
    g_free(loader);
}

static bool explain_nothing(const struct loader *loader, const struct flows *flows,
                            const struct input *input, const struct load_report *report,
                            struct error *err)
{
    g_autoptr(GString) found = g_string_new(NULL);
    flows_describe_strays(flows, found);
    for (size_t k = 0; k < FOREIGN_COUNT; k++)
        if (report->foreign[k] && k != FOREIGN_NO_FEED)
            g_string_append_printf(found, ", %" PRIu64 " %s", report->foreign[k], foreign_names[k]);
    for (size_t c = 0; c < COUNT_KINDS; c++)
        if (report->tally.counts[c] && count_info[c].fate >= FATE_IGNORED)
            g_string_append_printf(found, ", %" PRIu64 " messages with %s", report->tally.counts[c],
                                   count_info[c].name);
    for (size_t c = 0; c < report->cuts->len; c++)
        g_string_append_printf(found, "; %s", (const char *)report->cuts->pdata[c]);
    const struct protocol *protocol = loader->options.protocol;
    return error_set(err, "nothing in %s could be decoded as %s: it has %" PRIu64 " packets%s",
                     input_path(input), protocol ? protocol->name : PROTOCOL_NAMES, report->packets,
                     found->str);
}

static bool push_to_all(struct loader *loader, enum inlet_kind kind, struct error *err)
{
    for (size_t i = 0; i < loader->inlet_count; i++)
        if (!push(loader, i, kind, 0, &(struct packet){0}, err))
            return false;
    return true;
}

static bool read_packets(struct loader *loader, struct flows *flows, struct input *input,
                         struct load_report *report, struct error *err)
{
    int32_t date = loader->options.date ? *loader->options.date : NULL_INT;
    struct merge *merge = merge_open(input, loader->files, &date, err);
    bool ok = merge;
    loader->date = date;
    for (size_t i = 0; i < loader->inlet_count; i++)
        inlet_at(loader, i)->date = date;
    if (loader->preview)
        preview_begin_file(loader->preview, date);
    for (struct packet packet; ok && merge_next(merge, &packet, report->cuts, err);) {
        ok = flows_add(flows, &packet, err) || error_prefix(err, "%s", input_path(input));
        if (++report->packets % PROGRESS_PACKETS == 0 && loader->options.progress)
            loader->options.progress(input, report->packets);
    }
    merge_close(merge);
    ok = ok && !*err->text && (flows_end(flows, err) || error_prefix(err, "%s", input_path(input)));
    if (loader->preview)
        preview_end_file(loader->preview);
    return ok && push_to_all(loader, INLET_END_LOAD, err);
}

static bool load_packets(struct loader *loader, struct flows *flows, struct input *input,
                         struct load_report *report, struct error *err)
{
    struct tally before;
    if (!settle(loader, &before, err) || !read_packets(loader, flows, input, report, err) ||
        !settle(loader, &report->tally, err))
        return false;
    for (size_t i = 0; i < loader->inlet_count; i++)
        if (inlet_at(loader, i)->dropped)
            return error_set(err,
                             "capture restarted during the load of %s, and running it again adds "
                             "what is missing",
                             input_path(input));

    uint64_t *counts = report->tally.counts;
    for (size_t c = 0; c < COUNT_KINDS; c++)
        counts[c] -= before.counts[c];
    bool all_refused = tally_of(&report->tally, FATE_REJECTED) || counts[COUNT_NO_TABLE];
    return counts[COUNT_STORED] || counts[COUNT_DUPLICATE] ||
           (!all_refused && counts[COUNT_PACKETS]) ||
           explain_nothing(loader, flows, input, report, err);
}

static bool list_gaps(struct loader *loader, GArray **gaps, struct error *err)
{
    const struct ledger *ledger = current_ledger(loader, err);
    return ledger && gaps_by_number(loader->plant, ledger, gaps, err);
}

void load_report_clear(struct load_report *report)
{
    g_clear_pointer(&report->cuts, g_ptr_array_unref);
    g_clear_pointer(&report->filled, g_array_unref);
}

bool loader_load(struct loader *loader, struct input *input, const GArray *files,
                 struct load_report *report, struct error *err)
{
    *report = (struct load_report){.cuts = g_ptr_array_new_with_free_func(g_free),
                                   .plant = loader->plant};
    struct flow_sink sink = {loader,         loader->plant, prepare, add_feed,
                             current_ledger, take,          loader};
    struct flows *flows =
        flows_new(&sink, loader->options.protocol, loader->forced_feed, report->foreign);
    loader->files = files;
    g_autoptr(GArray) after = NULL;
    bool ok = push_to_all(loader, INLET_NEW_LOAD, err) &&
              load_packets(loader, flows, input, report, err) && list_gaps(loader, &after, err);
    flows_free(flows);
    if (ok) {
        g_array_append_vals(loader->captures, &(struct loaded_capture){files, report->packets}, 1);
        report->filled = gaps_filled(loader->gaps, after);
        report->gaps_left = after->len;
        g_array_unref(loader->gaps);
        loader->gaps = g_steal_pointer(&after);
    }
    return ok;
}

bool loader_may_lack_rows(const struct loader *loader)
{
    const struct ledger *before = loader->ledger_before.base, *after = loader->ledger.base;
    for (size_t f = 0; f < MIN(before->feed_count, loader->plant->feed_count); f++)
        if (protocol_named(loader->plant->feeds[f].protocol) &&
            may_have_left_out(&before->feeds[f], &after->feeds[f], loader->plant->schema))
            return true;
    return false;
}

bool loader_restore(struct loader *loader, struct link *link, struct left_out_counts *counts,
                    struct error *err)
{
    /* The load may have added a table, and one that was killed may have left rows queued. */
    if (link && !(reread_plant(loader, err) && link_settle(link, err)))
        return false;
    struct reread reread = {
        .captures = loader->captures,
        .options = &loader->options,
        .sink = {loader, loader->plant, prepare, add_feed, current_ledger},
        .dates = loader->dates,
        .forced_feed = loader->forced_feed,
        .selection = loader->selection,
    };
    return restore_rows(&reread, link, counts, err);
}
