#include "ctl/tickd/reload.h"

#include <errno.h>

#include "base/control.h"
#include "base/fs.h"
#include "base/json_values.h"
#include "base/log.h"
#include "ctl/tickd/derive.h"
#include "ctl/tickd/roles.h"
#include "dataplane/intake/selections.h"

struct change {
    const struct config *fresh;
    struct config *next;
    json_t *added, *changed, *removed;
    GPtrArray *waiting; /* What needs a restart. */
};

static void change_end(struct change *change)
{
    json_decref(change->added);
    json_decref(change->changed);
    json_decref(change->removed);
    g_ptr_array_unref(change->waiting);
}

static const struct feed_options *feed_named(const struct capture_options *options,
                                             const char *name)
{
    for (size_t f = 0; f < options->feed_count; f++)
        if (strcmp(options->feeds[f].name, name) == 0)
            return &options->feeds[f];
    return NULL;
}

/* Gives the running ports' numbers to a feed's lines. False if one of its ports is not open. */
static bool find_ports(const struct change *change, struct feed_options *feed)
{
    const struct capture_options *running = &change->next->capture;
    for (struct line_options *line = feed->lines; line < feed->lines + feed->line_count; line++) {
        const struct port_options *port = &change->fresh->capture.ports[line->port];
        const struct port_options *open = running->ports, *end = open + running->port_count;
        while (open < end && (open->driver != port->driver || strcmp(open->device, port->device)))
            open++;
        if (open == end)
            return false;
        line->port = open - running->ports;
        line->port_name = open->name;
    }
    return true;
}

/* Gives why a feed that is not running cannot be started now, or NULL. */
static const char *obstacle_to_adding(const struct change *change, const struct plant *plant,
                                      const struct feed_options *feed)
{
    int cores[RECEIVERS_MAX];
    size_t count = receiver_cores(&change->next->capture, cores), r = 0;
    while (r < count && cores[r] != feed->core)
        r++;
    if (r == count)
        return "no running feed has its core";
    if (r && plant_find_feed(plant, feed->name) >= 0)
        return "another core takes its loads";
    return change->next->capture.feed_count == FEEDS_MAX ? "there is no room for it" : NULL;
}

static void take_feed(struct change *change, const struct plant *plant, struct feed_options feed)
{
    struct capture_options *next = &change->next->capture;
    struct feed_options *old = (struct feed_options *)feed_named(next, feed.name);
    const char *obstacle = !find_ports(change, &feed) ? "its port is not open"
                           : old                      ? NULL
                                                      : obstacle_to_adding(change, plant, &feed);
    if (obstacle)
        return g_ptr_array_add(change->waiting,
                               g_strdup_printf("feeds.%s (%s)", feed.name, obstacle));
    if (!old || !old->line_count)
        json_array_append_new(change->added, json_string(feed.name));
    if (!old) {
        next->feeds[next->feed_count++] = feed;
        return;
    }
    g_autofree char *prefix = g_strdup_printf("feeds.%s.", feed.name);
    bool was_running = old->line_count;
    if (settings_update(config_feed_keys, old, &feed, prefix, change->waiting) && was_running)
        json_array_append_new(change->changed, json_string(feed.name));
}

/* A feed that waits for a restart keeps its old lines, which the file may give to another. */
static bool check_lines(const struct capture_options *options, struct error *err)
{
    FOR_EACH_LINE (feed, line, options)
        FOR_EACH_LINE (other, rival, options)
            if (line < rival && line->port == rival->port &&
                line->group.address == rival->group.address &&
                line->group.port == rival->group.port)
                return error_set(err, "only a restart can move %s between the feeds %s and %s",
                                 endpoint_format(line->group).text, feed->name, other->name);
    return true;
}

