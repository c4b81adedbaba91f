#include "tp/publish/tplog_load.h"

#define XXH_INLINE_ALL
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "store/formats/text_layout.h"
#include "tp/live.h"
#include "tp/publish/publisher.h"
#include "tp/publish/tplog.h"
#include "tp/publish/tplog_overlap.h"

#define PROGRESS_EVERY 4096

/* One table's rows in the log. A mark is the hash of its messages so far, and their rows. */
struct strand {
    uint64_t mark[2], rows;
    uint8_t session[SESSION_SIZE];
    GArray *candidates;     /* The runs that begin as it does. */
    const struct run *same; /* The longest of them that it is known to continue. */
    int64_t first_time;
    int64_t time_min, time_max; /* Instants, of each message's first and last rows. */
    bool is_dated;              /* Some rows bring their own date. */
    struct column_set columns;  /* That any of its messages has. */
    struct error refusal;       /* The first, and where it was. */
    uint64_t refused_at;
    struct numbering numbering;
    struct placing placing;
};

struct load {
    const char *path;
    const struct tplog_options *options;
    struct tplog_report *report;
    int32_t date;
    struct publisher *publisher;
    const struct plant *plant;
    const struct ledger *ledger;
    const struct feed_ledger *feed;
    uint64_t messages; /* In the first reading, which the second keeps to. */
    struct log_overlap *overlap;
    uint32_t last_run;
    int64_t origin; /* Of `date`. */
    struct strand strands[SCHEMA_TABLES_MAX];
};

/* Gives COUNT_STORED with the update in hand, or else the message's fate. */
static enum count check(struct load *load, const uint8_t *message, size_t size, struct error *err)
{
    struct update *update = publisher_update(load->publisher);
    const char *only = load->options->table;
    if (!update_open(update, message, size))
        return COUNT_NO_ROW;
    if (only && (strlen(only) != update->table_name_length ||
                 memcmp(only, update->table_name, update->table_name_length) != 0))
        return COUNT_NO_TABLE;
    int table = update_table(update, load->plant->schema);
    if (table >= 0 && load->plant->derived[table].query)
        return COUNT_DERIVED;
    enum count fate = update_check(update, load->plant->schema, true, err);
    return fate == COUNT_STORED && !update->rows ? COUNT_NO_ROW : fate;
}

static void advance(struct strand *strand, const struct update *update, const uint8_t *message,
                    size_t size)
{
    strand->mark[0] = XXH3_64bits_withSeed(message, size, strand->mark[0]);
    strand->mark[1] += update->rows;
}

static int64_t instant_of(const struct load *load, size_t row, bool is_bare)
{
    int64_t time = wire_time(&publisher_update(load->publisher)->columns[COLUMN_TIME], row);
    return is_bare && time != NULL_LONG ? time + load->origin : time;
}

static void begin_strand(struct load *load, struct strand *strand, const uint8_t *message,
                         size_t size, bool is_bare)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(message, size, is_bare ? load->date : 0);
    memcpy(strand->session, &hash, SESSION_SIZE);
    strand->candidates = g_array_new(false, false, sizeof(struct run));
    for (size_t r = 0; r < load->feed->run_count; r++)
        if (memcmp(load->feed->runs[r].session, strand->session, SESSION_SIZE) == 0)
            g_array_append_val(strand->candidates, load->feed->runs[r]);

    strand->first_time = strand->time_min = strand->time_max = instant_of(load, 0, is_bare);
}

