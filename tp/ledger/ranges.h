/* tp/ledger/ranges.h - how ranges.c and claims.c change a ledger. For tp/ledger/ only. */
#pragma once

#include "tp/ledger/ledger.h"

void ranges_apply(struct feed_ledger *feed, const struct span_record *span);
/* Forgets the messages of these times, inclusive, so that they can be stored again. */
void ranges_expire(struct feed_ledger *feed, int64_t from, int64_t to);

void claims_apply(struct feed_ledger *feed, const struct span_record *span);
/* Both only while the feed's version is odd. */
void claims_drop_met(struct feed_ledger *feed);
void claims_expire(struct feed_ledger *feed, int64_t from, int64_t to);
