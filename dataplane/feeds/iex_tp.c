#include "dataplane/feeds/iex_tp.h"

#include "dataplane/feeds/book_keeper.h"

enum { SWEEP = 0x80, EXTENDED_HOURS = 0x40, ODD_LOT = 0x20, EXEMPT = 0x10, CROSS = 0x08 };

struct __attribute__((packed)) directory {
    struct iex_head head;
    uint32_t round_lot;
    int64_t previous_close;
    uint8_t luld_tier;
};
enum { TEST_SECURITY = 0x80, ETP = 0x20 };

static void bind(struct decoder *decoder)
{
    struct iex_tables *tables = decoder->state;
    const struct schema *schema = decoder->schema;
    top_quote_bind(&tables->quotes, schema);
    binding_make(&tables->trades, schema, BUILTIN_TRADE,
                 FIELDS(TRADE_ex, TRADE_cond, TRADE_size, TRADE_price, TRADE_seq, TRADE_tradeId,
                        TRADE_tradeThroughExemptIndicator));
    binding_make(&tables->corrections, schema, BUILTIN_CORRECTION,
                 FIELDS(CORRECTION_ex, CORRECTION_action, CORRECTION_tradeId, CORRECTION_origPrice,
                        CORRECTION_origSize, CORRECTION_origCond, CORRECTION_seq));
    binding_make(&tables->depth, schema, BUILTIN_DEPTH, ALL_FIELDS);
    binding_make(&tables->orders, schema, BUILTIN_ORDERS,
                 FIELDS(ORDERS_ex, ORDERS_action, ORDERS_side, ORDERS_orderId, ORDERS_price,
                        ORDERS_size, ORDERS_tradeId, ORDERS_seq));
    binding_make(
        &tables->status, schema, BUILTIN_STATUS,
        FIELDS(STATUS_ex, STATUS_event, STATUS_code, STATUS_reason, STATUS_price, STATUS_seq));
    binding_make(&tables->directory, schema, BUILTIN_DIRECTORY,
                 FIELDS(DIRECTORY_ex, DIRECTORY_roundLot, DIRECTORY_prevClose, DIRECTORY_luldTier,
                        DIRECTORY_isTest, DIRECTORY_isEtp, DIRECTORY_seq));
}

static bool recognise(const uint8_t *payload, size_t size)
{
    const struct iex_header *header = (const struct iex_header *)payload;
    return size >= sizeof *header && header->version == 1 && header->protocol >= IEX_TOPS_1_5 &&
           header->protocol <= IEX_DEEP_PLUS;
}

static enum count open_packet(const uint8_t *payload, size_t size, struct envelope *envelope)
{
    const struct iex_header *header = (const struct iex_header *)payload;
    if (!recognise(payload, size))
        return COUNT_BAD_HEADER;
    *envelope = (struct envelope){
        .first_seq = header->first_seq,
        .count = header->count,
        .messages = payload + sizeof *header,
        .size = header->payload_size,
        .variant = header->protocol,
    };
    store_u64(envelope->session, header->session | (uint64_t)header->channel << 32);
    store_u64(envelope->session + 8, header->protocol);
    if (sizeof *header + header->payload_size > size)
        return COUNT_BAD_LENGTH;
    /* The day's last message is the system event C, of 10 bytes. */
    envelope->ends =
        envelope->size >= 12 && memcmp(envelope->messages + envelope->size - 12, "\n\0SC", 4) == 0;
    return COUNT_STORED;
}

static uint64_t number_if_alike(const uint8_t *model, const uint8_t *payload, size_t size)
{
    const struct iex_header *header = (const struct iex_header *)payload;
    /* A system event is shorter, and may end the session. */
    return size >= sizeof *header + 2 + sizeof(struct iex_head) &&
                   memcmp(payload, model, offsetof(struct iex_header, payload_size)) == 0 &&
                   header->count == 1 && header->payload_size == size - sizeof *header &&
                   load_u16(header + 1) == size - sizeof *header - 2
               ? header->first_seq
               : 0;
}

