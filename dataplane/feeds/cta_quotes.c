/* dataplane/feeds/cta_quotes.c - CQS's quotes, and the national best that they carry. */
#include "dataplane/feeds/cta.h"

#define BEST_PROBES 32

/* clang-format off */
#define QUOTE_COLUMNS(X, T) \
    X(T, ex, CHAR) X(T, bid, FLOAT) X(T, bsize, INT) X(T, ask, FLOAT) X(T, asize, INT) \
    X(T, cond, CHAR) X(T, seq, LONG) X(T, nationalBBOIndicator, CHAR) \
    X(T, finraBBOIndicator, CHAR) X(T, source, CHAR) X(T, retailInterestIndicator, CHAR) \
    X(T, shortSaleRestrictionIndicator, CHAR) X(T, LULDBBOIndicator, CHAR) \
    X(T, SIPGeneratedMessageIdentifier, CHAR) X(T, nationalBBOLULDIndicator, CHAR) \
    X(T, participantTimestamp, TIMESPAN) X(T, FINRAADFTimestamp, TIMESPAN) \
    X(T, securityStatusIndicator, CHAR)
/* clang-format on */
DEFINE_LAYOUT(quote_layout, BBO, QUOTE_COLUMNS);

void cta_bind_quotes(struct tape *tape, const struct schema *schema)
{
    binding_make_like(&tape->quotes, schema, BUILTIN_BBO, &quote_layout);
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

ALWAYS_INLINE void put_quote(struct row *row, const struct decoder *decoder,
                             const struct tape_quote *quote, struct quote_extras extras)
{
    tape_put_quote(row, decoder, SOURCE, quote);
    row_char(row, BBO_finraBBOIndicator, extras.finra_bbo);
    row_char(row, BBO_shortSaleRestrictionIndicator, extras.short_sale);
    row_char(row, BBO_securityStatusIndicator, extras.status);
}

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
        if (LIKELY(tape->quotes.is_usual)) {
            row.layout = &quote_layout;
            put_quote(&row, decoder, quote, extras);
        } else {
            put_quote(&row, decoder, quote, extras);
        }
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

enum count cta_decode_short_quote(struct decoder *decoder, const uint8_t *message, size_t length)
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
enum count cta_decode_long_quote(struct decoder *decoder, const uint8_t *message, size_t length,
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
