/* ctl/gateway/tick_publish.c - .u.upd. */
#include "base/control.h"
#include "base/log.h"
#include "ctl/gateway/client.h"
#include "store/formats/ipc.h"
#include "tp/publish/publisher.h"

/* A publisher that sends less than this at a time has the leisure to serve the subscribers. */
#define LIGHT_BYTES (2 * KIB)

static struct publisher *own_publisher(struct link *link)
{
    static GPrivate own = G_PRIVATE_INIT((GDestroyNotify)publisher_free);
    struct publisher *publisher = g_private_get(&own);
    if (!publisher) {
        publisher = publisher_new(link, plant_find_feed(link_plant(link), FEED_PUBLISHED), false);
        g_private_set(&own, publisher);
    }
    return publisher;
}

static void fail(struct query_error *error, const char *name, const struct error *err)
{
    g_strlcpy(error->name, name, sizeof error->name);
    g_snprintf(error->text, sizeof error->text, "%s: %s", name, err->text);
}

static const char *error_name(enum count reason)
{
    return reason == COUNT_BAD_LENGTH                              ? "length"
           : reason == COUNT_BAD_TIME || reason == COUNT_BAD_VALUE ? "domain"
           : reason == COUNT_UNKNOWN_TABLE                         ? "table"
           : reason == COUNT_TRUNCATED                             ? "badmsg"
                                                                   : "type";
}

/* The call in the form that update_check() reads, in the pool. */
static struct output *plain_call(struct value *function, struct value *table, struct value *data)
{
    struct output *call = output_in_memory();
    data = table_unkey(data->type == TYPE_ANY && data->count ? list_collapse(data) : data);
    ipc_encode(call, list_of(function, table, data));
    return call;
}

static bool is_update(const struct update *update)
{
    return update_is_for(update, ".u.upd") || update_is_for(update, "upd");
}

struct restating {
    const uint8_t *message;
    size_t size, limit;
    struct output *plain;
};

static void restate(void *context)
{
    struct restating *job = context;
    struct value *call = ipc_decode_message(job->message, job->size, job->limit);
    if (call->type == TYPE_ANY && call->count == 3)
        job->plain = plain_call(call->items[0], call->items[1], call->items[2]);
}

/* For a message that has to be decoded first: one that is big-endian or compressed, or has a keyed
 * table, or general lists of atoms as Python and Java send. Opens the update on a copy in the pool,
 * and gives that. NULL if the message is no `.u.upd`. */
static NEVER_INLINE const uint8_t *open_restated(struct client *client, struct update *update,
                                                 const uint8_t *message, size_t size)
{
    struct restating job = {message, size, client->gateway->limits.message_size, NULL};
    struct query_error ignored;
    if (!client_within_limits(client, restate, &job, &ignored) || !job.plain)
        return NULL;
    const uint8_t *call = (const uint8_t *)job.plain->start;
    return update_open(update, call, output_held(job.plain)) && is_update(update) ? call : NULL;
}

/* Such a feed's rows are hours out, and some land on another date. A replay's times only pass
 * through the present, so it takes a connection's first batch, or two that are a second apart. */
static void watch_for_utc(struct client *client, const struct publisher *publisher)
{
    struct tick_client *tick = &client->tick;
    int64_t now = clock_read_ns(CLOCK_MONOTONIC_COARSE);
    if (LIKELY(now < tick->next_look_ns))
        return;
    tick->next_look_ns = now + NS_PER_SECOND;
    bool was_local = tick->seems_local;
    if ((tick->seems_local = !publisher_sees_utc(publisher)) || was_local)
        return;
    struct gateway_board *board = client->gateway->options->board;
    if (board && now > atomic_exchange(&board->utc_warning_until_ns, now + UTC_WARNING_NS))
        log_warning(CLIENT ": " UTC_WARNING, CLIENT_OF(client), publisher_plant(publisher)->zone);
}

/* The publisher's update has been opened on `call`. Unless that is restated already, it is the body
 * of `message`. */
static bool take_update(struct client *client, struct publisher *publisher,
                        const struct schema *schema, const uint8_t *call, const uint8_t *message,
                        bool is_sync, struct query_error *error)
{
    struct update *update = publisher_update(publisher);
    size_t size = update->end - call;
    struct error err;
    int table = update_table(update, schema);
    if (table >= 0 && !client_may_publish(client, schema->tables[table].name)) {
        error_format(&err, 0, "this user may not publish to %s", schema->tables[table].name);
        fail(error, "access", &err);
        return false;
    }
    enum count fate = update_check(update, schema, false, &err);
    if (UNLIKELY(fate == COUNT_SCHEMA_MISMATCH || fate == COUNT_BAD_MESSAGE) && message &&
        open_restated(client, update, message, IPC_HEADER_SIZE + size))
        fate = update_check(update, schema, false, &err);
    if (UNLIKELY(fate == COUNT_STORED && publisher_plant(publisher)->derived[table].query)) {
        error_format(&err, 0, "%s is derived, so only the engine publishes to it",
                     update->def->name);
        fate = COUNT_UNKNOWN_TABLE;
    }
    if (UNLIKELY(fate == COUNT_STORED && update->at != update->end)) {
        error_format(&err, 0, "the message goes on after its batch");
        fate = COUNT_TRUNCATED;
    }
    if (LIKELY(fate == COUNT_STORED)) {
        watch_for_utc(client, publisher);
        publisher_add(publisher, &(struct placing){.date = NULL_INT});
        return true;
    }
    /* A sync caller still has its batch, and is told. */
    publisher_count(publisher, fate, is_sync ? NULL : call, size);
    fail(error, error_name(fate), &err);
    return false;
}

