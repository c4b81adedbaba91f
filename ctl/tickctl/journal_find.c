/* ctl/tickctl/journal_find.c - tickctl journal find: rows, and the packets that brought them.
 *
 * A packet can be held back, so its rows need not follow it in the journal. One walk finds the
 * rows, and a second the messages that have their times. */
#include <glib.h>
#include <inttypes.h>

#include "ctl/tickctl/command.h"
#include "ctl/tickctl/journal_dump.h"
#include "ctl/tickctl/journal_trace.h"
#include "ctl/tickctl/report.h"
#include "dataplane/intake/lineage.h"

#define ROWS_DEFAULT 20
#define ROWS_MAX 10000
#define COPIES_MAX 64

struct found_row {
    int64_t time, seq, recv_time; /* The last two may be null. */
    char *symbol;
    uint64_t feeds[FEEDS_MAX / 64]; /* Those that its frame counts messages of. */
    size_t ordinal; /* How many rows before it have the same table, time, number and symbol. */
    uint64_t last_packet; /* In which that many of its messages have been passed. */
    size_t passed;
    int table;
    json_t *report;
    json_t *sure, *likely; /* Packets with its number or symbol, and those with only its time. */
};

struct search {
    const struct plant *plant;
    const struct trace_options *options;
    struct time_range range;
    int table; /* -1 for any. */
    size_t limit;
    bool has_more;
    GArray *rows;
    struct lineage *lineage;
    uint64_t packet_count;
};

static void clear_row(void *pointer)
{
    struct found_row *row = pointer;
    g_free(row->symbol);
    json_decref(row->report);
    json_decref(row->sure);
    json_decref(row->likely);
}

/* Null if the block has no such column of whole numbers or times. */
static int64_t number_in(const struct table_def *table, const struct row_block *block,
                         const uint8_t *row, const char *name)
{
    for (size_t c = 0; c < MIN(table->column_count, block->word_count * 64); c++) {
        const struct column_def *column = &table->columns[c];
        if (!(block->columns[c / 64] >> c % 64 & 1))
            continue;
        enum type storage = column->is_list ? TYPE_ANY : type_info[column->type].storage;
        if (strcmp(column->name, name) == 0)
            return storage == TYPE_LONG  ? load_i64(row)
                   : storage == TYPE_INT ? load_i32(row)
                                         : NULL_LONG;
        row += cell_width(column);
    }
    return NULL_LONG;
}

static void consider_row(struct search *search, uint64_t position, const struct frame *frame,
                         const struct row_block *block, size_t index, int64_t time)
{
    const struct trace_options *options = search->options;
    const struct table_def *table = &search->plant->schema->tables[block->table];
    const uint8_t *row = block->rows + index * block->stride;
    size_t length;
    const char *symbol = cell_symbol_text(row, row + ROW_SYM_OFFSET, &length);
    if ((options->symbol &&
         (length != strlen(options->symbol) || memcmp(symbol, options->symbol, length) != 0)) ||
        (options->seq && number_in(table, block, row, "seq") != (int64_t)options->seq))
        return;
    if ((search->has_more = search->rows->len == search->limit))
        return;
    struct found_row found = {
        .time = time,
        .table = block->table,
        .seq = number_in(table, block, row, "seq"),
        .recv_time = number_in(table, block, row, RECV_TIME_NAME),
        .symbol = g_strndup(symbol, length),
        .report = json_pack("{ss ss sI so}", "table", table->name, "date",
                            date_format(block->date, '-').text, "position", (json_int_t)position,
                            "values", journal_row_values(table, block, index)),
        .sure = json_array(),
        .likely = json_array(),
    };
    FOR_EACH_RECORD (record, frame)
        if (record->kind == RECORD_COUNTS && record->subject < FEEDS_MAX)
            found.feeds[record->subject / 64] |= UINT64_C(1) << record->subject % 64;
    for (size_t r = 0; r < search->rows->len; r++) {
        const struct found_row *other = &g_array_index(search->rows, struct found_row, r);
        found.ordinal += other->time == time && other->seq == found.seq &&
                         other->table == found.table && strcmp(other->symbol, found.symbol) == 0;
    }
    g_array_append_val(search->rows, found);
}

