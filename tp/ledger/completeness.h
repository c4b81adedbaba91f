/* tp/ledger/completeness.h - from the ledger's gaps to the times and tables that they can touch.
 * Threads: any. */
#pragma once

#include "store/gap_spans.h"
#include "tp/live.h"

/* The last list made, since gaps change far less often than queries come. Zeroed at first. */
struct completeness {
    GMutex lock;
    uint64_t fingerprint;
    struct gap_spans *spans;
    int64_t kept_until_ns; /* Even if they change, when the list was slow to make. */
};

/* Gives a reference to release. */
MUST_USE struct gap_spans *completeness_spans(struct completeness *known, const struct live *live,
                                              struct error *err);
void completeness_clear(struct completeness *known);
