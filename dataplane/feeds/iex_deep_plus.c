/* dataplane/feeds/iex_deep_plus.c - DEEP+: IEX's displayed orders. */
#include "dataplane/feeds/book_keeper.h"
#include "dataplane/feeds/iex_tp.h"

/* A delete ends after `order`, and an add or a modify before the sale's id. */
struct __attribute__((packed)) order_message {
    struct iex_head head;
    int64_t order;
    struct iex_sale sale;
};
#define DELETE_SIZE offsetof(struct order_message, sale)
#define ADD_SIZE offsetof(struct order_message, sale.id)

ALWAYS_INLINE enum count add_order(struct decoder *decoder, const uint8_t *message, size_t size,
                                   uint64_t action, size_t least)
{
    const struct iex_tables *tables = decoder->state;
    const struct order_message *event = (const struct order_message *)message;
    struct row row;
    enum count fate = iex_row_begin(&row, decoder, &tables->orders, message, size, least);
    if (fate != COUNT_STORED)
        return fate;
    uint8_t side = event->head.type == 'a' ? event->head.flags : 0;
    row_char(&row, ORDERS_ex, IEX_ON_THE_TAPE);
    row_symbol(&row, ORDERS_action, action);
    row_char(&row, ORDERS_side, side == '8' ? 'B' : side == '5' ? 'S' : ' ');
    if (least >= DELETE_SIZE)
        row_integer(&row, ORDERS_orderId, event->order);
    else
        row_null(&row, ORDERS_orderId);
    if (least >= ADD_SIZE) {
        row_decimal(&row, ORDERS_price, event->sale.price, IEX_PRICE_SCALE);
        row_integer(&row, ORDERS_size, event->sale.size);
    } else {
        row_null(&row, ORDERS_price);
        row_null(&row, ORDERS_size);
    }
    if (least == sizeof *event)
        row_integer(&row, ORDERS_tradeId, event->sale.id);
    else
        row_null(&row, ORDERS_tradeId);
    row_integer(&row, ORDERS_seq, decoder->seq);
    return row_end(&row, decoder);
}

enum count iex_decode_deep_plus(struct decoder *decoder, const uint8_t *message, size_t size)
{
    enum count fate;
    switch (message[0]) {
    case 'a':
        return add_order(decoder, message, size, WORD("add"), ADD_SIZE);
    case 'M':
        return add_order(decoder, message, size, WORD("modify"), ADD_SIZE);
    case 'R':
        return add_order(decoder, message, size, WORD("delete"), DELETE_SIZE);
    case 'C':
        return add_order(decoder, message, size, WORD("clear"), sizeof(struct iex_head));
    case 'L':
        fate = iex_trade(decoder, message, size, offsetof(struct order_message, sale));
        return both_fates(
            decoder, fate,
            add_order(decoder, message, size, WORD("exec"), sizeof(struct order_message)));
    default:
        return iex_decode_common(decoder, message, size);
    }
}

void iex_deep_plus_alike(struct decoder *decoder, struct stretch *given)
{
    struct stretch stretch = stretch_begin(given, decoder);
    for (size_t size; iex_enter(&stretch, decoder, &size);)
        if (!stretch_leave(&stretch, decoder, iex_decode_deep_plus(decoder, stretch.at + 2, size),
                           size))
            break;
    *given = stretch;
}