/* `site->plant` is still without the new feeds. After a failure, too, call change_end(). */
static bool work_out(struct site *site, const char *text, struct change *change, struct error *err)
{
    *change = (struct change){
        .added = json_array(), json_array(), json_array(), g_ptr_array_new_with_free_func(g_free)};
    struct flags flags = site->config->flags;
    flags.config_text = text;
    struct config *fresh = config_load(&flags, err);
    if (!fresh)
        return false;
    fresh->flags.config_text = NULL;
    change->fresh = fresh;
    change->next = g_memdup2(site->config, sizeof *fresh);
    change->next->settings = settings_new(); /* Its texts are those of the others. */
    g_ptr_array_add(site->configs, fresh);
    g_ptr_array_add(site->configs, change->next);

    struct capture_options *next = &change->next->capture;
    for (struct feed_options *feed = next->feeds; feed < next->feeds + next->feed_count; feed++)
        if (feed->line_count && !feed_named(&fresh->capture, feed->name)) {
            json_array_append_new(change->removed, json_string(feed->name));
            feed->line_count = 0;
        }
    settings_compare(config_keys, site->config, fresh, "", change->waiting);
    for (size_t f = 0; f < fresh->capture.feed_count; f++)
        take_feed(change, site->plant, fresh->capture.feeds[f]);
    return check_lines(next, err);
}

/* If capture dies instead of answering, its next start has all that the supervisor has. */
static bool tell_capture(const struct site *site, json_t *request, struct error *err)
{
    json_auto_t *reply =
        control_call(site->plant->directory, roles[ROLE_CAPTURE].name, request, NULL, err);
    return reply || err->system_code == ECONNRESET || err->system_code == ECONNREFUSED;
}

static bool take_schema(struct site *site, struct schema *wanted, struct error *err)
{
    return wanted && site_extend_schema(site, wanted, err);
}

static bool take_schema_file(struct site *site, const char *path, struct error *err)
{
    struct schema *wanted = schema_read(path, err);
    if (wanted && !schema_check_order(site->plant->schema, wanted, err))
        g_clear_pointer(&wanted, schema_free);
    return take_schema(site, wanted, err);
}

/* What a refused reload goes back to. */
static struct plant *plant_copy(const struct plant *plant)
{
    struct plant *copy = g_memdup2(plant, sizeof *plant);
    copy->schema = schema_extend(plant->schema, &(struct schema){0}, &(struct error){0});
    return copy;
}

static void copy_free(struct plant *copy)
{
    schema_free(copy->schema);
    g_free(copy);
}

static void restore_feeds(struct plant *plant, const struct plant *before)
{
    while (plant->feed_count > before->feed_count) {
        plant->feed_count--;
        g_free(plant->feeds[plant->feed_count].name);
        g_free(plant->feeds[plant->feed_count].protocol);
    }
    memcpy(plant->feeds, before->feeds, sizeof plant->feeds);
}

/* Tables and columns that were saved may have rows already, so they stay. */
static void restore(struct plant *plant, struct plant *before, bool was_saved)
{
    restore_feeds(plant, before);
    for (size_t t = 0; t < plant->schema->table_count; t++)
        if (t < before->schema->table_count || !was_saved)
            plant->derived[t] = before->derived[t];
        else
            plant->derived[t].is_kept = false;
    if (was_saved)
        return;
    schema_free(plant->schema);
    plant->schema = g_steal_pointer(&before->schema);
}

static bool apply(struct site *site, const struct change *change, const char *text,
                  struct error *err)
{
    const struct config *fresh = change->fresh;
    struct config *next = change->next;
    struct plant *plant = site->plant;
    json_auto_t *kept = selections_saved(plant, err);
    if (!kept)
        return false;
    struct plant *before = plant_copy(plant);
    bool derives_anew = derive_adopt(next, fresh);
    /* Feeds that wait for a restart are checked too. */
    bool fits = site_register_feeds(plant, fresh, err);
    restore_feeds(plant, before);
    bool is_saved = fits && (!fresh->schema || take_schema_file(site, fresh->schema, err)) &&
                    site_add_tables(site, site_tables_wanted(site, fresh), err) &&
                    site_derive(site, fresh, err) && site_register_feeds(plant, next, err) &&
                    selections_save(plant, &next->capture, err) && plant_save(plant, err);
    bool ok = is_saved &&
              tell_capture(site, json_pack("{ss ss*}", "command", "reload", "config", text), err);
    struct error second;
    if (ok) {
        site->is_engine_outdated |= derives_anew;
        next->function_count = fresh->function_count;
        memcpy(next->functions, fresh->functions, sizeof next->functions);
        site->config = next;
    } else {
        restore(plant, before, is_saved);
        if (!selections_restore(plant, kept, &second) ||
            (is_saved && (!plant_save(plant, &second) ||
                          !tell_capture(site, json_pack("{ss}", "command", "schema"), &second))))
            log_error("%s", second.text);
    }
    copy_free(before);
    return ok;
}

