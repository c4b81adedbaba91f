/* dataplane/feeds/cta.c - the Consolidated Tape Association's CTS and CQS. Big-endian. Offsets
 * count from a message's length, as CTA's do. See docs/exchanges.md. */
#include <emmintrin.h>

#include "base/clock.h"
#include "dataplane/feeds/tape.h"

enum {
    BLOCK_VERSION = 0,
    BLOCK_SIZE = 1,
    BLOCK_FEED = 3,
    BLOCK_SEQ = 5,
    BLOCK_COUNT = 9,
    BLOCK_TIME = 10,
    BLOCK_CHECKSUM = 18,
    BLOCK_HEADER = 20,
};
enum { LENGTH = 2, TYPE = 2, PARTICIPANT = 4, PARTICIPANT_TIME = 5, REFERENCE = 18, BODY = 26 };
/* In every message about a sale but the short ones. The size follows, in one of two widths. */
enum { SALE_CONDITIONS = 38, SALE_PRICE = 42, SALE_SIZE = 50 };

#define VERSION_MAX 9
#define SOURCE 'C'

/* CQS sends only the side of the national best that changed, so the other is remembered. */
#define BEST_BITS 15
#define BEST_PROBES 32

struct best {
    alignas(CACHE_LINE) struct wide_symbol symbol;
    uint64_t era;
    struct quote_side bid, ask;
};

struct memory {
    uint64_t era; /* Moves on whenever a message may have been missed, which forgets all. */
    uint64_t seq;
    uint32_t run;
    struct best best[1 << BEST_BITS];
};

static void bind(struct decoder *decoder)
{
    struct tape *tape = decoder->state;
    tape_bind(tape, decoder->schema, SOURCE);
    binding_make(&tape->quotes, decoder->schema, BUILTIN_BBO,
                 FIELDS(TAPE_QUOTE_FIELDS, BBO_finraBBOIndicator, BBO_shortSaleRestrictionIndicator,
                        BBO_securityStatusIndicator));
    binding_make(&tape->directory, decoder->schema, BUILTIN_DIRECTORY,
                 FIELDS(DIRECTORY_ex, DIRECTORY_oldSym, DIRECTORY_roundLot, DIRECTORY_prevClose,
                        DIRECTORY_luldTier, DIRECTORY_isTest, DIRECTORY_seq));
}

/* Seconds and nanoseconds. Zero means none. */
ALWAYS_INLINE int64_t instant_at(const uint8_t *at)
{
    int64_t seconds = load_be32(at), nanoseconds = load_be32(at + 4);
    return seconds && nanoseconds < NS_PER_SECOND
               ? seconds * NS_PER_SECOND + nanoseconds - UNIX_NS_AT_2000
               : NULL_LONG;
}

/* Of all its bytes but the checksum's own. */
ALWAYS_INLINE uint16_t block_checksum(const uint8_t *block, size_t size)
{
    static const uint8_t keep_last[32] = {[16 ... 31] = 0xff};
    const __m128i zero = _mm_setzero_si128();
    __m128i tail = _mm_and_si128(_mm_loadu_si128((const void *)(block + size - 16)),
                                 _mm_loadu_si128((const void *)(keep_last + size % 16)));
    __m128i sums = _mm_sad_epu8(tail, zero);
#pragma GCC unroll 4
    for (size_t at = 0; at + 16 <= size; at += 16)
        sums = _mm_add_epi64(sums, _mm_sad_epu8(_mm_loadu_si128((const void *)(block + at)), zero));
    return sums[0] + sums[1] - block[BLOCK_CHECKSUM] - block[BLOCK_CHECKSUM + 1];
}

static void open_control(uint8_t type, struct envelope *envelope)
{
    envelope->resets = type == 'L';
    envelope->ends = type == 'Z';
    if (type != 'T')
        return;
    /* Line integrity repeats the last block's number. */
    envelope->first_seq += envelope->first_seq != 0;
    envelope->idle_messages = 1;
    envelope->count = envelope->size = 0;
}

