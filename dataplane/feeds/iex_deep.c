/* dataplane/feeds/iex_deep.c - DEEP 1.0: IEX's price levels, and the quotes that they make. */
#include "dataplane/feeds/book_keeper.h"
#include "dataplane/feeds/iex_tp.h"

enum { BID_LEVEL = '8', ASK_LEVEL = '5' };

struct __attribute__((packed)) level_update {
    struct iex_head head;
    uint32_t size;
    int64_t price;
};
enum { EVENT_COMPLETE = 0x01 };

/* Gives the book, or NULL if there is no room for it. */
ALWAYS_INLINE struct book *apply(struct decoder *decoder, const struct level_update *update,
                                 uint64_t symbol)
{
    uint32_t number = keeper_book(decoder, symbol);
    if (UNLIKELY(!number))
        return keeper_no_room(decoder), NULL;
    struct book *book = &((struct keeper *)decoder->memory)->current->venue.books[number];
    keeper_set_level(decoder, 2 * number + (update->head.type == ASK_LEVEL), update->price,
                     update->size);
    if (!(update->head.flags & EVENT_COMPLETE))
        keeper_open_event(decoder, book);
    else if (book->in_event)
        keeper_close_event(decoder, book);
    return book;
}

static void replay(struct decoder *decoder, const uint8_t *message)
{
    const struct level_update *update = (const struct level_update *)message;
    apply(decoder, update, padded_symbol(update->head.symbol));
}

static const struct book_rules rules = {IEX_DEEP_RUNG_BITS, false, IEX_ON_THE_TAPE, replay};

void iex_deep_restore(struct decoder *decoder, const struct kept *kept)
{
    keeper_restore(decoder, kept, &rules);
}

void iex_deep_look_ahead(const struct decoder *decoder, const struct envelope *envelopes,
                         size_t count)
{
    const struct venue *venue = &((const struct keeper *)decoder->memory)->current->venue;
    for (const struct envelope *envelope = envelopes; envelope < envelopes + count; envelope++) {
        for (size_t at = 0; envelope->variant == IEX_DEEP &&
                            at + 2 + sizeof(struct level_update) <= envelope->size;
             at += 2 + load_u16(envelope->messages + at)) {
            const struct level_update *update = (const void *)(envelope->messages + at + 2);
            uint32_t book = venue->by_symbol[symbol_home(padded_symbol(update->head.symbol))];
            __builtin_prefetch(&venue->books[book], 1);
            level_fetch(venue, 2 * book + (update->head.type == ASK_LEVEL), update->price);
        }
    }
}

ALWAYS_INLINE enum count add_depth(struct decoder *decoder, const struct level_update *update,
                                   uint64_t symbol)
{
    struct row row;
    enum count fate =
        row_begin(&row, decoder, &((const struct iex_tables *)decoder->state)->depth, symbol);
    if (fate != COUNT_STORED)
        return fate;
    row_char(&row, DEPTH_ex, IEX_ON_THE_TAPE);
    row_char(&row, DEPTH_side, update->head.type == ASK_LEVEL ? 'S' : 'B');
    row_decimal(&row, DEPTH_price, update->price, IEX_PRICE_SCALE);
    row_integer(&row, DEPTH_size, update->size);
    row_integer(&row, DEPTH_complete, update->head.flags & EVENT_COMPLETE);
    row_integer(&row, DEPTH_seq, decoder->seq);
    return row_end(&row, decoder);
}

ALWAYS_INLINE enum count decode(struct decoder *decoder, const uint8_t *message, size_t size)
{
    if (message[0] != BID_LEVEL && message[0] != ASK_LEVEL) {
        keeper_place(decoder, &rules);
        return iex_decode_common(decoder, message, size);
    }
    const struct level_update *update = (const struct level_update *)message;
    if (UNLIKELY(size < sizeof *update))
        return COUNT_BAD_MESSAGE;
    uint64_t symbol = padded_symbol(update->head.symbol);
    if (UNLIKELY(!symbol || decoder->instant == NULL_LONG || update->price < 0))
        return !symbol ? COUNT_BAD_SYMBOL : update->price < 0 ? COUNT_BAD_VALUE : COUNT_BAD_TIME;

    enum turn turn = keeper_place(decoder, &rules);
    enum count fate = add_depth(decoder, update, symbol);
    if (UNLIKELY(turn == TURN_ASIDE))
        return fate;
    /* A level is a total, so a late one is right only if all that came after it is applied again.
     */
    if (keeper_is_mending(((struct keeper *)decoder->memory)->current))
        keeper_park(decoder, message, size);
    struct book *book = LIKELY(turn == TURN_DUE) ? apply(decoder, update, symbol) : NULL;
    if (book && !book->in_event)
        fate = both_fates(decoder, fate, keeper_quote(decoder, book));
    return fate == COUNT_NO_ROW ? COUNT_STORED : fate;
}

enum count iex_decode_deep(struct decoder *decoder, const uint8_t *message, size_t size)
{
    return decode(decoder, message, size);
}

void iex_deep_alike(struct decoder *decoder, struct stretch *given)
{
    struct stretch stretch = stretch_begin(given, decoder);
    for (size_t size; iex_enter(&stretch, decoder, &size);)
        if (!stretch_leave(&stretch, decoder, decode(decoder, stretch.at + 2, size), size))
            break;
    *given = stretch;
}
