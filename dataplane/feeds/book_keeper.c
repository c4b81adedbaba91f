#include "dataplane/feeds/book_keeper.h"

#include "base/clock.h"

/* How much mending one message pays for. */
#define MEND_STEPS 256
/* A run joined late, with fewer messages than this, does not displace one heard this lately. */
#define STRAY_MESSAGES 1000
#define STRAY_PATIENCE_NS (10 * NS_PER_MINUTE)

#define RESTORE_AHEAD 32

/* A kept set's head. Stored. */
enum { HEAD_RUN, HEAD_NEXT, HEAD_SINCE, HEAD_FLAGS };
enum { WAS_IN_DOUBT = 1, WAS_SWEEPING = 2, WAS_CURRENT = 4 };

static struct followed *other_than(struct keeper *keeper, const struct followed *run)
{
    return &keeper->runs[run == keeper->runs];
}

static uint8_t set_of(const struct decoder *decoder, const struct followed *run)
{
    return 2 * decoder->is_load + (run - ((const struct keeper *)decoder->memory)->runs);
}

static uint32_t owner_of(const struct keeper *keeper, const struct book *book)
{
    return 2 * (book - keeper->current->venue.books);
}

static bool is_slight(const struct followed *run)
{
    return run->next - run->since + run->heard < STRAY_MESSAGES;
}

/* The journal */

static void write_record(struct decoder *decoder, uint64_t flags)
{
    struct keeper *keeper = decoder->memory;
    struct followed *run = keeper->current;
    flags |= (run->in_doubt ? WAS_IN_DOUBT : 0) | (run->swept ? WAS_SWEEPING : 0);
    const uint64_t head[KEPT_HEAD_WORDS] = {run->run, run->next, run->since, flags};
    if (!keeper->change_count && !run->must_clear && !memcmp(head, run->journalled, sizeof head))
        return;
    size_t size = keeper->change_count * sizeof *keeper->changes;
    struct kept_record *record = builder_record(decoder->builder, RECORD_KEPT, set_of(decoder, run),
                                                decoder->feed, sizeof *record + size);
    record->serial = ++run->serial;
    record->flags = run->must_clear ? KEPT_CLEARS : 0;
    memcpy(record->head, head, sizeof head);
    memcpy(run->journalled, head, sizeof head);
    memcpy(record->entries, keeper->changes, size);
    keeper->change_count = 0;
    run->must_clear = false;
}

void keeper_journal(struct decoder *decoder)
{
    write_record(decoder, WAS_CURRENT);
}

static void keep_shown(struct decoder *decoder, struct book *book, bool keep)
{
    uint32_t space = KEPT_SHOWN | owner_of(decoder->memory, book);
    for (enum side side = SIDE_BID; side <= SIDE_ASK; side++) {
        keeper_note(decoder, space | side, 0, keep ? book->shown.price[side] + 1 : 0);
        keeper_note(decoder, space | side, 1, keep ? book->shown.size[side] + UINT64_C(1) : 0);
    }
    book->shown_is_kept = keep;
}

/* A book's last quote is its top, and so needs no record, unless an event outlasts the frame. */
static void keep_open_event(struct decoder *decoder)
{
    struct book *book = g_steal_pointer(&((struct keeper *)decoder->memory)->open_event);
    if (book && !book->shown_is_kept)
        keep_shown(decoder, book, true);
}

void keeper_open_event(struct decoder *decoder, struct book *book)
{
    struct keeper *keeper = decoder->memory;
    if (keeper->open_event != book)
        keep_open_event(decoder);
    keeper->open_event = book;
    book->in_event = true;
}

void keeper_close_event(struct decoder *decoder, struct book *book)
{
    struct keeper *keeper = decoder->memory;
    if (keeper->open_event == book)
        keeper->open_event = NULL;
    if (book->shown_is_kept)
        keep_shown(decoder, book, false);
    book->in_event = false;
}

void keeper_end_frame(struct decoder *decoder)
{
    if (!decoder->has_books)
        return;
    const struct followed *run = ((const struct keeper *)decoder->memory)->current;
    if (!is_slight(run) && decoder->busy_tables != run->venue.rungs)
        __atomic_store_n(&decoder->busy_tables, run->venue.rungs, __ATOMIC_RELAXED);
    keep_open_event(decoder);
    keeper_journal(decoder);
}

