/* dataplane/feeds/tape.h - what the two US consolidated tapes, CTA and UTP, say alike, and the rows
 * that it makes. Prices and trade sizes here count millionths. */
#pragma once

#include "dataplane/feeds/tables.h"

#define TAPE_SCALE INT64_C(1000000)
#define TAPE_TYPE(category, type) ((category) << 8 | (type))
enum { TAPE_SHORT_SYMBOL = 5, TAPE_LONG_SYMBOL = 11 };

struct tape {
    uint8_t source; /* As in Daily TAQ: C for CTA, N for UTP. */
    struct binding quotes, trades, corrections, nbbo, status, directory;
};

/* Binds all but `quotes` and `directory`, in which the tapes differ. */
void tape_bind(struct tape *tape, const struct schema *schema, uint8_t source);

/* Eight bytes must be readable. */
ALWAYS_INLINE struct wide_symbol tape_symbol(const uint8_t *text, size_t width)
{
    uint64_t five = load_u64(text) & 0xffffffffff;
    return width == TAPE_LONG_SYMBOL
               ? padded_wide_symbol(text, width)
               : (struct wide_symbol){padded_symbol((const uint8_t *)&five), 0};
}

ALWAYS_INLINE int64_t tape_short_price(const uint8_t *at)
{
    return load_be16(at) * (TAPE_SCALE / 100);
}

/* The older messages have whole shares in 4 bytes, and the newer millionths in 8. */
ALWAYS_INLINE size_t tape_size_width(bool fractional)
{
    return fractional ? 8 : 4;
}

ALWAYS_INLINE int64_t tape_size(const uint8_t *at, bool fractional)
{
    return fractional ? (int64_t)load_be64(at) : load_be32(at) * TAPE_SCALE;
}

/* Four places, whose spaces Daily TAQ keeps too. */
ALWAYS_INLINE uint32_t tape_conditions(const uint8_t *at)
{
    uint32_t letters = load_u32(at);
    for (size_t i = 0; UNLIKELY((uint32_t)control_bytes(letters)) && i < 4; i++)
        letters |= at[i] < ' ' ? (uint32_t)' ' << 8 * i : 0;
    return letters;
}

ALWAYS_INLINE uint64_t letter_symbol(uint8_t letter)
{
    return letter == ' ' ? 0 : letter;
}

/* The wire has no sign, so a negative amount is one too large to be true. */
ALWAYS_INLINE void row_amount(struct row *row, int field, int64_t millionths)
{
    row->fits &= millionths >= 0;
    row_decimal(row, field, millionths, TAPE_SCALE);
}

ALWAYS_INLINE enum count tape_row(struct row *row, struct decoder *decoder,
                                  const struct binding *binding, struct wide_symbol symbol)
{
    return LIKELY(symbol.head) ? row_begin_wide(row, decoder, binding, symbol) : COUNT_BAD_SYMBOL;
}

struct quote_side {
    int64_t price;
    uint32_t size;
    uint8_t ex; /* 0 if the side is not known. */
};
#define EMPTY_SIDE ((struct quote_side){.ex = ' '})

/* Each reads a price and then a size. */
ALWAYS_INLINE struct quote_side short_side(uint8_t ex, const uint8_t *at)
{
    return (struct quote_side){tape_short_price(at), load_be16(at + 2), ex};
}

ALWAYS_INLINE struct quote_side long_side(uint8_t ex, const uint8_t *at)
{
    return (struct quote_side){load_be64(at), load_be32(at + 8), ex};
}

struct tape_quote {
    struct wide_symbol symbol;
    struct quote_side bid, ask;
    int64_t participant_time, adf_time;
    uint8_t condition, nbbo, retail, luld, nbbo_luld, sip_generated;
};

#define TAPE_QUOTE_FIELDS                                                                          \
    BBO_ex, BBO_bid, BBO_bsize, BBO_ask, BBO_asize, BBO_cond, BBO_seq, BBO_nationalBBOIndicator,   \
        BBO_source, BBO_retailInterestIndicator, BBO_LULDBBOIndicator,                             \
        BBO_SIPGeneratedMessageIdentifier, BBO_nationalBBOLULDIndicator, BBO_participantTimestamp, \
        BBO_FINRAADFTimestamp