static bool stamp(struct decoder *decoder, const uint8_t *message, size_t size)
{
    int64_t instant = iex_instant(message, size);
    return instant != NULL_LONG && decoder_at(decoder, instant);
}

/* The tape's letters for the same conditions. */
static uint64_t sale_condition(uint8_t flags)
{
    static const uint8_t letters[][2] = {
        {SWEEP, 'F'}, {CROSS, 'X'}, {EXTENDED_HOURS, 'T'}, {ODD_LOT, 'I'}};
    uint64_t text = 0;
    for (size_t i = COUNT_OF(letters); i-- > 0;)
        text = flags & letters[i][0] ? text << 8 | letters[i][1] : text;
    return text;
}

enum count iex_trade(struct decoder *decoder, const uint8_t *message, size_t size, size_t at)
{
    const struct iex_tables *tables = decoder->state;
    struct row row;
    enum count fate =
        iex_row_begin(&row, decoder, &tables->trades, message, size, at + sizeof(struct iex_sale));
    if (UNLIKELY(fate != COUNT_STORED))
        return fate;
    const struct iex_sale *sale = (const struct iex_sale *)(message + at);
    row_char(&row, TRADE_ex, IEX_ON_THE_TAPE);
    row_symbol(&row, TRADE_cond, sale_condition(message[1]));
    row_integer(&row, TRADE_size, sale->size);
    row_decimal(&row, TRADE_price, sale->price, IEX_PRICE_SCALE);
    row_integer(&row, TRADE_seq, decoder->seq);
    row_integer(&row, TRADE_tradeId, sale->id);
    row_integer(&row, TRADE_tradeThroughExemptIndicator, !!(message[1] & EXEMPT));
    return row_end(&row, decoder);
}

static enum count decode_break(struct decoder *decoder, const uint8_t *message, size_t size)
{
    const struct iex_tables *tables = decoder->state;
    struct row row;
    enum count fate = iex_row_begin(&row, decoder, &tables->corrections, message, size,
                                    sizeof(struct iex_head) + sizeof(struct iex_sale));
    if (fate != COUNT_STORED)
        return fate;
    const struct iex_sale *sale = (const struct iex_sale *)(message + sizeof(struct iex_head));
    row_char(&row, CORRECTION_ex, IEX_ON_THE_TAPE);
    row_symbol(&row, CORRECTION_action, WORD("cancel"));
    row_integer(&row, CORRECTION_tradeId, sale->id);
    row_decimal(&row, CORRECTION_origPrice, sale->price, IEX_PRICE_SCALE);
    row_integer(&row, CORRECTION_origSize, sale->size);
    row_symbol(&row, CORRECTION_origCond, sale_condition(message[1]));
    row_integer(&row, CORRECTION_seq, decoder->seq);
    return row_end(&row, decoder);
}

static enum count decode_directory(struct decoder *decoder, const uint8_t *message, size_t size)
{
    const struct iex_tables *tables = decoder->state;
    const struct directory *entry = (const struct directory *)message;
    struct row row;
    enum count fate =
        iex_row_begin(&row, decoder, &tables->directory, message, size, sizeof *entry);
    if (fate != COUNT_STORED)
        return fate;
    row_char(&row, DIRECTORY_ex, IEX_ON_THE_TAPE);
    row_integer(&row, DIRECTORY_roundLot, entry->round_lot);
    row_decimal(&row, DIRECTORY_prevClose, entry->previous_close, IEX_PRICE_SCALE);
    row_char(&row, DIRECTORY_luldTier,
             entry->luld_tier && entry->luld_tier <= 9 ? '0' + entry->luld_tier : ' ');
    row_integer(&row, DIRECTORY_isTest, !!(entry->head.flags & TEST_SECURITY));
    row_integer(&row, DIRECTORY_isEtp, !!(entry->head.flags & ETP));
    row_integer(&row, DIRECTORY_seq, decoder->seq);
    return row_end(&row, decoder);
}

static uint64_t trading_event(uint8_t code)
{
    return code == 'H'   ? WORD("halt")
           : code == 'P' ? WORD("pause")
           : code == 'O' ? WORD("quoting")
           : code == 'T' ? WORD("resume")
                         : 0;
}

