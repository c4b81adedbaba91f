/* dataplane/feeds/iex_tp.h - IEX-TP, the envelope of IEX's three feeds, and the messages and rows
 * that they have in common. Little-endian; see docs/exchanges.md. */
#pragma once

#include "base/clock.h"
#include "dataplane/feeds/stretch.h"
#include "dataplane/feeds/top_quote.h"

enum iex_feed { IEX_TOPS_1_5 = 0x8002, IEX_TOPS_1_6, IEX_DEEP, IEX_DEEP_PLUS };

#define IEX_PRICE_SCALE 10000
#define IEX_ON_THE_TAPE 'V'

struct __attribute__((packed)) iex_header {
    uint8_t version, reserved;
    uint16_t protocol; /* An enum iex_feed. */
    uint32_t channel, session;
    uint16_t payload_size, count;
    uint64_t stream_offset, first_seq, send_time;
};

/* How every message but a system event begins. */
struct __attribute__((packed)) iex_head {
    uint8_t type, flags;
    int64_t time;
    uint8_t symbol[8];
};

struct __attribute__((packed)) iex_sale {
    uint32_t size;
    int64_t price, id;
};

struct iex_tables {
    struct binding quotes; /* First, for the books. */
    struct binding trades, corrections, depth, orders, status, directory;
};

/* Or null. */
ALWAYS_INLINE int64_t iex_instant(const uint8_t *message, size_t size)
{
    int64_t unix_ns = size >= offsetof(struct iex_head, symbol) ? load_i64(message + 2) : 0;
    return unix_ns > 0 ? unix_ns - UNIX_NS_AT_2000 : NULL_LONG;
}

/* As stretch_enter(), and gives the message's size. */
ALWAYS_INLINE bool iex_enter(const struct stretch *stretch, struct decoder *decoder, size_t *size)
{
    if (!stretch->left)
        return false;
    *size = load_u16(stretch->at);
    return stretch_enter(stretch, decoder, iex_instant(stretch->at + 2, *size));
}

/* Begins a row for a message that must have at least `least` bytes. */
ALWAYS_INLINE enum count iex_row_begin(struct row *row, struct decoder *decoder,
                                       const struct binding *binding, const uint8_t *message,
                                       size_t size, size_t least)
{
    if (UNLIKELY(size < least))
        return COUNT_BAD_MESSAGE;
    uint64_t symbol = padded_symbol(message + offsetof(struct iex_head, symbol));
    return LIKELY(symbol) ? row_begin(row, decoder, binding, symbol) : COUNT_BAD_SYMBOL;
}

/* For a message that has a struct iex_sale at `at`. */
enum count iex_trade(struct decoder *decoder, const uint8_t *message, size_t size, size_t at);

/* Each takes a message of at least one byte, and leaves to the first what is not its own. */
enum count iex_decode_common(struct decoder *decoder, const uint8_t *message, size_t size);
enum count iex_decode_tops(struct decoder *decoder, const uint8_t *message, size_t size);
enum count iex_decode_deep(struct decoder *decoder, const uint8_t *message, size_t size);
enum count iex_decode_deep_plus(struct decoder *decoder, const uint8_t *message, size_t size);
void iex_tops_alike(struct decoder *decoder, struct stretch *given);
void iex_deep_alike(struct decoder *decoder, struct stretch *given);
void iex_deep_plus_alike(struct decoder *decoder, struct stretch *given);

#define IEX_DEEP_RUNG_BITS 20
void iex_deep_look_ahead(const struct decoder *decoder, const struct envelope *envelopes,
                         size_t count);
void iex_deep_restore(struct decoder *decoder, const struct kept *kept);
