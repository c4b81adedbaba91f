#include "dataplane/feeds/itch.h"

#include "dataplane/feeds/book_keeper.h"
#include "dataplane/feeds/itch_rows.h"
#include "dataplane/feeds/itch_unpriced.h"
#include "dataplane/feeds/stretch.h"

#define RUNG_BITS 22
#define LOOK_AHEAD_MAX 320
#define HALF_A_DAY (NS_PER_DAY / 2)

const struct itch_layout itch_layouts[256] = {
    ['A'] = {36, 24, ADD},    ['F'] = {40, 24, ADD},    ['D'] = {19, 0, DELETE},
    ['X'] = {23, 0, CANCEL},  ['E'] = {31, 0, EXECUTE}, ['C'] = {36, 0, EXECUTE},
    ['U'] = {35, 0, REPLACE}, ['P'] = {44, 24, OTHER},  ['Q'] = {40, 19, OTHER},
    ['B'] = {19, 0, OTHER},   ['S'] = {12, 0, OTHER},   ['R'] = {39, 11, OTHER},
    ['H'] = {25, 11, OTHER},  ['Y'] = {20, 11, OTHER},  ['L'] = {26, 15, OTHER},
    ['I'] = {50, 28, OTHER},  ['N'] = {20, 11, OTHER},  ['J'] = {35, 11, OTHER},
    ['V'] = {35, 0, OTHER},   ['W'] = {12, 0, OTHER},   ['K'] = {28, 11, OTHER},
    ['h'] = {21, 11, OTHER},  ['O'] = {48, 11, OTHER},
};

struct state {
    struct itch_tables tables; /* First, for the books and the rows. */
    /* The last midnight worked out, and the given date that it is for. */
    int64_t midnight;
    int32_t given_date;
    bool has_midnight;
};

/* Time */

/* The exchange's, whatever the plant's zone. NULL if this host lacks it. */
static const struct calendar *exchange_calendar(void)
{
    static struct calendar *calendar;
    static gsize is_made;
    if (g_once_init_enter(&is_made)) {
        calendar = calendar_new(ITCH_ZONE, 0, &(struct error){0});
        g_once_init_leave(&is_made, 1);
    }
    return calendar;
}

bool itch_midnight(int32_t date, int64_t *instant)
{
    struct trading_day day;
    if (!exchange_calendar() || !calendar_day_of(exchange_calendar(), date, &day))
        return false;
    *instant = day.origin;
    return true;
}

static NEVER_INLINE bool find_midnight(const struct decoder *decoder, int64_t time_of_day)
{
    struct state *state = decoder->state;
    struct trading_day day = {.date = decoder->given_date};
    state->given_date = decoder->given_date;
    /* A capture made before 2000 had no clock. */
    state->has_midnight =
        (day.date != NULL_INT ||
         (decoder->recv_time >= 0 && exchange_calendar() &&
          calendar_day_at(exchange_calendar(), decoder->recv_time - time_of_day + HALF_A_DAY,
                          &day))) &&
        itch_midnight(day.date, &state->midnight);
    return state->has_midnight;
}

/* Whether the last midnight serves this time too. */
ALWAYS_INLINE bool midnight_holds(const struct decoder *decoder, int64_t time_of_day)
{
    const struct state *state = decoder->state;
    uint64_t ahead = (uint64_t)state->midnight + time_of_day - decoder->recv_time + HALF_A_DAY;
    return state->has_midnight && state->given_date == decoder->given_date &&
           (decoder->given_date != NULL_INT || ahead < NS_PER_DAY);
}

static bool stamp(struct decoder *decoder, const uint8_t *message, size_t size)
{
    int64_t time_of_day = size >= ITCH_HEAD ? itch_time_of_day(message) : NS_PER_DAY;
    return time_of_day < NS_PER_DAY &&
           (midnight_holds(decoder, time_of_day) || find_midnight(decoder, time_of_day)) &&
           decoder_at(decoder, ((const struct state *)decoder->state)->midnight + time_of_day);
}

/* Names */

static struct venue *own_venue(const struct decoder *decoder)
{
    return &((struct keeper *)decoder->memory)->current->venue;
}