static enum count open_block(const uint8_t *block, size_t size, struct envelope *envelope)
{
    if (size < BLOCK_HEADER + BODY || block[BLOCK_VERSION] > VERSION_MAX ||
        (block[BLOCK_FEED] != 'T' && block[BLOCK_FEED] != 'Q') || !block[BLOCK_COUNT])
        return COUNT_BAD_HEADER;
    if (load_be16(block + BLOCK_SIZE) != size)
        return COUNT_BAD_LENGTH;
    if (block_checksum(block, size) != load_be16(block + BLOCK_CHECKSUM))
        return COUNT_BAD_CHECKSUM;
    size_t end = BLOCK_HEADER, count = 0;
    for (; count < block[BLOCK_COUNT] && end + LENGTH <= size; count++)
        end += load_be16(block + end);
    if (count != block[BLOCK_COUNT] || (end != size && end + 1 != size)) /* One byte may pad. */
        return COUNT_BAD_LENGTH;
    *envelope = (struct envelope){
        .session = {block[BLOCK_FEED]},
        .first_seq = load_be32(block + BLOCK_SEQ),
        .count = count,
        .messages = block + BLOCK_HEADER,
        .size = end - BLOCK_HEADER,
        .time = instant_at(block + BLOCK_TIME),
        .lengths_count_themselves = true,
        .one_number = true,
    };
    if (UNLIKELY(envelope->messages[TYPE] == 'C') && count == 1)
        open_control(envelope->messages[TYPE + 1], envelope);
    return COUNT_STORED;
}

static bool recognise(const uint8_t *payload, size_t size)
{
    struct envelope envelope;
    return open_block(payload, size, &envelope) == COUNT_STORED;
}

/* End of day is sent again with the same number, and a new time would make that a restart. */
static bool stamp(struct decoder *decoder, const uint8_t *message, size_t size)
{
    (void)message, (void)size;
    const struct envelope *envelope = decoder->envelope;
    return envelope->time != NULL_LONG && !envelope->ends && decoder_at(decoder, envelope->time);
}

enum side_change { SAME, QUOTED, SHORT, LONG, NONE };
enum { SHORT_APPENDAGE = 5, LONG_APPENDAGE = 18 };

/* What the national best indicator says of the bid and of the offer. */
static const uint8_t nbbo_changes[256][2] = {
    ['B'] = {SAME, QUOTED},  ['C'] = {SAME, SHORT},   ['D'] = {SAME, LONG},
    ['E'] = {SAME, NONE},    ['F'] = {QUOTED, SAME},  ['G'] = {QUOTED, QUOTED},
    ['H'] = {QUOTED, SHORT}, ['I'] = {QUOTED, LONG},  ['J'] = {QUOTED, NONE},
    ['K'] = {NONE, SAME},    ['L'] = {NONE, QUOTED},  ['M'] = {NONE, SHORT},
    ['N'] = {NONE, LONG},    ['O'] = {NONE, NONE},    ['P'] = {SHORT, SAME},
    ['Q'] = {LONG, SAME},    ['R'] = {SHORT, QUOTED}, ['S'] = {LONG, QUOTED},
    ['T'] = {SHORT, SHORT},  ['U'] = {LONG, LONG},    ['V'] = {SHORT, NONE},
    ['W'] = {LONG, NONE},
};
static const uint8_t appendage_sizes[NONE + 1] = {
    [SHORT] = SHORT_APPENDAGE, [LONG] = LONG_APPENDAGE};

static void follow_numbers(const struct decoder *decoder)
{
    struct memory *memory = decoder->memory;
    bool same_run = decoder->run == memory->run;
    if (same_run && decoder->seq < memory->seq)
        return;
    memory->era += !same_run || decoder->seq > memory->seq + 1;
    memory->run = decoder->run;
    memory->seq = decoder->seq;
}

/* Gives NULL for a message that is out of order, or if there is no room. */
static struct best *remembered_best(const struct decoder *decoder, struct wide_symbol symbol)
{
    struct memory *memory = decoder->memory;
    size_t home = (symbol.head ^ symbol.rest) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BEST_BITS);
    for (size_t p = 0; decoder->seq && decoder->seq == memory->seq && p < BEST_PROBES; p++) {
        struct best *best = &memory->best[(home + p) % COUNT_OF(memory->best)];
        if (best->era != memory->era)
            *best = (struct best){.symbol = symbol, .era = memory->era};
        if (best->symbol.head == symbol.head && best->symbol.rest == symbol.rest)
            return best;
    }
    return NULL;
}

static void change_side(struct quote_side *side, enum side_change change, struct quote_side quoted,
                        const uint8_t *appendage)
{
    if (change != SAME)
        *side = change == QUOTED  ? quoted
                : change == SHORT ? short_side(appendage[0], appendage + 1)
                : change == LONG  ? long_side(appendage[0], appendage + 2)
                                  : EMPTY_SIDE;
}

