/* tp/subscribe/subscription.c - a subscription as its owner sees it. */
#include <inttypes.h>

#include "store/formats/ipc.h"
#include "store/query/evaluate.h"
#include "tp/journal/seek.h"
#include "tp/publish/update.h"
#include "tp/subscribe/subscription_private.h"

#define SIDE_ROWS_UNSENT_MAX MIB

struct subscription *subscription_new(struct subscriptions *hub, const struct sink *sink,
                                      enum stream_kind kind)
{
    struct subscription *subscription = g_new0(struct subscription, 1);
    subscription->hub = hub;
    subscription->sink = *sink;
    subscription->sink.name = g_strdup(sink->name);
    subscription->schema_version = link_plant(hub->link)->schema->version;
    subscription->side_symbols =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)value_release);
    subscription->tap.selection.kind = kind;
    subscription->tap.selection.since = NULL_LONG;
    subscription->tap.selection.shard = sink->shard;
    subscription->tap.ended = NULL_INT;
    subscription->tap.date = link_date(hub->link, 0);
    subscription->position = link_ring(hub->link)->header->reserved;
    subscription->paused = true;
    fair_lock(&hub->roster_lock);
    g_ptr_array_add(hub->roster, subscription);
    fair_unlock(&hub->roster_lock);
    return subscription;
}

/* Until fair_unlock() of the roster, the hub leaves it alone. */
static void take_aside(struct subscription *subscription)
{
    struct subscriptions *hub = subscription->hub;
    fair_lock(&hub->roster_lock);
    fair_lock(&hub->edge_lock);
    subscription_leave_edge(subscription);
    fair_unlock(&hub->edge_lock);
    g_clear_pointer(&subscription->sieve, sieve_free);
}

void subscription_free(struct subscription *subscription)
{
    if (!subscription)
        return;
    take_aside(subscription);
    g_ptr_array_remove_fast(subscription->hub->roster, subscription);
    fair_unlock(&subscription->hub->roster_lock);
    cursor_free(subscription->cursor);
    tap_clear(&subscription->tap);
    output_free(&subscription->unsent);
    g_hash_table_unref(subscription->side_symbols);
    g_free((char *)subscription->sink.name);
    g_free(subscription);
}

/* What is wanted */

static bool means_all(const struct value *symbols)
{
    return is_atom(symbols) && symbols->symbols[0] == SYMBOL_NULL;
}

static GBytes *symbol_set(struct value *symbols)
{
    symbols =
        call1("asc", call1("distinct", vector_from(TYPE_SYMBOL, symbols->data, symbols->count)));
    GByteArray *texts = g_byte_array_new();
    for (int64_t i = 0; i < symbols->count; i++)
        g_byte_array_append(texts, (const guint8 *)symbol_text(symbols->symbols[i]),
                            symbol_length(symbols->symbols[i]) + 1);
    return g_byte_array_free_to_bytes(texts);
}

static struct value *empty_table(const struct table_def *def, bool is_dated)
{
    struct value *names = vector_new(TYPE_SYMBOL, is_dated + def->column_count);
    struct value *columns = list_new(names->count);
    if (is_dated) {
        names->symbols[0] = symbol_of(date_column_name(def));
        list_set(columns, 0, vector_new(TYPE_DATE, 0));
    }
    for (size_t c = 0; c < def->column_count; c++) {
        struct value *column =
            vector_new(def->columns[c].is_list ? TYPE_ANY : def->columns[c].type, 0);
        names->symbols[is_dated + c] = symbol_of(def->columns[c].name);
        list_set(columns, is_dated + c,
                 c == COLUMN_SYM ? value_with_attribute(column, 'g') : column);
    }
    return table_new(names, columns);
}

static void set_wanted(struct subscription *subscription, size_t table, struct wanted wanted)
{
    take_aside(subscription);
    struct wanted *old = &subscription->tap.selection.tables[table];
    g_clear_pointer(&old->symbols, g_bytes_unref);
    subscription->is_new_table[table] = true;
    wanted.from = old->from;
    *old = wanted;
    fair_unlock(&subscription->hub->roster_lock);
}

struct value *subscription_add(struct subscription *subscription, const char *table,
                               struct value *symbols)
{
    struct subscriptions *hub = subscription->hub;
    if (symbols->type == TYPE_ANY && !symbols->count)
        symbols = vector_new(TYPE_SYMBOL, 0);
    if (symbols->type != TYPE_SYMBOL && symbols->type != -TYPE_SYMBOL)
        raise_error("type", "a subscription takes symbols, or ` for all, but got a %s",
                    value_kind(symbols));
    const struct schema *schema = link_plant(hub->link)->schema;
    int number = schema_find_table(schema, table);
    struct value *side = g_hash_table_lookup(hub->side_tables, table);
    if (number < 0 && !side)
        raise_error(table, "there is no such table to subscribe to");
    if (number < 0) {
        symbols = value_retain(value_own(symbols));
        fair_lock(&hub->roster_lock);
        g_hash_table_insert(subscription->side_symbols, g_strdup(table), symbols);
        fair_unlock(&hub->roster_lock);
        return side;
    }
    const struct table_def *def = &schema->tables[number];
    struct value *empty = empty_table(def, subscription->tap.selection.kind != STREAM_PLAIN);
    set_wanted(subscription, number,
               (struct wanted){def->column_count,
                               .symbols = means_all(symbols) ? NULL : symbol_set(symbols)});
    return empty;
}

