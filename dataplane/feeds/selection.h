/* dataplane/feeds/selection.h - a feed's symbol list, message filter and symbol map, as decoders
 * consult them. They act on rows, so books stay whole. Threads: any; a selection never changes. */
#pragma once

#include <jansson.h>

#include "dataplane/feeds/protocol.h"

#define SELECTION_SYMBOL_MAX 64

/* From a feed's entry in dataplane/intake/selections.h. Gives NULL if that keeps every row as it
 * is. */
struct selection *selection_new(const json_t *entry, const struct schema *schema);
void selection_free(struct selection *selection);

/* The control thread may switch it at any time. */
ALWAYS_INLINE const struct selection *decoder_selection(const struct decoder *decoder)
{
    return __atomic_load_n(&decoder->selection, __ATOMIC_RELAXED);
}

uint8_t selection_exchange(const struct selection *selection);

/* The letter that the user has given the feed, or a space. */
ALWAYS_INLINE uint8_t decoder_exchange(const struct decoder *decoder)
{
    const struct selection *selection = decoder_selection(decoder);
    return selection ? selection_exchange(selection) : ' ';
}

/* For a row of `table` that has its symbol, and is `*size` long with its tail. Renames the symbol
 * if need be and gives COUNT_STORED, or gives why the row is not wanted. */
enum count selection_apply(const struct selection *selection, const struct decoder *decoder,
                           uint16_t table, uint8_t *row, size_t *size);
