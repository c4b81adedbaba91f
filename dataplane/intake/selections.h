/* dataplane/intake/selections.h - what each feed keeps, as its directory remembers it.
 *
 * The users' files are read once, at a start or a reload, into DIR/selections.json. So a restart of
 * capture cannot fail on a file that is being edited, and a load into a stopped plant names symbols
 * as the live feed did. A load's own options are in DIR/run/load.json until the next.
 *
 * Format 1: {"format": 1, "feeds": {NAME: ENTRY}}, where an entry has any of
 * "symbols": {SYMBOL: true}, "map": {SENT: STORED}, "ignore": [TABLE or TYPE], "raw": true and
 * "exchange": LETTER. */
#pragma once

#include <glib.h>

#include "dataplane/feeds/selection.h"
#include "dataplane/options.h"

/* Reads the files and checks the filter. `protocol` may be NULL for any. */
MUST_USE json_t *selection_entry(const struct selection_options *options,
                                 const struct protocol *protocol, const struct schema *schema,
                                 struct error *err);

/* Saves the entries of the feeds that are running, or changes nothing. */
MUST_USE bool selections_save(const struct plant *plant, const struct capture_options *options,
                              struct error *err);
/* What is saved now, and putting that back. */
MUST_USE json_t *selections_saved(const struct plant *plant, struct error *err);
MUST_USE bool selections_restore(const struct plant *plant, const json_t *saved, struct error *err);
/* Sets the entry that overrides the feeds' own in a load. NULL or an empty one removes it. Gives in
 * `*changed` whether capture has to be told. */
MUST_USE bool selections_save_load(const struct plant *plant, const json_t *entry, bool *changed,
                                   struct error *err);

/* For whoever decodes. It owns every selection that it gives, until it is cleared. */
struct selections {
    json_t *feeds, *load;
    GHashTable *made;
};

struct feed_choice {
    const struct selection *selection; /* May be NULL. */
    bool keeps_raw;
};

MUST_USE bool selections_read(struct selections *selections, const struct plant *plant,
                              struct error *err);
struct feed_choice selections_choose(struct selections *selections, const struct plant *plant,
                                     size_t feed, bool is_load);
void selections_clear(struct selections *selections);
