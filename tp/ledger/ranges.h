/* tp/ledger/ranges.h - what ledger.c needs of ranges.c, beyond ledger.h. For tp/ledger/ only. */
#pragma once

#include "tp/ledger/ledger.h"

void ranges_apply(struct feed_ledger *feed, const struct span_record *span);
/* Forgets the messages of these times, inclusive, so that they can be stored again. */
void ranges_expire(struct feed_ledger *feed, int64_t from, int64_t to);
