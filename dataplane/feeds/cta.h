/* dataplane/feeds/cta.h - what the files of CTS and CQS share. All is big-endian. Offsets count
 * from a message's length, as CTA's do. */
#pragma once

#include "base/clock.h"
#include "dataplane/feeds/tape.h"

enum { LENGTH = 2, TYPE = 2, PARTICIPANT = 4, PARTICIPANT_TIME = 5, REFERENCE = 18, BODY = 26 };

#define SOURCE 'C'

/* CQS sends only the side of the national best that changed, so the other is remembered. */
#define BEST_BITS 15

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

/* Seconds and nanoseconds. Zero means none. */
ALWAYS_INLINE int64_t instant_at(const uint8_t *at)
{
    int64_t seconds = load_be32(at), nanoseconds = load_be32(at + 4);
    return seconds && nanoseconds < NS_PER_SECOND
               ? seconds * NS_PER_SECOND + nanoseconds - UNIX_NS_AT_2000
               : NULL_LONG;
}

void cta_bind_quotes(struct tape *tape, const struct schema *schema);

/* Each takes a message of at least BODY bytes, and gives its fate. */
enum count cta_decode_short_quote(struct decoder *decoder, const uint8_t *message, size_t length);
enum count cta_decode_long_quote(struct decoder *decoder, const uint8_t *message, size_t length,
                                 bool is_special);
enum count cta_decode_short_trade(struct decoder *decoder, const uint8_t *message, size_t length,
                                  bool fractional);
enum count cta_decode_long_trade(struct decoder *decoder, const uint8_t *message, size_t length,
                                 bool fractional);
enum count cta_decode_correction(struct decoder *decoder, const uint8_t *message, size_t length,
                                 uint8_t kind, bool fractional);