static void commit(struct client *client, struct publisher *publisher, bool is_sync, size_t size,
                   struct query_error *error)
{
    struct gateway *gateway = client->gateway;
    struct link *link = gateway->options->link;
    struct error err;
    bool pumps = size < LIGHT_BYTES && subscriptions_are_eager(gateway->subscriptions);
    if (pumps)
        link_hurry(link);
    bool ok = publisher_commit(publisher, &err);
    uint64_t ticket = client->tick.ticket = MAX(client->tick.ticket, publisher_ticket(publisher));
    if (ok && pumps && (ok = link_await_journal(link, ticket, &client->finished, &err)))
        subscriptions_pump(gateway->subscriptions);
    if (!ok ||
        (is_sync && !*error->text && !link_await_disk(link, ticket, &client->finished, &err)))
        fail(error, "stop", &err);
}

size_t tick_take_updates(struct client *client, const uint8_t *bytes, size_t size,
                         enum ipc_kind *last, struct query_error *error)
{
    struct link *link = client->gateway->options->link;
    bool is_compressed = bytes[2];
    /* A call is a general list, which a query's text is not. */
    if (!link || size <= IPC_HEADER_SIZE || (!is_compressed && bytes[IPC_HEADER_SIZE] != TYPE_ANY))
        return 0;
    struct publisher *publisher = own_publisher(link);
    struct update *update = publisher_update(publisher);
    const struct schema *schema = publisher_begin(publisher, &client->finished)->schema;
    size_t taken = 0, most = client->gateway->limits.message_size, mark = pool_mark();
    *error->text = 0;
    *last = IPC_ASYNC;
    for (bool ok = true; ok && *last == IPC_ASYNC && size - taken > IPC_HEADER_SIZE;) {
        const uint8_t *message = bytes + taken, *call = message + IPC_HEADER_SIZE;
        size_t length = load_u32(message + 4);
        length = LIKELY(message[0]) ? length : __builtin_bswap32(length);
        if (length <= IPC_HEADER_SIZE || length > MIN(size - taken, most) || message[1] > IPC_SYNC)
            break;
        bool is_plain = (load_u32(message) & ~0x100) == 1;
        if (LIKELY(is_plain)
                ? !update_open(update, call, length - IPC_HEADER_SIZE) || !is_update(update)
                : !(call = open_restated(client, update, message, length)))
            break;
        *last = message[1];
        ok = take_update(client, publisher, schema, call, is_plain ? message : NULL,
                         *last == IPC_SYNC, error);
        taken += length;
        if (UNLIKELY(update->end != message + length))
            pool_drain(mark);
    }
    pool_drain(mark);
    if (taken)
        commit(client, publisher, *last == IPC_SYNC, taken, error);
    return taken;
}

void tick_publish(struct client *client, struct value *table, struct value *data)
{
    struct output *call = plain_call(atom_symbol(symbol_of("upd")), table, data);
    struct publisher *publisher = own_publisher(client->gateway->options->link);
    const struct schema *schema = publisher_begin(publisher, &client->finished)->schema;
    const uint8_t *bytes = (const uint8_t *)call->start;
    if (!update_open(publisher_update(publisher), bytes, output_held(call)))
        raise_error("type", ".u.upd takes a table's name first, but got a %s", value_kind(table));

    struct query_error error = {.offset = NO_OFFSET};
    take_update(client, publisher, schema, bytes, NULL, !client->is_async, &error);
    commit(client, publisher, !client->is_async, output_held(call), &error);
    if (*error.text)
        raise_again(&error);
}

void tick_add_metrics(struct client *client)
{
    const struct plant *plant = link_plant(client->gateway->options->link);
    if (schema_find_table(plant->schema, METRICS_TABLE) >= 0)
        return;
    struct error err;
    json_t *reply = control_call(
        plant->directory, "tickd",
        json_pack("{ss ss}", "command", "reload", "schema",
                  METRICS_TABLE ":([]time:`timespan$();sym:`$();metric:`$();val:`float$();"
                                "tags:0#enlist `char$())"),
        NULL, &err);
    if (!reply)
        raise_error("os", "cannot add the table " METRICS_TABLE ": %s", err.text);
    json_decref(reply);
}
