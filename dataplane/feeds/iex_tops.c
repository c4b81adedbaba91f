/* dataplane/feeds/iex_tops.c - TOPS 1.5 and 1.6: IEX's best bid and offer. */
#include "dataplane/feeds/iex_tp.h"

struct __attribute__((packed)) quote {
    struct iex_head head;
    uint32_t bid_size;
    int64_t bid, ask;
    uint32_t ask_size;
};
enum { UNAVAILABLE = 0x80 };

/* Its symbol is 0 if that is malformed. */
ALWAYS_INLINE struct top_quote quote_in(const uint8_t *message)
{
    const struct quote *quote = (const struct quote *)message;
    return (struct top_quote){padded_symbol(quote->head.symbol),
                              quote->bid,
                              quote->ask,
                              quote->bid_size,
                              quote->ask_size,
                              IEX_ON_THE_TAPE,
                              quote->head.flags & UNAVAILABLE ? 'N' : 'R'};
}

enum count iex_decode_tops(struct decoder *decoder, const uint8_t *message, size_t size)
{
    if (message[0] != 'Q')
        return iex_decode_common(decoder, message, size);
    if (UNLIKELY(size < sizeof(struct quote)))
        return COUNT_BAD_MESSAGE;
    struct top_quote quote = quote_in(message);
    return LIKELY(quote.symbol)
               ? top_quote_write(decoder, &((const struct iex_tables *)decoder->state)->quotes,
                                 quote)
               : COUNT_BAD_SYMBOL;
}

/* Straight after a quote that made a usual row: those that do too. */
static NEVER_INLINE void take_quotes(struct decoder *decoder, struct stretch *given)
{
    struct stretch stretch = *given;
    struct usual_top_quote *row = (void *)decoder->builder->end;
    const size_t most = MIN(stretch.left, builder_block_room(decoder->builder));
    const int64_t origin = decoder->day.origin, recv_time = decoder->recv_time;
    uint64_t seq = decoder->seq;
    stretch.time_max = NULL_LONG;
    for (const struct usual_top_quote *end = row + most; row < end; row++) {
        const uint8_t *message = stretch.at + 2;
        if (load_u16(stretch.at) != sizeof(struct quote) || message[0] != 'Q')
            break;
        int64_t instant = iex_instant(message, sizeof(struct quote));
        struct top_quote quote = quote_in(message);
        if (UNLIKELY(!stretch_has_time(&stretch, instant) || !quote.symbol ||
                     !top_quote_fits(quote)))
            break;
        top_quote_put(row, quote, instant - origin, ++seq, recv_time);
        stretch_advance(&stretch, instant, sizeof(struct quote));
    }
    builder_keep_rows(decoder->builder, seq - decoder->seq);
    stretch.left = given->left - (seq - decoder->seq);
    decoder->seq = seq;
    stretch.stored_max = MAX(stretch.stored_max, stretch.time_max);
    stretch.time_max = MAX(stretch.time_max, given->time_max);
    *given = stretch;
}

void iex_tops_alike(struct decoder *decoder, struct stretch *stretch)
{
    const struct binding *quotes = &((const struct iex_tables *)decoder->state)->quotes;
    *stretch = stretch_begin(stretch, decoder);
    for (size_t size; iex_enter(stretch, decoder, &size);) {
        bool is_quote = decoder->message[0] == 'Q';
        enum count fate = iex_decode_tops(decoder, decoder->message, size);
        if (!stretch_leave(stretch, decoder, fate, size))
            break;
        if (is_quote && fate == COUNT_STORED && top_quotes_are_usual(decoder, quotes))
            take_quotes(decoder, stretch);
    }
}
