/* tp/ledger/gaps.h - the table `gaps`: the ledger's ranges that are not held.
 *
 * `time` is that of the last message before the gap, or else when it was noticed, and `endTime`
 * that of the first message after it, or null. A gap belongs to the date on which it ends. */
#pragma once

#include "store/snapshot.h"
#include "tp/ledger/ledger.h"

#define GAPS_TABLE "gaps"

struct gap {
    int64_t time, end_time;
    uint64_t from, to;
    int32_t date;
    uint32_t feed, run;
    enum range_state reason;
};

/* By date and time. Any thread or process. End with g_free(); NULL if capture died mid-change. */
MUST_USE struct gap *gaps_list(const struct plant *plant, const struct ledger *ledger,
                               size_t *count, struct error *err);

/* A copy of the list, for queries. */
MUST_USE struct stored_table *gaps_table_new(const struct plant *plant, const struct ledger *ledger,
                                             struct error *err);
void gaps_table_free(struct stored_table *table);