/* Changing the books */

void keeper_give_up(struct followed *run)
{
    run->in_doubt = run->is_lost = true;
    run->hole_count = run->parked_count = run->swept = 0;
}

void keeper_no_room(struct decoder *decoder)
{
    decoder->counts[COUNT_BOOK_FULL]++;
    keeper_give_up(((struct keeper *)decoder->memory)->current);
}

uint32_t keeper_open_book(struct decoder *decoder, uint64_t symbol)
{
    struct venue *venue = &((struct keeper *)decoder->memory)->current->venue;
    if (venue->book_count == BOOKS_MAX)
        return 0;
    venue_add_book(venue, venue->book_count + 1, symbol);
    keeper_note(decoder, KEPT_SYMBOL | 2 * venue->book_count, 0, symbol);
    return venue->book_count;
}

void keeper_set_locate(struct decoder *decoder, uint16_t locate, uint32_t book)
{
    ((struct keeper *)decoder->memory)->current->venue.by_locate[locate] = book;
    keeper_note(decoder, KEPT_LOCATE, locate, book);
}

/* Mending */

void keeper_park(struct decoder *decoder, const uint8_t *message, size_t size)
{
    struct followed *run = ((struct keeper *)decoder->memory)->current;
    if (run->parked_count == KEEPER_PARKED_MAX)
        keeper_give_up(run);
    if (!keeper_is_mending(run))
        return;
    size_t at = run->parked_count++;
    for (; at && run->parked[(at - 1) / 2].seq > decoder->seq; at = (at - 1) / 2)
        run->parked[at] = run->parked[(at - 1) / 2];
    run->parked[at] = (struct parked){.seq = decoder->seq, .instant = decoder->instant};
    memcpy(run->parked[at].message, message, MIN(size, sizeof run->parked->message));
}