/* Only the directory renames a locate, so that one bad symbol names nothing else. */
static NEVER_INLINE uint32_t learn_symbol(struct decoder *decoder, const uint8_t *message,
                                          uint64_t symbol)
{
    uint16_t locate = load_be16(message + LOCATE);
    uint32_t book = keeper_book(decoder, symbol);
    if (book && (message[0] == 'R' || !own_venue(decoder)->by_locate[locate]))
        keeper_set_locate(decoder, locate, book);
    return book;
}

/* The number of the book for a message that has a symbol; 0 if there is no room. */
ALWAYS_INLINE uint32_t book_for(struct decoder *decoder, const struct venue *venue,
                                const uint8_t *message, uint64_t symbol)
{
    uint32_t book = venue->by_locate[load_be16(message + LOCATE)];
    return LIKELY(venue->books[book].symbol == symbol) ? book
                                                       : learn_symbol(decoder, message, symbol);
}

static uint64_t located_symbol(const struct decoder *decoder, const uint8_t *message)
{
    const struct venue *venue = keeper_venue(decoder);
    return venue ? venue->books[venue->by_locate[load_be16(message + LOCATE)]].symbol : 0;
}

/* Rows */

/* For an E or a C. `order` is NULL if it is not known. */
ALWAYS_INLINE enum count add_execution(struct decoder *decoder, const uint8_t *message,
                                       uint64_t symbol, const struct order *order)
{
    if (message[0] == 'E' ? !order : message[EXECUTED_PRINTABLE] != 'Y')
        return COUNT_NO_ROW;
    return itch_trade(decoder, symbol,
                      message[0] == 'E' ? order->price : load_be32(message + EXECUTED_PRICE),
                      load_be32(message + TAKEN_SHARES), load_be64(message + EXECUTED_MATCH), 0);
}

ALWAYS_INLINE enum count add_order_rows(struct decoder *decoder, const uint8_t *message,
                                        enum kind kind, uint64_t symbol, const struct order *order)
{
    enum count fate =
        kind == EXECUTE ? add_execution(decoder, message, symbol, order) : COUNT_NO_ROW;
    if (!((const struct state *)decoder->state)->tables.orders.bound)
        return fate;
    return both_fates(decoder, fate, itch_order_row(decoder, message, symbol, order));
}

/* Books */

/* It follows the keeper's tables. */
static struct unpriced *unpriced_of(const struct decoder *decoder)
{
    return (struct unpriced *)((uint8_t *)(decoder->feed_memory ?: decoder->memory) +
                               KEEPER_SIZE(RUNG_BITS, true));
}

/* Only a message that is late, or stored already, can have executions stored after it. */
ALWAYS_INLINE void price_executions(struct decoder *decoder, const uint8_t *id, uint64_t symbol,
                                    uint32_t price)
{
    if (UNLIKELY(decoder->late | decoder->muted) && unpriced_of(decoder)->last && decoder->seq)
        unpriced_settle(unpriced_of(decoder), decoder, load_be64(id), symbol, price);
}

/* For a message about an order that is known. */
ALWAYS_INLINE void price_after_change(struct decoder *decoder, const uint8_t *message,
                                      enum kind kind, uint64_t symbol, uint32_t price)
{
    if (kind == EXECUTE)
        price_executions(decoder, message + ORDER_ID, symbol, price);
    if (kind == REPLACE)
        price_executions(decoder, message + REPLACE_ID, symbol, load_be32(message + REPLACE_PRICE));
}

/* Adds the order that an A or an F brings. Gives its book if that one's top may have changed. */
ALWAYS_INLINE struct book *apply_add(struct decoder *decoder, struct venue *venue,
                                     const uint8_t *message, struct order order)
{
    if (UNLIKELY(order.owner < 2))
        return keeper_no_room(decoder), NULL;
    return keeper_add_order(decoder, venue, load_be64(message + ORDER_ID), order)
               ? order_book(venue, order)
               : NULL;
}

ALWAYS_INLINE struct order added_order(const uint8_t *message, uint32_t book)
{
    return (struct order){load_be32(message + ADD_PRICE), load_be32(message + ADD_SHARES),
                          2 * book + (message[ADD_SIDE] == 'S')};
}

