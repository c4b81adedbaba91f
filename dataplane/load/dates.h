/* dataplane/load/dates.h - where the ledger and the history disagree about a capture's dates: one
 * that has expired is no longer held, and one of an adopted database is held though the ledger
 * never saw it. Threads: one. */
#pragma once

#include "dataplane/feeds/protocol.h"
#include "dataplane/net/packet.h"
#include "store/snapshot.h"
#include "tp/ledger/ledger.h"

/* Gives the date's place among the table's, or -1. */
ptrdiff_t table_find_date(const struct stored_table *table, int32_t date);
/* While some of it is away, a snapshot does not list the latest dates that it may have. */
bool history_is_all_there(const struct plant *plant);

struct dates;

/* Borrows `plant`. With `adds_to_adopted`, no date is refused. */
MUST_USE struct dates *dates_open(const struct plant *plant, const struct ledger *ledger,
                                  bool adds_to_adopted, struct error *err);
void dates_free(struct dates *dates);

/* Whether the adopted database has, or may have, rows that `adds_to_adopted` would allow. */
bool dates_adopted_has(const struct dates *dates, const char *table, int32_t date);

/* For each packet, before it is taken. Fails if it would double an adopted date's rows. Gives in
 * `*expired` an instant of a date that the feed must forget first, once, or else a null. */
MUST_USE bool dates_check(struct dates *dates, uint16_t feed, const struct packet *packet,
                          int32_t given_date, int64_t *expired, struct error *err);
