/* dataplane/feeds/utp.c - the UTP plan's UTDF and UQDF, in MoldUDP64. Big-endian. See
 * docs/exchanges.md. */
#include "base/clock.h"
#include "dataplane/feeds/mold.h"
#include "dataplane/feeds/stretch.h"
#include "dataplane/feeds/tape.h"

enum {
    VERSION = 0,
    TYPE = 1,
    CENTRE = 3,
    FACILITY = 4,
    SIP_TIME = 5,
    PARTICIPANT_TIME = 13,
    BODY = 29,
};
/* Trades and long quotes have FINRA's own time first. */
enum { FINRA_TIME = BODY, LATER_SYMBOL = 37, AFTER_LATER_SYMBOL = 48 };
enum { NBBO_NONE = '1', NBBO_SHORT = '2', NBBO_LONG = '3', NBBO_QUOTED = '4' };
enum { SHORT_APPENDAGE = 11, LONG_APPENDAGE = 27, ODD_LOT_FIELDS = 4 };

#define SOURCE 'N'
#define LISTING_MARKET 'Q'

static void bind(struct decoder *decoder)
{
    struct tape *tape = decoder->state;
    tape_bind(tape, decoder->schema, SOURCE);
    binding_make(&tape->quotes, decoder->schema, BUILTIN_BBO,
                 FIELDS(TAPE_QUOTE_FIELDS, BBO_finraADFMpidIndicator));
    binding_make(&tape->directory, decoder->schema, BUILTIN_DIRECTORY,
                 FIELDS(DIRECTORY_ex, DIRECTORY_description, DIRECTORY_oldSym, DIRECTORY_roundLot,
                        DIRECTORY_isTest, DIRECTORY_seq));
}

/* Zero means none. */
ALWAYS_INLINE int64_t instant_at(const uint8_t *at)
{
    int64_t unix_ns = load_be64(at);
    return unix_ns > 0 ? unix_ns - UNIX_NS_AT_2000 : NULL_LONG;
}

static bool is_within(uint8_t byte, uint8_t first, uint8_t last)
{
    return first <= byte && byte <= last;
}

static bool recognise(const uint8_t *payload, size_t size)
{
    struct envelope envelope;
    if (mold_open(payload, size, &envelope) != COUNT_STORED || !envelope.count ||
        !envelope_adds_up(&envelope, true) || load_be16(envelope.messages) < BODY)
        return false;
    const uint8_t *message = envelope.messages + 2;
    return is_within(message[VERSION], '1', '9') && is_within(message[TYPE], 'A', 'Z') &&
           is_within(message[TYPE + 1], 'A', 'Z');
}

static bool stamp(struct decoder *decoder, const uint8_t *message, size_t size)
{
    int64_t instant = size >= BODY ? instant_at(message + SIP_TIME) : NULL_LONG;
    return instant != NULL_LONG && decoder_at(decoder, instant);
}

static enum count decode_nbbo(struct decoder *decoder, const struct tape_quote *quote,
                              const uint8_t *appendage)
{
    struct quote_side bid = EMPTY_SIDE, ask = EMPTY_SIDE;
    uint8_t condition = ' ';
    if (quote->nbbo == NBBO_QUOTED) {
        bid = quote->bid;
        ask = quote->ask;
        condition = quote->condition;
    } else if (quote->nbbo == NBBO_SHORT) {
        bid = short_side(appendage[1], appendage + 2);
        ask = short_side(appendage[6], appendage + 7);
        condition = appendage[0];
    } else if (quote->nbbo == NBBO_LONG) {
        bid = long_side(appendage[1], appendage + 2);
        ask = long_side(appendage[14], appendage + 15);
        condition = appendage[0];
    }
    return tape_write_nbbo(decoder, decoder->state, quote->symbol, bid, ask, condition);
}