void subscription_remove(struct subscription *subscription, const char *table)
{
    struct subscriptions *hub = subscription->hub;
    int number = schema_find_table(link_plant(hub->link)->schema, table);
    if (number >= 0)
        return set_wanted(subscription, number, (struct wanted){0});
    fair_lock(&hub->roster_lock);
    g_hash_table_remove(subscription->side_symbols, table);
    fair_unlock(&hub->roster_lock);
}

struct listed {
    int32_t handle;
    GBytes *symbols;
};

static void clear_listed(void *listed)
{
    g_bytes_unref(((struct listed *)listed)->symbols);
}

static void release_array(void *array)
{
    g_array_unref(array);
}

static struct value *symbols_in(GBytes *set)
{
    if (!set)
        return atom_symbol(SYMBOL_NULL);
    size_t count = 0;
    FOR_EACH_SYMBOL (symbol, set)
        count++;
    struct value *symbols = vector_new(TYPE_SYMBOL, count);
    count = 0;
    FOR_EACH_SYMBOL (symbol, set)
        symbols->symbols[count++] = symbol_of(symbol);
    return symbols;
}

struct value *subscriptions_list(struct subscriptions *hub, const char *table, int32_t handle)
{
    int number = schema_find_table(link_plant(hub->link)->schema, table);
    GArray *found = g_array_new(false, false, sizeof(struct listed));
    g_array_set_clear_func(found, clear_listed);
    hold_new(release_array, found, NULL);
    fair_lock(&hub->roster_lock);
    for (guint i = 0; number >= 0 && i < hub->roster->len; i++) {
        const struct subscription *each = hub->roster->pdata[i];
        const struct wanted *wanted = &each->tap.selection.tables[number];
        if (!wanted->column_count || (handle && handle != each->sink.handle))
            continue;
        struct listed listed = {each->sink.handle,
                                wanted->symbols ? g_bytes_ref(wanted->symbols) : NULL};
        g_array_append_val(found, listed);
    }
    fair_unlock(&hub->roster_lock);
    struct value *pairs = list_new(found->len);
    for (guint i = 0; i < found->len; i++) {
        const struct listed *listed = &g_array_index(found, struct listed, i);
        list_set(pairs, i,
                 list_of(atom_integer(TYPE_INT, listed->handle), symbols_in(listed->symbols)));
    }
    return pairs;
}

/* Where from */

void subscription_move(struct subscription *subscription, uint64_t position, int32_t date)
{
    take_aside(subscription);
    subscription->position = position;
    subscription->tap.date = date;
    fair_unlock(&subscription->hub->roster_lock);
}

void subscription_stand_still(struct subscription *subscription)
{
    take_aside(subscription);
    fair_unlock(&subscription->hub->roster_lock);
}

void subscription_start_new_tables(struct subscription *subscription, uint64_t position)
{
    if (position) {
        take_aside(subscription);
        for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++)
            if (subscription->is_new_table[t])
                subscription->tap.selection.tables[t].from = position;
        fair_unlock(&subscription->hub->roster_lock);
    }
    memset(subscription->is_new_table, 0, sizeof subscription->is_new_table);
}

static void start_at_position(struct subscription *subscription, int64_t wanted)
{
    struct link *link = subscription->hub->link;
    struct error err;
    uint64_t position = wanted;
    /* A replica is told of what it has missed as it goes, and records a gap. */
    bool is_replica = subscription->tap.selection.kind == STREAM_REPLICA;
    if (is_replica && !wanted)
        position = JOURNAL_START;
    if (!(position ? seek_check(link, position, is_replica, &err)
                   : seek_oldest(link, &position, &err)))
        raise_failure("position", &err);
    subscription_move(subscription, position, subscription->tap.date);
}

/* One at or after an evening's rollover is of the evening that began the date. */
static int64_t instant_on(const struct calendar *calendar, struct trading_day day, int64_t time)
{
    struct trading_day before;
    bool is_evening = time < NS_PER_DAY && day.origin + time >= day.end &&
                      calendar_day_of(calendar, day.date - 1, &before);
    return (is_evening ? before.origin : day.origin) + time;
}

