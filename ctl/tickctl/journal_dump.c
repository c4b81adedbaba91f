#include "ctl/tickctl/journal_dump.h"

#include <glib.h>
#include <inttypes.h>

#include "base/json_values.h"
#include "ctl/status.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/report.h"
#include "dataplane/intake/lineage.h"
#include "store/formats/atom_text.h"
#include "tp/ledger/kept.h"

static json_t *hex_of(const uint8_t *bytes, size_t length)
{
    g_autoptr(GString) hex = g_string_sized_new(2 * length);
    for (size_t i = 0; i < length; i++)
        g_string_append_printf(hex, "%02x", bytes[i]);
    return json_string(hex->str);
}

static json_t *atom_of(const uint8_t *row, const uint8_t *at, enum type type)
{
    char text[ATOM_TEXT_MAX];
    size_t length;
    if (type != TYPE_SYMBOL)
        return json_of_bytes(text, atom_text_data(text, type, at) - text);
    const char *symbol = cell_symbol_text(row, at, &length);
    return json_of_bytes(symbol, length);
}

static json_t *list_of(const uint8_t *row, uint64_t cell)
{
    enum type type = cell_type(cell);
    const uint8_t *items = row + cell_offset(cell);
    if (type == TYPE_CHAR)
        return json_of_bytes(items, cell_count(cell));
    json_t *list = json_array();
    for (size_t i = 0; i < cell_count(cell); i++)
        json_array_append_new(
            list,
            atom_of(row, items + i * (type == TYPE_SYMBOL ? sizeof cell : type_width(type)), type));
    return list;
}

json_t *journal_row_values(const struct table_def *table, const struct row_block *block,
                           size_t index)
{
    const uint8_t *row = block->rows + index * block->stride, *at = row;
    json_t *values = json_object();
    for (size_t c = 0; c < MIN(table->column_count, block->word_count * 64); c++) {
        const struct column_def *column = &table->columns[c];
        if (!(block->columns[c / 64] >> c % 64 & 1))
            continue;
        json_object_set_new(values, column->name,
                            column->is_list ? list_of(row, load_u64(at))
                                            : atom_of(row, at, column->type));
        at += cell_width(column);
    }
    return values;
}

static json_t *values_of(const struct table_def *table, const struct row_block *block)
{
    json_t *rows = json_array();
    for (size_t r = 0; r < block->count; r++)
        json_array_append_new(rows, journal_row_values(table, block, r));
    return rows;
}

static json_t *describe_rows(const struct plant *plant, const struct record *record, bool with_rows)
{
    struct row_block block = record_block(record);
    const struct table_def *table = &plant->schema->tables[block.table];
    return json_pack("{ss ss ss si sb so*}", "record", "rows", "table", table->name, "date",
                     date_format(block.date, '-').text, "count", block.count, "late", block.late,
                     "values", with_rows ? values_of(table, &block) : NULL);
}

static json_t *about_feed(const struct plant *plant, const char *kind, const struct record *record,
                          uint8_t line)
{
    static const char *const others[] = {"recovery", "several", "load"};
    return json_pack(
        "{ss ss so}", "record", kind, "feed",
        record->subject < plant->feed_count ? plant->feeds[record->subject].name : "?", "line",
        line >= LINE_RECOVERY ? json_string(others[line - LINE_RECOVERY]) : json_integer(line));
}

static json_t *describe_span(const struct plant *plant, const struct span_record *span)
{
    json_t *report = about_feed(plant, "span", &span->record, span->line);
    json_object_update_new(report,
                           json_pack("{si so sI sI ss}", "run", span->run, "session",
                                     hex_of(span->session, SESSION_SIZE), "fromSeq",
                                     BIG(span->from), "toSeq", BIG(span->to), "state",
                                     range_state_names[span->record.detail % RANGE_STATES]));
    return report;
}

static json_t *describe_counts(const struct plant *plant, const struct counts_record *counts)
{
    json_t *report = about_feed(plant, "counts", &counts->record, counts->record.detail);
    json_object_set_new(report, "date", json_string(date_format(counts->date, '-').text));
    for (size_t i = 0; i < (counts->record.size - sizeof *counts) / sizeof *counts->entries; i++)
        if (counts->entries[i].count < COUNT_KINDS)
            json_object_set_new(report, count_info[counts->entries[i].count].name,
                                json_integer(counts->entries[i].amount));
    return report;
}

