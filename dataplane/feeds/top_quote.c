#include "dataplane/feeds/top_quote.h"

static bool is_at(const struct binding *binding, int field, size_t offset)
{
    struct slot slot = binding->slots[field & 0xff];
    return slot.type == field >> 8 && slot.offset == offset;
}

void top_quote_bind(struct binding *binding, const struct schema *schema)
{
    typedef struct usual_top_quote usual;
    binding_make(binding, schema, BUILTIN_BBO,
                 FIELDS(BBO_ex, BBO_bid, BBO_bsize, BBO_ask, BBO_asize, BBO_cond, BBO_seq));
    binding->is_usual = !binding->time_is_timestamp && !binding->keyed &&
                        is_at(binding, BBO_ex, offsetof(usual, exchange)) &&
                        is_at(binding, BBO_bid, offsetof(usual, bid)) &&
                        is_at(binding, BBO_bsize, offsetof(usual, bid_size)) &&
                        is_at(binding, BBO_ask, offsetof(usual, ask)) &&
                        is_at(binding, BBO_asize, offsetof(usual, ask_size)) &&
                        is_at(binding, BBO_cond, offsetof(usual, condition)) &&
                        is_at(binding, BBO_seq, offsetof(usual, seq)) &&
                        binding->recv_time.offset == offsetof(usual, recv_time) &&
                        binding->shape.stride == sizeof(usual);
}

enum count top_quote_write_any(struct decoder *decoder, const struct binding *binding,
                               const struct top_quote *quote)
{
    struct row row;
    enum count fate = row_begin(&row, decoder, binding, quote->symbol);
    if (fate != COUNT_STORED)
        return fate;
    row_char(&row, BBO_ex, quote->exchange);
    row_decimal(&row, BBO_bid, quote->bid, TOP_PRICE_SCALE);
    row_integer(&row, BBO_bsize, quote->bid_size);
    row_decimal(&row, BBO_ask, quote->ask, TOP_PRICE_SCALE);
    row_integer(&row, BBO_asize, quote->ask_size);
    row_char(&row, BBO_cond, quote->condition);
    row_integer(&row, BBO_seq, decoder->seq);
    return row_end(&row, decoder);
}
