/* ctl/engine/follow_kdb.c - a kdb+ tickerplant, followed as r.q does: its log, then live rows.
 *
 * Each table's rows of a date are a run. The log holds them in the order that they were published,
 * so those held are the first so many. That fails once any are missing or the symbols change,
 * and the run is then marked. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/log.h"
#include "ctl/engine/upstream.h"
#include "store/calendar.h"
#include "tp/publish/tplog.h"

#define DATE_LENGTH 10
#define COMMIT_EVERY 4096

enum { MARK_HAS_GAP, MARK_SYMBOLS };

struct chain {
    struct following following;
    struct upstream *upstream;
    int32_t date;
    bool is_dated; /* By its log's name. */
    bool is_subscribed[SCHEMA_TABLES_MAX];
    struct placing placings[SCHEMA_TABLES_MAX];
};

/* The same in any order, and never 0, which stands for no choice yet. */
static uint64_t hash_symbols(const struct upstream_options *options)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < options->symbol_count; i++)
        sum += XXH3_64bits(options->symbols[i], strlen(options->symbols[i]));
    return sum | 1;
}

static void begin_run(struct upstream *upstream, struct numbering *numbering)
{
    uint64_t symbols = hash_symbols(upstream->options), *mark = numbering->mark;
    if (numbering->held && mark[MARK_SYMBOLS] && mark[MARK_SYMBOLS] != symbols)
        mark[MARK_HAS_GAP] = true;
    mark[MARK_SYMBOLS] = symbols;
    /* So that the ledger knows of the date, though no row may come. */
    publisher_mark(upstream->publisher, numbering);
}

static void begin_date(struct chain *chain, int32_t date)
{
    struct upstream *upstream = chain->upstream;
    const struct schema *schema = publisher_plant(upstream->publisher)->schema;
    chain->date = date;
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++) {
        const char *name = chain->is_subscribed[t] ? schema->tables[t].name : NULL;
        chain->placings[t] = (struct placing){
            .date = chain->is_dated ? date : NULL_INT,
            .keeps_recv_time = true,
            .is_relayed = upstream->options->is_relay,
            .numbering =
                name ? upstream_numbering(upstream, XXH3_64bits(name, strlen(name)), date) : NULL,
            .context = upstream,
        };
        if (name)
            begin_run(upstream, chain->placings[t].numbering);
    }
}

static struct placing *place(struct following *following, const struct update *update)
{
    return &((struct chain *)following)->placings[update->table];
}

static void hear(struct following *following, const char *function, struct value **arguments,
                 size_t count)
{
    struct chain *chain = (struct chain *)following;
    if (strcmp(function, ".u.end") != 0 || count != 1 || arguments[0]->type != -TYPE_DATE)
        return;
    int64_t date = integer_at(arguments[0], 0);
    if (date < CALENDAR_DATE_MIN || date >= CALENDAR_DATE_MAX)
        return;
    upstream_end_day(chain->upstream, date);
    begin_date(chain, date + 1);
}

static void note_tables(struct chain *chain, struct value *pairs)
{
    const struct schema *schema = publisher_plant(chain->upstream->publisher)->schema;
    for (int64_t i = 0; i < pairs->count; i++) {
        struct value *pair = value_item(pairs, i);
        if (pair->type != TYPE_ANY || pair->count != 2 || pair->items[0]->type != -TYPE_SYMBOL)
            raise_error("type", "it does not answer .u.sub as a tickerplant does");
        const char *name = symbol_text(pair->items[0]->symbols[0]);
        int table = schema_find_table(schema, name);
        if (table < 0)
            raise_error("schema",
                        "it has a table %s; give tickd its sym.q, or list the tables to follow",
                        name);
        chain->is_subscribed[table] = true;
    }
}

/* Gives the log's path on this host, or NULL. */
static char *find_log(struct chain *chain, struct value *handle)
{
    const char *path = handle->type == -TYPE_SYMBOL ? symbol_text(handle->symbols[0]) : "";
    path += *path == ':';
    size_t length = strlen(path);
    int32_t date;
    chain->is_dated = length >= DATE_LENGTH && date_parse(path + length - DATE_LENGTH, &date) &&
                      date >= CALENDAR_DATE_MIN && date < CALENDAR_DATE_MAX;
    begin_date(chain, chain->is_dated ? date : link_date(chain->upstream->link, 0));
    if (!length)
        return NULL;
    const char *directory = chain->upstream->options->log_directory;
    g_autofree char *name = g_path_get_basename(path);
    return directory ? g_build_filename(directory, name, NULL) : g_strdup(path);
}

