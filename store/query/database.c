/* store/query/database.c - the statement's snapshot, its stored tables, and the builtins about
 * them. */
#include "store/query/lists.h"
#include "store/query/run.h"

static void release_snapshot(void *snapshot)
{
    ((struct snapshot *)snapshot)->release(snapshot);
}

static void open_snapshot(void *context)
{
    struct run *run = context;
    struct database *database = run->session->options.database;
    if (run->snapshot || !database)
        return;
    struct error err;
    struct snapshot *snapshot = database->snapshot(database, &err);
    if (!snapshot)
        raise_failure("database", &err);
    run->snapshot_hold = value_retain(hold_new(release_snapshot, snapshot, NULL));
    run->snapshot = snapshot;
}

struct snapshot *current_snapshot(void)
{
    struct run *run = evaluation.run;
    struct query_error error;
    pthread_mutex_lock(&run->lock);
    bool opened = protect(open_snapshot, run, &error);
    pthread_mutex_unlock(&run->lock);
    if (!opened)
        raise_again(&error);
    return run->snapshot;
}

enum view current_view(void)
{
    return evaluation.run->session->options.view;
}

static bool may_read(const char *table)
{
    const struct session_options *options = &evaluation.run->session->options;
    return !options->may_read || options->may_read(options->host, table);
}

struct value *query_stored(const char *name)
{
    struct snapshot *snapshot = name[0] == '.' ? NULL : current_snapshot();
    for (size_t t = 0; snapshot && t < snapshot->table_count; t++) {
        if (strcmp(snapshot->table_names[t], name) != 0)
            continue;
        if (!may_read(name))
            raise_error("access", "you may not read the table %s", name);
        struct error err;
        struct stored_table *stored = snapshot->table(snapshot, t, &err);
        if (!stored)
            raise_failure("database", &err);
        struct value *table = value_wrap(VALUE_STORED, stored, evaluation.run->snapshot_hold);
        size_t keys = 0; /* A keyed table saved whole in a kdb+ root stays keyed. */
        while (!stored->partition_name && keys < stored->def->column_count &&
               stored->def->columns[keys].is_key)
            keys++;
        return keys ? table_key(loaded(table), keys) : table;
    }
    return NULL;
}

/* A detached table is a call that gives it, which prints and travels like any other. */
static struct value *stored_table_call(struct value *name, struct value *unused)
{
    (void)unused;
    return global_get(as_symbols(name, "a table's name")->count ? name->symbols[0] : SYMBOL_NULL);
}

static struct value *detached(symbol_id name)
{
    return value_wrap(VALUE_PROJECTION, NULL,
                      list_of(builtin_named(".Q.stored"), atom_symbol(name)));
}

struct value *stored_detach(struct value *value)
{
    return value->type == VALUE_STORED ? detached(symbol_of(value->stored->def->name)) : value;
}

struct value *stored_attach(struct value *value)
{
    if (value->type != VALUE_PROJECTION || value->parts->count != 2 ||
        value->parts->items[1]->type != -TYPE_SYMBOL ||
        function_bind(value->parts->items[0]) != builtin_named(".Q.stored"))
        return value;
    const char *name = symbol_text(value->parts->items[1]->symbols[0]);
    struct value *stored = query_stored(name);
    if (!stored)
        raise_error(name, "the table is not in the database");
    return stored;
}

struct value *stored_names(void)
{
    struct snapshot *snapshot = current_snapshot();
    struct value *names = vector_new(TYPE_SYMBOL, snapshot ? snapshot->table_count : 0);
    names->count = 0;
    for (size_t t = 0; snapshot && t < snapshot->table_count; t++)
        if (may_read(snapshot->table_names[t]))
            names->symbols[names->count++] = symbol_of(snapshot->table_names[t]);
    return names;
}

struct value *stored_by_name(void)
{
    struct value *names = stored_names(), *tables = list_new(names->count);
    for (int64_t t = 0; t < names->count; t++)
        list_set(tables, t, detached(names->symbols[t]));
    return dict_new(names, tables);
}

/* NULL unless it is a stored table that has partitions. */
static const struct stored_table *partitioned(const struct value *table)
{
    return table->type == VALUE_STORED && table->stored->partition_name ? table->stored : NULL;
}

struct value *stored_partitions(const char *column)
{
    struct value *names = stored_names(), *all = NULL;
    for (int64_t t = 0; t < names->count; t++) {
        const struct stored_table *stored =
            partitioned(query_stored(symbol_text(names->symbols[t])));
        if (!stored || (column && strcmp(stored->partition_name, column) != 0))
            continue;
        struct value *some =
            vector_from(stored->partition_type, stored->partition_values, stored->partition_count);
        all = all ? join(all, some) : some;
    }
    return all ? call1("asc", call1("distinct", all)) : NULL;
}