/* The combined forms have fields for odd lots between the quote and its appendages. */
ALWAYS_INLINE enum count decode_quote(struct decoder *decoder, const uint8_t *message, size_t size,
                                      bool is_long, bool is_combined)
{
    size_t flags = is_long ? 72 : 42, end = flags + 6 + is_long + is_combined * ODD_LOT_FIELDS;
    if (UNLIKELY(size < end))
        return COUNT_BAD_MESSAGE;
    uint8_t centre = message[CENTRE], nbbo = message[flags + 4];
    if (UNLIKELY(size < end + (nbbo == NBBO_SHORT) * SHORT_APPENDAGE +
                            (nbbo == NBBO_LONG) * LONG_APPENDAGE))
        return COUNT_BAD_MESSAGE;
    struct tape_quote quote = {
        .symbol = is_long ? tape_symbol(message + LATER_SYMBOL, TAPE_LONG_SYMBOL)
                          : tape_symbol(message + BODY, TAPE_SHORT_SYMBOL),
        .bid = is_long ? long_side(centre, message + 48) : short_side(centre, message + 34),
        .ask = is_long ? long_side(centre, message + 60) : short_side(centre, message + 38),
        .participant_time = instant_at(message + PARTICIPANT_TIME),
        .adf_time = is_long ? instant_at(message + FINRA_TIME) : NULL_LONG,
        .condition = message[flags],
        .sip_generated = message[flags + 1],
        .luld = message[flags + 2],
        .retail = message[flags + 3],
        .nbbo = nbbo,
        .nbbo_luld = message[flags + 5],
    };
    const struct tape *tape = decoder->state;
    struct row row;
    enum count fate = tape_row(&row, decoder, &tape->quotes, quote.symbol);
    if (LIKELY(fate == COUNT_STORED)) {
        tape_put_quote(&row, decoder, SOURCE, &quote);
        row_char(&row, BBO_finraADFMpidIndicator, is_long ? message[flags + 6] : ' ');
        fate = row_end(&row, decoder);
    }
    if (!tape->nbbo.bound || !is_within(nbbo, NBBO_NONE, NBBO_QUOTED) ||
        count_info[fate].fate == FATE_REJECTED)
        return fate;
    struct tape_quote copy = quote; /* So that `quote` can stay in registers. */
    return either_fate(fate, decode_nbbo(decoder, &copy, message + end));
}

/* Price, size and conditions; then come the exemption and the seller's days. */
ALWAYS_INLINE struct sale sale_at(const uint8_t *at, bool fractional)
{
    return (struct sale){load_be64(at), tape_size(at + 8, fractional),
                         tape_conditions(at + 8 + tape_size_width(fractional))};
}

/* Of a trade's id and all that. */
ALWAYS_INLINE size_t report_size(bool fractional)
{
    return 23 + tape_size_width(fractional);
}

ALWAYS_INLINE enum count decode_trade(struct decoder *decoder, const uint8_t *message, size_t size,
                                      bool is_long, bool fractional)
{
    size_t conditions = is_long ? 64 + tape_size_width(fractional) : fractional ? 60 : 54;
    if (UNLIKELY(size < conditions + (is_long ? 9 : 7)))
        return COUNT_BAD_MESSAGE;
    size_t width = is_long ? TAPE_LONG_SYMBOL : TAPE_SHORT_SYMBOL;
    struct tape_trade trade = {
        .symbol = tape_symbol(message + LATER_SYMBOL, width),
        .sale = is_long ? sale_at(message + 56, fractional)
                        : (struct sale){tape_short_price(message + 50),
                                        fractional ? (int64_t)load_be64(message + 52)
                                                   : load_be16(message + 52) * TAPE_SCALE,
                                        tape_conditions(message + conditions)},
        .id = load_be64(message + LATER_SYMBOL + width),
        .participant_time = instant_at(message + PARTICIPANT_TIME),
        .facility_time = instant_at(message + FINRA_TIME),
        .ex = message[CENTRE],
        .facility = message[FACILITY],
        .exempt = message[conditions + 4] == 'X',
    };
    return tape_write_trade(decoder, decoder->state, &trade);
}

enum change { CANCEL, CORRECTION, AS_OF };