static json_t *list_texts(const char *const *texts, size_t count)
{
    json_t *list = json_array();
    for (size_t t = 0; t < count; t++)
        json_array_append_new(list, json_of_text(texts[t]));
    return list;
}

static void log_feeds(const json_t *names, const char *fate)
{
    for (size_t n = 0; n < json_array_size(names); n++)
        log_info("the feed %s is %s", json_string_value(json_array_get(names, n)), fate);
}

static json_t *report(const struct site *site, const struct change *change)
{
    log_feeds(change->added, "added");
    log_feeds(change->changed, "changed");
    log_feeds(change->removed, "removed");
    for (size_t w = 0; w < change->waiting->len; w++)
        log_warning("the change to %s needs a restart", (char *)change->waiting->pdata[w]);
    return json_pack(
        "{si so sO sO sO so}", "schemaVersion", site->plant->schema->version, "functions",
        list_texts(change->fresh->functions, change->fresh->function_count), "added", change->added,
        "changed", change->changed, "removed", change->removed, "needsRestart",
        list_texts((const char **)change->waiting->pdata, change->waiting->len));
}

static json_t *reload_schema(struct site *site, const char *text, struct error *err)
{
    struct plant *before = plant_copy(site->plant);
    bool ok = take_schema(site, schema_parse(text, "the schema", err), err);
    if (ok &&
        !site_derive(site, site->config, err)) /* The schema stands, and the status says so. */
        log_error("%s", err->text);
    if (!(ok = ok && plant_save(site->plant, err)))
        restore(site->plant, before, false);
    copy_free(before);
    return ok && tell_capture(site, json_pack("{ss}", "command", "schema"), err)
               ? json_pack("{si}", "schemaVersion", site->plant->schema->version)
               : NULL;
}

json_t *reload_plant(struct site *site, const char *schema, struct error *err)
{
    if (schema)
        return reload_schema(site, schema, err);
    const char *path = site->config->flags.config;
    g_autofree char *text = path ? fs_read_text(path, SETTINGS_FILE_MAX, err) : NULL;
    if (path && !text)
        return NULL;
    struct change change;
    size_t kept = site->configs->len;
    bool ok = work_out(site, text, &change, err) && apply(site, &change, text, err);
    json_t *reply = ok ? report(site, &change) : NULL;
    change_end(&change);
    if (!ok)
        g_ptr_array_set_size(site->configs, kept);
    return reply;
}

json_t *reload_for_load(struct site *site, const json_t *request, struct error *err)
{
    struct plant *plant = site->plant;
    const char *name = json_string_value(json_object_get(request, "name")),
               *protocol = json_string_value(json_object_get(request, "protocol")),
               *line = json_string_value(json_object_get(request, "line"));
    int number = name && protocol ? plant_add_feed(plant, name, protocol, err) : 0;
    if (number < 0)
        return NULL;
    struct plant_feed *feed = &plant->feeds[number];
    if (name && line && feed->line_count < LINES_MAX && !feed_named(&site->config->capture, name))
        feed->line_count += endpoint_parse(line, &feed->lines[feed->line_count]);
    return (!name || plant_save(plant, err)) &&
                   tell_capture(site, json_pack("{ss}", "command", "schema"), err)
               ? json_object()
               : NULL;
}

bool reload_capture(struct site *site, struct capture *capture, const json_t *request,
                    struct error *err)
{
    const char *command = json_string_value(json_object_get(request, "command"));
    bool whole = strcmp(command, "reload") == 0;
    if (!whole && strcmp(command, "schema") != 0)
        return true;
    struct plant *plant = plant_read(site->plant->directory, err);
    if (!plant)
        return false;
    g_ptr_array_add(site->plants, plant);
    capture_set_schema(capture, plant->schema);
    if (!whole)
        return capture_set_plant(capture, plant, err);
    struct change change;
    bool ok = work_out(site, json_string_value(json_object_get(request, "config")), &change, err) &&
              capture_set_feeds(capture, &change.next->capture, plant, err);
    if (ok)
        site->config = change.next;
    change_end(&change);
    return ok;
}
