/* dataplane/feeds/protocol.h - all that a feed's protocol has to say. Sequence numbers, duplicates,
 * gaps and counting are done once, for every protocol, by dataplane/intake/intake.h.
 *
 * To add one, copy utp.c; cta.c shows an envelope of its own, and itch.c books. Write rows through
 * tables.h, and either write every bound field or call row_blank() first. A decoder runs in a poll
 * step, so it may not allocate, log or make a system call. It checks a size before it reads,
 * accepts a message that is longer than it knows, and skips an unknown type. open() may be called
 * twice on a packet. `state` is shared by a core's feeds, and `memory` is one feed's.
 *
 * Then list it in protocols[], PROTOCOL_COUNT, PROTOCOL_NAMES, dataplane/meson.build and
 * `./dev bench books`. Test it through `tickctl load`, on packets that are written apart from the
 * decoder, as tests/tapes_test.c does. */
#pragma once

#include "store/calendar.h"
#include "tp/journal/builder.h"
#include "tp/ledger/counts.h"

struct kept;
struct selection;
struct stretch;

/* A packet's messages: each a u16 length and a body. open() sets all of it. */
struct envelope {
    uint8_t session[SESSION_SIZE]; /* Anything that tells one numbering from another. */
    uint64_t first_seq;            /* Of a heartbeat, the next to come. 0 means unsequenced. */
    size_t count;                  /* 0 for a heartbeat. */
    const uint8_t *messages;
    size_t size;
    int64_t time;          /* For stamp(), where the packet has the time and its messages do not. */
    uint16_t variant;      /* For the protocol's own use. */
    uint8_t idle_messages; /* Of a heartbeat that is itself a message, and makes no row. */
    bool lengths_count_themselves;
    bool one_number; /* first_seq numbers the packet, and its messages have one time. */
    bool resets;     /* The sender says that it skipped to first_seq, so nothing is missing. */
    bool ends;       /* The session is over. */
};

/* One source's: a feed's lines, or a load into it. */
struct decoder {
    const struct protocol *protocol;
    const struct schema *schema;
    const struct calendar *calendar;
    struct builder *builder;
    void *state;       /* The protocol's, shared by a core's sources. Zeroed at first. */
    void *memory;      /* The protocol's, for this source alone. Zeroed at first. */
    void *feed_memory; /* The `memory` of the feed's first source, unless this is that one. */
    const struct selection *selection; /* May be NULL. */
    uint32_t *counts;                  /* For what is not the fate that decode() gives. */
    const _Atomic bool *is_derived; /* By table: only the plant itself may fill it. May be NULL. */
    uint16_t feed;
    bool is_load;
    bool has_books; /* In `memory`. The protocol sets it. */
    void
        *busy_tables; /* Part of `memory` that is about to be used all over. Any thread reads it. */

    /* Of the packet in hand. */
    const struct envelope *envelope;
    int64_t recv_time;
    int32_t given_date; /* For bare times of day. If null, they lie nearest to recv_time. */

    /* Of the message in hand. */
    const uint8_t *message;
    struct trading_day day; /* Set by stamp(), as `instant` is. */
    int64_t instant;
    uint64_t seq; /* With `run`, all that a book needs to see a gap, a late fill or a restart. */
    uint32_t run;
    bool late;
    bool muted; /* Only with `memory`: it is stored already, and must make no row. */
};

/* The functions that give an enum count give COUNT_STORED for success. */
struct protocol {
    const char *name;
    bool big_endian_lengths;
    bool hides_channel;             /* Channels that number apart may have the same session. */
    uint8_t type_offset, type_size; /* Of the letters that name a message's type. Size 0 is 1. */
    size_t state_size;
    size_t memory_size; /* Pages cost nothing until they are touched. */
    size_t tables_size; /* Of a decoder's `busy_tables`. */
    /* Fits the state to decoder->schema, at the start and when that changes. */
    void (*bind)(struct decoder *decoder);
    /* Whether a payload from an unknown source is surely this protocol's. */
    bool (*recognise)(const uint8_t *payload, size_t size);
    enum count (*open)(const uint8_t *payload, size_t size, struct envelope *envelope);
    /* Finds the message's time. Gives false if it has no valid one. */
    bool (*stamp)(struct decoder *decoder, const uint8_t *message, size_t size);
    /* Adds the message's rows, if any. It follows stamp(), and `instant` is null if that failed.
     * A message that it rejects must have made no row. */
    enum count (*decode)(struct decoder *decoder, const uint8_t *message, size_t size);
    /* May be NULL. A shortcut after a sequenced message was stored or had no row: takes as many of
     * the next ones as are plain, and leaves any that is not to stamp() and decode(). See
     * stretch.h. */
    void (*decode_alike)(struct decoder *decoder, struct stretch *stretch);
    /* With decode_alike(). `model` is a sound packet of one message. Gives the number of `payload`
     * if it is such a packet too, of the same session, and does not end it; else 0. */
    uint64_t (*number_if_alike)(const uint8_t *model, const uint8_t *payload, size_t size);
    /* For a packet that open() accepts: lets a capture be sent in a loop. */
    void (*renumber)(uint8_t *payload, uint64_t first_seq);

    /* The rest may be NULL. */
    /* With `has_books`: fetches the memory that these packets will need. Their lengths may lie. */
    void (*look_ahead)(const struct decoder *decoder, const struct envelope *envelopes,
                       size_t count);
    /* Before the first packet: takes back from `kept` what end_frame() journalled. */
    void (*restore)(struct decoder *decoder, const struct kept *kept);
    /* Whether `memory` still waits for any of the numbers from `from` to before `end`. */
    bool (*lacks)(const void *memory, uint32_t run, uint64_t from, uint64_t end);
    /* A load begins another file. */
    void (*begin_load)(struct decoder *decoder);
    /* Journals the changes to `memory`, so that they are in the frame of their messages. */
    void (*end_frame)(struct decoder *decoder);
};

extern const struct protocol iex_protocol, cta_protocol, utp_protocol, native_protocol,
    itch_protocol;

#define PROTOCOL_COUNT 5
#define PROTOCOL_NAMES "iex, itch, cta, utp or native"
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

/* The size of the body that follows the length at `at`. Huge if the length is impossible. */
ALWAYS_INLINE size_t envelope_body_size(const struct envelope *envelope, const uint8_t *at,
                                        bool big_endian)
{
    uint32_t length = big_endian ? load_be16(at) : load_u16(at);
    return length - 2u * envelope->lengths_count_themselves;
}

/* Whether the lengths of the messages add up to exactly the envelope's size. */
ALWAYS_INLINE bool envelope_adds_up(const struct envelope *envelope, bool big_endian)
{
    size_t at = 0, count = 0;
    for (; count < envelope->count && at + 2 <= envelope->size; count++)
        at += 2 + envelope_body_size(envelope, envelope->messages + at, big_endian);
    return count == envelope->count && at == envelope->size;
}