static enum count decode_change(struct decoder *decoder, const uint8_t *message, size_t size,
                                enum change change, bool fractional)
{
    size_t report = report_size(fractional);
    size_t more = change == CANCEL ? 1 : change == CORRECTION ? report : 9;
    if (size < AFTER_LATER_SYMBOL + report + more)
        return COUNT_BAD_MESSAGE;
    const uint8_t *first = message + AFTER_LATER_SYMBOL + (change == CANCEL),
                  *next = first + report;
    struct tape_correction correction = {
        .symbol = tape_symbol(message + LATER_SYMBOL, TAPE_LONG_SYMBOL),
        .original = sale_at(first + 8, fractional),
        .id = load_be64(first),
        .new_id = NULL_LONG,
        .participant_time = instant_at(message + PARTICIPANT_TIME),
        .ex = message[CENTRE],
        .facility = message[FACILITY],
    };
    if (change == CANCEL) {
        correction.action = message[AFTER_LATER_SYMBOL] == 'E' ? WORD("error") : WORD("cancel");
    } else if (change == CORRECTION) {
        correction.action = WORD("correct");
        correction.new_id = load_be64(next);
        correction.corrected = sale_at(next + 8, fractional);
    } else {
        /* Ids begin again each day, and this one is today's. */
        correction.new_id = correction.id;
        correction.id = NULL_LONG;
        correction.is_prior_day = true;
        correction.trade_time = instant_at(next + 1);
        correction.action = next[0] == 'C' ? WORD("cancel") : WORD("insert");
        if (next[0] != 'C') {
            correction.corrected = correction.original;
            correction.original = (struct sale){0};
        }
    }
    return tape_write_correction(decoder, decoder->state, &correction);
}

static enum count decode_directory(struct decoder *decoder, const uint8_t *message, size_t size)
{
    const struct tape *tape = decoder->state;
    struct row row;
    enum count fate = size < 90 ? COUNT_BAD_MESSAGE
                                : tape_row(&row, decoder, &tape->directory,
                                           tape_symbol(message + BODY, TAPE_LONG_SYMBOL));
    if (fate != COUNT_STORED)
        return fate;
    row_char(&row, DIRECTORY_ex, LISTING_MARKET);
    row_text(&row, DIRECTORY_oldSym, message + 40, TAPE_LONG_SYMBOL);
    row_text(&row, DIRECTORY_description, message + 51, 30);
    row_integer(&row, DIRECTORY_isTest, message[85] == 'T');
    row_integer(&row, DIRECTORY_roundLot, load_be16(message + 87));
    row_integer(&row, DIRECTORY_seq, decoder->seq);
    return row_end(&row, decoder);
}

static uint64_t action_event(uint8_t code)
{
    return code == 'H'   ? WORD("halt")
           : code == 'P' ? WORD("pause")
           : code == 'Q' ? WORD("quoting")
           : code == 'T' ? WORD("resume")
                         : WORD("other");
}

/* An administrative message about one symbol. */
static enum count decode_status(struct decoder *decoder, const uint8_t *message, size_t size)
{
    static const uint8_t sizes[] = {['H'] = 59, ['K'] = 50, ['V'] = 41, ['P'] = 65, ['E'] = 69};
    uint8_t type = message[TYPE + 1];
    if (size < sizes[type])
        return COUNT_BAD_MESSAGE;
    struct tape_status status = {.symbol = tape_symbol(message + BODY, TAPE_LONG_SYMBOL),
                                 .ex = type == 'K' ? message[49] : message[CENTRE],
                                 .code = type == 'E' ? ' ' : message[40]};
    uint8_t reason[8] = {0};
    switch (type) {
    case 'H':
        memcpy(reason, message + 53, 6);
        status.reason = padded_symbol(reason);
        status.event = action_event(status.code);
        break;
    case 'K':
        status.event = action_event(status.code);
        status.reason = WORD("venue");
        break;
    case 'V':
        status.event = WORD("ssr");
        break;
    case 'P':
        status.event = WORD("bands");
        status.lower = load_be64(message + 49);
        status.upper = load_be64(message + 57);
        break;
    default:
        status.event = WORD("collar");
        status.price = load_be64(message + 44);
        status.upper = load_be64(message + 52);
        status.lower = load_be64(message + 60);
    }
    return tape_write_status(decoder, decoder->state, &status);
}

