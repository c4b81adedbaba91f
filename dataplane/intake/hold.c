#include "dataplane/intake/hold.h"

#include <glib.h>

void hold_open(struct hold *hold)
{
    struct error err;
    *hold = (struct hold){0};
    if (!region_create_private(&hold->memory, HOLD_SIZE, &err))
        g_error("%s", err.text); /* As when any other allocation fails. */
}

void hold_close(struct hold *hold)
{
    region_close(&hold->memory);
}

static struct held *held_at(const struct hold *hold, uint64_t at)
{
    return (struct held *)((uint8_t *)hold->memory.base + at % HOLD_SIZE);
}

struct held *hold_copy(struct hold *hold, struct arbiter *arbiter, const struct offer *offer)
{
    const struct packet *packet = offer->packet;
    size_t size = align_up(sizeof(struct held) + packet->length, CACHE_LINE);
    size_t to_end = HOLD_SIZE - hold->end % HOLD_SIZE, skipped = size > to_end ? to_end : 0;
    if (hold->end + skipped + size > hold->oldest + HOLD_SIZE)
        return NULL;
    if (skipped) {
        held_at(hold, hold->end)->arbiter = NULL;
        held_at(hold, hold->end)->size = skipped;
    }
    struct held *held = held_at(hold, hold->end + skipped);
    hold->end += skipped + size;
    for (size_t at = 0; at < size; at += CACHE_LINE)
        __builtin_prefetch(held_at(hold, hold->end + 2 * KIB + at), 1);
    *held = (struct held){arbiter, size, .offer = *offer, .packet = *packet};
    held->offer.packet = &held->packet;
    held->packet.bytes = memcpy(held->bytes, packet->bytes, packet->length);
    held->offer.envelope.messages = held->bytes + (offer->envelope.messages - packet->bytes);
    return held;
}

void hold_release(struct hold *hold, struct held *held)
{
    held->arbiter = NULL;
    while (hold->oldest < hold->end && !held_at(hold, hold->oldest)->arbiter)
        hold->oldest += held_at(hold, hold->oldest)->size;
    if (hold->oldest == hold->end)
        hold->oldest = hold->end = 0; /* Back to the pages that are in the cache. */
}

void held_insert(struct held_list *list, struct held *before, struct held *held)
{
    struct held **link = before ? &before->after : &list->first;
    held->before = before;
    held->after = *link;
    *link = *(held->after ? &held->after->before : &list->last) = held;
}

void held_remove(struct held_list *list, struct held *held)
{
    *(held->before ? &held->before->after : &list->first) = held->after;
    *(held->after ? &held->after->before : &list->last) = held->before;
}