static bool survey_message(struct load *load, const struct tplog *log, const uint8_t *message,
                           size_t size, struct error *err)
{
    const struct update *update = publisher_update(load->publisher);
    enum count fate = check(load, message, size, err);
    if (fate == COUNT_UNKNOWN_TABLE)
        return error_set(err,
                         "%s has a table %.*s, which the schema lacks; give --schema with the "
                         "tickerplant's sym.q, or choose a table with --table",
                         load->path, (int)MIN(update->table_name_length, 100), update->table_name);
    if (count_info[fate].fate == FATE_IGNORED)
        return true;
    struct strand *strand = &load->strands[update->table];
    if (fate != COUNT_STORED) {
        error_format_prefix(err, "%s, byte %" PRIu64, load->path, tplog_offset(log));
        if (!strand->refused_at) {
            strand->refusal = *err;
            strand->refused_at = tplog_offset(log);
        }
        load->report->refusal = *load->report->refusal.text ? load->report->refusal : *err;
        return true;
    }
    bool is_bare = abs(update->columns[COLUMN_TIME].type) != TYPE_TIMESTAMP && !update->date.data;
    if (is_bare && load->date == NULL_INT)
        return error_set(err, "%s has times of day, and no date in its name; give --date",
                         load->path);
    if (!strand->candidates)
        begin_strand(load, strand, message, size, is_bare);
    advance(strand, update, message, size);
    strand->time_min = MIN(strand->time_min, instant_of(load, 0, is_bare));
    strand->time_max = MAX(strand->time_max, instant_of(load, update->rows - 1, is_bare));
    strand->is_dated |= update->date.data != NULL;
    for (size_t c = 0; c < update->def->column_count; c++)
        if (update->columns[c].data)
            column_set_add(&strand->columns, c);
    for (guint i = 0; i < strand->candidates->len; i++) {
        const struct run *run = &g_array_index(strand->candidates, struct run, i);
        if (memcmp(run->mark, strand->mark, sizeof run->mark) == 0)
            strand->same = run;
    }
    return true;
}

static bool store_message(struct load *load, const struct tplog *log, const uint8_t *message,
                          size_t size, struct error *err)
{
    (void)log;
    const struct update *update = publisher_update(load->publisher);
    enum count fate = check(load, message, size, err);
    if (fate != COUNT_STORED) {
        publisher_count(load->publisher, fate,
                        count_info[fate].fate == FATE_REJECTED ? message : NULL, size);
        return true;
    }
    struct strand *strand = &load->strands[update->table];
    advance(strand, update, message, size);
    if (strand->placing.skipped < update->rows)
        memcpy(strand->numbering.mark, strand->mark, sizeof strand->mark);
    publisher_add(load->publisher, &strand->placing);
    return true;
}

static bool note_message(struct load *load, const struct tplog *log, const uint8_t *message,
                         size_t size, struct error *err)
{
    (void)log;
    if (check(load, message, size, err) != COUNT_STORED)
        return true;
    const struct strand *strand = &load->strands[publisher_update(load->publisher)->table];
    if (strand->placing.is_held)
        publisher_add(load->publisher, &(struct placing){.date = load->date,
                                                         .keeps_recv_time = true,
                                                         .is_held = log_overlap_note,
                                                         .context = load->overlap});
    return true;
}

typedef bool message_taker(struct load *load, const struct tplog *log, const uint8_t *message,
                           size_t size, struct error *err);

static bool read_log(struct load *load, message_taker *take, struct error *err)
{
    bool is_survey = take == survey_message;
    struct tplog *log = tplog_open(load->path, err);
    bool ok = log;
    size_t size;
    uint64_t count = 0;
    for (const uint8_t *message; ok && (is_survey || count < load->messages) &&
                                 (message = tplog_next(log, &size, &load->report->cut));) {
        ok = take(load, log, message, size, err);
        if (++count % PROGRESS_EVERY)
            continue;
        if (load->options->progress)
            load->options->progress((!is_survey + tplog_progress(log)) / 2);
        ok = ok && (take != store_message || publisher_commit(load->publisher, err));
    }
    load->messages = count;
    tplog_close(log);
    return ok;
}