static enum walk_step find_rows(void *context, uint64_t position, const struct frame *frame,
                                struct error *err)
{
    (void)err;
    struct search *search = context;
    const struct schema *schema = search->plant->schema;
    if (frame->kind == FRAME_DATA && frame->schema_version > schema->version)
        return WALK_DONE; /* It was written after this command began. */
    FOR_EACH_RECORD (record, frame) {
        if (record->kind != RECORD_ROWS || (search->table >= 0 && record->subject != search->table))
            continue;
        struct row_block block = record_block(record);
        struct trading_day day = {0};
        if (schema->tables[block.table].columns[COLUMN_TIME].type != TYPE_TIMESTAMP &&
            !calendar_day_of(search->plant->calendar, block.date, &day))
            continue;
        for (size_t r = 0; r < block.count && !search->has_more; r++) {
            int64_t time;
            if (!__builtin_add_overflow(day.origin, load_i64(block.rows + r * block.stride),
                                        &time) &&
                range_has(search->range, time))
                consider_row(search, position, frame, &block, r, time);
        }
    }
    return search->has_more ? WALK_DONE : WALK_ON;
}

/* A short symbol's letters turn up anywhere, but not before their padding or after their length. */
static bool names_symbol(const struct kept_message *message, const char *symbol, bool is_native)
{
    g_autofree char *sent = is_native ? g_strdup_printf("%c%s", (int)strlen(symbol), symbol)
                                      : g_strdup_printf("%-5s", symbol);
    return memmem(message->bytes, message->size, sent, strlen(sent));
}

/* In `native` a column `seq` is the sender's own, and no number of a message. */
static void consider_message(const struct search *search, struct found_row *row, uint64_t position,
                             const struct packet_record *packet, const struct kept_message *message)
{
    uint16_t feed = packet->record.subject;
    if (!(row->feeds[feed / 64] >> feed % 64 & 1))
        return;
    bool is_native = strcmp(search->plant->feeds[feed].protocol, native_protocol.name) == 0;
    if (!is_native && row->seq > 0 && message->seq && (uint64_t)row->seq != message->seq)
        return;
    bool names_it = names_symbol(message, row->symbol, is_native);
    json_t *list = names_it ? row->sure : row->likely;
    /* Like rows of one packet are of its like messages, in order. */
    uint64_t place = 2 * search->packet_count + names_it;
    if (row->last_packet > place || (row->last_packet == place && ++row->passed > row->ordinal))
        return;
    if (row->last_packet == place)
        json_array_remove(list, json_array_size(list) - 1);
    else
        row->passed = 0;
    row->last_packet = place;
    json_auto_t *report = journal_packet(search->plant, packet);
    json_object_update_new(
        report, json_pack("{sI sI sI sb}", "position", (json_int_t)position, "message",
                          (json_int_t)message->index + 1, "seq", (json_int_t)message->seq, "stored",
                          row->recv_time == NULL_LONG || row->recv_time == packet->time));
    if (json_array_size(list) < COPIES_MAX)
        json_array_append(list, report);
}

static enum walk_step find_packets(void *context, uint64_t position, const struct frame *frame,
                                   struct error *err)
{
    (void)err;
    struct search *search = context;
    FOR_EACH_RECORD (record, frame) {
        if (record->kind != RECORD_PACKET)
            continue;
        const struct packet_record *packet = (const struct packet_record *)record;
        lineage_open(search->lineage, packet);
        search->packet_count++;
        for (struct kept_message message; lineage_next(search->lineage, &message);)
            for (size_t r = 0; range_has(search->range, message.time) && r < search->rows->len; r++)
                if (g_array_index(search->rows, struct found_row, r).time == message.time)
                    consider_message(search, &g_array_index(search->rows, struct found_row, r),
                                     position, packet, &message);
    }
    return WALK_ON;
}