static bool can_count(const struct chain *chain, int table)
{
    return table >= 0 && chain->is_subscribed[table] &&
           !chain->placings[table].numbering->mark[MARK_HAS_GAP];
}

static void close_log(void *log)
{
    tplog_close(log);
}

static bool replay(struct chain *chain, const char *path, int64_t messages, struct error *err)
{
    struct upstream *upstream = chain->upstream;
    if (!path || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return path ? error_set(err, "%s is not on this host; say where with log_directory", path)
                    : error_set(err, "it keeps no log");
    struct tplog *log = tplog_open(path, err);
    if (!log)
        return false;
    hold_new(close_log, log, NULL);
    struct update *update = publisher_update(upstream->publisher);
    const struct schema *schema = publisher_plant(upstream->publisher)->schema;
    error_set(err, "%s has fewer messages than the tickerplant says", path);
    for (int64_t count = 1; count <= messages; count++) {
        size_t size;
        const uint8_t *call = tplog_next(log, &size, err);
        if (!call)
            return false;
        if (update_open(update, call, size) && can_count(chain, update_table(update, schema)) &&
            upstream_check(upstream, upstream->publisher, call))
            publisher_add(upstream->publisher, &chain->placings[update->table]);
        if (count % COMMIT_EVERY == 0)
            upstream_commit(upstream->publisher);
    }
    return true;
}

static void catch_up(struct chain *chain, const char *path, int64_t messages)
{
    struct upstream *upstream = chain->upstream;
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++) {
        chain->placings[t].skipped =
            chain->is_subscribed[t] ? chain->placings[t].numbering->held : 0;
        chain->placings[t].wants = upstream->symbols ? upstream_wants : NULL;
    }
    struct error err = {0, "it does not say how many messages it has logged"};
    bool is_read = messages == 0 || (messages > 0 && replay(chain, path, messages, &err));
    if (!is_read)
        log_warning("upstream %s: what came while it was not followed is a gap: %s",
                    upstream->options->name, err.text);
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++) {
        struct placing *placing = &chain->placings[t];
        if (chain->is_subscribed[t] && (!is_read || placing->skipped || !can_count(chain, t))) {
            publisher_gap(upstream->publisher, placing->numbering,
                          placing->numbering->held ? RANGE_DOWNTIME : RANGE_JOINED);
            placing->numbering->mark[MARK_HAS_GAP] = true;
        }
        placing->skipped = 0;
        placing->wants = NULL;
    }
}

/* Only the current date's log is read, so the rest of an earlier one is missing. */
static void mark_unfinished_dates(struct chain *chain)
{
    struct upstream *upstream = chain->upstream;
    int64_t last = NULL_INT;
    for (guint r = 0; r < upstream->runs->len; r++)
        last = MAX(last, load_i64(g_array_index(upstream->runs, struct run, r).session + 8));
    for (guint r = 0; last < chain->date && r < upstream->runs->len; r++) {
        const uint8_t *session = g_array_index(upstream->runs, struct run, r).session;
        if (load_i64(session + 8) == last)
            publisher_gap(upstream->publisher,
                          upstream_numbering(upstream, load_u64(session), last), RANGE_DOWNTIME);
    }
}

void follow_kdb(struct upstream *upstream)
{
    const struct upstream_options *options = upstream->options;
    struct value *reply =
        kdb_call(upstream->client,
                 !options->table_count && !options->symbol_count
                     ? string_from("(.u.sub[`;`];`.u `i`L)")
                     : list_of(string_from(options->table_count ? "{(.u.sub[;y]each x;`.u `i`L)}"
                                                                : "{(.u.sub[x;y];`.u `i`L)}"),
                               upstream_tables(upstream), upstream_symbols(upstream)));
    if (reply->type != TYPE_ANY || reply->count != 2 || !is_list(reply->items[0]) ||
        !is_list(reply->items[1]) || reply->items[1]->count != 2)
        raise_error("type", "it does not answer as a tickerplant does");
    struct chain *chain = scratch_zeroed(1, sizeof *chain);
    chain->following = (struct following){place, hear, NULL};
    chain->upstream = upstream;
    upstream_begin(upstream->publisher);
    note_tables(chain, reply->items[0]);

    size_t mark = pool_mark();
    struct value *count = value_item(reply->items[1], 0);
    char *path = find_log(chain, value_item(reply->items[1], 1));
    hold_new(g_free, path, NULL);
    mark_unfinished_dates(chain);
    catch_up(chain, path,
             count->type == -TYPE_LONG || count->type == -TYPE_INT ? integer_at(count, 0)
                                                                   : NULL_LONG);
    pool_drain(mark);
    upstream_listen(upstream, &chain->following);
}
