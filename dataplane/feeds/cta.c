/* dataplane/feeds/cta.c - the Consolidated Tape Association's blocks, and the messages that are
 * neither quotes nor trades. See docs/feeds/cta.md. */
#include <emmintrin.h>

#include "dataplane/feeds/cta.h"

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

#define VERSION_MAX 9

static void bind(struct decoder *decoder)
{
    struct tape *tape = decoder->state;
    tape_bind(tape, decoder->schema, SOURCE);
    cta_bind_quotes(tape, decoder->schema);
    binding_make(&tape->directory, decoder->schema, BUILTIN_DIRECTORY,
                 FIELDS(DIRECTORY_ex, DIRECTORY_oldSym, DIRECTORY_roundLot, DIRECTORY_prevClose,
                        DIRECTORY_luldTier, DIRECTORY_isTest, DIRECTORY_seq));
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
        return cta_decode_correction(decoder, message, length, message[TYPE + 1], false);
    case TAPE_TYPE('T', 'O'):
    case TAPE_TYPE('P', 'O'):
        return cta_decode_correction(decoder, message, length, 'C', true);
    case TAPE_TYPE('T', 'E'):
    case TAPE_TYPE('P', 'E'):
        return cta_decode_correction(decoder, message, length, 'X', true);
    case TAPE_TYPE('P', 'R'):
        return cta_decode_correction(decoder, message, length, 'T', true);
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
        return cta_decode_short_quote(decoder, message, length);
    if (category == 'Q' && (type == 'L' || type == 'S'))
        return cta_decode_long_quote(decoder, message, length, type == 'S');
    if (UNLIKELY(decoder->muted))
        return COUNT_NO_ROW;
    if (category == 'T' && (type == 'L' || type == 'R'))
        return cta_decode_long_trade(decoder, message, length, type == 'R');
    if (category == 'T' && (type == 'T' || type == 'H'))
        return cta_decode_short_trade(decoder, message, length, type == 'H');
    return decode_rare(decoder, message, length);
}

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