/* What follows the head is `more` bytes: a short-sale test's detail, a reason, or a price. */
static enum count decode_status(struct decoder *decoder, const uint8_t *message, size_t size,
                                uint64_t event, size_t more)
{
    const struct binding *binding = &((const struct iex_tables *)decoder->state)->status;
    const uint8_t type = message[0];
    struct row row;
    enum count fate = type == 'S' ? row_begin(&row, decoder, binding, 0)
                                  : iex_row_begin(&row, decoder, binding, message, size,
                                                  sizeof(struct iex_head) + more);
    if (fate != COUNT_STORED)
        return fate;
    row_blank(&row);
    row_char(&row, STATUS_ex, IEX_ON_THE_TAPE);
    row_symbol(&row, STATUS_event, type == 'H' ? trading_event(message[1]) : event);
    row_char(&row, STATUS_code, type == 'P' ? '0' + !!message[1] : message[1]);
    if (type == 'X')
        row_decimal(&row, STATUS_price, load_i64(message + sizeof(struct iex_head)),
                    IEX_PRICE_SCALE);
    else if (more)
        row_text(&row, STATUS_reason, message + sizeof(struct iex_head), more);
    row_integer(&row, STATUS_seq, decoder->seq);
    return row_end(&row, decoder);
}

enum count iex_decode_common(struct decoder *decoder, const uint8_t *message, size_t size)
{
    const struct iex_tables *tables = decoder->state;
    if (message[0] == 'T')
        return iex_trade(decoder, message, size, sizeof(struct iex_head));
    if (message[0] == 'B')
        return decode_break(decoder, message, size);
    if (message[0] == 'D')
        return tables->directory.bound ? decode_directory(decoder, message, size) : COUNT_NO_ROW;
    switch (tables->status.bound ? message[0] : 0) {
    case 'S':
        return decode_status(decoder, message, size, WORD("system"), 0);
    case 'H':
        return decode_status(decoder, message, size, 0, 4);
    case 'O':
        return decode_status(decoder, message, size, WORD("ophalt"), 0);
    case 'P':
        return decode_status(decoder, message, size, WORD("ssr"), 1);
    case 'E':
        return decode_status(decoder, message, size, WORD("auction"), 0);
    case 'X':
        return decode_status(decoder, message, size, WORD("official"), 8);
    default:
        return COUNT_NO_ROW;
    }
}

static enum count decode(struct decoder *decoder, const uint8_t *message, size_t size)
{
    uint16_t feed = decoder->envelope->variant;
    return UNLIKELY(!size)    ? COUNT_BAD_MESSAGE
           : feed < IEX_DEEP  ? iex_decode_tops(decoder, message, size)
           : feed == IEX_DEEP ? iex_decode_deep(decoder, message, size)
                              : iex_decode_deep_plus(decoder, message, size);
}

static void decode_alike(struct decoder *decoder, struct stretch *stretch)
{
    uint16_t feed = decoder->envelope->variant;
    (feed < IEX_DEEP    ? iex_tops_alike
     : feed == IEX_DEEP ? iex_deep_alike
                        : iex_deep_plus_alike)(decoder, stretch);
}

static void renumber(uint8_t *payload, uint64_t first_seq)
{
    ((struct iex_header *)payload)->first_seq = first_seq;
}

const struct protocol iex_protocol = {
    .name = "iex",
    .state_size = sizeof(struct iex_tables),
    .memory_size = KEEPER_SIZE(IEX_DEEP_RUNG_BITS, false),
    .tables_size = VENUE_TABLES_SIZE(IEX_DEEP_RUNG_BITS, false),
    .bind = bind,
    .recognise = recognise,
    .open = open_packet,
    .stamp = stamp,
    .decode = decode,
    .decode_alike = decode_alike,
    .number_if_alike = number_if_alike,
    .renumber = renumber,
    .look_ahead = iex_deep_look_ahead,
    .restore = iex_deep_restore,
    .lacks = keeper_lacks,
    .begin_load = keeper_begin_load,
    .end_frame = keeper_end_frame,
};
