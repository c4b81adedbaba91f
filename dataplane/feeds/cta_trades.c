/* dataplane/feeds/cta_trades.c - CTS's trades, and their corrections. */
#include "dataplane/feeds/cta.h"

/* In every message about a sale but the short ones. The size follows, in one of two widths. */
enum { SALE_CONDITIONS = 38, SALE_PRICE = 42, SALE_SIZE = 50 };

/* Conditions, price and size. */
ALWAYS_INLINE struct sale sale_at(const uint8_t *at, bool fractional)
{
    return (struct sale){load_be64(at + 4), tape_size(at + 12, fractional), tape_conditions(at)};
}

enum count cta_decode_long_trade(struct decoder *decoder, const uint8_t *message, size_t length,
                                 bool fractional)
{
    size_t rest = SALE_SIZE + tape_size_width(fractional);
    if (UNLIKELY(length < rest + 18))
        return COUNT_BAD_MESSAGE;
    struct tape_trade trade = {
        .symbol = tape_symbol(message + BODY, TAPE_LONG_SYMBOL),
        .sale = sale_at(message + SALE_CONDITIONS, fractional),
        .id = load_be64(message + REFERENCE),
        .participant_time = instant_at(message + PARTICIPANT_TIME),
        .facility_time = instant_at(message + rest + 4),
        .ex = message[PARTICIPANT],
        .facility = message[rest + 3],
        .stop = message[rest + 1] == '1' ? 'Y' : 'N',
        .exempt = message[rest + 2] == '1',
    };
    return tape_write_trade(decoder, decoder->state, &trade);
}

/* Its one condition says which of the four places it has. */
enum count cta_decode_short_trade(struct decoder *decoder, const uint8_t *message, size_t length,
                                  bool fractional)
{
    if (UNLIKELY(length < (fractional ? 42 : 40)))
        return COUNT_BAD_MESSAGE;
    unsigned place = message[32] - '1';
    uint32_t letter = MAX(message[31], ' ');
    struct tape_trade trade = {
        .symbol = tape_symbol(message + BODY, TAPE_SHORT_SYMBOL),
        .sale = {tape_short_price(message + 33),
                 fractional ? load_be32(message + 35) : load_be16(message + 35) * TAPE_SCALE,
                 load_u32("    ") ^ (letter ^ ' ') << 8 * (place < 4 ? place : 0)},
        .id = load_be64(message + REFERENCE),
        .participant_time = instant_at(message + PARTICIPANT_TIME),
        .facility_time = NULL_LONG,
        .ex = message[PARTICIPANT],
        .stop = 'N',
    };
    return tape_write_trade(decoder, decoder->state, &trade);
}

static uint64_t cancel_action(uint8_t code)
{
    return code == '2' ? WORD("error") : WORD("cancel");
}

/* `kind` is the type of the form with whole shares: a correction, a cancel or a late trade. */
enum count cta_decode_correction(struct decoder *decoder, const uint8_t *message, size_t length,
                                 uint8_t kind, bool fractional)
{
    bool is_prior_day = message[TYPE] == 'P';
    size_t width = tape_size_width(fractional), after = SALE_SIZE + width;
    size_t needed = kind == 'C'   ? after + width + (is_prior_day ? 37 : 33)
                    : kind == 'X' ? after + (is_prior_day ? 14 : 21)
                                  : after + 13;
    if (length < needed)
        return COUNT_BAD_MESSAGE;
    const uint8_t *rest = message + after;
    struct sale sale = sale_at(message + SALE_CONDITIONS, fractional);
    struct tape_correction correction = {
        .symbol = tape_symbol(message + BODY, TAPE_LONG_SYMBOL),
        .id = NULL_LONG,
        .new_id = load_be64(message + REFERENCE),
        .participant_time = instant_at(message + PARTICIPANT_TIME),
        .is_prior_day = is_prior_day,
        .ex = message[PARTICIPANT],
    };
    if (kind == 'C') {
        correction.action = WORD("correct");
        correction.corrected = sale;
        correction.original = sale_at(rest + (is_prior_day ? 13 : 21), fractional);
        correction.facility = rest[is_prior_day ? 12 : 4];
        correction.id = is_prior_day ? NULL_LONG : (int64_t)load_be64(rest + 13);
        correction.trade_time = is_prior_day ? instant_at(message + needed - 8) : NULL_LONG;
    } else {
        correction.action = kind == 'X' ? cancel_action(message[needed - 1]) : WORD("insert");
        *(kind == 'X' ? &correction.original : &correction.corrected) = sale;
        correction.facility = rest[is_prior_day ? 4 : 3];
        correction.id = is_prior_day ? NULL_LONG : (int64_t)load_be64(rest + 4);
        correction.trade_time = is_prior_day ? instant_at(rest + 5) : NULL_LONG;
    }
    return tape_write_correction(decoder, decoder->state, &correction);
}