/* The same for a message about an order that rests. */
ALWAYS_INLINE struct book *apply_change(struct decoder *decoder, struct venue *venue,
                                        const uint8_t *message, enum kind kind,
                                        struct resting resting)
{
    struct order order = *resting.order;
    bool at_top = keeper_reduce_order(
        decoder, venue, load_be64(message + ORDER_ID), resting,
        kind == DELETE || kind == REPLACE ? UINT32_MAX : load_be32(message + TAKEN_SHARES));
    if (kind == REPLACE)
        at_top |=
            keeper_add_order(decoder, venue, load_be64(message + REPLACE_ID),
                             (struct order){load_be32(message + REPLACE_PRICE),
                                            load_be32(message + REPLACE_SHARES), order.owner});
    return at_top ? order_book(venue, order) : NULL;
}

static void replay(struct decoder *decoder, const uint8_t *message)
{
    struct venue *venue = own_venue(decoder);
    enum kind kind = itch_layouts[message[0]].kind;
    struct resting resting = order_find(venue, load_be64(message + ORDER_ID));
    if (kind == ADD) {
        uint32_t book = book_for(decoder, venue, message, padded_symbol(message + ADD_SYMBOL));
        apply_add(decoder, venue, message, added_order(message, book));
    } else if (resting.order) {
        price_after_change(decoder, message, kind, order_book(venue, *resting.order)->symbol,
                           resting.order->price);
        apply_change(decoder, venue, message, kind, resting);
    }
}

static const struct book_rules rules = {RUNG_BITS, true, 0, replay};

ALWAYS_INLINE enum turn take_turn(struct decoder *decoder)
{
    enum turn turn = keeper_place(decoder, &rules);
    if (UNLIKELY(decoder->seq == 1) && turn == TURN_DUE &&
        decoder->envelope->session[0] == ITCH_EXCERPT)
        keeper_give_up(((struct keeper *)decoder->memory)->current);
    return turn;
}

/* The fate of a message that the books took, and its quote if `book` is not NULL. */
ALWAYS_INLINE enum count conclude(struct decoder *decoder, enum count fate, struct book *book)
{
    if (book)
        fate = both_fates(decoder, fate, keeper_quote(decoder, book));
    return fate == COUNT_NO_ROW ? COUNT_STORED : fate;
}

ALWAYS_INLINE enum count decode_add(struct decoder *decoder, const uint8_t *message, size_t size)
{
    static const bool is_side[256] = {['B'] = true, ['S'] = true}; /* Spares a wild guess. */
    uint64_t symbol = padded_symbol(message + ADD_SYMBOL);
    if (UNLIKELY(!symbol || !is_side[message[ADD_SIDE]]))
        return symbol ? COUNT_BAD_MESSAGE : COUNT_BAD_SYMBOL;
    enum turn turn = take_turn(decoder);
    price_executions(decoder, message + ORDER_ID, symbol, load_be32(message + ADD_PRICE));
    if (UNLIKELY(turn != TURN_DUE)) {
        /* The order may have gone since, in a message that is parked too. */
        if (turn == TURN_LATE)
            keeper_park(decoder, message, size);
        struct order order = added_order(message, 0);
        enum count fate = add_order_rows(decoder, message, ADD, symbol, &order);
        return turn == TURN_LATE ? conclude(decoder, fate, NULL) : fate;
    }
    struct venue *venue = own_venue(decoder);
    struct order order = added_order(message, book_for(decoder, venue, message, symbol));
    enum count fate = add_order_rows(decoder, message, ADD, symbol, &order);
    return conclude(decoder, fate, apply_add(decoder, venue, message, order));
}

/* For a message that is not the latest, or whose order is not known. */
static NEVER_INLINE enum count decode_odd_change(struct decoder *decoder, const uint8_t *message,
                                                 size_t size, enum turn turn)
{
    const enum kind kind = itch_layouts[message[0]].kind;
    const struct venue *known = keeper_venue(decoder);
    struct resting resting =
        known ? order_find(known, load_be64(message + ORDER_ID)) : (struct resting){0};
    uint64_t symbol = resting.order ? known->books[resting.order->owner >> 1].symbol
                                    : located_symbol(decoder, message);
    enum count fate = itch_count_unnamed(
        decoder, symbol,
        add_order_rows(decoder, message, kind, itch_name(message, symbol), resting.order));
    if (!resting.order) {
        if (turn != TURN_ASIDE)
            keeper_park(decoder, message, size);
        bool may_exist = turn != TURN_DUE || ((struct keeper *)decoder->memory)->current->in_doubt;
        if (message[0] == 'E' && may_exist && !decoder->muted && decoder->seq &&
            count_info[fate].fate != FATE_REJECTED)
            unpriced_add(unpriced_of(decoder), decoder);
        decoder->counts[COUNT_UNKNOWN_ORDER_ROWS] += fate == COUNT_STORED;
        return fate == COUNT_NO_ROW ? COUNT_UNKNOWN_ORDER : fate;
    }
    if (kind == REPLACE)
        price_after_change(decoder, message, kind, symbol, resting.order->price);
    if (turn == TURN_ASIDE)
        return fate;
    /* Shares can be taken away in any order. A new order has to wait for its turn. */
    if (kind == REPLACE && keeper_is_mending(((struct keeper *)decoder->memory)->current))
        keeper_park(decoder, message, size);
    else
        apply_change(decoder, own_venue(decoder), message, kind == REPLACE ? DELETE : kind,
                     resting);
    return conclude(decoder, fate, NULL);
}

