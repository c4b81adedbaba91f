/* ctl/gateway/tick_functions.c - the namespace .u, which feeds and subscribers of tick.q call. */
#include <inttypes.h>
#include <sys/socket.h>

#include "ctl/gateway/client.h"
#include "store/query/evaluate.h"
#include "tp/loaded.h"

static struct link *link_of(const struct client *client)
{
    if (!client->gateway->options->link)
        raise_error("nyi", "no plant is behind this port");
    return client->gateway->options->link;
}

/* Round a request */

void tick_begin_request(struct client *client)
{
    struct tick_client *tick = &client->tick;
    struct error err;
    if (tick->ticket && link_await_journal(link_of(client), tick->ticket, &client->finished, &err))
        tick->ticket = 0;
    tick->has_subscribed = tick->has_log = false;
}

/* q evaluates r.q's call from the right, so the log may come before the subscription. */
void tick_end_request(struct client *client)
{
    const struct tick_client *tick = &client->tick;
    if (!tick->subscription)
        return;
    bool follows_log = tick->has_log && tick->kind == STREAM_PLAIN;
    if (follows_log && tick->has_subscribed)
        subscription_move(tick->subscription, tick->log.position, tick->log.date);
    subscription_start_new_tables(tick->subscription, follows_log ? tick->log.position : 0);
}

GBytes *tick_pause(struct client *client)
{
    return client->tick.subscription ? subscription_pause(client->tick.subscription) : NULL;
}

void tick_resume(struct client *client)
{
    if (client->tick.subscription)
        subscription_resume(client->tick.subscription);
}

static struct subscription *swap_subscription(struct client *client, struct subscription *next)
{
    pthread_mutex_lock(&client->lock);
    struct subscription *old = client->tick.subscription;
    client->tick.subscription = next;
    pthread_mutex_unlock(&client->lock);
    return old;
}

void tick_finish(struct client *client)
{
    subscription_free(swap_subscription(client, NULL));
}

/* Publishing */

static struct value *publish(void *host, struct value **arguments)
{
    link_of(host);
    tick_publish(host, arguments[0], arguments[1]);
    return &generic_null;
}

/* Subscribing */

static ssize_t send_to_client(void *client, const void *data, size_t size)
{
    return client_send_some(client, data, size);
}

static void hang_up(void *client)
{
    shutdown(((struct client *)client)->fd, SHUT_RDWR);
}

static struct value *readable_tables(struct client *client)
{
    const struct schema *schema = link_plant(link_of(client))->schema;
    struct value *names = vector_new(TYPE_SYMBOL, schema->table_count);
    names->count = 0;
    for (size_t t = 0; t < schema->table_count; t++)
        if (client_may_read(client, schema->tables[t].name))
            names->symbols[names->count++] = symbol_of(schema->tables[t].name);
    return names;
}

/* An atom if one table is named, else a vector. */
static struct value *tables_named(struct client *client, struct value *names)
{
    if (item_type(names) == TYPE_CHAR)
        names = atom_symbol(symbol_from(names->chars, names->count));
    if (item_type(names) != TYPE_SYMBOL)
        raise_error("type", "tables are named by symbols, or ` for all, but got a %s",
                    value_kind(names));
    return is_atom(names) && names->symbols[0] == SYMBOL_NULL ? readable_tables(client) : names;
}

struct request {
    struct client *client;
    struct value *tables, *symbols, *from, *reply;
};

static void add_tables(void *context)
{
    struct request *request = context;
    struct subscription *subscription = request->client->tick.subscription;
    if (request->from)
        subscription_start(subscription, request->from);
    struct value *tables = request->tables, *pairs = list_new(tables->count);
    for (int64_t i = 0; i < tables->count; i++) {
        const char *name = symbol_text(tables->symbols[i]);
        list_set(pairs, i,
                 list_of(atom_symbol(tables->symbols[i]),
                         subscription_add(subscription, name, request->symbols)));
    }
    request->reply = is_atom(tables) ? pairs->items[0] : pairs;
}

