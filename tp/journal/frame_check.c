#include "tp/journal/frame_check.h"

#include "tp/ledger/kept.h"
#include "tp/ledger/ledger.h"

#define SEQ_MOST (UINT64_C(1) << 63)

/* `room` is the bytes from the cell's row to the end of its record. */
ALWAYS_INLINE bool symbol_is_sound(uint64_t cell, size_t room)
{
    return LIKELY(!cell_is_long_symbol(cell)) ||
           (cell_count(cell) && cell_offset(cell) + cell_count(cell) <= room);
}

static bool list_is_sound(const uint8_t *row, uint64_t cell, size_t room)
{
    enum type type = cell_type(cell);
    size_t count = cell_count(cell), offset = cell_offset(cell);
    if (!count)
        return type == TYPE_ANY || type_is_simple(type);
    if (!type_is_simple(type) ||
        offset + count * cell_width(&(struct column_def){.type = type}) > room)
        return false;
    for (size_t i = 0; type == TYPE_SYMBOL && i < count; i++)
        if (!symbol_is_sound(load_u64(row + offset + i * sizeof cell), room))
            return false;
    return true;
}

static bool cells_are_sound(const struct row_block *block, bool is_list, size_t offset,
                            const uint8_t *end)
{
    const uint8_t *row = block->rows;
    for (size_t left = block->count; left; left--, row += block->stride) {
        uint64_t cell = load_u64(row + offset);
        if (!(is_list ? list_is_sound(row, cell, end - row) : symbol_is_sound(cell, end - row)))
            return false;
    }
    return true;
}

static bool rows_are_sound(const struct record *record, const struct schema *schema)
{
    struct row_block block = record_block(record);
    size_t size = sizeof(struct rows_record) + block.word_count * sizeof *block.columns +
                  (size_t)block.count * block.stride;
    if (!block.word_count || block.word_count > COLUMN_SET_WORDS || size > record->size ||
        block.table >= SCHEMA_TABLES_MAX || (*block.columns & 3) != 3 ||
        block.date < CALENDAR_DATE_MIN || block.date > CALENDAR_DATE_MAX)
        return false;
    if (!schema)
        return true;
    if (block.table >= schema->table_count)
        return false;
    const struct table_def *table = &schema->tables[block.table];
    size_t offset = 0;
    for (size_t w = 0; w < block.word_count; w++) {
        for (uint64_t bits = block.columns[w]; bits; bits &= bits - 1) {
            size_t c = w * 64 + __builtin_ctzll(bits);
            if (c >= table->column_count)
                return false;
            const struct column_def *column = &table->columns[c];
            size_t next = offset + cell_width(column);
            if (next > block.stride || ((column->is_list || column->type == TYPE_SYMBOL) &&
                                        !cells_are_sound(&block, column->is_list, offset,
                                                         (const uint8_t *)record_next(record))))
                return false;
            offset = next;
        }
    }
    return offset == block.stride;
}

static bool span_is_sound(const struct span_record *span)
{
    return span->record.detail < RANGE_STATES && span->skipped < RANGE_STATES && span->run &&
           span->from && span->to < SEQ_MOST && span->from <= span->to + 1;
}

static bool record_is_sound(const struct record *record, const struct schema *schema)
{
    size_t size = record->size;
    bool is_a_feeds = record->subject < FEEDS_MAX;
    switch ((enum record_kind)record->kind) {
    case RECORD_ROWS:
    case RECORD_RELAYED:
        return size >= sizeof(struct rows_record) && rows_are_sound(record, schema);
    case RECORD_SPAN:
        return is_a_feeds && size >= sizeof(struct span_record) &&
               span_is_sound((const struct span_record *)record);
    case RECORD_COUNTS:
        return is_a_feeds && size >= sizeof(struct counts_record);
    case RECORD_MARK:
        return is_a_feeds && size >= sizeof(struct mark_record);
    case RECORD_KEPT:
        return is_a_feeds && size >= sizeof(struct kept_record);
    case RECORD_RAW:
        return is_a_feeds && size >= sizeof(struct raw_record) &&
               ((const struct raw_record *)record)->length <= size - sizeof(struct raw_record);
    case RECORD_PACKET:
        return is_a_feeds && size >= sizeof(struct packet_record) &&
               ((const struct packet_record *)record)->length <=
                   size - sizeof(struct packet_record);
    case RECORD_QUEUED:
        return size >= sizeof(struct queued_record);
    case RECORD_NOTICE:
        return size >= sizeof(struct notice_record) && record->subject < SCHEMA_TABLES_MAX;
    case RECORD_END:
        break;
    }
    return true;
}

bool frame_is_sound(const struct frame *frame, const struct schema *schema)
{
    if (frame->schema_version > schema->version)
        schema = NULL;
    size_t room = frame->size - sizeof *frame - sizeof(struct record);
    FOR_EACH_RECORD (record, frame) {
        if (!record->size || record->size % 8 || record->size > room ||
            !record_is_sound(record, schema))
            return false;
        room -= record->size;
    }
    return true;
}