/* As for a capture: backfill if the date has later rows, unless these carry on from the latest. */
static bool is_backfill(const struct load *load, const struct strand *strand)
{
    struct trading_day day;
    if (!calendar_day_at(load->plant->calendar, strand->first_time, &day))
        return false;
    int64_t latest = ledger_time_max(load->ledger, day.date), ours = NULL_LONG;
    for (const struct strand *each = load->strands; each < load->strands + SCHEMA_TABLES_MAX;
         each++)
        ours = each->same ? MAX(ours, each->same->time_max) : ours;
    return strand->first_time < latest && ours < latest;
}

static bool check_fit(const struct load *load, struct error *err)
{
    const struct strand *first = NULL;
    for (const struct strand *each = load->strands; each < load->strands + SCHEMA_TABLES_MAX;
         each++)
        if (!each->candidates && each->refused_at &&
            (!first || each->refused_at < first->refused_at))
            first = each;
    if (first)
        *err = first->refusal;
    return !first;
}

static void plan(struct load *load)
{
    load->last_run = load->feed->run_count ? load->feed->runs[load->feed->run_count - 1].number : 0;
    for (size_t t = 0; t < load->plant->schema->table_count; t++) {
        struct strand *strand = &load->strands[t];
        /* A run that goes on past the log's end is of a fuller copy, if the rows bear that out.
         * They cannot for a keyed table, in which the older ones would replace the newer. */
        bool is_keyed = table_is_keyed(&load->plant->schema->tables[t]);
        for (guint i = 0; is_keyed && strand->candidates && i < strand->candidates->len; i++)
            if (g_array_index(strand->candidates, struct run, i).mark[1] > strand->mark[1])
                strand->same = &g_array_index(strand->candidates, struct run, i);
    }
    for (size_t t = 0; t < load->plant->schema->table_count; t++) {
        struct strand *strand = &load->strands[t];
        if (!strand->candidates)
            continue;
        numbering_begin(&strand->numbering, strand->same, strand->session, &load->last_run);
        strand->placing = (struct placing){
            load->date, is_backfill(load, strand), true,
            false,      strand->numbering.held,    .numbering = &strand->numbering};
        strand->rows = strand->mark[1];
        memset(strand->mark, 0, sizeof strand->mark);
    }
}

static bool survey(struct load *load, struct link *link, int feed, struct error *err)
{
    struct live_source *source = live_source_new(load->plant->directory);
    struct live *live = link_settle(link, err) ? live_acquire(source, err) : NULL;
    bool ok = live;
    if (live) {
        load->ledger = live->ledger;
        load->feed = &live->ledger->feeds[feed];
        if ((ok = read_log(load, survey_message, err) && check_fit(load, err)))
            plan(load);
        live_release(source, live);
    }
    live_source_free(source);
    return ok;
}

static int32_t date_at(const struct load *load, int64_t instant, int32_t unknown)
{
    struct trading_day day;
    return calendar_day_at(load->plant->calendar, instant, &day) ? day.date : unknown;
}

static bool needs_comparing(const struct load *load, size_t table)
{
    const struct strand *strand = &load->strands[table];
    if (!strand->candidates || table_is_keyed(&load->plant->schema->tables[table]) ||
        (strand->same && strand->placing.skipped == strand->rows))
        return false;
    int32_t first = date_at(load, strand->time_min, CALENDAR_DATE_MIN),
            last = date_at(load, strand->time_max, CALENDAR_DATE_MAX);
    if (load->date != NULL_INT) {
        first = MIN(first, load->date);
        last = MAX(last, load->date);
    }
    return strand->is_dated ? log_overlap_may_hold(load->overlap, table, INT32_MIN, INT32_MAX)
                            : log_overlap_may_hold(load->overlap, table, first, last);
}

/* A log that loses more than its run accounts for begins another, with a session of its own: those
 * numbers do not count the log's rows, so no later load may go by them. */