static enum count decode_nbbo(struct decoder *decoder, const struct tape_quote *quote,
                              const uint8_t *appendages)
{
    const uint8_t *changes = nbbo_changes[quote->nbbo];
    struct best alone = {0}, *best = remembered_best(decoder, quote->symbol) ?: &alone;
    change_side(&best->bid, changes[0], quote->bid, appendages);
    change_side(&best->ask, changes[1], quote->ask, appendages + appendage_sizes[changes[0]]);
    return decoder->muted
               ? COUNT_NO_ROW
               : tape_write_nbbo(decoder, decoder->state, quote->symbol, best->bid, best->ask, ' ');
}

static enum count decode_quote_status(struct decoder *decoder, const struct tape_quote *quote,
                                      uint8_t code)
{
    bool has_range = code == '0' || code == '9' || code == 'G';
    struct tape_status status = {
        .symbol = quote->symbol,
        .event = code == 'G'   ? WORD("range")
                 : has_range   ? WORD("bands")
                 : code == 'T' ? WORD("resume")
                 : code == 'M' ? WORD("pause")
                               : WORD("halt"),
        .lower = has_range ? quote->bid.price : 0,
        .upper = has_range ? quote->ask.price : 0,
        .ex = quote->bid.ex,
        .code = code,
    };
    return tape_write_status(decoder, decoder->state, &status);
}

/* What a quote says beyond `struct tape_quote`. */
struct quote_extras {
    uint8_t finra_bbo, short_sale, status;
};

/* `appendages` is the offset at which the quote itself ends. */
ALWAYS_INLINE enum count write_quote(struct decoder *decoder, const struct tape_quote *quote,
                                     struct quote_extras extras, const uint8_t *message,
                                     size_t appendages, size_t length)
{
    const struct tape *tape = decoder->state;
    const uint8_t *changes = nbbo_changes[quote->nbbo];
    if (UNLIKELY(length < appendages + appendage_sizes[changes[0]] + appendage_sizes[changes[1]]))
        return COUNT_BAD_MESSAGE;
    struct row row;
    enum count fate = UNLIKELY(decoder->muted)
                          ? COUNT_NO_ROW
                          : tape_row(&row, decoder, &tape->quotes, quote->symbol);
    if (LIKELY(fate == COUNT_STORED)) {
        tape_put_quote(&row, decoder, SOURCE, quote);
        row_char(&row, BBO_finraBBOIndicator, extras.finra_bbo);
        row_char(&row, BBO_shortSaleRestrictionIndicator, extras.short_sale);
        row_char(&row, BBO_securityStatusIndicator, extras.status);
        fate = row_end(&row, decoder);
    }
    if (UNLIKELY(fate != COUNT_STORED) && count_info[fate].fate == FATE_REJECTED)
        return fate;
    /* The copies let `quote` stay in registers when neither table is wanted. */
    if (tape->nbbo.bound && (changes[0] != SAME || changes[1] != SAME)) {
        struct tape_quote copy = *quote;
        fate = either_fate(fate, decode_nbbo(decoder, &copy, message + appendages));
    }
    if (UNLIKELY(extras.status > ' ') && !decoder->muted) {
        struct tape_quote copy = *quote;
        fate = either_fate(fate, decode_quote_status(decoder, &copy, extras.status));
    }
    return fate;
}

/* Its symbol is 5 bytes. One description has 11, which the length gives away. */
static size_t short_quote_symbol_width(const uint8_t *message, size_t length)
{
    enum { NARROW = 41, WIDE = NARROW + TAPE_LONG_SYMBOL - TAPE_SHORT_SYMBOL };
    if (length < WIDE)
        return TAPE_SHORT_SYMBOL;
    const uint8_t *narrow = nbbo_changes[message[NARROW - 1]],
                  *wide = nbbo_changes[message[WIDE - 1]];
    return length != (size_t)NARROW + appendage_sizes[narrow[0]] + appendage_sizes[narrow[1]] &&
                   length == (size_t)WIDE + appendage_sizes[wide[0]] + appendage_sizes[wide[1]] &&
                   message[BODY + TAPE_LONG_SYMBOL - 1] == ' '
               ? TAPE_LONG_SYMBOL
               : TAPE_SHORT_SYMBOL;
}

static enum count decode_short_quote(struct decoder *decoder, const uint8_t *message, size_t length)
{
    if (UNLIKELY(length < 41))
        return COUNT_BAD_MESSAGE;
    size_t width = short_quote_symbol_width(message, length);
    const uint8_t *sides = message + BODY + width;
    struct tape_quote quote = {
        .symbol = tape_symbol(message + BODY, width),
        .bid = short_side(message[PARTICIPANT], sides),
        .ask = short_side(message[PARTICIPANT], sides + 4),
        .participant_time = instant_at(message + PARTICIPANT_TIME),
        .adf_time = NULL_LONG,
        .condition = 'R', /* Any other takes the long form. */
        .nbbo = sides[9],
        .retail = ' ',
        .luld = ' ',
        .nbbo_luld = ' ',
        .sip_generated = ' ',
    };
    return write_quote(decoder, &quote, (struct quote_extras){' ', ' ', ' '}, message,
                       BODY + width + 10, length);
}