static json_t *describe_raw(const struct plant *plant, const struct raw_record *raw)
{
    json_t *report = about_feed(plant, "raw", &raw->record, raw->line);
    json_object_update_new(report, json_pack("{ss ss si so}", "reason",
                                             count_info[raw->record.detail % COUNT_KINDS].name,
                                             "time", show_instant(raw->time).text, "link",
                                             raw->link, "bytes", hex_of(raw->bytes, raw->length)));
    return report;
}

json_t *journal_packet(const struct plant *plant, const struct packet_record *record)
{
    uint8_t line = record->record.detail;
    json_t *report = about_feed(plant, "packet", &record->record, line);
    if (line < LINES_MAX)
        json_object_set_new(report, "line", json_sprintf("%c", 'A' + line));
    struct packet packet = lineage_packet(record);
    struct datagram datagram = {0};
    packet_parse(&packet, &datagram);
    struct endpoint_text from = endpoint_format((struct endpoint){datagram.from, 0});
    *strchr(from.text, ':') = 0;
    json_object_update_new(
        report, json_pack("{ss ss ss si so}", "time", show_instant(record->time).text, "from",
                          from.text, "to", endpoint_format(datagram.to).text, "link", record->link,
                          "bytes", hex_of(record->bytes, record->length)));
    return report;
}

static json_t *describe_kept(const struct plant *plant, const struct kept_record *kept)
{
    uint16_t feed = kept->record.subject;
    return json_pack("{ss ss si sb si}", "record", "book", "feed",
                     feed < plant->feed_count ? plant->feeds[feed].name : "?", "set",
                     kept->record.detail, "clears", kept->flags & KEPT_CLEARS, "changes",
                     (int)((kept->record.size - sizeof *kept) / sizeof *kept->entries));
}

static json_t *describe(const struct plant *plant, const struct record *record, bool with_rows)
{
    switch (record->kind) {
    case RECORD_ROWS:
        return describe_rows(plant, record, with_rows);
    case RECORD_SPAN:
        return describe_span(plant, (const struct span_record *)record);
    case RECORD_COUNTS:
        return describe_counts(plant, (const struct counts_record *)record);
    case RECORD_RAW:
        return describe_raw(plant, (const struct raw_record *)record);
    case RECORD_PACKET:
        return journal_packet(plant, (const struct packet_record *)record);
    case RECORD_KEPT:
        return describe_kept(plant, (const struct kept_record *)record);
    default:
        return json_pack("{so si}", "record", json_sprintf("kind %d", record->kind), "bytes",
                         record->size);
    }
}

static void print_record(json_t *record)
{
    printf("  %-6s", report_text(record, "record").text);
    const char *key;
    json_t *value, *rows = json_object_get(record, "values");
    json_object_foreach(record, key, value)
    {
        if (value == rows || strcmp(key, "record") == 0)
            continue;
        printf(" %s=", key);
        if (json_is_string(value)) /* Names and numbers of our own. */
            fputs(json_string_value(value), stdout);
        else
            json_dumpf(value, stdout, JSON_ENCODE_ANY);
    }
    for (size_t r = 0; r < json_array_size(rows); r++) {
        fputs("\n    ", stdout);
        json_dumpf(json_array_get(rows, r), stdout, JSON_ENSURE_ASCII);
    }
    putchar('\n');
}

void journal_dump_frame(const struct plant *plant, uint64_t position, const struct frame *frame,
                        bool with_rows, bool json)
{
    const char *kind = frame->kind == FRAME_DATA   ? "data"
                       : frame->kind == FRAME_STOP ? "stop"
                                                   : "pad";
    struct shown time = show_instant(frame->kind == FRAME_PAD ? NULL_LONG : frame->time);
    json_auto_t *records = json_array();
    FOR_EACH_RECORD (record, frame)
        json_array_append_new(records, describe(plant, record, with_rows));
    if (json)
        return command_print_json(json_pack(
            "{sI ss si ss si sO}", "position", BIG(position), "kind", kind, "bytes", frame->size,
            "time", time.text, "schemaVersion", frame->schema_version, "records", records));
    printf("%" PRIu64 " %s, %u bytes, %s\n", position, kind, frame->size, time.text);
    for (size_t r = 0; r < json_array_size(records); r++)
        print_record(json_array_get(records, r));
}
