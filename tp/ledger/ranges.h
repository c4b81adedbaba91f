/* tp/ledger/ranges.h - what ledger.c needs of ranges.c, beyond ledger.h. For tp/ledger/ only. */
#pragma once

#include "tp/ledger/ledger.h"

void ranges_apply(struct feed_ledger *feed, const struct span_record *span);
