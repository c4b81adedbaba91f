/* ctl/engine/follow_tickd.c - a tickd, followed by position.
 *
 * Its rows are one run, whose mark is the last position heard and the rows held then. The rows
 * after a position always come in one order, so the rest of those held are simply passed over. */
#define XXH_INLINE_ALL
#include <inttypes.h>
#include <xxhash.h>

#include "base/control.h"
#include "base/log.h"
#include "ctl/engine/upstream_gaps.h"
#include "store/formats/ipc.h"

#define LOADED_SESSION 0 /* In place of a plant's id. */
#define FETCH_ROWS 500000

enum { MARK_POSITION, MARK_HELD };
enum { MARK_DONE };

struct replica {
    struct following following;
    struct upstream *upstream;
    struct placing placing;
    struct upstream_gaps *gaps;
};

static void tend(struct following *following)
{
    upstream_gaps_tend(((struct replica *)following)->gaps);
}

static struct placing *place(struct following *following, const struct update *update)
{
    struct replica *replica = (struct replica *)following;
    replica->placing.late = update_is_for(update, "late");
    return &replica->placing;
}

static void close_client(void *client)
{
    kdb_close(client);
}

static void free_publisher(void *publisher)
{
    publisher_free(publisher);
}

struct fetch {
    struct upstream *upstream;
    struct publisher *publisher;
    struct value **notice; /* Table, date, rows and id. */
    struct placing placing;
};

/* On a connection of its own, as the first has more of the journal on its way. */
static void fetch_loaded(void *context)
{
    struct fetch *fetch = context;
    struct value **notice = fetch->notice;
    struct error err;
    const struct upstream_options *options = fetch->upstream->options;
    struct kdb_client *client = kdb_connect_trusting(options->connect, options->authorities, &err);
    if (!client)
        raise_failure("close", &err);
    hold_new(close_client, client, NULL);
    size_t mark = pool_mark();
    for (int64_t first = 0; first < integer_at(notice[2], 0);
         first += FETCH_ROWS, pool_drain(mark)) {
        struct value *rows =
            kdb_call(client, list_of(string_from(".u.loadedRows"), notice[0], notice[3],
                                     atom_long(first), atom_long(FETCH_ROWS)));
        struct output *call = output_in_memory();
        ipc_encode(call, list_of(atom_symbol(symbol_of("upd")), notice[0], rows));
        const uint8_t *bytes = (const uint8_t *)call->start;
        upstream_begin(fetch->publisher);
        if (update_open(publisher_update(fetch->publisher), bytes, output_held(call)) &&
            upstream_check(fetch->upstream, fetch->publisher, bytes))
            publisher_add(fetch->publisher, &fetch->placing);
        upstream_commit(fetch->publisher);
    }
}

static void take_loaded(struct replica *replica, struct value **notice)
{
    struct upstream *upstream = replica->upstream;
    struct numbering *numbering =
        upstream_numbering(upstream, LOADED_SESSION, integer_at(notice[3], 0));
    if (numbering->mark[MARK_DONE])
        return;
    upstream_commit(upstream->publisher);
    struct fetch fetch = {upstream, publisher_new(upstream->link, upstream->feed, true), notice,
                          replica->placing};
    hold_new(free_publisher, fetch.publisher, NULL);
    fetch.placing.date = integer_at(notice[1], 0);
    fetch.placing.late = true;
    fetch.placing.numbering = numbering;
    fetch.placing.skipped = numbering->held;
    fetch.placing.wants = upstream->symbols ? upstream_wants : NULL;
    upstream_begin(fetch.publisher);
    struct query_error error;
    if (!protect(fetch_loaded, &fetch, &error)) {
        if (!g_str_has_prefix(error.text, "expired"))
            raise_again(&error);
        log_warning("upstream %s: a text load is missed: %s", upstream->options->name, error.text);
        publisher_gap(fetch.publisher, numbering, RANGE_LOST);
    }
    numbering->mark[MARK_DONE] = true;
    publisher_mark(fetch.publisher, numbering);
    upstream_commit(fetch.publisher);
}

static bool has_types(struct value **arguments, size_t count, const char *letters)
{
    for (size_t i = 0; i < count; i++)
        if (!letters[i] || arguments[i]->type != -(int)type_from_letter(letters[i]))
            return false;
    return !letters[count];
}

static void note_position(struct replica *replica, uint64_t position)
{
    struct numbering *numbering = replica->placing.numbering;
    numbering->mark[MARK_POSITION] = position;
    numbering->mark[MARK_HELD] = numbering->held - replica->placing.skipped;
    publisher_mark(replica->upstream->publisher, numbering);
}

/* Goes on from a position before which rows may be missing. */
static void skip_to(struct upstream *upstream, struct numbering *numbering, uint64_t position,
                    enum range_state reason)
{
    publisher_gap(upstream->publisher, numbering, reason);
    numbering->mark[MARK_POSITION] = position;
    numbering->mark[MARK_HELD] = numbering->held;
}

static void hear(struct following *following, const char *function, struct value **arguments,
                 size_t count)
{
    struct replica *replica = (struct replica *)following;
    struct upstream *upstream = replica->upstream;
    if (!strcmp(function, ".u.pos") && has_types(arguments, count, "j")) {
        note_position(replica, integer_at(arguments[0], 0));
    } else if (!strcmp(function, ".u.end") && has_types(arguments, count, "d")) {
        upstream_end_day(upstream, integer_at(arguments[0], 0));
    } else if (!strcmp(function, ".u.loaded") && has_types(arguments, count, "sdjj")) {
        take_loaded(replica, arguments);
    } else if (!strcmp(function, ".u.lost") && has_types(arguments, count, "jj")) {
        log_warning("upstream %s no longer has its positions %" PRId64 " to %" PRId64,
                    upstream->options->name, integer_at(arguments[0], 0),
                    integer_at(arguments[1], 0));
        struct numbering *numbering = replica->placing.numbering;
        skip_to(upstream, numbering, integer_at(arguments[1], 0),
                numbering->held ? RANGE_LOST : RANGE_JOINED);
        replica->placing.skipped = 0;
    } else if (!strcmp(function, ".u.cut") && count == 2 && arguments[1]->type == TYPE_CHAR) {
        raise_error("cut", "%.*s", (int)MIN(arguments[1]->count, 500), arguments[1]->chars);
    }
}