static enum count write_market_status(struct decoder *decoder, const uint8_t *message,
                                      uint64_t event, uint8_t code)
{
    struct tape_status status = {
        .is_market_wide = true, .event = event, .ex = message[CENTRE], .code = code};
    return tape_write_status(decoder, decoder->state, &status);
}

static NEVER_INLINE enum count decode_rare(struct decoder *decoder, const uint8_t *message,
                                           size_t size)
{
    uint8_t type = message[TYPE + 1];
    switch (load_be16(message + TYPE)) {
    case TAPE_TYPE('T', 'Z'):
    case TAPE_TYPE('T', 'O'):
        return decode_change(decoder, message, size, CANCEL, type == 'O');
    case TAPE_TYPE('T', 'Y'):
    case TAPE_TYPE('T', 'P'):
        return decode_change(decoder, message, size, CORRECTION, type == 'P');
    case TAPE_TYPE('T', 'H'):
    case TAPE_TYPE('T', 'Q'):
        return decode_change(decoder, message, size, AS_OF, type == 'Q');
    case TAPE_TYPE('A', 'B'):
        return decode_directory(decoder, message, size);
    case TAPE_TYPE('A', 'H'):
    case TAPE_TYPE('A', 'K'):
    case TAPE_TYPE('A', 'V'):
    case TAPE_TYPE('A', 'P'):
    case TAPE_TYPE('A', 'E'):
        return decode_status(decoder, message, size);
    case TAPE_TYPE('A', 'D'):
        return size > BODY ? write_market_status(decoder, message, WORD("breaker"), message[BODY])
                           : COUNT_BAD_MESSAGE;
    case TAPE_TYPE('C', 'O'):
    case TAPE_TYPE('C', 'C'):
    case TAPE_TYPE('C', 'P'):
        return write_market_status(decoder, message, WORD("system"), type);
    default:
        return COUNT_NO_ROW;
    }
}

static enum count decode(struct decoder *decoder, const uint8_t *message, size_t size)
{
    if (UNLIKELY(size < BODY))
        return COUNT_BAD_MESSAGE;
    uint8_t category = message[TYPE], type = message[TYPE + 1];
    if (category == 'Q' && (type == 'E' || type == 'C'))
        return decode_quote(decoder, message, size, false, type == 'C');
    if (category == 'Q' && (type == 'F' || type == 'D'))
        return decode_quote(decoder, message, size, true, type == 'D');
    if (category == 'T' && (type == 'A' || type == 'M'))
        return decode_trade(decoder, message, size, false, type == 'M');
    if (category == 'T' && (type == 'W' || type == 'N'))
        return decode_trade(decoder, message, size, true, type == 'N');
    return decode_rare(decoder, message, size);
}

static void decode_alike(struct decoder *decoder, struct stretch *given)
{
    struct stretch stretch = stretch_begin(given, decoder);
    while (stretch.left) {
        const uint8_t *message = stretch.at + 2;
        size_t size = load_be16(stretch.at);
        if (UNLIKELY(size < BODY) ||
            !stretch_enter(&stretch, decoder, instant_at(message + SIP_TIME)) ||
            !stretch_leave(&stretch, decoder, decode(decoder, message, size), size))
            break;
    }
    *given = stretch;
}

const struct protocol utp_protocol = {
    .name = "utp",
    .big_endian_lengths = true,
    .hides_channel = true,
    .type_offset = TYPE,
    .type_size = 2,
    .state_size = sizeof(struct tape),
    .bind = bind,
    .recognise = recognise,
    .open = mold_open,
    .stamp = stamp,
    .decode = decode,
    .decode_alike = decode_alike,
    .number_if_alike = mold_number_if_alike,
    .renumber = mold_renumber,
};