ALWAYS_INLINE void tape_put_quote(struct row *row, const struct decoder *decoder, uint8_t source,
                                  const struct tape_quote *quote)
{
    row_char(row, BBO_ex, quote->bid.ex);
    row_amount(row, BBO_bid, quote->bid.price);
    row_integer(row, BBO_bsize, quote->bid.size);
    row_amount(row, BBO_ask, quote->ask.price);
    row_integer(row, BBO_asize, quote->ask.size);
    row_char(row, BBO_cond, quote->condition);
    row_integer(row, BBO_seq, decoder->seq);
    row_char(row, BBO_nationalBBOIndicator, quote->nbbo);
    row_char(row, BBO_source, source);
    row_char(row, BBO_retailInterestIndicator, quote->retail);
    row_char(row, BBO_LULDBBOIndicator, quote->luld);
    row_char(row, BBO_SIPGeneratedMessageIdentifier, quote->sip_generated);
    row_char(row, BBO_nationalBBOLULDIndicator, quote->nbbo_luld);
    row_time(row, BBO_participantTimestamp, quote->participant_time);
    row_time(row, BBO_FINRAADFTimestamp, quote->adf_time);
}

struct sale {
    int64_t price, size;
    uint32_t conditions; /* 0 if there is no sale. */
};

struct tape_trade {
    struct wide_symbol symbol;
    struct sale sale;
    int64_t id, participant_time, facility_time;
    uint8_t ex, facility, stop;
    bool exempt;
};

DEFINE_LAYOUT(tape_trade_layout, TRADE, TRADE_COLUMNS);

ALWAYS_INLINE void tape_put_trade(struct row *row, const struct decoder *decoder, uint8_t source,
                                  const struct tape_trade *trade)
{
    row_char(row, TRADE_ex, trade->ex);
    row_symbol(row, TRADE_cond, trade->sale.conditions);
    row_amount(row, TRADE_size, trade->sale.size);
    row_amount(row, TRADE_price, trade->sale.price);
    row_symbol(row, TRADE_stop, trade->stop);
    row_integer(row, TRADE_corr, 0);
    row_integer(row, TRADE_seq, decoder->seq);
    row_integer(row, TRADE_tradeId, trade->id);
    row_char(row, TRADE_source, source);
    row_symbol(row, TRADE_tradeReportingFacility, letter_symbol(trade->facility));
    row_time(row, TRADE_participantTimestamp, trade->participant_time);
    row_time(row, TRADE_tradeReportingFacilityTRFTimestamp, trade->facility_time);
    row_integer(row, TRADE_tradeThroughExemptIndicator, trade->exempt);
}

ALWAYS_INLINE enum count tape_write_trade(struct decoder *decoder, const struct tape *tape,
                                          const struct tape_trade *trade)
{
    struct row row;
    enum count fate = tape_row(&row, decoder, &tape->trades, trade->symbol);
    if (UNLIKELY(fate != COUNT_STORED))
        return fate;
    if (LIKELY(tape->trades.is_usual)) {
        row.layout = &tape_trade_layout;
        tape_put_trade(&row, decoder, tape->source, trade);
    } else {
        tape_put_trade(&row, decoder, tape->source, trade);
    }
    return row_end(&row, decoder);
}

struct tape_correction {
    struct wide_symbol symbol;
    uint64_t action;
    struct sale original, corrected;
    int64_t id, new_id, participant_time; /* Each may be null. */
    bool is_prior_day;
    int64_t trade_time; /* Only then. */
    uint8_t ex, facility;
};

struct tape_status {
    struct wide_symbol symbol;
    bool is_market_wide;
    uint64_t event, reason;
    int64_t price, lower, upper; /* 0 for none. */
    uint8_t ex, code;
};

enum count tape_write_correction(struct decoder *decoder, const struct tape *tape,
                                 const struct tape_correction *correction);
enum count tape_write_status(struct decoder *decoder, const struct tape *tape,
                             const struct tape_status *status);
enum count tape_write_nbbo(struct decoder *decoder, const struct tape *tape,
                           struct wide_symbol symbol, struct quote_side bid, struct quote_side ask,
                           uint8_t condition);
