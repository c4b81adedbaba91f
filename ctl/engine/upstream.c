#include "ctl/engine/upstream.h"

#include <unistd.h>

#include "base/control.h"
#include "base/log.h"
#include "ctl/writer/writer.h"
#include "store/formats/ipc.h"
#include "tp/derived/derived.h"

#define MESSAGES_IN_A_ROUND 1024

struct numbering *upstream_numbering(struct upstream *upstream, uint64_t first, uint64_t second)
{
    uint64_t session[] = {first, second};
    GBytes *key = g_bytes_new(session, SESSION_SIZE);
    struct numbering *numbering = g_hash_table_lookup(upstream->numberings, key);
    if (numbering) {
        g_bytes_unref(key);
        return numbering;
    }
    const struct run *run = NULL;
    for (guint r = 0; r < upstream->runs->len; r++)
        if (!memcmp(g_array_index(upstream->runs, struct run, r).session, session, SESSION_SIZE))
            run = &g_array_index(upstream->runs, struct run, r);
    numbering = g_new(struct numbering, 1);
    numbering_begin(numbering, run, session, &upstream->last_run);
    g_hash_table_insert(upstream->numberings, key, numbering);
    return numbering;
}

static struct value *symbols_or_all(const char *const *texts, size_t count)
{
    struct value *symbols = vector_new(TYPE_SYMBOL, count);
    for (size_t i = 0; i < count; i++)
        symbols->symbols[i] = symbol_of(texts[i]);
    return count ? symbols : atom_symbol(SYMBOL_NULL);
}

struct value *upstream_tables(const struct upstream *upstream)
{
    return symbols_or_all(upstream->options->tables, upstream->options->table_count);
}

struct value *upstream_symbols(const struct upstream *upstream)
{
    return symbols_or_all(upstream->options->symbols, upstream->options->symbol_count);
}

bool upstream_wants(void *upstream, const char *symbol, size_t length)
{
    return g_hash_table_contains(((struct upstream *)upstream)->symbols,
                                 GUINT_TO_POINTER(symbol_find(symbol, length)));
}

/* However long the plant is held up, the upstream's rows wait for it. */
const struct plant *upstream_begin(struct publisher *publisher)
{
    static const _Atomic bool never = false;
    return publisher_begin(publisher, &never);
}

void upstream_commit(struct publisher *publisher)
{
    struct error err;
    if (!publisher_commit(publisher, &err))
        raise_failure("stop", &err);
}

bool upstream_check(struct upstream *upstream, struct publisher *publisher, const uint8_t *call)
{
    struct update *update = publisher_update(publisher);
    const struct plant *plant = publisher_plant(publisher);
    int table = update_table(update, plant->schema);
    if (table >= 0 && plant->derived[table].query)
        return publisher_count(publisher, COUNT_DERIVED, NULL, 0), false;
    struct error err;
    enum count fate = update_check(update, plant->schema, false, &err);
    if (fate == COUNT_STORED)
        return true;
    publisher_count(publisher, fate, call, update->end - call);
    if (clock_steady_ns() >= upstream->next_refusal_logged_ns) {
        upstream->next_refusal_logged_ns = clock_steady_ns() + NS_PER_SECOND;
        log_warning("upstream %s: a batch is rejected and kept raw: %s", upstream->options->name,
                    err.text);
    }
    return false;
}

/* The merge may take minutes, so its answer is not waited for. The status shows a failure. */
void upstream_end_day(struct upstream *upstream, int32_t date)
{
    if (!upstream->ends_days)
        return;
    struct error err;
    upstream_commit(upstream->publisher);
    int fd = -1;
    if (link_await_journal(upstream->link, publisher_ticket(upstream->publisher), NULL, &err)) {
        derived_settle_now();
        fd = control_send(link_plant(upstream->link)->directory, WRITER_ROLE,
                          json_pack("{ss si}", "command", "eod", "date", date), &err);
    }
    if (fd >= 0)
        close(fd);
    else
        log_warning("upstream %s has ended %s, but this plant cannot yet: %s",
                    upstream->options->name, date_format(date, '.').text, err.text);
}

void upstream_is_well(struct upstream *upstream)
{
    log_info("following upstream %s", upstream->options->name);
    *upstream->problem = 0;
}

/* Big-endian or compressed messages are written out plainly first. */
static void take_message(struct upstream *upstream, struct following *following)
{
    struct ipc_header header;
    const uint8_t *message = kdb_receive(upstream->client, &header);
    if (header.big_endian || header.compressed) {
        struct value *plain =
            ipc_to_bytes(ipc_decode_message(message, header.size, IPC_MESSAGE_MAX));
        message = plain->bytes;
        header.size = plain->count;
    }
    struct update *update = publisher_update(upstream->publisher);
    const uint8_t *call = message + IPC_HEADER_SIZE;
    if (update_open(update, call, header.size - IPC_HEADER_SIZE) &&
        (update_is_for(update, "upd") || update_is_for(update, ".u.upd") ||
         update_is_for(update, "late"))) {
        if (upstream_check(upstream, upstream->publisher, call))
            publisher_add(upstream->publisher, following->place(following, update));
        return;
    }
    struct value *list = ipc_decode_message(message, header.size, IPC_MESSAGE_MAX);
    struct value *name = list->type == TYPE_ANY && list->count ? list->items[0] : &generic_null;
    if (name->type == TYPE_CHAR)
        name = atom_symbol(symbol_from(name->chars, name->count));
    if (name->type == -TYPE_SYMBOL)
        following->hear(following, symbol_text(name->symbols[0]), list->items + 1, list->count - 1);
}

void upstream_listen(struct upstream *upstream, struct following *following)
{
    upstream_commit(upstream->publisher);
    upstream_is_well(upstream);
    for (size_t mark = pool_mark();; upstream_commit(upstream->publisher)) {
        bool has_input = kdb_has_input(upstream->client, following->tend ? 1000 : -1);
        upstream_begin(upstream->publisher);
        if (following->tend)
            following->tend(following);
        pool_drain(mark);
        if (!has_input)
            continue;
        size_t taken = 0;
        do {
            take_message(upstream, following);
            pool_drain(mark);
        } while (++taken < MESSAGES_IN_A_ROUND && kdb_has_input(upstream->client, 0));
    }
}
