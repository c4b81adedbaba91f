#include "ctl/engine/upstream_gaps.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/formats/ipc.h"

#define GAPS_SESSION 1 /* In place of a plant's id. */
#define QUERY \
    "exec (sym;run;fromSeq;toSeq;time;endTime;reason) from select from gaps where date>0Nd"
#define TYPES "sjjjpps"
#define PAUSE_MAX_NS (10 * NS_PER_SECOND)
#define NUMBER_MAX (INT64_C(1) << 62)

enum { FEED, RUN, FROM, TO, TIME, END_TIME, REASON, COLUMNS };

static void end(void *context)
{
    struct upstream_gaps *gaps = context;
    if (gaps->client)
        kdb_close(gaps->client);
    g_ptr_array_unref(gaps->numberings);
    g_free(gaps);
}

struct upstream_gaps *upstream_gaps_begin(struct upstream *upstream)
{
    struct upstream_gaps *gaps = g_new(struct upstream_gaps, 1);
    *gaps = (struct upstream_gaps){upstream, .numberings = g_ptr_array_new()};
    hold_new(end, gaps, NULL);
    for (guint r = 0; r < upstream->runs->len; r++) {
        const uint8_t *session = g_array_index(upstream->runs, struct run, r).session;
        if (load_u64(session) == GAPS_SESSION)
            g_ptr_array_add(gaps->numberings,
                            upstream_numbering(upstream, GAPS_SESSION, load_u64(session + 8)));
    }
    return gaps;
}

static void copy_gap(struct upstream_gaps *gaps, struct value **columns, int64_t row)
{
    struct upstream *upstream = gaps->upstream;
    int64_t from = columns[FROM]->longs[row], to = columns[TO]->longs[row];
    if (from < 1 || to < from || to >= NUMBER_MAX - 1)
        return;
    const char *feed = symbol_text(columns[FEED]->symbols[row]);
    struct numbering *numbering = upstream_numbering(
        upstream, GAPS_SESSION,
        XXH3_64bits_withSeed(feed, strlen(feed), upstream->identity.id + columns[RUN]->longs[row]));
    if (!numbering->held)
        g_ptr_array_add(gaps->numberings, numbering);
    enum range_state reason = RANGE_LOST;
    for (enum range_state state = 0; state < RANGE_UNUSED; state++)
        if (state != RANGE_HELD &&
            !strcmp(range_state_names[state], symbol_text(columns[REASON]->symbols[row])))
            reason = state;
    /* The messages on either side give a gap its times. Another gap may be there instead. */
    const int64_t *froms = columns[FROM]->longs, *tos = columns[TO]->longs;
    int64_t time = columns[TIME]->longs[row], end_time = columns[END_TIME]->longs[row];
    if (from > 1 && !(row && tos[row - 1] == from - 1))
        publisher_note(upstream->publisher, numbering, RANGE_HELD, from - 1, from - 1, time);
    publisher_note(upstream->publisher, numbering, reason, from, to, time);
    if (end_time != NULL_LONG && !(row + 1 < columns[FROM]->count && froms[row + 1] == to + 1))
        publisher_note(upstream->publisher, numbering, RANGE_HELD, to + 1, to + 1, end_time);
}

static void ask(void *context)
{
    struct upstream_gaps *gaps = context;
    const struct upstream_options *options = gaps->upstream->options;
    struct error err;
    if (!gaps->client &&
        !(gaps->client = kdb_connect_trusting(options->connect, options->authorities, &err)))
        raise_failure("close", &err);
    struct value *reply = kdb_call(gaps->client, string_from(QUERY)), **columns = reply->items;
    bool is_list = reply->type == TYPE_ANY && reply->count == COLUMNS;
    for (size_t c = 0; is_list && c < COLUMNS; c++)
        is_list = columns[c]->count == columns[0]->count &&
                  (!columns[c]->count || columns[c]->type == (int)type_from_letter(TYPES[c]));
    if (!is_list)
        raise_error("type", "it answers with a %s", value_kind(reply));
    struct value *bytes = ipc_to_bytes(reply);
    uint64_t hash = XXH3_64bits(bytes->data, bytes->count);
    if (hash == (gaps->is_caught_up ? gaps->settled : gaps->copied))
        return;
    for (guint n = 0; gaps->is_caught_up && n < gaps->numberings->len; n++) {
        struct numbering *numbering = gaps->numberings->pdata[n];
        publisher_note(gaps->upstream->publisher, numbering, RANGE_UNUSED, 1, numbering->held,
                       NULL_LONG);
    }
    for (int64_t row = 0; row < columns[0]->count; row++)
        copy_gap(gaps, columns, row);
    gaps->copied = hash;
    gaps->settled = gaps->is_caught_up ? hash : 0;
}

void upstream_gaps_tend(struct upstream_gaps *gaps)
{
    int64_t began = clock_steady_ns();
    if (began < gaps->due_ns)
        return;
    gaps->is_caught_up = !kdb_has_input(gaps->upstream->client, 0);
    struct query_error error;
    bool ok = protect(ask, gaps, &error);
    if (!ok && !gaps->has_failed)
        log_warning("upstream %s: its own gaps cannot be read, so are not shown here: %s",
                    gaps->upstream->options->name, error.text);
    gaps->has_failed = !ok;
    if (!ok)
        g_clear_pointer(&gaps->client, kdb_close);
    /* A storm of gaps must not take most of either plant's time, nor one slow answer leave gaps
     * showing for minutes after they were filled. */
    int64_t now = clock_steady_ns();
    gaps->due_ns =
        now + (ok ? CLAMP(20 * (now - began), NS_PER_SECOND, PAUSE_MAX_NS) : PAUSE_MAX_NS);
}