ALWAYS_INLINE enum count decode_change(struct decoder *decoder, const uint8_t *message, size_t size,
                                       enum kind kind)
{
    if (kind == REPLACE && UNLIKELY(load_be64(message + REPLACE_ID) > BOOK_ORDER_ID_MAX))
        return COUNT_BAD_VALUE;
    enum turn turn = take_turn(decoder);
    if (UNLIKELY(turn != TURN_DUE))
        return decode_odd_change(decoder, message, size, turn);
    struct venue *venue = own_venue(decoder);
    struct resting resting = order_find(venue, load_be64(message + ORDER_ID));
    if (UNLIKELY(!resting.order))
        return decode_odd_change(decoder, message, size, turn);
    uint64_t symbol = order_book(venue, *resting.order)->symbol;
    enum count fate = add_order_rows(decoder, message, kind, symbol, resting.order);
    price_after_change(decoder, message, kind, symbol, resting.order->price);
    return conclude(decoder, fate, apply_change(decoder, venue, message, kind, resting));
}

/* For what changes no book, and so is no loss to one if it is malformed. */
static NEVER_INLINE enum count decode_other(struct decoder *decoder, const uint8_t *message,
                                            size_t size)
{
    const struct itch_layout layout = itch_layouts[message[0]];
    enum turn turn = take_turn(decoder);
    if (size < layout.size)
        return COUNT_BAD_MESSAGE;
    uint64_t symbol = layout.symbol_at ? padded_symbol(message + layout.symbol_at) : 0;
    if (layout.symbol_at && !symbol)
        return COUNT_BAD_SYMBOL;
    if (symbol && turn != TURN_ASIDE)
        book_for(decoder, own_venue(decoder), message, symbol);

    enum count fate = itch_other_row(decoder, message,
                                     message[0] == 'B' ? located_symbol(decoder, message) : symbol);
    return message[0] == 'R' ? conclude(decoder, fate, NULL) : fate;
}

/* The message has at least one byte. */
ALWAYS_INLINE enum count decode_one(struct decoder *decoder, const uint8_t *message, size_t size)
{
    const struct itch_layout layout = itch_layouts[message[0]];
    if (layout.kind == OTHER)
        return decode_other(decoder, message, size);
    if (UNLIKELY(size < layout.size || decoder->instant == NULL_LONG))
        return size < layout.size ? COUNT_BAD_MESSAGE : COUNT_BAD_TIME;
    if (UNLIKELY(load_be64(message + ORDER_ID) > BOOK_ORDER_ID_MAX))
        return COUNT_BAD_VALUE;
    if (layout.kind == ADD)
        return decode_add(decoder, message, size);
    if (layout.kind == DELETE)
        return decode_change(decoder, message, size, DELETE);
    return decode_change(decoder, message, size, layout.kind);
}

static enum count decode(struct decoder *decoder, const uint8_t *message, size_t size)
{
    return size ? decode_one(decoder, message, size) : COUNT_BAD_MESSAGE;
}