static struct parked unpark(struct followed *run)
{
    struct parked *heap = run->parked, first = heap[0], last = heap[--run->parked_count];
    size_t at = 0;
    for (size_t child = 1; child < run->parked_count; at = child, child = 2 * at + 1) {
        child += child + 1 < run->parked_count && heap[child + 1].seq < heap[child].seq;
        if (last.seq < heap[child].seq)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void replay_first(const struct decoder *decoder, struct followed *run)
{
    struct parked parked = unpark(run);
    struct decoder then = *decoder;
    then.message = parked.message;
    then.seq = parked.seq;
    then.instant = parked.instant;
    then.late = then.muted = true;
    ((const struct keeper *)decoder->memory)->rules->replay(&then, parked.message);
}

/* The message in hand is not in the book yet, so the quote is as of the one before. */
static void quote_afresh(const struct decoder *decoder, const struct followed *run,
                         struct book *book)
{
    struct decoder then = *decoder;
    then.seq = run->next - 1;
    then.instant =
        run->instant >= then.day.begin && run->instant < then.day.end ? run->instant : then.instant;
    if (keeper_quote(&then, book) == COUNT_BAD_VALUE)
        decoder->counts[COUNT_UNFIT_ROWS]++;
}

/* A little at a time: the parked messages, then a fresh quote for each book that needs one. */
static void mend(struct decoder *decoder, struct followed *run)
{
    for (size_t steps = 0; steps < MEND_STEPS && !run->hole_count &&
                           builder_size(decoder->builder) < KEEPER_BUILDER_MAX;
         steps++) {
        if (run->parked_count) {
            replay_first(decoder, run);
        } else if (keeper_is_mending(run)) {
            run->in_doubt = false;
            run->swept = 1;
        } else if (run->swept && run->swept <= run->venue.book_count) {
            struct book *book = &run->venue.books[run->swept++];
            if (!book->in_event)
                quote_afresh(decoder, run, book);
        } else {
            run->swept = 0;
            return;
        }
    }
}

static void add_hole(struct followed *run, struct hole hole)
{
    run->in_doubt = true;
    if (run->hole_count == KEEPER_HOLES_MAX)
        keeper_give_up(run);
    if (!run->is_lost)
        run->holes[run->hole_count++] = hole;
}

static bool fill_hole(struct followed *run, uint64_t seq)
{
    for (struct hole *hole = run->holes; hole < run->holes + run->hole_count; hole++) {
        struct hole was = *hole;
        if (seq < was.from || seq > was.to)
            continue;
        *hole = run->holes[--run->hole_count];
        if (seq > was.from)
            add_hole(run, (struct hole){was.from, seq - 1});
        if (seq < was.to)
            add_hole(run, (struct hole){seq + 1, was.to});
        return true;
    }
    return false;
}

bool keeper_lacks(const void *memory, uint32_t run, uint64_t from, uint64_t end)
{
    const struct followed *current = ((const struct keeper *)memory)->current;
    for (size_t h = 0; current && current->run == run && h < current->hole_count; h++)
        if (from <= current->holes[h].to && current->holes[h].from < end)
            return true;
    return false;
}

/* Following runs */

static void begin_run(struct keeper *keeper, struct followed *run, const struct book_rules *rules,
                      uint32_t number)
{
    size_t size = VENUE_TABLES_SIZE(rules->rung_bits, rules->has_orders);
    keeper->rules = rules;
    venue_begin(&run->venue, (uint8_t *)(keeper + 1) + (run - keeper->runs) * size,
                rules->rung_bits, rules->has_orders);
    memset(run, 0, offsetof(struct followed, venue));
    run->run = number;
    run->next = run->since = 1;
    run->instant = NULL_LONG;
    run->must_clear = true;
}

static bool follows(const struct followed *run, uint32_t number)
{
    return run->next && run->run == number;
}

static uint32_t run_in_hand(const struct decoder *decoder)
{
    return decoder->seq ? decoder->run : 0;
}

const struct venue *keeper_venue(const struct decoder *decoder)
{
    const struct keeper *keeper = decoder->memory;
    for (const struct followed *run = keeper->runs; run < keeper->runs + 2; run++)
        if (follows(run, run_in_hand(decoder)))
            return &run->venue;
    return NULL;
}

static bool is_stray(const struct decoder *decoder, struct keeper *keeper)
{
    const struct followed *run = keeper->current, *other = other_than(keeper, run);
    return run->in_doubt && is_slight(run) && other->next &&
           decoder->recv_time < other->left_at + STRAY_PATIENCE_NS;
}

/* Gives NULL for a late message of a run that is no longer followed. */
static struct followed *turn_to(struct decoder *decoder, const struct book_rules *rules)
{
    struct keeper *keeper = decoder->memory;
    struct followed *run = keeper->current;
    uint32_t number = run_in_hand(decoder);
    if (run && follows(run, number))
        return run;
    struct followed *chosen = other_than(keeper, run);
    /* The ledger numbers a run anew when it finds that it had taken two for one. */
    if (run && run->run && decoder->is_load && !run->is_rewound && decoder->seq == run->next &&
        !follows(chosen, number)) {
        run->run = number;
        return run;
    }
    if (!follows(chosen, number) && decoder->late && !decoder->is_load)
        return NULL;
    if (run) {
        keep_open_event(decoder);
        write_record(decoder, 0);
        chosen = !follows(chosen, number) && is_stray(decoder, keeper) ? run : chosen;
        run->left_at = decoder->recv_time;
    }
    if (!follows(chosen, number))
        begin_run(keeper, chosen, rules, number);
    decoder->has_books = true;
    return keeper->current = chosen;
}

void keeper_begin_load(struct decoder *decoder)
{
    struct keeper *keeper = decoder->memory;
    for (struct followed *run = keeper->runs; decoder->has_books && run < keeper->runs + 2; run++) {
        run->is_rewound = true;
        run->unchecked = 0;
        run->left_at = NULL_LONG;
    }
}

enum turn keeper_place_slowly(struct decoder *decoder, const struct book_rules *rules)
{
    struct followed *run = turn_to(decoder, rules);
    const uint64_t seq = decoder->seq;
    if (!run)
        return TURN_ASIDE;
    /* A file that only repeats what the books have had leaves them be, and they go on from there.
     * One that reaches back to what they missed does better to begin them again. */
    if (run->is_rewound &&
        (!seq || (decoder->muted ? seq < run->since && run->in_doubt : seq < run->next)))
        begin_run(decoder->memory, run, rules, run->run);
    run->is_rewound = false;
    if (!seq) {
        keeper_give_up(run);
        run->heard++;
        return TURN_DUE;
    }
    if (seq < run->next) /* A run that is lost keeps no holes, but what is not stored is news. */
        return fill_hole(run, seq) || (run->is_lost && !decoder->muted) ? TURN_LATE : TURN_ASIDE;
    if (seq > run->next) {
        add_hole(run, (struct hole){run->next, seq - 1});
        run->heard += run->next - run->since;
        run->since = seq;
    }
    if (decoder->instant != NULL_LONG)
        mend(decoder, run);
    run->instant = decoder->instant;
    run->next = seq + 1;
    run->unchecked = keeper_is_mending(run) || run->swept ? 0 : run->next;
    return TURN_DUE;
}

/* Recovery */

static bool restore_entry(struct venue *venue, const struct kept_entry *entry)
{
    uint32_t owner = entry->space & (2 * BOOKS_MAX + 1);
    struct book *book = &venue->books[owner >> 1];
    venue->book_count = MAX(venue->book_count, owner >> 1);
    switch (entry->space - owner) {
    case KEPT_SYMBOL:
        venue_add_book(venue, owner >> 1, entry->value);
        return true;
    case KEPT_LOCATE:
        venue->by_locate[(uint16_t)entry->key] = entry->value;
        venue->book_count = MAX(venue->book_count, (uint16_t)entry->value);
        return true;
    case KEPT_ORDER:
        return venue->buckets &&
               order_add(venue, entry->key,
                         (struct order){entry->value >> 32, entry->value, owner}) <= CHANGE_AT_TOP;
    case KEPT_LEVEL:
        return level_set(venue, owner, entry->key, entry->value) != CHANGE_NO_ROOM;
    case KEPT_SHOWN:
        if (entry->key)
            book->shown.size[owner & 1] = entry->value - 1;
        else
            book->shown.price[owner & 1] = entry->value - 1;
        book->in_event = book->shown_is_kept = true;
        return true;
    default:
        return false;
    }
}

static void restore_run(struct followed *run, const struct kept_set *set)
{
    bool is_whole = !(set->head[HEAD_FLAGS] & WAS_IN_DOUBT);
    for (size_t at = 0; at < set->room; at++) {
        const struct kept_entry *ahead = &set->entries[(at + RESTORE_AHEAD) & (set->room - 1)];
        if (ahead->value && run->venue.buckets) {
            __builtin_prefetch(order_bucket(&run->venue, ahead->key, 0), 1);
            level_fetch(&run->venue, ahead->space & (2 * BOOKS_MAX + 1), ahead->value >> 32);
        }
        if (set->entries[at].value)
            is_whole &= restore_entry(&run->venue, &set->entries[at]);
    }
    run->next = set->head[HEAD_NEXT];
    run->since = set->head[HEAD_SINCE];
    run->serial = set->serial;
    run->must_clear = false;
    run->swept = (set->head[HEAD_FLAGS] & WAS_SWEEPING) != 0;
    if (!is_whole)
        keeper_give_up(run); /* What was parked is not kept. */
    for (struct book *book = run->venue.books; book <= run->venue.books + run->venue.book_count;
         book++) {
        book->shown = book->in_event ? book->shown : book->top;
        book->shown_in_doubt = run->swept != 0;
    }
}

void keeper_restore(struct decoder *decoder, const struct kept *kept,
                    const struct book_rules *rules)
{
    struct keeper *keeper = decoder->memory;
    for (struct followed *run = keeper->runs; run < keeper->runs + 2; run++) {
        const struct kept_set *set = kept_find(kept, decoder->feed, set_of(decoder, run));
        /* Part of a book would show orders that are long gone. Without it the run is joined anew.
         */
        if (!set || set->is_broken)
            continue;
        begin_run(keeper, run, rules, set->head[HEAD_RUN]);
        restore_run(run, set);
        if (!keeper->current || set->head[HEAD_FLAGS] & WAS_CURRENT)
            keeper->current = run;
        decoder->has_books = true;
    }
}
