/* dataplane/feeds/book_keeper.h - a source's books: which messages may change them, whether they
 * are known to be right, the quotes that they give, and their record in the journal.
 *
 * Books follow one run, and know which of its numbers they have missed. While any is missing their
 * quotes are marked, and a message that cannot safely be applied yet is parked. Once the last has
 * come, the parked messages are applied in order, and the books are right again. Two runs are
 * followed at a time, so that a stray packet of another session takes nothing away.
 *
 * The keeper is the start of decoder->memory, and decoder->state starts with a binding that
 * top_quote_bind() made. Threads: the source's. */
#pragma once

#include "dataplane/feeds/book.h"
#include "dataplane/feeds/top_quote.h"
#include "tp/ledger/kept.h"

#define KEEPER_HOLES_MAX 64
#define KEEPER_PARKED_MAX (1U << 18)
#define KEEPER_CHANGES_MAX 256
#define KEEPER_BUILDER_MAX (8 * BUILDER_FULL) /* Rows that one message sets off stop at this. */

/* In a quote's `cond`. */
#define QUOTE_REGULAR 'R'
#define QUOTE_IN_DOUBT '?'

struct parked {
    uint64_t seq;
    int64_t instant;
    uint8_t message[48];
};

struct book_rules {
    uint8_t rung_bits;
    bool has_orders;
    char exchange; /* 0 if the user has to say. */
    /* Applies a parked message, for which the decoder is set as if it were a late duplicate. */
    void (*replay)(struct decoder *decoder, const uint8_t *message);
};

struct followed {
    uint64_t next;      /* The number that is due. */
    uint64_t unchecked; /* `next`, or else 0 while each message needs keeper_place_slowly(). */
    uint32_t run;       /* 0 for unsequenced messages. */
    bool in_doubt;
    bool is_lost;    /* It will be in doubt until its run ends. */
    bool is_rewound; /* A load has begun a new file, and none of that has come here yet. */
    bool must_clear; /* In the journal. */
    uint32_t serial, swept;
    uint32_t hole_count, parked_count;
    uint64_t since; /* It has missed nothing from here on. */
    uint64_t heard;
    int64_t instant; /* Of the last message that was due, while `unchecked` is 0. */
    int64_t left_at; /* When the keeper last turned to the other run. */
    uint64_t journalled[KEPT_HEAD_WORDS];
    struct venue venue;
    struct hole {
        uint64_t from, to;
    } holes[KEEPER_HOLES_MAX];
    struct parked parked[KEEPER_PARKED_MAX]; /* A heap, with the lowest number first. */
};

struct keeper {
    struct followed *current; /* NULL at first. */
    const struct book_rules *rules;
    struct book *open_event; /* The last book to be left in one, unless that is journalled. */
    size_t change_count;
    struct kept_entry changes[KEEPER_CHANGES_MAX]; /* To `current`, and not yet journalled. */
    struct followed runs[2];
};

/* For protocol.memory_size. Each run's tables follow the keeper. */
#define KEEPER_SIZE(rung_bits, has_orders) \
    (sizeof(struct keeper) + 2 * VENUE_TABLES_SIZE(rung_bits, has_orders))

/* The protocol's hooks. */
void keeper_restore(struct decoder *decoder, const struct kept *kept,
                    const struct book_rules *rules);
bool keeper_lacks(const void *memory, uint32_t run, uint64_t from, uint64_t end);
void keeper_begin_load(struct decoder *decoder);
void keeper_end_frame(struct decoder *decoder);

enum turn {
    TURN_DUE,   /* It is the latest. */
    TURN_LATE,  /* The books have missed it until now. */
    TURN_ASIDE, /* They have had it, or are of another run: it must not change them. */
};

enum turn keeper_place_slowly(struct decoder *decoder, const struct book_rules *rules);

/* Call it for every message in hand, except one for the books that is malformed. Unless it gives
 * TURN_ASIDE, the message's books are those of keeper->current. */
ALWAYS_INLINE enum turn keeper_place(struct decoder *decoder, const struct book_rules *rules)
{
    struct followed *run = ((struct keeper *)decoder->memory)->current;
    if (UNLIKELY(!run || decoder->seq != run->unchecked || !decoder->seq ||
                 decoder->run != run->run))
        return keeper_place_slowly(decoder, rules);
    run->next = run->unchecked = decoder->seq + 1;
    return TURN_DUE;
}

/* The books of the run in hand, for reading; NULL if it is not followed. */
const struct venue *keeper_venue(const struct decoder *decoder);

/* Whether the books wait for missing messages, or for those that were parked meanwhile. */
ALWAYS_INLINE bool keeper_is_mending(const struct followed *run)
{
    return UNLIKELY(run->in_doubt) && !run->is_lost;
}

/* Keeps the message in hand for rules->replay(), if the books are mending. */
void keeper_park(struct decoder *decoder, const uint8_t *message, size_t size);
/* The books lack something that no message will bring. */
void keeper_give_up(struct followed *run);

/* A kept_entry's space is one of these, plus a book's number doubled, plus a side. Stored. */
enum {
    KEPT_SYMBOL = 1 << 24, /* The value is its cell. */
    KEPT_LOCATE = 2 << 24, /* Of no book. The key is a locate, and the value a book's number. */
    KEPT_ORDER = 3 << 24,  /* The key is its id, and the value its price << 32 | shares. */
    KEPT_LEVEL = 4 << 24,  /* The key is its price, and the value its size. */
    KEPT_SHOWN = 5 << 24,  /* During an event, the last quote: price (key 0) or size (1), plus 1. */
};

