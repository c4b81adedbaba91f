/* tp/loaded.h - rows that a text load sent straight to parts, for those who follow the journal.
 *
 * Before the plant takes such a part, the journal announces it and DIR/loaded gets a link to it,
 * which lasts for a day after the part has gone. A part's id depends on its content alone, so a
 * load that is run again announces the same. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "store/rdb/shard.h"
#include "store/value.h"
#include "tp/link.h"

/* Gives a ticket for link_await_journal(), or 0. */
MUST_USE uint64_t loaded_announce(struct link *link, const char *table, const char *part_path,
                                  uint64_t id, struct error *err);
void loaded_sweep(const char *directory);

/* Has the writer change stored rows for a load. Takes `request`: {"table"} with either
 * {"withdraw", "key"}, a part under DIR/incoming for storage_withdraw(), or {"keepAdopted"}. */
MUST_USE bool loaded_amend(const char *directory, json_t *request, struct error *err);
/* A load leaves out the rows that an adopted database has, and they must outlast the adoption. So
 * this copies the table's `dates` from it, which are rising int32_t, and empties that array. */
MUST_USE bool loaded_keep_adopted(const char *directory, const char *table, GArray *dates,
                                  struct error *err);

/* Some of a part's rows as a table, less other shards'. Raises, as in store/statement.h; 'expired
 * if it is gone. */
struct value *loaded_rows(const struct plant *plant, const char *table, uint64_t id, int64_t first,
                          int64_t count, struct shard_choice shard);