static bool settle(struct load *load, size_t table, struct error *err)
{
    struct strand *strand = &load->strands[table];
    uint64_t known = strand->placing.skipped, held;
    if (!log_overlap_find(load->overlap, table, strand->placing.late, load->options->equal_rows,
                          known, &held, err))
        return error_prefix(err, "%s", load->path);
    if (held <= known) {
        strand->placing.is_held = NULL;
        return true;
    }
    XXH128_hash_t session = XXH3_128bits_withSeed(strand->session, SESSION_SIZE, load->last_run);
    numbering_begin(&strand->numbering, NULL, &session, &load->last_run);
    strand->placing.skipped = 0;
    return true;
}

/* Reads the log once more, through a publisher that only turns its messages into rows. */
static bool compare(struct load *load, struct link *link, int feed, struct error *err)
{
    if (load->options->equal_rows == EQUAL_ROWS_KEEP)
        return true;
    if (!(load->overlap = log_overlap_new(load->plant->directory, load->plant->schema, err)))
        return false;
    bool is_needed = false;
    for (size_t t = 0; t < load->plant->schema->table_count; t++) {
        struct placing *placing = &load->strands[t].placing;
        placing->is_held = needs_comparing(load, t) ? log_overlap_is_held : NULL;
        placing->context = load->overlap;
        log_overlap_set_columns(load->overlap, t, &load->strands[t].columns);
        is_needed |= placing->is_held != NULL;
    }
    struct publisher *real = load->publisher;
    load->publisher = publisher_new(link, feed, true);
    publisher_mute(load->publisher);
    publisher_begin(load->publisher, NULL);
    bool ok = !is_needed || read_log(load, note_message, err);
    publisher_free(load->publisher);
    load->publisher = real;
    for (size_t t = 0; ok && t < load->plant->schema->table_count; t++)
        ok = settle(load, t, err);
    log_overlap_release(load->overlap);
    return ok;
}

/* TorQ's segmented tickerplant ends a name with the date and time, as 14 digits. */
static int32_t date_of_log(const char *path)
{
    int32_t date = date_in_file_name(path);
    size_t length = strlen(path);
    char digits[9] = "";
    if (date == NULL_INT && length >= 14 && strspn(path + length - 14, "0123456789") == 14)
        memcpy(digits, path + length - 14, 8);
    return *digits && !date_parse(digits, &date) ? NULL_INT : date;
}

bool tplog_load(struct link *link, const char *path, const struct tplog_options *options,
                struct tplog_report *report, struct error *err)
{
    *report = (struct tplog_report){0};
    struct stat info;
    if (strcmp(path, "-") == 0 || stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return error_set(err, "a tickerplant log is read twice, so %s must be a file", path);
    const struct plant *plant = link_plant(link);
    if (options->table && schema_find_table(plant->schema, options->table) < 0)
        return error_set(err, "the schema has no table %s", options->table);

    int feed = plant_find_feed(plant, FEED_TPLOG);
    struct load *load = g_new0(struct load, 1);
    load->path = path;
    load->options = options;
    load->report = report;
    load->date = options->date != NULL_INT ? options->date : date_of_log(path);
    load->publisher = publisher_new(link, feed, true);
    load->plant = publisher_begin(load->publisher, NULL);
    struct trading_day day;
    load->origin = calendar_day_of(load->plant->calendar, load->date, &day) ? day.origin : 0;
    bool ok = survey(load, link, feed, err) && compare(load, link, feed, err);
    if (ok && !(read_log(load, store_message, err) && publisher_commit(load->publisher, err) &&
                link_await_disk(link, publisher_ticket(load->publisher), NULL, err)))
        ok = error_prefix(err, "the load is unfinished, and running it again adds what is missing");
    report->tally = *publisher_tally(load->publisher);
    for (size_t t = 0; t < SCHEMA_TABLES_MAX; t++)
        g_clear_pointer(&load->strands[t].candidates, g_array_unref);
    log_overlap_free(load->overlap);
    publisher_free(load->publisher);
    g_free(load);
    return ok;
}