void keeper_journal(struct decoder *decoder);

ALWAYS_INLINE void keeper_note(struct decoder *decoder, uint32_t space, uint64_t key,
                               uint64_t value)
{
    struct keeper *keeper = decoder->memory;
    if (UNLIKELY(keeper->change_count == KEEPER_CHANGES_MAX))
        keeper_journal(decoder);
    keeper->changes[keeper->change_count++] = (struct kept_entry){space, key, value};
}

uint32_t keeper_open_book(struct decoder *decoder, uint64_t symbol);

/* The number of the symbol's book, which is opened if need be. 0 if there is no room. */
ALWAYS_INLINE uint32_t keeper_book(struct decoder *decoder, uint64_t symbol)
{
    const struct keeper *keeper = decoder->memory;
    return venue_find_book(&keeper->current->venue, symbol) ?: keeper_open_book(decoder, symbol);
}

void keeper_set_locate(struct decoder *decoder, uint16_t locate, uint32_t book);
void keeper_no_room(struct decoder *decoder);

/* A level's new total. It is shown with the next keeper_quote() of its book. */
ALWAYS_INLINE void keeper_set_level(struct decoder *decoder, uint32_t owner, uint64_t price,
                                    uint32_t size)
{
    struct keeper *keeper = decoder->memory;
    if (LIKELY(level_set(&keeper->current->venue, owner, price, size) != CHANGE_NO_ROOM))
        keeper_note(decoder, KEPT_LEVEL | owner, price, size);
    else
        keeper_no_room(decoder);
}

/* More changes to the book follow, and what it is until then must not be shown. */
void keeper_open_event(struct decoder *decoder, struct book *book);
void keeper_close_event(struct decoder *decoder, struct book *book);

ALWAYS_INLINE void keeper_note_order(struct decoder *decoder, uint64_t id, struct order order)
{
    keeper_note(decoder, KEPT_ORDER | order.owner, id,
                ((uint64_t)order.price << 32 | order.shares) & -(uint64_t)(order.shares != 0));
}

/* Both give whether the book's top may have changed. */
ALWAYS_INLINE bool keeper_add_order(struct decoder *decoder, struct venue *venue, uint64_t id,
                                    struct order order)
{
    enum change change = LIKELY(order.shares) ? order_add(venue, id, order) : CHANGE_ID_TAKEN;
    if (LIKELY(change <= CHANGE_AT_TOP))
        keeper_note_order(decoder, id, order);
    else if (change == CHANGE_NO_ROOM)
        keeper_no_room(decoder);
    else
        decoder->counts[COUNT_STRAY_ADDS] += !decoder->muted;
    return change == CHANGE_AT_TOP;
}

ALWAYS_INLINE bool keeper_reduce_order(struct decoder *decoder, struct venue *venue, uint64_t id,
                                       struct resting resting, uint32_t shares)
{
    enum change change = order_reduce(venue, resting, shares);
    keeper_note_order(decoder, id, *resting.order);
    return change == CHANGE_AT_TOP;
}

/* Adds a quote if the book's top differs from its last one. Gives COUNT_NO_ROW if not. */
ALWAYS_INLINE enum count keeper_quote(struct decoder *decoder, struct book *book)
{
    const struct keeper *keeper = decoder->memory;
    const bool in_doubt = keeper->current->in_doubt;
    struct top top = book->top, *shown = &book->shown;
    if (!((top.price[0] ^ shown->price[0]) | (top.price[1] ^ shown->price[1]) |
          (top.size[0] ^ shown->size[0]) | (top.size[1] ^ shown->size[1]) |
          (book->shown_in_doubt > in_doubt)))
        return COUNT_NO_ROW;
    *shown = top;
    book->shown_in_doubt = in_doubt;

    enum count fate =
        top_quote_write(decoder, decoder->state,
                        (struct top_quote){book->symbol, top.price[SIDE_BID], top.price[SIDE_ASK],
                                           top.size[SIDE_BID], top.size[SIDE_ASK],
                                           keeper->rules->exchange ?: decoder_exchange(decoder),
                                           in_doubt ? QUOTE_IN_DOUBT : QUOTE_REGULAR});
    if (UNLIKELY(in_doubt))
        decoder->counts[COUNT_DOUBTFUL_QUOTES] += fate == COUNT_STORED;
    return UNLIKELY(fate == COUNT_NO_TABLE) ? COUNT_NO_ROW : fate;
}

/* As either_fate(), and counts a row that is left out of a message that is stored. */
ALWAYS_INLINE enum count both_fates(struct decoder *decoder, enum count first, enum count second)
{
    if (LIKELY(first == COUNT_NO_ROW || second == COUNT_NO_ROW))
        return first == COUNT_NO_ROW ? second : first;
    enum count fate = either_fate(first, second);
    if (fate == COUNT_STORED && (first == COUNT_BAD_VALUE || second == COUNT_BAD_VALUE))
        decoder->counts[COUNT_UNFIT_ROWS]++;
    return fate;
}
