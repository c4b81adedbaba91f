/* tp/loaded.h - rows that a text load sent straight to parts, for those who follow the journal.
 *
 * Before the plant takes such a part, the journal announces it and DIR/loaded gets a link to it,
 * which lasts for a day after the part has gone. A part's id depends on its content alone, so a
 * load that is run again announces the same. */
#pragma once

#include "store/rdb/shard.h"
#include "store/value.h"
#include "tp/link.h"

/* Gives a ticket for link_await_journal(), or 0. */
MUST_USE uint64_t loaded_announce(struct link *link, const char *table, const char *part_path,
                                  uint64_t id, struct error *err);
void loaded_sweep(const char *directory);

/* Some of a part's rows as a table, less other shards'. Raises, as in store/statement.h; 'expired
 * if it is gone. */
struct value *loaded_rows(const struct plant *plant, const char *table, uint64_t id, int64_t first,
                          int64_t count, struct shard_choice shard);
