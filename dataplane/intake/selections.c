#include "dataplane/intake/selections.h"

#include "base/fs.h"
#include "dataplane/intake/symbol_file.h"
#include "store/builtin_tables.h"

#define LOAD_FILE "run/load.json"
#define FORMAT 1

static bool is_type(const char *word, const struct protocol *protocol)
{
    size_t length = strlen(word);
    if (protocol == &native_protocol || !g_str_is_ascii(word))
        return false;
    return protocol ? length == MAX(protocol->type_size, 1) : length <= 2;
}

static bool add_ignored(json_t *list, const char *words, const struct protocol *protocol,
                        const struct schema *schema, struct error *err)
{
    g_auto(GStrv) split = g_strsplit_set(words, ", ", -1);
    for (char **word = split; *word; word++) {
        if (!**word)
            continue;
        bool is_known = is_type(*word, protocol) || schema_find_table(schema, *word) >= 0;
        for (size_t t = 0; t < BUILTIN_TABLE_COUNT; t++)
            is_known |= strcmp(*word, builtin_tables[t].name) == 0;
        if (!is_known)
            return error_set(err, "cannot ignore '%s': it is no table, and no message type of %s",
                             *word, protocol ? protocol->name : "any protocol");
        /* The tapes' types are all capitals. */
        g_autofree char *capitals = g_ascii_strup(*word, -1);
        bool is_pair = strlen(*word) == 2 && schema_find_table(schema, *word) < 0;
        json_array_append_new(list, json_string(is_pair ? capitals : *word));
    }
    return true;
}

json_t *selection_entry(const struct selection_options *options, const struct protocol *protocol,
                        const struct schema *schema, struct error *err)
{
    json_auto_t *list = NULL, *map = NULL, *ignored = options->ignored_count ? json_array() : NULL;
    if ((options->symbols && !(list = symbol_list_read(options->symbols, err))) ||
        (options->map && !(map = symbol_map_read(options->map, err))))
        return NULL;
    for (size_t i = 0; i < options->ignored_count; i++)
        if (!add_ignored(ignored, options->ignored[i], protocol, schema, err))
            return NULL;
    const char *exchange = options->exchange;
    if (exchange && (!g_ascii_isalpha(exchange[0]) || exchange[1]))
        return error_set(err, "the exchange is one letter, such as Q for Nasdaq, not '%s'",
                         exchange),
               NULL;
    if (exchange && protocol && protocol != &itch_protocol)
        return error_set(err, "only itch is given an exchange; %s has its own", protocol->name),
               NULL;
    return json_pack("{sO* sO* sO* sO* ss*}", "symbols", list, "map", map, "ignore", ignored, "raw",
                     options->keeps_raw ? json_true() : NULL, "exchange", exchange);
}

/* A file that is not there has nothing. */
static json_t *read_member(const struct plant *plant, const char *name, const char *key,
                           struct error *err)
{
    g_autofree char *path = plant_path(plant, name);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return json_object();
    json_error_t syntax;
    json_auto_t *root = json_load_file(path, 0, &syntax);
    json_t *member = json_object_get(root, key);
    if (json_integer_value(json_object_get(root, "format")) == FORMAT && json_is_object(member))
        return json_incref(member);
    error_set(err,
              "%s is damaged or of a later release; remove it, and start tickd with its config",
              path);
    return NULL;
}

static bool save_member(const struct plant *plant, const char *name, const char *key,
                        const json_t *member, struct error *err)
{
    g_autofree char *path = plant_path(plant, name);
    if (!json_object_size(member))
        return fs_remove(path, err);
    json_auto_t *root = json_pack("{si sO}", "format", FORMAT, key, member);
    g_autofree char *text = json_dumps(root, JSON_COMPACT);
    return fs_replace(path, text, strlen(text), err);
}

json_t *selections_saved(const struct plant *plant, struct error *err)
{
    return read_member(plant, SELECTIONS_FILE, "feeds", err);
}

bool selections_restore(const struct plant *plant, const json_t *saved, struct error *err)
{
    return save_member(plant, SELECTIONS_FILE, "feeds", saved, err);
}

bool selections_save(const struct plant *plant, const struct capture_options *options,
                     struct error *err)
{
    json_auto_t *old = selections_saved(plant, err);
    json_auto_t *feeds = json_copy(old);
    for (const struct feed_options *feed = options->feeds;
         feeds && feed < options->feeds + options->feed_count; feed++) {
        if (!feed->line_count)
            continue;
        json_auto_t *entry =
            selection_entry(&feed->selection, protocol_named(feed->protocol), plant->schema, err);
        if (!entry)
            return error_prefix(err, "the feed %s", feed->name);
        if (json_object_size(entry))
            json_object_set(feeds, feed->name, entry);
        else
            json_object_del(feeds, feed->name);
    }
    return feeds && (json_equal(old, feeds) || selections_restore(plant, feeds, err));
}

bool selections_save_load(const struct plant *plant, const json_t *entry, bool *changed,
                          struct error *err)
{
    g_autofree char *path = plant_path(plant, LOAD_FILE);
    *changed = json_object_size(entry) || g_file_test(path, G_FILE_TEST_EXISTS);
    return !*changed || save_member(plant, LOAD_FILE, "load", entry, err);
}

bool selections_read(struct selections *selections, const struct plant *plant, struct error *err)
{
    json_auto_t *feeds = selections_saved(plant, err);
    json_auto_t *load = feeds ? read_member(plant, LOAD_FILE, "load", err) : NULL;
    if (!load)
        return false;
    json_decref(selections->feeds);
    json_decref(selections->load);
    selections->feeds = json_incref(feeds);
    selections->load = json_incref(load);
    return true;
}

struct feed_choice selections_choose(struct selections *selections, const struct plant *plant,
                                     size_t feed, bool is_load)
{
    json_auto_t *entry = json_object();
    json_object_update(entry, json_object_get(selections->feeds, plant->feeds[feed].name));
    if (is_load)
        json_object_update(entry, selections->load);
    if (!selections->made)
        selections->made =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)selection_free);
    /* A core may still be using an older one, so each is kept, but only once. */
    g_autofree char *text = json_dumps(entry, JSON_COMPACT);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA1, text, -1);
    g_autofree char *key = g_strdup_printf("%s %zu", digest, plant->schema->table_count);
    struct selection *selection = g_hash_table_lookup(selections->made, key);
    if (!selection && (selection = selection_new(entry, plant->schema)))
        g_hash_table_insert(selections->made, g_steal_pointer(&key), selection);
    return (struct feed_choice){selection, json_is_true(json_object_get(entry, "raw"))};
}

void selections_clear(struct selections *selections)
{
    json_decref(selections->feeds);
    json_decref(selections->load);
    if (selections->made)
        g_hash_table_unref(selections->made);
    *selections = (struct selections){0};
}
