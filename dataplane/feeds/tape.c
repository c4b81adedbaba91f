#include "dataplane/feeds/tape.h"

void tape_bind(struct tape *tape, const struct schema *schema, uint8_t source)
{
    tape->source = source;
    binding_make_like(&tape->trades, schema, BUILTIN_TRADE, &tape_trade_layout);
    binding_make(&tape->corrections, schema, BUILTIN_CORRECTION, ALL_FIELDS);
    binding_make(&tape->nbbo, schema, BUILTIN_NBBO, ALL_FIELDS);
    binding_make(&tape->status, schema, BUILTIN_STATUS, ALL_FIELDS);
}

static void put_id(struct row *row, int field, int64_t id)
{
    if (id != NULL_LONG)
        row_integer(row, field, id);
}

enum count tape_write_correction(struct decoder *decoder, const struct tape *tape,
                                 const struct tape_correction *correction)
{
    struct trading_day day = decoder->day;
    if (correction->is_prior_day &&
        (correction->trade_time == NULL_LONG ||
         !calendar_day_at(decoder->calendar, correction->trade_time, &day)))
        return COUNT_BAD_TIME;
    struct row row;
    enum count fate = tape_row(&row, decoder, &tape->corrections, correction->symbol);
    if (fate != COUNT_STORED)
        return fate;
    row_blank(&row);
    row_char(&row, CORRECTION_ex, correction->ex);
    row_symbol(&row, CORRECTION_action, correction->action);
    row_date(&row, CORRECTION_tradeDate, day.date);
    put_id(&row, CORRECTION_tradeId, correction->id);
    row_symbol(&row, CORRECTION_tradeReportingFacility, letter_symbol(correction->facility));
    put_id(&row, CORRECTION_newTradeId, correction->new_id);
    if (correction->corrected.conditions) {
        row_amount(&row, CORRECTION_price, correction->corrected.price);
        row_amount(&row, CORRECTION_size, correction->corrected.size);
        row_symbol(&row, CORRECTION_cond, correction->corrected.conditions);
    }
    if (correction->original.conditions) {
        row_amount(&row, CORRECTION_origPrice, correction->original.price);
        row_amount(&row, CORRECTION_origSize, correction->original.size);
        row_symbol(&row, CORRECTION_origCond, correction->original.conditions);
    }
    row_integer(&row, CORRECTION_seq, decoder->seq);
    row_char(&row, CORRECTION_source, tape->source);
    row_time(&row, CORRECTION_participantTimestamp, correction->participant_time);
    row.origin = day.origin;
    if (correction->is_prior_day)
        row_time(&row, CORRECTION_origTime, correction->trade_time);
    return row_end(&row, decoder);
}

static void put_price_if_any(struct row *row, int field, int64_t price)
{
    if (price)
        row_amount(row, field, price);
    else
        row_null(row, field);
}

enum count tape_write_status(struct decoder *decoder, const struct tape *tape,
                             const struct tape_status *status)
{
    struct row row;
    enum count fate = status->is_market_wide
                          ? row_begin(&row, decoder, &tape->status, 0)
                          : tape_row(&row, decoder, &tape->status, status->symbol);
    if (fate != COUNT_STORED)
        return fate;
    row_char(&row, STATUS_ex, status->ex);
    row_symbol(&row, STATUS_event, status->event);
    row_char(&row, STATUS_code, status->code);
    row_symbol(&row, STATUS_reason, status->reason);
    put_price_if_any(&row, STATUS_price, status->price);
    put_price_if_any(&row, STATUS_lowerBand, status->lower);
    put_price_if_any(&row, STATUS_upperBand, status->upper);
    row_integer(&row, STATUS_seq, decoder->seq);
    return row_end(&row, decoder);
}

ALWAYS_INLINE void put_side(struct row *row, int ex, int price, int size, struct quote_side side)
{
    row_char(row, ex, side.ex ? side.ex : ' ');
    if (side.ex) {
        row_amount(row, price, side.price);
        row_integer(row, size, side.size);
    } else {
        row_null(row, price);
        row_null(row, size);
    }
}

enum count tape_write_nbbo(struct decoder *decoder, const struct tape *tape,
                           struct wide_symbol symbol, struct quote_side bid, struct quote_side ask,
                           uint8_t condition)
{
    struct row row;
    enum count fate = tape_row(&row, decoder, &tape->nbbo, symbol);
    if (fate != COUNT_STORED)
        return fate;
    put_side(&row, NBBO_bex, NBBO_bid, NBBO_bsize, bid);
    put_side(&row, NBBO_aex, NBBO_ask, NBBO_asize, ask);
    row_char(&row, NBBO_cond, condition);
    row_integer(&row, NBBO_seq, decoder->seq);
    row_char(&row, NBBO_source, tape->source);
    return row_end(&row, decoder);
}