/* Gives (name; empty table), or a list of those. */
static struct value *subscribe_as(struct client *client, enum stream_kind kind,
                                  struct value **arguments, struct value *from)
{
    struct tick_client *tick = &client->tick;
    struct request request = {client, tables_named(client, arguments[0]), arguments[1], from, NULL};
    for (int64_t i = 0; i < request.tables->count; i++) {
        const char *name = symbol_text(request.tables->symbols[i]);
        if (strcmp(name, METRICS_TABLE) == 0 && client_may_read(client, name))
            tick_add_metrics(client);
        if (!subscriptions_have_table(client->gateway->subscriptions, name))
            raise_error(name, "there is no such table to subscribe to");
        if (!client_may_read(client, name))
            raise_error("access", "this user may not read %s", name);
    }
    if (from && tick->subscription)
        raise_error("position", "a connection has one position, so only its first subscription can "
                                "choose it; add tables with .u.sub");
    bool is_new = !tick->subscription;
    if (is_new) {
        g_autofree char *name =
            g_strdup_printf("client %" PRIu64 " (%s)", client->id, client->address);
        struct sink sink = {send_to_client,        hang_up,      client->reword,
                            .context = client,     .name = name, .handle = client_handle(client),
                            .shard = client->shard};
        swap_subscription(client, subscription_new(client->gateway->subscriptions, &sink, kind));
        tick->kind = kind;
    }
    struct query_error error;
    if (!protect(add_tables, &request, &error)) {
        if (is_new)
            tick_finish(client);
        raise_again(&error);
    }
    tick->has_subscribed |= is_new;
    return request.reply;
}

static struct value *subscribe(void *host, struct value **arguments)
{
    link_of(host);
    return subscribe_as(host, STREAM_PLAIN, arguments, NULL);
}

/* .u.add: the symbols join those that the client has of the table. */
static struct value *subscribe_more(void *host, struct value **arguments)
{
    struct client *client = host;
    link_of(client);
    struct value *table = tables_named(client, arguments[0]), *symbols = arguments[1];
    if (!is_atom(table))
        raise_error("type", ".u.add takes one table's name");
    struct value *own = subscriptions_list(client->gateway->subscriptions,
                                           symbol_text(table->symbols[0]), client_handle(client));
    struct value *held = own->count ? own->items[0]->items[1] : NULL,
                 *all = atom_symbol(SYMBOL_NULL);
    if (held && !value_match(symbols, all))
        symbols = value_match(held, all) ? all : call2(",", held, symbols);
    return subscribe_as(client, STREAM_PLAIN, (struct value *[]){table, symbols}, NULL);
}

/* .u.w. Which symbols another client watches is for administrators. */
static struct value *subscribers(void *host, struct value **arguments)
{
    (void)arguments;
    struct client *client = host;
    struct value *names = readable_tables(client), *lists = list_new(names->count);
    for (int64_t t = 0; t < names->count; t++)
        list_set(lists, t,
                 subscriptions_list(client->gateway->subscriptions, symbol_text(names->symbols[t]),
                                    client_is_admin(client) ? 0 : client_handle(client)));
    return dict_new(names, lists);
}

static struct value *position(void *host, struct value **arguments)
{
    (void)arguments;
    const struct subscription *subscription = ((struct client *)host)->tick.subscription;
    return atom_long(subscription ? subscription_position(subscription)
                                  : link_ring(link_of(host))->header->reserved);
}

static struct value *subscribe_from(void *host, struct value **arguments)
{
    link_of(host);
    struct value *tables = subscribe_as(host, STREAM_POSITION, arguments, arguments[2]);
    return list_of(tables, position(host, NULL));
}

static struct value *follow(void *host, struct value **arguments)
{
    struct client *client = host;
    struct link *link = link_of(client);
    subscribe_as(client, STREAM_REPLICA, arguments, arguments[2]);
    /* From here on the hub sees to that. */
    const struct schema *described = client->tick.described;
    if (described && described->version != link_plant(link)->schema->version) {
        tick_finish(client);
        raise_error("schema", "the schema has changed");
    }
    return position(host, NULL);
}

static struct value *rows_loaded(void *host, struct value **arguments)
{
    if (arguments[0]->type != -TYPE_SYMBOL || arguments[1]->type != -TYPE_LONG ||
        arguments[2]->type != -TYPE_LONG || arguments[3]->type != -TYPE_LONG)
        raise_error("type", ".u.loadedRows takes a table's name, an id, a first row and a count");
    const char *table = symbol_text(arguments[0]->symbols[0]);
    if (!client_may_read(host, table))
        raise_error("access", "this user may not read %s", table);
    return loaded_rows(link_plant(link_of(host)), table, arguments[1]->longs[0],
                       arguments[2]->longs[0], arguments[3]->longs[0],
                       ((struct client *)host)->shard);
}

static struct value *unsubscribe(void *host, struct value **arguments)
{
    struct client *client = host;
    struct value *tables = tables_named(client, arguments[0]);
    for (int64_t i = 0; client->tick.subscription && i < tables->count; i++)
        subscription_remove(client->tick.subscription, symbol_text(tables->symbols[i]));
    return &generic_null;
}

