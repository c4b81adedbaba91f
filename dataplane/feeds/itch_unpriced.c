#include "dataplane/feeds/itch_unpriced.h"

#include "dataplane/feeds/itch_rows.h"
#include "tp/ledger/kept.h"

/* In its kept set, a key is a place in the ring, a space is a word of that, and the head `last`. */
#define KEPT_SET 4
#define WORDS (sizeof(struct execution) / sizeof(uint64_t))

static uint64_t *chain_of(struct unpriced *list, uint64_t order)
{
    return &list->chains[order * UINT64_C(0x9e3779b97f4a7c15) >> (64 - UNPRICED_BITS)];
}

static void chain(struct unpriced *list, uint64_t serial)
{
    uint64_t *first = chain_of(list, list->ring[serial % UNPRICED_MAX].order);
    list->before[serial % UNPRICED_MAX] = *first;
    *first = serial;
}

/* Each record stands alone, so none has a serial and what survives damage is still right. */
static void journal(const struct unpriced *list, const struct decoder *decoder, size_t place)
{
    struct kept_record *record =
        builder_record(decoder->builder, RECORD_KEPT, KEPT_SET, decoder->feed,
                       sizeof *record + WORDS * sizeof *record->entries);
    *record = (struct kept_record){record->record, .head = {list->last}};
    for (size_t w = 0; w < WORDS; w++)
        record->entries[w] =
            (struct kept_entry){w, place, load_u64((const uint8_t *)&list->ring[place] + 8 * w)};
}

void unpriced_restore(struct unpriced *list, const struct decoder *decoder, const struct kept *kept)
{
    const struct kept_set *set = kept_find(kept, decoder->feed, KEPT_SET);
    if (!set)
        return;
    for (const struct kept_entry *each = set->entries; each < set->entries + set->room; each++)
        if (each->value && each->key < UNPRICED_MAX && each->space < WORDS)
            store_u64((uint8_t *)&list->ring[each->key] + 8 * each->space, each->value);
    list->last = set->head[0];
    for (uint64_t serial = list->last - MIN(list->last, UNPRICED_MAX); serial++ < list->last;)
        if (list->ring[serial % UNPRICED_MAX].seq)
            chain(list, serial);
}

void unpriced_add(struct unpriced *list, struct decoder *decoder)
{
    const uint8_t *message = decoder->message;
    size_t place = ++list->last % UNPRICED_MAX;
    list->ring[place] = (struct execution){
        .order = load_be64(message + ORDER_ID),
        .seq = decoder->seq,
        .match = load_be64(message + EXECUTED_MATCH),
        .instant = decoder->instant,
        .run = decoder->run,
        .shares = load_be32(message + TAKEN_SHARES),
    };
    chain(list, list->last);
    journal(list, decoder, place);
    decoder->counts[COUNT_UNPRICED]++;
}

static void add_trade(const struct decoder *decoder, const struct execution *execution,
                      uint64_t symbol, uint32_t price)
{
    struct decoder then = *decoder;
    then.message = (const uint8_t *)"E"; /* For the feed's filter. */
    then.seq = execution->seq;
    then.instant = execution->instant;
    then.late = true;
    then.muted = false;
    if (itch_trade(&then, symbol, price, execution->shares, execution->match, 0) == COUNT_BAD_VALUE)
        decoder->counts[COUNT_UNFIT_ROWS]++;
    decoder->counts[COUNT_PRICED_LATE]++;
}

void unpriced_settle(struct unpriced *list, const struct decoder *decoder, uint64_t order,
                     uint64_t symbol, uint32_t price)
{
    uint64_t *link = chain_of(list, order);
    while (*link && list->last - *link < UNPRICED_MAX &&
           builder_size(decoder->builder) < KEEPER_BUILDER_MAX) {
        size_t place = *link % UNPRICED_MAX;
        struct execution *each = &list->ring[place];
        /* A frame holds few dates, and the intake chooses them. */
        if (each->order != order || each->run != decoder->run || each->seq < decoder->seq ||
            each->instant < decoder->day.begin || each->instant >= decoder->day.end) {
            link = &list->before[place];
            continue;
        }
        add_trade(decoder, each, symbol, price);
        *each = (struct execution){0};
        journal(list, decoder, place);
        *link = list->before[place];
    }
}