static void start_at_time(struct subscription *subscription, struct value *from)
{
    struct link *link = subscription->hub->link;
    const struct calendar *calendar = link_plant(link)->calendar;
    int type = item_type(from);
    struct trading_day day;
    int64_t instant = type == TYPE_TIMESTAMP ? integer_at(from, 0) : NULL_LONG;
    if (type == TYPE_DATE && calendar_day_of(calendar, integer_at(from, 0), &day))
        instant = day.begin;
    if (type >= TYPE_TIMESPAN && calendar_day_of(calendar, subscription->tap.date, &day))
        instant = instant_on(calendar, day,
                             CLAMP(wire_time(&(struct wire_column){from->data, .type = -type}, 0),
                                   -2 * NS_PER_DAY, 2 * NS_PER_DAY));
    if (instant == NULL_LONG || !calendar_day_at(calendar, instant, &day))
        raise_error("domain", "a subscription cannot begin outside 1970 to 2199");
    struct error err;
    uint64_t position;
    bool is_whole;
    if (!seek_date(link, day.date, &position, &is_whole, &err))
        raise_failure("position", &err);
    if (!is_whole)
        raise_error("position", "the journal of %s has expired; query that date instead",
                    date_format(day.date, '.').text);
    subscription->tap.selection.since = instant;
    subscription_move(subscription, position, MIN(day.date, subscription->tap.date));
}

void subscription_start(struct subscription *subscription, struct value *from)
{
    int type = is_atom(from) ? (int)item_type(from) : TYPE_ANY;
    bool is_position = type == TYPE_LONG || type == TYPE_INT;
    if (from == &generic_null || (type == TYPE_SYMBOL && means_all(from)))
        return;
    if (!is_position && type != TYPE_TIMESTAMP && type != TYPE_DATE && type < TYPE_TIMESPAN)
        raise_error("type", "a subscription begins at a position, a date or a time, not a %s",
                    value_kind(from));
    if (integer_at(from, 0) == NULL_LONG)
        return;
    if (is_position)
        start_at_position(subscription, integer_at(from, 0));
    else
        start_at_time(subscription, from);
}

GBytes *subscription_pause(struct subscription *subscription)
{
    g_mutex_lock(&subscription->lock);
    struct output *unsent = &subscription->unsent;
    size_t size = output_held(unsent) - subscription->sent;
    GBytes *bytes = size ? g_bytes_new(unsent->start + subscription->sent, size) : NULL;
    output_free(unsent);
    subscription->sent = 0;
    subscription->is_waiting = false;
    subscription->paused = true;
    g_mutex_unlock(&subscription->lock);
    return bytes;
}

void subscription_resume(struct subscription *subscription)
{
    if (!subscription->paused)
        return;
    g_mutex_lock(&subscription->lock);
    subscription->paused = false;
    g_mutex_unlock(&subscription->lock);
    if (!subscription->audience || subscription->is_waiting)
        bell_ring(&subscription->hub->tender_bell);
}

uint64_t subscription_position(const struct subscription *subscription)
{
    return subscription->audience ? subscription->hub->position : subscription->position;
}

uint64_t subscription_lag(const struct subscription *subscription)
{
    uint64_t position = subscription_position(subscription);
    uint64_t end = link_ring(subscription->hub->link)->header->reserved;
    return end - MIN(position, end);
}

/* Tables outside the journal */

void subscriptions_declare(struct subscriptions *hub, const char *name, struct value *table)
{
    g_hash_table_insert(hub->side_tables, g_strdup(name), value_retain(table));
}

bool subscriptions_have_table(const struct subscriptions *hub, const char *name)
{
    return schema_find_table(link_plant(hub->link)->schema, name) >= 0 ||
           g_hash_table_contains(hub->side_tables, name);
}

struct announcement {
    const char *name;
    struct value *table, *symbols, *message;
};

static void word_announcement(void *context)
{
    struct announcement *job = context;
    struct value *rows = job->table, *syms = table_column(rows, symbol_of("sym"));
    if (syms && !means_all(job->symbols))
        rows = call2("@", rows, call1("where", call2("in", syms, job->symbols)));
    job->message = rows->count ? ipc_to_bytes(list_of(atom_symbol(symbol_of("upd")),
                                                      atom_symbol(symbol_of(job->name)), rows))
                               : NULL;
}

void subscriptions_announce(struct subscriptions *hub, const char *name, struct value *table)
{
    fair_lock(&hub->roster_lock);
    for (guint i = 0; i < hub->roster->len; i++) {
        struct subscription *subscription = hub->roster->pdata[i];
        struct announcement job = {name, table,
                                   g_hash_table_lookup(subscription->side_symbols, name), NULL};
        g_mutex_lock(&subscription->lock);
        bool has_room = output_held(&subscription->unsent) < SIDE_ROWS_UNSENT_MAX;
        g_mutex_unlock(&subscription->lock);
        size_t mark = pool_mark();
        struct query_error ignored;
        if (job.symbols && has_room && !subscription->ending &&
            protect(word_announcement, &job, &ignored) && job.message)
            subscription_deliver(subscription, job.message->chars, job.message->count);
        pool_drain(mark);
    }
    fair_unlock(&hub->roster_lock);
}
