#include "ctl/writer/announce.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/log.h"
#include "ctl/kdb_client.h"
#include "tp/loaded.h"

#define RELOAD_PATIENCE_NS NS_PER_MINUTE

static struct link *own_link(const char *directory, struct error *err)
{
    static struct link *link;
    return link = link ?: link_open(directory, false, err);
}

/* What is malformed is left for storage_adopt() to refuse. */
bool announce_load(const char *directory, struct storage *storage, const char *folder,
                   const json_t *contents, struct error *err)
{
    struct link *link = own_link(directory, err);
    g_autoptr(held_manifest) manifest = storage_manifest(storage);
    bool ok = link;
    uint64_t ticket = 0;
    for (size_t c = 0; ok && c < json_array_size(contents); c++) {
        const char *hash, *file, *table;
        json_t *parts;
        if (json_unpack(json_array_get(contents, c), "{ss so}", "hash", &hash, "parts", &parts) !=
                0 ||
            json_object_get(manifest->loads, hash))
            continue;
        for (size_t p = 0; ok && json_unpack(json_array_get(parts, p), "{ss ss}", "file", &file,
                                             "table", &table) == 0;
             p++) {
            g_autofree char *path = g_build_filename(folder, file, NULL);
            ticket = loaded_announce(link, table, path,
                                     XXH3_64bits_withSeed(hash, strlen(hash), p) >> 1, err);
            ok = ticket;
        }
    }
    return ok && (!ticket || link_await_journal(link, ticket, NULL, err));
}

void announce_day_end(const char *directory, int32_t date)
{
    struct error err;
    struct link *link = own_link(directory, &err);
    struct notice_record notice = {.record.detail = NOTICE_DAY_END, .date = date};
    if (!link || !link_notify(link, notice, &err))
        log_warning("subscribers are not told of the end of %s: %s", date_format(date, '.').text,
                    err.text);
}

static void reload(void *client)
{
    kdb_call(client, string_from("\\l ."));
}

void announce_history(const struct writer_settings *settings)
{
    for (size_t i = 0; i < settings->reload_count; i++) {
        struct error err;
        struct query_error error;
        struct kdb_client *client = kdb_connect(settings->reloads[i], &err);
        size_t mark = pool_mark();
        if (!client || !statement_run(&(struct statement){.time_limit_ns = RELOAD_PATIENCE_NS},
                                      reload, client, &error))
            log_warning("HDB %zu of storage.reload has not reloaded: %s", i + 1,
                        client ? error.text : err.text);
        pool_drain(mark);
        kdb_close(client);
    }
}