static void decode_alike(struct decoder *decoder, struct stretch *given)
{
    const int64_t midnight = ((const struct state *)decoder->state)->midnight;
    struct stretch stretch = stretch_begin(given, decoder);
    stretch_narrow(&stretch, midnight, midnight + NS_PER_DAY);
    if (decoder->given_date == NULL_INT)
        stretch_narrow(&stretch, decoder->recv_time - HALF_A_DAY, decoder->recv_time + HALF_A_DAY);
    while (stretch.left) {
        const uint8_t *message = stretch.at + 2;
        size_t size = load_be16(stretch.at);
        if (UNLIKELY(size < ITCH_HEAD) ||
            !stretch_enter(&stretch, decoder, midnight + itch_time_of_day(message)) ||
            !stretch_leave(&stretch, decoder, decode_one(decoder, message, size), size))
            break;
    }
    *given = stretch;
}

/* Each message needs an order and a level, from tables far larger than any cache. Where it does not
 * say which level, the order does. Messages are sorted without a branch, which would be a guess. */
static void look_ahead(const struct decoder *decoder, const struct envelope *envelopes,
                       size_t count)
{
    const struct venue *venue = own_venue(decoder);
    const uint8_t *adds[LOOK_AHEAD_MAX], *changes[LOOK_AHEAD_MAX], *replaces[LOOK_AHEAD_MAX];
    size_t add_count = 0, change_count = 0, replace_count = 0, left = LOOK_AHEAD_MAX;
    for (const struct envelope *envelope = envelopes; envelope < envelopes + count; envelope++) {
        for (size_t at = 0; left && at + 2 + ORDER_ID + 8 <= envelope->size; left--) {
            const uint8_t *message = envelope->messages + at + 2;
            const struct itch_layout layout = itch_layouts[message[0]];
            const size_t kind = layout.kind & -(at + 2 + layout.size <= envelope->size);
            adds[add_count] = changes[change_count] = replaces[replace_count] = message;
            add_count += kind == ADD;
            change_count += kind > ADD;
            replace_count += kind == REPLACE;
            __builtin_prefetch(order_bucket(venue, load_be64(message + ORDER_ID), 0), 1);
            __builtin_prefetch(&venue->books[venue->by_locate[load_be16(message + LOCATE)]], 1);
            at += 2 + load_be16(message - 2);
        }
    }
    for (size_t i = 0; i < add_count; i++) {
        struct order order = added_order(adds[i], venue->by_locate[load_be16(adds[i] + LOCATE)]);
        level_fetch(venue, order.owner, order.price);
    }
    for (size_t i = 0; i < change_count; i++) {
        struct order order = order_guess(venue, load_be64(changes[i] + ORDER_ID));
        level_fetch(venue, order.owner, order.price);
    }
    for (size_t i = 0; i < replace_count; i++) {
        __builtin_prefetch(order_bucket(venue, load_be64(replaces[i] + REPLACE_ID), 0), 1);
        level_fetch(venue, order_guess(venue, load_be64(replaces[i] + ORDER_ID)).owner,
                    load_be32(replaces[i] + REPLACE_PRICE));
    }
}

static void bind(struct decoder *decoder)
{
    exchange_calendar(); /* The first call is outside the poll step. */
    itch_bind(decoder->state, decoder->schema);
}

static bool recognise(const uint8_t *payload, size_t size)
{
    struct envelope envelope;
    if (mold_open(payload, size, &envelope) != COUNT_STORED || !envelope_adds_up(&envelope, true))
        return false;
    size_t plausible = 0;
    for (const uint8_t *at = envelope.messages; at < payload + size; at += 2 + load_be16(at))
        plausible += itch_is_plausible(at + 2, load_be16(at));
    return plausible && 2 * plausible >= envelope.count;
}

static void restore(struct decoder *decoder, const struct kept *kept)
{
    keeper_restore(decoder, kept, &rules);
    if (!decoder->feed_memory)
        unpriced_restore(unpriced_of(decoder), decoder, kept);
}

const struct protocol itch_protocol = {
    .name = "itch",
    .big_endian_lengths = true,
    .state_size = sizeof(struct state),
    .memory_size = KEEPER_SIZE(RUNG_BITS, true) + sizeof(struct unpriced),
    .tables_size = VENUE_TABLES_SIZE(RUNG_BITS, true),
    .bind = bind,
    .recognise = recognise,
    .open = mold_open,
    .stamp = stamp,
    .decode = decode,
    .decode_alike = decode_alike,
    .number_if_alike = mold_number_if_alike,
    .renumber = mold_renumber,
    .look_ahead = look_ahead,
    .restore = restore,
    .lacks = keeper_lacks,
    .begin_load = keeper_begin_load,
    .end_frame = keeper_end_frame,
};