/* The special form has FINRA's own best bid and offer in place of its indicator. */
static enum count decode_long_quote(struct decoder *decoder, const uint8_t *message, size_t length,
                                    bool is_special)
{
    size_t rest = is_special ? 105 : 72, end = rest + 15;
    if (UNLIKELY(length < end))
        return COUNT_BAD_MESSAGE;
    struct tape_quote quote = {
        .symbol = tape_symbol(message + BODY, TAPE_LONG_SYMBOL),
        .bid = long_side(message[PARTICIPANT], message + 40),
        .ask = long_side(message[PARTICIPANT], message + 52),
        .participant_time = instant_at(message + PARTICIPANT_TIME),
        .adf_time = instant_at(message + rest),
        .condition = message[38],
        .nbbo = message[rest + 14],
        .retail = message[64],
        .luld = is_special ? ' ' : message[rest + 12],
        .nbbo_luld = message[rest + 13],
        .sip_generated = message[rest + 11],
    };
    struct quote_extras extras = {is_special ? ' ' : message[71], message[rest + 8], message[39]};
    return write_quote(decoder, &quote, extras, message, end, length);
}

/* Conditions, price and size. */
ALWAYS_INLINE struct sale sale_at(const uint8_t *at, bool fractional)
{
    return (struct sale){load_be64(at + 4), tape_size(at + 12, fractional), tape_conditions(at)};
}