static struct value *partition_values(struct value *unused)
{
    (void)unused;
    struct value *all = stored_partitions(NULL);
    return all ? all : list_new(0);
}

static struct value *partitioned_names(struct value *unused)
{
    (void)unused;
    struct value *names = stored_names();
    int64_t count = 0;
    for (int64_t t = 0; t < names->count; t++)
        if (partitioned(query_stored(symbol_text(names->symbols[t]))))
            names->symbols[count++] = names->symbols[t];
    return value_slice(names, 0, count);
}

static struct value *storage_kind(struct value *table)
{
    return table->type == VALUE_STORED ? atom_boolean(partitioned(table)) : atom_long(0);
}

/* A function of a table and text that gives symbols. Python sends ["F", "T"] as the one text "FT".
 */
#define AS_SYMBOLS                                                           \
    "{[t;x]s:`$x;if[(10h=type x)and 1<count x;if[not count .gw.latest[t;s];" \
    "letters:distinct`$'x;if[count[letters]=count .gw.latest[t;letters];"    \
    "'x,\" is no symbol here, but each of its letters is; send a list of them as symbols\"]]];s}"

/* In these, a name that ends in _ is one that no column is likely to hide. */
BUILTINS(database_builtins) = {
    {".Q.bv", .rank = 1, .source = "{}"}, /* What a date lacks always reads as nulls. */
    {".Q.cn", .rank = 1, .flags = TAKES_STORED,
     .source = "{$[1b~.Q.qp x;0^?[x;();.Q.pf;(count;`i)].Q.pv;count x]}"},
    {".Q.ind", .rank = 2, .flags = TAKES_STORED,
     .source = "{if[not 1b~.Q.qp x;:x y];starts:0,sums .Q.cn x;"
               "rows:asc distinct y where y within 0,-1+last starts;"
               "parts:rows group starts bin rows;"
               "read:{[t;part;places]?[t;((=;.Q.pf;part);(in;`i;places));0b;()]}[x];"
               "((0#x),raze read'[.Q.pv key parts;value[parts]-starts key parts])rows?y}"},
    {".Q.pf", .rank = 1, .flags = NILADIC,
     .source = "{$[count .Q.pt;first cols first .Q.pt;`date]}"},
    {".Q.pn", .rank = 1, .flags = NILADIC, .source = "{.Q.pt!{.Q.cn get x}each .Q.pt}"},
    {".Q.pt", .unary = partitioned_names, .flags = NILADIC},
    {".Q.pv", .unary = partition_values, .flags = NILADIC},
    {".Q.PV", .unary = partition_values, .flags = NILADIC},
    {".Q.qp", .unary = storage_kind, .flags = TAKES_STORED},
    {".Q.stored", .binary = stored_table_call},
    /* What the clients of a kdb+tick gateway call. Python's strings do for symbols. */
    {"selectFunc", .rank = 4, .flags = SHADOWABLE,
     .source = "{[t;d1_;d2_;s_]t:$[type[t]in 10 -10h;`$t;t];s_:" AS_SYMBOLS "[t;s_];"
               "select from t where date within(d1_;d2_),sym in s_}"},
    {"getTradeData", .rank = 3, .flags = SHADOWABLE, .source = "{selectFunc[`trade;x;y;z]}"},
    {".gw.latest", .rank = 2, .flags = SHADOWABLE,
     .source =
         "{[t;s]t:$[type[t]in 10 -10h;`$t;t];s:()," AS_SYMBOLS "[t;s];"
         "rows:select from t where date=0Nd;"
         "days:date;while[(count days)and count s_:s except rows`sym;d_:last days;days:-1_days;"
         "rows,:cols[rows]xcols 0!select by sym from t where date=d_,sym in s_];"
         "rows(rows[`sym]?s)except count rows}"},
    {".gw.lastTrade", .rank = 1, .flags = SHADOWABLE, .source = "{.gw.latest[`trade;x]}"},
    {".gw.lastBBO", .rank = 1, .flags = SHADOWABLE, .source = "{.gw.latest[`bbo;x]}"},
    {".gw.tradeStats", .rank = 1, .flags = SHADOWABLE,
     .source = "{s_:" AS_SYMBOLS "[`trade;x];"
               "0!select n:count i,volume:sum size,vwap:size wavg price,open:first price,"
               "high:max price,low:min price,close:last price by sym from trade where sym in s_}"},
    {0},
};
