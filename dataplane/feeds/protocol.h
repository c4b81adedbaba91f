/* dataplane/feeds/protocol.h - all that a feed's protocol has to say. Sequence numbers, duplicates,
 * gaps and counting are done once, for every protocol, in dataplane/intake.c. */
#pragma once

#include "store/calendar.h"
#include "tp/builder.h"
#include "tp/counts.h"

/* A packet's messages: each a u16 length, not counting itself, and a body. */
struct envelope {
    uint8_t session[SESSION_SIZE]; /* Anything that tells one numbering from another. */
    uint64_t first_seq;            /* Of a heartbeat, the next to come. 0 means unsequenced. */
    size_t count;                  /* 0 for a heartbeat. */
    const uint8_t *messages;
    size_t size;
};

/* One protocol on one core. */
struct decoder {
    const struct protocol *protocol;
    const struct schema *schema;
    const struct calendar *calendar;
    struct builder *builder;
    void *state; /* The protocol's own, zeroed at first. */

    /* Of the message in hand. */
    struct trading_day day; /* Set by stamp(), as `instant` is. */
    int64_t instant;
    int64_t recv_time;
    uint64_t seq;
    bool late;
};

/* Messages for decode_alike(), which moves `at` and says how many it took and their times. */
struct stretch {
    const uint8_t *at; /* The next one's length. */
    size_t count;
    int64_t time_min, time_max;
};

/* The functions that give an enum count give COUNT_STORED for success. */
struct protocol {
    const char *name;
    bool big_endian_lengths;
    size_t state_size;
    /* Fits the state to decoder->schema, at the start and when that changes. */
    void (*bind)(struct decoder *decoder);
    /* Whether a payload from an unknown source is surely this protocol's. */
    bool (*recognise)(const uint8_t *payload, size_t size);
    enum count (*open)(const uint8_t *payload, size_t size, struct envelope *envelope);
    /* Finds the message's time. Gives false if it has no valid one. */
    bool (*stamp)(struct decoder *decoder, const uint8_t *message, size_t size);
    /* Adds the message's row. It follows stamp(), and `instant` is null if that failed. */
    enum count (*decode)(struct decoder *decoder, const uint8_t *message, size_t size);
    /* May be NULL. A shortcut after a message was stored: stores as many of the next ones as are
     * plainly of the same table and date, and leaves any that is not to stamp() and decode(). */
    void (*decode_alike)(struct decoder *decoder, struct stretch *stretch);
    /* For a packet that open() accepts: lets a capture be sent in a loop. */
    void (*renumber)(uint8_t *payload, uint64_t first_seq);
};

extern const struct protocol iex_protocol, native_protocol;

#define PROTOCOL_COUNT 2
#define PROTOCOL_NAMES "iex or native"
extern const struct protocol *const protocols[PROTOCOL_COUNT];

/* Both give NULL for none. */
const struct protocol *protocol_named(const char *name);
const struct protocol *protocol_recognise(const uint8_t *payload, size_t size);

/* For stamp(). */
ALWAYS_INLINE bool decoder_at(struct decoder *decoder, int64_t instant)
{
    decoder->instant = instant;
    return LIKELY(decoder->day.begin <= instant && instant < decoder->day.end) ||
           calendar_day_at(decoder->calendar, instant, &decoder->day);
}

/* Whether the lengths of the messages add up to exactly the envelope's size. */
ALWAYS_INLINE bool envelope_adds_up(const struct envelope *envelope, bool big_endian)
{
    size_t at = 0, count = 0;
    for (; count < envelope->count && at + 2 <= envelope->size; count++)
        at += 2 +
              (big_endian ? load_be16(envelope->messages + at) : load_u16(envelope->messages + at));
    return count == envelope->count && at == envelope->size;
}