static enum count decode_long_trade(struct decoder *decoder, const uint8_t *message, size_t length,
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
static enum count decode_short_trade(struct decoder *decoder, const uint8_t *message, size_t length,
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
static enum count decode_correction(struct decoder *decoder, const uint8_t *message, size_t length,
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

static uint64_t status_event(uint8_t code, uint8_t reason)
{
    switch (code) {
    case '2':
        return reason == 'M' ? WORD("pause") : WORD("halt");
    case '3':
        return WORD("resume");
    case '5':
    case '6':
        return WORD("range");
    case 'E':
        return WORD("ssr");
    case 'F':
        return WORD("bands");
    default:
        return WORD("other");
    }
}

static enum count decode_trading_status(struct decoder *decoder, const uint8_t *message,
                                        size_t length)
{
    if (length < 76)
        return COUNT_BAD_MESSAGE;
    uint8_t code = message[70];
    struct tape_status status = {
        .symbol = tape_symbol(message + BODY, TAPE_LONG_SYMBOL),
        .event = status_event(code, message[71]),
        .reason = letter_symbol(message[code == 'E'   ? 72
                                        : code == 'F' ? 75
                                                      : 71]),
        .price = load_be64(message + 38),
        .upper = load_be64(message + 46),
        .lower = load_be64(message + 54),
        .ex = message[PARTICIPANT],
        .code = code,
    };
    return tape_write_status(decoder, decoder->state, &status);
}

static enum count decode_collar(struct decoder *decoder, const uint8_t *message, size_t length)
{
    if (length < 62)
        return COUNT_BAD_MESSAGE;
    struct tape_status status = {
        .symbol = tape_symbol(message + BODY, TAPE_LONG_SYMBOL),
        .event = WORD("collar"),
        .price = load_be64(message + 38),
        .upper = load_be64(message + 46),
        .lower = load_be64(message + 54),
        .ex = message[PARTICIPANT],
        .code = ' ',
    };
    return tape_write_status(decoder, decoder->state, &status);
}

static enum count decode_breaker(struct decoder *decoder, const uint8_t *message, size_t length)
{
    if (length <= BODY)
        return COUNT_BAD_MESSAGE;
    struct tape_status status = {.is_market_wide = true,
                                 .event = WORD("breaker"),
                                 .ex = message[PARTICIPANT],
                                 .code = message[BODY]};
    return tape_write_status(decoder, decoder->state, &status);
}

static enum count decode_directory(struct decoder *decoder, const uint8_t *message, size_t length)
{
    const struct tape *tape = decoder->state;
    struct row row;
    enum count fate = length < 74 ? COUNT_BAD_MESSAGE
                                  : tape_row(&row, decoder, &tape->directory,
                                             tape_symbol(message + BODY, TAPE_LONG_SYMBOL));
    if (fate != COUNT_STORED)
        return fate;
    row_char(&row, DIRECTORY_ex, message[48]);
    row_text(&row, DIRECTORY_oldSym, message + 37, TAPE_LONG_SYMBOL);
    row_integer(&row, DIRECTORY_roundLot, load_be16(message + 65));
    row_amount(&row, DIRECTORY_prevClose, load_be64(message + 49));
    row_char(&row, DIRECTORY_luldTier, message[68]);
    row_integer(&row, DIRECTORY_isTest, message[73] == '1');
    row_integer(&row, DIRECTORY_seq, decoder->seq);
    return row_end(&row, decoder);
}

static NEVER_INLINE enum count decode_rare(struct decoder *decoder, const uint8_t *message,
                                           size_t length)
{
    switch (load_be16(message + TYPE)) {
    case TAPE_TYPE('T', 'C'):
    case TAPE_TYPE('T', 'X'):
    case TAPE_TYPE('P', 'C'):
    case TAPE_TYPE('P', 'X'):
    case TAPE_TYPE('P', 'T'):
    case TAPE_TYPE('P', 'L'):
        return decode_correction(decoder, message, length, message[TYPE + 1], false);
    case TAPE_TYPE('T', 'O'):
    case TAPE_TYPE('P', 'O'):
        return decode_correction(decoder, message, length, 'C', true);
    case TAPE_TYPE('T', 'E'):
    case TAPE_TYPE('P', 'E'):
        return decode_correction(decoder, message, length, 'X', true);
    case TAPE_TYPE('P', 'R'):
        return decode_correction(decoder, message, length, 'T', true);
    case TAPE_TYPE('T', 'S'):
        return decode_trading_status(decoder, message, length);
    case TAPE_TYPE('T', 'A'):
    case TAPE_TYPE('Q', 'A'):
        return decode_collar(decoder, message, length);
    case TAPE_TYPE('M', 'L'):
        return decode_breaker(decoder, message, length);
    case TAPE_TYPE('A', 'S'):
        return decode_directory(decoder, message, length);
    default:
        return COUNT_NO_ROW;
    }
}

ALWAYS_INLINE enum count decode_message(struct decoder *decoder, const uint8_t *message,
                                        size_t length)
{
    if (UNLIKELY(length < BODY))
        return COUNT_BAD_MESSAGE;
    uint8_t category = message[TYPE], type = message[TYPE + 1];
    if (category == 'Q' && type == 'Q')
        return decode_short_quote(decoder, message, length);
    if (category == 'Q' && (type == 'L' || type == 'S'))
        return decode_long_quote(decoder, message, length, type == 'S');
    if (UNLIKELY(decoder->muted))
        return COUNT_NO_ROW;
    if (category == 'T' && (type == 'L' || type == 'R'))
        return decode_long_trade(decoder, message, length, type == 'R');
    if (category == 'T' && (type == 'T' || type == 'H'))
        return decode_short_trade(decoder, message, length, type == 'H');
    return decode_rare(decoder, message, length);
}

static enum count decode(struct decoder *decoder, const uint8_t *body, size_t size)
{
    bool keeps_nbbo = ((const struct tape *)decoder->state)->nbbo.bound;
    if (keeps_nbbo)
        follow_numbers(decoder);
    enum count fate = decode_message(decoder, body - LENGTH, size + LENGTH);
    if (keeps_nbbo && count_info[fate].fate == FATE_REJECTED)
        ((struct memory *)decoder->memory)->era++;
    return fate;
}

static void begin_load(struct decoder *decoder)
{
    ((struct memory *)decoder->memory)->run = 0;
}

static void renumber(uint8_t *block, uint64_t first_seq)
{
    bool repeats_last = load_be16(block + BLOCK_HEADER + TYPE) == TAPE_TYPE('C', 'T');
    store_be32(block + BLOCK_SEQ, first_seq - repeats_last);
    store_be16(block + BLOCK_CHECKSUM, block_checksum(block, load_be16(block + BLOCK_SIZE)));
}

const struct protocol cta_protocol = {
    .name = "cta",
    .big_endian_lengths = true,
    .hides_channel = true,
    .type_size = 2,
    .state_size = sizeof(struct tape),
    .memory_size = sizeof(struct memory),
    .bind = bind,
    .recognise = recognise,
    .open = open_block,
    .stamp = stamp,
    .decode = decode,
    .renumber = renumber,
    .begin_load = begin_load,
};
