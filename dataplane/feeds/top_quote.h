/* dataplane/feeds/top_quote.h - one exchange's best bid and offer as a row of `bbo`: what TOPS
 * sends and books make. It is the commonest row, so the built-in table's is written directly. */
#pragma once

#include "dataplane/feeds/tables.h"

#define TOP_PRICE_SCALE 10000

struct top_quote {
    uint64_t symbol;
    int64_t bid, ask;
    uint32_t bid_size, ask_size;
    uint8_t exchange, condition;
};

struct __attribute__((packed, may_alias)) usual_top_quote {
    int64_t time;
    uint64_t symbol;
    uint8_t exchange;
    double bid;
    int32_t bid_size;
    double ask;
    int32_t ask_size;
    uint8_t condition;
    int64_t seq, recv_time;
};

void top_quote_bind(struct binding *binding, const struct schema *schema);
enum count top_quote_write_any(struct decoder *decoder, const struct binding *binding,
                               const struct top_quote *quote);

ALWAYS_INLINE bool top_quotes_are_usual(const struct decoder *decoder,
                                        const struct binding *binding)
{
    return binding->is_usual && !decoder->muted && !decoder_selection(decoder);
}

/* In the built-in table, exactly. */
ALWAYS_INLINE bool top_quote_fits(struct top_quote quote)
{
    return !((uint64_t)(quote.bid | quote.ask) >> 53) &&
           (quote.bid_size | quote.ask_size) <= INT32_MAX;
}

ALWAYS_INLINE void top_quote_put(struct usual_top_quote *row, struct top_quote quote, int64_t time,
                                 int64_t seq, int64_t recv_time)
{
    row->time = time;
    row->symbol = quote.symbol;
    row->exchange = quote.exchange;
    row->bid = (double)quote.bid / TOP_PRICE_SCALE;
    row->bid_size = quote.bid_size;
    row->ask = (double)quote.ask / TOP_PRICE_SCALE;
    row->ask_size = quote.ask_size;
    row->condition = quote.condition;
    row->seq = seq;
    row->recv_time = recv_time;
}

/* Gives the row's fate. */
ALWAYS_INLINE enum count top_quote_write(struct decoder *decoder, const struct binding *binding,
                                         struct top_quote quote)
{
    if (UNLIKELY(!top_quotes_are_usual(decoder, binding) || decoder->instant == NULL_LONG ||
                 !top_quote_fits(quote))) {
        struct top_quote copy = quote; /* So that `quote` can stay in registers. */
        return top_quote_write_any(decoder, binding, &copy);
    }
    struct builder *builder = decoder->builder;
    top_quote_put((void *)builder_row(builder, &binding->shape, decoder->day.date, decoder->late),
                  quote, decoder->instant - decoder->day.origin, decoder->seq, decoder->recv_time);
    builder_keep_row(builder, sizeof(struct usual_top_quote));
    return COUNT_STORED;
}