static struct value *handle(void *host, struct value **arguments)
{
    (void)arguments;
    return atom_integer(TYPE_INT, client_handle(host));
}

static struct value *unsubscribe_handle(void *host, struct value **arguments)
{
    if (!is_atom(arguments[1]) || !call2("=", arguments[1], handle(host, NULL))->bytes[0])
        raise_error("access", ".u.del takes the caller's own handle, .z.w; tickctl kill ends "
                              "another's connection");
    return unsubscribe(host, arguments);
}

/* What tick.q keeps in variables */

static const struct day_log *log_of(struct client *client)
{
    struct tick_client *tick = &client->tick;
    if ((size_t)readable_tables(client)->count < link_plant(link_of(client))->schema->table_count)
        raise_error("access", "the log has every table, and this user may not read them all; "
                              ".u.subFrom gives the history of some");
    if (tick->subscription) /* It must not pass the log's end before a table is added. */
        subscription_stand_still(tick->subscription);
    struct error err;
    if (!tick->has_log &&
        !(tick->has_log = day_log_extend(link_of(client), client->shard, &tick->log, &err)))
        raise_failure("os", &err);
    return &tick->log;
}

static struct value *message_count(void *host, struct value **arguments)
{
    (void)arguments;
    return atom_long(log_of(host)->messages);
}

static struct value *log_path(void *host, struct value **arguments)
{
    (void)arguments;
    int32_t date = log_of(host)->date;
    g_autofree char *path =
        day_log_path(link_plant(link_of(host)), ((struct client *)host)->shard, date);
    g_autofree char *handle = g_strconcat(":", path, NULL);
    return atom_symbol(symbol_of(handle));
}

static struct value *table_names(void *host, struct value **arguments)
{
    (void)arguments;
    return readable_tables(host);
}

static struct value *current_date(void *host, struct value **arguments)
{
    (void)arguments;
    return atom_integer(TYPE_DATE, link_date(link_of(host), 0));
}

/* By this a follower or a sender knows a tickd: its id, its zone and the tables as a sym.q. */
static struct value *identity(void *host, struct value **arguments)
{
    (void)arguments;
    const struct plant *plant = link_plant(link_of(host));
    ((struct client *)host)->tick.described = plant->schema;
    struct table_def *tables = scratch_new(plant->schema->table_count + 1, sizeof *tables);
    struct schema readable = {.tables = tables};
    for (size_t t = 0; t < plant->schema->table_count; t++)
        if (client_may_read(host, plant->schema->tables[t].name))
            tables[readable.table_count++] = plant->schema->tables[t];
    char *text = schema_format(&readable);
    hold_new(g_free, text, NULL);
    return list_of(atom_long(plant->id), string_from(plant->zone), string_from(text));
}

/* `.u `i`L */
static struct value *members(void *host, struct value **arguments)
{
    struct value *names = arguments[0], *values = list_new(names->count);
    if (item_type(names) != TYPE_SYMBOL)
        raise_error("type", ".u takes the names of its members, such as `i`L");
    for (int64_t i = 0; i < names->count; i++) {
        const struct host_function *each = tick_functions, *end = each + tick_function_count;
        while (each < end &&
               !(each->rank == HOST_VARIABLE && g_str_has_prefix(each->name, ".u.") &&
                 strcmp(each->name + strlen(".u."), symbol_text(names->symbols[i])) == 0))
            each++;
        if (each == end)
            raise_error(symbol_text(names->symbols[i]), ".u has no such variable");
        list_set(values, i, each->call(host, NULL));
    }
    return is_atom(names) ? values->items[0] : list_collapse(values);
}

const struct host_function tick_functions[] = {
    {".u.upd", 2, publish},
    {"upd", 2, publish},
    {".u.sub", 2, subscribe},
    {".u.add", 2, subscribe_more},
    {".u.subFrom", 3, subscribe_from},
    {".u.follow", 3, follow},
    {".u.loadedRows", 4, rows_loaded},
    {".u.unsub", 1, unsubscribe},
    {".u.del", 2, unsubscribe_handle},
    {".u", 1, members},
    {".z.w", HOST_VARIABLE, handle},
    {".u.j", HOST_VARIABLE, message_count},
    {".u.i", HOST_VARIABLE, message_count},
    {".u.L", HOST_VARIABLE, log_path},
    {".u.w", HOST_VARIABLE, subscribers},
    {".u.t", HOST_VARIABLE, table_names},
    {".u.d", HOST_VARIABLE, current_date},
    {".u.position", HOST_VARIABLE, position},
    {".u.plant", HOST_VARIABLE, identity},
};
const size_t tick_function_count = COUNT_OF(tick_functions);
