#include "dataplane/feeds/itch_rows.h"

#define PRICE_SCALE TOP_PRICE_SCALE

void itch_bind(struct itch_tables *tables, const struct schema *schema)
{
    top_quote_bind(&tables->quotes, schema);
    binding_make(&tables->trades, schema, BUILTIN_TRADE,
                 FIELDS(TRADE_ex, TRADE_cond, TRADE_size, TRADE_price, TRADE_seq, TRADE_tradeId));
    binding_make(&tables->corrections, schema, BUILTIN_CORRECTION,
                 FIELDS(CORRECTION_ex, CORRECTION_action, CORRECTION_tradeId, CORRECTION_seq));
    binding_make(&tables->orders, schema, BUILTIN_ORDERS,
                 FIELDS(ORDERS_ex, ORDERS_action, ORDERS_side, ORDERS_orderId, ORDERS_newOrderId,
                        ORDERS_price, ORDERS_size, ORDERS_tradeId, ORDERS_mpid, ORDERS_seq));
    binding_make(&tables->status, schema, BUILTIN_STATUS,
                 FIELDS(STATUS_ex, STATUS_event, STATUS_code, STATUS_reason, STATUS_price,
                        STATUS_lowerBand, STATUS_upperBand, STATUS_seq));
    binding_make(&tables->directory, schema, BUILTIN_DIRECTORY,
                 FIELDS(DIRECTORY_ex, DIRECTORY_roundLot, DIRECTORY_luldTier, DIRECTORY_isTest,
                        DIRECTORY_isEtp, DIRECTORY_locate, DIRECTORY_seq));
}

uint64_t itch_name(const uint8_t *message, uint64_t symbol)
{
    if (LIKELY(symbol))
        return symbol;
    unsigned locate = load_be16(message + LOCATE);
    do
        symbol = symbol << 8 | ('0' + locate % 10);
    while (locate /= 10);
    return symbol << 8 | '#';
}

enum count itch_count_unnamed(struct decoder *decoder, uint64_t symbol, enum count fate)
{
    decoder->counts[COUNT_UNNAMED] += !symbol && fate == COUNT_STORED;
    return fate;
}

enum count itch_trade(struct decoder *decoder, uint64_t symbol, uint32_t price, uint64_t shares,
                      uint64_t match, uint8_t condition)
{
    struct row row;
    enum count fate =
        row_begin(&row, decoder, &((const struct itch_tables *)decoder->state)->trades, symbol);
    if (UNLIKELY(fate != COUNT_STORED))
        return fate;
    row.fits = (shares | match) <= INT64_MAX;
    row_char(&row, TRADE_ex, decoder_exchange(decoder));
    row_symbol(&row, TRADE_cond, condition);
    row_integer(&row, TRADE_size, shares);
    row_decimal(&row, TRADE_price, price, PRICE_SCALE);
    row_integer(&row, TRADE_seq, decoder->seq);
    row_integer(&row, TRADE_tradeId, match);
    return row_end(&row, decoder);
}

static void row_id(struct row *row, int field, const uint8_t *id)
{
    row->fits &= load_be64(id) <= INT64_MAX;
    row_integer(row, field, load_be64(id));
}

enum count itch_order_row(struct decoder *decoder, const uint8_t *message, uint64_t symbol,
                          const struct order *order)
{
    static const char actions[][8] = {[ADD] = "add",
                                      [DELETE] = "delete",
                                      [CANCEL] = "cancel",
                                      [EXECUTE] = "exec",
                                      [REPLACE] = "replace"};
    const enum kind kind = itch_layouts[message[0]].kind;
    struct row row;
    enum count fate =
        row_begin(&row, decoder, &((const struct itch_tables *)decoder->state)->orders, symbol);
    if (fate != COUNT_STORED)
        return fate;
    row_char(&row, ORDERS_ex, decoder_exchange(decoder));
    row_symbol(&row, ORDERS_action, load_u64(actions[kind]));
    row_char(&row, ORDERS_side, order ? "BS"[order->owner & 1] : ' ');
    row_id(&row, ORDERS_orderId, message + ORDER_ID);
    row_null(&row, ORDERS_newOrderId);
    row_null(&row, ORDERS_price);
    row_null(&row, ORDERS_size);
    row_null(&row, ORDERS_tradeId);
    row_null(&row, ORDERS_mpid);
    row_integer(&row, ORDERS_seq, decoder->seq);
    if (kind == REPLACE || message[0] == 'C')
        row_decimal(&row, ORDERS_price,
                    load_be32(message + (kind == REPLACE ? REPLACE_PRICE : EXECUTED_PRICE)),
                    PRICE_SCALE);
    else if (order)
        row_decimal(&row, ORDERS_price, order->price, PRICE_SCALE);
    if (kind >= CANCEL)
        row_integer(&row, ORDERS_size,
                    load_be32(message + (kind == REPLACE ? REPLACE_SHARES : TAKEN_SHARES)));
    else if (order)
        row_integer(&row, ORDERS_size, order->shares);
    if (kind == REPLACE)
        row_id(&row, ORDERS_newOrderId, message + REPLACE_ID);
    if (kind == EXECUTE)
        row_id(&row, ORDERS_tradeId, message + EXECUTED_MATCH);
    if (message[0] == 'F')
        row_text(&row, ORDERS_mpid, message + ADD_MPID, 4);
    return row_end(&row, decoder);
}

