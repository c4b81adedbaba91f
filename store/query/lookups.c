#include "store/query/lookups.h"

#include "store/query/kernels/keys.h"
#include "store/query/run.h"

#define LIST_MIN 256
#define ITEMS_MAX 64
/* An index costs about as much as this many scans. */
#define SEARCHES_BEFORE_INDEX 32

static struct lookup *lookup_for(struct lookups *lookups, const struct value *list)
{
    for (struct lookup *known = lookups->recent;
         known < lookups->recent + COUNT_OF(lookups->recent); known++)
        if (known->data == list->data && known->count == list->count &&
            (!known->held || known->held->items[0]->type == list->type))
            return known;
    struct lookup *oldest = &lookups->recent[lookups->next++ % COUNT_OF(lookups->recent)];
    value_release(oldest->held);
    *oldest = (struct lookup){.data = list->data, .count = list->count};
    return oldest;
}

struct value *find_again(struct value *list, struct value *items)
{
    if (!is_vector(list) || list->count < LIST_MIN || items->type != list->type ||
        items->count > ITEMS_MAX || !has_words(list->type) || !evaluation.run || evaluation.task)
        return NULL;
    struct lookup *lookup = lookup_for(&evaluation.run->lookups, list);
    if (!lookup->held && ++lookup->searches < SEARCHES_BEFORE_INDEX)
        return NULL;
    if (!lookup->held) { /* Once held, the vector cannot be changed where it lies. */
        size_t mark = pool_mark();
        lookup->finder = finder_new(list);
        lookup->held = value_retain(list_of(list, pool_collect(mark)));
        pool_drain(mark);
    }
    struct value *places = vector_new(TYPE_LONG, items->count);
    finder_find(lookup->finder, list->type, items->data, items->count, places->longs);
    return places;
}

void lookups_clear(struct lookups *lookups)
{
    for (size_t i = 0; i < COUNT_OF(lookups->recent); i++)
        value_release(lookups->recent[i].held);
    for (size_t i = 0; i < COUNT_OF(lookups->keyed); i++) {
        value_release(lookups->keyed[i].keys);
        value_release(lookups->keyed[i].memory);
    }
    *lookups = (struct lookups){0};
}
