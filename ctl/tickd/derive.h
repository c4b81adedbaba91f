/* ctl/tickd/derive.h - the supervisor's part in derived tables: it declares them, at the start and
 * at a reload, and has the engine start again when they change. */
#pragma once

#include "ctl/tickd/site.h"

/* Adds the config's derived tables to the schema, in memory. Call it whenever the schema
 * has grown, as their columns and keys follow it. */
MUST_USE bool site_derive(struct site *site, const struct config *config, struct error *err);

/* Gives `next` those of `fresh`, and tells whether they differ from what it had. */
bool derive_adopt(struct config *next, const struct config *fresh);

/* For while no engine runs. */
void derive_reset_board(struct site *site);