static enum count add_break(struct decoder *decoder, const uint8_t *message, uint64_t symbol)
{
    struct row row;
    enum count fate =
        row_begin(&row, decoder, &((const struct itch_tables *)decoder->state)->corrections,
                  itch_name(message, symbol));
    if (fate != COUNT_STORED)
        return fate;
    row_char(&row, CORRECTION_ex, decoder_exchange(decoder));
    row_symbol(&row, CORRECTION_action, WORD("cancel"));
    row_id(&row, CORRECTION_tradeId, message + BROKEN_MATCH);
    row_integer(&row, CORRECTION_seq, decoder->seq);
    return itch_count_unnamed(decoder, symbol, row_end(&row, decoder));
}

static enum count add_directory(struct decoder *decoder, const uint8_t *message, uint64_t symbol)
{
    struct row row;
    enum count fate =
        row_begin(&row, decoder, &((const struct itch_tables *)decoder->state)->directory, symbol);
    if (fate != COUNT_STORED)
        return fate;
    /* Nasdaq's three tiers are one market on the tape. */
    uint8_t market = message[LISTING_MARKET];
    row_char(&row, DIRECTORY_ex, market == 'G' || market == 'S' ? 'Q' : market);
    row_integer(&row, DIRECTORY_roundLot, load_be32(message + ROUND_LOT));
    row_char(&row, DIRECTORY_luldTier, message[LULD_TIER]);
    row_integer(&row, DIRECTORY_isTest, message[AUTHENTICITY] == 'T');
    row_integer(&row, DIRECTORY_isEtp, message[ETP_FLAG] == 'Y');
    row_integer(&row, DIRECTORY_locate, load_be16(message + LOCATE));
    row_integer(&row, DIRECTORY_seq, decoder->seq);
    return row_end(&row, decoder);
}

static uint64_t trading_event(uint8_t code)
{
    return code == 'H'   ? WORD("halt")
           : code == 'P' ? WORD("pause")
           : code == 'Q' ? WORD("quoting")
           : code == 'T' ? WORD("resume")
                         : 0;
}

static enum count add_status(struct decoder *decoder, const uint8_t *message, uint64_t symbol,
                             uint64_t event, uint8_t code)
{
    struct row row;
    enum count fate =
        row_begin(&row, decoder, &((const struct itch_tables *)decoder->state)->status, symbol);
    if (fate != COUNT_STORED)
        return fate;
    row_blank(&row);
    row_char(&row, STATUS_ex, decoder_exchange(decoder));
    row_symbol(&row, STATUS_event, event);
    row_char(&row, STATUS_code, code);
    row_integer(&row, STATUS_seq, decoder->seq);
    if (message[0] == 'H')
        row_text(&row, STATUS_reason, message + HALT_REASON, 4);
    if (message[0] == 'h')
        row_text(&row, STATUS_reason, message + STATUS_CODE, 1);
    if (message[0] == 'J') {
        row_decimal(&row, STATUS_price, load_be32(message + COLLAR_PRICE), PRICE_SCALE);
        row_decimal(&row, STATUS_upperBand, load_be32(message + COLLAR_UPPER), PRICE_SCALE);
        row_decimal(&row, STATUS_lowerBand, load_be32(message + COLLAR_LOWER), PRICE_SCALE);
    }
    return row_end(&row, decoder);
}

/* The tape's letters for the opening, closing and reopening prints, and for any other cross. */
static uint8_t cross_condition(uint8_t type)
{
    return type == 'O' ? 'O' : type == 'C' ? '6' : type == 'H' ? '5' : 'X';
}

enum count itch_other_row(struct decoder *decoder, const uint8_t *message, uint64_t symbol)
{
    switch (message[0]) {
    case 'P':
        return itch_trade(decoder, symbol, load_be32(message + ADD_PRICE),
                          load_be32(message + ADD_SHARES), load_be64(message + HIDDEN_MATCH), 0);
    case 'Q':
        if (!load_be64(message + CROSS_SHARES))
            return COUNT_NO_ROW;
        return itch_trade(decoder, symbol, load_be32(message + CROSS_PRICE),
                          load_be64(message + CROSS_SHARES), load_be64(message + CROSS_MATCH),
                          cross_condition(message[CROSS_TYPE]));
    case 'B':
        return add_break(decoder, message, symbol);
    case 'R':
        return add_directory(decoder, message, symbol);
    case 'S':
        return add_status(decoder, message, 0, WORD("system"), message[EVENT_CODE]);
    case 'W':
        return add_status(decoder, message, 0, WORD("breaker"), message[EVENT_CODE]);
    case 'H':
        return add_status(decoder, message, symbol, trading_event(message[STATUS_CODE]),
                          message[STATUS_CODE]);
    case 'Y':
        return add_status(decoder, message, symbol, WORD("ssr"), message[STATUS_CODE]);
    case 'h':
        return add_status(decoder, message, symbol, WORD("ophalt"), message[OPERATIONAL_ACTION]);
    case 'J':
        return add_status(decoder, message, symbol, WORD("collar"), ' ');
    default:
        return COUNT_NO_ROW;
    }
}