static bool is_followed(const struct upstream_options *options, const char *table)
{
    for (size_t i = 0; i < options->table_count; i++)
        if (strcmp(options->tables[i], table) == 0)
            return true;
    return !options->table_count;
}

static void adopt_schema(struct upstream *upstream)
{
    const struct schema *theirs = upstream->identity.schema;
    struct schema wanted = {.tables = scratch_new(theirs->table_count + 1, sizeof *wanted.tables)};
    const struct plant *plant = link_plant(upstream->link);
    for (size_t t = 0; t < theirs->table_count; t++)
        if (is_followed(upstream->options, theirs->tables[t].name) &&
            !plant_derives(plant, theirs->tables[t].name))
            wanted.tables[wanted.table_count++] = theirs->tables[t];
    struct error err;
    struct schema *next = schema_extend(plant->schema, &wanted, &err);
    bool ok = next, is_new = next && next->version != plant->schema->version;
    schema_free(next);
    if (is_new) {
        char *text = schema_format(&wanted);
        json_t *reply =
            control_call(plant->directory, "tickd",
                         json_pack("{ss ss}", "command", "reload", "schema", text), NULL, &err);
        ok = reply;
        json_decref(reply);
        g_free(text);
    }
    if (!ok)
        raise_error("schema", "%s; start a new directory with the upstream's --schema", err.text);
}

static void check_identity(const struct upstream *upstream)
{
    const struct plant *plant = link_plant(upstream->link);
    if (upstream->identity.id == plant->id)
        raise_error("loop", "it is this plant, or a copy of it");
    if (strcmp(upstream->identity.zone, plant->zone) != 0)
        raise_error("zone", "its times are of %s and ours of %s; give a new directory its zone",
                    upstream->identity.zone, plant->zone);
}

/* Another choice of tables or symbols numbers the rows anew, and goes on from the last position. */
static struct numbering *find_run(struct upstream *upstream, struct value *choice)
{
    struct value *bytes = ipc_to_bytes(choice);
    struct numbering *numbering =
        upstream_numbering(upstream, upstream->identity.id, XXH3_64bits(bytes->data, bytes->count));
    uint64_t last = 0;
    for (guint r = 0; r < upstream->runs->len; r++) {
        const struct run *run = &g_array_index(upstream->runs, struct run, r);
        if (load_u64(run->session) == upstream->identity.id)
            last = MAX(last, run->mark[MARK_POSITION]);
    }
    if (last > numbering->mark[MARK_POSITION]) {
        log_warning("upstream %s: other tables or symbols are chosen, whose earlier rows are a gap",
                    upstream->options->name);
        skip_to(upstream, numbering, last, RANGE_JOINED);
    }
    return numbering;
}

/* One that was restored from a backup uses its positions again, for other rows. */
static void check_for_restore(struct upstream *upstream, struct numbering *numbering)
{
    struct value *end = kdb_call(upstream->client, string_from(".u.position"));
    if (end->type != -TYPE_LONG || (uint64_t)end->longs[0] >= numbering->mark[MARK_POSITION])
        return;
    log_warning("upstream %s has gone back to position %" PRId64 ", so what it took since is a gap",
                upstream->options->name, end->longs[0]);
    skip_to(upstream, numbering, end->longs[0], RANGE_LOST);
    for (guint r = 0; r < upstream->runs->len; r++) {
        const uint8_t *session = g_array_index(upstream->runs, struct run, r).session;
        struct numbering *each =
            upstream_numbering(upstream, load_u64(session), load_u64(session + 8));
        if (load_u64(session) == upstream->identity.id && each != numbering) {
            each->mark[MARK_POSITION] = 0;
            publisher_mark(upstream->publisher, each);
        }
    }
}

void follow_tickd(struct upstream *upstream)
{
    check_identity(upstream);
    adopt_schema(upstream);
    struct value *tables = upstream_tables(upstream), *symbols = upstream_symbols(upstream);
    struct numbering *numbering = find_run(upstream, list_of(tables, symbols));
    check_for_restore(upstream, numbering);
    struct replica replica = {{place, hear, upstream->options->is_relay ? NULL : tend},
                              upstream,
                              {.date = NULL_INT,
                               .keeps_recv_time = true,
                               .is_relayed = upstream->options->is_relay,
                               .skipped = numbering->held - numbering->mark[MARK_HELD],
                               .numbering = numbering,
                               .context = upstream},
                              upstream_gaps_begin(upstream)};
    /* A new relay has no use for history. */
    int64_t from = (int64_t)numbering->mark[MARK_POSITION]
                       ?: upstream->options->is_relay ? NULL_LONG
                                                      : 0;
    struct value *start = kdb_call(
        upstream->client, list_of(string_from(".u.follow"), tables, symbols, atom_long(from)));
    if (start->type != -TYPE_LONG)
        raise_error("type", "it answers .u.follow with a %s", value_kind(start));
    upstream_begin(upstream->publisher);
    note_position(&replica, integer_at(start, 0));
    upstream_listen(upstream, &replica.following);
}