/* Of those that arrived when the row says, the first is the one that was stored. */
static json_t *finish_report(const struct found_row *row)
{
    json_t *packets = json_array_size(row->sure) ? row->sure : row->likely;
    bool has_first = false;
    for (size_t p = 0; p < json_array_size(packets); p++) {
        json_t *packet = json_array_get(packets, p);
        bool is_first = !has_first && json_is_true(json_object_get(packet, "stored"));
        json_object_set_new(packet, "stored", json_boolean(is_first));
        has_first |= is_first;
    }
    json_object_set(row->report, "packets", packets);
    return row->report;
}

static void print_row(const json_t *report)
{
    printf("%s %s ", report_text(report, "table").text, report_text(report, "date").text);
    json_dumpf(json_object_get(report, "values"), stdout, JSON_ENSURE_ASCII);
    const json_t *packets = json_object_get(report, "packets");
    printf("\n  at position %lld%s\n", json_integer_value(json_object_get(report, "position")),
           json_array_size(packets) ? "" : "; no raw packet is kept");
    for (size_t p = 0; p < json_array_size(packets); p++) {
        const json_t *packet = json_array_get(packets, p);
        printf("  %s feed %s, line %s: message %s of the packet from %s to %s at %sZ\n",
               json_is_true(json_object_get(packet, "stored")) ? "stored from" : "also on    ",
               report_text(packet, "feed").text, report_text(packet, "line").text,
               report_count(packet, "message").text, report_text(packet, "from").text,
               report_text(packet, "to").text, report_text(packet, "time").text);
    }
}

static bool report_rows(const struct search *search, struct error *err)
{
    json_auto_t *reports = json_array();
    size_t traced = 0;
    for (size_t r = 0; r < search->rows->len; r++) {
        json_t *report = finish_report(&g_array_index(search->rows, struct found_row, r));
        traced += json_array_size(json_object_get(report, "packets")) > 0;
        json_array_append(reports, report);
        if (!search->options->json)
            print_row(report);
    }
    if (search->options->json)
        command_print_json(json_incref(reports));
    if (search->has_more)
        fprintf(stderr, "more rows match; narrow the search, or raise --count\n");
    return traced || error_set(err, "no packet was kept; set 'raw: true' on the feed, or load with "
                                    "--raw");
}

bool journal_find(struct journal_view *view, const struct trace_options *options, struct error *err)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct found_row));
    g_array_set_clear_func(rows, clear_row);
    struct search search = {
        .plant = view->plant,
        .options = options,
        .table = options->table ? schema_find_table(view->plant->schema, options->table) : -1,
        .limit = options->count ? MIN(options->count, ROWS_MAX) : ROWS_DEFAULT,
        .rows = rows,
    };
    if (options->table && search.table < 0)
        return error_set(err, "there is no table %s", options->table);
    if (!trace_range(view->plant, options, &search.range, err) ||
        !journal_walk(view, (struct journal_walk){options->from, "searched", find_rows, &search},
                      err))
        return false;
    if (!rows->len)
        return error_set(err,
                         "no row in the journal matches; a time of day is on --date, or else on "
                         "the newest date, and one with a date is UTC");
    search.range = (struct time_range){INT64_MAX, INT64_MIN};
    for (size_t r = 0; r < rows->len; r++) {
        int64_t time = g_array_index(rows, struct found_row, r).time;
        search.range =
            (struct time_range){MIN(search.range.begin, time), MAX(search.range.end, time + 1)};
    }
    search.lineage = lineage_new(view->plant);
    bool ok = journal_walk(
        view, (struct journal_walk){options->from, "traced", find_packets, &search}, err);
    lineage_free(search.lineage);
    return ok && report_rows(&search, err);
}
